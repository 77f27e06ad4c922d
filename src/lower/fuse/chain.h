// The body of a chain's weights (plan/chains.h), rewritten so that one sweep along the depth computes everything.
//
// Its OUTER and BATCH are those of the end, and its INNER is the end's depth, whose steps are called keys. A weight
// that waits for reductions is taken apart as term * factor. The term waits for nothing but the peak, and the factor is
// one number for the row, so it moves behind the sum. The peak is a running maximum: when it rises, the sums so far
// are multiplied by exp(rate * (old - new)), as if it had been known from the start.
#pragma once

#include "lower/fuse/body.h"

#include <math.h>

enum { CINN_MOST_STATES = 6 };
enum { CINN_RESIDENT, CINN_STREAMED };

// An inner product. Its resident operand has a line for each row, and its streamed one a line for each key.
typedef struct cinn_link {
  const cinn_value *sum;
  cinn_position at;
  int resident_side;
  cinn_dim depth;
  cinn_body *operands[2]; // resident and streamed, each with INNER along its memory
} cinn_link;

// Where `condition` equals `hides`, a key adds nothing to any sum of its row.
typedef struct cinn_gate {
  cinn_value *condition;
  bool hides;
  bool is_inferred; // from data that the terms use in another way
} cinn_gate;

// A value as term * factor, or 0 where `is_void` holds. A NULL factor is 1, and a NULL `is_void` never holds.
typedef struct cinn_separated {
  cinn_value *term, *factor, *is_void;
} cinn_separated;

typedef struct cinn_chain {
  cinn_body *body; // its operand is the term, and its results are the row's values that other groups read
  int link_count;
  cinn_link links[CINN_MOST_PRODUCTS];
  cinn_value *factor, *is_void;
  cinn_value *peak;        // a REDUCE_MAX, or NULL
  cinn_value *exponential; // exp(rate * (x - peak)), with the peak made finite
  double rate;
  int state_count;
  const cinn_value *states[CINN_MOST_STATES]; // the reductions, all in f32; the peak is the first
  CINN_VECTOR(cinn_gate) gates;
  // Hidden keys count for nothing only in a row whose peak ends above this. It is -inf if they never count.
  double floor;
} cinn_chain;

// Whether a value can be had before the scores.
static inline bool cinn_is_known_early(const cinn_value *value) {
  return !(value->needs & (CINN_NEEDS_REDUCTION | CINN_NEEDS_PRODUCT));
}
static inline double cinn_identity_of(cinn_op reduction) {
  if (reduction == CINN_OP_SUM || reduction == CINN_OP_PRODUCT) return reduction == CINN_OP_PRODUCT;
  return reduction == CINN_OP_REDUCE_MAX ? -INFINITY : INFINITY;
}

// chain.c. Returns the body, or NULL where the algebra or the positions do not allow one sweep.
cinn_body *cinn_chain_body(cinn_lowering *lowering, const cinn_node *end);
// A link's operand with INNER along the depth or across it.
cinn_body *cinn_link_operand(const cinn_chain *chain, const cinn_link *link, int which, bool is_along_depth);

// separate.c. The term is NULL if the value cannot be taken apart.
cinn_separated cinn_separate(cinn_chain *chain, cinn_value *value);
// The reduction of x over the keys, in terms of reductions that wait for nothing but the peak; or NULL.
cinn_value *cinn_running_reduction(cinn_chain *chain, cinn_op op, cinn_value *x);

// gates.c. Sets `gates` and `floor`.
void cinn_find_gates(cinn_chain *chain);
