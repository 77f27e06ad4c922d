// With the provider's sources and all of cinn, this makes a plug-in whose requests test_provider.py can refuse.
#include "heap.h"

extern "C" {
#pragma GCC visibility push(default)

void BeginRefusing(long nth, bool in_arenas, bool lasts) {
  Refuse({nth, in_arenas, lasts});
  BeginStep();
}

// Returns how many requests were made.
long EndRefusing() {
  EndStep();
  return RequestsMade();
}

long BlocksHeld() { return static_cast<long>(Held().blocks); }

#pragma GCC visibility pop
}
