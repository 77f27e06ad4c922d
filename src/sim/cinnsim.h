// What the simulator offers beside the CUDA driver's entry points: traffic counts, fault reports and failure injection.
//
// Tools take these functions by dlsym, from the library that they opened as the driver; each has a `_fn` pointer type.
// All are thread-safe and need neither cuInit nor a current context. Those that return int give a CUresult: 0 for
// success, 1 (CUDA_ERROR_INVALID_VALUE) for a bad argument, 500 (CUDA_ERROR_NOT_FOUND) for an unknown name.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CINNSIM_API __attribute__((visibility("default")))

typedef struct cinnsim_counts {
  uint64_t bytes;    // summed over threads
  uint64_t accesses; // summed over threads: a 16-byte vector load is one
  uint64_t sectors;  // the distinct 32-byte sectors of each warp-wide access, summed
} cinnsim_counts;

// Global-memory traffic of kernels; an atomic is a load and a store. Device-to-device copies and fills count as
// coalesced 16-byte accesses. Copies to and from the host do not count.
typedef struct cinnsim_traffic {
  cinnsim_counts total, loads, stores;
} cinnsim_traffic;

typedef struct cinnsim_totals {
  uint64_t launches;               // kernels only
  uint64_t device_copies;          // device-to-device copies and fills
  uint64_t thread_instructions;    // PTX instructions, summed over active threads
  uint64_t weighted_instructions;  // the same, each weighted by about the number of SASS instructions it becomes
  uint64_t bank_conflicts;         // shared-memory wavefronts beyond the fewest that an access of its width needs
  uint64_t operand_bank_conflicts; // those of them that ldmatrix and cp.async met
  uint64_t matrix_multiply_adds;   // the scalar ones of mma instructions: 2,048 for one warp's m16n8k16
} cinnsim_totals;

typedef struct cinnsim_launch {
  char kernel[256];
  uint32_t grid[3], block[3];
  uint32_t shared_bytes; // static and dynamic together
} cinnsim_launch;

// What has been made and not yet released.
typedef struct cinnsim_live {
  uint64_t allocations, host_allocations, modules, streams, events;
  uint64_t context_retains;
  uint64_t graphs; // executable ones too
} cinnsim_live;

// Names `size` bytes of one live allocation, replacing the names of any ranges that they overlap. Ranges may share a
// name, and then their counts add up. Counts outlive the allocation. A size of 0 only makes the name known.
CINNSIM_API int cinnsim_name_range(const char *name, uint64_t address, size_t size);
// Zeroes all traffic and totals. Ranges keep their names.
CINNSIM_API void cinnsim_reset_counts(void);
CINNSIM_API int cinnsim_get_traffic(const char *name, cinnsim_traffic *traffic);
// All device memory without a name, together. Host-mapped memory and a module's own tables are left out.
CINNSIM_API int cinnsim_get_unnamed_traffic(cinnsim_traffic *traffic);
CINNSIM_API int cinnsim_get_totals(cinnsim_totals *totals);
// CUDA_ERROR_NOT_FOUND before the first launch.
CINNSIM_API int cinnsim_get_last_launch(cinnsim_launch *launch);
CINNSIM_API int cinnsim_get_live(cinnsim_live *live);

// Copies the message of the last fault, refused launch or refused module, as snprintf does, and returns its whole
// length: 0 if there is none. A kernel's fault is reported by the next call after the launch, and by all later ones.
CINNSIM_API size_t cinnsim_get_fault(char *message, size_t size);
// Forgets the message and makes the context usable again. Memory keeps what the kernel had written.
CINNSIM_API void cinnsim_clear_fault(void);

// Makes the nth call from now (1 is the next) of an entry point return `result`, once, and do nothing else. The name
// is the base name, such as "cuMemAlloc". An nth of 0 cancels.
CINNSIM_API int cinnsim_fail_call(const char *entry_point, unsigned nth, int result);
// How many more calls of the entry point it takes to meet that failure; 0 once it is met or cancelled.
CINNSIM_API unsigned cinnsim_calls_to_failure(const char *entry_point);

// While `idle` is not 0, launches return at once and do nothing, so that a caller can time its own work.
CINNSIM_API void cinnsim_set_idle(int idle);

typedef int (*cinnsim_name_range_fn)(const char *name, uint64_t address, size_t size);
typedef void (*cinnsim_reset_counts_fn)(void);
typedef int (*cinnsim_get_traffic_fn)(const char *name, cinnsim_traffic *traffic);
typedef int (*cinnsim_get_unnamed_traffic_fn)(cinnsim_traffic *traffic);
typedef int (*cinnsim_get_totals_fn)(cinnsim_totals *totals);
typedef int (*cinnsim_get_last_launch_fn)(cinnsim_launch *launch);
typedef int (*cinnsim_get_live_fn)(cinnsim_live *live);
typedef size_t (*cinnsim_get_fault_fn)(char *message, size_t size);
typedef void (*cinnsim_clear_fault_fn)(void);
typedef void (*cinnsim_set_idle_fn)(int idle);
typedef int (*cinnsim_fail_call_fn)(const char *entry_point, unsigned nth, int result);
typedef unsigned (*cinnsim_calls_to_failure_fn)(const char *entry_point);

#ifdef __cplusplus
}
#endif
