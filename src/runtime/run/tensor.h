// What can be said of a caller's tensor from its description: its type, its layout, and the memory that it covers.
#pragma once

#include "runtime/device/device.h"

// The bytes of an element that stands alone; and of a row-major tensor, given those of its elements alone.
static inline unsigned cinn_dtype_width(cinn_dtype dtype) { return (dtype.bits + 7U) / 8; }
static inline uint64_t cinn_dense_bytes(cinn_dtype dtype, uint64_t bytes) {
  return dtype.bits < 8 ? bytes - bytes / 2 : bytes;
}

// No size or stride exceeds this, as in ir/dim.h.
#define CINN_LARGEST_GIVEN ((int64_t)1 << 56)

static inline bool cinn_dtype_equal(cinn_dtype a, cinn_dtype b) { return __builtin_memcmp(&a, &b, sizeof a) == 0; }

static inline void *cinn_tensor_data(const cinn_tensor *tensor) {
  return tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL;
}

static inline bool cinn_tensor_is_in(const cinn_tensor *tensor, cinn_memory memory) {
  return tensor->device.kind == memory.kind &&
         (memory.kind == CINN_MEMORY_HOST || tensor->device.ordinal == memory.ordinal);
}

static inline bool cinn_tensor_has_type(const cinn_tensor *tensor, cinn_dtype dtype, int rank, const int64_t *shape) {
  if (!cinn_dtype_equal(tensor->dtype, dtype) || tensor->ndim != rank || (rank && !tensor->shape)) return false;
  for (int axis = 0; axis < rank; axis++)
    if (tensor->shape[axis] != shape[axis]) return false;
  return true;
}

// tensor.c

// "f32[3, 5]"
void cinn_describe_type(cinn_dtype dtype, int rank, const int64_t *shape, char *out, size_t size);
// Also true where the shape is malformed, which is left for others to refuse.
bool cinn_tensor_is_empty(const cinn_tensor *tensor);
// True of every empty tensor. The stride of an axis of size 1 does not matter.
bool cinn_tensor_is_row_major(const cinn_tensor *tensor);
// Raises *layout to the first that serves these tensors too. `what` is "input" or "output".
cinn_status cinn_widen_layout(const cinn_tensor *tensors, int count, const char *what, cinn_views *layout,
                              cinn_error *error);
// Writes `rank` strides, as a frame has them, and returns their end. `tensor` may be NULL, or of another rank.
int64_t *cinn_put_strides(const cinn_tensor *tensor, int rank, int64_t *strides);
// Copies between a view and row-major host memory. `device` may be NULL for a view in host memory.
cinn_status cinn_copy_view(cinn_device *device, cinn_direction direction, const cinn_tensor *view, void *dense,
                           void *stream, cinn_error *error);

// overlap.c. These take tensors that are not empty, and have passed cinn_widen_layout.

// The question is NP-hard, so strides that no slicing gives can use up the time allowed.
typedef enum cinn_overlap { CINN_APART, CINN_OVERLAPPING, CINN_TOO_TANGLED } cinn_overlap;

// Whether a byte belongs to both.
cinn_overlap cinn_tensors_overlap(const cinn_tensor *a, const cinn_tensor *b);
// Whether two indices give one element.
cinn_overlap cinn_tensor_overlaps_itself(const cinn_tensor *tensor);
