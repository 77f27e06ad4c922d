#include "lower/schedule/tiling.h"

bool cinn_is_crossed(const cinn_body *tiled, const cinn_value *value) {
  return value->streamed && !cinn_is_nibble(value->type) && !(value->loops & CINN_IN_DATA) &&
         cinn_is_contiguous(tiled, CINN_LOOP_OUTER, value->dim) &&
         !cinn_is_contiguous(tiled, CINN_LOOP_INNER, value->dim);
}

cinn_dim cinn_stride_of(const cinn_body *probe, const cinn_value *load, int axis) {
  const cinn_atom *index = cinn_dim_as_atom(probe->indices[probe->domain.loop_of[axis]]);
  cinn_dim rest, stride = cinn_dim_split(probe->lowering->dims, load->dim, index, &rest);
  return cinn_dim_mentions(rest, index) ? NULL : stride;
}

// OUTER takes the axis of stride 1 and those that continue it.
static bool divide_axes(const cinn_body *probe, const cinn_value *load, cinn_domain *domain) {
  const cinn_shape *shape = &domain->shape;
  int last = shape->rank - 1, end = -1;
  while (last > 0 && cinn_dim_is(shape->dims[last], 1)) last--;
  for (int axis = 0; axis < last; axis++) {
    cinn_dim stride = cinn_stride_of(probe, load, axis);
    if (stride && cinn_dim_is(stride, 1)) end = axis + 1;
  }
  if (end < 0) return false;
  int begin = end;
  cinn_dim run = cinn_dim_constant(probe->lowering->dims, 1);
  while (begin > 0 && (cinn_dim_is(shape->dims[begin - 1], 1) || cinn_stride_of(probe, load, begin - 1) == run))
    run = cinn_dim_mul(probe->lowering->dims, run, shape->dims[--begin]);
  domain->loop_count = 3;
  for (int axis = 0; axis < shape->rank; axis++)
    domain->loop_of[axis] = axis < begin ? CINN_LOOP_BATCH : axis < end ? CINN_LOOP_OUTER : CINN_LOOP_INNER;
  return true;
}

const cinn_body *cinn_probe(const cinn_body *body, const cinn_shape *shape) {
  cinn_domain domain = {.shape = *shape, .loop_count = shape->rank};
  for (int axis = 0; axis < shape->rank; axis++) domain.loop_of[axis] = shape->rank - 1 - axis;
  return cinn_body_build(body->lowering, body->group, &domain);
}

static cinn_body *tile_as(const cinn_body *body, const cinn_shape *shape) {
  const cinn_body *probe = shape->rank < 2 ? NULL : cinn_probe(body, shape);
  if (!probe) return NULL;
  cinn_domain domain = probe->domain;
  CINN_EACH (load, probe->values) {
    cinn_body *tiled =
        (*load)->streamed && divide_axes(probe, *load, &domain) ? cinn_body_over(body->group, &domain) : NULL;
    if (!tiled) continue;
    CINN_EACH (value, tiled->values)
      if (cinn_is_crossed(tiled, *value)) return tiled;
  }
  return NULL;
}

// A reshape after the transpose may hide its axes from the results, so the transposes' own shapes are tried too.
cinn_body *cinn_tiled_body(const cinn_body *body) {
  cinn_body *tiled = tile_as(body, &body->domain.shape);
  CINN_EACH (node, body->visited)
    if (!tiled && (*node)->op == CINN_OP_TRANSPOSE) tiled = tile_as(body, &(*node)->shape);
  return tiled;
}
