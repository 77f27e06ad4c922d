// What the parts of the CUDA emitter share.
#pragma once

#include "lower/kernel/kernel.h"

typedef struct cinn_cuda_writer {
  cinn_context *context;
  const cinn_kernel *kernel;
  uint64_t helpers; // a bit for each helper that the kernel calls
} cinn_cuda_writer;

// Notes that the kernel calls one of the helpers of prelude.c, and returns its name.
const char *cinn_cuda_helper(cinn_cuda_writer *writer, const char *name);
// The types, and the helpers that were asked for.
const char *cinn_cuda_prelude(const cinn_cuda_writer *writer);
// Whether C++, CUDA or the prelude may already use an identifier.
bool cinn_cuda_is_reserved(const char *name);

// Expressions (expression.c). Operands and results are safe to use as operands: compound ones are in parentheses.
const char *cinn_cuda_constant(cinn_context *context, cinn_type type, cinn_scalar value);
// One lane of an OP or FOLD. A packed operand comes as its lane's bits.
const char *cinn_cuda_op(cinn_cuda_writer *writer, const cinn_instruction *instruction, const char *const *operands);
