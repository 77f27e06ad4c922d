// Reshapes against plain enumeration of which rank holds which element.
#include "generator.h"

#include <algorithm>

namespace {

using std::string;
using std::vector;

// For each element, the coordinate that holds it when `dim` is split in `parts`.
vector<int> Holders(const Shape &shape, int dim, int parts) {
  vector<int> holders;
  int64_t inner = Elements(Shape(shape.begin() + dim + 1, shape.end()));
  for (int64_t flat = 0; flat < Elements(shape); flat++)
    holders.push_back(int(flat / inner % shape[dim] / (shape[dim] / parts)));
  return holders;
}

// The dim of `to` whose split has the same holders, or -1.
int LinedUp(const Shape &from, int dim, const Shape &to, int parts) {
  for (int other = 0; other < int(to.size()); other++)
    if (to[other] % parts == 0 && Holders(to, other, parts) == Holders(from, dim, parts)) return other;
  return -1;
}

// Factors, each a symbol or a constant, that the input and the output group in their own ways.
struct Case {
  explicit Case(int seed) : random(seed), mesh(Mesh::Draw(random)) {
    for (int count = 2 + random.Below(3); count; count--)
      factors.push_back(random.OneIn(2) ? "d" + std::to_string(count) : random.From<string>({"1", "2", "3", "4", "6"}));
    from = Group();
    if (random.OneIn(3)) std::swap(factors[random.Below(int(factors.size()))], factors.back());
    to = Group();
    layout = mesh.DrawLayout(random, int(from.size()));
  }

  vector<vector<string>> Group() {
    vector<vector<string>> dims;
    for (const string &factor : factors) {
      if (random.OneIn(8)) dims.push_back({"1"});
      if (dims.empty() || !random.OneIn(3)) dims.emplace_back();
      dims.back().push_back(factor);
    }
    return dims;
  }

  static vector<string> Products(const vector<vector<string>> &dims) {
    vector<string> products;
    for (const auto &dim : dims) {
      products.emplace_back();
      for (const string &factor : dim) products.back() += (products.back().empty() ? "" : " * ") + factor;
    }
    return products;
  }

  // Either the symbols are parameters, and x's dims their products; or x's dims are opaque, and only equal to those.
  string Text(bool opaque, int inferred) const {
    vector<string> target = Products(to), declared = opaque ? vector<string>(from.size(), "?") : Products(from);
    if (inferred >= 0) target[inferred] = "-1";
    return mesh.Text() + "fn main(x: i32[" + Marked(declared, layout) + "], d1: dim, d2: dim, d3: dim, d4: dim) {\n" +
           "  return reshape(x, [" + Join(target) + "])\n}\n";
  }

  static Shape Sizes(const vector<vector<string>> &dims, const Shape &symbols) {
    Shape shape;
    for (const auto &dim : dims) {
      shape.push_back(1);
      for (const string &factor : dim) shape.back() *= factor[0] == 'd' ? symbols[factor[1] - '1'] : std::stoi(factor);
    }
    return shape;
  }

  Random random;
  Mesh mesh;
  vector<string> factors;
  vector<vector<string>> from, to;
  vector<int> layout;
};

// An axis exchanges nothing just where some split of the output has the same holders, and then that is the layout.
void ExpectAsEnumerated(const Case &test, const Shape &from, const Shape &to, const Json &report, const string &what,
                        int counts[2]) {
  for (int axis = 0; Elements(from) && axis < int(test.mesh.sizes.size()); axis++) {
    string name(1, char('a' + axis));
    int parts = test.mesh.sizes[axis],
        dim = int(std::find(test.layout.begin(), test.layout.end(), axis) - test.layout.begin());
    bool is_split = parts > 1 && dim < int(from.size()) && from[dim] % parts == 0;
    int lined_up = is_split ? LinedUp(from, dim, to, parts) : -1, reported = -1;
    for (int k = 0; k < int(to.size()); k++) reported = report["layouts"][0][k].text() == name ? k : reported;
    bool moves = report["collectives"].each("axis").find(name) != string::npos;
    EXPECT_EQ(moves, is_split && lined_up < 0) << "axis " << name << "\n" << what;
    EXPECT_TRUE(moves || reported == lined_up) << "axis " << name << " is on dim " << reported << "\n" << what;
    counts[moves] += is_split;
  }
}

TEST(Reshape, AgreesWithEnumeration) {
  int counts[2] = {0};
  auto [first, end] = Seeds(400);
  for (int seed = first; seed < end; seed++) {
    Case test(seed);
    int inferred = test.random.OneIn(3) ? test.random.Below(int(test.to.size())) : -1;
    string text = test.Text(test.random.OneIn(4), inferred);
    vector<Shape> calls(5);
    for (Shape &symbols : calls)
      while (symbols.size() < 4)
        symbols.push_back(inferred < 0 && test.random.OneIn(20) ? 0 : 1 + test.random.Below(6));
    OnRanks(test.mesh.Ranks(), [&](cinn_communicator *ranks) {
      cinn_compile_options options = {};
      options.strict = true;
      Function function(text, "ref", ranks, options);
      for (const Shape &symbols : calls) {
        Shape from = Case::Sizes(test.from, symbols), to = Case::Sizes(test.to, symbols);
        vector<Tensor> inputs = {Counting("i32", from)};
        for (int64_t size : symbols) inputs.push_back({"i64", {}, {double(size)}});
        string what = text + "seed " + std::to_string(seed) + ", " + testing::PrintToString(symbols);
        Outcome own = function.Call(inputs), whole;
        whole.outputs = {Counting("i32", to)};
        ExpectShards(own, whole, what);
        if (own.status == CINN_OK && cinn_communicator_rank(ranks) == 0)
          ExpectAsEnumerated(test, from, to, own.report, what, counts);
      }
    });
  }
  EXPECT_GT(counts[0], end - first);
  EXPECT_GT(counts[1], (end - first) / 4);
}

TEST(Reshape, ADivisibilityIsAGuardAndAFailedOneRegenerates) {
  const char *text = "mesh a=2\nfn main(x: i32[n@a, 64]) { return reshape(x, [-1, 4, 64]) }";
  OnRanks(2, [&](cinn_communicator *ranks) {
    Function function(text, "ref", ranks);
    for (int n : {16, 12, 8, 20}) {
      Json report = function.Call({Counting("i32", {n, 64})}).report;
      EXPECT_EQ(report["rung"].text(), n % 8 ? "regenerated" : "symbolic");
      EXPECT_EQ(report["collectives"].each("kind"), n % 8 ? "all_to_all" : "");
    }
    EXPECT_EQ(function.Report()["plans"].text(), "2");
  });
}

TEST(Reshape, FactsLeaveNothingToGuard) {
  Json plan = Function("mesh dp=2, tp=4\nfn main(x: f32[b@dp, s, h@tp]) where b % 2 == 0, h % 256 == 0 {\n"
                       "  return reshape(x, [b, s, -1, 64])\n}",
                       nullptr)
                  .Explain();
  EXPECT_EQ(plan["layouts"].text(), R"([["dp",null,"tp",null]])");
  EXPECT_EQ(plan["collectives"].size(), 0);
  EXPECT_EQ(plan["guards"].each("expr"), "");
}

} // namespace
