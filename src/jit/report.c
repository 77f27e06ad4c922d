// The reports of a call and of a function.
#include "base/arithmetic.h"
#include "jit/function.h"
#include "jit/json.h"
#include "jit/prebuilt.h"

#include <string.h>

void cinn_report_rung(cinn_json *json, const cinn_entry *entry) {
  cinn_json_string(json, "rung", cinn_rung_name(entry->rung));
  cinn_json_string(json, "reason", entry->reason);
  cinn_json_open(json, "static", '[');
  CINN_EACH (frozen, entry->graph->frozen) cinn_json_string(json, NULL, frozen->name);
  cinn_json_close(json, ']');
}

static int64_t evaluate(cinn_dim dim, const int64_t *values) {
  int64_t value = 0;
  return cinn_dim_evaluate(dim, values, &value) ? value : 0;
}

static bool passes(const cinn_choice *choice, const int64_t *values) {
  CINN_EACH (test, choice->tests) {
    int64_t value = evaluate(test->value, values);
    if (test->multiple ? cinn_floor_mod(value, test->multiple) != 0 : value < 0) return false;
  }
  return true;
}

static void report_choices(cinn_json *json, const cinn_plan *plan, const int64_t *symbols, const cinn_frame *frame) {
  const cinn_graph *graph = plan->graph;
  int64_t *values = CINN_ARRAY(json->context, int64_t, graph->dims->atoms.count);
  memcpy(values, symbols, (size_t)graph->value_count * sizeof *values);
  if (plan->processors) values[cinn_dim_as_atom(plan->processors)->id] = frame->processors;
  cinn_stride_symbols strides = cinn_plan_strides(json->context, plan);
  for (int i = 0; i < strides.count; i++)
    if (strides.items[i]) values[cinn_dim_as_atom(strides.items[i])->id] = frame->strides[i];
  CINN_EACH (item, plan->buffers) {
    const cinn_buffer *buffer = *item;
    bool is_output = buffer->kind == CINN_BUFFER_OUTPUT;
    if (buffer->address && (is_output || buffer->kind == CINN_BUFFER_PARAMETER))
      values[cinn_dim_as_atom(buffer->address)->id] =
          (int64_t)frame->arguments[buffer->index + (is_output ? graph->parameters.count : 0)];
  }
  CINN_EACH (step, plan->steps) {
    if (evaluate(step->work, values) == 0) continue;
    const cinn_choice *choice = step->choices.items;
    while (!passes(choice, values)) choice++;
    cinn_json_string(json, NULL, choice->summary);
  }
}

typedef struct launch_record {
  int variant;
  cinn_geometry geometry;
} launch_record;

typedef struct launch_list {
  launch_record *records; // or NULL, to count them
  int count;
} launch_list;

static void note_launch(void *state, int variant, const cinn_geometry *geometry) {
  launch_list *list = state;
  if (list->records) list->records[list->count] = (launch_record){variant, *geometry};
  list->count++;
}

static launch_list list_launches(cinn_context *context, const cinn_entry *entry, const cinn_frame *frame) {
  launch_list list = {0};
  cinn_executable_rehearse(&entry->executable, frame, note_launch, &list);
  list = (launch_list){CINN_ARRAY(context, launch_record, list.count), 0};
  cinn_executable_rehearse(&entry->executable, frame, note_launch, &list);
  return list;
}

static void report_pair(cinn_json *json, const char *key, const int64_t *pair) {
  cinn_json_open(json, key, '[');
  cinn_json_integer(json, NULL, pair[0]);
  cinn_json_integer(json, NULL, pair[1]);
  cinn_json_close(json, ']');
}

char *cinn_call_report(cinn_context *context, const cinn_entry *entry, const cinn_sample *sample,
                       const cinn_frame *frame) {
  const int64_t *values = cinn_check_call(context, entry->graph, sample).values;
  launch_list launches = frame ? list_launches(context, entry, frame) : (launch_list){0};
  cinn_json json = {.context = context};
  cinn_json_open(&json, NULL, '{');
  cinn_json_open(&json, "dims", '{');
  CINN_EACH (symbol, entry->graph->symbols)
    if (symbol->named) cinn_json_integer(&json, symbol->label, evaluate(symbol->dim, values));
  cinn_json_close(&json, '}');
  cinn_report_rung(&json, entry);
  cinn_json_integer(&json, "launches", launches.count);
  cinn_json_integer(&json, "workspace_bytes", frame ? frame->workspace_bytes : 0);
  cinn_json_open(&json, "choices", '[');
  if (frame) report_choices(&json, entry->plan, values, frame);
  cinn_json_close(&json, ']');
  cinn_json_open(&json, "kernels", '[');
  for (int i = 0; i < launches.count; i++) {
    const launch_record *record = &launches.records[i];
    cinn_json_open(&json, NULL, '{');
    cinn_json_string(&json, "name", entry->plan->variants.items[record->variant].name);
    report_pair(&json, "grid", record->geometry.grid);
    report_pair(&json, "block", record->geometry.block);
    cinn_json_close(&json, '}');
  }
  cinn_json_close(&json, ']');
  return cinn_json_finish(&json);
}

typedef struct report_job {
  cinn_function *function;
  char **report;
} report_job;

static void report_function(cinn_context *context, void *argument) {
  const report_job *job = argument;
  cinn_function *function = job->function;
  cinn_function_lock(context, function);
  int plans = function->prebuilt ? cinn_prebuilt_plans(function) : 0;
  for (const cinn_entry *entry = function->entries; entry; entry = entry->next) plans += entry->has_served;
  cinn_json json = {.context = context};
  cinn_json_open(&json, NULL, '{');
  cinn_json_integer(&json, "plans", plans);
  cinn_json_integer(&json, "kernels_compiled", function->statistics.kernels_compiled);
  cinn_json_integer(&json, "cache_hits", function->statistics.cache_hits);
  cinn_json_milliseconds(&json, "lower_ms", function->statistics.lower_time);
  cinn_json_milliseconds(&json, "llvm_ms", function->statistics.llvm_time);
  cinn_json_milliseconds(&json, "nvrtc_ms", function->statistics.nvrtc_time);
  cinn_json_integer(&json, "workspace_bytes", (int64_t)function->storage.workspace_bytes);
  *job->report = cinn_json_finish(&json);
}

cinn_status cinn_function_report(cinn_function *function, char **report) {
  CINN_API_NEEDS(function && report);
  *report = NULL;
  return cinn_api_run(report_function, &(report_job){function, report});
}
