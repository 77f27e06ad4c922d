// Kernel IR as CUDA C: one self-contained file, with no includes, that compiles for sm_75 and later.
// Its one extern "C" kernel has the variant's name, and one parameter for each slot of its signature. A parameter
// narrower than its slot takes the slot's low bytes.
#pragma once

#include "lower/plan/plan.h"

const char *cinn_emit_cuda(cinn_context *context, const struct cinn_kernel *kernel);
