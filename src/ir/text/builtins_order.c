// The builtins that scan, sort or filter an axis.
#include "ir/order.h"
#include "ir/text/elaborate.h"

CINN_BUILTIN(cumulative) {
  cinn_node *x = cinn_as_tensor(graph, arguments[0], "x");
  if (x->shape.rank > 1 && !cinn_is_given(arguments[1]))
    CINN_REFUSE(graph, "%s needs an axis for rank %d", self->name, x->shape.rank);
  int axis = cinn_as_axis(graph, arguments[1], x->shape.rank, 0);
  bool is_unsigned = cinn_is_integer(x->type) && !cinn_is_signed(x->type);
  cinn_type usual = cinn_is_float(x->type) ? x->type : is_unsigned ? CINN_TYPE_U64 : CINN_TYPE_I64;
  x = cinn_convert(graph, x, cinn_as_type(graph, arguments[2], usual));
  if (cinn_as_flag(graph, arguments[3], "include_initial"))
    x = cinn_pad(graph, x, axis, cinn_size(graph, 1), cinn_size(graph, 0), CINN_PAD_CONSTANT,
                 cinn_number(graph, x, self->op == CINN_OP_RUNNING_PRODUCT));
  return cinn_tensor_value(cinn_ordered(graph, self->op, x, axis));
}

CINN_BUILTIN(sort) {
  cinn_node *x = cinn_as_tensor(graph, arguments[0], "x");
  int axis = cinn_as_axis(graph, arguments[1], x->shape.rank, -1);
  bool descending = cinn_as_flag(graph, arguments[2], "descending");
  cinn_as_flag(graph, arguments[3], "stable"); // it always is
  return cinn_tensor_value((self->variant ? cinn_sort : cinn_argsort)(graph, x, axis, descending));
}

const cinn_builtin cinn_order_builtins[] = {
    {"cumulative_sum", "x axis? dtype? include_initial?", cumulative, .op = CINN_OP_RUNNING_SUM},
    {"cumulative_prod", "x axis? dtype? include_initial?", cumulative, .op = CINN_OP_RUNNING_PRODUCT},
    {"argsort", "x axis? descending? stable?", sort, .variant = 0},
    {"sort", "x axis? descending? stable?", sort, .variant = 1},
    {0},
};
