#include "runtime/storage.h"

#include <cuda.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef struct cinn_allocation {
  struct cinn_allocation *next;
  void *memory;
  const void *source; // of a constant
  size_t bytes;
} cinn_allocation;

typedef struct cinn_packing {
  struct cinn_packing *next;
  cinn_weights weights;
  void *packed;
} cinn_packing;

void cinn_storage_init(cinn_storage *storage, cinn_device *device) {
  *storage = (cinn_storage){.device = device, .lock = PTHREAD_MUTEX_INITIALIZER};
}

static void leave(void *item) { (void)item; }

void cinn_storage_release(cinn_storage *storage) {
  cinn_error ignored;
  tdestroy(storage->constant_tree, leave);
  tdestroy(storage->packing_tree, leave);
  for (cinn_allocation *allocation = storage->allocations, *next; allocation; allocation = next) {
    next = allocation->next;
    storage->device->backend->free(storage->device, allocation->memory, &ignored);
    free(allocation);
  }
  for (cinn_packing *packing = storage->packings, *next; packing; packing = next) {
    next = packing->next;
    cinn_matrix_library *library = storage->device->matrix_library;
    library->free_packed(library, packing->packed);
    free(packing);
  }
  for (cinn_workspace *workspace = storage->workspaces, *next; workspace; workspace = next) {
    next = workspace->next;
    free(workspace);
  }
}

// Call with the storage locked. The new allocation is the first in the list.
static cinn_status add_allocation(cinn_storage *storage, const void *source, size_t bytes, cinn_error *error) {
  cinn_device *device = storage->device;
  void *memory = NULL;
  CINN_TRY(device->backend->allocate(device, bytes, &memory, error));
  cinn_status status = !source ? CINN_OK
                       : device->backend->upload
                           ? device->backend->upload(device, memory, source, bytes, error)
                           : device->backend->copy(device, CINN_TO_DEVICE, memory, source, bytes, NULL, error);
  cinn_allocation *allocation = status == CINN_OK ? malloc(sizeof *allocation) : NULL;
  if (!allocation) {
    cinn_error ignored;
    device->backend->free(device, memory, &ignored);
    return status != CINN_OK ? status : cinn_out_of_memory(error);
  }
  *allocation = (cinn_allocation){storage->allocations, memory, source, bytes};
  storage->allocations = allocation;
  return CINN_OK;
}

static int compare_sources(const void *left, const void *right) {
  const cinn_allocation *a = left, *b = right;
  if (a->source != b->source) return (uintptr_t)a->source < (uintptr_t)b->source ? -1 : 1;
  return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

cinn_status cinn_storage_constant(cinn_storage *storage, const void *data, size_t bytes, uint64_t *address,
                                  cinn_error *error) {
  *address = 0;
  if (bytes == 0) return CINN_OK;
  pthread_mutex_lock(&storage->lock);
  cinn_allocation **found =
      tfind(&(cinn_allocation){.source = data, .bytes = bytes}, &storage->constant_tree, compare_sources);
  cinn_status status = found ? CINN_OK : add_allocation(storage, data, bytes, error);
  if (status == CINN_OK) *address = (uintptr_t)(found ? *found : storage->allocations)->memory;
  if (status == CINN_OK && !found) tsearch(storage->allocations, &storage->constant_tree, compare_sources);
  pthread_mutex_unlock(&storage->lock);
  return status;
}

static cinn_status add_packing(cinn_storage *storage, const cinn_weights *weights, cinn_error *error) {
  cinn_matrix_library *library = storage->device->matrix_library;
  cinn_packing *packing = malloc(sizeof *packing);
  if (!packing) return cinn_out_of_memory(error);
  *packing = (cinn_packing){storage->packings, *weights, NULL};
  cinn_status status = library->pack(library, weights, &packing->packed, error);
  if (status == CINN_OK)
    storage->packings = packing;
  else
    free(packing);
  return status;
}

static int compare_weights(const void *left, const void *right) {
  return memcmp(&((const cinn_packing *)left)->weights, &((const cinn_packing *)right)->weights, sizeof(cinn_weights));
}

cinn_status cinn_storage_pack(cinn_storage *storage, const cinn_weights *weights, void **packed, cinn_error *error) {
  pthread_mutex_lock(&storage->lock);
  cinn_packing **found = tfind(&(cinn_packing){.weights = *weights}, &storage->packing_tree, compare_weights);
  cinn_status status = found ? CINN_OK : add_packing(storage, weights, error);
  if (status == CINN_OK) *packed = (found ? *found : storage->packings)->packed;
  if (status == CINN_OK && !found) tsearch(storage->packings, &storage->packing_tree, compare_weights);
  pthread_mutex_unlock(&storage->lock);
  return status;
}

static cinn_workspace *find_workspace(cinn_storage *storage, void *stream) {
  for (cinn_workspace *workspace = storage->workspaces; workspace; workspace = workspace->next)
    if (workspace->stream == stream &&
        (stream != CU_STREAM_PER_THREAD || pthread_equal(workspace->thread, pthread_self())))
      return workspace;
  return NULL;
}

static cinn_workspace *add_workspace(cinn_storage *storage, void *stream) {
  pthread_mutex_lock(&storage->lock);
  cinn_workspace *workspace = find_workspace(storage, stream);
  if (!workspace) {
    workspace = malloc(sizeof *workspace);
    if (workspace) {
      *workspace = (cinn_workspace){storage->workspaces, stream, pthread_self(), PTHREAD_MUTEX_INITIALIZER, NULL, 0};
      storage->workspaces = workspace;
    }
  }
  pthread_mutex_unlock(&storage->lock);
  return workspace;
}

// Doubling keeps the outgrown blocks smaller, together, than the one in use.
static cinn_status grow(cinn_storage *storage, cinn_workspace *workspace, size_t bytes, cinn_error *error) {
  bool capturing;
  CINN_TRY(cinn_ask_capturing(storage->device, workspace->stream, &capturing, error));
  if (capturing)
    return cinn_fail(error, CINN_WOULD_COMPILE, CINN_NOWHERE,
                     "a workspace of %zu bytes cannot be allocated during a capture", bytes);
  size_t size = bytes > 2 * workspace->bytes ? bytes : 2 * workspace->bytes;
  pthread_mutex_lock(&storage->lock);
  cinn_status status = add_allocation(storage, NULL, size, error);
  if (status == CINN_OUT_OF_MEMORY && size > bytes) {
    size = bytes;
    status = add_allocation(storage, NULL, size, error);
  }
  if (status == CINN_OK) {
    workspace->memory = storage->allocations->memory;
    workspace->bytes = size;
    storage->workspace_bytes += size;
  }
  pthread_mutex_unlock(&storage->lock);
  return status;
}

bool cinn_workspace_holds(cinn_storage *storage, void *stream, size_t bytes) {
  const cinn_workspace *found = find_workspace(storage, stream);
  return found && found->bytes >= bytes;
}

cinn_status cinn_workspace_acquire(cinn_storage *storage, void *stream, size_t bytes, cinn_workspace **workspace,
                                   cinn_error *error) {
  cinn_workspace *found = find_workspace(storage, stream);
  if (!found) found = add_workspace(storage, stream);
  if (!found) return cinn_out_of_memory(error);
  pthread_mutex_lock(&found->lock);
  cinn_status status = found->bytes < bytes ? grow(storage, found, bytes, error) : CINN_OK;
  if (status == CINN_OK)
    *workspace = found;
  else
    cinn_workspace_return(found);
  return status;
}
