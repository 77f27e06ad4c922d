// Reverse-mode differentiation of the primitives, within the graph that is being built.
#pragma once

#include "ir/build.h"

// x as a node of its own, which no fold looks through and no other value shares. Only such a node has a gradient.
cinn_node *cinn_variable(cinn_graph *graph, cinn_node *x);
// x, as a constant to cinn_gradient.
cinn_node *cinn_stop_gradient(cinn_graph *graph, cinn_node *x);
// Whether a node is one of those two, and so no more than its operand.
bool cinn_is_gradient_mark(const cinn_node *node);

// For each variable, the gradient of the sum of every element of the results, each times its weight. A result and its
// weights have one shape. Raises CINN_UNSUPPORTED where the gradient would pass through a loop or a branch.
cinn_node **cinn_gradient(cinn_graph *graph, cinn_node *const *results, cinn_node *const *weights, int result_count,
                          cinn_node *const *variables, int variable_count);
