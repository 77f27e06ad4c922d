// Loads, stores and fault reports. An access needs no alignment, unless it streams.
#include "codegen/llvm/writer.h"

#include "runtime/abi.h"

#include <string.h>

LLVMValueRef cinn_llvm_lanes_below(const cinn_llvm_writer *writer, LLVMValueRef end, int lanes) {
  if (lanes == 1) return BUILD(ICmp, LLVMIntSGT, end, INTEGER(end, 0));
  LLVMValueRef numbers[CINN_MOST_CPU_LANES];
  for (int i = 0; i < lanes; i++) numbers[i] = cinn_llvm_integer(SCALAR(I32), i);
  end = INTRINSIC("smin", INTRINSIC("smax", end, INTEGER(end, 0)), INTEGER(end, lanes));
  return BUILD(ICmp, LLVMIntSLT, LLVMConstVector(numbers, (unsigned)lanes),
               cinn_llvm_spread(writer, BUILD(IntCast2, end, SCALAR(I32), true), lanes));
}

enum { ALIGNMENT = 1 }; // weights are used where they lie in a model's file

static LLVMValueRef both(const cinn_llvm_writer *writer, LLVMValueRef a, LLVMValueRef b, int lanes) {
  return a ? BUILD(And, cinn_llvm_spread(writer, a, lanes), b) : b;
}

// NULL for all lanes, and a scalar where they agree.
static LLVMValueRef mask_of(const cinn_llvm_writer *writer, const LLVMValueRef *x, int lanes) {
  LLVMValueRef mask = x[CINN_ACCESS_MASK], first = x[CINN_ACCESS_FIRST], end = x[CINN_ACCESS_END];
  if (first) mask = both(writer, mask, BUILD(Not, cinn_llvm_lanes_below(writer, first, lanes)), lanes);
  return end ? both(writer, mask, cinn_llvm_lanes_below(writer, end, lanes), lanes) : mask;
}

static LLVMValueRef address_of(const cinn_llvm_writer *writer, const cinn_instruction *access, const LLVMValueRef *x) {
  return cinn_llvm_address(writer, x[CINN_ACCESS_MEMORY], cinn_llvm_type(writer, access->type, 1),
                           x[CINN_ACCESS_OFFSET], cinn_llvm_type(writer, access->type, access->lanes));
}

// AVX2 keeps a mask in the signs of a vector. Where LLVM 14 finds late that one register of it is all false, it loads
// that register whole. Frozen in that form, the mask is hidden from it and costs nothing more.
static LLVMValueRef frozen(const cinn_llvm_writer *writer, LLVMValueRef mask, cinn_type type) {
  int bytes = cinn_type_bytes(type);
  if (writer->processor->vector_bytes != 32 || bytes < 4) return mask;
  LLVMTypeRef signs = cinn_llvm_like(writer, bytes == 4 ? CINN_TYPE_I32 : CINN_TYPE_I64, mask);
  return BUILD(ICmp, LLVMIntSLT, BUILD(Freeze, BUILD(SExt, mask, signs)), LLVMConstNull(signs));
}

// `value` is NULL for a load.
static LLVMValueRef access_lanes(const cinn_llvm_writer *writer, const cinn_instruction *access, LLVMValueRef address,
                                 LLVMValueRef mask, LLVMValueRef value) {
  static const char *const names[2][2] = {{"llvm.masked.load", "llvm.masked.gather"},
                                          {"llvm.masked.store", "llvm.masked.scatter"}};
  const char *name = names[value != NULL][cinn_llvm_lanes(address) > 1];
  unsigned id = LLVMLookupIntrinsicID(name, strlen(name)), count = 0;
  LLVMTypeRef types[] = {cinn_llvm_type(writer, access->type, access->lanes), LLVMTypeOf(address)};
  LLVMTypeRef type = LLVMIntrinsicGetType(writer->unit->llvm, id, types, 2);
  LLVMValueRef arguments[4];
  if (value) arguments[count++] = value;
  arguments[count++] = address;
  bool takes_alignment = LLVMCountParamTypes(type) == 4; // from LLVM 22 on it is an attribute
  if (takes_alignment) arguments[count++] = cinn_llvm_integer(SCALAR(I32), ALIGNMENT);
  mask = cinn_llvm_spread(writer, mask ? mask : cinn_llvm_integer(SCALAR(BOOL), 1), access->lanes);
  arguments[count++] = cinn_llvm_lanes(address) > 1 ? mask : frozen(writer, mask, access->type);
  if (!value) arguments[count++] = LLVMConstNull(types[0]);
  LLVMValueRef call =
      BUILD(Call2, type, LLVMGetIntrinsicDeclaration(writer->unit->module, id, types, 2), arguments, count);
  if (!takes_alignment) LLVMSetInstrParamAlignment(call, value ? 2 : 1, ALIGNMENT);
  return call;
}

static bool goes_by_lane(LLVMValueRef address, LLVMValueRef mask) {
  return cinn_llvm_lanes(address) > 1 || (mask && cinn_llvm_lanes(mask) > 1);
}

static LLVMValueRef zeros(const cinn_llvm_writer *writer) {
  LLVMValueRef global = LLVMGetNamedGlobal(writer->unit->module, "zeros");
  if (global) return global;
  LLVMTypeRef type = LLVMArrayType(SCALAR(I64), CINN_MOST_CPU_LANES);
  global = LLVMAddGlobal(writer->unit->module, type, "zeros");
  LLVMSetInitializer(global, LLVMConstNull(type));
  LLVMSetGlobalConstant(global, true);
  LLVMSetLinkage(global, LLVMPrivateLinkage);
  LLVMSetAlignment(global, 64);
  return global;
}

LLVMValueRef cinn_llvm_load(const cinn_llvm_writer *writer, const cinn_instruction *load, const LLVMValueRef *x) {
  LLVMValueRef address = address_of(writer, load, x), mask = mask_of(writer, x, load->lanes);
  if (goes_by_lane(address, mask)) return access_lanes(writer, load, address, mask, NULL);
  if (mask) address = BUILD(Select, mask, address, BUILD(PointerCast, zeros(writer), LLVMTypeOf(address)));
  LLVMValueRef value = BUILD(Load2, cinn_llvm_type(writer, load->type, load->lanes), address);
  LLVMSetAlignment(value, ALIGNMENT);
  return value;
}

static LLVMValueRef lane_of(const cinn_llvm_writer *writer, LLVMValueRef x, int lane) {
  return cinn_llvm_lanes(x) > 1 ? BUILD(ExtractElement, x, cinn_llvm_integer(SCALAR(I32), lane)) : x;
}

// Lane by lane, since several may name one element. Such a kernel is launched with one thread.
static void combine(const cinn_llvm_writer *writer, const cinn_instruction *store, const LLVMValueRef *x) {
  LLVMTypeRef type = cinn_llvm_type(writer, store->type, 1);
  LLVMValueRef mask = mask_of(writer, x, store->lanes);
  for (int lane = 0; lane < store->lanes; lane++) {
    LLVMBasicBlockRef after = mask ? cinn_llvm_if(writer, lane_of(writer, mask, lane)) : NULL;
    LLVMValueRef offset = lane_of(writer, x[CINN_ACCESS_OFFSET], lane);
    if (cinn_llvm_lanes(x[CINN_ACCESS_OFFSET]) == 1) offset = BUILD(Add, offset, INTEGER(offset, lane));
    LLVMValueRef address = cinn_llvm_address(writer, x[CINN_ACCESS_MEMORY], type, offset, type);
    LLVMValueRef old = BUILD(Load2, type, address), value = lane_of(writer, x[CINN_ACCESS_VALUE], lane);
    LLVMBuildStore(writer->builder, cinn_llvm_operate(writer, store, store->type, old, value), address);
    if (after) cinn_llvm_join(writer, after);
  }
}

void cinn_llvm_store(const cinn_llvm_writer *writer, const cinn_instruction *store, const LLVMValueRef *x) {
  if (store->op) {
    combine(writer, store, x);
    return;
  }
  LLVMValueRef address = address_of(writer, store, x), mask = mask_of(writer, x, store->lanes);
  LLVMValueRef value = cinn_llvm_spread(writer, x[CINN_ACCESS_VALUE], store->lanes);
  if (goes_by_lane(address, mask)) {
    access_lanes(writer, store, address, mask, value);
    return;
  }
  LLVMBasicBlockRef after = mask ? cinn_llvm_if(writer, mask) : NULL;
  LLVMValueRef done = LLVMBuildStore(writer->builder, value, address);
  LLVMSetAlignment(done, store->streams ? 64 : ALIGNMENT);
  if (store->streams) {
    LLVMContextRef llvm = writer->unit->llvm;
    LLVMMetadataRef one = LLVMValueAsMetadata(cinn_llvm_integer(SCALAR(I32), 1));
    LLVMSetMetadata(done, LLVMGetMDKindIDInContext(llvm, "nontemporal", strlen("nontemporal")),
                    LLVMMetadataAsValue(llvm, LLVMMDNodeInContext2(llvm, &one, 1)));
  }
  if (after) cinn_llvm_join(writer, after);
}

void cinn_llvm_prefetch(const cinn_llvm_writer *writer, const cinn_instruction *prefetch, const LLVMValueRef *x) {
  LLVMValueRef address = cinn_llvm_address(writer, x[0], cinn_llvm_type(writer, prefetch->type, 1), x[1], SCALAR(U8));
  LLVMValueRef to_read = LLVMConstNull(SCALAR(I32)), as_data = INTEGER(to_read, 1);
  INTRINSIC("prefetch", address, to_read, INTEGER(to_read, 4 - prefetch->number), as_data);
}

static LLVMValueRef field(const cinn_llvm_writer *writer, LLVMValueRef record, size_t offset, LLVMTypeRef type) {
  return cinn_llvm_address(writer, record, SCALAR(U8), cinn_llvm_integer(SCALAR(I64), (int64_t)offset), type);
}

void cinn_llvm_fault(const cinn_llvm_writer *writer, const cinn_instruction *fault, const LLVMValueRef *x) {
  LLVMBasicBlockRef after = cinn_llvm_if(writer, cinn_llvm_any(writer, x[1]));
  LLVMValueRef index = x[2], size = x[3], lane = LLVMConstNull(SCALAR(I32));
  if (cinn_llvm_lanes(x[1]) > 1) {
    LLVMTypeRef bits = LLVMIntTypeInContext(writer->unit->llvm, (unsigned)cinn_llvm_lanes(x[1]));
    lane = INTRINSIC("cttz", BUILD(ZExt, BUILD(BitCast, x[1], bits), SCALAR(I64)), LLVMConstNull(SCALAR(BOOL)));
  }
  if (cinn_llvm_lanes(index) > 1) index = BUILD(ExtractElement, index, lane);
  if (cinn_llvm_lanes(size) > 1) size = BUILD(ExtractElement, size, lane);
  LLVMValueRef claimed = field(writer, x[0], offsetof(cinn_fault_record, claimed), SCALAR(I32));
  LLVMValueRef before = LLVMBuildAtomicRMW(writer->builder, LLVMAtomicRMWBinOpXchg, claimed,
                                           cinn_llvm_integer(SCALAR(I32), 1), LLVMAtomicOrderingAcquire, false);
  LLVMBasicBlockRef released = cinn_llvm_if(writer, BUILD(IsNull, before));
  LLVMValueRef site = field(writer, x[0], offsetof(cinn_fault_record, site), SCALAR(I32));
  LLVMValueRef earlier = BUILD(Load2, SCALAR(I32), site);
  LLVMSetOrdering(earlier, LLVMAtomicOrderingAcquire);
  LLVMBasicBlockRef reported = cinn_llvm_if(writer, BUILD(IsNull, earlier));
  LLVMBuildStore(writer->builder, index, field(writer, x[0], offsetof(cinn_fault_record, index), SCALAR(I64)));
  LLVMBuildStore(writer->builder, size, field(writer, x[0], offsetof(cinn_fault_record, size), SCALAR(I64)));
  LLVMSetOrdering(LLVMBuildStore(writer->builder, INTEGER(before, fault->number), site), LLVMAtomicOrderingRelease);
  cinn_llvm_join(writer, reported);
  LLVMSetOrdering(LLVMBuildStore(writer->builder, INTEGER(before, 0), claimed), LLVMAtomicOrderingRelease);
  cinn_llvm_join(writer, released);
  cinn_llvm_join(writer, after);
}
