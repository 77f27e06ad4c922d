// Dense 3 x 3 convolutions by Winograd's F(2 x 2, 3 x 3): 16 products give each square of four pixels, where windows
// take 36 (Lavin and Gray, 2016). Along one axis, with pixels d and taps g:
//
//   m0 = (d0 - d2) g0                     y0 = m0 + (m1 + m2)
//   m1 = (d1 + d2) (g0 + g1 + g2) / 2     y1 = m1 - (m2 + m3)
//   m2 = (d1 - d2) (g1 - g0 - g2) / 2
//   m3 = (d1 - d3) g2
//
// The gradient of the weights is a sum over the squares of the same pixels' terms, times the gradients of the m.
//
// Larger squares save more, but lose digits, and let a pixel reach results whose windows do not hold it.
#include "base/arithmetic.h"
#include "ir/build.h"
#include "ir/composite.h"
#include "lower/rewrite/product.h"

enum {
  TAPS = 3,
  TERMS = 4,
  RANK = 6,
  FEWEST_CHANNELS = 48, // below that the transforms cost what the products save
  FEWEST_CHANNELS_FOR_GRADIENT = 96,
};

typedef struct convolution {
  cinn_graph *graph;
  cinn_node *padded;                                     // [batch, rows, columns, inputs]
  cinn_dim batch, inputs, outputs, sizes[2], squares[2]; // by axis of the result
  cinn_dim square_count;
} convolution;

static const cinn_product packed = {.is_packed = true}, unpacked = {0};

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

#define OUTER(a, b, c, x, y, z)                                                                                        \
  { (a) * (x), (a) * (y), (a) * (z), (b) * (x), (b) * (y), (b) * (z), (c) * (x), (c) * (y), (c) * (z) }
#define TERMS_OF(...)                                                                                                  \
  OUTER(__VA_ARGS__, 1, 0, 0), OUTER(__VA_ARGS__, 0.5F, 0.5F, 0.5F), OUTER(__VA_ARGS__, -0.5F, 0.5F, -0.5F),           \
      OUTER(__VA_ARGS__, 0, 0, 1)
static const float mixing[TERMS * TERMS][TAPS * TAPS] = {TERMS_OF(1, 0, 0), TERMS_OF(0.5F, 0.5F, 0.5F),
                                                         TERMS_OF(-0.5F, 0.5F, -0.5F), TERMS_OF(0, 0, 1)};

static cinn_node *mixing_matrix(cinn_graph *graph) {
  return cinn_constant(graph, CINN_TYPE_F32, 3, (int64_t[]){1, CINN_COUNT(mixing), CINN_COUNT(*mixing)}, mixing);
}

static cinn_node *multiply(cinn_rewriter *rewriter, cinn_node *a, cinn_node *b) {
  cinn_node model = {CINN_OP_MATMUL,
                     CINN_TYPE_F32,
                     .shape = {3, {b->shape.dims[0], a->shape.dims[1], b->shape.dims[2]}},
                     .operand_count = 2,
                     .operands = (cinn_node *[]){a, b},
                     .at = rewriter->graph->at,
                     .product = &unpacked};
  return cinn_rewriter_add(rewriter, model);
}

// [terms, squares, channels]
static cinn_node *as_stack(const convolution *self, cinn_node *x) {
  cinn_dim terms = cinn_dim_constant(self->graph->dims, (int64_t)TERMS * TERMS);
  return cinn_reshape(self->graph, x, &(cinn_shape){3, {terms, self->square_count, x->shape.dims[RANK - 1]}});
}

// Weights that are no constants are transformed at each call, which needs enough squares to pay.
static bool repays_weights(const convolution *self) {
  enum { CHANNELS_FOR_A_SQUARE = 4, MOST_CHANNELS_FOR_ANY_SIZE = 256 };
  int64_t channels = cinn_max(cinn_dim_range(self->inputs).high, cinn_dim_range(self->outputs).high);
  cinn_dim squares = self->square_count;
  return cinn_dim_is_constant(squares) ? channels / CHANNELS_FOR_A_SQUARE <= squares->constant
                                       : channels <= MOST_CHANNELS_FOR_ANY_SIZE;
}

// [terms, inputs, outputs]
static cinn_node *transform_weights(cinn_rewriter *rewriter, const convolution *self, cinn_node *b) {
  cinn_graph *graph = self->graph;
  cinn_dim taps = cinn_dim_constant(graph->dims, (int64_t)TAPS * TAPS);
  b = cinn_transpose(graph, cinn_reshape(graph, b, &(cinn_shape){3, {taps, self->inputs, self->outputs}}),
                     (int[]){2, 0, 1});
  return cinn_transpose(graph, multiply(rewriter, mixing_matrix(graph), b), (int[]){1, 2, 0});
}

// From the gradient of the results, [outputs, places], that of the products: [terms, squares, outputs].
static cinn_node *transform_gradient(const convolution *self, cinn_node *gradient) {
  static const float shares[2][TERMS] = {{1, 1, 1, 0}, {0, 1, -1, -1}}; // of y0 and y1 in each m
  cinn_graph *graph = self->graph;
  cinn_dim zero = cinn_dim_constant(graph->dims, 0);
  gradient =
      cinn_reshape(graph, gradient, &(cinn_shape){4, {self->outputs, self->batch, self->sizes[0], self->sizes[1]}});
  gradient = cinn_transpose(graph, gradient, (int[]){1, 2, 3, 0});
  cinn_node *places[2][2], *factors[2][2], *total = NULL;
  for (int axis = 0; axis < 2; axis++) {
    cinn_dim missing =
        cinn_dim_sub(graph->dims, cinn_dim_scale(graph->dims, self->squares[axis], 2), self->sizes[axis]);
    gradient = cinn_pad(graph, gradient, 1 + axis, zero, missing, CINN_PAD_CONSTANT, NULL);
    for (int i = 0; i < 2; i++) {
      places[axis][i] =
          with(graph, with(graph, along(graph, self->squares[axis], 3 + axis), CINN_OP_MUL, 2), CINN_OP_ADD, i);
      int64_t shape[RANK] = {1, 1, 1, 1, 1, 1};
      shape[axis] = TERMS;
      factors[axis][i] = cinn_constant(graph, CINN_TYPE_F32, RANK, shape, shares[i]);
    }
  }
  for (int i = 0; i < 4; i++) {
    cinn_node *indices[] = {along(graph, self->batch, 2), places[0][i / 2], places[1][i % 2],
                            along(graph, self->outputs, 5)};
    cinn_node *term = cinn_gather_as(graph, gradient, indices, CINN_GATHER_WINDOWS);
    term = cinn_binary(graph, CINN_OP_MUL, term, cinn_binary(graph, CINN_OP_MUL, factors[0][i / 2], factors[1][i % 2]));
    total = total ? cinn_binary(graph, CINN_OP_ADD, total, term) : term;
  }
  return cinn_break(graph, as_stack(self, total));
}

// Whether one side of a product is the windows of a dense 3 x 3 convolution with one group, a row for each place, and
// the other is one matrix. Then it describes that convolution.
static bool find_convolution(const cinn_rewriter *rewriter, const cinn_node *product, int side, convolution *self) {
  cinn_dims *dims = rewriter->dims;
  const cinn_node *own = product->operands[side], *other = product->operands[!side], *windows = own;
  while (windows->op == CINN_OP_RESHAPE) windows = windows->operands[0];
  if (windows->op != CINN_OP_GATHER || windows->gather != CINN_GATHER_DENSE_WINDOWS || windows->shape.rank != RANK ||
      windows->operands[0]->shape.rank != 4 || cinn_facts_of(rewriter, windows)->is_constant)
    return false;
  int last = product->shape.rank - 1;
  const cinn_dim *sizes = windows->shape.dims, *matrix = &other->shape.dims[last - 1];
  *self = (convolution){rewriter->graph, windows->operands[0], sizes[0],
                        sizes[5],        matrix[!side],        .sizes = {sizes[1], sizes[2]}};
  for (int axis = 0; axis < 2; axis++)
    self->squares[axis] = cinn_dim_ceil_div(dims, self->sizes[axis], cinn_dim_constant(dims, 2));
  self->square_count = cinn_dim_mul(dims, self->batch, cinn_dim_mul(dims, self->squares[0], self->squares[1]));
  return cinn_dim_is(sizes[3], TAPS) && cinn_dim_is(sizes[4], TAPS) &&
         sizes[5] == windows->operands[0]->shape.dims[3] &&
         own->shape.dims[last] == cinn_dim_scale(dims, sizes[5], (int64_t)TAPS * TAPS) &&
         cinn_shape_elements(dims, &other->shape) == cinn_dim_mul(dims, matrix[0], matrix[1]) &&
         (!side || cinn_shape_elements(dims, &own->shape) == cinn_dim_mul(dims, matrix[1], own->shape.dims[last])) &&
         cinn_dim_range(self->inputs).low >= FEWEST_CHANNELS && cinn_dim_range(self->outputs).low >= FEWEST_CHANNELS;
}

static cinn_node *convolve(cinn_rewriter *rewriter, const convolution *self, cinn_node *b) {
  bool is_constant = cinn_facts_of(rewriter, b)->is_constant;
  cinn_location at = self->graph->at;
  cinn_node *weights =
      cinn_pack_weights(rewriter, b, &(cinn_mixing){TERMS * TERMS, TAPS * TAPS, (const float *)mixing});
  if (is_constant ? !weights : !repays_weights(self)) return NULL;
  self->graph->at = at;
  if (!is_constant) weights = transform_weights(rewriter, self, b);
  cinn_node *pixels = as_stack(self, transform_pixels(self));
  cinn_node model = {CINN_OP_MATMUL,
                     CINN_TYPE_F32,
                     .shape = pixels->shape,
                     .operand_count = 2,
                     .operands = (cinn_node *[]){pixels, weights},
                     .at = at,
                     .product = is_constant ? &packed : &unpacked};
  model.shape.dims[2] = self->outputs;
  return transform_products(self, cinn_rewriter_add(rewriter, model));
}

// [outputs, taps, inputs]
static cinn_node *weight_gradient(cinn_rewriter *rewriter, const convolution *self, cinn_node *a) {
  cinn_graph *graph = self->graph;
  if (!repays_weights(self) || cinn_dim_range(self->inputs).low < FEWEST_CHANNELS_FOR_GRADIENT) return NULL;
  cinn_node *gradient = cinn_transpose(graph, transform_gradient(self, a), (int[]){0, 2, 1});
  cinn_node *terms = multiply(rewriter, gradient, as_stack(self, transform_pixels(self)));
  cinn_node *back = cinn_transpose(graph, mixing_matrix(graph), (int[]){0, 2, 1});
  return multiply(rewriter, back, cinn_transpose(graph, terms, (int[]){1, 0, 2}));
}

cinn_node *cinn_winograd_lower(cinn_rewriter *rewriter, const cinn_node *node) {
  if (node->type != CINN_TYPE_F32 || rewriter->options->exact || rewriter->options->unfused || node->unfused)
    return NULL;
  convolution self;
  rewriter->graph->at = node->at;
  rewriter->graph->unfused = false;
  cinn_node *result = find_convolution(rewriter, node, 0, &self)   ? convolve(rewriter, &self, node->operands[1])
                      : find_convolution(rewriter, node, 1, &self) ? weight_gradient(rewriter, &self, node->operands[0])
                                                                   : NULL;
  if (result) result = cinn_reshape(rewriter->graph, result, &node->shape);
  cinn_rewriter_catch_up(rewriter);
  return result;
}
