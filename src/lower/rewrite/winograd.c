// Dense 3 x 3 convolutions by Winograd's F(2 x 2, 3 x 3): 16 products give each square of four pixels, where windows
// take 36 (Lavin and Gray, 2016). Along one axis, with pixels d and taps g:
//
//   m0 = (d0 - d2) g0                     y0 = m0 + (m1 + m2)
//   m1 = (d1 + d2) (g0 + g1 + g2) / 2     y1 = m1 - (m2 + m3)
//   m2 = (d1 - d2) (g1 - g0 - g2) / 2
//   m3 = (d1 - d3) g2
//
// Larger squares save more, but lose digits, and let a pixel reach results whose windows do not hold it.
#include "ir/build.h"
#include "ir/composite.h"
#include "lower/rewrite/product.h"

enum {
  TAPS = 3,
  TERMS = 4,
  RANK = 6,
  FEWEST_CHANNELS = 48, // below that the transforms cost what the products save
};

typedef struct convolution {
  cinn_graph *graph;
  cinn_node *padded;                                     // [batch, rows, columns, inputs]
  cinn_dim batch, inputs, outputs, sizes[2], squares[2]; // by axis of the result
} convolution;

static cinn_node *number(cinn_graph *graph, int64_t value) {
  return cinn_dim_value(graph, cinn_dim_constant(graph->dims, value));
}

static cinn_node *with(cinn_graph *graph, cinn_node *x, cinn_op op, int64_t value) {
  return cinn_binary(graph, op, x, number(graph, value));
}

static cinn_node *along(cinn_graph *graph, cinn_dim length, int axis) {
  return cinn_axis_iota(graph, length, axis, RANK);
}

// -1 where `flag` is 1, and 1 where it is 0.
static cinn_node *sign_of(cinn_graph *graph, cinn_node *flag) {
  return cinn_cast(graph, with(graph, with(graph, flag, CINN_OP_MUL, -2), CINN_OP_ADD, 1), CINN_TYPE_F32);
}

static cinn_node *combine(cinn_graph *graph, cinn_node *const *pair, cinn_node *sign) {
  return cinn_binary(graph, CINN_OP_ADD, pair[0], cinn_binary(graph, CINN_OP_MUL, pair[1], sign));
}

// [terms, terms, batch, squares, squares, inputs]
static cinn_node *transform_pixels(const convolution *self) {
  cinn_graph *graph = self->graph;
  cinn_node *places[2][2], *signs[2], *rows[2];
  for (int axis = 0; axis < 2; axis++) {
    cinn_node *term = along(graph, cinn_dim_constant(graph->dims, TERMS), axis);
    cinn_node *corner = with(graph, along(graph, self->squares[axis], 3 + axis), CINN_OP_MUL, 2);
    cinn_node *first = with(graph, term, CINN_OP_MIN, 1), *second = with(graph, term, CINN_OP_MAX, 2);
    places[axis][0] = cinn_binary(graph, CINN_OP_ADD, corner, first);
    // Where the size is odd, the last square lacks a pixel, and the result that would need it.
    places[axis][1] = cinn_binary(graph, CINN_OP_MIN, cinn_binary(graph, CINN_OP_ADD, corner, second),
                                  cinn_dim_value(graph, cinn_dim_offset(graph->dims, self->sizes[axis], TAPS - 2)));
    cinn_node *distance = cinn_binary(graph, CINN_OP_SUB, with(graph, term, CINN_OP_MAX, 1), first); // from term 1
    signs[axis] = sign_of(graph, with(graph, distance, CINN_OP_MIN, 1));
  }
  for (int i = 0; i < 2; i++) {
    cinn_node *pixels[2];
    for (int j = 0; j < 2; j++) {
      cinn_node *indices[] = {along(graph, self->batch, 2), places[0][i], places[1][j], along(graph, self->inputs, 5)};
      pixels[j] = cinn_gather_as(graph, self->padded, indices, CINN_GATHER_WINDOWS);
    }
    rows[i] = combine(graph, pixels, signs[1]);
  }
  return combine(graph, rows, signs[0]);
}

// A sum over windows, which lie as a depthwise convolution's do: [batch, rows, columns, taps, taps, outputs].
static cinn_node *transform_products(const convolution *self, cinn_node *products) {
  cinn_graph *graph = self->graph;
  cinn_dim count = cinn_dim_constant(graph->dims, TERMS);
  products =
      cinn_reshape(graph, products,
                   &(cinn_shape){RANK, {count, count, self->batch, self->squares[0], self->squares[1], self->outputs}});
  cinn_node *indices[RANK] = {[2] = along(graph, self->batch, 0), [5] = along(graph, self->outputs, 5)}, *signs[2];
  for (int axis = 0; axis < 2; axis++) {
    cinn_node *place = along(graph, self->sizes[axis], 1 + axis), *is_odd = with(graph, place, CINN_OP_MOD, 2);
    cinn_node *tap = along(graph, cinn_dim_constant(graph->dims, TAPS), 3 + axis);
    indices[axis] = cinn_binary(graph, CINN_OP_ADD, tap, is_odd);
    indices[3 + axis] = with(graph, place, CINN_OP_FLOOR_DIV, 2);
    signs[axis] = sign_of(graph, cinn_binary(graph, CINN_OP_MUL, with(graph, tap, CINN_OP_MIN, 1), is_odd));
  }
  cinn_node *terms = cinn_binary(graph, CINN_OP_MUL, cinn_gather_as(graph, products, indices, CINN_GATHER_WINDOWS),
                                 cinn_binary(graph, CINN_OP_MUL, signs[0], signs[1]));
  return cinn_reduce(graph, CINN_OP_SUM, terms, 3U << 3);
}

static cinn_node *transform_weights(cinn_rewriter *rewriter, cinn_node *b) {
  static const float along_one[TERMS][TAPS] = {{1, 0, 0}, {0.5F, 0.5F, 0.5F}, {-0.5F, 0.5F, -0.5F}, {0, 0, 1}};
  float weights[TERMS * TERMS][TAPS * TAPS];
  for (int term = 0; term < TERMS * TERMS; term++)
    for (int tap = 0; tap < TAPS * TAPS; tap++)
      weights[term][tap] = along_one[term / TERMS][tap / TAPS] * along_one[term % TERMS][tap % TAPS];
  return cinn_pack_weights(rewriter, b, &(cinn_mixing){TERMS * TERMS, TAPS * TAPS, (const float *)weights});
}

// The windows of a dense 3 x 3 convolution with one group, if the product is that.
static const cinn_node *windows_of(cinn_dims *dims, const cinn_node *product) {
  const cinn_node *a = product->operands[0], *b = product->operands[1], *windows = a;
  while (windows->op == CINN_OP_RESHAPE) windows = windows->operands[0];
  if (windows->op != CINN_OP_GATHER || windows->gather != CINN_GATHER_DENSE_WINDOWS || windows->shape.rank != RANK ||
      windows->operands[0]->shape.rank != 4)
    return NULL;
  const cinn_dim *sizes = windows->shape.dims, *matrix = &b->shape.dims[b->shape.rank - 2];
  bool is = cinn_dim_is(sizes[3], TAPS) && cinn_dim_is(sizes[4], TAPS) &&
            matrix[0] == cinn_dim_scale(dims, sizes[5], (int64_t)TAPS * TAPS) &&
            cinn_shape_elements(dims, &b->shape) == cinn_dim_mul(dims, matrix[0], matrix[1]);
  return is && sizes[5] == windows->operands[0]->shape.dims[3] ? windows : NULL;
}

cinn_node *cinn_winograd_lower(cinn_rewriter *rewriter, const cinn_node *node) {
  static const cinn_product packed = {.is_packed = true};
  cinn_dims *dims = rewriter->dims;
  cinn_graph *graph = rewriter->graph;
  const cinn_node *windows = windows_of(dims, node);
  if (!windows || node->type != CINN_TYPE_F32 || rewriter->options->exact || rewriter->options->unfused ||
      node->unfused || cinn_facts_of(rewriter, windows)->is_constant)
    return NULL;
  const cinn_dim *sizes = windows->shape.dims;
  convolution self = {graph,
                      windows->operands[0],
                      sizes[0],
                      sizes[5],
                      node->shape.dims[node->shape.rank - 1],
                      .sizes = {sizes[1], sizes[2]}};
  if (cinn_dim_range(self.inputs).low < FEWEST_CHANNELS || cinn_dim_range(self.outputs).low < FEWEST_CHANNELS)
    return NULL;
  cinn_node *weights = transform_weights(rewriter, node->operands[1]);
  if (!weights) return NULL;

  graph->at = node->at;
  graph->unfused = false;
  for (int axis = 0; axis < 2; axis++)
    self.squares[axis] = cinn_dim_ceil_div(dims, self.sizes[axis], cinn_dim_constant(dims, 2));
  cinn_node *pixels = transform_pixels(&self);
  cinn_dim rows = cinn_dim_mul(dims, self.batch, cinn_dim_mul(dims, self.squares[0], self.squares[1]));
  cinn_node model = *node;
  model.shape = (cinn_shape){3, {weights->shape.dims[0], rows, self.inputs}};
  model.operands = (cinn_node *[]){cinn_reshape(graph, pixels, &model.shape), weights};
  model.shape.dims[2] = self.outputs;
  model.product = &packed;
  model.name = NULL;
  cinn_node *products = cinn_rewriter_add(rewriter, model);
  cinn_node *result = cinn_reshape(graph, transform_products(&self, products), &node->shape);
  cinn_rewriter_catch_up(rewriter);
  return result;
}
