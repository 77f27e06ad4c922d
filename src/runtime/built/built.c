// A built library as the runner's provider. It can make no new plan, so where the table falls short it says why.
#include "runtime/built/instance.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static _Thread_local cinn_error last_error;

cinn_error *cinn_built_error(void) { return &last_error; }
const char *cinn_built_last_error(void) { return last_error.message; }

cinn_status cinn_built_refuse(cinn_status code, const char *message, int count, const int64_t *values) {
  char *out = last_error.message;
  size_t used = 0, size = sizeof last_error.message;
  const char *hole;
  for (int i = 0; i < count && used < size && (hole = strstr(message, "{}")); i++, message = hole + 2)
    used += (size_t)snprintf(out + used, size - used, "%.*s%" PRId64, (int)(hole - message), message, values[i]);
  if (used < size) snprintf(out + used, size - used, "%s", message);
  return last_error.code = code;
}

cinn_status cinn_built_overflow(const char *function) {
  return CINN_BUILT_FAIL(CINN_BAD_INPUT, "%s: at these sizes, that of a tensor or of the workspace overflows 64 bits",
                         function);
}

static const cinn_built_plan *built_of(const cinn_routine *routine) { return ((cinn_loaded_plan *)routine)->built; }

static cinn_status check_range(const cinn_built_function *function, const int64_t *size) {
  for (const cinn_port *port = function->ports; port < function->ports + function->input_count; port++)
    for (int axis = 0; axis < (port->kind == CINN_INPUT_DIM ? 1 : port->rank); axis++, size++)
      if (*size < 0 || *size > CINN_LARGEST_GIVEN)
        return CINN_BUILT_FAIL(CINN_BAD_INPUT, "%s: %s gives the size %" PRId64 ", but sizes go from 0 to %" PRId64,
                               function->name, port->name, *size, CINN_LARGEST_GIVEN);
  return CINN_OK;
}

// A call that is invalid is told so, and any other why the last plan, which is the most general, does not serve it.
// Where a plan takes the sizes, they have overflowed in its host program.
cinn_status cinn_refuse_sizes(const cinn_loaded_function *function, const int64_t *given, const int64_t *data_sizes,
                              int known) {
  CINN_TRY(check_range(function->built, given));
  cinn_status status = CINN_UNSUPPORTED;
  for (const cinn_routine *routine = function->callee.routines; routine && status == CINN_UNSUPPORTED;
       routine = routine->next)
    status = built_of(routine)->check(given, data_sizes, known, NULL, NULL);
  return status == CINN_OK ? cinn_built_overflow(function->built->name) : status;
}

static cinn_status refuse(cinn_callee *callee, const cinn_invocation *call) {
  const cinn_loaded_function *function = (cinn_loaded_function *)callee;
  const cinn_built_function *built = function->built;
  CINN_TRY(cinn_refuse_types(built->name, built->ports, built->input_count, call));
  bool has_layout = false;
  for (const cinn_routine *routine = callee->routines; routine; routine = routine->next)
    has_layout |= routine->layout == call->layout || cinn_has_stages(routine);
  if (!has_layout)
    return CINN_BUILT_FAIL(CINN_UNSUPPORTED, "%s: these strides need a library built with --views %s", built->name,
                           call->layout == CINN_VIEWS_ROWS ? "rows" : "any");
  CINN_LOCAL_ARRAY(int64_t, given, (size_t)callee->routines->given_count);
  if (!given) return cinn_out_of_memory(call->error);
  cinn_gather_sizes(built->ports, call->inputs, call->input_count, given);
  return cinn_refuse_sizes(function, given, call->data_sizes, call->data_size_count);
}

static cinn_status check(cinn_execution *run, bool *serves) {
  const cinn_invocation *call = run->call;
  CINN_TRY(check_range(((cinn_loaded_function *)run->callee)->built, run->frame.given));
  cinn_status status =
      built_of(run->routine)->check(run->frame.given, call->data_sizes, call->data_size_count, NULL, run->values);
  *serves = status == CINN_OK;
  return status == CINN_UNSUPPORTED ? CINN_OK : status;
}

static cinn_status load(const cinn_execution *run) {
  const cinn_loaded_function *function = (cinn_loaded_function *)run->callee;
  bool launches = cinn_launches(run->routine);
  if (launches && cinn_is_restrained(run->callee->storage, run->call->options))
    return CINN_BUILT_FAIL(CINN_WOULD_COMPILE, "%s: to be captured or not to wait, the library must have been prepared",
                           function->built->name);
  return cinn_instance_load(function->instance, (cinn_loaded_plan *)run->routine, launches ? &run->frame : NULL);
}

static cinn_status report_launch(void *state, const cinn_launch_request *launch) {
  const cinn_execution *run = state;
  cinn_built_report *report = run->call->report;
  report->launched(report, run->routine->executable.form.kernels[launch->variant].name, launch->geometry.grid,
                   launch->geometry.block);
  return CINN_OK;
}

static cinn_status report(const cinn_execution *run) {
  const cinn_invocation *call = run->call;
  const cinn_built_plan *built = built_of(run->routine);
  cinn_built_report *report = call->report;
  if (!call->is_repeat) report->workspace_bytes += run->frame.workspace_bytes;
  if (built->form.run) cinn_executable_visit(&run->routine->executable, &run->frame, report_launch, (void *)run);
  if (call->is_inner) return CINN_OK;
  const cinn_instance *instance = ((cinn_loaded_function *)run->callee)->instance;
  report->plan = (int)(built - instance->library->plans) - (int)built->layout; // its layouts follow a dense plan
  report->rung = built->rung;
  report->frozen = built->frozen;
  return built->check(run->frame.given, call->data_sizes, call->data_size_count, report->symbols, NULL);
}

const cinn_provider cinn_built_provider = {.find = refuse, .check = check, .load = load, .report = report};

cinn_status cinn_built_run(cinn_instance *instance, const cinn_built_request *request) {
  cinn_type_list types = {request->types, request->type_capacity, request->type_count};
  cinn_invocation call = {request->inputs,
                          request->outputs,
                          request->input_count,
                          request->output_count,
                          request->options,
                          &last_error,
                          request->type_count ? &types : NULL,
                          request->report,
                          .is_captured = request->is_captured};
  return cinn_run(instance->callees[request->function], &call);
}

cinn_status cinn_built_take_fault(cinn_instance *instance, int occasion, void *stream) {
  return cinn_take_fault(&instance->storage, (cinn_occasion)occasion, stream, &last_error);
}

cinn_status cinn_built_synchronize(cinn_instance *instance, void *stream) {
  cinn_device *device = instance->storage.device;
  CINN_TRY(device->backend->synchronize(device, stream, &last_error));
  return cinn_built_take_fault(instance, CINN_ON_WAIT, stream);
}
