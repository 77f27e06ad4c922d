// Evaluating a group's nodes at symbolic positions.
#include "lower/fuse/chain.h"
#include "lower/fuse/evaluation.h"

#include <string.h>

static cinn_domain domain_of_product(const cinn_node *product) {
  cinn_domain domain = {.shape = product->shape, .loop_count = 3};
  int rows = domain.shape.rank - 2;
  for (int axis = 0; axis < rows; axis++)
    domain.loop_of[axis] = cinn_dim_is(product->operands[1]->shape.dims[axis], 1) ? CINN_LOOP_OUTER : CINN_LOOP_BATCH;
  domain.loop_of[rows] = CINN_LOOP_OUTER;
  return domain;
}

cinn_domain cinn_domain_of(const cinn_node *leader) {
  if (cinn_is_tiled_product(leader)) return domain_of_product(leader);
  if (!cinn_is_reduction(leader) && !cinn_is_ordered(leader))
    return (cinn_domain){.shape = *cinn_walked_shape(leader), .loop_count = 1};
  cinn_domain domain = {.shape = leader->operands[0]->shape, .loop_count = 2};
  for (int axis = 0; axis < domain.shape.rank; axis++)
    domain.loop_of[axis] = leader->axes >> axis & 1 ? CINN_LOOP_INNER : CINN_LOOP_OUTER;
  return domain;
}

static cinn_dim extent_of(cinn_dims *dims, const cinn_domain *domain, int loop) {
  cinn_shape axes = {0};
  for (int axis = 0; axis < domain->shape.rank; axis++)
    if (domain->loop_of[axis] == loop) axes.dims[axes.rank++] = domain->shape.dims[axis];
  return cinn_shape_elements(dims, &axes);
}

cinn_position cinn_step_position(const cinn_body *body, const cinn_domain *domain) {
  cinn_dims *dims = body->lowering->dims;
  cinn_position at = {0};
  for (int loop = 0; loop < domain->loop_count; loop++) {
    uint32_t axes = 0;
    for (int axis = 0; axis < domain->shape.rank; axis++) axes |= (uint32_t)(domain->loop_of[axis] == loop) << axis;
    cinn_position_unflatten(dims, &at, &domain->shape, axes, body->indices[loop]);
  }
  at.flat = cinn_position_flat(dims, &at, &domain->shape);
  return at;
}

static cinn_value *evaluate_operand(cinn_evaluation *self, const cinn_node *node, int operand, const cinn_position *at,
                                    cinn_value *when) {
  const cinn_node *source = node->operands[operand];
  return cinn_evaluate_at(self, source,
                          cinn_position_broadcast(self->dims, at, cinn_walked_shape(node), &source->shape), when);
}

static bool implies(const cinn_value *mask, const cinn_value *condition) {
  return mask == condition || (mask && cinn_value_is(mask, CINN_VALUE_OP, CINN_OP_AND) &&
                               (implies(mask->operands[0], condition) || implies(mask->operands[1], condition)));
}

static bool is_zero(const cinn_value *value) { return value->kind == CINN_VALUE_LITERAL && !value->literal.integer; }

// A masked load gives 0, so padding with zeros needs no select.
static cinn_value *join_parts(cinn_body *body, cinn_value *in_later, cinn_value *later, const cinn_value *in_earlier,
                              cinn_value *earlier) {
  if (is_zero(earlier) && later->kind == CINN_VALUE_LOAD && implies(later->operands[0], in_later)) return later;
  if (is_zero(later) && earlier->kind == CINN_VALUE_LOAD && implies(earlier->operands[0], in_earlier)) return earlier;
  return cinn_value_select(body, in_later, later, earlier);
}

static cinn_value *evaluate_concat(cinn_evaluation *self, const cinn_node *node, const cinn_position *at,
                                   cinn_value *when) {
  cinn_body *body = self->body;
  cinn_value *result = NULL, *in_later_part = NULL;
  bool is_stack = true; // every part is then in range, and neighbours may share their loads
  for (int i = 0; i < node->operand_count; i++) is_stack &= cinn_dim_is(node->operands[i]->shape.dims[node->axis], 1);
  is_stack &= node->operand_count == 2 && node->axis == node->shape.rank - 1;
  for (int i = node->operand_count - 1; i >= 0; i--) {
    const cinn_node *part = node->operands[i];
    if (cinn_dim_is(part->shape.dims[node->axis], 0)) continue;
    cinn_dim start = cinn_dim_constant(self->dims, 0);
    for (int k = 0; k < i; k++) start = cinn_dim_add(self->dims, start, node->operands[k]->shape.dims[node->axis]);
    cinn_position inside = *at;
    inside.flat = NULL;
    inside.axes[node->axis] = cinn_dim_sub(self->dims, at->axes[node->axis], start);
    cinn_value *reached = cinn_dim_is(start, 0) ? NULL : cinn_value_holds(body, inside.axes[node->axis]);
    if (reached && reached->kind == CINN_VALUE_LITERAL && !reached->literal.integer) continue;
    cinn_value *not_past = in_later_part ? cinn_value_op(body, CINN_OP_NOT, in_later_part, NULL, true) : NULL;
    cinn_value *value = cinn_evaluate_at(
        self, part, inside, is_stack ? when : cinn_value_both(body, cinn_value_both(body, when, reached), not_past));
    result = result ? join_parts(body, in_later_part, result, not_past, value) : value;
    if (!reached || reached->kind == CINN_VALUE_LITERAL) break;
    reached->boundary = true;
    in_later_part = reached;
  }
  return result ? result : cinn_value_literal(body, node->type, (cinn_scalar){0}); // no element to ask for
}

static cinn_value *only_with_steps(cinn_evaluation *self, cinn_value *when) {
  cinn_body *body = self->body;
  cinn_dim last_step = cinn_dim_offset(self->dims, body->extents[CINN_LOOP_INNER], -1);
  return cinn_value_both(body, when, cinn_value_holds(body, last_step));
}

// Turns an index that is data into a coordinate, and narrows `when` to where it is in range.
static cinn_dim checked_place(cinn_evaluation *self, const cinn_node *gather, cinn_value *index, cinn_dim size,
                              cinn_value **when) {
  cinn_body *body = self->body;
  bool is_signed = cinn_is_signed(index->type);
  index = cinn_value_cast(body, index, CINN_TYPE_I64);
  cinn_dim zero = cinn_dim_constant(self->dims, 0), known = cinn_value_as_dim(body, index);
  if (known && cinn_dim_holds(self->dims, zero, CINN_AT_MOST, known) &&
      cinn_dim_holds(self->dims, known, CINN_LESS, size))
    return known;
  // As for a load: see needs_a_step. An index that is read once for each row is valid even where rows are empty.
  if (self->per_step && !(index->loops & CINN_IN_INNER) && (known || !index->loops || self->lost_step))
    *when = only_with_steps(self, *when);
  cinn_value *lowest = cinn_value_index(body, is_signed ? cinn_dim_scale(self->dims, size, -1) : zero);
  cinn_value *in_range =
      cinn_value_op(body, CINN_OP_AND, cinn_value_op(body, CINN_OP_LESS_EQUAL, lowest, index, true),
                    cinn_value_op(body, CINN_OP_LESS, index, cinn_value_index(body, size), true), true);
  if (cinn_value_range(index).low >= 0 && cinn_value_range(index).high < cinn_dim_range(size).low)
    in_range = cinn_value_literal(body, CINN_TYPE_BOOL, (cinn_scalar){.integer = 1});
  cinn_value *place = cinn_value_make(body, (cinn_value){CINN_VALUE_PLACE, .type = CINN_TYPE_I64, .dim = size,
                                                         .node = gather, .operands = {index, in_range, *when}});
  if (!place->symbol) {
    place->symbol = cinn_dim_index(self->dims, "place", size, place->loops | CINN_IN_DATA);
    cinn_dim_as_atom(place->symbol)->owner = place;
    CINN_PUSH(self->context, body->checks, place);
  }
  // Element 0 stands in for a bad index, so loads need a mask only where the axis may be empty.
  *when = cinn_value_both(body, *when, cinn_value_holds(body, cinn_dim_offset(self->dims, size, -1)));
  return place->symbol;
}

static cinn_value *evaluate_gather(cinn_evaluation *self, const cinn_node *node, const cinn_position *at,
                                   cinn_value *when) {
  const cinn_node *source = node->operands[0];
  cinn_position from = {.repeated = true};
  cinn_value *allowed = when;
  for (int axis = 0; axis < source->shape.rank; axis++) {
    cinn_value *index = evaluate_operand(self, node, axis + 1, at, when);
    cinn_dim trusted = node->gather == CINN_GATHER_ANY ? NULL : cinn_value_as_dim(self->body, index);
    from.axes[axis] = trusted ? trusted : checked_place(self, node, index, source->shape.dims[axis], &allowed);
  }
  return cinn_evaluate_at(self, source, from, allowed);
}

cinn_dim cinn_offset_in(cinn_evaluation *self, const cinn_node *node, const cinn_position *at) {
  const cinn_buffer *buffer = self->info[node->id].buffer;
  if (!buffer || !buffer->strides) return cinn_position_flat(self->dims, at, &node->shape);
  cinn_dim offset = cinn_dim_constant(self->dims, 0);
  for (int axis = 0; axis < node->shape.rank; axis++)
    if (!cinn_dim_is(node->shape.dims[axis], 1))
      offset = cinn_dim_add(self->dims, offset, cinn_dim_mul(self->dims, at->axes[axis], buffer->strides[axis]));
  return offset;
}

static bool is_member(const cinn_evaluation *self, const cinn_node *node) {
  CINN_EACH (member, self->body->group->members)
    if (*member == node) return true;
  return false;
}

cinn_value *cinn_fail_at(cinn_evaluation *self, const cinn_node *node) {
  self->failed = true;
  return cinn_value_literal(self->body, node->type, (cinn_scalar){0});
}

// A load that nothing uses puts this group after the one that writes the node.
static cinn_value *mark_as_read(cinn_evaluation *self, const cinn_node *node, cinn_op reader) {
  return cinn_value_make(self->body, (cinn_value){CINN_VALUE_LOAD, reader, node->type, .node = node,
                                                  .dim = cinn_dim_constant(self->dims, 0)});
}

static cinn_value *evaluate_scatter(cinn_evaluation *self, const cinn_node *node, const cinn_position *at) {
  cinn_body *body = self->body;
  const cinn_node *base = node->operands[CINN_SCATTER_BASE];
  if (!is_member(self, base)) mark_as_read(self, base, CINN_OP_SCATTER);
  cinn_value *wanted = cinn_value_both(body, NULL, evaluate_operand(self, node, CINN_SCATTER_MASK, at, NULL));
  cinn_value *allowed = wanted;
  cinn_position to = {0};
  for (int axis = 0; axis < node->shape.rank; axis++) {
    cinn_value *index = evaluate_operand(self, node, CINN_SCATTER_INDICES + axis, at, NULL), *checked = wanted;
    to.axes[axis] = checked_place(self, node, index, node->shape.dims[axis], &checked);
    const cinn_atom *place = cinn_dim_as_atom(to.axes[axis]);
    if (place && place->owner && place->kind == CINN_ATOM_INDEX)
      allowed = cinn_value_both(body, allowed, ((cinn_value *)place->owner)->operands[1]);
  }
  cinn_value *x = evaluate_operand(self, node, CINN_SCATTER_VALUE, at, NULL);
  cinn_value *update = cinn_value_make(body, (cinn_value){CINN_VALUE_UPDATE,
                                                          node->scatter.combine,
                                                          x->type,
                                                          {x, allowed},
                                                          cinn_offset_in(self, node, &to),
                                                          .node = node});
  update->axes = cinn_copy(self->context, to.axes, (size_t)node->shape.rank, sizeof(cinn_dim));
  return update;
}

// Whether the reduced axes are the last, and so are a product's columns if they have as many elements.
static bool reduces_last_axes(const cinn_node *node) {
  bool reduces = false, are_last = true;
  for (int axis = 0; axis < node->shape.rank; axis++) {
    if (cinn_dim_is(node->operands[0]->shape.dims[axis], 1)) continue;
    are_last &= !reduces || (node->axes >> axis & 1);
    reduces = node->axes >> axis & 1;
  }
  return are_last;
}

static cinn_value *evaluate_reduction(cinn_evaluation *self, const cinn_node *node) {
  cinn_body *body = self->body;
  cinn_domain domain = cinn_domain_of(node);
  bool in_tiles = cinn_is_tiled_product(body->group->leader);
  if ((in_tiles ? !reduces_last_axes(node) : body->domain.loop_count != 2) ||
      extent_of(self->dims, &domain, CINN_LOOP_INNER) != body->extents[CINN_LOOP_INNER])
    return cinn_fail_at(self, node);
  self->per_step = true;
  cinn_position at = cinn_step_position(self->body, in_tiles ? &body->domain : &domain);
  if (in_tiles) at = cinn_position_reshape(self->dims, &at, &body->domain.shape, &domain.shape);
  cinn_value *x = cinn_evaluate_at(self, node->operands[0], at, NULL);
  x = cinn_value_cast(body, x, cinn_compute_type(x->type));
  cinn_value_kind kind = cinn_is_ordered(node) ? CINN_VALUE_ORDERED : CINN_VALUE_REDUCE;
  cinn_value *weight = node->operand_count > 1 ? cinn_value_weight(body, x->type) : NULL;
  cinn_value *value =
      cinn_value_make(body, (cinn_value){kind, node->op, cinn_compute_type(node->type), .operands = {x, weight}});
  value->source = node;
  if (node->operand_count == 1) return value;
  cinn_value *count = cinn_evaluate_at(self, node->operands[1], (cinn_position){.repeated = true}, NULL);
  if (weight) count = cinn_value_op(body, CINN_OP_MUL, count, weight, true);
  return cinn_value_op(body, CINN_OP_DIV, value, count, true);
}

// Two chains, which halves the wait for each step.
static cinn_value *unroll_reduction(cinn_evaluation *self, const cinn_node *node, cinn_position at) {
  cinn_body *body = self->body;
  cinn_domain domain = cinn_domain_of(node);
  cinn_op op = cinn_combining_op(node->op);
  cinn_value *chains[2] = {0}, model = {CINN_VALUE_OP, op, .type = cinn_compute_type(node->type)};
  model.approximate = op == CINN_OP_ADD && !body->lowering->plan->options.exact;
  at.flat = NULL;
  for (int64_t term = 0; term < extent_of(self->dims, &domain, CINN_LOOP_INNER)->constant; term++) {
    cinn_position_unflatten(self->dims, &at, &domain.shape, node->axes, cinn_dim_constant(self->dims, term));
    model.operands[0] = chains[term % 2];
    model.operands[1] = cinn_value_cast(body, cinn_evaluate_at(self, node->operands[0], at, NULL), model.type);
    chains[term % 2] = term < 2 ? model.operands[1] : cinn_value_make(body, model);
  }
  memcpy(model.operands, chains, sizeof chains);
  cinn_value *total = cinn_value_make(body, model);
  if (node->operand_count == 1) return total;
  return cinn_value_op(body, CINN_OP_DIV, total,
                       cinn_evaluate_at(self, node->operands[1], (cinn_position){.repeated = true}, NULL), true);
}

// As quantised weights need none, on their way to 16 bits.
static bool needs_no_rounding(const cinn_value *x, cinn_type type) {
  enum { LARGEST_EXACT = 256 };
  if (type != CINN_TYPE_F16 && type != CINN_TYPE_BF16) return false;
  return cinn_is_integer(x->type) && cinn_value_range(x).low >= -LARGEST_EXACT &&
         cinn_value_range(x).high <= LARGEST_EXACT;
}

static cinn_value *evaluate_elementwise(cinn_evaluation *self, const cinn_node *node, const cinn_position *at,
                                        cinn_value *when) {
  cinn_body *body = self->body;
  cinn_value *x[3] = {evaluate_operand(self, node, 0, at, when)};
  for (int i = 1; i < node->operand_count; i++) x[i] = evaluate_operand(self, node, i, at, when);
  if (node->op == CINN_OP_SELECT) return cinn_value_select(body, x[0], x[1], x[2]);
  if (node->type == CINN_TYPE_U4) return x[0]; // it has been loaded as that
  if (node->op == CINN_OP_CAST)
    return cinn_value_cast(body, x[0], needs_no_rounding(x[0], node->type) ? CINN_TYPE_F32 : node->type);
  if (node->op != CINN_OP_BITCAST) return cinn_value_op(body, node->op, x[0], x[1], self->info[node->id].precise);
  cinn_value *bits = cinn_value_cast(body, x[0], node->operands[0]->type);
  return cinn_value_make(body, (cinn_value){CINN_VALUE_OP, CINN_OP_BITCAST, node->type, .operands = {bits}});
}

static void visit(cinn_evaluation *self, const cinn_node *node) {
  if (cinn_map_get(&self->visited, &node->id, sizeof node->id)) return;
  cinn_map_put(self->context, &self->visited, &node->id, sizeof node->id, self);
  CINN_PUSH(self->context, self->body->visited, node);
}

static void note_read(cinn_evaluation *self, cinn_node_list *reads, const cinn_node *node) {
  self->failed |= is_member(self, node);
  CINN_PUSH(self->context, *reads, node);
  mark_as_read(self, node, CINN_OP_MATMUL);
  visit(self, node);
}

// For packed weights there is no body.
static void note_operand(cinn_evaluation *self, cinn_node_list *reads, const cinn_body *operand,
                         const cinn_node *node) {
  if (!operand) {
    note_read(self, reads, node);
    return;
  }
  CINN_EACH (value, operand->values)
    if ((*value)->kind == CINN_VALUE_LOAD) note_read(self, reads, (*value)->node);
  CINN_EACH (other, operand->visited) visit(self, *other);
  for (int i = 0; operand->chain && i < 2 * operand->chain->link_count; i++)
    note_operand(self, reads, operand->chain->links[i / 2].operands[i % 2], node);
}

static cinn_value *evaluate_product(cinn_evaluation *self, const cinn_node *node) {
  cinn_node_list reads = {0};
  for (int side = 0; side < 2; side++)
    note_operand(self, &reads, self->info[node->id].operands[side], node->operands[side]);
  cinn_value *sum = cinn_value_make(
      self->body, (cinn_value){CINN_VALUE_PRODUCT, .type = cinn_compute_type(node->type), .node = node});
  CINN_EACH (read, reads) CINN_PUSH(self->context, sum->inputs, mark_as_read(self, *read, CINN_OP_MATMUL));
  return cinn_value_cast(self->body, sum, node->type);
}

static cinn_value *evaluate_op(cinn_evaluation *self, const cinn_node *node, cinn_position at, cinn_value *when) {
  cinn_dims *dims = self->dims;
  if (self->body->chain && (node->op == CINN_OP_MATMUL || cinn_is_reduction(node))) {
    if (when) return cinn_fail_at(self, node);
    return node->op == CINN_OP_MATMUL ? cinn_evaluate_link(self, node, &at) : cinn_evaluate_running(self, node, at);
  }
  switch (node->op) {
  case CINN_OP_LITERAL: return cinn_value_literal(self->body, node->type, node->literal);
  case CINN_OP_DIM: return cinn_value_index(self->body, node->dim);
  case CINN_OP_IOTA: return cinn_value_index(self->body, at.axes[0]);
  case CINN_OP_BREAK:
  case CINN_OP_BROADCAST: return evaluate_operand(self, node, 0, &at, when);
  case CINN_OP_RESHAPE:
    return cinn_evaluate_at(self, node->operands[0],
                            cinn_position_reshape(dims, &at, &node->shape, &node->operands[0]->shape), when);
  case CINN_OP_TRANSPOSE: {
    cinn_position from = {.repeated = at.repeated};
    for (int axis = 0; axis < node->shape.rank; axis++) from.axes[node->permutation[axis]] = at.axes[axis];
    return cinn_evaluate_at(self, node->operands[0], from, when);
  }
  case CINN_OP_SLICE:
    at.axes[node->slice.axis] =
        cinn_dim_add(dims, node->slice.start, cinn_dim_scale(dims, at.axes[node->slice.axis], node->slice.step));
    at.flat = NULL;
    return cinn_evaluate_at(self, node->operands[0], at, when);
  case CINN_OP_MATMUL: return evaluate_product(self, node);
  case CINN_OP_WORDS: return cinn_evaluate_words(self, node, at, when);
  case CINN_OP_CONCAT: return evaluate_concat(self, node, &at, when);
  case CINN_OP_GATHER: return evaluate_gather(self, node, &at, when);
  case CINN_OP_SCATTER: return evaluate_scatter(self, node, &at);
  default:
    if (cinn_is_reduction(node) && self->body->domain.unrolls) return unroll_reduction(self, node, at);
    if (cinn_is_reduction(node) || cinn_is_ordered(node)) return evaluate_reduction(self, node);
    if (cinn_op_has(node->op, CINN_OP_IS_ELEMENTWISE)) return evaluate_elementwise(self, node, &at, when);
    cinn_raise(self->context, CINN_UNSUPPORTED, node->at, "%s cannot be compiled", cinn_ops[node->op].name);
  }
}

static cinn_value *compute(cinn_evaluation *self, const cinn_node *node, cinn_position at, cinn_value *when) {
  cinn_value *value = evaluate_op(self, node, at, when);
  if (node->op == CINN_OP_AND || node->op == CINN_OP_CONCAT) value = cinn_value_as_nibble(self->body, value);
  if (self->body->lowering->plan->options.exact && node->op != CINN_OP_LITERAL && node->op != CINN_OP_SCATTER &&
      !cinn_op_has(node->op, CINN_OP_IS_MOVEMENT))
    value = cinn_value_cast(self->body, value, node->type);
  if (!value->name) value->name = node->name;
  visit(self, node);
  return value;
}

// A position is in range only if its row has a step, yet it may have been simplified until it names none. Its load is
// then made ahead of the row's loop, even of an empty one.
static bool needs_a_step(cinn_evaluation *self, const cinn_node *node, const cinn_position *at, cinn_dim offset) {
  if (!self->per_step || (offset->loops & CINN_IN_INNER)) return false;
  for (int axis = 0; axis < node->shape.rank; axis++)
    if (!cinn_dim_holds(self->dims, cinn_dim_constant(self->dims, 0), CINN_AT_MOST, at->axes[axis]) ||
        !cinn_dim_holds(self->dims, at->axes[axis], CINN_LESS, node->shape.dims[axis]))
      return true;
  return false;
}

cinn_value *cinn_load_at(cinn_evaluation *self, const cinn_node *node, cinn_type type, cinn_dim offset,
                         bool is_repeated, cinn_value *when) {
  if (is_member(self, node)) return cinn_value_cast(self->body, cinn_fail_at(self, node), type);
  cinn_value *value = cinn_value_make(
      self->body, (cinn_value){CINN_VALUE_LOAD, .type = type, .operands = {when}, .dim = offset, .node = node});
  value->streamed |= !is_repeated && (offset->loops & CINN_IN_INNER);
  visit(self, node);
  return value;
}

static cinn_value *load(cinn_evaluation *self, const cinn_node *node, const cinn_position *at, cinn_value *when) {
  cinn_body *body = self->body;
  cinn_dim offset = cinn_offset_in(self, node, at), elements = cinn_shape_elements(self->dims, &node->shape);
  if (cinn_dim_is(elements, 0)) return cinn_value_literal(body, node->type, (cinn_scalar){0}); // never reached
  if (needs_a_step(self, node, at, offset)) {
    when = only_with_steps(self, when);
    self->lost_step = true;
  }
  if (cinn_dim_is(offset, 0) && cinn_dim_range(elements).low > 0) when = NULL;
  cinn_value *value =
      cinn_load_at(self, node, cinn_is_nibble(node->type) ? CINN_TYPE_U4 : node->type, offset, at->repeated, when);
  if (!value->axes) value->axes = cinn_copy(self->context, at->axes, (size_t)node->shape.rank, sizeof(cinn_dim));
  return value;
}

// A row of tiles is never held whole. Its element at a column that is data is the largest of those in that column.
static cinn_value *pick_from_row(cinn_evaluation *self, const cinn_result *result, cinn_dim offset) {
  cinn_body *body = self->body;
  cinn_dim gap = cinn_dim_sub(self->dims, offset, result->offset);
  const cinn_atom *column = cinn_dim_as_atom(cinn_dim_add(self->dims, gap, body->indices[CINN_LOOP_INNER]));
  if (!cinn_is_tiled_product(body->group->leader) || result->per_row || self->per_step || !column ||
      column->kind != CINN_ATOM_INDEX || !column->owner || column->left != body->extents[CINN_LOOP_INNER] ||
      (column->loops & CINN_IN_INNER))
    return NULL;
  cinn_value *x = cinn_value_cast(body, result->value, cinn_compute_type(result->value->type));
  cinn_value *is_there =
      cinn_value_both(body, cinn_value_holds(body, gap), cinn_value_holds(body, cinn_dim_scale(self->dims, gap, -1)));
  x = cinn_value_select(body, is_there, x, cinn_value_literal(body, x->type, cinn_scalar_lowest(x->type)));
  return cinn_value_make(body, (cinn_value){CINN_VALUE_REDUCE, CINN_OP_REDUCE_MAX, x->type, .operands = {x}});
}

static cinn_value *read_root(cinn_evaluation *self, const cinn_node *node, const cinn_position *at, cinn_value *when) {
  if (!is_member(self, node)) return load(self, node, at, when);
  cinn_dim offset = cinn_offset_in(self, node, at);
  CINN_EACH (result, self->body->results) {
    if (result->node != node || self->info[node->id].sealed) continue;
    cinn_value *value = result->offset == offset ? result->value : pick_from_row(self, result, offset);
    if (value) return value;
  }
  return cinn_fail_at(self, node);
}

cinn_value *cinn_evaluate_at(cinn_evaluation *self, const cinn_node *node, cinn_position at, cinn_value *when) {
  int key[CINN_MAX_RANK + 3] = {node->id, when ? when->id : -1, at.repeated | self->per_step << 1};
  for (int axis = 0; axis < node->shape.rank; axis++) {
    if (cinn_dim_is(node->shape.dims[axis], 1)) at.axes[axis] = cinn_dim_constant(self->dims, 0);
    CINN_ENSURE(self->context, at.axes[axis]);
    key[3 + axis] = at.axes[axis]->id;
  }
  size_t key_size = (size_t)(3 + node->shape.rank) * sizeof *key;
  cinn_value *value = cinn_map_get(&self->known, key, key_size);
  if (value) return value;
  const cinn_node_info *info = &self->info[node->id];
  bool is_own_row =
      self->body->chain && info->chain.role == CINN_CHAIN_ROW && info->chain.end == self->body->group->leader->id;
  value = cinn_is_given(node)            ? load(self, node, &at, when)
          : info->is_root && !is_own_row ? read_root(self, node, &at, when)
                                         : compute(self, node, at, when);
  cinn_map_put(self->context, &self->known, key, key_size, value);
  return value;
}

static void add_member(cinn_evaluation *self, const cinn_node *node, const cinn_position *step,
                       const cinn_shape *whole) {
  if (self->info[node->id].chain.role == CINN_CHAIN_ROW) return; // a result of the weights' body
  cinn_body *body = self->body;
  const cinn_shape *shape = cinn_walked_shape(node);
  cinn_dim elements = cinn_shape_elements(self->dims, shape);
  cinn_position at = {0};
  bool in_tiles = cinn_is_tiled_product(body->group->leader),
       has_rows = cinn_group_reduces(body->group) && !body->domain.unrolls;
  cinn_shape rows = *whole; // of a product
  if (in_tiles) rows.rank--;
  bool per_row =
      has_rows && elements == (in_tiles ? cinn_shape_elements(self->dims, &rows) : body->extents[CINN_LOOP_OUTER]);
  if (per_row && in_tiles) {
    at = *step;
    at.flat = NULL;
    at = cinn_position_reshape(self->dims, &at, &rows, shape);
  } else if (per_row) {
    if (!cinn_follow_member(body, node, step, &at))
      cinn_position_unflatten(self->dims, &at, shape, ~0U, body->indices[CINN_LOOP_OUTER]);
  } else if ((!cinn_is_reduction(node) || body->domain.unrolls) && elements == cinn_shape_elements(self->dims, whole)) {
    if (!(in_tiles || has_rows) || !cinn_follow_member(body, node, step, &at))
      at = cinn_position_reshape(self->dims, step, whole, shape);
  } else {
    self->failed = true;
    return;
  }
  at.flat = cinn_position_flat(self->dims, &at, shape);
  self->per_step = (in_tiles ? has_rows : body->domain.loop_count == 2) && !per_row;
  cinn_value *value = compute(self, node, at, NULL);
  CINN_PUSH(
      self->context, body->results,
      (cinn_result){node, value, node->op == CINN_OP_SCATTER ? value->dim : cinn_offset_in(self, node, &at), per_row});
}

static void add_rider(cinn_evaluation *self, const cinn_node *node) {
  cinn_domain domain = cinn_domain_of(node);
  for (int axis = 0; axis < domain.shape.rank; axis++)
    domain.loop_of[axis] = domain.loop_of[axis] == CINN_LOOP_INNER ? CINN_LOOP_OUTER : CINN_LOOP_INNER;
  self->per_step = true;
  cinn_value *x = cinn_evaluate_at(self, node->operands[0], cinn_step_position(self->body, &domain), NULL);
  CINN_PUSH(self->context, self->body->riders, cinn_value_cast(self->body, x, cinn_compute_type(x->type)));
}

static cinn_evaluation begin_body(cinn_lowering *lowering, const cinn_group *group, const cinn_domain *domain) {
  static const char *const names[] = {"i", "row", "batch"};
  cinn_body *body = CINN_NEW(lowering->context, cinn_body);
  *body = (cinn_body){.lowering = lowering, .group = group, .domain = *domain};
  for (int loop = domain->loop_count - 1; loop >= 0; loop--) {
    body->extents[loop] = extent_of(lowering->dims, domain, loop);
    body->indices[loop] =
        cinn_dim_index(lowering->dims, names[loop % CINN_COUNT(names)], body->extents[loop], 1U << loop);
  }
  cinn_evaluation self = {.body = body, .context = lowering->context, .dims = lowering->dims, .info = lowering->info};
  body->shared_values = self.known = self.visited = (cinn_map){.arena = &lowering->tables};
  return self;
}

cinn_body *cinn_end_body(cinn_evaluation *self) {
  self->body->shared_values = (cinn_map){0};
  cinn_arena_release(&self->body->lowering->tables);
  return self->failed ? NULL : self->body;
}

cinn_domain cinn_operand_domain(const cinn_node *product, int side, bool is_along_depth) {
  cinn_domain domain = domain_of_product(product);
  int depth = domain.shape.rank - 1 - side, across = is_along_depth ? CINN_LOOP_OUTER : CINN_LOOP_INNER;
  for (int axis = 0; axis < domain.shape.rank; axis++) {
    if (domain.loop_of[axis] == CINN_LOOP_BATCH) continue;
    domain.shape.dims[axis] = product->operands[side]->shape.dims[axis];
    domain.loop_of[axis] = axis == depth ? !across : across;
  }
  return domain;
}

cinn_evaluation cinn_begin_operand(cinn_lowering *lowering, const cinn_node *product, const cinn_domain *domain) {
  cinn_group *group = CINN_NEW(lowering->context, cinn_group);
  group->leader = product;
  cinn_evaluation self = begin_body(lowering, group, domain);
  group->body = self.body;
  return self;
}

cinn_body *cinn_end_operand(cinn_evaluation *self, const cinn_node *operand, cinn_position at, bool is_along_depth) {
  cinn_body *body = self->body;
  cinn_value *x = cinn_value_cast(body, cinn_evaluate_at(self, operand, at, NULL), operand->type);
  body->operand = cinn_value_cast(body, x, cinn_compute_type(operand->type));
  body->is_along_depth = is_along_depth;
  CINN_ENSURE(self->context, cinn_end_body(self));
  cinn_body_trim(body);
  return body;
}

cinn_body *cinn_operand_body(cinn_lowering *lowering, const cinn_node *product, int side, bool is_along_depth) {
  const cinn_node *operand = product->operands[side];
  cinn_domain domain = cinn_operand_domain(product, side, is_along_depth);
  cinn_evaluation self = cinn_begin_operand(lowering, product, &domain);
  cinn_position step = cinn_step_position(self.body, &domain);
  return cinn_end_operand(&self, operand, cinn_position_broadcast(self.dims, &step, &domain.shape, &operand->shape),
                          is_along_depth);
}

cinn_body *cinn_body_build(cinn_lowering *lowering, const cinn_group *group, const cinn_domain *domain) {
  cinn_evaluation self = begin_body(lowering, group, domain);
  cinn_position step = cinn_step_position(self.body, domain);
  cinn_shape whole = domain->shape;
  int axis = domain->part_axis;
  if (domain->parts) whole.dims[axis] = cinn_dim_scale(self.dims, whole.dims[axis], domain->parts);
  for (int part = 0; part == 0 || part < domain->parts; part++) {
    if (part) step.axes[axis] = cinn_dim_add(self.dims, step.axes[axis], domain->shape.dims[axis]);
    if (domain->parts) step.flat = NULL;
    for (int i = 0; i < group->members.count && !self.failed; i++)
      add_member(&self, group->members.items[i], &step, &whole);
  }
  CINN_EACH (rider, group->riders) add_rider(&self, *rider);
  return cinn_end_body(&self);
}

static void keep_inputs(const cinn_body *body, bool *needed) {
  for (int id = body->values.count - 1; id >= 0; id--)
    CINN_EACH (input, body->values.items[id]->inputs) needed[(*input)->id] |= needed[id];
}

// A group that a product, a scan or a sort leads has its schedule, even where a choice that is known has dropped it.
static void keep_the_leader(const cinn_body *body, bool *needed) {
  const cinn_value *chosen = NULL;
  CINN_EACH (value, body->values)
    if (((*value)->kind == CINN_VALUE_PRODUCT || (*value)->kind == CINN_VALUE_ORDERED) &&
        (!chosen || needed[(*value)->id]))
      chosen = *value;
  if (!chosen || needed[chosen->id]) return;
  needed[chosen->id] = true;
  keep_inputs(body, needed);
}

void cinn_body_trim(cinn_body *body) {
  bool *needed = CINN_ARRAY(body->lowering->context, bool, (size_t)body->values.count + 1);
  int kept = 0;
  for (int i = 0; i < body->results.count; i++) {
    cinn_result result = body->results.items[i];
    if (!body->lowering->info[result.node->id].buffer && !body->chain) continue;
    needed[result.value->id] = true;
    body->results.items[kept++] = result;
  }
  body->results.count = kept;
  CINN_EACH (check, body->checks) needed[(*check)->id] = true;
  if (body->operand) needed[body->operand->id] = true;
  CINN_EACH (value, body->kept) needed[(*value)->id] = true;
  CINN_EACH (rider, body->riders) needed[(*rider)->id] = true;
  keep_inputs(body, needed);
  if (!body->operand) keep_the_leader(body, needed);
  kept = 0;
  CINN_EACH (value, body->values) {
    if (!needed[(*value)->id]) continue;
    (*value)->id = kept;
    body->values.items[kept++] = *value;
  }
  body->values.count = kept;
  cinn_allow_multiply_adds(body);
}

cinn_body *cinn_body_over(const cinn_group *group, const cinn_domain *domain) {
  cinn_lowering *lowering = group->body->lowering;
  cinn_body *other = cinn_body_build(lowering, group, domain);
  if (!other) return NULL;
  cinn_body_trim(other);
  // Other loops may not prove a value unread, which then has no memory.
  CINN_EACH (item, other->values) {
    const cinn_value *value = *item;
    if (value->kind == CINN_VALUE_LOAD && !lowering->info[value->node->id].buffer) return NULL;
    if (value->kind == CINN_VALUE_PLACE && !lowering->info[value->node->id].fault_site) return NULL;
  }
  return other;
}
