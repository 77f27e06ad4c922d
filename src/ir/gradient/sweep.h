// The state of one differentiation. A node's cotangent has the node's shape and its compute type.
#pragma once

#include "ir/builder.h"
#include "ir/composite.h"

typedef struct cinn_use {
  cinn_node *user;
  int operand;
} cinn_use;

typedef struct cinn_adjoint {
  bool is_active; // it depends on a variable, and a result depends on it
  bool is_result, is_subtrahend;
  bool is_reduced;          // a product that is, after some elementwise ops, as scores are
  const cinn_node *product; // the latest that it is made from, element for element
  int last_user;
  cinn_node *cotangent;
  cinn_node *again;           // what the backward pass reads in its place
  CINN_VECTOR(cinn_use) uses; // that have added to its cotangent
} cinn_adjoint;

typedef struct cinn_reversal {
  cinn_graph *graph;
  cinn_adjoint *adjoints; // by id, for the nodes from before it began
  struct cinn_shift *shifts;
} cinn_reversal;

static inline bool cinn_is_active(const cinn_reversal *self, const cinn_node *node) {
  return self->adjoints[node->id].is_active;
}
static inline bool cinn_has_size_one(cinn_graph *graph, const cinn_node *x, int axis_from_end) {
  return axis_from_end > x->shape.rank ||
         cinn_dim_is(cinn_resolved(graph, x->shape.dims[x->shape.rank - axis_from_end]), 1);
}
static inline bool cinn_is_real(const cinn_node *x, double number) {
  return x->op == CINN_OP_LITERAL && x->literal.real == number;
}

// sweep.c

// A forward value, in its compute type.
cinn_node *cinn_primal(const cinn_reversal *self, const cinn_node *node);
// Sums x over the axes along which `shape` was broadcast, and gives it that shape.
cinn_node *cinn_unbroadcast(cinn_graph *graph, cinn_node *x, const cinn_shape *shape);
// Adds to the cotangent of `node`, on behalf of a use.
void cinn_accumulate(cinn_reversal *self, const cinn_node *node, cinn_use use, cinn_node *share);
bool cinn_keeps_last_axes(cinn_graph *graph, const cinn_node *x, const cinn_node *reshaped, int count);
// The sum of a node times its cotangent, over the last axis.
cinn_node *cinn_moment(const cinn_reversal *self, const cinn_node *node);

// shifts.c. Whether the results stay the same whatever is added to this node, as to the maximum in a softmax.
bool cinn_only_shifts(cinn_reversal *self, const cinn_node *node);

// These give an operand's share of a node's cotangent `g`, perhaps still broadcast; or NULL for none.

cinn_node *cinn_elementwise_share(cinn_reversal *self, cinn_node *node, int operand, cinn_node *g);
cinn_node *cinn_structural_share(cinn_reversal *self, cinn_node *node, int operand, cinn_node *g);

// Node order must not depend on the C compiler, so no call has two arguments that both make nodes.
#define UNARY(op, x) cinn_unary(graph, CINN_OP_##op, x)
#define BINARY(op, a, b) cinn_binary(graph, CINN_OP_##op, a, b)
#define WITH(op, x, number) cinn_with_number(graph, CINN_OP_##op, x, number)

static inline cinn_node *cinn_only_where(cinn_graph *graph, cinn_node *condition, cinn_node *x) {
  return cinn_select(graph, condition, x, cinn_number(graph, x, 0));
}
static inline cinn_node *cinn_except_where(cinn_graph *graph, cinn_node *condition, cinn_node *x) {
  return cinn_select(graph, condition, cinn_number(graph, x, 0), x);
}
