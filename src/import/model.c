// One function for each message of onnx.proto. The case labels are its field numbers; other fields are skipped.
#include "import/model.h"

#include "ir/conditions.h"

#include <string.h>

typedef struct decoder {
  cinn_context *context;
  cinn_external_files external_files;
  int depth;
} decoder;

static cinn_onnx_graph decode_graph(decoder *d, cinn_wire wire);

static const char *decode_domain(cinn_field field) {
  const char *domain = cinn_field_text(field);
  return strcmp(domain, "ai.onnx") ? domain : "";
}

static float next_float(cinn_wire *run) {
  uint32_t bits = (uint32_t)cinn_wire_number(run, CINN_WIRE_FIXED32);
  float real;
  memcpy(&real, &bits, sizeof real);
  return real;
}

// Returns the kind of value that the field holds, if any.
static cinn_onnx_attribute_kind decode_attribute_value(decoder *d, cinn_field field, cinn_onnx_attribute *attribute) {
  switch (field.number) {
  case 2: {
    cinn_wire run = cinn_field_numbers(field, CINN_WIRE_FIXED32);
    attribute->real = next_float(&run);
    return CINN_ONNX_FLOAT;
  }
  case 3: attribute->integer = cinn_field_integer(field); return CINN_ONNX_INT;
  case 4: {
    // Ops of other domains keep binary data here, and such a model deserves the list of its unsupported ops.
    cinn_wire bytes = cinn_field_message(field);
    bool binary = memchr(bytes.next, 0, (size_t)(bytes.end - bytes.next));
    attribute->text = binary ? "(binary data)" : cinn_field_text(field);
    return CINN_ONNX_STRING;
  }
  case 5: {
    cinn_onnx_tensor tensor = cinn_onnx_tensor_decode(cinn_field_message(field), &d->external_files);
    attribute->tensor = cinn_copy(d->context, &tensor, 1, sizeof tensor);
    return CINN_ONNX_TENSOR;
  }
  case 6: {
    cinn_onnx_graph graph = decode_graph(d, cinn_field_message(field));
    attribute->graph = cinn_copy(d->context, &graph, 1, sizeof graph);
    return CINN_ONNX_GRAPH;
  }
  case 7:
    for (cinn_wire run = cinn_field_numbers(field, CINN_WIRE_FIXED32); run.next < run.end;)
      CINN_PUSH(d->context, attribute->reals, next_float(&run));
    return CINN_ONNX_FLOATS;
  case 8:
    for (cinn_wire run = cinn_field_numbers(field, CINN_WIRE_VARINT); run.next < run.end;)
      CINN_PUSH(d->context, attribute->integers, (int64_t)cinn_wire_number(&run, CINN_WIRE_VARINT));
    return CINN_ONNX_INTS;
  case 9: CINN_PUSH(d->context, attribute->texts, cinn_field_text(field)); return CINN_ONNX_STRINGS;
  default: return attribute->kind;
  }
}

static cinn_onnx_attribute decode_attribute(decoder *d, cinn_wire wire) {
  cinn_onnx_attribute attribute = {.name = "", .text = ""};
  int64_t declared = 0;
  for (cinn_field field; cinn_wire_next(&wire, &field);) {
    switch (field.number) {
    case 1: attribute.name = cinn_field_text(field); break;
    case 20: declared = cinn_field_integer(field); break;
    case 21: attribute.reference = cinn_field_text(field); break;
    default: attribute.kind = decode_attribute_value(d, field, &attribute);
    }
  }
  // Writers may leave out a zero or an empty list, so the declared kind counts where there is one.
  if (declared) attribute.kind = declared > 0 && declared <= CINN_ONNX_STRINGS ? declared : CINN_ONNX_OTHER;
  if (attribute.reference && !*attribute.reference) attribute.reference = NULL;
  if ((attribute.kind == CINN_ONNX_TENSOR && !attribute.tensor) ||
      (attribute.kind == CINN_ONNX_GRAPH && !attribute.graph))
    attribute.kind = CINN_ONNX_OTHER;
  return attribute;
}

static cinn_onnx_node decode_node(decoder *d, cinn_wire wire) {
  cinn_onnx_node node = {.name = "", .op = "", .domain = "", .overload = "", .at.source = wire.file->source};
  for (cinn_field field; cinn_wire_next(&wire, &field);) {
    switch (field.number) {
    case 1: CINN_PUSH(d->context, node.inputs, cinn_field_text(field)); break;
    case 2: CINN_PUSH(d->context, node.outputs, cinn_field_text(field)); break;
    case 3: node.name = cinn_field_text(field); break;
    case 4: node.op = cinn_field_text(field); break;
    case 5: CINN_PUSH(d->context, node.attributes, decode_attribute(d, cinn_field_message(field))); break;
    case 7: node.domain = decode_domain(field); break;
    case 8: node.overload = cinn_field_text(field); break;
    default: break;
    }
  }
  if (!*node.op) cinn_wire_damaged(&wire, "a node has no op");
  // A node need have no name, but its outputs do.
  CINN_EACH (output, node.outputs)
    if (!*node.name) node.name = *output;
  node.at.item = cinn_format(d->context, "node '%s' (%s)", cinn_display_name(d->context, node.name),
                             cinn_display_name(d->context, node.op));
  return node;
}

static cinn_onnx_dim decode_dim(cinn_wire wire) {
  cinn_onnx_dim dim = {.size = -1};
  for (cinn_field field; cinn_wire_next(&wire, &field);) {
    if (field.number == 1) dim.size = cinn_field_integer(field);
    if (field.number == 2) dim.label = cinn_field_text(field);
  }
  if (dim.label && (!*dim.label || !strcmp(dim.label, "?"))) dim.label = NULL;
  return dim;
}

static void decode_tensor_type(decoder *d, cinn_wire wire, cinn_onnx_port *port) {
  for (cinn_field field; cinn_wire_next(&wire, &field);) {
    if (field.number == 1) port->element = cinn_field_integer(field);
    if (field.number != 2) continue;
    port->has_shape = true;
    cinn_wire shape = cinn_field_message(field);
    for (cinn_field dim; cinn_wire_next(&shape, &dim);)
      if (dim.number == 1) CINN_PUSH(d->context, port->dims, decode_dim(cinn_field_message(dim)));
  }
}

static void decode_type(decoder *d, cinn_wire wire, cinn_onnx_port *port) {
  for (cinn_field field; cinn_wire_next(&wire, &field);) {
    switch (field.number) {
    case 1: decode_tensor_type(d, cinn_field_message(field), port); break;
    case 4: port->other_kind = "a sequence"; break;
    case 5: port->other_kind = "a map"; break;
    case 7: port->other_kind = "an opaque value"; break;
    case 8: port->other_kind = "a sparse tensor"; break;
    case 9: port->other_kind = "an optional value"; break;
    default: break;
    }
  }
}

static cinn_onnx_port decode_port(decoder *d, cinn_wire wire) {
  cinn_onnx_port port = {.name = ""};
  for (cinn_field field; cinn_wire_next(&wire, &field);) {
    if (field.number == 1) port.name = cinn_field_text(field);
    if (field.number == 2) decode_type(d, cinn_field_message(field), &port);
  }
  return port;
}

static cinn_onnx_graph decode_graph(decoder *d, cinn_wire wire) {
  cinn_location at = {.source = wire.file->source};
  if (++d->depth > CINN_ONNX_DEEPEST_NESTING)
    cinn_raise(d->context, CINN_UNSUPPORTED, at, "graphs are nested more than %d deep", CINN_ONNX_DEEPEST_NESTING);
  cinn_onnx_graph graph = {.name = ""};
  for (cinn_field field; cinn_wire_next(&wire, &field);) {
    switch (field.number) {
    case 1: CINN_PUSH(d->context, graph.nodes, decode_node(d, cinn_field_message(field))); break;
    case 2: graph.name = cinn_field_text(field); break;
    case 5:
      CINN_PUSH(d->context, graph.initializers, cinn_onnx_tensor_decode(cinn_field_message(field), &d->external_files));
      break;
    case 11: CINN_PUSH(d->context, graph.inputs, decode_port(d, cinn_field_message(field))); break;
    case 12: CINN_PUSH(d->context, graph.outputs, decode_port(d, cinn_field_message(field))); break;
    case 15: cinn_raise(d->context, CINN_UNSUPPORTED, at, "sparse initializers are not supported");
    default: break;
    }
  }
  d->depth--;
  return graph;
}

static void decode_opset(cinn_wire wire, int64_t *opset) {
  const char *domain = "";
  int64_t version = 0;
  for (cinn_field field; cinn_wire_next(&wire, &field);) {
    if (field.number == 1) domain = decode_domain(field);
    if (field.number == 2) version = cinn_field_integer(field);
  }
  if (!*domain) *opset = version;
}

static cinn_onnx_function decode_function(decoder *d, cinn_wire wire) {
  cinn_onnx_function function = {.domain = "", .overload = "", .body.name = ""};
  cinn_onnx_graph *body = &function.body;
  for (cinn_field field; cinn_wire_next(&wire, &field);) {
    switch (field.number) {
    case 1: body->name = cinn_field_text(field); break;
    case 4: CINN_PUSH(d->context, body->inputs, (cinn_onnx_port){.name = cinn_field_text(field)}); break;
    case 5: CINN_PUSH(d->context, body->outputs, (cinn_onnx_port){.name = cinn_field_text(field)}); break;
    case 7: CINN_PUSH(d->context, body->nodes, decode_node(d, cinn_field_message(field))); break;
    case 9: decode_opset(cinn_field_message(field), &function.opset); break;
    case 10: function.domain = decode_domain(field); break;
    case 11: CINN_PUSH(d->context, function.defaults, decode_attribute(d, cinn_field_message(field))); break;
    case 13: function.overload = cinn_field_text(field); break;
    default: break;
    }
  }
  return function;
}

static cinn_onnx_entry decode_entry(cinn_wire wire) {
  cinn_onnx_entry entry = {"", ""};
  for (cinn_field field; cinn_wire_next(&wire, &field);)
    if (field.number <= 2) *(field.number == 1 ? &entry.key : &entry.value) = cinn_field_text(field);
  return entry;
}

static const char *function_key(cinn_context *context, const char *domain, const char *name, const char *overload) {
  return cinn_format(context, "%zu %zu %s%s%s", strlen(domain), strlen(name), domain, name, overload);
}

const cinn_onnx_function *cinn_onnx_callee(cinn_context *context, const cinn_onnx_model *model,
                                           const cinn_onnx_node *node) {
  if (!model->functions.count) return NULL;
  const char *key = function_key(context, node->domain, node->op, node->overload);
  return cinn_map_get(&model->functions_by_key, key, strlen(key));
}

cinn_onnx_model *cinn_onnx_model_decode(cinn_context *context, const char *path, cinn_bytes file) {
  cinn_wire wire = cinn_wire_open(context, path, "an ONNX model", file);
  decoder d = {.context = context};
  cinn_onnx_model *model = CINN_NEW(context, cinn_onnx_model);
  model->source = wire.file->source;
  bool has_opset = false;
  for (cinn_field field; cinn_wire_next(&wire, &field);) {
    switch (field.number) {
    case 7: model->graph = decode_graph(&d, cinn_field_message(field)); break;
    case 8:
      decode_opset(cinn_field_message(field), &model->opset);
      has_opset = true;
      break;
    case 14: CINN_PUSH(context, model->metadata, decode_entry(cinn_field_message(field))); break;
    case 25: CINN_PUSH(context, model->functions, decode_function(&d, cinn_field_message(field))); break;
    default: break;
    }
  }
  model->external_files = d.external_files;
  if (!model->graph.name) cinn_wire_damaged(&wire, "it ends without a graph");
  if (!has_opset) cinn_wire_damaged(&wire, "it ends without an opset");
  CINN_EACH (function, model->functions) {
    if (!function->opset) function->opset = model->opset;
    const char *key = function_key(context, function->domain, function->body.name, function->overload);
    cinn_map_put(context, &model->functions_by_key, key, strlen(key), function);
  }
  return model;
}
