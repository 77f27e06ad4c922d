// This room has the kernel IR, which schedules write and emitters print: structured SSA with variables, loops and short
// vectors. Emitters decide nothing.
//
// An operand with one lane stands for that value in every lane. Narrow floats are raw bits, on which only CAST, BITCAST
// and SELECT work. Memory holds bool as u8. Pure instructions are total, and sit in the outermost block that has their
// operands. In a finished kernel every instruction is used or has an effect.
#pragma once

#include "base/file.h"
#include "lower/plan/plan.h"

typedef enum cinn_opcode {
  // Pure.
  CINN_DO_CONSTANT,   // `constant`; in no block
  CINN_DO_ARGUMENT,   // slot `number`; in no block. A buffer's argument is memory of `type`, whose bytes may be read as
                      // words.
  CINN_DO_COORDINATE, // cinn_coordinate `number`; in no block
  CINN_DO_LANE,       // 0, 1, 2...
  CINN_DO_SPREAD,     // (x) in every lane
  CINN_DO_OP,         // the elementwise `op` of ir/ops.h
  CINN_DO_QUOTIENT,   // (n, divisor) for a positive constant, or (n, multiplier, shift) as in runtime/abi.h; n >= 0
  CINN_DO_MULTIPLY_ADD, // (a, b, c): a * b + c in f32, rounded once
  CINN_DO_RECIPROCAL,   // (x): 1 / x within 1 ulp for an f32 x >= 1, and 0 below 2^-126; GPUs only
  CINN_DO_DOT, // (sum, a, b): sum + the products of the terms of two words, whose cinn_word_form is `number`; CPUs only
  CINN_DO_WIDEN_PAIRS, // (x): the two bytes of an i16 or u16, each widened to a half of an i32; CPUs only
  CINN_DO_PERMUTE,     // (x, lanes): the lanes of x that those of the second name; CPUs only
  CINN_DO_INTERLEAVE,  // (a, b, c or NULL): vector `number` of those that take their lanes in turn; CPUs only
  CINN_DO_ALTERNATE,   // (x): every other lane, from lane `number`; GPUs only
  CINN_DO_WEAVE,       // (even, odd): their lanes in turn
  CINN_DO_PART,        // (x): its lanes from lane `number` on
  CINN_DO_FOLD,        // (start, x): `op` applied to start and each lane of x, in any fixed order
  // Tied to their place.
  CINN_DO_VARIABLE, // `number` of them if that is not 0, indexed by unrolled loops only; no initial value
  CINN_DO_GET,      // (variable, index or NULL)
  CINN_DO_SHARED,   // `number` bytes of a block's memory, aligned to 16, accessed as any type; 0 for the variant's
  CINN_DO_LOAD,     // (memory, offset, mask, first, end), see cinn_access
  CINN_DO_SHUFFLE,  // (x, lane): x in the thread of the warp that `lane` names, by cinn_shuffle_kind `number`
  CINN_DO_VOTE,     // (x): whether the bool x holds in all threads of the block, which wait as at a barrier
  // A warp does these two together. Fragments are as in PTX's mma.m16n8k16, or m16n8k8 for f32, which is rounded to
  // TF32.
  CINN_DO_LOAD_FRAGMENT, // (shared, offset): four 8 x 16-byte matrices, a row from each thread; transposed if `number`
  CINN_DO_MULTIPLY_FRAGMENTS, // (a, b, c): c + a times half `number % 2` of b. Fragments of i32 hold words (m16n8k32),
                              // whose
                              // cinn_word_form is `number / 2`.
  CINN_DO_COUNTER,            // the position of the FOR whose body it opens
  // Effects.
  CINN_DO_SET,      // (variable, index or NULL, x)
  CINN_DO_STORE,    // (memory, offset, mask, first, end, x)
  CINN_DO_FAULT,    // (record, condition, index, size): report fault site `number` for a lane where condition holds
  CINN_DO_PREFETCH, // (memory, offset) into the cache of level `number`; any offset will do; CPUs only
  CINN_DO_COPY,     // (memory, offset, mask, shared, offset there): 16 bytes, or zeros, which arrive by an AWAIT
  CINN_DO_COMMIT,   // ends a group of copies
  CINN_DO_AWAIT,    // all of the thread's groups but the last `number`
  CINN_DO_BARRIER,
  CINN_DO_IF,  // (condition) body; if `number` is 1 it ends an unrolled loop, and fails in all later turns too
  CINN_DO_FOR, // (begin, end, step) body; unrolled if `number` is 1, and then its bounds are constants.
  // `step` may be a variable, which is read at the end of each turn.
} cinn_opcode;

typedef enum cinn_coordinate {
  CINN_THREAD_X,
  CINN_THREAD_Y,
  CINN_THREADS_X,
  CINN_THREADS_Y,
  CINN_BLOCK_X, // on a CPU, the task
  CINN_BLOCK_Y,
  CINN_WORKER, // on a CPU, which of the launch's threads runs the task
} cinn_coordinate;

typedef enum cinn_shuffle_kind { CINN_SHUFFLE_XOR, CINN_SHUFFLE_FROM } cinn_shuffle_kind;

enum { CINN_MOST_OPERANDS = 6, CINN_MOST_CPU_LANES = 64 };
enum {
  CINN_ACCESS_MEMORY,
  CINN_ACCESS_OFFSET,
  CINN_ACCESS_MASK,
  CINN_ACCESS_FIRST,
  CINN_ACCESS_END,
  CINN_ACCESS_VALUE
};

typedef struct cinn_instruction {
  cinn_opcode opcode;
  cinn_op op;
  cinn_type type;
  int lanes;
  int number;
  bool packed;      // lanes narrower than 4 bytes lie side by side, as in memory; only CAST takes them apart
  bool aligned;     // of an access: to its whole width, or to 16 bytes if that is less
  bool contended;   // of a store: other threads may store there too; if it has an `op`, it applies that atomically
  bool streams;     // of a store on a CPU: it goes past the cache, and is aligned to 64 bytes
  bool is_index;    // integer arithmetic that does not overflow, and shifts by less than the width
  bool approximate; // may be off by the few ulp that docs/architecture.md lists; a product may be added unrounded
  cinn_scalar constant;
  struct cinn_instruction *operands[CINN_MOST_OPERANDS]; // NULL where absent
  // The fields above identify a pure instruction. key.c must read each of them.
  int id, uses;
  const char *name; // a hint; any bytes
  struct cinn_block *block, *body;
} cinn_instruction;

typedef struct cinn_block {
  struct cinn_block *outer;
  cinn_instruction *owner;
  int depth;
  CINN_VECTOR(cinn_instruction *) list;
} cinn_block;

typedef struct cinn_kernel {
  const cinn_variant *variant;
  const char *origin, *summary; // for people: the source ops, and the schedule with the sizes that it serves
  cinn_type index_type;
  int most_threads; // in a block
  int slot_count, instruction_count;
  cinn_instruction **arguments; // by slot
  bool *written;                // by slot: whether the kernel stores to that buffer
  cinn_block body;
} cinn_kernel;

// Where a load or store goes. Offsets count elements. A scalar offset is that of lane 0, and the others follow it.
// Only lanes in [first, end) for which `mask` holds are touched; a load gives 0 in the others. NULL means no limit.
// An aligned access has a scalar offset and mask.
typedef struct cinn_access {
  cinn_instruction *memory, *offset, *mask, *first, *end;
  int lanes;
  bool aligned;
  bool contended, streams; // for stores
  cinn_op combine;         // for stores of at least 4 bytes: what joins the value to the one in memory; 0 to replace it
} cinn_access;

static inline bool cinn_is_pure(const cinn_instruction *instruction) { return instruction->opcode <= CINN_DO_FOLD; }
static inline bool cinn_has_effect(const cinn_instruction *instruction) { return instruction->opcode >= CINN_DO_SET; }

typedef struct cinn_opcode_info {
  const char *name;
  unsigned needed; // a bit for each operand that may not be NULL
  bool not_on_gpus, not_on_cpus;
} cinn_opcode_info;
extern const cinn_opcode_info cinn_opcodes[];

// See plan/verify.h.
void cinn_verify_kernel(cinn_context *context, const cinn_kernel *kernel, const cinn_target *target);
// Equal for kernels that differ only in their names, so that one can run in place of another.
cinn_bytes cinn_kernel_key(cinn_context *context, const cinn_kernel *kernel);
// The variant with its sizes, divisors and settings fixed at those in `slots`, for blocks of these threads. Like
// cinn_kernel_build, it is not thread-safe for one graph.
const cinn_kernel *cinn_kernel_build_static(const cinn_plan *plan, int variant, const uint64_t *slots,
                                            const int64_t *threads);
