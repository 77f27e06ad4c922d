#include "support.h"

#include <fstream>
#include <thread>

namespace {

namespace fs = std::filesystem;

class Cache : public JitTest {
protected:
  // As a new process would. Returns the number of kernels that it compiled.
  int64_t Run(cinn_compile_options options = {}) {
    if (!options.cache_folder) options.cache_folder = folder.path();
    Function function(kRowSums, options);
    ExpectRowSums(function, {3, 8});
    Report totals = function.Totals();
    EXPECT_EQ(totals.Number("/kernels_compiled") + totals.Number("/cache_hits"), 1);
    return totals.Number("/kernels_compiled");
  }

  Report List() {
    char *report = nullptr;
    EXPECT_EQ(cinn_cache_list(folder.path(), &report), CINN_OK);
    return Report(report);
  }

  void TearDown() override { unsetenv("CINN_CACHE_LIMIT"); }

  Folder folder;
};

TEST_F(Cache, AWarmOneNeedsNoNvrtc) {
  EXPECT_EQ(Run(), 1);
  EXPECT_EQ(Run(), 0);
  EXPECT_EQ(tallied()->warm_ups, 1);
  ASSERT_EQ(folder.Files().size(), 2u);
  for (const fs::path &file : folder.Files())
    EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Cache, OptionsArePartOfTheKey) {
  cinn_compile_options exact = {};
  exact.exact = true;
  EXPECT_EQ(Run(), 1);
  EXPECT_EQ(Run(exact), 1);
}

TEST_F(Cache, PlansThatDifferInOneConditionShareNoHostProgram) {
  cinn_compile_options options = {};
  options.cache_folder = folder.path();
  for (int limit : {9, 4}) {
    Function function("fn main(x: f32[n]) where n <= " + std::to_string(limit) + " {\n  return -x\n}\n", options);
    EXPECT_EQ(function.Call({function.Input({4})}).status, CINN_OK);
    EXPECT_EQ(function.Call({function.Input({5})}).status, limit == 9 ? CINN_OK : CINN_BAD_INPUT);
  }
}

TEST_F(Cache, DamagedAndUntrustedFilesAreMadeAgain) {
  void (*const harms[])(const fs::path &) = {
      [](const fs::path &file) { fs::resize_file(file, 0); },
      [](const fs::path &file) { fs::resize_file(file, fs::file_size(file) - 16); },
      [](const fs::path &file) { std::fstream(file, std::ios::in | std::ios::out).seekp(400) << "harm"; },
      [](const fs::path &file) { fs::permissions(file, fs::perms::others_write, fs::perm_options::add); }};
  Run();
  for (auto harm : harms) {
    for (const fs::path &file : folder.Files()) harm(file);
    long before = tallied()->warm_ups;
    EXPECT_EQ(Run(), 1);
    EXPECT_EQ(tallied()->warm_ups, before + 1) << "the host program is made again too";
    EXPECT_EQ(Run(), 0);
  }
}

TEST_F(Cache, AFolderThatCannotBeMadeCostsOnlyTime) {
  std::string blocked = std::string(folder.path()) + "/file";
  std::ofstream(blocked) << "in the way";
  blocked += "/cache";
  cinn_compile_options options = {};
  options.cache_folder = blocked.c_str();
  EXPECT_EQ(Run(options), 1);
  EXPECT_EQ(Run(options), 1);
}

TEST_F(Cache, TheOldestFilesMakeRoom) {
  Run();
  int64_t limit = List().Number("/bytes") * 5 / 4;
  setenv("CINN_CACHE_LIMIT", std::to_string(limit).c_str(), 1);
  cinn_compile_options exact = {};
  exact.exact = true;
  EXPECT_EQ(Run(exact), 1);
  EXPECT_LE(List().Number("/bytes"), limit);
  EXPECT_EQ(Run(exact), 0);
  EXPECT_EQ(Run(), 1);
}

TEST_F(Cache, ClearingSparesOtherFiles) {
  Run();
  std::ofstream(fs::path(folder.path()) / "notes.txt") << "mine";
  EXPECT_TRUE(Mentions(List()["/entries"], "\"kind\":\"host\""));
  EXPECT_TRUE(Mentions(List()["/entries"], "\"kind\":\"kernel\""));
  ASSERT_EQ(cinn_cache_clear(folder.path()), CINN_OK);
  EXPECT_EQ(List()["/entries"], "[]");
  EXPECT_EQ(folder.Files().size(), 1u);
}

TEST_F(Cache, ManyWritersLeaveWholeFiles) {
  std::vector<std::thread> writers(4);
  for (std::thread &writer : writers) writer = std::thread([&] { Run(); });
  for (std::thread &writer : writers) writer.join();
  EXPECT_EQ(folder.Files().size(), 2u);
  EXPECT_EQ(Run(), 0);
}

} // namespace
