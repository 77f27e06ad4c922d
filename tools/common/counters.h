// The simulator's counts for one call, taken by dlsym from the driver that a device opened.
#pragma once

#include "common/arguments.h"
#include "sim/cinnsim.h"

typedef struct counters {
  cinnsim_name_range_fn name_range;
  cinnsim_reset_counts_fn reset;
  cinnsim_get_traffic_fn traffic;
  cinnsim_get_unnamed_traffic_fn unnamed_traffic;
  cinnsim_get_totals_fn totals;
  cinnsim_clear_fault_fn clear_fault;
  cinnsim_fail_call_fn fail_call;
  cinnsim_set_idle_fn set_idle;
} counters;

// False where the device's driver is not the simulator.
bool counters_open(counters *simulator, const cinn_device *device);
// input_K or output_K, for an index into the arguments. For free().
char *counters_name(const arguments *placed, int index);
// Names the tensors, and zeroes the counts.
void counters_start(const counters *simulator, const arguments *placed);
// Sets `matrix_multiply_adds`, `bank_conflicts` and `operand_bank_conflicts` in a report.
void counters_add_totals(const counters *simulator, json_object *report);
// The `bytes`, `accesses` and `sectors` of each tensor, and of the `workspace`.
json_object *counters_traffic(const counters *simulator, const arguments *placed);
