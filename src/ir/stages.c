// Cutting a graph into stages, and building each as a graph with dims and facts of its own.
#include "ir/stages.h"

#include "ir/builder.h"

// Building one stage.

typedef struct translation {
  cinn_graph *graph;
  cinn_dim *atoms;   // by the id of the whole graph's atom
  cinn_node **nodes; // by the id of its node
} translation;

static cinn_dim translate(translation *self, cinn_dim dim);

static cinn_dim translate_atom(translation *self, const cinn_atom *atom) {
  static cinn_dim (*const makers[])(cinn_dims *, cinn_dim, cinn_dim) = {[CINN_ATOM_DIV] = cinn_dim_div,
                                                                        [CINN_ATOM_MOD] = cinn_dim_mod,
                                                                        [CINN_ATOM_MIN] = cinn_dim_min,
                                                                        [CINN_ATOM_MAX] = cinn_dim_max};
  if (self->atoms[atom->id]) return self->atoms[atom->id];
  CINN_ENSURE(self->graph->context, atom->kind >= CINN_ATOM_DIV && atom->kind <= CINN_ATOM_MAX);
  cinn_dim left = translate(self, atom->left), right = translate(self, atom->right);
  return self->atoms[atom->id] = makers[atom->kind](self->graph->dims, left, right);
}

static cinn_dim translate(translation *self, cinn_dim dim) {
  cinn_dim sum = cinn_size(self->graph, dim->constant);
  for (const cinn_term *term = dim->terms; term < dim->terms + dim->term_count; term++) {
    cinn_dim product = cinn_size(self->graph, term->coefficient);
    for (int k = 0; k < term->monomial->degree; k++)
      product = cinn_dim_mul(self->graph->dims, product, translate_atom(self, term->monomial->atoms[k]));
    sum = cinn_dim_add(self->graph->dims, sum, product);
  }
  return sum;
}

static cinn_shape translate_shape(translation *self, const cinn_shape *shape) {
  cinn_shape result = *shape;
  for (int k = 0; k < shape->rank; k++) result.dims[k] = translate(self, shape->dims[k]);
  return result;
}

static void declare_feed(translation *self, const cinn_feed *feed, const cinn_declaration *declared) {
  cinn_graph *graph = self->graph;
  graph->at = declared->at;
  if (declared->kind == CINN_PARAMETER_DIM) {
    cinn_declare_dim(graph, declared->name);
    cinn_dim symbol = cinn_symbol_named(graph, declared->name), *own = &self->atoms[feed->index];
    if (feed->unit > 1) symbol = cinn_dim_scale(graph->dims, symbol, feed->unit);
    *own = feed->kind == CINN_FEED_ABOVE ? symbol : cinn_dim_sub(graph->dims, *own, symbol);
  } else if (declared->kind == CINN_PARAMETER_SCALAR) {
    cinn_declare_scalar(graph, declared->name, declared->type);
  } else {
    cinn_shape pattern = translate_shape(self, &feed->node->shape);
    cinn_declare_tensor(graph, declared->name, declared->type, &pattern, false);
  }
}

static void copy_node(translation *self, const cinn_node *node) {
  cinn_graph *graph = self->graph;
  cinn_node model = *node;
  model.shape = translate_shape(self, &node->shape);
  if (node->op == CINN_OP_DIM) model.dim = translate(self, node->dim);
  if (node->op == CINN_OP_SLICE) model.slice.start = translate(self, node->slice.start);
  model.operands = CINN_ARRAY(graph->context, cinn_node *, node->operand_count);
  for (int k = 0; k < node->operand_count; k++) model.operands[k] = self->nodes[node->operands[k]->id];
  graph->at = node->at;
  graph->unfused = node->unfused;
  self->nodes[node->id] = cinn_node_add(graph, &model);
}

static void build_stage(const cinn_program *program, cinn_graph *graph) {
  const cinn_stage *stage = program->body;
  const cinn_graph *whole = stage->graph;
  translation self = {graph, CINN_ARRAY(graph->context, cinn_dim, whole->value_count),
                      CINN_ARRAY(graph->context, cinn_node *, whole->nodes.count)};
  for (int i = 0; i < stage->feeds.count; i++) declare_feed(&self, &stage->feeds.items[i], &program->parameters[i]);
  cinn_signature_finish(graph);
  CINN_EACH (item, stage->assumed) {
    const cinn_condition *condition = *item;
    graph->at = condition->at;
    cinn_require(graph, translate(&self, condition->left), condition->relation, translate(&self, condition->right),
                 CINN_PLAIN_CAUSE("a stage was given sizes that its function does not take"));
  }
  for (int i = 0; i < stage->feeds.count; i++)
    if (stage->feeds.items[i].node) self.nodes[stage->feeds.items[i].node->id] = cinn_parameter_value(graph, i);
  CINN_EACH (node, stage->nodes) copy_node(&self, *node);
  CINN_EACH (result, stage->results)
    CINN_PUSH(graph->context, graph->outputs, (cinn_output){self.nodes[(*result)->id], (*result)->name});
  CINN_EACH (output, whole->outputs)
    if (stage->is_last)
      CINN_PUSH(graph->context, graph->outputs, (cinn_output){self.nodes[output->node->id], output->name});
  CINN_EACH (update, stage->updates) {
    int parameter = self.nodes[whole->parameters.items[update->parameter].node->id]->parameter;
    CINN_PUSH(graph->context, graph->updates, (cinn_update){self.nodes[update->node->id], parameter});
  }
}

// Cutting.

typedef struct cutter {
  cinn_context *context;
  const cinn_graph *graph;
  cinn_stage *stages;
  int *owner;                   // by node id: 1 + the stage that computes it
  int *result;                  // by node id: 1 + its place in that stage's results
  int *home;                    // by node id: 1 + the parameter that an earlier stage has updated to it
  bool *made;                   // for each update
  const cinn_node *const *ends; // NULL where the graph's data_sizes end the stages
  int end_count;
} cutter;

// Made anew by each stage that needs it: that costs nothing, and gives the same bits.
static bool is_free(const cinn_node *node) {
  return !node->operand_count || node->op == CINN_OP_RESHAPE || node->op == CINN_OP_BROADCAST ||
         node->op == CINN_OP_TRANSPOSE || node->op == CINN_OP_SLICE ||
         (node->op == CINN_OP_CAST && node->operands[0]->type == CINN_TYPE_BOOL);
}

static void note_symbols(cinn_dim dim, bool *mentioned) {
  for (const cinn_term *term = dim->terms; term < dim->terms + dim->term_count; term++)
    for (int k = 0; k < term->monomial->degree; k++) {
      const cinn_atom *atom = term->monomial->atoms[k];
      if (mentioned[atom->id]) continue;
      mentioned[atom->id] = true;
      if (atom->kind == CINN_ATOM_SYMBOL) continue;
      note_symbols(atom->left, mentioned);
      if (atom->right) note_symbols(atom->right, mentioned);
    }
}

static bool may_be_negative(const cinn_graph *graph, const cinn_atom *atom) {
  CINN_EACH (sizes, graph->data_sizes) {
    for (int i = 0; i < sizes->count; i++)
      if (sizes->symbols[i] == atom->self) return !sizes->counts;
  }
  return false;
}

// Whether the dim has a symbol that is mentioned, or with `wanted` false one that is not.
static bool has_symbol(cinn_dim dim, const bool *mentioned, bool wanted) {
  for (int i = 0; dim && i < dim->term_count; i++)
    for (int k = 0; k < dim->terms[i].monomial->degree; k++) {
      const cinn_atom *atom = dim->terms[i].monomial->atoms[k];
      if (atom->kind == CINN_ATOM_SYMBOL
              ? mentioned[atom->id] == wanted
              : has_symbol(atom->left, mentioned, wanted) || has_symbol(atom->right, mentioned, wanted))
        return true;
    }
  return false;
}

static bool speaks_of(const cinn_condition *condition, const bool *mentioned, bool wanted) {
  return has_symbol(condition->left, mentioned, wanted) || has_symbol(condition->right, mentioned, wanted);
}

// Where dims are resolved, an equality that has replaced a symbol says no more, and would cost each stage a parameter.
static bool is_spent(const cutter *self, const cinn_condition *condition) {
  const cinn_atom *left = cinn_dim_as_atom(condition->left);
  return self->ends && condition->relation == CINN_EQUAL && left && left->replacement;
}

// Past the first few conditions, a stage takes only those about its own symbols and their equals. Otherwise each would
// repeat the work of all before it.
static void choose_conditions(const cutter *self, cinn_stage *stage, bool *mentioned) {
  enum { FEW_CONDITIONS = 32 };
  const cinn_condition *conditions = self->graph->conditions.items;
  for (bool grew = true; grew;) {
    grew = false;
    for (int i = 0; i < stage->condition_count; i++) {
      const cinn_condition *own = &conditions[i];
      bool matters = i < FEW_CONDITIONS || (own->relation == CINN_EQUAL && speaks_of(own, mentioned, true));
      if (!matters || is_spent(self, own) || !speaks_of(own, mentioned, false)) continue;
      note_symbols(own->left, mentioned);
      note_symbols(own->right, mentioned);
      grew = true;
    }
  }
  for (int i = 0; i < stage->condition_count; i++)
    if (!speaks_of(&conditions[i], mentioned, false)) CINN_PUSH(self->context, stage->assumed, &conditions[i]);
}

// Symbols keep their order, since their ages decide which of two equal ones stands for both.
static void feed_symbols(const cutter *self, cinn_stage *stage, const bool *needed) {
  const cinn_graph *graph = self->graph;
  bool *mentioned = CINN_ARRAY(self->context, bool, graph->value_count);
  CINN_EACH (item, graph->nodes) {
    const cinn_node *node = *item;
    if (!needed[node->id]) continue;
    for (int k = 0; k < node->shape.rank; k++) note_symbols(node->shape.dims[k], mentioned);
    if (node->op == CINN_OP_DIM) note_symbols(node->dim, mentioned);
    if (node->op == CINN_OP_SLICE) note_symbols(node->slice.start, mentioned);
  }
  choose_conditions(self, stage, mentioned);
  for (int id = 0; id < graph->value_count; id++) {
    const cinn_atom *atom = graph->dims->atoms.items[id];
    if (!mentioned[id] || atom->kind != CINN_ATOM_SYMBOL) continue;
    CINN_PUSH(self->context, stage->feeds,
              (cinn_feed){CINN_FEED_ABOVE, .index = id, .unit = self->ends ? atom->multiple : 1});
    if (may_be_negative(graph, atom)) CINN_PUSH(self->context, stage->feeds, (cinn_feed){CINN_FEED_BELOW, .index = id});
  }
}

static int hand_on(const cutter *self, int stage, const cinn_node *node) {
  if (!self->result[node->id]) {
    CINN_PUSH(self->context, self->stages[stage].results, node);
    self->result[node->id] = self->stages[stage].results.count;
  }
  return self->result[node->id] - 1;
}

// Adds the operands of needed nodes, as far as what an earlier stage computes. `earlier` may name one more's needs.
static void need_operands(const cutter *self, bool *needed, const bool *earlier) {
  for (int id = self->graph->nodes.count - 1; id >= 0; id--) {
    const cinn_node *node = self->graph->nodes.items[id];
    if (!needed[id] || self->owner[id] || (earlier && earlier[id] && !is_free(node))) continue;
    for (int k = 0; k < node->operand_count; k++) needed[node->operands[k]->id] = true;
  }
}

// The last stage makes all that are left. An earlier one spares a copy of the whole parameter by making its own.
static void choose_updates(const cutter *self, int number, bool *needed) {
  const cinn_graph *graph = self->graph;
  cinn_stage *stage = &self->stages[number];
  if (!graph->updates.count || !(stage->is_last || self->ends)) return;
  bool *later = CINN_ARRAY(self->context, bool, graph->nodes.count);
  for (int i = number + 1; self->ends && i < self->end_count; i++) later[self->ends[i]->id] = true;
  CINN_EACH (output, graph->outputs) later[output->node->id] = true;
  CINN_EACH (update, graph->updates) later[update->node->id] = true;
  need_operands(self, needed, NULL);
  need_operands(self, later, needed);
  for (int i = 0; i < graph->updates.count; i++) {
    const cinn_update *update = &graph->updates.items[i];
    int id = update->node->id, old = graph->parameters.items[update->parameter].node->id;
    bool is_due = stage->is_last || (needed[id] && !self->owner[id] && !is_free(update->node) && !later[old]);
    if (self->made[i] || !is_due) continue;
    self->made[i] = needed[id] = needed[old] = true;
    CINN_PUSH(self->context, stage->updates, *update);
  }
}

static void choose_nodes(const cutter *self, int number, bool *needed) {
  const cinn_graph *graph = self->graph;
  cinn_stage *stage = &self->stages[number];
  need_operands(self, needed, NULL);
  feed_symbols(self, stage, needed);
  CINN_EACH (item, graph->nodes) {
    const cinn_node *node = *item;
    int owner = self->owner[node->id] - 1;
    if (!needed[node->id]) continue;
    if (node->op == CINN_OP_PARAMETER) {
      CINN_PUSH(self->context, stage->feeds, (cinn_feed){CINN_FEED_CALLER, node->parameter, .node = node});
    } else if (self->home[node->id]) {
      CINN_PUSH(self->context, stage->feeds, (cinn_feed){CINN_FEED_CALLER, self->home[node->id] - 1, .node = node});
    } else if (owner >= 0) {
      CINN_PUSH(self->context, stage->feeds,
                (cinn_feed){CINN_FEED_STAGE, hand_on(self, owner, node), owner, .node = node});
    } else {
      CINN_PUSH(self->context, stage->nodes, node);
      if (!is_free(node)) self->owner[node->id] = number + 1;
    }
  }
}

static cinn_declaration declaration_of(const cutter *self, const cinn_stage *stage, const cinn_feed *feed) {
  const cinn_graph *graph = self->graph;
  const cinn_node *node = feed->node;
  if (!node) {
    const char *name = graph->dims->atoms.items[feed->index]->name;
    if (feed->kind == CINN_FEED_BELOW) name = cinn_format(self->context, "minus %s", name);
    if (feed->unit > 1) name = cinn_format(self->context, "%s over %lld", name, (long long)feed->unit);
    return (cinn_declaration){name, CINN_PARAMETER_DIM, CINN_TYPE_I64, .at.source = stage->program.source};
  }
  cinn_declaration declared = {node->name ? node->name : "carried", CINN_PARAMETER_TENSOR, node->type,
                               .rank = node->shape.rank, .at = node->at};
  if (feed->kind == CINN_FEED_STAGE) return declared;
  declared.kind = graph->parameters.items[feed->index].kind;
  CINN_EACH (update, stage->updates) declared.inout |= update->parameter == feed->index;
  return declared;
}

static void cut_stage(const cutter *self, int number) {
  const cinn_graph *graph = self->graph;
  cinn_stage *stage = &self->stages[number];
  *stage = (cinn_stage){.graph = graph, .is_last = number == self->end_count};
  bool *needed = CINN_ARRAY(self->context, bool, graph->nodes.count);
  stage->condition_count = graph->conditions.count;
  if (stage->is_last) {
    CINN_EACH (output, graph->outputs) needed[output->node->id] = true;
  } else {
    const cinn_node *end = self->ends ? self->ends[number] : graph->data_sizes.items[number].node;
    if (!self->ends) stage->condition_count = graph->data_sizes.items[number].position;
    needed[end->id] = true;
    CINN_PUSH(self->context, stage->results, end);
    if (!self->owner[end->id]) self->result[end->id] = 1;
  }
  choose_updates(self, number, needed);
  choose_nodes(self, number, needed);
  CINN_EACH (update, stage->updates) self->home[update->node->id] = update->parameter + 1;
  cinn_declaration *parameters = CINN_ARRAY(self->context, cinn_declaration, stage->feeds.count);
  stage->program = (cinn_program){.name = cinn_format(self->context, "%s_stage%d", graph->name, number),
                                  .source = (self->ends ? graph->at : graph->data_sizes.items[0].at).source,
                                  .parameter_count = stage->feeds.count,
                                  .parameters = parameters,
                                  .build = build_stage,
                                  .body = stage};
  CINN_EACH (feed, stage->feeds) *parameters++ = declaration_of(self, stage, feed);
}

const cinn_stage *cinn_cut_stages_at(const cinn_graph *graph, const cinn_node *const *ends, int end_count) {
  cinn_context *context = graph->context;
  cutter self = {.context = context,
                 .graph = graph,
                 .stages = CINN_ARRAY(context, cinn_stage, end_count + 1),
                 .owner = CINN_ARRAY(context, int, graph->nodes.count),
                 .result = CINN_ARRAY(context, int, graph->nodes.count),
                 .home = CINN_ARRAY(context, int, graph->nodes.count),
                 .made = CINN_ARRAY(context, bool, graph->updates.count),
                 .ends = ends,
                 .end_count = end_count};
  for (int number = 0; number <= end_count; number++) cut_stage(&self, number);
  return self.stages;
}

const cinn_stage *cinn_cut_stages(const cinn_graph *graph) {
  return cinn_cut_stages_at(graph, NULL, graph->data_sizes.count);
}
