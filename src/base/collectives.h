// The one table through which ranks talk. A component, which is a library of its own, exports it as
// CINN_COLLECTIVES_SYMBOL, and is opened only for a mesh.
//
// Every rank makes the same calls in the same order, one at a time, with the same counts. A failure here is one of the
// network, and leaves the state unusable.
#pragma once

#include "base/error.h"

#define CINN_COLLECTIVES_SYMBOL "cinn_collectives_table"
enum { CINN_COLLECTIVES_VERSION = 1 };

// In pieces of `count` elements, for a group of `size` ranks:
typedef enum cinn_collective_kind {
  CINN_ALL_REDUCE,     // one piece is sent, and one received
  CINN_ALL_GATHER,     // one is sent, and one received from each rank
  CINN_REDUCE_SCATTER, // one is sent for each rank, and one received
  CINN_ALL_TO_ALL,     // one is sent to each rank, and one received from each
} cinn_collective_kind;

// On 32 and 64 bits only. Integers wrap, and NaN wins. All ranks get the same bits.
typedef enum cinn_combine { CINN_BY_SUM, CINN_BY_PRODUCT, CINN_BY_MIN, CINN_BY_MAX, CINN_COMBINE_COUNT } cinn_combine;

typedef struct cinn_collective {
  cinn_collective_kind kind;
  cinn_combine combine;
  cinn_dtype dtype;
  int count;
  int size, stride; // a group is the ranks that differ only in rank / stride % size
  const void *send;
  void *receive; // shares nothing with `send`
} cinn_collective;

typedef struct cinn_membership {
  void *state;
  int rank, count;
  bool takes_cuda_memory; // in `exchange`; all else is in host memory
} cinn_membership;

typedef struct cinn_collectives {
  int version;
  // `handle` points at the caller's communicator, or is NULL for all the processes that were launched together.
  cinn_status (*open)(const void *handle, cinn_membership *membership, cinn_error *error);
  void (*close)(void *state);
  // Replaces each value by the largest that any rank has. Ranks wait for each other here, and sleep meanwhile.
  cinn_status (*meet)(void *state, int64_t *values, int count, cinn_error *error);
  // Follows `meet`, and has finished when it returns.
  cinn_status (*exchange)(void *state, const cinn_collective *collective, cinn_error *error);
  // Only these two ranks call it.
  cinn_status (*transfer)(void *state, int from, int to, void *data, size_t bytes, cinn_error *error);
} cinn_collectives;

static inline bool cinn_sends_to_each(cinn_collective_kind kind) {
  return kind == CINN_REDUCE_SCATTER || kind == CINN_ALL_TO_ALL;
}
static inline bool cinn_receives_from_each(cinn_collective_kind kind) {
  return kind == CINN_ALL_GATHER || kind == CINN_ALL_TO_ALL;
}
