#include "api/plans/stages.h"

#include "base/arithmetic.h"
#include "ir/sharding/partition.h"

#include <inttypes.h>

// Each new start follows a failed guard, and knows more.
enum { MOST_STARTS = 256 };

static void release_stage(void *resource) {
  cinn_stage_function *stage = resource;
  cinn_function_release(stage->function);
  for (int i = 0; i < stage->kept_count; i++) cinn_storage_release(&stage->kept[i]);
}

void cinn_entry_cut(cinn_function *function, cinn_entry *entry) {
  const cinn_partition *partition = entry->graph->partition;
  if (!entry->graph->data_sizes.count && !partition) return;
  cinn_context *context = &entry->context;
  cinn_compile_options options = function->options;
  options.size = sizeof options;
  options.cache_folder = function->cache.folder;
  options.no_cache = !*function->cache.folder;
  options.log = NULL;
  if (entry->attempt == CINN_TRY_UNFUSED) options.rung = CINN_RUNG_UNFUSED;
  const cinn_stage *stages = partition ? cinn_partition_stages(partition) : cinn_cut_stages(entry->graph);
  int count = 1 + (partition ? partition->exchanges.count : entry->graph->data_sizes.count);
  cinn_stage_function *made = CINN_ARRAY(context, cinn_stage_function, count);
  for (int number = 0; number < count; number++) {
    cinn_stage_function *own = &made[number];
    own->stage = &stages[number];
    own->module.references = 1; // it lives in the entry
    own->module.program = &own->stage->program;
    own->kept = CINN_ARRAY(context, cinn_storage, own->stage->results.count);
    cinn_defer(context, release_stage, own);
    while (own->kept_count < own->stage->results.count)
      cinn_storage_init(&own->kept[own->kept_count++], function->device);
    cinn_raise_last_error(context, cinn_compile(&own->module, function->device, &options, &own->function));
    own->function->knobs = function->knobs;
    if (partition) own->function->shared_storage = &function->storage;
  }
  entry->stages = made;
  entry->stage_count = count;
}

// One start of a call, in a context that holds the memory of its stages' results.
typedef struct attempt {
  const cinn_staged_call *call;
  cinn_entry *entry;
  cinn_context *context;
  cinn_sample sample;
  cinn_tensor **results; // by stage
  int stage;
  cinn_tally tally;
  bool is_done;
} attempt;

static void return_workspace(void *workspace) { cinn_workspace_return(workspace); }

typedef struct allocation {
  attempt *run;
  int index;
  const cinn_tensor_type *type;
  size_t bytes;
} allocation;

static void keep_result(cinn_context *context, void *argument) {
  const allocation *job = argument;
  attempt *run = job->run;
  cinn_tensor *tensor = &run->results[run->stage][job->index];
  if (tensor->shape) return; // a stage that falls to a lower rung asks again
  cinn_workspace *workspace = NULL;
  cinn_raise_on(context,
                cinn_workspace_acquire(&run->entry->stages[run->stage].kept[job->index], run->call->options.stream,
                                       job->bytes ? job->bytes : 1, &workspace, &context->error));
  cinn_defer(context, return_workspace, workspace);
  *tensor = (cinn_tensor){.data = workspace->memory,
                          .device = run->call->function->device->info.memory,
                          .ndim = job->type->ndim,
                          .dtype = job->type->dtype,
                          .shape = cinn_copy(context, job->type->shape, (size_t)job->type->ndim, sizeof(int64_t))};
}

static cinn_status allocate_result(void *state, int index, const cinn_tensor_type *type, size_t bytes, void **memory) {
  attempt *run = state;
  cinn_status status = cinn_protect(run->context, keep_result, &(allocation){run, index, type, bytes});
  *memory = run->results[run->stage][index].data;
  return status;
}

const cinn_tensor *cinn_stage_inputs(cinn_context *context, const cinn_stage *stage, const cinn_tensor *parameters,
                                     cinn_tensor *const *results, const int64_t *values) {
  cinn_tensor *inputs = CINN_ARRAY(context, cinn_tensor, stage->feeds.count), *next = inputs;
  CINN_EACH (feed, stage->feeds) {
    if (feed->node) {
      *next++ = feed->kind == CINN_FEED_CALLER ? parameters[feed->index] : results[feed->stage][feed->index];
      continue;
    }
    int64_t *size = CINN_NEW(context, int64_t);
    *size = cinn_max(feed->kind == CINN_FEED_ABOVE ? values[feed->index] : -values[feed->index], 0);
    if (feed->unit > 1) *size /= feed->unit;
    *next++ = (cinn_tensor){.data = size, .device = {CINN_MEMORY_HOST, 0}, .dtype = cinn_dtype_of(CINN_TYPE_I64)};
  }
  return inputs;
}

static cinn_tally *tally_of(attempt *run) { return run->call->options.report ? &run->tally : NULL; }

// Runs a stage that is not the last, and adds its sizes to the sample.
static void find_sizes(attempt *run, const cinn_tensor *inputs, int64_t *sizes) {
  cinn_context *context = run->context;
  const cinn_stage_function *own = &run->entry->stages[run->stage];
  const cinn_data_size *wanted = &run->entry->graph->data_sizes.items[run->stage];
  cinn_call_options options = run->call->options;
  options.size = sizeof options;
  options.report = NULL;
  options.allocate = allocate_result;
  options.allocate_state = run;
  run->results[run->stage] = CINN_ARRAY(context, cinn_tensor, own->kept_count);
  cinn_raise_last_error(
      context, cinn_call_stage(own->function, inputs, own->stage->feeds.count, NULL, 0, &options, tally_of(run)));
  cinn_device *device = own->function->device;
  sizes += run->sample.data_size_count;
  cinn_raise_on(context, device->backend->copy(device, CINN_TO_HOST, sizes, run->results[run->stage][0].data,
                                               (size_t)wanted->count * sizeof *sizes, options.stream, &context->error));
  cinn_raise_last_error(context, cinn_poll_error(own->function));
  for (int i = 0; i < wanted->count; i++)
    if (cinn_magnitude(sizes[i]) > CINN_LARGEST_SIZE)
      cinn_raise(context, CINN_BAD_INPUT, wanted->at, "the data gives the size %" PRId64 ", but the limit is %" PRId64,
                 sizes[i], CINN_LARGEST_SIZE);
  run->sample.data_size_count += wanted->count;
}

static void finish(attempt *run, const cinn_tensor *inputs) {
  const cinn_staged_call *call = run->call;
  const cinn_stage_function *last = &run->entry->stages[run->stage];
  int count = last->stage->feeds.count;
  run->is_done = true;
  if (call->type_count) {
    cinn_raise_last_error(run->context, cinn_output_types(last->function, inputs, count, call->types,
                                                          call->type_capacity, call->type_count));
    return;
  }
  cinn_call_options options = call->options;
  options.size = sizeof options;
  options.report = NULL;
  cinn_raise_last_error(run->context, cinn_call_stage(last->function, inputs, count, call->outputs, call->output_count,
                                                      &options, tally_of(run)));
  cinn_function_lock(run->context, call->function);
  run->entry->has_served = true;
  if (call->options.report) *call->options.report = cinn_tally_report(&run->tally, run->entry, &run->sample);
}

static void find_other_entry(attempt *run) {
  cinn_function *function = run->call->function;
  if (run->call->options.no_compile) {
    run->entry = cinn_entry_known(run->context, function, &run->sample);
    return;
  }
  cinn_function_lock(run->context, function);
  run->entry = cinn_ladder_find_within_limits(run->context, function, &run->sample, CINN_LAYOUT_DENSE);
}

static void start(cinn_context *context, void *argument) {
  attempt *run = argument;
  const cinn_staged_call *call = run->call;
  const cinn_graph *graph = run->entry->graph;
  CINN_ENSURE(context, run->entry->stages); // it differs from the first only after a size that depends on data
  run->context = context;
  run->tally = (cinn_tally){.context = context};
  run->results = CINN_ARRAY(context, cinn_tensor *, run->entry->stage_count);
  run->sample = *cinn_sample_of(context, call->function, call->inputs, call->input_count, call->options.stream);
  int size_count = 0;
  CINN_EACH (sizes, graph->data_sizes) size_count += sizes->count;
  int64_t *sizes = CINN_ARRAY(context, int64_t, size_count);
  run->sample.data_sizes = sizes;
  for (run->stage = 0; !run->is_done; run->stage++) {
    cinn_verdict verdict = cinn_check_call(context, graph, &run->sample);
    if (verdict.kind == CINN_CALL_INVALID) cinn_raise(context, CINN_BAD_INPUT, verdict.at, "%s", verdict.cause);
    if (verdict.kind == CINN_CALL_MISSED) {
      find_other_entry(run);
      return;
    }
    const cinn_tensor *inputs =
        cinn_stage_inputs(context, run->entry->stages[run->stage].stage, call->inputs, run->results, verdict.values);
    if (run->stage + 1 < run->entry->stage_count)
      find_sizes(run, inputs, sizes);
    else
      finish(run, inputs);
  }
}

cinn_status cinn_run_stages(const cinn_staged_call *call, bool *needs_spare) {
  attempt run = {.call = call, .entry = call->entry};
  for (int starts = 0; run.entry && !run.is_done; starts++) {
    if (starts == MOST_STARTS)
      return cinn_api_fail(CINN_INTERNAL_ERROR, "internal error: no plan agrees with the sizes that it computes");
    CINN_TRY(cinn_api_run(start, &run));
  }
  *needs_spare = !run.entry;
  return CINN_OK;
}
