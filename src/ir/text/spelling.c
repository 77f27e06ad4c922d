// What a writer may have meant by a name that the language lacks.
#include "ir/text/elaborate.h"

#include <string.h>

typedef struct synonym {
  const char *others, *own; // each of the others has a space on both sides
} synonym;

// As NumPy and PyTorch have them.
static const synonym functions[] = {
    {" cumsum ", "cumulative_sum"},
    {" cumprod ", "cumulative_prod"},
    {" transpose ", "swapaxes(x, axis1, axis2), permute_dims(x, axes) or x.mT"},
    {" permute ", "permute_dims"},
    {" movedim ", "moveaxis"},
    {" cat concatenate hstack vstack ", "concat"},
    {" unsqueeze ", "expand_dims"},
    {" unbind ", "unstack"},
    {" chunk array_split ", "split"},
    {" view flatten ravel ", "reshape"},
    {" expand ", "broadcast_to"},
    {" repeat_interleave ", "repeat"},
    {" index_select embedding ", "take"},
    {" to type float half double long int ", "cast(x, dtype)"},
    {" array tensor ", "asarray"},
    {" empty ", "zeros"},
    {" empty_like ", "zeros_like"},
    {" identity ", "eye"},
    {" clamp clamp_min clamp_max ", "clip"},
    {" masked_fill select ", "where"},
    {" amax ", "max"},
    {" amin ", "min"},
    {" fmax ", "maximum"},
    {" fmin ", "minimum"},
    {" power ", "pow"},
    {" mul ", "multiply, or *"},
    {" div true_divide ", "divide, or /"},
    {" sub ", "subtract, or -"},
    {" neg ", "negative, or -"},
    {" mod ", "remainder, or %"},
    {" absolute fabs ", "abs"},
    {" rint ", "round"},
    {" arcsin ", "asin"},
    {" arccos ", "acos"},
    {" arctan ", "atan"},
    {" arctan2 ", "atan2"},
    {" arcsinh ", "asinh"},
    {" arccosh ", "acosh"},
    {" arctanh ", "atanh"},
    {" dot mm bmm mv linear outer ", "matmul, or @"},
    {" conv1d conv2d conv3d ", "conv"},
    {" conv_transpose1d conv_transpose2d conv_transpose3d ", "conv_transpose"},
    {" max_pool1d max_pool2d max_pool3d ", "max_pool"},
    {" avg_pool1d avg_pool2d avg_pool3d ", "avg_pool"},
    {" unique ", "unique_values"},
    {" rand random ", "uniform"},
    {" randn ", "normal"},
    {" detach ", "stop_gradient"},
    {" len size numel ", "x.shape[0] or x.size"},
    {" scaled_dot_product_attention ", "attention"},
};
static const synonym parameters[] = {
    {" dim dims axes ", "axis"}, {" dim dims ", "axes"},  {" keepdim ", "keepdims"},
    {" ddof ", "correction"},    {" diagonal ", "k"},     {" input a ", "x"},
    {" size ", "shape"},         {" tensors ", "arrays"}, {" value ", "constant_values"}};

static bool is_among(cinn_context *context, const char *name, const synonym *row) {
  return strstr(row->others, cinn_format(context, " %s ", name));
}

bool cinn_differ_by_a_slip(const char *a, const char *b) {
  while (*a && *a == *b) a++, b++;
  bool is_swap = a[0] && b[0] && a[0] == b[1] && a[1] == b[0] && !strcmp(a + 2, b + 2);
  return is_swap || (*a && !strcmp(a + 1, b)) || (*b && !strcmp(a, b + 1)) || (*a && *b && !strcmp(a + 1, b + 1));
}

const char *cinn_function_meant(cinn_context *context, const char *name) {
  for (const synonym *row = functions; row < functions + CINN_COUNT(functions); row++)
    if (is_among(context, name, row)) return row->own;
  return NULL;
}

const char *cinn_parameter_advice(cinn_context *context, const char *name, const char *const *names, int count) {
  enum { MOST_LISTED = 12 };
  cinn_text all = {0};
  for (int i = 0; i < count; i++) {
    for (const synonym *row = parameters; row < parameters + CINN_COUNT(parameters); row++)
      if (!strcmp(names[i], row->own) && is_among(context, name, row))
        return cinn_format(context, "; use %s", row->own);
    if (count <= MOST_LISTED) cinn_append(context, &all, "%s%.40s", i ? ", " : "; it has ", names[i]);
  }
  return cinn_text_chars(&all);
}
