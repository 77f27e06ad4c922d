// What stands behind a cinn_function: source compiled at run time, that on a mesh, or a built library.
//
// Each kind's own struct starts with a cinn_function. The public functions check their arguments and ask the kind.
#pragma once

#include "api/support/api.h"
#include "runtime/run/routine.h"

// What a function has compiled so far.
typedef struct cinn_statistics {
  int plans, kernels_compiled, cache_hits, static_kernels;
  int64_t lower_time, llvm_time, nvrtc_time; // in nanoseconds
} cinn_statistics;

// These leave their messages for cinn_last_error.
typedef struct cinn_function_kind {
  // The call's `report` is NULL or a cinn_tally, whose text this writes.
  cinn_status (*call)(cinn_function *function, cinn_invocation *call);
  cinn_status (*take_fault)(cinn_function *function, cinn_occasion occasion, void *stream);
  cinn_status (*prepare)(cinn_function *function, const cinn_symbol_range *ranges, int range_count,
                         const cinn_prepare_options *options);
  cinn_statistics (*count)(cinn_context *context, cinn_function *function);
  // Its work has finished.
  void (*destroy)(cinn_function *function);
  // May be NULL. A call has failed before it came here, and others must be told.
  cinn_status (*refuse)(cinn_function *function, cinn_status status);
} cinn_function_kind;

struct cinn_function {
  const cinn_function_kind *kind;
  cinn_module *module;
  cinn_device *device;          // or NULL
  struct cinn_planner *planner; // NULL where a built library makes the calls
  atomic_int references;        // the user's, and one for each call that a graph has captured
  cinn_function *next;          // of its GPU
};

#define CINN_API_NEEDS_SOURCE(function)                                                                                \
  do {                                                                                                                 \
    if ((function)->module->library)                                                                                   \
      return cinn_api_fail(CINN_UNSUPPORTED, "%s is a built library, which can only be called: give its source",       \
                           (function)->module->program->source->name);                                                 \
  } while (0)
