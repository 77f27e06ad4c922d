// A compiled plan on a device: its host program, the kernels loaded so far, and its constants.
//
// The owner fills in the description and keeps its arrays alive. Preparing and loading need the owner's lock. Running
// is safe from any thread at any time, and launches either all of a call's kernels or, if one is missing, none.
#pragma once

#include "runtime/abi.h"
#include "runtime/run/faults.h"

// CUDA's 4 KB of parameters.
enum { CINN_MOST_SLOTS = 512 };

typedef struct cinn_kernel_form {
  const char *name;
  int first_divisor_slot, divisor_count;
  bool wide;
  const cinn_product_form *product; // of a call to the matrix library, which has no code
  int shared_bytes;                 // dynamic shared memory
} cinn_kernel_form;

// What never changes. A built library has these in its tables.
typedef struct cinn_executable_form {
  cinn_host_function *measure, *run;
  int kernel_count, constant_count;
  const cinn_kernel_form *kernels;
  const cinn_constant_data *constants;
  cinn_fault_sites fault_sites; // none unless a kernel checks indices
} cinn_executable_form;

typedef struct cinn_loaded_kernel {
  void *module;          // NULL where the code is another variant's
  _Atomic(void *) entry; // NULL until loaded
} cinn_loaded_kernel;

typedef struct cinn_executable {
  cinn_executable_form form;
  cinn_storage *storage;
  cinn_loaded_kernel *kernels;
  uint64_t *constant_addresses;
  struct cinn_recordings *recordings; // or NULL; see recording.h
  cinn_fault_page *faults;            // on a GPU
  atomic_bool prepared;
} cinn_executable;

// The form is whole, or but for its host program. A zeroed executable, and one that failed here, may be released.
cinn_status cinn_executable_init(cinn_executable *executable, const cinn_executable_form *form, cinn_storage *storage,
                                 cinn_error *error);
// Uploads the constants. It may be repeated, after a failure too.
cinn_status cinn_executable_prepare(cinn_executable *executable, cinn_error *error);
cinn_status cinn_executable_load(cinn_executable *executable, int variant, const cinn_kernel_image *image,
                                 cinn_error *error);
// Its kernels must have finished.
void cinn_executable_release(cinn_executable *executable);

// The executable is prepared. `frame` has passed `measure`, and has its arguments, workspace and fault record. Returns
// CINN_WOULD_COMPILE, with no message, if a kernel is missing.
cinn_status cinn_executable_run(cinn_executable *executable, const cinn_frame *frame, cinn_queue queue,
                                cinn_error *error);

// One launch, as the host program asks for it.
typedef struct cinn_launch_request {
  int variant;
  bool is_alone; // it is all that its call does
  const uint64_t *slots;
  cinn_geometry geometry;
  int64_t settings[2];
} cinn_launch_request;

// Runs the host program, and gives `visit` each launch that is not empty, until it fails.
typedef cinn_status cinn_launch_visitor(void *state, const cinn_launch_request *launch);
cinn_status cinn_executable_visit(const cinn_executable *executable, const cinn_frame *frame,
                                  cinn_launch_visitor *visit, void *state);

// Whether to launch through the device's `keep_threads`. Otherwise each launch gathers the threads that it needs.
static inline bool cinn_keeps_threads(const cinn_device *device, int parallel_launches) {
  return parallel_launches > 1 && device->backend->keep_threads;
}

// Writes the slots as the kernel takes them, and returns how many there are.
static inline int cinn_marshal_slots(const cinn_kernel_form *kernel, const cinn_launch_request *launch,
                                     uint64_t *slots) {
  int slot = 0;
  for (; slot < kernel->first_divisor_slot; slot++) slots[slot] = launch->slots[slot];
  for (int i = 0; i < kernel->divisor_count; i++, slot += 2)
    cinn_make_divider((int64_t)launch->slots[slot], kernel->wide ? 64 : 32, &slots[slot], &slots[slot + 1]);
  slots[slot++] = (uint64_t)launch->settings[0];
  slots[slot++] = (uint64_t)launch->settings[1];
  return slot;
}

// Queues a kernel, or with a NULL `entry` the variant's product. `parameters` point at such slots.
static inline cinn_status cinn_issue(const cinn_executable *executable, int variant, void *entry,
                                     const cinn_geometry *geometry, void **parameters, cinn_queue queue,
                                     cinn_error *error) {
  cinn_device *device = executable->storage->device;
  if (entry) return device->backend->launch(device, entry, geometry, parameters, queue, error);
  return device->backend->multiply(device, executable->form.kernels[variant].product, *parameters, queue, error);
}
