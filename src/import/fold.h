// What is known about small tensors before the call: numbers, or dims.
//
// Folding works on primitives, so it serves every ONNX op that decomposes into them. Nodes are always made; those that
// only fed a shape are dropped when the graph is finished, and so launch nothing.
#pragma once

#include "ir/graph.h"

// `dim` is NULL for a plain number. Otherwise the element is that whole number, which its type holds exactly.
typedef struct cinn_element {
  cinn_dim dim;
  cinn_scalar number;
} cinn_element;

// The contents of a node, row-major.
typedef struct cinn_known {
  int count, rank;
  int64_t shape[CINN_MAX_RANK];
  cinn_element *elements;
} cinn_known;

// Set `graph`, and zero the rest.
typedef struct cinn_folder {
  cinn_graph *graph;
  CINN_VECTOR(const cinn_known *) known; // by node id; NULL where it is not
  const char *reason;                    // while forcing
} cinn_folder;

// The contents where they follow from the facts alone, else NULL.
const cinn_known *cinn_fold(cinn_folder *folder, cinn_node *node);
// The contents, at the price of guards on dims and, failing that, of freezing the symbols and small inputs that they
// depend on. `reason` completes "is constant because ...". Raises CINN_UNSUPPORTED where even that does not do.
const cinn_known *cinn_fold_forced(cinn_folder *folder, cinn_node *node, const char *reason);
// The plainest node with the same value: a literal, a dim, a constant, or a few of them joined; else `node`.
cinn_node *cinn_fold_to_node(cinn_folder *folder, cinn_node *node);

// One element of an elementwise op on operands of `type`, or of a cast from it to `result_type` (fold_element.c).
// Returns false where it is not known.
bool cinn_fold_element(cinn_folder *folder, cinn_op op, cinn_type type, cinn_type result_type,
                       const cinn_element *operands, cinn_element *result);
// Makes a number of a dim that is constant or, while forcing, of any dim.
bool cinn_fold_to_number(cinn_folder *folder, cinn_type type, cinn_element *element);
