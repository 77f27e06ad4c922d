// The reductions of a chain's rows while keys come by (fuse/chain.h). Every field is an f32, for one row or one in each
// lane.
#pragma once

#include "lower/fuse/chain.h"
#include "lower/generate/site.h"

typedef struct cinn_running {
  cinn_ref fields[CINN_MOST_STATES]; // as chain->states
} cinn_running;

cinn_running cinn_running_empty(cinn_builder *builder, const cinn_chain *chain, int lanes);
// The same, kept in variables.
cinn_running cinn_running_start(cinn_builder *builder, cinn_running state);
cinn_running cinn_running_get(cinn_builder *builder, cinn_running variables);
void cinn_running_set(cinn_builder *builder, cinn_running variables, cinn_running state);
cinn_running cinn_running_load(cinn_builder *builder, const cinn_chain *chain, cinn_access first, int pitch);
void cinn_running_store(cinn_builder *builder, cinn_running state, cinn_access first, int pitch);

// Raises the peak to at least `peak`. Returns what the sums so far must be multiplied by, as the state's own are; NULL
// for a chain with no peak.
cinn_ref cinn_running_raise(cinn_builder *builder, const cinn_chain *chain, cinn_running *state, cinn_ref peak);
// Takes in the key at a site, which has the peak, where `mask` allows. Returns its term.
cinn_ref cinn_running_add(cinn_site *key, cinn_running *state, cinn_ref mask);
// Takes in a state with the same peak, or none yet.
void cinn_running_join(cinn_builder *builder, const cinn_chain *chain, cinn_running *state, cinn_running other);
// Takes in any state. Sets the factors for the sums that go with each.
void cinn_running_merge(cinn_builder *builder, const cinn_chain *chain, cinn_running *state, cinn_running other,
                        cinn_ref factors[2]);
// Whether no hidden key could have counted in a row with this peak.
cinn_ref cinn_is_above_floor(cinn_builder *builder, const cinn_chain *chain, cinn_ref peak);
// x * factor, where NULL is 1.
cinn_ref cinn_scaled(cinn_builder *builder, cinn_ref x, cinn_ref factor);

// Generates the values that are known early and vary with just these of INNER and OUTER, or fewer.
void cinn_prepare_weights(cinn_site *site, uint32_t loops);
// Gives a row's reductions their final values.
void cinn_end_running(cinn_site *row, cinn_running state);
// At such a row: an element of the product, from the sum of its terms.
cinn_ref cinn_normalise(const cinn_site *row, cinn_ref sum);
void cinn_store_row_results(cinn_site *row);
