// This room makes the graph that the other passes want: equal nodes shared, constants folded, and products laid out in
// memory. A SUM may have a second operand here, a count to divide by.
//
// The rewritten graph is a new one over the same dims. The original is left as it was.
#pragma once

#include "lower/plan/plan.h"

// What is known of a node of the new graph.
typedef struct cinn_node_facts {
  bool is_constant; // can be worked out now, at a cost like that of reading its sources
  bool is_rounded;  // working it out now would round nothing that a kernel keeps at f32 precision
  int64_t source_elements, source_bytes;
  cinn_node *settled, *folded, *lowered;
} cinn_node_facts;

typedef struct cinn_rewriter {
  cinn_context *context;
  cinn_dims *dims;
  cinn_graph *graph; // the new one
  const cinn_lower_options *options;
  CINN_VECTOR(cinn_node_facts *) facts; // by node id
} cinn_rewriter;

static inline cinn_node_facts *cinn_facts_of(const cinn_rewriter *rewriter, const cinn_node *node) {
  CINN_ENSURE(rewriter->context, rewriter->facts.items && node->id < rewriter->facts.count);
  return rewriter->facts.items[node->id];
}

// rewrite.c

cinn_graph *cinn_rewrite(const cinn_graph *graph, const cinn_lower_options *options);
// Adds a node, or finds one that computes the same.
cinn_node *cinn_rewriter_add(cinn_rewriter *rewriter, cinn_node model);

// constants.c

// What a node's operands imply for it.
cinn_node_facts cinn_constant_facts(const cinn_rewriter *rewriter, const cinn_node *node);
// The node for a kernel to read: folded as far as that saves work and costs no memory.
cinn_node *cinn_settle(cinn_rewriter *rewriter, cinn_node *node);
// The node for a step that reads only memory: a CONSTANT wherever it can be.
cinn_node *cinn_settle_whole(cinn_rewriter *rewriter, cinn_node *node);
