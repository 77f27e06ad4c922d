// Opening a library of version 1, which takes bare sizes and addresses, as a routine that the runner here can run.
#include "api/library/library.h"

static cinn_library_function *function_of(cinn_callee *callee) {
  return (cinn_library_function *)((char *)callee - offsetof(cinn_library_function, callee));
}

static cinn_status refuse(cinn_callee *callee, const cinn_invocation *call) {
  const cinn_built_function *built = function_of(callee)->built;
  return cinn_refuse_types(built->name, built->ports, built->input_count, call);
}

static cinn_status measure(cinn_execution *run, bool *serves) {
  const cinn_library_function *self = function_of(run->callee);
  size_t workspace_bytes;
  *serves = true;
  return cinn_library_result(self, self->library->measure(self->instance, self->function.module->built_index,
                                                          run->frame.given, run->frame.output_sizes, &workspace_bytes));
}

static cinn_status call_library(cinn_execution *run) {
  const cinn_library_function *self = function_of(run->callee);
  const cinn_invocation *call = run->call;
  const cinn_call_options *options = call->options;
  const int64_t *strides[call->input_count + call->output_count + 1], **next = strides; // that version had few
  for (int i = 0; i < call->input_count; i++)
    if (self->built->ports[i].kind == CINN_INPUT_TENSOR) *next++ = call->inputs[i].strides;
  for (int i = 0; i < call->output_count; i++) *next++ = call->outputs[i].strides;
  cinn_built_call request = {self->function.module->built_index,
                             run->frame.given,
                             strides,
                             run->frame.arguments,
                             options->stream,
                             options->workspace,
                             options->workspace_bytes,
                             options->no_compile,
                             call->report};
  CINN_TRY(cinn_library_result(self, self->library->call(self->instance, &request)));
  cinn_device *device = self->function.device;
  if (cinn_is_gpu(device)) { // its kernels cannot trap, so a call that asks for that waits instead
    if (!options->index_errors || cinn_is_restrained(&self->storage, options)) return CINN_OK;
    CINN_TRY(device->backend->synchronize(device, options->stream, call->error));
  }
  return cinn_library_result(self, self->library->poll(self->instance));
}

static cinn_status do_nothing(const cinn_execution *run) {
  (void)run;
  return CINN_OK;
}

void cinn_library_adopt_version_1(cinn_library_function *self) {
  static const cinn_provider provider = {refuse, measure, do_nothing, call_library, .report = do_nothing};
  cinn_storage_init(&self->storage, self->function.device);
  self->routine.steps = cinn_only_host_work;
  cinn_routine_set_ports(&self->routine, self->built->ports, self->built->input_count, self->built->output_count);
  self->callee = (cinn_callee){&self->routine, &provider, &self->storage, .input_count = self->built->input_count};
}
