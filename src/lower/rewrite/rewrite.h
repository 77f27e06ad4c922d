// This room makes the graph that the other passes want: equal nodes shared, constants folded, transposes cancelled, and
// products given to tiles or to a library. A SUM may have a second operand here, a count to divide by.
//
// The rewritten graph is a new one over the same dims. The original is left as it was.
#pragma once

#include "lower/plan/plan.h"

// What is known of a node of the new graph.
typedef struct cinn_node_facts {
  bool is_constant;   // can be worked out now, at a cost like that of reading its sources
  bool is_rounded;    // working it out now would round nothing that a kernel keeps at f32 precision
  bool is_downstream; // of a product or of windows
  int64_t source_elements, source_bytes;
  cinn_node *settled, *folded, *lowered;
} cinn_node_facts;

typedef struct cinn_rewriter {
  cinn_context *context;
  cinn_dims *dims;
  cinn_graph *graph; // the new one
  const cinn_lower_options *options;
  bool has_windows;                     // anywhere in the graph
  CINN_VECTOR(cinn_node_facts *) facts; // by node id
  cinn_constant_pool own_pool;          // where the options have none
} cinn_rewriter;

static inline cinn_node_facts *cinn_facts_of(const cinn_rewriter *rewriter, const cinn_node *node) {
  CINN_ENSURE(rewriter->context, rewriter->facts.items && node->id < rewriter->facts.count);
  return rewriter->facts.items[node->id];
}

// rewrite.c

// `barred` is by node id: the products that may join no chain.
cinn_graph *cinn_rewrite(const cinn_graph *graph, const cinn_lower_options *options, const char **barred);
// Works out the facts of the nodes that ir/build.h has added.
void cinn_rewriter_catch_up(cinn_rewriter *rewriter);
// Adds a node, or finds one that computes the same.
cinn_node *cinn_rewriter_add(cinn_rewriter *rewriter, cinn_node model);
// The same for a model with the one operand x, which is settled unless the node is constant too.
cinn_node *cinn_rewriter_add_unary(cinn_rewriter *rewriter, cinn_node model, cinn_node *x);
// Adds a node that is no product, with all the rewrites that apply to it. Its array of operands is changed.
cinn_node *cinn_rewriter_emit(cinn_rewriter *rewriter, cinn_node model);

// transposes.c

// The same value with a transpose moved from the model's operands to its result, or NULL.
cinn_node *cinn_sink_transpose(cinn_rewriter *rewriter, const cinn_node *model);

// idioms.c

// The same value by cheaper ops, or NULL.
cinn_node *cinn_plain_idiom(cinn_rewriter *rewriter, const cinn_node *model);

// pool.c

typedef const void *cinn_constant_maker(cinn_context *context, cinn_constant_pool *pool, void *argument);
// The constant with that key, which `make` makes in the pool's context if it is new.
const void *cinn_find_constant(cinn_rewriter *rewriter, const void *key, size_t key_size, cinn_constant_maker *make,
                               void *argument);
// For makers: zeroed memory that starts a cache line.
void *cinn_reserve_constant(cinn_context *context, cinn_constant_pool *pool, size_t bytes);

// constants.c

// What a node's operands imply for it.
cinn_node_facts cinn_constant_facts(const cinn_rewriter *rewriter, const cinn_node *node);
// The node for a kernel to read: folded as far as that saves work and costs no memory.
cinn_node *cinn_settle(cinn_rewriter *rewriter, cinn_node *node);
// The node for a step that reads only memory: a CONSTANT wherever it can be.
cinn_node *cinn_settle_whole(cinn_rewriter *rewriter, cinn_node *node);
