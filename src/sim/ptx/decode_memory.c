// Loads, stores, atomics, fences and address conversion.
#include "sim/ptx/decoder.h"

static sim_space take_space(sim_decoder *decoder) {
  static const sim_space spaces[] = {SIM_GENERIC, SIM_GLOBAL, SIM_SHARED,    SIM_PARAMETER, SIM_LOCAL,
                                     SIM_GLOBAL,  SIM_SHARED, SIM_PARAMETER, SIM_PARAMETER};
  return spaces[1 +
                sim_take_one(decoder, ".global .shared .param .local .const .shared::cta .param::entry .param::func")];
}

// Returns whether the access is ordered against other threads'.
static bool take_ordering(sim_decoder *decoder) {
  int order = sim_take_one(decoder, ".relaxed .acquire .release .acq_rel");
  if (order > 0) decoder->kernel->has_fence = true;
  sim_take(decoder, ".cta .gpu .sys");
  return order >= 0;
}

// Returns whether a cache policy follows the other operands.
static bool take_hints(sim_decoder *decoder) {
  sim_take(decoder, ".weak");
  sim_take(decoder, ".ca .cg .cs .lu .cv .wb .wt");
  sim_take(decoder, ".L1::evict_normal .L1::evict_unchanged .L1::evict_first .L1::evict_last .L1::no_allocate");
  sim_take(decoder, ".L2::64B .L2::128B .L2::256B");
  return sim_take(decoder, ".L2::cache_hint");
}

static sim_step access_at(sim_decoder *decoder, sim_step_kind kind, int address_index, sim_type type, int count) {
  sim_step step = {.kind = (uint8_t)kind, .wide = type.bits == 64, .is_signed = type.kind == SIM_SIGNED};
  sim_space space = take_space(decoder);
  const sim_operand *address = sim_operand_at(decoder, address_index);
  if (!address->bracketed || address->kind > SIM_OPERAND_INTEGER) sim_refuse(decoder, "expected an address");
  if (type.kind == SIM_PREDICATE || type.bits * count > 128) sim_unknown(decoder);
  if (address->variable && (space == SIM_GENERIC || space == SIM_PARAMETER)) space = address->variable->space;
  step.offset = (int64_t)address->value;
  if (address->kind == SIM_OPERAND_INTEGER) {
    step.sources[0] = sim_constant(decoder, 0, true);
  } else if (address->wide) {
    step.sources[0] = address->row;
  } else { // a 32-bit address wraps
    sim_row sum =
        step.offset ? SIM_DO(decoder, SIM_ADD32, address->row, SIM_NUMBER(decoder, step.offset)) : address->row;
    step.sources[0] = SIM_DO(decoder, SIM_WIDEN_U, sum);
    step.offset = 0;
  }
  step.space = (uint8_t)space;
  step.element_bytes = (uint8_t)(type.bits / 8);
  step.element_count = (uint8_t)count;
  uint32_t bytes = (uint32_t)(type.bits / 8 * count);
  if ((space == SIM_SHARED || space == SIM_GENERIC) && bytes < decoder->kernel->shared_grain)
    decoder->kernel->shared_grain = bytes;
  return step;
}

static void decode_transfer(sim_decoder *decoder, int kind) {
  bool load = kind == SIM_STEP_LOAD;
  int count = 1 << (sim_take_one(decoder, ".v2 .v4") + 1);
  sim_type type = sim_take_type(decoder);
  sim_step step = access_at(decoder, (sim_step_kind)kind, load, type, count);
  step.non_coherent = load && sim_take(decoder, ".nc");
  if (decoder->taken_modifiers != (1u << decoder->modifier_count) - 1) {
    step.is_volatile = sim_take(decoder, ".volatile");
    step.synchronising = take_ordering(decoder);
    if (take_hints(decoder)) sim_operand_at(decoder, 2);
  }
  if (step.space == SIM_PARAMETER) decoder->weight = 0; // it becomes an operand in the constant bank

  const sim_operand *data = sim_operand_at(decoder, !load);
  if ((data->kind == SIM_OPERAND_VECTOR ? data->part_count : 1) != count) sim_refuse(decoder, "wrong vector length");
  if (count > 1) data = data->parts;
  bool widened[4] = {0};
  for (int i = 0; i < count; i++) {
    widened[i] = load && data[i].wide && !step.wide;
    if (widened[i])
      step.data[i] = sim_temporary(decoder);
    else
      step.data[i] = load ? sim_register(decoder, &data[i], step.wide) : sim_read(decoder, &data[i], type);
  }
  sim_emit(decoder, step);
  for (int i = 0; i < count; i++)
    if (widened[i]) sim_write(decoder, &data[i], step.data[i], type);
}

static void decode_atomic(sim_decoder *decoder, int returns) {
  sim_atomic operation = (sim_atomic)sim_need_one(decoder, ".exch .cas .inc .dec .add .min .max .and .or .xor");
  sim_type type = sim_take_type(decoder);
  if (type.kind == SIM_FLOAT) {
    if (operation != SIM_ATOMIC_ADD || type.format > SIM_BF16 || (type.format && !sim_take(decoder, ".noftz")))
      sim_unknown(decoder);
    operation = !type.format ? SIM_ATOMIC_ADD_FLOAT : type.format == SIM_F16 ? SIM_ATOMIC_ADD_F16 : SIM_ATOMIC_ADD_BF16;
  }
  sim_step step = access_at(decoder, SIM_STEP_ATOMIC, returns, type, 1);
  take_ordering(decoder);
  step.mode = (uint8_t)operation;
  step.synchronising = true;
  step.result = returns ? sim_register(decoder, sim_operand_at(decoder, 0), step.wide) : SIM_SINK_ROW;
  step.data[0] = step.data[1] = sim_source(decoder, returns + 1, type);
  if (operation == SIM_ATOMIC_COMPARE_SWAP) step.data[1] = sim_source(decoder, returns + 2, type);
  sim_emit(decoder, step);
}

static void decode_convert_address(sim_decoder *decoder, int variant) {
  (void)variant;
  bool from_generic = sim_take(decoder, ".to");
  sim_space space = take_space(decoder);
  sim_type type = sim_take_type(decoder);
  if (space == SIM_GENERIC || type.bits != 64) sim_unknown(decoder);
  sim_row address = sim_source(decoder, 1, type);
  if (space != SIM_GLOBAL)
    address = SIM_DO(decoder, from_generic ? SIM_SUBTRACT64 : SIM_ADD64, address,
                     sim_constant(decoder, (uint64_t)space << SIM_WINDOW_SHIFT, true));
  decoder->weight = space != SIM_GLOBAL;
  sim_result(decoder, address, type);
}

static void decode_is_in_space(sim_decoder *decoder, int variant) {
  (void)variant;
  sim_row space = sim_constant(decoder, take_space(decoder), true);
  sim_row address = sim_source(decoder, 1, (sim_type){.kind = SIM_UNSIGNED, .bits = 64});
  sim_row window = SIM_DO(decoder, SIM_SHIFT_RIGHT_U64, address, SIM_NUMBER(decoder, SIM_WINDOW_SHIFT));
  sim_result(decoder, SIM_DO(decoder, SIM_COMPARE_U64, window, space, SIM_NUMBER(decoder, SIM_EQUAL)), SIM_TRUTH);
}

// Memory here is always coherent, so a fence only tells the race check that blocks may cooperate. One for the whole
// system is taken to be for the host, or else no kernel that can report a bad index would be checked.
static void decode_fence(sim_decoder *decoder, int variant) {
  (void)variant;
  sim_take(decoder, ".sc .acq_rel .acquire .release");
  if (sim_need_one(decoder, ".cta .sys .gl .gpu") > 1) decoder->kernel->has_fence = true;
}

static void decode_prefetch(sim_decoder *decoder, int variant) {
  (void)variant;
  take_space(decoder);
  sim_need_one(decoder, ".L1 .L2 .L2::evict_last .L2::evict_normal");
  sim_operand_at(decoder, 0);
}

static void decode_create_policy(sim_decoder *decoder, int variant) {
  (void)variant;
  sim_require_target(decoder, 80);
  sim_need_one(decoder, ".fractional");
  while (sim_take(decoder, ".L2::evict_last .L2::evict_normal .L2::evict_first .L2::evict_unchanged")) continue;
  if (decoder->operand_count > 1) sim_operand_at(decoder, 1);
  sim_row policy = sim_constant(decoder, 0, true);
  sim_result(decoder, policy, sim_take_type(decoder));
}

const sim_rule sim_memory_rules[] = {
    {"ld", decode_transfer, SIM_STEP_LOAD},
    {"ldu", decode_transfer, SIM_STEP_LOAD},
    {"st", decode_transfer, SIM_STEP_STORE},
    {"cvta", decode_convert_address, 0},
    {"atom", decode_atomic, true},
    {"red", decode_atomic, false},
    {"isspacep", decode_is_in_space, 0},
    {"membar", decode_fence, 0},
    {"fence", decode_fence, 0},
    {"prefetch", decode_prefetch, 0},
    {"createpolicy", decode_create_policy, 0},
    {0},
};
