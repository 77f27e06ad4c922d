// The least and the greatest that a body's value can be over a tile of its INNER and OUTER, worked out by the kernel.
//
// Positions and the arithmetic on them take a few instructions, whatever the tile's size. Data that varies along just
// one loop is read, once for each step. On a GPU, every thread of a block comes to the same bounds.
#pragma once

#include "lower/generate/site.h"

// Integers are i64. For a bool, `low` says that it is true all over, and `high` that it may be somewhere.
typedef struct cinn_bounds {
  cinn_ref low, high; // NULL if nothing is known
  cinn_ref holds;     // of an integer: no step on the way has wrapped. NULL if none can.
} cinn_bounds;

typedef struct cinn_tile_bounds {
  cinn_site site;     // has one lane, and the batch
  cinn_span spans[2]; // by loop; not empty
  bool reads_along;   // data that moves along INNER may be read
  bool has_read;      // set where threads have worked together
  bool has_gaps;      // set where something that varies along both loops has no bounds
  int steps;          // counts the values met, up to a limit beyond which nothing is known
  cinn_bounds *fixed; // by value id, for those that do not move
} cinn_tile_bounds;

// What does not move is worked out once, where it is first needed, and used from then on.
cinn_bounds cinn_bounds_of(cinn_tile_bounds *tile, const cinn_value *value);
void cinn_signature_add_bounds(cinn_signature *signature, const cinn_body *body);
