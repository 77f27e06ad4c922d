// Loading elements of four bits.
#pragma once

#include "lower/fuse/body.h"
#include "lower/kernel/builder.h"

// An f32 that is (code - zero) * scale. The code is the load's, with its top bit flipped if it `is_signed`.
typedef struct cinn_dequantised {
  const cinn_value *load, *code, *zero, *scale; // the zero may be NULL, and is otherwise a whole number
  bool is_signed;
} cinn_dequantised;

// The load is NULL for any other value.
cinn_dequantised cinn_match_dequantised(const cinn_value *value);

// The offset counts them, in memory of bytes. Each becomes an i32 from 0 to 15. `is_aligned`: the lanes are
// consecutive, from a multiple of their count.
cinn_ref cinn_load_nibbles(cinn_builder *builder, cinn_access access, bool is_aligned);
