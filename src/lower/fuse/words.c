// Reading memory in units other than its elements: bytes as words.
#include "lower/fuse/evaluation.h"

static cinn_value *with(cinn_body *body, cinn_op op, cinn_value *x, int64_t number) {
  return cinn_value_op(body, op, x, cinn_value_literal(body, x->type, (cinn_scalar){.integer = number}), true);
}

// The stored tensor that has x's elements in their order, or NULL. One that is updated in place has its reads compared
// with its writes, element for element.
static const cinn_node *dense_source(const cinn_evaluation *self, const cinn_node *x) {
  while (x->op == CINN_OP_RESHAPE && !self->info[x->id].is_root) x = x->operands[0];
  const cinn_buffer *buffer = self->info[x->id].buffer;
  bool is_stored = self->info[x->id].is_root || (cinn_is_given(x) && x->shape.rank);
  return is_stored && x->op != CINN_OP_SCATTER && !(buffer && (buffer->strides || buffer->updated)) ? x : NULL;
}

static cinn_value *gather_word(cinn_evaluation *self, const cinn_node *node, cinn_position at, cinn_value *when) {
  cinn_body *body = self->body;
  cinn_dim *place = &at.axes[node->shape.rank - 1], first = cinn_dim_scale(self->dims, *place, node->terms);
  cinn_value *word = NULL;
  at.flat = NULL;
  for (int i = 0; i < node->terms; i++) {
    *place = cinn_dim_offset(self->dims, first, i);
    cinn_value *byte =
        cinn_value_cast(body, cinn_evaluate_at(self, node->operands[0], at, when), node->operands[0]->type);
    byte = cinn_value_make(body, (cinn_value){CINN_VALUE_OP, CINN_OP_BITCAST, CINN_TYPE_U8, .operands = {byte}});
    byte = with(body, CINN_OP_SHIFT_LEFT, cinn_value_cast(body, byte, CINN_TYPE_I32), 8 * (int64_t)i);
    word = word ? cinn_value_op(body, CINN_OP_OR, word, byte, true) : byte;
  }
  return word;
}

cinn_value *cinn_evaluate_words(cinn_evaluation *self, const cinn_node *node, cinn_position at, cinn_value *when) {
  const cinn_node *source = dense_source(self, node->operands[0]);
  cinn_type type = node->terms == 4                          ? CINN_TYPE_I32
                   : cinn_is_signed(node->operands[0]->type) ? CINN_TYPE_I16
                                                             : CINN_TYPE_U16;
  cinn_value *word =
      source ? cinn_load_at(self, source, type, cinn_position_flat(self->dims, &at, &node->shape), at.repeated, when)
             : cinn_value_cast(self->body, gather_word(self, node, at, when), type);
  return node->terms == 4 ? word
                          : cinn_value_make(self->body, (cinn_value){CINN_VALUE_OP, CINN_OP_WORDS, CINN_TYPE_I32,
                                                                     .operands = {word}});
}
