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
  int shared_bytes;          // that its launches will ask for
} cinn_kernel_image;

typedef struct cinn_geometry {
  int64_t grid[2], block[2];
  int shared_bytes; // dynamic shared memory
} cinn_geometry;

// How many threads a launch on a CPU can use.
static inline int64_t cinn_useful_threads(const cinn_geometry *geometry) {
  int64_t tasks = geometry->grid[0] * geometry->grid[1];
  return geometry->block[0] < tasks ? geometry->block[0] : tasks;
}

// Where a launch goes.
typedef struct cinn_queue {
  void *stream;           // on a GPU
  int threads;            // on a CPU: the most to use, or 0 for the device's
  struct cinn_team *team; // on a CPU: the threads that wait for it, or NULL
} cinn_queue;

typedef cinn_status cinn_launch_series(cinn_queue queue, void *state);

// A launch that is kept, to be made again.
typedef struct cinn_recorded_launch {
  int variant, slot_count;
  void *entry;                // NULL for a call of the matrix library
  _Atomic(void *) *successor; // if set, where a kernel will appear that takes the place of `entry`
  cinn_geometry geometry;
  uint64_t *slots; // as the kernel takes them
  void **parameters;
  bool changed; // since a graph last took it in
  int graph_length;
  void *graph; // of that many launches, from this one on
} cinn_recorded_launch;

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
  // Copies into memory that no stream uses yet, without waiting for any.
  cinn_status (*upload)(cinn_device *device, void *to, const void *from, size_t bytes, cinn_error *error);
  // Behind pool.h. Trimming keeps enough for requests of `bytes`.
  cinn_status (*borrow)(cinn_device *device, size_t bytes, void *stream, void **memory, cinn_error *error);
  void (*give_back)(cinn_device *device, void *memory, void *stream);
  void (*trim)(cinn_device *device, size_t bytes);
  // The rest are NULL on a device that runs no kernels.
  cinn_status (*load)(cinn_device *device, const cinn_kernel_image *image, void **module, void **entry,
                      cinn_error *error);
  void (*unload)(cinn_device *device, void *module);
  cinn_status (*launch)(cinn_device *device, void *entry, const cinn_geometry *geometry, void **parameters,
                        cinn_queue queue, cinn_error *error);
  // See runtime/device/product.h. The first leaves *library alone if the machine has none.
  cinn_status (*open_matrix_library)(cinn_device *device, struct cinn_matrix_library **library, cinn_error *error);
  cinn_status (*multiply)(cinn_device *device, const struct cinn_product_form *form,
                          const struct cinn_product_call *call, cinn_queue queue, cinn_error *error);

  // Only a CPU's. Calls `series`, which launches kernels, and keeps threads at hand meanwhile.
  cinn_status (*keep_threads)(cinn_device *device, cinn_queue queue, cinn_launch_series *series, void *state);
  void (*turn_threads)(struct cinn_team *team); // see cinn_team_turn

  // The rest are only a GPU's.

  // Zeroed host memory that kernels can write at `address`.
  cinn_status (*allocate_mapped)(cinn_device *device, size_t bytes, void **memory, uint64_t *address,
                                 cinn_error *error);
  void (*free_mapped)(cinn_device *device, void *memory);
  // Waits for all queued work, and spoils no capture.
  void (*settle)(cinn_device *device);
  // Whether work on the stream is being recorded, so that nothing may be compiled or waited for.
  cinn_status (*ask_capturing)(cinn_device *device, void *stream, bool *capturing, cinn_error *error);
  // Calls release(thing), which may not use the driver, once the stream's capture and all graphs from it are gone. It
  // does so after a failure too.
  cinn_status (*tie_to_capture)(cinn_device *device, void *stream, void (*release)(void *), void *thing,
                                cinn_error *error);
  // Kernel launches as one graph; NULL unless replay is turned on. The first gives NULL if it cannot be made.
  // Replaying first takes in the launches that are marked as changed, and returns false if it has queued nothing.
  void *(*make_graph)(cinn_device *device, const cinn_recorded_launch *launches, int count);
  bool (*replay_graph)(cinn_device *device, void *graph, cinn_recorded_launch *launches, void *stream);
  void (*free_graph)(cinn_device *device, void *graph);
} cinn_backend;

enum { CINN_POOL_SLOTS = 256 };

// See pool.h.
typedef struct cinn_pool {
  atomic_int users;
  atomic_size_t held, reserved, largest, recent; // bytes; the last two of one request, ever and in this period
  atomic_long period;
  atomic_int slot_count; // that have ever held a block of host memory
  struct {
    _Atomic(void *) block;
    atomic_size_t bytes;
  } slots[CINN_POOL_SLOTS];
} cinn_pool;

struct cinn_device {
  const cinn_backend *backend;
  cinn_device_info info;
  int most_workers; // on a CPU: how many threads a plan keeps scratch memory for
  atomic_int references;
  _Atomic(struct cinn_matrix_library *) matrix_library; // once it is open
  char note[256];
  cinn_pool pool;
  // For the public API.
  atomic_bool is_released;         // by the user
  struct cinn_function *functions; // on a GPU, whose faults a copy reports
  cinn_error unreported;           // the fault of one that is gone
};

// `driver` may be NULL: see cinn_driver_open.
cinn_status cinn_cuda_device_open(const char *driver, int ordinal, cinn_device **device, cinn_error *error);
// Before its first call: turns on what $CINN_GRAPH_REPLAY does.
void cinn_cuda_device_replay(cinn_device *device);
// Plain memory, and no kernels.
cinn_status cinn_host_device_open(cinn_device **device, cinn_error *error);
// The same memory, and kernels on OpenMP's threads: at most `threads`, or if that is 0 as many as OpenMP offers.
cinn_status cinn_cpu_device_open(int64_t threads, cinn_device **device, cinn_error *error);
// What such a device was opened with, or 1 after a fork.
int cinn_cpu_thread_limit(const cinn_device *device);
// How many threads a launch on such a device may use now.
int cinn_cpu_threads(const cinn_device *device, cinn_queue queue);

static inline bool cinn_is_gpu(const cinn_device *device) {
  return device && device->info.memory.kind == CINN_MEMORY_CUDA;
}

// A frame's `processors`.
static inline int cinn_planned_processors(const cinn_device *device) {
  return device->most_workers ? device->most_workers : device->info.processors;
}

static inline cinn_device *cinn_device_retain(cinn_device *device) {
  if (device) atomic_fetch_add(&device->references, 1);
  return device;
}

static inline void cinn_device_drop(cinn_device *device) {
  if (device && atomic_fetch_sub(&device->references, 1) == 1) device->backend->destroy(device);
}

static inline cinn_status cinn_ask_capturing(cinn_device *device, void *stream, bool *capturing, cinn_error *error) {
  *capturing = false;
  return cinn_is_gpu(device) ? device->backend->ask_capturing(device, stream, capturing, error) : CINN_OK;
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
