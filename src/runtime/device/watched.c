#include "runtime/device/watched.h"

#include "base/clock.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

// Spinning covers the usual wait, for the end of a task. Yielding costs a system call, but lets a thread on the same
// core run. Sleeping costs a slow wake-up, but the system can move a thread that was held up to the idle core.
enum { SPINS_BETWEEN_CLOCKS = 64, SPIN_NANOSECONDS = 20000, YIELD_NANOSECONDS = 300000 };

static inline void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

static void wake(cinn_watched *watched) { syscall(SYS_futex, &watched->word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL); }

void cinn_watched_set(cinn_watched *watched, unsigned value) {
  if (atomic_exchange_explicit(&watched->word, 2 * value, memory_order_release) & 1) wake(watched);
}

void cinn_watched_subtract(cinn_watched *watched, unsigned amount) {
  if (atomic_fetch_sub_explicit(&watched->word, 2 * amount, memory_order_release) == 2 * amount + 1) wake(watched);
}

// Until the number equals `value`, or until it does not.
static inline unsigned await(cinn_watched *watched, unsigned value, bool equals) {
  for (int64_t start = 0;;) {
    unsigned word = 0;
    for (int spin = 0; spin < SPINS_BETWEEN_CLOCKS; spin++) {
      word = atomic_load_explicit(&watched->word, memory_order_acquire);
      if ((word / 2 == value) == equals) return word / 2;
      relax();
    }
    int64_t now = cinn_nanoseconds();
    if (!start) start = now;
    if (now - start < SPIN_NANOSECONDS) continue;
    if (now - start < YIELD_NANOSECONDS)
      sched_yield();
    else if (atomic_compare_exchange_strong(&watched->word, &word, word | 1))
      syscall(SYS_futex, &watched->word, FUTEX_WAIT_PRIVATE, word | 1, NULL);
  }
}

unsigned cinn_watched_await_change(cinn_watched *watched, unsigned old) { return await(watched, old, false); }

void cinn_watched_await_zero(cinn_watched *watched) { await(watched, 0, true); }
