#include "runtime/built/instance.h"

cinn_status cinn_built_open_cuda(const char *driver, int ordinal, int threads, cinn_device **device) {
  (void)threads;
  return cinn_cuda_device_open(driver, ordinal, device, cinn_built_error());
}
