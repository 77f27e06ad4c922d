// Adding nodes to the rewritten graph, with the rewrites that apply to them. Nothing is checked.
#pragma once

#include "lower/rewrite/rewrite.h"

// A number of any type. One that an integer type cannot hold wraps.
cinn_node *cinn_make_integer(cinn_rewriter *rewriter, cinn_type type, int64_t value);
cinn_node *cinn_make_real(cinn_rewriter *rewriter, double value);
// An elementwise op. `b` is NULL for a unary one.
cinn_node *cinn_make_map(cinn_rewriter *rewriter, cinn_op op, cinn_node *a, cinn_node *b);
// The same with a number of a's type.
cinn_node *cinn_make_with(cinn_rewriter *rewriter, cinn_op op, cinn_node *a, int64_t b);
cinn_node *cinn_make_select(cinn_rewriter *rewriter, cinn_node *condition, cinn_node *yes, cinn_node *no);
cinn_node *cinn_make_cast(cinn_rewriter *rewriter, cinn_node *x, cinn_type type);
cinn_node *cinn_make_bitcast(cinn_rewriter *rewriter, cinn_node *x, cinn_type type);
// A RESHAPE or a BROADCAST.
cinn_node *cinn_make_view(cinn_rewriter *rewriter, cinn_op op, cinn_node *x, const cinn_shape *shape);
// Adds zeros to the last axis, up to a multiple.
cinn_node *cinn_make_padded(cinn_rewriter *rewriter, cinn_node *x, int multiple);
// In i32.
cinn_node *cinn_make_sum(cinn_rewriter *rewriter, cinn_node *bytes, int axis);
