// Elementwise ops with the meaning that ir/ops.h gives them. None traps or is undefined, whatever its operands.
#include "codegen/llvm/writer.h"

LLVMValueRef cinn_llvm_multiply_add(const cinn_llvm_writer *writer, LLVMValueRef a, LLVMValueRef b, LLVMValueRef c) {
  return INTRINSIC("fmuladd", a, b, c);
}

// NaN wins. The first select is x86's own min or max, and is enough where `a` cannot be NaN.
static LLVMValueRef float_extreme(const cinn_llvm_writer *writer, LLVMRealPredicate beats, LLVMValueRef a,
                                  LLVMValueRef b) {
  if (LLVMIsConstant(b) && !LLVMIsConstant(a)) return float_extreme(writer, beats, b, a);
  LLVMValueRef winner = BUILD(Select, BUILD(FCmp, beats, a, b), a, b), is_number = BUILD(FCmp, LLVMRealORD, a, a);
  return BUILD(Select, is_number, winner, a);
}

static LLVMValueRef float_remainder(const cinn_llvm_writer *writer, cinn_type type, LLVMValueRef a, LLVMValueRef b) {
  LLVMValueRef rest = cinn_llvm_math(writer, CINN_OP_FMOD, type, false, a, b), zero = REAL(a, 0);
  LLVMValueRef negative = BUILD(FCmp, LLVMRealOLT, rest, zero);
  LLVMValueRef differs = BUILD(Xor, negative, BUILD(FCmp, LLVMRealOLT, b, zero));
  LLVMValueRef moved = BUILD(Select, differs, BUILD(FAdd, rest, b), rest), none = INTRINSIC("copysign", zero, b);
  return BUILD(Select, BUILD(FCmp, LLVMRealOEQ, rest, zero), none, moved);
}

static LLVMValueRef float_op(const cinn_llvm_writer *writer, const cinn_instruction *instruction, cinn_type type,
                             LLVMValueRef a, LLVMValueRef b) {
  switch (instruction->op) {
  case CINN_OP_NEG: return BUILD(FNeg, a);
  case CINN_OP_ABS: return INTRINSIC("fabs", a);
  case CINN_OP_SQRT: return INTRINSIC("sqrt", a);
  case CINN_OP_RSQRT: return BUILD(FDiv, REAL(a, 1), INTRINSIC("sqrt", a));
  case CINN_OP_FLOOR: return INTRINSIC("floor", a);
  case CINN_OP_CEIL: return INTRINSIC("ceil", a);
  case CINN_OP_TRUNC: return INTRINSIC("trunc", a);
  case CINN_OP_ROUND: return INTRINSIC("rint", a);
  case CINN_OP_ADD: return BUILD(FAdd, a, b);
  case CINN_OP_SUB: return BUILD(FSub, a, b);
  case CINN_OP_MUL: return BUILD(FMul, a, b);
  case CINN_OP_DIV: return BUILD(FDiv, a, b);
  case CINN_OP_MOD: return float_remainder(writer, type, a, b);
  case CINN_OP_MIN: return float_extreme(writer, LLVMRealOLT, a, b);
  case CINN_OP_MAX: return float_extreme(writer, LLVMRealOGT, a, b);
  case CINN_OP_EQUAL: return BUILD(FCmp, LLVMRealOEQ, a, b);
  case CINN_OP_NOT_EQUAL: return BUILD(FCmp, LLVMRealUNE, a, b);
  case CINN_OP_LESS: return BUILD(FCmp, LLVMRealOLT, a, b);
  case CINN_OP_LESS_EQUAL: return BUILD(FCmp, LLVMRealOLE, a, b);
  default: return cinn_llvm_math(writer, instruction->op, type, instruction->approximate, a, b);
  }
}

static LLVMValueRef is(const cinn_llvm_writer *writer, LLVMValueRef x, LLVMIntPredicate relation, int64_t number) {
  return BUILD(ICmp, relation, x, INTEGER(x, number));
}

static LLVMValueRef divide(const cinn_llvm_writer *writer, cinn_op op, bool is_signed, LLVMValueRef a, LLVMValueRef b) {
  bool wants_rest = op == CINN_OP_FMOD || op == CINN_OP_MOD;
  // Dividing by 0 or -1 may trap. Either gives a * b, and leaves nothing.
  LLVMValueRef special = is(writer, b, LLVMIntEQ, 0);
  if (is_signed) special = BUILD(Or, special, is(writer, b, LLVMIntEQ, -1));
  LLVMValueRef divisor = BUILD(Select, special, INTEGER(b, 1), b);
  LLVMValueRef quotient = is_signed ? BUILD(SDiv, a, divisor) : BUILD(UDiv, a, divisor);
  LLVMValueRef rest = BUILD(Sub, a, BUILD(Mul, quotient, divisor));
  if (is_signed && (op == CINN_OP_FLOOR_DIV || op == CINN_OP_MOD)) {
    LLVMValueRef opposed = is(writer, BUILD(Xor, rest, b), LLVMIntSLT, 0);
    LLVMValueRef below = BUILD(And, opposed, is(writer, rest, LLVMIntNE, 0));
    quotient = BUILD(Sub, quotient, BUILD(ZExt, below, LLVMTypeOf(a)));
    rest = BUILD(Select, below, BUILD(Add, rest, b), rest);
  }
  return wants_rest ? rest : BUILD(Select, special, BUILD(Mul, a, b), quotient);
}

static LLVMValueRef power(const cinn_llvm_writer *writer, bool is_signed, LLVMValueRef x, LLVMValueRef y) {
  LLVMValueRef one = INTEGER(x, 1), negative = is_signed ? is(writer, y, LLVMIntSLT, 0) : LLVMConstNull(LIKE(BOOL, y));
  // For a negative exponent only its parity matters.
  LLVMValueRef starts[] = {one, x, BUILD(Select, negative, BUILD(And, y, one), y)}, now[3];
  LLVMBasicBlockRef before = LLVMGetInsertBlock(writer->builder), loop = cinn_llvm_block(writer, "power");
  LLVMBasicBlockRef after = cinn_llvm_block(writer, "after");
  cinn_llvm_join(writer, loop);
  for (int i = 0; i < 3; i++) now[i] = BUILD(Phi, LLVMTypeOf(x));
  LLVMValueRef result =
      BUILD(Mul, now[0], BUILD(Select, is(writer, BUILD(And, now[2], one), LLVMIntNE, 0), now[1], one));
  LLVMValueRef square = BUILD(Mul, now[1], now[1]), next[] = {result, square, BUILD(LShr, now[2], one)};
  for (int i = 0; i < 3; i++)
    LLVMAddIncoming(now[i], (LLVMValueRef[]){starts[i], next[i]}, (LLVMBasicBlockRef[]){before, loop}, 2);
  LLVMBuildCondBr(writer->builder, cinn_llvm_any(writer, is(writer, next[2], LLVMIntNE, 0)), loop, after);
  LLVMPositionBuilderAtEnd(writer->builder, after);
  LLVMValueRef vanishes = is(writer, x, LLVMIntNE, 1);
  vanishes = BUILD(And, BUILD(And, vanishes, is(writer, x, LLVMIntNE, -1)), negative);
  return BUILD(Select, vanishes, INTEGER(x, 0), result);
}

static LLVMValueRef shift(const cinn_llvm_writer *writer, cinn_op op, cinn_type type, LLVMValueRef x, LLVMValueRef n) {
  int bits = 8 * cinn_type_bytes(type);
  LLVMValueRef in_range = is(writer, n, LLVMIntULT, bits);
  n = BUILD(Select, in_range, n, INTEGER(n, bits - 1));
  if (op == CINN_OP_SHIFT_RIGHT && cinn_is_signed(type)) return BUILD(AShr, x, n);
  return BUILD(Select, in_range, op == CINN_OP_SHIFT_LEFT ? BUILD(Shl, x, n) : BUILD(LShr, x, n), INTEGER(x, 0));
}

static LLVMValueRef integer_op(const cinn_llvm_writer *writer, cinn_op op, cinn_type type, LLVMValueRef a,
                               LLVMValueRef b) {
  bool is_signed = cinn_is_signed(type);
  LLVMIntPredicate less = is_signed ? LLVMIntSLT : LLVMIntULT;
  switch (op) {
  case CINN_OP_NEG: return BUILD(Neg, a);
  case CINN_OP_ABS: return is_signed ? INTRINSIC("abs", a, LLVMConstNull(SCALAR(BOOL))) : a;
  case CINN_OP_NOT: return BUILD(Not, a);
  case CINN_OP_ADD: return BUILD(Add, a, b);
  case CINN_OP_SUB: return BUILD(Sub, a, b);
  case CINN_OP_MUL: return BUILD(Mul, a, b);
  case CINN_OP_TRUNC_DIV:
  case CINN_OP_FLOOR_DIV:
  case CINN_OP_FMOD:
  case CINN_OP_MOD: return divide(writer, op, is_signed, a, b);
  case CINN_OP_POW: return power(writer, is_signed, a, b);
  case CINN_OP_MIN: return type == CINN_TYPE_BOOL ? BUILD(And, a, b) : BUILD(Select, BUILD(ICmp, less, a, b), a, b);
  case CINN_OP_MAX: return type == CINN_TYPE_BOOL ? BUILD(Or, a, b) : BUILD(Select, BUILD(ICmp, less, a, b), b, a);
  case CINN_OP_AND: return BUILD(And, a, b);
  case CINN_OP_OR: return BUILD(Or, a, b);
  case CINN_OP_XOR: return BUILD(Xor, a, b);
  case CINN_OP_SHIFT_LEFT:
  case CINN_OP_SHIFT_RIGHT: return shift(writer, op, type, a, b);
  case CINN_OP_EQUAL: return BUILD(ICmp, LLVMIntEQ, a, b);
  case CINN_OP_NOT_EQUAL: return BUILD(ICmp, LLVMIntNE, a, b);
  case CINN_OP_LESS: return BUILD(ICmp, less, a, b);
  case CINN_OP_LESS_EQUAL: return BUILD(ICmp, is_signed ? LLVMIntSLE : LLVMIntULE, a, b);
  default:
    cinn_raise(writer->context, CINN_INTERNAL_ERROR, CINN_NOWHERE, "internal error: %s of %s", cinn_ops[op].name,
               cinn_type_name(type));
  }
}

LLVMValueRef cinn_llvm_operate(const cinn_llvm_writer *writer, const cinn_instruction *instruction, cinn_type type,
                               LLVMValueRef a, LLVMValueRef b) {
  return cinn_is_float(type) ? float_op(writer, instruction, type, a, b)
                             : integer_op(writer, instruction->op, type, a, b);
}
