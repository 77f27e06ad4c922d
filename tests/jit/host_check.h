// Host programs for made-up plans, compared with plain evaluation of the same dims.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct host_findings {
  int served, refused, launches;
  char problem[2048]; // empty if all agreed
} host_findings;

// A long plan has many simple steps, some of them alike, and a chain of bindings.
host_findings check_random_host_program(uint64_t seed, bool is_long);

#ifdef __cplusplus
}
#endif
