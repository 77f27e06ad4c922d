// The launches of recent calls, kept so that a call with the same sizes and alignment needs no host program.
//
// One thread at a time has an executable's recordings; another that finds them taken goes without. All their memory is
// allocated ahead, but for graphs. One is made only when all its kernels are loaded, so it launches all or
// none.
#pragma once

#include "runtime/run/executable.h"

enum { CINN_RECORDING_COUNT = 16 };

// Where a kernel's slot comes from, other than a place in a frame's `arguments`.
enum { CINN_SLOT_IS_FIXED = -1, CINN_SLOT_IN_WORKSPACE = -2, CINN_SLOT_IS_FAULT = -3 };

struct cinn_recording;

// What the recordings must know of a plan.
typedef struct cinn_recording_form {
  int given_count, stride_count, argument_count, output_size_count;
  int most_launches, most_slots;   // in one call
  const uint64_t *alignment_masks; // for each argument, the bits that can change what is launched
  const int *const *sources;       // for each variant, where each slot ahead of the divisors comes from
  // Told, with the recordings taken, of each that is used for the `wanted_uses`th time, unless that is 0.
  void (*on_repeat)(void *owner, struct cinn_recording *recording);
  void *owner;
  int wanted_uses;
} cinn_recording_form;

typedef struct cinn_recording {
  int64_t *key; // the sizes, the strides, and the arguments' alignment
  int64_t *output_sizes, workspace_bytes;
  int launch_count, patch_count;
  int parallel_launches;
  int64_t uses, graphs_at;
  bool has_graphs;
  void *graph_stream; // the only one that they run on, since CUDA orders the replays of a graph
  int worth;          // rises with each use and falls with time; the least is replaced
  cinn_recorded_launch *launches;
  struct cinn_patch *patches;
  uint64_t *slots;
  void **parameters;
} cinn_recording;

// NULL without the memory, of which it adds the size to *bytes. The form's arrays must outlive the result.
struct cinn_recordings *cinn_recordings_new(cinn_device *device, const cinn_recording_form *form, size_t *bytes);
void cinn_recordings_free(struct cinn_recordings *recordings);

// A call's hold on the recordings. Zeroed, it has none.
typedef struct cinn_hold {
  struct cinn_recordings *recordings;
  cinn_recording *found; // for the frame's sizes and strides; forget it if those change
} cinn_hold;

// Whether the host program's `measure` passes. It takes the recordings if it can, until they are given back.
bool cinn_recordings_measure(const cinn_executable *executable, cinn_frame *frame, cinn_hold *hold);
// With the recordings held, does what cinn_executable_run does. The launches are recorded now if need be.
cinn_status cinn_recordings_play(const cinn_executable *executable, const cinn_frame *frame, cinn_hold *hold,
                                 cinn_queue queue, cinn_error *error);
void cinn_recordings_give_back(const cinn_hold *hold);
