// Products on a GPU. The device's context is current in all of these.
#include "base/cublas_abi.h"
#include "runtime/device/product.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define ENTRY_POINTS(X)                                                                                                \
  X(create, cublasCreate_v2)                                                                                           \
  X(destroy, cublasDestroy_v2)                                                                                         \
  X(set_stream, cublasSetStream_v2)                                                                                    \
  X(set_mode, cublasSetMathMode)                                                                                       \
  X(status_name, cublasGetStatusName)                                                                                  \
  X(gemm, cublasGemmStridedBatchedEx_64)

typedef struct cublas {
  cinn_matrix_library base;
#define X(field, name) __typeof__(name) *field; // NOLINT(bugprone-macro-parentheses)
  ENTRY_POINTS(X)
#undef X
  pthread_mutex_t lock; // keeps a stream and its product together
  cublasHandle_t handle;
} cublas;

static cinn_status check(const cublas *self, cublasStatus_t status, const char *action, cinn_error *error) {
  if (status == CUBLAS_STATUS_SUCCESS) return CINN_OK;
  return cinn_fail(error, status == CUBLAS_STATUS_ALLOC_FAILED ? CINN_OUT_OF_MEMORY : CINN_DEVICE_ERROR, CINN_NOWHERE,
                   "cannot %s: %s", action, self->status_name(status));
}

static void close_library(cinn_matrix_library *library) {
  cublas *self = (cublas *)library;
  if (self->handle) self->destroy(self->handle);
  free(self);
}

static cublasOperation_t operation_of(const cinn_blas_matrix *x) { return x->transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }

static cinn_status multiply(cinn_matrix_library *library, const cinn_product_form *form, const cinn_product_call *call,
                            cinn_queue queue, cinn_error *error) {
  static const float single_factors[] = {1, 0};
  static const double double_factors[] = {1, 0};
  cublas *self = (cublas *)library;
  int bits = form->dtype.bits;
  cudaDataType type = bits == 64                              ? CUDA_R_64F
                      : bits == 32                            ? CUDA_R_32F
                      : form->dtype.code == CINN_DTYPE_BFLOAT ? CUDA_R_16BF
                                                              : CUDA_R_16F;
  cublasComputeType_t compute = bits == 64                 ? CUBLAS_COMPUTE_64F
                                : bits == 32 && form->tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                           : CUBLAS_COMPUTE_32F;
  const char *one = bits == 64 ? (const char *)double_factors : (const char *)single_factors;
  cinn_blas_call x = cinn_blas_call_of(call, bits / 8, bits / 8 << form->widens);
  pthread_mutex_lock(&self->lock);
  cublasStatus_t status = self->set_stream(self->handle, queue.stream);
  // cuBLAS is column-major, so it sees each matrix transposed and takes them in the other order.
  if (status == CUBLAS_STATUS_SUCCESS)
    status = self->gemm(self->handle, operation_of(&x.b), operation_of(&x.a), x.columns, x.rows, x.depth, one,
                        (const void *)(uintptr_t)x.b.address, type, x.b.leading, x.b.batch_stride,
                        (const void *)(uintptr_t)x.a.address, type, x.a.leading, x.a.batch_stride,
                        one + (bits == 64 ? sizeof(double) : sizeof(float)), (void *)(uintptr_t)x.c.address,
                        form->widens ? CUDA_R_32F : type, x.c.leading, x.c.batch_stride, call->count, compute,
                        CUBLAS_GEMM_DEFAULT);
  pthread_mutex_unlock(&self->lock);
  return check(self, status, "multiply matrices with cuBLAS", error);
}

static cinn_status start(cublas *self, void *file, cinn_error *error) {
#define X(field, name)                                                                                                 \
  self->field = (__typeof__(self->field))dlsym(file, #name);                                                           \
  if (!self->field) return cinn_fail(error, CINN_DEVICE_ERROR, CINN_NOWHERE, "this cuBLAS lacks %s", #name);
  ENTRY_POINTS(X)
#undef X
  cublasHandle_t handle = NULL;
  CINN_TRY(check(self, self->create(&handle), "start cuBLAS", error));
  self->handle = handle;
  return check(self, self->set_mode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION), "start cuBLAS", error);
}

// CUDA's major versions do not run on older drivers.
cinn_status cinn_cublas_find(int driver_version, void **file, cinn_error *error) {
  static const char *const roots[][2] = {{"CUDA_HOME", "/{lib,lib64}/"},
                                         {"CUDA_PATH", "/{lib,lib64}/"},
                                         {"VIRTUAL_ENV", "/lib/python3*/site-packages/nvidia/{cu[0-9]*,cublas}/lib/"},
                                         {"CONDA_PREFIX", "/lib{,/python3*/site-packages/nvidia/*/lib}/"},
                                         {NULL, "{/opt,/usr/local}/cuda/lib64/"}};
  enum { ROOT_COUNT = sizeof roots / sizeof *roots, LONGEST = 1024 };
  char texts[ROOT_COUNT][LONGEST];
  bool runs_13 = !driver_version || driver_version >= 13000;
  const char *patterns[ROOT_COUNT + 3] = {0};
  int count = 0;
  if (runs_13) patterns[count++] = "libcublas.so.13";
  patterns[count++] = "libcublas.so.12";
  for (int i = 0; i < ROOT_COUNT; i++) {
    const char *root = roots[i][0] ? secure_getenv(roots[i][0]) : "";
    if (!root || (roots[i][0] && !*root)) continue;
    snprintf(texts[i], LONGEST, "%s%slibcublas.so.%s", root, roots[i][1], runs_13 ? "{12,13}" : "12");
    patterns[count++] = texts[i];
  }
  return cinn_matrix_library_file(patterns, file, error);
}

cinn_status cinn_cublas_open(cinn_device *device, cinn_matrix_library **library, cinn_error *error) {
  void *file = device->info.driver_handle; // a driver that is not NVIDIA's brings its own
  if (!dlsym(file, "cublasCreate_v2")) CINN_TRY(cinn_cublas_find(device->info.driver_version, &file, error));
  if (!file) return CINN_OK;
  cublas *self = malloc(sizeof *self);
  if (!self) return cinn_out_of_memory(error);
  *self = (cublas){.base = {.close = close_library, .multiply = multiply}, .lock = PTHREAD_MUTEX_INITIALIZER};
  cinn_status status = start(self, file, error);
  if (status == CINN_OK)
    *library = &self->base;
  else
    close_library(&self->base);
  return status;
}
