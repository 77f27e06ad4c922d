// Places in tensors, as index expressions.
#pragma once

#include "ir/graph.h"

typedef struct cinn_position {
  cinn_dim axes[CINN_MAX_RANK];
  cinn_dim flat; // the row-major offset, where it is known without being worked out from the axes
  bool repeated; // several steps of the loops come to this place
} cinn_position;

cinn_dim cinn_position_flat(cinn_dims *dims, const cinn_position *position, const cinn_shape *shape);
// Spreads `flat` over the axes whose bits are in `axes`.
void cinn_position_unflatten(cinn_dims *dims, cinn_position *position, const cinn_shape *shape, uint32_t axes,
                             cinn_dim flat);
// The same element in another shape of equal size.
cinn_position cinn_position_reshape(cinn_dims *dims, const cinn_position *position, const cinn_shape *from,
                                    const cinn_shape *to);
// The element of an operand that is broadcast to `from`.
cinn_position cinn_position_broadcast(cinn_dims *dims, const cinn_position *position, const cinn_shape *from,
                                      const cinn_shape *to);
