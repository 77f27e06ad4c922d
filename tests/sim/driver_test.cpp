// The driver API as a runtime sees it.
#include "harness.h"

#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <thread>

namespace sim {
namespace {

const char *const source = "KERNEL add(char amount, int *data) { atomicAdd(data + threadIdx.x, amount); }";

int Attribute(CUdevice_attribute attribute) {
  int value;
  Require(cuDeviceGetAttribute(&value, attribute, 0));
  return value;
}

std::array<uint64_t, 6> Live() {
  cinnsim_live live;
  Require(CUresult(cinnsim_get_live(&live)));
  return {live.allocations, live.host_allocations, live.modules, live.streams, live.events, live.context_retains};
}

TEST(Driver, EntryPointsComeOnlyInTheVersionAskedFor) {
  void *code;
  CUdriverProcAddressQueryResult status;
  EXPECT_EQ(cuGetProcAddress("cuMemAlloc", &code, 11030, 0, &status), CUDA_SUCCESS);
  EXPECT_EQ(code, reinterpret_cast<void *>(cuMemAlloc_v2));
  EXPECT_EQ(cuGetProcAddress("cuMemAlloc", &code, 3000, 0, &status), CUDA_SUCCESS);
  EXPECT_EQ(code, nullptr);
  EXPECT_EQ(status, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
  EXPECT_EQ(cuGetProcAddress("cuCtxSynchronize", &code, 12000, 0, nullptr), CUDA_SUCCESS);
  EXPECT_NE(code, nullptr);
  EXPECT_EQ(cuGetProcAddress("cuCtxSynchronize", &code, 13000, 0, nullptr), CUDA_SUCCESS);
  EXPECT_EQ(code, nullptr);
  EXPECT_EQ(cuGetProcAddress("cuGraphAddMemAllocNode", &code, 12000, 0, &status), CUDA_SUCCESS);
  EXPECT_EQ(code, nullptr);
}

TEST(Driver, Devices) {
  const int devices[][3] = {{75, 40, 64},   {80, 108, 163},  {86, 72, 99},  {89, 142, 99},
                            {90, 132, 227}, {100, 148, 227}, {120, 170, 99}};
  for (auto [architecture, multiprocessors, shared_kilobytes] : devices) {
    Context context(architecture);
    EXPECT_EQ(Attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
                  Attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
              architecture);
    EXPECT_EQ(Attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT), multiprocessors);
    EXPECT_EQ(Attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN), shared_kilobytes * 1024);
  }
  setenv("CINN_SIM_ARCH", "sm_13", 1);
  EXPECT_EQ(cuInit(0), CUDA_ERROR_NO_DEVICE);
  int count;
  EXPECT_EQ(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
  unsetenv("CINN_SIM_ARCH");
  ASSERT_EQ(cuInit(0), CUDA_SUCCESS);
  char name[64];
  Require(cuDeviceGetName(name, sizeof name, 0));
  EXPECT_STREQ(name, "cinn simulator (H100)");
  EXPECT_EQ(Attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE), 50 << 20);
}

TEST(Driver, EachThreadNeedsACurrentContext) {
  Context context;
  std::thread([&] {
    CUcontext current = context.handle;
    EXPECT_EQ(cuCtxGetCurrent(&current), CUDA_SUCCESS);
    EXPECT_EQ(current, nullptr);
    EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT_EQ(cuCtxSetCurrent(context.handle), CUDA_SUCCESS);
    EXPECT_EQ(cuCtxSynchronize(), CUDA_SUCCESS);
    EXPECT_EQ(cuCtxPopCurrent(&current), CUDA_SUCCESS);
    EXPECT_EQ(current, context.handle);
    EXPECT_EQ(cuCtxPopCurrent(&current), CUDA_ERROR_INVALID_CONTEXT);
  }).join();
}

TEST(Driver, ThreadsLaunchTogether) {
  Context context;
  Module module(Compile(source));
  Buffer<int> data(std::vector<int>(32, 0));
  std::array<std::thread, 4> threads;
  for (std::thread &thread : threads)
    thread = std::thread([&] {
      Require(cuCtxSetCurrent(context.handle));
      for (int i = 0; i < 200; i++) module.Run("add", {1, 32}, char(1), data);
    });
  for (std::thread &thread : threads) thread.join();
  EXPECT_EQ(data.Read(), std::vector<int>(32, 800));
}

TEST(Driver, ParameterBufferAndMappedHostMemory) {
  Context context;
  Module module(Compile(source));
  void *host;
  Require(cuMemHostAlloc(&host, sizeof(int), CU_MEMHOSTALLOC_DEVICEMAP));
  *static_cast<int *>(host) = 5;
  struct {
    char amount;
    CUdeviceptr data;
  } parameters = {3, 0};
  Require(cuMemHostGetDevicePointer(&parameters.data, host, 0));
  size_t size = sizeof parameters;
  void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &parameters, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  EXPECT_EQ(cuLaunchKernel(module.Function("add"), 2, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra), CUDA_SUCCESS);
  EXPECT_EQ(cuCtxSynchronize(), CUDA_SUCCESS);
  EXPECT_EQ(*static_cast<int *>(host), 11);
  size--;
  EXPECT_EQ(cuLaunchKernel(module.Function("add"), 2, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra),
            CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemFreeHost(host), CUDA_SUCCESS);
}

TEST(Driver, LiveThingsAreCountedAndStaleHandlesRefused) {
  Context context;
  auto before = Live(), during = before;
  for (int kind : {0, 2, 3, 4}) during[kind]++;
  CUstream stream;
  CUevent event;
  CUfunction function;
  CUdeviceptr address;
  {
    Module module(Compile(source));
    function = module.Function("add");
    Require(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    Require(cuEventCreate(&event, 0));
    Require(cuMemAllocAsync(&address, 8, stream));
    EXPECT_EQ(Live(), during);
  }
  uint64_t word = 0;
  Require(cuMemsetD32Async(address, 7, 2, stream));
  Require(cuMemcpyDtoHAsync(&word, address, 8, stream));
  Require(cuEventRecord(event, stream));
  Require(cuEventSynchronize(event));
  EXPECT_EQ(word, 0x700000007u);
  float milliseconds;
  EXPECT_EQ(cuEventElapsedTime(&milliseconds, event, event), CUDA_ERROR_NOT_SUPPORTED);
  Require(cuMemFreeAsync(address, stream));
  Require(cuEventDestroy(event));
  Require(cuStreamDestroy(stream));
  EXPECT_EQ(Live(), before);
  EXPECT_EQ(cuStreamQuery(stream), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(cuEventSynchronize(event), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr), CUDA_ERROR_INVALID_HANDLE);
}

TEST(Driver, TheNthCallFailsOnce) {
  Context context;
  EXPECT_EQ(cinnsim_fail_call("cuNothing", 1, CUDA_ERROR_UNKNOWN), CUDA_ERROR_NOT_FOUND);
  ASSERT_EQ(cinnsim_fail_call("cuMemAlloc", 2, CUDA_ERROR_OUT_OF_MEMORY), 0);
  for (CUresult expected : {CUDA_SUCCESS, CUDA_ERROR_OUT_OF_MEMORY, CUDA_SUCCESS}) {
    CUdeviceptr address = 0;
    EXPECT_EQ(cuMemAlloc(&address, 8), expected);
    EXPECT_EQ(cuMemFree(address), CUDA_SUCCESS);
  }
  CUdeviceptr address;
  EXPECT_EQ(cuMemAlloc(&address, size_t(81) << 30), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST(Driver, SharedMemoryOver48KilobytesNeedsAnOptIn) {
  const int limits[][2] = {{75, 64}, {80, 163}, {86, 99}, {89, 99}, {90, 227}, {100, 227}, {120, 99}};
  for (auto [architecture, kilobytes] : limits) {
    Context context(architecture);
    Module module(".version 8.0 .target sm_75 .address_size 64 .extern .shared .b8 s[]; .entry k(.param .u32 at) {"
                  ".reg .b32 a, b; ld.param.u32 a, [at]; mov.u32 b, s; add.u32 a, a, b; st.shared.u8 [a], 1; }");
    const unsigned usual = 48 << 10, most = kilobytes << 10;
    auto opt_in = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    EXPECT_EQ(module.Try("k", {1, 1, usual}, usual - 1), CUDA_SUCCESS);
    EXPECT_EQ(module.Try("k", {1, 1, usual + 1}, 0), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(cuFuncSetAttribute(module.Function("k"), opt_in, int(most + 1)), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(cuFuncSetAttribute(module.Function("k"), opt_in, int(most)), CUDA_SUCCESS);
    EXPECT_EQ(module.Try("k", {1, 1, most}, most - 1), CUDA_SUCCESS);
    EXPECT_EQ(module.Try("k", {1, 1, most}, most), CUDA_ERROR_ILLEGAL_ADDRESS);
  }
}

TEST(Driver, OccupancyFollowsThreadsAndSharedMemory) {
  Context context;
  Module module(Compile(source));
  const int cases[][3] = {{32, 0, 32}, {256, 0, 8}, {256, 48 << 10, 4}, {256, 49 << 10, 0}};
  for (auto [threads, shared, expected] : cases) {
    int blocks;
    Require(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, module.Function("add"), threads, shared));
    EXPECT_EQ(blocks, expected) << threads << " " << shared;
  }
}

TEST(Driver, TheErrorLogSaysWhyAModuleIsRefused) {
  Context context;
  char log[128];
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, BitCast<void *>(sizeof log)};
  CUmodule module;
  EXPECT_EQ(cuModuleLoadDataEx(&module, "hello", 2, options, values), CUDA_ERROR_INVALID_PTX);
  EXPECT_STREQ(log, "PTX line 1: `hello`: expected .version, found hello");
}

} // namespace
} // namespace sim
