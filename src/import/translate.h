// Walks ONNX graphs node by node. Each use of a function or a subgraph has a scope of its own.
#pragma once

#include "import/call.h"

// Of ONNX nodes and primitives together, once all is inlined and unrolled.
enum { CINN_ONNX_MOST_NODES = 2000000 };

typedef struct cinn_onnx_scope {
  cinn_folder *folder;
  int64_t opset;
  int depth;
  int *steps; // taken so far, in all scopes
  cinn_map values;
  const struct cinn_onnx_scope *outer; // whose values are visible here; NULL in the main graph and in a function
  // Within a function: the node that called it, and that node's scope.
  const cinn_onnx_node *caller;
  const struct cinn_onnx_scope *caller_scope;
} cinn_onnx_scope;

// `inputs` has a value, or NULL, for each of the body's inputs. Returns one for each of its outputs.
cinn_node **cinn_onnx_translate(cinn_onnx_scope *scope, const cinn_onnx_graph *body, cinn_node *const *inputs);
// The same for a graph in an attribute of `call`, which sees the values around it. Checks the counts given.
cinn_node **cinn_onnx_inline(const cinn_onnx_call *call, const cinn_onnx_graph *body, cinn_node *const *inputs,
                             int input_count, int output_count);
// A name's value as seen from the scope, or NULL.
cinn_node *cinn_onnx_find_value(const cinn_onnx_scope *scope, const char *name);
void cinn_onnx_bind(cinn_onnx_scope *scope, const char *name, cinn_node *value);
// Follows references to the attributes of callers. NULL where there is none.
const cinn_onnx_attribute *cinn_onnx_lookup_attribute(const cinn_onnx_scope *scope, const cinn_onnx_node *node,
                                                      const char *name);
cinn_node *cinn_onnx_constant(cinn_graph *graph, const cinn_onnx_tensor *tensor);
// Raises once the graph has grown past CINN_ONNX_MOST_NODES.
void cinn_onnx_step(const cinn_onnx_scope *scope);
