#include "runtime/built/instance.h"

cinn_status cinn_built_open_cpu(const char *driver, int ordinal, int threads, cinn_device **device) {
  (void)driver, (void)ordinal;
  return cinn_cpu_device_open(threads, device, cinn_built_error());
}
