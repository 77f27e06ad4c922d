#include "runtime/device/retire.h"

#include "base/fork_gate.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct retirement {
  void (*destroy)(void *);
  void *thing;
} retirement;

static atomic_int pending;
static _Thread_local bool is_retiring;

static void *work(void *argument) {
  retirement job = *(retirement *)argument;
  free(argument);
  is_retiring = true;
  job.destroy(job.thing);
  pending--;
  return NULL;
}

bool cinn_await_retired(void) {
  bool waits = pending && !is_retiring;
  int entries = cinn_fork_gate_step_out();
  while (waits && pending) usleep(100);
  cinn_fork_gate_step_in(entries);
  return waits;
}

static void await_at_exit(void) { cinn_await_retired(); }
static void forget_threads(void) { pending = 0; }

// The driver has added its own exit handler by now, so this one runs first.
static void watch_process(void) {
  atexit(await_at_exit);
  pthread_atfork(NULL, NULL, forget_threads);
}

bool cinn_retire(void (*destroy)(void *), void *thing) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_process);
  retirement *job = malloc(sizeof *job);
  if (!job) return false;
  *job = (retirement){destroy, thing};
  pending++;
  pthread_t thread;
  if (pthread_create(&thread, NULL, work, job) == 0) {
    pthread_detach(thread);
    return true;
  }
  pending--;
  free(job);
  return false;
}
