// Running one launch to its end or its first fault. Blocks run one after another, in the order of their indices.
// The caller has checked the launch against the device's limits, and holds the lock on `memory`.
#pragma once

#include "sim/ptx/program.h"

#include <cuda.h>

enum { SIM_MOST_THREADS = 1024 };

typedef struct sim_launch {
  const sim_kernel *kernel;
  uint32_t grid[3], block[3], dynamic_shared_bytes;
  unsigned char *parameters; // laid out as the kernel says
  uint64_t loop_limit;       // the backward branches that one block may take
} sim_launch;

// Returns CUDA_SUCCESS, or the code of the fault that `error` then describes.
CUresult sim_run(const sim_launch *launch, sim_memory *memory, cinnsim_totals *totals, cinn_error *error);
