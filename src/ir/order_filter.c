// Compaction: a sum gives the count, a scan gives each kept element its place, and a scatter puts it there.
#include "ir/builder.h"
#include "ir/order.h"
#include "ir/stages.h"

#include <inttypes.h>

cinn_node *cinn_flatten(cinn_graph *graph, cinn_node *x) {
  return cinn_reshape(graph, x, &(cinn_shape){1, {cinn_shape_elements(graph->dims, &x->shape)}});
}

static cinn_node *ones_where(cinn_graph *graph, cinn_node *mask) { return cinn_cast(graph, mask, CINN_TYPE_I64); }

// For each element of a vector, the place of the last true one up to it among all that are true.
static cinn_node *places_of(cinn_graph *graph, cinn_node *mask) {
  cinn_node *counts = cinn_ordered(graph, CINN_OP_RUNNING_SUM, ones_where(graph, mask), 0);
  return cinn_binary(graph, CINN_OP_SUB, counts, cinn_number(graph, counts, 1));
}

static cinn_node *scatter_vector(cinn_graph *graph, cinn_dim length, cinn_node *places, cinn_node *x, cinn_node *mask) {
  cinn_node *zeros = cinn_broadcast(graph, cinn_number(graph, x, 0), &(cinn_shape){1, {length}});
  return cinn_scatter(graph, zeros, &places, x, mask, CINN_OP_SCATTER);
}

// Both are vectors of one length.
static cinn_node *compact(cinn_graph *graph, cinn_node *x, cinn_node *mask) {
  cinn_node *total = cinn_reduce(graph, CINN_OP_SUM, ones_where(graph, mask), 1);
  cinn_dim count = *cinn_sizes_from_data(graph, total, true, "count"), length = mask->shape.dims[0];
  cinn_require(graph, count, CINN_AT_MOST, length, CINN_CAUSE("a mask of {} elements keeps {}", length, count));
  return scatter_vector(graph, count, places_of(graph, mask), x, mask);
}

static cinn_node *true_positions(cinn_graph *graph, cinn_node *mask) {
  mask = cinn_flatten(graph, mask);
  return compact(graph, cinn_iota(graph, mask->shape.dims[0]), mask);
}

cinn_node *cinn_compress(cinn_graph *graph, cinn_node *x, cinn_node *mask, int axis) {
  int end = axis + mask->shape.rank;
  if (end > x->shape.rank)
    CINN_REFUSE(graph, "a mask of rank %d is too much for rank %d", mask->shape.rank, x->shape.rank - axis);
  for (int k = axis; k < end; k++) cinn_require_mask_size(graph, mask->shape.dims[k - axis], x->shape.dims[k]);
  cinn_check_rank(graph, x->shape.rank - mask->shape.rank + 1);
  cinn_shape merged = x->shape;
  merged.rank = axis;
  merged.dims[merged.rank++] = cinn_shape_elements(graph->dims, &mask->shape);
  for (int k = end; k < x->shape.rank; k++) merged.dims[merged.rank++] = x->shape.dims[k];
  x = cinn_reshape(graph, x, &merged);
  if (merged.rank == 1) return compact(graph, x, cinn_flatten(graph, mask));
  return cinn_take(graph, x, true_positions(graph, mask), axis);
}

void cinn_require_mask_size(cinn_graph *graph, cinn_dim mask, cinn_dim axis) {
  cinn_require(graph, mask, CINN_EQUAL, axis, CINN_CAUSE("a mask has {} elements for an axis of {}", mask, axis));
}

cinn_dim cinn_nonzero(cinn_graph *graph, cinn_node *mask, cinn_node **coordinates) {
  cinn_node *rest = true_positions(graph, mask);
  for (int axis = mask->shape.rank - 1; axis > 0; axis--) {
    cinn_node *size = cinn_dim_value(graph, mask->shape.dims[axis]);
    coordinates[axis] = cinn_binary(graph, CINN_OP_FMOD, rest, size);
    rest = cinn_binary(graph, CINN_OP_TRUNC_DIV, rest, size);
  }
  if (mask->shape.rank) coordinates[0] = rest;
  return rest->shape.dims[0];
}

// Sorts by each column in turn, the last first.
static cinn_node *order_of_rows(cinn_graph *graph, cinn_node *rows) {
  enum { MOST_COLUMNS = 64 };
  int64_t columns = cinn_freeze_dim(graph, rows->shape.dims[1], "finding distinct slices needs their size");
  if (columns > MOST_COLUMNS)
    cinn_raise(graph->context, CINN_UNSUPPORTED, graph->at,
               "finding distinct slices of %" PRId64 " elements is not supported; the most is %d", columns,
               MOST_COLUMNS);
  cinn_node *order = NULL;
  while (columns--) {
    cinn_node *keys = cinn_pick(graph, rows, 1, cinn_size(graph, columns));
    cinn_node *sorted = cinn_argsort(graph, order ? cinn_take(graph, keys, order, 0) : keys, 0, false);
    order = order ? cinn_take(graph, order, sorted, 0) : sorted;
  }
  return order ? order : cinn_iota(graph, rows->shape.dims[0]);
}

static cinn_node *invert(cinn_graph *graph, cinn_node *order) {
  return scatter_vector(graph, order->shape.dims[0], order, cinn_iota(graph, order->shape.dims[0]), NULL);
}

cinn_distinct cinn_unique(cinn_graph *graph, cinn_node *x, int axis, bool sorted) {
  cinn_dim length = x->shape.dims[axis], zero = cinn_size(graph, 0), one = cinn_size(graph, 1);
  cinn_dim width = cinn_axes_size(graph, x, cinn_all_axes(x->shape.rank) & ~(1u << axis));
  cinn_node *rows = cinn_reshape(graph, cinn_move_axis(graph, x, axis, 0), &(cinn_shape){2, {length, width}});
  rows = cinn_convert(graph, rows, cinn_compute_type(rows->type));
  cinn_node *order = order_of_rows(graph, rows), *steps = cinn_iota(graph, length);
  rows = cinn_take(graph, rows, order, 0);
  cinn_node *before =
      cinn_slice(graph, cinn_pad(graph, rows, 0, one, zero, CINN_PAD_CONSTANT, NULL), 0, zero, length, 1);
  cinn_node *differs = cinn_flatten(graph, cinn_any(graph, cinn_binary(graph, CINN_OP_NOT_EQUAL, rows, before), 2));
  cinn_node *is_first = cinn_binary(graph, CINN_OP_EQUAL, steps, cinn_number(graph, steps, 0));
  cinn_node *opens = cinn_binary(graph, CINN_OP_OR, differs, is_first), *starts = true_positions(graph, opens);
  cinn_node *padded = cinn_pad(graph, starts, 0, zero, one, CINN_PAD_CONSTANT, cinn_dim_value(graph, length));
  cinn_node *ends = cinn_slice(graph, padded, 0, one, starts->shape.dims[0], 1);
  cinn_distinct result = {.first = cinn_take(graph, order, starts, 0),
                          .counts = cinn_binary(graph, CINN_OP_SUB, ends, starts),
                          .inverse = scatter_vector(graph, length, order, places_of(graph, opens), NULL)};
  if (!sorted) {
    order = cinn_argsort(graph, result.first, 0, false);
    result.first = cinn_take(graph, result.first, order, 0);
    result.counts = cinn_take(graph, result.counts, order, 0);
    result.inverse = cinn_take(graph, invert(graph, order), result.inverse, 0);
  }
  result.values = cinn_take(graph, x, result.first, axis);
  return result;
}
