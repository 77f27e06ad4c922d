// Shapes that come back: remembered launches, static kernels and graphs.
#include "support.h"

namespace {

using Repeat = JitTest;

// Two launches with a workspace between them, and a scalar.
constexpr char kTwoSteps[] = "fn main(x: f32[n, k], scale: f32) {\n  return sum(break_graph(x * scale), axis=1)\n}\n";

// `skip` moves the input off its alignment.
void ExpectScaledSums(const Function &function, int64_t n, int64_t k, float scale, int64_t skip = 0) {
  Shape shape = {n, k};
  Tensor x = function.Input({n * k + skip}), y = function.Input({n}), factor = Tensor::Scalar(kF32, scale);
  cinn_tensor in[] = {x.view(), factor.view()}, out = y.view();
  in[0].ndim = 2;
  in[0].shape = shape.data();
  in[0].byte_offset = skip * sizeof(float);
  ASSERT_EQ(cinn_call(function.get(), in, 2, &out, 1, nullptr), CINN_OK) << cinn_last_error();
  std::vector<float> values = Ramp({n * k + skip}), sums(n);
  for (int64_t i = 0; i < n * k; i++) sums[i / k] += scale * values[skip + i];
  EXPECT_EQ(y.Floats(), sums) << n << " x " << k << " from " << skip;
}

TEST_F(Repeat, PointersScalarsAlignmentAndTheWorkspaceMayChange) {
  for (const char *kind : {static_cast<const char *>(nullptr), "cpu"}) {
    Function function(kTwoSteps, {}, OpenDevice(kind));
    std::vector<Tensor> in_the_way;
    for (int round = 1; round < 4; round++) {
      for (int64_t skip : {0, 1, 0}) ExpectScaledSums(function, 3, 8, static_cast<float>(round), skip);
      ExpectScaledSums(function, 100 * round * round, 8, 1); // outgrows the workspace
      in_the_way.push_back(function.Input({24}));
    }
  }
}

TEST_F(Repeat, MoreShapesThanAreRemembered) {
  Function function(kTwoSteps);
  for (int64_t n = 0; n < 80; n++) {
    ExpectScaledSums(function, n % 40, 4, 2);
    ExpectScaledSums(function, 4, 8, 3);
  }
}

TEST_F(Repeat, StridesTellCallsApart) {
  Function function(kRowSums);
  Tensor x = function.Input({12}), y = function.Input({2});
  for (int64_t step : {3, 5, 3}) {
    int64_t shape[] = {2, 2}, strides[] = {step, 1};
    cinn_tensor in = {x.view().data, x.view().device, 2, kF32, shape, strides, 0}, out = y.view();
    ASSERT_EQ(cinn_call(function.get(), &in, 1, &out, 1, nullptr), CINN_OK) << cinn_last_error();
    EXPECT_EQ(y.Floats(), (std::vector<float>{2, static_cast<float>(4 * step + 2)}));
  }
}

TEST_F(Repeat, AMissingKernelLaunchesNothing) {
  Function function("fn main(x: f32[4], y: f32[n, k]) {\n  return -x, sum(break_graph(y + y), axis=1)\n}\n");
  ASSERT_EQ(function.Call({function.Input({4}), function.Input({2, 4})}).status, CINN_OK);
  Tensor x = function.Input({4}), y = function.Input({2, 4000}), first = function.Input({4}, 7),
         second = function.Input({2});
  cinn_tensor in[] = {x.view(), y.view()}, out[] = {first.view(), second.view()};
  cinn_call_options options = {};
  options.size = sizeof options;
  options.no_compile = true;
  for (int i = 0; i < 2; i++) EXPECT_EQ(cinn_call(function.get(), in, 2, out, 2, &options), CINN_WOULD_COMPILE);
  EXPECT_EQ(first.Floats(), Ramp({4}, 7));
}

} // namespace
