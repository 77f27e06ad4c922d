// Writing ONNX Runtime's nodes as a model. The numbers of fields are those of onnx.proto.
#include "provider/provider.h"

#include <stdlib.h>
#include <string.h>

enum { VARINT = 0, DELIMITED = 2, FIXED_32 = 5, LENGTH_BYTES = 7 };

typedef struct writer {
  cinn_context *context;
  unsigned char *bytes;
  size_t size, capacity;
} writer;

static void put(writer *out, const void *data, size_t size) {
  if (out->size + size > out->capacity) {
    unsigned char *larger = realloc(out->bytes, 2 * (out->size + size));
    if (!larger) cinn_raise(out->context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
    out->bytes = larger;
    out->capacity = 2 * (out->size + size);
  }
  if (size) memcpy(out->bytes + out->size, data, size);
  out->size += size;
}

static void put_varint(writer *out, uint64_t value) {
  for (; value >= 128; value >>= 7) put(out, &(unsigned char){value | 128}, 1);
  put(out, &(unsigned char){value}, 1);
}

static void put_integer(writer *out, int field, int64_t value) {
  put_varint(out, field << 3 | VARINT);
  put_varint(out, value);
}

static void put_bytes(writer *out, int field, const void *data, size_t size) {
  put_varint(out, field << 3 | DELIMITED);
  put_varint(out, size);
  put(out, data, size);
}

static void put_text(writer *out, int field, const char *text) { put_bytes(out, field, text, strlen(text)); }

// A message's length is filled in at its end, as a varint of fixed width.
static size_t begin(writer *out, int field) {
  put_varint(out, field << 3 | DELIMITED);
  put(out, (char[LENGTH_BYTES]){0}, LENGTH_BYTES);
  return out->size;
}

static void end(const writer *out, size_t start) {
  for (int i = 0; i < LENGTH_BYTES; i++)
    out->bytes[start - LENGTH_BYTES + i] = ((out->size - start) >> 7 * i & 127) | (i < LENGTH_BYTES - 1 ? 128 : 0);
}

// Values.

const char *cinn_ort_name(cinn_context *context, const OrtValueInfo *value) {
  const char *name = "";
  if (value) CINN_ORT(context, GetValueInfoName, value, &name);
  return name;
}

bool cinn_ort_is_constant(cinn_context *context, const OrtValueInfo *value) {
  bool is_constant = false;
  CINN_ORT(context, ValueInfo_IsConstantInitializer, value, &is_constant);
  return is_constant;
}

static void release_shape(void *shape) { cinn_ort->ReleaseTensorTypeAndShapeInfo(shape); }
static void release_value(void *value) { cinn_ort->ReleaseValue(value); }

typedef struct tensor_type {
  ONNXTensorElementDataType element;
  size_t rank;
  int64_t *sizes;
  const char **labels;
} tensor_type;

static tensor_type read_type(cinn_context *context, const OrtTensorTypeAndShapeInfo *info) {
  tensor_type type = {0};
  CINN_ORT(context, GetTensorElementType, info, &type.element);
  CINN_ORT(context, GetDimensionsCount, info, &type.rank);
  CINN_ORT(context, GetDimensions, info, type.sizes = CINN_ARRAY(context, int64_t, type.rank), type.rank);
  CINN_ORT(context, GetSymbolicDimensions, info, type.labels = CINN_ARRAY(context, const char *, type.rank), type.rank);
  return type;
}

static void put_tensor(writer *out, int field, const char *name, const OrtValue *value) {
  OrtTensorTypeAndShapeInfo *info = NULL;
  CINN_ORT(out->context, GetTensorTypeAndShape, value, &info);
  cinn_defer(out->context, release_shape, info);
  tensor_type type = read_type(out->context, info);
  const void *data = NULL;
  size_t size = 0, start = begin(out, field);
  CINN_ORT(out->context, GetTensorSizeInBytes, value, &size); // which refuses strings
  CINN_ORT(out->context, GetTensorData, value, &data);
  for (size_t axis = 0; axis < type.rank; axis++) put_integer(out, 1, type.sizes[axis]);
  put_integer(out, 2, type.element);
  put_text(out, 8, name);
  put_bytes(out, 9, data, size);
  end(out, start);
}

static void put_initializer(writer *out, const OrtValueInfo *constant) {
  const OrtValue *value = NULL;
  CINN_ORT(out->context, ValueInfo_GetInitializerValue, constant, &value);
  put_tensor(out, 5, cinn_ort_name(out->context, constant), value);
}

typedef enum detail { ONLY_NAME, WITH_ELEMENT, WITH_SHAPE } detail;

static void put_type(writer *out, const OrtValueInfo *value, detail wanted) {
  const OrtTypeInfo *whole = NULL;
  const OrtTensorTypeAndShapeInfo *info = NULL;
  CINN_ORT(out->context, GetValueInfoTypeInfo, value, &whole);
  if (whole) CINN_ORT(out->context, CastTypeInfoToTensorInfo, whole, &info);
  if (!info)
    cinn_raise(out->context, CINN_UNSUPPORTED, CINN_NOWHERE, "'%s' is no tensor", cinn_ort_name(out->context, value));
  tensor_type type = read_type(out->context, info);
  size_t outer = begin(out, 2), tensor = begin(out, 1);
  put_integer(out, 1, type.element);
  size_t shape = wanted == WITH_SHAPE && cinn_ort->TensorTypeAndShape_HasShape(info) ? begin(out, 2) : 0;
  for (size_t axis = 0; shape && axis < type.rank; axis++) {
    size_t dim = begin(out, 1);
    if (type.sizes[axis] >= 0)
      put_integer(out, 1, type.sizes[axis]);
    else if (type.labels[axis])
      put_text(out, 2, type.labels[axis]);
    end(out, dim);
  }
  if (shape) end(out, shape);
  end(out, tensor);
  end(out, outer);
}

static void put_port(writer *out, int field, const OrtValueInfo *value, detail wanted) {
  size_t start = begin(out, field);
  put_text(out, 1, cinn_ort_name(out->context, value));
  if (wanted != ONLY_NAME) put_type(out, value, wanted);
  end(out, start);
}

// Nodes.

cinn_ort_nodes cinn_ort_nodes_of(cinn_context *context, const OrtGraph *graph) {
  CINN_ORT_LIST(context, OrtNode, nodes, graph, Graph_GetNumNodes, Graph_GetNodes);
  return (cinn_ort_nodes){nodes.items, nodes.count, nodes.count};
}

cinn_ort_subgraphs cinn_ort_subgraphs_of(cinn_context *context, const OrtNode *node) {
  size_t count = 0;
  CINN_ORT(context, Node_GetNumSubgraphs, node, &count);
  cinn_ort_subgraphs all = {CINN_ARRAY(context, const OrtGraph *, count), CINN_ARRAY(context, const char *, count),
                            count};
  if (count) CINN_ORT(context, Node_GetSubgraphs, node, all.graphs, count, all.names);
  return all;
}

cinn_ort_values cinn_ort_listed_inputs_of(cinn_context *context, const OrtNode *node) {
  CINN_ORT_LIST(context, OrtValueInfo, stated, node, Node_GetNumInputs, Node_GetInputs);
  cinn_ort_values all = {0};
  CINN_EACH (value, stated)
    if (*value) CINN_PUSH(context, all, *value);
  return all;
}

cinn_ort_values cinn_ort_inputs_of(cinn_context *context, const OrtNode *node) {
  CINN_ORT_LIST(context, OrtValueInfo, implied, node, Node_GetNumImplicitInputs, Node_GetImplicitInputs);
  cinn_ort_values all = cinn_ort_listed_inputs_of(context, node);
  CINN_EACH (value, implied) CINN_PUSH(context, all, *value);
  return all;
}

cinn_ort_values cinn_ort_outputs_of(cinn_context *context, const OrtNode *node) {
  CINN_ORT_LIST(context, OrtValueInfo, stated, node, Node_GetNumOutputs, Node_GetOutputs);
  cinn_ort_values all = {0};
  CINN_EACH (value, stated)
    if (*value) CINN_PUSH(context, all, *value);
  return all;
}

static void put_numbers_or_texts(writer *out, const OrtOpAttr *attribute, OrtOpAttrType type) {
  static const struct {
    int kind, field;
  } forms[] = {[ORT_OP_ATTR_FLOAT] = {1, 2},  [ORT_OP_ATTR_INT] = {2, 3},  [ORT_OP_ATTR_STRING] = {3, 4},
               [ORT_OP_ATTR_FLOATS] = {6, 7}, [ORT_OP_ATTR_INTS] = {7, 8}, [ORT_OP_ATTR_STRINGS] = {8, 9}};
  size_t size = 0;
  cinn_ort->ReleaseStatus(cinn_ort->ReadOpAttr(attribute, type, NULL, 0, &size)); // it fails, and gives the size
  char *data = cinn_alloc(out->context, size + 1, 1);
  if (size) CINN_ORT(out->context, ReadOpAttr, attribute, type, data, size, &size);
  int field = forms[type].field;
  put_integer(out, 20, forms[type].kind);
  if (type == ORT_OP_ATTR_STRING) put_bytes(out, field, data, size);
  for (size_t at = 0; type == ORT_OP_ATTR_STRINGS && at < size; at += strlen(data + at) + 1)
    put_text(out, field, data + at);
  for (size_t i = 0; (type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_INTS) && i < size / sizeof(int64_t); i++)
    put_integer(out, field, ((int64_t *)data)[i]);
  for (size_t at = 0; (type == ORT_OP_ATTR_FLOAT || type == ORT_OP_ATTR_FLOATS) && at < size; at += sizeof(float)) {
    put_varint(out, field << 3 | FIXED_32);
    put(out, data + at, sizeof(float));
  }
}

static void put_attribute(writer *out, const OrtOpAttr *attribute) {
  OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
  const char *name = NULL;
  CINN_ORT(out->context, OpAttr_GetType, attribute, &type);
  CINN_ORT(out->context, OpAttr_GetName, attribute, &name);
  if (type == ORT_OP_ATTR_GRAPH) return;
  size_t start = begin(out, 5);
  put_text(out, 1, name);
  if (type == ORT_OP_ATTR_TENSOR) {
    OrtValue *tensor = NULL;
    CINN_ORT(out->context, OpAttr_GetTensorAttributeAsOrtValue, attribute, &tensor);
    cinn_defer(out->context, release_value, tensor);
    put_integer(out, 20, 4);
    put_tensor(out, 5, "", tensor);
  } else if (type != ORT_OP_ATTR_UNDEFINED) {
    put_numbers_or_texts(out, attribute, type);
  }
  end(out, start);
}

static void put_node(writer *out, const OrtNode *node);

static void put_subgraph(writer *out, const char *name, const OrtGraph *graph) {
  cinn_context *context = out->context;
  CINN_ORT_LIST(context, OrtValueInfo, inputs, graph, Graph_GetNumInputs, Graph_GetInputs);
  CINN_ORT_LIST(context, OrtValueInfo, outputs, graph, Graph_GetNumOutputs, Graph_GetOutputs);
  CINN_ORT_LIST(context, OrtValueInfo, constants, graph, Graph_GetNumInitializers, Graph_GetInitializers);
  cinn_ort_nodes nodes = cinn_ort_nodes_of(context, graph);
  size_t attribute = begin(out, 5);
  put_text(out, 1, name);
  put_integer(out, 20, 5);
  size_t start = begin(out, 6);
  CINN_EACH (node, nodes) put_node(out, *node);
  CINN_EACH (value, constants) put_initializer(out, *value);
  CINN_EACH (value, inputs) put_port(out, 11, *value, ONLY_NAME);
  CINN_EACH (value, outputs) put_port(out, 12, *value, ONLY_NAME);
  end(out, start);
  end(out, attribute);
}

static void put_node(writer *out, const OrtNode *node) {
  cinn_context *context = out->context;
  CINN_ORT_LIST(context, OrtValueInfo, inputs, node, Node_GetNumInputs, Node_GetInputs);
  CINN_ORT_LIST(context, OrtValueInfo, outputs, node, Node_GetNumOutputs, Node_GetOutputs);
  CINN_ORT_LIST(context, OrtOpAttr, attributes, node, Node_GetNumAttributes, Node_GetAttributes);
  const char *name = NULL, *op = NULL, *domain = NULL;
  CINN_ORT(context, Node_GetName, node, &name);
  CINN_ORT(context, Node_GetOperatorType, node, &op);
  CINN_ORT(context, Node_GetDomain, node, &domain);
  size_t start = begin(out, 1);
  CINN_EACH (value, inputs) put_text(out, 1, cinn_ort_name(context, *value));
  CINN_EACH (value, outputs) put_text(out, 2, cinn_ort_name(context, *value));
  put_text(out, 3, name);
  put_text(out, 4, op);
  put_text(out, 7, domain);
  CINN_EACH (attribute, attributes) put_attribute(out, *attribute);
  cinn_ort_subgraphs subgraphs = cinn_ort_subgraphs_of(context, node);
  for (size_t i = 0; i < subgraphs.count; i++) put_subgraph(out, subgraphs.names[i], subgraphs.graphs[i]);
  end(out, start);
}

// Models.

static void put_opsets(writer *out, const OrtGraph *graph) {
  size_t count = 0;
  CINN_ORT(out->context, Graph_GetNumOperatorSets, graph, &count);
  const char **domains = CINN_ARRAY(out->context, const char *, count);
  int64_t *versions = CINN_ARRAY(out->context, int64_t, count);
  CINN_ORT(out->context, Graph_GetOperatorSets, graph, domains, versions, count);
  for (size_t i = 0; i < count; i++) {
    size_t start = begin(out, 8);
    put_text(out, 1, domains[i]);
    put_integer(out, 2, versions[i]);
    end(out, start);
  }
}

static bool is_new(cinn_context *context, cinn_map *seen, const OrtValueInfo *value) {
  const char *name = cinn_ort_name(context, value);
  if (cinn_map_get(seen, name, strlen(name))) return false;
  cinn_map_put(context, seen, name, strlen(name), seen);
  return true;
}

static void release_bytes(void *out) { free(((writer *)out)->bytes); }

cinn_status cinn_ort_load(cinn_context *context, const OrtGraph *graph, cinn_ort_nodes nodes, cinn_ort_values inputs,
                          cinn_ort_values outputs, cinn_module **module) {
  writer *out = cinn_copy(context, &(writer){.context = context}, 1, sizeof *out);
  cinn_defer(context, release_bytes, out);
  put_opsets(out, graph);
  size_t start = begin(out, 7);
  cinn_map seen = {0};
  CINN_EACH (value, inputs)
    if (is_new(context, &seen, *value)) put_port(out, 11, *value, WITH_SHAPE);
  CINN_EACH (value, outputs) put_port(out, 12, *value, WITH_ELEMENT);
  CINN_EACH (node, nodes) {
    put_node(out, *node);
    cinn_ort_values read = cinn_ort_inputs_of(context, *node);
    CINN_EACH (value, read)
      if (cinn_ort_is_constant(context, *value) && is_new(context, &seen, *value)) put_initializer(out, *value);
  }
  end(out, start);
  return cinn_module_load_memory("subgraph.onnx", out->bytes, out->size, NULL, module);
}
