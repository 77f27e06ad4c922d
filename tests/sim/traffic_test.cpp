// The counts, each against a figure worked out from the access pattern.
#include "harness.h"

#include <gtest/gtest.h>

#include <array>

namespace sim {
namespace {

const char *const source = R"(
KERNEL wide(const float4 *in, float4 *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[i];
}
KERNEL gather(const float *in, float *out, int start, int stride, int wrap) {
  out[threadIdx.x] = in[start + threadIdx.x * stride % wrap];
}
KERNEL count(int *total) { atomicAdd(total + threadIdx.x % 2, threadIdx.x); }
template <class T> __device__ void store_strided(int stride) {
  extern __shared__ float4 memory[];
  ((T *)memory)[threadIdx.x * stride] = T();
}
KERNEL banks(int stride) { store_strided<float>(stride); }
KERNEL wide_banks(int stride) { store_strided<float4>(stride); })";

using Counts = std::array<uint64_t, 3>; // bytes, accesses, sectors

Counts Listed(cinnsim_counts counts) { return {counts.bytes, counts.accesses, counts.sectors}; }

cinnsim_traffic Of(const char *name) {
  cinnsim_traffic traffic;
  Require(CUresult(name ? cinnsim_get_traffic(name, &traffic) : cinnsim_get_unnamed_traffic(&traffic)));
  return traffic;
}

struct Traffic : testing::Test {
  Context context;
  Module module{Compile(source)};
  Buffer<float> in{std::vector<float>(1024), "in"}, out{1024, "out"};
};

TEST_F(Traffic, WideCoalescedCopy) {
  module.Run("wide", {4, 64}, in, out);
  EXPECT_EQ(Listed(Of("in").loads), (Counts{4096, 256, 128}));
  EXPECT_EQ(Listed(Of("in").stores), Counts{});
  EXPECT_EQ(Listed(Of("out").stores), (Counts{4096, 256, 128}));
  EXPECT_EQ(Listed(Of("out").total), (Counts{4096, 256, 128}));
  EXPECT_EQ(Listed(Of(nullptr).total), Counts{});
}

TEST_F(Traffic, SectorsOfOneWarp) {
  const struct {
    unsigned threads;
    int start, stride, wrap;
    uint64_t sectors;
  } cases[] = {{32, 0, 1, 1024, 4}, {32, 1, 1, 1024, 5}, {32, 0, 8, 1024, 32}, {32, 0, 0, 1024, 1},
               {32, 0, 8, 24, 3},   {32, 0, 31, 32, 4},  {9, 0, 1, 1024, 2},   {64, 0, 0, 1024, 2}};
  for (auto [threads, start, stride, wrap, sectors] : cases) {
    cinnsim_reset_counts();
    module.Run("gather", {1, threads}, in, out, start, stride, wrap);
    EXPECT_EQ(Listed(Of("in").loads), (Counts{4 * threads, threads, sectors})) << start << " " << stride << " " << wrap;
  }
}

TEST_F(Traffic, PartsOfAnAllocationAndTheRest) {
  {
    Buffer<float> pool(32);
    ASSERT_EQ(cinnsim_name_range("replaced", pool.address, 64), 0);
    ASSERT_EQ(cinnsim_name_range("middle", pool.address + 32, 64), 0);
    EXPECT_EQ(cinnsim_name_range("too long", pool.address, 129), CUDA_ERROR_INVALID_VALUE);
    module.Run("gather", {1, 32}, in, pool, 0, 1, 32);
  }
  EXPECT_EQ(Listed(Of("middle").stores), (Counts{64, 16, 2}));
  EXPECT_EQ(Listed(Of("replaced").total), Counts{});
  EXPECT_EQ(Listed(Of(nullptr).stores), (Counts{64, 16, 2}));
  cinnsim_traffic traffic;
  EXPECT_EQ(cinnsim_get_traffic("too long", &traffic), CUDA_ERROR_NOT_FOUND);
  ASSERT_EQ(cinnsim_name_range("empty", 0, 0), 0);
  EXPECT_EQ(Listed(Of("empty").total), Counts{});
}

TEST_F(Traffic, AtomicsCopiesAndFills) {
  module.Run("count", {1, 32}, in);
  EXPECT_EQ(Listed(Of("in").total), (Counts{256, 64, 2}));
  cinnsim_reset_counts();
  Require(cuMemcpyDtoD(out.address, in.address, 100));
  Require(cuMemsetD8(out.address + 128, 0, 64));
  EXPECT_EQ(Listed(Of("in").total), (Counts{100, 7, 4}));
  EXPECT_EQ(Listed(Of("out").stores), (Counts{164, 11, 6}));
  EXPECT_EQ(Totals().device_copies, 2u);
  EXPECT_EQ(Totals().launches, 0u);
}

TEST_F(Traffic, BankConflicts) {
  const struct {
    const char *kernel;
    int stride;
    uint64_t conflicts;
  } cases[] = {{"banks", 1, 0},  {"banks", 0, 0},      {"banks", 2, 1},      {"banks", 32, 31},
               {"banks", 33, 0}, {"wide_banks", 1, 0}, {"wide_banks", 2, 4}, {"wide_banks", 8, 28}};
  for (auto [kernel, stride, conflicts] : cases) {
    cinnsim_reset_counts();
    module.Run(kernel, {1, 32, 8192}, stride);
    EXPECT_EQ(Totals().bank_conflicts, conflicts) << kernel << " " << stride;
  }
}

TEST_F(Traffic, InstructionsAndTheLastLaunch) {
  Module counted(R"(.version 8.0 .target sm_90 .address_size 64
    .entry counted() {
      .reg .b32 r; .reg .pred p;
      mov.u32 r, %tid.x; setp.ge.u32 p, r, 10; @p bra done;
      div.u32 r, r, r;
      done: ret;
    })");
  counted.Run("counted", {{2, 3}, 40, 16});
  EXPECT_EQ(Totals().launches, 1u);
  EXPECT_EQ(Totals().thread_instructions, 6u * (40 * 4 + 10));
  EXPECT_EQ(Totals().weighted_instructions, 6u * (40 * 4 + 10 * 20));
  cinnsim_launch launch;
  ASSERT_EQ(cinnsim_get_last_launch(&launch), 0);
  EXPECT_STREQ(launch.kernel, "counted");
  EXPECT_EQ((Counts{launch.grid[1], launch.block[0], launch.shared_bytes}), (Counts{3, 40, 16}));
}

} // namespace
} // namespace sim
