// Kernel IR to LLVM IR. The schedules have vectorized, hoisted and unrolled, so very few passes are left to run.
#include "codegen/llvm/writer.h"

#include <llvm-c/Transforms/PassBuilder.h>
#include <string.h>

typedef const cinn_instruction *ref;

typedef struct emitter {
  cinn_llvm_writer writer;
  const cinn_kernel *kernel;
  LLVMValueRef *values; // by instruction id
  bool has_streamed;
} emitter;

static LLVMValueRef value_of(const emitter *self, ref x) {
  const cinn_llvm_writer *writer = &self->writer;
  if (!x) return NULL;
  if (x->opcode == CINN_DO_CONSTANT) {
    LLVMTypeRef type = cinn_llvm_type(writer, cinn_compute_type(x->type), 1);
    if (!cinn_is_float(x->type)) return cinn_llvm_integer(type, x->constant.integer);
    return cinn_llvm_cast(writer, cinn_llvm_real(type, x->constant.real), cinn_compute_type(x->type), x->type);
  }
  if (x->opcode == CINN_DO_COORDINATE) { // a block is one thread
    LLVMTypeRef type = cinn_llvm_type(writer, x->type, 1);
    if (x->number < CINN_BLOCK_X) return cinn_llvm_integer(type, x->number >= CINN_THREADS_X);
    return BUILD(IntCast2, LLVMGetParam(writer->function, (unsigned)(1 + x->number - CINN_BLOCK_X)), type, true);
  }
  CINN_ENSURE(writer->context, self->values[x->id]);
  return self->values[x->id];
}

static LLVMValueRef spread(const emitter *self, ref x, int lanes) {
  return cinn_llvm_spread(&self->writer, value_of(self, x), lanes);
}

// A shuffle takes two vectors, so a third is blended in afterwards.
static LLVMValueRef interleave(const cinn_llvm_writer *writer, ref x, const LLVMValueRef *vectors) {
  int count = vectors[2] ? 3 : 2;
  LLVMValueRef first[CINN_MOST_CPU_LANES], second[CINN_MOST_CPU_LANES];
  for (int i = 0; i < x->lanes; i++) {
    int source = (x->number * x->lanes + i) % count, lane = (x->number * x->lanes + i) / count;
    first[i] = cinn_llvm_integer(SCALAR(I32), source % 2 * x->lanes + lane);
    second[i] = cinn_llvm_integer(SCALAR(I32), source == 2 ? x->lanes + lane : i);
  }
  LLVMValueRef two = BUILD(ShuffleVector, vectors[0], vectors[1], LLVMConstVector(first, (unsigned)x->lanes));
  return count == 2 ? two : BUILD(ShuffleVector, two, vectors[2], LLVMConstVector(second, (unsigned)x->lanes));
}

static LLVMValueRef weave(const cinn_llvm_writer *writer, LLVMValueRef even, LLVMValueRef odd) {
  int lanes = cinn_llvm_lanes(even);
  LLVMValueRef places[CINN_MOST_CPU_LANES];
  for (int i = 0; i < 2 * lanes; i++) places[i] = cinn_llvm_integer(SCALAR(I32), i % 2 * lanes + i / 2);
  return BUILD(ShuffleVector, even, odd, LLVMConstVector(places, 2 * (unsigned)lanes));
}

// LLVM makes one instruction of this where there is one.
static LLVMValueRef permute(const cinn_llvm_writer *writer, ref x, LLVMValueRef from, LLVMValueRef lanes) {
  LLVMValueRef result = LLVMGetUndef(cinn_llvm_type(writer, x->type, x->lanes));
  for (int i = 0; i < x->lanes; i++)
    result = BUILD(InsertElement, result, BUILD(ExtractElement, from, cinn_llvm_part(writer, lanes, i, 1)),
                   cinn_llvm_integer(SCALAR(I32), i));
  return result;
}

static LLVMValueRef fold(const emitter *self, ref x) {
  const cinn_llvm_writer *writer = &self->writer;
  LLVMValueRef result = value_of(self, x->operands[0]), rest = value_of(self, x->operands[1]);
  if (x->type == CINN_TYPE_BOOL && x->op == CINN_OP_OR) return BUILD(Or, result, cinn_llvm_any(writer, rest));
  for (int lanes = cinn_llvm_lanes(rest); lanes > 1; lanes /= 2) {
    if (lanes % 2) result = cinn_llvm_operate(writer, x, x->type, result, cinn_llvm_part(writer, rest, lanes - 1, 1));
    LLVMValueRef low = cinn_llvm_part(writer, rest, 0, lanes / 2);
    rest = cinn_llvm_operate(writer, x, x->type, low, cinn_llvm_part(writer, rest, lanes / 2, lanes / 2));
  }
  return cinn_llvm_operate(writer, x, x->type, result, rest);
}

static LLVMValueRef lane_numbers(const cinn_llvm_writer *writer, ref x) {
  LLVMValueRef numbers[CINN_MOST_CPU_LANES];
  for (int i = 0; i < x->lanes; i++) numbers[i] = cinn_llvm_integer(cinn_llvm_type(writer, x->type, 1), i);
  return LLVMConstVector(numbers, (unsigned)x->lanes);
}

static LLVMValueRef quotient(const emitter *self, ref x) {
  const cinn_llvm_writer *writer = &self->writer;
  LLVMValueRef n = value_of(self, x->operands[0]), by = spread(self, x->operands[1], x->lanes);
  if (!x->operands[2]) return BUILD(UDiv, n, by);
  int bits = 8 * cinn_type_bytes(x->type);
  LLVMTypeRef wide = LLVMIntTypeInContext(writer->unit->llvm, 2 * (unsigned)bits);
  LLVMValueRef multiplier = BUILD(ZExt, value_of(self, x->operands[1]), wide), high = LLVMGetUndef(LLVMTypeOf(n));
  for (int lane = 0; lane < x->lanes; lane++) { // no vector unit has the high half of a 64-bit product
    LLVMValueRef place = cinn_llvm_integer(SCALAR(I32), lane), own = x->lanes > 1 ? BUILD(ExtractElement, n, place) : n;
    own = BUILD(Trunc, BUILD(LShr, BUILD(Mul, BUILD(ZExt, own, wide), multiplier), INTEGER(multiplier, bits)),
                LLVMTypeOf(own));
    high = x->lanes > 1 ? BUILD(InsertElement, high, own, place) : own;
  }
  LLVMValueRef shift = spread(self, x->operands[2], x->lanes);
  return BUILD(LShr, BUILD(Add, high, n), shift);
}

static bool is_loose_product(ref x) { return x->opcode == CINN_DO_OP && x->op == CINN_OP_MUL && x->approximate; }

// A sum or difference that takes a product unrounded, or NULL.
static LLVMValueRef contracted(const emitter *self, ref x) {
  const cinn_llvm_writer *writer = &self->writer;
  if (x->op != CINN_OP_ADD && x->op != CINN_OP_SUB) return NULL;
  int side = is_loose_product(x->operands[1]) ? 1 : 0;
  ref product = x->operands[side];
  if (!is_loose_product(product)) return NULL;
  LLVMValueRef a = spread(self, product->operands[0], x->lanes), b = spread(self, product->operands[1], x->lanes);
  LLVMValueRef other = spread(self, x->operands[!side], x->lanes);
  if (x->op == CINN_OP_SUB && side) a = BUILD(FNeg, a);
  if (x->op == CINN_OP_SUB && !side) other = BUILD(FNeg, other);
  return cinn_llvm_multiply_add(writer, a, b, other);
}

static LLVMValueRef operate(const emitter *self, ref x) {
  const cinn_llvm_writer *writer = &self->writer;
  ref first = x->operands[0], second = x->operands[1];
  if (x->op == CINN_OP_SELECT) {
    LLVMValueRef yes = spread(self, second, x->lanes), no = spread(self, x->operands[2], x->lanes);
    return BUILD(Select, value_of(self, first), yes, no);
  }
  if (x->op == CINN_OP_LESS && first->opcode == CINN_DO_LANE && second->lanes == 1)
    return cinn_llvm_lanes_below(writer, value_of(self, second), x->lanes);
  LLVMValueRef fused = contracted(self, x);
  if (fused) return fused;
  LLVMValueRef a = spread(self, first, x->lanes);
  if (x->op == CINN_OP_CAST) return cinn_llvm_cast(writer, a, first->type, x->type);
  if (x->op == CINN_OP_BITCAST) return BUILD(BitCast, a, cinn_llvm_type(writer, x->type, x->lanes));
  return cinn_llvm_operate(writer, x, first->type, a, spread(self, second, x->lanes));
}

static LLVMValueRef variable_place(const emitter *self, ref access) {
  ref variable = access->operands[0];
  LLVMTypeRef type = cinn_llvm_type(&self->writer, variable->type, variable->lanes);
  LLVMValueRef place = value_of(self, variable), index = value_of(self, access->operands[1]);
  return index ? cinn_llvm_address(&self->writer, place, type, index, type) : place;
}

static LLVMValueRef reserve(const emitter *self, ref x) {
  const cinn_llvm_writer *writer = &self->writer;
  LLVMTypeRef type = cinn_llvm_type(writer, x->type, x->lanes);
  LLVMValueRef local = cinn_llvm_local(writer, x->number ? LLVMArrayType(type, (unsigned)x->number) : type);
  if (x->opcode == CINN_DO_SHARED) LLVMSetAlignment(local, 64);
  return x->number ? BUILD(PointerCast, local, LLVMPointerType(type, 0)) : local;
}

static void write_block(emitter *self, const cinn_block *block, LLVMValueRef counter);

static void write_loop(emitter *self, ref x, const LLVMValueRef *bounds) {
  if (x->number) {
    for (int64_t i = x->operands[0]->constant.integer; i < x->operands[1]->constant.integer;
         i += x->operands[2]->constant.integer)
      write_block(self, x->body, INTEGER(bounds[0], i));
    return;
  }
  cinn_llvm_loop loop = cinn_llvm_for(&self->writer, bounds[0], bounds[1]);
  write_block(self, x->body, loop.counter);
  const cinn_llvm_writer *writer = &self->writer;
  bool varies = x->operands[2]->opcode == CINN_DO_VARIABLE;
  cinn_llvm_next(writer, loop, varies ? BUILD(Load2, LLVMTypeOf(loop.counter), bounds[2]) : bounds[2]);
}

// Returns its value, if it has one.
static LLVMValueRef write_instruction(emitter *self, ref x, LLVMValueRef counter) {
  const cinn_llvm_writer *writer = &self->writer;
  CINN_ENSURE(writer->context, x->lanes <= CINN_MOST_CPU_LANES);
  LLVMValueRef operands[CINN_MOST_OPERANDS];
  for (int i = 0; i < CINN_MOST_OPERANDS; i++) operands[i] = value_of(self, x->operands[i]);
  switch (x->opcode) {
  case CINN_DO_LANE: return lane_numbers(writer, x);
  case CINN_DO_SPREAD: return cinn_llvm_spread(writer, operands[0], x->lanes);
  case CINN_DO_OP: return operate(self, x);
  case CINN_DO_QUOTIENT: return quotient(self, x);
  case CINN_DO_MULTIPLY_ADD:
    for (int i = 0; i < 3; i++) operands[i] = cinn_llvm_spread(writer, operands[i], x->lanes);
    return INTRINSIC("fma", operands[0], operands[1], operands[2]);
  case CINN_DO_DOT:
    for (int i = 0; i < 3; i++) operands[i] = cinn_llvm_spread(writer, operands[i], x->lanes);
    return cinn_llvm_dot(writer, cinn_word_form_of(x->number), operands[0], operands[1], operands[2]);
  case CINN_DO_WIDEN_PAIRS: return cinn_llvm_widen_pairs(writer, operands[0], cinn_is_signed(x->operands[0]->type));
  case CINN_DO_INTERLEAVE: return interleave(writer, x, operands);
  case CINN_DO_WEAVE:
    return weave(writer, spread(self, x->operands[0], x->lanes / 2), spread(self, x->operands[1], x->lanes / 2));
  case CINN_DO_PERMUTE: return permute(writer, x, operands[0], operands[1]);
  case CINN_DO_PART: return cinn_llvm_part(writer, operands[0], x->number, x->lanes);
  case CINN_DO_FOLD: return fold(self, x);
  case CINN_DO_VARIABLE:
  case CINN_DO_SHARED: return reserve(self, x);
  case CINN_DO_GET: return BUILD(Load2, cinn_llvm_type(writer, x->type, x->lanes), variable_place(self, x));
  case CINN_DO_LOAD: return cinn_llvm_load(writer, x, operands);
  case CINN_DO_COUNTER: return counter;
  case CINN_DO_SET: LLVMBuildStore(writer->builder, operands[2], variable_place(self, x)); break;
  case CINN_DO_STORE:
    cinn_llvm_store(writer, x, operands);
    self->has_streamed |= x->streams;
    break;
  case CINN_DO_PREFETCH: cinn_llvm_prefetch(writer, x, operands); break;
  case CINN_DO_FAULT: cinn_llvm_fault(writer, x, operands); break;
  case CINN_DO_BARRIER: break;
  case CINN_DO_IF: {
    LLVMBasicBlockRef after = cinn_llvm_if(writer, operands[0]);
    write_block(self, x->body, NULL);
    cinn_llvm_join(writer, after);
    break;
  }
  case CINN_DO_FOR: write_loop(self, x, operands); break;
  default:
    cinn_raise(writer->context, CINN_INTERNAL_ERROR, CINN_NOWHERE, "internal error: %s has an instruction for GPUs",
               self->kernel->variant->name);
  }
  return NULL;
}

static void keep(emitter *self, ref x, LLVMValueRef value) {
  size_t length = 1;
  if (value && x->name && LLVMIsAInstruction(value)) LLVMGetValueName2(value, &length);
  if (!length) LLVMSetValueName2(value, x->name, strlen(x->name));
  self->values[x->id] = value;
}

static void write_block(emitter *self, const cinn_block *block, LLVMValueRef counter) {
  CINN_EACH (x, block->list) keep(self, *x, write_instruction(self, *x, counter));
}

static void read_arguments(emitter *self) {
  const cinn_llvm_writer *writer = &self->writer;
  const cinn_signature *signature = self->kernel->variant->signature;
  LLVMValueRef parameters = LLVMGetParam(writer->function, 0);
  for (int slot = 0; slot < self->kernel->slot_count; slot++) {
    ref argument = self->kernel->arguments[slot];
    if (!argument->uses) continue;
    LLVMTypeRef type = cinn_llvm_type(writer, argument->type, 1);
    if (slot < signature->buffers.count && signature->buffers.items[slot]->kind != CINN_BUFFER_SCALAR)
      type = LLVMPointerType(type, 0);
    LLVMTypeRef pointer = LLVMPointerType(type, 0);
    LLVMValueRef place = cinn_llvm_address(writer, parameters, pointer, cinn_llvm_integer(SCALAR(I64), slot), pointer);
    keep(self, argument, BUILD(Load2, type, BUILD(Load2, pointer, place)));
  }
}

static void run_passes(const cinn_llvm_unit *unit) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(unit->module, "function(sroa,early-cse)", unit->machine, options);
  LLVMDisposePassBuilderOptions(options);
  if (error) LLVMConsumeError(error);
  CINN_ENSURE(unit->context, !error);
}

cinn_llvm_unit *cinn_emit_llvm(cinn_context *context, const cinn_kernel *kernel, const cinn_processor *processor) {
  cinn_llvm_unit *unit =
      cinn_llvm_unit_new(context, kernel->variant->name,
                         (cinn_llvm_options){processor->name, processor->features, LLVMCodeGenLevelDefault});
  emitter self = {{context, unit, unit->builder, processor, NULL},
                  kernel,
                  CINN_ARRAY(context, LLVMValueRef, (size_t)kernel->instruction_count),
                  false};
  const cinn_llvm_writer *writer = &self.writer;
  LLVMTypeRef parameters[] = {LLVMPointerType(SCALAR(U8), 0), SCALAR(I64), SCALAR(I64), SCALAR(I64)};
  self.writer.function = cinn_llvm_function(unit, kernel->variant->name,
                                            LLVMFunctionType(LLVMVoidTypeInContext(unit->llvm), parameters, 4, false));
  read_arguments(&self);
  write_block(&self, &kernel->body, NULL);
  // Stores that bypass the cache also bypass its ordering.
  if (self.has_streamed) LLVMBuildFence(unit->builder, LLVMAtomicOrderingSequentiallyConsistent, false, "");
  LLVMBuildRetVoid(unit->builder);
  cinn_llvm_verify(unit);
  run_passes(unit);
  return unit;
}
