#include "ir/order.h"

#include "ir/builder.h"

cinn_node *cinn_scan(cinn_graph *graph, cinn_op op, cinn_node *x, int axis, bool exclusive, bool reverse) {
  if (reverse) x = cinn_flip(graph, x, 1u << axis);
  if (exclusive) {
    cinn_dim length = x->shape.dims[axis], zero = cinn_size(graph, 0);
    cinn_node *identity = cinn_number(graph, x, op == CINN_OP_RUNNING_PRODUCT);
    x = cinn_pad(graph, x, axis, cinn_size(graph, 1), zero, CINN_PAD_CONSTANT, identity);
    x = cinn_slice(graph, x, axis, zero, length, 1);
  }
  x = cinn_ordered(graph, op, x, axis);
  return reverse ? cinn_flip(graph, x, 1u << axis) : x;
}

// Integers that rise as the floats do, or fall. Both zeros get one key, and NaN the highest.
static cinn_node *float_keys(cinn_graph *graph, cinn_node *x, bool descending) {
  x = cinn_convert(graph, x, cinn_compute_type(x->type));
  cinn_type type = x->type == CINN_TYPE_F32 ? CINN_TYPE_I32 : CINN_TYPE_I64;
  cinn_node *bits = cinn_bitcast(graph, x, type), *highest = cinn_literal(graph, type, cinn_scalar_highest(type));
  cinn_node *magnitude = cinn_binary(graph, CINN_OP_AND, bits, highest);
  cinn_node *negated = cinn_unary(graph, CINN_OP_NEG, magnitude);
  cinn_node *is_negative = cinn_binary(graph, CINN_OP_LESS, bits, cinn_number(graph, bits, 0));
  cinn_node *keys = cinn_select(graph, is_negative, descending ? magnitude : negated, descending ? negated : magnitude);
  return cinn_select(graph, cinn_isnan(graph, x), highest, keys);
}

cinn_node *cinn_argsort(cinn_graph *graph, cinn_node *x, int axis, bool descending) {
  if (cinn_is_float(x->type)) return cinn_ordered(graph, CINN_OP_ARGSORT, float_keys(graph, x, descending), axis);
  if (x->type == CINN_TYPE_BOOL) x = cinn_cast(graph, x, CINN_TYPE_U8);
  return cinn_ordered(graph, CINN_OP_ARGSORT, descending ? cinn_unary(graph, CINN_OP_NOT, x) : x, axis);
}

cinn_node *cinn_sort(cinn_graph *graph, cinn_node *x, int axis, bool descending) {
  return cinn_take_along_axis(graph, x, cinn_argsort(graph, x, axis, descending), axis);
}

cinn_node *cinn_top_positions(cinn_graph *graph, cinn_node *x, int axis, cinn_dim count, bool largest) {
  cinn_dim length = x->shape.dims[axis];
  cinn_require_size(graph, count);
  cinn_require(graph, count, CINN_AT_MOST, length, CINN_CAUSE("cannot take the top {} of {} elements", count, length));
  return cinn_slice(graph, cinn_argsort(graph, x, axis, largest), axis, cinn_size(graph, 0), count, 1);
}
