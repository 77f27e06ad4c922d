// The stand-in driver's one state, and the frame that every entry point runs in.
//
// One lock guards everything, and work is done before its call returns. There is one device with its primary context.
// Handles are checked against lists before use, so a stale one is an error and never a crash.
#pragma once

#include "sim/machine/run.h"

#include <pthread.h>

// Entry points keep the names and signatures that <cuda.h> gives them.
#define SIM_ENTRY __attribute__((visibility("default"))) CUresult

// The form that drivers for CUDA 12.0 have, which <cuda.h> no longer declares.
#undef cuStreamGetCaptureInfo
CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *recorded,
                                const CUgraphNode **dependencies, size_t *dependency_count);

// X(base name, the first CUDA version with this signature, the first with another or 0)
#define SIM_ENTRY_POINTS(X)                                                                                            \
  X(cuGetProcAddress, 12000, 0)                                                                                        \
  X(cuInit, 2000, 0)                                                                                                   \
  X(cuDriverGetVersion, 2020, 0)                                                                                       \
  X(cuGetErrorName, 6000, 0)                                                                                           \
  X(cuGetErrorString, 6000, 0)                                                                                         \
  X(cuDeviceGet, 2000, 0)                                                                                              \
  X(cuDeviceGetCount, 2000, 0)                                                                                         \
  X(cuDeviceGetName, 2000, 0)                                                                                          \
  X(cuDeviceGetAttribute, 2000, 0)                                                                                     \
  X(cuDeviceTotalMem, 3020, 0)                                                                                         \
  X(cuDevicePrimaryCtxRetain, 7000, 0)                                                                                 \
  X(cuDevicePrimaryCtxRelease, 11000, 0)                                                                               \
  X(cuCtxGetCurrent, 4000, 0)                                                                                          \
  X(cuCtxSetCurrent, 4000, 0)                                                                                          \
  X(cuCtxPushCurrent, 4000, 0)                                                                                         \
  X(cuCtxPopCurrent, 4000, 0)                                                                                          \
  X(cuCtxGetDevice, 2000, 13000)                                                                                       \
  X(cuCtxSynchronize, 2000, 13000)                                                                                     \
  X(cuModuleLoadData, 2000, 0)                                                                                         \
  X(cuModuleLoadDataEx, 2010, 0)                                                                                       \
  X(cuModuleUnload, 2000, 0)                                                                                           \
  X(cuModuleGetFunction, 2000, 0)                                                                                      \
  X(cuFuncSetAttribute, 9000, 0)                                                                                       \
  X(cuFuncGetAttribute, 2020, 0)                                                                                       \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050, 0)                                                              \
  X(cuLaunchKernel, 4000, 0)                                                                                           \
  X(cuMemAlloc, 3020, 0)                                                                                               \
  X(cuMemFree, 3020, 0)                                                                                                \
  X(cuMemGetInfo, 3020, 0)                                                                                             \
  X(cuMemAllocAsync, 11020, 0)                                                                                         \
  X(cuMemFreeAsync, 11020, 0)                                                                                          \
  X(cuMemAllocFromPoolAsync, 11020, 0)                                                                                 \
  X(cuMemPoolCreate, 11020, 0)                                                                                         \
  X(cuMemPoolSetAttribute, 11020, 0)                                                                                   \
  X(cuMemPoolTrimTo, 11020, 0)                                                                                         \
  X(cuMemPoolDestroy, 11020, 0)                                                                                        \
  X(cuMemHostAlloc, 2020, 0)                                                                                           \
  X(cuMemHostGetDevicePointer, 3020, 0)                                                                                \
  X(cuMemFreeHost, 2000, 0)                                                                                            \
  X(cuMemcpyHtoD, 3020, 0)                                                                                             \
  X(cuMemcpyDtoH, 3020, 0)                                                                                             \
  X(cuMemcpyDtoD, 3020, 0)                                                                                             \
  X(cuMemcpyHtoDAsync, 3020, 0)                                                                                        \
  X(cuMemcpyDtoHAsync, 3020, 0)                                                                                        \
  X(cuMemcpyDtoDAsync, 3020, 0)                                                                                        \
  X(cuMemsetD8, 3020, 0)                                                                                               \
  X(cuMemsetD32, 3020, 0)                                                                                              \
  X(cuMemsetD8Async, 3020, 0)                                                                                          \
  X(cuMemsetD32Async, 3020, 0)                                                                                         \
  X(cuStreamCreate, 2000, 0)                                                                                           \
  X(cuStreamDestroy, 4000, 0)                                                                                          \
  X(cuStreamSynchronize, 2000, 0)                                                                                      \
  X(cuStreamQuery, 2000, 0)                                                                                            \
  X(cuStreamWaitEvent, 3020, 0)                                                                                        \
  X(cuStreamBeginCapture, 10010, 0)                                                                                    \
  X(cuStreamEndCapture, 10000, 0)                                                                                      \
  X(cuStreamIsCapturing, 10000, 0)                                                                                     \
  X(cuStreamGetCaptureInfo, 11030, 12030)                                                                              \
  X(cuUserObjectCreate, 11030, 0)                                                                                      \
  X(cuUserObjectRelease, 11030, 0)                                                                                     \
  X(cuGraphRetainUserObject, 11030, 0)                                                                                 \
  X(cuThreadExchangeStreamCaptureMode, 10010, 0)                                                                       \
  X(cuGraphCreate, 10000, 0)                                                                                           \
  X(cuGraphAddKernelNode, 12000, 0)                                                                                    \
  X(cuGraphExecKernelNodeSetParams, 12000, 0)                                                                          \
  X(cuGraphInstantiateWithFlags, 11040, 0)                                                                             \
  X(cuGraphLaunch, 10000, 0)                                                                                           \
  X(cuGraphDestroy, 10000, 0)                                                                                          \
  X(cuGraphExecDestroy, 10000, 0)                                                                                      \
  X(cuEventCreate, 2000, 0)                                                                                            \
  X(cuEventDestroy, 4000, 0)                                                                                           \
  X(cuEventRecord, 2000, 0)                                                                                            \
  X(cuEventSynchronize, 2000, 0)                                                                                       \
  X(cuEventQuery, 2000, 0)                                                                                             \
  X(cuEventElapsedTime, 2000, 0)

// Pasting comes before <cuda.h> renames an entry point, so these have the base names.
typedef enum sim_entry {
#define SIM_ENTRY_NAME(name, first, end) SIM_##name,
  SIM_ENTRY_POINTS(SIM_ENTRY_NAME)
#undef SIM_ENTRY_NAME
      SIM_ENTRY_COUNT
} sim_entry;

typedef struct sim_device {
  const char *name;
  int architecture, multiprocessors, l2_megabytes, memory_gigabytes;
  int threads_per_multiprocessor, blocks_per_multiprocessor;
  int shared_per_multiprocessor, shared_per_block; // bytes; the latter with the opt-in
} sim_device;

enum { SIM_DEFAULT_SHARED_BYTES = 48 << 10, SIM_MOST_PARAMETER_BYTES = 32764, SIM_MOST_BLOCK_Z = 64 };
enum { SIM_MOST_GRID_X = INT32_MAX, SIM_MOST_GRID_Y_AND_Z = 65535 };

enum { SIM_MOST_CAPTURED_STREAMS = 16 };

// A point in a capture: how much of each of its streams' work comes before it.
typedef struct sim_progress {
  uint32_t done[SIM_MOST_CAPTURED_STREAMS];
} sim_progress;

// A stream, an event or a memory pool.
typedef struct sim_handle {
  struct sim_handle *next;
  unsigned flags;
  bool recorded;    // of an event
  uint64_t capture; // the one in which the event was last recorded, or 0
  sim_progress progress;
} sim_handle;

// Something that a stream does. `arguments` hold no pointer to the caller's stack, so that it can be done again.
typedef CUresult sim_work(void *arguments);

typedef struct sim_driver {
  pthread_mutex_t lock;
  _Atomic(bool) idle;       // read without the lock
  const sim_device *device; // NULL before cuInit
  uint64_t loop_limit;
  CUresult sticky;
  CUresult refused_start; // what cuInit gave for a bad variable; its text is then the fault's
  cinn_error fault;
  sim_memory memory;
  sim_module *modules;
  sim_handle *streams, *events, *pools;
  cinnsim_totals totals;
  cinnsim_live live;
  cinnsim_launch last_launch;
  struct {
    unsigned calls_left;
    CUresult result;
  } failures[SIM_ENTRY_COUNT];
} sim_driver;

extern sim_driver sim_state;

// What a call needs. Each includes those before it.
typedef enum sim_need {
  SIM_NEEDS_NOTHING,
  SIM_NEEDS_DEVICE,
  SIM_NEEDS_CONTEXT, // calls that release something work after a fault, and still report it
  SIM_NEEDS_NO_FAULT,
} sim_need;

// Takes the lock, even when it fails. sim_leave gives it back, and passes the result on.
CUresult sim_enter(sim_entry entry, sim_need need);
CUresult sim_leave(CUresult result);

// The body of an entry point: under the lock, returns why the call cannot be made, or else the value of `work`.
#define SIM_CALL(name, need, work)                                                                                     \
  do {                                                                                                                 \
    CUresult refusal_ = sim_enter(SIM_##name, need);                                                                   \
    return sim_leave(refusal_ ? refusal_ : (work));                                                                    \
  } while (0)

// Writes a result through a pointer that may be null.
#define SIM_GIVE(pointer, value) ((pointer) ? (*(pointer) = (value), CUDA_SUCCESS) : CUDA_ERROR_INVALID_VALUE)

// Keeps a message for cinnsim_get_fault, and returns `result`.
CUresult sim_explain(CUresult result, const char *format, ...) CINN_PRINTF(2);

int sim_driver_version(void);
// SIM_ENTRY_COUNT if there is none.
sim_entry sim_entry_named(const char *name);
// NULL for an unknown name. NULL or an empty name gives the default.
const sim_device *sim_device_named(const char *architecture);
CUresult sim_check_stream(CUstream stream);
CUresult sim_check_pool(CUmemoryPool pool);
sim_kernel *sim_kernel_of(CUfunction function);
int sim_dynamic_shared_limit(const sim_kernel *kernel);
// A launch as work for a graph. `*arguments` is for free().
CUresult sim_launch_work(const CUDA_KERNEL_NODE_PARAMS *kernel, sim_work **work, void **arguments, size_t *size);
void sim_unload_all(void);
void sim_destroy_handles(void);

// Capture (capture.c). What breaks a rule of a capture invalidates it.

// Does the work, or records it with a copy of its arguments where the stream is being captured.
CUresult sim_submit(CUstream stream, sim_work *work, void *arguments, size_t size);
bool sim_is_captured(CUstream stream);
// An allocation node: the graphs of the stream's capture share the memory, and the last of them calls destroy(memory).
CUresult sim_capture_allocation(CUstream stream, void (*destroy)(void *), void *memory);
// For a use of a stream that cannot be captured. `action` completes "cannot ...".
CUresult sim_check_uncaptured(CUstream stream, const char *action);
// For what the capture modes call potentially unsafe.
CUresult sim_check_unsafe(const char *action);
CUresult sim_check_nothing_captured(const char *action);
CUresult sim_record_event(sim_handle *event, CUstream stream);
CUresult sim_wait_for_event(const sim_handle *event, CUstream stream);
CUresult sim_check_event_uncaptured(const sim_handle *event);
void sim_abandon_capture(CUstream stream);
void sim_destroy_graphs(void);
