// The life of a graph: made, added to, and finished.
#include "ir/builder.h"

#include <inttypes.h>
#include <string.h>

cinn_graph *cinn_graph_new(cinn_context *context, const char *name) {
  cinn_graph *graph = CINN_NEW(context, cinn_graph);
  graph->context = context;
  graph->name = name;
  graph->dims = CINN_NEW(context, cinn_dims);
  graph->dims->context = context;
  graph->builder = CINN_NEW(context, cinn_graph_builder);
  return graph;
}

cinn_dim cinn_shape_elements(cinn_dims *dims, const cinn_shape *shape) {
  cinn_dim product = cinn_dim_constant(dims, 1);
  for (int k = 0; k < shape->rank; k++) product = cinn_dim_mul(dims, product, cinn_dim_resolve(dims, shape->dims[k]));
  return cinn_dim_resolve(dims, product);
}

void cinn_check_rank(cinn_graph *graph, int64_t rank) {
  if (rank > CINN_MAX_RANK)
    cinn_raise(graph->context, CINN_UNSUPPORTED, graph->at, "this needs a tensor of rank %" PRId64 "; the most is %d",
               rank, CINN_MAX_RANK);
}

const char *cinn_node_type_text(cinn_context *context, const cinn_node *node) {
  cinn_text text = {0};
  cinn_append(context, &text, "%s[", cinn_type_name(node->type));
  for (int k = 0; k < node->shape.rank; k++)
    cinn_append(context, &text, k ? ", %s" : "%s", cinn_dim_text(context, node->shape.dims[k]));
  cinn_append(context, &text, "]");
  return cinn_text_chars(&text);
}

static void resolve_node(cinn_graph *graph, cinn_node *node) {
  for (int k = 0; k < node->shape.rank; k++) node->shape.dims[k] = cinn_resolved(graph, node->shape.dims[k]);
  if (node->op == CINN_OP_DIM) node->dim = cinn_resolved(graph, node->dim);
  if (node->op == CINN_OP_SLICE) node->slice.start = cinn_resolved(graph, node->slice.start);
}

enum { MOST_SHARED_OPERANDS = 16, LONGEST_KEY = 4 + 2 * CINN_MAX_RANK + MOST_SHARED_OPERANDS };

// Writes all that decides a node's value. Returns the count of words, or 0 for a node that is never shared.
static size_t node_key(const cinn_node *node, int64_t *key) {
  if (node->op == CINN_OP_PARAMETER || node->op == CINN_OP_CONSTANT || node->op == CINN_OP_CONTROL ||
      node->operand_count > MOST_SHARED_OPERANDS)
    return 0;
  size_t used = 0;
  key[used++] = node->op | node->type << 8 | node->shape.rank << 16 | node->unfused << 24;
  for (int k = 0; k < node->shape.rank; k++) key[used++] = node->shape.dims[k]->id;
  for (int i = 0; i < node->operand_count; i++) key[used++] = node->operands[i]->id;
  if (cinn_op_has(node->op, CINN_OP_IS_REDUCTION | CINN_OP_IS_ORDERED) || node->op == CINN_OP_SHARD)
    key[used++] = node->axes;
  if (node->op == CINN_OP_LITERAL) key[used++] = node->literal.integer;
  if (node->op == CINN_OP_DIM) key[used++] = node->dim->id;
  if (node->op == CINN_OP_MATMUL) key[used++] = (intptr_t)node->product;
  if (node->op == CINN_OP_RESULT) key[used++] = node->result;
  if (node->op == CINN_OP_CONCAT) key[used++] = node->axis;
  if (node->op == CINN_OP_GATHER) key[used++] = node->gather;
  if (node->op == CINN_OP_SCATTER) key[used++] = node->scatter.combine << 1 | node->scatter.distinct;
  for (int k = 0; node->op == CINN_OP_TRANSPOSE && k < node->shape.rank; k++) key[used++] = node->permutation[k];
  if (node->op == CINN_OP_SLICE) {
    key[used++] = node->slice.axis;
    key[used++] = node->slice.start->id;
    key[used++] = node->slice.step;
  }
  return used;
}

cinn_node *cinn_node_add(cinn_graph *graph, const cinn_node *model) {
  cinn_context *context = graph->context;
  cinn_node made = *model;
  made.id = graph->nodes.count;
  made.at = graph->at;
  made.unfused = graph->unfused && made.operand_count > 0;
  resolve_node(graph, &made);
  int64_t key[LONGEST_KEY];
  size_t key_size = graph->builder->verbatim ? 0 : node_key(&made, key) * sizeof *key;
  cinn_node *node = key_size ? cinn_map_get(&graph->builder->shared_nodes, key, key_size) : NULL;
  if (node) return node;
  if (graph->builder->is_limited && graph->nodes.count == CINN_MOST_NODES)
    cinn_raise(context, CINN_UNSUPPORTED, graph->at, "the graph has more than the limit of %d primitives",
               CINN_MOST_NODES);
  node = cinn_copy(context, &made, 1, sizeof made);
  node->operands = (cinn_node **)cinn_copy(context, (const void *)made.operands, made.operand_count, sizeof(void *));
  CINN_PUSH(context, graph->nodes, node);
  if (key_size) cinn_map_put(context, &graph->builder->shared_nodes, key, key_size, node);
  return node;
}

cinn_graph *cinn_graph_derive(const cinn_graph *graph) {
  cinn_context *context = graph->context;
  cinn_graph *derived = cinn_copy(context, graph, 1, sizeof *graph);
  derived->builder = CINN_NEW(context, cinn_graph_builder);
  derived->nodes = (__typeof__(derived->nodes)){0};
  derived->parameters = (__typeof__(derived->parameters)){0};
  derived->outputs = (__typeof__(derived->outputs)){0};
  derived->updates = (__typeof__(derived->updates)){0};
  CINN_EACH (update, graph->updates) CINN_PUSH(context, derived->updates, *update);
  CINN_EACH (parameter, graph->parameters) CINN_PUSH(context, derived->parameters, *parameter);
  CINN_EACH (output, graph->outputs) CINN_PUSH(context, derived->outputs, *output);
  return derived;
}

cinn_node *cinn_node_copy(cinn_graph *graph, const cinn_node *model) {
  graph->at = model->at;
  graph->unfused = model->unfused;
  return cinn_node_add(graph, model);
}

void cinn_graph_finish(cinn_graph *graph) {
  bool *needed = CINN_ARRAY(graph->context, bool, graph->nodes.count);
  CINN_EACH (output, graph->outputs) needed[output->node->id] = true;
  CINN_EACH (update, graph->updates) needed[update->node->id] = true;
  CINN_EACH (sizes, graph->pauses) needed[sizes->node->id] |= sizes->count > 0;
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    const cinn_node *node = graph->nodes.items[i];
    needed[i] |= node->op == CINN_OP_PARAMETER;
    for (int k = 0; needed[i] && k < node->operand_count; k++) needed[node->operands[k]->id] = true;
  }
  int kept = 0;
  CINN_EACH (pause, graph->pauses)
    if (needed[pause->node->id]) graph->pauses.items[kept++] = *pause;
  graph->pauses.count = kept;
  kept = 0;
  for (int i = 0; i < graph->nodes.count; i++) {
    cinn_node *node = graph->nodes.items[i];
    if (!needed[i]) continue;
    graph->at = node->at;
    if (!graph->pauses.count) resolve_node(graph, node);
    node->id = kept;
    graph->nodes.items[kept++] = node;
  }
  graph->nodes.count = kept;
  graph->value_count = graph->dims->atoms.count;
  graph->unfused = false;
  // The keys hold the old ids, and the request is the caller's.
  graph->builder->shared_nodes = (cinn_map){0};
  graph->builder->request = (cinn_request){0};
}
