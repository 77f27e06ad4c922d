// What generated code and the runtime agree on.
#pragma once

#include <stdint.h>

// Written by a kernel, only when an index is out of range. It is zero until then.
typedef struct cinn_fault_record {
  uint32_t claimed; // the first thread to swap this from 0 to 1 writes the rest, and `site` last
  uint32_t site;    // 1 + the place in plan->fault_sites
  int64_t index, size;
} cinn_fault_record;

// Kernels divide 0 <= n < 2^(bits - 1) by a size as (high_half(n * multiplier) + n) >> shift, with `bits` 32 or 64.
// The host program leaves the divisor in the first of its two slots, and the runtime puts these in their place.
static inline void cinn_make_divider(int64_t divisor, int bits, uint64_t *multiplier, uint64_t *shift) {
  uint64_t d = divisor < 1 ? 1 : (uint64_t)divisor; // a kernel uses no quotient of such a divisor
  if (bits == 32 && d > UINT32_C(1) << 31) d = UINT32_C(1) << 31;
  *shift = d == 1 ? 0 : 64 - (uint64_t)__builtin_clzll(d - 1);
  uint64_t excess = ((uint64_t)1 << *shift) - d;
  *multiplier = 1 + (bits == 32 ? (excess << 32) / d : (uint64_t)(((unsigned __int128)excess << 64) / d));
}
