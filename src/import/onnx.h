// The ONNX reader: a model's bytes become a program, which makes a graph for the calls that it meets.
//
// Weights are not copied, so the bytes must live as long as the context, and the context as long as the program.
#pragma once

#include "base/file.h"

struct cinn_program;

// `path` names the model in messages, and its folder holds any external data. Raises CINN_BAD_INPUT for a damaged file,
// and CINN_UNSUPPORTED with a list of all the ops that cinn lacks.
struct cinn_program *cinn_onnx_read(cinn_context *context, const char *path, cinn_bytes file);
