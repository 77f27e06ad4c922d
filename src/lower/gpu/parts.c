// A concat of a few equal parts. Walking its result, a thread would compute every part and keep one, and what the parts
// share would be read for each. So a step goes to the same place in all of them.
#include "lower/gpu/gpu.h"

enum { MOST_PARTS = 4, MOST_VALUES = 256 };

static int count_boundaries(const cinn_body *body) {
  int count = 0;
  CINN_EACH (value, body->values) count += (*value)->boundary;
  return count;
}

static const cinn_body *walk_parts_of(const cinn_body *body, const cinn_node *concat) {
  if (concat->op != CINN_OP_CONCAT || concat->operand_count > MOST_PARTS) return NULL;
  cinn_domain domain = {concat->operands[0]->shape, 1, .parts = concat->operand_count, .part_axis = concat->axis};
  for (int i = 1; i < concat->operand_count; i++)
    if (concat->operands[i]->shape.dims[concat->axis] != domain.shape.dims[concat->axis]) return NULL;
  cinn_body *parted = cinn_body_over(body->group, &domain);
  if (!parted) return NULL;
  bool pays = count_boundaries(parted) < count_boundaries(body) && parted->values.count <= MOST_VALUES;
  bool is_dense = true;
  CINN_EACH (result, parted->results) is_dense &= cinn_is_contiguous(parted, CINN_LOOP_INNER, result->offset);
  // Parts that take turns element by element make every store sparse, unless they are stored in pairs.
  if (!is_dense) {
    const cinn_lanes *paired = cinn_lanes_plan(parted, CINN_LOOP_INNER, 2, CINN_LANES_PAIRED, NULL);
    pays &= paired && cinn_lanes_are_wide(paired);
  }
  return pays ? parted : NULL;
}

const cinn_body *cinn_gpu_walk_parts(const cinn_body *body) {
  // The order of updates in place was checked for the loop as it is.
  if (body->lowering->plan->graph->updates.count) return body;
  CINN_EACH (member, body->group->members)
    if ((*member)->op == CINN_OP_SCATTER) return body;
  for (int i = body->visited.count - 1; i >= 0; i--) {
    const cinn_body *parted = walk_parts_of(body, body->visited.items[i]);
    if (parted) return parted;
  }
  return body;
}
