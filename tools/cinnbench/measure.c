// One case from start to end: compile it, check its values, then time or count it on each rung.
#include "cinnbench/bench.h"
#include "common/files.h"
#include "common/inputs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// The interpreter needs seconds and gigabytes for more.
enum { MOST_REFERENCE_ELEMENTS = 1 << 24 };
enum { CACHES_TO_ROTATE = 3, MOST_GRAPH_CALLS = 8192 };

bool bench_open(bench *station, const flags *given, failure *error) {
  *station = (bench){.given = given, .device = device_open(given->device, given->threads, error)};
  if (!station->device) return false;
  const cinn_device_info *info = cinn_device_describe(station->device);
  station->simulated = counters_open(&station->simulator, station->device);
  if (given->graph && (station->simulated || !info->driver_handle))
    return FAIL(error, "--graph times CUDA graphs, which needs a GPU");
  if (station->simulated || given->compile_time) return true;
  station->clock = timer_open(station->device, error);
  return station->clock && timer_copy_bandwidth(station->clock, &station->copy_bandwidth, error);
}

void bench_close(bench *station) {
  timer_close(station->clock);
  cinn_device_release(station->device);
}

typedef struct subject {
  bench *station;
  program loaded;
  host_arrays inputs;
  arguments placed;
  cinn_function *function, *timed;
} subject;

static bool compile_on_rung(subject *open, cinn_rung rung, cinn_function **function, failure *error) {
  cinn_compile_options options = program_options(&open->loaded);
  options.rung = rung;
  options.strict = false;
  return succeeded(cinn_compile(open->loaded.module, open->station->device, &options, function), error);
}

static bool check_against_unfused(subject *open, const host_arrays *outputs, failure *error) {
  cinn_function *unfused = NULL;
  bool ok = compile_on_rung(open, CINN_RUNG_UNFUSED, &unfused, error) &&
            outputs_check(&open->loaded, open->station->device, unfused, "unfused", &open->inputs, outputs, error);
  cinn_function_release(unfused);
  return ok;
}

// A built library may keep too little of its model for the interpreter.
static bool has_reference(const subject *open) {
  cinn_device *device = NULL;
  cinn_function *function = NULL;
  bool refused = cinn_device_open("ref", NULL, &device) == CINN_OK &&
                 cinn_compile(open->loaded.module, device, NULL, &function) == CINN_UNSUPPORTED;
  cinn_function_release(function);
  cinn_device_release(device);
  return !refused;
}

static bool check_values(subject *open, json_object *report, json_object *entry, failure *error) {
  if (!open->loaded.given->check && !has_reference(open)) {
    fprintf(stderr, "cinnbench: the values are not checked: %s\n", cinn_last_error());
    json_set_text(entry, "checked_against", "nothing");
    return true;
  }
  size_t elements = 0;
  for (int i = 0; i < open->inputs.count; i++) elements += open->inputs.items[i].count;
  bool large = elements > MOST_REFERENCE_ELEMENTS && !open->loaded.given->check &&
               strcmp(json_get_text(entry, "rung"), "unfused") != 0;
  host_arrays outputs = {0};
  bool ok = arguments_fetch_outputs(&open->placed, &outputs, error);
  open->loaded.allows = call_leeway(open->loaded.given, report);
  // The unfused rung rounds between ops, so where it disagrees the interpreter decides.
  bool unfused = ok && large && check_against_unfused(open, &outputs, error);
  ok = ok && (unfused || outputs_check_reference(&open->loaded, &open->inputs, &outputs, error));
  if (ok) json_set_text(entry, "checked_against", unfused ? "unfused" : "ref");
  arrays_release(&outputs);
  return ok;
}

static bool is_gathered(const subject *open, int index) {
  if (index >= open->placed.input_count) return false;
  text_list names = library_words(open->loaded.kernel, "gathered");
  bool found = false;
  for (int k = 0; k < names.count; k++)
    found |= strcmp(names.items[k], cinn_module_input(open->loaded.module, index)->name) == 0;
  text_list_release(&names);
  return found;
}

// Each tensor once, or twice if it is updated in place. A table that a library kernel marks @gathered counts once, and
// for no more than the largest other tensor.
static size_t least_bytes(const subject *open) {
  const arguments *placed = &open->placed;
  int count = placed->input_count + placed->output_count;
  size_t total = 0, largest = 0;
  for (int i = 0; i < count; i++) {
    const argument *item = &placed->items[i];
    if (!item->memory || is_gathered(open, i)) continue;
    total += item->written && i < placed->input_count ? 2 * item->bytes : item->bytes;
    if (item->bytes > largest) largest = item->bytes;
  }
  for (int i = 0; i < count; i++)
    if (is_gathered(open, i)) total += placed->items[i].bytes < largest ? placed->items[i].bytes : largest;
  return total;
}

static size_t tensor_memory(const arguments *placed) {
  size_t total = 0;
  for (int i = 0; i < placed->input_count + placed->output_count; i++) total += placed->items[i].spacing;
  return total;
}

static void describe_call(const subject *open, json_object *report, json_object *entry) {
  const char *members[] = {"dims", "rung", "launches", "workspace_bytes"};
  for (int i = 0; i < COUNT_OF(members); i++) json_copy_member(entry, report, members[i]);
  char *variant = json_join(json_get(report, "choices"), " + ");
  json_set_text(entry, "variant", variant);
  free(variant);
  json_set_integer(entry, "bytes", (int64_t)least_bytes(open));
  json_set_integer(entry, "peak_bytes",
                   (int64_t)tensor_memory(&open->placed) + json_get_integer(report, "workspace_bytes"));
}

static cinn_status queue_call(void *state, size_t serial, void *stream) {
  subject *open = state;
  arguments *placed = &open->placed;
  cinn_call_options options = {.size = sizeof options, .stream = stream};
  arguments_select_copy(placed, serial % placed->copies);
  return cinn_call(open->timed, placed->tensors, placed->input_count, placed->tensors + placed->input_count,
                   placed->output_count, &options);
}

static bool time_function(subject *open, cinn_function *function, timing *time, failure *error) {
  open->timed = function;
  int graph_calls = open->loaded.given->graph ? (int)open->placed.copies : 0;
  return timer_measure(open->station->clock, queue_call, open, graph_calls, time, error) &&
         succeeded(cinn_poll_error(function), error);
}

static bool record_time(subject *open, json_object *entry, failure *error) {
  size_t memory = tensor_memory(&open->placed);
  size_t copies = memory ? CACHES_TO_ROTATE * cinn_device_describe(open->station->device)->cache_bytes / memory + 1 : 1;
  if (open->loaded.given->graph && copies > MOST_GRAPH_CALLS) copies = MOST_GRAPH_CALLS;
  timing time;
  if (!arguments_replicate(&open->placed, copies, error) || !time_function(open, open->function, &time, error))
    return false;
  double bandwidth = json_get_number(entry, "bytes") / time.median;
  json_set_number(entry, "median_us", time.median * 1e6);
  json_set_number(entry, "low_us", time.low * 1e6);
  json_set_number(entry, "high_us", time.high * 1e6);
  json_set_number(entry, "spread", (time.high - time.low) / time.median);
  json_set_number(entry, "gbps", bandwidth * 1e-9);
  json_set_number(entry, "copy_share", bandwidth / open->station->copy_bandwidth);
  if (time.host > 0) json_set_number(entry, "host_us", time.host * 1e6);
  json_set_integer(entry, "samples", time.samples);
  json_set_integer(entry, "batch", time.batch);
  json_set_integer(entry, "rotated_bytes", (int64_t)(memory * copies));
  return true;
}

// cinn's own time for a warm call, since the simulator's launches return at once. The pointers change at each call.
static bool record_host_time(subject *open, json_object *entry, failure *error) {
  enum { ROUNDS = 15, CALLS = 500, COPIES = 2 };
  arguments *placed = &open->placed;
  // A call that waits for a size reads what its kernels wrote.
  if (cinn_call(open->function, placed->tensors, placed->input_count, placed->tensors + placed->input_count,
                placed->output_count,
                &(cinn_call_options){.size = sizeof(cinn_call_options), .no_compile = true}) == CINN_WOULD_COMPILE)
    return true;
  if (!arguments_replicate(placed, COPIES, error)) return false;
  size_t count = (size_t)placed->input_count + (size_t)placed->output_count;
  cinn_tensor *copies = allocate(COPIES * count, sizeof *copies);
  for (size_t i = 0; i < COPIES; i++) {
    arguments_select_copy(placed, i);
    memcpy(copies + i * count, placed->tensors, count * sizeof *copies);
  }
  double seconds[ROUNDS];
  cinn_status status = CINN_OK;
  open->station->simulator.set_idle(true);
  for (int round = 0; round < ROUNDS; round++) {
    double start = clock_seconds();
    for (size_t i = 0; i < CALLS && status == CINN_OK; i++) {
      const cinn_tensor *tensors = copies + i % COPIES * count;
      status = cinn_call(open->function, tensors, placed->input_count, tensors + placed->input_count,
                         placed->output_count, NULL);
    }
    seconds[round] = (clock_seconds() - start) / CALLS;
  }
  open->station->simulator.set_idle(false);
  free(copies);
  if (status == CINN_OK) json_set_number(entry, "host_ns", quantile(seconds, ROUNDS, 0.5) * 1e9);
  return succeeded(status, error);
}

// Another rung's cost over ours: time, or on the simulator the count named. A rung that fails leaves only its reason.
static void record_ratio(subject *open, cinn_rung rung, const char *name, const char *count, json_object *entry) {
  bench *station = open->station;
  cinn_function *function = NULL;
  json_object *counts = json_object_new_object();
  failure error;
  timing time;
  double ratio = 0;
  bool ok = compile_on_rung(open, rung, &function, &error);
  if (ok && station->simulated) {
    counters_start(&station->simulator, &open->placed);
    ok = arguments_call(&open->placed, function, NULL, &error) &&
         counts_record(station, &open->placed, function, NULL, counts, &error);
    station->simulator.clear_fault();
    ratio = json_get_number(counts, count) / json_get_number(entry, count);
  } else if (ok) {
    ok = time_function(open, function, &time, &error);
    if (ok) ratio = time.median * 1e6 / json_get_number(entry, "median_us");
  }
  char *key = text_format(ok ? "%s_ratio" : "%s_error", name);
  if (ok)
    json_set_number(entry, key, ratio);
  else
    json_set_text(entry, key, error.message);
  free(key);
  json_object_put(counts);
  cinn_function_release(function);
}

static bool measure_compiled(subject *open, json_object *entry, failure *error) {
  bench *station = open->station;
  if (station->simulated) counters_start(&station->simulator, &open->placed);
  json_object *report = NULL, *counts = json_object_new_object();
  bool ok = arguments_call(&open->placed, open->function, &report, error);
  if (ok) describe_call(open, report, entry);
  json_copy_member(counts, entry, "bytes");
  // Checking may run more kernels, so the counts are taken first; they are reported only for right values.
  ok = ok && (!station->simulated || counts_record(station, &open->placed, open->function, report, counts, error)) &&
       check_values(open, report, entry, error) && (station->simulated || record_time(open, entry, error)) &&
       products_record(station, report, entry, error);
  if (ok) json_copy_members(entry, counts);
  json_object_put(report);
  json_object_put(counts);
  if (ok && !station->given->no_ratios) {
    record_ratio(open, CINN_RUNG_STATIC, "static", "weighted_instructions", entry);
    record_ratio(open, CINN_RUNG_UNFUSED, "unfused", "traffic_bytes", entry);
  }
  return ok && (!station->simulated || record_host_time(open, entry, error));
}

static bool subject_load(subject *open, const flags *given, const bench_case *job, failure *error) {
  return program_load(&open->loaded, job->file, given, error) &&
         program_choose_inputs(&open->loaded, job->request.folder, error) &&
         inputs_make(&open->loaded, &job->request, false, &open->inputs, error);
}

static bool subject_compile(subject *open, const char *cache, failure *error) {
  cinn_compile_options options = program_options(&open->loaded);
  cinn_device *device = open->station->device;
  options.cache_folder = cache;
  options.no_cache = false;
  return succeeded(cinn_compile(open->loaded.module, device, &options, &open->function), error) &&
         arguments_place(&open->placed, &open->loaded, device, open->function, &open->inputs, error);
}

static void subject_close(subject *open) {
  arguments_release(&open->placed);
  arrays_release(&open->inputs);
  cinn_function_release(open->function);
  program_release(&open->loaded);
}

bool measure_case(bench *station, const bench_case *job, json_object *entry, failure *error) {
  subject open = {.station = station};
  char *cache = scratch_folder(error);
  bool ok = cache && subject_load(&open, station->given, job, error) &&
            compile_time_measure(station, job, cache, false, &open.inputs, entry, error) &&
            compile_time_measure(station, job, cache, true, &open.inputs, entry, error) &&
            subject_compile(&open, cache, error) && measure_compiled(&open, entry, error);
  if (station->simulated) station->simulator.clear_fault();
  subject_close(&open);
  if (cache) folder_remove(cache);
  free(cache);
  return ok;
}

// Instructions for each multiprocessor that the largest launch keeps busy. It follows no real time.
static double counted_cost(const bench *station, json_object *report) {
  json_object *launches = json_get(report, "kernels");
  double blocks = 1;
  for (int i = 0; i < json_count(launches); i++) {
    json_object *grid = json_get(json_at(launches, i), "grid");
    blocks = fmax(blocks, json_object_get_double(json_at(grid, 0)) * json_object_get_double(json_at(grid, 1)));
  }
  cinnsim_totals totals = {0};
  station->simulator.totals(&totals);
  return (double)totals.weighted_instructions / fmin(blocks, cinn_device_describe(station->device)->processors);
}

bool measure_cost(bench *station, const flags *given, const bench_case *job, const char *cache, double *cost,
                  failure *error) {
  subject open = {.station = station};
  json_object *report = NULL, *entry = json_object_new_object();
  bool ok = subject_load(&open, given, job, error) && subject_compile(&open, cache, error);
  if (ok && station->simulated) station->simulator.reset();
  ok = ok && arguments_call(&open.placed, open.function, &report, error) &&
       (station->simulated || record_time(&open, entry, error));
  if (ok) *cost = station->simulated ? counted_cost(station, report) : json_get_number(entry, "median_us");
  json_object_put(report);
  json_object_put(entry);
  subject_close(&open);
  return ok;
}
