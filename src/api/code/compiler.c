#include "api/code/compiler.h"

#include "base/fork_gate.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

// With no GPU to ask, an H100's.
enum { USUAL_ARCHITECTURE = 90 };

int cinn_parse_architecture(const char *name) {
  if (strncmp(name, "sm_", 3) != 0) return 0;
  char *end = NULL;
  long number = strtol(name + 3, &end, 10);
  return *end || number < 10 || number > 9999 ? 0 : (int)number;
}

static cinn_status choose_processor(const cinn_processor **processor) {
  const char *name = secure_getenv("CINN_CPU");
  *processor = cinn_processor_find(name && *name ? name : "native");
  if (!*processor) return cinn_api_fail(CINN_BAD_INPUT, "CINN_CPU is '%s': use %s", name, cinn_processor_names());
  if (!cinn_processor_is_present(*processor))
    return cinn_api_fail(CINN_UNSUPPORTED, "CINN_CPU is '%s', which this machine cannot run", name);
  return CINN_OK;
}

cinn_status cinn_compiler_open(cinn_compiler *compiler, const cinn_function *function,
                               const cinn_compile_options *options) {
  const cinn_device *device = function->device;
  bool is_gpu = cinn_is_gpu(device);
  *compiler = (cinn_compiler){
      .options = *options,
      .architecture = is_gpu ? cinn_parse_architecture(device->info.architecture) : USUAL_ARCHITECTURE,
      .lock = PTHREAD_MUTEX_INITIALIZER,
      .generation = cinn_fork_generation(),
      .nvrtc = {.lock = PTHREAD_MUTEX_INITIALIZER, .driver_version = is_gpu ? device->info.driver_version : 0}};
  compiler->options.cache_folder = NULL; // the caller's, and not needed again
  if (device && !strcmp(device->info.kind, "cpu")) CINN_TRY(choose_processor(&compiler->processor));
  if (!options->no_cache) CINN_TRY(cinn_cache_open(&compiler->cache, options->cache_folder));
  return cinn_tuning_read(compiler, function);
}

void cinn_compiler_release(cinn_compiler *compiler) { cinn_nvrtc_release(&compiler->nvrtc); }

// A holder steps out of the fork gate only where its work may be abandoned, so a child may take the lock as free.
static void renew_after_fork(cinn_compiler *compiler) {
  static pthread_mutex_t renewing = PTHREAD_MUTEX_INITIALIZER;
  if (compiler->generation == cinn_fork_generation()) return;
  cinn_lock(&renewing);
  if (compiler->generation != cinn_fork_generation()) {
    pthread_mutex_init(&compiler->lock, NULL);
    compiler->holder = 0;
  }
  compiler->generation = cinn_fork_generation();
  cinn_unlock(&renewing);
}

static void unlock(void *argument) {
  cinn_compiler *compiler = argument;
  cinn_interrupt_watch(NULL);
  compiler->holder = 0;
  cinn_unlock(&compiler->lock);
}

static void lock(cinn_context *context, cinn_compiler *compiler, cinn_interrupt interrupt) {
  enum { WAIT_NANOSECONDS = 20 * 1000 * 1000, SECOND = 1000 * 1000 * 1000 };
  renew_after_fork(compiler);
  if (compiler->holder == pthread_self())
    cinn_raise(
        context, CINN_UNSUPPORTED, CINN_NOWHERE,
        "a signal handler or callback cannot compile with, or inspect, the function whose compile it interrupts");
  for (;;) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + WAIT_NANOSECONDS) / SECOND;
    until.tv_nsec = (until.tv_nsec + WAIT_NANOSECONDS) % SECOND;
    if (pthread_mutex_timedlock(&compiler->lock, &until) == 0) break;
    if (interrupt.ask && interrupt.ask(interrupt.state))
      cinn_raise(context, CINN_INTERRUPTED, CINN_NOWHERE, "interrupted while another thread compiles");
  }
  cinn_fork_gate_enter();
  compiler->holder = pthread_self();
  cinn_defer(context, unlock, compiler);
  compiler->interrupt = interrupt;
  cinn_interrupt_watch(&compiler->interrupt);
}

void cinn_compiler_lock(cinn_context *context, cinn_compiler *compiler) {
  lock(context, compiler,
       (cinn_interrupt){compiler->options.interrupted, .state = compiler->options.interrupted_state});
}

void cinn_compiler_lock_unasked(cinn_context *context, cinn_compiler *compiler) {
  lock(context, compiler, (cinn_interrupt){0});
}
