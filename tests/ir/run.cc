#include "run.h"

#include <cmath>
#include <sstream>

namespace {

cinn_argument Header(const std::string &text) {
  cinn_argument argument{};
  size_t open = text.find('[');
  EXPECT_TRUE(cinn_type_from_name(text.data(), open, &argument.type)) << text;
  std::istringstream sizes(text.substr(open + 1, text.find(']') - open - 1));
  for (std::string size; std::getline(sizes, size, ',');) argument.shape[argument.rank++] = std::stoll(size);
  return argument;
}

int64_t Elements(const cinn_argument &argument) {
  int64_t count = 1;
  for (int k = 0; k < argument.rank; k++) count *= argument.shape[k];
  return count;
}

std::string Show(const cinn_argument &tensor) {
  std::ostringstream out;
  out << cinn_type_name(tensor.type) << "[";
  for (int k = 0; k < tensor.rank; k++) out << (k ? "," : "") << tensor.shape[k];
  out << "]";
  for (int64_t i = 0; i < Elements(tensor); i++) {
    cinn_scalar value = cinn_scalar_load(tensor.type, tensor.data, i);
    out << " ";
    if (cinn_is_float(tensor.type))
      out << (std::isnan(value.real) ? NAN : value.real);
    else if (cinn_is_signed(tensor.type))
      out << value.integer;
    else
      out << static_cast<uint64_t>(value.integer);
  }
  return out.str();
}

std::string FirstLine(const std::string &text) { return text.substr(0, text.find('\n')); }

} // namespace

Call::Call(const Tensors &tensors) {
  for (const std::string &text : tensors) {
    cinn_argument argument = Header(text);
    std::vector<uint64_t> &data = storage_.emplace_back(Elements(argument) + 1);
    std::istringstream words(text.substr(text.find(']') + 1));
    for (int64_t i = 0; i < Elements(argument); i++) {
      std::string word = std::to_string(i);
      words >> word;
      cinn_scalar value;
      if (cinn_is_float(argument.type))
        value.real = std::strtod(word.c_str(), nullptr);
      else
        value.integer = static_cast<int64_t>(std::stoull(word));
      cinn_scalar_store(argument.type, data.data(), i, value);
    }
    argument.data = data.data();
    arguments_.push_back(argument);
  }
  sample_.arguments = arguments_.data();
}

Built::Built(const std::string &source, cinn_request request)
    : status_(shim_graph(shim_.context(), source.c_str(), &request, &graph_)) {}

Built::Built(const std::string &source, const Tensors &sample, cinn_request request) {
  Call call(sample);
  request.sample = call.sample();
  status_ = shim_graph(shim_.context(), source.c_str(), &request, &graph_);
}

std::string Built::Evaluate(const Tensors &tensors, bool exact) {
  Call call(tensors);
  cinn_argument *results = nullptr;
  if (status_ != CINN_OK || shim_reference(shim_.context(), graph_, call.arguments(), exact, &results) != CINN_OK)
    return FirstLine(error());
  std::string text;
  for (int i = 0; i < graph_->outputs.count + graph_->updates.count; i++) text += (i ? " | " : "") + Show(results[i]);
  return text;
}

cinn_verdict_kind Built::Verdict(const Tensors &tensors) {
  cinn_verdict verdict{};
  EXPECT_EQ(status_, CINN_OK) << error();
  if (status_ != CINN_OK) return CINN_CALL_INVALID;
  EXPECT_EQ(shim_check(shim_.context(), graph_, Call(tensors).arguments(), &verdict), CINN_OK);
  return verdict.kind;
}

std::string Built::Guards() {
  if (status_ != CINN_OK) return error();
  std::string text;
  for (int i = 0; i < graph_->conditions.count; i++) {
    const cinn_condition *condition = &graph_->conditions.items[i];
    const char *line = "";
    if (!condition->guard) continue;
    EXPECT_EQ(shim_.Try([&] { line = cinn_condition_text(shim_.context(), condition); }), CINN_OK);
    text += std::string(text.empty() ? "" : ", ") + (condition->frozen ? "frozen " : "") + line;
  }
  return text;
}

std::string Built::Text() {
  const char *text = nullptr;
  return status_ == CINN_OK && shim_print(shim_.context(), graph_, &text) == CINN_OK ? text : error();
}

std::string Reprinted(const std::string &text) { return Built(text).Text(); }

std::string Evaluate(const std::string &source, const Tensors &tensors) {
  Built built(source, tensors);
  std::string results = built.Evaluate(tensors);
  if (results.rfind("model.cinn", 0) == 0) return results;
  std::string text = built.Text();
  Built again(text);
  EXPECT_EQ(again.Text(), text);
  EXPECT_EQ(again.Evaluate(tensors), results) << text;
  return results;
}

std::string Compute(const std::string &expression, const Tensors &tensors) {
  std::ostringstream source;
  source << "fn main(";
  for (size_t i = 0; i < tensors.size(); i++) {
    cinn_argument argument = Header(tensors[i]);
    char name = static_cast<char>('a' + i);
    source << name << ": " << cinn_type_name(argument.type) << "[";
    for (int k = 0; k < argument.rank; k++) source << name << k << ", ";
    source << "], ";
  }
  source << ") {\n  return " << expression << "\n}\n";
  return Evaluate(source.str(), tensors);
}
