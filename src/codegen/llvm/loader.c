#include "codegen/llvm/loader.h"

#include "codegen/llvm/target.h"

#include <llvm-c/LLJIT.h>
#include <math.h>

// A search of the process would miss a libm that only this library has loaded. LLVM turns some calls into others.
// clang-format off
#define BOTH(name) {#name, (void (*)(void))(name)}, {#name "f", (void (*)(void))name##f}
static const struct { const char *name; void (*address)(void); } libm[] = {
    BOTH(exp), BOTH(exp2), BOTH(exp10), BOTH(expm1), BOTH(log), BOTH(log1p), BOTH(erf), BOTH(pow), BOTH(sqrt),
    BOTH(cbrt), BOTH(sin), BOTH(cos), BOTH(sincos), BOTH(tan), BOTH(asin), BOTH(acos), BOTH(atan), BOTH(atan2),
    BOTH(sinh), BOTH(cosh), BOTH(tanh), BOTH(asinh), BOTH(acosh), BOTH(atanh),
    BOTH(floor), BOTH(ceil), BOTH(trunc), BOTH(rint), BOTH(fmod),
};
// clang-format on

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

static void define_libm(cinn_context *context, LLVMOrcLLJITRef jit) {
  LLVMOrcCSymbolMapPairs pairs = cinn_alloc(context, CINN_COUNT(libm), sizeof *pairs);
  for (int i = 0; i < CINN_COUNT(libm); i++) {
    pairs[i].Name = LLVMOrcLLJITMangleAndIntern(jit, libm[i].name);
    pairs[i].Sym.Address = (uintptr_t)libm[i].address;
    pairs[i].Sym.Flags.GenericFlags = LLVMJITSymbolGenericFlagsExported | LLVMJITSymbolGenericFlagsCallable;
  }
  check(context,
        LLVMOrcJITDylibDefine(LLVMOrcLLJITGetMainJITDylib(jit), LLVMOrcAbsoluteSymbols(pairs, CINN_COUNT(libm))));
}

cinn_loaded_object *cinn_object_load(cinn_context *context, cinn_bytes object) {
  cinn_llvm_start();
  LLVMOrcLLJITRef jit = NULL;
  check(context, LLVMOrcCreateLLJIT(&jit, NULL));
  cinn_defer(context, dispose, jit);
  LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(jit), drop_error, NULL);
  define_libm(context, jit);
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
