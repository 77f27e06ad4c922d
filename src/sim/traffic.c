// The names of memory ranges, and the counts that go with them.
#include "sim/memory.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int by_name(const void *a, const void *b) {
  return strcmp(((const sim_tally *)a)->name, ((const sim_tally *)b)->name);
}

sim_tally *sim_tally_named(sim_memory *memory, const char *name, bool create) {
  sim_tally **known = tfind(&(sim_tally){.name = name}, &memory->tallies_by_name, by_name);
  if (known) return *known;
  size_t size = strlen(name) + 1;
  sim_tally *tally = create ? calloc(1, sizeof *tally + size) : NULL;
  if (!tally) return NULL;
  tally->name = memcpy(tally + 1, name, size);
  if (!tsearch(tally, &memory->tallies_by_name, by_name)) {
    free(tally);
    return NULL;
  }
  tally->next = memory->tallies;
  return memory->tallies = tally;
}

bool sim_name_range(sim_allocation *allocation, sim_range range) {
  sim_range *ranges = realloc(allocation->ranges, (allocation->range_count + 1) * sizeof *ranges);
  if (!ranges) return false;
  size_t kept = 0;
  for (size_t i = 0; i < allocation->range_count; i++)
    if (ranges[i].end <= range.start || ranges[i].start >= range.end) ranges[kept++] = ranges[i];
  ranges[kept] = range;
  allocation->ranges = ranges;
  allocation->range_count = kept + 1;
  return true;
}

sim_range sim_range_at(sim_memory *memory, const sim_allocation *allocation, uint64_t address) {
  sim_range gap = {allocation->address, allocation->address + allocation->size,
                   allocation->kind == SIM_DEVICE_MEMORY ? &memory->unnamed : &memory->uncounted};
  for (size_t i = 0; i < allocation->range_count; i++) {
    sim_range named = allocation->ranges[i];
    if (address >= named.start && address < named.end) return named;
    if (named.end <= address && named.end > gap.start) gap.start = named.end;
    if (named.start > address && named.start < gap.end) gap.end = named.start;
  }
  return gap;
}

static uint64_t units_touched(uint64_t start, uint64_t end, uint64_t unit) {
  return (end - 1) / unit - start / unit + 1;
}

void sim_count_stream(sim_memory *memory, const sim_allocation *allocation, uint64_t address, uint64_t size,
                      bool store) {
  for (uint64_t end = address + size; address < end;) {
    sim_range range = sim_range_at(memory, allocation, address);
    uint64_t stop = range.end < end ? range.end : end;
    cinnsim_counts *counts = store ? &range.tally->stores : &range.tally->loads;
    counts->bytes += stop - address;
    counts->accesses += units_touched(address, stop, SIM_GRANULE_BYTES);
    counts->sectors += units_touched(address, stop, SIM_SECTOR_BYTES);
    address = stop;
  }
}

void sim_reset_traffic(sim_memory *memory) {
  memory->unnamed = (sim_tally){0};
  for (sim_tally *tally = memory->tallies; tally; tally = tally->next)
    tally->loads = tally->stores = (cinnsim_counts){0};
}

void sim_forget_names(sim_memory *memory) {
  tdestroy(memory->tallies_by_name, free);
  memory->tallies_by_name = memory->tallies = NULL;
}
