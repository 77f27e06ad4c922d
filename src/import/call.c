#include "import/call.h"

#include "import/translate.h"
#include "ir/composite.h"
#include "ir/conditions.h"
#include "ir/stages.h"

#include <string.h>

void cinn_onnx_invalid(const cinn_onnx_call *call, const char *format, ...) {
  va_list args;
  va_start(args, format);
  cinn_vfail(&call->graph->context->error, CINN_BAD_INPUT, call->node->at, format, args);
  va_end(args);
  cinn_reraise(call->graph->context);
}

void cinn_onnx_unsupported(const cinn_onnx_call *call, const char *format, ...) {
  cinn_error subject;
  va_list args;
  va_start(args, format);
  cinn_vfail(&subject, CINN_UNSUPPORTED, CINN_NOWHERE, format, args);
  va_end(args);
  cinn_raise(call->graph->context, CINN_UNSUPPORTED, call->node->at, "%s is not supported", subject.message);
}

const cinn_onnx_attribute *cinn_onnx_find(const cinn_onnx_call *call, const char *name, cinn_onnx_attribute_kind kind) {
  static const char *const kinds[] = {
      "",        "a float",          "an integer",         "a string",         "a tensor",
      "a graph", "a list of floats", "a list of integers", "a list of strings"};
  const cinn_onnx_attribute *attribute = cinn_onnx_lookup_attribute(call->scope, call->node, name);
  if (attribute && attribute->kind != kind) cinn_onnx_invalid(call, "the attribute '%s' must be %s", name, kinds[kind]);
  return attribute;
}

const cinn_onnx_attribute *cinn_onnx_need(const cinn_onnx_call *call, const char *name, cinn_onnx_attribute_kind kind) {
  const cinn_onnx_attribute *attribute = cinn_onnx_find(call, name, kind);
  if (!attribute) cinn_onnx_invalid(call, "the attribute '%s' is missing", name);
  return attribute;
}

int64_t cinn_onnx_int(const cinn_onnx_call *call, const char *name, int64_t otherwise) {
  const cinn_onnx_attribute *attribute = cinn_onnx_find(call, name, CINN_ONNX_INT);
  return attribute ? attribute->integer : otherwise;
}

double cinn_onnx_float(const cinn_onnx_call *call, const char *name, float otherwise) {
  const cinn_onnx_attribute *attribute = cinn_onnx_find(call, name, CINN_ONNX_FLOAT);
  return attribute ? attribute->real : otherwise;
}

cinn_reals cinn_onnx_real_list(const cinn_onnx_call *call, const char *name) {
  const cinn_onnx_attribute *list = cinn_onnx_find(call, name, CINN_ONNX_FLOATS);
  return list && list->reals.count ? (cinn_reals){list->reals.items, list->reals.items + list->reals.count}
                                   : (cinn_reals){0};
}

void cinn_onnx_give_int(const cinn_onnx_call *call, cinn_onnx_attributes *attributes, const char *name, int64_t value) {
  CINN_PUSH(call->graph->context, *attributes, (cinn_onnx_attribute){name, .kind = CINN_ONNX_INT, .integer = value});
}

void cinn_onnx_give_float(const cinn_onnx_call *call, cinn_onnx_attributes *attributes, const char *name,
                          double value) {
  CINN_PUSH(call->graph->context, *attributes,
            (cinn_onnx_attribute){name, .kind = CINN_ONNX_FLOAT, .real = (float)value});
}

int cinn_onnx_choice(const cinn_onnx_call *call, const char *name, const char *choices) {
  const cinn_onnx_attribute *attribute = cinn_onnx_find(call, name, CINN_ONNX_STRING);
  if (!attribute) return 0;
  int place = cinn_onnx_word_place(choices, attribute->text);
  if (place < 0) cinn_onnx_unsupported(call, "%s '%s'", name, cinn_display_name(call->graph->context, attribute->text));
  return place;
}

int cinn_onnx_axis(const cinn_onnx_call *call, int64_t otherwise, int rank) {
  return cinn_axis(call->graph, cinn_onnx_int(call, "axis", otherwise), rank);
}

cinn_type cinn_onnx_type_attribute(const cinn_onnx_call *call, const char *name, cinn_type otherwise) {
  int64_t element = cinn_onnx_int(call, name, 0);
  return element ? cinn_onnx_type(call->graph->context, call->node->at, element) : otherwise;
}

bool cinn_onnx_wants(const cinn_onnx_call *call, int output) {
  return output < call->output_count && *call->node->outputs.items[output];
}

static const char *need_of(const cinn_onnx_call *call, const char *what) {
  return cinn_format(call->graph->context, "%s needs its %s", call->node->op, what);
}

// The parts of a list are taken one by one, so that those that are known stay so, and equal ones share their symbols.
static cinn_sizes sizes_from_data(const cinn_onnx_call *call, cinn_node *x, const char *what) {
  cinn_graph *graph = call->graph;
  while (x->op == CINN_OP_RESHAPE) x = x->operands[0];
  int count = (int)cinn_shape_elements(graph->dims, &x->shape)->constant;
  cinn_sizes sizes = {0, CINN_ARRAY(graph->context, cinn_dim, count)};
  bool is_list = x->op == CINN_OP_CONCAT && x->axis == 0;
  for (int i = 0; is_list && i < x->operand_count; i++) {
    cinn_sizes part = cinn_onnx_sizes(call, x->operands[i], what);
    for (int k = 0; k < part.count; k++) sizes.items[sizes.count++] = part.items[k];
  }
  const cinn_dim *symbols = is_list ? NULL : cinn_sizes_from_data(graph, x, false, what);
  for (; symbols && sizes.count < count; sizes.count++) sizes.items[sizes.count] = symbols[sizes.count];
  return sizes;
}

cinn_sizes cinn_onnx_sizes(const cinn_onnx_call *call, cinn_node *x, const char *what) {
  cinn_graph *graph = call->graph;
  if (!cinn_is_signed(x->type))
    cinn_onnx_invalid(call, "its %s must be of a signed integer type, not %s", what, cinn_type_name(x->type));
  if (cinn_onnx_is_data(call, x)) return sizes_from_data(call, x, what);
  const cinn_known *known = cinn_fold_forced(call->folder, x, need_of(call, what));
  cinn_sizes sizes = {known->count, CINN_ARRAY(graph->context, cinn_dim, known->count)};
  for (int i = 0; i < known->count; i++) {
    cinn_element element = known->elements[i];
    sizes.items[i] = element.dim ? cinn_dim_resolve(graph->dims, element.dim)
                                 : cinn_dim_constant(graph->dims, element.number.integer);
  }
  return sizes;
}

cinn_dim cinn_onnx_size(const cinn_onnx_call *call, cinn_node *x, const char *what) {
  cinn_sizes sizes = cinn_onnx_sizes(call, x, what);
  if (sizes.count != 1) cinn_onnx_invalid(call, "its %s must be one number, not %d", what, sizes.count);
  return sizes.items[0];
}

void cinn_onnx_extend(const cinn_onnx_call *call, cinn_shape *shape, cinn_dim dim) {
  if (shape->rank == CINN_MAX_RANK) cinn_onnx_unsupported(call, "a rank above %d", CINN_MAX_RANK);
  shape->dims[shape->rank++] = dim;
}

cinn_shape cinn_onnx_shape(const cinn_onnx_call *call, cinn_node *x, const char *what) {
  cinn_sizes sizes = cinn_onnx_sizes(call, x, what);
  cinn_shape shape = {0};
  for (int i = 0; i < sizes.count; i++) cinn_onnx_extend(call, &shape, sizes.items[i]);
  return shape;
}

cinn_sizes cinn_onnx_size_list(const cinn_onnx_call *call, const char *name, int input) {
  if (input >= 0 && call->inputs[input]) return cinn_onnx_sizes(call, call->inputs[input], name);
  const cinn_onnx_attribute *attribute = cinn_onnx_find(call, name, CINN_ONNX_INTS);
  if (!attribute) return (cinn_sizes){.count = -1};
  cinn_sizes sizes = {attribute->integers.count, CINN_ARRAY(call->graph->context, cinn_dim, attribute->integers.count)};
  for (int i = 0; i < sizes.count; i++)
    sizes.items[i] = cinn_dim_constant(call->graph->dims, attribute->integers.items[i]);
  return sizes;
}

static int64_t frozen(const cinn_onnx_call *call, cinn_dim dim, const char *what) {
  return cinn_dim_is_constant(dim) ? dim->constant : cinn_freeze_dim(call->graph, dim, need_of(call, what));
}

cinn_integers cinn_onnx_list(const cinn_onnx_call *call, const char *name, int input) {
  cinn_sizes sizes = cinn_onnx_size_list(call, name, input);
  if (sizes.count < 0) return (cinn_integers){.count = -1};
  int64_t *items = CINN_ARRAY(call->graph->context, int64_t, sizes.count);
  for (int i = 0; i < sizes.count; i++) items[i] = frozen(call, sizes.items[i], name);
  return (cinn_integers){sizes.count, items};
}

const double *cinn_onnx_reals(const cinn_onnx_call *call, cinn_node *x, int count, const char *what) {
  const cinn_known *known = cinn_fold_forced(call->folder, x, need_of(call, what));
  if (known->count != count) cinn_onnx_invalid(call, "its %s must have %d values, not %d", what, count, known->count);
  double *reals = CINN_ARRAY(call->graph->context, double, count);
  for (int i = 0; i < count; i++) {
    cinn_element element = known->elements[i];
    reals[i] = element.dim ? (double)frozen(call, element.dim, what)
                           : cinn_scalar_cast(x->type, CINN_TYPE_F64, element.number).real;
  }
  return reals;
}

cinn_node *cinn_onnx_scalar(const cinn_onnx_call *call, int input) {
  cinn_node *x = call->inputs[input];
  if (!x || !x->shape.rank) return x;
  return cinn_fold_to_node(call->folder, cinn_drop_axes(call->graph, x, cinn_all_axes(x->shape.rank)));
}

cinn_node *cinn_onnx_ranked(const cinn_onnx_call *call, int input, int least, int most) {
  cinn_node *x = call->inputs[input];
  if (!x) cinn_onnx_invalid(call, "its input %d is missing", input);
  int rank = x->shape.rank;
  if (rank < least || rank > most)
    cinn_onnx_invalid(call, "its input %d has rank %d, but must have rank %d%s", input, rank,
                      rank < least ? least : most,
                      least == most  ? ""
                      : rank < least ? " or more"
                                     : " or less");
  return x;
}

cinn_node *cinn_onnx_floats(const cinn_onnx_call *call, cinn_node *x) {
  if (!cinn_is_float(x->type)) cinn_onnx_unsupported(call, "an input of type %s", cinn_type_name(x->type));
  return x;
}

void cinn_onnx_match(const cinn_onnx_call *call, cinn_dim a, cinn_dim b, const char *what) {
  if (a == b) return;
  const char *message = cinn_format(call->graph->context, "%s do not match: {} and {}", what);
  cinn_require(call->graph, a, CINN_EQUAL, b, CINN_CAUSE(message, a, b));
}

int cinn_onnx_axes_in_order(const cinn_onnx_call *call, cinn_integers list, int rank, int *axes) {
  if (list.count < 0) {
    for (int i = 0; i < rank; i++) axes[i] = i;
    return rank;
  }
  cinn_axes(call->graph, list.items, list.count, rank); // with no repeats there are at most `rank`
  for (int i = 0; i < list.count; i++) axes[i] = cinn_axis(call->graph, list.items[i], rank);
  return list.count;
}
