// The checks and the counts of shared memory. A race that is reported is real; only the latest accesses to each grain
// are remembered, so some that involve older ones go unseen.
#include "sim/machine/machine.h"

#include <stdio.h>

enum { BANKS = 32, BANK_BYTES = 4 };

void sim_forget_shared(sim_machine *machine) {
  if (machine->clock > INT32_MAX) { // start the clock again, long before it wraps
    machine->clock = 0;
    memset(machine->cells, 0, machine->cell_count * sizeof *machine->cells);
    for (sim_warp *warp = machine->warps; warp < machine->warps + machine->warp_count; warp++) {
      warp->sync_time = 0;
      memset(warp->known_time, 0, sizeof warp->known_time);
    }
  }
  machine->block_time = machine->barrier_time = ++machine->clock;
}

void sim_order_lanes(sim_machine *machine, sim_warp *warp, uint32_t mask) {
  uint32_t now = ++machine->clock, merged[SIM_LANES] = {0};
  if (mask == warp->live) {
    warp->sync_time = now;
    return;
  }
  for (SIM_EACH_LANE(lane, mask)) {
    for (int other = 0; other < SIM_LANES; other++)
      merged[other] = warp->known_time[lane][other] > merged[other] ? warp->known_time[lane][other] : merged[other];
    merged[lane] = now;
  }
  for (SIM_EACH_LANE(lane, mask)) memcpy(warp->known_time[lane], merged, sizeof merged);
}

void sim_fault_race(sim_machine *machine, const sim_access *access, uint32_t lane, sim_space space, uint32_t thread,
                    const char *deed) {
  char cause[128];
  snprintf(cause, sizeof cause, "%s-memory race with a %s by thread (%u, %u, %u)",
           space == SIM_SHARED ? "shared" : "global", deed, machine->thread_index[0][thread],
           machine->thread_index[1][thread], machine->thread_index[2][thread]);
  sim_fault_access(machine, access, lane, space, CUDA_ERROR_LAUNCH_FAILED, cause);
}

static inline bool races_with_writer(const sim_machine *machine, const sim_access *access, uint32_t lane,
                                     const sim_shared_cell *cell) {
  return !sim_is_ordered(machine, access->warp, lane, cell->writer, cell->write_time) &&
         !(cell->atomic && access->step->synchronising);
}

static _Noreturn void fault_in_flight(sim_machine *machine, const sim_access *access, uint32_t lane, uint32_t thread) {
  char cause[128];
  snprintf(cause, sizeof cause, "%s before the wait for a cp.async by thread (%u, %u, %u)",
           access->writes ? "write" : "read", machine->thread_index[0][thread], machine->thread_index[1][thread],
           machine->thread_index[2][thread]);
  sim_fault_access(machine, access, lane, SIM_SHARED, CUDA_ERROR_LAUNCH_FAILED, cause);
}

static void note_read(sim_machine *machine, const sim_access *access, uint32_t lane, sim_shared_cell *cell) {
  if (cell->write_time < machine->block_time)
    sim_fault_access(machine, access, lane, SIM_SHARED, CUDA_ERROR_ILLEGAL_ADDRESS, "read of unwritten memory");
  if (cell->in_flight) fault_in_flight(machine, access, lane, cell->writer);
  if (races_with_writer(machine, access, lane, cell))
    sim_fault_race(machine, access, lane, SIM_SHARED, cell->writer, "store");
  if (access->step->synchronising) return;
  if (cell->reader_warp != access->warp->index) {
    if (cell->readers) {
      cell->other_reader = (uint16_t)(cell->reader_warp * SIM_LANES + __builtin_ctz(cell->readers));
      cell->other_read_time = cell->read_time;
    }
    cell->reader_warp = (uint8_t)access->warp->index;
    cell->readers = 0;
  }
  cell->readers = (cell->read_time == machine->clock ? cell->readers : 0) | 1u << lane;
  cell->read_time = machine->clock;
}

// A thread that read the grain and may not have finished, or -1.
static int racing_reader(const sim_machine *machine, const sim_warp *warp, uint32_t lane, const sim_shared_cell *cell) {
  if (cell->read_time < machine->barrier_time) return -1;
  if (!sim_is_ordered(machine, warp, lane, cell->other_reader, cell->other_read_time)) return cell->other_reader;
  for (SIM_EACH_LANE(other, cell->readers)) {
    uint32_t thread = cell->reader_warp * SIM_LANES + other;
    if (!sim_is_ordered(machine, warp, lane, thread, cell->read_time)) return (int)thread;
  }
  return -1;
}

// Lanes of one store to one address must agree too, and memory does not hold the earlier lane's value yet.
static bool repeats_value(const sim_access *access, uint32_t mask, uint32_t lane, const sim_shared_cell *cell) {
  uint32_t earlier = cell->writer % SIM_LANES;
  if (access->stores && cell->writer / SIM_LANES == access->warp->index && earlier < lane && (mask >> earlier & 1) &&
      access->bytes[earlier] == access->bytes[lane])
    return memcmp(access->stored[earlier], access->stored[lane], access->size) == 0;
  return sim_changes_nothing(access, lane);
}

static void note_write(sim_machine *machine, const sim_access *access, uint32_t mask, uint32_t lane,
                       sim_shared_cell *cell) {
  if (cell->in_flight && cell->write_time >= machine->block_time) fault_in_flight(machine, access, lane, cell->writer);
  if (races_with_writer(machine, access, lane, cell) && !repeats_value(access, mask, lane, cell))
    sim_fault_race(machine, access, lane, SIM_SHARED, cell->writer, "store");
  int reader = racing_reader(machine, access->warp, lane, cell);
  if (reader >= 0 && !sim_changes_nothing(access, lane))
    sim_fault_race(machine, access, lane, SIM_SHARED, (uint32_t)reader, "load");
  cell->writer = (uint16_t)(access->warp->index * SIM_LANES + lane);
  cell->write_time = machine->clock;
  cell->atomic = access->step->synchronising;
  cell->in_flight = access->step->kind == SIM_STEP_COPY;
}

void sim_note_landing(sim_machine *machine, const unsigned char *bytes, uint32_t size) {
  int grain_shift = __builtin_ctz(machine->kernel->shared_grain);
  sim_shared_cell *cell = &machine->cells[(bytes - machine->shared) >> grain_shift];
  for (sim_shared_cell *end = cell + (size >> grain_shift); cell < end; cell++) {
    cell->in_flight = false;
    cell->write_time = machine->clock;
  }
}

// Wide accesses are served a half or a quarter of a warp at a time. Lanes that want the same word share it.
static uint32_t count_conflicts(const sim_machine *machine, const sim_access *access, uint32_t mask) {
  uint32_t unit_shift = (uint32_t)__builtin_ctz(access->size < BANK_BYTES ? BANK_BYTES : access->size);
  uint32_t width = BANKS * BANK_BYTES >> unit_shift, conflicts = 0;
  for (uint32_t first = 0; first < SIM_LANES; first += width) {
    uint32_t units[BANKS][SIM_LANES], deepest = 1;
    uint8_t depths[BANKS] = {0};
    for (SIM_EACH_LANE(lane, mask & UINT32_MAX >> (SIM_LANES - width) << first)) {
      uint32_t unit = (uint32_t)(access->bytes[lane] - machine->shared) >> unit_shift, bank = unit & (width - 1), i = 0;
      while (i < depths[bank] && units[bank][i] != unit) i++;
      if (i < depths[bank]) continue;
      units[bank][depths[bank]++] = unit;
      if (i == deepest) deepest++;
    }
    conflicts += deepest - 1;
  }
  return conflicts;
}

uint32_t sim_access_shared(sim_machine *machine, const sim_access *access, uint32_t mask) {
  int grain_shift = __builtin_ctz(machine->kernel->shared_grain);
  uint32_t grains = access->size >> grain_shift;
  const bool reads = access->reads, writes = access->writes;
  for (SIM_EACH_LANE(lane, mask)) {
    sim_shared_cell *cell = &machine->cells[(access->bytes[lane] - machine->shared) >> grain_shift];
    for (sim_shared_cell *end = cell + grains; cell < end; cell++) {
      if (reads) note_read(machine, access, lane, cell);
      if (writes) note_write(machine, access, mask, lane, cell);
    }
  }
  uint32_t conflicts = count_conflicts(machine, access, mask);
  machine->totals->bank_conflicts += conflicts;
  return conflicts;
}
