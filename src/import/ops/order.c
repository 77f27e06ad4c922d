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

static cinn_node *nonzero(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = call->inputs[0], *coordinates[CINN_MAX_RANK];
  cinn_dim count = cinn_nonzero(graph, cinn_convert(graph, x, CINN_TYPE_BOOL), coordinates);
  if (!x->shape.rank) return cinn_broadcast(graph, integer(graph, 0), SHAPE(size(graph, 0), count));
  return cinn_stack(graph, coordinates, x->shape.rank, 0);
}

static cinn_node *along_axis_or_flat(const cinn_onnx_call *call, int *axis) {
  bool has_axis = cinn_onnx_find(call, "axis", CINN_ONNX_INT);
  *axis = has_axis ? cinn_onnx_axis(call, 0, call->inputs[0]->shape.rank) : 0;
  return has_axis ? call->inputs[0] : cinn_flatten(call->graph, call->inputs[0]);
}

// The condition may be shorter than the axis, or longer if the rest of it is false.
static cinn_node *compress(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  int axis;
  cinn_node *x = along_axis_or_flat(call, &axis), *mask = cinn_onnx_ranked(call, 1, 1, 1), *positions;
  if (mask->type != CINN_TYPE_BOOL)
    cinn_onnx_invalid(call, "its condition must be bool, not %s", cinn_type_name(mask->type));
  if (cinn_dim_holds(graph->dims, mask->shape.dims[0], CINN_EQUAL, x->shape.dims[axis]))
    return cinn_compress(graph, x, mask, axis);
  cinn_nonzero(graph, mask, &positions);
  return cinn_take(graph, x, positions, axis);
}

static cinn_node *unique(cinn_onnx_call *call) {
  int axis;
  cinn_node *x = along_axis_or_flat(call, &axis);
  cinn_distinct distinct = cinn_unique(call->graph, x, axis, cinn_onnx_int(call, "sorted", 1));
  call->outputs[1] = distinct.first;
  call->outputs[2] = distinct.inverse;
  call->outputs[3] = distinct.counts;
  return distinct.values;
}

static const cinn_onnx_op ops[] = {
    {"Compress", 9, 2, 2, 1, compress, 0, "axis"},
    {"CumProd", 26, 2, 2, 1, cumulative, CINN_OP_RUNNING_PRODUCT, "exclusive reverse"},
    {"CumSum", 11, 2, 2, 1, cumulative, CINN_OP_RUNNING_SUM, "exclusive reverse"},
    {"NonZero", 9, 1, 1, 1, nonzero, 0, ""},
    {"TopK", 1, 1, 2, 2, top_k, 0, "axis k largest sorted"},
    {"Unique", 11, 1, 1, 4, unique, 0, "axis sorted"},
};
FAMILY(order, "Scans, sorts and filters");
