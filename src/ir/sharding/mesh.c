#include "ir/sharding/mesh.h"

#include "ir/builder.h"

#include <string.h>

uint32_t cinn_split_with(cinn_context *context, const cinn_mesh *mesh, uint32_t split, int dim, const char *name,
                         cinn_location at) {
  if (!mesh) cinn_raise(context, CINN_BAD_INPUT, at, "there is no mesh; start the file with `mesh %.80s=2`, say", name);
  for (int axis = 0; axis < mesh->count; axis++) {
    if (strcmp(mesh->names[axis], name) != 0) continue;
    if (cinn_split_place(split, axis) != CINN_REPLICATED)
      cinn_raise(context, CINN_BAD_INPUT, at, "%.80s cannot split two dims of one tensor", name);
    return split | (uint32_t)(dim + 1) << 4 * axis;
  }
  cinn_raise(context, CINN_BAD_INPUT, at, "the mesh has no axis called %.80s", name);
}

cinn_node *cinn_ask_split(cinn_graph *graph, cinn_node *x, uint32_t split) {
  if (!graph->builder->request.partition) return x;
  cinn_node model = {.op = CINN_OP_SHARD, .type = x->type, .shape = x->shape, .operand_count = 1, .operands = &x};
  model.axes = split;
  return cinn_node_add(graph, &model);
}
