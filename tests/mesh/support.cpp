#include "support.h"

#include <cmath>
#include <numeric>

namespace {

const cinn_dtype kDouble = {CINN_DTYPE_FLOAT, 64, 1};

// A tensor in a device's memory, or with no device on the host.
class Placed {
public:
  Placed(cinn_device *device, Tensor values) : device_(device), values_(std::move(values)) {
    cinn_dtype_parse(values_.type.c_str(), &tensor.dtype);
    host_.resize(values_.values.size() * tensor.dtype.bits / 8);
    cinn_dtype_convert(tensor.dtype, host_.data(), kDouble, values_.values.data(), values_.values.size());
    tensor = {
        host_.data(), {CINN_MEMORY_HOST, 0}, int(values_.shape.size()), tensor.dtype, values_.shape.data(), nullptr, 0};
    if (!device) return;
    tensor.device = cinn_device_describe(device)->memory;
    EXPECT_EQ(cinn_device_allocate(device, host_.size(), &tensor.data), CINN_OK);
    EXPECT_EQ(cinn_device_copy(device, CINN_TO_DEVICE, tensor.data, host_.data(), host_.size(), nullptr), CINN_OK);
  }
  Placed(const Placed &) = delete;
  ~Placed() {
    if (device_) cinn_device_free(device_, tensor.data);
  }

  Tensor Fetch() {
    EXPECT_EQ(cinn_device_copy(device_, CINN_TO_HOST, host_.data(), tensor.data, host_.size(), nullptr), CINN_OK);
    cinn_dtype_convert(kDouble, values_.values.data(), tensor.dtype, host_.data(), values_.values.size());
    return values_;
  }

  cinn_tensor tensor{};

private:
  cinn_device *device_;
  Tensor values_;
  std::vector<char> host_;
};

struct Arguments {
  std::vector<std::unique_ptr<Placed>> placed;
  std::vector<cinn_tensor> tensors;

  void Add(cinn_device *device, Tensor values) {
    placed.push_back(std::make_unique<Placed>(device, std::move(values)));
    tensors.push_back(placed.back()->tensor);
  }
};

Tensor Unwritten(cinn_dtype dtype, int rank, const int64_t *sizes) {
  Shape shape(sizes, sizes + rank);
  return {cinn_dtype_name(dtype), shape, std::vector<double>(Elements(shape), 77)};
}

} // namespace

int64_t Elements(const Shape &shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::pair<int, int> Seeds(int count) {
  const char *range = getenv("CINN_FUZZ_SEEDS");
  if (!range) return {0, count};
  std::string text = range;
  return {std::stoi(text), std::stoi(text.substr(text.find(':') + 1))};
}

Tensor Counting(const std::string &type, const Shape &shape) {
  Tensor tensor = {type, shape, std::vector<double>(Elements(shape))};
  std::iota(tensor.values.begin(), tensor.values.end(), 0);
  return tensor;
}

Tensor Tensor::Part(const cinn_shard &shard) const {
  Tensor part = {type, Shape(shard.shape, shard.shape + shape.size()), {}};
  for (int64_t flat = 0; flat < int64_t(values.size()); flat++) {
    bool inside = true;
    int64_t rest = flat;
    for (int k = int(shape.size()) - 1; k >= 0; rest /= shape[k--])
      inside &= rest % shape[k] >= shard.start[k] && rest % shape[k] < shard.start[k] + shard.shape[k];
    if (inside) part.values.push_back(values[flat]);
  }
  return part;
}

Json::Json(char *text) : root_(text ? json_tokener_parse(text) : nullptr, json_object_put), value_(root_.get()) {
  cinn_free(text);
}

std::string Json::text() const {
  return json_object_is_type(value_, json_type_string) ? json_object_get_string(value_)
                                                       : json_object_to_json_string_ext(value_, JSON_C_TO_STRING_PLAIN);
}

std::string Json::each(const char *key) const {
  std::string all;
  for (int i = 0; i < size(); i++) all += (i ? " " : "") + (*this)[i][key].text();
  return all;
}

Function::Function(const std::string &text, const char *device, cinn_communicator *communicator,
                   cinn_compile_options options)
    : communicator_(communicator) {
  options.size = sizeof options;
  options.communicator = communicator;
  options.no_cache = !options.cache_folder;
  cinn_device_options one_thread = {sizeof one_thread, 0, nullptr, 1, false};
  status = cinn_module_load_memory("model.cinn", text.data(), text.size(), nullptr, &module_);
  if (status == CINN_OK && device) status = cinn_device_open(device, &one_thread, &device_);
  if (status == CINN_OK) status = cinn_compile(module_, device_, &options, &handle);
  if (status != CINN_OK) error = cinn_last_error();
}

Function::~Function() {
  cinn_function_release(handle);
  cinn_device_release(device_);
  cinn_module_release(module_);
}

Outcome Function::Call(const std::vector<Tensor> &wholes,
                       const std::function<void(std::vector<cinn_tensor> &, cinn_call_options &)> &tamper) {
  enum { kMost = 64 };
  Outcome outcome = {status, error, {}, {}, Json()};
  if (status != CINN_OK) return outcome;
  Arguments host, inputs, outputs;
  for (const Tensor &whole : wholes) host.Add(nullptr, whole);
  std::vector<cinn_shard> shards(kMost);
  std::vector<cinn_tensor_type> types(kMost);
  int input_count = int(wholes.size()), count = 0;
  outcome.status = communicator_
                       ? cinn_locate_shards(handle, host.tensors.data(), input_count, shards.data(), kMost, &count)
                       : cinn_output_types(handle, host.tensors.data(), input_count, types.data(), kMost, &count);
  if (communicator_) outcome.status = cinn_communicator_agree(communicator_, outcome.status, nullptr);
  if (outcome.status == CINN_OK) {
    for (int i = 0; i < input_count; i++)
      inputs.Add(cinn_module_input(module_, i)->kind == CINN_INPUT_TENSOR ? device_ : nullptr,
                 communicator_ ? wholes[i].Part(shards[i]) : wholes[i]);
    for (int i = communicator_ ? input_count : 0; i < count; i++) {
      const cinn_tensor_type &type = communicator_ ? shards[i].whole : types[i];
      outputs.Add(device_, Unwritten(type.dtype, type.ndim, communicator_ ? shards[i].shape : type.shape));
      outcome.shards.push_back(shards[i]);
    }
    char *report = nullptr;
    cinn_call_options options = {};
    options.size = sizeof options;
    options.report = &report;
    options.shards = shards.data();
    if (tamper) tamper(inputs.tensors, options);
    outcome.status = cinn_call(handle, inputs.tensors.data(), int(inputs.tensors.size()), outputs.tensors.data(),
                               int(outputs.tensors.size()), &options);
    outcome.report = Json(report);
  }
  if (outcome.status != CINN_OK) outcome.error = cinn_last_error();
  for (auto &output : outputs.placed) outcome.outputs.push_back(output->Fetch());
  for (size_t i = 0; i < inputs.placed.size(); i++) {
    if (!cinn_module_input(module_, int(i))->inout) continue;
    outcome.outputs.push_back(inputs.placed[i]->Fetch());
    outcome.shards.push_back(shards[i]);
  }
  return outcome;
}

Json Function::Explain() const {
  char *text = nullptr;
  EXPECT_EQ(cinn_explain(handle, nullptr, 0, &text), CINN_OK) << error << cinn_last_error();
  return Json(text);
}

Json Function::Report() const {
  char *text = nullptr;
  EXPECT_EQ(cinn_function_report(handle, &text), CINN_OK) << cinn_last_error();
  return Json(text);
}

void ExpectShards(const Outcome &own, const Outcome &whole, const std::string &what, double tolerance) {
  ASSERT_EQ(whole.status, CINN_OK) << whole.error << "\n" << what;
  ASSERT_EQ(own.status, CINN_OK) << own.error << "\n" << what;
  ASSERT_EQ(own.outputs.size(), whole.outputs.size()) << what;
  for (size_t i = 0; i < own.outputs.size(); i++) {
    const cinn_tensor_type &type = own.shards[i].whole;
    ASSERT_EQ(Shape(type.shape, type.shape + type.ndim), whole.outputs[i].shape) << what;
    const Tensor &got = own.outputs[i], expected = whole.outputs[i].Part(own.shards[i]);
    ASSERT_EQ(got.type, expected.type) << what;
    ASSERT_EQ(got.values.size(), expected.values.size()) << what;
    for (size_t k = 0; k < got.values.size(); k++) {
      double a = got.values[k], b = expected.values[k];
      bool rounds = got.type.find('f') != std::string::npos && std::isfinite(b);
      ASSERT_TRUE(a == b || (std::isnan(a) && std::isnan(b)) ||
                  (rounds && std::fabs(a - b) <= tolerance * (1 + std::fabs(b))))
          << "output " << i << ", element " << k << ": " << a << ", expected " << b << "\n"
          << what;
    }
  }
}
