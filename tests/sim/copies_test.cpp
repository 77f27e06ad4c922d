// cp.async in PTX written by hand: when its bytes land, what it fills with zeros, and what may not touch them before.
#include "harness.h"

#include <gtest/gtest.h>

#include <numeric>

namespace sim {
namespace {

using Bytes = std::vector<uint8_t>;

// Each of 64 threads has 16 bytes of its own at `from` in global memory and at `to` in shared memory. `other` is the
// `to` of a thread in the other warp. What the body leaves in v0 to v3 is the result.
struct Copies : testing::Test {
  static Bytes Counting() {
    Bytes bytes(1024);
    std::iota(bytes.begin(), bytes.end(), 1);
    return bytes;
  }

  static std::string Kernel(const std::string &body) {
    return R"(.version 8.0 .target sm_80 .address_size 64 .extern .shared .align 16 .b8 tile[];
.entry k(.param .u64 in, .param .u64 out) {
  .reg .b32 t, n, base, to, other, v<4>; .reg .b64 from, q; .reg .pred p;
  mov.u32 t, %tid.x; ld.param.u64 from, [in]; mad.wide.u32 from, t, 16, from; ld.param.u64 q, [out];
  mov.u32 base, tile; mad.lo.u32 to, t, 16, base; xor.b32 n, t, 32; mad.lo.u32 other, n, 16, base;
  mov.b32 v0, 0; mov.b32 v1, 0; mov.b32 v2, 0; mov.b32 v3, 0;
)" + body + "\nmad.wide.u32 q, t, 16, q; st.global.v4.b32 [q], {v0, v1, v2, v3}; }";
  }

  // The message of a refusal or a fault, or nothing.
  std::string Try(const std::string &body) {
    cinnsim_clear_fault();
    cinnsim_reset_counts();
    Require(cuMemcpyHtoD(in.address, Counting().data(), in.count));
    try {
      Module(Kernel(body)).Run("k", {1, 64, 8192}, in, out);
      return "";
    } catch (const std::runtime_error &error) {
      return error.what();
    }
  }

  testing::AssertionResult Fails(const std::string &body, const std::string &cause) {
    std::string failure = Try(body);
    if (failure.find(cause) != std::string::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "expected \"" << cause << "\" but got \"" << failure << "\"";
  }

  Context context{80};
  Buffer<uint8_t> in{1024, "in"}, out{1024, "out"};
};

const std::string copy = "cp.async.cg.shared.global [to], [from], 16;", commit = "cp.async.commit_group;",
                  wait = "cp.async.wait_all;", barrier = "bar.sync 0;",
                  read_own = "ld.shared.v4.b32 {v0, v1, v2, v3}, [to];",
                  read_other = "ld.shared.v4.b32 {v0, v1, v2, v3}, [other];";

TEST_F(Copies, WhatTheSourceLacksIsZero) {
  for (int size : {4, 8, 16}) {
    ASSERT_EQ(Try("st.shared.v4.b32 [to], {-1, -1, -1, -1}; rem.u32 n, t, " + std::to_string(size + 1) +
                  "; cp.async.ca.shared.global [to], [from], " + std::to_string(size) + ", n;" + wait + read_own),
              "");
    Bytes expected = Counting();
    uint64_t bytes_read = 0;
    for (int i = 0; i < 1024; i++) {
      if (i % 16 < i / 16 % (size + 1))
        bytes_read++;
      else
        expected[i] = i % 16 < size ? 0 : 255;
    }
    EXPECT_EQ(out.Read(), expected) << size;
    cinnsim_traffic traffic;
    Require(CUresult(cinnsim_get_traffic("in", &traffic)));
    EXPECT_EQ(traffic.loads.bytes, bytes_read);
  }
}

TEST_F(Copies, AnEmptySourceNeedsNoAddress) {
  for (const char *extent : {"0", "p"}) {
    ASSERT_EQ(Try(std::string("setp.eq.u32 p, t, t; mov.b64 from, 0; cp.async.cg.shared.global [to], [from], 16, ") +
                  extent + ";" + wait + read_own),
              "");
    EXPECT_EQ(out.Read(), Bytes(1024));
  }
}

TEST_F(Copies, BytesMoveOnlyAtTheWait) {
  ASSERT_EQ(Try(copy + commit + "st.global.v4.b32 [from], {0, 0, 0, 0};" + wait + read_own), "");
  EXPECT_EQ(out.Read(), Bytes(1024));
}

TEST_F(Copies, AWaitLeavesTheLatestGroupsInFlight) {
  std::string three;
  for (const char *offset : {"0", "1024", "2048"})
    three += std::string("cp.async.cg.shared.global [to+") + offset + "], [from], 16;" + commit;
  for (int latest = 0; latest <= 3; latest++) {
    for (int group = 0; group < 3; group++) {
      std::string body = three + "cp.async.wait_group " + std::to_string(latest) +
                         "; ld.shared.v4.b32 {v0, v1, v2, v3}, [to+" + std::to_string(1024 * group) + "];";
      if (group + latest >= 3) {
        EXPECT_TRUE(Fails(body, "read before the wait for a cp.async by thread (0, 0, 0)"));
      } else {
        ASSERT_EQ(Try(body), "");
        EXPECT_EQ(out.Read(), Counting());
      }
    }
  }
  EXPECT_EQ(Try(copy + commit + commit + "cp.async.wait_group 1;" + read_own), ""); // an empty group counts
  EXPECT_TRUE(Fails(copy + "cp.async.wait_group 0;" + read_own, "read before the wait"));
}

TEST_F(Copies, OtherThreadsNeedTheWaitAndThenABarrier) {
  const std::string load_matrix = "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {v0, v1, v2, v3}, [other];";
  for (const std::string &read : {read_other, load_matrix}) {
    EXPECT_EQ(Try(copy + wait + barrier + read), "");
    EXPECT_TRUE(Fails(copy + commit + barrier + read, "read before the wait for a cp.async by thread (32, 0, 0)"));
    EXPECT_TRUE(Fails(copy + barrier + wait + "setp.ge.u32 p, t, 32; @p " + read, "race with a store"));
    EXPECT_TRUE(Fails(copy + wait + barrier + read + "setp.ge.u32 p, t, 32; @p " + copy, "race with a load"));
  }
  EXPECT_TRUE(Fails(copy + "setp.ne.u32 p, t, 7; @p " + wait + read_own, "cp.async by thread (7, 0, 0)"));
}

TEST_F(Copies, MisuseFails) {
  EXPECT_TRUE(Fails(copy + "st.shared.b32 [to+4], t;", "write before the wait"));
  EXPECT_TRUE(Fails(copy + copy, "write before the wait"));
  EXPECT_TRUE(Fails("cp.async.cg.shared.global [to], [from+16], 16, 1;", "out of bounds"));
  EXPECT_TRUE(Fails("cp.async.cg.shared.global [to+8192], [from], 16;", "out of bounds"));
  EXPECT_TRUE(Fails("cp.async.cg.shared.global [to], [from+4], 16, 4;", "misaligned"));
  EXPECT_TRUE(Fails("cp.async.cg.shared.global [to+8], [from], 16;", "misaligned"));
  EXPECT_TRUE(Fails("cp.async.ca.shared.global [to], [from], 8, 9;", "larger than the copy"));
  EXPECT_TRUE(Fails("cp.async.cg.shared.global [to], [from], 8;", "CUDA_ERROR_INVALID_PTX"));
}

TEST_F(Copies, BankConflictsAreCounted) {
  ASSERT_EQ(Try(copy + wait), "");
  EXPECT_EQ(Totals().bank_conflicts, 0u);
  // In each quarter of a warp, all eight lanes want the same banks.
  ASSERT_EQ(Try("mad.lo.u32 to, t, 128, base;" + copy + wait + read_own), "");
  EXPECT_EQ(Totals().operand_bank_conflicts, 8u * 7);
  EXPECT_EQ(Totals().bank_conflicts, 2u * 8 * 7);
}

} // namespace
} // namespace sim
