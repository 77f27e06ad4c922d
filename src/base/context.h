// One piece of compiler work: its arena, and the way out when it fails.
//
// Inside cinn_protect, a failure (out of memory included) jumps straight back to it. That is safe because all that such
// code owns is in the arena, or handed to it with cinn_defer. Never raise while holding a lock or through foreign code.
#pragma once

#include "base/arena.h"
#include "base/error.h"

#include <setjmp.h>

// A zeroed context is ready for use.
typedef struct cinn_context {
  cinn_arena arena;
  cinn_error error;
  jmp_buf *escape;
} cinn_context;

// Runs work(context, argument), and returns CINN_OK or what it raised. Calls nest.
cinn_status cinn_protect(cinn_context *context, void (*work)(cinn_context *, void *), void *argument);
_Noreturn void cinn_raise(cinn_context *context, cinn_status code, cinn_location at, const char *format, ...)
    CINN_PRINTF(4);
// Raises context->error as it stands.
_Noreturn void cinn_reraise(cinn_context *context);
void cinn_context_release(cinn_context *context);

// These raise when memory is short, and never return NULL. New memory is zeroed.
void *cinn_alloc(cinn_context *context, size_t count, size_t size) __attribute__((returns_nonnull));
// From an arena other than the context's, for memory that dies earlier.
void *cinn_alloc_in(cinn_context *context, cinn_arena *arena, size_t count, size_t size)
    __attribute__((returns_nonnull));
void *cinn_copy(cinn_context *context, const void *items, size_t count, size_t size) __attribute__((returns_nonnull));
char *cinn_format(cinn_context *context, const char *format, ...) CINN_PRINTF(2) __attribute__((returns_nonnull));
void cinn_defer(cinn_context *context, void (*release)(void *), void *resource);

#define CINN_NEW(context, type) ((type *)cinn_alloc(context, 1, sizeof(type)))
#define CINN_ARRAY(context, type, count) ((type *)cinn_alloc(context, count, sizeof(type)))
#define CINN_COUNT(array) ((int)(sizeof(array) / sizeof(array)[0]))

// A broken invariant is a fault in cinn, and still only an error to the caller.
#define CINN_ENSURE(context, condition)                                                                                \
  ((condition) ? (void)0                                                                                               \
               : cinn_raise(context, CINN_INTERNAL_ERROR, CINN_NOWHERE, "internal error in %s: %s does not hold",      \
                            __func__, #condition))
