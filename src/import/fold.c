#include "import/fold.h"

#include "base/arithmetic.h"
#include "ir/composite.h"
#include "ir/conditions.h"

#include <inttypes.h>

// In elements. The first is enough for any list of pads.
enum { LARGEST_FOLDED = 64, LARGEST_FORCED = 4096 };

static const cinn_known *operand_of(const cinn_folder *folder, const cinn_node *node, int k) {
  return folder->known.items[node->operands[k]->id];
}

static bool size_of(cinn_folder *folder, cinn_dim dim, int64_t *size) {
  cinn_element element = {.dim = dim};
  if (!cinn_fold_to_number(folder, CINN_TYPE_I64, &element)) return false;
  *size = element.number.integer;
  return true;
}

static void unravel(const cinn_known *known, int position, int64_t *index) {
  for (int axis = known->rank - 1; axis >= 0; axis--) {
    index[axis] = cinn_floor_mod(position, known->shape[axis]);
    position = (int)cinn_floor_div(position, known->shape[axis]);
  }
}

// `index` has `rank` axes, to which `known` broadcasts.
static cinn_element element_at(const cinn_known *known, const int64_t *index, int rank) {
  int64_t position = 0;
  for (int axis = 0; axis < known->rank; axis++)
    position = position * known->shape[axis] + (known->shape[axis] == 1 ? 0 : index[rank - known->rank + axis]);
  return known->elements[position];
}

static bool fold_reduction(cinn_folder *folder, const cinn_node *node, const int64_t *index, cinn_element *result) {
  if (node->op == CINN_OP_ARGMIN || node->op == CINN_OP_ARGMAX) return false;
  cinn_type type = node->type;
  cinn_op op = node->op == CINN_OP_SUM          ? CINN_OP_ADD
               : node->op == CINN_OP_PRODUCT    ? CINN_OP_MUL
               : node->op == CINN_OP_REDUCE_MIN ? CINN_OP_MIN
                                                : CINN_OP_MAX;
  cinn_element pair[2] = {{0}};
  pair[0].number = op == CINN_OP_MIN ? cinn_scalar_highest(type)
                   : op == CINN_OP_MAX
                       ? cinn_scalar_lowest(type)
                       : cinn_scalar_cast(CINN_TYPE_I64, type, (cinn_scalar){.integer = op == CINN_OP_MUL});
  const cinn_known *x = operand_of(folder, node, 0);
  cinn_known reduced = {.count = 1, .rank = x->rank};
  for (int axis = 0; axis < x->rank; axis++) {
    reduced.shape[axis] = node->axes >> axis & 1 ? x->shape[axis] : 1;
    reduced.count *= (int)reduced.shape[axis];
  }
  for (int position = 0; position < reduced.count; position++) {
    int64_t source[CINN_MAX_RANK] = {0};
    unravel(&reduced, position, source);
    for (int axis = 0; axis < x->rank; axis++) source[axis] += index[axis];
    cinn_element next = pair[1] = element_at(x, source, x->rank);
    if (position && !cinn_fold_element(folder, op, type, type, pair, &next)) return false;
    pair[0] = next;
  }
  *result = pair[0];
  return true;
}

static bool fold_gather(cinn_folder *folder, const cinn_node *node, const int64_t *index, cinn_element *result) {
  const cinn_known *x = operand_of(folder, node, 0);
  int64_t source[CINN_MAX_RANK] = {0};
  for (int axis = 0; axis < x->rank; axis++) {
    cinn_type type = node->operands[1 + axis]->type;
    cinn_element element = element_at(operand_of(folder, node, 1 + axis), index, node->shape.rank);
    if (!cinn_fold_to_number(folder, type, &element)) return false;
    int64_t at = element.number.integer, size = x->shape[axis];
    if (at >= size || at < (cinn_is_signed(type) ? -size : 0)) {
      if (!folder->reason) return false; // left for the call to report
      cinn_raise(folder->graph->context, CINN_BAD_INPUT, node->at,
                 "index %" PRId64 " is out of range for an axis of size %" PRId64, at, size);
    }
    source[axis] = at < 0 ? at + size : at;
  }
  *result = element_at(x, source, x->rank);
  return true;
}

static bool fold_movement(cinn_folder *folder, const cinn_node *node, int position, int64_t *index,
                          cinn_element *result) {
  const cinn_known *x = operand_of(folder, node, 0);
  int64_t source[CINN_MAX_RANK] = {0}, start = 0;
  switch (node->op) {
  case CINN_OP_GATHER: return fold_gather(folder, node, index, result);
  case CINN_OP_RESHAPE: *result = x->elements[position]; return true;
  case CINN_OP_BROADCAST: break;
  case CINN_OP_TRANSPOSE:
    for (int axis = 0; axis < x->rank; axis++) source[node->permutation[axis]] = index[axis];
    index = source;
    break;
  case CINN_OP_SLICE: {
    int axis = node->slice.axis;
    if (!size_of(folder, node->slice.start, &start)) return false;
    index[axis] = start + index[axis] * node->slice.step;
    CINN_ENSURE(folder->graph->context, index[axis] >= 0 && index[axis] < x->shape[axis]);
    break;
  }
  case CINN_OP_CONCAT:
    for (int k = 1; index[node->axis] >= x->shape[node->axis]; x = operand_of(folder, node, k++))
      index[node->axis] -= x->shape[node->axis];
    break;
  default: return false;
  }
  *result = element_at(x, index, node->shape.rank);
  return true;
}

static bool fold_position(cinn_folder *folder, const cinn_node *node, const cinn_known *known, int position) {
  cinn_element *result = &known->elements[position];
  switch (node->op) {
  case CINN_OP_CONSTANT: result->number = cinn_scalar_load(node->type, node->data, position); return true;
  case CINN_OP_LITERAL: result->number = node->literal; return true;
  case CINN_OP_IOTA: result->number.integer = position; return true;
  case CINN_OP_DIM:
    result->dim = cinn_dim_resolve(folder->graph->dims, node->dim);
    return !cinn_dim_is_constant(result->dim) || cinn_fold_to_number(folder, node->type, result);
  default: break;
  }
  int64_t index[CINN_MAX_RANK] = {0};
  unravel(known, position, index);
  if (cinn_op_has(node->op, CINN_OP_IS_MOVEMENT)) return fold_movement(folder, node, position, index, result);
  if (cinn_op_has(node->op, CINN_OP_IS_REDUCTION)) return fold_reduction(folder, node, index, result);
  if (!cinn_op_has(node->op, CINN_OP_IS_ELEMENTWISE)) return false;
  cinn_element operands[3] = {{0}};
  for (int k = 0; k < node->operand_count; k++)
    operands[k] = element_at(operand_of(folder, node, k), index, known->rank);
  return cinn_fold_element(folder, node->op, node->operands[0]->type, node->type, operands, result);
}

// Its operands have had their turn.
static const cinn_known *evaluate(cinn_folder *folder, const cinn_node *node) {
  if (node->op == CINN_OP_PARAMETER) {
    if (!folder->reason) return NULL;
    node = cinn_freeze_input(folder->graph, node->parameter, folder->reason);
  }
  for (int k = 0; k < node->operand_count; k++)
    if (!operand_of(folder, node, k)) return NULL;
  cinn_known known = {.count = 1, .rank = node->shape.rank};
  int64_t room = folder->reason ? LARGEST_FORCED : LARGEST_FOLDED;
  for (int axis = 0; axis < known.rank; axis++) {
    int64_t *size = &known.shape[axis];
    if (!size_of(folder, node->shape.dims[axis], size) || *size < 0 || *size > room) return NULL;
    room /= cinn_max(*size, 1);
    known.count *= (int)*size;
  }
  cinn_context *context = folder->graph->context;
  known.elements = CINN_ARRAY(context, cinn_element, known.count);
  for (int position = 0; position < known.count; position++)
    if (!fold_position(folder, node, &known, position)) return NULL;
  return cinn_copy(context, &known, 1, sizeof known);
}

// Nodes are folded in order and forced with a stack of their own, since chains can be far longer than C's stack.
const cinn_known *cinn_fold(cinn_folder *folder, cinn_node *node) {
  cinn_graph *graph = folder->graph;
  while (folder->known.count <= node->id)
    CINN_PUSH(graph->context, folder->known, evaluate(folder, graph->nodes.items[folder->known.count]));
  return folder->known.items[node->id];
}

const cinn_known *cinn_fold_forced(cinn_folder *folder, cinn_node *node, const char *reason) {
  cinn_graph *graph = folder->graph;
  CINN_VECTOR(cinn_node *) stack = {0};
  if (!cinn_fold(folder, node)) CINN_PUSH(graph->context, stack, node);
  folder->reason = reason;
  while (stack.count) {
    cinn_node *top = stack.items[stack.count - 1];
    int waiting = stack.count;
    for (int k = 0; k < top->operand_count; k++)
      if (!operand_of(folder, top, k)) CINN_PUSH(graph->context, stack, top->operands[k]);
    if (stack.count > waiting) continue;
    stack.count--;
    if (!folder->known.items[top->id] && !(folder->known.items[top->id] = evaluate(folder, top)))
      cinn_raise(graph->context, CINN_UNSUPPORTED, graph->at, "%s before the call, but that depends on data from %s",
                 reason, top->at.item ? top->at.item : cinn_ops[top->op].name);
  }
  folder->reason = NULL;
  return folder->known.items[node->id];
}

static cinn_node *scalar_node(cinn_graph *graph, cinn_type type, cinn_element element) {
  return element.dim ? cinn_dim_as(graph, element.dim, type) : cinn_literal(graph, type, element.number);
}

cinn_node *cinn_fold_to_node(cinn_folder *folder, cinn_node *node) {
  cinn_graph *graph = folder->graph;
  const cinn_known *known = cinn_fold(folder, node);
  if (!known || !known->count || node->op == CINN_OP_LITERAL || node->op == CINN_OP_DIM || node->op == CINN_OP_IOTA)
    return node;
  const cinn_element *elements = known->elements;
  bool uniform = true, symbolic = false;
  for (int i = 0; i < known->count; i++) {
    uniform &= elements[i].dim == elements[0].dim && elements[i].number.integer == elements[0].number.integer;
    symbolic |= elements[i].dim != NULL;
  }
  if (uniform) {
    cinn_node *scalar = scalar_node(graph, node->type, elements[0]);
    return known->rank ? cinn_broadcast(graph, scalar, &node->shape) : scalar;
  }
  if (node->op == CINN_OP_CONSTANT || (symbolic && known->count > 2 * CINN_MAX_RANK)) return node;
  if (!symbolic) {
    void *data = cinn_alloc(graph->context, known->count, cinn_type_bytes(node->type));
    for (int i = 0; i < known->count; i++) cinn_scalar_store(node->type, data, i, elements[i].number);
    return cinn_constant(graph, node->type, known->rank, known->shape, data);
  }
  cinn_node *parts[2 * CINN_MAX_RANK];
  for (int i = 0; i < known->count; i++) parts[i] = scalar_node(graph, node->type, elements[i]);
  return cinn_reshape(graph, cinn_stack(graph, parts, known->count, 0), &node->shape);
}
