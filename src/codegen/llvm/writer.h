// What the parts of the kernel emitter share.
//
// A value of one lane is an LLVM scalar, and any other a vector. Bools are i1, and narrow floats integers.
#pragma once

#include "codegen/llvm/emit.h"

typedef struct cinn_llvm_writer {
  cinn_context *context;
  cinn_llvm_unit *unit;
  LLVMBuilderRef builder;
  const cinn_processor *processor;
  LLVMValueRef function;
} cinn_llvm_writer;

// writer.c

LLVMTypeRef cinn_llvm_type(const cinn_llvm_writer *writer, cinn_type type, int lanes);
int cinn_llvm_lanes(LLVMValueRef x);
// `type` with as many lanes as `x` has.
LLVMTypeRef cinn_llvm_like(const cinn_llvm_writer *writer, cinn_type type, LLVMValueRef x);
// Constants, in every lane.
LLVMValueRef cinn_llvm_integer(LLVMTypeRef type, int64_t value);
LLVMValueRef cinn_llvm_real(LLVMTypeRef type, double value);
LLVMValueRef cinn_llvm_spread(const cinn_llvm_writer *writer, LLVMValueRef x, int lanes);
LLVMValueRef cinn_llvm_part(const cinn_llvm_writer *writer, LLVMValueRef x, int first, int count);
LLVMValueRef cinn_llvm_any(const cinn_llvm_writer *writer, LLVMValueRef condition);
// Stack memory, which is reserved once however often this point is reached.
LLVMValueRef cinn_llvm_local(const cinn_llvm_writer *writer, LLVMTypeRef type);
// The address of element `offset`, as a pointer to `pointee`.
LLVMValueRef cinn_llvm_address(const cinn_llvm_writer *writer, LLVMValueRef memory, LLVMTypeRef element,
                               LLVMValueRef offset, LLVMTypeRef pointee);
LLVMBasicBlockRef cinn_llvm_block(const cinn_llvm_writer *writer, const char *name);
// What follows runs only if `condition` holds, until cinn_llvm_join is given the result.
LLVMBasicBlockRef cinn_llvm_if(const cinn_llvm_writer *writer, LLVMValueRef condition);
void cinn_llvm_join(const cinn_llvm_writer *writer, LLVMBasicBlockRef after);

typedef struct cinn_llvm_loop {
  LLVMValueRef counter, end;
  LLVMBasicBlockRef top, after;
} cinn_llvm_loop;

cinn_llvm_loop cinn_llvm_for(const cinn_llvm_writer *writer, LLVMValueRef begin, LLVMValueRef end);
void cinn_llvm_next(const cinn_llvm_writer *writer, cinn_llvm_loop loop, LLVMValueRef step);

// operation.c. The operands have equal lanes.

// An elementwise op of ir/ops.h, other than a cast or a select, on operands of `type`.
LLVMValueRef cinn_llvm_operate(const cinn_llvm_writer *writer, const cinn_instruction *instruction, cinn_type type,
                               LLVMValueRef a, LLVMValueRef b);
LLVMValueRef cinn_llvm_multiply_add(const cinn_llvm_writer *writer, LLVMValueRef a, LLVMValueRef b, LLVMValueRef c);

// convert.c

LLVMValueRef cinn_llvm_cast(const cinn_llvm_writer *writer, LLVMValueRef x, cinn_type from, cinn_type to);

// dot.c

LLVMValueRef cinn_llvm_dot(const cinn_llvm_writer *writer, cinn_word_form form, LLVMValueRef sum, LLVMValueRef a,
                           LLVMValueRef b);
LLVMValueRef cinn_llvm_widen_pairs(const cinn_llvm_writer *writer, LLVMValueRef pairs, bool are_signed);

// math.c

// The transcendental ops, and fmod.
LLVMValueRef cinn_llvm_math(const cinn_llvm_writer *writer, cinn_op op, cinn_type type, bool approximate,
                            LLVMValueRef a, LLVMValueRef b);

// access.c. `x` has the instruction's operands, NULL where absent.

// Which of `lanes` lanes are below the scalar `end`.
LLVMValueRef cinn_llvm_lanes_below(const cinn_llvm_writer *writer, LLVMValueRef end, int lanes);
LLVMValueRef cinn_llvm_load(const cinn_llvm_writer *writer, const cinn_instruction *load, const LLVMValueRef *x);
void cinn_llvm_store(const cinn_llvm_writer *writer, const cinn_instruction *store, const LLVMValueRef *x);
void cinn_llvm_prefetch(const cinn_llvm_writer *writer, const cinn_instruction *prefetch, const LLVMValueRef *x);
void cinn_llvm_fault(const cinn_llvm_writer *writer, const cinn_instruction *fault, const LLVMValueRef *x);

// Shorthands, for where `writer` is in scope.
#define BUILD(what, ...) LLVMBuild##what(writer->builder, __VA_ARGS__, "")
#define INTRINSIC(name, ...)                                                                                           \
  cinn_llvm_intrinsic(writer->unit, "llvm." name, (LLVMValueRef[]){__VA_ARGS__},                                       \
                      CINN_COUNT(((LLVMValueRef[]){__VA_ARGS__})))
#define INTEGER(like, value) cinn_llvm_integer(LLVMTypeOf(like), value)
#define REAL(like, value) cinn_llvm_real(LLVMTypeOf(like), value)
#define LIKE(type, x) cinn_llvm_like(writer, CINN_TYPE_##type, x)
#define SCALAR(type) cinn_llvm_type(writer, CINN_TYPE_##type, 1)
