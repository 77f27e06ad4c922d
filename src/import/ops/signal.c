// Fourier transforms, which work in f64, and window functions.
#include "import/ops/fourier.h"
#include "import/ops/shorthand.h"
#include "import/ops/window.h"

enum { HANN, HAMMING, BLACKMAN };

static cinn_node *real(cinn_graph *graph, cinn_node *x) { return cinn_convert(graph, x, CINN_TYPE_F64); }

// The angle of `steps` out of a whole turn of `period`.
static cinn_node *angle(cinn_graph *graph, cinn_node *steps, cinn_dim period) {
  cinn_node *turns = multiply_number(graph, real(graph, steps), 2 * M_PI);
  return divide(graph, turns, cinn_dim_as(graph, period, CINN_TYPE_F64));
}

static cinn_node *window_function(cinn_onnx_call *call) {
  double terms[][3] = {{0.5, -0.5, 0}, {25.0 / 46, -21.0 / 46, 0}, {0.42, -0.5, 0.08}};
  if (call->opset >= 29) {
    terms[HAMMING][0] = cinn_onnx_float(call, "alpha", 0.54f);
    terms[HAMMING][1] = -cinn_onnx_float(call, "beta", 0.46f);
  }
  cinn_graph *graph = call->graph;
  cinn_dim length = cinn_onnx_size(call, call->inputs[0], "size");
  cinn_dim period = cinn_dim_offset(graph->dims, length, cinn_onnx_int(call, "periodic", 1) ? 0 : -1);
  cinn_node *phase = angle(graph, cinn_iota(graph, length), period);
  cinn_node *sum = cinn_number(graph, phase, terms[call->variant][0]);
  for (int k = 1; k < 3 && terms[call->variant][k] != 0; k++) {
    cinn_node *wave = cinn_unary(graph, CINN_OP_COS, multiply_number(graph, phase, k));
    sum = add(graph, sum, multiply_number(graph, wave, terms[call->variant][k]));
  }
  return cinn_convert(graph, sum, cinn_onnx_type_attribute(call, "output_datatype", CINN_TYPE_F32));
}

static cinn_dim one_side(cinn_graph *graph, cinn_dim length) {
  return cinn_dim_offset(graph->dims, cinn_dim_div(graph->dims, length, size(graph, 2)), 1);
}

// x is [..., samples, 1 or 2], and so is the result.
static cinn_node *transform(const cinn_onnx_call *call, cinn_node *x, cinn_dim length, bool inverse, bool one_sided) {
  cinn_graph *graph = call->graph;
  int axis = x->shape.rank - 2;
  int64_t parts = cinn_freeze_dim(graph, last_dim(x), "a transform must know whether its input is complex");
  if (parts != 1 && parts != 2) cinn_onnx_invalid(call, "its last axis has size %" PRId64 ", not 1 or 2", parts);
  cinn_require(graph, size(graph, 0), CINN_LESS, length, CINN_CAUSE("a transform cannot have the length {}", length));
  cinn_dim used =
      cinn_dim_min(graph->dims, x->shape.dims[axis], inverse && one_sided ? one_side(graph, length) : length);
  cinn_dim zero = size(graph, 0), rows = cinn_axes_size(graph, x, cinn_all_axes(axis));
  cinn_shape shape = x->shape;
  x = RESHAPE(graph, real(graph, cinn_slice(graph, cinn_onnx_floats(call, x), axis, zero, used, 1)), rows, used,
              last_dim(x));
  if (inverse && one_sided) {
    // Each bin stands for its missing conjugate too, unless it is its own. Only the real part is kept.
    cinn_node *twice = multiply_number(graph, cinn_axis_iota(graph, used, 0, 2), 2);
    x = cinn_select(graph, equal_number(graph, modulo(graph, twice, cinn_dim_value(graph, length)), 0), x,
                    add(graph, x, x));
  }
  x = cinn_pad(graph, x, 1, zero, cinn_dim_sub(graph->dims, length, used), CINN_PAD_CONSTANT, NULL);
  cinn_complex y = {cinn_pick(graph, x, 2, zero), parts == 2 ? cinn_pick(graph, x, 2, size(graph, 1)) : NULL};
  if (inverse && y.imaginary) y.imaginary = cinn_unary(graph, CINN_OP_NEG, y.imaginary); // an inverse conjugates twice
  shape.dims[axis] = one_sided && !inverse ? one_side(graph, length) : length;
  y = cinn_fourier(graph, y, shape.dims[axis]);
  if (inverse) y.imaginary = cinn_unary(graph, CINN_OP_NEG, y.imaginary);
  x = cinn_stack(graph, (cinn_node *[]){y.real, y.imaginary}, inverse && one_sided ? 1 : 2, 2);
  if (inverse) x = divide(graph, x, cinn_dim_as(graph, length, CINN_TYPE_F64));
  shape.dims[axis + 1] = last_dim(x);
  return cinn_convert(graph, cinn_reshape(graph, x, &shape), call->inputs[0]->type);
}

static cinn_node *fourier(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = cinn_onnx_ranked(call, 0, 2, CINN_MAX_RANK);
  int rank = x->shape.rank;
  int64_t stated = cinn_onnx_int(call, "axis", call->opset < 20 ? 1 : -2);
  if (call->inputs[2])
    stated = cinn_freeze_dim(graph, cinn_onnx_size(call, call->inputs[2], "axis"), "DFT needs its axis");
  int axis = cinn_axis(graph, stated, rank);
  if (axis == rank - 1) cinn_onnx_invalid(call, "its last axis holds the real and imaginary parts");
  bool inverse = cinn_onnx_int(call, "inverse", 0), one_sided = cinn_onnx_int(call, "onesided", 0);
  cinn_dim length = x->shape.dims[axis];
  if (inverse && one_sided) length = cinn_dim_offset(graph->dims, cinn_dim_scale(graph->dims, length, 2), -2);
  if (call->inputs[1]) length = cinn_onnx_size(call, call->inputs[1], "dft_length");
  x = transform(call, cinn_move_axis(graph, x, axis, rank - 2), length, inverse, one_sided);
  return cinn_move_axis(graph, x, rank - 2, axis);
}

static cinn_node *short_time_fourier(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = cinn_onnx_ranked(call, 0, 2, 3), *weights = call->inputs[2] ? cinn_onnx_ranked(call, 2, 1, 1) : NULL;
  x = align(graph, x, 0, 3); // PyTorch leaves out the last axis of a real signal
  cinn_dim length = call->inputs[3] ? cinn_onnx_size(call, call->inputs[3], "frame_length")
                    : weights       ? weights->shape.dims[0]
                                    : x->shape.dims[1];
  cinn_window window = cinn_window_read(call, SHAPE(length));
  int64_t step = cinn_freeze_dim(graph, cinn_onnx_size(call, call->inputs[1], "frame_step"), "STFT needs its step");
  if (step < 1) cinn_onnx_invalid(call, "frame_step must be positive, not %" PRId64, step);
  window.axes[0].stride = step;
  cinn_window_place(call, &window, &x->shape.dims[1]);
  cinn_node *frames = cinn_windows(graph, x, 1, &window, NULL);
  if (weights) {
    cinn_onnx_match(call, weights->shape.dims[0], length, "the lengths of the window and the frame");
    require_one_type(call, x, weights);
    frames = with_headroom(graph, frames);
    frames = multiply(graph, frames, align(graph, with_headroom(graph, weights), 2, 4));
  }
  return transform(call, frames, length, false, cinn_onnx_int(call, "onesided", 1));
}

static const cinn_onnx_op ops[] = {
    {"BlackmanWindow", 17, 1, 1, 1, window_function, BLACKMAN, "output_datatype periodic"},
    {"DFT", 17, 1, 3, 1, fourier, 0, "axis inverse onesided"},
    {"HammingWindow", 17, 1, 1, 1, window_function, HAMMING, "alpha beta output_datatype periodic"},
    {"HannWindow", 17, 1, 1, 1, window_function, HANN, "output_datatype periodic"},
    {"STFT", 17, 2, 4, 1, short_time_fourier, 0, "onesided"},
};
FAMILY(signal, "Signals");
