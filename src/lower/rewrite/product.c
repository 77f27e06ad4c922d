// Laying a product out: the strides of its operands and result, and the fewest loops over its matrices.
#include "lower/rewrite/product.h"

#include "lower/plan/position.h"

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

// Moves `at` to the node's operand, if the node only looks at that in another way.
static bool look_through(cinn_dims *dims, const cinn_node *node, cinn_position *at) {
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

// The node in terms of the farthest tensor that strides can reach it from.
static view view_of(cinn_dims *dims, cinn_node *node, bool as_matrix) {
  const cinn_shape *shape = &node->shape;
  view best = dense_view(dims, node, shape);
  cinn_position indices = {0};
  for (int axis = 0; axis < shape->rank; axis++)
    indices.axes[axis] =
        is_one(shape->dims[axis]) ? cinn_dim_constant(dims, 0) : cinn_dim_index(dims, "i", shape->dims[axis], 1);
  for (cinn_position at = indices; look_through(dims, node, &at);) {
    view next = {.base = node = node->operands[0]};
    at.flat = cinn_position_flat(dims, &at, &node->shape);
    if (read_strides(dims, at.flat, &indices, shape->rank, &next) && (!as_matrix || is_matrix(&next, shape)))
      best = next;
  }
  return best;
}

static cinn_node *add_unary(cinn_rewriter *rewriter, cinn_node model, cinn_node *x) {
  model.operand_count = 1;
  model.operands = &x;
  model.at = x->at;
  if (!cinn_constant_facts(rewriter, &model).is_constant) x = cinn_settle(rewriter, x);
  return cinn_rewriter_add(rewriter, model);
}

static cinn_node *converted(cinn_rewriter *rewriter, cinn_node *x, cinn_type type) {
  return add_unary(rewriter, (cinn_node){CINN_OP_CAST, type, .shape = x->shape}, x);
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
  if (stretches) x = add_unary(rewriter, model, x);
  if (!is_one(source->strides[rows]) || is_one(x->shape.dims[columns])) return dense_view(rewriter->dims, x, &x->shape);
  model.op = CINN_OP_TRANSPOSE;
  for (int axis = 0; axis <= columns; axis++) {
    model.permutation[axis] = axis < rows ? axis : rows + columns - axis;
    model.shape.dims[axis] = x->shape.dims[model.permutation[axis]];
  }
  view swapped = dense_view(rewriter->dims, add_unary(rewriter, model, x), &model.shape), result = swapped;
  result.strides[rows] = swapped.strides[columns];
  result.strides[columns] = swapped.strides[rows];
  return result;
}

static cinn_matrix_layout layout_of(const view *x, int batch_rank) {
  cinn_matrix_layout layout = {x->offset, x->strides[batch_rank], x->strides[batch_rank + 1], {0}};
  for (int axis = 0; axis < batch_rank; axis++) layout.batch_strides[axis] = x->strides[axis];
  return layout;
}

static bool is_merged_into_rows(cinn_dims *dims, cinn_product *product) {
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
static cinn_product merge_axes(cinn_rewriter *rewriter, const cinn_product *unmerged) {
  cinn_dims *dims = rewriter->dims;
  cinn_product product = *unmerged;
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
  product.unmerged = cinn_copy(rewriter->context, unmerged, 1, sizeof *unmerged);
  return product;
}

// cuBLAS takes one stride between matrices.
static bool has_few_levels(const cinn_rewriter *rewriter, const cinn_product *product) {
  bool is_cublas = product->by_library && rewriter->options->target.kind == CINN_TARGET_GPU;
  return product->batch.rank <= (is_cublas ? 1 : CINN_PRODUCT_LEVELS);
}

static bool library_takes(const cinn_lower_options *options, cinn_type type) {
  if (!options->target.has_matrix_library || options->batch_invariant) return false;
  return options->target.kind == CINN_TARGET_GPU ? cinn_is_float(type) : type == CINN_TYPE_F32;
}

static bool can_pack(const cinn_rewriter *rewriter, const cinn_product *product, const cinn_node *b) {
  const cinn_matrix_layout *a = &product->layouts[CINN_PRODUCT_A], *weights = &product->layouts[CINN_PRODUCT_B];
  const cinn_dim fixed[] = {product->depth, product->columns, weights->offset, weights->row_stride,
                            weights->column_stride};
  for (int i = 0; i < CINN_COUNT(fixed); i++)
    if (!cinn_dim_is_constant(fixed[i])) return false;
  return product->by_library && rewriter->options->target.kind == CINN_TARGET_CPU && b->op == CINN_OP_CONSTANT &&
         product->batch.rank == 0 && is_one(a->column_stride) && a->row_stride == product->depth;
}

static cinn_node *add_product(cinn_rewriter *rewriter, cinn_node model, const cinn_product *product) {
  model.product = cinn_copy(rewriter->context, product, 1, sizeof *product);
  return cinn_rewriter_add(rewriter, model);
}

static cinn_node *lay_out(cinn_rewriter *rewriter, const cinn_node *node, cinn_node *const *operands) {
  cinn_dims *dims = rewriter->dims;
  int rank = node->shape.rank;
  cinn_product unmerged = {.type = operands[0]->type,
                           .result_type = operands[0]->type == CINN_TYPE_F32 ? CINN_TYPE_F32 : node->type,
                           .rows = node->shape.dims[rank - 2],
                           .columns = node->shape.dims[rank - 1],
                           .depth = operands[0]->shape.dims[rank - 1],
                           .batch = node->shape,
                           .by_library = library_takes(rewriter->options, operands[0]->type)};
  unmerged.batch.rank -= 2;
  view result = dense_view(dims, NULL, &node->shape), ways[2][WAY_COUNT] = {0};
  unmerged.layouts[CINN_PRODUCT_RESULT] = layout_of(&result, rank - 2);
  for (int side = 0; side < 2; side++) ways[side][AS_VIEW] = view_of(dims, operands[side], true);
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
    cinn_product product = merge_axes(rewriter, &unmerged);
    if (!has_few_levels(rewriter, &product)) continue;
    cinn_node model = *node, *bases[2];
    for (int side = 0; side < 2; side++) bases[side] = cinn_settle_whole(rewriter, ways[side][pairs[i][side]].base);
    model.type = product.result_type;
    model.operands = bases;
    if (can_pack(rewriter, &product, bases[1])) {
      product.weights = (const char *)bases[1]->data +
                        product.layouts[CINN_PRODUCT_B].offset->constant * cinn_type_bytes(product.type);
      model.operand_count = 1;
    }
    return add_product(rewriter, model, &product);
  }
}

// What x widens, if that has just been rounded to 16 bits, as a narrow product's operand would be. Else NULL.
static cinn_node *narrow_source(const cinn_node *x) {
  if (x->op != CINN_OP_CAST || x->type != CINN_TYPE_F32 || x->unfused) return NULL;
  cinn_node *rounded = x->operands[0];
  if (rounded->op != CINN_OP_CAST || !cinn_is_float(rounded->type) || cinn_type_bytes(rounded->type) != 2) return NULL;
  return rounded->operands[0]->type == rounded->type ? rounded->operands[0] : rounded;
}

cinn_node *cinn_product_lower(cinn_rewriter *rewriter, const cinn_node *node) {
  cinn_node *operands[] = {node->operands[0], node->operands[1]};
  if (is_zero(cinn_shape_elements(rewriter->dims, &operands[0]->shape)) ||
      is_zero(cinn_shape_elements(rewriter->dims, &operands[1]->shape))) {
    cinn_node *zero = cinn_rewriter_add(rewriter, (cinn_node){CINN_OP_LITERAL, node->type, .at = node->at});
    return add_unary(rewriter, (cinn_node){CINN_OP_BROADCAST, node->type, .shape = node->shape}, zero);
  }
  cinn_type wide = cinn_compute_type(node->type);
  cinn_node *narrow[] = {narrow_source(operands[0]), narrow_source(operands[1])};
  if (narrow[0] && narrow[1] && narrow[0]->type == narrow[1]->type &&
      library_takes(rewriter->options, narrow[0]->type) == library_takes(rewriter->options, wide))
    return lay_out(rewriter, node, narrow);
  if (library_takes(rewriter->options, node->type) || !library_takes(rewriter->options, wide))
    return lay_out(rewriter, node, operands);
  for (int side = 0; side < 2; side++)
    operands[side] = converted(rewriter, converted(rewriter, operands[side], node->type), wide);
  return converted(rewriter, lay_out(rewriter, node, operands), node->type);
}

static cinn_node *absorb_transpose(cinn_rewriter *rewriter, const cinn_node *user, const cinn_node *node) {
  cinn_product unmerged = *node->product->unmerged;
  int rank = user->shape.rank;
  view stored = dense_view(rewriter->dims, NULL, &user->shape), result = stored;
  for (int axis = 0; axis < rank; axis++) result.strides[user->permutation[axis]] = stored.strides[axis];
  if (!is_matrix(&result, &node->shape)) return NULL;
  unmerged.layouts[CINN_PRODUCT_RESULT] = layout_of(&result, rank - 2);
  cinn_product product = merge_axes(rewriter, &unmerged);
  // More levels would mean smaller matrices.
  if (!has_few_levels(rewriter, &product) || product.rows != node->product->rows) return NULL;
  product.unmerged = NULL;
  cinn_node model = *node;
  model.shape = user->shape;
  model.name = user->name;
  return add_product(rewriter, model, &product);
}

static cinn_node *absorb_bias(cinn_rewriter *rewriter, const cinn_node *user, const cinn_node *node, cinn_node *bias) {
  cinn_dims *dims = rewriter->dims;
  int last = bias->shape.rank - 1;
  if (last < 0 || user->shape.rank != node->shape.rank || bias->shape.dims[last] != node->product->columns ||
      cinn_shape_elements(dims, &user->shape) != cinn_shape_elements(dims, &node->shape))
    return NULL;
  view vector = view_of(dims, bias, false);
  bool fits = is_zero(vector.offset) && is_one(vector.strides[last]);
  for (int axis = 0; axis < last; axis++) fits &= is_zero(vector.strides[axis]);
  if (!fits || !cinn_facts_of(rewriter, vector.base)->is_constant) return NULL;
  cinn_product product = *node->product;
  product.has_bias = true;
  cinn_node model = *node, *operands[] = {node->operands[0], cinn_settle_whole(rewriter, vector.base)};
  model.operands = operands;
  model.operand_count = 2;
  model.name = user->name;
  return add_product(rewriter, model, &product);
}

cinn_node *cinn_product_absorb(cinn_rewriter *rewriter, const cinn_node *user, int operand) {
  const cinn_node *node = user->operands[operand];
  const cinn_product *product = node->product;
  if (!product || user->unfused || node->unfused || rewriter->options->unfused) return NULL;
  if (user->op == CINN_OP_TRANSPOSE && product->unmerged && !product->weights)
    return absorb_transpose(rewriter, user, node);
  if (user->op == CINN_OP_ADD && product->weights && !product->has_bias)
    return absorb_bias(rewriter, user, node, user->operands[1 - operand]);
  return NULL;
}
