// The second shape inference: plain integers, sharing no code with the symbolic one that it checks.
#include "ir/reference_internal.h"

#include "base/arithmetic.h"

#include <inttypes.h>
#include <string.h>

typedef struct inference {
  cinn_context *context;
  const int64_t *values;
  const cinn_argument *shapes;
  const cinn_node *node;
} inference;

int64_t cinn_concrete_dim(cinn_context *context, const cinn_node *node, cinn_dim dim, const int64_t *values) {
  int64_t value = 0;
  if (!cinn_dim_evaluate(dim, values, &value))
    cinn_raise(context, CINN_BAD_INPUT, node->at, "the size %s overflows 64 bits", cinn_dim_text(context, dim));
  return value;
}

static const char *shape_text(cinn_context *context, const cinn_argument *shape) {
  cinn_text text = {0};
  cinn_append(context, &text, "%s[", cinn_type_name(shape->type));
  for (int k = 0; k < shape->rank; k++) cinn_append(context, &text, "%s%" PRId64, k ? ", " : "", shape->shape[k]);
  cinn_append(context, &text, "]");
  return cinn_text_chars(&text);
}

// The call passed the graph's conditions, so these can only be faults in the graph.
static void expect_fit(const inference *self, bool fits, const cinn_argument *a, const cinn_argument *b) {
  if (!fits)
    cinn_raise(self->context, CINN_INTERNAL_ERROR, self->node->at, "internal error: %s cannot relate %s to %s",
               cinn_ops[self->node->op].name, shape_text(self->context, a), shape_text(self->context, b));
}

static const cinn_argument *operand(const inference *self, int index) {
  return &self->shapes[self->node->operands[index]->id];
}

static cinn_argument stated_shape(const inference *self) {
  const cinn_node *node = self->node;
  cinn_argument result = {.type = node->type, .rank = node->shape.rank};
  for (int k = 0; k < result.rank; k++)
    result.shape[k] = cinn_concrete_dim(self->context, node, node->shape.dims[k], self->values);
  return result;
}

static int64_t elements(const inference *self, const cinn_argument *shape) {
  int64_t product = 1;
  bool fits = true, empty = false;
  for (int k = 0; k < shape->rank; k++) {
    expect_fit(self, shape->shape[k] >= 0, shape, shape);
    empty |= shape->shape[k] == 0;
    fits &= cinn_checked_mul(product, cinn_max(shape->shape[k], 1), &product);
  }
  if (!fits || product > INT64_MAX / (int64_t)sizeof(cinn_scalar))
    cinn_raise(self->context, CINN_BAD_INPUT, self->node->at, "%s is too large", shape_text(self->context, shape));
  return empty ? 0 : product;
}

static cinn_argument broadcast_operands(const inference *self, int first) {
  cinn_argument result = {.type = self->node->type};
  for (int i = first; i < self->node->operand_count; i++)
    result.rank = (int)cinn_max(result.rank, operand(self, i)->rank);
  for (int k = 0; k < result.rank; k++) result.shape[k] = 1;
  for (int i = first; i < self->node->operand_count; i++) {
    const cinn_argument *x = operand(self, i);
    for (int k = 0; k < x->rank; k++) {
      int64_t *size = &result.shape[result.rank - x->rank + k];
      expect_fit(self, x->shape[k] == 1 || *size == 1 || *size == x->shape[k], x, &result);
      if (x->shape[k] != 1) *size = x->shape[k];
    }
  }
  return result;
}

static cinn_argument stretched(const inference *self) {
  const cinn_argument *x = operand(self, 0);
  cinn_argument result = stated_shape(self);
  bool fits = x->rank <= result.rank;
  for (int k = 0; fits && k < x->rank; k++)
    fits = x->shape[k] == 1 || x->shape[k] == result.shape[result.rank - x->rank + k];
  expect_fit(self, fits, x, &result);
  return result;
}

static cinn_argument sliced(const inference *self) {
  const cinn_node *node = self->node;
  cinn_argument result = *operand(self, 0);
  int axis = node->slice.axis;
  int64_t size = result.shape[axis], length = stated_shape(self).shape[axis];
  int64_t start = cinn_concrete_dim(self->context, node, node->slice.start, self->values);
  __int128 last = start + (__int128)node->slice.step * (length - 1);
  result.shape[axis] = length;
  expect_fit(self, length == 0 || (start >= 0 && start < size && last >= 0 && last < size), operand(self, 0), &result);
  return result;
}

static cinn_argument joined(const inference *self) {
  cinn_argument result = *operand(self, 0);
  for (int i = 1; i < self->node->operand_count; i++) {
    const cinn_argument *part = operand(self, i);
    bool fits = part->rank == result.rank;
    for (int k = 0; fits && k < result.rank; k++)
      fits = k == self->node->axis ? cinn_checked_add(result.shape[k], part->shape[k], &result.shape[k])
                                   : part->shape[k] == result.shape[k];
    expect_fit(self, fits, part, &result);
  }
  return result;
}

static cinn_argument multiplied(const inference *self) {
  const cinn_argument *a = operand(self, 0), *b = operand(self, 1);
  int rank = a->rank;
  cinn_argument result = *b;
  bool fits = rank >= 2 && b->rank == rank && a->shape[rank - 1] == b->shape[rank - 2];
  for (int k = 0; fits && k < rank - 2; k++) {
    fits = a->shape[k] == 1 || b->shape[k] == 1 || a->shape[k] == b->shape[k];
    if (a->shape[k] != 1) result.shape[k] = a->shape[k];
  }
  expect_fit(self, fits, a, b);
  result.shape[rank - 2] = a->shape[rank - 2];
  return result;
}

static cinn_argument infer(const inference *self, const cinn_sample *call) {
  const cinn_node *node = self->node;
  if (node->op == CINN_OP_PARAMETER) return call->arguments[node->parameter];
  if (node->op == CINN_OP_LITERAL || node->op == CINN_OP_DIM) return (cinn_argument){0};
  if (node->operand_count == 0 || node->op == CINN_OP_CONTROL || node->op == CINN_OP_RESULT) return stated_shape(self);
  if (cinn_op_has(node->op, CINN_OP_IS_ELEMENTWISE)) return broadcast_operands(self, 0);
  const cinn_argument *x = operand(self, 0);
  cinn_argument result = *x;
  if (cinn_op_has(node->op, CINN_OP_IS_ORDERED)) return result;
  switch (node->op) {
  case CINN_OP_BROADCAST: return stretched(self);
  case CINN_OP_SLICE: return sliced(self);
  case CINN_OP_CONCAT: return joined(self);
  case CINN_OP_GATHER: return broadcast_operands(self, 1);
  case CINN_OP_SCATTER: broadcast_operands(self, 1); return result;
  case CINN_OP_MATMUL: return multiplied(self);
  case CINN_OP_SHARD:
  case CINN_OP_BREAK: return result;
  case CINN_OP_RESHAPE:
    result = stated_shape(self);
    expect_fit(self, elements(self, x) == elements(self, &result), x, &result);
    return result;
  case CINN_OP_TRANSPOSE:
    for (int k = 0; k < x->rank; k++) result.shape[k] = x->shape[node->permutation[k]];
    return result;
  default:
    CINN_ENSURE(self->context, cinn_op_has(node->op, CINN_OP_IS_REDUCTION));
    for (int k = 0; k < x->rank; k++)
      if (node->axes >> k & 1) result.shape[k] = 1;
    return result;
  }
}

cinn_argument *cinn_concrete_shapes(cinn_context *context, const cinn_graph *graph, const cinn_sample *call,
                                    const int64_t *values, bool cross_check) {
  cinn_argument *shapes = CINN_ARRAY(context, cinn_argument, graph->nodes.count);
  for (int i = 0; i < graph->nodes.count; i++) {
    inference self = {context, values, shapes, graph->nodes.items[i]};
    cinn_argument *shape = &shapes[i];
    *shape = infer(&self, call);
    shape->type = self.node->type;
    shape->data = NULL;
    elements(&self, shape);
    if (!cross_check) continue;
    cinn_argument stated = stated_shape(&self);
    if (stated.rank != shape->rank || memcmp(stated.shape, shape->shape, (size_t)stated.rank * sizeof(int64_t)) != 0)
      cinn_raise(context, CINN_INTERNAL_ERROR, self.node->at,
                 "internal error: %s has the symbolic shape %s here, but its operands give %s",
                 cinn_ops[self.node->op].name, shape_text(context, &stated), shape_text(context, shape));
  }
  return shapes;
}
