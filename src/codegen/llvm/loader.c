#include "codegen/llvm/loader.h"

#include "codegen/llvm/target.h"

#include <llvm-c/LLJIT.h>

static void check(cinn_context *context, LLVMErrorRef error) {
  if (!error) return;
  char *message = LLVMGetErrorMessage(error);
  cinn_fail(&context->error, CINN_INTERNAL_ERROR, CINN_NOWHERE, "cannot load compiled code: %s", message);
  LLVMDisposeErrorMessage(message);
  cinn_reraise(context);
}

// LLJIT would print these. The lookup that caused one fails too.
static void drop_error(void *state, LLVMErrorRef error) {
  (void)state;
  if (error) LLVMConsumeError(error);
}

static void dispose(void *jit) { drop_error(NULL, LLVMOrcDisposeLLJIT(jit)); }

cinn_loaded_object *cinn_object_load(cinn_context *context, cinn_bytes object) {
  cinn_llvm_start();
  LLVMOrcLLJITRef jit = NULL;
  check(context, LLVMOrcCreateLLJIT(&jit, NULL));
  cinn_defer(context, dispose, jit);
  LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(jit), drop_error, NULL);
  LLVMMemoryBufferRef buffer =
      LLVMCreateMemoryBufferWithMemoryRangeCopy((const char *)object.data, object.size, "cinn");
  check(context, LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit), buffer));
  return (cinn_loaded_object *)jit;
}

void *cinn_object_symbol(cinn_context *context, cinn_loaded_object *object, const char *name) {
  LLVMOrcExecutorAddress address = 0;
  check(context, LLVMOrcLLJITLookup((LLVMOrcLLJITRef)object, &address, name));
  return (void *)(uintptr_t)address;
}
