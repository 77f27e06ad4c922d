// Walking the inner loop: once for each round of reductions, and once more for what depends on the last.
//
// A team of threads shares one step of OUTER (or one vector of them). Its members take the chunks of INNER in turn; a
// chunk is a vector where the lanes run along INNER, else one step. A pointwise group is the case of no reductions.
#pragma once

#include "lower/generate/reducer.h"
#include "lower/generate/site.h"

typedef struct cinn_sweeps {
  const cinn_body *body;
  int count; // rounds of reductions; sweep `count` only stores
  CINN_VECTOR(cinn_reducer) reducers;
  int *level;       // by value id: the first sweep that can compute it
  bool holds;       // values stay in registers from one sweep to the next, so a member has at most `unroll` chunks
  int *first_sweep; // by value id, where they do
  bool *carried;
  int *prompt; // by value id, or NULL: for a small operand that is loaded early, 1 + the first sweep that uses it
} cinn_sweeps;

// `read_once` asks for the compound reducers, and excludes `holds`.
cinn_sweeps *cinn_sweeps_plan(const cinn_body *body, bool holds, bool read_once);
// Register bytes for each element of a chunk: the most that is loaded ahead in one sweep, and carried into one.
int cinn_sweeps_loaded_bytes(const cinn_sweeps *sweeps);
int cinn_sweeps_carried_bytes(const cinn_sweeps *sweeps);
// Whether a sweep has a float sum, which must be taken in chains (reducer.h).
enum { CINN_ANY_SWEEP = -1 };
bool cinn_sweeps_drift(const cinn_sweeps *sweeps, int sweep);
// Whether the last sweep has anything to do.
bool cinn_sweeps_end_with_elements(const cinn_sweeps *sweeps);

// Where the states of a row's pieces wait between the kernels of a split reduction.
typedef struct cinn_partials {
  const cinn_reducer *reducers;
  cinn_buffer *(*fields)[CINN_MOST_FIELDS]; // by reducer
  bool are_chains;                          // and so not yet weighted
} cinn_partials;

// A reduction down the rows, which a team adds each of its rows to.
typedef struct cinn_rider {
  const cinn_reducer *reducer;
  cinn_ref totals; // on a GPU, a variable for each chunk
} cinn_rider;

typedef struct cinn_team {
  cinn_ref member, size;
  cinn_ref start, stride; // a member's first chunk and the gap to its next; if NULL, `member` and `size`
  cinn_ref begin, end;    // its chunks
  // With edged lanes, chunk 0 starts at step `head`, and a member for which `has_edge` holds also takes the step
  // `edge`.
  const cinn_lanes *edge_lanes;
  cinn_ref head, edge, has_edge;
  cinn_ref writes; // whether this thread stores what there is one of for each row
  int unroll;      // chunks that a member loads before it uses any
  int state_lanes;
  bool is_long; // a member may have more than one chain
  // Merges the members' states, each a set of variables. All members need the result unless `only_writer`.
  void (*combine)(const struct cinn_team *team, cinn_builder *builder, const cinn_reducer *reducers, cinn_state *states,
                  int count, bool only_writer);
  const cinn_rider *riders; // one for each of the body's
  void *scratch;            // for `combine`
  // A split reduction is one kernel for each sweep. Each merges the pieces of earlier sweeps, then runs `sweep`.
  const cinn_partials *partials;
  int sweep;
  cinn_ref piece, pieces;
  cinn_ref partial_offset, partial_stride; // of piece 0, and between pieces
} cinn_team;

void cinn_sweeps_generate(cinn_site *row, const cinn_sweeps *sweeps, const cinn_team *team);
// Generates the checks and stores that there is one of for each row.
void cinn_finish_row(const cinn_site *row);
