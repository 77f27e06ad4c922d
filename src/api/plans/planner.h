// Compiling at run time: a function's table of plans, and the ladder that adds to it.
//
// A planner is the runner's provider for one program. Its table's routines are entries. Where sizes depend on data, and
// on a mesh, an entry's steps call stages, each of which has a planner of its own. All share the function's compiler.
#pragma once

#include "api/code/compiler.h"
#include "api/support/tally.h"
#include "ir/stages.h"

enum { CINN_MOST_ARGUMENTS = 65536 };

// The steps of the ladder, by what each asks of the compiler. A plan from the first may be on any of three rungs.
typedef enum cinn_attempt { CINN_TRY_SYMBOLS, CINN_TRY_CULPRIT, CINN_TRY_STATIC, CINN_TRY_UNFUSED } cinn_attempt;

typedef struct cinn_jit cinn_jit;
typedef struct cinn_planner cinn_planner;

// One graph of the program, and what has been made from it. Views get entries of their own, one for each layout, which
// users see as one plan.
typedef struct cinn_entry {
  cinn_routine routine; // first, so that the runner's pointer finds the rest
  cinn_planner *planner;
  cinn_graph *graph;
  cinn_plan_kernels lowered; // its `plan` is NULL until the graph is lowered
  cinn_planner *stages;      // in place of a plan
  int stage_count;

  cinn_attempt attempt;
  cinn_rung rung;
  const char *reason, *failure;
  cinn_status failure_code;
  bool no_culprit; // freezing no one symbol gets round the failure
  int number;      // of the plan, which its layouts share
  bool has_served;
  struct cinn_entry **owner; // that frees it, until it is in the table

  struct cinn_folded *folded;       // that holds its folded constants
  size_t folded_bytes, other_bytes; // that it has added there, and that it holds outside its context
  struct cinn_entry *next_evicted;
  bool was_idle[2]; // since its eviction, for each half of the callers
  cinn_context context;
} cinn_entry;

struct cinn_planner {
  cinn_callee callee; // first, likewise
  cinn_jit *jit;
  const cinn_module *module;
  cinn_entry *parent; // of a stage
  cinn_rung highest;  // the rung that the ladder starts on
  bool partitions;    // its graphs, over the program's mesh
  int plans_made, plans_served;
  char culprit[256];             // the symbol whose freezing last got round a failure
  struct cinn_failure *failures; // in inference, the last met first
  cinn_entry *evicted;           // and not yet freed
};

// A function that is compiled at run time.
struct cinn_jit {
  cinn_function function;
  cinn_planner planner;
  cinn_compiler compiler;
  cinn_storage storage;
  bool interprets; // the device runs no kernels
  struct cinn_folded *folded;
  struct cinn_static_kernels *static_kernels;
};

// NOLINTBEGIN(bugprone-macro-parentheses): `entry` is declared
#define CINN_EACH_ENTRY(entry, planner)                                                                                \
  for (cinn_entry *entry = (cinn_entry *)(planner)->callee.routines; entry; entry = (cinn_entry *)(entry)->routine.next)
// NOLINTEND(bugprone-macro-parentheses)

// jit.c

// Members of its kind and of its provider, which a mesh's share.
cinn_status cinn_jit_take_fault(cinn_function *function, cinn_occasion occasion, void *stream);
cinn_statistics cinn_jit_count(cinn_context *context, cinn_function *function);
void cinn_jit_destroy(cinn_function *function);
cinn_status cinn_jit_load(const cinn_execution *run);

// `head` has its module and device. Sets *function once there is something to destroy, so perhaps after a failure too.
cinn_status cinn_jit_open(const cinn_function *head, const cinn_compile_options *options, cinn_function **function);
void cinn_planner_init(cinn_planner *planner, cinn_jit *jit, const cinn_module *module);
void cinn_planner_release(cinn_planner *planner);
// Counts the entry's plan among those that have served, once. Needs the lock.
void cinn_entry_serves(cinn_entry *entry);

// sample.c

// Checks the inputs, and describes them for the IR. Device data is fetched in the order of `stream`, at most once.
cinn_sample *cinn_sample_of(cinn_context *context, const cinn_planner *planner, const cinn_tensor *inputs, int count,
                            void *stream);
// The same with the sizes that a call has read from data. Where it may not wait, fetching raises CINN_WOULD_COMPILE.
const cinn_sample *cinn_sample_of_call(cinn_context *context, const cinn_planner *planner, const cinn_invocation *call);
// A frame that `measure` has filled in for a call that the entry's graph serves, with every address and stride 0.
cinn_frame *cinn_measure_sample(cinn_context *context, const cinn_entry *entry, const cinn_sample *sample);

// entry.c. These need the lock, and return what went wrong in entry->context.error.

// Never NULL. The entry dies with `context`, unless it is added to the table first.
cinn_entry *cinn_entry_new(cinn_context *context, cinn_planner *planner, cinn_attempt attempt, cinn_views layout);
cinn_status cinn_entry_build(cinn_entry *entry, const cinn_request *request);
// These two do nothing the second time. Linking makes or finds the host program, and loads it.
cinn_status cinn_entry_lower(cinn_entry *entry);
cinn_status cinn_entry_link(cinn_entry *entry);
void cinn_entry_add(cinn_entry *entry);
void cinn_entry_fail(cinn_entry *entry, const cinn_error *error);
void cinn_entry_release(cinn_entry *entry);
// Exempts it from eviction, with the entries that it is a stage of. Needs no lock.
void cinn_entry_keep(cinn_entry *entry);

// Raises the entry's error in another context.
static inline void cinn_entry_check(cinn_context *context, const cinn_entry *entry, cinn_status status) {
  if (status != CINN_OK) context->error = entry->context.error;
  cinn_raise_on(context, status);
}

// Whether the compiler is at fault, rather than the call or the machine, so that a lower rung may do better.
static inline bool cinn_is_compiler_failure(cinn_status status) {
  return status == CINN_INTERNAL_ERROR || status == CINN_UNSUPPORTED;
}

// stages.c

// Gives an entry its stages and steps, if its graph needs them.
void cinn_entry_cut(cinn_entry *entry);

// failures.c. Needs the lock.

// cinn_entry_build for a call, whose sample the request may leave out, with one culprit at most. A failure is
// remembered, and given again at no cost.
cinn_status cinn_entry_build_once(cinn_context *context, cinn_entry *entry, const cinn_sample *sample,
                                  cinn_request request);
void cinn_failures_release(struct cinn_failure *failures);

// ladder.c. Needs the lock.

const char *cinn_rung_name(cinn_rung rung);
// The entry that serves a call, made if need be. Raises where the call is refused.
cinn_entry *cinn_ladder_find(cinn_context *context, cinn_planner *planner, const cinn_sample *sample,
                             cinn_views layout);

// eviction.c. Needs the lock.

// Folded constants, which outlive the entry that first needed them.
typedef struct cinn_folded {
  cinn_constant_pool pool;
  int references;
  size_t evicted_bytes;
} cinn_folded;

void cinn_folded_release(cinn_folded *folded);
// Brings the table within its limits, sparing `newest`, and frees the evicted entries that no call can still use.
void cinn_planner_evict(cinn_planner *planner, const cinn_entry *newest);

// recordings.c. Needs the lock, and an entry that is not yet prepared.

void cinn_entry_keep_recordings(cinn_context *context, cinn_entry *entry);

// static_kernels.c. Only the first needs the lock, and the last must not have it.

struct cinn_recording;
void cinn_static_kernels_open(cinn_context *context, cinn_jit *jit);
// A recording's `on_repeat`.
void cinn_static_kernels_ask(void *entry, struct cinn_recording *recording);
int cinn_static_kernels_ready(const struct cinn_static_kernels *kernels);
void cinn_static_kernels_release(struct cinn_static_kernels *kernels);

// form.c

// Whether the graph's products may be left to a library.
bool cinn_finds_matrix_library(cinn_context *context, const cinn_jit *jit, const cinn_graph *graph);
// The plan as the runtime sees it, but for its host program.
cinn_executable_form cinn_form_of(cinn_context *context, const cinn_compiler *compiler, const cinn_plan *plan);

// prepare.c

cinn_status cinn_jit_prepare(cinn_function *function, const cinn_symbol_range *ranges, int range_count,
                             const cinn_prepare_options *options);

// report.c

// Puts the entry's rung in the tally, if it is the lowest so far.
void cinn_tally_rung(cinn_context *context, cinn_tally *tally, const cinn_entry *entry);
// Adds what a routine has done, in the tally's context. Returns the values of its graph's symbols.
const int64_t *cinn_tally_add(const cinn_execution *run, const cinn_sample *sample);
