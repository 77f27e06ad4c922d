// Giving a group its choices. A schedule lists them from the most particular to the most general; those that the facts
// rule out, or that an earlier one covers, are dropped here.
#pragma once

#include "lower/generate/sweep.h"

// All that is needed to build a variant later.
typedef struct cinn_recipe {
  void (*generate)(cinn_builder *builder, const struct cinn_recipe *recipe);
  const char *name, *summary;
  const cinn_signature *signature;
  const cinn_lanes *lanes;
  const cinn_sweeps *sweeps;
  const cinn_partials *partials;
  int phase, unroll;
  bool is_long; // a thread may have more than one chain (reducer.h)
  int most_threads;
  int team_size;                       // 0 where the launch sets it
  const struct cinn_recipe *wide_twin; // what serves the same launch with 64-bit indices, if not this recipe
  const void *detail;                  // the schedule's own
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

// "8 lanes, aligned", and a word for it in a kernel's name.
const char *cinn_lanes_summary(const cinn_lanes *lanes);
const char *cinn_lanes_word(const cinn_lanes *lanes);

static inline cinn_dim cinn_number(const cinn_scheduler *scheduler, int64_t value) {
  return cinn_dim_constant(scheduler->dims, value);
}
static inline cinn_dim cinn_parts(const cinn_scheduler *scheduler, cinn_dim whole, int64_t part) {
  return cinn_dim_ceil_div(scheduler->dims, whole, cinn_number(scheduler, part));
}
static inline cinn_dim cinn_clamp(const cinn_scheduler *scheduler, cinn_dim value, int64_t low, int64_t high) {
  cinn_dims *dims = scheduler->dims;
  return cinn_dim_min(dims, cinn_dim_max(dims, value, cinn_number(scheduler, low)), cinn_number(scheduler, high));
}

// Adds choices that also do the work of some of the `count` groups that follow, and returns how many. Those groups
// start with the same tests, under which they launch nothing.
int cinn_schedule_jointly_for_gpu(cinn_scheduler *scheduler, cinn_group *const *following, int count);
int cinn_schedule_jointly_for_cpu(cinn_scheduler *scheduler, const cinn_group *following);
void cinn_schedule_product(cinn_scheduler *scheduler);
void cinn_schedule_for_gpu(cinn_scheduler *scheduler);
void cinn_schedule_for_cpu(cinn_scheduler *scheduler);
