// Control flow. An If that sizes or a flag decide is inlined; the rest runs as the call goes (ir/control.h).
#include "import/container.h"
#include "import/ops/sequence.h"
#include "import/ops/shorthand.h"
#include "import/subgraph.h"

#include <string.h>

typedef struct subgraph {
  cinn_surroundings *around;
  const cinn_onnx_graph *graph;
  int carried_count, collected_count;
  const cinn_onnx_node **appends; // of a Loop: for each carried input, the node that only adds to it, or NULL
  const int64_t *reversed;        // of a Scan: for each sequence. Those are captured last.
  int sequence_count;
} subgraph;

static cinn_body_source source_of(subgraph body, cinn_node **(*trace)(cinn_graph *, const void *, const cinn_trip *),
                                  cinn_node *const *initial, const char *const *names) {
  const cinn_surroundings *around = body.around;
  return (cinn_body_source){trace,
                            cinn_copy(around->call.graph->context, &body, 1, sizeof body),
                            around->captured.items,
                            initial,
                            around->captured.count,
                            body.carried_count,
                            body.collected_count,
                            .names = names};
}

// With a NULL for no test.
static cinn_node **only_tensors(const cinn_onnx_call *call, cinn_node *const *values, int count) {
  cinn_node **results = CINN_ARRAY(call->graph->context, cinn_node *, count + 1);
  for (int k = 0; k < count; k++)
    if (cinn_is_container(results[k] = values[k]))
      cinn_onnx_unsupported(call, "a sequence or an optional that data decides");
  return results;
}

static cinn_node *give(cinn_onnx_call *call, cinn_node **results) {
  memcpy(call->outputs, results, call->output_count * sizeof *results);
  return results[0];
}

static cinn_node *as_condition(const cinn_onnx_call *call, cinn_node *x) {
  if (cinn_is_container(x) || x->type != CINN_TYPE_BOOL) cinn_onnx_invalid(call, "its condition must be a bool");
  return cinn_fold_to_node(call->folder, cinn_drop_axes(call->graph, x, cinn_all_axes(x->shape.rank)));
}

static bool holds(const cinn_onnx_call *call, cinn_node *condition) {
  cinn_graph *graph = call->graph;
  if (!cinn_onnx_is_data(call, condition)) return cinn_onnx_reals(call, condition, 1, "condition")[0] != 0;
  return cinn_decide(graph, size(graph, 0), CINN_LESS, cinn_truth(graph, condition), true, "a condition");
}

// If.

static cinn_node **trace_side(cinn_graph *graph, const void *state, const cinn_trip *trip) {
  const subgraph *self = state;
  cinn_onnx_call call = cinn_surroundings_enter(self->around, graph, trip);
  return only_tensors(&call, cinn_onnx_inline(&call, self->graph, NULL, 0, call.output_count), call.output_count);
}

// With a call in hand, a flag among the inputs gets a plan for each value, in which more fuses.
static bool is_left_to_the_call(const cinn_onnx_call *call, cinn_node *condition) {
  if (condition->op == CINN_OP_LITERAL) return false;
  if (cinn_is_body(call->graph)) return true;
  return (cinn_graph_request(call->graph)->sample ? cinn_onnx_is_data : cinn_onnx_has_data)(call, condition);
}

static cinn_node *branch(cinn_onnx_call *call) {
  cinn_node *condition = as_condition(call, call->inputs[0]);
  const cinn_onnx_graph *sides[] = {cinn_onnx_need(call, "then_branch", CINN_ONNX_GRAPH)->graph,
                                    cinn_onnx_need(call, "else_branch", CINN_ONNX_GRAPH)->graph};
  if (is_left_to_the_call(call, condition)) {
    cinn_surroundings *around = cinn_surroundings_of(call);
    cinn_body_source sources[2];
    for (int i = 0; i < 2; i++)
      sources[i] = source_of((subgraph){around, sides[i], .carried_count = call->output_count}, trace_side, NULL,
                             call->node->outputs.items);
    cinn_node **results = cinn_branch(call->graph, condition, &sources[0], &sources[1]);
    if (results) return give(call, results);
  }
  return give(call, cinn_onnx_inline(call, sides[!holds(call, condition)], NULL, 0, call->output_count));
}

// Loop. A sequence that each trip only appends to is collected, after the Loop's own scan outputs.

static const cinn_onnx_node *sole_append(const cinn_onnx_graph *body, int carried) {
  const char *before = body->inputs.items[2 + carried].name, *after = body->outputs.items[1 + carried].name;
  CINN_EACH (node, body->nodes) {
    if (strcmp(node->outputs.items[0], after) != 0) continue;
    bool appends = node->row == cinn_onnx_row("SequenceInsert") && !strcmp(node->inputs.items[0], before) &&
                   (node->inputs.count == 2 || !*node->inputs.items[2]);
    return appends && cinn_onnx_count_uses(body, before) == 1 && cinn_onnx_count_uses(body, after) == 1 ? node : NULL;
  }
  return NULL;
}

static cinn_node **trace_loop(cinn_graph *graph, const void *state, const cinn_trip *trip) {
  const subgraph *self = state;
  cinn_onnx_call call = cinn_surroundings_enter(self->around, graph, trip);
  int carried = call.input_count - 2, count = self->carried_count + self->collected_count;
  cinn_node **inputs = CINN_ARRAY(graph->context, cinn_node *, call.input_count), *const *given = trip->carried;
  inputs[0] = cinn_dim_value(graph, trip->index);
  inputs[1] = cinn_literal(graph, CINN_TYPE_BOOL, (cinn_scalar){.integer = 1});
  for (int k = 0; k < carried; k++)
    inputs[2 + k] = self->appends[k] ? cinn_container_new(graph, (cinn_container){0}) : *given++;
  cinn_node **outputs = cinn_onnx_inline(&call, self->graph, inputs, call.input_count, 1 + call.output_count);
  cinn_node **results = CINN_ARRAY(graph->context, cinn_node *, count + 1), **next = results;
  for (int k = 0; k < call.output_count; k++)
    if (k >= carried || !self->appends[k]) *next++ = outputs[1 + k];
  for (int k = 0; k < carried; k++)
    if (self->appends[k]) *next++ = ((cinn_container *)outputs[1 + k])->items[0];
  int first = graph == self->around->call.graph ? self->carried_count : 0; // unrolled, it may carry anything
  only_tensors(&call, results + first, count - first);
  if (!*call.node->inputs.items[1]) return results;
  *next = as_condition(&call, outputs[0]);
  if (trip->is_unrolled) *next = cinn_literal(graph, CINN_TYPE_BOOL, (cinn_scalar){.integer = holds(&call, *next)});
  return results;
}

static int64_t settle_trips(const void *state) {
  const cinn_onnx_call *call = &((const subgraph *)state)->around->call;
  if (call->inputs[1] && !holds(call, as_condition(call, call->inputs[1]))) return 0;
  if (!call->inputs[0]) return CINN_LARGEST_SIZE;
  cinn_node *most = minimum_number(call->graph, cinn_onnx_scalar(call, 0), (double)CINN_LARGEST_SIZE);
  return cinn_freeze_dim(call->graph, cinn_onnx_size(call, most, "trip count"), "its loop must be unrolled");
}

// The most trips as a dim, or NULL where only `limit` can say.
static cinn_dim trips_of(const cinn_onnx_call *call, cinn_node **limit) {
  cinn_graph *graph = call->graph;
  if (call->inputs[0] && (cinn_is_container(call->inputs[0]) || call->inputs[0]->type != CINN_TYPE_I64))
    cinn_onnx_invalid(call, "its trip count must be an int64");
  *limit = call->inputs[0] ? cinn_onnx_scalar(call, 0) : integer(graph, CINN_LARGEST_SIZE);
  cinn_node *starts = call->inputs[1] ? as_condition(call, call->inputs[1]) : NULL;
  if (starts) *limit = zero_unless(graph, starts, *limit);
  const cinn_known *known = cinn_fold(call->folder, *limit);
  if (!known) return NULL;
  cinn_dim most = known->elements->dim;
  return cinn_dim_max(
      graph->dims, most ? most : size(graph, cinn_min(cinn_max(known->elements->number.integer, 0), CINN_LARGEST_SIZE)),
      size(graph, 0));
}

static cinn_node *loop(cinn_onnx_call *call) {
  cinn_context *context = call->graph->context;
  int carried = call->input_count - 2;
  if (carried < 0 || call->output_count < carried) cinn_onnx_invalid(call, "it has too few inputs or outputs");
  subgraph body = {cinn_surroundings_of(call), cinn_onnx_need(call, "body", CINN_ONNX_GRAPH)->graph,
                   .collected_count = call->output_count - carried,
                   .appends = CINN_ARRAY(context, const cinn_onnx_node *, carried)};
  if (body.graph->inputs.count != call->input_count || body.graph->outputs.count != 1 + call->output_count)
    cinn_onnx_inline(call, body.graph, NULL, call->input_count, 1 + call->output_count); // which says so
  cinn_node **initial = CINN_ARRAY(context, cinn_node *, carried), *limit;
  cinn_onnx_names names = {0};
  bool carries_container = false;
  for (int k = 0; k < call->output_count; k++) {
    cinn_node *value = k < carried ? call->inputs[2 + k] : NULL;
    if (k < carried && !value) cinn_onnx_invalid(call, "its input %d is missing", 2 + k);
    if (value && cinn_is_container(value) && (body.appends[k] = sole_append(body.graph, k))) continue;
    CINN_PUSH(context, names, body.graph->outputs.items[1 + k].name);
    if (value) carries_container |= cinn_is_container(initial[body.carried_count++] = value);
  }
  for (int k = 0; k < carried; k++)
    if (body.appends[k]) CINN_PUSH(context, names, body.appends[k]->inputs.items[1]);
  body.collected_count = names.count - body.carried_count;
  cinn_body_source source = source_of(body, trace_loop, initial, names.items);
  source.settle = settle_trips;
  cinn_dim trips = trips_of(call, &limit);
  int64_t unrolled = carries_container ? settle_trips(&body) : 0;
  if (carries_container && unrolled <= 0 && body.collected_count)
    cinn_onnx_unsupported(call, "collecting from no trips beside a sequence");
  cinn_node **next =
      carries_container ? cinn_unroll(call->graph, &source, unrolled) : cinn_loop(call->graph, &source, trips, limit);
  for (int k = 0; k < call->output_count; k++)
    if (k >= carried || !body.appends[k]) call->outputs[k] = *next++;
  for (int k = 0; k < carried; k++)
    if (body.appends[k]) call->outputs[k] = cinn_sequence_extend(call, call->inputs[2 + k], *next++);
  return call->outputs[0];
}

// Scan.

static const int64_t *scan_list(const cinn_onnx_call *call, const char *name, int count) {
  cinn_integers list = cinn_onnx_list(call, name, -1);
  if (list.count >= 0 && list.count != count) cinn_onnx_invalid(call, "%s must have %d entries", name, count);
  return list.count < 0 ? CINN_ARRAY(call->graph->context, int64_t, count) : list.items;
}

static cinn_node **trace_scan(cinn_graph *graph, const void *state, const cinn_trip *trip) {
  const subgraph *self = state;
  cinn_onnx_call call = cinn_surroundings_enter(self->around, graph, trip);
  cinn_node **inputs = CINN_ARRAY(graph->context, cinn_node *, call.input_count);
  cinn_node *const *sequences = trip->captured + self->around->captured.count - self->sequence_count;
  for (int k = 0; k < self->carried_count; k++) inputs[k] = trip->carried[k];
  for (int k = 0; k < self->sequence_count; k++)
    inputs[self->carried_count + k] =
        cinn_pick(graph, self->reversed[k] ? cinn_flip(graph, sequences[k], 1) : sequences[k], 0, trip->index);
  return only_tensors(&call, cinn_onnx_inline(&call, self->graph, inputs, call.input_count, call.output_count),
                      call.output_count);
}

static cinn_node *scan(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  int64_t scanned = cinn_onnx_need(call, "num_scan_inputs", CINN_ONNX_INT)->integer;
  if (scanned < 1 || scanned > call->input_count || call->input_count - scanned > call->output_count)
    cinn_onnx_invalid(call, "num_scan_inputs does not fit its inputs and outputs");
  int carried = call->input_count - (int)scanned, collected = call->output_count - carried;
  subgraph body = {cinn_surroundings_of(call),
                   cinn_onnx_need(call, "body", CINN_ONNX_GRAPH)->graph,
                   carried,
                   collected,
                   .reversed = scan_list(call, "scan_input_directions", (int)scanned),
                   (int)scanned};
  const int64_t *input_axes = scan_list(call, "scan_input_axes", (int)scanned);
  const int64_t *output_axes = scan_list(call, "scan_output_axes", collected);
  const int64_t *output_reversed = scan_list(call, "scan_output_directions", collected);
  cinn_node **sequences = call->inputs + carried;
  for (int k = 0; k < scanned; k++) {
    sequences[k] = cinn_move_axis(graph, sequences[k], cinn_axis(graph, input_axes[k], sequences[k]->shape.rank), 0);
    cinn_onnx_match(call, sequences[0]->shape.dims[0], sequences[k]->shape.dims[0], "the lengths of the sequences");
    CINN_PUSH(graph->context, body.around->captured, sequences[k]);
  }
  cinn_body_source source = source_of(body, trace_scan, call->inputs, call->node->outputs.items);
  cinn_node **results = cinn_loop(graph, &source, sequences[0]->shape.dims[0], NULL);
  for (int k = 0; k < collected; k++) {
    cinn_node *stack = output_reversed[k] ? cinn_flip(graph, results[carried + k], 1) : results[carried + k];
    results[carried + k] = cinn_move_axis(graph, stack, 0, cinn_axis(graph, output_axes[k], stack->shape.rank));
  }
  return give(call, results);
}

static const cinn_onnx_op ops[] = {
    {"If", 1, 1, 1, MANY, branch, 0, "then_branch else_branch"},
    {"Loop", 1, 0, MANY, MANY, loop, 0, "body"},
    {"Scan", 9, 1, MANY, MANY, scan, 0,
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions"},
};
FAMILY(control, "Control flow");
