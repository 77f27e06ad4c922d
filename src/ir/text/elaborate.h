// Turning syntax into nodes. Elaboration interprets the program once, inlining each call, with tensors as nodes.
//
// Numbers have no type until they meet a tensor. Errors are raised at graph->at, which follows the syntax in hand.
#pragma once

#include "ir/builder.h"
#include "ir/composite.h"
#include "ir/text/syntax.h"

typedef enum cinn_value_kind {
  CINN_VALUE_ABSENT, // an argument that was not passed
  CINN_VALUE_NONE,
  CINN_VALUE_TENSOR,
  CINN_VALUE_DIM,  // any integer that an i64 holds, constant or not
  CINN_VALUE_HUGE, // an integer that only a u64 holds
  CINN_VALUE_REAL,
  CINN_VALUE_FORMULA, // a real number that depends on dims, such as 1 / sqrt(h)
  CINN_VALUE_BOOL,
  CINN_VALUE_TYPE,
  CINN_VALUE_STRING,
  CINN_VALUE_LIST,
} cinn_value_kind;

typedef struct cinn_value {
  cinn_value_kind kind;
  int count;        // of a list
  bool is_variable; // a tensor that has a node of its own, for `grad`
  union {
    cinn_node *node;
    cinn_dim dim;
    uint64_t huge;
    double real;
    struct cinn_formula *formula;
    bool truth;
    cinn_type type;
    const char *string;
    const struct cinn_value *items;
  };
} cinn_value;

enum { CINN_MOST_ARGUMENTS = 9 };

typedef struct cinn_builtin {
  const char *name;
  // Names with spaces between. "?" follows those that are optional, and "*" one that lists all further unnamed
  // arguments.
  const char *parameters;
  cinn_value (*run)(cinn_graph *graph, const struct cinn_builtin *self, const cinn_value *arguments);
  // What `run` is to do, where it serves several builtins.
  cinn_op op;
  int variant;
  cinn_node *(*unary)(cinn_graph *, cinn_node *);
  cinn_node *(*binary)(cinn_graph *, cinn_node *, cinn_node *);
  cinn_node *(*over_axes)(cinn_graph *, cinn_node *, uint32_t);
} cinn_builtin;

typedef struct cinn_formula {
  cinn_builtin builtin;
  cinn_value operands[2];
  int height;
  cinn_node *computed; // for the type last asked for
} cinn_formula;

#define CINN_BUILTIN(name)                                                                                             \
  static cinn_value name(cinn_graph *graph, __attribute__((unused)) const cinn_builtin *self,                          \
                         const cinn_value *arguments)

// Each ends with a row that has no name.
extern const cinn_builtin cinn_math_builtins[], cinn_shape_builtins[], cinn_order_builtins[], cinn_product_builtins[],
    cinn_random_builtins[], cinn_gradient_builtins[];

// One call of a function.
typedef struct cinn_frame {
  cinn_graph *graph;
  const cinn_file_syntax *file;
  const cinn_function_syntax *function;
  const struct cinn_frame *caller;
  cinn_map signature, locals; // name -> cinn_value; locals hide the signature's names, and stores change them
  bool all_unfused;           // under a recursive fallback
  int depth;                  // of evaluation, the callers' included
  int64_t *steps;             // expressions evaluated, in all frames
} cinn_frame;

// Values (values.c). The conversions raise where a value is of the wrong kind; `what` names it in the message.

static inline cinn_value cinn_tensor_value(cinn_node *node) {
  return (cinn_value){.kind = CINN_VALUE_TENSOR, .node = node};
}
static inline cinn_value cinn_integer_value(cinn_dim dim) { return (cinn_value){.kind = CINN_VALUE_DIM, .dim = dim}; }
static inline cinn_value cinn_list_value(const cinn_value *items, int count) {
  return (cinn_value){.kind = CINN_VALUE_LIST, .count = count, .items = items};
}
static inline bool cinn_is_given(cinn_value value) { return value.kind > CINN_VALUE_NONE; }

_Noreturn void cinn_wrong_kind(cinn_graph *graph, cinn_value value, const char *what, const char *wanted);
// The type of the first tensor among the values, or else bool, i64 or f32, as the numbers need.
cinn_type cinn_common_type(const cinn_value *values, int count);
// A tensor as it is, or a number as a scalar of `type`, which must be able to hold it.
cinn_node *cinn_as_typed(cinn_graph *graph, cinn_value value, cinn_type type, const char *what);
cinn_node *cinn_as_tensor(cinn_graph *graph, cinn_value value, const char *what);
cinn_scalar cinn_as_scalar(cinn_graph *graph, cinn_value value, cinn_type type, const char *what);
// A constant from a number or from nested lists of them. `type` may be CINN_ANY_TYPE.
cinn_node *cinn_as_array(cinn_graph *graph, cinn_value value, cinn_type type);
// These freeze the symbols or the input that they cannot do without. A computed integer ends a stage.
cinn_dim cinn_as_dim(cinn_graph *graph, cinn_value value, const char *what);
int64_t cinn_as_integer(cinn_graph *graph, cinn_value value, const char *what);
// A list as it is, a vector of integers as a list, and anything else as a list of one.
cinn_value cinn_as_list(cinn_graph *graph, cinn_value value, const char *what);
cinn_shape cinn_as_shape(cinn_graph *graph, cinn_value value, const char *what);
// These give `usual`, or all axes, where nothing was given.
int cinn_as_axis(cinn_graph *graph, cinn_value value, int rank, int usual);
uint32_t cinn_as_axes(cinn_graph *graph, cinn_value value, int rank);
cinn_type cinn_as_type(cinn_graph *graph, cinn_value value, cinn_type usual);
bool cinn_as_flag(cinn_graph *graph, cinn_value value, const char *what);
// The place of a string among `words`, which end with NULL; 0 where nothing was given.
int cinn_as_word(cinn_graph *graph, cinn_value value, const char *what, const char *const *words);

// Elementwise builtins (arithmetic.c).

cinn_value cinn_run_elementwise(cinn_graph *graph, const cinn_builtin *self, const cinn_value *arguments);
cinn_node *cinn_formula_as(cinn_graph *graph, struct cinn_formula *formula, cinn_type type);

// Advice on unknown names (spelling.c).

bool cinn_differ_by_a_slip(const char *a, const char *b);
// The language's way to say what NumPy or PyTorch call that, or NULL.
const char *cinn_function_meant(cinn_context *context, const char *name);
// The end of a message that says that none of `names` is `name`.
const char *cinn_parameter_advice(cinn_context *context, const char *name, const char *const *names, int count);

// Expressions (evaluate.c), statements and calls (elaborate.c), and blocks (blocks.c).

bool cinn_is_builtin(const char *name);
void cinn_define(cinn_frame *frame, cinn_map *scope, const char *name, cinn_value value);
// What a name is to mean. One that the function gives to `grad` stands for a variable.
cinn_value cinn_value_to_name(const cinn_frame *frame, const char *name, cinn_value value);
// Gives what the last one returns or yields, if it does.
cinn_value cinn_run_statements(cinn_frame *frame, cinn_statement_list statements);
// Gives what a loop has yielded.
cinn_value cinn_run_block(cinn_frame *frame, const cinn_statement *statement);
// The parameter that a call's argument is for, or NULL.
const cinn_type_syntax *cinn_parameter_for(const cinn_function_syntax *function, const cinn_syntax *call, int argument);
cinn_value cinn_evaluate(cinn_frame *frame, const cinn_syntax *syntax);
// The next version of the tensor that a statement stores `value` into.
cinn_node *cinn_evaluate_store(cinn_frame *frame, const cinn_statement *statement, cinn_value value);
const cinn_value *cinn_look_up(const cinn_frame *frame, const char *name);
// `arguments` has the value of each child of `call`.
cinn_value cinn_inline_call(cinn_frame *caller, const cinn_function_syntax *function, const cinn_syntax *call,
                            const cinn_value *arguments);
// Puts a call's arguments in the order of `names`. Those not passed stay absent.
void cinn_order_arguments(cinn_graph *graph, const cinn_syntax *call, const cinn_value *arguments,
                          const char *const *names, int name_count, cinn_value *ordered);
