// The primitives. Everything else is a composite of these (composite.h).
//
// Elementwise ops broadcast as NumPy does, but only from missing axes and from dims that are the constant 1.
// Their operands have one type, except for select's condition. Integers wrap, and dividing one by 0 gives 0.
#pragma once

enum {
  CINN_OP_IS_ELEMENTWISE = 1 << 0,
  CINN_OP_IS_REDUCTION = 1 << 1,
  CINN_OP_IS_MOVEMENT = 1 << 2,
  CINN_OP_COMMUTES = 1 << 3,
  CINN_OP_COMPARES = 1 << 4, // the result is bool
  CINN_OP_JUMPS = 1 << 5,    // discontinuous: a rounding error in an operand may change the result greatly
  CINN_OP_ON_FLOATS = 1 << 6,
  CINN_OP_ON_INTEGERS = 1 << 7,
  CINN_OP_ON_BOOLS = 1 << 8,
  CINN_OP_IS_ORDERED = 1 << 9, // works along one axis, whose order matters, and keeps its operand's shape
};

#define CINN_OP_ON_NUMBERS (CINN_OP_ON_FLOATS | CINN_OP_ON_INTEGERS)
#define CINN_OP_ON_BITS (CINN_OP_ON_INTEGERS | CINN_OP_ON_BOOLS)
#define CINN_OP_ON_ALL (CINN_OP_ON_NUMBERS | CINN_OP_ON_BOOLS)
#define CINN_OP_MAP(on) (CINN_OP_IS_ELEMENTWISE | CINN_OP_ON_##on)
#define CINN_OP_TEST (CINN_OP_MAP(ALL) | CINN_OP_COMPARES | CINN_OP_JUMPS)

// How layouts on a mesh pass through an op: see sharding/rules.c.
typedef enum cinn_sharding_rule {
  CINN_RULE_WHOLE, // every rank makes all of it
  CINN_RULE_ASKED, // as the program says
  CINN_RULE_MAP,
  CINN_RULE_LINEAR, // a map that keeps partial sums
  CINN_RULE_SCALE,  // a map that keeps a partial sum in one operand
  CINN_RULE_REDUCE,
  CINN_RULE_ORDER,
  CINN_RULE_RESHAPE,
  CINN_RULE_PERMUTE,
  CINN_RULE_SPREAD,
  CINN_RULE_SLICE,
  CINN_RULE_CONCAT,
  CINN_RULE_GATHER,
  CINN_RULE_SCATTER,
  CINN_RULE_MATMUL,
} cinn_sharding_rule;

// enumerator, name in the text form, arity (-1 for any), cost in instructions, sharding rule, flags
// clang-format off
#define CINN_OPS(X)                                                                                                    \
  X(PARAMETER,   "parameter",     0,  0, ASKED,   CINN_OP_ON_ALL)                                                      \
  X(CONSTANT,    "constant",      0,  0, WHOLE,   CINN_OP_ON_ALL) /* a tensor of data */                               \
  X(LITERAL,     "literal",       0,  0, WHOLE,   CINN_OP_ON_ALL) /* one number, of rank 0 */                          \
  X(DIM,         "dim",           0,  0, WHOLE,   CINN_OP_ON_INTEGERS) /* a dim's value, as an i64 of rank 0 */        \
  X(IOTA,        "arange",        0,  1, WHOLE,   CINN_OP_ON_INTEGERS) /* 0, 1, 2... as an i64 of rank 1 */            \
  X(SEED,        "call_seed",     0,  0, WHOLE,   CINN_OP_ON_INTEGERS) /* a u64 of rank 0, new for each call */        \
  X(NEG,         "negative",      1,  1, LINEAR,  CINN_OP_MAP(NUMBERS))                                                \
  X(ABS,         "abs",           1,  1, MAP,     CINN_OP_MAP(NUMBERS))                                                \
  X(NOT,         "bitwise_invert", 1, 1, MAP,     CINN_OP_MAP(BITS))                                                   \
  X(SQRT,        "sqrt",          1,  4, MAP,     CINN_OP_MAP(FLOATS))                                                 \
  X(RSQRT,       "rsqrt",         1,  4, MAP,     CINN_OP_MAP(FLOATS))                                                 \
  X(EXP,         "exp",           1,  4, MAP,     CINN_OP_MAP(FLOATS))                                                 \
  X(EXPM1,       "expm1",         1, 20, MAP,     CINN_OP_MAP(FLOATS))                                                 \
  X(LOG,         "log",           1, 20, MAP,     CINN_OP_MAP(FLOATS))                                                 \
  X(LOG1P,       "log1p",         1, 24, MAP,     CINN_OP_MAP(FLOATS))                                                 \
  X(TANH,        "tanh",          1, 16, MAP,     CINN_OP_MAP(FLOATS))                                                 \
  X(ERF,         "erf",           1, 24, MAP,     CINN_OP_MAP(FLOATS))                                                 \
  X(SIN,         "sin",           1, 32, MAP,     CINN_OP_MAP(FLOATS))                                                 \
  X(COS,         "cos",           1, 32, MAP,     CINN_OP_MAP(FLOATS))                                                 \
  X(TAN,         "tan",           1, 40, MAP,     CINN_OP_MAP(FLOATS))                                                 \
  X(ASIN,        "asin",          1, 32, MAP,     CINN_OP_MAP(FLOATS))                                                 \
  X(ACOS,        "acos",          1, 32, MAP,     CINN_OP_MAP(FLOATS))                                                 \
  X(ATAN,        "atan",          1, 32, MAP,     CINN_OP_MAP(FLOATS))                                                 \
  X(SINH,        "sinh",          1, 32, MAP,     CINN_OP_MAP(FLOATS))                                                 \
  X(COSH,        "cosh",          1, 24, MAP,     CINN_OP_MAP(FLOATS))                                                 \
  X(ASINH,       "asinh",         1, 48, MAP,     CINN_OP_MAP(FLOATS))                                                 \
  X(ACOSH,       "acosh",         1, 48, MAP,     CINN_OP_MAP(FLOATS))                                                 \
  X(ATANH,       "atanh",         1, 48, MAP,     CINN_OP_MAP(FLOATS))                                                 \
  X(FLOOR,       "floor",         1,  1, MAP,     CINN_OP_MAP(FLOATS) | CINN_OP_JUMPS)                                 \
  X(CEIL,        "ceil",          1,  1, MAP,     CINN_OP_MAP(FLOATS) | CINN_OP_JUMPS)                                 \
  X(TRUNC,       "trunc",         1,  1, MAP,     CINN_OP_MAP(FLOATS) | CINN_OP_JUMPS)                                 \
  X(ROUND,       "round",         1,  1, MAP,     CINN_OP_MAP(FLOATS) | CINN_OP_JUMPS) /* ties to even */              \
  X(ADD,         "add",           2,  1, LINEAR,  CINN_OP_MAP(NUMBERS) | CINN_OP_COMMUTES)                             \
  X(SUB,         "subtract",      2,  1, LINEAR,  CINN_OP_MAP(NUMBERS))                                                \
  X(MUL,         "multiply",      2,  1, SCALE,   CINN_OP_MAP(NUMBERS) | CINN_OP_COMMUTES)                             \
  X(DIV,         "divide",        2,  6, SCALE,   CINN_OP_MAP(FLOATS))                                                 \
  X(TRUNC_DIV,   "trunc_divide",  2, 24, MAP,     CINN_OP_MAP(INTEGERS))                                               \
  X(FLOOR_DIV,   "floor_divide",  2, 28, MAP,     CINN_OP_MAP(INTEGERS))                                               \
  X(FMOD,        "fmod",          2, 24, MAP,     CINN_OP_MAP(NUMBERS) | CINN_OP_JUMPS) /* the dividend's sign */      \
  X(MOD,         "remainder",     2, 28, MAP,     CINN_OP_MAP(NUMBERS) | CINN_OP_JUMPS) /* the divisor's sign */       \
  /* integers: 1 / x ** -y, toward 0, where y < 0 */                                                                   \
  X(POW,         "pow",           2, 64, MAP,     CINN_OP_MAP(NUMBERS))                                                \
  X(ATAN2,       "atan2",         2, 48, MAP,     CINN_OP_MAP(FLOATS))                                                 \
  X(MIN,         "minimum",       2,  1, MAP,     CINN_OP_MAP(ALL) | CINN_OP_COMMUTES) /* NaN wins */                  \
  X(MAX,         "maximum",       2,  1, MAP,     CINN_OP_MAP(ALL) | CINN_OP_COMMUTES)                                 \
  X(AND,         "bitwise_and",   2,  1, MAP,     CINN_OP_MAP(BITS) | CINN_OP_COMMUTES)                                \
  X(OR,          "bitwise_or",    2,  1, MAP,     CINN_OP_MAP(BITS) | CINN_OP_COMMUTES)                                \
  X(XOR,         "bitwise_xor",   2,  1, MAP,     CINN_OP_MAP(BITS) | CINN_OP_COMMUTES)                                \
  /* a count out of range shifts all bits out */                                                                       \
  X(SHIFT_LEFT,  "bitwise_left_shift", 2, 2, MAP,     CINN_OP_MAP(INTEGERS))                                           \
  X(SHIFT_RIGHT, "bitwise_right_shift", 2, 2, MAP,     CINN_OP_MAP(INTEGERS))                                          \
  X(EQUAL,       "equal",         2,  1, MAP,     CINN_OP_TEST | CINN_OP_COMMUTES)                                     \
  X(NOT_EQUAL,   "not_equal",     2,  1, MAP,     CINN_OP_TEST | CINN_OP_COMMUTES)                                     \
  X(LESS,        "less",          2,  1, MAP,     CINN_OP_TEST)                                                        \
  X(LESS_EQUAL,  "less_equal",    2,  1, MAP,     CINN_OP_TEST)                                                        \
  X(SELECT,      "where",         3,  1, MAP,     CINN_OP_MAP(ALL))                                                    \
  /* rounds, even to the operand's own narrow type */                                                                  \
  X(CAST,        "cast",          1,  1, MAP,     CINN_OP_MAP(ALL))                                                    \
  /* between types of one width */                                                                                     \
  X(BITCAST,     "bitcast",       1,  0, MAP,     CINN_OP_MAP(NUMBERS) | CINN_OP_JUMPS)                                \
  X(SUM,         "sum",           1,  1, REDUCE,  CINN_OP_IS_REDUCTION | CINN_OP_ON_NUMBERS)                           \
  X(PRODUCT,     "prod",          1,  1, REDUCE,  CINN_OP_IS_REDUCTION | CINN_OP_ON_NUMBERS)                           \
  /* of nothing: the highest value */                                                                                  \
  X(REDUCE_MIN,  "min",           1,  1, REDUCE,  CINN_OP_IS_REDUCTION | CINN_OP_ON_ALL)                               \
  X(REDUCE_MAX,  "max",           1,  1, REDUCE,  CINN_OP_IS_REDUCTION | CINN_OP_ON_ALL)                               \
  /* the first; NaN wins */                                                                                            \
  X(ARGMIN,      "argmin",        1,  4, REDUCE,  CINN_OP_IS_REDUCTION | CINN_OP_ON_ALL | CINN_OP_JUMPS)               \
  X(ARGMAX,      "argmax",        1,  4, REDUCE,  CINN_OP_IS_REDUCTION | CINN_OP_ON_ALL | CINN_OP_JUMPS)               \
  X(RUNNING_SUM, "cumulative_sum", 1, 1, ORDER,   CINN_OP_IS_ORDERED | CINN_OP_ON_NUMBERS) /* inclusive */             \
  X(RUNNING_PRODUCT, "cumulative_prod", 1, 1, ORDER,   CINN_OP_IS_ORDERED | CINN_OP_ON_NUMBERS)                        \
  /* stable, rising */                                                                                                 \
  X(ARGSORT,     "argsort",       1,  4, ORDER,   CINN_OP_IS_ORDERED | CINN_OP_ON_INTEGERS | CINN_OP_JUMPS)            \
  X(RESHAPE,     "reshape",       1,  0, RESHAPE, CINN_OP_IS_MOVEMENT | CINN_OP_ON_ALL)                                \
  X(TRANSPOSE,   "permute_dims",  1,  0, PERMUTE, CINN_OP_IS_MOVEMENT | CINN_OP_ON_ALL)                                \
  X(BROADCAST,   "broadcast_to",  1,  0, SPREAD,  CINN_OP_IS_MOVEMENT | CINN_OP_ON_ALL)                                \
  X(SLICE,       "slice",         1,  0, SLICE,   CINN_OP_IS_MOVEMENT | CINN_OP_ON_ALL)                                \
  X(CONCAT,      "concat",       -1,  2, CONCAT,  CINN_OP_IS_MOVEMENT | CINN_OP_ON_ALL)                                \
  X(GATHER,      "gather",       -1,  4, GATHER,  CINN_OP_IS_MOVEMENT | CINN_OP_ON_ALL)                                \
  X(SCATTER,     "scatter",      -1,  4, SCATTER, CINN_OP_ON_ALL) /* (base, value, mask, indices...) */                \
  /* of one rank; a batch dim may be the constant 1 */                                                                 \
  X(MATMUL,      "matmul",        2,  0, MATMUL,  CINN_OP_ON_NUMBERS)                                                  \
  /* only lowering makes it: the bytes along the last axis, a few to each i32 (lower/plan/words.h) */                  \
  X(WORDS,       "words",         1,  1, WHOLE,   CINN_OP_ON_NUMBERS)                                                  \
  /* a loop or a branch, and one of its results (control.h): they are cut out before lowering */                       \
  X(CONTROL,     "control",      -1,  0, WHOLE,   CINN_OP_ON_ALL)                                                      \
  X(RESULT,      "result",        1,  0, WHOLE,   CINN_OP_ON_ALL)                                                      \
  X(BREAK,       "break_graph",   1,  0, MAP,     CINN_OP_ON_ALL) /* its operand; nothing fuses across it */           \
  X(SHARD,       "shard",         1,  0, ASKED,   CINN_OP_ON_ALL) /* its operand, in a layout; see sharding/ */
// clang-format on

typedef enum cinn_op {
#define X(id, ...) CINN_OP_##id,
  CINN_OPS(X)
#undef X
      CINN_OP_COUNT
} cinn_op;

typedef struct cinn_op_info {
  const char *name;
  int arity, cost, flags;
  cinn_sharding_rule sharding;
} cinn_op_info;

extern const cinn_op_info cinn_ops[CINN_OP_COUNT];

static inline int cinn_op_has(cinn_op op, int flag) { return (cinn_ops[op].flags & flag) != 0; }
