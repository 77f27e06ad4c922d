// What a graph asks of a call: its signature, its requirements and its guards; and checking a call against them.
//
// The sample call decides nothing without leaving a guard, and passes every condition recorded so far.
// Conditions and parameters are located at graph->at.
#pragma once

#include "ir/program.h"

// A message in which each "{}" stands for the next value. It must outlive the graph. Put users' names through
// cinn_display_name first.
enum { CINN_CAUSE_VALUES = 6 };
typedef struct cinn_cause {
  const char *message;
  cinn_dim values[CINN_CAUSE_VALUES];
} cinn_cause;

#define CINN_CAUSE(text, ...) ((cinn_cause){text, {__VA_ARGS__}})
#define CINN_PLAIN_CAUSE(text) ((cinn_cause){.message = (text)})

// A name made fit for messages: printable, short, and with no braces.
const char *cinn_display_name(cinn_context *context, const char *name);

// The signature (signature.c). Declare each parameter in order, then call cinn_signature_finish, then make nodes.

// The symbol with this label (any bytes), made at its first mention.
cinn_dim cinn_symbol_named(cinn_graph *graph, const char *label);
// A place in graph->symbols, or -1: of a symbol, or of the one with this label or else this identifier.
int cinn_symbol_index(const cinn_graph *graph, const cinn_atom *symbol);
int cinn_symbol_called(const cinn_graph *graph, const char *name);
// For each of graph->symbols, whether a call's shapes depend on it.
const bool *cinn_free_symbols(cinn_context *context, const cinn_graph *graph);
// Each dim of `pattern` is NULL (a fresh symbol), a constant, or an expression in named symbols. A NULL `pattern` takes
// its rank from the sample. With `labels`, a repeated symbol is a guard rather than a requirement.
// Returns the parameter's index. Raises where the sample's type or rank differs.
int cinn_declare_tensor(cinn_graph *graph, const char *name, cinn_type type, const cinn_shape *pattern, bool labels);
int cinn_declare_scalar(cinn_graph *graph, const char *name, cinn_type type);
// An integer that binds the symbol called `name`.
int cinn_declare_dim(cinn_graph *graph, const char *name);
// Solves the symbols, states what the patterns require, and freezes what the request names.
void cinn_signature_finish(cinn_graph *graph);
// What a tensor or scalar parameter stands for in the body: its node, or a constant once it is frozen.
cinn_node *cinn_parameter_value(cinn_graph *graph, int parameter);
// The request that is being built; never NULL.
const cinn_request *cinn_graph_request(const cinn_graph *graph);

// Requirements and guards (conditions.c).

// A call in which this is false is invalid. Raises CINN_BAD_INPUT where it is false always, or in the sample.
void cinn_require(cinn_graph *graph, cinn_dim a, cinn_relation relation, cinn_dim b, cinn_cause cause);
// Whether the relation holds. Where the facts do not say, the sample does (or `usual`, with no sample), and the side
// taken becomes a guard and a fact. `subject` completes "assumed for ...": "the rank of squeeze's result".
bool cinn_decide(cinn_graph *graph, cinn_dim a, cinn_relation relation, cinn_dim b, bool usual, const char *subject);
// Floor division and its remainder. They require a symbolic divisor to be positive, and a constant one not to be 0.
cinn_dim cinn_size_div(cinn_graph *graph, cinn_dim a, cinn_dim b);
cinn_dim cinn_size_mod(cinn_graph *graph, cinn_dim a, cinn_dim b);
// A fresh symbol, bound to a size that is never negative. It keeps expressions built on it small.
cinn_dim cinn_bind_symbol(cinn_graph *graph, const char *name, cinn_dim value);

// These make constants of values known only at the call, and raise CINN_UNSUPPORTED where there is no sample.
// `reason` completes "is constant because ...": "ReduceSum needs its axes".
// Freezes the symbols that `dim` mentions, if any, and returns its value.
int64_t cinn_freeze_dim(cinn_graph *graph, cinn_dim dim, const char *reason);
// Freezes an input's shape and contents, and returns a CONSTANT node. Raises CINN_UNSUPPORTED for a large one.
cinn_node *cinn_freeze_input(cinn_graph *graph, int parameter, const char *reason);
enum { CINN_LARGEST_FROZEN_INPUT = 4096 }; // bytes

// Broadcasting (broadcast.c).

// The size that two sizes broadcast to. Different dims are guarded equal, unless some broadcast or repeated label of
// this graph disagrees in the sample: then none is guarded, and each is only required to be valid.
cinn_dim cinn_broadcast_dims(cinn_graph *graph, cinn_dim a, cinn_dim b);
// The same for whole shapes, aligned at their last axes. cinn_broadcast then takes either operand to the result.
cinn_shape cinn_broadcast_shapes(cinn_graph *graph, const cinn_shape *a, const cinn_shape *b);

// Checking a call the slow way (check.c). These only read the graph, and allocate in `context`.

typedef enum cinn_verdict_kind {
  CINN_CALL_SERVED,
  CINN_CALL_INVALID, // no graph of this program serves it
  CINN_CALL_MISSED,  // a guard, type, rank or frozen input differs: build again, with this call as the sample
} cinn_verdict_kind;

typedef struct cinn_verdict {
  cinn_verdict_kind kind;
  const cinn_condition *condition; // the first that failed, if it was a condition
  cinn_location at;
  const char *cause;     // "w has 7 elements, but h = 8 from x"; for cinn_fail, with `at`. Empty where served.
  const int64_t *values; // graph->value_count of them, for cinn_dim_evaluate; complete where the call is served
} cinn_verdict;

// Reads the data of dims and frozen inputs only. It stops at the first of graph->pauses that the call lacks.
cinn_verdict cinn_check_call(cinn_context *context, const cinn_graph *graph, const cinn_sample *call);
// As the text form writes it: "a != 1".
const char *cinn_condition_text(cinn_context *context, const cinn_condition *condition);
// The condition's message, with numbers from `values`, or with the dims' names where that is NULL.
const char *cinn_condition_cause(cinn_context *context, const cinn_condition *condition, const int64_t *values);
