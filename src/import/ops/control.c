// Control flow. Conditions and trip counts are decided before the call, or for an If between its stages, and the graphs
// that run are inlined.
#include "import/ops/shorthand.h"
#include "import/translate.h"

#include <string.h>

typedef CINN_VECTOR(cinn_node *) node_list;

static bool holds(const cinn_onnx_call *call, cinn_node *condition) {
  if (condition->type != CINN_TYPE_BOOL)
    cinn_onnx_invalid(call, "its condition must be a bool, not %s", cinn_type_name(condition->type));
  return cinn_onnx_reals(call, condition, 1, "condition")[0] != 0;
}

static cinn_node *give(cinn_onnx_call *call, cinn_node **results) {
  memcpy(call->outputs, results, call->output_count * sizeof *results);
  return results[0];
}

static bool takes_then_branch(const cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *condition = call->inputs[0];
  if (condition->type != CINN_TYPE_BOOL || !cinn_onnx_is_data(call, condition)) return holds(call, condition);
  cinn_dim value = cinn_onnx_size(call, as_index(graph, condition), "condition");
  return cinn_decide(graph, size(graph, 0), CINN_LESS, value, true, "the branch of an If");
}

static cinn_node *branch(cinn_onnx_call *call) {
  const char *name = takes_then_branch(call) ? "then_branch" : "else_branch";
  const cinn_onnx_graph *body = cinn_onnx_need(call, name, CINN_ONNX_GRAPH)->graph;
  return give(call, cinn_onnx_inline(call, body, NULL, 0, call->output_count));
}

static void check_trips(const cinn_onnx_call *call, int64_t trips) {
  if (trips > CINN_ONNX_MOST_TRIPS) cinn_onnx_unsupported(call, "a loop of more than %d trips", CINN_ONNX_MOST_TRIPS);
}

static cinn_node *stacked(const cinn_onnx_call *call, node_list parts, int64_t axis) {
  cinn_graph *graph = call->graph;
  return cinn_stack(graph, parts.items, parts.count, cinn_axis(graph, axis, parts.items[0]->shape.rank + 1));
}

// What no trips collect. Only the body can tell its type and shape, so `sample` is from a trip that nothing reads.
static cinn_node *empty_stack(const cinn_onnx_call *call, const cinn_node *sample, int64_t axis) {
  cinn_graph *graph = call->graph;
  cinn_node *zeros = cinn_broadcast(graph, zero_like(graph, sample), &sample->shape);
  int place = cinn_axis(graph, axis, sample->shape.rank + 1);
  return cinn_slice(graph, cinn_stack(graph, &zeros, 1, place), place, size(graph, 0), size(graph, 0), 1);
}

static cinn_node *loop(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  const cinn_onnx_graph *body = cinn_onnx_need(call, "body", CINN_ONNX_GRAPH)->graph;
  int carried = call->input_count - 2, collected = call->output_count - carried;
  if (carried < 0 || collected < 0) cinn_onnx_invalid(call, "it has too few inputs or outputs");
  for (int k = 0; k < carried; k++) cinn_onnx_ranked(call, 2 + k, 0, CINN_MAX_RANK);
  double limit = call->inputs[0] ? cinn_onnx_reals(call, call->inputs[0], 1, "trip count")[0] : INFINITY;
  bool conditional = call->inputs[1];
  cinn_node **state = cinn_copy(graph->context, call->inputs, call->input_count, sizeof *state);
  if (!conditional) state[1] = cinn_literal(graph, CINN_TYPE_BOOL, (cinn_scalar){.integer = 1});
  node_list *lists = CINN_ARRAY(graph->context, node_list, collected);
  for (int trip = 0; trip < limit && (!conditional || holds(call, state[1])); trip++) {
    check_trips(call, trip + 1);
    state[0] = integer(graph, trip);
    cinn_node **results = cinn_onnx_inline(call, body, state, call->input_count, 1 + call->output_count);
    memcpy(state + 1, results, (1 + carried) * sizeof *state);
    for (int k = 0; k < collected; k++) CINN_PUSH(graph->context, lists[k], results[1 + carried + k]);
  }
  cinn_node **samples = NULL;
  if (collected && !lists[0].count) {
    state[0] = cinn_break(graph, integer(graph, 0)); // not a known index, which an empty axis would refuse
    samples = cinn_onnx_inline(call, body, state, call->input_count, 1 + call->output_count) + 1 + carried;
  }
  memcpy(call->outputs, state + 2, carried * sizeof *state);
  for (int k = 0; k < collected; k++)
    call->outputs[carried + k] = samples ? empty_stack(call, samples[k], 0) : stacked(call, lists[k], 0);
  return call->outputs[0];
}

static const int64_t *scan_list(const cinn_onnx_call *call, const char *name, int count) {
  cinn_integers list = cinn_onnx_list(call, name, -1);
  if (list.count >= 0 && list.count != count) cinn_onnx_invalid(call, "%s must have %d entries", name, count);
  return list.count < 0 ? CINN_ARRAY(call->graph->context, int64_t, count) : list.items;
}

static cinn_node *zero_step(cinn_graph *graph, const cinn_node *sequence) {
  cinn_shape shape = {.rank = sequence->shape.rank - 1};
  memcpy(shape.dims, sequence->shape.dims + 1, shape.rank * sizeof *shape.dims);
  return cinn_broadcast(graph, zero_like(graph, sequence), &shape);
}

static cinn_node *scan(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  const cinn_onnx_graph *body = cinn_onnx_need(call, "body", CINN_ONNX_GRAPH)->graph;
  int64_t scanned = cinn_onnx_need(call, "num_scan_inputs", CINN_ONNX_INT)->integer;
  if (scanned < 1 || scanned > call->input_count || call->input_count - scanned > call->output_count)
    cinn_onnx_invalid(call, "num_scan_inputs does not fit its inputs and outputs");
  int carried = call->input_count - (int)scanned, collected = call->output_count - carried;
  const int64_t *input_axes = scan_list(call, "scan_input_axes", (int)scanned);
  const int64_t *input_reversed = scan_list(call, "scan_input_directions", (int)scanned);
  const int64_t *output_axes = scan_list(call, "scan_output_axes", collected);
  const int64_t *output_reversed = scan_list(call, "scan_output_directions", collected);

  cinn_node **sequences = call->inputs + carried;
  for (int k = 0; k < scanned; k++) {
    sequences[k] = cinn_move_axis(graph, sequences[k], cinn_axis(graph, input_axes[k], sequences[k]->shape.rank), 0);
    cinn_onnx_match(call, sequences[0]->shape.dims[0], sequences[k]->shape.dims[0], "the lengths of the sequences");
  }
  int64_t trips = cinn_freeze_dim(graph, sequences[0]->shape.dims[0], "Scan is unrolled");
  check_trips(call, trips);
  cinn_node **state = cinn_copy(graph->context, call->inputs, call->input_count, sizeof *state);
  node_list *lists = CINN_ARRAY(graph->context, node_list, collected);
  for (int k = 0; k < collected; k++)
    lists[k] = (node_list){CINN_ARRAY(graph->context, cinn_node *, trips), (int)trips, (int)trips};
  for (int64_t trip = 0, back = trips - 1; trip < trips; trip++, back--) {
    for (int k = 0; k < scanned; k++)
      state[carried + k] = cinn_pick(graph, sequences[k], 0, size(graph, input_reversed[k] ? back : trip));
    cinn_node **results = cinn_onnx_inline(call, body, state, call->input_count, call->output_count);
    memcpy(state, results, carried * sizeof *state);
    for (int k = 0; k < collected; k++) lists[k].items[output_reversed[k] ? back : trip] = results[carried + k];
  }
  cinn_node **samples = NULL;
  if (collected && !trips) {
    for (int k = 0; k < scanned; k++) state[carried + k] = zero_step(graph, sequences[k]);
    samples = cinn_onnx_inline(call, body, state, call->input_count, call->output_count) + carried;
  }
  for (int k = 0; k < collected; k++)
    call->outputs[carried + k] =
        samples ? empty_stack(call, samples[k], output_axes[k]) : stacked(call, lists[k], output_axes[k]);
  memcpy(call->outputs, state, carried * sizeof *state);
  return call->outputs[0];
}

static cinn_node *has_element(cinn_onnx_call *call) {
  return cinn_literal(call->graph, CINN_TYPE_BOOL, (cinn_scalar){.integer = call->inputs[0] != NULL});
}

static cinn_node *get_element(cinn_onnx_call *call) { return call->inputs[0]; }

static const cinn_onnx_op ops[] = {
    {"If", 1, 1, 1, MANY, branch, 0, "then_branch else_branch"},
    {"Loop", 1, 0, MANY, MANY, loop, 0, "body"},
    {"OptionalGetElement", 18, 1, 1, 1, get_element, 0, ""},
    {"OptionalHasElement", 18, 0, 1, 1, has_element, 0, ""},
    {"Scan", 9, 1, MANY, MANY, scan, 0,
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions"},
};
FAMILY(control, "Control flow");
