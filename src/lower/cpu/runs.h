// Walking one loop of a body in runs: stretches in which no quotient changes and no piece of a concat ends.
//
// Broadcasts, reshapes and concats put divisions and tests into offsets. Inside a run each of those is one number, so
// an offset that counts up is one wide access, and the innermost loop divides nothing. A run may start anywhere.
#pragma once

#include "lower/generate/site.h"

// A run ends where `position`, which counts up, reaches a multiple of `period`, or 0 if that is NULL.
typedef struct cinn_cut {
  cinn_dim position, period;
} cinn_cut;

typedef struct cinn_runs {
  // Of a copy of the body, with the same ids, whose loop counts from the start of the run. That is CINN_LOOP_RUN's
  // index.
  const cinn_lanes *lanes;
  cinn_dim flat; // the offset that walks INNER, then OUTER, without a gap
  CINN_VECTOR(cinn_cut) cuts;
  const cinn_lanes *group; // of aligned runs: what CINN_GROUP_STEPS steps share, such as the scale of quantised weights
} cinn_runs;

// Lanes that assume no alignment.
const cinn_lanes *cinn_free_lanes(const cinn_body *body, int loop);
// Adds to the signature what the runs need.
const cinn_runs *cinn_runs_plan(const cinn_body *body, int loop, cinn_signature *signature);

// The same along INNER, for a walk that starts at a multiple of CINN_GROUP_STEPS and takes one vector at a time. No
// vector then meets the end of a short period, so it needs no cuts. Returns `runs` where that gains nothing.
enum { CINN_GROUP_STEPS = 32 };
const cinn_runs *cinn_runs_align(const cinn_body *body, const cinn_runs *runs, cinn_signature *signature);

// Opens the loop over the runs from `begin` to `end`, which cinn_runs_end closes.
cinn_site cinn_runs_begin(const cinn_site *outer, const cinn_runs *runs, cinn_ref begin, cinn_ref end,
                          cinn_ref *length);
void cinn_runs_end(const cinn_site *run, const cinn_runs *runs);
// The step of the whole loop that lane 0 is at.
cinn_ref cinn_run_position(const cinn_site *chunk);

enum { CINN_MOST_CHUNKS = 4 };

// A chunk is some vectors that are taken as a single wider one. That interleaves their instructions, which hides the
// latency of long chains.
typedef struct cinn_chunking {
  int fewest, most; // vectors; powers of two
  cinn_ref head;    // the steps before the first whole chunk, or NULL for none
} cinn_chunking;

typedef void cinn_chunk_visitor(void *state, cinn_site *chunk);
// Visits a masked head, the widest chunks, the narrowest ones, and a masked tail.
void cinn_walk_chunks(const cinn_site *run, cinn_ref length, cinn_chunking chunking, cinn_chunk_visitor *visit,
                      void *state);
// That for every run. A few short ones that are known, as the rows of a window are, take no loop.
void cinn_visit_runs(const cinn_site *outer, const cinn_runs *runs, cinn_span steps, cinn_chunking chunking,
                     cinn_chunk_visitor *visit, void *state);
