// Turning a graph's stages into steps: a call of each, and after all but the last a read-back, a loop, a branch or a
// collective.
#include "api/plans/planner.h"
#include "ir/control.h"
#include "ir/sharding/partition.h"

static void release_stage(void *planner) { cinn_planner_release(planner); }

typedef CINN_VECTOR(const cinn_program *) program_list;

static void open_stages(cinn_entry *entry, program_list programs) {
  cinn_context *context = &entry->context;
  cinn_callee **callees = CINN_ARRAY(context, cinn_callee *, programs.count);
  entry->routine.callees = callees;
  entry->stages = CINN_ARRAY(context, cinn_planner, programs.count);
  CINN_EACH (program, programs) {
    cinn_module *module = CINN_NEW(context, cinn_module);
    module->program = *program;
    cinn_planner *own = &entry->stages[entry->stage_count++];
    cinn_planner_init(own, entry->planner->jit, module);
    own->parent = entry;
    // A body must not get a plan for each trip.
    if (own->highest == CINN_RUNG_STATIC && ((*program)->is_body || entry->planner->highest == CINN_RUNG_SYMBOLIC))
      own->highest = CINN_RUNG_SYMBOLIC;
    if (entry->attempt == CINN_TRY_UNFUSED) own->highest = CINN_RUNG_UNFUSED;
    cinn_defer(context, release_stage, own);
    *callees++ = &own->callee;
  }
}

// Stage K is step 2K. On a mesh, the parameters beyond the caller's are what the collectives receive, in order.
static cinn_operand operand_of(const cinn_feed *feed, const cinn_routine_step *steps, int input_count) {
  int64_t unit = feed->unit > 1 ? feed->unit : 1;
  if (feed->kind == CINN_FEED_CONSTANT) return (cinn_operand){CINN_OPERAND_CONSTANT, .unit = feed->unit};
  if (!feed->node) return (cinn_operand){CINN_OPERAND_SIZE, feed->index, feed->kind == CINN_FEED_ABOVE ? unit : -unit};
  if (feed->kind != CINN_FEED_CALLER)
    return (cinn_operand){CINN_OPERAND_TEMPORARY,
                          .index =
                              steps[2 * feed->stage + (feed->kind == CINN_FEED_CONTROL)].first_result + feed->index};
  if (feed->index < input_count) return (cinn_operand){CINN_OPERAND_INPUT, .index = feed->index};
  return (cinn_operand){CINN_OPERAND_TEMPORARY, .index = steps[2 * (feed->index - input_count) + 1].first_result};
}

// Fills in a step that has its callee and its first result.
static void describe_control(cinn_entry *entry, const cinn_stage *stage, const cinn_routine_step *steps,
                             cinn_routine_step *step) {
  const cinn_control *control = stage->control;
  cinn_operand *operands = CINN_ARRAY(&entry->context, cinn_operand, stage->control_feeds.count);
  cinn_step_result *results = CINN_ARRAY(&entry->context, cinn_step_result, cinn_result_count(control));
  step->kind = control->body_count == 1 ? CINN_STEP_LOOP : CINN_STEP_BRANCH;
  step->operands = operands;
  step->operand_count = stage->control_feeds.count;
  step->results = results;
  step->result_count = cinn_result_count(control);
  step->has_test = control->has_test;
  CINN_EACH (feed, stage->control_feeds) *operands++ = operand_of(feed, steps, entry->graph->parameters.count);
  for (int i = 0; i < step->result_count; i++) {
    const cinn_control_result *own = &control->results[i];
    cinn_result_kind kind = i >= control->sources->carried_count ? CINN_RESULT_COLLECTED
                            : own->is_in_place                   ? CINN_RESULT_IN_PLACE
                                                                 : CINN_RESULT_CARRIED;
    results[i] = (cinn_step_result){kind, cinn_dtype_of(own->type), own->read};
  }
}

void cinn_entry_cut(cinn_entry *entry) {
  cinn_context *context = &entry->context;
  const cinn_graph *graph = entry->graph;
  const cinn_partition *partition = graph->partition;
  if (!graph->pauses.count && !partition) return;
  const cinn_stage *stages = partition ? cinn_partition_stages(partition) : cinn_cut_stages(graph);
  int count = 1 + (partition ? partition->exchanges.count : graph->pauses.count);
  program_list programs = {0};
  cinn_routine_step *steps = CINN_ARRAY(context, cinn_routine_step, 2 * count - 1), *step = steps;
  cinn_step_list list = {steps, 2 * count - 1, graph->value_count, cinn_data_size_count(graph),
                         .knows_shapes = !partition && !cinn_data_size_count(graph)};
  if (list.knows_shapes) list.value_count += entry->routine.output_size_count;
  for (int number = 0; number < count; number++) {
    const cinn_stage *stage = &stages[number];
    int callee = programs.count;
    CINN_PUSH(context, programs, &stage->program);
    cinn_operand *operands = CINN_ARRAY(context, cinn_operand, stage->feeds.count + 1);
    *step++ =
        (cinn_routine_step){CINN_STEP_CALL, callee, operands, stage->feeds.count, .first_result = list.temporary_count};
    CINN_EACH (feed, stage->feeds) *operands++ = operand_of(feed, steps, graph->parameters.count);
    if (stage->is_last) break;
    *operands = (cinn_operand){CINN_OPERAND_TEMPORARY, .index = list.temporary_count};
    list.temporary_count += stage->results.count;
    if (partition) {
      CINN_ENSURE(context, partition->exchanges.items[number].received->parameter == graph->parameters.count + number);
      *step++ = (cinn_routine_step){CINN_STEP_HOST, number, operands, 1, .first_result = list.temporary_count++};
    } else if (stage->control) {
      *step = (cinn_routine_step){
          .callee = programs.count, .first_result = list.temporary_count, .at = graph->pauses.items[number].at};
      describe_control(entry, stage, steps, step);
      list.temporary_count += step++->result_count;
      for (int i = 0; i < stage->control->body_count; i++) CINN_PUSH(context, programs, &stage->control->bodies[i]);
    } else {
      *step++ = (cinn_routine_step){CINN_STEP_READ_SIZES, callee, operands, 1, .at = graph->pauses.items[number].at};
    }
  }
  int *last_readers = CINN_ARRAY(context, int, list.temporary_count);
  for (int number = 0; number < list.count; number++)
    for (int i = 0; i < steps[number].operand_count; i++)
      if (steps[number].operands[i].kind == CINN_OPERAND_TEMPORARY)
        last_readers[steps[number].operands[i].index] = number;
  list.last_readers = last_readers;
  entry->routine.steps = list;
  open_stages(entry, programs);
}
