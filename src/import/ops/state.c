// The layers of state-space models, which hand their state from call to call.
#include "import/ops/shorthand.h"
#include "ir/control.h"

static cinn_node *causal_convolution(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = cinn_onnx_floats(call, cinn_onnx_ranked(call, 0, 3, 3)), *weights = cinn_onnx_ranked(call, 1, 3, 3),
            *past = call->inputs[3];
  int64_t dilation = cinn_onnx_int(call, "dilation", 1),
          taps = cinn_freeze_dim(graph, last_dim(weights), "it counts taps");
  if (dilation < 1 || taps < 1 || taps > CINN_MOST_UNROLLED_TRIPS)
    cinn_onnx_invalid(call, "its kernel's size or dilation is out of range");
  cinn_dim length = last_dim(x), kept = cinn_dim_scale(graph->dims, size(graph, taps - 1), dilation);
  if (past) cinn_onnx_match(call, last_dim(cinn_onnx_ranked(call, 3, 3, 3)), kept, "the state and the kernel's reach");
  cinn_node *whole = past ? cinn_concat(graph, (cinn_node *[]){past, x}, 2, 2)
                          : cinn_pad(graph, x, 2, kept, size(graph, 0), CINN_PAD_CONSTANT, NULL);
  call->outputs[1] = cinn_slice(graph, whole, 2, length, kept, 1);
  cinn_node *y = call->inputs[2] ? align(graph, widen(graph, cinn_onnx_ranked(call, 2, 1, 1)), 0, 2) : NULL;
  for (int64_t tap = 0; tap < taps; tap++) {
    cinn_node *term = multiply(graph, widen(graph, cinn_slice(graph, whole, 2, size(graph, tap * dilation), length, 1)),
                               widen(graph, cinn_pick(graph, weights, 2, size(graph, tap))));
    y = y ? add(graph, y, term) : term;
  }
  return cinn_convert(graph, cinn_onnx_choice(call, "activation", "none silu swish") ? cinn_silu(graph, y) : y,
                      x->type);
}

// LinearAttention. Sequences are [length, batch, heads of state, ...], and a state is [batch, heads, key, value].

enum { QUERY, KEY, VALUE, DECAY, RATE, SEQUENCE_COUNT };
enum { GATED_DELTA, GATED, DELTA, LINEAR };

static cinn_node **attend_to_token(cinn_graph *graph, const void *has, const cinn_trip *trip) {
  cinn_node *now[SEQUENCE_COUNT] = {0}, *const *sequence = trip->captured, *state = *trip->carried;
  for (int i = 0; i < SEQUENCE_COUNT; i++)
    if (((const bool *)has)[i]) now[i] = cinn_pick(graph, *sequence++, 0, trip->index);
  cinn_node *key = swap_last_axes(graph, now[KEY]), *value = now[VALUE];
  if (now[DECAY]) state = multiply(graph, state, cinn_unary(graph, CINN_OP_EXP, swap_last_axes(graph, now[DECAY])));
  if (now[RATE])
    value = multiply(graph, now[RATE],
                     subtract(graph, value, cinn_reduce(graph, CINN_OP_SUM, multiply(graph, state, key), 1U << 2)));
  state = add(graph, state, multiply(graph, key, value));
  cinn_node *read = sum_away(
      graph, multiply(graph, cinn_expand_dims(graph, state, 1U << 2), align(graph, now[QUERY], 0, 5)), 1U << 3);
  cinn_node *results[] = {state, read, ((const bool *)has)[SEQUENCE_COUNT] ? state : NULL, NULL};
  return cinn_copy(graph->context, results, CINN_COUNT(results), sizeof *results);
}

// As [length, batch, heads, rows, width], in f32.
static cinn_node *by_token(const cinn_onnx_call *call, int input, cinn_dim heads, cinn_dim rows) {
  cinn_graph *graph = call->graph;
  cinn_node *x = widen(graph, cinn_onnx_floats(call, cinn_onnx_ranked(call, input, 3, 3)));
  for (int axis = 0; axis < 2; axis++)
    cinn_onnx_match(call, x->shape.dims[axis], call->inputs[0]->shape.dims[axis], "the batches and lengths");
  cinn_dim width = share_of(graph, last_dim(x), cinn_dim_mul(graph->dims, heads, rows));
  return cinn_move_axis(graph, reshape_axes(call, x, 2, 1, SHAPE(heads, rows, width)), 1, 0);
}

static cinn_node *linear_attention(cinn_onnx_call *call) {
  static const char *const names[] = {"state", "outputs", "states"};
  cinn_graph *graph = call->graph;
  int rule = cinn_onnx_choice(call, "update_rule", "gated_delta gated delta linear");
  cinn_dim one = size(graph, 1), keyed = size(graph, cinn_onnx_need(call, "kv_num_heads", CINN_ONNX_INT)->integer);
  cinn_dim heads = cinn_onnx_int(call, "v_num_heads", 0) ? size(graph, cinn_onnx_int(call, "v_num_heads", 0)) : keyed;
  cinn_dim readers = share_of(graph, size(graph, cinn_onnx_need(call, "q_num_heads", CINN_ONNX_INT)->integer), keyed);
  cinn_node *sequences[SEQUENCE_COUNT] = {by_token(call, 0, keyed, readers), by_token(call, 1, keyed, one),
                                          by_token(call, 2, heads, one)};
  for (int i = QUERY; i <= KEY; i++) sequences[i] = cinn_repeat(graph, sequences[i], 2, share_of(graph, heads, keyed));
  bool *has = CINN_ARRAY(graph->context, bool, SEQUENCE_COUNT + 1);
  int count = DECAY;
  has[QUERY] = has[KEY] = has[VALUE] = true;
  has[SEQUENCE_COUNT] = cinn_onnx_wants(call, 2);
  if ((has[DECAY] = rule <= GATED)) sequences[count++] = by_token(call, 4, heads, one);
  if ((has[RATE] = rule == GATED_DELTA || rule == DELTA))
    sequences[count++] = by_token(call, 5, last_dim(cinn_onnx_ranked(call, 5, 3, 3)), one);
  cinn_node *past = call->inputs[3], *query = sequences[QUERY];
  cinn_shape shape = {4, {query->shape.dims[1], heads, last_dim(query), last_dim(sequences[VALUE])}};
  cinn_node *initial =
      cinn_broadcast(graph, past ? cinn_convert(graph, past, query->type) : zero_like(graph, query), &shape);
  cinn_body_source source = {attend_to_token,         has,           sequences, &initial, count, 1,
                             1 + has[SEQUENCE_COUNT], .names = names};
  cinn_node **results = cinn_loop(graph, &source, query->shape.dims[0], NULL);
  cinn_type type = call->inputs[0]->type, state_type = past ? past->type : type;
  call->outputs[1] = cinn_convert(graph, results[0], state_type);
  if (has[SEQUENCE_COUNT]) call->outputs[2] = cinn_convert(graph, cinn_move_axis(graph, results[2], 1, 0), state_type);
  double stated = cinn_onnx_float(call, "scale", 0);
  cinn_node *scale = stated != 0 ? cinn_number(graph, query, stated)
                                 : cinn_unary(graph, CINN_OP_RSQRT, cinn_dim_as(graph, last_dim(query), query->type));
  return cinn_convert(graph, multiply(graph, merge_axes(call, cinn_move_axis(graph, results[1], 1, 0), 2, 3), scale),
                      type);
}

static const cinn_onnx_op ops[] = {
    {"CausalConvWithState", 27, 2, 4, 2, causal_convolution, 0, "activation dilation"},
    {"LinearAttention", 27, 3, 6, 3, linear_attention, 0,
     "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads"},
};
FAMILY(state, "State-space layers");
