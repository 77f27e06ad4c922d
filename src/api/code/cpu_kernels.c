// A plan's variants on their way to the CPU: LLVM IR, then the cache or LLVM's code generator, then this process.
#include "api/call/function.h"
#include "codegen/llvm/emit.h"
#include "codegen/llvm/loader.h"

#include <stdlib.h>
#include <string.h>

cinn_status cinn_choose_processor(const cinn_processor **processor) {
  const char *name = secure_getenv("CINN_CPU");
  *processor = cinn_processor_find(name && *name ? name : "native");
  if (!*processor) return cinn_api_fail(CINN_BAD_INPUT, "CINN_CPU is '%s': use %s", name, cinn_processor_names());
  if (!cinn_processor_is_present(*processor))
    return cinn_api_fail(CINN_UNSUPPORTED, "CINN_CPU is '%s', which this machine cannot run", name);
  return CINN_OK;
}

typedef struct kernel_job {
  cinn_function *function;
  cinn_entry *entry;
  int variant;
  const cinn_kernel *kernel;
  cinn_context results; // holds the object
  cinn_bytes object;
  cinn_cache_key key;
  bool was_cached;
} kernel_job;

static void build_kernel(cinn_context *context, void *argument) {
  (void)context;
  kernel_job *job = argument;
  job->kernel = cinn_kernel_build(job->entry->plan, job->variant);
}

static void make_kernel(cinn_context *context, kernel_job *job) {
  int64_t start = cinn_nanoseconds();
  cinn_entry_check(context, job->entry, cinn_protect(&job->entry->context, build_kernel, job));
  job->function->statistics.lower_time += cinn_nanoseconds() - start;
}

const char *cinn_cpu_variant_text(cinn_context *context, cinn_function *function, cinn_entry *entry, int variant) {
  kernel_job job = {function, entry, .variant = variant};
  make_kernel(context, &job);
  return cinn_llvm_text(cinn_emit_llvm(context, job.kernel, function->processor));
}

static cinn_cache_key key_of(cinn_context *context, const cinn_function *function, const cinn_llvm_unit *unit) {
  const char *text = cinn_llvm_text(unit);
  const char *settings = cinn_format(context, "cpu kernel %s %s %s", cinn_llvm_version(), function->processor->name,
                                     function->processor->features);
  return cinn_cache_key_of(settings, (cinn_bytes){(const unsigned char *)text, strlen(text)});
}

// In the entry's context, where the code then lives.
static void load_object(cinn_context *context, void *argument) {
  const kernel_job *job = argument;
  cinn_kernel_image image = {.name = job->entry->plan->variants.items[job->variant].name};
  image.function = (cinn_cpu_kernel *)cinn_object_symbol(context, cinn_object_load(context, job->object), image.name);
  cinn_raise_on(context, cinn_executable_load(&job->entry->executable, job->variant, &image, &context->error));
}

static void keep_object(cinn_context *context, void *argument) {
  kernel_job *job = argument;
  job->object.data = cinn_copy(context, job->object.data, job->object.size, 1);
}

// On any thread: it only reads the function and the kernel.
static void find_object(cinn_context *context, void *argument) {
  kernel_job *job = argument;
  const cinn_function *function = job->function;
  const cinn_llvm_unit *unit = cinn_emit_llvm(context, job->kernel, function->processor);
  job->key = key_of(context, function, unit);
  cinn_cache_item item = {.kind = CINN_CACHED_KERNEL, .name = job->kernel->variant->name};
  job->was_cached = cinn_cache_read(context, &function->cache, job->key, &item);
  job->object = job->was_cached ? item.parts[0] : cinn_llvm_object(unit);
  if (cinn_protect(&job->results, keep_object, job) != CINN_OK)
    cinn_raise(context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
}

static cinn_status compile_one(void *state, int item, cinn_error *error) {
  cinn_context scratch = {0}; // a model has many kernels, and LLVM's state for each is large
  cinn_status status = cinn_protect(&scratch, find_object, (kernel_job *)state + item);
  if (status != CINN_OK) *error = scratch.error;
  cinn_context_release(&scratch);
  return status;
}

static void release_results(void *results) { cinn_context_release(results); }

cinn_bytes *cinn_cpu_variants_compile(cinn_context *context, cinn_function *function, cinn_entry *entry,
                                      cinn_variant_list variants) {
  kernel_job *jobs = CINN_ARRAY(context, kernel_job, variants.count);
  cinn_bytes *objects = CINN_ARRAY(context, cinn_bytes, entry->plan->variants.count);
  int count = 0;
  CINN_EACH (variant, variants) {
    jobs[count] = (kernel_job){function, entry, .variant = *variant};
    cinn_defer(context, release_results, &jobs[count].results);
    make_kernel(context, &jobs[count++]);
  }
  int64_t start = cinn_nanoseconds();
  cinn_raise_on(context, cinn_compile_in_parallel(function, count, compile_one, jobs, &context->error));
  for (kernel_job *job = jobs; job < jobs + count; job++) {
    function->statistics.cache_hits += job->was_cached;
    function->statistics.kernels_compiled += !job->was_cached;
    if (!job->was_cached)
      cinn_cache_write(context, &function->cache, job->key,
                       &(cinn_cache_item){CINN_CACHED_KERNEL, job->kernel->variant->name, {job->object}});
    objects[job->variant] = job->object;
  }
  function->statistics.llvm_time += cinn_nanoseconds() - start;
  return objects;
}

void cinn_cpu_variants_load(cinn_context *context, cinn_function *function, cinn_entry *entry,
                            cinn_variant_list variants) {
  cinn_variant_list missing = {0};
  CINN_EACH (variant, variants)
    if (!entry->executable.kernels[*variant].entry) CINN_PUSH(context, missing, *variant);
  const cinn_bytes *objects = cinn_cpu_variants_compile(context, function, entry, missing);
  int64_t start = cinn_nanoseconds();
  CINN_EACH (variant, missing) {
    kernel_job job = {function, entry, .variant = *variant, .object = objects[*variant]};
    cinn_entry_check(context, entry, cinn_protect(&entry->context, load_object, &job));
  }
  function->statistics.llvm_time += cinn_nanoseconds() - start;
}
