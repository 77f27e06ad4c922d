#include "codegen/llvm/host_dims.h"

#include "base/arithmetic.h"
#include "runtime/abi.h"

// A symbol is bound to a dim, or else read from words[index].
typedef struct origin {
  cinn_dim value;
  LLVMValueRef words;
  size_t index;
} origin;

LLVMValueRef cinn_host_constant(const cinn_host_dims *host, int64_t value) {
  return LLVMConstInt(host->word, (uint64_t)value, true);
}

static LLVMValueRef word_address(const cinn_host_dims *host, LLVMValueRef words, size_t index) {
  LLVMValueRef offset = cinn_host_constant(host, (int64_t)index);
  return LLVMBuildGEP2(host->unit->builder, host->word, words, &offset, 1, "");
}

LLVMValueRef cinn_host_load(const cinn_host_dims *host, LLVMValueRef words, size_t index) {
  return LLVMBuildLoad2(host->unit->builder, host->word, word_address(host, words, index), "");
}

void cinn_host_store(const cinn_host_dims *host, LLVMValueRef words, size_t index, LLVMValueRef value) {
  LLVMBuildStore(host->unit->builder, value, word_address(host, words, index));
}

LLVMValueRef cinn_host_pointer(const cinn_host_dims *host, size_t offset, LLVMTypeRef type) {
  LLVMValueRef address = cinn_host_load(host, host->frame, offset / sizeof(uint64_t));
  return LLVMBuildIntToPtr(host->unit->builder, address, LLVMPointerType(type, 0), "");
}

int cinn_host_argument_index(const cinn_plan *plan, const cinn_buffer *buffer) {
  return buffer->index + (buffer->kind == CINN_BUFFER_OUTPUT ? plan->graph->parameters.count : 0);
}

static void set_origin(cinn_host_dims *host, cinn_dim symbol, origin from) {
  if (!symbol) return;
  cinn_context *context = host->unit->context;
  const cinn_atom *atom = cinn_dim_as_atom(symbol);
  CINN_ENSURE(context, atom && atom->kind == CINN_ATOM_SYMBOL);
  cinn_map_put(context, &host->origins, &atom->id, sizeof atom->id, cinn_copy(context, &from, 1, sizeof from));
}

cinn_host_dims cinn_host_begin(cinn_llvm_unit *unit, const cinn_plan *plan, const char *name, bool check_overflow) {
  cinn_host_dims host = {.unit = unit, .word = LLVMInt64TypeInContext(unit->llvm)};
  LLVMTypeRef words = LLVMPointerType(host.word, 0);
  LLVMTypeRef type = LLVMFunctionType(LLVMInt32TypeInContext(unit->llvm), &words, 1, false);
  host.frame = LLVMGetParam(cinn_llvm_function(unit, name, type), 0);
  host.given = cinn_host_pointer(&host, offsetof(cinn_frame, given), host.word);

  size_t given = 0;
  CINN_EACH (parameter, plan->graph->parameters)
    for (int axis = 0; axis < parameter->given.rank; axis++)
      set_origin(&host, parameter->given.dims[axis], (origin){.words = host.given, .index = given++});
  CINN_EACH (binding, plan->graph->bindings) set_origin(&host, binding->symbol, (origin){.value = binding->value});
  set_origin(&host, plan->processors,
             (origin){.words = host.frame, .index = offsetof(cinn_frame, processors) / sizeof(uint64_t)});
  cinn_stride_symbols symbols = cinn_plan_strides(unit->context, plan);
  LLVMValueRef strides = symbols.count ? cinn_host_pointer(&host, offsetof(cinn_frame, strides), host.word) : NULL;
  for (int i = 0; i < symbols.count; i++)
    set_origin(&host, symbols.items[i], (origin){.words = strides, .index = (size_t)i});
  if (check_overflow) {
    host.refused = LLVMConstNull(LLVMInt1TypeInContext(unit->llvm));
    return host;
  }
  host.arguments = cinn_host_pointer(&host, offsetof(cinn_frame, arguments), host.word);
  CINN_EACH (buffer, plan->buffers)
    if ((*buffer)->kind == CINN_BUFFER_PARAMETER || (*buffer)->kind == CINN_BUFFER_OUTPUT)
      set_origin(&host, (*buffer)->address,
                 (origin){.words = host.arguments, .index = (size_t)cinn_host_argument_index(plan, *buffer)});
  return host;
}

void cinn_host_refuse_if(cinn_host_dims *host, LLVMValueRef condition) {
  host->refused = LLVMBuildOr(host->unit->builder, host->refused, condition, "");
}

static LLVMValueRef recall(const cinn_host_dims *host, const void *key) {
  return cinn_map_get(&host->values, (const void *)&key, sizeof key);
}

static LLVMValueRef remember(cinn_host_dims *host, const void *key, LLVMValueRef value) {
  cinn_map_put(host->unit->context, &host->values, (const void *)&key, sizeof key, value);
  if (value) CINN_PUSH(host->unit->context, host->computed, key);
  return value;
}

void cinn_host_forget(cinn_host_dims *host, int count) {
  while (host->computed.count > count) remember(host, host->computed.items[--host->computed.count], NULL);
}

// `opcode` is LLVMAdd or LLVMMul. A NULL `a` stands for its identity.
static LLVMValueRef combine(cinn_host_dims *host, LLVMOpcode opcode, LLVMValueRef a, LLVMValueRef b) {
  LLVMBuilderRef builder = host->unit->builder;
  if (!a) return b;
  if (!host->refused) return LLVMBuildBinOp(builder, opcode, a, b, "");
  const char *name = opcode == LLVMAdd ? "llvm.sadd.with.overflow" : "llvm.smul.with.overflow";
  LLVMValueRef pair = cinn_llvm_intrinsic(host->unit, name, (LLVMValueRef[]){a, b}, 2);
  cinn_host_refuse_if(host, LLVMBuildExtractValue(builder, pair, 1, ""));
  return LLVMBuildExtractValue(builder, pair, 0, "");
}

static LLVMValueRef pick(const cinn_host_dims *host, LLVMValueRef a, LLVMIntPredicate predicate, LLVMValueRef b,
                         LLVMValueRef yes, LLVMValueRef no) {
  LLVMBuilderRef builder = host->unit->builder;
  return LLVMBuildSelect(builder, LLVMBuildICmp(builder, predicate, a, b, ""), yes, no, "");
}

// Rounds down, for a positive divisor: a negative dividend is complemented before and after.
static LLVMValueRef floor_divide(const cinn_host_dims *host, LLVMValueRef a, LLVMValueRef b) {
  LLVMBuilderRef builder = host->unit->builder;
  LLVMValueRef sign = LLVMBuildAShr(builder, a, cinn_host_constant(host, 63), "");
  return LLVMBuildXor(builder, LLVMBuildUDiv(builder, LLVMBuildXor(builder, a, sign, ""), b, ""), sign, "");
}

static LLVMValueRef divide(cinn_host_dims *host, const cinn_atom *atom) {
  LLVMBuilderRef builder = host->unit->builder;
  bool remainder = atom->kind == CINN_ATOM_MOD, fixed = cinn_dim_is_constant(atom->right);
  int64_t divisor = fixed ? atom->right->constant : 0;
  LLVMValueRef a = cinn_host_dim(host, atom->left), b = cinn_host_dim(host, atom->right);
  LLVMValueRef zero = cinn_host_constant(host, 0), one = cinn_host_constant(host, 1);
  if (divisor > 0 && (divisor & (divisor - 1)) == 0)
    return remainder ? LLVMBuildAnd(builder, a, cinn_host_constant(host, divisor - 1), "")
                     : LLVMBuildAShr(builder, a, cinn_host_constant(host, __builtin_ctzll((uint64_t)divisor)), "");
  LLVMValueRef result = divisor < 0 ? floor_divide(host, combine(host, LLVMMul, a, cinn_host_constant(host, -1)),
                                                   cinn_host_constant(host, (int64_t)cinn_magnitude(divisor)))
                                    : floor_divide(host, a, pick(host, b, LLVMIntSGT, zero, b, one));
  if (remainder) result = LLVMBuildSub(builder, a, LLVMBuildMul(builder, result, b, ""), "");
  return divisor ? result : pick(host, b, LLVMIntSGT, zero, result, zero);
}

static LLVMValueRef bit_ceil(cinn_host_dims *host, LLVMValueRef a) {
  LLVMBuilderRef builder = host->unit->builder;
  LLVMValueRef one = cinn_host_constant(host, 1), largest = cinn_host_constant(host, (int64_t)1 << 62);
  if (host->refused) cinn_host_refuse_if(host, LLVMBuildICmp(builder, LLVMIntSGT, a, largest, ""));
  // The highest bit of 2a - 1 is the answer.
  LLVMValueRef positive = pick(host, a, LLVMIntSGT, one, a, one);
  LLVMValueRef odd = LLVMBuildSub(builder, LLVMBuildAdd(builder, positive, positive, ""), one, "");
  LLVMValueRef zero_is_poison = LLVMConstAllOnes(LLVMInt1TypeInContext(host->unit->llvm));
  LLVMValueRef zeros = cinn_llvm_intrinsic(host->unit, "llvm.ctlz", (LLVMValueRef[]){odd, zero_is_poison}, 2);
  return LLVMBuildLShr(builder, cinn_host_constant(host, INT64_MIN), zeros, "");
}

static LLVMValueRef compute_atom(cinn_host_dims *host, const cinn_atom *atom) {
  switch (atom->kind) {
  case CINN_ATOM_DIV:
  case CINN_ATOM_MOD: return divide(host, atom);
  case CINN_ATOM_BIT_CEIL: return bit_ceil(host, cinn_host_dim(host, atom->left));
  case CINN_ATOM_MIN:
  case CINN_ATOM_MAX: {
    LLVMValueRef a = cinn_host_dim(host, atom->left), b = cinn_host_dim(host, atom->right);
    return pick(host, a, atom->kind == CINN_ATOM_MIN ? LLVMIntSLT : LLVMIntSGT, b, a, b);
  }
  default: break;
  }
  const origin *from = cinn_map_get(&host->origins, &atom->id, sizeof atom->id);
  if (!from)
    cinn_raise(host->unit->context, CINN_INTERNAL_ERROR, CINN_NOWHERE,
               "internal error: the host program has no value for %s", atom->name);
  return from->value ? cinn_host_dim(host, from->value) : cinn_host_load(host, from->words, from->index);
}

static LLVMValueRef monomial_value(cinn_host_dims *host, const cinn_monomial *monomial) {
  LLVMValueRef product = recall(host, monomial);
  if (product) return product;
  for (int i = 0; i < monomial->degree; i++) {
    const cinn_atom *atom = monomial->atoms[i];
    LLVMValueRef factor = recall(host, atom);
    product = combine(host, LLVMMul, product, factor ? factor : remember(host, atom, compute_atom(host, atom)));
  }
  return remember(host, monomial, product);
}

LLVMValueRef cinn_host_dim(cinn_host_dims *host, cinn_dim dim) {
  CINN_ENSURE(host->unit->context, dim);
  if (cinn_dim_is_constant(dim)) return cinn_host_constant(host, dim->constant);
  LLVMValueRef sum = recall(host, dim);
  if (sum) return sum;
  for (int i = 0; i < dim->term_count; i++) {
    const cinn_term *term = &dim->terms[i];
    LLVMValueRef value = monomial_value(host, term->monomial);
    if (term->coefficient != 1) value = combine(host, LLVMMul, value, cinn_host_constant(host, term->coefficient));
    sum = combine(host, LLVMAdd, sum, value);
  }
  if (dim->constant) sum = combine(host, LLVMAdd, sum, cinn_host_constant(host, dim->constant));
  return remember(host, dim, sum);
}
