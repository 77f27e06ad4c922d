// Dims as LLVM values, in one function of a host program.
//
// Each is computed once in a scope, at the builder's position. Nothing traps, whatever the sizes: no fact about a
// symbol is relied on, and a symbolic divisor that is not positive gives 0.
#pragma once

#include "codegen/llvm/host_function.h"
#include "lower/plan/plan.h"

typedef struct cinn_host_dims {
  cinn_host_builder *function;
  cinn_llvm_unit *unit;
  const cinn_plan *plan;
  bool checks_overflow; // and refuses it
  bool has_strides;
  LLVMValueRef given, strides, arguments;
  cinn_map origins; // of symbols
  int kept_count;
  cinn_map values;
  CINN_VECTOR(const void *) computed; // the keys of `values`, oldest first
} cinn_host_dims;

// Starts a cinn_host_function, which is tabled if it has more than `most_straight` parts and bindings.
cinn_host_dims cinn_host_begin(cinn_llvm_unit *unit, const cinn_plan *plan, const char *name, bool checks_overflow,
                               int parts, int most_straight);
void cinn_host_next_part(cinn_host_dims *host);
void cinn_host_end(const cinn_host_dims *host);

LLVMValueRef cinn_host_dim(cinn_host_dims *host, cinn_dim dim);
// The same, for a dim whose coefficients vary between parts that are otherwise alike.
LLVMValueRef cinn_host_varying_dim(cinn_host_dims *host, cinn_dim dim);
// Forgets what was computed since `computed.count` was `count`, on leaving the block that holds it.
void cinn_host_forget(cinn_host_dims *host, int count);
// The address of a parameter or an output, or the bits of a scalar.
LLVMValueRef cinn_host_argument(const cinn_host_dims *host, const cinn_buffer *buffer);
