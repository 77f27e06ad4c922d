// Calls on a mesh through the C API, and how they fail: on every rank, with a message, and leaving the function usable.
#include "support.h"

#include <cmath>

namespace {

using Tensors = std::vector<cinn_tensor>;

const char kTotal[] = "mesh a=2, b=3\nfn main(x: f32[n@a, m@b], gain: f32) { return sum(x * gain, axis=1) }";

std::vector<Tensor> TotalInputs(int n, double gain = 2) { return {Counting("f32", {n, 6}), {"f32", {}, {gain}}}; }

void ExpectAsWhole(const char *text, const char *device, int count, const std::vector<Tensor> &inputs,
                   double tolerance = 0, cinn_compile_options options = {}) {
  Outcome whole = Function(text, "ref").Call(inputs);
  OnRanks(count, [&](cinn_communicator *ranks) {
    ExpectShards(Function(text, device, ranks, options).Call(inputs), whole, text, tolerance);
  });
}

// Runs `fail` on each rank, and then a good call.
void ExpectFailure(cinn_status status, const char *message, const std::function<Outcome(Function &, int)> &fail) {
  Outcome whole = Function(kTotal, "ref").Call(TotalInputs(4));
  OnRanks(6, [&](cinn_communicator *ranks) {
    Function function(kTotal, "ref", ranks);
    Outcome failed = fail(function, cinn_communicator_rank(ranks));
    EXPECT_EQ(failed.status, status);
    EXPECT_HAS(failed.error, message);
    ExpectShards(function.Call(TotalInputs(4)), whole, message);
  });
}

TEST(CallTogether, OneRanksBadArgumentsFailAll) {
  using Tamper = std::function<void(Tensors &, cinn_call_options &)>;
  static int64_t wrong[] = {2, 3};
  std::tuple<cinn_status, const char *, Tamper> cases[] = {
      {CINN_BAD_INPUT, "rank 4: model.cinn:2:9: x is f32[2, 3], but a shard of f32[4, 6] is f32[2, 2]",
       [](auto &inputs, auto &) { inputs[0].shape = wrong; }},
      {CINN_BAD_INPUT, "rank 4: ", [](auto &inputs, auto &) { inputs.pop_back(); }},
      {CINN_BAD_INPUT, "rank 4: ", [](auto &inputs, auto &) { inputs[0].data = nullptr; }},
      {CINN_BAD_INPUT, "rank 4: a call on a mesh needs the shards",
       [](auto &, auto &options) { options.shards = nullptr; }},
      {CINN_BAD_INPUT, "rank 4: the options give their size", [](auto &, auto &options) { options.size = 1; }},
      {CINN_WOULD_COMPILE, "rank 4: a call on a mesh waits", [](auto &, auto &options) { options.no_compile = true; }},
  };
  for (const auto &each : cases)
    ExpectFailure(std::get<0>(each), std::get<1>(each), [&](Function &function, int rank) {
      return function.Call(TotalInputs(4), rank == 4 ? std::get<2>(each) : nullptr);
    });
}

TEST(CallTogether, RanksThatDisagreeAreTold) {
  ExpectFailure(CINN_BAD_INPUT, "out of step",
                [](Function &function, int rank) { return function.Call(TotalInputs(rank == 1 ? 5 : 4)); });
  ExpectFailure(CINN_BAD_INPUT, "out of step",
                [](Function &function, int rank) { return function.Call(TotalInputs(4, rank == 5 ? 3 : 2)); });
}

TEST(CallTogether, AFailureAfterTheLastCollectiveFailsAll) {
  ExpectFailure(CINN_BAD_INPUT, "rank 2: a call takes outputs or an allocator", [](Function &function, int rank) {
    return function.Call(TotalInputs(4), [&](Tensors &, cinn_call_options &options) {
      if (rank == 2) options.allocate = [](void *, int, const cinn_tensor_type *, size_t, void **) { return CINN_OK; };
    });
  });
}

TEST(CallTogether, TheWrongNumberOfRanksIsRefused) {
  OnRanks(6, [](cinn_communicator *ranks) {
    EXPECT_HAS(Function("mesh a=4\nfn main(x: f32[n@a]) { return x }", "ref", ranks).error,
               "model.cinn:1:1: the mesh needs 4 ranks, but is run on 6");
  });
}

TEST(CallTogether, ShardsAreCollectedOnTheFirstRank) {
  OnRanks(6, [](cinn_communicator *ranks) {
    Tensor x = Counting("f64", {2, 6, 5});
    Outcome own = Function("mesh a=2, b=3\nfn main(x: f64[n, m@b, k@a]) { return x }", "ref", ranks).Call({x});
    std::vector<double> whole(x.values.size());
    ASSERT_EQ(own.shards[0].replica, cinn_communicator_rank(ranks) / 3); // 2 does not divide 5
    EXPECT_EQ(cinn_collect_shards(ranks, own.shards.data(), own.outputs[0].values.data(), whole.data()), CINN_OK);
    EXPECT_EQ(whole == x.values, cinn_communicator_rank(ranks) == 0);
    EXPECT_EQ(cinn_collect_shards(ranks, own.shards.data(), own.outputs[0].values.data(), nullptr), CINN_BAD_INPUT);
    EXPECT_HAS(cinn_last_error(), "rank 0: ");
  });
}

TEST(CallTogether, ExtremesAndSumsKeepTheirMeaningInEveryType) {
  const char text[] = "mesh a=6\nfn main<T>(x: T[n, m@a]) {\n"
                      "  return min(x, axis=1), max(x, axis=1), sum(x, axis=1, dtype=T), prod(x, axis=1, dtype=T)\n}";
  for (const char *type : {"i8", "u8", "i16", "i32", "u32", "i64", "u64", "f32", "f64"}) {
    double odd = type[0] == 'f' ? NAN : 7, huge = type[0] == 'f' ? INFINITY : 0x1p63;
    ExpectAsWhole(text, "ref", 6,
                  {{type, {3, 6}, {1, 2, odd, 4, -5, 6, 3, huge, 1, 1, huge, 1, 100, 100, 1, 100, 1, 2}}});
    ExpectAsWhole(text, "ref", 6, {{type, {2, 0}, {}}});
  }
  ExpectAsWhole(
      "mesh a=6\nfn main(x: f32[n, m@a]) { return argmax(x, axis=1), argmin(x, axis=1), any(x > 8), all(x > 0) }",
      "ref", 6, {{"f32", {2, 6}, {1, 9, NAN, 9, NAN, 0, 3, 1, 5, 1, 5, 2}}});
}

TEST(Call, AnIndexOutOfRangeOnOneRankFailsAllWithTheWholeSize) {
  for (const char *device : {"cpu", "sim"})
    OnRanks(4, [&](cinn_communicator *ranks) {
      Function function("mesh a=2, b=2\nfn main(table: f32[v@b], ids: i64[n@a]) { return table[ids] }", device, ranks);
      Tensor table = Counting("f32", {8});
      EXPECT_HAS(function.Call({table, {"i64", {4}, {0, 7, 8, 1}}}).error,
                 "rank 2: model.cinn:2:55: index 8 is out of range for an axis of size 8");
      Outcome whole;
      whole.outputs = {{"f32", {4}, {0, 7, 0, 5}}};
      ExpectShards(function.Call({table, {"i64", {4}, {0, 7, -8, -3}}}), whole, device);
    });
}

TEST(Call, ACudaAwareTableIsGivenDeviceMemory) {
  cinn_device *simulator = nullptr;
  ASSERT_EQ(cinn_device_open("sim", nullptr, &simulator), CINN_OK);
  setenv("CINN_CUDA_DRIVER", cinn_device_describe(simulator)->driver, 1);
  TakeMemoryOf(simulator);
  ExpectAsWhole("mesh a=2\nfn main(x: f32[n@a]) { return shard(-x, [_]) }", "cuda", 2, {Counting("f32", {8})});
  TakeMemoryOf(nullptr);
  unsetenv("CINN_CUDA_DRIVER");
  cinn_device_release(simulator);
}

TEST(Call, NarrowPartialSumsAreExchangedWide) {
  ExpectAsWhole("mesh a=2\nfn main(x: f16[n@a]) { return sum(x) }", "cpu", 2, {{"f16", {4}, {6e4, 6e4, -6e4, -59008}}});
}

TEST(Call, LowerRungsRunOnAMeshToo) {
  for (cinn_rung rung : {CINN_RUNG_STATIC, CINN_RUNG_UNFUSED}) {
    cinn_compile_options options = {};
    options.rung = rung;
    ExpectAsWhole("mesh a=2\nfn main(x: f32[n, m@a], y: f32[m]) { return sum(x * y, axis=1) }", "cpu", 2,
                  {Counting("f32", {3, 4}), Counting("f32", {4})}, 0, options);
  }
}

TEST(Call, AStoreBeforeACollectiveIsMadeInPlace) {
  const char text[] = "mesh a=2\nfn main(inout cache: f32[s, h@a], at: i64[n], new: f32[n, h@a]) {\n"
                      "  cache[at] = new\n  return cache - sum(cache)\n}";
  ExpectAsWhole(text, "cpu", 2, {Counting("f32", {5, 4}), {"i64", {2}, {3, 0}}, Counting("f32", {2, 4})});
  Json groups = Function(text, nullptr).Explain()["groups"];
  EXPECT_EQ(groups[0]["writes"].text(), R"(["cache"])");
  EXPECT_EQ(groups.size(), 3) << groups.text(); // the store, the sum and the difference: no copy
}

TEST(Call, AnInputThatShapesTheGraphMustBeWhole) {
  std::string body = ") { return sum(x, axis=axes) }";
  std::vector<Tensor> inputs = {Counting("f32", {2, 4, 3}), {"i64", {2}, {0, 1}}};
  ExpectAsWhole(("mesh a=2\nfn main(x: f32[n, m@a, k], axes: i64[2]" + body).c_str(), "ref", 2, inputs);
  OnRanks(2, [&](cinn_communicator *ranks) {
    Function function("mesh a=2\nfn main(x: f32[n, m, k], axes: i64[2@a]" + body, "ref", ranks);
    EXPECT_HAS(function.Call(inputs).error, "so axes cannot be sharded");
  });
}

TEST(Call, MemoryDoesNotGrowWithDepth) {
  int64_t bytes[2] = {0};
  for (int deep = 0; deep < 2; deep++) {
    std::string text = "mesh a=2\nfn main(x: f32[n, h], up: f32[h, f@a], down: f32[f@a, h]) {\n";
    for (int layer = 0; layer < 3 + 5 * deep; layer++) text += "  x = x + tanh(x @ up) @ down\n";
    OnRanks(2, [&](cinn_communicator *ranks) {
      Function function(text + "  return x\n}", "cpu", ranks);
      EXPECT_EQ(function.Call({Counting("f32", {8, 4}), Counting("f32", {4, 32}), Counting("f32", {32, 4})}).error, "");
      if (cinn_communicator_rank(ranks) == 0) bytes[deep] = std::stoll(function.Report()["workspace_bytes"].text());
    });
  }
  EXPECT_GT(bytes[0], 0);
  EXPECT_EQ(bytes[1], bytes[0]);
}

TEST(Call, ABrokenNetworkFailsThisCallAndLaterOnes) {
  FailNextExchange();
  OnRanks(6, [](cinn_communicator *ranks) {
    Function function(kTotal, "ref", ranks);
    EXPECT_HAS(function.Call(TotalInputs(4)).error, "the cable is cut");
    EXPECT_HAS(function.Call(TotalInputs(4)).error, "the communicator is broken: the cable is cut");
  });
}

TEST(Call, WhatCannotTakeAMeshSaysSo) {
  Function function(kTotal, "cpu");
  EXPECT_HAS(function.Call(TotalInputs(4)).error, "a call with whole tensors cannot take a mesh");
  EXPECT_EQ(cinn_call(function.handle, nullptr, 0, nullptr, 0, nullptr), CINN_UNSUPPORTED);
  EXPECT_HAS(cinn_last_error(), "a call with no communicator cannot take a mesh");
  EXPECT_EQ(cinn_prepare(function.handle, nullptr, 0, nullptr), CINN_UNSUPPORTED);
  size_t bytes = 0;
  EXPECT_EQ(cinn_workspace_size(function.handle, nullptr, 0, CINN_VIEWS_NONE, &bytes), CINN_UNSUPPORTED);
}

} // namespace
