// A CPU kernel as a cinn_cpu_kernel of runtime/abi.h, named after its variant. It calls nothing but libm.
#pragma once

#include "codegen/llvm/processor.h"
#include "codegen/llvm/target.h"
#include "lower/kernel/kernel.h"

// The unit dies with `context`. cinn_llvm_object and cinn_llvm_text take it from here.
cinn_llvm_unit *cinn_emit_llvm(cinn_context *context, const cinn_kernel *kernel, const cinn_processor *processor);
