// CUDA's math library against the host's long double one. Its routines lean on the exact behaviour of many
// instructions, so each must stay within about the error that NVIDIA documents for it.
#include "harness.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>

namespace sim {
namespace {

struct Function {
  const char *name;
  int arity;
  long double (*reference)(long double, long double);
  double single_ulps, double_ulps;
};

#define UNARY(name, single, twice)                                                                                     \
  {                                                                                                                    \
#name, 1, [](long double x, long double) { return std::name(x); }, single, twice                                   \
  }
#define BINARY(name, single, twice)                                                                                    \
  {                                                                                                                    \
#name, 2, [](long double x, long double y) { return std::name(x, y); }, single, twice                              \
  }

const Function functions[] = {
    UNARY(exp, 2, 1),   UNARY(exp2, 2, 1),       UNARY(expm1, 1, 1),  UNARY(log, 1, 1),   UNARY(log2, 1, 1),
    UNARY(log10, 2, 1), UNARY(log1p, 1, 1),      UNARY(sin, 2, 2),    UNARY(cos, 2, 2),   UNARY(tan, 4, 2),
    UNARY(asin, 2, 2),  UNARY(acos, 2, 2),       UNARY(atan, 2, 2),   UNARY(sinh, 3, 2),  UNARY(cosh, 2, 1),
    UNARY(tanh, 2, 1),  UNARY(asinh, 3, 3),      UNARY(acosh, 4, 3),  UNARY(atanh, 3, 2), UNARY(erf, 2, 2),
    UNARY(erfc, 4, 5),  UNARY(tgamma, 5, 10),    UNARY(cbrt, 1, 1),   UNARY(sqrt, 0, 0),  UNARY(floor, 0, 0),
    UNARY(ceil, 0, 0),  UNARY(trunc, 0, 0),      UNARY(round, 0, 0),  UNARY(rint, 0, 0),  UNARY(logb, 0, 0),
    BINARY(pow, 4, 2),  BINARY(atan2, 3, 2),     BINARY(hypot, 3, 2), BINARY(fmod, 0, 0), BINARY(fmin, 0, 0),
    BINARY(fmax, 0, 0), BINARY(remainder, 0, 0), BINARY(fdim, 0, 0),
};

std::string Source(const std::string &type) {
  std::string source = "typedef " + type + " T;\n";
  for (const Function &function : functions)
    source += std::string("KERNEL test_") + function.name + "(const T *x, const T *y, T *out) {" +
              "int i = blockIdx.x * blockDim.x + threadIdx.x; out[i] = " + function.name +
              (function.arity == 1 ? "(x[i]); }\n" : "(x[i], y[i]); }\n");
  return source;
}

// All pairs of the special values come first. Huge arguments take the slow path of the trigonometric functions.
template <class T> std::vector<T> Samples(bool second) {
  using Limits = std::numeric_limits<T>;
  const std::vector<T> special = {0,
                                  -T(0),
                                  1,
                                  -1,
                                  2,
                                  -3,
                                  0.5,
                                  Limits::infinity(),
                                  -Limits::infinity(),
                                  Limits::quiet_NaN(),
                                  Limits::max(),
                                  Limits::min(),
                                  Limits::denorm_min()};
  std::vector<T> values;
  for (T a : special)
    for (T b : special) values.push_back(second ? b : a);
  std::mt19937 random(second);
  while (values.size() < 4096) {
    int spread = values.size() % 4 ? 5 : Limits::max_exponent;
    int exponent = std::uniform_int_distribution<int>(-spread, spread)(random);
    values.push_back(std::ldexp(std::uniform_real_distribution<T>(-1, 1)(random), exponent));
  }
  return values;
}

// Against the correctly rounded result, as NVIDIA measures it. Infinity is the place after the largest value.
template <class T> double UlpsApart(T got, T expected) {
  if (got == expected || (std::isnan(got) && std::isnan(expected))) return 0;
  using Limits = std::numeric_limits<T>;
  if (std::isinf(got) && expected == std::copysign(Limits::max(), got)) return 1;
  if (!std::isfinite(got) || !std::isfinite(expected)) return INFINITY;
  int exponent = std::max(std::ilogb(expected), Limits::min_exponent - 1);
  return double(std::ldexp(std::fabs((long double)got - expected), Limits::digits - 1 - exponent));
}

template <class T> void CheckFunctions(const char *type, int architecture) {
  Context context(architecture);
  Module module(Compile(Source(type), architecture));
  std::vector<T> xs = Samples<T>(false), ys = Samples<T>(true);
  Buffer<T> x(xs), y(ys), out(xs.size());
  for (const Function &function : functions) {
    module.Run(std::string("test_") + function.name, {unsigned(xs.size() / 128), 128}, x, y, out);
    std::vector<T> got = out.Read();
    double allowed = sizeof(T) == 4 ? function.single_ulps : function.double_ulps;
    // Rounding the reference twice can cost a place in f64.
    if (sizeof(T) == 8 && (function.name == std::string("sqrt") || function.name == std::string("fdim"))) allowed = 1;
    for (size_t i = 0; i < xs.size(); i++) {
      T expected = T(function.reference(xs[i], ys[i]));
      if (UlpsApart(got[i], expected) <= allowed) continue;
      ADD_FAILURE() << std::hexfloat << function.name << "(" << xs[i] << ", " << ys[i] << ") is " << got[i] << ", not "
                    << expected;
      break;
    }
  }
}

TEST(Math, Single) { CheckFunctions<float>("float", 90); }
TEST(Math, Double) { CheckFunctions<double>("double", 90); }
TEST(Math, SingleOnBlackwell) { CheckFunctions<float>("float", 100); }

TEST(Math, FastIntrinsics) {
  Context context;
  Module module(Compile(R"(
    KERNEL fast(float *out) {
      float x = 0.1f + threadIdx.x * 0.09f, *own = out + 8 * threadIdx.x;
      own[0] = expf(x), own[1] = logf(x), own[2] = sinf(x), own[3] = cosf(x);
      own[4] = 3 / x, own[5] = sqrtf(x), own[6] = rsqrtf(x), own[7] = tanhf(x);
    })",
                        90, "--use_fast_math"));
  Buffer<float> out(8 * 32);
  module.Run("fast", {1, 32}, out);
  std::vector<float> got = out.Read();
  for (int lane = 0; lane < 32; lane++) {
    double x = 0.1 + lane * 0.09;
    double expected[] = {std::exp(x), std::log(x),  std::sin(x),      std::cos(x),
                         3 / x,       std::sqrt(x), 1 / std::sqrt(x), std::tanh(x)};
    for (int i = 0; i < 8; i++) EXPECT_NEAR(got[8 * lane + i], expected[i], 2e-5) << i << " at " << x;
  }
}

} // namespace
} // namespace sim
