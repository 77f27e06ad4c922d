#include "sim/cinnsim.h"
#include "toy.h"

#include <cuda.h>
#include <gtest/gtest.h>
#include <memory>
#include <random>
#include <thread>

namespace {

using Toy = std::unique_ptr<toy, decltype(&toy_close)>;
constexpr int kOnPoll = 0, kOnCall = 1, kOnWait = 2;
constexpr toy_call kPlainCall = {nullptr, 256, 1};

cinn_status Open(Toy &self, const char *driver = SIMULATOR) {
  toy *made = nullptr;
  cinn_status status = toy_open(driver, &made);
  self.reset(made);
  return status;
}

uint64_t Launches() {
  cinnsim_totals totals;
  cinnsim_get_totals(&totals);
  return totals.launches;
}

uint64_t Live() {
  cinnsim_live live;
  cinnsim_get_live(&live);
  return live.allocations + live.host_allocations + live.modules + live.context_retains;
}

class Runtime : public testing::Test {
protected:
  void SetUp() override { ASSERT_EQ(Open(toy_), CINN_OK) << toy_error(get()); }
  void TearDown() override {
    toy_.reset();
    EXPECT_EQ(Live(), 0u);
  }
  toy *get() { return toy_.get(); }
  void Ready() {
    ASSERT_EQ(toy_prepare(get()), CINN_OK) << toy_error(get());
    for (int variant : {0, 1}) ASSERT_EQ(toy_load(get(), variant), CINN_OK) << toy_error(get());
  }

private:
  Toy toy_{nullptr, toy_close};
};

TEST_F(Runtime, LoadsPtxWhereTheCubinIsRefused) {
  Ready();
  int64_t result = 0;
  ASSERT_EQ(toy_run(get(), kPlainCall, &result), CINN_OK) << toy_error(get());
  EXPECT_EQ(result, 111);
}

TEST_F(Runtime, LaunchesNothingWhileAKernelIsMissing) {
  uint64_t before = Launches();
  ASSERT_EQ(toy_prepare(get()), CINN_OK);
  ASSERT_EQ(toy_load(get(), 0), CINN_OK);
  EXPECT_EQ(toy_run(get(), kPlainCall, nullptr), CINN_WOULD_COMPILE);
  EXPECT_EQ(Launches(), before);
}

TEST_F(Runtime, SkipsEmptyGridsAndRefusesHugeOnes) {
  Ready();
  uint64_t before = Launches();
  EXPECT_EQ(toy_run(get(), {nullptr, 256, 0}, nullptr), CINN_OK);
  EXPECT_EQ(toy_run(get(), {nullptr, 256, (int64_t{1} << 32) + 1}, nullptr), CINN_UNSUPPORTED);
  EXPECT_EQ(Launches(), before);
}

TEST_F(Runtime, UploadsAConstantOnce) {
  Ready();
  uint64_t before = Live();
  bool same = false;
  ASSERT_EQ(toy_upload_constant_again(get(), &same), CINN_OK);
  EXPECT_TRUE(same);
  EXPECT_EQ(Live(), before);
}

TEST_F(Runtime, AFaultIsTakenOnceAndOnlyWhenWhole) {
  Ready();
  cinn_fault_record *record = toy_fault_record(get(), nullptr);
  *record = {1, 0, 7, 5, 0};
  EXPECT_EQ(toy_take_fault(get(), kOnPoll, nullptr), CINN_OK);
  record->site = 1;
  ASSERT_EQ(toy_take_fault(get(), kOnPoll, nullptr), CINN_BAD_INPUT);
  EXPECT_STREQ(toy_error(get()), "toy: index 7 is out of range for an axis of size 5");
  EXPECT_EQ(toy_take_fault(get(), kOnPoll, nullptr), CINN_OK);
  EXPECT_EQ(record->claimed, 1u) << "only kernels touch their lock";
}

TEST_F(Runtime, AnotherStreamCannotTakeAFaultAway) {
  Ready();
  int streams[2];
  void *faulty = &streams[0], *other = &streams[1];
  toy_fault_record(get(), faulty)->site = 1;
  EXPECT_EQ(toy_take_fault(get(), kOnCall, other), CINN_OK);
  EXPECT_EQ(toy_take_fault(get(), kOnWait, other), CINN_BAD_INPUT); // an event may have ordered it after the call
  EXPECT_EQ(toy_take_fault(get(), kOnWait, other), CINN_OK);
  EXPECT_EQ(toy_take_fault(get(), kOnWait, faulty), CINN_BAD_INPUT);
  EXPECT_EQ(toy_take_fault(get(), kOnPoll, nullptr), CINN_OK);
}

TEST(Driver, SaysWhyItDoesNotOpen) {
  Toy self(nullptr, toy_close);
  EXPECT_EQ(Open(self, "libcinn-no-such-driver.so"), CINN_DEVICE_ERROR);
  EXPECT_NE(std::string(toy_error(self.get())).find("libcinn-no-such-driver.so"), std::string::npos);
  EXPECT_EQ(Open(self, "libm.so.6"), CINN_DEVICE_ERROR);
  EXPECT_NE(std::string(toy_error(self.get())).find("not a driver"), std::string::npos);
}

// Each step is tried again after a failure. Returns the number of failures.
int OpenAndRun() {
  int failures = 0;
  Toy self(nullptr, toy_close);
  auto step = [&](auto work) {
    cinn_status status = work();
    if (status == CINN_OK) return;
    failures++;
    EXPECT_EQ(status, CINN_DEVICE_ERROR);
    EXPECT_STRNE(toy_error(self.get()), "");
    EXPECT_EQ(work(), CINN_OK) << toy_error(self.get());
  };
  int64_t result = 0;
  step([&] { return Open(self); });
  step([&] { return toy_prepare(self.get()); });
  step([&] { return toy_load(self.get(), 0); });
  step([&] { return toy_load(self.get(), 1); });
  step([&] { return toy_run(self.get(), kPlainCall, &result); });
  EXPECT_EQ(result, 111);
  return failures;
}

TEST(Driver, EachCallMayFailInTurn) {
  const std::pair<const char *, unsigned> calls[] = {{"cuGetProcAddress", 25},
                                                     {"cuInit", 1},
                                                     {"cuDriverGetVersion", 1},
                                                     {"cuDeviceGet", 1},
                                                     {"cuDeviceGetName", 1},
                                                     {"cuDeviceGetAttribute", 4},
                                                     {"cuDeviceTotalMem", 1},
                                                     {"cuDevicePrimaryCtxRetain", 1},
                                                     {"cuCtxGetCurrent", 12},
                                                     {"cuCtxSetCurrent", 1},
                                                     {"cuMemAlloc", 2},
                                                     {"cuMemPoolCreate", 1},
                                                     {"cuMemPoolSetAttribute", 1},
                                                     {"cuMemAllocFromPoolAsync", 1},
                                                     {"cuMemHostAlloc", 1},
                                                     {"cuMemHostGetDevicePointer", 1},
                                                     {"cuStreamCreate", 1},
                                                     {"cuMemcpyHtoDAsync", 1},
                                                     {"cuMemcpyDtoHAsync", 1},
                                                     {"cuStreamSynchronize", 2},
                                                     {"cuModuleLoadData", 4},
                                                     {"cuModuleGetFunction", 2},
                                                     {"cuLaunchKernel", 2}};
  for (auto [name, count] : calls)
    for (unsigned nth = 1; nth <= count; nth++) {
      SCOPED_TRACE(testing::Message() << name << " #" << nth);
      ASSERT_EQ(cinnsim_fail_call(name, nth, CUDA_ERROR_UNKNOWN), 0);
      int failures = 0;
      std::thread([&] { failures = OpenAndRun(); }).join(); // a new thread has no context
      bool loads_cubin = name == std::string("cuModuleLoadData") && nth % 2;
      EXPECT_EQ(failures, loads_cubin ? 0 : 1);
      EXPECT_EQ(Live(), 0u);
      cinnsim_fail_call(name, 0, 0);
    }
}

TEST(Divider, AgreesWithDivision) {
  std::mt19937_64 random(1);
  for (int bits : {32, 64})
    for (int i = 0; i < 200000; i++) {
      auto draw = [&] { return (i % 7 ? random() : ~uint64_t{0}) >> (65 - bits) >> random() % (bits - 1); };
      uint64_t n = draw(), d = std::max<uint64_t>(draw(), 1), multiplier, shift;
      cinn_make_divider(static_cast<int64_t>(d), bits, &multiplier, &shift);
      auto high = static_cast<uint64_t>(static_cast<unsigned __int128>(n) * multiplier >> bits);
      ASSERT_EQ((high + n) >> shift, n / d) << n << " / " << d;
    }
}

} // namespace
