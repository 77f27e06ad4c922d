// The device whose memory is the process's own.
#include "runtime/device/host_pool.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ALIGNMENT = 256 };

static void destroy(cinn_device *device) { free(device); }

static cinn_status allocate(cinn_device *device, size_t bytes, void **memory, cinn_error *error) {
  (void)device;
  if (posix_memalign(memory, ALIGNMENT, bytes) == 0) return CINN_OK;
  return cinn_fail(error, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory for %zu bytes", bytes);
}

static cinn_status free_memory(cinn_device *device, void *memory, cinn_error *error) {
  (void)device, (void)error;
  free(memory);
  return CINN_OK;
}

static cinn_status copy(cinn_device *device, cinn_direction direction, void *to, const void *from, size_t bytes,
                        void *stream, cinn_error *error) {
  (void)device, (void)direction, (void)stream, (void)error;
  memmove(to, from, bytes);
  return CINN_OK;
}

static cinn_status synchronize(cinn_device *device, void *stream, cinn_error *error) {
  (void)device, (void)stream, (void)error;
  return CINN_OK;
}

static cinn_status upload(cinn_device *device, void *to, const void *from, size_t bytes, cinn_error *error) {
  return copy(device, CINN_TO_DEVICE, to, from, bytes, NULL, error);
}

static const cinn_backend backend = {.destroy = destroy,
                                     .allocate = allocate,
                                     .free = free_memory,
                                     .copy = copy,
                                     .synchronize = synchronize,
                                     .upload = upload,
                                     .borrow = cinn_host_borrow,
                                     .give_back = cinn_host_give_back,
                                     .trim = cinn_host_trim};

cinn_status cinn_host_device_open(cinn_device **device, cinn_error *error) {
  cinn_device *host = calloc(1, sizeof *host);
  if (!host) return cinn_out_of_memory(error);
  host->backend = &backend;
  atomic_init(&host->references, 1);
  host->info = (cinn_device_info){.kind = "ref",
                                  .name = "reference interpreter",
                                  .note = host->note,
                                  .memory = {CINN_MEMORY_HOST, 0},
                                  .architecture = "",
                                  .driver = "",
                                  .processors = 1,
                                  .memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE)};
  *device = host;
  return CINN_OK;
}
