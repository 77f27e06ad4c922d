// Sampling between elements: Resize and GridSample gather a few taps around each coordinate and weigh them.
#include "import/ops/shorthand.h"

// The kinds of interpolation, each with its radius as its value.
enum { NEAREST, LINEAR, CUBIC };
enum { HALF_PIXEL, ASYMMETRIC, ALIGN_CORNERS, PYTORCH_HALF_PIXEL, HALF_PIXEL_SYMMETRIC, TF_HALF_PIXEL, CROP };
enum { MOST_TAPS = 1 << 20, MOST_DENOMINATOR = 1024 };

// The weight of a tap at this distance from the coordinate. The cubic is Keys's.
static cinn_node *tap_weight(cinn_graph *graph, int kind, cinn_node *distance, double a) {
  cinn_node *d = cinn_unary(graph, CINN_OP_ABS, distance);
  if (kind == LINEAR) return maximum_number(graph, subtract(graph, cinn_number(graph, d, 1), d), 0);
  cinn_node *near = add_number(graph, multiply_number(graph, d, a + 2), -a - 3);
  near = add_number(graph, multiply(graph, multiply(graph, near, d), d), 1);
  cinn_node *far = cinn_square(graph, minimum_number(graph, add_number(graph, d, -2), 0));
  far = multiply_number(graph, multiply(graph, far, add_number(graph, d, -1)), a);
  return cinn_select(graph, at_most_number(graph, d, 1), near, far);
}

// One axis of a Resize. Coordinates are in f64, since a rounding error in one can choose another element.
typedef struct resizing {
  cinn_dim from, to;
  double scale; // 0 where it is to / from
  double crop_start, crop_end;
} resizing;

static cinn_node *real(cinn_graph *graph, cinn_dim dim) { return cinn_dim_as(graph, dim, CINN_TYPE_F64); }

static cinn_node *unscaled(cinn_graph *graph, const resizing *r, cinn_node *place) {
  if (r->scale) return divide_number(graph, place, r->scale);
  cinn_node *stretched = multiply(graph, place, real(graph, r->from));
  return divide(graph, stretched, real(graph, r->to));
}

// Where each element of the result lies in the input.
static cinn_node *coordinates(cinn_graph *graph, const resizing *r, int mode) {
  cinn_node *place = cinn_cast(graph, cinn_iota(graph, r->to), CINN_TYPE_F64), *from = real(graph, r->from);
  cinn_node *length = real(graph, r->to);
  cinn_node *single = at_most_number(graph, length, 1), *last = add_number(graph, from, -1);
  if (mode == ASYMMETRIC) return unscaled(graph, r, place);
  if (mode == ALIGN_CORNERS || mode == CROP) {
    double width = r->crop_end - r->crop_start;
    place = multiply(graph, multiply_number(graph, place, width), last);
    place = divide(graph, place, add_number(graph, length, -1));
    place = cinn_select(graph, single, multiply_number(graph, last, mode == CROP ? width / 2 : 0), place);
    return mode == CROP ? add(graph, place, multiply_number(graph, last, r->crop_start)) : place;
  }
  // The fraction of an element that the result loses is shared between its two ends.
  if (mode == HALF_PIXEL_SYMMETRIC && r->scale)
    place =
        add(graph, place, multiply_number(graph, subtract(graph, multiply_number(graph, from, r->scale), length), 0.5));
  place = unscaled(graph, r, add_number(graph, place, 0.5));
  if (mode == TF_HALF_PIXEL) return place;
  place = add_number(graph, place, -0.5);
  return mode == PYTORCH_HALF_PIXEL ? cinn_select(graph, single, zero_like(graph, last), place) : place;
}

static cinn_node *nearest_index(const cinn_onnx_call *call, const resizing *r, cinn_node *place) {
  enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL };
  cinn_graph *graph = call->graph;
  int mode = cinn_onnx_choice(call, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil");
  if (call->opset < 11) mode = r->scale < 1 ? CEIL : FLOOR;
  if (mode < FLOOR) place = add_number(graph, place, mode == PREFER_FLOOR ? -0.5 : 0.5);
  return as_index(graph, cinn_unary(graph, mode == PREFER_FLOOR || mode == CEIL ? CINN_OP_CEIL : CINN_OP_FLOOR, place));
}

static double frozen_size(const cinn_onnx_call *call, cinn_dim dim) {
  return (double)cinn_freeze_dim(call->graph, dim, "Resize needs the size of its input");
}

static cinn_node *interpolate(const cinn_onnx_call *call, cinn_node *x, int axis, const resizing *r, int kind,
                              cinn_node *place) {
  cinn_graph *graph = call->graph;
  bool antialias = cinn_onnx_int(call, "antialias", 0), inside_only = cinn_onnx_int(call, "exclude_outside", 0);
  // Antialiasing widens the kernel by as much as the axis shrinks.
  double narrowing = 1;
  if (antialias) narrowing = fmin(r->scale ? r->scale : frozen_size(call, r->to) / frozen_size(call, r->from), 1);
  double radius = narrowing > 0 ? ceil(kind / narrowing) : kind;
  if (radius > MOST_TAPS) cinn_onnx_unsupported(call, "antialiasing by a scale of %g", narrowing);
  place = cinn_expand_dims(graph, place, 1u << 1);
  cinn_node *offsets =
      cinn_arange(graph, size(graph, 1 - (int64_t)radius), size(graph, 1 + (int64_t)radius), size(graph, 1));
  cinn_node *taps = add(graph, as_index(graph, cinn_unary(graph, CINN_OP_FLOOR, place)), offsets);
  cinn_node *distance = cinn_convert(graph, subtract(graph, cinn_cast(graph, taps, CINN_TYPE_F64), place), x->type);
  cinn_node *weights = tap_weight(graph, kind, multiply_number(graph, distance, narrowing),
                                  cinn_onnx_float(call, "cubic_coeff_a", -0.75f));
  if (inside_only) weights = zero_unless(graph, within(graph, taps, r->from), weights);
  if (inside_only || antialias) weights = divide(graph, weights, cinn_reduce(graph, CINN_OP_SUM, weights, 1u << 1));
  taps = clamp_index(graph, taps, r->from);
  cinn_node *sum = NULL;
  for (int i = 0; radius <= CUBIC && i < 2 * (int)radius; i++) { // so few terms are quicker than a reduction
    cinn_node *term = multiply(graph, cinn_take(graph, x, cinn_pick(graph, taps, 1, size(graph, i)), axis),
                               align(graph, cinn_pick(graph, weights, 1, size(graph, i)), axis, x->shape.rank));
    sum = sum ? add(graph, sum, term) : term;
  }
  if (sum) return sum;
  x = cinn_take(graph, x, taps, axis);
  return sum_away(graph, multiply(graph, x, align(graph, weights, axis, x->shape.rank)), 1u << (axis + 1));
}

static cinn_dim scaled_size(const cinn_onnx_call *call, cinn_dim from, double scale) {
  cinn_graph *graph = call->graph;
  if (!(scale > 0 && scale <= INT32_MAX)) cinn_onnx_invalid(call, "the scale %g is out of range", scale);
  // ONNX's shape inference multiplies in f32. For a scale that is a rounded fraction, that gives the same as the
  // fraction would, unless it was rounded down by a quarter of an ulp, or the product is huge.
  for (int64_t below = 1; below <= MOST_DENOMINATOR; below++) {
    double above = round(scale * (double)below), fraction = above / (double)below;
    if ((float)fraction != scale || scale <= fraction * (1 - 0x1p-25)) continue;
    cinn_dim product = cinn_dim_scale(graph->dims, from, (int64_t)above);
    if (scale * (double)below == above ||
        cinn_decide(graph, product, CINN_AT_MOST, size(graph, 1 << 22), true, "Resize rounds its size in f32"))
      return cinn_dim_div(graph->dims, product, size(graph, below));
    break;
  }
  return size(graph, (int64_t)fmin((float)frozen_size(call, from) * (float)scale, (double)CINN_LARGEST_SIZE));
}

static void size_by_targets(const cinn_onnx_call *call, resizing *r, int count) {
  enum { STRETCH, NOT_LARGER, NOT_SMALLER };
  int policy = cinn_onnx_choice(call, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
  cinn_sizes sizes = cinn_onnx_sizes(call, call->inputs[3], "sizes");
  if (sizes.count != count) cinn_onnx_invalid(call, "it has %d sizes, but needs %d", sizes.count, count);
  double scale = NAN;
  for (int i = 0; i < count; i++) {
    require_size(call->graph, r[i].to = sizes.items[i]);
    if (policy == STRETCH) continue;
    double own = frozen_size(call, r[i].to) / frozen_size(call, r[i].from);
    scale = policy == NOT_LARGER ? fmin(scale, own) : fmax(scale, own);
  }
  for (int i = 0; i < count && policy != STRETCH; i++) {
    double to = scale * frozen_size(call, r[i].from) + 0.5;
    if (!(scale > 0 && to < (double)CINN_LARGEST_SIZE)) cinn_onnx_invalid(call, "the scale %g is out of range", scale);
    r[i].scale = scale;
    r[i].to = size(call->graph, (int64_t)to);
  }
}

static bool is_given(const cinn_node *x) { return x && !(x->shape.rank == 1 && cinn_dim_is(x->shape.dims[0], 0)); }

static void size_by_scales(const cinn_onnx_call *call, resizing *r, int count) {
  const cinn_onnx_attribute *attribute = cinn_onnx_find(call, "scales", CINN_ONNX_FLOATS);
  cinn_node *input = call->inputs[call->opset < 11 ? 1 : 2];
  if (attribute ? attribute->reals.count != count : !is_given(input))
    cinn_onnx_invalid(call, "it needs %d scales or sizes", count);
  for (int i = 0; i < count; i++) {
    r[i].scale = attribute ? attribute->reals.items[i] : cinn_onnx_reals(call, input, count, "scales")[i];
    r[i].to = scaled_size(call, r[i].from, r[i].scale);
  }
}

static cinn_node *resize(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = call->inputs[0], *inside = NULL;
  int kind = cinn_onnx_choice(call, "mode", "nearest linear cubic"), rank = x->shape.rank;
  int mode = call->opset < 11 ? ASYMMETRIC
                              : cinn_onnx_choice(call, "coordinate_transformation_mode",
                                                 "half_pixel asymmetric align_corners pytorch_half_pixel "
                                                 "half_pixel_symmetric tf_half_pixel_for_nn tf_crop_and_resize");
  int axes[CINN_MAX_RANK], count = cinn_onnx_axes_in_order(call, cinn_onnx_list(call, "axes", -1), rank, axes);
  const double *crop = mode == CROP ? cinn_onnx_reals(call, cinn_onnx_ranked(call, 1, 1, 1), 2 * count, "roi") : NULL;
  resizing all[CINN_MAX_RANK] = {{0}};
  for (int i = 0; i < count; i++)
    all[i] =
        (resizing){x->shape.dims[axes[i]], .crop_start = crop ? crop[i] : 0, .crop_end = crop ? crop[count + i] : 1};
  (call->opset >= 11 && is_given(call->inputs[3]) ? size_by_targets : size_by_scales)(call, all, count);

  bool rounds = kind != NEAREST && cinn_is_integer(x->type);
  if (rounds) x = cinn_cast(graph, x, cinn_type_bytes(x->type) > 2 ? CINN_TYPE_F64 : CINN_TYPE_F32);
  if (kind != NEAREST) x = widen(graph, cinn_onnx_floats(call, x));
  for (int i = count - 1; i >= 0; i--) { // the last axis takes gathers, so it goes before the others have grown
    const resizing *r = &all[i];
    bool same = r->scale ? r->scale == 1 : cinn_dim_holds(graph->dims, r->from, CINN_EQUAL, r->to);
    if (same && r->crop_start == 0 && r->crop_end == 1 && mode != TF_HALF_PIXEL) continue;
    cinn_node *place = coordinates(graph, r, mode);
    x = kind == NEAREST ? cinn_take(graph, x, clamp_index(graph, nearest_index(call, r, place), r->from), axes[i])
                        : interpolate(call, x, axes[i], r, kind, place);
    if (!crop) continue;
    cinn_node *here = at_most(graph, place, real(graph, cinn_dim_offset(graph->dims, r->from, -1)));
    here = align(graph, both(graph, here, at_most(graph, zero_like(graph, place), place)), axes[i], rank);
    inside = inside ? both(graph, inside, here) : here;
  }
  if (inside) x = cinn_select(graph, inside, x, cinn_number(graph, x, cinn_onnx_float(call, "extrapolation_value", 0)));
  return cinn_convert(graph, rounds ? cinn_unary(graph, CINN_OP_ROUND, x) : x, call->inputs[0]->type);
}

// From [-1, 1] to elements.
static cinn_node *denormalized(cinn_graph *graph, cinn_node *place, cinn_dim length, bool corners) {
  cinn_node *span = cinn_dim_as(graph, cinn_dim_offset(graph->dims, length, -corners), place->type);
  place = multiply(graph, add_number(graph, place, 1), span);
  return multiply_number(graph, corners ? place : add_number(graph, place, -1), 0.5);
}

static cinn_node *reflected(cinn_graph *graph, cinn_node *index, cinn_dim length, bool corners) {
  cinn_dim period = cinn_dim_scale(graph->dims, cinn_dim_offset(graph->dims, length, -corners), 2);
  index = modulo(graph, index, cinn_dim_value(graph, period));
  cinn_node *mirror = cinn_dim_value(graph, cinn_dim_offset(graph->dims, period, corners - 1));
  return minimum(graph, index, subtract(graph, mirror, index));
}

static cinn_node *grid_sample(cinn_onnx_call *call) {
  enum { ZEROS, BORDER, REFLECTION, MOST_AXES = (CINN_MAX_RANK - 2) / 2 };
  static const int kinds[] = {LINEAR, LINEAR, NEAREST, CUBIC, CUBIC};
  cinn_graph *graph = call->graph;
  int kind = kinds[cinn_onnx_choice(call, "mode", "linear bilinear nearest cubic bicubic")];
  int padding = cinn_onnx_choice(call, "padding_mode", "zeros border reflection");
  bool corners = cinn_onnx_int(call, "align_corners", 0);
  cinn_node *x = cinn_onnx_ranked(call, 0, 3, 2 + MOST_AXES);
  int spatial = x->shape.rank - 2, rank = 2 + 2 * spatial;
  cinn_node *grid = widen(graph, cinn_onnx_floats(call, cinn_onnx_ranked(call, 1, spatial + 2, spatial + 2)));
  cinn_onnx_match(call, x->shape.dims[0], grid->shape.dims[0], "the batch sizes");
  cinn_onnx_match(call, last_dim(grid), size(graph, spatial), "the grid's coordinates and the input's axes");
  if (kind != NEAREST) x = widen(graph, cinn_onnx_floats(call, x));

  // All of these broadcast to [batch, channels, places..., taps...].
  cinn_node *indices[CINN_MAX_RANK] = {0}, *weights = NULL, *inside = NULL;
  for (int axis = 0; axis < 2; axis++) indices[axis] = cinn_axis_iota(graph, x->shape.dims[axis], axis, rank);
  uint32_t tap_axes = axes_from(2 + spatial, rank);
  for (int i = 0; i < spatial; i++) {
    cinn_dim length = x->shape.dims[2 + i];
    cinn_node *place = cinn_pick(graph, grid, spatial + 1, size(graph, spatial - 1 - i));
    place = denormalized(graph, cinn_expand_dims(graph, place, 1u << 1 | tap_axes), length, corners);
    cinn_node *tap = cinn_unary(graph, kind == NEAREST ? CINN_OP_ROUND : CINN_OP_FLOOR, place);
    if (kind != NEAREST) {
      cinn_node *offsets = cinn_axis_iota(graph, size(graph, 2 * kind), 2 + spatial + i, rank);
      offsets = add_number(graph, cinn_cast(graph, offsets, place->type), 1 - kind);
      cinn_node *weight = tap_weight(graph, kind, subtract(graph, offsets, subtract(graph, place, tap)), -0.75);
      weights = weights ? multiply(graph, weights, weight) : weight;
      tap = add(graph, tap, offsets);
    }
    tap = as_index(graph, tap);
    if (padding == ZEROS)
      inside = inside ? both(graph, inside, within(graph, tap, length)) : within(graph, tap, length);
    indices[2 + i] = padding == REFLECTION ? reflected(graph, tap, length, corners) : clamp_index(graph, tap, length);
  }
  cinn_node *y = cinn_gather(graph, x, indices);
  if (inside) y = zero_unless(graph, inside, y);
  if (!weights) return cinn_drop_axes(graph, y, tap_axes);
  y = sum_away(graph, multiply(graph, y, cinn_convert(graph, weights, y->type)), tap_axes);
  return cinn_convert(graph, y, call->inputs[0]->type);
}

static cinn_node *affine_grid(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *theta = widen(graph, cinn_onnx_floats(call, cinn_onnx_ranked(call, 0, 3, 3)));
  cinn_shape shape = cinn_onnx_shape(call, call->inputs[1], "size");
  if (shape.rank != 4 && shape.rank != 5) cinn_onnx_invalid(call, "its size has %d entries, not 4 or 5", shape.rank);
  int spatial = shape.rank - 2;
  bool corners = cinn_onnx_int(call, "align_corners", 0);
  cinn_onnx_match(call, theta->shape.dims[1], size(graph, spatial), "the rows of theta and the axes");
  cinn_onnx_match(call, theta->shape.dims[2], size(graph, spatial + 1), "the columns of theta and the axes plus one");
  theta = cinn_expand_dims(graph, theta, axes_from(1, 1 + spatial));
  cinn_node *grid = cinn_pick(graph, theta, spatial + 2, size(graph, spatial));
  for (int i = 0; i < spatial; i++) {
    cinn_dim length = shape.dims[2 + i];
    cinn_dim span = cinn_dim_max(graph->dims, cinn_dim_offset(graph->dims, length, -corners), size(graph, 1));
    cinn_node *place = cinn_cast(graph, cinn_axis_iota(graph, length, i, spatial + 1), theta->type);
    place = add_number(graph, multiply_number(graph, place, 2), !corners);
    place = add_number(graph, divide(graph, place, cinn_dim_as(graph, span, theta->type)), -1);
    grid = add(graph, grid, multiply(graph, cinn_pick(graph, theta, spatial + 2, size(graph, spatial - 1 - i)), place));
  }
  return cinn_convert(graph, grid, call->inputs[0]->type);
}

static cinn_node *upsample(cinn_onnx_call *call) {
  if (call->opset >= 11) cinn_onnx_invalid(call, "Resize has replaced this op");
  return resize(call);
}

static const cinn_onnx_op ops[] = {
    {"AffineGrid", 20, 2, 2, 1, affine_grid, 0, "align_corners"},
    {"GridSample", 16, 2, 2, 1, grid_sample, 0, "align_corners mode padding_mode"},
    {"Resize", 10, 1, 4, 1, resize, 0,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode"},
    {"Upsample", 7, 1, 2, 1, upsample, 0, "mode scales"},
};
FAMILY(sampling, "Sampling");
