// Where a member is stored, for the step at which its group has a product's element or a row's reductions in hand.
#include "lower/fuse/body.h"

typedef struct trail {
  const cinn_body *body;
  const cinn_position *step;
  cinn_map tried;
  bool has_turned;
} trail;

static bool is_member(const trail *self, const cinn_node *node) {
  CINN_EACH (member, self->body->group->members)
    if (*member == node) return true;
  return false;
}

static bool is_computed_here(const trail *self, const cinn_node *node) {
  return !self->body->lowering->info[node->id].is_root || is_member(self, node);
}

static bool is_of_rows(const trail *self, const cinn_node *node, int depth) {
  if (!is_computed_here(self, node)) return false;
  for (int i = 0; i < node->operand_count && i < 3 && depth && !cinn_is_reduction(node); i++)
    if (is_of_rows(self, node->operands[i], depth - 1)) return true;
  return cinn_is_reduction(node);
}

// Whether the loops walk a node as it lies: it is a reduction, or spreads one along the rows.
static bool lies_in_rows(const trail *self, const cinn_node *node, cinn_position *at) {
  enum { DEEPEST = 6 };
  const cinn_body *body = self->body;
  cinn_dims *dims = body->lowering->dims;
  cinn_dim elements = cinn_shape_elements(dims, &node->shape);
  if (cinn_is_reduction(node) && elements == body->extents[CINN_LOOP_OUTER]) {
    *at = (cinn_position){0};
    cinn_position_unflatten(dims, at, &node->shape, ~0U, body->indices[CINN_LOOP_OUTER]);
    return true;
  }
  bool spreads = false;
  for (int i = 0;
       i < node->operand_count && (cinn_op_has(node->op, CINN_OP_IS_ELEMENTWISE) || node->op == CINN_OP_BROADCAST); i++)
    spreads |= cinn_shape_elements(dims, &node->operands[i]->shape) != elements &&
               is_of_rows(self, node->operands[i], DEEPEST);
  if (!spreads || elements != cinn_shape_elements(dims, &body->domain.shape)) return false;
  *at = cinn_position_reshape(dims, self->step, &body->domain.shape, &node->shape);
  return true;
}

static bool follow(trail *self, const cinn_node *node, cinn_position *at) {
  cinn_lowering *lowering = self->body->lowering;
  cinn_dims *dims = lowering->dims;
  if (!is_computed_here(self, node) || cinn_map_get(&self->tried, &node->id, sizeof node->id)) return false;
  if (node->op == CINN_OP_MATMUL) {
    *at = *self->step;
    return true;
  }
  if (!cinn_is_tiled_product(self->body->group->leader) && lies_in_rows(self, node, at)) return true;
  if (!cinn_op_has(node->op, CINN_OP_IS_ELEMENTWISE) && node->op != CINN_OP_RESHAPE && node->op != CINN_OP_TRANSPOSE)
    return false;
  cinn_map_put(lowering->context, &self->tried, &node->id, sizeof node->id, self);
  for (int i = 0; i < node->operand_count; i++) {
    const cinn_node *x = node->operands[i];
    cinn_position from;
    if (cinn_shape_elements(dims, &x->shape) != cinn_shape_elements(dims, &node->shape) || !follow(self, x, &from))
      continue;
    self->has_turned |= node->op == CINN_OP_TRANSPOSE;
    *at = node->op == CINN_OP_TRANSPOSE ? (cinn_position){0}
                                        : cinn_position_reshape(dims, &from, &x->shape, &node->shape);
    for (int axis = 0; node->op == CINN_OP_TRANSPOSE && axis < node->shape.rank; axis++)
      at->axes[axis] = from.axes[node->permutation[axis]];
    return true;
  }
  return false;
}

// The results of any other reduction are stored a vector at a time, which a transpose would spoil.
static bool reduces_last_axis(const cinn_domain *domain) {
  int last = domain->shape.rank - 1;
  while (last > 0 && cinn_dim_is(domain->shape.dims[last], 1)) last--;
  return last >= 0 && domain->loop_of[last] == CINN_LOOP_INNER;
}

bool cinn_follow_member(const cinn_body *body, const cinn_node *member, const cinn_position *step, cinn_position *at) {
  trail self = {body, step, .tried = {.arena = &body->lowering->tables}};
  cinn_position found;
  bool in_tiles = cinn_is_tiled_product(body->group->leader);
  if (!in_tiles && !reduces_last_axis(&body->domain)) return false;
  if (!follow(&self, member, &found) || !(in_tiles || self.has_turned)) return false;
  *at = found;
  return true;
}
