// Single instructions against the PTX manual's definitions, and control flow against the same code run on the host.
#include "harness.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace sim {
namespace {

struct Instructions : testing::Test {
  Context context;
};

// The result is whichever of r, h, d and p the code sets.
TEST_F(Instructions, EdgeCases) {
  const std::pair<const char *, uint64_t> cases[] = {
      {"prmt.b32 r, 0x33221180, 0x77665544, 0x8740", 0xff774480},
      {"shf.l.wrap.b32 r, 0x80000001, 3, 33", 7},
      {"shf.r.clamp.b32 r, 1, 2, 40", 2},
      {"lop3.b32 r, 0xf0, 0xcc, 0xaa, 0x1e", 0x1e},
      {"bfe.s32 r, 0xa0, 4, 4", 0xfffffffa},
      {"bfe.u32 r, 0x80000000, 28, 9", 8},
      {"bfe.s64 d, -1, 70, 0", 0},
      {"bfi.b32 r, 0xff, 0x1000, 4, 4", 0x10f0},
      {"bfind.u32 r, 0", 0xffffffff},
      {"bfind.s32 r, -9", 3},
      {"bfind.shiftamt.u64 r, 2", 62},
      {"bmsk.clamp.b32 r, 28, 40", 0xf0000000},
      {"szext.wrap.s32 r, 0x1f, 5", 0xffffffff},
      {"brev.b64 d, 3", 0xc000000000000000},
      {"clz.b32 r, 0", 32},
      {"popc.b64 r, -1", 64},
      {"shl.b32 r, 1, 32", 0},
      {"shr.s32 r, -5, 99", 0xffffffff},
      {"shr.s16 h, 0x8000, 3", 0xf000},
      {"mul.hi.u64 d, -1, -1", 0xfffffffffffffffe},
      {"mul.hi.s16 h, -2, 3", 0xffff},
      {"mul.wide.s16 r, -2, 3", 0xfffffffa},
      {"mad.wide.s32 d, -2, 3, 1", uint64_t(-5)},
      {"mul24.lo.s32 r, 0xffffff, 2", 0xfffffffe},
      {"add.sat.s32 r, 0x7fffffff, 5", 0x7fffffff},
      {"add.cc.u32 r, -1, 1; addc.cc.u32 r, -1, 0; addc.u32 r, 5, 0", 6},
      {"sub.cc.u64 d, 0, 1; subc.u64 d, 5, 0", 4},
      {"div.s32 r, 0x80000000, -1", 0x80000000},
      {"div.u32 r, 7, 0", 0xffffffff},
      {"rem.s64 d, -7, 2", uint64_t(-1)},
      {"sad.s32 r, -3, 4, 1", 8},
      {"dp4a.s32.u32 r, 0xff000002, 0xff000003, 300", 51},
      {"dp2a.hi.u32.s32 r, 0x00020003, 0xff040000, 1", 11},
      {"max.s16x2 r, 0xffff0005, 0x0001fff0", 0x00010005},
      {"add.u16x2 r, 0x0001ffff, 0x00010002", 0x00020001},
      {"min.u16 h, -1, 2", 2},
      {"min.f32 r, 0f7fc00000, 0f3f800000", 0x3f800000},
      {"min.NaN.f32 r, 0f3f800000, 0f7fc00000", 0x7fffffff},
      {"min.f32 r, 0f00000000, 0f80000000", 0x80000000},
      {"max.f64 d, 0d8000000000000000, 0d0000000000000000", 0},
      {"sub.f32 r, 0f7f800000, 0f7f800000", 0x7fffffff},
      {"add.rp.f32 r, 1.0, 1e-30", 0x3f800001},
      {"add.rm.f64 d, -1.0, -1e-30", 0xbff0000000000001},
      {"fma.rz.f32 r, 1.0, 1.0, -1e-30", 0x3f7fffff},
      {"div.rz.f32 r, 1.0, 3.0", 0x3eaaaaaa},
      {"div.full.f32 r, 1.0, 4.0", 0x3e800000},
      {"div.approx.f32 r, 1e38, 1e38", 0},
      {"sqrt.rp.f32 r, 2.0", 0x3fb504f4},
      {"mul.ftz.f32 r, 0f80000001, 1e30", 0x80000000},
      {"add.sat.f32 r, 0f7fc00000, 1.0", 0},
      {"ex2.approx.ftz.f32 r, -130.0", 0},
      {"ex2.approx.f32 r, -130.0", 0x80000},
      {"rcp.approx.ftz.f64 d, 3.0", 0x3fd5555500000000},
      {"copysign.f32 r, -1.0, 2.0", 0xc0000000},
      {"cvt.rni.s32.f32 r, 2.5", 2},
      {"cvt.rmi.s32.f32 r, -2.5", 0xfffffffd},
      {"cvt.rzi.s32.f32 r, 1e20", 0x7fffffff},
      {"cvt.rzi.u32.f32 r, -5.0", 0},
      {"cvt.rzi.s32.f32 r, 0f7fc00000", 0},
      {"cvt.rzi.s64.f32 d, 0f7fc00000", 0x8000000000000000},
      {"cvt.rzi.u64.f64 d, 1e19", 10000000000000000000u},
      {"cvt.rzi.s8.f32 h, -300.0", 0xff80},
      {"cvt.rz.f32.u64 r, -1", 0x5f7fffff},
      {"cvt.rm.f32.u32 r, 0", 0},
      {"cvt.rp.f32.f64 r, 1e-60", 1},
      {"cvt.rn.f16.s32 h, 2049", 0x6800},
      {"cvt.rn.relu.f16.f32 h, -1.0", 0},
      {"cvt.rna.tf32.f32 r, 0f3f801000", 0x3f802000},
      {"cvt.sat.u8.s32 r, -4", 0},
      {"cvt.sat.s16.u64 h, -1", 0x7fff},
      {"cvt.s64.s8 d, 0x180", uint64_t(-128)},
      {"setp.ltu.f32 p, 0f7fc00000, 1.0", 1},
      {"setp.ne.f32 p, 0f7fc00000, 1.0", 0},
      {"setp.hi.u32 p, -1, 1", 1},
      {"setp.lt.or.s16 q|p, 0xffff, 1, p", 0},
      {"set.le.f32.s32 r, 1, 1", 0x3f800000},
      {"testp.subnormal.f64 p, 1e-310", 1},
      {"testp.finite.f32 p, 0fff800000", 0},
      {"mov.b16 h, 1; mov.b64 d, {h, h, h, h}; mov.b16 h, 0", 0x0001000100010001},
  };
  std::string ptx = ".version 8.0\n.target sm_90\n.address_size 64\n.entry edges(.param .u64 out) {\n"
                    ".reg .b64 at; ld.param.u64 at, [out];\n";
  for (const auto &[code, expected] : cases)
    ptx += std::string("{ .reg .b32 r; .reg .b16 h; .reg .b64 d, t; .reg .pred p, q;") +
           "mov.b32 r, 0; mov.b16 h, 0; mov.b64 d, 0; mov.pred p, 0;\n" + code + ";\n" +
           "cvt.u64.u32 t, r; or.b64 d, d, t; cvt.u64.u16 t, h; or.b64 d, d, t; @p or.b64 d, d, 1;" +
           "st.global.u64 [at], d; add.u64 at, at, 8; }\n";
  Buffer<uint64_t> out(std::size(cases));
  Module(ptx + "}").Run("edges", {1, 1}, out);
  std::vector<uint64_t> got = out.Read();
  for (size_t i = 0; i < got.size(); i++) EXPECT_EQ(got[i], cases[i].second) << cases[i].first;
}

#define ON_BOTH(...) __VA_ARGS__ const char *const shared_source = #__VA_ARGS__;
#define DEVICE
#define CALLED

ON_BOTH(
    template <class T> DEVICE uint64_t Mix(T a, T b) {
      uint64_t sum = uint64_t(T(a / T((b | 2) & ~4))) + uint64_t(T(a % 7)) * 3 + uint64_t(T(a >> (b & 7))) * 5;
      return sum + uint64_t(a < b ? a : b) * 7 + uint64_t(T(uint64_t(a) * uint64_t(b)));
    }

    CALLED uint64_t Collatz(uint64_t value, int *steps) {
      for (value = value % 1000 + 1; value != 1; ++*steps) {
        if (value == 40) return 7;
        value = value % 2 ? 3 * value + 1 : value / 2;
      }
      return value;
    }

    DEVICE uint64_t Wander(uint64_t a, uint64_t b) {
      int steps = 0;
      int table[8] = {3, 1, 4, 1, 5, 9, 2, 6};
      uint64_t sum = Collatz(a, &steps);
      for (int i = 0; i < steps; i++) {
        switch ((a >> (i & 31)) % 11) {
        case 0: sum += Mix<signed char>(a >> 8, b); break;
        case 1: sum ^= Mix<unsigned char>(a >> 8, sum); break;
        case 2: sum += Mix<short>(sum, b); continue;
        case 3: sum -= Mix<unsigned short>(a, sum); break;
        case 4: sum += Mix<int>(sum, b); break;
        case 5: sum ^= Mix<unsigned>(sum, b); break;
        case 6: sum += Mix<long long>(sum, b >> (i & 63)); break;
        case 7: table[sum % 8] ^= i; break;
        case 8: sum += Collatz(sum, &table[b % 8]); break;
        default:
          if (sum % 13 == 0) return sum;
        }
        sum = sum * 31 + table[i % 8];
      }
      return sum;
    })

TEST_F(Instructions, DivergentCodeAgreesWithTheHost) {
  std::string source = std::string("typedef unsigned long long uint64_t;\n#define DEVICE __device__\n") +
                       "#define CALLED __device__ __noinline__\n" + shared_source + R"(
    KERNEL wander(uint64_t *data) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      data[2 * i] = Wander(data[2 * i], data[2 * i + 1]);
    })";
  std::vector<uint64_t> values(2000);
  std::generate(values.begin(), values.end(), std::mt19937_64(1));
  std::vector<uint64_t> expected = values;
  for (size_t i = 0; i < values.size(); i += 2) expected[i] = Wander(values[i], values[i + 1]);
  for (const char *option : {"-lineinfo", "-G"}) {
    Buffer<uint64_t> data(values);
    Module(Compile(source, 90, option)).Run("wander", {10, 100}, data);
    EXPECT_EQ(data.Read(), expected) << option;
  }
}

TEST_F(Instructions, IndexedBranchRejoins) {
  Module module(R"(.version 8.0
    .target sm_90
    .address_size 64
    .entry choose(.param .u64 out) {
      .reg .b32 r<4>; .reg .b64 d<2>;
      rem.u32 r0, %laneid, 3;
      list: .branchtargets a, b, c;
      brx.idx r0, list;
      c: mov.b32 r1, 30; bra done;
      a: activemask.b32 r1; bra done;
      b: mov.b32 r1, 20;
      done: activemask.b32 r2;
      ld.param.u64 d0, [out]; mad.wide.u32 d1, %laneid, 8, d0; st.global.v2.b32 [d1], {r1, r2};
    })");
  Buffer<unsigned> out(8);
  module.Run("choose", {1, 4}, out);
  EXPECT_EQ(out.Read(), (std::vector<unsigned>{9, 15, 20, 15, 30, 15, 9, 15}));
}

const char *const cooperation = R"(
KERNEL across_warp(int *out) {
  int lane = threadIdx.x, all_same, *own = out + 12 * lane;
  own[0] = __shfl_up_sync(~0u, lane, 3, 8);
  own[1] = __shfl_down_sync(~0u, lane, 3, 16);
  own[2] = __shfl_xor_sync(~0u, lane, 5);
  own[3] = __shfl_sync(~0u, lane, 10, 8);
  own[4] = __ballot_sync(lane < 16 ? 0xffff : 0xffff0000, lane % 2);
  own[5] = __all_sync(~0u, lane < 31) + 2 * __any_sync(~0u, lane == 31) + 4 * __uni_sync(~0u, lane > 40);
  own[6] = __match_any_sync(~0u, (long long)(lane / 4) << 40);
  own[7] = __match_all_sync(~0u, lane / 32, &all_same);
  own[8] = all_same;
  own[9] = __reduce_add_sync(~0u, lane);
  own[10] = __reduce_min_sync(~0u, lane - 5);
  own[11] = __syncthreads_count(lane % 4 == 0) + 100 * __syncthreads_or(lane == 3) + 1000 * __syncthreads_and(lane);
}
// The return, never taken, puts the post-dominator of the outer branch after the shuffle.
KERNEL late_rejoin(int *out, int never) {
  int value = threadIdx.x;
  if (value % 2) {
    if (out[value] == never) return;
    value += out[value];
  }
  out[threadIdx.x] = __shfl_xor_sync(~0u, value, 1);
}
KERNEL atomics(int *counts, float *sum, unsigned long long *largest) {
  __shared__ int bins[4];
  if (threadIdx.x < 4) bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&bins[threadIdx.x % 4], 1);
  atomicAdd(sum, 0.5f);
  atomicMax(largest, (unsigned long long)threadIdx.x << 40);
  atomicMin(&counts[4], -(int)threadIdx.x);
  atomicCAS(&counts[5], 0, 9);
  atomicInc((unsigned *)&counts[6], 9);
  __syncthreads();
  if (threadIdx.x < 4) atomicAdd(&counts[threadIdx.x], bins[threadIdx.x]);
}
KERNEL spin(volatile int *flag) {
  if (threadIdx.x == 32) flag[0] = 5;
  if (threadIdx.x == 0) {
    while (!flag[0]) {}
    flag[1] = flag[0];
  }
}
KERNEL hand_over(int *out) {
  __shared__ int slot;
  if (threadIdx.x == 32) slot = 7;
  if (threadIdx.x / 32 == 1) asm volatile("bar.arrive 3, 64;" ::: "memory");
  if (threadIdx.x / 32 == 0) asm volatile("bar.sync 3, 64;" ::: "memory");
  if (threadIdx.x == 0) *out = slot;
}
struct Record { char tag; double scale; short table[5]; int *out; };
__constant__ int primes[5] = {2, 3, 5, 7, 11};
__device__ const int *third = primes + 2;
KERNEL by_value(char bias, const __grid_constant__ Record record) {
  int i = threadIdx.z * 2 + threadIdx.y, scaled = record.scale * record.table[i];
  record.out[blockIdx.y * 4 + i] = bias + record.tag + scaled * primes[i] + *third * blockIdx.y;
})";

TEST_F(Instructions, WarpCollectives) {
  Buffer<int> out(12 * 32);
  Module(Compile(cooperation)).Run("across_warp", {1, 32}, out);
  std::vector<int> expected;
  for (int lane = 0; lane < 32; lane++)
    expected.insert(expected.end(),
                    {lane % 8 < 3 ? lane : lane - 3, lane % 16 > 12 ? lane : lane + 3, lane ^ 5, lane / 8 * 8 + 2,
                     int(0xaaaau << lane / 16 * 16), 6, int(15u << lane / 4 * 4), -1, 1, 496, -5, 108});
  EXPECT_EQ(out.Read(), expected);
}

TEST_F(Instructions, AShuffleWaitsForItsLanes) {
  Buffer<int> out(std::vector<int>(32, 100));
  Module(Compile(cooperation)).Run("late_rejoin", {1, 32}, out, -1);
  std::vector<int> got = out.Read();
  for (int lane = 0; lane < 32; lane++) EXPECT_EQ(got[lane], lane % 2 ? lane - 1 : lane + 101);
}

TEST_F(Instructions, Atomics) {
  Buffer<int> counts(std::vector<int>(7, 0));
  Buffer<float> sum(std::vector<float>(1, 0));
  Buffer<uint64_t> largest(std::vector<uint64_t>(1, 0));
  Module(Compile(cooperation)).Run("atomics", {3, 64}, counts, sum, largest);
  EXPECT_EQ(counts.Read(), (std::vector<int>{48, 48, 48, 48, -63, 9, 2}));
  EXPECT_EQ(sum.Read()[0], 96);
  EXPECT_EQ(largest.Read()[0], uint64_t(63) << 40);
}

TEST_F(Instructions, WarpsWaitForEachOther) {
  Module module(Compile(cooperation));
  Buffer<int> flags(std::vector<int>(2, 0));
  module.Run("spin", {1, 64}, flags);
  module.Run("hand_over", {1, 96}, flags);
  EXPECT_EQ(flags.Read(), (std::vector<int>{7, 5}));
}

TEST_F(Instructions, StructParametersAndTables) {
  Buffer<int> out(8);
  struct {
    char tag;
    double scale;
    short table[5];
    CUdeviceptr out;
  } record = {3, 0.5, {2, -4, 6, 8, 0}, out.address};
  Module(Compile(cooperation)).Run("by_value", {{1, 2}, {1, 2, 2}}, char(10), record);
  EXPECT_EQ(out.Read(), (std::vector<int>{15, 7, 28, 41, 20, 12, 33, 46}));
}

} // namespace
} // namespace sim
