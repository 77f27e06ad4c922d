// An NVRTC 12.0 that has run out of memory, and says so as the real one does: only in its log.
#include <string.h>

#pragma GCC visibility push(default)
#include <nvrtc.h>
#pragma GCC visibility pop

static const char log_text[] = "Catastrophic error: out of memory";

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, readability-non-const-parameter, misc-unused-*)
#pragma GCC diagnostic ignored "-Wunused-parameter"
nvrtcResult nvrtcVersion(int *major, int *minor) { return *major = 12, *minor = 0, NVRTC_SUCCESS; }
const char *nvrtcGetErrorString(nvrtcResult result) { return "NVRTC_ERROR_COMPILATION"; }
nvrtcResult nvrtcGetNumSupportedArchs(int *count) { return *count = 1, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetSupportedArchs(int *architectures) { return *architectures = 75, NVRTC_SUCCESS; }
nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *name, int count,
                               const char *const *headers, const char *const *names) {
  return NVRTC_SUCCESS;
}
nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) { return NVRTC_SUCCESS; }
nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options) {
  return NVRTC_ERROR_COMPILATION;
}
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *size) {
  return *size = sizeof log_text, NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *log) {
  return memcpy(log, log_text, sizeof log_text), NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t *size) { return NVRTC_ERROR_INVALID_PROGRAM; }
nvrtcResult nvrtcGetPTX(nvrtcProgram program, char *ptx) { return NVRTC_ERROR_INVALID_PROGRAM; }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *size) { return NVRTC_ERROR_INVALID_PROGRAM; }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *cubin) { return NVRTC_ERROR_INVALID_PROGRAM; }
// NOLINTEND(readability-inconsistent-declaration-parameter-name, readability-non-const-parameter, misc-unused-*)
