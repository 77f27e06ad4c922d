// Recurrent layers. The input's share of all steps is one product, and each direction is then a loop.
#include "import/ops/shorthand.h"
#include "import/subgraph.h"

// The variants are the numbers of gates.
enum { RNN = 1, GRU = 3, LSTM = 4, IS_QUANTISED = 8 };
enum { INPUT, WEIGHTS, RECURRENCE, BIASES, LENGTHS, FIRST_HIDDEN, FIRST_CELL, PEEPHOLES, SCALES };

// What a step reads. A quantised matrix has a scale and a zero point behind it.
enum { FED, MATRIX, MATRIX_SCALE, MATRIX_ZERO, BIAS, PEEP, RUNNING_FOR, PART_COUNT };

// One direction of a layer. Its state is [batch, width]. All but the operands of products have headroom.
typedef struct layer {
  cinn_surroundings *around;
  int direction;
  bool is_backward;
  cinn_node *parts[PART_COUNT]; // NULL where there is none
  // In a step.
  const cinn_onnx_call *call;
  cinn_node *hidden, *cell;
} layer;

static int gate_count(const cinn_onnx_call *call) { return call->variant & ~IS_QUANTISED; }

// Each activation takes its settings after those before it have.
static cinn_node *activate(const layer *l, int which, cinn_node *x) {
  const cinn_onnx_call *call = l->call;
  const cinn_onnx_attribute *names = cinn_onnx_find(call, "activations", CINN_ONNX_STRINGS);
  int count = gate_count(call) == RNN ? 1 : gate_count(call) - 1, place = l->direction * count + which;
  cinn_reals alphas = cinn_onnx_real_list(call, "activation_alpha"),
             betas = cinn_onnx_real_list(call, "activation_beta");
  if (!names) return cinn_onnx_activate(call, which || count == 1 ? "Tanh" : "Sigmoid", x, &alphas, &betas);
  if (place >= names->texts.count) cinn_onnx_invalid(call, "it has too few activations");
  for (int i = 0; i < place; i++) cinn_onnx_activate(call, names->texts.items[i], x, &alphas, &betas);
  return cinn_onnx_activate(call, names->texts.items[place], x, &alphas, &betas);
}

static cinn_node *gate(const layer *l, int activation, cinn_node *x) {
  const cinn_onnx_attribute *clip = cinn_onnx_find(l->call, "clip", CINN_ONNX_FLOAT);
  if (clip) x = maximum_number(l->call->graph, minimum_number(l->call->graph, x, clip->real), -clip->real);
  return activate(l, activation, x);
}

// The columns of one gate.
static cinn_node *part(const layer *l, cinn_node *x, int place) {
  cinn_graph *graph = l->call->graph;
  cinn_dim width = last_dim(l->hidden);
  return cinn_slice(graph, x, x->shape.rank - 1, cinn_dim_scale(graph->dims, width, place), width, 1);
}

static cinn_node *peep(const layer *l, cinn_node *sums, int place) {
  cinn_graph *graph = l->call->graph;
  cinn_node *x = part(l, sums, place);
  return gate(l, 0, l->parts[PEEP] ? add(graph, x, multiply(graph, part(l, l->parts[PEEP], place), l->cell)) : x);
}

// `weights` has the matrix, its scale and its zero point.
static cinn_node *times(const cinn_onnx_call *call, cinn_node *x, cinn_node *const *weights) {
  if (weights[1])
    return *cinn_onnx_apply(call, "com.microsoft.DynamicQuantizeMatMul",
                            (cinn_node *[]){x, weights[0], weights[1], weights[2]}, 4, NULL);
  return product_with_headroom(call->graph, cinn_convert(call->graph, x, weights[0]->type), weights[0]);
}

static void step_gru(layer *l, cinn_node *fed) {
  cinn_graph *graph = l->call->graph;
  bool resets_after = cinn_onnx_int(l->call, "linear_before_reset", 0);
  cinn_node *matrix = l->parts[MATRIX];
  cinn_dim used = cinn_dim_scale(graph->dims, last_dim(l->hidden), 2 + resets_after);
  cinn_node *fed_back =
      times(l->call, l->hidden, (cinn_node *[]){cinn_slice(graph, matrix, 1, size(graph, 0), used, 1), NULL});
  cinn_node *update = gate(l, 0, add(graph, part(l, fed, 0), part(l, fed_back, 0)));
  cinn_node *reset = gate(l, 0, add(graph, part(l, fed, 1), part(l, fed_back, 1)));
  cinn_node *memory =
      resets_after ? part(l, fed_back, 2)
                   : times(l->call, multiply(graph, reset, l->hidden), (cinn_node *[]){part(l, matrix, 2), NULL});
  if (l->parts[BIAS]) memory = add(graph, memory, l->parts[BIAS]);
  cinn_node *fresh = gate(l, 1, add(graph, part(l, fed, 2), resets_after ? multiply(graph, reset, memory) : memory));
  l->hidden = add(graph, fresh, multiply(graph, update, subtract(graph, l->hidden, fresh)));
}

// The gates come in the order input, output, forget, cell.
static void step_lstm(layer *l, cinn_node *sums) {
  cinn_graph *graph = l->call->graph;
  cinn_node *fresh = gate(l, 1, part(l, sums, 3)), *admitted = peep(l, sums, 0);
  cinn_node *kept = cinn_onnx_int(l->call, "input_forget", 0)
                        ? subtract(graph, cinn_number(graph, admitted, 1), admitted)
                        : peep(l, sums, 2);
  l->cell = add(graph, multiply(graph, kept, l->cell), multiply(graph, admitted, fresh));
  cinn_node *shown = peep(l, sums, 1);
  l->hidden = multiply(graph, shown, activate(l, 2, l->cell));
}

// Carries the hidden state and any cell, and collects the outputs.
static cinn_node **step(cinn_graph *graph, const void *state, const cinn_trip *trip) {
  layer l = *(const layer *)state;
  cinn_onnx_call call = cinn_surroundings_enter(l.around, graph, trip);
  cinn_node *const *captured = trip->captured;
  for (int i = 0; i < PART_COUNT; i++)
    if (l.parts[i]) l.parts[i] = *captured++;
  int carried = gate_count(&call) == LSTM ? 2 : 1;
  l.call = &call;
  l.hidden = trip->carried[0];
  l.cell = trip->carried[carried - 1];
  cinn_dim last = cinn_dim_offset(graph->dims, l.parts[FED]->shape.dims[0], -1);
  cinn_dim time = l.is_backward ? cinn_dim_sub(graph->dims, last, trip->index) : trip->index;
  cinn_node *fed = cinn_pick(graph, l.parts[FED], 0, time);
  if (gate_count(&call) == GRU) {
    step_gru(&l, fed);
  } else {
    cinn_node *sums = add(graph, fed, times(&call, l.hidden, l.parts + MATRIX));
    if (carried == 2)
      step_lstm(&l, sums);
    else
      l.hidden = gate(&l, 0, sums);
  }
  cinn_node **results = CINN_ARRAY(graph->context, cinn_node *, carried + 2);
  results[carried - 1] = l.cell;
  results[0] = results[carried] = l.hidden;
  if (!l.parts[RUNNING_FOR]) return results;
  cinn_node *runs = less(graph, cinn_dim_value(graph, time), as_index(graph, l.parts[RUNNING_FOR]));
  for (int i = 0; i < carried; i++) results[i] = cinn_select(graph, runs, results[i], trip->carried[i]);
  results[carried] = zero_unless(graph, runs, l.hidden);
  return results;
}

// Exchanges the first two axes where the batch comes first in the file.
static cinn_node *laid_out(const cinn_onnx_call *call, cinn_node *x) {
  return cinn_onnx_int(call, "layout", 0) ? cinn_move_axis(call->graph, x, 1, 0) : x;
}

static int direction_count(const cinn_onnx_call *call) {
  return 1 + cinn_onnx_choice(call, "direction", "forward reverse bidirectional") / 2;
}

// One direction's share of an input, which must have the shape [directions, shape...]. NULL where it is left out.
static cinn_node *share(const layer *l, int input, const cinn_shape *shape) {
  const cinn_onnx_call *call = l->call;
  if (input >= call->input_count || !call->inputs[input]) return NULL;
  cinn_node *x = cinn_onnx_ranked(call, input, shape->rank + 1, shape->rank + 1);
  if (input == FIRST_HIDDEN || input == FIRST_CELL) x = laid_out(call, x);
  cinn_onnx_match(call, x->shape.dims[0], size(call->graph, direction_count(call)), "the directions");
  for (int axis = 0; axis < shape->rank; axis++)
    cinn_onnx_match(call, x->shape.dims[1 + axis], shape->dims[axis], "the sizes of the inputs");
  bool is_matrix = input == WEIGHTS || input == RECURRENCE;
  if (input < SCALES && !(is_matrix && call->variant & IS_QUANTISED)) require_one_type(call, call->inputs[INPUT], x);
  x = cinn_pick(call->graph, x, 0, size(call->graph, l->direction));
  return is_matrix ? x : with_headroom(call->graph, x);
}

// As [depth, gates], with any scale and zero point.
static void read_matrix(const layer *l, int input, cinn_dim depth, cinn_dim gates, cinn_node **weights) {
  const cinn_onnx_call *call = l->call;
  if (!(call->variant & IS_QUANTISED)) {
    weights[0] = swap_last_axes(call->graph, share(l, input, SHAPE(gates, depth)));
    return;
  }
  weights[0] = share(l, input, SHAPE(depth, gates));
  for (int i = 0; i < 2; i++) {
    int own = SCALES + 2 * (input - WEIGHTS) + i;
    weights[1 + i] = share(l, own, &(cinn_shape){cinn_onnx_ranked(call, own, 1, 2)->shape.rank - 1, {gates}});
  }
}

// Both biases go with the input's share, but for the one that a GRU resets.
static void feed(layer *l, cinn_node *x, cinn_dim width) {
  const cinn_onnx_call *call = l->call;
  cinn_graph *graph = call->graph;
  cinn_dim gates = cinn_dim_scale(graph->dims, width, gate_count(call)), zero = size(graph, 0);
  cinn_node *weights[3] = {0}, *biases = share(l, BIASES, SHAPE(cinn_dim_scale(graph->dims, gates, 2)));
  read_matrix(l, WEIGHTS, last_dim(x), gates, weights);
  read_matrix(l, RECURRENCE, width, gates, l->parts + MATRIX);
  l->parts[FED] = times(call, x, weights);
  if (!biases) return;
  cinn_dim apart = gate_count(call) == GRU ? width : zero, joined = cinn_dim_sub(graph->dims, gates, apart);
  cinn_node *second =
      cinn_pad(graph, cinn_slice(graph, biases, 0, gates, joined, 1), 0, zero, apart, CINN_PAD_CONSTANT, NULL);
  l->parts[FED] = add(graph, l->parts[FED], add(graph, cinn_slice(graph, biases, 0, zero, gates, 1), second));
  if (apart != zero) l->parts[BIAS] = cinn_slice(graph, biases, 0, cinn_dim_add(graph->dims, gates, joined), apart, 1);
}

// Stores the outputs of all steps, the last hidden state and the last cell in results[0..2][direction].
static void run_direction(const cinn_onnx_call *call, int direction, bool is_backward, cinn_node *results[3][2]) {
  static const char *const names[][3] = {{"hidden", "outputs"}, {"hidden", "cell", "outputs"}};
  cinn_graph *graph = call->graph;
  cinn_node *x = laid_out(call, cinn_onnx_floats(call, cinn_onnx_ranked(call, INPUT, 3, 3)));
  layer *l = CINN_NEW(graph->context, layer);
  *l = (layer){cinn_surroundings_of(call), direction, is_backward, .call = call};
  cinn_dim batch = x->shape.dims[1],
           width = cinn_onnx_ranked(call, RECURRENCE, 3, 3)->shape.dims[call->variant & IS_QUANTISED ? 1 : 2];
  feed(l, x, width);
  l->parts[PEEP] = share(l, PEEPHOLES, SHAPE(cinn_dim_scale(graph->dims, width, 3)));
  if (call->inputs[LENGTHS]) {
    l->parts[RUNNING_FOR] = align(graph, cinn_onnx_ranked(call, LENGTHS, 1, 1), 0, 2);
    cinn_onnx_match(call, l->parts[RUNNING_FOR]->shape.dims[0], batch, "the batch sizes");
  }
  int carried = gate_count(call) == LSTM ? 2 : 1;
  cinn_node *initial[2];
  for (int i = 0; i < carried; i++)
    if (!(initial[i] = share(l, FIRST_HIDDEN + i, SHAPE(batch, width))))
      initial[i] = cinn_broadcast(graph, zero_like(graph, l->parts[FED]), SHAPE(batch, width));
  for (int i = 0; i < PART_COUNT; i++)
    if (l->parts[i]) CINN_PUSH(graph->context, l->around->captured, l->parts[i]);
  cinn_body_source source = {step,    l, l->around->captured.items,  initial, l->around->captured.count,
                             carried, 1, .names = names[carried - 1]};
  cinn_node **last = cinn_loop(graph, &source, x->shape.dims[0], NULL);
  results[0][direction] =
      cinn_convert(graph, is_backward ? cinn_flip(graph, last[carried], 1) : last[carried], x->type);
  for (int i = 0; i < carried; i++) results[1 + i][direction] = cinn_convert(graph, last[i], x->type);
}

static cinn_node *recurrent(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  int directions = direction_count(call);
  bool is_reversed = cinn_onnx_choice(call, "direction", "forward reverse bidirectional") == 1;
  cinn_node *results[3][2];
  for (int direction = 0; direction < directions; direction++)
    run_direction(call, direction, is_reversed || direction, results);
  for (int k = 1; k < call->output_count; k++)
    call->outputs[k] = laid_out(call, cinn_stack(graph, results[k], directions, 0));
  cinn_node *y = cinn_stack(graph, results[0], directions, 1);
  return cinn_onnx_int(call, "layout", 0) ? cinn_move_axis(graph, y, 2, 0) : y;
}

#define LAYER "activation_alpha activation_beta activations clip direction hidden_size"

static const cinn_onnx_op ops[] = {
    {"GRU", 7, 3, 6, 2, recurrent, GRU, LAYER " layout linear_before_reset"},
    {"LSTM", 7, 3, 8, 3, recurrent, LSTM, LAYER " layout input_forget"},
    {"RNN", 7, 3, 6, 2, recurrent, RNN, LAYER " layout"},
    {"com.microsoft.DynamicQuantizeLSTM", 1, 3, 12, 3, recurrent, LSTM | IS_QUANTISED, LAYER " input_forget"},
};
FAMILY(recurrent, "Recurrent layers");
