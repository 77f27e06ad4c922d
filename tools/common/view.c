#include "common/view.h"

#include "common/flags.h"

#include <stdlib.h>
#include <string.h>

// As a float of any type this is NaN, so a kernel that reads a gap shows it.
enum { FILLER = 0xff };

static size_t element_count(const strided_view *layout) {
  size_t count = 1;
  for (int axis = 0; axis < layout->type.ndim; axis++) count *= (size_t)layout->type.shape[axis];
  return count;
}

strided_view *view_new(const char *name, const char *strides, const cinn_tensor_type *type, failure *error) {
  const double most_bytes = 0x1p40;
  if (type->dtype.bits < 8) {
    failure_set(error, "--strides: %s has elements of 4 bits, so it must be row-major", name);
    return NULL;
  }
  integer_list given = {0};
  parse_integers(strides, &given);
  strided_view layout = {.type = *type};
  double below = 0, above = 0, width = (double)dtype_bytes(type->dtype);
  for (int axis = 0; axis < type->ndim && axis < given.count; axis++) {
    layout.strides[axis] = given.items[axis];
    double reach = (double)given.items[axis] * (double)(type->shape[axis] - 1) * width;
    *(reach < 0 ? &below : &above) += reach;
  }
  free(given.items);
  if (given.count != type->ndim) {
    failure_set(error, "--strides gives %s strides for rank %d, but it has rank %d", name, given.count, type->ndim);
    return NULL;
  }
  if (element_count(&layout)) {
    if (above - below > most_bytes) {
      failure_set(error, "--strides spreads %s over too much memory", name);
      return NULL;
    }
    layout.origin = (size_t)-below;
    layout.bytes = (size_t)(above - below + width);
  }
  strided_view *made = allocate(1, sizeof *made);
  *made = layout;
  return made;
}

static char *element_in(const strided_view *layout, char *image, size_t index) {
  int64_t offset = 0;
  for (int axis = layout->type.ndim - 1; axis >= 0; index /= (size_t)layout->type.shape[axis--])
    offset += (int64_t)(index % (size_t)layout->type.shape[axis]) * layout->strides[axis];
  return image + layout->origin + offset * (int64_t)dtype_bytes(layout->type.dtype);
}

char *view_spread(const strided_view *layout, const array *values) {
  size_t width = dtype_bytes(layout->type.dtype);
  char *image = memset(allocate(layout->bytes + 1, 1), FILLER, layout->bytes);
  for (size_t i = 0; values && i < values->count; i++)
    memcpy(element_in(layout, image, i), (const char *)values->data + i * width, width);
  return image;
}

bool view_collect(const strided_view *layout, char *image, array *values) {
  size_t width = dtype_bytes(layout->type.dtype);
  for (size_t i = 0; i < values->count; i++)
    memcpy((char *)values->data + i * width, element_in(layout, image, i), width);
  for (size_t i = 0; i < values->count; i++) memset(element_in(layout, image, i), FILLER, width);
  for (size_t i = 0; i < layout->bytes; i++)
    if ((unsigned char)image[i] != FILLER) return false;
  return true;
}
