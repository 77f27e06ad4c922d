// The FILE of a command line: loaded from disk or from the library, and compiled as the flags ask.
#pragma once

#include "common/array.h"
#include "common/flags.h"
#include "common/json.h"
#include "common/library.h"

typedef struct program {
  const flags *given;
  const char *file;
  const library_kernel *kernel; // NULL for a file
  cinn_module *plain;           // as it was loaded
  cinn_module *module;          // with the optional inputs that the call gives
  leeway allows;                // of the call that is being checked, by its choices
  uint64_t call_seed;           // so that a call and its check draw the same numbers
} program;

// The built-in kernel that FILE means, if any. A file of that name hides it, except from --suite.
const library_kernel *program_kernel(const char *file, const flags *given);
// Whether FILE means a library that `cinnc build` made.
bool program_is_library(const char *file);
// Refuses flags that name no input of the function.
bool program_load(program *loaded, const char *file, const flags *given, failure *error);
// Makes parameters of the optional inputs that the flags or the files of `folder`, which may be NULL, give. Where those
// are the ones that it has, `module` stays the same.
bool program_choose_inputs(program *loaded, const char *folder, failure *error);
void program_release(program *loaded);

cinn_compile_options program_options(const program *loaded);
// The function's report, or an empty object for NULL.
json_object *function_report(cinn_function *function);

// NULL means "auto", which says on standard error why it passed over a GPU.
cinn_device *device_open(const char *kind, int64_t threads, failure *error);
