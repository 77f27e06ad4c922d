// Which keys a chain's gates hide from a tile of rows, so that its kernel can pass them by.
#pragma once

#include "lower/fuse/chain.h"
#include "lower/generate/bounds.h"

typedef struct cinn_mask {
  const cinn_chain *chain;
  cinn_tile_bounds bounds;
  cinn_ref may_hide;       // NULL, or false while hidden keys must be taken too
  bool has_bounds;         // some gate has, without data that varies by key
  const cinn_lanes *lanes; // along the keys, for testing each pair
} cinn_mask;

typedef struct cinn_verdict {
  cinn_ref is_hidden; // every pair of the tile
  cinn_ref is_clear;  // none is hidden by the gates in `cleared`; NULL if there are no such gates
  unsigned cleared;   // a bit for each gate
} cinn_verdict;

// The lanes are of the weights' body. On a GPU, all threads of a block call each of these, for the same rows and keys.
cinn_mask cinn_mask_open(cinn_builder *builder, const cinn_lanes *lanes, cinn_ref batch, cinn_span rows,
                         cinn_ref may_hide);
// Takes hidden keys off both ends, `unit` at a time from the first. It does not look at data that varies by key.
cinn_span cinn_mask_narrow(const cinn_mask *mask, cinn_span keys, int unit);
// The keys are not empty.
cinn_verdict cinn_mask_judge(const cinn_mask *mask, cinn_span keys);
// For a site in a tile that is clear: its gates need not be computed.
void cinn_mask_clear(cinn_site *site, unsigned cleared);
