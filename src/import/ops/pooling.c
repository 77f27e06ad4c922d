// Pooling: a reduction over each window, or over whole images.
#include "import/ops/shorthand.h"
#include "import/ops/window.h"

enum { AVERAGE, MAXIMUM, NORM };

static cinn_window unplaced_window(const cinn_onnx_call *call) {
  cinn_onnx_need(call, "kernel_shape", CINN_ONNX_INTS);
  cinn_sizes taps = cinn_onnx_size_list(call, "kernel_shape", -1);
  cinn_shape kernel = {0};
  for (int i = 0; i < taps.count; i++) cinn_onnx_extend(call, &kernel, taps.items[i]);
  return cinn_window_read(call, &kernel);
}

static cinn_window window_of(const cinn_onnx_call *call) {
  cinn_window window = unplaced_window(call);
  cinn_window_place(call, &window, cinn_onnx_ranked(call, 0, 2 + window.rank, 2 + window.rank)->shape.dims + 2);
  return window;
}

static uint32_t tap_axes(const cinn_window *window) { return axes_from(1 + window->rank, 1 + 2 * window->rank); }

// From a reduction of cinn_window_gather's taps.
static cinn_node *as_image(cinn_graph *graph, cinn_node *pooled, const cinn_window *window) {
  return cinn_move_axis(graph, cinn_drop_axes(graph, pooled, tap_axes(window)), 1 + window->rank, 1);
}

static cinn_node *norm_over(const cinn_onnx_call *call, cinn_node *x, uint32_t axes) {
  cinn_graph *graph = call->graph;
  int64_t p = cinn_onnx_int(call, "p", 2);
  if (p < 1) cinn_onnx_invalid(call, "p must be positive, not %" PRId64, p);
  cinn_node *magnitudes = cinn_unary(graph, CINN_OP_ABS, widen(graph, cinn_onnx_floats(call, x)));
  cinn_node *powers = cinn_power(graph, magnitudes, cinn_number(graph, magnitudes, (double)p));
  cinn_node *sum = cinn_reduce(graph, CINN_OP_SUM, powers, axes);
  return cinn_convert(graph, cinn_power(graph, sum, cinn_number(graph, sum, 1 / (double)p)), x->type);
}

static cinn_node *global_pool(cinn_onnx_call *call) {
  cinn_node *x = cinn_onnx_ranked(call, 0, 2, CINN_MAX_RANK);
  uint32_t axes = axes_from(2, x->shape.rank);
  return call->variant == AVERAGE   ? cinn_mean(call->graph, x, axes)
         : call->variant == MAXIMUM ? cinn_reduce(call->graph, CINN_OP_REDUCE_MAX, x, axes)
                                    : norm_over(call, x, axes);
}

static cinn_node *lp_pool(cinn_onnx_call *call) {
  cinn_window window = window_of(call);
  cinn_node *windows = cinn_window_gather(call, call->inputs[0], &window, NULL);
  return as_image(call->graph, norm_over(call, windows, tap_axes(&window)), &window);
}

// How many taps of each window lie in [low, high), counted from the start of the padding.
static cinn_node *taps_between(cinn_graph *graph, const cinn_window_axis *axis, cinn_dim low, cinn_dim high) {
  cinn_dims *dims = graph->dims;
  cinn_node *starts = multiply(graph, cinn_iota(graph, axis->count), integer(graph, axis->stride)), *below[2];
  for (int i = 0; i < 2; i++) {
    cinn_node *bound = cinn_dim_value(graph, cinn_dim_offset(dims, i ? high : low, axis->dilation - 1));
    cinn_node *ahead = maximum_number(graph, subtract(graph, bound, starts), 0);
    cinn_node *taps = cinn_binary(graph, CINN_OP_TRUNC_DIV, ahead, integer(graph, axis->dilation));
    below[i] = minimum(graph, taps, cinn_dim_value(graph, axis->taps));
  }
  return subtract(graph, below[1], below[0]);
}

static cinn_node *average_pool(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_window window = window_of(call);
  cinn_node *x = cinn_onnx_floats(call, call->inputs[0]), *count = integer(graph, 1);
  bool with_pads = cinn_onnx_int(call, "count_include_pad", 0), overhangs = cinn_onnx_int(call, "ceil_mode", 0);
  for (int i = 0; i < window.rank; i++) {
    const cinn_window_axis *axis = &window.axes[i];
    cinn_dim low = with_pads ? size(graph, 0) : axis->before;
    cinn_dim high = cinn_dim_add(graph->dims, axis->before, x->shape.dims[2 + i]);
    if (with_pads) high = cinn_dim_add(graph->dims, high, axis->after);
    bool all = !overhangs && (with_pads || (cinn_dim_is(axis->before, 0) && cinn_dim_is(axis->after, 0)));
    cinn_node *taps = all ? cinn_dim_value(graph, axis->taps) : taps_between(graph, axis, low, high);
    count = multiply(graph, count, align(graph, taps, i, window.rank));
  }
  cinn_node *windows = widen(graph, cinn_window_gather(call, x, &window, NULL));
  cinn_node *sum = as_image(graph, cinn_reduce(graph, CINN_OP_SUM, windows, tap_axes(&window)), &window);
  return cinn_convert(graph, divide(graph, sum, cinn_fold_to_node(call->folder, cinn_cast(graph, count, sum->type))),
                      x->type);
}

// Renumbers row-major positions in x so that within each image the first axis varies fastest.
static cinn_node *column_major(cinn_graph *graph, const cinn_node *x, cinn_node *position) {
  cinn_node *inside = integer(graph, 0);
  for (int axis = x->shape.rank - 1; axis >= 2; axis--) {
    cinn_node *length = cinn_dim_value(graph, x->shape.dims[axis]), *place = modulo(graph, position, length);
    inside = add(graph, multiply(graph, inside, length), place);
    position = cinn_binary(graph, CINN_OP_FLOOR_DIV, position, length);
  }
  cinn_node *image = cinn_dim_value(graph, cinn_axes_size(graph, x, axes_from(2, x->shape.rank)));
  return add(graph, multiply(graph, position, image), inside);
}

static cinn_node *max_pool(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_window window = window_of(call);
  uint32_t axes = tap_axes(&window);
  cinn_node *x = call->inputs[0], *lowest = cinn_literal(graph, x->type, cinn_scalar_lowest(x->type));
  cinn_node *windows = cinn_window_gather(call, x, &window, lowest);
  cinn_node *best = cinn_reduce(graph, CINN_OP_REDUCE_MAX, windows, axes);
  if (cinn_onnx_wants(call, 1)) {
    // Not an argmax, which could pick the padding where it ties with an element.
    cinn_node *none = integer(graph, INT64_MAX), *is_best = equal(graph, windows, best);
    if (cinn_is_float(x->type)) is_best = either(graph, is_best, cinn_isnan(graph, windows));
    cinn_node *positions =
        cinn_reshape(graph, cinn_iota(graph, cinn_shape_elements(graph->dims, &x->shape)), &x->shape);
    positions = cinn_select(graph, is_best, cinn_window_gather(call, positions, &window, none), none);
    cinn_node *first = as_image(graph, cinn_reduce(graph, CINN_OP_REDUCE_MIN, positions, axes), &window);
    call->outputs[1] = cinn_onnx_int(call, "storage_order", 0) ? column_major(graph, x, first) : first;
  }
  return as_image(graph, best, &window);
}

// With an output_shape, ONNX's reference counts positions in the inferred shape and onnxruntime in the given one.
// Only the second undoes MaxPool, so a call in which they differ is refused.
static cinn_node *max_unpool(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_dims *dims = graph->dims;
  cinn_window window = unplaced_window(call);
  int rank = 2 + window.rank;
  cinn_node *x = cinn_onnx_ranked(call, 0, rank, rank), *positions = cinn_onnx_ranked(call, 1, rank, rank);
  cinn_shape shape = x->shape;
  for (int axis = 0; axis < rank; axis++) {
    cinn_onnx_match(call, positions->shape.dims[axis], x->shape.dims[axis], "the sizes of X and I");
    if (axis < 2) continue;
    const cinn_window_axis *along = &window.axes[axis - 2];
    cinn_dim last = cinn_dim_scale(dims, cinn_dim_offset(dims, shape.dims[axis], -1), along->stride);
    shape.dims[axis] =
        cinn_dim_sub(dims, cinn_dim_add(dims, last, along->taps), cinn_dim_add(dims, along->before, along->after));
    require_size(graph, shape.dims[axis]);
  }
  if (call->inputs[2]) {
    cinn_shape given = cinn_onnx_shape(call, call->inputs[2], "output_shape");
    bool same = given.rank == rank;
    for (int axis = 0; same && axis < rank; axis++)
      same = cinn_decide(graph, given.dims[axis], CINN_EQUAL, shape.dims[axis], true, "MaxUnpool's output_shape");
    if (!same) cinn_onnx_unsupported(call, "an output_shape other than the inferred one");
  }
  cinn_node *zeros = cinn_broadcast(graph, zero_like(graph, x), SHAPE(cinn_shape_elements(dims, &shape)));
  return cinn_reshape(graph, cinn_scatter(graph, zeros, &positions, x, NULL, CINN_OP_SCATTER), &shape);
}

#define WINDOW "auto_pad ceil_mode dilations kernel_shape pads strides"

static const cinn_onnx_op ops[] = {
    {"AveragePool", 7, 1, 1, 1, average_pool, 0, WINDOW " count_include_pad"},
    {"GlobalAveragePool", 1, 1, 1, 1, global_pool, AVERAGE, ""},
    {"GlobalLpPool", 2, 1, 1, 1, global_pool, NORM, "p"},
    {"GlobalMaxPool", 1, 1, 1, 1, global_pool, MAXIMUM, ""},
    {"LpPool", 2, 1, 1, 1, lp_pool, 0, WINDOW " p"},
    {"MaxPool", 1, 1, 1, 2, max_pool, 0, WINDOW " storage_order"},
    {"MaxUnpool", 9, 2, 3, 1, max_unpool, 0, "kernel_shape pads strides"},
};
FAMILY(pooling, "Pooling");
