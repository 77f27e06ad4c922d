// What each primitive means.
#include "run.h"

#include <map>

namespace {

TEST(Reference, RealFunctionsMatchTables) {
  const std::map<std::string, std::string> at_one_half = {
      {"negative", "-0.5"},  {"abs", "0.5"},       {"sqrt", "0.707107"},  {"rsqrt", "1.41421"},  {"exp", "1.64872"},
      {"expm1", "0.648721"}, {"log", "-0.693147"}, {"log1p", "0.405465"}, {"tanh", "0.462117"},  {"erf", "0.5205"},
      {"sin", "0.479426"},   {"cos", "0.877583"},  {"tan", "0.546302"},   {"asin", "0.523599"},  {"acos", "1.0472"},
      {"atan", "0.463648"},  {"sinh", "0.521095"}, {"cosh", "1.12763"},   {"asinh", "0.481212"}, {"atanh", "0.549306"}};
  for (const auto &[name, want] : at_one_half) EXPECT_EQ(Compute(name + "(a)", {"f64[] 0.5"}), "f64[] " + want) << name;
  EXPECT_EQ(Compute("acosh(a), atan2(a, -a), a ** 0.5", {"f32[] 2"}), "f32[] 1.31696 | f32[] 2.35619 | f32[] 1.41421");
}

TEST(Reference, Rounding) {
  EXPECT_EQ(Compute("floor(a), ceil(a), trunc(a), round(a)", {"f32[4] -1.5 0.5 2.5 2.7"}),
            "f32[4] -2 0 2 2 | f32[4] -1 1 3 3 | f32[4] -1 0 2 2 | f32[4] -2 0 2 3");
}

TEST(Reference, RealArithmetic) {
  Tensors pair = {"f32[4] 7 -7 7 1", "f32[4] 2 2 -2 0"};
  EXPECT_EQ(Compute("a + b, a - b, a * b, a / b", pair),
            "f32[4] 9 -5 5 1 | f32[4] 5 -9 9 1 | f32[4] 14 -14 -14 0 | f32[4] 3.5 -3.5 -3.5 inf");
  EXPECT_EQ(Compute("fmod(a, b), a % b, a // b", pair), "f32[4] 1 -1 1 nan | f32[4] 1 1 -1 nan | f32[4] 3 -4 -4 inf");
  EXPECT_EQ(Compute("minimum(a, b), maximum(a, b)", {"f32[3] nan 1 2", "f32[3] 0 nan 3"}),
            "f32[3] nan nan 2 | f32[3] nan nan 3");
}

TEST(Reference, IntegerDivisionNeverTraps) {
  Tensors pair = {"i32[5] 7 -7 7 5 -2147483648", "i32[5] 2 2 -2 0 -1"};
  EXPECT_EQ(Compute("trunc_divide(a, b), a // b", pair), "i32[5] 3 -3 -3 0 -2147483648 | i32[5] 3 -4 -4 0 -2147483648");
  EXPECT_EQ(Compute("fmod(a, b), a % b", pair), "i32[5] 1 -1 1 0 0 | i32[5] 1 1 -1 0 0");
  EXPECT_EQ(Compute("trunc_divide(a, -1), a % -1", {"i64[] -9223372036854775808"}),
            "i64[] -9223372036854775808 | i64[] 0");
  EXPECT_EQ(Compute("a // 2, a > 1, maximum(a, 1)", {"u64[] 18446744073709551615"}),
            "u64[] 9223372036854775807 | bool[] 1 | u64[] 18446744073709551615");
}

TEST(Reference, IntegersWrap) {
  EXPECT_EQ(Compute("a + a, a * 3, -a, abs(a), a - 1", {"i8[2] 100 -128"}),
            "i8[2] -56 0 | i8[2] 44 -128 | i8[2] -100 -128 | i8[2] 100 -128 | i8[2] 99 127");
  EXPECT_EQ(Compute("a ** b", {"i64[6] 3 2 -1 1 0 0", "i64[6] 39 -1 -3 -5 -1 0"}),
            "i64[6] 4052555153018976267 0 -1 1 0 1");
}

TEST(Reference, Bits) {
  EXPECT_EQ(Compute("a & 10, a | 10, a ^ 10, ~a", {"u8[] 12"}), "u8[] 8 | u8[] 14 | u8[] 6 | u8[] 243");
  EXPECT_EQ(Compute("~a, a ^ true", {"bool[2] 0 1"}), "bool[2] 1 0 | bool[2] 1 0");
  EXPECT_EQ(Compute("a << b, a >> b", {"i8[4] -3 -3 3 3", "i8[4] 1 8 7 -1"}), "i8[4] -6 0 -128 0 | i8[4] -2 -1 0 0");
  EXPECT_EQ(Compute("bitcast(a, u32), bitcast(cast(a, bf16), i16)", {"f32[] -1"}), "u32[] 3212836864 | i16[] -16512");
}

TEST(Reference, ComparisonsAndSelect) {
  EXPECT_EQ(
      Compute("a == 1, a != 1, a < 1, a <= 1, a > 1, a >= 1", {"f32[4] 0 1 2 nan"}),
      "bool[4] 0 1 0 0 | bool[4] 1 0 1 1 | bool[4] 1 0 0 0 | bool[4] 1 1 0 0 | bool[4] 0 0 1 0 | bool[4] 0 1 1 0");
  EXPECT_EQ(Compute("where(a[:, None] > 0, b, -1)", {"i32[2]", "i16[3]"}), "i16[2,3] -1 -1 -1 0 1 2");
}

TEST(Reference, Casts) {
  EXPECT_EQ(Compute("cast(a, i8), cast(a, u8), cast(a, bool)", {"f32[5] -1.9 300 nan -inf 0"}),
            "i8[5] -1 127 0 -128 0 | u8[5] 0 255 0 0 0 | bool[5] 1 1 1 1 0");
  EXPECT_EQ(Compute("cast(a, i64), cast(a, u64)", {"f64[] 1e19"}),
            "i64[] 9223372036854775807 | u64[] 10000000000000000000");
  EXPECT_EQ(Compute("cast(a, u8), cast(a, f16), cast(a, f8e5m2)", {"i32[2] -1 70000"}),
            "u8[2] 255 112 | f16[2] -1 inf | f8e5m2[2] -1 57344");
}

TEST(Reference, NarrowFloatsRoundAtCastsAndOutputsUnlessExact) {
  Built built("fn f(x: bf16[n]) { return (x + 1) - x, cast(x + 1, bf16) - x, x + 1 }");
  EXPECT_EQ(built.Evaluate({"bf16[1] 256"}), "bf16[1] 1 | bf16[1] 0 | bf16[1] 256");
  EXPECT_EQ(built.Evaluate({"bf16[1] 256"}, true), "bf16[1] 0 | bf16[1] 0 | bf16[1] 256");
  EXPECT_EQ(Compute("concat([a + 1, a]) - 256", {"bf16[1] 256"}), "bf16[2] 1 0");
}

TEST(Reference, Reductions) {
  Tensors x = {"f32[2,3] 3 1 3 -2 5 -2"};
  EXPECT_EQ(Compute("sum(a), sum(a, 0), prod(a, axis=1, keepdims=true)", x), "f32[] 8 | f32[3] 1 6 1 | f32[2,1] 9 20");
  EXPECT_EQ(Compute("min(a, 1), max(a, 0)", x), "f32[2] 1 -2 | f32[3] 3 5 3");
  EXPECT_EQ(Compute("argmax(a, 1), argmin(a, 1), argmax(a), argmin(a, 0)", x),
            "i64[2] 0 1 | i64[2] 1 0 | i64[] 4 | i64[3] 1 0 1");
  EXPECT_EQ(Compute("sum(a, [0, 2]), argmax(a, [0, 2])", {"i32[2,2,2]"}), "i64[2] 10 18 | i64[2] 3 3");
  EXPECT_EQ(Compute("sum(a), sum(a, dtype=u8)", {"u8[2] 200 100"}), "u64[] 300 | u8[] 44");
  EXPECT_EQ(Compute("sum(a)", {"f32[3] 1e10 1 -1e10"}), "f32[] 1");
}

TEST(Reference, ReductionsOfNothingAndOfNaN) {
  EXPECT_EQ(Compute("sum(a, 1), prod(a, 1), min(a, 1), max(a, 1), sum(a, 0)", {"f32[1,0]"}),
            "f32[1] 0 | f32[1] 1 | f32[1] inf | f32[1] -inf | f32[0]");
  EXPECT_EQ(Compute("min(a), max(a)", {"i8[0]"}), "i8[] 127 | i8[] -128");
  EXPECT_HAS(Compute("argmax(a)", {"f32[0]"}), "argmax has no answer");
  EXPECT_EQ(Compute("max(a), argmax(a), argmin(a)", {"f32[4] 1 nan 9 nan"}), "f32[] nan | i64[] 1 | i64[] 1");
  EXPECT_EQ(Compute("argmax(a)", {"f32[2] -inf -inf"}), "i64[] 0");
}

TEST(Reference, Movement) {
  EXPECT_EQ(Compute("reshape(a, [a1, a0]), a.T", {"i8[2,3]"}), "i8[3,2] 0 1 2 3 4 5 | i8[3,2] 0 3 1 4 2 5");
  EXPECT_EQ(Compute("permute_dims(a, [2, 0, 1]).mT", {"i8[2,1,3]"}), "i8[3,1,2] 0 3 1 4 2 5");
  EXPECT_EQ(Compute("broadcast_to(a, [2, a0, 2])", {"i8[2,1]"}), "i8[2,2,2] 0 0 1 1 0 0 1 1");
  EXPECT_EQ(Compute("slice(a, 1, 4, 2, -3)", {"i8[2,5]"}), "i8[2,2] 4 1 9 6");
  EXPECT_HAS(Compute("slice(a, 0, 2, 4)", {"i8[5]"}), "from 2 to 5 leaves an axis of size 5");
  EXPECT_EQ(Compute("concat([a, b, a], axis=1)", {"i8[2,1] 7 8", "i8[2,2]"}), "i8[2,4] 7 0 1 7 8 2 3 8");
  EXPECT_EQ(Compute("break_graph(a), dim(2 * a0), arange(a0), asarray([[1.5], [2]])", {"i8[2]"}),
            "i8[2] 0 1 | i64[] 4 | i64[2] 0 1 | f32[2,1] 1.5 2");
}

TEST(Reference, GatherChecksEveryIndex) {
  EXPECT_EQ(Compute("gather(a, [b, 1])", {"i8[3,2]", "i16[3] 2 -3 -1"}), "i8[3] 5 1 5");
  EXPECT_EQ(Compute("a[b]", {"i8[3]", "i64[2] 0 3"}), "model.cinn:2:11: index 3 is out of range for an axis of size 3");
  EXPECT_HAS(Compute("a[b]", {"i8[3]", "i64[1] -4"}), "index -4 is out of range");
  EXPECT_HAS(Compute("a[b]", {"i8[3]", "u64[1] 18446744073709551615"}), "index 18446744073709551615 is out");
}

TEST(Reference, RowsLongerThanABlock) {
  // The sum of i * (699 - i) for i below 700 is 700 * 699 * 698 / 6.
  EXPECT_EQ(Compute("sum(a * flip(a)), argmax(a), sum(a[a])", {"i64[700]"}),
            "i64[] 56921900 | i64[] 699 | i64[] 244650");
}

TEST(Reference, CrossCheckNamesTheOpAndBothShapes) {
  Built built("fn f(x: f32[a, b]) { return exp(x) }");
  ASSERT_EQ(built.status(), CINN_OK);
  cinn_shape &shape = built.graph()->outputs.items[0].node->shape;
  shape.dims[0] = shape.dims[1];
  EXPECT_HAS(built.Evaluate({"f32[2,3]"}),
             "exp has the symbolic shape f32[3, 3] here, but its operands give f32[2, 3]");
  Shim shim;
  Call call({"f32[2,3]"});
  EXPECT_EQ(shim.Try([&] { cinn_reference_shapes(shim.context(), built.graph(), call.sample()); }),
            CINN_INTERNAL_ERROR);
}

} // namespace
