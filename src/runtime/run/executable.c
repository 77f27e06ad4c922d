#include "runtime/run/executable.h"

#include "runtime/run/recording.h"

#include <stdlib.h>

cinn_status cinn_executable_init(cinn_executable *executable, const cinn_executable_form *form, cinn_storage *storage,
                                 cinn_error *error) {
  size_t kernel_bytes = (size_t)form->kernel_count * sizeof(cinn_loaded_kernel);
  char *memory = calloc(kernel_bytes + (size_t)form->constant_count * sizeof(uint64_t) + 1, 1);
  if (!memory) return cinn_out_of_memory(error);
  *executable = (cinn_executable){*form, storage, (cinn_loaded_kernel *)memory,
                                  .constant_addresses = (uint64_t *)(memory + kernel_bytes)};
  return CINN_OK;
}

// A CPU reads a large constant where it lies. A small one is worth aligning.
static bool is_uploaded(const cinn_executable *executable, const cinn_constant_data *constant) {
  enum { LARGEST_COPIED = 1 << 16, CACHE_LINE = 64 };
  bool is_worth_aligning = constant->bytes <= LARGEST_COPIED && (uintptr_t)constant->data % CACHE_LINE;
  return constant->bytes && (cinn_is_gpu(executable->storage->device) || is_worth_aligning);
}

static cinn_status open_library(cinn_device *device, cinn_error *error) {
  cinn_matrix_library *library = NULL;
  CINN_TRY(cinn_matrix_library_of(device, &library, error));
  return library
             ? CINN_OK
             : cinn_fail(error, CINN_DEVICE_ERROR, CINN_NOWHERE, "the plan needs a matrix library, and none is found");
}

cinn_status cinn_executable_prepare(cinn_executable *executable, cinn_error *error) {
  if (executable->prepared) return CINN_OK;
  const cinn_executable_form *form = &executable->form;
  cinn_storage *storage = executable->storage;
  for (int i = 0; i < form->constant_count; i++) {
    const cinn_constant_data *constant = &form->constants[i];
    void *memory = constant->bytes ? (void *)constant->data : NULL;
    if (executable->constant_addresses[i]) continue;
    if (is_uploaded(executable, constant)) CINN_TRY(cinn_storage_take(storage, *constant, &memory, error));
    executable->constant_addresses[i] = (uintptr_t)memory;
  }
  for (int i = 0; i < form->kernel_count; i++)
    if (form->kernels[i].product) CINN_TRY(open_library(storage->device, error));
  if (form->fault_sites.count && cinn_is_gpu(storage->device))
    CINN_TRY(cinn_fault_page_take(storage, form->fault_sites, &executable->faults, error));
  executable->prepared = true;
  return CINN_OK;
}

cinn_status cinn_executable_load(cinn_executable *executable, int variant, const cinn_kernel_image *image,
                                 cinn_error *error) {
  const cinn_kernel_form *form = &executable->form.kernels[variant];
  cinn_device *device = executable->storage->device;
  int slots = form->first_divisor_slot + 2 * form->divisor_count + 2;
  if (slots > CINN_MOST_SLOTS)
    return cinn_fail(error, CINN_UNSUPPORTED, CINN_NOWHERE, "the kernel %s has %d parameters, and %d is the most",
                     image->name, slots, CINN_MOST_SLOTS);
  void *entry = NULL;
  CINN_TRY(device->backend->load(device, image, &executable->kernels[variant].module, &entry, error));
  executable->kernels[variant].entry = entry;
  return CINN_OK;
}

void cinn_executable_release(cinn_executable *executable) {
  const cinn_executable_form *form = &executable->form;
  cinn_storage *storage = executable->storage;
  cinn_recordings_free(executable->recordings);
  for (int i = 0; i < form->kernel_count; i++)
    if (executable->kernels[i].module) storage->device->backend->unload(storage->device, executable->kernels[i].module);
  for (int i = 0; i < form->constant_count; i++)
    if (executable->constant_addresses[i] && is_uploaded(executable, &form->constants[i]))
      cinn_storage_give_back(storage, form->constants[i]);
  if (executable->faults) cinn_fault_page_give_back(storage, executable->faults);
  free(executable->kernels);
}

typedef struct visit_state {
  cinn_frame frame; // first, so that a launch finds the rest
  cinn_launch_visitor *visit;
  void *state;
  const cinn_kernel_form *kernels;
} visit_state;

static int on_launch(cinn_frame *frame, int64_t variant, int64_t alone, const uint64_t *slots, int64_t grid_x,
                     int64_t grid_y, int64_t block_x, int64_t block_y, int64_t setting_0, int64_t setting_1) {
  const visit_state *self = (visit_state *)frame;
  if (grid_x == 0 || grid_y == 0) return CINN_OK;
  cinn_launch_request launch = {(int)variant,
                                alone,
                                slots,
                                {{grid_x, grid_y}, {block_x, block_y}, self->kernels[variant].shared_bytes},
                                {setting_0, setting_1}};
  return (int)self->visit(self->state, &launch);
}

cinn_status cinn_executable_visit(const cinn_executable *executable, const cinn_frame *frame,
                                  cinn_launch_visitor *visit, void *state) {
  visit_state self = {*frame, visit, state, executable->form.kernels};
  self.frame.constants = executable->constant_addresses;
  self.frame.launch = on_launch;
  return (cinn_status)executable->form.run(&self.frame);
}

typedef struct launcher {
  const cinn_executable *executable;
  const cinn_frame *frame;
  cinn_queue queue;
  cinn_error *error;
  bool has_all_kernels, has_held_back;
  int parallel_launches; // of those held back
} launcher;

// Until all kernels are known to be there, only a launch that is alone is made.
static cinn_status launch_now(void *state, const cinn_launch_request *launch) {
  launcher *self = state;
  const cinn_kernel_form *kernel = &self->executable->form.kernels[launch->variant];
  void *entry = atomic_load_explicit(&self->executable->kernels[launch->variant].entry, memory_order_acquire);
  if (!entry && !kernel->product) return CINN_WOULD_COMPILE;
  if (!self->has_all_kernels && !launch->is_alone) {
    self->has_held_back = true;
    self->parallel_launches += cinn_useful_threads(&launch->geometry) > 1;
    return CINN_OK;
  }
  uint64_t slots[CINN_MOST_SLOTS];
  void *parameters[CINN_MOST_SLOTS];
  *parameters = slots;
  for (int slot = cinn_marshal_slots(kernel, launch, slots); slot-- > 0;) parameters[slot] = &slots[slot];
  return cinn_issue(self->executable, launch->variant, entry, &launch->geometry, parameters, self->queue, self->error);
}

static cinn_status launch_all(cinn_queue queue, void *state) {
  launcher *self = state;
  self->queue = queue;
  self->has_all_kernels = true;
  return cinn_executable_visit(self->executable, self->frame, launch_now, self);
}

cinn_status cinn_executable_run(cinn_executable *executable, const cinn_frame *frame, cinn_queue queue,
                                cinn_error *error) {
  launcher self = {executable, frame, queue, .error = error};
  CINN_TRY(cinn_executable_visit(executable, frame, launch_now, &self));
  if (!self.has_held_back) return CINN_OK;
  cinn_device *device = executable->storage->device;
  return cinn_keeps_threads(device, self.parallel_launches)
             ? device->backend->keep_threads(device, queue, launch_all, &self)
             : launch_all(queue, &self);
}
