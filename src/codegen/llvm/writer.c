#include "codegen/llvm/writer.h"

LLVMTypeRef cinn_llvm_type(const cinn_llvm_writer *writer, cinn_type type, int lanes) {
  LLVMContextRef llvm = writer->unit->llvm;
  unsigned bits = type == CINN_TYPE_BOOL ? 1 : 8 * (unsigned)cinn_type_bytes(type);
  LLVMTypeRef element = type == CINN_TYPE_F32   ? LLVMFloatTypeInContext(llvm)
                        : type == CINN_TYPE_F64 ? LLVMDoubleTypeInContext(llvm)
                                                : LLVMIntTypeInContext(llvm, bits);
  return lanes > 1 ? LLVMVectorType(element, (unsigned)lanes) : element;
}

static bool is_vector(LLVMTypeRef type) { return LLVMGetTypeKind(type) == LLVMVectorTypeKind; }
static LLVMTypeRef element_of(LLVMTypeRef type) { return is_vector(type) ? LLVMGetElementType(type) : type; }

int cinn_llvm_lanes(LLVMValueRef x) { return is_vector(LLVMTypeOf(x)) ? (int)LLVMGetVectorSize(LLVMTypeOf(x)) : 1; }

LLVMTypeRef cinn_llvm_like(const cinn_llvm_writer *writer, cinn_type type, LLVMValueRef x) {
  return cinn_llvm_type(writer, type, cinn_llvm_lanes(x));
}

static LLVMValueRef repeat(LLVMTypeRef type, LLVMValueRef constant) {
  if (!is_vector(type)) return constant;
  LLVMValueRef zeros =
      LLVMConstNull(LLVMVectorType(LLVMInt32TypeInContext(LLVMGetTypeContext(type)), LLVMGetVectorSize(type)));
  LLVMValueRef one = LLVMConstVector(&constant, 1);
  return LLVMConstShuffleVector(one, one, zeros);
}

LLVMValueRef cinn_llvm_integer(LLVMTypeRef type, int64_t value) {
  unsigned bits = LLVMGetIntTypeWidth(element_of(type));
  uint64_t kept = bits < 64 ? (uint64_t)value & (((uint64_t)1 << bits) - 1) : (uint64_t)value;
  return repeat(type, LLVMConstInt(element_of(type), kept, false));
}

LLVMValueRef cinn_llvm_real(LLVMTypeRef type, double value) {
  return repeat(type, LLVMConstReal(element_of(type), value));
}

LLVMValueRef cinn_llvm_spread(const cinn_llvm_writer *writer, LLVMValueRef x, int lanes) {
  if (!x || cinn_llvm_lanes(x) == lanes) return x;
  CINN_ENSURE(writer->context, cinn_llvm_lanes(x) == 1);
  LLVMValueRef undefined = LLVMGetUndef(LLVMVectorType(LLVMTypeOf(x), (unsigned)lanes));
  return BUILD(ShuffleVector, BUILD(InsertElement, undefined, x, LLVMConstNull(SCALAR(I32))), undefined,
               LLVMConstNull(cinn_llvm_type(writer, CINN_TYPE_I32, lanes)));
}

LLVMValueRef cinn_llvm_any(const cinn_llvm_writer *writer, LLVMValueRef condition) {
  return cinn_llvm_lanes(condition) == 1 ? condition : INTRINSIC("vector.reduce.or", condition);
}

LLVMValueRef cinn_llvm_local(const cinn_llvm_writer *writer, LLVMTypeRef type) {
  LLVMBasicBlockRef here = LLVMGetInsertBlock(writer->builder), entry = LLVMGetEntryBasicBlock(writer->function);
  LLVMPositionBuilder(writer->builder, entry, LLVMGetFirstInstruction(entry));
  LLVMValueRef local = BUILD(Alloca, type);
  LLVMPositionBuilderAtEnd(writer->builder, here);
  return local;
}

LLVMValueRef cinn_llvm_address(const cinn_llvm_writer *writer, LLVMValueRef memory, LLVMTypeRef element,
                               LLVMValueRef offset, LLVMTypeRef pointee) {
  LLVMValueRef address = BUILD(GEP2, element, BUILD(PointerCast, memory, LLVMPointerType(element, 0)), &offset, 1);
  return cinn_llvm_lanes(offset) > 1 ? address : BUILD(PointerCast, address, LLVMPointerType(pointee, 0));
}

LLVMBasicBlockRef cinn_llvm_block(const cinn_llvm_writer *writer, const char *name) {
  return LLVMAppendBasicBlockInContext(writer->unit->llvm, writer->function, name);
}

LLVMBasicBlockRef cinn_llvm_if(const cinn_llvm_writer *writer, LLVMValueRef condition) {
  LLVMBasicBlockRef then = cinn_llvm_block(writer, "then"), after = cinn_llvm_block(writer, "after");
  LLVMBuildCondBr(writer->builder, condition, then, after);
  LLVMPositionBuilderAtEnd(writer->builder, then);
  return after;
}

static void go_on_in(const cinn_llvm_writer *writer, LLVMBasicBlockRef block) {
  LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(writer->builder));
  LLVMPositionBuilderAtEnd(writer->builder, block);
}

void cinn_llvm_join(const cinn_llvm_writer *writer, LLVMBasicBlockRef after) {
  LLVMBuildBr(writer->builder, after);
  go_on_in(writer, after);
}

cinn_llvm_loop cinn_llvm_for(const cinn_llvm_writer *writer, LLVMValueRef begin, LLVMValueRef end) {
  LLVMBasicBlockRef before = LLVMGetInsertBlock(writer->builder);
  cinn_llvm_loop loop = {.end = end, .after = cinn_llvm_if(writer, BUILD(ICmp, LLVMIntSLT, begin, end))};
  loop.top = LLVMGetInsertBlock(writer->builder);
  loop.counter = BUILD(Phi, LLVMTypeOf(begin));
  LLVMAddIncoming(loop.counter, &begin, &before, 1);
  return loop;
}

void cinn_llvm_next(const cinn_llvm_writer *writer, cinn_llvm_loop loop, LLVMValueRef step) {
  LLVMBasicBlockRef bottom = LLVMGetInsertBlock(writer->builder);
  LLVMValueRef next = BUILD(NSWAdd, loop.counter, step);
  LLVMAddIncoming(loop.counter, &next, &bottom, 1);
  LLVMBuildCondBr(writer->builder, BUILD(ICmp, LLVMIntSLT, next, loop.end), loop.top, loop.after);
  go_on_in(writer, loop.after);
}

LLVMValueRef cinn_llvm_part(const cinn_llvm_writer *writer, LLVMValueRef x, int first, int count) {
  if (count == 1) return BUILD(ExtractElement, x, cinn_llvm_integer(SCALAR(I32), first));
  LLVMValueRef places[CINN_MOST_CPU_LANES];
  for (int i = 0; i < count; i++) places[i] = cinn_llvm_integer(SCALAR(I32), first + i);
  return BUILD(ShuffleVector, x, x, LLVMConstVector(places, (unsigned)count));
}
