// Ops that rearrange whole axes.
#include "import/ops/shorthand.h"

static cinn_node *identity(cinn_onnx_call *call) { return call->inputs[0]; }

// What an entry of Reshape's list means, where a 0 stands for `copied` (NULL if it stands for itself).
static cinn_dim reshaped_dim(cinn_graph *graph, cinn_dim wanted, cinn_dim copied) {
  cinn_dim zero = size(graph, 0), one = size(graph, 1), rest = size(graph, -1);
  if (!cinn_decide(graph, zero, CINN_AT_MOST, wanted, true, "the meaning of a negative size in Reshape")) {
    cinn_require(graph, wanted, CINN_EQUAL, rest, CINN_CAUSE("the size {} is negative", wanted));
    return rest;
  }
  if (!copied) return wanted;
  if (cinn_dim_is(wanted, 0)) return copied;
  if (cinn_dim_holds(graph->dims, wanted, CINN_EQUAL, copied) || cinn_dim_holds(graph->dims, one, CINN_AT_MOST, wanted))
    return wanted;
  // The two readings differ only where the entry is 0 and the input's dim is not.
  cinn_dim least = cinn_dim_min(graph->dims, copied, one);
  return cinn_decide(graph, least, CINN_AT_MOST, wanted, true, "the meaning of a 0 in Reshape") ? wanted : copied;
}

static cinn_node *reshape(cinn_onnx_call *call) {
  cinn_node *x = call->inputs[0];
  cinn_shape shape = cinn_onnx_shape(call, call->inputs[1], "shape");
  bool zero_copies = !cinn_onnx_int(call, "allowzero", 0);
  for (int axis = 0; axis < shape.rank; axis++) {
    bool can_copy = zero_copies && axis < x->shape.rank;
    shape.dims[axis] = reshaped_dim(call->graph, shape.dims[axis], can_copy ? x->shape.dims[axis] : NULL);
  }
  return cinn_reshape_inferring(call->graph, x, &shape);
}

static cinn_node *flatten(cinn_onnx_call *call) {
  cinn_node *x = call->inputs[0];
  int rank = x->shape.rank, axis = cinn_onnx_int(call, "axis", 1) == rank ? rank : cinn_onnx_axis(call, 1, rank);
  cinn_dim rows = cinn_axes_size(call->graph, x, cinn_all_axes(axis));
  cinn_dim columns = cinn_axes_size(call->graph, x, axes_from(axis, rank));
  return RESHAPE(call->graph, x, rows, columns);
}

static cinn_node *squeeze(cinn_onnx_call *call) {
  cinn_node *x = call->inputs[0];
  cinn_integers axes = cinn_onnx_list(call, "axes", 1);
  // An empty attribute is one that is left out, but an empty input names no axis.
  if (axes.count <= 0 && !call->inputs[1]) return cinn_squeeze_all(call->graph, x);
  return cinn_drop_axes(call->graph, x, cinn_axes(call->graph, axes.items, axes.count, x->shape.rank));
}

static cinn_node *unsqueeze(cinn_onnx_call *call) {
  cinn_node *x = call->inputs[0];
  cinn_integers axes = cinn_onnx_list(call, "axes", 1);
  if (axes.count < 0) cinn_onnx_invalid(call, "its axes are missing");
  if (axes.count > CINN_MAX_RANK - x->shape.rank) cinn_onnx_unsupported(call, "a rank above %d", CINN_MAX_RANK);
  return cinn_expand_dims(call->graph, x, cinn_axes(call->graph, axes.items, axes.count, x->shape.rank + axes.count));
}

static void check_count(const cinn_onnx_call *call, const char *what, int count, int expected) {
  if (count < 0) cinn_onnx_invalid(call, "its %s are missing", what);
  if (count != expected) cinn_onnx_invalid(call, "it has %d %s, but needs %d", count, what, expected);
}

static cinn_node *transpose(cinn_onnx_call *call) {
  cinn_node *x = call->inputs[0];
  int rank = x->shape.rank, permutation[CINN_MAX_RANK];
  cinn_integers list = cinn_onnx_list(call, "perm", -1);
  for (int axis = 0; axis < rank; axis++) permutation[axis] = rank - 1 - axis;
  if (list.count >= 0) check_count(call, "axes in perm", cinn_onnx_axes_in_order(call, list, rank, permutation), rank);
  return cinn_transpose(call->graph, x, permutation);
}

static cinn_node *expand(cinn_onnx_call *call) {
  cinn_shape shape = cinn_onnx_shape(call, call->inputs[1], "shape");
  for (int axis = 0; axis < shape.rank; axis++) require_size(call->graph, shape.dims[axis]);
  return cinn_expand(call->graph, call->inputs[0], &shape);
}

static cinn_node *tile(cinn_onnx_call *call) {
  cinn_node *x = call->inputs[0];
  cinn_sizes repeats = cinn_onnx_sizes(call, call->inputs[1], "repeats");
  check_count(call, "repeats", repeats.count, x->shape.rank);
  for (int axis = 0; axis < repeats.count; axis++) {
    require_size(call->graph, repeats.items[axis]);
    if (!cinn_dim_is(repeats.items[axis], 1)) x = cinn_tile(call->graph, x, axis, repeats.items[axis]);
  }
  return x;
}

static cinn_node *concat(cinn_onnx_call *call) {
  cinn_onnx_need(call, "axis", CINN_ONNX_INT);
  return cinn_concat(call->graph, call->inputs, call->input_count,
                     cinn_onnx_axis(call, 0, call->inputs[0]->shape.rank));
}

static cinn_sizes equal_parts(const cinn_onnx_call *call, cinn_dim whole) {
  cinn_graph *graph = call->graph;
  int count = call->output_count;
  int64_t asked = cinn_onnx_int(call, "num_outputs", count);
  if (asked != count) cinn_onnx_invalid(call, "num_outputs is %" PRId64 ", but it has %d outputs", asked, count);
  cinn_dim part = call->opset < 18 ? share_of(graph, whole, size(graph, count))
                                   : cinn_dim_ceil_div(graph->dims, whole, size(graph, count));
  cinn_sizes parts = {count, CINN_ARRAY(graph->context, cinn_dim, count)};
  for (int k = 0; k < count; k++) parts.items[k] = part;
  if (call->opset >= 18)
    parts.items[count - 1] = cinn_dim_sub(graph->dims, whole, cinn_dim_scale(graph->dims, part, count - 1));
  return parts;
}

static cinn_node *split(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = call->inputs[0];
  int axis = cinn_onnx_axis(call, 0, x->shape.rank);
  cinn_dim whole = x->shape.dims[axis], start = size(graph, 0), total = start;
  cinn_sizes parts = cinn_onnx_size_list(call, "split", 1);
  if (parts.count <= 0) parts = equal_parts(call, whole);
  check_count(call, "sizes in split", parts.count, call->output_count);
  for (int k = 0; k < parts.count; k++) {
    require_size(graph, parts.items[k]);
    total = cinn_dim_add(graph->dims, total, parts.items[k]);
  }
  cinn_require(graph, total, CINN_EQUAL, whole,
               CINN_CAUSE("the parts add up to {}, but the axis has {}", total, whole));
  for (int k = 0; k < parts.count; k++) {
    call->outputs[k] = cinn_slice(graph, x, axis, start, parts.items[k], 1);
    start = cinn_dim_add(graph->dims, start, parts.items[k]);
  }
  return call->outputs[0];
}

// Files write "to the end" as the largest or smallest integer, on which the arithmetic of dims would overflow.
static int64_t tamed(int64_t value) { return cinn_max(-CINN_LARGEST_SIZE - 1, cinn_min(value, CINN_LARGEST_SIZE)); }

static cinn_dim slice_bound(cinn_graph *graph, cinn_dim bound, int64_t open_end) {
  if (!cinn_dim_is_constant(bound)) return bound;
  return tamed(bound->constant) == tamed(open_end) ? NULL : size(graph, tamed(bound->constant));
}

static cinn_node *slice_axis(cinn_graph *graph, cinn_node *x, int axis, cinn_dim start, cinn_dim stop, int64_t step) {
  start = slice_bound(graph, start, step > 0 ? INT64_MIN : INT64_MAX);
  stop = slice_bound(graph, stop, step > 0 ? INT64_MAX : INT64_MIN);
  // Going backward from before the first element, ONNX still takes that element. Python does not.
  if (step < 0 && start && cinn_decide(graph, start, CINN_LESS, size(graph, -1), false, "the start of a Slice"))
    start = cinn_dim_max(graph->dims, cinn_dim_add(graph->dims, start, x->shape.dims[axis]), size(graph, 0));
  return cinn_slice_clamped(graph, x, axis, start, stop, step);
}

static cinn_node *slice(cinn_onnx_call *call) {
  cinn_node *x = call->inputs[0];
  cinn_sizes starts = cinn_onnx_size_list(call, "starts", 1), ends = cinn_onnx_size_list(call, "ends", 2);
  cinn_integers list = cinn_onnx_list(call, "axes", 3), steps = cinn_onnx_list(call, "steps", 4);
  int axes[CINN_MAX_RANK], count = cinn_onnx_axes_in_order(call, list, x->shape.rank, axes);
  if (list.count < 0 && starts.count < count) count = starts.count;
  check_count(call, "starts", starts.count, count);
  check_count(call, "ends", ends.count, count);
  if (steps.count >= 0) check_count(call, "steps", steps.count, count);
  for (int i = 0; i < count; i++) {
    int64_t step = steps.count < 0 ? 1 : tamed(steps.items[i]);
    if (!step) cinn_onnx_invalid(call, "a step is 0");
    x = slice_axis(call->graph, x, axes[i], starts.items[i], ends.items[i], step);
  }
  return x;
}

static cinn_node *pad(cinn_onnx_call *call) {
  static const cinn_pad_mode modes[] = {CINN_PAD_CONSTANT, CINN_PAD_REFLECT, CINN_PAD_EDGE, CINN_PAD_WRAP};
  cinn_pad_mode mode = modes[cinn_onnx_choice(call, "mode", "constant reflect edge wrap")];
  cinn_node *x = call->inputs[0], *fill = cinn_onnx_scalar(call, 2);
  if (!fill) fill = cinn_number(call->graph, x, cinn_onnx_float(call, "value", 0));
  cinn_sizes pads = cinn_onnx_size_list(call, "pads", 1);
  int axes[CINN_MAX_RANK], count = cinn_onnx_axes_in_order(call, cinn_onnx_list(call, "axes", 3), x->shape.rank, axes);
  check_count(call, "pads", pads.count, 2 * count);
  for (int i = 0; i < count; i++)
    if (!cinn_dim_is(pads.items[i], 0) || !cinn_dim_is(pads.items[count + i], 0))
      x = cinn_pad(call->graph, x, axes[i], pads.items[i], pads.items[count + i], mode, fill);
  return x;
}

static cinn_node *center_crop_pad(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_dims *dims = graph->dims;
  cinn_node *x = call->inputs[0];
  cinn_sizes wanted = cinn_onnx_sizes(call, call->inputs[1], "shape");
  int axes[CINN_MAX_RANK], count = cinn_onnx_axes_in_order(call, cinn_onnx_list(call, "axes", -1), x->shape.rank, axes);
  check_count(call, "sizes in shape", wanted.count, count);
  for (int i = 0; i < count; i++) {
    require_size(graph, wanted.items[i]);
    cinn_dim whole = x->shape.dims[axes[i]], kept = cinn_dim_min(dims, whole, wanted.items[i]), two = size(graph, 2);
    cinn_dim added = cinn_dim_sub(dims, wanted.items[i], kept), before = cinn_dim_div(dims, added, two);
    x = cinn_slice(graph, x, axes[i], cinn_dim_div(dims, cinn_dim_sub(dims, whole, kept), two), kept, 1);
    x = cinn_pad(graph, x, axes[i], before, cinn_dim_sub(dims, added, before), CINN_PAD_CONSTANT, NULL);
  }
  return x;
}

static cinn_dim block_size(const cinn_onnx_call *call) {
  int64_t block = cinn_onnx_need(call, "blocksize", CINN_ONNX_INT)->integer;
  if (block < 1) cinn_onnx_invalid(call, "blocksize must be positive, not %" PRId64, block);
  return size(call->graph, block);
}

static cinn_node *depth_to_space(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = cinn_onnx_ranked(call, 0, 4, 4);
  cinn_dim block = block_size(call), depth = share_of(graph, x->shape.dims[1], cinn_dim_mul(graph->dims, block, block));
  x = cinn_onnx_choice(call, "mode", "DCR CRD")
          ? TRANSPOSE(graph, reshape_axes(call, x, 1, 1, SHAPE(depth, block, block)), 0, 1, 4, 2, 5, 3)
          : TRANSPOSE(graph, reshape_axes(call, x, 1, 1, SHAPE(block, block, depth)), 0, 3, 4, 1, 5, 2);
  return merge_axes(call, merge_axes(call, x, 4, 2), 2, 2);
}

static cinn_node *space_to_depth(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = cinn_onnx_ranked(call, 0, 4, 4);
  cinn_dim block = block_size(call);
  cinn_dim height = share_of(graph, x->shape.dims[2], block), width = share_of(graph, x->shape.dims[3], block);
  x = reshape_axes(call, x, 2, 2, SHAPE(height, block, width, block));
  x = cinn_onnx_choice(call, "mode", "DCR CRD") ? TRANSPOSE(graph, x, 0, 1, 3, 5, 2, 4)
                                                : TRANSPOSE(graph, x, 0, 3, 5, 1, 2, 4);
  return merge_axes(call, x, 1, 3);
}

static const cinn_onnx_op ops[] = {
    {"CenterCropPad", 18, 2, 2, 1, center_crop_pad, 0, "axes"},
    {"Concat", 4, 1, MANY, 1, concat, 0, "axis"},
    {"DepthToSpace", 1, 1, 1, 1, depth_to_space, 0, "blocksize mode"},
    {"Expand", 8, 2, 2, 1, expand, 0, ""},
    {"Flatten", 1, 1, 1, 1, flatten, 0, "axis"},
    {"Identity", 1, 1, 1, 1, identity, 0, ""},
    {"Pad", 2, 1, 4, 1, pad, 0, "mode pads value"},
    {"Reshape", 5, 2, 2, 1, reshape, 0, "allowzero"},
    {"Slice", 1, 1, 5, 1, slice, 0, "axes starts ends"},
    {"SpaceToDepth", 1, 1, 1, 1, space_to_depth, 0, "blocksize mode"},
    {"Split", 2, 1, 2, MANY, split, 0, "axis split num_outputs"},
    {"Squeeze", 1, 1, 2, 1, squeeze, 0, "axes"},
    {"Tile", 6, 2, 2, 1, tile, 0, ""},
    {"Transpose", 1, 1, 1, 1, transpose, 0, "perm"},
    {"Unsqueeze", 1, 1, 2, 1, unsqueeze, 0, "axes"},
};
FAMILY(shape, "Shapes and movement");
