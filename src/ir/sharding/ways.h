// Choosing how each node of a graph runs on a mesh. Only the files of this folder include it.
//
// An op's rule lists the ways in which it can run along one mesh axis with no communication. Each axis takes one way,
// and operands that lie otherwise are moved first. The same list carries layouts forward and backward.
#pragma once

#include "ir/builder.h"
#include "ir/sharding/partition.h"

typedef struct cinn_way {
  int result, *operands; // places; each dim among them must be divisible by the axis
  cinn_op combine;       // of the places that are partial
  bool pads;             // an operand may be made a partial sum, by giving the other ranks zeros
  cinn_dim left, right;  // if set, the way needs these to be equal, which the facts do not say
} cinn_way;

typedef CINN_VECTOR(cinn_way) cinn_ways;

// The first way replicates all. `shardings` has those of the node's operands, by id. (rules.c)
cinn_ways cinn_ways_of(cinn_graph *graph, const cinn_node *node, const cinn_sharding *shardings);

typedef struct cinn_choices {
  cinn_sharding *results;   // by node id
  cinn_sharding **operands; // by node id, then for each operand what the node needs
} cinn_choices;

// Leaves guards in the graph. (choose.c)
cinn_choices cinn_choose_ways(cinn_graph *graph, const cinn_mesh *mesh);
// What each rank sends to take a tensor from one place to another, as a share of the tensor.
double cinn_move_share(int from, int to, int ranks);
