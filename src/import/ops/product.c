// Products of matrices.
#include "import/ops/shorthand.h"

static cinn_node *matmul(cinn_onnx_call *call) { return cinn_matmul(call->graph, call->inputs[0], call->inputs[1]); }

static cinn_node *scaled(const cinn_onnx_call *call, cinn_node *x, const char *name) {
  double factor = cinn_onnx_float(call, name, 1);
  return factor == 1 ? x : multiply_number(call->graph, cinn_onnx_floats(call, x), factor);
}

static cinn_node *gemm(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *a = cinn_onnx_ranked(call, 0, call->opset < 29 ? 2 : 1, call->opset < 29 ? 2 : CINN_MAX_RANK),
            *b = cinn_onnx_ranked(call, 1, 2, 2);
  if (a->shape.rank > 1 && cinn_onnx_int(call, "transA", 0)) a = swap_last_axes(graph, a);
  if (cinn_onnx_int(call, "transB", 0)) b = swap_last_axes(graph, b);
  cinn_node *c = cinn_onnx_float(call, "beta", 1) == 0 ? NULL : call->inputs[2];
  if (!c && cinn_onnx_float(call, "alpha", 1) == 1) return cinn_matmul(graph, a, b);
  cinn_node *y = scaled(call, product_with_headroom(graph, a, b), "alpha");
  if (c) {
    require_one_type(call, a, c);
    y = add(graph, y, cinn_broadcast(graph, scaled(call, with_headroom(graph, c), "beta"), &y->shape));
  }
  return cinn_convert(graph, y, a->type);
}

static cinn_node *grouped_matmul(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = cinn_onnx_ranked(call, 0, 2, 2), *groups = cinn_onnx_ranked(call, 2, 2, 2);
  cinn_onnx_match(call, x->shape.dims[0], groups->shape.dims[0], "the rows of the input and of the indices");
  cinn_node *weights = cinn_take(graph, cinn_onnx_ranked(call, 1, 3, 3), groups, 0);
  if (cinn_onnx_int(call, "transB", 0)) weights = swap_last_axes(graph, weights);
  cinn_node *y =
      cinn_drop_axes(graph, product_with_headroom(graph, cinn_expand_dims(graph, x, 3U << 1), weights), 1U << 2);
  if (call->inputs[3])
    y = add(graph, y, with_headroom(graph, cinn_take(graph, cinn_onnx_ranked(call, 3, 2, 2), groups, 0)));
  return cinn_convert(graph, y, x->type);
}

static cinn_node *einsum(cinn_onnx_call *call) {
  const char *equation = cinn_onnx_need(call, "equation", CINN_ONNX_STRING)->text;
  return cinn_einsum(call->graph, equation, call->inputs, call->input_count, call->inputs[0]->type);
}

static const cinn_onnx_op ops[] = {
    {"Einsum", 12, 1, MANY, 1, einsum, 0, "equation"},
    {"Gemm", 7, 2, 3, 1, gemm, 0, "alpha beta transA transB"},
    {"GroupedMatMul", 29, 3, 4, 1, grouped_matmul, 0, "transB"},
    {"MatMul", 1, 2, 2, 1, matmul, 0, ""},
};
FAMILY(product, "Matrix products");
