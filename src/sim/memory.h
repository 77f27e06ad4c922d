// The device's global memory: allocations, which of their bytes are written, and traffic by name.
//
// Device addresses are never reused and are no valid host pointers, so a stale or confused pointer always misses.
// Nothing here locks. A zeroed sim_memory is an empty one.
#pragma once

#include "sim/cinnsim.h"

#include <stdbool.h>

enum { SIM_GRANULE_BYTES = 16, SIM_SECTOR_BYTES = 32, SIM_REMEMBERED_FREES = 256 };

typedef enum sim_memory_kind { SIM_DEVICE_MEMORY, SIM_HOST_MEMORY, SIM_MODULE_MEMORY } sim_memory_kind;

// What is known of 16 bytes, one bit for each. An aligned access never spans two granules.
typedef struct sim_granule {
  uint32_t block; // the serial number of the last block that came here
  uint32_t visit; // that block's last coherent access: see sim_visit
  uint16_t written;
  uint16_t block_cached;                // read by that block through the non-coherent cache
  uint16_t block_read, block_wrote;     // by that block
  uint16_t earlier_read, earlier_wrote; // by the blocks before it in its launch
} sim_granule;

typedef struct sim_tally {
  cinnsim_counts loads, stores;
  struct sim_tally *next;
  const char *name;
} sim_tally;

typedef struct sim_range {
  uint64_t start, end;
  sim_tally *tally;
} sim_range;

typedef struct sim_allocation {
  uint64_t address, size;
  unsigned char *bytes;
  sim_granule *granules; // device memory only; the other kinds count as written
  sim_memory_kind kind;
  bool read_only;
  const void *owner; // module variables: the module, and the variable's name
  const char *label;
  sim_range *ranges; // the named ones: disjoint, in no order
  size_t range_count;
} sim_allocation;

typedef struct sim_memory {
  sim_allocation **allocations; // by address
  size_t count, capacity;
  uint64_t addresses_used, device_bytes;
  uint32_t block_serial;
  sim_tally *tallies, unnamed, uncounted;
  void *tallies_by_name;                 // a tree of tsearch
  sim_range freed[SIM_REMEMBERED_FREES]; // a ring, for messages
  size_t free_count;
} sim_memory;

// NULL when memory is short. Host memory's address is its host pointer. Device memory is aligned no better than asked.
sim_allocation *sim_allocate(sim_memory *memory, sim_memory_kind kind, uint64_t size, uint64_t alignment);
void sim_free(sim_memory *memory, sim_allocation *allocation);
void sim_free_owned(sim_memory *memory, const void *owner);
// The allocation that holds all of the bytes, or NULL.
sim_allocation *sim_find(const sim_memory *memory, uint64_t address, uint64_t size);
// Says where an address lies, or what it misses: "byte 12 of "x" (400 bytes)".
void sim_describe(const sim_memory *memory, uint64_t address, char *out, size_t size);

void sim_mark_written(sim_allocation *allocation, uint64_t address, uint64_t size);
// The address of the first byte that was never written, or 0.
uint64_t sim_first_unwritten(const sim_allocation *allocation, uint64_t address, uint64_t size);
// Unwritten bytes stay unwritten in the copy.
void sim_copy(sim_allocation *to, uint64_t to_address, const sim_allocation *from, uint64_t from_address,
              uint64_t size);

// traffic.c

// NULL if the name is unknown or, with `create`, when memory is short.
sim_tally *sim_tally_named(sim_memory *memory, const char *name, bool create);
bool sim_name_range(sim_allocation *allocation, sim_range range);
// The largest range around an address of the allocation that counts towards one tally.
sim_range sim_range_at(sim_memory *memory, const sim_allocation *allocation, uint64_t address);
// Counts a copy or a fill.
void sim_count_stream(sim_memory *memory, const sim_allocation *allocation, uint64_t address, uint64_t size,
                      bool store);
void sim_reset_traffic(sim_memory *memory);
void sim_forget_names(sim_memory *memory);
