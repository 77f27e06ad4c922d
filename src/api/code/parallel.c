// Compiling a call's kernels on all the processors that the process may use.
#include "api/code/compiler.h"
#include "base/fork_gate.h"

#include <sched.h>

enum { MOST_THREADS = 16 };

typedef struct crew {
  const cinn_compile_options *options;
  cinn_parallel_task *task;
  void *state;
  int count;
  pthread_t caller;
  atomic_int next, done;
  atomic_bool failed;
  cinn_error *error; // of the first to fail
} crew;

static void tell_progress(const crew *self, int done) {
  if (self->options->progress && self->count && pthread_equal(self->caller, pthread_self()))
    self->options->progress(self->options->progress_state, done, self->count);
}

static void *work(void *argument) {
  crew *self = argument;
  while (!self->failed) {
    int item = self->next++;
    if (item >= self->count) break;
    tell_progress(self, self->done);
    cinn_error error;
    cinn_status status = cinn_is_interrupted() ? cinn_interrupted_error(&error) : CINN_OK;
    cinn_fork_gate_enter();
    if (status == CINN_OK) status = self->task(self->state, item, &error);
    cinn_fork_gate_leave();
    if (status != CINN_OK && !atomic_exchange(&self->failed, true)) *self->error = error;
    self->done++;
  }
  return NULL;
}

cinn_status cinn_compile_in_parallel(const cinn_compiler *compiler, int count, cinn_parallel_task *task, void *state,
                                     cinn_error *error) {
  crew self = {&compiler->options, task, state, count, pthread_self(), .error = error};
  cpu_set_t allowed;
  int processors = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : MOST_THREADS;
  pthread_t helpers[MOST_THREADS];
  int started = 0, entries = cinn_fork_gate_step_out(); // each task enters by itself
  while (started + 1 < count && started + 1 < processors && started < MOST_THREADS &&
         pthread_create(&helpers[started], NULL, work, &self) == 0)
    started++;
  work(&self);
  while (started) pthread_join(helpers[--started], NULL);
  tell_progress(&self, count);
  cinn_fork_gate_step_in(entries);
  return self.failed ? error->code : CINN_OK;
}
