#include "codegen/llvm/host_dims.h"

#include "base/arithmetic.h"
#include "runtime/abi.h"

typedef enum source { FROM_BINDING, FROM_KEPT, FROM_GIVEN, FROM_STRIDES, FROM_ARGUMENTS, FROM_PROCESSORS } source;

typedef struct origin {
  source source;
  int index;
  cinn_dim value; // of a binding
  int64_t cost;   // of working that out, in atoms
} origin;

static LLVMValueRef constant(const cinn_host_dims *host, int64_t value) {
  return cinn_host_constant(host->function, value);
}

static int argument_index(const cinn_plan *plan, const cinn_buffer *buffer) {
  return buffer->index + (buffer->kind == CINN_BUFFER_OUTPUT ? plan->graph->parameters.count : 0);
}

static LLVMValueRef load_item(const cinn_host_dims *host, LLVMValueRef words, int index) {
  return cinn_host_load(host->function, words, cinn_host_varying(host->function, index));
}

LLVMValueRef cinn_host_argument(const cinn_host_dims *host, const cinn_buffer *buffer) {
  return load_item(host, host->arguments, argument_index(host->plan, buffer));
}

static void set_origin(cinn_host_dims *host, cinn_dim symbol, origin from) {
  if (!symbol) return;
  cinn_context *context = host->unit->context;
  const cinn_atom *atom = cinn_dim_as_atom(symbol);
  CINN_ENSURE(context, atom && atom->kind == CINN_ATOM_SYMBOL);
  cinn_map_put(context, &host->origins, &atom->id, sizeof atom->id, cinn_copy(context, &from, 1, sizeof from));
}

static origin *origin_of(const cinn_host_dims *host, const cinn_atom *symbol) {
  origin *from = cinn_map_get(&host->origins, &symbol->id, sizeof symbol->id);
  if (!from)
    cinn_raise(host->unit->context, CINN_INTERNAL_ERROR, CINN_NOWHERE,
               "internal error: the host program has no value for %s", symbol->name);
  return from;
}

static int count_bindings(const cinn_plan *plan) { return plan->graph->bindings.count + plan->offsets.count; }

static const cinn_binding *binding_at(const cinn_plan *plan, int index) {
  int own = index - plan->graph->bindings.count;
  return own < 0 ? &plan->graph->bindings.items[index] : &plan->offsets.items[own];
}

static void find_origins(cinn_host_dims *host) {
  const cinn_plan *plan = host->plan;
  int given = 0;
  CINN_EACH (parameter, plan->graph->parameters)
    for (int axis = 0; axis < parameter->given.rank; axis++)
      set_origin(host, parameter->given.dims[axis], (origin){FROM_GIVEN, .index = given++});
  for (int i = 0; i < count_bindings(plan); i++)
    set_origin(host, binding_at(plan, i)->symbol, (origin){FROM_BINDING, .value = binding_at(plan, i)->value});
  set_origin(host, plan->processors, (origin){.source = FROM_PROCESSORS});
  cinn_stride_symbols strides = cinn_plan_strides(host->unit->context, plan);
  host->has_strides = strides.count;
  for (int i = 0; i < strides.count; i++) set_origin(host, strides.items[i], (origin){FROM_STRIDES, .index = i});
  CINN_EACH (buffer, plan->buffers)
    if (!host->checks_overflow && ((*buffer)->kind == CINN_BUFFER_PARAMETER || (*buffer)->kind == CINN_BUFFER_OUTPUT))
      set_origin(host, (*buffer)->address, (origin){FROM_ARGUMENTS, .index = argument_index(plan, *buffer)});
}

static int64_t cost_of(const cinn_host_dims *host, cinn_dim dim) {
  int64_t cost = 0;
  for (int i = 0; dim && i < dim->term_count; i++)
    for (int k = 0; k < dim->terms[i].monomial->degree; k++) {
      const cinn_atom *atom = dim->terms[i].monomial->atoms[k];
      cost += 1 + (atom->kind == CINN_ATOM_SYMBOL ? origin_of(host, atom)->cost
                                                  : cost_of(host, atom->left) + cost_of(host, atom->right));
    }
  return cost;
}

// A part works out the bindings that it needs, through earlier ones, as far back as those that are kept on the stack.
static void choose_kept(cinn_host_dims *host) {
  enum { CHEAP = 8, MOST_KEPT = 1 << 13 };
  int64_t most_cost = CHEAP;
  do {
    host->kept_count = 0;
    for (int i = 0; i < count_bindings(host->plan); i++) {
      origin *own = origin_of(host, cinn_dim_as_atom(binding_at(host->plan, i)->symbol));
      int64_t cost = cost_of(host, own->value);
      *own = cost > most_cost ? (origin){FROM_KEPT, host->kept_count++, own->value, 0}
                              : (origin){FROM_BINDING, 0, own->value, cost};
    }
    most_cost *= 2;
  } while (host->kept_count > MOST_KEPT);
}

cinn_host_dims cinn_host_begin(cinn_llvm_unit *unit, const cinn_plan *plan, const char *name, bool checks_overflow,
                               int parts, int most_straight) {
  cinn_host_builder *function = cinn_host_function_begin(unit, name, parts + count_bindings(plan) > most_straight);
  cinn_host_dims host = {function, unit, plan, .checks_overflow = checks_overflow};
  find_origins(&host);
  if (function->is_tabled) choose_kept(&host);
  for (int i = 0; i < count_bindings(plan); i++) {
    const origin *own = origin_of(&host, cinn_dim_as_atom(binding_at(plan, i)->symbol));
    if (own->source != FROM_KEPT && !checks_overflow) continue;
    cinn_host_next_part(&host);
    LLVMValueRef value = cinn_host_dim(&host, own->value);
    if (own->source == FROM_KEPT)
      cinn_host_store(function, cinn_host_kept(function), cinn_host_varying(function, own->index), value);
  }
  return host;
}

void cinn_host_next_part(cinn_host_dims *host) {
  cinn_host_builder *function = host->function;
  if (!cinn_host_part_begin(function)) return;
  host->values = (cinn_map){.arena = &function->scratch};
  host->computed.count = 0;
  host->given = cinn_host_pointer(function, offsetof(cinn_frame, given), function->word);
  if (host->has_strides) host->strides = cinn_host_pointer(function, offsetof(cinn_frame, strides), function->word);
  if (!host->checks_overflow)
    host->arguments = cinn_host_pointer(function, offsetof(cinn_frame, arguments), function->word);
}

void cinn_host_end(const cinn_host_dims *host) { cinn_host_function_end(host->function, host->kept_count); }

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
  if (!host->checks_overflow) return LLVMBuildBinOp(builder, opcode, a, b, "");
  const char *name = opcode == LLVMAdd ? "llvm.sadd.with.overflow" : "llvm.smul.with.overflow";
  LLVMValueRef pair = cinn_llvm_intrinsic(host->unit, name, (LLVMValueRef[]){a, b}, 2);
  cinn_host_refuse_if(host->function, LLVMBuildExtractValue(builder, pair, 1, ""));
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
  LLVMValueRef sign = LLVMBuildAShr(builder, a, constant(host, 63), "");
  return LLVMBuildXor(builder, LLVMBuildUDiv(builder, LLVMBuildXor(builder, a, sign, ""), b, ""), sign, "");
}

static LLVMValueRef divide(cinn_host_dims *host, const cinn_atom *atom) {
  LLVMBuilderRef builder = host->unit->builder;
  bool remainder = atom->kind == CINN_ATOM_MOD, fixed = cinn_dim_is_constant(atom->right);
  int64_t divisor = fixed ? atom->right->constant : 0;
  LLVMValueRef a = cinn_host_dim(host, atom->left), b = cinn_host_dim(host, atom->right);
  LLVMValueRef zero = constant(host, 0), one = constant(host, 1);
  if (divisor > 0 && (divisor & (divisor - 1)) == 0)
    return remainder ? LLVMBuildAnd(builder, a, constant(host, divisor - 1), "")
                     : LLVMBuildAShr(builder, a, constant(host, __builtin_ctzll((uint64_t)divisor)), "");
  LLVMValueRef result = divisor < 0 ? floor_divide(host, combine(host, LLVMMul, a, constant(host, -1)),
                                                   constant(host, (int64_t)cinn_magnitude(divisor)))
                                    : floor_divide(host, a, pick(host, b, LLVMIntSGT, zero, b, one));
  if (remainder) result = LLVMBuildSub(builder, a, LLVMBuildMul(builder, result, b, ""), "");
  return divisor ? result : pick(host, b, LLVMIntSGT, zero, result, zero);
}

static LLVMValueRef bit_ceil(cinn_host_dims *host, LLVMValueRef a) {
  LLVMBuilderRef builder = host->unit->builder;
  LLVMValueRef one = constant(host, 1), largest = constant(host, (int64_t)1 << 62);
  if (host->checks_overflow) cinn_host_refuse_if(host->function, LLVMBuildICmp(builder, LLVMIntSGT, a, largest, ""));
  // The highest bit of 2a - 1 is the answer.
  LLVMValueRef positive = pick(host, a, LLVMIntSGT, one, a, one);
  LLVMValueRef odd = LLVMBuildSub(builder, LLVMBuildAdd(builder, positive, positive, ""), one, "");
  LLVMValueRef zero_is_poison = LLVMConstAllOnes(LLVMInt1TypeInContext(host->unit->llvm));
  LLVMValueRef zeros = cinn_llvm_intrinsic(host->unit, "llvm.ctlz", (LLVMValueRef[]){odd, zero_is_poison}, 2);
  return LLVMBuildLShr(builder, constant(host, INT64_MIN), zeros, "");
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
  const origin *from = origin_of(host, atom);
  switch (from->source) {
  case FROM_BINDING: return cinn_host_dim(host, from->value);
  case FROM_KEPT: return load_item(host, cinn_host_kept(host->function), from->index);
  case FROM_GIVEN: return load_item(host, host->given, from->index);
  case FROM_STRIDES: return load_item(host, host->strides, from->index);
  case FROM_ARGUMENTS: return load_item(host, host->arguments, from->index);
  default: return cinn_host_field(host->function, offsetof(cinn_frame, processors));
  }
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
  if (cinn_dim_is_constant(dim)) return constant(host, dim->constant);
  LLVMValueRef sum = recall(host, dim);
  if (sum) return sum;
  for (int i = 0; i < dim->term_count; i++) {
    const cinn_term *term = &dim->terms[i];
    LLVMValueRef value = monomial_value(host, term->monomial);
    if (term->coefficient != 1) value = combine(host, LLVMMul, value, constant(host, term->coefficient));
    sum = combine(host, LLVMAdd, sum, value);
  }
  if (dim->constant) sum = combine(host, LLVMAdd, sum, constant(host, dim->constant));
  return remember(host, dim, sum);
}

LLVMValueRef cinn_host_varying_dim(cinn_host_dims *host, cinn_dim dim) {
  if (!host->function->is_tabled) return cinn_host_dim(host, dim);
  LLVMValueRef sum = cinn_host_varying(host->function, dim->constant);
  for (const cinn_term *term = dim->terms; term < dim->terms + dim->term_count; term++) {
    LLVMValueRef value = monomial_value(host, term->monomial);
    sum = combine(host, LLVMAdd, sum,
                  combine(host, LLVMMul, value, cinn_host_varying(host->function, term->coefficient)));
  }
  return sum;
}
