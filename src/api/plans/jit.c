// A function that is compiled at run time, as the runner's provider: all that a call does when it is not warm.
//
// Each part runs in a context of its own, which holds the lock until it is released.
#include "api/plans/planner.h"
#include "ir/reference.h"
#include <malloc.h>

#include <stdlib.h>
#include <string.h>

// With no device that runs kernels, an H100's.
enum { USUAL_PROCESSORS = 132 };

typedef struct job {
  cinn_planner *planner;
  const cinn_invocation *call;
  const cinn_execution *run;
  bool serves;
} job;

static cinn_entry *entry_of(const job *self) { return (cinn_entry *)self->run->routine; }
static job job_of(const cinn_execution *run) { return (job){(cinn_planner *)run->callee, run->call, run, false}; }

static bool is_restrained(const job *self) {
  return !self->planner->jit->interprets && cinn_is_restrained(&self->planner->jit->storage, self->call->options);
}

// Raises where the call is invalid.
static cinn_verdict judge(cinn_context *context, const cinn_entry *entry, const cinn_sample *sample) {
  cinn_verdict verdict = cinn_check_call(context, entry->graph, sample);
  if (verdict.kind == CINN_CALL_INVALID) cinn_raise(context, CINN_BAD_INPUT, verdict.at, "%s", verdict.cause);
  return verdict;
}

static void find_entry(cinn_context *context, void *argument) {
  const job *self = argument;
  cinn_planner *planner = self->planner;
  const cinn_sample *sample = cinn_sample_of_call(context, planner, self->call);
  if (is_restrained(self)) {
    CINN_EACH_ENTRY (entry, planner) judge(context, entry, sample);
    cinn_raise(context, CINN_WOULD_COMPILE, CINN_NOWHERE, "the call needs a new plan");
  }
  cinn_compiler_lock(context, &planner->jit->compiler);
  bool interprets = planner->jit->interprets;
  cinn_entry *entry = cinn_ladder_find(context, planner, sample, interprets ? CINN_VIEWS_NONE : self->call->layout);
  cinn_planner_evict(planner, entry);
  if (!interprets && !entry->stages) cinn_measure_sample(context, entry, sample); // which says so if a size overflows
}

static cinn_status find(cinn_callee *callee, const cinn_invocation *call) {
  return cinn_api_run(find_entry, &(job){.planner = (cinn_planner *)callee, .call = call});
}

static void give_values(cinn_context *context, const cinn_entry *entry, const int64_t *values, int64_t *next) {
  const cinn_graph *graph = entry->graph;
  next = mempcpy(next, values, (size_t)graph->value_count * sizeof *values);
  CINN_EACH (output, graph->outputs)
    for (int axis = 0; entry->routine.steps.knows_shapes && axis < output->node->shape.rank; axis++)
      if (!cinn_dim_evaluate(output->node->shape.dims[axis], values, next++))
        cinn_raise(context, CINN_BAD_INPUT, output->node->at, "at these shapes, an output's size overflows 64 bits");
}

static void check_graph(cinn_context *context, void *argument) {
  job *self = argument;
  const cinn_entry *entry = entry_of(self);
  const cinn_sample *sample = cinn_sample_of_call(context, self->planner, self->call);
  cinn_verdict verdict = judge(context, entry, sample);
  self->serves = verdict.kind == CINN_CALL_SERVED;
  if (!self->serves) return;
  if (entry->stages) {
    give_values(context, entry, verdict.values, self->run->values);
    return;
  }
  const cinn_argument *results = cinn_reference_shapes(context, entry->graph, sample);
  int64_t *next = self->run->frame.output_sizes;
  for (int i = 0; i < entry->routine.output_count; i++)
    for (int axis = 0; axis < results[i].rank; axis++) *next++ = results[i].shape[axis];
}

static cinn_status check(cinn_execution *run, bool *serves) {
  job self = job_of(run);
  cinn_status status = cinn_api_run(check_graph, &self);
  *serves = self.serves;
  return status;
}

void cinn_entry_serves(cinn_entry *entry) {
  bool is_counted = entry->has_served;
  CINN_EACH_ENTRY (other, entry->planner) is_counted |= other->number == entry->number && other->has_served;
  entry->planner->plans_served += !is_counted;
  entry->has_served = true;
}

static void load_kernels(cinn_context *context, void *argument) {
  const job *self = argument;
  cinn_entry *entry = entry_of(self);
  cinn_executable *executable = &entry->routine.executable;
  cinn_variants_load(context, &self->planner->jit->compiler, &entry->lowered, executable,
                     cinn_variants_used(context, executable, &self->run->frame));
}

static void make_ready(cinn_context *context, void *argument) {
  const job *self = argument;
  cinn_entry *entry = entry_of(self);
  bool launches = self->run->step->kind == CINN_STEP_LAUNCH;
  if (launches && is_restrained(self))
    cinn_raise(context, CINN_WOULD_COMPILE, CINN_NOWHERE, "the call needs a new kernel");
  cinn_compiler_lock(context, &self->planner->jit->compiler);
  if (entry->routine.failed) return;
  cinn_status status = launches ? cinn_protect(context, load_kernels, argument) : CINN_OK;
  if (cinn_is_compiler_failure(status)) {
    cinn_entry_fail(entry, &context->error);
    entry->no_culprit = true; // looking for one would take a run of NVRTC for each symbol
    return;
  }
  cinn_raise_on(context, status);
  if (launches) cinn_raise_on(context, cinn_executable_prepare(&entry->routine.executable, &context->error));
  entry->routine.executable.prepared = true;
  cinn_entry_serves(entry);
}

cinn_status cinn_jit_load(const cinn_execution *run) {
  job self = job_of(run);
  cinn_status status = cinn_api_run(make_ready, &self);
  malloc_trim(0); // or what compiling has freed would stay resident beside the workspace
  return status;
}

static void interpret_graph(cinn_context *context, void *argument) {
  const job *self = argument;
  const cinn_invocation *call = self->call;
  const cinn_graph *graph = entry_of(self)->graph;
  const cinn_argument *results = cinn_reference_run(
      context, graph, cinn_sample_of_call(context, self->planner, call),
      (cinn_reference_options){.exact = self->planner->jit->compiler.options.exact, .cross_check = true});
  for (int i = 0; i < call->output_count + graph->updates.count; i++) {
    int update = i - call->output_count;
    const cinn_tensor *to = update < 0 ? &call->outputs[i] : &call->inputs[graph->updates.items[update].parameter];
    cinn_raise_on(context, cinn_copy_view(NULL, CINN_TO_DEVICE, to, (void *)results[i].data, NULL, &context->error));
  }
}

static cinn_status interpret(cinn_execution *run) {
  job self = job_of(run);
  return cinn_api_run(interpret_graph, &self);
}

static void add_to_tally(cinn_context *context, void *argument) {
  const job *self = argument;
  cinn_tally *tally = self->call->report;
  cinn_tally_add(self->run, cinn_sample_of_call(context, self->planner, self->call));
  if (self->call->is_inner) return;
  cinn_json json = cinn_tally_json(tally);
  tally->text = cinn_json_finish(&json);
}

static cinn_status report(const cinn_execution *run) {
  cinn_context *context = &((cinn_tally *)run->call->report)->context;
  job self = job_of(run);
  return cinn_api_result(cinn_protect(context, add_to_tally, &self), &context->error);
}

static bool is_interrupted(const cinn_execution *run) {
  const cinn_compile_options *options = &((cinn_planner *)run->callee)->jit->compiler.options;
  return options->interrupted && options->interrupted(options->interrupted_state);
}

static const cinn_provider provider = {find, check, cinn_jit_load, interpret, report, is_interrupted};

// Planners.

void cinn_planner_init(cinn_planner *planner, cinn_jit *jit, const cinn_module *module) {
  const cinn_program *program = module->program;
  const cinn_device *device = jit->function.device;
  int processors = device && !jit->interprets ? cinn_planned_processors(device) : USUAL_PROCESSORS;
  *planner = (cinn_planner){.callee = {.provider = &provider,
                                       .storage = &jit->storage,
                                       .input_count = program->parameter_count,
                                       .processors = processors},
                            .jit = jit,
                            .module = module,
                            .highest = jit->compiler.options.rung};
}

void cinn_planner_release(cinn_planner *planner) {
  cinn_failures_release(planner->failures);
  for (cinn_entry *entry = (cinn_entry *)planner->callee.routines, *next; entry; entry = next) {
    next = (cinn_entry *)entry->routine.next;
    cinn_entry_release(entry);
  }
  for (cinn_entry *entry = planner->evicted, *next; entry; entry = next) {
    next = entry->next_evicted;
    cinn_entry_release(entry);
  }
}

// The function.

static cinn_status call(cinn_function *function, cinn_invocation *invocation) {
  return cinn_run(&function->planner->callee, invocation);
}

cinn_status cinn_jit_take_fault(cinn_function *function, cinn_occasion occasion, void *stream) {
  return cinn_take_fault(&((cinn_jit *)function)->storage, occasion, stream, cinn_api_error());
}

cinn_statistics cinn_jit_count(cinn_context *context, cinn_function *function) {
  cinn_jit *jit = (cinn_jit *)function;
  cinn_compiler_lock(context, &jit->compiler);
  cinn_statistics statistics = jit->compiler.statistics;
  statistics.plans = jit->planner.plans_served;
  statistics.static_kernels = cinn_static_kernels_ready(jit->static_kernels);
  return statistics;
}

void cinn_jit_destroy(cinn_function *function) {
  cinn_jit *jit = (cinn_jit *)function;
  cinn_static_kernels_release(jit->static_kernels);
  cinn_compiler_release(&jit->compiler);
  cinn_planner_release(&jit->planner);
  cinn_folded_release(jit->folded);
  cinn_storage_release(&jit->storage);
  free(jit);
}

static const cinn_function_kind kind = {call,           cinn_jit_take_fault, cinn_jit_prepare,
                                        cinn_jit_count, cinn_jit_destroy,    NULL};

cinn_status cinn_jit_open(const cinn_function *head, const cinn_compile_options *options, cinn_function **function) {
  if (head->module->program->parameter_count > CINN_MOST_ARGUMENTS)
    return cinn_api_fail(CINN_UNSUPPORTED, "the function has %d inputs, and %d is the most",
                         head->module->program->parameter_count, CINN_MOST_ARGUMENTS);
  cinn_jit *jit = calloc(1, sizeof *jit);
  if (!jit) return cinn_api_fail(CINN_OUT_OF_MEMORY, "out of memory");
  *(*function = &jit->function) = (cinn_function){&kind, head->module, head->device, .planner = &jit->planner};
  jit->interprets = head->device && !head->device->backend->launch;
  cinn_storage_init(&jit->storage, head->device);
  CINN_TRY(cinn_compiler_open(&jit->compiler, head, options));
  jit->storage.seeds = jit->compiler.options.seed;
  cinn_planner_init(&jit->planner, jit, head->module);
  return CINN_OK;
}
