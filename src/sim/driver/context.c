// The driver's state, its start, and the primary context.
#include "sim/driver/driver.h"

#include <stdlib.h>
#include <string.h>

enum { DEEPEST_CONTEXT_STACK = 1 << 20, DEFAULT_LOOP_LIMIT = 1 << 28 };

sim_driver sim_state = {.lock = PTHREAD_MUTEX_INITIALIZER};

// Every entry of a thread's context stack is the one context.
static _Thread_local unsigned context_depth;

static CUcontext primary(void) { return (CUcontext)&sim_state; }

CUresult sim_enter(sim_entry entry, sim_need need) {
  pthread_mutex_lock(&sim_state.lock);
  if (sim_state.failures[entry].calls_left && --sim_state.failures[entry].calls_left == 0)
    return sim_state.failures[entry].result;
  if (need >= SIM_NEEDS_DEVICE && !sim_state.device) return CUDA_ERROR_NOT_INITIALIZED;
  if (need >= SIM_NEEDS_CONTEXT && !context_depth) return CUDA_ERROR_INVALID_CONTEXT;
  if (need >= SIM_NEEDS_CONTEXT && !sim_state.live.context_retains) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  return need >= SIM_NEEDS_NO_FAULT ? sim_state.sticky : CUDA_SUCCESS;
}

CUresult sim_leave(CUresult result) {
  pthread_mutex_unlock(&sim_state.lock);
  return result;
}

CUresult sim_explain(CUresult result, const char *format, ...) {
  if (sim_state.sticky) return result; // the fault is what the caller needs to hear of
  va_list arguments;
  va_start(arguments, format);
  cinn_vfail(&sim_state.fault, CINN_DEVICE_ERROR, CINN_NOWHERE, format, arguments);
  va_end(arguments);
  return result;
}

// Leaves `value` alone where the variable is unset. Returns false where it is no number of up to `most_digits`.
static bool read_number(const char *variable, size_t most_digits, uint64_t *value) {
  const char *text = getenv(variable);
  if (!text || !*text) return true;
  if (text[strspn(text, "0123456789")] || strlen(text) > most_digits) return false;
  *value = strtoull(text, NULL, 10);
  return true;
}

// 0 for a bad choice.
static int chosen_version(void) {
  uint64_t version = CUDA_VERSION;
  return read_number("CINN_SIM_DRIVER_VERSION", 5, &version) && version >= 1000 ? (int)version : 0;
}

int sim_driver_version(void) { return chosen_version() ? chosen_version() : CUDA_VERSION; }

static CUresult refuse_variable(CUresult result, const char *variable, const char *wanted) {
  sim_state.device = NULL;
  sim_state.refused_start = result;
  return sim_explain(result, "%s is '%s': use %s", variable, getenv(variable), wanted);
}

// The environment is read whenever no context exists, so one process can try several devices in turn.
static CUresult initialise(unsigned flags) {
  if (flags) return CUDA_ERROR_INVALID_VALUE;
  if (sim_state.live.context_retains) return CUDA_SUCCESS;
  sim_state.refused_start = CUDA_SUCCESS;
  uint64_t loops = DEFAULT_LOOP_LIMIT;
  if (!read_number("CINN_SIM_LOOP_LIMIT", 20, &loops))
    return refuse_variable(CUDA_ERROR_INVALID_VALUE, "CINN_SIM_LOOP_LIMIT", "a whole number");
  if (!chosen_version())
    return refuse_variable(CUDA_ERROR_INVALID_VALUE, "CINN_SIM_DRIVER_VERSION", "a number such as 12040, for 12.4");
  sim_state.loop_limit = loops ? loops : UINT64_MAX;
  sim_state.device = sim_device_named(getenv("CINN_SIM_ARCH"));
  if (sim_state.device) return CUDA_SUCCESS;
  return refuse_variable(CUDA_ERROR_NO_DEVICE, "CINN_SIM_ARCH", "sm_75, sm_80, sm_86, sm_89, sm_90, sm_100 or sm_120");
}

// The counts of live things stay as they are, so that a leak is still seen afterwards.
static void destroy_context(void) {
  sim_destroy_graphs();
  sim_unload_all();
  sim_destroy_handles();
  sim_free_owned(&sim_state.memory, NULL);
  sim_state.sticky = CUDA_SUCCESS;
}

// For dlclose. At exit another thread may be in mid-call, and then everything is left as it is.
__attribute__((destructor)) static void unload(void) {
  if (pthread_mutex_trylock(&sim_state.lock)) return;
  if (!sim_state.live.context_retains) {
    sim_forget_names(&sim_state.memory);
    free(sim_state.memory.allocations);
    sim_state.memory = (sim_memory){0};
  }
  pthread_mutex_unlock(&sim_state.lock);
}

static CUresult retain(CUcontext *context, CUdevice device) {
  if (device) return CUDA_ERROR_INVALID_DEVICE;
  sim_state.live.context_retains += context != NULL;
  return SIM_GIVE(context, primary());
}

static CUresult release(CUdevice device) {
  if (device) return CUDA_ERROR_INVALID_DEVICE;
  if (!sim_state.live.context_retains) return CUDA_ERROR_INVALID_CONTEXT;
  if (--sim_state.live.context_retains == 0) destroy_context();
  return CUDA_SUCCESS;
}

static CUresult push(CUcontext context) {
  if (context != primary()) return context ? CUDA_ERROR_INVALID_CONTEXT : CUDA_ERROR_INVALID_VALUE;
  if (context_depth == DEEPEST_CONTEXT_STACK) return CUDA_ERROR_OUT_OF_MEMORY;
  context_depth++;
  return CUDA_SUCCESS;
}

static CUresult pop(CUcontext *context) {
  if (!context_depth) return CUDA_ERROR_INVALID_CONTEXT;
  context_depth--;
  if (context) *context = primary();
  return CUDA_SUCCESS;
}

static CUresult set_current(CUcontext context) {
  if (context && context != primary()) return CUDA_ERROR_INVALID_CONTEXT;
  if (context_depth) context_depth--;
  return context ? push(context) : CUDA_SUCCESS;
}

SIM_ENTRY cuInit(unsigned flags) { SIM_CALL(cuInit, SIM_NEEDS_NOTHING, initialise(flags)); }

SIM_ENTRY cuDriverGetVersion(int *version) {
  SIM_CALL(cuDriverGetVersion, SIM_NEEDS_NOTHING, SIM_GIVE(version, sim_driver_version()));
}

SIM_ENTRY cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  SIM_CALL(cuDevicePrimaryCtxRetain, SIM_NEEDS_DEVICE, retain(context, device));
}

SIM_ENTRY cuDevicePrimaryCtxRelease(CUdevice device) {
  SIM_CALL(cuDevicePrimaryCtxRelease, SIM_NEEDS_DEVICE, release(device));
}

SIM_ENTRY cuCtxGetCurrent(CUcontext *context) {
  if (sim_state.idle) return SIM_GIVE(context, context_depth ? primary() : NULL);
  SIM_CALL(cuCtxGetCurrent, SIM_NEEDS_DEVICE, SIM_GIVE(context, context_depth ? primary() : NULL));
}

SIM_ENTRY cuCtxSetCurrent(CUcontext context) { SIM_CALL(cuCtxSetCurrent, SIM_NEEDS_DEVICE, set_current(context)); }
SIM_ENTRY cuCtxPushCurrent(CUcontext context) { SIM_CALL(cuCtxPushCurrent, SIM_NEEDS_DEVICE, push(context)); }
SIM_ENTRY cuCtxPopCurrent(CUcontext *context) { SIM_CALL(cuCtxPopCurrent, SIM_NEEDS_DEVICE, pop(context)); }
SIM_ENTRY cuCtxGetDevice(CUdevice *device) { SIM_CALL(cuCtxGetDevice, SIM_NEEDS_CONTEXT, SIM_GIVE(device, 0)); }
SIM_ENTRY cuCtxSynchronize(void) {
  SIM_CALL(cuCtxSynchronize, SIM_NEEDS_NO_FAULT, sim_check_nothing_captured("wait for the context"));
}
