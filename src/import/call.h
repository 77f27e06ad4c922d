// One ONNX node on its way into the graph: what a translator in ops/ sees, and how it reads attributes and inputs.
//
// Everything here raises at the node. What needs a value before the call gets it through cinn_fold_forced.
#pragma once

#include "import/fold.h"
#include "import/table.h"

typedef struct cinn_onnx_call {
  cinn_graph *graph;
  cinn_folder *folder;
  const cinn_onnx_node *node;
  const struct cinn_onnx_scope *scope;
  int64_t opset;
  int variant;
  int input_count, output_count;
  // As long as the op's row allows, with NULL for an input that is left out.
  cinn_node **inputs, **outputs;
} cinn_onnx_call;

typedef struct cinn_sizes {
  int count;
  cinn_dim *items;
} cinn_sizes;

typedef struct cinn_integers {
  int count; // -1 where the list is not given
  const int64_t *items;
} cinn_integers;

typedef struct cinn_reals {
  const float *next, *end;
} cinn_reals;

_Noreturn void cinn_onnx_invalid(const cinn_onnx_call *call, const char *format, ...) CINN_PRINTF(2);
// Completes "... is not supported".
_Noreturn void cinn_onnx_unsupported(const cinn_onnx_call *call, const char *format, ...) CINN_PRINTF(2);

// NULL where it is absent. Raises where it is of another kind.
const cinn_onnx_attribute *cinn_onnx_find(const cinn_onnx_call *call, const char *name, cinn_onnx_attribute_kind kind);
// Raises where it is absent, too.
const cinn_onnx_attribute *cinn_onnx_need(const cinn_onnx_call *call, const char *name, cinn_onnx_attribute_kind kind);
int64_t cinn_onnx_int(const cinn_onnx_call *call, const char *name, int64_t otherwise);
double cinn_onnx_float(const cinn_onnx_call *call, const char *name, float otherwise);
// Empty where it is absent.
cinn_reals cinn_onnx_real_list(const cinn_onnx_call *call, const char *name);
// The place of the attribute among `choices`, which are separated by spaces. The first is the default.
int cinn_onnx_choice(const cinn_onnx_call *call, const char *name, const char *choices);
// The attribute "axis", in [0, rank).
int cinn_onnx_axis(const cinn_onnx_call *call, int64_t otherwise, int rank);
cinn_type cinn_onnx_type_attribute(const cinn_onnx_call *call, const char *name, cinn_type otherwise);
bool cinn_onnx_wants(const cinn_onnx_call *call, int output);

// The outputs of another op of the table, in the newest opset. It has the call's attributes unless others are given.
cinn_node **cinn_onnx_apply(const cinn_onnx_call *call, const char *op, cinn_node *const *inputs, int count,
                            const cinn_onnx_attributes *attributes);
void cinn_onnx_give_int(const cinn_onnx_call *call, cinn_onnx_attributes *attributes, const char *name, int64_t value);
void cinn_onnx_give_float(const cinn_onnx_call *call, cinn_onnx_attributes *attributes, const char *name, double value);
// The activation with this name, in any case, as recurrent layers and fused ops spell it (ops/activation.c). It takes
// as many of the settings as it has, and moves past them.
cinn_node *cinn_onnx_activate(const cinn_onnx_call *call, const char *name, cinn_node *x, cinn_reals *alphas,
                              cinn_reals *betas);

// Whether x depends on the contents of any input.
bool cinn_onnx_has_data(const cinn_onnx_call *call, cinn_node *x);
// Whether a small tensor's values are better read between two stages than made constant (data_sizes.c).
bool cinn_onnx_is_data(const cinn_onnx_call *call, cinn_node *x);
// The values of an integer tensor, as dims. `what` is its name in the op's schema.
cinn_sizes cinn_onnx_sizes(const cinn_onnx_call *call, cinn_node *x, const char *what);
cinn_dim cinn_onnx_size(const cinn_onnx_call *call, cinn_node *x, const char *what);
cinn_shape cinn_onnx_shape(const cinn_onnx_call *call, cinn_node *x, const char *what);
// A list that newer opsets pass as an input (-1 for none), and older ones as the attribute `name`. The count is -1
// where there is neither.
cinn_sizes cinn_onnx_size_list(const cinn_onnx_call *call, const char *name, int input);
// The same, with its dims frozen.
cinn_integers cinn_onnx_list(const cinn_onnx_call *call, const char *name, int input);
// Exactly `count` values of any type.
const double *cinn_onnx_reals(const cinn_onnx_call *call, cinn_node *x, int count, const char *what);

// An input of one element, as a scalar; NULL where it is left out.
cinn_node *cinn_onnx_scalar(const cinn_onnx_call *call, int input);
// An input that must have a rank in [least, most].
cinn_node *cinn_onnx_ranked(const cinn_onnx_call *call, int input, int least, int most);
// Raises unless x is of a float type.
cinn_node *cinn_onnx_floats(const cinn_onnx_call *call, cinn_node *x);
// Requires two sizes to be equal. `what` is a plural: "the channels".
void cinn_onnx_match(const cinn_onnx_call *call, cinn_dim a, cinn_dim b, const char *what);
// Appends a dim, and raises where the shape is full.
void cinn_onnx_extend(const cinn_onnx_call *call, cinn_shape *shape, cinn_dim dim);
// The axes that an op's list names, or all of them where it is not given. Returns their count.
int cinn_onnx_axes_in_order(const cinn_onnx_call *call, cinn_integers list, int rank, int *axes);
