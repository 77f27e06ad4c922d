// The algebra that moves a row's reductions behind its sums.
#include "lower/fuse/chain.h"

#include <float.h>
#include <math.h>

enum { DEEPEST = 12, MOST_FACTORS = 64 };

typedef struct separation {
  cinn_chain *chain;
  cinn_body *body;
  int steps;
} separation;

static const cinn_separated inseparable = {0};

static bool is_op(const cinn_value *value, cinn_op op) { return cinn_value_is(value, CINN_VALUE_OP, op); }
static bool is_zero(const cinn_value *value) {
  if (is_op(value, CINN_OP_CAST)) value = value->operands[0];
  return value->kind == CINN_VALUE_LITERAL && cinn_is_float(value->type) && value->literal.real == 0;
}

static cinn_value *real(cinn_body *body, double number) {
  return cinn_value_literal(body, CINN_TYPE_F32, (cinn_scalar){.real = number});
}
static cinn_value *apply(cinn_body *body, cinn_op op, cinn_value *a, cinn_value *b) {
  return cinn_value_op(body, op, a, b, false);
}
// NULL is the op's identity.
static cinn_value *join(cinn_body *body, cinn_op op, cinn_value *a, cinn_value *b) {
  return a && b ? apply(body, op, a, b) : a ? a : b;
}
static cinn_value *reduction(cinn_body *body, cinn_op op, cinn_value *x) {
  return cinn_value_make(body, (cinn_value){CINN_VALUE_REDUCE, op, CINN_TYPE_F32, .operands = {x}});
}

// Truths are reduced as infinities, so that all states have one type.
static cinn_value *reduce_truths(cinn_body *body, cinn_op op, cinn_value *x) {
  x = cinn_value_select(body, x, real(body, INFINITY), real(body, -INFINITY));
  return apply(body, CINN_OP_LESS, real(body, 0), reduction(body, op, x));
}

static bool depends_on(const cinn_value *value, const cinn_value *source, int depth) {
  for (int i = 0; i < CINN_COUNT(value->operands) && value->kind == CINN_VALUE_OP && depth < DEEPEST; i++)
    if (value->operands[i] && cinn_waits(value->operands[i]) && depends_on(value->operands[i], source, depth + 1))
      return true;
  return value == source;
}

// Which operand moves in `moving - row`, `moving + row` or `moving * positive literal`; -1 for anything else.
static int shifted_operand(const cinn_value *value) {
  cinn_value *const *x = value->operands;
  if (is_op(value, CINN_OP_MUL))
    return x[1]->kind == CINN_VALUE_LITERAL && x[1]->literal.real > 0 && isfinite(x[1]->literal.real) ? 0 : -1;
  if (!is_op(value, CINN_OP_SUB) && !is_op(value, CINN_OP_ADD)) return -1;
  return !cinn_moves(x[1]) ? 0 : is_op(value, CINN_OP_ADD) && !cinn_moves(x[0]) ? 1 : -1;
}

// The exponent with `peak` in place of its scores.
static cinn_value *at_peak(cinn_body *body, cinn_value *exponent, cinn_value *peak) {
  if (!cinn_waits(exponent)) return peak;
  cinn_value *x[] = {exponent->operands[0], exponent->operands[1]}, **moving = &x[shifted_operand(exponent)];
  *moving = at_peak(body, *moving, peak);
  return apply(body, exponent->op, x[0], x[1]);
}

// exp(rate * x + row) is exp(rate * (x - peak)) * exp(rate * peak + row). Both stay in range only if the row's part
// answers to that same peak.
static cinn_separated separate_exponential(separation *self, cinn_value *exponent) {
  cinn_chain *chain = self->chain;
  cinn_body *body = self->body;
  cinn_value *x = exponent;
  double rate = 1;
  while (cinn_waits(x)) {
    int moving = shifted_operand(x);
    if (moving < 0) return inseparable;
    if (x->op == CINN_OP_MUL) rate = (float)(rate * x->operands[1]->literal.real);
    x = x->operands[moving];
  }
  cinn_value *peak = reduction(body, CINN_OP_REDUCE_MAX, x);
  if (!depends_on(exponent, peak, 0) || (chain->peak && (chain->peak != peak || chain->rate != rate)))
    return inseparable;
  cinn_value *shift =
      apply(body, CINN_OP_MIN, apply(body, CINN_OP_MAX, peak, real(body, -FLT_MAX)), real(body, FLT_MAX));
  cinn_value *gap = apply(body, CINN_OP_SUB, x, shift);
  chain->peak = peak;
  chain->rate = rate;
  chain->exponential =
      apply(body, CINN_OP_EXP, rate == 1 ? gap : apply(body, CINN_OP_MUL, gap, real(body, rate)), NULL);
  return (cinn_separated){chain->exponential, .factor = apply(body, CINN_OP_EXP, at_peak(body, exponent, shift), NULL)};
}

static cinn_separated separate(separation *self, cinn_value *value);

static cinn_separated separate_product(separation *self, const cinn_value *value) {
  cinn_body *body = self->body;
  cinn_separated a = separate(self, value->operands[0]), b = separate(self, value->operands[1]);
  if (!a.term || !b.term || (cinn_waits(a.term) && cinn_waits(b.term))) return inseparable;
  cinn_value *one = real(body, 1);
  if (value->op == CINN_OP_MUL)
    return (cinn_separated){a.term == one ? b.term : join(body, CINN_OP_MUL, a.term, b.term == one ? NULL : b.term),
                            join(body, CINN_OP_MUL, a.factor, b.factor), join(body, CINN_OP_OR, a.is_void, b.is_void)};
  if (cinn_waits(b.term) || b.is_void) return inseparable;
  if (b.term != one) a.term = apply(body, CINN_OP_DIV, a.term, b.term);
  if (b.factor) a.factor = apply(body, CINN_OP_DIV, a.factor ? a.factor : one, b.factor);
  return a;
}

// One exponential that is NaN makes their sum so, and with it every quotient of the row.
static bool tests_row_for_nan(separation *self, const cinn_value *condition) {
  if (!is_op(condition, CINN_OP_NOT_EQUAL) || condition->operands[0] != condition->operands[1]) return false;
  cinn_separated tested = separate(self, condition->operands[0]);
  return tested.term && tested.term == self->chain->exponential && tested.factor && !tested.is_void &&
         depends_on(tested.factor, reduction(self->body, CINN_OP_SUM, tested.term), 0);
}

static cinn_separated separate_choice(separation *self, const cinn_value *value) {
  cinn_body *body = self->body;
  cinn_value *condition = value->operands[0];
  bool keeps_if_true = is_zero(value->operands[2]);
  if (!keeps_if_true && !is_zero(value->operands[1])) return inseparable;
  cinn_separated kept = separate(self, value->operands[keeps_if_true ? 1 : 2]);
  if (!kept.term) return inseparable;
  if (cinn_waits(condition) && cinn_moves(condition)) {
    if (!tests_row_for_nan(self, condition)) return inseparable;
    cinn_value *factor = separate(self, condition->operands[0]).factor;
    condition = apply(body, CINN_OP_NOT_EQUAL, factor, factor);
  }
  if (cinn_moves(condition)) {
    cinn_value *zero = real(body, 0);
    kept.term = cinn_value_select(body, condition, keeps_if_true ? kept.term : zero, keeps_if_true ? zero : kept.term);
    // A row that keeps nothing is 0, even if its factor is NaN.
    condition = reduce_truths(body, keeps_if_true ? CINN_OP_REDUCE_MAX : CINN_OP_REDUCE_MIN, condition);
  }
  kept.is_void =
      join(body, CINN_OP_OR, kept.is_void, keeps_if_true ? apply(body, CINN_OP_NOT, condition, NULL) : condition);
  return kept;
}

static cinn_separated separate(separation *self, cinn_value *value) {
  cinn_body *body = self->body;
  if (cinn_compute_type(value->type) != CINN_TYPE_F32 || ++self->steps > MOST_FACTORS) return inseparable;
  if (!cinn_waits(value)) return (cinn_separated){.term = cinn_value_cast(body, value, CINN_TYPE_F32)};
  if (!cinn_moves(value)) return (cinn_separated){real(body, 1), .factor = cinn_value_cast(body, value, CINN_TYPE_F32)};
  if (value->kind != CINN_VALUE_OP) return inseparable;
  switch (value->op) {
  case CINN_OP_CAST: return cinn_type_bytes(value->type) > 1 ? separate(self, value->operands[0]) : inseparable;
  case CINN_OP_EXP: return separate_exponential(self, value->operands[0]);
  case CINN_OP_POW: {
    const cinn_value *base = value->operands[0];
    if (base->kind != CINN_VALUE_LITERAL || !(base->literal.real > 1) || isinf(base->literal.real)) return inseparable;
    return separate_exponential(
        self, apply(body, CINN_OP_MUL, value->operands[1], real(body, (float)log(base->literal.real))));
  }
  case CINN_OP_MUL:
  case CINN_OP_DIV: return separate_product(self, value);
  case CINN_OP_SELECT: return separate_choice(self, value);
  default: return inseparable;
  }
}

cinn_separated cinn_separate(cinn_chain *chain, cinn_value *value) {
  cinn_body *body = chain->body;
  cinn_separated parts = separate(&(separation){chain, body, 0}, value);
  // A sum of nothing is 0, whatever the factor.
  cinn_value *is_empty =
      cinn_value_holds(body, cinn_dim_scale(body->lowering->dims, body->extents[CINN_LOOP_INNER], -1));
  if (parts.factor && is_empty->kind != CINN_VALUE_LITERAL)
    parts.is_void = join(body, CINN_OP_OR, parts.is_void, is_empty);
  return parts;
}

cinn_value *cinn_running_reduction(cinn_chain *chain, cinn_op op, cinn_value *x) {
  cinn_body *body = chain->body;
  bool is_extreme = op == CINN_OP_REDUCE_MAX || op == CINN_OP_REDUCE_MIN;
  if (x->type == CINN_TYPE_BOOL && is_extreme && !cinn_waits(x)) return reduce_truths(body, op, x);
  if (x->type != CINN_TYPE_F32 || cinn_op_has(op, CINN_OP_JUMPS)) return NULL;
  if (!cinn_waits(x)) return reduction(body, op, x);
  if (is_extreme && is_op(x, CINN_OP_SUB) && !cinn_waits(x->operands[0]) && !cinn_moves(x->operands[1]))
    return apply(body, CINN_OP_SUB, reduction(body, op, x->operands[0]), x->operands[1]);
  cinn_separated parts = op == CINN_OP_SUM ? cinn_separate(chain, x) : inseparable;
  if (!parts.term) return NULL;
  cinn_value *sum = join(body, CINN_OP_MUL, reduction(body, op, parts.term), parts.factor);
  return parts.is_void ? cinn_value_select(body, parts.is_void, real(body, 0), sum) : sum;
}
