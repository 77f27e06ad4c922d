#include "import/translate.h"

#include "import/container.h"
#include "ir/build.h"
#include "ir/conditions.h"

#include <string.h>

// What a name stands for. An initializer becomes a node at its first use, so unused ones may be of any type.
typedef struct binding {
  cinn_node *node;
  const cinn_onnx_tensor *tensor;
} binding;

static cinn_context *context_of(const cinn_onnx_scope *scope) { return scope->folder->graph->context; }

static void bind(cinn_onnx_scope *scope, const char *name, binding value) {
  if (!*name) return;
  cinn_map_put(context_of(scope), &scope->values, name, strlen(name),
               cinn_copy(context_of(scope), &value, 1, sizeof value));
}

cinn_node *cinn_onnx_constant(cinn_graph *graph, const cinn_onnx_tensor *tensor) {
  cinn_type type = cinn_onnx_type(graph->context, graph->at, tensor->element);
  return cinn_constant(graph, type, tensor->array.rank, tensor->array.shape, tensor->array.data);
}

static cinn_node *named(cinn_node *node, const char *name) {
  if (!node->name && *name) node->name = name;
  return node;
}

void cinn_onnx_bind(cinn_onnx_scope *scope, const char *name, cinn_node *value) {
  bind(scope, name, (binding){.node = value});
}

static const binding *binding_of(const cinn_onnx_scope *scope, const char *name) {
  for (cinn_folder *folder = scope->folder; scope; scope = scope->outer) {
    binding *found = cinn_map_get(&scope->values, name, strlen(name));
    if (found && !found->node && found->tensor)
      found->node = named(cinn_fold_to_node(folder, cinn_onnx_constant(folder->graph, found->tensor)), name);
    if (found) return found;
  }
  return NULL;
}

cinn_node *cinn_onnx_find_value(const cinn_onnx_scope *scope, const char *name) {
  const binding *found = binding_of(scope, name);
  return found ? found->node : NULL;
}

// NULL for an input that is left out, here or by the function's caller.
static cinn_node *value_of(const cinn_onnx_scope *scope, const char *name) {
  cinn_graph *graph = scope->folder->graph;
  const binding *found = binding_of(scope, name);
  if (found || !*name) return found ? found->node : NULL;
  cinn_raise(graph->context, CINN_BAD_INPUT, graph->at, "no input, initializer or earlier node gives '%s'",
             cinn_display_name(graph->context, name));
}

static const cinn_onnx_attribute *find_in(cinn_onnx_attributes attributes, const char *name) {
  CINN_EACH (attribute, attributes)
    if (!strcmp(attribute->name, name)) return attribute;
  return NULL;
}

const cinn_onnx_attribute *cinn_onnx_lookup_attribute(const cinn_onnx_scope *scope, const cinn_onnx_node *node,
                                                      const char *name) {
  const cinn_onnx_attribute *attribute = find_in(node->attributes, name);
  if (!attribute || !attribute->reference) return attribute;
  if (!scope->caller)
    cinn_raise(context_of(scope), CINN_BAD_INPUT, node->at, "the attribute '%s' is a reference, outside any function",
               name);
  const cinn_onnx_attribute *given =
      cinn_onnx_lookup_attribute(scope->caller_scope, scope->caller, attribute->reference);
  attribute = given ? given : find_in(scope->caller->callee->defaults, attribute->reference);
  // Its names would belong to the caller's scope.
  if (attribute && attribute->graph)
    cinn_raise(context_of(scope), CINN_UNSUPPORTED, node->at, "passing a graph to a function is not supported");
  return attribute;
}

void cinn_onnx_step(const cinn_onnx_scope *scope) {
  cinn_graph *graph = scope->folder->graph;
  if (++*scope->steps + graph->nodes.count > CINN_ONNX_MOST_NODES)
    cinn_raise(graph->context, CINN_UNSUPPORTED, graph->at, "the model unfolds to more than the limit of %d nodes",
               CINN_ONNX_MOST_NODES);
}

static cinn_onnx_scope scope_within(const cinn_onnx_scope *scope) {
  if (scope->depth == CINN_ONNX_DEEPEST_NESTING)
    cinn_raise(context_of(scope), CINN_UNSUPPORTED, scope->folder->graph->at,
               "functions and subgraphs are nested more than %d deep", CINN_ONNX_DEEPEST_NESTING);
  cinn_onnx_step(scope);
  cinn_onnx_scope inner = *scope;
  inner.depth++;
  inner.values = (cinn_map){0};
  return inner;
}

cinn_node **cinn_onnx_inline(const cinn_onnx_call *call, const cinn_onnx_graph *body, cinn_node *const *inputs,
                             int input_count, int output_count) {
  if (body->inputs.count != input_count || body->outputs.count != output_count)
    cinn_onnx_invalid(call, "its graph has %d inputs and %d outputs, but must have %d and %d", body->inputs.count,
                      body->outputs.count, input_count, output_count);
  cinn_onnx_scope inner = scope_within(call->scope);
  inner.outer = call->scope;
  cinn_node **outputs = cinn_onnx_translate(&inner, body, inputs);
  for (int k = 0; k < output_count; k++)
    if (!outputs[k]) cinn_onnx_invalid(call, "the output %d of its graph has no value", k);
  return outputs;
}

static cinn_node **call_function(const cinn_onnx_scope *scope, const cinn_onnx_node *node, cinn_node **inputs) {
  cinn_onnx_scope inner = scope_within(scope);
  inner.outer = NULL;
  inner.opset = node->callee->opset;
  inner.caller = node;
  inner.caller_scope = scope;
  return cinn_onnx_translate(&inner, &node->callee->body, inputs);
}

static int room_for(int most, int count) { return most > count ? most : count; }

static cinn_node **call_op(const cinn_onnx_scope *scope, const cinn_onnx_node *node, cinn_node **inputs) {
  const cinn_onnx_op *row = node->row;
  cinn_onnx_call call = {
      .graph = scope->folder->graph,
      .folder = scope->folder,
      .node = node,
      .scope = scope,
      .opset = scope->opset,
      .variant = row->variant,
      .input_count = node->inputs.count,
      .output_count = node->outputs.count,
      .inputs = inputs,
      .outputs = CINN_ARRAY(context_of(scope), cinn_node *, room_for(row->most_outputs, node->outputs.count + 1)),
  };
  bool all_required = row->most_inputs == CINN_ONNX_MANY && row->required_inputs;
  for (int k = 0; k < (all_required ? call.input_count : row->required_inputs); k++)
    if (!inputs[k]) cinn_onnx_invalid(&call, "its input %d is missing", k);
  for (int k = 0; k < call.input_count; k++)
    if (inputs[k] && cinn_is_container(inputs[k]) && !cinn_onnx_takes_containers(row))
      cinn_onnx_invalid(&call, "its input %d is a sequence or an empty optional", k);
  call.outputs[0] = row->translate(&call);
  for (int k = 0; k < call.output_count; k++)
    if (cinn_onnx_wants(&call, k) && !call.outputs[k]) cinn_onnx_unsupported(&call, "its output %d", k);
  return call.outputs;
}

cinn_node **cinn_onnx_apply(const cinn_onnx_call *call, const char *op, cinn_node *const *inputs, int count,
                            const cinn_onnx_attributes *attributes) {
  cinn_context *context = call->graph->context;
  cinn_onnx_node node = *call->node;
  node.row = cinn_onnx_row(op);
  node.inputs.count = count;
  node.outputs.count = 0;
  if (attributes) node.attributes = *attributes;
  cinn_node **given = CINN_ARRAY(context, cinn_node *, room_for(node.row->most_inputs, count));
  memcpy(given, inputs, (size_t)count * sizeof *given);
  cinn_onnx_scope scope = *call->scope;
  scope.opset = CINN_ONNX_NEWEST_OPSET;
  return call_op(&scope, &node, given);
}

static void translate_node(cinn_onnx_scope *scope, const cinn_onnx_node *node) {
  cinn_context *context = context_of(scope);
  scope->folder->graph->at = node->at;
  cinn_onnx_step(scope);
  int most_inputs = node->callee ? node->callee->body.inputs.count : node->row->most_inputs;
  cinn_node **inputs = CINN_ARRAY(context, cinn_node *, room_for(most_inputs, node->inputs.count));
  for (int k = 0; k < node->inputs.count; k++) inputs[k] = value_of(scope, node->inputs.items[k]);
  cinn_node **outputs = node->callee ? call_function(scope, node, inputs) : call_op(scope, node, inputs);
  for (int k = 0; k < node->outputs.count; k++) {
    const char *name = node->outputs.items[k];
    if (!*name) continue;
    if (cinn_map_get(&scope->values, name, strlen(name)))
      cinn_raise(context, CINN_BAD_INPUT, node->at, "'%s' already has a value", cinn_display_name(context, name));
    cinn_node *value = outputs[k];
    if (value && !cinn_is_container(value)) value = named(cinn_fold_to_node(scope->folder, value), name);
    bind(scope, name, (binding){.node = value});
  }
}

cinn_node **cinn_onnx_translate(cinn_onnx_scope *scope, const cinn_onnx_graph *body, cinn_node *const *inputs) {
  cinn_graph *graph = scope->folder->graph;
  cinn_location at = graph->at;
  for (int k = 0; k < body->inputs.count; k++) bind(scope, body->inputs.items[k].name, (binding){.node = inputs[k]});
  CINN_EACH (tensor, body->initializers) {
    const binding *input = cinn_map_get(&scope->values, tensor->name, strlen(tensor->name));
    if (!input || !input->node) bind(scope, tensor->name, (binding){.tensor = tensor});
  }
  CINN_EACH (node, body->nodes) translate_node(scope, node);
  graph->at = at;
  cinn_node **outputs = CINN_ARRAY(graph->context, cinn_node *, body->outputs.count);
  for (int k = 0; k < body->outputs.count; k++) outputs[k] = value_of(scope, body->outputs.items[k].name);
  return outputs;
}
