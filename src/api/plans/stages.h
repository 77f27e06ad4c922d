// Entries whose sizes depend on data. Each stage of their graph is a function of its own, with its own ladder.
#pragma once

#include "api/call/function.h"
#include "ir/stages.h"

typedef struct cinn_stage_function {
  const cinn_stage *stage;
  cinn_module module;
  cinn_function *function;
  int kept_count;
  cinn_storage *kept; // for each of the stage's results, memory for each stream
} cinn_stage_function;

// Gives an entry its `stages`, if its graph needs them.
void cinn_entry_cut(cinn_function *function, cinn_entry *entry);

// A stage's arguments, from its graph's parameters and symbols, and from the results of each earlier stage.
const cinn_tensor *cinn_stage_inputs(cinn_context *context, const cinn_stage *stage, const cinn_tensor *parameters,
                                     cinn_tensor *const *results, const int64_t *values);

// A call, or with `type_count` the question of cinn_output_types.
typedef struct cinn_staged_call {
  cinn_function *function;
  cinn_entry *entry;
  const cinn_tensor *inputs, *outputs;
  int input_count, output_count;
  cinn_call_options options;
  cinn_tensor_type *types;
  int type_capacity, *type_count;
} cinn_staged_call;

// Waits for the stream after each stage but the last. Where a guard on a size fails, it starts again with another
// entry, or if the table has no room for one, sets *needs_spare and gives up.
cinn_status cinn_run_stages(const cinn_staged_call *call, bool *needs_spare);

// call.c

// cinn_call, which adds what it did to `tally` unless that is NULL.
cinn_status cinn_call_stage(cinn_function *function, const cinn_tensor *inputs, int input_count,
                            const cinn_tensor *outputs, int output_count, const cinn_call_options *options,
                            cinn_tally *tally);
