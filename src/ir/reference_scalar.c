// What each elementwise primitive means for single values. Floats are worked in double and integers in 64 bits.
#include "base/arithmetic.h"
#include "ir/reference_internal.h"

#include <math.h>

static double negate(double x) { return -x; }
static double inverse_root(double x) { return 1 / sqrt(x); }

static double (*const real_functions[CINN_OP_COUNT])(double) = {
    [CINN_OP_NEG] = negate,  [CINN_OP_ABS] = fabs,    [CINN_OP_SQRT] = sqrt,   [CINN_OP_RSQRT] = inverse_root,
    [CINN_OP_EXP] = exp,     [CINN_OP_EXPM1] = expm1, [CINN_OP_LOG] = log,     [CINN_OP_LOG1P] = log1p,
    [CINN_OP_TANH] = tanh,   [CINN_OP_ERF] = erf,     [CINN_OP_SIN] = sin,     [CINN_OP_COS] = cos,
    [CINN_OP_TAN] = tan,     [CINN_OP_ASIN] = asin,   [CINN_OP_ACOS] = acos,   [CINN_OP_ATAN] = atan,
    [CINN_OP_SINH] = sinh,   [CINN_OP_COSH] = cosh,   [CINN_OP_ASINH] = asinh, [CINN_OP_ACOSH] = acosh,
    [CINN_OP_ATANH] = atanh, [CINN_OP_FLOOR] = floor, [CINN_OP_CEIL] = ceil,   [CINN_OP_TRUNC] = trunc,
    [CINN_OP_ROUND] = rint,
};

static int64_t integer_unary(cinn_op op, cinn_type type, int64_t x) {
  if (op == CINN_OP_NOT) return type == CINN_TYPE_BOOL ? !x : ~x;
  return op == CINN_OP_NEG || (cinn_is_signed(type) && x < 0) ? (int64_t)(0 - (uint64_t)x) : x;
}

static double real_remainder(double a, double b) {
  double rest = fmod(a, b);
  if (rest == 0) return copysign(0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline cinn_scalar real_binary(cinn_op op, double a, double b) {
  switch (op) {
  case CINN_OP_ADD: return (cinn_scalar){.real = a + b};
  case CINN_OP_SUB: return (cinn_scalar){.real = a - b};
  case CINN_OP_MUL: return (cinn_scalar){.real = a * b};
  case CINN_OP_DIV: return (cinn_scalar){.real = a / b};
  case CINN_OP_FMOD: return (cinn_scalar){.real = fmod(a, b)};
  case CINN_OP_MOD: return (cinn_scalar){.real = real_remainder(a, b)};
  case CINN_OP_POW: return (cinn_scalar){.real = pow(a, b)};
  case CINN_OP_ATAN2: return (cinn_scalar){.real = atan2(a, b)};
  case CINN_OP_MIN: return (cinn_scalar){.real = a <= b || isnan(a) ? a : b};
  case CINN_OP_MAX: return (cinn_scalar){.real = a >= b || isnan(a) ? a : b};
  case CINN_OP_EQUAL: return (cinn_scalar){.integer = a == b};
  case CINN_OP_NOT_EQUAL: return (cinn_scalar){.integer = a != b};
  case CINN_OP_LESS: return (cinn_scalar){.integer = a < b};
  default: return (cinn_scalar){.integer = a <= b};
  }
}

static uint64_t wrapping_power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent; exponent >>= 1, base *= base)
    if (exponent & 1) result *= base;
  return result;
}

static int64_t unsigned_binary(cinn_op op, uint64_t bits, uint64_t a, uint64_t b) {
  switch (op) {
  case CINN_OP_ADD: return (int64_t)(a + b);
  case CINN_OP_SUB: return (int64_t)(a - b);
  case CINN_OP_MUL: return (int64_t)(a * b);
  case CINN_OP_TRUNC_DIV:
  case CINN_OP_FLOOR_DIV: return b ? (int64_t)(a / b) : 0;
  case CINN_OP_FMOD:
  case CINN_OP_MOD: return b ? (int64_t)(a % b) : 0;
  case CINN_OP_POW: return (int64_t)wrapping_power(a, b);
  case CINN_OP_MIN: return (int64_t)(a < b ? a : b);
  case CINN_OP_MAX: return (int64_t)(a > b ? a : b);
  case CINN_OP_AND: return (int64_t)(a & b);
  case CINN_OP_OR: return (int64_t)(a | b);
  case CINN_OP_XOR: return (int64_t)(a ^ b);
  case CINN_OP_SHIFT_LEFT: return b < bits ? (int64_t)(a << b) : 0;
  case CINN_OP_SHIFT_RIGHT: return b < bits ? (int64_t)(a >> b) : 0;
  case CINN_OP_EQUAL: return a == b;
  case CINN_OP_NOT_EQUAL: return a != b;
  case CINN_OP_LESS: return a < b;
  default: return a <= b;
  }
}

static int64_t signed_binary(cinn_op op, uint64_t bits, int64_t a, int64_t b) {
  switch (op) {
  case CINN_OP_TRUNC_DIV: return b == 0 || b == -1 ? cinn_floor_div(a, b) : a / b;
  case CINN_OP_FLOOR_DIV: return cinn_floor_div(a, b);
  case CINN_OP_FMOD: return b == 0 || b == -1 ? 0 : a % b;
  case CINN_OP_MOD: return cinn_floor_mod(a, b);
  case CINN_OP_POW: return b < 0 && a != 1 && a != -1 ? 0 : (int64_t)wrapping_power((uint64_t)a, cinn_magnitude(b));
  case CINN_OP_MIN: return cinn_min(a, b);
  case CINN_OP_MAX: return cinn_max(a, b);
  case CINN_OP_SHIFT_RIGHT: return (uint64_t)b < bits ? a >> b : -(a < 0);
  case CINN_OP_LESS: return a < b;
  case CINN_OP_LESS_EQUAL: return a <= b;
  default: return unsigned_binary(op, bits, (uint64_t)a, (uint64_t)b);
  }
}

cinn_scalar cinn_reference_combine(cinn_op op, cinn_type type, cinn_scalar a, cinn_scalar b) {
  if (cinn_is_float(type)) return real_binary(op, a.real, b.real);
  uint64_t bits = 8 * (uint64_t)cinn_type_bytes(type);
  return (cinn_scalar){.integer = cinn_is_signed(type)
                                      ? signed_binary(op, bits, a.integer, b.integer)
                                      : unsigned_binary(op, bits, (uint64_t)a.integer, (uint64_t)b.integer)};
}

void cinn_reference_map(const cinn_node *node, cinn_scalar *const *operands, int count) {
  cinn_op op = node->op;
  cinn_type type = node->operands[0]->type;
  cinn_scalar *a = operands[0], *b = operands[1], *c = operands[2];
  if (op == CINN_OP_SELECT) {
    for (int i = 0; i < count; i++) a[i] = a[i].integer ? b[i] : c[i];
  } else if (op == CINN_OP_CAST) {
    // Between floats, storing the result is the whole cast, unless it saturates.
    if (cinn_is_float(type) && cinn_is_float(node->type) && cinn_type_bytes(node->type) > 1) return;
    for (int i = 0; i < count; i++) a[i] = cinn_scalar_cast(type, node->type, a[i]);
  } else if (node->operand_count == 2 && cinn_is_float(type)) {
    for (int i = 0; i < count; i++) a[i] = real_binary(op, a[i].real, b[i].real);
  } else if (node->operand_count == 2) {
    for (int i = 0; i < count; i++) a[i] = cinn_reference_combine(op, type, a[i], b[i]);
  } else if (cinn_is_float(type)) {
    for (int i = 0; i < count; i++) a[i].real = real_functions[op](a[i].real);
  } else {
    for (int i = 0; i < count; i++) a[i].integer = integer_unary(op, type, a[i].integer);
  }
}
