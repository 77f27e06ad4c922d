// Describing a caller's tensors for the IR.
#include "api/plans/planner.h"

#include <string.h>

typedef struct sample_state {
  cinn_sample sample;
  const cinn_planner *planner;
  const cinn_tensor *inputs;
  void *stream;
  bool cannot_wait;
  cinn_context *home;
  const void **fetched; // small inputs, which every plan in the table may ask for
} sample_state;

static void fetch(cinn_context *context, void *argument, int parameter, void *out, size_t size) {
  sample_state *state = argument;
  if (state->fetched[parameter]) {
    memcpy(out, state->fetched[parameter], size);
    return;
  }
  cinn_device *device = state->planner->jit->function.device;
  const cinn_tensor *input = &state->inputs[parameter];
  const cinn_declaration *declared = &state->planner->module->program->parameters[parameter];
  if (!input->data ||
      (input->device.kind != CINN_MEMORY_HOST && (!device || !cinn_tensor_is_in(input, device->info.memory))))
    cinn_raise(context, CINN_BAD_INPUT, declared->at, "the values of %s are needed, and were not given on this device",
               cinn_display_name(context, declared->name));
  if (input->device.kind != CINN_MEMORY_HOST && (state->cannot_wait || cinn_is_capturing(device, state->stream)))
    cinn_raise(context, CINN_WOULD_COMPILE, declared->at, "the call would wait to read %s; pass it in host memory",
               cinn_display_name(context, declared->name));
  cinn_raise_on(context, cinn_copy_view(device, CINN_TO_HOST, input, out, state->stream, &context->error));
  void *copy = size <= CINN_LARGEST_FROZEN_INPUT ? cinn_arena_alloc(&state->home->arena, size) : NULL;
  if (copy) state->fetched[parameter] = memcpy(copy, out, size);
}

static cinn_argument argument_of(cinn_context *context, const cinn_declaration *declared, const cinn_tensor *input) {
  cinn_argument argument = {.rank = input->ndim};
  if (!cinn_type_of(input->dtype, &argument.type))
    cinn_raise(context, CINN_UNSUPPORTED, declared->at, "%s has a type that cinn lacks: code %d, %d bits, %d lanes",
               cinn_display_name(context, declared->name), input->dtype.code, input->dtype.bits, input->dtype.lanes);
  if (input->ndim < 0 || (input->ndim > 0 && !input->shape))
    cinn_raise(context, CINN_BAD_INPUT, declared->at, "%s has no shape", cinn_display_name(context, declared->name));
  if (input->ndim > CINN_MAX_RANK)
    cinn_raise(context, CINN_UNSUPPORTED, declared->at, "%s has rank %d, and %d is the most",
               cinn_display_name(context, declared->name), input->ndim, CINN_MAX_RANK);
  if (declared->kind != CINN_PARAMETER_TENSOR && (input->device.kind != CINN_MEMORY_HOST || !input->data))
    cinn_raise(context, CINN_BAD_INPUT, declared->at, "%s is passed by value, so it must be in host memory",
               cinn_display_name(context, declared->name));
  if (declared->kind == CINN_PARAMETER_DIM && argument.type != CINN_TYPE_I64)
    cinn_raise(context, CINN_BAD_INPUT, declared->at, "%s is a dim, so it must be an i64",
               cinn_display_name(context, declared->name));
  for (int axis = 0; axis < input->ndim; axis++) argument.shape[axis] = input->shape[axis];
  if (input->device.kind == CINN_MEMORY_HOST && cinn_tensor_is_row_major(input))
    argument.data = cinn_tensor_data(input);
  return argument;
}

cinn_sample *cinn_sample_of(cinn_context *context, const cinn_planner *planner, const cinn_tensor *inputs, int count,
                            void *stream) {
  const cinn_program *program = planner->module->program;
  if (count != program->parameter_count)
    cinn_raise(context, CINN_BAD_INPUT, (cinn_location){.source = program->source},
               "%s takes %d inputs, but was given %d", cinn_display_name(context, program->name),
               program->parameter_count, count);
  cinn_argument *arguments = CINN_ARRAY(context, cinn_argument, count);
  for (int i = 0; i < count; i++) arguments[i] = argument_of(context, &program->parameters[i], &inputs[i]);
  sample_state *state = CINN_NEW(context, sample_state);
  *state = (sample_state){{.arguments = arguments, .fetch = fetch, .state = state},
                          planner,
                          inputs,
                          stream,
                          false,
                          context,
                          CINN_ARRAY(context, const void *, count)};
  return &state->sample;
}

const cinn_sample *cinn_sample_of_call(cinn_context *context, const cinn_planner *planner,
                                       const cinn_invocation *call) {
  cinn_sample *sample = cinn_sample_of(context, planner, call->inputs, call->input_count, call->options->stream);
  ((sample_state *)sample->state)->cannot_wait = call->options->no_compile;
  sample->seed = call->seed;
  sample->data_sizes = call->data_sizes;
  sample->data_size_count = call->data_size_count;
  return sample;
}

cinn_frame *cinn_measure_sample(cinn_context *context, const cinn_entry *entry, const cinn_sample *sample) {
  const cinn_routine *routine = &entry->routine;
  const cinn_callee *callee = &entry->planner->callee;
  int64_t *given = CINN_ARRAY(context, int64_t, routine->given_count);
  cinn_frame *frame = CINN_NEW(context, cinn_frame);
  *frame = (cinn_frame){.given = given,
                        .arguments = CINN_ARRAY(context, uint64_t, callee->input_count + routine->output_count + 1),
                        .strides = CINN_ARRAY(context, int64_t, routine->given_count + routine->output_size_count),
                        .processors = callee->processors,
                        .output_sizes = CINN_ARRAY(context, int64_t, routine->output_size_count)};
  for (int i = 0; i < callee->input_count; i++) {
    const cinn_argument *argument = &sample->arguments[i];
    if (routine->ports[i].kind == CINN_INPUT_DIM) memcpy(given++, argument->data, sizeof *given);
    for (int axis = 0; axis < argument->rank; axis++) *given++ = argument->shape[axis];
  }
  if (routine->executable.form.measure(frame) != 0)
    cinn_raise(context, CINN_BAD_INPUT, (cinn_location){.source = entry->planner->module->program->source},
               "at these shapes, the size of a tensor or of the workspace overflows 64 bits");
  return frame;
}
