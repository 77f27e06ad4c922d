// The functions of a built library's header take no handle: each device's instance is opened at its first use.
#include "runtime/instance.h"

#include <string.h>

enum { MOST_DEVICES = 64 };

static _Atomic(cinn_instance *) instances[MOST_DEVICES];
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;

static cinn_status open_once(const cinn_built_library *library, int device, cinn_instance **instance) {
  pthread_mutex_lock(&opening);
  *instance = instances[device];
  cinn_status status = *instance ? CINN_OK : cinn_built_open(library, NULL, device, 0, instance);
  if (status == CINN_OK) instances[device] = *instance;
  pthread_mutex_unlock(&opening);
  return status;
}

cinn_status cinn_typed_enter(const cinn_built_library *library, const void *given, cinn_built_options *options,
                             cinn_instance **instance) {
  *options = (cinn_built_options){0};
  size_t size = 0;
  if (given) memcpy(&size, given, sizeof size);
  if (given && (size < sizeof size || size > sizeof *options))
    return CINN_BUILT_FAIL(CINN_BAD_INPUT, "the options give their size as %zu: set it to their sizeof", size);
  if (given) memcpy(options, given, size);
  if (options->device < 0 || options->device >= MOST_DEVICES)
    return CINN_BUILT_FAIL(CINN_BAD_INPUT, "there is no device %d", options->device);
  *instance = instances[options->device];
  return *instance ? CINN_OK : open_once(library, options->device, instance);
}

cinn_status cinn_typed_call(const cinn_built_library *library, cinn_built_call *call, const void *options) {
  cinn_built_options chosen;
  cinn_instance *instance;
  CINN_TRY(cinn_typed_enter(library, options, &chosen, &instance));
  call->stream = chosen.stream;
  call->strides = chosen.strides;
  call->workspace = chosen.workspace;
  call->workspace_bytes = chosen.workspace_bytes;
  return cinn_built_run(instance, call);
}

cinn_status cinn_typed_sizes(const cinn_built_library *library, int function, const int64_t *given,
                             int64_t *const *shapes, size_t *workspace_bytes, const void *options) {
  const cinn_built_function *built = &library->descriptor->functions[function];
  cinn_built_options chosen;
  cinn_instance *instance;
  CINN_TRY(cinn_typed_enter(library, options, &chosen, &instance));
  int64_t sizes[built->output_count * CINN_RANK_LIMIT + 1], *next = sizes;
  size_t bytes;
  CINN_TRY(cinn_built_measure(instance, function, given, sizes, &bytes));
  for (int i = 0; i < built->output_count; i++) {
    int rank = built->ports[built->input_count + i].rank;
    if (shapes[i]) memcpy(shapes[i], next, (size_t)rank * sizeof *next);
    next += rank;
  }
  if (workspace_bytes) *workspace_bytes = bytes;
  return CINN_OK;
}

void cinn_typed_release(void) {
  for (int i = 0; i < MOST_DEVICES; i++) {
    cinn_instance *instance = atomic_exchange(&instances[i], NULL);
    if (instance) cinn_built_close(instance);
  }
}
