// A chain of kernel launches as a CUDA graph. Each function needs the device's context to be current.
#pragma once

#include "runtime/device/device.h"
#include "runtime/device/driver.h"

typedef struct cinn_cuda_graph cinn_cuda_graph;

// Leaves *graph alone on failure.
CUresult cinn_cuda_graph_make(const cinn_driver *driver, const cinn_recorded_launch *launches, int count,
                              cinn_cuda_graph **graph);
// Patches the launches that have changed, which leaves replays that are already queued as they were.
CUresult cinn_cuda_graph_replay(const cinn_driver *driver, cinn_cuda_graph *graph, cinn_recorded_launch *launches,
                                CUstream stream);
// Replays that are queued still run.
void cinn_cuda_graph_free(const cinn_driver *driver, cinn_cuda_graph *graph);
