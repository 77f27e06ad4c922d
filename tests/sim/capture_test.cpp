// Stream capture: what a replay does, and what a capture forbids.
#include "harness.h"

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <thread>

namespace sim {
namespace {

class Capture : public testing::Test {
protected:
  void SetUp() override {
    Require(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    Require(cuStreamCreate(&side, CU_STREAM_NON_BLOCKING));
    Require(cuEventCreate(&event, 0));
  }

  void TearDown() override {
    if (replay) cuGraphExecDestroy(replay);
    cuEventDestroy(event);
    cuStreamDestroy(side);
    cuStreamDestroy(stream);
    cinnsim_live live;
    cinnsim_get_live(&live);
    EXPECT_EQ(live.graphs, 0U);
  }

  CUresult Add(int amount, CUstream on) {
    void *parameters[] = {&amount, &data->address};
    return cuLaunchKernel(module->Function("add"), 1, 1, 1, 2, 1, 1, 0, on, parameters, nullptr);
  }

  // The result of ending the capture.
  CUresult Record(const std::function<void()> &work, CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL) {
    Require(cuStreamBeginCapture(stream, mode));
    work();
    CUgraph graph = nullptr;
    CUresult result = cuStreamEndCapture(stream, &graph);
    EXPECT_EQ(graph == nullptr, result != CUDA_SUCCESS);
    if (!graph) return result;
    if (replay) Require(cuGraphExecDestroy(replay));
    Require(cuGraphInstantiateWithFlags(&replay, graph, 0));
    return cuGraphDestroy(graph);
  }

  CUresult AllocateOnAnotherThread() {
    CUresult result = CUDA_SUCCESS;
    std::thread([&] {
      cuCtxSetCurrent(context.handle);
      CUdeviceptr address = 0;
      result = cuMemAlloc(&address, 4);
      if (!result) cuMemFree(address);
    }).join();
    return result;
  }

  Context context;
  std::unique_ptr<Module> module =
      std::make_unique<Module>(Compile("KERNEL add(int amount, int *data) { data[threadIdx.x] += amount; }"));
  std::unique_ptr<Buffer<int>> data = std::make_unique<Buffer<int>>(std::vector<int>{1, 2});
  CUstream stream = nullptr, side = nullptr;
  CUevent event = nullptr;
  CUgraphExec replay = nullptr;
};

TEST_F(Capture, DoesNothingUntilReplayedAndThenSeesNewData) {
  Buffer<int> source(std::vector<int>{10, 20});
  Require(Record([&] {
    Require(cuMemcpyDtoDAsync(data->address, source.address, 8, stream));
    Require(Add(5, stream));
  }));
  EXPECT_EQ(data->Read(), (std::vector<int>{1, 2}));
  Require(cuGraphLaunch(replay, side));
  EXPECT_EQ(data->Read(), (std::vector<int>{15, 25}));
  Require(cuMemsetD32(source.address, 7, 2));
  Require(cuGraphLaunch(replay, nullptr));
  EXPECT_EQ(data->Read(), (std::vector<int>{12, 12}));
}

TEST_F(Capture, AForbiddenCallInvalidatesIt) {
  CUdeviceptr address = 0;
  void *host = nullptr;
  int word = 0;
  const std::pair<std::function<CUresult()>, CUresult> mistakes[] = {
      {[&] { return cuMemAlloc(&address, 4); }, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED},
      {[&] { return cuMemHostAlloc(&host, 4, 0); }, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED},
      {[&] { return cuMemFree(data->address); }, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED},
      {[&] { return AllocateOnAnotherThread(); }, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED},
      {[&] { return cuStreamSynchronize(stream); }, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED},
      {[&] { return cuStreamQuery(stream); }, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED},
      {[&] { return cuCtxSynchronize(); }, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED},
      {[&] { return cuMemcpyDtoH(&word, data->address, 4); }, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT},
      {[&] { return Add(1, nullptr); }, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT},
      {[&] { return cuEventRecord(event, stream), cuEventSynchronize(event); }, CUDA_ERROR_CAPTURED_EVENT},
      {[&] { return cuEventRecord(event, side), cuStreamWaitEvent(stream, event, 0); },
       CUDA_ERROR_STREAM_CAPTURE_ISOLATION}};
  for (const auto &mistake : mistakes) {
    CUresult ended = Record([&] {
      EXPECT_EQ(mistake.first(), mistake.second);
      EXPECT_EQ(Add(1, stream), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    });
    EXPECT_EQ(ended, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  }
  EXPECT_EQ(data->Read(), (std::vector<int>{1, 2}));
  EXPECT_EQ(cuStreamBeginCapture(nullptr, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

TEST_F(Capture, ModesLoosenTheRuleOnAllocating) {
  EXPECT_EQ(Record([&] { Require(AllocateOnAnotherThread()); }, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL), CUDA_SUCCESS);
  EXPECT_EQ(Record([] { Buffer<int> made(1); }, CU_STREAM_CAPTURE_MODE_RELAXED), CUDA_SUCCESS);
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  Require(cuThreadExchangeStreamCaptureMode(&mode));
  EXPECT_EQ(Record([] { Buffer<int> made(1); }), CUDA_SUCCESS);
  Require(cuThreadExchangeStreamCaptureMode(&mode));
}

TEST_F(Capture, AForkMustJoin) {
  auto fork = [&] {
    Require(cuEventRecord(event, stream));
    Require(cuStreamWaitEvent(side, event, 0));
    Require(Add(3, side));
  };
  EXPECT_EQ(Record(fork), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  Require(Record([&] {
    fork();
    Require(cuEventRecord(event, side));
    Require(cuStreamWaitEvent(stream, event, 0));
  }));
  Require(cuGraphLaunch(replay, stream));
  EXPECT_EQ(data->Read(), (std::vector<int>{4, 5}));
}

TEST_F(Capture, AReplayFaultsOnWhatHasBeenReleased) {
  Require(Record([&] { Require(Add(1, stream)); }));
  data.reset();
  Require(cuGraphLaunch(replay, stream));
  EXPECT_EQ(cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
  cinnsim_clear_fault();
  module.reset();
  Require(cuGraphLaunch(replay, stream));
  EXPECT_NE(Fault().find("unloaded"), std::string::npos);
  cinnsim_clear_fault();
}

} // namespace
} // namespace sim
