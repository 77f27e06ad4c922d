// What an entry adds to its call's report.
#include "api/plans/planner.h"
#include "base/arithmetic.h"

#include <string.h>

void cinn_tally_rung(cinn_context *context, cinn_tally *tally, const cinn_entry *entry) {
  if ((int)entry->rung + 1 < tally->lowest || ((int)entry->rung + 1 == tally->lowest && entry->planner->parent)) return;
  tally->lowest = (int)entry->rung + 1;
  tally->rung = cinn_rung_name(entry->rung);
  tally->reason = entry->reason;
  tally->frozen.count = 0;
  CINN_EACH (frozen, entry->graph->frozen) CINN_PUSH(context, tally->frozen, frozen->name);
}

static int64_t evaluate(cinn_dim dim, const int64_t *values) {
  int64_t value = 0;
  return cinn_dim_evaluate(dim, values, &value) ? value : 0;
}

static bool passes(const cinn_choice *choice, const int64_t *values) {
  CINN_EACH (test, choice->tests) {
    int64_t value = evaluate(test->value, values);
    if (test->multiple ? cinn_floor_mod(value, test->multiple) != 0 : value < 0) return false;
  }
  return true;
}

static void note_choices(cinn_tally *tally, const cinn_plan *plan, const int64_t *symbols, const cinn_frame *frame) {
  const cinn_graph *graph = plan->graph;
  int64_t *values = CINN_ARRAY(&tally->context, int64_t, graph->dims->atoms.count);
  memcpy(values, symbols, (size_t)graph->value_count * sizeof *values);
  if (plan->processors) values[cinn_dim_as_atom(plan->processors)->id] = frame->processors;
  cinn_stride_symbols strides = cinn_plan_strides(&tally->context, plan);
  for (int i = 0; i < strides.count; i++)
    if (strides.items[i]) values[cinn_dim_as_atom(strides.items[i])->id] = frame->strides[i];
  CINN_EACH (item, plan->buffers) {
    const cinn_buffer *buffer = *item;
    bool is_output = buffer->kind == CINN_BUFFER_OUTPUT;
    if (buffer->address && (is_output || buffer->kind == CINN_BUFFER_PARAMETER))
      values[cinn_dim_as_atom(buffer->address)->id] =
          (int64_t)frame->arguments[buffer->index + (is_output ? graph->parameters.count : 0)];
  }
  CINN_EACH (step, plan->steps) {
    if (evaluate(step->work, values) == 0) continue;
    const cinn_choice *choice = step->choices.items;
    while (!passes(choice, values)) choice++;
    CINN_PUSH(&tally->context, tally->choices, choice->summary);
  }
}

// From the graph as it was written, so the count is the same however it is lowered. A product of constants is no part
// of a call.
static void note_products(cinn_tally *tally, const cinn_graph *graph, const int64_t *values) {
  bool *varies = CINN_ARRAY(&tally->context, bool, graph->nodes.count);
  CINN_EACH (item, graph->nodes) {
    const cinn_node *node = *item;
    bool *own = &varies[node->id];
    *own = node->op == CINN_OP_PARAMETER || (node->op == CINN_OP_DIM && !cinn_dim_is_constant(node->dim));
    for (int axis = 0; axis < node->shape.rank; axis++) *own |= !cinn_dim_is_constant(node->shape.dims[axis]);
    for (int i = 0; i < node->operand_count; i++) *own |= varies[node->operands[i]->id];
    if (node->op != CINN_OP_MATMUL || !*own) continue;
    int64_t count = evaluate(node->operands[0]->shape.dims[node->shape.rank - 1], values);
    for (int axis = 0; axis < node->shape.rank; axis++)
      if (!cinn_checked_mul(count, evaluate(node->shape.dims[axis], values), &count)) count = INT64_MAX;
    CINN_PUSH(&tally->context, tally->products, (cinn_product_record){cinn_type_name(node->type), count});
  }
}

static cinn_status note_launch(void *state, const cinn_launch_request *launch) {
  const cinn_execution *run = state;
  cinn_tally *tally = run->call->report;
  CINN_PUSH(&tally->context, tally->launches,
            (cinn_launch_record){run->routine->executable.form.kernels[launch->variant].name, launch->geometry});
  return CINN_OK;
}

typedef struct tally_job {
  const cinn_execution *run;
  const int64_t *values;
} tally_job;

static void add_launches(cinn_context *context, void *argument) {
  (void)context;
  const tally_job *job = argument;
  const cinn_execution *run = job->run;
  cinn_tally *tally = run->call->report;
  if (!run->call->is_repeat) tally->workspace_bytes += run->frame.workspace_bytes;
  if (!run->call->is_repeat) note_choices(tally, ((cinn_entry *)run->routine)->lowered.plan, job->values, &run->frame);
  note_products(tally, ((cinn_entry *)run->routine)->graph, job->values);
  cinn_executable_visit(&run->routine->executable, &run->frame, note_launch, (void *)run);
}

// Building a kernel adds to the dims that the choices are made of.
static void add_launches_locked(cinn_context *context, void *argument) {
  const cinn_execution *run = ((tally_job *)argument)->run;
  cinn_compiler_lock(context, &((cinn_planner *)run->callee)->jit->compiler);
  cinn_work_in(context, &((cinn_tally *)run->call->report)->context, add_launches, argument);
}

const int64_t *cinn_tally_add(const cinn_execution *run, const cinn_sample *sample) {
  const cinn_entry *entry = (cinn_entry *)run->routine;
  cinn_tally *tally = run->call->report;
  cinn_context *context = &tally->context;
  const int64_t *values = cinn_check_call(context, entry->graph, sample).values;
  cinn_tally_rung(context, tally, entry);
  if (cinn_launches(run->routine))
    cinn_raise_on(context, cinn_work_apart(add_launches_locked, &(tally_job){run, values}, &context->error));
  CINN_EACH (symbol, entry->graph->symbols)
    if (symbol->named && !run->call->is_inner)
      CINN_PUSH(context, tally->dims, (cinn_symbol_value){symbol->label, evaluate(symbol->dim, values)});
  return values;
}
