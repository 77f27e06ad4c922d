#include "lower/plan/position.h"

static cinn_dim flatten(cinn_dims *dims, const cinn_position *position, const cinn_shape *shape, int begin, int end) {
  cinn_dim flat = cinn_dim_constant(dims, 0);
  for (int axis = begin; axis < end; axis++)
    flat = cinn_dim_add(dims, cinn_dim_mul(dims, flat, shape->dims[axis]), position->axes[axis]);
  return cinn_dim_recombine(dims, flat);
}

cinn_dim cinn_position_flat(cinn_dims *dims, const cinn_position *position, const cinn_shape *shape) {
  return position->flat ? position->flat : flatten(dims, position, shape, 0, shape->rank);
}

void cinn_position_unflatten(cinn_dims *dims, cinn_position *position, const cinn_shape *shape, uint32_t axes,
                             cinn_dim flat) {
  int outermost = 0;
  while (outermost < shape->rank && (!(axes >> outermost & 1) || cinn_dim_is(shape->dims[outermost], 1))) outermost++;
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    if (!(axes >> axis & 1)) continue;
    position->axes[axis] = axis == outermost ? flat : cinn_dim_mod(dims, flat, shape->dims[axis]);
    if (axis > outermost) flat = cinn_dim_div(dims, flat, shape->dims[axis]);
  }
}

// Where both shapes have the same product before some axis, the axes on either side do not mix.
cinn_position cinn_position_reshape(cinn_dims *dims, const cinn_position *position, const cinn_shape *from,
                                    const cinn_shape *to) {
  cinn_position result = {.flat = position->flat, .repeated = position->repeated};
  for (int from_begin = 0, to_begin = 0; to_begin < to->rank;) {
    int from_end = from->rank, to_end = to->rank;
    cinn_dim taken = cinn_dim_constant(dims, 1);
    bool matched = false;
    for (int f = from_begin; f <= from->rank && !matched; f++) {
      cinn_dim given = cinn_dim_constant(dims, 1);
      for (int t = to_begin; t <= to->rank && !matched; t++) {
        matched = (f > from_begin || t > to_begin) && cinn_dim_resolve(dims, taken) == cinn_dim_resolve(dims, given);
        if (matched) {
          from_end = f;
          to_end = t;
        }
        if (t < to->rank) given = cinn_dim_mul(dims, given, to->dims[t]);
      }
      if (f < from->rank) taken = cinn_dim_mul(dims, taken, from->dims[f]);
    }
    uint32_t axes = (1U << to_end) - (1U << to_begin);
    cinn_position_unflatten(dims, &result, to, axes, flatten(dims, position, from, from_begin, from_end));
    from_begin = from_end;
    to_begin = to_end;
  }
  return result;
}

cinn_position cinn_position_broadcast(cinn_dims *dims, const cinn_position *position, const cinn_shape *from,
                                      const cinn_shape *to) {
  cinn_position result = {.flat = position->flat, .repeated = position->repeated};
  for (int axis = 0, added = from->rank - to->rank; axis < from->rank; axis++) {
    cinn_dim size = axis < added ? cinn_dim_constant(dims, 1) : to->dims[axis - added], place = position->axes[axis];
    if (size != from->dims[axis]) {
      // Either the operand has one element here, or as many as the result; the call may decide which.
      place = cinn_dim_is(size, 1) ? cinn_dim_constant(dims, 0)
                                   : cinn_dim_min(dims, place, cinn_dim_offset(dims, size, -1));
      result.flat = NULL;
      result.repeated = true;
    }
    if (axis >= added) result.axes[axis - added] = place;
  }
  return result;
}
