// Operands as rows, and the steps that compute with them.
#include "sim/ptx/decoder.h"

#include <stdlib.h>

static sim_step *last_step(sim_decoder *decoder) { return &decoder->steps.items[decoder->steps.count - 1]; }

sim_step *sim_emit(sim_decoder *decoder, sim_step step) {
  step.line = (decoder->opcode ? decoder->opcode : decoder->at - 1)->line;
  CINN_PUSH(decoder->context, decoder->steps, step);
  return last_step(decoder);
}

sim_row sim_temporary(sim_decoder *decoder) {
  CINN_ENSURE(decoder->context, decoder->temporary_count < SIM_MOST_TEMPORARIES);
  return (sim_row)decoder->temporary_count++ * 2 * SIM_ROW_BYTES;
}

sim_row sim_compute(sim_decoder *decoder, sim_lane_op op, const sim_row sources[4]) {
  sim_step step = {.kind = SIM_STEP_LANES, .wide = sim_lane_is_wide(op), .temporary = true, .code = sim_lane_code(op)};
  step.result = sim_temporary(decoder);
  memcpy(step.sources, sources, sizeof step.sources);
  return sim_emit(decoder, step)->result;
}

void sim_round_last(sim_decoder *decoder, sim_rounding rounding) {
  if (rounding == SIM_NEAREST) return;
  sim_step *last = last_step(decoder);
  last->kind = SIM_STEP_ROUNDED;
  last->mode = (uint8_t)rounding;
}

sim_row sim_constant(sim_decoder *decoder, uint64_t bits, bool wide) {
  if (!wide) bits = (bits & UINT32_MAX) * 0x100000001;
  sim_row *row = cinn_map_get(&decoder->constant_rows, &bits, sizeof bits);
  if (row) return *row;
  row = CINN_NEW(decoder->context, sim_row);
  cinn_map_put(decoder->context, &decoder->constant_rows, &bits, sizeof bits, row);
  *row = (sim_row)(decoder->constants.count * sizeof(sim_wide_row)) | SIM_CONSTANT_ROW;
  sim_wide_row constant;
  for (int lane = 0; lane < SIM_LANES; lane++) constant.lanes[lane] = bits;
  CINN_PUSH(decoder->context, decoder->constants, constant);
  return *row;
}

static sim_row read_special(sim_decoder *decoder, int special) {
  sim_row row = sim_temporary(decoder);
  sim_emit(decoder, (sim_step){.kind = SIM_STEP_SPECIAL, .mode = (uint8_t)special, .temporary = true, .result = row});
  return row;
}

static sim_row parse_special(sim_decoder *decoder, const sim_token *name) {
  static const char *const with_axes[] = {"%tid", "%ntid", "%ctaid", "%nctaid"}, *const axes[] = {".x", ".y", ".z"};
  static const struct {
    const char *name;
    uint32_t for_first_lane;
    bool inverted;
  } masks[] = {{"%lanemask_eq", 1, false},
               {"%lanemask_ge", ~0u, false},
               {"%lanemask_gt", ~1u, false},
               {"%lanemask_lt", ~0u, true},
               {"%lanemask_le", ~1u, true}};
  for (int i = 0; i < CINN_COUNT(with_axes); i++)
    for (int axis = 0; axis < 3; axis++)
      if (sim_token_is(name, with_axes[i]) && sim_accept(decoder, axes[axis]))
        return read_special(decoder, 3 * i + axis);
  for (int i = 0; i < CINN_COUNT(masks); i++) {
    if (!sim_token_is(name, masks[i].name)) continue;
    sim_row lane = read_special(decoder, SIM_LANE_INDEX);
    sim_row mask = SIM_DO(decoder, SIM_SHIFT_LEFT32, SIM_NUMBER(decoder, masks[i].for_first_lane), lane);
    return masks[i].inverted ? SIM_DO(decoder, SIM_NOT32, mask) : mask;
  }
  if (sim_token_is(name, "%laneid")) return read_special(decoder, SIM_LANE_INDEX);
  if (sim_token_is(name, "%warpid")) return read_special(decoder, SIM_WARP_INDEX);
  if (sim_token_is(name, "%dynamic_smem_size")) return read_special(decoder, SIM_DYNAMIC_SHARED_BYTES);
  if (sim_token_is(name, "WARP_SZ")) return SIM_NUMBER(decoder, SIM_LANES);
  sim_refuse(decoder, "unknown name %.*s", name->length, name->text);
}

// scalar = literal | "_" | ["!"] register | special register | variable ["+" n]
static sim_operand parse_scalar(sim_decoder *decoder) {
  if (sim_accept(decoder, "_")) return (sim_operand){.kind = SIM_OPERAND_SINK};
  bool negated = sim_accept(decoder, "!");
  if (!negated && decoder->at->kind != SIM_TOKEN_NAME) return sim_expect_literal(decoder);
  const sim_token *name = sim_expect_name(decoder);
  const sim_symbol *symbol = sim_lookup(decoder->scope, name);
  if (!symbol) return (sim_operand){.kind = SIM_OPERAND_REGISTER, .row = parse_special(decoder, name)};
  if (symbol->kind == SIM_SYMBOL_REGISTER) {
    sim_row index = symbol->count ? (sim_row)strtol(name->text + symbol->name->length, NULL, 10) : 0;
    return (sim_operand){.kind = SIM_OPERAND_REGISTER,
                         .row = symbol->row + (index * SIM_ROW_BYTES << symbol->wide),
                         .wide = symbol->wide,
                         .predicate = symbol->predicate,
                         .negated = negated};
  }
  if (symbol->kind != SIM_SYMBOL_VARIABLE) sim_refuse(decoder, "the addresses of code are not supported");
  uint64_t address = sim_address_of(decoder, symbol) + (sim_accept(decoder, "+") ? sim_expect_integer(decoder) : 0);
  return (sim_operand){.kind = SIM_OPERAND_INTEGER, .value = address, .variable = symbol};
}

// operand = scalar ["|" scalar] | "[" scalar ["+" n] "]" | "{" scalar {"," scalar} "}"
void sim_parse_operand(sim_decoder *decoder, sim_operand *operand) {
  enum { MOST_PARTS = 4 };
  if (sim_accept(decoder, "[")) {
    *operand = parse_scalar(decoder);
    if (sim_accept(decoder, "+") || sim_token_is(decoder->at, "-")) operand->value += sim_expect_integer(decoder);
    operand->bracketed = true;
    sim_expect(decoder, "]");
  } else if (sim_accept(decoder, "{")) {
    *operand =
        (sim_operand){.kind = SIM_OPERAND_VECTOR, .parts = CINN_ARRAY(decoder->context, sim_operand, MOST_PARTS)};
    do {
      if (operand->part_count == MOST_PARTS) sim_unknown(decoder);
      operand->parts[operand->part_count++] = parse_scalar(decoder);
    } while (sim_accept(decoder, ","));
    sim_expect(decoder, "}");
    if (operand->part_count == 1) *operand = operand->parts[0];
  } else {
    *operand = parse_scalar(decoder);
    if (!sim_accept(decoder, "|")) return;
    sim_operand second = parse_scalar(decoder);
    operand->parts = cinn_copy(decoder->context, &second, 1, sizeof second);
  }
}

const sim_operand *sim_operand_at(sim_decoder *decoder, int index) {
  if (index >= decoder->operand_count) sim_refuse(decoder, "too few operands");
  decoder->used_operands |= 1u << index;
  return &decoder->operands[index];
}

static _Noreturn void bad_operand(sim_decoder *decoder) { sim_refuse(decoder, "an operand does not fit its place"); }

sim_row sim_read(sim_decoder *decoder, const sim_operand *operand, sim_type type) {
  bool wide = type.bits == 64;
  if (operand->bracketed || operand->kind == SIM_OPERAND_VECTOR || operand->kind == SIM_OPERAND_SINK)
    bad_operand(decoder);
  if (operand->kind != SIM_OPERAND_REGISTER)
    return sim_constant(decoder, sim_literal_bits(decoder, operand, type), wide);
  if (wide && !operand->wide) bad_operand(decoder);
  if (operand->wide && !wide) return SIM_DO(decoder, SIM_LOW_WORD, operand->row);
  return operand->negated ? SIM_DO(decoder, SIM_NOT32, operand->row) : operand->row;
}

sim_row sim_source(sim_decoder *decoder, int index, sim_type type) {
  return sim_read(decoder, sim_operand_at(decoder, index), type);
}

sim_row sim_lasting(sim_decoder *decoder, sim_row value, bool wide) {
  if ((value & SIM_CONSTANT_ROW) || value >= SIM_FIRST_REGISTER) return value;
  sim_operand copy = {.kind = SIM_OPERAND_REGISTER, .row = sim_new_registers(decoder, 1, wide), .wide = wide};
  sim_write(decoder, &copy, value, (sim_type){.kind = SIM_BITS, .bits = wide ? 64 : 32});
  return copy.row;
}

sim_row sim_extend(sim_decoder *decoder, sim_row value, sim_type type) {
  if (type.bits >= 32) return value;
  if (type.kind == SIM_SIGNED) return SIM_DO(decoder, type.bits == 8 ? SIM_EXTEND_S8 : SIM_EXTEND_S16, value);
  return SIM_DO(decoder, SIM_AND32, value, SIM_NUMBER(decoder, (1u << type.bits) - 1));
}

sim_row sim_register(sim_decoder *decoder, const sim_operand *operand, bool wide) {
  if (operand->kind == SIM_OPERAND_SINK) return SIM_SINK_ROW;
  if (operand->kind != SIM_OPERAND_REGISTER || operand->bracketed || operand->wide != wide ||
      (operand->row & SIM_CONSTANT_ROW) || operand->row < SIM_CARRY_ROW)
    bad_operand(decoder);
  return operand->row;
}

void sim_write(sim_decoder *decoder, const sim_operand *operand, sim_row value, sim_type type) {
  if (operand->kind == SIM_OPERAND_SINK) return;
  bool wide = type.bits == 64 || operand->wide;
  if (wide && type.bits < 64) value = SIM_DO(decoder, type.kind == SIM_SIGNED ? SIM_WIDEN_S : SIM_WIDEN_U, value);
  if (!decoder->steps.count || !last_step(decoder)->temporary || last_step(decoder)->result != value)
    SIM_DO(decoder, wide ? SIM_MOVE64 : SIM_MOVE32, value);
  sim_step *last = last_step(decoder);
  last->result = sim_register(decoder, operand, wide);
  last->temporary = false;
}

void sim_result(sim_decoder *decoder, sim_row value, sim_type type) {
  sim_write(decoder, sim_operand_at(decoder, 0), value, type);
}
