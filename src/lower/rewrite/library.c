// Laying a product out for cuBLAS: the strides of its operands and result, and the fewest loops over its matrices.
//
// Transposes, slices and broadcasts around it cost nothing. What strides cannot express is stored by a kernel first.
#include "lower/rewrite/product.h"

// How an operand reaches memory, from the cheapest way to the one that always works.
enum { AS_VIEW, AS_COPY, AS_FULL_COPY, WAY_COUNT };

typedef struct view {
  cinn_node *base;
  cinn_dim offset, strides[CINN_MAX_RANK]; // 0 along an axis of one element
} view;

static bool is_zero(cinn_dim dim) { return cinn_dim_is(dim, 0); }
static bool is_one(cinn_dim dim) { return cinn_dim_is(dim, 1); }

static view dense_view(cinn_dims *dims, cinn_node *base, const cinn_shape *shape) {
  view result = {base, cinn_dim_constant(dims, 0), {0}};
  cinn_dim stride = cinn_dim_constant(dims, 1);
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    result.strides[axis] = is_one(shape->dims[axis]) ? result.offset : stride;
    stride = cinn_dim_mul(dims, stride, shape->dims[axis]);
  }
  return result;
}

// Whether the last two axes are a matrix as libraries take one: no element twice, and neighbours along one axis.
static bool is_matrix(const view *x, const cinn_shape *shape) {
  bool has_neighbours = false;
  for (int axis = shape->rank - 2; axis < shape->rank; axis++) {
    if (is_zero(x->strides[axis]) && !is_one(shape->dims[axis])) return false;
    has_neighbours |= is_one(x->strides[axis]) || is_one(shape->dims[axis]);
  }
  return has_neighbours;
}

static bool read_strides(cinn_dims *dims, cinn_dim flat, const cinn_position *indices, int rank, view *result) {
  for (int axis = 0; axis < rank; axis++) {
    const cinn_atom *index = cinn_dim_as_atom(indices->axes[axis]);
    result->strides[axis] = index ? cinn_dim_split(dims, flat, index, &flat) : cinn_dim_constant(dims, 0);
    if (result->strides[axis]->loops) return false;
  }
  result->offset = flat;
  return !flat->loops;
}

// The node in terms of the farthest tensor that strides can reach it from.
static view view_of(cinn_dims *dims, cinn_node *node) {
  const cinn_shape *shape = &node->shape;
  view best = dense_view(dims, node, shape);
  cinn_position indices = {0};
  for (int axis = 0; axis < shape->rank; axis++)
    indices.axes[axis] =
        is_one(shape->dims[axis]) ? cinn_dim_constant(dims, 0) : cinn_dim_index(dims, "i", shape->dims[axis], 1);
  for (cinn_position at = indices; cinn_look_through(dims, node, &at);) {
    view next = {.base = node = node->operands[0]};
    at.flat = cinn_position_flat(dims, &at, &node->shape);
    if (read_strides(dims, at.flat, &indices, shape->rank, &next) && is_matrix(&next, shape)) best = next;
  }
  return best;
}

// A copy keeps the operand's neighbours together, so that the kernel that makes it need not transpose.
static view copy_of(cinn_rewriter *rewriter, cinn_node *x, const view *source, const cinn_shape *batch) {
  int rows = x->shape.rank - 2, columns = rows + 1;
  cinn_node model = {CINN_OP_BROADCAST, x->type, .shape = x->shape};
  bool stretches = false;
  for (int axis = 0; batch && axis < batch->rank; axis++) {
    stretches |= model.shape.dims[axis] != batch->dims[axis];
    model.shape.dims[axis] = batch->dims[axis];
  }
  if (stretches) x = cinn_rewriter_add_unary(rewriter, model, x);
  if (!is_one(source->strides[rows]) || is_one(x->shape.dims[columns])) return dense_view(rewriter->dims, x, &x->shape);
  model.op = CINN_OP_TRANSPOSE;
  for (int axis = 0; axis <= columns; axis++) {
    model.permutation[axis] = axis < rows ? axis : rows + columns - axis;
    model.shape.dims[axis] = x->shape.dims[model.permutation[axis]];
  }
  view swapped = dense_view(rewriter->dims, cinn_rewriter_add_unary(rewriter, model, x), &model.shape),
       result = swapped;
  result.strides[rows] = swapped.strides[columns];
  result.strides[columns] = swapped.strides[rows];
  return result;
}

static cinn_matrix_layout layout_of(const view *x, int batch_rank) {
  cinn_matrix_layout layout = {x->offset, x->strides[batch_rank], x->strides[batch_rank + 1], {0}};
  for (int axis = 0; axis < batch_rank; axis++) layout.batch_strides[axis] = x->strides[axis];
  return layout;
}

static bool is_merged_into_rows(cinn_dims *dims, cinn_library_product *product) {
  cinn_matrix_layout *a = &product->layouts[CINN_PRODUCT_A], *c = &product->layouts[CINN_PRODUCT_RESULT];
  int last = product->batch.rank - 1;
  if (!is_zero(product->layouts[CINN_PRODUCT_B].batch_strides[last]) || is_zero(a->batch_strides[last])) return false;
  if (is_one(product->rows)) {
    if (!(is_one(a->column_stride) || is_one(product->depth)) ||
        !(is_one(c->column_stride) || is_one(product->columns)))
      return false;
    a->row_stride = a->batch_strides[last];
    c->row_stride = c->batch_strides[last];
  } else if (a->batch_strides[last] != cinn_dim_mul(dims, a->row_stride, product->rows) ||
             c->batch_strides[last] != cinn_dim_mul(dims, c->row_stride, product->rows)) {
    return false;
  }
  product->rows = cinn_dim_mul(dims, product->rows, product->batch.dims[--product->batch.rank]);
  return true;
}

// The stride along an axis of one element is free, and is chosen to make a row-major matrix.
static void fill_free_strides(cinn_dims *dims, cinn_matrix_layout *layout, cinn_dim rows, cinn_dim columns) {
  if (is_one(columns)) layout->column_stride = cinn_dim_constant(dims, 1);
  if (is_one(rows)) layout->row_stride = is_one(layout->column_stride) ? columns : cinn_dim_constant(dims, 1);
}

// Joins the batch axes that all three sides walk as one, and takes those that share b into the rows.
static cinn_library_product merge_axes(cinn_dims *dims, const cinn_library_product *unmerged) {
  cinn_library_product product = *unmerged;
  product.batch.rank = 0;
  for (int axis = 0; axis < unmerged->batch.rank; axis++) {
    cinn_dim size = unmerged->batch.dims[axis];
    if (is_one(size)) continue;
    int level = product.batch.rank;
    bool joins = level > 0;
    for (int side = 0; joins && side < CINN_PRODUCT_SIDES; side++)
      joins = product.layouts[side].batch_strides[level - 1] ==
              cinn_dim_mul(dims, unmerged->layouts[side].batch_strides[axis], size);
    level -= joins;
    product.batch.dims[level] = joins ? cinn_dim_mul(dims, product.batch.dims[level], size) : size;
    for (int side = 0; side < CINN_PRODUCT_SIDES; side++)
      product.layouts[side].batch_strides[level] = unmerged->layouts[side].batch_strides[axis];
    product.batch.rank = level + 1;
  }
  while (product.batch.rank && is_merged_into_rows(dims, &product)) continue;
  fill_free_strides(dims, &product.layouts[CINN_PRODUCT_A], product.rows, product.depth);
  fill_free_strides(dims, &product.layouts[CINN_PRODUCT_B], product.depth, product.columns);
  fill_free_strides(dims, &product.layouts[CINN_PRODUCT_RESULT], product.rows, product.columns);
  product.unmerged = cinn_copy(dims->context, unmerged, 1, sizeof *unmerged);
  return product;
}

// cuBLAS takes one stride between matrices.
static bool has_few_levels(const cinn_library_product *product) { return product->batch.rank <= 1; }

static cinn_node *add_product(cinn_rewriter *rewriter, cinn_node model, const cinn_library_product *library,
                              const char *reason) {
  cinn_product product = {.library = cinn_copy(rewriter->context, library, 1, sizeof *library), .reason = reason};
  model.product = cinn_copy(rewriter->context, &product, 1, sizeof product);
  return cinn_rewriter_add(rewriter, model);
}

// With no layouts for the operands, which it sets to the narrowest form that both have.
static cinn_library_product describe(cinn_dims *dims, const cinn_node *node, cinn_node **operands) {
  cinn_node *narrow[] = {cinn_narrow_source(node->operands[0]), cinn_narrow_source(node->operands[1])};
  bool are_narrow = narrow[0] && narrow[1] && narrow[0]->type == narrow[1]->type;
  for (int side = 0; side < 2; side++) operands[side] = are_narrow ? narrow[side] : node->operands[side];
  int rank = node->shape.rank;
  cinn_library_product product = {.type = operands[0]->type,
                                  .result_type = operands[0]->type == CINN_TYPE_F32 ? CINN_TYPE_F32 : node->type,
                                  .rows = node->shape.dims[rank - 2],
                                  .columns = node->shape.dims[rank - 1],
                                  .depth = operands[0]->shape.dims[rank - 1],
                                  .batch = node->shape};
  product.batch.rank -= 2;
  view result = dense_view(dims, NULL, &node->shape);
  product.layouts[CINN_PRODUCT_RESULT] = layout_of(&result, rank - 2);
  return product;
}

const cinn_library_product *cinn_library_view(cinn_dims *dims, const cinn_node *node, cinn_node **bases) {
  cinn_library_product unmerged = describe(dims, node, bases);
  for (int side = 0; side < 2; side++) {
    view operand = view_of(dims, bases[side]);
    bases[side] = operand.base;
    unmerged.layouts[side] = layout_of(&operand, unmerged.batch.rank);
  }
  cinn_library_product product = merge_axes(dims, &unmerged);
  return has_few_levels(&product) ? cinn_copy(dims->context, &product, 1, sizeof product) : NULL;
}

cinn_node *cinn_library_lower(cinn_rewriter *rewriter, const cinn_node *node, const char *reason) {
  cinn_dims *dims = rewriter->dims;
  int rank = node->shape.rank;
  cinn_node *operands[2];
  cinn_library_product unmerged = describe(dims, node, operands);
  view ways[2][WAY_COUNT] = {0};
  for (int side = 0; side < 2; side++) ways[side][AS_VIEW] = view_of(dims, operands[side]);
  static const int pairs[][2] = {{0, 0}, {1, 0}, {0, 1}, {1, 1}, {2, 0}, {0, 2}, {2, 1}, {1, 2}, {2, 2}};
  for (int i = 0;; i++) {
    CINN_ENSURE(rewriter->context, i < CINN_COUNT(pairs)); // two full copies have one level
    for (int side = 0; side < 2; side++) {
      int way = pairs[i][side];
      if (!ways[side][way].base) // not sooner, since a copy may fold a large constant
        ways[side][way] =
            copy_of(rewriter, operands[side], &ways[side][AS_VIEW], way == AS_COPY ? NULL : &unmerged.batch);
      unmerged.layouts[side] = layout_of(&ways[side][way], rank - 2);
    }
    cinn_library_product product = merge_axes(rewriter->dims, &unmerged);
    if (!has_few_levels(&product)) continue;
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
  view stored = dense_view(rewriter->dims, NULL, &user->shape), result = stored;
  for (int axis = 0; axis < rank; axis++) result.strides[user->permutation[axis]] = stored.strides[axis];
  if (!is_matrix(&result, &node->shape)) return NULL;
  unmerged.layouts[CINN_PRODUCT_RESULT] = layout_of(&result, rank - 2);
  cinn_library_product product = merge_axes(rewriter->dims, &unmerged);
  // More levels would mean smaller matrices.
  if (!has_few_levels(&product) || product.rows != library->rows) return NULL;
  product.unmerged = NULL;
  cinn_node model = *node;
  model.shape = user->shape;
  model.name = user->name;
  return add_product(rewriter, model, &product, node->product->reason);
}
