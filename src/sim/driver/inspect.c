// The cinnsim_* entry points.
#include "sim/driver/driver.h"

#include <stdio.h>

static void lock(void) { pthread_mutex_lock(&sim_state.lock); }
static int unlock(CUresult result) { return (int)sim_leave(result); }

static CUresult name_range(const char *name, uint64_t address, size_t size) {
  sim_allocation *allocation = sim_find(&sim_state.memory, address, size);
  if (!name || (size && !allocation)) return CUDA_ERROR_INVALID_VALUE;
  sim_tally *tally = sim_tally_named(&sim_state.memory, name, true);
  bool named = tally && (!size || sim_name_range(allocation, (sim_range){address, address + size, tally}));
  return named ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult give_traffic(const sim_tally *tally, cinnsim_traffic *traffic) {
  if (!tally) return CUDA_ERROR_NOT_FOUND;
  cinnsim_counts loads = tally->loads, stores = tally->stores;
  cinnsim_counts total = {loads.bytes + stores.bytes, loads.accesses + stores.accesses, loads.sectors + stores.sectors};
  return SIM_GIVE(traffic, ((cinnsim_traffic){total, loads, stores}));
}

int cinnsim_name_range(const char *name, uint64_t address, size_t size) {
  lock();
  return unlock(name_range(name, address, size));
}

void cinnsim_reset_counts(void) {
  lock();
  sim_reset_traffic(&sim_state.memory);
  sim_state.totals = (cinnsim_totals){0};
  unlock(CUDA_SUCCESS);
}

int cinnsim_get_traffic(const char *name, cinnsim_traffic *traffic) {
  if (!name) return CUDA_ERROR_INVALID_VALUE;
  lock();
  return unlock(give_traffic(sim_tally_named(&sim_state.memory, name, false), traffic));
}

int cinnsim_get_unnamed_traffic(cinnsim_traffic *traffic) {
  lock();
  return unlock(give_traffic(&sim_state.memory.unnamed, traffic));
}

int cinnsim_get_totals(cinnsim_totals *totals) {
  lock();
  return unlock(SIM_GIVE(totals, sim_state.totals));
}

int cinnsim_get_last_launch(cinnsim_launch *launch) {
  lock();
  return unlock(sim_state.last_launch.kernel[0] ? SIM_GIVE(launch, sim_state.last_launch) : CUDA_ERROR_NOT_FOUND);
}

int cinnsim_get_live(cinnsim_live *live) {
  lock();
  return unlock(SIM_GIVE(live, sim_state.live));
}

size_t cinnsim_get_fault(char *message, size_t size) {
  lock();
  int length = snprintf(message, message ? size : 0, "%s", sim_state.fault.message);
  unlock(CUDA_SUCCESS);
  return (size_t)length;
}

void cinnsim_set_idle(int idle) { sim_state.idle = idle != 0; }

void cinnsim_clear_fault(void) {
  lock();
  sim_state.sticky = CUDA_SUCCESS;
  sim_state.fault.message[0] = 0;
  unlock(CUDA_SUCCESS);
}

int cinnsim_fail_call(const char *entry_point, unsigned nth, int result) {
  if (!entry_point || (nth && !result)) return CUDA_ERROR_INVALID_VALUE;
  sim_entry entry = sim_entry_named(entry_point);
  if (entry == SIM_ENTRY_COUNT) return CUDA_ERROR_NOT_FOUND;
  lock();
  sim_state.failures[entry].calls_left = nth;
  sim_state.failures[entry].result = (CUresult)result;
  return unlock(CUDA_SUCCESS);
}

unsigned cinnsim_calls_to_failure(const char *entry_point) {
  sim_entry entry = entry_point ? sim_entry_named(entry_point) : SIM_ENTRY_COUNT;
  if (entry == SIM_ENTRY_COUNT) return 0;
  lock();
  unsigned calls = sim_state.failures[entry].calls_left;
  unlock(CUDA_SUCCESS);
  return calls;
}
