// What the plans of one function share on its device: constants, packed weights, and the records of kernels' faults.
//
// Thread-safe.
#pragma once

#include "runtime/device/product.h"

#include <pthread.h>

typedef struct cinn_storage {
  cinn_device *device; // or NULL
  pthread_mutex_t lock;
  void *uploads; // a tree of tsearch
  _Atomic(struct cinn_fault_page *) fault_pages;
  // Calls in progress, in two halves of which new calls join one. See routine.h.
  atomic_int callers[2], current_half;
} cinn_storage;

void cinn_storage_init(cinn_storage *storage, cinn_device *device);
// All that was taken from it has been given back.
void cinn_storage_release(cinn_storage *storage);

// A constant's bytes, where the device's matrix library is not to pack them.
static inline cinn_weights cinn_plain_bytes(const void *data, size_t bytes) {
  return (cinn_weights){.data = data, .depth = -1, .columns = (int64_t)bytes};
}

// Uploads or packs them, unless it has already. They must not change or be freed until they are given back.
cinn_status cinn_storage_take(cinn_storage *storage, cinn_weights source, void **memory, cinn_error *error);
void cinn_storage_give_back(cinn_storage *storage, cinn_weights source);
