// One rank's part in a call: its stages in turn, with a collective after each but the last.
#include "api/mesh/mesh.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

typedef struct mesh_call {
  cinn_session session;
  cinn_function *function;
  const cinn_tensor *inputs, *outputs;
  int input_count, output_count;
  const cinn_call_options *given;
  cinn_call_options options;
  cinn_context *context;
  cinn_entry *entry;
  int64_t *values;
  cinn_tensor *parameters; // of the local graph
  cinn_tensor **results;   // by stage
  int *parameter_ends, **result_ends;
  int stage;
  cinn_tally tally;
  char *report;
} mesh_call;

// The inputs.

static bool has_shape(const cinn_tensor *tensor, const cinn_tensor_type *type, const int64_t *shape) {
  return cinn_dtype_equal(tensor->dtype, type->dtype) && tensor->ndim == type->ndim &&
         (!type->ndim || (tensor->shape && !memcmp(tensor->shape, shape, (size_t)type->ndim * sizeof *shape)));
}

// The whole inputs have data only where this rank has all of it.
static const cinn_sample *whole_sample(const mesh_call *call) {
  cinn_context *context = call->context;
  cinn_tensor *wholes = CINN_ARRAY(context, cinn_tensor, call->input_count);
  for (int i = 0; i < call->input_count && call->input_count == call->function->input_count; i++) {
    const cinn_tensor_type *type = &call->options.shards[i].whole;
    wholes[i] = call->inputs[i];
    if (type->ndim < 0 || type->ndim > CINN_MAX_RANK)
      cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "shard %d is not one from cinn_locate_shards", i);
    if (has_shape(&call->inputs[i], type, type->shape)) continue;
    wholes[i] = (cinn_tensor){NULL, {CINN_MEMORY_HOST, 0}, type->ndim, type->dtype, .shape = (int64_t *)type->shape};
  }
  return cinn_sample_of(context, call->function, wholes, call->input_count, call->options.stream);
}

static void check_inputs(const mesh_call *call) {
  const cinn_graph *graph = call->entry->graph;
  for (int i = 0; i < call->input_count; i++) {
    const cinn_tensor *input = &call->inputs[i];
    cinn_shard shard = cinn_mesh_shard(call->function, graph, i, call->values);
    if (has_shape(input, &shard.whole, shard.shape)) continue;
    char given[256], needed[256], whole[256];
    cinn_describe_type(input->dtype, input->ndim, input->shape, given, sizeof given);
    cinn_describe_type(shard.whole.dtype, shard.whole.ndim, shard.shape, needed, sizeof needed);
    cinn_describe_type(shard.whole.dtype, shard.whole.ndim, shard.whole.shape, whole, sizeof whole);
    const cinn_parameter *parameter = &graph->parameters.items[i];
    cinn_raise(call->context, CINN_BAD_INPUT, parameter->at, "%s is %s, but a shard of %s is %s",
               cinn_display_name(call->context, parameter->name), given, whole, needed);
  }
}

// All that decides what the ranks exchange, and the scalars, which are cheap to compare as well.
static void take_fingerprint(mesh_call *call) {
  cinn_session *session = &call->session;
  const cinn_graph *graph = call->entry->graph;
  const cinn_source *source = call->function->module->program->source;
  cinn_session_mix(session, graph->name, strlen(graph->name));
  cinn_session_mix(session, &source->size, sizeof source->size);
  for (int i = 0; i < call->input_count; i++) {
    const cinn_tensor_type *type = &call->options.shards[i].whole;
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

// Memory between stages. Each stage is waited for, so a buffer is free once its last reader has been called.

static void *take_buffer(const mesh_call *call, size_t bytes, int last_stage) {
  cinn_context *context = call->context;
  cinn_device *device = call->function->device;
  cinn_mesh_state *state = call->function->mesh;
  cinn_mesh_buffer *best = NULL; // the smallest that is large enough, else the largest
  for (cinn_mesh_buffer *buffer = state->buffers; buffer; buffer = buffer->next) {
    if (buffer->last_stage >= call->stage) continue;
    if (!best ||
        (best->bytes < bytes ? buffer->bytes > best->bytes : buffer->bytes >= bytes && buffer->bytes < best->bytes))
      best = buffer;
  }
  if (!best) {
    best = calloc(1, sizeof *best);
    if (!best) cinn_raise(context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
    best->next = state->buffers;
    state->buffers = best;
  }
  if (best->bytes < bytes) {
    void *memory = best->memory;
    call->function->storage.workspace_bytes -= best->bytes;
    best->memory = NULL;
    best->bytes = 0;
    if (memory) cinn_raise_on(context, device->backend->free(device, memory, &context->error));
    cinn_raise_on(context, device->backend->allocate(device, bytes, &memory, &context->error));
    best->memory = memory;
    best->bytes = bytes;
    call->function->storage.workspace_bytes += bytes;
  }
  best->last_stage = last_stage > call->stage ? last_stage : call->stage;
  return best->memory;
}

// The last stage to read each exchange's result and each stage's. What only an exchange reads is left at 0.
static void find_last_readers(mesh_call *call) {
  call->parameter_ends = CINN_ARRAY(call->context, int, call->input_count + call->entry->stage_count);
  call->result_ends = CINN_ARRAY(call->context, int *, call->entry->stage_count);
  for (int number = 0; number < call->entry->stage_count; number++) {
    const cinn_stage *stage = call->entry->stages[number].stage;
    call->result_ends[number] = CINN_ARRAY(call->context, int, stage->results.count);
    CINN_EACH (feed, stage->feeds) {
      if (feed->kind == CINN_FEED_CALLER) call->parameter_ends[feed->index] = number;
      if (feed->kind == CINN_FEED_STAGE) call->result_ends[feed->stage][feed->index] = number;
    }
  }
}

static size_t bytes_of(cinn_context *context, const cinn_tensor *tensor) {
  cinn_argument argument = {.rank = tensor->ndim};
  cinn_type_of(tensor->dtype, &argument.type);
  memcpy(argument.shape, tensor->shape, (size_t)tensor->ndim * sizeof *tensor->shape);
  return cinn_argument_bytes(context, &argument);
}

static cinn_tensor make_room(const mesh_call *call, const cinn_node *node, int last_stage) {
  cinn_tensor tensor = {.device = call->function->device->info.memory,
                        .ndim = node->shape.rank,
                        .dtype = cinn_dtype_of(node->type),
                        .shape = CINN_ARRAY(call->context, int64_t, node->shape.rank)};
  for (int k = 0; k < tensor.ndim; k++)
    if (!cinn_dim_evaluate(node->shape.dims[k], call->values, &tensor.shape[k]))
      cinn_raise(call->context, CINN_BAD_INPUT, node->at, "a size overflows 64 bits");
  size_t bytes = bytes_of(call->context, &tensor);
  if (bytes) tensor.data = take_buffer(call, bytes, last_stage);
  return tensor;
}

// Stages and exchanges.

static void run_stage(mesh_call *call) {
  cinn_context *context = call->context;
  const cinn_stage_function *own = &call->entry->stages[call->stage];
  const cinn_stage *stage = own->stage;
  cinn_call_options options = call->options;
  options.size = sizeof options;
  options.report = NULL;
  const cinn_tensor *outputs = call->outputs;
  int count = call->output_count;
  if (!stage->is_last) {
    count = stage->results.count;
    outputs = call->results[call->stage] = CINN_ARRAY(context, cinn_tensor, count);
    for (int i = 0; i < count; i++)
      call->results[call->stage][i] = make_room(call, stage->results.items[i], call->result_ends[call->stage][i]);
    options.allocate = NULL;
  }
  const cinn_tensor *inputs = cinn_stage_inputs(context, stage, call->parameters, call->results, call->values);
  cinn_raise_last_error(context, cinn_call_stage(own->function, inputs, stage->feeds.count, outputs, count, &options,
                                                 call->options.report ? &call->tally : NULL));
  cinn_raise_last_error(context, cinn_synchronize(own->function, options.stream));
}

static char *staging_memory(const mesh_call *call, size_t bytes) {
  cinn_mesh_state *state = call->function->mesh;
  if (state->staging_bytes >= bytes) return state->staging;
  free(state->staging);
  state->staging = malloc(bytes);
  state->staging_bytes = state->staging ? bytes : 0;
  if (!state->staging)
    cinn_raise(call->context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory to stage %zu bytes on the host", bytes);
  return state->staging;
}

static void copy(const mesh_call *call, cinn_direction direction, void *to, const void *from, size_t bytes) {
  cinn_device *device = call->function->device;
  cinn_raise_on(call->context,
                device->backend->copy(device, direction, to, from, bytes, call->options.stream, &call->context->error));
}

static cinn_combine combine_of(cinn_op op) {
  return op == CINN_OP_ADD   ? CINN_BY_SUM
         : op == CINN_OP_MUL ? CINN_BY_PRODUCT
         : op == CINN_OP_MIN ? CINN_BY_MIN
                             : CINN_BY_MAX;
}

static void run_exchange(mesh_call *call) {
  cinn_context *context = call->context;
  const cinn_partition *partition = call->entry->graph->partition;
  const cinn_exchange *exchange = &partition->exchanges.items[call->stage];
  const cinn_communicator *ranks = call->session.communicator;
  const cinn_device_info *device = &call->function->device->info;
  int index = exchange->received->parameter, size = partition->mesh->sizes[exchange->axis];
  const cinn_tensor *sent = call->results[call->stage], *received = &call->parameters[index];
  call->parameters[index] = make_room(call, exchange->received, call->parameter_ends[index]);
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
    char *staging = staging_memory(call, sent_bytes + received_bytes);
    copy(call, CINN_TO_HOST, staging, sent->data, sent_bytes);
    job.send = staging;
    job.receive = staging + sent_bytes;
  }
  cinn_session_mix(&call->session, &count, sizeof count);
  cinn_session_meet(context, &call->session);
  cinn_session_check(context, &call->session, ranks->table->exchange(ranks->own.state, &job, &context->error));
  if (!is_direct) copy(call, CINN_TO_DEVICE, received->data, job.receive, received_bytes);
}

static void check_arguments(mesh_call *call) {
  cinn_context *context = call->context;
  cinn_raise_last_error(context, cinn_api_options(&call->options, sizeof call->options, call->given));
  if (call->options.report) *call->options.report = NULL;
  if (!call->function->device || call->input_count < 0 || (call->input_count && !call->inputs) ||
      (call->output_count && !call->outputs))
    cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "cinn_call: bad argument: needs a device, inputs and outputs");
  if (call->input_count && !call->options.shards)
    cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "a call on a mesh needs the shards from cinn_locate_shards");
  if (cinn_is_restrained(call->function, &call->options))
    cinn_raise(context, CINN_WOULD_COMPILE, CINN_NOWHERE, "a call on a mesh waits for the other ranks");
}

static void run(cinn_context *context, void *argument) {
  mesh_call *call = argument;
  call->context = call->tally.context = context;
  check_arguments(call);
  const cinn_sample *sample = whole_sample(call);
  call->entry = cinn_mesh_entry(context, call->function, sample, &call->values);
  check_inputs(call);
  take_fingerprint(call);
  find_last_readers(call);
  call->parameters = CINN_ARRAY(context, cinn_tensor, call->entry->graph->partition->local->parameters.count);
  for (int i = 0; i < call->input_count; i++) call->parameters[i] = call->inputs[i];
  call->results = CINN_ARRAY(context, cinn_tensor *, call->entry->stage_count);
  for (cinn_mesh_buffer *buffer = call->function->mesh->buffers; buffer; buffer = buffer->next) buffer->last_stage = -1;
  if (call->entry->graph->updates.count) cinn_session_meet(context, &call->session); // a refused call writes nothing
  for (; call->stage < call->entry->stage_count; call->stage++) {
    run_stage(call);
    if (call->stage + 1 < call->entry->stage_count) run_exchange(call);
  }
  cinn_function_lock(context, call->function);
  call->entry->has_served = true;
  if (call->options.report) call->report = cinn_tally_report(&call->tally, call->entry, sample);
}

cinn_status cinn_mesh_call(cinn_function *function, const cinn_tensor *inputs, int input_count,
                           const cinn_tensor *outputs, int output_count, const cinn_call_options *options) {
  if (!function->mesh->communicator) return cinn_refuse_mesh(function->module, "a call with no communicator");
  mesh_call call = {
      .session = {function->mesh->communicator, .mismatch = "they do not all call one function, with the same whole "
                                                            "shapes and scalars"},
      .function = function,
      .inputs = inputs,
      .outputs = outputs,
      .input_count = input_count,
      .output_count = output_count,
      .given = options};
  cinn_status status = cinn_session_run(&call.session, run, &call);
  if (status == CINN_OK && call.options.report)
    *call.options.report = call.report;
  else
    free(call.report);
  return status;
}
