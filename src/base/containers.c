#include "base/containers.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

void *cinn_vector_grow(cinn_context *context, void *items, int *capacity, size_t item_size) {
  if (*capacity > INT_MAX / 2) cinn_raise(context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "too many items in a list");
  int larger = *capacity ? *capacity * 2 : 4;
  void *moved = cinn_alloc(context, (size_t)larger, item_size);
  if (*capacity) memcpy(moved, items, (size_t)*capacity * item_size);
  *capacity = larger;
  return moved;
}

void cinn_vappend(cinn_context *context, cinn_text *text, const char *format, va_list args) {
  va_list again;
  va_copy(again, args);
  size_t room = text->capacity - text->length;
  size_t added = (size_t)vsnprintf(room ? text->chars + text->length : NULL, room, format, again);
  va_end(again);
  if (added >= room) {
    size_t capacity = 2 * (text->length + added) + 64;
    char *chars = cinn_alloc(context, capacity, 1);
    if (text->length) memcpy(chars, text->chars, text->length);
    vsnprintf(chars + text->length, added + 1, format, args);
    text->chars = chars;
    text->capacity = capacity;
  }
  text->length += added;
}

void cinn_append(cinn_context *context, cinn_text *text, const char *format, ...) {
  va_list args;
  va_start(args, format);
  cinn_vappend(context, text, format, args);
  va_end(args);
}

typedef struct map_item {
  void *value;
  char key[];
} map_item;

// Small, since the tables that a map has outgrown stay in its arena.
typedef struct cinn_map_entry {
  uint32_t hash, key_size;
  map_item *item; // NULL in a free entry
} cinn_map_entry;

static cinn_map_entry *probe(const cinn_map *map, uint32_t hash, const void *key, size_t key_size) {
  for (size_t slot = hash;; slot++) {
    cinn_map_entry *entry = &map->entries[slot & (map->capacity - 1)];
    if (!entry->item ||
        (entry->hash == hash && entry->key_size == key_size && !memcmp(entry->item->key, key, key_size)))
      return entry;
  }
}

void *cinn_map_get(const cinn_map *map, const void *key, size_t key_size) {
  const map_item *item = map->count ? probe(map, (uint32_t)XXH3_64bits(key, key_size), key, key_size)->item : NULL;
  return item ? item->value : NULL;
}

void cinn_map_put(cinn_context *context, cinn_map *map, const void *key, size_t key_size, void *value) {
  cinn_arena *arena = map->arena ? map->arena : &context->arena;
  if (key_size > UINT32_MAX) cinn_raise(context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "a name or a key is over 4 GiB");
  if (4 * map->count >= 3 * map->capacity) {
    cinn_map larger = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 16, .arena = map->arena};
    larger.entries = cinn_alloc_in(context, arena, larger.capacity, sizeof(cinn_map_entry));
    for (const cinn_map_entry *old = map->entries; old && old < map->entries + map->capacity; old++)
      if (old->item) *probe(&larger, old->hash, old->item->key, old->key_size) = *old;
    *map = larger;
  }
  uint32_t hash = (uint32_t)XXH3_64bits(key, key_size);
  cinn_map_entry *entry = probe(map, hash, key, key_size);
  if (!entry->item) {
    *entry = (cinn_map_entry){hash, (uint32_t)key_size, cinn_alloc_in(context, arena, sizeof(map_item) + key_size, 1)};
    memcpy(entry->item->key, key, key_size);
    map->count++;
  }
  entry->item->value = value;
}
