#include "runtime/device/slabs.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { CACHE_LINE = 64, SMALLEST_CUT = 1 << 17, HUGE_PAGE = 1 << 21, SLAB_BYTES = 1 << 26 };

typedef struct cinn_slab {
  char *mapping;
  size_t size, used, blocks;
} cinn_slab;

// Pages that no block reaches are never touched, and cost nothing.
static cinn_slab *new_slab(size_t bytes) {
  cinn_slab *slab = malloc(sizeof *slab);
  size_t size = (bytes > SLAB_BYTES ? bytes : SLAB_BYTES) + HUGE_PAGE;
  char *mapping = slab ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : MAP_FAILED;
  if (mapping == MAP_FAILED) {
    free(slab);
    return NULL;
  }
  madvise(mapping, size, MADV_HUGEPAGE);
  *slab = (cinn_slab){mapping, size, -(uintptr_t)mapping % HUGE_PAGE, 0};
  return slab;
}

cinn_slab_block cinn_slabs_take(cinn_slabs *slabs, size_t bytes) {
  bytes += -bytes % CACHE_LINE;
  if (bytes < SMALLEST_CUT) return (cinn_slab_block){aligned_alloc(CACHE_LINE, bytes), NULL};
  pthread_mutex_lock(&slabs->lock);
  cinn_slab *slab = slabs->open;
  if (!slab || slab->size - slab->used < bytes) slab = slabs->open = new_slab(bytes);
  cinn_slab_block block = {slab ? slab->mapping + slab->used : NULL, slab};
  if (slab) {
    slab->used += bytes;
    slab->blocks++;
  }
  pthread_mutex_unlock(&slabs->lock);
  return block;
}

void cinn_slabs_return(cinn_slabs *slabs, cinn_slab_block block) {
  if (!block.slab) {
    free(block.data);
    return;
  }
  pthread_mutex_lock(&slabs->lock);
  if (--block.slab->blocks == 0) {
    if (slabs->open == block.slab) slabs->open = NULL;
    munmap(block.slab->mapping, block.slab->size);
    free(block.slab);
  }
  pthread_mutex_unlock(&slabs->lock);
}
