#include "scenarios.h"

#include "heap.h"
#include "mesh/world.h"
#include "on_gpu.h"

#include <cstring>
#include <deque>
#include <numeric>
#include <stdexcept>

void *Simulator() {
  static void *const handle = cinn_device_describe(OpenDevice("sim").get())->driver_handle;
  return handle;
}

uint64_t LiveOnSimulator() {
  cinnsim_live live;
  SIMULATOR(cinnsim_get_live)(&live);
  return live.allocations + live.host_allocations + live.modules + live.streams + live.events + live.context_retains +
         live.graphs;
}

class Session {
public:
  Session(const char *device_kind, std::string files) : kind(device_kind), folder(std::move(files)) {
    options.size = sizeof options;
    options.cache_folder = folder.c_str();
  }
  Session(const Session &) = delete;

  ~Session() {
    cinn_function_release(function);
    cinn_module_release(module);
    for (void *memory : memories_)
      if (cinn_device_free(device, memory) != CINN_OK) cinn_device_free(device, memory);
    cinn_device_release(device);
  }

  // A step that fails must say why, and then succeed on the same handles.
  void Step(const std::function<cinn_status()> &step, const char *(*last_error)() = cinn_last_error) {
    BeginStep();
    cinn_status status = step();
    EndStep();
    if (status == CINN_OK) return;
    outcome.failures.push_back(status);
    std::string message = last_error();
    if (message.empty()) throw std::runtime_error("a failure has no message");
    if (step() != CINN_OK) throw std::runtime_error("after \"" + message + "\" comes: " + last_error());
  }

  // A step that gives text.
  std::string Ask(const std::function<cinn_status(char **)> &step) {
    char *text = nullptr;
    Step([&] { return step(&text); });
    std::string copy = text;
    cinn_free(text);
    return copy;
  }

  void Load(const std::string &text) {
    Step([&] { return cinn_module_load_memory("model.cinn", text.data(), text.size(), nullptr, &module); });
  }

  void Compile() {
    Step([&] { return cinn_device_open(kind, nullptr, &device); });
    Step([&] { return cinn_compile(module, device, &options, &function); });
  }

  cinn_tensor Place(cinn_dtype dtype, const Shape &shape, const void *data = nullptr) {
    size_t bytes = Count(shape) * dtype.bits / 8;
    void *memory = nullptr;
    Step([&] { return cinn_device_allocate(device, bytes, &memory); });
    memories_.push_back(memory);
    if (data) Step([&] { return cinn_device_copy(device, CINN_TO_DEVICE, memory, data, bytes, nullptr); });
    Shape &kept = shapes_.emplace_back(shape);
    return {memory, cinn_device_describe(device)->memory, static_cast<int>(shape.size()), dtype, kept.data(), nullptr,
            0};
  }

  cinn_tensor Input(const Shape &shape, int start = 0) { return Place(kF32, shape, Ramp(shape, start).data()); }
  cinn_tensor Integers(const Shape &shape, const Shape &values) { return Place(kI64, shape, values.data()); }

  // Every output is f32.
  void Call(const std::vector<cinn_tensor> &inputs, int times = 1) {
    cinn_tensor_type types[4];
    int input_count = static_cast<int>(inputs.size()), count = 0;
    Step([&] { return cinn_output_types(function, inputs.data(), input_count, types, 4, &count); });
    std::vector<cinn_tensor> outputs(count);
    for (int i = 0; i < count; i++) outputs[i] = Place(kF32, Shape(types[i].shape, types[i].shape + types[i].ndim));
    cinn_call_options how = {};
    how.size = sizeof how;
    auto call = [&] { return cinn_call(function, inputs.data(), input_count, outputs.data(), count, &how); };
    for (int i = 1; i < times; i++) Step(call);
    std::string report = Ask([&](char **text) { return how.report = text, call(); });
    outcome.facts.push_back(Report(strdup(report.c_str()))["/rung"]);
    Step([&] { return cinn_synchronize(function, nullptr); });
    for (const cinn_tensor &output : outputs) Fetch(output);
  }

  void Fetch(const cinn_tensor &output) {
    std::vector<float> &values = outcome.values.emplace_back(Count({output.shape, output.shape + output.ndim}));
    size_t bytes = values.size() * sizeof(float);
    Step([&] { return cinn_device_copy(device, CINN_TO_HOST, values.data(), output.data, bytes, nullptr); });
  }

  const char *kind;
  std::string folder;
  cinn_compile_options options = {};
  cinn_device *device = nullptr;
  cinn_module *module = nullptr;
  cinn_function *function = nullptr;
  Outcome outcome;

private:
  static size_t Count(const Shape &shape) {
    return std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies<>());
  }

  std::vector<void *> memories_;
  std::deque<Shape> shapes_;
};

namespace {

// It has a constant, an index to check, a workspace and a matrix product.
const char kLayer[] = "fn main(x: f32[n, 4], w: f32[4, m], at: i64[p]) {\n"
                      "  y = (x * asarray([1.0, 2.0, 3.0, 5.0]))[at] @ w\n"
                      "  return sum(y + y, axis=1)\n}\n";
const char kNegation[] = "fn main(x: f32[n]) where n <= 8 {\n  return -x\n}\n";

void Calls(Session &s) {
  s.Load(kLayer);
  s.Compile();
  s.Call({s.Input({5, 4}), s.Input({4, 8}), s.Integers({3}, {4, 0, 2})});
  s.Call({s.Input({2, 4}), s.Input({4, 8}), s.Integers({40}, Shape(40, 1))});
}

void ColdCompilation(Session &s) {
  s.options.no_cache = true;
  s.Load("fn main(x: f32[n]) {\n  return break_graph(-x) * 3\n}\n");
  s.Compile();
  s.Call({s.Input({8})});
}

void Views(Session &s) {
  s.Load(kRowSums);
  s.Compile();
  cinn_tensor x = s.Input({4, 4});
  int64_t strides[] = {1, 4};
  x.strides = strides;
  s.Call({x});
}

void Stages(Session &s) {
  s.Load("fn main(x: f32[n], at: i64[m]) {\n  return -x[:max(at)]\n}\n");
  s.Compile();
  s.Call({s.Input({9}), s.Integers({2}, {3, 5})});
}

void Loops(Session &s) {
  s.Load("fn main(x: f32[t, h]) {\n  y = zeros([h])\n  for i in range(t) { y = y * 2 + x[i] }\n"
         "  if y[0] > 0 { y = -y }\n  return y\n}\n");
  s.Compile();
  s.Call({s.Input({3, 4})});
}

// It also imports a file.
void Gradients(Session &s) {
  std::string path = s.folder + "/cube.cinn";
  s.Step([&] {
    FILE *file = fopen(path.c_str(), "w");
    if (!file) return CINN_OUT_OF_MEMORY;
    fputs("fn cube(x: f32[...]) { return x * x * x }\n", file);
    return fclose(file) == 0 ? CINN_OK : CINN_OUT_OF_MEMORY;
  });
  s.Load(("import \"" + path + "\"\nfn main(x: f32[n, 4]) {\n  return grad(cube(x - max(x)), x)\n}\n").c_str());
  s.Compile();
  s.Call({s.Input({2, 4})});
}

// A collective step fails on both ranks or on neither, so both make it again.
void RankOfMesh(Session &s, cinn_communicator *ranks) {
  cinn_communicator_agree(ranks, CINN_OK, nullptr); // no step may begin while a communicator is being made
  s.options.communicator = ranks;
  s.Load("mesh a=2\nfn main(x: f32[n@a, m]) {\n  return x - sum(x * x, axis=0)\n}\n");
  s.Compile();
  int64_t whole[] = {4, 3};
  cinn_tensor x = {nullptr, {CINN_MEMORY_HOST, 0}, 2, kF32, whole, nullptr, 0};
  cinn_shard shards[2];
  int count = 0;
  s.Step([&] { return cinn_locate_shards(s.function, &x, 1, shards, 2, &count); });
  x = s.Input({2, 3}, 6 * cinn_communicator_rank(ranks));
  cinn_tensor y = s.Place(kF32, {2, 3});
  cinn_call_options how = {};
  how.size = sizeof how;
  how.shards = shards;
  s.Step([&] { return cinn_call(s.function, &x, 1, &y, 1, &how); });
  s.Fetch(y);
  std::vector<float> own = s.outcome.values.back(), &all = s.outcome.values.emplace_back(12);
  s.Step([&] { return cinn_collect_shards(ranks, &shards[1], own.data(), all.data()); });
}

void Mesh(Session &s) {
  Outcome outcomes[2];
  OnRanks(2, [&](cinn_communicator *ranks) {
    Session own(s.kind, s.folder);
    RankOfMesh(own, ranks);
    outcomes[cinn_communicator_rank(ranks)] = own.outcome;
  });
  for (const Outcome &each : outcomes) {
    s.outcome.failures.insert(s.outcome.failures.end(), each.failures.begin(), each.failures.end());
    s.outcome.values.insert(s.outcome.values.end(), each.values.begin(), each.values.end());
  }
}

// Chained products, and constant weights of four bits.
void Attention(Session &s) {
  s.Load("fn main(q: f32[s, 8], k: f32[t, 8]) {\n"
         "  w = cast(cast(reshape(arange(64), [8, 8]) % 7, i4), f32) * 0.01\n"
         "  return softmax(where(arange(s)[:, None] >= arange(t), q @ w @ k.T, -inf)) @ k\n}\n");
  s.Compile();
  s.Call({s.Input({3, 8}), s.Input({5, 8})});
}

void PastThePlanLimit(Session &s) {
  s.options.max_plans = 1;
  s.Load("fn main(x: f32[a, b, c], axis: i64[]) {\n  return sum(x, axis=axis)\n}\n");
  s.Compile();
  for (int64_t axis : {0, 1, 2, -1, -2}) s.Call({s.Input({2, 2, 2}), s.Integers({}, {axis})});
}

// Enough launches, enough times, to become a CUDA graph, which is then patched.
void Replays(Session &s) {
  Setting replay("CINN_GRAPH_REPLAY", "1");
  std::string text = "fn main(x: f32[n]) {\n";
  for (int i = 0; i < 6; i++) text += "  x = break_graph(x + x)\n";
  s.Load(text + "  return x\n}\n");
  s.Compile();
  s.Call({s.Input({8})}, 9);
  s.Call({s.Input({8}, 3)});
}

void StaticKernels(Session &s) {
  s.options.static_after = 1;
  s.Load(kNegation);
  s.Compile();
  s.Call({s.Input({8})}, 3);
}

void Preparation(Session &s) {
  s.Load("fn main(x: f32[n]) {\n  return break_graph(-x) * 3\n}\n");
  s.Compile();
  cinn_symbol_range range = {"n", 1, 64};
  size_t bytes = 0;
  s.Step([&] { return cinn_workspace_size(s.function, &range, 1, CINN_VIEWS_NONE, &bytes); });
  s.Step([&] { return cinn_prepare(s.function, &range, 1, nullptr); });
  s.outcome.facts.push_back(std::to_string(bytes));
  s.Call({s.Input({7})});
}

void Onnx(Session &s) {
  s.Step([&] { return cinn_module_load(MODELS "/swiglu.f32.onnx", nullptr, &s.module); });
  cinn_input_example examples[4];
  s.Step([&] { return cinn_module_example(s.module, nullptr, 0, examples); });
  s.Compile();
  std::vector<cinn_tensor> inputs(cinn_module_input_count(s.module));
  for (size_t i = 0; i < inputs.size(); i++)
    inputs[i] = s.Input(Shape(examples[i].type.shape, examples[i].type.shape + examples[i].type.ndim));
  s.Call(inputs);
}

// A draft repeats its first failure, so all of it is one step.
void Draft(Session &s) {
  s.Step([&] {
    cinn_draft *draft = nullptr;
    int x = 0, y = 0;
    cinn_status status = cinn_draft_create("drafted", &draft);
    if (status != CINN_OK) return status;
    cinn_draft_input(draft, "x", "f32[n, k]", &x);
    cinn_draft_require(draft, "k % 2 == 0");
    cinn_draft_op(draft, "sum($0, axis=-1)", &x, 1, &y);
    status = cinn_draft_finish(draft, &y, 1, &s.module);
    cinn_draft_release(draft);
    return status;
  });
  s.Compile();
  s.Call({s.Input({3, 4})});
}

void Inspection(Session &s) {
  s.Load(kNegation);
  s.Compile();
  cinn_tensor x = s.Input({8});
  for (const char *stage : {"ir", "fused", "kernel", "llvm"})
    s.outcome.facts.push_back(
        s.Ask([&](char **text) { return cinn_emit(s.function, stage, &x, 1, nullptr, text, nullptr); }));
  s.outcome.facts.push_back(s.Ask([&](char **text) { return cinn_explain(s.function, &x, 1, text); }));
  s.outcome.facts.push_back(s.Ask([&](char **text) { return cinn_verify(s.function, 2, 1, text); }));
  s.Ask([&](char **text) { return cinn_function_report(s.function, text); });
  s.Ask([&](char **text) { return cinn_cache_list(s.folder.c_str(), text); });
}

void TensorFiles(Session &s) {
  std::string path = s.folder + "/x.npy";
  s.Step([&] { return cinn_device_open(s.kind, nullptr, &s.device); });
  cinn_tensor x = s.Input({2, 3}), *read = nullptr;
  s.Step([&] { return cinn_tensor_write(path.c_str(), &x); });
  s.Step([&] { return cinn_tensor_read(path.c_str(), kF32, &read); });
  s.outcome.values.emplace_back(static_cast<float *>(read->data), static_cast<float *>(read->data) + 6);
  cinn_free(read);
}

void BuildInto(Session &s, const std::string &folder) {
  s.Load("fn pick(x: f32[4], at: i64[2]) {\n  return break_graph(x * asarray([1.0, 2.0, 3.0, 5.0]))[at]\n}\n");
  bool on_cpu = std::string(s.kind) == "cpu";
  cinn_build_options options = {};
  options.size = sizeof options;
  options.device = on_cpu ? "cpu" : "cuda";
  options.architectures = on_cpu ? nullptr : "sm_90";
  options.compile = &s.options;
  s.Ask([&](char **text) { return cinn_build(&s.module, 1, folder.c_str(), "picker", &options, text); });
  cinn_module_release(std::exchange(s.module, nullptr));
}

void Build(Session &s) { BuildInto(s, s.folder + "/built"); }

// The first run, in which nothing fails, builds it.
void BuiltLibrary(Session &s) {
  std::string folder = s.folder + "/" + s.kind, path = folder + "/libpicker.so";
  if (!std::filesystem::exists(path)) BuildInto(s, folder);
  cinn_load_options options = {};
  options.size = sizeof options;
  options.is_library = true;
  s.Step([&] { return cinn_module_load(path.c_str(), &options, &s.module); });
  s.Compile();
  s.Call({s.Input({4}), s.Integers({2}, {3, 1})});
}

// Unlike a shared library's, the allocations of a static one go through heap.cpp.
void LinkedLibrary(Session &s) {
  s.Step([&] { return cinn_device_open(s.kind, nullptr, &s.device); });
  Setting driver("CINN_CUDA_DRIVER", cinn_device_describe(s.device)->driver);
  cinn_tensor x = s.Input({2, 4}), y = s.Place(kF32, {2, 4});
  auto scale = [&] {
    return on_gpu_scale(static_cast<float *>(x.data), 3, static_cast<float *>(y.data), 2, 4, nullptr);
  };
  s.Step([&] { return static_cast<cinn_status>(scale()); }, on_gpu_last_error);
  s.Fetch(y);
  on_gpu_release();
}

} // namespace

Outcome Scenario::Play(const char *device, const Folder &folder) const {
  Session session(device, folder.path());
  play(session);
  return session.outcome;
}

const std::vector<Scenario> &Scenarios() {
  static const std::vector<Scenario> all = {
      {"Calls", Calls, {"cpu", "sim", "ref"}},
      {"ColdCompilation", ColdCompilation, {"cpu", "sim"}, true},
      {"Views", Views, {"cpu", "sim"}},
      {"Stages", Stages, {"cpu", "sim", "ref"}},
      {"Loops", Loops, {"cpu", "sim", "ref"}},
      {"Gradients", Gradients, {"cpu"}},
      {"Mesh", Mesh, {"cpu", "sim"}},
      {"Attention", Attention, {"cpu"}},
      {"PastThePlanLimit", PastThePlanLimit, {"cpu", "sim", "ref"}},
      {"Replays", Replays, {"sim"}},
      {"StaticKernels", StaticKernels, {"sim"}},
      {"Preparation", Preparation, {"cpu", "sim"}},
      {"Onnx", Onnx, {"cpu"}},
      {"Draft", Draft, {"cpu"}},
      {"Inspection", Inspection, {"sim"}},
      {"TensorFiles", TensorFiles, {"cpu"}},
      {"Build", Build, {"cpu", "sim"}, true},
      {"BuiltLibrary", BuiltLibrary, {"cpu", "sim"}},
      {"LinkedLibrary", LinkedLibrary, {"sim"}},
  };
  return all;
}
