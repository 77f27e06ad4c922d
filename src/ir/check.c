// Checking one call against a graph's signature and conditions, and saying what is wrong with it.
#include "ir/builder.h"

#include <inttypes.h>
#include <string.h>

bool cinn_relation_holds(int64_t a, cinn_relation relation, int64_t b) {
  switch (relation) {
  case CINN_EQUAL: return a == b;
  case CINN_NOT_EQUAL: return a != b;
  case CINN_AT_MOST: return a <= b;
  default: return a < b;
  }
}

const char *cinn_relation_text(cinn_relation relation) {
  static const char *const texts[] = {
      [CINN_EQUAL] = "==", [CINN_NOT_EQUAL] = "!=", [CINN_AT_MOST] = "<=", [CINN_LESS] = "<"};
  return texts[relation];
}

const char *cinn_condition_text(cinn_context *context, const cinn_condition *condition) {
  return cinn_format(context, "%s %s %s", cinn_dim_text(context, condition->left),
                     cinn_relation_text(condition->relation), cinn_dim_text(context, condition->right));
}

const char *cinn_condition_cause(cinn_context *context, const cinn_condition *condition, const int64_t *values) {
  cinn_text text = {0};
  const char *rest = condition->message, *hole;
  for (int i = 0; i < condition->value_count && (hole = strstr(rest, "{}")); i++, rest = hole + 2) {
    int64_t value;
    cinn_append(context, &text, "%.*s", (int)(hole - rest), rest);
    if (values && cinn_dim_evaluate(condition->values[i], values, &value))
      cinn_append(context, &text, "%" PRId64, value);
    else
      cinn_append(context, &text, "%s", cinn_dim_text(context, condition->values[i]));
  }
  cinn_append(context, &text, "%s", rest);
  return cinn_text_chars(&text);
}

const char *cinn_argument_mismatch(cinn_context *context, const cinn_parameter *parameter,
                                   const cinn_argument *argument) {
  bool is_dim = parameter->kind == CINN_PARAMETER_DIM;
  int rank = is_dim ? 0 : parameter->given.rank;
  bool type_fits = is_dim ? cinn_is_integer(argument->type) : argument->type == parameter->type;
  if (type_fits && argument->rank == rank) return NULL;
  const char *name = cinn_display_name(context, parameter->name);
  if (!type_fits)
    return cinn_format(context, "%s has type %s, but must be %s", name, cinn_type_name(argument->type),
                       is_dim ? "an integer" : cinn_type_name(parameter->type));
  return cinn_format(context, "%s has rank %d, but must have rank %d", name, argument->rank, rank);
}

const char *cinn_argument_sizes(cinn_context *context, const cinn_parameter *parameter, const cinn_sample *call,
                                int index, int64_t *sizes) {
  const cinn_argument *argument = &call->arguments[index];
  for (int k = 0; k < parameter->given.rank; k++) {
    sizes[k] = parameter->kind == CINN_PARAMETER_DIM
                   ? cinn_scalar_load(argument->type, cinn_sample_data(context, call, index), 0).integer
                   : argument->shape[k];
    if (sizes[k] < 0 || sizes[k] > CINN_LARGEST_SIZE)
      return cinn_format(context, "%s gives the size %" PRId64 ", but sizes go from 0 to %" PRId64,
                         cinn_display_name(context, parameter->name), sizes[k], CINN_LARGEST_SIZE);
  }
  return NULL;
}

static bool fail(cinn_verdict *verdict, cinn_verdict_kind kind, cinn_location at, const char *cause) {
  verdict->kind = kind;
  verdict->at = at;
  verdict->cause = cause;
  return false;
}

static bool check_parameters(cinn_context *context, const cinn_graph *graph, const cinn_sample *call, int64_t *values,
                             cinn_verdict *verdict) {
  for (int i = 0; i < graph->parameters.count; i++) {
    const cinn_parameter *parameter = &graph->parameters.items[i];
    const char *problem = cinn_argument_mismatch(context, parameter, &call->arguments[i]);
    if (problem) return fail(verdict, CINN_CALL_MISSED, parameter->at, problem);
    int64_t sizes[CINN_MAX_RANK] = {0};
    problem = cinn_argument_sizes(context, parameter, call, i, sizes);
    if (problem) return fail(verdict, CINN_CALL_INVALID, parameter->at, problem);
    for (int k = 0; k < parameter->given.rank; k++) values[cinn_dim_as_atom(parameter->given.dims[k])->id] = sizes[k];
  }
  return true;
}

// Requirements that were made for other contents say nothing about this call, so these are tested before them.
static bool check_frozen_inputs(cinn_context *context, const cinn_graph *graph, const cinn_sample *call,
                                cinn_verdict *verdict) {
  for (int i = 0; i < graph->frozen.count; i++) {
    const cinn_frozen *frozen = &graph->frozen.items[i];
    if (frozen->parameter < 0) continue;
    if (cinn_argument_bytes(context, &call->arguments[frozen->parameter]) != frozen->size ||
        memcmp(cinn_sample_data(context, call, frozen->parameter), frozen->data, frozen->size) != 0)
      return fail(verdict, CINN_CALL_MISSED, frozen->at,
                  cinn_format(context, "%s is constant because %s, but this call has other values",
                              cinn_display_name(context, frozen->name), frozen->reason));
  }
  return true;
}

static bool evaluate(cinn_context *context, cinn_dim dim, const int64_t *values, int64_t *result, cinn_location at,
                     cinn_verdict *verdict) {
  return cinn_dim_evaluate(dim, values, result) ||
         fail(verdict, CINN_CALL_INVALID, at,
              cinn_format(context, "the size %s overflows 64 bits", cinn_dim_text(context, dim)));
}

// Returns how many conditions come before the first size that the call lacks.
static int take_data_sizes(const cinn_graph *graph, const cinn_sample *call, int64_t *values) {
  int taken = 0;
  CINN_EACH (sizes, graph->pauses) {
    if (taken + sizes->count > call->data_size_count) return sizes->position;
    for (int i = 0; i < sizes->count; i++) values[cinn_dim_as_atom(sizes->symbols[i])->id] = call->data_sizes[taken++];
  }
  return graph->conditions.count;
}

static bool check_conditions(cinn_context *context, const cinn_graph *graph, int count, int64_t *values,
                             cinn_verdict *verdict) {
  int bound = 0;
  for (int i = 0;; i++) {
    const cinn_condition *condition = i < count ? &graph->conditions.items[i] : NULL;
    for (; bound < graph->bindings.count && graph->bindings.items[bound].position <= i; bound++) {
      const cinn_binding *binding = &graph->bindings.items[bound];
      int64_t *slot = &values[cinn_dim_as_atom(binding->symbol)->id];
      if (!evaluate(context, binding->value, values, slot, condition ? condition->at : graph->at, verdict))
        return false;
    }
    if (!condition) return true;
    int64_t left, right;
    if (!evaluate(context, condition->left, values, &left, condition->at, verdict) ||
        !evaluate(context, condition->right, values, &right, condition->at, verdict))
      return false;
    if (cinn_relation_holds(left, condition->relation, right)) continue;
    verdict->condition = condition;
    return fail(verdict, condition->guard ? CINN_CALL_MISSED : CINN_CALL_INVALID, condition->at,
                cinn_condition_cause(context, condition, values));
  }
}

cinn_verdict cinn_check_call(cinn_context *context, const cinn_graph *graph, const cinn_sample *call) {
  int64_t *values = CINN_ARRAY(context, int64_t, graph->value_count);
  cinn_verdict verdict = {.kind = CINN_CALL_SERVED, .cause = "", .values = values};
  if (check_parameters(context, graph, call, values, &verdict) && check_frozen_inputs(context, graph, call, &verdict))
    check_conditions(context, graph, take_data_sizes(graph, call, values), values, &verdict);
  return verdict;
}
