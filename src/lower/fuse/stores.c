#include "lower/fuse/stores.h"

typedef struct separation {
  cinn_graph *graph;
  cinn_node **clones, **copies; // by old id; a copy is what readers of a version get, where they need one
  int *users;
  bool *addressed; // is read as dense memory
  bool *in_place;  // a version of an `inout` parameter that lies in the parameter
} separation;

// Whether kernels reach its operands and its result through index expressions alone.
static bool is_fusable(const cinn_node *node) {
  return !node->operand_count || node->op == CINN_OP_SCATTER || node->op == CINN_OP_BREAK ||
         cinn_is_tiled_product(node) ||
         cinn_op_has(node->op, CINN_OP_IS_ELEMENTWISE | CINN_OP_IS_MOVEMENT | CINN_OP_IS_REDUCTION);
}

static cinn_node *add_node(separation *self, cinn_node model) {
  cinn_context *context = self->graph->context;
  model.id = self->graph->nodes.count;
  model.operands = cinn_copy(context, model.operands, (size_t)model.operand_count, sizeof(cinn_node *));
  CINN_PUSH(context, self->graph->nodes, cinn_copy(context, &model, 1, sizeof model));
  return self->graph->nodes.items[model.id];
}

static cinn_node *copy_of(separation *self, cinn_node *node) {
  return add_node(self, (cinn_node){CINN_OP_BREAK, node->type, .shape = node->shape, .operand_count = 1,
                                    .operands = &node, .at = node->at});
}

static cinn_node *for_reading(const separation *self, const cinn_node *old) {
  return self->copies[old->id] ? self->copies[old->id] : self->clones[old->id];
}

// Indices that are plain arithmetic read nothing, and are better left visible.
static bool reads_memory(const cinn_node *node, int depth) {
  bool reads = node->op == CINN_OP_PARAMETER || depth == 0;
  for (int i = 0; i < node->operand_count && !reads; i++) reads = reads_memory(node->operands[i], depth - 1);
  return reads;
}

static cinn_node *operand_for(separation *self, const cinn_node *user, int index, cinn_caution caution) {
  enum { PLAIN_DEPTH = 6 };
  const cinn_node *old = user->operands[index];
  cinn_node *operand = for_reading(self, old);
  if (user->op != CINN_OP_SCATTER) return operand;
  if (index != CINN_SCATTER_BASE)
    return self->in_place[user->id] && caution >= CINN_COMPUTE_FIRST && reads_memory(old, PLAIN_DEPTH)
               ? copy_of(self, operand)
               : operand;
  if (self->in_place[user->id]) return self->clones[old->id];
  bool is_spent = old->op == CINN_OP_SCATTER && self->users[old->id] == 1 && !self->in_place[old->id];
  return is_spent ? operand : copy_of(self, operand);
}

// Marks the scatters that lead from a parameter to its update.
static void find_versions(separation *self, const cinn_update *update, const cinn_node *parameter) {
  const cinn_node *first = update->node;
  while (first->op == CINN_OP_SCATTER) first = first->operands[CINN_SCATTER_BASE];
  self->in_place[parameter->id] = true;
  for (const cinn_node *node = update->node; first == parameter && node != first;
       node = node->operands[CINN_SCATTER_BASE])
    self->in_place[node->id] = true;
}

static const cinn_node *without_reshapes(const cinn_node *node) {
  while (node->op == CINN_OP_RESHAPE) node = node->operands[0];
  return node;
}

static cinn_node *writer_for(separation *self, const cinn_update *update, const cinn_node *parameter,
                             cinn_caution caution) {
  const cinn_node *first = update->node, *inner = without_reshapes(update->node);
  while (first->op == CINN_OP_SCATTER) first = first->operands[CINN_SCATTER_BASE];
  if (first == parameter) return self->clones[update->node->id];
  cinn_node *node = for_reading(self, update->node);
  if (caution >= CINN_COMPUTE_FIRST) return copy_of(self, copy_of(self, node));
  return inner->op == CINN_OP_SCATTER || !is_fusable(inner) || self->addressed[update->node->id] ? copy_of(self, node)
                                                                                                 : node;
}

const cinn_graph *cinn_separate_stores(const cinn_graph *graph, cinn_layout layout, cinn_caution caution) {
  bool scatters = false, shields = false;
  CINN_EACH (node, graph->nodes) {
    scatters |= (*node)->op == CINN_OP_SCATTER;
    shields |= layout != CINN_LAYOUT_DENSE && !is_fusable(*node);
  }
  if (!scatters && !shields && !graph->updates.count) return graph;
  cinn_context *context = graph->context;
  size_t count = (size_t)graph->nodes.count;
  separation self = {cinn_copy(context, graph, 1, sizeof *graph),
                     CINN_ARRAY(context, cinn_node *, count),
                     CINN_ARRAY(context, cinn_node *, count),
                     CINN_ARRAY(context, int, count),
                     CINN_ARRAY(context, bool, count),
                     CINN_ARRAY(context, bool, count)};
  cinn_graph *made = self.graph;
  made->nodes = (__typeof__(made->nodes)){0};
  made->outputs = (__typeof__(made->outputs)){0};
  made->updates = (__typeof__(made->updates)){0};
  made->parameters = (__typeof__(made->parameters)){0};
  CINN_EACH (node, graph->nodes)
    for (int i = 0; i < (*node)->operand_count; i++) {
      self.users[(*node)->operands[i]->id]++;
      self.addressed[(*node)->operands[i]->id] |= cinn_is_library_product(*node);
    }
  // A library may see through views to the memory behind them.
  bool *multiplied = cinn_copy(context, self.addressed, count, sizeof(bool));
  for (int id = graph->nodes.count - 1; id >= 0; id--) {
    const cinn_node *node = graph->nodes.items[id];
    if (multiplied[id] && node->operand_count == 1 && cinn_op_has(node->op, CINN_OP_IS_MOVEMENT))
      multiplied[node->operands[0]->id] = true;
  }
  CINN_EACH (output, graph->outputs) self.users[output->node->id]++;
  CINN_EACH (update, graph->updates) {
    self.users[update->node->id]++;
    find_versions(&self, update, graph->parameters.items[update->parameter].node);
  }

  CINN_EACH (item, graph->nodes) {
    const cinn_node *old = *item;
    cinn_node model = *old;
    model.operands = CINN_ARRAY(context, cinn_node *, (size_t)old->operand_count);
    for (int i = 0; i < old->operand_count; i++) model.operands[i] = operand_for(&self, old, i, caution);
    cinn_node *clone = self.clones[old->id] = add_node(&self, model);
    bool is_shielded =
        shields && multiplied[old->id] && old->shape.rank && (old->op == CINN_OP_PARAMETER || self.in_place[old->id]);
    if (is_shielded || (self.in_place[old->id] && caution == CINN_READ_COPIES))
      self.copies[old->id] = copy_of(&self, clone);
  }
  CINN_EACH (parameter, graph->parameters) {
    CINN_PUSH(context, made->parameters, *parameter);
    if (parameter->node) made->parameters.items[made->parameters.count - 1].node = self.clones[parameter->node->id];
  }
  CINN_EACH (output, graph->outputs) {
    cinn_node *node = for_reading(&self, output->node);
    bool must_be_dense = !is_fusable(node) || self.addressed[output->node->id];
    CINN_PUSH(context, made->outputs,
              (cinn_output){shields && must_be_dense ? copy_of(&self, node) : node, output->name});
  }
  CINN_EACH (update, graph->updates) {
    const cinn_node *parameter = graph->parameters.items[update->parameter].node;
    if (update->node != parameter)
      CINN_PUSH(context, made->updates,
                (cinn_update){writer_for(&self, update, parameter, caution), update->parameter});
  }
  return made;
}

bool cinn_is_distinct(const cinn_result *result) {
  return result->node->op != CINN_OP_SCATTER ||
         (result->node->scatter.distinct && !(result->offset->loops & CINN_IN_DATA));
}

// Equal for nodes that share memory.
static const void *storage_of(const cinn_lowering *lowering, const cinn_node *node) {
  if (node->op == CINN_OP_SCATTER) node = lowering->info[node->id].origin;
  const cinn_buffer *buffer = lowering->info[node->id].buffer;
  return buffer ? (const void *)buffer : node;
}

typedef struct other_step {
  const cinn_body *body;
  cinn_dim indices[CINN_MAX_RANK];
} other_step;

static cinn_dim at_other_step(void *state, const cinn_atom *atom) {
  const other_step *step = state;
  for (int loop = 0; loop < step->body->domain.loop_count; loop++)
    if (atom->self == step->body->indices[loop]) return step->indices[loop];
  return NULL;
}

// By their ranges, or by their remainders, as 2 * i and 2 * j + 1 do.
static bool always_differ(cinn_dims *dims, cinn_dim a, cinn_dim b) {
  cinn_dim gap = cinn_dim_sub(dims, a, b);
  int64_t period = cinn_dim_known_multiple(cinn_dim_offset(dims, gap, -gap->constant));
  return (period && gap->constant % period) || cinn_dim_holds(dims, a, CINN_NOT_EQUAL, b);
}

// Whether a scatter never meets an access to a tensor of its shape, at any two steps of the loops.
static bool never_meet(const cinn_body *body, const cinn_result *store, const cinn_value *access) {
  cinn_dims *dims = body->lowering->dims;
  const cinn_shape *shape = &store->node->shape;
  if (store->node->op != CINN_OP_SCATTER || cinn_is_mark(access) || access->node->shape.rank != shape->rank)
    return false;
  other_step step = {.body = body};
  for (int loop = 0; loop < body->domain.loop_count; loop++)
    step.indices[loop] = cinn_dim_index(dims, "other", body->extents[loop], 1U << loop);
  bool apart = false;
  for (int axis = 0; axis < shape->rank; axis++) {
    if (access->node->shape.dims[axis] != shape->dims[axis]) return false;
    cinn_dim own = store->value->axes[axis], other = access->axes[axis];
    if (!((own->loops | other->loops) & CINN_IN_DATA))
      apart |= always_differ(dims, own, cinn_dim_substitute(dims, other, at_other_step, &step));
  }
  return apart;
}

bool cinn_is_one_step(const cinn_body *body) {
  return cinn_is_pointwise(body->group) && cinn_dim_is(body->extents[CINN_LOOP_INNER], 1);
}

static bool is_read(const cinn_value *value) { return value->kind == CINN_VALUE_LOAD && value->op != CINN_OP_SCATTER; }

// Whether only the thread that finishes a row reads the value.
static bool is_read_once_for_a_row(const cinn_body *body, const cinn_value *load) {
  bool *uses = CINN_ARRAY(body->lowering->context, bool, (size_t)body->values.count), once = true;
  uses[load->id] = true;
  CINN_EACH (item, body->values) {
    const cinn_value *value = *item;
    CINN_EACH (input, value->inputs) uses[value->id] |= uses[(*input)->id];
    once &= !uses[value->id] || (!(value->loops & CINN_IN_INNER) && value->kind != CINN_VALUE_REDUCE);
  }
  CINN_EACH (result, body->results) once &= result->per_row || !uses[result->value->id];
  return once;
}

// A thread may read the very element that it then writes, and one thread has a body of one step. The stores of a body
// are known to be apart.
static bool is_safe_read(const cinn_body *body, const cinn_value *load) {
  const void *storage = storage_of(body->lowering, load->node);
  bool apart = true;
  CINN_EACH (store, body->results) {
    if (storage_of(body->lowering, store->node) != storage) continue;
    if (!cinn_is_mark(load) && store->offset == load->dim && cinn_is_distinct(store) &&
        (store->per_row ? is_read_once_for_a_row(body, load) : (load->loops & CINN_IN_INNER) || cinn_is_one_step(body)))
      return true;
    apart = apart && never_meet(body, store, load);
  }
  return apart;
}

bool cinn_stores_are_safe(const cinn_body *body) {
  const cinn_lowering *lowering = body->lowering;
  bool in_place = false;
  CINN_EACH (store, body->results) {
    const cinn_buffer *buffer = lowering->info[store->node->id].buffer;
    in_place |= buffer && buffer->updated;
    for (const cinn_result *earlier = body->results.items; store->node->op == CINN_OP_SCATTER && earlier < store;
         earlier++)
      if (storage_of(lowering, earlier->node) == storage_of(lowering, store->node) &&
          !never_meet(body, earlier, store->value))
        return false;
  }
  CINN_EACH (value, body->values)
    if (in_place && is_read(*value) && !is_safe_read(body, *value)) return false;
  return true;
}

// The writers of a parameter already follow one another, so a reader need only come before the next one.
bool cinn_order_stores(cinn_lowering *lowering) {
  cinn_context *context = lowering->context;
  cinn_group **first_writers = CINN_ARRAY(context, cinn_group *, lowering->plan->graph->parameters.count);
  cinn_group **next_writers = CINN_ARRAY(context, cinn_group *, lowering->nodes.count);
  for (int id = lowering->nodes.count - 1; id >= 0; id--) {
    const cinn_node_info *info = &lowering->info[id];
    if (!info->buffer || !info->buffer->updated || !info->group) continue;
    next_writers[id] = first_writers[info->buffer->index];
    first_writers[info->buffer->index] = info->group;
  }
  CINN_EACH (group, lowering->groups) {
    if (!cinn_stores_are_safe((*group)->body)) return false;
    CINN_EACH (value, (*group)->body->values) {
      if (!is_read(*value)) continue;
      const cinn_node *read = (*value)->node;
      cinn_group *writer = read->op == CINN_OP_PARAMETER ? first_writers[read->parameter] : next_writers[read->id];
      if (writer) CINN_PUSH(context, writer->follows, *group);
    }
  }
  return cinn_order_groups(lowering);
}
