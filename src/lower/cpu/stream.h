// Storing large results past the cache, which saves reading their lines first.
//
// Only whole lines stream, and an ordinary store among them slows them all. So where a task fills one stretch of
// memory, the lanes that end a run wait in a register for those that begin the next.
#pragma once

#include "lower/cpu/passes.h"

// A copy of the passes that streams, with the tests for it gathered. NULL if they cannot.
const cinn_passes *cinn_stream_plan(cinn_scheduler *scheduler, const cinn_passes *passes);
// The same, for a schedule that takes rows out of order: each must then be whole lines.
const cinn_passes *cinn_stream_plan_whole_rows(cinn_scheduler *scheduler, const cinn_passes *passes);
// Whether a result fills its buffer in order, and whether these passes stream it.
bool cinn_can_stream(const cinn_lanes *lanes, const cinn_result *result);
bool cinn_streams(const cinn_passes *passes, const cinn_result *result);
// The fewest vectors that make whole lines, and the steps of a run that come before the first such chunk.
int cinn_stream_vectors(const cinn_passes *passes);
cinn_ref cinn_stream_head(const cinn_site *run, const cinn_passes *passes);

typedef struct cinn_stretch {
  cinn_ref begin, end;
  cinn_ref *pending; // by result
} cinn_stretch;

// For a task that takes the steps from `begin` to `end` of all loops together. NULL if they are not one stretch of the
// results, or nothing streams.
const cinn_stretch *cinn_stretch_open(cinn_builder *builder, const cinn_passes *passes, cinn_ref begin, cinn_ref end);
void cinn_stream_store(cinn_site *chunk, const cinn_stretch *stretch, const cinn_result *result);
