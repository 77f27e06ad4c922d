// The builtins that compute. Elementwise primitives need no row here: they go by their names in the op table.
#include "ir/text/elaborate.h"

#include <math.h>

static cinn_node *scaled_log(cinn_graph *graph, cinn_node *x, double factor) {
  x = cinn_unary(graph, CINN_OP_LOG, x);
  return cinn_binary(graph, CINN_OP_MUL, x, cinn_number(graph, x, factor));
}
static cinn_node *log_2(cinn_graph *graph, cinn_node *x) { return scaled_log(graph, x, M_LOG2E); }
static cinn_node *log_10(cinn_graph *graph, cinn_node *x) { return scaled_log(graph, x, M_LOG10E); }
static cinn_node *exp_2(cinn_graph *graph, cinn_node *x) {
  return cinn_binary(graph, CINN_OP_POW, cinn_number(graph, x, 2), x);
}

CINN_BUILTIN(positive) {
  if (arguments[0].kind < CINN_VALUE_TENSOR || arguments[0].kind > CINN_VALUE_FORMULA)
    cinn_wrong_kind(graph, arguments[0], "x", "a tensor or a number");
  return arguments[0];
}

CINN_BUILTIN(rounding) {
  bool whole = arguments[0].kind == CINN_VALUE_DIM ||
               (arguments[0].kind == CINN_VALUE_TENSOR && cinn_is_integer(arguments[0].node->type));
  return whole ? arguments[0] : cinn_run_elementwise(graph, self, arguments);
}

CINN_BUILTIN(logical) {
  cinn_node *a = cinn_convert(graph, cinn_as_tensor(graph, arguments[0], "an operand"), CINN_TYPE_BOOL);
  if (self->op == CINN_OP_NOT) return cinn_tensor_value(cinn_unary(graph, self->op, a));
  cinn_node *b = cinn_convert(graph, cinn_as_tensor(graph, arguments[1], "an operand"), CINN_TYPE_BOOL);
  return cinn_tensor_value(cinn_binary(graph, self->op, a, b));
}

CINN_BUILTIN(where) {
  cinn_type type = cinn_common_type(arguments + 1, 2);
  cinn_node *condition = cinn_as_tensor(graph, arguments[0], "the condition");
  cinn_node *yes = cinn_as_typed(graph, arguments[1], type, "x1");
  return cinn_tensor_value(cinn_select(graph, condition, yes, cinn_as_typed(graph, arguments[2], type, "x2")));
}

CINN_BUILTIN(clip) {
  cinn_value result = arguments[0];
  for (int i = 1; i <= 2; i++) {
    cinn_builtin bound = {"clip", "x1 x2", .op = i == 1 ? CINN_OP_MAX : CINN_OP_MIN};
    if (cinn_is_given(arguments[i])) result = cinn_run_elementwise(graph, &bound, (cinn_value[]){result, arguments[i]});
  }
  return result;
}

CINN_BUILTIN(cast) {
  cinn_type type = cinn_as_type(graph, arguments[1], CINN_ANY_TYPE);
  if (type == CINN_ANY_TYPE) cinn_wrong_kind(graph, arguments[1], "dtype", "a type");
  bool bits = self->op == CINN_OP_BITCAST;
  cinn_type from = cinn_common_type(arguments, 1);
  if (arguments[0].kind == CINN_VALUE_REAL && !bits && !graph->builder->verbatim) from = CINN_TYPE_F64;
  if (arguments[0].kind == CINN_VALUE_FORMULA && type == CINN_TYPE_F64) from = type;
  cinn_node *x = cinn_as_typed(graph, arguments[0], from, "x");
  return cinn_tensor_value(bits ? cinn_reinterpret(graph, x, type) : cinn_cast(graph, x, type));
}

CINN_BUILTIN(gelu) {
  int form = cinn_as_word(graph, arguments[1], "approximate", (const char *[]){"none", "tanh", NULL});
  return cinn_tensor_value(cinn_gelu(graph, cinn_as_tensor(graph, arguments[0], "x"), form == 1));
}

static cinn_value reduced(cinn_graph *graph, cinn_node *result, uint32_t axes, cinn_value keepdims) {
  return cinn_tensor_value(cinn_as_flag(graph, keepdims, "keepdims") ? result : cinn_drop_axes(graph, result, axes));
}

static cinn_value extreme_of_two(cinn_graph *graph, cinn_op op, const cinn_value *arguments) {
  cinn_op pairwise = op == CINN_OP_REDUCE_MIN ? CINN_OP_MIN : CINN_OP_MAX;
  return cinn_run_elementwise(graph, &(cinn_builtin){cinn_ops[pairwise].name, "x1 x2", .op = pairwise}, arguments);
}

CINN_BUILTIN(reduce) {
  // min(n, 8) is the lesser of two numbers, as in Python.
  bool extreme = self->op == CINN_OP_REDUCE_MIN || self->op == CINN_OP_REDUCE_MAX;
  if (extreme && arguments[0].kind != CINN_VALUE_TENSOR && cinn_is_given(arguments[1]) && !cinn_is_given(arguments[2]))
    return extreme_of_two(graph, self->op, arguments);
  cinn_node *x = cinn_as_tensor(graph, arguments[0], "x");
  uint32_t axes = cinn_as_axes(graph, arguments[1], x->shape.rank);
  if (self->op == CINN_OP_SUM || self->op == CINN_OP_PRODUCT) {
    bool is_unsigned = cinn_is_integer(x->type) && !cinn_is_signed(x->type);
    cinn_type usual = cinn_is_float(x->type) ? x->type : is_unsigned ? CINN_TYPE_U64 : CINN_TYPE_I64;
    x = cinn_convert(graph, x, cinn_as_type(graph, arguments[3], usual));
  }
  cinn_node *result = self->over_axes ? self->over_axes(graph, x, axes) : cinn_reduce(graph, self->op, x, axes);
  return reduced(graph, result, axes, arguments[2]);
}

static cinn_node *count_nonzero(cinn_graph *graph, cinn_node *x, uint32_t axes) {
  return cinn_reduce(graph, CINN_OP_SUM, cinn_cast(graph, cinn_convert(graph, x, CINN_TYPE_BOOL), CINN_TYPE_I64), axes);
}

CINN_BUILTIN(spread) {
  cinn_node *x = cinn_as_tensor(graph, arguments[0], "x");
  uint32_t axes = cinn_as_axes(graph, arguments[1], x->shape.rank);
  double correction =
      cinn_is_given(arguments[3]) ? cinn_as_scalar(graph, arguments[3], CINN_TYPE_F64, "correction").real : 0;
  cinn_node *result = (self->variant ? cinn_deviation : cinn_variance)(graph, x, axes, correction);
  return reduced(graph, result, axes, arguments[2]);
}

static uint32_t axes_or_last(cinn_graph *graph, cinn_value axis, const cinn_node *x) {
  return cinn_is_given(axis) ? cinn_as_axes(graph, axis, x->shape.rank) : 1u << cinn_axis(graph, -1, x->shape.rank);
}

CINN_BUILTIN(softmax) {
  cinn_node *x = cinn_as_tensor(graph, arguments[0], "x");
  return cinn_tensor_value(self->over_axes(graph, x, axes_or_last(graph, arguments[1], x)));
}

CINN_BUILTIN(norm) {
  bool centred = self->variant;
  cinn_node *x = cinn_as_tensor(graph, arguments[0], "x");
  cinn_type type = cinn_is_float(x->type) ? cinn_compute_type(x->type) : CINN_TYPE_F32;
  cinn_node *scale = cinn_is_given(arguments[1]) ? cinn_as_typed(graph, arguments[1], type, "weight") : NULL;
  cinn_node *bias = centred && cinn_is_given(arguments[2]) ? cinn_as_typed(graph, arguments[2], type, "bias") : NULL;
  cinn_value given = arguments[2 + centred], usual = {.kind = CINN_VALUE_REAL, .real = 1e-5};
  cinn_node *epsilon = cinn_as_typed(graph, cinn_is_given(given) ? given : usual, type, "eps");
  uint32_t axes = axes_or_last(graph, arguments[3 + centred], x);
  return cinn_tensor_value(centred ? cinn_layer_norm(graph, x, axes, epsilon, scale, bias).result
                                   : cinn_rms_norm(graph, x, axes, epsilon, scale).result);
}

CINN_BUILTIN(vecdot) {
  cinn_node *a = cinn_as_tensor(graph, arguments[0], "x1"), *b = cinn_as_tensor(graph, arguments[1], "x2");
  int shared = (int)cinn_min(a->shape.rank, b->shape.rank);
  int back = shared - cinn_as_axis(graph, arguments[2], shared, -1);
  cinn_dim left = a->shape.dims[a->shape.rank - back], right = b->shape.dims[b->shape.rank - back];
  cinn_require(graph, left, CINN_EQUAL, right, CINN_CAUSE("vecdot has vectors of {} and {} elements", left, right));
  cinn_node *products = cinn_binary(graph, CINN_OP_MUL, a, b);
  uint32_t axes = 1u << (products->shape.rank - back);
  return cinn_tensor_value(cinn_drop_axes(graph, cinn_reduce(graph, CINN_OP_SUM, products, axes), axes));
}

// `like` is a primitive that takes the same numbers.
#define UNARY(name, function, like)                                                                                    \
  { name, "x", cinn_run_elementwise, CINN_OP_##like, .unary = (function) }
#define BINARY(name, function, like)                                                                                   \
  { name, "x1 x2", cinn_run_elementwise, CINN_OP_##like, .binary = (function) }
#define STATISTIC(name, function)                                                                                      \
  { name, "x axis? keepdims?", reduce, .over_axes = (function) }

const cinn_builtin cinn_math_builtins[] = {
    {"positive", "x", .run = positive},
    {"floor", "x", rounding, .op = CINN_OP_FLOOR},
    {"ceil", "x", rounding, .op = CINN_OP_CEIL},
    {"trunc", "x", rounding, .op = CINN_OP_TRUNC},
    {"round", "x", rounding, .op = CINN_OP_ROUND},
    UNARY("square", cinn_square, TRUNC_DIV),
    UNARY("sign", cinn_sign, TRUNC_DIV),
    UNARY("relu", cinn_relu, TRUNC_DIV),
    UNARY("reciprocal", cinn_reciprocal, EXP),
    UNARY("log2", log_2, EXP),
    UNARY("log10", log_10, EXP),
    UNARY("exp2", exp_2, EXP),
    UNARY("sigmoid", cinn_sigmoid, EXP),
    UNARY("silu", cinn_silu, EXP),
    UNARY("softplus", cinn_softplus, EXP),
    UNARY("signbit", cinn_signbit, EQUAL),
    UNARY("isnan", cinn_isnan, EQUAL),
    UNARY("isinf", cinn_isinf, EQUAL),
    UNARY("isfinite", cinn_isfinite, EQUAL),
    BINARY("pow", cinn_power, POW),
    BINARY("floor_divide", cinn_floor_divide, FLOOR_DIV),
    BINARY("copysign", cinn_copysign, DIV),
    BINARY("hypot", cinn_hypot, DIV),
    BINARY("logaddexp", cinn_logaddexp, DIV),
    {"greater", "x1 x2", cinn_run_elementwise, CINN_OP_LESS, .variant = 1},
    {"greater_equal", "x1 x2", cinn_run_elementwise, CINN_OP_LESS_EQUAL, .variant = 1},
    {"logical_not", "x", logical, .op = CINN_OP_NOT},
    {"logical_and", "x1 x2", logical, .op = CINN_OP_AND},
    {"logical_or", "x1 x2", logical, .op = CINN_OP_OR},
    {"logical_xor", "x1 x2", logical, .op = CINN_OP_XOR},
    {"where", "condition x1 x2", .run = where},
    {"clip", "x min? max?", .run = clip},
    {"cast", "x dtype", cast, .op = CINN_OP_CAST},
    {"astype", "x dtype", cast, .op = CINN_OP_CAST},
    {"bitcast", "x dtype", cast, .op = CINN_OP_BITCAST},
    {"gelu", "x approximate?", .run = gelu},
    {"sum", "x axis? keepdims? dtype?", reduce, .op = CINN_OP_SUM},
    {"prod", "x axis? keepdims? dtype?", reduce, .op = CINN_OP_PRODUCT},
    {"min", "x axis? keepdims?", reduce, .op = CINN_OP_REDUCE_MIN},
    {"max", "x axis? keepdims?", reduce, .op = CINN_OP_REDUCE_MAX},
    {"argmin", "x axis? keepdims?", reduce, .op = CINN_OP_ARGMIN},
    {"argmax", "x axis? keepdims?", reduce, .op = CINN_OP_ARGMAX},
    STATISTIC("mean", cinn_mean),
    STATISTIC("any", cinn_any),
    STATISTIC("all", cinn_all),
    STATISTIC("logsumexp", cinn_logsumexp),
    STATISTIC("count_nonzero", count_nonzero),
    {"var", "x axis? keepdims? correction?", .run = spread},
    {"std", "x axis? keepdims? correction?", spread, .variant = 1},
    {"softmax", "x axis?", softmax, .over_axes = cinn_softmax},
    {"log_softmax", "x axis?", softmax, .over_axes = cinn_log_softmax},
    {"layer_norm", "x weight? bias? eps? axis?", norm, .variant = 1},
    {"rms_norm", "x weight? eps? axis?", .run = norm},
    {"vecdot", "x1 x2 axis?", .run = vecdot},
    {0},
};
