// Loading LLVM's object files into the process. The code stays mapped as long as the context lives.
//
// An object gets one mapping, because its code reaches its constants by 32-bit distances. LLVM 14's own loader maps
// them apart, and in a process with gigabytes of tensors those distances wrap without an error. Its C API cannot
// prevent that.
#pragma once

#include "base/file.h"

typedef struct cinn_loaded_object cinn_loaded_object;

// The bytes are copied. The object may have no variables, and refer to nothing outside itself but the functions of libm
// that ops name.
cinn_loaded_object *cinn_object_load(cinn_context *context, cinn_bytes object);
void *cinn_object_symbol(cinn_context *context, cinn_loaded_object *object, const char *name);
