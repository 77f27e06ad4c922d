// Functions that run on a mesh. Their entries describe calls by whole shapes, and have stages that work on shards.
#pragma once

#include "api/mesh/communicator.h"
#include "api/plans/stages.h"
#include "api/support/json.h"
#include "ir/sharding/partition.h"

// Device memory that holds a value between stages.
typedef struct cinn_mesh_buffer {
  struct cinn_mesh_buffer *next;
  void *memory;
  size_t bytes;
  int last_stage; // of the current call, that reads it
} cinn_mesh_buffer;

// All but the communicator is under the communicator's lock.
typedef struct cinn_mesh_state {
  cinn_communicator *communicator; // NULL where the function can only be inspected
  cinn_mesh_buffer *buffers;
  char *staging; // on the host
  size_t staging_bytes;
} cinn_mesh_state;

// mesh.c

// Sets function->mesh, unless the program has no mesh or is to be interpreted whole.
cinn_status cinn_mesh_open(cinn_function *function);
void cinn_mesh_close(cinn_function *function);
// The entry for these whole shapes, and in `values` those of its local graph's symbols on this rank.
cinn_entry *cinn_mesh_entry(cinn_context *context, cinn_function *function, const cinn_sample *sample,
                            int64_t **values);
// This rank's part of an input, or counting on from those, of an output.
cinn_shard cinn_mesh_shard(const cinn_function *function, const cinn_graph *graph, int index, const int64_t *values);

// The members `layouts` and `collectives`. Without `values`, bytes are formulas, and `mesh` and `values` are added.
void cinn_report_mesh(cinn_json *json, const cinn_graph *graph, const int64_t *values);

// mesh_call.c

cinn_status cinn_mesh_call(cinn_function *function, const cinn_tensor *inputs, int input_count,
                           const cinn_tensor *outputs, int output_count, const cinn_call_options *options);
