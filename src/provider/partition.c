// Which nodes cinn takes, and in which groups.
#include "provider/provider.h"

#include <stdio.h>
#include <string.h>

// Weights are not copied for a trial, but settings such as axes are.
static bool is_setting(cinn_context *context, const OrtValueInfo *value) {
  enum { LARGEST = 4096 };
  const OrtValue *contents = NULL;
  size_t bytes = 0;
  if (cinn_ort_is_constant(context, value)) CINN_ORT(context, ValueInfo_GetInitializerValue, value, &contents);
  if (contents) CINN_ORT(context, GetTensorSizeInBytes, contents, &bytes);
  return contents && bytes <= LARGEST;
}

static void release_module(void *module) { cinn_module_release(module); }

// A branch is translated only by a call that takes it, so the nodes of subgraphs are each tried too.
static void load_alone(cinn_context *context, const OrtGraph *graph, const OrtNode *node) {
  const char *owner = NULL;
  CINN_ORT(context, Node_GetEpName, node, &owner);
  if (owner && *owner) cinn_raise(context, CINN_UNSUPPORTED, CINN_NOWHERE, "%s has taken it, or a part of it", owner);
  cinn_ort_subgraphs subgraphs = cinn_ort_subgraphs_of(context, node);
  for (size_t i = 0; i < subgraphs.count; i++) {
    cinn_ort_nodes inner = cinn_ort_nodes_of(context, subgraphs.graphs[i]);
    CINN_EACH (each, inner) load_alone(context, graph, *each);
  }
  cinn_ort_values all = cinn_ort_inputs_of(context, node), inputs = {0};
  CINN_EACH (value, all)
    if (!is_setting(context, *value)) CINN_PUSH(context, inputs, *value);
  cinn_module *module = NULL;
  cinn_api_check(context, cinn_ort_load(context, graph, (cinn_ort_nodes){&node, 1, 1}, inputs,
                                        cinn_ort_outputs_of(context, node), &module));
  cinn_defer(context, release_module, module);
  cinn_api_check(context, cinn_module_check(module));
}

typedef struct trial {
  const OrtGraph *graph;
  const OrtNode *node;
} trial;

static void try_node(cinn_context *context, void *argument) {
  const trial *self = argument;
  load_alone(context, self->graph, self->node);
}

// Why cinn cannot run the node, or NULL.
static const char *refusal_of(cinn_context *context, const OrtGraph *graph, const OrtNode *node) {
  OrtStatus *refusal = cinn_ort_run(try_node, &(trial){graph, node});
  char cause[CINN_MESSAGE_BYTES];
  if (!refusal) return NULL;
  snprintf(cause, sizeof cause, "%s", cinn_ort->GetErrorMessage(refusal));
  cinn_ort->ReleaseStatus(refusal);
  return cinn_format(context, "%s", cause);
}

// The values from outside that a node's subgraphs read, but for constants.
static cinn_ort_values captures_of(cinn_context *context, const OrtNode *node) {
  CINN_ORT_LIST(context, OrtValueInfo, implied, node, Node_GetNumImplicitInputs, Node_GetImplicitInputs);
  cinn_ort_values captures = {0};
  CINN_EACH (value, implied)
    if (!cinn_ort_is_constant(context, *value)) CINN_PUSH(context, captures, *value);
  return captures;
}

// ONNX Runtime offers a subgraph before the node that holds it, which is better taken whole. The parent's own graph is
// not there to be asked, but has the same opsets. Captures may yet keep the parent from us, so a large subgraph, which
// gains little from being whole, does not wait for that.
static bool goes_with_its_parent(cinn_context *context, const OrtGraph *graph, int node_count) {
  enum { MOST_NODES_RISKED = 32 };
  const OrtNode *parent = NULL;
  CINN_ORT(context, Graph_GetParentNode, graph, &parent);
  if (!parent) return false;
  if (strverscmp(cinn_ort_version, "1.24.4") < 0) return true; // it would give groups of two graphs the same name
  const char *op = NULL;
  CINN_ORT(context, Node_GetOperatorType, parent, &op);
  if (!strcmp(op, "SequenceMap")) return true; // it becomes a Loop, and is offered again
  if (node_count > MOST_NODES_RISKED && captures_of(context, parent).count) return false;
  return !refusal_of(context, graph, parent);
}

// A node's level is odd if cinn takes it and else even, and the least that is not below those of its inputs. So no path
// leaves a level and comes back to it, and each odd one is a group.
typedef struct level {
  cinn_ort_nodes nodes;
  cinn_map values; // by name: those that its nodes make, or list as inputs
  bool has_result;
} level;

static void note_value(cinn_context *context, cinn_map *map, const OrtValueInfo *value, level *where) {
  const char *name = cinn_ort_name(context, value);
  cinn_map_put(context, map, name, strlen(name), where);
}

static level *noted(cinn_context *context, const cinn_map *map, const OrtValueInfo *value) {
  const char *name = cinn_ort_name(context, value);
  return cinn_map_get(map, name, strlen(name));
}

// ONNX Runtime 1.24 passes a group only the values that its nodes list as inputs.
static const char *missing_capture(cinn_context *context, const level *group, const OrtNode *node) {
  cinn_ort_values captures = captures_of(context, node), listed = cinn_ort_listed_inputs_of(context, node);
  CINN_EACH (capture, captures) {
    const char *name = cinn_ort_name(context, *capture);
    bool is_passed = noted(context, &group->values, *capture);
    CINN_EACH (value, listed) is_passed |= !strcmp(name, cinn_ort_name(context, *value));
    if (!is_passed) return cinn_format(context, "only its subgraph reads '%s', which would not be passed", name);
  }
  return NULL;
}

typedef struct claim_job {
  const OrtGraph *graph;
  OrtEpGraphSupportInfo *claims;
  const OrtLogger *logger;
} claim_job;

static bool takes(cinn_context *context, const claim_job *job, const level *group, const OrtNode *node) {
  const char *cause = refusal_of(context, job->graph, node), *name = NULL;
  if (!cause) cause = missing_capture(context, group, node);
  if (!cause) return true;
  CINN_ORT(context, Node_GetName, node, &name);
  CINN_ORT(context, Logger_LogMessage, job->logger, ORT_LOGGING_LEVEL_INFO,
           cinn_format(context, "cinn leaves the node '%s': %s", name, cause), "partition.c", __LINE__, __func__);
  return false;
}

static void place(cinn_context *context, const claim_job *job, level *levels, cinn_map *makers, const OrtNode *node) {
  cinn_ort_values inputs = cinn_ort_inputs_of(context, node), listed = cinn_ort_listed_inputs_of(context, node),
                  outputs = cinn_ort_outputs_of(context, node);
  ptrdiff_t least = 0;
  CINN_EACH (value, inputs) {
    const level *maker = noted(context, makers, *value);
    if (maker && maker - levels > least) least = maker - levels;
  }
  level *own = takes(context, job, &levels[least | 1], node) ? &levels[least | 1] : &levels[least + least % 2];
  CINN_PUSH(context, own->nodes, node);
  CINN_EACH (value, inputs) {
    level *maker = noted(context, makers, *value);
    if (maker && maker != own) maker->has_result = true;
  }
  CINN_EACH (value, listed) note_value(context, &own->values, *value, own);
  CINN_EACH (value, outputs) {
    bool is_result = false;
    CINN_ORT(context, ValueInfo_IsGraphOutput, *value, &is_result);
    own->has_result |= is_result;
    note_value(context, &own->values, *value, own);
    note_value(context, makers, *value, own);
  }
}

static void claim(cinn_context *context, void *argument) {
  const claim_job *job = argument;
  cinn_ort_nodes nodes = cinn_ort_nodes_of(context, job->graph);
  if (goes_with_its_parent(context, job->graph, nodes.count)) return;
  level *levels = CINN_ARRAY(context, level, nodes.count + 1);
  cinn_map makers = {0};
  CINN_EACH (node, nodes) place(context, job, levels, &makers, *node);
  OrtNodeFusionOptions options = {ORT_API_VERSION, .drop_constant_initializers = true};
  for (int i = 1; i <= nodes.count; i += 2)
    if (levels[i].has_result)
      cinn_ort_check(context, cinn_ort->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(
                                  job->claims, levels[i].nodes.items, (size_t)levels[i].nodes.count, &options));
}

OrtStatus *cinn_ort_claim(const OrtGraph *graph, OrtEpGraphSupportInfo *claims, const OrtLogger *logger) {
  return cinn_ort_run(claim, &(claim_job){graph, claims, logger});
}
