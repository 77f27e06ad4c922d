// LLVM modules for the machine that cinn runs on, and the object files made from them.
//
// Each unit has an LLVM context of its own, so threads may compile at once. All of it dies with the cinn context.
#pragma once

#include "base/file.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>

typedef struct cinn_llvm_options {
  const char *cpu, *features; // NULL for the baseline of the architecture
  LLVMCodeGenOptLevel level;
} cinn_llvm_options;

typedef struct cinn_llvm_unit {
  cinn_context *context;
  LLVMContextRef llvm;
  LLVMModuleRef module;
  LLVMBuilderRef builder;
  LLVMTargetMachineRef machine;
} cinn_llvm_unit;

const char *cinn_llvm_version(void);

cinn_llvm_unit *cinn_llvm_unit_new(cinn_context *context, const char *name, cinn_llvm_options options);
// A function that does not unwind, with the builder at its start.
LLVMValueRef cinn_llvm_function(cinn_llvm_unit *unit, const char *name, LLVMTypeRef type);
// Calls an intrinsic that is overloaded on the type of its first argument.
LLVMValueRef cinn_llvm_intrinsic(cinn_llvm_unit *unit, const char *name, LLVMValueRef *arguments, unsigned count);

const char *cinn_llvm_text(const cinn_llvm_unit *unit);
void cinn_llvm_verify(const cinn_llvm_unit *unit);
// Verifies the module and compiles it, position-independent. The bytes live as long as the context.
cinn_bytes cinn_llvm_object(const cinn_llvm_unit *unit);
