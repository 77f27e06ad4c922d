// Each value of an input that shapes the graph needs a plan, even unfused, and a table never shrinks. So calls beyond
// the limit go to a spare function, which is thrown away whenever it fills up.
#include "api/call/function.h"

static cinn_status renew(cinn_function *function) {
  int plans = 0;
  for (const cinn_entry *entry = function->spare ? function->spare->entries : NULL; entry; entry = entry->next) plans++;
  if (function->spare && plans <= function->options.max_plans) return CINN_OK;
  cinn_function_release(function->spare);
  cinn_compile_options options = function->options;
  options.size = sizeof options;
  options.rung = CINN_RUNG_UNFUSED;
  options.cache_folder = function->cache.folder;
  options.no_cache = !*function->cache.folder;
  CINN_TRY(cinn_compile(function->module, function->device, &options, &function->spare));
  function->spare->is_spare = true;
  function->spare->knobs = function->knobs;
  return CINN_OK;
}

cinn_status cinn_spare_take(cinn_function *function, cinn_function **spare) {
  pthread_mutex_lock(&function->spare_lock);
  cinn_status status = renew(function);
  if (status == CINN_OK)
    *spare = function->spare;
  else
    cinn_spare_give_back(function);
  return status;
}

void cinn_spare_give_back(cinn_function *function) { pthread_mutex_unlock(&function->spare_lock); }
