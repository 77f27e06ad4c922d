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

enum { ROWS = SIM_MMA_ROWS, COLUMNS = SIM_MMA_COLUMNS, MOST_DEPTH = 32, EXPONENT_OF_ZERO = -1000 };

// Eight rows of a, or the columns of b. A double holds every product exactly, and carries NaN and infinity along.
typedef struct panel {
  double values[MOST_DEPTH][8];
  int32_t exponents[MOST_DEPTH][8];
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
INLINE void read_operand(sim_mma_type type, const uint32_t *row, int place, panel *restrict out) {
  int bits = sim_mma_bits(type), in_word = 32 / bits;
  int32_t least = type == SIM_MMA_E4M3 ? -6 : type == SIM_MMA_F16 || type == SIM_MMA_E5M2 ? -14 : -126;
  uint32_t by_word[SIM_LANES];
  for (int g = 0; g < 8; g++)
    for (int t = 0; t < 4; t++) by_word[8 * t + g] = row[4 * g + t];
  for (int part = 0; part < in_word; part++) {
    float values[SIM_LANES];
    widen(type, by_word, part * bits, values);
    for (int t = 0; t < 4; t++) {
      int k = (4 * place + t) * in_word + part;
      ROLLED for (int g = 0; g < 8; g++) {
        out->values[k][g] = values[8 * t + g];
        out->exponents[k][g] = exponent_of(values[8 * t + g], least);
      }
    }
  }
}

INLINE double power_of_two(int32_t exponent) { return sim_float64((uint64_t)(int64_t)(exponent + 1023) << 52); }

// Toward zero, but what is too large becomes infinite.
INLINE float cut_to_single(double sum, int fraction_bits) {
  double subnormal = trunc(sum * 0x1p149) * 0x1p-149;
  double normal = sim_float64(sim_bits64(sum) & UINT64_MAX << (52 - fraction_bits));
  return (float)(fabs(sum) < 0x1p-126 ? subnormal : normal);
}

// Adds the products from `first` on to one row of sums.
INLINE void add_group(adder how, bool half, const panel *a, int row, const panel *b, int first, float *restrict sums) {
  int32_t largest[COLUMNS];
  double scales[COLUMNS], totals[COLUMNS];
  ROLLED for (int n = 0; n < COLUMNS; n++) {
    int32_t exponent = exponent_of(sums[n], half ? -14 : -126);
    largest[n] = exponent > how.least_exponent ? exponent : how.least_exponent;
  }
  for (int k = first; k < first + how.group; k++) {
    ROLLED for (int n = 0; n < COLUMNS; n++) {
      int32_t exponent = a->exponents[k][row] + b->exponents[k][n];
      largest[n] = exponent > largest[n] ? exponent : largest[n];
    }
  }
  ROLLED for (int n = 0; n < COLUMNS; n++) {
    scales[n] = power_of_two(how.fraction_bits - largest[n]);
    totals[n] = trunc(sums[n] * scales[n]) + 0.0; // a sum of zeros is +0
  }
  for (int k = first; k < first + how.group; k++) {
    ROLLED for (int n = 0; n < COLUMNS; n++) totals[n] += trunc(a->values[k][row] * b->values[k][n] * scales[n]);
  }
  ROLLED for (int n = 0; n < COLUMNS; n++) totals[n] *= power_of_two(largest[n] - how.fraction_bits);
  if (half) {
    for (int n = 0; n < COLUMNS; n++) sums[n] = sim_widen(sim_narrow(totals[n], SIM_F16, SIM_NEAREST, false), SIM_F16);
  } else {
    int kept = how.fraction_bits < 23 ? how.fraction_bits : 23;
    ROLLED for (int n = 0; n < COLUMNS; n++) sums[n] = cut_to_single(totals[n], kept);
  }
}

// The place of a lane's sum i in a matrix laid out by rows.
INLINE int place_of_sum(int lane, int i) { return 64 * (i / 2) + 2 * lane + i % 2; }

INLINE void multiply_floats(const sim_mma *form, const panel a[2], const panel *b, const sim_fragments *fragments) {
  float sums[ROWS * COLUMNS];
  const bool half = form->half_sums;
  for (int i = 0; i < 4; i++) {
    for (int lane = 0; lane < SIM_LANES; lane++)
      sums[place_of_sum(lane, i)] =
          sim_float32(half ? sim_f16_widen(fragments->c[i / 2][lane] >> 16 * (i % 2)) : fragments->c[i][lane]);
  }
  adder how = adder_of(form);
  for (int first = 0; first < form->depth; first += how.group)
    for (int row = 0; row < ROWS; row++)
      add_group(how, half, &a[row / 8], row % 8, b, first, &sums[(ptrdiff_t)row * COLUMNS]);
  for (int i = 0; i < sim_mma_sum_registers(form); i++) {
    uint32_t *d = fragments->d[i];
    for (int lane = 0; lane < SIM_LANES; lane++) {
      const float *sum = &sums[place_of_sum(lane, half ? 2 * i : i)];
      if (half)
        d[lane] = sim_f16_nearest(sim_bits32(sum[0])) | sim_f16_nearest(sim_bits32(sum[1])) << 16;
      else
        d[lane] = isnan(*sum) ? 0x7fffffff : sim_bits32(*sum);
    }
  }
}

INLINE void multiply_integers(const sim_mma *form, const panel a[2], const panel *b, const sim_fragments *fragments) {
  double products[ROWS * COLUMNS] = {0};
  for (int row = 0; row < ROWS; row++) {
    for (int k = 0; k < form->depth; k++) {
      ROLLED for (int n = 0; n < COLUMNS; n++) products[row * COLUMNS + n] +=
          a[row / 8].values[k][row % 8] * b->values[k][n];
    }
  }
  uint32_t results[4][SIM_LANES];
  for (int i = 0; i < 4; i++) {
    for (int lane = 0; lane < SIM_LANES; lane++) {
      int64_t sum = (int32_t)fragments->c[i][lane] + (int64_t)products[place_of_sum(lane, i)];
      if (form->saturates) sum = sum > INT32_MAX ? INT32_MAX : sum < INT32_MIN ? INT32_MIN : sum;
      results[i][lane] = (uint32_t)sum;
    }
  }
  for (int i = 0; i < 4; i++) memcpy(fragments->d[i], results[i], sizeof results[i]);
}

VECTORISED static void multiply(const sim_mma *form, const sim_fragments *fragments) {
  panel a[2], b;
  for (int place = 0; place < sim_mma_b_registers(form); place++) {
    for (int half = 0; half < 2; half++) read_operand(form->a, fragments->a[2 * place + half], place, &a[half]);
    read_operand(form->b, fragments->b[place], place, &b);
  }
  if (form->a >= SIM_MMA_S8)
    multiply_integers(form, a, &b, fragments);
  else
    multiply_floats(form, a, &b, fragments);
}

void sim_multiply_fragments(const sim_mma *form, const sim_fragments *fragments) { multiply(form, fragments); }
