#include "lower/schedule/tiled_chain.h"

#include <math.h>

cinn_tiled_product cinn_tiled_chain_of(cinn_scheduler *scheduler) {
  cinn_tiled_product product = cinn_tiled_product_of(scheduler);
  const cinn_chain *chain = product.a->chain;
  cinn_signature_add_bounds(scheduler->signature, product.a);
  for (int i = 0; i < 2 * chain->link_count; i++) cinn_take_operand(scheduler, chain->links[i / 2].operands[i % 2]);
  return product;
}

const cinn_body *cinn_link_along_depth(cinn_scheduler *scheduler, const cinn_chain *chain, int link, int which) {
  const cinn_body *body = chain->links[link].operands[which];
  return body->is_along_depth
             ? body
             : cinn_take_operand(scheduler, cinn_link_operand(chain, &chain->links[link], which, true));
}

const char *cinn_chain_summary(const cinn_chain *chain) { return chain->gates.count ? ", skipping hidden tiles" : ""; }

cinn_attempt cinn_begin_attempt(cinn_builder *b, const cinn_chain *chain) {
  if (chain->floor == -INFINITY) return (cinn_attempt){0};
  cinn_ref is_needed = cinn_do_start(b, "is_needed", cinn_do_number(b, CINN_TYPE_BOOL, 1));
  cinn_ref turn =
      cinn_begin_for(b, "attempt", cinn_index_number(b, 0), cinn_index_number(b, 2), cinn_index_number(b, 1));
  cinn_begin_if(b, cinn_do_get(b, is_needed, NULL));
  return (cinn_attempt){is_needed, cinn_index_is_zero(b, turn)};
}

void cinn_end_attempt(cinn_builder *b, cinn_attempt attempt, cinn_ref has_served) {
  cinn_do_set(b, attempt.is_needed, NULL, cinn_do_not(b, has_served));
  cinn_end(b);
  cinn_end(b);
}
