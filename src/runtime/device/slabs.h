// Host memory for packed weights. A product with few rows only streams them, which is quicker from huge pages.
//
// Blocks are cut in turn from large slabs, and a slab goes when its last block does. Thread-safe.
#pragma once

#include <pthread.h>
#include <stddef.h>

typedef struct cinn_slabs {
  pthread_mutex_t lock;
  struct cinn_slab *open; // the one with room left
} cinn_slabs;

typedef struct cinn_slab_block {
  void *data; // aligned to a cache line; NULL when memory is short
  struct cinn_slab *slab;
} cinn_slab_block;

cinn_slab_block cinn_slabs_take(cinn_slabs *slabs, size_t bytes);
void cinn_slabs_return(cinn_slabs *slabs, cinn_slab_block block);
