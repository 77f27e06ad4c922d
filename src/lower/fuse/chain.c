// Building the body of a chain's weights, and those of its inner products' operands.
#include "lower/fuse/chain.h"

#include "lower/fuse/evaluation.h"

#include <string.h>

enum { MOST_VALUES = 400, MOST_LOADS = 32 };

// Where one side of an inner product is read, for its element at `at` and that step of its depth.
static cinn_position operand_position(cinn_dims *dims, const cinn_node *product, cinn_position at, int side,
                                      cinn_dim step) {
  const cinn_shape *own = &product->operands[side]->shape;
  for (int axis = 0; axis < own->rank; axis++)
    if (cinn_dim_is(own->dims[axis], 1)) at.axes[axis] = cinn_dim_constant(dims, 0);
  at.axes[own->rank - 1 - side] = step;
  at.flat = NULL;
  at.repeated = false;
  return at;
}

static uint32_t loops_of(const cinn_position *at, int rank) {
  uint32_t loops = 0;
  for (int axis = 0; axis < rank; axis++) loops |= at->axes[axis]->loops;
  return loops;
}

typedef struct renaming {
  const cinn_body *from, *to;
  int lines; // the loop of `to` that stands for the rows or the keys
} renaming;

static cinn_dim rename_index(void *state, const cinn_atom *atom) {
  const renaming *self = state;
  for (int loop = 0; loop <= CINN_LOOP_BATCH; loop++)
    if (atom->self == self->from->indices[loop]) return self->to->indices[loop == CINN_LOOP_BATCH ? loop : self->lines];
  return NULL;
}

cinn_body *cinn_link_operand(const cinn_chain *chain, const cinn_link *link, int which, bool is_along_depth) {
  const cinn_body *weights = chain->body;
  const cinn_node *product = link->sum->node;
  int side = link->resident_side ^ which, lines = is_along_depth ? CINN_LOOP_OUTER : CINN_LOOP_INNER;
  cinn_dim count = weights->extents[which == CINN_RESIDENT ? CINN_LOOP_OUTER : CINN_LOOP_INNER];
  cinn_domain domain = {.shape = {3, {weights->extents[CINN_LOOP_BATCH], count, link->depth}},
                        .loop_count = 3,
                        .loop_of = {CINN_LOOP_BATCH, lines, !lines}};
  cinn_evaluation self = cinn_begin_operand(weights->lowering, weights->group->leader, &domain);
  cinn_position at = link->at;
  for (int axis = 0; axis < product->shape.rank; axis++)
    at.axes[axis] = cinn_dim_substitute(self.dims, at.axes[axis], rename_index, &(renaming){weights, self.body, lines});
  at = operand_position(self.dims, product, at, side, self.body->indices[!lines]);
  return cinn_end_operand(&self, product->operands[side], at, is_along_depth);
}

// Which side varies with the rows alone, while the other varies with the keys alone; or -1.
static int find_resident_side(cinn_dims *dims, const cinn_node *product, const cinn_position *at) {
  uint32_t loops[2];
  for (int side = 0; side < 2; side++) {
    cinn_position own = operand_position(dims, product, *at, side, cinn_dim_constant(dims, 0));
    loops[side] = loops_of(&own, product->shape.rank);
  }
  for (int side = 0; side < 2; side++)
    if (!(loops[side] & (CINN_IN_INNER | CINN_IN_DATA)) && !(loops[!side] & (CINN_IN_OUTER | CINN_IN_DATA)))
      return side;
  return -1;
}

// Its operands' bodies come later, as one body is built at a time.
cinn_value *cinn_evaluate_link(cinn_evaluation *self, const cinn_node *product, const cinn_position *at) {
  cinn_chain *chain = self->body->chain;
  int index = 0, rank = product->shape.rank;
  while (index < chain->link_count &&
         (chain->links[index].sum->node != product ||
          memcmp(chain->links[index].at.axes, at->axes, (size_t)rank * sizeof(cinn_dim)) != 0))
    index++;
  int side = find_resident_side(self->dims, product, at);
  if (index == CINN_MOST_PRODUCTS || side < 0) return cinn_fail_at(self, product);
  cinn_value *sum = cinn_value_make(self->body, (cinn_value){CINN_VALUE_PRODUCT, .type = CINN_TYPE_F32,
                                                             .literal = {.integer = index}, .node = product});
  chain->links[index] = (cinn_link){sum, *at, side, .depth = product->operands[0]->shape.dims[rank - 1]};
  chain->link_count += index == chain->link_count;
  return sum;
}

// How many extra terms a concat has put before the keys.
static cinn_dim first_key(const cinn_evaluation *self, const cinn_node *node) {
  cinn_dim start = cinn_dim_constant(self->dims, 0);
  for (int i = 0; i < node->operand_count; i++) {
    const cinn_node *x = node->operands[i];
    if (self->info[x->id].chain.role == CINN_CHAIN_WEIGHT)
      return node->op == CINN_OP_CONCAT ? start : first_key(self, x);
    if (node->op == CINN_OP_CONCAT) start = cinn_dim_add(self->dims, start, x->shape.dims[node->axis]);
  }
  return start;
}

static cinn_value *term_at(cinn_evaluation *self, const cinn_node *reduction, cinn_position at, cinn_dim step) {
  const cinn_node *x = reduction->operands[0];
  at.flat = NULL;
  at.repeated = false;
  cinn_position_unflatten(self->dims, &at, &x->shape, reduction->axes, step);
  cinn_value *value = cinn_evaluate_at(self, x, at, NULL);
  return cinn_value_cast(self->body, value, cinn_compute_type(value->type));
}

cinn_value *cinn_evaluate_running(cinn_evaluation *self, const cinn_node *node, cinn_position at) {
  cinn_body *body = self->body;
  const cinn_node *x = node->operands[0];
  cinn_dim keys = body->extents[CINN_LOOP_INNER], terms = cinn_dim_constant(self->dims, 1);
  for (int axis = 0; axis < x->shape.rank; axis++)
    if (node->axes >> axis & 1) terms = cinn_dim_mul(self->dims, terms, x->shape.dims[axis]);
  cinn_dim extra = cinn_dim_sub(self->dims, cinn_dim_resolve(self->dims, terms), keys);
  cinn_dim first = cinn_dim_is(extra, 0) ? extra : first_key(self, x);
  if (!cinn_dim_is_constant(extra) || !cinn_dim_is_constant(first) || first->constant > extra->constant ||
      extra->constant > CINN_MOST_EXTRA_TERMS || (loops_of(&at, node->shape.rank) & (CINN_IN_INNER | CINN_IN_DATA)))
    return cinn_fail_at(self, node);
  bool per_step = self->per_step;
  self->per_step = true;
  cinn_value *term = term_at(self, node, at, cinn_dim_add(self->dims, body->indices[CINN_LOOP_INNER], first));
  cinn_value *total = cinn_running_reduction(body->chain, node->op, term);
  self->per_step = false;
  for (int64_t i = 0; total && i < extra->constant; i++) {
    cinn_dim step = cinn_dim_offset(self->dims, i < first->constant ? cinn_dim_constant(self->dims, 0) : keys, i);
    total = cinn_value_op(body, cinn_combining_op(node->op), total, term_at(self, node, at, step), true);
  }
  self->per_step = per_step;
  if (!total || cinn_moves(total)) return cinn_fail_at(self, node);
  if (node->operand_count == 1) return total;
  cinn_value *count = cinn_evaluate_at(self, node->operands[1], (cinn_position){.repeated = true}, NULL);
  return cinn_value_op(body, CINN_OP_DIV, total, count, true);
}

static void add_row_result(cinn_evaluation *self, const cinn_node *node, cinn_position step) {
  cinn_body *body = self->body;
  cinn_shape rows = body->domain.shape;
  rows.rank--;
  if (cinn_shape_elements(self->dims, &rows) != cinn_shape_elements(self->dims, &node->shape)) {
    self->failed = true;
    return;
  }
  step.flat = NULL;
  cinn_position at = cinn_position_reshape(self->dims, &step, &rows, &node->shape);
  self->per_step = false;
  cinn_value *value = cinn_evaluate_at(self, node, at, NULL);
  CINN_PUSH(self->context, body->results, (cinn_result){node, value, cinn_offset_in(self, node, &at), true});
}

static void keep(cinn_body *body, cinn_value *value) {
  if (value) CINN_PUSH(body->lowering->context, body->kept, value);
}

// Where a mask falls away, a product might go unrounded into x - peak, which must reach 0.
static void keep_rounded(cinn_value *x, int depth) {
  enum { DEEPEST = 12 };
  if (cinn_value_is(x, CINN_VALUE_OP, CINN_OP_MUL)) x->approximate = false;
  for (int i = 1; i < 3 && depth < DEEPEST && cinn_value_is(x, CINN_VALUE_OP, CINN_OP_SELECT); i++)
    keep_rounded(x->operands[i], depth + 1);
}

// Whether the trimmed body suits one kernel, which runs where the end stands.
static bool gather_states(cinn_chain *chain) {
  const cinn_body *body = chain->body;
  int loads = 0;
  if (chain->peak) chain->states[chain->state_count++] = chain->peak;
  CINN_EACH (item, body->values) {
    const cinn_value *value = *item;
    if (value->kind == CINN_VALUE_LOAD && !cinn_is_given(value->node) && value->node->id >= body->group->leader->id)
      return false;
    if (value->kind == CINN_VALUE_PLACE && cinn_moves(value) && cinn_waits(value)) return false;
    loads += value->kind == CINN_VALUE_LOAD;
    if (value->kind != CINN_VALUE_REDUCE || value == chain->peak) continue;
    if (chain->state_count == CINN_MOST_STATES) return false;
    chain->states[chain->state_count++] = value;
  }
  return loads <= MOST_LOADS && body->values.count <= MOST_VALUES;
}

cinn_body *cinn_chain_body(cinn_lowering *lowering, const cinn_node *end) {
  cinn_domain domain = cinn_operand_domain(end, 0, true);
  cinn_evaluation self = cinn_begin_operand(lowering, end, &domain);
  cinn_body *body = self.body;
  cinn_chain *chain = body->chain = CINN_NEW(lowering->context, cinn_chain);
  chain->body = body;
  body->is_along_depth = self.per_step = true;
  cinn_position step = cinn_step_position(body, &domain);
  const cinn_node *a = end->operands[0];
  cinn_value *weight =
      cinn_evaluate_at(&self, a, cinn_position_broadcast(self.dims, &step, &domain.shape, &a->shape), NULL);
  cinn_separated parts = cinn_separate(chain, weight);
  CINN_EACH (row, lowering->info[end->id].row_results) add_row_result(&self, *row, step);
  self.failed |= !parts.term || !chain->link_count;
  if (!self.failed) {
    body->operand = parts.term;
    keep(body, chain->factor = parts.factor);
    keep(body, chain->is_void = parts.is_void);
    keep(body, chain->exponential);
    for (int i = 0; i < chain->link_count; i++) keep(body, body->values.items[chain->links[i].sum->id]);
    cinn_body_trim(body);
    self.failed = !gather_states(chain);
  }
  if (self.failed) return cinn_end_body(&self);
  body->shared_values = (cinn_map){.arena = &lowering->tables}; // trimming has changed the ids in its keys
  if (chain->peak) keep_rounded(chain->peak->operands[0], 0);
  cinn_find_gates(chain);
  cinn_end_body(&self);
  for (cinn_link *link = chain->links; link < chain->links + chain->link_count; link++)
    for (int which = 0; which < 2; which++) {
      link->operands[which] = cinn_link_operand(chain, link, which, true);
      if (cinn_lies_across(link->operands[which])) link->operands[which] = cinn_link_operand(chain, link, which, false);
    }
  return body;
}
