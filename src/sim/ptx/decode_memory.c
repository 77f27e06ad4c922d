// Loads, stores, asynchronous copies, atomics, fences and address conversion.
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

// The address is the row's 64 bits plus `offset`.
static sim_row read_address(sim_decoder *decoder, int index, int64_t *offset) {
  const sim_operand *address = sim_operand_at(decoder, index);
  if (!address->bracketed || address->kind > SIM_OPERAND_INTEGER) sim_refuse(decoder, "expected an address");
  *offset = (int64_t)address->value;
  if (address->kind == SIM_OPERAND_INTEGER) return sim_constant(decoder, 0, true);
  if (address->wide) return address->row;
  // A 32-bit address wraps.
  sim_row sum = *offset ? SIM_DO(decoder, SIM_ADD32, address->row, SIM_NUMBER(decoder, *offset)) : address->row;
  *offset = 0;
  return SIM_DO(decoder, SIM_WIDEN_U, sum);
}

static void note_shared_access(sim_decoder *decoder, uint32_t bytes) {
  if (bytes < decoder->kernel->shared_grain) decoder->kernel->shared_grain = bytes;
}

sim_step sim_access_at(sim_decoder *decoder, sim_step_kind kind, int address_index, sim_type type, int count) {
  sim_step step = {.kind = (uint8_t)kind, .wide = type.bits == 64, .is_signed = type.kind == SIM_SIGNED};
  sim_space space = take_space(decoder);
  step.sources[0] = read_address(decoder, address_index, &step.offset);
  if (type.kind == SIM_PREDICATE || type.bits * count > 128) sim_unknown(decoder);
  const sim_symbol *variable = sim_operand_at(decoder, address_index)->variable;
  if (variable && (space == SIM_GENERIC || space == SIM_PARAMETER)) space = variable->space;
  step.space = (uint8_t)space;
  step.element_bytes = (uint8_t)(type.bits / 8);
  step.element_count = (uint8_t)count;
  if (space == SIM_SHARED || space == SIM_GENERIC) note_shared_access(decoder, (uint32_t)(type.bits / 8 * count));
  return step;
}

static void decode_transfer(sim_decoder *decoder, int kind) {
  bool load = kind == SIM_STEP_LOAD;
  int count = 1 << (sim_take_one(decoder, ".v2 .v4") + 1);
  sim_type type = sim_take_type(decoder);
  sim_step step = sim_access_at(decoder, (sim_step_kind)kind, load, type, count);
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
  sim_step step = sim_access_at(decoder, SIM_STEP_ATOMIC, returns, type, 1);
  take_ordering(decoder);
  step.mode = (uint8_t)operation;
  step.synchronising = true;
  step.result = returns ? sim_register(decoder, sim_operand_at(decoder, 0), step.wide) : SIM_SINK_ROW;
  step.data[0] = step.data[1] = sim_source(decoder, returns + 1, type);
  if (operation == SIM_ATOMIC_COMPARE_SWAP) step.data[1] = sim_source(decoder, returns + 2, type);
  sim_emit(decoder, step);
}

static uint64_t need_literal(sim_decoder *decoder, int index) {
  const sim_operand *operand = sim_operand_at(decoder, index);
  if (operand->kind != SIM_OPERAND_INTEGER || operand->bracketed || operand->variable || operand->value > INT32_MAX)
    sim_refuse(decoder, "expected a constant count");
  return operand->value;
}

// [to], [from], size {, bytes to read | whether to read none} {, cache policy}
static void decode_start_copy(sim_decoder *decoder) {
  bool skips_l1 = sim_need_one(decoder, ".ca .cg");
  sim_need_next(decoder, ".shared .shared::cta");
  sim_need_next(decoder, ".global");
  sim_take(decoder, ".L2::64B .L2::128B .L2::256B");
  bool has_policy = sim_take(decoder, ".L2::cache_hint");
  uint64_t size = need_literal(decoder, 2);
  if (size != 16 && (skips_l1 || (size != 4 && size != 8)))
    sim_refuse(decoder, "cp.async.ca copies 4, 8 or 16 bytes, and cp.async.cg 16");
  note_shared_access(decoder, (uint32_t)size);

  sim_step step = {.kind = SIM_STEP_COPY};
  step.element_bytes = (uint8_t)size;
  step.sources[0] = read_address(decoder, 1, &step.offset);
  int64_t offset;
  step.sources[1] = read_address(decoder, 0, &offset);
  if (offset)
    step.sources[1] = SIM_DO(decoder, SIM_ADD64, step.sources[1], sim_constant(decoder, (uint64_t)offset, true));
  step.sources[2] = SIM_NUMBER(decoder, size);
  bool has_extent = decoder->operand_count > 3 + has_policy;
  if (has_extent) {
    sim_row extent = sim_source(decoder, 3, SIM_WORD);
    step.sources[2] = sim_operand_at(decoder, 3)->predicate
                          ? SIM_DO(decoder, SIM_SELECT32, SIM_NUMBER(decoder, 0), step.sources[2], extent)
                          : extent;
  }
  if (has_policy) sim_source(decoder, 3 + has_extent, (sim_type){.kind = SIM_BITS, .bits = 64});
  sim_emit(decoder, step);
}

static void decode_copy(sim_decoder *decoder, int variant) {
  (void)variant;
  sim_need_next(decoder, ".async");
  sim_require_target(decoder, 80);
  if (sim_take(decoder, ".commit_group")) {
    sim_emit(decoder, (sim_step){.kind = SIM_STEP_COMMIT});
  } else if (sim_take(decoder, ".wait_group")) {
    sim_emit(decoder, (sim_step){.kind = SIM_STEP_WAIT, .offset = (int64_t)need_literal(decoder, 0)});
  } else if (sim_take(decoder, ".wait_all")) {
    sim_emit(decoder, (sim_step){.kind = SIM_STEP_COMMIT});
    sim_emit(decoder, (sim_step){.kind = SIM_STEP_WAIT, .offset = 0});
  } else {
    decode_start_copy(decoder);
  }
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
    {"cp", decode_copy, 0},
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
