// The fused float ops that ONNX Runtime's optimisers write, taken apart again.
#include "import/ops/shorthand.h"
#include "import/ops/window.h"

static cinn_node *plus(cinn_graph *graph, cinn_node *x, cinn_node *more) { return more ? add(graph, x, more) : x; }

static cinn_node *gelu(cinn_onnx_call *call) {
  cinn_node *x = cinn_onnx_floats(call, call->inputs[0]);
  return cinn_gelu(call->graph, plus(call->graph, x, call->input_count > 1 ? call->inputs[1] : NULL), call->variant);
}

static cinn_node *quick_gelu(cinn_onnx_call *call) {
  cinn_node *x = cinn_onnx_floats(call, call->inputs[0]);
  return multiply(call->graph, x,
                  cinn_sigmoid(call->graph, multiply_number(call->graph, x, cinn_onnx_float(call, "alpha", 1.702f))));
}

static cinn_node *bias_split_gelu(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *x = add(graph, cinn_onnx_floats(call, cinn_onnx_ranked(call, 0, 3, 3)), call->inputs[1]);
  cinn_dim half = share_of(graph, last_dim(x), size(graph, 2));
  cinn_node *gate = cinn_gelu(graph, cinn_slice(graph, x, 2, half, half, 1), false);
  return multiply(graph, cinn_slice(graph, x, 2, size(graph, 0), half, 1), gate);
}

static cinn_node *bias_add(cinn_onnx_call *call) {
  return add(call->graph, add(call->graph, call->inputs[0], call->inputs[1]), call->inputs[2]);
}

// Normalizations.

static cinn_node *epsilon(const cinn_onnx_call *call, float otherwise) {
  return cinn_literal(call->graph, CINN_TYPE_F32, (cinn_scalar){.real = cinn_onnx_float(call, "epsilon", otherwise)});
}

static uint32_t last_axis(const cinn_node *x) { return 1U << (x->shape.rank - 1); }

static cinn_node *skip_norm(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  bool is_rms = call->variant;
  cinn_node *x = cinn_onnx_floats(call, cinn_onnx_ranked(call, 0, 1, CINN_MAX_RANK));
  x = call->outputs[3] = plus(graph, add(graph, x, call->inputs[1]), call->inputs[is_rms ? 3 : 4]);
  cinn_normalized norm =
      is_rms ? cinn_rms_norm(graph, x, last_axis(x), epsilon(call, 1e-12f), call->inputs[2])
             : cinn_layer_norm(graph, x, last_axis(x), epsilon(call, 1e-12f), call->inputs[2], call->inputs[3]);
  call->outputs[1] = norm.mean;
  call->outputs[2] = norm.inverse_deviation;
  return norm.result;
}

static cinn_node *embed_norm(cinn_onnx_call *call) {
  enum { WORDS, SEGMENTS, WORD_TABLE, POSITION_TABLE, SEGMENT_TABLE, GAMMA, BETA, MASK, POSITIONS };
  cinn_graph *graph = call->graph;
  cinn_node *words = cinn_onnx_ranked(call, WORDS, 2, 2), *const *inputs = call->inputs;
  cinn_node *x = cinn_take(graph, cinn_onnx_floats(call, cinn_onnx_ranked(call, WORD_TABLE, 2, 2)), words, 0);
  cinn_node *positions =
      inputs[POSITIONS] ? cinn_onnx_ranked(call, POSITIONS, 2, 2) : cinn_iota(graph, last_dim(words));
  x = add(graph, x, cinn_take(graph, cinn_onnx_ranked(call, POSITION_TABLE, 2, 2), positions, 0));
  if (inputs[SEGMENTS])
    x = add(graph, x,
            cinn_take(graph, cinn_onnx_ranked(call, SEGMENT_TABLE, 2, 2), cinn_onnx_ranked(call, SEGMENTS, 2, 2), 0));
  cinn_node *seen = inputs[MASK] ? equal_number(graph, cinn_onnx_ranked(call, MASK, 2, 2), 1)
                                 : cinn_broadcast(graph, integer(graph, 0), &words->shape);
  call->outputs[1] = sum_away(graph, cinn_convert(graph, seen, CINN_TYPE_I32), 1U << 1);
  call->outputs[2] = x;
  return cinn_layer_norm(graph, x, last_axis(x), epsilon(call, 1e-12f), cinn_onnx_ranked(call, GAMMA, 1, 1),
                         inputs[BETA])
      .result;
}

static cinn_node *group_norm(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  bool is_last = cinn_onnx_int(call, "channels_last", 1);
  cinn_node *x = cinn_onnx_floats(call, cinn_onnx_ranked(call, 0, 4, 4));
  if (call->variant) {
    cinn_node *skip = cinn_onnx_ranked(call, 3, 2, 4);
    if (!is_last) cinn_onnx_unsupported(call, "channels_last=0");
    x = call->outputs[1] = plus(
        graph, add(graph, x, skip->shape.rank == 2 ? cinn_expand_dims(graph, skip, 3U << 1) : skip), call->inputs[4]);
  }
  cinn_onnx_attributes attributes = {0};
  cinn_onnx_give_int(call, &attributes, "num_groups", cinn_onnx_need(call, "groups", CINN_ONNX_INT)->integer);
  cinn_onnx_give_float(call, &attributes, "epsilon", cinn_onnx_float(call, "epsilon", 1e-5f));
  x = *cinn_onnx_apply(call, "GroupNormalization",
                       (cinn_node *[]){is_last ? cinn_move_axis(graph, x, 3, 1) : x, call->inputs[1], call->inputs[2]},
                       3, &attributes);
  if (cinn_onnx_need(call, "activation", CINN_ONNX_INT)->integer) x = cinn_silu(graph, x);
  return is_last ? cinn_move_axis(graph, x, 1, 3) : x;
}

// Products.

static cinn_node *turned(const cinn_onnx_call *call, int input, const char *matrix, const char *batch) {
  cinn_node *x = call->inputs[input];
  int rank = x->shape.rank;
  if (rank > 2 && cinn_onnx_int(call, batch, 0)) x = cinn_move_axis(call->graph, x, 0, rank - 2);
  return rank > 1 && cinn_onnx_int(call, matrix, 0) ? swap_last_axes(call->graph, x) : x;
}

static cinn_node *matmul(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *a = cinn_onnx_floats(call, turned(call, 0, "transA", "transBatchA"));
  cinn_node *y = product_with_headroom(graph, a, turned(call, 1, "transB", "transBatchB"));
  double alpha = cinn_onnx_float(call, "alpha", 1);
  return cinn_convert(graph, alpha == 1 ? y : multiply_number(graph, y, alpha), a->type);
}

static cinn_node *activated(const cinn_onnx_call *call, cinn_node *x, cinn_reals *alphas, cinn_reals *betas) {
  const cinn_onnx_attribute *name = cinn_onnx_find(call, "activation", CINN_ONNX_STRING);
  return name ? cinn_onnx_activate(call, name->text, x, alphas, betas) : x;
}

static cinn_reals setting(const cinn_onnx_call *call, const char *name) {
  const cinn_onnx_attribute *given = cinn_onnx_find(call, name, CINN_ONNX_FLOAT);
  return given ? (cinn_reals){&given->real, &given->real + 1} : (cinn_reals){0};
}

static cinn_node *gemm(cinn_onnx_call *call) {
  cinn_reals alpha = setting(call, "activation_alpha"), beta = setting(call, "activation_beta");
  return activated(call, *cinn_onnx_apply(call, "Gemm", call->inputs, 3, NULL), &alpha, &beta);
}

static cinn_node *convolution(cinn_onnx_call *call) {
  cinn_reals both = cinn_onnx_real_list(call, "activation_params");
  return activated(call, plus(call->graph, *cinn_onnx_apply(call, "Conv", call->inputs, 3, NULL), call->inputs[3]),
                   &both, &both);
}

static cinn_node *convolution_of_pixels(cinn_onnx_call *call) {
  cinn_node *inputs[] = {NULL, NULL, call->inputs[2]};
  int last = call->inputs[0]->shape.rank - 1;
  for (int i = 0; i < 2; i++)
    inputs[i] = cinn_move_axis(call->graph, cinn_onnx_ranked(call, i, (int)cinn_max(last + 1, 3), last + 1), last, 1);
  return cinn_move_axis(call->graph, *cinn_onnx_apply(call, "Conv", inputs, 3, NULL), 1, last);
}

#define GROUP_NORM "activation channels_last epsilon groups"

static const cinn_onnx_op ops[] = {
    {"com.microsoft.BiasAdd", 1, 3, 3, 1, bias_add, 0, ""},
    {"com.microsoft.BiasGelu", 1, 2, 2, 1, gelu, false, ""},
    {"com.microsoft.BiasSplitGelu", 1, 2, 2, 1, bias_split_gelu, 0, ""},
    {"com.microsoft.EmbedLayerNormalization", 1, 1, 9, 3, embed_norm, 0, "epsilon mask_index_type"},
    {"com.microsoft.FastGelu", 1, 1, 2, 1, gelu, true, ""},
    {"com.microsoft.FusedConv", 1, 2, 4, 1, convolution, 0,
     CINN_CONVOLUTION_ATTRIBUTES " activation activation_params"},
    {"com.microsoft.FusedGemm", 1, 2, 3, 1, gemm, 0,
     "activation activation_alpha activation_beta alpha beta transA transB"},
    {"com.microsoft.FusedMatMul", 1, 2, 2, 1, matmul, 0, "alpha transA transB transBatchA transBatchB"},
    {"com.microsoft.Gelu", 1, 1, 1, 1, gelu, false, ""},
    {"com.microsoft.GroupNorm", 1, 3, 3, 1, group_norm, false, GROUP_NORM},
    {"com.microsoft.NhwcConv", 1, 2, 3, 1, convolution_of_pixels, 0, CINN_CONVOLUTION_ATTRIBUTES},
    {"com.microsoft.QuickGelu", 1, 1, 1, 1, quick_gelu, 0, "alpha"},
    {"com.microsoft.SkipGroupNorm", 1, 4, 5, 2, group_norm, true, GROUP_NORM},
    {"com.microsoft.SkipLayerNormalization", 1, 3, 5, 4, skip_norm, false, "epsilon"},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, 3, 4, 4, skip_norm, true, "epsilon"},
};
FAMILY(fused, "Fused by ONNX Runtime");
