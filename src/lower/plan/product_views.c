#include "lower/plan/product_views.h"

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

bool cinn_turns_rows(const cinn_node *node) {
  if (node->op != CINN_OP_TRANSPOSE) return false;
  int last = node->shape.rank - 1, source = last;
  while (last > 0 && cinn_dim_is(node->shape.dims[last], 1)) last--;
  while (source > 0 && cinn_dim_is(node->operands[0]->shape.dims[source], 1)) source--;
  return node->permutation[last] != source;
}

const cinn_node *cinn_padded_part(const cinn_node *concat) {
  const cinn_node *part = NULL;
  for (int i = 0; i < concat->operand_count; i++) {
    const cinn_node *x = concat->operands[i];
    if (x->op == CINN_OP_BROADCAST && !x->operands[0]->shape.rank) continue;
    if (part) return NULL;
    part = x;
  }
  return part;
}

cinn_node *cinn_narrow_source(const cinn_node *x) {
  if (x->op != CINN_OP_CAST || x->type != CINN_TYPE_F32 || x->unfused) return NULL;
  cinn_node *rounded = x->operands[0];
  if (rounded->op != CINN_OP_CAST || !cinn_is_float(rounded->type) || cinn_type_bytes(rounded->type) != 2) return NULL;
  return rounded->operands[0]->type == rounded->type ? rounded->operands[0] : rounded;
}

cinn_type cinn_tensor_core_type(const cinn_node *product, bool tf32) {
  const cinn_node *a = cinn_narrow_source(product->operands[0]), *b = cinn_narrow_source(product->operands[1]);
  cinn_type type = a && b && a->type == b->type ? a->type : product->operands[0]->type;
  bool is_taken = type == CINN_TYPE_F16 || type == CINN_TYPE_BF16 || (type == CINN_TYPE_F32 && tf32);
  return is_taken ? type : CINN_TYPE_COUNT;
}

static bool is_zero(cinn_dim dim) { return cinn_dim_is(dim, 0); }
static bool is_one(cinn_dim dim) { return cinn_dim_is(dim, 1); }

cinn_view cinn_dense_view(cinn_dims *dims, cinn_node *base, const cinn_shape *shape) {
  cinn_view result = {base, cinn_dim_constant(dims, 0), {0}};
  cinn_dim stride = cinn_dim_constant(dims, 1);
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    result.strides[axis] = is_one(shape->dims[axis]) ? result.offset : stride;
    stride = cinn_dim_mul(dims, stride, shape->dims[axis]);
  }
  return result;
}

bool cinn_is_matrix(const cinn_view *x, const cinn_shape *shape) {
  bool has_neighbours = false;
  for (int axis = shape->rank - 2; axis < shape->rank; axis++) {
    if (is_zero(x->strides[axis]) && !is_one(shape->dims[axis])) return false;
    has_neighbours |= is_one(x->strides[axis]) || is_one(shape->dims[axis]);
  }
  return has_neighbours;
}

static bool read_strides(cinn_dims *dims, cinn_dim flat, const cinn_position *indices, int rank, cinn_view *result) {
  for (int axis = 0; axis < rank; axis++) {
    const cinn_atom *index = cinn_dim_as_atom(indices->axes[axis]);
    result->strides[axis] = index ? cinn_dim_split(dims, flat, index, &flat) : cinn_dim_constant(dims, 0);
    if (result->strides[axis]->loops) return false;
  }
  result->offset = flat;
  return !flat->loops;
}

cinn_view cinn_view_of(cinn_dims *dims, cinn_node *node) {
  const cinn_shape *shape = &node->shape;
  cinn_view best = cinn_dense_view(dims, node, shape);
  cinn_position indices = {0};
  for (int axis = 0; axis < shape->rank; axis++)
    indices.axes[axis] =
        is_one(shape->dims[axis]) ? cinn_dim_constant(dims, 0) : cinn_dim_index(dims, "i", shape->dims[axis], 1);
  for (cinn_position at = indices; cinn_look_through(dims, node, &at);) {
    cinn_view next = {.base = node = node->operands[0]};
    at.flat = cinn_position_flat(dims, &at, &node->shape);
    if (read_strides(dims, at.flat, &indices, shape->rank, &next) && cinn_is_matrix(&next, shape)) best = next;
  }
  return best;
}

cinn_matrix_layout cinn_layout_of(const cinn_view *x, int batch_rank) {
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

cinn_library_product cinn_merge_product_axes(cinn_dims *dims, const cinn_library_product *unmerged) {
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

cinn_library_product cinn_describe_product(cinn_dims *dims, const cinn_node *node, cinn_node **operands) {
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
  cinn_view result = cinn_dense_view(dims, NULL, &node->shape);
  product.layouts[CINN_PRODUCT_RESULT] = cinn_layout_of(&result, rank - 2);
  return product;
}

const cinn_library_product *cinn_library_view(cinn_dims *dims, const cinn_node *node, cinn_node **bases) {
  cinn_library_product unmerged = cinn_describe_product(dims, node, bases);
  for (int side = 0; side < 2; side++) {
    cinn_view operand = cinn_view_of(dims, bases[side]);
    bases[side] = operand.base;
    unmerged.layouts[side] = cinn_layout_of(&operand, unmerged.batch.rank);
  }
  cinn_library_product product = cinn_merge_product_axes(dims, &unmerged);
  return cinn_has_few_levels(&product) ? cinn_copy(dims->context, &product, 1, sizeof product) : NULL;
}
