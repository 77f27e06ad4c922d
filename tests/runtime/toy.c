#include "toy.h"

#include "runtime/device/pool.h"
#include "runtime/run/executable.h"

#include <stdlib.h>

static const char kernel[] = ".version 8.0\n.target sm_75\n.address_size 64\n"
                             ".visible .entry add(.param .u64 from, .param .u64 to, .param .u64 amount) {\n"
                             "  .reg .b64 %rd<5>;\n"
                             "  ld.param.u64 %rd0, [from];\n"
                             "  ld.param.u64 %rd1, [to];\n"
                             "  ld.param.u64 %rd2, [amount];\n"
                             "  ld.global.u64 %rd3, [%rd0];\n"
                             "  add.s64 %rd4, %rd3, %rd2;\n"
                             "  st.global.u64 [%rd1], %rd4;\n"
                             "  ret;\n"
                             "}\n";
static const char foreign_cubin[64] = "\177ELF";
static const int64_t hundred = 100;

struct toy {
  cinn_device *device;
  void *output;
  cinn_storage storage;
  cinn_executable executable;
  cinn_error error;
};

static int run(cinn_frame *frame) {
  const uint64_t first[] = {frame->constants[0], frame->workspace}, second[] = {frame->workspace, frame->arguments[0]};
  int result = frame->launch(frame, 0, false, first, frame->given[0], 1, 1, 1, 1, 0);
  return result ? result : frame->launch(frame, 1, false, second, frame->given[0], 1, 1, 1, 10, 0);
}

cinn_status toy_open(const char *driver, toy **made) {
  toy *self = *made = calloc(1, sizeof *self);
  CINN_TRY(cinn_cuda_device_open(driver, 0, &self->device, &self->error));
  cinn_storage_init(&self->storage, self->device);
  static const cinn_kernel_form kernels[] = {{.first_divisor_slot = 2}, {.first_divisor_slot = 2}};
  static const cinn_constant_data constant = {&hundred, .bytes = sizeof hundred};
  static const cinn_source source = {.name = "toy"};
  static const cinn_location site = {.source = &source};
  cinn_executable_form form = {NULL, run, 2, 1, kernels, &constant, {&site, 1}};
  CINN_TRY(cinn_executable_init(&self->executable, &form, &self->storage, &self->error));
  return self->device->backend->allocate(self->device, sizeof(int64_t), &self->output, &self->error);
}

void toy_close(toy *self) {
  cinn_executable_release(&self->executable);
  cinn_storage_release(&self->storage);
  if (self->output) self->device->backend->free(self->device, self->output, &self->error);
  cinn_device_drop(self->device);
  free(self);
}

const char *toy_error(const toy *self) { return self->error.message; }

cinn_status toy_prepare(toy *self) { return cinn_executable_prepare(&self->executable, &self->error); }

cinn_status toy_load(toy *self, int variant) {
  cinn_kernel_image image = {"add", foreign_cubin, sizeof foreign_cubin, kernel, NULL, 0};
  return cinn_executable_load(&self->executable, variant, &image, &self->error);
}

cinn_status toy_run(toy *self, toy_call call, int64_t *result) {
  uint64_t output = (uintptr_t)self->output;
  cinn_frame frame = {.given = &call.blocks, .arguments = &output};
  void *workspace = NULL;
  CINN_TRY(cinn_pool_borrow(self->device, (size_t)call.workspace_bytes, false, call.stream, &workspace, &self->error));
  frame.workspace = (uintptr_t)workspace;
  cinn_status status =
      cinn_executable_run(&self->executable, &frame, (cinn_queue){.stream = call.stream}, &self->error);
  cinn_pool_give_back(self->device, workspace, call.stream);
  if (!result || status != CINN_OK) return status;
  return self->device->backend->copy(self->device, CINN_TO_HOST, result, self->output, sizeof *result, call.stream,
                                     &self->error);
}

cinn_status toy_upload_constant_again(toy *self, bool *same_address) {
  void *memory = NULL;
  cinn_constant_data data = {&hundred, sizeof hundred};
  CINN_TRY(cinn_storage_take(&self->storage, data, &memory, &self->error));
  cinn_storage_give_back(&self->storage, data);
  *same_address = (uintptr_t)memory == self->executable.constant_addresses[0];
  return CINN_OK;
}

cinn_fault_record *toy_fault_record(const toy *self, void *stream) {
  return (cinn_fault_record *)(uintptr_t)cinn_fault_address(self->executable.faults, stream, false, false);
}

cinn_status toy_take_fault(toy *self, int occasion, void *stream) {
  return cinn_take_fault(&self->storage, (cinn_occasion)occasion, stream, &self->error);
}
