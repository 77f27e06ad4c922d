// A library that cinn_build made, as a kind of function. It has its own copy of the runner, which makes each call.
#pragma once

#include "api/module/module.h"
#include "api/support/function.h"

// Whether the module's library can serve with this device and these options.
cinn_status cinn_library_check(const cinn_function *head, const cinn_compile_options *options);
// Sets *function once there is something to destroy, so perhaps after a failure too.
cinn_status cinn_library_open(const cinn_function *head, cinn_function **function);

typedef struct cinn_library_function {
  cinn_function function;
  const cinn_descriptor *library;
  const cinn_built_function *built;
  cinn_instance *instance;
  atomic_bool served[2048]; // by plan, of the calls that asked for a report
  // For a library of version 1, which has no runner: a table whose one routine calls it.
  cinn_callee callee;
  cinn_routine routine;
  cinn_storage storage;
} cinn_library_function;

// Keeps the library's message, unless the status is CINN_OK.
static inline cinn_status cinn_library_result(const cinn_library_function *self, cinn_status status) {
  return status == CINN_OK ? status : cinn_api_fail(status, "%s", self->library->last_error());
}

// Sets up `callee`, whose calls take a cinn_built_report.
void cinn_library_adopt_version_1(cinn_library_function *self);
