#include "lower/cpu/states.h"

#include <float.h>

static cinn_ref add(cinn_builder *b, cinn_ref x, cinn_ref y) { return cinn_do_op(b, CINN_OP_ADD, x, y); }
static cinn_ref subtract(cinn_builder *b, cinn_ref x, cinn_ref y) { return cinn_do_op(b, CINN_OP_SUB, x, y); }
static cinn_ref multiply(cinn_builder *b, cinn_ref x, cinn_ref y) { return cinn_do_approximate(b, CINN_OP_MUL, x, y); }
static cinn_ref exp_of_gap(cinn_builder *b, cinn_ref x, cinn_ref peak) {
  return cinn_do_approximate(b, CINN_OP_EXP, subtract(b, x, peak), NULL);
}

static cinn_ref sum_of_lanes(cinn_builder *b, cinn_ref x) {
  return cinn_do_fold(b, CINN_OP_ADD, cinn_do_number(b, x->type, 0), x);
}

// The same tree as a plain reducer's, so that a kernel with both computes it once.
static cinn_ref pairwise(cinn_builder *b, cinn_op op, const cinn_ref *x, int count) {
  if (count == 1) return x[0];
  cinn_ref first = pairwise(b, op, x, count / 2);
  return cinn_do_op(b, op, first, pairwise(b, op, x + count / 2, count - count / 2));
}

static cinn_state merge_pairwise(cinn_builder *b, const cinn_reducer *reducer, const cinn_ref *x, int count) {
  if (count == 1) return (cinn_state){{x[0]}};
  cinn_state first = merge_pairwise(b, reducer, x, count / 2);
  return cinn_reducer_merge(b, reducer, first, merge_pairwise(b, reducer, x + count / 2, count - count / 2));
}

static cinn_state add_exponentials(cinn_builder *b, cinn_state state, const cinn_ref *x, int count) {
  cinn_ref peak = pairwise(b, CINN_OP_MAX, x, count), sum = NULL;
  cinn_scalar largest = {.real = peak->type == CINN_TYPE_F32 ? FLT_MAX : DBL_MAX};
  peak = cinn_do_op(b, CINN_OP_MIN, peak, cinn_do_constant(b, peak->type, largest));
  peak = cinn_do_op(b, CINN_OP_MAX, peak, state.fields[0]);
  for (int i = 0; i < count; i++) sum = i ? add(b, sum, exp_of_gap(b, x[i], peak)) : exp_of_gap(b, x[i], peak);
  return (cinn_state){{peak, add(b, sum, multiply(b, state.fields[1], exp_of_gap(b, state.fields[0], peak)))}};
}

static cinn_state summarise_squares(cinn_builder *b, const cinn_ref *x, int count) {
  cinn_ref mean = pairwise(b, CINN_OP_ADD, x, count), squares = NULL;
  mean = cinn_do_op(b, CINN_OP_MUL, mean, cinn_do_constant(b, mean->type, (cinn_scalar){.real = 1.0 / count}));
  for (int i = 0; i < count; i++) {
    cinn_ref gap = subtract(b, x[i], mean), square = multiply(b, gap, gap);
    squares = i ? add(b, squares, square) : square;
  }
  return (cinn_state){{mean, squares, cinn_do_number(b, mean->type, count)}};
}

cinn_state cinn_state_add_all(cinn_builder *b, const cinn_reducer *reducer, cinn_state state, const cinn_ref *x,
                              const cinn_ref *positions, int count, cinn_ref mask) {
  if (count == 1 || reducer->kind == CINN_REDUCER_POSITION) {
    for (int i = 0; i < count; i++) state = cinn_reducer_add(b, reducer, state, x[i], positions[i], mask);
    return state;
  }
  if (reducer->kind == CINN_REDUCER_EXP_SUM) return add_exponentials(b, state, x, count);
  return cinn_reducer_merge(b, reducer, state,
                            reducer->centre ? summarise_squares(b, x, count) : merge_pairwise(b, reducer, x, count));
}

cinn_state cinn_state_collapse(cinn_builder *b, const cinn_reducer *reducer, cinn_state state) {
  const cinn_ref *x = state.fields;
  cinn_state empty = cinn_reducer_empty(b, reducer);
  if (!reducer->centre) return cinn_reducer_add(b, reducer, empty, x[0], x[1], NULL);
  if (reducer->kind == CINN_REDUCER_EXP_SUM) {
    cinn_ref peak = cinn_do_fold(b, CINN_OP_MAX, empty.fields[0], x[0]);
    return (cinn_state){{peak, sum_of_lanes(b, multiply(b, x[1], exp_of_gap(b, x[0], peak)))}};
  }
  cinn_ref count = sum_of_lanes(b, x[2]),
           divisor = cinn_do_op(b, CINN_OP_MAX, count, cinn_do_number(b, count->type, 1));
  cinn_ref mean = cinn_do_op(b, CINN_OP_DIV, sum_of_lanes(b, multiply(b, x[0], x[2])), divisor);
  cinn_ref gap = subtract(b, x[0], mean), between = multiply(b, multiply(b, gap, x[2]), gap);
  return (cinn_state){{mean, sum_of_lanes(b, add(b, x[1], between)), count}};
}
