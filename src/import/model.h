// An ONNX model as plain structs: what the file says, checked for form but not yet for sense.
//
// Names are never NULL, and an empty one marks an input or output that is left out. The default domain is "".
#pragma once

#include "import/tensor_proto.h"

// Of graphs in attributes, and of function calls.
enum { CINN_ONNX_DEEPEST_NESTING = 32 };

typedef CINN_VECTOR(const char *) cinn_onnx_names;

// The numbers are ONNX's. Other kinds are kept by name only.
typedef enum cinn_onnx_attribute_kind {
  CINN_ONNX_OTHER = 0,
  CINN_ONNX_FLOAT = 1,
  CINN_ONNX_INT = 2,
  CINN_ONNX_STRING = 3,
  CINN_ONNX_TENSOR = 4,
  CINN_ONNX_GRAPH = 5,
  CINN_ONNX_FLOATS = 6,
  CINN_ONNX_INTS = 7,
  CINN_ONNX_STRINGS = 8,
} cinn_onnx_attribute_kind;

typedef struct cinn_onnx_attribute {
  const char *name;
  const char *reference; // in a function, the caller's attribute that this stands for; else NULL
  cinn_onnx_attribute_kind kind;
  int64_t integer;
  float real;
  const char *text;
  CINN_VECTOR(int64_t) integers;
  CINN_VECTOR(float) reals;
  cinn_onnx_names texts;
  const cinn_onnx_tensor *tensor;
  const struct cinn_onnx_graph *graph;
} cinn_onnx_attribute;

typedef CINN_VECTOR(cinn_onnx_attribute) cinn_onnx_attributes;

typedef struct cinn_onnx_node {
  const char *name, *op, *domain, *overload;
  cinn_onnx_names inputs, outputs;
  cinn_onnx_attributes attributes;
  cinn_location at;
  // cinn_onnx_resolve sets one of these.
  const struct cinn_onnx_op *row;
  const struct cinn_onnx_function *callee;
} cinn_onnx_node;

typedef struct cinn_onnx_dim {
  int64_t size;      // negative where it is not given
  const char *label; // or NULL
} cinn_onnx_dim;

// An input or output of a graph.
typedef struct cinn_onnx_port {
  const char *name;
  const char *other_kind; // such as "a sequence"; NULL for a tensor
  int64_t element;        // 0 where it is not given
  bool has_shape;
  CINN_VECTOR(cinn_onnx_dim) dims;
} cinn_onnx_port;

typedef struct cinn_onnx_graph {
  const char *name;
  CINN_VECTOR(cinn_onnx_node) nodes;
  CINN_VECTOR(cinn_onnx_tensor) initializers;
  CINN_VECTOR(cinn_onnx_port) inputs, outputs;
} cinn_onnx_graph;

typedef struct cinn_onnx_function {
  const char *domain, *overload;
  int64_t opset; // of the default domain, or 0
  cinn_onnx_attributes defaults;
  cinn_onnx_graph body; // its ports have only names
} cinn_onnx_function;

typedef struct cinn_onnx_entry {
  const char *key, *value;
} cinn_onnx_entry;

typedef struct cinn_onnx_model {
  const cinn_source *source;
  int64_t opset; // of the default domain, or 0
  cinn_onnx_graph graph;
  CINN_VECTOR(cinn_onnx_function) functions;
  CINN_VECTOR(cinn_onnx_entry) metadata;
  cinn_map functions_by_key;
  cinn_external_files external_files;
} cinn_onnx_model;

cinn_onnx_model *cinn_onnx_model_decode(cinn_context *context, const char *path, cinn_bytes file);
// The model's own function that `node` calls, or NULL.
const cinn_onnx_function *cinn_onnx_callee(cinn_context *context, const cinn_onnx_model *model,
                                           const cinn_onnx_node *node);
