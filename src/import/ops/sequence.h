#pragma once

#include "import/call.h"

// A sequence with the parts of `stacked` at its end.
cinn_node *cinn_sequence_extend(const cinn_onnx_call *call, cinn_node *sequence, cinn_node *stacked);
