// Random programs give on every rank that rank's part of what they give unsharded.
#include "generator.h"

#include <filesystem>
#include <set>

#include <unistd.h>

namespace {

struct Tally {
  int compared = 0;
  std::set<std::string> kinds;
};

void Compare(int seed, const char *device, int call_count, Tally &tally) {
  RandomProgram program(seed);
  Function unsharded(program.text, "ref");
  std::vector<std::vector<Tensor>> calls;
  std::vector<std::string> labels;
  std::vector<Outcome> wholes;
  for (int i = 0; i < call_count; i++) {
    labels.push_back(program.text + "seed " + std::to_string(seed) + ",");
    calls.push_back(program.DrawInputs(&labels.back()));
    wholes.push_back(unsharded.Call(calls.back()));
  }
  // Ranks that share a cache compile less.
  std::string cache = testing::TempDir() + "cinn-mesh-" + std::to_string(getpid());
  cinn_compile_options options = {};
  options.strict = true;
  options.cache_folder = cache.c_str();
  OnRanks(program.mesh.Ranks(), [&](cinn_communicator *ranks) {
    Function sharded(program.text, device, ranks, options);
    for (int i = 0; i < call_count; i++) {
      Outcome own = sharded.Call(calls[i]);
      // With or without a mesh, a kernel may check the indices of an empty gather, which the interpreter does not.
      bool is_stricter = device != std::string("ref") &&
                         labels[i].find("=0", program.text.size()) != std::string::npos &&
                         own.error.find("out of range") != std::string::npos;
      if (is_stricter) continue;
      if (wholes[i].status == CINN_OK) {
        ExpectShards(own, wholes[i], labels[i]);
      } else {
        // An argmax of nothing, or a bad index, which a kernel meets only if it needs that element.
        bool is_index = wholes[i].error.find("out of range") != std::string::npos;
        EXPECT_TRUE(is_index || wholes[i].error.find("has no answer") != std::string::npos)
            << wholes[i].error << labels[i];
        EXPECT_TRUE(own.status == CINN_BAD_INPUT || (is_index && own.status == CINN_OK && device != std::string("ref")))
            << own.error << "\n"
            << wholes[i].error << "\n"
            << labels[i];
      }
      if (cinn_communicator_rank(ranks) && !LaunchedRanks()) continue;
      tally.compared += wholes[i].status == CINN_OK;
      for (int k = 0; k < own.report["collectives"].size(); k++)
        tally.kinds.insert(own.report["collectives"][k]["kind"].text());
    }
  });
  std::filesystem::remove_all(cache);
}

Tally CompareAll(const char *device, int seed_count, int call_count) {
  Tally tally;
  auto [first, end] = Seeds(seed_count);
  for (int seed = first; seed < end; seed++) Compare(seed, device, call_count, tally);
  EXPECT_GE(2 * tally.compared, (end - first) * call_count);
  return tally;
}

TEST(Random, OnTheInterpreter) { EXPECT_EQ(CompareAll("ref", LaunchedRanks() ? 40 : 500, 4).kinds.size(), 4U); }
TEST(Random, OnTheCpu) { CompareAll("cpu", 4, 2); }
TEST(Random, OnTheSimulator) { CompareAll("sim", 2, 2); }

} // namespace
