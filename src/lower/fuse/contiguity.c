// Which way a body walks memory.
#include "base/arithmetic.h"
#include "lower/fuse/body.h"

bool cinn_is_contiguous(const cinn_body *body, int loop, cinn_dim offset) {
  for (const cinn_term *term = offset->terms; term < offset->terms + offset->term_count; term++) {
    const cinn_atom *atom = term->monomial->atoms[0];
    if (term->monomial->degree != 1 || cinn_magnitude(term->coefficient) != 1) continue;
    if (atom->self == body->indices[loop]) return true;
    if ((atom->kind == CINN_ATOM_MOD || atom->kind == CINN_ATOM_MIN) && cinn_is_contiguous(body, loop, atom->left))
      return true;
    if (atom->kind == CINN_ATOM_MIN && cinn_is_contiguous(body, loop, atom->right)) return true;
  }
  return false;
}

int cinn_contiguous_loop(const cinn_body *body) {
  enum { STREAMED_WEIGHT = 16 };
  int votes[2] = {0};
  CINN_EACH (item, body->values) {
    const cinn_value *value = *item;
    if (value->kind != CINN_VALUE_LOAD || !(value->dim->loops & CINN_IN_INNER)) continue;
    for (int loop = 0; loop < 2; loop++)
      if (cinn_is_contiguous(body, loop, value->dim))
        votes[loop] += cinn_type_bytes(value->type) * (value->streamed ? STREAMED_WEIGHT : 1);
  }
  return votes[CINN_LOOP_OUTER] > votes[CINN_LOOP_INNER] ? CINN_LOOP_OUTER : CINN_LOOP_INNER;
}

bool cinn_reads_across(const cinn_body *body) {
  bool transposes = false, jumps = false;
  CINN_EACH (node, body->visited) transposes |= (*node)->op == CINN_OP_TRANSPOSE;
  CINN_EACH (value, body->values)
    jumps |= (*value)->streamed && !cinn_is_contiguous(body, CINN_LOOP_INNER, (*value)->dim);
  return transposes && jumps;
}
