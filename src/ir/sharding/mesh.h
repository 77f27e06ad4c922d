// A device mesh, and the ways in which a tensor lies on it.
//
// Ranks count through the mesh in row-major order. A dim lies on at most one mesh axis, in equal consecutive parts.
#pragma once

#include "ir/graph.h"

enum { CINN_MOST_MESH_AXES = 8, CINN_MOST_RANKS = 1 << 20 };

typedef struct cinn_mesh {
  int count, ranks;
  const char *names[CINN_MOST_MESH_AXES];
  int sizes[CINN_MOST_MESH_AXES];
  cinn_location at;
} cinn_mesh;

// How far apart the ranks are that are neighbours on an axis.
static inline int cinn_mesh_stride(const cinn_mesh *mesh, int axis) {
  int stride = 1;
  while (++axis < mesh->count) stride *= mesh->sizes[axis];
  return stride;
}

static inline int cinn_mesh_coordinate(const cinn_mesh *mesh, int axis, int rank) {
  return rank / cinn_mesh_stride(mesh, axis) % mesh->sizes[axis];
}

// A tensor's place on one mesh axis is the dim that the axis splits, or one of these.
enum { CINN_REPLICATED = -1, CINN_PARTIAL = -2 };

typedef struct cinn_sharding {
  int places[CINN_MOST_MESH_AXES];
  cinn_op combine; // what makes partial values whole: ADD, MUL, MIN or MAX
} cinn_sharding;

// A split is what a program asks for: four bits for each mesh axis, which hold 1 + its dim, or 0.
static inline int cinn_split_place(uint32_t split, int axis) { return (int)(split >> 4 * axis & 15) - 1; }
// Adds to a split that `dim` lies on the axis with this name. `mesh` may be NULL. Raises at `at`.
uint32_t cinn_split_with(cinn_context *context, const cinn_mesh *mesh, uint32_t split, int dim, const char *name,
                         cinn_location at);
// x, laid out as the split says. Unless the graph is to be partitioned, that is x itself.
cinn_node *cinn_ask_split(cinn_graph *graph, cinn_node *x, uint32_t split);

// The mesh axis that splits a dim, or -1.
static inline int cinn_axis_of_dim(const cinn_mesh *mesh, const cinn_sharding *sharding, int dim) {
  for (int axis = 0; axis < mesh->count; axis++)
    if (sharding->places[axis] == dim) return axis;
  return -1;
}

static inline bool cinn_is_partial(const cinn_mesh *mesh, const cinn_sharding *sharding) {
  return cinn_axis_of_dim(mesh, sharding, CINN_PARTIAL) >= 0;
}
