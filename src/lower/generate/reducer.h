// Reductions as states that can take more elements and be merged, in any grouping.
//
// A kernel that cannot hold its row would read it once for each of a chain of reductions. Two chains have states that
// need one reading: a sum of exponentials below the maximum, and a sum of squares about the mean.
//
// A float sum of n like terms, added one after another, is off by up to n / 3 ulp, since every step rounds the same
// way. So every schedule adds at most CINN_LONGEST_CHAIN terms in a row: a chain. Chains merge in a shallow tree, or
// into a total in f64. A mean's chain is multiplied by its weight as it ends, exactly once, so that merging cannot
// overflow.
#pragma once

#include "lower/generate/site.h"

typedef enum cinn_reducer_kind {
  CINN_REDUCER_PLAIN,      // (total)
  CINN_REDUCER_POSITION,   // (best, where)
  CINN_REDUCER_EXP_SUM,    // (peak, sum of exp(x - peak))
  CINN_REDUCER_SQUARE_SUM, // (mean, sum of (x - mean) ** 2, count)
} cinn_reducer_kind;

enum { CINN_MOST_FIELDS = 3 };

typedef struct cinn_reducer {
  cinn_reducer_kind kind;
  const cinn_value *value, *input;
  const cinn_value *centre; // of the two compound kinds: what the result is relative to
  int sweep;
  int field_count;
} cinn_reducer;

typedef struct cinn_state {
  cinn_ref fields[CINN_MOST_FIELDS];
} cinn_state;

cinn_reducer cinn_reducer_of(const cinn_value *reduction, bool read_once);
// Positions count as i64 here; a kernel holds them in its index type.
cinn_type cinn_reducer_field_type(const cinn_reducer *reducer, int field);
// Whether merge(a, b) and merge(b, a) have the same bits.
static inline bool cinn_reducer_commutes(const cinn_reducer *reducer) { return !reducer->centre; }

cinn_state cinn_reducer_empty(cinn_builder *builder, const cinn_reducer *reducer);
// Adds the lanes of `x` that `mask` allows, at positions later than all before. A scalar state takes them all; a vector
// state takes one in each of its lanes. For a scalar state, a scalar position is that of lane 0.
cinn_state cinn_reducer_add(cinn_builder *builder, const cinn_reducer *reducer, cinn_state state, cinn_ref x,
                            cinn_ref position, cinn_ref mask);
cinn_state cinn_reducer_merge(cinn_builder *builder, const cinn_reducer *reducer, cinn_state a, cinn_state b);
// For vector states: adds `count` vectors, with one step of dependence on the state. Only a single one may have a mask.
cinn_state cinn_state_add_all(cinn_builder *builder, const cinn_reducer *reducer, cinn_state state, const cinn_ref *x,
                              const cinn_ref *positions, int count, cinn_ref mask);
// Merges a state's lanes.
cinn_state cinn_state_collapse(cinn_builder *builder, const cinn_reducer *reducer, cinn_state state);
// Gives the reduction its value at `row`, from its final state.
void cinn_reducer_finish(cinn_site *row, const cinn_reducer *reducer, cinn_state state);

// States kept in variables.
cinn_state cinn_state_variables(cinn_builder *builder, const cinn_reducer *reducer, int lanes);
cinn_state cinn_state_get(cinn_builder *builder, cinn_state variables);
void cinn_state_set(cinn_builder *builder, cinn_state variables, cinn_state state);
void cinn_state_merge_into(cinn_builder *builder, const cinn_reducer *reducer, cinn_state variables, cinn_state other);

// Chains and totals, for the reducers that are float sums. All their fields have one type.
static inline bool cinn_reducer_drifts(const cinn_reducer *reducer) {
  return reducer->value->op == CINN_OP_SUM && cinn_is_float(reducer->value->type);
}
cinn_state cinn_state_cast(cinn_builder *builder, cinn_state state, cinn_type type);
cinn_state cinn_state_weigh(const cinn_site *site, const cinn_reducer *reducer, cinn_state state);
cinn_state cinn_total_add(const cinn_site *site, const cinn_reducer *reducer, cinn_state total, cinn_state chain);
cinn_state cinn_total_variables(cinn_builder *builder, const cinn_reducer *reducer, int lanes, cinn_type type);
// Both are variables. The chain is left empty.
void cinn_end_chain(const cinn_site *site, const cinn_reducer *reducer, cinn_state total, cinn_state chain);
