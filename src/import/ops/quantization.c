// Linear quantization, and the products of quantized tensors.
#include "import/ops/shorthand.h"
#include "import/ops/window.h"

// Lays out a scale or zero point so that it meets x: one value, one for each place on an axis, or one for each block.
static cinn_node *spread(const cinn_onnx_call *call, int input, const cinn_node *x) {
  cinn_graph *graph = call->graph;
  cinn_node *values = call->inputs[input];
  int rank = x->shape.rank;
  int64_t block = cinn_onnx_int(call, "block_size", 0);
  if (block < 0) cinn_onnx_invalid(call, "block_size is negative");
  if (!block && (!values->shape.rank || cinn_dim_is(cinn_shape_elements(graph->dims, &values->shape), 1)))
    return cinn_onnx_scalar(call, input);
  int axis = cinn_onnx_axis(call, 1, rank);
  cinn_dim length = x->shape.dims[axis];
  if (!block) return cinn_broadcast(graph, align(graph, cinn_onnx_ranked(call, input, 1, 1), axis, rank), &x->shape);
  values = cinn_onnx_ranked(call, input, rank, rank);
  cinn_onnx_match(call, values->shape.dims[axis], cinn_dim_ceil_div(graph->dims, length, size(graph, block)),
                  "the counts of scales and blocks");
  values = cinn_slice(graph, cinn_repeat(graph, values, axis, size(graph, block)), axis, size(graph, 0), length, 1);
  return cinn_broadcast(graph, values, &x->shape);
}

// `steps` is a float: the value in units of the scale. Casts from floats saturate.
static cinn_node *quantized(cinn_graph *graph, cinn_node *steps, cinn_node *zero, cinn_type type) {
  if (cinn_is_integer(type)) steps = cinn_unary(graph, CINN_OP_ROUND, steps);
  return cinn_cast(graph, zero ? add(graph, steps, cinn_convert(graph, zero, steps->type)) : steps, type);
}

static cinn_node *quantize(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = call->inputs[0], *scale = spread(call, 1, x), *zero = call->inputs[2] ? spread(call, 2, x) : NULL;
  cinn_type type = cinn_onnx_type_attribute(call, "output_dtype", zero ? zero->type : CINN_TYPE_U8);
  cinn_type precision = cinn_onnx_type_attribute(call, "precision", scale->type);
  if (!cinn_is_float(precision)) precision = CINN_TYPE_F32;
  x = cinn_convert(graph, x, precision);
  // The quotient is rounded to its precision, which can decide a tie.
  cinn_node *steps = cinn_cast(graph, divide(graph, x, cinn_convert(graph, scale, precision)), precision);
  if (cinn_is_integer(type) || cinn_onnx_int(call, "saturate", 1))
    return quantized(graph, widen(graph, steps), zero, type);
  steps = quantized(graph, widen(graph, steps), zero, cinn_compute_type(precision));
  return *cinn_onnx_apply(call, "CastLike", (cinn_node *[]){steps, cinn_literal(graph, type, (cinn_scalar){0})}, 2,
                          NULL);
}

static cinn_node *centered(cinn_graph *graph, cinn_node *x, cinn_node *zero, cinn_type type) {
  x = cinn_convert(graph, x, type);
  return zero ? subtract(graph, x, cinn_convert(graph, zero, type)) : x;
}

static cinn_node *dequantize(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = call->inputs[0], *scale = cinn_onnx_floats(call, spread(call, 1, x));
  cinn_type wide = cinn_compute_type(scale->type);
  x = centered(graph, x, call->inputs[2] ? spread(call, 2, x) : NULL, wide);
  return cinn_convert(graph, multiply(graph, x, widen(graph, scale)),
                      cinn_onnx_type_attribute(call, "output_dtype", scale->type));
}

static cinn_node *dynamic_quantize(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = cinn_onnx_floats(call, call->inputs[0]);
  uint32_t axes = cinn_all_axes(x->shape.rank);
  cinn_node *low =
      minimum_number(graph, cinn_drop_axes(graph, cinn_reduce(graph, CINN_OP_REDUCE_MIN, x, axes), axes), 0);
  cinn_node *high =
      maximum_number(graph, cinn_drop_axes(graph, cinn_reduce(graph, CINN_OP_REDUCE_MAX, x, axes), axes), 0);
  cinn_node *scale = divide_number(graph, subtract(graph, high, low), UINT8_MAX);
  cinn_node *all_zero = equal_number(graph, scale, 0);
  scale = call->outputs[1] = cinn_select(graph, all_zero, cinn_number(graph, scale, 1), scale);
  call->outputs[2] = quantized(graph, divide(graph, cinn_unary(graph, CINN_OP_NEG, low), scale), NULL, CINN_TYPE_U8);
  return quantized(graph, divide(graph, x, scale), call->outputs[2], CINN_TYPE_U8);
}

// A scale or zero point that may be a list along an axis with `after` more behind it. NULL where it is left out.
static cinn_node *along(const cinn_onnx_call *call, int input, int after) {
  cinn_node *values = call->inputs[input];
  if (!values || values->shape.rank != 1) return values;
  return cinn_dim_is(values->shape.dims[0], 1) ? cinn_onnx_scalar(call, input)
                                               : align(call->graph, values, 0, after + 1);
}

static cinn_node *integer_operand(const cinn_onnx_call *call, int input, cinn_node *zero) {
  cinn_node *x = call->inputs[input];
  if (!cinn_is_integer(x->type)) cinn_onnx_unsupported(call, "an input of type %s", cinn_type_name(x->type));
  return centered(call->graph, x, zero ? cinn_broadcast(call->graph, zero, &x->shape) : NULL, CINN_TYPE_I32);
}

static cinn_node *integer_matmul(const cinn_onnx_call *call, int a, int a_zero, int b, int b_zero) {
  cinn_node *left = integer_operand(call, a, along(call, a_zero, 1));
  return cinn_matmul(call->graph, left, integer_operand(call, b, along(call, b_zero, 0)));
}

static cinn_node *integer_convolution(const cinn_onnx_call *call, int x_zero, int weights, int weights_zero,
                                      cinn_node *bias) {
  cinn_node *x = integer_operand(call, 0, cinn_onnx_scalar(call, x_zero));
  cinn_node *zero = along(call, weights_zero, cinn_onnx_ranked(call, weights, 3, CINN_MAX_RANK)->shape.rank - 1);
  return cinn_onnx_convolve(call, x, integer_operand(call, weights, zero), bias);
}

// Takes the sums of a QLinear op to its output's scale, given those of its two operands.
static cinn_node *requantized(const cinn_onnx_call *call, cinn_node *sums, cinn_node *first, cinn_node *second) {
  cinn_graph *graph = call->graph;
  cinn_node *zero = along(call, 7, 1), *scale = widen(graph, cinn_onnx_floats(call, first));
  scale = multiply(graph, scale, widen(graph, second));
  scale = cinn_broadcast(graph, divide(graph, scale, widen(graph, along(call, 6, 1))), &sums->shape);
  return quantized(graph, multiply(graph, cinn_cast(graph, sums, scale->type), scale), zero, zero->type);
}

static cinn_node *matmul_integer(cinn_onnx_call *call) { return integer_matmul(call, 0, 2, 1, 3); }
static cinn_node *conv_integer(cinn_onnx_call *call) { return integer_convolution(call, 2, 1, 3, NULL); }

static cinn_node *linear_matmul(cinn_onnx_call *call) {
  cinn_node *sums = integer_matmul(call, 0, 2, 3, 5), *row_scales = along(call, 1, 1);
  return requantized(call, sums, row_scales, along(call, 4, 0));
}

static cinn_node *linear_convolution(cinn_onnx_call *call) {
  cinn_node *sums = integer_convolution(call, 2, 3, 5, call->inputs[8]), *scale = cinn_onnx_scalar(call, 1);
  return requantized(call, sums, scale, along(call, 4, sums->shape.rank - 2));
}

static const cinn_onnx_op ops[] = {
    {"ConvInteger", 10, 2, 4, 1, conv_integer, 0, CINN_CONVOLUTION_ATTRIBUTES},
    {"DequantizeLinear", 10, 2, 3, 1, dequantize, 0, "axis block_size output_dtype"},
    {"DynamicQuantizeLinear", 11, 1, 1, 3, dynamic_quantize, 0, ""},
    {"MatMulInteger", 10, 2, 4, 1, matmul_integer, 0, ""},
    {"QLinearConv", 10, 8, 9, 1, linear_convolution, 0, CINN_CONVOLUTION_ATTRIBUTES},
    {"QLinearMatMul", 10, 8, 8, 1, linear_matmul, 0, ""},
    {"QuantizeLinear", 10, 2, 3, 1, quantize, 0, "axis block_size output_dtype precision saturate"},
};
FAMILY(quantization, "Quantization");
