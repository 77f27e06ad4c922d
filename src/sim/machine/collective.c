// Shuffles, votes, matches and reductions among the lanes of a warp.
#include "sim/machine/machine.h"

// What a shuffle gets from a lane outside its mask: a NaN as f32, and in the upper half as f16 or bf16.
#define POISON 0x7ffadeadu

typedef struct results {
  uint32_t values[SIM_LANES], flags[SIM_LANES];
} results;

uint32_t sim_missing_lanes(sim_machine *machine, const sim_warp *warp, const sim_step *step, uint32_t mask) {
  const uint32_t *members = sim_source_row(machine, warp, step->sources[3]);
  uint32_t named = 0;
  for (SIM_EACH_LANE(lane, mask)) {
    if (!(members[lane] >> lane & 1))
      sim_fault(machine, warp, lane, step, CUDA_ERROR_LAUNCH_FAILED,
                "the mask %#x leaves out the thread's own lane, %u", members[lane], lane);
    named |= members[lane];
  }
  // A block that ends in mid-warp has lanes that never existed. Naming them is common, and harmless.
  return named & (step->mode == SIM_SYNC_WARP ? warp->live : warp->present) & ~mask;
}

static void shuffle(const void *const sources[3], int mode, uint32_t group, results *out) {
  const uint32_t *values = sources[0], *choices = sources[1], *limits = sources[2];
  for (SIM_EACH_LANE(lane, group)) {
    int own = (int)lane, choice = (int)(choices[lane] & 31), segment = (int)(limits[lane] >> 8 & 31);
    int bound = (own & segment) | ((int)(limits[lane] & 31) & ~segment);
    int from = mode == SIM_SHUFFLE_UP          ? own - choice
               : mode == SIM_SHUFFLE_DOWN      ? own + choice
               : mode == SIM_SHUFFLE_BUTTERFLY ? own ^ choice
                                               : (own & segment) | (choice & ~segment);
    bool in_range = mode == SIM_SHUFFLE_UP ? from >= bound : from <= bound;
    if (!in_range) from = own;
    out->values[lane] = group >> from & 1 ? values[from] : POISON;
    out->flags[lane] = 0 - (uint32_t)in_range;
  }
}

static uint32_t lanes_equal_to(const void *row, bool wide, uint32_t group, uint32_t model) {
  uint32_t equal = 0;
  for (SIM_EACH_LANE(lane, group))
    equal |= (uint32_t)(sim_lane_value(row, lane, wide) == sim_lane_value(row, model, wide)) << lane;
  return equal;
}

// The one value that all lanes of the group get.
static uint32_t summarise(const sim_step *step, const uint32_t *row, uint32_t group) {
  uint32_t leader = (uint32_t)__builtin_ctz(group), ballot = sim_lane_mask(row) & group;
  switch (step->mode) {
  case SIM_VOTE_ALL: return 0 - (uint32_t)(ballot == group);
  case SIM_VOTE_ANY: return 0 - (uint32_t)(ballot != 0);
  case SIM_VOTE_UNIFORM: return 0 - (uint32_t)(ballot == group || ballot == 0);
  case SIM_VOTE_BALLOT: return ballot;
  case SIM_MATCH_ALL: return lanes_equal_to(row, step->wide, group, leader) == group ? group : 0;
  default: {
    uint64_t total = row[leader];
    for (SIM_EACH_LANE(lane, group & (group - 1)))
      total = sim_combine((sim_atomic)step->combine, total, row[lane], 0, 4, step->is_signed);
    return (uint32_t)total;
  }
  }
}

static void run_group(sim_machine *machine, sim_warp *warp, const sim_step *step, uint32_t group) {
  sim_order_lanes(machine, warp, group);
  if (step->mode == SIM_SYNC_WARP) return;
  const void *sources[3];
  for (int i = 0; i < 3; i++) sources[i] = sim_source_row(machine, warp, step->sources[i]);
  results out = {0};
  if (step->mode <= SIM_SHUFFLE_INDEX) {
    shuffle(sources, step->mode, group, &out);
  } else if (step->mode == SIM_MATCH_ANY) {
    for (SIM_EACH_LANE(lane, group)) out.values[lane] = lanes_equal_to(sources[0], step->wide, group, lane);
  } else {
    uint32_t value = summarise(step, sources[0], group);
    for (SIM_EACH_LANE(lane, group)) {
      out.values[lane] = value;
      out.flags[lane] = 0 - (uint32_t)(value != 0);
    }
  }
  sim_blend(sim_register_row(warp, step->result), out.values, group, false);
  sim_blend(sim_register_row(warp, step->flag), out.flags, group, false);
}

void sim_run_collective(sim_machine *machine, sim_warp *warp, const sim_step *step, uint32_t mask) {
  if (step->mode >= SIM_MULTIPLY_MATRICES) {
    sim_run_matrix(machine, warp, step, mask);
    return;
  }
  const uint32_t *members = sim_source_row(machine, warp, step->sources[3]);
  for (uint32_t rest = mask; rest;) {
    uint32_t leader = (uint32_t)__builtin_ctz(rest), group = members[leader] & mask;
    for (SIM_EACH_LANE(lane, step->sources[3] & SIM_CONSTANT_ROW ? 0 : group)) {
      if ((members[lane] & mask) != group)
        sim_fault(machine, warp, lane, step, CUDA_ERROR_LAUNCH_FAILED, "the mask %#x disagrees with lane %u's, %#x",
                  members[lane], leader, members[leader]);
    }
    run_group(machine, warp, step, group);
    rest &= ~group;
  }
}
