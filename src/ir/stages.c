// Cutting a graph into stages.
#include "ir/builder.h"
#include "ir/control.h"
#include "ir/stage_graph.h"

typedef struct cutter {
  cinn_context *context;
  const cinn_graph *graph;
  cinn_stage *stages;
  int *owner;                   // by node id: 1 + the stage that computes it
  int *result;                  // by node id: 1 + its place in that stage's results
  int *home;                    // by node id: 1 + the parameter that an earlier stage has updated to it
  bool *made;                   // for each update
  const cinn_node *const *ends; // NULL where the graph's pauses end the stages
  int end_count;
  bool encloses; // the facts so far have all been checked
} cutter;

// Made anew by each stage that needs it: that costs nothing, and gives the same bits. A loop or a branch must be
// seen to read a variable.
static bool is_free(const cinn_node *node) {
  return !node->operand_count || node->op == CINN_OP_RESHAPE || (node->op == CINN_OP_BROADCAST && !node->is_variable) ||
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

static bool may_be_negative(const cutter *self, const cinn_atom *atom) {
  if (self->encloses) return atom->range.low < 0;
  CINN_EACH (sizes, self->graph->pauses) {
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

static void note_node(const cinn_node *node, bool *mentioned) {
  for (int k = 0; k < node->shape.rank; k++) note_symbols(node->shape.dims[k], mentioned);
  if (node->op == CINN_OP_DIM) note_symbols(node->dim, mentioned);
  if (node->op == CINN_OP_SLICE) note_symbols(node->slice.start, mentioned);
}

// Symbols keep their order, since their ages decide which of two equal ones stands for both.
static void feed_symbols(const cutter *self, cinn_stage *stage, bool *mentioned) {
  const cinn_graph *graph = self->graph;
  choose_conditions(self, stage, mentioned);
  for (int id = 0; id < stage->atom_count; id++) {
    const cinn_atom *atom = graph->dims->atoms.items[id];
    if (!mentioned[id] || atom->kind != CINN_ATOM_SYMBOL) continue;
    CINN_PUSH(self->context, stage->feeds,
              (cinn_feed){CINN_FEED_ABOVE, .index = id, .unit = self->ends ? atom->multiple : 1});
    if (may_be_negative(self, atom)) CINN_PUSH(self->context, stage->feeds, (cinn_feed){CINN_FEED_BELOW, .index = id});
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

// Where a parameter, or what is computed already, comes from.
static cinn_feed feed_of(const cutter *self, const cinn_node *node) {
  int owner = self->owner[node->id] - 1;
  if (node->op == CINN_OP_PARAMETER) return (cinn_feed){CINN_FEED_CALLER, node->parameter, .node = node};
  if (self->home[node->id]) return (cinn_feed){CINN_FEED_CALLER, self->home[node->id] - 1, .node = node};
  if (node->op == CINN_OP_RESULT) return (cinn_feed){CINN_FEED_CONTROL, node->result, owner, .node = node};
  return (cinn_feed){CINN_FEED_STAGE, hand_on(self, owner, node), owner, .node = node};
}

static void choose_nodes(const cutter *self, int number, bool *needed) {
  const cinn_graph *graph = self->graph;
  cinn_stage *stage = &self->stages[number];
  need_operands(self, needed, NULL);
  bool *mentioned = CINN_ARRAY(self->context, bool, stage->atom_count);
  CINN_EACH (node, graph->nodes)
    if (needed[(*node)->id]) note_node(*node, mentioned);
  feed_symbols(self, stage, mentioned);
  CINN_EACH (item, graph->nodes) {
    const cinn_node *node = *item;
    if (!needed[node->id]) continue;
    if (node->op == CINN_OP_PARAMETER || self->home[node->id] || self->owner[node->id]) {
      CINN_PUSH(self->context, stage->feeds, feed_of(self, node));
    } else {
      CINN_PUSH(self->context, stage->nodes, node);
      if (!is_free(node)) self->owner[node->id] = number + 1;
    }
  }
}

static void need_for_control(const cutter *self, const cinn_node *end, bool *needed) {
  int fed = end->operand_count - cinn_initial_count(end->control);
  for (int i = 0; i < end->operand_count; i++) {
    const cinn_node *operand = end->operands[i];
    needed[operand->id] |= i >= fed || (operand->op != CINN_OP_PARAMETER && !self->owner[operand->id]);
  }
}

// A loop overwrites what it carries, so each initial value is a result that nothing else reads.
static void feed_control(const cutter *self, int number, const cinn_node *end) {
  cinn_stage *stage = &self->stages[number];
  const cinn_control *control = stage->control = end->control;
  cinn_node *const *operand = end->operands;
  CINN_EACH (feed, control->closure.feeds)
    CINN_PUSH(self->context, stage->control_feeds, feed->node ? feed_of(self, *operand++) : *feed);
  for (; operand < end->operands + end->operand_count; operand++) {
    CINN_PUSH(self->context, stage->control_feeds,
              (cinn_feed){CINN_FEED_STAGE, stage->results.count, number, .node = *operand});
    CINN_PUSH(self->context, stage->results, *operand);
  }
  const cinn_atom *trips = cinn_dim_as_atom(control->trips);
  CINN_PUSH(self->context, stage->control_feeds,
            trips ? (cinn_feed){CINN_FEED_ABOVE, .index = trips->id}
                  : (cinn_feed){CINN_FEED_CONSTANT, .unit = control->trips->constant});
  CINN_EACH (node, self->graph->nodes)
    if ((*node)->op == CINN_OP_RESULT && (*node)->operands[0] == end) self->owner[(*node)->id] = number + 1;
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
  if (feed->kind != CINN_FEED_CALLER) return declared;
  declared.kind = graph->parameters.items[feed->index].kind;
  CINN_EACH (update, stage->updates) declared.inout |= update->parameter == feed->index;
  return declared;
}

static void declare_feeds(const cutter *self, cinn_stage *stage) {
  cinn_declaration *parameters = CINN_ARRAY(self->context, cinn_declaration, stage->feeds.count);
  stage->program.parameter_count = stage->feeds.count;
  stage->program.parameters = parameters;
  CINN_EACH (feed, stage->feeds) *parameters++ = declaration_of(self, stage, feed);
}

static void cut_stage(const cutter *self, int number) {
  const cinn_graph *graph = self->graph;
  cinn_stage *stage = &self->stages[number];
  *stage = (cinn_stage){.graph = graph,
                        .atom_count = graph->value_count,
                        .node_count = graph->nodes.count,
                        .is_last = number == self->end_count};
  bool *needed = CINN_ARRAY(self->context, bool, graph->nodes.count);
  const cinn_node *end = stage->is_last ? NULL : self->ends ? self->ends[number] : graph->pauses.items[number].node;
  stage->condition_count = end && !self->ends ? graph->pauses.items[number].position : graph->conditions.count;
  if (!end) {
    CINN_EACH (output, graph->outputs) needed[output->node->id] = true;
  } else if (end->op == CINN_OP_CONTROL) {
    need_for_control(self, end, needed);
  } else {
    needed[end->id] = true;
    CINN_PUSH(self->context, stage->results, end);
    if (!self->owner[end->id]) self->result[end->id] = 1;
  }
  choose_updates(self, number, needed);
  choose_nodes(self, number, needed);
  if (end && end->op == CINN_OP_CONTROL) feed_control(self, number, end);
  CINN_EACH (update, stage->updates) self->home[update->node->id] = update->parameter + 1;
  stage->program = (cinn_program){.name = cinn_format(self->context, "%s_stage%d", graph->name, number),
                                  .source = (self->ends ? graph->at : graph->pauses.items[0].at).source,
                                  .build = cinn_stage_build,
                                  .body = stage};
  declare_feeds(self, stage);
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
  return cinn_cut_stages_at(graph, NULL, graph->pauses.count);
}

// By node id: whether a body must be given the node, rather than make it anew.
static const bool *find_fed(const cinn_graph *graph) {
  bool *has_data = CINN_ARRAY(graph->context, bool, graph->nodes.count);
  bool *is_fed = CINN_ARRAY(graph->context, bool, graph->nodes.count);
  CINN_EACH (item, graph->nodes) {
    const cinn_node *node = *item;
    bool *own = &has_data[node->id];
    *own = node->op == CINN_OP_PARAMETER || node->op == CINN_OP_SEED || node->op == CINN_OP_CONTROL ||
           node->op == CINN_OP_BREAK;
    for (int k = 0; k < node->operand_count; k++) *own |= has_data[node->operands[k]->id];
    is_fed[node->id] = node->op == CINN_OP_PARAMETER || (*own && !is_free(node));
  }
  return is_fed;
}

// The copies have ids of their own, since finishing the graph renumbers its nodes.
cinn_node_list cinn_stage_enclose(cinn_stage *stage, const cinn_graph *graph, cinn_node **captured, int count,
                                  const cinn_dim *dims, int dim_count) {
  cinn_context *context = graph->context;
  const bool *is_fed = find_fed(graph);
  bool *needed = CINN_ARRAY(context, bool, graph->nodes.count);
  for (int i = 0; i < count; i++) needed[captured[i]->id] = true;
  for (int id = graph->nodes.count - 1; id >= 0; id--)
    for (int k = 0; needed[id] && !is_fed[id] && k < graph->nodes.items[id]->operand_count; k++)
      needed[graph->nodes.items[id]->operands[k]->id] = true;
  *stage = (cinn_stage){.program.source = graph->at.source,
                        .atom_count = graph->dims->atoms.count,
                        .condition_count = graph->conditions.count};
  bool *mentioned = CINN_ARRAY(context, bool, stage->atom_count);
  for (int i = 0; i < dim_count; i++) note_symbols(dims[i], mentioned);
  CINN_EACH (node, graph->nodes)
    if (needed[(*node)->id]) note_node(*node, mentioned);
  cutter self = {context, graph, .encloses = true};
  feed_symbols(&self, stage, mentioned);
  CINN_EACH (condition, stage->assumed) *condition = cinn_copy(context, *condition, 1, sizeof **condition);
  cinn_node **copies = CINN_ARRAY(context, cinn_node *, graph->nodes.count);
  cinn_node_list fed = {0};
  CINN_EACH (item, graph->nodes) {
    cinn_node *node = *item;
    if (!needed[node->id]) continue;
    cinn_node *copy = copies[node->id] = cinn_copy(context, node, 1, sizeof *node);
    copy->id = stage->node_count++;
    if (is_fed[node->id]) {
      cinn_feed_kind kind = node->op == CINN_OP_PARAMETER ? CINN_FEED_CALLER : CINN_FEED_STAGE;
      CINN_PUSH(context, stage->feeds, (cinn_feed){kind, kind == CINN_FEED_CALLER ? node->parameter : 0, .node = copy});
      CINN_PUSH(context, fed, node);
      continue;
    }
    copy->operands = CINN_ARRAY(context, cinn_node *, node->operand_count);
    for (int k = 0; k < node->operand_count; k++) copy->operands[k] = copies[node->operands[k]->id];
    CINN_PUSH(context, stage->nodes, copy);
  }
  for (int i = 0; i < count; i++) captured[i] = copies[captured[i]->id];
  declare_feeds(&self, stage);
  return fed;
}
