// Symbols whose values a graph computes itself, and what a build knows of them.
#include "ir/builder.h"
#include "ir/composite.h"
#include "ir/stages.h"

bool cinn_depends_on_data(const cinn_graph *graph, cinn_dim dim) {
  CINN_EACH (symbol, graph->builder->from_data) {
    if (cinn_dim_mentions(dim, symbol->atom)) return true;
  }
  return false;
}

bool cinn_sample_knows(const cinn_graph *graph, cinn_dim dim) {
  CINN_EACH (symbol, graph->builder->from_data) {
    if (!symbol->in_sample && cinn_dim_mentions(dim, symbol->atom)) return false;
  }
  return graph->builder->request.sample;
}

int cinn_data_size_count(const cinn_graph *graph) {
  int count = 0;
  CINN_EACH (pause, graph->pauses) count += pause->count;
  return count;
}

const cinn_dim *cinn_add_pause(cinn_graph *graph, cinn_node *node, int count, bool counts, const char *name) {
  cinn_graph_builder *builder = graph->builder;
  cinn_dim *symbols = CINN_ARRAY(graph->context, cinn_dim, count);
  const cinn_sample *sample = builder->request.sample;
  int first = cinn_data_size_count(graph);
  bool in_sample = sample && first + count <= sample->data_size_count;
  for (int i = 0; i < count; i++) {
    symbols[i] = cinn_dim_symbol_in(graph->dims, cinn_unique_identifier(graph->context, &builder->identifiers, name),
                                    (cinn_range){counts ? 0 : -CINN_LARGEST_SIZE, CINN_LARGEST_SIZE});
    CINN_PUSH(graph->context, builder->from_data, (cinn_data_symbol){cinn_dim_as_atom(symbols[i]), in_sample});
    if (in_sample) cinn_set_sample_value(graph, symbols[i], sample->data_sizes[first + i]);
  }
  CINN_PUSH(graph->context, graph->pauses,
            (cinn_pause){node, symbols, count, counts, graph->conditions.count, graph->at});
  return symbols;
}

const cinn_dim *cinn_sizes_from_data(cinn_graph *graph, cinn_node *values, bool counts, const char *name) {
  if (graph->builder->request.partition)
    cinn_raise(graph->context, CINN_UNSUPPORTED, graph->at, "a size that depends on data is not supported on a mesh");
  cinn_dim elements = cinn_shape_elements(graph->dims, &values->shape);
  CINN_ENSURE(graph->context, cinn_is_integer(values->type) && cinn_dim_is_constant(elements));
  if (values->type == CINN_TYPE_U64) // so that a huge one is refused, rather than taken as negative
    values = cinn_binary(graph, CINN_OP_MIN, values, cinn_number(graph, values, 0x1p62));
  values = cinn_convert(graph, values, CINN_TYPE_I64);
  CINN_EACH (earlier, graph->pauses)
    if (earlier->node == values) return earlier->symbols;
  return elements->constant ? cinn_add_pause(graph, values, (int)elements->constant, counts, name)
                            : CINN_NEW(graph->context, cinn_dim);
}

void cinn_graph_abandon(cinn_graph *graph) {
  graph->outputs.count = graph->updates.count = 0;
  CINN_PUSH(graph->context, graph->conditions,
            (cinn_condition){cinn_size(graph, 0), cinn_size(graph, 1), CINN_EQUAL, .guard = true, .at = graph->at,
                             .message = "this needs the value of a size that depends on data"});
  cinn_graph_finish(graph);
}
