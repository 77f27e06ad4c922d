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

static bool overhangs(const cinn_onnx_call *call) { return cinn_onnx_int(call, "ceil_mode", 0); }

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
  cinn_node *windows = cinn_pool_windows(call->graph, call->inputs[0], &window, overhangs(call), NULL);
  return cinn_pool_image(call->graph, norm_over(call, windows, cinn_pool_taps(&window)), &window);
}

static cinn_node *average_pool(cinn_onnx_call *call) {
  cinn_window window = window_of(call);
  return cinn_average_pool(call->graph, cinn_onnx_floats(call, call->inputs[0]), &window, overhangs(call),
                           cinn_onnx_int(call, "count_include_pad", 0));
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

// Not an argmax, which could pick the padding where it ties with an element.
static cinn_node *positions_of_maxima(const cinn_onnx_call *call, cinn_node *x, const cinn_window *window) {
  cinn_graph *graph = call->graph;
  uint32_t axes = cinn_pool_taps(window);
  cinn_node *lowest = cinn_literal(graph, x->type, cinn_scalar_lowest(x->type)), *none = integer(graph, INT64_MAX);
  cinn_node *windows = cinn_pool_windows(graph, x, window, overhangs(call), lowest);
  cinn_node *is_best = equal(graph, windows, cinn_reduce(graph, CINN_OP_REDUCE_MAX, windows, axes));
  if (cinn_is_float(x->type)) is_best = either(graph, is_best, cinn_isnan(graph, windows));
  cinn_node *positions = cinn_reshape(graph, cinn_iota(graph, cinn_shape_elements(graph->dims, &x->shape)), &x->shape);
  positions = cinn_select(graph, is_best, cinn_pool_windows(graph, positions, window, overhangs(call), none), none);
  cinn_node *first = cinn_pool_image(graph, cinn_reduce(graph, CINN_OP_REDUCE_MIN, positions, axes), window);
  return cinn_onnx_int(call, "storage_order", 0) ? column_major(graph, x, first) : first;
}

static cinn_node *max_pool(cinn_onnx_call *call) {
  cinn_window window = window_of(call);
  if (cinn_onnx_wants(call, 1)) call->outputs[1] = positions_of_maxima(call, call->inputs[0], &window);
  return cinn_max_pool(call->graph, call->inputs[0], &window, overhangs(call));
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
