// Convolutions, as a matrix product of the weights and the windows.
#include "import/ops/shorthand.h"
#include "import/ops/window.h"

static cinn_shape trailing(const cinn_node *x, int first) {
  cinn_shape shape = {0};
  for (int axis = first; axis < x->shape.rank; axis++) shape.dims[shape.rank++] = x->shape.dims[axis];
  return shape;
}

static cinn_window window_of(const cinn_onnx_call *call, const cinn_node *x, const cinn_node *weights) {
  if (x->shape.rank < 3 || weights->shape.rank != x->shape.rank)
    cinn_onnx_invalid(call, "its input and weights must have one rank of 3 or more, but have %d and %d", x->shape.rank,
                      weights->shape.rank);
  cinn_shape kernel = trailing(weights, 2);
  cinn_sizes stated = cinn_onnx_size_list(call, "kernel_shape", -1);
  if (stated.count > 0 && stated.count != kernel.rank)
    cinn_onnx_invalid(call, "kernel_shape has %d entries, but needs %d", stated.count, kernel.rank);
  for (int i = 0; i < stated.count; i++)
    cinn_onnx_match(call, stated.items[i], kernel.dims[i], "kernel_shape and the weights");
  return cinn_window_read(call, &kernel);
}

static cinn_dim groups_of(const cinn_onnx_call *call) { return size(call->graph, cinn_onnx_int(call, "group", 1)); }

cinn_node *cinn_onnx_convolve(const cinn_onnx_call *call, cinn_node *x, cinn_node *weights, cinn_node *bias) {
  cinn_graph *graph = call->graph;
  cinn_window window = window_of(call, x, weights);
  cinn_window_place(call, &window, x->shape.dims + 2);
  cinn_type type = cinn_type_before_bias(x->type, bias);
  return cinn_add_bias(graph, cinn_convolve(graph, x, weights, &window, groups_of(call), type), bias, x->type);
}

static cinn_node *convolution(cinn_onnx_call *call) {
  return cinn_onnx_convolve(call, call->inputs[0], call->inputs[1], call->inputs[2]);
}

// Sets the window's counts and pads, and returns the sizes of the result.
static cinn_shape place_transposed(const cinn_onnx_call *call, cinn_window *window, const cinn_node *x) {
  enum { AS_GIVEN, VALID, SAME_UPPER, SAME_LOWER };
  cinn_graph *graph = call->graph;
  cinn_dims *dims = graph->dims;
  int rank = window->rank, mode = cinn_onnx_choice(call, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER");
  cinn_sizes extra = cinn_onnx_size_list(call, "output_padding", -1);
  cinn_sizes stated = cinn_onnx_size_list(call, "output_shape", -1);
  if ((extra.count > 0 && extra.count != rank) ||
      (stated.count > 0 && stated.count != rank && stated.count != rank + 2))
    cinn_onnx_invalid(call, "output_padding and output_shape need %d entries", rank);
  cinn_shape sizes = {.rank = rank};
  for (int i = 0; i < rank; i++) {
    cinn_window_axis *axis = &window->axes[i];
    axis->count = x->shape.dims[2 + i];
    cinn_dim stretched = cinn_dim_scale(dims, axis->count, axis->stride), zero = size(graph, 0);
    cinn_dim full = cinn_window_reach(graph, axis);
    if (extra.count > 0) full = cinn_dim_add(dims, full, extra.items[i]);
    if (mode == VALID) axis->before = axis->after = zero;
    sizes.dims[i] = cinn_dim_sub(dims, full, cinn_dim_add(dims, axis->before, axis->after));
    if (stated.count <= 0 && mode < SAME_UPPER) continue;
    sizes.dims[i] = stated.count > 0 ? stated.items[stated.count - rank + i] : stretched;
    if (stated.count <= 0 && !cinn_decide(graph, stretched, CINN_AT_MOST, full, true, "automatic padding"))
      cinn_onnx_unsupported(call, "automatic padding with a window shorter than its stride");
    cinn_dim total = cinn_dim_max(dims, cinn_dim_sub(dims, full, sizes.dims[i]), zero);
    // The old formula splits an odd padding the other way round from runtimes. For SAME_*, the text of auto_pad agrees
    // with them.
    if (call->opset < 11 && mode < SAME_UPPER &&
        !cinn_decide(graph, cinn_size_mod(graph, total, size(graph, 2)), CINN_EQUAL, zero, true, "automatic padding"))
      cinn_onnx_unsupported(call, "an output_shape that needs an odd padding before opset 11");
    axis->before = cinn_dim_div(dims, cinn_dim_offset(dims, total, mode != SAME_UPPER), size(graph, 2));
  }
  return sizes;
}

static cinn_node *transposed_convolution(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = call->inputs[0], *weights = call->inputs[1], *bias = call->inputs[2];
  cinn_window window = window_of(call, x, weights);
  cinn_shape sizes = place_transposed(call, &window, x);
  cinn_type type = cinn_type_before_bias(x->type, bias);
  cinn_node *y = cinn_convolve_transposed(graph, x, weights, &window, sizes.dims, groups_of(call), type);
  return cinn_add_bias(graph, y, bias, x->type);
}

// The reverse of cinn_windows: each place of the result sums the taps that lie on it.
static cinn_node *overlap_and_add(const cinn_onnx_call *call, cinn_node *windows, const cinn_window *window,
                                  const cinn_dim *sizes) {
  cinn_graph *graph = call->graph;
  int rank = window->rank;
  cinn_node *indices[CINN_MAX_RANK] = {0}, *hits = NULL;
  for (int i = 0; i < rank; i++) {
    const cinn_window_axis *axis = &window->axes[i];
    require_size(graph, sizes[i]);
    cinn_node *tap = cinn_axis_iota(graph, axis->taps, i, 2 * rank), *stride = integer(graph, axis->stride);
    cinn_node *start = cinn_axis_iota(graph, sizes[i], rank + i, 2 * rank);
    start = add(graph, start, cinn_dim_value(graph, axis->before));
    start = subtract(graph, start, multiply(graph, tap, integer(graph, axis->dilation)));
    cinn_node *which = cinn_binary(graph, CINN_OP_FLOOR_DIV, start, stride), *hit = within(graph, which, axis->count);
    hit = both(graph, hit, equal(graph, multiply(graph, which, stride), start));
    hits = hits ? both(graph, hits, hit) : hit;
    indices[2 + i] = tap;
    indices[2 + rank + i] = clamp_index(graph, which, axis->count);
  }
  return sum_away(graph, zero_unless(graph, hits, cinn_index(graph, windows, indices, false)), axes_from(2, 2 + rank));
}

static cinn_shape taps_and_counts(const cinn_window *window) {
  cinn_shape shape = {.rank = 2 * window->rank};
  for (int i = 0; i < window->rank; i++) {
    shape.dims[i] = window->axes[i].taps;
    shape.dims[window->rank + i] = window->axes[i].count;
  }
  return shape;
}

static cinn_node *columns_to_image(cinn_onnx_call *call) {
  cinn_node *x = cinn_onnx_ranked(call, 0, 3, 3);
  cinn_shape image = cinn_onnx_shape(call, call->inputs[1], "image_shape");
  cinn_shape kernel = cinn_onnx_shape(call, call->inputs[2], "block_shape");
  if (image.rank != kernel.rank) cinn_onnx_invalid(call, "image_shape and block_shape differ in length");
  cinn_window window = cinn_window_read(call, &kernel);
  cinn_window_place(call, &window, image.dims);
  cinn_dim taps = cinn_shape_elements(call->graph->dims, &kernel);
  cinn_shape spread = taps_and_counts(&window);
  x = reshape_axes(call, x, 1, 1, SHAPE(share_of(call->graph, x->shape.dims[1], taps), taps));
  return overlap_and_add(call, reshape_axes(call, x, 2, 2, &spread), &window, image.dims);
}

static const cinn_onnx_op ops[] = {
    {"Col2Im", 18, 3, 3, 1, columns_to_image, 0, "dilations pads strides"},
    {"Conv", 1, 2, 3, 1, convolution, 0, CINN_CONVOLUTION_ATTRIBUTES},
    {"ConvTranspose", 1, 2, 3, 1, transposed_convolution, 0,
     CINN_CONVOLUTION_ATTRIBUTES " output_padding output_shape"},
};
FAMILY(convolution, "Convolution");
