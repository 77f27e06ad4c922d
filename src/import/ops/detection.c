// The ops of detectors: suppressing boxes, and sampling at places that data gives.
#include "import/ops/shorthand.h"
#include "import/ops/window.h"
#include "ir/control.h"
#include "ir/order.h"

static cinn_node *at(cinn_graph *graph, cinn_node *x, int axis, int place) {
  return cinn_pick(graph, x, axis, size(graph, place));
}

// NonMaxSuppression. Each trip picks the best box that is left of every image and class.

enum { LOW, HIGH = 2, SCORES = 4, MOST_OVERLAP, CAPTURED_COUNT }; // the corners are [batch, 1, boxes], for y and x

static cinn_node **suppress(cinn_graph *graph, const void *state, const cinn_trip *trip) {
  (void)state;
  cinn_node *const *given = trip->captured, *alive = *trip->carried, *areas[2], *common = NULL;
  cinn_node *scores = cinn_select(graph, alive, given[SCORES], cinn_number(graph, given[SCORES], -INFINITY));
  cinn_node *best = cinn_reduce(graph, CINN_OP_ARGMAX, scores, 1U << 2);
  for (int axis = 0; axis < 2; axis++) {
    cinn_node *low = given[LOW + axis], *high = given[HIGH + axis];
    cinn_node *own_low = cinn_take_along_axis(graph, cinn_broadcast(graph, low, &alive->shape), best, 2);
    cinn_node *own_high = cinn_take_along_axis(graph, cinn_broadcast(graph, high, &alive->shape), best, 2);
    cinn_node *shared =
        maximum_number(graph, subtract(graph, minimum(graph, high, own_high), maximum(graph, low, own_low)), 0);
    cinn_node *sides[] = {subtract(graph, high, low), subtract(graph, own_high, own_low)};
    common = axis ? multiply(graph, common, shared) : shared;
    for (int i = 0; i < 2; i++) areas[i] = axis ? multiply(graph, areas[i], sides[i]) : sides[i];
  }
  cinn_node *overlap = divide(graph, common, subtract(graph, add(graph, areas[0], areas[1]), common));
  cinn_node *falls =
      either(graph, less(graph, given[MOST_OVERLAP], overlap), equal(graph, cinn_iota(graph, last_dim(alive)), best));
  cinn_node *left = both(graph, alive, cinn_unary(graph, CINN_OP_NOT, falls));
  cinn_node *picked = cinn_select(graph, cinn_any(graph, alive, 1U << 2), best, integer(graph, -1));
  cinn_node *results[] = {left, cinn_drop_axes(graph, picked, 1U << 2),
                          cinn_drop_axes(graph, cinn_any(graph, left, 7), 7)};
  return cinn_copy(graph->context, results, CINN_COUNT(results), sizeof *results);
}

static cinn_node *non_max_suppression(cinn_onnx_call *call) {
  static const char *const names[] = {"alive", "picked"};
  cinn_graph *graph = call->graph;
  cinn_node *boxes = cinn_onnx_floats(call, cinn_onnx_ranked(call, 0, 3, 3)), *given[CAPTURED_COUNT];
  cinn_node *scores = given[SCORES] = cinn_onnx_floats(call, cinn_onnx_ranked(call, 1, 3, 3));
  cinn_onnx_match(call, boxes->shape.dims[0], scores->shape.dims[0], "the batch sizes");
  cinn_onnx_match(call, boxes->shape.dims[1], last_dim(scores), "the counts of boxes and scores");
  cinn_onnx_match(call, last_dim(boxes), size(graph, 4), "a box's numbers and 4");
  boxes = cinn_expand_dims(graph, boxes, 1U << 1);
  for (int axis = 0; axis < 2; axis++) {
    cinn_node *a = at(graph, boxes, 3, axis), *b = at(graph, boxes, 3, 2 + axis),
              *half = multiply_number(graph, b, 0.5);
    bool is_centered = cinn_onnx_int(call, "center_point_box", 0);
    given[LOW + axis] = is_centered ? subtract(graph, a, half) : minimum(graph, a, b);
    given[HIGH + axis] = is_centered ? add(graph, a, half) : maximum(graph, a, b);
  }
  given[MOST_OVERLAP] = call->inputs[3] ? cinn_onnx_scalar(call, 3) : zero_like(graph, boxes);
  cinn_node *alive =
      less(graph, call->inputs[4] ? cinn_onnx_scalar(call, 4) : cinn_number(graph, scores, -INFINITY), scores);
  cinn_node *limit = minimum(graph, call->inputs[2] ? cinn_onnx_scalar(call, 2) : integer(graph, 0),
                             cinn_dim_value(graph, last_dim(scores)));
  cinn_body_source source = {suppress, NULL, given, &alive, CAPTURED_COUNT, 1, 1, .names = names};
  cinn_node *picked = cinn_move_axis(graph, cinn_loop(graph, &source, NULL, limit)[1], 0, 2), *places[3];
  cinn_nonzero(graph, at_most(graph, integer(graph, 0), picked), places);
  places[2] = cinn_gather(graph, picked, places);
  return cinn_stack(graph, places, 3, 1);
}

// Sampling. The two elements around each place on an axis, along a new last axis.
typedef struct neighbours {
  cinn_node *index, *weight;
} neighbours;

static neighbours around(cinn_graph *graph, cinn_node *place) {
  place = cinn_expand_dims(graph, place, 1U << place->shape.rank);
  cinn_node *below = cinn_unary(graph, CINN_OP_FLOOR, place), *side = cinn_iota(graph, size(graph, 2));
  cinn_node *past = subtract(graph, place, below);
  return (neighbours){
      add(graph, as_index(graph, below), side),
      cinn_select(graph, equal_number(graph, side, 0), subtract(graph, cinn_number(graph, past, 1), past), past)};
}

typedef struct roi_axis {
  neighbours taps;         // [regions, cells, samples, 2]
  cinn_node *used, *count; // [regions, 1, samples, 1] and [regions, 1, 1]
} roi_axis;

static roi_axis sample_axis(const cinn_onnx_call *call, cinn_node *regions, int axis) {
  cinn_graph *graph = call->graph;
  bool is_aligned =
      call->opset >= 16 && !cinn_onnx_choice(call, "coordinate_transformation_mode", "half_pixel output_half_pixel");
  int64_t cells = cinn_onnx_int(call, axis ? "output_width" : "output_height", 1),
          ratio = cinn_onnx_int(call, "sampling_ratio", 0);
  cinn_dim length = call->inputs[0]->shape.dims[2 + axis], samples = size(graph, ratio);
  regions = add_number(graph, multiply_number(graph, regions, cinn_onnx_float(call, "spatial_scale", 1)),
                       is_aligned ? -0.5 : 0);
  cinn_node *start = align(graph, at(graph, regions, 1, 1 - axis), 0, 3),
            *span = subtract(graph, align(graph, at(graph, regions, 1, 3 - axis), 0, 3), start);
  cinn_node *cell = divide_number(graph, is_aligned ? span : maximum_number(graph, span, 1), (double)cells);
  cinn_node *count = ratio > 0 ? cinn_broadcast(graph, cinn_number(graph, cell, (double)ratio), &cell->shape)
                               : maximum_number(graph, cinn_unary(graph, CINN_OP_CEIL, cell), 0);
  if (ratio <= 0) {
    cinn_node *most = cinn_drop_axes(graph, cinn_reduce(graph, CINN_OP_REDUCE_MAX, as_index(graph, count), 7), 7);
    samples = *cinn_sizes_from_data(graph, maximum_number(graph, most, 1), true, "samples");
  }
  require_size(graph, size(graph, cells));
  cinn_node *sample = cinn_cast(graph, cinn_iota(graph, samples), cell->type);
  cinn_node *place =
      add(graph, start,
          multiply(graph, cinn_cast(graph, cinn_axis_iota(graph, size(graph, cells), 1, 3), cell->type), cell));
  place = add(graph, place,
              divide(graph, multiply(graph, add_number(graph, sample, 0.5), cell), maximum_number(graph, count, 1)));
  cinn_node *end = cinn_dim_as(graph, length, cell->type), *used = less(graph, sample, count);
  cinn_node *counts =
      both(graph, used, both(graph, at_most(graph, cinn_number(graph, place, -1), place), at_most(graph, place, end)));
  neighbours taps = around(graph, cinn_clip(graph, place, zero_like(graph, place), add_number(graph, end, -1)));
  return (roi_axis){
      {clamp_index(graph, taps.index, length), zero_unless(graph, align(graph, counts, 0, 4), taps.weight)},
      align(graph, used, 0, 4),
      count};
}

// The taps are [regions, rows, columns, samples down, 2, samples across, 2, channels], so that each is read in vectors.
static cinn_node *roi_align(cinn_onnx_call *call) {
  enum { RANK = 8, TAPS = 0x78 };
  static const uint32_t missing[] = {1U << 2 | 7U << 5, 1U << 1 | 3U << 3 | 1U << 7};
  cinn_graph *graph = call->graph;
  cinn_node *x = widen(graph, cinn_onnx_floats(call, cinn_onnx_ranked(call, 0, 4, 4)));
  cinn_node *regions = cinn_convert(graph, cinn_onnx_ranked(call, 1, 2, 2), x->type),
            *images = cinn_onnx_ranked(call, 2, 1, 1);
  cinn_onnx_match(call, last_dim(regions), size(graph, 4), "a region's numbers and 4");
  cinn_onnx_match(call, regions->shape.dims[0], last_dim(images), "the counts of regions and of their images");
  cinn_node *indices[4] = {align(graph, images, 0, RANK), [3] =
                                                              cinn_axis_iota(graph, x->shape.dims[1], RANK - 1, RANK)},
            *weights[2], *used[2], *counts[2];
  for (int axis = 0; axis < 2; axis++) {
    roi_axis own = sample_axis(call, regions, axis);
    indices[1 + axis] = cinn_expand_dims(graph, own.taps.index, missing[axis]);
    weights[axis] = cinn_expand_dims(graph, own.taps.weight, missing[axis]);
    used[axis] = cinn_expand_dims(graph, own.used, missing[axis]);
    counts[axis] = align(graph, own.count, 0, 4);
  }
  cinn_node *terms = multiply(graph, multiply(graph, weights[0], weights[1]),
                              cinn_gather(graph, TRANSPOSE(graph, x, 0, 2, 3, 1), indices));
  cinn_node *count = multiply(graph, counts[0], counts[1]), *y;
  if (cinn_onnx_choice(call, "mode", "avg max")) {
    terms = cinn_select(graph, both(graph, used[0], used[1]), terms, cinn_number(graph, terms, -INFINITY));
    y = zero_unless(graph, less(graph, zero_like(graph, count), count),
                    cinn_drop_axes(graph, cinn_reduce(graph, CINN_OP_REDUCE_MAX, terms, TAPS), TAPS));
  } else {
    y = divide(graph, sum_away(graph, terms, TAPS), maximum_number(graph, count, 1));
  }
  return cinn_convert(graph, TRANSPOSE(graph, y, 0, 3, 1, 2), call->inputs[0]->type);
}

// The samples are [batch, offset groups, their channels, taps down, across, rows, columns, 2, 2].
static cinn_node *deformable_convolution(cinn_onnx_call *call) {
  enum { RANK = 9 };
  cinn_graph *graph = call->graph;
  if (call->inputs[0]->shape.rank != 4) cinn_onnx_unsupported(call, "an input of rank %d", call->inputs[0]->shape.rank);
  cinn_node *x = cinn_onnx_floats(call, call->inputs[0]), *weights = cinn_onnx_ranked(call, 1, 4, 4);
  cinn_dim batch = x->shape.dims[0], *kernel = weights->shape.dims + 2, one = size(graph, 1);
  cinn_dim shifted = size(graph, cinn_onnx_int(call, "offset_group", 1)),
           groups = size(graph, cinn_onnx_int(call, "group", 1));
  cinn_window window = cinn_window_read(call, SHAPE(kernel[0], kernel[1]));
  cinn_window_place(call, &window, x->shape.dims + 2);
  cinn_dim rows = window.axes[0].count, columns = window.axes[1].count,
           channels = share_of(graph, x->shape.dims[1], shifted);
  cinn_node *offsets = RESHAPE(graph, widen(graph, cinn_onnx_floats(call, call->inputs[2])), batch, shifted, one,
                               kernel[0], kernel[1], size(graph, 2), rows, columns);
  cinn_node *indices[5], *shares = NULL;
  for (int axis = 0; axis < 3; axis++)
    indices[axis] = cinn_axis_iota(graph, (cinn_dim[]){batch, shifted, channels}[axis], axis, RANK);
  for (int axis = 0; axis < 2; axis++) {
    const cinn_window_axis *own = &window.axes[axis];
    cinn_node *place =
        add(graph, multiply(graph, cinn_axis_iota(graph, own->count, 5 + axis, 7), integer(graph, own->stride)),
            multiply(graph, cinn_axis_iota(graph, own->taps, 3 + axis, 7), integer(graph, own->dilation)));
    place = cinn_cast(graph, subtract(graph, place, cinn_dim_value(graph, own->before)), offsets->type);
    neighbours taps = around(graph, add(graph, place, at(graph, offsets, 5, axis)));
    cinn_dim length = x->shape.dims[2 + axis];
    cinn_node *share =
        cinn_expand_dims(graph, zero_unless(graph, within(graph, taps.index, length), taps.weight), 1U << (8 - axis));
    indices[3 + axis] = cinn_expand_dims(graph, clamp_index(graph, taps.index, length), 1U << (8 - axis));
    shares = axis ? multiply(graph, shares, share) : share;
  }
  cinn_node *samples = cinn_gather(graph, reshape_axes(call, widen(graph, x), 1, 1, SHAPE(shifted, channels)), indices);
  samples = sum_away(graph, multiply(graph, samples, shares), 3U << 7);
  if (call->inputs[4])
    samples = multiply(
        graph, samples,
        RESHAPE(graph, widen(graph, call->inputs[4]), batch, shifted, one, kernel[0], kernel[1], rows, columns));
  cinn_dim depth = cinn_axes_size(graph, weights, axes_from(1, 4)), outputs = weights->shape.dims[0];
  samples = RESHAPE(graph, cinn_convert(graph, samples, x->type), batch, groups, depth,
                    cinn_dim_mul(graph->dims, rows, columns));
  cinn_node *y = cinn_matmul_as(graph, RESHAPE(graph, weights, groups, share_of(graph, outputs, groups), depth),
                                samples, cinn_type_before_bias(x->type, call->inputs[3]));
  return cinn_add_bias(graph, RESHAPE(graph, y, batch, outputs, rows, columns), call->inputs[3], x->type);
}

static const cinn_onnx_op ops[] = {
    {"DeformConv", 19, 3, 5, 1, deformable_convolution, 0, "dilations group kernel_shape offset_group pads strides"},
    {"NonMaxSuppression", 10, 2, 5, 1, non_max_suppression, 0, "center_point_box"},
    {"RoiAlign", 10, 3, 3, 1, roi_align, 0,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale"},
};
FAMILY(detection, "Detection");
