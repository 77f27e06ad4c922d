// Times work on a device: with events on a GPU, and with the clock elsewhere.
#pragma once

#include "common/process.h"

typedef struct timer timer;

typedef struct timing {
  double median, low, high; // seconds for one call, and their quartiles
  double host;              // seconds that a GPU call takes to return; 0 elsewhere and for graphs
  int samples, batch;
} timing;

// Queues the `serial`th call on the stream.
typedef cinn_status timer_work(void *state, size_t serial, void *stream);

timer *timer_open(cinn_device *device, failure *error);
void timer_close(timer *clock);

// Warms up, then times batches of calls. With `graph_calls`, a batch is one replay of a graph of at least that many.
bool timer_measure(timer *clock, timer_work *work, void *state, int graph_calls, timing *result, failure *error);
// Bytes read and written each second by a copy that is larger than the cache.
bool timer_copy_bandwidth(timer *clock, double *bandwidth, failure *error);
