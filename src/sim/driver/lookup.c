// Entry points and errors, by name.
#include "sim/driver/driver.h"

#include "base/context.h"

#define ROW(name, first, end) {#name, (void (*)(void))(name), first, end},
static const struct {
  const char *name;
  void (*code)(void);
  int first_version, end_version;
} entries[] = {SIM_ENTRY_POINTS(ROW)};

#define ERROR(name, text)                                                                                              \
  { CUDA_ERROR_##name, "CUDA_ERROR_" #name, text }
static const struct {
  CUresult code;
  const char *name, *text;
} errors[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    ERROR(INVALID_VALUE, "invalid argument"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(NOT_INITIALIZED, "initialization error"),
    ERROR(DEINITIALIZED, "driver shutting down"),
    ERROR(NO_DEVICE, "no CUDA-capable device is detected"),
    ERROR(INVALID_DEVICE, "invalid device ordinal"),
    ERROR(INVALID_IMAGE, "device kernel image is invalid"),
    ERROR(INVALID_CONTEXT, "invalid device context"),
    ERROR(NO_BINARY_FOR_GPU, "no kernel image is available for execution on the device"),
    ERROR(INVALID_PTX, "a PTX JIT compilation failed"),
    ERROR(UNSUPPORTED_PTX_VERSION, "the provided PTX was compiled with an unsupported toolchain"),
    ERROR(INVALID_HANDLE, "invalid resource handle"),
    ERROR(NOT_FOUND, "named symbol not found"),
    ERROR(NOT_READY, "device not ready"),
    ERROR(ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    ERROR(LAUNCH_OUT_OF_RESOURCES, "too many resources requested for launch"),
    ERROR(LAUNCH_TIMEOUT, "the launch timed out and was terminated"),
    ERROR(CONTEXT_IS_DESTROYED, "context is destroyed"),
    ERROR(ILLEGAL_INSTRUCTION, "an illegal instruction was encountered"),
    ERROR(MISALIGNED_ADDRESS, "misaligned address"),
    ERROR(LAUNCH_FAILED, "unspecified launch failure"),
    ERROR(NOT_SUPPORTED, "operation not supported"),
    ERROR(ILLEGAL_STATE, "the operation cannot be performed in the present state"),
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing"),
    ERROR(STREAM_CAPTURE_INVALIDATED, "operation failed due to a previous error during capture"),
    ERROR(STREAM_CAPTURE_MERGE, "operation would result in a merge of separate capture sequences"),
    ERROR(STREAM_CAPTURE_UNMATCHED, "capture was not ended in the same stream as it began"),
    ERROR(STREAM_CAPTURE_UNJOINED, "capturing stream has unjoined work"),
    ERROR(STREAM_CAPTURE_ISOLATION, "dependency created on uncaptured work in another stream"),
    ERROR(STREAM_CAPTURE_IMPLICIT, "operation would make the legacy stream depend on a capturing blocking stream"),
    ERROR(CAPTURED_EVENT, "operation not permitted on an event last recorded in a capturing stream"),
    ERROR(STREAM_CAPTURE_WRONG_THREAD, "attempt to terminate a thread-local capture sequence from another thread"),
    ERROR(UNKNOWN, "unknown error"),
};

sim_entry sim_entry_named(const char *name) {
  int entry = 0;
  while (entry < SIM_ENTRY_COUNT && strcmp(entries[entry].name, name) != 0) entry++;
  return (sim_entry)entry;
}

static CUresult find_entry(const char *name, void **code, int version, CUdriverProcAddressQueryResult *status) {
  if (!name || !code || version > sim_driver_version()) return CUDA_ERROR_INVALID_VALUE;
  sim_entry entry = sim_entry_named(name);
  CUdriverProcAddressQueryResult found = CU_GET_PROC_ADDRESS_SUCCESS;
  if (entry == SIM_ENTRY_COUNT || (entries[entry].end_version && version >= entries[entry].end_version))
    found = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  else if (version < entries[entry].first_version)
    found = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
  if (status) *status = found;
  *code = found == CU_GET_PROC_ADDRESS_SUCCESS ? (void *)entries[entry].code : NULL;
  return CUDA_SUCCESS;
}

static CUresult describe_error(CUresult code, const char **out, bool name) {
  for (int i = 0; i < CINN_COUNT(errors); i++)
    if (errors[i].code == code) return SIM_GIVE(out, name ? errors[i].name : errors[i].text);
  if (out) *out = NULL;
  return CUDA_ERROR_INVALID_VALUE;
}

// The flags choose between kinds of default stream, which behave alike when all work is synchronous.
SIM_ENTRY cuGetProcAddress(const char *name, void **code, int version, cuuint64_t flags,
                           CUdriverProcAddressQueryResult *status) {
  (void)flags;
  SIM_CALL(cuGetProcAddress, SIM_NEEDS_NOTHING, find_entry(name, code, version, status));
}

SIM_ENTRY cuGetErrorName(CUresult code, const char **name) {
  SIM_CALL(cuGetErrorName, SIM_NEEDS_NOTHING, describe_error(code, name, true));
}

static CUresult explain_error(CUresult code, const char **text) {
  CUresult result = describe_error(code, text, false);
  if (!result && code && code == sim_state.refused_start) *text = sim_state.fault.message;
  return result;
}

SIM_ENTRY cuGetErrorString(CUresult code, const char **text) {
  SIM_CALL(cuGetErrorString, SIM_NEEDS_NOTHING, explain_error(code, text));
}
