// Windows that slide over the axes after batch and channels, for pooling, convolution and their relatives.
#pragma once

#include "import/call.h"

// Each spatial axis becomes two, and a product adds more.
enum { CINN_MOST_WINDOW_AXES = 4 };

// Tap t of window w lies at w * stride + t * dilation - before.
typedef struct cinn_window_axis {
  cinn_dim taps, count, before, after;
  int64_t stride, dilation;
} cinn_window_axis;

typedef struct cinn_window {
  int rank;
  cinn_window_axis axes[CINN_MOST_WINDOW_AXES];
} cinn_window;

// Reads strides, dilations and pads for a kernel of this shape, and leaves the counts unset.
cinn_window cinn_window_read(const cinn_onnx_call *call, const cinn_shape *kernel);
// Applies auto_pad and ceil_mode, and counts the windows over `sizes`.
void cinn_window_place(const cinn_onnx_call *call, cinn_window *window, const cinn_dim *sizes);
// From the first tap to the last.
cinn_dim cinn_window_span(cinn_graph *graph, const cinn_window_axis *axis);
// [count, taps]: where each tap lies, counted from the start of the padding.
cinn_node *cinn_window_places(cinn_graph *graph, const cinn_window_axis *axis);
// Replaces `axis` of x by [count, taps]. `fill` is what lies outside x, or NULL for 0.
cinn_node *cinn_window_slide(const cinn_onnx_call *call, cinn_node *x, int axis, const cinn_window_axis *along,
                             cinn_node *fill);
// [batch, channels, sizes...] becomes [batch, channels, taps..., counts...].
cinn_node *cinn_window_gather(const cinn_onnx_call *call, cinn_node *x, const cinn_window *window, cinn_node *fill);

#define CINN_CONVOLUTION_ATTRIBUTES "auto_pad dilations group kernel_shape pads strides"
// Conv on these operands, with the call's attributes (convolution.c). `bias` may be NULL.
cinn_node *cinn_onnx_convolve(const cinn_onnx_call *call, cinn_node *x, cinn_node *weights, cinn_node *bias);
