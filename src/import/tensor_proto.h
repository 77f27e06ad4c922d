// ONNX's TensorProto and its element types. Raw and external data stay in the bytes of their files.
#pragma once

#include "import/array.h"
#include "import/external.h"
#include "import/wire.h"

typedef struct cinn_onnx_tensor {
  const char *name;
  int64_t element; // ONNX's number for the type. Where cinn lacks it, `array` is not set.
  cinn_array array;
} cinn_onnx_tensor;

cinn_onnx_tensor cinn_onnx_tensor_decode(cinn_wire wire, cinn_external_files *files);

bool cinn_onnx_type_is_known(int64_t element);
// Raises CINN_UNSUPPORTED, with ONNX's name for the type, where cinn lacks it.
cinn_type cinn_onnx_type(cinn_context *context, cinn_location at, int64_t element);
