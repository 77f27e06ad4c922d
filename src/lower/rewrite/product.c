#include "lower/rewrite/product.h"

// Whether x is made from a tensor of bytes with about as many elements, as quantised weights are.
static bool is_dequantised(cinn_dims *dims, const cinn_node *x, cinn_dim elements, int depth) {
  enum { DEEPEST = 16, MOST_TO_A_BYTE = 8 };
  cinn_dim ratio = cinn_dim_divide_exactly(dims, elements, cinn_shape_elements(dims, &x->shape));
  if (!ratio || cinn_dim_range(ratio).high > MOST_TO_A_BYTE) return false;
  if (!x->operand_count) return cinn_type_bytes(x->type) == 1 && x->type != CINN_TYPE_BOOL;
  if (depth == DEEPEST || x->unfused || !cinn_op_has(x->op, CINN_OP_IS_ELEMENTWISE | CINN_OP_IS_MOVEMENT)) return false;
  for (int i = 0; i < x->operand_count && i < 2; i++)
    if (is_dequantised(dims, x->operands[i], elements, depth + 1)) return true;
  return false;
}

static bool has_tensor_cores(const cinn_lower_options *options, const cinn_node *node) {
  return !options->exact && cinn_tensor_core_type(node, options->tf32) != CINN_TYPE_COUNT;
}

// Why cuBLAS is not called at any size, or NULL.
static const char *against_library(const cinn_rewriter *rewriter, const cinn_node *node) {
  const cinn_lower_options *options = rewriter->options;
  const cinn_node *b = node->operands[1];
  if (!cinn_is_float(node->type)) return "cuBLAS has no such type";
  if (options->batch_invariant) return "cuBLAS is not batch-invariant";
  if (!options->target.has_matrix_library) return "there is no cuBLAS";
  if (cinn_holds_windows(node->operands[0])) return "cuBLAS would need the windows unfolded";
  if (options->knobs.own_products == CINN_ALL_OWN_PRODUCTS) return "tuning found it faster than cuBLAS";
  if (options->knobs.own_products != CINN_NO_OWN_PRODUCTS &&
      is_dequantised(rewriter->dims, b, cinn_shape_elements(rewriter->dims, &b->shape), 0))
    return "cuBLAS would need the weights dequantised";
  return NULL;
}

// Why it is called at every size, or NULL.
static const char *for_library(const cinn_rewriter *rewriter, const cinn_node *node, bool is_finished) {
  const cinn_lower_options *options = rewriter->options;
  if (options->knobs.own_products == CINN_NO_OWN_PRODUCTS) return "tuning found it faster";
  if (!is_finished || node->unfused || options->unfused) return "nothing can be fused into it";
  if (!has_tensor_cores(options, node)) return "it may not use tensor cores";
  bool is_in_place =
      options->layout == CINN_LAYOUT_DENSE && cinn_library_view(rewriter->dims, node, (cinn_node *[2]){0});
  return is_in_place ? NULL : "its operands are copied anyway";
}

static bool is_empty(cinn_dims *dims, const cinn_node *x) {
  return cinn_dim_is(cinn_shape_elements(dims, &x->shape), 0);
}

static cinn_node *add_tiled(cinn_rewriter *rewriter, const cinn_node *node, cinn_node *packed, cinn_product product) {
  cinn_node model = *node;
  model.operands = (cinn_node *[]){cinn_settle(rewriter, node->operands[0]),
                                   packed ? packed : cinn_settle(rewriter, node->operands[1])};
  product.is_packed = packed != NULL;
  model.product = cinn_copy(rewriter->context, &product, 1, sizeof product);
  return cinn_rewriter_add(rewriter, model);
}

cinn_node *cinn_product_lower(cinn_rewriter *rewriter, const cinn_node *node, cinn_product chained, bool is_finished) {
  if (is_empty(rewriter->dims, node->operands[0]) || is_empty(rewriter->dims, node->operands[1])) {
    cinn_node *zero = cinn_rewriter_add(rewriter, (cinn_node){CINN_OP_LITERAL, node->type, .at = node->at});
    return cinn_rewriter_add_unary(rewriter, (cinn_node){CINN_OP_BROADCAST, node->type, .shape = node->shape}, zero);
  }
  const cinn_node *shared = cinn_share_matrices(rewriter, node);
  if (shared)
    return cinn_rewriter_add_unary(rewriter, (cinn_node){CINN_OP_RESHAPE, node->type, .shape = node->shape},
                                   cinn_product_lower(rewriter, shared, chained, is_finished));
  if (chained.role) return add_tiled(rewriter, node, NULL, chained);
  if (rewriter->options->target.kind == CINN_TARGET_CPU) {
    cinn_node *cheaper = cinn_winograd_lower(rewriter, node);
    return cheaper ? cheaper
                   : add_tiled(rewriter, node, cinn_pack_weights(rewriter, node->operands[1], NULL), (cinn_product){0});
  }
  const char *reason = against_library(rewriter, node);
  if (reason) return add_tiled(rewriter, node, NULL, (cinn_product){.reason = reason});
  reason = for_library(rewriter, node, is_finished);
  return reason ? cinn_library_lower(rewriter, node, reason)
                : add_tiled(rewriter, node, NULL, (cinn_product){.has_library_choice = true});
}
