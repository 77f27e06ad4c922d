// What all public functions share: the thread's last message, size-tagged options, and DLPack's types.
#pragma once

#include "base/containers.h"
#include "ir/types.h"
#include "runtime/run/tensor.h"

// What cinn_last_error reads.
cinn_error *cinn_api_error(void);
// Both keep the message for cinn_last_error, and return the status.
cinn_status cinn_api_result(cinn_status status, const cinn_error *error);
cinn_status cinn_api_fail(cinn_status status, const char *format, ...) CINN_PRINTF(2);
// Runs `work` in a context of its own.
cinn_status cinn_work_apart(void (*work)(cinn_context *, void *), void *argument, cinn_error *error);
static inline cinn_status cinn_api_run(void (*work)(cinn_context *, void *), void *argument) {
  return cinn_work_apart(work, argument, cinn_api_error());
}
// Runs it in `home`, which outlives `context`, and raises its failure in that.
void cinn_work_in(cinn_context *context, cinn_context *home, void (*work)(cinn_context *, void *), void *argument);

#define CINN_API_NEEDS(condition)                                                                                      \
  do {                                                                                                                 \
    if (!(condition)) return cinn_api_fail(CINN_BAD_INPUT, "%s: bad argument: needs %s", __func__, #condition);        \
  } while (0)

// Raises where `status`, which set context->error, is a failure.
static inline void cinn_raise_on(cinn_context *context, cinn_status status) {
  if (status != CINN_OK) cinn_reraise(context);
}

// The same for what a public function returned.
static inline void cinn_raise_last_error(cinn_context *context, cinn_status status) {
  if (status != CINN_OK) cinn_raise(context, status, CINN_NOWHERE, "%s", cinn_last_error());
}

// Copies the caller's options, which may be NULL or from another release. Refuses fields that this one does not know.
cinn_status cinn_api_options(void *options, size_t size, const void *given);
// A copy for cinn_free, with a NUL after it.
char *cinn_api_copy(cinn_context *context, const void *bytes, size_t size);

cinn_dtype cinn_dtype_of(cinn_type type);
bool cinn_type_of(cinn_dtype dtype, cinn_type *type);

// What to give dlopen for a library that is installed with this one: `path`, or if it is not found nearby, `name`.
const char *cinn_find_companion(const char *name, char *path, size_t size);
