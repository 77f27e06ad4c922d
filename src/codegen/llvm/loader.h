// Loading object files into the process with LLJIT. The code stays mapped as long as the context lives.
#pragma once

#include "base/file.h"

typedef struct cinn_loaded_object cinn_loaded_object;

// The bytes are copied. The object may refer to nothing outside itself but the functions of libm that ops name.
cinn_loaded_object *cinn_object_load(cinn_context *context, cinn_bytes object);
void *cinn_object_symbol(cinn_context *context, cinn_loaded_object *object, const char *name);
