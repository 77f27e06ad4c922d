// One call's tensors on a device: the inputs, and room for the outputs.
#pragma once

#include "common/program.h"
#include "common/view.h"

typedef struct argument {
  cinn_tensor_type type;
  void *memory;         // on the device; NULL for a scalar or an empty tensor
  size_t bytes;         // of its elements
  size_t spacing;       // between copies
  strided_view *layout; // NULL for row-major
  bool written;
} argument;

static inline size_t argument_span(const argument *item) { return item->layout ? item->layout->bytes : item->bytes; }

typedef struct arguments {
  cinn_device *device;
  int input_count, output_count;
  argument *items;      // the inputs, then the outputs
  cinn_tensor *tensors; // likewise
  size_t copies;
  uint64_t seed;
  const cinn_shard *shards; // on a mesh
  double planning_seconds;  // spent asking for the outputs' types, which may make a plan
} arguments;

// The inputs must outlive the result. A random one whose strides make its elements overlap is changed to fit them.
bool arguments_place(arguments *placed, const program *loaded, cinn_device *device, cinn_function *function,
                     host_arrays *inputs, failure *error);
// The same on a mesh, where the inputs are one rank's. `shards` has theirs, then the outputs', and must outlive the
// result.
bool arguments_place_shards(arguments *placed, const program *loaded, cinn_device *device, const cinn_shard *shards,
                            int shard_count, host_arrays *inputs, failure *error);
cinn_tensor_type shard_type(const cinn_shard *shard);
void arguments_release(arguments *placed);

// Makes this many copies of every tensor, so that calls can rotate through more memory than a cache holds.
bool arguments_replicate(arguments *placed, size_t copies, failure *error);
void arguments_select_copy(arguments *placed, size_t copy);

// Calls the function and waits for it. `report` may be NULL.
bool arguments_call(arguments *placed, cinn_function *function, json_object **report, failure *error);
// The results, then each `inout` parameter.
bool arguments_fetch_outputs(const arguments *placed, host_arrays *outputs, failure *error);

leeway call_leeway(const flags *given, json_object *report);
// Runs another function on the same inputs, in row-major order, and compares its outputs with these. Messages call it
// `name`.
bool outputs_check(const program *loaded, cinn_device *device, cinn_function *function, const char *name,
                   host_arrays *inputs, const host_arrays *outputs, failure *error);
bool outputs_check_reference(const program *loaded, host_arrays *inputs, const host_arrays *outputs, failure *error);
