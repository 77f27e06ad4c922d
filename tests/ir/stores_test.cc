// Scatters, stores to inout parameters, and bitcasts between widths. Each inout follows the results.
#include "run.h"

namespace {

TEST(Stores, ScatterReplacesOrCombines) {
  Tensors tensors = {"i32[4] 1 2 3 4", "i64[3] 3 -4 3", "i32[3] 10 20 30"};
  EXPECT_EQ(Compute("scatter(a, [b], c, combine=\"add\"), scatter(a, [b], c, combine=\"mul\")", tensors),
            "i32[4] 21 2 3 44 | i32[4] 20 2 3 1200");
  EXPECT_EQ(Compute("scatter(a, [b], -c, combine=\"min\"), scatter(a, [b], c, combine=\"max\")", tensors),
            "i32[4] -20 2 3 -30 | i32[4] 20 2 3 30");
  EXPECT_EQ(Compute("scatter(a, [b], 0, b < 0), scatter(a[0], [], 7)", tensors), "i32[4] 0 2 3 4 | i32[] 7");
  EXPECT_HAS(Compute("scatter(a, [b + 1], c)", tensors), "index 4 is out of range");
  EXPECT_HAS(Compute("scatter(a, [b, b], c)", tensors), "scatter needs 1 index tensors, but has 2");
}

std::string Store(const std::string &statements) {
  return Evaluate("fn f(inout x: i32[m, n], i: i64[k]) { " + statements + " }", {"i32[3,3]", "i64[2] 2 -3"});
}

TEST(Stores, GoWhereTheSameSubscriptsWouldRead) {
  EXPECT_EQ(Store("x[...] = 9"), "i32[3,3] 9 9 9 9 9 9 9 9 9");
  EXPECT_EQ(Store("x[:] = x[0]"), "i32[3,3] 0 1 2 0 1 2 0 1 2");
  EXPECT_EQ(Store("x[1:, ::-2] = x[:2, :2] + 10"), "i32[3,3] 0 1 2 11 4 10 14 7 13");
  EXPECT_EQ(Store("x[-1, 1] = 9; x[0] += 10"), "i32[3,3] 10 11 12 3 4 5 6 9 8");
  EXPECT_EQ(Store("x[..., None, 0] = x[:, 2:]"), "i32[3,3] 2 1 2 5 4 5 8 7 8");
  EXPECT_EQ(Store("x[i] = x[:2] + 10"), "i32[3,3] 13 14 15 3 4 5 10 11 12");
  EXPECT_EQ(Store("x[1:, i] = x[:2, :2] + 10"), "i32[3,3] 0 1 2 11 4 10 14 7 13");
  EXPECT_EQ(Store("x[i, i] = -1; x[5:] = 0"), "i32[3,3] -1 1 2 3 4 5 6 7 -1");
}

TEST(Stores, AMaskLinesUpWithTheIndexTensorsOrElseWithThePlace) {
  EXPECT_EQ(Store("x[i * 2 - 3] = 9 where i >= 0"), "i32[3,3] 0 1 2 9 9 9 6 7 8");
  EXPECT_EQ(Store("x[:, i] = 9 where i < 0"), "i32[3,3] 9 1 2 9 4 5 9 7 8");
  EXPECT_EQ(Store("x[i] = 9 where x[i] % 2 == 1"), "i32[3,3] 0 9 2 3 4 5 6 9 8");
  EXPECT_EQ(Store("x[...] = 9 where x[0] == 1"), "i32[3,3] 0 9 2 3 9 5 6 9 8");
}

TEST(Stores, ValuesReadEarlierKeepTheOldContents) {
  EXPECT_EQ(Evaluate("fn f(inout x: i8[n], inout y: i8[n]) { old = x; x[...] = y; y[...] = old; return old, x }",
                     {"i8[2] 1 2", "i8[2] 3 4"}),
            "i8[2] 1 2 | i8[2] 3 4 | i8[2] 3 4 | i8[2] 1 2");
  EXPECT_EQ(Evaluate("fn f(inout x: i8[n]) { return x + 1 }", {"i8[2]"}), "i8[2] 1 2 | i8[2] 0 1");
}

TEST(Stores, CalleesWriteToTheirCallersParameters) {
  EXPECT_EQ(Evaluate("fn bump(by: i8, inout y: i8[k]) { y[0] += by }\n"
                     "fn main(inout x: i8[n]) { bump(1, x); seen = x; bump(y=x, by=10); return seen }",
                     {"i8[2]"}),
            "i8[2] 1 1 | i8[2] 11 1");
}

TEST(Stores, MistakesAreNamed) {
  EXPECT_HAS(Store("x[0] = i"), "x holds i32, but the value is i64");
  EXPECT_HAS(Store("x[0] = x"), "the value has rank 2, but its place has rank 1");
  EXPECT_HAS(Store("x[:, :1] = x"), "3");
  EXPECT_HAS(Store("x[i] = 0 where i"), "a mask must be bool");
  EXPECT_HAS(Store("x[3] = 0"), "index 3 is out of range for an axis of size 3");
  EXPECT_HAS(Store("x = x + 1; x[0] = 0"), "an assignment has hidden the inout parameter x");
  std::string callee = "fn g(inout a: i8[n], inout b: i8[n]) { a[...] = b }\nfn main(inout x: i8[n], y: i8[n]) ";
  Tensors both = {"i8[2]", "i8[2]"};
  EXPECT_HAS(Evaluate(callee + "{ g(x, y) }", both), "y is not an inout parameter, so g cannot write to it");
  EXPECT_HAS(Evaluate(callee + "{ g(x, x) }", both), "x is passed as inout twice");
  EXPECT_HAS(Evaluate(callee + "{ g(x[:], y) }", both), "must be the name of an inout parameter");
}

TEST(Stores, BitcastsBetweenWidthsResizeTheLastAxis) {
  EXPECT_EQ(Compute("bitcast(a, u16), bitcast(a, i32), bitcast(bitcast(a, f32), u8)", {"u8[1,4] 1 2 3 192"}),
            "u16[1,2] 513 49155 | i32[1,1] -1073544703 | u8[1,4] 1 2 3 192");
  EXPECT_EQ(Compute("bitcast(a, bf16), bitcast(a, i8)", {"f32[1] -1"}), "bf16[2] 0 -1 | i8[4] 0 0 -128 -65");
  EXPECT_HAS(Compute("bitcast(a, u32)", {"u8[6]"}), "joins 4 elements into one, but the last axis has 6");
  EXPECT_HAS(Compute("bitcast(a, u8)", {"u32[]"}), "x is a scalar");
}

} // namespace
