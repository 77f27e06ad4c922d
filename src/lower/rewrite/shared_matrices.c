// Exporters give each head a copy of the keys and values that its group shares. A product that knows of the sharing
// takes the whole group as its rows, and reads them once.
#include "lower/rewrite/product.h"

enum { DEEPEST = 8 };

// How many times the first broadcast under x repeats its elements, or NULL.
static cinn_dim find_repeats(cinn_dims *dims, const cinn_node *x) {
  for (int depth = 0; depth < DEEPEST && cinn_op_has(x->op, CINN_OP_IS_ELEMENTWISE | CINN_OP_IS_MOVEMENT); depth++) {
    if (x->op == CINN_OP_BROADCAST)
      return cinn_dim_divide_exactly(dims, cinn_shape_elements(dims, &x->shape),
                                     cinn_shape_elements(dims, &x->operands[0]->shape));
    x = x->operands[x->operand_count > 1 && !x->operands[0]->shape.rank];
  }
  return NULL;
}

static bool varies_with(cinn_dims *dims, const cinn_node *x, cinn_position at, const cinn_atom *index, int depth) {
  bool is_mentioned = false;
  for (int axis = 0; axis < x->shape.rank; axis++) is_mentioned |= cinn_dim_mentions(at.axes[axis], index);
  if (!is_mentioned || depth == DEEPEST) return is_mentioned;
  if (cinn_look_through(dims, x, &at)) return varies_with(dims, x->operands[0], at, index, depth + 1);
  bool varies = !cinn_op_has(x->op, CINN_OP_IS_ELEMENTWISE);
  for (int i = 0; i < x->operand_count && !varies; i++)
    varies = varies_with(dims, x->operands[i], cinn_position_broadcast(dims, &at, &x->shape, &x->operands[i]->shape),
                         index, depth + 1);
  return varies;
}

static bool repeats_along(cinn_dims *dims, const cinn_node *b, int axis, cinn_dim groups, cinn_dim repeats) {
  cinn_position at = {0};
  for (int k = 0; k < b->shape.rank; k++)
    at.axes[k] = cinn_dim_index(dims, "i", k == axis ? groups : b->shape.dims[k], 1);
  cinn_dim copy = cinn_dim_index(dims, "copy", repeats, 1);
  at.axes[axis] = cinn_dim_add(dims, cinn_dim_mul(dims, at.axes[axis], repeats), copy);
  return !varies_with(dims, b, at, cinn_dim_as_atom(copy), 0);
}

static cinn_shape with_axis_split(cinn_shape shape, int axis, cinn_dim groups, cinn_dim repeats) {
  bool is_whole = !cinn_dim_is(shape.dims[axis], 1);
  for (int k = shape.rank++; k > axis; k--) shape.dims[k] = shape.dims[k - 1];
  if (is_whole) shape.dims[axis] = groups;
  if (is_whole) shape.dims[axis + 1] = repeats;
  return shape;
}

const cinn_node *cinn_share_matrices(cinn_rewriter *rewriter, const cinn_node *product) {
  cinn_dims *dims = rewriter->dims;
  cinn_node *b = product->operands[1];
  cinn_dim repeats = find_repeats(dims, b);
  if (!repeats || cinn_dim_is(repeats, 1) || cinn_dim_range(repeats).low < 1 || b->shape.rank == CINN_MAX_RANK ||
      product->unfused || rewriter->options->unfused || cinn_facts_of(rewriter, b)->is_constant)
    return NULL;
  for (int axis = 0; axis < b->shape.rank - 2; axis++) {
    if (cinn_dim_is(product->operands[0]->shape.dims[axis], 1)) continue; // it has no rows for each copy
    cinn_dim groups = cinn_dim_divide_exactly(dims, b->shape.dims[axis], repeats);
    if (!groups || !repeats_along(dims, b, axis, groups, repeats)) continue;
    cinn_node model = *product, *operands[2];
    for (int side = 0; side < 2; side++) {
      cinn_node *x = product->operands[side];
      cinn_node split = {CINN_OP_RESHAPE, x->type, .shape = with_axis_split(x->shape, axis, groups, repeats)};
      operands[side] = cinn_rewriter_add_unary(rewriter, split, x);
    }
    cinn_node first = {CINN_OP_SLICE, b->type, .shape = operands[1]->shape,
                       .slice = {axis + 1, cinn_dim_constant(dims, 0), 1}};
    first.shape.dims[axis + 1] = cinn_dim_constant(dims, 1);
    operands[1] = cinn_rewriter_add_unary(rewriter, first, operands[1]);
    model.shape = with_axis_split(model.shape, axis, groups, repeats);
    model.operands = operands;
    return cinn_rewriter_add(rewriter, model);
  }
  return NULL;
}
