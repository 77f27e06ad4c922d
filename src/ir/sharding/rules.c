// The sharding rules that the op table names.
#include "ir/sharding/ways.h"

#include <math.h>

typedef struct listing {
  cinn_graph *graph;
  const cinn_node *node;
  const cinn_sharding *shardings;
  cinn_ways ways;
} listing;

// A new way with replicated operands. The pointer lasts until the next one.
static cinn_way *add_way(listing *self, int result) {
  cinn_way way = {result, CINN_ARRAY(self->graph->context, int, self->node->operand_count), .combine = CINN_OP_ADD};
  for (int i = 0; i < self->node->operand_count; i++) way.operands[i] = CINN_REPLICATED;
  CINN_PUSH(self->graph->context, self->ways, way);
  return &self->ways.items[self->ways.count - 1];
}

static cinn_way *add_uniform_way(listing *self, int result, int operands) {
  cinn_way *way = add_way(self, result);
  for (int i = 0; i < self->node->operand_count; i++) way->operands[i] = operands;
  return way;
}

static bool is_one(const listing *self, cinn_dim dim) { return cinn_dim_is(cinn_resolved(self->graph, dim), 1); }

static bool are_equal(const listing *self, cinn_dim a, cinn_dim b) {
  return a == b || cinn_dim_holds(self->graph->dims, a, CINN_EQUAL, b);
}

// Splits the operands from `first` on, where they broadcast to `rank` dims and `dim` of those is split.
static void align_operands(const listing *self, cinn_way *way, int first, int rank, int dim) {
  for (int i = first; i < self->node->operand_count; i++) {
    const cinn_shape *shape = &self->node->operands[i]->shape;
    int own = dim - (rank - shape->rank);
    if (own >= 0 && !is_one(self, shape->dims[own])) way->operands[i] = own;
  }
}

// Splits any dim that is not in `except`, in the result and in every operand.
static void keep_dims(listing *self, uint32_t except) {
  for (int dim = 0; dim < self->node->shape.rank; dim++)
    if (!(except >> dim & 1)) add_uniform_way(self, dim, dim);
}

// Moving elements about commutes with combining them.
static void carry_partial(listing *self) {
  add_uniform_way(self, CINN_PARTIAL, CINN_PARTIAL)->combine = self->shardings[self->node->operands[0]->id].combine;
}

static void whole(listing *self) { (void)self; }

static void map(listing *self) {
  int rank = self->node->shape.rank;
  for (int dim = 0; dim < rank; dim++) align_operands(self, add_way(self, dim), 0, rank, dim);
}

static void linear(listing *self) {
  map(self);
  add_uniform_way(self, CINN_PARTIAL, CINN_PARTIAL)->pads = true;
}

// A float factor that may be infinite, or a divisor that may be 0, would turn parts of opposite signs into NaN. One
// that makes the parts larger could make them overflow.
static bool scales_safely(const cinn_node *node, const cinn_node *factor) {
  if (!cinn_is_float(node->type)) return true;
  if (factor->op != CINN_OP_LITERAL || !isnormal(factor->literal.real)) return false;
  return node->op == CINN_OP_MUL ? fabs(factor->literal.real) <= 1 : fabs(factor->literal.real) >= 1;
}

static void scale(listing *self) {
  const cinn_node *node = self->node;
  map(self);
  for (int i = 0; i < (node->op == CINN_OP_MUL ? 2 : 1); i++)
    if (scales_safely(node, node->operands[1 - i])) add_way(self, CINN_PARTIAL)->operands[i] = CINN_PARTIAL;
}

// Each rank finds its own extreme. To find a position, the ranks compare values, and the least position wins.
static void reduce(listing *self) {
  const cinn_node *node = self->node;
  bool finds = node->op == CINN_OP_ARGMIN || node->op == CINN_OP_ARGMAX;
  cinn_op combine = node->op == CINN_OP_SUM          ? CINN_OP_ADD
                    : node->op == CINN_OP_PRODUCT    ? CINN_OP_MUL
                    : node->op == CINN_OP_REDUCE_MAX ? CINN_OP_MAX
                                                     : CINN_OP_MIN;
  keep_dims(self, node->axes);
  for (int dim = 0; dim < node->shape.rank; dim++)
    if (node->axes >> dim & 1) add_uniform_way(self, CINN_PARTIAL, dim)->combine = combine;
  if (!finds && (combine == CINN_OP_ADD || cinn_type_bytes(node->type) >= 4))
    add_uniform_way(self, CINN_PARTIAL, CINN_PARTIAL)->combine = combine;
}

static void order(listing *self) { keep_dims(self, self->node->axes); }

static cinn_dim product_of(const listing *self, const cinn_shape *shape, int first, int end) {
  cinn_shape part = {.rank = end - first};
  for (int k = first; k < end; k++) part.dims[k - first] = shape->dims[k];
  return cinn_shape_elements(self->graph->dims, &part);
}

// Splitting a dim deals out the flat index in runs, whose length depends only on the product of the dims before it. So
// two splits hold the same elements just where those products are equal: a kept dim, or the first of a merge or split.
static void reshape(listing *self) {
  const cinn_shape *from = &self->node->operands[0]->shape, *to = &self->node->shape;
  for (int i = 0; i < from->rank; i++)
    for (int j = 0; j < to->rank && !is_one(self, from->dims[i]); j++) {
      if (is_one(self, to->dims[j])) continue;
      cinn_dim left = product_of(self, from, 0, i), right = product_of(self, to, 0, j);
      cinn_answer answer = cinn_dim_compare(self->graph->dims, left, CINN_EQUAL, right);
      if (answer == CINN_NO) continue;
      cinn_way *way = add_uniform_way(self, j, i);
      if (answer == CINN_YES || product_of(self, from, i, from->rank) == product_of(self, to, j, to->rank)) continue;
      way->left = left;
      way->right = right;
    }
  carry_partial(self);
}

static void permute(listing *self) {
  for (int dim = 0; dim < self->node->shape.rank; dim++) add_uniform_way(self, dim, self->node->permutation[dim]);
  carry_partial(self);
}

// An operand's dim may be 1 at some calls only.
static void broadcast(listing *self) {
  const cinn_shape *from = &self->node->operands[0]->shape, *to = &self->node->shape;
  for (int dim = 0; dim < to->rank; dim++) {
    cinn_way *way = add_way(self, dim);
    align_operands(self, way, 0, to->rank, dim);
    if (way->operands[0] < 0 || are_equal(self, from->dims[way->operands[0]], to->dims[dim])) continue;
    way->left = from->dims[way->operands[0]];
    way->right = to->dims[dim];
  }
}

static void slice(listing *self) {
  const cinn_node *node = self->node;
  int axis = node->slice.axis;
  bool is_whole = node->slice.step == 1 && cinn_dim_is(cinn_resolved(self->graph, node->slice.start), 0) &&
                  are_equal(self, node->shape.dims[axis], node->operands[0]->shape.dims[axis]);
  keep_dims(self, is_whole ? 0 : 1U << axis);
  carry_partial(self);
}

static void concat(listing *self) {
  keep_dims(self, 1U << self->node->axis);
  carry_partial(self);
}

// The dim, among `rank` broadcast ones, along which an index counts through all of `size`; or -1.
static int walked_dim(const listing *self, const cinn_node *index, cinn_dim size, int rank) {
  const cinn_node *iota = index->op == CINN_OP_RESHAPE ? index->operands[0] : index;
  if (iota->op != CINN_OP_IOTA || !are_equal(self, iota->shape.dims[0], size)) return -1;
  int found = -1;
  for (int k = 0; k < index->shape.rank; k++) {
    if (is_one(self, index->shape.dims[k])) continue;
    if (found >= 0) return -1;
    found = rank - index->shape.rank + k;
  }
  return found;
}

// Splits a dim of the indexed tensor together with the dim that walks it. The rank then counts for itself.
static void add_walk(listing *self, int dim, int index, int rank, bool gathers) {
  const cinn_node *node = self->node;
  int walked = walked_dim(self, node->operands[index], node->operands[0]->shape.dims[dim], rank);
  if (walked < 0) return;
  cinn_way *way = add_way(self, gathers ? walked : dim);
  align_operands(self, way, 1, rank, walked);
  way->operands[0] = dim;
  way->operands[index] = CINN_REPLICATED;
}

// In a split table each rank looks up what it has, and gives zeros for the rest. An f8 does not survive widening.
static void gather(listing *self) {
  const cinn_node *node = self->node;
  int rank = node->shape.rank;
  bool adds = !cinn_is_float(node->type) || cinn_type_bytes(node->type) > 1;
  for (int dim = 0; dim < rank; dim++) align_operands(self, add_way(self, dim), 1, rank, dim);
  for (int dim = 0; dim < node->operands[0]->shape.rank; dim++) {
    add_walk(self, dim, 1 + dim, rank, true);
    if (adds) add_way(self, CINN_PARTIAL)->operands[0] = dim;
  }
  add_way(self, CINN_PARTIAL)->operands[0] = CINN_PARTIAL;
}

// Each rank applies the updates that fall in its part. Split updates that add give a partial sum.
static void scatter(listing *self) {
  const cinn_node *node = self->node;
  int rank = node->operands[CINN_SCATTER_VALUE]->shape.rank;
  for (int dim = 0; dim < node->shape.rank; dim++) {
    add_walk(self, dim, CINN_SCATTER_INDICES + dim, rank, false);
    add_way(self, dim)->operands[CINN_SCATTER_BASE] = dim;
  }
  for (int dim = 0; node->scatter.combine == CINN_OP_ADD && dim < rank; dim++) {
    if (is_one(self, node->operands[CINN_SCATTER_VALUE]->shape.dims[dim])) continue;
    cinn_way *way = add_way(self, CINN_PARTIAL);
    align_operands(self, way, 1, rank, dim);
    way->operands[CINN_SCATTER_BASE] = CINN_PARTIAL;
    way->pads = true;
  }
}

// Of equally good ways the first is taken, so the right operand, which is usually the weights, stays put.
static void matmul(listing *self) {
  int rank = self->node->shape.rank, rows = rank - 2, columns = rank - 1;
  for (int dim = 0; dim < rows; dim++) align_operands(self, add_way(self, dim), 0, rank, dim);
  add_way(self, columns)->operands[1] = columns;
  add_uniform_way(self, CINN_PARTIAL, rows)->operands[0] = columns;
  add_way(self, rows)->operands[0] = rows;
}

cinn_ways cinn_ways_of(cinn_graph *graph, const cinn_node *node, const cinn_sharding *shardings) {
  static void (*const rules[])(listing *) = {
      [CINN_RULE_WHOLE] = whole,      [CINN_RULE_ASKED] = whole,     [CINN_RULE_MAP] = map,
      [CINN_RULE_LINEAR] = linear,    [CINN_RULE_SCALE] = scale,     [CINN_RULE_REDUCE] = reduce,
      [CINN_RULE_ORDER] = order,      [CINN_RULE_RESHAPE] = reshape, [CINN_RULE_PERMUTE] = permute,
      [CINN_RULE_SPREAD] = broadcast, [CINN_RULE_SLICE] = slice,     [CINN_RULE_CONCAT] = concat,
      [CINN_RULE_GATHER] = gather,    [CINN_RULE_SCATTER] = scatter, [CINN_RULE_MATMUL] = matmul};
  listing self = {graph, node, shardings, {0}};
  add_way(&self, CINN_REPLICATED);
  rules[cinn_ops[node->op].sharding](&self);
  return self.ways;
}
