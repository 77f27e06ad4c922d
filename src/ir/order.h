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

// Filters (order_filter.c). Their sizes depend on data: see stages.h. Masks are bool.

// Keeps the positions that `mask` allows of the axes from `axis` on, which are required to have its shape and become
// one.
cinn_node *cinn_compress(cinn_graph *graph, cinn_node *x, cinn_node *mask, int axis);
void cinn_require_mask_size(cinn_graph *graph, cinn_dim mask, cinn_dim axis);
// Fills in the i64 coordinates of the true elements in row-major order, one vector for each axis. Returns their count.
cinn_dim cinn_nonzero(cinn_graph *graph, cinn_node *mask, cinn_node **coordinates);

typedef struct cinn_distinct {
  cinn_node *values;
  cinn_node *first, *counts; // for each value, where it first occurs and how often
  cinn_node *inverse;        // for each position of the axis, its value's place
} cinn_distinct;

// The distinct slices along an axis, sorted or else as they first occur. No NaN equals another.
cinn_distinct cinn_unique(cinn_graph *graph, cinn_node *x, int axis, bool sorted);
// x as a vector.
cinn_node *cinn_flatten(cinn_graph *graph, cinn_node *x);
