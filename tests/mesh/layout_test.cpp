// Which collectives a program gets, as `explain` shows them in one process.
#include "support.h"

namespace {

Json Plan(const std::string &parameters, const std::string &body) {
  return Function("mesh a=2, b=4\nfn main(" + parameters + ") {\n" + body + "\n}\n", nullptr).Explain();
}

std::string Kinds(const std::string &parameters, const std::string &body) {
  return Plan(parameters, body)["collectives"].each("kind");
}

const char kProduct[] = "x: f32[n, k@b], w: f32[k@b, m]";

TEST(Layout, EachDisagreementGetsItsCollective) {
  EXPECT_EQ(Kinds("x: f32[n@a, m]", "return shard(x, [_, _])"), "all_gather");
  EXPECT_EQ(Kinds("x: f32[n@a, m]", "return shard(x, [_, a])"), "all_to_all");
  EXPECT_EQ(Kinds("x: f32[n, m]", "return shard(x, [b, a])"), "");
  EXPECT_EQ(Kinds(kProduct, "return x @ w"), "all_reduce");
  EXPECT_EQ(Kinds(kProduct, "return shard(x @ w, [b, _])"), "reduce_scatter");
  EXPECT_EQ(Kinds("x: f32[n@a, m], y: f32[n, m@a]", "return x + y"), "all_to_all");
  EXPECT_EQ(Kinds("x: f32[n@a, m]", "return cumulative_sum(x, axis=0)"), "all_to_all");
}

TEST(Layout, TheSmallerOperandMoves) {
  Json plan = Plan("x: f32[n@a, 1], y: f32[n, m@a]", "return x + y");
  EXPECT_EQ(plan["collectives"].each("value"), "x");
  EXPECT_EQ(plan["collectives"].each("bytes"), "4 * n");
  EXPECT_EQ(Plan("x: f32[n@a, m]", "return shard(sum(exp(x), axis=1), [_])")["collectives"].each("bytes"), "4 * n");
}

TEST(Layout, LayoutsGoBackward) {
  EXPECT_EQ(Kinds(kProduct, "return shard(tanh(exp(x @ w)).T, [_, b])"), "reduce_scatter");
  EXPECT_EQ(Kinds(kProduct + std::string(", y: f32[n@b, m]"), "return tanh(exp(x @ w)) + y"), "reduce_scatter");
  Json values = Plan("x: f32[n, k], w: f32[k, m]", "return shard(x @ w, [a, _])")["values"];
  EXPECT_EQ(values[2]["op"].text(), "matmul");
  EXPECT_EQ(values[2]["layout"].text(), R"(["a",null])");
}

TEST(Layout, PartialSumsPassThroughLinearOpsOnly) {
  std::string two = kProduct + std::string(", v: f32[k@b, m], y: f32[n, m]");
  EXPECT_EQ(Kinds(two, "return y + x @ w - 0.5 * (x @ v)"), "all_reduce");
  EXPECT_EQ(Kinds(two, "return tanh(x @ w) + x @ v"), "all_reduce all_reduce");
  EXPECT_EQ(Kinds(two, "return y * (x @ w) + x @ v"), "all_reduce all_reduce"); // y may be infinite
  EXPECT_EQ(Kinds(two, "p = x @ w\nreturn -p, tanh(p)"), "all_reduce");
  EXPECT_EQ(Plan(kProduct, "return sum(-(x @ w).T)")["collectives"].each("bytes"), "4");
}

TEST(Layout, OnlyStatisticsLeaveASplitRow) {
  Json plan = Plan("x: f32[n, v@b]", "return softmax(x, axis=1), argmax(x, axis=1)");
  EXPECT_EQ(plan["collectives"].each("combine"), "max sum max min");
  EXPECT_EQ(plan["collectives"].each("bytes"), "4 * n 4 * n 4 * n 8 * n");
  EXPECT_EQ(plan["layouts"].text(), R"([[null,"b"],[null]])");
}

TEST(Layout, TablesStayWhereTheyAre) {
  EXPECT_EQ(Kinds("table: f32[v@b, h], ids: i64[n@a]", "return table[ids]"), "all_reduce");
  EXPECT_EQ(Kinds("table: f32[v, h@b], ids: i64[n@a]", "return table[ids]"), "");
  EXPECT_EQ(Kinds("inout cache: f32[s@a, h@b], at: i64[n], new: f32[n, h@b]", "cache[at] = new"), "");
}

TEST(Layout, TypesOfCalledFunctionsAndOfResultsAskForLayouts) {
  Json plan = Function("mesh a=2\nfn f(x: f32[n, m@a]) { return x }\n"
                       "fn main(x: f32[n + 2@a, m]) -> f32[n + 2@a, m] { return exp(f(x)) }",
                       nullptr)
                  .Explain();
  EXPECT_EQ(plan["collectives"].each("kind"), "all_to_all all_to_all");
  EXPECT_EQ(plan["layouts"].text(), R"([["a",null]])");
}

TEST(Layout, MistakesAreNamedWhereTheyAre) {
  const char *cases[][2] = {
      {"fn f(x: f32[n@a]) { return x }", "1:15: there is no mesh"},
      {"mesh a=2\nfn f(x: f32[n@b]) { return x }", "2:15: the mesh has no axis called b"},
      {"mesh a=2\nfn f(x: f32[n@a, m@a]) { return x }", "2:20: a cannot split two dims"},
      {"mesh a=2\nfn f(x: f32[n@2]) { return x }", "2:15: expected a mesh axis"},
      {"mesh a=2, a=3\nfn f(x: f32[n]) { return x }", "1:11: a is declared twice"},
      {"mesh a=0\nfn f(x: f32[n]) { return x }", "1:8: expected a positive integer"},
      {"mesh a=2000, b=2000\nfn f(x: f32[n]) { return x }", "1:16: a mesh has at most"},
      {"mesh a=1,b=1,c=1,d=1,e=1,f=1,g=1,h=1,i=1\nfn f(x: f32[n]) { return x }", "at most 8 axes"},
      {"mesh a=2\nfn f(x: f32[n]) { return shard(x, [a, _]) }", "2:26: the tensor has rank 1, but the layout has 2"},
      {"mesh a=2\nfn f(x: f32[n]) { return shard(x, [n]) }", "2:36: the mesh has no axis called n"},
      {"mesh a=2\nfn f(x: f32[n]) { return shard(x, [1]) }", "2:36: expected a mesh axis or `_`"},
      {"mesh a=2\nfn f(x: f32[n]) { return shard(x) }", "2:26: shard takes a tensor and a list"},
      {"mesh a=2\nfn f(x: f32[n@a]) { return x[x > 0] }",
       "2:29: a size that depends on data is not supported on a mesh"},
  };
  for (auto [text, message] : cases) {
    Function function(text, nullptr);
    char *report = nullptr;
    EXPECT_TRUE(function.status != CINN_OK || cinn_explain(function.handle, nullptr, 0, &report) != CINN_OK) << text;
    EXPECT_HAS(cinn_last_error(), message);
  }
}

} // namespace
