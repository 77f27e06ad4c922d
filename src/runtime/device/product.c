#include "runtime/device/product.h"

#include "base/fork_gate.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

static const char *chosen_file(void) {
  const char *chosen = secure_getenv("CINN_MATRIX_LIBRARY");
  return chosen && *chosen ? chosen : NULL;
}

bool cinn_wants_matrix_library(void) {
  const char *chosen = chosen_file();
  return !chosen || strcmp(chosen, "none") != 0;
}

cinn_status cinn_matrix_library_of(cinn_device *device, cinn_matrix_library **library, cinn_error *error) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  cinn_lock(&lock);
  cinn_matrix_library *found = device->matrix_library;
  cinn_status status = CINN_OK;
  if (!found && device->backend->open_matrix_library && cinn_wants_matrix_library()) {
    void *file; // a bad name is refused even where the device has no use for it
    status = cinn_matrix_library_file((const char *[]){NULL}, &file, error);
    if (status == CINN_OK) status = device->backend->open_matrix_library(device, &found, error);
    if (found) device->matrix_library = found;
  }
  cinn_unlock(&lock);
  *library = found;
  return status;
}

static void *open_file(const char *path) { return dlopen(path, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE); }

cinn_status cinn_matrix_library_file(const char *const *patterns, void **file, cinn_error *error) {
  const char *chosen = chosen_file();
  *file = NULL;
  if (!cinn_wants_matrix_library())
    return cinn_fail(error, CINN_UNSUPPORTED, CINN_NOWHERE, "CINN_MATRIX_LIBRARY is 'none'");
  if (chosen) *file = open_file(chosen);
  if (chosen && !*file)
    return cinn_fail(error, CINN_DEVICE_ERROR, CINN_NOWHERE, "cannot open CINN_MATRIX_LIBRARY: %s", dlerror());
  for (; *patterns && !*file; patterns++) {
    glob_t found = {0};
    if (!strchr(*patterns, '/'))
      *file = open_file(*patterns);
    else if (glob(*patterns, GLOB_BRACE, NULL, &found) == 0)
      for (size_t i = found.gl_pathc; i-- > 0 && !*file;) *file = open_file(found.gl_pathv[i]);
    globfree(&found);
  }
  return CINN_OK;
}

// With one row or column a stride says nothing, and may be less than BLAS demands.
static cinn_blas_matrix matrix_of(uint64_t address, const cinn_matrix_strides *strides, int64_t rows, int64_t columns,
                                  int element_bytes) {
  bool transposed = strides->column_stride != 1;
  int64_t leading = transposed ? strides->column_stride : strides->row_stride, least = transposed ? rows : columns;
  if (leading < least) leading = least;
  return (cinn_blas_matrix){address + (uint64_t)(strides->offset * element_bytes), transposed,
                            leading < 1 ? 1 : leading, strides->batch_stride};
}

cinn_blas_call cinn_blas_call_of(const cinn_product_call *call, int operand_bytes, int result_bytes) {
  cinn_blas_call blas = {call->rows,
                         call->columns,
                         call->depth,
                         matrix_of(call->a, &call->a_strides, call->rows, call->depth, operand_bytes),
                         matrix_of(call->b, &call->b_strides, call->depth, call->columns, operand_bytes),
                         matrix_of(call->c, &call->c_strides, call->rows, call->columns, result_bytes)};
  if (!blas.c.transposed) return blas;
  // The transpose of a product is the product of the transposes, in the other order.
  blas = (cinn_blas_call){blas.columns, blas.rows, blas.depth, blas.b, blas.a, blas.c};
  blas.a.transposed = !blas.a.transposed;
  blas.b.transposed = !blas.b.transposed;
  blas.c.transposed = false;
  return blas;
}
