// The builtins for products, and for convolutions and pooling, whose arguments are PyTorch's.
#include "ir/convolution.h"
#include "ir/text/elaborate.h"

#include <inttypes.h>

CINN_BUILTIN(matmul) {
  cinn_node *a = cinn_as_tensor(graph, arguments[0], "x1"), *b = cinn_as_tensor(graph, arguments[1], "x2");
  return cinn_tensor_value(cinn_matmul_as(graph, a, b, cinn_as_type(graph, arguments[2], a->type)));
}

CINN_BUILTIN(einsum) {
  if (arguments[0].kind != CINN_VALUE_STRING) cinn_wrong_kind(graph, arguments[0], "subscripts", "a string");
  cinn_value list = arguments[1].kind == CINN_VALUE_LIST ? arguments[1] : cinn_list_value(&arguments[1], 1);
  if (!list.count) CINN_REFUSE(graph, "einsum needs an operand");
  cinn_type type = cinn_common_type(list.items, list.count);
  cinn_node **operands = CINN_ARRAY(graph->context, cinn_node *, list.count);
  for (int k = 0; k < list.count; k++) operands[k] = cinn_as_typed(graph, list.items[k], type, "an operand");
  type = cinn_as_type(graph, arguments[2], type);
  return cinn_tensor_value(cinn_einsum(graph, arguments[0].string, operands, list.count, type));
}

// The settings of a window, each of which may be absent.
typedef struct window_arguments {
  cinn_value stride, padding, dilation;
} window_arguments;

// A setting is one value for all spatial axes, or a list with one for each.
static cinn_value for_axis(cinn_graph *graph, cinn_value value, const char *what, int axis, int rank) {
  cinn_value list = cinn_as_list(graph, value, what);
  if (list.count != 1 && list.count != rank)
    CINN_REFUSE(graph, "%s has %d entries, but x has %d spatial ax%ss", what, list.count, rank, rank == 1 ? "i" : "e");
  return list.items[list.count == 1 ? 0 : axis];
}

static int64_t step_of(cinn_graph *graph, cinn_value value, const char *what, int axis, int rank) {
  if (!cinn_is_given(value)) return 1;
  int64_t step = cinn_as_integer(graph, for_axis(graph, value, what, axis, rank), what);
  if (step < 1 || step > INT32_MAX)
    CINN_REFUSE(graph, "%s must be from 1 to %d, but is %" PRId64, what, INT32_MAX, step);
  return step;
}

static cinn_dim width_of(cinn_graph *graph, cinn_value value, const char *what) {
  cinn_dim zero = cinn_size(graph, 0), width = cinn_is_given(value) ? cinn_as_dim(graph, value, what) : zero;
  const char *message = cinn_format(graph->context, "%s cannot be negative, but is {}", what);
  cinn_require(graph, zero, CINN_AT_MOST, width, CINN_CAUSE(message, width));
  return width;
}

static int spatial_rank(cinn_graph *graph, const cinn_builtin *self, const cinn_node *x) {
  int rank = x->shape.rank - 2;
  if (rank < 1 || rank > CINN_MOST_WINDOW_AXES)
    CINN_REFUSE(graph, "%s takes [batch, channels] and 1 to %d spatial axes, but x has rank %d", self->name,
                CINN_MOST_WINDOW_AXES, x->shape.rank);
  return rank;
}

// With the counts unset, and no padding where that is a word.
static cinn_window window_of(cinn_graph *graph, const cinn_dim *taps, int rank, window_arguments given) {
  cinn_window window = {.rank = rank};
  if (given.padding.kind == CINN_VALUE_STRING) given.padding = (cinn_value){0};
  for (int i = 0; i < rank; i++) {
    cinn_require(graph, cinn_size(graph, 0), CINN_LESS, taps[i],
                 CINN_CAUSE("a window cannot have the size {}", taps[i]));
    cinn_value ends = cinn_as_list(graph, for_axis(graph, given.padding, "padding", i, rank), "padding");
    if (ends.count != 1 && ends.count != 2)
      CINN_REFUSE(graph, "an axis is padded by one width or two, not %d", ends.count);
    cinn_window_axis *axis = &window.axes[i];
    axis->taps = taps[i];
    axis->before = width_of(graph, ends.items[0], "padding");
    axis->after = width_of(graph, ends.items[ends.count - 1], "padding");
    axis->stride = step_of(graph, given.stride, "stride", i, rank);
    axis->dilation = step_of(graph, given.dilation, "dilation", i, rank);
  }
  return window;
}

static cinn_window counted_window(cinn_graph *graph, const cinn_node *x, const cinn_dim *taps, window_arguments given,
                                  bool round_up) {
  cinn_window window = window_of(graph, taps, x->shape.rank - 2, given);
  bool keeps_size = given.padding.kind == CINN_VALUE_STRING &&
                    cinn_as_word(graph, given.padding, "padding in words", (const char *[]){"valid", "same", NULL});
  for (int i = 0; i < window.rank; i++) {
    if (keeps_size)
      cinn_window_keep_size(graph, &window.axes[i], x->shape.dims[2 + i], false);
    else
      cinn_window_count(graph, &window.axes[i], x->shape.dims[2 + i], round_up);
  }
  return window;
}

typedef struct convolution {
  cinn_node *x, *weight, *bias;
  cinn_dim groups;
  cinn_type type, before_bias;
} convolution;

// Both kinds start with the tensors, have the groups seventh, and end with the type.
static convolution convolution_of(cinn_graph *graph, const cinn_builtin *self, const cinn_value *arguments,
                                  cinn_value dtype) {
  convolution c = {.x = cinn_as_tensor(graph, arguments[0], "x")};
  c.weight = cinn_as_tensor(graph, arguments[1], "weight");
  c.bias = cinn_is_given(arguments[2]) ? cinn_as_tensor(graph, arguments[2], "bias") : NULL;
  if (c.weight->shape.rank != 2 + spatial_rank(graph, self, c.x))
    CINN_REFUSE(graph, "x has rank %d, but weight has rank %d", c.x->shape.rank, c.weight->shape.rank);
  c.groups = cinn_is_given(arguments[6]) ? cinn_as_dim(graph, arguments[6], "groups") : cinn_size(graph, 1);
  c.type = cinn_as_type(graph, dtype, c.x->type);
  cinn_check_product(graph, self->name, c.x->type, c.weight->type, c.type);
  c.before_bias = cinn_type_before_bias(c.type, c.bias);
  return c;
}

CINN_BUILTIN(conv) {
  convolution c = convolution_of(graph, self, arguments, arguments[7]);
  window_arguments given = {.stride = arguments[3], .padding = arguments[4], .dilation = arguments[5]};
  cinn_window window = counted_window(graph, c.x, c.weight->shape.dims + 2, given, false);
  cinn_node *y = cinn_convolve(graph, c.x, c.weight, &window, c.groups, c.before_bias);
  return cinn_tensor_value(cinn_add_bias(graph, y, c.bias, c.type));
}

CINN_BUILTIN(conv_transpose) {
  cinn_dims *dims = graph->dims;
  convolution c = convolution_of(graph, self, arguments, arguments[8]);
  window_arguments given = {.stride = arguments[3], .padding = arguments[4], .dilation = arguments[7]};
  if (given.padding.kind == CINN_VALUE_STRING) cinn_wrong_kind(graph, given.padding, "padding", "a size or a list");
  cinn_window window = window_of(graph, c.weight->shape.dims + 2, c.x->shape.rank - 2, given);
  cinn_dim sizes[CINN_MOST_WINDOW_AXES] = {0};
  for (int i = 0; i < window.rank; i++) {
    cinn_window_axis *axis = &window.axes[i];
    axis->count = c.x->shape.dims[2 + i];
    cinn_dim extra = width_of(graph, for_axis(graph, arguments[5], "output_padding", i, window.rank), "output_padding");
    cinn_dim full = cinn_dim_add(dims, cinn_window_reach(graph, axis), extra);
    sizes[i] = cinn_dim_sub(dims, full, cinn_dim_add(dims, axis->before, axis->after));
  }
  cinn_node *y = cinn_convolve_transposed(graph, c.x, c.weight, &window, sizes, c.groups, c.before_bias);
  return cinn_tensor_value(cinn_add_bias(graph, y, c.bias, c.type));
}

// Both kinds start with x, kernel_size, stride and padding.
static cinn_window pooling_window(cinn_graph *graph, const cinn_builtin *self, const cinn_node *x,
                                  const cinn_value *arguments, cinn_value dilation, bool round_up) {
  int rank = spatial_rank(graph, self, x);
  cinn_dim taps[CINN_MOST_WINDOW_AXES] = {0};
  for (int i = 0; i < rank; i++)
    taps[i] = cinn_as_dim(graph, for_axis(graph, arguments[1], "kernel_size", i, rank), "kernel_size");
  window_arguments given = {arguments[cinn_is_given(arguments[2]) ? 2 : 1], arguments[3], dilation};
  return counted_window(graph, x, taps, given, round_up);
}

CINN_BUILTIN(max_pool) {
  cinn_node *x = cinn_as_tensor(graph, arguments[0], "x");
  bool round_up = cinn_as_flag(graph, arguments[5], "ceil_mode");
  cinn_window window = pooling_window(graph, self, x, arguments, arguments[4], round_up);
  return cinn_tensor_value(cinn_max_pool(graph, x, &window, round_up));
}

CINN_BUILTIN(avg_pool) {
  cinn_node *x = cinn_as_tensor(graph, arguments[0], "x");
  if (!cinn_is_float(x->type)) cinn_wrong_kind(graph, arguments[0], "x", "a tensor of floats");
  bool round_up = cinn_as_flag(graph, arguments[4], "ceil_mode");
  bool counts_padding = !cinn_is_given(arguments[5]) || cinn_as_flag(graph, arguments[5], "count_include_pad");
  cinn_window window = pooling_window(graph, self, x, arguments, (cinn_value){0}, round_up);
  return cinn_tensor_value(cinn_average_pool(graph, x, &window, round_up, counts_padding));
}

const cinn_builtin cinn_product_builtins[] = {
    {"matmul", "x1 x2 dtype?", .run = matmul},
    {"einsum", "subscripts operands* dtype?", .run = einsum},
    {"conv", "x weight bias? stride? padding? dilation? groups? dtype?", .run = conv},
    {"conv_transpose", "x weight bias? stride? padding? output_padding? groups? dilation? dtype?",
     .run = conv_transpose},
    {"max_pool", "x kernel_size stride? padding? dilation? ceil_mode?", .run = max_pool},
    {"avg_pool", "x kernel_size stride? padding? ceil_mode? count_include_pad?", .run = avg_pool},
    {0},
};
