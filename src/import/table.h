// The table of ONNX ops that cinn knows, one part for each family in ops/.
//
// A row is a promise that the op is right, or refused, in every opset from `since` to CINN_ONNX_NEWEST_OPSET. Nodes are
// checked against their rows when the model is read, so a translator may rely on its required inputs.
#pragma once

#include "import/model.h"

enum { CINN_ONNX_NEWEST_OPSET = 29, CINN_ONNX_MANY = -1 };

struct cinn_onnx_call;

typedef struct cinn_onnx_op {
  const char *name; // after its domain and a dot, unless that is ONNX's own
  int since;
  int required_inputs, most_inputs, most_outputs; // the last two may be CINN_ONNX_MANY
  // Returns the first output, and stores any others in the call.
  cinn_node *(*translate)(struct cinn_onnx_call *call);
  int variant;            // tells apart the ops that share a translator
  const char *attributes; // all that it understands, separated by spaces
} cinn_onnx_op;

typedef struct cinn_onnx_family {
  const char *title;
  const cinn_onnx_op *ops;
  int count;
} cinn_onnx_family;

// clang-format off
#define CINN_ONNX_FAMILIES(X)                                                                                          \
  X(elementwise) X(activation) X(reduction) X(normalization) X(creation) X(shape) X(indexing) X(product)               \
  X(convolution) X(pooling) X(sampling) X(attention) X(recurrent) X(quantization) X(quantized_weights) \
  X(signal) X(control) X(sequence) X(order) X(random) X(detection) X(state) X(fused) X(fused_attention) X(fused_quantized)
// clang-format on

#define X(name) extern const cinn_onnx_family cinn_onnx_##name##_ops;
CINN_ONNX_FAMILIES(X)
#undef X

// `name` is in the table.
const cinn_onnx_op *cinn_onnx_row(const char *name);
// Whether its inputs may be sequences and empty optionals (container.h).
bool cinn_onnx_takes_containers(const cinn_onnx_op *row);

// Points each node that the model can reach at its row or function. Raises CINN_UNSUPPORTED with every op, opset and
// attribute that cinn lacks, and CINN_BAD_INPUT for a node with the wrong inputs or outputs.
void cinn_onnx_resolve(cinn_context *context, cinn_onnx_model *model);
// The place of `word` among `words`, which are separated by spaces, or -1.
int cinn_onnx_word_place(const char *words, const char *word);
// The table as docs/onnx.md shows it.
const char *cinn_onnx_table_text(cinn_context *context);
