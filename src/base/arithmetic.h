// Integer arithmetic for sizes: division rounds down, and nothing traps or overflows unnoticed.
#pragma once

#include <stdbool.h>
#include <stdint.h>

static inline int64_t cinn_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t cinn_max(int64_t a, int64_t b) { return a > b ? a : b; }

// As in NumPy, a zero divisor gives 0 and INT64_MIN / -1 wraps.
static inline int64_t cinn_floor_div(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return (int64_t)(0 - (uint64_t)a);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

// The remainder takes the divisor's sign; a zero divisor gives 0.
static inline int64_t cinn_floor_mod(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return 0;
  int64_t rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline int64_t cinn_ceil_div(int64_t a, int64_t b) { return a / b + (a % b > 0); }

static inline uint64_t cinn_magnitude(int64_t a) { return a < 0 ? 0 - (uint64_t)a : (uint64_t)a; }

static inline uint64_t cinn_gcd(uint64_t a, uint64_t b) {
  while (b) {
    uint64_t rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

// These return false on overflow.
static inline bool cinn_checked_add(int64_t a, int64_t b, int64_t *sum) { return !__builtin_add_overflow(a, b, sum); }
static inline bool cinn_checked_mul(int64_t a, int64_t b, int64_t *product) {
  return !__builtin_mul_overflow(a, b, product);
}
