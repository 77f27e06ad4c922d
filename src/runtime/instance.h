// What the parts of a built library's runtime share.
#pragma once

#include "runtime/built.h"
#include "runtime/executable.h"

// No size exceeds this, as in ir/dim.h.
#define CINN_LARGEST_GIVEN ((int64_t)1 << 56)

typedef struct cinn_loaded_plan {
  const cinn_built_plan *built;
  cinn_executable executable;
  unsigned char *unpacked[2]; // cubins and PTX, from when a kernel is first loaded
} cinn_loaded_plan;

struct cinn_instance {
  const cinn_built_library *library;
  cinn_device *device;
  cinn_storage storage;
  pthread_mutex_t lock; // for loading
  bool checks_indices;
  int plan_count;
  cinn_loaded_plan plans[]; // those that this processor runs best
};

// This thread's last failure.
cinn_error *cinn_built_error(void);
#define CINN_BUILT_FAIL(code, ...) (cinn_fail(cinn_built_error(), code, CINN_NOWHERE, __VA_ARGS__), code)

// Loads what a measured frame launches, or without one all that the plan has, and prepares the executable.
cinn_status cinn_instance_load(cinn_instance *instance, cinn_loaded_plan *plan, const cinn_frame *frame);
// The highest level of x86-64 that this machine runs and $CINN_CPU allows; 0 on other architectures.
cinn_status cinn_processor_level(int *level);
