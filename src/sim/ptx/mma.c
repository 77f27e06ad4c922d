// Fragments come in one pattern, whatever the type. Lane 4g + t holds
//   in a's register r: word t + 4 (r / 2) of row g + 8 (r % 2),
//   in b's register r: word t + 4 r of column g,
//   as sum i:          column 2 t + i % 2 of row g + 8 (i / 2),
// where a word is 32 bits of elements along k, the first in the low bits.
#include "sim/ptx/mma.h"

#include "sim/ptx/formats.h"
#include "sim/ptx/lanes.h"
#include "sim/ptx/vectorised.h"

#include <stddef.h>

enum { ROWS = SIM_MMA_ROWS, COLUMNS = SIM_MMA_COLUMNS, SUMS = ROWS * COLUMNS, MOST_DEPTH = 32 };
// Products of operands whose exponents are moderate are exact in f32, and so are the powers of two that align them.
enum { EXPONENT_OF_ZERO = -1000, MODERATE_EXPONENT = 50 };

// Eight rows of a, or the columns of b: element 8 k + i is element k of the ith.
typedef struct panel {
  float values[MOST_DEPTH * 8];
  int32_t exponents[MOST_DEPTH * 8];
} panel;

typedef struct adder {
  int group;          // products that are summed at once
  int fraction_bits;  // kept below the largest exponent
  int least_exponent; // to which a group is aligned
} adder;

// From Khattak and Mikaitis's measurements of the A100, A2, L40S, H100 and B200. Other devices follow their neighbours.
static adder adder_of(const sim_mma *form) {
  bool newer = form->architecture >= 90;
  int bits = sim_mma_bits(form->a), group = (newer ? 256 : 128) / bits;
  return (adder){.group = group < form->depth ? group : form->depth,
                 .fraction_bits = bits == 8 && form->architecture < 100 ? 13 : 24 + newer,
                 .least_exponent = (form->half_sums ? -20 : -132) - newer};
}

// An e4m3 is an f16 with a shorter exponent and no infinity.
INLINE float widen_e4m3(uint32_t bits) {
  uint32_t half = (bits & 0x7f) == 0x7f ? 0x7fff : (bits & 0x80) << 8 | (bits & 0x7f) << 7;
  return sim_float32(sim_f16_widen(half)) * 256;
}

#define WIDEN(expression)                                                                                              \
  for (int lane = 0; lane < SIM_LANES; lane++) {                                                                       \
    uint32_t bits = row[lane] >> shift;                                                                                \
    out[lane] = (expression);                                                                                          \
  }                                                                                                                    \
  break

INLINE void widen(sim_mma_type type, const uint32_t *restrict row, int shift, float *restrict out) {
  switch (type) {
  case SIM_MMA_F16: WIDEN(sim_float32(sim_f16_widen(bits)));
  case SIM_MMA_BF16: WIDEN(sim_float32(bits << 16));
  case SIM_MMA_TF32: WIDEN(sim_float32(bits & 0xffffe000));
  case SIM_MMA_E4M3: WIDEN(widen_e4m3(bits));
  case SIM_MMA_E5M2: WIDEN(sim_float32(sim_f16_widen(bits << 8)));
  case SIM_MMA_S8: WIDEN((float)((int32_t)(bits << 24) >> 24));
  default: WIDEN((float)(int32_t)(bits & 0xff));
  }
}

// A subnormal number has the exponent `least`, since nothing normalises it.
INLINE int32_t exponent_of(float value, int32_t least) {
  int32_t exponent = (int32_t)(sim_bits32(value) >> 23 & 0xff) - 127;
  return value == 0 ? EXPONENT_OF_ZERO : exponent < least ? least : exponent;
}

// `place` is 0 for the register with words 0 to 3, and 1 for the one with words 4 to 7.
INLINE void read_register(sim_mma_type type, const uint32_t *row, int place, panel *restrict out) {
  int bits = sim_mma_bits(type), in_word = 32 / bits;
  uint32_t by_word[SIM_LANES];
  for (int g = 0; g < 8; g++)
    for (int t = 0; t < 4; t++) by_word[8 * t + g] = row[4 * g + t];
  for (int part = 0; part < in_word; part++) {
    float values[4][8];
    widen(type, by_word, part * bits, (float *)values);
    for (int t = 0; t < 4; t++) {
      size_t k = (4 * place + t) * in_word + part;
      memcpy(&out->values[8 * k], values[t], sizeof values[t]);
    }
  }
}

// Returns whether all are moderate.
INLINE bool find_exponents(sim_mma_type type, int depth, panel *operand) {
  int32_t least = type == SIM_MMA_E4M3 ? -6 : type == SIM_MMA_F16 || type == SIM_MMA_E5M2 ? -14 : -126, extreme = 0;
  for (int i = 0; i < 8 * depth; i++) {
    int32_t exponent = operand->exponents[i] = exponent_of(operand->values[i], least);
    extreme |= (exponent != EXPONENT_OF_ZERO) & ((exponent < -MODERATE_EXPONENT) | (exponent > MODERATE_EXPONENT));
  }
  return !extreme;
}

INLINE double power_of_two(int32_t exponent) { return sim_float64((uint64_t)(int64_t)(exponent + 1023) << 52); }

// Toward zero, but what is too large becomes infinite.
INLINE float cut_to_single(double sum, int fraction_bits) {
  double subnormal = trunc(sum * 0x1p149) * 0x1p-149;
  double normal = sim_float64(sim_bits64(sum) & UINT64_MAX << (52 - fraction_bits));
  return (float)(fabs(sum) < 0x1p-126 ? subnormal : normal);
}

INLINE void raise_to_products(const panel *a, const panel *b, int first, int end, int32_t *restrict largest) {
  for (int k = first; k < end; k++) {
    for (int row = 0; row < 8; row++) {
      ROLLED for (int n = 0; n < COLUMNS; n++) {
        int32_t exponent = a->exponents[8 * k + row] + b->exponents[8 * k + n], old = largest[row * COLUMNS + n];
        largest[row * COLUMNS + n] = exponent > old ? exponent : old;
      }
    }
  }
}

// A double holds every product exactly, and carries NaN and infinity along.
static void add_any_products(const panel *a, const panel *b, int first, int end, const int32_t *shifts,
                             double *totals) {
  for (int i = 0; i < SUMS / 2; i++)
    for (int k = first; k < end; k++)
      totals[i] += trunc(power_of_two(shifts[i]) * a->values[8 * k + i / COLUMNS] * b->values[8 * k + i % COLUMNS]);
}

// The same, several times faster. An aligned product is under 2^27, so eight of them fit in 32 bits.
INLINE void add_moderate_products(const panel *a, const panel *b, int first, int end, const int32_t *restrict shifts,
                                  double *restrict totals) {
  float scales[SUMS / 2]; // where a shift is too large for one, all products are zero
  for (int i = 0; i < SUMS / 2; i++) scales[i] = sim_float32((uint32_t)(shifts[i] < 127 ? shifts[i] + 127 : 254) << 23);
  for (; first < end; first += 8) {
    int32_t parts[SUMS / 2] = {0};
    for (int k = first; k < end && k < first + 8; k++) {
      for (int row = 0; row < 8; row++) {
        ROLLED for (int n = 0; n < COLUMNS; n++) {
          float product = a->values[8 * k + row] * b->values[8 * k + n];
          parts[row * COLUMNS + n] += (int32_t)(product * scales[row * COLUMNS + n]);
        }
      }
    }
    for (int i = 0; i < SUMS / 2; i++) totals[i] += parts[i];
  }
}

// Adds the group of products from `first` on to the sums of a's eight rows.
INLINE void add_group(adder how, bool half, bool moderate, const panel *a, const panel *b, int first,
                      float *restrict sums) {
  int32_t largest[SUMS / 2], shifts[SUMS / 2];
  double totals[SUMS / 2];
  for (int i = 0; i < SUMS / 2; i++) {
    int32_t exponent = exponent_of(sums[i], half ? -14 : -126);
    largest[i] = exponent > how.least_exponent ? exponent : how.least_exponent;
  }
  raise_to_products(a, b, first, first + how.group, largest);
  for (int i = 0; i < SUMS / 2; i++) {
    shifts[i] = how.fraction_bits - largest[i];
    totals[i] = trunc(sums[i] * power_of_two(shifts[i])) + 0.0; // a sum of zeros is +0
  }
  if (moderate)
    add_moderate_products(a, b, first, first + how.group, shifts, totals);
  else
    add_any_products(a, b, first, first + how.group, shifts, totals);
  for (int i = 0; i < SUMS / 2; i++) totals[i] *= power_of_two(-shifts[i]);
  if (half) {
    for (int i = 0; i < SUMS / 2; i++) sums[i] = sim_widen(sim_narrow(totals[i], SIM_F16, SIM_NEAREST, false), SIM_F16);
  } else {
    int kept = how.fraction_bits < 23 ? how.fraction_bits : 23;
    for (int i = 0; i < SUMS / 2; i++) sums[i] = cut_to_single(totals[i], kept);
  }
}

INLINE void multiply_floats(const sim_mma *form, panel a[2], panel *b, const sim_fragments *fragments) {
  const bool half = form->half_sums;
  const adder how = adder_of(form);
  bool moderate_b = find_exponents(form->b, form->depth, b);
  float sums[2][SUMS / 2];
  for (size_t part = 0; part < 2; part++) {
    const uint32_t *even = fragments->c[half ? part : 2 * part], *odd = half ? even : fragments->c[2 * part + 1];
    for (size_t lane = 0; lane < SIM_LANES; lane++) {
      sums[part][2 * lane] = sim_float32(half ? sim_f16_widen(even[lane]) : even[lane]);
      sums[part][2 * lane + 1] = sim_float32(half ? sim_f16_widen(odd[lane] >> 16) : odd[lane]);
    }
    bool moderate = find_exponents(form->a, form->depth, &a[part]) && moderate_b;
    for (int first = 0; first < form->depth; first += how.group)
      add_group(how, half, moderate, &a[part], b, first, sums[part]);
  }
  for (int i = 0; i < sim_mma_sum_registers(form); i++) {
    uint32_t *restrict d = fragments->d[i];
    if (half) {
      for (size_t lane = 0; lane < SIM_LANES; lane++)
        d[lane] = sim_f16_nearest(sim_bits32(sums[i][2 * lane])) | sim_f16_nearest(sim_bits32(sums[i][2 * lane + 1]))
                                                                       << 16;
    } else {
      for (size_t lane = 0; lane < SIM_LANES; lane++) {
        float sum = sums[i / 2][2 * lane + i % 2];
        d[lane] = isnan(sum) ? 0x7fffffff : sim_bits32(sum);
      }
    }
  }
}

INLINE void multiply_integers(const sim_mma *form, const panel a[2], const panel *b, const sim_fragments *fragments) {
  float products[SUMS] = {0}; // under 2^21, so exact
  for (int k = 0; k < form->depth; k++) {
    for (int row = 0; row < ROWS; row++) {
      float factor = a[row / 8].values[8 * k + row % 8];
      ROLLED for (int n = 0; n < COLUMNS; n++) products[row * COLUMNS + n] += factor * b->values[8 * k + n];
    }
  }
  uint32_t results[4][SIM_LANES];
  for (int i = 0; i < 4; i++) {
    for (int lane = 0; lane < SIM_LANES; lane++) {
      int64_t sum = (int32_t)fragments->c[i][lane] + (int64_t)products[SUMS / 2 * (i / 2) + 2 * lane + i % 2];
      if (form->saturates) sum = sum > INT32_MAX ? INT32_MAX : sum < INT32_MIN ? INT32_MIN : sum;
      results[i][lane] = (uint32_t)sum;
    }
  }
  for (int i = 0; i < 4; i++) memcpy(fragments->d[i], results[i], sizeof results[i]);
}

VECTORISED static void multiply(const sim_mma *form, const sim_fragments *fragments) {
  panel a[2] = {0}, b = {0};
  for (int place = 0; place < sim_mma_b_registers(form); place++) {
    for (int part = 0; part < 2; part++) read_register(form->a, fragments->a[2 * place + part], place, &a[part]);
    read_register(form->b, fragments->b[place], place, &b);
  }
  if (form->a >= SIM_MMA_S8)
    multiply_integers(form, a, &b, fragments);
  else
    multiply_floats(form, a, &b, fragments);
}

void sim_multiply_fragments(const sim_mma *form, const sim_fragments *fragments) { multiply(form, fragments); }
