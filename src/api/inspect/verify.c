// The cross-check over sampled dims. A graph is reused for every sample that it serves, as it would be for calls.
#include "api/module/module.h"
#include "api/support/function.h"
#include "api/support/json.h"
#include "ir/reference.h"

#include <string.h>

typedef struct verification {
  const cinn_module *module;
  int samples;
  uint64_t random;
  char **report;
  cinn_context *home; // of the graphs
  CINN_VECTOR(const cinn_graph *) graphs;
  cinn_sample sample;
  int64_t *values;
} verification;

static uint64_t next_random(verification *job) {
  job->random = job->random * 6364136223846793005u + 1442695040888963407u;
  return job->random >> 33;
}

// Inputs whose values shape the graph are taken to be zeros.
static void fetch_zeros(cinn_context *context, void *state, int parameter, void *out, size_t size) {
  (void)context, (void)state, (void)parameter;
  memset(out, 0, size);
}

static cinn_request request_for(const verification *job, bool freeze) {
  return (cinn_request){.sample = &job->sample,
                        .types = job->module->defaults.items,
                        .type_count = job->module->defaults.count,
                        .freeze_symbols = freeze};
}

static void add_graph(cinn_context *context, void *argument) {
  verification *job = argument;
  cinn_request request = request_for(job, false);
  CINN_PUSH(context, job->graphs, cinn_program_build(context, job->module->program, &request));
}

static const cinn_graph *graph_for_sample(cinn_context *context, verification *job) {
  CINN_EACH (graph, job->graphs)
    if (cinn_check_call(context, *graph, &job->sample).kind == CINN_CALL_SERVED) return *graph;
  cinn_work_in(context, job->home, add_graph, job);
  return job->graphs.items[job->graphs.count - 1];
}

static void compare_with_static(cinn_context *context, const verification *job, const cinn_graph *graph,
                                const cinn_argument *shapes) {
  cinn_request request = request_for(job, true);
  const cinn_graph *fixed = cinn_program_build(context, job->module->program, &request);
  const cinn_argument *expected = cinn_reference_shapes(context, fixed, &job->sample);
  CINN_ENSURE(context, fixed->outputs.count == graph->outputs.count);
  for (int i = 0; i < graph->outputs.count; i++) {
    char got[512], want[512];
    cinn_describe_type(cinn_dtype_of(shapes[i].type), shapes[i].rank, shapes[i].shape, got, sizeof got);
    cinn_describe_type(cinn_dtype_of(expected[i].type), expected[i].rank, expected[i].shape, want, sizeof want);
    if (strcmp(got, want) != 0)
      cinn_raise(context, CINN_INTERNAL_ERROR, graph->outputs.items[i].node->at,
                 "output %d is %s with symbolic dims, but %s with constant ones", i, got, want);
  }
}

static void check_sample(cinn_context *context, void *argument) {
  static const int64_t sizes[] = {0, 1, 1, 2, 3, 4, 5, 7, 8, 12, 16, 31, 64, 100, 768};
  verification *job = argument;
  int count = job->module->outline->symbols.count;
  for (int i = 0; i < count; i++) job->values[i] = sizes[next_random(job) % CINN_COUNT(sizes)];
  bool usual = next_random(job) % 2;
  enum { DATA_SIZES = 1024 };
  int64_t *data_sizes = CINN_ARRAY(context, int64_t, DATA_SIZES); // small, so that most calls are valid
  for (int i = 0; job->module->outline->pauses.count && i < DATA_SIZES; i++)
    data_sizes[i] = (int64_t)(next_random(job) % 4);
  job->sample =
      (cinn_sample){cinn_example_arguments(context, job->module, job->values, CINN_ARRAY(context, bool, count), usual),
                    fetch_zeros, .data_sizes = data_sizes, .data_size_count = DATA_SIZES};
  const cinn_graph *graph = graph_for_sample(context, job);
  compare_with_static(context, job, graph, cinn_reference_shapes(context, graph, &job->sample));
}

static void report_mismatch(cinn_json *json, const verification *job, const char *message) {
  cinn_json_open(json, NULL, '{');
  cinn_json_open(json, "dims", '{');
  const int64_t *value = job->values;
  CINN_EACH (symbol, job->module->outline->symbols) {
    if (symbol->named) cinn_json_integer(json, symbol->label, *value);
    value++;
  }
  cinn_json_close(json, '}');
  cinn_json_string(json, "message", message);
  cinn_json_close(json, '}');
}

static void verify(cinn_context *context, void *argument) {
  verification *job = argument;
  const cinn_graph *outline = job->module->outline;
  job->home = context;
  cinn_error last = job->module->outline_error;
  int checked = 0, refused = 0;
  cinn_json json = {.context = context};
  cinn_json_open(&json, NULL, '{');
  cinn_json_open(&json, "mismatches", '[');
  if (outline) job->values = CINN_ARRAY(context, int64_t, outline->symbols.count);
  for (int i = 0; outline && i < job->samples; i++) {
    cinn_status status = cinn_work_apart(check_sample, job, &last);
    if (status == CINN_OUT_OF_MEMORY) cinn_raise(context, status, CINN_NOWHERE, "%s", last.message);
    if (status == CINN_INTERNAL_ERROR) report_mismatch(&json, job, last.message);
    if (status == CINN_OK || status == CINN_INTERNAL_ERROR)
      checked++;
    else
      refused++;
  }
  // To have checked nothing is not to have passed.
  if (checked == 0) cinn_raise(context, last.code, CINN_NOWHERE, "%s", last.message);
  cinn_json_close(&json, ']');
  cinn_json_integer(&json, "samples", job->samples);
  cinn_json_integer(&json, "checked", checked);
  cinn_json_integer(&json, "refused", refused);
  *job->report = cinn_json_finish(&json);
}

cinn_status cinn_verify(cinn_function *function, int samples, uint64_t seed, char **report) {
  CINN_API_NEEDS(function && report && samples > 0);
  *report = NULL;
  CINN_API_NEEDS_SOURCE(function);
  return cinn_api_run(
      verify, &(verification){.module = function->module, .samples = samples, .random = seed, .report = report});
}
