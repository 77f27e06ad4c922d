// Host programs for made-up plans, compared with plain evaluation of the same dims.
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct host_findings {
  int served, refused, launches;
  char problem[2048]; // empty if all agreed
} host_findings;

host_findings check_random_host_program(uint64_t seed);

#ifdef __cplusplus
}
#endif
