#include "base/fork_gate.h"

#include <stdatomic.h>
#include <unistd.h>

enum { NAP_MICROSECONDS = 200 };

// Each side announces itself before it looks at the other, so one of two that race always sees the other.
static atomic_int threads_inside, forks_waiting;
static atomic_uint generation;
static _Thread_local int depth, depth_before_fork, handlers_begun; // they may be registered twice

void cinn_fork_gate_step_in(int entries) {
  depth = entries;
  while (entries) {
    threads_inside++;
    if (!forks_waiting) return;
    threads_inside--;
    while (forks_waiting) usleep(NAP_MICROSECONDS);
  }
}

int cinn_fork_gate_step_out(void) {
  int entries = depth;
  depth = 0;
  if (entries) threads_inside--;
  return entries;
}

void cinn_fork_gate_enter(void) {
  if (depth++ == 0) cinn_fork_gate_step_in(1);
}

void cinn_fork_gate_leave(void) {
  if (--depth == 0) threads_inside--;
}

unsigned cinn_fork_generation(void) { return generation; }

static void before_fork(void) {
  if (handlers_begun++) return;
  depth_before_fork = cinn_fork_gate_step_out();
  forks_waiting++;
  while (threads_inside) usleep(NAP_MICROSECONDS);
}

static void in_parent(void) {
  if (--handlers_begun) return;
  forks_waiting--;
  cinn_fork_gate_step_in(depth_before_fork);
}

static void in_child(void) {
  if (--handlers_begun) return;
  threads_inside = forks_waiting = 0;
  generation++;
  cinn_fork_gate_step_in(depth_before_fork);
}

__attribute__((constructor)) void cinn_fork_gate_watch(void) { pthread_atfork(before_fork, in_parent, in_child); }
