#include "sim/ptx/lanes.h"

#include "sim/ptx/formats.h"
#include "sim/ptx/vectorised.h"

#ifdef __clang__
#define INDEPENDENT
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

#define HOLDS(a, b, relations)                                                                                         \
  (-(uint32_t)((((uint32_t)((a) < (b)) | (uint32_t)((a) == (b)) << 1 | (uint32_t)((a) > (b)) << 2) & (relations)) != 0))

// A GPU makes one f32 NaN, and keeps the payloads of f64 ones.
INLINE float canonical32(float value) { return value != value ? sim_float32(0x7fffffff) : value; }
INLINE double canonical64(double value) { return value; }

INLINE uint64_t low_bits(uint32_t count) { return count < 64 ? ((uint64_t)1 << count) - 1 : UINT64_MAX; }

INLINE uint64_t reverse_bits(uint64_t bits) {
  bits = (bits >> 1 & 0x5555555555555555) | (bits & 0x5555555555555555) << 1;
  bits = (bits >> 2 & 0x3333333333333333) | (bits & 0x3333333333333333) << 2;
  bits = (bits >> 4 & 0x0f0f0f0f0f0f0f0f) | (bits & 0x0f0f0f0f0f0f0f0f) << 4;
  return __builtin_bswap64(bits);
}

INLINE uint64_t extract_field(uint64_t bits, uint32_t start, uint32_t length, uint32_t width, bool is_signed) {
  if (length == 0) return 0;
  uint32_t end = start + length < width ? start + length : width;
  uint64_t kept = start < width ? low_bits(end - start) : 0, field = bits >> (start & 63) & kept;
  return is_signed && (bits >> (end - 1) & 1) ? field | ~kept : field;
}

INLINE uint64_t insert_field(uint64_t field, uint64_t bits, uint32_t start, uint32_t length) {
  uint64_t place = start < 64 ? low_bits(length) << start : 0;
  return (bits & ~place) | (field << (start & 63) & place);
}

INLINE uint32_t permute(uint32_t low, uint32_t high, uint32_t selector) {
  uint32_t byte = (selector & 4 ? high : low) >> (selector & 3) * 8 & 255;
  return selector & 8 ? (0 - (byte >> 7)) & 255 : byte;
}

INLINE uint32_t choose_bits(uint32_t which, uint32_t set, uint32_t clear) { return (which & set) | (~which & clear); }

INLINE uint32_t truth_pair(uint32_t c, uint32_t table) { return choose_bits(c, -(table >> 1 & 1), -(table & 1)); }

INLINE uint32_t truth_table(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
  return choose_bits(a, choose_bits(b, truth_pair(c, table >> 6), truth_pair(c, table >> 4)),
                     choose_bits(b, truth_pair(c, table >> 2), truth_pair(c, table)));
}

INLINE int64_t clamp_signed(double value, int64_t most) {
  return value >= (double)most ? most : value <= (double)~most ? ~most : (int64_t)value;
}

// NOLINTBEGIN(bugprone-macro-parentheses, clang-analyzer-deadcode.DeadStores): types as arguments; unused operands
#define DEFINE(name, R, A, B, C, expression)                                                                           \
  VECTORISED static void lanes_##name(void *result, const void *as, const void *bs, const void *cs, const void *es) {  \
    INDEPENDENT for (int lane = 0; lane < SIM_LANES; lane++) {                                                         \
      __attribute__((unused)) A a = ((const A *)as)[lane];                                                             \
      __attribute__((unused)) B b = ((const B *)bs)[lane];                                                             \
      __attribute__((unused)) C c = ((const C *)cs)[lane];                                                             \
      __attribute__((unused)) uint32_t e = ((const uint32_t *)es)[lane];                                               \
      ((R *)result)[lane] = (R)(expression);                                                                           \
    }                                                                                                                  \
  }
SIM_ALL_LANES(DEFINE)
// NOLINTEND(bugprone-macro-parentheses, clang-analyzer-deadcode.DeadStores)

#define ROW(name, R, ...) [SIM_##name] = {lanes_##name, sizeof(R) == 8},
static const struct {
  sim_lane_function *code;
  bool wide;
} table[] = {SIM_ALL_LANES(ROW)};

sim_lane_function *sim_lane_code(sim_lane_op op) { return table[op].code; }
bool sim_lane_is_wide(sim_lane_op op) { return table[op].wide; }

VECTORISED static void blend32(uint32_t *restrict to, const uint32_t *restrict from, uint32_t mask) {
  for (uint32_t lane = 0; lane < SIM_LANES; lane++) to[lane] ^= (to[lane] ^ from[lane]) & -(mask >> lane & 1);
}

VECTORISED static void blend64(uint64_t *restrict to, const uint64_t *restrict from, uint64_t mask) {
  for (uint64_t lane = 0; lane < SIM_LANES; lane++) to[lane] ^= (to[lane] ^ from[lane]) & -(mask >> lane & 1);
}

VECTORISED static uint32_t gather_mask(const uint32_t *row) {
  uint32_t mask = 0;
  for (uint32_t lane = 0; lane < SIM_LANES; lane++) mask |= (uint32_t)(row[lane] != 0) << lane;
  return mask;
}

void sim_blend(void *to, const void *from, uint32_t mask, bool wide) {
  if (wide)
    blend64(to, from, mask);
  else
    blend32(to, from, mask);
}

uint32_t sim_lane_mask(const uint32_t *row) { return gather_mask(row); }
