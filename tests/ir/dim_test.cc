// The dim simplifier and prover, against plain arithmetic that shares no code with them.
#include "run.h"

#include <array>
#include <cmath>
#include <memory>
#include <optional>
#include <random>

extern "C" {
#include "lower/plan/position.h"
}

namespace {

constexpr int kSizes = 3, kSigned = 1, kIndices = 2, kLeaves = kSizes + kSigned + kIndices;
using Point = std::array<int64_t, kLeaves>;

struct Expression {
  char op; // '#' is a constant, '$' a leaf, '<' min and '>' max
  int64_t number;
  std::unique_ptr<Expression> left, right;
};

// Empty where a divisor is outside what dims allow.
std::optional<int64_t> Plain(const Expression &e, const Point &point) {
  if (e.op == '#') return e.number;
  if (e.op == '$') return point[e.number];
  auto a = Plain(*e.left, point), b = Plain(*e.right, point);
  if (!a || !b) return {};
  if (e.op == '+') return *a + *b;
  if (e.op == '-') return *a - *b;
  if (e.op == '*') return *a * *b;
  if (e.op == '<') return std::min(*a, *b);
  if (e.op == '>') return std::max(*a, *b);
  if (*b == 0 || (*b < 0 && e.right->op != '#')) return {};
  auto quotient = static_cast<int64_t>(std::floor(static_cast<long double>(*a) / static_cast<long double>(*b)));
  return e.op == '/' ? quotient : *a - quotient * *b;
}

// Sizes a, b, c; a number k of either sign; and indices i < a * b and j < c.
class Algebra {
public:
  explicit Algebra(unsigned seed) : random_(seed) {
    dims_.context = shim_.context();
    Try([&] {
      leaves_ = {cinn_dim_symbol(&dims_, "a"), cinn_dim_symbol(&dims_, "b"), cinn_dim_symbol(&dims_, "c"),
                 cinn_dim_symbol_in(&dims_, "k", {-1000, 1000})};
      leaves_[4] = cinn_dim_index(&dims_, "i", cinn_dim_mul(&dims_, leaves_[0], leaves_[1]), 1);
      leaves_[5] = cinn_dim_index(&dims_, "j", leaves_[2], 2);
    });
  }

  template <class Work> void Try(Work work) { ASSERT_EQ(shim_.Try(work), CINN_OK) << shim_.error(); }
  cinn_dims *dims() { return &dims_; }
  cinn_dim leaf(int index) const { return leaves_[index]; }
  int64_t Between(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }

  std::unique_ptr<Expression> Random(int depth, int leaves) {
    static const int64_t constants[] = {0, 1, -1, 2, 3, 4, 6, 8, -2, -3, 12};
    auto e = std::make_unique<Expression>();
    if (depth == 0 || Between(0, 9) == 0) {
      e->op = Between(0, 2) ? '$' : '#';
      e->number = e->op == '$' ? Between(0, leaves - 1) : constants[Between(0, std::size(constants) - 1)];
      return e;
    }
    e->op = "++-**//%%<>"[Between(0, 10)];
    bool divides = e->op == '/' || e->op == '%';
    e->left = Random(depth - 1, leaves);
    e->right = Random(divides ? static_cast<int>(Between(0, 1)) : depth - 1, divides ? kSizes : leaves);
    return e;
  }

  cinn_dim Build(const Expression &e) {
    if (e.op == '#') return cinn_dim_constant(&dims_, e.number);
    if (e.op == '$') return leaves_[e.number];
    static constexpr decltype(&cinn_dim_add) makers[] = {cinn_dim_add, cinn_dim_sub, cinn_dim_mul, cinn_dim_div,
                                                         cinn_dim_mod, cinn_dim_min, cinn_dim_max};
    cinn_dim left = Build(*e.left);
    return makers[std::string_view("+-*/%<>").find(e.op)](&dims_, left, Build(*e.right));
  }

  // Indices exist only where their extents are not 0.
  Point RandomPoint(bool with_indices) {
    Point point{};
    for (int i = 0; i < kSizes; i++) point[i] = Between(with_indices, Between(0, 1) ? 2 : 13);
    point[3] = Between(-9, 9);
    if (with_indices) {
      point[4] = Between(0, point[0] * point[1] - 1);
      point[5] = Between(0, point[2] - 1);
    }
    return point;
  }

  // The leaves were made first, so their ids are their places.
  static int64_t Value(cinn_dim dim, const Point &point) {
    int64_t value = 0;
    EXPECT_TRUE(cinn_dim_evaluate(dim, point.data(), &value));
    return value;
  }

  std::string Text(cinn_dim dim) {
    const char *text = "";
    Try([&] { text = cinn_dim_text(shim_.context(), dim); });
    return text;
  }

private:
  Shim shim_;
  cinn_dims dims_{};
  std::array<cinn_dim, kLeaves> leaves_{};
  std::mt19937 random_;
};

bool Relates(int64_t a, int relation, int64_t b) {
  return relation == CINN_EQUAL       ? a == b
         : relation == CINN_NOT_EQUAL ? a != b
         : relation == CINN_AT_MOST   ? a <= b
                                      : a < b;
}

TEST(Dims, SimplifyingKeepsEveryValueAndBound) {
  int compared = 0, negative = 0;
  for (unsigned seed = 0; seed < 30000; seed++) {
    Algebra algebra(seed);
    bool with_indices = seed % 2;
    auto e = algebra.Random(2 + static_cast<int>(seed % 3), with_indices ? kLeaves : kSizes + kSigned);
    cinn_dim dim = nullptr, joined = nullptr;
    algebra.Try([&] { joined = cinn_dim_recombine(algebra.dims(), dim = algebra.Build(*e)); });
    ASSERT_TRUE(joined) << seed;
    for (int trial = 0; trial < 12; trial++) {
      Point point = algebra.RandomPoint(with_indices);
      auto expected = Plain(*e, point);
      if (!expected) continue;
      ASSERT_EQ(Algebra::Value(dim, point), *expected) << "seed " << seed << ": " << algebra.Text(dim);
      ASSERT_EQ(Algebra::Value(joined, point), *expected) << "seed " << seed << ": " << algebra.Text(joined);
      cinn_range range = cinn_dim_range(dim);
      int64_t multiple = cinn_dim_known_multiple(dim);
      ASSERT_TRUE(range.low <= *expected && *expected <= range.high) << "seed " << seed << ": " << algebra.Text(dim);
      ASSERT_EQ(multiple ? *expected % multiple : *expected, 0) << "seed " << seed << ": " << algebra.Text(dim);
      compared++;
      negative += *expected < 0;
    }
  }
  EXPECT_GT(compared, 150000);
  EXPECT_GT(negative, 15000);
}

// Facts are taken from a point, so all that follows from them must hold there.
TEST(Dims, AnswersAndRewritesHoldWhereTheFactsDo) {
  int decided = 0;
  for (unsigned seed = 0; seed < 20000; seed++) {
    Algebra algebra(seed);
    Point point = algebra.RandomPoint(seed % 2);
    for (int round = 0; round < 8; round++) {
      bool teaches = round < 6 && round % 2 == 0;
      int leaves = teaches || seed % 2 == 0 ? kSizes + kSigned : kLeaves,
          relation = static_cast<int>(algebra.Between(0, 3));
      auto left = algebra.Random(2, leaves), right = algebra.Random(static_cast<int>(algebra.Between(0, 1)), leaves);
      auto a = Plain(*left, point), b = Plain(*right, point);
      if (!a || !b) continue;
      cinn_answer answer = CINN_UNKNOWN;
      cinn_dim resolved = nullptr;
      bool holds = Relates(*a, relation, *b), equal = *a == *b;
      algebra.Try([&] {
        cinn_dim x = algebra.Build(*left), y = algebra.Build(*right);
        answer = cinn_dim_compare(algebra.dims(), x, static_cast<cinn_relation>(relation), y);
        if (teaches && (holds || equal))
          cinn_dim_assume(algebra.dims(), x, equal ? CINN_EQUAL : static_cast<cinn_relation>(relation), y);
        resolved = cinn_dim_resolve(algebra.dims(), x);
      });
      ASSERT_TRUE(resolved) << seed;
      ASSERT_NE(answer, holds ? CINN_NO : CINN_YES) << "seed " << seed << ", round " << round;
      ASSERT_EQ(Algebra::Value(resolved, point), *a) << "seed " << seed << ": " << algebra.Text(resolved);
      decided += answer != CINN_UNKNOWN;
    }
  }
  EXPECT_GT(decided, 20000);
}

// An index goes through a random chain of reshapes and transposes, symbolically and by counting.
TEST(Dims, PositionsFollowReshapesAndTransposes) {
  for (unsigned seed = 0; seed < 3000; seed++) {
    Algebra algebra(seed);
    cinn_dims *dims = algebra.dims();
    Point point = algebra.RandomPoint(true);
    // The factors a, b and c are dealt to axes; the position is i * c + j.
    int64_t expected = point[4] * point[2] + point[5];
    cinn_dim offset = nullptr;
    algebra.Try([&] {
      auto deal = [&] {
        cinn_shape shape = {static_cast<int>(algebra.Between(1, 4)), {}};
        for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = cinn_dim_constant(dims, 1);
        for (int factor = 0; factor < kSizes; factor++) {
          cinn_dim *axis = &shape.dims[algebra.Between(0, shape.rank - 1)];
          *axis = cinn_dim_mul(dims, *axis, algebra.leaf(factor));
        }
        return shape;
      };
      cinn_shape shape = deal();
      cinn_position at = {};
      cinn_position_unflatten(
          dims, &at, &shape, ~0U,
          cinn_dim_add(dims, cinn_dim_mul(dims, algebra.leaf(4), algebra.leaf(2)), algebra.leaf(5)));
      for (int step = 0; step < 3; step++) {
        int64_t sizes[4], places[4], p = algebra.Between(0, shape.rank - 1), q = algebra.Between(0, shape.rank - 1);
        for (int axis = shape.rank - 1; axis >= 0; axis--) {
          sizes[axis] = Algebra::Value(shape.dims[axis], point);
          places[axis] = expected % sizes[axis];
          expected /= sizes[axis];
        }
        std::swap(sizes[p], sizes[q]);
        std::swap(places[p], places[q]);
        for (int axis = 0; axis < shape.rank; axis++) expected = expected * sizes[axis] + places[axis];
        std::swap(shape.dims[p], shape.dims[q]);
        std::swap(at.axes[p], at.axes[q]);
        cinn_shape next = deal();
        at = cinn_position_reshape(dims, &at, &shape, &next);
        shape = next;
      }
      offset = cinn_position_flat(dims, &at, &shape);
    });
    ASSERT_TRUE(offset) << seed;
    ASSERT_EQ(Algebra::Value(offset, point), expected) << "seed " << seed << ": " << algebra.Text(offset);
  }
}

TEST(Dims, KnownIdentitiesAreFound) {
  Algebra algebra(0);
  cinn_dims *d = algebra.dims();
  cinn_dim a = algebra.leaf(0), b = algebra.leaf(1), c = algebra.leaf(2), i = algebra.leaf(4), j = algebra.leaf(5);
  cinn_dim found[6] = {};
  cinn_answer answers[3] = {};
  algebra.Try([&] {
    cinn_dim flat = cinn_dim_add(d, cinn_dim_mul(d, i, c), j), eight = cinn_dim_constant(d, 8);
    found[0] = cinn_dim_div(d, flat, c);
    found[1] = cinn_dim_mod(d, flat, c);
    found[2] = cinn_dim_div(d, flat, cinn_dim_mul(d, b, c));
    found[3] = cinn_dim_recombine(d, cinn_dim_add(d, cinn_dim_mul(d, cinn_dim_div(d, i, b), b), cinn_dim_mod(d, i, b)));
    answers[0] = cinn_dim_compare(d, cinn_dim_div(d, i, b), CINN_LESS, a);
    answers[1] = cinn_dim_compare(d, a, CINN_EQUAL, b);
    answers[2] =
        cinn_dim_compare(d, cinn_dim_scale(d, a, 2), CINN_EQUAL, cinn_dim_offset(d, cinn_dim_scale(d, b, 4), 1));
    cinn_dim split = cinn_dim_scale(d, cinn_dim_div(d, a, eight), 8);
    found[4] = cinn_dim_resolve(d, split);
    cinn_dim_assume(d, cinn_dim_mod(d, a, eight), CINN_EQUAL, cinn_dim_constant(d, 0));
    found[5] = cinn_dim_resolve(d, split);
  });
  std::string texts;
  for (cinn_dim dim : found) texts += algebra.Text(dim) + "; ";
  EXPECT_EQ(texts, "i; j; i // b; i; 8 * (a // 8); a; ");
  EXPECT_EQ(answers[0], CINN_YES);
  EXPECT_EQ(answers[1], CINN_UNKNOWN);
  EXPECT_EQ(answers[2], CINN_NO);
}

TEST(Dims, OverflowIsAnError) {
  Shim shim;
  cinn_dims dims = {};
  dims.context = shim.context();
  cinn_dim large = nullptr;
  ASSERT_EQ(shim.Try([&] { large = cinn_dim_scale(&dims, cinn_dim_symbol(&dims, "n"), INT64_MAX / 2); }), CINN_OK);
  int64_t value = 0, three = 3;
  EXPECT_FALSE(cinn_dim_evaluate(large, &three, &value));
  EXPECT_EQ(shim.Try([&] { cinn_dim_scale(&dims, large, 3); }), CINN_BAD_INPUT);
  EXPECT_HAS(shim.error(), "overflows");
}

} // namespace
