#include "support.h"

#include <json-c/json.h>
#include <numeric>
#include <stdexcept>

namespace {

void Check(cinn_status status) {
  if (status != CINN_OK) throw std::runtime_error(cinn_last_error());
}

size_t Elements(const Shape &shape) {
  return std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies<>());
}

} // namespace

testing::AssertionResult Mentions(const std::string &text, const std::string &part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no \"" << part << "\" in: " << text;
}

Report::Report(char *text) {
  if (!text) return;
  json_tokener *tokener = json_tokener_new();
  json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
  root_.reset(json_tokener_parse_ex(tokener, text, -1), json_object_put);
  EXPECT_TRUE(root_) << text;
  json_tokener_free(tokener);
  cinn_free(text);
}

std::string Report::operator[](const char *path) const {
  json_object *member = nullptr;
  if (!root_ || json_pointer_get(root_.get(), path, &member) != 0) return "(missing)";
  if (json_object_is_type(member, json_type_string)) return json_object_get_string(member);
  return json_object_to_json_string_ext(member, JSON_C_TO_STRING_PLAIN);
}

Folder::Folder() : path_(std::filesystem::temp_directory_path() / "cinn-test-XXXXXX") {
  if (!mkdtemp(path_.data())) throw std::runtime_error("cannot make " + path_);
}

std::vector<std::filesystem::path> Folder::Files() const {
  return {std::filesystem::directory_iterator(path_), std::filesystem::directory_iterator()};
}

Device OpenDevice(const char *kind) {
  if (!kind) kind = getenv("CINN_TEST_DEVICE");
  cinn_device *device = nullptr;
  Check(cinn_device_open(kind ? kind : "sim", nullptr, &device));
  return {device, cinn_device_release};
}

Tensor::Tensor(const Device &device, cinn_dtype dtype, const Shape &shape, const void *data)
    : device_(device), shape_(std::make_shared<Shape>(shape)), bytes_(Elements(shape) * dtype.bits / 8) {
  void *memory = nullptr;
  Check(cinn_device_allocate(device.get(), bytes_, &memory));
  memory_.reset(memory, [device](void *block) { cinn_device_free(device.get(), block); });
  if (data) Check(cinn_device_copy(device.get(), CINN_TO_DEVICE, memory, data, bytes_, nullptr));
  view_ = {memory,
           cinn_device_describe(device.get())->memory,
           static_cast<int32_t>(shape.size()),
           dtype,
           shape_->data(),
           nullptr,
           0};
}

std::vector<float> Tensor::Floats() const {
  std::vector<char> bytes(bytes_);
  std::vector<float> values(Elements(shape()));
  Check(cinn_device_copy(device_.get(), CINN_TO_HOST, bytes.data(), view_.data, bytes_, nullptr));
  Check(cinn_dtype_convert(kF32, values.data(), view_.dtype, bytes.data(), values.size()));
  return values;
}

std::vector<float> Ramp(const Shape &shape, int start) {
  std::vector<float> values(Elements(shape));
  for (size_t i = 0; i < values.size(); i++) values[i] = static_cast<float>(start + static_cast<int>(i % 13));
  return values;
}

Function::Function(const std::string &text, cinn_compile_options options, Device device) : device_(std::move(device)) {
  cinn_module *module = nullptr;
  Check(cinn_module_load_memory("model.cinn", text.data(), text.size(), nullptr, &module));
  options.size = sizeof options;
  options.no_cache = !options.cache_folder;
  cinn_function *function = nullptr;
  cinn_status status = cinn_compile(module, device_.get(), &options, &function);
  cinn_module_release(module);
  Check(status);
  function_.reset(function, cinn_function_release);
}

Result Function::Call(const std::vector<Tensor> &inputs) const {
  Result result;
  std::vector<cinn_tensor> in, out;
  in.reserve(inputs.size());
  for (const Tensor &input : inputs) in.push_back(input.view());
  std::vector<cinn_tensor_type> types(in.size() + 4);
  int count = 0;
  result.status = cinn_output_types(get(), in.data(), static_cast<int>(in.size()), types.data(),
                                    static_cast<int>(types.size()), &count);
  for (int i = 0; i < count; i++) {
    result.outputs.emplace_back(device_, types[i].dtype, Shape(types[i].shape, types[i].shape + types[i].ndim));
    out.push_back(result.outputs.back().view());
  }
  char *report = nullptr;
  cinn_call_options options = {};
  options.size = sizeof options;
  options.report = &report;
  if (result.status == CINN_OK)
    result.status = cinn_call(get(), in.data(), static_cast<int>(in.size()), out.data(), count, &options);
  if (result.status == CINN_OK) result.status = cinn_synchronize(get(), nullptr);
  if (result.status != CINN_OK) result.error = cinn_last_error();
  result.report = Report(report);
  return result;
}

Report Function::Totals() const {
  char *report = nullptr;
  Check(cinn_function_report(get(), &report));
  return Report(report);
}

const char kRowSums[] = "fn main(x: f32[n, k]) {\n  return sum(x + x, axis=1)\n}\n";

Report ExpectRowSums(const Function &function, const Shape &shape, int start) {
  Result result = function.Call({function.Input(shape, start)});
  EXPECT_EQ(result.status, CINN_OK) << result.error;
  std::vector<float> values = Ramp(shape, start), sums(shape[0]);
  for (size_t i = 0; i < values.size(); i++) sums[i / shape[1]] += 2 * values[i];
  if (result.status == CINN_OK) {
    EXPECT_EQ(result.outputs[0].Floats(), sums) << shape[0] << " x " << shape[1];
  }
  return result.report;
}
