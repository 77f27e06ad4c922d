// Row-major tensors in host memory that the tools own.
#pragma once

#include "common/process.h"

enum { ARRAY_ALIGNMENT = 256 };

typedef struct array {
  cinn_tensor_type type;
  void *data; // aligned as device memory is, and never NULL
  size_t count, bytes;
} array;

typedef LIST(array) host_arrays;

// Of an element that stands alone; and of a tensor, given those of its elements alone.
static inline size_t dtype_bytes(cinn_dtype dtype) { return (dtype.bits + 7U) / 8; }
static inline size_t packed_bytes(cinn_dtype dtype, size_t bytes) { return dtype.bits < 8 ? bytes - bytes / 2 : bytes; }
static inline bool dtype_is_float(cinn_dtype dtype) {
  return dtype.code != CINN_DTYPE_INT && dtype.code != CINN_DTYPE_UINT && dtype.code != CINN_DTYPE_BOOL;
}
#define DTYPE_F64 ((cinn_dtype){CINN_DTYPE_FLOAT, 64, 1})
#define DTYPE_I64 ((cinn_dtype){CINN_DTYPE_INT, 64, 1})

// Sets an element to one that stands alone.
void array_put(array *values, size_t index, const void *element);

// Such as "bf16[3, 8]". For free().
char *type_format(const cinn_tensor_type *type);

// Appends an array whose elements are not set. The result lasts until the list grows again.
array *array_add(host_arrays *list, const cinn_tensor_type *type, failure *error);
void arrays_release(host_arrays *list);
// The view points into the array.
cinn_tensor array_view(array *values);

typedef struct leeway {
  bool ties; // 2% of 8-bit integers may be off by one, since a float on a rounding tie may go either way
  bool
      rounded_weights; // 16-bit floats are sums whose terms were rounded in another way, and so err by their row's size
  bool coarse_sums;    // an f32 may be no more precise than an f16
} leeway;

// Whether `got` is `expected` but for rounding. Floats may differ by a share, which depends on their type, of the
// value plus the tensor's median magnitude. Integers must be equal.
bool arrays_agree(const array *got, const array *expected, leeway allows, failure *error);
