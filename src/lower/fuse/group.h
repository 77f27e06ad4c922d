// This room decides which nodes are kept in memory and which share a kernel, and gives each kernel its body.
//
// A root is a node with a place of its own: a reduction, an output, or a value that costs more to recompute than to
// store. All other nodes are recomputed wherever they are needed. A group is a set of roots that one loop nest
// computes; a root reaches memory only if it is an output or another group reads it.
#pragma once

#include "lower/plan/chains.h"
#include "lower/plan/plan.h"

typedef CINN_VECTOR(const cinn_node *) cinn_node_list;

typedef struct cinn_node_info {
  struct cinn_group *group;      // of a root
  cinn_buffer *buffer;           // where it is kept, if anywhere
  const cinn_node *origin;       // of a scatter: the first version of the tensor that it updates
  int fault_site;                // of a gather: 1 + its place in plan->fault_sites
  struct cinn_body *operands[2]; // of a tiled product; b's is NULL if it is packed
  cinn_chain_part chain;
  cinn_node_list row_results; // of a chain's end: the roots that its kernel stores, one element for each row
  bool is_root;
  bool alone;   // shares a kernel with no other root
  bool sealed;  // is read from memory only
  bool precise; // a discontinuous op depends on its last bits
} cinn_node_info;

typedef struct cinn_group {
  cinn_node_list members;  // by id
  const cinn_node *leader; // a product or a reduction if there is one; its loops are the group's
  cinn_node_list riders;   // another group's reductions over this one's OUTER, whose elements its body computes too
  struct cinn_body *body;
  const char *ended;                        // why a group that reads this one's results could not take it in
  CINN_VECTOR(struct cinn_group *) follows; // groups that must run before it, besides those whose results it reads
  int mark;                                 // scratch for graph walks
} cinn_group;

typedef struct cinn_lowering {
  cinn_context *context;
  cinn_dims *dims;
  cinn_plan *plan;
  cinn_node_list nodes;             // the graph's, then copies for outputs that have no node of their own
  cinn_node_info *info;             // by node id
  CINN_VECTOR(cinn_group *) groups; // in the order in which they run
  cinn_buffer *fault;
  bool keeps_stores_apart; // since a reader may have to run between two
  cinn_arena tables;       // those that building one body needs, which are several times its size
} cinn_lowering;

static inline bool cinn_is_reduction(const cinn_node *node) { return cinn_op_has(node->op, CINN_OP_IS_REDUCTION); }
static inline bool cinn_is_ordered(const cinn_node *node) { return cinn_op_has(node->op, CINN_OP_IS_ORDERED); }
// The op with which a reduction joins two of its terms.
static inline cinn_op cinn_combining_op(cinn_op reduction) {
  switch (reduction) {
  case CINN_OP_SUM: return CINN_OP_ADD;
  case CINN_OP_PRODUCT: return CINN_OP_MUL;
  case CINN_OP_REDUCE_MIN:
  case CINN_OP_ARGMIN: return CINN_OP_MIN;
  default: return CINN_OP_MAX;
  }
}
// In memory before any kernel runs.
static inline bool cinn_is_given(const cinn_node *node) {
  return node->op == CINN_OP_PARAMETER || node->op == CINN_OP_SEED || node->op == CINN_OP_CONSTANT;
}

// The shape that a node's loops walk, unless it is a reduction.
static inline const cinn_shape *cinn_walked_shape(const cinn_node *node) {
  return node->op == CINN_OP_SCATTER ? &node->operands[CINN_SCATTER_VALUE]->shape : &node->shape;
}

// The passes, in order. Outputs are roots already.
void cinn_choose_roots(cinn_lowering *lowering);
void cinn_fuse(cinn_lowering *lowering);
// Puts each group after all that it needs, and drops the empty ones. False where some need each other.
bool cinn_order_groups(cinn_lowering *lowering);
// Reorders each stretch of pointwise groups, so that those that do not depend on each other are neighbours.
void cinn_gather_independent_groups(cinn_lowering *lowering);
// Whether all its members have one of these `cinn_op` flags, and it may share a kernel.
bool cinn_group_is_made_of(const cinn_group *group, int flags);
bool cinn_is_pointwise(const cinn_group *group);
// See plan/verify.h.
void cinn_verify_groups(const cinn_lowering *lowering);

// Buffers (buffers.c). Outputs become roots with buffers; after fusion, so does each node that a group reads.
void cinn_place_outputs(cinn_lowering *lowering, const cinn_graph *graph);
// Gives a chain's row results buffers, and its end one if the group would otherwise not compute it.
void cinn_place_row_results(cinn_lowering *lowering, const cinn_group *group);
void cinn_place_reads(cinn_lowering *lowering, const struct cinn_body *body);
cinn_buffer *cinn_scratch_buffer(cinn_lowering *lowering, const char *name, cinn_type type);
cinn_buffer *cinn_fault_buffer(cinn_lowering *lowering);
// Gives scratch buffers their offsets. Those that are not live in the same step share memory.
void cinn_lay_out_workspace(cinn_plan *plan);

// One line on where a group comes from, and its ops.
const char *cinn_group_origin(cinn_context *context, const cinn_group *group);
