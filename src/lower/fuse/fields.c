// Source that takes bytes apart by shifts, masks and choices reads each byte twice. Where the halves come in the order
// of memory, that is one load of u4, which vectors do well.
#include "lower/fuse/body.h"

enum { BYTE = 8, HALF = 4 };

// Bits of a load of bytes: `width` from `shift` on, or as many of those as the byte has.
typedef struct field {
  const cinn_value *load;
  cinn_dim shift;
  int64_t width;
} field;

static cinn_dim as_shift(cinn_body *body, const cinn_value *x) {
  cinn_dims *dims = body->lowering->dims;
  if (x->kind == CINN_VALUE_LITERAL)
    return x->literal.integer >= 0 && x->literal.integer < BYTE ? cinn_dim_constant(dims, x->literal.integer) : NULL;
  if (cinn_value_is(x, CINN_VALUE_OP, CINN_OP_CAST))
    return cinn_is_integer(x->operands[0]->type) ? as_shift(body, x->operands[0]) : NULL;
  cinn_dim shift = x->kind == CINN_VALUE_INDEX ? x->dim : NULL;
  if (cinn_value_is(x, CINN_VALUE_OP, CINN_OP_MUL)) {
    cinn_dim first = as_shift(body, x->operands[0]), second = as_shift(body, x->operands[1]);
    shift = first && second ? cinn_dim_mul(dims, first, second) : NULL;
  }
  return shift && cinn_dim_range(shift).low >= 0 && cinn_dim_range(shift).high < BYTE ? shift : NULL;
}

static field field_of(cinn_body *body, const cinn_value *x) {
  cinn_dims *dims = body->lowering->dims;
  if (x->kind == CINN_VALUE_LOAD && x->type == CINN_TYPE_U8 && !x->op && x->node->shape.rank)
    return (field){x, cinn_dim_constant(dims, 0), BYTE};
  if (x->kind != CINN_VALUE_OP || !cinn_is_integer(x->type) || x->type == CINN_TYPE_I8) return (field){0};
  if (x->op != CINN_OP_CAST && x->op != CINN_OP_SHIFT_RIGHT && x->op != CINN_OP_AND) return (field){0};
  field inner = field_of(body, x->operands[0]);
  if (!inner.load || x->op == CINN_OP_CAST) return inner;
  const cinn_value *second = x->operands[1];
  if (x->op == CINN_OP_AND)
    return second->kind == CINN_VALUE_LITERAL && second->literal.integer == (1 << HALF) - 1
               ? (field){inner.load, inner.shift, HALF}
               : (field){0};
  cinn_dim shift = inner.width == BYTE && cinn_dim_is(inner.shift, 0) ? as_shift(body, second) : NULL;
  return shift ? (field){inner.load, shift, cinn_dim_is(shift, HALF) ? HALF : BYTE} : (field){0};
}

static field choice_of(cinn_body *body, const cinn_value *x) {
  cinn_dims *dims = body->lowering->dims;
  const cinn_value *test = x->operands[0];
  field high = field_of(body, x->operands[1]), low = field_of(body, x->operands[2]);
  if (test->kind != CINN_VALUE_HOLDS || !high.load || high.load != low.load || high.width != HALF ||
      low.width != HALF || !cinn_dim_is(high.shift, HALF) || !cinn_dim_is(low.shift, 0))
    return (field){0};
  return (field){
      low.load, as_shift(body, cinn_value_index(body, cinn_dim_scale(dims, cinn_dim_offset(dims, test->dim, 1), HALF))),
      HALF};
}

cinn_value *cinn_value_as_nibble(cinn_body *body, cinn_value *x) {
  cinn_dims *dims = body->lowering->dims;
  field own = cinn_value_is(x, CINN_VALUE_OP, CINN_OP_SELECT) ? choice_of(body, x) : field_of(body, x);
  cinn_dim half = own.shift && own.width == HALF && own.shift->loops
                      ? cinn_dim_divide_exactly(dims, own.shift, cinn_dim_constant(dims, HALF))
                      : NULL;
  const cinn_buffer *buffer = half ? cinn_buffer_of(body, own.load->node) : NULL;
  if (!half || own.load->node->op == CINN_OP_SCATTER || (buffer && buffer->updated)) return x;
  cinn_dim apart = cinn_dim_add(dims, cinn_dim_scale(dims, own.load->dim, 2), half),
           joined = cinn_dim_recombine(dims, apart);
  if (joined == apart) return x;
  cinn_value *load =
      cinn_value_make(body, (cinn_value){CINN_VALUE_LOAD, .type = CINN_TYPE_U4, .operands = {own.load->operands[0]},
                                         .dim = joined, .node = own.load->node});
  load->streamed |= cinn_moves(load);
  return cinn_value_cast(body, cinn_value_cast(body, load, CINN_TYPE_I32), x->type);
}
