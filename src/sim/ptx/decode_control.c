// Branches, calls, barriers and the instructions that work across a warp.
#include "sim/ptx/decoder.h"

// Where `ret` goes in an inlined function. No PTX name is spelt so.
static const sim_token return_label = {"<return>", 8, 0, SIM_TOKEN_NAME};

static void emit_jump(sim_decoder *decoder, sim_step step, const sim_token *label) {
  CINN_PUSH(decoder->context, decoder->jumps, (sim_jump){decoder->steps.count, decoder->scope, label});
  sim_emit(decoder, step);
}

void sim_decode_branch(sim_decoder *decoder, const sim_operand *guard) {
  sim_take(decoder, ".uni");
  sim_step step = {.kind = SIM_STEP_JUMP};
  if (guard) step = (sim_step){.kind = SIM_STEP_BRANCH, .mode = guard->negated, .sources = {guard->row}};
  emit_jump(decoder, step, sim_expect_name(decoder));
}

// A chain of tests, so that every branch has only two ways.
void sim_decode_indexed_branch(sim_decoder *decoder) {
  sim_need_one(decoder, ".idx");
  sim_take(decoder, ".uni");
  sim_operand index;
  sim_parse_operand(decoder, &index);
  sim_expect(decoder, ",");
  const sim_symbol *targets = sim_lookup(decoder->scope, sim_expect_name(decoder));
  if (!targets || targets->kind != SIM_SYMBOL_TARGETS) sim_refuse(decoder, "expected a list of branch targets");
  const sim_token *after = decoder->at;
  decoder->at = targets->arguments;
  uint32_t place = 0;
  do {
    decoder->temporary_count = 0;
    sim_row value = sim_read(decoder, &index, SIM_WORD), wanted = SIM_NUMBER(decoder, place++);
    sim_row chosen = SIM_DO(decoder, SIM_COMPARE_U32, value, wanted, SIM_NUMBER(decoder, SIM_EQUAL));
    emit_jump(decoder, (sim_step){.kind = SIM_STEP_BRANCH, .sources = {chosen}}, sim_expect_name(decoder));
  } while (sim_accept(decoder, ","));
  sim_emit(decoder, (sim_step){.kind = SIM_STEP_TRAP});
  decoder->at = after;
}

static const sim_token *skip_names(sim_decoder *decoder) {
  if (!sim_accept(decoder, "(") || sim_accept(decoder, ")")) return NULL;
  const sim_token *first = decoder->at;
  do sim_expect_name(decoder);
  while (sim_accept(decoder, ","));
  sim_expect(decoder, ")");
  return first;
}

static void bind_list(sim_decoder *decoder, const sim_token *parameters, const sim_token *names, sim_scope *caller) {
  if (!parameters || sim_token_is(parameters, ")")) return;
  decoder->at = parameters;
  do {
    const sim_symbol *argument = names ? sim_lookup(caller, names) : NULL;
    if (!argument || argument->kind != SIM_SYMBOL_VARIABLE || argument->space != SIM_LOCAL)
      sim_refuse(decoder, "each parameter of a call needs a .param variable");
    sim_bind_parameter(decoder, argument);
    names = sim_token_is(names + 1, ",") ? names + 2 : NULL;
  } while (sim_accept(decoder, ","));
}

// call = ["(" results ")" ","] function ["," "(" arguments ")"]
void sim_decode_call(sim_decoder *decoder) {
  sim_take(decoder, ".uni");
  if (decoder->taken_modifiers != (1u << decoder->modifier_count) - 1) sim_unknown(decoder);
  const sim_token *results = skip_names(decoder);
  sim_accept(decoder, ",");
  const sim_token *name = sim_expect_name(decoder), *arguments = sim_accept(decoder, ",") ? skip_names(decoder) : NULL;
  sim_symbol *function = sim_lookup(decoder->scope, name);
  if (!function || function->kind != SIM_SYMBOL_FUNCTION)
    sim_refuse(decoder, "%.*s is not a function of this module", name->length, name->text);
  if (function->being_inlined) sim_refuse(decoder, "recursion is not supported");

  const sim_token *after = decoder->at, *opcode = decoder->opcode;
  sim_scope *caller = decoder->scope;
  bool caller_is_function = decoder->in_function;
  sim_open_scope(decoder, decoder->module_scope);
  bind_list(decoder, function->results, results, caller);
  bind_list(decoder, function->arguments, arguments, caller);
  sim_emit(decoder, (sim_step){.kind = SIM_STEP_JUMP, .target = decoder->steps.count + 1}); // carries the call's cost
  function->being_inlined = decoder->in_function = true;
  decoder->at = function->body;
  decoder->opcode = NULL;
  sim_parse_block(decoder);
  sim_define(decoder, &return_label, (sim_symbol){.kind = SIM_SYMBOL_LABEL, .step = decoder->steps.count});

  function->being_inlined = false;
  decoder->in_function = caller_is_function;
  decoder->scope = caller;
  decoder->at = after;
  decoder->opcode = opcode;
  decoder->modifier_count = 0;
  decoder->taken_modifiers = 0;
  decoder->weight = 1;
}

static void decode_return(sim_decoder *decoder, int variant) {
  (void)variant;
  sim_take(decoder, ".uni");
  if (decoder->in_function)
    emit_jump(decoder, (sim_step){.kind = SIM_STEP_JUMP}, &return_label);
  else
    sim_emit(decoder, (sim_step){.kind = SIM_STEP_EXIT});
}

static void decode_stop(sim_decoder *decoder, int kind) { sim_emit(decoder, (sim_step){.kind = (uint8_t)kind}); }

static void decode_sleep(sim_decoder *decoder, int variant) {
  (void)variant;
  sim_source(decoder, 0, sim_take_type(decoder));
}

static sim_row lasting_source(sim_decoder *decoder, int index, sim_type type) {
  return sim_lasting(decoder, sim_source(decoder, index, type), type.bits == 64);
}

// d[|p], `arity` sources, and the mask of members.
static sim_step *emit_collective(sim_decoder *decoder, int mode, int arity, sim_type type) {
  sim_need_one(decoder, ".sync");
  const sim_operand *to = sim_operand_at(decoder, 0);
  sim_step step = {.kind = SIM_STEP_COLLECTIVE, .mode = (uint8_t)mode, .wide = type.bits == 64};
  if (step.wide && mode != SIM_MATCH_ANY && mode != SIM_MATCH_ALL) sim_unknown(decoder);
  step.is_signed = type.kind == SIM_SIGNED;
  step.result = sim_register(decoder, to, false);
  step.flag = to->parts ? sim_register(decoder, to->parts, false) : SIM_SINK_ROW;
  for (int i = 0; i < arity; i++) step.sources[i] = lasting_source(decoder, 1 + i, type);
  step.sources[3] = lasting_source(decoder, 1 + arity, SIM_WORD);
  return sim_emit(decoder, step);
}

static void decode_shuffle(sim_decoder *decoder, int first) {
  emit_collective(decoder, first + sim_need_one(decoder, ".up .down .bfly .idx"), 3, sim_take_type(decoder));
}

static void decode_vote(sim_decoder *decoder, int first) {
  sim_take_type(decoder);
  emit_collective(decoder, first + sim_need_one(decoder, ".all .any .uni .ballot"), 1, SIM_TRUTH);
}

static void decode_match(sim_decoder *decoder, int first) {
  emit_collective(decoder, first + sim_need_one(decoder, ".any .all"), 1, sim_take_type(decoder));
}

static void decode_reduce(sim_decoder *decoder, int mode) {
  sim_require_target(decoder, 80);
  int combine = SIM_ATOMIC_ADD + sim_need_one(decoder, ".add .min .max .and .or .xor");
  sim_type type = sim_take_type(decoder);
  if (type.kind == SIM_FLOAT) sim_unknown(decoder);
  emit_collective(decoder, mode, 1, type)->combine = (uint8_t)combine;
}

static void decode_active_mask(sim_decoder *decoder, int special) {
  sim_take_type(decoder);
  sim_row result = sim_register(decoder, sim_operand_at(decoder, 0), false);
  sim_emit(decoder, (sim_step){.kind = SIM_STEP_SPECIAL, .mode = (uint8_t)special, .result = result});
}

static void decode_barrier(sim_decoder *decoder, int always_aligned) {
  if (sim_take(decoder, ".warp")) {
    sim_need_one(decoder, ".sync");
    sim_step step = {.kind = SIM_STEP_COLLECTIVE, .mode = SIM_SYNC_WARP};
    step.sources[3] = lasting_source(decoder, 0, SIM_WORD);
    sim_emit(decoder, step);
    return;
  }
  sim_take(decoder, ".cta");
  sim_step step = {.kind = SIM_STEP_BARRIER, .result = SIM_SINK_ROW};
  step.aligned = always_aligned || sim_take(decoder, ".aligned");
  bool reduces = sim_take(decoder, ".red");
  if (reduces) {
    step.mode = (uint8_t)sim_need_one(decoder, ".popc .and .or");
    sim_take_type(decoder);
    step.result = sim_register(decoder, sim_operand_at(decoder, 0), false);
    step.sources[2] = lasting_source(decoder, decoder->operand_count - 1, SIM_TRUTH);
  } else {
    step.mode = (uint8_t)(SIM_BARRIER_WAIT + sim_need_one(decoder, ".sync .arrive"));
  }
  bool counted = decoder->operand_count > 1 + 2 * reduces || step.mode == SIM_BARRIER_ARRIVE;
  step.sources[0] = lasting_source(decoder, reduces, SIM_WORD);
  step.sources[1] = counted ? lasting_source(decoder, reduces + 1, SIM_WORD) : SIM_NUMBER(decoder, 0);
  sim_emit(decoder, step);
}

const sim_rule sim_control_rules[] = {
    {"shfl", decode_shuffle, SIM_SHUFFLE_UP}, {"bar", decode_barrier, true},
    {"barrier", decode_barrier, false},       {"ret", decode_return, 0},
    {"exit", decode_stop, SIM_STEP_EXIT},     {"trap", decode_stop, SIM_STEP_TRAP},
    {"vote", decode_vote, SIM_VOTE_ALL},      {"match", decode_match, SIM_MATCH_ANY},
    {"redux", decode_reduce, SIM_REDUCE},     {"activemask", decode_active_mask, SIM_ACTIVE_MASK},
    {"nanosleep", decode_sleep, 0},           {0},
};
