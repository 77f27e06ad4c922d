// The checks and the counts of global memory.
#include "sim/machine/machine.h"

// Races that lie further back than these go unseen.
enum { MOST_VISITS = 1 << 22, LONGEST_SEARCH = 64 };

typedef struct sector_set {
  uint64_t sectors[SIM_LANES], highest;
  uint32_t count;
} sector_set;

static void add_sector(sector_set *set, uint64_t sector) {
  if (sector == set->highest) return;
  if (sector > set->highest) {
    set->highest = sector;
  } else {
    for (uint32_t i = 0; i < set->count; i++)
      if (set->sectors[i] == sector) return;
  }
  set->sectors[set->count++] = sector;
}

static void add_counts(cinnsim_counts *counts, uint64_t lanes, uint64_t size, uint64_t sectors) {
  counts->bytes += lanes * size;
  counts->accesses += lanes;
  counts->sectors += sectors;
}

static _Noreturn void fault(sim_machine *machine, const sim_access *access, uint32_t lane, CUresult code,
                            const char *cause) {
  sim_fault_access(machine, access, lane, SIM_GLOBAL, code, cause);
}

// Blocks run one at a time, so it is enough to tell the running block from all that ran before it.
static void check_other_blocks(sim_machine *machine, const sim_access *access, uint32_t lane, sim_granule *granule,
                               uint16_t bytes) {
  uint32_t serial = machine->memory->block_serial, first = machine->first_block_serial;
  if (granule->block != serial) {
    uint16_t same_launch = granule->block - first < serial - first ? UINT16_MAX : 0;
    granule->earlier_read = (granule->earlier_read | granule->block_read) & same_launch;
    granule->earlier_wrote = (granule->earlier_wrote | granule->block_wrote) & same_launch;
    granule->block_read = granule->block_wrote = granule->block_cached = 0;
    granule->visit = 0;
    granule->block = serial;
  }
  if (!access->writes) {
    if (granule->earlier_wrote & bytes)
      fault(machine, access, lane, CUDA_ERROR_LAUNCH_FAILED, "global-memory race with a store by another block");
    return;
  }
  if (((granule->earlier_read | granule->earlier_wrote) & bytes) && !sim_changes_nothing(access, lane))
    fault(machine, access, lane, CUDA_ERROR_LAUNCH_FAILED,
          granule->earlier_wrote & bytes ? "global-memory race with a store by another block"
                                         : "global-memory race with a load by another block");
}

// Lanes of one store to one address must agree too, and memory does not hold the earlier lane's value yet.
static bool repeats_value(const sim_access *access, uint32_t done, uint32_t lane) {
  for (SIM_EACH_LANE(other, done))
    if (access->addresses[other] == access->addresses[lane])
      return memcmp(access->stored[other], access->stored[lane], access->size) == 0;
  return sim_changes_nothing(access, lane);
}

static void find_race(sim_machine *machine, const sim_access *access, uint32_t done, uint32_t lane, uint32_t latest,
                      uint16_t bytes) {
  for (int steps = 0; latest && steps < LONGEST_SEARCH; steps++) {
    const sim_visit *visit = &machine->visits[latest - 1];
    if (visit->time < machine->barrier_time) return;
    latest = visit->earlier;
    if (!(visit->bytes & bytes) || !(visit->writes || access->writes) ||
        sim_is_ordered(machine, access->warp, lane, visit->thread, visit->time))
      continue;
    if (access->writes && repeats_value(access, done, lane)) return;
    sim_fault_race(machine, access, lane, SIM_GLOBAL, visit->thread, visit->writes ? "store" : "load");
  }
}

static void note_visit(sim_machine *machine, const sim_access *access, uint32_t lane, sim_granule *granule,
                       uint16_t bytes) {
  if (machine->visit_count == machine->visit_capacity) {
    if (machine->visit_count == MOST_VISITS) return;
    machine->visit_capacity = machine->visit_count ? 2 * machine->visit_count : SIM_MOST_THREADS;
    sim_visit *larger = CINN_ARRAY(&machine->context, sim_visit, machine->visit_capacity);
    if (machine->visit_count) memcpy(larger, machine->visits, machine->visit_count * sizeof *larger);
    machine->visits = larger;
  }
  machine->visits[machine->visit_count] = (sim_visit){
      granule->visit, machine->clock, bytes, (uint16_t)(access->warp->index * SIM_LANES + lane), access->writes};
  granule->visit = ++machine->visit_count;
}

// `done` has the lanes of this access that have been checked.
static void check_own_block(sim_machine *machine, const sim_access *access, uint32_t done, uint32_t lane,
                            sim_granule *granule, uint16_t bytes) {
  if (access->step->non_coherent) {
    if (granule->block_wrote & bytes)
      fault(machine, access, lane, CUDA_ERROR_LAUNCH_FAILED, "non-coherent load of what this launch has written");
    granule->block_cached |= bytes;
  } else {
    if (access->writes && (granule->block_cached & bytes) && !sim_changes_nothing(access, lane))
      fault(machine, access, lane, CUDA_ERROR_LAUNCH_FAILED, "store to what a non-coherent load has read");
    if ((granule->block_wrote | (access->writes ? granule->block_read : 0)) & bytes)
      find_race(machine, access, done, lane, granule->visit, bytes);
    note_visit(machine, access, lane, granule, bytes);
  }
  *(access->writes ? &granule->block_wrote : &granule->block_read) |= bytes;
}

// Handles the lanes that fall in the same range as the first one, and returns the others.
static uint32_t access_range(sim_machine *machine, sim_access *access, uint32_t mask) {
  const sim_step *step = access->step;
  uint32_t leader = (uint32_t)__builtin_ctz(mask), others = 0;
  const sim_allocation *allocation = sim_find(machine->memory, access->addresses[leader], 1);
  if (!allocation) fault(machine, access, leader, CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds");
  const bool reads = access->reads, writes = access->writes;
  if (writes && allocation->read_only) fault(machine, access, leader, CUDA_ERROR_ILLEGAL_ADDRESS, "read-only memory");

  const sim_range range = sim_range_at(machine->memory, allocation, access->addresses[leader]);
  const sim_allocation in = *allocation; // a copy, which the stores below cannot alias
  const bool may_race = !step->synchronising && !step->is_volatile && !machine->kernel->has_fence;
  const uint64_t size = access->size, alignment = access->alignment;
  uint64_t lanes = 0;
  sector_set touched;
  touched.count = 0;
  touched.highest = 0;
  for (SIM_EACH_LANE(lane, mask)) {
    uint64_t address = access->addresses[lane], offset = address - in.address;
    if (address - range.start >= range.end - range.start) {
      others |= 1u << lane;
      continue;
    }
    if (offset + size > in.size) fault(machine, access, lane, CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds");
    if (address & (alignment - 1)) fault(machine, access, lane, CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned");
    access->bytes[lane] = in.bytes + offset;
    add_sector(&touched, address / SIM_SECTOR_BYTES);
    lanes++;
    if (!in.granules) continue;
    sim_granule *granule = &in.granules[offset / SIM_GRANULE_BYTES];
    uint16_t bytes = (uint16_t)(((1u << size) - 1) << offset % SIM_GRANULE_BYTES);
    if (reads && (bytes & ~granule->written))
      fault(machine, access, lane, CUDA_ERROR_ILLEGAL_ADDRESS, "read of unwritten memory");
    if (may_race) {
      check_other_blocks(machine, access, lane, granule, bytes);
      check_own_block(machine, access, mask & ((1u << lane) - 1), lane, granule, bytes);
    }
    if (writes) granule->written |= bytes;
  }
  if (reads) add_counts(&range.tally->loads, lanes, size, touched.count);
  if (writes) add_counts(&range.tally->stores, lanes, size, touched.count);
  return others;
}

void sim_access_global(sim_machine *machine, sim_access *access, uint32_t mask) {
  while (mask) mask = access_range(machine, access, mask);
}
