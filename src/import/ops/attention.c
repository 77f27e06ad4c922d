// Attention and rotary embeddings.
#include "import/ops/shorthand.h"

// [batch, length, heads * width] becomes [batch, heads, length, width].
static cinn_node *by_head(const cinn_onnx_call *call, cinn_node *x, const char *heads_name) {
  if (x->shape.rank == 4) return x;
  cinn_graph *graph = call->graph;
  cinn_dim heads = size(graph, cinn_onnx_need(call, heads_name, CINN_ONNX_INT)->integer);
  return TRANSPOSE(graph, reshape_axes(call, x, 2, 1, SHAPE(heads, share_of(graph, last_dim(x), heads))), 0, 2, 1, 3);
}

static cinn_node *like_first_input(const cinn_onnx_call *call, cinn_node *y) {
  return call->inputs[0]->shape.rank == 4 ? y : merge_axes(call, TRANSPOSE(call->graph, y, 0, 2, 1, 3), 2, 2);
}

static cinn_node *with_past(const cinn_onnx_call *call, int fresh_input, int past_input) {
  int rank = call->inputs[0]->shape.rank;
  cinn_node *fresh = by_head(call, cinn_onnx_ranked(call, fresh_input, rank, rank), "kv_num_heads");
  if (!call->inputs[past_input]) return fresh;
  return cinn_concat(call->graph, (cinn_node *[]){cinn_onnx_ranked(call, past_input, 4, 4), fresh}, 2, 2);
}

// Multiplies each head of `a` by the head of `b` that its group shares, without repeating b.
static cinn_node *grouped_product(const cinn_onnx_call *call,
                                  cinn_node *(*times)(cinn_graph *, cinn_node *, cinn_node *), cinn_node *a,
                                  cinn_node *b) {
  cinn_graph *graph = call->graph;
  cinn_dim heads = a->shape.dims[1], rows = a->shape.dims[2], groups = b->shape.dims[1];
  cinn_onnx_match(call, a->shape.dims[0], b->shape.dims[0], "the batch sizes");
  if (cinn_dim_holds(graph->dims, heads, CINN_EQUAL, groups)) return times(graph, a, b);
  cinn_dim group_rows = cinn_dim_mul(graph->dims, share_of(graph, heads, groups), rows);
  cinn_node *product = times(graph, reshape_axes(call, a, 1, 2, SHAPE(groups, group_rows)), b);
  return reshape_axes(call, product, 1, 2, SHAPE(heads, rows));
}

static cinn_node *hide_unless(cinn_graph *graph, cinn_node *visible, cinn_node *scores) {
  return cinn_select(graph, visible, scores, cinn_number(graph, scores, -INFINITY));
}

static cinn_node *apply_mask(const cinn_onnx_call *call, cinn_node *scores) {
  cinn_graph *graph = call->graph;
  cinn_node *mask = cinn_onnx_ranked(call, 3, 1, 4);
  bool is_bool = mask->type == CINN_TYPE_BOOL;
  if (!is_bool) mask = cinn_convert(graph, mask, scores->type);
  // From opset 24 a mask may cover only the first keys.
  if (call->opset >= 24 && cinn_decide(graph, last_dim(mask), CINN_LESS, last_dim(scores), false, "the mask's length"))
    mask = cinn_pad(graph, mask, mask->shape.rank - 1, size(graph, 0),
                    cinn_dim_sub(graph->dims, last_dim(scores), last_dim(mask)), CINN_PAD_CONSTANT,
                    is_bool ? NULL : cinn_number(graph, mask, -INFINITY));
  mask = cinn_broadcast(graph, mask, &scores->shape);
  if (is_bool) return hide_unless(graph, mask, scores);
  cinn_node *sums = add(graph, scores, mask);
  return cinn_select(graph, equal_number(graph, mask, -INFINITY), mask, sums); // even where a score is infinite
}

// -1 where that side is open.
static int64_t window_size(const cinn_onnx_call *call, const char *name) {
  int64_t keys = cinn_onnx_int(call, name, -1);
  if (keys < -1) cinn_onnx_invalid(call, "%s must be -1 or more, not %" PRId64, name, keys);
  return cinn_min(keys, CINN_LARGEST_SIZE);
}

// Where each query stands among the keys: after the past, or at the end of its batch's `lengths`.
static cinn_node *query_places(const cinn_onnx_call *call, cinn_dim count, cinn_node *lengths) {
  cinn_graph *graph = call->graph;
  cinn_node *places = cinn_axis_iota(graph, count, 0, 2), *past = call->inputs[4];
  if (past) return add(graph, places, cinn_dim_value(graph, past->shape.dims[2]));
  return lengths ? add(graph, places, subtract(graph, lengths, cinn_dim_value(graph, count))) : places;
}

static cinn_node *apply_masks(const cinn_onnx_call *call, cinn_node *scores) {
  cinn_graph *graph = call->graph;
  cinn_node *keys = cinn_iota(graph, last_dim(scores)), *lengths = NULL;
  if (call->inputs[3]) scores = apply_mask(call, scores);
  if (call->inputs[6]) {
    cinn_onnx_match(call, scores->shape.dims[0], cinn_onnx_ranked(call, 6, 1, 1)->shape.dims[0], "the batch sizes");
    lengths = align(graph, call->inputs[6], 0, 4);
    scores = hide_unless(graph, less(graph, keys, lengths), scores);
  }
  int64_t left = window_size(call, "left_window_size"), right = window_size(call, "right_window_size");
  if (cinn_onnx_int(call, "is_causal", 0)) right = 0;
  cinn_node *queries = query_places(call, scores->shape.dims[2], lengths);
  if (right >= 0)
    scores =
        hide_unless(graph, at_most(graph, keys, right ? add(graph, queries, integer(graph, right)) : queries), scores);
  if (left >= 0) scores = hide_unless(graph, at_most(graph, queries, add(graph, keys, integer(graph, left))), scores);
  return scores;
}

static cinn_node *scaled_scores(const cinn_onnx_call *call, cinn_node *query, cinn_node *key) {
  cinn_graph *graph = call->graph;
  cinn_node *scale =
      cinn_unary(graph, CINN_OP_RSQRT, cinn_dim_as(graph, last_dim(query), cinn_compute_type(query->type)));
  if (cinn_onnx_find(call, "scale", CINN_ONNX_FLOAT))
    scale = cinn_number(graph, scale, cinn_onnx_float(call, "scale", 1));
  scale = cinn_fold_to_node(call->folder, scale);
  key = swap_last_axes(graph, key);
  if (query->type == CINN_TYPE_F16) return multiply(graph, grouped_product(call, cinn_wide_matmul, query, key), scale);
  // Where the product is no wider than its operands, scaling first keeps it in range.
  query = cinn_convert(graph, multiply(graph, widen(graph, query), scale), query->type);
  return widen(graph, grouped_product(call, cinn_matmul, query, key));
}

// An input that only fused_attention.c gives: for each head, the score of a key whose value is 0.
enum { SINKS = 7 };

static cinn_node *weights_beside(cinn_graph *graph, cinn_node *scores, cinn_node *sinks) {
  cinn_node *top = cinn_reduce(graph, CINN_OP_REDUCE_MAX, scores, 1u << 3);
  cinn_node *terms = cinn_unary(graph, CINN_OP_EXP, subtract(graph, scores, top));
  return divide(graph, terms,
                add(graph, cinn_reduce(graph, CINN_OP_SUM, terms, 1u << 3),
                    cinn_unary(graph, CINN_OP_EXP, subtract(graph, sinks, top))));
}

// A query that sees no key gets weights of 0.
static cinn_node *weights_of(const cinn_onnx_call *call, cinn_node *scores) {
  cinn_graph *graph = call->graph;
  if (cinn_onnx_type_attribute(call, "softmax_precision", scores->type) == CINN_TYPE_F64)
    scores = cinn_convert(graph, scores, CINN_TYPE_F64);
  cinn_node *sinks = call->input_count > SINKS ? call->inputs[SINKS] : NULL;
  if (sinks) return weights_beside(graph, scores, cinn_convert(graph, sinks, scores->type));
  cinn_node *weights = cinn_softmax(graph, scores, 1u << 3);
  if (!call->inputs[3] && !call->inputs[6] && window_size(call, "left_window_size") < 0) return weights;
  cinn_node *is_empty = equal_number(graph, cinn_reduce(graph, CINN_OP_REDUCE_MAX, scores, 1u << 3), -INFINITY);
  return cinn_select(graph, is_empty, zero_like(graph, weights), weights);
}

static cinn_node *attention(cinn_onnx_call *call) {
  enum { SCORES, CAPPED, MASKED, WEIGHTS, STAGE_COUNT }; // the values of qk_matmul_output_mode
  cinn_graph *graph = call->graph;
  cinn_node *query = by_head(call, cinn_onnx_floats(call, cinn_onnx_ranked(call, 0, 3, 4)), "q_num_heads");
  cinn_node *key = call->outputs[1] = with_past(call, 1, 4), *value = call->outputs[2] = with_past(call, 2, 5);
  cinn_node *stages[STAGE_COUNT];
  stages[CAPPED] = stages[SCORES] = scaled_scores(call, query, key);
  double cap = cinn_onnx_float(call, "softcap", 0);
  if (cap > 0)
    stages[CAPPED] =
        multiply_number(graph, cinn_unary(graph, CINN_OP_TANH, divide_number(graph, stages[SCORES], cap)), cap);
  stages[MASKED] = apply_masks(call, stages[CAPPED]);
  stages[WEIGHTS] = weights_of(call, stages[MASKED]);
  int64_t shown = cinn_onnx_int(call, "qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= STAGE_COUNT) cinn_onnx_unsupported(call, "qk_matmul_output_mode %" PRId64, shown);
  // Up to onnx 1.21, 1 meant the masked scores. A model that asks for it and has no cap was written for that meaning.
  if (shown == CAPPED && !(cap > 0) && call->opset < 25) shown = MASKED;
  call->outputs[3] = cinn_convert(graph, stages[shown], query->type);
  cinn_node *y = grouped_product(call, cinn_matmul, cinn_convert(graph, stages[WEIGHTS], value->type), value);
  return like_first_input(call, cinn_convert(graph, y, query->type));
}

// The cosines or sines, as [batch, 1, length, half].
static cinn_node *angles(const cinn_onnx_call *call, int input, cinn_dim half) {
  cinn_node *table =
      call->inputs[3] ? cinn_take(call->graph, cinn_onnx_ranked(call, input, 2, 2), cinn_onnx_ranked(call, 3, 2, 2), 0)
                      : cinn_onnx_ranked(call, input, 3, 3);
  cinn_onnx_match(call, last_dim(table), half, "the caches and half the rotated width");
  return cinn_expand_dims(call->graph, table, 1u << 1);
}

static cinn_node *rotary_embedding(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = by_head(call, cinn_onnx_ranked(call, 0, 3, 4), "num_heads");
  int64_t stated = cinn_onnx_int(call, "rotary_embedding_dim", 0);
  cinn_dim width = stated ? size(graph, stated) : last_dim(x), zero = size(graph, 0);
  require_size(graph, width);
  cinn_require(graph, width, CINN_AT_MOST, last_dim(x),
               CINN_CAUSE("cannot rotate {} of {} elements", width, last_dim(x)));
  cinn_dim half = share_of(graph, width, size(graph, 2));
  bool interleaved = cinn_onnx_int(call, "interleaved", 0);
  cinn_node *cosines = angles(call, 1, half), *sines = angles(call, 2, half);
  cinn_node *a = cinn_slice(graph, x, 3, zero, half, 1 + interleaved);
  cinn_node *b = cinn_slice(graph, x, 3, interleaved ? size(graph, 1) : half, half, 1 + interleaved);
  cinn_node *pair[2] = {multiply(graph, cosines, a), multiply(graph, sines, a)};
  pair[0] = subtract(graph, pair[0], multiply(graph, sines, b));
  pair[1] = add(graph, pair[1], multiply(graph, cosines, b));
  cinn_node *parts[2];
  parts[0] = interleaved ? merge_axes(call, cinn_stack(graph, pair, 2, 4), 3, 2) : cinn_concat(graph, pair, 2, 3);
  parts[1] = cinn_slice(graph, x, 3, width, cinn_dim_sub(graph->dims, last_dim(x), width), 1);
  return like_first_input(call, cinn_concat(graph, parts, 2, 3));
}

static const cinn_onnx_op ops[] = {
    {"Attention", 23, 3, 7, 4, attention, 0,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale softcap "
     "softmax_precision"},
    {"RotaryEmbedding", 23, 3, 4, 1, rotary_embedding, 0, "interleaved num_heads rotary_embedding_dim"},
};
FAMILY(attention, "Attention");
