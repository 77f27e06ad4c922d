#include "run.h"

#include <cmath>

namespace {

double Decode(cinn_type type, uint16_t bits) { return cinn_scalar_load(type, &bits, 0).real; }

double Rounded(cinn_type type, double value) {
  cinn_scalar scalar;
  scalar.real = value;
  return cinn_scalar_cast(CINN_TYPE_F64, type, scalar).real;
}

struct Format {
  cinn_type type;
  int fraction_bits, bias, largest;
};
const Format FORMATS[] = {{CINN_TYPE_F16, 10, 15, 0x7bff},
                          {CINN_TYPE_BF16, 7, 127, 0x7f7f},
                          {CINN_TYPE_F8E4M3, 3, 7, 0x7e},
                          {CINN_TYPE_F8E5M2, 2, 15, 0x7b}};

TEST(Types, EveryNarrowFloatDecodesByItsDefinition) {
  for (const Format &format : FORMATS)
    for (int bits = 0; bits <= format.largest; bits++) {
      int exponent = bits >> format.fraction_bits;
      double fraction = std::ldexp(bits % (1 << format.fraction_bits), -format.fraction_bits);
      double want = exponent ? std::ldexp(1 + fraction, exponent - format.bias) : std::ldexp(fraction, 1 - format.bias);
      ASSERT_EQ(Decode(format.type, bits), want) << cinn_type_name(format.type) << " " << bits;
    }
}

TEST(Types, EveryMidpointRoundsToEvenAndItsNeighboursToNearest) {
  for (const Format &format : FORMATS)
    for (int bits = 0; bits < format.largest; bits++) {
      double low = Decode(format.type, bits), high = Decode(format.type, bits + 1), middle = (low + high) / 2;
      ASSERT_EQ(Rounded(format.type, low), low);
      ASSERT_EQ(Rounded(format.type, middle), bits % 2 ? high : low) << cinn_type_name(format.type) << " " << bits;
      ASSERT_EQ(Rounded(format.type, std::nextafter(middle, 0)), low);
      ASSERT_EQ(Rounded(format.type, -std::nextafter(middle, INFINITY)), -high);
    }
}

TEST(Types, HalvesOverflowAndEightBitFloatsSaturate) {
  EXPECT_EQ(Rounded(CINN_TYPE_F16, 65519), 65504);
  EXPECT_EQ(Rounded(CINN_TYPE_F16, 65520), INFINITY);
  EXPECT_EQ(Rounded(CINN_TYPE_BF16, -1e300), -INFINITY);
  EXPECT_EQ(Rounded(CINN_TYPE_F8E4M3, 1e9), 448);
  EXPECT_EQ(Rounded(CINN_TYPE_F8E4M3, -INFINITY), -448);
  EXPECT_EQ(Rounded(CINN_TYPE_F8E5M2, INFINITY), 57344);
  for (const Format &format : FORMATS) {
    EXPECT_TRUE(std::isnan(Rounded(format.type, NAN)));
    EXPECT_TRUE(std::signbit(Rounded(format.type, -1e-300)));
  }
}

TEST(Types, LargeIntegersRoundOnce) {
  // Just above a tie of bf16; as a double it would be the tie itself, and round down.
  cinn_scalar value;
  value.integer = (int64_t{1} << 62) + (int64_t{1} << 54) + 1;
  EXPECT_EQ(cinn_scalar_cast(CINN_TYPE_I64, CINN_TYPE_BF16, value).real, std::ldexp(1, 62) + std::ldexp(1, 55));
  value.integer = -1;
  EXPECT_EQ(cinn_scalar_cast(CINN_TYPE_U64, CINN_TYPE_F32, value).real, std::ldexp(1, 64));
}

} // namespace
