#include "sim/ptx/formats.h"

typedef struct format_shape {
  int exponent_bits, fraction_bits;
  uint32_t largest; // the bits of the largest finite value; the next pattern is infinity, or in e4m3 NaN
} format_shape;

static const format_shape shapes[] = {
    [SIM_F16] = {5, 10, 0x7bff}, [SIM_BF16] = {8, 7, 0x7f7f},   [SIM_E4M3] = {4, 3, 0x7e},
    [SIM_E5M2] = {5, 2, 0x7b},   [SIM_TF32] = {8, 10, 0x3fbff},
};

static double power_of_two(int exponent) { return sim_float64((uint64_t)(exponent + 1023) << 52); }

uint32_t sim_narrow(double value, sim_format format, sim_rounding rounding, bool finite) {
  format_shape shape = shapes[format];
  uint32_t sign_bit = 1u << (shape.exponent_bits + shape.fraction_bits), sign = signbit(value) ? sign_bit : 0;
  if (isnan(value)) return sign_bit - 1;
  if (isinf(value)) return sign | (shape.largest + !finite);

  int least = 2 - (1 << (shape.exponent_bits - 1)), exponent = (int)(sim_bits64(value) >> 52 & 0x7ff) - 1023;
  if (exponent < least) exponent = least;
  double places = fabs(value) * power_of_two(shape.fraction_bits - exponent);
  uint32_t whole = (uint32_t)places;
  double rest = places - whole;
  bool nearest = rounding == SIM_NEAREST || rounding == SIM_NEAREST_AWAY;
  bool outward = rounding == (sign ? SIM_DOWN : SIM_UP);
  if (nearest)
    whole += rest > 0.5 || (rest == 0.5 && (rounding == SIM_NEAREST_AWAY || (whole & 1)));
  else
    whole += outward && rest > 0;
  // The leading bit, and any carry out of the fraction, add into the exponent.
  uint32_t size = ((uint32_t)(exponent - least) << shape.fraction_bits) + whole;
  if (size > shape.largest) size = shape.largest + (!finite && (nearest || outward));
  return sign | size;
}

float sim_widen(uint32_t bits, sim_format format) {
  format_shape shape = shapes[format];
  uint32_t sign_bit = 1u << (shape.exponent_bits + shape.fraction_bits), size = bits & (sign_bit - 1);
  if (size > shape.largest + (format != SIM_E4M3)) return sim_float32(0x7fffffff);
  uint32_t leading = 1u << shape.fraction_bits, fraction = size & (leading - 1);
  int field = (int)(size >> shape.fraction_bits), bias = (1 << (shape.exponent_bits - 1)) - 1;
  double value = (field ? leading + fraction : 2 * fraction) * power_of_two(field - bias - shape.fraction_bits);
  if (size > shape.largest) value = INFINITY;
  return (float)(bits & sign_bit ? -value : value);
}

float sim_fma_to_odd(float a, float b, float c) {
  double product = (double)a * b, sum = product + c, part = sum - product;
  double lost = (product - (sum - part)) + (c - part);
  float result = (float)sum;
  double error = (sum - result) + lost;
  if (!isfinite(result) || error == 0 || (sim_bits32(result) & 1)) return result;
  return nextafterf(result, error > 0 ? INFINITY : -INFINITY);
}
