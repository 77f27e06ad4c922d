#include "ir/builder.h"
#include "ir/sharding/partition.h"

#include <string.h>

size_t cinn_argument_bytes(cinn_context *context, const cinn_argument *argument) {
  int64_t bytes = cinn_type_bytes(argument->type);
  bool fits = true, empty = false;
  for (int k = 0; k < argument->rank; k++) {
    if (argument->shape[k] < 0) cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "a tensor has a negative size");
    empty |= argument->shape[k] == 0;
    fits &= cinn_checked_mul(bytes, argument->shape[k], &bytes);
  }
  if (!fits && !empty) cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "a tensor's size overflows 64 bits");
  return empty ? 0 : (size_t)cinn_packed_bytes(argument->type, bytes);
}

const void *cinn_sample_data(cinn_context *context, const cinn_sample *sample, int parameter) {
  const cinn_argument *argument = &sample->arguments[parameter];
  if (argument->data) return argument->data;
  size_t size = cinn_argument_bytes(context, argument);
  if (size && !sample->fetch)
    cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "the values of input %d are needed, but were not given",
               parameter);
  void *data = cinn_alloc(context, size, 1);
  if (size) sample->fetch(context, sample->state, parameter, data, size);
  return data;
}

typedef struct attempt {
  const cinn_program *program;
  cinn_graph *graph;
} attempt;

static void run_attempt(cinn_context *context, void *argument) {
  attempt *self = argument;
  self->program->build(self->program, self->graph);
  CINN_ENSURE(context, self->graph->parameters.count == self->program->parameter_count);
  cinn_request request = self->graph->builder->request;
  cinn_graph_finish(self->graph);
  if (request.partition) cinn_graph_partition(self->graph, self->program->mesh, &request);
}

static bool starts_with_name(const cinn_error *error, const cinn_source *file) {
  return !file || !strncmp(error->message, file->name, strnlen(file->name, CINN_MESSAGE_BYTES / 4));
}

static cinn_graph *build_once(cinn_context *context, const cinn_program *program, const cinn_request *request,
                              bool loose, bool unrolls) {
  cinn_graph *graph = cinn_graph_new(context, program->name);
  if (request) graph->builder->request = *request;
  graph->builder->loose = loose;
  graph->builder->unrolls = unrolls;
  graph->builder->is_limited = true;
  graph->builder->is_body = program->is_body;
  graph->at.source = program->source;
  cinn_status status = cinn_protect(context, run_attempt, &(attempt){program, graph});
  if (status == CINN_OK) return graph;
  if (status == CINN_UNSUPPORTED && graph->builder->unrolls && !unrolls)
    return build_once(context, program, request, loose, true);
  if (graph->builder->guessed && graph->builder->request.sample &&
      (status == CINN_BAD_INPUT || status == CINN_UNSUPPORTED)) {
    cinn_graph_abandon(graph);
    return graph;
  }
  // Arithmetic on dims does not know where it is.
  if (status != CINN_OUT_OF_MEMORY && status != CINN_INTERRUPTED &&
      !starts_with_name(&context->error, program->source) && !starts_with_name(&context->error, graph->at.source))
    cinn_raise(context, status, graph->at, "%s", context->error.message);
  cinn_reraise(context);
}

cinn_graph *cinn_program_build(cinn_context *context, const cinn_program *program, const cinn_request *request) {
  cinn_graph *graph = build_once(context, program, request, false, false);
  // Guards made before the first broadcast that disagreed would multiply the plans.
  if (graph->builder->loose && graph->builder->guarded_equal)
    graph = build_once(context, program, request, true, graph->builder->unrolls);
  return graph;
}
