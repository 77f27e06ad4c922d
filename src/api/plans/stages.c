// Turning a graph's stages into steps: a call of each, and after all but the last a read-back or a collective.
#include "api/plans/planner.h"
#include "ir/sharding/partition.h"

static void release_stage(void *planner) { cinn_planner_release(planner); }

static void open_stage(cinn_entry *entry, const cinn_stage *stage, cinn_planner *own) {
  cinn_module *module = CINN_NEW(&entry->context, cinn_module);
  module->program = &stage->program;
  cinn_planner_init(own, entry->planner->jit, module);
  own->parent = entry;
  if (entry->attempt == CINN_TRY_UNFUSED) own->highest = CINN_RUNG_UNFUSED;
  cinn_defer(&entry->context, release_stage, own);
}

// Stage K is step 2K. On a mesh, the parameters beyond the caller's are what the collectives receive, in order.
static cinn_operand operand_of(const cinn_feed *feed, const cinn_routine_step *steps, int input_count) {
  int64_t unit = feed->unit > 1 ? feed->unit : 1;
  if (!feed->node) return (cinn_operand){CINN_OPERAND_SIZE, feed->index, feed->kind == CINN_FEED_ABOVE ? unit : -unit};
  if (feed->kind == CINN_FEED_STAGE)
    return (cinn_operand){CINN_OPERAND_TEMPORARY, .index = steps[2 * (size_t)feed->stage].first_result + feed->index};
  if (feed->index < input_count) return (cinn_operand){CINN_OPERAND_INPUT, .index = feed->index};
  return (cinn_operand){CINN_OPERAND_TEMPORARY, .index = steps[2 * (feed->index - input_count) + 1].first_result};
}

void cinn_entry_cut(cinn_entry *entry) {
  cinn_context *context = &entry->context;
  const cinn_graph *graph = entry->graph;
  const cinn_partition *partition = graph->partition;
  if (!graph->data_sizes.count && !partition) return;
  const cinn_stage *stages = partition ? cinn_partition_stages(partition) : cinn_cut_stages(graph);
  int count = 1 + (partition ? partition->exchanges.count : graph->data_sizes.count);
  cinn_planner *planners = CINN_ARRAY(context, cinn_planner, count);
  cinn_callee **callees = CINN_ARRAY(context, cinn_callee *, count);
  cinn_routine_step *steps = CINN_ARRAY(context, cinn_routine_step, 2 * count - 1), *step = steps;
  cinn_step_list list = {steps, 2 * count - 1, .value_count = graph->value_count};
  for (int number = 0; number < count; number++) {
    const cinn_stage *stage = &stages[number];
    open_stage(entry, stage, &planners[number]);
    callees[number] = &planners[number].callee;
    cinn_operand *operands = CINN_ARRAY(context, cinn_operand, stage->feeds.count + 1);
    *step++ =
        (cinn_routine_step){CINN_STEP_CALL, number, operands, stage->feeds.count, .first_result = list.temporary_count};
    CINN_EACH (feed, stage->feeds) *operands++ = operand_of(feed, steps, graph->parameters.count);
    if (stage->is_last) break;
    *operands = (cinn_operand){CINN_OPERAND_TEMPORARY, .index = list.temporary_count};
    list.temporary_count += stage->results.count;
    if (partition) {
      CINN_ENSURE(context, partition->exchanges.items[number].received->parameter == graph->parameters.count + number);
      *step++ = (cinn_routine_step){CINN_STEP_HOST, number, operands, 1, .first_result = list.temporary_count++};
    } else {
      list.data_size_count += graph->data_sizes.items[number].count;
      *step++ =
          (cinn_routine_step){CINN_STEP_READ_SIZES, number, operands, 1, .at = graph->data_sizes.items[number].at};
    }
  }
  int *last_readers = CINN_ARRAY(context, int, list.temporary_count);
  for (int number = 0; number < list.count; number++)
    for (int i = 0; i < steps[number].operand_count; i++)
      if (steps[number].operands[i].kind == CINN_OPERAND_TEMPORARY)
        last_readers[steps[number].operands[i].index] = number;
  list.last_readers = last_readers;
  entry->routine.steps = list;
  entry->routine.callees = callees;
  entry->stages = planners;
  entry->stage_count = count;
}
