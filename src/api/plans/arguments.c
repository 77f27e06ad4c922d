// Callers' tensors: checking them, and turning them into samples for the IR and frames for the host program.
#include "api/call/function.h"

#include <string.h>

typedef struct sample_state {
  cinn_sample sample;
  cinn_function *function;
  const cinn_tensor *inputs;
  void *stream;
  bool cannot_wait;
  cinn_context *home;
  const void **fetched; // small inputs, which every plan in the table may ask for
} sample_state;

static bool is_in(const cinn_tensor *tensor, cinn_memory memory) {
  return tensor->device.kind == memory.kind &&
         (memory.kind == CINN_MEMORY_HOST || tensor->device.ordinal == memory.ordinal);
}

static void fetch(cinn_context *context, void *argument, int parameter, void *out, size_t size) {
  sample_state *state = argument;
  if (state->fetched[parameter]) {
    memcpy(out, state->fetched[parameter], size);
    return;
  }
  cinn_device *device = state->function->device;
  const cinn_tensor *input = &state->inputs[parameter];
  const cinn_declaration *declared = &state->function->module->program->parameters[parameter];
  if (!input->data || (input->device.kind != CINN_MEMORY_HOST && (!device || !is_in(input, device->info.memory))))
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
  const char *name = cinn_display_name(context, declared->name);
  if (!cinn_type_of(input->dtype, &argument.type))
    cinn_raise(context, CINN_UNSUPPORTED, declared->at, "%s has a type that cinn lacks: code %d, %d bits, %d lanes",
               name, input->dtype.code, input->dtype.bits, input->dtype.lanes);
  if (input->ndim < 0 || (input->ndim > 0 && !input->shape))
    cinn_raise(context, CINN_BAD_INPUT, declared->at, "%s has no shape", name);
  if (input->ndim > CINN_MAX_RANK)
    cinn_raise(context, CINN_UNSUPPORTED, declared->at, "%s has rank %d, and %d is the most", name, input->ndim,
               CINN_MAX_RANK);
  if (declared->kind != CINN_PARAMETER_TENSOR && (input->device.kind != CINN_MEMORY_HOST || !input->data))
    cinn_raise(context, CINN_BAD_INPUT, declared->at, "%s is passed by value, so it must be in host memory", name);
  if (declared->kind == CINN_PARAMETER_DIM && argument.type != CINN_TYPE_I64)
    cinn_raise(context, CINN_BAD_INPUT, declared->at, "%s is a dim, so it must be an i64", name);
  for (int axis = 0; axis < input->ndim; axis++) argument.shape[axis] = input->shape[axis];
  if (input->device.kind == CINN_MEMORY_HOST && cinn_tensor_is_row_major(input))
    argument.data = cinn_tensor_data(input);
  return argument;
}

const cinn_sample *cinn_sample_of(cinn_context *context, cinn_function *function, const cinn_tensor *inputs, int count,
                                  void *stream) {
  const cinn_program *program = function->module->program;
  if (count != program->parameter_count)
    cinn_raise(context, CINN_BAD_INPUT, (cinn_location){.source = program->source},
               "%s takes %d inputs, but was given %d", cinn_display_name(context, program->name),
               program->parameter_count, count);
  cinn_argument *arguments = CINN_ARRAY(context, cinn_argument, count);
  for (int i = 0; i < count; i++) arguments[i] = argument_of(context, &program->parameters[i], &inputs[i]);
  sample_state *state = CINN_NEW(context, sample_state);
  *state = (sample_state){{.arguments = arguments, .fetch = fetch, .state = state},
                          function,
                          inputs,
                          stream,
                          false,
                          context,
                          CINN_ARRAY(context, const void *, count)};
  return &state->sample;
}

void cinn_sample_forbid_waiting(const cinn_sample *sample) { ((sample_state *)sample->state)->cannot_wait = true; }

static bool is_empty(const cinn_tensor *tensor) {
  for (int axis = 0; axis < tensor->ndim; axis++)
    if (tensor->shape[axis] == 0) return true;
  return false;
}

// Why a kernel cannot use the tensor's address, or NULL. A CPU reads anywhere, as weights in a mapped file need.
static inline const char *unfit_for_kernels(const cinn_function *function, const cinn_tensor *tensor, bool written) {
  bool aligned = !((uintptr_t)cinn_tensor_data(tensor) & (tensor->dtype.bits / 8 - 1u));
  const char *problem = !is_in(tensor, function->device->info.memory) ? "is not in the memory of the function's device"
                        : !tensor->data                               ? "has no data"
                        : !aligned && (written || tensor->device.kind != CINN_MEMORY_HOST)
                            ? "is not aligned to the size of its elements"
                            : NULL;
  return problem && !is_empty(tensor) ? problem : NULL;
}

static inline const char *unfit_for_writing(const cinn_function *function, const cinn_tensor *tensor) {
  return tensor->strides && cinn_repeats_elements(tensor) ? "is written, so no axis of it can have stride 0"
                                                          : unfit_for_kernels(function, tensor, true);
}

static uint64_t scalar_bits(const cinn_tensor *tensor) {
  const void *data = cinn_tensor_data(tensor);
  uint64_t bits = 0;
  switch (tensor->dtype.bits) { // constant sizes make plain loads
  case 8: memcpy(&bits, data, 1); break;
  case 16: memcpy(&bits, data, 2); break;
  case 32: memcpy(&bits, data, 4); break;
  default: memcpy(&bits, data, 8); break;
  }
  return bits;
}

static bool has_shape(const cinn_tensor *tensor, const cinn_port *port, const int64_t *sizes) {
  if (!cinn_dtype_equal(tensor->dtype, port->dtype) || tensor->ndim != port->rank || (port->rank && !tensor->shape))
    return false;
  for (int axis = 0; axis < port->rank; axis++)
    if (tensor->shape[axis] != sizes[axis]) return false;
  return true;
}

static __attribute__((cold)) cinn_status wrong_output(int index, const cinn_tensor *output, const cinn_port *port,
                                                      const int64_t *sizes, cinn_error *error) {
  char given[256], needed[256];
  cinn_describe_type(output->dtype, output->ndim, output->shape, given, sizeof given);
  cinn_describe_type(port->dtype, port->rank, sizes, needed, sizeof needed);
  return cinn_fail(error, CINN_BAD_INPUT, CINN_NOWHERE, "output %d is %s, but must be %s", index, given, needed);
}

cinn_status cinn_bind_arguments(const cinn_function *function, const cinn_entry *entry, const cinn_tensor *inputs,
                                const cinn_tensor *outputs, int output_count, const int64_t *sizes, uint64_t *arguments,
                                cinn_error *error) {
  for (int i = 0; i < function->input_count; i++) {
    const cinn_port *port = &entry->inputs[i];
    const char *problem = port->in_kernels ? unfit_for_kernels(function, &inputs[i], false) : NULL;
    if (port->inout && !problem) problem = unfit_for_writing(function, &inputs[i]);
    if (problem) {
      const cinn_declaration *declared = &function->module->program->parameters[i];
      return cinn_fail(error, CINN_BAD_INPUT, declared->at, "%s %s", declared->name, problem);
    }
    *arguments++ =
        port->kind == CINN_PARAMETER_TENSOR ? (uintptr_t)cinn_tensor_data(&inputs[i]) : scalar_bits(&inputs[i]);
  }
  if (output_count != entry->output_count)
    return cinn_fail(error, CINN_BAD_INPUT, CINN_NOWHERE, "the function has %d outputs, but was given %d",
                     entry->output_count, output_count);
  for (int i = 0; i < output_count; sizes += entry->outputs[i++].rank) {
    const cinn_tensor *output = &outputs[i];
    if (!has_shape(output, &entry->outputs[i], sizes)) return wrong_output(i, output, &entry->outputs[i], sizes, error);
    const char *problem = unfit_for_writing(function, output);
    if (problem) return cinn_fail(error, CINN_BAD_INPUT, CINN_NOWHERE, "output %d %s", i, problem);
    *arguments++ = (uintptr_t)cinn_tensor_data(output);
  }
  return CINN_OK;
}

cinn_status cinn_bind_workspace(cinn_function *function, const cinn_call_options *options, cinn_frame *frame,
                                cinn_error *error) {
  size_t bytes = (size_t)frame->workspace_bytes;
  if (options->workspace) return cinn_frame_use_workspace(frame, options->workspace, options->workspace_bytes, error);
  if (cinn_workspace_holds(&function->storage, options->stream, bytes) || !cinn_is_restrained(function, options))
    return CINN_OK;
  return cinn_fail(error, CINN_WOULD_COMPILE, CINN_NOWHERE, "the call would allocate a workspace of %zu bytes", bytes);
}

void cinn_bind_strides(const cinn_function *function, const cinn_entry *entry, const cinn_tensor *inputs,
                       const cinn_tensor *outputs, int output_count, int64_t *strides) {
  for (int i = 0; i < function->input_count; i++)
    strides = cinn_put_strides(&inputs[i], entry->inputs[i].rank, strides);
  for (int i = 0; i < entry->output_count; i++)
    strides = cinn_put_strides(i < output_count ? &outputs[i] : NULL, entry->outputs[i].rank, strides);
}

cinn_status cinn_allocate_outputs(const cinn_function *function, const cinn_entry *entry,
                                  const cinn_call_options *options, const int64_t *sizes, cinn_tensor *outputs,
                                  cinn_error *error) {
  for (int i = 0; i < entry->output_count; sizes += entry->outputs[i++].rank) {
    cinn_tensor_type type = {.dtype = entry->outputs[i].dtype, .ndim = entry->outputs[i].rank};
    size_t bytes = type.dtype.bits / 8;
    for (int axis = 0; axis < type.ndim; axis++) bytes *= (size_t)(type.shape[axis] = sizes[axis]);
    outputs[i] = (cinn_tensor){
        .device = function->device->info.memory, .ndim = type.ndim, .dtype = type.dtype, .shape = (int64_t *)sizes};
    cinn_status status = options->allocate(options->allocate_state, i, &type, bytes, &outputs[i].data);
    if (status != CINN_OK)
      return cinn_fail(error, status, CINN_NOWHERE, "the allocator gave no memory for the %zu bytes of output %d",
                       bytes, i);
  }
  return CINN_OK;
}

cinn_frame *cinn_measure_sample(cinn_context *context, const cinn_function *function, const cinn_entry *entry,
                                const cinn_sample *sample) {
  int64_t *given = CINN_ARRAY(context, int64_t, entry->given_count);
  cinn_frame *frame = CINN_NEW(context, cinn_frame);
  *frame = (cinn_frame){.given = given,
                        .arguments = CINN_ARRAY(context, uint64_t, function->input_count + entry->output_count),
                        .strides = CINN_ARRAY(context, int64_t, entry->given_count + entry->output_size_count),
                        .processors = function->processors,
                        .output_sizes = CINN_ARRAY(context, int64_t, entry->output_size_count)};
  for (int i = 0; i < function->input_count; i++) {
    const cinn_argument *argument = &sample->arguments[i];
    if (entry->inputs[i].kind == CINN_PARAMETER_DIM) memcpy(given++, argument->data, sizeof *given);
    for (int axis = 0; axis < argument->rank; axis++) *given++ = argument->shape[axis];
  }
  if (entry->executable.measure(frame) != 0)
    cinn_raise(context, CINN_BAD_INPUT, (cinn_location){.source = function->module->program->source},
               "at these shapes, the size of a tensor or of the workspace overflows 64 bits");
  return frame;
}
