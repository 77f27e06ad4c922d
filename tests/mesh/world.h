// The ranks of a test: threads of this process, or under mpirun the processes that it started.
#pragma once

#include "cinn/cinn.h"

#include <functional>

// How many processes mpirun started, or 0.
int LaunchedRanks();
// Runs `work` on each rank. Under mpirun, `count` must be the number of processes.
void OnRanks(int count, const std::function<void(cinn_communicator *)> &work);
// While this is not null, the threads' table takes this device's memory and no other, as a CUDA-aware MPI may.
void TakeMemoryOf(cinn_device *device);
// Makes the threads' next exchange fail on all of them, as a network might.
void FailNextExchange();
