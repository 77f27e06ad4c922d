// A warp-wide memory access: finding each lane's bytes in its space, and moving the data.
#include "sim/machine/machine.h"

#include <inttypes.h>
#include <stdio.h>

static const sim_layout *layout_of(const sim_machine *machine, sim_space space) {
  const sim_kernel *kernel = machine->kernel;
  return space == SIM_SHARED ? &kernel->shared : space == SIM_LOCAL ? &kernel->local : &kernel->parameters;
}

// The variable whose slot is nearest, with its start as an address; one with no name and no size if there is none.
static sim_variable variable_near(const sim_machine *machine, sim_space space, uint64_t address, uint64_t *start) {
  const sim_layout *layout = layout_of(machine, space);
  uint64_t slot = (address + (1u << (SIM_SLOT_SHIFT - 1))) >> SIM_SLOT_SHIFT;
  sim_variable variable = slot - 1 < (uint64_t)layout->count ? layout->items[slot - 1] : (sim_variable){0};
  if (space == SIM_SHARED && slot - 1 == SIM_DYNAMIC_SHARED) variable.size = machine->launch.dynamic_shared_bytes;
  *start = (slot << SIM_SLOT_SHIFT) + variable.start;
  return variable;
}

void sim_fault_access(sim_machine *machine, const sim_access *access, uint32_t lane, sim_space space, CUresult code,
                      const char *cause) {
  static const char *const spaces[] = {"global", "shared", "local", "parameter"};
  uint64_t address = access->addresses[lane], start;
  char place[384] = "in no variable";
  if (space == SIM_GLOBAL) {
    sim_describe(machine->memory, address, place, sizeof place);
  } else {
    sim_variable variable = variable_near(machine, space, address, &start);
    if (variable.name)
      snprintf(place, sizeof place, "byte %" PRId64 " of \"%s\" (%u bytes)", (int64_t)(address - start), variable.name,
               variable.size);
  }
  const char *verb = !access->writes ? "load" : access->reads ? "atomic" : "store";
  sim_fault(machine, access->warp, lane, access->step, code, "%s: %u-byte %s %s at %#" PRIx64 ", %s", cause,
            access->size, spaces[space], verb, address, place);
}

void sim_find_in_variables(sim_machine *machine, sim_access *access, uint32_t mask, sim_space space) {
  unsigned char *base = space == SIM_SHARED  ? machine->shared
                        : space == SIM_LOCAL ? access->warp->frame->local
                                             : machine->launch.parameters;
  size_t lane_stride = space == SIM_LOCAL ? machine->kernel->local.bytes : 0;
  uint64_t start = 0, size = access->size;
  sim_variable variable = {0};
  for (SIM_EACH_LANE(lane, mask)) {
    uint64_t address = access->addresses[lane];
    if (address - start >= variable.size) variable = variable_near(machine, space, address, &start);
    uint64_t offset = address - start;
    if (offset >= variable.size || offset + size > variable.size)
      sim_fault_access(machine, access, lane, space, CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds");
    if (address & (size - 1))
      sim_fault_access(machine, access, lane, space, CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned");
    if (access->writes && space == SIM_PARAMETER)
      sim_fault_access(machine, access, lane, space, CUDA_ERROR_ILLEGAL_ADDRESS, "read-only memory");
    access->bytes[lane] = base + lane * lane_stride + variable.storage + offset;
  }
}

static void find_bytes(sim_machine *machine, sim_access *access, uint32_t mask, sim_space space) {
  if (space == SIM_GLOBAL) {
    sim_access_global(machine, access, mask);
    return;
  }
  sim_find_in_variables(machine, access, mask, space);
  if (space == SIM_SHARED) sim_access_shared(machine, access, mask);
}

static void find_generic_bytes(sim_machine *machine, sim_access *access, uint32_t mask) {
  uint32_t masks[SIM_GENERIC] = {0};
  for (SIM_EACH_LANE(lane, mask)) {
    uint64_t window = access->addresses[lane] >> SIM_WINDOW_SHIFT;
    if (window >= SIM_GENERIC) window = SIM_GLOBAL;
    access->addresses[lane] -= window << SIM_WINDOW_SHIFT;
    masks[window] |= 1u << lane;
  }
  for (int space = 0; space < SIM_GENERIC; space++)
    if (masks[space]) find_bytes(machine, access, masks[space], (sim_space)space);
}

// NOLINTBEGIN(bugprone-macro-parentheses): types as arguments
#define LOAD(Memory, Lane)                                                                                             \
  for (SIM_EACH_LANE(lane, mask)) {                                                                                    \
    Memory value;                                                                                                      \
    memcpy(&value, access->bytes[lane] + offset, sizeof value);                                                        \
    ((Lane *)row)[lane] = (Lane)value;                                                                                 \
  }                                                                                                                    \
  break
#define STAGE(Memory, Lane)                                                                                            \
  for (int lane = 0; lane < SIM_LANES; lane++)                                                                         \
    memcpy(access->stored[lane] + offset, &(Memory){(Memory)((const Lane *)row)[lane]}, sizeof(Memory));               \
  break
#define STORE(size)                                                                                                    \
  for (SIM_EACH_LANE(lane, mask)) memcpy(access->bytes[lane], access->stored[lane], size);                             \
  break
// NOLINTEND(bugprone-macro-parentheses)

static void load(const sim_access *access, uint32_t mask) {
  const sim_step *step = access->step;
  for (size_t i = 0, offset = 0; i < step->element_count; i++, offset += step->element_bytes) {
    void *row = sim_register_row(access->warp, step->data[i]);
    switch (step->is_signed && step->element_bytes < 4 ? -step->element_bytes : step->element_bytes) {
    case -2: LOAD(int16_t, int32_t);
    case -1: LOAD(int8_t, int32_t); // NOLINT(bugprone-signed-char-misuse): extending the sign is the point
    case 1: LOAD(uint8_t, uint32_t);
    case 2: LOAD(uint16_t, uint32_t);
    case 4: LOAD(uint32_t, uint32_t);
    default: LOAD(uint64_t, uint64_t);
    }
  }
}

static void stage(const sim_machine *machine, sim_access *access) {
  const sim_step *step = access->step;
  for (size_t i = 0, offset = 0; i < step->element_count; i++, offset += step->element_bytes) {
    const void *row = sim_source_row(machine, access->warp, step->data[i]);
    switch (step->element_bytes) {
    case 1: STAGE(uint8_t, uint32_t);
    case 2: STAGE(uint16_t, uint32_t);
    case 4: STAGE(uint32_t, uint32_t);
    default: STAGE(uint64_t, uint64_t);
    }
  }
}

static void store(const sim_access *access, uint32_t mask) {
  switch (access->size) {
  case 1: STORE(1);
  case 2: STORE(2);
  case 4: STORE(4);
  case 8: STORE(8);
  default: STORE(16);
  }
}

static void update(const sim_machine *machine, const sim_access *access, uint32_t mask) {
  const sim_step *step = access->step;
  const void *operands = sim_source_row(machine, access->warp, step->data[0]);
  const void *swaps = sim_source_row(machine, access->warp, step->data[1]);
  void *result = sim_register_row(access->warp, step->result);
  for (SIM_EACH_LANE(lane, mask)) {
    uint64_t old = 0;
    memcpy(&old, access->bytes[lane], access->size);
    uint64_t fresh = sim_combine((sim_atomic)step->mode, old, sim_lane_value(operands, lane, step->wide),
                                 sim_lane_value(swaps, lane, step->wide), (int)access->size, step->is_signed);
    memcpy(access->bytes[lane], &fresh, access->size);
    if (step->wide)
      ((uint64_t *)result)[lane] = old;
    else
      ((uint32_t *)result)[lane] = (uint32_t)old;
  }
}

// Every warp starts by reading its parameters, and all lanes get the same.
static void load_parameter(sim_machine *machine, sim_access *access, uint32_t mask) {
  const sim_step *step = access->step;
  uint32_t leader = (uint32_t)__builtin_ctz(mask);
  access->addresses[leader] = (uint64_t)step->offset;
  sim_find_in_variables(machine, access, 1u << leader, SIM_PARAMETER);
  load(access, 1u << leader);
  for (int i = 0; i < step->element_count; i++) {
    uint64_t *row = sim_register_row(access->warp, step->data[i]), value = sim_lane_value(row, leader, step->wide);
    if (step->wide)
      for (int lane = 0; lane < SIM_LANES; lane++) row[lane] = value;
    else
      for (int lane = 0; lane < SIM_LANES / 2; lane++) row[lane] = value << 32 | value;
  }
}

void sim_run_access(sim_machine *machine, sim_warp *warp, const sim_step *step, uint32_t mask) {
  sim_access access;
  sim_begin_access(&access, warp, step, (uint32_t)step->element_bytes * step->element_count,
                   step->kind != SIM_STEP_STORE, step->kind != SIM_STEP_LOAD);
  if (step->space == SIM_PARAMETER && (step->sources[0] & SIM_CONSTANT_ROW) && mask == warp->live) {
    load_parameter(machine, &access, mask);
    return;
  }
  const uint64_t *bases = sim_source_row(machine, warp, step->sources[0]);
  for (int lane = 0; lane < SIM_LANES; lane++) access.addresses[lane] = bases[lane] + (uint64_t)step->offset;
  if (step->kind == SIM_STEP_STORE) stage(machine, &access);
  if (step->space == SIM_GENERIC)
    find_generic_bytes(machine, &access, mask);
  else
    find_bytes(machine, &access, mask, (sim_space)step->space);
  if (step->kind == SIM_STEP_LOAD)
    load(&access, mask);
  else if (step->kind == SIM_STEP_STORE)
    store(&access, mask);
  else
    update(machine, &access, mask);
}
