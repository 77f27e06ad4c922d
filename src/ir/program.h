// A parsed file, which can be built into a graph many times: once for each set of guards that calls need.
//
// A program is immutable after parsing, so threads may build it at once. It lives in the context that parsed it, which
// must outlive every graph built from it: graphs point at its names, sources and constants.
#pragma once

#include "ir/graph.h"

#define CINN_ANY_TYPE CINN_TYPE_COUNT
enum { CINN_ANY_RANK = -1 };

typedef struct cinn_declaration {
  const char *name;
  cinn_parameter_kind kind;
  cinn_type type;        // CINN_ANY_TYPE where it is generic; i64 for a dim
  const char *type_name; // of a generic type: "T"
  int rank;              // CINN_ANY_RANK where the file does not say; 0 for scalars and dims
  bool inout;
  const char *default_value; // a number in decimal, or NULL
  cinn_location at;
} cinn_declaration;

// One tensor, scalar or dim of a call. A dim is a rank-0 value of any integer type.
typedef struct cinn_argument {
  cinn_type type;
  int rank;
  int64_t shape[CINN_MAX_RANK];
  const void *data; // on the host, row-major, perhaps unaligned; NULL where it must be fetched
} cinn_argument;

typedef struct cinn_sample {
  const cinn_argument *arguments; // one for each parameter
  // Copies an argument that has no `data` to the host, row-major. May be NULL; may raise in `context`.
  void (*fetch)(cinn_context *context, void *state, int parameter, void *out, size_t size);
  void *state;
  // The values of the first symbols of graph->pauses, once stages have computed them.
  const int64_t *data_sizes;
  int data_size_count;
  uint64_t seed;
} cinn_sample;

typedef struct cinn_generic_choice {
  const char *name;
  cinn_type type;
} cinn_generic_choice;

// A zeroed request asks for the usual graph. Nothing in it need outlive the build.
typedef struct cinn_request {
  // The call that the graph must serve. Without one, every decision takes its usual side, `static(k)` stays symbolic,
  // and what cannot do without a call's values or ranks raises CINN_UNSUPPORTED.
  const cinn_sample *sample;
  const cinn_generic_choice *types; // for generic types; the sample must agree
  int type_count;
  const char *const *freeze; // labels of symbols and names of small inputs to make constant; needs a sample
  int freeze_count;
  bool freeze_symbols; // make every symbol constant; needs a sample
  bool partition;      // over the program's mesh; otherwise layouts are ignored, and the graph is the whole function
  bool exact;          // keep each op's arithmetic in the order of its definition
} cinn_request;

typedef struct cinn_program {
  const char *name; // of the entry function
  const cinn_source *source;
  int parameter_count;
  const cinn_declaration *parameters;
  // Declares the parameters in order (conditions.h), makes the nodes and pushes the outputs. It allocates only in
  // graph->context, and does not finish the graph. One cinn_program_build may call it twice, on two graphs.
  void (*build)(const struct cinn_program *program, cinn_graph *graph);
  const void *body;             // the front end's own
  const struct cinn_mesh *mesh; // or NULL
  bool is_body;                 // of a loop or a branch
} cinn_program;

// A finished graph in `context`. The sample, if any, passes all its conditions: an invalid one raises CINN_BAD_INPUT
// with the message for its caller, which says nothing about other calls. `request` may be NULL.
//
// The graph serves calls with the types and ranks of graph->parameters (`type`, `given.rank`) and the bytes of the
// inputs in graph->frozen, which pass its guards. Its rung is `static` under freeze_symbols, else `specialized` where
// graph->frozen is not empty.
cinn_graph *cinn_program_build(cinn_context *context, const cinn_program *program, const cinn_request *request);

// An argument's size in bytes. Raises CINN_BAD_INPUT where the shape is negative or too large.
size_t cinn_argument_bytes(cinn_context *context, const cinn_argument *argument);
// An argument's host data, fetched into `context` if need be.
const void *cinn_sample_data(cinn_context *context, const cinn_sample *sample, int parameter);
