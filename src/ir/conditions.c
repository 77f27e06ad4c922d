// Recording requirements, guards and bindings.
#include "ir/builder.h"
#include "ir/stages.h"

#include <inttypes.h>

const cinn_request *cinn_graph_request(const cinn_graph *graph) { return &graph->builder->request; }

void cinn_set_sample_value(cinn_graph *graph, cinn_dim symbol, int64_t value) {
  cinn_graph_builder *builder = graph->builder;
  while (builder->values.count < graph->dims->atoms.count) CINN_PUSH(graph->context, builder->values, 0);
  builder->values.items[cinn_dim_as_atom(symbol)->id] = value;
}

int64_t cinn_sample_value(cinn_graph *graph, cinn_dim dim) {
  cinn_graph_builder *builder = graph->builder;
  while (builder->values.count < graph->dims->atoms.count) CINN_PUSH(graph->context, builder->values, 0);
  int64_t value = 0;
  if (!cinn_dim_evaluate(dim, builder->values.items, &value))
    CINN_REFUSE(graph, "the size %s overflows 64 bits", cinn_dim_text(graph->context, dim));
  return value;
}

static bool holds_in_sample(cinn_graph *graph, cinn_dim a, cinn_relation relation, cinn_dim b) {
  return cinn_relation_holds(cinn_sample_value(graph, a), relation, cinn_sample_value(graph, b));
}

static bool sample_knows(const cinn_graph *graph, cinn_dim a, cinn_dim b) {
  return cinn_sample_knows(graph, a) && cinn_sample_knows(graph, b);
}

static cinn_condition describe(cinn_graph *graph, cinn_cause cause, cinn_condition condition) {
  condition.at = graph->at;
  condition.message = cause.message;
  while (condition.value_count < CINN_CAUSE_VALUES && cause.values[condition.value_count]) condition.value_count++;
  condition.values =
      (const cinn_dim *)cinn_copy(graph->context, (const void *)cause.values, condition.value_count, sizeof(cinn_dim));
  return condition;
}

static _Noreturn void refuse(cinn_graph *graph, cinn_cause cause) {
  // A size that the source spells as a number has a symbol too, whose name would mean nothing to the reader.
  for (int i = 0; i < CINN_CAUSE_VALUES && cause.values[i]; i++) {
    cinn_dim resolved = cinn_resolved(graph, cause.values[i]);
    if (cinn_dim_is_constant(resolved)) cause.values[i] = resolved;
  }
  cinn_condition condition = describe(graph, cause, (cinn_condition){0});
  const int64_t *values = NULL;
  bool known = graph->builder->request.sample;
  for (int i = 0; i < condition.value_count; i++) known &= cinn_sample_knows(graph, condition.values[i]);
  if (known) {
    for (int i = 0; i < condition.value_count; i++) cinn_sample_value(graph, condition.values[i]);
    values = graph->builder->values.items;
  }
  CINN_REFUSE(graph, "%s", cinn_condition_cause(graph->context, &condition, values));
}

void cinn_state(cinn_graph *graph, cinn_dim a, cinn_relation relation, cinn_dim b, cinn_cause cause,
                cinn_condition kind) {
  cinn_graph_builder *builder = graph->builder;
  kind.left = cinn_resolved(graph, a);
  kind.right = cinn_resolved(graph, b);
  kind.relation = relation;
  kind.implied |= builder->implying;
  if (sample_knows(graph, kind.left, kind.right) && !holds_in_sample(graph, kind.left, relation, kind.right))
    refuse(graph, cause);
  // What the facts cannot absorb would otherwise be recorded again by each op that needs it.
  int key[] = {kind.left->id, (int)relation, kind.right->id, kind.implied};
  if (cinn_map_get(&builder->stated, key, sizeof key)) return;
  cinn_map_put(graph->context, &builder->stated, key, sizeof key, graph);
  CINN_PUSH(graph->context, graph->conditions, describe(graph, cause, kind));
  if (!builder->verbatim || !kind.implied) cinn_dim_assume(graph->dims, kind.left, relation, kind.right);
}

void cinn_require(cinn_graph *graph, cinn_dim a, cinn_relation relation, cinn_dim b, cinn_cause cause) {
  cinn_graph_builder *builder = graph->builder;
  cinn_answer answer = cinn_dim_compare(graph->dims, a, relation, b);
  if (answer == CINN_YES) return;
  if (builder->declaring)
    CINN_PUSH(graph->context, builder->pending_requirements,
              (cinn_pending_requirement){a, b, relation, cause, graph->at});
  else if (answer == CINN_NO)
    refuse(graph, cause);
  else
    cinn_state(graph, a, relation, b, cause, (cinn_condition){.implied = builder->verbatim});
}

void cinn_require_size(cinn_graph *graph, cinn_dim size) {
  cinn_require(graph, cinn_size(graph, 0), CINN_AT_MOST, size, CINN_CAUSE("a size cannot be {}", size));
}

bool cinn_decide(cinn_graph *graph, cinn_dim a, cinn_relation relation, cinn_dim b, bool usual, const char *subject) {
  cinn_answer answer = cinn_dim_compare(graph->dims, a, relation, b);
  if (answer != CINN_UNKNOWN) return answer == CINN_YES;
  bool known = sample_knows(graph, a, b), holds = known ? holds_in_sample(graph, a, relation, b) : usual;
  graph->builder->guessed |= !known;
  static const cinn_relation opposite[] = {[CINN_EQUAL] = CINN_NOT_EQUAL,
                                           [CINN_NOT_EQUAL] = CINN_EQUAL,
                                           [CINN_AT_MOST] = CINN_LESS,
                                           [CINN_LESS] = CINN_AT_MOST};
  bool swap = !holds && (relation == CINN_AT_MOST || relation == CINN_LESS);
  cinn_condition taken = {.left = cinn_resolved(graph, swap ? b : a),
                          .right = cinn_resolved(graph, swap ? a : b),
                          .relation = holds ? relation : opposite[relation],
                          .guard = true};
  const char *message = cinn_format(graph->context, "%s was assumed for %s, but this call compares {} with {}",
                                    cinn_condition_text(graph->context, &taken), subject);
  cinn_state(graph, taken.left, taken.relation, taken.right, CINN_CAUSE(message, taken.left, taken.right), taken);
  return holds;
}

static void require_divisor(cinn_graph *graph, cinn_dim divisor) {
  if (cinn_dim_is(divisor, 0)) CINN_REFUSE(graph, "a size is divided by 0");
  if (cinn_dim_is_constant(divisor)) return;
  const char *message =
      cinn_format(graph->context, "the divisor %s must be positive, but is {}", cinn_dim_text(graph->context, divisor));
  cinn_require(graph, cinn_size(graph, 0), CINN_LESS, divisor, CINN_CAUSE(message, divisor));
}

cinn_dim cinn_size_div(cinn_graph *graph, cinn_dim a, cinn_dim b) {
  require_divisor(graph, cinn_resolved(graph, b));
  return cinn_dim_div(graph->dims, cinn_resolved(graph, a), cinn_resolved(graph, b));
}

cinn_dim cinn_size_mod(cinn_graph *graph, cinn_dim a, cinn_dim b) {
  require_divisor(graph, cinn_resolved(graph, b));
  return cinn_dim_mod(graph->dims, cinn_resolved(graph, a), cinn_resolved(graph, b));
}

void cinn_add_binding(cinn_graph *graph, cinn_dim symbol, cinn_dim value) {
  CINN_PUSH(graph->context, graph->bindings,
            (cinn_binding){symbol, value, graph->conditions.count, graph->builder->implying});
  bool known = cinn_sample_knows(graph, value);
  if (known) cinn_set_sample_value(graph, symbol, cinn_sample_value(graph, value));
  if (cinn_depends_on_data(graph, value))
    CINN_PUSH(graph->context, graph->builder->from_data, (cinn_data_symbol){cinn_dim_as_atom(symbol), known});
}

cinn_dim cinn_bind_symbol(cinn_graph *graph, const char *name, cinn_dim value) {
  value = cinn_resolved(graph, value);
  if (cinn_dim_is_constant(value)) return value;
  cinn_range range = cinn_dim_range(value);
  range.low = cinn_max(range.low, 0);
  name = cinn_unique_identifier(graph->context, &graph->builder->identifiers, name);
  cinn_dim symbol = cinn_dim_symbol_in(graph->dims, name, range);
  cinn_add_binding(graph, symbol, value);
  return symbol;
}
