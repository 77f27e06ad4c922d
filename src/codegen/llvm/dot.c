// Products of words (lower/plan/words.h), by the processor's instructions where it has them.
#include "codegen/llvm/writer.h"

#include <string.h>

static LLVMValueRef as_terms(const cinn_llvm_writer *writer, LLVMValueRef words, cinn_type type) {
  int bytes =
      (int)LLVMGetIntTypeWidth(cinn_llvm_lanes(words) > 1 ? LLVMGetElementType(LLVMTypeOf(words)) : LLVMTypeOf(words)) /
      8;
  return BUILD(BitCast, words, cinn_llvm_type(writer, type, cinn_llvm_lanes(words) * bytes / cinn_type_bytes(type)));
}

LLVMValueRef cinn_llvm_widen_pairs(const cinn_llvm_writer *writer, LLVMValueRef pairs, bool are_signed) {
  LLVMValueRef bytes = as_terms(writer, pairs, CINN_TYPE_I8);
  return BUILD(BitCast, BUILD(IntCast2, bytes, LIKE(I16, bytes), are_signed), LIKE(I32, pairs));
}

// Its operands take the types that this version of LLVM gives them. `overloads` may be NULL.
static LLVMValueRef call(const cinn_llvm_writer *writer, const char *name, LLVMTypeRef *overloads,
                         LLVMValueRef *operands) {
  unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
  CINN_ENSURE(writer->context, id);
  LLVMTypeRef type = LLVMIntrinsicGetType(writer->unit->llvm, id, overloads, overloads ? 2 : 0), parameters[3] = {0};
  unsigned count = LLVMCountParamTypes(type);
  CINN_ENSURE(writer->context, count <= CINN_COUNT(parameters));
  LLVMGetParamTypes(type, parameters);
  for (unsigned i = 0; i < count; i++) operands[i] = BUILD(BitCast, operands[i], parameters[i]);
  return BUILD(Call2, type, LLVMGetIntrinsicDeclaration(writer->unit->module, id, overloads, overloads ? 2 : 0),
               operands, count);
}

static LLVMValueRef term_by_term(const cinn_llvm_writer *writer, cinn_word_form form, LLVMValueRef sum, LLVMValueRef a,
                                 LLVMValueRef b) {
  int bits = 8 * cinn_type_bytes(form.a);
  for (int above = 0; above < 32; above += bits) {
    LLVMValueRef terms[] = {a, b};
    for (int i = 0; i < 2; i++) {
      LLVMValueRef raised = BUILD(Shl, terms[i], INTEGER(a, above)), distance = INTEGER(a, 32 - bits);
      terms[i] = cinn_is_signed(i ? form.b : form.a) ? BUILD(AShr, raised, distance) : BUILD(LShr, raised, distance);
    }
    sum = BUILD(Add, sum, BUILD(Mul, terms[0], terms[1]));
  }
  return sum;
}

static LLVMValueRef in_halves(const cinn_llvm_writer *writer, LLVMValueRef sum, LLVMValueRef a, LLVMValueRef b) {
  const cinn_processor *processor = writer->processor;
  LLVMValueRef left = as_terms(writer, a, CINN_TYPE_I16), right = as_terms(writer, b, CINN_TYPE_I16),
               eight = INTEGER(left, 8), pairs;
  if (processor->adds_byte_pairs && cinn_llvm_lanes(sum) * 4 == processor->vector_bytes)
    pairs = call(writer, processor->adds_byte_pairs, NULL, (LLVMValueRef[3]){a, b});
  else
    pairs = BUILD(Add, BUILD(Mul, BUILD(And, left, INTEGER(left, 0xff)), BUILD(AShr, BUILD(Shl, right, eight), eight)),
                  BUILD(Mul, BUILD(LShr, left, eight), BUILD(AShr, right, eight)));
  return BUILD(BitCast, BUILD(Add, as_terms(writer, sum, CINN_TYPE_I16), pairs), LLVMTypeOf(sum));
}

// For one vector of the processor, or NULL.
static LLVMValueRef by_instruction(const cinn_llvm_writer *writer, cinn_word_form form, LLVMValueRef sum,
                                   LLVMValueRef a, LLVMValueRef b) {
  const cinn_processor *processor = writer->processor;
  bool are_pairs = form.a == CINN_TYPE_I16;
  if (processor->dots == CINN_SIGNED_DOTS && !are_pairs)
    return call(writer, "llvm.aarch64.neon.sdot",
                (LLVMTypeRef[]){LLVMTypeOf(sum), LLVMTypeOf(as_terms(writer, a, CINN_TYPE_I8))},
                (LLVMValueRef[]){sum, a, b});
  if (processor->dots == CINN_MIXED_DOTS)
    return call(writer,
                cinn_format(writer->context, "llvm.x86.avx512.vpdp%sd.%d", are_pairs ? "wss" : "bus",
                            8 * processor->vector_bytes),
                NULL, (LLVMValueRef[]){sum, a, b});
  if (!processor->adds_pairs) return NULL;
  if (!are_pairs && (!form.is_small || !processor->adds_byte_pairs)) { // the even bytes, and then the odd ones
    LLVMValueRef left = as_terms(writer, a, CINN_TYPE_I16), right = as_terms(writer, b, CINN_TYPE_I16),
                 eight = INTEGER(left, 8);
    cinn_word_form pairs = {CINN_TYPE_I16, CINN_TYPE_I16, .is_small = false};
    sum = by_instruction(writer, pairs, sum, BUILD(And, left, INTEGER(left, 0xff)),
                         BUILD(AShr, BUILD(Shl, right, eight), eight));
    return by_instruction(writer, pairs, sum, BUILD(LShr, left, eight), BUILD(AShr, right, eight));
  }
  if (!are_pairs) {
    a = call(writer, processor->adds_byte_pairs, NULL, (LLVMValueRef[3]){a, b});
    b = INTEGER(a, 1);
  }
  return BUILD(Add, sum, call(writer, processor->adds_pairs, NULL, (LLVMValueRef[3]){a, b}));
}

LLVMValueRef cinn_llvm_dot(const cinn_llvm_writer *writer, cinn_word_form form, LLVMValueRef sum, LLVMValueRef a,
                           LLVMValueRef b) {
  int lanes = cinn_llvm_lanes(sum), native = writer->processor->vector_bytes / 4;
  if (form.is_in_halves && lanes <= native) return in_halves(writer, sum, a, b);
  LLVMValueRef result = lanes == native ? by_instruction(writer, form, sum, a, b) : NULL, halves[2],
               places[CINN_MOST_CPU_LANES];
  if (result || lanes <= native) return result ? result : term_by_term(writer, form, sum, a, b);
  for (int i = 0, count = lanes / 2; i < 2; i++)
    halves[i] = cinn_llvm_dot(writer, form, cinn_llvm_part(writer, sum, i * count, count),
                              cinn_llvm_part(writer, a, i * count, count), cinn_llvm_part(writer, b, i * count, count));
  for (int i = 0; i < lanes; i++) places[i] = cinn_llvm_integer(SCALAR(I32), i);
  return BUILD(ShuffleVector, halves[0], halves[1], LLVMConstVector(places, (unsigned)lanes));
}
