// What a function holds and for how long: workspaces, plans, and its locks across a fork or an interrupt.
#include "support.h"

#include <atomic>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

namespace {

using Lifetime = JitTest;

constexpr char kTwoSteps[] = "fn main(x: f32[n]) {\n  return break_graph(x + 1) * 2\n}\n";
constexpr char kPerLength[] = "fn main(x: f32[n, k]) where static(n) {\n"
                              "  return sum((x + x) * asarray([1.0, 1.0, 1.0]), axis=1)\n}\n";

TEST_F(Lifetime, FunctionsShareOnePoolThatEndsWithTheLast) {
  for (const char *kind : {"cpu", "sim"}) {
    Device device = OpenDevice(kind);
    {
      std::vector<Function> functions;
      for (int i = 0; i < 3; i++) functions.emplace_back(kTwoSteps, cinn_compile_options{}, device);
      for (int64_t n = 4096; n <= 16384; n += 4096)
        for (const Function &function : functions) ASSERT_EQ(function.Call({function.Input({n})}).status, CINN_OK);
      EXPECT_GE(functions[0].Totals().Number("/workspace_bytes"), 16384 * 4);
      EXPECT_LE(functions[0].Totals().Number("/workspace_bytes"), 16384 * 5);
    }
    AwaitReleases();
    EXPECT_EQ(Function(kTwoSteps, {}, device).Totals()["/workspace_bytes"], "0");
  }
}

TEST_F(Lifetime, ThePoolShrinksOnceLargeCallsStop) {
  Function function(kTwoSteps, {}, OpenDevice("cpu"));
  ASSERT_EQ(function.Call({function.Input({1 << 20})}).status, CINN_OK);
  Tensor small = function.Input({8});
  for (int i = 0; i < 600 && function.Totals().Number("/workspace_bytes") > 1 << 20; i++) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    function.Call({small});
  }
  EXPECT_LT(function.Totals().Number("/workspace_bytes"), 1024);
}

// Holds a call in its allocator, which is asked for the workspace, while another call comes and goes.
TEST_F(Lifetime, OneCallDoesNotWaitForAnother) {
  Function function(kTwoSteps, {}, OpenDevice("cpu"));
  Tensor x = function.Input({3}), y = function.Input({3}), room = function.Input({64});
  struct State {
    const Function &function;
    const Tensor &x, &room;
  } state = {function, x, room};
  cinn_call_options options = {};
  options.size = sizeof options;
  options.allocate_workspace_state = &state;
  options.allocate_workspace = [](void *argument, size_t, void **memory) {
    const auto *own = static_cast<State *>(argument);
    std::thread([&] { EXPECT_EQ(own->function.Call({own->x}).status, CINN_OK); }).join();
    *memory = own->room.view().data;
    return CINN_OK;
  };
  cinn_tensor in = x.view(), out = y.view();
  ASSERT_EQ(cinn_call(function.get(), &in, 1, &out, 1, &options), CINN_OK) << cinn_last_error();
  EXPECT_EQ(y.Floats(), (std::vector<float>{2, 4, 6}));
}

cinn_compile_options FewestPlans() {
  cinn_compile_options options = {};
  options.max_plan_bytes = 1;
  return options;
}

TEST_F(Lifetime, ThePlansUsedLongestAgoAreDropped) {
  for (const char *kind : {"cpu", "sim", "ref"}) {
    Function function(kPerLength, FewestPlans(), OpenDevice(kind));
    for (int64_t n = 2; n <= 8; n++) {
      ExpectRowSums(function, {1, 3});
      EXPECT_EQ(ExpectRowSums(function, {n, 3})["/rung"], "specialized");
    }
    for (int64_t n : {1, 6, 7, 8}) ExpectRowSums(function, {n, 3});
    EXPECT_EQ(function.Totals()["/plans"], "8");
    ExpectRowSums(function, {5, 3});
    EXPECT_EQ(function.Totals()["/plans"], "9");
  }
}

TEST_F(Lifetime, APreparedPlanStays) {
  Function function(kPerLength, FewestPlans(), OpenDevice("cpu"));
  const cinn_symbol_range ranges[] = {{"n", 1, 1}, {"k", 3, 3}};
  ASSERT_EQ(cinn_prepare(function.get(), ranges, 2, nullptr), CINN_OK) << cinn_last_error();
  for (int64_t n : {2, 3, 4, 5, 6, 7, 1}) ExpectRowSums(function, {n, 3});
  EXPECT_EQ(function.Totals()["/plans"], "7");
}

TEST_F(Lifetime, APlanMayBeDroppedWhileOtherThreadsCall) {
  Folder folder;
  cinn_compile_options options = FewestPlans();
  options.cache_folder = folder.path();
  Function function(kPerLength, options, OpenDevice("cpu"));
  std::vector<std::thread> threads(6);
  for (int i = 0; i < 6; i++)
    threads[i] = std::thread([&, i] {
      for (int call = 0; call < 60; call++) ExpectRowSums(function, {1 + (i + call / 3) % 9, 3}, i);
    });
  for (std::thread &thread : threads) thread.join();
  EXPECT_GT(function.Totals().Number("/plans"), 9);
}

// Many kernels that all differ.
std::string LongChain() {
  std::string text = "fn main(x: f32[n, k]) {\n  y = x\n";
  for (int i = 1; i <= 12; i++) text += "  y = break_graph(y + " + std::to_string(i % 2 ? i : 1 - i) + ")\n";
  return text + "  return sum(y + y, axis=1)\n}\n";
}

TEST_F(Lifetime, AnInterruptEndsACompileAndLeavesTheFunctionWhole) {
  for (const char *kind : {"cpu", "sim"}) {
    int questions_left = 0;
    cinn_compile_options options = {};
    options.interrupted_state = &questions_left;
    options.interrupted = [](void *left) { return --*static_cast<int *>(left) == 0; };
    Function function(LongChain(), options, OpenDevice(kind));
    int interrupts = 0;
    for (Result result; interrupts < 3; interrupts++) {
      questions_left = interrupts + 1;
      result = function.Call({function.Input({2, 3})});
      if (result.status == CINN_OK) break;
      EXPECT_EQ(result.status, CINN_INTERRUPTED) << result.error;
    }
    EXPECT_GT(interrupts, 0);
    questions_left = 0;
    EXPECT_EQ(ExpectRowSums(function, {2, 3})["/rung"], "symbolic");
  }
}

TEST_F(Lifetime, AnInterruptThatNeedsTheSameCompilerIsRefused) {
  struct State {
    cinn_function *function = nullptr;
    cinn_status status = CINN_OK;
  } state;
  cinn_compile_options options = {};
  options.interrupted_state = &state;
  options.interrupted = [](void *argument) {
    auto *own = static_cast<State *>(argument);
    char *report = nullptr;
    own->status = cinn_function_report(own->function, &report);
    return false;
  };
  Function function(LongChain(), options, OpenDevice("cpu"));
  state.function = function.get();
  ExpectRowSums(function, {2, 3});
  EXPECT_EQ(state.status, CINN_UNSUPPORTED);
}

#ifndef __SANITIZE_THREAD__ // it allows no threads after a fork
bool ChildCanCall(const Function &function, const Shape &shape) {
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    ExpectRowSums(function, shape);
    _exit(testing::Test::HasFailure());
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST_F(Lifetime, AChildForkedWhileAnotherThreadCompilesCanCall) {
  struct State {
    std::atomic<bool> is_asking, may_go_on;
    pid_t parent;
  } state = {{false}, {false}, getpid()};
  cinn_compile_options options = {};
  options.interrupted_state = &state;
  options.interrupted = [](void *argument) { // as Python's does, it waits for the thread that forks
    auto *own = static_cast<State *>(argument);
    own->is_asking = true;
    while (!own->may_go_on && getpid() == own->parent) std::this_thread::yield();
    return false;
  };
  Function function(LongChain(), options, OpenDevice("cpu"));
  std::thread compiling([&] { ExpectRowSums(function, {2, 3}); });
  while (!state.is_asking) std::this_thread::yield();
  EXPECT_TRUE(ChildCanCall(function, {2, 3}));
  state.may_go_on = true;
#ifndef __SANITIZE_ADDRESS__ // its allocator's locks do not survive a fork
  for (int i = 0; i < 2; i++) EXPECT_TRUE(ChildCanCall(function, {2, 3}));
#endif
  compiling.join();
}
#endif

} // namespace
