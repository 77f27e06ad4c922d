#include "lower/generate/reducer.h"

#include <float.h>

cinn_reducer cinn_reducer_of(const cinn_value *reduction, bool read_once) {
  const cinn_value *shifted = read_once ? cinn_match_exp_sum(reduction) : NULL;
  if (shifted) return (cinn_reducer){CINN_REDUCER_EXP_SUM, reduction, shifted->operands[0], shifted->operands[1], 0, 2};
  shifted = read_once ? cinn_match_square_sum(reduction) : NULL;
  if (shifted)
    return (cinn_reducer){CINN_REDUCER_SQUARE_SUM, reduction, shifted->operands[0], shifted->operands[1], 0, 3};
  bool finds = reduction->op == CINN_OP_ARGMIN || reduction->op == CINN_OP_ARGMAX;
  return (cinn_reducer){
      finds ? CINN_REDUCER_POSITION : CINN_REDUCER_PLAIN, reduction, reduction->operands[0], NULL, 0, 1 + finds};
}

cinn_type cinn_reducer_field_type(const cinn_reducer *reducer, int field) {
  return reducer->kind == CINN_REDUCER_POSITION && field == 1 ? CINN_TYPE_I64 : reducer->input->type;
}

static cinn_op op_of(const cinn_reducer *reducer) { return cinn_combining_op(reducer->value->op); }

static cinn_ref identity(cinn_builder *b, cinn_op op, cinn_type type) {
  if (op == CINN_OP_ADD || op == CINN_OP_MUL) return cinn_do_number(b, type, op == CINN_OP_MUL);
  return cinn_do_constant(b, type, op == CINN_OP_MAX ? cinn_scalar_lowest(type) : cinn_scalar_highest(type));
}

static cinn_ref largest_finite(cinn_builder *b, cinn_type type, int sign) {
  return cinn_do_constant(b, type, (cinn_scalar){.real = sign * (type == CINN_TYPE_F32 ? FLT_MAX : DBL_MAX)});
}

cinn_state cinn_reducer_empty(cinn_builder *b, const cinn_reducer *reducer) {
  cinn_type type = reducer->input->type;
  cinn_ref zero = cinn_do_number(b, type, 0), start = identity(b, op_of(reducer), type);
  switch (reducer->kind) {
  case CINN_REDUCER_PLAIN: return (cinn_state){{start}};
  case CINN_REDUCER_POSITION: return (cinn_state){{start, cinn_index_number(b, 0)}}; // right, too, if all equal `start`
  case CINN_REDUCER_EXP_SUM:
    return (cinn_state){{largest_finite(b, type, -1), zero}}; // finite peaks never give inf - inf
  default: return (cinn_state){{zero, zero, zero}};
  }
}

static cinn_ref add(cinn_builder *b, cinn_ref x, cinn_ref y) { return cinn_do_op(b, CINN_OP_ADD, x, y); }
static cinn_ref subtract(cinn_builder *b, cinn_ref x, cinn_ref y) { return cinn_do_op(b, CINN_OP_SUB, x, y); }
static cinn_ref multiply(cinn_builder *b, cinn_ref x, cinn_ref y) { return cinn_do_approximate(b, CINN_OP_MUL, x, y); }
// Factors need only the input's precision, even for a total in f64.
static cinn_ref factor(cinn_builder *b, const cinn_reducer *reducer, cinn_op op, cinn_ref x, cinn_ref y) {
  cinn_type type = reducer->input->type;
  return cinn_do_cast(b, cinn_do_approximate(b, op, cinn_do_cast(b, x, type), y ? cinn_do_cast(b, y, type) : NULL),
                      x->type);
}

static cinn_ref exp_of_gap(cinn_builder *b, const cinn_reducer *reducer, cinn_ref x, cinn_ref peak) {
  return factor(b, reducer, CINN_OP_EXP, subtract(b, x, peak), NULL);
}

// A count, which may be weighted, as a divisor. Where it is 0, so is the dividend.
static cinn_ref nonzero(cinn_builder *b, cinn_ref count) {
  if (count->opcode == CINN_DO_CONSTANT) return count;
  return cinn_do_op(b, CINN_OP_MAX, count, cinn_do_constant(b, count->type, (cinn_scalar){.real = 0x1p-60}));
}

// `start` combined with the allowed lanes of x: with all of them if `folds`, else lane by lane.
static cinn_ref take(cinn_builder *b, cinn_op op, cinn_ref start, cinn_ref x, cinn_ref mask, bool folds) {
  x = cinn_do_select(b, mask, x, identity(b, op, x->type));
  if (!start && !folds) return x;
  return (folds ? cinn_do_fold : cinn_do_op)(b, op, start ? start : identity(b, op, x->type), x);
}

static cinn_ref is_nan(cinn_builder *b, cinn_ref x) { return cinn_do_op(b, CINN_OP_NOT_EQUAL, x, x); }

// Strictly, with NaN the best of all.
static cinn_ref beats(cinn_builder *b, cinn_op op, cinn_ref x, cinn_ref y) {
  cinn_ref low = op == CINN_OP_MAX ? x : y, high = op == CINN_OP_MAX ? y : x;
  cinn_ref ahead = cinn_do_not(b, cinn_do_op(b, CINN_OP_LESS_EQUAL, low, high));
  return cinn_is_float(x->type) ? cinn_do_both(b, ahead, cinn_do_op(b, CINN_OP_EQUAL, y, y)) : ahead;
}

static cinn_state choose(cinn_builder *b, cinn_ref condition, cinn_state yes, cinn_state no) {
  return (cinn_state){{cinn_do_select(b, condition, yes.fields[0], no.fields[0]),
                       cinn_do_select(b, condition, yes.fields[1], no.fields[1])}};
}

// The first lane that holds `best`. Only a NaN equals none, and that is rare enough to be looked for apart.
static cinn_ref find_lane(cinn_builder *b, cinn_ref x, cinn_ref best) {
  cinn_ref lane = cinn_do_lane(b, x->lanes);
  cinn_ref first = take(b, CINN_OP_MIN, NULL, lane, cinn_do_op(b, CINN_OP_EQUAL, x, best), true);
  if (!cinn_is_float(x->type)) return first;
  cinn_ref found = cinn_do_variable(b, "best_lane", 0), candidates = cinn_do_variable(b, "candidates", 0);
  cinn_do_set(b, found, NULL, first);
  cinn_do_set(b, candidates, NULL, x); // read back inside the branch, which keeps the search there
  cinn_begin_if(b, is_nan(b, best));
  cinn_do_set(b, found, NULL, take(b, CINN_OP_MIN, NULL, lane, is_nan(b, cinn_do_get(b, candidates, NULL)), true));
  cinn_end(b);
  return cinn_do_get(b, found, NULL);
}

static cinn_state add_position(cinn_builder *b, cinn_op op, cinn_state state, cinn_ref x, cinn_ref position,
                               cinn_ref mask, bool folds) {
  x = cinn_do_select(b, mask, x, identity(b, op, x->type));
  cinn_ref best = take(b, op, NULL, x, NULL, folds);
  if (folds && position->lanes == 1) {
    position = cinn_index_add(b, position, find_lane(b, x, best));
  } else if (folds) {
    cinn_ref found = cinn_do_op(b, CINN_OP_EQUAL, x, best);
    if (cinn_is_float(x->type)) found = cinn_do_op(b, CINN_OP_OR, found, is_nan(b, x));
    position = take(b, CINN_OP_MIN, NULL, position, found, true);
  }
  return choose(b, beats(b, op, best, state.fields[0]), (cinn_state){{best, position}}, state);
}

static cinn_state summarise_squares(cinn_builder *b, cinn_ref x, cinn_ref mask, bool folds) {
  cinn_ref zero = cinn_do_number(b, x->type, 0), one = cinn_do_number(b, x->type, 1);
  if (!folds) return (cinn_state){{cinn_do_select(b, mask, x, zero), zero, cinn_do_select(b, mask, one, zero)}};
  cinn_ref count = mask ? take(b, CINN_OP_ADD, NULL, one, mask, true) : cinn_do_number(b, x->type, x->lanes);
  cinn_ref mean = cinn_do_approximate(b, CINN_OP_DIV, take(b, CINN_OP_ADD, NULL, x, mask, true), nonzero(b, count)),
           gap = subtract(b, x, mean);
  return (cinn_state){{mean, take(b, CINN_OP_ADD, NULL, multiply(b, gap, gap), mask, true), count}};
}

cinn_state cinn_reducer_add(cinn_builder *b, const cinn_reducer *reducer, cinn_state state, cinn_ref x,
                            cinn_ref position, cinn_ref mask) {
  bool folds = x->lanes > state.fields[0]->lanes;
  switch (reducer->kind) {
  case CINN_REDUCER_PLAIN: return (cinn_state){{take(b, op_of(reducer), state.fields[0], x, mask, folds)}};
  case CINN_REDUCER_POSITION: return add_position(b, op_of(reducer), state, x, position, mask, folds);
  case CINN_REDUCER_EXP_SUM: {
    cinn_ref peak = cinn_do_op(b, CINN_OP_MAX, state.fields[0], take(b, CINN_OP_MAX, NULL, x, mask, folds));
    peak = cinn_named(cinn_do_op(b, CINN_OP_MIN, peak, largest_finite(b, x->type, 1)), "new_peak");
    cinn_ref rescaled = multiply(b, state.fields[1], exp_of_gap(b, reducer, state.fields[0], peak));
    return (cinn_state){{peak, take(b, CINN_OP_ADD, rescaled, exp_of_gap(b, reducer, x, peak), mask, folds)}};
  }
  default: return cinn_reducer_merge(b, reducer, state, summarise_squares(b, x, mask, folds));
  }
}

cinn_state cinn_reducer_merge(cinn_builder *b, const cinn_reducer *reducer, cinn_state first, cinn_state second) {
  cinn_ref *x = first.fields, *y = second.fields;
  cinn_op op = op_of(reducer);
  switch (reducer->kind) {
  case CINN_REDUCER_PLAIN: return (cinn_state){{cinn_do_op(b, op, x[0], y[0])}};
  case CINN_REDUCER_POSITION: {
    cinn_ref earlier = cinn_do_both(b, cinn_do_not(b, beats(b, op, x[0], y[0])), cinn_index_less(b, y[1], x[1]));
    return choose(b, cinn_do_op(b, CINN_OP_OR, beats(b, op, y[0], x[0]), earlier), second, first);
  }
  case CINN_REDUCER_EXP_SUM: {
    cinn_ref peak = cinn_do_op(b, CINN_OP_MAX, x[0], y[0]);
    return (cinn_state){{peak, add(b, multiply(b, x[1], exp_of_gap(b, reducer, x[0], peak)),
                                   multiply(b, y[1], exp_of_gap(b, reducer, y[0], peak)))}};
  }
  default: { // Chan, Golub and LeVeque: each part's squares about its own mean, plus those of the means about theirs
    cinn_ref count = add(b, x[2], y[2]), gap = subtract(b, y[0], x[0]);
    cinn_ref step = multiply(b, gap, factor(b, reducer, CINN_OP_DIV, y[2], nonzero(b, count)));
    cinn_ref between = multiply(b, multiply(b, step, x[2]), gap);
    return (cinn_state){{add(b, x[0], step), add(b, add(b, x[1], y[1]), between), count}};
  }
  }
}

static cinn_ref sum_of_lanes(cinn_builder *b, cinn_ref x) {
  return cinn_do_fold(b, CINN_OP_ADD, cinn_do_number(b, x->type, 0), x);
}

// Every reducer takes vectors by this one tree, so that a kernel with a sum and a variance computes it once.
static cinn_ref pairwise(cinn_builder *b, cinn_op op, const cinn_ref *x, int count) {
  if (count == 1) return x[0];
  cinn_ref first = pairwise(b, op, x, count / 2);
  return cinn_do_op(b, op, first, pairwise(b, op, x + count / 2, count - count / 2));
}

// The peak need only be near the greatest element. So it seldom moves, and no exponential waits for a maximum.
static cinn_state add_exponentials(cinn_builder *b, const cinn_reducer *reducer, cinn_state state, const cinn_ref *x,
                                   int count) {
  enum { SLACK = 2 };
  cinn_type type = x[0]->type;
  cinn_ref top = pairwise(b, CINN_OP_MAX, x, count), terms[CINN_MOST_CPU_LANES];
  cinn_ref rises = cinn_do_op(b, CINN_OP_LESS, add(b, state.fields[0], cinn_do_number(b, type, SLACK)), top);
  cinn_state own = {{cinn_do_start(b, "peak", state.fields[0]), cinn_do_start(b, "exp_sum", state.fields[1])}};
  cinn_begin_if(b, cinn_do_fold(b, CINN_OP_OR, cinn_do_number(b, CINN_TYPE_BOOL, 0), rises));
  state = cinn_state_get(b, own); // read back inside the branch, which keeps the work there
  cinn_ref peak =
      cinn_do_op(b, CINN_OP_MIN, cinn_do_select(b, rises, top, state.fields[0]), largest_finite(b, type, 1));
  cinn_state_set(b, own,
                 (cinn_state){{peak, multiply(b, state.fields[1], exp_of_gap(b, reducer, state.fields[0], peak))}});
  cinn_end(b);
  state = cinn_state_get(b, own);
  for (int i = 0; i < count; i++) terms[i] = exp_of_gap(b, reducer, x[i], state.fields[0]);
  return (cinn_state){{state.fields[0], add(b, state.fields[1], pairwise(b, CINN_OP_ADD, terms, count))}};
}

static cinn_state summarise_vectors(cinn_builder *b, const cinn_ref *x, int count) {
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
  if (reducer->kind == CINN_REDUCER_EXP_SUM) return add_exponentials(b, reducer, state, x, count);
  if (reducer->kind == CINN_REDUCER_SQUARE_SUM)
    return cinn_reducer_merge(b, reducer, state, summarise_vectors(b, x, count));
  return (cinn_state){{cinn_do_op(b, op_of(reducer), state.fields[0], pairwise(b, op_of(reducer), x, count))}};
}

cinn_state cinn_state_collapse(cinn_builder *b, const cinn_reducer *reducer, cinn_state state) {
  const cinn_ref *x = state.fields;
  cinn_state empty = cinn_reducer_empty(b, reducer);
  if (!reducer->centre) return cinn_reducer_add(b, reducer, empty, x[0], x[1], NULL);
  if (reducer->kind == CINN_REDUCER_EXP_SUM) {
    cinn_ref peak = cinn_do_fold(b, CINN_OP_MAX, empty.fields[0], x[0]);
    return (cinn_state){{peak, sum_of_lanes(b, multiply(b, x[1], exp_of_gap(b, reducer, x[0], peak)))}};
  }
  cinn_ref count = sum_of_lanes(b, x[2]);
  cinn_ref mean = cinn_do_op(b, CINN_OP_DIV, sum_of_lanes(b, multiply(b, x[0], x[2])), nonzero(b, count));
  cinn_ref gap = subtract(b, x[0], mean), between = multiply(b, multiply(b, gap, x[2]), gap);
  return (cinn_state){{mean, sum_of_lanes(b, add(b, x[1], between)), count}};
}

void cinn_reducer_finish(cinn_site *row, const cinn_reducer *reducer, cinn_state state) {
  cinn_builder *b = row->builder;
  cinn_ref *x = state.fields,
           result = reducer->kind == CINN_REDUCER_POSITION ? cinn_do_cast(b, x[1], CINN_TYPE_I64) : x[0];
  if (reducer->centre) {
    cinn_ref length = cinn_site_extent(row, CINN_LOOP_INNER);
    cinn_ref is_empty = cinn_index_is_zero(b, length);
    cinn_ref centre = cinn_site_value(row, reducer->centre), gap = subtract(b, x[0], centre);
    result = reducer->kind == CINN_REDUCER_EXP_SUM ? multiply(b, x[1], exp_of_gap(b, reducer, x[0], centre))
                                                   : add(b, x[1], multiply(b, multiply(b, gap, gap), x[2]));
    // Nothing has no maximum or mean to be relative to.
    result = cinn_do_select(b, is_empty, cinn_do_number(b, centre->type, 0), result);
  }
  row->values[reducer->value->id] = cinn_named(result, reducer->value->name);
}

cinn_state cinn_state_cast(cinn_builder *b, cinn_state state, cinn_type type) {
  for (int i = 0; i < CINN_MOST_FIELDS && state.fields[i]; i++)
    state.fields[i] = cinn_do_cast(b, state.fields[i], type);
  return state;
}

// Merging is linear in the sums and the count together, so weighted states merge as any others do.
cinn_state cinn_state_weigh(const cinn_site *site, const cinn_reducer *reducer, cinn_state state) {
  if (!reducer->value->operands[1]) return state;
  cinn_site own = cinn_site_enter(site);
  cinn_ref weight = cinn_named(cinn_site_value(&own, reducer->value->operands[1]), "weight");
  weight = cinn_do_cast(site->builder, weight, state.fields[0]->type);
  for (int i = reducer->centre != NULL; i < reducer->field_count; i++)
    state.fields[i] = multiply(site->builder, state.fields[i], weight);
  return state;
}

cinn_state cinn_total_add(const cinn_site *site, const cinn_reducer *reducer, cinn_state total, cinn_state chain) {
  chain = cinn_state_cast(site->builder, chain, total.fields[0]->type);
  return cinn_reducer_merge(site->builder, reducer, total, cinn_state_weigh(site, reducer, chain));
}

static cinn_state new_variables(cinn_builder *b, const cinn_reducer *reducer, cinn_state empty, int lanes) {
  static const char *const names[][CINN_MOST_FIELDS] = {
      {NULL}, {"best", "where"}, {"peak", "exp_sum"}, {"mean", "squares", "count"}};
  cinn_state variables = {0};
  for (int i = 0; i < reducer->field_count; i++) {
    const char *name = names[reducer->kind][i];
    variables.fields[i] = cinn_do_variable(b, name ? name : cinn_ops[reducer->value->op].name, 0);
    cinn_do_set(b, variables.fields[i], NULL, cinn_do_spread(b, empty.fields[i], lanes));
  }
  return variables;
}

cinn_state cinn_state_variables(cinn_builder *b, const cinn_reducer *reducer, int lanes) {
  return new_variables(b, reducer, cinn_reducer_empty(b, reducer), lanes);
}

cinn_state cinn_total_variables(cinn_builder *b, const cinn_reducer *reducer, int lanes, cinn_type type) {
  return new_variables(b, reducer, cinn_state_cast(b, cinn_reducer_empty(b, reducer), type), lanes);
}

cinn_state cinn_state_get(cinn_builder *b, cinn_state variables) {
  for (int i = 0; i < CINN_MOST_FIELDS && variables.fields[i]; i++)
    variables.fields[i] = cinn_do_get(b, variables.fields[i], NULL);
  return variables;
}

void cinn_state_set(cinn_builder *b, cinn_state variables, cinn_state state) {
  for (int i = 0; i < CINN_MOST_FIELDS && variables.fields[i]; i++)
    cinn_do_set(b, variables.fields[i], NULL, state.fields[i]);
}

void cinn_state_merge_into(cinn_builder *b, const cinn_reducer *reducer, cinn_state variables, cinn_state other) {
  cinn_state_set(b, variables, cinn_reducer_merge(b, reducer, cinn_state_get(b, variables), other));
}

void cinn_end_chain(const cinn_site *site, const cinn_reducer *reducer, cinn_state total, cinn_state chain) {
  cinn_builder *b = site->builder;
  cinn_state sum = cinn_state_get(b, total);
  cinn_state_set(b, total, cinn_total_add(site, reducer, sum, cinn_state_get(b, chain)));
  cinn_state empty = cinn_reducer_empty(b, reducer);
  if (reducer->kind == CINN_REDUCER_EXP_SUM) empty.fields[0] = cinn_do_get(b, chain.fields[0], NULL); // keeps its peak
  cinn_state_set(b, chain, empty);
}
