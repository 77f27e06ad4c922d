// Kernels that nobody here wrote: CUB's block algorithms, with every check on.
#include "harness.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace sim {
namespace {

const char *const source = R"(
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

template <class T, int threads, cub::BlockReduceAlgorithm algorithm> __device__ void reduce(const T *in, T *out) {
  using Reduce = cub::BlockReduce<T, threads, algorithm>;
  __shared__ typename Reduce::TempStorage storage;
  T sum = Reduce(storage).Sum(in[blockIdx.x * threads + threadIdx.x]);
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}
KERNEL reduce_warps(const int *in, int *out) { reduce<int, 256, cub::BLOCK_REDUCE_WARP_REDUCTIONS>(in, out); }
KERNEL reduce_raking(const int *in, int *out) { reduce<int, 256, cub::BLOCK_REDUCE_RAKING>(in, out); }
KERNEL reduce_ragged(const double *in, double *out) { reduce<double, 100, cub::BLOCK_REDUCE_WARP_REDUCTIONS>(in, out); }

template <cub::BlockScanAlgorithm algorithm> __device__ void scan(long long *data) {
  using Scan = cub::BlockScan<long long, 128, algorithm>;
  __shared__ typename Scan::TempStorage storage;
  long long items[3];
  for (int i = 0; i < 3; i++) items[i] = data[threadIdx.x * 3 + i];
  Scan(storage).InclusiveSum(items, items);
  for (int i = 0; i < 3; i++) data[threadIdx.x * 3 + i] = items[i];
}
KERNEL scan_raking(long long *data) { scan<cub::BLOCK_SCAN_RAKING>(data); }
KERNEL scan_warps(long long *data) { scan<cub::BLOCK_SCAN_WARP_SCANS>(data); }

KERNEL sort_pairs(float *keys, int *places) {
  using Sort = cub::BlockRadixSort<float, 128, 4, int>;
  __shared__ Sort::TempStorage storage;
  float own_keys[4];
  int own_places[4];
  for (int i = 0; i < 4; i++) own_keys[i] = keys[own_places[i] = threadIdx.x * 4 + i];
  Sort(storage).Sort(own_keys, own_places);
  for (int i = 0; i < 4; i++) keys[threadIdx.x * 4 + i] = own_keys[i], places[threadIdx.x * 4 + i] = own_places[i];
})";

template <class T> std::vector<T> RandomWholeNumbers(size_t count, int64_t most) {
  std::mt19937_64 random(count);
  std::vector<T> values(count);
  for (T &value : values) value = T(std::uniform_int_distribution<int64_t>(-most, most)(random));
  return values;
}

struct Cub : testing::TestWithParam<int> {
  template <class T> void CheckReduce(const char *kernel, unsigned threads) {
    std::vector<T> values = RandomWholeNumbers<T>(3 * threads, 1000000), expected(3);
    for (size_t i = 0; i < values.size(); i++) expected[i / threads] += values[i];
    Buffer<T> in(values), out(3);
    module.Run(kernel, {3, threads}, in, out);
    EXPECT_EQ(out.Read(), expected) << kernel;
  }

  Context context{GetParam()};
  Module module{Compile(source, GetParam())};
};

TEST_P(Cub, BlockReduce) {
  CheckReduce<int>("reduce_warps", 256);
  CheckReduce<int>("reduce_raking", 256);
  CheckReduce<double>("reduce_ragged", 100);
}

TEST_P(Cub, BlockScan) {
  std::vector<int64_t> values = RandomWholeNumbers<int64_t>(384, int64_t(1) << 50), expected(384);
  std::partial_sum(values.begin(), values.end(), expected.begin());
  for (const char *kernel : {"scan_raking", "scan_warps"}) {
    Buffer<int64_t> data(values);
    module.Run(kernel, {1, 128}, data);
    EXPECT_EQ(data.Read(), expected) << kernel;
  }
}

TEST_P(Cub, BlockRadixSortIsStable) {
  std::vector<float> values = RandomWholeNumbers<float>(512, 200);
  std::vector<int> order(512);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return values[a] < values[b]; });
  Buffer<float> keys(values);
  Buffer<int> places(512);
  module.Run("sort_pairs", {1, 128}, keys, places);
  std::sort(values.begin(), values.end());
  EXPECT_EQ(keys.Read(), values);
  EXPECT_EQ(places.Read(), order);
}

INSTANTIATE_TEST_SUITE_P(Architectures, Cub, testing::Values(75, 90), testing::PrintToStringParamName());

} // namespace
} // namespace sim
