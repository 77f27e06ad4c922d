// Immediate post-dominators, by the iterative algorithm of Cooper, Harvey and Kennedy on the reversed flow graph.
// A trap has no successor, so a path that ends in one does not delay the meeting of the other lanes.
#include "sim/ptx/decoder.h"

enum { UNSEEN = -1 };

typedef struct node {
  int successors[2], successor_count;
  int first_edge; // edge 2 * n + i comes here from node n, whose successor i this is
  int number, dominator;
} node;

static int link_successors(const sim_step *step, int index, int exit, int successors[2]) {
  successors[0] = step->kind == SIM_STEP_EXIT ? exit : step->kind == SIM_STEP_JUMP ? step->target : index + 1;
  if (step->kind != SIM_STEP_BRANCH) return step->kind != SIM_STEP_TRAP;
  successors[1] = step->target;
  return 2;
}

// Numbers the nodes that reach the exit in postorder, lists them in `order`, and returns how many there are.
static int number_nodes(cinn_context *context, node *nodes, const int *next_edge, int exit, int *order) {
  int *stack = CINN_ARRAY(context, int, (size_t)exit + 1), depth = 0, count = 0;
  stack[depth++] = exit;
  while (depth) {
    node *top = &nodes[stack[depth - 1]];
    int edge = top->first_edge;
    if (edge == UNSEEN) {
      top->number = count;
      order[count++] = stack[--depth];
      continue;
    }
    top->first_edge = next_edge[edge];
    if (nodes[edge / 2].number != UNSEEN) continue;
    nodes[edge / 2].number = 0;
    stack[depth++] = edge / 2;
  }
  return count;
}

static int common_dominator(const node *nodes, const node *of) {
  int common = UNSEEN;
  for (int i = 0; i < of->successor_count; i++) {
    int other = of->successors[i];
    if (nodes[other].dominator == UNSEEN) continue;
    if (common == UNSEEN) common = other;
    while (common != other) {
      while (nodes[common].number < nodes[other].number) common = nodes[common].dominator;
      while (nodes[other].number < nodes[common].number) other = nodes[other].dominator;
    }
  }
  return common;
}

void sim_find_rejoins(cinn_context *context, sim_step *steps, int count) {
  int exit = count;
  node *nodes = CINN_ARRAY(context, node, (size_t)count + 1);
  int *next_edge = CINN_ARRAY(context, int, 2 * (size_t)count), *order = CINN_ARRAY(context, int, (size_t)count + 1);
  for (int n = 0; n <= count; n++) nodes[n].first_edge = nodes[n].number = nodes[n].dominator = UNSEEN;
  for (int n = 0; n < count; n++) {
    nodes[n].successor_count = link_successors(&steps[n], n, exit, nodes[n].successors);
    for (int i = 0; i < nodes[n].successor_count; i++) {
      node *successor = &nodes[nodes[n].successors[i]];
      next_edge[2 * n + i] = successor->first_edge;
      successor->first_edge = 2 * n + i;
    }
  }
  int reached = number_nodes(context, nodes, next_edge, exit, order);
  nodes[exit].dominator = exit;
  for (bool changed = true; changed;) {
    changed = false;
    for (int i = reached - 2; i >= 0; i--) {
      node *current = &nodes[order[i]];
      int dominator = common_dominator(nodes, current);
      changed |= dominator != current->dominator;
      current->dominator = dominator;
    }
  }
  for (int n = 0; n < count; n++)
    if (steps[n].kind == SIM_STEP_BRANCH)
      steps[n].rejoin = nodes[n].dominator == exit || nodes[n].dominator == UNSEEN ? SIM_NOWHERE : nodes[n].dominator;
}
