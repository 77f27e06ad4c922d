// The constants that lowering makes, which all the plans of a function share.
#include "lower/rewrite/rewrite.h"

#include <sys/mman.h>

enum { CACHE_LINE = 64, SMALLEST_CUT = 1 << 17, HUGE_PAGE = 1 << 21, SLAB_BYTES = 1 << 26 };

typedef struct search {
  cinn_constant_pool *pool;
  const void *key, *found;
  size_t key_size;
  cinn_constant_maker *make;
  void *argument;
} search;

static void find(cinn_context *context, void *argument) {
  search *self = argument;
  self->found = cinn_map_get(&self->pool->values, self->key, self->key_size);
  if (self->found) return;
  self->found = self->make(context, self->pool, self->argument);
  cinn_map_put(context, &self->pool->values, self->key, self->key_size, (void *)self->found);
}

const void *cinn_find_constant(cinn_rewriter *rewriter, const void *key, size_t key_size, cinn_constant_maker *make,
                               void *argument) {
  cinn_constant_pool *shared = rewriter->options->pool;
  cinn_context *home = shared ? &shared->context : rewriter->context;
  search self = {shared ? shared : &rewriter->own_pool, key, NULL, key_size, make, argument};
  if (cinn_protect(home, find, &self) != CINN_OK) {
    rewriter->context->error = home->error;
    cinn_reraise(rewriter->context);
  }
  return self.found;
}

typedef struct slab {
  char *mapping;
  size_t size;
} slab;

static void unmap(void *resource) { munmap(((slab *)resource)->mapping, ((slab *)resource)->size); }

// A product with few rows only streams its weights, which is quicker from huge pages. Pages that no block reaches are
// never touched, and cost nothing.
static void open_slab(cinn_context *context, cinn_constant_pool *pool, size_t bytes) {
  slab *own = CINN_NEW(context, slab);
  own->size = (bytes > SLAB_BYTES ? bytes : SLAB_BYTES) + HUGE_PAGE;
  own->mapping = mmap(NULL, own->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (own->mapping == MAP_FAILED) cinn_raise(context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
  cinn_defer(context, unmap, own);
  madvise(own->mapping, own->size, MADV_HUGEPAGE);
  pool->next = own->mapping + -(uintptr_t)own->mapping % HUGE_PAGE;
  pool->end = own->mapping + own->size;
}

void *cinn_reserve_constant(cinn_context *context, cinn_constant_pool *pool, size_t bytes) {
  bytes += -bytes % CACHE_LINE;
  if (bytes < SMALLEST_CUT) {
    char *block = cinn_alloc(context, bytes + CACHE_LINE, 1);
    return block + -(uintptr_t)block % CACHE_LINE;
  }
  if ((size_t)(pool->end - pool->next) < bytes) open_slab(context, pool, bytes);
  pool->packed_bytes += bytes;
  pool->next += bytes;
  return pool->next - bytes;
}
