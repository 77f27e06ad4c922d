// Memory that dies together. An arena hands out zeroed blocks and frees them all at once.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct cinn_arena {
  struct cinn_arena_block *blocks;
  struct cinn_arena_cleanup *cleanups;
  char *next, *end;
  size_t bytes; // of its blocks
} cinn_arena;

// Zeroed and 16-byte aligned, or NULL when memory is short. A zeroed cinn_arena is an empty one.
void *cinn_arena_alloc(cinn_arena *arena, size_t size);
// Calls release(resource) when the arena is released, last in first out. On failure it is called at once.
bool cinn_arena_defer(cinn_arena *arena, void (*release)(void *), void *resource);
void cinn_arena_release(cinn_arena *arena);
