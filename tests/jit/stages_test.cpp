#include "support.h"

#include <thread>

namespace {

using Stages = JitTest;

constexpr char kPositives[] = "fn main(x: f32[n, k]) {\n  return x[x > 0] * 2, -x\n}\n";

std::vector<float> DoubledPositives(const std::vector<float> &values) {
  std::vector<float> kept;
  for (float value : values)
    if (value > 0) kept.push_back(2 * value);
  return kept;
}

// Allocates outputs as a call asks for them.
struct Allocator {
  explicit Allocator(const Function &called) : function(called) {}

  cinn_status Call(cinn_tensor input, bool no_compile = false) {
    outputs.clear();
    cinn_call_options options{};
    options.size = sizeof options;
    options.no_compile = no_compile;
    options.allocate_state = this;
    options.allocate = [](void *state, int output, const cinn_tensor_type *type, size_t bytes, void **memory) {
      auto &self = *static_cast<Allocator *>(state);
      if (self.refuses) return CINN_OUT_OF_MEMORY;
      EXPECT_EQ(output, static_cast<int>(self.outputs.size()));
      self.outputs.emplace_back(self.function.device(), type->dtype, Shape(type->shape, type->shape + type->ndim));
      self.total_bytes += bytes;
      *memory = self.outputs.back().view().data;
      return CINN_OK;
    };
    cinn_status status = cinn_call(function.get(), &input, 1, nullptr, 0, &options);
    return status == CINN_OK ? cinn_synchronize(function.get(), nullptr) : status;
  }

  const Function &function;
  std::vector<Tensor> outputs;
  size_t total_bytes = 0;
  bool refuses = false;
};

TEST_F(Stages, TheAllocatorGivesOutputsOnEveryDevice) {
  for (const char *kind : {"sim", "cpu", "ref"}) {
    Function function(kPositives, {}, OpenDevice(kind));
    Allocator allocator(function);
    Tensor x = function.Input({3, 5}, -4);
    ASSERT_EQ(allocator.Call(x.view()), CINN_OK) << cinn_last_error();
    std::vector<float> expected = DoubledPositives(x.Floats());
    ASSERT_FALSE(expected.empty());
    EXPECT_EQ(allocator.outputs[0].Floats(), expected);
    EXPECT_EQ(allocator.outputs[1].shape(), x.shape());
    EXPECT_EQ(allocator.total_bytes, sizeof(float) * (expected.size() + 15));
    allocator.refuses = true;
    EXPECT_EQ(allocator.Call(x.view()), CINN_OUT_OF_MEMORY);
    EXPECT_TRUE(Mentions(cinn_last_error(), "output 0"));
    EXPECT_EQ(function.Call({x}).outputs[0].Floats(), expected);
  }
}

TEST_F(Stages, TheAllocatorServesViewsAndFunctionsWithoutStages) {
  Function function("fn main(x: f32[n, k]) {\n  return -x\n}\n");
  Allocator allocator(function);
  std::vector<float> values = {1, 2, 3, 4, 5, 6};
  Tensor x(function.device(), kF32, {2, 3}, values.data());
  int64_t strides[] = {1, 2};
  cinn_tensor view = x.view();
  view.strides = strides;
  ASSERT_EQ(allocator.Call(view), CINN_OK) << cinn_last_error();
  EXPECT_EQ(allocator.outputs[0].Floats(), (std::vector<float>{-1, -3, -5, -2, -4, -6}));
}

TEST_F(Stages, AnOutputOfTheWrongSizeIsRefused) {
  Function function(kPositives);
  Tensor x = function.Input({2, 2}), kept = function.Input({9}), negated = function.Input({2, 2});
  cinn_tensor in = x.view(), out[] = {kept.view(), negated.view()};
  EXPECT_EQ(cinn_call(function.get(), &in, 1, out, 2, nullptr), CINN_BAD_INPUT);
  EXPECT_TRUE(Mentions(cinn_last_error(), "output 0 is f32[9]"));
}

TEST_F(Stages, NoCompileRefusesToWaitForAGpu) {
  Function function(kPositives, {}, OpenDevice("sim"));
  Allocator allocator(function);
  Tensor x = function.Input({2, 4});
  ASSERT_EQ(allocator.Call(x.view()), CINN_OK);
  EXPECT_EQ(allocator.Call(x.view(), true), CINN_WOULD_COMPILE);
  EXPECT_TRUE(Mentions(cinn_last_error(), "would wait"));
}

TEST_F(Stages, NoCompileHoldsInEveryStage) {
  Function function(kPositives, {}, OpenDevice("cpu"));
  Allocator allocator(function);
  Tensor x = function.Input({2, 4});
  EXPECT_EQ(allocator.Call(x.view(), true), CINN_WOULD_COMPILE);
  ASSERT_EQ(allocator.Call(x.view()), CINN_OK);
  int64_t compiled = function.Totals().Number("/kernels_compiled");
  EXPECT_GT(compiled, 0);
  EXPECT_EQ(allocator.Call(x.view(), true), CINN_OK);
  EXPECT_EQ(allocator.Call(function.Input({1000, 410}).view(), true), CINN_WOULD_COMPILE);
  EXPECT_EQ(function.Totals().Number("/kernels_compiled"), compiled);
}

TEST_F(Stages, ThreadsKeepTheirSizesApart) {
  Function function(kPositives, {}, OpenDevice("cpu"));
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int number = 0; number < 4; number++)
    threads.emplace_back([&function, number] {
      Allocator allocator(function);
      for (int turn = 0; turn < 50; turn++) {
        Tensor x = function.Input({number + 1, turn}, -turn);
        ASSERT_EQ(allocator.Call(x.view()), CINN_OK) << cinn_last_error();
        EXPECT_EQ(allocator.outputs[0].Floats(), DoubledPositives(x.Floats()));
      }
    });
  for (std::thread &thread : threads) thread.join();
}

} // namespace
