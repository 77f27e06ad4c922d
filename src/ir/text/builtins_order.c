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

CINN_BUILTIN(topk) {
  cinn_node *x = cinn_as_tensor(graph, arguments[0], "x");
  cinn_dim count = cinn_as_dim(graph, arguments[1], "k");
  int axis = cinn_as_axis(graph, arguments[2], x->shape.rank, -1);
  bool largest = !cinn_is_given(arguments[3]) || cinn_as_flag(graph, arguments[3], "largest");
  cinn_value *items = CINN_ARRAY(graph->context, cinn_value, 2);
  items[1] = cinn_tensor_value(cinn_top_positions(graph, x, axis, count, largest));
  items[0] = cinn_tensor_value(cinn_take_along_axis(graph, x, items[1].node, axis));
  return cinn_list_value(items, 2);
}

CINN_BUILTIN(nonzero) {
  cinn_node *x = cinn_as_tensor(graph, arguments[0], "x"), *coordinates[CINN_MAX_RANK];
  if (!x->shape.rank) CINN_REFUSE(graph, "nonzero needs rank 1 or more");
  cinn_nonzero(graph, cinn_convert(graph, x, CINN_TYPE_BOOL), coordinates);
  cinn_value *items = CINN_ARRAY(graph->context, cinn_value, x->shape.rank);
  for (int axis = 0; axis < x->shape.rank; axis++) items[axis] = cinn_tensor_value(coordinates[axis]);
  return cinn_list_value(items, x->shape.rank);
}

enum { WITH_INDICES = 1, WITH_INVERSE = 2, WITH_COUNTS = 4 };

CINN_BUILTIN(unique) {
  cinn_node *x = cinn_as_tensor(graph, arguments[0], "x");
  cinn_distinct distinct = cinn_unique(graph, cinn_flatten(graph, x), 0, true);
  cinn_value *items = CINN_ARRAY(graph->context, cinn_value, 4);
  int count = 0;
  items[count++] = cinn_tensor_value(distinct.values);
  if (self->variant & WITH_INDICES) items[count++] = cinn_tensor_value(distinct.first);
  if (self->variant & WITH_INVERSE)
    items[count++] = cinn_tensor_value(cinn_reshape(graph, distinct.inverse, &x->shape));
  if (self->variant & WITH_COUNTS) items[count++] = cinn_tensor_value(distinct.counts);
  return count == 1 ? items[0] : cinn_list_value(items, count);
}

const cinn_builtin cinn_order_builtins[] = {
    {"cumulative_sum", "x axis? dtype? include_initial?", cumulative, .op = CINN_OP_RUNNING_SUM},
    {"cumulative_prod", "x axis? dtype? include_initial?", cumulative, .op = CINN_OP_RUNNING_PRODUCT},
    {"argsort", "x axis? descending? stable?", sort, .variant = 0},
    {"sort", "x axis? descending? stable?", sort, .variant = 1},
    {"topk", "x k axis? largest?", topk, .variant = 0},
    {"nonzero", "x", nonzero, .variant = 0},
    {"unique_values", "x", unique, .variant = 0},
    {"unique_inverse", "x", unique, .variant = WITH_INVERSE},
    {"unique_counts", "x", unique, .variant = WITH_COUNTS},
    {"unique_all", "x", unique, .variant = WITH_INDICES | WITH_INVERSE | WITH_COUNTS},
    {0},
};
