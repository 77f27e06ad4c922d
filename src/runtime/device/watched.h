// A number that threads can wait on. They spin, then yield their core, then sleep.
#pragma once

#include <stdatomic.h>

// Zeroed, it is 0. It has 31 bits, and wraps.
typedef struct cinn_watched {
  atomic_uint word; // twice the number, plus 1 if a thread may be asleep
} cinn_watched;

static inline unsigned cinn_watched_value(const cinn_watched *watched) {
  return atomic_load_explicit(&watched->word, memory_order_acquire) / 2;
}

void cinn_watched_set(cinn_watched *watched, unsigned value);
// Wakes sleepers only at 0.
void cinn_watched_subtract(cinn_watched *watched, unsigned amount);
// Returns the new value.
unsigned cinn_watched_await_change(cinn_watched *watched, unsigned old);
void cinn_watched_await_zero(cinn_watched *watched);
