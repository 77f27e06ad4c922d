#include "lower/plan/chains.h"

#include "base/arithmetic.h"
#include "lower/plan/product_views.h"

#include <string.h>

enum { MOST_STEPS = 96, DEEPEST_STATISTIC = 6, NARROW = 128 };

// What speaks for a chain. A product can be in only one, and the better reason takes it.
typedef enum reason { NO_REASON, IS_NARROW, SHARES_AN_AXIS, NORMALISES } reason;

// A walk from a product's a, back through the nodes that have an element for each weight.
typedef struct walk {
  const cinn_graph *graph;
  const cinn_chain_part *parts;
  const char *const *barred;
  int *marks, mark, steps;
  cinn_dim weights;
  const cinn_node *inner[CINN_MOST_PRODUCTS];
  int count;
  bool has_exp, has_reduction;
} walk;

static bool maps(const cinn_node *node) {
  return !node->unfused && node->op != CINN_OP_GATHER &&
         cinn_op_has(node->op, CINN_OP_IS_ELEMENTWISE | CINN_OP_IS_MOVEMENT);
}
static bool reduces(const cinn_node *node) { return !node->unfused && cinn_op_has(node->op, CINN_OP_IS_REDUCTION); }

static cinn_dim elements_of(const cinn_graph *graph, const cinn_node *node) {
  return cinn_shape_elements(graph->dims, &node->shape);
}
static cinn_range width_of(const cinn_node *x) { return cinn_dim_range(x->shape.dims[x->shape.rank - 1]); }

static bool is_free(const walk *self, const cinn_node *node) {
  return node->op == CINN_OP_MATMUL && !node->unfused && !self->barred[node->id] && cinn_is_float(node->type) &&
         node->type != CINN_TYPE_F64 && !cinn_dim_is(elements_of(self->graph, node), 0) &&
         !cinn_dim_is(elements_of(self->graph, node->operands[0]), 0);
}

static bool is_statistic(const walk *self, const cinn_node *node, cinn_dim elements, int depth) {
  if (reduces(node)) return elements_of(self->graph, node->operands[0]) == elements;
  for (int i = 0;
       i < node->operand_count && i < 3 && depth < DEEPEST_STATISTIC && (maps(node) || node->op == CINN_OP_BREAK); i++)
    if (is_statistic(self, node->operands[i], elements, depth + 1)) return true;
  return false;
}

static bool drops_few_terms(const walk *self, const cinn_node *slice) {
  int axis = slice->slice.axis;
  cinn_dim dropped = cinn_dim_sub(self->graph->dims, slice->operands[0]->shape.dims[axis], slice->shape.dims[axis]);
  return axis == slice->shape.rank - 1 && cinn_dim_is_constant(dropped) && dropped->constant <= CINN_MOST_EXTRA_TERMS;
}

static void walk_back(walk *self, const cinn_node *node) {
  if (self->marks[node->id] == self->mark || ++self->steps > MOST_STEPS) return;
  self->marks[node->id] = self->mark;
  cinn_dim elements = elements_of(self->graph, node);
  if (is_free(self, node) && elements == self->weights && self->parts[node->id].role != CINN_CHAIN_END &&
      width_of(node->operands[0]).low <= CINN_WIDEST_CHAIN && self->count++ < CINN_MOST_PRODUCTS)
    self->inner[self->count - 1] = node;
  if (!maps(node)) return;
  self->has_exp |= node->op == CINN_OP_EXP || (node->op == CINN_OP_POW && node->operands[0]->op == CINN_OP_LITERAL);
  for (int i = 0; i < node->operand_count; i++) {
    const cinn_node *x = node->operands[i];
    cinn_dim own = elements_of(self->graph, x);
    if (node->op == CINN_OP_SLICE    ? drops_few_terms(self, node)
        : node->op == CINN_OP_CONCAT ? own == self->weights
                                     : own == elements)
      walk_back(self, x);
    else
      self->has_reduction |= is_statistic(self, x, elements, 0);
  }
}

// Whether a matrix is the transpose of what is stored. Sets *source to that.
static bool is_turned(const cinn_graph *graph, const cinn_node *x, const cinn_node **source) {
  bool turned = false;
  for (int step = 0; step < MOST_STEPS && maps(x) && x->op != CINN_OP_CONCAT; step++) {
    turned ^= cinn_turns_rows(x);
    x = x->operands[x->operand_count > 1 && elements_of(graph, x->operands[0]) != elements_of(graph, x)];
  }
  *source = x;
  return turned;
}

// A feed-forward block is a chain too, but a wide one, and sizes may be unknown. Its two matrices lie alike, as
// [inputs, outputs] or the reverse, while keys and values both have the axis that they share first.
static reason reason_for(const walk *self, const cinn_node *end) {
  if (!self->count || self->count > CINN_MOST_PRODUCTS || self->steps > MOST_STEPS) return NO_REASON;
  if (self->has_exp && self->has_reduction) return NORMALISES;
  const cinn_node *source, *b = end->operands[1];
  bool shares = !is_turned(self->graph, b, &source), is_narrow = false;
  if (source->op == CINN_OP_CONSTANT) return NO_REASON; // which is quicker packed
  for (int axis = 0; axis < b->shape.rank - 2; axis++)
    is_narrow |= !cinn_dim_is(b->shape.dims[axis], 1) && width_of(end).high <= NARROW;
  for (int i = 0; i < self->count; i++) {
    shares &= is_turned(self->graph, self->inner[i]->operands[1], &source);
    is_narrow &= width_of(self->inner[i]->operands[0]).high <= NARROW;
    if (source->op == CINN_OP_CONSTANT) return NO_REASON;
  }
  return shares ? SHARES_AN_AXIS : is_narrow ? IS_NARROW : NO_REASON;
}

cinn_chain_part *cinn_choose_chains(const cinn_graph *graph, const char **barred) {
  size_t count = (size_t)graph->nodes.count;
  cinn_chain_part *parts = CINN_ARRAY(graph->context, cinn_chain_part, count + 1);
  walk self = {graph, parts, barred, .marks = CINN_ARRAY(graph->context, int, count)};
  do {
    memset(parts, 0, count * sizeof *parts);
    for (reason wanted = NORMALISES; wanted != NO_REASON; wanted--)
      CINN_EACH (item, graph->nodes) {
        const cinn_node *end = *item;
        if (!is_free(&self, end) || parts[end->id].role || width_of(end).low > CINN_WIDEST_CHAIN) continue;
        self = (walk){graph, parts, barred, self.marks, self.mark + 1, .weights = elements_of(graph, end->operands[0])};
        walk_back(&self, end->operands[0]);
        if (reason_for(&self, end) != wanted) continue;
        parts[end->id].role = CINN_CHAIN_END;
        for (int i = 0; i < self.count; i++) parts[self.inner[i]->id].role = CINN_CHAIN_WEIGHT;
      }
  } while (!cinn_trace_chains(graph, parts, barred));
  return parts;
}

typedef struct tracing {
  const cinn_graph *graph;
  cinn_chain_part *parts;
  const char **barred;
  bool holds;
  int *depths;
} tracing;

static const char *const are_needed = "its weights are needed elsewhere";

static void give_up(tracing *self, int product, const char *why) {
  self->barred[product] = why;
  self->holds = false;
}

static int earlier(int end, int other) { return !end || (other && other < end) ? other : end; }

// What lies before the end is computed inside the chain, in case the weights need it. Later, only what is as cheap.
static bool stays_in_row(const tracing *self, const cinn_node *node, const cinn_node *row) {
  if (!maps(node)) return false;
  if (node->id < self->parts[row->id].end) return true;
  for (int i = 0; i < node->operand_count; i++) {
    const cinn_chain_part *part = &self->parts[node->operands[i]->id];
    if (node->operands[i]->operand_count && (part->role != CINN_CHAIN_ROW || part->end != self->parts[row->id].end))
      return false;
  }
  return elements_of(self->graph, node) == elements_of(self->graph, row);
}

static void trace_node(tracing *self, const cinn_node *node) {
  cinn_chain_part *own = &self->parts[node->id];
  bool is_product = node->op == CINN_OP_MATMUL;
  if (is_product && own->role == CINN_CHAIN_WEIGHT && !own->end)
    give_up(self, node->id, "it leads to no other product");
  if (!is_product) own->end = 0;
  const cinn_node *row = NULL;
  for (int i = 0; i < node->operand_count; i++) {
    const cinn_chain_part *part = &self->parts[node->operands[i]->id];
    if (part->role == CINN_CHAIN_ROW) row = node->operands[i];
    if (cinn_is_inside_chain(part) && !is_product)
      self->depths[node->id] = (int)cinn_max(self->depths[node->id], self->depths[node->operands[i]->id] + 1);
    if (part->role != CINN_CHAIN_WEIGHT || (own->role == CINN_CHAIN_END && i == 0)) continue;
    if (!maps(node) && !reduces(node)) {
      give_up(self, part->end, are_needed);
      continue;
    }
    own->role = reduces(node) ? CINN_CHAIN_ROW : CINN_CHAIN_WEIGHT;
    own->end = earlier(own->end, part->end);
  }
  if (row && !own->role && stays_in_row(self, node, row))
    *own = (cinn_chain_part){CINN_CHAIN_ROW, .end = self->parts[row->id].end};
  if (cinn_is_inside_chain(own) && self->depths[node->id] > MOST_STEPS)
    give_up(self, own->end, "its weights take too many steps");
  for (int i = 0; i < node->operand_count; i++) {
    cinn_chain_part *part = &self->parts[node->operands[i]->id];
    if (part->role != CINN_CHAIN_ROW || (!is_product && own->role && own->end == part->end)) continue;
    part->is_wanted = true;
    if (node->id <= part->end) give_up(self, part->end, "a reduction of its weights is needed before it");
  }
}

bool cinn_trace_chains(const cinn_graph *graph, cinn_chain_part *parts, const char **barred) {
  tracing self = {graph, parts, barred, true, CINN_ARRAY(graph->context, int, (size_t)graph->nodes.count)};
  for (int id = graph->nodes.count - 1; id >= 0; id--) {
    const cinn_node *node = graph->nodes.items[id];
    if (parts[id].role == CINN_CHAIN_END) parts[id].end = id;
    int passing = parts[id].role == CINN_CHAIN_END ? 1 : maps(node) || reduces(node) ? node->operand_count : 0;
    for (int i = 0; i < passing; i++)
      parts[node->operands[i]->id].end = earlier(parts[node->operands[i]->id].end, parts[id].end);
  }
  CINN_EACH (node, graph->nodes) trace_node(&self, *node);
  CINN_EACH (output, graph->outputs)
    if (parts[output->node->id].role == CINN_CHAIN_WEIGHT) give_up(&self, parts[output->node->id].end, are_needed);
  CINN_EACH (update, graph->updates)
    if (cinn_is_inside_chain(&parts[update->node->id])) give_up(&self, parts[update->node->id].end, are_needed);
  return self.holds;
}
