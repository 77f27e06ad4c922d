// Activations, and the softmax family.
#include "import/ops/shorthand.h"

#include <strings.h>

static cinn_node *input(const cinn_onnx_call *call) { return cinn_onnx_floats(call, call->inputs[0]); }

static cinn_node *relu(cinn_onnx_call *call) { return cinn_relu(call->graph, call->inputs[0]); }
static cinn_node *sigmoid(cinn_onnx_call *call) { return cinn_sigmoid(call->graph, input(call)); }
static cinn_node *softplus(cinn_onnx_call *call) { return cinn_softplus(call->graph, input(call)); }

static cinn_node *gelu(cinn_onnx_call *call) {
  return cinn_gelu(call->graph, input(call), cinn_onnx_choice(call, "approximate", "none tanh"));
}

static cinn_node *below_zero(cinn_graph *graph, cinn_node *x, cinn_node *instead) {
  return cinn_select(graph, less_number(graph, x, 0), instead, x);
}

static cinn_node *leaky_relu(cinn_onnx_call *call) {
  cinn_node *x = input(call);
  return below_zero(call->graph, x, multiply_number(call->graph, x, cinn_onnx_float(call, "alpha", 0.01f)));
}

static cinn_node *parametric_relu(cinn_onnx_call *call) {
  return below_zero(call->graph, call->inputs[0], multiply(call->graph, call->inputs[0], call->inputs[1]));
}

static cinn_node *exponential_below_zero(cinn_graph *graph, cinn_node *x, cinn_node *exponent, double alpha) {
  return below_zero(graph, x, multiply_number(graph, cinn_unary(graph, CINN_OP_EXPM1, exponent), alpha));
}

static cinn_node *elu(cinn_onnx_call *call) {
  return exponential_below_zero(call->graph, input(call), input(call), cinn_onnx_float(call, "alpha", 1));
}

static cinn_node *celu(cinn_onnx_call *call) {
  double alpha = cinn_onnx_float(call, "alpha", 1);
  return exponential_below_zero(call->graph, input(call), divide_number(call->graph, input(call), alpha), alpha);
}

static cinn_node *selu(cinn_onnx_call *call) {
  double alpha = cinn_onnx_float(call, "alpha", 1.67326319f), gamma = cinn_onnx_float(call, "gamma", 1.05070102f);
  return multiply_number(call->graph, exponential_below_zero(call->graph, input(call), input(call), alpha), gamma);
}

static cinn_node *thresholded_relu(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = input(call);
  return zero_unless(graph, less(graph, cinn_number(graph, x, cinn_onnx_float(call, "alpha", 1)), x), x);
}

static cinn_node *ramp(cinn_graph *graph, cinn_node *x, double slope, double offset) {
  cinn_node *line = add_number(graph, multiply_number(graph, x, slope), offset);
  return maximum_number(graph, minimum_number(graph, line, 1), 0);
}

static cinn_node *hard_sigmoid(cinn_onnx_call *call) {
  return ramp(call->graph, input(call), cinn_onnx_float(call, "alpha", 0.2f), cinn_onnx_float(call, "beta", 0.5f));
}

static cinn_node *hard_swish(cinn_onnx_call *call) {
  return multiply(call->graph, input(call), ramp(call->graph, input(call), 1.0 / 6, 0.5));
}

static cinn_node *softsign(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  return divide(graph, input(call), add_number(graph, cinn_unary(graph, CINN_OP_ABS, input(call)), 1));
}

static cinn_node *mish(cinn_onnx_call *call) {
  return multiply(call->graph, input(call), cinn_unary(call->graph, CINN_OP_TANH, softplus(call)));
}

static cinn_node *swish(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = input(call);
  double alpha = cinn_onnx_float(call, "alpha", 1);
  return alpha == 1 ? cinn_silu(graph, x) : multiply(graph, x, cinn_sigmoid(graph, multiply_number(graph, x, alpha)));
}

static cinn_node *shrink(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = input(call);
  double bias = cinn_onnx_float(call, "bias", 0), lambda = cinn_onnx_float(call, "lambd", 0.5f);
  cinn_node *is_above = less(graph, cinn_number(graph, x, lambda), x), *is_below = less_number(graph, x, -lambda);
  cinn_node *above = zero_unless(graph, is_above, subtract_number(graph, x, bias));
  return cinn_select(graph, is_below, add_number(graph, x, bias), above);
}

// Before opset 13 these ops took all the axes from `axis` on as one.
static uint32_t softmax_axes(const cinn_onnx_call *call) {
  int rank = call->inputs[0]->shape.rank;
  return call->opset < 13 ? axes_from(cinn_onnx_axis(call, 1, rank), rank) : 1u << cinn_onnx_axis(call, -1, rank);
}

static cinn_node *softmax(cinn_onnx_call *call) { return cinn_softmax(call->graph, input(call), softmax_axes(call)); }

static cinn_node *log_softmax(cinn_onnx_call *call) {
  return cinn_log_softmax(call->graph, input(call), softmax_axes(call));
}

static cinn_node *hardmax(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  uint32_t axes = softmax_axes(call);
  int axis = __builtin_ctz(axes);
  cinn_node *x = merge_axes(call, input(call), axis, __builtin_popcount(axes));
  cinn_node *best = cinn_reduce(graph, CINN_OP_ARGMAX, x, 1u << axis);
  cinn_node *is_best = equal(graph, best, cinn_axis_iota(graph, x->shape.dims[axis], axis, x->shape.rank));
  return cinn_reshape(graph, cinn_cast(graph, is_best, x->type), &call->inputs[0]->shape);
}

static cinn_node *gated(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *gate = widen(graph, input(call)), *x = call->inputs[1];
  require_one_type(call, call->inputs[0], x);
  gate = *cinn_onnx_apply(call, call->variant ? "Gelu" : "Swish", &gate, 1, NULL);
  return cinn_convert(graph, multiply(graph, gate, widen(graph, x)), x->type);
}

static float next_setting(cinn_reals *settings, float otherwise) {
  return settings->next < settings->end ? *settings->next++ : otherwise;
}

cinn_node *cinn_onnx_activate(const cinn_onnx_call *call, const char *name, cinn_node *x, cinn_reals *alphas,
                              cinn_reals *betas) {
  static const struct {
    const char *name;
    int setting_count;
  } known[] = {{"Relu", 0},      {"Tanh", 0},      {"Sigmoid", 0},         {"Softsign", 0}, {"Softplus", 0},
               {"HardSwish", 0}, {"LeakyRelu", 1}, {"ThresholdedRelu", 1}, {"Elu", 1},      {"HardSigmoid", 2}};
  cinn_graph *graph = call->graph;
  for (int i = 0; i < CINN_COUNT(known); i++) {
    if (strcasecmp(name, known[i].name) != 0) continue;
    cinn_onnx_attributes attributes = {0};
    for (int k = 0; k < known[i].setting_count; k++) {
      cinn_reals *own = k ? betas : alphas;
      if (own->next < own->end) cinn_onnx_give_float(call, &attributes, k ? "beta" : "alpha", *own->next++);
    }
    return *cinn_onnx_apply(call, known[i].name, &x, 1, &attributes);
  }
  bool is_affine = !strcasecmp(name, "Affine"), is_clip = !strcasecmp(name, "Clip");
  if (!is_affine && !is_clip && strcasecmp(name, "ScaledTanh") != 0)
    cinn_onnx_unsupported(call, "the activation '%s'", cinn_display_name(graph->context, name));
  float alpha = next_setting(alphas, is_clip ? -INFINITY : 1),
        beta = next_setting(betas, is_clip ? INFINITY : (float)!is_affine);
  if (is_clip) return minimum_number(graph, maximum_number(graph, x, alpha), beta);
  return is_affine ? add_number(graph, multiply_number(graph, x, alpha), beta)
                   : multiply_number(graph, cinn_unary(graph, CINN_OP_TANH, multiply_number(graph, x, beta)), alpha);
}

static const cinn_onnx_op ops[] = {
    {"Celu", 12, 1, 1, 1, celu, 0, "alpha"},
    {"Elu", 6, 1, 1, 1, elu, 0, "alpha"},
    {"GeGLU", 29, 2, 2, 1, gated, true, "approximate"},
    {"Gelu", 20, 1, 1, 1, gelu, 0, "approximate"},
    {"HardSigmoid", 6, 1, 1, 1, hard_sigmoid, 0, "alpha beta"},
    {"HardSwish", 14, 1, 1, 1, hard_swish, 0, ""},
    {"Hardmax", 1, 1, 1, 1, hardmax, 0, "axis"},
    {"LeakyRelu", 6, 1, 1, 1, leaky_relu, 0, "alpha"},
    {"LogSoftmax", 1, 1, 1, 1, log_softmax, 0, "axis"},
    {"Mish", 18, 1, 1, 1, mish, 0, ""},
    {"PRelu", 7, 2, 2, 1, parametric_relu, 0, ""},
    {"Relu", 6, 1, 1, 1, relu, 0, ""},
    {"Selu", 6, 1, 1, 1, selu, 0, "alpha gamma"},
    {"Shrink", 9, 1, 1, 1, shrink, 0, "bias lambd"},
    {"Sigmoid", 6, 1, 1, 1, sigmoid, 0, ""},
    {"Softmax", 1, 1, 1, 1, softmax, 0, "axis"},
    {"Softplus", 1, 1, 1, 1, softplus, 0, ""},
    {"Softsign", 1, 1, 1, 1, softsign, 0, ""},
    {"SwiGLU", 28, 2, 2, 1, gated, false, "alpha"},
    {"Swish", 24, 1, 1, 1, swish, 0, "alpha"},
    {"ThresholdedRelu", 10, 1, 1, 1, thresholded_relu, 0, "alpha"},
};
FAMILY(activation, "Activations");
