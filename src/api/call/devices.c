// Devices by name, and their memory.
#include "api/call/function.h"
#include "runtime/device/retire.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

static const char simulator_name[] = "libcinnsim.so";

static cinn_status open_gpu(const char *driver, const cinn_device_options *options, cinn_device **device,
                            cinn_error *error) {
  CINN_TRY(cinn_cuda_device_open(driver, options->ordinal, device, error));
  if (options->graph_replay) cinn_cuda_device_replay(*device);
  return CINN_OK;
}

static cinn_status open_simulator(const cinn_device_options *options, cinn_device **device, cinn_error *error) {
  char path[PATH_MAX];
  const char *driver = options->driver ? options->driver : cinn_find_companion(simulator_name, path, sizeof path);
  CINN_TRY(open_gpu(driver, options, device, error));
  (*device)->info.kind = "sim";
  return CINN_OK;
}

static cinn_status open_kind(const char *kind, const cinn_device_options *options, cinn_device **device,
                             cinn_error *error) {
  if (!strcmp(kind, "cuda")) return open_gpu(options->driver, options, device, error);
  if (!strcmp(kind, "sim")) return open_simulator(options, device, error);
  if (!strcmp(kind, "ref")) return cinn_host_device_open(device, error);
  if (!strcmp(kind, "cpu")) return cinn_cpu_device_open(options->threads, device, error);
  return cinn_fail(error, CINN_BAD_INPUT, CINN_NOWHERE, "no device is called '%s': use auto, cuda, cpu, sim or ref",
                   kind);
}

cinn_status cinn_device_open(const char *kind, const cinn_device_options *options, cinn_device **device) {
  CINN_API_NEEDS(device);
  *device = NULL;
  cinn_device_options chosen;
  CINN_TRY(cinn_api_options(&chosen, sizeof chosen, options));
  cinn_error error, no_gpu;
  if (kind && strcmp(kind, "auto") != 0) return cinn_api_result(open_kind(kind, &chosen, device, &error), &error);
  cinn_status status = open_kind("cuda", &chosen, device, &no_gpu);
  if (status == CINN_OK || status == CINN_BAD_INPUT) return cinn_api_result(status, &no_gpu);
  CINN_TRY(cinn_api_result(open_kind("cpu", &chosen, device, &error), &error));
  if (*device) snprintf((*device)->note, sizeof(*device)->note, "%.*s", (int)sizeof(*device)->note - 1, no_gpu.message);
  return CINN_OK;
}

void cinn_device_release(cinn_device *device) {
  if (!device) return;
  device->is_released = true;
  if (cinn_is_gpu(device)) cinn_await_retired();
  cinn_device_drop(device);
}

const cinn_device_info *cinn_device_describe(const cinn_device *device) { return device ? &device->info : NULL; }

cinn_status cinn_device_allocate(cinn_device *device, size_t bytes, void **memory) {
  CINN_API_NEEDS(device && memory);
  *memory = NULL;
  cinn_error error;
  return bytes ? cinn_api_result(device->backend->allocate(device, bytes, memory, &error), &error) : CINN_OK;
}

cinn_status cinn_device_free(cinn_device *device, void *memory) {
  if (!memory) return CINN_OK;
  CINN_API_NEEDS(device);
  cinn_error error;
  return cinn_api_result(device->backend->free(device, memory, &error), &error);
}

cinn_status cinn_device_copy(cinn_device *device, cinn_direction direction, void *to, const void *from, size_t bytes,
                             void *stream) {
  CINN_API_NEEDS(device && (unsigned)direction <= CINN_ON_DEVICE);
  if (bytes == 0) return CINN_OK;
  CINN_API_NEEDS(to && from);
  CINN_TRY(device->backend->copy(device, direction, to, from, bytes, stream, cinn_api_error()));
  return direction == CINN_TO_HOST ? cinn_device_take_fault(device, stream) : CINN_OK;
}
