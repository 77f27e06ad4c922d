// Narrow floats. The oracle lists every value of a format and searches the list, which shares nothing with the
// simulator.
#include "harness.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace sim {
namespace {

struct Format {
  Format(int exponent_bits, int fraction_bits, unsigned largest) : sign(1u << (exponent_bits + fraction_bits)) {
    int bias = (1 << (exponent_bits - 1)) - 1;
    for (unsigned bits = 0; bits <= largest + 1; bits++) {
      int exponent = int(bits >> fraction_bits);
      double fraction = std::ldexp(bits % (1u << fraction_bits), -fraction_bits);
      values.push_back(exponent ? std::ldexp(1 + fraction, exponent - bias) : std::ldexp(fraction, 1 - bias));
    }
  }

  unsigned Round(double value, const std::string &mode, bool finite) const {
    if (std::isnan(value)) return sign - 1;
    double size = std::fabs(value);
    unsigned overflow = unsigned(values.size()) - 1;
    unsigned below = unsigned(std::upper_bound(values.begin(), values.end() - 1, size) - values.begin()) - 1;
    double middle = (values[below] + values[below + 1]) / 2;
    bool up = mode == "rn" ? size > middle || (size == middle && below % 2)
                           : mode == (value < 0 ? "rm" : "rp") && size > values[below];
    return (std::signbit(value) ? sign : 0) | std::min(below + (up || std::isinf(size)), overflow - finite);
  }

  // Every value, every tie, and their neighbours in f32.
  std::vector<float> HardCases() const {
    std::vector<float> cases = {INFINITY, -INFINITY, NAN, 3.4e38f, 1e-45f};
    for (size_t i = 0; i + 1 < values.size(); i++)
      for (float point : {float(values[i]), float((values[i] + values[i + 1]) / 2)})
        for (float near : {point, std::nextafter(point, 0.0f), std::nextafter(point, INFINITY)})
          cases.push_back(i % 3 ? near : -near);
    cases.resize((cases.size() / 128 + 1) * 128);
    return cases;
  }

  double Value(unsigned bits) const { return bits & sign ? -values[bits - sign] : values[bits]; }

  unsigned sign;
  std::vector<double> values; // ends with what would follow the largest
};

const Format f16(5, 10, 0x7bff), bf16(8, 7, 0x7f7f), e4m3(4, 3, 0x7e), e5m2(5, 2, 0x7b);

// Maps words through PTX that reads x, with its halves in low and high, and writes y or its lower half h.
std::vector<unsigned> Map(const std::string &ptx, const std::vector<unsigned> &words) {
  std::string tail = ptx.find(" h,") == std::string::npos ? "" : "cvt.u32.u16 y, h;";
  Module module(Compile("KERNEL map(unsigned *data) { unsigned &word = data[blockIdx.x * 128 + threadIdx.x];"
                        "asm(\"{ .reg .b32 x, y, zero; .reg .b16 low, high, h; .reg .f64 d; mov.b32 zero, 0;"
                        "mov.b32 x, %0; mov.b32 {low, high}, x; " +
                        ptx + ";" + tail + " mov.b32 %0, y; }\" : \"+r\"(word)); }"));
  Buffer<unsigned> data(words);
  module.Run("map", {unsigned(words.size() / 128), 128}, data);
  return data.Read();
}

void CheckNarrowing(const std::string &ptx, const Format &format, const std::string &mode, bool finite, int shift = 0) {
  std::vector<float> cases = format.HardCases();
  std::vector<unsigned> words(cases.size());
  std::transform(cases.begin(), cases.end(), words.begin(), BitCast<unsigned, float>);
  std::vector<unsigned> got = Map(ptx, words);
  for (size_t i = 0; i < cases.size(); i++)
    ASSERT_EQ(got[i], format.Round(cases[i], mode, finite) << shift) << ptx << " of " << std::hexfloat << cases[i];
}

struct Conversions : testing::Test {
  Context context;
};

TEST_F(Conversions, ToHalvesInEveryRoundingMode) {
  for (std::string mode : {"rn", "rz", "rm", "rp"}) {
    CheckNarrowing("cvt." + mode + ".f16.f32 h, x", f16, mode, false);
    CheckNarrowing("cvt." + mode + ".bf16.f32 h, x", bf16, mode, false);
  }
  CheckNarrowing("cvt.f64.f32 d, x; cvt.rn.f16.f64 h, d", f16, "rn", false);
  CheckNarrowing("cvt.f64.f32 d, x; cvt.rn.bf16.f64 h, d", bf16, "rn", false);
  CheckNarrowing("cvt.rn.satfinite.f16.f32 h, x", f16, "rn", true);
}

TEST_F(Conversions, PairsPutTheirFirstSourceOnTop) {
  CheckNarrowing("cvt.rn.f16x2.f32 y, x, zero", f16, "rn", false, 16);
  CheckNarrowing("cvt.rn.bf16x2.f32 y, zero, x", bf16, "rn", false);
  CheckNarrowing("cvt.rn.satfinite.e4m3x2.f32 h, x, zero", e4m3, "rn", true, 8);
  CheckNarrowing("cvt.rn.satfinite.e5m2x2.f32 h, zero, x", e5m2, "rn", true);
}

TEST_F(Conversions, EveryValueWidens) {
  const struct {
    const char *ptx;
    const Format &format;
  } cases[] = {{"cvt.f32.f16 y, low", f16},
               {"cvt.f32.bf16 y, low", bf16},
               {"cvt.rn.f16x2.e4m3x2 y, low; mov.b32 {low, high}, y; cvt.f32.f16 y, low", e4m3},
               {"shl.b16 low, low, 8; cvt.rn.f16x2.e5m2x2 y, low; mov.b32 {low, high}, y; cvt.f32.f16 y, high", e5m2}};
  for (const auto &[ptx, format] : cases) {
    std::vector<unsigned> words(2 * format.sign);
    for (unsigned i = 0; i < words.size(); i++) words[i] = i;
    std::vector<unsigned> got = Map(ptx, words);
    for (unsigned bits : words) {
      unsigned size = bits % format.sign, overflow = unsigned(format.values.size()) - 1;
      if (size < overflow)
        ASSERT_EQ(got[bits], BitCast<unsigned>(float(format.Value(bits)))) << ptx << " of " << bits;
      else if (size == overflow && &format != &e4m3)
        ASSERT_EQ(BitCast<float>(got[bits]), bits & format.sign ? -INFINITY : INFINITY) << ptx;
      else
        ASSERT_TRUE(std::isnan(BitCast<float>(got[bits]))) << ptx << " of " << bits;
    }
  }
}

TEST_F(Conversions, HalfArithmeticRoundsOnce) {
  std::mt19937 random(1);
  std::vector<unsigned> words(1 << 16);
  for (unsigned &word : words) word = unsigned(random()) & 0xbfffbfff; // finite, and under 2
  std::vector<unsigned> fused = Map("fma.rn.f16 h, low, high, low", words), sums = Map("add.bf16 h, low, high", words);
  std::vector<unsigned> squares = Map("mul.f16x2 y, x, x", words);
  for (size_t i = 0; i < words.size(); i++) {
    unsigned low = words[i] & 0xffff, high = words[i] >> 16;
    double a = f16.Value(low), b = f16.Value(high);
    ASSERT_EQ(fused[i], f16.Round(a * b + a, "rn", false)) << words[i];
    ASSERT_EQ(sums[i], bf16.Round(bf16.Value(low) + bf16.Value(high), "rn", false)) << words[i];
    ASSERT_EQ(squares[i], f16.Round(a * a, "rn", false) | f16.Round(b * b, "rn", false) << 16) << words[i];
  }
}

} // namespace
} // namespace sim
