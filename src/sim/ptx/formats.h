// Floating-point formats as bits: casts, and conversion to and from the formats narrower than f32.
// Every NaN that these make is the GPU's canonical one: sign clear, all other bits set.
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef enum sim_rounding { SIM_NEAREST, SIM_TO_ZERO, SIM_DOWN, SIM_UP, SIM_NEAREST_AWAY } sim_rounding;
typedef enum sim_format { SIM_NO_FORMAT, SIM_F16, SIM_BF16, SIM_E4M3, SIM_E5M2, SIM_TF32 } sim_format;

// With `finite`, what is too large becomes the largest finite value.
uint32_t sim_narrow(double value, sim_format format, sim_rounding rounding, bool finite);
float sim_widen(uint32_t bits, sim_format format);
// a * b + c rounded to odd, so that rounding it again to a narrower format is as good as rounding once.
float sim_fma_to_odd(float a, float b, float c);

#define SIM_BIT_CAST(name, to, from)                                                                                   \
  static inline to name(from value) {                                                                                  \
    to result;                                                                                                         \
    memcpy(&result, &value, sizeof result);                                                                            \
    return result;                                                                                                     \
  }
SIM_BIT_CAST(sim_bits32, uint32_t, float)
SIM_BIT_CAST(sim_bits64, uint64_t, double)
SIM_BIT_CAST(sim_float32, float, uint32_t)
SIM_BIT_CAST(sim_float64, double, uint64_t)

static inline float sim_flush(float value) {
  uint32_t bits = sim_bits32(value);
  return sim_float32(bits & 0x7f800000 ? bits : bits & 0x80000000);
}

// The common conversions again, in forms that vectorise.

static inline uint32_t sim_bf16_nearest(uint32_t bits) {
  return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static inline uint32_t sim_f16_nearest(uint32_t bits) {
  uint32_t size = bits & 0x7fffffff;
  uint32_t subnormal = sim_bits32(sim_float32(size) + 0.5f) - 0x3f000000; // the last place of 0.5f is 2^-24
  uint32_t normal = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
  uint32_t result = size < 0x38800000 ? subnormal : size < 0x47800000 ? normal : 0x7c00;
  return size > 0x7f800000 ? 0x7fff : result | (bits >> 16 & 0x8000);
}

static inline uint32_t sim_f16_widen(uint32_t bits) {
  uint32_t size = bits & 0x7fff;
  uint32_t subnormal = sim_bits32((float)(int32_t)size * 0x1p-24f);
  uint32_t result = size < 0x400 ? subnormal : size < 0x7c00 ? (size << 13) + 0x38000000 : 0x7f800000;
  return size > 0x7c00 ? 0x7fffffff : result | (bits & 0x8000) << 16;
}
