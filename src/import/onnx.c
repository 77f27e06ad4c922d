#include "import/onnx.h"

#include "import/container.h"
#include "import/translate.h"
#include "ir/conditions.h"

#include <inttypes.h>
#include <string.h>

typedef struct program_body {
  const cinn_onnx_model *model;
  // Places among the graph's inputs: those of the parameters, and of the inputs that are left to their initializers.
  CINN_VECTOR(int) ports, optional;
} program_body;

static cinn_location port_location(cinn_context *context, const cinn_source *source, const char *role,
                                   const cinn_onnx_port *port) {
  return (cinn_location){.source = source,
                         .item = cinn_format(context, "%s '%s'", role, cinn_display_name(context, port->name))};
}

static void declare(cinn_graph *graph, const cinn_declaration *declaration, const cinn_onnx_port *port) {
  graph->at = declaration->at;
  cinn_shape pattern = {.rank = port->dims.count};
  for (int axis = 0; axis < pattern.rank; axis++) {
    cinn_onnx_dim dim = port->dims.items[axis];
    pattern.dims[axis] = dim.size >= 0 ? cinn_dim_constant(graph->dims, dim.size)
                         : dim.label   ? cinn_symbol_named(graph, dim.label)
                                       : NULL;
  }
  cinn_declare_tensor(graph, declaration->name, declaration->type, port->has_shape ? &pattern : NULL, true);
}

static bool has_frozen_symbol(const cinn_graph *graph) {
  CINN_EACH (frozen, graph->frozen)
    if (frozen->parameter < 0) return true;
  return cinn_graph_request(graph)->freeze_symbols;
}

// Exports often mislabel their outputs, so only constants are compared. One that comes from freezing does not count,
// or a call could be served on one rung and refused on the next.
static bool agrees(cinn_graph *graph, const cinn_onnx_port *port, const cinn_shape *shape) {
  if (port->dims.count != shape->rank) return false;
  for (int axis = 0; axis < shape->rank; axis++) {
    int64_t size = port->dims.items[axis].size;
    cinn_dim dim = shape->dims[axis];
    if (size >= 0 && cinn_dim_is_constant(dim) && dim->constant != size) return has_frozen_symbol(graph);
  }
  return true;
}

static void check_output(cinn_graph *graph, const cinn_onnx_port *port, const cinn_node *node) {
  cinn_context *context = graph->context;
  if (!node) cinn_raise(context, CINN_BAD_INPUT, graph->at, "it has no value");
  if (cinn_is_container(node))
    cinn_raise(context, CINN_UNSUPPORTED, graph->at, "a sequence or an empty optional is not supported");
  cinn_type type = port->element ? cinn_onnx_type(context, graph->at, port->element) : node->type;
  if (type != node->type)
    cinn_raise(context, CINN_BAD_INPUT, graph->at, "the file declares the type %s, but the graph gives %s",
               cinn_type_name(type), cinn_type_name(node->type));
  if (!port->has_shape || agrees(graph, port, &node->shape)) return;
  cinn_text declared = {0}, given = {0};
  CINN_EACH (dim, port->dims) {
    const char *label = dim->size >= 0 ? cinn_format(context, "%" PRId64, dim->size)
                        : dim->label   ? cinn_display_name(context, dim->label)
                                       : "?";
    cinn_append(context, &declared, "%s%s", declared.length ? ", " : "", label);
  }
  for (int axis = 0; axis < node->shape.rank; axis++)
    cinn_append(context, &given, "%s%s", axis ? ", " : "", cinn_dim_text(context, node->shape.dims[axis]));
  cinn_raise(context, CINN_BAD_INPUT, graph->at, "the file declares the shape [%s], but the graph gives [%s]",
             cinn_text_chars(&declared), cinn_text_chars(&given));
}

static void build(const cinn_program *program, cinn_graph *graph) {
  const program_body *body = program->body;
  const cinn_onnx_graph *main_graph = &body->model->graph;
  for (int k = 0; k < program->parameter_count; k++)
    declare(graph, &program->parameters[k], &main_graph->inputs.items[body->ports.items[k]]);
  graph->at = (cinn_location){.source = program->source};
  cinn_signature_finish(graph);

  cinn_node **inputs = CINN_ARRAY(graph->context, cinn_node *, main_graph->inputs.count);
  for (int k = 0; k < program->parameter_count; k++) inputs[body->ports.items[k]] = cinn_parameter_value(graph, k);
  cinn_folder folder = {.graph = graph};
  int steps = 0;
  cinn_onnx_scope scope = {.folder = &folder, .opset = body->model->opset, .steps = &steps};
  cinn_node **outputs = cinn_onnx_translate(&scope, main_graph, inputs);
  for (int k = 0; k < main_graph->outputs.count; k++) {
    const cinn_onnx_port *port = &main_graph->outputs.items[k];
    graph->at = port_location(graph->context, program->source, "output", port);
    check_output(graph, port, outputs[k]);
    CINN_PUSH(graph->context, graph->outputs, (cinn_output){outputs[k], port->name});
  }
}

static void check_port(cinn_context *context, cinn_location at, const cinn_onnx_port *port) {
  if (port->other_kind) cinn_raise(context, CINN_UNSUPPORTED, at, "%s is not supported", port->other_kind);
  if (port->element) cinn_onnx_type(context, at, port->element);
  if (port->dims.count > CINN_MAX_RANK)
    cinn_raise(context, CINN_UNSUPPORTED, at, "%d axes are more than the limit of %d", port->dims.count, CINN_MAX_RANK);
}

static cinn_declaration declaration_of(cinn_context *context, const cinn_source *source, const cinn_onnx_port *port) {
  cinn_location at = port_location(context, source, "input", port);
  check_port(context, at, port);
  if (!port->element) cinn_raise(context, CINN_BAD_INPUT, at, "it has no element type");
  return (cinn_declaration){.name = port->name,
                            .kind = CINN_PARAMETER_TENSOR,
                            .type = cinn_onnx_type(context, at, port->element),
                            .rank = port->has_shape ? port->dims.count : CINN_ANY_RANK,
                            .at = at};
}

static cinn_program *make_program(cinn_context *context, const program_body *body) {
  const cinn_onnx_model *model = body->model;
  cinn_declaration *parameters = CINN_ARRAY(context, cinn_declaration, body->ports.count);
  for (int k = 0; k < body->ports.count; k++)
    parameters[k] = declaration_of(context, model->source, &model->graph.inputs.items[body->ports.items[k]]);
  cinn_program *program = CINN_NEW(context, cinn_program);
  *program = (cinn_program){.name = *model->graph.name ? model->graph.name : "main",
                            .source = model->source,
                            .parameter_count = body->ports.count,
                            .parameters = parameters,
                            .build = build,
                            .body = cinn_copy(context, body, 1, sizeof *body)};
  return program;
}

cinn_program *cinn_onnx_read(cinn_context *context, const char *path, cinn_bytes file) {
  cinn_onnx_model *model = cinn_onnx_model_decode(context, path, file);
  cinn_onnx_resolve(context, model);
  const cinn_onnx_graph *graph = &model->graph;
  if (!graph->outputs.count)
    cinn_raise(context, CINN_BAD_INPUT, (cinn_location){.source = model->source}, "the graph has no outputs");

  cinn_map initializers = {0}, seen = {0};
  CINN_EACH (tensor, graph->initializers)
    cinn_map_put(context, &initializers, tensor->name, strlen(tensor->name), tensor);
  program_body body = {.model = model};
  CINN_EACH (port, graph->inputs) {
    size_t length = strlen(port->name);
    const cinn_onnx_tensor *initializer = cinn_map_get(&initializers, port->name, length);
    if (cinn_map_get(&seen, port->name, length)) {
      if (initializer) continue;
      cinn_raise(context, CINN_BAD_INPUT, port_location(context, model->source, "input", port),
                 "two inputs have this name");
    }
    cinn_map_put(context, &seen, port->name, length, port);
    int place = (int)(port - graph->inputs.items);
    if (initializer && !port->element) port->element = initializer->element;
    if (!initializer)
      CINN_PUSH(context, body.ports, place);
    else if (cinn_onnx_type_is_known(port->element)) // one of another type does no harm until a node reads it
      CINN_PUSH(context, body.optional, place);
  }
  cinn_program *program = make_program(context, &body);
  CINN_EACH (port, graph->outputs) check_port(context, port_location(context, model->source, "output", port), port);
  return program;
}

const cinn_onnx_model *cinn_onnx_model_of(const cinn_program *program) {
  return ((const program_body *)program->body)->model;
}

const cinn_onnx_port *cinn_onnx_optional_input(const cinn_program *program, int index) {
  const program_body *body = program->body;
  return index < body->optional.count ? &body->model->graph.inputs.items[body->optional.items[index]] : NULL;
}

cinn_program *cinn_onnx_with_inputs(cinn_context *context, const cinn_program *first, const char *const *names,
                                    int count) {
  const program_body *before = first->body;
  const cinn_onnx_port *inputs = before->model->graph.inputs.items;
  cinn_map places = {0};
  CINN_EACH (place, before->optional)
    cinn_map_put(context, &places, inputs[*place].name, strlen(inputs[*place].name), place);
  bool *is_taken = CINN_ARRAY(context, bool, before->model->graph.inputs.count);
  program_body body = {.model = before->model};
  CINN_EACH (place, before->ports) CINN_PUSH(context, body.ports, *place);
  for (int k = 0; k < count; k++) {
    const int *place = cinn_map_get(&places, names[k], strlen(names[k]));
    if (!place || is_taken[*place])
      cinn_raise(context, CINN_BAD_INPUT, (cinn_location){.source = first->source},
                 place ? "the input '%s' is named twice" : "no optional input is called '%s'",
                 cinn_display_name(context, names[k]));
    is_taken[*place] = true;
    CINN_PUSH(context, body.ports, *place);
  }
  CINN_EACH (place, before->optional)
    if (!is_taken[*place]) CINN_PUSH(context, body.optional, *place);
  return make_program(context, &body);
}
