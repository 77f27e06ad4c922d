// What a function with a mesh knows without talking to other ranks: its shards, and its reports.
#include "api/mesh/mesh.h"

#include "ir/reference.h"

#include <string.h>

// Shards.

typedef struct search {
  cinn_planner *planner;
  const cinn_sample *sample;
  cinn_entry *entry;
  int half; // of the callers
} search;

static void find_entry(cinn_context *context, void *argument) {
  search *job = argument;
  cinn_compiler_lock(context, &job->planner->jit->compiler);
  job->entry = cinn_ladder_find(context, job->planner, job->sample, CINN_VIEWS_NONE);
  job->entry->routine.last_use = job->planner->callee.clock;
  cinn_planner_evict(job->planner, job->entry);
}

static void end_reading(void *argument) {
  const search *job = argument;
  cinn_end_reading(job->planner->callee.storage, job->half);
}

static int own_rank(const cinn_entry *entry) {
  return cinn_communicator_rank(entry->planner->jit->compiler.options.communicator);
}

cinn_entry *cinn_mesh_entry(cinn_context *context, cinn_planner *planner, const cinn_sample *sample, int64_t **values) {
  search *job = CINN_NEW(context, search);
  *job = (search){planner, sample, NULL, cinn_begin_reading(planner->callee.storage)};
  cinn_defer(context, end_reading, job);
  cinn_raise_on(context, cinn_work_apart(find_entry, job, &context->error));
  const cinn_graph *graph = job->entry->graph;
  const cinn_partition *partition = graph->partition;
  cinn_verdict verdict = cinn_check_call(context, graph, sample);
  CINN_ENSURE(context, partition && verdict.kind == CINN_CALL_SERVED);
  *values = CINN_ARRAY(context, int64_t, partition->local->value_count);
  memcpy(*values, verdict.values, (size_t)graph->value_count * sizeof **values);
  for (int axis = 0; axis < partition->mesh->count; axis++)
    (*values)[cinn_dim_as_atom(partition->coordinates[axis])->id] =
        cinn_mesh_coordinate(partition->mesh, axis, own_rank(job->entry));
  return job->entry;
}

// -1 where it overflows, which no tensor's size matches.
static int64_t size_of(cinn_dim dim, const int64_t *values) {
  int64_t size = 0;
  return cinn_dim_evaluate(dim, values, &size) ? size : -1;
}

cinn_shard cinn_mesh_shard(const cinn_entry *entry, int index, const int64_t *values) {
  const cinn_graph *graph = entry->graph;
  const cinn_mesh *mesh = graph->partition->mesh;
  int output = index - graph->parameters.count;
  const cinn_node *node = output < 0 ? graph->parameters.items[index].node : graph->outputs.items[output].node;
  if (!node) return (cinn_shard){.whole.dtype = cinn_dtype_of(CINN_TYPE_I64), .replica = own_rank(entry)};
  cinn_sharding sharding = cinn_output_sharding(graph->partition, node);
  cinn_shard shard = {.whole = {.dtype = cinn_dtype_of(node->type), .ndim = node->shape.rank}};
  for (int k = 0; k < node->shape.rank; k++)
    shard.shape[k] = shard.whole.shape[k] = size_of(node->shape.dims[k], values);
  for (int axis = 0; axis < mesh->count; axis++) {
    int dim = sharding.places[axis], coordinate = cinn_mesh_coordinate(mesh, axis, own_rank(entry));
    if (dim < 0) {
      shard.replica = shard.replica * mesh->sizes[axis] + coordinate;
    } else {
      shard.shape[dim] /= mesh->sizes[axis];
      shard.start[dim] = coordinate * shard.shape[dim];
    }
  }
  return shard;
}

typedef struct location_job {
  cinn_function *function;
  const cinn_tensor *inputs;
  int input_count;
  cinn_shard *shards;
  int capacity, *count;
} location_job;

static void locate(cinn_context *context, void *argument) {
  const location_job *job = argument;
  int64_t *values = NULL;
  const cinn_sample *sample = cinn_sample_of(context, job->function->planner, job->inputs, job->input_count, NULL);
  const cinn_entry *entry = cinn_mesh_entry(context, job->function->planner, sample, &values);
  const cinn_graph *graph = entry->graph;
  cinn_reference_shapes(context, graph, sample); // which checks the symbolic ones, and that none overflows
  *job->count = graph->parameters.count + graph->outputs.count;
  for (int i = 0; i < *job->count && i < job->capacity; i++) job->shards[i] = cinn_mesh_shard(entry, i, values);
}

cinn_status cinn_locate_shards(cinn_function *function, const cinn_tensor *whole_inputs, int input_count,
                               cinn_shard *shards, int capacity, int *count) {
  CINN_API_NEEDS(function && count && (whole_inputs || input_count == 0) && (shards || capacity == 0));
  if (!function->planner || !function->planner->partitions)
    return cinn_api_fail(CINN_BAD_INPUT, "the function does not run on a mesh, so it has no shards");
  return cinn_api_run(locate, &(location_job){function, whole_inputs, input_count, shards, capacity, count});
}

// Reports.

static void report_layout(cinn_json *json, const char *key, const cinn_mesh *mesh, const cinn_node *node,
                          cinn_sharding sharding) {
  cinn_json_open(json, key, '[');
  for (int dim = 0; dim < node->shape.rank; dim++) {
    int axis = cinn_axis_of_dim(mesh, &sharding, dim);
    if (axis < 0)
      cinn_json_null(json, NULL);
    else
      cinn_json_string(json, NULL, mesh->names[axis]);
  }
  cinn_json_close(json, ']');
}

static const char *value_name(cinn_context *context, const cinn_node *node) {
  return node->name ? node->name : cinn_format(context, "%%%d", node->id);
}

static const char *combine_name(cinn_op op) {
  return op == CINN_OP_ADD ? "sum" : op == CINN_OP_MUL ? "product" : op == CINN_OP_MIN ? "min" : "max";
}

static void report_origin(cinn_json *json, cinn_location at) {
  char origin[CINN_MESSAGE_BYTES / 2];
  cinn_location_format(at, origin, sizeof origin);
  cinn_json_string(json, "origin", origin);
}

static void report_value(cinn_json *json, const cinn_partition *partition, const cinn_node *node) {
  const cinn_mesh *mesh = partition->mesh;
  const cinn_sharding *sharding = &partition->shardings[node->id];
  cinn_json_open(json, NULL, '{');
  cinn_json_string(json, "name", value_name(json->context, node));
  cinn_json_string(json, "op", cinn_ops[node->op].name);
  report_origin(json, node->at);
  cinn_json_string(json, "type", cinn_type_name(node->type));
  cinn_json_open(json, "dims", '[');
  for (int k = 0; k < node->shape.rank; k++)
    cinn_json_string(json, NULL, cinn_dim_text(json->context, node->shape.dims[k]));
  cinn_json_close(json, ']');
  report_layout(json, "layout", mesh, node, *sharding);
  cinn_json_open(json, "partial", '[');
  for (int axis = 0; axis < mesh->count; axis++)
    if (sharding->places[axis] == CINN_PARTIAL) cinn_json_string(json, NULL, mesh->names[axis]);
  cinn_json_close(json, ']');
  if (cinn_is_partial(mesh, sharding)) cinn_json_string(json, "combine", combine_name(sharding->combine));
  cinn_json_close(json, '}');
}

static void report_exchange(cinn_json *json, const cinn_mesh *mesh, const cinn_exchange *exchange,
                            const int64_t *values) {
  static const char *const kinds[] = {[CINN_ALL_REDUCE] = "all_reduce",
                                      [CINN_ALL_GATHER] = "all_gather",
                                      [CINN_REDUCE_SCATTER] = "reduce_scatter",
                                      [CINN_ALL_TO_ALL] = "all_to_all"};
  cinn_json_open(json, NULL, '{');
  cinn_json_string(json, "kind", kinds[exchange->kind]);
  cinn_json_string(json, "axis", mesh->names[exchange->axis]);
  if (values) {
    cinn_json_integer(json, "bytes", size_of(exchange->bytes, values));
  } else {
    cinn_json_string(json, "bytes", cinn_dim_text(json->context, exchange->bytes));
    cinn_json_string(json, "value", value_name(json->context, exchange->value));
    if (!cinn_receives_from_each(exchange->kind)) cinn_json_string(json, "combine", combine_name(exchange->combine));
    report_origin(json, exchange->at);
  }
  cinn_json_close(json, '}');
}

void cinn_report_mesh(cinn_json *json, const cinn_graph *graph, const int64_t *values) {
  const cinn_partition *partition = graph->partition;
  const cinn_mesh *mesh = partition->mesh;
  cinn_json_open(json, "layouts", '[');
  for (int i = 0; i < graph->outputs.count + graph->updates.count; i++) {
    int update = i - graph->outputs.count;
    const cinn_node *node = update < 0 ? graph->outputs.items[i].node
                                       : graph->parameters.items[graph->updates.items[update].parameter].node;
    report_layout(json, NULL, mesh, node, partition->shardings[node->id]);
  }
  cinn_json_close(json, ']');
  cinn_json_open(json, "collectives", '[');
  CINN_EACH (exchange, partition->exchanges) report_exchange(json, mesh, exchange, values);
  cinn_json_close(json, ']');
  if (values) return;
  cinn_json_open(json, "mesh", '{');
  for (int axis = 0; axis < mesh->count; axis++) cinn_json_integer(json, mesh->names[axis], mesh->sizes[axis]);
  cinn_json_close(json, '}');
  cinn_json_open(json, "values", '[');
  CINN_EACH (node, graph->nodes)
    if ((*node)->op != CINN_OP_LITERAL && (*node)->op != CINN_OP_DIM) report_value(json, partition, *node);
  cinn_json_close(json, ']');
}
