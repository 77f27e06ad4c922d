// Eight threads call one function at random shapes, from its first call on.
#include "on_cpu.h"
#include "on_gpu.h"
#include "support.h"

#include <functional>
#include <random>
#include <thread>

namespace {

using Scale = std::function<int(const float *x, float gain, float *y, int64_t rows, int64_t h)>;

void CallFromThreads(const Device &device, const Scale &scale) {
  std::vector<std::thread> threads(8);
  for (size_t seed = 0; seed < threads.size(); seed++)
    threads[seed] = std::thread([&, seed] {
      std::mt19937 random(seed);
      for (int call = 0; call < 25; call++) {
        int64_t rows = static_cast<int64_t>(random() % 9), h = static_cast<int64_t>(random() % 300);
        float gain = static_cast<float>(seed);
        Floats values(rows * h), expected(values.size());
        for (size_t i = 0; i < values.size(); i++) {
          values[i] = static_cast<float>(random() % 1000);
          expected[i] = values[i] * gain + 1;
        }
        Buffer<float> x(device, values), y(device, values);
        ASSERT_EQ(scale(x.data(), gain, y.data(), rows, h), 0);
        ASSERT_EQ(y.Read(), expected) << rows << " x " << h;
      }
    });
  for (std::thread &thread : threads) thread.join();
}

void CallCompiled(const char *kind) {
  Device device = Open(kind);
  cinn_load_options load = {};
  load.size = sizeof load;
  load.entry = "scale";
  cinn_compile_options options = {};
  options.size = sizeof options;
  options.no_cache = true;
  cinn_module *module = nullptr;
  cinn_function *function = nullptr;
  ASSERT_EQ(cinn_module_load(MODEL, &load, &module), CINN_OK);
  ASSERT_EQ(cinn_compile(module, device.get(), &options, &function), CINN_OK);
  cinn_memory memory = cinn_device_describe(device.get())->memory;
  CallFromThreads(device, [&](const float *x, float gain, float *y, int64_t rows, int64_t h) {
    const cinn_dtype f32 = {CINN_DTYPE_FLOAT, 32, 1};
    int64_t shape[] = {rows, h};
    cinn_tensor inputs[] = {{const_cast<float *>(x), memory, 2, f32, shape, nullptr, 0},
                            {&gain, {CINN_MEMORY_HOST, 0}, 0, f32, nullptr, nullptr, 0}};
    cinn_tensor output = {y, memory, 2, f32, shape, nullptr, 0};
    return cinn_call(function, inputs, 2, &output, 1, nullptr);
  });
  cinn_function_release(function);
  cinn_module_release(module);
}

} // namespace

TEST(Threads, CompiledOnTheGpu) { CallCompiled("cuda"); }
TEST(Threads, CompiledOnTheCpu) { CallCompiled("cpu"); }

TEST(Threads, BuiltForTheGpu) {
  CallFromThreads(Open("cuda"), [](auto... arguments) { return on_gpu_scale(arguments..., nullptr); });
}

TEST(Threads, BuiltForTheCpu) {
  CallFromThreads(Open("cpu"), [](auto... arguments) { return on_cpu_scale(arguments..., nullptr); });
}
