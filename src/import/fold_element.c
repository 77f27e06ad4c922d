// Elementwise primitives on one known element. Only ops with one right answer fold, so devices cannot disagree.
#include "import/fold.h"

#include "base/arithmetic.h"
#include "ir/conditions.h"

#include <math.h>

// Products of coefficients up to this cannot overflow, even summed over many terms.
#define LARGEST_COEFFICIENT ((uint64_t)1 << 58)
enum { MOST_TERMS = 16 };

static bool fold_reals(cinn_op op, double a, double b, double *result) {
  switch (op) {
  case CINN_OP_NEG: *result = -a; break;
  case CINN_OP_ABS: *result = fabs(a); break;
  case CINN_OP_SQRT: *result = sqrt(a); break;
  case CINN_OP_FLOOR: *result = floor(a); break;
  case CINN_OP_CEIL: *result = ceil(a); break;
  case CINN_OP_TRUNC: *result = trunc(a); break;
  case CINN_OP_ROUND: *result = nearbyint(a); break;
  case CINN_OP_ADD: *result = a + b; break;
  case CINN_OP_SUB: *result = a - b; break;
  case CINN_OP_MUL: *result = a * b; break;
  case CINN_OP_DIV: *result = a / b; break;
  case CINN_OP_FMOD: *result = fmod(a, b); break;
  case CINN_OP_MIN: *result = a < b || isnan(a) ? a : b; break;
  case CINN_OP_MAX: *result = a > b || isnan(a) ? a : b; break;
  // Sizes do go through these, as in `n ** 0.5`.
  case CINN_OP_POW: *result = pow(a, b); break;
  case CINN_OP_RSQRT: *result = 1 / sqrt(a); break;
  case CINN_OP_LOG: *result = log(a); break;
  case CINN_OP_EXP: *result = exp(a); break;
  default: return false;
  }
  return true;
}

static uint64_t wrapping_power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent; exponent >>= 1, base *= base) result *= exponent & 1 ? base : 1;
  return result;
}

static bool fold_integers(cinn_op op, cinn_type type, int64_t a, int64_t b, int64_t *result) {
  uint64_t x = (uint64_t)a, y = (uint64_t)b;
  switch (op) {
  case CINN_OP_NEG: *result = (int64_t)(0 - x); break;
  case CINN_OP_ABS: *result = (int64_t)cinn_magnitude(a); break;
  case CINN_OP_NOT: *result = type == CINN_TYPE_BOOL ? !a : ~a; break;
  case CINN_OP_ADD: *result = (int64_t)(x + y); break;
  case CINN_OP_SUB: *result = (int64_t)(x - y); break;
  case CINN_OP_MUL: *result = (int64_t)(x * y); break;
  case CINN_OP_TRUNC_DIV: *result = b == 0 || b == -1 ? cinn_floor_div(a, b) : a / b; break;
  case CINN_OP_FLOOR_DIV: *result = cinn_floor_div(a, b); break;
  case CINN_OP_FMOD: *result = b == 0 || b == -1 ? 0 : a % b; break;
  case CINN_OP_MOD: *result = cinn_floor_mod(a, b); break;
  case CINN_OP_POW: *result = (int64_t)wrapping_power(x, y); return b >= 0;
  case CINN_OP_MIN: *result = cinn_min(a, b); break;
  case CINN_OP_MAX: *result = cinn_max(a, b); break;
  case CINN_OP_AND: *result = a & b; break;
  case CINN_OP_OR: *result = a | b; break;
  case CINN_OP_XOR: *result = a ^ b; break;
  default: return false;
  }
  return true;
}

static bool compare_numbers(cinn_op op, cinn_type type, cinn_scalar a, cinn_scalar b) {
  bool less = cinn_is_float(type) ? a.real < b.real : a.integer < b.integer;
  bool equal = cinn_is_float(type) ? a.real == b.real : a.integer == b.integer;
  return op == CINN_OP_EQUAL ? equal : op == CINN_OP_NOT_EQUAL ? !equal : op == CINN_OP_LESS ? less : less || equal;
}

static bool fold_numbers(cinn_op op, cinn_type type, cinn_type result_type, cinn_scalar a, cinn_scalar b,
                         cinn_scalar *result) {
  if (op == CINN_OP_CAST) {
    *result = cinn_scalar_cast(type, result_type, a);
    return true;
  }
  // When narrow floats round is a choice of the compilation.
  if (cinn_is_narrow_float(type)) return false;
  if (type == CINN_TYPE_U64 && (a.integer < 0 || b.integer < 0)) return false;
  if (cinn_op_has(op, CINN_OP_COMPARES)) {
    result->integer = compare_numbers(op, type, a, b);
    return true;
  }
  bool real = cinn_is_float(type);
  if (real ? !fold_reals(op, a.real, b.real, &result->real)
           : !fold_integers(op, type, a.integer, b.integer, &result->integer))
    return false;
  *result = cinn_scalar_cast(real ? CINN_TYPE_F64 : CINN_TYPE_I64, type, *result);
  return true;
}

// Leaves a guard while forcing, and otherwise only asks the facts.
static cinn_answer ask(cinn_folder *folder, cinn_dim a, cinn_relation relation, cinn_dim b, bool usual) {
  if (!folder->reason) return cinn_dim_compare(folder->graph->dims, a, relation, b);
  return cinn_decide(folder->graph, a, relation, b, usual, "a computed size") ? CINN_YES : CINN_NO;
}

static cinn_dim number(const cinn_folder *folder, int64_t value) {
  return cinn_dim_constant(folder->graph->dims, value);
}

static bool fits(cinn_folder *folder, cinn_dim dim, cinn_type type) {
  if (type == CINN_TYPE_I64) return true;
  if (cinn_is_narrow_float(type)) return false;
  int64_t high = type == CINN_TYPE_F32   ? (int64_t)1 << 24
                 : type == CINN_TYPE_F64 ? (int64_t)1 << 53
                 : type == CINN_TYPE_U64 ? (int64_t)LARGEST_COEFFICIENT
                                         : cinn_scalar_highest(type).integer;
  int64_t low = cinn_is_float(type) ? -high : cinn_scalar_lowest(type).integer;
  return ask(folder, number(folder, low), CINN_AT_MOST, dim, true) == CINN_YES &&
         ask(folder, dim, CINN_AT_MOST, number(folder, high), true) == CINN_YES;
}

static cinn_dim as_dim(const cinn_folder *folder, cinn_type type, cinn_element element) {
  if (element.dim) return cinn_dim_resolve(folder->graph->dims, element.dim);
  if (!cinn_is_float(type))
    return type == CINN_TYPE_U64 && element.number.integer < 0 ? NULL : number(folder, element.number.integer);
  double real = element.number.real;
  return real == trunc(real) && fabs(real) <= 0x1p53 ? number(folder, (int64_t)real) : NULL;
}

static uint64_t largest_coefficient(cinn_dim dim) {
  uint64_t largest = cinn_magnitude(dim->constant);
  for (int i = 0; i < dim->term_count; i++) {
    uint64_t size = cinn_magnitude(dim->terms[i].coefficient);
    if (size > largest) largest = size;
  }
  return largest;
}

static bool is_modest(cinn_dim dim) {
  return dim->term_count <= MOST_TERMS && largest_coefficient(dim) <= LARGEST_COEFFICIENT &&
         (!dim->term_count || dim->terms[dim->term_count - 1].monomial->degree <= 2 * CINN_MAX_RANK);
}

static cinn_dim multiply(cinn_dims *dims, cinn_dim a, cinn_dim b) {
  uint64_t product;
  if (__builtin_mul_overflow(largest_coefficient(a), largest_coefficient(b), &product) || product > LARGEST_COEFFICIENT)
    return NULL;
  return cinn_dim_mul(dims, a, b);
}

static cinn_dim divide(cinn_folder *folder, cinn_op op, cinn_dim a, cinn_dim b) {
  cinn_dims *dims = folder->graph->dims;
  cinn_dim zero = number(folder, 0), quotient;
  if (cinn_dim_is_constant(b) && b->constant < 0) {
    cinn_dim result = divide(folder, op, cinn_dim_scale(dims, a, -1), cinn_dim_scale(dims, b, -1));
    return result && (op == CINN_OP_MOD || op == CINN_OP_FMOD) ? cinn_dim_scale(dims, result, -1) : result;
  }
  if (ask(folder, zero, CINN_LESS, b, true) != CINN_YES) return NULL;
  if (op == CINN_OP_MOD) return cinn_dim_mod(dims, a, b);
  if (op == CINN_OP_FLOOR_DIV || cinn_dim_holds(dims, zero, CINN_AT_MOST, a)) {
    quotient = cinn_dim_div(dims, a, b);
  } else if (!(quotient = cinn_dim_divide_exactly(dims, a, b))) {
    // Dims round down, so each sign is divided apart. One of the two parts is 0.
    cinn_dim above = cinn_dim_max(dims, a, zero), below = cinn_dim_max(dims, cinn_dim_scale(dims, a, -1), zero);
    quotient = cinn_dim_sub(dims, cinn_dim_div(dims, above, b), cinn_dim_div(dims, below, b));
  }
  if (op != CINN_OP_FMOD) return quotient;
  cinn_dim product = multiply(dims, quotient, b);
  return product ? cinn_dim_sub(dims, a, product) : NULL;
}

static cinn_dim compare_dims(cinn_folder *folder, cinn_op op, cinn_dim a, cinn_dim b) {
  cinn_relation relation = op == CINN_OP_EQUAL       ? CINN_EQUAL
                           : op == CINN_OP_NOT_EQUAL ? CINN_NOT_EQUAL
                           : op == CINN_OP_LESS      ? CINN_LESS
                                                     : CINN_AT_MOST;
  // Usually a size is above any constant that it is compared with, and two sizes are equal.
  bool above = cinn_dim_is_constant(b), below = cinn_dim_is_constant(a), equal = !above && !below;
  bool usual = op == CINN_OP_EQUAL ? equal : op == CINN_OP_NOT_EQUAL ? !equal : op == CINN_OP_LESS ? below : !above;
  cinn_answer answer = ask(folder, a, relation, b, usual);
  return answer == CINN_UNKNOWN ? NULL : number(folder, answer == CINN_YES);
}

// The exact result, before any wrapping or rounding, or NULL.
static cinn_dim fold_dims(cinn_folder *folder, cinn_op op, cinn_type type, cinn_dim a, cinn_dim b) {
  cinn_dims *dims = folder->graph->dims;
  if (!is_modest(a) || !is_modest(b)) {
    // Exports write "no bound" as the largest integer.
    if (op != CINN_OP_MIN && op != CINN_OP_MAX) return NULL;
    cinn_range left = cinn_dim_range(a), right = cinn_dim_range(b);
    if (left.high > right.low && right.high > left.low) return NULL;
    return (left.high <= right.low) == (op == CINN_OP_MIN) ? a : b;
  }
  if (cinn_op_has(op, CINN_OP_COMPARES)) return compare_dims(folder, op, a, b);
  switch (op) {
  case CINN_OP_CAST:
  case CINN_OP_FLOOR:
  case CINN_OP_CEIL:
  case CINN_OP_TRUNC:
  case CINN_OP_ROUND: return a;
  case CINN_OP_NEG: return cinn_dim_scale(dims, a, -1);
  case CINN_OP_ABS: return cinn_dim_max(dims, a, cinn_dim_scale(dims, a, -1));
  case CINN_OP_ADD: return cinn_dim_add(dims, a, b);
  case CINN_OP_SUB: return cinn_dim_sub(dims, a, b);
  case CINN_OP_MUL: return multiply(dims, a, b);
  case CINN_OP_MIN: return cinn_dim_min(dims, a, b);
  case CINN_OP_MAX: return cinn_dim_max(dims, a, b);
  case CINN_OP_DIV: return cinn_dim_is_constant(b) && b->constant ? cinn_dim_divide_exactly(dims, a, b) : NULL;
  case CINN_OP_TRUNC_DIV:
  case CINN_OP_FLOOR_DIV:
  case CINN_OP_FMOD:
  case CINN_OP_MOD: return cinn_is_float(type) ? NULL : divide(folder, op, a, b);
  default: return NULL;
  }
}

bool cinn_fold_to_number(cinn_folder *folder, cinn_type type, cinn_element *element) {
  if (!element->dim) return true;
  cinn_dim dim = cinn_dim_resolve(folder->graph->dims, element->dim);
  if (!cinn_dim_is_constant(dim) && !folder->reason) return false;
  int64_t value = cinn_dim_is_constant(dim) ? dim->constant : cinn_freeze_dim(folder->graph, dim, folder->reason);
  *element = (cinn_element){.number = cinn_scalar_cast(CINN_TYPE_I64, type, (cinn_scalar){.integer = value})};
  return true;
}

static bool fold_symbolic(cinn_folder *folder, cinn_op op, cinn_type type, cinn_type result_type, cinn_element a,
                          cinn_element b, cinn_element *result) {
  // As data, float arithmetic has signed zeros, which dims lack.
  if (!folder->reason && (cinn_is_float(type) || cinn_is_float(result_type))) return false;
  if (op == CINN_OP_CAST && result_type == CINN_TYPE_BOOL) {
    op = CINN_OP_NOT_EQUAL;
    b = (cinn_element){.dim = number(folder, 0)};
  }
  cinn_dim left = as_dim(folder, type, a), right = as_dim(folder, type, b);
  cinn_dim dim = left && right ? fold_dims(folder, op, type, left, right) : NULL;
  if (!dim || !fits(folder, dim, result_type)) return false;
  *result = (cinn_element){.dim = dim};
  if (cinn_dim_is_constant(dim)) cinn_fold_to_number(folder, result_type, result);
  return true;
}

bool cinn_fold_element(cinn_folder *folder, cinn_op op, cinn_type type, cinn_type result_type,
                       const cinn_element *operands, cinn_element *result) {
  if (op == CINN_OP_SELECT) {
    *result = operands[operands[0].number.integer ? 1 : 2]; // a bool is never a dim
    return true;
  }
  cinn_element a = operands[0], b = operands[cinn_ops[op].arity - 1];
  if ((a.dim || b.dim) && fold_symbolic(folder, op, type, result_type, a, b, result)) return true;
  if (!cinn_fold_to_number(folder, type, &a) || !cinn_fold_to_number(folder, type, &b)) return false;
  result->dim = NULL;
  return fold_numbers(op, type, result_type, a.number, b.number, &result->number);
}
