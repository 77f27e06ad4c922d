// Blocks, and the order in which their warps run.
#include "sim/machine/machine.h"

#include <fenv.h>
#include <stdio.h>

enum { CACHE_LINE = 64 };

void sim_fault(sim_machine *machine, const sim_warp *warp, uint32_t lane, const sim_step *step, CUresult code,
               const char *format, ...) {
  char cause[768], place[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(cause, sizeof cause, format, arguments);
  va_end(arguments);
  sim_module_quote(machine->kernel->module, step->line, place, sizeof place);
  uint32_t thread = warp->index * SIM_LANES + lane, *block = machine->block_index;
  machine->fault = code;
  cinn_raise(&machine->context, CINN_DEVICE_ERROR, CINN_NOWHERE,
             "%s; in kernel %s, block (%u, %u, %u), thread (%u, %u, %u), %s", cause, machine->kernel->name, block[0],
             block[1], block[2], machine->thread_index[0][thread], machine->thread_index[1][thread],
             machine->thread_index[2][thread], place);
}

static sim_frame *take_frame(sim_machine *machine) {
  sim_frame *frame = machine->spare_frames;
  if (frame) {
    machine->spare_frames = frame->next;
    return frame;
  }
  const sim_kernel *kernel = machine->kernel;
  size_t size = CACHE_LINE + kernel->register_bytes + (size_t)kernel->local.bytes * SIM_LANES;
  unsigned char *bytes = cinn_alloc(&machine->context, size, 1);
  frame = CINN_NEW(&machine->context, sim_frame);
  frame->registers = bytes + (0 - (uintptr_t)bytes) % CACHE_LINE;
  frame->local = frame->registers + kernel->register_bytes;
  return frame;
}

static void give_turn(sim_machine *machine, sim_warp *warp) {
  if (!warp->frame) warp->frame = take_frame(machine);
  sim_run_warp(machine, warp);
  if (!warp->live) {
    warp->frame->next = machine->spare_frames;
    machine->spare_frames = warp->frame;
    warp->frame = NULL;
    sim_abandon_copies(machine, warp);
    machine->live_warps--;
  } else if (warp->at_barrier == warp->live) {
    sim_arrive(machine, warp);
  }
  sim_release_barriers(machine);
}

static void run_block(sim_machine *machine) {
  machine->memory->block_serial++;
  machine->live_warps = machine->warp_count;
  machine->loops = 0;
  machine->visit_count = 0;
  memset(machine->barriers, 0, sizeof machine->barriers);
  sim_forget_shared(machine);
  for (sim_warp *warp = machine->warps; warp < machine->warps + machine->warp_count; warp++) {
    warp->live = warp->present;
    warp->paths[0] = (sim_path){0, SIM_NOWHERE, warp->present};
    warp->depth = 1;
  }
  while (machine->live_warps) {
    bool stuck = true;
    for (sim_warp *warp = machine->warps; warp < machine->warps + machine->warp_count; warp++) {
      if (warp->at_barrier == warp->live) continue;
      stuck = false;
      give_turn(machine, warp);
    }
    if (stuck) sim_fault_deadlock(machine);
  }
}

static void prepare(sim_machine *machine) {
  cinn_context *context = &machine->context;
  const uint32_t *block = machine->launch.block;
  uint32_t threads = block[0] * block[1] * block[2];
  machine->warp_count = (threads + SIM_LANES - 1) / SIM_LANES;
  machine->warps = CINN_ARRAY(context, sim_warp, machine->warp_count);
  machine->thread_index = cinn_alloc(context, 3, sizeof *machine->thread_index);
  for (uint32_t thread = 0; thread < threads; thread++) {
    machine->thread_index[0][thread] = thread % block[0];
    machine->thread_index[1][thread] = thread / block[0] % block[1];
    machine->thread_index[2][thread] = thread / block[0] / block[1];
    machine->warps[thread / SIM_LANES].index = thread / SIM_LANES;
    machine->warps[thread / SIM_LANES].present |= 1u << thread % SIM_LANES;
  }
  size_t shared_bytes = machine->kernel->shared.items[SIM_DYNAMIC_SHARED].storage;
  shared_bytes += machine->launch.dynamic_shared_bytes;
  machine->shared = cinn_alloc(context, shared_bytes + 1, 1);
  machine->cell_count = shared_bytes / machine->kernel->shared_grain + 1;
  machine->cells = CINN_ARRAY(context, sim_shared_cell, machine->cell_count);
  machine->first_block_serial = machine->memory->block_serial + 1;
}

static void run_grid(cinn_context *context, void *argument) {
  (void)context;
  sim_machine *machine = argument;
  prepare(machine);
  const uint32_t *grid = machine->launch.grid;
  uint32_t *index = machine->block_index;
  for (index[2] = 0; index[2] < grid[2]; index[2]++)
    for (index[1] = 0; index[1] < grid[1]; index[1]++)
      for (index[0] = 0; index[0] < grid[0]; index[0]++) run_block(machine);
}

CUresult sim_run(const sim_launch *launch, sim_memory *memory, cinnsim_totals *totals, cinn_error *error) {
  sim_machine machine = {.fault = CUDA_ERROR_OUT_OF_MEMORY,
                         .launch = *launch,
                         .kernel = launch->kernel,
                         .memory = memory,
                         .totals = totals};
  fenv_t callers; // the caller may flush subnormals or trap on exceptions
  fegetenv(&callers);
  fesetenv(FE_DFL_ENV);
  cinn_status status = cinn_protect(&machine.context, run_grid, &machine);
  fesetenv(&callers);
  if (status != CINN_OK) *error = machine.context.error;
  cinn_context_release(&machine.context);
  return status == CINN_OK ? CUDA_SUCCESS : machine.fault;
}
