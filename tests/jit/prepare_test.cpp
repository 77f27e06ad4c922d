// Preparing over ranges, the caller's workspace, and calls under stream capture.
#include "sim/cinnsim.h"
#include "support.h"

#include <cuda.h>
#include <dlfcn.h>
#include <functional>
#include <optional>

namespace {

using Prepare = JitTest;
using Ranges = std::vector<cinn_symbol_range>;

constexpr char kTwoSteps[] = "fn main(x: f32[n]) {\n  return break_graph(x + 1) * 2\n}\n";

cinn_status PrepareFor(const Function &function, const Ranges &ranges, cinn_prepare_options options = {}) {
  options.size = sizeof options;
  return cinn_prepare(function.get(), ranges.data(), static_cast<int>(ranges.size()), &options);
}

size_t WorkspaceFor(const Function &function, const Ranges &ranges) {
  size_t bytes = 0;
  EXPECT_EQ(
      cinn_workspace_size(function.get(), ranges.data(), static_cast<int>(ranges.size()), CINN_VIEWS_NONE, &bytes),
      CINN_OK)
      << cinn_last_error();
  return bytes;
}

cinn_status CallWith(const Function &function, const std::vector<cinn_tensor> &inputs, const cinn_tensor &output,
                     cinn_call_options options) {
  options.size = sizeof options;
  return cinn_call(function.get(), inputs.data(), static_cast<int>(inputs.size()), &output, 1, &options);
}

cinn_call_options Restrained() {
  cinn_call_options options = {};
  options.no_compile = true;
  return options;
}

TEST_F(Prepare, NoCallInTheRangesCompilesOrAllocates) {
  for (const char *kind : {static_cast<const char *>(nullptr), "cpu"}) {
    Function function(kRowSums, {}, OpenDevice(kind));
    ASSERT_EQ(PrepareFor(function, {{"n", 0, 9}, {"k", 0, 70000}}), CINN_OK) << cinn_last_error();
    std::string totals = function.Totals()["/kernels_compiled"], held = function.Totals()["/workspace_bytes"];
    for (const Shape &shape :
         std::vector<Shape>{{0, 4}, {3, 0}, {1, 1}, {9, 64}, {2, 511}, {3, 4096}, {1, 16385}, {2, 70000}})
      ExpectRowSums(function, shape);
    EXPECT_EQ(function.Totals()["/kernels_compiled"], totals);
    EXPECT_EQ(function.Totals()["/workspace_bytes"], held);
    EXPECT_NE(held, "0");
    EXPECT_EQ(function.Totals()["/plans"], "1");
  }
}

TEST_F(Prepare, CompilesOnlyWhatTheRangesReachAndViewsWhereAsked) {
  Function function(kRowSums);
  Tensor x = function.Input({3, 8}), y = function.Input({3});
  int64_t shape[] = {3, 4}, strides[] = {8, 1};
  cinn_tensor view = x.view();
  view.shape = shape;
  view.strides = strides;
  ASSERT_EQ(PrepareFor(function, {{"n", 1, 1000}, {"k", 4, 4}}), CINN_OK) << cinn_last_error();
  EXPECT_LE(function.Totals().Number("/kernels_compiled"), 2); // for aligned and unaligned addresses
  EXPECT_EQ(CallWith(function, {view}, y.view(), Restrained()), CINN_WOULD_COMPILE);
  ASSERT_EQ(PrepareFor(function, {{"n", 1, 1000}, {"k", 4, 4}}, {0, CINN_VIEWS_ROWS, nullptr, false}), CINN_OK);
  ASSERT_EQ(CallWith(function, {view}, y.view(), Restrained()), CINN_OK) << cinn_last_error();
  std::vector<float> values = Ramp({3, 8}), sums(3);
  for (size_t i = 0; i < values.size(); i++) sums[i / 8] += i % 8 < 4 ? 2 * values[i] : 0;
  EXPECT_EQ(y.Floats(), sums);
  EXPECT_EQ(function.Totals()["/plans"], "1");
}

TEST_F(Prepare, MakesAPlanForEachSideOfAGuard) {
  const struct {
    const char *text;
    Ranges ranges;
    const char *plans;
  } cases[] = {{"fn main(x: f32[n, 3]) { return -squeeze(x) }", {{"n", 0, 100000}}, "2"},
               {"fn main(x: f32[n]) where static(n) { return -x }", {{"n", 2, 4}}, "3"},
               {"fn main(x: f32[n, k]) where k % 128 == 0 { return -x }", {{"n", 1, 9999}, {"k", 1, 999}}, "1"},
               {"fn main(x: f32[a], y: f32[b]) { return x + y }", {{"a", 1, 50}, {"b", 1, 50}}, "2"}};
  for (const auto &each : cases) {
    Function function(each.text, {}, OpenDevice("cpu"));
    EXPECT_EQ(PrepareFor(function, each.ranges), CINN_OK) << cinn_last_error();
    EXPECT_EQ(function.Totals()["/plans"], each.plans) << each.text;
  }
}

TEST_F(Prepare, SaysWhatItCannotDo) {
  const struct {
    const char *text;
    Ranges ranges;
    const char *message;
  } cases[] = {{kRowSums, {{"n", 1, 2}}, "the dim k needs a range"},
               {kRowSums, {{"n", 1, 2}, {"h", 1, 2}}, "no dim called 'h'"},
               {kRowSums, {{"n", 2, 1}}, "n cannot range from 2 to 1"},
               {"fn main<T>(x: T[n]) { return -x }", {{"n", 1, 2}}, "choose the type T"},
               {"fn main(x: f32[n]) where n > 9 { return -x }", {{"n", 1, 9}}, "main needs n > 9"},
               {"fn main(x: f32[n, 2], a: i64) { return sum(x, axis=a) }", {{"n", 1, 9}}, "the values of a"}};
  for (const auto &each : cases) {
    EXPECT_NE(PrepareFor(Function(each.text), each.ranges), CINN_OK);
    EXPECT_TRUE(Mentions(cinn_last_error(), each.message));
  }
}

TEST_F(Prepare, BoundsTheWorkspaceClosely) {
  Function function(kRowSums);
  size_t most = 0;
  for (int64_t n : {1, 7, 100, 264, 396, 397})
    most = std::max(most, WorkspaceFor(function, {{"n", n, n}, {"k", 1 << 20, 1 << 20}}));
  size_t bound = WorkspaceFor(function, {{"n", 0, 1 << 20}, {"k", 0, 1 << 20}});
  EXPECT_GE(bound, most);
  EXPECT_LE(bound, 2 * most);
  EXPECT_EQ(function.Totals()["/kernels_compiled"], "0");
  EXPECT_EQ(WorkspaceFor(function, {{"n", 2, 2}, {"k", 20000, 20000}}),
            ExpectRowSums(function, {2, 20000}).Number("/workspace_bytes"));
}

TEST_F(Prepare, TheCallerMayOwnTheWorkspace) {
  Function function(kTwoSteps);
  ASSERT_EQ(PrepareFor(function, {{"n", 1, 100}}, {0, CINN_VIEWS_NONE, nullptr, true}), CINN_OK);
  Tensor x = function.Input({3}), y = function.Input({3}), room = function.Input({200});
  cinn_call_options options = Restrained();
  EXPECT_EQ(CallWith(function, {x.view()}, y.view(), options), CINN_WOULD_COMPILE);
  EXPECT_TRUE(Mentions(cinn_last_error(), "would allocate a workspace of 256 bytes"));
  options.workspace = room.view().data;
  options.workspace_bytes = 255;
  EXPECT_EQ(CallWith(function, {x.view()}, y.view(), options), CINN_BAD_INPUT);
  options.workspace_bytes = WorkspaceFor(function, {{"n", 1, 100}});
  EXPECT_EQ(options.workspace_bytes, 512U);
  ASSERT_EQ(CallWith(function, {x.view()}, y.view(), options), CINN_OK) << cinn_last_error();
  EXPECT_EQ(y.Floats(), (std::vector<float>{2, 4, 6}));
  EXPECT_EQ(function.Totals()["/workspace_bytes"], "0");
  options.workspace = static_cast<char *>(options.workspace) + 16;
  EXPECT_EQ(CallWith(function, {x.view()}, y.view(), options), CINN_BAD_INPUT);
}

// A stream, and the graph last captured from it.
class Recorder {
public:
#define DRIVER(name, symbol) reinterpret_cast<decltype(&(name))>(dlsym(driver_, symbol))
  explicit Recorder(const Device &device) : driver_(cinn_device_describe(device.get())->driver_handle) {
    EXPECT_EQ(DRIVER(cuStreamCreate, "cuStreamCreate")(&stream_, CU_STREAM_DEFAULT), CUDA_SUCCESS);
  }
  Recorder(const Recorder &) = delete;
  Recorder &operator=(const Recorder &) = delete;
  ~Recorder() {
    if (replay_) DRIVER(cuGraphExecDestroy, "cuGraphExecDestroy")(replay_);
    DRIVER(cuStreamDestroy, "cuStreamDestroy_v2")(stream_);
  }

  cinn_call_options options() const {
    cinn_call_options made = {};
    made.stream = stream_;
    return made;
  }

  // The capture must survive whatever the work does.
  void Record(const std::function<void()> &work) {
    ASSERT_EQ(DRIVER(cuStreamBeginCapture, "cuStreamBeginCapture_v2")(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL),
              CUDA_SUCCESS);
    work();
    CUgraph graph = nullptr;
    ASSERT_EQ(DRIVER(cuStreamEndCapture, "cuStreamEndCapture")(stream_, &graph), CUDA_SUCCESS);
    if (replay_) DRIVER(cuGraphExecDestroy, "cuGraphExecDestroy")(replay_);
    EXPECT_EQ(DRIVER(cuGraphInstantiateWithFlags, "cuGraphInstantiateWithFlags")(&replay_, graph, 0), CUDA_SUCCESS);
    CUgraphExec second = nullptr; // which a graph with allocation nodes cannot have
    EXPECT_EQ(DRIVER(cuGraphInstantiateWithFlags, "cuGraphInstantiateWithFlags")(&second, graph, 0), CUDA_SUCCESS);
    DRIVER(cuGraphExecDestroy, "cuGraphExecDestroy")(second);
    DRIVER(cuGraphDestroy, "cuGraphDestroy")(graph);
  }

  void Replay() { EXPECT_EQ(DRIVER(cuGraphLaunch, "cuGraphLaunch")(replay_, stream_), CUDA_SUCCESS); }
#undef DRIVER

private:
  void *driver_;
  CUstream stream_ = nullptr;
  CUgraphExec replay_ = nullptr;
};

TEST_F(Prepare, UnderCaptureACallIsRecordedOrRefused) {
  Function function(kTwoSteps),
      along("fn main(x: f32[n, 1], a: i64[]) { return sum(x, axis=a) }", {}, function.device());
  Recorder recorder(function.device());
  const int64_t one = 1;
  Tensor x = function.Input({3}), y = function.Input({3}), column = along.Input({3, 1}),
         axis(along.device(), kI64, {}, &one);
  ASSERT_EQ(along.Call({column, axis}).status, CINN_OK);
  auto expect_refused = [&](const Function &callee, const std::vector<cinn_tensor> &inputs, const char *why) {
    recorder.Record([&] { EXPECT_EQ(CallWith(callee, inputs, y.view(), recorder.options()), CINN_WOULD_COMPILE); });
    EXPECT_TRUE(Mentions(cinn_last_error(), why));
  };
  expect_refused(along, {column.view(), axis.view()}, "would wait to read a");
  expect_refused(function, {x.view()}, "new plan");
  ASSERT_EQ(function.Call({x}).status, CINN_OK);
  // It was warmed up on another stream.
  recorder.Record([&] { EXPECT_EQ(CallWith(function, {x.view()}, y.view(), recorder.options()), CINN_OK); });
  Tensor large = function.Input({1000}), large_result = function.Input({1000});
  ASSERT_EQ(CallWith(function, {large.view()}, large_result.view(), recorder.options()), CINN_OK);
  const float fresh[] = {5, 6, 7};
  ASSERT_EQ(cinn_device_copy(function.device().get(), CINN_TO_DEVICE, x.view().data, fresh, sizeof fresh, nullptr),
            CINN_OK);
  recorder.Replay();
  ASSERT_EQ(cinn_synchronize(function.get(), recorder.options().stream), CINN_OK) << cinn_last_error();
  EXPECT_EQ(y.Floats(), (std::vector<float>{12, 14, 16}));
}

constexpr char kLoop[] = R"(fn main(x: f32[t, n]) {
  total = zeros([n])
  for i in range(t) { total = total * 2 + x[i] }
  return total + 1
})";

TEST_F(Prepare, ACountedLoopIsPreparedAndCaptured) {
  Function function(kLoop);
  EXPECT_EQ(WorkspaceFor(function, {{"t", 0, 50}, {"n", 0, 5000}}), 0u);
  ASSERT_EQ(PrepareFor(function, {{"t", 0, 50}, {"n", 0, 5000}}), CINN_OK) << cinn_last_error();
  for (const Shape &shape : std::vector<Shape>{{0, 4}, {3, 0}, {1, 1}, {50, 7}, {2, 5000}}) {
    Tensor x = function.Input(shape), y = function.Input({shape[1]});
    EXPECT_EQ(CallWith(function, {x.view()}, y.view(), Restrained()), CINN_OK) << cinn_last_error();
  }
  const float rows[] = {1, 2, 3, 4, 5, 6};
  Tensor x(function.device(), kF32, {3, 2}, rows), y = function.Input({2});
  Recorder recorder(function.device());
  recorder.Record([&] { EXPECT_EQ(CallWith(function, {x.view()}, y.view(), recorder.options()), CINN_OK); });
  recorder.Replay();
  ASSERT_EQ(cinn_synchronize(function.get(), recorder.options().stream), CINN_OK) << cinn_last_error();
  EXPECT_EQ(y.Floats(), (std::vector<float>{16, 23}));
  EXPECT_EQ(function.Totals()["/plans"], "1");
}

cinnsim_live Live(const Device &device) {
  AwaitReleases();
  cinnsim_live live = {};
  if (void *get = dlsym(cinn_device_describe(device.get())->driver_handle, "cinnsim_get_live"))
    reinterpret_cast<cinnsim_get_live_fn>(get)(&live);
  return live;
}

TEST_F(Prepare, EachCaptureHasOneWorkspaceForAsLongAsItsGraph) {
  Function function(kTwoSteps, {}, OpenDevice("sim"));
  Tensor x = function.Input({3}), y = function.Input({3});
  ASSERT_EQ(function.Call({x}).status, CINN_OK);
  uint64_t before = Live(function.device()).allocations;
  {
    Recorder first(function.device()), second(function.device());
    for (Recorder *recorder : {&first, &second})
      recorder->Record([&] {
        EXPECT_EQ(CallWith(function, {x.view()}, y.view(), recorder->options()), CINN_OK) << cinn_last_error();
        EXPECT_EQ(CallWith(function, {y.view()}, x.view(), recorder->options()), CINN_OK) << cinn_last_error();
      });
    EXPECT_EQ(Live(function.device()).allocations, before + 2);
    second.Replay();
    EXPECT_EQ(x.Floats(), (std::vector<float>{6, 10, 14}));
  }
  EXPECT_EQ(Live(function.device()).allocations, before);
}

TEST_F(Prepare, AGpuWithoutPoolsKeepsABlockForEachStream) {
  Device device = OpenDevice("sim");
  reinterpret_cast<cinnsim_fail_call_fn>(dlsym(cinn_device_describe(device.get())->driver_handle, "cinnsim_fail_call"))(
      "cuMemPoolCreate", 1, CUDA_ERROR_NOT_SUPPORTED);
  uint64_t before = Live(device).allocations;
  {
    Function function(kTwoSteps, {}, device);
    for (int64_t n : {100, 3, 1000, 10000, 3})
      EXPECT_EQ(function.Call({function.Input({n})}).outputs.at(0).Floats()[2], 6);
    EXPECT_EQ(Live(device).allocations, before + 1);
    Recorder other(device);
    Tensor x = function.Input({3}), y = function.Input({3});
    ASSERT_EQ(CallWith(function, {x.view()}, y.view(), other.options()), CINN_OK) << cinn_last_error();
    EXPECT_EQ(Live(device).allocations, before + 4);
  }
  EXPECT_EQ(Live(device).allocations, before);
}

TEST_F(Prepare, AGraphKeepsItsFunctionAlive) {
  Device device = OpenDevice();
  Tensor x(device, kF32, {3}, Ramp({3}).data()), y(device, kF32, {3});
  {
    Recorder recorder(device);
    std::optional<Function> captured(std::in_place, kTwoSteps, cinn_compile_options{}, device), bystander;
    bystander.emplace(kRowSums, cinn_compile_options{}, device);
    ExpectRowSums(*bystander, {2, 3});
    ASSERT_EQ(captured->Call({x}).status, CINN_OK);
    recorder.Record([&] {
      EXPECT_EQ(CallWith(*captured, {x.view()}, y.view(), recorder.options()), CINN_OK) << cinn_last_error();
      captured.reset();
      bystander.reset();
      AwaitReleases();
    });
    recorder.Replay();
    EXPECT_EQ(y.Floats(), (std::vector<float>{2, 4, 6}));
  }
  EXPECT_EQ(Live(device).modules, 0U);
}

TEST_F(Prepare, TheCallersAllocatorMayGiveTheWorkspace) {
  Function function(kTwoSteps);
  Tensor x = function.Input({3}), y = function.Input({3}), room = function.Input({64});
  cinn_call_options options = {};
  options.allocate_workspace_state = room.view().data;
  options.allocate_workspace = [](void *state, size_t bytes, void **memory) {
    *memory = state;
    return state && bytes == 256 ? CINN_OK : CINN_OUT_OF_MEMORY;
  };
  ASSERT_EQ(CallWith(function, {x.view()}, y.view(), options), CINN_OK) << cinn_last_error();
  EXPECT_EQ(y.Floats(), (std::vector<float>{2, 4, 6}));
  EXPECT_EQ(room.Floats()[2], 3);
  EXPECT_EQ(function.Totals()["/workspace_bytes"], "0");
  options.allocate_workspace_state = nullptr;
  EXPECT_EQ(CallWith(function, {x.view()}, y.view(), options), CINN_OUT_OF_MEMORY);
}

} // namespace
