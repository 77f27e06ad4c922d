// A product's operands as they lie in memory: behind which views, how narrow, and at which strides for cuBLAS.
#pragma once

#include "lower/plan/position.h"
#include "lower/plan/product.h"

// Moves `at` to the node's operand, if the node only looks at that in another way.
bool cinn_look_through(cinn_dims *dims, const cinn_node *node, cinn_position *at);
// Whether the node is a transpose that changes which axis is the last.
bool cinn_turns_rows(const cinn_node *node);
// The only part of a concat that is no padding, or NULL.
const cinn_node *cinn_padded_part(const cinn_node *concat);
// What x widens, if that has just been rounded to 16 bits, as a narrow product's operand would be. Else NULL.
cinn_node *cinn_narrow_source(const cinn_node *x);
// The type in which a GPU's tensor cores may take a product's operands, or CINN_TYPE_COUNT.
cinn_type cinn_tensor_core_type(const cinn_node *product, bool tf32);

typedef struct cinn_view {
  cinn_node *base;
  cinn_dim offset, strides[CINN_MAX_RANK]; // 0 along an axis of one element
} cinn_view;

cinn_view cinn_dense_view(cinn_dims *dims, cinn_node *base, const cinn_shape *shape);
// The node in terms of the farthest tensor that strides can reach it from.
cinn_view cinn_view_of(cinn_dims *dims, cinn_node *node);
// Whether the last two axes are a matrix as libraries take one: no element twice, and neighbours along one axis.
bool cinn_is_matrix(const cinn_view *x, const cinn_shape *shape);
cinn_matrix_layout cinn_layout_of(const cinn_view *x, int batch_rank);

// It has no layouts yet for the operands, which it sets to the narrowest form that both have.
cinn_library_product cinn_describe_product(cinn_dims *dims, const cinn_node *node, cinn_node **operands);
// Joins the batch axes that all three sides walk as one, and takes those that share b into the rows.
cinn_library_product cinn_merge_product_axes(cinn_dims *dims, const cinn_library_product *unmerged);
// cuBLAS takes one stride between matrices.
static inline bool cinn_has_few_levels(const cinn_library_product *product) { return product->batch.rank <= 1; }
// How cuBLAS reads the product's operands where they lie, in the tensors `bases`; NULL if it cannot.
const cinn_library_product *cinn_library_view(cinn_dims *dims, const cinn_node *product, cinn_node **bases);
