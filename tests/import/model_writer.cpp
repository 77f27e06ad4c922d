#include "model_writer.h"

#include <sstream>

namespace {

std::vector<std::string> Words(const std::string &text) {
  std::istringstream stream(text);
  std::vector<std::string> words;
  for (std::string word; stream >> word;) words.push_back(word == "_" ? "" : word);
  return words;
}

Bytes Port(const std::string &name, const std::string &dims, Element type) {
  Bytes shape;
  if (dims != "*")
    for (const std::string &dim : Words(dims))
      shape += Field(1, isdigit(dim[0]) ? Field(1, stoll(dim)) : Field(2, dim));
  return Field(1, name) + Field(2, Field(1, Field(1, type) + (dims == "*" ? "" : Field(2, shape))));
}

int64_t Count(const Integers &shape) {
  int64_t count = 1;
  for (int64_t size : shape) count *= size;
  return count;
}

Bytes Encode(const Tensor &tensor) {
  Bytes data(Count(tensor.shape) * cinn_type_bytes(tensor.type), 0);
  for (int64_t i = 0; i < Count(tensor.shape); i++) {
    cinn_scalar value{tensor.values.empty() ? (double)i : tensor.values.at(i)};
    cinn_scalar_store(tensor.type, data.data(), i, cinn_scalar_cast(CINN_TYPE_F64, tensor.type, value));
  }
  return data;
}

Tensor Decode(const cinn_argument &result) {
  Tensor tensor{{result.shape, result.shape + result.rank}, {}, result.type};
  for (int64_t i = 0; i < Count(tensor.shape); i++)
    tensor.values.push_back(
        cinn_scalar_cast(result.type, CINN_TYPE_F64, cinn_scalar_load(result.type, result.data, i)).real);
  return tensor;
}

} // namespace

Bytes Varint(uint64_t value) { return value < 128 ? Bytes(1, (char)value) : (char)(value | 128) + Varint(value >> 7); }
Bytes Field(int number, int64_t value) { return Varint(number << 3) + Varint(value); }
Bytes Field(int number, const Bytes &body) { return Varint(number << 3 | 2) + Varint(body.size()) + body; }

Bytes TensorHead(const std::string &name, Element type, const Integers &shape) {
  Bytes head = Field(2, type) + Field(8, name);
  for (int64_t size : shape) head += Field(1, size);
  return head;
}

Bytes List(const std::string &name, const Integers &values) {
  return Field(5, TensorHead(name, INT64, {(int64_t)values.size()}) + Field(9, Raw(values)));
}

Bytes Scalar(const std::string &name, int64_t value) { return Field(5, TensorHead(name, INT64, {}) + Field(7, value)); }

Bytes Floats(const std::string &name, const Integers &shape, const std::vector<float> &values) {
  return Field(5, TensorHead(name, FLOAT, shape) + Field(9, Raw(values)));
}

Bytes Input(const std::string &name, const std::string &dims, Element type) {
  return Field(11, Port(name, dims, type));
}
Bytes Output(const std::string &name) { return Field(12, Field(1, name)); }
Bytes Output(const std::string &name, const std::string &dims, Element type) {
  return Field(12, Port(name, dims, type));
}

Bytes NodeBody(const std::string &outputs, const std::string &op, const std::string &inputs, const Bytes &rest) {
  Bytes body = Field(4, op) + rest;
  for (const std::string &name : Words(inputs)) body += Field(1, name);
  for (const std::string &name : Words(outputs)) body += Field(2, name);
  return body;
}

Bytes Node(const std::string &outputs, const std::string &op, const std::string &inputs, const Bytes &rest) {
  return Field(1, NodeBody(outputs, op, inputs, rest));
}

Bytes Int(const std::string &name, int64_t value) { return Field(5, Field(1, name) + Field(3, value) + Field(20, 2)); }

Bytes Ints(const std::string &name, const Integers &values) {
  Bytes body = Field(1, name) + Field(20, 7);
  for (int64_t value : values) body += Field(8, value);
  return Field(5, body);
}

Bytes Text(const std::string &name, const std::string &value) {
  return Field(5, Field(1, name) + Field(4, value) + Field(20, 3));
}

Bytes Graph(const std::string &name, const Bytes &body) {
  return Field(5, Field(1, name) + Field(6, body) + Field(20, 5));
}

Bytes Model(const Bytes &graph, int opset) { return Field(1, 10) + Field(7, graph) + Field(8, Field(2, opset)); }

Loaded::Loaded(Bytes bytes, const std::string &path) : bytes_(std::move(bytes)) {
  status = Try([&] { program_ = cinn_onnx_read(context(), path.c_str(), View(bytes_)); });
}

cinn_graph *Loaded::Usual() {
  cinn_graph *graph = nullptr;
  if (program_) status = Try([&] { graph = cinn_program_build(context(), program_, nullptr); });
  return graph;
}

std::vector<Tensor> Loaded::Run(const std::vector<Tensor> &inputs) {
  if (!program_) return {};
  EXPECT_EQ(program_->parameter_count, (int)inputs.size());
  std::vector<Bytes> data(inputs.size());
  std::vector<cinn_argument> arguments(inputs.size());
  for (size_t k = 0; k < inputs.size(); k++) {
    data[k] = Encode(inputs[k]);
    arguments[k] = {inputs[k].type, (int)inputs[k].shape.size(), {}, data[k].data()};
    std::copy(inputs[k].shape.begin(), inputs[k].shape.end(), arguments[k].shape);
  }
  cinn_sample call{arguments.data(), nullptr, nullptr, nullptr, 0, 0};
  cinn_request request{};
  request.sample = &call;
  cinn_graph *graph = nullptr;
  cinn_argument *results = nullptr;
  status = Try([&] {
    for (cinn_graph *earlier : graphs)
      if (!graph && cinn_check_call(context(), earlier, &call).kind != CINN_CALL_MISSED) graph = earlier;
    if (!graph) graphs.push_back(graph = cinn_program_build(context(), program_, &request));
    results = cinn_reference_run(context(), graph, &call, {false, true});
  });
  std::vector<Tensor> outputs;
  for (int k = 0; results && k < graph->outputs.count; k++) outputs.push_back(Decode(results[k]));
  return outputs;
}

Tensor Loaded::operator()(const std::vector<Tensor> &inputs) {
  std::vector<Tensor> outputs = Run(inputs);
  EXPECT_EQ(status, CINN_OK) << error();
  return outputs.empty() ? Tensor{} : outputs[0];
}
