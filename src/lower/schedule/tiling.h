// Finding transposes: loads that are contiguous along other axes than the results are.
#pragma once

#include "lower/generate/lanes.h"

// The same group over three loops: INNER is contiguous in the results, OUTER in the loads that cinn_is_crossed names,
// and BATCH takes the axes before both. NULL if there is no such division of its axes.
cinn_body *cinn_tiled_body(const cinn_body *body);
bool cinn_is_crossed(const cinn_body *tiled, const cinn_value *value);
// The same group with a loop for each axis of `shape`, which shows its strides; or NULL.
const cinn_body *cinn_probe(const cinn_body *body, const cinn_shape *shape);
// The stride of an axis in a load of a probe. NULL if there is no one stride.
cinn_dim cinn_stride_of(const cinn_body *probe, const cinn_value *load, int axis);
