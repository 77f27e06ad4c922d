// The state of loading one module, shared by the parser and the decoders of instructions.
//
// A decoder takes the modifiers that it understands and emits steps. An instruction with a modifier, type or operand
// left over is refused, so nothing is ever silently ignored. Failures raise through `context`.
#pragma once

#include "sim/ptx/program.h"
#include "sim/ptx/tokens.h"

typedef enum sim_type_kind { SIM_BITS, SIM_UNSIGNED, SIM_SIGNED, SIM_FLOAT, SIM_PREDICATE } sim_type_kind;

typedef struct sim_type {
  sim_type_kind kind;
  int bits;          // of the whole value
  sim_format format; // for floats narrower than f32
  bool pair;
} sim_type;

#define SIM_WORD ((sim_type){.kind = SIM_UNSIGNED, .bits = 32})
#define SIM_TRUTH ((sim_type){.kind = SIM_PREDICATE, .bits = 32})
#define SIM_BY_WIDTH(name, type) ((type).bits == 64 ? SIM_##name##64 : SIM_##name##32)
#define SIM_BY_SIGN(name, type)                                                                                        \
  ((type).kind == SIM_SIGNED ? SIM_BY_WIDTH(name##_S, type) : SIM_BY_WIDTH(name##_U, type))

typedef enum sim_symbol_kind {
  SIM_SYMBOL_REGISTER,
  SIM_SYMBOL_VARIABLE,
  SIM_SYMBOL_LABEL,
  SIM_SYMBOL_TARGETS,
  SIM_SYMBOL_FUNCTION,
} sim_symbol_kind;

typedef struct sim_symbol {
  sim_symbol_kind kind;
  const sim_token *name;
  sim_row row; // registers: the first of `count`, for %name<count>
  int count;
  bool wide, predicate;
  sim_space space; // variables: a shared one has no address until a kernel uses it
  uint64_t address, size, alignment;
  bool dynamic;
  int step;                             // labels
  const sim_token *results, *arguments; // functions: where the lists start; for targets, `arguments` is the list
  const sim_token *body;
  bool being_inlined;
} sim_symbol;

typedef struct sim_scope {
  cinn_map symbols, numbered; // `numbered` holds %name<count> by its prefix
  struct sim_scope *outer;
} sim_scope;

typedef enum sim_operand_kind {
  SIM_OPERAND_REGISTER,
  SIM_OPERAND_INTEGER,
  SIM_OPERAND_F32,
  SIM_OPERAND_F64,
  SIM_OPERAND_VECTOR,
  SIM_OPERAND_SINK,
} sim_operand_kind;

typedef struct sim_operand {
  sim_operand_kind kind;
  sim_row row;
  bool wide, predicate, negated, bracketed;
  uint64_t value;             // a literal's bits, a variable's address, or the offset from a register
  const sim_symbol *variable; // if an integer is its address
  struct sim_operand *parts;  // of a vector; else the p of `d|p`
  int part_count;
} sim_operand;

typedef struct sim_jump {
  int step;
  const sim_scope *scope;
  const sim_token *label;
} sim_jump;

typedef struct sim_wide_row {
  uint64_t lanes[SIM_LANES];
} sim_wide_row;

enum { SIM_MOST_OPERANDS = 6, SIM_MOST_TEMPORARIES = 48 };

// Registers start with the temporaries, then the carry flag and a row for results that nobody reads.
enum {
  SIM_CARRY_ROW = SIM_MOST_TEMPORARIES * 2 * SIM_ROW_BYTES,
  SIM_SINK_ROW = SIM_CARRY_ROW + 2 * SIM_ROW_BYTES,
  SIM_FIRST_REGISTER = SIM_SINK_ROW + 2 * SIM_ROW_BYTES,
};

typedef struct sim_decoder {
  cinn_context *context; // its arena dies when loading ends
  sim_module *module;
  sim_memory *memory;
  int architecture;
  const sim_token *at;
  sim_scope *scope, *module_scope;
  int depth;

  // The kernel being decoded.
  sim_kernel *kernel;
  CINN_VECTOR(sim_step) steps;
  CINN_VECTOR(sim_wide_row) constants;
  CINN_VECTOR(sim_jump) jumps;
  cinn_map constant_rows, shared_addresses;
  uint64_t dynamic_alignment;
  bool in_function;

  // The instruction being decoded.
  const sim_token *opcode;
  int modifier_count, operand_count, temporary_count, weight;
  uint32_t taken_modifiers, used_operands;
  sim_operand operands[SIM_MOST_OPERANDS];
} sim_decoder;

// syntax.c: reading tokens and names.
_Noreturn void sim_refuse(sim_decoder *decoder, const char *format, ...) CINN_PRINTF(2);
bool sim_accept(sim_decoder *decoder, const char *text);
void sim_expect(sim_decoder *decoder, const char *text);
const sim_token *sim_expect_name(sim_decoder *decoder);
uint64_t sim_expect_integer(sim_decoder *decoder);
sim_operand sim_expect_literal(sim_decoder *decoder);
uint64_t sim_literal_bits(sim_decoder *decoder, const sim_operand *literal, sim_type type);
bool sim_type_named(const sim_token *token, sim_type *type);
sim_symbol *sim_define(sim_decoder *decoder, const sim_token *name, sim_symbol symbol);
sim_symbol *sim_lookup(const sim_scope *scope, const sim_token *name);
void sim_open_scope(sim_decoder *decoder, sim_scope *outer);
// A copy that lives as long as the module, followed by a zero byte.
void *sim_keep(sim_decoder *decoder, const void *bytes, size_t size);

// declarations.c. A declaration starts at its state space.
bool sim_at_declaration(const sim_decoder *decoder);
void sim_parse_declaration(sim_decoder *decoder);
void sim_parse_kernel_parameter(sim_decoder *decoder);
// Declares the parameter as another name for `argument`.
void sim_bind_parameter(sim_decoder *decoder, const sim_symbol *argument);
uint64_t sim_address_of(sim_decoder *decoder, const sim_symbol *variable);
sim_row sim_new_registers(sim_decoder *decoder, uint64_t count, bool wide);

// parser.c
void sim_parse_block(sim_decoder *decoder);

// instruction.c: one instruction and its modifiers.
void sim_parse_instruction(sim_decoder *decoder);
_Noreturn void sim_unknown(sim_decoder *decoder);
void sim_require_target(sim_decoder *decoder, int target);
bool sim_take(sim_decoder *decoder, const char *modifier);
// Takes one of a list such as ".lo .hi", and gives its place in the list, or -1.
int sim_take_one(sim_decoder *decoder, const char *modifiers);
// The same, but one must be there.
int sim_need_one(sim_decoder *decoder, const char *modifiers);
// The same, for the first modifier that is left, where their order matters.
int sim_need_next(sim_decoder *decoder, const char *modifiers);
sim_type sim_take_type(sim_decoder *decoder);

// operands.c: from operands to rows, and back.
void sim_parse_operand(sim_decoder *decoder, sim_operand *operand);
const sim_operand *sim_operand_at(sim_decoder *decoder, int index);
sim_row sim_read(sim_decoder *decoder, const sim_operand *operand, sim_type type);
sim_row sim_source(sim_decoder *decoder, int index, sim_type type);
// Lanes may wait at a step while others run, so its sources cannot be temporaries. This copies one to a register.
sim_row sim_lasting(sim_decoder *decoder, sim_row value, bool wide);
// With the upper bits of an 8- or 16-bit value made right.
sim_row sim_extend(sim_decoder *decoder, sim_row value, sim_type type);
// A temporary that the last step made is consumed: that step now writes the register instead.
void sim_write(sim_decoder *decoder, const sim_operand *operand, sim_row value, sim_type type);
void sim_result(sim_decoder *decoder, sim_row value, sim_type type);
// The row of a register, or of the sink, for a step to write itself.
sim_row sim_register(sim_decoder *decoder, const sim_operand *operand, bool wide);
sim_row sim_constant(sim_decoder *decoder, uint64_t bits, bool wide);
sim_row sim_temporary(sim_decoder *decoder);
// Good until the next step is emitted.
sim_step *sim_emit(sim_decoder *decoder, sim_step step);
sim_row sim_compute(sim_decoder *decoder, sim_lane_op op, const sim_row sources[4]);
// Makes the last step round as given.
void sim_round_last(sim_decoder *decoder, sim_rounding rounding);
#define SIM_DO(decoder, op, ...) sim_compute(decoder, op, (sim_row[4]){__VA_ARGS__})
#define SIM_NUMBER(decoder, value) sim_constant(decoder, (uint32_t)(value), false)

// A family of instructions is a list of these, ended by a zeroed one. `variant` is for the decoder's own use.
typedef struct sim_rule {
  const char *opcode;
  void (*decode)(sim_decoder *decoder, int variant);
  int variant;
} sim_rule;

// Float rules come first for an instruction that has a floating-point type.
extern const sim_rule sim_integer_rules[], sim_float_rules[], sim_move_rules[], sim_memory_rules[], sim_matrix_rules[],
    sim_control_rules[];

// decode_memory.c. Takes the state space, and makes the step of an access to `count` values at an operand's address.
sim_step sim_access_at(sim_decoder *decoder, sim_step_kind kind, int address_index, sim_type type, int count);

// decode_convert.c. Part 1 is the upper half of a pair.
void sim_decode_convert(sim_decoder *decoder, int variant);
sim_row sim_unpack_float(sim_decoder *decoder, sim_row value, sim_type type, int part);
sim_row sim_pack_float(sim_decoder *decoder, sim_row value, sim_format format);

// decode_control.c. These read their own operands.
void sim_decode_branch(sim_decoder *decoder, const sim_operand *guard);
void sim_decode_indexed_branch(sim_decoder *decoder);
void sim_decode_call(sim_decoder *decoder);

// rejoin.c: sets `rejoin` in each branch.
void sim_find_rejoins(cinn_context *context, sim_step *steps, int count);
