#include "runtime/executable.h"

#include "runtime/script.h"

typedef enum run_pass { REHEARSING, CHECKING, LAUNCHING } run_pass;

typedef struct run_state {
  cinn_frame frame; // first, so that a launch finds the rest
  const cinn_executable *executable;
  run_pass pass;
  int held_back; // launches that checking has left for a second pass
  void *stream;
  cinn_error *error;
  cinn_launch_visitor *visit;
  void *visit_state;
} run_state;

// A CPU reads a large constant where it lies. A small one is worth aligning.
static cinn_status place_constant(cinn_executable *executable, int index, cinn_error *error) {
  enum { LARGEST_COPIED = 1 << 16 };
  const cinn_constant_data *constant = &executable->constants[index];
  bool is_usable = (uintptr_t)constant->data % sizeof(float) == 0 ||
                   (executable->only_in_kernels && executable->only_in_kernels[index]);
  uint64_t *address = &executable->constant_addresses[index];
  if (executable->storage->device->info.memory.kind != CINN_MEMORY_HOST || constant->bytes <= LARGEST_COPIED ||
      !is_usable)
    return cinn_storage_constant(executable->storage, constant->data, constant->bytes, address, error);
  *address = (uintptr_t)constant->data;
  return CINN_OK;
}

static cinn_status prepare_product(cinn_storage *storage, cinn_loaded_kernel *kernel, cinn_error *error) {
  cinn_matrix_library *library = NULL;
  CINN_TRY(cinn_matrix_library_of(storage->device, &library, error));
  if (!library)
    return cinn_fail(error, CINN_DEVICE_ERROR, CINN_NOWHERE, "the plan needs a matrix library, and none is found");
  if (!kernel->product->weights.data) return CINN_OK;
  return cinn_storage_pack(storage, &kernel->product->weights, &kernel->module, error);
}

cinn_status cinn_executable_prepare(cinn_executable *executable, cinn_error *error) {
  if (executable->prepared) return CINN_OK;
  cinn_device *device = executable->storage->device;
  for (int i = 0; i < executable->constant_count; i++) CINN_TRY(place_constant(executable, i, error));
  for (int i = 0; i < executable->kernel_count; i++)
    if (executable->kernels[i].product) CINN_TRY(prepare_product(executable->storage, &executable->kernels[i], error));
  if (executable->checks_indices) {
    void *record = NULL;
    CINN_TRY(device->backend->allocate_mapped(device, sizeof *executable->fault, &record, &executable->fault_address,
                                              error));
    executable->fault = record;
  }
  executable->prepared = true;
  return CINN_OK;
}

cinn_status cinn_executable_load(cinn_executable *executable, int variant, const cinn_kernel_image *image,
                                 cinn_error *error) {
  cinn_loaded_kernel *kernel = &executable->kernels[variant];
  cinn_device *device = executable->storage->device;
  int slots = kernel->first_divisor_slot + 2 * kernel->divisor_count + 2;
  if (slots > CINN_MOST_SLOTS)
    return cinn_fail(error, CINN_UNSUPPORTED, CINN_NOWHERE, "the kernel %s has %d parameters, and %d is the most",
                     image->name, slots, CINN_MOST_SLOTS);
  void *entry = NULL;
  CINN_TRY(device->backend->load(device, image, &kernel->module, &entry, error));
  kernel->entry = entry;
  return CINN_OK;
}

void cinn_executable_share(cinn_executable *executable, int variant, int original) {
  cinn_loaded_kernel *kernel = &executable->kernels[variant];
  if (kernel->entry) return;
  kernel->borrowed = true;
  kernel->entry = executable->kernels[original].entry;
}

void cinn_executable_release(cinn_executable *executable) {
  cinn_device *device = executable->storage ? executable->storage->device : NULL;
  if (!device) return;
  cinn_scripts_free(executable->scripts);
  for (int i = 0; i < executable->kernel_count; i++)
    if (executable->kernels[i].entry && !executable->kernels[i].borrowed)
      device->backend->unload(device, executable->kernels[i].module);
  if (executable->fault) device->backend->free_mapped(device, executable->fault);
}

static int on_launch(cinn_frame *frame, int64_t variant, int64_t alone, const uint64_t *slots, int64_t grid_x,
                     int64_t grid_y, int64_t block_x, int64_t block_y, int64_t setting_0, int64_t setting_1) {
  run_state *state = (run_state *)frame;
  if (grid_x == 0 || grid_y == 0) return CINN_OK;
  cinn_geometry geometry = {{grid_x, grid_y}, {block_x, block_y}};
  if (state->pass == REHEARSING) {
    state->visit(state->visit_state, (int)variant, &geometry);
    return CINN_OK;
  }
  cinn_loaded_kernel *kernel = &state->executable->kernels[variant];
  void *entry = atomic_load_explicit(&kernel->entry, memory_order_acquire);
  if (!entry && !kernel->product) return CINN_WOULD_COMPILE;
  if (state->pass == CHECKING && !alone) {
    state->held_back++;
    return CINN_OK;
  }
  cinn_device *device = state->executable->storage->device;
  if (kernel->product)
    return (int)device->backend->multiply(device, kernel->product, kernel->module, (const cinn_product_call *)slots,
                                          state->stream, state->error);

  void *parameters[CINN_MOST_SLOTS];
  uint64_t dividers[CINN_MOST_SLOTS];
  int slot = 0;
  for (; slot < kernel->first_divisor_slot; slot++) parameters[slot] = (void *)&slots[slot];
  for (int i = 0; i < kernel->divisor_count; i++, slot += 2) {
    cinn_make_divider((int64_t)slots[slot], kernel->wide ? 64 : 32, &dividers[slot], &dividers[slot + 1]);
    parameters[slot] = &dividers[slot];
    parameters[slot + 1] = &dividers[slot + 1];
  }
  parameters[slot] = &setting_0;
  parameters[slot + 1] = &setting_1;
  return (int)device->backend->launch(device, entry, &geometry, parameters, state->stream, state->error);
}

// Field by field: on the path of every call, clearing and copying whole structs costs more than the rest.
static void start(run_state *state, const cinn_executable *executable, const cinn_frame *frame, run_pass pass) {
  state->frame.given = frame->given;
  state->frame.strides = frame->strides;
  state->frame.arguments = frame->arguments;
  state->frame.processors = frame->processors;
  state->frame.constants = executable->constant_addresses;
  state->frame.workspace = frame->workspace;
  state->frame.fault = executable->fault_address;
  state->frame.launch = on_launch;
  state->executable = executable;
  state->pass = pass;
  state->held_back = 0;
}

cinn_status cinn_frame_use_workspace(cinn_frame *frame, void *workspace, size_t bytes, cinn_error *error) {
  enum { ALIGNMENT = 256 };
  if (bytes < (size_t)frame->workspace_bytes)
    return cinn_fail(error, CINN_BAD_INPUT, CINN_NOWHERE, "the call needs a workspace of %zu bytes, but was given %zu",
                     (size_t)frame->workspace_bytes, bytes);
  if ((uintptr_t)workspace % ALIGNMENT)
    return cinn_fail(error, CINN_BAD_INPUT, CINN_NOWHERE, "the workspace is not aligned to %d bytes", ALIGNMENT);
  frame->workspace = (uintptr_t)workspace;
  return CINN_OK;
}

cinn_status cinn_executable_run(cinn_executable *executable, const cinn_frame *frame, void *stream, cinn_error *error) {
  if (!atomic_load_explicit(&executable->prepared, memory_order_acquire)) return CINN_WOULD_COMPILE;
  run_state state;
  start(&state, executable, frame, CHECKING);
  state.stream = stream;
  state.error = error;
  cinn_script *script = cinn_script_take(executable, frame);
  cinn_status status = script ? CINN_OK : (cinn_status)executable->run(&state.frame);
  if (!script && (status != CINN_OK || state.held_back == 0)) return status;

  cinn_workspace *workspace = NULL;
  if (!frame->workspace && frame->workspace_bytes > 0 && (!script || script->launch_count))
    status = cinn_workspace_acquire(executable->storage, stream, (size_t)frame->workspace_bytes, &workspace, error);
  if (workspace) state.frame.workspace = (uintptr_t)workspace->memory;
  state.pass = LAUNCHING;
  if (status == CINN_OK)
    status = script ? cinn_script_play(executable, script, frame->arguments, state.frame.workspace, stream, error)
                    : (cinn_status)executable->run(&state.frame);
  if (workspace) cinn_workspace_return(workspace);
  if (script) cinn_scripts_give_back(executable->scripts);
  return status;
}

void cinn_executable_rehearse(const cinn_executable *executable, const cinn_frame *frame, cinn_launch_visitor *visit,
                              void *state) {
  run_state run = {.visit = visit, .visit_state = state};
  start(&run, executable, frame, REHEARSING);
  executable->run(&run.frame);
}

bool cinn_executable_take_fault(cinn_executable *executable, cinn_fault_record *fault) {
  if (!atomic_load_explicit(&executable->prepared, memory_order_acquire)) return false;
  cinn_fault_record *record = executable->fault;
  if (!record || !__atomic_load_n(&record->site, __ATOMIC_ACQUIRE)) return false;
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // so that one thread takes it
  pthread_mutex_lock(&lock);
  uint32_t site = __atomic_load_n(&record->site, __ATOMIC_ACQUIRE);
  if (site) {
    *fault = (cinn_fault_record){0, site, record->index, record->size};
    __atomic_store_n(&record->site, 0, __ATOMIC_RELEASE);
  }
  pthread_mutex_unlock(&lock);
  return site != 0;
}
