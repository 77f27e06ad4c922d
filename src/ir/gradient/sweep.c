// Finding the nodes between the variables and the results, and walking them backward.
#include "ir/gradient/sweep.h"
#include "ir/gradient.h"

static cinn_node *add_mark(cinn_graph *graph, cinn_op op, cinn_node *x) {
  bool was_verbatim = graph->builder->verbatim;
  graph->builder->verbatim = true;
  cinn_node *mark =
      cinn_node_add(graph, &(cinn_node){op, x->type, .shape = x->shape, .operand_count = 1, .operands = &x});
  mark->is_variable = op == CINN_OP_BROADCAST;
  graph->builder->verbatim = was_verbatim;
  return mark;
}

cinn_node *cinn_variable(cinn_graph *graph, cinn_node *x) { return add_mark(graph, CINN_OP_BROADCAST, x); }

cinn_node *cinn_stop_gradient(cinn_graph *graph, cinn_node *x) {
  if (!cinn_is_float(x->type)) return x;
  cinn_node *wide = cinn_convert(graph, x, cinn_compute_type(x->type));
  return cinn_convert(graph, add_mark(graph, CINN_OP_BITCAST, wide), x->type);
}

bool cinn_is_gradient_mark(const cinn_node *node) {
  if (node->op == CINN_OP_BITCAST) return node->type == node->operands[0]->type && cinn_type_bytes(node->type) >= 4;
  bool is_same = node->op == CINN_OP_BROADCAST && node->shape.rank == node->operands[0]->shape.rank;
  for (int axis = 0; is_same && axis < node->shape.rank; axis++)
    is_same = node->shape.dims[axis] == node->operands[0]->shape.dims[axis];
  return is_same;
}

cinn_node *cinn_primal(const cinn_reversal *self, const cinn_node *node) {
  return cinn_convert(self->graph, self->adjoints[node->id].again, cinn_compute_type(node->type));
}

cinn_node *cinn_unbroadcast(cinn_graph *graph, cinn_node *x, const cinn_shape *shape) {
  int added = x->shape.rank - shape->rank;
  uint32_t axes = 0;
  for (int axis = 0; axis < x->shape.rank; axis++) {
    cinn_dim from = axis < added ? cinn_size(graph, 1) : cinn_resolved(graph, shape->dims[axis - added]);
    cinn_dim to = cinn_resolved(graph, x->shape.dims[axis]);
    if (from != to &&
        (cinn_dim_is(from, 1) || !cinn_decide(graph, from, CINN_EQUAL, to, true, "the gradient of a broadcast")))
      axes |= 1U << axis;
  }
  return cinn_reshape(graph, cinn_reduce(graph, CINN_OP_SUM, x, axes), shape);
}

static void add_to(cinn_reversal *self, const cinn_node *node, cinn_node *share) {
  cinn_graph *graph = self->graph;
  cinn_adjoint *own = &self->adjoints[node->id];
  share = cinn_convert(graph, cinn_unbroadcast(graph, share, &node->shape), cinn_compute_type(node->type));
  own->cotangent = own->cotangent ? BINARY(ADD, own->cotangent, share) : share;
}

void cinn_accumulate(cinn_reversal *self, const cinn_node *node, cinn_use use, cinn_node *share) {
  add_to(self, node, share);
  CINN_PUSH(self->graph->context, self->adjoints[node->id].uses, use);
}

bool cinn_keeps_last_axes(cinn_graph *graph, const cinn_node *x, const cinn_node *reshaped, int count) {
  cinn_shape before = x->shape, after = reshaped->shape;
  if (before.rank < count || after.rank < count) return false;
  for (int i = 0; i < count; i++)
    if (cinn_resolved(graph, before.dims[--before.rank]) != cinn_resolved(graph, after.dims[--after.rank]))
      return false;
  return cinn_shape_elements(graph->dims, &before) == cinn_shape_elements(graph->dims, &after);
}

// Moments. Where a user is linear in each row of its operand, the two have the same moment. So that of attention's
// weights is had from the result of their product, and no row of weights is summed again.

static bool is_linear_in_rows(cinn_graph *graph, cinn_use use) {
  const cinn_node *user = use.user, *x = user->operands[use.operand];
  switch (user->op) {
  case CINN_OP_CAST: return user->type != CINN_TYPE_F64 && cinn_type_bytes(user->type) > 1 && x->type != CINN_TYPE_F64;
  case CINN_OP_BROADCAST:
  case CINN_OP_NEG:
  case CINN_OP_MUL: return true;
  case CINN_OP_DIV:
  case CINN_OP_MATMUL: return use.operand == 0;
  case CINN_OP_SELECT: return cinn_is_real(user->operands[use.operand == 1 ? 2 : 1], 0);
  case CINN_OP_SLICE: return user->slice.axis == user->shape.rank - 1;
  case CINN_OP_RESHAPE: return cinn_keeps_last_axes(graph, x, user, 1);
  default: return false;
  }
}

static cinn_node *moment(const cinn_reversal *self, const cinn_node *node, int depth) {
  enum { DEEPEST = 8, MOST_USES = 2 };
  cinn_graph *graph = self->graph;
  const cinn_adjoint *own = &self->adjoints[node->id];
  bool passes = !own->is_result && node->op != CINN_OP_MATMUL && depth < DEEPEST && own->uses.count <= MOST_USES;
  CINN_EACH (use, own->uses) passes = passes && is_linear_in_rows(graph, *use);
  if (!passes)
    return cinn_reduce(graph, CINN_OP_SUM, BINARY(MUL, own->cotangent, cinn_primal(self, node)),
                       1U << (node->shape.rank - 1));
  cinn_shape rows = node->shape;
  rows.dims[rows.rank - 1] = cinn_size(graph, 1);
  cinn_node *total = NULL;
  CINN_EACH (use, own->uses) {
    cinn_node *part = moment(self, use->user, depth + 1);
    part = use->user->op == CINN_OP_RESHAPE ? cinn_reshape(graph, part, &rows) : cinn_unbroadcast(graph, part, &rows);
    total = total ? BINARY(ADD, total, part) : part;
  }
  return total;
}

cinn_node *cinn_moment(const cinn_reversal *self, const cinn_node *node) { return moment(self, node, 0); }

// The sweep.

static bool passes_gradients(const cinn_node *node) {
  if (node->op == CINN_OP_CONTROL) return true;
  bool is_step = cinn_op_has(node->op, CINN_OP_JUMPS) && node->op != CINN_OP_FMOD && node->op != CINN_OP_MOD;
  return cinn_is_float(node->type) && !is_step;
}

static void find_active(cinn_reversal *self, int count) {
  cinn_node *const *nodes = self->graph->nodes.items;
  for (int id = 0; id < count; id++)
    for (int i = 0; passes_gradients(nodes[id]) && i < nodes[id]->operand_count; i++)
      self->adjoints[id].is_active |= cinn_is_active(self, nodes[id]->operands[i]);
  for (int id = count - 1; id >= 0; id--) {
    const cinn_node *node = nodes[id];
    cinn_adjoint *own = &self->adjoints[id];
    own->is_active &= own->is_result || own->last_user;
    if (own->is_active && own->is_subtrahend && cinn_only_shifts(self, node)) own->is_active = false;
    for (int i = 0; own->is_active && i < node->operand_count; i++) {
      cinn_adjoint *used = &self->adjoints[node->operands[i]->id];
      if (!used->last_user) used->last_user = id;
      used->is_subtrahend |= node->op == CINN_OP_SUB && i == 1;
    }
  }
}

// The backward pass reads the reductions of a product from memory, and makes again what lies between them and the next
// product. Its own products then need no sweep along the rows, whichever way they run, and can be chained.
static void choose_values_to_read(cinn_reversal *self, int count) {
  cinn_graph *graph = self->graph;
  for (int id = 0; id < count; id++) {
    cinn_node *node = graph->nodes.items[id];
    cinn_adjoint *own = &self->adjoints[id];
    own->again = node;
    if (node->op == CINN_OP_MATMUL) own->product = node;
    if (cinn_op_has(node->op, CINN_OP_IS_REDUCTION) && self->adjoints[node->operands[0]->id].product) {
      self->adjoints[self->adjoints[node->operands[0]->id].product->id].is_reduced = true;
      own->again = cinn_break(graph, node);
    }
    if (node->op == CINN_OP_GATHER || !cinn_op_has(node->op, CINN_OP_IS_ELEMENTWISE | CINN_OP_IS_MOVEMENT)) continue;
    cinn_node model = *node;
    model.operands = CINN_ARRAY(graph->context, cinn_node *, node->operand_count);
    bool differs = false;
    for (int i = 0; i < node->operand_count; i++) {
      const cinn_adjoint *used = &self->adjoints[node->operands[i]->id];
      if (used->product && (!own->product || own->product->id < used->product->id)) own->product = used->product;
      model.operands[i] = used->again;
      differs |= used->again != node->operands[i];
    }
    if (differs) own->again = cinn_node_add(graph, &model);
  }
}

static void propagate(cinn_reversal *self, cinn_node *node) {
  cinn_graph *graph = self->graph;
  cinn_node *g = self->adjoints[node->id].cotangent;
  if (node->op == CINN_OP_RESULT) {
    graph->builder->unrolls = true;
    cinn_raise(
        graph->context, CINN_UNSUPPORTED, node->at,
        "a gradient cannot pass through this loop or branch, which is decided at each call; use `where`, a `for` "
        "over sizes, or a loop whose body has the `grad`");
  }
  for (int i = 0; i < node->operand_count; i++) {
    if (!cinn_is_active(self, node->operands[i])) continue;
    cinn_node *share = cinn_op_has(node->op, CINN_OP_IS_ELEMENTWISE) ? cinn_elementwise_share(self, node, i, g)
                                                                     : cinn_structural_share(self, node, i, g);
    if (share) cinn_accumulate(self, node->operands[i], (cinn_use){node, i}, share);
  }
}

cinn_node **cinn_gradient(cinn_graph *graph, cinn_node *const *results, cinn_node *const *weights, int result_count,
                          cinn_node *const *variables, int variable_count) {
  int count = graph->nodes.count;
  cinn_reversal self = {graph, .adjoints = CINN_ARRAY(graph->context, cinn_adjoint, count)};
  for (int i = 0; i < variable_count; i++) self.adjoints[variables[i]->id].is_active = true;
  for (int i = 0; i < result_count; i++) self.adjoints[results[i]->id].is_result = true;
  find_active(&self, count);
  choose_values_to_read(&self, count);
  for (int i = 0; i < result_count; i++)
    if (cinn_is_active(&self, results[i])) add_to(&self, results[i], weights[i]);
  for (int id = count - 1; id >= 0; id--)
    if (self.adjoints[id].cotangent) propagate(&self, graph->nodes.items[id]);
  cinn_node **gradients = CINN_ARRAY(graph->context, cinn_node *, variable_count);
  for (int i = 0; i < variable_count; i++) {
    const cinn_node *x = variables[i];
    cinn_node *found = self.adjoints[x->id].cotangent;
    gradients[i] =
        found ? cinn_convert(graph, found, x->type) : cinn_broadcast(graph, cinn_number(graph, x, 0), &x->shape);
  }
  return gradients;
}
