// From a kernel or a host program to its code: a key, then the cache, else LLVM or NVRTC and into the cache.
#include "api/code/compiler.h"
#include "codegen/cuda/emit.h"
#include "codegen/llvm/emit.h"
#include "codegen/llvm/host.h"
#include "lower/kernel/kernel.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static cinn_bytes bytes_of(const char *text) { return (cinn_bytes){(const unsigned char *)text, strlen(text)}; }
static bool is_for_gpu(const cinn_code *code) { return code->variant && !code->compiler->processor; }

typedef struct building {
  const cinn_code *code;
  const cinn_kernel *kernel;
} building;

static void build(cinn_context *context, void *argument) {
  building *self = argument;
  const cinn_plan *plan = self->code->plan;
  self->kernel = cinn_kernel_of(context, plan, (int)(self->code->variant - plan->variants.items));
}

static const cinn_kernel *kernel_of(cinn_context *context, const cinn_code *code) {
  if (code->kernel) return code->kernel;
  building self = {code, NULL};
  if (code->building) pthread_mutex_lock(code->building);
  cinn_status status = cinn_protect(context, build, &self);
  if (code->building) pthread_mutex_unlock(code->building);
  cinn_raise_on(context, status);
  return self.kernel;
}

static void keep_source(cinn_context *context, void *argument) {
  cinn_code *code = argument;
  code->source = cinn_format(context, "%s", code->source);
}

static void write_source(cinn_context *context, void *argument) {
  cinn_code *code = argument;
  code->source = cinn_emit_cuda(context, kernel_of(context, code));
  cinn_work_in(context, &code->memory, keep_source, code);
}

static void describe(cinn_context *context, void *argument) {
  cinn_code *code = argument;
  if (!code->variant)
    code->key = cinn_cache_key_of(cinn_format(context, "host %" PRIx64, cinn_build_id()),
                                  cinn_host_fingerprint(context, code->plan));
  if (!is_for_gpu(code)) return;
  // NVRTC's version is left out, since asking for it would load NVRTC. A choice of NVRTC is not.
  const char *nvrtc = secure_getenv("CINN_NVRTC");
  cinn_raise_on(context, cinn_work_apart(write_source, code, &context->error));
  code->key = cinn_cache_key_of(cinn_format(context, "kernel sm_%d exact=%d %s", code->options.architecture,
                                            code->compiler->options.exact, nvrtc ? nvrtc : ""),
                                bytes_of(code->source));
}

void cinn_code_describe(cinn_context *context, cinn_compiler *compiler, cinn_code *code) {
  code->compiler = compiler;
  if (code->kernel) code->variant = code->kernel->variant;
  if (!code->options.architecture) code->options.architecture = compiler->architecture;
  cinn_work_in(context, &code->memory, describe, code);
}

static void free_output(void *output) { cinn_nvrtc_output_free(output); }

static void run_nvrtc(cinn_context *context, cinn_code *code) {
  cinn_nvrtc_output *output = CINN_NEW(context, cinn_nvrtc_output);
  cinn_defer(context, free_output, output);
  cinn_nvrtc_options options = {code->options.architecture, code->compiler->options.exact, code->options.wants_report};
  cinn_raise_on(context, cinn_nvrtc_compile(&code->compiler->nvrtc, code->variant->name, code->source, options, output,
                                            &context->error));
  code->item.parts[0] = (cinn_bytes){(const unsigned char *)output->cubin, output->cubin_size};
  code->item.parts[1] = bytes_of(output->ptx);
  code->log = output->log;
}

static void keep(cinn_context *context, void *argument) {
  cinn_code *code = argument;
  for (cinn_bytes *part = code->item.parts; part < code->item.parts + 2; part++) {
    unsigned char *copy = cinn_alloc(context, part->size + 1, 1);
    part->data = part->size ? memcpy(copy, part->data, part->size) : copy;
  }
  if (code->log) code->log = cinn_format(context, "%s", code->log);
}

// A CPU kernel's key is that of its LLVM IR, which takes long enough to be made here, in parallel.
static void make(cinn_context *context, void *argument) {
  cinn_code *code = argument;
  cinn_compiler *compiler = code->compiler;
  CINN_ENSURE(context, code->plan || code->variant);
  const cinn_processor *processor = compiler->processor;
  const cinn_llvm_unit *unit =
      code->variant && processor ? cinn_emit_llvm(context, kernel_of(context, code), processor) : NULL;
  if (unit)
    code->key = cinn_cache_key_of(
        cinn_format(context, "cpu kernel %s %s %s", cinn_llvm_version(), processor->name, processor->features),
        bytes_of(cinn_llvm_text(unit)));
  code->was_cached = !code->options.skips_cache && cinn_cache_read(context, &compiler->cache, code->key, &code->item);
  if (!code->was_cached) {
    code->item = (cinn_cache_item){0};
    // The kernels of a plan that is new to the cache will be missing too.
    if (!code->variant && code->plan->steps.count && compiler->nvrtc.driver_version)
      cinn_nvrtc_warm_up(&compiler->nvrtc);
    if (is_for_gpu(code))
      run_nvrtc(context, code);
    else
      code->item.parts[0] = unit ? cinn_llvm_object(unit) : cinn_host_object(context, code->plan);
  }
  code->item.kind = code->variant ? CINN_CACHED_KERNEL : CINN_CACHED_HOST;
  code->item.name = code->variant ? code->variant->name : code->plan->graph->name;
  cinn_work_in(context, &code->memory, keep, code);
  code->is_made = true;
}

// In a context of its own: a model has many kernels, and LLVM's state for each is large.
cinn_status cinn_code_make(cinn_code *code, cinn_error *error) { return cinn_work_apart(make, code, error); }

void cinn_code_store(cinn_context *context, const cinn_code *code) {
  if (code->is_made && !code->was_cached) cinn_cache_write(context, &code->compiler->cache, code->key, &code->item);
}

cinn_kernel_image cinn_code_image(const cinn_code *code) {
  const cinn_bytes *parts = code->item.parts;
  return (cinn_kernel_image){
      code->item.name, parts[0].data, parts[0].size, (const char *)parts[1].data, NULL, code->variant->shared_bytes};
}

static cinn_status make_one(void *codes, int item, cinn_error *error) {
  return cinn_code_make((cinn_code *)codes + item, error);
}

static void release_memory(void *memory) { cinn_context_release(memory); }

void cinn_code_make_all(cinn_context *context, cinn_compiler *compiler, cinn_code *codes, int count) {
  if (!count) return;
  cinn_statistics *statistics = &compiler->statistics;
  int64_t start = cinn_nanoseconds();
  for (cinn_code *code = codes; code < codes + count; code++) {
    cinn_defer(context, release_memory, &code->memory);
    cinn_code_describe(context, compiler, code);
  }
  int64_t described = cinn_nanoseconds();
  cinn_error error;
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  for (cinn_code *code = codes; code < codes + count; code++) code->building = &mutex;
  cinn_status status = codes->variant ? cinn_compile_in_parallel(compiler, count, make_one, codes, &error)
                                      : cinn_code_make(codes, &error);
  int64_t made = cinn_nanoseconds();
  int compiled = 0;
  for (cinn_code *code = codes; code < codes + count; code++) {
    code->building = NULL;
    cinn_code_store(context, code);
    compiled += code->variant && code->is_made && !code->was_cached;
    statistics->cache_hits += code->variant && code->was_cached;
  }
  statistics->kernels_compiled += compiled;
  statistics->lower_time += described - start;
  if (!is_for_gpu(codes)) statistics->llvm_time += made - described;
  if (is_for_gpu(codes) && compiled) statistics->nvrtc_time += made - described;
  if (status != CINN_OK) context->error = error;
  cinn_raise_on(context, status);
}
