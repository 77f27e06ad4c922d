#include "run.h"

#include <algorithm>
#include <optional>

namespace {

TEST(Composite, Activations) {
  EXPECT_EQ(Compute("sigmoid(a), softplus(a), relu(a)", {"f32[5] 0 1 -inf 1000 nan"}),
            "f32[5] 0.5 0.731059 0 1 nan | f32[5] 0.693147 1.31326 0 1000 nan | f32[5] 0 1 0 1000 nan");
  EXPECT_EQ(Compute("silu(a), gelu(a), gelu(a, approximate='tanh')", {"f64[] 1"}),
            "f64[] 0.731059 | f64[] 0.841345 | f64[] 0.841192");
  EXPECT_EQ(Compute("log2(a), log10(a), exp2(a), reciprocal(a), square(a), a ** 3, a ** 4", {"f64[] 8"}),
            "f64[] 3 | f64[] 0.90309 | f64[] 256 | f64[] 0.125 | f64[] 64 | f64[] 512 | f64[] 4096");
}

TEST(Composite, SpecialValues) {
  Tensors x = {"f16[5] -inf -0 2 inf nan"};
  EXPECT_EQ(Compute("isnan(a), isinf(a), isfinite(a)", x), "bool[5] 0 0 0 0 1 | bool[5] 1 0 0 1 0 | bool[5] 0 1 1 0 0");
  EXPECT_EQ(Compute("sign(a), clip(a, -1, 1), copysign(3, a[:4])", x),
            "f16[5] -1 -0 1 1 nan | f16[5] -1 -0 1 1 nan | f16[4] -3 -3 3 3");
  EXPECT_EQ(Compute("hypot(a, b), logaddexp(a, b)", {"f32[4] 3e30 0 inf -inf", "f32[4] 4e30 0 nan -inf"}),
            "f32[4] 5e+30 0 inf inf | f32[4] 4e+30 0.693147 nan -inf");
  EXPECT_EQ(Compute("a // 0.1", {"f64[] 1"}), "f64[] 9");
}

TEST(Composite, Statistics) {
  Tensors x = {"f32[1,4] 3001 3002 3003 3006"};
  EXPECT_EQ(Compute("mean(a, 1), var(a), std(a, correction=1)", x), "f32[1] 3003 | f32[] 3.5 | f32[] 2.16025");
  EXPECT_EQ(Compute("layer_norm(a, 2, 1, eps=0.5), rms_norm(a - 3003, eps=0.5)", x),
            "f32[1,4] -1 0 1 4 | f32[1,4] -1 -0.5 0 1.5");
  EXPECT_EQ(Compute("any(a, 1), all(a, 1), count_nonzero(a)", {"i8[3,2] 0 0 0 5 1 2"}),
            "bool[3] 0 1 1 | bool[3] 0 0 1 | i64[] 3");
  EXPECT_EQ(Compute("mean(full([70001], 1, f16))"), "f16[] 1");
  EXPECT_EQ(Compute("mean(a)", {"f32[0]"}), "f32[] nan");
}

TEST(Composite, SoftmaxAndItsRelatives) {
  EXPECT_EQ(Compute("softmax(a), log_softmax(a)", {"f32[2,2] 1000 1001 -inf 0"}),
            "f32[2,2] 0.268941 0.731059 0 1 | f32[2,2] -1.31326 -0.313262 -inf 0");
  EXPECT_EQ(Compute("logsumexp(a, 1)", {"f32[3,2] 1000 1000 -inf -inf inf 0"}), "f32[3] 1000.69 -inf inf");
}

TEST(Composite, Shapes) {
  EXPECT_EQ(Compute("expand_dims(a, [0, -1]), squeeze(a[None], 0), moveaxis(a[None], 0, 2)", {"i8[1,2]"}),
            "i8[1,1,2,1] 0 1 | i8[1,2] 0 1 | i8[1,2,1] 0 1");
  EXPECT_EQ(Compute("tile(a, [2, 2]), repeat(a, 2), roll(a, 1), roll(a, -4, 0)", {"i8[3]"}),
            "i8[2,6] 0 1 2 0 1 2 0 1 2 0 1 2 | i8[6] 0 0 1 1 2 2 | i8[3] 2 0 1 | i8[3] 1 2 0");
  EXPECT_EQ(Compute("stack([a, -a], 1), split(a, 2)[1], unstack(a)[-1]", {"i8[2] 1 2"}),
            "i8[2,2] 1 -1 2 -2 | i8[1] 2 | i8[] 2");
  EXPECT_EQ(Compute("tril(a), triu(a, 1), eye(2, 3, 1, i8)", {"i8[2,3] 1 2 3 4 5 6"}),
            "i8[2,3] 1 0 0 4 5 0 | i8[2,3] 0 2 3 0 0 6 | i8[2,3] 0 1 0 0 0 1");
  EXPECT_EQ(Compute("arange(a0, -3, -2), arange(2, a0), arange(5, a0), ones_like(a)", {"i8[3]"}),
            "i64[3] 3 1 -1 | i64[1] 2 | i64[0] | i8[3] 1 1 1");
  EXPECT_EQ(Compute("a @ a.T, a @ a[0], a[:, 0] @ a, vecdot(a, a)", {"i32[2,3]"}),
            "i32[2,2] 5 14 14 50 | i32[2] 5 14 | i32[3] 9 12 15 | i32[2] 5 50");
}

TEST(Composite, ReshapeInfersOneSizeAtEveryShape) {
  const char *source = "fn f(x: i8[b, n]) { return reshape(x, [b, -1, 2]) }";
  Built built(source);
  EXPECT_EQ(built.Guards(), "");
  EXPECT_EQ(built.Evaluate({"i8[1,4]"}), "i8[1,2,2] 0 1 2 3");
  EXPECT_EQ(built.Evaluate({"i8[0,4]"}), "i8[0,2,2]");
  EXPECT_HAS(built.Evaluate({"i8[2,7]"}), "7 elements do not split into groups of 2");
  cinn_request all{};
  all.freeze_symbols = true;
  EXPECT_EQ(Built(source, {"i8[0,4]"}, all).Evaluate({"i8[0,4]"}), "i8[0,2,2]");
}

TEST(Composite, Padding) {
  EXPECT_EQ(Compute("pad(a, [1, 2], constant_values=9), pad(a, [-1, 1]), pad(a, [0, -a0 % 4])", {"i8[3] 1 2 3"}),
            "i8[6] 9 1 2 3 9 9 | i8[3] 2 3 0 | i8[4] 1 2 3 0");
  EXPECT_EQ(Compute("pad(a, [3, 2], 'reflect'), pad(a, 2, 'edge'), pad(a, [4, 1], 'wrap')", {"i8[3] 1 2 3"}),
            "i8[8] 2 3 2 1 2 3 2 1 | i8[7] 1 1 1 2 3 3 3 | i8[8] 3 1 2 3 1 2 3 1");
  EXPECT_EQ(Compute("pad(a, 1, 'reflect')", {"i8[1] 7"}), "i8[3] 7 7 7");
  EXPECT_HAS(Compute("pad(a, 1, 'edge')", {"i8[0]"}), "nothing from which to pad");
}

TEST(Composite, IndexingFollowsNumPy) {
  Tensors x = {"i8[2,2,3]", "i32[2] 1 0"};
  EXPECT_EQ(Compute("a[1, ..., -1], a[..., None, 0]", x), "i8[2] 8 11 | i8[2,2,1] 0 3 6 9");
  EXPECT_EQ(Compute("a[:, b, 0], a[b, b]", x), "i8[2,2] 3 0 9 6 | i8[2,3] 9 10 11 0 1 2");
  EXPECT_EQ(Compute("a[b, :, b], a[0, :, [2, 1, 0]]", x), "i8[2,2] 7 10 0 3 | i8[3,2] 2 5 1 4 0 3");
  EXPECT_EQ(Compute("take(a, b, 2), take_along_axis(a[0], b[:, None])", x), "i8[2,2,2] 1 0 4 3 7 6 10 9 | i8[2,1] 1 3");
  EXPECT_HAS(Compute("a[2]", x), "index 2 is out of range for an axis of size 2");
  std::string text = Built("fn f(x: i8[n, 4]) { return x[-1], take(x, 2, 1) }").Text();
  EXPECT_HAS(text, "slice(");
  EXPECT_EQ(text.find("gather"), std::string::npos);
}

// The elements of range(size)[start:stop:step], as Python's manual defines them.
std::string PythonSlice(int size, std::optional<int> start, std::optional<int> stop, int step) {
  auto place = [&](int end) { return std::clamp(end < 0 ? end + size : end, step < 0 ? -1 : 0, size - (step < 0)); };
  int i = start ? place(*start) : step > 0 ? 0 : size - 1, end = stop ? place(*stop) : step > 0 ? size : -1, count = 0;
  std::string values;
  for (; step > 0 ? i < end : i > end; i += step, count++) values += " " + std::to_string(i);
  return "i8[" + std::to_string(count) + "]" + values;
}

TEST(Composite, OneGraphServesEverySlice) {
  const std::string ends[] = {"", "0", "2", "-1", "-3", "n", "n - 1", "n - 3", "k", "-k", "k - 2"};
  auto value = [](size_t which, int n, int k) {
    const std::optional<int> values[] = {std::nullopt, 0, 2, -1, -3, n, n - 1, n - 3, k, -k, k - 2};
    return values[which];
  };
  for (int step : {1, 3, -1, -2})
    for (size_t start = 0; start < std::size(ends); start++)
      for (size_t stop = 0; stop < std::size(ends); stop++) {
        std::string slice = ends[start] + ":" + ends[stop] + ":" + std::to_string(step);
        Built built("fn f(x: i8[n], k: dim) { return x[" + slice + "] }");
        ASSERT_EQ(built.Guards(), "") << slice;
        ASSERT_EQ(Reprinted(built.Text()), built.Text());
        for (int n = 0; n < 6; n++)
          for (int k : {0, 1, 3, 7})
            ASSERT_EQ(built.Evaluate({"i8[" + std::to_string(n) + "]", "i64[] " + std::to_string(k)}),
                      PythonSlice(n, value(start, n, k), value(stop, n, k), step))
                << slice << " at n = " << n << ", k = " << k;
      }
}

} // namespace
