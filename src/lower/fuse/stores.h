// Writing in place. The graph is functional: a scatter or an `inout` update makes a new version of a tensor. Here the
// versions come to share one buffer, in such an order that every read still sees the version that it asked for.
#pragma once

#include "lower/fuse/body.h"

// How much goes through temporaries. Lowering takes the first that is safe; the last always is.
typedef enum cinn_caution {
  CINN_WRITE_DIRECTLY,
  CINN_COMPUTE_FIRST, // what is stored is computed by an earlier kernel
  CINN_READ_COPIES,   // and old versions are read from copies
  CINN_CAUTION_COUNT,
} cinn_caution;

// The graph with the copies that it needs, which are BREAK nodes. After it a scatter may overwrite its base, and with
// strides only fusable ops touch the caller's tensors. Returns `graph` itself if there is nothing to do.
const cinn_graph *cinn_separate_stores(const cinn_graph *graph, cinn_layout layout, cinn_caution caution);
// Whether no thread of one kernel could meet an element that another has written.
bool cinn_stores_are_safe(const cinn_body *body);
// Whether it is pointwise over one element, as an optimiser's count of steps is.
bool cinn_is_one_step(const cinn_body *body);
// Puts each reader of a version before the writer of the next. False if there is no safe order.
bool cinn_order_stores(cinn_lowering *lowering);
// Whether each step of the loops stores to an element of its own.
bool cinn_is_distinct(const cinn_result *result);
