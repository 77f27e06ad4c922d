// Calling the functions of a built library.
#include "runtime/instance.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { DENSE, STRIDED_ROWS, ANY_STRIDES }; // the layouts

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

static int axis_count(const cinn_built_function *function) {
  int count = 0;
  for (int i = 0; i < function->input_count + function->output_count; i++) count += function->ports[i].rank;
  return count;
}

static cinn_status refuse_sizes(const cinn_instance *instance, int index, const int64_t *given) {
  const cinn_built_function *function = &instance->library->descriptor->functions[index];
  const int64_t *size = given;
  for (const cinn_built_port *port = function->ports; given && port < function->ports + function->input_count; port++)
    for (int axis = 0; axis < (port->kind == CINN_INPUT_DIM ? 1 : port->rank); axis++, size++)
      if (*size < 0 || *size > CINN_LARGEST_GIVEN)
        return CINN_BUILT_FAIL(CINN_BAD_INPUT, "%s: %s gives the size %" PRId64 ", but sizes go from 0 to %" PRId64,
                               function->name, port->name, *size, CINN_LARGEST_GIVEN);
  // A plan that takes the sizes has overflowed. Otherwise a call that is invalid is told so, and any other why the
  // last plan, which is the most general, does not serve it.
  int64_t symbols[function->symbol_count + 1];
  cinn_status status = CINN_OK;
  for (int i = 0; given && i < instance->plan_count; i++) {
    if (instance->plans[i].built->function != index) continue;
    status = instance->plans[i].built->check(given, symbols);
    if (status != CINN_UNSUPPORTED) break;
  }
  if (status != CINN_OK) return status;
  return CINN_BUILT_FAIL(CINN_BAD_INPUT, "%s: at these sizes, that of a tensor or of the workspace overflows 64 bits",
                         function->name);
}

// The plan that serves the frame, with the frame measured; or NULL.
static cinn_loaded_plan *find_plan(cinn_instance *instance, int function, int layout, cinn_frame *frame) {
  frame->processors = instance->device->info.processors;
  for (cinn_loaded_plan *plan = instance->plans; frame->given && plan < instance->plans + instance->plan_count; plan++)
    if (plan->built->function == function && plan->built->layout == layout && plan->built->measure(frame) == 0)
      return plan;
  return NULL;
}

cinn_status cinn_built_measure(cinn_instance *instance, int function, const int64_t *given, int64_t *output_sizes,
                               size_t *workspace_bytes) {
  int64_t strides[axis_count(&instance->library->descriptor->functions[function]) + 1];
  memset(strides, 0, sizeof strides);
  cinn_frame frame = {.given = given, .strides = strides, .output_sizes = output_sizes};
  int layout = DENSE;
  for (*workspace_bytes = 0; find_plan(instance, function, layout, &frame); layout++)
    if ((size_t)frame.workspace_bytes > *workspace_bytes) *workspace_bytes = (size_t)frame.workspace_bytes;
  return layout == DENSE ? refuse_sizes(instance, function, given) : CINN_OK;
}

// Writes a frame's strides for a tensor that is not empty, and raises *layout to serve it. Returns what is wrong, if
// anything. A stride that is never taken becomes 0, which passes every test of alignment.
static const char *take_strides(const cinn_built_port *port, const int64_t *shape, const int64_t *given,
                                int64_t *strides, int *layout) {
  uint64_t dense = 1, span = 0, reach;
  for (int axis = port->rank - 1; axis >= 0; dense *= (uint64_t)shape[axis--]) {
    strides[axis] = shape[axis] == 1 ? 0 : given ? given[axis] : (int64_t)dense;
    if (shape[axis] == 1 || !given) continue;
    if (given[axis] == 0 && port->written) return "is written, but has a stride of 0";
    if (__builtin_mul_overflow(cinn_magnitude(given[axis]), (uint64_t)shape[axis] - 1, &reach) ||
        reach > CINN_LARGEST_GIVEN || (span += reach) > CINN_LARGEST_GIVEN)
      return "has strides that reach beyond any memory";
    int needed = (uint64_t)given[axis] == dense ? DENSE : axis == port->rank - 1 ? ANY_STRIDES : STRIDED_ROWS;
    if (needed > *layout) *layout = needed;
  }
  return NULL;
}

static cinn_status check_tensors(const cinn_built_function *function, const cinn_built_call *call,
                                 const int64_t *output_sizes, int64_t *strides, int *layout) {
  const int64_t *shape = call->given, *const *given = call->strides;
  for (int i = 0; i < function->input_count + function->output_count; i++) {
    const cinn_built_port *port = &function->ports[i];
    if (i == function->input_count) shape = output_sizes;
    shape += port->kind == CINN_INPUT_DIM;
    if (port->kind != CINN_INPUT_TENSOR) continue;
    bool empty = false;
    for (int axis = 0; axis < port->rank; axis++) {
      empty |= shape[axis] == 0;
      strides[axis] = 0;
    }
    uint64_t address = call->arguments[i];
    const char *problem = empty                                   ? NULL
                          : !address                              ? "has no data"
                          : address & (port->dtype.bits / 8 - 1u) ? "is not aligned to the size of its elements"
                          : given                                 ? take_strides(port, shape, *given, strides, layout)
                                                                  : NULL;
    if (problem) return CINN_BUILT_FAIL(CINN_BAD_INPUT, "%s: %s %s", function->name, port->name, problem);
    shape += port->rank;
    strides += port->rank;
    if (given) given++;
  }
  return CINN_OK;
}

static cinn_status refuse_views(const cinn_instance *instance, const cinn_built_call *call, int layout) {
  for (int i = 0; i < instance->plan_count; i++)
    if (instance->plans[i].built->layout == layout) return refuse_sizes(instance, call->function, call->given);
  return CINN_BUILT_FAIL(CINN_UNSUPPORTED, "%s: these strides need a library built with --views %s",
                         instance->library->descriptor->functions[call->function].name,
                         layout == STRIDED_ROWS ? "rows" : "any");
}

typedef struct reporting {
  const cinn_built_plan *plan;
  cinn_built_report *report;
} reporting;

static void report_launch(void *state, int variant, const cinn_geometry *geometry) {
  const reporting *job = state;
  job->report->launched(job->report, job->plan->kernels[variant].name, geometry->grid, geometry->block);
}

static cinn_status write_report(const cinn_instance *instance, const cinn_loaded_plan *plan, const cinn_frame *frame,
                                cinn_built_report *report) {
  report->plan = (int)(plan - instance->plans) - plan->built->layout; // its layouts follow a dense plan
  report->rung = plan->built->rung;
  report->frozen = plan->built->frozen;
  report->workspace_bytes = frame->workspace_bytes;
  cinn_executable_rehearse(&plan->executable, frame, report_launch, &(reporting){plan->built, report});
  return plan->built->check(frame->given, report->symbols);
}

cinn_status cinn_built_run(cinn_instance *instance, const cinn_built_call *call) {
  const cinn_built_function *function = &instance->library->descriptor->functions[call->function];
  CINN_TRY(cinn_built_poll(instance));
  int axes = axis_count(function), layout = DENSE;
  int64_t output_sizes[axes + 1], strides[axes + 1];
  cinn_frame frame = {
      .given = call->given, .arguments = call->arguments, .strides = strides, .output_sizes = output_sizes};
  cinn_loaded_plan *plan = find_plan(instance, call->function, DENSE, &frame);
  if (!plan) return refuse_sizes(instance, call->function, call->given);
  CINN_TRY(check_tensors(function, call, output_sizes, strides, &layout));
  if (layout != DENSE) plan = find_plan(instance, call->function, layout, &frame);
  if (!plan) return refuse_views(instance, call, layout);
  if (call->workspace && frame.workspace_bytes)
    CINN_TRY(cinn_frame_use_workspace(&frame, call->workspace, call->workspace_bytes, &last_error));
  bool allocates = call->only_if_ready && !call->workspace && frame.workspace_bytes &&
                   !cinn_workspace_holds(&instance->storage, call->stream, (size_t)frame.workspace_bytes);
  cinn_status status =
      allocates ? CINN_WOULD_COMPILE : cinn_executable_run(&plan->executable, &frame, call->stream, &last_error);
  if (status == CINN_WOULD_COMPILE) {
    if (call->only_if_ready || cinn_is_capturing(instance->device, call->stream))
      return CINN_BUILT_FAIL(status, "%s: to be captured or not to wait, the library must have been prepared%s",
                             function->name, frame.workspace_bytes ? ", and the call be given a workspace" : "");
    CINN_TRY(cinn_instance_load(instance, plan, &frame));
    status = cinn_executable_run(&plan->executable, &frame, call->stream, &last_error);
  }
  return status == CINN_OK && call->report ? write_report(instance, plan, &frame, call->report) : status;
}

cinn_status cinn_built_poll(cinn_instance *instance) {
  for (int i = 0; instance->checks_indices && i < instance->plan_count; i++) {
    const cinn_built_plan *built = instance->plans[i].built;
    cinn_fault_record fault;
    if (!cinn_executable_take_fault(&instance->plans[i].executable, &fault)) continue;
    return CINN_BUILT_FAIL(CINN_BAD_INPUT, "%sindex %" PRId64 " is out of range for an axis of size %" PRId64,
                           fault.site <= (uint32_t)built->fault_site_count ? built->fault_sites[fault.site - 1] : "",
                           fault.index, fault.size);
  }
  return CINN_OK;
}

cinn_status cinn_built_synchronize(cinn_instance *instance, void *stream) {
  CINN_TRY(instance->device->backend->synchronize(instance->device, stream, &last_error));
  return cinn_built_poll(instance);
}
