// Choosing between the two ways to get sizes that do not fold: freezing small inputs, or reading them between stages.
#include "import/call.h"
#include "ir/control.h"

enum { MOST_SIZES = 64, LARGEST_SETTING = 64 }; // in elements

static bool has_data_dims(const cinn_graph *graph, const cinn_node *node) {
  bool depends = node->op == CINN_OP_DIM && cinn_depends_on_data(graph, node->dim);
  for (int k = 0; k < node->shape.rank; k++) depends |= cinn_depends_on_data(graph, node->shape.dims[k]);
  return depends;
}

static bool is_small(cinn_graph *graph, const cinn_node *node, int64_t most) {
  cinn_dim elements = cinn_shape_elements(graph->dims, &node->shape);
  return cinn_dim_is_constant(elements) && elements->constant <= most;
}

static bool is_data(const cinn_onnx_call *call, cinn_node *x, bool freezes) {
  cinn_graph *graph = call->graph;
  if (cinn_fold(call->folder, x) || !is_small(graph, x, MOST_SIZES)) return false;
  bool *reached = CINN_ARRAY(graph->context, bool, x->id + 1), has_floats = false, has_data_size = false;
  reached[x->id] = true;
  for (int id = x->id; id >= 0; id--) {
    cinn_node *node = graph->nodes.items[id];
    if (!reached[id]) continue;
    const cinn_known *known = cinn_fold(call->folder, node);
    for (int i = 0; known && i < known->count; i++)
      has_data_size |= known->elements[i].dim && cinn_depends_on_data(graph, known->elements[i].dim);
    if (known) continue;
    bool folds = cinn_op_has(node->op, CINN_OP_IS_ELEMENTWISE | CINN_OP_IS_MOVEMENT | CINN_OP_IS_REDUCTION) &&
                 node->op != CINN_OP_ARGMIN && node->op != CINN_OP_ARGMAX;
    if ((node->operand_count && !folds) || has_data_dims(graph, node)) return true;
    if (node->op == CINN_OP_SEED ||
        (node->op == CINN_OP_PARAMETER && !(freezes && is_small(graph, node, LARGEST_SETTING))))
      return true;
    has_floats |= cinn_is_float(node->type);
    for (int k = 0; k < node->operand_count; k++) reached[node->operands[k]->id] = true;
  }
  return has_floats && has_data_size; // folding would make a plan for each value of that size
}

bool cinn_onnx_has_data(const cinn_onnx_call *call, cinn_node *x) { return is_data(call, x, false); }
bool cinn_onnx_is_data(const cinn_onnx_call *call, cinn_node *x) {
  return is_data(call, x, !cinn_is_body(call->graph));
}
