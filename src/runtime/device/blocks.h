// Scratch memory of a GPU where its memory pool will not do: under a capture, whose graph would get allocation nodes
// and could then be neither nested nor instantiated twice, and on the virtual GPUs that have no pools.
//
// A block is lent again only for the same stream and the same capture, whose order keeps its users apart. Thread-safe.
#pragma once

#include "runtime/device/device.h"

#include <pthread.h>

typedef struct cinn_blocks {
  pthread_mutex_t lock;
  struct cinn_block *first;
  atomic_int lent;
} cinn_blocks;

// `capture` tells the stream's capture from all others, or is 0. A capture's blocks are freed with its graphs.
cinn_status cinn_blocks_borrow(cinn_blocks *blocks, cinn_device *device, size_t bytes, void *stream, uint64_t capture,
                               void **memory, cinn_error *error);
// False if the memory is not one of these.
bool cinn_blocks_give_back(cinn_blocks *blocks, void *memory);
// Frees the idle blocks of more than `bytes` that no capture has.
void cinn_blocks_trim(cinn_blocks *blocks, size_t bytes);
