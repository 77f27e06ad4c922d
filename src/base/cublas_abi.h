// The part of cuBLAS that the runtime calls and the simulator stands in for.
//
// cuBLAS's header comes only with the whole library, which is too large to ask of every build. Where it is installed,
// the compiler checks all that is declared here against it.
#pragma once

#include <assert.h>
#include <cuda.h>
#include <library_types.h>
#include <stdint.h>

#define CINN_CUBLAS_CONSTANTS(X)                                                                                       \
  X(CUBLAS_STATUS_SUCCESS, 0)                                                                                          \
  X(CUBLAS_STATUS_NOT_INITIALIZED, 1)                                                                                  \
  X(CUBLAS_STATUS_ALLOC_FAILED, 3)                                                                                     \
  X(CUBLAS_STATUS_INVALID_VALUE, 7)                                                                                    \
  X(CUBLAS_STATUS_EXECUTION_FAILED, 13)                                                                                \
  X(CUBLAS_STATUS_NOT_SUPPORTED, 15)                                                                                   \
  X(CUBLAS_OP_N, 0)                                                                                                    \
  X(CUBLAS_OP_T, 1)                                                                                                    \
  X(CUBLAS_OP_C, 2)                                                                                                    \
  X(CUBLAS_DEFAULT_MATH, 0)                                                                                            \
  X(CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, 16)                                                              \
  X(CUBLAS_COMPUTE_32F, 68)                                                                                            \
  X(CUBLAS_COMPUTE_64F, 70)                                                                                            \
  X(CUBLAS_COMPUTE_32F_FAST_TF32, 77)                                                                                  \
  X(CUBLAS_GEMM_DEFAULT, -1)

#if __has_include(<cublas_v2.h>)
#include <cublas_v2.h>
#define X(name, value) static_assert((name) == (value), #name);
CINN_CUBLAS_CONSTANTS(X)
#undef X
#else
#define X(name, value) name = (value),
enum { CINN_CUBLAS_CONSTANTS(X) };
#undef X
typedef struct cublasContext *cublasHandle_t;
typedef int cublasStatus_t, cublasOperation_t, cublasMath_t, cublasComputeType_t, cublasGemmAlgo_t;
#endif

// NOLINTBEGIN(readability-redundant-declaration, readability-inconsistent-declaration-parameter-name)
cublasStatus_t cublasCreate_v2(cublasHandle_t *handle);
cublasStatus_t cublasDestroy_v2(cublasHandle_t handle);
cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, CUstream stream);
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode);
const char *cublasGetStatusName(cublasStatus_t status);
cublasStatus_t cublasGemmStridedBatchedEx_64(cublasHandle_t handle, cublasOperation_t a_form, cublasOperation_t b_form,
                                             int64_t m, int64_t n, int64_t k, const void *alpha, const void *a,
                                             cudaDataType a_type, int64_t lda, long long a_stride, const void *b,
                                             cudaDataType b_type, int64_t ldb, long long b_stride, const void *beta,
                                             void *c, cudaDataType c_type, int64_t ldc, long long c_stride,
                                             int64_t count, cublasComputeType_t compute, cublasGemmAlgo_t algorithm);
// NOLINTEND(readability-redundant-declaration, readability-inconsistent-declaration-parameter-name)
