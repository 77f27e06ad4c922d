// The types of four bits are only stored, two to a byte, in parameters, constants and outputs. Between those an element
// is carried as an i32 or an f32. Its four bits are called its code.
#include "lower/rewrite/nibbles.h"

#include "lower/rewrite/making.h"

enum { CODE_MASK = 15, SIGN = 8, HALF_AS_F32 = 0x3f000000, FRACTION_SHIFT = 22, SIGN_SHIFT = 28, LARGEST_F4 = 6 };

#define WITH(x, op, number) cinn_make_with(rewriter, CINN_OP_##op, x, number)

cinn_type cinn_carrier_type(cinn_type type) {
  return !cinn_is_nibble(type) ? type : cinn_is_float(type) ? CINN_TYPE_F32 : CINN_TYPE_I32;
}

static cinn_node *decode(cinn_rewriter *rewriter, cinn_node *code, cinn_type type) {
  if (type == CINN_TYPE_U4) return code;
  if (type == CINN_TYPE_I4) return WITH(WITH(code, XOR, SIGN), SUB, SIGN);
  cinn_node *size = WITH(code, AND, SIGN - 1), *zero = cinn_make_integer(rewriter, CINN_TYPE_I32, 0);
  // 0.5 is the one subnormal, and has the bits that code 0 would have as a normal number.
  cinn_node *bits = WITH(cinn_make_select(rewriter, WITH(size, EQUAL, 1), zero, WITH(size, SHIFT_LEFT, FRACTION_SHIFT)),
                         ADD, HALF_AS_F32);
  bits = cinn_make_select(rewriter, WITH(size, EQUAL, 0), zero, bits);
  bits = cinn_make_map(rewriter, CINN_OP_OR, bits, WITH(WITH(code, AND, SIGN), SHIFT_LEFT, SIGN_SHIFT));
  return cinn_make_bitcast(rewriter, bits, CINN_TYPE_F32);
}

// Steps are 0.5 below 2, 1 below 4, and then 2. NaN becomes -0.
static cinn_node *encode_float(cinn_rewriter *rewriter, cinn_node *x) {
  if (x->type != CINN_TYPE_F64) x = cinn_make_cast(rewriter, x, CINN_TYPE_F32);
  cinn_node *size = cinn_make_map(rewriter, CINN_OP_ABS, x, NULL),
            *largest = cinn_make_integer(rewriter, x->type, LARGEST_F4);
  size = cinn_make_select(rewriter, WITH(size, LESS, LARGEST_F4), size, largest);
  cinn_node *code = WITH(cinn_make_map(rewriter, CINN_OP_ROUND, WITH(size, DIV, 2), NULL), ADD, 4);
  code = cinn_make_select(rewriter, WITH(size, LESS, 4),
                          WITH(cinn_make_map(rewriter, CINN_OP_ROUND, size, NULL), ADD, 2), code);
  code = cinn_make_select(rewriter, WITH(size, LESS, 2),
                          cinn_make_map(rewriter, CINN_OP_ROUND, WITH(size, MUL, 2), NULL), code);
  cinn_node *bits = cinn_make_bitcast(rewriter, cinn_make_cast(rewriter, x, CINN_TYPE_F32), CINN_TYPE_I32);
  code = cinn_make_map(rewriter, CINN_OP_OR, cinn_make_cast(rewriter, code, CINN_TYPE_I32),
                       WITH(WITH(bits, SHIFT_RIGHT, SIGN_SHIFT), AND, SIGN));
  return cinn_make_select(rewriter, cinn_make_map(rewriter, CINN_OP_EQUAL, x, x), code,
                          cinn_make_integer(rewriter, CINN_TYPE_I32, SIGN));
}

// The code of what a cast of x gives.
static cinn_node *encode(cinn_rewriter *rewriter, cinn_node *x, cinn_type type) {
  if (type == CINN_TYPE_F4E2M1) return encode_float(rewriter, x);
  cinn_node *whole = cinn_make_cast(rewriter, x, CINN_TYPE_I32);
  if (cinn_is_float(x->type))
    whole = WITH(WITH(whole, MAX, cinn_scalar_lowest(type).integer), MIN, cinn_scalar_highest(type).integer);
  return WITH(whole, AND, CODE_MASK);
}

cinn_node *cinn_unpack_nibbles(cinn_rewriter *rewriter, cinn_node *stored) {
  cinn_node *code = stored->type == CINN_TYPE_U4 ? stored : cinn_make_bitcast(rewriter, stored, CINN_TYPE_U4);
  return decode(rewriter, cinn_make_cast(rewriter, code, CINN_TYPE_I32), stored->type);
}

cinn_node *cinn_convert_nibbles(cinn_rewriter *rewriter, const cinn_node *original, cinn_node *x) {
  cinn_type coded = original->op == CINN_OP_BITCAST ? original->operands[0]->type : original->type;
  return decode(rewriter, encode(rewriter, x, coded), original->type);
}

cinn_node *cinn_pack_nibbles(cinn_rewriter *rewriter, const cinn_node *original, cinn_node *x) {
  cinn_dims *dims = rewriter->dims;
  cinn_shape flat = {1, {cinn_shape_elements(dims, &x->shape)}};
  cinn_node *codes = cinn_make_padded(
                rewriter, cinn_make_view(rewriter, CINN_OP_RESHAPE, encode(rewriter, x, original->type), &flat), 2),
            *halves[2];
  flat.dims[0] = cinn_dim_ceil_div(dims, flat.dims[0], cinn_dim_constant(dims, 2));
  for (int i = 0; i < 2; i++)
    halves[i] = cinn_rewriter_add_unary(
        rewriter, (cinn_node){CINN_OP_SLICE, CINN_TYPE_I32, .shape = flat, .slice = {0, cinn_dim_constant(dims, i), 2}},
        codes);
  cinn_node *bytes = cinn_make_cast(
      rewriter, cinn_make_map(rewriter, CINN_OP_OR, halves[0], WITH(halves[1], SHIFT_LEFT, 4)), CINN_TYPE_U8);
  return cinn_rewriter_add(rewriter,
                           (cinn_node){CINN_OP_RESHAPE, original->type, .shape = original->shape, .operand_count = 1,
                                       .operands = (cinn_node *[]){cinn_settle(rewriter, bytes)}, .at = original->at});
}
