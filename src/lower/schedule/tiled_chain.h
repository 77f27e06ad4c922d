// What the targets' schedules for a chain share. Rows are dealt to tasks or blocks, which stage their lines of the
// resident operands once, and go through the keys in tiles:
//
//   skip the tile if the gates hide it
//   stage its lines of the streamed operands and of the end's b, which are called values here
//   the inner products give scores; from those come the peak, the terms and the other states
//   the sums are rescaled, and the terms times the values are added
//
// Where rows are few the keys are cut into pieces, whose states and sums a second launch merges in order.
#pragma once

#include "lower/generate/mask.h"
#include "lower/generate/running.h"
#include "lower/schedule/tiled_product.h"

// The end, whose a is the body of the weights. Adds all that the chain needs to the step's signature.
cinn_tiled_product cinn_tiled_chain_of(cinn_scheduler *scheduler);
// An operand of a link, with INNER along the depth.
const cinn_body *cinn_link_along_depth(cinn_scheduler *scheduler, const cinn_chain *chain, int link, int which);
// ", skipping hidden tiles" or nothing.
const char *cinn_chain_summary(const cinn_chain *chain);

// Hidden keys count after all in a row that sees nothing else, unless they are at -inf. Such rows are rare, and their
// tile is done again with every key.
typedef struct cinn_attempt {
  cinn_ref is_needed; // a variable, or NULL if one attempt always serves
  cinn_ref may_hide;
} cinn_attempt;
cinn_attempt cinn_begin_attempt(cinn_builder *builder, const cinn_chain *chain);
void cinn_end_attempt(cinn_builder *builder, cinn_attempt attempt, cinn_ref has_served);
