// Tensors in files: NumPy's .npy, in and out, and ONNX's TensorProto (.pb), in.
//
// Readers check every length against the bytes given, and raise with the file's name: CINN_BAD_INPUT for a damaged
// file, CINN_UNSUPPORTED for an element type that cinn lacks.
#pragma once

#include "base/file.h"
#include "import/array.h"

// Versions 1 to 3, in either order and either endianness. bf16 is 'V2'; f8 is 'V1' or 'f1'.
cinn_array cinn_npy_read(cinn_context *context, const char *name, cinn_bytes file);
// What precedes the row-major elements in a .npy file.
cinn_bytes cinn_npy_header(cinn_context *context, cinn_type type, int rank, const int64_t *shape);

// `name` is also the path beside which external data is found.
cinn_array cinn_tensor_proto_read(cinn_context *context, const char *name, cinn_bytes file);
