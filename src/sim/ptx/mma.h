// The arithmetic of tensor cores: d = a × b + c on one warp's fragments, with a of 16 rows and b of 8 columns.
//
// Floating-point products are exact, but their sum is not. A group of them and the running sum are aligned to their
// largest exponent and cut off below it, and what they add up to is cut off again. That differs between devices.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { SIM_MMA_ROWS = 16, SIM_MMA_COLUMNS = 8 };

typedef enum sim_mma_type {
  SIM_MMA_F16,
  SIM_MMA_BF16,
  SIM_MMA_TF32,
  SIM_MMA_E4M3,
  SIM_MMA_E5M2,
  SIM_MMA_S8,
  SIM_MMA_U8
} sim_mma_type;

typedef struct sim_mma {
  sim_mma_type a, b;
  int depth;        // the k of the shape
  bool half_sums;   // c and d are f16, two to a register
  bool saturates;   // integer sums stop at the limits of s32
  int architecture; // of the device
} sim_mma;

// Each register is a row of 32 lanes. Any of `d` may be an operand too.
typedef struct sim_fragments {
  uint32_t *d[4];
  const uint32_t *a[4], *b[2], *c[4];
} sim_fragments;

static inline int sim_mma_bits(sim_mma_type type) { return type == SIM_MMA_TF32 ? 32 : type <= SIM_MMA_BF16 ? 16 : 8; }
// Those of a are twice as many.
static inline int sim_mma_b_registers(const sim_mma *form) { return form->depth * sim_mma_bits(form->b) / 128; }
static inline int sim_mma_sum_registers(const sim_mma *form) { return form->half_sums ? 2 : 4; }

void sim_multiply_fragments(const sim_mma *form, const sim_fragments *fragments);
