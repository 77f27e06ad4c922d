// A product of quantised operands, as one of words and a correction of each element:
//
//   sum (a - p) (b - q) = sum a b - p sum b - q (sum a - p depth)
#include "ir/build.h"
#include "ir/composite.h"
#include "lower/rewrite/making.h"
#include "lower/rewrite/quantised.h"

enum {
  DEEPEST_EXACT = INT32_MAX / (255 * 255), // of a product of floats, which must not wrap
  OLDEST_FOR_INTEGERS = 80,
  OLDEST_FOR_FLOATS = 89,
};

typedef struct lowering {
  cinn_rewriter *rewriter;
  cinn_dims *dims;
  cinn_node *const *copies;
  cinn_quantised operands[2];
  cinn_word_form form;
  bool flips[2];
  int terms;
  cinn_dim period; // of the depth, which is padded to whole words after each
} lowering;

// Flipping a makes the sums of b needed, which costs another reading of it unless it is constant.
static cinn_word_form form_for_cpu(const lowering *self, cinn_type a, const cinn_node *b) {
  cinn_dots dots = self->rewriter->options->target.dots;
  if (dots == CINN_SIGNED_DOTS) return (cinn_word_form){CINN_TYPE_I8, CINN_TYPE_I8, .is_small = false};
  if (b->op == CINN_OP_CONSTANT || (dots == CINN_MIXED_DOTS && a == CINN_TYPE_U8 && b->type == CINN_TYPE_I8))
    return (cinn_word_form){CINN_TYPE_U8, CINN_TYPE_I8, .is_small = false};
  return (cinn_word_form){CINN_TYPE_I16, CINN_TYPE_I16, .is_small = false};
}

static bool choose_form(lowering *self, const cinn_node *product) {
  const cinn_lower_options *options = self->rewriter->options;
  cinn_type a = cinn_bytes_of(&self->operands[0])->type;
  const cinn_node *b = cinn_settle(self->rewriter, self->copies[cinn_bytes_of(&self->operands[1])->id]);
  if (cinn_is_float(a) != cinn_is_float(b->type) || cinn_type_bytes(product->type) > 4) return false;
  if (cinn_is_float(product->type) &&
      (options->exact || (!cinn_is_float(a) && cinn_dim_range(self->period).high > DEEPEST_EXACT)))
    return false;
  if (options->target.kind == CINN_TARGET_GPU) {
    self->form = (cinn_word_form){a, b->type, .is_small = false};
    return options->target.architecture >= (cinn_is_float(a) ? OLDEST_FOR_FLOATS : OLDEST_FOR_INTEGERS);
  }
  self->form = form_for_cpu(self, a, b);
  bool are_pairs = self->form.a == CINN_TYPE_I16;
  self->flips[0] = !are_pairs && a != self->form.a;
  self->flips[1] = !are_pairs && b->type != self->form.b;
  return !cinn_is_float(a);
}

static cinn_dim words_for(const lowering *self, cinn_dim length) {
  cinn_dim terms = cinn_dim_constant(self->dims, self->terms);
  return (cinn_dim_known_multiple(length) % self->terms ? cinn_dim_ceil_div : cinn_dim_div)(self->dims, length, terms);
}

static cinn_node *words_of(const lowering *self, cinn_node *bytes) {
  cinn_node model = {CINN_OP_WORDS, CINN_TYPE_I32, .shape = bytes->shape, .terms = self->terms};
  model.shape.dims[model.shape.rank - 1] = words_for(self, model.shape.dims[model.shape.rank - 1]);
  return cinn_rewriter_add_unary(self->rewriter, model, cinn_make_padded(self->rewriter, bytes, self->terms));
}

// The word whose every term is one byte.
static cinn_node *filled_word(const lowering *self, cinn_node *byte) {
  cinn_rewriter *rewriter = self->rewriter;
  cinn_node *bits = self->terms == 2 ? cinn_make_cast(rewriter, byte, CINN_TYPE_U16)
                                     : cinn_make_bitcast(rewriter, byte, CINN_TYPE_U8);
  return cinn_make_with(rewriter, CINN_OP_MUL, cinn_make_cast(rewriter, bits, CINN_TYPE_I32),
                        self->terms == 2 ? 0x10001 : 0x1010101);
}

// Of an image with its channels last, inside its padding.
static cinn_node *image_words(const lowering *self, cinn_node *image) {
  int last = image->shape.rank - 1;
  const cinn_node *part = image->op == CINN_OP_CONCAT && image->axis != last ? cinn_padded_part(image) : NULL;
  if (!part) return words_of(self, image);
  cinn_node model = *image;
  model.type = CINN_TYPE_I32;
  model.shape.dims[last] = words_for(self, image->shape.dims[last]);
  model.operands = CINN_ARRAY(self->rewriter->context, cinn_node *, (size_t)model.operand_count);
  for (int i = 0; i < model.operand_count; i++) {
    cinn_node *own = image->operands[i];
    CINN_ENSURE(self->rewriter->context, own);
    cinn_shape shape = own->shape;
    shape.dims[last] = model.shape.dims[last];
    cinn_node *fill = own == part ? NULL : own->operands[0];
    model.operands[i] = !fill ? image_words(self, own)
                              : cinn_make_view(self->rewriter, CINN_OP_BROADCAST,
                                               fill->op == CINN_OP_LITERAL && !fill->literal.integer
                                                   ? cinn_make_integer(self->rewriter, CINN_TYPE_I32, 0)
                                                   : filled_word(self, fill),
                                               &shape);
  }
  return cinn_rewriter_emit(self->rewriter, model);
}

// A convolution's windows are taken over words, so that its bytes are never unfolded. Sets the period.
static cinn_node *left_words(lowering *self, cinn_node *bytes) {
  cinn_rewriter *rewriter = self->rewriter;
  const cinn_node *windows = bytes;
  while (windows->op == CINN_OP_RESHAPE) windows = windows->operands[0];
  cinn_dim channels = windows->shape.dims[windows->shape.rank - 1];
  cinn_dim taps = cinn_is_windows(windows) && !cinn_dim_is(channels, 0)
                      ? cinn_dim_divide_exactly(self->dims, self->period, channels)
                      : NULL;
  const cinn_node *walk = taps ? windows->operands[windows->operand_count - 1] : NULL;
  while (walk && walk->op == CINN_OP_RESHAPE) walk = walk->operands[0];
  if (!walk || walk->op != CINN_OP_IOTA || walk->shape.dims[0] != channels) return words_of(self, bytes);
  self->period = channels;
  cinn_node model = *windows;
  model.type = CINN_TYPE_I32;
  cinn_dim count = model.shape.dims[model.shape.rank - 1] = words_for(self, channels);
  model.operands = cinn_copy(rewriter->context, windows->operands, (size_t)model.operand_count, sizeof(cinn_node *));
  model.operands[0] = image_words(self, windows->operands[0]);
  model.operands[model.operand_count - 1] =
      cinn_rewriter_add(rewriter, (cinn_node){CINN_OP_IOTA, CINN_TYPE_I64, .shape = {1, {count}}});
  cinn_shape shape = bytes->shape;
  shape.dims[shape.rank - 1] = cinn_dim_mul(self->dims, taps, count);
  return cinn_make_view(rewriter, CINN_OP_RESHAPE, cinn_rewriter_emit(rewriter, model), &shape);
}

// It is left unfolded, since the operand's memory should follow the depth.
static cinn_node *turned(cinn_rewriter *rewriter, cinn_node *x) {
  cinn_node model = {CINN_OP_TRANSPOSE, x->type, .shape = x->shape};
  for (int axis = 0, rank = x->shape.rank; axis < rank; axis++)
    model.shape.dims[axis] = x->shape.dims[model.permutation[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis];
  bool cancels = x->op == CINN_OP_TRANSPOSE && !x->unfused;
  for (int axis = 0; cancels && axis < x->shape.rank; axis++) cancels = x->permutation[axis] == model.permutation[axis];
  return cancels ? x->operands[0] : cinn_rewriter_add_unary(rewriter, model, x);
}

static cinn_node *right_words(const lowering *self, cinn_node *bytes, cinn_dim depth) {
  cinn_node *lines = turned(self->rewriter, bytes);
  cinn_shape shape = lines->shape;
  if (cinn_dim_known_multiple(self->period) % self->terms && self->period != shape.dims[shape.rank - 1]) {
    cinn_dim periods = cinn_dim_divide_exactly(self->dims, cinn_shape_elements(self->dims, &shape), self->period);
    lines = cinn_make_view(self->rewriter, CINN_OP_RESHAPE, lines, &(cinn_shape){2, {periods, self->period}});
  }
  shape.dims[shape.rank - 1] = depth;
  return turned(self->rewriter, cinn_make_view(self->rewriter, CINN_OP_RESHAPE, words_of(self, lines), &shape));
}

static cinn_node *less_product(cinn_rewriter *rewriter, cinn_node *x, cinn_node *first, cinn_node *second) {
  return cinn_make_map(rewriter, CINN_OP_SUB, x, cinn_make_map(rewriter, CINN_OP_MUL, first, second));
}

// The sums of products of the bytes less their zeros.
static cinn_node *centred_sums(lowering *self, const cinn_node *product) {
  cinn_rewriter *rewriter = self->rewriter;
  int last = product->shape.rank - 1;
  cinn_node *zeros[2],
      *column_sums = NULL,
      *depth = cinn_rewriter_add(rewriter, (cinn_node){CINN_OP_DIM, CINN_TYPE_I64, .dim = self->period});
  for (int side = 0; side < 2; side++)
    zeros[side] = cinn_quantised_zero(rewriter, &self->operands[side], self->copies, self->flips[side]);
  cinn_node *a = cinn_quantised_bytes(rewriter, &self->operands[0], self->copies, self->flips[0]),
            *left = left_words(self, a);
  cinn_node *b = cinn_quantised_bytes(rewriter, &self->operands[1], self->copies, false);
  bool is_on_gpu = rewriter->options->target.kind == CINN_TARGET_GPU;
  cinn_word_packing how = {self->period->constant, self->flips[1],
                           .splits = !is_on_gpu && !rewriter->options->target.dots};
  cinn_node *right =
      self->terms == 4 && cinn_dim_is_constant(self->period) ? cinn_pack_words(rewriter, b, how, &column_sums) : NULL;
  self->form.is_small = right && how.splits;
  cinn_product way = {.is_packed = right && !is_on_gpu,
                      .words = self->form,
                      .reason = is_on_gpu ? "cuBLAS is not used for bytes" : NULL};
  if (right && is_on_gpu) right = turned(rewriter, right);
  if (!right) {
    b = cinn_quantised_bytes(rewriter, &self->operands[1], self->copies, self->flips[1]);
    right = right_words(self, b, left->shape.dims[last]);
    column_sums = zeros[0] ? cinn_make_sum(rewriter, b, last - 1) : NULL;
  }
  cinn_node model = *product;
  model.type = cinn_is_float(self->form.a) ? CINN_TYPE_F32 : CINN_TYPE_I32;
  model.operands = (cinn_node *[]){left, right};
  model.product = cinn_copy(rewriter->context, &way, 1, sizeof way);
  cinn_node *sums = cinn_rewriter_add(rewriter, model);
  if (zeros[0]) sums = less_product(rewriter, sums, zeros[0], column_sums);
  if (!zeros[1]) return sums;
  cinn_node *row_sums = cinn_make_sum(rewriter, a, last);
  if (zeros[0]) row_sums = less_product(rewriter, row_sums, zeros[0], cinn_make_cast(rewriter, depth, CINN_TYPE_I32));
  return less_product(rewriter, sums, zeros[1], row_sums);
}

cinn_node *cinn_byte_product_lower(cinn_rewriter *rewriter, const cinn_node *product, cinn_node *const *copies) {
  lowering self = {rewriter, rewriter->dims, copies,
                   .period = product->operands[0]->shape.dims[product->shape.rank - 1]};
  if (product->unfused || rewriter->options->unfused) return NULL;
  for (int side = 0; side < 2; side++)
    if (cinn_dim_is(cinn_shape_elements(self.dims, &product->operands[side]->shape), 0) ||
        !cinn_find_quantised(self.dims, product, side, &self.operands[side]))
      return NULL;
  if (!choose_form(&self, product)) return NULL;
  self.terms = cinn_terms_in_word(self.form);
  cinn_node *sums = centred_sums(&self, product);
  if (!cinn_is_float(product->type)) return cinn_make_cast(rewriter, sums, product->type);
  cinn_node *first = cinn_quantised_scale(rewriter, &self.operands[0], copies),
            *second = cinn_quantised_scale(rewriter, &self.operands[1], copies);
  sums = cinn_make_cast(rewriter, sums, CINN_TYPE_F32);
  if (first) sums = cinn_make_map(rewriter, CINN_OP_MUL, sums, first);
  if (second) sums = cinn_make_map(rewriter, CINN_OP_MUL, sums, second);
  return cinn_make_cast(rewriter, sums, product->type);
}
