// A device: memory, and a place to run kernels. Each kind fills one table of functions.
//
// All functions are thread-safe and return plain statuses. A device lives until its last reference is released.
#pragma once

#include "base/error.h"
#include "runtime/abi.h"

#include <stdatomic.h>

// A compiled kernel in the forms that a device may take. Either may be missing.
typedef struct cinn_kernel_image {
  const char *name;
  const void *binary; // a cubin
  size_t binary_size;
  const char *assembly;      // PTX
  cinn_cpu_kernel *function; // code that is already in the process
} cinn_kernel_image;

typedef struct cinn_geometry {
  int64_t grid[2], block[2];
} cinn_geometry;

struct cinn_scripted_launch;
struct cinn_matrix_library;
struct cinn_product_form;
struct cinn_product_call;

typedef struct cinn_backend {
  void (*destroy)(cinn_device *device);
  cinn_status (*allocate)(cinn_device *device, size_t bytes, void **memory, cinn_error *error);
  cinn_status (*free)(cinn_device *device, void *memory, cinn_error *error);
  cinn_status (*copy)(cinn_device *device, cinn_direction direction, void *to, const void *from, size_t bytes,
                      void *stream, cinn_error *error);
  cinn_status (*synchronize)(cinn_device *device, void *stream, cinn_error *error);
  // Copies into memory that no stream uses yet, without waiting for any. May be NULL where `copy` does that.
  cinn_status (*upload)(cinn_device *device, void *to, const void *from, size_t bytes, cinn_error *error);
  // Zeroed host memory that kernels can write at `address`.
  cinn_status (*allocate_mapped)(cinn_device *device, size_t bytes, void **memory, uint64_t *address,
                                 cinn_error *error);
  void (*free_mapped)(cinn_device *device, void *memory);
  // The rest are NULL on a device that runs no kernels.
  cinn_status (*load)(cinn_device *device, const cinn_kernel_image *image, void **module, void **entry,
                      cinn_error *error);
  void (*unload)(cinn_device *device, void *module);
  cinn_status (*launch)(cinn_device *device, void *entry, const cinn_geometry *geometry, void **parameters,
                        void *stream, cinn_error *error);
  // Whether work on the stream is being recorded, so that nothing may be allocated or waited for. May be NULL.
  cinn_status (*ask_capturing)(cinn_device *device, void *stream, bool *capturing, cinn_error *error);
  // Kernel launches as one graph; NULL where the device has none. The first gives NULL if it cannot be made. Replaying
  // first takes in the launches that are marked as changed, and returns false if it has queued nothing.
  void *(*make_graph)(cinn_device *device, const struct cinn_scripted_launch *launches, int count);
  bool (*replay_graph)(cinn_device *device, void *graph, struct cinn_scripted_launch *launches, void *stream);
  void (*free_graph)(cinn_device *device, void *graph);
  // See runtime/product.h. The first leaves *library alone if the machine has none.
  cinn_status (*open_matrix_library)(cinn_device *device, struct cinn_matrix_library **library, cinn_error *error);
  cinn_status (*multiply)(cinn_device *device, const struct cinn_product_form *form, const void *packed,
                          const struct cinn_product_call *call, void *stream, cinn_error *error);
} cinn_backend;

struct cinn_device {
  const cinn_backend *backend;
  cinn_device_info info;
  atomic_int references;
  _Atomic(struct cinn_matrix_library *) matrix_library; // once it is open
  char note[256];
};

// `driver` may be NULL: see cinn_driver_open.
cinn_status cinn_cuda_device_open(const char *driver, int ordinal, cinn_device **device, cinn_error *error);
// Plain memory, and no kernels.
cinn_status cinn_host_device_open(cinn_device **device, cinn_error *error);
// The same memory, and kernels on OpenMP's threads: at most `threads`, or if that is 0 as many as OpenMP offers.
cinn_status cinn_cpu_device_open(int64_t threads, cinn_device **device, cinn_error *error);
// How many threads a launch on such a device may use now.
int cinn_cpu_threads(const cinn_device *device);

static inline cinn_device *cinn_device_retain(cinn_device *device) {
  if (device) atomic_fetch_add(&device->references, 1);
  return device;
}

static inline void cinn_device_drop(cinn_device *device) {
  if (device && atomic_fetch_sub(&device->references, 1) == 1) device->backend->destroy(device);
}

static inline cinn_status cinn_ask_capturing(cinn_device *device, void *stream, bool *capturing, cinn_error *error) {
  *capturing = false;
  return device && device->backend->ask_capturing ? device->backend->ask_capturing(device, stream, capturing, error)
                                                  : CINN_OK;
}

// False where the driver cannot say; the stream's next use then reports why.
static inline bool cinn_is_capturing(cinn_device *device, void *stream) {
  bool capturing;
  cinn_error ignored;
  return cinn_ask_capturing(device, stream, &capturing, &ignored) == CINN_OK && capturing;
}

static inline cinn_status cinn_out_of_memory(cinn_error *error) {
  cinn_fail(error, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
  return CINN_OUT_OF_MEMORY;
}
