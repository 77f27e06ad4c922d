// Stand-ins for cuBLAS. They check each call against cuBLAS's documented rules and the state of memory, and multiply on
// the host. A product counts as one launch that moves each of its elements once.
#pragma GCC visibility push(default)
#include "base/cublas_abi.h"
#pragma GCC visibility pop

#include "sim/driver/driver.h"
#include "sim/ptx/formats.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

// A stack of column-major matrices, as they are stored.
typedef struct stack {
  const char *name;
  uint64_t address;
  cudaDataType type;
  int64_t rows, columns, leading, stride;
  sim_allocation *allocation;
} stack;

typedef struct product {
  stack a, b, c;
  cublasOperation_t a_form, b_form;
  int64_t m, n, k, count;
  cublasComputeType_t compute;
  cublasGemmAlgo_t algorithm;
  double alpha, beta; // by value, as a capture keeps them
} product;

typedef struct blas_handle {
  struct blas_handle *next;
  CUstream stream;
} blas_handle;

static blas_handle *handles;

static blas_handle **find_handle(cublasHandle_t handle) {
  blas_handle **place = &handles;
  while (*place && (void *)*place != (void *)handle) place = &(*place)->next;
  return *place ? place : NULL;
}

static cublasStatus_t status_of(CUresult result) {
  switch (result) {
  case CUDA_SUCCESS: return CUBLAS_STATUS_SUCCESS;
  case CUDA_ERROR_INVALID_VALUE: return CUBLAS_STATUS_INVALID_VALUE;
  case CUDA_ERROR_NOT_SUPPORTED: return CUBLAS_STATUS_NOT_SUPPORTED;
  case CUDA_ERROR_OUT_OF_MEMORY: return CUBLAS_STATUS_ALLOC_FAILED;
  case CUDA_ERROR_NOT_INITIALIZED:
  case CUDA_ERROR_INVALID_CONTEXT: return CUBLAS_STATUS_NOT_INITIALIZED;
  default: return CUBLAS_STATUS_EXECUTION_FAILED;
  }
}

// cuBLAS works through the driver, so each stand-in takes the injected failures of the driver call that it would make.
#define BLAS_CALL(name, need, work)                                                                                    \
  do {                                                                                                                 \
    CUresult refusal_ = sim_enter(SIM_##name, need);                                                                   \
    return status_of(sim_leave(refusal_ ? refusal_ : (work)));                                                         \
  } while (0)

#define REFUSE(...) sim_explain(CUDA_ERROR_INVALID_VALUE, "cublasGemmStridedBatchedEx: " __VA_ARGS__)

static int bytes_of(cudaDataType type) { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }

static CUresult check_types(const product *call) {
  cudaDataType type = call->a.type;
  bool fits = call->compute == CUBLAS_COMPUTE_64F ? type == CUDA_R_64F
              : call->compute == CUBLAS_COMPUTE_32F
                  ? type == CUDA_R_32F || type == CUDA_R_16F || type == CUDA_R_16BF
                  : call->compute == CUBLAS_COMPUTE_32F_FAST_TF32 && type == CUDA_R_32F;
  bool widens = call->compute == CUBLAS_COMPUTE_32F && call->c.type == CUDA_R_32F;
  if (fits && call->b.type == type && (call->c.type == type || widens) && call->algorithm == CUBLAS_GEMM_DEFAULT)
    return CUDA_SUCCESS;
  return sim_explain(CUDA_ERROR_NOT_SUPPORTED,
                     "cublasGemmStridedBatchedEx: types %d, %d and %d with compute type %d and algorithm %d", type,
                     call->b.type, call->c.type, call->compute, call->algorithm);
}

static CUresult check_arguments(const product *call) {
  if ((unsigned)call->a_form > CUBLAS_OP_C || (unsigned)call->b_form > CUBLAS_OP_C) return REFUSE("a bad operation");
  if (call->m < 0 || call->n < 0 || call->k < 0 || call->count < 0) return REFUSE("a size is negative");
  const stack *const stacks[] = {&call->a, &call->b, &call->c};
  for (int i = 0; i < 3; i++)
    if (stacks[i]->leading < 1 || stacks[i]->leading < stacks[i]->rows)
      return REFUSE("the leading dimension of %s is %" PRId64 ", for %" PRId64 " rows", stacks[i]->name,
                    stacks[i]->leading, stacks[i]->rows);
  return check_types(call);
}

static uint64_t column_address(const stack *x, int64_t matrix, int64_t column) {
  return x->address + (uint64_t)(matrix * x->stride + column * x->leading) * (uint64_t)bytes_of(x->type);
}

static CUresult fault(CUresult result, const stack *x, uint64_t address, const char *cause) {
  char place[256];
  sim_describe(&sim_state.memory, address, place, sizeof place);
  sim_explain(result, "cublasGemmStridedBatchedEx: %s %s, at %s", x->name, cause, place);
  return sim_state.sticky = result;
}

// Checks and counts one pass over a stack. A matrix that is repeated is passed over once.
static CUresult touch(stack *x, int64_t count, bool reads) {
  uint64_t size = (uint64_t)(x->rows * bytes_of(x->type));
  if (!size || !x->columns) return CUDA_SUCCESS;
  if (x->address % (uint64_t)bytes_of(x->type))
    return fault(CUDA_ERROR_MISALIGNED_ADDRESS, x, x->address, "is misaligned");
  x->allocation = sim_find(&sim_state.memory, x->address, size);
  for (int64_t matrix = 0; matrix < (x->stride ? count : 1); matrix++)
    for (int64_t column = 0; column < x->columns; column++) {
      uint64_t address = column_address(x, matrix, column);
      if (!x->allocation || sim_find(&sim_state.memory, address, size) != x->allocation)
        return fault(CUDA_ERROR_ILLEGAL_ADDRESS, x, address, "goes out of bounds");
      uint64_t unwritten = reads ? sim_first_unwritten(x->allocation, address, size) : 0;
      if (unwritten) return fault(CUDA_ERROR_ILLEGAL_ADDRESS, x, unwritten, "has bytes that were never written");
      sim_count_stream(&sim_state.memory, x->allocation, address, size, !reads);
    }
  return CUDA_SUCCESS;
}

// `marks` has a byte for each 2 of C's allocation. Returns the address of a marked place in the stack, or 0.
static uint64_t find_marked(const stack *x, int64_t count, unsigned char *marks, bool mark) {
  size_t size = (size_t)(x->rows * bytes_of(x->type) / 2);
  for (int64_t matrix = 0; matrix < count; matrix++)
    for (int64_t column = 0; column < x->columns; column++) {
      unsigned char *first = marks + (column_address(x, matrix, column) - x->allocation->address) / 2;
      if (memchr(first, 1, size)) return column_address(x, matrix, column);
      if (mark) memset(first, 1, size);
    }
  return 0;
}

static CUresult check_overlap(const product *call) {
  if (!call->c.allocation) return CUDA_ERROR_ILLEGAL_ADDRESS;
  unsigned char *marks = calloc(call->c.allocation->size / 2 + 1, 1);
  if (!marks) return CUDA_ERROR_OUT_OF_MEMORY;
  const stack *const stacks[] = {&call->c, &call->a, &call->b};
  CUresult result = CUDA_SUCCESS;
  for (int i = 0; i < 3 && !result; i++) {
    uint64_t shared = stacks[i]->allocation == call->c.allocation ? find_marked(stacks[i], call->count, marks, !i) : 0;
    if (shared) result = fault(CUDA_ERROR_ILLEGAL_ADDRESS, stacks[i], shared, "overlaps a matrix of C");
  }
  free(marks);
  return result;
}

static void *element(const stack *x, int64_t matrix, int64_t row, int64_t column) {
  return x->allocation->bytes + (column_address(x, matrix, column) - x->allocation->address) + row * bytes_of(x->type);
}

static double load(const stack *x, const void *from, bool tf32) {
  if (x->type == CUDA_R_64F) return *(const double *)from;
  if (x->type != CUDA_R_32F) return sim_widen(*(const uint16_t *)from, x->type == CUDA_R_16F ? SIM_F16 : SIM_BF16);
  float value = *(const float *)from;
  return tf32 ? sim_widen(sim_narrow(value, SIM_TF32, SIM_NEAREST, false), SIM_TF32) : value;
}

static void store(const stack *x, void *to, double value) {
  if (x->type == CUDA_R_64F)
    *(double *)to = value;
  else if (x->type == CUDA_R_32F)
    *(float *)to = (float)value;
  else
    *(uint16_t *)to =
        (uint16_t)sim_narrow((float)value, x->type == CUDA_R_16F ? SIM_F16 : SIM_BF16, SIM_NEAREST, false);
}

static double load_operand(const product *call, const stack *x, bool transposed, int64_t matrix, int64_t row,
                           int64_t column) {
  return load(x, element(x, matrix, transposed ? column : row, transposed ? row : column),
              call->compute == CUBLAS_COMPUTE_32F_FAST_TF32);
}

static double scalar(const product *call, const void *value) {
  return call->compute == CUBLAS_COMPUTE_64F ? *(const double *)value : *(const float *)value;
}

static void multiply_one(const product *call, int64_t matrix, double *restrict left, double *restrict sums) {
  int64_t m = call->m;
  double alpha = call->alpha, beta = call->beta;
  for (int64_t k = 0; k < call->k; k++)
    for (int64_t i = 0; i < m; i++) left[k * m + i] = load_operand(call, &call->a, call->a_form, matrix, i, k);
  for (int64_t column = 0; column < call->n; column++) {
    memset(sums, 0, (size_t)m * sizeof *sums);
    for (int64_t k = 0; k < call->k; k++) {
      double factor = load_operand(call, &call->b, call->b_form, matrix, k, column);
      for (int64_t i = 0; i < m; i++) sums[i] += left[k * m + i] * factor;
    }
    for (int64_t i = 0; i < m; i++) {
      void *place = element(&call->c, matrix, i, column);
      store(&call->c, place, alpha * sums[i] + (beta != 0 ? beta * load(&call->c, place, false) : 0));
    }
    sim_mark_written(call->c.allocation, column_address(&call->c, matrix, column),
                     (uint64_t)(m * bytes_of(call->c.type)));
  }
}

static CUresult run(product *call) {
  CUresult result = touch(&call->a, call->count, true);
  if (!result) result = touch(&call->b, call->count, true);
  if (!result && call->beta != 0) result = touch(&call->c, call->count, true);
  if (!result) result = touch(&call->c, call->count, false);
  if (!result) result = check_overlap(call);
  if (result) return result;
  double *sums = calloc((size_t)(call->m * (call->k + 1)), sizeof *sums);
  if (!sums) return CUDA_ERROR_OUT_OF_MEMORY;
  for (int64_t matrix = 0; matrix < call->count; matrix++) multiply_one(call, matrix, sums + call->m, sums);
  free(sums);
  return CUDA_SUCCESS;
}

static CUresult launch(void *call) {
  sim_state.last_launch = (cinnsim_launch){"cublasGemmStridedBatchedEx", {1, 1, 1}, {1, 1, 1}, 0};
  sim_state.totals.launches++;
  CUresult result = run(call);
  return sim_state.sticky ? CUDA_SUCCESS : result; // as on hardware, the next call reports a fault
}

static CUresult submit(cublasHandle_t handle, product *call, const void *alpha, const void *beta) {
  blas_handle **own = find_handle(handle);
  if (!own) return CUDA_ERROR_NOT_INITIALIZED;
  if (sim_check_stream((*own)->stream)) return CUDA_ERROR_INVALID_HANDLE;
  if (!alpha || !beta) return REFUSE("alpha or beta is NULL");
  CUresult result = check_arguments(call);
  if (result || !call->m || !call->n || !call->count) return result;
  call->alpha = scalar(call, alpha);
  call->beta = scalar(call, beta);
  return sim_submit((*own)->stream, launch, call, sizeof *call);
}

cublasStatus_t cublasGemmStridedBatchedEx_64(cublasHandle_t handle, cublasOperation_t a_form, cublasOperation_t b_form,
                                             int64_t m, int64_t n, int64_t k, const void *alpha, const void *a,
                                             cudaDataType a_type, int64_t lda, long long a_stride, const void *b,
                                             cudaDataType b_type, int64_t ldb, long long b_stride, const void *beta,
                                             void *c, cudaDataType c_type, int64_t ldc, long long c_stride,
                                             int64_t count, cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  if (sim_state.idle) return CUBLAS_STATUS_SUCCESS;
  product call = {{"A", (uintptr_t)a, a_type, a_form ? k : m, a_form ? m : k, lda, a_stride, NULL},
                  {"B", (uintptr_t)b, b_type, b_form ? n : k, b_form ? k : n, ldb, b_stride, NULL},
                  {"C", (uintptr_t)c, c_type, m, n, ldc, c_stride, NULL},
                  a_form,
                  b_form,
                  m,
                  n,
                  k,
                  count,
                  compute,
                  .algorithm = algorithm};
  BLAS_CALL(cuLaunchKernel, SIM_NEEDS_NO_FAULT, submit(handle, &call, alpha, beta));
}

static CUresult create(cublasHandle_t *handle) {
  CUresult refusal = sim_check_unsafe("start cuBLAS");
  if (refusal) return refusal;
  blas_handle *made = handle ? calloc(1, sizeof *made) : NULL;
  if (!made) return handle ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;
  made->next = handles;
  *handle = (cublasHandle_t)(handles = made);
  return CUDA_SUCCESS;
}

static CUresult destroy(cublasHandle_t handle) {
  blas_handle **place = find_handle(handle), *found = place ? *place : NULL;
  if (!found) return CUDA_ERROR_NOT_INITIALIZED;
  CUresult refusal = sim_check_unsafe("stop cuBLAS");
  if (refusal) return refusal;
  *place = found->next;
  free(found);
  return CUDA_SUCCESS;
}

static CUresult set_stream(cublasHandle_t handle, CUstream stream) {
  blas_handle **place = find_handle(handle);
  if (place) (*place)->stream = stream;
  return place ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

static CUresult set_mode(cublasHandle_t handle, cublasMath_t mode) {
  if (!find_handle(handle)) return CUDA_ERROR_NOT_INITIALIZED;
  return (int)mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

cublasStatus_t cublasCreate_v2(cublasHandle_t *handle) { BLAS_CALL(cuMemAlloc, SIM_NEEDS_NO_FAULT, create(handle)); }
cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) { BLAS_CALL(cuMemFree, SIM_NEEDS_CONTEXT, destroy(handle)); }

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, CUstream stream) {
  BLAS_CALL(cuCtxGetDevice, SIM_NEEDS_CONTEXT, set_stream(handle, stream));
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  BLAS_CALL(cuCtxGetDevice, SIM_NEEDS_CONTEXT, set_mode(handle, mode));
}

const char *cublasGetStatusName(cublasStatus_t status) {
#define X(name, value)                                                                                                 \
  if ((int)status == (value)) return #name; // the statuses come first
  CINN_CUBLAS_CONSTANTS(X)
#undef X
  return "CUBLAS_STATUS_INTERNAL_ERROR";
}
