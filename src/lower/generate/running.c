#include "lower/generate/running.h"

#include <float.h>
#include <math.h>

static cinn_ref real(cinn_builder *b, double number) {
  return cinn_do_constant(b, CINN_TYPE_F32, (cinn_scalar){.real = number});
}
static cinn_ref identity(cinn_builder *b, const cinn_value *state) { return real(b, cinn_identity_of(state->op)); }

cinn_running cinn_running_empty(cinn_builder *b, const cinn_chain *chain, int lanes) {
  cinn_running state = {0};
  for (int i = 0; i < chain->state_count; i++)
    state.fields[i] = cinn_do_spread(b, identity(b, chain->states[i]), lanes);
  return state;
}

cinn_running cinn_running_start(cinn_builder *b, cinn_running state) {
  for (int i = 0; i < CINN_MOST_STATES && state.fields[i]; i++)
    state.fields[i] = cinn_do_start(b, "running", state.fields[i]);
  return state;
}

cinn_running cinn_running_get(cinn_builder *b, cinn_running variables) {
  for (int i = 0; i < CINN_MOST_STATES && variables.fields[i]; i++)
    variables.fields[i] = cinn_do_get(b, variables.fields[i], NULL);
  return variables;
}

void cinn_running_set(cinn_builder *b, cinn_running variables, cinn_running state) {
  for (int i = 0; i < CINN_MOST_STATES && variables.fields[i]; i++)
    cinn_do_set(b, variables.fields[i], NULL, state.fields[i]);
}

static cinn_access field_at(cinn_builder *b, cinn_access first, int field, int pitch) {
  first.offset = cinn_index_offset(b, first.offset, (int64_t)field * pitch);
  return first;
}

cinn_running cinn_running_load(cinn_builder *b, const cinn_chain *chain, cinn_access first, int pitch) {
  cinn_running state = {0};
  for (int i = 0; i < chain->state_count; i++)
    state.fields[i] = cinn_do_load(b, field_at(b, first, i, pitch), CINN_TYPE_F32);
  return state;
}

void cinn_running_store(cinn_builder *b, cinn_running state, cinn_access first, int pitch) {
  for (int i = 0; i < CINN_MOST_STATES && state.fields[i]; i++)
    cinn_do_store(b, field_at(b, first, i, pitch), CINN_TYPE_F32, state.fields[i]);
}

cinn_ref cinn_scaled(cinn_builder *b, cinn_ref x, cinn_ref factor) {
  return factor ? cinn_do_approximate(b, CINN_OP_MUL, x, factor) : x;
}

static cinn_ref made_finite(cinn_builder *b, cinn_ref peak) {
  return cinn_do_op(b, CINN_OP_MIN, cinn_do_op(b, CINN_OP_MAX, peak, real(b, -FLT_MAX)), real(b, FLT_MAX));
}

static cinn_ref move_peak(cinn_builder *b, const cinn_chain *chain, cinn_running *state, cinn_ref peak) {
  cinn_ref gap = cinn_do_op(b, CINN_OP_SUB, made_finite(b, state->fields[0]), made_finite(b, peak));
  if (chain->rate != 1) gap = cinn_do_op(b, CINN_OP_MUL, gap, real(b, chain->rate));
  cinn_ref factor = cinn_named(cinn_do_approximate(b, CINN_OP_EXP, gap, NULL), "rescale");
  state->fields[0] = peak;
  for (int i = 1; i < chain->state_count; i++)
    if (cinn_waits(chain->states[i]->operands[0])) state->fields[i] = cinn_scaled(b, state->fields[i], factor);
  return factor;
}

// What goes with the product's sums, whose terms need not have the exponential that another sum has.
static cinn_ref for_sums(const cinn_chain *chain, cinn_ref factor) {
  return cinn_waits(chain->body->operand) ? factor : NULL;
}

cinn_ref cinn_running_raise(cinn_builder *b, const cinn_chain *chain, cinn_running *state, cinn_ref peak) {
  if (!chain->peak) return NULL;
  return for_sums(chain,
                  move_peak(b, chain, state, cinn_named(cinn_do_op(b, CINN_OP_MAX, state->fields[0], peak), "peak")));
}

cinn_ref cinn_running_add(cinn_site *key, cinn_running *state, cinn_ref mask) {
  cinn_builder *b = key->builder;
  const cinn_chain *chain = key->body->chain;
  for (int i = chain->peak != NULL; i < chain->state_count; i++) {
    const cinn_value *own = chain->states[i];
    cinn_ref x = cinn_do_select(b, mask, cinn_site_value(key, own->operands[0]), identity(b, own));
    state->fields[i] = state->fields[i] ? cinn_do_op(b, cinn_combining_op(own->op), state->fields[i], x) : x;
  }
  CINN_EACH (check, key->body->checks)
    if (cinn_moves(*check)) cinn_site_value(key, *check);
  return cinn_do_select(b, mask, cinn_site_value(key, key->body->operand), real(b, 0));
}

void cinn_running_join(cinn_builder *b, const cinn_chain *chain, cinn_running *state, cinn_running other) {
  for (int i = chain->peak != NULL; i < chain->state_count; i++)
    state->fields[i] = cinn_do_op(b, cinn_combining_op(chain->states[i]->op), state->fields[i], other.fields[i]);
}

void cinn_running_merge(cinn_builder *b, const cinn_chain *chain, cinn_running *state, cinn_running other,
                        cinn_ref factors[2]) {
  factors[0] = cinn_running_raise(b, chain, state, other.fields[0]);
  factors[1] = chain->peak ? for_sums(chain, move_peak(b, chain, &other, state->fields[0])) : NULL;
  cinn_running_join(b, chain, state, other);
}

cinn_ref cinn_is_above_floor(cinn_builder *b, const cinn_chain *chain, cinn_ref peak) {
  return cinn_do_not(b, cinn_do_op(b, CINN_OP_LESS_EQUAL, peak, real(b, chain->floor)));
}

void cinn_prepare_weights(cinn_site *site, uint32_t loops) {
  CINN_EACH (item, site->body->values)
    if (cinn_is_known_early(*item) && !((*item)->loops & (CINN_IN_INNER | CINN_IN_OUTER) & ~loops))
      cinn_site_value(site, *item);
}

void cinn_end_running(cinn_site *row, cinn_running state) {
  const cinn_chain *chain = row->body->chain;
  for (int i = 0; i < chain->state_count; i++) row->values[chain->states[i]->id] = state.fields[i];
  if (chain->factor) cinn_named(cinn_site_value(row, chain->factor), "factor");
  if (chain->is_void) cinn_named(cinn_site_value(row, chain->is_void), "is_void");
}

cinn_ref cinn_normalise(const cinn_site *row, cinn_ref sum) {
  cinn_builder *b = row->builder;
  const cinn_chain *chain = row->body->chain;
  if (chain->factor) sum = cinn_do_op(b, CINN_OP_MUL, sum, row->values[chain->factor->id]);
  return chain->is_void ? cinn_do_select(b, row->values[chain->is_void->id], real(b, 0), sum) : sum;
}

void cinn_store_row_results(cinn_site *row) {
  CINN_EACH (check, row->body->checks)
    if (!cinn_moves(*check)) cinn_site_value(row, *check);
  CINN_EACH (result, row->body->results) cinn_site_store(row, result);
}
