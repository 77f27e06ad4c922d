// A planted bug for each check. Every kernel is also its own clean twin, with `bug` at 0.
#include "harness.h"

#include <gtest/gtest.h>

#include <cstdlib>

namespace sim {
namespace {

struct Bug {
  const char *name, *body;
  CUresult code;
  const char *message;
  unsigned blocks = 1;
};

// 64 threads, with 256 bytes of dynamic shared memory. `in` is 64 written ints and `out` 64 unwritten ones.
const Bug bugs[] = {
    {"global_load_past_end", "out[t] = ((char *)in)[192 + t + bug];", CUDA_ERROR_ILLEGAL_ADDRESS,
     "out of bounds: 1-byte global load|byte 256 of \"in\" (256 bytes)|thread (63, 0, 0)|ld.global"},
    {"global_store_before_start", "out[t - bug] = 1;", CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds|byte -4 of \"out\""},
    {"null_pointer", "((int *)((size_t)out * (1 - bug)))[t] = 1;", CUDA_ERROR_ILLEGAL_ADDRESS, "in no live allocation"},
    {"global_misaligned", "if (!t) *(int4 *)(out + 2 * bug) = *(int4 *)in;", CUDA_ERROR_MISALIGNED_ADDRESS,
     "misaligned: 16-byte global store"},
    {"global_unwritten", "((char *)out)[4 * t] = 1; in[t] = ((volatile char *)out)[4 * t + bug];",
     CUDA_ERROR_ILLEGAL_ADDRESS, "read of unwritten memory|byte 1 of \"out\""},
    {"atomic_on_unwritten", "atomicAdd(bug ? out : in, 1);", CUDA_ERROR_ILLEGAL_ADDRESS, "unwritten|atomic"},
    {"constant_past_end", "out[t] = table[t % 4 + bug];", CUDA_ERROR_ILLEGAL_ADDRESS, "byte 16 of \"table\""},
    {"constant_store", "*(volatile int *)(bug ? table : out + t) = 1;", CUDA_ERROR_ILLEGAL_ADDRESS, "read-only"},
    {"shared_into_neighbour",
     "__shared__ int a[64], b[64]; b[t] = t; a[t + bug] = t; __syncthreads(); out[t] = a[63 - t] + b[63 - t];",
     CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds: 4-byte shared store|byte 256 of"},
    {"dynamic_shared_past_end", "dynamic[t + bug] = t;", CUDA_ERROR_ILLEGAL_ADDRESS, "byte 256 of \"dynamic shared"},
    {"shared_misaligned", "if (!t) *(long long *)(dynamic + bug) = 1;", CUDA_ERROR_MISALIGNED_ADDRESS, "shared store"},
    {"shared_unwritten", "if (t >= bug) dynamic[t] = t; __syncthreads(); out[t] = dynamic[63 - t];",
     CUDA_ERROR_ILLEGAL_ADDRESS, "read of unwritten memory: 4-byte shared load|thread (63, 0, 0)"},
    {"shared_left_by_another_block",
     "if (!bug || !blockIdx.x) dynamic[t] = t; __syncthreads(); atomicAdd(in, dynamic[t]);", CUDA_ERROR_ILLEGAL_ADDRESS,
     "unwritten|block (1, 0, 0)", 2},
    {"local_past_end", "int a[5]; for (int i = 0; i < 5; i++) a[i] = in[i]; out[t] = a[t % 5 + bug];",
     CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds: 4-byte local load"},
    {"parameter_past_end", "out[t] = record.items[t % 3 + bug];", CUDA_ERROR_ILLEGAL_ADDRESS, "parameter load|byte 12"},
    {"read_after_write", "dynamic[t] = t; if (!bug) __syncthreads(); out[t] = dynamic[t % 32];",
     CUDA_ERROR_LAUNCH_FAILED, "shared-memory race with a store by thread (0, 0, 0)|thread (32, 0, 0)"},
    {"write_after_read",
     "dynamic[t] = t; __syncthreads(); out[t] = dynamic[63 - t]; if (!bug) __syncthreads(); if (t > 31) dynamic[t] = "
     "0;",
     CUDA_ERROR_LAUNCH_FAILED, "shared-memory race with a load by thread (31, 0, 0)"},
    {"write_after_two_warps_read",
     "dynamic[t] = 1; __syncthreads(); out[t] = dynamic[0]; __syncwarp(); if (!bug) __syncthreads();"
     "if (t == 63) dynamic[0] = 2;",
     CUDA_ERROR_LAUNCH_FAILED, "race with a load by thread (0, 0, 0)"},
    {"warps_store_different_values", "if (t % 32 == 0) dynamic[0] = 1 + t * bug;", CUDA_ERROR_LAUNCH_FAILED,
     "race with a store"},
    {"lanes_store_different_values", "dynamic[t / 2] = 1 + t * bug;", CUDA_ERROR_LAUNCH_FAILED, "race with a store"},
    {"neighbouring_bytes", "((char *)dynamic)[t >> bug] = t;", CUDA_ERROR_LAUNCH_FAILED, "race with a store"},
    {"lanes_without_syncwarp", "dynamic[t] = t; if (!bug) __syncwarp(); out[t] = dynamic[t ^ 1];",
     CUDA_ERROR_LAUNCH_FAILED, "race with a store by thread (1, 0, 0)"},
    {"syncwarp_of_other_lanes", "dynamic[t] = t; __syncwarp(0xffffu << (t & 16)); out[t] = dynamic[t ^ (8 << bug)];",
     CUDA_ERROR_LAUNCH_FAILED, "race with a store by thread (16, 0, 0)"},
    {"atomic_and_plain_load",
     "dynamic[t] = 0; __syncthreads(); atomicAdd(dynamic, 1); if (!bug) __syncthreads(); out[t] = dynamic[0];",
     CUDA_ERROR_LAUNCH_FAILED, "shared-memory race"},
    {"blocks_store_one_address", "if (!t) ((char *)out)[bug ? 0 : blockIdx.x] = blockIdx.x;", CUDA_ERROR_LAUNCH_FAILED,
     "global-memory race with a store by another block|block (1, 0, 0)", 2},
    {"block_reads_another_blocks_result", "if (!t) in[blockIdx.x] = 1 + in[bug ? 0 : blockIdx.x];",
     CUDA_ERROR_LAUNCH_FAILED, "global-memory race with a store", 2},
    {"block_overwrites_another_blocks_input", "if (!t) in[blockIdx.x] = 1 + in[blockIdx.x + bug];",
     CUDA_ERROR_LAUNCH_FAILED, "global-memory race with a load", 2},
    {"stale_non_coherent_load", "if (bug) in[t] = 1; __syncthreads(); out[t] = __ldg(in + 63 - t);",
     CUDA_ERROR_LAUNCH_FAILED, "non-coherent load"},
    {"store_under_non_coherent_load", "out[t] = __ldg(in + t); __syncthreads(); if (bug) in[63 - t] = 1;",
     CUDA_ERROR_LAUNCH_FAILED, "store to what a non-coherent load has read"},
    {"reversal_in_place", "int x = in[63 - t]; if (!bug) __syncthreads(); in[t] = x + 1;", CUDA_ERROR_LAUNCH_FAILED,
     "global-memory race with a store by thread (31, 0, 0)|thread (32, 0, 0)"},
    {"shift_in_place", "int x = in[t ^ 1]; if (!bug) __syncwarp(); in[t] = x + 1;", CUDA_ERROR_LAUNCH_FAILED,
     "global-memory race with a load by thread (1, 0, 0)"},
    {"lanes_store_one_address", "out[t / 2] = 1 + t * bug;", CUDA_ERROR_LAUNCH_FAILED,
     "global-memory race with a store by thread (0, 0, 0)"},
    {"blocks_race_beside_a_fence_for_the_host",
     "if (!t) out[bug ? 0 : blockIdx.x] = blockIdx.x; __threadfence_system();", CUDA_ERROR_LAUNCH_FAILED,
     "race with a store by another block", 2},
    {"lanes_miss_a_barrier", "if (!bug || t % 2) __syncthreads(); out[t] = 1; __syncthreads(); in[t] = 1;",
     CUDA_ERROR_LAUNCH_FAILED, "divergent barrier"},
    {"warp_misses_a_barrier", "if (!bug || t < 32) __syncthreads(); out[t] = 1; __syncthreads(); in[t] = 1;",
     CUDA_ERROR_LAUNCH_FAILED, "divergent barrier"},
    {"barrier_never_filled", "asm volatile(\"bar.sync 1, %0;\" :: \"r\"(64 + 32 * bug));", CUDA_ERROR_LAUNCH_FAILED,
     "deadlock"},
    {"shuffle_with_exited_lane",
     "if (t >= 20) return; __syncthreads(); __syncwarp(); out[t] = __shfl_sync(bug ? ~0u : 0xfffff, t, 0);",
     CUDA_ERROR_LAUNCH_FAILED, "names lane 20, which has exited"},
    {"vote_with_lane_elsewhere", "if (t % 32 < 8) out[t] = __any_sync(0xff | bug << 9, t); __syncthreads(); in[t] = 1;",
     CUDA_ERROR_LAUNCH_FAILED, "names lane 9, which waits elsewhere"},
    {"mask_without_own_lane", "out[t] = __shfl_sync(~0u << bug, t, 1);", CUDA_ERROR_LAUNCH_FAILED, "own lane"},
    {"masks_disagree", "out[t] = __ballot_sync(bug && t == 5 ? 0xff : ~0u, t);", CUDA_ERROR_LAUNCH_FAILED, "disagrees"},
    {"explicit_trap", "if (t == 9 && bug) __trap();", CUDA_ERROR_LAUNCH_FAILED, "trap|thread (9, 0, 0)"},
    {"runaway_loop", "while (((volatile int *)in)[t] != bug) {}", CUDA_ERROR_LAUNCH_TIMEOUT, "runaway loop"},
};

struct Record {
  int items[3];
};

std::string Source() {
  std::string source = "struct Record { int items[3]; }; __constant__ int table[4] = {1, 2, 3, 4};"
                       "extern __shared__ __align__(16) int dynamic[];\n";
  for (const Bug &bug : bugs)
    source += std::string("KERNEL ") + bug.name +
              "(int *in, int *out, int bug, const __grid_constant__ Record record) {" + "int t = threadIdx.x; " +
              bug.body + " }\n";
  return source + "KERNEL copy(const int *in, int *out) { out[threadIdx.x] = in[threadIdx.x]; }"
                  "KERNEL copy_pairs(const long long *in, long long *out) { out[threadIdx.x] = in[threadIdx.x]; }"
                  "KERNEL __launch_bounds__(128) bounded() { __shared__ volatile char a[1024]; a[threadIdx.x] = 1; }";
}

// `parts` are separated by bars.
testing::AssertionResult FaultMentions(const std::string &parts) {
  for (size_t start = 0, end = 0; end != std::string::npos; start = end + 1) {
    end = parts.find('|', start);
    std::string part = parts.substr(start, end - start);
    if (Fault().find(part) == std::string::npos)
      return testing::AssertionFailure() << "no " << part << " in: " << Fault();
  }
  return testing::AssertionSuccess();
}

struct Checks : testing::Test {
  static void SetUpTestSuite() { setenv("CINN_SIM_LOOP_LIMIT", "100000", 1); }
  static void TearDownTestSuite() { unsetenv("CINN_SIM_LOOP_LIMIT"); }

  CUresult Load(const std::string &text, const std::string &target = "sm_90") {
    CUmodule loaded;
    std::string ptx = ".version 8.0\n.target " + target + "\n.address_size 64\n" + text;
    CUresult result = cuModuleLoadData(&loaded, ptx.c_str());
    return result ? result : cuModuleUnload(loaded);
  }

  Context context;
  Module module{Compile(Source())};
  Buffer<int> in{std::vector<int>(64), "in"};
};

TEST_F(Checks, EachPlantedBugIsCaughtAndItsTwinPasses) {
  for (const Bug &bug : bugs) {
    for (int planted : {0, 1}) {
      SCOPED_TRACE(std::string(bug.name) + (planted ? "" : ", clean"));
      Require(cuMemsetD32(in.address, 0, 64));
      Buffer<int> out(64, "out");
      EXPECT_EQ(module.Try(bug.name, {bug.blocks, 64, 256}, in, out, planted, Record{}),
                planted ? bug.code : CUDA_SUCCESS)
          << Fault();
      EXPECT_TRUE(FaultMentions(planted ? bug.message + std::string("|PTX line|in kernel ") + bug.name : ""));
      cinnsim_clear_fault();
    }
  }
}

TEST_F(Checks, AWideLoadMayNotHangOverTheEnd) {
  Buffer<char> odd(std::vector<char>(23), "odd");
  EXPECT_EQ(module.Try("copy_pairs", {1, 2}, odd, in), CUDA_SUCCESS);
  EXPECT_EQ(module.Try("copy_pairs", {1, 3}, odd, in), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_TRUE(FaultMentions("byte 16 of \"odd\" (23 bytes)"));
}

TEST_F(Checks, UseAfterFree) {
  CUdeviceptr stale = Buffer<int>(64, "gone").address;
  Buffer<int> successor(64);
  EXPECT_EQ(module.Try("copy", {1, 64}, in, successor), CUDA_SUCCESS);
  EXPECT_EQ(cuMemFree(stale), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(module.Try("copy", {1, 64}, in, stale), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_TRUE(FaultMentions("use after free of \"gone\""));
}

TEST_F(Checks, AMissedOutputIsSeenEvenThroughADeviceCopy) {
  Buffer<int> out(64), moved(64, "moved");
  module.Run("copy", {1, 63}, in, out);
  Require(cuMemcpyDtoD(moved.address, out.address, 256));
  int host[64];
  EXPECT_EQ(cuMemcpyDtoH(host, moved.address, 252), CUDA_SUCCESS);
  EXPECT_EQ(cuMemcpyDtoH(host, moved.address, 253), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_TRUE(FaultMentions("unwritten|byte 252 of \"moved\""));
}

TEST_F(Checks, TransfersStayInBounds) {
  int host[65] = {};
  EXPECT_EQ(cuMemcpyHtoD(in.address, host, 257), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemcpyDtoH(host, in.address + 1, 256), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemsetD32(in.address, 0, 65), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemsetD32(in.address + 2, 0, 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemcpyDtoD(in.address, in.address + 4, 8), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemcpyDtoD(in.address, in.address + 8, 8), CUDA_SUCCESS);
}

TEST_F(Checks, AFaultSticksUntilCleared) {
  ASSERT_EQ(module.Try("copy", {1, 65}, in, in), CUDA_ERROR_ILLEGAL_ADDRESS);
  CUdeviceptr address;
  EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(cuStreamSynchronize(nullptr), CUDA_ERROR_ILLEGAL_ADDRESS);
  cinnsim_clear_fault();
  EXPECT_EQ(Fault(), "");
  EXPECT_EQ(module.Try("copy", {1, 64}, in, in), CUDA_SUCCESS);
}

TEST_F(Checks, LaunchLimits) {
  for (Shape shape : {Shape{0, 1}, Shape{1u << 31, 1}, Shape{{1, 65536}, 1}, Shape{{1, 1, 65536}, 1}, Shape{1, 0},
                      Shape{1, {1, 1, 65}}, Shape{1, {64, 32}}, Shape{1, 129}, Shape{1, 1, 47 * 1024 + 1}})
    EXPECT_EQ(module.Try("bounded", shape), CUDA_ERROR_INVALID_VALUE);
  EXPECT_TRUE(FaultMentions("kernel bounded|dynamic shared memory"));
  EXPECT_EQ(module.Try("bounded", {{1, 65535}, 1}), CUDA_SUCCESS);
  EXPECT_EQ(module.Try("bounded", {1, 128, 47 * 1024}), CUDA_SUCCESS);

  auto opt_in = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  EXPECT_EQ(cuFuncSetAttribute(module.Function("bounded"), opt_in, 226 * 1024 + 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuFuncSetAttribute(module.Function("bounded"), opt_in, 226 * 1024), CUDA_SUCCESS);
  EXPECT_EQ(module.Try("bounded", {1, 128, 226 * 1024}), CUDA_SUCCESS);

  Module exact(".version 8.0 .target sm_90 .address_size 64 .entry k() .reqntid 8, 4 { ret; }");
  EXPECT_EQ(exact.Try("k", {1, 32}), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(exact.Try("k", {1, {8, 4}}), CUDA_SUCCESS);
}

TEST_F(Checks, ModuleLimits) {
  EXPECT_EQ(Load(".entry k(.param .b8 p[32764]) { ret; }"), CUDA_SUCCESS);
  EXPECT_EQ(Load(".entry k(.param .b8 p[32765]) { ret; }"), CUDA_ERROR_INVALID_PTX);
  EXPECT_EQ(Load(".entry k() { .shared .b8 s[49152]; st.shared.u8 [s], 0; }"), CUDA_SUCCESS);
  EXPECT_EQ(Load(".entry k() { .shared .b8 s[49153]; st.shared.u8 [s], 0; }"), CUDA_ERROR_INVALID_PTX);
  EXPECT_EQ(Load("", "sm_90a"), CUDA_SUCCESS);
  EXPECT_EQ(Load("", "sm_100"), CUDA_ERROR_INVALID_PTX);
  EXPECT_TRUE(FaultMentions("PTX for sm_100 does not run on sm_90"));
  CUmodule loaded;
  EXPECT_EQ(cuModuleLoadData(&loaded, "\177ELF\2\1\1"), CUDA_ERROR_NO_BINARY_FOR_GPU);
}

TEST_F(Checks, UnknownInstructionsAreRefusedWithTheirLine) {
  auto kernel = [](const std::string &code) { return ".entry k() { .reg .b32 r; .reg .b16 h;\n" + code + "\n}"; };
  EXPECT_EQ(Load(kernel("cvt.rn.bf16.f32 h, r;")), CUDA_SUCCESS);
  EXPECT_EQ(Load(kernel("cvt.rn.bf16.f32 h, r;"), "sm_75"), CUDA_ERROR_INVALID_PTX);
  EXPECT_TRUE(FaultMentions("needs sm_80"));
  for (const char *code : {"wobble.b32 r, r;", "add.wobbly.s32 r, r, r;", "add.s32 r, r;", "add.s32 r, r, r, r;",
                           "add.s64 r, r, r;", "div.f32 r, r, r;", "mov.b32 r, q;", "mov.b32 1, r;", "bra nowhere;",
                           "call missing;", "ld.global.v2.b32 r, [r];"}) {
    EXPECT_EQ(Load(kernel(code)), CUDA_ERROR_INVALID_PTX) << code;
    EXPECT_TRUE(FaultMentions(std::string("PTX line 5: `") + code));
  }
  EXPECT_EQ(Load(".func f() { call f; } .entry k() { call f; }"), CUDA_ERROR_INVALID_PTX);
  EXPECT_TRUE(FaultMentions("recursion"));
}

TEST_F(Checks, PtxCutOffInAKernelIsRefused) {
  std::string ptx = Compile("KERNEL k(float *x) { x[threadIdx.x] = __shfl_xor_sync(~0u, sinf(*x), 1); }");
  for (size_t size = ptx.find(".entry") + 1; size < ptx.rfind('}'); size += 7) {
    CUmodule loaded;
    ASSERT_EQ(cuModuleLoadData(&loaded, ptx.substr(0, size).c_str()), CUDA_ERROR_INVALID_PTX) << size;
  }
}

} // namespace
} // namespace sim
