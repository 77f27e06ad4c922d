// The device memory that the plans of one function share: constants, and a workspace for each stream.
//
// Nothing is freed before the storage is, since queued work or a captured graph may still use it. Thread-safe.
#pragma once

#include "runtime/product.h"

#include <pthread.h>

typedef struct cinn_workspace {
  struct cinn_workspace *next;
  void *stream;
  pthread_t thread;     // tells apart the streams behind CUDA's per-thread handle
  pthread_mutex_t lock; // keeps together the launches of a call, where threads share the stream
  void *memory;
  atomic_size_t bytes;
} cinn_workspace;

typedef struct cinn_storage {
  cinn_device *device;
  pthread_mutex_t lock;
  struct cinn_allocation *allocations;
  struct cinn_packing *packings;
  void *constant_tree, *packing_tree; // of tsearch, to find those two. What it has no memory for is not shared.
  _Atomic(cinn_workspace *) workspaces;
  atomic_size_t workspace_bytes;
} cinn_storage;

void cinn_storage_init(cinn_storage *storage, cinn_device *device);
void cinn_storage_release(cinn_storage *storage);

// Uploads the bytes, unless it has already. They must not change or be freed while the storage lives.
cinn_status cinn_storage_constant(cinn_storage *storage, const void *data, size_t bytes, uint64_t *address,
                                  cinn_error *error);
// The same for weights that the device's matrix library, which is open, keeps in a form of its own.
cinn_status cinn_storage_pack(cinn_storage *storage, const cinn_weights *weights, void **packed, cinn_error *error);
// Whether acquiring this much would allocate nothing.
bool cinn_workspace_holds(cinn_storage *storage, void *stream, size_t bytes);
// The stream's workspace, locked, with at least `bytes`. During a capture it cannot grow: CINN_WOULD_COMPILE.
cinn_status cinn_workspace_acquire(cinn_storage *storage, void *stream, size_t bytes, cinn_workspace **workspace,
                                   cinn_error *error);
static inline void cinn_workspace_return(cinn_workspace *workspace) { pthread_mutex_unlock(&workspace->lock); }
