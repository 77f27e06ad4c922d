#include "sim/cinnsim.h"
#include "support.h"

#include <cuda.h>
#include <dlfcn.h>
#include <optional>
#include <thread>
#include <utility>

namespace {

using Call = JitTest;

constexpr char kNegate[] = "fn main(x: f32[n, k]) {\n  return -x\n}\n";
constexpr char kLookUp[] = "fn main(x: f32[n], at: i64[m]) {\n  return x[at]\n}\n";

int WaitWithoutCinn(const Device &device) {
  return reinterpret_cast<int (*)()>(dlsym(cinn_device_describe(device.get())->driver_handle, "cuCtxSynchronize"))();
}

TEST_F(Call, ScalarsAndDimsArePassedByValue) {
  Function function("fn main(x: f32[n], gain: f32, d: dim) where d <= n {\n  return x[:d] * gain\n}\n");
  Result result = function.Call({function.Input({5}), Tensor::Scalar(kF32, 3.0f), Tensor::Scalar(kI64, int64_t{3})});
  ASSERT_EQ(result.status, CINN_OK) << result.error;
  EXPECT_EQ(result.outputs[0].Floats(), (std::vector<float>{0, 3, 6}));
  EXPECT_EQ(result.report["/dims"], "{\"n\":5,\"d\":3}");
  for (int64_t d : {6, -1})
    EXPECT_EQ(function.Call({function.Input({5}), Tensor::Scalar(kF32, 3.0f), Tensor::Scalar(kI64, d)}).status,
              CINN_BAD_INPUT);
}

TEST_F(Call, AWarmOneTakesNoLockAndAllocatesNothing) {
  Function function(kRowSums);
  Tensor x = function.Input({3, 8}), y = function.Input({3});
  cinn_tensor in = x.view(), out = y.view();
  cinn_call_options options = {};
  options.size = sizeof options;
  options.no_compile = true;
  EXPECT_EQ(cinn_call(function.get(), &in, 1, &out, 1, &options), CINN_WOULD_COMPILE);
  int count = 0;
  ASSERT_EQ(cinn_output_types(function.get(), &in, 1, nullptr, 0, &count), CINN_OK);
  EXPECT_EQ(count, 1);
  EXPECT_EQ(cinn_call(function.get(), &in, 1, &out, 1, &options), CINN_WOULD_COMPILE);
  ASSERT_EQ(cinn_call(function.get(), &in, 1, &out, 1, nullptr), CINN_OK);
  ASSERT_GT(tallied()->locks, 0);
  *tallied() = {};
  cinn_status status = cinn_call(function.get(), &in, 1, &out, 1, &options);
  tallies warm = *tallied();
  EXPECT_EQ(status, CINN_OK);
  EXPECT_EQ(warm.locks, 0);
  EXPECT_EQ(warm.allocations, 0);
  EXPECT_EQ(cinn_synchronize(function.get(), nullptr), CINN_OK);
}

TEST_F(Call, TakesOffsetsAndRowMajorStrides) {
  Function function(kNegate);
  Tensor x = function.Input({9}), y = function.Input({9});
  int64_t shape[] = {1, 8}, strides[] = {99, 1};
  cinn_tensor in = x.view(), out = y.view();
  for (cinn_tensor *view : {&in, &out}) *view = {view->data, view->device, 2, kF32, shape, strides, sizeof(float)};
  ASSERT_EQ(cinn_call(function.get(), &in, 1, &out, 1, nullptr), CINN_OK) << cinn_last_error();
  EXPECT_EQ(y.Floats(), (std::vector<float>{0, -1, -2, -3, -4, -5, -6, -7, -8}));
}

TEST_F(Call, RefusesTensorsThatAKernelCouldNotUse) {
  static int64_t far_apart[] = {INT64_MAX, 1}, other_shape[] = {2, 4}, huge[] = {int64_t{1} << 40, int64_t{1} << 40};
  const std::pair<void (*)(cinn_tensor &), const char *> mistakes[] = {
      {[](cinn_tensor &t) { t.data = nullptr; }, "has no data"},
      {[](cinn_tensor &t) { t.byte_offset = 2; }, "not aligned"},
      {[](cinn_tensor &t) { t.device.kind = CINN_MEMORY_HOST; }, "memory of the function's device"},
      {[](cinn_tensor &t) { t.device.ordinal = 5; }, "memory of the function's device"},
      {[](cinn_tensor &t) { t.strides = far_apart; }, "beyond any memory"},
      {[](cinn_tensor &t) { t.dtype = kI64; }, "must be f32"},
      {[](cinn_tensor &t) { t.shape = other_shape; }, "must be f32[2, "},
      {[](cinn_tensor &t) { t.ndim = 1; }, "but must"},
      {[](cinn_tensor &t) { t.ndim = -1; }, " "},
      {[](cinn_tensor &t) { t.shape = nullptr; }, " "},
      {[](cinn_tensor &t) { t.shape = huge; }, " "},
      {[](cinn_tensor &t) { t.dtype.lanes = 4; }, " "}};
  Function function(kNegate);
  Tensor x = function.Input({2, 3}), y = function.Input({2, 3});
  for (int round = 0; round < 2; round++) {
    for (auto [spoil, message] : mistakes)
      for (int which : {0, 1}) {
        cinn_tensor views[] = {x.view(), y.view()};
        spoil(views[which]);
        cinn_status status = cinn_call(function.get(), &views[0], 1, &views[1], 1, nullptr);
        EXPECT_TRUE(status == CINN_BAD_INPUT || status == CINN_UNSUPPORTED) << message;
        EXPECT_TRUE(Mentions(cinn_last_error(), message));
      }
    cinn_tensor views[] = {x.view(), y.view()};
    EXPECT_EQ(cinn_call(function.get(), views, 2, &views[1], 1, nullptr), CINN_BAD_INPUT);
    EXPECT_EQ(cinn_call(function.get(), views, 1, views, 2, nullptr), CINN_BAD_INPUT);
    EXPECT_EQ(function.Call({x}).report["/rung"], "symbolic");
  }
}

TEST_F(Call, AnIndexOutOfRangeIsReportedOnce) {
  for (const char *kind : {static_cast<const char *>(nullptr), "ref"}) {
    Function function(kLookUp, {}, OpenDevice(kind));
    const int64_t bad[] = {1, 7}, good[] = {1, -1};
    Result result = function.Call({function.Input({5}), Tensor(function.device(), kI64, {2}, bad)});
    EXPECT_EQ(result.status, CINN_BAD_INPUT);
    for (const char *part : {"model.cinn:2:", "index 7", "5"}) EXPECT_TRUE(Mentions(result.error, part));
    EXPECT_EQ(cinn_poll_error(function.get()), CINN_OK);
    result = function.Call({function.Input({5}), Tensor(function.device(), kI64, {2}, good)});
    ASSERT_EQ(result.status, CINN_OK) << result.error;
    EXPECT_EQ(result.outputs[0].Floats(), (std::vector<float>{1, 4}));
  }
}

TEST_F(Call, TheNextOneReturnsAKernelsError) {
  Function function(kLookUp);
  const int64_t bad = -9;
  Tensor x = function.Input({5}), at(function.device(), kI64, {1}, &bad), y = function.Input({1});
  cinn_tensor in[] = {x.view(), at.view()}, out = y.view();
  ASSERT_EQ(cinn_call(function.get(), in, 2, &out, 1, nullptr), CINN_OK) << cinn_last_error();
  WaitWithoutCinn(function.device());
  EXPECT_EQ(cinn_call(function.get(), in, 2, &out, 1, nullptr), CINN_BAD_INPUT);
  EXPECT_TRUE(Mentions(cinn_last_error(), "index -9"));
}

// One bad call of kLookUp, and what is needed to make more.
struct BadLookUp {
  explicit BadLookUp(const Device &device)
      : function(std::in_place, kLookUp, cinn_compile_options{}, device), x(function->Input({5})),
        y(function->Input({1})), good(device, kI64, {1}, &three), bad(device, kI64, {1}, &nine) {}

  cinn_status Queue(const Tensor &at, cinn_index_errors errors = CINN_INDEX_ERRORS_POLLED,
                    void *stream = nullptr) const {
    cinn_tensor in[] = {x.view(), at.view()}, out = y.view();
    cinn_call_options options = {};
    options.size = sizeof options;
    options.index_errors = errors;
    options.stream = stream;
    return cinn_call(function->get(), in, 2, &out, 1, &options);
  }

  cinn_status Copy(const Device &device) const {
    float value = 0;
    return cinn_device_copy(device.get(), CINN_TO_HOST, &value, y.view().data, sizeof value, nullptr);
  }

  const int64_t three = 3, nine = 9;
  std::optional<Function> function;
  Tensor x, y, good, bad;
};

TEST_F(Call, ACopyToTheHostReturnsAKernelsError) {
  Device device = OpenDevice();
  BadLookUp calls(device);
  ASSERT_EQ(calls.Queue(calls.bad), CINN_OK) << cinn_last_error();
  EXPECT_EQ(calls.Copy(device), CINN_BAD_INPUT);
  EXPECT_TRUE(Mentions(cinn_last_error(), "index 9"));
  ASSERT_EQ(calls.Queue(calls.good), CINN_OK) << cinn_last_error();
  EXPECT_EQ(calls.y.Floats(), std::vector<float>{3});
  ASSERT_EQ(calls.Queue(calls.bad), CINN_OK);
  calls.function.reset();
  AwaitReleases();
  EXPECT_EQ(calls.Copy(device), CINN_BAD_INPUT) << "the error outlives its function";
  EXPECT_EQ(calls.Copy(device), CINN_OK);
}

TEST_F(Call, ACopyLeavesAnotherStreamItsError) {
  Device device = OpenDevice("sim");
  BadLookUp calls(device);
  ASSERT_EQ(calls.Queue(calls.bad, CINN_INDEX_ERRORS_POLLED, CU_STREAM_PER_THREAD), CINN_OK) << cinn_last_error();
  WaitWithoutCinn(device);
  float value = 0;
  EXPECT_EQ(cinn_device_copy(device.get(), CINN_TO_DEVICE, calls.y.view().data, &value, sizeof value, nullptr),
            CINN_OK);
  EXPECT_EQ(calls.Copy(device), CINN_BAD_INPUT);
  EXPECT_EQ(calls.Copy(device), CINN_OK);
  EXPECT_EQ(cinn_synchronize(calls.function->get(), CU_STREAM_PER_THREAD), CINN_BAD_INPUT);
}

TEST_F(Call, MayWaitForItsErrorOrTrap) {
  Device device = OpenDevice("sim");
  BadLookUp calls(device);
  EXPECT_EQ(calls.Queue(calls.bad, CINN_INDEX_ERRORS_WAITED), CINN_BAD_INPUT);
  ASSERT_EQ(calls.Queue(calls.good, CINN_INDEX_ERRORS_FATAL), CINN_OK) << cinn_last_error();
  EXPECT_EQ(WaitWithoutCinn(device), 0);
  ASSERT_EQ(calls.Queue(calls.bad, CINN_INDEX_ERRORS_FATAL), CINN_OK) << cinn_last_error();
  EXPECT_NE(WaitWithoutCinn(device), 0);
  EXPECT_EQ(cinn_poll_error(calls.function->get()), CINN_BAD_INPUT);
  EXPECT_TRUE(Mentions(cinn_last_error(), "index 9"));
  reinterpret_cast<cinnsim_clear_fault_fn>(
      dlsym(cinn_device_describe(device.get())->driver_handle, "cinnsim_clear_fault"))();
}

TEST_F(Call, OfThoseThatWaitOnlyTheFaultyOneFails) {
  for (const char *kind : {"cpu", "sim"}) {
    BadLookUp calls(OpenDevice(kind));
    std::thread faulty([&] {
      for (int i = 0; i < 10000 && !HasFailure(); i++)
        EXPECT_EQ(calls.Queue(calls.bad, CINN_INDEX_ERRORS_WAITED), CINN_BAD_INPUT);
    });
    Tensor own = calls.function->Input({1});
    cinn_tensor in[] = {calls.x.view(), calls.good.view()}, out = own.view();
    cinn_call_options options = {};
    options.size = sizeof options;
    options.index_errors = CINN_INDEX_ERRORS_WAITED;
    for (int i = 0; i < 10000 && !HasFailure(); i++)
      EXPECT_EQ(cinn_call(calls.function->get(), in, 2, &out, 1, &options), CINN_OK);
    faulty.join();
  }
}

TEST_F(Call, ThreadsThatMissTogetherCompileOnce) {
  // The break puts a tensor in the workspace, which the threads share with their stream.
  Function function("fn main(x: f32[n, k]) {\n  return sum(break_graph(x + x), axis=1)\n}\n");
  auto on_threads = [](auto work) {
    std::vector<std::thread> threads(8);
    for (int i = 0; i < 8; i++) threads[i] = std::thread(work, i);
    for (std::thread &thread : threads) thread.join();
  };
  on_threads([&](int i) { ExpectRowSums(function, {4, 8}, i); });
  EXPECT_EQ(function.Totals()["/kernels_compiled"], "2");
  on_threads([&](int i) {
    for (int call = 0; call < 40; call++) ExpectRowSums(function, {(i + call) % 9, (i * 7 + call * 5) % 40}, i);
  });
  EXPECT_EQ(function.Totals()["/plans"], "1");
}

TEST_F(Call, AFailureOfTheDriverIsPassedOnAndForgotten) {
  Device device = OpenDevice("sim");
  void *driver = cinn_device_describe(device.get())->driver_handle;
  auto fail = reinterpret_cast<cinnsim_fail_call_fn>(dlsym(driver, "cinnsim_fail_call"));
  auto get_live = reinterpret_cast<cinnsim_get_live_fn>(dlsym(driver, "cinnsim_get_live"));
  const std::pair<const char *, unsigned> calls[] = {
      {"cuModuleLoadData", 2},        {"cuModuleGetFunction", 1}, {"cuModuleGetFunction", 2}, {"cuMemHostAlloc", 1},
      {"cuMemAllocFromPoolAsync", 1}, {"cuLaunchKernel", 1},      {"cuLaunchKernel", 2}};
  for (auto [name, nth] : calls) {
    AwaitReleases();
    SCOPED_TRACE(name);
    Function function("fn main(x: f32[n], at: i64[m]) {\n  return break_graph(-x)[at]\n}\n", {}, device);
    const int64_t three = 3;
    Tensor x = function.Input({5}), at(device, kI64, {1}, &three), y = function.Input({1});
    cinn_tensor in[] = {x.view(), at.view()}, out = y.view();
    ASSERT_EQ(fail(name, nth, 2 /* CUDA_ERROR_OUT_OF_MEMORY */), 0);
    EXPECT_EQ(cinn_call(function.get(), in, 2, &out, 1, nullptr), CINN_OUT_OF_MEMORY);
    EXPECT_TRUE(Mentions(cinn_last_error(), "CUDA_ERROR_OUT_OF_MEMORY"));
    Result result = function.Call({x, at});
    EXPECT_EQ(result.report["/rung"], "symbolic") << result.error;
    EXPECT_EQ(result.outputs.at(0).Floats(), std::vector<float>{-3});
  }
  device.reset();
  cinnsim_live live;
  get_live(&live);
  EXPECT_EQ(live.allocations + live.host_allocations + live.modules, 0u);
}

TEST_F(Call, AMissingNvrtcIsNotAReasonToGoDownTheLadder) {
  Function function(kRowSums);
  setenv("CINN_NVRTC", "libcinn-no-such-nvrtc.so", 1);
  Result result = function.Call({function.Input({3, 5})});
  unsetenv("CINN_NVRTC");
  EXPECT_EQ(result.status, CINN_DEVICE_ERROR);
  EXPECT_TRUE(Mentions(result.error, "libcinn-no-such-nvrtc.so"));
  EXPECT_EQ(ExpectRowSums(function, {3, 5})["/rung"], "symbolic");
}

TEST_F(Call, AnAllocationMayFailAnywhere) {
  Folder folder;
  cinn_compile_options options = {};
  options.cache_folder = folder.path();
  Device device = OpenDevice();
  ExpectRowSums(Function(kRowSums, options, device), {3, 8});
  int failures = 0;
  for (long nth = 1;; nth += 1 + nth / 32) {
    SCOPED_TRACE(nth);
    Function function(kRowSums, options, device);
    Tensor x = function.Input({3, 8});
    injected()->allocation = nth;
    Result result = function.Call({x});
    if (std::exchange(injected()->allocation, 0) > 0) break;
    ASSERT_TRUE(result.status == CINN_OK || result.status == CINN_OUT_OF_MEMORY) << result.error;
    failures += result.status != CINN_OK;
    ASSERT_EQ(ExpectRowSums(function, {3, 8})["/rung"], "symbolic");
  }
  EXPECT_GT(failures, 50);
}

} // namespace
