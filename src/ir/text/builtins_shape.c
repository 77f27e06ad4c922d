// The builtins that make tensors and move their elements.
#include "ir/text/elaborate.h"

static cinn_node *subject(cinn_graph *graph, const cinn_value *arguments) {
  return cinn_as_tensor(graph, arguments[0], "x");
}

static cinn_node *flattened(cinn_graph *graph, cinn_node *x) {
  return cinn_reshape(graph, x, &(cinn_shape){1, {cinn_shape_elements(graph->dims, &x->shape)}});
}

static cinn_dim dim_or(cinn_graph *graph, cinn_value value, const char *what, int64_t usual) {
  return cinn_is_given(value) ? cinn_as_dim(graph, value, what) : cinn_size(graph, usual);
}

static cinn_node **tensors_of(cinn_graph *graph, cinn_value list, const char *what) {
  if (list.kind != CINN_VALUE_LIST) cinn_wrong_kind(graph, list, what, "a list of tensors");
  if (list.count == 0) CINN_REFUSE(graph, "%s cannot be empty", what);
  cinn_type type = cinn_common_type(list.items, list.count);
  cinn_node **nodes = CINN_ARRAY(graph->context, cinn_node *, list.count);
  for (int i = 0; i < list.count; i++) nodes[i] = cinn_as_typed(graph, list.items[i], type, "an item of the list");
  return nodes;
}

// A number or scalar as `type`, or as its own where that is CINN_ANY_TYPE.
static cinn_node *element(cinn_graph *graph, cinn_value value, cinn_type type, const char *what) {
  if (type == CINN_ANY_TYPE) return cinn_as_tensor(graph, value, what);
  cinn_node *node = cinn_as_typed(graph, value, type, what);
  return node->op == CINN_OP_LITERAL ? cinn_cast(graph, node, type) : cinn_convert(graph, node, type);
}

CINN_BUILTIN(literal) {
  cinn_type type = cinn_as_type(graph, arguments[1], cinn_common_type(arguments, 1));
  return cinn_tensor_value(cinn_literal(graph, type, cinn_as_scalar(graph, arguments[0], type, "a literal")));
}

CINN_BUILTIN(dim) { return cinn_tensor_value(cinn_dim_value(graph, cinn_as_dim(graph, arguments[0], "size"))); }

CINN_BUILTIN(asarray) {
  cinn_type type = cinn_as_type(graph, arguments[1], CINN_ANY_TYPE);
  return cinn_tensor_value(arguments[0].kind == CINN_VALUE_LIST ? cinn_as_array(graph, arguments[0], type)
                                                                : element(graph, arguments[0], type, "obj"));
}

CINN_BUILTIN(constant) {
  const cinn_node *flat = cinn_as_array(graph, arguments[0], cinn_as_type(graph, arguments[1], CINN_ANY_TYPE));
  cinn_shape shape = cinn_as_shape(graph, arguments[2], "a shape");
  int64_t sizes[CINN_MAX_RANK] = {0};
  for (int k = 0; k < shape.rank; k++) sizes[k] = cinn_as_integer(graph, cinn_integer_value(shape.dims[k]), "a shape");
  cinn_dim have = cinn_shape_elements(graph->dims, &flat->shape), want = cinn_shape_elements(graph->dims, &shape);
  cinn_require(graph, have, CINN_EQUAL, want, CINN_CAUSE("{} values do not fill a shape of {} elements", have, want));
  return cinn_tensor_value(cinn_constant(graph, flat->type, shape.rank, sizes, flat->data));
}

enum { FILL_ZERO, FILL_ONE, FILL_GIVEN };

static cinn_value filled(cinn_graph *graph, int fill, const cinn_value *rest, cinn_shape shape, cinn_type usual) {
  cinn_type type = cinn_as_type(graph, rest[fill == FILL_GIVEN], usual);
  cinn_node *value = fill == FILL_GIVEN ? element(graph, rest[0], type, "fill_value")
                                        : cinn_number(graph, &(cinn_node){.type = type}, fill);
  return cinn_tensor_value(cinn_broadcast(graph, value, &shape));
}

CINN_BUILTIN(full) {
  return filled(graph, self->variant, arguments + 1, cinn_as_shape(graph, arguments[0], "a shape"),
                self->variant == FILL_GIVEN ? CINN_ANY_TYPE : CINN_TYPE_F32);
}

CINN_BUILTIN(full_like) {
  const cinn_node *x = subject(graph, arguments);
  return filled(graph, self->variant, arguments + 1, x->shape, x->type);
}

CINN_BUILTIN(arange) {
  bool bounded = cinn_is_given(arguments[1]);
  cinn_dim first = cinn_as_dim(graph, arguments[0], "a range's end"), step = dim_or(graph, arguments[2], "step", 1);
  cinn_dim stop = bounded ? cinn_as_dim(graph, arguments[1], "a range's end") : first;
  cinn_node *range = graph->builder->verbatim && !bounded && cinn_dim_is(step, 1)
                         ? cinn_iota(graph, stop)
                         : cinn_arange(graph, bounded ? first : cinn_size(graph, 0), stop, step);
  return cinn_tensor_value(cinn_convert(graph, range, cinn_as_type(graph, arguments[3], CINN_TYPE_I64)));
}

CINN_BUILTIN(eye) {
  cinn_dim rows = cinn_as_dim(graph, arguments[0], "n_rows");
  cinn_node *row = cinn_axis_iota(graph, rows, 0, 2);
  cinn_node *column = cinn_iota(graph, cinn_is_given(arguments[1]) ? cinn_as_dim(graph, arguments[1], "n_cols") : rows);
  cinn_node *offset = cinn_binary(graph, CINN_OP_SUB, column, row);
  cinn_node *on = cinn_binary(graph, CINN_OP_EQUAL, offset, cinn_dim_value(graph, dim_or(graph, arguments[2], "k", 0)));
  return cinn_tensor_value(cinn_convert(graph, on, cinn_as_type(graph, arguments[3], CINN_TYPE_F32)));
}

CINN_BUILTIN(triangle) {
  cinn_node *x = subject(graph, arguments);
  cinn_value k = cinn_is_given(arguments[1]) ? arguments[1] : cinn_integer_value(cinn_size(graph, 0));
  return cinn_tensor_value(cinn_triangle(graph, x, cinn_as_typed(graph, k, CINN_TYPE_I64, "k"), self->variant));
}

CINN_BUILTIN(reshape) {
  cinn_shape shape = cinn_as_shape(graph, arguments[1], "a shape");
  return cinn_tensor_value(cinn_reshape_inferring(graph, subject(graph, arguments), &shape));
}

CINN_BUILTIN(broadcast_to) {
  cinn_shape shape = cinn_as_shape(graph, arguments[1], "a shape");
  return cinn_tensor_value(cinn_broadcast(graph, subject(graph, arguments), &shape));
}

CINN_BUILTIN(permute_dims) {
  cinn_node *x = subject(graph, arguments);
  int rank = x->shape.rank, permutation[CINN_MAX_RANK] = {0};
  cinn_value axes = cinn_as_list(graph, arguments[1], "an axis");
  if (axes.count != rank) CINN_REFUSE(graph, "a permutation of rank %d cannot have %d axes", rank, axes.count);
  for (int k = 0; k < rank; k++)
    permutation[k] = cinn_axis(graph, cinn_as_integer(graph, axes.items[k], "an axis"), rank);
  return cinn_tensor_value(cinn_transpose(graph, x, permutation));
}

CINN_BUILTIN(swapaxes) {
  cinn_node *x = subject(graph, arguments);
  int a = cinn_as_axis(graph, arguments[1], x->shape.rank, -2),
      b = cinn_as_axis(graph, arguments[2], x->shape.rank, -1);
  int permutation[CINN_MAX_RANK];
  for (int k = 0; k < CINN_MAX_RANK; k++) permutation[k] = k == a ? b : k == b ? a : k;
  return cinn_tensor_value(cinn_transpose(graph, x, permutation));
}

CINN_BUILTIN(moveaxis) {
  cinn_node *x = subject(graph, arguments);
  int from = cinn_as_axis(graph, arguments[1], x->shape.rank, 0);
  return cinn_tensor_value(cinn_move_axis(graph, x, from, cinn_as_axis(graph, arguments[2], x->shape.rank, 0)));
}

CINN_BUILTIN(squeeze) {
  cinn_node *x = subject(graph, arguments);
  if (!cinn_is_given(arguments[1])) return cinn_tensor_value(cinn_squeeze_all(graph, x));
  return cinn_tensor_value(cinn_drop_axes(graph, x, cinn_as_axes(graph, arguments[1], x->shape.rank)));
}

CINN_BUILTIN(expand_dims) {
  cinn_node *x = subject(graph, arguments);
  if (!cinn_is_given(arguments[1])) return cinn_tensor_value(cinn_expand_dims(graph, x, 1));
  cinn_value axes = cinn_as_list(graph, arguments[1], "an axis");
  return cinn_tensor_value(cinn_expand_dims(graph, x, cinn_as_axes(graph, axes, x->shape.rank + axes.count)));
}

CINN_BUILTIN(concat) {
  cinn_node **parts = tensors_of(graph, arguments[0], "arrays");
  for (int i = 0; arguments[1].kind == CINN_VALUE_NONE && i < arguments[0].count; i++)
    parts[i] = flattened(graph, parts[i]);
  int axis = cinn_as_axis(graph, arguments[1], parts[0]->shape.rank, 0);
  return cinn_tensor_value(cinn_concat(graph, parts, arguments[0].count, axis));
}

CINN_BUILTIN(stack) {
  cinn_node **parts = tensors_of(graph, arguments[0], "arrays");
  int axis = cinn_as_axis(graph, arguments[1], parts[0]->shape.rank + 1, 0);
  return cinn_tensor_value(cinn_stack(graph, parts, arguments[0].count, axis));
}

static cinn_value *parts_list(cinn_graph *graph, int64_t count) {
  enum { MOST_PARTS = 4096 };
  if (count < 0 || count > MOST_PARTS) CINN_REFUSE(graph, "the number of parts must be from 0 to %d", MOST_PARTS);
  return CINN_ARRAY(graph->context, cinn_value, count);
}

CINN_BUILTIN(unstack) {
  cinn_node *x = subject(graph, arguments);
  int axis = cinn_as_axis(graph, arguments[1], x->shape.rank, 0);
  int64_t count = cinn_as_integer(graph, cinn_integer_value(x->shape.dims[axis]), "the number of parts");
  cinn_value *parts = parts_list(graph, count);
  for (int i = 0; i < count; i++) parts[i] = cinn_tensor_value(cinn_pick(graph, x, axis, cinn_size(graph, i)));
  return cinn_list_value(parts, (int)count);
}

CINN_BUILTIN(split) {
  cinn_node *x = subject(graph, arguments);
  int64_t count = cinn_as_integer(graph, arguments[1], "the number of parts");
  int axis = cinn_as_axis(graph, arguments[2], x->shape.rank, 0);
  cinn_value *parts = parts_list(graph, count);
  cinn_dim size = x->shape.dims[axis], divisor = cinn_size(graph, count);
  cinn_require(graph, cinn_size_mod(graph, size, divisor), CINN_EQUAL, cinn_size(graph, 0),
               CINN_CAUSE("{} elements do not split into {} equal parts", size, divisor));
  cinn_dim length = cinn_size_div(graph, size, divisor);
  for (int i = 0; i < count; i++)
    parts[i] = cinn_tensor_value(cinn_slice(graph, x, axis, cinn_dim_scale(graph->dims, length, i), length, 1));
  return cinn_list_value(parts, (int)count);
}

CINN_BUILTIN(flip) {
  cinn_node *x = subject(graph, arguments);
  return cinn_tensor_value(cinn_flip(graph, x, cinn_as_axes(graph, arguments[1], x->shape.rank)));
}

CINN_BUILTIN(roll) {
  cinn_node *x = subject(graph, arguments);
  if (!cinn_is_given(arguments[2])) {
    cinn_dim shift = cinn_as_dim(graph, arguments[1], "shift");
    return cinn_tensor_value(cinn_reshape(graph, cinn_roll(graph, flattened(graph, x), 0, shift), &x->shape));
  }
  cinn_shape shifts = cinn_as_shape(graph, arguments[1], "shift");
  cinn_value axes = cinn_as_list(graph, arguments[2], "an axis");
  if (shifts.rank != 1 && shifts.rank != axes.count) CINN_REFUSE(graph, "roll needs one shift, or one for each axis");
  for (int i = 0; i < axes.count; i++)
    x = cinn_roll(graph, x, cinn_as_axis(graph, axes.items[i], x->shape.rank, 0), shifts.dims[i % shifts.rank]);
  return cinn_tensor_value(x);
}

CINN_BUILTIN(tile) {
  cinn_node *x = subject(graph, arguments);
  cinn_shape counts = cinn_as_shape(graph, arguments[1], "repetitions");
  x = cinn_expand_dims(graph, x, cinn_all_axes((int)cinn_max(counts.rank - x->shape.rank, 0)));
  for (int k = 0; k < counts.rank; k++) x = cinn_tile(graph, x, x->shape.rank - counts.rank + k, counts.dims[k]);
  return cinn_tensor_value(x);
}

CINN_BUILTIN(repeat) {
  cinn_node *x = subject(graph, arguments);
  if (!cinn_is_given(arguments[2])) x = flattened(graph, x);
  int axis = cinn_as_axis(graph, arguments[2], x->shape.rank, 0);
  return cinn_tensor_value(cinn_repeat(graph, x, axis, cinn_as_dim(graph, arguments[1], "repeats")));
}

CINN_BUILTIN(pad) {
  cinn_node *x = subject(graph, arguments);
  cinn_value widths = arguments[1];
  int mode = cinn_as_word(graph, arguments[2], "mode", (const char *[]){"constant", "reflect", "edge", "wrap", NULL});
  cinn_node *fill = cinn_is_given(arguments[3]) ? cinn_as_typed(graph, arguments[3], x->type, "constant_values") : NULL;
  if (fill && fill->shape.rank) cinn_wrong_kind(graph, arguments[3], "constant_values", "a scalar");
  bool each_axis = widths.kind == CINN_VALUE_LIST && widths.count && widths.items[0].kind == CINN_VALUE_LIST;
  if (each_axis && widths.count != x->shape.rank)
    CINN_REFUSE(graph, "pad_width has %d pairs, but x has rank %d", widths.count, x->shape.rank);
  for (int k = 0; k < x->shape.rank; k++) {
    cinn_shape pair = cinn_as_shape(graph, each_axis ? widths.items[k] : widths, "pad_width");
    if (pair.rank != 1 && pair.rank != 2)
      CINN_REFUSE(graph, "an axis is padded by one width or two, not %d", pair.rank);
    x = cinn_pad(graph, x, k, pair.dims[0], pair.dims[pair.rank - 1], (cinn_pad_mode)mode, fill);
  }
  return cinn_tensor_value(x);
}

CINN_BUILTIN(take) {
  cinn_node *x = subject(graph, arguments);
  if (!cinn_is_given(arguments[2])) x = flattened(graph, x);
  int axis = cinn_as_axis(graph, arguments[2], x->shape.rank, 0);
  cinn_node *indices = arguments[1].kind == CINN_VALUE_LIST ? cinn_as_array(graph, arguments[1], CINN_TYPE_I64)
                                                            : cinn_as_tensor(graph, arguments[1], "indices");
  return cinn_tensor_value(cinn_take(graph, x, indices, axis));
}

CINN_BUILTIN(take_along_axis) {
  cinn_node *x = subject(graph, arguments), *indices = cinn_as_tensor(graph, arguments[1], "indices");
  int rank = x->shape.rank, axis = cinn_as_axis(graph, arguments[2], rank, -1);
  if (indices->shape.rank != rank)
    CINN_REFUSE(graph, "the indices have rank %d, but x has rank %d", indices->shape.rank, rank);
  // Unlike ONNX's GatherElements, the other axes broadcast.
  cinn_node *all[CINN_MAX_RANK] = {0};
  for (int k = 0; k < rank; k++) all[k] = k == axis ? indices : cinn_axis_iota(graph, x->shape.dims[k], k, rank);
  return cinn_tensor_value(cinn_gather(graph, x, all));
}

CINN_BUILTIN(gather) {
  cinn_node *x = subject(graph, arguments), **indices = tensors_of(graph, arguments[1], "indices");
  if (arguments[1].count != x->shape.rank)
    CINN_REFUSE(graph, "gather needs %d index tensors, but has %d", x->shape.rank, arguments[1].count);
  return cinn_tensor_value(cinn_gather(graph, x, indices));
}

static cinn_op combination(cinn_graph *graph, cinn_value word) {
  static const cinn_op ops[] = {CINN_OP_SCATTER, CINN_OP_ADD, CINN_OP_MUL, CINN_OP_MIN, CINN_OP_MAX};
  return ops[cinn_as_word(graph, word, "combine", (const char *[]){"replace", "add", "mul", "min", "max", NULL})];
}

CINN_BUILTIN(scatter) {
  cinn_node *x = subject(graph, arguments), *indices[CINN_MAX_RANK] = {0};
  cinn_value list = arguments[1];
  if (list.kind != CINN_VALUE_LIST) cinn_wrong_kind(graph, list, "indices", "a list of tensors");
  if (list.count != x->shape.rank)
    CINN_REFUSE(graph, "scatter needs %d index tensors, but has %d", x->shape.rank, list.count);
  for (int k = 0; k < list.count; k++) indices[k] = cinn_as_tensor(graph, list.items[k], "an index");
  cinn_node *values = cinn_as_typed(graph, arguments[2], x->type, "values");
  cinn_node *mask = cinn_is_given(arguments[3]) ? cinn_as_tensor(graph, arguments[3], "mask") : NULL;
  return cinn_tensor_value(cinn_scatter(graph, x, indices, values, mask, combination(graph, arguments[4])));
}

CINN_BUILTIN(slice) {
  cinn_dims *dims = graph->dims;
  cinn_node *x = subject(graph, arguments);
  int axis = cinn_as_axis(graph, arguments[1], x->shape.rank, 0);
  cinn_dim start = cinn_as_dim(graph, arguments[2], "start"), length = cinn_as_dim(graph, arguments[3], "length");
  int64_t step = cinn_is_given(arguments[4]) ? cinn_as_integer(graph, arguments[4], "a step") : 1;
  cinn_require_size(graph, length);
  cinn_dim size = x->shape.dims[axis], zero = cinn_size(graph, 0);
  cinn_dim last = cinn_dim_add(dims, start, cinn_dim_scale(dims, cinn_dim_offset(dims, length, -1), step));
  cinn_dim below = cinn_dim_scale(dims, step > 0 ? start : last, -1);
  cinn_dim above = cinn_dim_offset(dims, cinn_dim_sub(dims, step > 0 ? last : start, size), 1);
  // An empty slice may start anywhere.
  cinn_require(graph, cinn_dim_min(dims, length, cinn_dim_max(dims, below, above)), CINN_AT_MOST, zero,
               CINN_CAUSE("a slice from {} to {} leaves an axis of size {}", start, last, size));
  return cinn_tensor_value(cinn_slice(graph, x, axis, start, length, step));
}

CINN_BUILTIN(break_graph) { return cinn_tensor_value(cinn_break(graph, subject(graph, arguments))); }

const cinn_builtin cinn_shape_builtins[] = {
    {"literal", "value dtype?", .run = literal},
    {"dim", "size", .run = dim},
    {"asarray", "obj dtype?", .run = asarray},
    {"constant", "values dtype shape", .run = constant},
    {"zeros", "shape dtype?", full, .variant = FILL_ZERO},
    {"ones", "shape dtype?", full, .variant = FILL_ONE},
    {"full", "shape fill_value dtype?", full, .variant = FILL_GIVEN},
    {"zeros_like", "x dtype?", full_like, .variant = FILL_ZERO},
    {"ones_like", "x dtype?", full_like, .variant = FILL_ONE},
    {"full_like", "x fill_value dtype?", full_like, .variant = FILL_GIVEN},
    {"arange", "start stop? step? dtype?", .run = arange},
    {"eye", "n_rows n_cols? k? dtype?", .run = eye},
    {"tril", "x k?", .run = triangle},
    {"triu", "x k?", triangle, .variant = 1},
    {"reshape", "x shape", .run = reshape},
    {"broadcast_to", "x shape", .run = broadcast_to},
    {"permute_dims", "x axes", .run = permute_dims},
    {"matrix_transpose", "x", .run = swapaxes},
    {"swapaxes", "x axis1 axis2", .run = swapaxes},
    {"moveaxis", "x source destination", .run = moveaxis},
    {"squeeze", "x axis?", .run = squeeze},
    {"expand_dims", "x axis?", .run = expand_dims},
    {"concat", "arrays axis?", .run = concat},
    {"stack", "arrays axis?", .run = stack},
    {"unstack", "x axis?", .run = unstack},
    {"split", "x sections axis?", .run = split},
    {"flip", "x axis?", .run = flip},
    {"roll", "x shift axis?", .run = roll},
    {"tile", "x repetitions", .run = tile},
    {"repeat", "x repeats axis?", .run = repeat},
    {"pad", "x pad_width mode? constant_values?", .run = pad},
    {"take", "x indices axis?", .run = take},
    {"take_along_axis", "x indices axis?", .run = take_along_axis},
    {"gather", "x indices", .run = gather},
    {"scatter", "x indices values mask? combine?", .run = scatter},
    {"slice", "x axis start length step?", .run = slice},
    {"break_graph", "x", .run = break_graph},
    {0},
};
