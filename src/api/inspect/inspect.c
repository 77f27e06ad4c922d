// Each stage of a function's compilation, as text.
#include "api/inspect/inspect.h"

#include "codegen/cuda/emit.h"
#include "codegen/llvm/emit.h"
#include "codegen/llvm/host.h"
#include "ir/text.h"

#include <stdlib.h>
#include <string.h>

cinn_entry *cinn_entry_to_inspect(cinn_context *context, cinn_planner *planner, const cinn_sample *sample,
                                  const cinn_tensor *inputs) {
  cinn_views layout = CINN_VIEWS_NONE;
  if (sample) {
    cinn_raise_on(context, cinn_widen_layout(inputs, planner->callee.input_count, "input", &layout, &context->error));
    return cinn_ladder_find(context, planner, sample, layout);
  }
  if (planner->highest == CINN_RUNG_STATIC)
    cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "a static plan needs the sizes of the inputs");
  cinn_entry *entry = cinn_entry_new(
      context, planner, planner->highest == CINN_RUNG_UNFUSED ? CINN_TRY_UNFUSED : CINN_TRY_SYMBOLS, layout);
  cinn_request request = {.types = planner->module->defaults.items, .type_count = planner->module->defaults.count};
  cinn_entry_check(context, entry, cinn_entry_build(entry, &request));
  entry->rung = entry->graph->has_fallback ? CINN_RUNG_UNFUSED : planner->highest;
  entry->reason = entry->rung == CINN_RUNG_UNFUSED ? "unfused ops were asked for" : "";
  return entry;
}

cinn_entry *cinn_part_to_inspect(cinn_context *context, cinn_entry *entry, int stage) {
  CINN_ENSURE(context, entry->stages);
  return cinn_entry_to_inspect(context, &entry->stages[stage], NULL, NULL);
}

typedef struct text_job {
  const cinn_entry *entry;
  int variant;
  const char *text;
} text_job;

static void make_text(cinn_context *context, void *argument) {
  text_job *job = argument;
  const cinn_plan *plan = job->entry->lowered.plan;
  job->text =
      job->variant < 0 ? cinn_plan_text(plan) : cinn_kernel_text(context, cinn_kernel_build(plan, job->variant));
}

const char *cinn_entry_text(cinn_context *context, cinn_entry *entry, int variant) {
  text_job job = {entry, variant, NULL};
  cinn_work_in(context, &entry->context, make_text, &job);
  return job.text;
}

typedef enum stage { IR, FUSED, KERNEL, CUDA, PTX, RESOURCES, CUBIN, LLVM, STAGE_COUNT } stage;
static const char *const stage_names[STAGE_COUNT] = {"ir",  "fused",     "kernel", "cuda",
                                                     "ptx", "resources", "cubin",  "llvm"};

typedef struct emit_job {
  cinn_planner *planner;
  cinn_compiler *compiler;
  stage stage;
  const cinn_tensor *inputs;
  int input_count, architecture;
  const char *kernel;
  char **output;
  size_t size;
  cinn_entry *entry;
} emit_job;

static cinn_variant_list choose_variants(cinn_context *context, const emit_job *job, const cinn_sample *sample) {
  cinn_entry *entry = job->entry;
  if (sample && !job->kernel) {
    cinn_entry_check(context, entry, cinn_entry_link(entry));
    cinn_frame *frame = cinn_measure_sample(context, entry, sample);
    uint64_t *addresses = (uint64_t *)frame->arguments;
    for (int i = 0; i < job->input_count; i++) // host memory only stands in for a device's, which is aligned
      if (job->inputs[i].device.kind != CINN_MEMORY_HOST) addresses[i] = (uintptr_t)cinn_tensor_data(&job->inputs[i]);
    cinn_bind_strides(&entry->routine, &(cinn_invocation){job->inputs, .input_count = job->input_count},
                      (int64_t *)frame->strides);
    return cinn_variants_used(context, &entry->routine.executable, frame);
  }
  cinn_variant_list variants = {0};
  for (int i = 0; i < entry->lowered.plan->variants.count; i++)
    if (!entry->lowered.plan->variants.items[i].library_call &&
        (!job->kernel || !strcmp(job->kernel, entry->lowered.plan->variants.items[i].name)))
      CINN_PUSH(context, variants, i);
  if (job->kernel && variants.count == 0)
    cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "the plan has no kernel called '%s'", job->kernel);
  return variants;
}

// The largest number that comes before `words` in ptxas's report.
static int64_t figure(const char *log, const char *words) {
  int64_t largest = 0;
  for (const char *found = strstr(log, words); found; found = strstr(found + 1, words)) {
    const char *start = found;
    while (start > log && start[-1] >= '0' && start[-1] <= '9') start--;
    int64_t number = start < found ? strtoll(start, NULL, 10) : 0;
    if (number > largest) largest = number;
  }
  return largest;
}

static const char *resources(cinn_context *context, const emit_job *job, cinn_variant_list variants,
                             const cinn_code *code) {
  cinn_json json = {.context = context};
  cinn_json_open(&json, NULL, '{');
  cinn_json_string(&json, "architecture", cinn_format(context, "sm_%d", job->architecture));
  cinn_json_open(&json, "kernels", '[');
  CINN_EACH (variant, variants) {
    const char *log = code++->log;
    if (!strstr(log, " registers"))
      cinn_raise(context, CINN_UNSUPPORTED, CINN_NOWHERE, "NVRTC gives no resource report for sm_%d",
                 job->architecture);
    cinn_json_open(&json, NULL, '{');
    const cinn_variant *own = &job->entry->lowered.plan->variants.items[*variant];
    cinn_json_string(&json, "name", own->name);
    cinn_json_integer(&json, "registers", figure(log, " registers"));
    cinn_json_integer(&json, "shared_bytes", figure(log, " bytes smem") + own->shared_bytes);
    cinn_json_integer(&json, "stack_bytes", figure(log, " bytes stack frame"));
    cinn_json_integer(&json, "spill_bytes", figure(log, " bytes spill stores") + figure(log, " bytes spill loads"));
    cinn_json_string(&json, "log", log);
    cinn_json_close(&json, '}');
  }
  cinn_json_close(&json, ']');
  cinn_json_close(&json, '}');
  return cinn_text_chars(&json.text);
}

static cinn_bytes text_bytes(const char *text) { return (cinn_bytes){(const unsigned char *)text, strlen(text)}; }

static const struct cinn_kernel *kernel_of(cinn_context *context, const emit_job *job, int variant) {
  int64_t start = cinn_nanoseconds();
  const cinn_kernel *kernel = cinn_kernel_of(context, job->entry->lowered.plan, variant);
  job->compiler->statistics.lower_time += cinn_nanoseconds() - start;
  return kernel;
}

static cinn_bytes emit_kernels(cinn_context *context, const emit_job *job, cinn_variant_list variants) {
  if (job->stage == CUBIN && variants.count != 1)
    cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "a cubin holds one kernel, and there are %d: name one",
               variants.count);
  cinn_text text = {0};
  if (job->stage == KERNEL || job->stage == CUDA) {
    CINN_EACH (variant, variants)
      cinn_append(context, &text, "%s%s", text.length ? "\n" : "",
                  job->stage == KERNEL ? cinn_entry_text(context, job->entry, *variant)
                                       : cinn_emit_cuda(context, kernel_of(context, job, *variant)));
    return text_bytes(cinn_text_chars(&text));
  }
  cinn_code *codes = CINN_ARRAY(context, cinn_code, variants.count);
  for (int i = 0; i < variants.count; i++) {
    codes[i].kernel = kernel_of(context, job, variants.items[i]);
    codes[i].options = (cinn_code_options){job->architecture, true, job->stage == RESOURCES};
  }
  cinn_code_make_all(context, job->compiler, codes, variants.count);
  if (job->stage == RESOURCES) return text_bytes(resources(context, job, variants, codes));
  if (job->stage == CUBIN && !codes->item.parts[0].size)
    cinn_raise(context, CINN_UNSUPPORTED, CINN_NOWHERE, "NVRTC makes no cubin for sm_%d", job->architecture);
  if (job->stage == CUBIN) return codes->item.parts[0];
  for (int i = 0; i < variants.count; i++) cinn_append(context, &text, "%s", codes[i].item.parts[1].data);
  return text_bytes(cinn_text_chars(&text));
}

// A module for each CPU kernel, then the host program's unless one kernel is asked for.
static const char *llvm_text(cinn_context *context, const emit_job *job, const cinn_sample *sample) {
  if (!job->compiler->processor) return cinn_host_text(context, job->entry->lowered.plan);
  cinn_text text = {0};
  cinn_variant_list variants = choose_variants(context, job, sample);
  CINN_EACH (variant, variants)
    cinn_append(context, &text, "%s\n",
                cinn_llvm_text(cinn_emit_llvm(context, kernel_of(context, job, *variant), job->compiler->processor)));
  if (!job->kernel) cinn_append(context, &text, "%s", cinn_host_text(context, job->entry->lowered.plan));
  return cinn_text_chars(&text);
}

static cinn_bytes emit_stage(cinn_context *context, const emit_job *job, const cinn_sample *sample) {
  cinn_entry *entry = job->entry;
  if (job->stage == IR) return text_bytes(cinn_print(context, entry->graph));
  cinn_entry_check(context, entry, cinn_entry_lower(entry));
  if (job->stage == FUSED) return text_bytes(cinn_entry_text(context, entry, -1));
  if (job->stage == LLVM) return text_bytes(llvm_text(context, job, sample));
  if (job->compiler->processor && job->stage != KERNEL)
    cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "the cpu device has no stage '%s': use ir, fused, kernel or llvm",
               stage_names[job->stage]);
  return emit_kernels(context, job, choose_variants(context, job, sample));
}

typedef CINN_VECTOR(cinn_entry *) entry_list;

static void list_parts(cinn_context *context, cinn_entry *entry, entry_list *parts) {
  if (!entry->stages) CINN_PUSH(context, *parts, entry);
  for (int i = 0; i < entry->stage_count; i++) list_parts(context, cinn_part_to_inspect(context, entry, i), parts);
}

// Which kernels a later stage would use is not known without running the earlier ones, so each gives all of its own.
static cinn_bytes emit_parts(cinn_context *context, const emit_job *job) {
  cinn_text text = {0};
  entry_list parts = {0};
  list_parts(context, job->entry, &parts);
  for (int number = 0; number < parts.count; number++) {
    emit_job part = *job;
    part.entry = parts.items[number];
    if (job->kernel) {
      cinn_entry_check(context, part.entry, cinn_entry_lower(part.entry));
      CINN_EACH (variant, part.entry->lowered.plan->variants)
        if (!strcmp(variant->name, job->kernel)) return emit_stage(context, &part, NULL);
      continue;
    }
    if (job->stage == RESOURCES || job->stage == CUBIN)
      cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "the function runs in stages, so name one kernel");
    cinn_bytes bytes = emit_stage(context, &part, NULL);
    cinn_append(context, &text, "%s%.*s", number ? "\n" : "", (int)bytes.size, bytes.data);
  }
  if (job->kernel) cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "the plan has no kernel called '%s'", job->kernel);
  return text_bytes(cinn_text_chars(&text));
}

static void emit(cinn_context *context, void *argument) {
  emit_job *job = argument;
  const cinn_sample *sample =
      job->inputs ? cinn_sample_of(context, job->planner, job->inputs, job->input_count, NULL) : NULL;
  cinn_compiler_lock(context, job->compiler);
  job->entry = cinn_entry_to_inspect(context, job->planner, sample, job->inputs);
  cinn_bytes bytes = job->entry->stages ? emit_parts(context, job) : emit_stage(context, job, sample);
  *job->output = cinn_api_copy(context, bytes.data, bytes.size);
  job->size = bytes.size;
}

cinn_status cinn_emit(cinn_function *function, const char *stage_name, const cinn_tensor *inputs, int input_count,
                      const cinn_emit_options *options, char **output, size_t *size) {
  CINN_API_NEEDS(function && stage_name && output);
  *output = NULL;
  CINN_API_NEEDS_SOURCE(function);
  cinn_emit_options chosen;
  CINN_TRY(cinn_api_options(&chosen, sizeof chosen, options));
  emit_job job = {.planner = function->planner,
                  .compiler = &function->planner->jit->compiler,
                  .inputs = inputs,
                  .input_count = input_count,
                  .kernel = chosen.kernel,
                  .output = output};
  while (job.stage < STAGE_COUNT && strcmp(stage_name, stage_names[job.stage]) != 0) job.stage++;
  if (job.stage == STAGE_COUNT)
    return cinn_api_fail(CINN_BAD_INPUT,
                         "no stage is called '%s': use ir, fused, kernel, cuda, ptx, resources, cubin or llvm",
                         stage_name);
  job.architecture = chosen.architecture ? cinn_parse_architecture(chosen.architecture) : job.compiler->architecture;
  if (!job.architecture)
    return cinn_api_fail(CINN_BAD_INPUT, "'%s' is not an architecture such as sm_90", chosen.architecture);
  CINN_TRY(cinn_api_run(emit, &job));
  if (size) *size = job.size;
  return CINN_OK;
}
