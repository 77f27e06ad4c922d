// The values of a body, and the algebra on them.
#include "lower/fuse/body.h"

#include <float.h>
#include <math.h>

static void add_places(cinn_body *body, cinn_value *value, cinn_dim dim) {
  for (int i = 0; dim && (dim->loops & CINN_IN_DATA) && i < dim->term_count; i++)
    for (int k = 0; k < dim->terms[i].monomial->degree; k++) {
      const cinn_atom *atom = dim->terms[i].monomial->atoms[k];
      if (atom->kind == CINN_ATOM_INDEX && atom->owner) CINN_PUSH(body->lowering->context, value->inputs, atom->owner);
      if (atom->kind <= CINN_ATOM_INDEX) continue;
      add_places(body, value, atom->left);
      add_places(body, value, atom->right);
    }
}

cinn_value *cinn_value_make(cinn_body *body, cinn_value model) {
  cinn_context *context = body->lowering->context;
  int64_t key[] = {model.kind,
                   model.op,
                   model.type,
                   model.dim ? model.dim->id : -1,
                   model.literal.integer,
                   model.node ? model.node->id : -1,
                   model.approximate,
                   -1,
                   -1,
                   -1};
  for (int i = 0; i < 3; i++)
    if (model.operands[i]) key[CINN_COUNT(key) - 3 + i] = model.operands[i]->id;
  cinn_value *value = cinn_map_get(&body->shared_values, key, sizeof key);
  if (value) return value;
  value = cinn_copy(context, &model, 1, sizeof model);
  value->id = body->values.count;
  for (int i = 0; i < 3; i++)
    if (value->operands[i]) CINN_PUSH(context, value->inputs, value->operands[i]);
  add_places(body, value, value->dim);
  value->loops = value->dim ? value->dim->loops : 0;
  CINN_EACH (input, value->inputs) {
    value->loops |= (*input)->loops;
    value->needs |= (*input)->needs;
  }
  if (value->kind == CINN_VALUE_LOAD)
    value->needs |= CINN_NEEDS_LOAD | (cinn_moves(value) ? CINN_NEEDS_MOVING_LOAD : 0);
  if (value->kind == CINN_VALUE_PRODUCT) value->needs |= CINN_NEEDS_PRODUCT;
  if (value->kind == CINN_VALUE_REDUCE) value->needs |= CINN_NEEDS_REDUCTION;
  if (value->kind == CINN_VALUE_REDUCE) value->loops = CINN_IN_OUTER;
  if (value->kind == CINN_VALUE_ORDERED) value->loops = CINN_IN_INNER | CINN_IN_OUTER;
  if (value->kind == CINN_VALUE_PRODUCT) value->loops = CINN_IN_INNER | CINN_IN_OUTER;
  CINN_PUSH(context, body->values, value);
  cinn_map_put(context, &body->shared_values, key, sizeof key, value);
  return value;
}

cinn_value *cinn_value_literal(cinn_body *body, cinn_type type, cinn_scalar literal) {
  return cinn_value_make(body, (cinn_value){CINN_VALUE_LITERAL, .type = cinn_compute_type(type), .literal = literal});
}

static cinn_value *real(cinn_body *body, cinn_type type, double number) {
  return cinn_value_literal(body, type, cinn_scalar_cast(CINN_TYPE_F64, type, (cinn_scalar){.real = number}));
}

static bool is_number(const cinn_value *value, double number) {
  return value->kind == CINN_VALUE_LITERAL &&
         (cinn_is_float(value->type) ? value->literal.real : (double)value->literal.integer) == number;
}

cinn_value *cinn_value_index(cinn_body *body, cinn_dim dim) {
  if (cinn_dim_is_constant(dim))
    return cinn_value_literal(body, CINN_TYPE_I64, (cinn_scalar){.integer = dim->constant});
  return cinn_value_make(body, (cinn_value){CINN_VALUE_INDEX, .type = CINN_TYPE_I64, .dim = dim});
}

// (x // d) % n >= p is x % (d * n) >= d * p, which needs one division less.
static cinn_dim without_quotient(cinn_dims *dims, cinn_dim dim) {
  for (int i = 0; i < dim->term_count; i++) {
    const cinn_atom *mod = dim->terms[i].monomial->atoms[0];
    const cinn_atom *div = mod->kind == CINN_ATOM_MOD && mod->loops ? cinn_dim_as_atom(mod->left) : NULL;
    if (!div || div->kind != CINN_ATOM_DIV || div->right->loops || mod->right->loops) continue;
    cinn_dim sizes = cinn_dim_sub(dims, dim, mod->self);
    if (sizes->loops || cinn_dim_range(sizes).high > 0 ||
        !cinn_dim_holds(dims, cinn_dim_scale(dims, sizes, -1), CINN_AT_MOST, mod->right))
      continue;
    return cinn_dim_add(dims, cinn_dim_mod(dims, div->left, cinn_dim_mul(dims, div->right, mod->right)),
                        cinn_dim_mul(dims, div->right, sizes));
  }
  return dim;
}

cinn_value *cinn_value_holds(cinn_body *body, cinn_dim dim) {
  cinn_dims *dims = body->lowering->dims;
  cinn_answer known = cinn_dim_compare(dims, cinn_dim_constant(dims, 0), CINN_AT_MOST, dim);
  if (known != CINN_UNKNOWN)
    return cinn_value_literal(body, CINN_TYPE_BOOL, (cinn_scalar){.integer = known == CINN_YES});
  return cinn_value_make(body,
                         (cinn_value){CINN_VALUE_HOLDS, .type = CINN_TYPE_BOOL, .dim = without_quotient(dims, dim)});
}

static cinn_value *plain(cinn_body *body, cinn_op op, cinn_value *a, cinn_value *b) {
  cinn_type type = cinn_op_has(op, CINN_OP_COMPARES) ? CINN_TYPE_BOOL : a->type;
  return cinn_value_make(body, (cinn_value){CINN_VALUE_OP, op, type, .operands = {a, b}});
}

cinn_value *cinn_value_both(cinn_body *body, cinn_value *a, cinn_value *b) {
  if (b && is_number(b, 1)) b = NULL;
  return !a ? b : !b || a == b ? a : plain(body, CINN_OP_AND, a, b);
}

static cinn_value *bitcast(cinn_body *body, cinn_value *x, cinn_type type) {
  return cinn_value_make(body, (cinn_value){CINN_VALUE_OP, CINN_OP_BITCAST, type, .operands = {x}});
}

// An f32 that rounds to any narrower float as the f64 itself would: inexact results get an odd last bit.
static cinn_value *round_to_odd(cinn_body *body, cinn_value *x) {
  cinn_value *nearest = cinn_value_cast(body, x, CINN_TYPE_F32), *bits = bitcast(body, nearest, CINN_TYPE_I32);
  cinn_value *got = plain(body, CINN_OP_ABS, cinn_value_cast(body, nearest, CINN_TYPE_F64), NULL);
  cinn_value *wanted = plain(body, CINN_OP_ABS, x, NULL), *one = real(body, CINN_TYPE_I32, 1);
  cinn_value *above = plain(body, CINN_OP_OR, plain(body, CINN_OP_SUB, bits, one), one);
  bits = cinn_value_select(body, plain(body, CINN_OP_LESS, got, wanted), plain(body, CINN_OP_OR, bits, one), bits);
  return bitcast(body, cinn_value_select(body, plain(body, CINN_OP_LESS, wanted, got), above, bits), CINN_TYPE_F32);
}

// A float that rounds to bf16 as the integer itself would. In a large one, the low bits count only as one odd bit.
static cinn_value *keep_tie_breaker(cinn_body *body, cinn_value *x) {
  cinn_value *low = real(body, x->type, 0x7ff);
  cinn_value *odd = plain(body, CINN_OP_OR, x, plain(body, CINN_OP_ADD, plain(body, CINN_OP_AND, x, low), low));
  odd = plain(body, CINN_OP_AND, odd, plain(body, CINN_OP_NOT, low, NULL));
  cinn_value *size = plain(body, CINN_OP_ABS, cinn_value_cast(body, x, CINN_TYPE_F32), NULL);
  x = cinn_value_select(body, plain(body, CINN_OP_LESS, size, real(body, CINN_TYPE_F32, 0x1p24)), x, odd);
  return cinn_value_cast(body, x, cinn_type_bytes(x->type) == 8 ? CINN_TYPE_F64 : CINN_TYPE_F32);
}

static cinn_range range_within(const cinn_value *x, int depth) {
  enum { DEEPEST = 6, LARGEST = 1 << 30 };
  cinn_range all = {cinn_scalar_lowest(x->type).integer,
                    x->type == CINN_TYPE_U64 ? INT64_MAX : cinn_scalar_highest(x->type).integer},
             own[2];
  if (x->kind == CINN_VALUE_LITERAL && x->literal.integer >= all.low)
    return (cinn_range){x->literal.integer, x->literal.integer};
  if (x->kind != CINN_VALUE_OP || depth == DEEPEST || cinn_is_float(x->operands[0]->type)) return all;
  bool is_small[2] = {0};
  for (int i = 0; i < 2 && x->operands[i]; i++) {
    own[i] = range_within(x->operands[i], depth + 1);
    is_small[i] = own[i].low > -LARGEST && own[i].high < LARGEST;
  }
  cinn_range found = all;
  if (x->op == CINN_OP_CAST && is_small[0]) found = own[0];
  if (x->op == CINN_OP_AND && is_small[1] && own[1].low >= 0) found = (cinn_range){0, own[1].high};
  if (x->op == CINN_OP_SHIFT_RIGHT && is_small[0] && own[0].low >= 0) found = (cinn_range){0, own[0].high};
  if (is_small[0] && is_small[1]) {
    if (x->op == CINN_OP_ADD) found = (cinn_range){own[0].low + own[1].low, own[0].high + own[1].high};
    if (x->op == CINN_OP_SUB) found = (cinn_range){own[0].low - own[1].high, own[0].high - own[1].low};
    if (x->op == CINN_OP_XOR && own[0].low >= 0 && own[1].low >= 0) found = (cinn_range){0, own[0].high + own[1].high};
  }
  return found.low >= all.low && found.high <= all.high ? found : all;
}

cinn_range cinn_value_range(const cinn_value *x) { return range_within(x, 0); }

cinn_value *cinn_value_cast(cinn_body *body, cinn_value *x, cinn_type type) {
  if (x->type == type) return x;
  if (x->kind == CINN_VALUE_LITERAL && !cinn_is_narrow_float(type))
    return cinn_value_literal(body, type, cinn_scalar_cast(x->type, type, x->literal));
  // The other narrow types end far below the first integer that f32 would round.
  if (type == CINN_TYPE_BF16 && cinn_is_integer(x->type) && cinn_type_bytes(x->type) >= 4)
    x = keep_tie_breaker(body, x);
  if (x->type == CINN_TYPE_F64 && cinn_is_narrow_float(type)) x = round_to_odd(body, x);
  if (type != CINN_TYPE_F32 && (cinn_is_narrow_float(x->type) || cinn_is_narrow_float(type)))
    x = cinn_value_cast(body, x, CINN_TYPE_F32);
  return cinn_value_make(body, (cinn_value){CINN_VALUE_OP, CINN_OP_CAST, type, .operands = {x}});
}

static cinn_value *widen(cinn_body *body, cinn_value *x) {
  return x ? cinn_value_cast(body, x, cinn_compute_type(x->type)) : NULL;
}

cinn_value *cinn_value_select(cinn_body *body, cinn_value *condition, cinn_value *yes, cinn_value *no) {
  if (yes == no || is_number(condition, 1)) return yes;
  if (is_number(condition, 0)) return no;
  if (yes->type != no->type) {
    yes = widen(body, yes);
    no = widen(body, no);
  }
  return cinn_value_make(body,
                         (cinn_value){CINN_VALUE_OP, CINN_OP_SELECT, yes->type, .operands = {condition, yes, no}});
}

cinn_dim cinn_value_as_dim(cinn_body *body, const cinn_value *value) {
  enum { LARGEST_FOLDED = 1 << 24 };
  if (value->kind == CINN_VALUE_INDEX) return value->dim;
  if (value->kind != CINN_VALUE_LITERAL || value->type != CINN_TYPE_I64) return NULL;
  int64_t number = value->literal.integer;
  return number < -LARGEST_FOLDED || number > LARGEST_FOLDED ? NULL : cinn_dim_constant(body->lowering->dims, number);
}

static double largest_magnitude(cinn_dim dim) {
  cinn_range range = cinn_dim_range(dim);
  return fmax(fabs((double)range.low), fabs((double)range.high));
}

// Arithmetic on positions and sizes stays symbolic where it cannot wrap. It then runs at the width of indices, and
// gathers see through it.
static cinn_value *fold_indices(cinn_body *body, cinn_op op, cinn_value *left, cinn_value *right) {
  cinn_dims *dims = body->lowering->dims;
  cinn_dim a = cinn_value_as_dim(body, left), b = right ? cinn_value_as_dim(body, right) : a;
  if (!a || !b) return NULL;
  double x = largest_magnitude(a), y = largest_magnitude(b);
  if ((op == CINN_OP_MUL ? x * y : x + y) > 0x1p62) return NULL;
  bool divisible = cinn_dim_range(b).low > 0, natural = divisible && cinn_dim_range(a).low >= 0;
  cinn_dim gap = cinn_dim_sub(dims, b, a);
  switch (op) {
  case CINN_OP_NEG: return cinn_value_index(body, cinn_dim_scale(dims, a, -1));
  case CINN_OP_ADD: return cinn_value_index(body, cinn_dim_add(dims, a, b));
  case CINN_OP_SUB: return cinn_value_index(body, cinn_dim_sub(dims, a, b));
  case CINN_OP_MUL: return cinn_value_index(body, cinn_dim_mul(dims, a, b));
  case CINN_OP_MIN: return cinn_value_index(body, cinn_dim_min(dims, a, b));
  case CINN_OP_MAX: return cinn_value_index(body, cinn_dim_max(dims, a, b));
  case CINN_OP_FLOOR_DIV: return divisible ? cinn_value_index(body, cinn_dim_div(dims, a, b)) : NULL;
  case CINN_OP_TRUNC_DIV: return natural ? cinn_value_index(body, cinn_dim_div(dims, a, b)) : NULL;
  case CINN_OP_MOD: return divisible ? cinn_value_index(body, cinn_dim_mod(dims, a, b)) : NULL;
  case CINN_OP_FMOD: return natural ? cinn_value_index(body, cinn_dim_mod(dims, a, b)) : NULL;
  case CINN_OP_LESS: return cinn_value_holds(body, cinn_dim_offset(dims, gap, -1));
  case CINN_OP_LESS_EQUAL: return cinn_value_holds(body, gap);
  default: return NULL;
  }
}

// Subtracting exponent fields divides powers of two.
cinn_value *cinn_value_weight(cinn_body *body, cinn_type type) {
  cinn_dim length = body->extents[CINN_LOOP_INNER];
  if (cinn_dim_range(length).high < CINN_LONGEST_CHAIN) return NULL;
  if (cinn_dim_is_constant(length))
    return real(body, type, ldexp(CINN_LONGEST_CHAIN, -1 - ilogb((double)length->constant)));
  cinn_value *count = cinn_value_cast(body, cinn_value_index(body, length), CINN_TYPE_F32);
  cinn_value *exponent =
      plain(body, CINN_OP_AND, bitcast(body, count, CINN_TYPE_I32), real(body, CINN_TYPE_I32, 0x7f800000));
  const int shortest = (127 + __builtin_ctz(CINN_LONGEST_CHAIN / 2)) << 23, one = 127 << 23;
  exponent = plain(body, CINN_OP_MAX, exponent, real(body, CINN_TYPE_I32, shortest));
  exponent = plain(body, CINN_OP_SUB, real(body, CINN_TYPE_I32, (int32_t)((uint32_t)one + shortest)), exponent);
  return cinn_value_cast(body, bitcast(body, exponent, CINN_TYPE_F32), type);
}

const cinn_value *cinn_match_exp_sum(const cinn_value *value) {
  if (!cinn_value_is(value, CINN_VALUE_REDUCE, CINN_OP_SUM) ||
      !cinn_value_is(value->operands[0], CINN_VALUE_OP, CINN_OP_EXP))
    return NULL;
  const cinn_value *shifted = value->operands[0]->operands[0];
  if (!cinn_value_is(shifted, CINN_VALUE_OP, CINN_OP_SUB)) return NULL;
  const cinn_value *peak = shifted->operands[1];
  while (cinn_value_is(peak, CINN_VALUE_OP, CINN_OP_MIN) || cinn_value_is(peak, CINN_VALUE_OP, CINN_OP_MAX)) {
    const cinn_value *limit = peak->operands[1];
    if (limit->kind != CINN_VALUE_LITERAL || !isfinite(limit->literal.real)) return NULL;
    peak = peak->operands[0];
  }
  return cinn_value_is(peak, CINN_VALUE_REDUCE, CINN_OP_REDUCE_MAX) && peak->operands[0] == shifted->operands[0]
             ? shifted
             : NULL;
}

const cinn_value *cinn_match_square_sum(const cinn_value *value) {
  if (!cinn_value_is(value, CINN_VALUE_REDUCE, CINN_OP_SUM) || !cinn_is_float(value->type)) return NULL;
  const cinn_value *square = value->operands[0], *centred = square->operands[0];
  if (!cinn_value_is(square, CINN_VALUE_OP, CINN_OP_MUL) || centred != square->operands[1] ||
      !cinn_value_is(centred, CINN_VALUE_OP, CINN_OP_SUB))
    return NULL;
  const cinn_value *mean = centred->operands[1];
  if (!cinn_value_is(mean, CINN_VALUE_OP, CINN_OP_DIV) && !cinn_value_is(mean, CINN_VALUE_OP, CINN_OP_MUL)) return NULL;
  const cinn_value *total = mean->operands[0];
  bool is_mean = cinn_value_is(total, CINN_VALUE_REDUCE, CINN_OP_SUM) && total->operands[0] == centred->operands[0];
  return is_mean && !mean->operands[1]->loops ? centred : NULL;
}

static bool has_finite_reciprocal(const cinn_value *value) {
  if (value->kind == CINN_VALUE_LITERAL) return fabs(value->literal.real) >= FLT_MIN;
  const cinn_value *shifted = cinn_match_exp_sum(value); // unclamped, its largest term is 1
  return cinn_value_is(value, CINN_VALUE_OP, CINN_OP_SQRT) ||
         (shifted && shifted->operands[1]->kind == CINN_VALUE_REDUCE);
}

// a / b as a product, with the division outside the inner loop. A subnormal b is scaled first.
static cinn_value *times_reciprocal(cinn_body *body, cinn_value *a, cinn_value *b) {
  cinn_value *one = real(body, a->type, 1);
  if (has_finite_reciprocal(b)) {
    bool known = b->kind == CINN_VALUE_LITERAL;
    return plain(body, CINN_OP_MUL, a,
                 known ? real(body, a->type, 1 / b->literal.real) : cinn_value_op(body, CINN_OP_DIV, one, b, false));
  }
  cinn_value *tiny = plain(body, CINN_OP_LESS, plain(body, CINN_OP_ABS, b, NULL), real(body, a->type, FLT_MIN));
  cinn_value *scale = cinn_value_select(body, tiny, real(body, a->type, 0x1p24), one);
  cinn_value *reciprocal = plain(body, CINN_OP_DIV, one, plain(body, CINN_OP_MUL, b, scale));
  return plain(body, CINN_OP_MUL, plain(body, CINN_OP_MUL, a, reciprocal), scale);
}

static cinn_value *simplify_power(cinn_body *body, cinn_value *x, const cinn_value *exponent, bool precise) {
  if (is_number(exponent, 1)) return x;
  if (is_number(exponent, 2)) return plain(body, CINN_OP_MUL, x, x);
  if (body->lowering->plan->options.exact) return NULL;
  if (is_number(exponent, 3)) return plain(body, CINN_OP_MUL, plain(body, CINN_OP_MUL, x, x), x);
  if (!cinn_is_float(x->type)) return NULL;
  if (is_number(exponent, -1)) return cinn_value_op(body, CINN_OP_DIV, real(body, x->type, 1), x, precise);
  bool is_root = is_number(exponent, 0.5);
  if (!is_root && !is_number(exponent, -0.5)) return NULL;
  // pow takes -0 as 0 and -inf as inf, which the roots do not.
  cinn_value *positive =
      cinn_value_select(body, plain(body, CINN_OP_EQUAL, x, real(body, x->type, -INFINITY)),
                        real(body, x->type, INFINITY), plain(body, CINN_OP_ADD, x, real(body, x->type, 0)));
  return cinn_value_op(body, is_root ? CINN_OP_SQRT : CINN_OP_RSQRT, positive, NULL, precise);
}

// 1 + erf(x), as in GELU, needs only a small absolute error, and so has no need of erf's separate formula near 0.
// erfc(t) is exp(-t * p(t)) within 1.1e-7, for a minimax p that keeps rising, so that the tail goes to 0.
static cinn_value *one_plus_erf(cinn_body *body, cinn_value *x) {
  static const double falling_powers[] = {1.22797237e-05, -0.000150783482, 0.000529141282, 0.00132907159,
                                          -0.0202369001,  0.103193469,     0.636546016,    1.1283834};
  cinn_value *t = plain(body, CINN_OP_ABS, x, NULL), *exponent = NULL;
  for (int i = 0; i < CINN_COUNT(falling_powers); i++) {
    cinn_value *coefficient = real(body, x->type, -falling_powers[i]);
    exponent = plain(body, CINN_OP_MUL, t, exponent ? plain(body, CINN_OP_ADD, exponent, coefficient) : coefficient);
  }
  cinn_value *tail = cinn_value_op(body, CINN_OP_EXP, exponent, NULL, false);
  return cinn_value_select(body, plain(body, CINN_OP_LESS, x, real(body, x->type, 0)), tail,
                           plain(body, CINN_OP_SUB, real(body, x->type, 2), tail));
}

static bool is_natural(const cinn_value *x) { return cinn_value_range(x).low >= 0; }

static cinn_value *divide_by_shifting(cinn_body *body, cinn_op op, cinn_value *a, const cinn_value *b) {
  int64_t divisor = b->kind == CINN_VALUE_LITERAL && cinn_is_integer(b->type) ? b->literal.integer : 0;
  if (divisor <= 0 || (divisor & (divisor - 1))) return NULL;
  if (op == CINN_OP_MOD || (op == CINN_OP_FMOD && is_natural(a)))
    return plain(body, CINN_OP_AND, a, cinn_value_literal(body, a->type, (cinn_scalar){.integer = divisor - 1}));
  if (op != CINN_OP_FLOOR_DIV && (op != CINN_OP_TRUNC_DIV || !is_natural(a))) return NULL;
  return plain(body, CINN_OP_SHIFT_RIGHT, a, real(body, a->type, __builtin_ctzll((uint64_t)divisor)));
}

cinn_value *cinn_value_op(cinn_body *body, cinn_op op, cinn_value *a, cinn_value *b, bool precise) {
  a = widen(body, a);
  b = widen(body, b);
  if (b && a->kind == CINN_VALUE_LITERAL && b->kind != CINN_VALUE_LITERAL && cinn_op_has(op, CINN_OP_COMMUTES))
    return cinn_value_op(body, op, b, a, precise);
  cinn_value *simpler = fold_indices(body, op, a, b);
  if (!simpler && b && op == CINN_OP_POW) simpler = simplify_power(body, a, b, precise);
  if (!simpler && b) simpler = divide_by_shifting(body, op, a, b);
  if (simpler) return simpler;
  if (op == CINN_OP_AND && b && is_number(b, 15) && cinn_value_range(a).low >= 0 && cinn_value_range(a).high <= 15 &&
      a->type != CINN_TYPE_U64)
    return a;
  if (op == CINN_OP_NOT && a->kind == CINN_VALUE_LITERAL && a->type == CINN_TYPE_BOOL)
    return real(body, a->type, is_number(a, 0));
  if (precise || a->type != CINN_TYPE_F32 || body->lowering->plan->options.exact) return plain(body, op, a, b);
  if (b && op == CINN_OP_ADD && is_number(b, 1) && cinn_value_is(a, CINN_VALUE_OP, CINN_OP_ERF))
    return one_plus_erf(body, a->operands[0]);
  if (b && op == CINN_OP_DIV) {
    if (is_number(a, 1) && cinn_value_is(b, CINN_VALUE_OP, CINN_OP_SQRT))
      return cinn_value_op(body, CINN_OP_RSQRT, b->operands[0], NULL, false);
    if (a->loops & ~b->loops & CINN_IN_INNER) return times_reciprocal(body, a, b);
  }
  // Outside the inner loop accuracy costs little.
  bool inner = (a->loops | (b ? b->loops : 0)) & CINN_IN_INNER;
  cinn_value model = {CINN_VALUE_OP, op, cinn_op_has(op, CINN_OP_COMPARES) ? CINN_TYPE_BOOL : a->type,
                      .operands = {a, b}};
  model.approximate = op == CINN_OP_RSQRT || (inner && cinn_ops[op].cost > 1);
  return cinn_value_make(body, model);
}
