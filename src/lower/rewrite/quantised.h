// A product's operand that is (bytes - zero) * scale, where the zero and the scale are the same all along the depth.
// They then move behind the sum, and the product is one of bytes.
#pragma once

#include "lower/rewrite/product.h"

enum { CINN_LONGEST_TRAIL = 24 };

// The nodes are those of the graph from before the rewriting.
typedef struct cinn_quantised {
  const cinn_node *trail[CINN_LONGEST_TRAIL]; // from the operand down to the bytes, which are the last
  int length;
  int depth_axis;
  const cinn_node *zero, *scale; // the operands of the trail's subtraction and multiplication, or NULL
  int zero_step, scale_step;
} cinn_quantised;

static inline const cinn_node *cinn_bytes_of(const cinn_quantised *operand) {
  return operand->trail[operand->length - 1];
}

// quantised.c. `copies` has the rewritten nodes, by the original's id.

bool cinn_find_quantised(cinn_dims *dims, const cinn_node *product, int side, cinn_quantised *found);
// The operand's bytes, in its shape, padded with its zero. With `flips` they have the other signedness: each is 128
// more or less.
cinn_node *cinn_quantised_bytes(cinn_rewriter *rewriter, const cinn_quantised *operand, cinn_node *const *copies,
                                bool flips);
// These have rank 0, or the operand's shape with a depth of 1. A zero is an i32. NULL stands for 0, and for 1.
cinn_node *cinn_quantised_zero(cinn_rewriter *rewriter, const cinn_quantised *operand, cinn_node *const *copies,
                               bool flips);
cinn_node *cinn_quantised_scale(cinn_rewriter *rewriter, const cinn_quantised *operand, cinn_node *const *copies);

// byte_product.c. The product in words (plan/words.h), or NULL if it is not of bytes, or the target gains nothing.
cinn_node *cinn_byte_product_lower(cinn_rewriter *rewriter, const cinn_node *product, cinn_node *const *copies);
// block_product.c. The same for one in blocks.
cinn_node *cinn_block_product_lower(cinn_rewriter *rewriter, const cinn_node *product, cinn_node *const *copies);
