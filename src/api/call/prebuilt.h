// A library that cinn_build made, behind the handles of the public API. Its own runtime makes each call.
//
// The module's program is parsed from the library's outline. It gives the signature, examples and reference results.
#pragma once

#include "api/call/function.h"
#include "runtime/descriptor.h"

// Sets the module's program, descriptor and built function.
void cinn_prebuilt_load(cinn_context *context, cinn_module *module, const char *path, const cinn_load_options *options);
// Gives the outline's symbols the names that the user did.
void cinn_prebuilt_name_symbols(cinn_module *module);

// Sets function->prebuilt, unless the device is the interpreter.
cinn_status cinn_prebuilt_open(cinn_function *function);
void cinn_prebuilt_close(cinn_function *function);
// These do what the public functions do. The options are whole.
cinn_status cinn_prebuilt_output_types(cinn_function *function, const cinn_tensor *inputs, int input_count,
                                       cinn_tensor_type *types, int capacity, int *count);
cinn_status cinn_prebuilt_call(cinn_function *function, const cinn_tensor *inputs, int input_count,
                               const cinn_tensor *outputs, int output_count, const cinn_call_options *options);
cinn_status cinn_prebuilt_prepare(cinn_function *function, const cinn_prepare_options *options);
cinn_status cinn_prebuilt_poll(cinn_function *function);
// The plans that have served a call with a report.
int cinn_prebuilt_plans(const cinn_function *function);

#define CINN_API_NEEDS_SOURCE(function)                                                                                \
  do {                                                                                                                 \
    if ((function)->module->descriptor)                                                                                \
      return cinn_api_fail(CINN_UNSUPPORTED, "%s is a built library, which can only be called: give its source",       \
                           (function)->module->program->source->name);                                                 \
  } while (0)
