// What the files that run steps share.
#pragma once

#include "runtime/run/routine.h"

typedef struct cinn_temporary {
  cinn_tensor tensor;
  cinn_tensor_type type;
  size_t capacity;
} cinn_temporary;

static inline void cinn_temporary_set(const cinn_execution *run, cinn_temporary *own, const cinn_tensor_type *type,
                                      void *memory) {
  own->type = *type;
  own->tensor = (cinn_tensor){memory, run->callee->storage->device->info.memory, type->ndim, type->dtype,
                              .shape = own->type.shape};
}

// A copy for an inner call. A built library may be given shorter options than it knows.
static inline cinn_call_options cinn_options_of(const cinn_invocation *call) {
  cinn_call_options options = {0};
  __builtin_memcpy(&options, call->options,
                   call->options->size < sizeof options ? call->options->size : sizeof options);
  options.size = sizeof options;
  return options;
}

// The current step's. Those that are sizes point into `sizes`.
void cinn_find_operands(const cinn_execution *run, cinn_tensor *inputs, int64_t *sizes);
// Runs the current step, a loop or a branch, and adds to the call's `data_sizes` (control.c).
cinn_status cinn_run_control(cinn_execution *run, int64_t *data_sizes);
