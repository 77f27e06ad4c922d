// Loading elements of four bits.
#pragma once

#include "lower/kernel/builder.h"

// The offset counts them, in memory of bytes. Each becomes an i32 from 0 to 15. `is_aligned`: the lanes are consecutive,
// from a multiple of their count.
cinn_ref cinn_load_nibbles(cinn_builder *builder, cinn_access access, bool is_aligned);
