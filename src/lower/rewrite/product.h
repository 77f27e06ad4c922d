// Rewriting matrix products: the choice between tiles and a library, and what each needs of its operands.
#pragma once

#include "lower/plan/product_views.h"
#include "lower/rewrite/rewrite.h"

// product.c

// `is_finished`: elementwise ops or a reduction follow it. `chained` has its role and origin.
cinn_node *cinn_product_lower(cinn_rewriter *rewriter, const cinn_node *node, cinn_product chained, bool is_finished);

// shared_matrices.c

// If b repeats each of its matrices along a batch axis, the same product with that axis in two, so that it names each
// once. Otherwise NULL.
const cinn_node *cinn_share_matrices(cinn_rewriter *rewriter, const cinn_node *product);

// library.c

cinn_node *cinn_library_lower(cinn_rewriter *rewriter, const cinn_node *node, const char *reason);
// The library's product that is the operand of a transpose, made to store in that order; or NULL.
cinn_node *cinn_library_absorb(cinn_rewriter *rewriter, const cinn_node *transpose);

// pack.c

// A stack of `count` matrices, each a weighted sum of the `parts` into which the depth of one f32 matrix is cut.
typedef struct cinn_mixing {
  int count, parts;
  const float *weights; // [count][parts]
} cinn_mixing;

// A CPU product's b in panels, if it is a constant that is worth packing; else NULL. `mixing` may be NULL.
cinn_node *cinn_pack_weights(cinn_rewriter *rewriter, cinn_node *b, const cinn_mixing *mixing);

// pack_words.c

typedef struct cinn_word_packing {
  int64_t period; // of the depth, which is padded to whole words after each
  bool flips;     // u8 becomes i8
  bool splits;    // pairs are made small
} cinn_word_packing;

// The same for bytes, in words. For a GPU it is [batch..., columns, words]. Sets the sums of b's columns, in i32.
cinn_node *cinn_pack_words(cinn_rewriter *rewriter, cinn_node *b, cinn_word_packing words, cinn_node **sums);

// winograd.c

// The product with fewer multiplications, if it is a convolution for which that pays on a CPU; else NULL.
cinn_node *cinn_winograd_lower(cinn_rewriter *rewriter, const cinn_node *node);
