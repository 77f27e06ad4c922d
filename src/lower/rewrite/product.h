// Matrix products as steps of their own: a call of the device's matrix library, or one generated kernel.
//
// Both read and write memory through strides, so transposes, slices and broadcasts around a product cost nothing. What
// strides cannot express is stored by the kernel before it. A lowered MATMUL node has a `product`; its operands are the
// tensors that it reads (a, then b unless that is packed, then any bias), and its shape is the order of its result.
#pragma once

#include "lower/rewrite/rewrite.h"

// The most nested loops over matrices, as runtime/abi.h has it.
enum { CINN_PRODUCT_LEVELS = 3 };
enum { CINN_PRODUCT_A, CINN_PRODUCT_B, CINN_PRODUCT_RESULT, CINN_PRODUCT_SIDES };

// Where the elements of a stack of matrices lie. One of the first two strides is the constant 1.
typedef struct cinn_matrix_layout {
  cinn_dim offset, row_stride, column_stride;
  cinn_dim batch_strides[CINN_MAX_RANK];
} cinn_matrix_layout;

typedef struct cinn_product {
  cinn_type type, result_type; // they differ where narrow operands give an f32 result
  cinn_dim rows, columns, depth;
  cinn_shape batch;
  cinn_matrix_layout layouts[CINN_PRODUCT_SIDES];
  bool by_library, has_bias;
  const void *weights; // b, where it is one constant matrix for the library to pack; then a and the result are dense
  const struct cinn_product *unmerged; // the same with the node's own batch axes
} cinn_product;

cinn_node *cinn_product_lower(cinn_rewriter *rewriter, const cinn_node *node);
// The product that is `user`'s operand, made to do the work of `user` too; or NULL.
cinn_node *cinn_product_absorb(cinn_rewriter *rewriter, const cinn_node *user, int operand);
