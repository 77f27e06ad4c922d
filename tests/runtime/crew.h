// The CPU's threads with no compiler: kernels that are C++ functions, launched on the real device.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

#include "runtime/abi.h"
#include "runtime/device/crowding.h"

#include <stdbool.h>

typedef struct crew_launch {
  cinn_cpu_kernel *kernel; // its first slot is `state`
  void *state;
  int64_t grid_x, grid_y, block_x;
} crew_launch;

// As one call of a host program. Returns whether it succeeded.
bool crew_run(int threads, const crew_launch *launches, int count);
// Whether this thread is in an OpenMP region.
bool crew_is_gathered(void);

#ifdef __cplusplus
}
#endif
