#include "runtime/run/storage.h"

#include "base/fork_gate.h"
#include "runtime/device/pool.h"
#include "runtime/run/faults.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef struct upload {
  cinn_constant_data source; // first, so that it is its own key
  void *memory;
  int users;
} upload;

void cinn_storage_init(cinn_storage *storage, cinn_device *device) {
  *storage = (cinn_storage){.device = device, .lock = PTHREAD_MUTEX_INITIALIZER};
  if (device) cinn_pool_join(device);
}

void cinn_storage_release(cinn_storage *storage) {
  if (!storage->device) return;
  cinn_fault_pages_free(storage);
  cinn_pool_leave(storage->device);
}

static int compare(const void *a, const void *b) { return memcmp(a, b, sizeof(cinn_constant_data)); }

static cinn_status fill(cinn_device *device, upload *own, cinn_error *error) {
  CINN_TRY(device->backend->allocate(device, own->source.bytes, &own->memory, error));
  return device->backend->upload(device, own->memory, own->source.data, own->source.bytes, error);
}

static void destroy(cinn_device *device, upload *own) {
  cinn_error ignored;
  if (own->memory) device->backend->free(device, own->memory, &ignored);
  free(own);
}

static cinn_status find_or_add(cinn_storage *storage, cinn_constant_data source, void **memory, cinn_error *error) {
  upload **found = tfind(&source, &storage->uploads, compare), *own = found ? *found : malloc(sizeof *own);
  if (!own) return cinn_out_of_memory(error);
  if (!found) {
    *own = (upload){.source = source};
    cinn_status status = fill(storage->device, own, error);
    if (status == CINN_OK && !tsearch(own, &storage->uploads, compare)) status = cinn_out_of_memory(error);
    if (status != CINN_OK) {
      destroy(storage->device, own);
      return status;
    }
  }
  own->users++;
  *memory = own->memory;
  return CINN_OK;
}

cinn_status cinn_storage_take(cinn_storage *storage, cinn_constant_data source, void **memory, cinn_error *error) {
  cinn_lock(&storage->lock);
  cinn_status status = find_or_add(storage, source, memory, error);
  cinn_unlock(&storage->lock);
  return status;
}

void cinn_storage_give_back(cinn_storage *storage, cinn_constant_data source) {
  cinn_lock(&storage->lock);
  upload *own = *(upload **)tfind(&source, &storage->uploads, compare);
  if (--own->users == 0) {
    tdelete(&source, &storage->uploads, compare);
    destroy(storage->device, own);
  }
  cinn_unlock(&storage->lock);
}
