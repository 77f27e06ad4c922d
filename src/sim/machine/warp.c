// The interpreter: one warp, its steps and its stack of paths.
#include "sim/machine/machine.h"

#include <fenv.h>
#include <inttypes.h>

enum { LOOPS_IN_A_TURN = 1 << 14 }; // so that a warp may spin on a flag that another sets

static uint32_t first_lane(uint32_t mask) { return (uint32_t)__builtin_ctz(mask); }

static void push_path(sim_machine *machine, sim_warp *warp, sim_path path) {
  CINN_ENSURE(&machine->context, warp->depth < SIM_MOST_PATHS);
  warp->paths[warp->depth++] = path;
}

static void leave_paths(sim_warp *warp, uint32_t mask) {
  for (int i = 0; i < warp->depth; i++) warp->paths[i].mask &= ~mask;
}

static uint32_t lanes_waiting_at(const sim_warp *warp, uint32_t among, int index) {
  uint32_t found = 0;
  for (SIM_EACH_LANE(lane, among)) found |= (uint32_t)(warp->waiting_at[lane] == index) << lane;
  return found;
}

static void part_ways(sim_machine *machine, sim_warp *warp, const sim_step *step, int next, uint32_t taken) {
  sim_path *path = &warp->paths[warp->depth - 1];
  uint32_t others = path->mask & ~taken;
  int rejoin = step->rejoin == SIM_NOWHERE ? path->rejoin : step->rejoin;
  if (rejoin == path->rejoin)
    warp->depth--;
  else
    path->next = rejoin;
  if (step->target != rejoin) push_path(machine, warp, (sim_path){step->target, rejoin, taken});
  if (next != rejoin) push_path(machine, warp, (sim_path){next, rejoin, others});
}

static void fill_special(const sim_machine *machine, const sim_warp *warp, int special, uint32_t mask, uint32_t *row) {
  if (special < SIM_BLOCK_SIZE) {
    memcpy(row, &machine->thread_index[special][(size_t)warp->index * SIM_LANES], SIM_ROW_BYTES);
    return;
  }
  uint32_t value = special < SIM_BLOCK_INDEX    ? machine->launch.block[special - SIM_BLOCK_SIZE]
                   : special < SIM_GRID_SIZE    ? machine->block_index[special - SIM_BLOCK_INDEX]
                   : special < SIM_LANE_INDEX   ? machine->launch.grid[special - SIM_GRID_SIZE]
                   : special == SIM_WARP_INDEX  ? warp->index
                   : special == SIM_ACTIVE_MASK ? mask
                                                : machine->launch.dynamic_shared_bytes;
  for (uint32_t lane = 0; lane < SIM_LANES; lane++) row[lane] = special == SIM_LANE_INDEX ? lane : value;
}

// Any step that only computes a row, under any mask.
static void compute(const sim_machine *machine, const sim_warp *warp, const sim_step *step, uint32_t mask) {
  static const int modes[] = {
      [SIM_NEAREST] = FE_TONEAREST, [SIM_TO_ZERO] = FE_TOWARDZERO, [SIM_DOWN] = FE_DOWNWARD, [SIM_UP] = FE_UPWARD};
  _Alignas(64) uint64_t scratch[SIM_LANES];
  void *result = sim_register_row(warp, step->result);
  void *row = step->temporary || mask == warp->live ? result : scratch;
  if (step->kind == SIM_STEP_SPECIAL) {
    fill_special(machine, warp, step->mode, mask, row);
  } else {
    if (step->kind == SIM_STEP_ROUNDED) fesetround(modes[step->mode]);
    step->code(row, sim_source_row(machine, warp, step->sources[0]), sim_source_row(machine, warp, step->sources[1]),
               sim_source_row(machine, warp, step->sources[2]), sim_source_row(machine, warp, step->sources[3]));
    if (step->kind == SIM_STEP_ROUNDED) fesetround(FE_TONEAREST);
  }
  if (row != result) sim_blend(result, row, mask, step->wide);
}

// Lanes that miss some of their members wait for them off the stack; the last to come take the others along.
static void meet(sim_machine *machine, sim_warp *warp, int index, uint32_t mask) {
  const sim_step *step = &machine->kernel->steps[index];
  uint32_t waiting = lanes_waiting_at(warp, warp->at_collective, index);
  if (sim_missing_lanes(machine, warp, step, mask | waiting)) {
    for (SIM_EACH_LANE(lane, mask)) warp->waiting_at[lane] = index;
    warp->at_collective |= mask;
    leave_paths(warp, mask);
    return;
  }
  warp->at_collective &= ~waiting;
  for (int i = 0; waiting && i < warp->depth; i++)
    if (warp->paths[i].mask & mask) warp->paths[i].mask |= waiting;
  sim_run_collective(machine, warp, step, mask | waiting);
}

static void wait_at_barrier(sim_warp *warp, int index, uint32_t mask) {
  for (SIM_EACH_LANE(lane, mask)) warp->waiting_at[lane] = index;
  warp->at_barrier |= mask;
  if (mask != warp->live) leave_paths(warp, mask);
}

// Returns whether the warp may go on with its turn.
static bool count_loop(sim_machine *machine, const sim_warp *warp, const sim_step *step, uint32_t mask) {
  if (++machine->loops > machine->launch.loop_limit)
    sim_fault(machine, warp, first_lane(mask), step, CUDA_ERROR_LAUNCH_TIMEOUT,
              "runaway loop: the block's warps have branched back over %" PRIu64 " times (see CINN_SIM_LOOP_LIMIT)",
              machine->launch.loop_limit);
  return machine->loops % LOOPS_IN_A_TURN != 0;
}

// Returns whether the warp may go on with its turn.
static bool control(sim_machine *machine, sim_warp *warp, int index) {
  const sim_step *step = &machine->kernel->steps[index];
  sim_path *path = &warp->paths[warp->depth - 1];
  uint32_t mask = path->mask, taken = mask;
  path->next = index + 1;
  switch (step->kind) {
  case SIM_STEP_BRANCH:
    taken &= sim_lane_mask(sim_source_row(machine, warp, step->sources[0])) ^ (step->mode ? UINT32_MAX : 0);
    if (!taken) return true;
    __attribute__((fallthrough));
  case SIM_STEP_JUMP:
    if (taken == mask)
      path->next = step->target;
    else
      part_ways(machine, warp, step, index + 1, taken);
    return step->target > index || count_loop(machine, warp, step, taken);
  case SIM_STEP_COLLECTIVE: meet(machine, warp, index, mask); return true;
  case SIM_STEP_BARRIER: wait_at_barrier(warp, index, mask); return mask != warp->live;
  case SIM_STEP_EXIT:
    warp->live &= ~mask;
    leave_paths(warp, mask);
    return true;
  default: sim_fault(machine, warp, first_lane(mask), step, CUDA_ERROR_LAUNCH_FAILED, "trap");
  }
}

// Runs the top path up to and including its next control step. Returns whether the warp may go on with its turn.
static bool run_path(sim_machine *machine, sim_warp *warp) {
  sim_path *path = &warp->paths[warp->depth - 1];
  const sim_step *steps = machine->kernel->steps, *step = steps + path->next;
  const sim_step *rejoin = path->rejoin == SIM_NOWHERE ? NULL : steps + path->rejoin;
  unsigned char *registers = warp->frame->registers;
  const unsigned char *const bases[2] = {registers, machine->kernel->constants - SIM_CONSTANT_ROW};
  uint32_t mask = path->mask;
  bool whole = mask == warp->live;
  uint64_t cost = 0;
  for (; step != rejoin; step++) {
    cost += step->cost;
    const sim_row *from = step->sources;
    if (step->kind == SIM_STEP_LANES && whole)
      step->code(registers + step->result, bases[from[0] & 1] + from[0], bases[from[1] & 1] + from[1],
                 bases[from[2] & 1] + from[2], bases[from[3] & 1] + from[3]);
    else if (step->kind <= SIM_STEP_SPECIAL)
      compute(machine, warp, step, mask);
    else if (step->kind <= SIM_STEP_ATOMIC)
      sim_run_access(machine, warp, step, mask);
    else if (step->kind <= SIM_STEP_WAIT)
      sim_run_copy(machine, warp, step, mask);
    else if (step->kind == SIM_STEP_COLLECTIVE && step->mode >= SIM_MULTIPLY_MATRICES && mask == UINT32_MAX)
      sim_run_matrix(machine, warp, step, mask);
    else
      break;
  }
  uint64_t lanes = mask == UINT32_MAX ? SIM_LANES : (uint64_t)__builtin_popcount(mask);
  machine->totals->thread_instructions += lanes * (cost >> 32);
  machine->totals->weighted_instructions += lanes * (uint32_t)cost;
  if (step != rejoin) return control(machine, warp, (int)(step - steps));
  warp->depth--;
  return true;
}

// No path is left, so lanes at a collective can only go on if those they missed have exited and may.
static void resume_collective(sim_machine *machine, sim_warp *warp) {
  for (SIM_EACH_LANE(lane, warp->at_collective)) {
    int index = warp->waiting_at[lane];
    uint32_t group = lanes_waiting_at(warp, warp->at_collective, index);
    if (sim_missing_lanes(machine, warp, &machine->kernel->steps[index], group)) continue;
    push_path(machine, warp, (sim_path){index + 1, SIM_NOWHERE, group});
    warp->at_collective &= ~group;
    sim_run_collective(machine, warp, &machine->kernel->steps[index], group);
    return;
  }
  uint32_t lane = first_lane(warp->at_collective);
  const sim_step *step = &machine->kernel->steps[warp->waiting_at[lane]];
  uint32_t group = lanes_waiting_at(warp, warp->at_collective, warp->waiting_at[lane]);
  uint32_t missing = first_lane(sim_missing_lanes(machine, warp, step, group));
  const char *need = step->mode >= SIM_MULTIPLY_MATRICES ? "the instruction needs" : "the mask names";
  if (!(warp->live >> missing & 1))
    sim_fault(machine, warp, lane, step, CUDA_ERROR_LAUNCH_FAILED, "%s lane %u, which has exited", need, missing);
  sim_fault(machine, warp, lane, step, CUDA_ERROR_LAUNCH_FAILED, "%s lane %u, which waits elsewhere, at PTX line %d",
            need, missing, machine->kernel->steps[warp->waiting_at[missing]].line);
}

void sim_run_warp(sim_machine *machine, sim_warp *warp) {
  for (;;) {
    while (warp->depth) {
      if (!warp->paths[warp->depth - 1].mask)
        warp->depth--;
      else if (!run_path(machine, warp))
        return;
    }
    if (!warp->at_collective) break;
    resume_collective(machine, warp);
  }
  // Lanes that came to a barrier separately leave it together.
  for (uint32_t rest = warp->at_barrier; rest;) {
    int index = warp->waiting_at[first_lane(rest)];
    uint32_t group = lanes_waiting_at(warp, rest, index);
    push_path(machine, warp, (sim_path){index + 1, SIM_NOWHERE, group});
    rest &= ~group;
  }
}
