#include "ir/types.h"

#include <math.h>
#include <string.h>

const cinn_type_info cinn_types[CINN_TYPE_COUNT] = {
#define X(id, name, bits, class_) {name, bits, class_},
    CINN_TYPES(X)
#undef X
};

bool cinn_type_from_name(const char *name, size_t length, cinn_type *type) {
  for (int i = 0; i < CINN_TYPE_COUNT; i++)
    if (strlen(cinn_types[i].name) == length && !memcmp(cinn_types[i].name, name, length)) {
      *type = (cinn_type)i;
      return true;
    }
  return false;
}

// The three patterns leave out the sign. E4M3 has no infinity, so its `infinity` is its largest number. E2M1 has
// no NaN either, and takes one as -0.
typedef struct narrow_format {
  int fraction_bits, bias;
  uint32_t sign, largest, infinity, nan;
} narrow_format;

static const narrow_format E4M3 = {3, 7, 0x80, 0x7e, 0x7e, 0x7f};
static const narrow_format E5M2 = {2, 15, 0x80, 0x7b, 0x7c, 0x7e};
static const narrow_format E2M1 = {1, 1, 0x8, 0x7, 0x7, 0x8};
static const narrow_format HALF = {10, 15, 0x8000, 0x7bff, 0x7c00, 0x7e00};
static const narrow_format BRAIN = {7, 127, 0x8000, 0x7f7f, 0x7f80, 0x7fc0};

enum { DOUBLE_FRACTION_BITS = 52, DOUBLE_BIAS = 1023 };

static inline double power_of_two(int exponent) {
  uint64_t bits = (uint64_t)(exponent + DOUBLE_BIAS) << DOUBLE_FRACTION_BITS;
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static inline double decode(narrow_format format, uint32_t bits) {
  uint32_t size = bits & (format.sign - 1), unit = 1u << format.fraction_bits;
  int exponent = (int)(size >> format.fraction_bits);
  uint32_t significand = (size & (unit - 1)) | (exponent ? unit : 0);
  double value = significand * power_of_two((exponent ? exponent : 1) - format.bias - format.fraction_bits);
  if (size > format.largest) value = size == format.infinity ? INFINITY : NAN;
  return copysign(value, bits & format.sign ? -1 : 1);
}

// Rounds once, straight from double: going through f32 would round twice.
static inline uint32_t encode(narrow_format format, double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  uint32_t sign = bits >> 63 ? format.sign : 0;
  if (isnan(value)) return sign | format.nan;
  int exponent = (int)(bits >> DOUBLE_FRACTION_BITS & 0x7ff) - DOUBLE_BIAS + format.bias;
  int dropped = DOUBLE_FRACTION_BITS - format.fraction_bits + (exponent < 1 ? 1 - exponent : 0);
  if (dropped > DOUBLE_FRACTION_BITS + 1) return sign;
  uint64_t unit = (uint64_t)1 << DOUBLE_FRACTION_BITS, significand = (bits & (unit - 1)) | unit;
  uint64_t size = (significand + ((uint64_t)1 << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
  if (exponent > 1) size += (uint64_t)(exponent - 1) << format.fraction_bits;
  return sign | (size > format.largest ? format.infinity : (uint32_t)size);
}

// f8e8m0 has only powers of two, and NaN. A size is rounded to the nearest, up from 1.5 times one.
enum { POWER_BIAS = 127, POWER_NAN = 255 };

static uint32_t encode_power(double value) {
  if (isnan(value)) return POWER_NAN;
  double size = fmin(fmax(fabs(value), power_of_two(-POWER_BIAS)), power_of_two(POWER_BIAS));
  return (uint32_t)(ilogb(size) + POWER_BIAS + (size >= 1.5 * power_of_two(ilogb(size))));
}

static cinn_scalar load_nibble(cinn_type type, const uint8_t *data, int64_t position) {
  uint32_t code = data[position / 2] >> position % 2 * 4 & 15;
  if (cinn_is_float(type)) return (cinn_scalar){.real = decode(E2M1, code)};
  return (cinn_scalar){.integer = cinn_is_signed(type) ? (int64_t)(code ^ 8) - 8 : code};
}

static void store_nibble(cinn_type type, uint8_t *data, int64_t position, cinn_scalar value) {
  uint32_t code = cinn_is_float(type) ? encode(E2M1, value.real) : (uint32_t)value.integer & 15;
  int64_t shift = position % 2 * 4;
  data[position / 2] = (uint8_t)((data[position / 2] & 0xf0 >> shift) | code << shift);
}

#define LOAD(id, stored, field, expression)                                                                            \
  case CINN_TYPE_##id:                                                                                                 \
    for (int i = 0; i < count; i++) {                                                                                  \
      stored x;                                                                                                        \
      memcpy(&x, (const char *)data + (position + i * stride) * (int64_t)sizeof x, sizeof x);                          \
      out[i].field = (expression);                                                                                     \
    }                                                                                                                  \
    return

void cinn_scalars_load(cinn_type type, const void *data, int64_t position, int64_t stride, int count,
                       cinn_scalar *out) {
  switch (type) {
  case CINN_TYPE_I4:
  case CINN_TYPE_U4:
  case CINN_TYPE_F4E2M1:
    for (int i = 0; i < count; i++) out[i] = load_nibble(type, data, position + i * stride);
    return;
    LOAD(F8E8M0, uint8_t, real, x == POWER_NAN ? NAN : power_of_two(x - POWER_BIAS));
    LOAD(BOOL, uint8_t, integer, x != 0);
    LOAD(I8, int8_t, integer, (int64_t)x);
    LOAD(I16, int16_t, integer, x);
    LOAD(I32, int32_t, integer, x);
    LOAD(U8, uint8_t, integer, x);
    LOAD(U16, uint16_t, integer, x);
    LOAD(U32, uint32_t, integer, x);
    LOAD(F8E4M3, uint8_t, real, decode(E4M3, x));
    LOAD(F8E5M2, uint8_t, real, decode(E5M2, x));
    LOAD(F16, uint16_t, real, decode(HALF, x));
    LOAD(BF16, uint16_t, real, decode(BRAIN, x));
    LOAD(F32, float, real, x);
    LOAD(F64, double, real, x);
  default: LOAD(I64, int64_t, integer, x);
  }
}

#define STORE(id, stored, expression)                                                                                  \
  case CINN_TYPE_##id:                                                                                                 \
    for (int i = 0; i < count; i++) {                                                                                  \
      cinn_scalar x = values[i];                                                                                       \
      stored bits = (stored)(expression);                                                                              \
      memcpy((char *)data + (position + i * stride) * (int64_t)sizeof bits, &bits, sizeof bits);                       \
    }                                                                                                                  \
    return

void cinn_scalars_store(cinn_type type, void *data, int64_t position, int64_t stride, int count,
                        const cinn_scalar *values) {
  switch (type) {
  case CINN_TYPE_I4:
  case CINN_TYPE_U4:
  case CINN_TYPE_F4E2M1:
    for (int i = 0; i < count; i++) store_nibble(type, data, position + i * stride, values[i]);
    return;
    STORE(F8E8M0, uint8_t, encode_power(x.real));
    STORE(BOOL, uint8_t, x.integer != 0);
  case CINN_TYPE_I8: STORE(U8, uint8_t, x.integer);
  case CINN_TYPE_I16: STORE(U16, uint16_t, x.integer);
  case CINN_TYPE_I32:
    STORE(U32, uint32_t, x.integer);
    STORE(F8E4M3, uint8_t, encode(E4M3, x.real));
    STORE(F8E5M2, uint8_t, encode(E5M2, x.real));
    STORE(F16, uint16_t, encode(HALF, x.real));
    STORE(BF16, uint16_t, encode(BRAIN, x.real));
    STORE(F32, float, x.real);
    STORE(F64, double, x.real);
  default: STORE(I64, int64_t, x.integer);
  }
}

cinn_scalar cinn_scalar_load(cinn_type type, const void *data, int64_t position) {
  cinn_scalar value;
  cinn_scalars_load(type, data, position, 0, 1, &value);
  return value;
}

void cinn_scalar_store(cinn_type type, void *data, int64_t position, cinn_scalar value) {
  cinn_scalars_store(type, data, position, 0, 1, &value);
}

cinn_scalar cinn_scalar_lowest(cinn_type type) {
  if (cinn_is_float(type)) return (cinn_scalar){.real = -INFINITY};
  return (cinn_scalar){.integer = cinn_is_signed(type) ? -cinn_scalar_highest(type).integer - 1 : 0};
}

cinn_scalar cinn_scalar_highest(cinn_type type) {
  if (cinn_is_float(type)) return (cinn_scalar){.real = INFINITY};
  if (type == CINN_TYPE_BOOL) return (cinn_scalar){.integer = 1};
  return (cinn_scalar){.integer = (int64_t)(UINT64_MAX >> (64 - cinn_type_bits(type) + cinn_is_signed(type)))};
}

static cinn_scalar saturate(cinn_type type, double value) {
  double limit = power_of_two(cinn_type_bits(type) - cinn_is_signed(type));
  if (isnan(value)) return (cinn_scalar){.integer = 0};
  if (value >= limit) return cinn_scalar_highest(type);
  if (value <= (cinn_is_signed(type) ? -limit : 0)) return cinn_scalar_lowest(type);
  return (cinn_scalar){.integer = cinn_is_signed(type) ? (int64_t)value : (int64_t)(uint64_t)value};
}

// For a narrower target, bits that a double cannot hold become one sticky bit, so that only the last step rounds.
static double integer_as_real(cinn_type from, cinn_type to, int64_t value) {
  bool negative = cinn_is_signed(from) && value < 0;
  uint64_t size = negative ? 0 - (uint64_t)value : (uint64_t)value, spare = 0x7ff;
  if (to != CINN_TYPE_F64 && size >> 53 && size & spare) size = (size & ~spare) | (spare + 1);
  return negative ? -(double)size : (double)size;
}

cinn_scalar cinn_scalar_cast(cinn_type from, cinn_type to, cinn_scalar value) {
  bool real = cinn_is_float(from);
  if (to == CINN_TYPE_BOOL) return (cinn_scalar){.integer = real ? value.real != 0 : value.integer != 0};
  if (real && !cinn_is_float(to)) return saturate(to, value.real);
  if (!real && cinn_is_float(to)) value.real = integer_as_real(from, to, value.integer);
  if (to == CINN_TYPE_F8E5M2 && fabs(value.real) > decode(E5M2, E5M2.largest))
    value.real = copysign(decode(E5M2, E5M2.largest), value.real);
  uint64_t stored = 0;
  cinn_scalar_store(to, &stored, 0, value);
  return cinn_scalar_load(to, &stored, 0);
}
