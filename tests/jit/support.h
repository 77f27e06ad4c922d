// The public API with owners, for tests. Functions run on the device that $CINN_TEST_DEVICE names, else on sim.
#pragma once

#include "faults.h"

#include <cinn/cinn.h>
#include <filesystem>
#include <gtest/gtest.h>
#include <memory>
#include <string>
#include <vector>

struct json_object;

using Shape = std::vector<int64_t>;
constexpr cinn_dtype kF32 = {CINN_DTYPE_FLOAT, 32, 1}, kI64 = {CINN_DTYPE_INT, 64, 1};

testing::AssertionResult Mentions(const std::string &text, const std::string &part);

class Report {
public:
  // Takes over the text, which may be NULL.
  explicit Report(char *text = nullptr);
  // The member at a JSON pointer such as "/guards/0/expr": a string as it is, anything else as compact JSON.
  std::string operator[](const char *path) const;
  int64_t Number(const char *path) const { return std::stoll((*this)[path]); }

private:
  std::shared_ptr<json_object> root_;
};

class Folder {
public:
  Folder();
  Folder(const Folder &) = delete;
  Folder &operator=(const Folder &) = delete;
  ~Folder() { std::filesystem::remove_all(path_); }
  const char *path() const { return path_.c_str(); }
  std::vector<std::filesystem::path> Files() const;

private:
  std::string path_;
};

using Device = std::shared_ptr<cinn_device>;
Device OpenDevice(const char *kind = nullptr);

// A GPU's functions are freed in the background.
inline void AwaitReleases() { OpenDevice("sim"); }

// Copies share their memory.
class Tensor {
public:
  Tensor(const Device &device, cinn_dtype dtype, const Shape &shape, const void *data = nullptr);
  template <class T> static Tensor Scalar(cinn_dtype dtype, T value) { return {OpenDevice("ref"), dtype, {}, &value}; }
  cinn_tensor view() const { return view_; }
  const Shape &shape() const { return *shape_; }
  std::vector<float> Floats() const;

private:
  Device device_;
  std::shared_ptr<Shape> shape_;
  std::shared_ptr<void> memory_;
  size_t bytes_;
  cinn_tensor view_;
};

// Small whole numbers, so that sums are exact in any order.
std::vector<float> Ramp(const Shape &shape, int start = 0);

struct Result {
  cinn_status status = CINN_OK;
  std::string error;
  Report report;
  std::vector<Tensor> outputs;
};

class Function {
public:
  // The file is called model.cinn. There is no disk cache unless the options name a folder.
  explicit Function(const std::string &text, cinn_compile_options options = {}, Device device = OpenDevice());
  cinn_function *get() const { return function_.get(); }
  const Device &device() const { return device_; }
  Tensor Input(const Shape &shape, int start = 0) const { return {device_, kF32, shape, Ramp(shape, start).data()}; }
  // Allocates the outputs, calls and waits.
  Result Call(const std::vector<Tensor> &inputs) const;
  Report Totals() const;

private:
  Device device_;
  std::shared_ptr<cinn_function> function_;
};

// The model that most tests use, and a check of one call of it. Returns the call's report.
extern const char kRowSums[];
Report ExpectRowSums(const Function &function, const Shape &shape, int start = 0);

// Each test starts and ends with no fault injected.
class JitTest : public testing::Test {
protected:
  void SetUp() override { *tallied() = {}; }
  void TearDown() override { *injected() = {}; }
};
