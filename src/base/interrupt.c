#include "base/interrupt.h"

#include "base/fork_gate.h"

enum { NANOSECONDS_BETWEEN_QUESTIONS = 20 * 1000 * 1000 };

static _Thread_local cinn_interrupt *watched;

void cinn_interrupt_watch(cinn_interrupt *interrupt) { watched = interrupt && interrupt->ask ? interrupt : NULL; }

bool cinn_is_interrupted(void) {
  cinn_interrupt *own = watched;
  if (!own || own->has_come || cinn_nanoseconds() < own->next_time) return own && own->has_come;
  int entries = cinn_fork_gate_step_out();
  watched = NULL; // the user's code may use another function
  own->has_come = own->ask(own->state);
  watched = own;
  cinn_fork_gate_step_in(entries);
  own->next_time = cinn_nanoseconds() + NANOSECONDS_BETWEEN_QUESTIONS;
  return own->has_come;
}

cinn_status cinn_interrupted_error(cinn_error *error) {
  return cinn_fail(error, CINN_INTERRUPTED, CINN_NOWHERE, "interrupted while compiling");
}

void cinn_check_interrupt(cinn_context *context) {
  if (!cinn_is_interrupted()) return;
  cinn_interrupted_error(&context->error);
  cinn_reraise(context);
}
