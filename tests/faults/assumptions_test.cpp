// What NVIDIA's manuals and libraries ask of cinn, and no ordinary call on the simulator would show.
#include "scenarios.h"

#include <cuda.h>
#include <thread>
#include <unistd.h>

namespace {

const char kProduct[] = "fn main(x: f32[n, 2], at: i64[p]) {\n"
                        "  return -(x[at] @ asarray([[1.0, 2.0], [3.0, 5.0]]))\n}\n";

class Capture : public testing::Test {
protected:
  void SetUp() override { ASSERT_EQ(SIMULATOR(cuStreamCreate)(&stream, CU_STREAM_DEFAULT), CUDA_SUCCESS); }

  void TearDown() override {
    if (graph) SIMULATOR(cuGraphDestroy)(graph);
    SIMULATOR(cuStreamDestroy)(stream);
  }

  CUresult Record(const std::function<void()> &work) {
    EXPECT_EQ(SIMULATOR(cuStreamBeginCapture)(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    work();
    return SIMULATOR(cuStreamEndCapture)(stream, &graph);
  }

  cinn_status Call(const Function &function, CUstream on) {
    cinn_tensor in[] = {x.view(), at.view()}, out = y.view();
    cinn_call_options options = {};
    options.size = sizeof options;
    options.stream = on;
    return cinn_call(function.get(), in, 2, &out, 1, &options);
  }

  Device device = OpenDevice("sim");
  const int64_t one = 1;
  Tensor x{device, kF32, {2, 2}, Ramp({2, 2}).data()}, at{device, kI64, {1}, &one}, y{device, kF32, {1, 2}};
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
};

// A server warms up one model while it captures another, and Python frees a function whenever it likes.
TEST_F(Capture, SurvivesAFunctionsWholeLifeOnAnotherStream) {
  CUstream other = nullptr;
  ASSERT_EQ(SIMULATOR(cuStreamCreate)(&other, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  auto live = [&] {
    Function function(kProduct, {}, OpenDevice("sim"));
    EXPECT_EQ(Call(function, other), CINN_OK) << cinn_last_error();
    EXPECT_EQ(cinn_synchronize(function.get(), other), CINN_OK) << cinn_last_error();
  };
  uint64_t before = LiveOnSimulator();
  EXPECT_EQ(Record([&] { std::thread(live).join(), live(); }), CUDA_SUCCESS);
  EXPECT_EQ(LiveOnSimulator(), before + 1);
  EXPECT_EQ(y.Floats(), (std::vector<float>{-11, -19}));
  SIMULATOR(cuStreamDestroy)(other);
}

TEST_F(Capture, HoldsAProductForItsReplays) {
  Function function(kProduct, {}, device);
  ASSERT_EQ(Call(function, stream), CINN_OK) << cinn_last_error();
  ASSERT_EQ(Record([&] { EXPECT_EQ(Call(function, stream), CINN_OK) << cinn_last_error(); }), CUDA_SUCCESS);
  const int64_t zero = 0;
  ASSERT_EQ(cinn_device_copy(device.get(), CINN_TO_DEVICE, at.view().data, &zero, sizeof zero, nullptr), CINN_OK);
  CUgraphExec replay = nullptr;
  ASSERT_EQ(SIMULATOR(cuGraphInstantiateWithFlags)(&replay, graph, 0), CUDA_SUCCESS);
  EXPECT_EQ(SIMULATOR(cuGraphLaunch)(replay, stream), CUDA_SUCCESS);
  EXPECT_EQ(y.Floats(), (std::vector<float>{-3, -5}));
  SIMULATOR(cuGraphExecDestroy)(replay);
}

TEST(Driver, OfCuda12OpensAndNamesAnNvrtcThatIsTooNew) {
  Setting old("CINN_SIM_DRIVER_VERSION", "12000");
  Function function(kRowSums, {}, OpenDevice("sim"));
  Result result = function.Call({function.Input({2, 4})});
  if (result.status == CINN_OK) { // this machine has an NVRTC 12
    EXPECT_EQ(result.outputs[0].Floats(), (std::vector<float>{12, 44}));
    return;
  }
  EXPECT_EQ(result.status, CINN_DEVICE_ERROR);
  EXPECT_TRUE(Mentions(result.error, "NVRTC is newer than this driver for CUDA 12.0"));
}

TEST(Driver, OfCuda12PrefersAnNvrtc12) {
  Folder home;
  std::filesystem::create_directory(std::string(home.path()) + "/lib");
  std::filesystem::copy_file(EXHAUSTED_NVRTC, std::string(home.path()) + "/lib/libnvrtc.so.12");
  Setting old("CINN_SIM_DRIVER_VERSION", "12000"), place("CUDA_HOME", home.path());
  Function function(kRowSums, {}, OpenDevice("sim"));
  Result result = function.Call({function.Input({2, 4})});
  if (result.status != CINN_OK) { // else cinn was built beside an NVRTC 12
    EXPECT_TRUE(Mentions(result.error, "Catastrophic error"));
  }
}

TEST(Nvrtc, ThatLacksMemorySendsNoCallDownTheLadder) {
  Setting exhausted("CINN_NVRTC", EXHAUSTED_NVRTC);
  Function function(kRowSums, {}, OpenDevice("sim"));
  EXPECT_EQ(function.Call({function.Input({2, 4})}).status, CINN_OUT_OF_MEMORY);
  char *text = nullptr;
  ASSERT_EQ(cinn_explain(function.get(), nullptr, 0, &text), CINN_OK) << cinn_last_error();
  EXPECT_EQ(Report(text)["/rung"], "symbolic");
}

TEST(Nvrtc, LeavesNoProductForPtxasToFuse) {
  Function function("fn main(x: f32[n, k], s: f32) {\n  return softmax(x * s)\n}\n", {}, OpenDevice("sim"));
  Tensor x = function.Input({1, 1}), scale = Tensor::Scalar(kF32, 0.1F);
  cinn_tensor inputs[] = {x.view(), scale.view()};
  int64_t shape[] = {1000, 100000};
  inputs[0].shape = shape;
  char *text = nullptr;
  ASSERT_EQ(cinn_emit(function.get(), "ptx", inputs, 2, nullptr, &text, nullptr), CINN_OK) << cinn_last_error();
  std::string ptx = text;
  cinn_free(text);
  EXPECT_TRUE(Mentions(ptx, "mul.rn.f32"));
  EXPECT_EQ(ptx.find("mul.f32"), std::string::npos);
}

// With a warm cache, NVRTC is first used by the thread that makes static kernels.
void ExitWhileCompiling(const char *cache, int64_t rows, int microseconds) {
  cinn_compile_options options = {};
  options.cache_folder = cache;
  options.static_after = 1;
  Function function(kRowSums, options, OpenDevice("sim"));
  ExpectRowSums(function, {rows, 8});
  usleep(microseconds);
  exit(0);
}

TEST(Nvrtc, MayBeAtWorkWhenTheProcessExits) {
  GTEST_FLAG_SET(death_test_style, "threadsafe"); // each child starts afresh, and runs this test as far as its own part
  Folder folder;
  setenv("CINN_TEST_SHARED_CACHE", folder.path(), 0);
  std::string cache = getenv("CINN_TEST_SHARED_CACHE");
  if (cache != folder.path()) std::filesystem::remove(folder.path());
  for (int i = 0; i < (IsThorough() ? 60 : 6); i++)
    EXPECT_EXIT(ExitWhileCompiling(cache.c_str(), 2 + i, i % 20 * i % 20 * 2000), testing::ExitedWithCode(0), "");
  unsetenv("CINN_TEST_SHARED_CACHE");
}

} // namespace
