// Barriers. As on hardware they count whole warps, and do not wait for threads that have exited.
#include "sim/machine/machine.h"

static const sim_step *step_of(const sim_machine *machine, const sim_warp *warp, uint32_t lane) {
  return &machine->kernel->steps[warp->waiting_at[lane]];
}

static uint32_t operand(const sim_machine *machine, const sim_warp *warp, uint32_t lane, int index) {
  return ((const uint32_t *)sim_source_row(machine, warp, step_of(machine, warp, lane)->sources[index]))[lane];
}

static _Noreturn void fault_apart(sim_machine *machine, const sim_warp *warp, uint32_t lane, const sim_step *other) {
  sim_fault(machine, warp, lane, step_of(machine, warp, lane), CUDA_ERROR_LAUNCH_FAILED,
            "divergent barrier: other threads of the block miss this one and wait at PTX line %d", other->line);
}

void sim_arrive(sim_machine *machine, sim_warp *warp) {
  uint32_t leader = (uint32_t)__builtin_ctz(warp->live);
  const sim_step *step = step_of(machine, warp, leader);
  uint32_t number = operand(machine, warp, leader, 0), threads = operand(machine, warp, leader, 1);
  if (number >= SIM_BARRIERS || threads % SIM_LANES)
    sim_fault(machine, warp, leader, step, CUDA_ERROR_ILLEGAL_INSTRUCTION, "there is no barrier %u for %u threads",
              number, threads);
  sim_barrier_state *barrier = &machine->barriers[number];
  if (!barrier->arrived_warps) *barrier = (sim_barrier_state){.expected_threads = threads, .step = step};
  if (threads != barrier->expected_threads || (!threads && step->aligned && step != barrier->step))
    fault_apart(machine, warp, leader, barrier->step);
  for (SIM_EACH_LANE(lane, warp->live)) {
    if (step_of(machine, warp, lane) != step && (step->aligned || operand(machine, warp, lane, 0) != number))
      fault_apart(machine, warp, lane, step);
    if (step->mode >= SIM_BARRIER_WAIT) continue;
    barrier->voters++;
    barrier->votes += operand(machine, warp, lane, 2) != 0;
  }
  barrier->arrived_warps++;
  warp->barrier = number;
  if (step->mode == SIM_BARRIER_ARRIVE) warp->at_barrier = 0;
}

static void write_votes(const sim_machine *machine, const sim_warp *warp, const sim_barrier_state *barrier) {
  for (SIM_EACH_LANE(lane, warp->live)) {
    const sim_step *step = step_of(machine, warp, lane);
    bool holds = step->mode == SIM_BARRIER_ALL ? barrier->votes == barrier->voters : barrier->votes > 0;
    uint32_t *result = sim_register_row(warp, step->result);
    result[lane] = step->mode == SIM_BARRIER_COUNT ? barrier->votes : 0 - (uint32_t)holds;
  }
}

void sim_release_barriers(sim_machine *machine) {
  for (uint32_t number = 0; number < SIM_BARRIERS; number++) {
    sim_barrier_state *barrier = &machine->barriers[number];
    if (!barrier->arrived_warps) continue;
    uint32_t expected = barrier->expected_threads ? barrier->expected_threads / SIM_LANES : machine->live_warps;
    if (barrier->arrived_warps < expected) continue;
    for (sim_warp *warp = machine->warps; warp < machine->warps + machine->warp_count; warp++) {
      if (!warp->live || warp->at_barrier != warp->live || warp->barrier != number) continue;
      if (barrier->voters) write_votes(machine, warp, barrier);
      warp->at_barrier = 0;
    }
    barrier->arrived_warps = 0;
    machine->barrier_time = ++machine->clock;
  }
}

void sim_fault_deadlock(sim_machine *machine) {
  const sim_warp *warp = machine->warps;
  while (!warp->live) warp++;
  uint32_t lane = (uint32_t)__builtin_ctz(warp->live);
  sim_fault(machine, warp, lane, step_of(machine, warp, lane), CUDA_ERROR_LAUNCH_FAILED,
            "deadlock: only %u warps come to barrier %u", machine->barriers[warp->barrier].arrived_warps,
            warp->barrier);
}
