#include "support.h"

#include <thread>

namespace {

using Api = JitTest;
using Module = std::unique_ptr<cinn_module, decltype(&cinn_module_release)>;

Module Load(const std::string &text, const cinn_load_options *options = nullptr) {
  cinn_module *module = nullptr;
  EXPECT_EQ(cinn_module_load_memory("model.cinn", text.data(), text.size(), options, &module), CINN_OK)
      << cinn_last_error();
  return {module, cinn_module_release};
}

Shape ShapeOf(const cinn_input_example &example) {
  return {example.type.shape, example.type.shape + example.type.ndim};
}

std::string Emit(const Function &function, const char *stage, const cinn_tensor *input,
                 const char *architecture = nullptr) {
  cinn_emit_options options = {sizeof options, architecture, nullptr};
  char *output = nullptr;
  size_t size = 0;
  if (cinn_emit(function.get(), stage, input, 1, &options, &output, &size) != CINN_OK) return cinn_last_error();
  std::string text(output, size);
  cinn_free(output);
  return text;
}

TEST_F(Api, TypesHaveNamesAndDlpackCodes) {
  const std::tuple<const char *, int, int> types[] = {{"bool", 6, 8},   {"i16", 0, 16},  {"u64", 1, 64},
                                                      {"f16", 2, 16},   {"bf16", 4, 16}, {"f8e4m3", 10, 8},
                                                      {"f8e5m2", 12, 8}};
  cinn_dtype dtype;
  for (auto [name, code, bits] : types) {
    ASSERT_EQ(cinn_dtype_parse(name, &dtype), CINN_OK);
    EXPECT_EQ(std::make_tuple(dtype.code, dtype.bits, dtype.lanes), std::make_tuple(code, bits, 1));
    EXPECT_STREQ(cinn_dtype_name(dtype), name);
  }
  EXPECT_EQ(cinn_dtype_parse("f31", &dtype), CINN_BAD_INPUT);
  EXPECT_EQ(cinn_dtype_name({5, 64, 1}), nullptr);
  EXPECT_EQ(std::make_tuple(offsetof(cinn_tensor, ndim), offsetof(cinn_tensor, shape), sizeof(cinn_tensor)),
            std::make_tuple(16u, 24u, 48u));
}

TEST_F(Api, EachThreadHasItsOwnMessage) {
  cinn_module *module = nullptr;
  EXPECT_EQ(cinn_module_load_memory("bad.cinn", "fn (", 4, nullptr, &module), CINN_BAD_INPUT);
  EXPECT_EQ(module, nullptr);
  std::thread([] { EXPECT_EQ(cinn_poll_error(nullptr), CINN_BAD_INPUT); }).join();
  EXPECT_TRUE(Mentions(cinn_last_error(), "bad.cinn:1:"));
}

TEST_F(Api, OptionsMayComeFromOlderAndNewerHeaders) {
  struct {
    cinn_device_options known;
    int64_t newer;
  } options = {{sizeof options, 0, nullptr, 0, false}, 0};
  auto open = [&] {
    cinn_device *device = nullptr;
    cinn_status status = cinn_device_open("sim", &options.known, &device);
    cinn_device_release(device);
    return status;
  };
  EXPECT_EQ(open(), CINN_OK);
  options.newer = 1;
  EXPECT_EQ(open(), CINN_UNSUPPORTED);
  options.known = {offsetof(cinn_device_options, driver), 0, "not read", 0, false};
  EXPECT_EQ(open(), CINN_OK);
  options.known.size = 0;
  EXPECT_EQ(open(), CINN_BAD_INPUT);
}

TEST_F(Api, AutoSaysWhyItTookNoGpu) {
  cinn_device_options options = {sizeof options, 0, "libcinn-no-such-driver.so", 0, false};
  cinn_device *device = nullptr;
  EXPECT_EQ(cinn_device_open("cuda", &options, &device), CINN_DEVICE_ERROR);
  EXPECT_EQ(cinn_device_open("tpu", &options, &device), CINN_BAD_INPUT);
  ASSERT_EQ(cinn_device_open("auto", &options, &device), CINN_OK);
  EXPECT_EQ(cinn_device_describe(device)->memory.kind, CINN_MEMORY_HOST);
  EXPECT_TRUE(Mentions(cinn_device_describe(device)->note, "libcinn-no-such-driver.so"));
  cinn_device_release(device);
}

TEST_F(Api, AModuleDescribesItsInputs) {
  const char text[] = "fn pick<T>(x: T[v, 2 * h], at: i32[?], eps: f32, d: dim) where h % 3 == 0, v >= 20 {\n"
                      "  return x[at]\n}\nfn other(x: f32[1]) {\n  return x\n}\n";
  cinn_type_choice choice = {"T", {CINN_DTYPE_BFLOAT, 16, 1}};
  cinn_load_options options = {sizeof options, "pick", &choice, 1, false};
  Module module = Load(text, &options);
  ASSERT_EQ(cinn_module_input_count(module.get()), 4);
  EXPECT_STREQ(cinn_module_name(module.get()), "pick");
  EXPECT_STREQ(cinn_dtype_name(cinn_module_input(module.get(), 0)->dtype), "bf16");
  EXPECT_STREQ(cinn_module_input(module.get(), 0)->dims[1], "2 * h");
  EXPECT_STREQ(cinn_module_input(module.get(), 1)->dims[0], "?");
  EXPECT_EQ(cinn_module_input(module.get(), 2)->kind, CINN_INPUT_SCALAR);
  EXPECT_EQ(cinn_module_input(module.get(), 3)->kind, CINN_INPUT_DIM);
  EXPECT_EQ(cinn_module_input(module.get(), 4), nullptr);
  EXPECT_STREQ(cinn_module_symbol(module.get(), 2), "d");
  EXPECT_EQ(cinn_module_symbol(module.get(), 3), nullptr);

  cinn_input_example examples[4];
  cinn_symbol_value values[] = {{"d", 5}, {"v", 33}, {"h", 6}, {"q", 1}};
  ASSERT_EQ(cinn_module_example(module.get(), values, 3, examples), CINN_OK) << cinn_last_error();
  EXPECT_EQ(ShapeOf(examples[0]), (Shape{33, 12}));
  EXPECT_EQ(examples[0].index_limit, -1);
  EXPECT_EQ(examples[1].index_limit, 33);
  EXPECT_EQ(examples[3].value, 5);
  ASSERT_EQ(cinn_module_example(module.get(), nullptr, 0, examples), CINN_OK) << cinn_last_error();
  EXPECT_GE(ShapeOf(examples[0])[0], 20);
  EXPECT_EQ(ShapeOf(examples[0])[1] % 6, 0);
  EXPECT_EQ(cinn_module_example(module.get(), values, 4, examples), CINN_BAD_INPUT);
  EXPECT_TRUE(Mentions(cinn_last_error(), "no dim called 'q'"));
}

TEST_F(Api, TensorsGoToFilesAndBack) {
  Folder folder;
  std::string path = std::string(folder.path()) + "/x.npy";
  const cinn_dtype f8 = {CINN_DTYPE_F8E5M2, 8, 1};
  const uint8_t bytes[] = {1, 2, 3, 4, 5, 6};
  Tensor written(OpenDevice("ref"), f8, {2, 3}, bytes);
  cinn_tensor view = written.view(), *read = nullptr;
  ASSERT_EQ(cinn_tensor_write(path.c_str(), &view), CINN_OK) << cinn_last_error();
  ASSERT_EQ(cinn_tensor_read(path.c_str(), f8, &read), CINN_OK) << cinn_last_error();
  EXPECT_STREQ(cinn_dtype_name(read->dtype), "f8e5m2");
  EXPECT_EQ(Shape(read->shape, read->shape + read->ndim), written.shape());
  EXPECT_EQ(memcmp(read->data, bytes, sizeof bytes), 0);
  cinn_free(read);
  EXPECT_EQ(cinn_tensor_write((path + "/below").c_str(), &view), CINN_BAD_INPUT);
  EXPECT_EQ(cinn_tensor_read((path + "s").c_str(), f8, &read), CINN_BAD_INPUT);
}

TEST_F(Api, EveryStageIsEmittedWithNoDevice) {
  Function function(kRowSums, {}, nullptr);
  int64_t shape[] = {3, 64};
  cinn_tensor x = {nullptr, {CINN_MEMORY_HOST, 0}, 2, kF32, shape, nullptr, 0};
  EXPECT_TRUE(Mentions(Emit(function, "ir", nullptr), "sum("));
  EXPECT_TRUE(Mentions(Emit(function, "fused", nullptr), "sum"));
  EXPECT_TRUE(Mentions(Emit(function, "kernel", &x), "load"));
  EXPECT_TRUE(Mentions(Emit(function, "llvm", nullptr), "@cinn_host_run"));
  EXPECT_TRUE(Mentions(Emit(function, "cuda", &x), "__global__"));
  EXPECT_GT(Emit(function, "cuda", nullptr).size(), 4 * Emit(function, "cuda", &x).size());
  EXPECT_TRUE(Mentions(Emit(function, "ptx", &x, "sm_80"), ".target sm_80"));
  EXPECT_EQ(Emit(function, "cubin", &x).substr(0, 4), "\177ELF");
  Report resources(strdup(Emit(function, "resources", &x).c_str()));
  EXPECT_GT(resources.Number("/kernels/0/registers"), 0);
  EXPECT_EQ(resources["/kernels/0/spill_bytes"], "0");
  EXPECT_TRUE(Mentions(Emit(function, "cubin", nullptr), "name one"));
  EXPECT_TRUE(Mentions(Emit(function, "sass", &x), "no stage"));
  EXPECT_TRUE(Mentions(Emit(function, "ptx", &x, "sm_20"), "cannot compile for sm_20"));
  EXPECT_EQ(cinn_call(function.get(), &x, 1, &x, 1, nullptr), CINN_BAD_INPUT);
}

TEST_F(Api, ExplainGivesGuardsAndGroups) {
  Function function("fn main(x: f32[a, 4]) {\n  y = break_graph(exp(x))\n  return squeeze(y + x)\n}\n", {},
                    OpenDevice("ref"));
  char *text = nullptr;
  ASSERT_EQ(cinn_explain(function.get(), nullptr, 0, &text), CINN_OK) << cinn_last_error();
  Report report(text);
  EXPECT_EQ(report["/guards/0/expr"], "a != 1");
  EXPECT_TRUE(Mentions(report["/guards/0/origin"], "model.cinn:3:"));
  EXPECT_EQ(report["/outputs/0/dims"], "[\"a\",\"4\"]");
  EXPECT_EQ(report["/groups/0/reads"], "[\"x\"]");
  EXPECT_TRUE(Mentions(report["/groups/1/reads"], report["/groups/0/writes/0"]));
}

TEST_F(Api, ReportsAreJsonWhateverTheNames) {
  char *text = nullptr;
  ASSERT_EQ(cinn_cache_list("no \"such\\\n\x01\xc3\xa9\xff\xed\xa0\x80", &text), CINN_OK);
  EXPECT_EQ(Report(text)["/folder"], "no \"such\\\n\x01\u00e9\ufffd\ufffd\ufffd\ufffd");
}

TEST_F(Api, TheDoctorFindsNvrtcAndTheSimulator) {
  Folder folder;
  setenv("CINN_CACHE_DIR", folder.path(), 1);
  char *text = nullptr;
  ASSERT_EQ(cinn_doctor(&text), CINN_OK);
  unsetenv("CINN_CACHE_DIR");
  Report report(text);
  EXPECT_EQ(report["/nvrtc/ok"], "true");
  EXPECT_EQ(report["/cache/folder"], folder.path());
  EXPECT_EQ(report["/devices/2/architecture"], "sm_90");
}

} // namespace
