#include "cinnbench/timer.h"

#include <cuda.h>
#include <cudaTypedefs.h>
#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FEWEST_SAMPLES = 5, MOST_SAMPLES = 31, MOST_WARM_UPS = 50 };
// Below the depth of the driver's queue, past which a launch waits.
enum { LARGEST_BATCH = 200 };
static const double batch_seconds = 2e-3, warm_up_seconds = 0.03, budget_seconds = 0.4;

// field, entry point, version
#define EVENT_ENTRY_POINTS(X)                                                                                          \
  X(error_name, cuGetErrorName, 6000)                                                                                  \
  X(stream_create, cuStreamCreate, 2000)                                                                               \
  X(stream_destroy, cuStreamDestroy, 4000)                                                                             \
  X(event_create, cuEventCreate, 2000)                                                                                 \
  X(event_destroy, cuEventDestroy, 4000)                                                                               \
  X(event_record, cuEventRecord, 2000)                                                                                 \
  X(event_synchronize, cuEventSynchronize, 2000)                                                                       \
  X(event_elapsed, cuEventElapsedTime, 2000)                                                                           \
  X(capture_begin, cuStreamBeginCapture, 10010)                                                                        \
  X(capture_end, cuStreamEndCapture, 10000)                                                                            \
  X(graph_instantiate, cuGraphInstantiateWithFlags, 11040)                                                             \
  X(graph_launch, cuGraphLaunch, 10000)                                                                                \
  X(graph_destroy, cuGraphDestroy, 10000)                                                                              \
  X(replay_destroy, cuGraphExecDestroy, 10000)

#define X(field, name, version) _Static_assert((version) <= 12000, "a driver for CUDA 12.0 would refuse " #name);
EVENT_ENTRY_POINTS(X)
#undef X

struct timer {
  cinn_device *device;
#define X(field, name, version) PFN_##name##_v##version field;
  EVENT_ENTRY_POINTS(X)
#undef X
  CUstream stream; // NULL off a GPU
  CUevent start, end;
};

static bool driver_succeeded(const timer *clock, CUresult result, failure *error) {
  const char *name = NULL;
  if (result == CUDA_SUCCESS) return true;
  clock->error_name(result, &name);
  return FAIL(error, "cannot time on this GPU: %s", name ? name : "unknown error");
}

static bool open_events(timer *clock, void *driver, failure *error) {
  PFN_cuGetProcAddress_v12000 find = (PFN_cuGetProcAddress_v12000)dlsym(driver, "cuGetProcAddress_v2");
#define X(field, name, version)                                                                                        \
  if (!find || find(#name, (void **)&clock->field, version, 0, NULL) != CUDA_SUCCESS || !clock->field)                 \
    return FAIL(error, "the CUDA driver lacks " #name ", which timing needs");
  EVENT_ENTRY_POINTS(X)
#undef X
  return driver_succeeded(clock, clock->stream_create(&clock->stream, CU_STREAM_DEFAULT), error) &&
         driver_succeeded(clock, clock->event_create(&clock->start, CU_EVENT_DEFAULT), error) &&
         driver_succeeded(clock, clock->event_create(&clock->end, CU_EVENT_DEFAULT), error);
}

timer *timer_open(cinn_device *device, failure *error) {
  timer *clock = allocate(1, sizeof *clock);
  clock->device = device;
  void *driver = cinn_device_describe(device)->driver_handle;
  if (!driver || open_events(clock, driver, error)) return clock;
  timer_close(clock);
  return NULL;
}

void timer_close(timer *clock) {
  if (!clock) return;
  if (clock->start) clock->event_destroy(clock->start);
  if (clock->end) clock->event_destroy(clock->end);
  if (clock->stream) clock->stream_destroy(clock->stream);
  free(clock);
}

typedef struct series {
  timer *clock;
  timer_work *work;
  void *state;
  size_t serial;
  int batch;
  CUgraphExec replay;
} series;

static bool queue_batch(series *run, failure *error) {
  if (run->replay)
    return driver_succeeded(run->clock, run->clock->graph_launch(run->replay, run->clock->stream), error);
  for (int i = 0; i < run->batch; i++)
    if (!succeeded(run->work(run->state, run->serial++, run->clock->stream), error)) return false;
  return true;
}

// Both results are for one call.
static bool sample(series *run, double *device_seconds, double *host_seconds, failure *error) {
  const timer *clock = run->clock;
  if (clock->stream && !driver_succeeded(clock, clock->event_record(clock->start, clock->stream), error)) return false;
  double start = clock_seconds();
  if (!queue_batch(run, error)) return false;
  *device_seconds = *host_seconds = (clock_seconds() - start) / run->batch;
  if (!clock->stream) return true;
  float milliseconds = 0;
  bool ok = driver_succeeded(clock, clock->event_record(clock->end, clock->stream), error) &&
            driver_succeeded(clock, clock->event_synchronize(clock->end), error) &&
            driver_succeeded(clock, clock->event_elapsed(&milliseconds, clock->start, clock->end), error);
  *device_seconds = milliseconds * 1e-3 / run->batch;
  return ok;
}

// Lets the clocks rise, and settles on a batch long enough to time.
static bool warm_up(series *run, failure *error) {
  double spent = 0, seconds, host;
  for (int round = 0; round < 2 || (round < MOST_WARM_UPS && spent < warm_up_seconds); round++) {
    if (!sample(run, &seconds, &host, error)) return false;
    if (round) spent += seconds * run->batch; // the first may compile or allocate
    run->batch = (int)fmin(ceil(batch_seconds / fmax(seconds, 1e-9)), LARGEST_BATCH);
  }
  return true;
}

static bool capture(series *run, failure *error) {
  const timer *clock = run->clock;
  CUgraph graph = NULL;
  if (!driver_succeeded(clock, clock->capture_begin(clock->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL), error))
    return false;
  bool ok = queue_batch(run, error);
  CUresult ended = clock->capture_end(clock->stream, &graph);
  ok = ok && driver_succeeded(clock, ended, error) &&
       driver_succeeded(clock, clock->graph_instantiate(&run->replay, graph, 0), error);
  if (graph) clock->graph_destroy(graph);
  double seconds, host;
  return ok && sample(run, &seconds, &host, error); // the first replay uploads the graph
}

bool timer_measure(timer *clock, timer_work *work, void *state, int graph_calls, timing *result, failure *error) {
  series run = {clock, work, state, .batch = 1};
  bool ok = warm_up(&run, error);
  if (ok && graph_calls) {
    if (run.batch < graph_calls) run.batch = graph_calls;
    ok = capture(&run, error);
  }
  double device[MOST_SAMPLES], host[MOST_SAMPLES], spent = 0;
  int count = 0;
  for (; ok && count < MOST_SAMPLES && (count < FEWEST_SAMPLES || spent < budget_seconds); count++) {
    ok = sample(&run, &device[count], &host[count], error);
    if (ok) spent += device[count] * run.batch;
  }
  if (run.replay) clock->replay_destroy(run.replay);
  if (!ok) return false;
  *result = (timing){.median = quantile(device, count, 0.5),
                     .low = quantile(device, count, 0.25),
                     .high = quantile(device, count, 0.75),
                     .host = clock->stream && !graph_calls ? quantile(host, count, 0.5) : 0,
                     .samples = count,
                     .batch = run.batch};
  return true;
}

typedef struct copy {
  cinn_device *device;
  void *to, *from;
  size_t bytes;
} copy;

static cinn_status queue_copy(void *state, size_t serial, void *stream) {
  (void)serial;
  const copy *job = state;
  return cinn_device_copy(job->device, CINN_ON_DEVICE, job->to, job->from, job->bytes, stream);
}

bool timer_copy_bandwidth(timer *clock, double *bandwidth, failure *error) {
  size_t least = (size_t)64 << 20, cache = cinn_device_describe(clock->device)->cache_bytes;
  copy job = {clock->device, .bytes = 8 * cache > least ? 8 * cache : least};
  // Noise, since a GPU moves zeros faster.
  uint64_t *noise = allocate(job.bytes / sizeof *noise + 1, sizeof *noise), bits = 1;
  for (size_t i = 0; i < job.bytes / sizeof *noise; i++) noise[i] = bits = bits * 6364136223846793005U + 1;
  timing time;
  bool ok = succeeded(cinn_device_allocate(job.device, job.bytes, &job.from), error) &&
            succeeded(cinn_device_allocate(job.device, job.bytes, &job.to), error) &&
            succeeded(cinn_device_copy(job.device, CINN_TO_DEVICE, job.from, noise, job.bytes, NULL), error) &&
            timer_measure(clock, queue_copy, &job, 0, &time, error);
  if (ok) *bandwidth = 2 * (double)job.bytes / time.median;
  if (job.from) cinn_device_free(job.device, job.from);
  if (job.to) cinn_device_free(job.device, job.to);
  free(noise);
  return ok;
}
