// Calling a built library with tensors. The checks of their types and shapes are here, and all else is the library's.
#include "api/call/prebuilt.h"
#include "api/support/json.h"

#include <stdlib.h>
#include <string.h>

typedef struct cinn_prebuilt {
  const cinn_descriptor *library;
  const cinn_built_function *built;
  cinn_instance *instance;
  cinn_entry entry; // only its ports and counts
  CINN_VECTOR(int) served;
} cinn_prebuilt;

static cinn_status result(const cinn_prebuilt *self, cinn_status status) {
  return status == CINN_OK ? status : cinn_api_fail(status, "%s", self->library->last_error());
}

static void describe_ports(cinn_context *context, void *argument) {
  static const cinn_parameter_kind kinds[] = {[CINN_INPUT_TENSOR] = CINN_PARAMETER_TENSOR,
                                              [CINN_INPUT_SCALAR] = CINN_PARAMETER_SCALAR,
                                              [CINN_INPUT_DIM] = CINN_PARAMETER_DIM};
  cinn_prebuilt *self = argument;
  const cinn_built_function *built = self->built;
  cinn_entry *entry = &self->entry;
  entry->inputs = CINN_ARRAY(context, cinn_port, built->input_count + built->output_count);
  entry->outputs = entry->inputs + built->input_count;
  entry->output_count = built->output_count;
  for (int i = 0; i < built->input_count + built->output_count; i++) {
    const cinn_built_port *port = &built->ports[i];
    entry->inputs[i] = (cinn_port){.dtype = port->dtype,
                                   .rank = port->rank,
                                   .kind = kinds[port->kind],
                                   .in_kernels = port->kind == CINN_INPUT_TENSOR,
                                   .inout = port->written};
    *(i < built->input_count ? &entry->given_count : &entry->output_size_count) +=
        port->rank + (port->kind == CINN_INPUT_DIM);
  }
}

cinn_status cinn_prebuilt_open(cinn_function *function) {
  const cinn_descriptor *library = function->module->descriptor;
  const cinn_built_function *built = &library->functions[function->module->built_index];
  const char *path = function->module->program->source->name;
  if (function->interprets && !built->outline_is_whole)
    return cinn_api_fail(CINN_UNSUPPORTED,
                         "%s holds too little of its model for the interpreter: check the source instead", path);
  if (function->interprets || !function->device) return CINN_OK;
  const cinn_device_info *device = &function->device->info;
  if (device->memory.kind != library->memory_kind)
    return cinn_api_fail(CINN_BAD_INPUT, "%s was built for %s, and cannot run on %s", path,
                         library->memory_kind == CINN_MEMORY_CUDA ? "cuda" : "cpu", device->kind);
  const cinn_compile_options *options = &function->options;
  if (options->rung != CINN_RUNG_SYMBOLIC || options->exact || options->batch_invariant)
    return cinn_api_fail(CINN_UNSUPPORTED, "the rung and the rounding of %s were fixed when it was built", path);
  cinn_prebuilt *self = function->prebuilt = calloc(1, sizeof *self);
  if (!self) return cinn_api_fail(CINN_OUT_OF_MEMORY, "out of memory");
  self->library = library;
  self->built = built;
  CINN_TRY(cinn_api_result(cinn_protect(&self->entry.context, describe_ports, self), &self->entry.context.error));
  return result(self, library->open(device->driver, device->memory.ordinal, device->processors, &self->instance));
}

void cinn_prebuilt_close(cinn_function *function) {
  cinn_prebuilt *self = function->prebuilt;
  if (self->instance) self->library->close(self->instance);
  cinn_context_release(&self->entry.context);
  free(self);
}

typedef struct input_list {
  cinn_function *function;
  const cinn_tensor *inputs;
  int count;
} input_list;

static void refuse_inputs(cinn_context *context, void *argument) {
  const input_list *list = argument;
  const cinn_sample *sample = cinn_sample_of(context, list->function, list->inputs, list->count, NULL);
  for (int i = 0; i < list->count; i++) {
    const cinn_declaration *declared = &list->function->module->program->parameters[i];
    const cinn_argument *given = &sample->arguments[i];
    if (given->type != declared->type || given->rank != declared->rank)
      cinn_raise(context, CINN_BAD_INPUT, declared->at, "%s has type %s and rank %d, but must have type %s and rank %d",
                 cinn_display_name(context, declared->name), cinn_type_name(given->type), given->rank,
                 cinn_type_name(declared->type), declared->rank);
  }
  cinn_raise(context, CINN_INTERNAL_ERROR, CINN_NOWHERE, "internal error: inputs that fit were refused");
}

// Fills `sizes` with the given sizes, and then the outputs'.
static cinn_status measure(cinn_function *function, const cinn_tensor *inputs, int count, int64_t *sizes) {
  const cinn_prebuilt *self = function->prebuilt;
  int64_t *next = sizes;
  bool fits = count == function->input_count;
  for (int i = 0; fits && i < count; i++) {
    const cinn_tensor *input = &inputs[i];
    const cinn_port *port = &self->entry.inputs[i];
    fits = cinn_dtype_equal(input->dtype, port->dtype) && input->ndim == port->rank && (!port->rank || input->shape) &&
           (port->kind == CINN_PARAMETER_TENSOR || (input->device.kind == CINN_MEMORY_HOST && input->data));
    if (fits && port->kind == CINN_PARAMETER_DIM) memcpy(next++, cinn_tensor_data(input), sizeof *next);
    for (int axis = 0; fits && axis < port->rank; axis++) *next++ = input->shape[axis];
  }
  if (!fits) return cinn_api_run(refuse_inputs, &(input_list){function, inputs, count});
  size_t workspace_bytes;
  return result(self,
                self->library->measure(self->instance, function->module->built_index, sizes, next, &workspace_bytes));
}

cinn_status cinn_prebuilt_output_types(cinn_function *function, const cinn_tensor *inputs, int input_count,
                                       cinn_tensor_type *types, int capacity, int *count) {
  const cinn_entry *entry = &function->prebuilt->entry;
  int64_t sizes[entry->given_count + entry->output_size_count + 1], *next = sizes + entry->given_count;
  CINN_TRY(measure(function, inputs, input_count, sizes));
  *count = entry->output_count;
  for (int i = 0; i < entry->output_count && i < capacity; next += types[i++].ndim) {
    types[i] = (cinn_tensor_type){.dtype = entry->outputs[i].dtype, .ndim = entry->outputs[i].rank};
    memcpy(types[i].shape, next, (size_t)types[i].ndim * sizeof *next);
  }
  return CINN_OK;
}

// Reports.

typedef struct launch_record {
  const char *name;
  int64_t sizes[4];
} launch_record;

typedef struct reported_call {
  cinn_built_report report; // first, so that `launched` finds the rest
  cinn_function *function;
  cinn_built_call *call;
  char **text;
  launch_record *launches; // from malloc, since nothing may be raised through the library
  int launch_count;
  bool short_of_memory;
} reported_call;

static void note_launch(cinn_built_report *report, const char *kernel, const int64_t *grid, const int64_t *block) {
  reported_call *job = (reported_call *)report;
  launch_record *launches = realloc(job->launches, ((size_t)job->launch_count + 1) * sizeof *launches);
  job->short_of_memory |= !launches;
  if (!launches) return;
  job->launches = launches;
  launches[job->launch_count++] = (launch_record){kernel, {grid[0], grid[1], block[0], block[1]}};
}

static void note_plan(cinn_context *context, void *argument) {
  const reported_call *job = argument;
  cinn_prebuilt *self = job->function->prebuilt;
  CINN_EACH (plan, self->served)
    if (*plan == job->report.plan) return;
  CINN_PUSH(context, self->served, job->report.plan);
}

static void report_launches(cinn_json *json, const reported_call *job) {
  cinn_json_open(json, "choices", '[');
  for (int i = 0; i < job->launch_count; i++) cinn_json_string(json, NULL, job->launches[i].name);
  cinn_json_close(json, ']');
  cinn_json_open(json, "kernels", '[');
  for (int i = 0; i < job->launch_count; i++) {
    cinn_json_open(json, NULL, '{');
    cinn_json_string(json, "name", job->launches[i].name);
    for (int pair = 0; pair < 4; pair += 2) {
      cinn_json_open(json, pair ? "block" : "grid", '[');
      cinn_json_integer(json, NULL, job->launches[i].sizes[pair]);
      cinn_json_integer(json, NULL, job->launches[i].sizes[pair + 1]);
      cinn_json_close(json, ']');
    }
    cinn_json_close(json, '}');
  }
  cinn_json_close(json, ']');
}

static void call_and_report(cinn_context *context, void *argument) {
  reported_call *job = argument;
  cinn_prebuilt *self = job->function->prebuilt;
  job->report.symbols = CINN_ARRAY(context, int64_t, self->built->symbol_count);
  job->report.launched = note_launch;
  job->call->report = &job->report;
  cinn_status status = self->library->call(self->instance, job->call);
  cinn_defer(context, free, job->launches);
  if (status != CINN_OK) cinn_raise(context, status, CINN_NOWHERE, "%s", self->library->last_error());
  cinn_function_lock(context, job->function);
  if (job->short_of_memory || cinn_protect(&self->entry.context, note_plan, job) != CINN_OK)
    cinn_raise(context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");

  cinn_json json = {.context = context};
  cinn_json_open(&json, NULL, '{');
  cinn_json_open(&json, "dims", '{');
  for (int i = 0; i < self->built->symbol_count; i++)
    if (self->built->symbols[i].label) cinn_json_integer(&json, self->built->symbols[i].label, job->report.symbols[i]);
  cinn_json_close(&json, '}');
  cinn_json_string(&json, "rung", job->report.rung);
  cinn_json_string(&json, "reason", strcmp(job->report.rung, "symbolic") != 0 ? "the library was built so" : "");
  cinn_json_open(&json, "static", '[');
  for (const char *const *name = job->report.frozen; *name; name++) cinn_json_string(&json, NULL, *name);
  cinn_json_close(&json, ']');
  cinn_json_integer(&json, "launches", job->launch_count);
  cinn_json_integer(&json, "workspace_bytes", job->report.workspace_bytes);
  report_launches(&json, job);
  *job->text = cinn_json_finish(&json);
}

cinn_status cinn_prebuilt_call(cinn_function *function, const cinn_tensor *inputs, int input_count,
                               const cinn_tensor *outputs, int output_count, const cinn_call_options *options) {
  const cinn_prebuilt *self = function->prebuilt;
  const cinn_entry *entry = &self->entry;
  int64_t sizes[entry->given_count + entry->output_size_count + 1];
  CINN_TRY(measure(function, inputs, input_count, sizes));
  uint64_t arguments[input_count + entry->output_count + 1];
  cinn_error error;
  CINN_TRY(cinn_api_result(cinn_bind_arguments(function, entry, inputs, outputs, output_count,
                                               sizes + entry->given_count, arguments, &error),
                           &error));
  const int64_t *strides[input_count + output_count + 1], **next = strides;
  for (int i = 0; i < input_count; i++)
    if (entry->inputs[i].kind == CINN_PARAMETER_TENSOR) *next++ = inputs[i].strides;
  for (int i = 0; i < output_count; i++) *next++ = outputs[i].strides;
  cinn_built_call call = {.function = function->module->built_index,
                          .given = sizes,
                          .strides = strides,
                          .arguments = arguments,
                          .stream = options->stream,
                          .only_if_ready = options->no_compile,
                          .workspace = options->workspace,
                          .workspace_bytes = options->workspace_bytes};
  if (!options->report) return result(self, self->library->call(self->instance, &call));
  return cinn_api_run(call_and_report, &(reported_call){.function = function, .call = &call, .text = options->report});
}

cinn_status cinn_prebuilt_prepare(cinn_function *function, const cinn_prepare_options *options) {
  const cinn_prebuilt *self = function->prebuilt;
  if (!options->no_workspace)
    return cinn_api_fail(CINN_UNSUPPORTED, "a built library cannot bound its workspace over ranges: set no_workspace");
  return result(self, self->library->prepare(self->instance));
}

cinn_status cinn_prebuilt_poll(cinn_function *function) {
  const cinn_prebuilt *self = function->prebuilt;
  return result(self, self->library->poll(self->instance));
}

int cinn_prebuilt_plans(const cinn_function *function) { return function->prebuilt->served.count; }
