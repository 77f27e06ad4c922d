// The checks and the counts of global memory.
#include "sim/machine/machine.h"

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
    granule->block_read = granule->block_wrote = 0;
    granule->block = serial;
  }
  if (!access->writes) {
    if (granule->earlier_wrote & bytes)
      fault(machine, access, lane, CUDA_ERROR_LAUNCH_FAILED, "global-memory race with a store by another block");
    if (access->step->non_coherent && (granule->block_wrote & bytes))
      fault(machine, access, lane, CUDA_ERROR_LAUNCH_FAILED, "non-coherent load of what this launch has written");
    granule->block_read |= bytes;
    return;
  }
  if (((granule->earlier_read | granule->earlier_wrote) & bytes) && !sim_changes_nothing(access, lane))
    fault(machine, access, lane, CUDA_ERROR_LAUNCH_FAILED,
          granule->earlier_wrote & bytes ? "global-memory race with a store by another block"
                                         : "global-memory race with a load by another block");
  granule->block_wrote |= bytes;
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
  const uint64_t size = access->size;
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
    if (address & (size - 1)) fault(machine, access, lane, CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned");
    access->bytes[lane] = in.bytes + offset;
    add_sector(&touched, address / SIM_SECTOR_BYTES);
    lanes++;
    if (!in.granules) continue;
    sim_granule *granule = &in.granules[offset / SIM_GRANULE_BYTES];
    uint16_t bytes = (uint16_t)(((1u << size) - 1) << offset % SIM_GRANULE_BYTES);
    if (reads && (bytes & ~granule->written))
      fault(machine, access, lane, CUDA_ERROR_ILLEGAL_ADDRESS, "read of unwritten memory");
    if (may_race) check_other_blocks(machine, access, lane, granule, bytes);
    if (writes) granule->written |= bytes;
  }
  if (reads) add_counts(&range.tally->loads, lanes, size, touched.count);
  if (writes) add_counts(&range.tally->stores, lanes, size, touched.count);
  return others;
}

void sim_access_global(sim_machine *machine, sim_access *access, uint32_t mask) {
  while (mask) mask = access_range(machine, access, mask);
}
