// Runs programs on the reference interpreter, with tensors written as text: "f32[2,2] 1 2 3 4".
//
// A tensor with no values holds 0, 1, 2 and so on. Results are joined by " | ", with floats at six digits.
#pragma once

#include "support/shim.h"

#include <gtest/gtest.h>
#include <string>
#include <vector>

using Tensors = std::vector<std::string>;

class Call {
public:
  explicit Call(const Tensors &tensors);
  Call(const Call &) = delete;
  Call &operator=(const Call &) = delete;

  const cinn_argument *arguments() const { return arguments_.data(); }
  const cinn_sample *sample() const { return &sample_; }

private:
  std::vector<std::vector<uint64_t>> storage_;
  std::vector<cinn_argument> arguments_;
  cinn_sample sample_{};
};

// One graph of a program.
class Built {
public:
  // With no sample.
  explicit Built(const std::string &source, cinn_request request = {});
  Built(const std::string &source, const Tensors &sample, cinn_request request = {});

  cinn_status status() const { return status_; }
  std::string error() const { return shim_.error(); }
  cinn_graph *graph() const { return graph_; }
  // The results, or the first line of the error.
  std::string Evaluate(const Tensors &tensors, bool exact = false);
  cinn_verdict_kind Verdict(const Tensors &tensors);
  std::string Guards();
  std::string Text();

private:
  Shim shim_;
  cinn_graph *graph_ = nullptr;
  cinn_status status_;
};

// Builds for the call and evaluates it. Also checks that the printed graph prints the same and gives the same results.
std::string Evaluate(const std::string &source, const Tensors &tensors);
// The same for one expression over tensors a, b, c..., whose dims are a0, a1, b0...
std::string Compute(const std::string &expression, const Tensors &tensors = {});
// The text that the printed graph prints as.
std::string Reprinted(const std::string &text);

#define EXPECT_HAS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)
