// Activations, statistics and other arithmetic, in terms of the primitives.
#include "ir/builder.h"
#include "ir/composite.h"

#include <float.h>
#include <math.h>

#define UNARY(op, x) cinn_unary(graph, CINN_OP_##op, x)
#define BINARY(op, a, b) cinn_binary(graph, CINN_OP_##op, a, b)

// Node order must not depend on the C compiler, so no call here has two arguments that both make nodes.
cinn_node *cinn_with_number(cinn_graph *graph, cinn_op op, cinn_node *x, double number) {
  return cinn_binary(graph, op, x, cinn_number(graph, x, number));
}
#define WITH(op, x, number) cinn_with_number(graph, CINN_OP_##op, x, number)

static void need_floats(cinn_graph *graph, const cinn_node *x, const char *name) {
  if (!cinn_is_float(x->type)) CINN_REFUSE(graph, "%s does not take %s; cast it first", name, cinn_type_name(x->type));
}

static cinn_node *widened(cinn_graph *graph, cinn_node *x) {
  return cinn_convert(graph, x, cinn_compute_type(x->type));
}

cinn_node *cinn_number(cinn_graph *graph, const cinn_node *like, double value) {
  cinn_scalar number = cinn_scalar_cast(CINN_TYPE_F64, cinn_compute_type(like->type), (cinn_scalar){.real = value});
  return cinn_literal(graph, like->type, number);
}

cinn_node *cinn_dim_as(cinn_graph *graph, cinn_dim dim, cinn_type type) {
  return cinn_convert(graph, cinn_dim_value(graph, dim), type);
}

cinn_node *cinn_convert(cinn_graph *graph, cinn_node *x, cinn_type type) {
  return x->type == type ? x : cinn_cast(graph, x, type);
}

cinn_node *cinn_square(cinn_graph *graph, cinn_node *x) { return BINARY(MUL, x, x); }

cinn_node *cinn_reciprocal(cinn_graph *graph, cinn_node *x) { return BINARY(DIV, cinn_number(graph, x, 1), x); }

cinn_node *cinn_power(cinn_graph *graph, cinn_node *x, cinn_node *exponent) {
  bool known = exponent->op == CINN_OP_LITERAL || (exponent->op == CINN_OP_CONSTANT && exponent->shape.rank == 0);
  if (known && exponent->type == x->type && x->type != CINN_TYPE_BOOL && !graph->builder->verbatim) {
    cinn_scalar value =
        exponent->op == CINN_OP_LITERAL ? exponent->literal : cinn_scalar_load(x->type, exponent->data, 0);
    double power = cinn_scalar_cast(x->type, CINN_TYPE_F64, value).real;
    if (power == 1) return x;
    if (power == 2) return cinn_square(graph, x);
    if (power == 3) return BINARY(MUL, cinn_square(graph, x), x);
    if (power == 4) return cinn_square(graph, cinn_square(graph, x));
    if (power == -1 && cinn_is_float(x->type)) return cinn_reciprocal(graph, x);
  }
  return BINARY(POW, x, exponent);
}

// As in NumPy, the quotient agrees with the remainder: 1 // 0.1 is 9.
cinn_node *cinn_floor_divide(cinn_graph *graph, cinn_node *a, cinn_node *b) {
  if (!cinn_is_float(a->type) || a->type != b->type) return BINARY(FLOOR_DIV, a, b);
  cinn_node *x = widened(graph, a), *y = widened(graph, b);
  cinn_node *rest = BINARY(FMOD, x, y);
  cinn_node *toward_zero = UNARY(ROUND, BINARY(DIV, BINARY(SUB, x, rest), y));
  cinn_node *below = WITH(LESS, BINARY(MUL, cinn_sign(graph, rest), y), 0);
  cinn_node *floored = BINARY(SUB, toward_zero, cinn_cast(graph, below, x->type));
  cinn_node *by_zero = WITH(EQUAL, y, 0);
  return cinn_convert(graph, cinn_select(graph, by_zero, BINARY(DIV, x, y), floored), a->type);
}

cinn_node *cinn_sign(cinn_graph *graph, cinn_node *x) {
  cinn_node *zero = cinn_number(graph, x, 0), *one = cinn_number(graph, x, 1), *rest = x;
  if (cinn_is_float(x->type) || cinn_is_signed(x->type)) {
    cinn_node *minus_one = cinn_number(graph, x, -1);
    rest = cinn_select(graph, BINARY(LESS, x, zero), minus_one, x);
  }
  return cinn_select(graph, BINARY(LESS, zero, x), one, rest);
}

cinn_node *cinn_signbit(cinn_graph *graph, cinn_node *x) {
  if (cinn_is_float(x->type))
    x = cinn_bitcast(graph, widened(graph, x), x->type == CINN_TYPE_F64 ? CINN_TYPE_I64 : CINN_TYPE_I32);
  return WITH(LESS, x, 0);
}

cinn_node *cinn_copysign(cinn_graph *graph, cinn_node *magnitude, cinn_node *sign) {
  need_floats(graph, magnitude, "copysign");
  cinn_node *size = UNARY(ABS, magnitude), *negated = UNARY(NEG, size);
  return cinn_select(graph, cinn_signbit(graph, sign), negated, size);
}

cinn_node *cinn_hypot(cinn_graph *graph, cinn_node *a, cinn_node *b) {
  need_floats(graph, a, "hypot");
  cinn_node *x = UNARY(ABS, a), *y = UNARY(ABS, b);
  cinn_node *large = BINARY(MAX, x, y), *ratio = BINARY(DIV, BINARY(MIN, x, y), large);
  cinn_node *scaled = BINARY(MUL, large, UNARY(SQRT, WITH(ADD, cinn_square(graph, ratio), 1)));
  cinn_node *finite = cinn_select(graph, WITH(EQUAL, large, 0), large, scaled);
  cinn_node *x_infinite = WITH(EQUAL, x, INFINITY), *infinite = BINARY(OR, x_infinite, WITH(EQUAL, y, INFINITY));
  return cinn_select(graph, infinite, cinn_number(graph, a, INFINITY), finite);
}

cinn_node *cinn_logaddexp(cinn_graph *graph, cinn_node *a, cinn_node *b) {
  need_floats(graph, a, "logaddexp");
  // Equal infinities have no difference.
  cinn_node *gap = UNARY(ABS, BINARY(SUB, a, b)), *equal = BINARY(EQUAL, a, b);
  gap = cinn_select(graph, equal, cinn_number(graph, a, 0), gap);
  cinn_node *tail = UNARY(LOG1P, UNARY(EXP, UNARY(NEG, gap)));
  return BINARY(ADD, BINARY(MAX, a, b), tail);
}

cinn_node *cinn_isnan(cinn_graph *graph, cinn_node *x) {
  x = widened(graph, x);
  return BINARY(NOT_EQUAL, x, x);
}

// A narrow float that has overflowed is infinite only once it is rounded.
static cinn_node *rounded_size(cinn_graph *graph, cinn_node *x) {
  if (cinn_type_bytes(x->type) == 2) x = cinn_cast(graph, x, x->type);
  return UNARY(ABS, widened(graph, x));
}

cinn_node *cinn_isinf(cinn_graph *graph, cinn_node *x) {
  return cinn_is_float(x->type) ? WITH(EQUAL, rounded_size(graph, x), INFINITY) : BINARY(NOT_EQUAL, x, x);
}

cinn_node *cinn_isfinite(cinn_graph *graph, cinn_node *x) {
  return cinn_is_float(x->type) ? WITH(LESS, rounded_size(graph, x), INFINITY) : BINARY(EQUAL, x, x);
}

cinn_node *cinn_clip(cinn_graph *graph, cinn_node *x, cinn_node *low, cinn_node *high) {
  if (low) x = BINARY(MAX, x, low);
  return high ? BINARY(MIN, x, high) : x;
}

cinn_node *cinn_relu(cinn_graph *graph, cinn_node *x) { return WITH(MAX, x, 0); }

cinn_node *cinn_sigmoid(cinn_graph *graph, cinn_node *x) {
  need_floats(graph, x, "sigmoid");
  cinn_node *tail = UNARY(EXP, UNARY(NEG, x));
  return cinn_reciprocal(graph, BINARY(ADD, cinn_number(graph, x, 1), tail));
}

cinn_node *cinn_silu(cinn_graph *graph, cinn_node *x) {
  need_floats(graph, x, "silu");
  return BINARY(MUL, x, cinn_sigmoid(graph, x));
}

// Where x is negative, 1 + curve cancels, so the curve must never be rounded to a narrow type.
cinn_node *cinn_gelu(cinn_graph *graph, cinn_node *operand, bool tanh_form) {
  need_floats(graph, operand, "gelu");
  cinn_node *x = widened(graph, operand), *curve;
  if (tanh_form) {
    cinn_node *cubic = BINARY(ADD, x, WITH(MUL, BINARY(MUL, cinn_square(graph, x), x), 0.044715));
    curve = UNARY(TANH, WITH(MUL, cubic, M_2_SQRTPI * M_SQRT1_2));
  } else {
    curve = UNARY(ERF, WITH(MUL, x, M_SQRT1_2));
  }
  cinn_node *half = WITH(MUL, x, 0.5);
  return cinn_convert(graph, BINARY(MUL, half, WITH(ADD, curve, 1)), operand->type);
}

cinn_node *cinn_softplus(cinn_graph *graph, cinn_node *x) {
  need_floats(graph, x, "softplus");
  cinn_node *tail = UNARY(LOG1P, UNARY(EXP, UNARY(NEG, UNARY(ABS, x))));
  return BINARY(ADD, cinn_relu(graph, x), tail);
}

cinn_node *cinn_any(cinn_graph *graph, cinn_node *x, uint32_t axes) {
  return cinn_reduce(graph, CINN_OP_REDUCE_MAX, cinn_convert(graph, x, CINN_TYPE_BOOL), axes);
}

cinn_node *cinn_all(cinn_graph *graph, cinn_node *x, uint32_t axes) {
  return cinn_reduce(graph, CINN_OP_REDUCE_MIN, cinn_convert(graph, x, CINN_TYPE_BOOL), axes);
}

static cinn_node *sum(cinn_graph *graph, cinn_node *x, uint32_t axes) {
  return cinn_reduce(graph, CINN_OP_SUM, x, axes);
}

cinn_node *cinn_mean(cinn_graph *graph, cinn_node *x, uint32_t axes) {
  if (x->type == CINN_TYPE_BOOL) need_floats(graph, x, "mean");
  bool real = cinn_is_float(x->type);
  cinn_type wide = real ? cinn_compute_type(x->type) : cinn_is_signed(x->type) ? CINN_TYPE_I64 : CINN_TYPE_U64;
  cinn_node *total = sum(graph, cinn_convert(graph, x, wide), axes);
  cinn_node *count = cinn_dim_as(graph, cinn_axes_size(graph, x, axes), wide);
  return cinn_convert(graph, cinn_binary(graph, real ? CINN_OP_DIV : CINN_OP_TRUNC_DIV, total, count), x->type);
}

static cinn_node *wide_variance(cinn_graph *graph, cinn_node *x, uint32_t axes, double correction) {
  cinn_node *wide = widened(graph, x);
  cinn_node *squares = sum(graph, cinn_square(graph, BINARY(SUB, wide, cinn_mean(graph, wide, axes))), axes);
  cinn_node *count = cinn_dim_as(graph, cinn_axes_size(graph, x, axes), wide->type);
  if (correction != 0) count = cinn_relu(graph, WITH(SUB, count, correction));
  return BINARY(DIV, squares, count);
}

cinn_node *cinn_variance(cinn_graph *graph, cinn_node *x, uint32_t axes, double correction) {
  need_floats(graph, x, "var");
  return cinn_convert(graph, wide_variance(graph, x, axes, correction), x->type);
}

cinn_node *cinn_deviation(cinn_graph *graph, cinn_node *x, uint32_t axes, double correction) {
  need_floats(graph, x, "std");
  return cinn_convert(graph, UNARY(SQRT, wide_variance(graph, x, axes, correction)), x->type);
}

static cinn_node *below_maximum(cinn_graph *graph, cinn_node *x, uint32_t axes) {
  x = widened(graph, x);
  return BINARY(SUB, x, cinn_reduce(graph, CINN_OP_REDUCE_MAX, x, axes));
}

cinn_node *cinn_softmax(cinn_graph *graph, cinn_node *x, uint32_t axes) {
  need_floats(graph, x, "softmax");
  cinn_node *weights = UNARY(EXP, below_maximum(graph, x, axes));
  return cinn_convert(graph, BINARY(DIV, weights, sum(graph, weights, axes)), x->type);
}

cinn_node *cinn_log_softmax(cinn_graph *graph, cinn_node *x, uint32_t axes) {
  need_floats(graph, x, "log_softmax");
  cinn_node *shifted = below_maximum(graph, x, axes);
  return cinn_convert(graph, BINARY(SUB, shifted, UNARY(LOG, sum(graph, UNARY(EXP, shifted), axes))), x->type);
}

cinn_node *cinn_logsumexp(cinn_graph *graph, cinn_node *x, uint32_t axes) {
  need_floats(graph, x, "logsumexp");
  cinn_node *wide = widened(graph, x);
  // With a finite shift, a row whose maximum is infinite gives that infinity rather than NaN.
  double largest = wide->type == CINN_TYPE_F64 ? DBL_MAX : FLT_MAX;
  cinn_node *shift = WITH(MIN, WITH(MAX, cinn_reduce(graph, CINN_OP_REDUCE_MAX, wide, axes), -largest), largest);
  cinn_node *total = sum(graph, UNARY(EXP, BINARY(SUB, wide, shift)), axes);
  return cinn_convert(graph, BINARY(ADD, UNARY(LOG, total), shift), x->type);
}

static cinn_normalized normalize(cinn_graph *graph, cinn_node *x, uint32_t axes, bool centred, cinn_node *epsilon,
                                 cinn_node *scale, cinn_node *bias) {
  cinn_node *wide = widened(graph, x), *mean = centred ? cinn_mean(graph, wide, axes) : NULL;
  cinn_type type = wide->type;
  if (mean) wide = BINARY(SUB, wide, mean);
  cinn_node *spread = cinn_mean(graph, cinn_square(graph, wide), axes);
  cinn_node *inverse = UNARY(RSQRT, BINARY(ADD, spread, cinn_convert(graph, epsilon, type)));
  cinn_node *result = BINARY(MUL, wide, inverse);
  if (scale) result = BINARY(MUL, result, cinn_convert(graph, scale, type));
  if (bias) result = BINARY(ADD, result, cinn_convert(graph, bias, type));
  return (cinn_normalized){cinn_convert(graph, result, x->type), mean, inverse};
}

cinn_normalized cinn_layer_norm(cinn_graph *graph, cinn_node *x, uint32_t axes, cinn_node *epsilon, cinn_node *scale,
                                cinn_node *bias) {
  need_floats(graph, x, "layer_norm");
  return normalize(graph, x, axes, true, epsilon, scale, bias);
}

cinn_normalized cinn_rms_norm(cinn_graph *graph, cinn_node *x, uint32_t axes, cinn_node *epsilon, cinn_node *scale) {
  need_floats(graph, x, "rms_norm");
  return normalize(graph, x, axes, false, epsilon, scale, NULL);
}
