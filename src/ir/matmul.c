// Matrix products: NumPy's rules, over a primitive that takes two stacks of matrices of one rank.
#include "ir/builder.h"
#include "ir/composite.h"

enum { LONGEST_FUSED_DEPTH = 64 };

static bool is_one(cinn_graph *graph, cinn_dim size) { return cinn_dim_is(cinn_resolved(graph, size), 1); }

static bool can_multiply(cinn_type type) {
  return cinn_is_float(type) ? cinn_type_bytes(type) > 1 : type != CINN_TYPE_BOOL && !cinn_is_nibble(type);
}

static cinn_shape batch_of(const cinn_node *x) {
  cinn_shape batch = x->shape;
  batch.rank -= 2;
  return batch;
}

// Leaves x with batch dims that are the constant 1 or those of `batch`.
static cinn_node *conform(cinn_graph *graph, cinn_node *x, const cinn_shape *batch) {
  if (x->shape.rank < batch->rank + 2) x = cinn_expand_dims(graph, x, cinn_all_axes(batch->rank + 2 - x->shape.rank));
  cinn_shape shape = x->shape;
  bool differs = false;
  for (int axis = 0; axis < batch->rank; axis++) {
    if (is_one(graph, shape.dims[axis])) continue;
    differs |= cinn_resolved(graph, shape.dims[axis]) != cinn_resolved(graph, batch->dims[axis]);
    shape.dims[axis] = batch->dims[axis];
  }
  return differs ? cinn_broadcast(graph, x, &shape) : x;
}

// Outer products, dot products and stacks of short matrix-vector products reuse too little for tiles to pay. As a
// product and a sum they fuse with their neighbours.
static bool is_better_fused(cinn_graph *graph, const cinn_node *a, const cinn_node *b) {
  int rows = a->shape.rank - 2;
  cinn_dim depth = cinn_resolved(graph, a->shape.dims[rows + 1]);
  bool one_row = is_one(graph, a->shape.dims[rows]), one_column = is_one(graph, b->shape.dims[rows + 1]);
  bool shares_a_matrix = false, stacked = false;
  for (int axis = 0; axis < rows; axis++) {
    bool in_a = !is_one(graph, a->shape.dims[axis]), in_b = !is_one(graph, b->shape.dims[axis]);
    stacked |= in_a && in_b;
    shares_a_matrix |= (one_row && in_a && !in_b) || (one_column && in_b && !in_a);
  }
  bool is_short = cinn_dim_is_constant(depth) && depth->constant <= LONGEST_FUSED_DEPTH;
  return cinn_dim_is(depth, 1) ||
         (!shares_a_matrix && ((one_row && one_column) || ((one_row || one_column) && stacked && is_short)));
}

void cinn_check_product(cinn_graph *graph, const char *name, cinn_type a, cinn_type b, cinn_type result) {
  if (a != b)
    CINN_REFUSE(graph, "%s needs operands of one type, but has %s and %s; cast one of them", name, cinn_type_name(a),
                cinn_type_name(b));
  bool is_f8 = a == CINN_TYPE_F8E4M3 || a == CINN_TYPE_F8E5M2;
  if (is_f8 && a == result)
    CINN_REFUSE(graph, "%s of %s needs a wider result, such as dtype=f32", name, cinn_type_name(a));
  if (!can_multiply(a) && !is_f8) CINN_REFUSE(graph, "%s does not take %s; cast it first", name, cinn_type_name(a));
  if (!can_multiply(result) || cinn_is_float(a) != cinn_is_float(result))
    CINN_REFUSE(graph, "%s of %s cannot give %s; cast its result", name, cinn_type_name(a), cinn_type_name(result));
}

cinn_node *cinn_as_factor(cinn_graph *graph, cinn_node *x, cinn_type result) {
  cinn_type summed = x->type == CINN_TYPE_F64 ? x->type : cinn_compute_type(result);
  return cinn_convert(graph, cinn_cast(graph, x, x->type), summed);
}

static cinn_node *multiply_and_sum(cinn_graph *graph, cinn_node *a, cinn_node *b, cinn_type type) {
  int rank = a->shape.rank;
  bool is_outer = is_one(graph, a->shape.dims[rank - 1]);
  a = cinn_as_factor(graph, a, type);
  b = cinn_as_factor(graph, b, type);
  if (is_outer) return cinn_convert(graph, cinn_binary(graph, CINN_OP_MUL, a, b), type);
  // One of the two is a vector, and takes the other's orientation.
  bool one_row = is_one(graph, a->shape.dims[rank - 2]);
  cinn_node *vector = cinn_move_axis(graph, one_row ? a : b, rank - 1, rank - 2);
  cinn_node *terms = cinn_binary(graph, CINN_OP_MUL, vector, one_row ? b : a);
  return cinn_convert(graph, cinn_reduce(graph, CINN_OP_SUM, terms, 1U << (rank - 1 - one_row)), type);
}

static cinn_node *multiply_stacks(cinn_graph *graph, cinn_node *a, cinn_node *b, cinn_type type) {
  cinn_shape left = batch_of(a), right = batch_of(b), shape = cinn_broadcast_shapes(graph, &left, &right);
  a = conform(graph, a, &shape);
  b = cinn_rename_axis(graph, conform(graph, b, &shape), shape.rank, a->shape.dims[shape.rank + 1]);
  if (!graph->builder->verbatim && is_better_fused(graph, a, b)) return multiply_and_sum(graph, a, b, type);
  if (type != a->type) {
    a = cinn_as_factor(graph, a, type);
    b = cinn_as_factor(graph, b, type);
  }
  shape.dims[shape.rank] = a->shape.dims[shape.rank];
  shape.dims[shape.rank + 1] = b->shape.dims[shape.rank + 1];
  shape.rank += 2;
  cinn_node model = {.op = CINN_OP_MATMUL,
                     .type = a->type,
                     .shape = shape,
                     .operand_count = 2,
                     .operands = (cinn_node *[]){a, b},
                     .product = NULL};
  return cinn_convert(graph, cinn_node_add(graph, &model), type);
}

cinn_node *cinn_matmul_as(cinn_graph *graph, cinn_node *a, cinn_node *b, cinn_type type) {
  if (a->shape.rank == 0 || b->shape.rank == 0) CINN_REFUSE(graph, "matmul does not take a tensor of rank 0");
  cinn_check_product(graph, "matmul", a->type, b->type, type);
  bool a_is_vector = a->shape.rank == 1, b_is_vector = b->shape.rank == 1;
  if (a_is_vector) a = cinn_expand_dims(graph, a, 1);
  if (b_is_vector) b = cinn_expand_dims(graph, b, 2);
  cinn_dim inner = a->shape.dims[a->shape.rank - 1], other = b->shape.dims[b->shape.rank - 2];
  cinn_require(graph, inner, CINN_EQUAL, other, CINN_CAUSE("the inner sizes of matmul are {} and {}", inner, other));
  cinn_node *product = multiply_stacks(graph, a, b, type);
  uint32_t added = (uint32_t)(a_is_vector | b_is_vector << 1) << (product->shape.rank - 2);
  return added ? cinn_drop_axes(graph, product, added) : product;
}

cinn_node *cinn_matmul(cinn_graph *graph, cinn_node *a, cinn_node *b) { return cinn_matmul_as(graph, a, b, a->type); }

cinn_node *cinn_wide_matmul(cinn_graph *graph, cinn_node *a, cinn_node *b) {
  return cinn_matmul_as(graph, a, b, cinn_compute_type(a->type));
}
