// Each allocation and each call of the driver fails in turn.
#include "heap.h"
#include "scenarios.h"

extern "C" {
#include "runtime/device/driver.h"
}

#include <climits>
#include <thread>

namespace {

struct Case {
  const Scenario *scenario;
  const char *device;
};

void PrintTo(const Case &chosen, std::ostream *out) { *out << chosen.scenario->name << "_" << chosen.device; }

std::vector<Case> Cases(const char *only_device = nullptr) {
  std::vector<Case> cases;
  for (const Scenario &scenario : Scenarios())
    for (const char *device : scenario.devices)
      if (!only_device || (!strcmp(device, only_device) && !scenario.is_slow)) cases.push_back({&scenario, device});
  return cases;
}

class Failures : public testing::TestWithParam<Case> {
protected:
  void SetUp() override {
    static const Folder shared; // so that each kernel is compiled once
    folder_ = &shared;
    Simulator();
    Play();
    expected = Play();
    ASSERT_TRUE(expected.failures.empty());
  }

  void TearDown() override { Refuse({}); }

  Outcome Play() const { return GetParam().scenario->Play(GetParam().device, *folder_); }

  // Returns whether the caller saw a failure.
  bool ExpectRecovery(cinn_status status) const {
    Holdings before = Held();
    Outcome outcome;
    EXPECT_NO_THROW(outcome = Play());
    for (cinn_status failure : outcome.failures) EXPECT_EQ(failure, status) << cinn_last_error();
    EXPECT_EQ(outcome.values, expected.values);
    EXPECT_EQ(outcome.facts, expected.facts);
    EXPECT_EQ(Held(), before);
    return !outcome.failures.empty();
  }

  Outcome expected;

private:
  const Folder *folder_ = nullptr;
};

class Allocations : public Failures {
protected:
  // Of the requests, fails about `most` that are evenly spread, alternately once and for the rest of their step.
  void Sweep(bool in_arenas, long most) {
    Refuse({0, in_arenas});
    Play();
    long total = RequestsMade(), stride = (total + most - 1) / most, tried = 0, seen = 0;
    uint64_t live = LiveOnSimulator();
    for (long nth = (stride + 1) / 2; nth <= total && !HasFailure(); nth += stride) {
      SCOPED_TRACE(testing::Message() << "request " << nth << (in_arenas ? ", arenas included" : ""));
      Refuse({nth, in_arenas, tried++ % 2 == 1});
      seen += ExpectRecovery(CINN_OUT_OF_MEMORY);
      EXPECT_EQ(LiveOnSimulator(), live);
    }
    EXPECT_GT(seen, 0);
    printf("%ld of %ld %s refused, %ld seen by the caller\n", tried, total, in_arenas ? "requests" : "system requests",
           seen);
  }
};

TEST_P(Allocations, MayFailAnywhere) {
  bool slow = GetParam().scenario->is_slow;
  Sweep(false, IsThorough() ? LONG_MAX / 2 : slow ? 2 : 30);
  Sweep(true, !IsThorough() ? (slow ? 2 : 30) : slow ? 100 : 2000);
}

INSTANTIATE_TEST_SUITE_P(Each, Allocations, testing::ValuesIn(Cases()), testing::PrintToStringParamName());

using DriverCalls = Failures;

// What the simulator is told not to release stays alive there.
bool Releases(const std::string &name) {
  for (const char *word : {"Release", "Free", "Unload", "Destroy"})
    if (name.find(word) != std::string::npos) return true;
  return false;
}

TEST_P(DriverCalls, MayFailAnywhere) {
#define X(field, name, version) #name,
  // The simulator's cuBLAS takes the failures of cuMemAlloc, cuMemFree, cuLaunchKernel and cuCtxGetDevice.
  const std::string names[] = {CINN_DRIVER_ENTRY_POINTS(X) "cuCtxGetDevice"};
#undef X
  long tried = 0, seen = 0;
  for (const std::string &name : names)
    for (unsigned nth = 1; !HasFailure(); nth++) {
      SCOPED_TRACE(name + " #" + std::to_string(nth));
      uint64_t live = LiveOnSimulator();
      ASSERT_EQ(SIMULATOR(cinnsim_fail_call)(name.c_str(), nth, CUDA_ERROR_UNKNOWN), 0);
      std::thread([&] { seen += ExpectRecovery(CINN_DEVICE_ERROR); }).join(); // a new thread has no context
      bool was_met = SIMULATOR(cinnsim_calls_to_failure)(name.c_str()) == 0;
      SIMULATOR(cinnsim_fail_call)(name.c_str(), 0, 0);
      // Every call begins by asking for the context, so a release may be lost to that too.
      bool may_lose_one = was_met && (Releases(name) || name == "cuCtxGetCurrent");
      EXPECT_LE(LiveOnSimulator(), live + may_lose_one);
      if (!was_met) break;
      tried++;
    }
  EXPECT_GT(seen, 0);
  printf("%ld calls of the driver failed, %ld seen by the caller\n", tried, seen);
}

INSTANTIATE_TEST_SUITE_P(Each, DriverCalls, testing::ValuesIn(Cases("sim")), testing::PrintToStringParamName());

} // namespace
