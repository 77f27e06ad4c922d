// Composites of scans and sorts, for every front end. They follow the conventions of composite.h.
#pragma once

#include "ir/composite.h"

// RUNNING_SUM or RUNNING_PRODUCT. An exclusive scan leaves out each element itself; a reverse one starts at the end.
cinn_node *cinn_scan(cinn_graph *graph, cinn_op op, cinn_node *x, int axis, bool exclusive, bool reverse);

// The i64 positions that sort an axis of any type. Equal elements keep their order and NaN comes last, in either
// direction. Where only a slice from the start is used, a kernel sorts no more than that.
cinn_node *cinn_argsort(cinn_graph *graph, cinn_node *x, int axis, bool descending);
cinn_node *cinn_sort(cinn_graph *graph, cinn_node *x, int axis, bool descending);
// The positions of the `count` largest or smallest elements, best first.
cinn_node *cinn_top_positions(cinn_graph *graph, cinn_node *x, int axis, cinn_dim count, bool largest);
