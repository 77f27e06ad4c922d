#include "api/call/function.h"

#include "api/library/library.h"
#include "api/mesh/mesh.h"
#include "base/fork_gate.h"
#include "runtime/device/retire.h"

enum { USUAL_MAX_PLANS = 64, USUAL_MAX_PLAN_BYTES = 256 << 20 };

// For every GPU's list of functions, and its unreported error.
static pthread_mutex_t lists_lock = PTHREAD_MUTEX_INITIALIZER;

static cinn_status choose_options(cinn_compile_options *chosen, const cinn_compile_options *options) {
  CINN_TRY(cinn_api_options(chosen, sizeof *chosen, options));
  if (chosen->rung != CINN_RUNG_SYMBOLIC && chosen->rung != CINN_RUNG_STATIC && chosen->rung != CINN_RUNG_UNFUSED)
    return cinn_api_fail(CINN_BAD_INPUT, "the ladder can start only at the symbolic, static or unfused rung");
  if (chosen->max_plans < 0) return cinn_api_fail(CINN_BAD_INPUT, "max_plans is negative");
  if (chosen->static_after < 0) return cinn_api_fail(CINN_BAD_INPUT, "static_after is negative");
  if (!chosen->max_plans) chosen->max_plans = USUAL_MAX_PLANS;
  if (!chosen->max_plan_bytes) chosen->max_plan_bytes = USUAL_MAX_PLAN_BYTES;
  return CINN_OK;
}

// The interpreter takes a built library's graph, and a mesh's whole function, like any other.
static cinn_status open_kind(const cinn_function *head, const cinn_compile_options *options, cinn_function **function) {
  bool interprets = head->device && !head->device->backend->launch;
  if (head->module->library) CINN_TRY(cinn_library_check(head, options));
  if (head->module->library && head->device && !interprets) return cinn_library_open(head, function);
  CINN_TRY(cinn_jit_open(head, options, function));
  if (head->module->program->mesh && (options->communicator || !interprets)) return cinn_mesh_open(*function);
  return CINN_OK;
}

cinn_status cinn_compile(cinn_module *module, cinn_device *device, const cinn_compile_options *options,
                         cinn_function **function) {
  CINN_API_NEEDS(module && function);
  *function = NULL;
  cinn_compile_options chosen;
  CINN_TRY(choose_options(&chosen, options));
  cinn_function *made = NULL;
  cinn_status status = open_kind(&(cinn_function){.module = module, .device = device}, &chosen, &made);
  if (status != CINN_OK || !made) {
    if (made) made->kind->destroy(made);
    return status;
  }
  made->references = 1;
  module->references++;
  if (cinn_is_gpu(cinn_device_retain(device))) {
    cinn_lock(&lists_lock);
    made->next = device->functions;
    device->functions = made;
    cinn_unlock(&lists_lock);
  }
  *function = made;
  return CINN_OK;
}

// An error that nobody has taken stays with the device, since results may yet be copied from it.
static void leave_gpu(cinn_function *function) {
  cinn_device *device = function->device;
  cinn_error before = *cinn_api_error();
  device->backend->settle(device);
  cinn_lock(&lists_lock);
  cinn_function **place = &device->functions;
  while (*place != function) place = &(*place)->next;
  *place = function->next;
  if (function->kind->take_fault(function, CINN_ON_POLL, NULL) != CINN_OK) device->unreported = *cinn_api_error();
  cinn_unlock(&lists_lock);
  *cinn_api_error() = before;
}

static void destroy(void *argument) {
  cinn_function *function = argument;
  cinn_device *device = function->device;
  cinn_module *module = function->module;
  if (cinn_is_gpu(device)) leave_gpu(function);
  function->kind->destroy(function);
  cinn_device_drop(device);
  cinn_module_release(module);
}

// Once the device is released too, nothing would wait for the thread. MPI must end on the thread that started it.
void cinn_function_release(cinn_function *function) {
  if (!function || --function->references) return;
  bool waits = !cinn_is_gpu(function->device) || function->device->is_released || function->module->program->mesh;
  if (waits || !cinn_retire(destroy, function)) destroy(function);
}

// On a thread of the driver's, which may not use it. With no thread to be had, the function stays.
static void release_for_graph(void *argument) {
  cinn_function *function = argument;
  if (--function->references == 0) cinn_retire(destroy, function);
}

cinn_status cinn_function_join_capture(cinn_function *function, cinn_invocation *call) {
  cinn_device *device = function->device;
  CINN_TRY(cinn_ask_capturing(device, call->options->stream, &call->is_captured, call->error));
  if (!call->is_captured) return CINN_OK;
  function->references++;
  return device->backend->tie_to_capture(device, call->options->stream, release_for_graph, function, call->error);
}

cinn_status cinn_device_take_fault(cinn_device *device, void *stream) {
  if (!cinn_is_gpu(device)) return CINN_OK;
  cinn_lock(&lists_lock);
  cinn_status status = cinn_api_result(device->unreported.code, &device->unreported);
  device->unreported.code = CINN_OK;
  for (cinn_function *function = device->functions; function && status == CINN_OK; function = function->next)
    status = function->kind->take_fault(function, CINN_ON_COPY, stream);
  cinn_unlock(&lists_lock);
  return status;
}

typedef struct report_job {
  cinn_function *function;
  char **report;
} report_job;

static void report_function(cinn_context *context, void *argument) {
  const report_job *job = argument;
  cinn_function *function = job->function;
  cinn_statistics sum = function->kind->count(context, function);
  cinn_json json = {.context = context};
  cinn_json_open(&json, NULL, '{');
  cinn_json_integer(&json, "plans", sum.plans);
  cinn_json_integer(&json, "kernels_compiled", sum.kernels_compiled);
  cinn_json_integer(&json, "cache_hits", sum.cache_hits);
  cinn_json_milliseconds(&json, "lower_ms", sum.lower_time);
  cinn_json_milliseconds(&json, "llvm_ms", sum.llvm_time);
  cinn_json_milliseconds(&json, "nvrtc_ms", sum.nvrtc_time);
  cinn_json_integer(&json, "workspace_bytes", function->device ? (int64_t)function->device->pool.held : 0);
  cinn_json_integer(&json, "static_kernels", sum.static_kernels);
  if (function->planner) cinn_report_tuning(&json, &function->planner->jit->compiler, function);
  *job->report = cinn_json_finish(&json);
}

cinn_status cinn_function_report(cinn_function *function, char **report) {
  CINN_API_NEEDS(function && report);
  *report = NULL;
  return cinn_api_run(report_function, &(report_job){function, report});
}
