#include "lower/rewrite/making.h"

#include <string.h>

cinn_node *cinn_make_integer(cinn_rewriter *rewriter, cinn_type type, int64_t value) {
  cinn_scalar literal = cinn_scalar_cast(CINN_TYPE_I64, type, (cinn_scalar){.integer = value});
  return cinn_rewriter_add(rewriter, (cinn_node){CINN_OP_LITERAL, type, .literal = literal});
}

cinn_node *cinn_make_real(cinn_rewriter *rewriter, double value) {
  return cinn_rewriter_add(rewriter, (cinn_node){CINN_OP_LITERAL, CINN_TYPE_F32, .literal = {.real = value}});
}

static cinn_node *elementwise(cinn_rewriter *rewriter, cinn_op op, cinn_type type, cinn_node **operands) {
  cinn_node model = {op, type, .operand_count = cinn_ops[op].arity, .operands = operands, .at = operands[0]->at};
  for (int i = 0; i < model.operand_count; i++)
    if (operands[i]->shape.rank > model.shape.rank) model.shape = operands[i]->shape;
  for (int i = 0; i < model.operand_count; i++)
    for (int axis = 0, added = model.shape.rank - operands[i]->shape.rank; axis < operands[i]->shape.rank; axis++)
      if (!cinn_dim_is(operands[i]->shape.dims[axis], 1))
        model.shape.dims[added + axis] = operands[i]->shape.dims[axis];
  return cinn_rewriter_emit(rewriter, model);
}

cinn_node *cinn_make_map(cinn_rewriter *rewriter, cinn_op op, cinn_node *a, cinn_node *b) {
  return elementwise(rewriter, op, cinn_op_has(op, CINN_OP_COMPARES) ? CINN_TYPE_BOOL : a->type, (cinn_node *[]){a, b});
}

cinn_node *cinn_make_with(cinn_rewriter *rewriter, cinn_op op, cinn_node *a, int64_t b) {
  return cinn_make_map(rewriter, op, a, cinn_make_integer(rewriter, a->type, b));
}

cinn_node *cinn_make_select(cinn_rewriter *rewriter, cinn_node *condition, cinn_node *yes, cinn_node *no) {
  return elementwise(rewriter, CINN_OP_SELECT, yes->type, (cinn_node *[]){condition, yes, no});
}

cinn_node *cinn_make_cast(cinn_rewriter *rewriter, cinn_node *x, cinn_type type) {
  return x->type == type ? x : elementwise(rewriter, CINN_OP_CAST, type, &x);
}

cinn_node *cinn_make_bitcast(cinn_rewriter *rewriter, cinn_node *x, cinn_type type) {
  return elementwise(rewriter, CINN_OP_BITCAST, type, &x);
}

cinn_node *cinn_make_view(cinn_rewriter *rewriter, cinn_op op, cinn_node *x, const cinn_shape *shape) {
  if (x->shape.rank == shape->rank && !memcmp(x->shape.dims, shape->dims, (size_t)shape->rank * sizeof(cinn_dim)))
    return x;
  return cinn_rewriter_add_unary(rewriter, (cinn_node){op, x->type, .shape = *shape}, x);
}

cinn_node *cinn_make_padded(cinn_rewriter *rewriter, cinn_node *x, int multiple) {
  cinn_dims *dims = rewriter->dims;
  cinn_node model = {CINN_OP_CONCAT,     x->type,     .shape = x->shape,
                     .operand_count = 2, .at = x->at, .axis = x->shape.rank - 1};
  cinn_dim length = x->shape.dims[model.axis];
  if (cinn_dim_known_multiple(length) % multiple == 0) return x;
  cinn_dim padded = cinn_dim_scale(dims, cinn_dim_ceil_div(dims, length, cinn_dim_constant(dims, multiple)), multiple);
  model.shape.dims[model.axis] = cinn_dim_sub(dims, padded, length);
  model.operands = (cinn_node *[]){
      x, cinn_make_view(rewriter, CINN_OP_BROADCAST, cinn_make_integer(rewriter, x->type, 0), &model.shape)};
  model.shape.dims[model.axis] = padded;
  return cinn_rewriter_emit(rewriter, model);
}

cinn_node *cinn_make_sum(cinn_rewriter *rewriter, cinn_node *bytes, int axis) {
  cinn_node model = {CINN_OP_SUM,        CINN_TYPE_I32,   .shape = bytes->shape,
                     .operand_count = 1, .at = bytes->at, .axes = 1U << axis};
  model.shape.dims[axis] = cinn_dim_constant(rewriter->dims, 1);
  model.operands = (cinn_node *[]){cinn_make_cast(rewriter, bytes, CINN_TYPE_I32)};
  return cinn_rewriter_emit(rewriter, model);
}
