// Reading tokens, literals and types, and keeping names in scopes.
#include "sim/ptx/decoder.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

void sim_module_quote(const sim_module *module, int line, char *out, size_t size) {
  enum { LONGEST = 200 };
  const char *start = module->text;
  for (int at = 1; at < line && *start; start++) at += *start == '\n';
  char text[LONGEST + 1];
  int length = 0;
  for (; *start && *start != '\n' && length < LONGEST; start++) {
    if ((unsigned char)*start > ' ')
      text[length++] = *start;
    else if (length && text[length - 1] != ' ')
      text[length++] = ' ';
  }
  snprintf(out, size, "PTX line %d: `%.*s`", line, length, text);
}

void sim_refuse(sim_decoder *decoder, const char *format, ...) {
  char cause[256], place[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(cause, sizeof cause, format, arguments);
  va_end(arguments);
  sim_module_quote(decoder->module, (decoder->opcode ? decoder->opcode : decoder->at)->line, place, sizeof place);
  cinn_raise(decoder->context, CINN_BAD_INPUT, CINN_NOWHERE, "%s: %s", place, cause);
}

static _Noreturn void expected(sim_decoder *decoder, const char *what) {
  sim_refuse(decoder, "expected %s, found %.*s", what, decoder->at->length, decoder->at->text);
}

bool sim_accept(sim_decoder *decoder, const char *text) {
  bool found = sim_token_is(decoder->at, text);
  decoder->at += found;
  return found;
}

void sim_expect(sim_decoder *decoder, const char *text) {
  if (!sim_accept(decoder, text)) expected(decoder, text);
}

const sim_token *sim_expect_name(sim_decoder *decoder) {
  if (decoder->at->kind != SIM_TOKEN_NAME) expected(decoder, "a name");
  return decoder->at++;
}

static double read_decimal(sim_decoder *decoder, const char *text, char **end) {
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); // the program's own may use a decimal comma
  if (!plain) cinn_raise(decoder->context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
  double value = strtod_l(text, end, plain);
  freelocale(plain);
  return value;
}

// literal = ["-"] (integer ["U"] | "0f" hex | "0d" hex | decimal)
sim_operand sim_expect_literal(sim_decoder *decoder) {
  bool negative = sim_accept(decoder, "-");
  const sim_token *token = decoder->at;
  if (token->kind != SIM_TOKEN_NUMBER) expected(decoder, "a number");
  sim_operand literal = {.kind = SIM_OPERAND_INTEGER};
  char *end;
  int prefix = token->text[0] == '0' ? token->text[1] | 32 : 0;
  if (prefix == 'f' || prefix == 'd') {
    literal.kind = prefix == 'f' ? SIM_OPERAND_F32 : SIM_OPERAND_F64;
    literal.value = strtoull(token->text + 2, &end, 16) ^ (uint64_t)negative << (prefix == 'f' ? 31 : 63);
  } else {
    literal.value = prefix == 'b' ? strtoull(token->text + 2, &end, 2) : strtoull(token->text, &end, 0);
    if (negative) literal.value = 0 - literal.value;
    end += *end == 'U';
    if (*end == '.' || (*end | 32) == 'e') {
      literal.kind = SIM_OPERAND_F64;
      literal.value = sim_bits64(read_decimal(decoder, token->text, &end)) ^ (uint64_t)negative << 63;
    }
  }
  if (end != token->text + token->length) expected(decoder, "a number");
  decoder->at++;
  return literal;
}

uint64_t sim_expect_integer(sim_decoder *decoder) {
  sim_operand literal = sim_expect_literal(decoder);
  if (literal.kind != SIM_OPERAND_INTEGER) sim_refuse(decoder, "expected an integer");
  return literal.value;
}

uint64_t sim_literal_bits(sim_decoder *decoder, const sim_operand *literal, sim_type type) {
  if (type.kind == SIM_PREDICATE) return literal->value ? UINT32_MAX : 0;
  if (type.kind != SIM_FLOAT) return literal->value;
  if (type.format || literal->kind == SIM_OPERAND_INTEGER) sim_refuse(decoder, "the literal does not fit the type");
  if (literal->kind == SIM_OPERAND_F64 && type.bits == 32) return sim_bits32((float)sim_float64(literal->value));
  if (literal->kind == SIM_OPERAND_F32 && type.bits == 64) return sim_bits64(sim_float32((uint32_t)literal->value));
  return literal->value;
}

bool sim_type_named(const sim_token *token, sim_type *type) {
  static const struct {
    const char *name;
    sim_type_kind kind;
    int bits;
    sim_format format;
  } types[] = {
      {".f32", SIM_FLOAT, 32, SIM_NO_FORMAT},    {".b32", SIM_BITS, 32, SIM_NO_FORMAT},
      {".s32", SIM_SIGNED, 32, SIM_NO_FORMAT},   {".u32", SIM_UNSIGNED, 32, SIM_NO_FORMAT},
      {".f64", SIM_FLOAT, 64, SIM_NO_FORMAT},    {".b64", SIM_BITS, 64, SIM_NO_FORMAT},
      {".s64", SIM_SIGNED, 64, SIM_NO_FORMAT},   {".u64", SIM_UNSIGNED, 64, SIM_NO_FORMAT},
      {".b16", SIM_BITS, 16, SIM_NO_FORMAT},     {".s16", SIM_SIGNED, 16, SIM_NO_FORMAT},
      {".u16", SIM_UNSIGNED, 16, SIM_NO_FORMAT}, {".b8", SIM_BITS, 8, SIM_NO_FORMAT},
      {".s8", SIM_SIGNED, 8, SIM_NO_FORMAT},     {".u8", SIM_UNSIGNED, 8, SIM_NO_FORMAT},
      {".f16", SIM_FLOAT, 16, SIM_F16},          {".f16x2", SIM_FLOAT, 32, SIM_F16},
      {".bf16", SIM_FLOAT, 16, SIM_BF16},        {".bf16x2", SIM_FLOAT, 32, SIM_BF16},
      {".e4m3x2", SIM_FLOAT, 16, SIM_E4M3},      {".e5m2x2", SIM_FLOAT, 16, SIM_E5M2},
      {".tf32", SIM_FLOAT, 32, SIM_TF32},        {".pred", SIM_PREDICATE, 32, SIM_NO_FORMAT},
  };
  for (int i = 0; i < CINN_COUNT(types); i++) {
    if (!sim_token_is(token, types[i].name)) continue;
    *type = (sim_type){types[i].kind, types[i].bits, types[i].format, token->text[token->length - 2] == 'x'};
    return true;
  }
  return false;
}

sim_symbol *sim_define(sim_decoder *decoder, const sim_token *name, sim_symbol symbol) {
  symbol.name = name;
  sim_symbol *copy = cinn_copy(decoder->context, &symbol, 1, sizeof symbol);
  cinn_map *map = symbol.count ? &decoder->scope->numbered : &decoder->scope->symbols;
  cinn_map_put(decoder->context, map, name->text, (size_t)name->length, copy);
  return copy;
}

sim_symbol *sim_lookup(const sim_scope *scope, const sim_token *name) {
  int prefix = name->length;
  while (prefix > 1 && name->text[prefix - 1] >= '0' && name->text[prefix - 1] <= '9') prefix--;
  for (; scope; scope = scope->outer) {
    sim_symbol *symbol = prefix < name->length ? cinn_map_get(&scope->numbered, name->text, (size_t)prefix) : NULL;
    if (symbol && strtol(name->text + prefix, NULL, 10) < symbol->count) return symbol;
    symbol = cinn_map_get(&scope->symbols, name->text, (size_t)name->length);
    if (symbol) return symbol;
  }
  return NULL;
}

void sim_open_scope(sim_decoder *decoder, sim_scope *outer) {
  decoder->scope = CINN_NEW(decoder->context, sim_scope);
  decoder->scope->outer = outer;
}

void *sim_keep(sim_decoder *decoder, const void *bytes, size_t size) {
  void *copy = cinn_arena_alloc(&decoder->module->arena, size + 1);
  if (!copy) cinn_raise(decoder->context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
  return size ? memcpy(copy, bytes, size) : copy;
}
