// A plan's variants on their way to the CPU: LLVM IR, then the cache or LLVM's code generator, then this process.
#include "codegen/llvm/emit.h"
#include "codegen/llvm/loader.h"
#include "jit/function.h"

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
  cinn_bytes object;
} kernel_job;

static void build_kernel(cinn_context *context, void *argument) {
  (void)context;
  kernel_job *job = argument;
  job->kernel = cinn_kernel_build(job->entry->plan, job->variant);
}

static cinn_llvm_unit *make_unit(cinn_context *context, kernel_job *job) {
  int64_t start = cinn_nanoseconds();
  cinn_entry_check(context, job->entry, cinn_protect(&job->entry->context, build_kernel, job));
  cinn_llvm_unit *unit = cinn_emit_llvm(context, job->kernel, job->function->processor);
  job->function->statistics.lower_time += cinn_nanoseconds() - start;
  return unit;
}

const char *cinn_cpu_variant_text(cinn_context *context, cinn_function *function, cinn_entry *entry, int variant) {
  return cinn_llvm_text(make_unit(context, &(kernel_job){function, entry, .variant = variant}));
}

cinn_llvm_unit *cinn_cpu_variant_unit(cinn_context *context, cinn_function *function, cinn_entry *entry, int variant) {
  return make_unit(context, &(kernel_job){function, entry, .variant = variant});
}

cinn_cache_key cinn_cpu_unit_key(cinn_context *context, const cinn_function *function, const cinn_llvm_unit *unit) {
  const char *text = cinn_llvm_text(unit);
  const char *settings = cinn_format(context, "cpu kernel %s %s %s", cinn_llvm_version(), function->processor->name,
                                     function->processor->features);
  return cinn_cache_key_of(settings, (cinn_bytes){(const unsigned char *)text, strlen(text)});
}

// In the entry's context, where the code then lives.
static void load_object(cinn_context *context, void *argument) {
  const kernel_job *job = argument;
  cinn_kernel_image image = {.name = job->kernel->variant->name};
  image.function = (cinn_cpu_kernel *)cinn_object_symbol(context, cinn_object_load(context, job->object), image.name);
  cinn_raise_on(context, cinn_executable_load(&job->entry->executable, job->variant, &image, &context->error));
}

static void load_variant(cinn_context *context, void *argument) {
  kernel_job *job = argument;
  cinn_function *function = job->function;
  const cinn_llvm_unit *unit = make_unit(context, job);
  int64_t start = cinn_nanoseconds();
  cinn_cache_key key = cinn_cpu_unit_key(context, function, unit);
  cinn_cache_item item = {.kind = CINN_CACHED_KERNEL, .name = job->kernel->variant->name};
  if (cinn_cache_read(context, &function->cache, key, &item)) {
    function->statistics.cache_hits++;
  } else {
    item.parts[0] = cinn_llvm_object(unit);
    function->statistics.kernels_compiled++;
    cinn_cache_write(context, &function->cache, key, &item);
  }
  job->object = item.parts[0];
  cinn_entry_check(context, job->entry, cinn_protect(&job->entry->context, load_object, job));
  function->statistics.llvm_time += cinn_nanoseconds() - start;
}

void cinn_cpu_variants_load(cinn_context *context, cinn_function *function, cinn_entry *entry,
                            cinn_variant_list variants) {
  CINN_EACH (variant, variants) {
    if (entry->executable.kernels[*variant].entry) continue;
    cinn_context scratch = {0}; // a model has many kernels, and LLVM's state for each is large
    cinn_status status = cinn_protect(&scratch, load_variant, &(kernel_job){function, entry, .variant = *variant});
    if (status != CINN_OK) context->error = scratch.error;
    cinn_context_release(&scratch);
    cinn_raise_on(context, status);
  }
}
