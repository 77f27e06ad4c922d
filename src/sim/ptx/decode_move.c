// Instructions that take any type: moves, selections and comparisons.
#include "sim/ptx/decoder.h"

static sim_type part_type(sim_decoder *decoder, sim_type whole, const sim_operand *vector) {
  if ((vector->part_count != 2 && vector->part_count != 4) || whole.bits / vector->part_count < 8) sim_unknown(decoder);
  return (sim_type){.kind = SIM_BITS, .bits = whole.bits / vector->part_count};
}

static sim_row pack(sim_decoder *decoder, const sim_operand *vector, sim_type whole) {
  sim_type type = part_type(decoder, whole, vector);
  sim_row parts[4] = {0};
  for (int i = 0; i < vector->part_count; i++) parts[i] = sim_read(decoder, &vector->parts[i], type);
  for (size_t count = (size_t)vector->part_count, bits = (size_t)type.bits; count > 1; count /= 2, bits *= 2) {
    sim_lane_op join = bits == 8 ? SIM_JOIN_BYTES : bits == 16 ? SIM_JOIN_HALVES : SIM_JOIN_WORDS;
    for (size_t i = 0; i < count; i += 2) parts[i / 2] = SIM_DO(decoder, join, parts[i], parts[i + 1]);
  }
  return parts[0];
}

static void unpack(sim_decoder *decoder, const sim_operand *vector, sim_row value, sim_type whole) {
  sim_type type = part_type(decoder, whole, vector);
  for (int i = 0; i < vector->part_count; i++) {
    int start = i * type.bits;
    sim_row part = whole.bits == 64 ? SIM_DO(decoder, start < 32 ? SIM_LOW_WORD : SIM_HIGH_WORD, value) : value;
    if (start % 32) part = SIM_DO(decoder, SIM_SHIFT_RIGHT_U32, part, SIM_NUMBER(decoder, start % 32));
    sim_write(decoder, &vector->parts[i], part, type);
  }
}

static void decode_move(sim_decoder *decoder, int variant) {
  (void)variant;
  sim_type type = sim_take_type(decoder);
  const sim_operand *to = sim_operand_at(decoder, 0), *from = sim_operand_at(decoder, 1);
  sim_row value = from->kind == SIM_OPERAND_VECTOR ? pack(decoder, from, type) : sim_read(decoder, from, type);
  if (to->kind == SIM_OPERAND_VECTOR)
    unpack(decoder, to, value, type);
  else
    sim_write(decoder, to, value, type);
  // Register allocation removes most copies; reading a special register or packing halves remains.
  bool halves = type.bits < 64 && (to->kind == SIM_OPERAND_VECTOR || from->kind == SIM_OPERAND_VECTOR);
  decoder->weight = halves || (from->kind == SIM_OPERAND_REGISTER && from->row < SIM_FIRST_REGISTER);
}

static void decode_select(sim_decoder *decoder, int variant) {
  (void)variant;
  sim_type type = sim_take_type(decoder);
  sim_row a = sim_source(decoder, 1, type), b = sim_source(decoder, 2, type);
  decoder->weight = type.bits == 64 ? 2 : 1;
  sim_result(decoder, SIM_DO(decoder, SIM_BY_WIDTH(SELECT, type), a, b, sim_source(decoder, 3, SIM_TRUTH)), type);
}

typedef struct comparison {
  sim_type type;
  int relations;
  bool flush;
  sim_lane_op combine; // with a further predicate
} comparison;

static comparison take_comparison(sim_decoder *decoder) {
  static const sim_lane_op combiners[] = {SIM_NO_LANE_OP, SIM_AND32, SIM_OR32, SIM_XOR32};
  static const int unsigned_relations[] = {SIM_LESS, SIM_LESS | SIM_EQUAL, SIM_GREATER, SIM_GREATER | SIM_EQUAL};
  comparison how = {.type = sim_take_type(decoder)};
  // In the order of their sets of relations, from 1.
  const char *names = how.type.kind == SIM_FLOAT ? ".lt .eq .le .gt .ne .ge .num .nan .ltu .equ .leu .gtu .neu .geu"
                                                 : ".lt .eq .le .gt .ne .ge";
  how.relations = sim_take_one(decoder, names) + 1;
  if (!how.relations && how.type.kind != SIM_UNSIGNED) sim_unknown(decoder);
  if (!how.relations) how.relations = unsigned_relations[sim_need_one(decoder, ".lo .ls .hi .hs")];
  how.flush = how.type.kind == SIM_FLOAT && how.type.bits == 32 && !how.type.format && sim_take(decoder, ".ftz");
  how.combine = combiners[sim_take_one(decoder, ".and .or .xor") + 1];
  if (how.type.format == SIM_BF16) sim_require_target(decoder, 90);
  decoder->weight = how.type.bits == 64 && how.type.kind != SIM_FLOAT ? 2 : 1;
  return how;
}

static sim_row compare(sim_decoder *decoder, comparison how, int part, bool negated) {
  sim_row sides[2];
  for (int i = 0; i < 2; i++) {
    sim_row side = sim_source(decoder, 1 + i, how.type);
    side = how.type.format ? sim_unpack_float(decoder, side, how.type, part) : sim_extend(decoder, side, how.type);
    sides[i] = how.flush ? SIM_DO(decoder, SIM_FLUSH, side) : side;
  }
  sim_lane_op op = how.type.kind == SIM_FLOAT ? SIM_BY_WIDTH(COMPARE_F, how.type) : SIM_BY_SIGN(COMPARE, how.type);
  sim_row holds = SIM_DO(decoder, op, sides[0], sides[1], SIM_NUMBER(decoder, how.relations));
  if (negated) holds = SIM_DO(decoder, SIM_NOT32, holds);
  return how.combine ? SIM_DO(decoder, how.combine, holds, sim_source(decoder, 3, SIM_TRUTH)) : holds;
}

// In `p|q`, q is for the upper half of a pair, and otherwise for the opposite comparison.
static void decode_set_predicate(sim_decoder *decoder, int variant) {
  (void)variant;
  comparison how = take_comparison(decoder);
  const sim_operand *to = sim_operand_at(decoder, 0);
  sim_row first = compare(decoder, how, 0, false);
  if (to->parts) sim_write(decoder, to->parts, compare(decoder, how, how.type.pair, !how.type.pair), SIM_TRUTH);
  sim_write(decoder, to, first, SIM_TRUTH);
}

static void decode_set(sim_decoder *decoder, int variant) {
  (void)variant;
  sim_type type = sim_take_type(decoder);
  if (type.bits == 64) sim_unknown(decoder);
  comparison how = take_comparison(decoder);
  uint32_t truth = type.format ? sim_narrow(1, type.format, SIM_NEAREST, false) * 0x10001
                               : (type.kind == SIM_FLOAT ? sim_bits32(1) : UINT32_MAX);
  sim_row holds = compare(decoder, how, 0, false);
  if (how.type.pair) holds = SIM_DO(decoder, SIM_JOIN_HALVES, holds, compare(decoder, how, 1, false));
  sim_result(decoder, SIM_DO(decoder, SIM_AND32, holds, SIM_NUMBER(decoder, truth)), type);
}

const sim_rule sim_move_rules[] = {
    {"mov", decode_move, 0},           {"cvt", sim_decode_convert, 0}, {"selp", decode_select, 0},
    {"setp", decode_set_predicate, 0}, {"set", decode_set, 0},         {0},
};
