#include "codegen/cuda/exit_gate.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the C library's own names
int __cxa_thread_atexit_impl(void (*destroy)(void *), void *object, void *library) __attribute__((weak));
extern void *__dso_handle __attribute__((visibility("hidden")));
// NOLINTEND(bugprone-reserved-identifier)

static atomic_int inside;
static atomic_bool closed;
static _Thread_local bool is_exiting;

static void close_gate(void) {
  is_exiting = true;
  closed = true;
  while (inside > 0) usleep(1000);
}

static void close_gate_first(void *unused) {
  (void)unused;
  close_gate();
}

static void forget_other_threads(void) { inside = 0; }

// NVRTC adds exit handlers as it compiles, and the latest run first. Only the destructors of the exiting thread's
// thread-local objects come before them all.
__attribute__((constructor)) static void watch_main_thread(void) {
  if (__cxa_thread_atexit_impl && gettid() == getpid())
    __cxa_thread_atexit_impl(close_gate_first, NULL, (void *)&__dso_handle);
  pthread_atfork(NULL, NULL, forget_other_threads);
}

bool cinn_exit_gate_enter(void) {
  inside++;
  if (!closed || is_exiting) return true;
  inside--;
  return false;
}

void cinn_exit_gate_leave(void) {
  // For an exit on some other thread, this comes before the handlers of NVRTC's first uses.
  enum { FIRST_USES = 4 };
  static atomic_int uses;
  if (uses < FIRST_USES && uses++ < FIRST_USES) atexit(close_gate);
  inside--;
}
