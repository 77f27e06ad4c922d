// Dims as LLVM values, in one function of a host program.
//
// Each is computed once in a scope, at the builder's position. Nothing traps, whatever the sizes: no fact about a
// symbol is relied on, and a symbolic divisor that is not positive gives 0.
#pragma once

#include "codegen/llvm/target.h"
#include "lower/plan/plan.h"

typedef struct cinn_host_dims {
  cinn_llvm_unit *unit;
  LLVMTypeRef word; // i64
  LLVMValueRef frame, given, arguments;
  LLVMValueRef refused; // where overflow is checked, an i1 that gathers it; else NULL
  cinn_map origins;     // of symbols
  cinn_map values;
  CINN_VECTOR(const void *) computed; // the keys of `values`, oldest first
} cinn_host_dims;

// Starts a cinn_host_function.
cinn_host_dims cinn_host_begin(cinn_llvm_unit *unit, const cinn_plan *plan, const char *name, bool check_overflow);
LLVMValueRef cinn_host_dim(cinn_host_dims *host, cinn_dim dim);
// Forgets what was computed since `computed.count` was `count`, on leaving the block that holds it.
void cinn_host_forget(cinn_host_dims *host, int count);
void cinn_host_refuse_if(cinn_host_dims *host, LLVMValueRef condition);
// The place of a parameter's or an output's buffer in frame->arguments.
int cinn_host_argument_index(const cinn_plan *plan, const cinn_buffer *buffer);

LLVMValueRef cinn_host_constant(const cinn_host_dims *host, int64_t value);
LLVMValueRef cinn_host_load(const cinn_host_dims *host, LLVMValueRef words, size_t index);
void cinn_host_store(const cinn_host_dims *host, LLVMValueRef words, size_t index, LLVMValueRef value);
// A field of the frame, by its offset, as a pointer to `type`.
LLVMValueRef cinn_host_pointer(const cinn_host_dims *host, size_t offset, LLVMTypeRef type);
