// What can be said of all the calls whose symbols lie in given ranges.
//
// A graph's dims are rebuilt over new symbols that have those ranges, where the usual prover answers. The graph is only
// read. An answer of CINN_UNKNOWN is always allowed, and narrower ranges give fewer.
#pragma once

#include "api/module/module.h"

// One for each of the outline's symbols. Those that no input's shape mentions are ignored.
typedef const cinn_range *cinn_ranges;

typedef struct cinn_region {
  cinn_dims dims;
  int symbol_count;
  cinn_dim *symbols; // for the outline's
  cinn_map atoms;    // the graph's -> dims
  // How many of the valid calls the graph serves: CINN_YES for all. From here on, questions are about those alone.
  cinn_answer serves;
  bool invalid; // no call is valid, so no graph serves any
  int culprit;  // a symbol whose range leaves a guard open, or else a requirement; or -1
} cinn_region;

// `graph` is the outline, or another graph of its program with the same ranks.
cinn_region *cinn_region_new(cinn_context *context, const cinn_graph *outline, cinn_ranges ranges,
                             const cinn_graph *graph);
// Gives a value to a symbol that is not the signature's. Any other keeps the range that it has.
void cinn_region_pin(cinn_region *region, cinn_dim symbol, int64_t value);
void cinn_region_bind(cinn_region *region, const cinn_binding *binding);
cinn_dim cinn_region_dim(cinn_region *region, cinn_dim dim);
// Whether dim `relation` bound.
cinn_answer cinn_region_ask(cinn_region *region, cinn_dim dim, cinn_relation relation, int64_t bound);
// Among the symbols that a dim of the region mentions, the one whose range is widest; or -1.
int cinn_region_widest(const cinn_region *region, cinn_dim dim);
