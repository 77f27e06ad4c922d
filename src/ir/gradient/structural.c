// The derivatives of reductions, scans, movements and products.
#include "ir/gradient/sweep.h"

// Reductions and scans.

static cinn_node *ones_for_zeros(cinn_graph *graph, cinn_node *x) {
  cinn_node *is_zero = WITH(EQUAL, x, 0);
  return cinn_select(graph, is_zero, cinn_number(graph, x, 1), x);
}

static cinn_node *one_where_zero(cinn_graph *graph, cinn_node *x) {
  return cinn_cast(graph, WITH(EQUAL, x, 0), CINN_TYPE_I32);
}

// The product of the factors beside x, from that of all which are not 0, and the count of those which are.
static cinn_node *other_factors(cinn_graph *graph, cinn_node *x, cinn_node *product, cinn_node *zeros) {
  cinn_node *quotient = BINARY(DIV, product, ones_for_zeros(graph, x));
  return cinn_only_where(graph, BINARY(EQUAL, zeros, one_where_zero(graph, x)), quotient);
}

static cinn_node *product_share(cinn_graph *graph, cinn_node *x, uint32_t axes, cinn_node *g) {
  cinn_node *product = cinn_reduce(graph, CINN_OP_PRODUCT, ones_for_zeros(graph, x), axes);
  cinn_node *zeros = cinn_reduce(graph, CINN_OP_SUM, one_where_zero(graph, x), axes);
  return BINARY(MUL, g, other_factors(graph, x, product, zeros));
}

// By position, since a value that is computed twice need not equal itself.
static cinn_node *extreme_share(cinn_graph *graph, const cinn_node *node, cinn_node *x, cinn_node *g) {
  cinn_dim count = cinn_axes_size(graph, x, node->axes);
  if (!cinn_decide(graph, cinn_size(graph, 0), CINN_LESS, count, true, "the gradient of an extreme")) return NULL;
  cinn_shape along = x->shape;
  for (int axis = 0; axis < along.rank; axis++)
    if (!(node->axes >> axis & 1)) along.dims[axis] = cinn_size(graph, 1);
  cinn_node *found =
      cinn_reduce(graph, node->op == CINN_OP_REDUCE_MAX ? CINN_OP_ARGMAX : CINN_OP_ARGMIN, x, node->axes);
  return cinn_only_where(graph, BINARY(EQUAL, cinn_reshape(graph, cinn_iota(graph, count), &along), found), g);
}

static cinn_node *sums_from_end(cinn_graph *graph, cinn_node *x, int axis) {
  return cinn_flip(graph, cinn_ordered(graph, CINN_OP_RUNNING_SUM, cinn_flip(graph, x, 1U << axis), axis), 1U << axis);
}

// The first 0 has the products with 1 in its place, and what follows it has nothing.
static cinn_node *running_product_share(cinn_graph *graph, cinn_node *x, cinn_node *y, int axis, cinn_node *g) {
  cinn_node *zeros = cinn_ordered(graph, CINN_OP_RUNNING_SUM, one_where_zero(graph, x), axis);
  cinn_node *is_zero = WITH(EQUAL, x, 0), *is_first = BINARY(AND, is_zero, WITH(EQUAL, zeros, 1));
  cinn_node *mended = cinn_select(graph, is_first, cinn_number(graph, x, 1), x);
  cinn_node *first =
      sums_from_end(graph, BINARY(MUL, g, cinn_ordered(graph, CINN_OP_RUNNING_PRODUCT, mended, axis)), axis);
  cinn_node *before = BINARY(DIV, sums_from_end(graph, BINARY(MUL, g, y), axis), x);
  cinn_node *rest = cinn_only_where(graph, is_first, first);
  return cinn_select(graph, WITH(EQUAL, zeros, 0), before, rest);
}

// Movements.

static cinn_node *zeros_like(cinn_graph *graph, const cinn_node *g, const cinn_shape *shape) {
  return cinn_broadcast(graph, cinn_number(graph, g, 0), shape);
}

static cinn_node *slice_share(cinn_graph *graph, const cinn_node *node, cinn_node *g) {
  cinn_dims *dims = graph->dims;
  int axis = node->slice.axis;
  const cinn_shape *whole = &node->operands[0]->shape;
  cinn_dim start = node->slice.start, length = node->shape.dims[axis];
  cinn_dim rest = cinn_resolved(graph, cinn_dim_sub(dims, whole->dims[axis], length));
  if (node->slice.step == -1 && cinn_dim_is(rest, 0)) return cinn_flip(graph, g, 1U << axis);
  if (node->slice.step == 1) {
    cinn_node *padded = cinn_pad(graph, g, axis, start, cinn_dim_sub(dims, rest, start), CINN_PAD_CONSTANT, NULL);
    return cinn_reshape(graph, padded, whole);
  }
  cinn_node *places[CINN_MAX_RANK] = {0}, *step = cinn_dim_value(graph, cinn_size(graph, node->slice.step));
  cinn_node *steps = BINARY(MUL, cinn_iota(graph, length), step);
  places[axis] = BINARY(ADD, steps, cinn_dim_value(graph, start));
  return cinn_index_put(graph, zeros_like(graph, g, whole), places, g, CINN_OP_SCATTER);
}

static cinn_node *concat_share(cinn_graph *graph, const cinn_node *node, int operand, cinn_node *g) {
  cinn_dim start = cinn_size(graph, 0);
  for (int i = 0; i < operand; i++) start = cinn_dim_add(graph->dims, start, node->operands[i]->shape.dims[node->axis]);
  return cinn_slice(graph, g, node->axis, start, node->operands[operand]->shape.dims[node->axis], 1);
}

static cinn_node *transpose_share(cinn_graph *graph, const cinn_node *node, cinn_node *g) {
  int inverse[CINN_MAX_RANK] = {0};
  for (int axis = 0; axis < node->shape.rank; axis++) inverse[node->permutation[axis]] = axis;
  return cinn_transpose(graph, g, inverse);
}

// The axis of a gather's result, counted from the end, along which an index takes every place of an axis; or 0.
static int walked_axis(cinn_graph *graph, const cinn_node *index, cinn_dim size) {
  const cinn_node *source = index->op == CINN_OP_RESHAPE ? index->operands[0] : index;
  size = cinn_resolved(graph, size);
  if (source->op != CINN_OP_IOTA || cinn_resolved(graph, source->shape.dims[0]) != size) return 0;
  for (int axis = 0; axis < index->shape.rank; axis++)
    if (cinn_resolved(graph, index->shape.dims[axis]) == size) return index->shape.rank - axis;
  return 0;
}

// Where a gather takes one element of each line, as a loss takes its target's, the axis of those lines; or -1.
static int picked_axis(cinn_graph *graph, const cinn_node *gather) {
  cinn_shape lines = gather->operands[0]->shape;
  int picked = -1, last = CINN_MAX_RANK + 1;
  for (int axis = 0; axis < lines.rank; axis++) {
    int walked = walked_axis(graph, gather->operands[axis + 1], lines.dims[axis]);
    if (walked && cinn_dim_is(cinn_resolved(graph, lines.dims[axis]), 1)) continue;
    if (walked ? walked >= last : picked >= 0) return -1;
    *(walked ? &last : &picked) = walked ? walked : axis;
  }
  if (picked >= 0) lines.dims[picked] = cinn_size(graph, 1);
  return cinn_shape_elements(graph->dims, &lines) == cinn_shape_elements(graph->dims, &gather->shape) ? picked : -1;
}

static cinn_node *gather_share(cinn_graph *graph, const cinn_node *node, cinn_node *g) {
  const cinn_shape *whole = &node->operands[0]->shape;
  int axis = picked_axis(graph, node);
  if (axis < 0) return cinn_scatter(graph, zeros_like(graph, g, whole), node->operands + 1, g, NULL, CINN_OP_ADD);
  cinn_shape lines = *whole;
  lines.dims[axis] = cinn_size(graph, 1);
  cinn_node *index = cinn_broadcast(graph, cinn_convert(graph, node->operands[axis + 1], CINN_TYPE_I64), &node->shape);
  index = cinn_reshape(graph, index, &lines);
  cinn_node *from_end = BINARY(ADD, index, cinn_dim_value(graph, whole->dims[axis]));
  index = cinn_select(graph, WITH(LESS, index, 0), from_end, index);
  cinn_node *is_picked = BINARY(EQUAL, cinn_axis_iota(graph, whole->dims[axis], axis, whole->rank), index);
  return cinn_only_where(graph, is_picked, cinn_reshape(graph, g, &lines));
}

// Scatters.

static cinn_node *scatter_like(cinn_graph *graph, const cinn_node *node, cinn_node *base, cinn_node *value,
                               cinn_op combine) {
  return cinn_scatter(graph, base, node->operands + CINN_SCATTER_INDICES, value, node->operands[CINN_SCATTER_MASK],
                      combine);
}

// What x holds at the operand's elements. Indices may be anything where the mask fails.
static cinn_node *at_operand(cinn_graph *graph, const cinn_node *node, int operand, cinn_node *x) {
  if (operand == CINN_SCATTER_BASE) return x;
  cinn_node *indices[CINN_MAX_RANK] = {0}, *mask = node->operands[CINN_SCATTER_MASK];
  bool is_masked = mask->op != CINN_OP_LITERAL || !mask->literal.integer;
  cinn_dim elements = cinn_shape_elements(graph->dims, &x->shape);
  if (is_masked && !cinn_decide(graph, cinn_size(graph, 0), CINN_LESS, elements, true, "the gradient of a scatter"))
    return zeros_like(graph, x, &node->operands[CINN_SCATTER_VALUE]->shape);
  for (int axis = 0; axis < node->shape.rank; axis++) {
    cinn_node *index = node->operands[CINN_SCATTER_INDICES + axis];
    indices[axis] = is_masked ? cinn_only_where(graph, mask, index) : index;
  }
  return cinn_broadcast(graph, cinn_gather(graph, x, indices), &node->operands[CINN_SCATTER_VALUE]->shape);
}

// Of several updates to one element only one counts.
static cinn_node *replacement_share(cinn_graph *graph, const cinn_node *node, cinn_node *g) {
  cinn_node *share = at_operand(graph, node, CINN_SCATTER_VALUE, g);
  if (node->scatter.distinct) return share;
  cinn_node *numbers = cinn_iota(graph, cinn_shape_elements(graph->dims, &share->shape));
  numbers = cinn_reshape(graph, numbers, &share->shape);
  cinn_node *winners = scatter_like(graph, node, zeros_like(graph, numbers, &node->shape), numbers, CINN_OP_SCATTER);
  return cinn_only_where(graph, BINARY(EQUAL, numbers, at_operand(graph, node, CINN_SCATTER_VALUE, winners)), share);
}

static cinn_node *combined_share(const cinn_reversal *self, const cinn_node *node, int operand, cinn_node *g) {
  cinn_graph *graph = self->graph;
  cinn_node *x[2], *terms[2];
  for (int i = 0; i < 2; i++) x[i] = cinn_primal(self, node->operands[i]);
  if (node->scatter.combine == CINN_OP_MUL) {
    for (int i = 0; i < 2; i++) terms[i] = ones_for_zeros(graph, x[i]);
    cinn_node *product = at_operand(graph, node, operand, scatter_like(graph, node, terms[0], terms[1], CINN_OP_MUL));
    for (int i = 0; i < 2; i++) terms[i] = one_where_zero(graph, x[i]);
    cinn_node *zeros = at_operand(graph, node, operand, scatter_like(graph, node, terms[0], terms[1], CINN_OP_ADD));
    cinn_node *others = other_factors(graph, x[operand], product, zeros);
    return BINARY(MUL, at_operand(graph, node, operand, g), others);
  }
  // The extreme is taken again of stored values, so that it equals one of them. Ties share evenly.
  for (int i = 0; i < 2; i++) x[i] = cinn_break(graph, x[i]);
  cinn_node *extreme = scatter_like(graph, node, x[0], x[1], node->scatter.combine), *wins[2];
  for (int i = 0; i < 2; i++) {
    wins[i] = BINARY(EQUAL, x[i], at_operand(graph, node, i, extreme));
    terms[i] = cinn_cast(graph, wins[i], g->type);
  }
  cinn_node *each = BINARY(DIV, g, scatter_like(graph, node, terms[0], terms[1], CINN_OP_ADD));
  return cinn_only_where(graph, wins[operand], at_operand(graph, node, operand, each));
}

static cinn_node *scatter_share(const cinn_reversal *self, const cinn_node *node, int operand, cinn_node *g) {
  cinn_graph *graph = self->graph;
  bool replaces = node->scatter.combine == CINN_OP_SCATTER;
  if (replaces && operand == CINN_SCATTER_BASE) {
    cinn_node *zeros = zeros_like(graph, g, &node->operands[CINN_SCATTER_VALUE]->shape);
    return scatter_like(graph, node, g, zeros, CINN_OP_SCATTER);
  }
  cinn_node *share = replaces                               ? replacement_share(graph, node, g)
                     : node->scatter.combine == CINN_OP_ADD ? at_operand(graph, node, operand, g)
                                                            : combined_share(self, node, operand, g);
  return operand == CINN_SCATTER_BASE ? share : cinn_only_where(graph, node->operands[CINN_SCATTER_MASK], share);
}

// Products.

static cinn_node *turned(cinn_graph *graph, cinn_node *x) {
  return cinn_move_axis(graph, x, x->shape.rank - 1, x->shape.rank - 2);
}

// Whether a matrix is the transpose of another value.
static bool is_turned(cinn_graph *graph, const cinn_node *x) {
  while (x->op == CINN_OP_CAST || x->op == CINN_OP_BROADCAST ||
         (x->op == CINN_OP_RESHAPE && cinn_keeps_last_axes(graph, x->operands[0], x, 2)))
    x = x->operands[0];
  return x->op == CINN_OP_TRANSPOSE && x->permutation[x->shape.rank - 1] != x->shape.rank - 1;
}

// The 16-bit type that a factor has or was widened from, or else its own.
static cinn_type factor_type(const cinn_node *x) {
  return x->op == CINN_OP_CAST && x->type == CINN_TYPE_F32 && cinn_is_float(x->operands[0]->type) &&
                 cinn_type_bytes(x->operands[0]->type) == 2
             ? x->operands[0]->type
             : x->type;
}

// Joins x's rows with the last axes of its batch.
static cinn_node *stacked(cinn_graph *graph, cinn_node *x, int first) {
  cinn_shape shape = x->shape;
  int rows = shape.rank - 2;
  cinn_dim count = cinn_axes_size(graph, x, cinn_all_axes(rows + 1) & ~cinn_all_axes(first));
  for (int axis = first; axis < rows; axis++) shape.dims[axis] = cinn_size(graph, 1);
  shape.dims[rows] = count;
  return cinn_reshape(graph, x, &shape);
}

// As in mixed-precision training, the cotangent is rounded where the forward product is of 16-bit floats.
static cinn_node *matmul_share(const cinn_reversal *self, const cinn_node *node, int operand, cinn_node *g) {
  cinn_graph *graph = self->graph;
  const cinn_node *a = node->operands[0], *b = node->operands[1];
  cinn_type type = factor_type(a) == factor_type(b) ? factor_type(a) : node->type;
  cinn_node *other = self->adjoints[node->operands[!operand]->id].again;
  if (other->type != type) other = other->operands[0];
  g = cinn_convert(graph, g, type);
  if (operand == 0) return cinn_wide_matmul(graph, g, turned(graph, other));
  int first = node->shape.rank - 2; // of the axes over which one b serves many a's
  while (first && cinn_dim_is(cinn_resolved(graph, b->shape.dims[first - 1]), 1)) first--;
  other = stacked(graph, other, first);
  g = stacked(graph, g, first);
  // A chain has its weights on the left, and windows are quickest with their channels along a row. Otherwise the
  // gradient comes out as b is stored.
  bool has_scores = first && self->adjoints[node->id].is_reduced,
       has_weights = first && self->adjoints[a->id].again != a;
  if (cinn_holds_windows(a) || (has_scores == has_weights ? is_turned(graph, b) : has_scores))
    return turned(graph, cinn_wide_matmul(graph, turned(graph, g), other));
  return cinn_wide_matmul(graph, turned(graph, other), g);
}

cinn_node *cinn_structural_share(cinn_reversal *self, cinn_node *node, int operand, cinn_node *g) {
  cinn_graph *graph = self->graph;
  const cinn_node *x = node->operands[operand];
  switch (node->op) {
  case CINN_OP_BROADCAST:
  case CINN_OP_SHARD: return g;
  case CINN_OP_BREAK: return cinn_break(graph, g);
  case CINN_OP_SUM: return cinn_broadcast(graph, g, &x->shape);
  case CINN_OP_PRODUCT: return product_share(graph, cinn_primal(self, x), node->axes, g);
  case CINN_OP_REDUCE_MIN:
  case CINN_OP_REDUCE_MAX: return extreme_share(graph, node, cinn_primal(self, x), g);
  case CINN_OP_RUNNING_SUM: return sums_from_end(graph, g, __builtin_ctz(node->axes));
  case CINN_OP_RUNNING_PRODUCT: {
    cinn_node *factors = cinn_primal(self, x);
    return running_product_share(graph, factors, cinn_primal(self, node), __builtin_ctz(node->axes), g);
  }
  case CINN_OP_RESHAPE: return cinn_reshape(graph, g, &x->shape);
  case CINN_OP_TRANSPOSE: return transpose_share(graph, node, g);
  case CINN_OP_SLICE: return slice_share(graph, node, g);
  case CINN_OP_CONCAT: return concat_share(graph, node, operand, g);
  case CINN_OP_GATHER: return gather_share(graph, node, g);
  case CINN_OP_SCATTER: return scatter_share(self, node, operand, g);
  case CINN_OP_MATMUL: return matmul_share(self, node, operand, g);
  default: CINN_ENSURE(graph->context, false);
  }
}
