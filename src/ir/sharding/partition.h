// One rank's share of a graph: an ordinary graph over local dims, and the collectives between its stages.
//
// All ranks have the same partition, and differ only in the values of its coordinates. Both graphs share their dims.
// Whatever the layouts assume about sizes is a guard of the whole graph.
#pragma once

#include "base/collectives.h"
#include "ir/sharding/mesh.h"
#include "ir/stages.h"

typedef struct cinn_exchange {
  cinn_collective_kind kind;
  cinn_op combine;
  int axis;               // of the mesh
  cinn_node *sent;        // in the local graph
  cinn_node *received;    // a parameter of the local graph
  const cinn_node *value; // in the whole graph
  cinn_dim bytes;         // the larger of what one rank sends and what it receives
  cinn_location at;       // of the op that needs it
} cinn_exchange;

typedef struct cinn_partition {
  const cinn_mesh *mesh;
  // It has the whole graph's parameters, then one for each exchange. Its outputs and updates are the whole graph's.
  cinn_graph *local;
  CINN_VECTOR(cinn_exchange) exchanges; // each ends a stage
  cinn_dim coordinates[CINN_MOST_MESH_AXES];
  const cinn_sharding *shardings; // of the whole graph's nodes as they are made, by id
} cinn_partition;

// Sets graph->partition, for a graph that has just been finished. The request is the one that built it.
void cinn_graph_partition(cinn_graph *graph, const cinn_mesh *mesh, const cinn_request *request);
// The stages of the local graph: one more than there are exchanges.
const cinn_stage *cinn_partition_stages(const cinn_partition *partition);
// An output is never partial.
cinn_sharding cinn_output_sharding(const cinn_partition *partition, const cinn_node *node);
