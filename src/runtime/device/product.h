// Matrix products by a GPU's library, which is opened when a plan first needs it.
//
// All functions are thread-safe.
#pragma once

#include "runtime/abi.h"
#include "runtime/device/device.h"

// What is the same in every call of one product.
typedef struct cinn_product_form {
  cinn_dtype dtype;
  bool tf32;
  bool widens; // the operands have 16 bits, and the result is f32
} cinn_product_form;

typedef struct cinn_matrix_library {
  void (*close)(struct cinn_matrix_library *library);
  cinn_status (*multiply)(struct cinn_matrix_library *library, const cinn_product_form *form,
                          const cinn_product_call *call, cinn_queue queue, cinn_error *error);
} cinn_matrix_library;

// False if $CINN_MATRIX_LIBRARY is "none". Other values of it name the file to open.
bool cinn_wants_matrix_library(void);
// NULL if that is so, or if the machine has none.
cinn_status cinn_matrix_library_of(cinn_device *device, cinn_matrix_library **library, cinn_error *error);
// The handle of the cuBLAS that suits a driver, or NULL. Version 0 stands for any driver.
cinn_status cinn_cublas_find(int driver_version, void **file, cinn_error *error);

// For the libraries' own files.

// The first of the NULL-ended patterns that opens, unless the environment chooses. It is never unloaded. A pattern
// with no slash is a plain name, for the loader to find.
cinn_status cinn_matrix_library_file(const char *const *patterns, void **file, cinn_error *error);
cinn_status cinn_cublas_open(cinn_device *device, cinn_matrix_library **library, cinn_error *error);

// One matrix of a call as BLAS describes it, in row-major terms.
typedef struct cinn_blas_matrix {
  uint64_t address;
  bool transposed;
  int64_t leading;
  int64_t batch_stride;
} cinn_blas_matrix;

typedef struct cinn_blas_call {
  int64_t rows, columns, depth;
  cinn_blas_matrix a, b, c; // c is not transposed
} cinn_blas_call;

cinn_blas_call cinn_blas_call_of(const cinn_product_call *call, int operand_bytes, int result_bytes);
