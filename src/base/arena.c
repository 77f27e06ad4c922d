#include "base/arena.h"

#include <stdint.h>
#include <stdlib.h>

#if defined(__has_feature) && !defined(__SANITIZE_ADDRESS__)
#if __has_feature(address_sanitizer)
#define __SANITIZE_ADDRESS__ // NOLINT: GCC's name for it
#endif
#endif

// Under AddressSanitizer all of a block is poisoned but the bytes asked for, so that an overrun by one byte is seen.
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { GAP_BYTES = 32 };
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
enum { GAP_BYTES = 0 };
#endif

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
  arena->bytes += size;
  return block->bytes;
}

void *cinn_arena_alloc(cinn_arena *arena, size_t wanted) {
  if (wanted > PTRDIFF_MAX / 2) return NULL;
  if (wanted > BLOCK_BYTES / 4) return add_block(arena, wanted);
  size_t size = GAP_BYTES + (wanted ? (wanted + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1) : ALIGNMENT);
  if (!arena->next || size > (size_t)(arena->end - arena->next)) {
    char *bytes = add_block(arena, BLOCK_BYTES);
    if (!bytes) return NULL;
    ASAN_POISON_MEMORY_REGION(bytes, BLOCK_BYTES);
    arena->next = bytes;
    arena->end = bytes + BLOCK_BYTES;
  }
  void *result = arena->next;
  arena->next += size;
  ASAN_UNPOISON_MEMORY_REGION(result, wanted);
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
