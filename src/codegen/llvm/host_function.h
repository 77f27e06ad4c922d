// One function of a host program, which is a list of parts that run in turn.
//
// A short list becomes straight code. In a long one each part is a routine, and reads the numbers that tell it from its
// like, such as which argument it takes, from its row of a table. Equal routines are one, so code and stack grow only
// with the kinds of parts.
#pragma once

#include "base/containers.h"
#include "codegen/llvm/target.h"

typedef struct cinn_host_builder {
  cinn_llvm_unit *unit;
  const char *name;
  bool is_tabled;
  LLVMTypeRef word;  // i64
  LLVMValueRef code; // the function or the routine that is being built; the rest of these values are its own
  LLVMValueRef frame;
  LLVMValueRef refused; // an i1 that gathers reasons to end with the result 1; or NULL
  LLVMValueRef stack;
  LLVMValueRef failure; // the phi of early results, or NULL
  CINN_VECTOR(int64_t) table;
  int row; // where the current one starts
  CINN_VECTOR(LLVMValueRef) routines;
  cinn_map routines_by_key;
  cinn_arena scratch; // is released after each routine
} cinn_host_builder;

cinn_host_builder *cinn_host_function_begin(cinn_llvm_unit *unit, const char *name, bool is_tabled);
// Returns whether the part starts a new function, which cannot use earlier values.
bool cinn_host_part_begin(cinn_host_builder *self);
void cinn_host_function_end(cinn_host_builder *self, int kept_count);

// Ends the function with this i32, unless it is 0.
void cinn_host_stop_on(cinn_host_builder *self, LLVMValueRef status);
void cinn_host_refuse_if(cinn_host_builder *self, LLVMValueRef condition);
LLVMBasicBlockRef cinn_host_block(const cinn_host_builder *self, const char *name);
// Goes on in a new block where `condition` holds.
void cinn_host_continue_if(const cinn_host_builder *self, LLVMValueRef condition, LLVMBasicBlockRef otherwise,
                           const char *name);

// At least `count` words, which last for one part.
LLVMValueRef cinn_host_stack(cinn_host_builder *self, int count);
// `kept_count` words that all the parts of a tabled function share.
LLVMValueRef cinn_host_kept(const cinn_host_builder *self);

LLVMValueRef cinn_host_constant(const cinn_host_builder *self, int64_t value);
// A number in which parts that are otherwise alike may differ.
LLVMValueRef cinn_host_varying(cinn_host_builder *self, int64_t value);
LLVMValueRef cinn_host_load(const cinn_host_builder *self, LLVMValueRef words, LLVMValueRef index);
void cinn_host_store(const cinn_host_builder *self, LLVMValueRef words, LLVMValueRef index, LLVMValueRef value);
// A field of the frame, by its offset: as a word, or as a pointer to `type`.
LLVMValueRef cinn_host_field(const cinn_host_builder *self, size_t offset);
LLVMValueRef cinn_host_pointer(const cinn_host_builder *self, size_t offset, LLVMTypeRef type);
