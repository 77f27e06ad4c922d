// Real failures in the compiler's own stages, which the linker's --wrap puts between the JIT and each of them.
#pragma once

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

// Which graphs a fault strikes: NULL for none, a symbol's name for those in which it is not constant, "any" for those
// in which some symbol is not, "fused" for all but unfused plans, and "all".
typedef struct faults {
  const char *inference; // raises while the graph is built
  const char *shapes;    // gives the first output a wrong symbolic shape
  const char *lowering;  // raises
  const char *nvrtc;     // hands NVRTC text that is not CUDA C
  long allocation;       // the nth allocation in an arena from now fails
} faults;

// For this thread.
typedef struct tallies {
  long builds, lowerings, kernels, warm_ups, allocations, locks;
  long arena_bytes, lookups, host_bytes;
} tallies;

faults *injected(void);
tallies *tallied(void);

#ifdef __cplusplus
}
#endif
