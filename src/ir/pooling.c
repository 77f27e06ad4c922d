// Pooling: a reduction over each window, with the channels last.
#include "ir/builder.h"
#include "ir/composite.h"
#include "ir/convolution.h"

cinn_node *cinn_pool_windows(cinn_graph *graph, cinn_node *x, const cinn_window *window, bool overhangs,
                             cinn_node *fill) {
  cinn_window padded = *window;
  for (cinn_window_axis *axis = padded.axes; overhangs && axis < padded.axes + padded.rank; axis++)
    axis->after = cinn_dim_offset(graph->dims, axis->after, axis->stride - 1);
  return cinn_windows(graph, cinn_move_axis(graph, x, 1, x->shape.rank - 1), 1, &padded, fill);
}

uint32_t cinn_pool_taps(const cinn_window *window) { return cinn_all_axes(window->rank) << (1 + window->rank); }

cinn_node *cinn_pool_image(cinn_graph *graph, cinn_node *reduced, const cinn_window *window) {
  return cinn_move_axis(graph, cinn_drop_axes(graph, reduced, cinn_pool_taps(window)), 1 + window->rank, 1);
}

cinn_node *cinn_max_pool(cinn_graph *graph, cinn_node *x, const cinn_window *window, bool overhangs) {
  cinn_node *lowest = cinn_literal(graph, x->type, cinn_scalar_lowest(x->type));
  cinn_node *windows = cinn_pool_windows(graph, x, window, overhangs, lowest);
  return cinn_pool_image(graph, cinn_reduce(graph, CINN_OP_REDUCE_MAX, windows, cinn_pool_taps(window)), window);
}

static cinn_node *integer(cinn_graph *graph, int64_t value) {
  return cinn_literal(graph, CINN_TYPE_I64, (cinn_scalar){.integer = value});
}

// Where each window starts. For an image of a fixed size that is a table, so that lowering folds the divisors.
static cinn_node *window_starts(cinn_graph *graph, const cinn_window_axis *axis) {
  enum { LONGEST_TABLE = 128 };
  cinn_dim count = cinn_resolved(graph, axis->count);
  if (!cinn_dim_is_constant(count) || count->constant > LONGEST_TABLE)
    return cinn_binary(graph, CINN_OP_MUL, cinn_iota(graph, count), integer(graph, axis->stride));
  int64_t *starts = CINN_ARRAY(graph->context, int64_t, count->constant);
  for (int64_t i = 0; i < count->constant; i++) starts[i] = i * axis->stride;
  return cinn_constant(graph, CINN_TYPE_I64, 1, &count->constant, starts);
}

// How many taps of each window lie below `end`, counted from the start of the padding.
static cinn_node *taps_below(cinn_graph *graph, const cinn_window_axis *axis, cinn_node *starts, cinn_dim end) {
  cinn_node *bound = cinn_dim_value(graph, cinn_dim_offset(graph->dims, end, axis->dilation - 1));
  cinn_node *ahead = cinn_binary(graph, CINN_OP_MAX, cinn_binary(graph, CINN_OP_SUB, bound, starts), integer(graph, 0));
  cinn_node *taps = cinn_binary(graph, CINN_OP_TRUNC_DIV, ahead, integer(graph, axis->dilation));
  return cinn_binary(graph, CINN_OP_MIN, taps, cinn_dim_value(graph, axis->taps));
}

// How many taps of each window count, along an axis of `length` elements.
static cinn_node *counted_taps(cinn_graph *graph, const cinn_window_axis *axis, cinn_dim length, bool overhangs,
                               bool counts_padding) {
  bool is_padded = !cinn_dim_is(axis->before, 0) || !cinn_dim_is(axis->after, 0);
  if (!overhangs && (counts_padding || !is_padded)) return cinn_dim_value(graph, axis->taps);
  cinn_dim end = cinn_dim_add(graph->dims, axis->before, length);
  cinn_node *starts = window_starts(graph, axis);
  if (counts_padding) return taps_below(graph, axis, starts, cinn_dim_add(graph->dims, end, axis->after));
  cinn_node *padding = taps_below(graph, axis, starts, axis->before);
  return cinn_binary(graph, CINN_OP_SUB, taps_below(graph, axis, starts, end), padding);
}

cinn_node *cinn_average_pool(cinn_graph *graph, cinn_node *x, const cinn_window *window, bool overhangs,
                             bool counts_padding) {
  cinn_node *count = NULL;
  for (int i = 0; i < window->rank; i++) {
    cinn_node *taps = counted_taps(graph, &window->axes[i], x->shape.dims[2 + i], overhangs, counts_padding);
    if (taps->shape.rank) taps = cinn_expand_dims(graph, taps, cinn_all_axes(window->rank - i - 1) << 1);
    count = count ? cinn_binary(graph, CINN_OP_MUL, count, taps) : taps;
  }
  cinn_type wide = cinn_compute_type(x->type);
  cinn_node *windows = cinn_convert(graph, cinn_pool_windows(graph, x, window, overhangs, NULL), wide);
  cinn_node *sum = cinn_pool_image(graph, cinn_reduce(graph, CINN_OP_SUM, windows, cinn_pool_taps(window)), window);
  return cinn_convert(graph, cinn_binary(graph, CINN_OP_DIV, sum, cinn_cast(graph, count, wide)), x->type);
}
