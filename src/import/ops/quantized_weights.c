// ONNX Runtime's ops for weights of a few bits, with a scale and a zero point for each block of them.
#include "import/ops/shorthand.h"

static int bits_of(const cinn_onnx_call *call) {
  int64_t bits = cinn_onnx_int(call, "bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) cinn_onnx_unsupported(call, "bits=%" PRId64, bits);
  return (int)bits;
}

static int64_t positive(const cinn_onnx_call *call, const char *name, int64_t otherwise) {
  int64_t value = otherwise ? cinn_onnx_int(call, name, otherwise) : cinn_onnx_need(call, name, CINN_ONNX_INT)->integer;
  if (value < 1 || value > INT32_MAX) cinn_onnx_invalid(call, "%s is %" PRId64, name, value);
  return value;
}

// The numbers that share the bytes of the last axis, the first in the lowest bits.
static cinn_node *unpacked(const cinn_onnx_call *call, cinn_node *bytes, int bits) {
  cinn_graph *graph = call->graph;
  if (bytes->type != CINN_TYPE_U8)
    cinn_onnx_invalid(call, "packed numbers must be uint8, not %s", cinn_type_name(bytes->type));
  if (bits == 8) return bytes;
  int last = bytes->shape.rank - 1;
  cinn_node *shift =
      cinn_cast(graph, multiply_number(graph, cinn_iota(graph, size(graph, 8 / bits)), bits), CINN_TYPE_I32);
  cinn_node *x = cinn_binary(graph, CINN_OP_SHIFT_RIGHT,
                             cinn_expand_dims(graph, cinn_cast(graph, bytes, CINN_TYPE_I32), 2U << last), shift);
  return merge_axes(call, both_number(graph, x, (1 << bits) - 1), last, 2);
}

static cinn_node *first_along(cinn_graph *graph, cinn_node *x, int axis, cinn_dim length) {
  return x->shape.dims[axis] == length ? x : cinn_slice(graph, x, axis, size(graph, 0), length, 1);
}

static cinn_node *in_rows(const cinn_onnx_call *call, cinn_node *x, cinn_dim rows, cinn_dim length, const char *what) {
  cinn_graph *graph = call->graph;
  cinn_onnx_match(call, cinn_shape_elements(graph->dims, &x->shape), cinn_dim_mul(graph->dims, rows, length), what);
  return RESHAPE(graph, x, rows, length);
}

static cinn_node *dequantised(cinn_graph *graph, cinn_node *x, cinn_node *zero, cinn_node *scale) {
  x = subtract(graph, cinn_convert(graph, x, CINN_TYPE_F32), cinn_convert(graph, zero, CINN_TYPE_F32));
  return cinn_convert(graph, multiply(graph, x, cinn_convert(graph, scale, CINN_TYPE_F32)), scale->type);
}

// Each block of the depth is rounded to bytes, with a scale that its largest element sets.
static cinn_node *rounded_in_blocks(const cinn_onnx_call *call, cinn_node *a, cinn_dim count, cinn_dim length) {
  cinn_graph *graph = call->graph;
  int last = a->shape.rank - 1;
  a = cinn_pad(graph, a, last, size(graph, 0),
               cinn_dim_sub(graph->dims, cinn_dim_mul(graph->dims, count, length), last_dim(a)), CINN_PAD_CONSTANT,
               NULL);
  a = reshape_axes(call, a, last, 1, SHAPE(count, length));
  cinn_node *largest = cinn_reduce(graph, CINN_OP_REDUCE_MAX, cinn_unary(graph, CINN_OP_ABS, a), 2U << last);
  cinn_node *factor = divide(graph, cinn_number(graph, a, INT8_MAX), maximum_number(graph, largest, 0x1p-120));
  cinn_node *bytes = cinn_cast(graph, cinn_unary(graph, CINN_OP_ROUND, multiply(graph, a, factor)), CINN_TYPE_I8);
  return merge_axes(call, multiply(graph, cinn_cast(graph, bytes, a->type), divide_number(graph, largest, INT8_MAX)),
                    last, 2);
}

static cinn_node *weights_in_blocks(const cinn_onnx_call *call, cinn_node *bytes, cinn_node *zero, cinn_node *scale,
                                    int64_t length) {
  cinn_graph *graph = call->graph;
  int bits = bits_of(call);
  const cinn_node *given = call->inputs[1];
  cinn_dim columns = scale->shape.dims[0], count = scale->shape.dims[1];
  cinn_node *codes =
      bits == 4 && given->op == CINN_OP_CONSTANT && given->type == CINN_TYPE_U8
          ? cinn_constant(graph, CINN_TYPE_U4, 3, (int64_t[]){columns->constant, count->constant, length}, given->data)
          : RESHAPE(graph, unpacked(call, bytes, bits), columns, count, size(graph, length));
  zero = zero ? align(graph, cinn_convert(graph, zero, CINN_TYPE_U8), 0, 3) : integer(graph, 1 << (bits - 1));
  return merge_axes(call, dequantised(graph, codes, zero, align(graph, scale, 0, 3)), 1, 2);
}

// An `accuracy_level` of 4 asks for activations in bytes. It counts where it does in ONNX Runtime.
static bool asks_for_bytes(const cinn_onnx_call *call) {
  return cinn_onnx_int(call, "accuracy_level", 0) == 4 && call->inputs[0]->type == CINN_TYPE_F32 &&
         bits_of(call) != 2 && (!call->inputs[3] || call->inputs[3]->type == CINN_TYPE_U8) && !call->inputs[4];
}

static cinn_node *with_bias(const cinn_onnx_call *call, cinn_node *a, cinn_node *weights) {
  cinn_graph *graph = call->graph;
  cinn_node *bias = call->inputs[5];
  if (!bias) return cinn_matmul(graph, a, swap_last_axes(graph, weights));
  require_one_type(call, a, bias);
  return cinn_convert(
      graph, add(graph, product_with_headroom(graph, a, swap_last_axes(graph, weights)), with_headroom(graph, bias)),
      a->type);
}

static cinn_node *matmul_n_bits(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  int bits = bits_of(call);
  int64_t depth = positive(call, "K", 0), block = positive(call, "block_size", 0), blocks = (depth + block - 1) / block;
  if (block * bits % 8) cinn_onnx_invalid(call, "a block of %" PRId64 " is no whole number of bytes", block);
  cinn_dim columns = size(graph, positive(call, "N", 0)), count = size(graph, blocks);
  cinn_node *weights = in_rows(call, call->inputs[1], columns, size(graph, blocks * block * bits / 8),
                               "the bytes of B and those that its sizes need");
  cinn_node *scale = in_rows(call, cinn_onnx_floats(call, call->inputs[2]), columns, count,
                             "the counts of scales and blocks"),
            *zero = call->inputs[3];
  if (zero) {
    bool is_packed = zero->type == CINN_TYPE_U8;
    zero = in_rows(call, zero, columns, is_packed ? size(graph, (blocks * bits + 7) / 8) : count,
                   "the counts of zero points and blocks");
    if (is_packed) zero = first_along(graph, unpacked(call, zero, bits), 1, count);
  }
  if (asks_for_bytes(call)) {
    cinn_node *a = cinn_onnx_ranked(call, 0, 1, CINN_MAX_RANK - 1);
    cinn_onnx_match(call, last_dim(a), size(graph, depth), "the last dim of A and K");
    return with_bias(call, rounded_in_blocks(call, a, count, size(graph, block)),
                     weights_in_blocks(call, weights, zero, scale, block));
  }
  cinn_node *of_blocks[] = {zero, scale}, *groups = call->inputs[4];
  for (int i = !zero; i < 2; i++)
    of_blocks[i] =
        groups ? cinn_take(graph, of_blocks[i],
                           first_along(graph, cinn_onnx_ranked(call, 4, 1, 1), 0, size(graph, depth)), 1)
               : first_along(graph, cinn_repeat(graph, of_blocks[i], 1, size(graph, block)), 1, size(graph, depth));
  if (groups)
    cinn_require(graph, size(graph, depth), CINN_AT_MOST, groups->shape.dims[0],
                 CINN_CAUSE("g_idx has only {} elements", groups->shape.dims[0]));
  weights = first_along(graph, unpacked(call, weights, bits), 1, size(graph, depth));
  weights = dequantised(graph, weights, zero ? of_blocks[0] : integer(graph, 1 << (bits - 1)), of_blocks[1]);
  return with_bias(call, call->inputs[0], weights);
}

static cinn_node *gather_block_quantized(cinn_onnx_call *call) {
  cinn_graph *graph = call->graph;
  cinn_node *table = cinn_onnx_ranked(call, 0, 1, CINN_MAX_RANK - 1), *zero = call->inputs[3];
  int rank = table->shape.rank, bits = bits_of(call);
  int gathered = cinn_axis(graph, cinn_onnx_int(call, "gather_axis", 0), rank),
      axis = cinn_axis(graph, cinn_onnx_int(call, "quantize_axis", 1), rank);
  bool is_packed = table->type == CINN_TYPE_U8;
  if (!is_packed && table->type != CINN_TYPE_I4 && table->type != CINN_TYPE_U4)
    cinn_onnx_invalid(call, "its data is of %s", cinn_type_name(table->type));
  if (is_packed) table = unpacked(call, table, bits);
  cinn_dim block = size(graph, positive(call, "block_size", 128)), length = table->shape.dims[axis];
  cinn_node *of_blocks[] = {zero ? cinn_onnx_ranked(call, 3, rank, rank) : NULL,
                            cinn_onnx_floats(call, cinn_onnx_ranked(call, 2, rank, rank))};
  if (zero && is_packed) {
    cinn_dim wanted = last_dim(of_blocks[1]);
    cinn_onnx_match(call, last_dim(zero), cinn_dim_ceil_div(graph->dims, wanted, size(graph, 8 / bits)),
                    "the bytes of zero points and those that the scales need");
    of_blocks[0] = first_along(graph, unpacked(call, zero, bits), rank - 1, wanted);
  }
  for (int i = !zero; i < 2; i++) {
    cinn_onnx_match(call, of_blocks[i]->shape.dims[axis], cinn_dim_ceil_div(graph->dims, length, block),
                    "the counts of scales and blocks");
    of_blocks[i] = cinn_broadcast(
        graph, first_along(graph, cinn_repeat(graph, of_blocks[i], axis, block), axis, length), &table->shape);
  }
  table =
      dequantised(graph, table, zero ? of_blocks[0] : integer(graph, is_packed ? 1 << (bits - 1) : 0), of_blocks[1]);
  return cinn_take(graph, table, call->inputs[1], gathered);
}

static const cinn_onnx_op ops[] = {
    {"com.microsoft.GatherBlockQuantized", 1, 3, 4, 1, gather_block_quantized, 0,
     "bits block_size gather_axis quantize_axis"},
    {"com.microsoft.MatMulNBits", 1, 3, 6, 1, matmul_n_bits, 0, "K N accuracy_level bits block_size"},
};
FAMILY(quantized_weights, "Quantized weights");
