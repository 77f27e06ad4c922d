// The reports of a call and of a function.
#include "api/call/prebuilt.h"
#include "api/mesh/mesh.h"
#include "base/arithmetic.h"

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

static void note_choices(cinn_tally *tally, const cinn_plan *plan, const int64_t *symbols, const cinn_frame *frame) {
  const cinn_graph *graph = plan->graph;
  int64_t *values = CINN_ARRAY(tally->context, int64_t, graph->dims->atoms.count);
  memcpy(values, symbols, (size_t)graph->value_count * sizeof *values);
  if (plan->processors) values[cinn_dim_as_atom(plan->processors)->id] = frame->processors;
  cinn_stride_symbols strides = cinn_plan_strides(tally->context, plan);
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
    CINN_PUSH(tally->context, tally->choices, choice->summary);
  }
}

typedef struct tally_job {
  cinn_tally *tally;
  const cinn_entry *entry;
  const cinn_sample *sample;
  const cinn_frame *frame;
} tally_job;

static void note_launch(void *state, int variant, const cinn_geometry *geometry) {
  const tally_job *job = state;
  CINN_PUSH(job->tally->context, job->tally->launches,
            (cinn_launch_record){job->entry->plan->variants.items[variant].name, *geometry});
}

static void add_to_tally(cinn_context *context, void *argument) {
  tally_job *job = argument;
  cinn_tally *tally = job->tally;
  const cinn_entry *entry = job->entry;
  if (!tally->lowest || entry->rung > tally->lowest->rung) tally->lowest = entry;
  if (!job->frame) return;
  tally->workspace_bytes += job->frame->workspace_bytes;
  note_choices(tally, entry->plan, cinn_check_call(context, entry->graph, job->sample).values, job->frame);
  cinn_executable_rehearse(&entry->executable, job->frame, note_launch, job);
}

void cinn_tally_add(cinn_context *context, cinn_tally *tally, const cinn_entry *entry, const cinn_sample *sample,
                    const cinn_frame *frame) {
  cinn_status status = cinn_protect(tally->context, add_to_tally, &(tally_job){tally, entry, sample, frame});
  if (status != CINN_OK) context->error = tally->context->error;
  cinn_raise_on(context, status);
}

static void report_pair(cinn_json *json, const char *key, const int64_t *pair) {
  cinn_json_open(json, key, '[');
  cinn_json_integer(json, NULL, pair[0]);
  cinn_json_integer(json, NULL, pair[1]);
  cinn_json_close(json, ']');
}

char *cinn_tally_report(const cinn_tally *tally, const cinn_entry *entry, const cinn_sample *sample) {
  cinn_context *context = tally->context;
  const int64_t *values = cinn_check_call(context, entry->graph, sample).values;
  cinn_json json = {.context = context};
  cinn_json_open(&json, NULL, '{');
  cinn_json_open(&json, "dims", '{');
  CINN_EACH (symbol, entry->graph->symbols)
    if (symbol->named) cinn_json_integer(&json, symbol->label, evaluate(symbol->dim, values));
  cinn_json_close(&json, '}');
  cinn_report_rung(&json, tally->lowest->rung > entry->rung ? tally->lowest : entry);
  cinn_json_integer(&json, "launches", tally->launches.count);
  cinn_json_integer(&json, "workspace_bytes", tally->workspace_bytes);
  if (entry->graph->partition) cinn_report_mesh(&json, entry->graph, values);
  cinn_json_open(&json, "choices", '[');
  CINN_EACH (summary, tally->choices) cinn_json_string(&json, NULL, *summary);
  cinn_json_close(&json, ']');
  cinn_json_open(&json, "kernels", '[');
  CINN_EACH (record, tally->launches) {
    cinn_json_open(&json, NULL, '{');
    cinn_json_string(&json, "name", record->name);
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

// Adds in what the function's stages have done, and returns the bytes of all their workspaces.
static size_t add_statistics(cinn_context *context, cinn_function *function, cinn_statistics *sum) {
  cinn_function_lock(context, function);
  sum->kernels_compiled += function->statistics.kernels_compiled;
  sum->cache_hits += function->statistics.cache_hits;
  sum->lower_time += function->statistics.lower_time;
  sum->llvm_time += function->statistics.llvm_time;
  sum->nvrtc_time += function->statistics.nvrtc_time;
  size_t bytes = function->storage.workspace_bytes;
  for (const cinn_entry *entry = function->entries; entry; entry = entry->next)
    for (int i = 0; i < entry->stage_count; i++) {
      bytes += add_statistics(context, entry->stages[i].function, sum);
      for (int k = 0; k < entry->stages[i].kept_count; k++) bytes += entry->stages[i].kept[k].workspace_bytes;
    }
  return bytes;
}

static void report_function(cinn_context *context, void *argument) {
  const report_job *job = argument;
  cinn_function *function = job->function;
  cinn_statistics sum = {0};
  size_t workspace_bytes = add_statistics(context, function, &sum);
  int plans = function->prebuilt ? cinn_prebuilt_plans(function) : 0;
  for (const cinn_entry *entry = function->entries; entry; entry = entry->next) plans += entry->has_served;
  cinn_json json = {.context = context};
  cinn_json_open(&json, NULL, '{');
  cinn_json_integer(&json, "plans", plans);
  cinn_json_integer(&json, "kernels_compiled", sum.kernels_compiled);
  cinn_json_integer(&json, "cache_hits", sum.cache_hits);
  cinn_json_milliseconds(&json, "lower_ms", sum.lower_time);
  cinn_json_milliseconds(&json, "llvm_ms", sum.llvm_time);
  cinn_json_milliseconds(&json, "nvrtc_ms", sum.nvrtc_time);
  cinn_json_integer(&json, "workspace_bytes", (int64_t)workspace_bytes);
  cinn_json_integer(&json, "static_kernels", cinn_static_kernels_ready(job->function->static_kernels));
  cinn_report_tuning(&json, job->function);
  *job->report = cinn_json_finish(&json);
}

cinn_status cinn_function_report(cinn_function *function, char **report) {
  CINN_API_NEEDS(function && report);
  *report = NULL;
  return cinn_api_run(report_function, &(report_job){function, report});
}
