// Tensors made from attributes and from sizes.
#include "import/ops/shorthand.h"
#include "import/translate.h"

static cinn_node *constant(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  const cinn_onnx_attribute *a;
  if ((a = cinn_onnx_find(call, "value", CINN_ONNX_TENSOR))) return cinn_onnx_constant(graph, a->tensor);
  if ((a = cinn_onnx_find(call, "value_int", CINN_ONNX_INT))) return integer(graph, a->integer);
  if ((a = cinn_onnx_find(call, "value_float", CINN_ONNX_FLOAT)))
    return cinn_literal(graph, CINN_TYPE_F32, (cinn_scalar){.real = a->real});
  // An empty list has no items to point at.
  if ((a = cinn_onnx_find(call, "value_ints", CINN_ONNX_INTS)))
    return cinn_constant(graph, CINN_TYPE_I64, 1, &(int64_t){a->integers.count},
                         a->integers.count ? a->integers.items : &a->integer);
  if ((a = cinn_onnx_find(call, "value_floats", CINN_ONNX_FLOATS)))
    return cinn_constant(graph, CINN_TYPE_F32, 1, &(int64_t){a->reals.count},
                         a->reals.count ? a->reals.items : &a->real);
  cinn_onnx_invalid(call, "it has no value");
}

static cinn_node *constant_of_shape(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_shape shape = cinn_onnx_shape(call, call->inputs[0], "shape");
  for (int axis = 0; axis < shape.rank; axis++) require_size(graph, shape.dims[axis]);
  const cinn_onnx_attribute *value = cinn_onnx_find(call, "value", CINN_ONNX_TENSOR);
  cinn_node *fill =
      value ? cinn_onnx_constant(graph, value->tensor) : cinn_literal(graph, CINN_TYPE_F32, (cinn_scalar){.real = 0});
  fill = cinn_fold_to_node(call->folder, cinn_drop_axes(graph, fill, cinn_all_axes(fill->shape.rank)));
  return cinn_broadcast(graph, fill, &shape);
}

static int clamped_axis(int64_t axis, int rank) {
  return (int)(axis < 0 ? cinn_max(axis + rank, 0) : cinn_min(axis, rank));
}

static cinn_node *shape_of(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  const cinn_shape *shape = &call->inputs[0]->shape;
  int start = clamped_axis(cinn_onnx_int(call, "start", 0), shape->rank);
  int end = clamped_axis(cinn_onnx_int(call, "end", shape->rank), shape->rank);
  if (start >= end) return cinn_iota(graph, size(graph, 0));
  cinn_node *parts[CINN_MAX_RANK];
  for (int axis = start; axis < end; axis++) parts[axis - start] = cinn_dim_value(graph, shape->dims[axis]);
  return cinn_stack(graph, parts, end - start, 0);
}

static cinn_node *size_of(cinn_onnx_call *call) {
  return cinn_dim_value(call->graph, cinn_shape_elements(call->graph->dims, &call->inputs[0]->shape));
}

// NULL unless the float is a dim or a whole number.
static cinn_dim whole_number(const cinn_onnx_call *call, cinn_node *x) {
  cinn_element element = cinn_fold_forced(call->folder, x, "Range needs its bounds")->elements[0];
  if (element.dim) return element.dim;
  double real = element.number.real;
  return real == trunc(real) && fabs(real) < 0x1p53 ? size(call->graph, (int64_t)real) : NULL;
}

// A range of floats whose bounds depend on data. Only its length is read back.
static cinn_node *computed_range(const cinn_onnx_call *call, cinn_node *const *bounds) {
  cinn_graph *graph = call->graph;
  cinn_node *start = cinn_cast(graph, bounds[0], CINN_TYPE_F64), *step = cinn_cast(graph, bounds[2], CINN_TYPE_F64);
  cinn_node *span = subtract(graph, cinn_cast(graph, bounds[1], CINN_TYPE_F64), start);
  cinn_node *count = maximum_number(graph, cinn_unary(graph, CINN_OP_CEIL, divide(graph, span, step)), 0);
  cinn_node *is_endless = either(graph, equal_number(graph, step, 0), cinn_isnan(graph, count));
  count = cinn_select(graph, is_endless, integer(graph, -1), as_index(graph, count));
  cinn_dim length = cinn_onnx_size(call, count, "length");
  cinn_require(graph, size(graph, 0), CINN_AT_MOST, length, CINN_PLAIN_CAUSE("its step is 0, or a bound is NaN"));
  cinn_node *steps = cinn_cast(graph, cinn_iota(graph, length), CINN_TYPE_F64);
  return cinn_cast(graph, add(graph, multiply(graph, steps, step), start), bounds[0]->type);
}

static cinn_node *range(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_type type = call->inputs[0]->type;
  cinn_node *bounds[3];
  cinn_dim dims[3];
  for (int k = 0; k < 3; k++) {
    bounds[k] = cinn_onnx_scalar(call, k);
    if (bounds[k]->type != type) cinn_onnx_invalid(call, "its inputs must have one type");
  }
  for (int k = 0; k < 3; k++)
    if (cinn_is_float(type) && cinn_onnx_is_data(call, bounds[k])) return computed_range(call, bounds);
  for (int k = 0; k < 3; k++)
    dims[k] = cinn_is_float(type) ? whole_number(call, bounds[k]) : cinn_onnx_size(call, bounds[k], "bounds");
  if (dims[0] && dims[1] && dims[2]) return cinn_convert(graph, cinn_arange(graph, dims[0], dims[1], dims[2]), type);
  double reals[3];
  for (int k = 0; k < 3; k++) reals[k] = cinn_onnx_reals(call, bounds[k], 1, "bounds")[0];
  double count = ceil((reals[1] - reals[0]) / reals[2]);
  if (reals[2] == 0 || !(count <= (double)CINN_LARGEST_SIZE))
    cinn_onnx_invalid(call, "there is no range from %g to %g by %g", reals[0], reals[1], reals[2]);
  cinn_node *steps = cinn_cast(graph, cinn_iota(graph, size(graph, (int64_t)fmax(count, 0))), cinn_compute_type(type));
  return cinn_convert(graph, add_number(graph, multiply_number(graph, steps, reals[2]), reals[0]), type);
}

static cinn_node *eye_like(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = cinn_onnx_ranked(call, 0, 2, 2), *rows = cinn_axis_iota(graph, x->shape.dims[0], 0, 2);
  cinn_node *diagonals = subtract(graph, cinn_iota(graph, x->shape.dims[1]), rows);
  cinn_node *eye = equal(graph, diagonals, integer(graph, cinn_onnx_int(call, "k", 0)));
  return cinn_convert(graph, eye, cinn_onnx_type_attribute(call, "dtype", x->type));
}

static cinn_node *one_hot(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *indices = as_index(graph, cinn_onnx_ranked(call, 0, 0, CINN_MAX_RANK - 1));
  cinn_node *values = cinn_onnx_ranked(call, 2, 1, 1);
  int rank = indices->shape.rank + 1, axis = cinn_onnx_axis(call, -1, rank);
  cinn_dim depth = cinn_onnx_size(call, as_index(graph, call->inputs[1]), "depth");
  require_size(graph, depth);
  if (call->opset >= 11) {
    cinn_node *from_end = add(graph, indices, cinn_dim_value(graph, depth));
    indices = cinn_select(graph, less_number(graph, indices, 0), from_end, indices);
  }
  indices = cinn_expand_dims(graph, indices, 1u << axis);
  cinn_node *off = cinn_pick(graph, values, 0, size(graph, 0)), *on = cinn_pick(graph, values, 0, size(graph, 1));
  return cinn_select(graph, equal(graph, indices, cinn_axis_iota(graph, depth, axis, rank)), on, off);
}

static const cinn_onnx_op ops[] = {
    {"Constant", 1, 0, 0, 1, constant, 0, "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", 9, 1, 1, 1, constant_of_shape, 0, "value"},
    {"EyeLike", 9, 1, 1, 1, eye_like, 0, "dtype k"},
    {"OneHot", 9, 3, 3, 1, one_hot, 0, "axis"},
    {"Range", 11, 3, 3, 1, range, 0, "stash_type"},
    {"Shape", 1, 1, 1, 1, shape_of, 0, "start end"},
    {"Size", 1, 1, 1, 1, size_of, 0, ""},
};
FAMILY(creation, "Constants and sizes");
