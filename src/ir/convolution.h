// Sliding windows, convolutions as products over them, and pooling. Like composite.h, for every front end.
//
// Tensors come and go as [batch, channels, sizes...]. In between the channels are last, where they fill vectors at any
// size of image. Lowering cancels the transposes between one layer and the next (lower/rewrite/transposes.c).
#pragma once

#include "ir/build.h"

// Each spatial axis becomes two, and a product adds more.
enum { CINN_MOST_WINDOW_AXES = 4 };

// Tap t of window w lies at w * stride + t * dilation - before. No window reaches past `after`.
typedef struct cinn_window_axis {
  cinn_dim taps, count, before, after;
  int64_t stride, dilation;
} cinn_window_axis;

typedef struct cinn_window {
  int rank;
  cinn_window_axis axes[CINN_MOST_WINDOW_AXES];
} cinn_window;

// From the first tap to the last.
cinn_dim cinn_window_span(cinn_graph *graph, const cinn_window_axis *axis);
// From the first tap of the first window to the last of the last.
cinn_dim cinn_window_reach(cinn_graph *graph, const cinn_window_axis *axis);
// Sets the count of windows over `length` elements, and requires that one fits. With `round_up` the last may reach
// past the padding, which the caller must then widen.
void cinn_window_count(cinn_graph *graph, cinn_window_axis *axis, cinn_dim length, bool round_up);
// Sets the count to length / stride, rounded up, and the padding that this needs, split evenly.
void cinn_window_keep_size(cinn_graph *graph, cinn_window_axis *axis, cinn_dim length, bool more_before);
// Replaces the window's axes of x, from `first` on, by [counts..., taps...]. `fill` lies outside x; NULL is 0.
cinn_node *cinn_windows(cinn_graph *graph, cinn_node *x, int first, const cinn_window *window, cinn_node *fill);

// `weights` are [outputs, channels / groups, taps...], and the window is counted. Types are as in cinn_matmul_as.
cinn_node *cinn_convolve(cinn_graph *graph, cinn_node *x, cinn_node *weights, const cinn_window *window,
                         cinn_dim groups, cinn_type type);
// Each element of x adds a window to the result, which has `sizes` (convolution_transposed.c). `weights` are
// [channels, outputs / groups, taps...]. `before` is not negative, and `count` and `after` are not read.
cinn_node *cinn_convolve_transposed(cinn_graph *graph, cinn_node *x, cinn_node *weights, const cinn_window *window,
                                    const cinn_dim *sizes, cinn_dim groups, cinn_type type);
// The type to convolve in, for a result of `type`: in f16 a sum may overflow before the bias brings it back.
cinn_type cinn_type_before_bias(cinn_type type, const cinn_node *bias);
// Takes y from that type to `type`. `bias` has that too, and an element for each channel, or is NULL.
cinn_node *cinn_add_bias(cinn_graph *graph, cinn_node *y, cinn_node *bias, cinn_type type);

// Pooling (pooling.c). With `overhangs` the windows were counted with `round_up`.

// [batch, channels, sizes...] becomes [batch, counts..., taps..., channels].
cinn_node *cinn_pool_windows(cinn_graph *graph, cinn_node *x, const cinn_window *window, bool overhangs,
                             cinn_node *fill);
// The axes of their taps.
uint32_t cinn_pool_taps(const cinn_window *window);
// A reduction over those, as [batch, channels, counts...].
cinn_node *cinn_pool_image(cinn_graph *graph, cinn_node *reduced, const cinn_window *window);
cinn_node *cinn_max_pool(cinn_graph *graph, cinn_node *x, const cinn_window *window, bool overhangs);
// Of floats. The divisor never counts what lies past the padding.
cinn_node *cinn_average_pool(cinn_graph *graph, cinn_node *x, const cinn_window *window, bool overhangs,
                             bool counts_padding);
