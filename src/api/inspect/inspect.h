// What `emit` and `explain` share: the entry to look at, and its texts. These need the function's lock.
#pragma once

#include "api/plans/planner.h"

// The entry that serves the sample, or with none, a new one on each guard's usual side that dies with the context.
// `inputs` are those of the sample.
cinn_entry *cinn_entry_to_inspect(cinn_context *context, cinn_planner *planner, const cinn_sample *sample,
                                  const cinn_tensor *inputs);
// A variant's kernel IR, or for -1 the plan.
const char *cinn_entry_text(cinn_context *context, cinn_entry *entry, int variant);
// The usual entry of one stage; or `entry`, if that has no stages.
cinn_entry *cinn_part_to_inspect(cinn_context *context, cinn_entry *entry, int stage);
