// Making one entry of the table: its graph, then its plan, then its host program.
#include "api/plans/stages.h"
#include "codegen/llvm/host.h"
#include "codegen/llvm/loader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct entry_job {
  cinn_function *function;
  cinn_entry *entry;
  const cinn_request *request;
  cinn_bytes object;
} entry_job;

void cinn_entry_release(cinn_entry *entry) {
  cinn_executable_release(&entry->executable);
  cinn_context_release(&entry->context);
  free(entry);
}

typedef struct loose_entry {
  const cinn_function *function;
  cinn_entry *entry;
} loose_entry;

static void release_unless_added(void *resource) {
  const loose_entry *loose = resource;
  for (const cinn_entry *entry = loose->function->entries; entry; entry = entry->next)
    if (entry == loose->entry) return;
  if (loose->entry) cinn_entry_release(loose->entry);
}

cinn_entry *cinn_entry_new(cinn_context *context, cinn_function *function) {
  loose_entry *loose = CINN_NEW(context, loose_entry);
  loose->function = function;
  cinn_defer(context, release_unless_added, loose);
  loose->entry = calloc(1, sizeof *loose->entry);
  if (!loose->entry) cinn_raise(context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
  loose->entry->original = loose->entry;
  return loose->entry;
}

void cinn_entry_add(cinn_function *function, cinn_entry *entry) {
  _Atomic(cinn_entry *) *end = &function->entries;
  while (*end) end = &(*end)->next;
  if (entry->executable.checks_indices || entry->stages) function->checks_indices = true;
  *end = entry;
}

void cinn_entry_fail(cinn_entry *entry, const cinn_error *error) {
  size_t size = strlen(error->message) + 1;
  char *copy = cinn_arena_alloc(&entry->context.arena, size);
  entry->failure = copy ? memcpy(copy, error->message, size) : "compiling failed";
  entry->failure_code = error->code;
  entry->failed = true;
}

static cinn_status timed(int64_t *total, cinn_context *context, void (*work)(cinn_context *, void *), entry_job *job) {
  int64_t start = cinn_nanoseconds();
  cinn_status status = cinn_protect(context, work, job);
  *total += cinn_nanoseconds() - start;
  return status;
}

static void build(cinn_context *context, void *argument) {
  const entry_job *job = argument;
  cinn_entry *entry = job->entry;
  cinn_request request = *job->request;
  request.partition = job->function->mesh != NULL;
  cinn_graph *graph = cinn_program_build(context, job->function->module->program, &request);
  if (graph->outputs.count > CINN_MOST_ARGUMENTS)
    cinn_raise(context, CINN_UNSUPPORTED, graph->at, "the function has %d outputs, and %d is the most",
               graph->outputs.count, CINN_MOST_ARGUMENTS);
  cinn_port *port = entry->inputs = CINN_ARRAY(context, cinn_port, graph->parameters.count);
  CINN_EACH (parameter, graph->parameters) {
    int rank = parameter->kind == CINN_PARAMETER_DIM ? 0 : parameter->given.rank;
    *port++ = (cinn_port){.dtype = cinn_dtype_of(parameter->type), .rank = rank, .kind = parameter->kind};
    entry->given_count += parameter->given.rank;
  }
  CINN_EACH (update, graph->updates) entry->inputs[update->parameter].inout = true;
  port = entry->outputs = CINN_ARRAY(context, cinn_port, graph->outputs.count);
  CINN_EACH (output, graph->outputs) {
    *port++ = (cinn_port){.dtype = cinn_dtype_of(output->node->type), .rank = output->node->shape.rank};
    entry->output_size_count += output->node->shape.rank;
  }
  CINN_EACH (frozen, graph->frozen) entry->has_frozen_inputs |= frozen->parameter >= 0;
  entry->output_count = graph->outputs.count;
  entry->graph = graph;
  cinn_entry_cut(job->function, entry);
}

cinn_status cinn_entry_build(cinn_function *function, cinn_entry *entry, const cinn_request *request) {
  return timed(&function->statistics.lower_time, &entry->context, build, &(entry_job){function, entry, request, {0}});
}

static void describe_kernels(cinn_context *context, const cinn_function *function, cinn_entry *entry,
                             const cinn_plan *plan) {
  cinn_loaded_kernel *kernel = entry->executable.kernels =
      CINN_ARRAY(context, cinn_loaded_kernel, plan->variants.count);
  CINN_EACH (variant, plan->variants) {
    kernel->first_divisor_slot = cinn_first_divisor_slot(variant->signature);
    kernel->divisor_count = variant->signature->divisors.count;
    if (variant->library_call) kernel->product = cinn_product_form_of(context, function, variant->library_call);
    kernel++->wide = variant->wide;
    CINN_EACH (buffer, variant->signature->buffers) {
      if ((*buffer)->kind == CINN_BUFFER_PARAMETER) entry->inputs[(*buffer)->index].in_kernels = true;
      if ((*buffer)->kind == CINN_BUFFER_FAULT) entry->executable.checks_indices = true;
    }
  }
  entry->executable.kernel_count = plan->variants.count;
}

static void lower(cinn_context *context, void *argument) {
  const entry_job *job = argument;
  cinn_entry *entry = job->entry;
  const cinn_compile_options *options = &job->function->options;
  const cinn_processor *processor = job->function->processor;
  bool has_library = cinn_finds_matrix_library(context, job->function, entry->graph);
  cinn_target target = processor ? cinn_cpu_target(processor->vector_bytes, has_library)
                                 : cinn_gpu_target(job->function->architecture, has_library);
  cinn_plan *plan = cinn_lower(entry->graph, (cinn_lower_options){.target = target,
                                                                  .exact = options->exact,

                                                                  .pool = &job->function->folded,
                                                                  .unfused = entry->attempt == CINN_TRY_UNFUSED,
                                                                  .layout = entry->layout,
                                                                  .knobs = job->function->knobs,
                                                                  .batch_invariant = options->batch_invariant});
  cinn_executable *executable = &entry->executable;
  executable->storage = job->function->shared_storage ? job->function->shared_storage : &job->function->storage;
  if (!job->function->interprets)
    describe_kernels(context, job->function, entry, plan); // else it is lowered only to be looked at
  executable->only_in_kernels = cinn_constants_only_in_kernels(context, plan);
  executable->constant_count = plan->constants.count;
  executable->constants = CINN_ARRAY(context, cinn_constant_data, plan->constants.count);
  executable->constant_addresses = CINN_ARRAY(context, uint64_t, plan->constants.count);
  for (int i = 0; i < plan->constants.count; i++) {
    const cinn_buffer *buffer = plan->constants.items[i];
    CINN_ENSURE(context, cinn_dim_is_constant(buffer->elements));
    executable->constants[i] =
        (cinn_constant_data){buffer->data, (size_t)buffer->elements->constant * (size_t)cinn_type_bytes(buffer->type)};
  }
  entry->sources = CINN_ARRAY(context, const char *, plan->variants.count);
  entry->plan = plan;
}

cinn_status cinn_entry_lower(cinn_function *function, cinn_entry *entry) {
  if (entry->plan) return CINN_OK;
  return timed(&function->statistics.lower_time, &entry->context, lower, &(entry_job){function, entry, NULL, {0}});
}

static void find_object(cinn_context *context, void *argument) {
  entry_job *job = argument;
  cinn_function *function = job->function;
  const cinn_plan *plan = job->entry->plan;
  cinn_cache_key key =
      cinn_cache_key_of(cinn_format(context, "host %" PRIx64, cinn_build_id()), cinn_host_fingerprint(context, plan));
  cinn_cache_item item = {.kind = CINN_CACHED_HOST, .name = plan->graph->name};
  if (!cinn_cache_read(context, &function->cache, key, &item)) {
    // The kernels of a plan that is new to the cache will be missing too.
    if (function->device && !function->interprets && !function->processor && plan->steps.count)
      cinn_nvrtc_warm_up(&function->nvrtc);
    item.parts[0] = cinn_host_object(context, plan);
    cinn_cache_write(context, &function->cache, key, &item);
  }
  job->object = item.parts[0];
}

static void load_object(cinn_context *context, void *argument) {
  const entry_job *job = argument;
  if (job->function->device) cinn_entry_keep_scripts(context, job->function, job->entry);
  cinn_loaded_object *object = cinn_object_load(context, job->object);
  job->entry->executable.measure = (cinn_host_function *)cinn_object_symbol(context, object, CINN_MEASURE_SYMBOL);
  job->entry->executable.run = (cinn_host_function *)cinn_object_symbol(context, object, CINN_RUN_SYMBOL);
}

cinn_status cinn_entry_link(cinn_function *function, cinn_entry *entry) {
  if (entry->executable.run) return CINN_OK;
  CINN_TRY(cinn_entry_lower(function, entry));
  entry_job job = {.function = function, .entry = entry};
  cinn_context scratch = {0};
  cinn_status status = timed(&function->statistics.llvm_time, &scratch, find_object, &job);
  if (status == CINN_OK)
    status = timed(&function->statistics.llvm_time, &entry->context, load_object, &job);
  else
    entry->context.error = scratch.error;
  cinn_context_release(&scratch);
  return status;
}
