// The arithmetic of the machine: pure functions from up to four rows of 32 lanes to one row.
//
// The decoder builds every PTX arithmetic instruction from these. They compute all lanes, active or not, so none may
// trap on any bits. A predicate lane is 0 or all ones. Values under 32 bits sit in 32-bit lanes with any upper bits.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { SIM_LANES = 32 };

// A comparison holds if the operands' relation is in a set of these.
enum { SIM_LESS = 1, SIM_EQUAL = 2, SIM_GREATER = 4, SIM_UNORDERED = 8 };

// X(name, type of the result, of a, of b, of c, expression). The fourth operand, e, is always 32 bits.
// clang-format off
#define SIM_INTEGER_LANES(X, W, U, S, DOUBLE_U, DOUBLE_S)                                                              \
  X(MOVE##W, U, U, U, U, a)                                                                                            \
  X(ADD##W, U, U, U, U, a + b)                                                                                         \
  X(SUBTRACT##W, U, U, U, U, a - b)                                                                                    \
  X(MULTIPLY##W, U, U, U, U, a * b)                                                                                    \
  X(MULTIPLY_ADD##W, U, U, U, U, a * b + c)                                                                            \
  X(HIGH_U##W, U, U, U, U, (DOUBLE_U)a * b >> (W))                                                                     \
  X(HIGH_S##W, U, S, S, S, (DOUBLE_S)a * b >> (W))                                                                     \
  X(DIVIDE_U##W, U, U, U, U, b ? a / b : ~(U)0)                                                                        \
  X(DIVIDE_S##W, U, S, S, S, b == 0 ? ~(U)0 : b == -1 ? 0 - (U)a : (U)(a / b))                                         \
  X(REMAINDER_U##W, U, U, U, U, b ? a % b : ~(U)0)                                                                     \
  X(REMAINDER_S##W, U, S, S, S, b == 0 ? -1 : b == -1 ? 0 : a % b)                                                     \
  X(MIN_U##W, U, U, U, U, a < b ? a : b)                                                                               \
  X(MIN_S##W, U, S, S, S, a < b ? a : b)                                                                               \
  X(MAX_U##W, U, U, U, U, a > b ? a : b)                                                                               \
  X(MAX_S##W, U, S, S, S, a > b ? a : b)                                                                               \
  X(ABSOLUTE##W, U, U, U, U, (S)a < 0 ? 0 - a : a)                                                                     \
  X(NEGATE##W, U, U, U, U, 0 - a)                                                                                      \
  X(AND##W, U, U, U, U, a & b)                                                                                         \
  X(OR##W, U, U, U, U, a | b)                                                                                          \
  X(XOR##W, U, U, U, U, a ^ b)                                                                                         \
  X(NOT##W, U, U, U, U, ~a)                                                                                            \
  X(SHIFT_LEFT##W, U, U, uint32_t, U, (a << (b & ((W) - 1))) & (0 - (U)(b < (W))))                                     \
  X(SHIFT_RIGHT_U##W, U, U, uint32_t, U, (a >> (b & ((W) - 1))) & (0 - (U)(b < (W))))                                  \
  X(SHIFT_RIGHT_S##W, U, S, uint32_t, S, a >> (b < (W) ? b : (W) - 1))                                                 \
  X(SELECT##W, U, U, U, uint32_t, c ? a : b)                                                                           \
  X(COMPARE_U##W, uint32_t, U, U, uint32_t, HOLDS(a, b, c))                                                            \
  X(COMPARE_S##W, uint32_t, S, S, uint32_t, HOLDS(a, b, c))                                                            \
  X(COUNT_ONES##W, uint32_t, U, U, U, __builtin_popcountll(a))                                                         \
  X(LEADING_ZEROS##W, uint32_t, U, U, U, a ? __builtin_clzll(a) - (64 - (W)) : (W))                                    \
  X(REVERSE##W, U, U, U, U, reverse_bits(a) >> (64 - (W)))                                                             \
  X(EXTRACT_U##W, U, U, uint32_t, uint32_t, extract_field(a, b & 255, c & 255, W, false))                              \
  X(EXTRACT_S##W, U, U, uint32_t, uint32_t, extract_field(a, b & 255, c & 255, W, true))                               \
  X(INSERT##W, U, U, U, uint32_t, insert_field(a, b, c & 255, e & 255))                                                \
  X(TO_F32_FROM_U##W, float, U, U, U, a)                                                                               \
  X(TO_F32_FROM_S##W, float, S, S, S, a)                                                                               \
  X(TO_F64_FROM_U##W, double, U, U, U, a)                                                                              \
  X(TO_F64_FROM_S##W, double, S, S, S, a)

#define SIM_FLOAT_LANES(X, W, F, f)                                                                                    \
  X(ADD_F##W, F, F, F, F, canonical##W(a + b))                                                                         \
  X(SUBTRACT_F##W, F, F, F, F, canonical##W(a - b))                                                                    \
  X(MULTIPLY_F##W, F, F, F, F, canonical##W(a * b))                                                                    \
  X(DIVIDE_F##W, F, F, F, F, canonical##W(a / b))                                                                      \
  X(FMA_F##W, F, F, F, F, canonical##W(fma##f(a, b, c)))                                                               \
  X(RECIPROCAL_F##W, F, F, F, F, canonical##W(1 / a))                                                                  \
  X(ROOT_F##W, F, F, F, F, canonical##W(sqrt##f(a)))                                                                   \
  X(RECIPROCAL_ROOT_F##W, F, F, F, F, canonical##W((F)(1 / sqrt((double)a))))                                          \
  X(MIN_F##W, F, F, F, F, canonical##W(a == b ? sim_float##W(sim_bits##W(a) | sim_bits##W(b))                          \
                                              : ((a < b) | (b != b)) ? a : b))                                         \
  X(MAX_F##W, F, F, F, F, canonical##W(a == b ? sim_float##W(sim_bits##W(a) & sim_bits##W(b))                          \
                                              : ((a > b) | (b != b)) ? a : b))                                         \
  X(ABSOLUTE_F##W, F, F, F, F, fabs##f(a))                                                                             \
  X(NEGATE_F##W, F, F, F, F, -a)                                                                                       \
  X(COPY_SIGN_F##W, F, F, F, F, copysign##f(b, a))                                                                     \
  X(SATURATE_F##W, F, F, F, F, a > 1 ? 1 : a > 0 ? a : 0)                                                              \
  X(RELU_F##W, F, F, F, F, a <= 0 ? 0 : a)                                                                             \
  X(ROUND_F##W, F, F, F, F, canonical##W(rint##f(a)))                                                                  \
  X(TRUNCATE_F##W, F, F, F, F, canonical##W(trunc##f(a)))                                                              \
  X(FLOOR_F##W, F, F, F, F, canonical##W(floor##f(a)))                                                                 \
  X(CEILING_F##W, F, F, F, F, canonical##W(ceil##f(a)))                                                                \
  X(COMPARE_F##W, uint32_t, F, F, uint32_t, HOLDS(a, b, c) | (-(uint32_t)((a != a) | (b != b)) & -(c >> 3)))

#define SIM_WORD_LANE(X, name, expression) X(name, uint32_t, uint32_t, uint32_t, uint32_t, expression)
#define SIM_F32_LANE(X, name, expression) X(name, float, float, float, float, canonical32(expression))

#define SIM_ALL_LANES(X)                                                                                               \
  SIM_INTEGER_LANES(X, 32, uint32_t, int32_t, uint64_t, int64_t)                                                       \
  SIM_INTEGER_LANES(X, 64, uint64_t, int64_t, unsigned __int128, __int128)                                             \
  SIM_FLOAT_LANES(X, 32, float, f)                                                                                     \
  SIM_FLOAT_LANES(X, 64, double, )                                                                                     \
  X(WIDEN_U, uint64_t, uint32_t, uint32_t, uint32_t, a)                                                                \
  X(WIDEN_S, int64_t, int32_t, int32_t, int32_t, a)                                                                    \
  X(WIDE_PRODUCT_U, uint64_t, uint32_t, uint32_t, uint32_t, (uint64_t)a * b)                                           \
  X(WIDE_PRODUCT_S, int64_t, int32_t, int32_t, int32_t, (int64_t)a * b)                                                \
  X(LOW_WORD, uint32_t, uint64_t, uint32_t, uint32_t, a)                                                               \
  X(HIGH_WORD, uint32_t, uint64_t, uint32_t, uint32_t, a >> 32)                                                        \
  X(JOIN_WORDS, uint64_t, uint32_t, uint32_t, uint32_t, a | (uint64_t)b << 32)                                         \
  SIM_WORD_LANE(X, JOIN_HALVES, (a & 0xffff) | b << 16)                                                                \
  SIM_WORD_LANE(X, JOIN_BYTES, (a & 0xff) | b << 8)                                                                    \
  SIM_WORD_LANE(X, EXTEND_S8, (int32_t)(a << 24) >> 24)                                                                \
  SIM_WORD_LANE(X, EXTEND_S16, (int32_t)(a << 16) >> 16)                                                               \
  SIM_WORD_LANE(X, PERMUTE, permute(a, b, c) | permute(a, b, c >> 4) << 8 | permute(a, b, c >> 8) << 16 |              \
                            permute(a, b, c >> 12) << 24)                                                              \
  SIM_WORD_LANE(X, FUNNEL_LEFT, ((uint64_t)b << 32 | a) << (c & 63) >> 32)                                             \
  SIM_WORD_LANE(X, FUNNEL_RIGHT, ((uint64_t)b << 32 | a) >> (c & 63))                                                  \
  SIM_WORD_LANE(X, TRUTH_TABLE, truth_table(a, b, c, e))                                                               \
  SIM_WORD_LANE(X, F16_TO_F32, sim_f16_widen(a))                                                                       \
  SIM_WORD_LANE(X, BF16_TO_F32, a << 16)                                                                               \
  SIM_WORD_LANE(X, F32_TO_F16, sim_f16_nearest(a))                                                                     \
  SIM_WORD_LANE(X, F32_TO_BF16, sim_bf16_nearest(a))                                                                   \
  X(FORMAT_TO_F32, float, uint32_t, uint32_t, uint32_t, sim_widen(a, (sim_format)b))                                   \
  X(F64_TO_FORMAT, uint32_t, double, uint32_t, uint32_t, sim_narrow(a, (sim_format)b, (sim_rounding)c, e))             \
  X(F32_TO_F64, double, float, float, float, a)                                                                        \
  X(F64_TO_F32, float, double, double, double, a)                                                                      \
  X(F64_TO_S, int64_t, double, int64_t, int64_t, a != a ? c : clamp_signed(a, b))                                      \
  X(F64_TO_U, uint64_t, double, uint64_t, uint64_t, a != a ? c : a >= (double)b ? b : a > 0 ? (uint64_t)a : 0)         \
  X(FLUSH, float, float, float, float, sim_flush(a))                                                                   \
  SIM_F32_LANE(X, KEEP_NAN, ((b != b) | (c != c)) ? NAN : a)                                                           \
  SIM_F32_LANE(X, FMA_TO_ODD, sim_fma_to_odd(a, b, c))                                                                 \
  SIM_F32_LANE(X, DIVIDE_ROUGHLY, fabsf(b) > 0x1p126f ? a * copysignf(0, b) : a / b)                                   \
  SIM_F32_LANE(X, EXP2, exp2f(a))                                                                                      \
  SIM_F32_LANE(X, LOG2, log2f(a))                                                                                      \
  SIM_F32_LANE(X, SINE, sinf(a))                                                                                       \
  SIM_F32_LANE(X, COSINE, cosf(a))                                                                                     \
  SIM_F32_LANE(X, TANH, tanhf(a))
// clang-format on

typedef enum sim_lane_op {
  SIM_NO_LANE_OP,
#define SIM_LANE_NAME(name, ...) SIM_##name,
  SIM_ALL_LANES(SIM_LANE_NAME)
#undef SIM_LANE_NAME
} sim_lane_op;

// The result may be one of the operands, but overlaps none in any other way.
typedef void sim_lane_function(void *result, const void *a, const void *b, const void *c, const void *e);

sim_lane_function *sim_lane_code(sim_lane_op op);
bool sim_lane_is_wide(sim_lane_op op);

// Copies the lanes of `mask`.
void sim_blend(void *to, const void *from, uint32_t mask, bool wide);
// One bit for each lane that is not 0.
uint32_t sim_lane_mask(const uint32_t *row);
