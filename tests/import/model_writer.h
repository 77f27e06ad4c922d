// Writes small ONNX models, and runs them on the reference interpreter.
//
// Each function returns an encoded protobuf field, so the parts of a graph or a node are simply added together.
#pragma once

#include "support/shim.h"

extern "C" {
#include "import/npy.h"
#include "import/onnx.h"
}

#include <gtest/gtest.h>
#include <vector>

using Bytes = std::string;
using Integers = std::vector<int64_t>;
using Values = std::vector<double>;

enum Element { FLOAT = 1, UINT8 = 2, INT32 = 6, INT64 = 7, STRING = 8, BOOL = 9, FLOAT16 = 10 };

Bytes Varint(uint64_t value);
Bytes Field(int number, int64_t value);
Bytes Field(int number, const Bytes &body);
inline cinn_bytes View(const Bytes &bytes) { return {(const unsigned char *)bytes.data(), bytes.size()}; }
template <class T> Bytes Raw(const std::vector<T> &items) {
  return {(const char *)items.data(), (const char *)(items.data() + items.size())};
}

// The body of a TensorProto, without its data.
Bytes TensorHead(const std::string &name, Element type, const Integers &shape);
Bytes List(const std::string &name, const Integers &values);
Bytes Scalar(const std::string &name, int64_t value);
Bytes Floats(const std::string &name, const Integers &shape, const std::vector<float> &values);
// `dims` are sizes and labels, separated by spaces; "*" gives no shape.
Bytes Input(const std::string &name, const std::string &dims, Element type = FLOAT);
Bytes Output(const std::string &name);
Bytes Output(const std::string &name, const std::string &dims, Element type = FLOAT);
// Names are separated by spaces, and "_" is one that is left out.
Bytes NodeBody(const std::string &outputs, const std::string &op, const std::string &inputs, const Bytes &rest = "");
Bytes Node(const std::string &outputs, const std::string &op, const std::string &inputs, const Bytes &rest = "");
Bytes Int(const std::string &name, int64_t value);
Bytes Ints(const std::string &name, const Integers &values);
Bytes Text(const std::string &name, const std::string &value);
Bytes Graph(const std::string &name, const Bytes &body);
Bytes Model(const Bytes &graph, int opset = 21);

// Its values default to 0, 1, 2...
struct Tensor {
  Integers shape;
  Values values = {};
  cinn_type type = CINN_TYPE_F32;
};

// A model that has been read. Like the JIT, it builds a graph only for a call that no earlier graph serves.
class Loaded : public Shim {
public:
  explicit Loaded(Bytes bytes, const std::string &path = "model.onnx");
  // The outputs, or none after a failure.
  std::vector<Tensor> Run(const std::vector<Tensor> &inputs);
  // The first output.
  Tensor operator()(const std::vector<Tensor> &inputs);
  // The graph that no call has shaped, or null after a failure.
  cinn_graph *Usual();
  bool Says(const std::string &words) const { return error().find(words) != std::string::npos; }

  cinn_status status;
  std::vector<cinn_graph *> graphs;

private:
  Bytes bytes_;
  cinn_program *program_ = nullptr;
};
