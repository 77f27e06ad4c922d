// ONNX Runtime's ops for attention, in terms of ONNX's own.
#include "import/ops/shorthand.h"
#include "ir/stages.h"

// The inputs of ONNX's Attention, and one more that only these ops give.
enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, LENGTHS, SINKS, INPUT_COUNT };

static int64_t count_of(const cinn_onnx_call *call, const char *name) {
  return cinn_onnx_need(call, name, CINN_ONNX_INT)->integer;
}

static void refuse_flag(const cinn_onnx_call *call, const char *name) {
  if (cinn_onnx_int(call, name, 0)) cinn_onnx_unsupported(call, "%s=1", name);
}

// [batch, length, heads * width] becomes [batch, heads, length, width].
static cinn_node *by_head(const cinn_onnx_call *call, cinn_node *x, int64_t count) {
  cinn_graph *graph = call->graph;
  cinn_dim heads = size(graph, count);
  return TRANSPOSE(graph, reshape_axes(call, x, 2, 1, SHAPE(heads, share_of(graph, last_dim(x), heads))), 0, 2, 1, 3);
}

static cinn_node *joined_heads(const cinn_onnx_call *call, cinn_node *y) {
  return merge_axes(call, TRANSPOSE(call->graph, y, 0, 2, 1, 3), 2, 2);
}

static void take_apart(const cinn_onnx_call *call, cinn_node *packed, const cinn_dim *widths, cinn_node **parts) {
  cinn_graph *graph = call->graph;
  cinn_dim start = size(graph, 0),
           total = cinn_dim_add(graph->dims, *widths, cinn_dim_add(graph->dims, widths[1], widths[2]));
  cinn_onnx_match(call, total, last_dim(packed), "the packed width and those of queries, keys and values");
  for (int i = 0; i < 3; start = cinn_dim_add(graph->dims, start, widths[i++])) {
    require_size(graph, widths[i]);
    parts[i] = cinn_slice(graph, packed, packed->shape.rank - 1, start, widths[i], 1);
  }
}

// A scale of 0 is the usual one.
static cinn_node **attend(const cinn_onnx_call *call, cinn_node *const *inputs, bool is_causal,
                          cinn_onnx_attributes attributes) {
  double scale = cinn_onnx_float(call, "scale", 0);
  if (scale != 0) cinn_onnx_give_float(call, &attributes, "scale", scale);
  cinn_onnx_give_int(call, &attributes, "is_causal", is_causal);
  return cinn_onnx_apply(call, "Attention", inputs, INPUT_COUNT, &attributes);
}

// A mask of integers has the end of each batch's keys, then perhaps their starts; or a flag for each key or pair.
static cinn_node *seen_keys(const cinn_onnx_call *call, cinn_node *mask, cinn_dim batch, cinn_dim keys) {
  cinn_graph *graph = call->graph;
  int rank = mask->shape.rank;
  if (rank < 1 || rank > 3) cinn_onnx_unsupported(call, "a mask of rank %d", rank);
  if (rank > 1)
    return cinn_expand_dims(graph, less(graph, zero_like(graph, mask), mask), rank == 2 ? 3U << 1 : 1U << 1);
  cinn_node *places = cinn_iota(graph, keys);
  mask = align(graph, as_index(graph, mask), 0, 4);
  if (cinn_decide(graph, mask->shape.dims[0], CINN_EQUAL, batch, true, "the kind of a mask"))
    return less(graph, places, mask);
  cinn_onnx_match(call, mask->shape.dims[0], cinn_dim_scale(graph->dims, batch, 2), "the mask and twice the batch");
  return both(graph, less(graph, places, cinn_slice(graph, mask, 0, size(graph, 0), batch, 1)),
              at_most(graph, cinn_slice(graph, mask, 0, batch, batch, 1), places));
}

// A hidden key is not left out, but has a large number taken from its score.
static cinn_node **attend_padded(const cinn_onnx_call *call, cinn_node **inputs, cinn_node *mask, cinn_node *bias) {
  cinn_graph *graph = call->graph;
  cinn_dim keys = inputs[KEY]->shape.dims[2];
  if (inputs[PAST_KEY]) keys = cinn_dim_add(graph->dims, keys, inputs[PAST_KEY]->shape.dims[2]);
  inputs[MASK] = bias ? widen(graph, bias) : NULL;
  if (mask) {
    cinn_node *penalty = cinn_literal(graph, cinn_compute_type(inputs[QUERY]->type),
                                      (cinn_scalar){.real = cinn_onnx_float(call, "mask_filter_value", -10000)});
    penalty = cinn_select(graph, seen_keys(call, mask, inputs[QUERY]->shape.dims[0], keys), zero_like(graph, penalty),
                          penalty);
    inputs[MASK] = bias ? add(graph, inputs[MASK], penalty) : penalty;
  }
  return attend(call, inputs, cinn_onnx_int(call, "unidirectional", 0), (cinn_onnx_attributes){0});
}

static cinn_node *attend_projected(cinn_onnx_call *call, cinn_node *packed, cinn_node *mask, int past,
                                   cinn_node *bias) {
  cinn_graph *graph = call->graph;
  refuse_flag(call, "do_rotary");
  refuse_flag(call, "past_present_share_buffer");
  cinn_sizes stated = cinn_onnx_size_list(call, "qkv_hidden_sizes", -1);
  if (stated.count > 0 && stated.count != 3) cinn_onnx_invalid(call, "qkv_hidden_sizes needs 3 entries");
  cinn_dim third = stated.count > 0 ? NULL : share_of(graph, last_dim(packed), size(graph, 3));
  cinn_node *inputs[INPUT_COUNT] = {0};
  take_apart(call, packed, third ? (cinn_dim[]){third, third, third} : stated.items, inputs);
  for (int i = QUERY; i <= VALUE; i++) inputs[i] = by_head(call, inputs[i], count_of(call, "num_heads"));
  for (int i = 0; call->inputs[past] && i < 2; i++)
    inputs[PAST_KEY + i] = cinn_pick(graph, cinn_onnx_ranked(call, past, 5, 5), 0, size(graph, i));
  cinn_node **outputs = attend_padded(call, inputs, mask, bias);
  if (cinn_onnx_wants(call, 1)) call->outputs[1] = cinn_stack(graph, outputs + 1, 2, 0);
  return joined_heads(call, *outputs);
}

static cinn_node *attention(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *packed =
      cinn_matmul(graph, cinn_onnx_floats(call, cinn_onnx_ranked(call, 0, 3, 3)), cinn_onnx_ranked(call, 1, 2, 2));
  return attend_projected(call, call->inputs[2] ? add(graph, packed, call->inputs[2]) : packed, call->inputs[3], 4,
                          call->inputs[5]);
}

static cinn_node *quantised_attention(cinn_onnx_call *call) {
  cinn_node *const *given = call->inputs;
  cinn_node *inputs[] = {cinn_onnx_ranked(call, 0, 3, 3),
                         cinn_onnx_ranked(call, 1, 2, 2),
                         given[3],
                         given[4],
                         given[6],
                         given[7],
                         given[2]};
  return attend_projected(
      call, *cinn_onnx_apply(call, "com.microsoft.MatMulIntegerToFloat", inputs, CINN_COUNT(inputs), NULL), given[5], 8,
      NULL);
}

// Queries, keys and values may be packed as [batch, length, heads, 3 or 2, width]. Those of rank 4 have no bias.
static cinn_node *multi_head(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *inputs[INPUT_COUNT] = {0}, *biases[3];
  int first_packed = !call->inputs[1] ? QUERY : call->inputs[1]->shape.rank == 5 ? KEY : MASK;
  if (call->inputs[8] || call->inputs[9]) cinn_onnx_unsupported(call, "a cache that is shared with its output");
  cinn_dim widths[3];
  for (int i = QUERY; i <= VALUE; i++) {
    cinn_node *x =
        i < first_packed
            ? cinn_onnx_ranked(call, i, 3, i ? 4 : 3)
            : merge_axes(call,
                         cinn_pick(graph, cinn_onnx_ranked(call, first_packed, 5, 5), 3, size(graph, i - first_packed)),
                         2, 2);
    widths[i] = x->shape.rank == 3 ? last_dim(x) : cinn_dim_mul(graph->dims, x->shape.dims[1], last_dim(x));
    inputs[i] = cinn_onnx_floats(call, x);
  }
  if (call->inputs[3]) take_apart(call, cinn_onnx_ranked(call, 3, 1, 1), widths, biases);
  for (int i = QUERY; i <= VALUE; i++)
    if (inputs[i]->shape.rank == 3)
      inputs[i] =
          by_head(call, call->inputs[3] ? add(graph, inputs[i], biases[i]) : inputs[i], count_of(call, "num_heads"));
  for (int i = 0; call->inputs[6] && i < 2; i++) inputs[PAST_KEY + i] = cinn_onnx_ranked(call, 6 + i, 4, 4);
  cinn_node **outputs = attend_padded(call, inputs, call->inputs[4], call->inputs[5]);
  for (int i = 1; i < 3; i++) call->outputs[i] = outputs[i];
  return joined_heads(call, *outputs);
}

// The tables say how much of a head is rotated.
static cinn_node *rotated(const cinn_onnx_call *call, cinn_node *x, int tables, cinn_node *positions,
                          bool is_interleaved) {
  cinn_node *cosines = cinn_onnx_ranked(call, tables, 2, 2), *sines = cinn_onnx_ranked(call, tables + 1, 2, 2);
  cinn_onnx_attributes attributes = {0};
  cinn_onnx_give_int(call, &attributes, "interleaved", is_interleaved);
  cinn_onnx_give_int(call, &attributes, "rotary_embedding_dim",
                     2 * cinn_freeze_dim(call->graph, last_dim(cosines), "it is the rotated width"));
  return *cinn_onnx_apply(call, "RotaryEmbedding", (cinn_node *[]){x, cosines, sines, positions}, 4, &attributes);
}

static cinn_node *rotary(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  refuse_flag(call, "is_packed_batching");
  if (cinn_onnx_float(call, "scale", 1) != 1) cinn_onnx_unsupported(call, "a scale");
  cinn_node *x = cinn_onnx_ranked(call, 0, 3, 4), *positions = cinn_onnx_ranked(call, 1, 0, 2);
  int64_t heads = cinn_onnx_int(call, "num_heads", 0);
  if (x->shape.rank == 3 && !heads) {
    cinn_dim width = cinn_dim_scale(graph->dims, last_dim(cinn_onnx_ranked(call, 2, 2, 2)), 2);
    heads = cinn_freeze_dim(graph, share_of(graph, last_dim(x), width), "it is the count of heads");
  }
  if (x->shape.rank == 3) x = by_head(call, x, heads);
  if (positions->shape.rank < 2)
    positions = add(graph, as_index(graph, cinn_onnx_scalar(call, 1)), cinn_axis_iota(graph, x->shape.dims[2], 1, 2));
  x = rotated(call, x, 2, positions, cinn_onnx_int(call, "interleaved", 0));
  return call->inputs[0]->shape.rank == 3 ? joined_heads(call, x) : x;
}

// Each batch's `kept` old rows, then the fresh ones, then zeros.
static cinn_node *appended(const cinn_onnx_call *call, cinn_node *past, cinn_node *fresh, cinn_node *kept,
                           cinn_dim length) {
  cinn_graph *graph = call->graph;
  cinn_node *rows = cinn_axis_iota(graph, length, 2, 4), *place = subtract(graph, rows, align(graph, kept, 0, 4));
  cinn_node *indices[4];
  for (int axis = 0; axis < 4; axis++)
    indices[axis] = axis == 2 ? clamp_index(graph, place, fresh->shape.dims[2])
                              : cinn_axis_iota(graph, fresh->shape.dims[axis], axis, 4);
  cinn_node *present =
      zero_unless(graph, within(graph, place, fresh->shape.dims[2]), cinn_gather(graph, fresh, indices));
  if (!past) return present;
  for (int axis = 0; axis < 4; axis++)
    if (axis != 2)
      cinn_onnx_match(call, past->shape.dims[axis], fresh->shape.dims[axis],
                      "the sizes of the cache and of what joins it");
  past = cinn_pad(graph, past, 2, size(graph, 0), cinn_dim_sub(graph->dims, length, past->shape.dims[2]),
                  CINN_PAD_CONSTANT, NULL);
  return cinn_select(graph, less_number(graph, place, 0), past, present);
}

static cinn_node *grouped_query(cinn_onnx_call *call) {
  enum { PAST = 3, LAST_KEYS = 5, TOTAL, TABLES, POSITIONS = 9, BIAS, HEAD_SINKS };
  cinn_graph *graph = call->graph;
  int64_t heads = count_of(call, "num_heads"), groups = count_of(call, "kv_num_heads");
  if (heads < 1 || groups < 1 || heads > INT32_MAX || groups > heads)
    cinn_onnx_invalid(call, "its counts of heads are out of range");
  cinn_node *inputs[INPUT_COUNT] = {cinn_onnx_floats(call, cinn_onnx_ranked(call, 0, 3, 3))};
  if (!call->inputs[1]) {
    cinn_dim width = share_of(graph, last_dim(*inputs), size(graph, heads + 2 * groups)),
             shared = cinn_dim_scale(graph->dims, width, groups);
    take_apart(call, *inputs, (cinn_dim[]){cinn_dim_scale(graph->dims, width, heads), shared, shared}, inputs);
  }
  for (int i = QUERY; i <= VALUE; i++)
    inputs[i] = by_head(call, inputs[i] ? inputs[i] : cinn_onnx_ranked(call, i, 3, 3), i ? groups : heads);
  cinn_node *given_total = cinn_onnx_ranked(call, TOTAL, 0, 1);
  cinn_dim batch = inputs[QUERY]->shape.dims[0], length = inputs[QUERY]->shape.dims[2];
  cinn_dim total = cinn_onnx_has_data(call, given_total)
                       ? *cinn_sizes_from_data(graph, cinn_onnx_scalar(call, TOTAL), false, "total")
                       : cinn_onnx_size(call, given_total, "total_sequence_length");
  cinn_require(graph, length, CINN_AT_MOST, total,
               CINN_CAUSE("{} queries are more than the total length of {}", length, total));
  // A first prompt is padded behind, and starts the cache anew.
  cinn_node *fresh = cinn_dim_value(graph, length),
            *ends =
                add_number(graph, as_index(graph, RESHAPE(graph, cinn_onnx_ranked(call, LAST_KEYS, 1, 2), batch)), 1);
  cinn_node *kept = zero_unless(graph, less(graph, fresh, cinn_dim_value(graph, total)),
                                maximum_number(graph, subtract(graph, ends, fresh), 0));
  if (cinn_onnx_int(call, "do_rotary", 0)) {
    cinn_node *positions = add(graph, align(graph, kept, 0, 2), cinn_iota(graph, length));
    positions = cinn_select(graph, less(graph, positions, align(graph, ends, 0, 2)), positions, integer(graph, 1));
    if (call->inputs[POSITIONS]) positions = cinn_onnx_ranked(call, POSITIONS, 2, 2);
    for (int i = QUERY; i <= KEY; i++)
      inputs[i] = rotated(call, inputs[i], TABLES, positions, cinn_onnx_int(call, "rotary_interleaved", 0));
  }
  if (call->inputs[PAST]) total = cinn_dim_max(graph->dims, total, cinn_onnx_ranked(call, PAST, 4, 4)->shape.dims[2]);
  for (int i = 0; i < 2; i++)
    inputs[KEY + i] = call->outputs[1 + i] = appended(
        call, call->inputs[PAST] ? cinn_onnx_ranked(call, PAST + i, 4, 4) : NULL, inputs[KEY + i], kept, total);
  inputs[LENGTHS] = add(graph, kept, fresh);
  inputs[MASK] = call->inputs[BIAS];
  inputs[SINKS] = call->inputs[HEAD_SINKS] ? align(graph, cinn_onnx_ranked(call, HEAD_SINKS, 1, 1), 1, 4)
                  : cinn_onnx_int(call, "smooth_softmax", 0) == 1 ? zero_like(graph, *inputs)
                                                                  : NULL;
  cinn_onnx_attributes attributes = {0};
  int64_t window = cinn_onnx_int(call, "local_window_size", -1);
  if (window > 0) cinn_onnx_give_int(call, &attributes, "left_window_size", window - 1);
  cinn_onnx_give_float(call, &attributes, "softcap", cinn_onnx_float(call, "softcap", 0));
  return joined_heads(call, *attend(call, inputs, true, attributes));
}

#define PADDED "mask_filter_value num_heads scale unidirectional"

static const cinn_onnx_op ops[] = {
    {"com.microsoft.Attention", 1, 2, 7, 2, attention, 0,
     PADDED " do_rotary past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim"},
    {"com.microsoft.GroupQueryAttention", 1, 1, 12, 4, grouped_query, 0,
     "do_rotary kv_num_heads local_window_size num_heads qk_output rotary_interleaved scale smooth_softmax softcap"},
    {"com.microsoft.MultiHeadAttention", 1, 1, 10, 4, multi_head, 0, PADDED},
    {"com.microsoft.QAttention", 1, 5, 9, 2, quantised_attention, 0, PADDED " do_rotary past_present_share_buffer"},
    {"com.microsoft.RotaryEmbedding", 1, 4, 4, 1, rotary, 0,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
};
FAMILY(fused_attention, "Attention, fused by ONNX Runtime");
