// From a whole graph to one rank's.
#include "ir/composite.h"
#include "ir/sharding/local.h"

cinn_sharding cinn_output_sharding(const cinn_partition *partition, const cinn_node *node) {
  cinn_sharding sharding = partition->shardings[node->id];
  for (int axis = 0; axis < partition->mesh->count; axis++)
    if (sharding.places[axis] == CINN_PARTIAL) sharding.places[axis] = CINN_REPLICATED;
  return sharding;
}

// What is partial is computed wide, but for a product, which the matrix library takes narrow, and an integer extreme,
// whose value for nothing depends on the type.
static cinn_node *local_op(const cinn_localizer *self, const cinn_node *node, cinn_node *model,
                           const cinn_sharding *needs) {
  cinn_graph *graph = self->graph;
  if (node->op == CINN_OP_SHARD) return model->operands[0];
  if (node->op == CINN_OP_GATHER) return cinn_local_gather(self, node, model, needs);
  if (node->op == CINN_OP_SCATTER) return cinn_local_scatter(self, node, model, needs);
  if (!cinn_is_partial(self->mesh, &self->partition->shardings[node->id])) return cinn_node_add(graph, model);
  if (node->op == CINN_OP_ARGMIN || node->op == CINN_OP_ARGMAX) return cinn_local_search(self, node, model, needs);
  cinn_type wide = cinn_partial_type(node->type);
  bool is_extreme = node->op == CINN_OP_REDUCE_MIN || node->op == CINN_OP_REDUCE_MAX;
  if (node->op == CINN_OP_MATMUL || (is_extreme && !cinn_is_float(wide)))
    return cinn_convert(graph, cinn_node_add(graph, model), wide);
  for (int i = 0; i < node->operand_count; i++) model->operands[i] = cinn_convert(graph, model->operands[i], wide);
  model->type = wide;
  return cinn_node_add(graph, model);
}

static void localize(const cinn_localizer *self, const cinn_node *node, const cinn_sharding *needs) {
  cinn_graph *graph = self->graph;
  const cinn_sharding *sharding = &self->partition->shardings[node->id];
  graph->at = node->at;
  graph->unfused = node->unfused;
  cinn_node model = *node;
  model.shape = cinn_local_shape(self, &node->shape, sharding);
  model.operands = CINN_ARRAY(graph->context, cinn_node *, node->operand_count);
  for (int i = 0; i < node->operand_count; i++) model.operands[i] = cinn_moved(self, node->operands[i], &needs[i]);
  cinn_node *local = local_op(self, node, &model, needs);
  if (node->op == CINN_OP_PARAMETER) graph->parameters.items[node->parameter].node = local;
  CINN_PUSH(graph->context, self->holdings[node->id], (cinn_holding){*sharding, local});
}

static void localize_results(const cinn_localizer *self, const cinn_graph *whole) {
  cinn_graph *graph = self->graph;
  graph->unfused = false;
  CINN_EACH (output, graph->outputs) {
    cinn_sharding sharding = cinn_output_sharding(self->partition, output->node);
    graph->at = output->node->at;
    output->node = cinn_moved(self, output->node, &sharding);
  }
  CINN_EACH (update, graph->updates) {
    const cinn_node *parameter = whole->parameters.items[update->parameter].node;
    graph->at = update->node->at;
    update->node = cinn_moved(self, update->node, &self->partition->shardings[parameter->id]);
  }
}

// What is sent must outlive finishing, as outputs do.
static void finish_local(const cinn_partition *partition) {
  cinn_graph *graph = partition->local;
  CINN_EACH (exchange, partition->exchanges)
    CINN_PUSH(graph->context, graph->outputs, (cinn_output){exchange->sent, NULL});
  cinn_graph_finish(graph);
  graph->outputs.count -= partition->exchanges.count;
  graph->at = partition->mesh->at;
}

void cinn_graph_partition(cinn_graph *graph, const cinn_mesh *mesh, const cinn_request *request) {
  cinn_context *context = graph->context;
  CINN_EACH (frozen, graph->frozen)
    if (frozen->parameter >= 0 && graph->parameters.items[frozen->parameter].split)
      cinn_raise(context, CINN_BAD_INPUT, frozen->at, "%s, so %s cannot be sharded", frozen->reason,
                 cinn_display_name(context, frozen->name));
  graph->builder->request = *request;
  cinn_choices choices = cinn_choose_ways(graph, mesh);
  cinn_graph_finish(graph); // the guards may have taught something

  cinn_partition *partition = CINN_NEW(context, cinn_partition);
  *partition = (cinn_partition){mesh, cinn_graph_derive(graph), .shardings = choices.results};
  for (int axis = 0; axis < mesh->count; axis++) {
    const char *name = cinn_format(context, "rank_in_%s", mesh->names[axis]);
    name = cinn_unique_identifier(context, &graph->builder->identifiers, name);
    partition->coordinates[axis] = cinn_dim_symbol_in(graph->dims, name, (cinn_range){0, mesh->sizes[axis] - 1});
  }
  int facts = graph->dims->fact_count;
  cinn_localizer self = {partition, mesh, partition->local, CINN_ARRAY(context, cinn_holdings, graph->nodes.count)};
  CINN_EACH (node, graph->nodes) localize(&self, *node, choices.operands[(*node)->id]);
  localize_results(&self, graph);
  finish_local(partition);
  CINN_ENSURE(context, graph->dims->fact_count == facts);
  graph->partition = partition;
}

const cinn_stage *cinn_partition_stages(const cinn_partition *partition) {
  const cinn_node **ends = CINN_ARRAY(partition->local->context, const cinn_node *, partition->exchanges.count);
  for (int i = 0; i < partition->exchanges.count; i++) ends[i] = partition->exchanges.items[i].sent;
  return cinn_cut_stages_at(partition->local, ends, partition->exchanges.count);
}
