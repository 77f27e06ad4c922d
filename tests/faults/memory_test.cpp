// Calls at changing shapes leave memory flat.
#include "heap.h"
#include "scenarios.h"

#include <fstream>
#include <random>
#include <thread>
#include <unistd.h>

namespace {

long ResidentKilobytes() {
  long size = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * sysconf(_SC_PAGESIZE) / 1024;
}

// A function of x: f32[n, k] and of an integer in host memory, with one f32 output that is no larger than x.
class Memory : public testing::TestWithParam<const char *> {
protected:
  static constexpr int64_t kRows = 64, kColumns = 300;

  void TearDown() override { SIMULATOR(cinnsim_set_idle)(0); }

  void Open(const std::string &text, cinn_compile_options options = {}) {
    options.cache_folder = folder_.path();
    function = std::make_unique<Function>(text, options, OpenDevice(GetParam()));
    tensors_ = {function->Input({kRows, kColumns}), function->Input({kRows, kColumns})};
  }

  void Call(int64_t rows, int64_t columns, int64_t number = 0) {
    int64_t shape[] = {rows, columns};
    cinn_tensor in[] = {tensors_[0].view(), {&number, {CINN_MEMORY_HOST, 0}, 0, kI64, nullptr, nullptr, 0}};
    in[0].shape = shape;
    cinn_call_options options = {};
    options.size = sizeof options;
    options.allocate_state = tensors_[1].view().data;
    options.allocate = [](void *state, int, const cinn_tensor_type *, size_t, void **memory) {
      *memory = state;
      return CINN_OK;
    };
    ASSERT_EQ(cinn_call(function->get(), in, 2, nullptr, 0, &options), CINN_OK) << cinn_last_error();
  }

  int64_t Draw(int64_t most) { return static_cast<int64_t>(random_() % static_cast<uint64_t>(most)) + 1; }
  bool Is(const char *device) const { return std::string(GetParam()) == device; }

  // Compares the peaks of two stretches of calls, since plans come and go. `call` is told how many
  // came before it. There are a million where $CINN_TEST_ALL is set, unless `most` is less.
  void ExpectFlat(long usual, long most, const std::function<void(long)> &call) {
    long calls = IsThorough() ? most : usual, settling = std::max(calls / 10, std::min(calls / 2, 2000L));
    size_t heap[2] = {};
    long resident[2] = {};
    uint64_t live[2] = {};
    for (long i = 0; i < settling + calls && !HasFailure(); i++) {
      call(i);
      if (calls > 1000 && i % (calls / 997)) continue;
      int late = i >= settling;
      heap[late] = std::max(heap[late], Held().bytes);
      resident[late] = std::max(resident[late], ResidentKilobytes());
      live[late] = std::max(live[late], LiveOnSimulator());
    }
    printf("%ld calls: cinn's memory %zu to %zu KB, the process's %ld to %ld KB, %s plans\n", calls, heap[0] / 1024,
           heap[1] / 1024, resident[0], resident[1], function->Totals()["/plans"].c_str());
    EXPECT_LE(heap[1], heap[0] + heap[0] / 20);
    EXPECT_LE(live[1], live[0] + live[0] / 20);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) // these keep freed memory
    EXPECT_LE(resident[1], resident[0] + 4096);
#endif
  }

  std::unique_ptr<Function> function;

private:
  Folder folder_;
  std::vector<Tensor> tensors_;
  std::mt19937_64 random_{1};
};

constexpr long kMillion = 1000000;

TEST_P(Memory, WithOnePlan) {
  Open("fn main(x: f32[n, k], unused: i64) {\n  return break_graph(x + x) - x\n}\n");
  Call(kRows, kColumns);
  for (int64_t columns : {1, 3, 4}) Call(1, columns);
  SIMULATOR(cinnsim_set_idle)(1);
  int64_t rows = Is("ref") ? 4 : kRows, columns = Is("ref") ? 16 : kColumns;
  ExpectFlat(Is("ref") ? 5000 : 100000, kMillion, [&](long) { Call(Draw(rows), Draw(columns)); });
}

TEST_P(Memory, PastThePlanLimit) {
  cinn_compile_options options = {};
  options.max_plans = IsThorough() ? 64 : 2;
  Open("fn main(x: f32[n, k], unused: i64) where static(k) {\n  return -x\n}\n", options);
  for (int64_t columns = 1; columns <= options.max_plans + 4; columns++)
    for (int64_t rows : {1, 2, 3, 4}) Call(rows, columns);
  Call(kRows, kColumns);
  SIMULATOR(cinnsim_set_idle)(1);
  ExpectFlat(Is("ref") ? 5000 : 100000, kMillion, [&](long) { Call(Draw(4), Draw(Is("ref") ? 100 : kColumns)); });
}

// The axis shapes the graph, so even an unfused plan serves one value. A short cycle lets the disk cache compile.
TEST_P(Memory, WithAPlanForEachValue) {
  cinn_compile_options options = {};
  options.max_plans = 1;
  Open("fn main(x: f32[n, k], axis: i64[]) {\n  return flip(reshape(x, [1, 1, 1, n, k]), axis=axis)\n}\n", options);
  ExpectFlat(100, 5000, [&](long i) { Call(4, 8, i % 10 - 5); });
  EXPECT_GT(function->Totals().Number("/plans"), 100) << "so plans did come and go";
}

// So it is where the call itself computes the axis: the input's first row rises.
TEST_P(Memory, WithAPlanForEachComputedValue) {
  cinn_compile_options options = {};
  options.max_plans = 1;
  Open("fn main(x: f32[n, k], unused: i64) {\n"
       "  return flip(reshape(x, [1, 1, 1, n, k]), axis=argmax(x[0]) - 5)\n}\n",
       options);
  ExpectFlat(32, 1000, [&](long i) { Call(4, 1 + i % 8); });
  EXPECT_GT(function->Totals().Number("/plans"), 32);
}

TEST_P(Memory, WithSizesFromData) {
  Open("fn main(x: f32[n, k], unused: i64) {\n  return -x[:, :argmax(x[0]) + 1]\n}\n");
  Call(4, 16);
  for (int64_t columns = 1; columns <= 16; columns++)
    for (int64_t rows : {1, 2, 3, 4}) Call(rows, columns);
  ExpectFlat(2000, Is("cpu") ? kMillion : kMillion / 10, [&](long) { Call(Draw(4), Draw(16)); });
}

INSTANTIATE_TEST_SUITE_P(On, Memory, testing::Values("cpu", "sim", "ref"),
                         [](const auto &chosen) { return std::string(chosen.param); });

using MemoryOnAGpu = Memory;

// Static kernels stay until the function goes, and it makes at most 256.
TEST_P(MemoryOnAGpu, WithStaticKernels) {
  cinn_compile_options options = {};
  options.static_after = 2;
  Open("fn main(x: f32[n, k], unused: i64) {\n  return -x\n}\n", options);
  int64_t hot = IsThorough() ? 256 : 3;
  for (int64_t i = 0; i < 2 * hot; i++) Call(1, 1 + i / 2);
  Call(1, 4 * hot + 1);
  Call(2, 4);
  for (int wait = 0; wait < 12000 && function->Totals().Number("/static_kernels") < hot; wait++)
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  SIMULATOR(cinnsim_set_idle)(1);
  ExpectFlat(100000, kMillion, [&](long i) {
    long shape = IsThorough() ? i / 3 : i; // only in the long form does each come often enough
    Call(2 + shape % (kRows - 1), 1 + shape % 293);
  });
  EXPECT_EQ(function->Totals().Number("/static_kernels"), hot);
}

INSTANTIATE_TEST_SUITE_P(On, MemoryOnAGpu, testing::Values("sim"),
                         [](const auto &chosen) { return std::string(chosen.param); });

} // namespace
