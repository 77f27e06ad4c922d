// Reductions and losses.
#include "import/ops/shorthand.h"

enum { SUM, PRODUCT, MIN, MAX, MEAN, L1, L2, LOG_SUM, LOG_SUM_EXP, SUM_SQUARE };

static cinn_node *reduce_over(cinn_graph *graph, int kind, cinn_node *x, uint32_t axes) {
  switch (kind) {
  case PRODUCT: return cinn_reduce(graph, CINN_OP_PRODUCT, x, axes);
  case MIN: return cinn_reduce(graph, CINN_OP_REDUCE_MIN, x, axes);
  case MAX: return cinn_reduce(graph, CINN_OP_REDUCE_MAX, x, axes);
  case MEAN: return cinn_mean(graph, x, axes);
  case L1: return reduce_over(graph, SUM, cinn_unary(graph, CINN_OP_ABS, x), axes);
  case L2: return cinn_unary(graph, CINN_OP_SQRT, reduce_over(graph, SUM_SQUARE, x, axes));
  case LOG_SUM: return cinn_unary(graph, CINN_OP_LOG, reduce_over(graph, SUM, x, axes));
  case LOG_SUM_EXP: return cinn_logsumexp(graph, x, axes);
  case SUM_SQUARE: return reduce_over(graph, SUM, cinn_square(graph, x), axes);
  default: return cinn_reduce(graph, CINN_OP_SUM, x, axes);
  }
}

static cinn_node *keep_or_drop(const cinn_onnx_call *call, cinn_node *x, uint32_t axes) {
  return cinn_onnx_int(call, "keepdims", 1) ? x : cinn_drop_axes(call->graph, x, axes);
}

static cinn_node *reduce(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = call->inputs[0];
  cinn_type type = x->type;
  cinn_integers list = cinn_onnx_list(call, "axes", 1);
  uint32_t axes = list.count > 0 ? cinn_axes(graph, list.items, list.count, x->shape.rank)
                  : cinn_onnx_int(call, "noop_with_empty_axes", 0) ? 0
                                                                   : cinn_all_axes(x->shape.rank);
  // The sum within these may overflow a narrow float although the result does not.
  if (call->variant == L2 || call->variant == LOG_SUM || call->variant == LOG_SUM_EXP)
    x = cinn_is_float(type) ? widen(graph, x) : cinn_cast(graph, x, CINN_TYPE_F64);
  return keep_or_drop(call, cinn_convert(graph, reduce_over(graph, call->variant, x, axes), type), axes);
}

static cinn_node *position_of_extreme(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = call->inputs[0];
  int axis = cinn_onnx_axis(call, 0, x->shape.rank);
  uint32_t axes = 1u << axis;
  if (!cinn_onnx_int(call, "select_last_index", 0))
    return keep_or_drop(call, cinn_reduce(graph, call->variant, x, axes), axes);
  cinn_node *from_end = cinn_reduce(graph, call->variant, cinn_flip(graph, x, axes), axes);
  cinn_node *last = cinn_dim_value(graph, cinn_dim_offset(graph->dims, x->shape.dims[axis], -1));
  return keep_or_drop(call, subtract(graph, last, from_end), axes);
}

static cinn_node *loss_of(const cinn_onnx_call *call, cinn_node *logs) {
  enum { AVERAGE, TOTAL, EACH };
  cinn_graph *graph = call->graph;
  int rank = logs->shape.rank - 1, reduction = cinn_onnx_choice(call, "reduction", "mean sum none");
  cinn_node *target = cinn_onnx_ranked(call, 1, rank, rank), *counted = NULL, *weight = NULL;
  if (!cinn_is_integer(target->type)) cinn_onnx_invalid(call, "its target must be of an integer type");
  for (int axis = 0; axis < rank; axis++)
    cinn_onnx_match(call, logs->shape.dims[axis + (axis > 0)], target->shape.dims[axis],
                    "the sizes of the input and the target");
  const cinn_onnx_attribute *ignored = cinn_onnx_find(call, "ignore_index", CINN_ONNX_INT);
  if (ignored) {
    counted = cinn_binary(graph, CINN_OP_NOT_EQUAL, as_index(graph, target), integer(graph, ignored->integer));
    target = zero_unless(graph, counted, target);
  }
  cinn_node *picked = cinn_take_along_axis(graph, logs, cinn_expand_dims(graph, target, 1u << 1), 1);
  cinn_node *loss = cinn_unary(graph, CINN_OP_NEG, widen(graph, cinn_drop_axes(graph, picked, 1u << 1)));
  if (call->inputs[2]) {
    weight = widen(graph, cinn_take(graph, cinn_onnx_ranked(call, 2, 1, 1), target, 0));
    loss = multiply(graph, loss, weight);
  }
  if (counted) {
    loss = zero_unless(graph, counted, loss);
    weight = zero_unless(graph, counted, weight ? weight : cinn_number(graph, loss, 1));
  }
  uint32_t axes = cinn_all_axes(rank);
  if (reduction != EACH) loss = sum_away(graph, loss, axes);
  if (reduction == AVERAGE)
    loss = divide(graph, loss,
                  weight ? sum_away(graph, weight, axes)
                         : cinn_dim_as(graph, cinn_axes_size(graph, target, axes), loss->type));
  return cinn_convert(graph, loss, call->inputs[0]->type);
}

static cinn_node *scores_of(const cinn_onnx_call *call) {
  return cinn_onnx_floats(call, cinn_onnx_ranked(call, 0, 2, CINN_MAX_RANK));
}

static cinn_node *likelihood_loss(cinn_onnx_call *call) { return loss_of(call, scores_of(call)); }

static cinn_node *cross_entropy_loss(cinn_onnx_call *call) {
  cinn_node *logs = cinn_log_softmax(call->graph, with_headroom(call->graph, scores_of(call)), 1u << 1);
  call->outputs[1] = cinn_convert(call->graph, logs, call->inputs[0]->type);
  return loss_of(call, logs);
}

#define REDUCE(name, kind)                                                                                             \
  { name, 1, 1, 2, 1, reduce, kind, "axes keepdims noop_with_empty_axes" }

static const cinn_onnx_op ops[] = {
    {"ArgMax", 1, 1, 1, 1, position_of_extreme, CINN_OP_ARGMAX, "axis keepdims select_last_index"},
    {"ArgMin", 1, 1, 1, 1, position_of_extreme, CINN_OP_ARGMIN, "axis keepdims select_last_index"},
    {"NegativeLogLikelihoodLoss", 12, 2, 3, 1, likelihood_loss, 0, "ignore_index reduction"},
    REDUCE("ReduceL1", L1),
    REDUCE("ReduceL2", L2),
    REDUCE("ReduceLogSum", LOG_SUM),
    REDUCE("ReduceLogSumExp", LOG_SUM_EXP),
    REDUCE("ReduceMax", MAX),
    REDUCE("ReduceMean", MEAN),
    REDUCE("ReduceMin", MIN),
    REDUCE("ReduceProd", PRODUCT),
    REDUCE("ReduceSum", SUM),
    REDUCE("ReduceSumSquare", SUM_SQUARE),
    {"SoftmaxCrossEntropyLoss", 12, 2, 3, 2, cross_entropy_loss, 0, "ignore_index reduction"},
};
FAMILY(reduction, "Reductions and losses");
