// Windows that slide over the axes after batch and channels, for pooling, convolution and their relatives.
#pragma once

#include "import/call.h"
#include "ir/convolution.h"

// Reads strides, dilations and pads for a kernel of this shape, and leaves the counts unset.
cinn_window cinn_window_read(const cinn_onnx_call *call, const cinn_shape *kernel);
// Applies auto_pad and ceil_mode, and counts the windows over `sizes`.
void cinn_window_place(const cinn_onnx_call *call, cinn_window *window, const cinn_dim *sizes);

#define CINN_CONVOLUTION_ATTRIBUTES "auto_pad dilations group kernel_shape pads strides"
// Conv on these operands, with the call's attributes (convolution.c). `bias` may be NULL.
cinn_node *cinn_onnx_convolve(const cinn_onnx_call *call, cinn_node *x, cinn_node *weights, cinn_node *bias);
