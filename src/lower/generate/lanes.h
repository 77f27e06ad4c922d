// Running several steps of one loop at once: which values the lanes share, and which accesses are one wide access.
//
// Both often hinge on divisibility (i // h is the same in 8 lanes if 8 divides h). What is assumed becomes the tests of
// the variants that use these lanes.
#pragma once

#include "lower/fuse/body.h"

typedef enum cinn_walk {
  CINN_WALK_UNIFORM,     // the same in all lanes
  CINN_WALK_PAIRED,      // of an access: counts up by 2, and with a partner makes an aligned one of twice the lanes
  CINN_WALK_ALIGNED,     // counts up from a multiple of the lane count
  CINN_WALK_CONSECUTIVE, // counts up
  CINN_WALK_SCATTERED,
} cinn_walk;

typedef enum cinn_lane_mode {
  CINN_LANES_WHOLE,  // assume what makes vectors whole and aligned
  CINN_LANES_PAIRED, // the same, and join the accesses of even and odd elements; for a body with no reduction
  CINN_LANES_EDGED,  // assume nothing; the ends of the loop are peeled or masked
} cinn_lane_mode;

typedef struct cinn_lanes {
  const cinn_body *body;
  int loop, count;
  bool edged;
  cinn_dim origin;                 // in lane 0, origin + the loop's index is a multiple of `count`
  CINN_VECTOR(cinn_dim) multiples; // assumed of `count`
  bool *uniform;                   // by value id
  // How many elements past an aligned address all the wide accesses' tensors start; it adds to `origin`. NULL for 0.
  cinn_dim skew;
  bool may_assume;
  int pitch;       // steps of the loop from one lane to the next
  cinn_dim period; // NULL, or a size whose multiples the lanes never straddle
  // By value id, or NULL: a quotient that changes at most once along the lanes, and is all that the value varies by.
  const cinn_atom **steps;
  struct cinn_lanes *doubled; // twice the lanes, with what paired accesses assume; NULL if none are paired
} cinn_lanes;

// NULL if the loop cannot be whole. A NULL origin is 0.
cinn_lanes *cinn_lanes_plan(const cinn_body *body, int loop, int count, cinn_lane_mode mode, cinn_dim origin);
cinn_lanes *cinn_one_lane(const cinn_body *body, int loop);
// Lets edged lanes serve tensors that are all as misaligned as `lead`, unless an index needs its vectors to start
// where they do.
void cinn_lanes_allow_skew(cinn_lanes *lanes, const cinn_buffer *lead);
// Lanes that are `pitch` steps apart, so that neighbouring threads can take the steps between. They assume no
// alignment.
cinn_lanes *cinn_lanes_apart(const cinn_body *body, int loop, int count, int pitch, cinn_dim period);
// Fills `steps`, assuming that each of their divisors is at least the lane count.
void cinn_lanes_allow_steps(cinn_lanes *lanes);
// The other result of a paired store.
const cinn_result *cinn_lanes_partner(const cinn_lanes *lanes, const cinn_result *result);

cinn_walk cinn_lanes_walk(const cinn_lanes *lanes, cinn_dim index);
// How a load goes, its condition included.
cinn_walk cinn_lanes_load_walk(const cinn_lanes *lanes, const cinn_value *load);
// And a store. Each lane of a scatter is an update of its own.
cinn_walk cinn_lanes_store_walk(const cinn_lanes *lanes, const cinn_result *result);
// Whether every streamed load and every store that moves with the loop is aligned.
bool cinn_lanes_are_wide(const cinn_lanes *lanes);
// As many lanes as fit the widest of those accesses into the target's vector, up to `most`.
int cinn_lanes_for(const cinn_body *body, int loop, int most);
