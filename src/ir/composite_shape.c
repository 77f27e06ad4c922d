// Axes, reshapes and slices, in terms of the primitives.
#include "ir/builder.h"
#include "ir/composite.h"

#include <inttypes.h>

int cinn_axis(cinn_graph *graph, int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) CINN_REFUSE(graph, "there is no axis %" PRId64 " in rank %d", axis, rank);
  return (int)(axis < 0 ? axis + rank : axis);
}

uint32_t cinn_axes(cinn_graph *graph, const int64_t *axes, int count, int rank) {
  cinn_check_rank(graph, rank);
  uint32_t bits = 0;
  for (int i = 0; i < count; i++) {
    int axis = cinn_axis(graph, axes[i], rank);
    if (bits >> axis & 1) CINN_REFUSE(graph, "axis %d is repeated", axis);
    bits |= 1u << axis;
  }
  return bits;
}

cinn_dim cinn_axes_size(cinn_graph *graph, const cinn_node *x, uint32_t axes) {
  cinn_shape chosen = {0};
  for (int k = 0; k < x->shape.rank; k++)
    if (axes >> k & 1) chosen.dims[chosen.rank++] = x->shape.dims[k];
  return cinn_shape_elements(graph->dims, &chosen);
}

cinn_node *cinn_drop_axes(cinn_graph *graph, cinn_node *x, uint32_t axes) {
  cinn_shape shape = {0};
  for (int k = 0; k < x->shape.rank; k++) {
    cinn_dim size = x->shape.dims[k];
    if (!(axes >> k & 1))
      shape.dims[shape.rank++] = size;
    else if (!cinn_dim_is(size, 1))
      cinn_require(graph, size, CINN_EQUAL, cinn_size(graph, 1),
                   CINN_CAUSE(cinn_format(graph->context, "cannot squeeze axis %d, whose size is {}", k), size));
  }
  return axes ? cinn_reshape(graph, x, &shape) : x;
}

cinn_node *cinn_squeeze_all(cinn_graph *graph, cinn_node *x) {
  uint32_t axes = 0;
  for (int k = 0; k < x->shape.rank; k++)
    if (cinn_decide(graph, x->shape.dims[k], CINN_EQUAL, cinn_size(graph, 1), false, "the rank after squeeze"))
      axes |= 1u << k;
  return cinn_drop_axes(graph, x, axes);
}

cinn_node *cinn_expand_dims(cinn_graph *graph, cinn_node *x, uint32_t axes) {
  cinn_shape shape = {.rank = x->shape.rank + __builtin_popcount(axes)};
  cinn_check_rank(graph, shape.rank);
  CINN_ENSURE(graph->context, axes >> shape.rank == 0);
  for (int k = 0, from = 0; k < shape.rank; k++)
    shape.dims[k] = axes >> k & 1 ? cinn_size(graph, 1) : x->shape.dims[from++];
  return axes ? cinn_reshape(graph, x, &shape) : x;
}

static bool is_zero(cinn_graph *graph, cinn_dim dim) { return cinn_dim_is(cinn_resolved(graph, dim), 0); }

cinn_node *cinn_reshape_inferring(cinn_graph *graph, cinn_node *x, const cinn_shape *shape) {
  cinn_dims *dims = graph->dims;
  cinn_check_rank(graph, shape->rank);
  int open = -1;
  for (int k = 0; k < shape->rank; k++) {
    if (!cinn_dim_is(shape->dims[k], -1)) continue;
    if (open >= 0) CINN_REFUSE(graph, "only one size of a reshape may be -1");
    open = k;
  }
  if (open < 0) return cinn_reshape(graph, x, shape);
  // Cancelling common factors first keeps the result right, and symbolic, where one of them is 0.
  uint32_t kept = cinn_all_axes(x->shape.rank), cancelled = 1u << open;
  // Symbols that were frozen at 0 cancel as they would have before.
  for (int k = 0; graph->frozen.count && k < shape->rank; k++)
    for (int i = 0; i < x->shape.rank && !(cancelled >> k & 1); i++)
      if (kept >> i & 1 && is_zero(graph, shape->dims[k]) && is_zero(graph, x->shape.dims[i])) {
        kept &= ~(1u << i);
        cancelled |= 1u << k;
      }
  cinn_dim left = cinn_axes_size(graph, x, kept), divisor = cinn_size(graph, 1);
  for (int k = 0; k < shape->rank; k++) {
    if (cancelled >> k & 1) continue;
    cinn_require_size(graph, shape->dims[k]);
    cinn_dim size = cinn_resolved(graph, shape->dims[k]);
    if (cinn_dim_is(size, 0)) CINN_REFUSE(graph, "a reshape cannot infer a size beside a size of 0");
    cinn_dim quotient = cinn_dim_divide_exactly(dims, left, size);
    if (quotient)
      left = quotient;
    else
      divisor = cinn_dim_mul(dims, divisor, size);
  }
  cinn_shape result = *shape;
  result.dims[open] = cinn_size_div(graph, left, divisor);
  cinn_require(graph, cinn_size_mod(graph, left, divisor), CINN_EQUAL, cinn_size(graph, 0),
               CINN_CAUSE("cannot reshape: {} elements do not split into groups of {}", left, divisor));
  return cinn_reshape(graph, x, &result);
}

cinn_node *cinn_move_axis(cinn_graph *graph, cinn_node *x, int from, int to) {
  int permutation[CINN_MAX_RANK] = {0};
  for (int k = 0, next = 0; k < x->shape.rank; k++) {
    next += next == from;
    permutation[k] = k == to ? from : next++;
  }
  return cinn_transpose(graph, x, permutation);
}

cinn_node *cinn_expand(cinn_graph *graph, cinn_node *x, const cinn_shape *shape) {
  cinn_check_rank(graph, shape->rank);
  for (int k = 0; k < shape->rank; k++) cinn_require_size(graph, shape->dims[k]);
  cinn_shape result = cinn_broadcast_shapes(graph, &x->shape, shape);
  return cinn_broadcast(graph, x, &result);
}

// Where one end of a slice lies, in [low, size + low]; `low` is -1 for a slice that walks backward.
static cinn_dim slice_end(cinn_graph *graph, cinn_dim end, cinn_dim size, int64_t low) {
  cinn_dims *dims = graph->dims;
  cinn_dim zero = cinn_size(graph, 0), first = cinn_size(graph, low), last = cinn_dim_offset(dims, size, low);
  end = cinn_resolved(graph, end);
  if (cinn_dim_is_constant(end) && cinn_magnitude(end->constant) > CINN_LARGEST_SIZE)
    return end->constant < 0 ? first : last;
  if (cinn_dim_holds(dims, zero, CINN_AT_MOST, end)) return cinn_dim_min(dims, end, last);
  cinn_dim from_back = cinn_dim_max(dims, cinn_dim_add(dims, end, size), first);
  if (cinn_dim_holds(dims, end, CINN_LESS, zero)) return from_back;
  // size - 1 is negative only where the axis is empty, and there is one place to be.
  if (end == cinn_dim_offset(dims, size, -1)) return cinn_dim_max(dims, end, first);
  // The sign is left to each call: a guard would make a second plan for the sake of a few additions.
  cinn_dim negative = cinn_dim_min(dims, cinn_dim_max(dims, cinn_dim_scale(dims, end, -1), zero), cinn_size(graph, 1));
  cinn_dim position = cinn_dim_add(dims, end, cinn_dim_mul(dims, negative, size));
  return cinn_dim_min(dims, cinn_dim_max(dims, position, first), last);
}

cinn_node *cinn_slice_clamped(cinn_graph *graph, cinn_node *x, int axis, cinn_dim start, cinn_dim stop, int64_t step) {
  cinn_dims *dims = graph->dims;
  if (step == 0) CINN_REFUSE(graph, "a slice's step cannot be 0");
  step = cinn_max(cinn_min(step, CINN_LARGEST_SIZE), -CINN_LARGEST_SIZE);
  cinn_dim size = cinn_resolved(graph, x->shape.dims[axis]);
  int64_t low = step < 0 ? -1 : 0;
  cinn_dim first = cinn_size(graph, low), last = cinn_dim_offset(dims, size, low);
  // A start within the first step needs no clamping, as rounding up then gives a length of at least 0.
  bool is_plain = start && step > 1 && cinn_dim_is_constant(start) && start->constant >= 0 && start->constant < step;
  // A clamped start puts the size in the length twice, and slices of slices would double it each time.
  enum { LONG_SIZE = 16 }; // in parts
  bool is_unclamped = is_plain || (start && step > 0 && size->parts > LONG_SIZE && cinn_dim_is_constant(start) &&
                                   start->constant >= 0 && start->constant <= CINN_LARGEST_SIZE);
  if (!is_unclamped) start = start ? slice_end(graph, start, size, low) : step > 0 ? first : last;
  stop = stop ? slice_end(graph, stop, size, low) : step > 0 ? last : first;
  cinn_dim span = step > 0 ? cinn_dim_sub(dims, stop, start) : cinn_dim_sub(dims, start, stop);
  if (!is_plain) span = cinn_dim_max(dims, span, cinn_size(graph, 0));
  cinn_dim length = cinn_dim_ceil_div(dims, span, cinn_size(graph, step < 0 ? -step : step));
  return cinn_slice(graph, x, axis, start, length, step);
}

cinn_node *cinn_pick(cinn_graph *graph, cinn_node *x, int axis, cinn_dim index) {
  cinn_dims *dims = graph->dims;
  cinn_dim size = x->shape.dims[axis], zero = cinn_size(graph, 0);
  if (graph->builder->is_never_run && cinn_dim_holds(dims, size, CINN_EQUAL, zero)) {
    cinn_shape shape = x->shape;
    shape.dims[axis] = cinn_size(graph, 1);
    return cinn_drop_axes(graph, cinn_broadcast(graph, cinn_number(graph, x, 0), &shape), 1u << axis);
  }
  cinn_cause cause = CINN_CAUSE("index {} is out of range for an axis of size {}", index, size);
  cinn_require(graph, index, CINN_LESS, size, cause);
  cinn_require(graph, cinn_dim_scale(dims, size, -1), CINN_AT_MOST, index, cause);
  if (cinn_dim_holds(dims, index, CINN_LESS, zero))
    index = cinn_dim_add(dims, index, size);
  else if (!cinn_dim_holds(dims, zero, CINN_AT_MOST, index))
    index = cinn_size_mod(graph, index, size);
  return cinn_drop_axes(graph, cinn_slice(graph, x, axis, index, cinn_size(graph, 1), 1), 1u << axis);
}

cinn_node *cinn_flip(cinn_graph *graph, cinn_node *x, uint32_t axes) {
  for (int k = 0; k < x->shape.rank; k++)
    if (axes >> k & 1)
      x = cinn_slice(graph, x, k, cinn_dim_offset(graph->dims, x->shape.dims[k], -1), x->shape.dims[k], -1);
  return x;
}

cinn_node *cinn_roll(cinn_graph *graph, cinn_node *x, int axis, cinn_dim shift) {
  cinn_dims *dims = graph->dims;
  cinn_dim size = x->shape.dims[axis];
  cinn_dim moved = cinn_size_mod(graph, shift, cinn_dim_max(dims, size, cinn_size(graph, 1)));
  cinn_dim kept = cinn_dim_sub(dims, size, moved);
  cinn_node *tail = cinn_slice(graph, x, axis, kept, moved, 1);
  return cinn_concat(graph, (cinn_node *[]){tail, cinn_slice(graph, x, axis, cinn_size(graph, 0), kept, 1)}, 2, axis);
}

// Adds an axis of `count` at `place`, which is just before or after `axis`, and merges the two.
static cinn_node *multiply_axis(cinn_graph *graph, cinn_node *x, int axis, int place, cinn_dim count) {
  if (cinn_dim_is(cinn_resolved(graph, count), 1)) return x;
  cinn_shape merged = x->shape;
  merged.dims[axis] = cinn_dim_mul(graph->dims, merged.dims[axis], count);
  x = cinn_expand_dims(graph, x, 1u << place);
  cinn_shape spread = x->shape;
  spread.dims[place] = count;
  return cinn_reshape(graph, cinn_broadcast(graph, x, &spread), &merged);
}

cinn_node *cinn_tile(cinn_graph *graph, cinn_node *x, int axis, cinn_dim count) {
  return multiply_axis(graph, x, axis, axis, count);
}

cinn_node *cinn_repeat(cinn_graph *graph, cinn_node *x, int axis, cinn_dim count) {
  return multiply_axis(graph, x, axis, axis + 1, count);
}

cinn_node *cinn_stack(cinn_graph *graph, cinn_node *const *parts, int count, int axis) {
  cinn_node **layers = CINN_ARRAY(graph->context, cinn_node *, count);
  for (int i = 0; i < count; i++) {
    if (parts[i]->shape.rank != parts[0]->shape.rank)
      CINN_REFUSE(graph, "stack needs parts of one rank, but has %d and %d", parts[0]->shape.rank,
                  parts[i]->shape.rank);
    layers[i] = cinn_expand_dims(graph, parts[i], 1u << axis);
  }
  return cinn_concat(graph, layers, count, axis);
}
