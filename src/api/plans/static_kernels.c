// Static kernels for shapes that keep coming back, made on a thread of their own.
//
// Each stands in for one launch of one variant, with the same parameters. A call only asks for them, and later finds
// them there. One that cannot be made never appears, and its variant goes on serving.
#include "api/plans/planner.h"
#include "lower/kernel/kernel.h"
#include "runtime/run/recording.h"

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
  cinn_jit *jit;
  pthread_mutex_t lock; // never held while compiling
  pthread_t worker;
  bool has_worker, is_working, must_stop;
  int count, started;
  atomic_int ready;
  static_kernel *items[MOST_STATIC_KERNELS];
} cinn_static_kernels;

typedef struct static_job {
  cinn_compiler *compiler;
  static_kernel *wanted;
  cinn_code code;
} static_job;

static void build_kernel(cinn_context *context, void *argument) {
  (void)context;
  static_job *job = argument;
  const static_kernel *wanted = job->wanted;
  job->code.kernel =
      cinn_kernel_build_static(wanted->entry->lowered.plan, wanted->variant, wanted->slots, wanted->threads);
}

static void describe(cinn_context *context, void *argument) {
  static_job *job = argument;
  cinn_compiler_lock_unasked(context, job->compiler);
  cinn_work_in(context, &job->wanted->entry->context, build_kernel, job);
  cinn_code_describe(context, job->compiler, &job->code);
}

static void store(cinn_context *context, void *argument) {
  const static_job *job = argument;
  cinn_compiler_lock_unasked(context, job->compiler);
  cinn_code_store(context, &job->code);
}

static void make(cinn_jit *jit, static_kernel *wanted) {
  static_job job = {&jit->compiler, .wanted = wanted};
  cinn_device *device = jit->function.device;
  cinn_error ignored;
  if (cinn_api_run(describe, &job) == CINN_OK && cinn_code_make(&job.code, &ignored) == CINN_OK) {
    cinn_kernel_image image = cinn_code_image(&job.code);
    void *code = NULL;
    if (device->backend->load(device, &image, &wanted->module, &code, &ignored) == CINN_OK) wanted->code = code;
    cinn_api_run(store, &job);
  }
  cinn_context_release(&job.code.memory);
}

static void *work(void *argument) {
  cinn_static_kernels *self = argument;
  pthread_mutex_lock(&self->lock);
  while (self->started < self->count && !self->must_stop) {
    static_kernel *wanted = self->items[self->started++];
    pthread_mutex_unlock(&self->lock);
    make(self->jit, wanted);
    self->ready += wanted->code != NULL;
    pthread_mutex_lock(&self->lock);
  }
  self->is_working = false;
  pthread_mutex_unlock(&self->lock);
  return NULL;
}

static static_kernel *ask_for(cinn_static_kernels *self, cinn_entry *entry, const cinn_recorded_launch *launch) {
  int variant = cinn_original_of(&entry->lowered, launch->variant),
      first = entry->lowered.plan->variants.items[variant].signature->buffers.count;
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
  cinn_entry_keep(entry);
  return self->items[self->count++] = wanted;
}

void cinn_static_kernels_ask(void *entry, cinn_recording *recording) {
  cinn_static_kernels *self = ((cinn_entry *)entry)->planner->jit->static_kernels;
  pthread_mutex_lock(&self->lock);
  for (cinn_recorded_launch *launch = recording->launches; launch < recording->launches + recording->launch_count;
       launch++) {
    static_kernel *wanted = launch->entry ? ask_for(self, entry, launch) : NULL;
    if (wanted) launch->successor = &wanted->code;
  }
  if (self->started < self->count && !self->is_working) {
    if (self->has_worker) pthread_join(self->worker, NULL); // it has nothing left but to return
    self->has_worker = self->is_working = pthread_create(&self->worker, NULL, work, self) == 0;
  }
  pthread_mutex_unlock(&self->lock);
}

void cinn_static_kernels_open(cinn_context *context, cinn_jit *jit) {
  if (jit->static_kernels) return;
  cinn_static_kernels *self = malloc(sizeof *self);
  if (!self) cinn_raise(context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
  *self = (cinn_static_kernels){jit, .lock = PTHREAD_MUTEX_INITIALIZER};
  jit->static_kernels = self;
}

int cinn_static_kernels_ready(const cinn_static_kernels *self) { return self ? self->ready : 0; }

void cinn_static_kernels_release(cinn_static_kernels *self) {
  if (!self) return;
  pthread_mutex_lock(&self->lock);
  self->must_stop = true;
  pthread_mutex_unlock(&self->lock);
  if (self->has_worker) pthread_join(self->worker, NULL);
  cinn_device *device = self->jit->function.device;
  for (int i = 0; i < self->count; i++) {
    if (self->items[i]->code) device->backend->unload(device, self->items[i]->module);
    free(self->items[i]);
  }
  free(self);
}
