// Which calls a command line asks for: one for each --inputs folder, or for each combination of sizes.
#pragma once

#include "common/program.h"

typedef struct call_request {
  const char *folder; // NULL for random inputs
  char *shape;        // as --shape writes it; "" leaves every size to the library
} call_request;

typedef LIST(call_request) call_list;

// Each --shape, and each shape of the preset, is crossed with every --dim. There is always at least one call.
// `default_preset` applies to a library kernel where the flags give no sizes; it and `kernel` may be NULL.
call_list calls_plan(const flags *given, const library_kernel *kernel, const char *default_preset);
void calls_release(call_list *calls);
static inline bool calls_are_given(const flags *given) {
  return given->input_folders.count || given->dims.count || given->shapes.count || given->preset;
}
