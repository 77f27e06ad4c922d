// Static kernels for shapes that keep coming back, made on a thread of their own.
//
// Each stands in for one launch of one variant, with the same parameters. A call only asks for them, and later finds
// them there. One that cannot be made never appears, and its variant goes on serving.
#include "api/call/function.h"
#include "codegen/cuda/emit.h"
#include "lower/kernel/kernel.h"
#include "runtime/script.h"

#include <stdlib.h>
#include <string.h>

// None is unloaded before the function is released, since a captured graph may use it.
enum { MOST_STATIC_KERNELS = 256 };

typedef struct static_kernel {
  cinn_entry *entry;
  int variant;
  int64_t threads[2];
  void *module;
  _Atomic(void *) code;
  uint64_t slots[];
} static_kernel;

typedef struct cinn_static_kernels {
  cinn_function *function;
  pthread_mutex_t lock; // never held while compiling
  pthread_t worker;
  bool has_worker, is_working, must_stop;
  int count, started;
  atomic_int ready;
  static_kernel *items[MOST_STATIC_KERNELS];
} cinn_static_kernels;

typedef struct static_job {
  cinn_function *function;
  static_kernel *wanted;
  const cinn_kernel *kernel;
  const char *source;
  cinn_nvrtc_output output;
} static_job;

static void make_source(cinn_context *context, void *argument) {
  static_job *job = argument;
  const static_kernel *wanted = job->wanted;
  job->kernel = cinn_kernel_build_static(wanted->entry->plan, wanted->variant, wanted->slots, wanted->threads);
  job->source = cinn_emit_cuda(context, job->kernel);
}

static bool load(const static_job *job, const cinn_cache_item *item) {
  cinn_device *device = job->function->device;
  cinn_kernel_image image = {item->name, item->parts[0].data, item->parts[0].size, (const char *)item->parts[1].data,
                             NULL};
  void *code = NULL;
  cinn_error ignored;
  if (device->backend->load(device, &image, &job->wanted->module, &code, &ignored) != CINN_OK) return false;
  job->wanted->code = code;
  return true;
}

static void store(cinn_context *context, void *argument) {
  static_job *job = argument;
  const cinn_nvrtc_output *output = &job->output;
  cinn_cache_item item = {CINN_CACHED_KERNEL,
                          job->kernel->variant->name,
                          {{(const unsigned char *)output->cubin, output->cubin_size},
                           {(const unsigned char *)output->ptx, strlen(output->ptx)}}};
  load(job, &item);
  cinn_function_lock(context, job->function);
  cinn_cache_write(context, &job->function->cache, cinn_source_key(context, job->function, job->source), &item);
}

// Leaves no source where there is nothing to compile.
static void look_up(cinn_context *context, void *argument) {
  static_job *job = argument;
  cinn_function *function = job->function;
  cinn_function_lock(context, function);
  cinn_entry *entry = job->wanted->entry;
  cinn_entry_check(context, entry, cinn_protect(&entry->context, make_source, job));
  cinn_cache_item item;
  if (!cinn_cache_read(context, &function->cache, cinn_source_key(context, function, job->source), &item)) return;
  item.name = job->kernel->variant->name;
  if (load(job, &item)) job->source = NULL;
}

static void make(cinn_function *function, static_kernel *wanted) {
  static_job job = {.function = function, .wanted = wanted};
  cinn_nvrtc_options options = {function->architecture, function->options.exact, false};
  cinn_error ignored;
  if (cinn_api_run(look_up, &job) == CINN_OK && job.source &&
      cinn_nvrtc_compile(&function->nvrtc, job.kernel->variant->name, job.source, options, &job.output, &ignored) ==
          CINN_OK)
    cinn_api_run(store, &job);
  cinn_nvrtc_output_free(&job.output);
}

static void *work(void *argument) {
  cinn_static_kernels *self = argument;
  pthread_mutex_lock(&self->lock);
  while (self->started < self->count && !self->must_stop) {
    static_kernel *wanted = self->items[self->started++];
    pthread_mutex_unlock(&self->lock);
    make(self->function, wanted);
    self->ready += wanted->code != NULL;
    pthread_mutex_lock(&self->lock);
  }
  self->is_working = false;
  pthread_mutex_unlock(&self->lock);
  return NULL;
}

static static_kernel *ask_for(cinn_static_kernels *self, cinn_entry *entry, const cinn_scripted_launch *launch) {
  int variant = *entry->originals[launch->variant],
      first = entry->plan->variants.items[variant].signature->buffers.count;
  size_t bytes = (size_t)launch->slot_count * sizeof *launch->slots;
  for (int i = 0; i < self->count; i++) {
    static_kernel *known = self->items[i];
    if (known->entry == entry && known->variant == variant &&
        !memcmp(known->threads, launch->geometry.block, sizeof known->threads) &&
        !memcmp(known->slots + first, launch->slots + first, bytes - (size_t)first * sizeof *launch->slots))
      return known;
  }
  static_kernel *wanted = self->count < MOST_STATIC_KERNELS ? malloc(sizeof *wanted + bytes) : NULL;
  if (!wanted) return NULL;
  *wanted = (static_kernel){entry, variant, .threads = {launch->geometry.block[0], launch->geometry.block[1]}};
  memcpy(wanted->slots, launch->slots, bytes);
  return self->items[self->count++] = wanted;
}

void cinn_static_kernels_ask(void *kernels, void *entry, cinn_script *script) {
  cinn_static_kernels *self = kernels;
  pthread_mutex_lock(&self->lock);
  for (cinn_scripted_launch *launch = script->launches; launch < script->launches + script->launch_count; launch++) {
    static_kernel *wanted = launch->entry ? ask_for(self, entry, launch) : NULL;
    if (wanted) launch->successor = &wanted->code;
  }
  if (self->started < self->count && !self->is_working) {
    if (self->has_worker) pthread_join(self->worker, NULL); // it has nothing left but to return
    self->has_worker = self->is_working = pthread_create(&self->worker, NULL, work, self) == 0;
  }
  pthread_mutex_unlock(&self->lock);
}

cinn_static_kernels *cinn_static_kernels_of(cinn_context *context, cinn_function *function) {
  if (function->static_kernels) return function->static_kernels;
  cinn_static_kernels *self = malloc(sizeof *self);
  if (!self) cinn_raise(context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
  *self = (cinn_static_kernels){function, .lock = PTHREAD_MUTEX_INITIALIZER};
  return function->static_kernels = self;
}

int cinn_static_kernels_ready(const cinn_static_kernels *self) { return self ? self->ready : 0; }

void cinn_static_kernels_release(cinn_static_kernels *self) {
  if (!self) return;
  pthread_mutex_lock(&self->lock);
  self->must_stop = true;
  pthread_mutex_unlock(&self->lock);
  if (self->has_worker) pthread_join(self->worker, NULL);
  cinn_device *device = self->function->device;
  for (int i = 0; i < self->count; i++) {
    if (self->items[i]->code) device->backend->unload(device, self->items[i]->module);
    free(self->items[i]);
  }
  free(self);
}
