// The state of a running block, shared by the parts of the machine.
//
// A warp runs until it exits, waits at a barrier or has looped for a while. Its live lanes are each on a path of its
// stack, waiting at a barrier, or waiting at a collective for lanes that are still on a path.
#pragma once

#include "base/context.h"
#include "sim/machine/run.h"

enum { SIM_MOST_WARPS = SIM_MOST_THREADS / SIM_LANES, SIM_MOST_PATHS = 128, SIM_BARRIERS = 16 };

// The head of a `for` in which `lane` is the place of each set bit in turn.
// clang-format off
#define SIM_EACH_LANE(lane, mask)                                                                                      \
  uint32_t rest_ = (mask), (lane) = 0; rest_ && ((lane) = (uint32_t)__builtin_ctz(rest_), true); rest_ &= rest_ - 1
// clang-format on

// Lanes that run together from `next` until `rejoin`, where a path lower in the stack waits with them in its mask.
typedef struct sim_path {
  int next, rejoin;
  uint32_t mask;
} sim_path;

// Local memory follows the registers. Warps that never wait all use the same one, which then stays in the cache.
typedef struct sim_frame {
  unsigned char *registers, *local;
  struct sim_frame *next;
} sim_frame;

// One warp-wide cp.async, for the lanes of `mask` that have not yet waited for it.
typedef struct sim_copy_in_flight {
  struct sim_copy_in_flight *next;
  uint32_t mask, size;
  struct {
    const unsigned char *from;
    unsigned char *to;
    uint32_t read_size, group;
  } lanes[SIM_LANES];
} sim_copy_in_flight;

typedef struct sim_warp {
  uint32_t index;
  sim_frame *frame;
  uint32_t present, live, at_barrier, at_collective;
  int waiting_at[SIM_LANES];
  uint32_t barrier; // the number of the one that it waits at
  int depth;
  sim_path paths[SIM_MOST_PATHS];
  uint32_t sync_time;                        // when all its lanes last met
  uint32_t known_time[SIM_LANES][SIM_LANES]; // what lane j did before [i][j] is visible to lane i
  sim_copy_in_flight *copies;
  uint32_t open_group[SIM_LANES]; // the number of groups of copies that each lane has committed
} sim_warp;

typedef struct sim_barrier_state {
  uint32_t arrived_warps, expected_threads, voters, votes;
  const sim_step *step;
} sim_barrier_state;

// The last accesses to one grain of shared memory.
typedef struct sim_shared_cell {
  uint32_t write_time, read_time;
  uint32_t readers; // the lanes of reader_warp that read at read_time
  uint16_t writer;
  uint8_t reader_warp;
  bool atomic;
  uint32_t other_read_time; // by a thread of another warp
  uint16_t other_reader;
  bool in_flight; // the write is a copy that has not landed
} sim_shared_cell;

// One thread's plain access to a granule of global memory. Visits count from 1, so that 0 ends a chain.
typedef struct sim_visit {
  uint32_t earlier, time;
  uint16_t bytes, thread : 15, writes : 1;
} sim_visit;

typedef struct sim_machine {
  cinn_context context;
  CUresult fault;
  sim_launch launch;
  const sim_kernel *kernel;
  sim_memory *memory;
  cinnsim_totals *totals;
  uint32_t (*thread_index)[SIM_MOST_THREADS];
  uint32_t block_index[3], warp_count, live_warps;
  uint32_t first_block_serial;
  uint64_t loops;
  sim_warp *warps;
  sim_frame *spare_frames;
  sim_copy_in_flight *spare_copies;
  sim_barrier_state barriers[SIM_BARRIERS];

  // The clock ticks whenever threads meet. Whatever happened before `barrier_time` is visible to the whole block.
  uint32_t clock, block_time, barrier_time;
  unsigned char *shared;
  sim_shared_cell *cells;
  size_t cell_count;
  sim_visit *visits; // of the running block
  uint32_t visit_count, visit_capacity;
} sim_machine;

// One warp-wide memory access.
typedef struct sim_access {
  const sim_step *step;
  sim_warp *warp;
  uint32_t size, alignment;
  bool reads, writes;
  bool stores; // whether `stored` is filled
  uint64_t addresses[SIM_LANES];
  unsigned char *bytes[SIM_LANES];                    // where the checks found each lane's data
  unsigned char stored[SIM_LANES][SIM_GRANULE_BYTES]; // what a store is about to write
} sim_access;

static inline void *sim_register_row(const sim_warp *warp, sim_row row) { return warp->frame->registers + row; }

static inline const void *sim_source_row(const sim_machine *machine, const sim_warp *warp, sim_row row) {
  return (row & SIM_CONSTANT_ROW ? machine->kernel->constants : warp->frame->registers) + (row & ~1u);
}

static inline uint64_t sim_lane_value(const void *row, uint32_t lane, bool wide) {
  return wide ? ((const uint64_t *)row)[lane] : ((const uint32_t *)row)[lane];
}

// An access is large, so the rest of it is filled only for the lanes that take part.
static inline void sim_begin_access(sim_access *access, sim_warp *warp, const sim_step *step, uint32_t size, bool reads,
                                    bool writes) {
  access->step = step;
  access->warp = warp;
  access->size = access->alignment = size;
  access->reads = reads;
  access->writes = writes;
  access->stores = !reads && step->kind != SIM_STEP_COPY;
}

// Storing what is already there changes nothing, whatever the order, and is not a race.
static inline bool sim_changes_nothing(const sim_access *access, uint32_t lane) {
  return access->stores && memcmp(access->bytes[lane], access->stored[lane], access->size) == 0;
}

// Whether what a thread did at some time is sure to come before what this lane does now.
static inline bool sim_is_ordered(const sim_machine *machine, const sim_warp *warp, uint32_t lane, uint32_t thread,
                                  uint32_t time) {
  if (time < machine->barrier_time) return true;
  uint32_t other = thread % SIM_LANES;
  return thread / SIM_LANES == warp->index &&
         (other == lane || time < warp->sync_time || time < warp->known_time[lane][other]);
}

// run.c
_Noreturn void sim_fault(sim_machine *machine, const sim_warp *warp, uint32_t lane, const sim_step *step, CUresult code,
                         const char *format, ...) CINN_PRINTF(6);

// warp.c. Returns when the warp has exited, has all its lanes at a barrier, or should give way to the others.
void sim_run_warp(sim_machine *machine, sim_warp *warp);

// barrier.c
void sim_arrive(sim_machine *machine, sim_warp *warp);
void sim_release_barriers(sim_machine *machine);
_Noreturn void sim_fault_deadlock(sim_machine *machine);

// collective.c. `missing` gives the lanes that those of `mask` name and must wait for.
uint32_t sim_missing_lanes(sim_machine *machine, const sim_warp *warp, const sim_step *step, uint32_t mask);
void sim_run_collective(sim_machine *machine, sim_warp *warp, const sim_step *step, uint32_t mask);

// matrix.c: the collectives that take the whole warp.
void sim_run_matrix(sim_machine *machine, sim_warp *warp, const sim_step *step, uint32_t mask);

// copies.c: the steps of cp.async.
void sim_run_copy(sim_machine *machine, sim_warp *warp, const sim_step *step, uint32_t mask);
void sim_abandon_copies(sim_machine *machine, sim_warp *warp);

// access.c
// Checks the bounds and alignment of the lanes of `mask` in a space other than global memory, and finds their bytes.
void sim_find_in_variables(sim_machine *machine, sim_access *access, uint32_t mask, sim_space space);
void sim_run_access(sim_machine *machine, sim_warp *warp, const sim_step *step, uint32_t mask);
_Noreturn void sim_fault_access(sim_machine *machine, const sim_access *access, uint32_t lane, sim_space space,
                                CUresult code, const char *cause);

// atomic.c: what memory holds after the operation.
uint64_t sim_combine(sim_atomic operation, uint64_t old, uint64_t operand, uint64_t swap, int bytes, bool is_signed);

// global.c: checks and counts the lanes of `mask`, and finds their bytes.
void sim_access_global(sim_machine *machine, sim_access *access, uint32_t mask);

// shared.c: checks and counts lanes whose bytes are found. Returns the bank conflicts.
uint32_t sim_access_shared(sim_machine *machine, const sim_access *access, uint32_t mask);
// The copy to these bytes counts as written now.
void sim_note_landing(sim_machine *machine, const unsigned char *bytes, uint32_t size);
_Noreturn void sim_fault_race(sim_machine *machine, const sim_access *access, uint32_t lane, sim_space space,
                              uint32_t thread, const char *deed);
void sim_order_lanes(sim_machine *machine, sim_warp *warp, uint32_t mask);
void sim_forget_shared(sim_machine *machine);
