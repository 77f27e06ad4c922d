// Transposes that keep the last axis, as in splitting heads. In the results' order each short row would be read from
// a page of its own. Here the input is read in order instead, and its rows are dealt to a few streams of stores.
#include "lower/cpu/cpu.h"
#include "lower/schedule/tiling.h"

enum { MOST_STREAMS = 64, LONGEST_ROW = 512, FEWEST_BATCHES = 256 };

// Whether every streamed load moves by `stride` along an axis of a probe.
static bool all_step_by(const cinn_body *probe, int axis, cinn_dim stride) {
  CINN_EACH (value, probe->values)
    if ((*value)->streamed && cinn_stride_of(probe, *value, axis) != stride) return false;
  return true;
}

// INNER takes the last axis, OUTER the one that continues it in the inputs, and BATCH the others.
static const cinn_body *dealt_as(const cinn_body *body, const cinn_shape *shape) {
  int last = shape->rank - 1;
  const cinn_body *probe = last < 2 ? NULL : cinn_probe(body, shape);
  if (!probe || !all_step_by(probe, last, cinn_dim_constant(body->lowering->dims, 1))) return NULL;
  int next = last - 1;
  while (next >= 0 && !all_step_by(probe, next, shape->dims[last])) next--;
  if (next < 0 || next == last - 1) return NULL;
  cinn_domain domain = {.shape = *shape, .loop_count = 3};
  for (int axis = 0; axis < last; axis++) domain.loop_of[axis] = axis == next ? CINN_LOOP_OUTER : CINN_LOOP_BATCH;
  return cinn_body_over(body->group, &domain);
}

static void generate(cinn_builder *b, const cinn_recipe *recipe) {
  cinn_site row = cinn_site_open(b, recipe->lanes);
  cinn_span batches = cinn_cpu_share(&row, CINN_TASK_SIZE_SETTING, CINN_LOOP_BATCH);
  cinn_ref zero = cinn_index_number(b, 0), one = cinn_index_number(b, 1);
  row.indices[CINN_LOOP_BATCH] = cinn_begin_for(b, "batch", batches.begin, batches.end, one);
  row.indices[CINN_LOOP_OUTER] = cinn_begin_for(b, "row", zero, cinn_site_extent(&row, CINN_LOOP_OUTER), one);
  cinn_ref length = cinn_site_extent(&row, CINN_LOOP_INNER);
  cinn_pass_generate(&row, &(cinn_pass){recipe->detail, .begin = zero, .end = length});
  cinn_finish_row(&row);
  cinn_end(b);
  cinn_end(b);
}

void cinn_cpu_schedule_deal(cinn_scheduler *scheduler) {
  const cinn_body *body = NULL;
  CINN_EACH (node, scheduler->body->visited)
    if (!body && (*node)->op == CINN_OP_TRANSPOSE) body = dealt_as(scheduler->body, &(*node)->shape);
  if (!body) return;
  cinn_dims *dims = scheduler->dims;
  const cinn_dim *extents = body->extents;
  cinn_scheduler own = *scheduler;
  own.signature = cinn_signature_of(body);
  const cinn_passes *passes = cinn_stream_plan_whole_rows(
      &own, cinn_passes_plan(cinn_runs_plan(body, CINN_LOOP_INNER, own.signature), false, false));
  if (!passes) return;
  cinn_test_up_to(&own, extents[CINN_LOOP_INNER], LONGEST_ROW);
  cinn_test_up_to(&own, extents[CINN_LOOP_OUTER], MOST_STREAMS);
  cinn_test_from(&own, extents[CINN_LOOP_BATCH], FEWEST_BATCHES);
  cinn_recipe recipe = {generate, .name = "deal"};
  if (!cinn_cpu_add_choice(&own, passes, "dealing out rows", &recipe)) return;
  cinn_dim steps = cinn_at_least_one(&own, cinn_dim_mul(dims, extents[CINN_LOOP_INNER], extents[CINN_LOOP_OUTER]));
  cinn_dim each = cinn_dim_ceil_div(dims, cinn_number(&own, cinn_cpu_task_steps(body, true)), steps);
  cinn_add_launch(&own, recipe, cinn_cpu_launch(&own, extents[CINN_LOOP_BATCH], each));
}
