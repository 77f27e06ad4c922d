// `cinnc run` as one of the processes that mpirun starts, on a function with a mesh.
//
// Every step that may fail on one rank alone is followed by ranks_agree, so all take the same path. Rank 0 speaks.
#pragma once

#include "common/arguments.h"

typedef struct ranks {
  cinn_communicator *communicator; // NULL for a process by itself
  bool has_shards;                 // calls take this rank's shards, rather than whole tensors
  bool is_first;
  cinn_shard *shards; // of the current call: the inputs, then the outputs
  int shard_count;
} ranks;

// `module` is NULL where it could not be loaded, and `error` then says why.
bool ranks_open(ranks *self, const cinn_module *module, failure *error);
void ranks_close(ranks *self);
// The ranks of one machine take its GPUs in turn, where it has enough.
cinn_device *ranks_open_device(const ranks *self, const flags *given, failure *error);
// Refuses a mesh of several ranks that has only this process, unless the device interprets it whole.
bool ranks_suit(ranks *self, const cinn_module *module, const cinn_device *device, failure *error);
// Whether all ranks are `ok`. If not, each gets the first one's failure.
bool ranks_agree(const ranks *self, bool ok, failure *error);

// Copies this rank's shard of each whole input into `own`.
bool ranks_take_shards(ranks *self, cinn_function *function, host_arrays *wholes, host_arrays *own, failure *error);
// Replaces the outputs that arguments_fetch_outputs gave by whole ones on rank 0, and by nothing elsewhere.
bool ranks_collect(const ranks *self, const cinn_module *module, host_arrays *outputs, failure *error);
