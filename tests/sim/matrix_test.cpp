// mma, ldmatrix and stmatrix in PTX written by hand, against the layouts that the PTX manual gives for each shape.
#include "harness.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace sim {
namespace {

using Words = std::vector<uint32_t>;
enum { A = 0, B = 4, C = 6, REGISTERS = 10 };

// Thread t starts with r<i> = in[32 i + t], and ends by storing d<i> at out[32 i + t]. `tile` is 1,024 shared bytes.
std::string Kernel(const std::string &body, int architecture) {
  std::string ptx = ".version 8.7 .target sm_" + std::to_string(architecture) + R"( .address_size 64
.entry k(.param .u64 in, .param .u64 out) {
  .reg .b32 t, s, r<10>, d<4>; .reg .b64 p, q; .reg .pred odd; .shared .align 128 .b8 tile[1024];
  mov.u32 t, %tid.x; ld.param.u64 p, [in]; ld.param.u64 q, [out]; mad.wide.u32 p, t, 4, p; mad.wide.u32 q, t, 4, q;
  mov.u32 s, tile; mov.b32 d0, 0; mov.b32 d1, 0; mov.b32 d2, 0; mov.b32 d3, 0;)";
  for (int i = 0; i < REGISTERS; i++)
    ptx += "ld.global.b32 r" + std::to_string(i) + ", [p+" + std::to_string(128 * i) + "];";
  ptx += "\n" + body + "\n";
  for (int i = 0; i < 4; i++) ptx += "st.global.b32 [q+" + std::to_string(128 * i) + "], d" + std::to_string(i) + ";";
  return ptx + "}";
}

Words Execute(const std::string &body, Words registers, int architecture = 90, unsigned threads = 32) {
  registers.resize(size_t{32} * REGISTERS);
  Buffer<uint32_t> in(registers), out(128);
  Module(Kernel(body, architecture)).Run("k", {1, threads}, in, out);
  return out.Read();
}

// The message of a refusal or a fault, or nothing.
std::string Failure(const std::string &body, int architecture = 90, unsigned threads = 32) {
  Context context(architecture);
  try {
    Execute(body, {}, architecture, threads);
    return "";
  } catch (const std::runtime_error &error) {
    return error.what();
  }
}

std::string Registers(const char *name, int first, int count) {
  std::string list = "{";
  for (int i = 0; i < count; i++) list += (i ? ", " : "") + (name + std::to_string(first + i));
  return list + "}";
}

int Bits(const std::string &type) { return type.back() == '2' && type != "e5m2" ? 32 : type.back() == '6' ? 16 : 8; }

// For integers that the type holds exactly.
uint32_t Encode(const std::string &type, int value) {
  if (type[0] == 's' || type[0] == 'u') return uint32_t(value) & UINT32_MAX >> (32 - Bits(type));
  uint32_t single = BitCast<uint32_t>(float(value));
  if (Bits(type) == 32 || !value) return single;
  if (type == "bf16") return single >> 16;
  int fraction = type == "f16" ? 10 : type == "e4m3" ? 3 : 2, bias = type == "e4m3" ? 7 : 15;
  return single >> 31 << (Bits(type) - 1) | ((single & INT32_MAX) - ((127u - bias) << 23)) >> (23 - fraction);
}

struct Form {
  int depth;
  std::string sum, a, b;
  int architecture;

  std::string Text(const std::string &option = "") const {
    int sums = Bits(sum) / 8, operands = depth * Bits(a) / 128;
    return "mma.sync.aligned.m16n8k" + std::to_string(depth) + ".row.col" + option + "." + sum + "." + a + "." + b +
           "." + sum + " " + Registers("d", 0, sums) + ", " + Registers("r", A, 2 * operands) + ", " +
           Registers("r", B, operands) + ", " + Registers("r", C, sums) + ";";
  }
};

const Form forms[] = {
    {8, "f32", "f16", "f16", 75},    {8, "f16", "f16", "f16", 75},   {16, "f32", "f16", "f16", 80},
    {16, "f16", "f16", "f16", 80},   {8, "f32", "bf16", "bf16", 80}, {16, "f32", "bf16", "bf16", 80},
    {8, "f32", "tf32", "tf32", 80},  {32, "s32", "s8", "s8", 80},    {32, "s32", "s8", "u8", 80},
    {32, "s32", "u8", "s8", 80},     {32, "s32", "u8", "u8", 80},    {32, "f32", "e4m3", "e5m2", 89},
    {32, "f32", "e5m2", "e4m3", 89},
};

// The row and the column of element i, in the lane that is thread t of group g.
using Place = std::pair<int, int>;

Place PlaceInA(int bits, int g, int t, int i) {
  if (bits == 32) return {i == 0 || i == 2 ? g : g + 8, i < 2 ? t : t + 4};
  if (bits == 16) return {i < 2 || (4 <= i && i < 6) ? g : g + 8, t * 2 + (i & 1) + (i < 4 ? 0 : 8)};
  return {i < 4 || (8 <= i && i < 12) ? g : g + 8, t * 4 + (i & 3) + (i < 8 ? 0 : 16)};
}

Place PlaceInB(int bits, int g, int t, int i) {
  if (bits == 32) return {i == 0 ? t : t + 4, g};
  if (bits == 16) return {t * 2 + (i & 1) + (i < 2 ? 0 : 8), g};
  return {t * 4 + (i & 3) + (i < 4 ? 0 : 16), g};
}

Place PlaceInC(int, int g, int t, int i) { return {i < 2 ? g : g + 8, t * 2 + (i & 1)}; }

using Matrix = std::vector<std::vector<int>>;

void Scatter(const Matrix &matrix, const std::string &type, Place (*place)(int, int, int, int), int first, Words &to) {
  int bits = Bits(type), in_word = 32 / bits, count = int(matrix.size() * matrix[0].size() / 32);
  for (int lane = 0; lane < 32; lane++) {
    for (int i = 0; i < count; i++) {
      auto [row, column] = place(bits, lane >> 2, lane % 4, i);
      to[32 * (first + i / in_word) + lane] |= Encode(type, matrix[row][column]) << i % in_word * bits;
    }
  }
}

TEST(Matrices, EachFormMultipliesAndIsCounted) {
  std::mt19937 random(1);
  auto draw = [&](int rows, int columns, const std::string &type) {
    Matrix matrix(rows, std::vector<int>(columns));
    for (auto &row : matrix)
      for (int &value : row)
        value = Bits(type) == 8 && type[0] != 'e' ? int(random() % 256) - (type == "s8") * 128 : int(random() % 15) - 7;
    return matrix;
  };
  for (const Form &form : forms) {
    for (int architecture : {form.architecture, 90, 120}) {
      Context context(architecture);
      Matrix a = draw(16, form.depth, form.a), b = draw(form.depth, 8, form.b), c = draw(16, 8, form.sum);
      Words in(size_t{32} * REGISTERS), expected(128);
      Scatter(a, form.a, PlaceInA, A, in);
      Scatter(b, form.b, PlaceInB, B, in);
      Scatter(c, form.sum, PlaceInC, C, in);
      for (int i = 0; i < 128; i++)
        for (int k = 0; k < form.depth; k++) c[i / 8][i % 8] += a[i / 8][k] * b[k][i % 8];
      Scatter(c, form.sum, PlaceInC, 0, expected);
      EXPECT_EQ(Execute(form.Text(), in, architecture), expected) << form.Text() << " on " << architecture;
      EXPECT_EQ(Totals().matrix_multiply_adds, 128u * form.depth);
    }
  }
}

// c plus a[k] × b for each k, in one element of a bf16 product.
float Sum(int architecture, float c, std::vector<float> a, float b = 1) {
  Context context(architecture);
  Words in(size_t{32} * REGISTERS);
  a.resize(16);
  for (int k = 0; k < 16; k++) {
    in[32 * (A + k / 8 * 2) + k % 8 / 2] |= BitCast<uint32_t>(a[k]) >> 16 << k % 2 * 16;
    in[32 * (B + k / 8) + k % 8 / 2] |= BitCast<uint32_t>(b) >> 16 << k % 2 * 16;
  }
  in[size_t{32} * C] = BitCast<uint32_t>(c);
  return BitCast<float>(Execute(Form{16, "f32", "bf16", "bf16", 80}.Text(), in, architecture)[0]);
}

TEST(Matrices, SumsAreAlignedAndCutOff) {
  const float unit = 0x1p-23f;
  for (int architecture : {80, 90}) {
    SCOPED_TRACE(architecture);
    float if_newer = architecture == 90 ? 1 + unit : 1;
    EXPECT_EQ(Sum(architecture, 1, {unit * 0.75f}), 1);
    EXPECT_EQ(Sum(architecture, -1, {unit * -0.75f}), -1);
    EXPECT_EQ(Sum(architecture, 1, {unit / 2, unit / 2}), 1 + unit);
    EXPECT_EQ(Sum(architecture, 1, std::vector<float>(4, unit / 4)), if_newer);
    EXPECT_EQ(Sum(architecture, 1, std::vector<float>(16, unit / 8)), 1);
    EXPECT_EQ(Sum(architecture, 1, {unit / 2, 0, 0, 0, 0, 0, 0, 0, unit / 2}), if_newer); // an A100 sums eight at once
    EXPECT_EQ(Sum(architecture, 1, {0x1p30f, -0x1p30f}), 0);
    EXPECT_EQ(Sum(architecture, 0x1p-140f, {0x1p-70f}, 0x1p-70f), 0x1p-139f);
    EXPECT_EQ(Sum(architecture, 1, {0x1p100f, -0x1p100f, 0x1p80f}, 0x1p40f), 0x1p120f);
    EXPECT_EQ(Sum(architecture, 0, {0x1p127f, 0x1p127f}), INFINITY);
    EXPECT_EQ(Sum(architecture, -INFINITY, {1}), -INFINITY);
    EXPECT_TRUE(std::isnan(Sum(architecture, 0, {INFINITY, -INFINITY})));
    EXPECT_TRUE(std::isnan(Sum(architecture, 0, {INFINITY}, 0)));
  }
}

TEST(Matrices, Tf32OperandsLoseTheirLowBits) {
  Context context;
  Words in(size_t{32} * REGISTERS);
  in[A] = 0x3f801fff;
  in[size_t{32} * B] = 0x3f800000;
  std::string multiply = Form{8, "f32", "tf32", "tf32", 80}.Text();
  EXPECT_EQ(Execute(multiply, in)[0], 0x3f800000u);
  EXPECT_EQ(Execute("cvt.rna.tf32.f32 r0, r0;" + multiply, in)[0], 0x3f802000u);
}

TEST(Matrices, IntegerSumsWrapOrSaturate) {
  Context context;
  Words in(size_t{32} * REGISTERS);
  in[A] = in[size_t{32} * B] = 1;
  in[size_t{32} * C] = INT32_MAX;
  Form form{32, "s32", "s8", "s8", 80};
  EXPECT_EQ(Execute(form.Text(), in)[0], 0x80000000u);
  EXPECT_EQ(Execute(form.Text(".satfinite"), in)[0], 0x7fffffffu);
}

// The 512 halves of `tile` count up from 0, and s is `tile` + r0.
const std::string counting_tile = R"(
  .reg .b32 i, pair, at; mov.u32 i, t;
  fill: mad.lo.u32 pair, i, 0x20002, 0x10000; mad.lo.u32 at, i, 4, s; st.shared.b32 [at], pair;
  add.u32 i, i, 32; setp.lt.u32 odd, i, 256; @odd bra fill;
  bar.sync 0; add.u32 s, s, r0;)";

std::string Load(int count, bool transposed) {
  return "ldmatrix.sync.aligned.m8n8.x" + std::to_string(count) + (transposed ? ".trans" : "") + ".shared.b16 " +
         Registers("d", 0, count) + ", [s];";
}

TEST(Matrices, LoadsGatherTheRowsThatLanesName) {
  Context context;
  Words rows(32);
  for (int lane = 0; lane < 32; lane++) rows[lane] = (lane * 11 + 5) % 64 * 16;
  for (int count : {1, 2, 4}) {
    for (bool transposed : {false, true}) {
      Words expected(128);
      for (int i = 0; i < 64 * count; i++) {
        int matrix = i / 64, lane = i / 2 % 32, row = lane / 4, column = lane % 4 * 2 + i % 2;
        if (transposed) std::swap(row, column);
        expected[i / 2] |= (rows[8 * matrix + row] / 2 + column) << i % 2 * 16;
      }
      EXPECT_EQ(Execute(counting_tile + Load(count, transposed), rows), expected) << Load(count, transposed);
    }
  }
}

TEST(Matrices, AStoreUndoesALoad) {
  Context context;
  Words in(128);
  for (uint32_t i = 0; i < 128; i++) in[i] = i * 0x20002 + 0x10000;
  for (bool transposed : {false, true}) {
    std::string store = std::string("mad.lo.u32 s, t, 16, s; stmatrix.sync.aligned.m8n8.x4") +
                        (transposed ? ".trans" : "") + ".shared.b16 [s], {r0, r1, r2, r3}; bar.sync 0;";
    EXPECT_EQ(Execute(store + Load(4, transposed), in), in);
  }
}

TEST(Matrices, RowsOfOneMatrixConflictInTheirBanks) {
  Context context;
  for (auto [pitch, conflicts] : {Place{16, 0}, Place{32, 1}, Place{48, 0}, Place{64, 3}, Place{128, 7}}) {
    Words rows(32);
    for (int lane = 0; lane < 32; lane++) rows[lane] = lane % 8 * pitch;
    cinnsim_reset_counts();
    Execute(counting_tile + Load(4, false) + Load(1, true), rows);
    EXPECT_EQ(Totals().bank_conflicts, 5u * conflicts) << pitch;
    EXPECT_EQ(Totals().operand_bank_conflicts, 5u * conflicts) << pitch;
  }
}

TEST(Matrices, MisuseFaults) {
  const std::string multiply = forms[0].Text(), load = Load(1, false);
  const std::string unused_rows_astray = counting_tile + "and.b32 i, t, 8; mad.lo.u32 s, i, 1024, s;" + load;
  const std::pair<std::string, const char *> failures[] = {
      {Failure(multiply, 90, 31), "needs lane 31"},
      {Failure("setp.eq.u32 odd, t, 5; @odd exit;" + multiply), "needs lane 5, which has exited"},
      {Failure(load), "read of unwritten memory"},
      {Failure(counting_tile + "add.u32 s, s, 8;" + load), "misaligned"},
      {Failure(counting_tile + "add.u32 s, s, 1024;" + load), "out of bounds"},
      {Failure(unused_rows_astray, 75), "out of bounds"},
  };
  for (const auto &[failure, cause] : failures) EXPECT_NE(failure.find(cause), std::string::npos) << cause << failure;
  EXPECT_EQ(Failure(unused_rows_astray, 80), "");
}

TEST(Matrices, OlderDevicesRefuseWhatTheyLack) {
  std::vector<std::pair<std::string, int>> needs = {{"cp.async.wait_all;", 80},
                                                    {"cvt.rna.tf32.f32 d0, r0;", 80},
                                                    {"cvt.rn.tf32.f32 d0, r0;", 90},
                                                    {"stmatrix.sync.aligned.m8n8.x1.shared.b16 [s], {r0};", 90}};
  for (const Form &form : forms) needs.emplace_back(form.Text(), form.architecture);
  for (const auto &[code, first] : needs) {
    for (int architecture : {75, 80, 86, 89, 90, 100, 120}) {
      std::string failure = Failure(code, architecture);
      if (architecture >= first)
        EXPECT_EQ(failure, "");
      else
        EXPECT_NE(failure.find("the instruction needs sm_"), std::string::npos) << code << failure;
    }
  }
}

TEST(Matrices, FormsThatNoDeviceHasAreRefused) {
  for (const Form &form : {Form{16, "f16", "bf16", "bf16", 0}, Form{16, "f32", "f16", "bf16", 0},
                           Form{16, "f32", "tf32", "tf32", 0}, Form{32, "f32", "s8", "s8", 0}})
    EXPECT_NE(Failure(form.Text()).find("CUDA_ERROR_INVALID_PTX"), std::string::npos) << form.Text();
  EXPECT_NE(Failure("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {d0, d1}, [s];").find("wrong vector length"),
            std::string::npos);
}

} // namespace
} // namespace sim
