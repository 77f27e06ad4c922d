// Makes a team smaller for a while where its threads cost more than they give.
//
// An OpenMP region ends only when all its threads have come, and one that shares its core may take milliseconds. Beside
// a long call that is little, but short calls would spend their time on nothing else. Times are in nanoseconds.
#pragma once

#include <stdint.h>

// Zeroed, it has seen nothing.
typedef struct cinn_crowding {
  int64_t loss;  // what half the threads would have saved lately
  int64_t until; // the end of the limit
  int limit;
} cinn_crowding;

static inline int cinn_crowding_allows(const cinn_crowding *crowding, int threads, int64_t now) {
  return now < crowding->until && crowding->limit < threads ? crowding->limit : threads;
}

// A team has worked for so long, and its leader has waited so long for it to gather and to part.
void cinn_crowding_note(cinn_crowding *crowding, int threads, int64_t worked, int64_t waited, int64_t now);
