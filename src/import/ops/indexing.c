// Ops that choose elements by position.
#include "import/ops/shorthand.h"

static cinn_node *indices_of(const cinn_onnx_call *call) {
  cinn_node *indices = call->inputs[1];
  if (!cinn_is_integer(indices->type))
    cinn_onnx_invalid(call, "its indices must be integers, not %s", cinn_type_name(indices->type));
  return indices;
}

static cinn_node *gather(cinn_onnx_call *call) {
  cinn_node *x = call->inputs[0], *indices = indices_of(call);
  int axis = cinn_onnx_axis(call, 0, x->shape.rank);
  const cinn_known *known = cinn_is_signed(indices->type) ? cinn_fold(call->folder, indices) : NULL;
  if (!known || known->count != 1) return cinn_take(call->graph, x, indices, axis);
  // One known index is a slice, which needs no check on the device.
  cinn_node *picked = cinn_pick(call->graph, x, axis, cinn_onnx_size(call, indices, "indices"));
  return known->rank ? reshape_axes(call, picked, axis, 0, &indices->shape) : picked;
}

static cinn_node *gather_elements(cinn_onnx_call *call) {
  cinn_node *x = call->inputs[0];
  return cinn_take_along_axis(call->graph, x, indices_of(call), cinn_onnx_axis(call, 0, x->shape.rank));
}

static cinn_node *gather_nd(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_onnx_ranked(call, 1, 1, CINN_MAX_RANK);
  cinn_node *x = call->inputs[0], *indices = indices_of(call), *columns[CINN_MAX_RANK] = {0};
  int last = indices->shape.rank - 1;
  int64_t batch = cinn_onnx_int(call, "batch_dims", 0);
  int64_t depth = cinn_freeze_dim(graph, last_dim(indices), "GatherND needs the length of its indices");
  if (batch < 0 || batch > last || depth < 1 || depth > x->shape.rank - batch)
    cinn_onnx_invalid(call, "indices of length %" PRId64 " with batch_dims=%" PRId64 " do not fit an input of rank %d",
                      depth, batch, x->shape.rank);
  for (int axis = 0; axis < batch; axis++) {
    cinn_onnx_match(call, x->shape.dims[axis], indices->shape.dims[axis], "the batch sizes");
    columns[axis] = cinn_axis_iota(graph, x->shape.dims[axis], axis, last);
  }
  for (int k = 0; k < depth; k++) columns[batch + k] = cinn_pick(graph, indices, last, size(graph, k));
  return cinn_index(graph, x, columns, true);
}

static cinn_op combination(const cinn_onnx_call *call) {
  static const cinn_op ops[] = {CINN_OP_SCATTER, CINN_OP_ADD, CINN_OP_MUL, CINN_OP_MAX, CINN_OP_MIN};
  static const cinn_op on_bools[] = {CINN_OP_SCATTER, CINN_OP_MAX, CINN_OP_MIN, CINN_OP_MAX, CINN_OP_MIN};
  bool bools = call->inputs[0]->type == CINN_TYPE_BOOL;
  return (bools ? on_bools : ops)[cinn_onnx_choice(call, "reduction", "none add mul max min")];
}

// An input that must have exactly this shape, where the IR would broadcast.
static cinn_node *updates_of(const cinn_onnx_call *call, int input, const cinn_shape *shape) {
  cinn_node *updates = cinn_onnx_ranked(call, input, shape->rank, shape->rank);
  for (int axis = 0; axis < shape->rank; axis++)
    cinn_onnx_match(call, updates->shape.dims[axis], shape->dims[axis], "the sizes of the updates and of their places");
  return updates;
}

static cinn_node *scatter_elements(cinn_onnx_call *call) {
  cinn_node *x = call->inputs[0], *indices = indices_of(call);
  return cinn_put_along_axis(call->graph, x, indices, updates_of(call, 2, &indices->shape),
                             cinn_onnx_axis(call, 0, x->shape.rank), combination(call));
}

static cinn_node *scatter_nd(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_onnx_ranked(call, 1, 1, CINN_MAX_RANK);
  cinn_node *x = call->inputs[0], *indices = indices_of(call), *columns[CINN_MAX_RANK] = {0};
  int64_t depth = cinn_freeze_dim(graph, last_dim(indices), "ScatterND needs the length of its indices");
  if (depth < 1 || depth > x->shape.rank)
    cinn_onnx_invalid(call, "indices of length %" PRId64 " do not fit an input of rank %d", depth, x->shape.rank);
  cinn_shape shape = indices->shape;
  int last = --shape.rank;
  for (int k = 0; k < x->shape.rank; k++) {
    if (k < depth)
      columns[k] = cinn_pick(graph, indices, last, size(graph, k));
    else
      cinn_onnx_extend(call, &shape, x->shape.dims[k]);
  }
  return cinn_index_put(graph, x, columns, updates_of(call, 2, &shape), combination(call));
}

static cinn_node *tensor_scatter(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *cache = cinn_onnx_ranked(call, 0, 2, CINN_MAX_RANK), *places[CINN_MAX_RANK] = {0};
  int rank = cache->shape.rank, axis = cinn_onnx_axis(call, -2, rank);
  if (axis == 0) cinn_onnx_invalid(call, "its axis cannot be the batch");
  cinn_shape shape = cache->shape;
  cinn_dim room = shape.dims[axis], length = cinn_onnx_ranked(call, 1, rank, rank)->shape.dims[axis];
  cinn_require(graph, length, CINN_AT_MOST, room, CINN_CAUSE("{} steps do not fit a cache of {}", length, room));
  shape.dims[axis] = length;
  for (int k = 0; k < rank; k++) places[k] = cinn_axis_iota(graph, shape.dims[k], k, rank);
  if (call->inputs[2]) {
    cinn_node *starts = as_index(graph, cinn_onnx_ranked(call, 2, 1, 1));
    cinn_onnx_match(call, starts->shape.dims[0], shape.dims[0], "the batch sizes");
    places[axis] = add(graph, places[axis], align(graph, starts, 0, rank));
  }
  if (cinn_onnx_choice(call, "mode", "linear circular"))
    places[axis] = modulo(graph, places[axis], cinn_dim_value(graph, room));
  return cinn_scatter(graph, cache, places, updates_of(call, 1, &shape), NULL, CINN_OP_SCATTER);
}

static cinn_node *triangle(cinn_onnx_call *call) {
  cinn_node *x = cinn_onnx_ranked(call, 0, 2, CINN_MAX_RANK), *diagonal = cinn_onnx_scalar(call, 1);
  return cinn_triangle(call->graph, x, diagonal ? diagonal : integer(call->graph, 0), cinn_onnx_int(call, "upper", 1));
}

static cinn_node *reverse_sequence(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = cinn_onnx_ranked(call, 0, 2, CINN_MAX_RANK), *lengths = cinn_onnx_ranked(call, 1, 1, 1);
  int batch = cinn_axis(graph, cinn_onnx_int(call, "batch_axis", 1), 2);
  int time = cinn_axis(graph, cinn_onnx_int(call, "time_axis", 0), 2);
  if (batch == time) cinn_onnx_invalid(call, "batch_axis and time_axis are the same");
  cinn_onnx_match(call, x->shape.dims[batch], lengths->shape.dims[0], "the batch sizes");
  lengths = align(graph, lengths, batch, 2);
  cinn_node *steps = cinn_axis_iota(graph, x->shape.dims[time], time, 2), *columns[CINN_MAX_RANK] = {0};
  cinn_node *mirrored = subtract_number(graph, subtract(graph, lengths, steps), 1);
  columns[time] = cinn_select(graph, less(graph, steps, lengths), mirrored, steps);
  columns[batch] = cinn_axis_iota(graph, x->shape.dims[batch], batch, 2);
  return cinn_index(graph, x, columns, true);
}

static const cinn_onnx_op ops[] = {
    {"Gather", 1, 2, 2, 1, gather, 0, "axis"},
    {"GatherElements", 11, 2, 2, 1, gather_elements, 0, "axis"},
    {"GatherND", 11, 2, 2, 1, gather_nd, 0, "batch_dims"},
    {"ReverseSequence", 10, 2, 2, 1, reverse_sequence, 0, "batch_axis time_axis"},
    {"Scatter", 9, 3, 3, 1, scatter_elements, 0, "axis"},
    {"ScatterElements", 11, 3, 3, 1, scatter_elements, 0, "axis reduction"},
    {"ScatterND", 11, 3, 3, 1, scatter_nd, 0, "reduction"},
    {"TensorScatter", 24, 2, 3, 1, tensor_scatter, 0, "axis mode"},
    {"Trilu", 14, 1, 2, 1, triangle, 0, "upper"},
};
FAMILY(indexing, "Indexing");
