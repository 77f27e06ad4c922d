// A GPU, through its primary context.
#include "runtime/device/blocks.h"
#include "runtime/device/cuda_graph.h"
#include "runtime/device/device.h"
#include "runtime/device/driver.h"
#include "runtime/device/product.h"
#include "runtime/device/retire.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_GRID_Y = 65535, LARGEST_BLOCK = 1024 };

typedef struct cuda_device {
  cinn_device base;
  CUdevice handle;
  CUcontext context;
  _Atomic(CUmemoryPool) pool; // from its first use
  atomic_bool lacks_pools;
  cinn_blocks blocks;
  cinn_backend backend;
  char name[128], architecture[32];
  cinn_driver driver;
} cuda_device;

// Makes our context current. `*other` is the caller's own, if it had one, for `leave` to put back.
static CUresult enter(const cuda_device *cuda, CUcontext *other) {
  CUcontext current = NULL;
  *other = NULL;
  CUresult result = cuda->driver.context_get(&current);
  if (result != CUDA_SUCCESS || current == cuda->context) return result;
  *other = current;
  return cuda->driver.context_set(cuda->context);
}

static CUresult leave(const cuda_device *cuda, CUcontext other, CUresult result) {
  CUresult restored = other ? cuda->driver.context_set(other) : CUDA_SUCCESS;
  return result != CUDA_SUCCESS ? result : restored;
}

// The result of `call`, made in the device's context.
#define IN_CONTEXT(cuda, call)                                                                                         \
  __extension__({                                                                                                      \
    CUcontext other_;                                                                                                  \
    CUresult result_ = enter(cuda, &other_);                                                                           \
    if (result_ == CUDA_SUCCESS) result_ = (call);                                                                     \
    leave(cuda, other_, result_);                                                                                      \
  })

// The same, for a call that allocates, frees, loads or waits. By default such a call fails while any thread captures a
// stream, and spoils that capture. Nothing that cinn leaves in a capture depends on one being replayed.
#define BESIDE_CAPTURES(cuda, call)                                                                                    \
  __extension__({                                                                                                      \
    CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;                                                        \
    bool relaxed_ = (cuda)->driver.exchange_capture_mode(&mode_) == CUDA_SUCCESS;                                      \
    CUresult outcome_ = IN_CONTEXT(cuda, call);                                                                        \
    if (relaxed_) (cuda)->driver.exchange_capture_mode(&mode_);                                                        \
    outcome_;                                                                                                          \
  })

// For a call that also frees host memory, and so is made even where the context cannot be entered.
#define RELEASE(cuda, call)                                                                                            \
  do {                                                                                                                 \
    bool was_made_ = false;                                                                                            \
    (void)BESIDE_CAPTURES(cuda, (call, was_made_ = true, CUDA_SUCCESS));                                               \
    if (!was_made_) (call);                                                                                            \
  } while (0)

static void destroy(cinn_device *device) {
  cuda_device *cuda = (cuda_device *)device;
  cinn_matrix_library *library = device->matrix_library;
  if (library) RELEASE(cuda, library->close(library));
  cinn_blocks_trim(&cuda->blocks, 0);
  if (cuda->pool) (void)BESIDE_CAPTURES(cuda, cuda->driver.pool_destroy(cuda->pool));
  if (cuda->context) cuda->driver.context_release(cuda->handle);
  free(cuda);
}

static cinn_status allocate(cinn_device *device, size_t bytes, void **memory, cinn_error *error) {
  cuda_device *cuda = (cuda_device *)device;
  CUdeviceptr address = 0;
  CUresult result = BESIDE_CAPTURES(cuda, cuda->driver.allocate(&address, bytes));
  if (result == CUDA_ERROR_OUT_OF_MEMORY && cinn_await_retired()) return allocate(device, bytes, memory, error);
  *memory = (void *)(uintptr_t)address;
  if (result == CUDA_SUCCESS) return CINN_OK;
  char action[64];
  snprintf(action, sizeof action, "allocate %zu bytes on the device", bytes);
  return cinn_driver_fail(&cuda->driver, result, action, error);
}

static cinn_status free_memory(cinn_device *device, void *memory, cinn_error *error) {
  cuda_device *cuda = (cuda_device *)device;
  return cinn_driver_check(&cuda->driver, BESIDE_CAPTURES(cuda, cuda->driver.free((uintptr_t)memory)),
                           "free device memory", error);
}

// Freeing waits for the whole device. So does cuCtxSynchronize, but that would spoil another thread's capture.
static void settle(cinn_device *device) {
  cuda_device *cuda = (cuda_device *)device;
  CUdeviceptr byte = 0;
  (void)BESIDE_CAPTURES(cuda, cuda->driver.allocate(&byte, 1) == CUDA_SUCCESS ? cuda->driver.free(byte)
                                                                              : cuda->driver.context_synchronize());
}

// The driver's default pool would give its memory up at every wait, and map it again for the next call.
static CUresult make_pool(cuda_device *cuda) {
  CUmemoryPool pool = NULL, none = NULL;
  CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                               .location = {CU_MEM_LOCATION_TYPE_DEVICE, cuda->base.info.memory.ordinal}};
  CUresult result = cuda->driver.pool_create(&pool, &properties);
  if (result == CUDA_ERROR_NOT_SUPPORTED) cuda->lacks_pools = true;
  if (result != CUDA_SUCCESS) return cuda->lacks_pools ? CUDA_SUCCESS : result;
  result = cuda->driver.pool_set(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &(cuuint64_t){UINT64_MAX});
  if (result != CUDA_SUCCESS || !atomic_compare_exchange_strong(&cuda->pool, &none, pool))
    cuda->driver.pool_destroy(pool);
  return result;
}

static cinn_status borrow(cinn_device *device, size_t bytes, void *stream, void **memory, cinn_error *error) {
  cuda_device *cuda = (cuda_device *)device;
  CUdeviceptr address = 0;
  cuuint64_t capture = 0;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUresult result = stream
                        ? IN_CONTEXT(cuda, cuda->driver.stream_get_capture(stream, &status, &capture, NULL, NULL, NULL))
                        : CUDA_SUCCESS;
  if (status == CU_STREAM_CAPTURE_STATUS_ACTIVE) // the driver's numbers may start at 0
    return cinn_blocks_borrow(&cuda->blocks, device, bytes, stream, capture + 1, memory, error);
  if (result == CUDA_SUCCESS && !cuda->pool && !cuda->lacks_pools) result = BESIDE_CAPTURES(cuda, make_pool(cuda));
  if (cuda->lacks_pools) {
    if (bytes > device->pool.held) device->pool.held = bytes;
    return cinn_blocks_borrow(&cuda->blocks, device, bytes, stream, 0, memory, error);
  }
  if (result == CUDA_SUCCESS)
    result = BESIDE_CAPTURES(cuda, cuda->driver.pool_allocate(&address, bytes, cuda->pool, stream));
  if (result == CUDA_ERROR_OUT_OF_MEMORY && cinn_await_retired()) return borrow(device, bytes, stream, memory, error);
  *memory = (void *)(uintptr_t)address;
  if (result == CUDA_SUCCESS && bytes > device->pool.held) device->pool.held = bytes;
  return cinn_driver_check(&cuda->driver, result, "take a workspace from the GPU's memory pool", error);
}

static void give_back(cinn_device *device, void *memory, void *stream) {
  cuda_device *cuda = (cuda_device *)device;
  if (cinn_blocks_give_back(&cuda->blocks, memory)) return;
  (void)BESIDE_CAPTURES(cuda, cuda->driver.pool_free((uintptr_t)memory, stream));
}

static void trim(cinn_device *device, size_t bytes) {
  cuda_device *cuda = (cuda_device *)device;
  if (cuda->pool) (void)BESIDE_CAPTURES(cuda, cuda->driver.pool_trim(cuda->pool, bytes));
  cinn_blocks_trim(&cuda->blocks, bytes);
  device->pool.held = bytes;
}

static CUresult copy_here(const cinn_driver *driver, cinn_direction direction, void *to, const void *from, size_t bytes,
                          CUstream stream) {
  if (direction == CINN_ON_DEVICE) return driver->copy_on_device((uintptr_t)to, (uintptr_t)from, bytes, stream);
  CUresult result = direction == CINN_TO_DEVICE ? driver->copy_to_device((uintptr_t)to, from, bytes, stream)
                                                : driver->copy_to_host(to, (uintptr_t)from, bytes, stream);
  return result == CUDA_SUCCESS ? driver->stream_synchronize(stream) : result;
}

static cinn_status copy(cinn_device *device, cinn_direction direction, void *to, const void *from, size_t bytes,
                        void *stream, cinn_error *error) {
  cuda_device *cuda = (cuda_device *)device;
  return cinn_driver_check(&cuda->driver,
                           BESIDE_CAPTURES(cuda, copy_here(&cuda->driver, direction, to, from, bytes, stream)),
                           "copy memory", error);
}

// On a stream of its own, since the legacy stream waits for all the blocking ones, and spoils their captures.
static CUresult upload_here(const cinn_driver *driver, void *to, const void *from, size_t bytes) {
  CUstream stream = NULL;
  CUresult result = driver->stream_create(&stream, CU_STREAM_NON_BLOCKING);
  if (result != CUDA_SUCCESS) return result;
  result = copy_here(driver, CINN_TO_DEVICE, to, from, bytes, stream);
  driver->stream_destroy(stream);
  return result;
}

static cinn_status upload(cinn_device *device, void *to, const void *from, size_t bytes, cinn_error *error) {
  cuda_device *cuda = (cuda_device *)device;
  return cinn_driver_check(&cuda->driver, BESIDE_CAPTURES(cuda, upload_here(&cuda->driver, to, from, bytes)),
                           "copy a constant to the device", error);
}

static cinn_status synchronize(cinn_device *device, void *stream, cinn_error *error) {
  cuda_device *cuda = (cuda_device *)device;
  return cinn_driver_check(&cuda->driver, BESIDE_CAPTURES(cuda, cuda->driver.stream_synchronize(stream)),
                           "finish the device's work", error);
}

static cinn_status ask_capturing(cinn_device *device, void *stream, bool *capturing, cinn_error *error) {
  cuda_device *cuda = (cuda_device *)device;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUresult result = IN_CONTEXT(cuda, cuda->driver.stream_is_capturing(stream, &status));
  // The legacy stream says this while another is captured.
  bool implicit = result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  *capturing = implicit || status != CU_STREAM_CAPTURE_STATUS_NONE;
  return cinn_driver_check(&cuda->driver, implicit ? CUDA_SUCCESS : result, "ask whether a stream is captured", error);
}

static CUresult give_to_graph(const cinn_driver *driver, CUstream stream, CUuserObject object) {
  CUstreamCaptureStatus status;
  CUgraph graph = NULL;
  CUresult result = driver->stream_get_capture(stream, &status, NULL, &graph, NULL, NULL);
  return result != CUDA_SUCCESS ? result
         : graph                ? driver->graph_retain_object(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE)
                                : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

static cinn_status tie_to_capture(cinn_device *device, void *stream, void (*release)(void *), void *thing,
                                  cinn_error *error) {
  cuda_device *cuda = (cuda_device *)device;
  CUuserObject object = NULL;
  CUresult result =
      IN_CONTEXT(cuda, cuda->driver.object_create(&object, thing, release, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
  bool is_given = false;
  if (object)
    result = IN_CONTEXT(cuda, (result = give_to_graph(&cuda->driver, stream, object), is_given = !result, result));
  if (!object) release(thing);
  if (object && !is_given) cuda->driver.object_release(object, 1);
  return cinn_driver_check(&cuda->driver, result, "join the stream's capture", error);
}

static void free_mapped(cinn_device *device, void *memory) {
  cuda_device *cuda = (cuda_device *)device;
  (void)BESIDE_CAPTURES(cuda, cuda->driver.host_free(memory));
}

static cinn_status allocate_mapped(cinn_device *device, size_t bytes, void **memory, uint64_t *address,
                                   cinn_error *error) {
  cuda_device *cuda = (cuda_device *)device;
  void *host = NULL;
  CUdeviceptr mapped = 0;
  CUresult result = BESIDE_CAPTURES(cuda, cuda->driver.host_allocate(&host, bytes, CU_MEMHOSTALLOC_DEVICEMAP));
  if (result == CUDA_SUCCESS) result = IN_CONTEXT(cuda, cuda->driver.host_get_address(&mapped, host, 0));
  if (result != CUDA_SUCCESS || !host) {
    if (host) free_mapped(device, host);
    return cinn_driver_fail(&cuda->driver, result, "map host memory for the device", error);
  }
  *memory = memset(host, 0, bytes);
  *address = mapped;
  return CINN_OK;
}

static CUresult load_here(const cinn_driver *driver, const cinn_kernel_image *image, CUmodule *module,
                          CUfunction *function) {
  CUresult result = image->binary_size ? driver->module_load(module, image->binary) : CUDA_ERROR_NO_BINARY_FOR_GPU;
  if (result != CUDA_SUCCESS && image->assembly) result = driver->module_load(module, image->assembly);
  if (result != CUDA_SUCCESS) return result;
  result = driver->module_get_function(function, *module, image->name);
  if (result == CUDA_SUCCESS && image->shared_bytes) // over 48 KB is refused otherwise
    result = driver->function_set(*function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, image->shared_bytes);
  if (result != CUDA_SUCCESS) driver->module_unload(*module);
  return result;
}

static cinn_status load(cinn_device *device, const cinn_kernel_image *image, void **module, void **entry,
                        cinn_error *error) {
  cuda_device *cuda = (cuda_device *)device;
  CUmodule loaded = NULL;
  CUfunction function = NULL;
  CUresult result = BESIDE_CAPTURES(cuda, load_here(&cuda->driver, image, &loaded, &function));
  if (result != CUDA_SUCCESS) {
    char action[384];
    int version = device->info.driver_version;
    if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
      snprintf(action, sizeof action,
               "load the kernel %.200s, whose NVRTC is newer than this driver for CUDA %d.%d (update the driver, or "
               "set CINN_NVRTC to an older NVRTC)",
               image->name, version / 1000, version % 1000 / 10);
    else
      snprintf(action, sizeof action, "load the kernel %s", image->name);
    return cinn_driver_fail(&cuda->driver, result, action, error);
  }
  *module = loaded;
  *entry = function;
  return CINN_OK;
}

static void unload(cinn_device *device, void *module) {
  cuda_device *cuda = (cuda_device *)device;
  (void)BESIDE_CAPTURES(cuda, cuda->driver.module_unload(module));
}

static cinn_status launch(cinn_device *device, void *entry, const cinn_geometry *geometry, void **parameters,
                          cinn_queue queue, cinn_error *error) {
  cuda_device *cuda = (cuda_device *)device;
  const int64_t *grid = geometry->grid, *block = geometry->block;
  // The driver takes 32 bits of each, and would run part of a larger grid without complaint.
  if ((uint64_t)grid[0] > INT32_MAX || (uint64_t)grid[1] > LARGEST_GRID_Y || (uint64_t)block[0] > LARGEST_BLOCK ||
      (uint64_t)block[1] > LARGEST_BLOCK)
    return cinn_fail(error, CINN_UNSUPPORTED, CINN_NOWHERE,
                     "a launch of %" PRId64 " x %" PRId64 " blocks of %" PRId64 " x %" PRId64
                     " threads is beyond the device's limits",
                     grid[0], grid[1], block[0], block[1]);
  CUresult result = IN_CONTEXT(
      cuda, cuda->driver.launch(entry, (unsigned)grid[0], (unsigned)grid[1], 1, (unsigned)block[0], (unsigned)block[1],
                                1, (unsigned)geometry->shared_bytes, queue.stream, parameters, NULL));
  return cinn_driver_check(&cuda->driver, result, "launch a kernel", error);
}

static void *make_graph(cinn_device *device, const cinn_recorded_launch *launches, int count) {
  cuda_device *cuda = (cuda_device *)device;
  cinn_cuda_graph *graph = NULL;
  (void)BESIDE_CAPTURES(cuda, cinn_cuda_graph_make(&cuda->driver, launches, count, &graph));
  return graph;
}

static bool replay_graph(cinn_device *device, void *graph, cinn_recorded_launch *launches, void *stream) {
  cuda_device *cuda = (cuda_device *)device;
  CUresult result = CUDA_ERROR_UNKNOWN;
  (void)IN_CONTEXT(cuda, result = cinn_cuda_graph_replay(&cuda->driver, graph, launches, stream));
  return result == CUDA_SUCCESS;
}

static void free_graph(cinn_device *device, void *graph) {
  cuda_device *cuda = (cuda_device *)device;
  RELEASE(cuda, cinn_cuda_graph_free(&cuda->driver, graph));
}

static cinn_status open_matrix_library(cinn_device *device, cinn_matrix_library **library, cinn_error *error) {
  cuda_device *cuda = (cuda_device *)device;
  cinn_status status = CINN_OK;
  CUresult result = BESIDE_CAPTURES(cuda, (status = cinn_cublas_open(device, library, error), CUDA_SUCCESS));
  return status != CINN_OK ? status : cinn_driver_check(&cuda->driver, result, "start cuBLAS", error);
}

static cinn_status multiply(cinn_device *device, const cinn_product_form *form, const cinn_product_call *call,
                            cinn_queue queue, cinn_error *error) {
  cuda_device *cuda = (cuda_device *)device;
  cinn_matrix_library *library = device->matrix_library;
  cinn_status status = CINN_OK;
  // cuBLAS does not promise to write an empty sum.
  size_t bytes = (size_t)(call->count * call->rows * call->columns) * (form->dtype.bits / 8 << form->widens);
  CUresult result =
      call->depth == 0
          ? IN_CONTEXT(cuda, cuda->driver.fill(call->c, 0, bytes, queue.stream))
          : BESIDE_CAPTURES(cuda, (status = library->multiply(library, form, call, queue, error), CUDA_SUCCESS));
  return status != CINN_OK ? status : cinn_driver_check(&cuda->driver, result, "multiply matrices", error);
}

static const cinn_backend backend = {.destroy = destroy,
                                     .allocate = allocate,
                                     .free = free_memory,
                                     .copy = copy,
                                     .upload = upload,
                                     .borrow = borrow,
                                     .give_back = give_back,
                                     .trim = trim,
                                     .settle = settle,
                                     .tie_to_capture = tie_to_capture,
                                     .synchronize = synchronize,
                                     .ask_capturing = ask_capturing,
                                     .allocate_mapped = allocate_mapped,
                                     .free_mapped = free_mapped,
                                     .load = load,
                                     .unload = unload,
                                     .launch = launch,
                                     .replay_graph = replay_graph,
                                     .free_graph = free_graph,
                                     .open_matrix_library = open_matrix_library,
                                     .multiply = multiply};

static CUresult describe(cuda_device *cuda, int ordinal) {
  const cinn_driver *driver = &cuda->driver;
  cinn_device_info *info = &cuda->base.info;
  *info = (cinn_device_info){.kind = "cuda",
                             .name = cuda->name,
                             .note = cuda->base.note,
                             .memory = {CINN_MEMORY_CUDA, ordinal},
                             .architecture = cuda->architecture,
                             .driver = driver->path,
                             .driver_handle = driver->library};
  int major = 0, minor = 0, cache_bytes = 0;
  const struct {
    CUdevice_attribute attribute;
    int *value;
  } wanted[] = {{CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
                {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
                {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &info->processors},
                {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, &cache_bytes}};
  size_t memory_bytes = 0;
  CUresult result = driver->get_version(&info->driver_version);
  if (result == CUDA_SUCCESS) result = driver->device_get_name(cuda->name, sizeof cuda->name - 1, cuda->handle);
  if (result == CUDA_SUCCESS) result = driver->device_total_memory(&memory_bytes, cuda->handle);
  for (size_t i = 0; i < sizeof wanted / sizeof *wanted && result == CUDA_SUCCESS; i++)
    result = driver->device_get_attribute(wanted[i].value, wanted[i].attribute, cuda->handle);
  snprintf(cuda->architecture, sizeof cuda->architecture, "sm_%d%d", major, minor);
  info->memory_bytes = memory_bytes;
  info->cache_bytes = (uint64_t)cache_bytes;
  return result;
}

void cinn_cuda_device_replay(cinn_device *device) { ((cuda_device *)device)->backend.make_graph = make_graph; }

// It is off by default until a real GPU has passed its test.
static cinn_status choose_replay(cuda_device *cuda, cinn_error *error) {
  const char *chosen = secure_getenv("CINN_GRAPH_REPLAY");
  if (!chosen || !*chosen || !strcmp(chosen, "0")) return CINN_OK;
  if (strcmp(chosen, "1") != 0)
    return cinn_fail(error, CINN_BAD_INPUT, CINN_NOWHERE, "CINN_GRAPH_REPLAY is '%s': use 0 or 1", chosen);
  cinn_cuda_device_replay(&cuda->base);
  return CINN_OK;
}

static cinn_status start(cuda_device *cuda, const char *path, int ordinal, cinn_error *error) {
  CINN_TRY(choose_replay(cuda, error));
  const cinn_driver *driver = &cuda->driver;
  CINN_TRY(cinn_driver_open(&cuda->driver, path, error));
  char action[64];
  snprintf(action, sizeof action, "open GPU %d", ordinal);
  CINN_TRY(cinn_driver_check(driver, driver->device_get(&cuda->handle, ordinal), action, error));
  CINN_TRY(cinn_driver_check(driver, describe(cuda, ordinal), action, error));
  CUcontext context = NULL;
  CINN_TRY(cinn_driver_check(driver, driver->context_retain(&context, cuda->handle), action, error));
  cuda->context = context;
  return cinn_driver_check(driver, IN_CONTEXT(cuda, CUDA_SUCCESS), action, error);
}

cinn_status cinn_cuda_device_open(const char *driver, int ordinal, cinn_device **device, cinn_error *error) {
  cuda_device *cuda = calloc(1, sizeof *cuda);
  if (!cuda) return cinn_out_of_memory(error);
  cuda->backend = backend;
  pthread_mutex_init(&cuda->blocks.lock, NULL);
  cuda->base.backend = &cuda->backend;
  atomic_init(&cuda->base.references, 1);
  cinn_status status = start(cuda, driver, ordinal, error);
  if (status == CINN_OK)
    *device = &cuda->base;
  else
    destroy(&cuda->base);
  return status;
}
