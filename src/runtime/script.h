// The launches of recent calls, kept so that a call with the same sizes and alignment needs no host program.
//
// One thread at a time has an executable's scripts; another that finds them taken goes without. All their memory is
// allocated ahead, but for graphs. A script is recorded only when all its kernels are loaded, so it launches all or
// none.
#pragma once

#include "runtime/executable.h"

enum { CINN_SCRIPT_COUNT = 16 };

// Where a kernel's slot comes from, other than a place in a frame's `arguments`.
enum { CINN_SLOT_IS_FIXED = -1, CINN_SLOT_IN_WORKSPACE = -2 };

struct cinn_script;

// What the scripts must know of a plan.
typedef struct cinn_script_form {
  int given_count, stride_count, argument_count, output_size_count;
  int most_launches, most_slots;   // in one call
  const uint64_t *alignment_masks; // for each argument, the bits that can change what is launched
  const int *const *sources;       // for each variant, where each slot ahead of the divisors comes from
  // Told, with the scripts taken, of each that is used for the `wanted_uses`th time, unless that is 0.
  void (*on_repeat)(void *state, void *owner, struct cinn_script *script);
  void *state, *owner;
  int wanted_uses;
} cinn_script_form;

typedef struct cinn_scripted_launch {
  int variant, slot_count;
  void *entry;                // NULL for a call of the matrix library
  _Atomic(void *) *successor; // if set, where a kernel will appear that takes the place of `entry`
  cinn_geometry geometry;
  uint64_t *slots; // as the kernel takes them
  void **parameters;
  bool changed; // since a graph last took it in
  int graph_length;
  void *graph; // of that many launches, from this one on
} cinn_scripted_launch;

typedef struct cinn_script {
  int64_t *key; // the sizes, the strides, and the arguments' alignment
  int64_t *output_sizes, workspace_bytes;
  int launch_count, patch_count;
  int64_t uses, graphs_at;
  bool has_graphs;
  void *graph_stream; // the only one that they run on, since CUDA orders the replays of a graph
  int worth;          // rises with each use and falls with time; the least is replaced
  cinn_scripted_launch *launches;
  struct cinn_patch *patches;
  uint64_t *slots;
  void **parameters;
} cinn_script;

// NULL without the memory. The form's arrays must outlive the result.
struct cinn_scripts *cinn_scripts_new(cinn_device *device, const cinn_script_form *form);
void cinn_scripts_free(struct cinn_scripts *scripts);

// Does what the host program's `measure` does.
int cinn_script_measure(const cinn_executable *executable, cinn_frame *frame);
// The script for a frame of a prepared executable, recorded now if need be. NULL where a kernel is missing, or the
// scripts are taken. Otherwise they are the caller's until it gives them back.
cinn_script *cinn_script_take(const cinn_executable *executable, const cinn_frame *frame);
cinn_status cinn_script_play(const cinn_executable *executable, cinn_script *script, const uint64_t *arguments,
                             uint64_t workspace, void *stream, cinn_error *error);
void cinn_scripts_give_back(struct cinn_scripts *scripts);
