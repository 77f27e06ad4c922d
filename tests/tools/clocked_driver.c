// A CUDA driver for testing the tools: the simulator, with a made-up clock, events and graphs.
//
// A launch takes $CLOCKED_LAUNCH_US (10) and a copy moves 1,000 GB/s, reads and writes together. Work between two
// events, or in a graph, only advances the clock. With $CLOCKED_CORRUPT, the last element of each copy to the host
// changes its sign.
#include <cuda.h>
#include <cudaTypedefs.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static PFN_cuGetProcAddress_v12000 simulator_find;
static PFN_cuLaunchKernel_v4000 simulator_launch;
static PFN_cuMemcpyDtoDAsync_v3020 simulator_copy;
static PFN_cuMemcpyDtoHAsync_v3020 simulator_fetch;
static double now_us, launch_us = 10, capture_start_us;
static bool timing, capturing;

static CUresult launch(CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                       unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void **parameters,
                       void **extra) {
  now_us += launch_us;
  if (timing || capturing) return CUDA_SUCCESS;
  return simulator_launch(kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, stream, parameters, extra);
}

static CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  now_us += 2 * (double)bytes / 1e6;
  return timing || capturing ? CUDA_SUCCESS : simulator_copy(to, from, bytes, stream);
}

static CUresult fetch(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  CUresult result = simulator_fetch(to, from, bytes, stream);
  if (bytes && getenv("CLOCKED_CORRUPT")) ((unsigned char *)to)[bytes - 1] ^= 0x80;
  return result;
}

// Events and graphs are each one number of microseconds.
static CUresult make_number(double **handle, double value) {
  *handle = malloc(sizeof **handle);
  if (!*handle) return CUDA_ERROR_OUT_OF_MEMORY;
  **handle = value;
  return CUDA_SUCCESS;
}

static CUresult destroy(void *handle) {
  free(handle);
  return CUDA_SUCCESS;
}

static CUresult event_create(double **event, unsigned flags) {
  return flags ? CUDA_ERROR_INVALID_VALUE : make_number(event, 0);
}

static CUresult event_record(double *event, CUstream stream) {
  *event = now_us;
  timing = !timing;
  return stream ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

static CUresult event_synchronize(const double *event) { return event ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE; }

static CUresult event_elapsed(float *milliseconds, const double *start, const double *end) {
  *milliseconds = (float)((*end - *start) / 1e3);
  return CUDA_SUCCESS;
}

// As in CUDA, the default stream cannot be captured.
static CUresult capture_begin(CUstream stream, CUstreamCaptureMode mode) {
  (void)mode;
  capturing = true;
  capture_start_us = now_us;
  return stream ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

static CUresult capture_end(CUstream stream, double **graph) {
  (void)stream;
  capturing = false;
  return make_number(graph, now_us - capture_start_us);
}

// A replay takes half as long as its launches, so that a test can tell which was timed.
static CUresult graph_instantiate(double **replay, const double *graph, unsigned long long flags) {
  return flags ? CUDA_ERROR_INVALID_VALUE : make_number(replay, *graph / 2);
}

static CUresult graph_launch(const double *replay, CUstream stream) {
  (void)stream;
  now_us += *replay;
  return CUDA_SUCCESS;
}

static const struct {
  const char *name;
  void *code;
} replaced[] = {
    {"cuLaunchKernel", launch},
    {"cuMemcpyDtoDAsync", copy},
    {"cuMemcpyDtoHAsync", fetch},
    {"cuEventCreate", event_create},
    {"cuEventDestroy", destroy},
    {"cuEventRecord", event_record},
    {"cuEventSynchronize", event_synchronize},
    {"cuEventElapsedTime", event_elapsed},
    {"cuStreamBeginCapture", capture_begin},
    {"cuStreamEndCapture", capture_end},
    {"cuGraphInstantiateWithFlags", graph_instantiate},
    {"cuGraphLaunch", graph_launch},
    {"cuGraphDestroy", destroy},
    {"cuGraphExecDestroy", destroy},
};

__attribute__((visibility("default"))) CUresult
cuGetProcAddress(const char *name, void **code, int version, cuuint64_t flags, CUdriverProcAddressQueryResult *status) {
  if (!simulator_find) {
    void *simulator = dlopen(SIMULATOR, RTLD_NOW);
    if (!simulator) return CUDA_ERROR_NOT_FOUND;
    simulator_find = (PFN_cuGetProcAddress_v12000)dlsym(simulator, "cuGetProcAddress_v2");
    simulator_find("cuLaunchKernel", (void **)&simulator_launch, 4000, 0, NULL);
    simulator_find("cuMemcpyDtoDAsync", (void **)&simulator_copy, 3020, 0, NULL);
    simulator_find("cuMemcpyDtoHAsync", (void **)&simulator_fetch, 3020, 0, NULL);
    const char *given = getenv("CLOCKED_LAUNCH_US");
    if (given) launch_us = strtod(given, NULL);
  }
  for (size_t i = 0; i < sizeof replaced / sizeof *replaced; i++) {
    if (strcmp(name, replaced[i].name) != 0) continue;
    *code = replaced[i].code;
    if (status) *status = CU_GET_PROC_ADDRESS_SUCCESS;
    return CUDA_SUCCESS;
  }
  return simulator_find(name, code, version, flags, status);
}
