#include "ir/convolution.h"

#include "ir/builder.h"
#include "ir/composite.h"

#define RESHAPE(x, ...) cinn_reshape(graph, x, &(cinn_shape){CINN_COUNT(((cinn_dim[]){__VA_ARGS__})), {__VA_ARGS__}})
#define TRANSPOSE(x, ...) cinn_transpose(graph, x, (const int[]){__VA_ARGS__})

cinn_dim cinn_window_span(cinn_graph *graph, const cinn_window_axis *axis) {
  return cinn_dim_offset(graph->dims, cinn_dim_scale(graph->dims, axis->taps, axis->dilation), 1 - axis->dilation);
}

cinn_dim cinn_window_reach(cinn_graph *graph, const cinn_window_axis *axis) {
  cinn_dim last = cinn_dim_scale(graph->dims, cinn_dim_offset(graph->dims, axis->count, -1), axis->stride);
  return cinn_dim_add(graph->dims, last, cinn_window_span(graph, axis));
}

void cinn_window_count(cinn_graph *graph, cinn_window_axis *axis, cinn_dim length, bool round_up) {
  cinn_dims *dims = graph->dims;
  cinn_dim stride = cinn_size(graph, axis->stride), span = cinn_window_span(graph, axis);
  cinn_dim end = cinn_dim_add(dims, axis->before, length), padded = cinn_dim_add(dims, end, axis->after);
  cinn_dim slack = cinn_dim_offset(dims, cinn_dim_sub(dims, padded, span), round_up ? axis->stride - 1 : 0);
  cinn_require(graph, cinn_size(graph, 0), CINN_AT_MOST, slack,
               CINN_CAUSE("a window of {} does not fit in {} elements, padding included", span, padded));
  cinn_dim steps = cinn_dim_div(dims, slack, stride);
  axis->count = cinn_dim_offset(dims, steps, 1);
  // A last window that would start in the padding is left out.
  if (round_up)
    axis->count = cinn_dim_max(dims, steps, cinn_dim_min(dims, axis->count, cinn_dim_ceil_div(dims, end, stride)));
}

void cinn_window_keep_size(cinn_graph *graph, cinn_window_axis *axis, cinn_dim length, bool more_before) {
  cinn_dims *dims = graph->dims;
  axis->count = cinn_dim_ceil_div(dims, length, cinn_size(graph, axis->stride));
  cinn_dim total = cinn_dim_max(dims, cinn_dim_sub(dims, cinn_window_reach(graph, axis), length), cinn_size(graph, 0));
  axis->before = cinn_dim_div(dims, cinn_dim_offset(dims, total, more_before), cinn_size(graph, 2));
  axis->after = cinn_dim_sub(dims, total, axis->before);
}

static cinn_node *steps_along(cinn_graph *graph, cinn_dim count, int64_t step, int axis, int rank) {
  cinn_node *steps = cinn_axis_iota(graph, count, axis, rank);
  return step == 1 ? steps : cinn_binary(graph, CINN_OP_MUL, steps, cinn_dim_value(graph, cinn_size(graph, step)));
}

cinn_node *cinn_windows(cinn_graph *graph, cinn_node *x, int first, const cinn_window *window, cinn_node *fill) {
  int rank = x->shape.rank + window->rank;
  cinn_check_rank(graph, rank);
  bool is_single = true, is_dense = true;
  for (int i = 0; i < window->rank; i++) {
    const cinn_window_axis *axis = &window->axes[i];
    x = cinn_pad(graph, x, first + i, axis->before, axis->after, CINN_PAD_CONSTANT, fill);
    is_single &= cinn_dim_is(cinn_resolved(graph, axis->taps), 1);
    is_dense &= axis->stride == 1 && axis->dilation == 1;
  }
  if (is_single) {
    for (int i = 0; i < window->rank; i++)
      x = cinn_slice(graph, x, first + i, cinn_size(graph, 0), window->axes[i].count, window->axes[i].stride);
    return cinn_expand_dims(graph, x, cinn_all_axes(window->rank) << (first + window->rank));
  }
  cinn_node *indices[CINN_MAX_RANK];
  for (int k = 0; k < x->shape.rank; k++) {
    if (k < first || k >= first + window->rank) {
      indices[k] = cinn_axis_iota(graph, x->shape.dims[k], k < first ? k : k + window->rank, rank);
      continue;
    }
    const cinn_window_axis *axis = &window->axes[k - first];
    indices[k] = cinn_binary(graph, CINN_OP_ADD, steps_along(graph, axis->count, axis->stride, k, rank),
                             steps_along(graph, axis->taps, axis->dilation, k + window->rank, rank));
  }
  return cinn_gather_as(graph, x, indices, is_dense ? CINN_GATHER_DENSE_WINDOWS : CINN_GATHER_WINDOWS);
}

cinn_node *cinn_convolve(cinn_graph *graph, cinn_node *x, cinn_node *weights, const cinn_window *window,
                         cinn_dim groups, cinn_type type) {
  cinn_dims *dims = graph->dims;
  int rank = x->shape.rank;
  cinn_dim one = cinn_size(graph, 1), batch = x->shape.dims[0], channels = weights->shape.dims[0];
  cinn_dim inputs = weights->shape.dims[1], outputs = cinn_size_div(graph, channels, groups), places = one, taps = one;
  cinn_check_product(graph, "a convolution", x->type, weights->type, type);
  cinn_require(graph, cinn_size(graph, 0), CINN_LESS, groups, CINN_CAUSE("there cannot be {} groups", groups));
  cinn_require(graph, cinn_size_mod(graph, channels, groups), CINN_EQUAL, cinn_size(graph, 0),
               CINN_CAUSE("{} output channels are not a multiple of {} groups", channels, groups));
  cinn_dim wanted = cinn_dim_mul(dims, groups, inputs);
  cinn_require(graph, x->shape.dims[1], CINN_EQUAL, wanted,
               CINN_CAUSE("the channels of the input and the weights are {} and {}", x->shape.dims[1], wanted));
  cinn_shape shape = {rank, {batch}};
  shape.dims[rank - 1] = channels;
  for (int i = 0; i < window->rank; i++) {
    places = cinn_dim_mul(dims, places, shape.dims[1 + i] = window->axes[i].count);
    taps = cinn_dim_mul(dims, taps, window->axes[i].taps);
  }
  cinn_node *windows = cinn_windows(graph, cinn_move_axis(graph, x, 1, rank - 1), 1, window, NULL), *y;
  weights = RESHAPE(weights, groups, outputs, inputs, taps);
  cinn_dim depth = cinn_dim_mul(dims, taps, inputs);
  if (cinn_dim_is(cinn_resolved(graph, groups), 1)) {
    y = cinn_matmul_as(graph, RESHAPE(windows, batch, places, depth),
                       RESHAPE(TRANSPOSE(weights, 0, 3, 2, 1), depth, channels), type);
  } else if (cinn_dim_is(cinn_resolved(graph, inputs), 1)) { // depthwise: each product would have one column or so
    y = cinn_binary(graph, CINN_OP_MUL, cinn_as_factor(graph, RESHAPE(windows, batch, places, taps, groups, one), type),
                    cinn_as_factor(graph, TRANSPOSE(weights, 2, 3, 0, 1), type));
    y = cinn_convert(graph, cinn_reduce(graph, CINN_OP_SUM, y, 1U << 2), type);
  } else {
    windows = TRANSPOSE(RESHAPE(windows, batch, places, taps, groups, inputs), 3, 0, 1, 2, 4);
    y = cinn_matmul_as(graph, RESHAPE(windows, groups, batch, places, depth),
                       RESHAPE(TRANSPOSE(weights, 0, 3, 2, 1), groups, one, depth, outputs), type);
    y = TRANSPOSE(y, 1, 2, 0, 3);
  }
  return cinn_move_axis(graph, cinn_reshape(graph, y, &shape), rank - 1, 1);
}

cinn_type cinn_type_before_bias(cinn_type type, const cinn_node *bias) {
  return bias && type == CINN_TYPE_F16 ? CINN_TYPE_F32 : type;
}

cinn_node *cinn_add_bias(cinn_graph *graph, cinn_node *y, cinn_node *bias, cinn_type type) {
  if (!bias) return y;
  if (bias->shape.rank != 1) CINN_REFUSE(graph, "the bias has rank %d, but must have rank 1", bias->shape.rank);
  if (bias->type != type)
    CINN_REFUSE(graph, "the bias must have the result's type, %s, but has %s", cinn_type_name(type),
                cinn_type_name(bias->type));
  cinn_dim channels = y->shape.dims[1], given = bias->shape.dims[0];
  cinn_require(graph, channels, CINN_EQUAL, given,
               CINN_CAUSE("the channels of the result and the bias are {} and {}", channels, given));
  bias = cinn_expand_dims(graph, cinn_convert(graph, bias, y->type), cinn_all_axes(y->shape.rank - 2) << 1);
  return cinn_convert(graph, cinn_binary(graph, CINN_OP_ADD, y, bias), type);
}
