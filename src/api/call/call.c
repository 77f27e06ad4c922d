// The public functions that call: each checks its arguments, and asks the function's kind.
#include "api/call/function.h"
#include "api/support/tally.h"

#include <stdlib.h>

static __attribute__((noinline)) cinn_status call_and_report(cinn_function *function, cinn_invocation *call) {
  cinn_tally tally = {0};
  call->report = &tally;
  cinn_status status = function->kind->call(function, call);
  call->report = NULL;
  cinn_context_release(&tally.context);
  if (status != CINN_OK) free(tally.text);
  *call->options->report = status == CINN_OK ? tally.text : NULL;
  return status;
}

cinn_status cinn_call(cinn_function *function, const cinn_tensor *inputs, int input_count, const cinn_tensor *outputs,
                      int output_count, const cinn_call_options *options) {
  static const cinn_call_options usual = {.size = sizeof usual};
  CINN_API_NEEDS(function);
  cinn_call_options chosen;
  cinn_invocation call = {
      inputs, outputs, input_count, output_count, options ? options : &usual, .error = cinn_api_error()};
  cinn_status status = CINN_OK;
  if (call.options->size != sizeof chosen) {
    status = cinn_api_options(&chosen, sizeof chosen, options);
    call.options = &chosen;
  }
  options = call.options;
  if (options->report) *options->report = NULL;
  if (status == CINN_OK && (!function->device || input_count < 0 || (input_count && !inputs) || output_count < 0 ||
                            (output_count && !outputs)))
    status = cinn_api_fail(CINN_BAD_INPUT, "cinn_call: bad argument: needs a device, inputs and outputs");
  if (status == CINN_OK && (options->threads < 0 || (unsigned)options->index_errors > CINN_INDEX_ERRORS_FATAL))
    status = cinn_api_fail(CINN_BAD_INPUT, "cinn_call: the options' threads or index_errors are out of range");
  if (status == CINN_OK && options->stream) status = cinn_function_join_capture(function, &call);
  if (status != CINN_OK) return function->kind->refuse ? function->kind->refuse(function, status) : status;
  return options->report ? call_and_report(function, &call) : function->kind->call(function, &call);
}

cinn_status cinn_output_types(cinn_function *function, const cinn_tensor *inputs, int input_count,
                              cinn_tensor_type *types, int capacity, int *count) {
  CINN_API_NEEDS(function && count && (inputs || input_count == 0) && (types || capacity == 0));
  cinn_invocation call = {inputs,
                          NULL,
                          input_count,
                          0,
                          &(cinn_call_options){.size = sizeof(cinn_call_options)},
                          cinn_api_error(),
                          .types = &(cinn_type_list){types, capacity, count}};
  return function->kind->call(function, &call);
}

cinn_status cinn_poll_error(cinn_function *function) {
  CINN_API_NEEDS(function);
  return function->kind->take_fault(function, CINN_ON_POLL, NULL);
}

cinn_status cinn_synchronize(cinn_function *function, void *stream) {
  CINN_API_NEEDS(function && function->device);
  CINN_TRY(function->device->backend->synchronize(function->device, stream, cinn_api_error()));
  return function->kind->take_fault(function, CINN_ON_WAIT, stream);
}

cinn_status cinn_prepare(cinn_function *function, const cinn_symbol_range *ranges, int range_count,
                         const cinn_prepare_options *options) {
  CINN_API_NEEDS(function && function->device && (range_count == 0 || (range_count > 0 && ranges)));
  cinn_prepare_options chosen;
  CINN_TRY(cinn_api_options(&chosen, sizeof chosen, options));
  CINN_API_NEEDS((unsigned)chosen.views <= CINN_VIEWS_ANY);
  if (cinn_is_capturing(function->device, chosen.stream))
    return cinn_api_fail(CINN_WOULD_COMPILE, "a function cannot be prepared during a capture");
  return function->kind->prepare(function, ranges, range_count, &chosen);
}
