#include "api/plans/views.h"

#include "base/arithmetic.h"

#include <string.h>

static bool is_empty(const cinn_tensor *tensor) {
  for (int axis = 0; axis < tensor->ndim; axis++)
    if (tensor->shape[axis] <= 0) return true;
  return false;
}

static bool is_view(const cinn_tensor *tensor) {
  return tensor->strides && tensor->shape && tensor->ndim <= CINN_MAX_RANK && !is_empty(tensor) &&
         !cinn_tensor_is_row_major(tensor);
}

static bool has_sane_span(const cinn_tensor *view) {
  uint64_t span = 0;
  for (int axis = 0; axis < view->ndim; axis++) {
    uint64_t reach;
    if (__builtin_mul_overflow(cinn_magnitude(view->strides[axis]), (uint64_t)view->shape[axis] - 1, &reach) ||
        reach > CINN_LARGEST_SIZE)
      return false;
    span += reach;
  }
  return span <= CINN_LARGEST_SIZE;
}

cinn_status cinn_widen_layout(const cinn_tensor *tensors, int count, const char *what, cinn_layout *layout,
                              cinn_error *error) {
  for (int i = 0; i < count; i++) {
    const cinn_tensor *view = &tensors[i];
    if (!is_view(view)) continue;
    if (!has_sane_span(view))
      return cinn_fail(error, CINN_BAD_INPUT, CINN_NOWHERE, "the strides of %s %d reach beyond any memory", what, i);
    int last = view->ndim - 1;
    cinn_layout needed = view->strides[last] == 1 || view->shape[last] == 1 ? CINN_LAYOUT_ROWS : CINN_LAYOUT_ANY;
    if (needed > *layout) *layout = needed;
  }
  return CINN_OK;
}

// A stride that is never taken becomes 0, which passes every test of alignment.
int64_t *cinn_put_strides(const cinn_tensor *tensor, int rank, int64_t *strides) {
  bool known = tensor && tensor->ndim == rank && tensor->shape && !is_empty(tensor);
  uint64_t dense = 1;
  for (int axis = rank - 1; axis >= 0; axis--) {
    bool taken = known && tensor->shape[axis] > 1;
    strides[axis] = !taken ? 0 : tensor->strides ? tensor->strides[axis] : (int64_t)dense;
    if (taken) dense *= (uint64_t)tensor->shape[axis];
  }
  return strides + rank;
}

bool cinn_repeats_elements(const cinn_tensor *tensor) {
  bool repeats = false;
  for (int axis = 0; tensor->strides && axis < tensor->ndim; axis++)
    repeats |= tensor->strides[axis] == 0 && tensor->shape[axis] > 1;
  return repeats && !is_empty(tensor);
}

cinn_status cinn_copy_view(cinn_device *device, cinn_direction direction, const cinn_tensor *view, void *dense,
                           void *stream, cinn_error *error) {
  if (is_empty(view)) return CINN_OK;
  int64_t width = view->dtype.bits / 8, run = 1, runs = 1;
  int outer = view->ndim;
  while (outer && (!view->strides || view->shape[outer - 1] == 1 || view->strides[outer - 1] == run))
    run *= view->shape[--outer];
  for (int axis = 0; axis < outer; axis++) runs *= view->shape[axis];
  size_t bytes = (size_t)(run * width);
  for (int64_t i = 0; i < runs; i++) {
    int64_t offset = 0, rest = i;
    for (int axis = outer - 1; axis >= 0; rest /= view->shape[axis--])
      offset += rest % view->shape[axis] * view->strides[axis];
    char *there = (char *)cinn_tensor_data(view) + offset * width, *here = (char *)dense + (size_t)i * bytes;
    char *to = direction == CINN_TO_HOST ? here : there, *from = direction == CINN_TO_HOST ? there : here;
    if (view->device.kind == CINN_MEMORY_HOST)
      memmove(to, from, bytes);
    else
      CINN_TRY(device->backend->copy(device, direction, to, from, bytes, stream, error));
  }
  return CINN_OK;
}
