// Models through the public API: what a module keeps of its files, and its optional inputs.
#include "model_writer.h"

#include <array>
#include <cinn/cinn.h>
#include <filesystem>
#include <fstream>
#include <functional>
#include <utility>

namespace {

namespace fs = std::filesystem;
using Handle = std::shared_ptr<cinn_module>;
using Digest = std::array<uint8_t, 16>;

// Runs once, in the middle of a load: when the library has just read this many bytes in one call.
std::function<void()> meddle;
ssize_t meddle_after;

class Module : public testing::Test {
protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "cinn-module-XXXXXX";
    ASSERT_TRUE(mkdtemp(name.data()));
    root = name;
  }
  void TearDown() override {
    meddle = nullptr;
    fs::remove_all(root);
  }

  // In place, as onnx.save does it.
  void Write(const char *name, const Bytes &bytes) const { std::ofstream(root / name, std::ios::binary) << bytes; }

  Handle Load(const char *name = "model.onnx", bool is_library = false) const {
    cinn_module *module = nullptr;
    cinn_load_options options = {sizeof options, nullptr, nullptr, 0, is_library};
    cinn_module_load((root / name).c_str(), &options, &module);
    return {module, cinn_module_release};
  }

  void Build(const std::string &text) const {
    cinn_module *module = nullptr;
    ASSERT_EQ(cinn_module_load_memory("f.cinn", text.data(), text.size(), nullptr, &module), CINN_OK);
    cinn_build_options options = {};
    options.size = sizeof options;
    options.device = "cpu";
    EXPECT_EQ(cinn_build(&module, 1, root.c_str(), "built", &options, nullptr), CINN_OK) << cinn_last_error();
    cinn_module_release(module);
  }

  fs::path root;
};

// Every input and the output hold one f32.
float Call(const Handle &module, std::vector<float> values = {1}) {
  cinn_device *device = nullptr;
  cinn_function *function = nullptr;
  cinn_compile_options options = {};
  options.size = sizeof options;
  options.no_cache = true;
  int64_t one = 1;
  int count = (int)values.size();
  values.push_back(-1);
  std::vector<cinn_tensor> tensors;
  for (float &value : values)
    tensors.push_back({&value, {CINN_MEMORY_HOST, 0}, 1, {CINN_DTYPE_FLOAT, 32, 1}, &one, nullptr, 0});
  bool ok = !cinn_device_open("cpu", nullptr, &device) && !cinn_compile(module.get(), device, &options, &function) &&
            !cinn_call(function, tensors.data(), count, &tensors.back(), 1, nullptr);
  EXPECT_TRUE(ok) << cinn_last_error();
  cinn_function_release(function);
  cinn_device_release(device);
  return values.back();
}

Digest DigestOf(const Handle &module) {
  Digest digest = {};
  EXPECT_EQ(cinn_module_digest(module.get(), digest.data()), CINN_OK);
  return digest;
}

bool Said(const char *words) { return std::string(cinn_last_error()).find(words) != std::string::npos; }

Bytes Weights(int64_t count, float value) { return Raw(std::vector<float>(count, value)); }
const Bytes kBeside = Field(13, Field(1, "location") + Field(2, "weights")) + Field(14, 1);

// x times the last of the weights.
Bytes Scaling(int64_t count, const Bytes &data) {
  return Model(Input("x", "1") + Field(5, TensorHead("w", FLOAT, {count}) + data) + Scalar("last", -1) +
               Node("scale", "Gather", "w last") + Node("y", "Mul", "x scale") + Output("y"));
}

TEST_F(Module, KeepsTheBytesThatItWasLoadedWith) {
  for (int64_t count : {4, 3 << 20}) { // the larger is kept in a file
    Write("model.onnx", Scaling(count, Field(9, Weights(count, 2))));
    Write("split.onnx", Scaling(count, kBeside));
    Write("weights", Weights(count, 3));
    Handle whole = Load(), split = Load("split.onnx");
    Digest digests[] = {DigestOf(whole), DigestOf(split)};
    EXPECT_EQ(DigestOf(Load("split.onnx")), digests[1]);
    Write("model.onnx", Scaling(count, Field(9, Weights(count, 4))));
    Write("weights", Weights(count, 5));
    EXPECT_NE(DigestOf(Load()), digests[0]);
    EXPECT_NE(DigestOf(Load("split.onnx")), digests[1]);
    for (int round = 0; round < 2; round++) {
      EXPECT_EQ(std::make_pair(Call(whole), DigestOf(whole)), std::make_pair(2.f, digests[0]));
      EXPECT_EQ(std::make_pair(Call(split), DigestOf(split)), std::make_pair(3.f, digests[1]));
      Write("model.onnx", "");
      Write("weights", "");
    }
  }
}

TEST_F(Module, NeedsNoTemporaryFolder) {
  Write("model.onnx", Scaling(3 << 20, Field(9, Weights(3 << 20, 2))));
  std::string usual = testing::TempDir();
  setenv("TMPDIR", (root / "missing").c_str(), 1);
  Handle module = Load();
  setenv("TMPDIR", usual.c_str(), 1);
  Write("model.onnx", "");
  EXPECT_EQ(Call(module), 2);
}

TEST_F(Module, RefusesFilesThatChangeDuringTheLoad) {
  for (const char *name : {"weights", "model.onnx"}) {
    Write("model.onnx", Scaling(4, kBeside));
    Write("weights", Weights(4, 3));
    meddle_after = 16;
    meddle = [&] { fs::last_write_time(root / name, fs::last_write_time(root / name) + std::chrono::seconds(1)); };
    EXPECT_FALSE(Load());
    EXPECT_TRUE(Said(name) && Said("changed while it was being loaded")) << cinn_last_error();
    EXPECT_EQ(Call(Load()), 3);
  }
}

TEST_F(Module, ABuiltLibraryIsTheOneThatItsFileHeldThen) {
  Build("fn f(x: f32[n]) { return x * 2 }");
  Handle first = Load("libbuilt.so", true);
  Build("fn f(x: f32[n]) { return x * 3 }");
  Handle second = Load("libbuilt.so", true), again = Load("libbuilt.so", true);
  Write("libbuilt.so", "");
  EXPECT_EQ((std::array{Call(first), Call(second), Call(again)}), (std::array{2.f, 3.f, 3.f}));
  EXPECT_NE(DigestOf(first), DigestOf(second));
  EXPECT_EQ(DigestOf(second), DigestOf(again));
}

Handle With(const Handle &module, const std::vector<const char *> &names) {
  cinn_module *derived = nullptr;
  cinn_module_with_inputs(module.get(), names.data(), (int)names.size(), &derived);
  return {derived, cinn_module_release};
}

TEST_F(Module, AnInputWithAnInitializerIsOptional) {
  Write("model.onnx", Model(Input("scale", "n") + Input("x", "1") + Input("bias", "1") + Floats("scale", {1}, {2}) +
                            Floats("bias", {1}, {100}) + Node("scaled", "Mul", "x scale") +
                            Node("y", "Add", "scaled bias") + Output("y")));
  Handle plain = Load(), both = With(plain, {"bias", "scale"}), biased = With(plain, {"bias"});
  EXPECT_EQ(cinn_module_input_count(plain.get()), 1);
  EXPECT_STREQ(cinn_module_optional_input(plain.get(), 0)->dims[0], "n");
  EXPECT_STREQ(cinn_module_optional_input(plain.get(), 1)->name, "bias");
  EXPECT_STREQ(cinn_module_optional_input(biased.get(), 0)->name, "scale");
  EXPECT_EQ(cinn_module_optional_input(biased.get(), 1), nullptr);
  EXPECT_EQ(DigestOf(both), DigestOf(plain));
  EXPECT_EQ(Call(With(plain, {})), 102);
  EXPECT_TRUE(!With(plain, {"x"}) && Said("no optional input is called 'x'"));
  EXPECT_TRUE(!With(plain, {"bias", "bias"}) && Said("'bias' is named twice"));
  plain.reset();
  EXPECT_EQ(Call(both, {1, 10, 3}), 13);
  EXPECT_EQ(Call(biased, {1, 10}), 12);
  EXPECT_EQ(Call(With(biased, {"scale"}), {1, 10, 5}), 15);
}

} // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
extern "C" ssize_t __real_read(int file, void *to, size_t size);
extern "C" ssize_t __wrap_read(int file, void *to, size_t size) {
  ssize_t got = __real_read(file, to, size);
  if (meddle && got == meddle_after) std::exchange(meddle, nullptr)();
  return got;
}
// NOLINTEND(bugprone-reserved-identifier)
