// Transcendental functions. The common ones are inline for f32, with the bounds that docs/cpu.md lists; the others call
// libm for each lane. No lane's result depends on its neighbours, or on how many there are.
//
// The polynomials are minimax fits of the relative error, with their coefficients rounded to f32 one at a time.
#include "codegen/llvm/writer.h"

#include <float.h>
#include <math.h>

#define FMA(a, b, c) cinn_llvm_multiply_add(writer, a, b, c)
#define POLYNOMIAL(x, ...) horner(writer, x, (const double[]){__VA_ARGS__}, CINN_COUNT(((const double[]){__VA_ARGS__})))

// The first has few enough bits that its multiples are exact.
static const double ln2_high = 0.693359375, ln2_low = M_LN2 - 0.693359375;

// From the constant term up.
static LLVMValueRef horner(const cinn_llvm_writer *writer, LLVMValueRef x, const double *terms, int count) {
  LLVMValueRef sum = REAL(x, terms[--count]);
  while (count) sum = FMA(sum, x, REAL(x, terms[--count]));
  return sum;
}

// `value` where x has that relation to `limit`, and `otherwise` elsewhere, as at NaN.
static LLVMValueRef where(const cinn_llvm_writer *writer, LLVMValueRef x, LLVMRealPredicate relation, double limit,
                          LLVMValueRef value, LLVMValueRef otherwise) {
  return BUILD(Select, BUILD(FCmp, relation, x, REAL(x, limit)), value, otherwise);
}

static LLVMValueRef at_most(const cinn_llvm_writer *writer, LLVMValueRef x, double limit) {
  return where(writer, x, LLVMRealOGT, limit, REAL(x, limit), x);
}

static LLVMValueRef clamp(const cinn_llvm_writer *writer, LLVMValueRef x, double low, double high) {
  return at_most(writer, where(writer, x, LLVMRealOLT, low, REAL(x, low), x), high);
}

static LLVMValueRef bits_of(const cinn_llvm_writer *writer, LLVMValueRef x) { return BUILD(BitCast, x, LIKE(I32, x)); }

static LLVMValueRef from_exponent(const cinn_llvm_writer *writer, LLVMValueRef field) {
  return BUILD(BitCast, BUILD(Shl, field, INTEGER(field, 23)), LIKE(F32, field));
}

// x is n * ln 2 + rest. The low bits of `exponent` hold n + bias.
typedef struct reduced {
  LLVMValueRef exponent, rest;
} reduced;

static reduced reduce(const cinn_llvm_writer *writer, LLVMValueRef x, int bias) {
  LLVMValueRef rounder = REAL(x, 0x1.8p23 + bias), sum = FMA(x, REAL(x, M_LOG2E), rounder);
  LLVMValueRef n = BUILD(FSub, sum, rounder), rest = FMA(n, REAL(x, -ln2_low), FMA(n, REAL(x, -ln2_high), x));
  return (reduced){bits_of(writer, sum), rest};
}

// Twice the fraction times 2 ** (n - 1). That reaches the largest floats, and goes from the normal ones straight to 0:
// a subnormal result would cost a hundred cycles.
static LLVMValueRef quick_exp(const cinn_llvm_writer *writer, LLVMValueRef x) {
  reduced parts = reduce(writer, clamp(writer, x, -87.5, 89), 126);
  LLVMValueRef twice =
      POLYNOMIAL(parts.rest, 2, 2, 2 * 0.499992281, 2 * 0.166671142, 2 * 0.0418906175, 2 * 0.00831267703);
  return BUILD(FMul, twice, from_exponent(writer, parts.exponent));
}

static LLVMValueRef exp_of(const cinn_llvm_writer *writer, LLVMValueRef x) {
  reduced parts = reduce(writer, clamp(writer, x, -104, 89), 2 * 127);
  LLVMValueRef fraction =
      POLYNOMIAL(parts.rest, 1, 1, 0.49999994, 0.166665211, 0.0416682772, 0.00836868677, 0.00138198247);
  LLVMValueRef half = BUILD(LShr, parts.exponent, INTEGER(parts.exponent, 1));
  fraction = BUILD(FMul, fraction, from_exponent(writer, half));
  return BUILD(FMul, fraction, from_exponent(writer, BUILD(Sub, parts.exponent, half)));
}

// expm1(x) / 2 ** down, for x within the range of that.
static LLVMValueRef scaled_expm1(const cinn_llvm_writer *writer, LLVMValueRef x, int down) {
  reduced parts = reduce(writer, x, 127 - down);
  LLVMValueRef r = parts.rest, scale = from_exponent(writer, parts.exponent);
  LLVMValueRef curve =
      BUILD(FMul, POLYNOMIAL(r, 0.49999997, 0.166665465, 0.0416674353, 0.00836627185, 0.00138706958), r);
  LLVMValueRef grown = FMA(curve, r, r);
  return FMA(scale, grown, BUILD(FSub, scale, REAL(x, ldexp(1, -down))));
}

// Near 0, where the function is x itself to the last bit.
static LLVMValueRef unless_tiny(const cinn_llvm_writer *writer, LLVMValueRef x, LLVMValueRef result) {
  return where(writer, INTRINSIC("fabs", x), LLVMRealOLT, 0x1p-26, x, result);
}

static LLVMValueRef expm1_of(const cinn_llvm_writer *writer, LLVMValueRef x) {
  LLVMValueRef half = scaled_expm1(writer, clamp(writer, x, -20, 89), 1);
  return unless_tiny(writer, x, BUILD(FAdd, half, half));
}

static LLVMValueRef tanh_of(const cinn_llvm_writer *writer, LLVMValueRef x) {
  LLVMValueRef size = at_most(writer, INTRINSIC("fabs", x), 10);
  LLVMValueRef grown = scaled_expm1(writer, BUILD(FAdd, size, size), 0);
  return INTRINSIC("copysign", BUILD(FDiv, grown, BUILD(FAdd, grown, REAL(x, 2))), x);
}

// erf(x) is -expm1(log(erfc(x))), and that logarithm is nearly a polynomial.
static LLVMValueRef erf_of(const cinn_llvm_writer *writer, LLVMValueRef x) {
  LLVMValueRef size = at_most(writer, INTRINSIC("fabs", x), 4);
  LLVMValueRef slope = POLYNOMIAL(size, -1.12837923, -0.636615157, -0.10282924, 0.0193799324, -0.00030922037,
                                  -0.00116145425, 0.000343513908, -3.48196481e-05);
  return INTRINSIC("copysign", scaled_expm1(writer, BUILD(FMul, slope, size), 0), x);
}

// `correction`, which may be NULL, is added before the last roundings.
static LLVMValueRef log_of(const cinn_llvm_writer *writer, LLVMValueRef x, LLVMValueRef correction) {
  enum { ROOT_OF_HALF = 0x3f3504f3 };
  LLVMValueRef subnormal = BUILD(FCmp, LLVMRealOLT, x, REAL(x, FLT_MIN));
  LLVMValueRef bits = bits_of(writer, BUILD(Select, subnormal, BUILD(FMul, x, REAL(x, 0x1p23)), x));
  LLVMValueRef exponent = BUILD(AShr, BUILD(Sub, bits, INTEGER(bits, ROOT_OF_HALF)), INTEGER(bits, 23));
  LLVMValueRef near_one = BUILD(BitCast, BUILD(Sub, bits, BUILD(Shl, exponent, INTEGER(bits, 23))), LLVMTypeOf(x));
  LLVMValueRef f = BUILD(FSub, near_one, REAL(x, 1)), n = BUILD(SIToFP, exponent, LLVMTypeOf(x));
  n = BUILD(Select, subnormal, BUILD(FSub, n, REAL(x, 23)), n);
  LLVMValueRef curve = POLYNOMIAL(f, -0.5, 0.333333313, -0.250008196, 0.200012416, -0.166234091, 0.1420158,
                                  -0.131596103, 0.127622172, -0.0763643906);
  LLVMValueRef small = correction ? FMA(n, REAL(x, ln2_low), correction) : BUILD(FMul, n, REAL(x, ln2_low));
  LLVMValueRef result = FMA(n, REAL(x, ln2_high), BUILD(FAdd, FMA(BUILD(FMul, f, f), curve, small), f));
  result = where(writer, x, LLVMRealOLT, INFINITY, result, x);
  result = where(writer, x, LLVMRealOEQ, 0, REAL(x, -INFINITY), result);
  return where(writer, x, LLVMRealOLT, 0, REAL(x, NAN), result);
}

static LLVMValueRef log1p_of(const cinn_llvm_writer *writer, LLVMValueRef x) {
  LLVMValueRef sum = BUILD(FAdd, x, REAL(x, 1)), lost = BUILD(FSub, x, BUILD(FSub, sum, REAL(x, 1)));
  return unless_tiny(writer, x, log_of(writer, sum, BUILD(FDiv, lost, sum)));
}

static LLVMValueRef call_libm(const cinn_llvm_writer *writer, cinn_op op, cinn_type type, LLVMValueRef a,
                              LLVMValueRef b) {
  const char *name = cinn_format(writer->context, "%s%s", cinn_ops[op].name, type == CINN_TYPE_F32 ? "f" : "");
  unsigned count = b ? 2 : 1;
  LLVMTypeRef element = cinn_llvm_type(writer, type, 1);
  LLVMTypeRef signature = LLVMFunctionType(element, (LLVMTypeRef[]){element, element}, count, false);
  LLVMValueRef function = LLVMGetNamedFunction(writer->unit->module, name), x[] = {a, b}, places[2];
  if (!function) function = LLVMAddFunction(writer->unit->module, name, signature);
  if (cinn_llvm_lanes(a) == 1) return BUILD(Call2, signature, function, x, count);
  for (unsigned i = 0; i < count; i++)
    LLVMBuildStore(writer->builder, x[i], places[i] = cinn_llvm_local(writer, LLVMTypeOf(a)));
  LLVMValueRef zero = LLVMConstNull(SCALAR(I64));
  cinn_llvm_loop loop = cinn_llvm_for(writer, zero, INTEGER(zero, cinn_llvm_lanes(a)));
  for (unsigned i = 0; i < count; i++)
    x[i] = BUILD(Load2, element, cinn_llvm_address(writer, places[i], element, loop.counter, element));
  LLVMValueRef result = BUILD(Call2, signature, function, x, count);
  LLVMBuildStore(writer->builder, result, cinn_llvm_address(writer, places[0], element, loop.counter, element));
  cinn_llvm_next(writer, loop, INTEGER(zero, 1));
  return BUILD(Load2, LLVMTypeOf(a), places[0]);
}

// The quarter turns come off in f64, which is exact enough for all but huge angles.
static LLVMValueRef sine_or_cosine(const cinn_llvm_writer *writer, cinn_op op, LLVMValueRef x) {
  const double quarter_high = 0x1.921fb544p0, quarter_low = 0x1.0b4611a626331p-34;
  LLVMValueRef wide = BUILD(FPExt, x, LIKE(F64, x)), rounder = REAL(wide, 0x1.8p52 + (op == CINN_OP_COS));
  LLVMValueRef sum = FMA(wide, REAL(wide, M_2_PI), rounder);
  LLVMValueRef n = BUILD(FSub, sum, rounder), quarters = BUILD(Trunc, BUILD(BitCast, sum, LIKE(I64, x)), LIKE(I32, x));
  LLVMValueRef r = BUILD(FPTrunc, FMA(n, REAL(n, -quarter_low), FMA(n, REAL(n, -quarter_high), wide)), LLVMTypeOf(x));
  LLVMValueRef square = BUILD(FMul, r, r), curve = POLYNOMIAL(square, -0.166666552, 0.00833219104, -0.000195186003);
  LLVMValueRef sine = FMA(BUILD(FMul, square, r), curve, r);
  LLVMValueRef cosine = POLYNOMIAL(square, 1, -0.5, 0.0416666456, -0.00138873013, 2.44306611e-05);
  LLVMValueRef result = BUILD(Select, BUILD(IsNull, BUILD(And, quarters, INTEGER(quarters, 1))), sine, cosine);
  LLVMValueRef sign = BUILD(Shl, BUILD(And, quarters, INTEGER(quarters, 2)), INTEGER(quarters, 30));
  result = BUILD(BitCast, BUILD(Xor, bits_of(writer, result), sign), LLVMTypeOf(x));
  if (op == CINN_OP_SIN) result = unless_tiny(writer, x, result);

  LLVMValueRef huge = BUILD(FCmp, LLVMRealOGT, INTRINSIC("fabs", x), REAL(x, 0x1p20));
  LLVMValueRef place = cinn_llvm_local(writer, LLVMTypeOf(x));
  LLVMBuildStore(writer->builder, result, place);
  LLVMBasicBlockRef after = cinn_llvm_if(writer, cinn_llvm_any(writer, huge));
  LLVMBuildStore(writer->builder, BUILD(Select, huge, call_libm(writer, op, CINN_TYPE_F32, x, NULL), result), place);
  cinn_llvm_join(writer, after);
  return BUILD(Load2, LLVMTypeOf(x), place);
}

LLVMValueRef cinn_llvm_math(const cinn_llvm_writer *writer, cinn_op op, cinn_type type, bool approximate,
                            LLVMValueRef a, LLVMValueRef b) {
  if (type != CINN_TYPE_F32) return call_libm(writer, op, type, a, b);
  switch (op) {
  case CINN_OP_EXP: return approximate ? quick_exp(writer, a) : exp_of(writer, a);
  case CINN_OP_EXPM1: return expm1_of(writer, a);
  case CINN_OP_LOG: return log_of(writer, a, NULL);
  case CINN_OP_LOG1P: return log1p_of(writer, a);
  case CINN_OP_TANH: return tanh_of(writer, a);
  case CINN_OP_ERF: return erf_of(writer, a);
  case CINN_OP_SIN:
  case CINN_OP_COS: return sine_or_cosine(writer, op, a);
  default: return call_libm(writer, op, type, a, b);
  }
}
