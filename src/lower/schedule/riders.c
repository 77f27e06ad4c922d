#include "lower/schedule/riders.h"

bool cinn_group_reads_from(const cinn_group *reader, const cinn_group *writer) {
  CINN_EACH (value, reader->body->values)
    if ((*value)->kind == CINN_VALUE_LOAD && reader->body->lowering->info[(*value)->node->id].group == writer)
      return true;
  return false;
}

static bool is_reduction_along(const cinn_group *group, int loop) {
  return cinn_is_reduction(group->leader) && cinn_contiguous_loop(group->body) == loop &&
         cinn_group_is_made_of(group, CINN_OP_IS_ELEMENTWISE | CINN_OP_IS_MOVEMENT | CINN_OP_IS_REDUCTION);
}

static int count_streams(const cinn_body *body) {
  int count = 0;
  CINN_EACH (value, body->values) count += (*value)->streamed;
  return count;
}

// The rows' body with the columns' reductions riding in it, if that saves a reading.
static const cinn_body *body_with_riders(const cinn_group *rows, const cinn_sweeps *columns) {
  cinn_lowering *lowering = rows->body->lowering;
  cinn_group *both = cinn_copy(lowering->context, rows, 1, sizeof *rows);
  if (columns->count != 1 || cinn_sweeps_end_with_elements(columns) || columns->body->checks.count) return NULL;
  CINN_EACH (result, columns->body->results)
    if (!result->per_row) return NULL;
  CINN_EACH (reducer, columns->reducers) {
    if (reducer->kind != CINN_REDUCER_PLAIN) return NULL;
    CINN_PUSH(lowering->context, both->riders, reducer->value->source);
  }
  both->body = cinn_body_over(both, &rows->body->domain);
  if (!both->body) return NULL;
  return count_streams(both->body) < count_streams(rows->body) + count_streams(columns->body) ? both->body : NULL;
}

static bool can_ride(const cinn_group *rows, const cinn_group *columns) {
  const cinn_dim *along = rows->body->extents, *down = columns->body->extents;
  return is_reduction_along(rows, CINN_LOOP_INNER) && is_reduction_along(columns, CINN_LOOP_OUTER) &&
         along[CINN_LOOP_OUTER] == down[CINN_LOOP_INNER] && along[CINN_LOOP_INNER] == down[CINN_LOOP_OUTER] &&
         !cinn_group_reads_from(rows, columns) && !cinn_group_reads_from(columns, rows);
}

cinn_riding cinn_find_riders(const cinn_group *first, const cinn_group *second) {
  const cinn_plan *plan = first->body->lowering->plan;
  // Riding makes the order of each sum depend on both extents, and knows nothing of the order of updates in place.
  if (plan->options.batch_invariant || plan->graph->updates.count) return (cinn_riding){0};
  const cinn_group *rows = can_ride(first, second) ? first : can_ride(second, first) ? second : NULL;
  if (!rows) return (cinn_riding){0};
  const cinn_sweeps *columns = cinn_sweeps_plan((rows == first ? second : first)->body, false, false);
  return (cinn_riding){body_with_riders(rows, columns), columns};
}
