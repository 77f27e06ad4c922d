// A tensor of known shape on the host, as a file holds it.
#pragma once

#include "ir/graph.h"

typedef struct cinn_array {
  cinn_type type;
  // .npy has no names for ml_dtypes' types of a byte or less. Such a file reads as F8E4M3 with this set, and the
  // parameter's type decides the kind.
  bool is_unnamed;
  int rank;
  int64_t shape[CINN_MAX_RANK];
  // Row-major, little-endian, never NULL and perhaps unaligned. It points into the file where the layout allows, else
  // into the context.
  const void *data;
  size_t bytes;
} cinn_array;

// Sets `bytes` from the type and shape. Raises where a dim is negative or the whole is beyond any memory.
void cinn_array_measure(cinn_context *context, cinn_location at, cinn_array *array);
// Makes each true element of a bool array 1, as kernels assume. Files may hold any nonzero byte.
void cinn_array_tidy_bools(cinn_context *context, cinn_array *array);
