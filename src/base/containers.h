// Growing arrays, text and hash tables, all in a context's arena. Zeroed ones are empty.
#pragma once

#include "base/context.h"

#include <stdint.h>

#define CINN_VECTOR(type)                                                                                              \
  struct {                                                                                                             \
    type *items;                                                                                                       \
    int count, capacity;                                                                                               \
  }

void *cinn_vector_grow(cinn_context *context, void *items, int *capacity, size_t item_size);

// The item is computed first, so computing it may itself push.
#define CINN_PUSH(context, vector, ...)                                                                                \
  do {                                                                                                                 \
    __typeof__(*(vector).items) item_ = (__VA_ARGS__);                                                                 \
    if ((vector).count == (vector).capacity)                                                                           \
      (vector).items = (__typeof__((vector).items))cinn_vector_grow(context, (vector).items, &(vector).capacity,       \
                                                                    sizeof(__typeof__(item_)));                        \
    (vector).items[(vector).count++] = item_;                                                                          \
  } while (0)

// `item` points at each element in turn. The vector must not grow meanwhile.
// NOLINTBEGIN(bugprone-macro-parentheses): it is a declarator
#define CINN_EACH(item, vector)                                                                                        \
  for (__typeof__(*(vector).items) *item = (vector).items; item && item < (vector).items + (vector).count; item++)
// NOLINTEND(bugprone-macro-parentheses)

typedef struct cinn_text {
  char *chars;
  size_t length, capacity;
} cinn_text;

void cinn_append(cinn_context *context, cinn_text *text, const char *format, ...) CINN_PRINTF(3);
void cinn_vappend(cinn_context *context, cinn_text *text, const char *format, va_list args);
static inline const char *cinn_text_chars(const cinn_text *text) { return text->chars ? text->chars : ""; }

// Maps byte strings, which it copies, to pointers. It cannot be iterated, so no output depends on hash order.
typedef struct cinn_map {
  struct cinn_map_entry *entries;
  size_t count, capacity;
  cinn_arena *arena; // NULL for the context's
} cinn_map;

void *cinn_map_get(const cinn_map *map, const void *key, size_t key_size);
void cinn_map_put(cinn_context *context, cinn_map *map, const void *key, size_t key_size, void *value);
