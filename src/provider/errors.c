#include "provider/provider.h"

void cinn_ort_check(cinn_context *context, OrtStatus *status) {
  if (!status) return;
  cinn_fail(&context->error, CINN_UNSUPPORTED, CINN_NOWHERE, "%s", cinn_ort->GetErrorMessage(status));
  cinn_ort->ReleaseStatus(status);
  cinn_reraise(context);
}

void cinn_api_check(cinn_context *context, cinn_status status) {
  if (status != CINN_OK) cinn_raise(context, status, CINN_NOWHERE, "%s", cinn_last_error());
}

OrtStatus *cinn_ort_run(void (*work)(cinn_context *, void *), void *argument) {
  cinn_context context = {0};
  cinn_status status = cinn_protect(&context, work, argument);
  OrtStatus *failure = status == CINN_OK
                           ? NULL
                           : cinn_ort->CreateStatus(status == CINN_BAD_INPUT ? ORT_INVALID_ARGUMENT : ORT_EP_FAIL,
                                                    context.error.message);
  cinn_context_release(&context);
  return failure;
}
