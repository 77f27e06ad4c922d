// What the parts of cinn_build share. Each needs a function that no other thread uses.
#pragma once

#include "api/plans/planner.h"
#include "codegen/aot/library.h"

typedef CINN_VECTOR(int) cinn_architecture_list;

// Adds to a lowered entry's description its host program, and every kernel that a call can reach: for the compiler's
// processor if it has one, else a cubin for each architecture and PTX for the first.
void cinn_build_code(cinn_context *context, cinn_entry *entry, cinn_architecture_list architectures,
                     cinn_aot_plan *built);
