// Measuring one case, a function at one shape, into a member of the record's `cases` (docs/performance.md).
#pragma once

#include "cinnbench/peak.h"
#include "cinnbench/timer.h"
#include "common/calls.h"
#include "common/counters.h"

// A device that is ready to be measured on.
typedef struct bench {
  const flags *given;
  cinn_device *device;
  bool simulated;
  counters simulator;
  timer *clock;          // NULL on the simulator
  double copy_bandwidth; // bytes each second
  peak fma;              // of a CPU; zero until a case has a product
} bench;

typedef struct bench_case {
  const char *file;
  call_request request;
} bench_case;

// measure.c
bool bench_open(bench *station, const flags *given, failure *error);
void bench_close(bench *station);
bool measure_case(bench *station, const bench_case *job, json_object *entry, failure *error);
// What tuning lowers: a call's time, or a figure from the simulator's counts. The values are not checked.
bool measure_cost(bench *station, const flags *given, const bench_case *job, const char *cache, double *cost,
                  failure *error);

// tune.c: writes the record that --tuning names. A function's cases are next to each other.
bool tune(bench *station, const bench_case *cases, int count, failure *error);

// counts.c: from the simulator's counts since counters_start, and from the call's report.
bool counts_record(const bench *station, const arguments *placed, cinn_function *function, json_object *report,
                   json_object *entry, failure *error);

// products.c: the multiply-adds in the call's report, and once `entry` has a time, their rate and share of the peak.
bool products_record(bench *station, json_object *report, json_object *entry, failure *error);
// The peak, if it has been measured.
void products_record_peak(const bench *station, json_object *record);

// compile_time.c
// A new folder for a disk cache. For folder_remove() and free().
char *scratch_folder(failure *error);
// Sets `cold_ms` and its parts, or with `cached` `cached_ms`: from opening the file until the kernels can start.
bool compile_time_measure(const bench *station, const bench_case *job, const char *cache, bool cached,
                          host_arrays *inputs, json_object *entry, failure *error);
// The same, each in a new process. This process must not have opened a device.
bool compile_time_from_start(const flags *given, const bench_case *job, json_object *entry, failure *error);
