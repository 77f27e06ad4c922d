// Gathers, scatters and searches on one rank. Users' positions count through whole dims, and a rank's through its part.
#include "ir/composite.h"
#include "ir/sharding/local.h"

static cinn_node *with_dim(cinn_graph *graph, cinn_op op, cinn_node *x, cinn_dim dim) {
  return cinn_binary(graph, op, x, cinn_dim_value(graph, dim));
}

static cinn_node *iota(cinn_graph *graph, cinn_dim length) {
  return cinn_node_of_shape(graph, CINN_OP_IOTA, CINN_TYPE_I64, NULL, &(cinn_shape){1, {length}});
}

// An index that walks a dim, over this rank's part of it. `length` is that of the broadcast dim.
static cinn_node *own_walk(cinn_graph *graph, const cinn_node *index, cinn_dim length) {
  cinn_shape shape = index->shape;
  for (int k = 0; k < shape.rank; k++)
    if (!cinn_dim_is(shape.dims[k], 1)) shape.dims[k] = length;
  cinn_node *walk = iota(graph, length);
  return shape.rank == 1 ? walk : cinn_node_of_shape(graph, CINN_OP_RESHAPE, CINN_TYPE_I64, walk, &shape);
}

typedef struct lookup {
  cinn_node *index, *is_own;
} lookup;

static cinn_node *is_zero(cinn_graph *graph, cinn_dim size) {
  return with_dim(graph, CINN_OP_EQUAL, cinn_dim_value(graph, size), cinn_size(graph, 0));
}

// Looking the index up in 0, 1, 2... checks it against the whole size, and counts a negative one from the end. It goes
// unchecked where it is used for nothing, among `positions`. In an empty dim, 0 passes here and fails where it is used.
static lookup look_up(const cinn_localizer *self, cinn_node *index, const cinn_shape *positions, cinn_dim size,
                      int axis, cinn_dim length) {
  cinn_graph *graph = self->graph;
  index = cinn_select(graph, is_zero(graph, cinn_shape_elements(graph->dims, positions)), cinn_number(graph, index, 0),
                      index);
  cinn_node *operands[] = {iota(graph, cinn_dim_max(graph->dims, size, cinn_size(graph, 1))), index};
  cinn_node *checked = cinn_node_add(graph, &(cinn_node){CINN_OP_GATHER, CINN_TYPE_I64, .shape = index->shape,
                                                         .operand_count = 2, .operands = operands});
  cinn_node *own = with_dim(graph, CINN_OP_SUB, checked, cinn_local_start(self, axis, length));
  cinn_node *zero = cinn_number(graph, own, 0);
  cinn_node *is_own = cinn_binary(graph, CINN_OP_AND, cinn_binary(graph, CINN_OP_LESS_EQUAL, zero, own),
                                  with_dim(graph, CINN_OP_LESS, own, length));
  return (lookup){cinn_select(graph, is_own, own, zero), is_own};
}

cinn_node *cinn_local_gather(const cinn_localizer *self, const cinn_node *node, cinn_node *model,
                             const cinn_sharding *needs) {
  cinn_graph *graph = self->graph;
  const cinn_sharding *result = &self->partition->shardings[node->id];
  cinn_node *found = NULL;
  for (int axis = 0; axis < self->mesh->count; axis++) {
    int dim = needs[0].places[axis];
    if (dim < 0) continue;
    cinn_node **index = &model->operands[1 + dim];
    if (result->places[axis] >= 0) {
      *index = own_walk(graph, *index, model->shape.dims[result->places[axis]]);
      continue;
    }
    lookup own = look_up(self, *index, &model->shape, node->operands[0]->shape.dims[dim], axis,
                         model->operands[0]->shape.dims[dim]);
    *index = own.index;
    found = found ? cinn_binary(graph, CINN_OP_AND, found, own.is_own) : own.is_own;
  }
  model->type = model->operands[0]->type;
  model->gather = CINN_GATHER_ANY; // the indices are no longer as they were made
  cinn_node *values = cinn_node_add(graph, model);
  if (!found) return values;
  values = cinn_convert(graph, values, cinn_partial_type(values->type));
  return cinn_select(graph, found, values, cinn_no_addend(graph, values->type));
}

// An update that is masked checks no index.
static void keep_own_updates(const cinn_localizer *self, const cinn_node *node, cinn_node *model, int axis, int dim,
                             cinn_node *allowed) {
  cinn_graph *graph = self->graph;
  cinn_node **index = &model->operands[CINN_SCATTER_INDICES + dim], **mask = &model->operands[CINN_SCATTER_MASK];
  cinn_dim size = node->shape.dims[dim];
  cinn_node *live = cinn_select(graph, allowed, *index, cinn_number(graph, *index, 0));
  lookup own = look_up(self, live, &model->operands[CINN_SCATTER_VALUE]->shape, size, axis, model->shape.dims[dim]);
  *index = own.index;
  *mask = cinn_binary(graph, CINN_OP_AND, *mask, cinn_binary(graph, CINN_OP_OR, own.is_own, is_zero(graph, size)));
  model->scatter.distinct = false;
}

cinn_node *cinn_local_scatter(const cinn_localizer *self, const cinn_node *node, cinn_node *model,
                              const cinn_sharding *needs) {
  cinn_node *allowed = model->operands[CINN_SCATTER_MASK];
  for (int axis = 0; axis < self->mesh->count; axis++) {
    int dim = needs[CINN_SCATTER_BASE].places[axis], walked = needs[CINN_SCATTER_VALUE].places[axis];
    if (dim < 0) continue;
    cinn_node **index = &model->operands[CINN_SCATTER_INDICES + dim];
    if (walked >= 0)
      *index = own_walk(self->graph, *index, model->operands[CINN_SCATTER_VALUE]->shape.dims[walked]);
    else
      keep_own_updates(self, node, model, axis, dim, allowed);
  }
  return cinn_node_add(self->graph, model);
}

// A position among the reduced dims of this rank's part, taken as one, as a position among the whole ones.
static cinn_node *whole_position(const cinn_localizer *self, const cinn_node *node, const cinn_shape *part,
                                 const cinn_sharding *sharding, cinn_node *position) {
  cinn_graph *graph = self->graph;
  cinn_node *sum = NULL;
  cinn_dim stride = cinn_size(graph, 1);
  for (int dim = part->rank - 1; dim >= 0; dim--) {
    if (!(node->axes >> dim & 1)) continue;
    cinn_node *digit = position;
    if (node->axes & cinn_all_axes(dim)) {
      digit = with_dim(graph, CINN_OP_MOD, position, part->dims[dim]);
      position = with_dim(graph, CINN_OP_FLOOR_DIV, position, part->dims[dim]);
    }
    int axis = cinn_axis_of_dim(self->mesh, sharding, dim);
    if (axis >= 0) digit = with_dim(graph, CINN_OP_ADD, digit, cinn_local_start(self, axis, part->dims[dim]));
    sum = sum ? cinn_binary(graph, CINN_OP_ADD, sum, with_dim(graph, CINN_OP_MUL, digit, stride)) : digit;
    stride = cinn_dim_mul(graph->dims, stride, node->operands[0]->shape.dims[dim]);
  }
  return sum;
}

// The ranks that hold the extreme offer their positions, of which the least will be taken.
cinn_node *cinn_local_search(const cinn_localizer *self, const cinn_node *node, cinn_node *model,
                             const cinn_sharding *needs) {
  cinn_graph *graph = self->graph;
  bool largest = node->op == CINN_OP_ARGMAX;
  cinn_node *x = model->operands[0] =
      cinn_convert(graph, model->operands[0], cinn_partial_type(model->operands[0]->type));
  cinn_node *position = whole_position(self, node, &x->shape, needs, cinn_node_add(graph, model));
  cinn_node *own = cinn_reduce(graph, largest ? CINN_OP_REDUCE_MAX : CINN_OP_REDUCE_MIN, x, node->axes), *best = own;
  for (int axis = 0; axis < self->mesh->count; axis++)
    if (self->partition->shardings[node->id].places[axis] == CINN_PARTIAL)
      best = cinn_all_reduce(self, best, largest ? CINN_OP_MAX : CINN_OP_MIN, axis, node);
  cinn_node *holds = cinn_binary(graph, CINN_OP_EQUAL, own, best);
  if (cinn_is_float(x->type)) holds = cinn_binary(graph, CINN_OP_OR, holds, cinn_isnan(graph, own));
  return cinn_select(graph, holds, position, cinn_literal(graph, CINN_TYPE_I64, cinn_scalar_highest(CINN_TYPE_I64)));
}
