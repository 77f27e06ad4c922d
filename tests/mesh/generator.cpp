#include "generator.h"

#include <algorithm>
#include <cmath>

using std::string;
using std::to_string;
using std::vector;

Mesh Mesh::Draw(Random &random) {
  vector<vector<int>> meshes;
  for (const vector<int> &sizes : vector<vector<int>>{{2}, {3}, {4}, {6}, {2, 2}, {2, 3}, {3, 2}, {2, 1, 3}, {2, 2, 2}})
    if (!LaunchedRanks() || Mesh{sizes}.Ranks() == LaunchedRanks()) meshes.push_back(sizes);
  return {random.From(meshes)};
}

string Mesh::Text() const {
  vector<string> axes;
  for (size_t axis = 0; axis < sizes.size(); axis++) axes.push_back(char('a' + axis) + ("=" + to_string(sizes[axis])));
  return "mesh " + Join(axes) + "\n";
}

vector<int> Mesh::DrawLayout(Random &random, int rank) const {
  vector<int> layout(rank, -1);
  for (int axis = 0; rank && axis < int(sizes.size()); axis++)
    if (!random.OneIn(4)) layout[random.Below(rank)] = axis;
  return layout;
}

string Join(const vector<string> &words) {
  string all;
  for (const string &word : words) all += (all.empty() ? "" : ", ") + word;
  return all;
}

string Marked(vector<string> dims, const vector<int> &layout) {
  for (size_t k = 0; k < dims.size(); k++)
    if (layout[k] >= 0) dims[k] += string("@") + char('a' + layout[k]);
  return Join(dims);
}

namespace {

enum { kLargestSymbol = 12, kMostElements = 8000, kLargestInput = 3 };

struct Dim {
  string text;
  int64_t most;
  bool declarable;         // a symbol or a constant
  bool may_be_one = false; // declared as `?`, which each call makes 1 or this size
};

Dim Constant(int64_t size) { return {to_string(size), size, true}; }

struct Value {
  string name, type;
  vector<Dim> dims;
  double bound = kLargestInput; // of a float's finite elements
  bool exact = true;

  int rank() const { return int(dims.size()); }
  bool real() const { return type == "f64"; }
  int64_t most() const {
    int64_t product = 1;
    for (const Dim &dim : dims) product *= dim.most;
    return product;
  }
  vector<string> texts() const {
    vector<string> all;
    for (const Dim &dim : dims) all.push_back(dim.text);
    return all;
  }
};

class Writer {
public:
  explicit Writer(RandomProgram &program) : program_(program), random_(program.random) {}

  string Write() {
    vector<Dim> dims;
    for (int rank = 1 + random_.Below(3); rank; rank--) dims.push_back(DrawDim());
    values_.push_back(Declare(random_.From<string>({"f64", "f64", "f64", "i32", "i32", "i8", "u32"}), dims));
    static const vector<void (Writer::*)(Value)> ops = {
        &Writer::Map,      &Writer::Combine,     &Writer::Combine, &Writer::Reduce,  &Writer::Reduce, &Writer::Multiply,
        &Writer::Multiply, &Writer::AddProducts, &Writer::Permute, &Writer::Reshape, &Writer::Slice,  &Writer::Concat,
        &Writer::Take,     &Writer::Order,       &Writer::Shard,   &Writer::Scatter, &Writer::Store};
    for (int steps = 2 + random_.Below(9); steps; steps--)
      (this->*random_.From(ops))(random_.OneIn(5) ? random_.From(values_) : values_.back());
    string results = values_.back().name;
    if (random_.OneIn(3)) results += ", " + random_.From(values_).name;
    return program_.mesh.Text() + "fn main(" + Join(signature_) + ") {\n" + body_ + "  return " + results + "\n}\n";
  }

private:
  Dim DrawDim() {
    if (random_.OneIn(3)) return Constant(random_.From<int>({1, 2, 3, 4, 6, 12}));
    return {random_.From<string>({"n", "m", "k"}), kLargestSymbol, true};
  }

  // A parameter of these dims. One that a signature cannot state is declared as 1, and broadcast.
  Value Declare(const string &type, const vector<Dim> &dims, bool inout = false) {
    Value value = {"p" + to_string(signature_.size()), type, dims}, declared = value;
    for (Dim &dim : declared.dims) dim = dim.declarable ? dim : Constant(1);
    vector<string> written = declared.texts(), drawn = written;
    for (int k = 0; k < value.rank(); k++)
      if (dims[k].may_be_one) written[k] = "?", drawn[k] += "?";
    signature_.push_back((inout ? "inout " : "") + value.name + ": " + type + "[" +
                         Marked(written, program_.mesh.DrawLayout(random_, value.rank())) + "]");
    program_.parameters.push_back({type, drawn});
    if (declared.texts() != value.texts())
      value.name = "broadcast_to(" + value.name + ", [" + Join(value.texts()) + "])";
    return value;
  }

  void Define(Value value, const string &expression) {
    if (value.most() > kMostElements || value.rank() > 5 || (value.real() && value.bound > 1e5)) return;
    value.name = "v" + to_string(values_.size());
    body_ += "  " + value.name + " = " + expression + "\n";
    for (int k = 0; k < value.rank(); k++)
      if (value.dims[k].text.empty()) value.dims[k].text = value.name + ".shape[" + to_string(k) + "]";
    values_.push_back(value);
  }

  // An earlier value of the same type and shape, or a new parameter that may broadcast.
  Value Partner(const Value &x, bool may_broadcast) {
    Value earlier = random_.From(values_);
    if (earlier.type == x.type && earlier.texts() == x.texts()) return earlier;
    vector<Dim> dims = x.dims;
    if (may_broadcast && x.rank() && random_.OneIn(3)) dims.erase(dims.begin());
    for (Dim &dim : dims) dim = may_broadcast && random_.OneIn(5) ? Constant(1) : dim;
    for (Dim &dim : dims) dim.may_be_one = may_broadcast && dim.declarable && random_.OneIn(6);
    return Declare(x.type, dims);
  }

  // Mostly in range, from either end.
  string Indices(const vector<Dim> &dims, const Dim &into) {
    string raw = Declare("i64", dims).name;
    return random_.OneIn(6) ? raw : "((" + raw + " * 5) % (2 * " + into.text + ") - " + into.text + ")";
  }

  void Map(Value x) {
    const string name = x.name;
    switch (random_.Below(7)) {
    case 0: return Define(x, "-" + name);
    case 1: return Define(x, "abs(" + name + ")");
    case 2: return Define(x, name + (x.real() ? " * 0.5" : " * 3"));
    case 3: return Define(x, x.real() && x.exact ? "clip(" + name + " / 0.0, -2.0, 2.0)" : "break_graph(" + name + ")");
    case 4:
      if (x.real()) x.exact = false, x.bound = 1;
      return Define(x, x.real() ? "tanh(" + name + ")" : name + " >> 1");
    default:
      if (!x.exact) return;
      x.type = random_.From<string>({"f64", "i32", "i8", "u8"});
      x.bound = 5;
      return Define(x, "cast(" + name + (random_.OneIn(2) ? " > 0" : " % 5") + ", " + x.type + ")");
    }
  }

  void Combine(Value x) {
    Value y = Partner(x, true);
    string op = random_.From<string>({"add", "add", "subtract", "multiply", "maximum"});
    string operands = random_.OneIn(2) ? x.name + ", " + y.name : y.name + ", " + x.name;
    x.bound = op == "multiply" ? x.bound * y.bound : x.bound + y.bound;
    x.exact &= y.exact;
    Define(x, op + "(" + operands + ")");
  }

  void Reduce(Value x) {
    if (!x.rank()) return;
    string op = random_.From<string>({"sum", "sum", "sum", "max", "min", "argmax", "argmin", "prod"});
    bool finds = op[0] == 'a', keeps = random_.OneIn(2), all = finds && random_.OneIn(3);
    if ((finds && !x.exact) || (op == "prod" && x.real())) op = "sum", finds = all = false;
    int chosen = random_.Below(x.rank());
    vector<string> axes;
    vector<Dim> dims;
    for (int k = 0; k < x.rank(); k++) {
      bool reduced = k == chosen || all || (!finds && random_.OneIn(4));
      if (reduced) axes.push_back(to_string(k));
      if (reduced && op == "sum") x.bound *= double(x.dims[k].most);
      if (!reduced || keeps) dims.push_back(reduced ? Constant(1) : x.dims[k]);
    }
    string call = op + "(" + x.name +
                  (all     ? ""
                   : finds ? ", axis=" + axes[0]
                           : ", axis=[" + Join(axes) + "]") +
                  (keeps ? ", keepdims=true" : "") + (op == "sum" || op == "prod" ? ", dtype=" + x.type : "") + ")";
    x.dims = dims;
    if (finds) x.type = "i32";
    Define(x, finds ? "cast(" + call + ", i32)" : call);
  }

  void Multiply(Value x) {
    if (!x.rank()) return;
    vector<Dim> dims = {x.dims.back(), DrawDim()};
    if (x.rank() == 3 && random_.OneIn(2)) dims.insert(dims.begin(), x.dims[0]);
    Value weights = Declare(x.type, dims);
    x.bound *= double(kLargestInput * x.dims.back().most);
    x.dims.back() = dims.back();
    Define(x, x.name + " @ " + weights.name);
  }

  // Partial sums that meet, with a whole term between them.
  void AddProducts(Value x) {
    if (x.rank() != 2) return;
    string terms[2];
    for (string &term : terms) {
      Dim depth = DrawDim();
      term = Declare(x.type, {x.dims[0], depth}).name + " @ ";
      term += Declare(x.type, {depth, x.dims[1]}).name;
    }
    x.bound += 2 * kLargestSymbol * kLargestInput * kLargestInput;
    Define(x, terms[0] + (random_.OneIn(2) ? " + " : " - ") + x.name + " - " + terms[1]);
  }

  void Permute(Value x) {
    if (x.rank() < 2) return;
    int i = random_.Below(x.rank()), j = random_.Below(x.rank());
    std::swap(x.dims[i], x.dims[j]);
    Define(x, "swapaxes(" + x.name + ", " + to_string(i) + ", " + to_string(j) + ")");
  }

  void Reshape(Value x) {
    int k = random_.Below(x.rank() + 1), how = random_.Below(4);
    auto at = x.dims.begin() + k;
    if (k == x.rank() || how == 0) {
      x.dims.insert(at, Constant(1));
    } else if (how == 1) {
      x.dims.insert(x.dims.begin(), DrawDim());
      if (x.dims[0].text[0] > '9') x.dims[0] = x.dims[1];
      return Define(x, "broadcast_to(" + x.name + ", [" + Join(x.texts()) + "])");
    } else if (at->text == to_string(at->most) && at->most % 2 == 0) {
      *at = Constant(at->most / 2);
      x.dims.insert(at + random_.Below(2), Constant(2));
    } else if (k + 1 < x.rank() && how == 2) {
      std::swap(at[0], at[1]);
    } else if (k + 1 < x.rank()) {
      *at = {"(" + at[0].text + " * " + at[1].text + ")", at[0].most * at[1].most, false};
      x.dims.erase(at + 1);
    }
    Define(x, "reshape(" + x.name + ", [" + Join(x.texts()) + "])");
  }

  static string Subscript(int axis, const string &item) {
    vector<string> items(axis, ":");
    items.push_back(item);
    return "[" + Join(items) + "]";
  }

  string DrawRange() { return random_.From<string>({"1:", ":2", "::2", "::-1", ":-2", "2:8", ":100"}); }

  void Slice(Value x) {
    if (!x.rank()) return;
    int axis = random_.Below(x.rank());
    x.dims[axis] = {"", x.dims[axis].most, false};
    Define(x, x.name + Subscript(axis, DrawRange()));
  }

  void Concat(Value x) {
    if (!x.rank()) return;
    int axis = random_.Below(x.rank());
    Value y = Partner(x, false);
    x.dims[axis] = {"", 2 * x.dims[axis].most, false};
    x.bound = std::max(x.bound, y.bound);
    x.exact &= y.exact;
    Define(x, "concat([" + x.name + ", " + y.name + "], axis=" + to_string(axis) + ")");
  }

  void Take(Value x) {
    if (!x.rank()) return;
    int axis = random_.Below(x.rank());
    Dim into = x.dims[axis];
    x.dims[axis] = DrawDim();
    bool along = random_.OneIn(3);
    string indices = Indices(along ? x.dims : vector<Dim>{x.dims[axis]}, into);
    if (!along && axis + 1 < x.rank() && random_.OneIn(3)) {
      indices += ", " + Indices({x.dims[axis]}, x.dims[axis + 1]);
      x.dims.erase(x.dims.begin() + axis + 1);
    }
    Define(x, along ? "take_along_axis(" + x.name + ", " + indices + ", axis=" + to_string(axis) + ")"
                    : x.name + Subscript(axis, indices));
  }

  void Order(Value x) {
    if (!x.rank()) return;
    int axis = random_.Below(x.rank());
    string rest = "(" + x.name + ", axis=" + to_string(axis);
    if (x.real() && !random_.OneIn(3)) {
      x.exact = false, x.bound = 1;
      return Define(x, "softmax" + rest + ")");
    }
    if (x.exact && random_.OneIn(2)) return Define(x, "sort" + rest + ")");
    x.bound *= double(x.dims[axis].most);
    Define(x, "cumulative_sum" + rest + ", dtype=" + x.type + ")");
  }

  void Shard(Value x) {
    vector<string> axes;
    for (int axis : program_.mesh.DrawLayout(random_, x.rank())) axes.emplace_back(1, axis < 0 ? '_' : 'a' + axis);
    Define(x, "shard(" + x.name + ", [" + Join(axes) + "])");
  }

  // Adds or maximises rows of x into a table, so that repeated indices have one answer.
  void Scatter(Value x) {
    if (x.rank() < 1 || x.rank() > 2) return;
    Value table = x;
    table.dims[0] = DrawDim();
    string base = Declare(x.type, table.dims).name, indices = Indices({x.dims[0]}, table.dims[0]);
    if (x.rank() == 2) indices += "[:, None], arange(" + x.dims[1].text + ")";
    string mask = random_.OneIn(2) ? ", mask=" + Declare("i32", x.dims).name + " > 0" : "";
    table.bound = (x.bound + kLargestInput) * double(x.dims[0].most + 1);
    Define(table, "scatter(" + base + ", [" + indices + "], " + x.name + mask +
                      (random_.OneIn(3) ? ", combine=\"max\")" : ", combine=\"add\")"));
  }

  // Later ops may read the version before the store, or the one after.
  void Store(Value x) {
    if (!x.rank() || !std::all_of(x.dims.begin(), x.dims.end(), [](const Dim &dim) { return dim.declarable; })) return;
    Value target = Declare(x.type, x.dims, true);
    if (random_.OneIn(2)) Define(target, target.name);
    string place = random_.OneIn(3) ? "[...]" : Subscript(random_.Below(x.rank()), DrawRange());
    body_ += "  " + target.name + place + " = " + x.name + place + "\n";
    x.bound += kLargestInput;
    Define(x, target.name);
  }

  RandomProgram &program_;
  Random &random_;
  vector<string> signature_;
  vector<Value> values_;
  string body_;
};

} // namespace

RandomProgram::RandomProgram(int seed) : random(seed), mesh(Mesh::Draw(random)) { text = Writer(*this).Write(); }

vector<Tensor> RandomProgram::DrawInputs(string *sizes) {
  std::map<string, int> symbols;
  bool awkward = random.OneIn(2), special = random.OneIn(4);
  for (const char *name : {"n", "m", "k"}) {
    symbols[name] = random.From(awkward ? vector<int>{0, 1, 2, 3, 4, 5, 6} : vector<int>{6, 12, 12});
    *sizes += string(" ") + name + "=" + to_string(symbols[name]);
  }
  vector<Tensor> inputs;
  for (const Parameter &parameter : parameters) {
    Tensor input = {parameter.type, {}, {}};
    for (const string &dim : parameter.dims) {
      bool is_one = dim.back() == '?' && random.OneIn(2);
      input.shape.push_back(is_one ? 1 : dim[0] > '9' ? symbols[dim.substr(0, 1)] : std::stoi(dim));
    }
    input.values.resize(Elements(input.shape));
    for (double &value : input.values) {
      value = random.Below(2 * kLargestInput + 1) - kLargestInput;
      if (special && input.type == "f64" && random.OneIn(40)) value = random.From<double>({NAN, INFINITY, -INFINITY});
    }
    inputs.push_back(input);
  }
  return inputs;
}
