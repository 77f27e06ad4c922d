// Prefetching. One core cannot keep memory busy by itself while it computes, so kernels ask for their lines early.
#pragma once

#include "lower/cpu/passes.h"

// Asks for what a sweep streams in at a site, for that many steps.
void cinn_fetch_inputs(const cinn_site *site, const cinn_passes *passes, int sweep, int lanes);
// The row `distance` after one that has no values yet, or the last row, with the indices of the rows that it gathers.
cinn_site cinn_fetch_row(const cinn_site *row, const cinn_passes *passes, cinn_ref distance);
// The run that would start some way after this one. Its offsets are right even where runs jump about in memory.
cinn_site cinn_fetch_site(const cinn_site *run, int rows_ahead);
// All that a pass asks for at a chunk.
void cinn_fetch_for_chunk(const cinn_site *chunk, const cinn_site *later, const cinn_pass *pass);
