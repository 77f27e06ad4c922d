// Why a function's plan is as it is: its rung, its guards and its groups.
#include "api/inspect/inspect.h"
#include "api/mesh/mesh.h"
#include "lower/fuse/body.h"

#include <inttypes.h>

static void report_origin(cinn_json *json, cinn_location at) {
  char origin[CINN_MESSAGE_BYTES / 2];
  cinn_location_format(at, origin, sizeof origin);
  cinn_json_string(json, "origin", origin);
}

static void report_conditions(cinn_json *json, const char *key, const cinn_graph *graph, bool guards) {
  cinn_json_open(json, key, '[');
  CINN_EACH (condition, graph->conditions) {
    if (condition->guard != guards) continue;
    cinn_json_open(json, NULL, '{');
    cinn_json_string(json, "expr", cinn_condition_text(json->context, condition));
    report_origin(json, condition->at);
    cinn_json_close(json, '}');
  }
  cinn_json_close(json, ']');
}

static void report_outputs(cinn_json *json, const cinn_graph *graph) {
  cinn_json_open(json, "outputs", '[');
  CINN_EACH (output, graph->outputs) {
    cinn_json_open(json, NULL, '{');
    cinn_json_string(json, "name", output->name);
    cinn_json_string(json, "type", cinn_type_name(output->node->type));
    cinn_json_open(json, "dims", '[');
    for (int axis = 0; axis < output->node->shape.rank; axis++)
      cinn_json_string(json, NULL, cinn_dim_text(json->context, output->node->shape.dims[axis]));
    cinn_json_close(json, ']');
    cinn_json_close(json, '}');
  }
  cinn_json_close(json, ']');
}

static const char *tests_text(cinn_context *context, const cinn_choice *choice) {
  cinn_text text = {0};
  CINN_EACH (test, choice->tests) {
    const char *value = cinn_dim_text(context, test->value), *separator = text.length ? " and " : "";
    if (!test->multiple)
      cinn_append(context, &text, "%s%s >= 0", separator, value);
    else
      cinn_append(context, &text,
                  cinn_dim_as_atom(test->value) ? "%s%s %% %" PRId64 " == 0" : "%s(%s) %% %" PRId64 " == 0", separator,
                  value, test->multiple);
  }
  return text.length ? text.chars : "otherwise";
}

static bool writes_to(const cinn_step *step, const cinn_buffer *buffer) {
  const cinn_body *body = step->group ? step->group->body : NULL;
  for (int i = 0; body && i < body->results.count; i++)
    if (body->lowering->info[body->results.items[i].node->id].buffer == buffer) return true;
  return false;
}

static bool reads_from(const cinn_step *step, const cinn_buffer *buffer) {
  if (!step->group) return false;
  const cinn_body *body = step->group->body;
  CINN_EACH (value, body->values)
    if ((*value)->kind == CINN_VALUE_LOAD && body->lowering->info[(*value)->node->id].buffer == buffer) return true;
  return false;
}

// A computed buffer is written by the first step that mentions it. `writers` has those steps, for the steps so far.
static void report_buffers(cinn_json *json, const char *key, const cinn_plan *plan, const cinn_step *step,
                           cinn_map *writers, bool written) {
  cinn_map listed = {0};
  cinn_json_open(json, key, '[');
  CINN_EACH (choice, step->choices)
    CINN_EACH (launch, choice->launches)
      CINN_EACH (slot, plan->variants.items[launch->variant].signature->buffers) {
        const cinn_buffer *buffer = *slot;
        const void *identity = (const void *)slot;
        if (buffer->kind == CINN_BUFFER_FAULT || cinn_map_get(&listed, identity, sizeof *slot)) continue;
        cinn_map_put(json->context, &listed, identity, sizeof *slot, *slot);
        bool computed = buffer->kind == CINN_BUFFER_OUTPUT || buffer->kind == CINN_BUFFER_WORKSPACE;
        if (computed && !cinn_map_get(writers, identity, sizeof *slot))
          cinn_map_put(json->context, writers, identity, sizeof *slot, (void *)step);
        if (writes_to(step, buffer) ? written || reads_from(step, buffer)
                                    : written == (cinn_map_get(writers, identity, sizeof *slot) == step))
          cinn_json_string(json, NULL, buffer->name);
      }
  cinn_json_close(json, ']');
}

// The groups whose results another reads.
static cinn_map find_producers(cinn_context *context, const cinn_plan *plan) {
  cinn_map producers = {0};
  CINN_EACH (step, plan->steps) {
    if (!step->group) continue;
    const cinn_body *body = step->group->body;
    CINN_EACH (value, body->values) {
      cinn_group *producer = (*value)->kind == CINN_VALUE_LOAD ? body->lowering->info[(*value)->node->id].group : NULL;
      if (producer && producer != step->group)
        cinn_map_put(context, &producers, (const void *)&producer, sizeof(cinn_group *), producer);
    }
  }
  return producers;
}

static const char *why_ended(const cinn_map *producers, const cinn_group *group) {
  if (!cinn_map_get(producers, (const void *)&group, sizeof(cinn_group *))) return "no other group reads its results";
  return group->ended ? group->ended : "its reader takes its results from memory";
}

static void report_group(cinn_json *json, const cinn_plan *plan, const cinn_step *step, cinn_map *writers,
                         const cinn_map *producers) {
  cinn_json_open(json, NULL, '{');
  cinn_json_string(json, "origin", step->group ? cinn_group_origin(json->context, step->group) : "");
  cinn_json_string(json, "ended", step->group ? why_ended(producers, step->group) : "");
  report_buffers(json, "reads", plan, step, writers, false);
  report_buffers(json, "writes", plan, step, writers, true);
  cinn_json_open(json, "choices", '[');
  CINN_EACH (choice, step->choices) {
    cinn_json_open(json, NULL, '{');
    cinn_json_string(json, "summary", choice->summary);
    cinn_json_string(json, "when", tests_text(json->context, choice));
    cinn_json_open(json, "kernels", '[');
    CINN_EACH (launch, choice->launches) cinn_json_string(json, NULL, plan->variants.items[launch->variant].name);
    cinn_json_close(json, ']');
    cinn_json_close(json, '}');
  }
  cinn_json_close(json, ']');
  cinn_json_close(json, '}');
}

typedef struct summary {
  cinn_text workspace, text;
  CINN_VECTOR(cinn_broken_chain) broken;
} summary;

static void report_groups(cinn_json *json, cinn_entry *entry, const char *path, summary *all) {
  cinn_context *context = json->context;
  for (int stage = 0; stage < entry->stage_count; stage++) {
    const char *own = cinn_format(context, "%s%s%d", path, *path ? "." : "", stage);
    bool is_body = entry->stages[stage].module->program->is_body;
    cinn_append(context, &all->text, "stage %s%s\n", own, is_body ? ", the body of a loop or a branch" : "");
    report_groups(json, cinn_part_to_inspect(context, entry, stage), own, all);
  }
  if (entry->stages) return;
  cinn_entry_check(context, entry, cinn_entry_lower(entry));
  const cinn_plan *plan = entry->lowered.plan;
  cinn_map writers = {0}, producers = find_producers(context, plan);
  CINN_EACH (step, plan->steps) report_group(json, plan, step, &writers, &producers);
  CINN_EACH (chain, plan->broken_chains) CINN_PUSH(context, all->broken, *chain);
  cinn_append(context, &all->workspace, all->workspace.length ? " + %s" : "%s", cinn_workspace_text(context, plan));
  cinn_append(context, &all->text, "%s", cinn_entry_text(context, entry, -1));
}

typedef struct explain_job {
  cinn_planner *planner;
  const cinn_tensor *inputs;
  int input_count;
  char **report;
} explain_job;

static void explain(cinn_context *context, void *argument) {
  const explain_job *job = argument;
  const cinn_sample *sample =
      job->inputs ? cinn_sample_of(context, job->planner, job->inputs, job->input_count, NULL) : NULL;
  cinn_compiler_lock(context, &job->planner->jit->compiler);
  cinn_entry *entry = cinn_entry_to_inspect(context, job->planner, sample, job->inputs);
  cinn_json json = {.context = context};
  cinn_json_open(&json, NULL, '{');
  cinn_json_string(&json, "function", entry->graph->name);
  cinn_tally rung = {0};
  cinn_tally_rung(context, &rung, entry);
  cinn_report_rung(&json, &rung);
  report_conditions(&json, "guards", entry->graph, true);
  report_conditions(&json, "requirements", entry->graph, false);
  report_outputs(&json, entry->graph);
  if (entry->graph->partition) cinn_report_mesh(&json, entry->graph, NULL);
  cinn_json_open(&json, "groups", '[');
  summary all = {0};
  report_groups(&json, entry, "", &all);
  cinn_json_close(&json, ']');
  cinn_json_open(&json, "broken_chains", '[');
  CINN_EACH (chain, all.broken) {
    cinn_json_open(&json, NULL, '{');
    report_origin(&json, chain->at);
    cinn_json_string(&json, "reason", chain->reason);
    cinn_json_close(&json, '}');
  }
  cinn_json_close(&json, ']');
  cinn_json_string(&json, "workspace", cinn_text_chars(&all.workspace));
  cinn_json_string(&json, "text", cinn_text_chars(&all.text));
  *job->report = cinn_json_finish(&json);
}

cinn_status cinn_explain(cinn_function *function, const cinn_tensor *inputs, int input_count, char **report) {
  CINN_API_NEEDS(function && report);
  *report = NULL;
  CINN_API_NEEDS_SOURCE(function);
  return cinn_api_run(explain, &(explain_job){function->planner, inputs, input_count, report});
}
