// Shapes that come back: remembered launches, static kernels and graphs.
#include "sim/cinnsim.h"
#include "support.h"

#include <cmath>
#include <cstring>
#include <cuda.h>
#include <dlfcn.h>
#include <thread>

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

TEST_F(Repeat, EachMisalignmentHasItsOwnPeeling) {
  Function function("fn main(x: u8[n]) {\n  return cast(x, f32)\n}\n");
  constexpr cinn_dtype kU8 = {CINN_DTYPE_UINT, 8, 1};
  int64_t n = 101;
  std::vector<uint8_t> bytes(128);
  for (size_t i = 0; i < bytes.size(); i++) bytes[i] = static_cast<uint8_t>(i);
  Tensor x(function.device(), kU8, {128}, bytes.data());
  for (int from : {1, 5, 17})
    for (int to : {1, 5, 9, 13, 17}) {
      Tensor y = function.Input({128});
      cinn_tensor in = x.view(), out = y.view();
      in.shape = out.shape = &n;
      in.byte_offset = from;
      out.byte_offset = to * sizeof(float);
      ASSERT_EQ(cinn_call(function.get(), &in, 1, &out, 1, nullptr), CINN_OK) << cinn_last_error();
      ASSERT_EQ(cinn_synchronize(function.get(), nullptr), CINN_OK) << cinn_last_error();
      std::vector<float> expected = Ramp({128});
      for (int i = 0; i < n; i++) expected[to + i] = static_cast<float>(from + i);
      EXPECT_EQ(y.Floats(), expected) << from << " to " << to;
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

#define SIMULATOR(function, name)                                                                                      \
  reinterpret_cast<name##_fn>(dlsym(cinn_device_describe((function).device().get())->driver_handle, #name))

// The order of a sum shows in these.
Tensor Noise(const Function &function, const Shape &shape) {
  std::vector<float> values(shape[0] * shape[1]);
  for (size_t i = 0; i < values.size(); i++) values[i] = 3 * std::sin(static_cast<float>(i * i % 1009));
  return {function.device(), kF32, shape, values.data()};
}

struct Observed {
  std::vector<float> values;
  std::string last_kernel;
};

Observed Observe(const Function &function, const Tensor &input) {
  Result result = function.Call({input});
  EXPECT_EQ(result.status, CINN_OK) << result.error;
  cinnsim_launch last = {};
  SIMULATOR(function, cinnsim_get_last_launch)(&last);
  return {result.outputs.at(0).Floats(), last.kernel};
}

TEST_F(Repeat, AStaticKernelKeepsTheBits) {
  const std::pair<const char *, Shape> cases[] = {
      {"(x - mean(x, axis=1, keepdims=true)) * rsqrt(mean(x * x, axis=1, keepdims=true))", {5, 1001}},
      {"softmax(x, axis=1)", {2, 40001}},
      {"sum(x * x, axis=0)", {700, 12}},
      {"x - break_graph(sum(x, axis=1, keepdims=true))", {9, 7}}};
  for (const auto &[expression, shape] : cases) {
    cinn_compile_options options = {};
    options.static_after = 2;
    Function function(std::string("fn main(x: f32[n, k]) {\n  return ") + expression + "\n}\n", options,
                      OpenDevice("sim"));
    Tensor x = Noise(function, shape);
    Observed before = Observe(function, x);
    EXPECT_EQ(function.Totals()["/static_kernels"], "0");
    int64_t launches = function.Call({x}).report.Number("/launches");
    for (int wait = 0; wait < 6000 && function.Totals().Number("/static_kernels") < launches; wait++)
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    Observed after = Observe(function, Noise(function, shape));
    EXPECT_EQ(after.last_kernel, before.last_kernel + "_static");
    EXPECT_EQ(memcmp(after.values.data(), before.values.data(), before.values.size() * sizeof(float)), 0) << expression;
    EXPECT_FALSE(Mentions(Observe(function, Noise(function, {shape[0] + 1, shape[1]})).last_kernel, "_static"));
  }
}

TEST_F(Repeat, AFunctionMayBeReleasedWhileItsStaticKernelsCompile) {
  cinn_compile_options options = {};
  options.static_after = 1;
  Function witness(kRowSums, {}, OpenDevice("sim"));
  {
    Function function(kRowSums, options, witness.device());
    for (int64_t n = 1; n < 9; n++) ExpectRowSums(function, {n, 8});
  }
  AwaitReleases();
  cinnsim_live live = {};
  SIMULATOR(witness, cinnsim_get_live)(&live);
  EXPECT_EQ(live.modules, 0u);
}

// Seven launches, with the workspace between them.
class RepeatAsGraph : public JitTest {
protected:
  void SetUp() override { setenv("CINN_GRAPH_REPLAY", "1", 1); }
  void TearDown() override { unsetenv("CINN_GRAPH_REPLAY"); }

  static Function Make(int static_after = 0) {
    cinn_compile_options options = {};
    options.static_after = static_after;
    std::string chain = "x * scale";
    for (int i = 0; i < 6; i++) chain = "break_graph(" + chain + ") + 1";
    return Function("fn main(x: f32[n], scale: f32) {\n  return " + chain + "\n}\n", options, OpenDevice("sim"));
  }

  static cinn_status Queue(const Function &function, const Tensor &x, const Tensor &y, float scale,
                           void *stream = nullptr) {
    Tensor factor = Tensor::Scalar(kF32, scale);
    cinn_tensor in[] = {x.view(), factor.view()}, out = y.view();
    cinn_call_options options = {};
    options.size = sizeof options;
    options.stream = stream;
    return cinn_call(function.get(), in, 2, &out, 1, &options);
  }

  static std::vector<float> Expected(int64_t n, int start, float scale) {
    std::vector<float> values = Ramp({n}, start);
    for (float &value : values) value = value * scale + 6;
    return values;
  }

  // Each call has tensors of its own, which stay so that the next ones are elsewhere.
  void ExpectCalls(const Function &function, int calls, int64_t n = 8, void *stream = nullptr) {
    for (int i = 0; i < calls; i++) {
      Tensor x = kept_.emplace_back(function.Input({n}, i)), y = kept_.emplace_back(function.Input({n}));
      ASSERT_EQ(Queue(function, x, y, static_cast<float>(i), stream), CINN_OK) << cinn_last_error();
      ASSERT_EQ(cinn_synchronize(function.get(), stream), CINN_OK) << cinn_last_error();
      EXPECT_EQ(y.Floats(), Expected(n, i, static_cast<float>(i)));
    }
  }

  static uint64_t Graphs(const Function &function) {
    cinnsim_live live = {};
    SIMULATOR(function, cinnsim_get_live)(&live);
    return live.graphs;
  }

private:
  std::vector<Tensor> kept_;
};

TEST_F(RepeatAsGraph, ReplaysWithNewPointersScalarsAndWorkspace) {
  Function witness = Make();
  {
    Function function = Make();
    ExpectCalls(function, 3);
    EXPECT_EQ(Graphs(function), 0u);
    ExpectCalls(function, 8);
    ExpectCalls(function, 1, 4096); // moves the workspace
    SIMULATOR(function, cinnsim_fail_call)("cuLaunchKernel", 1, CUDA_ERROR_UNKNOWN);
    ExpectCalls(function, 3);
    SIMULATOR(function, cinnsim_fail_call)("cuLaunchKernel", 0, 0);
    for (int64_t n = 4; n < 100; n += 4) ExpectCalls(function, 9, n);
    EXPECT_LE(Graphs(function), 2u * 16);
  }
  AwaitReleases();
  EXPECT_EQ(Graphs(witness), 0u);
}

TEST_F(RepeatAsGraph, IsOffUnlessAskedFor) {
  unsetenv("CINN_GRAPH_REPLAY");
  Function function = Make();
  ExpectCalls(function, 12);
  EXPECT_EQ(Graphs(function), 0u);
}

TEST_F(RepeatAsGraph, TakesUpStaticKernels) {
  Function function = Make(10);
  ExpectCalls(function, 10);
  SIMULATOR(function, cinnsim_fail_call)("cuLaunchKernel", 1, CUDA_ERROR_UNKNOWN);
  cinnsim_launch last = {};
  for (int wait = 0; wait < 3000 && !HasFailure() && !strstr(last.kernel, "_static"); wait++) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    ExpectCalls(function, 2);
    SIMULATOR(function, cinnsim_get_last_launch)(&last);
  }
  SIMULATOR(function, cinnsim_fail_call)("cuLaunchKernel", 0, 0);
  EXPECT_TRUE(Mentions(last.kernel, "_static"));
}

TEST_F(RepeatAsGraph, LaunchesPlainlyWhereTheDriverRefuses) {
  Function function = Make();
  int64_t n = 0;
  for (const char *name : {"cuGraphCreate", "cuGraphAddKernelNode", "cuGraphInstantiateWithFlags",
                           "cuGraphExecKernelNodeSetParams", "cuGraphLaunch"}) {
    ASSERT_EQ(SIMULATOR(function, cinnsim_fail_call)(name, 1, CUDA_ERROR_OUT_OF_MEMORY), 0);
    ExpectCalls(function, 11, n += 4);
    EXPECT_EQ(Graphs(function), 0u) << name;
  }
}

TEST_F(RepeatAsGraph, StaysOutOfTheCallersCapture) {
  Function function = Make();
  void *driver = cinn_device_describe(function.device().get())->driver_handle;
#define DRIVER(name) reinterpret_cast<decltype(&(name))>(dlsym(driver, #name))
  CUstream stream = nullptr;
  ASSERT_EQ(DRIVER(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  for (int calls : {7, 3}) { // first where a graph is due, and then where there is one
    ExpectCalls(function, calls, 8, stream);
    Tensor x = function.Input({8}), y = function.Input({8});
    CUgraph graph = nullptr;
    CUgraphExec replay = nullptr;
    ASSERT_EQ(DRIVER(cuStreamBeginCapture_v2)(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    EXPECT_EQ(Queue(function, x, y, 5, stream), CINN_OK) << cinn_last_error();
    ASSERT_EQ(DRIVER(cuStreamEndCapture)(stream, &graph), CUDA_SUCCESS);
    EXPECT_EQ(Graphs(function), calls == 7 ? 1u : 3u);
    ASSERT_EQ(DRIVER(cuGraphInstantiateWithFlags)(&replay, graph, 0), CUDA_SUCCESS);
    ASSERT_EQ(DRIVER(cuGraphLaunch)(replay, stream), CUDA_SUCCESS);
    EXPECT_EQ(y.Floats(), Expected(8, 0, 5));
    DRIVER(cuGraphExecDestroy)(replay);
    DRIVER(cuGraphDestroy)(graph);
  }
  DRIVER(cuStreamDestroy_v2)(stream);
}

} // namespace
