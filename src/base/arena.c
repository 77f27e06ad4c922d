#include "base/arena.h"

#include <stdint.h>
#include <stdlib.h>

enum { ALIGNMENT = 16, BLOCK_BYTES = 64 * 1024 };

typedef struct cinn_arena_block {
  struct cinn_arena_block *older;
  _Alignas(ALIGNMENT) char bytes[];
} cinn_arena_block;

typedef struct cinn_arena_cleanup {
  struct cinn_arena_cleanup *older;
  void (*release)(void *);
  void *resource;
} cinn_arena_cleanup;

static char *add_block(cinn_arena *arena, size_t size) {
  cinn_arena_block *block = calloc(1, sizeof *block + size);
  if (!block) return NULL;
  block->older = arena->blocks;
  arena->blocks = block;
  return block->bytes;
}

void *cinn_arena_alloc(cinn_arena *arena, size_t size) {
  if (size > PTRDIFF_MAX / 2) return NULL;
  size = size ? (size + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1) : ALIGNMENT;
#ifdef __SANITIZE_ADDRESS__
  return add_block(arena, size); // a block each, so that overruns are seen
#endif
  if (size > BLOCK_BYTES / 4) return add_block(arena, size);
  if (!arena->next || size > (size_t)(arena->end - arena->next)) {
    char *bytes = add_block(arena, BLOCK_BYTES);
    if (!bytes) return NULL;
    arena->next = bytes;
    arena->end = bytes + BLOCK_BYTES;
  }
  void *result = arena->next;
  arena->next += size;
  return result;
}

bool cinn_arena_defer(cinn_arena *arena, void (*release)(void *), void *resource) {
  cinn_arena_cleanup *cleanup = cinn_arena_alloc(arena, sizeof *cleanup);
  if (!cleanup) {
    release(resource);
    return false;
  }
  *cleanup = (cinn_arena_cleanup){arena->cleanups, release, resource};
  arena->cleanups = cleanup;
  return true;
}

void cinn_arena_release(cinn_arena *arena) {
  for (cinn_arena_cleanup *cleanup = arena->cleanups; cleanup; cleanup = cleanup->older)
    cleanup->release(cleanup->resource);
  while (arena->blocks) {
    cinn_arena_block *older = arena->blocks->older;
    free(arena->blocks);
    arena->blocks = older;
  }
  *arena = (cinn_arena){0};
}
