// What generated code and the runtime agree on.
#pragma once

#include <stdint.h>

// Written by a kernel, only when an index is out of range. `site` is zero until then.
//
// A GPU's atomics on host memory are not atomic to the host, so the host leaves `claimed` alone and only clears `site`.
typedef struct cinn_fault_record {
  uint32_t claimed; // a lock among threads; if `site` is 0, its holder writes the rest, and `site` last
  uint32_t site;    // 1 + the place in plan->fault_sites
  int64_t index, size;
  int64_t is_fatal; // set by the host: a GPU's thread traps once it has written the rest
} cinn_fault_record;

// In elements. One of the row and column strides is 1.
typedef struct cinn_matrix_strides {
  int64_t offset, row_stride, column_stride, batch_stride;
} cinn_matrix_strides;

// The slots of a launch that calls the matrix library: c = a b, for each of `count` matrices. All of c's buffer is
// written.
typedef struct cinn_product_call {
  uint64_t a, b, c; // addresses
  int64_t rows, columns, depth, count;
  cinn_matrix_strides a_strides, b_strides, c_strides;
} cinn_product_call;

typedef struct cinn_frame cinn_frame;

// `slots` has the kernel's buffers, sizes and divisors. A launch is `alone` if it is all that its call does, and needs
// no workspace. Any result but 0 ends the call.
typedef int cinn_launch_function(cinn_frame *frame, int64_t variant, int64_t alone, const uint64_t *slots,
                                 int64_t grid_x, int64_t grid_y, int64_t block_x, int64_t block_y, int64_t setting_0,
                                 int64_t setting_1);

// One call, as the host program sees it. Every field has 8 bytes.
struct cinn_frame {
  const int64_t *given; // for each parameter in turn, a tensor's sizes or a dim's value
  const uint64_t
      *arguments;         // for each parameter an address or a scalar's bits, then each output's address; then the seed
  const int64_t *strides; // unless the plan is dense: for each axis of each tensor parameter, then of each output
  const uint64_t *constants; // addresses
  uint64_t workspace, fault; // addresses
  int64_t processors;
  int64_t *output_sizes;   // `measure` writes each output's shape in turn,
  int64_t workspace_bytes; // and this
  cinn_launch_function *launch;
};

// A host program has two of these, and refers to nothing outside itself. `measure` reads only `given`, `strides` and
// `processors`, and returns 0 if the plan serves those sizes. Then `run` makes the launches, and returns the last one's
// result.
typedef int cinn_host_function(cinn_frame *frame);
#define CINN_MEASURE_SYMBOL "cinn_host_measure"
#define CINN_RUN_SYMBOL "cinn_host_run"

// One task of a CPU kernel. `parameters` points at each of its slots. Tasks that run at once have different workers,
// which are below the launch's block_x.
typedef void cinn_cpu_kernel(void **parameters, int64_t x, int64_t y, int64_t worker);

// Kernels divide 0 <= n < 2^(bits - 1) by a size as (high_half(n * multiplier) + n) >> shift, with `bits` 32 or 64.
// The host program leaves the divisor in the first of its two slots, and the runtime puts these in their place.
static inline void cinn_make_divider(int64_t divisor, int bits, uint64_t *multiplier, uint64_t *shift) {
  uint64_t d = divisor < 1 ? 1 : (uint64_t)divisor; // a kernel uses no quotient of such a divisor
  if (bits == 32 && d > UINT32_C(1) << 31) d = UINT32_C(1) << 31;
  *shift = d == 1 ? 0 : 64 - (uint64_t)__builtin_clzll(d - 1);
  uint64_t excess = ((uint64_t)1 << *shift) - d;
  *multiplier = 1 + (bits == 32 ? (excess << 32) / d : (uint64_t)(((unsigned __int128)excess << 64) / d));
}
