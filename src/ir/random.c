#include "ir/random.h"

#include "ir/builder.h"
#include "ir/composite.h"

#include <math.h>

typedef struct words {
  cinn_node *low, *high; // u32
} words;

static cinn_node *with(cinn_graph *graph, cinn_op op, cinn_node *x, uint64_t number) {
  return cinn_binary(graph, op, x, cinn_literal(graph, x->type, (cinn_scalar){.integer = (int64_t)number}));
}

static words split(cinn_graph *graph, cinn_node *x) {
  x = cinn_convert(graph, x, CINN_TYPE_U64);
  return (words){cinn_cast(graph, x, CINN_TYPE_U32),
                 cinn_cast(graph, with(graph, CINN_OP_SHIFT_RIGHT, x, 32), CINN_TYPE_U32)};
}

static cinn_node *join(cinn_graph *graph, words x) {
  return cinn_binary(graph, CINN_OP_OR, cinn_cast(graph, x.low, CINN_TYPE_U64),
                     with(graph, CINN_OP_SHIFT_LEFT, cinn_cast(graph, x.high, CINN_TYPE_U64), 32));
}

// The seed's low half is the key. The counter is the element's place, with the seed's high half in its own.
static words philox(cinn_graph *graph, cinn_node *seed, const cinn_shape *shape) {
  enum { ROUNDS = 10 };
  static const uint32_t multiplier = 0xd256d193, key_step = 0x9e3779b9;
  if (!cinn_is_integer(seed->type) || seed->shape.rank)
    CINN_REFUSE(graph, "a seed must be one integer, not %s", cinn_node_type_text(graph->context, seed));
  for (int axis = 0; axis < shape->rank; axis++) cinn_require_size(graph, shape->dims[axis]);
  words key = split(graph, seed);
  words x = split(graph, cinn_reshape(graph, cinn_iota(graph, cinn_shape_elements(graph->dims, shape)), shape));
  x.high = cinn_binary(graph, CINN_OP_XOR, x.high, key.high);
  for (uint32_t round = 0; round < ROUNDS; round++) {
    words product = split(graph, with(graph, CINN_OP_MUL, cinn_cast(graph, x.low, CINN_TYPE_U64), multiplier));
    cinn_node *mixed =
        cinn_binary(graph, CINN_OP_XOR, x.high, with(graph, CINN_OP_ADD, key.low, (uint32_t)(round * key_step)));
    x = (words){cinn_binary(graph, CINN_OP_XOR, product.high, mixed), product.low};
  }
  return x;
}

cinn_node *cinn_call_seed(cinn_graph *graph) {
  if (cinn_graph_request(graph)->partition) CINN_REFUSE(graph, "on a mesh, a seed must be a parameter");
  return cinn_node_add(graph, &(cinn_node){.op = CINN_OP_SEED, .type = CINN_TYPE_U64});
}

// Philox needs its keys only to differ.
cinn_node *cinn_split_seed(cinn_graph *graph, cinn_node *seed, uint64_t stream) {
  seed = with(graph, CINN_OP_MUL, cinn_convert(graph, seed, CINN_TYPE_U64), 0x9e3779b97f4a7c15);
  return with(graph, CINN_OP_ADD, seed, stream * 0xd1b54a32d192ed03);
}

cinn_node *cinn_random_bits(cinn_graph *graph, cinn_node *seed, const cinn_shape *shape) {
  return join(graph, philox(graph, seed, shape));
}

// The top bits of x as a fraction, plus `offset` of its last place.
static cinn_node *fraction(cinn_graph *graph, cinn_node *x, int bits, double offset, cinn_type type) {
  x = with(graph, CINN_OP_SHIFT_RIGHT, x, (uint64_t)(cinn_type_bits(x->type) - bits));
  x = cinn_cast(graph, cinn_cast(graph, x, bits < 32 ? CINN_TYPE_I32 : CINN_TYPE_I64), type); // signed converts faster
  if (offset) x = cinn_binary(graph, CINN_OP_ADD, x, cinn_number(graph, x, offset));
  return cinn_binary(graph, CINN_OP_MUL, x, cinn_number(graph, x, ldexp(1, -bits)));
}

static int significant_bits(cinn_graph *graph, cinn_type type) {
  static const int bits[CINN_TYPE_COUNT] = {
      [CINN_TYPE_BF16] = 8, [CINN_TYPE_F16] = 11, [CINN_TYPE_F32] = 24, [CINN_TYPE_F64] = 53};
  if (!bits[type]) CINN_REFUSE(graph, "random numbers cannot be of type %s", cinn_type_name(type));
  return bits[type];
}

cinn_node *cinn_random_uniform(cinn_graph *graph, cinn_node *seed, const cinn_shape *shape, cinn_type type) {
  int bits = significant_bits(graph, type);
  words x = philox(graph, seed, shape);
  return cinn_convert(graph, fraction(graph, bits > 32 ? join(graph, x) : x.high, bits, 0, cinn_compute_type(type)),
                      type);
}

// Box and Muller's method.
cinn_node *cinn_random_normal(cinn_graph *graph, cinn_node *seed, const cinn_shape *shape, cinn_type type) {
  int bits = significant_bits(graph, type) > 32 ? 32 : 31;
  words x = philox(graph, seed, shape);
  cinn_node *radius = cinn_unary(graph, CINN_OP_LOG, fraction(graph, x.high, bits, 0.5, cinn_compute_type(type)));
  radius = cinn_unary(graph, CINN_OP_SQRT, cinn_binary(graph, CINN_OP_MUL, radius, cinn_number(graph, radius, -2)));
  cinn_node *turn = fraction(graph, x.low, bits, 0, radius->type);
  cinn_node *wave =
      cinn_unary(graph, CINN_OP_COS, cinn_binary(graph, CINN_OP_MUL, turn, cinn_number(graph, turn, 2 * M_PI)));
  return cinn_convert(graph, cinn_binary(graph, CINN_OP_MUL, radius, wave), type);
}
