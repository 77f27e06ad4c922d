#include "import/subgraph.h"

#include "import/container.h"

#include <string.h>

typedef void name_visitor(void *state, const char *name);

static void visit_uses(const cinn_onnx_graph *graph, name_visitor *visit, void *state) {
  CINN_EACH (node, graph->nodes) {
    CINN_EACH (name, node->inputs) visit(state, *name);
    CINN_EACH (attribute, node->attributes)
      if (attribute->graph) visit_uses(attribute->graph, visit, state);
  }
  CINN_EACH (port, graph->outputs) visit(state, port->name);
}

typedef struct tally {
  const char *name;
  int count;
} tally;

static void count_use(void *state, const char *name) {
  ((tally *)state)->count += !strcmp(((tally *)state)->name, name);
}

int cinn_onnx_count_uses(const cinn_onnx_graph *graph, const char *name) {
  tally uses = {name, 0};
  visit_uses(graph, count_use, &uses);
  return uses.count;
}

typedef struct search {
  cinn_surroundings *found;
  cinn_map seen;
} search;

static void capture(void *state, const char *name) {
  search *self = state;
  cinn_surroundings *found = self->found;
  cinn_context *context = found->call.graph->context;
  if (cinn_map_get(&self->seen, name, strlen(name))) return;
  cinn_map_put(context, &self->seen, name, strlen(name), self);
  cinn_node *value = cinn_onnx_find_value(found->call.scope, name);
  if (!value) return;
  CINN_PUSH(context, found->names, name);
  CINN_PUSH(context, found->values, value);
  const cinn_container *container = cinn_is_container(value) ? (cinn_container *)value : NULL;
  if (!container || container->stacked) CINN_PUSH(context, found->captured, container ? container->stacked : value);
  for (int i = 0; container && i < container->count; i++) CINN_PUSH(context, found->captured, container->items[i]);
}

// References to attributes lead through the scopes of callers.
static cinn_onnx_scope kept(cinn_context *context, const cinn_onnx_scope *scope) {
  cinn_onnx_scope copy = {.opset = scope->opset, .depth = scope->depth, .caller = scope->caller};
  if (!scope->caller_scope) return copy;
  cinn_onnx_scope caller_scope = kept(context, scope->caller_scope);
  copy.caller_scope = cinn_copy(context, &caller_scope, 1, sizeof caller_scope);
  return copy;
}

cinn_surroundings *cinn_surroundings_of(const cinn_onnx_call *call) {
  cinn_context *context = call->graph->context;
  search self = {.found = CINN_NEW(context, cinn_surroundings)};
  *self.found = (cinn_surroundings){*call, .scope = kept(context, call->scope)};
  CINN_EACH (attribute, call->node->attributes)
    if (attribute->graph) visit_uses(attribute->graph, capture, &self);
  return self.found;
}

cinn_onnx_call cinn_surroundings_enter(const cinn_surroundings *around, cinn_graph *graph, const cinn_trip *trip) {
  cinn_context *context = graph->context;
  cinn_onnx_call call = around->call;
  if (graph == call.graph) return call;
  cinn_onnx_scope *scope = cinn_copy(context, &around->scope, 1, sizeof *scope);
  scope->steps = CINN_NEW(context, int);
  scope->folder = call.folder = cinn_copy(context, &(cinn_folder){.graph = graph}, 1, sizeof *call.folder);
  call.graph = graph;
  call.scope = scope;
  cinn_node *const *next = trip->captured;
  for (int i = 0; i < around->names.count; i++) {
    cinn_node *value = around->values.items[i];
    if (cinn_is_container(value)) {
      cinn_container own = *(cinn_container *)value;
      own.items = (cinn_node **)next;
      if (own.stacked) own.stacked = *next++;
      next += own.count;
      value = cinn_container_new(graph, own);
    } else {
      value = *next++;
    }
    cinn_onnx_bind(scope, around->names.items[i], value);
  }
  return call;
}
