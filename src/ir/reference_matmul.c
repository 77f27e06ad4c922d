// Matrix products in the reference interpreter.
#include "ir/reference_internal.h"

#include "base/arithmetic.h"

#include <stdlib.h>
#include <string.h>

enum { BLOCK = 1 << 20 };

// Elements from `position` on, rounded to `type`.
static void load_rounded(const cinn_argument *x, cinn_type type, int64_t position, int64_t count, cinn_scalar *out) {
  for (int64_t done = 0; done < count; done += BLOCK)
    cinn_scalars_load(x->type, x->data, position + done, 1, (int)cinn_min(BLOCK, count - done), out + done);
  for (int64_t i = 0; x->type != type && i < count; i++) out[i] = cinn_scalar_cast(x->type, type, out[i]);
}

// Which of an operand's matrices the result's matrix number `place` takes.
static int64_t matrix_of(const cinn_argument *x, const cinn_argument *result, int64_t place) {
  int64_t own = 0, stride = 1;
  for (int axis = x->rank - 3; axis >= 0; place /= result->shape[axis--]) {
    if (x->shape[axis] != 1) own += place % result->shape[axis] * stride;
    stride *= x->shape[axis];
  }
  return own;
}

static void add_multiple(bool is_float, cinn_scalar *restrict sums, cinn_scalar factor, const cinn_scalar *restrict row,
                         int64_t count) {
  for (int64_t i = 0; is_float && i < count; i++) sums[i].real += factor.real * row[i].real;
  for (int64_t i = 0; !is_float && i < count; i++)
    sums[i].integer = (int64_t)((uint64_t)sums[i].integer + (uint64_t)factor.integer * (uint64_t)row[i].integer);
}

bool cinn_reference_matmul(const cinn_argument *a, const cinn_argument *b, const cinn_argument *result, void *data) {
  int rank = result->rank;
  int64_t rows = result->shape[rank - 2], columns = result->shape[rank - 1], depth = a->shape[rank - 1], count = 1;
  for (int axis = 0; axis < rank - 2; axis++) count *= result->shape[axis];
  if (!count || !rows || !columns) return true;
  cinn_scalar *sums = calloc((size_t)(columns + depth + depth * columns), sizeof *sums);
  if (!sums) return false;
  cinn_scalar *left = sums + columns, *right = left + depth;
  for (int64_t place = 0, loaded = -1; place < count; place++) {
    int64_t of_a = matrix_of(a, result, place), of_b = matrix_of(b, result, place);
    if (of_b != loaded) load_rounded(b, result->type, of_b * depth * columns, depth * columns, right);
    loaded = of_b;
    for (int64_t row = 0; row < rows; row++) {
      load_rounded(a, result->type, (of_a * rows + row) * depth, depth, left);
      memset(sums, 0, (size_t)columns * sizeof *sums);
      for (int64_t k = 0; k < depth; k++)
        add_multiple(cinn_is_float(result->type), sums, left[k], right + k * columns, columns);
      for (int64_t done = 0; done < columns; done += BLOCK)
        cinn_scalars_store(result->type, data, (place * rows + row) * columns + done, 1,
                           (int)cinn_min(BLOCK, columns - done), sums + done);
    }
  }
  free(sums);
  return true;
}
