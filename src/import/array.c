#include "import/array.h"

#include "base/arithmetic.h"

#include <inttypes.h>

void cinn_array_measure(cinn_context *context, cinn_location at, cinn_array *array) {
  int64_t bytes = cinn_type_bytes(array->type);
  bool empty = false;
  for (int axis = 0; axis < array->rank; axis++) {
    int64_t size = array->shape[axis];
    if (size < 0) cinn_raise(context, CINN_BAD_INPUT, at, "axis %d has the negative size %" PRId64, axis, size);
    empty |= size == 0;
    if (!cinn_checked_mul(bytes, cinn_max(size, 1), &bytes) || bytes > CINN_LARGEST_SIZE)
      cinn_raise(context, CINN_BAD_INPUT, at, "the shape is too large: axis %d has size %" PRId64, axis, size);
  }
  array->bytes = empty ? 0 : (size_t)cinn_packed_bytes(array->type, bytes);
}

void cinn_array_tidy_bools(cinn_context *context, cinn_array *array) {
  if (array->type != CINN_TYPE_BOOL) return;
  const unsigned char *bytes = array->data;
  unsigned char seen = 0;
  for (size_t i = 0; i < array->bytes; i++) seen |= bytes[i];
  if (seen <= 1) return;
  unsigned char *tidy = cinn_alloc(context, array->bytes, 1);
  for (size_t i = 0; i < array->bytes; i++) tidy[i] = bytes[i] != 0;
  array->data = tidy;
}
