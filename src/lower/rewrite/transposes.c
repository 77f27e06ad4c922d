// Choosing the layout for a stretch of the graph. A transpose that follows a product sinks through the ops after it,
// which then work in the product's own order, until it meets its inverse or an op that it cannot pass.
//
// A convolution has its channels last and transposes at both ends, so only the first and the last of a network's stay.
#include "lower/rewrite/rewrite.h"

#include <string.h>

// An image that has its channels last, as the graph's convolutions will want it.
static bool is_image(const cinn_rewriter *rewriter, const cinn_node *transpose) {
  int rank = transpose->shape.rank;
  return rewriter->has_windows && rank >= 4 && transpose->permutation[0] == 0 && transpose->permutation[1] == rank - 1;
}

static bool sinks(const cinn_rewriter *rewriter, const cinn_node *node) {
  const cinn_node_facts *facts = cinn_facts_of(rewriter, node);
  return node->op == CINN_OP_TRANSPOSE && (facts->is_downstream || is_image(rewriter, node)) && !facts->is_constant &&
         !node->unfused;
}

static cinn_node *transposed(cinn_rewriter *rewriter, cinn_node *x, const int *permutation) {
  cinn_node model = {CINN_OP_TRANSPOSE, x->type, .shape = x->shape};
  bool moves = false;
  for (int axis = 0; axis < x->shape.rank; axis++) {
    model.shape.dims[axis] = x->shape.dims[model.permutation[axis] = permutation[axis]];
    moves |= permutation[axis] != axis;
  }
  return moves ? cinn_rewriter_add_unary(rewriter, model, x) : x;
}

static cinn_node *composed(cinn_rewriter *rewriter, const cinn_node *inner, const int *permutation) {
  int both[CINN_MAX_RANK] = {0};
  for (int axis = 0; axis < inner->shape.rank; axis++) both[axis] = inner->permutation[permutation[axis]];
  return transposed(rewriter, inner->operands[0], both);
}

static bool is_stretched(const cinn_node *x, const cinn_node *user) {
  int added = user->shape.rank - x->shape.rank;
  bool is = false;
  for (int axis = 0; axis < user->shape.rank; axis++)
    is |= !cinn_dim_is(user->shape.dims[axis], 1) && (axis < added || cinn_dim_is(x->shape.dims[axis - added], 1));
  return is;
}

// Whether an operand is as cheap to read in the order from before `lead`.
static bool can_follow(const cinn_rewriter *rewriter, const cinn_node *x, const cinn_node *lead,
                       const cinn_node *user) {
  if (x->op == CINN_OP_BROADCAST || cinn_facts_of(rewriter, x)->is_constant) return true;
  if (user->op != CINN_OP_CONCAT && is_stretched(x, user)) return true;
  return x->op == CINN_OP_TRANSPOSE && !x->unfused && x->shape.rank == lead->shape.rank &&
         !memcmp(x->permutation, lead->permutation, (size_t)x->shape.rank * sizeof(int));
}

static cinn_node *turned_back(cinn_rewriter *rewriter, cinn_node *x, const int *inverse, int rank) {
  if (!x->shape.rank) return x;
  if (x->shape.rank == rank)
    return x->op == CINN_OP_TRANSPOSE && !x->unfused ? composed(rewriter, x, inverse)
                                                     : transposed(rewriter, x, inverse);
  cinn_node model = {CINN_OP_RESHAPE, x->type, .shape = {rank}};
  for (int axis = 0, added = rank - x->shape.rank; axis < rank; axis++)
    model.shape.dims[axis] = axis < added ? cinn_dim_constant(rewriter->dims, 1) : x->shape.dims[axis - added];
  return transposed(rewriter, cinn_rewriter_add_unary(rewriter, model, x), inverse);
}

// The transpose that the model's result will have, or NULL.
static const cinn_node *lead_of(const cinn_rewriter *rewriter, const cinn_node *model) {
  bool is_map = cinn_op_has(model->op, CINN_OP_IS_ELEMENTWISE);
  if (cinn_op_has(model->op, CINN_OP_IS_REDUCTION)) { // a position counts along the reduced axes in their order
    if (cinn_op_has(model->op, CINN_OP_JUMPS) && __builtin_popcount(model->axes) > 1) return NULL;
  } else if (!is_map && model->op != CINN_OP_CONCAT && model->op != CINN_OP_SLICE) {
    return NULL;
  }
  const cinn_node *lead = NULL;
  for (int i = model->operand_count - 1; i >= 0; i--) {
    const cinn_node *x = model->operands[i];
    // What has been turned to follow must never lead in its turn, or two operands would take turns for ever.
    bool follows =
        x->op != CINN_OP_TRANSPOSE || x->operands[0]->op == CINN_OP_BROADCAST || (is_map && is_stretched(x, model));
    if (!follows && sinks(rewriter, x) && x->shape.rank == model->shape.rank) lead = x;
  }
  for (int i = 0; lead && i < model->operand_count; i++)
    if (!can_follow(rewriter, model->operands[i], lead, model)) return NULL;
  return lead;
}

cinn_node *cinn_sink_transpose(cinn_rewriter *rewriter, const cinn_node *model) {
  if (model->unfused || rewriter->options->unfused) return NULL;
  if (model->op == CINN_OP_TRANSPOSE)
    return sinks(rewriter, model->operands[0]) ? composed(rewriter, model->operands[0], model->permutation) : NULL;
  const cinn_node *lead = lead_of(rewriter, model);
  if (!lead) return NULL;
  const int *permutation = lead->permutation;
  int rank = model->shape.rank, inverse[CINN_MAX_RANK] = {0};
  cinn_node inner = *model;
  uint32_t axes = 0;
  for (int axis = 0; axis < rank; axis++) {
    inverse[permutation[axis]] = axis;
    inner.shape.dims[permutation[axis]] = model->shape.dims[axis];
    axes |= (model->axes >> axis & 1) << permutation[axis];
  }
  if (cinn_op_has(model->op, CINN_OP_IS_REDUCTION)) inner.axes = axes;
  if (model->op == CINN_OP_CONCAT) inner.axis = permutation[model->axis];
  if (model->op == CINN_OP_SLICE) inner.slice.axis = permutation[model->slice.axis];
  inner.operands = CINN_ARRAY(rewriter->context, cinn_node *, (size_t)model->operand_count);
  for (int i = 0; i < model->operand_count; i++)
    inner.operands[i] = turned_back(rewriter, model->operands[i], inverse, rank);
  cinn_node *result = cinn_rewriter_emit(rewriter, inner);
  return sinks(rewriter, result) ? composed(rewriter, result, permutation) : transposed(rewriter, result, permutation);
}
