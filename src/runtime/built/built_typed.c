// The functions of a built library's header take no handle: each device's instance is opened at its first use.
#include "base/fork_gate.h"
#include "runtime/built/instance.h"

#include <string.h>

enum { MOST_DEVICES = 64 };

static _Atomic(cinn_instance *) instances[MOST_DEVICES];
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;

static cinn_status open_once(const cinn_built_library *library, int device, cinn_instance **instance) {
  cinn_lock(&opening);
  *instance = instances[device];
  cinn_status status = *instance ? CINN_OK : cinn_built_open(library, NULL, device, 0, instance);
  if (status == CINN_OK) instances[device] = *instance;
  cinn_unlock(&opening);
  return status;
}

cinn_status cinn_typed_enter(const cinn_built_library *library, const void *given, cinn_built_options *options,
                             cinn_instance **instance) {
  *options = (cinn_built_options){0};
  size_t size = 0;
  if (given) memcpy(&size, given, sizeof size);
  if (given && (size < sizeof size || size > sizeof *options))
    return CINN_BUILT_FAIL(CINN_BAD_INPUT, "the options give their size as %zu: set it to their sizeof", size);
  if (given) memcpy(options, given, size);
  if (options->device < 0 || options->device >= MOST_DEVICES)
    return CINN_BUILT_FAIL(CINN_BAD_INPUT, "there is no device %d", options->device);
  *instance = instances[options->device];
  return *instance ? CINN_OK : open_once(library, options->device, instance);
}

static bool measure_stages(const cinn_routine *routine, const cinn_frame *frame) {
  size_t count = (size_t)routine->output_size_count;
  CINN_LOCAL_ARRAY(int64_t, values, (size_t)routine->steps.value_count);
  if (!values || ((cinn_loaded_plan *)routine)->built->check(frame->given, NULL, 0, NULL, values) != CINN_OK)
    return false;
  memcpy(frame->output_sizes, values + routine->steps.value_count - count, count * sizeof *values);
  return true;
}

// The first plan of this layout that takes the sizes fills in the frame.
static bool measure(const cinn_callee *callee, cinn_views layout, cinn_frame *frame) {
  frame->processors = callee->processors;
  for (const cinn_routine *routine = callee->routines; routine; routine = routine->next)
    if (routine->layout == layout &&
        (cinn_has_stages(routine) ? measure_stages(routine, frame) : routine->executable.form.measure(frame) == 0))
      return true;
  return false;
}

typedef struct output_source {
  const cinn_typed_arguments *call;
  const uint64_t *addresses; // or NULL, to ask the caller's allocator
} output_source;

static cinn_status find_output(void *state, int output, const cinn_tensor_type *type, size_t bytes, void **memory) {
  const output_source *source = state;
  *memory = source->addresses ? (void *)(uintptr_t)source->addresses[output]
                              : source->call->allocate(source->call->state, output, type->shape, bytes);
  return *memory || !bytes || source->addresses ? CINN_OK : CINN_OUT_OF_MEMORY;
}

// The shapes of the outputs follow those of the inputs, in `output_sizes`.
static void describe_tensors(const cinn_loaded_function *function, const cinn_typed_arguments *call,
                             const int64_t *const *strides, const int64_t *output_sizes, cinn_tensor *tensors,
                             int count) {
  const int64_t *shape = call->given;
  for (int i = 0; i < count; i++) {
    const cinn_port *port = &function->built->ports[i];
    if (i == function->built->input_count) shape = output_sizes;
    if (port->kind == CINN_INPUT_TENSOR)
      tensors[i] = (cinn_tensor){(void *)(uintptr_t)call->arguments[i],
                                 function->instance->storage.device->info.memory,
                                 port->rank,
                                 port->dtype,
                                 (int64_t *)shape,
                                 .strides = strides ? (int64_t *)*strides++ : NULL};
    else
      tensors[i] = (cinn_tensor){(void *)&call->arguments[i], {CINN_MEMORY_HOST, 0}, .dtype = port->dtype};
    shape += port->rank + (port->kind == CINN_INPUT_DIM);
  }
}

cinn_status cinn_typed_call(const cinn_built_library *library, const cinn_typed_arguments *call, const void *options) {
  cinn_built_options chosen;
  cinn_instance *instance;
  CINN_TRY(cinn_typed_enter(library, options, &chosen, &instance));
  cinn_loaded_function *function = &instance->functions[call->function];
  const cinn_routine *first = function->callee.routines;
  bool allocates = first->steps.data_size_count > 0;
  if (allocates && !call->allocate && first->output_count)
    return CINN_BUILT_FAIL(CINN_BAD_INPUT, "%s: a size depends on data, so it needs an allocator",
                           function->built->name);
  // Only outputs with strides need their shapes ahead. The runner asks for the others once it has measured them.
  int inputs = function->built->input_count, outputs = allocates || !chosen.strides ? 0 : first->output_count;
  CINN_LOCAL_ARRAY(cinn_tensor, tensors, (size_t)(inputs + outputs));
  CINN_LOCAL_ARRAY(int64_t, sizes, (size_t)first->output_size_count);
  if (!tensors || !sizes) return cinn_out_of_memory(cinn_built_error());
  if (outputs && !measure(&function->callee, CINN_VIEWS_NONE, &(cinn_frame){call->given, .output_sizes = sizes}))
    return cinn_refuse_sizes(function, call->given, NULL, 0);
  describe_tensors(function, call, chosen.strides, sizes, tensors, inputs + outputs);
  cinn_call_options how = {.size = sizeof how,
                           .stream = chosen.stream,
                           .allocate = outputs ? NULL : find_output,
                           .allocate_state = &(output_source){call, allocates ? NULL : call->arguments + inputs},
                           .workspace = chosen.workspace,
                           .workspace_bytes = chosen.workspace_bytes,
                           .seed = chosen.seed};
  cinn_invocation invocation = {tensors, tensors + inputs, inputs, outputs, &how, .error = cinn_built_error()};
  invocation.is_captured = (instance->storage.fault_pages || first->draws || cinn_has_stages(first)) &&
                           cinn_is_capturing(instance->storage.device, chosen.stream);
  return cinn_run(&function->callee, &invocation);
}

cinn_status cinn_typed_sizes(const cinn_built_library *library, int index, const int64_t *given, int64_t *const *shapes,
                             size_t *workspace_bytes, const void *options) {
  cinn_built_options chosen;
  cinn_instance *instance;
  CINN_TRY(cinn_typed_enter(library, options, &chosen, &instance));
  const cinn_loaded_function *function = &instance->functions[index];
  const cinn_routine *first = function->callee.routines;
  size_t count = (size_t)first->output_size_count, stride_count = count + (size_t)first->given_count, bytes = 0;
  CINN_LOCAL_ARRAY(int64_t, sizes, count + stride_count);
  if (!sizes) return cinn_out_of_memory(cinn_built_error());
  cinn_frame frame = {given, .strides = memset(sizes + count, 0, stride_count * sizeof *sizes), .output_sizes = sizes};
  cinn_views layout = CINN_VIEWS_NONE;
  for (; measure(&function->callee, layout, &frame); layout++)
    if ((size_t)frame.workspace_bytes > bytes) bytes = (size_t)frame.workspace_bytes;
  if (layout == CINN_VIEWS_NONE) return cinn_refuse_sizes(function, given, NULL, 0);
  const cinn_port *port = first->ports + function->built->input_count;
  for (int i = 0; i < first->output_count; i++, sizes += port++->rank)
    if (shapes[i]) memcpy(shapes[i], sizes, (size_t)port->rank * sizeof *sizes);
  if (workspace_bytes) *workspace_bytes = bytes;
  return CINN_OK;
}

void cinn_typed_release(void) {
  for (int i = 0; i < MOST_DEVICES; i++) {
    cinn_instance *instance = atomic_exchange(&instances[i], NULL);
    if (instance) cinn_built_close(instance);
  }
}
