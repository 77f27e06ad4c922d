// cp.async. A copy is checked and counted when it starts, but its bytes move only at the wait that covers it. Nothing
// may touch its destination in between.
#include "sim/machine/machine.h"

static sim_copy_in_flight *add_copy(sim_machine *machine, sim_warp *warp) {
  sim_copy_in_flight *copy = machine->spare_copies;
  if (copy)
    machine->spare_copies = copy->next;
  else
    copy = CINN_NEW(&machine->context, sim_copy_in_flight);
  copy->next = warp->copies;
  return warp->copies = copy;
}

static void remove_copy(sim_machine *machine, sim_copy_in_flight **place) {
  sim_copy_in_flight *copy = *place;
  *place = copy->next;
  copy->next = machine->spare_copies;
  machine->spare_copies = copy;
}

// Lanes that read the same number of bytes are one access. Those that read none need no valid address.
static void find_sources(sim_machine *machine, sim_access *source, const uint32_t *sizes, uint32_t mask) {
  const sim_step *step = source->step;
  const uint64_t *bases = sim_source_row(machine, source->warp, step->sources[0]);
  for (int lane = 0; lane < SIM_LANES; lane++) source->addresses[lane] = bases[lane] + (uint64_t)step->offset;
  while (mask) {
    uint32_t leader = (uint32_t)__builtin_ctz(mask), alike = 0;
    source->size = sizes[leader];
    if (source->size > step->element_bytes)
      sim_fault(machine, source->warp, leader, step, CUDA_ERROR_LAUNCH_FAILED,
                "the source size, %u, is larger than the copy's %d bytes", source->size, step->element_bytes);
    for (SIM_EACH_LANE(lane, mask)) alike |= (uint32_t)(sizes[lane] == source->size) << lane;
    if (source->size) sim_access_global(machine, source, alike);
    mask &= ~alike;
  }
}

static void start(sim_machine *machine, sim_warp *warp, const sim_step *step, uint32_t mask) {
  const uint32_t *sizes = sim_source_row(machine, warp, step->sources[2]);
  sim_access source, destination;
  sim_begin_access(&source, warp, step, step->element_bytes, true, false);
  find_sources(machine, &source, sizes, mask);

  sim_begin_access(&destination, warp, step, step->element_bytes, false, true);
  memcpy(destination.addresses, sim_source_row(machine, warp, step->sources[1]), sizeof destination.addresses);
  sim_find_in_variables(machine, &destination, mask, SIM_SHARED);
  machine->totals->operand_bank_conflicts += sim_access_shared(machine, &destination, mask);

  sim_copy_in_flight *copy = add_copy(machine, warp);
  copy->mask = mask;
  copy->size = step->element_bytes;
  for (SIM_EACH_LANE(lane, mask)) {
    copy->lanes[lane].from = sizes[lane] ? source.bytes[lane] : NULL;
    copy->lanes[lane].to = destination.bytes[lane];
    copy->lanes[lane].read_size = sizes[lane];
    copy->lanes[lane].group = warp->open_group[lane];
  }
}

static void land(sim_machine *machine, sim_copy_in_flight *copy, uint32_t lane) {
  unsigned char *to = copy->lanes[lane].to;
  uint32_t read_size = copy->lanes[lane].read_size;
  if (read_size) memcpy(to, copy->lanes[lane].from, read_size);
  if (read_size < copy->size) memset(to + read_size, 0, copy->size - read_size);
  sim_note_landing(machine, to, copy->size);
  copy->mask &= ~(1u << lane);
}

static void wait_for_groups(sim_machine *machine, sim_warp *warp, uint32_t latest, uint32_t mask) {
  for (sim_copy_in_flight **place = &warp->copies; *place;) {
    sim_copy_in_flight *copy = *place;
    for (SIM_EACH_LANE(lane, copy->mask & mask))
      if (warp->open_group[lane] - copy->lanes[lane].group > latest) land(machine, copy, lane);
    if (copy->mask)
      place = &copy->next;
    else
      remove_copy(machine, place);
  }
}

void sim_run_copy(sim_machine *machine, sim_warp *warp, const sim_step *step, uint32_t mask) {
  if (step->kind == SIM_STEP_COPY)
    start(machine, warp, step, mask);
  else if (step->kind == SIM_STEP_WAIT)
    wait_for_groups(machine, warp, (uint32_t)step->offset, mask);
  else
    for (SIM_EACH_LANE(lane, mask)) warp->open_group[lane]++;
}

void sim_abandon_copies(sim_machine *machine, sim_warp *warp) {
  while (warp->copies) remove_copy(machine, &warp->copies);
}
