// Ops that scan, sort or filter an axis.
#include "ir/order.h"
#include "import/ops/shorthand.h"

static cinn_node *cumulative(cinn_onnx_call *call) {
  cinn_node *x = cinn_onnx_ranked(call, 0, 1, CINN_MAX_RANK);
  cinn_integers axis = cinn_onnx_list(call, "axis", 1);
  if (axis.count != 1) cinn_onnx_invalid(call, "its axis must be one number, not %d", axis.count);
  return cinn_scan(call->graph, (cinn_op)call->variant, x, cinn_axis(call->graph, axis.items[0], x->shape.rank),
                   cinn_onnx_int(call, "exclusive", 0), cinn_onnx_int(call, "reverse", 0));
}

static cinn_node *top_k(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = cinn_onnx_ranked(call, 0, 1, CINN_MAX_RANK);
  int axis = cinn_onnx_axis(call, -1, x->shape.rank);
  cinn_dim count = call->opset < 10 ? size(graph, cinn_onnx_need(call, "k", CINN_ONNX_INT)->integer)
                                    : cinn_onnx_size(call, cinn_onnx_ranked(call, 1, 0, 1), "k");
  call->outputs[1] = cinn_top_positions(graph, x, axis, count, cinn_onnx_int(call, "largest", 1));
  return cinn_take_along_axis(graph, x, call->outputs[1], axis);
}

static const cinn_onnx_op ops[] = {
    {"CumProd", 26, 2, 2, 1, cumulative, CINN_OP_RUNNING_PRODUCT, "exclusive reverse"},
    {"CumSum", 11, 2, 2, 1, cumulative, CINN_OP_RUNNING_SUM, "exclusive reverse"},
    {"TopK", 1, 1, 2, 2, top_k, 0, "axis k largest sorted"},
};
FAMILY(order, "Scans, sorts and filters");
