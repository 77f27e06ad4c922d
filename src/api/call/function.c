#include "api/call/function.h"

#include "api/call/prebuilt.h"
#include "api/mesh/mesh.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

// With no GPU to ask, an H100's.
enum { USUAL_ARCHITECTURE = 90, USUAL_PROCESSORS = 132, USUAL_MAX_PLANS = 64 };

static void unlock(void *lock) { pthread_mutex_unlock(lock); }

void cinn_function_lock(cinn_context *context, cinn_function *function) {
  pthread_mutex_lock(&function->lock);
  cinn_defer(context, unlock, &function->lock);
}

int cinn_parse_architecture(const char *name) {
  if (strncmp(name, "sm_", 3) != 0) return 0;
  char *end = NULL;
  long number = strtol(name + 3, &end, 10);
  return *end || number < 10 || number > 9999 ? 0 : (int)number;
}

const char *cinn_rung_name(cinn_rung rung) {
  static const char *const names[] = {"symbolic", "regenerated", "specialized", "static", "unfused"};
  return names[rung];
}

int64_t cinn_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

cinn_status cinn_compile(cinn_module *module, cinn_device *device, const cinn_compile_options *options,
                         cinn_function **function) {
  CINN_API_NEEDS(module && function);
  *function = NULL;
  cinn_compile_options chosen;
  CINN_TRY(cinn_api_options(&chosen, sizeof chosen, options));
  if (chosen.rung != CINN_RUNG_SYMBOLIC && chosen.rung != CINN_RUNG_STATIC && chosen.rung != CINN_RUNG_UNFUSED)
    return cinn_api_fail(CINN_BAD_INPUT, "the ladder can start only at the symbolic, static or unfused rung");
  if (chosen.max_plans < 0) return cinn_api_fail(CINN_BAD_INPUT, "max_plans is negative");
  if (chosen.tuning && module->descriptor)
    return cinn_api_fail(CINN_BAD_INPUT, "a built library is tuned when it is built");
  if (chosen.static_after < 0) return cinn_api_fail(CINN_BAD_INPUT, "static_after is negative");
  if (chosen.max_plans == 0) chosen.max_plans = USUAL_MAX_PLANS;
  if (module->program->parameter_count > CINN_MOST_ARGUMENTS)
    return cinn_api_fail(CINN_UNSUPPORTED, "the function has %d inputs, and %d is the most",
                         module->program->parameter_count, CINN_MOST_ARGUMENTS);

  const cinn_processor *processor = NULL;
  if (device && !strcmp(device->info.kind, "cpu")) CINN_TRY(cinn_choose_processor(&processor));

  cinn_function *made = malloc(sizeof *made);
  if (!made) return cinn_api_fail(CINN_OUT_OF_MEMORY, "out of memory");
  bool is_gpu = device && device->info.memory.kind == CINN_MEMORY_CUDA;
  *made = (cinn_function){
      .interprets = device && !device->backend->launch,
      .input_count = module->program->parameter_count,
      .processors = is_gpu ? device->info.processors : USUAL_PROCESSORS,
      .device = cinn_device_retain(device),
      .module = module,
      .options = chosen,
      .processor = processor,
      .architecture = is_gpu ? cinn_parse_architecture(device->info.architecture) : USUAL_ARCHITECTURE,
      .lock = PTHREAD_MUTEX_INITIALIZER,
      .spare_lock = PTHREAD_MUTEX_INITIALIZER,
      .nvrtc = {.lock = PTHREAD_MUTEX_INITIALIZER, .driver_version = is_gpu ? device->info.driver_version : 0}};
  atomic_fetch_add(&module->references, 1);
  cinn_storage_init(&made->storage, device);
  cinn_status status = chosen.no_cache ? CINN_OK : cinn_cache_open(&made->cache, chosen.cache_folder);
  made->options.cache_folder = NULL; // the caller's, and not needed again
  if (status == CINN_OK) status = module->descriptor ? cinn_prebuilt_open(made) : cinn_tuning_read(made);
  if (status == CINN_OK) status = cinn_mesh_open(made);
  if (status == CINN_OK)
    *function = made;
  else
    cinn_function_release(made);
  return status;
}

void cinn_function_release(cinn_function *function) {
  if (!function) return;
  if (function->prebuilt) cinn_prebuilt_close(function);
  cinn_static_kernels_release(function->static_kernels);
  cinn_function_release(function->spare);
  cinn_failures_release(function->failures);
  cinn_nvrtc_release(&function->nvrtc);
  for (cinn_entry *entry = function->entries, *next; entry; entry = next) {
    next = entry->next;
    cinn_entry_release(entry);
  }
  cinn_mesh_close(function);
  cinn_storage_release(&function->storage);
  cinn_context_release(&function->folded.context);
  cinn_device_drop(function->device);
  cinn_module_release(function->module);
  free(function);
}
