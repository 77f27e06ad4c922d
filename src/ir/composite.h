// Ops that are written in terms of the primitives, for every front end.
//
// Each raises CINN_BAD_INPUT at graph->at where its operands do not fit. An `int axis` is already in [0, rank), and
// `axes` has a bit for each axis. Reductions keep their axes as 1; cinn_drop_axes removes them.
#pragma once

#include "ir/build.h"

// Arithmetic (composite_math.c).

// A literal of the type of `like`. For narrow floats it keeps f32 precision.
cinn_node *cinn_number(cinn_graph *graph, const cinn_node *like, double value);
// The op on x and such a literal.
cinn_node *cinn_with_number(cinn_graph *graph, cinn_op op, cinn_node *x, double number);
// A dim's value as a scalar of `type`. For narrow floats it is rounded, as by any cast.
cinn_node *cinn_dim_as(cinn_graph *graph, cinn_dim dim, cinn_type type);
// x as `type`: a cast, or x itself where it has that type.
cinn_node *cinn_convert(cinn_graph *graph, cinn_node *x, cinn_type type);

cinn_node *cinn_square(cinn_graph *graph, cinn_node *x);
cinn_node *cinn_reciprocal(cinn_graph *graph, cinn_node *x);
// pow, with small literal exponents as products.
cinn_node *cinn_power(cinn_graph *graph, cinn_node *x, cinn_node *exponent);
// Floor division of integers or floats.
cinn_node *cinn_floor_divide(cinn_graph *graph, cinn_node *a, cinn_node *b);
cinn_node *cinn_sign(cinn_graph *graph, cinn_node *x);
cinn_node *cinn_signbit(cinn_graph *graph, cinn_node *x);
cinn_node *cinn_copysign(cinn_graph *graph, cinn_node *magnitude, cinn_node *sign);
cinn_node *cinn_hypot(cinn_graph *graph, cinn_node *a, cinn_node *b);
cinn_node *cinn_logaddexp(cinn_graph *graph, cinn_node *a, cinn_node *b);
cinn_node *cinn_isnan(cinn_graph *graph, cinn_node *x);
cinn_node *cinn_isinf(cinn_graph *graph, cinn_node *x);
cinn_node *cinn_isfinite(cinn_graph *graph, cinn_node *x);
// Either bound may be NULL. Where low > high the result is high.
cinn_node *cinn_clip(cinn_graph *graph, cinn_node *x, cinn_node *low, cinn_node *high);
cinn_node *cinn_relu(cinn_graph *graph, cinn_node *x);
cinn_node *cinn_sigmoid(cinn_graph *graph, cinn_node *x);
cinn_node *cinn_silu(cinn_graph *graph, cinn_node *x);
cinn_node *cinn_gelu(cinn_graph *graph, cinn_node *x, bool tanh_form);
cinn_node *cinn_softplus(cinn_graph *graph, cinn_node *x);

cinn_node *cinn_any(cinn_graph *graph, cinn_node *x, uint32_t axes);
cinn_node *cinn_all(cinn_graph *graph, cinn_node *x, uint32_t axes);
// The statistics below work in f32 for narrow floats, and round once at the end. An integer mean rounds toward zero.
cinn_node *cinn_mean(cinn_graph *graph, cinn_node *x, uint32_t axes);
// These divide by max(n - correction, 0).
cinn_node *cinn_variance(cinn_graph *graph, cinn_node *x, uint32_t axes, double correction);
cinn_node *cinn_deviation(cinn_graph *graph, cinn_node *x, uint32_t axes, double correction);
cinn_node *cinn_softmax(cinn_graph *graph, cinn_node *x, uint32_t axes);
cinn_node *cinn_log_softmax(cinn_graph *graph, cinn_node *x, uint32_t axes);
cinn_node *cinn_logsumexp(cinn_graph *graph, cinn_node *x, uint32_t axes);

typedef struct cinn_normalized {
  cinn_node *result;                   // of x's type
  cinn_node *mean, *inverse_deviation; // of its compute type; an RMS norm has no mean
} cinn_normalized;

// `epsilon` is a float of any type. `scale` and `bias` may be NULL, and have any float type.
cinn_normalized cinn_layer_norm(cinn_graph *graph, cinn_node *x, uint32_t axes, cinn_node *epsilon, cinn_node *scale,
                                cinn_node *bias);
cinn_normalized cinn_rms_norm(cinn_graph *graph, cinn_node *x, uint32_t axes, cinn_node *epsilon, cinn_node *scale);

// Shapes and data movement (composite_shape.c, composite_index.c).

// An axis that may count from the end, as one in [0, rank).
int cinn_axis(cinn_graph *graph, int64_t axis, int rank);
// The same for a list, as bits. Repeats are an error.
uint32_t cinn_axes(cinn_graph *graph, const int64_t *axes, int count, int rank);
static inline uint32_t cinn_all_axes(int rank) { return (1u << rank) - 1; }
// The product of the sizes of `axes`.
cinn_dim cinn_axes_size(cinn_graph *graph, const cinn_node *x, uint32_t axes);

// Removes axes, which are required to have size 1.
cinn_node *cinn_drop_axes(cinn_graph *graph, cinn_node *x, uint32_t axes);
// Removes every axis of size 1, with a guard for each that may or may not be.
cinn_node *cinn_squeeze_all(cinn_graph *graph, cinn_node *x);
// Inserts axes of size 1; `axes` are positions in the result.
cinn_node *cinn_expand_dims(cinn_graph *graph, cinn_node *x, uint32_t axes);
// One dim of `shape` may be the constant -1, for whatever is left.
cinn_node *cinn_reshape_inferring(cinn_graph *graph, cinn_node *x, const cinn_shape *shape);
cinn_node *cinn_move_axis(cinn_graph *graph, cinn_node *x, int from, int to);
// Broadcasts x and `shape` against each other, as ONNX's Expand does.
cinn_node *cinn_expand(cinn_graph *graph, cinn_node *x, const cinn_shape *shape);
// x[start:stop:step] on one axis, as in Python: negative ends count from the end, all are clamped, NULL is omitted.
cinn_node *cinn_slice_clamped(cinn_graph *graph, cinn_node *x, int axis, cinn_dim start, cinn_dim stop, int64_t step);
// x[index] on one axis, which is removed. The index may be negative, and is required to be in range.
cinn_node *cinn_pick(cinn_graph *graph, cinn_node *x, int axis, cinn_dim index);
cinn_node *cinn_flip(cinn_graph *graph, cinn_node *x, uint32_t axes);
cinn_node *cinn_roll(cinn_graph *graph, cinn_node *x, int axis, cinn_dim shift);
// The whole axis `count` times over, and each element `count` times in a row.
cinn_node *cinn_tile(cinn_graph *graph, cinn_node *x, int axis, cinn_dim count);
cinn_node *cinn_repeat(cinn_graph *graph, cinn_node *x, int axis, cinn_dim count);
// `axis` is a position in the result.
cinn_node *cinn_stack(cinn_graph *graph, cinn_node *const *parts, int count, int axis);

typedef enum cinn_pad_mode { CINN_PAD_CONSTANT, CINN_PAD_REFLECT, CINN_PAD_EDGE, CINN_PAD_WRAP } cinn_pad_mode;
// Pads one axis. A negative amount crops. `fill` is a scalar of x's type, or NULL for 0.
cinn_node *cinn_pad(cinn_graph *graph, cinn_node *x, int axis, cinn_dim before, cinn_dim after, cinn_pad_mode mode,
                    cinn_node *fill);

// start, start + step... short of stop, as i64. A symbolic step gets a guard on its sign.
cinn_node *cinn_arange(cinn_graph *graph, cinn_dim start, cinn_dim stop, cinn_dim step);
// An iota along `axis` of a shape of `rank`, whose other dims are 1.
cinn_node *cinn_axis_iota(cinn_graph *graph, cinn_dim length, int axis, int rank);
// Zeroes what lies above (or with `upper`, below) a diagonal of the last two axes. `diagonal` is an i64 scalar.
cinn_node *cinn_triangle(cinn_graph *graph, cinn_node *x, cinn_node *diagonal, bool upper);
// Replaces `axis` by the axes of `indices`. Negative indices count from the end.
cinn_node *cinn_take(cinn_graph *graph, cinn_node *x, cinn_node *indices, int axis);
// The result has the shape of `indices`, whose other axes are required to be no longer than x's.
cinn_node *cinn_take_along_axis(cinn_graph *graph, cinn_node *x, cinn_node *indices, int axis);
// NumPy's indexing by integer tensors: one for each axis of x, or NULL where the axis is kept. Their broadcast shape
// takes the place of the indexed axes where those are adjacent and `in_front` is false, and otherwise comes first.
cinn_node *cinn_index(cinn_graph *graph, cinn_node *x, cinn_node *const *indices, bool in_front);
// x with `value` put where cinn_index or cinn_take_along_axis would read. `combine` is as for cinn_scatter.
cinn_node *cinn_index_put(cinn_graph *graph, cinn_node *x, cinn_node *const *indices, cinn_node *value,
                          cinn_op combine);
cinn_node *cinn_put_along_axis(cinn_graph *graph, cinn_node *x, cinn_node *indices, cinn_node *value, int axis,
                               cinn_op combine);
// Reshapes indices so that they broadcast as cinn_index lays them out. Those in `walked` are vectors that get an axis
// each. Returns how many axes follow those of the others.
int cinn_arrange_indices(cinn_graph *graph, cinn_node **indices, int count, uint32_t walked, bool in_front);
cinn_shape cinn_indexed_shape(cinn_graph *graph, cinn_node *const *indices, int count);
// The same bytes as another type. Between widths the last axis grows or shrinks, as with NumPy's `view`.
cinn_node *cinn_reinterpret(cinn_graph *graph, cinn_node *x, cinn_type type);

// Products (matmul.c, einsum.c).

// NumPy's matmul. Narrow floats are rounded on the way in and out, and summed in f32.
cinn_node *cinn_matmul(cinn_graph *graph, cinn_node *a, cinn_node *b);
// The same, with the sums left in f32.
cinn_node *cinn_wide_matmul(cinn_graph *graph, cinn_node *a, cinn_node *b);
// The same, with a result of `type`.
cinn_node *cinn_matmul_as(cinn_graph *graph, cinn_node *a, cinn_node *b, cinn_type type);
// NumPy's einsum of one operand or more, contracted from left to right.
cinn_node *cinn_einsum(cinn_graph *graph, const char *equation, cinn_node *const *operands, int count, cinn_type type);
// The operands have one type. The result is a float if they are, and else an integer. `name` is the op's.
void cinn_check_product(cinn_graph *graph, const char *name, cinn_type a, cinn_type b, cinn_type result);
// x rounded to its own type, then in the type that products are summed in: f32 at least, or an integer result's.
cinn_node *cinn_as_factor(cinn_graph *graph, cinn_node *x, cinn_type result);
