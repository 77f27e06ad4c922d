// A tensor laid out with the strides that --strides gives it. The gaps between its elements hold a filler.
#pragma once

#include "common/array.h"

typedef struct strided_view {
  cinn_tensor_type type;
  int64_t strides[CINN_RANK_LIMIT];
  size_t origin, bytes; // where the first element lies in the memory that holds them all, and its size
} strided_view;

// `strides` is the value of the setting. The result is for free().
strided_view *view_new(const char *name, const char *strides, const cinn_tensor_type *type, failure *error);
// An image of that memory, for free(). `values` may be NULL.
char *view_spread(const strided_view *layout, const array *values);
// Reads the elements out of an image, and wipes them from it. Returns whether the gaps still hold the filler.
bool view_collect(const strided_view *layout, char *image, array *values);
