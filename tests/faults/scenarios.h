// Whole uses of the public API, from opening a device to releasing it, in which any one step may fail.
#pragma once

#include "jit/support.h"
#include "sim/cinnsim.h"

#include <dlfcn.h>
#include <functional>

// $CINN_TEST_ALL asks for the long form of each test.
inline bool IsThorough() { return getenv("CINN_TEST_ALL") != nullptr; }

// An environment variable, while this lives.
class Setting {
public:
  Setting(const char *name, const std::string &value) : name_(name) { setenv(name, value.c_str(), 1); }
  Setting(const Setting &) = delete;
  ~Setting() { unsetenv(name_); }

private:
  const char *name_;
};

// The simulator's library, with no context kept alive.
void *Simulator();
#define SIMULATOR(name) SIMULATOR_SYMBOL(name)
#define SIMULATOR_SYMBOL(name) reinterpret_cast<decltype(&(name))>(dlsym(Simulator(), #name))
// How many things the simulator has made and not yet released.
uint64_t LiveOnSimulator();

struct Outcome {
  std::vector<cinn_status> failures; // each step that failed was then made again, and succeeded
  std::vector<std::string> facts;    // such as each call's rung
  std::vector<std::vector<float>> values;
};

class Session;

struct Scenario {
  const char *name;
  void (*play)(Session &session);
  std::vector<const char *> devices;
  bool is_slow = false; // it runs a compiler each time

  // `folder` holds the cache and the scenario's files.
  Outcome Play(const char *device, const Folder &folder) const;
};

const std::vector<Scenario> &Scenarios();
