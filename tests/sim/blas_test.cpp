// The stand-ins for cuBLAS: one right product, and a call that breaks each rule.
#include "harness.h"

#if __has_include(<cublas_v2.h>)
#include <cublas_v2.h> // its C++ parts cannot be first seen inside extern "C"
#endif
extern "C" {
#include "base/cublas_abi.h"
}

#include <gtest/gtest.h>

namespace {

// Two products of one 2 x 3 matrix by the transposes of two others, all column-major.
struct Blas : testing::Test {
  Blas() { EXPECT_EQ(cublasCreate_v2(&handle), CUBLAS_STATUS_SUCCESS); }
  ~Blas() override {
    cinnsim_clear_fault();
    cublasDestroy_v2(handle);
  }

  cublasStatus_t Multiply() const {
    const float one = 1;
    return cublasGemmStridedBatchedEx_64(handle, CUBLAS_OP_N, CUBLAS_OP_T, 2, 2, depth, &one, (void *)from, CUDA_R_32F,
                                         a_leading, 0, (void *)b.address, b_type, 2, 6, &beta, (void *)to, CUDA_R_32F,
                                         2, c_stride, count, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  }

  void ExpectFault(const std::string &words) const {
    EXPECT_EQ(Multiply(), CUBLAS_STATUS_SUCCESS);
    EXPECT_NE(cuCtxSynchronize(), CUDA_SUCCESS);
    EXPECT_NE(sim::Fault().find(words), std::string::npos) << sim::Fault();
    cinnsim_clear_fault();
  }

  sim::Context context;
  sim::Buffer<float> a{std::vector<float>{1, 4, 2, 5, 3, 6}};
  sim::Buffer<float> b{std::vector<float>{1, 0, 0, 1, 0, 1, 2, 0, 2, 0, 2, -1}};
  sim::Buffer<float> c{size_t{8}};
  cublasHandle_t handle = nullptr;
  CUdeviceptr from = a.address, to = c.address;
  int64_t depth = 3, a_leading = 2, c_stride = 4, count = 2;
  cudaDataType b_type = CUDA_R_32F;
  float beta = 0;
};

TEST_F(Blas, Multiplies) {
  uint64_t launches = sim::Totals().launches;
  ASSERT_EQ(Multiply(), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(c.Read(), (std::vector<float>{1, 4, 5, 11, 12, 30, -3, -6}));
  EXPECT_EQ(sim::Totals().launches, launches + 1);
}

TEST_F(Blas, RefusesBadArguments) {
  a_leading = 1;
  EXPECT_EQ(Multiply(), CUBLAS_STATUS_INVALID_VALUE);
  a_leading = 2;
  depth = -1;
  EXPECT_EQ(Multiply(), CUBLAS_STATUS_INVALID_VALUE);
  depth = 3;
  b_type = CUDA_R_16F;
  EXPECT_EQ(Multiply(), CUBLAS_STATUS_NOT_SUPPORTED);
  EXPECT_EQ(cublasSetStream_v2(nullptr, nullptr), CUBLAS_STATUS_NOT_INITIALIZED);
}

TEST_F(Blas, FaultsOnBadMemory) {
  count = 3;
  ExpectFault("B goes out of bounds");
  count = 2;
  c_stride = 3;
  ExpectFault("C overlaps");
  c_stride = 4;
  beta = 1;
  ExpectFault("never written");
  beta = 0;
  to = b.address;
  ExpectFault("B overlaps");
  from += 2;
  ExpectFault("A is misaligned");
}

} // namespace
