#include "runtime/run/tensor.h"

#include "base/arithmetic.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void cinn_describe_type(cinn_dtype dtype, int rank, const int64_t *shape, char *out, size_t size) {
  static const char *const formats[] = {
      [CINN_DTYPE_INT] = "i%d[",        [CINN_DTYPE_UINT] = "u%d[",       [CINN_DTYPE_FLOAT] = "f%d[",
      [CINN_DTYPE_BFLOAT] = "bf%d[",    [CINN_DTYPE_BOOL] = "bool[",      [CINN_DTYPE_F8E4M3] = "f%de4m3[",
      [CINN_DTYPE_F8E5M2] = "f%de5m2[", [CINN_DTYPE_F8E8M0] = "f%de8m0[", [CINN_DTYPE_F4E2M1] = "f%de2m1["};
  bool is_known = dtype.lanes == 1 && dtype.code < sizeof formats / sizeof *formats && formats[dtype.code];
  size_t used = (size_t)snprintf(out, size, is_known ? formats[dtype.code] : "?[", dtype.bits);
  for (int axis = 0; shape && axis < rank && used < size; axis++)
    used += (size_t)snprintf(out + used, size - used, "%s%" PRId64, axis ? ", " : "", shape[axis]);
  if (used < size) snprintf(out + used, size - used, "]");
}

bool cinn_tensor_is_empty(const cinn_tensor *tensor) {
  bool is_empty = tensor->ndim < 0 || tensor->ndim > CINN_RANK_LIMIT || (tensor->ndim && !tensor->shape);
  for (int axis = 0; !is_empty && axis < tensor->ndim; axis++) is_empty = tensor->shape[axis] <= 0;
  return is_empty;
}

bool cinn_tensor_is_row_major(const cinn_tensor *tensor) {
  if (!tensor->strides || cinn_tensor_is_empty(tensor)) return true;
  uint64_t stride = 1;
  for (int axis = tensor->ndim - 1; axis >= 0; stride *= (uint64_t)tensor->shape[axis--])
    if (tensor->shape[axis] != 1 && (uint64_t)tensor->strides[axis] != stride) return false;
  return true;
}

static bool has_sane_span(const cinn_tensor *view) {
  uint64_t span = 0;
  for (int axis = 0; axis < view->ndim; axis++) {
    uint64_t reach;
    if (__builtin_mul_overflow(cinn_magnitude(view->strides[axis]), (uint64_t)view->shape[axis] - 1, &reach) ||
        reach > CINN_LARGEST_GIVEN)
      return false;
    span += reach;
  }
  return span <= CINN_LARGEST_GIVEN;
}

cinn_status cinn_widen_layout(const cinn_tensor *tensors, int count, const char *what, cinn_views *layout,
                              cinn_error *error) {
  for (int i = 0; i < count; i++) {
    const cinn_tensor *view = &tensors[i];
    if (cinn_tensor_is_row_major(view)) continue;
    if (view->dtype.bits < 8)
      return cinn_fail(error, CINN_BAD_INPUT, CINN_NOWHERE, "%s %d has elements of 4 bits, so it must be row-major",
                       what, i);
    if (!has_sane_span(view))
      return cinn_fail(error, CINN_BAD_INPUT, CINN_NOWHERE, "the strides of %s %d reach beyond any memory", what, i);
    int last = view->ndim - 1;
    cinn_views needed = view->strides[last] == 1 || view->shape[last] == 1 ? CINN_VIEWS_ROWS : CINN_VIEWS_ANY;
    if (needed > *layout) *layout = needed;
  }
  return CINN_OK;
}

// A stride that is never taken becomes 0, which passes every test of alignment.
int64_t *cinn_put_strides(const cinn_tensor *tensor, int rank, int64_t *strides) {
  bool known = tensor && tensor->ndim == rank && !cinn_tensor_is_empty(tensor);
  uint64_t dense = 1;
  for (int axis = rank - 1; axis >= 0; axis--) {
    bool taken = known && tensor->shape[axis] > 1;
    strides[axis] = !taken ? 0 : tensor->strides ? tensor->strides[axis] : (int64_t)dense;
    if (taken) dense *= (uint64_t)tensor->shape[axis];
  }
  return strides + rank;
}

cinn_status cinn_copy_view(cinn_device *device, cinn_direction direction, const cinn_tensor *view, void *dense,
                           void *stream, cinn_error *error) {
  if (cinn_tensor_is_empty(view)) return CINN_OK;
  int64_t width = cinn_dtype_width(view->dtype), run = 1, runs = 1;
  int outer = view->ndim;
  while (outer && (!view->strides || view->shape[outer - 1] == 1 || view->strides[outer - 1] == run))
    run *= view->shape[--outer];
  for (int axis = 0; axis < outer; axis++) runs *= view->shape[axis];
  size_t bytes = cinn_dense_bytes(view->dtype, (uint64_t)(run * width));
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
