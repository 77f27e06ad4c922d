// Lets a user end compiler work early. Arenas ask as they grow, so work is abandoned only where memory could run out.
#pragma once

#include "base/clock.h"
#include "base/context.h"

#include <stdint.h>

// Set the first two, and zero the rest. `ask` may be NULL.
typedef struct cinn_interrupt {
  bool (*ask)(void *state);
  void *state;
  int64_t next_time;
  bool has_come;
} cinn_interrupt;

// Until it is replaced, this thread's work answers to `interrupt`, which may be NULL.
void cinn_interrupt_watch(cinn_interrupt *interrupt);
// Asks, unless it has lately. Once true, it stays so.
bool cinn_is_interrupted(void);
cinn_status cinn_interrupted_error(cinn_error *error);
// Raises that if so.
void cinn_check_interrupt(cinn_context *context);
