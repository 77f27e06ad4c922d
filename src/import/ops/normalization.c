// Normalizations. Their statistics are in f32 at least, whatever stash_type allows.
#include "import/ops/shorthand.h"

static cinn_node *input(const cinn_onnx_call *call, int least_rank) {
  return cinn_onnx_floats(call, cinn_onnx_ranked(call, 0, least_rank, CINN_MAX_RANK));
}

static cinn_node *epsilon(const cinn_onnx_call *call) {
  return cinn_literal(call->graph, CINN_TYPE_F32, (cinn_scalar){.real = cinn_onnx_float(call, "epsilon", 1e-5f)});
}

static cinn_type stash_type(const cinn_onnx_call *call) {
  return cinn_onnx_type_attribute(call, "stash_type", CINN_TYPE_F32);
}

static cinn_node *stashed(const cinn_onnx_call *call, cinn_node *x) {
  return stash_type(call) == CINN_TYPE_F64 ? cinn_convert(call->graph, x, CINN_TYPE_F64) : x;
}

static uint32_t trailing_axes(const cinn_onnx_call *call) {
  int rank = call->inputs[0]->shape.rank;
  return axes_from(cinn_onnx_axis(call, -1, rank), rank);
}

static cinn_node *layer_norm(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = stashed(call, input(call, 1));
  cinn_normalized norm =
      cinn_layer_norm(graph, x, trailing_axes(call), epsilon(call), call->inputs[1], call->inputs[2]);
  call->outputs[1] = cinn_convert(graph, norm.mean, stash_type(call));
  call->outputs[2] = cinn_convert(graph, norm.inverse_deviation, stash_type(call));
  return cinn_convert(graph, norm.result, call->inputs[0]->type);
}

static cinn_node *rms_norm(cinn_onnx_call *call) {
  cinn_node *x = stashed(call, input(call, 1)), *scale = call->inputs[1];
  if (scale->type != x->type) x = widen(call->graph, x); // the result has the range of the scale's type
  cinn_normalized norm = cinn_rms_norm(call->graph, x, trailing_axes(call), epsilon(call), scale);
  if (call->output_count > 1) call->outputs[1] = cinn_convert(call->graph, norm.inverse_deviation, stash_type(call));
  return cinn_convert(call->graph, norm.result, scale->type);
}

// An input with a value for each place along axis 1 of x, in x's compute type.
static cinn_node *per_channel(const cinn_onnx_call *call, int k, const cinn_node *x) {
  cinn_node *values = cinn_onnx_floats(call, cinn_onnx_ranked(call, k, 1, 1));
  cinn_onnx_match(call, x->shape.dims[1], values->shape.dims[0], "the channels of the inputs");
  return align(call->graph, cinn_convert(call->graph, values, cinn_compute_type(x->type)), 1, x->shape.rank);
}

static cinn_node *scale_and_shift(const cinn_onnx_call *call, cinn_node *x) {
  cinn_node *scaled = multiply(call->graph, x, per_channel(call, 1, x));
  return add(call->graph, scaled, per_channel(call, 2, x));
}

static cinn_node *instance_norm(cinn_onnx_call *call) {
  cinn_node *x = input(call, 3), *scale = per_channel(call, 1, x), *bias = per_channel(call, 2, x);
  return cinn_layer_norm(call->graph, x, axes_from(2, x->shape.rank), epsilon(call), scale, bias).result;
}

static cinn_node *group_norm(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = input(call, 2);
  cinn_dim groups = size(graph, cinn_onnx_need(call, "num_groups", CINN_ONNX_INT)->integer);
  cinn_dim width = share_of(graph, x->shape.dims[1], groups);
  cinn_node *y = reshape_axes(call, widen(graph, stashed(call, x)), 1, 1, SHAPE(groups, width));
  y = cinn_layer_norm(graph, y, axes_from(2, y->shape.rank), epsilon(call), NULL, NULL).result;
  // Opset 18 has a scale for each group, and 21 for each channel.
  y = call->opset < 21 ? cinn_reshape(graph, scale_and_shift(call, y), &x->shape)
                       : scale_and_shift(call, cinn_reshape(graph, y, &x->shape));
  return cinn_convert(graph, y, x->type);
}

static cinn_node *running(const cinn_onnx_call *call, int k, cinn_node *old, cinn_node *fresh) {
  cinn_graph *graph = call->graph;
  double momentum = cinn_onnx_float(call, "momentum", 0.9f);
  cinn_node *kept = multiply_number(graph, old, momentum);
  cinn_node *mixed = add(graph, kept, multiply_number(graph, fresh, 1 - momentum));
  return cinn_convert(graph, cinn_reshape(graph, mixed, &call->inputs[k]->shape), call->inputs[k]->type);
}

// Whether each channel's mean is known to lie within a few deviations of 0. Then x * factor - mean * factor cancels at
// most four bits more than (x - mean) * factor.
static bool has_small_means(const cinn_onnx_call *call) {
  enum { MOST_DEVIATIONS = 16 };
  const cinn_node *means = call->inputs[3], *variances = call->inputs[4];
  if (means->op != CINN_OP_CONSTANT || variances->op != CINN_OP_CONSTANT) return false;
  double least = cinn_onnx_float(call, "epsilon", 1e-5f);
  for (int64_t i = 0; i < means->shape.dims[0]->constant; i++) {
    double mean = cinn_scalar_load(means->type, means->data, i).real;
    double variance = cinn_scalar_load(variances->type, variances->data, i).real;
    if (!(fabs(mean) <= MOST_DEVIATIONS * sqrt(variance + least))) return false;
  }
  return true;
}

// All that depends only on the channel is kept apart from x, so that lowering folds it where it is constant.
static cinn_node *normalize_by_factor(const cinn_onnx_call *call, cinn_node *x, cinn_node *mean, cinn_node *inverse) {
  cinn_graph *graph = call->graph;
  cinn_node *factor = multiply(graph, per_channel(call, 1, x), inverse), *shift = per_channel(call, 2, x);
  if (has_small_means(call))
    shift = subtract(graph, shift, multiply(graph, mean, factor));
  else
    x = subtract(graph, x, mean);
  return add(graph, multiply(graph, x, factor), shift);
}

static cinn_node *batch_norm(cinn_onnx_call *call);

static cinn_node *batch_norm_by_element(cinn_onnx_call *call) {
  cinn_shape shape = call->inputs[0]->shape, each = call->inputs[3]->shape;
  for (int k = 0; k < 5; k++) call->inputs[k] = merge_axes(call, call->inputs[k], !k, call->inputs[k]->shape.rank - !k);
  cinn_node *y = batch_norm(call);
  for (int k = 1; k < 5 && call->outputs[k]; k++) call->outputs[k] = cinn_reshape(call->graph, call->outputs[k], &each);
  return cinn_reshape(call->graph, y, &shape);
}

static cinn_node *batch_norm(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  if (!cinn_onnx_int(call, "spatial", 1) && input(call, 2)->shape.rank > 2) return batch_norm_by_element(call);
  cinn_node *x = widen(graph, input(call, 2)), *mean = per_channel(call, 3, x), *variance = per_channel(call, 4, x);
  bool trains = cinn_onnx_int(call, "training_mode", call->opset < 14 && cinn_onnx_wants(call, 1));
  if (trains) {
    uint32_t axes = cinn_all_axes(x->shape.rank) & ~(1u << 1);
    cinn_node *old_mean = mean, *old_variance = variance;
    mean = cinn_mean(graph, x, axes);
    variance = cinn_variance(graph, x, axes, 0);
    call->outputs[1] = running(call, 3, old_mean, mean);
    call->outputs[2] = running(call, 4, old_variance, variance);
    for (int k = 3; k < 5; k++)
      call->outputs[k] = cinn_convert(graph, cinn_reshape(graph, k == 3 ? mean : variance, &call->inputs[k]->shape),
                                      call->inputs[k]->type);
  }
  cinn_node *spread = add_number(graph, variance, cinn_onnx_float(call, "epsilon", 1e-5f));
  cinn_node *inverse = cinn_unary(graph, CINN_OP_RSQRT, spread);
  cinn_node *y = trains || cinn_graph_request(graph)->exact
                     ? scale_and_shift(call, multiply(graph, subtract(graph, x, mean), inverse))
                     : normalize_by_factor(call, x, mean, inverse);
  return cinn_convert(graph, y, call->inputs[0]->type);
}

static cinn_node *mean_variance_norm(cinn_onnx_call *call) {
  static const int64_t usual[] = {0, 2, 3};
  cinn_graph *graph = call->graph;
  cinn_node *x = widen(graph, input(call, 1));
  cinn_integers list = cinn_onnx_list(call, "axes", -1);
  if (list.count < 0) list = (cinn_integers){CINN_COUNT(usual), usual};
  uint32_t axes = list.count ? cinn_axes(graph, list.items, list.count, x->shape.rank) : cinn_all_axes(x->shape.rank);
  cinn_node *centered = subtract(graph, x, cinn_mean(graph, x, axes));
  cinn_node *y = divide(graph, centered,
                        add_number(graph, cinn_deviation(graph, x, axes, 0), cinn_onnx_float(call, "epsilon", 1e-9f)));
  return cinn_convert(graph, y, call->inputs[0]->type);
}

static cinn_node *lp_norm(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = widen(graph, input(call, 1));
  uint32_t axes = 1u << cinn_onnx_axis(call, -1, x->shape.rank);
  int64_t p = cinn_onnx_int(call, "p", 2);
  if (p != 1 && p != 2) cinn_onnx_invalid(call, "p must be 1 or 2, not %" PRId64, p);
  cinn_node *norm =
      cinn_reduce(graph, CINN_OP_SUM, p == 1 ? cinn_unary(graph, CINN_OP_ABS, x) : cinn_square(graph, x), axes);
  if (p == 2) norm = cinn_unary(graph, CINN_OP_SQRT, norm);
  cinn_node *is_zero = equal_number(graph, norm, 0), *y = divide(graph, x, norm);
  return cinn_convert(graph, cinn_select(graph, is_zero, zero_like(graph, x), y), call->inputs[0]->type);
}

static cinn_node *local_response_norm(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = widen(graph, input(call, 2));
  int64_t width = cinn_onnx_need(call, "size", CINN_ONNX_INT)->integer;
  if (width < 1 || width > INT32_MAX) cinn_onnx_invalid(call, "the size %" PRId64 " is out of range", width);
  cinn_node *squares = cinn_pad(graph, cinn_square(graph, x), 1, size(graph, (width - 1) / 2), size(graph, width / 2),
                                CINN_PAD_CONSTANT, NULL);
  cinn_node *channels = cinn_axis_iota(graph, x->shape.dims[1], 0, 2);
  cinn_node *neighbors = add(graph, channels, cinn_iota(graph, size(graph, width)));
  cinn_node *sum = sum_away(graph, cinn_take(graph, squares, neighbors, 1), 1u << 2);
  sum = multiply_number(graph, sum, cinn_onnx_float(call, "alpha", 1e-4f) / (double)width);
  sum = add_number(graph, sum, cinn_onnx_float(call, "bias", 1));
  cinn_node *divisor = cinn_power(graph, sum, cinn_number(graph, x, cinn_onnx_float(call, "beta", 0.75f)));
  return cinn_convert(graph, divide(graph, x, divisor), call->inputs[0]->type);
}

static const cinn_onnx_op ops[] = {
    {"BatchNormalization", 7, 5, 5, 5, batch_norm, 0, "epsilon momentum spatial training_mode"},
    {"GroupNormalization", 18, 3, 3, 1, group_norm, 0, "epsilon num_groups stash_type"},
    {"InstanceNormalization", 6, 3, 3, 1, instance_norm, 0, "epsilon"},
    {"LRN", 1, 1, 1, 1, local_response_norm, 0, "alpha beta bias size"},
    {"LayerNormalization", 1, 2, 3, 3, layer_norm, 0, "axis epsilon stash_type"},
    {"LpNormalization", 1, 1, 1, 1, lp_norm, 0, "axis p"},
    {"MeanVarianceNormalization", 9, 1, 1, 1, mean_variance_norm, 0, "axes epsilon"},
    {"RMSNormalization", 23, 2, 2, 1, rms_norm, 0, "axis epsilon stash_type"},
    {"SimplifiedLayerNormalization", 1, 2, 2, 2, rms_norm, 0, "axis epsilon stash_type"},
};
FAMILY(normalization, "Normalizations");
