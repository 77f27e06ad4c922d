// Chains: a product whose a is made from other products, element for element and by reductions along its depth. The
// elements of that a are weights. A kernel computes them a tile at a time and uses them at once, so none is stored.
//
// This finds the candidates by the graph's shape. fuse/chain.h has the algebra, which may still turn one down.
#pragma once

#include "lower/plan/product.h"

enum {
  CINN_WIDEST_CHAIN =
      576, // of the inner products' depths and the end's columns; beyond that, reuse of tiles matters more
  CINN_MOST_EXTRA_TERMS = 8, // that a row's reductions may have beside its weights, as sinks are
};

typedef struct cinn_chain_part {
  cinn_chain_role role;
  int end;        // the id of the first end that the node's products lead to
  bool is_wanted; // a row's value that a node outside the chain reads
} cinn_chain_part;

static inline bool cinn_is_inside_chain(const cinn_chain_part *part) {
  return part->role == CINN_CHAIN_WEIGHT || part->role == CINN_CHAIN_ROW;
}

// Each array is by node id. No product that is barred joins a chain, and those that cannot are added, each
// with the reason.
cinn_chain_part *cinn_choose_chains(const cinn_graph *graph, const char **barred);
// Given the roles of the products, fills in the rest. Bars the chains whose weights are needed elsewhere, and then
// returns false.
bool cinn_trace_chains(const cinn_graph *graph, cinn_chain_part *parts, const char **barred);
