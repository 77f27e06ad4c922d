// Making nodes. Each function infers its result, and raises CINN_BAD_INPUT at graph->at where the operands do not fit.
// What cannot be proved about dims becomes a condition on the call.
#pragma once

#include "ir/graph.h"

cinn_graph *cinn_graph_new(cinn_context *context, const char *name);
// Resolves all dims and drops the nodes that no output needs.
void cinn_graph_finish(cinn_graph *graph);
// For rewriting a finished graph: one with its dims, signature and conditions, but no nodes. The caller copies nodes
// in, which infers nothing but does share equal ones, then points the parameters, outputs and updates at them.
cinn_graph *cinn_graph_derive(const cinn_graph *graph);
cinn_node *cinn_node_copy(cinn_graph *graph, const cinn_node *model);

cinn_node *cinn_constant(cinn_graph *graph, cinn_type type, int rank, const int64_t *shape, const void *data);
cinn_node *cinn_literal(cinn_graph *graph, cinn_type type, cinn_scalar value);
cinn_node *cinn_dim_value(cinn_graph *graph, cinn_dim dim);
cinn_node *cinn_iota(cinn_graph *graph, cinn_dim length);

// Different dims that meet in a broadcast are guarded equal.
cinn_node *cinn_unary(cinn_graph *graph, cinn_op op, cinn_node *x);
cinn_node *cinn_binary(cinn_graph *graph, cinn_op op, cinn_node *a, cinn_node *b);
cinn_node *cinn_select(cinn_graph *graph, cinn_node *condition, cinn_node *yes, cinn_node *no);
cinn_node *cinn_cast(cinn_graph *graph, cinn_node *x, cinn_type type);
cinn_node *cinn_bitcast(cinn_graph *graph, cinn_node *x, cinn_type type);

// ARGMIN and ARGMAX give an i64 position in the reduced axes, taken as one.
cinn_node *cinn_reduce(cinn_graph *graph, cinn_op op, cinn_node *x, uint32_t axes);
// A scan, or ARGSORT, which gives i64 positions.
cinn_node *cinn_ordered(cinn_graph *graph, cinn_op op, cinn_node *x, int axis);

cinn_node *cinn_reshape(cinn_graph *graph, cinn_node *x, const cinn_shape *shape);
cinn_node *cinn_transpose(cinn_graph *graph, cinn_node *x, const int *permutation);
// In the node, each operand dim equals the result's or is 1. Only here may that be left to each call.
cinn_node *cinn_broadcast(cinn_graph *graph, cinn_node *x, const cinn_shape *shape);
// The caller has clamped: all `length` positions are in range.
cinn_node *cinn_slice(cinn_graph *graph, cinn_node *x, int axis, cinn_dim start, cinn_dim length, int64_t step);
cinn_node *cinn_concat(cinn_graph *graph, cinn_node *const *parts, int count, int axis);
// result[p] = x[indices[0][p], indices[1][p], ...], with one integer tensor for each axis of x. They broadcast together
// as elementwise operands do, and an axis that is simply walked takes a reshaped iota. Negative indices count from the
// end; one out of range is an error of the call.
cinn_node *cinn_gather(cinn_graph *graph, cinn_node *x, cinn_node *const *indices);
cinn_node *cinn_gather_as(cinn_graph *graph, cinn_node *x, cinn_node *const *indices, cinn_gather_kind kind);
// `base`, with value[p] put at [indices[0][p], indices[1][p], ...] wherever mask[p] holds. Indices are as for gather,
// and are not checked where the mask fails; the mask may be NULL. `combine` is ADD, MUL, MIN or MAX, or SCATTER to
// replace, in which case one of several updates to an element wins.
cinn_node *cinn_scatter(cinn_graph *graph, cinn_node *base, cinn_node *const *indices, cinn_node *value,
                        cinn_node *mask, cinn_op combine);
cinn_node *cinn_break(cinn_graph *graph, cinn_node *x);
