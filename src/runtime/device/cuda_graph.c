#include "runtime/device/cuda_graph.h"

#include <stdlib.h>

struct cinn_cuda_graph {
  CUgraph graph; // kept, since patches name its nodes
  CUgraphExec replay;
  int count;
  CUgraphNode nodes[];
};

static CUDA_KERNEL_NODE_PARAMS describe(const cinn_recorded_launch *launch) {
  const cinn_geometry *geometry = &launch->geometry;
  return (CUDA_KERNEL_NODE_PARAMS){.func = launch->entry,
                                   .gridDimX = (unsigned)geometry->grid[0],
                                   .gridDimY = (unsigned)geometry->grid[1],
                                   .gridDimZ = 1,
                                   .blockDimX = (unsigned)geometry->block[0],
                                   .blockDimY = (unsigned)geometry->block[1],
                                   .blockDimZ = 1,
                                   .sharedMemBytes = (unsigned)geometry->shared_bytes,
                                   .kernelParams = launch->parameters};
}

void cinn_cuda_graph_free(const cinn_driver *driver, cinn_cuda_graph *graph) {
  if (graph->replay) driver->replay_destroy(graph->replay);
  if (graph->graph) driver->graph_destroy(graph->graph);
  free(graph);
}

CUresult cinn_cuda_graph_make(const cinn_driver *driver, const cinn_recorded_launch *launches, int count,
                              cinn_cuda_graph **graph) {
  for (int i = 0; i < count; i++) { // a node would take the low 32 bits
    const cinn_geometry *geometry = &launches[i].geometry;
    if ((uint64_t)(geometry->grid[0] | geometry->grid[1] | geometry->block[0] | geometry->block[1]) > INT32_MAX)
      return CUDA_ERROR_INVALID_VALUE;
  }
  cinn_cuda_graph *made = calloc(1, sizeof *made + (size_t)count * sizeof(CUgraphNode));
  if (!made) return CUDA_ERROR_OUT_OF_MEMORY;
  made->count = count;
  CUresult result = driver->graph_create(&made->graph, 0);
  for (int i = 0; i < count && result == CUDA_SUCCESS; i++) {
    CUDA_KERNEL_NODE_PARAMS kernel = describe(&launches[i]);
    result = driver->graph_add_kernel(&made->nodes[i], made->graph, i ? &made->nodes[i - 1] : NULL, i > 0, &kernel);
  }
  if (result == CUDA_SUCCESS) result = driver->graph_instantiate(&made->replay, made->graph, 0);
  if (result == CUDA_SUCCESS)
    *graph = made;
  else
    cinn_cuda_graph_free(driver, made);
  return result;
}

CUresult cinn_cuda_graph_replay(const cinn_driver *driver, cinn_cuda_graph *graph, cinn_recorded_launch *launches,
                                CUstream stream) {
  for (int i = 0; i < graph->count; i++) {
    if (!launches[i].changed) continue;
    CUDA_KERNEL_NODE_PARAMS kernel = describe(&launches[i]);
    CUresult result = driver->replay_set_kernel(graph->replay, graph->nodes[i], &kernel);
    if (result != CUDA_SUCCESS) return result;
    launches[i].changed = false;
  }
  return driver->replay_launch(graph->replay, stream);
}
