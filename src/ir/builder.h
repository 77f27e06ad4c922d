// What the files of ir share while a graph is being built. No other layer includes this.
#pragma once

#include "base/arithmetic.h"
#include "ir/build.h"
#include "ir/conditions.h"

// An axis whose size is spelled as something other than a new symbol.
typedef struct cinn_pending_axis {
  int parameter, axis;
  bool label, done;
} cinn_pending_axis;

typedef struct cinn_pending_requirement {
  cinn_dim left, right;
  cinn_relation relation;
  cinn_cause cause;
  cinn_location at;
} cinn_pending_requirement;

// `from` is known to be 1 or `to`.
typedef struct cinn_stretch {
  cinn_dim from, to;
} cinn_stretch;

// A symbol of graph->pauses, or one that is bound to an expression in those.
typedef struct cinn_data_symbol {
  const cinn_atom *atom;
  bool in_sample;
} cinn_data_symbol;

typedef struct cinn_graph_builder {
  cinn_request request;
  CINN_VECTOR(int64_t) values; // of symbols in the sample, by atom id
  cinn_map labels;             // label -> dim
  cinn_map identifiers;        // the names that atoms have taken
  cinn_map symbols_by_name;    // the identifier of one of graph->symbols -> dim
  cinn_map bound_lengths;      // a long sum in a concat -> its symbol
  cinn_map sources;            // symbol -> the name of the parameter that sets it
  cinn_map stated;             // conditions already recorded
  cinn_map shared_nodes;
  CINN_VECTOR(cinn_node *) parameter_values;
  CINN_VECTOR(cinn_pending_axis) pending_axes;
  CINN_VECTOR(cinn_pending_requirement) pending_requirements;
  CINN_VECTOR(cinn_stretch) stretches;
  cinn_map noted_stretches;
  CINN_VECTOR(cinn_data_symbol) from_data;
  bool is_limited;    // to CINN_MOST_NODES; a graph derived from another is not
  bool is_body;       // of a loop or a branch
  bool guessed;       // a decision needed a size that depends on data, and the sample lacks it
  bool declaring;     // symbols have no values yet, so requirements wait
  bool implying;      // conditions and bindings made now are implied by the signature
  bool verbatim;      // nothing is folded, and requirements are implied and teach nothing
  bool is_never_run;  // the body of a loop of no trips, which is built for its types
  bool unrolls;       // every counted loop, since a gradient must pass through one
  bool loose;         // broadcasts are left to each call
  bool guarded_equal; // some broadcast or label has been guarded
} cinn_graph_builder;

#define CINN_REFUSE(graph, ...) cinn_raise((graph)->context, CINN_BAD_INPUT, (graph)->at, __VA_ARGS__)

static inline cinn_dim cinn_size(cinn_graph *graph, int64_t value) { return cinn_dim_constant(graph->dims, value); }
static inline cinn_dim cinn_resolved(cinn_graph *graph, cinn_dim dim) { return cinn_dim_resolve(graph->dims, dim); }

// Adds a copy of `model`, which must start out zeroed, or returns an earlier node that computes the same.
cinn_node *cinn_node_add(cinn_graph *graph, const cinn_node *model);
// "f32[n, 2 * h]"
const char *cinn_node_type_text(cinn_context *context, const cinn_node *node);
void cinn_check_rank(cinn_graph *graph, int64_t rank);
// x with one dim renamed to another that is known to equal it.
cinn_node *cinn_rename_axis(cinn_graph *graph, cinn_node *x, int axis, cinn_dim size);

// An identifier like `name` that is no keyword and is not in `taken`, to which it is added.
const char *cinn_unique_identifier(cinn_context *context, cinn_map *taken, const char *name);
bool cinn_is_reserved_word(const char *name);

void cinn_set_sample_value(cinn_graph *graph, cinn_dim symbol, int64_t value);
// Whether there is a sample, and it has every symbol of `dim` (data_sizes.c).
bool cinn_sample_knows(const cinn_graph *graph, cinn_dim dim);
// Finishes a graph that could not be built past a guess. It computes its sizes, and then fails a guard.
void cinn_graph_abandon(cinn_graph *graph);
int64_t cinn_sample_value(cinn_graph *graph, cinn_dim dim);
bool cinn_relation_holds(int64_t a, cinn_relation relation, int64_t b);
const char *cinn_relation_text(cinn_relation relation);
// Records and assumes a condition without asking the facts. `kind` gives its flags.
void cinn_state(cinn_graph *graph, cinn_dim a, cinn_relation relation, cinn_dim b, cinn_cause cause,
                cinn_condition kind);
void cinn_add_binding(cinn_graph *graph, cinn_dim symbol, cinn_dim value);
void cinn_freeze_requested(cinn_graph *graph);
void cinn_require_size(cinn_graph *graph, cinn_dim size);

// Makes sure that `from` is 1 or `to` at every call, and says whether it is always `to`.
bool cinn_fit_dim(cinn_graph *graph, cinn_dim from, cinn_dim to);

// What is wrong with an argument's type or rank, or NULL.
const char *cinn_argument_mismatch(cinn_context *context, const cinn_parameter *parameter,
                                   const cinn_argument *argument);
// Reads the sizes that an argument gives, and returns what is wrong with them, or NULL.
const char *cinn_argument_sizes(cinn_context *context, const cinn_parameter *parameter, const cinn_sample *call,
                                int index, int64_t *sizes);
