// Element types, and single values of them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum cinn_type_class { CINN_BOOLEAN, CINN_SIGNED, CINN_UNSIGNED, CINN_FLOAT } cinn_type_class;

// enumerator, name, bits, class
#define CINN_TYPES(X)                                                                                                  \
  X(BOOL, "bool", 8, CINN_BOOLEAN)                                                                                     \
  X(I8, "i8", 8, CINN_SIGNED)                                                                                          \
  X(I16, "i16", 16, CINN_SIGNED)                                                                                       \
  X(I32, "i32", 32, CINN_SIGNED)                                                                                       \
  X(I64, "i64", 64, CINN_SIGNED)                                                                                       \
  X(U8, "u8", 8, CINN_UNSIGNED)                                                                                        \
  X(U16, "u16", 16, CINN_UNSIGNED)                                                                                     \
  X(U32, "u32", 32, CINN_UNSIGNED)                                                                                     \
  X(U64, "u64", 64, CINN_UNSIGNED)                                                                                     \
  X(F8E4M3, "f8e4m3", 8, CINN_FLOAT)                                                                                   \
  X(F8E5M2, "f8e5m2", 8, CINN_FLOAT)                                                                                   \
  X(F16, "f16", 16, CINN_FLOAT)                                                                                        \
  X(BF16, "bf16", 16, CINN_FLOAT)                                                                                      \
  X(F32, "f32", 32, CINN_FLOAT)                                                                                        \
  X(F64, "f64", 64, CINN_FLOAT)                                                                                        \
  X(I4, "i4", 4, CINN_SIGNED)                                                                                          \
  X(U4, "u4", 4, CINN_UNSIGNED)                                                                                        \
  X(F4E2M1, "f4e2m1", 4, CINN_FLOAT)                                                                                   \
  X(F8E8M0, "f8e8m0", 8, CINN_FLOAT)

typedef enum cinn_type {
#define X(id, ...) CINN_TYPE_##id,
  CINN_TYPES(X)
#undef X
      CINN_TYPE_COUNT
} cinn_type;

typedef struct cinn_type_info {
  const char *name;
  int bits;
  cinn_type_class class_;
} cinn_type_info;

extern const cinn_type_info cinn_types[CINN_TYPE_COUNT];

static inline int cinn_type_bits(cinn_type type) { return cinn_types[type].bits; }
// Elements of four bits lie two to a byte, the first in the low half.
static inline bool cinn_is_nibble(cinn_type type) { return cinn_type_bits(type) == 4; }
// Of an element that stands alone.
static inline int cinn_type_bytes(cinn_type type) { return (cinn_type_bits(type) + 7) / 8; }
// Of a tensor, given those of its elements alone.
static inline int64_t cinn_packed_bytes(cinn_type type, int64_t bytes) {
  return cinn_is_nibble(type) ? bytes - bytes / 2 : bytes;
}
static inline const char *cinn_type_name(cinn_type type) { return cinn_types[type].name; }
static inline bool cinn_is_float(cinn_type type) { return cinn_types[type].class_ == CINN_FLOAT; }
static inline bool cinn_is_signed(cinn_type type) { return cinn_types[type].class_ == CINN_SIGNED; }
static inline bool cinn_is_integer(cinn_type type) {
  return cinn_is_signed(type) || cinn_types[type].class_ == CINN_UNSIGNED;
}
// Floats narrower than f32 are only stored; arithmetic on them happens in f32.
static inline bool cinn_is_narrow_float(cinn_type type) { return cinn_is_float(type) && cinn_type_bytes(type) < 4; }
static inline cinn_type cinn_compute_type(cinn_type type) { return cinn_is_narrow_float(type) ? CINN_TYPE_F32 : type; }

bool cinn_type_from_name(const char *name, size_t length, cinn_type *type);

// Floats use `real`. Others use `integer`, extended by their own signedness (u64 keeps its bits).
typedef union cinn_scalar {
  double real;
  int64_t integer;
} cinn_scalar;

cinn_scalar cinn_scalar_load(cinn_type type, const void *data, int64_t position);
void cinn_scalar_store(cinn_type type, void *data, int64_t position, cinn_scalar value);
// The cast op: to nearest even, toward zero into integers, saturating into f8 and f4 and from floats into integers.
cinn_scalar cinn_scalar_cast(cinn_type from, cinn_type to, cinn_scalar value);
// The ends of a type's order: the infinities for floats.
cinn_scalar cinn_scalar_lowest(cinn_type type);
cinn_scalar cinn_scalar_highest(cinn_type type);

// The same loads and stores for `count` elements, `stride` apart. A store rounds, or wraps, to the type.
void cinn_scalars_load(cinn_type type, const void *data, int64_t position, int64_t stride, int count, cinn_scalar *out);
void cinn_scalars_store(cinn_type type, void *data, int64_t position, int64_t stride, int count,
                        const cinn_scalar *values);
