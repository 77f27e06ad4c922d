// Making constants of symbols and small inputs.
#include "ir/builder.h"

#include <inttypes.h>
#include <string.h>

static const cinn_sample *needed_sample(cinn_graph *graph, const char *name, const char *reason) {
  const cinn_sample *sample = graph->builder->request.sample;
  graph->wants_call = !sample;
  if (!sample)
    cinn_raise(graph->context, CINN_UNSUPPORTED, graph->at, "%s, so this cannot be compiled without a value for %s",
               reason, cinn_display_name(graph->context, name));
  return sample;
}

static bool is_settled(cinn_graph *graph, cinn_dim dim) { return cinn_dim_is_constant(cinn_resolved(graph, dim)); }

static int64_t pin(cinn_graph *graph, cinn_dim symbol, const char *name, const char *reason) {
  needed_sample(graph, name, reason);
  if (!cinn_sample_knows(graph, symbol)) {
    graph->builder->guessed = true;
    cinn_raise(graph->context, CINN_UNSUPPORTED, graph->at, "%s, but that depends on data", reason);
  }
  int64_t value = cinn_sample_value(graph, symbol);
  const char *message = cinn_format(graph->context, "%s is the constant %" PRId64 " because %s, but this call has {}",
                                    cinn_display_name(graph->context, name), value, reason);
  cinn_state(graph, symbol, CINN_EQUAL, cinn_size(graph, value), CINN_CAUSE(message, symbol),
             (cinn_condition){.guard = true, .frozen = true});
  // Where the symbol stood for a product, say, the equality above need not have made it constant.
  cinn_dim_as_atom(symbol)->replacement = cinn_size(graph, value);
  graph->dims->fact_count++;
  return value;
}

static void freeze_symbol(cinn_graph *graph, cinn_dim symbol, const char *reason, bool requested) {
  if (is_settled(graph, symbol)) return;
  int index = cinn_symbol_index(graph, cinn_dim_as_atom(symbol));
  const char *name = index < 0 ? cinn_dim_as_atom(symbol)->name : graph->symbols.items[index].label;
  cinn_frozen frozen = {.name = name, .parameter = -1, .requested = requested, .at = graph->at, .reason = reason};
  frozen.value = pin(graph, symbol, name, reason);
  CINN_PUSH(graph->context, graph->frozen, frozen);
}

int64_t cinn_freeze_dim(cinn_graph *graph, cinn_dim dim, const char *reason) {
  cinn_atom_list symbols = cinn_dim_symbols(graph->context, dim);
  for (int i = 0; i < symbols.count && !is_settled(graph, dim); i++)
    freeze_symbol(graph, symbols.items[i]->self, reason, false);
  CINN_ENSURE(graph->context, is_settled(graph, dim));
  return cinn_resolved(graph, dim)->constant;
}

static cinn_node *freeze_input(cinn_graph *graph, int index, const char *reason, bool requested) {
  cinn_context *context = graph->context;
  const cinn_parameter *parameter = &graph->parameters.items[index];
  CINN_ENSURE(context, parameter->node != NULL);
  cinn_node **value = &graph->builder->parameter_values.items[index];
  if ((*value)->op == CINN_OP_CONSTANT) return *value;
  const cinn_sample *sample = needed_sample(graph, parameter->name, reason);
  const cinn_argument *argument = &sample->arguments[index];
  size_t size = cinn_argument_bytes(context, argument);
  if (size > CINN_LARGEST_FROZEN_INPUT)
    cinn_raise(context, CINN_UNSUPPORTED, graph->at, "%s, but %s has %zu bytes, and at most %d can be made constant",
               reason, cinn_display_name(context, parameter->name), size, CINN_LARGEST_FROZEN_INPUT);
  for (int k = 0; k < parameter->given.rank; k++) {
    cinn_dim given = parameter->given.dims[k];
    if (!is_settled(graph, given)) pin(graph, given, cinn_dim_as_atom(given)->name, reason);
  }
  const void *data = cinn_copy(context, cinn_sample_data(context, sample, index), size, 1);
  CINN_PUSH(context, graph->frozen, (cinn_frozen){parameter->name, index, 0, data, size, requested, graph->at, reason});
  *value = cinn_constant(graph, parameter->type, argument->rank, argument->shape, data);
  return *value;
}

cinn_node *cinn_freeze_input(cinn_graph *graph, int parameter, const char *reason) {
  return freeze_input(graph, parameter, reason, false);
}

static void freeze_by_name(cinn_graph *graph, const char *name) {
  const char *reason = "that was asked for";
  int index = cinn_symbol_called(graph, name);
  if (index >= 0 && !strcmp(graph->symbols.items[index].label, name)) {
    freeze_symbol(graph, graph->symbols.items[index].dim, reason, true);
    return;
  }
  for (int i = 0; i < graph->parameters.count; i++)
    if (graph->parameters.items[i].node && !strcmp(graph->parameters.items[i].name, name)) {
      freeze_input(graph, i, reason, true);
      return;
    }
  CINN_REFUSE(graph, "there is no symbol or input called %s", cinn_display_name(graph->context, name));
}

void cinn_freeze_requested(cinn_graph *graph) {
  const cinn_request *request = &graph->builder->request;
  for (int i = 0; i < request->freeze_count; i++) freeze_by_name(graph, request->freeze[i]);
  // Named symbols go first: the others mostly follow from them.
  for (int named = 1; request->freeze_symbols && named >= 0; named--) {
    CINN_EACH (symbol, graph->symbols) {
      if (symbol->named == named) freeze_symbol(graph, symbol->dim, "every symbol is", true);
    }
  }
}
