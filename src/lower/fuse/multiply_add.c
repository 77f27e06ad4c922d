// Which products may go into a sum unrounded, as one multiply-add.
//
// That is quicker and, alone, more accurate. But it breaks equalities: in a * b - c * d one product would be rounded
// and the other not, so equal ones would leave a residue, perhaps negative under a root. A product therefore stays
// rounded wherever it can meet its equal.
#include "base/arithmetic.h"
#include "lower/fuse/body.h"

#include <float.h>
#include <math.h>

enum { DEEPEST = 6 };

static bool is_op(const cinn_value *value, cinn_op op) { return cinn_value_is(value, CINN_VALUE_OP, op); }
static bool is_sum(const cinn_value *value) { return is_op(value, CINN_OP_ADD) || is_op(value, CINN_OP_SUB); }

// Whether an op gives an element of an operand, but for its sign.
static bool passes_on(cinn_op op) {
  return op == CINN_OP_NEG || op == CINN_OP_ABS || op == CINN_OP_SELECT || op == CINN_OP_MIN || op == CINN_OP_MAX ||
         op == CINN_OP_REDUCE_MIN || op == CINN_OP_REDUCE_MAX || op == CINN_OP_BREAK ||
         cinn_op_has(op, CINN_OP_IS_MOVEMENT);
}

static double fraction_of(const cinn_value *literal) { return frexp(fabs(literal->literal.real), &(int){0}); }

static int type_bits(cinn_type type) {
  return type == CINN_TYPE_F64        ? DBL_MANT_DIG
         : type == CINN_TYPE_BF16     ? 8
         : cinn_is_narrow_float(type) ? 11
         : cinn_is_float(type)        ? FLT_MANT_DIG
                                      : 8 * cinn_type_bytes(type);
}

// At most how many bits lie from a value's first 1 to its last. A power of two counts as none.
static int significant_bits(const cinn_value *value, int depth) {
  if (value->kind == CINN_VALUE_LITERAL) {
    int bits = 0;
    while (isfinite(value->literal.real) && fmod(ldexp(fraction_of(value), bits), 1) != 0) bits++;
    return bits > 1 ? bits : 0;
  }
  if (is_op(value, CINN_OP_CAST))
    return value->operands[0]->type == CINN_TYPE_BOOL
               ? 0
               : (int)cinn_min(type_bits(value->type), type_bits(value->operands[0]->type));
  if (value->kind != CINN_VALUE_OP || !passes_on(value->op) || depth == DEEPEST) return type_bits(value->type);
  int64_t bits = 0;
  for (int i = value->op == CINN_OP_SELECT; i < CINN_COUNT(value->operands) && value->operands[i]; i++)
    bits = cinn_max(bits, significant_bits(value->operands[i], depth + 1));
  return (int)bits;
}

// As the product of two 16-bit floats is.
static bool is_exact(const cinn_value *product) {
  return significant_bits(product->operands[0], 0) + significant_bits(product->operands[1], 0) <=
         type_bits(product->type);
}

// A product, one that another kernel has stored, or a sum of nothing else.
static bool is_made_of_products(const cinn_value *value, int depth) {
  if (value->kind == CINN_VALUE_LOAD) {
    const cinn_node *node = value->node;
    for (; passes_on(node->op) && depth < DEEPEST; depth++) node = node->operands[node->op == CINN_OP_SELECT];
    return node->op == CINN_OP_MUL || node->op == CINN_OP_DIV;
  }
  if (is_op(value, CINN_OP_MUL)) return true;
  if (!is_sum(value) && !passes_on(value->op)) return false;
  if (depth == DEEPEST) return true;
  bool any = false, all = true;
  for (int i = 0; i < CINN_COUNT(value->operands) && value->operands[i]; i++) {
    const cinn_value *x = value->operands[i];
    bool is_product = is_made_of_products(x, depth + 1);
    any |= is_product;
    all &= is_product || (x->kind == CINN_VALUE_LITERAL && x->literal.real == 0);
  }
  return is_sum(value) ? all : any;
}

// As in 0.9 * m + 0.1 * g, whose terms are equal only by chance.
static bool have_unlike_constants(const cinn_value *a, const cinn_value *b) {
  if (!is_op(a, CINN_OP_MUL) || !is_op(b, CINN_OP_MUL)) return false;
  const cinn_value *x = a->operands[1], *y = b->operands[1];
  return x->kind == CINN_VALUE_LITERAL && y->kind == CINN_VALUE_LITERAL && fraction_of(x) != fraction_of(y);
}

static void keep_rounded(cinn_value *value, int depth) {
  if (is_op(value, CINN_OP_MUL) && value->approximate) value->approximate = is_exact(value);
  if (value->kind != CINN_VALUE_OP || !(is_sum(value) || passes_on(value->op)) || depth == DEEPEST) return;
  for (int i = 0; i < CINN_COUNT(value->operands) && value->operands[i]; i++)
    keep_rounded(value->operands[i], depth + 1);
}

void cinn_allow_multiply_adds(cinn_body *body) {
  if (body->lowering->plan->options.exact) return;
  int *uses = CINN_ARRAY(body->lowering->context, int, (size_t)body->values.count);
  CINN_EACH (value, body->values)
    CINN_EACH (input, (*value)->inputs) uses[(*input)->id]++;
  CINN_EACH (result, body->results) uses[result->value->id]++;
  if (body->operand) uses[body->operand->id]++;
  CINN_EACH (rider, body->riders) uses[(*rider)->id]++;
  CINN_EACH (item, body->values) {
    cinn_value *value = *item, *const *x = value->operands;
    if (!cinn_is_float(value->type)) continue;
    // All users must see one number: x * y - max(x * y) must reach 0. Outside the inner loop rounding costs little.
    if (is_op(value, CINN_OP_MUL))
      value->approximate = (uses[value->id] == 1 && (value->loops & CINN_IN_INNER)) || is_exact(value);
    // A reduction's terms are never kept rounded, unrolled or not.
    if (is_sum(value) && !value->approximate && is_made_of_products(x[0], 0) && is_made_of_products(x[1], 0) &&
        !have_unlike_constants(x[0], x[1]))
      keep_rounded(value, 0);
  }
}
