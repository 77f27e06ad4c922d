#include "runtime/device/driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define X(field, name, version) _Static_assert((version) <= 12000, "a driver for CUDA 12.0 would refuse " #name);
CINN_DRIVER_ENTRY_POINTS(X)
#undef X

static const struct {
  const char *name;
  int version;
  size_t offset;
} entry_points[] = {
#define X(field, name, version) {#name, version, offsetof(cinn_driver, field)},
    CINN_DRIVER_ENTRY_POINTS(X)
#undef X
};

cinn_status cinn_driver_fail(const cinn_driver *driver, CUresult result, const char *action, cinn_error *error) {
  const char *name = NULL, *text = NULL;
  if (driver->get_error_name(result, &name) != CUDA_SUCCESS || !name) name = "unknown";
  if (driver->get_error_string(result, &text) != CUDA_SUCCESS || !text) text = "the CUDA driver failed";
  return cinn_fail(error, result == CUDA_ERROR_OUT_OF_MEMORY ? CINN_OUT_OF_MEMORY : CINN_DEVICE_ERROR, CINN_NOWHERE,
                   "cannot %s: %s (%s, %d)", action, text, name, (int)result);
}

cinn_status cinn_driver_open(cinn_driver *driver, const char *path, cinn_error *error) {
  if (!path || !*path) path = secure_getenv("CINN_CUDA_DRIVER");
  if (!path || !*path) path = "libcuda.so.1";
  snprintf(driver->path, sizeof driver->path, "%s", path);
  driver->library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (!driver->library)
    return cinn_fail(error, CINN_DEVICE_ERROR, CINN_NOWHERE,
                     "cannot open the CUDA driver, which comes with NVIDIA's (Debian: libcuda1): %s", dlerror());

  PFN_cuGetProcAddress_v12000 find = (PFN_cuGetProcAddress_v12000)dlsym(driver->library, "cuGetProcAddress_v2");
  if (!find)
    return cinn_fail(error, CINN_DEVICE_ERROR, CINN_NOWHERE, "%s is not a driver for CUDA 12 or later", driver->path);
  for (size_t i = 0; i < sizeof entry_points / sizeof *entry_points; i++) {
    void *address = NULL;
    CUdriverProcAddressQueryResult found;
    CUresult result =
        find(entry_points[i].name, &address, entry_points[i].version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, &found);
    if (result != CUDA_SUCCESS || !address)
      return cinn_fail(error, CINN_DEVICE_ERROR, CINN_NOWHERE, "the CUDA driver %s does not give %s (error %d)",
                       driver->path, entry_points[i].name, (int)result);
    memcpy((char *)driver + entry_points[i].offset, &address, sizeof address);
  }
  return cinn_driver_check(driver, driver->init(0), "start the CUDA driver", error);
}
