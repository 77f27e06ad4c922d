// Models as files: damage, external data, the workloads and the manual.
#include "model_writer.h"

extern "C" {
#include "import/table.h"
}

#include <filesystem>
#include <fstream>
#include <sstream>

namespace {

namespace fs = std::filesystem;

Bytes Contents(const fs::path &path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

Bytes Workload(const std::string &name) { return Contents(SOURCE_DIR "/tests/models/" + name + ".onnx"); }

TEST(Files, EveryWorkloadBuildsWithNothingFrozen) {
  int count = 0;
  for (const auto &entry : fs::directory_iterator(SOURCE_DIR "/tests/models")) {
    if (entry.path().extension() != ".onnx") continue;
    Loaded model(Contents(entry.path()), entry.path());
    cinn_graph *graph = model.Usual();
    ASSERT_TRUE(graph) << model.error();
    EXPECT_EQ(graph->frozen.count, 0) << entry.path();
    count++;
  }
  EXPECT_GE(count, 36);
}

TEST(Files, EveryPrefixFailsByNameOrLoads) {
  Bytes whole = Workload("causal_softmax.f32");
  ASSERT_GT(whole.size(), 1000u);
  for (size_t size = 0; size < whole.size(); size++) {
    Loaded model(whole.substr(0, size));
    if (model.Usual()) continue;
    EXPECT_EQ(model.status, CINN_BAD_INPUT) << model.error();
    EXPECT_EQ(model.error().rfind("model.onnx: ", 0), 0u) << model.error();
  }
}

TEST(Files, AChangedByteIsNeverAnInternalError) {
  Bytes whole = Workload("rope.f32");
  for (size_t place = 0; place < whole.size(); place++) {
    for (int change : {1, 0x80}) {
      Bytes damaged = whole;
      damaged[place] = (char)(damaged[place] ^ change);
      Loaded model(damaged);
      model.Usual();
      EXPECT_LE(model.status, CINN_UNSUPPORTED) << model.error();
    }
  }
}

TEST(Files, AGitLfsPointerIsRecognised) {
  EXPECT_TRUE(Loaded("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n").Says("git lfs pull"));
}

TEST(Files, NestingIsBounded) {
  Bytes graph;
  for (int depth = 0; depth < 100; depth++) graph = Node("y", "If", "c", Graph("then_branch", graph));
  EXPECT_TRUE(Loaded(Model(graph)).Says("nested more than 32 deep"));
}

TEST(Files, TheManualListsTheTable) {
  Shim shim;
  const char *table = nullptr;
  ASSERT_EQ(shim.Try([&] { table = cinn_onnx_table_text(shim.context()); }), CINN_OK);
  EXPECT_NE(Contents(SOURCE_DIR "/docs/onnx.md").find("\n\n" + std::string(table) + "\n"), std::string::npos)
      << "The table in docs/onnx.md should be:\n"
      << table;
}

class ExternalData : public testing::Test {
protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "cinn-external-XXXXXX";
    ASSERT_TRUE(mkdtemp(name.data()));
    root = name;
    for (const char *folder : {"blobs", "snapshot/inner", "snapshot-other"}) fs::create_directories(root / folder);
  }
  void TearDown() override { fs::remove_all(root); }

  void Write(const char *path, const Bytes &bytes) { std::ofstream(root / path, std::ios::binary) << bytes; }
  static Bytes Weights() { return Raw(std::vector<float>{1, 2, 3}); }
  static Bytes Using(const std::string &location, const std::string &offset = "4") {
    Bytes where =
        Field(13, Field(1, "location") + Field(2, location)) + Field(13, Field(1, "offset") + Field(2, offset));
    return Model(Field(5, TensorHead("w", FLOAT, {2}) + where + Field(14, 1)) + Output("w"));
  }
  std::string path() const { return root / "snapshot/model.onnx"; }

  fs::path root;
};

TEST_F(ExternalData, IsReadFromItsOffset) {
  Write("snapshot/inner/w", Weights());
  EXPECT_EQ(Loaded(Using("inner/w"), path())({}).values, (Values{2, 3}));
  EXPECT_TRUE(Loaded(Using("inner/w", "8"), path()).Says("is cut off: it has 12 bytes, and 16 are needed"));
  EXPECT_TRUE(Loaded(Using("inner/w", "-4"), path()).Says("no offset"));
  EXPECT_TRUE(Loaded(Using("missing"), path()).Says("tensor 'w': cannot read"));
  EXPECT_TRUE(Loaded(Using("inner"), path()).Says("not a regular file"));
}

TEST_F(ExternalData, FollowsTheLinksOfACache) {
  Write("blobs/a", Using("w"));
  Write("blobs/b", Weights());
  fs::create_symlink("../blobs/a", path());
  fs::create_symlink("../blobs/b", root / "snapshot/w");
  EXPECT_EQ(Loaded(Using("w"), path())({}).values, (Values{2, 3}));
}

TEST_F(ExternalData, LiesAmongTheBlobsThatAHubShares) {
  for (const char *folder : {"hub/blobs/aa", "hub/blobs/bb", "hub/models--a--b/blobs", "hub/models--a--b/snapshots/c"})
    fs::create_directories(root / folder);
  fs::path snapshot = root / "hub/models--a--b/snapshots/c";
  Write("hub/blobs/aa/aaaa", Using("w"));
  Write("hub/models--a--b/blobs/small", Using("w"));
  Write("hub/blobs/bb/bbbb", Weights());
  Write("hub/token", Weights());
  fs::create_symlink("../../blobs/aa/aaaa", snapshot / "../../blobs/a");
  fs::create_symlink("../../blobs/bb/bbbb", snapshot / "../../blobs/b");
  for (auto [name, blob] : {std::pair{"shared.onnx", "a"}, {"own.onnx", "small"}, {"w", "b"}, {"stray", "../../token"}})
    fs::create_symlink(fs::path("../../blobs") / blob, snapshot / name);
  for (const char *model : {"shared.onnx", "own.onnx"}) {
    EXPECT_EQ(Loaded(Using("w"), snapshot / model)({}).values, (Values{2, 3}));
    EXPECT_TRUE(Loaded(Using("stray"), snapshot / model).Says("outside the model's folder"));
    EXPECT_TRUE(Loaded(Using("../../blobs/b"), snapshot / model).Says("outside the model's folder"));
  }
}

TEST_F(ExternalData, CannotLeaveThroughAFolderCalledBlobs) {
  fs::create_directories(root / "hub/models--a--b/snapshots/c");
  Write("snapshot-other/w", Weights());
  fs::create_directory_symlink("../snapshot-other", root / "hub/blobs");
  fs::create_symlink("../../../blobs/w", root / "hub/models--a--b/snapshots/c/w");
  EXPECT_TRUE(Loaded(Using("w"), root / "hub/models--a--b/snapshots/c/model.onnx").Says("outside the model's folder"));
}

TEST_F(ExternalData, CannotLeaveTheFolder) {
  Write("snapshot/model.onnx", Using("link"));
  Write("snapshot-other/w", Weights());
  fs::create_symlink("../snapshot-other/w", root / "snapshot/link");
  const std::string locations[] = {"../snapshot-other/w", "inner/../../snapshot-other/w", root / "snapshot-other/w",
                                   "link"};
  for (const std::string &location : locations)
    EXPECT_TRUE(Loaded(Using(location), path()).Says("outside the model's folder")) << location;
}

} // namespace
