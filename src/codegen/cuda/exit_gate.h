// Makes exit() wait for threads that are inside NVRTC, whose own exit handlers would free its tables under them.
#pragma once

#include <stdbool.h>

// False, with nothing to leave, once another thread has begun to end the process. Calls nest.
bool cinn_exit_gate_enter(void);
void cinn_exit_gate_leave(void);
