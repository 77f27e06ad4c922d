// The ONNX reader: a model's bytes become a program, which makes a graph for the calls that it meets.
//
// Weights are not copied, so the bytes must live as long as the context, and the context as long as the program.
#pragma once

#include "import/model.h"
#include "ir/program.h"

// `path` names the model in messages, and its folder holds any external data. Raises CINN_BAD_INPUT for a damaged file,
// and CINN_UNSUPPORTED with a list of all the ops that cinn lacks.
cinn_program *cinn_onnx_read(cinn_context *context, const char *path, cinn_bytes file);

// The rest take a program from this reader.

const cinn_onnx_model *cinn_onnx_model_of(const cinn_program *program);
// An input that has an initializer, and is a constant to this program. NULL past the last.
const cinn_onnx_port *cinn_onnx_optional_input(const cinn_program *program, int index);
// A program of the same model, whose parameters are followed by the optional inputs named. It only reads the first.
cinn_program *cinn_onnx_with_inputs(cinn_context *context, const cinn_program *first, const char *const *names,
                                    int count);
