// Ops that draw random numbers. Each has a stream of its own, unless two state one seed.
#include "ir/random.h"
#include "import/ops/shorthand.h"
#include "import/translate.h"
#include "ir/order.h"

#include <string.h>

enum { IS_NORMAL = 1, IS_LIKE = 2 };

static cinn_node *seed_of(const cinn_onnx_call *call) {
  const cinn_onnx_attribute *stated = cinn_onnx_lookup_attribute(call->scope, call->node, "seed");
  uint64_t stream = (uint64_t)*call->scope->steps + (UINT64_C(1) << 63);
  if (stated) {
    double number = stated->kind == CINN_ONNX_FLOAT ? stated->real : (double)stated->integer;
    memcpy(&stream, &number, sizeof stream);
    stream ^= stream >> 32; // a round number has no low bits
  }
  return cinn_split_seed(call->graph, cinn_call_seed(call->graph), stream);
}

static cinn_node *draw(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  const cinn_node *like = call->variant & IS_LIKE ? call->inputs[0] : NULL;
  cinn_shape shape = like ? like->shape : (cinn_shape){0};
  const cinn_onnx_attribute *stated = like ? NULL : cinn_onnx_need(call, "shape", CINN_ONNX_INTS);
  for (int i = 0; stated && i < stated->integers.count; i++)
    cinn_onnx_extend(call, &shape, size(graph, stated->integers.items[i]));
  cinn_type type = cinn_onnx_type_attribute(call, "dtype", like ? like->type : CINN_TYPE_F32);
  bool is_normal = call->variant & IS_NORMAL;
  cinn_node *x = (is_normal ? cinn_random_normal : cinn_random_uniform)(graph, seed_of(call), &shape, type);
  double offset = cinn_onnx_float(call, is_normal ? "mean" : "low", 0);
  double scale = is_normal ? cinn_onnx_float(call, "scale", 1) : cinn_onnx_float(call, "high", 1) - offset;
  return add_number(graph, multiply_number(graph, x, scale), offset);
}

// True with the chance p.
static cinn_node *chance(const cinn_onnx_call *call, cinn_node *p, const cinn_shape *shape) {
  p = widen(call->graph, cinn_onnx_floats(call, p));
  return less(call->graph, cinn_random_uniform(call->graph, seed_of(call), shape, p->type), p);
}

static cinn_node *bernoulli(cinn_onnx_call *call) {
  cinn_node *p = call->inputs[0];
  return cinn_convert(call->graph, chance(call, p, &p->shape), cinn_onnx_type_attribute(call, "dtype", p->type));
}

// Counts the classes whose running total a draw has reached. The last total is above every draw.
static cinn_node *multinomial(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *scores = widen(graph, cinn_onnx_floats(call, cinn_onnx_ranked(call, 0, 2, 2)));
  cinn_node *weights =
      cinn_unary(graph, CINN_OP_EXP, subtract(graph, scores, cinn_reduce(graph, CINN_OP_REDUCE_MAX, scores, 1U << 1)));
  cinn_node *totals = cinn_expand_dims(
      graph, cinn_scan(graph, CINN_OP_RUNNING_SUM, cinn_convert(graph, weights, CINN_TYPE_F64), 1, false, false),
      1U << 1);
  cinn_shape shape = {3, {scores->shape.dims[0], size(graph, cinn_onnx_int(call, "sample_size", 1)), size(graph, 1)}};
  cinn_node *last = cinn_expand_dims(graph, cinn_pick(graph, totals, 2, size(graph, -1)), 1U << 2);
  cinn_node *draws = multiply(graph, cinn_random_uniform(graph, seed_of(call), &shape, CINN_TYPE_F64), last);
  cinn_node *passed =
      cinn_convert(graph, at_most(graph, totals, draws), cinn_onnx_type_attribute(call, "dtype", CINN_TYPE_I32));
  return sum_away(graph, passed, 1U << 2);
}

static cinn_node *dropout(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = call->inputs[0], *ratio = cinn_onnx_scalar(call, 1), *trains = cinn_onnx_scalar(call, 2);
  if (!trains || (trains->op == CINN_OP_LITERAL && !trains->literal.integer)) {
    cinn_node *kept = cinn_literal(graph, CINN_TYPE_BOOL, (cinn_scalar){.integer = 1});
    call->outputs[1] = cinn_broadcast(graph, call->opset < 10 ? cinn_number(graph, x, 1) : kept, &x->shape);
    return x;
  }
  cinn_node *wide = widen(graph, cinn_onnx_floats(call, x));
  ratio = zero_unless(graph, trains, ratio ? cinn_convert(graph, ratio, wide->type) : cinn_number(graph, wide, 0.5));
  cinn_node *share = subtract(graph, cinn_number(graph, ratio, 1), ratio),
            *kept = call->outputs[1] = chance(call, share, &x->shape);
  return cinn_convert(graph, zero_unless(graph, kept, multiply(graph, wide, cinn_reciprocal(graph, share))), x->type);
}

static const cinn_onnx_op ops[] = {
    {"Bernoulli", 15, 1, 1, 1, bernoulli, 0, "dtype seed"},
    {"Dropout", 7, 1, 3, 2, dropout, 0, "ratio seed"},
    {"Multinomial", 7, 1, 1, 1, multinomial, 0, "dtype sample_size seed"},
    {"RandomNormal", 1, 0, 0, 1, draw, IS_NORMAL, "dtype mean scale seed shape"},
    {"RandomNormalLike", 1, 1, 1, 1, draw, IS_NORMAL | IS_LIKE, "dtype mean scale seed"},
    {"RandomUniform", 1, 0, 0, 1, draw, 0, "dtype high low seed shape"},
    {"RandomUniformLike", 1, 1, 1, 1, draw, IS_LIKE, "dtype high low seed"},
};
FAMILY(random, "Random numbers");
