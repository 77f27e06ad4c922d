// Recurrent layers, unrolled over a frozen length.
#include "import/ops/shorthand.h"
#include "import/translate.h"

// The variants are the numbers of gates.
enum { RNN = 1, GRU = 3, LSTM = 4 };
enum { INPUT, WEIGHTS, RECURRENCE, BIASES, LENGTHS, FIRST_HIDDEN, FIRST_CELL, PEEPHOLES };
enum { SIGMOID, TANH, RELU };

// One direction of a layer. Its state is [batch, width]. All but the operands of products have headroom.
typedef struct layer {
  const cinn_onnx_call *call;
  cinn_dim width;
  int activations[3];
  cinn_node *recurrence, *bias, *peepholes; // [width, gates * width], [gates * width] and [3 * width]
  cinn_node *hidden, *cell;
} layer;

static cinn_node *activate(const layer *l, int which, cinn_node *x) {
  cinn_graph *graph = l->call->graph;
  int kind = l->activations[which];
  return kind == SIGMOID ? cinn_sigmoid(graph, x)
         : kind == TANH  ? cinn_unary(graph, CINN_OP_TANH, x)
                         : cinn_relu(graph, x);
}

static cinn_node *gate(const layer *l, int activation, cinn_node *x) {
  const cinn_onnx_attribute *clip = cinn_onnx_find(l->call, "clip", CINN_ONNX_FLOAT);
  if (clip) x = maximum_number(l->call->graph, minimum_number(l->call->graph, x, clip->real), -clip->real);
  return activate(l, activation, x);
}

// The columns of one gate.
static cinn_node *part(const layer *l, cinn_node *x, int place) {
  cinn_graph *graph = l->call->graph;
  return cinn_slice(graph, x, x->shape.rank - 1, cinn_dim_scale(graph->dims, l->width, place), l->width, 1);
}

static cinn_node *peep(const layer *l, cinn_node *sums, int place) {
  cinn_graph *graph = l->call->graph;
  cinn_node *x = part(l, sums, place);
  return gate(l, 0, l->peepholes ? add(graph, x, multiply(graph, part(l, l->peepholes, place), l->cell)) : x);
}

static cinn_node *recur(const layer *l, cinn_node *state, cinn_node *weights) {
  return product_with_headroom(l->call->graph, cinn_convert(l->call->graph, state, weights->type), weights);
}

static void step_gru(layer *l, cinn_node *fed, cinn_node *fed_back, cinn_node *sums) {
  cinn_graph *graph = l->call->graph;
  cinn_node *update = gate(l, 0, part(l, sums, 0)), *reset = gate(l, 0, part(l, sums, 1)), *memory;
  if (cinn_onnx_int(l->call, "linear_before_reset", 0)) {
    memory = multiply(graph, reset, part(l, fed_back, 2));
  } else {
    cinn_node *kept = multiply(graph, reset, l->hidden);
    memory = recur(l, kept, part(l, l->recurrence, 2));
    if (l->bias) memory = add(graph, memory, part(l, l->bias, 2));
  }
  cinn_node *fresh = gate(l, 1, add(graph, part(l, fed, 2), memory));
  l->hidden = add(graph, fresh, multiply(graph, update, subtract(graph, l->hidden, fresh)));
}

// The gates come in the order input, output, forget, cell.
static void step_lstm(layer *l, cinn_node *sums) {
  cinn_graph *graph = l->call->graph;
  cinn_node *fresh = gate(l, 1, part(l, sums, 3)), *kept = multiply(graph, peep(l, sums, 2), l->cell);
  l->cell = add(graph, kept, multiply(graph, peep(l, sums, 0), fresh));
  cinn_node *shown = peep(l, sums, 1);
  l->hidden = multiply(graph, shown, activate(l, 2, l->cell));
}

static void step(layer *l, cinn_node *fed) {
  cinn_graph *graph = l->call->graph;
  cinn_node *fed_back = recur(l, l->hidden, l->recurrence);
  if (l->bias) fed_back = add(graph, fed_back, l->bias);
  cinn_node *sums = add(graph, fed, fed_back);
  if (l->call->variant == RNN) l->hidden = gate(l, 0, sums);
  if (l->call->variant == GRU) step_gru(l, fed, fed_back, sums);
  if (l->call->variant == LSTM) step_lstm(l, sums);
}

static void read_activations(layer *l, int direction, int directions) {
  const cinn_onnx_call *call = l->call;
  const cinn_onnx_attribute *names = cinn_onnx_find(call, "activations", CINN_ONNX_STRINGS);
  int count = call->variant == RNN ? 1 : call->variant - 1;
  if (names && names->texts.count < count * directions) cinn_onnx_invalid(call, "it has too few activations");
  for (int i = 0; i < count; i++) {
    const char *name = names ? names->texts.items[direction * count + i] : i || count == 1 ? "Tanh" : "Sigmoid";
    if ((l->activations[i] = cinn_onnx_word_place("Sigmoid Tanh Relu", name)) < 0)
      cinn_onnx_unsupported(call, "the activation '%s'", cinn_display_name(call->graph->context, name));
  }
}

// Exchanges the first two axes where the batch comes first in the file.
static cinn_node *laid_out(const cinn_onnx_call *call, cinn_node *x) {
  return cinn_onnx_int(call, "layout", 0) ? cinn_move_axis(call->graph, x, 1, 0) : x;
}

// One direction's share of an input, which must have the shape [directions, shape...]. NULL where it is left out.
static cinn_node *share(const cinn_onnx_call *call, int input, int direction, int directions, const cinn_shape *shape) {
  if (input >= call->input_count || !call->inputs[input]) return NULL;
  cinn_node *x = cinn_onnx_ranked(call, input, shape->rank + 1, shape->rank + 1);
  if (input == FIRST_HIDDEN || input == FIRST_CELL) x = laid_out(call, x);
  cinn_onnx_match(call, x->shape.dims[0], size(call->graph, directions), "the directions");
  for (int axis = 0; axis < shape->rank; axis++)
    cinn_onnx_match(call, x->shape.dims[1 + axis], shape->dims[axis], "the sizes of the inputs");
  require_one_type(call, call->inputs[INPUT], x);
  x = cinn_pick(call->graph, x, 0, size(call->graph, direction));
  return input == WEIGHTS || input == RECURRENCE ? x : with_headroom(call->graph, x);
}

// Stores the outputs of all steps, the last hidden state and the last cell in results[0..2][direction].
static void unroll(const cinn_onnx_call *call, int direction, int directions, bool backward, cinn_node *results[3][2]) {
  cinn_graph *graph = call->graph;
  cinn_node *x = laid_out(call, cinn_onnx_floats(call, cinn_onnx_ranked(call, INPUT, 3, 3)));
  layer l = {.call = call, .width = last_dim(cinn_onnx_ranked(call, RECURRENCE, 3, 3))};
  cinn_dim batch = x->shape.dims[1], gates = cinn_dim_scale(graph->dims, l.width, call->variant);
  read_activations(&l, direction, directions);
  cinn_node *weights = share(call, WEIGHTS, direction, directions, SHAPE(gates, last_dim(x)));
  cinn_node *fed = product_with_headroom(graph, x, swap_last_axes(graph, weights));
  l.recurrence = swap_last_axes(graph, share(call, RECURRENCE, direction, directions, SHAPE(gates, l.width)));
  cinn_node *biases = share(call, BIASES, direction, directions, SHAPE(cinn_dim_scale(graph->dims, gates, 2)));
  if (biases) fed = add(graph, fed, cinn_slice(graph, biases, 0, size(graph, 0), gates, 1));
  if (biases) l.bias = cinn_slice(graph, biases, 0, gates, gates, 1);
  l.peepholes = share(call, PEEPHOLES, direction, directions, SHAPE(cinn_dim_scale(graph->dims, l.width, 3)));
  cinn_node *zeros = cinn_broadcast(graph, zero_like(graph, fed), SHAPE(batch, l.width)), *lengths = NULL;
  if (!(l.hidden = share(call, FIRST_HIDDEN, direction, directions, &zeros->shape))) l.hidden = zeros;
  if (!(l.cell = share(call, FIRST_CELL, direction, directions, &zeros->shape))) l.cell = zeros;
  if (call->inputs[LENGTHS]) {
    lengths = align(graph, cinn_onnx_ranked(call, LENGTHS, 1, 1), 0, 2);
    cinn_onnx_match(call, lengths->shape.dims[0], batch, "the batch sizes");
  }

  int64_t steps = cinn_freeze_dim(graph, x->shape.dims[0], "a recurrent layer is unrolled");
  if (steps < 1 || steps > CINN_ONNX_MOST_TRIPS) cinn_onnx_unsupported(call, "a sequence of %" PRId64 " steps", steps);
  cinn_node **outputs = CINN_ARRAY(graph->context, cinn_node *, steps);
  for (int64_t done = 0; done < steps; done++) {
    cinn_onnx_step(call->scope);
    int64_t time = backward ? steps - 1 - done : done;
    layer before = l;
    step(&l, cinn_pick(graph, fed, 0, size(graph, time)));
    outputs[time] = cinn_convert(graph, l.hidden, x->type);
    if (!lengths) continue;
    cinn_node *running = less(graph, cinn_number(graph, lengths, (double)time), lengths);
    outputs[time] = zero_unless(graph, running, outputs[time]);
    l.hidden = cinn_select(graph, running, l.hidden, before.hidden);
    l.cell = cinn_select(graph, running, l.cell, before.cell);
  }
  results[0][direction] = cinn_stack(graph, outputs, (int)steps, 0);
  results[1][direction] = cinn_convert(graph, l.hidden, x->type);
  results[2][direction] = cinn_convert(graph, l.cell, x->type);
}

static cinn_node *recurrent(cinn_onnx_call *call) {
  enum { FORWARD, REVERSE, BOTH };
  cinn_graph *graph = call->graph;
  if (cinn_onnx_int(call, "input_forget", 0)) cinn_onnx_unsupported(call, "input_forget=1");
  int way = cinn_onnx_choice(call, "direction", "forward reverse bidirectional"), directions = way == BOTH ? 2 : 1;
  cinn_node *results[3][2];
  for (int direction = 0; direction < directions; direction++)
    unroll(call, direction, directions, way == REVERSE || direction, results);
  for (int k = 1; k < call->output_count; k++)
    call->outputs[k] = laid_out(call, cinn_stack(graph, results[k], directions, 0));
  cinn_node *y = cinn_stack(graph, results[0], directions, 1);
  return cinn_onnx_int(call, "layout", 0) ? cinn_move_axis(graph, y, 2, 0) : y;
}

#define LAYER "activations clip direction hidden_size layout"

static const cinn_onnx_op ops[] = {
    {"GRU", 7, 3, 6, 2, recurrent, GRU, LAYER " linear_before_reset"},
    {"LSTM", 7, 3, 8, 3, recurrent, LSTM, LAYER " input_forget"},
    {"RNN", 7, 3, 6, 2, recurrent, RNN, LAYER},
};
FAMILY(recurrent, "Recurrent layers");
