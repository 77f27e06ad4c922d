// What the parts of a built library's runtime share.
#pragma once

#include "runtime/built/built.h"

typedef struct cinn_loaded_plan {
  cinn_routine routine; // first, so that the runner's pointer finds the rest
  const cinn_built_plan *built;
  unsigned char *unpacked[2]; // cubins and PTX, from when a kernel is first loaded
} cinn_loaded_plan;

typedef struct cinn_loaded_function {
  cinn_callee callee; // first, likewise
  const cinn_built_function *built;
  cinn_instance *instance;
} cinn_loaded_function;

struct cinn_instance {
  const cinn_built_library *library;
  cinn_storage storage;
  pthread_mutex_t lock; // for loading
  cinn_loaded_function *functions;
  cinn_callee **callees; // those of the functions
  int plan_count;
  cinn_loaded_plan plans[]; // those that this processor runs best
};

extern const cinn_provider cinn_built_provider;

// This thread's last failure.
cinn_error *cinn_built_error(void);
#define CINN_BUILT_FAIL(code, ...) (cinn_fail(cinn_built_error(), code, CINN_NOWHERE, __VA_ARGS__), code)

// Loads what a measured frame launches, or without one all that the plan has, and prepares the executable.
cinn_status cinn_instance_load(cinn_instance *instance, cinn_loaded_plan *plan, const cinn_frame *frame);
// Fails with the reason why none of the function's plans serves these sizes.
cinn_status cinn_refuse_sizes(const cinn_loaded_function *function, const int64_t *given, const int64_t *data_sizes,
                              int known);
// The highest level of x86-64 that this machine runs and $CINN_CPU allows; 0 on other architectures.
cinn_status cinn_processor_level(int *level);
