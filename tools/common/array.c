#include "common/array.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *index_format(const char *prefix, const int64_t *values, int count) {
  char text[CINN_RANK_LIMIT * 24] = "", *end = text;
  for (int i = 0; i < count; i++) end += snprintf(end, 24, "%s%" PRId64, i ? ", " : "", values[i]);
  return text_format("%s[%s]", prefix, text);
}

char *type_format(const cinn_tensor_type *type) {
  const char *name = cinn_dtype_name(type->dtype);
  return index_format(name ? name : "?", type->shape, type->ndim);
}

array *array_add(host_arrays *list, const cinn_tensor_type *type, failure *error) {
  array made = {.type = *type, .count = 1};
  bool overflow = false, empty = false;
  for (int axis = 0; axis < type->ndim; axis++) {
    overflow |= __builtin_mul_overflow(made.count, type->shape[axis], &made.count);
    empty |= type->shape[axis] == 0;
  }
  overflow |= __builtin_mul_overflow(made.count, dtype_bytes(type->dtype), &made.bytes);
  made.bytes = packed_bytes(type->dtype, made.bytes);
  // Where memory is overcommitted, asking for more than the machine has would succeed, and end in a signal.
  size_t installed = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
  if ((overflow && !empty) || made.bytes > installed || posix_memalign(&made.data, ARRAY_ALIGNMENT, made.bytes + 1)) {
    char *text = type_format(type);
    failure_set(error, "not enough memory for a tensor of type %s", text);
    free(text);
    return NULL;
  }
  LIST_PUSH(*list, made);
  return &list->items[list->count - 1];
}

void arrays_release(host_arrays *list) {
  for (int i = 0; i < list->count; i++) free(list->items[i].data);
  free(list->items);
  *list = (host_arrays){0};
}

cinn_tensor array_view(array *values) {
  return (cinn_tensor){.data = values->data,
                       .device = {CINN_MEMORY_HOST, 0},
                       .ndim = values->type.ndim,
                       .dtype = values->type.dtype,
                       .shape = values->type.shape};
}

void array_put(array *values, size_t index, const void *element) {
  size_t width = dtype_bytes(values->type.dtype);
  uint8_t *bytes = values->data, low = *(const uint8_t *)element & 15;
  if (values->type.dtype.bits < 8)
    bytes[index / 2] = index % 2 ? (uint8_t)((bytes[index / 2] & 15) | low << 4) : low;
  else
    memcpy(bytes + index * width, element, width);
}

// The bits of an element, as they would stand alone.
static uint64_t bits_at(const array *values, size_t index) {
  const uint8_t *bytes = values->data;
  if (values->type.dtype.bits < 8) return bytes[index / 2] >> index % 2 * 4 & 15;
  uint64_t bits = 0;
  memcpy(&bits, bytes + index * dtype_bytes(values->type.dtype), dtype_bytes(values->type.dtype));
  return bits;
}

static double number_at(const array *values, size_t index) {
  double number = 0;
  cinn_dtype_convert(DTYPE_F64, &number, values->type.dtype, &(uint64_t){bits_at(values, index)}, 1);
  return number;
}

static double tolerance(cinn_dtype dtype, leeway allows) {
  switch (dtype.code) {
  case CINN_DTYPE_BFLOAT: return 2e-2;
  case CINN_DTYPE_F8E4M3: return 0.125;
  case CINN_DTYPE_F8E5M2: return 0.25;
  default: return dtype.bits == 16 || (dtype.bits == 32 && allows.coarse_sums) ? 3e-3 : dtype.bits == 32 ? 1e-4 : 1e-9;
  }
}

// The distance between subnormals, in the types where ordinary results are that small.
static double finest_step(cinn_dtype dtype) {
  switch (dtype.code) {
  case CINN_DTYPE_F8E4M3: return 0x1p-9;
  case CINN_DTYPE_F8E5M2: return 0x1p-16;
  default: return dtype.code == CINN_DTYPE_FLOAT && dtype.bits == 16 ? 0x1p-24 : 0;
  }
}

// The median magnitude of a sample of the finite elements that are not 0.
static double typical_size(const array *values) {
  enum { SAMPLES = 4096 };
  double sizes[SAMPLES];
  int found = 0;
  size_t step = (values->count / SAMPLES + 1) | 1; // odd, so as not to walk down one column
  for (size_t i = 0; i < values->count; i += step) {
    double size = fabs(number_at(values, i));
    if (isfinite(size) && size != 0) sizes[found++] = size;
  }
  return quantile(sizes, found, 0.5);
}

// The root mean square of the finite elements in the row that starts at `first`.
static double row_size(const array *values, size_t first, size_t length) {
  double squares = 0;
  for (size_t i = first; i < first + length; i++)
    if (isfinite(number_at(values, i))) squares += number_at(values, i) * number_at(values, i);
  return sqrt(squares / (double)length);
}

static bool same_type(const cinn_tensor_type *a, const cinn_tensor_type *b) {
  return a->dtype.code == b->dtype.code && a->dtype.bits == b->dtype.bits && a->ndim == b->ndim &&
         memcmp(a->shape, b->shape, (size_t)a->ndim * sizeof *a->shape) == 0;
}

static void describe_difference(const array *got, const array *expected, size_t first, size_t wrong, failure *error) {
  int64_t position[CINN_RANK_LIMIT];
  size_t rest = first;
  for (int axis = got->type.ndim - 1; axis >= 0; axis--) {
    position[axis] = (int64_t)(rest % (size_t)got->type.shape[axis]);
    rest /= (size_t)got->type.shape[axis];
  }
  char *at = index_format("", position, got->type.ndim);
  failure_set(error, "%zu of %zu elements differ, first at %s: %.9g, expected %.9g", wrong, got->count, at,
              number_at(got, first), number_at(expected, first));
  free(at);
}

bool arrays_agree(const array *got, const array *expected, leeway allows, failure *error) {
  if (!same_type(&got->type, &expected->type)) {
    char *ours = type_format(&got->type), *theirs = type_format(&expected->type);
    failure_set(error, "its type is %s, expected %s", ours, theirs);
    free(ours), free(theirs);
    return false;
  }
  cinn_dtype dtype = got->type.dtype;
  bool is_float = dtype_is_float(dtype), may_tie = allows.ties && dtype.bits <= 8 && dtype.code != CINN_DTYPE_BOOL;
  double typical = is_float ? typical_size(expected) : 0;
  size_t wrong = 0, ties = 0, first = 0, row = SIZE_MAX;
  size_t length = (allows.coarse_sums || (allows.rounded_weights && dtype.bits == 16)) && got->type.ndim
                      ? (size_t)got->type.shape[got->type.ndim - 1]
                      : 0;
  double of_row = 0;
  for (size_t i = 0; i < got->count; i++) {
    enum { RUN = 64 };
    while (i % RUN == 0 && i + RUN < got->count &&
           !memcmp((char *)got->data + i / 8 * dtype.bits, (char *)expected->data + i / 8 * dtype.bits,
                   RUN / 8 * (size_t)dtype.bits))
      i += RUN;
    if (bits_at(got, i) == bits_at(expected, i)) continue;
    double ours = number_at(got, i), theirs = number_at(expected, i), distance = fabs(ours - theirs);
    if (is_float && isnan(ours) && isnan(theirs)) continue;
    if (length && row != i / length) of_row = row_size(expected, (row = i / length) * length, length);
    double allowed = fmax(tolerance(dtype, allows) * (fabs(theirs) + fmax(typical, of_row)), finest_step(dtype));
    if (is_float && isfinite(theirs) && distance <= allowed) continue;
    ties += !is_float && may_tie && distance == 1;
    if (wrong++ == 0) first = i;
  }
  if (wrong == ties && ties <= got->count / 50) return true;
  describe_difference(got, expected, first, wrong, error);
  return false;
}
