// Reading a value as what a builtin needs it to be.
#include "ir/control.h"
#include "ir/text/elaborate.h"

#include <inttypes.h>
#include <string.h>

void cinn_wrong_kind(cinn_graph *graph, cinn_value value, const char *what, const char *wanted) {
  static const char *const kinds[] = {
      [CINN_VALUE_ABSENT] = "missing",     [CINN_VALUE_NONE] = "None",
      [CINN_VALUE_DIM] = "an integer",     [CINN_VALUE_HUGE] = "an integer beyond i64",
      [CINN_VALUE_REAL] = "a real number", [CINN_VALUE_FORMULA] = "a real number that depends on dims",
      [CINN_VALUE_BOOL] = "a truth value", [CINN_VALUE_TYPE] = "a type",
      [CINN_VALUE_STRING] = "a string",    [CINN_VALUE_LIST] = "a list"};
  CINN_REFUSE(graph, "%s must be %s, but is %s", what, wanted,
              value.kind == CINN_VALUE_TENSOR ? cinn_node_type_text(graph->context, value.node) : kinds[value.kind]);
}

cinn_type cinn_common_type(const cinn_value *values, int count) {
  cinn_type type = CINN_TYPE_BOOL;
  for (int i = 0; i < count; i++) {
    cinn_value_kind kind = values[i].kind;
    if (kind == CINN_VALUE_TENSOR) return values[i].node->type;
    cinn_type needed = kind == CINN_VALUE_DIM                                  ? CINN_TYPE_I64
                       : kind == CINN_VALUE_HUGE                               ? CINN_TYPE_U64
                       : kind == CINN_VALUE_REAL || kind == CINN_VALUE_FORMULA ? CINN_TYPE_F32
                                                                               : CINN_TYPE_BOOL;
    if (type == CINN_TYPE_BOOL || needed == CINN_TYPE_F32 || (type == CINN_TYPE_I64 && needed == CINN_TYPE_U64))
      type = needed;
  }
  return type;
}

static _Noreturn void wrong_number(cinn_graph *graph, cinn_value value, cinn_type type, const char *what) {
  cinn_wrong_kind(graph, value, what, cinn_format(graph->context, "a value of type %s", cinn_type_name(type)));
}

cinn_scalar cinn_as_scalar(cinn_graph *graph, cinn_value value, cinn_type type, const char *what) {
  if (value.kind == CINN_VALUE_BOOL && type == CINN_TYPE_BOOL) return (cinn_scalar){.integer = value.truth};
  if (value.kind == CINN_VALUE_REAL && cinn_is_float(type)) return (cinn_scalar){.real = value.real};
  if (value.kind == CINN_VALUE_HUGE && (type == CINN_TYPE_U64 || cinn_is_float(type)))
    return cinn_scalar_cast(CINN_TYPE_U64, cinn_compute_type(type), (cinn_scalar){.integer = (int64_t)value.huge});
  if (value.kind != CINN_VALUE_DIM || type == CINN_TYPE_BOOL) wrong_number(graph, value, type, what);
  int64_t integer = cinn_as_integer(graph, value, what);
  cinn_scalar result = cinn_scalar_cast(CINN_TYPE_I64, cinn_compute_type(type), (cinn_scalar){.integer = integer});
  if (cinn_is_integer(type) && (result.integer != integer || (integer < 0 && !cinn_is_signed(type))))
    CINN_REFUSE(graph, "%" PRId64 " does not fit in %s", integer, cinn_type_name(type));
  return result;
}

static cinn_node *dim_as_integer(cinn_graph *graph, cinn_dim dim, cinn_type type) {
  cinn_cause cause = CINN_CAUSE(cinn_format(graph->context, "{} does not fit in %s", cinn_type_name(type)), dim);
  if (type != CINN_TYPE_I64)
    cinn_require(graph, cinn_size(graph, cinn_scalar_lowest(type).integer), CINN_AT_MOST, dim, cause);
  if (cinn_type_bytes(type) < 8)
    cinn_require(graph, dim, CINN_AT_MOST, cinn_size(graph, cinn_scalar_highest(type).integer), cause);
  return cinn_dim_as(graph, dim, type);
}

cinn_node *cinn_as_typed(cinn_graph *graph, cinn_value value, cinn_type type, const char *what) {
  if (value.kind == CINN_VALUE_TENSOR) return value.node;
  if (value.kind == CINN_VALUE_FORMULA && cinn_is_float(type))
    return cinn_convert(graph, cinn_formula_as(graph, value.formula, cinn_compute_type(type)), type);
  if (value.kind == CINN_VALUE_DIM && !cinn_dim_is_constant(value.dim) && type != CINN_TYPE_BOOL)
    return cinn_is_float(type) ? cinn_dim_as(graph, value.dim, type) : dim_as_integer(graph, value.dim, type);
  return cinn_literal(graph, type, cinn_as_scalar(graph, value, type, what));
}

cinn_node *cinn_as_tensor(cinn_graph *graph, cinn_value value, const char *what) {
  if (value.kind < CINN_VALUE_TENSOR || value.kind > CINN_VALUE_BOOL) cinn_wrong_kind(graph, value, what, "a tensor");
  return cinn_as_typed(graph, value, cinn_common_type(&value, 1), what);
}

typedef CINN_VECTOR(cinn_value) value_vector;

static void flatten(cinn_graph *graph, cinn_value value, const int64_t *shape, int rank, value_vector *out) {
  if ((value.kind == CINN_VALUE_LIST) != (rank > 0) || (rank > 0 && value.count != shape[0]))
    CINN_REFUSE(graph, "the rows of an array must have one length");
  if (rank == 0 && value.kind == CINN_VALUE_TENSOR) cinn_wrong_kind(graph, value, "an array's element", "a number");
  if (rank == 0) CINN_PUSH(graph->context, *out, value);
  for (int i = 0; rank > 0 && i < value.count; i++) flatten(graph, value.items[i], shape + 1, rank - 1, out);
}

cinn_node *cinn_as_array(cinn_graph *graph, cinn_value value, cinn_type type) {
  enum { MOST_REPEATED = 1 << 20 }; // besides those that the file could spell out
  int64_t shape[CINN_MAX_RANK] = {0};
  int rank = 0;
  int64_t room = MOST_REPEATED + (int64_t)graph->at.source->size;
  for (const cinn_value *row = &value; row && row->kind == CINN_VALUE_LIST; row = row->count ? row->items : NULL) {
    cinn_check_rank(graph, rank + 1);
    shape[rank++] = row->count;
    if (row->count && !(room /= row->count))
      cinn_raise(graph->context, CINN_UNSUPPORTED, graph->at,
                 "this list repeats its rows to more than %d elements; use tile", MOST_REPEATED);
  }
  value_vector elements = {0};
  flatten(graph, value, shape, rank, &elements);
  if (type == CINN_ANY_TYPE) type = elements.count ? cinn_common_type(elements.items, elements.count) : CINN_TYPE_I64;
  void *data = cinn_alloc(graph->context, elements.count, cinn_type_bytes(type));
  for (int i = 0; i < elements.count; i++)
    cinn_scalar_store(type, data, i, cinn_as_scalar(graph, elements.items[i], type, "an array's element"));
  return cinn_constant(graph, type, rank, shape, data);
}

static const char *reason_for(cinn_graph *graph, const char *what) {
  return cinn_format(graph->context, "%s must be known when compiling", what);
}

// The constant that a tensor of integers is, or can be frozen into; otherwise NULL.
static const cinn_node *known_integers(cinn_graph *graph, cinn_value value, int rank, const char *what) {
  if (value.kind != CINN_VALUE_TENSOR || !cinn_is_integer(value.node->type) || value.node->shape.rank != rank)
    return NULL;
  if (value.node->op == CINN_OP_PARAMETER)
    return cinn_freeze_input(graph, value.node->parameter, reason_for(graph, what));
  if (value.node->op != CINN_OP_LITERAL) return value.node->op == CINN_OP_CONSTANT ? value.node : NULL;
  void *data = cinn_alloc(graph->context, 1, sizeof(int64_t));
  cinn_scalar_store(value.node->type, data, 0, value.node->literal);
  return cinn_constant(graph, value.node->type, 0, NULL, data);
}

static cinn_value element_of(cinn_graph *graph, const cinn_node *constant, int64_t position) {
  int64_t integer = cinn_scalar_load(constant->type, constant->data, position).integer;
  if (integer < 0 && !cinn_is_signed(constant->type))
    return (cinn_value){.kind = CINN_VALUE_HUGE, .huge = (uint64_t)integer};
  return cinn_integer_value(cinn_size(graph, integer));
}

cinn_dim cinn_as_dim(cinn_graph *graph, cinn_value value, const char *what) {
  bool varies = cinn_is_body(graph) && value.kind == CINN_VALUE_TENSOR && value.node->op == CINN_OP_PARAMETER;
  const cinn_node *constant = varies ? NULL : known_integers(graph, value, 0, what);
  if (constant) value = element_of(graph, constant, 0);
  if (value.kind == CINN_VALUE_TENSOR && cinn_is_integer(value.node->type) && !value.node->shape.rank)
    return *cinn_sizes_from_data(graph, value.node, false, "size");
  if (value.kind != CINN_VALUE_DIM) cinn_wrong_kind(graph, value, what, "an integer or a dim");
  return value.dim;
}

int64_t cinn_as_integer(cinn_graph *graph, cinn_value value, const char *what) {
  cinn_dim dim = cinn_as_dim(graph, value, what);
  return cinn_dim_is_constant(dim) ? dim->constant : cinn_freeze_dim(graph, dim, reason_for(graph, what));
}

cinn_value cinn_as_list(cinn_graph *graph, cinn_value value, const char *what) {
  if (value.kind == CINN_VALUE_LIST) return value;
  const cinn_node *constant = known_integers(graph, value, 1, what);
  int count = constant ? (int)constant->shape.dims[0]->constant : 1;
  cinn_value *items = CINN_ARRAY(graph->context, cinn_value, count);
  for (int i = 0; i < count; i++) items[i] = constant ? element_of(graph, constant, i) : value;
  return cinn_list_value(items, count);
}

cinn_shape cinn_as_shape(cinn_graph *graph, cinn_value value, const char *what) {
  cinn_value list = cinn_as_list(graph, value, what);
  cinn_check_rank(graph, list.count);
  cinn_shape shape = {.rank = list.count};
  for (int k = 0; k < shape.rank; k++) shape.dims[k] = cinn_as_dim(graph, list.items[k], what);
  return shape;
}

int cinn_as_axis(cinn_graph *graph, cinn_value value, int rank, int usual) {
  return cinn_axis(graph, cinn_is_given(value) ? cinn_as_integer(graph, value, "an axis") : usual, rank);
}

uint32_t cinn_as_axes(cinn_graph *graph, cinn_value value, int rank) {
  if (!cinn_is_given(value)) return cinn_all_axes(rank);
  cinn_value list = cinn_as_list(graph, value, "an axis");
  int64_t *axes = CINN_ARRAY(graph->context, int64_t, list.count);
  for (int i = 0; i < list.count; i++) axes[i] = cinn_as_integer(graph, list.items[i], "an axis");
  return cinn_axes(graph, axes, list.count, rank);
}

cinn_type cinn_as_type(cinn_graph *graph, cinn_value value, cinn_type usual) {
  if (!cinn_is_given(value)) return usual;
  if (value.kind != CINN_VALUE_TYPE) cinn_wrong_kind(graph, value, "dtype", "a type");
  return value.type;
}

bool cinn_as_flag(cinn_graph *graph, cinn_value value, const char *what) {
  if (!cinn_is_given(value)) return false;
  if (value.kind != CINN_VALUE_BOOL) cinn_wrong_kind(graph, value, what, "true or false");
  return value.truth;
}

int cinn_as_word(cinn_graph *graph, cinn_value value, const char *what, const char *const *words) {
  if (!cinn_is_given(value)) return 0;
  cinn_text choices = {0};
  for (int i = 0; words[i]; i++) {
    if (value.kind == CINN_VALUE_STRING && !strcmp(value.string, words[i])) return i;
    cinn_append(graph->context, &choices, "%s\"%s\"", !i ? "" : words[i + 1] ? ", " : " or ", words[i]);
  }
  CINN_REFUSE(graph, "%s must be %s", what, cinn_text_chars(&choices));
}
