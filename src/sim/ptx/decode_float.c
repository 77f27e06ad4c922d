// Floating-point arithmetic. Half precision is computed in f32 and rounded again, which gives the same bits.
#include "sim/ptx/decoder.h"

enum {
  ROUNDS = 1,       // takes .rn, .rz, .rm or .rp
  APPROXIMATES = 2, // takes .approx
  ORDERS = 4,       // min and max
};

typedef struct operation {
  sim_lane_op single, twice; // for f32 and f64
  int arity, flags;
  int single_weight, twice_weight; // when correctly rounded
} operation;

enum { ADD, SUB, MUL, FMA, DIV, RCP, SQRT, RSQRT, MIN, MAX, ABS, NEG, COPYSIGN, EX2, LG2, SIN, COS, TANH };

static const operation operations[] = {
    [ADD] = {SIM_ADD_F32, SIM_ADD_F64, 2, ROUNDS, 1, 1},
    [SUB] = {SIM_SUBTRACT_F32, SIM_SUBTRACT_F64, 2, ROUNDS, 1, 1},
    [MUL] = {SIM_MULTIPLY_F32, SIM_MULTIPLY_F64, 2, ROUNDS, 1, 1},
    [FMA] = {SIM_FMA_F32, SIM_FMA_F64, 3, ROUNDS, 1, 1},
    [DIV] = {SIM_DIVIDE_F32, SIM_DIVIDE_F64, 2, ROUNDS | APPROXIMATES, 10, 16},
    [RCP] = {SIM_RECIPROCAL_F32, SIM_RECIPROCAL_F64, 1, ROUNDS | APPROXIMATES, 8, 12},
    [SQRT] = {SIM_ROOT_F32, SIM_ROOT_F64, 1, ROUNDS | APPROXIMATES, 8, 16},
    [RSQRT] = {SIM_RECIPROCAL_ROOT_F32, SIM_RECIPROCAL_ROOT_F64, 1, APPROXIMATES, 1, 10},
    [MIN] = {SIM_MIN_F32, SIM_MIN_F64, 2, ORDERS, 1, 4},
    [MAX] = {SIM_MAX_F32, SIM_MAX_F64, 2, ORDERS, 1, 4},
    [ABS] = {SIM_ABSOLUTE_F32, SIM_ABSOLUTE_F64, 1, 0, 1, 1},
    [NEG] = {SIM_NEGATE_F32, SIM_NEGATE_F64, 1, 0, 1, 1},
    [COPYSIGN] = {SIM_COPY_SIGN_F32, SIM_COPY_SIGN_F64, 2, 0, 1, 1},
    [EX2] = {SIM_EXP2, SIM_NO_LANE_OP, 1, APPROXIMATES, 1, 0},
    [LG2] = {SIM_LOG2, SIM_NO_LANE_OP, 1, APPROXIMATES, 1, 0},
    [SIN] = {SIM_SINE, SIM_NO_LANE_OP, 1, APPROXIMATES, 1, 0},
    [COS] = {SIM_COSINE, SIM_NO_LANE_OP, 1, APPROXIMATES, 1, 0},
    [TANH] = {SIM_TANH, SIM_NO_LANE_OP, 1, APPROXIMATES, 1, 0},
};

typedef struct modifiers {
  sim_rounding rounding;
  bool approximate, flush, saturate, relu, keep_nan;
} modifiers;

static modifiers take_modifiers(sim_decoder *decoder, int which, sim_type type) {
  const operation *op = &operations[which];
  modifiers taken = {.flush = type.format != SIM_F16 && sim_take(decoder, ".ftz")};
  int rounding = op->flags & ROUNDS ? sim_take_one(decoder, type.format ? ".rn" : ".rn .rz .rm .rp") : -1;
  taken.rounding = rounding < 0 ? SIM_NEAREST : (sim_rounding)rounding;
  taken.approximate = (op->flags & APPROXIMATES) && sim_take(decoder, ".approx");
  bool full = which == DIV && type.bits == 32 && sim_take(decoder, ".full");
  if (((op->flags & APPROXIMATES) || which == FMA) && rounding < 0 && !taken.approximate && !full) sim_unknown(decoder);
  taken.saturate = which <= FMA && type.bits < 64 && sim_take(decoder, ".sat");
  taken.relu = which == FMA && type.format && sim_take(decoder, ".relu");
  taken.keep_nan = (op->flags & ORDERS) && type.bits < 64 && sim_take(decoder, ".NaN");
  if (taken.keep_nan) sim_require_target(decoder, 80);
  if (type.format == SIM_BF16 && (which < FMA || taken.approximate)) sim_require_target(decoder, 90);

  decoder->weight = type.bits == 64 ? op->twice_weight : op->single_weight;
  // The special function unit flushes subnormals; keeping them takes scaling on both sides.
  if (full || (taken.approximate && (type.bits < 64 || taken.flush)))
    decoder->weight = (taken.flush || which == TANH ? 1 : 4) + (which == DIV) + 3 * full;
  return taken;
}

static sim_row compute_single(sim_decoder *decoder, sim_lane_op op, sim_row sources[4], int arity, modifiers taken) {
  for (int i = 0; i < arity && taken.flush; i++) sources[i] = SIM_DO(decoder, SIM_FLUSH, sources[i]);
  sim_row result = sim_compute(decoder, op, sources);
  sim_round_last(decoder, taken.rounding);
  if (taken.keep_nan) result = SIM_DO(decoder, SIM_KEEP_NAN, result, sources[0], sources[1]);
  if (taken.flush) result = SIM_DO(decoder, SIM_FLUSH, result);
  if (taken.saturate) result = SIM_DO(decoder, SIM_SATURATE_F32, result);
  return taken.relu ? SIM_DO(decoder, SIM_RELU_F32, result) : result;
}

static sim_row compute_double(sim_decoder *decoder, sim_lane_op op, sim_row sources[4], modifiers taken) {
  if (!op || (taken.flush && !taken.approximate)) sim_unknown(decoder);
  // With .approx.ftz only the upper words go in and come out, and a subnormal's counts as zero.
  if (taken.flush) {
    sim_row upper = sim_constant(decoder, ~(uint64_t)UINT32_MAX, true), least = sim_constant(decoder, 1ull << 52, true);
    sim_row sign = sim_constant(decoder, 1ull << 63, true), value = sources[0];
    for (int pass = 0; pass < 2; pass++) {
      if (pass) value = SIM_DO(decoder, op, value);
      sim_row size = SIM_DO(decoder, SIM_ABSOLUTE_F64, value);
      sim_row tiny = SIM_DO(decoder, SIM_COMPARE_U64, size, least, SIM_NUMBER(decoder, SIM_LESS));
      value = SIM_DO(decoder, SIM_AND64, value, SIM_DO(decoder, SIM_SELECT64, sign, upper, tiny));
    }
    return value;
  }
  sim_row result = sim_compute(decoder, op, sources);
  sim_round_last(decoder, taken.rounding);
  return result;
}

static sim_row compute_halves(sim_decoder *decoder, int which, const sim_row packed[4], sim_type type,
                              modifiers taken) {
  bool supported = which <= FMA || (which >= MIN && which <= NEG) || which == EX2 || which == TANH;
  if (!supported || (type.format != SIM_F16 && type.format != SIM_BF16)) sim_unknown(decoder);
  const operation *op = &operations[which];
  sim_row halves[2] = {0};
  for (int part = 0; part <= type.pair; part++) {
    sim_row sources[4] = {0};
    for (int i = 0; i < op->arity; i++) sources[i] = sim_unpack_float(decoder, packed[i], type, part);
    sim_row result = compute_single(decoder, which == FMA ? SIM_FMA_TO_ODD : op->single, sources, op->arity, taken);
    halves[part] = sim_pack_float(decoder, result, type.format);
  }
  return type.pair ? SIM_DO(decoder, SIM_JOIN_HALVES, halves[0], halves[1]) : halves[0];
}

static void decode_arithmetic(sim_decoder *decoder, int which) {
  const operation *op = &operations[which];
  sim_type type = sim_take_type(decoder);
  modifiers taken = take_modifiers(decoder, which, type);
  sim_row sources[4] = {0}, result;
  for (int i = 0; i < op->arity; i++) sources[i] = sim_source(decoder, 1 + i, type);
  if (type.format) {
    result = compute_halves(decoder, which, sources, type, taken);
  } else if (type.bits == 64) {
    result = compute_double(decoder, op->twice, sources, taken);
  } else {
    sim_lane_op single = which == DIV && taken.approximate ? SIM_DIVIDE_ROUGHLY : op->single;
    result = compute_single(decoder, single, sources, op->arity, taken);
    if ((op->flags & ORDERS) && decoder->operand_count == 4) {
      sim_require_target(decoder, 100);
      result = compute_single(decoder, single, (sim_row[4]){result, sim_source(decoder, 3, type)}, 2, taken);
    }
  }
  sim_result(decoder, result, type);
}

// Each class of value is a range of magnitudes, taken as integers.
static void decode_test(sim_decoder *decoder, int variant) {
  (void)variant;
  int property = sim_need_one(decoder, ".finite .infinite .number .notanumber .normal .subnormal");
  sim_type type = sim_take_type(decoder);
  if (type.format) sim_unknown(decoder);
  bool wide = type.bits == 64;
  uint64_t infinity = wide ? sim_bits64(INFINITY) : sim_bits32(INFINITY), normal = infinity & -infinity;
  const uint64_t first[] = {0, infinity, 0, infinity + 1, normal, 1};
  const uint64_t count[] = {infinity, 1, infinity + 1, normal - 1, infinity - normal, normal - 1};
  sim_row size = SIM_DO(decoder, SIM_BY_WIDTH(ABSOLUTE_F, type), sim_source(decoder, 1, type));
  sim_row place = SIM_DO(decoder, SIM_BY_WIDTH(SUBTRACT, type), size, sim_constant(decoder, first[property], wide));
  sim_row limit = sim_constant(decoder, count[property], wide), zero = sim_constant(decoder, 0, wide);
  sim_lane_op compare = SIM_BY_WIDTH(COMPARE_U, type);
  sim_row holds = SIM_DO(decoder, compare, place, limit, SIM_NUMBER(decoder, SIM_LESS));
  if (first[property] == normal) // PTX counts zero as normal
    holds = SIM_DO(decoder, SIM_OR32, holds, SIM_DO(decoder, compare, size, zero, SIM_NUMBER(decoder, SIM_EQUAL)));
  sim_result(decoder, holds, SIM_TRUTH);
}

const sim_rule sim_float_rules[] = {
    {"add", decode_arithmetic, ADD},
    {"sub", decode_arithmetic, SUB},
    {"mul", decode_arithmetic, MUL},
    {"fma", decode_arithmetic, FMA},
    {"mad", decode_arithmetic, FMA},
    {"div", decode_arithmetic, DIV},
    {"rcp", decode_arithmetic, RCP},
    {"sqrt", decode_arithmetic, SQRT},
    {"min", decode_arithmetic, MIN},
    {"rsqrt", decode_arithmetic, RSQRT},
    {"max", decode_arithmetic, MAX},
    {"abs", decode_arithmetic, ABS},
    {"neg", decode_arithmetic, NEG},
    {"copysign", decode_arithmetic, COPYSIGN},
    {"ex2", decode_arithmetic, EX2},
    {"lg2", decode_arithmetic, LG2},
    {"sin", decode_arithmetic, SIN},
    {"cos", decode_arithmetic, COS},
    {"tanh", decode_arithmetic, TANH},
    {"testp", decode_test, 0},
    {0},
};
