// Laying a product out for cuBLAS: the strides of its operands and result, and the fewest loops over its matrices.
//
// Transposes, slices and broadcasts around it cost nothing. What strides cannot express is stored by a kernel first.
#include "lower/rewrite/product.h"

// How an operand reaches memory, from the cheapest way to the one that always works.
enum { AS_VIEW, AS_COPY, AS_FULL_COPY, WAY_COUNT };

// A copy keeps the operand's neighbours together, so that the kernel that makes it need not transpose.
static cinn_view copy_of(cinn_rewriter *rewriter, cinn_node *x, const cinn_view *source, const cinn_shape *batch) {
  int rows = x->shape.rank - 2, columns = rows + 1;
  cinn_node model = {CINN_OP_BROADCAST, x->type, .shape = x->shape};
  bool stretches = false;
  for (int axis = 0; batch && axis < batch->rank; axis++) {
    stretches |= model.shape.dims[axis] != batch->dims[axis];
    model.shape.dims[axis] = batch->dims[axis];
  }
  if (stretches) x = cinn_rewriter_add_unary(rewriter, model, x);
  if (!cinn_dim_is(source->strides[rows], 1) || cinn_dim_is(x->shape.dims[columns], 1))
    return cinn_dense_view(rewriter->dims, x, &x->shape);
  model.op = CINN_OP_TRANSPOSE;
  for (int axis = 0; axis <= columns; axis++) {
    model.permutation[axis] = axis < rows ? axis : rows + columns - axis;
    model.shape.dims[axis] = x->shape.dims[model.permutation[axis]];
  }
  cinn_view swapped = cinn_dense_view(rewriter->dims, cinn_rewriter_add_unary(rewriter, model, x), &model.shape),
            result = swapped;
  result.strides[rows] = swapped.strides[columns];
  result.strides[columns] = swapped.strides[rows];
  return result;
}

static cinn_node *add_product(cinn_rewriter *rewriter, cinn_node model, const cinn_library_product *library,
                              const char *reason) {
  cinn_product product = {.library = cinn_copy(rewriter->context, library, 1, sizeof *library), .reason = reason};
  model.product = cinn_copy(rewriter->context, &product, 1, sizeof product);
  return cinn_rewriter_add(rewriter, model);
}

cinn_node *cinn_library_lower(cinn_rewriter *rewriter, const cinn_node *node, const char *reason) {
  cinn_dims *dims = rewriter->dims;
  int rank = node->shape.rank;
  cinn_node *operands[2];
  cinn_library_product unmerged = cinn_describe_product(dims, node, operands);
  cinn_view ways[2][WAY_COUNT] = {0};
  for (int side = 0; side < 2; side++) ways[side][AS_VIEW] = cinn_view_of(dims, operands[side]);
  static const int pairs[][2] = {{0, 0}, {1, 0}, {0, 1}, {1, 1}, {2, 0}, {0, 2}, {2, 1}, {1, 2}, {2, 2}};
  for (int i = 0;; i++) {
    CINN_ENSURE(rewriter->context, i < CINN_COUNT(pairs)); // two full copies have one level
    for (int side = 0; side < 2; side++) {
      int way = pairs[i][side];
      if (!ways[side][way].base) // not sooner, since a copy may fold a large constant
        ways[side][way] =
            copy_of(rewriter, operands[side], &ways[side][AS_VIEW], way == AS_COPY ? NULL : &unmerged.batch);
      unmerged.layouts[side] = cinn_layout_of(&ways[side][way], rank - 2);
    }
    cinn_library_product product = cinn_merge_product_axes(rewriter->dims, &unmerged);
    if (!cinn_has_few_levels(&product)) continue;
    cinn_node model = *node, *bases[2];
    for (int side = 0; side < 2; side++) bases[side] = cinn_settle_whole(rewriter, ways[side][pairs[i][side]].base);
    model.type = product.result_type;
    model.operands = bases;
    return add_product(rewriter, model, &product, reason);
  }
}

cinn_node *cinn_library_absorb(cinn_rewriter *rewriter, const cinn_node *user) {
  const cinn_node *node = user->operands[0];
  const cinn_library_product *library = node->op == CINN_OP_MATMUL && node->product ? node->product->library : NULL;
  if (!library || !library->unmerged || user->unfused || node->unfused || rewriter->options->unfused) return NULL;
  cinn_library_product unmerged = *library->unmerged;
  int rank = user->shape.rank;
  cinn_view stored = cinn_dense_view(rewriter->dims, NULL, &user->shape), result = stored;
  for (int axis = 0; axis < rank; axis++) result.strides[user->permutation[axis]] = stored.strides[axis];
  if (!cinn_is_matrix(&result, &node->shape)) return NULL;
  unmerged.layouts[CINN_PRODUCT_RESULT] = cinn_layout_of(&result, rank - 2);
  cinn_library_product product = cinn_merge_product_axes(rewriter->dims, &unmerged);
  // More levels would mean smaller matrices.
  if (!cinn_has_few_levels(&product) || product.rows != library->rows) return NULL;
  product.unmerged = NULL;
  cinn_node model = *node;
  model.shape = user->shape;
  model.name = user->name;
  return add_product(rewriter, model, &product, node->product->reason);
}
