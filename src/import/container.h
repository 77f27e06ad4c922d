// Sequences and empty optionals, which exist only while a model is translated. Each poses as a node, but is in no
// graph. An optional that has a value is that value.
#pragma once

#include "ir/graph.h"

typedef struct cinn_container {
  cinn_node head;
  bool is_nothing;
  // A sequence is a list, or, where its length is symbolic, one tensor with an axis more in front.
  cinn_node **items, *stacked;
  int count;
} cinn_container;

static inline bool cinn_is_container(const cinn_node *value) { return value->op == CINN_OP_COUNT; }

static inline cinn_node *cinn_container_new(cinn_graph *graph, cinn_container model) {
  model.head.op = CINN_OP_COUNT;
  return cinn_copy(graph->context, &model, 1, sizeof model);
}
