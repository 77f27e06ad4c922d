// Short names for building nodes and dims, so that a translator reads like its formula. Only for the files of ops/.
#pragma once

#include "base/arithmetic.h"
#include "import/call.h"
#include "ir/composite.h"
#include "ir/conditions.h"

#include <inttypes.h>
#include <math.h>

#define MANY CINN_ONNX_MANY
#define FAMILY(name, title) const cinn_onnx_family cinn_onnx_##name##_ops = {title, ops, CINN_COUNT(ops)}

#define BINARY(name, op)                                                                                               \
  static inline cinn_node *name(cinn_graph *graph, cinn_node *a, cinn_node *b) {                                       \
    return cinn_binary(graph, CINN_OP_##op, a, b);                                                                     \
  }                                                                                                                    \
  static inline cinn_node *name##_number(cinn_graph *graph, cinn_node *a, double b) {                                  \
    return name(graph, a, cinn_number(graph, a, b));                                                                   \
  }
BINARY(add, ADD)
BINARY(subtract, SUB)
BINARY(multiply, MUL)
BINARY(divide, DIV)
BINARY(modulo, MOD)
BINARY(minimum, MIN)
BINARY(maximum, MAX)
BINARY(equal, EQUAL)
BINARY(less, LESS)
BINARY(at_most, LESS_EQUAL)
BINARY(both, AND)
BINARY(either, OR)
#undef BINARY

static inline cinn_node *zero_like(cinn_graph *graph, const cinn_node *x) { return cinn_number(graph, x, 0); }
static inline cinn_node *widen(cinn_graph *graph, cinn_node *x) {
  return cinn_convert(graph, x, cinn_compute_type(x->type));
}
// For the steps within an op, which may pass f16's range although its result does not. bf16 has the range of f32.
static inline cinn_node *with_headroom(cinn_graph *graph, cinn_node *x) {
  return x->type == CINN_TYPE_F16 ? widen(graph, x) : x;
}
static inline cinn_node *product_with_headroom(cinn_graph *graph, cinn_node *a, cinn_node *b) {
  return (a->type == CINN_TYPE_F16 ? cinn_wide_matmul : cinn_matmul)(graph, a, b);
}
static inline void require_one_type(const cinn_onnx_call *call, const cinn_node *a, const cinn_node *b) {
  if (a->type != b->type)
    cinn_onnx_invalid(call, "its inputs must have one type, but have %s and %s", cinn_type_name(a->type),
                      cinn_type_name(b->type));
}
static inline cinn_node *as_index(cinn_graph *graph, cinn_node *x) { return cinn_convert(graph, x, CINN_TYPE_I64); }
static inline cinn_node *integer(cinn_graph *graph, int64_t value) {
  return cinn_literal(graph, CINN_TYPE_I64, (cinn_scalar){.integer = value});
}
static inline cinn_node *zero_unless(cinn_graph *graph, cinn_node *keep, cinn_node *x) {
  return cinn_select(graph, keep, x, zero_like(graph, x));
}
// Whether 0 <= index < size.
static inline cinn_node *within(cinn_graph *graph, cinn_node *index, cinn_dim size) {
  return both(graph, at_most(graph, integer(graph, 0), index), less(graph, index, cinn_dim_value(graph, size)));
}
static inline cinn_node *clamp_index(cinn_graph *graph, cinn_node *index, cinn_dim size) {
  return cinn_clip(graph, index, integer(graph, 0), cinn_dim_value(graph, cinn_dim_offset(graph->dims, size, -1)));
}

static inline cinn_dim size(cinn_graph *graph, int64_t value) { return cinn_dim_constant(graph->dims, value); }
static inline cinn_dim last_dim(const cinn_node *x) { return x->shape.dims[x->shape.rank - 1]; }
static inline uint32_t axes_from(int first, int rank) { return cinn_all_axes(rank) & ~cinn_all_axes(first); }
static inline void require_size(cinn_graph *graph, cinn_dim dim) {
  cinn_require(graph, size(graph, 0), CINN_AT_MOST, dim, CINN_CAUSE("the size {} is negative", dim));
}
// dim / parts, which must leave nothing over.
static inline cinn_dim share_of(cinn_graph *graph, cinn_dim dim, cinn_dim parts) {
  cinn_require(graph, size(graph, 0), CINN_LESS, parts, CINN_CAUSE("cannot divide {} into {} parts", dim, parts));
  cinn_require(graph, cinn_size_mod(graph, dim, parts), CINN_EQUAL, size(graph, 0),
               CINN_CAUSE("{} is not a multiple of {}", dim, parts));
  return cinn_size_div(graph, dim, parts);
}

#define SHAPE(...) (&(cinn_shape){CINN_COUNT(((cinn_dim[]){__VA_ARGS__})), {__VA_ARGS__}})
#define RESHAPE(graph, x, ...) cinn_reshape(graph, x, SHAPE(__VA_ARGS__))
#define TRANSPOSE(graph, x, ...) cinn_transpose(graph, x, (const int[]){__VA_ARGS__})

static inline cinn_node *sum_away(cinn_graph *graph, cinn_node *x, uint32_t axes) {
  return cinn_drop_axes(graph, cinn_reduce(graph, CINN_OP_SUM, x, axes), axes);
}
static inline cinn_node *swap_last_axes(cinn_graph *graph, cinn_node *x) {
  return cinn_move_axis(graph, x, x->shape.rank - 1, x->shape.rank - 2);
}
// Gives x trailing axes of size 1, so that its first axis meets `axis` of a tensor of `rank`.
static inline cinn_node *align(cinn_graph *graph, cinn_node *x, int axis, int rank) {
  return x->shape.rank ? cinn_expand_dims(graph, x, axes_from(x->shape.rank, rank - axis)) : x;
}
// Replaces `count` axes from `first` by the dims of `middle`.
static inline cinn_node *reshape_axes(const cinn_onnx_call *call, cinn_node *x, int first, int count,
                                      const cinn_shape *middle) {
  cinn_shape shape = x->shape;
  shape.rank = first;
  for (int axis = 0; axis < middle->rank; axis++) cinn_onnx_extend(call, &shape, middle->dims[axis]);
  for (int axis = first + count; axis < x->shape.rank; axis++) cinn_onnx_extend(call, &shape, x->shape.dims[axis]);
  return cinn_reshape(call->graph, x, &shape);
}
static inline cinn_node *merge_axes(const cinn_onnx_call *call, cinn_node *x, int first, int count) {
  return reshape_axes(call, x, first, count, SHAPE(cinn_axes_size(call->graph, x, axes_from(first, first + count))));
}
