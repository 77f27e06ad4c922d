// A function as a graph of primitives over symbolic dims, with all that a call must satisfy to use it.
//
// Nodes are in dependency order and have one result each. Once cinn_graph_finish has run, every dim in a node is
// resolved, and every node is a parameter or is needed by an output or an update. A graph with pauses is the
// exception: it only serves to be cut into stages (stages.h), so its dims stay as they were when each node was made.
#pragma once

#include "ir/dim.h"
#include "ir/ops.h"
#include "ir/types.h"

enum { CINN_MAX_RANK = 12, CINN_MOST_NODES = 500000 };

typedef struct cinn_shape {
  int rank;
  cinn_dim dims[CINN_MAX_RANK];
} cinn_shape;

// Windows (convolution.h) are in range as they are made, which proofs might not show. Dense ones step by 1.
typedef enum cinn_gather_kind { CINN_GATHER_ANY, CINN_GATHER_WINDOWS, CINN_GATHER_DENSE_WINDOWS } cinn_gather_kind;

typedef struct cinn_node {
  cinn_op op;
  cinn_type type;
  int id; // its place in graph->nodes
  cinn_shape shape;
  int operand_count;
  struct cinn_node **operands;
  const char *name; // the user's, or NULL; any bytes
  cinn_location at;
  bool unfused; // runs as a launch of its own
  union {
    int parameter;                      // PARAMETER
    const void *data;                   // CONSTANT: row-major, perhaps unaligned; its shape is constant
    cinn_scalar literal;                // LITERAL; for narrow floats, at f32 precision
    cinn_dim dim;                       // DIM
    uint32_t axes;                      // reductions: a bit for each reduced axis, which stays in the shape as 1
                                        // ordered ops: the bit of their axis; SHARD: its split (sharding/mesh.h)
    int permutation[CINN_MAX_RANK];     // TRANSPOSE: result axis k is operand axis permutation[k]
    int axis;                           // CONCAT
    int result;                         // RESULT
    const struct cinn_control *control; // CONTROL
    bool is_variable;                   // BROADCAST: it only marks its operand (gradient.h)
    int terms;                          // WORDS
    cinn_gather_kind gather;            // GATHER
    struct {                            // SCATTER: its value has the whole shape of the updates
      cinn_op combine;                  // ADD, MUL, MIN or MAX; or SCATTER, to replace
      bool distinct;                    // no two updates go to one element
    } scatter;
    const struct cinn_product *product; // MATMUL, once it is lowered
    struct {                            // SLICE: result[i] is operand[start + i * step] on one axis, always in range
      int axis;
      cinn_dim start;
      int64_t step;
    } slice;
  };
} cinn_node;

typedef enum cinn_parameter_kind {
  CINN_PARAMETER_TENSOR, // in device memory
  CINN_PARAMETER_SCALAR, // passed by value
  CINN_PARAMETER_DIM,    // an integer that binds a symbol; it has no node
} cinn_parameter_kind;

typedef struct cinn_parameter {
  const char *name;
  cinn_parameter_kind kind;
  cinn_type type;
  cinn_node *node;
  // The symbols that a call sets directly: one for each axis of a tensor, or one for the value of a dim.
  cinn_shape given;
  cinn_shape pattern; // the same sizes as the signature spells them, in terms of graph->symbols; never resolved
  cinn_location at;
  uint32_t split; // over the program's mesh (sharding/mesh.h)
} cinn_parameter;

// symbol = value, where the value mentions only given symbols and those bound earlier.
typedef struct cinn_binding {
  cinn_dim symbol, value;
  int position; // how many conditions came before it; only later ones mention it
  bool implied; // by the signature
} cinn_binding;

// What must hold at a call. Each may rely on those before it.
typedef struct cinn_condition {
  cinn_dim left, right;
  cinn_relation relation;
  bool guard;   // an assumption of this graph; otherwise a call that fails it is invalid
  bool frozen;  // a guard that pins a symbol to a constant
  bool implied; // the signature or an op states it, so the text form need not
  cinn_location at;
  const char *message; // each "{}" stands for the value of the next of `values`
  int value_count;
  const cinn_dim *values;
} cinn_condition;

typedef struct cinn_output {
  cinn_node *node; // may be a parameter, or repeat another output
  const char *name;
} cinn_output;

// What an `inout` parameter holds after the call: a node of its type and shape.
typedef struct cinn_update {
  cinn_node *node;
  int parameter;
} cinn_update;

// A size that users can name.
typedef struct cinn_symbol {
  const char *label; // as the user wrote it, any bytes; for an unnamed axis, the same as the atom's name
  cinn_dim dim;      // never resolved; its atom's name is an identifier, unique in the graph
  bool named;        // by the user
} cinn_symbol;

// A symbol or small input that this graph made constant.
typedef struct cinn_frozen {
  const char *name;
  int parameter;    // of an input; -1 for a symbol, which also has a frozen guard
  int64_t value;    // of a symbol
  const void *data; // of an input: the graph serves only calls that pass these bytes
  size_t size;
  bool requested; // by the request, rather than needed by the program
  cinn_location at;
  const char *reason;
} cinn_frozen;

// Where the runner takes over between two stages, and the sizes that it learns there.
typedef struct cinn_pause {
  cinn_node *node; // a CONTROL; or the sizes, as an i64 of constant shape
  const cinn_dim *symbols;
  int count;
  bool counts;  // they are never negative
  int position; // how many conditions came before; only later ones mention them
  cinn_location at;
} cinn_pause;

typedef struct cinn_graph {
  cinn_context *context;
  cinn_dims *dims;
  const char *name;
  CINN_VECTOR(cinn_node *) nodes;
  CINN_VECTOR(cinn_parameter) parameters;
  CINN_VECTOR(cinn_output) outputs;
  CINN_VECTOR(cinn_update) updates; // at most one for each parameter
  CINN_VECTOR(cinn_binding) bindings;
  CINN_VECTOR(cinn_condition) conditions;
  CINN_VECTOR(cinn_symbol) symbols; // those of the signature, oldest first
  CINN_VECTOR(cinn_frozen) frozen;
  CINN_VECTOR(cinn_pause) pauses;
  int value_count;           // above the id of every symbol that the finished graph mentions
  bool wants_call;           // building it has failed for lack of a sample
  bool has_fallback;         // the program asks for unfused ops...
  cinn_location fallback_at; // ...first here
  cinn_location at;          // given to the nodes and conditions made next
  bool unfused;              // given to the nodes made next
  struct cinn_graph_builder *builder;
  const struct cinn_partition *partition; // if set, the graph only describes calls, and this is what a rank runs
} cinn_graph;

enum { CINN_SCATTER_BASE, CINN_SCATTER_VALUE, CINN_SCATTER_MASK, CINN_SCATTER_INDICES };

static inline bool cinn_is_windows(const cinn_node *node) {
  return node->op == CINN_OP_GATHER && node->gather != CINN_GATHER_ANY;
}

// Whether a product's operand is windows, which as a matrix have each element once for every window that holds it.
static inline bool cinn_holds_windows(const cinn_node *x) {
  while (x->op == CINN_OP_RESHAPE || x->op == CINN_OP_TRANSPOSE || x->op == CINN_OP_CAST) x = x->operands[0];
  return cinn_is_windows(x);
}

// The product of a shape's dims, resolved.
cinn_dim cinn_shape_elements(cinn_dims *dims, const cinn_shape *shape);
