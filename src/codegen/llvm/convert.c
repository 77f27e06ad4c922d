// The cast op. Narrow floats go to and from f32 only, by integer arithmetic where there is no instruction.
#include "codegen/llvm/writer.h"

#include <math.h>

typedef struct narrow_format {
  int fraction, bias;
  double largest; // that a cast into it keeps: f16 rounds it to infinity, and f8 saturates
} narrow_format;

static narrow_format format_of(cinn_type type) {
  return type == CINN_TYPE_F16      ? (narrow_format){10, 15, 65536}
         : type == CINN_TYPE_F8E5M2 ? (narrow_format){2, 15, 57344}
                                    : (narrow_format){3, 7, 448};
}

static LLVMTypeRef halves_like(const cinn_llvm_writer *writer, LLVMValueRef x) {
  LLVMTypeRef half = LLVMHalfTypeInContext(writer->unit->llvm);
  return cinn_llvm_lanes(x) > 1 ? LLVMVectorType(half, (unsigned)cinn_llvm_lanes(x)) : half;
}

static LLVMValueRef widen(const cinn_llvm_writer *writer, LLVMValueRef x, cinn_type type) {
  LLVMTypeRef floats = LIKE(F32, x);
  if (type == CINN_TYPE_F16 && writer->processor->converts_halves)
    return BUILD(FPExt, BUILD(BitCast, x, halves_like(writer, x)), floats);
  x = BUILD(ZExt, x, LIKE(I32, x));
  if (type == CINN_TYPE_BF16) return BUILD(BitCast, BUILD(Shl, x, INTEGER(x, 16)), floats);
  if (type == CINN_TYPE_F8E8M0) { // its lowest power is subnormal in f32, and its highest code is NaN
    LLVMValueRef is_end = BUILD(ICmp, LLVMIntUGT, BUILD(Sub, x, INTEGER(x, 1)), INTEGER(x, 253));
    LLVMValueRef half = BUILD(Select, is_end, INTEGER(x, 1 << 22), INTEGER(x, 0));
    return BUILD(BitCast, BUILD(Or, BUILD(Shl, x, INTEGER(x, 23)), half), floats);
  }
  narrow_format format = format_of(type);
  int bits = 8 * cinn_type_bytes(type), sign_bit = 1 << (bits - 1);
  LLVMValueRef size = BUILD(And, x, INTEGER(x, sign_bit - 1)),
               moved = BUILD(Shl, size, INTEGER(x, 23 - format.fraction));
  LLVMValueRef result = BUILD(Add, moved, INTEGER(x, (127 - format.bias) << 23));
  LLVMValueRef subnormal =
      BUILD(FMul, BUILD(SIToFP, size, floats), cinn_llvm_real(floats, ldexp(1, 1 - format.bias - format.fraction)));
  subnormal = BUILD(BitCast, subnormal, LLVMTypeOf(x));
  result = BUILD(Select, BUILD(ICmp, LLVMIntSLT, size, INTEGER(x, 1 << format.fraction)), subnormal, result);
  int last_finite = sign_bit - 1 - (type == CINN_TYPE_F8E4M3 ? 1 : 1 << format.fraction);
  LLVMValueRef special = BUILD(Or, moved, INTEGER(x, 0x7f800000));
  result = BUILD(Select, BUILD(ICmp, LLVMIntSGT, size, INTEGER(x, last_finite)), special, result);
  return BUILD(BitCast, BUILD(Or, result, BUILD(Shl, BUILD(Xor, x, size), INTEGER(x, 32 - bits))), floats);
}

// bits >> dropped, to nearest even.
static LLVMValueRef round_off(const cinn_llvm_writer *writer, LLVMValueRef bits, int dropped) {
  LLVMValueRef odd = BUILD(And, BUILD(LShr, bits, INTEGER(bits, dropped)), INTEGER(bits, 1));
  return BUILD(LShr, BUILD(Add, BUILD(Add, bits, INTEGER(bits, (1 << (dropped - 1)) - 1)), odd),
               INTEGER(bits, dropped));
}

static LLVMValueRef round_to_format(const cinn_llvm_writer *writer, LLVMValueRef x, cinn_type type) {
  narrow_format format = format_of(type);
  LLVMTypeRef words = LIKE(I32, x);
  LLVMValueRef size = INTRINSIC("fabs", x), largest = REAL(x, format.largest);
  size = BUILD(Select, BUILD(FCmp, LLVMRealOLT, size, largest), size, largest);
  LLVMValueRef normal = round_off(writer, BUILD(BitCast, size, words), 23 - format.fraction);
  normal = BUILD(Sub, normal, INTEGER(normal, (127 - format.bias) << format.fraction));
  // This number's last bit is worth the smallest subnormal, so adding it does the rounding.
  LLVMValueRef rounder = REAL(x, ldexp(1, 24 - format.bias - format.fraction));
  LLVMValueRef subnormal =
      BUILD(Sub, BUILD(BitCast, BUILD(FAdd, size, rounder), words), BUILD(BitCast, rounder, words));
  LLVMValueRef result =
      BUILD(Select, BUILD(FCmp, LLVMRealOLT, size, REAL(x, ldexp(1, 1 - format.bias))), subnormal, normal);
  LLVMValueRef sign = BUILD(LShr, BUILD(BitCast, x, words), INTEGER(result, 31));
  return BUILD(Or, result, BUILD(Shl, sign, INTEGER(result, 8 * cinn_type_bytes(type) - 1)));
}

static LLVMValueRef round_to_power(const cinn_llvm_writer *writer, LLVMValueRef x) {
  LLVMValueRef size = BUILD(BitCast, INTRINSIC("fabs", x), LIKE(I32, x));
  LLVMValueRef code =
      INTRINSIC("umin", BUILD(LShr, BUILD(Add, size, INTEGER(size, 1 << 22)), INTEGER(size, 23)), INTEGER(size, 254));
  return BUILD(Select, BUILD(ICmp, LLVMIntULT, size, INTEGER(size, 3 << 21)), INTEGER(size, 0), code);
}

static LLVMValueRef narrow(const cinn_llvm_writer *writer, LLVMValueRef x, cinn_type type) {
  LLVMTypeRef result_type = cinn_llvm_like(writer, type, x);
  if (type == CINN_TYPE_F16 && writer->processor->converts_halves)
    return BUILD(BitCast, BUILD(FPTrunc, x, halves_like(writer, x)), result_type);
  LLVMValueRef bits = type == CINN_TYPE_BF16     ? round_off(writer, BUILD(BitCast, x, LIKE(I32, x)), 16)
                      : type == CINN_TYPE_F8E8M0 ? round_to_power(writer, x)
                                                 : round_to_format(writer, x, type);
  LLVMValueRef nan = INTEGER(bits, cinn_type_bytes(type) == 2 ? 0x7fff : type == CINN_TYPE_F8E8M0 ? 0xff : 0x7f);
  return BUILD(Trunc, BUILD(Select, BUILD(FCmp, LLVMRealORD, x, x), bits, nan), result_type);
}

// LLVM's saturating intrinsics would go lane by lane.
static LLVMValueRef saturate(const cinn_llvm_writer *writer, LLVMValueRef x, cinn_type from, cinn_type to) {
  bool is_signed = cinn_is_signed(to), is_small = cinn_type_bytes(to) < 4;
  double beyond = ldexp(1, 8 * cinn_type_bytes(to) - is_signed);
  double last = from == CINN_TYPE_F32 ? nextafterf((float)beyond, 0) : nextafter(beyond, 0);
  LLVMValueRef low = REAL(x, is_signed ? -beyond : 0), high = REAL(x, last);
  LLVMValueRef kept = BUILD(Select, BUILD(FCmp, LLVMRealORD, x, x), x, REAL(x, 0));
  kept = BUILD(Select, BUILD(FCmp, LLVMRealOGT, kept, low), kept, low);
  kept = BUILD(Select, BUILD(FCmp, LLVMRealOLT, kept, high), kept, high);
  LLVMTypeRef type = cinn_llvm_like(writer, to, x);
  if (is_small) return BUILD(Trunc, BUILD(FPToSI, kept, LIKE(I32, x)), type);
  LLVMValueRef result = is_signed ? BUILD(FPToSI, kept, type) : BUILD(FPToUI, kept, type);
  return BUILD(Select, BUILD(FCmp, LLVMRealOGT, x, high), INTEGER(result, cinn_scalar_highest(to).integer), result);
}

// Before AVX-512 an i64 is converted lane by lane. Most are masks, counts and positions, which fit in 32 bits.
static LLVMValueRef float_of_longs(const cinn_llvm_writer *writer, LLVMValueRef x, LLVMTypeRef type) {
  LLVMValueRef place = cinn_llvm_local(writer, type), moved = BUILD(Add, x, INTEGER(x, (int64_t)1 << 31));
  LLVMBuildStore(writer->builder, BUILD(SIToFP, BUILD(Trunc, x, LIKE(I32, x)), type), place);
  LLVMValueRef excess = BUILD(Trunc, BUILD(LShr, moved, INTEGER(x, 32)), LIKE(I32, x));
  LLVMBasicBlockRef after = cinn_llvm_if(writer, cinn_llvm_any(writer, BUILD(IsNotNull, excess)));
  LLVMBuildStore(writer->builder, BUILD(SIToFP, x, type), place);
  cinn_llvm_join(writer, after);
  return BUILD(Load2, type, place);
}

LLVMValueRef cinn_llvm_cast(const cinn_llvm_writer *writer, LLVMValueRef x, cinn_type from, cinn_type to) {
  if (from == to) return x;
  if (cinn_is_narrow_float(from)) return cinn_llvm_cast(writer, widen(writer, x, from), CINN_TYPE_F32, to);
  if (cinn_is_narrow_float(to)) return narrow(writer, cinn_llvm_cast(writer, x, from, CINN_TYPE_F32), to);
  if (to == CINN_TYPE_BOOL) return cinn_is_float(from) ? BUILD(FCmp, LLVMRealUNE, x, REAL(x, 0)) : BUILD(IsNotNull, x);
  LLVMTypeRef type = cinn_llvm_like(writer, to, x);
  if (cinn_is_float(from)) return cinn_is_float(to) ? BUILD(FPCast, x, type) : saturate(writer, x, from, to);
  if (cinn_is_float(to) && from == CINN_TYPE_I64 && cinn_llvm_lanes(x) > 1 && writer->processor->vector_bytes < 64)
    return float_of_longs(writer, x, type);
  if (cinn_is_float(to)) return cinn_is_signed(from) ? BUILD(SIToFP, x, type) : BUILD(UIToFP, x, type);
  return BUILD(IntCast2, x, type, cinn_is_signed(from));
}
