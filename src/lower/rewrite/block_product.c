// A product of bytes and constant weights of four bits, where each block of the depth has scales of its own:
//
//   sum (a s) ((b - zero) t) = sum over the blocks of s t (sum a b - zero sum a)
//
// plan/words.h has the layouts.
#include "ir/composite.h"
#include "lower/rewrite/making.h"
#include "lower/rewrite/packing.h"
#include "lower/rewrite/quantised.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { LONGEST_BLOCK = 256, DEEPEST = 32768, TERMS = 4, SIGN = 8 };

// (codes - zero) * scale, with the blocks along the last axis. The nodes are those from before the rewriting.
typedef struct scaled_blocks {
  const cinn_node *whole, *codes, *zero, *scale;
  int64_t length;
} scaled_blocks;

static const cinn_node *behind_widening(const cinn_node *x) {
  while (!x->unfused &&
         (x->op == CINN_OP_RESHAPE || (x->op == CINN_OP_CAST && x->type == CINN_TYPE_F32 &&
                                       (x->operands[0]->type == x->type || cinn_is_integer(x->operands[0]->type)))))
    x = x->operands[0];
  return x;
}

static bool is_for_each_block(const cinn_node *x) {
  return !x->shape.rank || cinn_dim_is(x->shape.dims[x->shape.rank - 1], 1);
}

static bool find_blocks(cinn_dims *dims, const cinn_node *operand, scaled_blocks *found) {
  const cinn_node *x = behind_widening(operand);
  if (x->op != CINN_OP_MUL || x->type != CINN_TYPE_F32 || x->unfused || !x->shape.rank) return false;
  int side = is_for_each_block(x->operands[1]);
  cinn_dim length = x->shape.dims[x->shape.rank - 1];
  *found = (scaled_blocks){x, x->operands[!side], .scale = x->operands[side], .length = length->constant};
  if (found->codes->op == CINN_OP_SUB && !found->codes->unfused) {
    found->zero = found->codes->operands[1];
    found->codes = found->codes->operands[0];
  }
  found->codes = behind_widening(found->codes);
  return cinn_dim_is_constant(length) && found->length % CINN_BLOCK_STEP == 0 && found->length <= LONGEST_BLOCK &&
         is_for_each_block(found->scale) && (!found->zero || is_for_each_block(found->zero)) &&
         cinn_shape_elements(dims, &found->codes->shape) == cinn_shape_elements(dims, &x->shape);
}

// A zero or a scale, with an element for each block.
static cinn_node *for_each_block(cinn_rewriter *rewriter, const scaled_blocks *operand, const cinn_node *x,
                                 cinn_node *const *copies) {
  cinn_shape shape = operand->whole->shape;
  shape.dims[shape.rank - 1] = cinn_dim_constant(rewriter->dims, 1);
  if (cinn_shape_elements(rewriter->dims, &x->shape) != cinn_shape_elements(rewriter->dims, &shape))
    return cinn_make_view(rewriter, CINN_OP_BROADCAST, copies[x->id], &shape);
  while (x->op == CINN_OP_RESHAPE || (x->op == CINN_OP_CAST && x->type == x->operands[0]->type)) x = x->operands[0];
  return copies[x->id];
}

typedef struct weights {
  const uint8_t *codes, *zeros; // no zeros where one serves all
  const float *scales;
  int64_t columns, count, width; // the count is of blocks
  cinn_block_form form;
  bool is_signed;
} weights;

static void pack_block(const weights *self, int64_t column, int64_t place, uint32_t *panel) {
  int64_t block = column * self->count + place, lane = column % self->width, lines = cinn_block_lines(self->form);
  uint32_t *record = panel + place * lines * self->width;
  int64_t words = self->form.length / (2 * TERMS);
  for (int64_t i = 0; i < words; i++) {
    uint32_t codes, spread[2];
    memcpy(&codes, self->codes + (block * words + i) * TERMS, sizeof codes);
    for (int half = 0; half < 2; half++) { // four codes to four bytes
      uint32_t x = codes >> 16 * half & 0xffff;
      x = (x | x << 8) & 0x00ff00ff;
      spread[half] = (x | x << 4) & 0x0f0f0f0f;
    }
    record[i * self->width + lane] = (spread[0] | spread[1] << 4) ^ (self->is_signed ? 0x88888888 : 0);
  }
  memcpy(record + words * self->width + lane, self->scales + block, sizeof(float));
  if (self->zeros)
    panel[(self->count * lines + place / TERMS) * self->width + lane] |=
        (uint32_t)(uint8_t)(self->zeros[block] + SIGN * self->is_signed) << place % TERMS * 8;
}

static int64_t panels_of(const weights *self) { return (self->columns + self->width - 1) / self->width; }

static const void *pack(cinn_context *context, cinn_constant_pool *pool, void *argument) {
  const weights *self = argument;
  int64_t words = cinn_panel_lines(self->form, self->count) * self->width;
  uint32_t *panels = cinn_reserve_constant(context, pool, (size_t)(panels_of(self) * words) * TERMS);
  for (int64_t column = 0; column < self->columns; column++)
    for (int64_t block = 0; block < self->count; block++)
      pack_block(self, column, block, panels + column / self->width * words);
  return panels;
}

static cinn_node *packed_weights(cinn_rewriter *rewriter, weights *self, const cinn_node *codes) {
  cinn_dims *dims = rewriter->dims;
  size_t blocks = (size_t)(self->columns * self->count), bytes = blocks * (size_t)self->form.length / 2;
  const XXH128_hash_t key[] = {{(uint64_t)self->columns, (uint64_t)self->count},
                               {(uint64_t)self->width, self->is_signed},
                               XXH3_128bits(self->codes, bytes),
                               XXH3_128bits(self->scales, blocks * sizeof(float)),
                               XXH3_128bits(self->zeros, self->zeros ? blocks : 0)};
  const void *panels = cinn_find_constant(rewriter, key, sizeof key, pack, self);
  cinn_let_pages_go(self->codes, bytes);
  cinn_let_pages_go(self->scales, blocks * sizeof(float));
  cinn_shape shape = {3,
                      {cinn_dim_constant(dims, panels_of(self)),
                       cinn_dim_constant(dims, cinn_panel_lines(self->form, self->count)),
                       cinn_dim_constant(dims, self->width)}};
  return cinn_rewriter_add(rewriter, (cinn_node){CINN_OP_CONSTANT, CINN_TYPE_I32, .shape = shape, .name = codes->name,
                                                 .at = codes->at, .data = panels});
}

// What the sum of a block of a is multiplied by before the kernel has it, or INT_MAX if the zeros do not suit.
static int find_zeros(cinn_rewriter *rewriter, const scaled_blocks *b, cinn_node *const *copies, weights *self) {
  const cinn_node *zero = b->zero ? behind_widening(b->zero) : NULL;
  double number = !zero                         ? 0
                  : zero->op != CINN_OP_LITERAL ? NAN
                  : cinn_is_float(zero->type)   ? zero->literal.real
                                                : (double)zero->literal.integer;
  if (fabs(number) <= UINT8_MAX && number == floor(number)) return -((int)number + SIGN * self->is_signed);
  if (!zero || (zero->type != b->codes->type && (self->is_signed || zero->type != CINN_TYPE_U8))) return INT_MAX;
  cinn_node *bytes = cinn_make_cast(rewriter, for_each_block(rewriter, b, b->zero, copies),
                                    self->is_signed ? CINN_TYPE_I8 : CINN_TYPE_U8);
  self->zeros = cinn_settle_whole(rewriter, bytes)->data;
  self->form.has_zeros = true;
  return cinn_facts_of(rewriter, bytes)->is_constant ? -1 : INT_MAX;
}

static cinn_node *left_rows(cinn_rewriter *rewriter, const scaled_blocks *a, cinn_node *const *copies, cinn_dim rows,
                            int64_t count, int factor) {
  cinn_dims *dims = rewriter->dims;
  cinn_shape blocks = {2, {rows, cinn_dim_constant(dims, count)}};
  cinn_node *bytes = cinn_make_view(rewriter, CINN_OP_RESHAPE, copies[a->codes->id], &a->whole->shape);
  cinn_node *sums = cinn_make_sum(rewriter, bytes, bytes->shape.rank - 1);
  bytes = cinn_make_view(rewriter, CINN_OP_RESHAPE, bytes,
                         &(cinn_shape){2, {rows, cinn_dim_constant(dims, count * a->length)}});
  cinn_node words = {CINN_OP_WORDS, CINN_TYPE_I32,
                     .shape = {2, {rows, cinn_dim_constant(dims, count * a->length / TERMS)}}, .terms = TERMS};
  cinn_node *scales = cinn_make_view(rewriter, CINN_OP_RESHAPE, for_each_block(rewriter, a, a->scale, copies), &blocks);
  cinn_node *parts[] = {
      cinn_rewriter_add_unary(rewriter, words, bytes), cinn_make_bitcast(rewriter, scales, CINN_TYPE_I32),
      cinn_make_view(rewriter, CINN_OP_RESHAPE, cinn_make_with(rewriter, CINN_OP_MUL, sums, factor), &blocks)};
  return cinn_rewriter_emit(
      rewriter, (cinn_node){CINN_OP_CONCAT, CINN_TYPE_I32,
                            .shape = {2, {rows, cinn_dim_constant(dims, count * (a->length / TERMS + 2))}},
                            .operand_count = CINN_COUNT(parts), .operands = parts, .at = bytes->at, .axis = 1});
}

cinn_node *cinn_block_product_lower(cinn_rewriter *rewriter, const cinn_node *product, cinn_node *const *copies) {
  cinn_dims *dims = rewriter->dims;
  const cinn_lower_options *options = rewriter->options;
  const cinn_node *turned = behind_widening(product->operands[1]);
  int last = product->shape.rank - 1;
  scaled_blocks a, b;
  if (options->target.kind != CINN_TARGET_CPU || options->exact || options->unfused || product->unfused ||
      product->type != CINN_TYPE_F32 || turned->op != CINN_OP_TRANSPOSE || turned->shape.rank != 2 ||
      turned->shape.dims[1] != product->shape.dims[last] ||
      turned->shape.dims[0] != product->operands[1]->shape.dims[last - 1] || !turned->permutation[0] ||
      !find_blocks(dims, product->operands[0], &a) || !find_blocks(dims, turned->operands[0], &b) ||
      a.codes->type != CINN_TYPE_I8 || a.zero || b.codes->op != CINN_OP_CONSTANT ||
      (b.codes->type != CINN_TYPE_U4 && b.codes->type != CINN_TYPE_I4) || a.length != b.length ||
      !cinn_facts_of(rewriter, copies[b.scale->id])->is_constant)
    return NULL;
  int64_t depth = turned->shape.dims[0]->constant;
  if (cinn_dim_is(cinn_shape_elements(dims, &product->shape), 0) || !depth || depth % b.length || depth > DEEPEST)
    return NULL;
  weights self = {b.codes->data,
                  .columns = turned->shape.dims[1]->constant,
                  .count = depth / b.length,
                  .width = cinn_packed_width(&options->target, CINN_TYPE_I32),
                  .form.length = (int)b.length,
                  .is_signed = b.codes->type == CINN_TYPE_I4};
  int factor = find_zeros(rewriter, &b, copies, &self);
  if (factor == INT_MAX) return NULL;
  self.scales = cinn_settle_whole(rewriter, for_each_block(rewriter, &b, b.scale, copies))->data;
  cinn_product way = {.is_packed = true, .words = {.a = CINN_TYPE_U8, .b = CINN_TYPE_I8}, .blocks = self.form};
  cinn_node model = *product;
  model.shape.rank = last;
  model.shape = (cinn_shape){2, {cinn_shape_elements(dims, &model.shape), turned->shape.dims[1]}};
  model.operands = (cinn_node *[]){left_rows(rewriter, &a, copies, model.shape.dims[0], self.count, factor),
                                   packed_weights(rewriter, &self, b.codes)};
  model.product = cinn_copy(rewriter->context, &way, 1, sizeof way);
  return cinn_make_view(rewriter, CINN_OP_RESHAPE, cinn_rewriter_add(rewriter, model), &product->shape);
}
