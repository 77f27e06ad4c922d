// Making one entry of the table: its graph, then its plan, then its host program.
#include "api/plans/planner.h"
#include "codegen/llvm/loader.h"

#include <stdlib.h>
#include <string.h>

_Static_assert((int)CINN_VIEWS_ROWS == CINN_LAYOUT_ROWS && (int)CINN_VIEWS_ANY == CINN_LAYOUT_ANY, "views are layouts");
_Static_assert((int)CINN_LARGEST_FROZEN_INPUT == CINN_LARGEST_FROZEN_BYTES, "the runner reads what the IR freezes");

typedef struct entry_job {
  cinn_entry *entry;
  const cinn_request *request;
  cinn_bytes object;
} entry_job;

void cinn_entry_release(cinn_entry *entry) {
  cinn_executable_release(&entry->routine.executable);
  cinn_context_release(&entry->context);
  cinn_folded_release(entry->folded);
  free(entry);
}

static void release_unless_added(void *resource) {
  cinn_entry **entry = resource;
  if (*entry) cinn_entry_release(*entry);
}

cinn_entry *cinn_entry_new(cinn_context *context, cinn_planner *planner, cinn_attempt attempt, cinn_views layout) {
  cinn_entry **owner = CINN_NEW(context, cinn_entry *);
  cinn_defer(context, release_unless_added, (void *)owner);
  cinn_entry *entry = *owner = calloc(1, sizeof *entry);
  if (!entry) cinn_raise(context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
  entry->owner = owner;
  entry->planner = planner;
  entry->attempt = attempt;
  entry->routine.layout = layout;
  entry->routine.steps = planner->jit->interprets ? cinn_only_host_work : cinn_only_launches;
  return entry;
}

void cinn_entry_add(cinn_entry *entry) {
  cinn_callee *callee = &entry->planner->callee;
  _Atomic(cinn_routine *) *end = &callee->routines;
  while (*end) end = &(*end)->next;
  *entry->owner = NULL;
  entry->routine.last_use = ++callee->clock;
  *end = &entry->routine;
}

void cinn_entry_fail(cinn_entry *entry, const cinn_error *error) {
  size_t size = strlen(error->message) + 1;
  char *copy = cinn_arena_alloc(&entry->context.arena, size);
  entry->failure =
      copy ? memcpy(copy, error->message, size) : "compiling failed, and there was no memory to keep the cause";
  entry->failure_code = error->code;
  entry->routine.failed = true;
}

void cinn_entry_keep(cinn_entry *entry) {
  for (; entry; entry = entry->planner->parent) entry->routine.is_kept = true;
}

static cinn_status timed(int64_t *total, void (*work)(cinn_context *, void *), entry_job job) {
  int64_t start = cinn_nanoseconds();
  cinn_status status = cinn_protect(&job.entry->context, work, &job);
  *total += cinn_nanoseconds() - start;
  return status;
}

static void describe_ports(cinn_context *context, const cinn_graph *graph, cinn_routine *routine) {
  static const cinn_input_kind kinds[] = {[CINN_PARAMETER_TENSOR] = CINN_INPUT_TENSOR,
                                          [CINN_PARAMETER_SCALAR] = CINN_INPUT_SCALAR,
                                          [CINN_PARAMETER_DIM] = CINN_INPUT_DIM};
  cinn_port *ports = CINN_ARRAY(context, cinn_port, graph->parameters.count + graph->outputs.count), *port = ports;
  cinn_location *place = CINN_ARRAY(context, cinn_location, graph->parameters.count);
  routine->places = place;
  CINN_EACH (parameter, graph->parameters) {
    *place++ = parameter->at;
    *port++ = (cinn_port){parameter->name, kinds[parameter->kind], cinn_dtype_of(parameter->type),
                          parameter->kind == CINN_PARAMETER_TENSOR ? parameter->given.rank : 0, false};
  }
  CINN_EACH (update, graph->updates) ports[update->parameter].written = true;
  CINN_EACH (output, graph->outputs)
    *port++ = (cinn_port){NULL, CINN_INPUT_TENSOR, cinn_dtype_of(output->node->type), output->node->shape.rank, true};
  cinn_routine_set_ports(routine, ports, graph->parameters.count, graph->outputs.count);
}

static void build(cinn_context *context, void *argument) {
  const entry_job *job = argument;
  cinn_entry *entry = job->entry;
  cinn_request request = *job->request;
  request.partition = entry->planner->partitions;
  request.exact = entry->planner->jit->compiler.options.exact;
  cinn_graph *graph = cinn_program_build(context, entry->planner->module->program, &request);
  if (graph->outputs.count > CINN_MOST_ARGUMENTS)
    cinn_raise(context, CINN_UNSUPPORTED, graph->at, "the function has %d outputs, and %d is the most",
               graph->outputs.count, CINN_MOST_ARGUMENTS);
  describe_ports(context, graph, &entry->routine);
  cinn_frozen_input *inputs = CINN_ARRAY(context, cinn_frozen_input, graph->frozen.count);
  entry->routine.frozen = inputs;
  CINN_EACH (frozen, graph->frozen)
    if (frozen->parameter >= 0 && frozen->size)
      inputs[entry->routine.frozen_count++] = (cinn_frozen_input){frozen->parameter, frozen->data, frozen->size};
  bool *is_unread = CINN_ARRAY(context, bool, graph->parameters.count);
  entry->routine.is_unread = memset(is_unread, true, (size_t)graph->parameters.count);
  CINN_EACH (node, graph->nodes) entry->routine.draws |= (*node)->op == CINN_OP_SEED;
  entry->graph = graph;
  cinn_entry_cut(entry);
}

cinn_status cinn_entry_build(cinn_entry *entry, const cinn_request *request) {
  return timed(&entry->planner->jit->compiler.statistics.lower_time, build, (entry_job){entry, .request = request});
}

static void share_folded(cinn_context *context, cinn_jit *jit, cinn_entry *entry) {
  if (entry->folded) return;
  if (!jit->folded && (jit->folded = calloc(1, sizeof *jit->folded))) jit->folded->references = 1;
  if (!jit->folded) cinn_raise(context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
  entry->folded = jit->folded;
  entry->folded->references++;
}

static void lower(cinn_context *context, void *argument) {
  cinn_entry *entry = ((entry_job *)argument)->entry;
  cinn_jit *jit = entry->planner->jit;
  const cinn_compile_options *options = &jit->compiler.options;
  const cinn_processor *processor = jit->compiler.processor;
  bool has_library = !processor && cinn_finds_matrix_library(context, jit, entry->graph);
  share_folded(context, jit, entry);
  size_t folded_before = cinn_constant_pool_bytes(&entry->folded->pool);
  cinn_target target = processor ? cinn_cpu_target(processor->vector_bytes, processor->vector_registers)
                                 : cinn_gpu_target(jit->compiler.architecture, has_library);
  if (processor) target.dots = processor->dots;
  const cinn_processor *widest = jit->compiler.widest;
  if (widest) {
    cinn_target other = cinn_cpu_target(widest->vector_bytes, widest->vector_registers);
    target.panel_bytes = cinn_panel_width(&other, CINN_TYPE_F32) * (int)sizeof(float);
  }
  cinn_plan *plan = cinn_lower(entry->graph, (cinn_lower_options){.target = target,
                                                                  .exact = options->exact,
                                                                  .tf32 = options->tf32,
                                                                  .pool = &entry->folded->pool,
                                                                  .unfused = entry->attempt == CINN_TRY_UNFUSED,
                                                                  .layout = (cinn_layout)entry->routine.layout,
                                                                  .knobs = jit->compiler.knobs,
                                                                  .batch_invariant = options->batch_invariant});
  // What the first plan folds is mostly weights, which later ones share.
  if (folded_before) entry->folded_bytes = cinn_constant_pool_bytes(&entry->folded->pool) - folded_before;
  CINN_EACH (variant, plan->variants)
    CINN_EACH (buffer, variant->signature->buffers)
      if ((*buffer)->kind == CINN_BUFFER_PARAMETER && !jit->interprets)
        ((bool *)entry->routine.is_unread)[(*buffer)->index] = false;
  cinn_executable_form form = cinn_form_of(context, &jit->compiler, plan);
  cinn_raise_on(context, cinn_executable_init(&entry->routine.executable, &form, &jit->storage, &context->error));
  entry->lowered.plan = plan;
}

cinn_status cinn_entry_lower(cinn_entry *entry) {
  if (entry->lowered.plan) return CINN_OK;
  return timed(&entry->planner->jit->compiler.statistics.lower_time, lower, (entry_job){.entry = entry});
}

static void load_object(cinn_context *context, void *argument) {
  const entry_job *job = argument;
  cinn_executable_form *form = &job->entry->routine.executable.form;
  if (job->entry->planner->jit->function.device) cinn_entry_keep_recordings(context, job->entry);
  cinn_loaded_object *object = cinn_object_load(context, job->object);
  job->entry->other_bytes += job->object.size;
  form->measure = (cinn_host_function *)cinn_object_symbol(context, object, CINN_MEASURE_SYMBOL);
  form->run = (cinn_host_function *)cinn_object_symbol(context, object, CINN_RUN_SYMBOL);
}

static void link_host_program(cinn_context *context, void *argument) {
  cinn_entry *entry = argument;
  cinn_compiler *compiler = &entry->planner->jit->compiler;
  cinn_code *code = CINN_NEW(context, cinn_code);
  code->plan = entry->lowered.plan;
  cinn_code_make_all(context, compiler, code, 1);
  cinn_entry_check(
      context, entry,
      timed(&compiler->statistics.llvm_time, load_object, (entry_job){entry, .object = code->item.parts[0]}));
}

cinn_status cinn_entry_link(cinn_entry *entry) {
  if (entry->routine.executable.form.run) return CINN_OK;
  CINN_TRY(cinn_entry_lower(entry));
  return cinn_work_apart(link_host_program, entry, &entry->context.error);
}
