// Checking a launch, gathering its parameters and running it.
#include "sim/driver/driver.h"

#include <stdio.h>
#include <stdlib.h>

static CUresult refuse_extent(const sim_kernel *kernel, const char *what, const uint32_t extent[3], const char *limit) {
  return sim_explain(CUDA_ERROR_INVALID_VALUE, "kernel %s is launched with a %s of (%u, %u, %u), outside %s",
                     kernel->name, what, extent[0], extent[1], extent[2], limit);
}

static CUresult check_shape(const sim_launch *launch) {
  const sim_kernel *kernel = launch->kernel;
  const uint32_t *grid = launch->grid, *block = launch->block;
  // Subtracting one makes 0 too large as well.
  if (grid[0] - 1 >= SIM_MOST_GRID_X || grid[1] - 1 >= SIM_MOST_GRID_Y_AND_Z || grid[2] - 1 >= SIM_MOST_GRID_Y_AND_Z)
    return refuse_extent(kernel, "grid", grid, "the device's limits");
  uint32_t threads = block[0] * block[1] * block[2];
  if (block[0] - 1 >= SIM_MOST_THREADS || block[1] - 1 >= SIM_MOST_THREADS || block[2] - 1 >= SIM_MOST_BLOCK_Z ||
      threads > SIM_MOST_THREADS)
    return refuse_extent(kernel, "block", block, "the device's limits");
  if (kernel->most_threads && threads > kernel->most_threads)
    return refuse_extent(kernel, "block", block, "its .maxntid");
  if (kernel->required_block[0] && memcmp(block, kernel->required_block, sizeof kernel->required_block) != 0)
    return refuse_extent(kernel, "block", block, "its .reqntid");
  if (launch->dynamic_shared_bytes > (uint32_t)sim_dynamic_shared_limit(kernel))
    return sim_explain(CUDA_ERROR_INVALID_VALUE,
                       "kernel %s is launched with %u bytes of dynamic shared memory, but has opted in to only %d",
                       kernel->name, launch->dynamic_shared_bytes, sim_dynamic_shared_limit(kernel));
  return CUDA_SUCCESS;
}

static CUresult gather_buffer(const sim_launch *launch, void **extra) {
  const sim_kernel *kernel = launch->kernel;
  const void *buffer = NULL;
  const size_t *size = NULL;
  for (; *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER)
      buffer = extra[1];
    else if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE)
      size = extra[1];
    else
      return CUDA_ERROR_INVALID_VALUE;
  }
  size_t given = buffer && size ? *size : 0;
  if (given != kernel->parameters.bytes)
    return sim_explain(CUDA_ERROR_INVALID_VALUE, "kernel %s takes %u bytes of parameters, and is given %zu",
                       kernel->name, kernel->parameters.bytes, given);
  if (given) memcpy(launch->parameters, buffer, given);
  return CUDA_SUCCESS;
}

static CUresult gather_parameters(const sim_launch *launch, void **parameters, void **extra) {
  if (extra) return parameters ? CUDA_ERROR_INVALID_VALUE : gather_buffer(launch, extra);
  const sim_layout *layout = &launch->kernel->parameters;
  for (int i = 0; i < layout->count; i++) {
    if (!parameters || !parameters[i])
      return sim_explain(CUDA_ERROR_INVALID_VALUE, "kernel %s is given no parameter %d", launch->kernel->name, i);
    memcpy(launch->parameters + layout->items[i].storage, parameters[i], layout->items[i].size);
  }
  return CUDA_SUCCESS;
}

typedef struct launch_work {
  sim_launch launch;
  max_align_t parameters[];
} launch_work;

// As on hardware the launch itself succeeds, and the next call reports its fault.
static CUresult run(void *arguments) {
  launch_work *work = arguments;
  sim_launch *launch = &work->launch;
  if (!sim_kernel_of((CUfunction)launch->kernel))
    return sim_explain(CUDA_ERROR_INVALID_HANDLE, "a graph launches a kernel whose module has been unloaded");
  launch->parameters = (unsigned char *)work->parameters;
  cinnsim_launch *record = &sim_state.last_launch;
  snprintf(record->kernel, sizeof record->kernel, "%s", launch->kernel->name);
  memcpy(record->grid, launch->grid, sizeof record->grid);
  memcpy(record->block, launch->block, sizeof record->block);
  record->shared_bytes = launch->kernel->shared.bytes + launch->dynamic_shared_bytes;
  sim_state.totals.launches++;
  sim_state.sticky = sim_run(launch, &sim_state.memory, &sim_state.totals, &sim_state.fault);
  return CUDA_SUCCESS;
}

// `*made` is for free(), whatever the result.
static CUresult describe(sim_launch launch, CUfunction function, void **parameters, void **extra, void **made,
                         size_t *size) {
  launch.kernel = sim_kernel_of(function);
  launch.loop_limit = sim_state.loop_limit;
  if (!launch.kernel) return CUDA_ERROR_INVALID_HANDLE;
  CUresult result = check_shape(&launch);
  if (result) return result;
  *size = sizeof(launch_work) + launch.kernel->parameters.bytes + 1;
  launch_work *work = *made = calloc(*size, 1);
  if (!work) return CUDA_ERROR_OUT_OF_MEMORY;
  launch.parameters = (unsigned char *)work->parameters;
  work->launch = launch;
  return gather_parameters(&launch, parameters, extra);
}

static CUresult submit(sim_launch launch, CUfunction function, CUstream stream, void **parameters, void **extra) {
  if (sim_check_stream(stream)) return CUDA_ERROR_INVALID_HANDLE;
  void *work = NULL;
  size_t size = 0;
  CUresult result = describe(launch, function, parameters, extra, &work, &size);
  if (!result) result = sim_submit(stream, run, work, size);
  free(work);
  return result;
}

CUresult sim_launch_work(const CUDA_KERNEL_NODE_PARAMS *kernel, sim_work **work, void **arguments, size_t *size) {
  sim_launch launch = {.grid = {kernel->gridDimX, kernel->gridDimY, kernel->gridDimZ},
                       .block = {kernel->blockDimX, kernel->blockDimY, kernel->blockDimZ},
                       .dynamic_shared_bytes = kernel->sharedMemBytes};
  *work = run;
  return describe(launch, kernel->func, kernel->kernelParams, kernel->extra, arguments, size);
}

SIM_ENTRY cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                         unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **parameters,
                         void **extra) {
  if (sim_state.idle) return CUDA_SUCCESS;
  sim_launch launch = {
      .grid = {grid_x, grid_y, grid_z}, .block = {block_x, block_y, block_z}, .dynamic_shared_bytes = shared_bytes};
  SIM_CALL(cuLaunchKernel, SIM_NEEDS_NO_FAULT, submit(launch, function, stream, parameters, extra));
}
