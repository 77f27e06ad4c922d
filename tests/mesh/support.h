// Tensors as doubles, and a function that is called whole or on one rank.
#pragma once

#include "world.h"

#include <gtest/gtest.h>
#include <json-c/json.h>

#include <memory>
#include <string>
#include <vector>

#define EXPECT_HAS(text, part) EXPECT_NE(std::string(text).find(part), std::string::npos) << (text)

using Shape = std::vector<int64_t>;
int64_t Elements(const Shape &shape);
// `count` seeds from 0, or those of $CINN_FUZZ_SEEDS, such as 0:1000.
std::pair<int, int> Seeds(int count);

struct Tensor {
  std::string type;
  Shape shape;
  std::vector<double> values;

  Tensor Part(const cinn_shard &shard) const;
};

// 0, 1, 2... in this shape.
Tensor Counting(const std::string &type, const Shape &shape);

class Json {
public:
  // Takes over a report, which may be null.
  explicit Json(char *text = nullptr);
  Json operator[](const char *key) const { return {root_, json_object_object_get(value_, key)}; }
  Json operator[](int index) const { return {root_, json_object_array_get_idx(value_, index)}; }
  int size() const { return value_ ? int(json_object_array_length(value_)) : 0; }
  // A string as it is, and anything else as compact JSON.
  std::string text() const;
  // One member of each item, with spaces between.
  std::string each(const char *key) const;

private:
  Json(std::shared_ptr<json_object> root, json_object *value) : root_(std::move(root)), value_(value) {}
  std::shared_ptr<json_object> root_;
  json_object *value_ = nullptr;
};

struct Outcome {
  cinn_status status = CINN_OK;
  std::string error;
  std::vector<Tensor> outputs;    // the results, then each inout parameter
  std::vector<cinn_shard> shards; // of those, on a mesh
  Json report;
};

class Function {
public:
  // With no communicator it takes whole tensors. A null device can only be inspected.
  Function(const std::string &text, const char *device, cinn_communicator *communicator = nullptr,
           cinn_compile_options options = {});
  Function(const Function &) = delete;
  ~Function();

  // On a mesh it passes this rank's shards of the inputs, once `tamper` has had its way with them.
  Outcome Call(const std::vector<Tensor> &wholes,
               const std::function<void(std::vector<cinn_tensor> &, cinn_call_options &)> &tamper = {});
  Json Explain() const;
  Json Report() const;

  cinn_status status;
  std::string error;
  cinn_function *handle = nullptr;

private:
  cinn_module *module_ = nullptr;
  cinn_device *device_ = nullptr;
  cinn_communicator *communicator_;
};

// Expects one rank's outputs to be its shards of the whole ones.
void ExpectShards(const Outcome &own, const Outcome &whole, const std::string &what, double tolerance = 1e-7);
