#include "lower/generate/nibbles.h"

#include "base/arithmetic.h"

#include <math.h>

enum { BITS = 4, IN_A_WORD = 8 };

static const cinn_value *before_widening(const cinn_value *x) {
  while (cinn_value_is(x, CINN_VALUE_OP, CINN_OP_CAST) && (x->type == CINN_TYPE_F32 || x->type == CINN_TYPE_I32) &&
         !cinn_is_float(x->operands[0]->type))
    x = x->operands[0];
  return x;
}

// Then no difference from a code wraps, or is so small that a rounded product with the zero would swamp it.
static bool is_whole(const cinn_value *zero) {
  enum { LARGEST = 1 << 24 };
  const cinn_value *x = before_widening(zero);
  if (x->kind == CINN_VALUE_LITERAL && cinn_is_float(x->type))
    return fabs(x->literal.real) <= LARGEST && x->literal.real == rint(x->literal.real);
  return cinn_is_integer(x->type) && (cinn_is_float(zero->type) || cinn_value_range(x).low >= -LARGEST);
}

cinn_dequantised cinn_match_dequantised(const cinn_value *value) {
  if (!cinn_value_is(value, CINN_VALUE_OP, CINN_OP_MUL) || value->type != CINN_TYPE_F32) return (cinn_dequantised){0};
  cinn_dequantised parts = {.code = before_widening(value->operands[0]), .scale = value->operands[1]};
  if (cinn_value_is(parts.code, CINN_VALUE_OP, CINN_OP_SUB) && cinn_type_bits(parts.code->type) == 32 &&
      parts.code->type != CINN_TYPE_U32) {
    parts.zero = parts.code->operands[1];
    parts.code = before_widening(parts.code->operands[0]);
  }
  const cinn_value *flip = cinn_value_is(parts.code, CINN_VALUE_OP, CINN_OP_XOR) ? parts.code->operands[1] : NULL;
  parts.is_signed = flip && flip->kind == CINN_VALUE_LITERAL && flip->literal.integer == 1 << (BITS - 1);
  parts.load = parts.is_signed ? before_widening(parts.code->operands[0]) : parts.code;
  return parts.load->type == CINN_TYPE_U4 && (!parts.zero || is_whole(parts.zero)) ? parts : (cinn_dequantised){0};
}

static cinn_ref low_bits(cinn_builder *b, cinn_ref x, cinn_ref nibble) {
  cinn_ref shift = cinn_do_cast(b, cinn_index_scale(b, nibble, BITS), CINN_TYPE_I32);
  x = cinn_index_op(b, CINN_OP_SHIFT_RIGHT, cinn_do_cast(b, x, CINN_TYPE_I32), shift);
  return cinn_do_op(b, CINN_OP_AND, x, cinn_do_number(b, CINN_TYPE_I32, (1 << BITS) - 1));
}

// x without the constants that it adds, which go to *constant.
static cinn_ref without_constants(cinn_builder *b, cinn_ref x, int64_t *constant, int depth) {
  enum { DEEPEST = 4 };
  if (x->opcode == CINN_DO_CONSTANT) *constant += x->constant.integer;
  if (x->opcode == CINN_DO_CONSTANT) return cinn_index_number(b, 0);
  if (x->opcode != CINN_DO_OP || x->op != CINN_OP_ADD || !x->is_index || depth == DEEPEST) return x;
  cinn_ref first = without_constants(b, x->operands[0], constant, depth + 1);
  return cinn_index_add(b, first, without_constants(b, x->operands[1], constant, depth + 1));
}

// Neighbouring loads then share one address.
static cinn_ref unit_at(cinn_builder *b, cinn_ref offset, int each) {
  int64_t constant = 0;
  cinn_ref rest = without_constants(b, offset, &constant, 0);
  return constant % each ? cinn_index_shrink(b, offset, each)
                         : cinn_index_offset(b, cinn_index_shrink(b, rest, each), constant / each);
}

// Every lane takes its own bits of one word.
static cinn_ref load_aligned(cinn_builder *b, cinn_access access) {
  int each = (int)cinn_min(access.lanes, IN_A_WORD);
  cinn_type type = each == IN_A_WORD ? CINN_TYPE_I32 : each == IN_A_WORD / 2 ? CINN_TYPE_U16 : CINN_TYPE_U8;
  cinn_ref lane = cinn_do_lane(b, access.lanes), first = unit_at(b, access.offset, each), words = NULL;
  for (int i = 0; i < access.lanes / each; i++) {
    cinn_access own = {access.memory, cinn_index_offset(b, first, i), access.mask, .lanes = 1, .aligned = true};
    cinn_ref word = cinn_do_load(b, own, type);
    words =
        i ? cinn_do_select(b, cinn_index_less(b, lane, cinn_index_number(b, (int64_t)i * each)), words, word) : word;
  }
  return low_bits(b, words, cinn_index_wrap(b, lane, each));
}

// The even lanes have the same half of their bytes, and so have the odd ones.
static cinn_ref load_consecutive(cinn_builder *b, cinn_access access) {
  cinn_ref halves[2];
  for (int i = 0; i < 2; i++) {
    cinn_ref first = cinn_index_offset(b, access.offset, i);
    cinn_access own = {access.memory, cinn_index_shrink(b, first, 2), access.mask, .lanes = access.lanes / 2};
    if (access.end) own.end = cinn_index_shrink(b, cinn_index_offset(b, access.end, 1 - i), 2);
    halves[i] = low_bits(b, cinn_do_load(b, own, CINN_TYPE_U8), cinn_index_wrap(b, first, 2));
  }
  return cinn_do_weave(b, halves[0], halves[1], access.lanes / 2);
}

cinn_ref cinn_load_nibbles(cinn_builder *b, cinn_access access, bool is_aligned) {
  bool is_plain =
      access.lanes > 1 && access.offset->lanes == 1 && !access.first && (!access.mask || access.mask->lanes == 1);
  if (is_plain && is_aligned && !access.end) return load_aligned(b, access);
  if (is_plain && access.lanes > 2) return load_consecutive(b, access);
  cinn_ref offset =
      access.offset->lanes == 1 ? cinn_index_add(b, access.offset, cinn_do_lane(b, access.lanes)) : access.offset;
  access.offset = cinn_index_shrink(b, offset, 2);
  access.aligned = false;
  return low_bits(b, cinn_do_load(b, access, CINN_TYPE_U8), cinn_index_wrap(b, offset, 2));
}
