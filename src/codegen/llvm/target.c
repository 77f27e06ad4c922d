#include "codegen/llvm/target.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm/Config/llvm-config.h>
#include <pthread.h>
#include <string.h>

static void register_target(void) {
  LLVMInitializeNativeTarget();
  LLVMInitializeNativeAsmPrinter();
#if defined(__aarch64__)
  // This scheduler hoists and pairs loads until the sums of a product's tile no longer fit in registers.
  const char *const options[] = {"cinn", "-enable-misched=false"};
  LLVMParseCommandLineOptions(CINN_COUNT(options), options, NULL);
#endif
}

const char *cinn_llvm_version(void) { return LLVM_VERSION_STRING; }

static void dispose_message(void *message) { LLVMDisposeMessage(message); }
static void dispose_buffer(void *buffer) { LLVMDisposeMemoryBuffer(buffer); }

static const char *keep(cinn_context *context, char *message) {
  if (!message) return "";
  cinn_defer(context, dispose_message, message);
  return message;
}

static void dispose_unit(void *resource) {
  cinn_llvm_unit *unit = resource;
  if (unit->machine) LLVMDisposeTargetMachine(unit->machine);
  LLVMDisposeBuilder(unit->builder);
  LLVMDisposeModule(unit->module);
  LLVMContextDispose(unit->llvm);
}

cinn_llvm_unit *cinn_llvm_unit_new(cinn_context *context, const char *name, cinn_llvm_options options) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, register_target);
  cinn_llvm_unit *unit = CINN_NEW(context, cinn_llvm_unit);
  unit->context = context;
  unit->llvm = LLVMContextCreate();
  unit->module = LLVMModuleCreateWithNameInContext(name, unit->llvm);
  unit->builder = LLVMCreateBuilderInContext(unit->llvm);
  cinn_defer(context, dispose_unit, unit);

  LLVMTargetRef target = NULL;
  char *message = NULL;
  if (LLVMGetTargetFromTriple(LLVM_HOST_TRIPLE, &target, &message))
    cinn_raise(context, CINN_UNSUPPORTED, CINN_NOWHERE, "LLVM has no target for this machine: %s",
               keep(context, message));
  unit->machine = LLVMCreateTargetMachine(target, LLVM_HOST_TRIPLE, options.cpu ? options.cpu : "",
                                          options.features ? options.features : "", options.level, LLVMRelocPIC,
                                          LLVMCodeModelSmall);
  CINN_ENSURE(context, unit->machine);
  LLVMSetTarget(unit->module, LLVM_HOST_TRIPLE);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(unit->machine);
  LLVMSetModuleDataLayout(unit->module, layout);
  LLVMDisposeTargetData(layout);
  return unit;
}

LLVMValueRef cinn_llvm_function(cinn_llvm_unit *unit, const char *name, LLVMTypeRef type) {
  LLVMValueRef function = LLVMAddFunction(unit->module, name, type);
  unsigned no_unwind = LLVMGetEnumAttributeKindForName("nounwind", strlen("nounwind"));
  LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, LLVMCreateEnumAttribute(unit->llvm, no_unwind, 0));
  LLVMPositionBuilderAtEnd(unit->builder, LLVMAppendBasicBlockInContext(unit->llvm, function, "entry"));
  return function;
}

LLVMValueRef cinn_llvm_intrinsic(cinn_llvm_unit *unit, const char *name, LLVMValueRef *arguments, unsigned count) {
  unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
  CINN_ENSURE(unit->context, id != 0 && count > 0);
  LLVMTypeRef type = LLVMTypeOf(arguments[0]);
  return LLVMBuildCall2(unit->builder, LLVMIntrinsicGetType(unit->llvm, id, &type, 1),
                        LLVMGetIntrinsicDeclaration(unit->module, id, &type, 1), arguments, count, "");
}

const char *cinn_llvm_text(const cinn_llvm_unit *unit) {
  return keep(unit->context, LLVMPrintModuleToString(unit->module));
}

void cinn_llvm_verify(const cinn_llvm_unit *unit) {
  cinn_context *context = unit->context;
  char *message = NULL;
  bool broken = LLVMVerifyModule(unit->module, LLVMReturnStatusAction, &message);
  const char *complaint = keep(context, message);
  if (broken) cinn_raise(context, CINN_INTERNAL_ERROR, CINN_NOWHERE, "internal error: invalid LLVM IR: %s", complaint);
}

cinn_bytes cinn_llvm_object(const cinn_llvm_unit *unit) {
  cinn_context *context = unit->context;
  cinn_llvm_verify(unit);
  LLVMMemoryBufferRef buffer = NULL;
  char *message = NULL;
  if (LLVMTargetMachineEmitToMemoryBuffer(unit->machine, unit->module, LLVMObjectFile, &message, &buffer))
    cinn_raise(context, CINN_INTERNAL_ERROR, CINN_NOWHERE, "internal error: LLVM failed: %s", keep(context, message));
  cinn_defer(context, dispose_buffer, buffer);
  return (cinn_bytes){(const unsigned char *)LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer)};
}
