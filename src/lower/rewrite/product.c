#include "lower/rewrite/product.h"

bool cinn_look_through(cinn_dims *dims, const cinn_node *node, cinn_position *at) {
  const cinn_node *source = node->operand_count ? node->operands[0] : NULL;
  // Numbers and scalar parameters have no address.
  if (!source || node->unfused || source->shape.rank == 0 || source->op == CINN_OP_IOTA) return false;
  cinn_position from = {0};
  if (node->op == CINN_OP_RESHAPE) {
    from = cinn_position_reshape(dims, at, &node->shape, &source->shape);
  } else if (node->op == CINN_OP_BROADCAST) {
    from = cinn_position_broadcast(dims, at, &node->shape, &source->shape);
  } else if (node->op == CINN_OP_TRANSPOSE) {
    for (int axis = 0; axis < node->shape.rank; axis++) from.axes[node->permutation[axis]] = at->axes[axis];
  } else if (node->op == CINN_OP_SLICE && node->slice.step > 0) {
    from = *at;
    from.flat = NULL;
    from.axes[node->slice.axis] =
        cinn_dim_add(dims, node->slice.start, cinn_dim_scale(dims, at->axes[node->slice.axis], node->slice.step));
  } else {
    return false;
  }
  *at = from;
  return true;
}

cinn_node *cinn_narrow_source(const cinn_node *x) {
  if (x->op != CINN_OP_CAST || x->type != CINN_TYPE_F32 || x->unfused) return NULL;
  cinn_node *rounded = x->operands[0];
  if (rounded->op != CINN_OP_CAST || !cinn_is_float(rounded->type) || cinn_type_bytes(rounded->type) != 2) return NULL;
  return rounded->operands[0]->type == rounded->type ? rounded->operands[0] : rounded;
}

cinn_type cinn_tensor_core_type(const cinn_node *product, const cinn_lower_options *options) {
  const cinn_node *a = cinn_narrow_source(product->operands[0]), *b = cinn_narrow_source(product->operands[1]);
  cinn_type type = a && b && a->type == b->type ? a->type : product->operands[0]->type;
  bool is_taken = type == CINN_TYPE_F16 || type == CINN_TYPE_BF16 || (type == CINN_TYPE_F32 && options->tf32);
  return is_taken && !options->exact ? type : CINN_TYPE_COUNT;
}

// Whether a library would need x unfolded, with each element once for every window that holds it.
static bool holds_windows(const cinn_node *x) {
  while (x->op == CINN_OP_RESHAPE || x->op == CINN_OP_TRANSPOSE || x->op == CINN_OP_CAST) x = x->operands[0];
  return cinn_is_windows(x);
}

static bool library_takes(const cinn_lower_options *options, const cinn_node *node) {
  return options->target.has_matrix_library && !options->batch_invariant && cinn_is_float(node->type) &&
         !holds_windows(node->operands[0]);
}

static bool is_empty(cinn_dims *dims, const cinn_node *x) {
  return cinn_dim_is(cinn_shape_elements(dims, &x->shape), 0);
}

cinn_node *cinn_product_lower(cinn_rewriter *rewriter, const cinn_node *node) {
  static const cinn_product tiled = {0}, tiled_and_packed = {.is_packed = true};
  if (is_empty(rewriter->dims, node->operands[0]) || is_empty(rewriter->dims, node->operands[1])) {
    cinn_node *zero = cinn_rewriter_add(rewriter, (cinn_node){CINN_OP_LITERAL, node->type, .at = node->at});
    return cinn_rewriter_add_unary(rewriter, (cinn_node){CINN_OP_BROADCAST, node->type, .shape = node->shape}, zero);
  }
  if (library_takes(rewriter->options, node)) return cinn_library_lower(rewriter, node);
  bool on_cpu = rewriter->options->target.kind == CINN_TARGET_CPU;
  cinn_node *cheaper = on_cpu ? cinn_winograd_lower(rewriter, node) : NULL;
  if (cheaper) return cheaper;
  cinn_node model = *node, *packed = on_cpu ? cinn_pack_weights(rewriter, node->operands[1], NULL) : NULL;
  model.operands = (cinn_node *[]){cinn_settle(rewriter, node->operands[0]),
                                   packed ? packed : cinn_settle(rewriter, node->operands[1])};
  model.product = packed ? &tiled_and_packed : &tiled;
  return cinn_rewriter_add(rewriter, model);
}
