// Declaring parameters, and solving the symbols of their patterns.
//
// Every axis has a symbol that the call sets. The first axis spelled as a bare name uses that name's symbol; any other
// gets a fresh one, which is then required to equal its pattern.
#include "ir/builder.h"

#include <string.h>

static cinn_dim new_symbol(cinn_graph *graph, const char *label, bool named) {
  const char *name = cinn_unique_identifier(graph->context, &graph->builder->identifiers, label);
  cinn_dim symbol = cinn_dim_symbol(graph->dims, name);
  CINN_PUSH(graph->context, graph->symbols, (cinn_symbol){named ? label : name, symbol, named});
  cinn_map_put(graph->context, &graph->builder->symbols_by_name, name, strlen(name), (void *)symbol);
  return symbol;
}

int cinn_symbol_index(const cinn_graph *graph, const cinn_atom *symbol) {
  for (int low = 0, high = graph->symbols.count; low < high;) {
    int middle = (low + high) / 2, id = cinn_dim_as_atom(graph->symbols.items[middle].dim)->id;
    if (id == symbol->id) return middle;
    if (id < symbol->id)
      low = middle + 1;
    else
      high = middle;
  }
  return -1;
}

int cinn_symbol_called(const cinn_graph *graph, const char *name) {
  cinn_dim symbol = cinn_map_get(&graph->builder->labels, name, strlen(name));
  if (!symbol) symbol = cinn_map_get(&graph->builder->symbols_by_name, name, strlen(name));
  return symbol ? cinn_symbol_index(graph, cinn_dim_as_atom(symbol)) : -1;
}

const bool *cinn_free_symbols(cinn_context *context, const cinn_graph *graph) {
  bool *is_free = CINN_ARRAY(context, bool, graph->symbols.count);
  CINN_EACH (parameter, graph->parameters)
    for (int axis = 0; axis < parameter->pattern.rank; axis++) {
      cinn_atom_list symbols = cinn_dim_symbols(context, parameter->pattern.dims[axis]);
      CINN_EACH (symbol, symbols) is_free[cinn_symbol_index(graph, *symbol)] = true;
    }
  return is_free;
}

cinn_dim cinn_symbol_named(cinn_graph *graph, const char *label) {
  cinn_dim symbol = cinn_map_get(&graph->builder->labels, label, strlen(label));
  if (symbol) return symbol;
  graph->builder->declaring = true;
  symbol = new_symbol(graph, cinn_format(graph->context, "%s", label), true);
  cinn_map_put(graph->context, &graph->builder->labels, label, strlen(label), (void *)symbol);
  return symbol;
}

static const char *source_of(cinn_graph *graph, cinn_dim symbol) {
  return cinn_map_get(&graph->builder->sources, &symbol->id, sizeof symbol->id);
}

static void set_source(cinn_graph *graph, cinn_dim symbol, const char *name) {
  cinn_map_put(graph->context, &graph->builder->sources, &symbol->id, sizeof symbol->id,
               (void *)cinn_display_name(graph->context, name));
}

static bool is_symbol(cinn_dim dim) {
  const cinn_atom *atom = cinn_dim_as_atom(dim);
  return atom && atom->kind == CINN_ATOM_SYMBOL;
}

static int declare(cinn_graph *graph, cinn_parameter parameter, bool labels) {
  cinn_context *context = graph->context;
  cinn_graph_builder *builder = graph->builder;
  int index = graph->parameters.count;
  builder->declaring = true;
  parameter.at = graph->at;
  parameter.given.rank = parameter.pattern.rank;
  for (int k = 0; k < parameter.pattern.rank; k++) {
    cinn_dim pattern = parameter.pattern.dims[k], given = pattern;
    if (!pattern || !is_symbol(pattern) || source_of(graph, pattern))
      given = new_symbol(graph, cinn_format(context, "%s_%d", parameter.name, k), false);
    set_source(graph, given, parameter.name);
    parameter.given.dims[k] = given;
    if (!pattern)
      parameter.pattern.dims[k] = given;
    else if (given != pattern)
      CINN_PUSH(context, builder->pending_axes, (cinn_pending_axis){index, k, labels && is_symbol(pattern), false});
  }
  const cinn_sample *sample = builder->request.sample;
  if (sample) {
    int64_t sizes[CINN_MAX_RANK] = {0};
    const char *problem = cinn_argument_mismatch(context, &parameter, &sample->arguments[index]);
    if (!problem) problem = cinn_argument_sizes(context, &parameter, sample, index, sizes);
    if (problem) CINN_REFUSE(graph, "%s", problem);
    for (int k = 0; k < parameter.given.rank; k++) cinn_set_sample_value(graph, parameter.given.dims[k], sizes[k]);
  }
  if (parameter.kind != CINN_PARAMETER_DIM) {
    cinn_node model = {.op = CINN_OP_PARAMETER, .type = parameter.type, .name = parameter.name};
    model.shape = parameter.given;
    model.parameter = index;
    parameter.node = cinn_node_add(graph, &model);
  }
  CINN_PUSH(context, graph->parameters, parameter);
  CINN_PUSH(context, builder->parameter_values, parameter.node);
  return index;
}

int cinn_declare_tensor(cinn_graph *graph, const char *name, cinn_type type, const cinn_shape *pattern, bool labels) {
  const cinn_sample *sample = graph->builder->request.sample;
  graph->wants_call = !pattern && !sample;
  if (graph->wants_call)
    cinn_raise(graph->context, CINN_UNSUPPORTED, graph->at, "the rank of %s is known only at a call",
               cinn_display_name(graph->context, name));
  cinn_parameter parameter = {.name = name, .kind = CINN_PARAMETER_TENSOR, .type = type};
  parameter.pattern = pattern ? *pattern : (cinn_shape){.rank = sample->arguments[graph->parameters.count].rank};
  cinn_check_rank(graph, parameter.pattern.rank);
  return declare(graph, parameter, labels);
}

int cinn_declare_scalar(cinn_graph *graph, const char *name, cinn_type type) {
  return declare(graph, (cinn_parameter){.name = name, .kind = CINN_PARAMETER_SCALAR, .type = type}, false);
}

int cinn_declare_dim(cinn_graph *graph, const char *name) {
  cinn_parameter parameter = {.name = name, .kind = CINN_PARAMETER_DIM, .type = CINN_TYPE_I64};
  parameter.pattern = (cinn_shape){1, {cinn_symbol_named(graph, name)}};
  return declare(graph, parameter, false);
}

cinn_node *cinn_parameter_value(cinn_graph *graph, int parameter) {
  return graph->builder->parameter_values.items[parameter];
}

// "w has {} elements"
static const char *axis_phrase(cinn_graph *graph, const cinn_parameter *parameter, int axis) {
  const char *name = cinn_display_name(graph->context, parameter->name);
  if (parameter->kind == CINN_PARAMETER_DIM) return cinn_format(graph->context, "%s is {}", name);
  if (parameter->given.rank == 1) return cinn_format(graph->context, "%s has {} elements", name);
  return cinn_format(graph->context, "%s has {} elements on axis %d", name, axis);
}

static void match_pattern(cinn_graph *graph, const cinn_parameter *parameter, const cinn_pending_axis *pending) {
  cinn_context *context = graph->context;
  cinn_dim given = parameter->given.dims[pending->axis], pattern = parameter->pattern.dims[pending->axis];
  const char *has = axis_phrase(graph, parameter, pending->axis), *text = cinn_dim_text(context, pattern);
  const char *message = cinn_dim_is_constant(pattern) ? cinn_format(context, "%s, but is declared with {}", has)
                        : is_symbol(pattern)
                            ? cinn_format(context, "%s, but %s = {} from %s", has, text, source_of(graph, pattern))
                            : cinn_format(context, "%s, but %s = {}", has, text);
  cinn_cause cause = CINN_CAUSE(message, given, pattern);
  cinn_graph_builder *builder = graph->builder;
  if (!pending->label) {
    cinn_require(graph, given, CINN_EQUAL, pattern, cause);
  } else if (!builder->loose &&
             (!builder->request.sample || cinn_sample_value(graph, given) == cinn_sample_value(graph, pattern))) {
    cinn_state(graph, given, CINN_EQUAL, pattern, cause, (cinn_condition){.guard = true});
    builder->guarded_equal = true;
  } else {
    graph->parameters.items[pending->parameter].pattern.dims[pending->axis] = given;
  }
}

// Binds `unknown` where the pattern is coefficient * unknown + rest.
static bool solve(cinn_graph *graph, const cinn_parameter *parameter, int axis, const cinn_atom *unknown) {
  cinn_context *context = graph->context;
  cinn_dims *dims = graph->dims;
  cinn_dim given = parameter->given.dims[axis], pattern = parameter->pattern.dims[axis], rest;
  cinn_dim coefficient = cinn_dim_split(dims, pattern, unknown, &rest);
  if (cinn_dim_is(coefficient, 0) || cinn_dim_mentions(coefficient, unknown) || cinn_dim_mentions(rest, unknown))
    return false;
  cinn_cause cause = CINN_CAUSE(NULL, given);
  cause.message = cinn_format(context, "%s, which is not %s for any size %s", axis_phrase(graph, parameter, axis),
                              cinn_dim_text(context, pattern), unknown->name);
  int used = 1;
  cinn_atom_list symbols = cinn_dim_symbols(context, pattern);
  CINN_EACH (symbol, symbols) {
    if (*symbol == unknown || used == CINN_CAUSE_VALUES) continue;
    cause.message = cinn_format(context, "%s%s %s = {}", cause.message, used == 1 ? ", with" : ",", (*symbol)->name);
    cause.values[used++] = (*symbol)->self;
  }
  cinn_dim value = cinn_size_div(graph, cinn_dim_sub(dims, given, rest), coefficient);
  cinn_require(graph, cinn_size(graph, 0), CINN_AT_MOST, value, cause);
  cinn_add_binding(graph, unknown->self, value);
  set_source(graph, unknown->self, parameter->name);
  cinn_require(graph, given, CINN_EQUAL, pattern, cause);
  return true;
}

// Counts the symbols of a pattern that nothing sets yet, and gives the last.
static int unknowns_in(cinn_graph *graph, cinn_dim pattern, const cinn_atom **unknown) {
  if (cinn_dim_is_constant(pattern) || (is_symbol(pattern) && source_of(graph, pattern))) return 0;
  int count = 0;
  cinn_atom_list symbols = cinn_dim_symbols(graph->context, pattern);
  CINN_EACH (symbol, symbols) {
    if (source_of(graph, (*symbol)->self)) continue;
    *unknown = *symbol;
    count++;
  }
  return count;
}

static bool settle_axes(cinn_graph *graph, bool backward) {
  bool progress = false;
  for (int i = 0, axes = graph->builder->pending_axes.count; i < axes; i++) {
    cinn_pending_axis *pending = &graph->builder->pending_axes.items[backward ? axes - 1 - i : i];
    if (pending->done) continue;
    const cinn_parameter *parameter = &graph->parameters.items[pending->parameter];
    const cinn_atom *unknown = NULL;
    int count = unknowns_in(graph, parameter->pattern.dims[pending->axis], &unknown);
    graph->at = parameter->at;
    if (count == 0) match_pattern(graph, parameter, pending);
    pending->done = count == 0 || (count == 1 && solve(graph, parameter, pending->axis, unknown));
    progress |= pending->done;
  }
  return progress;
}

static void refuse_undetermined(cinn_graph *graph) {
  CINN_EACH (symbol, graph->symbols) {
    if (source_of(graph, symbol->dim)) continue;
    const cinn_atom *atom = cinn_dim_as_atom(symbol->dim);
    CINN_EACH (pending, graph->builder->pending_axes) {
      const cinn_parameter *parameter = &graph->parameters.items[pending->parameter];
      if (cinn_dim_mentions(parameter->pattern.dims[pending->axis], atom)) graph->at = parameter->at;
    }
    CINN_REFUSE(graph, "the arguments' shapes do not determine %s; add a parameter `%s: dim`", atom->name, atom->name);
  }
}

void cinn_signature_finish(cinn_graph *graph) {
  cinn_graph_builder *builder = graph->builder;
  cinn_location at = graph->at;
  builder->declaring = false;
  builder->implying = true;
  // A long chain of sizes, each solved from the next, takes one pass in the right direction.
  for (int pass = 0; settle_axes(graph, pass > 2 && pass % 2);) pass++;
  graph->at = at;
  refuse_undetermined(graph);
  CINN_EACH (pending, builder->pending_requirements) {
    graph->at = pending->at;
    cinn_require(graph, pending->left, pending->relation, pending->right, pending->cause);
  }
  builder->implying = false;
  graph->at = at;
  cinn_freeze_requested(graph);
}
