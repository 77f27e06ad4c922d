// Proving that a shift cancels. Its gradient is then exactly 0, where computing it would give rounding errors and take
// two more reductions.
#include "ir/gradient/sweep.h"

#include <math.h>

// Adding d to the shift adds `offset * d` to a value, or multiplies it by `exp(rate * d)`. At most one is not 0.
typedef struct cinn_shift {
  double offset, rate;
} cinn_shift;

static const cinn_shift unknown = {NAN, NAN};

static bool is_moved(cinn_shift x) { return x.offset != 0 || x.rate != 0; }

static bool is_constant_along(cinn_graph *graph, const cinn_node *shift, const cinn_node *node, uint32_t axes) {
  for (int axis = 0; axis < node->shape.rank; axis++)
    if (axes >> axis & 1 && !cinn_has_size_one(graph, shift, node->shape.rank - axis)) return false;
  return true;
}

static cinn_shift of_sum(cinn_shift a, cinn_shift b, double sign) {
  return a.rate == b.rate ? (cinn_shift){a.offset + sign * b.offset, a.rate} : unknown;
}

static cinn_shift of_product(const cinn_node *node, const cinn_shift *x) {
  double sign = node->op == CINN_OP_MUL ? 1 : -1;
  if (x[0].offset == 0 && x[1].offset == 0) return (cinn_shift){.rate = x[0].rate + sign * x[1].rate};
  const cinn_node *factor = node->operands[x[1].offset == 0];
  if (factor->op != CINN_OP_LITERAL || (sign < 0 && x[1].offset != 0)) return unknown;
  return (cinn_shift){.offset = (x[0].offset + x[1].offset) * pow(factor->literal.real, sign)};
}

static cinn_shift of_choice(const cinn_node *node, const cinn_shift *x) {
  if (x[1].offset == x[2].offset && x[1].rate == x[2].rate) return x[1];
  int moved = is_moved(x[1]) ? 1 : 2;
  return cinn_is_real(node->operands[3 - moved], x[moved].rate != 0 ? 0 : -INFINITY) ? x[moved] : unknown;
}

static cinn_shift shift_of(cinn_graph *graph, const cinn_node *shift, const cinn_node *node, const cinn_shift *x) {
  switch (node->op) {
  case CINN_OP_CAST:
  case CINN_OP_BREAK:
  case CINN_OP_BROADCAST: return x[0];
  case CINN_OP_NEG: return (cinn_shift){-x[0].offset, x[0].rate};
  case CINN_OP_ADD: return of_sum(x[0], x[1], 1);
  case CINN_OP_SUB: return of_sum(x[0], x[1], -1);
  case CINN_OP_MUL:
  case CINN_OP_DIV: return of_product(node, x);
  case CINN_OP_SELECT: return of_choice(node, x);
  case CINN_OP_EXP: return x[0].rate == 0 ? (cinn_shift){.rate = x[0].offset} : unknown;
  case CINN_OP_LOG: return x[0].offset == 0 ? (cinn_shift){.offset = x[0].rate} : unknown;
  case CINN_OP_POW:
    return node->operands[0]->op == CINN_OP_LITERAL && x[1].rate == 0
               ? (cinn_shift){.rate = x[1].offset * log(node->operands[0]->literal.real)}
               : unknown;
  case CINN_OP_SLICE: return is_constant_along(graph, shift, node, 1U << node->slice.axis) ? x[0] : unknown;
  case CINN_OP_SUM: return x[0].offset == 0 && is_constant_along(graph, shift, node, node->axes) ? x[0] : unknown;
  case CINN_OP_MATMUL:
    return x[0].offset == 0 && !is_moved(x[1]) && cinn_has_size_one(graph, shift, 1) ? x[0] : unknown;
  default: return unknown;
  }
}

bool cinn_only_shifts(cinn_reversal *self, const cinn_node *node) {
  enum { MOST_OPERANDS = 3 };
  cinn_graph *graph = self->graph;
  if (!self->shifts) self->shifts = CINN_ARRAY(graph->context, cinn_shift, graph->nodes.count);
  self->shifts[node->id] = (cinn_shift){.offset = 1};
  bool cancels = !self->adjoints[node->id].is_result;
  int id = node->id + 1;
  for (int last = self->adjoints[node->id].last_user; cancels && id <= last; id++) {
    const cinn_node *later = graph->nodes.items[id];
    cinn_shift operands[MOST_OPERANDS] = {0};
    bool is_reached = false;
    for (int i = 0; cinn_is_active(self, later) && i < later->operand_count; i++) {
      is_reached |= is_moved(self->shifts[later->operands[i]->id]);
      if (i < MOST_OPERANDS) operands[i] = self->shifts[later->operands[i]->id];
    }
    if (!is_reached) continue;
    cinn_shift own = self->shifts[id] = shift_of(graph, node, later, operands);
    if (!is_moved(own)) continue;
    cancels = isfinite(own.offset + own.rate) && !self->adjoints[id].is_result;
    last = (int)cinn_max(last, self->adjoints[id].last_user);
  }
  while (--id >= node->id) self->shifts[id] = (cinn_shift){0};
  return cancels;
}
