// Loops and branches that a call runs.
//
// A body is a program of its own, with its own guards and plans, so a front end hands over a way to trace it on any
// graph. Tracing it once with no call in hand gives the types of the results. A size that changes from trip to trip, or
// from branch to branch, becomes one that depends on data.
#pragma once

#include "ir/stages.h"

// What a body sees, in the graph that it is traced on.
typedef struct cinn_trip {
  cinn_dim index;
  cinn_node *const *captured, *const *carried;
  bool is_unrolled; // and must be, so whether to go on must be a literal
} cinn_trip;

typedef struct cinn_body_source {
  // Returns the values to carry on, then those to collect, then a bool scalar that says whether to go on, or NULL.
  cinn_node **(*trace)(cinn_graph *graph, const void *state, const cinn_trip *trip);
  const void *state; // which lives as long as the graph
  cinn_node *const *captured, *const *initial;
  int captured_count, carried_count, collected_count;
  const char *const *names; // of the results, for messages
  // The value of a `limit`, for a loop that must be unrolled. May be NULL.
  int64_t (*settle)(const void *state);
} cinn_body_source;

// These return the last carried values, and then each collected one stacked along a new first axis.

// At most `trips`, which is not negative. If that is NULL, the i64 scalar `limit` says how many. It is unrolled if it
// is short, and where the body's types or ranks cannot be told ahead or do not stay.
cinn_node **cinn_loop(cinn_graph *graph, const cinn_body_source *body, cinn_dim trips, cinn_node *limit);
// One trip of either. They capture the same, and are given no carried values. Gives NULL, with the cause in the
// context's error, where their results cannot be told ahead or differ in type or rank.
cinn_node **cinn_branch(cinn_graph *graph, cinn_node *condition, const cinn_body_source *yes,
                        const cinn_body_source *no);
// Each trip in the graph itself. Whether to go on must be a literal.
cinn_node **cinn_unroll(cinn_graph *graph, const cinn_body_source *body, int64_t trips);

enum { CINN_MOST_UNROLLED_TRIPS = 4096 };

// 1 where a bool scalar holds, and else 0. Unless it compares sizes, that depends on data.
cinn_dim cinn_truth(cinn_graph *graph, cinn_node *condition);
// The same, or NULL where it would depend on data.
cinn_dim cinn_known_truth(cinn_graph *graph, const cinn_node *condition);
// Whether the graph is a body, whose parameters differ from trip to trip and so are not worth freezing.
bool cinn_is_body(const cinn_graph *graph);

// What the stages and the runner need of a CONTROL node. Its operands are the tensors that its bodies are fed, and then
// the initial values.

typedef struct cinn_control_result {
  cinn_type type;
  uint32_t varying;   // the axes of a carried value whose sizes change
  uint32_t read;      // the axes whose sizes are read; of one trip's part, if it is collected
  bool is_in_place;   // an `inout` parameter of the body
  cinn_shape initial; // of a loop's carried value; of another result, only the rank
} cinn_control_result;

// A body's parameters are its feeds, the carried values and the trip. Its outputs are the results that are not in
// place, and then any test.
typedef struct cinn_control {
  cinn_stage closure;
  cinn_node **captured; // the closure's copies
  cinn_body_source sources[2];
  cinn_program bodies[2];
  int body_count; // two for a branch
  cinn_dim trips; // a symbol or a constant; for a branch, 1 to take the first body
  cinn_dim bound; // on the trip's index, or NULL
  cinn_control_result *results;
  bool has_test, is_sure, unfused; // `is_sure`: no guard of a body's can change its results' sizes
  bool is_never_run;
} cinn_control;

static inline int cinn_result_count(const cinn_control *control) {
  return control->sources->carried_count + control->sources->collected_count;
}
static inline int cinn_initial_count(const cinn_control *control) {
  return control->body_count == 1 ? control->sources->carried_count : 0;
}
