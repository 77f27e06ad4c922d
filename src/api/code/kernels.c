// A plan's variants on their way to the device.
#include "api/code/compiler.h"
#include "codegen/llvm/loader.h"
#include "lower/kernel/kernel.h"

typedef struct kernel_job {
  const cinn_plan *plan;
  int variant;
  cinn_plan_kernels *kernels; // if set, the kernel is wanted only to find its original
  cinn_context scratch;       // holds the kernel, since a plan's would be half of its memory
  const cinn_kernel *kernel;
  cinn_cache_key key;
} kernel_job;

static void build_kernel(cinn_context *context, void *argument) {
  kernel_job *job = argument;
  job->kernel = cinn_kernel_build_in(context, job->plan, job->variant);
  if (job->kernels) job->key = cinn_cache_key_of("", cinn_kernel_key(context, job->kernel));
}

// Building also adds to the graph's dims, so it may fail in either context.
static void build_in_graph(cinn_context *context, void *argument) {
  kernel_job *job = argument;
  cinn_plan_kernels *kernels = job->kernels;
  cinn_work_in(context, &job->scratch, build_kernel, job);
  if (!kernels) return;
  if (!kernels->originals) kernels->originals = CINN_ARRAY(context, const int *, job->plan->variants.count);
  int *original = cinn_map_get(&kernels->by_key, &job->key, sizeof job->key);
  if (!original) {
    original = cinn_copy(context, &job->variant, 1, sizeof job->variant);
    cinn_map_put(context, &kernels->by_key, &job->key, sizeof job->key, original);
  }
  kernels->originals[job->variant] = original;
}

static void release_scratch(void *scratch) { cinn_context_release(scratch); }

static kernel_job *new_job(cinn_context *context, const cinn_plan *plan, cinn_plan_kernels *kernels) {
  kernel_job *job = CINN_NEW(context, kernel_job);
  job->plan = plan;
  job->kernels = kernels;
  cinn_defer(context, release_scratch, &job->scratch);
  return job;
}

static const cinn_kernel *build(cinn_context *context, kernel_job *job, int variant) {
  cinn_context_release(&job->scratch);
  job->variant = variant;
  cinn_work_in(context, job->plan->graph->context, build_in_graph, job);
  return job->kernel;
}

const cinn_kernel *cinn_kernel_of(cinn_context *context, const cinn_plan *plan, int variant) {
  return build(context, new_job(context, plan, NULL), variant);
}

int cinn_original_of(const cinn_plan_kernels *kernels, int variant) { return *kernels->originals[variant]; }

cinn_variant_list cinn_variants_distinct(cinn_context *context, cinn_compiler *compiler, cinn_plan_kernels *kernels,
                                         cinn_variant_list variants) {
  cinn_variant_list distinct = {0};
  bool *listed = CINN_ARRAY(context, bool, kernels->plan->variants.count);
  kernel_job *job = new_job(context, kernels->plan, kernels);
  int64_t start = cinn_nanoseconds();
  CINN_EACH (variant, variants) {
    if (!kernels->originals || !kernels->originals[*variant]) build(context, job, *variant);
    CINN_ENSURE(context, kernels->originals);
    int original = cinn_original_of(kernels, *variant);
    if (!listed[original]) CINN_PUSH(context, distinct, original);
    listed[original] = true;
  }
  compiler->statistics.lower_time += cinn_nanoseconds() - start;
  return distinct;
}

cinn_code *cinn_variants_compile(cinn_context *context, cinn_compiler *compiler, const cinn_plan_kernels *kernels,
                                 cinn_variant_list variants, cinn_code_options options) {
  cinn_code *codes = CINN_ARRAY(context, cinn_code, variants.count);
  for (int i = 0; i < variants.count; i++)
    codes[i] = (cinn_code){
        .plan = kernels->plan, .variant = &kernels->plan->variants.items[variants.items[i]], .options = options};
  cinn_code_make_all(context, compiler, codes, variants.count);
  return codes;
}

typedef struct variant_search {
  bool *seen;
  cinn_variant_list found;
} variant_search;

static cinn_status note_variant(void *state, const cinn_launch_request *launch) {
  variant_search *search = state;
  if (!search->seen[launch->variant]) search->found.items[search->found.count++] = launch->variant;
  search->seen[launch->variant] = true;
  return CINN_OK;
}

cinn_variant_list cinn_variants_used(cinn_context *context, const cinn_executable *executable,
                                     const cinn_frame *frame) {
  int count = executable->form.kernel_count;
  variant_search search = {CINN_ARRAY(context, bool, count), {CINN_ARRAY(context, int, count), 0, count}};
  for (int i = 0; i < count; i++) search.seen[i] = executable->form.kernels[i].product != NULL;
  cinn_executable_visit(executable, frame, note_variant, &search);
  return search.found;
}

typedef struct load_job {
  cinn_executable *executable;
  int variant;
  const cinn_code *code;
} load_job;

// In the plan's context, where a CPU's code then lives.
static void load(cinn_context *context, void *argument) {
  const load_job *job = argument;
  cinn_kernel_image image = cinn_code_image(job->code);
  if (job->code->compiler->processor)
    image.function =
        (cinn_cpu_kernel *)cinn_object_symbol(context, cinn_object_load(context, job->code->item.parts[0]), image.name);
  cinn_raise_on(context, cinn_executable_load(job->executable, job->variant, &image, &context->error));
}

void cinn_variants_load(cinn_context *context, cinn_compiler *compiler, cinn_plan_kernels *kernels,
                        cinn_executable *executable, cinn_variant_list variants) {
  cinn_context *home = kernels->plan->graph->context;
  cinn_variant_list missing = cinn_variants_distinct(context, compiler, kernels, variants);
  for (cinn_code_options options = {0};; options.skips_cache = true) {
    int count = 0;
    CINN_EACH (variant, missing)
      if (!executable->kernels[*variant].entry) missing.items[count++] = *variant;
    if (!(missing.count = count)) break;
    const cinn_code *code = cinn_variants_compile(context, compiler, kernels, missing, options);
    CINN_EACH (variant, missing) {
      load_job job = {executable, *variant, code++};
      // What a newer NVRTC left in the cache may not load, and is then compiled again.
      if (!job.code->was_cached || compiler->processor)
        cinn_work_in(context, home, load, &job);
      else if (cinn_protect(home, load, &job) != CINN_OK)
        compiler->statistics.cache_hits--;
    }
  }
  CINN_EACH (variant, variants)
    executable->kernels[*variant].entry = executable->kernels[cinn_original_of(kernels, *variant)].entry;
}
