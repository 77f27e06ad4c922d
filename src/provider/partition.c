// Which nodes cinn takes, and in which groups.
#include "provider/provider.h"

#include <stdio.h>
#include <string.h>

typedef struct trial {
  const OrtGraph *graph;
  const OrtNode *node;
} trial;

// Weights are not copied for a trial, but settings such as axes are.
static bool is_setting(cinn_context *context, const OrtValueInfo *value) {
  enum { LARGEST = 4096 };
  bool is_constant = false;
  const OrtValue *contents = NULL;
  size_t bytes = 0;
  CINN_ORT(context, ValueInfo_IsConstantInitializer, value, &is_constant);
  if (is_constant) CINN_ORT(context, ValueInfo_GetInitializerValue, value, &contents);
  if (contents) CINN_ORT(context, GetTensorSizeInBytes, contents, &bytes);
  return contents && bytes <= LARGEST;
}

static void release_module(void *module) { cinn_module_release(module); }

static void load_alone(cinn_context *context, void *argument) {
  trial *self = argument;
  const char *owner = NULL;
  CINN_ORT(context, Node_GetEpName, self->node, &owner);
  if (owner && *owner) cinn_raise(context, CINN_UNSUPPORTED, CINN_NOWHERE, "%s has taken it", owner);
  cinn_ort_values all = cinn_ort_inputs_of(context, self->node), inputs = {0};
  CINN_EACH (value, all)
    if (!is_setting(context, *value)) CINN_PUSH(context, inputs, *value);
  cinn_module *module = NULL;
  cinn_api_check(context, cinn_ort_load(context, self->graph, (cinn_ort_nodes){&self->node, 1, 1}, inputs,
                                        cinn_ort_outputs_of(context, self->node), &module));
  cinn_defer(context, release_module, module);
  cinn_api_check(context, cinn_module_check(module));
}

// With a logger, it says why not.
static bool can_take(cinn_context *context, const OrtGraph *graph, const OrtNode *node, const OrtLogger *logger) {
  OrtStatus *refusal = cinn_ort_run(load_alone, &(trial){graph, node});
  char cause[CINN_MESSAGE_BYTES];
  if (!refusal) return true;
  snprintf(cause, sizeof cause, "%s", cinn_ort->GetErrorMessage(refusal));
  cinn_ort->ReleaseStatus(refusal);
  const char *name = NULL;
  CINN_ORT(context, Node_GetName, node, &name);
  if (logger)
    CINN_ORT(context, Logger_LogMessage, logger, ORT_LOGGING_LEVEL_INFO,
             cinn_format(context, "cinn leaves the node '%s': %s", name, cause), "partition.c", __LINE__, __func__);
  return false;
}

// ONNX Runtime offers a subgraph before the node that holds it, which is better taken whole. The parent's own graph is
// not there to be asked, but has the same opsets.
static bool goes_with_its_parent(cinn_context *context, const OrtGraph *graph) {
  const OrtNode *parent = NULL;
  CINN_ORT(context, Graph_GetParentNode, graph, &parent);
  return parent && can_take(context, graph, parent, NULL);
}

typedef struct claim_job {
  const OrtGraph *graph;
  OrtEpGraphSupportInfo *claims;
  const OrtLogger *logger;
} claim_job;

// A node's level is odd if cinn takes it and else even, and the least that is not below those of its inputs. So no path
// leaves a level and comes back to it, and each odd one is a group.
static void claim(cinn_context *context, void *argument) {
  const claim_job *job = argument;
  if (goes_with_its_parent(context, job->graph)) return;
  cinn_ort_nodes nodes = cinn_ort_nodes_of(context, job->graph),
                 *groups = CINN_ARRAY(context, cinn_ort_nodes, nodes.count + 1);
  cinn_map levels = {0}; // by the name of a value
  CINN_EACH (node, nodes) {
    int *level = CINN_NEW(context, int);
    cinn_ort_values inputs = cinn_ort_inputs_of(context, *node), outputs = cinn_ort_outputs_of(context, *node);
    CINN_EACH (value, inputs) {
      const char *name = cinn_ort_name(context, *value);
      const int *before = cinn_map_get(&levels, name, strlen(name));
      if (before && *before > *level) *level = *before;
    }
    bool is_taken = can_take(context, job->graph, *node, job->logger);
    if (*level % 2 != is_taken) ++*level;
    if (is_taken) CINN_PUSH(context, groups[*level / 2], *node);
    CINN_EACH (value, outputs) {
      const char *name = cinn_ort_name(context, *value);
      cinn_map_put(context, &levels, name, strlen(name), level);
    }
  }
  OrtNodeFusionOptions options = {ORT_API_VERSION, .drop_constant_initializers = true};
  for (const cinn_ort_nodes *group = groups; group <= groups + nodes.count; group++)
    if (group->count)
      cinn_ort_check(context, cinn_ort->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(job->claims, group->items,
                                                                                      (size_t)group->count, &options));
}

OrtStatus *cinn_ort_claim(const OrtGraph *graph, OrtEpGraphSupportInfo *claims, const OrtLogger *logger) {
  return cinn_ort_run(claim, &(claim_job){graph, claims, logger});
}
