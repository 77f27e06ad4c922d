// All the code of one plan, from the disk cache or compiled in parallel.
#include "codegen/llvm/host.h"
#include "codegen/llvm/target.h"
#include "jit/build.h"

#include <sched.h>
#include <string.h>

enum { MOST_THREADS = 16 };

static cinn_variant_list reachable_variants(cinn_context *context, const cinn_plan *plan) {
  bool *reached = CINN_ARRAY(context, bool, plan->variants.count);
  CINN_EACH (step, plan->steps) {
    bool may_be_wide =
        plan->options.target == CINN_TARGET_GPU && cinn_dim_range(step->largest_index).high > CINN_LARGEST_NARROW_INDEX;
    CINN_EACH (choice, step->choices)
      CINN_EACH (launch, choice->launches) {
        reached[launch->variant] = true;
        if (may_be_wide) reached[launch->wide_variant] = true;
      }
  }
  cinn_variant_list variants = {0};
  for (int i = 0; i < plan->variants.count; i++)
    if (reached[i] && !plan->variants.items[i].library_call) CINN_PUSH(context, variants, i);
  return variants;
}

static void add_gpu_code(cinn_context *context, cinn_function *function, cinn_entry *entry, cinn_variant_list variants,
                         bool with_ptx, cinn_aot_plan *built) {
  cinn_bytes *cubins = CINN_ARRAY(context, cinn_bytes, entry->plan->variants.count);
  cinn_bytes *ptx = CINN_ARRAY(context, cinn_bytes, entry->plan->variants.count);
  cinn_variant_list missing = {0};
  CINN_EACH (variant, variants) {
    cinn_cache_item item = {0};
    if (cinn_cache_read(context, &function->cache, cinn_variant_key(context, function, entry, *variant), &item)) {
      function->statistics.cache_hits++;
      cubins[*variant] = item.parts[0];
      ptx[*variant] = item.parts[1];
    } else {
      CINN_PUSH(context, missing, *variant);
    }
  }
  const cinn_nvrtc_output *output =
      cinn_variants_compile(context, function, entry, missing, function->architecture, false);
  CINN_EACH (variant, missing) {
    cubins[*variant] = (cinn_bytes){(const unsigned char *)output->cubin, output->cubin_size};
    ptx[*variant] = (cinn_bytes){(const unsigned char *)output->ptx, strlen(output->ptx)};
    cinn_cache_item item = {
        CINN_CACHED_KERNEL, entry->plan->variants.items[*variant].name, {cubins[*variant], ptx[*variant]}};
    cinn_cache_write(context, &function->cache, cinn_variant_key(context, function, entry, *variant), &item);
    output++;
  }
  CINN_EACH (variant, variants)
    if (!cubins[*variant].size)
      cinn_raise(context, CINN_UNSUPPORTED, CINN_NOWHERE, "this NVRTC makes no code for sm_%d", function->architecture);
  CINN_PUSH(context, built->code, (cinn_aot_code){function->architecture, false, cubins});
  if (with_ptx) CINN_PUSH(context, built->code, (cinn_aot_code){function->architecture, true, ptx});
}

// Only LLVM's code generator runs outside the lock.
typedef struct cpu_batch {
  cinn_context *context;
  cinn_function *function;
  cinn_entry *entry;
  cinn_variant_list variants;
  cinn_bytes *objects;
  pthread_mutex_t lock;
  int next;
  cinn_error error; // of the first to fail
} cpu_batch;

typedef struct cpu_job {
  cpu_batch *batch;
  int variant;
  const cinn_llvm_unit *unit;
  cinn_cache_key key;
  cinn_cache_item item;
  bool cached;
} cpu_job;

static void look_up(cinn_context *context, void *argument) {
  cpu_job *job = argument;
  cinn_function *function = job->batch->function;
  job->unit = cinn_cpu_variant_unit(context, function, job->batch->entry, job->variant);
  job->key = cinn_cpu_unit_key(context, function, job->unit);
  job->item =
      (cinn_cache_item){.kind = CINN_CACHED_KERNEL, .name = job->batch->entry->plan->variants.items[job->variant].name};
  job->cached = cinn_cache_read(context, &function->cache, job->key, &job->item);
}

static void generate(cinn_context *context, void *argument) {
  (void)context;
  cpu_job *job = argument;
  job->item.parts[0] = cinn_llvm_object(job->unit);
}

static void keep(cinn_context *context, void *argument) {
  const cpu_job *job = argument;
  cinn_function *function = job->batch->function;
  if (!job->cached) cinn_cache_write(context, &function->cache, job->key, &job->item);
  ++*(job->cached ? &function->statistics.cache_hits : &function->statistics.kernels_compiled);
  cinn_bytes object = job->item.parts[0];
  unsigned char *copy = cinn_arena_alloc(&job->batch->context->arena, object.size);
  if (!copy) cinn_raise(context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
  job->batch->objects[job->variant] = (cinn_bytes){memcpy(copy, object.data, object.size), object.size};
}

static void *compile_some(void *argument) {
  cpu_batch *batch = argument;
  pthread_mutex_lock(&batch->lock);
  while (batch->error.code == CINN_OK && batch->next < batch->variants.count) {
    cpu_job job = {.batch = batch, .variant = batch->variants.items[batch->next++]};
    cinn_context scratch = {0};
    cinn_status status = cinn_protect(&scratch, look_up, &job);
    pthread_mutex_unlock(&batch->lock);
    if (status == CINN_OK && !job.cached) status = cinn_protect(&scratch, generate, &job);
    pthread_mutex_lock(&batch->lock);
    if (status == CINN_OK) status = cinn_protect(&scratch, keep, &job);
    if (status != CINN_OK && batch->error.code == CINN_OK) batch->error = scratch.error;
    cinn_context_release(&scratch);
  }
  pthread_mutex_unlock(&batch->lock);
  return NULL;
}

static void add_cpu_code(cinn_context *context, cinn_function *function, cinn_entry *entry, cinn_variant_list variants,
                         cinn_aot_plan *built) {
  cpu_batch batch = {.context = context,
                     .function = function,
                     .entry = entry,
                     .variants = variants,
                     .objects = CINN_ARRAY(context, cinn_bytes, entry->plan->variants.count),
                     .lock = PTHREAD_MUTEX_INITIALIZER};
  cpu_set_t allowed;
  int processors = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1, started = 0;
  pthread_t helpers[MOST_THREADS];
  while (started + 1 < variants.count && started + 1 < processors && started < MOST_THREADS &&
         pthread_create(&helpers[started], NULL, compile_some, &batch) == 0)
    started++;
  compile_some(&batch);
  while (started) pthread_join(helpers[--started], NULL);
  if (batch.error.code != CINN_OK) context->error = batch.error;
  cinn_raise_on(context, batch.error.code);
  CINN_PUSH(context, built->code, (cinn_aot_code){.kernels = batch.objects});
}

void cinn_build_code(cinn_context *context, cinn_function *function, cinn_entry *entry,
                     cinn_architecture_list architectures, cinn_aot_plan *built) {
  const cinn_plan *plan = built->plan = entry->plan;
  cinn_variant_list reachable = reachable_variants(context, plan);
  cinn_variant_list variants = cinn_variants_distinct(context, function, entry, reachable);
  built->products = CINN_ARRAY(context, const cinn_product_form *, plan->variants.count);
  for (int i = 0; i < plan->variants.count; i++) built->products[i] = entry->executable.kernels[i].product;
  int *originals = CINN_ARRAY(context, int, plan->variants.count);
  for (int i = 0; i < plan->variants.count; i++) originals[i] = -1;
  CINN_EACH (variant, reachable) originals[*variant] = *entry->originals[*variant];
  built->originals = originals;
  built->host = cinn_host_object(context, plan);
  if (function->processor) {
    add_cpu_code(context, function, entry, variants, built);
    return;
  }
  CINN_EACH (architecture, architectures) {
    function->architecture = *architecture;
    add_gpu_code(context, function, entry, variants, architecture == architectures.items, built);
  }
}
