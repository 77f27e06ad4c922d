// Registers and variables: what they are called, and where they go.
#include "sim/ptx/decoder.h"

enum { MOST_REGISTER_BYTES = 1 << 28, MOST_LAYOUT_BYTES = 1 << (SIM_SLOT_SHIFT - 1), MOST_SHARED_VARIABLES = 4000 };

typedef struct declarator {
  sim_type type;
  uint64_t element_bytes, alignment;
} declarator;

bool sim_at_declaration(const sim_decoder *decoder) {
  static const char *const spaces[] = {".reg", ".param", ".local", ".shared", ".global", ".const"};
  for (int i = 0; i < CINN_COUNT(spaces); i++)
    if (sim_token_is(decoder->at, spaces[i])) return true;
  return false;
}

sim_row sim_new_registers(sim_decoder *decoder, uint64_t count, bool wide) {
  sim_row first = decoder->kernel->register_bytes;
  uint64_t end = first + (count * SIM_ROW_BYTES << wide);
  if (count > MOST_REGISTER_BYTES || end > MOST_REGISTER_BYTES) sim_refuse(decoder, "too many registers");
  decoder->kernel->register_bytes = (uint32_t)end;
  return first;
}

// declarator = {".align" n | type | ".ptr" [space] [".align" n]}
static declarator parse_declarator(sim_decoder *decoder) {
  declarator result = {0};
  while (decoder->at->kind == SIM_TOKEN_DOTTED) {
    if (sim_accept(decoder, ".align")) {
      result.alignment = sim_expect_integer(decoder);
    } else if (sim_accept(decoder, ".ptr")) {
      decoder->at += sim_at_declaration(decoder);
      if (sim_accept(decoder, ".align")) sim_expect_integer(decoder);
    } else if (sim_type_named(decoder->at, &result.type)) {
      decoder->at++;
    } else {
      sim_refuse(decoder, "unknown attribute %.*s", decoder->at->length, decoder->at->text);
    }
  }
  result.element_bytes = (uint64_t)result.type.bits / 8;
  if (!result.element_bytes) sim_refuse(decoder, "expected a type");
  if (!result.alignment) result.alignment = result.element_bytes;
  if (result.alignment > MOST_LAYOUT_BYTES || (result.alignment & (result.alignment - 1)))
    sim_refuse(decoder, "bad alignment");
  return result;
}

// A size of 0 stands for `[]`.
static uint64_t parse_size(sim_decoder *decoder, declarator declared) {
  uint64_t size = declared.element_bytes;
  while (sim_accept(decoder, "[")) {
    uint64_t count = sim_token_is(decoder->at, "]") ? 0 : sim_expect_integer(decoder);
    if (__builtin_mul_overflow(size, count, &size)) sim_refuse(decoder, "the variable is too large");
    sim_expect(decoder, "]");
  }
  return size;
}

static uint64_t place(sim_decoder *decoder, sim_layout *layout, const sim_symbol *variable) {
  uint64_t start = (layout->bytes + variable->alignment - 1) & ~(variable->alignment - 1);
  if (variable->size > MOST_LAYOUT_BYTES || start + variable->size > MOST_LAYOUT_BYTES)
    sim_refuse(decoder, "the kernel's variables are too large");
  layout->bytes = (uint32_t)(start + variable->size);
  const char *name = sim_keep(decoder, variable->name->text, (size_t)variable->name->length);
  CINN_PUSH(decoder->context, *layout,
            (sim_variable){name, (uint32_t)start, (uint32_t)start, (uint32_t)variable->size});
  return ((uint64_t)layout->count << SIM_SLOT_SHIFT) + start;
}

uint64_t sim_address_of(sim_decoder *decoder, const sim_symbol *variable) {
  if (variable->space != SIM_SHARED) return variable->address;
  if (!decoder->kernel) sim_refuse(decoder, "a shared variable has no address outside a kernel");
  if (variable->dynamic) {
    if (variable->alignment > decoder->dynamic_alignment) decoder->dynamic_alignment = variable->alignment;
    return (uint64_t)(SIM_DYNAMIC_SHARED + 1) << SIM_SLOT_SHIFT;
  }
  // Keyed by the declaration, since all inlined copies of a function share its shared variables.
  uintptr_t key = (uintptr_t)variable->name;
  uint64_t *address = cinn_map_get(&decoder->shared_addresses, &key, sizeof key);
  if (address) return *address;
  if (decoder->kernel->shared.count == MOST_SHARED_VARIABLES) sim_refuse(decoder, "too many shared variables");
  address = CINN_NEW(decoder->context, uint64_t);
  cinn_map_put(decoder->context, &decoder->shared_addresses, &key, sizeof key, address);
  return *address = place(decoder, &decoder->kernel->shared, variable);
}

// value = literal | (name | "generic(" name ")") ["+" n] | byte mask "(" value ")"
static uint64_t parse_value(sim_decoder *decoder, sim_type type) {
  uint64_t mask = 0;
  if (decoder->at->kind != SIM_TOKEN_NAME) {
    sim_operand literal = sim_expect_literal(decoder);
    if (!literal.value || !sim_accept(decoder, "(")) return sim_literal_bits(decoder, &literal, type);
    mask = literal.value;
  }
  bool generic = sim_accept(decoder, "generic");
  if (generic) sim_expect(decoder, "(");
  const sim_symbol *symbol = sim_lookup(decoder->scope, sim_expect_name(decoder));
  if (!symbol || symbol->kind != SIM_SYMBOL_VARIABLE || symbol->space != SIM_GLOBAL)
    sim_refuse(decoder, "an initialiser can only point at a global or constant variable");
  if (generic) sim_expect(decoder, ")");
  uint64_t address = symbol->address + (sim_accept(decoder, "+") ? sim_expect_integer(decoder) : 0);
  if (!mask) return address;
  sim_expect(decoder, ")");
  return (address & mask) >> __builtin_ctzll(mask);
}

static void define_global(sim_decoder *decoder, sim_symbol *variable, declarator declared, bool constant) {
  CINN_VECTOR(uint64_t) values = {0};
  if (sim_accept(decoder, "=")) {
    int depth = 0;
    do {
      while (sim_accept(decoder, "{")) depth++;
      CINN_PUSH(decoder->context, values, parse_value(decoder, declared.type));
      while (depth && sim_accept(decoder, "}")) depth--;
    } while (depth && sim_accept(decoder, ","));
  }
  uint64_t given = (uint64_t)values.count * declared.element_bytes;
  if (!variable->size) variable->size = given;
  if (!variable->size || given > variable->size) sim_refuse(decoder, "the initialiser does not fit the variable");
  sim_allocation *allocation = sim_allocate(decoder->memory, SIM_MODULE_MEMORY, variable->size, variable->alignment);
  if (!allocation) cinn_raise(decoder->context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory for a variable");
  allocation->owner = decoder->module;
  allocation->label = sim_keep(decoder, variable->name->text, (size_t)variable->name->length);
  allocation->read_only = constant;
  for (int i = 0; i < values.count; i++)
    memcpy(allocation->bytes + (size_t)i * declared.element_bytes, &values.items[i], declared.element_bytes);
  variable->address = allocation->address;
}

static void define_register(sim_decoder *decoder, declarator declared) {
  const sim_token *name = sim_expect_name(decoder);
  uint64_t count = 0;
  if (sim_accept(decoder, "<")) {
    count = sim_expect_integer(decoder);
    sim_expect(decoder, ">");
  }
  bool wide = declared.type.bits == 64;
  sim_row row = sim_new_registers(decoder, count ? count : 1, wide);
  sim_define(decoder, name,
             (sim_symbol){.kind = SIM_SYMBOL_REGISTER,
                          .row = row,
                          .count = (int)count,
                          .wide = wide,
                          .predicate = declared.type.kind == SIM_PREDICATE});
}

static sim_symbol *define_variable(sim_decoder *decoder, declarator declared, sim_space space) {
  const sim_token *name = sim_expect_name(decoder);
  uint64_t size = parse_size(decoder, declared);
  return sim_define(decoder, name,
                    (sim_symbol){.kind = SIM_SYMBOL_VARIABLE,
                                 .space = space,
                                 .size = size,
                                 .alignment = declared.alignment,
                                 .dynamic = space == SIM_SHARED && !size});
}

// declaration = space declarator name [size] ["=" initialiser] {"," ...} ";"
void sim_parse_declaration(sim_decoder *decoder) {
  const sim_token *space = decoder->at++;
  bool constant = sim_token_is(space, ".const"), global = constant || sim_token_is(space, ".global");
  declarator declared = parse_declarator(decoder);
  do {
    if (global) {
      define_global(decoder, define_variable(decoder, declared, SIM_GLOBAL), declared, constant);
    } else if (sim_token_is(space, ".shared")) {
      define_variable(decoder, declared, SIM_SHARED);
    } else if (!decoder->kernel) {
      sim_refuse(decoder, "this declaration belongs in a function");
    } else if (sim_token_is(space, ".reg")) {
      define_register(decoder, declared);
    } else { // the arguments of a call are local variables too
      sim_symbol *variable = define_variable(decoder, declared, SIM_LOCAL);
      variable->address = place(decoder, &decoder->kernel->local, variable);
    }
  } while (sim_accept(decoder, ","));
  sim_expect(decoder, ";");
}

void sim_parse_kernel_parameter(sim_decoder *decoder) {
  sim_expect(decoder, ".param");
  sim_symbol *variable = define_variable(decoder, parse_declarator(decoder), SIM_PARAMETER);
  variable->address = place(decoder, &decoder->kernel->parameters, variable);
}

void sim_bind_parameter(sim_decoder *decoder, const sim_symbol *argument) {
  sim_expect(decoder, ".param");
  define_variable(decoder, parse_declarator(decoder), SIM_LOCAL)->address = argument->address;
}
