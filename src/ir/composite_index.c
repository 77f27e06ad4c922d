// Ranges, padding and indexing by tensors, in terms of the primitives.
#include "ir/builder.h"
#include "ir/composite.h"

static cinn_node *with_dim(cinn_graph *graph, cinn_op op, cinn_node *x, cinn_dim dim) {
  return cinn_binary(graph, op, x, cinn_dim_value(graph, dim));
}

cinn_node *cinn_arange(cinn_graph *graph, cinn_dim start, cinn_dim stop, cinn_dim step) {
  cinn_dims *dims = graph->dims;
  cinn_dim zero = cinn_size(graph, 0);
  cinn_require(graph, step, CINN_NOT_EQUAL, zero, CINN_PLAIN_CAUSE("a range's step cannot be 0"));
  int sign = cinn_decide(graph, zero, CINN_LESS, step, true, "the direction of a range") ? 1 : -1;
  cinn_dim span = cinn_resolved(graph, cinn_dim_scale(dims, cinn_dim_sub(dims, stop, start), sign));
  cinn_dim stride = cinn_resolved(graph, cinn_dim_scale(dims, step, sign));
  cinn_node *result = cinn_iota(graph, cinn_dim_ceil_div(dims, cinn_dim_max(dims, span, zero), stride));
  if (!cinn_dim_is(step, 1)) result = with_dim(graph, CINN_OP_MUL, result, step);
  return cinn_dim_is(start, 0) ? result : with_dim(graph, CINN_OP_ADD, result, start);
}

cinn_node *cinn_axis_iota(cinn_graph *graph, cinn_dim length, int axis, int rank) {
  cinn_check_rank(graph, rank);
  return cinn_expand_dims(graph, cinn_iota(graph, length), cinn_all_axes(rank) & ~(1u << axis));
}

cinn_node *cinn_triangle(cinn_graph *graph, cinn_node *x, cinn_node *diagonal, bool upper) {
  int rank = x->shape.rank;
  if (rank < 2) CINN_REFUSE(graph, "a triangle needs rank 2 or more, but has rank %d", rank);
  cinn_node *rows = cinn_axis_iota(graph, x->shape.dims[rank - 2], 0, 2);
  cinn_node *offset = cinn_binary(graph, CINN_OP_SUB, cinn_iota(graph, x->shape.dims[rank - 1]), rows);
  cinn_node *kept = cinn_binary(graph, CINN_OP_LESS_EQUAL, upper ? diagonal : offset, upper ? offset : diagonal);
  return cinn_select(graph, kept, x, cinn_number(graph, x, 0));
}

int cinn_arrange_indices(cinn_graph *graph, cinn_node **indices, int count, uint32_t walked, bool in_front) {
  int first = -1, last = -1, indexed = 0, index_rank = 0;
  for (int k = 0; k < count; k++) {
    if (walked >> k & 1) continue;
    if (first < 0) first = k;
    last = k;
    indexed++;
    index_rank = (int)cinn_max(index_rank, indices[k]->shape.rank);
  }
  int rank = count - indexed + index_rank;
  cinn_check_rank(graph, rank);
  int before = in_front || last - first + 1 != indexed ? 0 : first, after = rank - before - index_rank;
  for (int k = 0, kept = 0; k < count; k++) {
    int own = indices[k]->shape.rank;
    if (walked >> k & 1) {
      int axis = kept < before ? kept : kept + index_rank;
      indices[k] = cinn_expand_dims(graph, indices[k], cinn_all_axes(rank) & ~(1u << axis));
      kept++;
    } else if (own) {
      indices[k] = cinn_expand_dims(graph, indices[k], cinn_all_axes(after) << own);
    }
  }
  return after;
}

// Fills in the axes that have no index, and returns them.
static uint32_t walk_others(cinn_graph *graph, const cinn_node *x, cinn_node *const *indices, cinn_node **all) {
  uint32_t walked = 0;
  for (int k = 0; k < x->shape.rank; k++) {
    all[k] = indices[k] ? indices[k] : cinn_iota(graph, x->shape.dims[k]);
    walked |= (uint32_t)!indices[k] << k;
  }
  return walked;
}

cinn_node *cinn_index(cinn_graph *graph, cinn_node *x, cinn_node *const *indices, bool in_front) {
  cinn_node *all[CINN_MAX_RANK] = {0};
  bool indexed = false;
  for (int k = 0; k < x->shape.rank; k++) indexed |= indices[k] != NULL;
  if (!indexed) return x;
  cinn_arrange_indices(graph, all, x->shape.rank, walk_others(graph, x, indices, all), in_front);
  return cinn_gather(graph, x, all);
}

cinn_shape cinn_indexed_shape(cinn_graph *graph, cinn_node *const *indices, int count) {
  cinn_shape shape = {0};
  for (int k = 0; k < count; k++) shape = cinn_broadcast_shapes(graph, &shape, &indices[k]->shape);
  return shape;
}

cinn_node *cinn_index_put(cinn_graph *graph, cinn_node *x, cinn_node *const *indices, cinn_node *value,
                          cinn_op combine) {
  cinn_node *all[CINN_MAX_RANK] = {0};
  cinn_arrange_indices(graph, all, x->shape.rank, walk_others(graph, x, indices, all), false);
  cinn_shape shape = cinn_indexed_shape(graph, all, x->shape.rank);
  return cinn_scatter(graph, x, all, cinn_broadcast(graph, value, &shape), NULL, combine);
}

// The value of a scalar index that is known before any kernel runs, or NULL.
static cinn_dim known_index(cinn_graph *graph, const cinn_node *index) {
  if (index->shape.rank || !cinn_is_integer(index->type)) return NULL;
  if (index->op == CINN_OP_DIM) return index->dim;
  if (index->op != CINN_OP_LITERAL && index->op != CINN_OP_CONSTANT) return NULL;
  cinn_scalar value = index->op == CINN_OP_LITERAL ? index->literal : cinn_scalar_load(index->type, index->data, 0);
  return value.integer < 0 && !cinn_is_signed(index->type) ? NULL : cinn_size(graph, value.integer);
}

cinn_node *cinn_take(cinn_graph *graph, cinn_node *x, cinn_node *indices, int axis) {
  cinn_dim index = known_index(graph, indices);
  if (index) return cinn_pick(graph, x, axis, index);
  cinn_node *all[CINN_MAX_RANK] = {0};
  all[axis] = indices;
  return cinn_index(graph, x, all, false);
}

static void index_along_axis(cinn_graph *graph, const cinn_node *x, cinn_node *indices, int axis, cinn_node **all) {
  int rank = x->shape.rank;
  if (indices->shape.rank != rank)
    CINN_REFUSE(graph, "the indices have rank %d, but what they index has rank %d", indices->shape.rank, rank);
  all[axis] = indices;
  for (int k = 0; k < rank; k++) {
    if (k == axis) continue;
    cinn_dim walked = indices->shape.dims[k], size = x->shape.dims[k];
    const char *message =
        cinn_format(graph->context, "the indices have {} elements on axis %d, but what they index has only {}", k);
    cinn_require(graph, walked, CINN_AT_MOST, size, CINN_CAUSE(message, walked, size));
    all[k] = cinn_axis_iota(graph, walked, k, rank);
  }
}

cinn_node *cinn_take_along_axis(cinn_graph *graph, cinn_node *x, cinn_node *indices, int axis) {
  cinn_node *all[CINN_MAX_RANK] = {0};
  index_along_axis(graph, x, indices, axis, all);
  return cinn_gather(graph, x, all);
}

cinn_node *cinn_put_along_axis(cinn_graph *graph, cinn_node *x, cinn_node *indices, cinn_node *value, int axis,
                               cinn_op combine) {
  cinn_node *all[CINN_MAX_RANK] = {0};
  index_along_axis(graph, x, indices, axis, all);
  return cinn_scatter(graph, x, all, cinn_broadcast(graph, value, &indices->shape), NULL, combine);
}

static cinn_node *pad_with_fill(cinn_graph *graph, cinn_node *x, int axis, cinn_dim before, cinn_dim after,
                                cinn_node *fill) {
  if (!fill) fill = cinn_number(graph, x, 0);
  cinn_shape shape = x->shape;
  shape.dims[axis] = before;
  cinn_node *front = cinn_broadcast(graph, fill, &shape);
  shape.dims[axis] = after;
  return cinn_concat(graph, (cinn_node *[]){front, x, cinn_broadcast(graph, fill, &shape)}, 3, axis);
}

static cinn_node *pad_from_inside(cinn_graph *graph, cinn_node *x, int axis, cinn_dim before, cinn_dim after,
                                  cinn_pad_mode mode) {
  cinn_dims *dims = graph->dims;
  cinn_dim size = x->shape.dims[axis], added = cinn_dim_add(dims, before, after), one = cinn_size(graph, 1);
  cinn_require(graph, cinn_dim_min(dims, added, one), CINN_AT_MOST, size,
               CINN_CAUSE("an axis of size 0 has nothing from which to pad {} elements", added));
  cinn_node *place = cinn_arange(graph, cinn_dim_scale(dims, before, -1), cinn_dim_add(dims, size, after), one);
  cinn_dim last = cinn_dim_offset(dims, size, -1);
  if (mode == CINN_PAD_EDGE) {
    place = with_dim(graph, CINN_OP_MIN, cinn_relu(graph, place), last);
  } else if (mode == CINN_PAD_WRAP) {
    place = with_dim(graph, CINN_OP_MOD, place, size);
  } else {
    cinn_node *period = cinn_dim_value(graph, cinn_dim_max(dims, cinn_dim_scale(dims, last, 2), one));
    place = cinn_binary(graph, CINN_OP_MOD, place, period);
    place = cinn_binary(graph, CINN_OP_MIN, place, cinn_binary(graph, CINN_OP_SUB, period, place));
  }
  return cinn_take(graph, x, place, axis);
}

cinn_node *cinn_pad(cinn_graph *graph, cinn_node *x, int axis, cinn_dim before, cinn_dim after, cinn_pad_mode mode,
                    cinn_node *fill) {
  cinn_dims *dims = graph->dims;
  cinn_dim zero = cinn_size(graph, 0), size = x->shape.dims[axis];
  before = cinn_resolved(graph, before);
  after = cinn_resolved(graph, after);
  cinn_dim front = cinn_dim_max(dims, before, zero), back = cinn_dim_max(dims, after, zero);
  cinn_dim skipped = cinn_dim_sub(dims, front, before);
  cinn_dim cropped = cinn_dim_add(dims, skipped, cinn_dim_sub(dims, back, after));
  cinn_require(graph, cropped, CINN_AT_MOST, size, CINN_CAUSE("cannot crop {} elements from {}", cropped, size));
  x = cinn_slice(graph, x, axis, skipped, cinn_dim_sub(dims, size, cropped), 1);
  if (front == zero && back == zero) return x;
  return mode == CINN_PAD_CONSTANT ? pad_with_fill(graph, x, axis, front, back, fill)
                                   : pad_from_inside(graph, x, axis, front, back, mode);
}

static cinn_type unsigned_like(cinn_type type) {
  static const cinn_type by_bytes[] = {CINN_TYPE_U4, CINN_TYPE_U8,
                                       CINN_TYPE_U16, [4] = CINN_TYPE_U32, [8] = CINN_TYPE_U64};
  return by_bytes[cinn_type_bits(type) / 8];
}

cinn_node *cinn_reinterpret(cinn_graph *graph, cinn_node *x, cinn_type type) {
  int from = cinn_type_bits(x->type), to = cinn_type_bits(type), last = x->shape.rank - 1;
  if (from == to || x->type == CINN_TYPE_BOOL || type == CINN_TYPE_BOOL) return cinn_bitcast(graph, x, type);
  if (last < 0) CINN_REFUSE(graph, "a bitcast between widths needs an axis to resize, but x is a scalar");
  cinn_shape shape = x->shape;
  cinn_node *bits = cinn_bitcast(graph, x, unsigned_like(x->type)), *result = NULL;
  if (from > to) {
    if (from < 32) bits = cinn_cast(graph, bits, CINN_TYPE_I32); // vectors shift narrower lanes poorly
    cinn_node *part = cinn_convert(graph, cinn_iota(graph, cinn_size(graph, from / to)), bits->type);
    cinn_node *shift = cinn_binary(graph, CINN_OP_MUL, part, cinn_number(graph, bits, to));
    result = cinn_binary(graph, CINN_OP_SHIFT_RIGHT, cinn_expand_dims(graph, bits, 2u << last), shift);
    shape.dims[last] = cinn_dim_scale(graph->dims, shape.dims[last], from / to);
    return cinn_bitcast(graph, cinn_reshape(graph, cinn_cast(graph, result, unsigned_like(type)), &shape), type);
  }
  cinn_dim size = shape.dims[last], parts = cinn_size(graph, to / from);
  cinn_require(graph, cinn_size_mod(graph, size, parts), CINN_EQUAL, cinn_size(graph, 0),
               CINN_CAUSE("this bitcast joins {} elements into one, but the last axis has {}", parts, size));
  for (int i = 0; i < to / from; i++) {
    cinn_node *part = cinn_slice(graph, bits, last, cinn_size(graph, i), cinn_size_div(graph, size, parts), to / from);
    part = cinn_cast(graph, part, unsigned_like(type));
    if (i) part = cinn_binary(graph, CINN_OP_SHIFT_LEFT, part, cinn_number(graph, part, from * i));
    result = i ? cinn_binary(graph, CINN_OP_OR, result, part) : part;
  }
  return cinn_bitcast(graph, result, type);
}
