#include "api/library/library.h"

#include "api/support/tally.h"

#include <stdlib.h>
#include <string.h>

cinn_status cinn_library_check(const cinn_function *head, const cinn_compile_options *options) {
  const cinn_descriptor *library = head->module->library;
  const char *path = head->module->program->source->name;
  const cinn_device *device = head->device;
  if (options->tuning) return cinn_api_fail(CINN_BAD_INPUT, "a built library is tuned when it is built");
  if (device && !device->backend->launch && !library->functions[head->module->built_index].outline_is_whole)
    return cinn_api_fail(CINN_UNSUPPORTED,
                         "%s holds too little of its model for the interpreter: check the source instead", path);
  if (!device || !device->backend->launch) return CINN_OK;
  if (device->info.memory.kind != library->memory_kind)
    return cinn_api_fail(CINN_BAD_INPUT, "%s was built for %s, and cannot run on %s", path,
                         library->memory_kind == CINN_MEMORY_CUDA ? "cuda" : "cpu", device->info.kind);
  if (options->rung != CINN_RUNG_SYMBOLIC || options->exact || options->batch_invariant)
    return cinn_api_fail(CINN_UNSUPPORTED, "the rung and the rounding of %s were fixed when it was built", path);
  return CINN_OK;
}

static bool is_version_1(const cinn_library_function *self) { return self->callee.provider != NULL; }
static const cinn_descriptor_2 *version_2(const cinn_library_function *self) {
  return (const cinn_descriptor_2 *)self->library;
}

static cinn_status run(cinn_library_function *self, const cinn_invocation *call, cinn_built_report *report) {
  if (is_version_1(self)) {
    cinn_invocation own = *call;
    own.report = report;
    return cinn_run(&self->callee, &own);
  }
  cinn_type_list types = call->types ? *call->types : (cinn_type_list){0};
  cinn_built_request request = {self->function.module->built_index,
                                call->input_count,
                                call->output_count,
                                types.capacity,
                                call->inputs,
                                call->outputs,
                                call->options,
                                types.items,
                                types.count,
                                report,
                                call->is_captured};
  return cinn_library_result(self, version_2(self)->run(self->instance, &request));
}

// Reports.

typedef struct reported_call {
  cinn_built_report report; // first, so that `launched` finds the rest
  cinn_library_function *self;
  const cinn_invocation *call;
  cinn_launch_record launch;
  cinn_status status; // since nothing may be raised through the library
} reported_call;

static void add_launch(cinn_context *context, void *argument) {
  const reported_call *job = argument;
  cinn_tally *tally = job->call->report;
  CINN_PUSH(context, tally->launches, job->launch);
  CINN_PUSH(context, tally->choices, job->launch.name);
}

static void note_launch(cinn_built_report *report, const char *kernel, const int64_t *grid, const int64_t *block) {
  reported_call *job = (reported_call *)report;
  job->launch = (cinn_launch_record){kernel, {{grid[0], grid[1]}, {block[0], block[1]}, 0}};
  if (job->status == CINN_OK) job->status = cinn_protect(&((cinn_tally *)job->call->report)->context, add_launch, job);
}

static void run_and_report(cinn_context *context, void *argument) {
  reported_call *job = argument;
  const cinn_built_function *built = job->self->built;
  cinn_built_report *report = &job->report;
  cinn_tally *tally = job->call->report;
  report->symbols = CINN_ARRAY(context, int64_t, built->symbol_count);
  cinn_raise_last_error(context, run(job->self, job->call, report));
  cinn_raise_on(context, job->status);
  job->self->served[report->plan % CINN_COUNT(job->self->served)] = true;
  for (int i = 0; i < built->symbol_count; i++)
    if (built->symbols[i].label)
      CINN_PUSH(context, tally->dims, (cinn_symbol_value){built->symbols[i].label, report->symbols[i]});
  for (const char *const *name = report->frozen; *name; name++) CINN_PUSH(context, tally->frozen, *name);
  tally->rung = report->rung;
  tally->reason = strcmp(report->rung, "symbolic") != 0 ? "the library was built so" : "";
  tally->workspace_bytes = report->workspace_bytes;
  cinn_json json = cinn_tally_json(tally);
  tally->text = cinn_json_finish(&json);
}

// The kind.

static cinn_status call(cinn_function *function, cinn_invocation *invocation) {
  cinn_library_function *self = (cinn_library_function *)function;
  if (!invocation->report) return run(self, invocation, NULL);
  cinn_context *context = &((cinn_tally *)invocation->report)->context;
  reported_call job = {{.launched = note_launch}, self, .call = invocation};
  return cinn_api_result(cinn_protect(context, run_and_report, &job), &context->error);
}

static cinn_status take_fault(cinn_function *function, cinn_occasion occasion, void *stream) {
  const cinn_library_function *self = (cinn_library_function *)function;
  return cinn_library_result(self, is_version_1(self) ? self->library->poll(self->instance)
                                                      : version_2(self)->take_fault(self->instance, occasion, stream));
}

static cinn_status prepare(cinn_function *function, const cinn_symbol_range *ranges, int range_count,
                           const cinn_prepare_options *options) {
  (void)ranges, (void)range_count;
  const cinn_library_function *self = (cinn_library_function *)function;
  if (!options->no_workspace)
    return cinn_api_fail(CINN_UNSUPPORTED, "a built library cannot bound its workspace over ranges: set no_workspace");
  return cinn_library_result(self, self->library->prepare(self->instance));
}

static cinn_statistics count(cinn_context *context, cinn_function *function) {
  (void)context;
  const cinn_library_function *self = (cinn_library_function *)function;
  cinn_statistics statistics = {0};
  for (int i = 0; i < CINN_COUNT(self->served); i++) statistics.plans += self->served[i];
  return statistics;
}

static void destroy(cinn_function *function) {
  cinn_library_function *self = (cinn_library_function *)function;
  if (self->instance) self->library->close(self->instance);
  cinn_storage_release(&self->storage);
  free(self);
}

cinn_status cinn_library_open(const cinn_function *head, cinn_function **function) {
  static const cinn_function_kind kind = {call, take_fault, prepare, count, .destroy = destroy};
  cinn_library_function *self = calloc(1, sizeof *self);
  if (!self) return cinn_api_fail(CINN_OUT_OF_MEMORY, "out of memory");
  *(*function = &self->function) = (cinn_function){&kind, head->module, .device = head->device};
  self->library = head->module->library;
  self->built = &self->library->functions[head->module->built_index];
  if (self->library->call) cinn_library_adopt_version_1(self);
  const cinn_device_info *device = &head->device->info;
  // The library cannot know of a fork that came before it was first opened.
  int processors = cinn_is_gpu(head->device) ? device->processors : cinn_cpu_thread_limit(head->device);
  return cinn_library_result(self,
                             self->library->open(device->driver, device->memory.ordinal, processors, &self->instance));
}
