// The simulator with launches that return at once, so that all the time of a call is cinn's own.
#include <cuda.h>
#include <dlfcn.h>
#include <string.h>

static CUresult skip_launch(void) { return CUDA_SUCCESS; }

__attribute__((visibility("default"))) CUresult cuGetProcAddress(const char *symbol, void **pfn, int cudaVersion,
                                                                 cuuint64_t flags,
                                                                 CUdriverProcAddressQueryResult *symbolStatus) {
  void *simulator = dlopen(SIMULATOR, RTLD_NOW);
  __typeof__(cuGetProcAddress) *find = simulator ? (__typeof__(find))dlsym(simulator, "cuGetProcAddress_v2") : NULL;
  CUresult result = find ? find(symbol, pfn, cudaVersion, flags, symbolStatus) : CUDA_ERROR_NOT_FOUND;
  if (!strcmp(symbol, "cuLaunchKernel")) *pfn = (void *)skip_launch;
  return result;
}
