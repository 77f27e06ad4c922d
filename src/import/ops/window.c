#include "import/ops/window.h"

#include "import/ops/shorthand.h"

static int64_t entry(const cinn_onnx_call *call, const char *name, int count, int place, int64_t least) {
  cinn_integers list = cinn_onnx_list(call, name, -1);
  if (list.count <= 0) return least;
  if (list.count != count) cinn_onnx_invalid(call, "%s has %d entries, but needs %d", name, list.count, count);
  if (list.items[place] < least || list.items[place] > INT32_MAX)
    cinn_onnx_invalid(call, "%s has the entry %" PRId64 ", which is out of range", name, list.items[place]);
  return list.items[place];
}

cinn_window cinn_window_read(const cinn_onnx_call *call, const cinn_shape *kernel) {
  cinn_graph *graph = call->graph;
  int rank = kernel->rank;
  if (rank < 1 || rank > CINN_MOST_WINDOW_AXES) cinn_onnx_unsupported(call, "a window of %d axes", rank);
  cinn_window window = {.rank = rank};
  for (int i = 0; i < rank; i++) {
    cinn_dim taps = kernel->dims[i];
    cinn_require(graph, size(graph, 0), CINN_LESS, taps, CINN_CAUSE("a window cannot have the size {}", taps));
    window.axes[i] = (cinn_window_axis){.taps = taps,
                                        .before = size(graph, entry(call, "pads", 2 * rank, i, 0)),
                                        .after = size(graph, entry(call, "pads", 2 * rank, rank + i, 0)),
                                        .stride = entry(call, "strides", rank, i, 1),
                                        .dilation = entry(call, "dilations", rank, i, 1)};
  }
  return window;
}

void cinn_window_place(const cinn_onnx_call *call, cinn_window *window, const cinn_dim *sizes) {
  enum { AS_GIVEN, VALID, SAME_UPPER, SAME_LOWER };
  int mode = cinn_onnx_choice(call, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER");
  for (int i = 0; i < window->rank; i++) {
    cinn_window_axis *axis = &window->axes[i];
    if (mode == VALID) axis->before = axis->after = size(call->graph, 0);
    if (mode == SAME_UPPER || mode == SAME_LOWER)
      cinn_window_keep_size(call->graph, axis, sizes[i], mode == SAME_LOWER);
    else
      cinn_window_count(call->graph, axis, sizes[i], mode == AS_GIVEN && cinn_onnx_int(call, "ceil_mode", 0));
  }
}
