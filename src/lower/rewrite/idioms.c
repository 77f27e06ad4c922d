// Exporters spell some integer arithmetic in floats, at many times the cost. Each rewrite here is exact.
#include "lower/rewrite/making.h"

#include <math.h>

static bool is_op(const cinn_node *x, cinn_op op) { return x->op == op && !x->unfused; }
static bool is_number(const cinn_node *x, double number) {
  return x->op == CINN_OP_LITERAL && x->literal.real == number;
}

// The rest of where(low < high, number, rest), or NULL.
static const cinn_node *unless_less(const cinn_node *choice, const cinn_node *x, int side, double number) {
  if (!is_op(choice, CINN_OP_SELECT) || !is_op(choice->operands[0], CINN_OP_LESS) ||
      !is_number(choice->operands[1], number))
    return NULL;
  cinn_node *const *compared = choice->operands[0]->operands;
  return compared[side] == x && is_number(compared[!side], 0) ? choice->operands[2] : NULL;
}

// floor(abs(x)) * sign(x)
static cinn_node *as_truncation(cinn_rewriter *rewriter, const cinn_node *size, const cinn_node *sign) {
  if (!is_op(size, CINN_OP_FLOOR) || !is_op(size->operands[0], CINN_OP_ABS)) return NULL;
  cinn_node *x = size->operands[0]->operands[0];
  const cinn_node *rest = unless_less(sign, x, 1, 1);
  return rest && unless_less(rest, x, 0, -1) == x ? cinn_make_map(rewriter, CINN_OP_TRUNC, x, NULL) : NULL;
}

// A quotient of a short integer by a power of two, on its way to an integer.
static cinn_node *as_integer_quotient(cinn_rewriter *rewriter, const cinn_node *x, cinn_type type) {
  cinn_op op = is_op(x, CINN_OP_FLOOR) ? CINN_OP_FLOOR_DIV : CINN_OP_TRUNC_DIV;
  if (is_op(x, CINN_OP_FLOOR) || is_op(x, CINN_OP_TRUNC)) x = x->operands[0];
  if (!is_op(x, CINN_OP_DIV) || x->type != CINN_TYPE_F32 || x->operands[1]->op != CINN_OP_LITERAL ||
      !is_op(x->operands[0], CINN_OP_CAST))
    return NULL;
  cinn_node *whole = x->operands[0]->operands[0];
  if (is_op(whole, CINN_OP_CAST) && (whole->type == CINN_TYPE_I32 || whole->type == CINN_TYPE_I64))
    whole = whole->operands[0];
  double divisor = x->operands[1]->literal.real;
  bool is_power = divisor >= 1 && divisor <= UINT16_MAX && frexp(divisor, &(int){0}) == 0.5;
  if (!is_power || !cinn_is_integer(whole->type) || cinn_type_bits(whole->type) > 16) return NULL;
  return cinn_make_cast(
      rewriter, cinn_make_with(rewriter, op, cinn_make_cast(rewriter, whole, CINN_TYPE_I32), (int64_t)divisor), type);
}

cinn_node *cinn_plain_idiom(cinn_rewriter *rewriter, const cinn_node *model) {
  if (is_op(model, CINN_OP_MUL) && cinn_is_float(model->type))
    return as_truncation(rewriter, model->operands[0], model->operands[1]);
  bool is_wide = model->type == CINN_TYPE_I32 || model->type == CINN_TYPE_I64;
  return is_op(model, CINN_OP_CAST) && is_wide ? as_integer_quotient(rewriter, model->operands[0], model->type) : NULL;
}
