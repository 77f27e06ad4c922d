// .npy files and TensorProtos.
#include "model_writer.h"

namespace {

Bytes Npy(const std::string &type, const std::string &shape, const Bytes &data, bool fortran = false, int version = 1) {
  std::string header =
      "{'descr': " + type + ", 'fortran_order': " + (fortran ? "True" : "False") + ", 'shape': " + shape + ", }\n";
  Bytes length = Raw(std::vector<uint32_t>{(uint32_t)header.size()}).substr(0, version == 1 ? 2 : 4);
  return "\x93NUMPY" + Bytes{(char)version, 0} + length + header + data;
}

struct Read : Shim {
  explicit Read(Bytes bytes, decltype(cinn_npy_read) *reader = cinn_npy_read) : file(std::move(bytes)) {
    status = Try([&] { array = reader(context(), "x.npy", View(file)); });
  }
  Bytes data() const { return status ? error() : Bytes((const char *)array.data, array.bytes); }
  Integers shape() const { return {array.shape, array.shape + array.rank}; }

  Bytes file;
  cinn_array array{};
  cinn_status status;
};

TEST(Npy, ReadsEachVersionInPlace) {
  for (int version = 1; version <= 3; version++) {
    Read read(Npy("'<i2'", "(1, 2)", "abcd", false, version));
    EXPECT_EQ(read.data(), "abcd");
    EXPECT_EQ(read.shape(), (Integers{1, 2}));
    EXPECT_EQ(read.array.data, read.file.data() + read.file.size() - 4);
  }
}

TEST(Npy, UndoesFortranOrderAndBigEndian) {
  EXPECT_EQ(Read(Npy("'|u1'", "(2, 3, 2)", "agciekbhdjfl", true)).data(), "abcdefghijkl");
  EXPECT_EQ(Read(Npy("'>f4'", "()", "dcba")).data(), "abcd");
  EXPECT_EQ(Read(Npy("'>i2'", "(2, 2)", "aAcCbBdD", true)).data(), "AaBbCcDd");
  EXPECT_EQ(Read(Npy("'>i2'", "(0, 2)", "", true)).data(), "");
}

TEST(Npy, NamesNarrowFloatsAsNumPyDoes) {
  EXPECT_EQ(Read(Npy("'<V2'", "()", "ab")).array.type, CINN_TYPE_BF16);
  EXPECT_TRUE(Read(Npy("'|V1'", "()", "a")).array.is_unnamed);
  EXPECT_TRUE(Read(Npy("'<f1'", "()", "a")).array.is_unnamed);
}

TEST(Npy, MakesEveryTrueAOne) { EXPECT_EQ(Read(Npy("'|b1'", "(2,)", Bytes{0, 7})).data(), (Bytes{0, 1})); }

TEST(Npy, ReadsWhatItWrites) {
  for (int type = 0; type < CINN_TYPE_COUNT; type++) {
    for (const Integers &shape : {Integers{}, Integers{1}, Integers(CINN_MAX_RANK, 1)}) {
      Shim shim;
      cinn_bytes header{};
      ASSERT_EQ(
          shim.Try([&] { header = cinn_npy_header(shim.context(), (cinn_type)type, shape.size(), shape.data()); }),
          CINN_OK);
      EXPECT_EQ(header.size % 64, 0u);
      Bytes data(cinn_type_bytes((cinn_type)type), 1);
      Read read(Bytes((const char *)header.data, header.size) + data);
      EXPECT_EQ(read.data(), data);
      EXPECT_EQ(read.shape(), shape);
      bool is_unnamed = cinn_type_bits((cinn_type)type) < 8 || (cinn_is_float((cinn_type)type) && data.size() == 1);
      EXPECT_EQ(read.array.type, is_unnamed ? CINN_TYPE_F8E4M3 : type);
    }
  }
}

TEST(Npy, RefusesEveryPrefixByName) {
  Bytes whole = Npy("'<f4'", "(2,)", "12345678", false, 2);
  for (size_t size = 0; size < whole.size(); size++) {
    Read read(whole.substr(0, size));
    EXPECT_EQ(read.status, CINN_BAD_INPUT);
    EXPECT_EQ(read.error().rfind(size ? "x.npy: cut off" : "x.npy: the file is empty", 0), 0u) << read.error();
  }
}

TEST(Npy, SaysWhatIsWrong) {
  const std::pair<Bytes, const char *> files[] = {
      {Npy("'<c8'", "()", "12345678"), "'<c8' is not supported"},
      {Npy("[('a', '<f4')]", "()", "1234"), "records"},
      {Npy("'<f4'", "(-1,)", ""), "expected a size"},
      {Npy("'<f4'", "(4294967296, 4294967296)", ""), "too large"},
      {Npy("'<f4'", "(1,1,1,1,1,1,1,1,1,1,1,1,1)", "1234"), "more than 12 axes"},
      {Npy("'<f4'", "()", "1234", false, 4), "version 4"},
      {"PK\3\4", ".npz"},
      {"1, 2, 3\n", "not a .npy file"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
  };
  for (const auto &[file, words] : files) EXPECT_NE(Read(file).error().find(words), std::string::npos) << words;
}

TEST(TensorProto, ReadsRawPackedAndRepeatedData) {
  Bytes head = TensorHead("t", INT32, {2}), want = Raw(std::vector<int32_t>{-1, 300});
  EXPECT_EQ(Read(head + Field(9, want), cinn_tensor_proto_read).data(), want);
  EXPECT_EQ(Read(head + Field(5, Varint(-1) + Varint(300)), cinn_tensor_proto_read).data(), want);
  EXPECT_EQ(Read(head + Field(5, -1) + Field(5, 300), cinn_tensor_proto_read).data(), want);
  EXPECT_EQ(Read(TensorHead("t", FLOAT16, {}) + Field(5, 0x4142), cinn_tensor_proto_read).data(), "BA");
}

TEST(TensorProto, RefusesWrongLengthsAndTypes) {
  EXPECT_EQ(Read(TensorHead("t", FLOAT, {1LL << 40}) + Field(9, "1234"), cinn_tensor_proto_read).status,
            CINN_BAD_INPUT);
  EXPECT_EQ(Read(TensorHead("t", FLOAT, {-1}), cinn_tensor_proto_read).status, CINN_BAD_INPUT);
  EXPECT_EQ(Read(TensorHead("t", STRING, {}), cinn_tensor_proto_read).error(),
            "x.npy: the element type string is not supported");
}

} // namespace
