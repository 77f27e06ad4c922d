// A graph in an attribute, as the body of a loop or a branch (ir/control.h).
#pragma once

#include "import/translate.h"
#include "ir/control.h"

// The values around a node that its graphs read, and what else translating them needs once the node is done.
typedef struct cinn_surroundings {
  cinn_onnx_call call;
  cinn_onnx_scope scope; // with no values
  cinn_onnx_names names;
  CINN_VECTOR(cinn_node *) values, captured; // for each name; and the tensors in those
} cinn_surroundings;

// The caller may push more to `captured`.
cinn_surroundings *cinn_surroundings_of(const cinn_onnx_call *call);
// The call as a body sees it, on the graph that the body is traced on. It must not read its inputs.
cinn_onnx_call cinn_surroundings_enter(const cinn_surroundings *around, cinn_graph *graph, const cinn_trip *trip);
// How many inputs of nodes and outputs of graphs have this name, in the graph or within it.
int cinn_onnx_count_uses(const cinn_onnx_graph *graph, const char *name);
