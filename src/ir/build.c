// Inference for each primitive, and the folds that cost nothing.
#include "base/arithmetic.h"
#include "ir/builder.h"

#include <inttypes.h>

static bool folds(const cinn_graph *graph) { return !graph->builder->verbatim; }

static cinn_node model_of(cinn_op op, cinn_node **operands, int count) {
  return (cinn_node){
      .op = op, .type = operands[0]->type, .shape = operands[0]->shape, .operand_count = count, .operands = operands};
}

static bool same_shape(cinn_graph *graph, const cinn_shape *a, const cinn_shape *b) {
  bool same = a->rank == b->rank;
  for (int k = 0; same && k < a->rank; k++) same = cinn_resolved(graph, a->dims[k]) == cinn_resolved(graph, b->dims[k]);
  return same;
}

static void check_axis(cinn_graph *graph, const cinn_node *x, int axis) {
  if (axis < 0 || axis >= x->shape.rank) CINN_REFUSE(graph, "there is no axis %d in rank %d", axis, x->shape.rank);
}

static void check_operand_type(cinn_graph *graph, cinn_op op, cinn_type type) {
  int needed = cinn_is_float(type) ? CINN_OP_ON_FLOATS : cinn_is_integer(type) ? CINN_OP_ON_INTEGERS : CINN_OP_ON_BOOLS;
  bool only_stored = cinn_is_nibble(type) || (cinn_is_float(type) && cinn_type_bytes(type) == 1);
  if (only_stored || !cinn_op_has(op, needed))
    CINN_REFUSE(graph, "%s does not take %s; cast it first", cinn_ops[op].name, cinn_type_name(type));
}

static void check_same_type(cinn_graph *graph, cinn_op op, const cinn_node *a, const cinn_node *b) {
  if (a->type != b->type)
    CINN_REFUSE(graph, "%s needs operands of one type, but has %s and %s; cast one of them", cinn_ops[op].name,
                cinn_type_name(a->type), cinn_type_name(b->type));
}

cinn_node *cinn_constant(cinn_graph *graph, cinn_type type, int rank, const int64_t *shape, const void *data) {
  cinn_check_rank(graph, rank);
  cinn_node model = {.op = CINN_OP_CONSTANT, .type = type, .shape.rank = rank, .data = data};
  for (int k = 0; k < rank; k++) {
    model.shape.dims[k] = cinn_size(graph, shape[k]);
    cinn_require_size(graph, model.shape.dims[k]);
  }
  return cinn_node_add(graph, &model);
}

cinn_node *cinn_literal(cinn_graph *graph, cinn_type type, cinn_scalar value) {
  value = cinn_scalar_cast(cinn_is_float(type) ? CINN_TYPE_F64 : CINN_TYPE_I64, cinn_compute_type(type), value);
  return cinn_node_add(graph, &(cinn_node){.op = CINN_OP_LITERAL, .type = type, .literal = value});
}

cinn_node *cinn_dim_value(cinn_graph *graph, cinn_dim dim) {
  dim = cinn_resolved(graph, dim);
  if (folds(graph) && cinn_dim_is_constant(dim))
    return cinn_literal(graph, CINN_TYPE_I64, (cinn_scalar){.integer = dim->constant});
  return cinn_node_add(graph, &(cinn_node){.op = CINN_OP_DIM, .type = CINN_TYPE_I64, .dim = dim});
}

cinn_node *cinn_iota(cinn_graph *graph, cinn_dim length) {
  cinn_require_size(graph, length);
  return cinn_node_add(graph, &(cinn_node){.op = CINN_OP_IOTA, .type = CINN_TYPE_I64, .shape = {1, {length}}});
}

cinn_node *cinn_rename_axis(cinn_graph *graph, cinn_node *x, int axis, cinn_dim size) {
  if (!folds(graph) || cinn_resolved(graph, x->shape.dims[axis]) == cinn_resolved(graph, size)) return x;
  return cinn_slice(graph, x, axis, cinn_size(graph, 0), size, 1);
}

static cinn_node *add_broadcast(cinn_graph *graph, cinn_node *x, const cinn_shape *shape) {
  cinn_node model = model_of(CINN_OP_BROADCAST, &x, 1);
  model.shape = *shape;
  return cinn_node_add(graph, &model);
}

// Leaves x with only dims that are the constant 1 or those of `shape`.
static cinn_node *conform(cinn_graph *graph, cinn_node *x, const cinn_shape *shape) {
  cinn_shape stretched = x->shape;
  for (int k = 0; k < x->shape.rank; k++) {
    cinn_dim size = shape->dims[shape->rank - x->shape.rank + k];
    if (cinn_fit_dim(graph, x->shape.dims[k], size)) {
      x = cinn_rename_axis(graph, x, k, size);
      stretched.dims[k] = x->shape.dims[k];
    } else if (!cinn_dim_is(cinn_resolved(graph, x->shape.dims[k]), 1)) {
      stretched.dims[k] = size;
    }
  }
  return same_shape(graph, &x->shape, &stretched) ? x : add_broadcast(graph, x, &stretched);
}

static cinn_shape conform_all(cinn_graph *graph, cinn_node **operands, int count) {
  cinn_shape shape = operands[0]->shape;
  for (int i = 1; i < count; i++) shape = cinn_broadcast_shapes(graph, &shape, &operands[i]->shape);
  for (int i = 0; i < count; i++) operands[i] = conform(graph, operands[i], &shape);
  return shape;
}

static cinn_node *elementwise(cinn_graph *graph, cinn_op op, cinn_type type, cinn_node **operands, int count) {
  CINN_ENSURE(graph->context, cinn_op_has(op, CINN_OP_IS_ELEMENTWISE) && cinn_ops[op].arity == count);
  cinn_node model = model_of(op, operands, count);
  model.type = type;
  if (count > 1) model.shape = conform_all(graph, operands, count);
  return cinn_node_add(graph, &model);
}

cinn_node *cinn_unary(cinn_graph *graph, cinn_op op, cinn_node *x) {
  check_operand_type(graph, op, x->type);
  return elementwise(graph, op, x->type, &x, 1);
}

cinn_node *cinn_binary(cinn_graph *graph, cinn_op op, cinn_node *a, cinn_node *b) {
  check_same_type(graph, op, a, b);
  check_operand_type(graph, op, a->type);
  return elementwise(graph, op, cinn_op_has(op, CINN_OP_COMPARES) ? CINN_TYPE_BOOL : a->type, (cinn_node *[]){a, b}, 2);
}

cinn_node *cinn_select(cinn_graph *graph, cinn_node *condition, cinn_node *yes, cinn_node *no) {
  if (condition->type != CINN_TYPE_BOOL)
    CINN_REFUSE(graph, "a condition must be bool, not %s", cinn_type_name(condition->type));
  check_same_type(graph, CINN_OP_SELECT, yes, no);
  return elementwise(graph, CINN_OP_SELECT, yes->type, (cinn_node *[]){condition, yes, no}, 3);
}

cinn_node *cinn_cast(cinn_graph *graph, cinn_node *x, cinn_type type) {
  if (folds(graph)) {
    bool rounded = !cinn_is_narrow_float(type) || x->op == CINN_OP_CAST;
    if (x->type == type && rounded) return x;
    if (x->op == CINN_OP_LITERAL) return cinn_literal(graph, type, cinn_scalar_cast(x->type, type, x->literal));
  }
  return elementwise(graph, CINN_OP_CAST, type, &x, 1);
}

cinn_node *cinn_bitcast(cinn_graph *graph, cinn_node *x, cinn_type type) {
  if (cinn_type_bits(x->type) != cinn_type_bits(type) || x->type == CINN_TYPE_BOOL || type == CINN_TYPE_BOOL)
    CINN_REFUSE(graph, "bitcast needs numeric types of one width, but has %s and %s", cinn_type_name(x->type),
                cinn_type_name(type));
  if (folds(graph) && x->type == type && !cinn_is_narrow_float(type)) return x;
  return elementwise(graph, CINN_OP_BITCAST, type, &x, 1);
}

cinn_node *cinn_reduce(cinn_graph *graph, cinn_op op, cinn_node *x, uint32_t axes) {
  CINN_ENSURE(graph->context, cinn_op_has(op, CINN_OP_IS_REDUCTION) && axes >> x->shape.rank == 0);
  check_operand_type(graph, op, x->type);
  bool finds = op == CINN_OP_ARGMIN || op == CINN_OP_ARGMAX;
  if (!axes) return finds ? cinn_broadcast(graph, cinn_dim_value(graph, cinn_size(graph, 0)), &x->shape) : x;
  cinn_node model = model_of(op, &x, 1);
  model.axes = axes;
  if (finds) model.type = CINN_TYPE_I64;
  for (int k = 0; k < x->shape.rank; k++) {
    if (!(axes >> k & 1)) continue;
    if (finds)
      cinn_require(graph, cinn_size(graph, 0), CINN_LESS, x->shape.dims[k],
                   CINN_PLAIN_CAUSE(cinn_format(graph->context, "%s has no answer, as axis %d has 0 elements",
                                                cinn_ops[op].name, k)));
    model.shape.dims[k] = cinn_size(graph, 1);
  }
  return cinn_node_add(graph, &model);
}

cinn_node *cinn_ordered(cinn_graph *graph, cinn_op op, cinn_node *x, int axis) {
  CINN_ENSURE(graph->context, cinn_op_has(op, CINN_OP_IS_ORDERED));
  check_operand_type(graph, op, x->type);
  check_axis(graph, x, axis);
  cinn_node model = model_of(op, &x, 1);
  model.axes = 1u << axis;
  if (op == CINN_OP_ARGSORT) model.type = CINN_TYPE_I64;
  return cinn_node_add(graph, &model);
}

cinn_node *cinn_reshape(cinn_graph *graph, cinn_node *x, const cinn_shape *shape) {
  cinn_check_rank(graph, shape->rank);
  for (int k = 0; k < shape->rank; k++) cinn_require_size(graph, shape->dims[k]);
  cinn_dim have = cinn_shape_elements(graph->dims, &x->shape), want = cinn_shape_elements(graph->dims, shape);
  cinn_require(graph, have, CINN_EQUAL, want, CINN_CAUSE("cannot reshape {} elements into {}", have, want));
  if (folds(graph)) {
    if (same_shape(graph, &x->shape, shape)) return x;
    if (x->op == CINN_OP_RESHAPE) x = x->operands[0];
    if (same_shape(graph, &x->shape, shape)) return x;
  }
  cinn_node model = model_of(CINN_OP_RESHAPE, &x, 1);
  model.shape = *shape;
  return cinn_node_add(graph, &model);
}

cinn_node *cinn_transpose(cinn_graph *graph, cinn_node *x, const int *permutation) {
  cinn_node model = model_of(CINN_OP_TRANSPOSE, &x, 1);
  bool composes = folds(graph) && x->op == CINN_OP_TRANSPOSE, moves = false;
  uint32_t seen = 0;
  for (int k = 0; k < x->shape.rank; k++) {
    int from = permutation[k];
    check_axis(graph, x, from);
    if (seen >> from & 1) CINN_REFUSE(graph, "axis %d is repeated in a permutation", from);
    seen |= 1u << from;
    model.shape.dims[k] = x->shape.dims[from];
    model.permutation[k] = composes ? x->permutation[from] : from;
    moves |= model.permutation[k] != k;
  }
  if (composes) x = x->operands[0];
  return moves || !folds(graph) ? cinn_node_add(graph, &model) : x;
}

cinn_node *cinn_broadcast(cinn_graph *graph, cinn_node *x, const cinn_shape *shape) {
  cinn_check_rank(graph, shape->rank);
  int added = shape->rank - x->shape.rank;
  if (added < 0) CINN_REFUSE(graph, "cannot broadcast rank %d to rank %d", x->shape.rank, shape->rank);
  for (int k = 0; k < shape->rank; k++) cinn_require_size(graph, shape->dims[k]);
  for (int k = 0; k < x->shape.rank; k++)
    if (cinn_fit_dim(graph, x->shape.dims[k], shape->dims[added + k]))
      x = cinn_rename_axis(graph, x, k, shape->dims[added + k]);
  return folds(graph) && same_shape(graph, &x->shape, shape) ? x : add_broadcast(graph, x, shape);
}

cinn_node *cinn_slice(cinn_graph *graph, cinn_node *x, int axis, cinn_dim start, cinn_dim length, int64_t step) {
  check_axis(graph, x, axis);
  if (step == 0) CINN_REFUSE(graph, "a slice's step cannot be 0");
  cinn_node model = model_of(CINN_OP_SLICE, &x, 1);
  model.shape.dims[axis] = length;
  model.slice.axis = axis;
  model.slice.start = cinn_resolved(graph, start);
  model.slice.step = step;
  bool whole = step == 1 && cinn_dim_is(model.slice.start, 0) && same_shape(graph, &x->shape, &model.shape);
  return whole && folds(graph) ? x : cinn_node_add(graph, &model);
}

static void require_joinable(cinn_graph *graph, const cinn_node *first, const cinn_node *part, int axis) {
  check_same_type(graph, CINN_OP_CONCAT, first, part);
  if (part->shape.rank != first->shape.rank)
    CINN_REFUSE(graph, "concat needs parts of one rank, but has %d and %d", first->shape.rank, part->shape.rank);
  for (int k = 0; k < first->shape.rank; k++) {
    cinn_dim a = first->shape.dims[k], b = part->shape.dims[k];
    if (k == axis || a == b) continue;
    const char *message = cinn_format(graph->context, "the parts of a concat have sizes {} and {} on axis %d", k);
    cinn_require(graph, a, CINN_EQUAL, b, CINN_CAUSE(message, a, b));
  }
}

// Takes parts from the front for as long as the sum of their lengths has at most `most_terms`, and at least one.
static int count_run(cinn_graph *graph, cinn_node *const *parts, int count, int axis, int most_terms,
                     cinn_dim *length) {
  *length = cinn_resolved(graph, parts[0]->shape.dims[axis]);
  for (int taken = 1; taken < count; taken++) {
    cinn_dim longer = cinn_dim_add(graph->dims, *length, cinn_resolved(graph, parts[taken]->shape.dims[axis]));
    if (longer->term_count > most_terms) return taken;
    *length = longer;
  }
  return count;
}

static cinn_node *add_concat(cinn_graph *graph, cinn_node **parts, int count, int axis, cinn_dim length) {
  cinn_node model = {.op = CINN_OP_CONCAT, .type = parts[0]->type, .shape = parts[0]->shape, .operands = parts};
  model.operand_count = count;
  model.axis = axis;
  model.shape.dims[axis] = length;
  return cinn_node_add(graph, &model);
}

static cinn_dim bound_length(cinn_graph *graph, cinn_dim length) {
  cinn_map *known = &graph->builder->bound_lengths;
  cinn_dim symbol = cinn_map_get(known, &length->id, sizeof length->id);
  if (!symbol) symbol = cinn_bind_symbol(graph, "joined", length);
  cinn_map_put(graph->context, known, &length->id, sizeof length->id, (void *)symbol);
  return symbol;
}

// Where the lengths make a long sum, runs of parts are joined first, and each run's length becomes a symbol.
static cinn_node *join_parts(cinn_graph *graph, cinn_node **parts, int count, int axis) {
  enum { MOST_PLAIN_TERMS = 64, TERMS_OF_A_RUN = 32 };
  cinn_dim length;
  while (count_run(graph, parts, count, axis, MOST_PLAIN_TERMS, &length) < count) {
    int runs = 0;
    for (int first = 0, taken; first < count; first += taken) {
      taken = count_run(graph, parts + first, count - first, axis, TERMS_OF_A_RUN, &length);
      bool stays = taken == 1 && length->term_count <= 1;
      parts[runs++] = stays ? parts[first] : add_concat(graph, parts + first, taken, axis, bound_length(graph, length));
    }
    count = runs;
  }
  return add_concat(graph, parts, count, axis, length);
}

cinn_node *cinn_concat(cinn_graph *graph, cinn_node *const *parts, int count, int axis) {
  if (count < 1) CINN_REFUSE(graph, "concat needs at least one part");
  check_axis(graph, parts[0], axis);
  for (int i = 1; i < count; i++) require_joinable(graph, parts[0], parts[i], axis);
  cinn_node **kept = CINN_ARRAY(graph->context, cinn_node *, count);
  int kept_count = 0;
  for (int i = 0; i < count; i++) {
    cinn_node *part = parts[i];
    if (folds(graph) && cinn_dim_is(cinn_resolved(graph, part->shape.dims[axis]), 0)) continue;
    for (int k = 0; k < part->shape.rank; k++)
      if (k != axis) part = cinn_rename_axis(graph, part, k, parts[0]->shape.dims[k]);
    kept[kept_count++] = part;
  }
  if (folds(graph) && kept_count <= 1) return kept_count ? kept[0] : parts[0];
  return join_parts(graph, kept, kept_count, axis);
}

static void check_index_type(cinn_graph *graph, const cinn_node *index) {
  if (!cinn_is_integer(index->type))
    CINN_REFUSE(graph, "indices must be integers, not %s", cinn_type_name(index->type));
}

cinn_node *cinn_gather(cinn_graph *graph, cinn_node *x, cinn_node *const *indices) {
  return cinn_gather_as(graph, x, indices, CINN_GATHER_ANY);
}

cinn_node *cinn_gather_as(cinn_graph *graph, cinn_node *x, cinn_node *const *indices, cinn_gather_kind kind) {
  int rank = x->shape.rank;
  if (rank < 1) return x;
  cinn_node *operands[CINN_MAX_RANK + 1] = {x};
  for (int k = 0; k < rank; k++) {
    check_index_type(graph, indices[k]);
    operands[k + 1] = indices[k];
  }
  cinn_node model = model_of(CINN_OP_GATHER, operands, rank + 1);
  model.shape = conform_all(graph, operands + 1, rank);
  model.gather = kind;
  return cinn_node_add(graph, &model);
}

// The axis of the updates along which an index counts in steps that are not 0, or -1.
static int counted_axis(const cinn_node *index, int rank) {
  bool scales = index->op == CINN_OP_MUL;
  if (scales || index->op == CINN_OP_ADD || index->op == CINN_OP_SUB) {
    int fixed = index->operands[0]->shape.rank > 0;
    const cinn_node *amount = index->operands[fixed];
    bool keeps_order = !scales || (amount->op == CINN_OP_LITERAL && amount->literal.integer &&
                                   cinn_magnitude(amount->literal.integer) < 128);
    return !amount->shape.rank && keeps_order ? counted_axis(index->operands[!fixed], rank) : -1;
  }
  int axis = -1, longer = 0;
  for (int k = 0; k < index->shape.rank; k++)
    if (!cinn_dim_is(index->shape.dims[k], 1)) {
      axis = rank - index->shape.rank + k;
      longer++;
    }
  if (longer != 1 || index->op == CINN_OP_IOTA) return longer == 1 ? axis : -1;
  bool keeps_apart = index->op == CINN_OP_RESHAPE || index->op == CINN_OP_SLICE;
  return keeps_apart && counted_axis(index->operands[0], rank) >= 0 ? axis : -1;
}

// Whether every axis of the updates has an index of its own. A negative index could meet a positive one, so lowering
// trusts this only where it has shown that all are in range as they stand.
static bool has_distinct_places(const cinn_shape *updates, cinn_node *const *indices, int count) {
  uint32_t counted = 0;
  for (int k = 0; k < count; k++) counted |= 1U << (counted_axis(indices[k], updates->rank) + 1);
  bool distinct = true;
  for (int k = 0; k < updates->rank; k++) distinct &= (counted >> (k + 1) & 1) || cinn_dim_is(updates->dims[k], 1);
  return distinct;
}

cinn_node *cinn_scatter(cinn_graph *graph, cinn_node *base, cinn_node *const *indices, cinn_node *value,
                        cinn_node *mask, cinn_op combine) {
  check_same_type(graph, CINN_OP_SCATTER, base, value);
  if (combine != CINN_OP_SCATTER) check_operand_type(graph, combine, base->type);
  if (combine != CINN_OP_SCATTER && cinn_type_bytes(base->type) < 4) { // atomics need a whole word
    cinn_type wide = cinn_is_float(base->type) ? CINN_TYPE_F32 : CINN_TYPE_I32;
    cinn_node *combined =
        cinn_scatter(graph, cinn_cast(graph, base, wide), indices, cinn_cast(graph, value, wide), mask, combine);
    return cinn_cast(graph, combined, base->type);
  }
  if (!mask) mask = cinn_literal(graph, CINN_TYPE_BOOL, (cinn_scalar){.integer = 1});
  if (mask->type != CINN_TYPE_BOOL) CINN_REFUSE(graph, "a mask must be bool, not %s", cinn_type_name(mask->type));
  int rank = base->shape.rank;
  cinn_node *operands[CINN_SCATTER_INDICES + CINN_MAX_RANK] = {base, value, mask};
  for (int k = 0; k < rank; k++) {
    check_index_type(graph, indices[k]);
    operands[CINN_SCATTER_INDICES + k] = indices[k];
  }
  cinn_node model = model_of(CINN_OP_SCATTER, operands, CINN_SCATTER_INDICES + rank);
  cinn_shape updates = conform_all(graph, operands + 1, model.operand_count - 1);
  value = operands[CINN_SCATTER_VALUE];
  if (!same_shape(graph, &value->shape, &updates)) operands[CINN_SCATTER_VALUE] = add_broadcast(graph, value, &updates);
  model.scatter.combine = combine;
  model.scatter.distinct = has_distinct_places(&updates, operands + CINN_SCATTER_INDICES, rank);
  return cinn_node_add(graph, &model);
}

cinn_node *cinn_break(cinn_graph *graph, cinn_node *x) {
  cinn_node model = model_of(CINN_OP_BREAK, &x, 1);
  return cinn_node_add(graph, &model);
}
