// One rank's part in a call: agreeing on it with the others, and the collectives between its stages.
#include "api/mesh/mesh.h"

#include <limits.h>
#include <string.h>

typedef struct mesh_call {
  cinn_execution run; // first, so that a step finds the rest
  cinn_session session;
  cinn_context *context;
  const cinn_sample *sample;
} mesh_call;

static cinn_entry *entry_of(const mesh_call *self) { return (cinn_entry *)self->run.routine; }

// The inputs.

// The whole inputs have data only where this rank has all of it.
static const cinn_sample *whole_sample(cinn_context *context, const cinn_planner *planner,
                                       const cinn_invocation *call) {
  cinn_tensor *wholes = CINN_ARRAY(context, cinn_tensor, call->input_count);
  for (int i = 0; i < call->input_count && call->input_count == planner->callee.input_count; i++) {
    const cinn_tensor_type *type = &call->options->shards[i].whole;
    wholes[i] = call->inputs[i];
    if (type->ndim < 0 || type->ndim > CINN_MAX_RANK)
      cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "shard %d is not one from cinn_locate_shards", i);
    if (cinn_tensor_has_type(&call->inputs[i], type->dtype, type->ndim, type->shape)) continue;
    wholes[i] = (cinn_tensor){NULL, {CINN_MEMORY_HOST, 0}, type->ndim, type->dtype, .shape = (int64_t *)type->shape};
  }
  return cinn_sample_of(context, planner, wholes, call->input_count, call->options->stream);
}

static void check_inputs(const mesh_call *self) {
  const cinn_invocation *call = self->run.call;
  const cinn_graph *graph = entry_of(self)->graph;
  for (int i = 0; i < call->input_count; i++) {
    const cinn_tensor *input = &call->inputs[i];
    cinn_shard shard = cinn_mesh_shard(entry_of(self), i, self->run.values);
    if (cinn_tensor_has_type(input, shard.whole.dtype, shard.whole.ndim, shard.shape)) continue;
    char given[256], needed[256], whole[256];
    cinn_describe_type(input->dtype, input->ndim, input->shape, given, sizeof given);
    cinn_describe_type(shard.whole.dtype, shard.whole.ndim, shard.shape, needed, sizeof needed);
    cinn_describe_type(shard.whole.dtype, shard.whole.ndim, shard.whole.shape, whole, sizeof whole);
    const cinn_parameter *parameter = &graph->parameters.items[i];
    cinn_raise(self->context, CINN_BAD_INPUT, parameter->at, "%s is %s, but a shard of %s is %s",
               cinn_display_name(self->context, parameter->name), given, whole, needed);
  }
}

// All that decides what the ranks exchange, and the scalars, which are cheap to compare as well.
static void take_fingerprint(mesh_call *self) {
  const cinn_invocation *call = self->run.call;
  cinn_session *session = &self->session;
  const cinn_graph *graph = entry_of(self)->graph;
  const cinn_source *source = entry_of(self)->planner->module->program->source;
  cinn_session_mix(session, graph->name, strlen(graph->name));
  cinn_session_mix(session, &source->size, sizeof source->size);
  for (int i = 0; i < call->input_count; i++) {
    const cinn_tensor_type *type = &call->options->shards[i].whole;
    cinn_session_mix(session, &type->dtype, sizeof type->dtype);
    cinn_session_mix(session, type->shape, (size_t)type->ndim * sizeof *type->shape);
    if (graph->parameters.items[i].kind != CINN_PARAMETER_TENSOR)
      cinn_session_mix(session, cinn_tensor_data(&call->inputs[i]), type->dtype.bits / 8);
  }
  CINN_EACH (frozen, graph->frozen) cinn_session_mix(session, frozen->data, frozen->size);
  CINN_EACH (node, graph->nodes) {
    cinn_session_mix(session, &(*node)->op, sizeof(cinn_op));
    cinn_session_mix(session, graph->partition->shardings[(*node)->id].places,
                     (size_t)graph->partition->mesh->count * sizeof(int));
  }
}

// Collectives.

static size_t bytes_of(cinn_context *context, const cinn_tensor *tensor) {
  cinn_argument argument = {.rank = tensor->ndim};
  cinn_type_of(tensor->dtype, &argument.type);
  memcpy(argument.shape, tensor->shape, (size_t)tensor->ndim * sizeof *tensor->shape);
  return cinn_argument_bytes(context, &argument);
}

static const cinn_tensor *make_room(cinn_context *context, cinn_execution *run, const cinn_node *node) {
  cinn_tensor_type type = {.dtype = cinn_dtype_of(node->type), .ndim = node->shape.rank};
  for (int k = 0; k < type.ndim; k++)
    if (!cinn_dim_evaluate(node->shape.dims[k], run->values, &type.shape[k]))
      cinn_raise(context, CINN_BAD_INPUT, node->at, "a size overflows 64 bits");
  size_t bytes = bytes_of(context, &(cinn_tensor){.ndim = type.ndim, .dtype = type.dtype, .shape = type.shape});
  void *memory = NULL;
  cinn_raise_last_error(context, cinn_allocate_result(run, 0, &type, bytes, &memory));
  return cinn_temporary_at(run, run->step->first_result);
}

static void wait_for_stage(cinn_context *context, const cinn_execution *run) {
  cinn_storage *storage = run->callee->storage;
  void *stream = run->call->options->stream;
  cinn_raise_on(context, storage->device->backend->synchronize(storage->device, stream, &context->error));
  cinn_raise_on(context, cinn_take_fault(storage, CINN_ON_CALL, stream, &context->error));
}

static void copy(cinn_context *context, const cinn_execution *run, cinn_direction direction, const cinn_tensor *tensor,
                 void *host) {
  cinn_raise_on(context, cinn_copy_view(run->callee->storage->device, direction, tensor, host,
                                        run->call->options->stream, &context->error));
}

static cinn_combine combine_of(cinn_op op) {
  return op == CINN_OP_ADD   ? CINN_BY_SUM
         : op == CINN_OP_MUL ? CINN_BY_PRODUCT
         : op == CINN_OP_MIN ? CINN_BY_MIN
                             : CINN_BY_MAX;
}

static void run_exchange(cinn_context *context, void *argument) {
  mesh_call *self = argument;
  cinn_execution *run = &self->run;
  const cinn_partition *partition = entry_of(self)->graph->partition;
  const cinn_exchange *exchange = &partition->exchanges.items[run->step->callee];
  const cinn_communicator *ranks = self->session.communicator;
  const cinn_device_info *device = &run->callee->storage->device->info;
  int size = partition->mesh->sizes[exchange->axis];
  const cinn_tensor *sent = cinn_temporary_at(run, run->step->operands->index);
  const cinn_tensor *received = make_room(context, run, exchange->received);
  wait_for_stage(context, run);
  size_t sent_bytes = bytes_of(context, sent), received_bytes = bytes_of(context, received);
  size_t count = sent_bytes / (sent->dtype.bits / 8) / (cinn_sends_to_each(exchange->kind) ? size : 1);
  if (!count) return;
  if (count > (size_t)(INT_MAX / (exchange->kind == CINN_REDUCE_SCATTER ? size : 1)))
    cinn_raise(context, CINN_UNSUPPORTED, exchange->at,
               "a collective here has pieces of %zu elements, too many for MPI", count);
  cinn_collective job = {exchange->kind, combine_of(exchange->combine),
                         sent->dtype,    (int)count,
                         size,           cinn_mesh_stride(partition->mesh, exchange->axis),
                         sent->data,     received->data};
  bool is_direct =
      device->memory.kind == CINN_MEMORY_HOST || (ranks->own.takes_cuda_memory && !strcmp(device->kind, "cuda"));
  if (!is_direct) {
    char *staging = cinn_alloc(context, sent_bytes + received_bytes, 1);
    copy(context, run, CINN_TO_HOST, sent, staging);
    job.send = staging;
    job.receive = staging + sent_bytes;
  }
  cinn_session_mix(&self->session, &count, sizeof count);
  cinn_session_meet(context, &self->session);
  cinn_session_check(context, &self->session, ranks->table->exchange(ranks->own.state, &job, &context->error));
  if (!is_direct) copy(context, run, CINN_TO_DEVICE, received, job.receive);
}

static cinn_status exchange(cinn_execution *run) { return cinn_api_run(run_exchange, run); }

static void write_report(cinn_context *context, void *argument) {
  (void)context;
  const mesh_call *self = argument;
  cinn_tally *tally = self->run.call->report;
  const int64_t *values = cinn_tally_add(&self->run, self->sample);
  cinn_json json = cinn_tally_json(tally);
  cinn_report_mesh(&json, entry_of(self)->graph, values);
  tally->text = cinn_json_finish(&json);
}

static cinn_status report(const cinn_execution *run) {
  cinn_context *context = &((cinn_tally *)run->call->report)->context;
  return cinn_api_result(cinn_protect(context, write_report, (void *)run), &context->error);
}

// The call.

static void run_stages(cinn_context *context, void *argument) {
  mesh_call *self = argument;
  cinn_execution *run = &self->run;
  cinn_invocation *call = run->call;
  cinn_planner *planner = (cinn_planner *)run->callee;
  self->context = context;
  if (call->input_count && !call->options->shards)
    cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "a call on a mesh needs the shards from cinn_locate_shards");
  if (cinn_is_restrained(run->callee->storage, call->options))
    cinn_raise(context, CINN_WOULD_COMPILE, CINN_NOWHERE, "a call on a mesh waits for the other ranks");
  self->sample = whole_sample(context, planner, call);
  run->routine = &cinn_mesh_entry(context, planner, self->sample, &run->values)->routine;
  check_inputs(self);
  cinn_raise_last_error(context, cinn_find_layout(call));
  cinn_raise_last_error(context, cinn_refuse_overlaps(run));
  take_fingerprint(self);
  if (entry_of(self)->graph->updates.count) cinn_session_meet(context, &self->session); // a refused call writes nothing
  bool has_missed;
  cinn_raise_last_error(context, cinn_run_steps(run, NULL, &has_missed));
  wait_for_stage(context, run);
}

static cinn_communicator *ranks_of(cinn_function *function) {
  return function->planner->jit->compiler.options.communicator;
}

static cinn_status call(cinn_function *function, cinn_invocation *invocation) {
  if (invocation->types) return cinn_refuse_mesh(function->module, "a call with whole tensors");
  if (!ranks_of(function)) return cinn_refuse_mesh(function->module, "a call with no communicator");
  mesh_call self = {
      {&function->planner->callee, .call = invocation},
      .session = {ranks_of(function),
                  .mismatch = "they do not all call one function, with the same whole shapes and scalars"}};
  return cinn_session_run(&self.session, run_stages, &self);
}

static cinn_status refuse(cinn_function *function, cinn_status status) {
  return ranks_of(function) ? cinn_communicator_agree(ranks_of(function), status, NULL) : status;
}

static void destroy(cinn_function *function) {
  cinn_communicator *ranks = ranks_of(function);
  cinn_jit_destroy(function);
  cinn_communicator_release(ranks);
}

cinn_status cinn_mesh_open(cinn_function *function) {
  static const cinn_function_kind kind = {call, cinn_jit_take_fault, cinn_jit_prepare, cinn_jit_count, destroy, refuse};
  static const cinn_provider provider = {.load = cinn_jit_load, .do_host_work = exchange, .report = report};
  const cinn_mesh *mesh = function->module->program->mesh;
  cinn_communicator *given = ranks_of(function);
  if (given && given->own.count != mesh->ranks)
    return cinn_fail(cinn_api_error(), CINN_BAD_INPUT, mesh->at, "the mesh needs %d rank%s, but is run on %d",
                     mesh->ranks, mesh->ranks == 1 ? "" : "s", given->own.count);
  function->kind = &kind;
  function->planner->callee.provider = &provider;
  function->planner->partitions = true;
  if (given) given->references++;
  if (given || mesh->ranks > 1) return CINN_OK;
  return cinn_communicator_of(NULL, NULL, &function->planner->jit->compiler.options.communicator);
}
