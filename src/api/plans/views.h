// Tensors with strides of their own: which layout a call needs, and moving a view's elements to and from the host.
#pragma once

#include "api/support/api.h"
#include "lower/plan/plan.h"
#include "runtime/device.h"

static inline bool cinn_any_has_strides(const cinn_tensor *tensors, int count) {
  bool found = false;
  for (int i = 0; i < count; i++) found |= tensors[i].strides != NULL;
  return found;
}

// Raises *layout to the first that serves these tensors too. `what` is "input" or "output". A tensor whose shape is
// malformed is left for others to refuse.
cinn_status cinn_widen_layout(const cinn_tensor *tensors, int count, const char *what, cinn_layout *layout,
                              cinn_error *error);
// Writes `rank` strides, as a frame has them, and returns their end. `tensor` may be NULL, or of another rank.
int64_t *cinn_put_strides(const cinn_tensor *tensor, int rank, int64_t *strides);
// Whether an axis has stride 0, so that writing to the tensor would write one element twice.
bool cinn_repeats_elements(const cinn_tensor *tensor);
// Copies between a view and row-major host memory. `device` may be NULL for a view in host memory.
cinn_status cinn_copy_view(cinn_device *device, cinn_direction direction, const cinn_tensor *view, void *dense,
                           void *stream, cinn_error *error);
