#include "support.h"

namespace {

using Ladder = JitTest;

constexpr char kStaticK[] = "fn main(x: f32[n, k]) where static(k) {\n  return sum(x + x, axis=1)\n}\n";

std::string Rung(const Report &report) { return report["/rung"] + " " + report["/static"]; }

TEST_F(Ladder, OnePlanServesEveryShape) {
  Function function(kRowSums);
  for (const Shape &shape : {Shape{3, 5}, {1, 1}, {0, 4}, {4, 0}, {2, 700}})
    EXPECT_EQ(Rung(ExpectRowSums(function, shape)), "symbolic []");
  EXPECT_EQ(function.Totals()["/plans"], "1");
  EXPECT_EQ(tallied()->lowerings, 1);
}

TEST_F(Ladder, AFailedGuardRegeneratesAndIsLogged) {
  for (const char *kind : {static_cast<const char *>(nullptr), "ref"}) {
    std::vector<std::string> lines;
    cinn_compile_options options = {};
    options.log = [](void *state, const char *line) { static_cast<decltype(lines) *>(state)->emplace_back(line); };
    options.log_state = &lines;
    Function function("fn main(x: f32[a, b]) {\n  return squeeze(x + x)\n}\n", options, OpenDevice(kind));
    EXPECT_EQ(function.Call({function.Input({3, 5})}).report["/rung"], "symbolic");
    Result result = function.Call({function.Input({1, 2})});
    ASSERT_EQ(result.status, CINN_OK) << result.error;
    EXPECT_EQ(result.outputs[0].shape(), Shape{2});
    EXPECT_EQ(result.outputs[0].Floats(), (std::vector<float>{0, 2}));
    EXPECT_EQ(result.report["/rung"], "regenerated");
    EXPECT_TRUE(Mentions(result.report["/reason"], "model.cinn:2:"));
    EXPECT_EQ(function.Call({function.Input({4, 4})}).report["/rung"], "symbolic");
    ASSERT_EQ(lines.size(), 2u);
    EXPECT_TRUE(Mentions(lines[1], "new regenerated plan: model.cinn:2:"));
  }
}

TEST_F(Ladder, EachTypeOfAGenericFunctionIsSymbolic) {
  Function function("fn main<T>(x: T[n]) {\n  return x + x\n}\n");
  const int64_t integers[] = {3, 4};
  EXPECT_EQ(function.Call({function.Input({2})}).report["/rung"], "symbolic");
  Result result = function.Call({Tensor(function.device(), kI64, {2}, integers)});
  EXPECT_EQ(result.report["/rung"], "symbolic");
  EXPECT_EQ(result.outputs.at(0).Floats(), (std::vector<float>{6, 8}));
}

TEST_F(Ladder, AnInputThatShapesTheGraphIsReadAtEveryCall) {
  Function function("fn main(x: f32[n, k], axis: i64[]) {\n  return sum(x, axis=axis)\n}\n");
  for (const Device &home : {function.device(), OpenDevice("ref")})
    for (int64_t axis : {0, 1, 0}) {
      Result result = function.Call({function.Input({2, 2}), Tensor(home, kI64, {}, &axis)});
      ASSERT_EQ(result.status, CINN_OK) << result.error;
      EXPECT_EQ(Rung(result.report), "specialized [\"axis\"]");
      EXPECT_EQ(result.outputs[0].Floats(), axis ? (std::vector<float>{1, 5}) : (std::vector<float>{2, 4}));
    }
  EXPECT_EQ(tallied()->lowerings, 2);
}

TEST_F(Ladder, AFullTableKeepsItsPlansAndAddsOneUnfused) {
  cinn_compile_options options = {};
  options.max_plans = 1;
  Function function(kStaticK, options);
  EXPECT_EQ(Rung(ExpectRowSums(function, {2, 3})), "specialized [\"k\"]");
  for (int64_t k : {4, 5, 6}) EXPECT_EQ(Rung(ExpectRowSums(function, {2, k})), "unfused []");
  EXPECT_TRUE(Mentions(ExpectRowSums(function, {2, 4})["/reason"], "limit on plans (1)"));
  EXPECT_EQ(Rung(ExpectRowSums(function, {7, 3})), "specialized [\"k\"]");
  EXPECT_EQ(tallied()->lowerings, 2);
}

TEST_F(Ladder, OnlyTheCulpritBecomesConstant) {
  for (const char *faults::*stage : {&faults::inference, &faults::lowering}) {
    Function function(kRowSums);
    *injected() = {};
    injected()->*stage = "n";
    Report report = ExpectRowSums(function, {3, 5});
    EXPECT_EQ(Rung(report), "specialized [\"n\"]");
    EXPECT_TRUE(Mentions(report["/reason"], "model.cinn:2:"));
    EXPECT_TRUE(Mentions(report["/reason"], "broke"));
    long before = tallied()->lowerings;
    EXPECT_EQ(Rung(ExpectRowSums(function, {3, 6})), "specialized [\"n\"]");
    EXPECT_EQ(Rung(ExpectRowSums(function, {4, 6})), "specialized [\"n\"]");
    EXPECT_EQ(tallied()->lowerings, before + 1) << "neither the failure nor the search is repeated";
  }
}

TEST_F(Ladder, WithNoCulpritEverySymbolDoes) {
  for (const char *faults::*stage : {&faults::inference, &faults::shapes, &faults::lowering, &faults::nvrtc}) {
    Function function(kRowSums);
    *injected() = {};
    injected()->*stage = "any";
    Report report = ExpectRowSums(function, {3, 5});
    EXPECT_EQ(Rung(report), "static [\"n\",\"k\"]");
    EXPECT_TRUE(Mentions(report["/reason"], stage == &faults::nvrtc ? "NVRTC" : "model.cinn:2:"));
    long before = tallied()->lowerings;
    EXPECT_EQ(ExpectRowSums(function, {3, 5})["/rung"], "static");
    EXPECT_EQ(ExpectRowSums(function, {2, 5})["/reason"], report["/reason"]);
    EXPECT_EQ(tallied()->lowerings, before + 1);
    EXPECT_EQ(function.Totals()["/plans"], "2");
  }
}

TEST_F(Ladder, ThenTheGraphRunsUnfused) {
  for (const char *faults::*stage : {&faults::lowering, &faults::nvrtc}) {
    Function function(kRowSums);
    *injected() = {};
    injected()->*stage = "fused";
    Report report = ExpectRowSums(function, {3, 5});
    EXPECT_EQ(report["/rung"], "unfused");
    EXPECT_EQ(report["/launches"], "2");
    long before = tallied()->lowerings;
    EXPECT_EQ(ExpectRowSums(function, {4, 5})["/rung"], "unfused");
    EXPECT_EQ(tallied()->lowerings, before);
  }
}

TEST_F(Ladder, AFallFromTheRungThatWasAskedForNamesItsCause) {
  cinn_compile_options options = {};
  options.rung = CINN_RUNG_STATIC;
  Function function(kRowSums, options);
  injected()->lowering = "fused";
  Report report = ExpectRowSums(function, {3, 5});
  EXPECT_EQ(report["/rung"], "unfused");
  EXPECT_EQ(report["/reason"].rfind("the static rung was asked for, but ", 0), 0U) << report["/reason"];
}

TEST_F(Ladder, WhereAllFailsTheErrorIsRemembered) {
  for (const char *faults::*stage : {&faults::shapes, &faults::lowering, &faults::nvrtc}) {
    Function function(kRowSums);
    *injected() = {};
    injected()->*stage = "all";
    Result first = function.Call({function.Input({3, 5})});
    tallies before = *tallied();
    Result second = function.Call({function.Input({3, 5})});
    EXPECT_EQ(first.status, CINN_INTERNAL_ERROR);
    EXPECT_EQ(second.status, CINN_INTERNAL_ERROR);
    EXPECT_EQ(first.error, second.error);
    EXPECT_EQ(tallied()->lowerings, before.lowerings);
    EXPECT_EQ(tallied()->kernels, before.kernels);
  }
}

TEST_F(Ladder, AFailureInInferenceIsRemembered) {
  Function function(kRowSums);
  injected()->inference = "n";
  ExpectRowSums(function, {3, 5});
  long before = tallied()->builds;
  EXPECT_EQ(Rung(ExpectRowSums(function, {4, 6})), "specialized [\"n\"]");
  EXPECT_EQ(tallied()->builds, before + 1);

  Function hopeless("fn main(x: f32[n, k], axis: i64[]) {\n  return sum(x, axis=axis)\n}\n");
  auto call = [&](int64_t axis) {
    return hopeless.Call({hopeless.Input({2, 2}), Tensor(hopeless.device(), kI64, {}, &axis)});
  };
  injected()->inference = "all";
  Result first = call(0);
  EXPECT_TRUE(Mentions(first.error, "inference broke"));
  before = tallied()->builds;
  EXPECT_EQ(call(0).error, first.error);
  EXPECT_EQ(tallied()->builds, before);
  *injected() = {};
  EXPECT_EQ(call(1).status, CINN_OK) << "another value is another call";
}

TEST_F(Ladder, UnfusedPlansForValuesAreLimited) {
  cinn_compile_options options = {};
  options.max_plans = 1;
  Function function("fn main(x: f32[a, b, c], axis: i64[]) {\n  return sum(x, axis=axis)\n}\n", options);
  const std::vector<float> sums[] = {{4, 6, 8, 10}, {2, 4, 10, 12}, {1, 5, 9, 13}};
  Result result;
  for (int64_t axis : {0, 1, 2, -1, -2, -3, 0, 2}) {
    result = function.Call({function.Input({2, 2, 2}), Tensor(function.device(), kI64, {}, &axis)});
    ASSERT_EQ(result.status, CINN_OK) << result.error;
    EXPECT_EQ(result.outputs[0].Floats(), sums[(axis + 3) % 3]);
  }
  EXPECT_TRUE(Mentions(result.report["/reason"], "limit on plans (1)"));
  EXPECT_EQ(function.Totals()["/plans"], "7") << "the first is kept, and the one for axis 2 is made twice";
}

TEST_F(Ladder, ExplainSaysWhyEachGroupEnds) {
  Function function("fn main(x: f32[n, k]) {\n  return sum(exp(sum(x, axis=1)), axis=0)\n}\n");
  char *text = nullptr;
  ASSERT_EQ(cinn_explain(function.get(), nullptr, 0, &text), CINN_OK) << cinn_last_error();
  Report report(text);
  EXPECT_EQ(report["/groups/0/ended"], "its reader needs other loops");
  EXPECT_EQ(report["/groups/1/ended"], "no other group reads its results");
}

TEST_F(Ladder, StrictStopsAtSpecialized) {
  cinn_compile_options options = {};
  options.strict = true;
  injected()->lowering = "k";
  EXPECT_EQ(Rung(ExpectRowSums(Function(kRowSums, options), {3, 5})), "specialized [\"k\"]");
  injected()->lowering = "any";
  Function function(kRowSums, options);
  Result result = function.Call({function.Input({3, 5})});
  EXPECT_EQ(result.status, CINN_UNSUPPORTED);
  EXPECT_TRUE(Mentions(result.error, "model.cinn:2:"));
  EXPECT_TRUE(Mentions(result.error, "lowering broke; strict mode refuses the static rung"));
}

TEST_F(Ladder, AnInvalidCallIsRefusedAndLeavesNoMark) {
  Function function("fn main(x: f32[n], y: f32[n]) {\n  return x + y\n}\n");
  for (int round = 0; round < 2; round++) {
    Result result = function.Call({function.Input({8}), function.Input({7})});
    EXPECT_EQ(result.status, CINN_BAD_INPUT);
    EXPECT_TRUE(Mentions(result.error, "y has 7 elements, but n = 8 from x"));
    EXPECT_EQ(function.Call({function.Input({2}), function.Input({2})}).report["/rung"], "symbolic");
  }
  EXPECT_EQ(tallied()->lowerings, 1);
}

TEST_F(Ladder, VerifyFindsAWrongShape) {
  Function function(kRowSums);
  char *text = nullptr;
  ASSERT_EQ(cinn_verify(function.get(), 20, 1, &text), CINN_OK) << cinn_last_error();
  Report clean(text);
  EXPECT_EQ(clean["/checked"], "20");
  EXPECT_EQ(clean["/mismatches"], "[]");
  injected()->shapes = "n";
  ASSERT_EQ(cinn_verify(function.get(), 20, 1, &text), CINN_OK) << cinn_last_error();
  EXPECT_TRUE(Mentions(Report(text)["/mismatches/0/message"], "model.cinn:2:"));
}

} // namespace
