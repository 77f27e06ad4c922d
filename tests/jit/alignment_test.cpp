// Tensors that start anywhere.
#include "support.h"

namespace {

class Alignment : public JitTest {};

// Runs on views that start `input_skip` and `output_skip` elements into their allocations, and returns the kernel's
// name.
std::string ExpectCentred(const Function &function, Shape shape, int input_skip, int output_skip) {
  int64_t rows = shape[0], length = shape[1], padded = rows * length + 4;
  std::vector<float> x = Ramp({padded}), marks(padded, -77);
  Tensor from(function.device(), kF32, {padded}, x.data()), to(function.device(), kF32, {padded}, marks.data());
  cinn_tensor input = from.view(), output = to.view();
  input.ndim = output.ndim = 2;
  input.shape = output.shape = shape.data();
  input.byte_offset = sizeof(float) * input_skip;
  output.byte_offset = sizeof(float) * output_skip;
  char *report = nullptr;
  cinn_call_options options = {};
  options.size = sizeof options;
  options.report = &report;
  EXPECT_EQ(cinn_call(function.get(), &input, 1, &output, 1, &options), CINN_OK) << cinn_last_error();
  EXPECT_EQ(cinn_synchronize(function.get(), nullptr), CINN_OK) << cinn_last_error();
  for (int64_t row = 0; row < rows; row++) {
    const float *values = &x[input_skip + row * length];
    float sum = 0;
    for (int64_t i = 0; i < length; i++) sum += values[i];
    for (int64_t i = 0; i < length; i++) marks[output_skip + row * length + i] = values[i] - sum;
  }
  EXPECT_EQ(to.Floats(), marks) << input_skip << " and " << output_skip;
  return Report(report)["/kernels/0/name"];
}

TEST_F(Alignment, TensorsThatAreMisalignedAlikeRunWide) {
  Function function("fn main(x: f32[m, n]) { return x - sum(x, axis=1, keepdims=true) }", {}, OpenDevice("sim"));
  EXPECT_TRUE(Mentions(ExpectCentred(function, {5, 128}, 0, 0), "whole"));
  for (int skip = 1; skip < 4; skip++) {
    EXPECT_TRUE(Mentions(ExpectCentred(function, {5, 128}, skip, skip), "edged"));
    EXPECT_TRUE(Mentions(ExpectCentred(function, {5, 67}, skip, skip), "edged"));
    EXPECT_TRUE(Mentions(ExpectCentred(function, {5, 1067}, skip, skip - 1), "narrow"));
  }
}

} // namespace
