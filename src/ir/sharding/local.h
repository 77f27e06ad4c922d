// Writing one rank's graph, once every node's ways are chosen. Only the files of this folder include it.
//
// Nothing here may add a fact or a condition, so nodes whose inference could are added with their shapes given.
// A partial value has a type of at least 32 bits, and takes its own again once it is whole.
#pragma once

#include "ir/sharding/ways.h"

// One layout in which a rank has a value.
typedef struct cinn_holding {
  cinn_sharding sharding;
  cinn_node *node;
} cinn_holding;

typedef CINN_VECTOR(cinn_holding) cinn_holdings;

typedef struct cinn_localizer {
  cinn_partition *partition;
  const cinn_mesh *mesh;
  cinn_graph *graph;       // the local one
  cinn_holdings *holdings; // by the id of the whole graph's node
} cinn_localizer;

// moves.c

cinn_shape cinn_local_shape(const cinn_localizer *self, const cinn_shape *whole, const cinn_sharding *sharding);
// Where this rank's part starts, given its length.
cinn_dim cinn_local_start(const cinn_localizer *self, int axis, cinn_dim length);
cinn_type cinn_partial_type(cinn_type type);
// What adds nothing to a sum: -0 for floats.
cinn_node *cinn_no_addend(cinn_graph *graph, cinn_type type);
cinn_node *cinn_node_of_shape(cinn_graph *graph, cinn_op op, cinn_type type, cinn_node *x, const cinn_shape *shape);
// `value` is the node of the whole graph that it serves.
cinn_node *cinn_all_reduce(const cinn_localizer *self, cinn_node *x, cinn_op combine, int axis, const cinn_node *value);
// A node of the whole graph in this layout, from the nearest that the rank has.
cinn_node *cinn_moved(const cinn_localizer *self, const cinn_node *value, const cinn_sharding *to);

// positions.c: the ops that deal in positions, which differ from rank to rank.

// `model` is `node` with local operands and a local shape, and `needs` has the operands' shardings.
cinn_node *cinn_local_gather(const cinn_localizer *self, const cinn_node *node, cinn_node *model,
                             const cinn_sharding *needs);
cinn_node *cinn_local_scatter(const cinn_localizer *self, const cinn_node *node, cinn_node *model,
                              const cinn_sharding *needs);
// ARGMIN or ARGMAX over a dim that is split.
cinn_node *cinn_local_search(const cinn_localizer *self, const cinn_node *node, cinn_node *model,
                             const cinn_sharding *needs);
