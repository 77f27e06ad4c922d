// Functions that run on a mesh. Their entries describe calls by whole shapes, and have stages that work on shards.
//
// The ranks are the compiler's `communicator`, which is NULL where the function can only be inspected.
#pragma once

#include "api/mesh/communicator.h"
#include "api/plans/planner.h"
#include "ir/sharding/partition.h"

// mesh.c

// The entry for these whole shapes, and in `values` those of its local graph's symbols on this rank. It stays until
// the context is released.
cinn_entry *cinn_mesh_entry(cinn_context *context, cinn_planner *planner, const cinn_sample *sample, int64_t **values);
// This rank's part of an input, or counting on from those, of an output.
cinn_shard cinn_mesh_shard(const cinn_entry *entry, int index, const int64_t *values);
// The members `layouts` and `collectives`. Without `values`, bytes are formulas, and `mesh` and `values` are added.
void cinn_report_mesh(cinn_json *json, const cinn_graph *graph, const int64_t *values);

// mesh_call.c

// Makes a new cinn_jit one that runs on its program's mesh.
cinn_status cinn_mesh_open(cinn_function *function);
