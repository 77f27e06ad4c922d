// cinn as a plug-in execution provider of ONNX Runtime. It writes the nodes that it takes as an ONNX model, and uses
// only the public API on that. Its work runs in contexts, and ONNX Runtime's failures are raised in them.
#pragma once

#include "base/containers.h"
#include "cinn/cinn.h"

#include <onnxruntime_c_api.h>

// Set when the library is registered.
extern const OrtApi *cinn_ort;
extern const char *cinn_ort_version;

// errors.c

void cinn_ort_check(cinn_context *context, OrtStatus *status);
#define CINN_ORT(context, function, ...) cinn_ort_check(context, cinn_ort->function(__VA_ARGS__))
// Raises a failure of the public API.
void cinn_api_check(cinn_context *context, cinn_status status);
// Runs the work in a context of its own. Returns its failure, or NULL.
OrtStatus *cinn_ort_run(void (*work)(cinn_context *, void *), void *argument);

// Declares `name`, a vector of what the pair of getters give for `owner`.
#define CINN_ORT_LIST(context, type, name, owner, count_getter, getter)                                                \
  size_t name##_count = 0;                                                                                             \
  CINN_ORT(context, count_getter, owner, &name##_count);                                                               \
  /* NOLINTNEXTLINE(bugprone-macro-parentheses): it is declared */                                                     \
  CINN_VECTOR(const type *) name = {CINN_ARRAY(context, const type *, name##_count), (int)name##_count, 0};            \
  CINN_ORT(context, getter, owner, (name).items, name##_count)

typedef CINN_VECTOR(const OrtValueInfo *) cinn_ort_values;
typedef CINN_VECTOR(const OrtNode *) cinn_ort_nodes;

typedef struct cinn_ort_subgraphs {
  const OrtGraph **graphs;
  const char **names; // of their attributes
  size_t count;
} cinn_ort_subgraphs;

// model.c

// "" for a value that is left out.
const char *cinn_ort_name(cinn_context *context, const OrtValueInfo *value);
bool cinn_ort_is_constant(cinn_context *context, const OrtValueInfo *value);
cinn_ort_nodes cinn_ort_nodes_of(cinn_context *context, const OrtGraph *graph);
cinn_ort_subgraphs cinn_ort_subgraphs_of(cinn_context *context, const OrtNode *node);
cinn_ort_values cinn_ort_listed_inputs_of(cinn_context *context, const OrtNode *node);
// With those that its subgraphs read.
cinn_ort_values cinn_ort_inputs_of(cinn_context *context, const OrtNode *node);
cinn_ort_values cinn_ort_outputs_of(cinn_context *context, const OrtNode *node);
// A module of some of a graph's nodes. The constants that they read and that are not among `inputs` go with them.
cinn_status cinn_ort_load(cinn_context *context, const OrtGraph *graph, cinn_ort_nodes nodes, cinn_ort_values inputs,
                          cinn_ort_values outputs, cinn_module **module);

// partition.c

OrtStatus *cinn_ort_claim(const OrtGraph *graph, OrtEpGraphSupportInfo *claims, const OrtLogger *logger);

// compute.c

// Its `ReleaseState` frees nothing.
OrtNodeComputeInfo *cinn_ort_compile(cinn_context *context, const OrtGraph *graph, const OrtNode *fused,
                                     cinn_device *device, const cinn_compile_options *options);
void cinn_ort_release(OrtNodeComputeInfo *info);
