// What the plans of one function share on its device: constants, and the records of kernels' faults.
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
  atomic_uint_least64_t seeds; // that its calls have taken
} cinn_storage;

void cinn_storage_init(cinn_storage *storage, cinn_device *device);
// All that was taken from it has been given back.
void cinn_storage_release(cinn_storage *storage);

typedef struct cinn_constant_data {
  const void *data;
  size_t bytes;
} cinn_constant_data;

// Uploads it, unless it has already. It must not change or be freed until it is given back.
cinn_status cinn_storage_take(cinn_storage *storage, cinn_constant_data source, void **memory, cinn_error *error);
void cinn_storage_give_back(cinn_storage *storage, cinn_constant_data source);
