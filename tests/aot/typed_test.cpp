// The functions of built libraries' headers.
#include "on_cpu.h"
#include "on_gpu.h"
#include "support.h"

TEST(Typed, MisalignedPointersWorkAndNeighboursAreKept) {
  Device gpu = Open("cuda");
  Buffer<float> x(gpu, {0, 1, 2, 3, 4, 5, 6, 7, 8}), y(gpu, Floats(10, -1));
  ASSERT_EQ(on_gpu_scale(x.data() + 1, 2, y.data() + 1, 2, 4, nullptr), ON_GPU_OK) << on_gpu_last_error();
  EXPECT_EQ(y.Read(), (Floats{-1, 3, 5, 7, 9, 11, 13, 15, 17, -1}));
  on_gpu_release();
  ASSERT_EQ(on_gpu_prepare(nullptr), ON_GPU_OK) << on_gpu_last_error();
  ASSERT_EQ(on_gpu_scale(x.data(), 0, y.data(), 3, 3, nullptr), ON_GPU_OK) << on_gpu_last_error();
  EXPECT_EQ(y.Read(), (Floats{1, 1, 1, 1, 1, 1, 1, 1, 1, -1}));
}

TEST(Typed, SizesAreGivenWithoutACall) {
  int64_t shape[2] = {};
  size_t workspace = 0;
  ASSERT_EQ(on_gpu_scale_sizes(100, 7, shape, &workspace, nullptr), ON_GPU_OK);
  EXPECT_EQ(shape[0], 100);
  EXPECT_EQ(shape[1], 7);
  EXPECT_GE(workspace, 700 * sizeof(float));
  EXPECT_EQ(on_gpu_scale_sizes(0, 0, nullptr, nullptr, nullptr), ON_GPU_OK);
  EXPECT_EQ(on_gpu_scale(nullptr, 1, nullptr, 0, 9, nullptr), ON_GPU_OK);
}

TEST(Typed, BadCallsGetACodeAndAMessage) {
  float data[4] = {};
  EXPECT_EQ(on_cpu_scale(data, 1, data, 1, 513, nullptr), ON_CPU_BAD_INPUT);
  EXPECT_SAYS(on_cpu_last_error(), "typed.cinn:2:");
  EXPECT_SAYS(on_cpu_last_error(), "513");
  EXPECT_EQ(on_cpu_scale(data, 1, data, -1, 2, nullptr), ON_CPU_BAD_INPUT);
  EXPECT_SAYS(on_cpu_last_error(), "x gives the size -1");
  EXPECT_EQ(on_cpu_scale(data, 1, data, int64_t{1} << 56, 512, nullptr), ON_CPU_BAD_INPUT);
  EXPECT_SAYS(on_cpu_last_error(), "overflows");
  EXPECT_EQ(on_cpu_pick_sizes(INT64_MAX, 1, nullptr, nullptr, nullptr), ON_CPU_BAD_INPUT);
  EXPECT_SAYS(on_cpu_last_error(), "overflows");
  EXPECT_EQ(on_cpu_pick_sizes(-1, 1, nullptr, nullptr, nullptr), ON_CPU_BAD_INPUT);
  EXPECT_EQ(on_cpu_scale(data, 1, nullptr, 1, 2, nullptr), ON_CPU_BAD_INPUT);
  EXPECT_SAYS(on_cpu_last_error(), "output 0 has no data");

  on_gpu_options options = {};
  EXPECT_EQ(on_gpu_prepare(&options), ON_GPU_BAD_INPUT);
  EXPECT_SAYS(on_gpu_last_error(), "sizeof");
  options.size = sizeof options;
  options.device = 40;
  EXPECT_EQ(on_gpu_prepare(&options), ON_GPU_DEVICE_ERROR);
  EXPECT_SAYS(on_gpu_last_error(), "GPU 40");
  EXPECT_SAYS(on_cpu_last_error(), "has no data"); // each library has its own
}

TEST(Typed, AnIndexOutOfRangeIsReportedOnce) {
  Device gpu = Open("cuda");
  Buffer<float> table(gpu, {10, 20, 30}), out(gpu, Floats(2));
  Buffer<int32_t> good(gpu, {2, 0}), bad(gpu, {1, 3});
  ASSERT_EQ(on_gpu_pick(table.data(), bad.data(), out.data(), 2, 2, nullptr), ON_GPU_OK);
  EXPECT_EQ(on_gpu_synchronize(nullptr), ON_GPU_BAD_INPUT);
  EXPECT_SAYS(on_gpu_last_error(), "typed.cinn:7:");
  EXPECT_SAYS(on_gpu_last_error(), "index 3 is out of range for an axis of size 3");
  ASSERT_EQ(on_gpu_pick(table.data(), good.data(), out.data(), 2, 2, nullptr), ON_GPU_OK);
  EXPECT_EQ(on_gpu_poll_error(nullptr), ON_GPU_OK);
  EXPECT_EQ(out.Read(), (Floats{30, 10}));
}

TEST(Typed, OnACpuTheFaultyCallFails) {
  Floats table = {10, 20, 30}, out(2);
  const int32_t good[] = {2, 0}, bad[] = {1, 3};
  EXPECT_EQ(on_cpu_pick(table.data(), bad, out.data(), 2, 2, nullptr), ON_CPU_BAD_INPUT);
  EXPECT_SAYS(on_cpu_last_error(), "typed.cinn:7:");
  ASSERT_EQ(on_cpu_pick(table.data(), good, out.data(), 2, 2, nullptr), ON_CPU_OK) << on_cpu_last_error();
  EXPECT_EQ(out, (Floats{30, 10}));
}

TEST(Typed, AnOutputMayNotOverlapAnInput) {
  Floats x = {1, 2, 3, 4, 5, 6};
  EXPECT_EQ(on_cpu_scale(x.data(), 1, x.data() + 2, 1, 3, nullptr), ON_CPU_BAD_INPUT);
  EXPECT_SAYS(on_cpu_last_error(), "cannot share memory with x");
  ASSERT_EQ(on_cpu_scale(x.data(), 1, x.data() + 3, 1, 3, nullptr), ON_CPU_OK) << on_cpu_last_error();
  EXPECT_EQ(x, (Floats{1, 2, 3, 2, 3, 4}));
}

TEST(Typed, AnOutputWhoseSizeDependsOnDataIsAskedFor) {
  auto allocate = [](void *state, int, const int64_t *shape, size_t) -> void * {
    static_cast<Floats *>(state)->resize(shape[0]);
    return static_cast<Floats *>(state)->data();
  };
  Floats x = {1, -2, 3, -4}, kept;
  ASSERT_EQ(on_cpu_positives(x.data(), allocate, &kept, 4, nullptr), ON_CPU_OK) << on_cpu_last_error();
  EXPECT_EQ(kept, (Floats{1, 3}));
  ASSERT_EQ(on_cpu_positives(x.data() + 3, allocate, &kept, 1, nullptr), ON_CPU_OK) << on_cpu_last_error();
  EXPECT_EQ(kept, Floats{});
  EXPECT_EQ(on_cpu_positives(x.data(), nullptr, nullptr, 4, nullptr), ON_CPU_BAD_INPUT);
}

TEST(Typed, UpdatesInPlace) {
  std::vector<int64_t> values(4);
  ASSERT_EQ(on_cpu_fill(values.data(), 3, -7, 4, nullptr), ON_CPU_OK) << on_cpu_last_error();
  EXPECT_EQ(values, (std::vector<int64_t>{-7, -7, -7, 0}));
  EXPECT_EQ(on_cpu_fill(values.data(), 5, 1, 4, nullptr), ON_CPU_BAD_INPUT);
}

TEST(Typed, StridesNeedTheirLayouts) {
  Floats x = {1, 2, 3, 4, 5, 6}, y(6);
  const int64_t transposed[] = {1, 2}, dense[] = {3, 1}, repeated[] = {0, 1}, *strides[] = {transposed, nullptr};
  on_cpu_options cpu = {};
  cpu.size = sizeof cpu;
  cpu.strides = strides;
  ASSERT_EQ(on_cpu_scale(x.data(), 1, y.data(), 2, 3, &cpu), ON_CPU_OK) << on_cpu_last_error();
  EXPECT_EQ(y, (Floats{2, 4, 6, 3, 5, 7}));

  Device device = Open("cuda");
  Buffer<float> in(device, x), out(device, y);
  on_gpu_options gpu = {};
  gpu.size = sizeof gpu;
  gpu.strides = strides;
  EXPECT_EQ(on_gpu_scale(in.data(), 1, out.data(), 2, 3, &gpu), ON_GPU_UNSUPPORTED);
  EXPECT_SAYS(on_gpu_last_error(), "--views any");
  strides[0] = dense;
  EXPECT_EQ(on_gpu_scale(in.data(), 1, out.data(), 2, 3, &gpu), ON_GPU_OK);

  strides[0] = repeated;
  ASSERT_EQ(on_cpu_scale(x.data(), 1, y.data(), 2, 3, &cpu), ON_CPU_OK);
  EXPECT_EQ(y, (Floats{2, 3, 4, 2, 3, 4}));
  strides[1] = repeated;
  EXPECT_EQ(on_cpu_scale(x.data(), 1, y.data(), 2, 3, &cpu), ON_CPU_BAD_INPUT);
  EXPECT_SAYS(on_cpu_last_error(), "stride of 0");
}

TEST(Typed, TheCallerMayOwnTheWorkspace) {
  Device gpu = Open("cuda");
  on_gpu_options options = {};
  options.size = sizeof options;
  ASSERT_EQ(on_gpu_scale_sizes(1, 3, nullptr, &options.workspace_bytes, nullptr), ON_GPU_OK);
  Buffer<float> x(gpu, {1, 2, 3}), y(gpu, Floats(3)), workspace(gpu, Floats(options.workspace_bytes / sizeof(float)));
  options.workspace = workspace.data();
  ASSERT_EQ(on_gpu_scale(x.data(), 2, y.data(), 1, 3, &options), ON_GPU_OK) << on_gpu_last_error();
  EXPECT_EQ(y.Read(), (Floats{3, 5, 7}));
  EXPECT_EQ(workspace.Read()[2], 6);
  options.workspace_bytes--;
  EXPECT_EQ(on_gpu_scale(x.data(), 2, y.data(), 1, 3, &options), ON_GPU_BAD_INPUT);
}

TEST(Typed, ALoadedLibraryWaitsOnlyIfAllowed) {
  Device cpu = Open("cpu");
  cinn_load_options load = {};
  load.size = sizeof load;
  load.entry = "scale";
  cinn_module *module = nullptr;
  EXPECT_EQ(cinn_module_load(LIBRARY, &load, &module), CINN_BAD_INPUT); // its code runs only when that is asked for
  load.is_library = true;
  ASSERT_EQ(cinn_module_load(LIBRARY, &load, &module), CINN_OK) << cinn_last_error();
  cinn_function *function = nullptr;
  ASSERT_EQ(cinn_compile(module, cpu.get(), nullptr, &function), CINN_OK);
  const cinn_dtype f32 = {CINN_DTYPE_FLOAT, 32, 1};
  const cinn_memory host = {CINN_MEMORY_HOST, 0};
  float x = 3, y = 0;
  int64_t shape[] = {1, 1};
  cinn_tensor inputs[] = {{&x, host, 2, f32, shape, nullptr, 0}, {&x, host, 0, f32, nullptr, nullptr, 0}};
  cinn_tensor output = {&y, host, 2, f32, shape, nullptr, 0};
  cinn_call_options options = {};
  options.size = sizeof options;
  options.no_compile = true;
  EXPECT_EQ(cinn_call(function, inputs, 2, &output, 1, &options), CINN_WOULD_COMPILE);
  EXPECT_EQ(y, 0);
  EXPECT_EQ(cinn_call(function, inputs, 2, &output, 1, nullptr), CINN_OK);
  EXPECT_EQ(cinn_call(function, inputs, 2, &output, 1, &options), CINN_OK);
  EXPECT_EQ(y, 10);
  cinn_function_release(function);
  cinn_module_release(module);
}
