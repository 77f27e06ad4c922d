// This room has what the targets' schedules share. A schedule gives a group its choices, from the most particular to
// the most general. For each it states tests, then scratch, then launches. A choice that the facts rule out, or whose
// tests include all of an earlier one's, is dropped here.
#pragma once

#include "lower/generate/sweep.h"

// All that is needed to generate a variant later. A schedule sets the fields that its `generate` reads.
typedef struct cinn_recipe {
  void (*generate)(cinn_builder *builder, const struct cinn_recipe *recipe);
  const char *name, *summary;
  const cinn_signature *signature;
  const cinn_lanes *lanes;
  const cinn_sweeps *sweeps;
  const cinn_partials *partials;       // of a split reduction
  int sweep;                           // the one that this kernel of a split reduction runs
  int unroll;                          // chunks that a thread loads before it uses any
  int tile_width;                      // in steps of INNER
  int most_threads;                    // in a block; 0 for 1
  int shared_bytes;                    // dynamic shared memory
  int team_size;                       // 0 where the launch sets it
  bool is_long;                        // a thread may have more than one chain
  int kind;                            // which of the schedule's kernels this is, by an enum of its own
  const void *detail;                  // the schedule's own
  const struct cinn_recipe *wide_twin; // what serves the same launch with 64-bit indices, if not this recipe
} cinn_recipe;

typedef struct cinn_scheduler {
  cinn_lowering *lowering;
  cinn_dims *dims;
  cinn_step *step;
  const cinn_body *body;
  cinn_signature *signature;
  CINN_VECTOR(cinn_test) tests; // gathered for the next choice
} cinn_scheduler;

void cinn_test_at_most(cinn_scheduler *scheduler, cinn_dim a, cinn_dim b);
void cinn_test_from(cinn_scheduler *scheduler, cinn_dim value, int64_t least);
void cinn_test_up_to(cinn_scheduler *scheduler, cinn_dim value, int64_t most);
void cinn_test_multiple(cinn_scheduler *scheduler, cinn_dim value, int64_t multiple);
// What the lanes assume, and the alignment of each buffer that they access wide.
void cinn_test_lanes(cinn_scheduler *scheduler, const cinn_lanes *lanes);
// Starts a choice with the tests gathered. If it returns false, no call can reach the choice and it is not added.
bool cinn_add_choice(cinn_scheduler *scheduler, const char *summary);
// The same, with the lanes' tests and their summary added.
bool cinn_add_lanes_choice(cinn_scheduler *scheduler, const cinn_lanes *lanes, const char *what);
// Gives the last choice workspace, and adds it to the signature. Calls that fail the choice's tests do not pay for it.
cinn_buffer *cinn_add_scratch(cinn_scheduler *scheduler, const char *name, cinn_type type, cinn_dim elements);
// The same, for `count` states of each reducer.
cinn_partials *cinn_add_partials(cinn_scheduler *scheduler, const cinn_sweeps *sweeps, cinn_dim count);
// Adds to the last choice a launch of a new variant. Dims left NULL are 1, and settings 0.
void cinn_add_launch(cinn_scheduler *scheduler, cinn_recipe recipe, cinn_launch launch);
// The same for the variants that `launch` names, which an earlier launch has made.
void cinn_repeat_launch(cinn_scheduler *scheduler, cinn_launch launch);

// For a kernel that also runs this body.
void cinn_cover_indices(cinn_scheduler *scheduler, const cinn_body *body);

// "8 lanes, aligned", and a word for it in a kernel's name.
const char *cinn_lanes_summary(const cinn_lanes *lanes);
const char *cinn_lanes_word(const cinn_lanes *lanes);

static inline cinn_dim cinn_number(const cinn_scheduler *scheduler, int64_t value) {
  return cinn_dim_constant(scheduler->dims, value);
}
static inline cinn_dim cinn_parts(const cinn_scheduler *scheduler, cinn_dim whole, int64_t part) {
  return cinn_dim_ceil_div(scheduler->dims, whole, cinn_number(scheduler, part));
}
static inline cinn_dim cinn_at_least_one(const cinn_scheduler *scheduler, cinn_dim value) {
  return cinn_dim_max(scheduler->dims, value, cinn_number(scheduler, 1));
}
static inline cinn_dim cinn_clamp(const cinn_scheduler *scheduler, cinn_dim value, int64_t low, int64_t high) {
  cinn_dims *dims = scheduler->dims;
  return cinn_dim_min(dims, cinn_dim_max(dims, value, cinn_number(scheduler, low)), cinn_number(scheduler, high));
}

// A target's schedules, by the kind of group. Each adds choices for every size and alignment.
typedef void cinn_schedule(cinn_scheduler *scheduler);
typedef struct cinn_schedules {
  cinn_schedule *pointwise, *rows, *columns, *scan, *sort, *product, *chain;
  cinn_schedule *tiles; // for the sizes of a transpose at which tiles pay; `pointwise` serves the rest
  // Adds choices that also do the work of some of the `count` groups that follow, and returns how many. Those groups
  // start with the same tests, under which they launch nothing.
  int (*joint)(cinn_scheduler *scheduler, cinn_group *const *following, int count);
} cinn_schedules;

// library.c

cinn_schedule cinn_schedule_library_product;
// `buffers` has one for each side.
void cinn_add_library_launch(cinn_scheduler *scheduler, const cinn_library_product *product,
                             cinn_buffer *const *buffers);
