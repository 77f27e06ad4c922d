// What compiling costs as a function grows, by count: memory, lookups and the host program's size.
#include "support.h"

#include <functional>

namespace {

// The pattern for each k from 1 to `count`, with k in the place of "#".
std::string Each(int count, const std::string &pattern) {
  std::string text;
  for (int k = 1; k <= count; k++)
    for (char c : pattern) text += c == '#' ? std::to_string(k) : std::string(1, c);
  return text;
}

// A function of x: f32[n, h]. Each layer adds to its parameters, facts, body and results.
struct Form {
  const char *name, *parameters, *facts, *layer, *results;
  std::function<Shape(int)> shape; // of the kth added input
};

Shape Square(int) { return {4, 4}; }
Shape Long(int k) { return {4, 2 + k % 3}; }

const Form kForms[] = {
    {"OwnSymbols", ", w#: f32[a#, b#]", "", "x = x + sum(w# * w#)\n", "", Long},
    {"Weights", ", w#: f32[a#, b#]", "", "x = x @ w#\nx = x / (1 + sum(abs(x), axis=-1, keepdims=true))\n", "", Square},
    {"Cache", ", w#: f32[h, past#]", "", "k# = concat([w#, x.T], axis=1)\nx = tanh(x @ k#) @ k#.T\n", ", k#", Long},
    {"Facts", ", w#: f32[a#, b#]", ", n <= a#, a# != b# + 9", "x = x + w#[:n, :1]\n", "", Long},
    {"Patterns", ", w#: f32[2 * a#, a# + b#]", "", "", ", w# * b#", Long},
    {"Stores", ", inout w#: f32[a#, b#]", "", "w#[...] = w# + 1\n", "", Long},
    {"Concat", ", w#: f32[n, b#]", "", "", "w#, ", Long},
};

tallies CostOf(const Form &form, int layers) {
  std::string results = Each(layers, form.results);
  if (results.size() && results[0] != ',') results = ", concat([" + results + "x], axis=1)";
  *tallied() = {};
  cinn_compile_options options = {};
  options.size = sizeof options;
  options.strict = true;
  Function function("fn main(x: f32[n, h]" + Each(layers, form.parameters) + ") where n > 0" +
                        Each(layers, form.facts) + " {\n" + Each(layers, form.layer) + "return x + 1" + results + "\n}",
                    options, OpenDevice("cpu"));
  std::vector<Tensor> inputs = {function.Input({4, 4})};
  for (int k = 1; k <= layers; k++) inputs.push_back(function.Input(form.shape(k), k));
  Result result = function.Call(inputs);
  EXPECT_EQ(result.status, CINN_OK) << result.error;
  char *explanation = nullptr;
  EXPECT_EQ(cinn_explain(function.get(), nullptr, 0, &explanation), CINN_OK);
  Report freed(explanation);
  return *tallied();
}

class Scale : public testing::TestWithParam<Form> {};

TEST_P(Scale, FourTimesTheLayersCostAboutFourTimesAsMuch) {
  tallies few = CostOf(GetParam(), 100), many = CostOf(GetParam(), 400);
  EXPECT_LT(many.arena_bytes, 6 * few.arena_bytes);
  EXPECT_LT(many.lookups, 6 * few.lookups);
  EXPECT_LT(many.host_bytes, 6 * few.host_bytes);
}

INSTANTIATE_TEST_SUITE_P(Scale, Scale, testing::ValuesIn(kForms), [](const auto &form) { return form.param.name; });

TEST(ScaleOfPlans, TheWorkspaceIsBoundedOverRangesOfManySymbols) {
  const int count = 300;
  Function function("fn main(x: f32[n]" + Each(count, ", w#: f32[a#]") + ") {\n" +
                        Each(count, "t# = break_graph(w# * 2)\nx = x + sum(t#)\n") + "return x" +
                        Each(count, ", t# * sum(x)") + "\n}",
                    {}, OpenDevice("cpu"));
  std::vector<std::string> names = {"n"};
  for (int k = 1; k <= count; k++) names.push_back("a" + std::to_string(k));
  std::vector<cinn_symbol_range> ranges;
  ranges.reserve(names.size());
  for (const std::string &name : names) ranges.push_back({name.c_str(), 1, 1024});
  size_t bytes = 0, live = size_t{count} * 1024 * sizeof(float);
  ASSERT_EQ(cinn_workspace_size(function.get(), ranges.data(), count + 1, CINN_VIEWS_NONE, &bytes), CINN_OK)
      << cinn_last_error();
  EXPECT_GE(bytes, live);
  EXPECT_LT(bytes, 2 * live);
}

} // namespace
