// The derivatives of elementwise ops.
#include "ir/gradient/sweep.h"

#include <math.h>

static cinn_node *one_minus(cinn_graph *graph, cinn_node *x) { return BINARY(SUB, cinn_number(graph, x, 1), x); }

// As a product, it keeps its precision near 1.
static cinn_node *one_minus_square(cinn_graph *graph, cinn_node *x) {
  cinn_node *below = one_minus(graph, x);
  return BINARY(MUL, below, WITH(ADD, x, 1));
}

static cinn_node *one_plus_square(cinn_graph *graph, cinn_node *x) { return WITH(ADD, cinn_square(graph, x), 1); }

static cinn_node *unary_share(cinn_graph *graph, cinn_op op, cinn_node *x, cinn_node *y, cinn_node *g) {
  switch (op) {
  case CINN_OP_CAST: return g;
  case CINN_OP_NEG: return UNARY(NEG, g);
  case CINN_OP_ABS: return BINARY(MUL, g, cinn_sign(graph, x));
  case CINN_OP_SQRT: return BINARY(DIV, g, WITH(MUL, y, 2));
  case CINN_OP_RSQRT: return BINARY(MUL, g, WITH(MUL, BINARY(MUL, cinn_square(graph, y), y), -0.5));
  case CINN_OP_EXP: return BINARY(MUL, g, y);
  case CINN_OP_EXPM1: return BINARY(MUL, g, UNARY(EXP, x));
  case CINN_OP_LOG: return BINARY(DIV, g, x);
  case CINN_OP_LOG1P: return BINARY(DIV, g, WITH(ADD, x, 1));
  case CINN_OP_TANH: return BINARY(MUL, g, one_minus_square(graph, y));
  case CINN_OP_ERF: return BINARY(MUL, g, WITH(MUL, UNARY(EXP, UNARY(NEG, cinn_square(graph, x))), M_2_SQRTPI));
  case CINN_OP_SIN: return BINARY(MUL, g, UNARY(COS, x));
  case CINN_OP_COS: return BINARY(MUL, g, UNARY(NEG, UNARY(SIN, x)));
  case CINN_OP_TAN: return BINARY(MUL, g, one_plus_square(graph, y));
  case CINN_OP_ASIN: return BINARY(MUL, g, UNARY(RSQRT, one_minus_square(graph, x)));
  case CINN_OP_ACOS: return BINARY(MUL, g, UNARY(NEG, UNARY(RSQRT, one_minus_square(graph, x))));
  case CINN_OP_ATAN: return BINARY(DIV, g, one_plus_square(graph, x));
  case CINN_OP_SINH: return BINARY(MUL, g, UNARY(COSH, x));
  case CINN_OP_COSH: return BINARY(MUL, g, UNARY(SINH, x));
  case CINN_OP_ASINH: return BINARY(MUL, g, UNARY(RSQRT, one_plus_square(graph, x)));
  case CINN_OP_ACOSH: return BINARY(MUL, g, UNARY(RSQRT, UNARY(NEG, one_minus_square(graph, x))));
  case CINN_OP_ATANH: return BINARY(DIV, g, one_minus_square(graph, x));
  default: CINN_ENSURE(graph->context, false);
  }
}

// In a / (c + exp(z)), as in a sigmoid, the share goes straight to z. By way of the exponential it would be 0 * inf.
static bool skips_to_exponent(cinn_reversal *self, cinn_node *quotient, cinn_node *g) {
  cinn_graph *graph = self->graph;
  const cinn_node *divisor = quotient->operands[1];
  for (int side = 0; divisor->op == CINN_OP_ADD && side < 2; side++) {
    const cinn_node *power = divisor->operands[side], *rest = divisor->operands[!side];
    if (power->op != CINN_OP_EXP || rest->op != CINN_OP_LITERAL || !cinn_is_active(self, power)) continue;
    cinn_node *e = cinn_primal(self, power), *b = cinn_primal(self, divisor), *one = cinn_number(graph, e, 1);
    cinn_node *overflows = WITH(EQUAL, e, INFINITY), *part = cinn_select(graph, overflows, one, BINARY(DIV, e, b));
    cinn_node *share = UNARY(NEG, BINARY(MUL, BINARY(MUL, g, cinn_primal(self, quotient)), part));
    cinn_accumulate(self, power->operands[0], (cinn_use){quotient, 1}, share);
    return true;
  }
  return false;
}

static cinn_node *divisor_share(cinn_reversal *self, cinn_node *quotient, cinn_node *g) {
  cinn_graph *graph = self->graph;
  if (skips_to_exponent(self, quotient, g)) return NULL;
  bool divides_rows = cinn_has_size_one(graph, quotient->operands[1], 1) && !cinn_has_size_one(graph, quotient, 1);
  cinn_node *weighted = divides_rows ? cinn_moment(self, quotient) : BINARY(MUL, g, cinn_primal(self, quotient));
  return UNARY(NEG, BINARY(DIV, weighted, cinn_primal(self, quotient->operands[1])));
}

// Ties share evenly, so that a smooth function that is written with a maximum, as softplus is, has its true slope.
static cinn_node *extreme_share(cinn_graph *graph, cinn_node *low, cinn_node *high, cinn_node *g) {
  cinn_node *is_tie = BINARY(EQUAL, low, high), *half = WITH(MUL, g, 0.5);
  cinn_node *share = cinn_select(graph, is_tie, half, g);
  return cinn_except_where(graph, BINARY(LESS, high, low), share);
}

static cinn_node *power_share(cinn_graph *graph, int operand, cinn_node *a, cinn_node *b, cinn_node *y, cinn_node *g) {
  if (operand == 0) {
    cinn_node *share = BINARY(MUL, g, BINARY(MUL, b, BINARY(POW, a, WITH(SUB, b, 1))));
    return cinn_except_where(graph, WITH(EQUAL, b, 0), share);
  }
  cinn_node *share = BINARY(MUL, g, BINARY(MUL, y, UNARY(LOG, a)));
  return cinn_except_where(graph, WITH(EQUAL, a, 0), share);
}

cinn_node *cinn_elementwise_share(cinn_reversal *self, cinn_node *node, int operand, cinn_node *g) {
  cinn_graph *graph = self->graph;
  if (node->op == CINN_OP_SELECT)
    return (operand == 1 ? cinn_only_where : cinn_except_where)(graph, self->adjoints[node->operands[0]->id].again, g);
  cinn_node *y = cinn_primal(self, node), *own = cinn_primal(self, node->operands[operand]);
  if (node->operand_count == 1) return unary_share(graph, node->op, own, y, g);
  cinn_node *other = cinn_primal(self, node->operands[!operand]), *a = operand ? other : own,
            *b = operand ? own : other;
  switch (node->op) {
  case CINN_OP_ADD: return g;
  case CINN_OP_SUB: return operand ? UNARY(NEG, g) : g;
  case CINN_OP_MUL: return BINARY(MUL, g, other);
  case CINN_OP_DIV: return operand ? divisor_share(self, node, g) : BINARY(DIV, g, b);
  case CINN_OP_FMOD:
  case CINN_OP_MOD: return operand ? BINARY(MUL, g, UNARY(ROUND, BINARY(DIV, BINARY(SUB, y, a), b))) : g;
  case CINN_OP_POW: return power_share(graph, operand, a, b, y, g);
  case CINN_OP_MIN: return extreme_share(graph, own, other, g);
  case CINN_OP_MAX: return extreme_share(graph, other, own, g);
  case CINN_OP_ATAN2: {
    cinn_node *square = cinn_square(graph, a), *length = BINARY(ADD, square, cinn_square(graph, b));
    return BINARY(MUL, g, BINARY(DIV, operand ? UNARY(NEG, a) : b, length));
  }
  default: CINN_ENSURE(graph->context, false);
  }
}
