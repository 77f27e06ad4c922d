// The ops that ONNX Runtime's quantiser writes. Most are a float op between a DequantizeLinear and a QuantizeLinear.
#include "import/ops/shorthand.h"

static const cinn_onnx_attributes none = {0};

static cinn_node *dequantised(const cinn_onnx_call *call, int x, int scale, int zero) {
  cinn_node *const *inputs = call->inputs;
  return inputs[x] ? *cinn_onnx_apply(call, "DequantizeLinear", (cinn_node *[]){inputs[x], inputs[scale], inputs[zero]},
                                      3, &none)
                   : NULL;
}

// The tensor has its scale and zero point behind it.
static cinn_node *real(const cinn_onnx_call *call, int x) { return dequantised(call, x, x + 1, x + 2); }

static cinn_node *quantised(const cinn_onnx_call *call, cinn_node *y, int scale, const cinn_node *like) {
  cinn_node *zero = call->inputs[scale + 1] ? call->inputs[scale + 1] : zero_like(call->graph, like);
  return *cinn_onnx_apply(call, "QuantizeLinear", (cinn_node *[]){y, call->inputs[scale], zero}, 3, &none);
}

static cinn_node *binary(cinn_onnx_call *call) {
  cinn_onnx_ranked(call, 3, 0, CINN_MAX_RANK);
  cinn_node *a = real(call, 0);
  return quantised(call, cinn_binary(call->graph, (cinn_op)call->variant, a, real(call, 3)), 6, call->inputs[0]);
}

// QLinearSigmoid is Sigmoid, and so on.
static cinn_node *unary(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  const char *op = call->node->op + sizeof "QLinear" - 1;
  cinn_node *x = real(call, 0);
  int last = x->shape.rank - 1;
  bool is_turned = last > 1 && cinn_onnx_int(call, "channels_last", 0);
  if (is_turned) x = cinn_move_axis(graph, x, last, 1);
  cinn_node *y = *cinn_onnx_apply(call, op, &x, 1, NULL);
  return quantised(call, is_turned ? cinn_move_axis(graph, y, 1, last) : y, 3, call->inputs[0]);
}

static cinn_node *softmax(cinn_onnx_call *call) {
  cinn_node *x = real(call, 0);
  int axis = cinn_onnx_axis(call, -1, x->shape.rank);
  uint32_t axes =
      cinn_onnx_need(call, "opset", CINN_ONNX_INT)->integer < 13 ? axes_from(axis, x->shape.rank) : 1U << axis;
  return quantised(call, cinn_softmax(call->graph, x, axes), 3, call->inputs[0]);
}

static cinn_node *concat(cinn_onnx_call *call) {
  int count = call->input_count / 3;
  if (call->input_count % 3 != 2) cinn_onnx_invalid(call, "each tensor needs a scale and a zero point");
  cinn_node **parts = CINN_ARRAY(call->graph->context, cinn_node *, count);
  for (int i = 0; i < count; i++) parts[i] = real(call, 2 + 3 * i);
  return quantised(call, *cinn_onnx_apply(call, "Concat", parts, count, NULL), 0, call->inputs[2]);
}

static cinn_node *where(cinn_onnx_call *call) {
  cinn_node *yes = real(call, 1);
  return quantised(call, cinn_select(call->graph, call->inputs[0], yes, real(call, 4)), 7, call->inputs[1]);
}

static cinn_node *standard(cinn_onnx_call *call) {
  return *cinn_onnx_apply(call, call->node->op, call->inputs, 3, NULL);
}

// Products.

static cinn_node *integer_sums(const cinn_onnx_call *call, cinn_node *a, cinn_node *b, cinn_node *a_zero,
                               cinn_node *b_zero) {
  return *cinn_onnx_apply(call, "MatMulInteger", (cinn_node *[]){a, b, a_zero, b_zero}, 4, &none);
}

static cinn_node *scaled(const cinn_onnx_call *call, cinn_node *sums, cinn_node *a_scale, cinn_node *b_scale,
                         cinn_node *bias) {
  cinn_graph *graph = call->graph;
  cinn_node *scale = multiply(graph, widen(graph, cinn_onnx_floats(call, a_scale)), widen(graph, b_scale));
  if (scale->shape.rank > sums->shape.rank)
    scale = cinn_drop_axes(graph, scale, cinn_all_axes(scale->shape.rank - sums->shape.rank));
  cinn_node *y = multiply(graph, cinn_cast(graph, sums, scale->type), scale);
  return cinn_convert(graph, bias ? add(graph, y, widen(graph, bias)) : y, b_scale->type);
}

static cinn_node *integer_to_float(cinn_onnx_call *call) {
  cinn_node *const *inputs = call->inputs;
  return scaled(call, integer_sums(call, inputs[0], inputs[1], inputs[4], inputs[5]), inputs[2], inputs[3], inputs[6]);
}

static cinn_node *dynamic_matmul(cinn_onnx_call *call) {
  cinn_node *const *inputs = call->inputs, **a = cinn_onnx_apply(call, "DynamicQuantizeLinear", inputs, 1, &none);
  return scaled(call, integer_sums(call, a[0], inputs[1], a[2], inputs[3]), a[1], inputs[2], inputs[4]);
}

static cinn_node *gemm(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *const *inputs = call->inputs, *a = cinn_onnx_ranked(call, 0, 2, 2), *b = cinn_onnx_ranked(call, 3, 2, 2);
  if (cinn_onnx_int(call, "transA", 0)) a = swap_last_axes(graph, a);
  if (cinn_onnx_int(call, "transB", 0)) b = swap_last_axes(graph, b);
  cinn_node *sums = integer_sums(call, a, b, inputs[2], inputs[5]);
  if (inputs[6]) sums = add(graph, sums, inputs[6]);
  cinn_node *y =
      scaled(call, sums, multiply_number(graph, cinn_onnx_floats(call, inputs[1]), cinn_onnx_float(call, "alpha", 1)),
             inputs[4], NULL);
  return inputs[7] ? quantised(call, y, 7, a) : y;
}

static cinn_node *embed_norm(cinn_onnx_call *call) {
  enum { TABLES = 2, TABLE_COUNT = 5, MASK = 7, SCALES, ZEROS = SCALES + TABLE_COUNT };
  cinn_node *inputs[MASK + 1] = {call->inputs[0], call->inputs[1], [MASK] = call->inputs[MASK]};
  for (int i = 0; i < TABLE_COUNT; i++) inputs[TABLES + i] = dequantised(call, TABLES + i, SCALES + i, ZEROS + i);
  cinn_node **outputs =
      cinn_onnx_apply(call, "com.microsoft.EmbedLayerNormalization", inputs, CINN_COUNT(inputs), NULL);
  call->outputs[1] = outputs[1];
  return outputs[0];
}

static const cinn_onnx_op ops[] = {
    {"com.microsoft.DequantizeLinear", 1, 2, 3, 1, standard, 0, "axis"},
    {"com.microsoft.DynamicQuantizeMatMul", 1, 3, 5, 1, dynamic_matmul, 0, ""},
    {"com.microsoft.MatMulIntegerToFloat", 1, 4, 7, 1, integer_to_float, 0, ""},
    {"com.microsoft.QEmbedLayerNormalization", 1, 1, 18, 2, embed_norm, 0, "epsilon"},
    {"com.microsoft.QGemm", 1, 6, 9, 1, gemm, 0, "alpha transA transB"},
    {"com.microsoft.QLinearAdd", 1, 2, 8, 1, binary, CINN_OP_ADD, ""},
    {"com.microsoft.QLinearAveragePool", 1, 2, 5, 1, unary, 0,
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    {"com.microsoft.QLinearConcat", 1, 5, MANY, 1, concat, 0, "axis"},
    {"com.microsoft.QLinearGlobalAveragePool", 1, 5, 5, 1, unary, 0, "channels_last"},
    {"com.microsoft.QLinearLeakyRelu", 1, 2, 5, 1, unary, 0, "alpha"},
    {"com.microsoft.QLinearMul", 1, 2, 8, 1, binary, CINN_OP_MUL, ""},
    {"com.microsoft.QLinearSigmoid", 1, 2, 5, 1, unary, 0, ""},
    {"com.microsoft.QLinearSoftmax", 1, 2, 5, 1, softmax, 0, "axis opset"},
    {"com.microsoft.QLinearWhere", 1, 9, 9, 1, where, 0, ""},
    {"com.microsoft.QuantizeLinear", 1, 2, 3, 1, standard, 0, "axis"},
};
FAMILY(fused_quantized, "Quantized by ONNX Runtime");
