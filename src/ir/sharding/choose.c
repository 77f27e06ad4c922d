// Three sweeps choose each node's ways. The first goes forward on trial. The second goes backward, and tells each node
// where its users want it. The third goes forward again with that in hand, and guards what it relies on.
//
// A way that moves no operand is always taken. Among the others the fewest bytes win. Costs only rank ways that are all
// right, so they may take every symbol to be of one usual size.
#include "ir/sharding/ways.h"

#include <math.h>

enum { USUAL_SIZE = 1024, UNASKED = -3, DISPUTED = -4 };

typedef enum sweep { ON_TRIAL, BACKWARD, FOR_GOOD } sweep;

typedef struct node_state {
  double bytes;
  int uses;
  const cinn_node *user;                   // the last
  int wanted[CINN_MOST_MESH_AXES];         // a place, UNASKED or DISPUTED
  uint32_t available[CINN_MOST_MESH_AXES]; // a bit for each place to which an earlier user has moved it
} node_state;

typedef struct chooser {
  cinn_graph *graph;
  const cinn_mesh *mesh;
  cinn_choices choices;
  node_state *states;
  sweep sweep;
} chooser;

// One node in one sweep. Axes that have not chosen yet are replicated.
typedef struct decision {
  const cinn_node *node;
  cinn_ways ways;
  cinn_sharding result, *operands;
} decision;

// An all-reduce is a reduce-scatter and an all-gather, but saves a step.
double cinn_move_share(int from, int to, int ranks) {
  double others = (double)(ranks - 1) / ranks;
  if (from == to || from == CINN_REPLICATED) return 0;
  if (from == CINN_PARTIAL) return to == CINN_REPLICATED ? 1.99 * others : others;
  return to >= 0 ? others / ranks : others;
}

static cinn_sharding replicated(void) {
  cinn_sharding sharding = {.combine = CINN_OP_ADD};
  for (int axis = 0; axis < CINN_MOST_MESH_AXES; axis++) sharding.places[axis] = CINN_REPLICATED;
  return sharding;
}

static uint32_t bit_of(int place) { return 1U << (place - CINN_PARTIAL); }

static void measure_nodes(const chooser *self) {
  const cinn_graph *graph = self->graph;
  int64_t *values = CINN_ARRAY(graph->context, int64_t, graph->dims->atoms.count);
  CINN_EACH (atom, graph->dims->atoms)
    values[(*atom)->id] = cinn_max(cinn_min(USUAL_SIZE, (*atom)->range.high), (*atom)->range.low);
  CINN_EACH (item, graph->nodes) {
    const cinn_node *node = *item;
    node_state *state = &self->states[node->id];
    state->bytes = cinn_type_bytes(node->type);
    for (int k = 0; k < node->shape.rank; k++) {
      int64_t size = 0;
      if (!cinn_dim_evaluate(node->shape.dims[k], values, &size)) size = CINN_LARGEST_SIZE;
      state->bytes *= (double)cinn_max(size, 1);
    }
    for (int axis = 0; axis < self->mesh->count; axis++) state->wanted[axis] = UNASKED;
    for (int i = 0; i < node->operand_count; i++) {
      self->states[node->operands[i]->id].uses++;
      self->states[node->operands[i]->id].user = node;
    }
  }
  CINN_EACH (output, graph->outputs) self->states[output->node->id].uses++;
  CINN_EACH (update, graph->updates) self->states[update->node->id].uses++;
}

// Divisibility.

static cinn_dim remainder_of(const chooser *self, cinn_dim size, int axis) {
  cinn_graph *graph = self->graph;
  return cinn_dim_mod(graph->dims, cinn_resolved(graph, size), cinn_size(graph, self->mesh->sizes[axis]));
}

// Where h is a multiple of 256, h // 64 is one of 4.
static void learn_of_quotients(cinn_dims *dims) {
  for (int id = 0, count = dims->atoms.count; id < count; id++) {
    const cinn_atom *atom = dims->atoms.items[id];
    if (atom->kind != CINN_ATOM_DIV || !cinn_dim_is_constant(atom->right)) continue;
    int64_t multiple = cinn_dim_known_multiple(atom->left), divisor = atom->right->constant;
    if (multiple <= divisor || multiple % divisor) continue;
    cinn_dim rest = cinn_dim_mod(dims, atom->self, cinn_dim_constant(dims, multiple / divisor));
    cinn_dim_assume(dims, rest, CINN_EQUAL, cinn_dim_constant(dims, 0));
  }
}

static cinn_answer divides(const chooser *self, const cinn_node *node, int place, int axis) {
  if (place < 0) return CINN_YES;
  return cinn_dim_compare(self->graph->dims, remainder_of(self, node->shape.dims[place], axis), CINN_EQUAL,
                          cinn_size(self->graph, 0));
}

static bool decide_divides(const chooser *self, const cinn_node *node, int place, int axis) {
  cinn_graph *graph = self->graph;
  cinn_answer answer = divides(self, node, place, axis);
  if (answer != CINN_UNKNOWN) return answer == CINN_YES;
  const char *subject =
      cinn_format(graph->context, "a layout on %s", cinn_display_name(graph->context, self->mesh->names[axis]));
  return cinn_decide(graph, remainder_of(self, node->shape.dims[place], axis), CINN_EQUAL, cinn_size(graph, 0), true,
                     subject);
}

static bool decide_way(const chooser *self, const cinn_node *node, const cinn_way *way, int axis) {
  if (way->left && !cinn_decide(self->graph, way->left, CINN_EQUAL, way->right, false, "whether shards line up"))
    return false;
  for (int i = 0; i < node->operand_count; i++)
    if (!decide_divides(self, node->operands[i], way->operands[i], axis)) return false;
  return decide_divides(self, node, way->result, axis);
}

// A parameter or a `shard` lies as it is asked to, where the sizes allow.
static void settle_asked(const chooser *self, const cinn_node *node) {
  cinn_graph *graph = self->graph;
  uint32_t split = node->op == CINN_OP_SHARD ? node->axes : graph->parameters.items[node->parameter].split;
  cinn_sharding *sharding = &self->choices.results[node->id];
  graph->at = node->at;
  for (int axis = 0; axis < self->mesh->count; axis++) {
    int place = cinn_split_place(split, axis);
    if (self->mesh->sizes[axis] > 1 && decide_divides(self, node, place, axis)) sharding->places[axis] = place;
  }
  if (node->operand_count) self->choices.operands[node->id][0] = *sharding;
}

// Judging one way.

typedef struct score {
  bool moves, doubtful;
  double total, before; // bytes in all, and those of the operands
  int guards;
  bool unwanted;
} score;

static bool differs(double a, double b) { return fabs(a - b) > 1e-9 * (a + b); }

static bool is_better(score a, score b) {
  if (a.moves != b.moves) return b.moves;
  if (a.doubtful != b.doubtful) return b.doubtful;
  if (differs(a.total, b.total)) return a.total < b.total;
  if (differs(a.before, b.before)) return a.before < b.before;
  if (a.unwanted != b.unwanted) return b.unwanted;
  return a.guards < b.guards;
}

static int place_of(const chooser *self, const cinn_node *node, int axis) {
  return self->choices.results[node->id].places[axis];
}

static double local_bytes(const chooser *self, const cinn_node *node, const cinn_sharding *sharding, int axis) {
  double bytes = self->states[node->id].bytes;
  for (int other = 0; other < self->mesh->count; other++)
    if (other != axis && sharding->places[other] >= 0) bytes /= self->mesh->sizes[other];
  return bytes;
}

static double operand_cost(const chooser *self, const cinn_node *operand, int axis, int to) {
  int ranks = self->mesh->sizes[axis];
  double share = cinn_move_share(place_of(self, operand, axis), to, ranks);
  for (int from = CINN_REPLICATED; self->sweep == FOR_GOOD && from < operand->shape.rank; from++)
    if (self->states[operand->id].available[axis] & bit_of(from)) share = fmin(share, cinn_move_share(from, to, ranks));
  return share * local_bytes(self, operand, &self->choices.results[operand->id], axis);
}

// Padding a term pays only if the sum may meet another partial one.
static bool may_pad(const chooser *self, const cinn_node *node, const cinn_way *way) {
  const node_state *state = &self->states[node->id];
  bool is_summed = state->uses == 1 && state->user && cinn_ops[state->user->op].sharding == CINN_RULE_LINEAR;
  return way->pads && (is_summed || node->op == CINN_OP_SCATTER);
}

// A partial value passes only to its one user, and only if it does not grow: else it would be combined twice, or
// dearly.
static bool may_be_partial(const chooser *self, const decision *made, const cinn_way *way, int axis) {
  const cinn_node *node = made->node;
  if (cinn_is_partial(self->mesh, &made->result) && made->result.combine != way->combine) return false;
  for (int i = 0; i < node->operand_count; i++) {
    if (way->operands[i] != CINN_PARTIAL) continue;
    const cinn_node *operand = node->operands[i];
    const node_state *state = &self->states[operand->id];
    bool passes = place_of(self, operand, axis) == CINN_PARTIAL && state->uses == 1 &&
                  self->choices.results[operand->id].combine == way->combine &&
                  (node->op == CINN_OP_CONCAT || self->states[node->id].bytes <= state->bytes);
    if (!passes && (place_of(self, operand, axis) == CINN_PARTIAL || !may_pad(self, node, way))) return false;
  }
  return true;
}

static bool may_split(const chooser *self, const cinn_node *node, const cinn_sharding *so_far, int place, int axis,
                      score *result) {
  cinn_answer answer = divides(self, node, place, axis);
  result->guards += answer == CINN_UNKNOWN;
  return place < 0 || (answer != CINN_NO && cinn_axis_of_dim(self->mesh, so_far, place) < 0);
}

// What is still to pay for the result. A split that no operand has, and no user wants, will likely be undone.
static double outlook(const chooser *self, const decision *made, int place, int axis) {
  const cinn_node *node = made->node;
  int wanted = self->states[node->id].wanted[axis];
  if (wanted < CINN_REPLICATED) {
    wanted = CINN_REPLICATED;
    for (int i = 0; place >= 0 && i < node->operand_count; i++)
      if (place_of(self, node->operands[i], axis) >= 0) wanted = place;
  }
  return cinn_move_share(place, wanted, self->mesh->sizes[axis]) * local_bytes(self, node, &made->result, axis);
}

// Returns false where the way is not open.
static bool judge(const chooser *self, const decision *made, const cinn_way *way, int axis, score *result) {
  const cinn_node *node = made->node;
  *result = (score){.doubtful = way->left, .unwanted = way->result != self->states[node->id].wanted[axis]};
  if (way->left && (self->sweep != FOR_GOOD || place_of(self, node->operands[0], axis) != way->operands[0]))
    return false;
  if (way->result == CINN_PARTIAL && !may_be_partial(self, made, way, axis)) return false;
  if (!may_split(self, node, &made->result, way->result, axis, result)) return false;
  for (int i = 0; i < node->operand_count; i++) {
    if (!may_split(self, node->operands[i], &made->operands[i], way->operands[i], axis, result)) return false;
    result->before += operand_cost(self, node->operands[i], axis, way->operands[i]);
  }
  result->moves = result->before > 0;
  result->total = result->before + outlook(self, made, way->result, axis);
  return true;
}

// Choosing.

// Returns false, having chosen nothing, where the way would move an operand and `may_move` is not set.
static bool choose_axis(const chooser *self, decision *made, int axis, bool may_move) {
  bool *refuted = CINN_ARRAY(self->graph->context, bool, made->ways.count);
  const cinn_way *way;
  for (;; refuted[way - made->ways.items] = true) {
    score best, other;
    judge(self, made, way = made->ways.items, axis, &best); // which is always open
    for (int i = 1; i < made->ways.count; i++)
      if (!refuted[i] && judge(self, made, &made->ways.items[i], axis, &other) && is_better(other, best)) {
        way = &made->ways.items[i];
        best = other;
      }
    if (best.moves && !may_move) return false;
    if (self->sweep != FOR_GOOD || decide_way(self, made->node, way, axis)) break;
  }
  made->result.places[axis] = way->result;
  if (way->result == CINN_PARTIAL) made->result.combine = way->combine;
  for (int i = 0; i < made->node->operand_count; i++) {
    made->operands[i].places[axis] = way->operands[i];
    if (way->operands[i] == CINN_PARTIAL) made->operands[i].combine = way->combine;
  }
  return true;
}

static bool touches_axis(const chooser *self, const cinn_node *node, int axis) {
  for (int i = 0; i < node->operand_count; i++)
    if (place_of(self, node->operands[i], axis) != CINN_REPLICATED) return true;
  return false;
}

// Axes that can leave their operands in place get first pick of the dims, and those that split nothing yet get last.
static cinn_sharding choose_node(const chooser *self, const cinn_node *node) {
  decision made = {node, {0}, replicated(), self->choices.operands[node->id]};
  for (int i = 0; i < node->operand_count; i++) made.operands[i] = replicated();
  self->graph->at = node->at;
  bool chosen[CINN_MOST_MESH_AXES] = {0};
  for (int round = 0; round < 3; round++)
    for (int axis = 0; axis < self->mesh->count; axis++) {
      bool is_due = touches_axis(self, node, axis) || (round == 2 && self->states[node->id].wanted[axis] >= 0);
      if (chosen[axis] || !is_due) continue;
      if (!made.ways.count) made.ways = cinn_ways_of(self->graph, node, self->choices.results);
      chosen[axis] = choose_axis(self, &made, axis, round > 0);
    }
  return made.result;
}

static bool is_asked(const cinn_node *node) { return cinn_ops[node->op].sharding == CINN_RULE_ASKED; }

static void sweep_forward(chooser *self, sweep kind) {
  self->sweep = kind;
  CINN_EACH (item, self->graph->nodes) {
    const cinn_node *node = *item;
    if (!is_asked(node)) self->choices.results[node->id] = choose_node(self, node);
    for (int i = 0; kind == FOR_GOOD && i < node->operand_count; i++)
      for (int axis = 0; axis < self->mesh->count; axis++)
        self->states[node->operands[i]->id].available[axis] |= bit_of(self->choices.operands[node->id][i].places[axis]);
  }
}

// A NULL sharding is a user that takes any layout, which leaves the node as it comes.
static void want(const chooser *self, const cinn_node *node, const cinn_sharding *sharding) {
  for (int axis = 0; axis < self->mesh->count; axis++) {
    int *wanted = &self->states[node->id].wanted[axis], place = sharding ? sharding->places[axis] : DISPUTED;
    *wanted = *wanted == UNASKED || *wanted == place ? place : DISPUTED;
  }
}

static void sweep_backward(chooser *self) {
  const cinn_graph *graph = self->graph;
  self->sweep = BACKWARD;
  CINN_EACH (output, graph->outputs) want(self, output->node, NULL);
  CINN_EACH (update, graph->updates)
    want(self, update->node, &self->choices.results[graph->parameters.items[update->parameter].node->id]);
  for (int id = graph->nodes.count - 1; id >= 0; id--) {
    const cinn_node *node = graph->nodes.items[id];
    if (!is_asked(node)) choose_node(self, node);
    for (int i = 0; i < node->operand_count; i++) want(self, node->operands[i], &self->choices.operands[id][i]);
  }
}

cinn_choices cinn_choose_ways(cinn_graph *graph, const cinn_mesh *mesh) {
  cinn_context *context = graph->context;
  int count = graph->nodes.count;
  chooser self = {graph, mesh, .states = CINN_ARRAY(context, node_state, count)};
  self.choices = (cinn_choices){CINN_ARRAY(context, cinn_sharding, count), CINN_ARRAY(context, cinn_sharding *, count)};
  measure_nodes(&self);
  CINN_EACH (node, graph->nodes) {
    self.choices.results[(*node)->id] = replicated();
    self.choices.operands[(*node)->id] = CINN_ARRAY(context, cinn_sharding, (*node)->operand_count);
    if (is_asked(*node)) settle_asked(&self, *node);
  }
  learn_of_quotients(graph->dims);
  sweep_forward(&self, ON_TRIAL);
  sweep_backward(&self);
  sweep_forward(&self, FOR_GOOD);
  return self.choices;
}
