#include "lower/schedule/tiled_product.h"

const cinn_body *cinn_take_operand(cinn_scheduler *scheduler, const cinn_body *body) {
  cinn_signature_add_body(scheduler->signature, body);
  if (!cinn_is_for_gpu(body)) return body;
  cinn_dim largest = cinn_largest_index(body);
  CINN_PUSH(scheduler->lowering->context, scheduler->lowering->plan->checked_sizes, largest);
  scheduler->step->largest_index =
      cinn_dim_quick_extreme(scheduler->dims, CINN_ATOM_MAX, scheduler->step->largest_index, largest);
  return body;
}

static const cinn_body *take_operand(cinn_scheduler *scheduler, const cinn_value *sum, int side) {
  const cinn_body *body = scheduler->lowering->info[sum->node->id].operands[side];
  return body ? cinn_take_operand(scheduler, body) : NULL;
}

cinn_tiled_product cinn_tiled_product_of(cinn_scheduler *scheduler) {
  const cinn_body *body = scheduler->body;
  cinn_tiled_product product = {.batch = body->extents[CINN_LOOP_BATCH],
                                .rows = body->extents[CINN_LOOP_OUTER],
                                .columns = body->extents[CINN_LOOP_INNER],
                                .is_exact = scheduler->lowering->plan->options.exact};
  CINN_EACH (value, body->values) {
    if ((*value)->kind != CINN_VALUE_PRODUCT) continue;
    product.b[product.count] = take_operand(scheduler, *value, 1);
    product.sums[product.count++] = *value;
  }
  CINN_ENSURE(scheduler->lowering->context, product.count);
  product.type = product.sums[0]->type;
  product.words = product.sums[0]->node->product->words;
  product.blocks = product.sums[0]->node->product->blocks;
  product.a = take_operand(scheduler, product.sums[0], 0);
  product.depth = product.a->extents[product.a->is_along_depth ? CINN_LOOP_INNER : CINN_LOOP_OUTER];
  return product;
}

cinn_ref cinn_add_term(cinn_builder *b, const cinn_tiled_product *product, cinn_ref sum, cinn_ref x, cinn_ref y) {
  if (cinn_is_of_words(product->words)) return cinn_do_dot(b, product->words, sum, x, y);
  return cinn_do_op(b, CINN_OP_ADD, sum, (product->is_exact ? cinn_do_op : cinn_do_approximate)(b, CINN_OP_MUL, x, y));
}
