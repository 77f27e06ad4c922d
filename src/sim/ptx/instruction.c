// One instruction: its guard, its modifiers, and finding its decoder.
#include "sim/ptx/decoder.h"

enum { MOST_MODIFIERS = 16, MOST_STEPS = 1 << 22 };

void sim_unknown(sim_decoder *decoder) { sim_refuse(decoder, "unknown instruction"); }

void sim_require_target(sim_decoder *decoder, int target) {
  if (decoder->module->target < target) sim_refuse(decoder, "the instruction needs sm_%d or newer", target);
}

static const sim_token *modifier_at(const sim_decoder *decoder, int index) { return decoder->opcode + 1 + index; }
static bool is_taken(const sim_decoder *decoder, int index) { return decoder->taken_modifiers >> index & 1; }

int sim_take_one(sim_decoder *decoder, const char *modifiers) {
  for (int place = 0; *modifiers; place++) {
    const char *end = strchrnul(modifiers, ' ');
    for (int i = 0; i < decoder->modifier_count; i++) {
      const sim_token *token = modifier_at(decoder, i);
      if (is_taken(decoder, i) || token->length != end - modifiers) continue;
      if (memcmp(token->text, modifiers, (size_t)token->length) != 0) continue;
      decoder->taken_modifiers |= 1u << i;
      return place;
    }
    modifiers = *end ? end + 1 : end;
  }
  return -1;
}

bool sim_take(sim_decoder *decoder, const char *modifier) { return sim_take_one(decoder, modifier) >= 0; }

int sim_need_one(sim_decoder *decoder, const char *modifiers) {
  int place = sim_take_one(decoder, modifiers);
  if (place < 0) sim_unknown(decoder);
  return place;
}

int sim_need_next(sim_decoder *decoder, const char *modifiers) {
  uint32_t taken = decoder->taken_modifiers, next = (taken + 1) & ~taken;
  decoder->taken_modifiers = ~next;
  int place = sim_need_one(decoder, modifiers);
  decoder->taken_modifiers = taken | next;
  return place;
}

static int find_type(const sim_decoder *decoder, sim_type *type) {
  for (int i = 0; i < decoder->modifier_count; i++)
    if (!is_taken(decoder, i) && sim_type_named(modifier_at(decoder, i), type)) return i;
  return -1;
}

sim_type sim_take_type(sim_decoder *decoder) {
  sim_type type;
  int index = find_type(decoder, &type);
  if (index < 0) sim_unknown(decoder);
  decoder->taken_modifiers |= 1u << index;
  if (type.format == SIM_BF16 || type.format == SIM_TF32) sim_require_target(decoder, 80);
  if (type.format == SIM_E4M3 || type.format == SIM_E5M2) sim_require_target(decoder, 89);
  return type;
}

static const sim_rule *find_rule(sim_decoder *decoder) {
  sim_type type;
  bool is_float = find_type(decoder, &type) >= 0 && type.kind == SIM_FLOAT;
  const sim_rule *families[] = {sim_move_rules, is_float ? sim_float_rules : sim_integer_rules, sim_memory_rules,
                                sim_matrix_rules, sim_control_rules};
  for (int i = 0; i < CINN_COUNT(families); i++)
    for (const sim_rule *rule = families[i]; rule->opcode; rule++)
      if (sim_token_is(decoder->opcode, rule->opcode)) return rule;
  sim_unknown(decoder);
}

static void decode_by_rule(sim_decoder *decoder) {
  const sim_rule *rule = find_rule(decoder);
  if (!sim_token_is(decoder->at, ";")) {
    do {
      if (decoder->operand_count == SIM_MOST_OPERANDS) sim_refuse(decoder, "too many operands");
      sim_parse_operand(decoder, &decoder->operands[decoder->operand_count++]);
    } while (sim_accept(decoder, ","));
  }
  rule->decode(decoder, rule->variant);
  if (decoder->used_operands != (1u << decoder->operand_count) - 1) sim_refuse(decoder, "too many operands");
}

static void start_instruction(sim_decoder *decoder) {
  decoder->opcode = sim_expect_name(decoder);
  decoder->modifier_count = decoder->operand_count = 0;
  decoder->taken_modifiers = decoder->used_operands = 0;
  decoder->weight = 1;
  for (; decoder->at->kind == SIM_TOKEN_DOTTED; decoder->at++) decoder->modifier_count++;
  if (decoder->modifier_count > MOST_MODIFIERS) sim_unknown(decoder);
  if (decoder->steps.count > MOST_STEPS) sim_refuse(decoder, "the kernel is too long");
}

// instruction = ["@" ["!"] predicate] opcode {modifier} [operand {"," operand}] ";"
void sim_parse_instruction(sim_decoder *decoder) {
  int first = decoder->steps.count, skip = -1;
  decoder->temporary_count = 0;
  sim_operand guard;
  bool guarded = sim_accept(decoder, "@");
  if (guarded) {
    sim_parse_operand(decoder, &guard);
    if (guard.kind != SIM_OPERAND_REGISTER) sim_refuse(decoder, "a guard must be a predicate");
  }
  start_instruction(decoder);
  if (sim_token_is(decoder->opcode, "bra")) {
    sim_decode_branch(decoder, guarded ? &guard : NULL);
  } else {
    if (guarded) {
      skip = decoder->steps.count;
      sim_emit(decoder, (sim_step){.kind = SIM_STEP_BRANCH, .mode = !guard.negated, .sources = {guard.row}});
    }
    if (sim_token_is(decoder->opcode, "call"))
      sim_decode_call(decoder);
    else if (sim_token_is(decoder->opcode, "brx"))
      sim_decode_indexed_branch(decoder);
    else
      decode_by_rule(decoder);
  }
  if (decoder->taken_modifiers != (1u << decoder->modifier_count) - 1) sim_unknown(decoder);
  sim_expect(decoder, ";");
  if (decoder->steps.count == first) SIM_DO(decoder, SIM_MOVE32, SIM_SINK_ROW); // something must carry the count
  decoder->steps.items[first].cost += (uint64_t)1 << 32 | (uint32_t)decoder->weight;
  if (skip >= 0) decoder->steps.items[skip].target = decoder->steps.count;
  decoder->opcode = NULL;
}
