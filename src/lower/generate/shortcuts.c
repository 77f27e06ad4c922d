#include "lower/generate/shortcuts.h"

#include "lower/generate/nibbles.h"

static cinn_ref multiply(cinn_builder *b, cinn_ref x, cinn_ref y) { return cinn_do_op(b, CINN_OP_MUL, x, y); }
static cinn_ref with_word(cinn_builder *b, cinn_op op, cinn_ref x, int64_t word) {
  return cinn_do_op(b, op, x, cinn_do_number(b, x->type, word));
}

// The power of two that brings x as near to [0.5, 1) as a normal one can, with `flip` applied to its sign bit.
static cinn_ref normalising_factor(cinn_builder *b, cinn_ref x, int32_t flip) {
  cinn_ref bits = cinn_do_bitcast(b, x, CINN_TYPE_I32), exponent = with_word(b, CINN_OP_AND, bits, 0x7f800000);
  exponent = cinn_do_op(b, CINN_OP_SUB, cinn_do_number(b, CINN_TYPE_I32, 0x7e800000), exponent);
  cinn_ref size = with_word(b, CINN_OP_MAX, exponent, 0x00800000), sign = with_word(b, CINN_OP_AND, bits, INT32_MIN);
  return cinn_do_bitcast(b, cinn_do_op(b, CINN_OP_OR, size, with_word(b, CINN_OP_XOR, sign, flip)), CINN_TYPE_F32);
}

// A product with the rounded reciprocal, corrected once by its exact residual, is the correctly rounded quotient
// (Brisebarre, Muller and Raina, 2004) unless that residual underflows. The signs are placed so that -0 survives.
static cinn_ref divide_by_fixed(cinn_builder *b, cinn_ref x, cinn_ref divisor) {
  cinn_ref scaled = multiply(b, divisor, normalising_factor(b, divisor, 0));
  cinn_ref minus_reciprocal = cinn_do_op(b, CINN_OP_DIV, cinn_do_number(b, CINN_TYPE_F32, -1), scaled);
  cinn_ref minus_x = multiply(b, x, normalising_factor(b, divisor, INT32_MIN));
  cinn_ref rough = cinn_named(multiply(b, minus_x, minus_reciprocal), "rough");
  cinn_ref excess = cinn_do_multiply_add(b, rough, scaled, minus_x);
  cinn_ref corrected = cinn_do_multiply_add(b, excess, minus_reciprocal, rough);
  return cinn_do_select(b, cinn_do_op(b, CINN_OP_EQUAL, corrected, corrected), corrected, rough); // 0 and infinities
}

// c + exp(x) for c >= 1, as in a sigmoid.
static bool is_at_least_one(const cinn_value *value) {
  return cinn_value_is(value, CINN_VALUE_OP, CINN_OP_ADD) &&
         cinn_value_is(value->operands[0], CINN_VALUE_OP, CINN_OP_EXP) &&
         value->operands[1]->kind == CINN_VALUE_LITERAL && value->operands[1]->literal.real >= 1;
}

static cinn_ref divide_floats(const cinn_site *site, const cinn_value *value, const cinn_ref *x) {
  cinn_builder *b = site->builder;
  const cinn_lower_options *options = &site->body->lowering->plan->options;
  if (value->type != CINN_TYPE_F32 || options->exact) return NULL;
  if (value->approximate) {
    if (!cinn_is_for_gpu(site->body) || !is_at_least_one(value->operands[1])) return NULL;
    bool is_reciprocal = x[0]->opcode == CINN_DO_CONSTANT && x[0]->constant.real == 1;
    return is_reciprocal ? cinn_do_reciprocal(b, x[1]) : multiply(b, x[0], cinn_do_reciprocal(b, x[1]));
  }
  bool has_multiply_add = options->target.has_multiply_add;
  return has_multiply_add && cinn_moves(value->operands[0]) && !cinn_moves(value->operands[1])
             ? divide_by_fixed(b, x[0], x[1])
             : NULL;
}

cinn_dim cinn_size_dividing(const cinn_body *body, const cinn_value *value) {
  bool divides = value->op == CINN_OP_FLOOR_DIV || value->op == CINN_OP_TRUNC_DIV || value->op == CINN_OP_MOD ||
                 value->op == CINN_OP_FMOD;
  if (!cinn_is_for_gpu(body) || value->kind != CINN_VALUE_OP || !divides) return NULL;
  const cinn_value *divisor = value->operands[1];
  return divisor->kind == CINN_VALUE_INDEX && !divisor->loops ? divisor->dim : NULL;
}

// A GPU has no integer division. Numbers that could be indices are divided as indices are, and others apart.
static cinn_ref divide_by_size(const cinn_site *site, cinn_op op, const cinn_ref *x, cinn_dim size) {
  cinn_builder *b = site->builder;
  cinn_ref n = cinn_do_cast(b, x[0], b->kernel->index_type), answer = cinn_site_divide(site, n, size);
  if (op == CINN_OP_MOD || op == CINN_OP_FMOD)
    answer = cinn_do_op(b, CINN_OP_SUB, n, multiply(b, answer, cinn_do_cast(b, x[1], n->type)));
  cinn_ref result = cinn_do_variable(b, "divided", 0), dividend = cinn_do_variable(b, "dividend", 0);
  cinn_do_set(b, result, NULL, cinn_do_cast(b, answer, CINN_TYPE_I64));
  cinn_do_set(b, dividend, NULL, x[0]); // read back inside the branch, which keeps the slow form there
  cinn_ref bits = cinn_do_fold(b, CINN_OP_OR, with_word(b, CINN_OP_SUB, x[1], 1), x[0]);
  cinn_ref large = with_word(b, CINN_OP_AND, bits, -(int64_t)CINN_LARGEST_NARROW_INDEX);
  cinn_begin_if(b, with_word(b, CINN_OP_NOT_EQUAL, large, 0));
  cinn_do_set(b, result, NULL, cinn_do_op(b, op, cinn_do_get(b, dividend, NULL), x[1]));
  cinn_end(b);
  return cinn_do_get(b, result, NULL);
}

static bool is_widened_index(cinn_ref x) {
  return x->opcode == CINN_DO_OP && x->op == CINN_OP_CAST && x->operands[0]->type == CINN_TYPE_I32;
}

// A position against an i64 that is fixed meanwhile, as in a one-hot: clamping that number changes no answer.
static cinn_ref compare_with_position(const cinn_site *site, const cinn_value *value, const cinn_ref *x) {
  cinn_builder *b = site->builder;
  int side = value->operands[1]->kind == CINN_VALUE_INDEX && cinn_moves(value->operands[1]);
  if (value->operands[side]->kind != CINN_VALUE_INDEX || !cinn_moves(value->operands[side]) ||
      cinn_moves(value->operands[!side]) || !is_widened_index(x[side]))
    return NULL;
  cinn_ref narrow[2], clamped = with_word(b, CINN_OP_MIN, with_word(b, CINN_OP_MAX, x[!side], INT32_MIN), INT32_MAX);
  narrow[side] = x[side]->operands[0];
  narrow[!side] = cinn_do_cast(b, clamped, CINN_TYPE_I32);
  return cinn_do_op(b, value->op, narrow[0], narrow[1]);
}

// (code - zero) * scale is code * scale - zero * scale, whose second product serves a whole group of weights.
static cinn_ref dequantise(const cinn_site *site, const cinn_value *value, const cinn_ref *x) {
  cinn_builder *b = site->builder;
  const cinn_lower_options *options = &site->body->lowering->plan->options;
  cinn_dequantised parts = cinn_match_dequantised(value);
  if (!site->body->operand || !parts.zero || options->exact || !options->target.has_multiply_add) return NULL;
  cinn_ref code = site->values[parts.code->id], zero = site->values[parts.zero->id];
  if (!code || !zero || zero->lanes > 1 || x[1]->lanes > 1) return NULL;
  cinn_ref scale = cinn_do_spread(b, x[1], code->lanes),
           minus_zero = cinn_do_op(b, CINN_OP_NEG, cinn_do_cast(b, zero, CINN_TYPE_F32), NULL);
  return cinn_do_multiply_add(b, cinn_do_cast(b, code, CINN_TYPE_F32), scale, multiply(b, scale, minus_zero));
}

cinn_ref cinn_shortcut(const cinn_site *site, const cinn_value *value, const cinn_ref *x) {
  if (value->op == CINN_OP_DIV) return divide_floats(site, value, x);
  if (value->op == CINN_OP_MUL) return dequantise(site, value, x);
  if (cinn_op_has(value->op, CINN_OP_COMPARES)) return compare_with_position(site, value, x);
  cinn_dim size = cinn_size_dividing(site->body, value);
  return size ? divide_by_size(site, value->op, x, size) : NULL;
}
