// What each sweep of a CPU kernel computes, keeps and stores.
//
// All elements are stored by one sweep, the last that has to run anyway. If that has no reduction it may stream.
#pragma once

#include "lower/cpu/runs.h"
#include "lower/schedule/schedule.h"

struct cinn_stretch;

// Comes before the first sweep, and makes what neighbouring rows share. It runs again only where that changes.
enum { CINN_SHARED_SWEEP = -1 };

typedef struct cinn_passes {
  const cinn_runs *runs;
  const cinn_sweeps *sweeps;
  int last;      // the sweep that stores elements
  bool **needed; // by sweep and value id
  int *held_by;  // by value id: the sweep that leaves it in scratch memory for later ones, or INT_MAX
  int held_bytes;
  const cinn_result *streaming; // the result whose alignment the last sweep follows, or NULL
  cinn_dim shared_start;        // of the elements that the shared sweep loads, or NULL if no row has others
} cinn_passes;

// `holds` keeps costly values from one sweep to the next, and `read_once` asks for the compound reducers.
cinn_passes *cinn_passes_plan(const cinn_runs *runs, bool holds, bool read_once);
// About how many instructions a sweep spends on a vector.
int cinn_passes_cost(const cinn_passes *passes, int sweep);
// How many vectors a sweep takes at once.
int cinn_passes_unroll(const cinn_passes *passes, int sweep);
// Generates what a sweep checks and stores at a chunk.
void cinn_finish_chunk(cinn_site *chunk, const cinn_passes *passes, int sweep, const struct cinn_stretch *stretch);

// One sweep over part of INNER, with the lanes along it.
typedef struct cinn_pass {
  const cinn_passes *passes;
  int sweep;
  cinn_ref begin, end;
  const cinn_state *states;  // by reducer: variables
  cinn_ref *scratch;         // by value id: memory for what is held, or for what the caller has put there
  cinn_ref scratch_offset;   // of step 0
  const cinn_site *next_row; // the row that is worth fetching meanwhile, or NULL
  int rows_ahead;            // in a tile: what is worth fetching lies this far down, rather than further along
  bool is_cached;            // nothing is worth fetching
  bool is_long;              // the inputs come from memory, rather than from a cache
  const struct cinn_stretch *stretch;
  const cinn_rider *riders; // one for each of the body's, with its totals in memory
  cinn_ref rider_offset;    // of step 0
} cinn_pass;

// Generates the values of a sweep that are fixed along INNER.
void cinn_pass_prepare(cinn_site *row, const cinn_passes *passes, int sweep);
void cinn_pass_generate(cinn_site *row, const cinn_pass *pass);
