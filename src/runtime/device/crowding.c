#include "runtime/device/crowding.h"

enum {
  TOLERATED_LOSS = 20000000, // a few time slices, which a quiet machine loses now and then too
  TRIAL_LOSS = 1000000,      // what is tolerated just after a limit
  LIMIT_NANOSECONDS = 100000000,
};

void cinn_crowding_note(cinn_crowding *crowding, int threads, int64_t worked, int64_t waited, int64_t now) {
  // Half the threads need twice as long at worst, and no longer if these shared their cores. This assumes the mean.
  crowding->loss += waited - worked / 2;
  if (crowding->loss < 0) crowding->loss = 0;
  if (crowding->loss > TOLERATED_LOSS && threads > 1)
    *crowding = (cinn_crowding){TOLERATED_LOSS - TRIAL_LOSS, now + LIMIT_NANOSECONDS, threads / 2};
}
