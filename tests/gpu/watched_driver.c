// The CUDA driver that $WATCHED_DRIVER names, with a count of the graphs that it has launched. Where a graph fails,
// cinn launches plainly, so right values alone do not show that one was replayed.
#include <cuda.h>
#include <cudaTypedefs.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

EXPORTED int graph_launches;
static PFN_cuGraphLaunch_v10000 driver_launch;

static CUresult launch(CUgraphExec graph, CUstream stream) {
  CUresult result = driver_launch(graph, stream);
  graph_launches += result == CUDA_SUCCESS;
  return result;
}

EXPORTED CUresult cuGetProcAddress(const char *name, void **code, int version, cuuint64_t flags,
                                   CUdriverProcAddressQueryResult *status) {
  void *driver = dlopen(getenv("WATCHED_DRIVER"), RTLD_NOW);
  if (!driver) return CUDA_ERROR_NO_DEVICE;
  PFN_cuGetProcAddress_v12000 find = (PFN_cuGetProcAddress_v12000)dlsym(driver, "cuGetProcAddress_v2");
  CUresult result = find(name, code, version, flags, status);
  if (result == CUDA_SUCCESS && *code && !strcmp(name, "cuGraphLaunch")) {
    driver_launch = (PFN_cuGraphLaunch_v10000)*code;
    *code = (void *)launch;
  }
  return result;
}
