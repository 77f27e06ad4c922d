// A plan's variants on their way to the device: CUDA C, then the cache or NVRTC, then the driver.
#include "api/call/function.h"
#include "codegen/cuda/emit.h"

#include <stdlib.h>
#include <string.h>

typedef struct variant_search {
  bool *seen;
  cinn_variant_list found;
} variant_search;

static void note_variant(void *state, int variant, const cinn_geometry *geometry) {
  (void)geometry;
  variant_search *search = state;
  if (!search->seen[variant]) search->found.items[search->found.count++] = variant;
  search->seen[variant] = true;
}

cinn_variant_list cinn_variants_used(cinn_context *context, const cinn_entry *entry, const cinn_frame *frame) {
  int count = entry->plan->variants.count;
  variant_search search = {CINN_ARRAY(context, bool, count), {CINN_ARRAY(context, int, count), 0, count}};
  for (int i = 0; i < count; i++) search.seen[i] = entry->plan->variants.items[i].library_call != NULL;
  cinn_executable_rehearse(&entry->executable, frame, note_variant, &search);
  return search.found;
}

typedef struct source_job {
  cinn_entry *entry;
  int variant;
} source_job;

static void make_source(cinn_context *context, void *argument) {
  const source_job *job = argument;
  job->entry->sources[job->variant] = cinn_emit_cuda(context, cinn_kernel_build(job->entry->plan, job->variant));
}

const char *cinn_variant_source(cinn_context *context, cinn_function *function, cinn_entry *entry, int variant) {
  if (!entry->sources[variant]) {
    int64_t start = cinn_nanoseconds();
    cinn_entry_check(context, entry, cinn_protect(&entry->context, make_source, &(source_job){entry, variant}));
    function->statistics.lower_time += cinn_nanoseconds() - start;
  }
  return entry->sources[variant];
}

typedef struct batch {
  cinn_nvrtc *nvrtc;
  const cinn_entry *entry;
  cinn_variant_list variants;
  cinn_nvrtc_options options;
  cinn_nvrtc_output *outputs;
} batch;

static cinn_status compile_one(void *state, int item, cinn_error *error) {
  const batch *work = state;
  int variant = work->variants.items[item];
  return cinn_nvrtc_compile(work->nvrtc, work->entry->plan->variants.items[variant].name, work->entry->sources[variant],
                            work->options, &work->outputs[item], error);
}

static void free_outputs(void *argument) {
  const batch *work = argument;
  for (int i = 0; i < work->variants.count; i++) cinn_nvrtc_output_free(&work->outputs[i]);
}

cinn_nvrtc_output *cinn_variants_compile(cinn_context *context, cinn_function *function, cinn_entry *entry,
                                         cinn_variant_list variants, int architecture, bool verbose) {
  CINN_EACH (variant, variants) cinn_variant_source(context, function, entry, *variant);
  batch *work = CINN_NEW(context, batch);
  work->nvrtc = &function->nvrtc;
  work->entry = entry;
  work->variants = variants;
  work->options = (cinn_nvrtc_options){architecture, function->options.exact, verbose};
  work->outputs = CINN_ARRAY(context, cinn_nvrtc_output, variants.count);
  cinn_defer(context, free_outputs, work);

  int64_t start = cinn_nanoseconds();
  cinn_status status = cinn_compile_in_parallel(function, variants.count, compile_one, work, &context->error);
  function->statistics.nvrtc_time += cinn_nanoseconds() - start;
  cinn_raise_on(context, status);
  function->statistics.kernels_compiled += variants.count;
  return work->outputs;
}

// NVRTC's version is left out, since asking for it would load NVRTC. A choice of NVRTC is not.
cinn_cache_key cinn_source_key(cinn_context *context, const cinn_function *function, const char *source) {
  const char *nvrtc = secure_getenv("CINN_NVRTC");
  const char *settings = cinn_format(context, "kernel sm_%d exact=%d %s", function->architecture,
                                     function->options.exact, nvrtc ? nvrtc : "");
  return cinn_cache_key_of(settings, (cinn_bytes){(const unsigned char *)source, strlen(source)});
}

cinn_cache_key cinn_variant_key(cinn_context *context, cinn_function *function, cinn_entry *entry, int variant) {
  return cinn_source_key(context, function, cinn_variant_source(context, function, entry, variant));
}

static cinn_status load(cinn_entry *entry, int variant, const cinn_cache_item *item, cinn_error *error) {
  cinn_kernel_image image = {entry->plan->variants.items[variant].name, item->parts[0].data, item->parts[0].size,
                             (const char *)item->parts[1].data, NULL};
  return cinn_executable_load(&entry->executable, variant, &image, error);
}

void cinn_variants_load(cinn_context *context, cinn_function *function, cinn_entry *entry, cinn_variant_list variants) {
  if (function->processor) {
    cinn_cpu_variants_load(context, function, entry, variants);
    return;
  }
  cinn_variant_list missing = {0};
  CINN_EACH (variant, variants) {
    if (entry->executable.kernels[*variant].entry) continue;
    cinn_cache_item item;
    // What a newer NVRTC left in the cache may not load, and is then compiled again.
    if (cinn_cache_read(context, &function->cache, cinn_variant_key(context, function, entry, *variant), &item) &&
        load(entry, *variant, &item, &context->error) == CINN_OK)
      function->statistics.cache_hits++;
    else
      CINN_PUSH(context, missing, *variant);
  }
  if (missing.count == 0) return;
  const cinn_nvrtc_output *output =
      cinn_variants_compile(context, function, entry, missing, function->architecture, false);
  CINN_EACH (variant, missing) {
    cinn_cache_item item = {CINN_CACHED_KERNEL,
                            entry->plan->variants.items[*variant].name,
                            {{(const unsigned char *)output->cubin, output->cubin_size},
                             {(const unsigned char *)output->ptx, strlen(output->ptx)}}};
    cinn_cache_write(context, &function->cache, cinn_variant_key(context, function, entry, *variant), &item);
    cinn_raise_on(context, load(entry, *variant, &item, &context->error));
    output++;
  }
}
