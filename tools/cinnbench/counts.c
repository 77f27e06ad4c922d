// What stands in for time on the simulator: traffic, access width, instructions, registers and occupancy.
#include "cinnbench/bench.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// The simulator's device, an H100.
enum {
  WARP = 32,
  WARPS_RESIDENT = 64,
  BLOCKS_RESIDENT = 32,
  PARTITIONS = 4,
  PARTITION_REGISTERS = 16384,
  REGISTER_UNIT = 8,
  SHARED_BYTES = 228 * 1024,
  SHARED_RESERVED = 1024,
  SECTOR_BYTES = 32
};

// The share of a multiprocessor's warps that blocks of this kind can fill.
static double occupancy(double threads, double registers, double shared_bytes) {
  double warps = ceil(threads / WARP), warp_registers = ceil(fmax(registers, 1) / REGISTER_UNIT) * REGISTER_UNIT * WARP;
  double by_registers = PARTITIONS * floor(PARTITION_REGISTERS / warp_registers);
  double blocks = fmin(floor(fmin(by_registers, WARPS_RESIDENT) / warps), BLOCKS_RESIDENT);
  return fmin(blocks, floor(SHARED_BYTES / (shared_bytes + SHARED_RESERVED))) * warps / WARPS_RESIDENT;
}

static double block_threads(json_object *launch) {
  json_object *block = json_get(launch, "block");
  double threads = json_count(block) ? 1 : json_object_get_double(block);
  for (int i = 0; i < json_count(block); i++) threads *= json_object_get_double(json_at(block, i));
  return threads;
}

// The most registers, and the least occupancy, among the kernels that ran.
static bool record_resources(const arguments *placed, cinn_function *function, json_object *launches,
                             json_object *entry, failure *error) {
  char *text = NULL;
  cinn_status status = cinn_emit(function, "resources", placed->tensors, placed->input_count, NULL, &text, NULL);
  if (status == CINN_UNSUPPORTED) return true; // a built library keeps no report from ptxas
  if (!succeeded(status, error)) return false;
  json_object *resources = json_take_report(text), *kernels = json_get(resources, "kernels");
  double registers = 0, spills = 0, least = INFINITY;
  for (int i = 0; i < json_count(launches); i++)
    for (int k = 0; k < json_count(kernels); k++) {
      json_object *launch = json_at(launches, i), *kernel = json_at(kernels, k);
      if (strcmp(json_get_text(launch, "name"), json_get_text(kernel, "name")) != 0) continue;
      double own = json_get_number(kernel, "registers");
      registers = fmax(registers, own);
      spills += json_get_number(kernel, "spill_bytes");
      least = fmin(least, occupancy(block_threads(launch), own, json_get_number(kernel, "shared_bytes")));
    }
  json_set_integer(entry, "registers", (int64_t)registers);
  json_set_integer(entry, "spill_bytes", (int64_t)spills);
  json_set_number(entry, "occupancy", least);
  json_object_put(resources);
  return true;
}

// The most times that a large tensor is moved. Unlike the total, it leaves out small operands that a cache would serve.
static double most_passes(const arguments *placed, json_object *traffic) {
  enum { LARGE_SHARE = 5 };
  size_t largest = 0;
  for (int i = 0; i < placed->input_count + placed->output_count; i++)
    if (placed->items[i].bytes > largest) largest = placed->items[i].bytes;
  double most = 0;
  for (int i = 0; largest && i < placed->input_count + placed->output_count; i++) {
    char *name = counters_name(placed, i);
    double bytes = (double)placed->items[i].bytes, moved = json_get_number(json_get(traffic, name), "bytes");
    if (placed->items[i].written && i < placed->input_count) moved /= 2; // read, and written back
    if (bytes * LARGE_SHARE >= (double)largest) most = fmax(most, moved / bytes);
    free(name);
  }
  return most;
}

bool counts_record(const bench *station, const arguments *placed, cinn_function *function, json_object *report,
                   json_object *entry, failure *error) {
  json_object *traffic = json_set(entry, "traffic", counters_traffic(&station->simulator, placed));
  int64_t bytes = 0, accesses = 0, sectors = 0;
  json_object_iter tensor;
  json_object_object_foreachC(traffic, tensor) {
    bytes += json_get_integer(tensor.val, "bytes");
    accesses += json_get_integer(tensor.val, "accesses");
    sectors += json_get_integer(tensor.val, "sectors");
  }
  size_t elements = 0;
  for (int i = 0; i < placed->input_count + placed->output_count; i++) {
    size_t count = placed->items[i].bytes * 8 / placed->items[i].type.dtype.bits;
    if (count > elements) elements = count;
  }
  cinnsim_totals totals = {0};
  station->simulator.totals(&totals);
  json_set_integer(entry, "traffic_bytes", bytes);
  json_set_integer(entry, "accesses", accesses);
  json_set_integer(entry, "sectors", sectors);
  json_set_integer(entry, "weighted_instructions", (int64_t)totals.weighted_instructions);
  counters_add_totals(&station->simulator, entry);
  json_set_number(entry, "traffic_ratio", (double)bytes / json_get_number(entry, "bytes"));
  json_set_number(entry, "passes", most_passes(placed, traffic));
  json_set_number(entry, "access_bytes", (double)bytes / (double)accesses);
  json_set_number(entry, "sector_ratio", (double)sectors * SECTOR_BYTES / (double)bytes);
  json_set_number(entry, "instructions_per_element", (double)totals.weighted_instructions / (double)elements);
  json_object *launches = json_get(report, "kernels");
  return !json_count(launches) || record_resources(placed, function, launches, entry, error);
}
