// The CUDA driver's entry points, each at a fixed version with the signature that NVIDIA's headers give that version.
//
// The library is opened at run time and never unloaded, since a driver leaves threads and exit handlers behind.
#pragma once

#include "base/error.h"

#include <cuda.h>
#include <cudaTypedefs.h>
#include <pthread.h>

// field, entry point, version
#define CINN_DRIVER_ENTRY_POINTS(X)                                                                                    \
  X(get_error_name, cuGetErrorName, 6000)                                                                              \
  X(get_error_string, cuGetErrorString, 6000)                                                                          \
  X(init, cuInit, 2000)                                                                                                \
  X(get_version, cuDriverGetVersion, 2020)                                                                             \
  X(device_get, cuDeviceGet, 2000)                                                                                     \
  X(device_get_name, cuDeviceGetName, 2000)                                                                            \
  X(device_get_attribute, cuDeviceGetAttribute, 2000)                                                                  \
  X(device_total_memory, cuDeviceTotalMem, 3020)                                                                       \
  X(context_retain, cuDevicePrimaryCtxRetain, 7000)                                                                    \
  X(context_release, cuDevicePrimaryCtxRelease, 11000)                                                                 \
  X(context_get, cuCtxGetCurrent, 4000)                                                                                \
  X(context_set, cuCtxSetCurrent, 4000)                                                                                \
  X(context_synchronize, cuCtxSynchronize, 2000)                                                                       \
  X(allocate, cuMemAlloc, 3020)                                                                                        \
  X(free, cuMemFree, 3020)                                                                                             \
  X(pool_create, cuMemPoolCreate, 11020)                                                                               \
  X(pool_set, cuMemPoolSetAttribute, 11020)                                                                            \
  X(pool_trim, cuMemPoolTrimTo, 11020)                                                                                 \
  X(pool_destroy, cuMemPoolDestroy, 11020)                                                                             \
  X(pool_allocate, cuMemAllocFromPoolAsync, 11020)                                                                     \
  X(pool_free, cuMemFreeAsync, 11020)                                                                                  \
  X(host_allocate, cuMemHostAlloc, 2020)                                                                               \
  X(host_free, cuMemFreeHost, 2000)                                                                                    \
  X(host_get_address, cuMemHostGetDevicePointer, 3020)                                                                 \
  X(copy_to_device, cuMemcpyHtoDAsync, 3020)                                                                           \
  X(copy_to_host, cuMemcpyDtoHAsync, 3020)                                                                             \
  X(copy_on_device, cuMemcpyDtoDAsync, 3020)                                                                           \
  X(fill, cuMemsetD8Async, 3020)                                                                                       \
  X(stream_create, cuStreamCreate, 2000)                                                                               \
  X(stream_destroy, cuStreamDestroy, 4000)                                                                             \
  X(stream_synchronize, cuStreamSynchronize, 2000)                                                                     \
  X(stream_is_capturing, cuStreamIsCapturing, 10000)                                                                   \
  X(stream_get_capture, cuStreamGetCaptureInfo, 11030)                                                                 \
  X(object_create, cuUserObjectCreate, 11030)                                                                          \
  X(object_release, cuUserObjectRelease, 11030)                                                                        \
  X(graph_retain_object, cuGraphRetainUserObject, 11030)                                                               \
  X(module_load, cuModuleLoadData, 2000)                                                                               \
  X(module_unload, cuModuleUnload, 2000)                                                                               \
  X(module_get_function, cuModuleGetFunction, 2000)                                                                    \
  X(function_set, cuFuncSetAttribute, 9000)                                                                            \
  X(graph_create, cuGraphCreate, 10000)                                                                                \
  X(graph_add_kernel, cuGraphAddKernelNode, 12000)                                                                     \
  X(graph_instantiate, cuGraphInstantiateWithFlags, 11040)                                                             \
  X(graph_destroy, cuGraphDestroy, 10000)                                                                              \
  X(replay_set_kernel, cuGraphExecKernelNodeSetParams, 12000)                                                          \
  X(replay_launch, cuGraphLaunch, 10000)                                                                               \
  X(replay_destroy, cuGraphExecDestroy, 10000)                                                                         \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, 10010)                                                   \
  X(launch, cuLaunchKernel, 4000)

typedef struct cinn_driver {
  void *library;
  char path[4096];
#define X(field, name, version) PFN_##name##_v##version field;
  CINN_DRIVER_ENTRY_POINTS(X)
#undef X
} cinn_driver;

// Opens `path`, else $CINN_CUDA_DRIVER, else libcuda.so.1, and initializes it.
cinn_status cinn_driver_open(cinn_driver *driver, const char *path, cinn_error *error);
cinn_status cinn_driver_fail(const cinn_driver *driver, CUresult result, const char *action, cinn_error *error);

// The same for two handles exactly where they are one stream. Never 0.
static inline uintptr_t cinn_stream_key(void *stream) {
  return stream == CU_STREAM_PER_THREAD ? (uintptr_t)pthread_self() : (uintptr_t)(stream ? stream : CU_STREAM_LEGACY);
}

// `action` completes "cannot ...".
static inline cinn_status cinn_driver_check(const cinn_driver *driver, CUresult result, const char *action,
                                            cinn_error *error) {
  return result == CUDA_SUCCESS ? CINN_OK : cinn_driver_fail(driver, result, action, error);
}
