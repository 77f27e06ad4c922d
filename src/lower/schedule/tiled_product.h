// The skeleton of a product on every target: stage tiles of the operands, accumulate, and finish each element where it
// lies. The operands' bodies are evaluated while they are staged, and the group's body does the finishing.
#pragma once

#include "lower/schedule/schedule.h"

// One product, or a gate's two, which share a.
typedef struct cinn_tiled_product {
  cinn_type type; // of the staged operands and the sums
  cinn_dim batch, rows, columns, depth;
  const cinn_body *a;
  int count;
  const cinn_value *sums[CINN_MOST_PRODUCTS];
  const cinn_body *b[CINN_MOST_PRODUCTS]; // NULL where it is packed
  cinn_word_form words;
  cinn_block_form blocks;
  bool is_exact;
} cinn_tiled_product;

// Adds an operand's body to the step's signature, and returns it.
const cinn_body *cinn_take_operand(cinn_scheduler *scheduler, const cinn_body *body);
// The same for all of a product's.
cinn_tiled_product cinn_tiled_product_of(cinn_scheduler *scheduler);
// sum + x * y
cinn_ref cinn_add_term(cinn_builder *builder, const cinn_tiled_product *product, cinn_ref sum, cinn_ref x, cinn_ref y);
