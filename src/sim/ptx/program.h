// A loaded PTX module: each kernel as a flat list of steps, which is all that the machine executes.
//
// Calls are inlined, a guard is a branch around its instruction, and one instruction may be several steps. A kernel
// ends in an exit step. Nothing here changes after loading, but for a kernel's `dynamic_shared_limit`.
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "sim/memory.h"
#include "sim/ptx/formats.h"
#include "sim/ptx/lanes.h"
#include "sim/ptx/mma.h"

// One value for each lane: a byte offset into the warp's registers or, with the low bit set, the kernel's constants.
typedef uint32_t sim_row;

enum {
  SIM_ROW_BYTES = SIM_LANES * 4, // twice that for 64-bit values
  SIM_CONSTANT_ROW = 1,
  SIM_NOWHERE = -1, // as a step: lanes that part here meet only by exiting
};

// Constant memory has global addresses. The other spaces appear in the generic space at space << SIM_WINDOW_SHIFT.
typedef enum sim_space { SIM_GLOBAL, SIM_SHARED, SIM_LOCAL, SIM_PARAMETER, SIM_GENERIC } sim_space;
enum { SIM_WINDOW_SHIFT = 52 };

// Variable i of a space lies in a slot of its own, at (i + 1) << SIM_SLOT_SHIFT, so an overrun never reaches another.
enum { SIM_SLOT_SHIFT = 20, SIM_DYNAMIC_SHARED = 0 };

typedef struct sim_variable {
  const char *name;
  uint32_t start;   // within its slot
  uint32_t storage; // where its bytes are, packed as on hardware
  uint32_t size;
} sim_variable;

typedef struct sim_layout {
  sim_variable *items;
  int count, capacity;
  uint32_t bytes;
} sim_layout;

typedef enum sim_step_kind {
  SIM_STEP_LANES,   // result = code(sources)
  SIM_STEP_ROUNDED, // the same under the sim_rounding `mode`
  SIM_STEP_SPECIAL, // result = the sim_special `mode`
  SIM_STEP_LOAD,    // data = [sources[0] + offset]
  SIM_STEP_STORE,   // [sources[0] + offset] = data
  SIM_STEP_ATOMIC,  // result = [sources[0] + offset], updated by the sim_atomic `mode` with data
  SIM_STEP_COPY,    // starts to copy sources[2] bytes of [sources[0] + offset], and then zeros, to shared [sources[1]]
  SIM_STEP_COMMIT,  // closes each thread's group of copies
  SIM_STEP_WAIT,    // lands all but the latest `offset` groups
  SIM_STEP_JUMP,    // to `target`
  SIM_STEP_BRANCH,  // to `target` where sources[0] is true, or with `mode` set, false
  SIM_STEP_COLLECTIVE, // the sim_collective `mode` among the lanes of the mask sources[3]
  SIM_STEP_BARRIER,    // the sim_barrier `mode`: number, thread count or 0, predicate
  SIM_STEP_EXIT,
  SIM_STEP_TRAP,
} sim_step_kind;

// The first four have x, y and z.
typedef enum sim_special {
  SIM_THREAD_INDEX = 0,
  SIM_BLOCK_SIZE = 3,
  SIM_BLOCK_INDEX = 6,
  SIM_GRID_SIZE = 9,
  SIM_LANE_INDEX = 12,
  SIM_WARP_INDEX,
  SIM_ACTIVE_MASK,
  SIM_DYNAMIC_SHARED_BYTES,
} sim_special;

typedef enum sim_atomic {
  SIM_ATOMIC_EXCHANGE,
  SIM_ATOMIC_COMPARE_SWAP,
  SIM_ATOMIC_INCREMENT,
  SIM_ATOMIC_DECREMENT,
  SIM_ATOMIC_ADD,
  SIM_ATOMIC_MIN,
  SIM_ATOMIC_MAX,
  SIM_ATOMIC_AND,
  SIM_ATOMIC_OR,
  SIM_ATOMIC_XOR,
  SIM_ATOMIC_ADD_FLOAT,
  SIM_ATOMIC_ADD_F16,
  SIM_ATOMIC_ADD_BF16,
} sim_atomic;

typedef enum sim_collective {
  SIM_SHUFFLE_UP,
  SIM_SHUFFLE_DOWN,
  SIM_SHUFFLE_BUTTERFLY,
  SIM_SHUFFLE_INDEX,
  SIM_VOTE_ALL,
  SIM_VOTE_ANY,
  SIM_VOTE_UNIFORM,
  SIM_VOTE_BALLOT,
  SIM_MATCH_ANY,
  SIM_MATCH_ALL,
  SIM_REDUCE, // by the sim_atomic `combine`
  SIM_SYNC_WARP,
  // These take the whole warp.
  SIM_MULTIPLY_MATRICES,
  SIM_LOAD_MATRICES, // data = the matrices whose rows are at [sources[0] + offset]
  SIM_STORE_MATRICES,
} sim_collective;

typedef enum sim_barrier {
  SIM_BARRIER_COUNT,
  SIM_BARRIER_ALL,
  SIM_BARRIER_ANY,
  SIM_BARRIER_WAIT,
  SIM_BARRIER_ARRIVE,
} sim_barrier;

typedef struct sim_product {
  sim_mma form;
  sim_row d[4], a[4], b[2], c[4];
} sim_product;

typedef struct sim_step {
  uint8_t kind, mode;
  bool wide;      // the result has 64-bit lanes; for a match, the operand has
  bool temporary; // the result dies with the instruction, so inactive lanes may be overwritten
  sim_row result, sources[4];
  uint64_t cost; // instructions << 32 | weight, on the first step of each instruction
  int line;
  bool is_signed;
  union {
    sim_lane_function *code;
    const sim_product *product;
    struct {
      int target, rejoin; // rejoin is the immediate post-dominator
    };
    struct {
      int64_t offset;
      sim_row data[4];
      uint8_t space, element_bytes, element_count;
      bool synchronising, is_volatile, non_coherent, transposed;
    };
    struct {
      sim_row flag; // the predicate result of a shuffle or match
      uint8_t combine;
      bool aligned; // all threads must be at this very barrier
    };
  };
} sim_step;

typedef struct sim_kernel {
  const char *name;
  const struct sim_module *module;
  const sim_step *steps;
  const unsigned char *constants;
  uint32_t register_bytes;
  sim_layout parameters, shared, local;     // shared.bytes counts static variables only
  uint32_t shared_grain;                    // the narrowest access that can reach shared memory
  bool has_fence;                           // its blocks may order their accesses to global memory
  uint32_t most_threads, required_block[3]; // 0 where not declared
  int dynamic_shared_limit;                 // -1 until it is set
  struct sim_kernel *next;
} sim_kernel;

typedef struct sim_module {
  cinn_arena arena;
  const char *text;
  int target;
  sim_kernel *kernels;
  struct sim_module *next;
} sim_module;

// Fills a zeroed module. Fails with CINN_BAD_INPUT for PTX that it cannot read, and CINN_UNSUPPORTED for a target that
// `architecture` cannot run. The module's variables go into `memory`, owned by it. Release it after a failure too.
cinn_status sim_module_load(sim_module *module, const char *text, int architecture, sim_memory *memory,
                            cinn_error *error);
void sim_module_release(sim_module *module, sim_memory *memory);
// Writes "PTX line 12: `text`".
void sim_module_quote(const sim_module *module, int line, char *out, size_t size);
