#include "base/context.h"

#include "base/interrupt.h"

#include <stdio.h>
#include <string.h>

cinn_status cinn_protect(cinn_context *context, void (*work)(cinn_context *, void *), void *argument) {
  jmp_buf escape, *outer = context->escape;
  context->escape = &escape;
  if (setjmp(escape)) {
    context->escape = outer;
    return context->error.code;
  }
  work(context, argument);
  context->escape = outer;
  return CINN_OK;
}

void cinn_reraise(cinn_context *context) { longjmp(*context->escape, 1); }

void cinn_raise(cinn_context *context, cinn_status code, cinn_location at, const char *format, ...) {
  va_list args;
  va_start(args, format);
  cinn_vfail(&context->error, code, at, format, args);
  va_end(args);
  cinn_reraise(context);
}

void cinn_context_release(cinn_context *context) { cinn_arena_release(&context->arena); }

void *cinn_alloc(cinn_context *context, size_t count, size_t size) {
  return cinn_alloc_in(context, &context->arena, count, size);
}

void *cinn_alloc_in(cinn_context *context, cinn_arena *arena, size_t count, size_t size) {
  size_t bytes;
  size_t before = arena->bytes;
  void *memory = __builtin_mul_overflow(count, size, &bytes) ? NULL : cinn_arena_alloc(arena, bytes);
  if (!memory)
    cinn_raise(context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory for %zu items of %zu bytes", count, size);
  if (arena->bytes != before) cinn_check_interrupt(context);
  return memory;
}

void *cinn_copy(cinn_context *context, const void *items, size_t count, size_t size) {
  void *copy = cinn_alloc(context, count, size);
  return count ? memcpy(copy, items, count * size) : copy;
}

char *cinn_format(cinn_context *context, const char *format, ...) {
  va_list args;
  va_start(args, format);
  size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
  va_end(args);
  char *text = cinn_alloc(context, size, 1);
  va_start(args, format);
  vsnprintf(text, size, format, args);
  va_end(args);
  return text;
}

void cinn_defer(cinn_context *context, void (*release)(void *), void *resource) {
  if (!cinn_arena_defer(&context->arena, release, resource))
    cinn_raise(context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
}
