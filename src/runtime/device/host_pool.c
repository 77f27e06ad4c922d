// An idle block waits in a slot, and whoever swaps it out owns it. A slot's size is only a hint for the search.
#include "runtime/device/host_pool.h"

#include <stdlib.h>
#include <sys/mman.h>

// A block's size stands in front of it. A small request takes no block that is many times too large, since its call may
// need that one next.
enum { HEADER = 256, PAGE = 4096, HUGE_PAGE = 1 << 21, MOST_WASTE = 4, SMALL = 1 << 16 };

static size_t *size_of(void *block) { return (size_t *)((char *)block - HEADER); }

static void destroy(cinn_pool *pool, void *block) {
  if (!block) return;
  pool->held -= *size_of(block);
  free(size_of(block));
}

static void destroy_idle(cinn_pool *pool, size_t least, size_t most) {
  for (int i = 0; i < pool->slot_count; i++)
    if (pool->slots[i].bytes >= least && pool->slots[i].bytes <= most)
      destroy(pool, atomic_exchange(&pool->slots[i].block, NULL));
}

static void *take_idle(cinn_device *device, size_t bytes) {
  cinn_pool *pool = &device->pool;
  size_t most = MOST_WASTE * bytes + SMALL + 2 * pool->reserved;
  for (int i = 0; i < pool->slot_count; i++) {
    size_t size = atomic_load_explicit(&pool->slots[i].bytes, memory_order_relaxed);
    void *block = size >= bytes && size <= most ? atomic_exchange(&pool->slots[i].block, NULL) : NULL;
    if (block && *size_of(block) >= bytes) return block;
    destroy(pool, block);
  }
  return NULL;
}

cinn_status cinn_host_borrow(cinn_device *device, size_t bytes, void *stream, void **memory, cinn_error *error) {
  (void)stream;
  if ((*memory = take_idle(device, bytes))) return CINN_OK;
  destroy_idle(&device->pool, 0, bytes);
  // Pages that are never touched cost nothing, and room to spare serves sizes that creep up, as in decoding.
  size_t size = bytes + bytes / 4;
  char *start = NULL;
  if (posix_memalign((void **)&start, HEADER, HEADER + size) != 0) {
    destroy_idle(&device->pool, 0, SIZE_MAX);
    if (posix_memalign((void **)&start, HEADER, HEADER + (size = bytes)) != 0)
      return cinn_fail(error, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory for a workspace of %zu bytes", bytes);
  }
  if (size >= 2 * (size_t)HUGE_PAGE) madvise(start + -(uintptr_t)start % PAGE, size - PAGE, MADV_HUGEPAGE);
  *memory = start + HEADER;
  device->pool.held += *size_of(*memory) = size;
  return CINN_OK;
}

void cinn_host_give_back(cinn_device *device, void *memory, void *stream) {
  (void)stream;
  cinn_pool *pool = &device->pool;
  size_t size = *size_of(memory);
  for (int i = 0; i < CINN_POOL_SLOTS; i++) {
    void *none = NULL;
    if (pool->slots[i].block || !atomic_compare_exchange_strong(&pool->slots[i].block, &none, memory)) continue;
    atomic_store_explicit(&pool->slots[i].bytes, size, memory_order_relaxed);
    for (int count = pool->slot_count; count <= i && !atomic_compare_exchange_weak(&pool->slot_count, &count, i + 1);) {
    }
    return;
  }
  destroy(pool, memory);
}

void cinn_host_trim(cinn_device *device, size_t bytes) { destroy_idle(&device->pool, 2 * bytes, SIZE_MAX); }
