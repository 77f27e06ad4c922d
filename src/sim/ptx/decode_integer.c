// Integer and bit instructions. A weight is about the length of the SASS that the instruction becomes.
#include "sim/ptx/decoder.h"

typedef enum binary { AND, OR, XOR, MIN, MAX, DIVIDE, REMAINDER } binary;
typedef enum unary { NOT, NEGATE, ABSOLUTE, REVERSE, LOGICAL_NOT, COUNT_ONES, LEADING_ZEROS } unary;

static sim_type take_integer_type(sim_decoder *decoder) {
  sim_type type = sim_take_type(decoder);
  if (type.bits == 8) sim_unknown(decoder);
  decoder->weight = type.bits == 64 ? 2 : 1;
  return type;
}

static sim_type take_word_type(sim_decoder *decoder) {
  sim_type type = sim_take_type(decoder);
  if (type.bits != 32) sim_unknown(decoder);
  return type;
}

static sim_row exact_source(sim_decoder *decoder, int index, sim_type type) {
  return sim_extend(decoder, sim_source(decoder, index, type), type);
}

static sim_row is_below(sim_decoder *decoder, sim_row a, sim_row b, sim_type type) {
  return SIM_DO(decoder, SIM_BY_WIDTH(COMPARE_U, type), a, b, SIM_NUMBER(decoder, SIM_LESS));
}

static sim_row add_saturating(sim_decoder *decoder, sim_row a, sim_row b, bool subtract) {
  a = SIM_DO(decoder, SIM_WIDEN_S, a);
  b = SIM_DO(decoder, SIM_WIDEN_S, b);
  sim_row sum = SIM_DO(decoder, subtract ? SIM_SUBTRACT64 : SIM_ADD64, a, b);
  sum = SIM_DO(decoder, SIM_MIN_S64, sum, sim_constant(decoder, INT32_MAX, true));
  sum = SIM_DO(decoder, SIM_MAX_S64, sum, sim_constant(decoder, (uint64_t)INT32_MIN, true));
  return SIM_DO(decoder, SIM_LOW_WORD, sum);
}

// Writes a ± b (± the carry flag) to the result, and with .cc sets the flag, which is a predicate row.
static void finish_sum(sim_decoder *decoder, sim_row a, sim_row b, sim_type type, bool subtract, bool carry_in) {
  if (type.kind == SIM_SIGNED && type.bits == 32 && sim_take(decoder, ".sat")) {
    sim_result(decoder, add_saturating(decoder, a, b, subtract), type);
    return;
  }
  sim_lane_op plus = SIM_BY_WIDTH(ADD, type), minus = SIM_BY_WIDTH(SUBTRACT, type);
  sim_row partial = SIM_DO(decoder, subtract ? minus : plus, a, b), sum = partial;
  if (carry_in) {
    sim_row minus_carry = type.bits == 64 ? SIM_DO(decoder, SIM_WIDEN_S, SIM_CARRY_ROW) : SIM_CARRY_ROW;
    sum = SIM_DO(decoder, subtract ? plus : minus, partial, minus_carry);
  }
  if (sim_take(decoder, ".cc")) {
    sim_row first = subtract ? is_below(decoder, a, partial, type) : is_below(decoder, partial, a, type);
    sim_row second = subtract ? is_below(decoder, partial, sum, type) : is_below(decoder, sum, partial, type);
    sim_operand flag = {.kind = SIM_OPERAND_REGISTER, .row = SIM_CARRY_ROW};
    sim_write(decoder, &flag, SIM_DO(decoder, SIM_OR32, first, second), SIM_TRUTH);
  }
  sim_result(decoder, sum, type);
}

enum { SUBTRACTS = 1, CARRIES = 2, ADDS = 4 };

// Returns whether the type is a pair of 16-bit integers, and so the instruction is done.
static bool decode_pair(sim_decoder *decoder, sim_lane_op if_unsigned, sim_lane_op if_signed) {
  int is_signed = sim_take_one(decoder, ".u16x2 .s16x2");
  if (is_signed < 0) return false;
  sim_require_target(decoder, 90);
  sim_type half = {.kind = is_signed ? SIM_SIGNED : SIM_UNSIGNED, .bits = 16};
  sim_row a = sim_source(decoder, 1, SIM_WORD), b = sim_source(decoder, 2, SIM_WORD), shift = SIM_NUMBER(decoder, 16);
  sim_lane_op op = is_signed ? if_signed : if_unsigned, down = SIM_BY_SIGN(SHIFT_RIGHT, half);
  sim_row low = SIM_DO(decoder, op, sim_extend(decoder, a, half), sim_extend(decoder, b, half));
  sim_row high = SIM_DO(decoder, op, SIM_DO(decoder, down, a, shift), SIM_DO(decoder, down, b, shift));
  sim_result(decoder, SIM_DO(decoder, SIM_JOIN_HALVES, low, high), SIM_WORD);
  return true;
}

static void decode_add(sim_decoder *decoder, int variant) {
  if (!variant && decode_pair(decoder, SIM_ADD32, SIM_ADD32)) return;
  sim_type type = take_integer_type(decoder);
  sim_row a = sim_source(decoder, 1, type), b = sim_source(decoder, 2, type);
  finish_sum(decoder, a, b, type, variant & SUBTRACTS, variant & CARRIES);
}

static void decode_multiply(sim_decoder *decoder, int variant) {
  enum { LOW, HIGH, WIDE };
  int part = sim_need_one(decoder, ".lo .hi .wide");
  sim_type type = take_integer_type(decoder), result = type;
  if (type.bits == 64) decoder->weight = part == LOW ? 4 : 8;
  if (part == WIDE) result.bits *= 2;
  if (result.bits > 64) sim_unknown(decoder);
  sim_row a = exact_source(decoder, 1, type), b = exact_source(decoder, 2, type), product;
  if (variant == ADDS && part == LOW && decoder->modifier_count == 2) {
    sim_result(decoder, SIM_DO(decoder, SIM_BY_WIDTH(MULTIPLY_ADD, type), a, b, sim_source(decoder, 3, type)), type);
    return;
  }
  if (part == LOW || type.bits == 16)
    product = SIM_DO(decoder, SIM_BY_WIDTH(MULTIPLY, type), a, b);
  else if (part == HIGH)
    product = SIM_DO(decoder, SIM_BY_SIGN(HIGH, type), a, b);
  else
    product = SIM_DO(decoder, type.kind == SIM_SIGNED ? SIM_WIDE_PRODUCT_S : SIM_WIDE_PRODUCT_U, a, b);
  if (part == HIGH && type.bits == 16) product = SIM_DO(decoder, SIM_SHIFT_RIGHT_U32, product, SIM_NUMBER(decoder, 16));
  if (variant & ADDS)
    finish_sum(decoder, product, sim_source(decoder, 3, result), result, false, variant & CARRIES);
  else
    sim_result(decoder, product, result);
}

static void decode_multiply24(sim_decoder *decoder, int variant) {
  bool high = sim_need_one(decoder, ".lo .hi");
  sim_type type = take_word_type(decoder);
  sim_row factors[2];
  for (int i = 0; i < 2; i++) {
    sim_row factor = sim_source(decoder, 1 + i, type), start = SIM_NUMBER(decoder, 0);
    factors[i] = SIM_DO(decoder, SIM_BY_SIGN(EXTRACT, type), factor, start, SIM_NUMBER(decoder, 24));
  }
  sim_row product = SIM_DO(decoder, SIM_WIDE_PRODUCT_S, factors[0], factors[1]);
  if (high) product = SIM_DO(decoder, SIM_SHIFT_RIGHT_U64, product, SIM_NUMBER(decoder, 16));
  product = SIM_DO(decoder, SIM_LOW_WORD, product);
  if (variant & ADDS) product = SIM_DO(decoder, SIM_ADD32, product, sim_source(decoder, 3, type));
  decoder->weight = 3;
  sim_result(decoder, product, type);
}

static void decode_binary(sim_decoder *decoder, int variant) {
  if (variant == MIN && decode_pair(decoder, SIM_MIN_U32, SIM_MIN_S32)) return;
  if (variant == MAX && decode_pair(decoder, SIM_MAX_U32, SIM_MAX_S32)) return;
  sim_type type = take_integer_type(decoder);
  const sim_lane_op ops[] = {[AND] = SIM_BY_WIDTH(AND, type),
                             [OR] = SIM_BY_WIDTH(OR, type),
                             [XOR] = SIM_BY_WIDTH(XOR, type),
                             [MIN] = SIM_BY_SIGN(MIN, type),
                             [MAX] = SIM_BY_SIGN(MAX, type),
                             [DIVIDE] = SIM_BY_SIGN(DIVIDE, type),
                             [REMAINDER] = SIM_BY_SIGN(REMAINDER, type)};
  if (variant == DIVIDE || variant == REMAINDER) {
    bool by_constant = sim_operand_at(decoder, 2)->kind == SIM_OPERAND_INTEGER; // a multiply and shifts
    decoder->weight = (by_constant ? 4 : 20) * (type.bits == 64 ? 4 : 1);
  }
  sim_row a = exact_source(decoder, 1, type), b = exact_source(decoder, 2, type);
  sim_row result = SIM_DO(decoder, ops[variant], a, b);
  if ((variant == MIN || variant == MAX) && type.kind == SIM_SIGNED && type.bits == 32 && sim_take(decoder, ".relu"))
    result = SIM_DO(decoder, SIM_MAX_S32, result, SIM_NUMBER(decoder, 0));
  sim_result(decoder, result, type);
}

static void decode_unary(sim_decoder *decoder, int variant) {
  sim_type type = take_integer_type(decoder);
  const sim_lane_op ops[] = {[NOT] = SIM_BY_WIDTH(NOT, type),
                             [NEGATE] = SIM_BY_WIDTH(NEGATE, type),
                             [ABSOLUTE] = SIM_BY_WIDTH(ABSOLUTE, type),
                             [REVERSE] = SIM_BY_WIDTH(REVERSE, type),
                             [COUNT_ONES] = SIM_BY_WIDTH(COUNT_ONES, type),
                             [LEADING_ZEROS] = SIM_BY_WIDTH(LEADING_ZEROS, type)};
  sim_row a = exact_source(decoder, 1, type);
  if (variant != LOGICAL_NOT) {
    sim_result(decoder, SIM_DO(decoder, ops[variant], a), variant >= COUNT_ONES ? SIM_WORD : type);
    return;
  }
  sim_row zero = sim_constant(decoder, 0, true), one = sim_constant(decoder, 1, type.bits == 64);
  sim_row is_zero = SIM_DO(decoder, SIM_BY_WIDTH(COMPARE_U, type), a, zero, SIM_NUMBER(decoder, SIM_EQUAL));
  sim_result(decoder, SIM_DO(decoder, SIM_BY_WIDTH(SELECT, type), one, zero, is_zero), type);
}

static void decode_shift(sim_decoder *decoder, int left) {
  sim_type type = take_integer_type(decoder);
  sim_row a = exact_source(decoder, 1, type), count = sim_source(decoder, 2, SIM_WORD);
  sim_result(decoder, SIM_DO(decoder, left ? SIM_BY_WIDTH(SHIFT_LEFT, type) : SIM_BY_SIGN(SHIFT_RIGHT, type), a, count),
             type);
}

static sim_row bit_count_source(sim_decoder *decoder, int index, bool clamp) {
  sim_row count = sim_source(decoder, index, SIM_WORD);
  return SIM_DO(decoder, clamp ? SIM_MIN_U32 : SIM_AND32, count, SIM_NUMBER(decoder, clamp ? 32 : 31));
}

static void decode_funnel_shift(sim_decoder *decoder, int variant) {
  (void)variant;
  sim_lane_op op = sim_need_one(decoder, ".l .r") ? SIM_FUNNEL_RIGHT : SIM_FUNNEL_LEFT;
  sim_type type = take_word_type(decoder);
  sim_row count = bit_count_source(decoder, 3, sim_need_one(decoder, ".wrap .clamp"));
  sim_row low = sim_source(decoder, 1, type), high = sim_source(decoder, 2, type);
  sim_result(decoder, SIM_DO(decoder, op, low, high, count), type);
}

static void decode_bit_mask(sim_decoder *decoder, int variant) {
  (void)variant;
  bool clamp = sim_need_one(decoder, ".wrap .clamp");
  sim_type type = take_word_type(decoder);
  sim_row start = bit_count_source(decoder, 1, clamp), length = bit_count_source(decoder, 2, clamp);
  sim_row ones = SIM_NUMBER(decoder, ~0u), zero = SIM_NUMBER(decoder, 0);
  sim_result(decoder, SIM_DO(decoder, SIM_INSERT32, ones, zero, start, length), type);
}

static void decode_extend_field(sim_decoder *decoder, int variant) {
  (void)variant;
  sim_type type = take_word_type(decoder);
  sim_row length = bit_count_source(decoder, 2, sim_need_one(decoder, ".wrap .clamp"));
  sim_row a = sim_source(decoder, 1, type);
  sim_result(decoder, SIM_DO(decoder, SIM_BY_SIGN(EXTRACT, type), a, SIM_NUMBER(decoder, 0), length), type);
}

static void decode_field(sim_decoder *decoder, int insert) {
  sim_type type = take_integer_type(decoder);
  sim_row sources[4] = {0};
  for (int i = 0; i < 3 + insert; i++) sources[i] = sim_source(decoder, 1 + i, i <= insert ? type : SIM_WORD);
  decoder->weight *= 2;
  sim_result(decoder, sim_compute(decoder, insert ? SIM_BY_WIDTH(INSERT, type) : SIM_BY_SIGN(EXTRACT, type), sources),
             type);
}

static void decode_find_bit(sim_decoder *decoder, int variant) {
  (void)variant;
  sim_type type = take_integer_type(decoder);
  sim_row a = sim_source(decoder, 1, type), top = SIM_NUMBER(decoder, type.bits - 1);
  if (type.kind == SIM_SIGNED)
    a = SIM_DO(decoder, SIM_BY_WIDTH(XOR, type), a, SIM_DO(decoder, SIM_BY_WIDTH(SHIFT_RIGHT_S, type), a, top));
  sim_row zeros = SIM_DO(decoder, SIM_BY_WIDTH(LEADING_ZEROS, type), a);
  sim_row found = sim_take(decoder, ".shiftamt")
                      ? SIM_DO(decoder, SIM_OR32, zeros, is_below(decoder, top, zeros, SIM_WORD))
                      : SIM_DO(decoder, SIM_SUBTRACT32, top, zeros);
  sim_result(decoder, found, SIM_WORD);
}

static void decode_word_function(sim_decoder *decoder, int op) {
  sim_type type = take_word_type(decoder);
  sim_row sources[4] = {0};
  for (int i = 0; i < 3 + (op == SIM_TRUTH_TABLE); i++) sources[i] = sim_source(decoder, 1 + i, type);
  sim_result(decoder, sim_compute(decoder, (sim_lane_op)op, sources), type);
}

static void decode_distance(sim_decoder *decoder, int variant) {
  (void)variant;
  sim_type type = take_integer_type(decoder);
  sim_row a = exact_source(decoder, 1, type), b = exact_source(decoder, 2, type);
  sim_row high = SIM_DO(decoder, SIM_BY_SIGN(MAX, type), a, b), low = SIM_DO(decoder, SIM_BY_SIGN(MIN, type), a, b);
  sim_row distance = SIM_DO(decoder, SIM_BY_WIDTH(SUBTRACT, type), high, low);
  sim_result(decoder, SIM_DO(decoder, SIM_BY_WIDTH(ADD, type), distance, sim_source(decoder, 3, type)), type);
}

// dp4a multiplies four bytes by four bytes, and dp2a two halves by two of four bytes.
static void decode_dot_product(sim_decoder *decoder, int terms) {
  int first_byte = terms == 2 ? 2 * sim_need_one(decoder, ".lo .hi") : 0, bits = 32 / terms;
  sim_type a_type = take_word_type(decoder), b_type = take_word_type(decoder);
  sim_row a = sim_source(decoder, 1, a_type), b = sim_source(decoder, 2, b_type),
          sum = sim_source(decoder, 3, SIM_WORD);
  for (int i = 0; i < terms; i++) {
    sim_row a_start = SIM_NUMBER(decoder, i * bits), b_start = SIM_NUMBER(decoder, (first_byte + i) * 8);
    sim_row a_part = SIM_DO(decoder, SIM_BY_SIGN(EXTRACT, a_type), a, a_start, SIM_NUMBER(decoder, bits));
    sim_row b_part = SIM_DO(decoder, SIM_BY_SIGN(EXTRACT, b_type), b, b_start, SIM_NUMBER(decoder, 8));
    sum = SIM_DO(decoder, SIM_MULTIPLY_ADD32, a_part, b_part, sum);
  }
  sim_result(decoder, sum, SIM_WORD);
}

const sim_rule sim_integer_rules[] = {
    {"add", decode_add, 0},
    {"sub", decode_add, SUBTRACTS},
    {"mul", decode_multiply, 0},
    {"mad", decode_multiply, ADDS},
    {"and", decode_binary, AND},
    {"or", decode_binary, OR},
    {"xor", decode_binary, XOR},
    {"shl", decode_shift, true},
    {"shr", decode_shift, false},
    {"min", decode_binary, MIN},
    {"max", decode_binary, MAX},
    {"div", decode_binary, DIVIDE},
    {"rem", decode_binary, REMAINDER},
    {"not", decode_unary, NOT},
    {"neg", decode_unary, NEGATE},
    {"abs", decode_unary, ABSOLUTE},
    {"brev", decode_unary, REVERSE},
    {"cnot", decode_unary, LOGICAL_NOT},
    {"popc", decode_unary, COUNT_ONES},
    {"clz", decode_unary, LEADING_ZEROS},
    {"addc", decode_add, CARRIES},
    {"subc", decode_add, SUBTRACTS | CARRIES},
    {"madc", decode_multiply, ADDS | CARRIES},
    {"mul24", decode_multiply24, 0},
    {"mad24", decode_multiply24, ADDS},
    {"shf", decode_funnel_shift, 0},
    {"bmsk", decode_bit_mask, 0},
    {"szext", decode_extend_field, 0},
    {"bfe", decode_field, false},
    {"bfi", decode_field, true},
    {"bfind", decode_find_bit, 0},
    {"prmt", decode_word_function, SIM_PERMUTE},
    {"lop3", decode_word_function, SIM_TRUTH_TABLE},
    {"sad", decode_distance, 0},
    {"dp4a", decode_dot_product, 4},
    {"dp2a", decode_dot_product, 2},
    {0},
};
