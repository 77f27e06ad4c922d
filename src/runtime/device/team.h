// Threads that stay together for a call's launches: one OpenMP region, led by the calling thread.
//
// A launch is over when its tasks are done, so a thread that is not running, and holds no task, delays nobody.
#pragma once

#include "runtime/device/device.h"

// Calls lead(queue, state) on this thread, with a team of at most `threads` in the queue.
cinn_status cinn_team_gather(int threads, cinn_queue queue, cinn_launch_series *lead, void *state);
// Only the leader may launch. With a NULL team it runs the tasks itself, in order.
void cinn_team_launch(struct cinn_team *team, cinn_cpu_kernel *kernel, void **parameters,
                      const cinn_geometry *geometry);
// Reverses the order in which each thread takes its tasks. Between a loop's trips, that has it start with the weights
// that are still in its cache.
void cinn_team_turn(struct cinn_team *team);
