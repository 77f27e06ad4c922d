// Calling a function. A warm call allocates nothing and takes no lock but a workspace's; all else goes the slow way.
#include "api/call/prebuilt.h"
#include "api/mesh/mesh.h"
#include "api/plans/stages.h"
#include "ir/reference.h"
#include "runtime/script.h"

#include <inttypes.h>
#include <string.h>

typedef struct call {
  cinn_function *function;
  const cinn_tensor *inputs, *outputs;
  int input_count, output_count;
  cinn_call_options options;
  cinn_layout layout;
  cinn_entry *entry;
  cinn_frame frame;
  cinn_tally *tally; // of the call that this is a stage of, if that wants a report
} call;

typedef struct type_list {
  call *self;
  cinn_tensor_type *types;
  int capacity, *count;
} type_list;

static inline bool gather_sizes(const call *self, const cinn_entry *entry, int64_t *given) {
  for (int i = 0; i < self->input_count; i++) {
    const cinn_tensor *input = &self->inputs[i];
    const cinn_port *port = &entry->inputs[i];
    if (!cinn_dtype_equal(input->dtype, port->dtype) || input->ndim != port->rank) return false;
    if (port->kind != CINN_PARAMETER_TENSOR) {
      if (input->device.kind != CINN_MEMORY_HOST || !input->data) return false;
      if (port->kind == CINN_PARAMETER_DIM) memcpy(given++, cinn_tensor_data(input), sizeof *given);
    } else if (port->rank) {
      if (!input->shape) return false;
      for (int axis = 0; axis < port->rank; axis++) *given++ = input->shape[axis];
    }
  }
  return true;
}

// The last frozen input that was read from the device: every plan in the table is likely to ask for the same one.
typedef struct read_back {
  int parameter;
  cinn_status status; // if the machine, rather than the call, made a reading fail
  unsigned char bytes[CINN_LARGEST_FROZEN_INPUT];
} read_back;

// The plan's conditions hold, so each has the size that was frozen. An input that is wrong is left to the slow way.
static bool has_frozen_values(const call *self, const cinn_entry *entry, read_back *last) {
  cinn_device *device = self->function->device;
  CINN_EACH (frozen, entry->graph->frozen) {
    if (frozen->parameter < 0 || frozen->size == 0) continue;
    const cinn_tensor *input = &self->inputs[frozen->parameter];
    const void *data = cinn_tensor_data(input);
    if (!data) return false;
    bool on_host = input->device.kind == CINN_MEMORY_HOST;
    if (!on_host || input->strides) {
      if (!on_host && (!device || memcmp(&input->device, &device->info.memory, sizeof input->device) != 0))
        return false;
      if (last->parameter != frozen->parameter) {
        if (!on_host && cinn_is_restrained(self->function, &self->options)) return false;
        last->parameter = -1;
        cinn_error error;
        cinn_status status = cinn_copy_view(device, CINN_TO_HOST, input, last->bytes, self->options.stream, &error);
        if (status == CINN_DEVICE_ERROR || status == CINN_OUT_OF_MEMORY) last->status = cinn_api_result(status, &error);
        if (status != CINN_OK) return false;
        last->parameter = frozen->parameter;
      }
      data = last->bytes;
    }
    if (memcmp(data, frozen->data, frozen->size) != 0) return false;
  }
  return true;
}

// The slow ways. Each runs in a context of its own, which holds the lock until it is released.

static void find_entry(cinn_context *context, void *argument) {
  call *self = argument;
  const cinn_sample *sample =
      cinn_sample_of(context, self->function, self->inputs, self->input_count, self->options.stream);
  if (cinn_is_restrained(self->function, &self->options)) {
    cinn_sample_forbid_waiting(sample);
    self->entry = cinn_entry_known(context, self->function, sample);
    if (!self->function->processor)
      cinn_raise(context, CINN_WOULD_COMPILE, CINN_NOWHERE, "the call would wait for a size that depends on data");
    return;
  }
  cinn_function_lock(context, self->function);
  self->entry = cinn_ladder_find_within_limits(context, self->function, sample, self->layout);
  if (!self->entry) return;
  if (!self->function->interprets && !self->entry->stages)
    cinn_measure_sample(context, self->function, self->entry, sample);
}

static void load_kernels(cinn_context *context, void *argument) {
  const call *self = argument;
  cinn_variant_list used = cinn_variants_used(context, self->entry, &self->frame);
  cinn_variants_load(context, self->function, self->entry,
                     cinn_variants_distinct(context, self->function, self->entry, used));
  cinn_variants_share(self->entry, used);
}

static void make_ready(cinn_context *context, void *argument) {
  call *self = argument;
  cinn_entry *entry = self->entry;
  if (cinn_is_restrained(self->function, &self->options))
    cinn_raise(context, CINN_WOULD_COMPILE, CINN_NOWHERE, "the call needs a new kernel");
  cinn_function_lock(context, self->function);
  if (entry->failed) return;
  cinn_status status = cinn_protect(context, load_kernels, self);
  if (cinn_is_compiler_failure(status)) {
    cinn_entry_fail(entry, &context->error);
    entry->no_culprit = true; // looking for one would take a run of NVRTC for each symbol
    return;
  }
  cinn_raise_on(context, status);
  cinn_raise_on(context, cinn_executable_prepare(&entry->executable, &context->error));
  entry->original->has_served = true;
}

static void write_report(cinn_context *context, void *argument) {
  const call *self = argument;
  const cinn_sample *sample =
      cinn_sample_of(context, self->function, self->inputs, self->input_count, self->options.stream);
  cinn_function_lock(context, self->function);
  cinn_tally own = {.context = context};
  cinn_tally_add(context, self->tally ? self->tally : &own, self->entry, sample,
                 self->function->interprets ? NULL : &self->frame);
  if (!self->tally) *self->options.report = cinn_tally_report(&own, self->entry, sample);
}

// `list` is NULL for a call.
static __attribute__((noinline, cold)) cinn_status serve_from_spare(call *self, type_list *list);

static cinn_status run_stages(call *self, type_list *list) {
  bool needs_spare = false;
  CINN_TRY(
      cinn_run_stages(&(cinn_staged_call){self->function, self->entry, self->inputs, self->outputs, self->input_count,
                                          self->output_count, self->options, list ? list->types : NULL,
                                          list ? list->capacity : 0, list ? list->count : NULL},
                      &needs_spare));
  return needs_spare ? serve_from_spare(self, list) : CINN_OK;
}

// The quick way.

// Sets self->entry and its measured frame, for as long as `use` runs. Returns false where no entry serves the call.
static inline __attribute__((always_inline)) bool with_entry(call *self, cinn_status (*use)(call *, void *),
                                                             void *state, cinn_status *status) {
  if (self->input_count != self->function->input_count) return false;
  read_back last;
  last.parameter = -1;
  last.status = CINN_OK;
  for (cinn_entry *entry = self->function->entries; entry && last.status == CINN_OK; entry = entry->next) {
    if (entry->failed || entry->stages || entry->layout != self->layout) continue;
    int size_count = entry->given_count + entry->output_size_count;
    int64_t sizes[2 * size_count + 1];
    self->frame.strides = sizes + size_count;
    if (self->layout != CINN_LAYOUT_DENSE)
      cinn_bind_strides(self->function, entry, self->inputs, self->outputs, self->output_count, sizes + size_count);
    self->entry = entry;
    self->frame.given = sizes;
    self->frame.output_sizes = sizes + entry->given_count;
    self->frame.processors = self->function->processors;
    bool serves = gather_sizes(self, entry, sizes) && cinn_script_measure(&entry->executable, &self->frame) == 0 &&
                  (!entry->has_frozen_inputs || has_frozen_values(self, entry, &last));
    if (serves) *status = use(self, state);
    self->frame.given = self->frame.strides = self->frame.output_sizes = NULL;
    if (serves && (*status != CINN_WOULD_COMPILE || !entry->failed)) return true;
  }
  *status = last.status;
  return last.status != CINN_OK;
}

static inline __attribute__((always_inline)) cinn_status serve(call *self, cinn_status (*use)(call *, void *),
                                                               void *state) {
  cinn_status status = CINN_OK;
  const cinn_entry *offered = NULL;
  while (!with_entry(self, use, state, &status)) {
    CINN_TRY(cinn_api_run(find_entry, self));
    if (!self->entry) return serve_from_spare(self, state);
    if (self->entry->stages) return run_stages(self, state);
    if (self->entry == offered)
      return cinn_api_fail(CINN_INTERNAL_ERROR, "internal error: a host program refuses a call that its graph serves");
    offered = self->entry;
  }
  return status;
}

// Returns CINN_WOULD_COMPILE if it finds that the entry has failed.
static inline cinn_status run(call *self, cinn_error *error) {
  cinn_entry *entry = self->entry;
  cinn_status status = cinn_executable_run(&entry->executable, &self->frame, self->options.stream, error);
  if (status == CINN_WOULD_COMPILE) {
    CINN_TRY(cinn_api_run(make_ready, self));
    if (entry->failed) return CINN_WOULD_COMPILE;
    status = cinn_executable_run(&entry->executable, &self->frame, self->options.stream, error);
  }
  if (status != CINN_OK) return cinn_api_result(status, error);
  return self->options.report || self->tally ? cinn_api_run(write_report, self) : CINN_OK;
}

static inline cinn_status launch(call *self, void *unused) {
  (void)unused;
  cinn_error error;
  uint64_t arguments[self->input_count + self->entry->output_count + 1];
  cinn_status status = cinn_bind_arguments(self->function, self->entry, self->inputs, self->outputs, self->output_count,
                                           self->frame.output_sizes, arguments, &error);
  self->frame.workspace = 0;
  if (status == CINN_OK && self->frame.workspace_bytes)
    status = cinn_bind_workspace(self->function, &self->options, &self->frame, &error);
  if (status != CINN_OK) return cinn_api_result(status, &error);
  self->frame.arguments = arguments;
  status = run(self, &error);
  self->frame.arguments = NULL;
  return status;
}

static cinn_status allocate_and_launch(call *self, void *unused) {
  cinn_error error;
  cinn_tensor outputs[self->entry->output_count + 1];
  CINN_TRY(cinn_api_result(
      cinn_allocate_outputs(self->function, self->entry, &self->options, self->frame.output_sizes, outputs, &error),
      &error));
  self->outputs = outputs;
  self->output_count = self->entry->output_count;
  if (self->layout != CINN_LAYOUT_DENSE)
    cinn_bind_strides(self->function, self->entry, self->inputs, outputs, self->output_count,
                      (int64_t *)self->frame.strides);
  cinn_status status = launch(self, unused);
  self->outputs = NULL;
  self->output_count = 0;
  return status;
}

// The reference device.

static void find_interpreted(cinn_context *context, void *argument) {
  call *self = argument;
  const cinn_sample *sample = cinn_sample_of(context, self->function, self->inputs, self->input_count, NULL);
  cinn_function_lock(context, self->function);
  self->entry = cinn_ladder_find_within_limits(context, self->function, sample, CINN_LAYOUT_DENSE);
  if (!self->entry) return;
  self->entry->original->has_served |= !self->entry->stages && (self->outputs || self->options.allocate);
}

static void interpret(cinn_context *context, void *argument) {
  call *self = argument;
  const cinn_entry *entry = self->entry;
  const cinn_sample *sample = cinn_sample_of(context, self->function, self->inputs, self->input_count, NULL);
  const cinn_argument *results =
      cinn_reference_run(context, entry->graph, sample,
                         (cinn_reference_options){.exact = self->function->options.exact, .cross_check = true});
  int64_t *sizes = CINN_ARRAY(context, int64_t, entry->output_size_count), *next = sizes;
  for (int i = 0; i < entry->output_count; i++)
    for (int axis = 0; axis < results[i].rank; axis++) *next++ = results[i].shape[axis];
  if (self->options.allocate) {
    cinn_tensor *outputs = CINN_ARRAY(context, cinn_tensor, entry->output_count);
    cinn_raise_on(context,
                  cinn_allocate_outputs(self->function, entry, &self->options, sizes, outputs, &context->error));
    self->outputs = outputs;
    self->output_count = entry->output_count;
  }
  uint64_t *unused = CINN_ARRAY(context, uint64_t, self->input_count + entry->output_count);
  cinn_raise_on(context, cinn_bind_arguments(self->function, entry, self->inputs, self->outputs, self->output_count,
                                             sizes, unused, &context->error));
  for (int i = 0; i < entry->output_count + entry->graph->updates.count; i++) {
    int update = i - entry->output_count;
    const cinn_tensor *to =
        update < 0 ? &self->outputs[i] : &self->inputs[entry->graph->updates.items[update].parameter];
    cinn_raise_on(context, cinn_copy_view(NULL, CINN_TO_DEVICE, to, (void *)results[i].data, NULL, &context->error));
  }
}

static cinn_status call_interpreted(call *self) {
  CINN_TRY(cinn_api_run(find_interpreted, self));
  if (!self->entry) return serve_from_spare(self, NULL);
  if (self->entry->stages) return run_stages(self, NULL);
  CINN_TRY(cinn_api_run(interpret, self));
  return self->options.report || self->tally ? cinn_api_run(write_report, self) : CINN_OK;
}

static inline __attribute__((always_inline)) cinn_status make_call(call *self) {
  if (self->function->interprets) return call_interpreted(self);
  if (self->function->checks_indices) CINN_TRY(cinn_poll_error(self->function));
  return self->options.allocate ? serve(self, allocate_and_launch, NULL) : serve(self, launch, NULL);
}

// The public functions.

static cinn_status find_layout(call *self) {
  cinn_error error;
  cinn_status status = cinn_widen_layout(self->inputs, self->input_count, "input", &self->layout, &error);
  if (status == CINN_OK) status = cinn_widen_layout(self->outputs, self->output_count, "output", &self->layout, &error);
  return cinn_api_result(status, &error);
}

cinn_status cinn_poll_error(cinn_function *function) {
  CINN_API_NEEDS(function);
  if (function->prebuilt) return cinn_prebuilt_poll(function);
  if (!function->checks_indices) return CINN_OK;
  for (cinn_entry *entry = function->entries; entry; entry = entry->next) {
    for (int i = 0; i < entry->stage_count; i++) CINN_TRY(cinn_poll_error(entry->stages[i].function));
    cinn_fault_record fault;
    if (!cinn_executable_take_fault(&entry->executable, &fault)) continue;
    bool known = fault.site <= (uint32_t)entry->plan->fault_sites.count;
    cinn_error error;
    cinn_fail(&error, CINN_BAD_INPUT, known ? entry->plan->fault_sites.items[fault.site - 1] : CINN_NOWHERE,
              "index %" PRId64 " is out of range for an axis of size %" PRId64, fault.index, fault.size);
    return cinn_api_result(CINN_BAD_INPUT, &error);
  }
  return CINN_OK;
}

cinn_status cinn_synchronize(cinn_function *function, void *stream) {
  CINN_API_NEEDS(function && function->device);
  cinn_error error;
  CINN_TRY(cinn_api_result(function->device->backend->synchronize(function->device, stream, &error), &error));
  return cinn_poll_error(function);
}

cinn_status cinn_call_stage(cinn_function *function, const cinn_tensor *inputs, int input_count,
                            const cinn_tensor *outputs, int output_count, const cinn_call_options *options,
                            cinn_tally *tally) {
  call self; // not cleared: that would be a good part of a warm call's time
  self.function = function;
  self.tally = tally;
  self.inputs = inputs;
  self.outputs = outputs;
  self.input_count = input_count;
  self.output_count = output_count;
  if (options && options->size != sizeof *options)
    CINN_TRY(cinn_api_options(&self.options, sizeof self.options, options));
  else
    self.options = options ? *options : (cinn_call_options){0};
  if (self.options.report) *self.options.report = NULL;
  if (function->prebuilt && self.options.allocate)
    return cinn_api_fail(CINN_UNSUPPORTED, "a built library takes no allocator; cinn_output_types gives its shapes");
  if (function->prebuilt)
    return cinn_prebuilt_call(function, inputs, input_count, outputs, output_count, &self.options);
  self.layout = CINN_LAYOUT_DENSE;
  if (cinn_any_has_strides(inputs, input_count) || cinn_any_has_strides(outputs, output_count))
    CINN_TRY(find_layout(&self));
  if (self.options.allocate && output_count)
    return cinn_api_fail(CINN_BAD_INPUT, "a call takes outputs or an allocator, but not both");
  return make_call(&self);
}

cinn_status cinn_call(cinn_function *function, const cinn_tensor *inputs, int input_count, const cinn_tensor *outputs,
                      int output_count, const cinn_call_options *options) {
  if (function && function->mesh) return cinn_mesh_call(function, inputs, input_count, outputs, output_count, options);
  CINN_API_NEEDS(function && function->device && (inputs || input_count == 0) && (outputs || output_count == 0));
  return cinn_call_stage(function, inputs, input_count, outputs, output_count, options, NULL);
}

static cinn_status list_types(call *self, void *state) {
  const type_list *list = state;
  const int64_t *sizes = self->frame.output_sizes;
  *list->count = self->entry->output_count;
  for (int i = 0; i < self->entry->output_count && i < list->capacity; i++) {
    const cinn_port *port = &self->entry->outputs[i];
    list->types[i] = (cinn_tensor_type){.dtype = port->dtype, .ndim = port->rank};
    for (int axis = 0; axis < port->rank; axis++) list->types[i].shape[axis] = *sizes++;
  }
  return CINN_OK;
}

static void list_interpreted_types(cinn_context *context, void *argument) {
  call *self = ((type_list *)argument)->self;
  const cinn_sample *sample = cinn_sample_of(context, self->function, self->inputs, self->input_count, NULL);
  const cinn_argument *results = cinn_reference_shapes(context, self->entry->graph, sample);
  int64_t *next = self->frame.output_sizes = CINN_ARRAY(context, int64_t, self->entry->output_size_count);
  for (int i = 0; i < self->entry->output_count; i++)
    for (int axis = 0; axis < results[i].rank; axis++) *next++ = results[i].shape[axis];
  list_types(self, argument);
}

static cinn_status find_types(call *self, type_list *list) {
  if (!self->function->interprets) return serve(self, list_types, list);
  CINN_TRY(cinn_api_run(find_interpreted, self));
  if (!self->entry) return serve_from_spare(self, list);
  return self->entry->stages ? run_stages(self, list) : cinn_api_run(list_interpreted_types, list);
}

// A call waits for its work, which the spare may not outlive.
static cinn_status serve_from_spare(call *self, type_list *list) {
  cinn_function *function = self->function;
  CINN_TRY(cinn_spare_take(function, &self->function));
  cinn_status status = list ? find_types(self, list) : make_call(self);
  cinn_status finished = list ? CINN_OK : cinn_synchronize(self->function, self->options.stream);
  if (finished != CINN_OK && self->options.report) {
    cinn_free(*self->options.report);
    *self->options.report = NULL;
  }
  self->function = function;
  cinn_spare_give_back(function);
  return status != CINN_OK ? status : finished;
}

cinn_status cinn_output_types(cinn_function *function, const cinn_tensor *inputs, int input_count,
                              cinn_tensor_type *types, int capacity, int *count) {
  CINN_API_NEEDS(function && count && (inputs || input_count == 0) && (types || capacity == 0));
  if (function->mesh) return cinn_refuse_mesh(function->module, "a call with whole tensors");
  if (function->prebuilt) return cinn_prebuilt_output_types(function, inputs, input_count, types, capacity, count);
  call self = {.function = function, .inputs = inputs, .input_count = input_count};
  CINN_TRY(find_layout(&self));
  return find_types(&self, &(type_list){&self, types, capacity, count});
}
