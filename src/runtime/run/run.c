// The runner: finds the routine that serves a call, and runs it.
#include "runtime/device/pool.h"
#include "runtime/run/routine.h"

#include <stdlib.h>
#include <string.h>

// Each round follows a new routine or a guard that data has failed, and knows more than the last.
enum { MOST_ROUNDS = 256, WORKSPACE_ALIGNMENT = 256 };

const cinn_step_list cinn_only_launches = {&(cinn_routine_step){.kind = CINN_STEP_LAUNCH}, .count = 1};
const cinn_step_list cinn_only_host_work = {&(cinn_routine_step){.kind = CINN_STEP_HOST}, .count = 1};

// Scratch memory.

static cinn_status check_alignment(const void *workspace, cinn_error *error) {
  if ((uintptr_t)workspace % WORKSPACE_ALIGNMENT == 0) return CINN_OK;
  return cinn_fail(error, CINN_BAD_INPUT, CINN_NOWHERE, "the workspace is not aligned to %d bytes",
                   WORKSPACE_ALIGNMENT);
}

cinn_status cinn_borrow_scratch(const cinn_execution *run, size_t bytes, void **memory) {
  const cinn_call_options *options = run->call->options;
  // What stages hand on is not reserved ahead.
  bool may_grow =
      !options->no_compile || run->call->is_captured || run->call->is_inner || cinn_has_stages(run->routine);
  if (!options->allocate_workspace)
    return cinn_pool_borrow(run->callee->storage->device, bytes, !may_grow, options->stream, memory, run->call->error);
  cinn_status status = options->allocate_workspace(options->allocate_workspace_state, bytes, memory);
  if (status == CINN_OK && *memory) return check_alignment(*memory, run->call->error);
  return cinn_fail(run->call->error, status == CINN_OK ? CINN_OUT_OF_MEMORY : status, CINN_NOWHERE,
                   "the allocator gave no memory for a workspace of %zu bytes", bytes);
}

void cinn_return_scratch(const cinn_execution *run, void *memory) {
  const cinn_call_options *options = run->call->options;
  if (memory && !options->allocate_workspace)
    cinn_pool_give_back(run->callee->storage->device, memory, options->stream);
}

// Launching.

static inline cinn_status queue_kernels(cinn_execution *run, uint64_t fault) {
  cinn_executable *executable = &run->routine->executable;
  const cinn_invocation *call = run->call;
  cinn_queue queue = {.stream = call->options->stream, .threads = call->options->threads, .team = call->team};
  run->frame.fault = fault;
  cinn_status status = run->hold.recordings
                           ? cinn_recordings_play(executable, &run->frame, &run->hold, queue, call->error)
                           : cinn_executable_run(executable, &run->frame, queue, call->error);
  run->frame.fault = 0;
  return status;
}

// For a GPU's kernels that check indices. Only a call that waits for them learns of a fault.
static cinn_status queue_checking_kernels(cinn_execution *run, cinn_fault_record *fault) {
  const cinn_call_options *options = run->call->options;
  cinn_fault_page *page = run->routine->executable.faults;
  cinn_storage *storage = run->callee->storage;
  if (options->index_errors != CINN_INDEX_ERRORS_WAITED || cinn_is_restrained(storage, options))
    return queue_kernels(run, cinn_fault_address(page, options->stream, run->call->is_captured,
                                                 options->index_errors == CINN_INDEX_ERRORS_FATAL));
  uint64_t record = cinn_fault_claim(page);
  cinn_status status = queue_kernels(run, record);
  cinn_error ignored;
  cinn_status waited =
      storage->device->backend->synchronize(storage->device, options->stream, status ? &ignored : run->call->error);
  *fault = cinn_fault_end_claim(page, record);
  return status != CINN_OK ? status : waited;
}

// Returns CINN_WOULD_COMPILE if it finds that the routine has failed.
static inline cinn_status launch_kernels(cinn_execution *run) {
  const cinn_executable *executable = &run->routine->executable;
  cinn_fault_record fault = {0};
  for (bool has_loaded = false;; has_loaded = true) {
    cinn_status status = !executable->prepared ? CINN_WOULD_COMPILE
                         : executable->faults  ? queue_checking_kernels(run, &fault)
                                               : queue_kernels(run, (uintptr_t)&fault);
    if (status == CINN_OK && fault.site)
      return cinn_fault_error(executable->form.fault_sites, &fault, run->call->error);
    if (status != CINN_WOULD_COMPILE || has_loaded) return status;
    CINN_TRY(run->callee->provider->load(run));
    if (run->routine->failed) return CINN_WOULD_COMPILE;
  }
}

static inline cinn_status launch(cinn_execution *run) {
  const cinn_invocation *call = run->call;
  const cinn_call_options *options = call->options;
  size_t bytes = (size_t)run->frame.workspace_bytes;
  void *borrowed = NULL;
  if (bytes && !options->workspace) CINN_TRY(cinn_borrow_scratch(run, bytes, &borrowed));
  if (bytes && options->workspace && options->workspace_bytes < bytes)
    return cinn_fail(call->error, CINN_BAD_INPUT, CINN_NOWHERE,
                     "the call needs a workspace of %zu bytes, but was given %zu", bytes, options->workspace_bytes);
  if (bytes && options->workspace) CINN_TRY(check_alignment(options->workspace, call->error));
  run->frame.workspace = (uintptr_t)(borrowed ? borrowed : options->workspace);
  if (call->is_captured) run->routine->is_kept = true;
  cinn_status status = launch_kernels(run);
  cinn_return_scratch(run, borrowed);
  return status;
}

static inline cinn_status run_bound(cinn_execution *run) {
  const cinn_invocation *call = run->call;
  const cinn_provider *provider = run->callee->provider;
  CINN_LOCAL_ARRAY(uint64_t, arguments, 2 * (size_t)(call->input_count + run->routine->output_count));
  if (!arguments) return cinn_out_of_memory(call->error);
  CINN_TRY(cinn_bind_arguments(run, arguments));
  arguments[call->input_count + run->routine->output_count] = call->seed;
  run->frame.arguments = arguments;
  run->step = run->routine->steps.items;
  bool launches = run->step->kind == CINN_STEP_LAUNCH;
  cinn_status status = launches || run->routine->executable.prepared ? CINN_OK : provider->load(run);
  if (status == CINN_OK) status = launches ? launch(run) : provider->do_host_work(run);
  if (status == CINN_OK && call->report) status = provider->report(run);
  run->frame.arguments = NULL;
  return status;
}

static cinn_status allocate_and_run(cinn_execution *run) {
  cinn_invocation *call = run->call;
  CINN_LOCAL_ARRAY(cinn_tensor, outputs, (size_t)run->routine->output_count);
  if (!outputs) return cinn_out_of_memory(call->error);
  CINN_TRY(cinn_allocate_outputs(run, outputs));
  call->outputs = outputs;
  call->output_count = run->routine->output_count;
  if (call->layout != CINN_VIEWS_NONE) {
    cinn_bind_strides(run->routine, call, (int64_t *)run->frame.strides);
    run->hold.found = NULL;
  }
  cinn_status status = run_bound(run);
  call->outputs = NULL;
  call->output_count = 0;
  return status;
}

static cinn_status list_types(const cinn_execution *run) {
  const cinn_type_list *list = run->call->types;
  const int64_t *sizes = run->frame.output_sizes;
  *list->count = run->routine->output_count;
  for (int i = 0; i < *list->count && i < list->capacity; i++) {
    const cinn_port *port = &run->routine->ports[run->callee->input_count + i];
    list->items[i] = (cinn_tensor_type){.dtype = port->dtype, .ndim = port->rank};
    for (int axis = 0; axis < port->rank; axis++) list->items[i].shape[axis] = *sizes++;
  }
  return CINN_OK;
}

// Choosing.

typedef struct search {
  int64_t *data_sizes; // from malloc
  bool has_missed;
  // The last frozen input that was read from the device: every routine in the table is likely to ask for the same one.
  int read_input;
  unsigned char read_bytes[CINN_LARGEST_FROZEN_BYTES];
} search;

// The host program has passed, so each has the size that was frozen. An input that is wrong is left to the provider.
static cinn_status compare_frozen(const cinn_execution *run, search *state, bool *serves) {
  const cinn_invocation *call = run->call;
  cinn_device *device = run->callee->storage->device;
  *serves = false;
  for (int i = 0; i < run->routine->frozen_count; i++) {
    const cinn_frozen_input *frozen = &run->routine->frozen[i];
    const cinn_tensor *input = &call->inputs[frozen->input];
    const void *data = cinn_tensor_data(input);
    bool on_host = input->device.kind == CINN_MEMORY_HOST;
    if (!data || (!on_host && (!device || !cinn_tensor_is_in(input, device->info.memory)))) return CINN_OK;
    if ((!on_host || input->strides) && state->read_input != frozen->input) {
      if (!on_host && cinn_is_restrained(run->callee->storage, call->options)) return CINN_OK;
      CINN_TRY(cinn_copy_view(device, CINN_TO_HOST, input, state->read_bytes, call->options->stream, call->error));
      state->read_input = frozen->input;
    }
    if (memcmp(on_host && !input->strides ? data : state->read_bytes, frozen->data, frozen->size) != 0) return CINN_OK;
  }
  *serves = true;
  return CINN_OK;
}

// Asking for types takes the seed that the next call will.
static cinn_status choose_seed(const cinn_execution *run) {
  cinn_invocation *call = run->call;
  const cinn_call_options *options = call->options;
  uint64_t given = options->size >= offsetof(cinn_call_options, seed) + sizeof given ? options->seed : 0;
  if (run->routine->draws && !given && call->is_captured)
    return cinn_fail(
        call->error, CINN_BAD_INPUT, CINN_NOWHERE,
        "each replay would draw the same random numbers; to capture the call all the same, give it a seed");
  atomic_uint_least64_t *count = &run->callee->storage->seeds;
  if (!call->seed) call->seed = given ? given : call->types ? *count + 1 : ++*count;
  return CINN_OK;
}

static cinn_status run_in_stages(cinn_execution *run, search *state) {
  const cinn_step_list *steps = &run->routine->steps;
  if (run->call->types && steps->knows_shapes) {
    run->frame.output_sizes = run->values + steps->value_count - run->routine->output_size_count;
    return list_types(run);
  }
  if (!run->call->types) CINN_TRY(cinn_refuse_overlaps(run));
  run->call->data_size_count = 0;
  free(state->data_sizes);
  state->data_sizes = malloc(((size_t)run->routine->steps.data_size_count + 1) * sizeof *state->data_sizes);
  if (!state->data_sizes) return cinn_out_of_memory(run->call->error);
  return cinn_run_steps(run, state->data_sizes, &state->has_missed);
}

static inline cinn_status try_routine(cinn_callee *callee, cinn_routine *routine, cinn_invocation *call, search *state,
                                      bool *serves) {
  size_t size_count = (size_t)routine->given_count + (size_t)routine->output_size_count;
  CINN_LOCAL_ARRAY(int64_t, sizes, 2 * size_count + (size_t)routine->steps.value_count);
  if (!sizes) return cinn_out_of_memory(call->error);
  if (!cinn_gather_sizes(routine->ports, call->inputs, call->input_count, sizes)) return CINN_OK;
  cinn_execution run; // not cleared: that would be a good part of a warm call's time
  run.callee = callee;
  run.routine = routine;
  run.call = call;
  run.frame.given = sizes;
  run.frame.output_sizes = sizes + routine->given_count;
  run.frame.strides = sizes + size_count;
  run.frame.processors = callee->processors;
  run.frame.workspace_bytes = 0;
  run.frame.workspace = 0;
  run.values = sizes + 2 * size_count;
  if (call->layout != CINN_VIEWS_NONE) cinn_bind_strides(routine, call, sizes + size_count);
  run.hold = (cinn_hold){0};
  cinn_status status = CINN_OK;
  if (!cinn_launches(routine))
    status = callee->provider->check(&run, serves);
  else if ((*serves = cinn_recordings_measure(&routine->executable, &run.frame, &run.hold)) && routine->frozen_count)
    status = compare_frozen(&run, state, serves);
  if (status == CINN_OK && *serves && (routine->draws || cinn_has_stages(routine))) status = choose_seed(&run);
  if (status == CINN_OK && *serves) {
    unsigned now = atomic_load_explicit(&callee->clock, memory_order_relaxed);
    if (routine->last_use != now) routine->last_use = now;
    status = cinn_has_stages(routine)  ? run_in_stages(&run, state)
             : call->types             ? list_types(&run)
             : call->options->allocate ? allocate_and_run(&run)
                                       : run_bound(&run);
    *serves = status != CINN_WOULD_COMPILE || !routine->failed;
    if (!*serves) status = CINN_OK;
  }
  cinn_recordings_give_back(&run.hold);
  return status;
}

static inline cinn_status serve(cinn_callee *callee, cinn_invocation *call, search *state) {
  for (int round = 0; round < MOST_ROUNDS; round++) {
    bool serves = state->has_missed = false;
    cinn_routine *routine = call->input_count == callee->input_count ? callee->routines : NULL;
    for (; routine && !serves; routine = routine->next)
      if (!routine->failed && (routine->layout == call->layout || !cinn_launches(routine)))
        CINN_TRY(try_routine(callee, routine, call, state, &serves));
    if (serves && !state->has_missed) return CINN_OK;
    if (!serves) CINN_TRY(callee->provider->find(callee, call));
  }
  return cinn_fail(call->error, CINN_INTERNAL_ERROR, CINN_NOWHERE,
                   "internal error: no plan agrees with the sizes that it was made for");
}

static inline bool any_has_strides(const cinn_tensor *tensors, int count) {
  bool found = false;
  for (int i = 0; i < count; i++) found |= tensors[i].strides != NULL;
  return found;
}

cinn_status cinn_run(cinn_callee *callee, cinn_invocation *call) {
  cinn_storage *storage = callee->storage;
  if (call->options->allocate && call->output_count)
    return cinn_fail(call->error, CINN_BAD_INPUT, CINN_NOWHERE, "a call takes outputs or an allocator, but not both");
  call->layout = CINN_VIEWS_NONE;
  call->data_size_count = 0;
  call->data_sizes = NULL;
  if (any_has_strides(call->inputs, call->input_count) || any_has_strides(call->outputs, call->output_count))
    CINN_TRY(cinn_find_layout(call));
  if (storage->fault_pages && !call->types)
    CINN_TRY(cinn_take_fault(storage, CINN_ON_CALL, call->options->stream, call->error));
  search state;
  state.data_sizes = NULL;
  state.read_input = -1;
  int half = cinn_begin_reading(storage);
  cinn_status status = serve(callee, call, &state);
  cinn_end_reading(storage, half);
  if (state.data_sizes) free(state.data_sizes);
  return status;
}
