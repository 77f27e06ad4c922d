#include "lower/rewrite/quantised.h"

#include "lower/rewrite/making.h"

enum { IN_DEPTH = 1, ELSEWHERE = 2, HALF_RANGE = 128 };

static bool is_byte(cinn_type type) { return cinn_type_bytes(type) == 1 && type != CINN_TYPE_BOOL; }
static bool is_single(cinn_dims *dims, const cinn_node *x) {
  return cinn_dim_is(cinn_shape_elements(dims, &x->shape), 1);
}

static const cinn_node *behind_stretching(const cinn_node *x) {
  while (x->op == CINN_OP_BROADCAST || x->op == CINN_OP_RESHAPE) x = x->operands[0];
  return x;
}

static bool holds_any_byte(cinn_type type) {
  return type == CINN_TYPE_I16 || type == CINN_TYPE_I32 || type == CINN_TYPE_F32;
}

// What a zero point is made from, by ops that change no number of a byte's range.
static const cinn_node *zero_source(const cinn_node *x) {
  for (x = behind_stretching(x); x->op == CINN_OP_CAST && holds_any_byte(x->type);)
    x = behind_stretching(x->operands[0]);
  return x;
}

static bool is_among(const cinn_node *x, cinn_type bytes) {
  if (x->op != CINN_OP_LITERAL) return x->type == bytes;
  double number = cinn_is_float(x->type) ? x->literal.real : (double)x->literal.integer;
  return number == (double)cinn_scalar_cast(CINN_TYPE_F64, bytes, (cinn_scalar){.real = number}).integer;
}

// `at` is NULL where the position has been lost, as behind windows.
static bool is_fixed_along_depth(cinn_dims *dims, const cinn_node *x, const cinn_node *user, const cinn_position *at) {
  if (!at) return is_single(dims, behind_stretching(x));
  cinn_position own = cinn_position_broadcast(dims, at, &user->shape, &x->shape);
  while (x->op == CINN_OP_CAST || cinn_look_through(dims, x, &own)) x = x->operands[0];
  uint32_t loops = 0;
  for (int axis = 0; axis < x->shape.rank; axis++)
    if (!cinn_dim_is(x->shape.dims[axis], 1)) loops |= own.axes[axis]->loops;
  return !(loops & IN_DEPTH) || is_single(dims, behind_stretching(x));
}

static bool pads_with_zeros(const cinn_node *concat, const cinn_node *part) {
  for (int i = 0; i < concat->operand_count; i++) {
    const cinn_node *fill = behind_stretching(concat->operands[i]);
    if (concat->operands[i] != part && (fill->op != CINN_OP_LITERAL || fill->literal.integer)) return false;
  }
  return true;
}

typedef struct search {
  cinn_dims *dims;
  cinn_quantised *found;
  cinn_position at;
  bool is_placed, is_rounded;
} search;

static const cinn_node *past_arithmetic(search *self, const cinn_node *x) {
  cinn_quantised *found = self->found;
  const cinn_position *at = self->is_placed ? &self->at : NULL;
  if (found->zero || !holds_any_byte(x->type)) return NULL;
  if (x->op == CINN_OP_SUB) {
    if (!is_fixed_along_depth(self->dims, at ? x->operands[1] : zero_source(x->operands[1]), x, at)) return NULL;
    found->zero = x->operands[1];
    found->zero_step = found->length - 1;
    return x->operands[0];
  }
  for (int i = 1; i >= 0 && x->type == CINN_TYPE_F32 && !found->scale; i--) {
    if (!is_fixed_along_depth(self->dims, x->operands[i], x, at)) continue;
    found->scale = x->operands[i];
    found->scale_step = found->length - 1;
    return x->operands[!i];
  }
  return NULL;
}

// The next node of the trail, or NULL.
static const cinn_node *follow(search *self, const cinn_node *x) {
  if (x->unfused) return NULL;
  if (x->op == CINN_OP_CAST && is_byte(x->type)) return x->operands[0]; // to its own type, which storing does anyway
  if (x->op == CINN_OP_CAST) {
    // A scale is applied in f32, so any narrower type above it would round.
    self->is_rounded |= cinn_is_narrow_float(x->type);
    bool keeps = holds_any_byte(x->type) || (cinn_is_narrow_float(x->type) && cinn_type_bytes(x->type) == 2);
    return keeps && (cinn_is_float(x->type) || !cinn_is_float(x->operands[0]->type)) ? x->operands[0] : NULL;
  }
  if (x->op == CINN_OP_SUB || x->op == CINN_OP_MUL) {
    const cinn_node *next = self->is_rounded ? NULL : past_arithmetic(self, x);
    bool is_whole = next && next->shape.rank == x->shape.rank &&
                    cinn_shape_elements(self->dims, &next->shape) == cinn_shape_elements(self->dims, &x->shape);
    return is_whole ? next : NULL;
  }
  if (cinn_is_windows(x) || x->op == CINN_OP_CONCAT) {
    const cinn_node *next = x->op == CINN_OP_CONCAT ? cinn_padded_part(x) : x->operands[0];
    self->is_placed = false;
    return next && !self->found->zero && (x->op != CINN_OP_CONCAT || pads_with_zeros(x, next)) ? next : NULL;
  }
  if (x->op != CINN_OP_RESHAPE && x->op != CINN_OP_TRANSPOSE && x->op != CINN_OP_SLICE && x->op != CINN_OP_BROADCAST)
    return NULL;
  self->is_placed = self->is_placed && cinn_look_through(self->dims, x, &self->at);
  return x->operands[0];
}

bool cinn_find_quantised(cinn_dims *dims, const cinn_node *product, int side, cinn_quantised *found) {
  const cinn_node *x = product->operands[side];
  *found = (cinn_quantised){.depth_axis = x->shape.rank - 1 - side};
  search self = {dims, found, .is_placed = true};
  for (int axis = 0; axis < x->shape.rank; axis++)
    self.at.axes[axis] =
        cinn_dim_index(dims, "i", x->shape.dims[axis], axis == found->depth_axis ? IN_DEPTH : ELSEWHERE);
  for (; x && found->length < CINN_LONGEST_TRAIL; x = follow(&self, x)) {
    found->trail[found->length++] = x;
    if (!is_byte(x->type) || (x->op == CINN_OP_CAST && x->type == x->operands[0]->type)) continue;
    if (cinn_is_float(x->type)) return !found->zero && (x->type == CINN_TYPE_F8E4M3 || x->type == CINN_TYPE_F8E5M2);
    return (x->type == CINN_TYPE_I8 || x->type == CINN_TYPE_U8) &&
           (!found->zero || is_among(zero_source(found->zero), x->type));
  }
  return false;
}

// One of the trail's movements, with x in place of the next node.
static cinn_node *moved(cinn_rewriter *rewriter, const cinn_quantised *operand, int step, cinn_node *const *copies,
                        cinn_node *x, cinn_node *fill) {
  const cinn_node *original = operand->trail[step];
  if (!cinn_op_has(original->op, CINN_OP_IS_MOVEMENT)) return x;
  cinn_node model = *original;
  model.type = x->type;
  model.operands = CINN_ARRAY(rewriter->context, cinn_node *, (size_t)model.operand_count);
  for (int i = 0; i < model.operand_count; i++) {
    const cinn_node *own = original->operands[i];
    model.operands[i] = own == operand->trail[step + 1] ? x
                        : model.op == CINN_OP_CONCAT    ? cinn_make_view(rewriter, CINN_OP_BROADCAST, fill, &own->shape)
                                                        : copies[own->id];
  }
  return cinn_rewriter_emit(rewriter, model);
}

// A zero or a scale, as it would lie at the top of the trail.
static cinn_node *lifted(cinn_rewriter *rewriter, const cinn_quantised *operand, cinn_node *const *copies,
                         const cinn_node *source, const cinn_node *stretched, int step) {
  if (is_single(rewriter->dims, source))
    return cinn_make_view(rewriter, CINN_OP_RESHAPE, copies[source->id], &(cinn_shape){0});
  cinn_node *x = cinn_make_view(rewriter, CINN_OP_BROADCAST, copies[stretched->id], &operand->trail[step]->shape);
  while (step--) x = moved(rewriter, operand, step, copies, x, NULL);
  cinn_node first = {CINN_OP_SLICE, x->type, .shape = x->shape,
                     .slice = {operand->depth_axis, cinn_dim_constant(rewriter->dims, 0), 1}};
  first.shape.dims[operand->depth_axis] = cinn_dim_constant(rewriter->dims, 1);
  return cinn_rewriter_add_unary(rewriter, first, x);
}

static bool is_everywhere(cinn_dims *dims, const cinn_node *x, int64_t number) {
  if (x->op == CINN_OP_LITERAL)
    return (cinn_is_float(x->type) ? x->literal.real : (double)x->literal.integer) == (double)number;
  if (x->op != CINN_OP_CONSTANT) return false;
  for (int64_t i = 0; i < cinn_shape_elements(dims, &x->shape)->constant; i++)
    if (cinn_scalar_load(x->type, x->data, i).integer != number) return false;
  return true;
}

cinn_node *cinn_quantised_zero(cinn_rewriter *rewriter, const cinn_quantised *operand, cinn_node *const *copies,
                               bool flips) {
  int shift = !flips ? 0 : cinn_is_signed(cinn_bytes_of(operand)->type) ? HALF_RANGE : -HALF_RANGE;
  if (!operand->zero) return shift ? cinn_make_integer(rewriter, CINN_TYPE_I32, shift) : NULL;
  const cinn_node *source = zero_source(operand->zero);
  if (is_everywhere(rewriter->dims, source, -shift)) return NULL;
  cinn_node *zero = cinn_make_cast(
      rewriter, lifted(rewriter, operand, copies, source, operand->zero, operand->zero_step), CINN_TYPE_I32);
  return shift ? cinn_make_map(rewriter, CINN_OP_ADD, zero, cinn_make_integer(rewriter, CINN_TYPE_I32, shift)) : zero;
}

cinn_node *cinn_quantised_scale(cinn_rewriter *rewriter, const cinn_quantised *operand, cinn_node *const *copies) {
  return operand->scale
             ? lifted(rewriter, operand, copies, behind_stretching(operand->scale), operand->scale, operand->scale_step)
             : NULL;
}

cinn_node *cinn_quantised_bytes(cinn_rewriter *rewriter, const cinn_quantised *operand, cinn_node *const *copies,
                                bool flips) {
  cinn_node *x = copies[cinn_bytes_of(operand)->id], *fill = NULL;
  if (flips) {
    x = cinn_make_map(rewriter, CINN_OP_XOR, x, cinn_make_integer(rewriter, x->type, HALF_RANGE));
    x = cinn_make_cast(rewriter, x, cinn_is_signed(x->type) ? CINN_TYPE_U8 : CINN_TYPE_I8);
  }
  for (int step = operand->length - 2; step >= 0; step--) {
    if (operand->trail[step]->op == CINN_OP_CONCAT && !fill) {
      fill = cinn_quantised_zero(rewriter, operand, copies, flips);
      fill = fill ? cinn_make_cast(rewriter, fill, x->type) : cinn_make_integer(rewriter, x->type, 0);
    }
    x = moved(rewriter, operand, step, copies, x, fill);
  }
  return x;
}
