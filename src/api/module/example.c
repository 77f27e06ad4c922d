// Example inputs for a module: concrete shapes from values of its symbols.
#include "api/module/module.h"
#include "api/support/api.h"
#include "base/arithmetic.h"
#include "ir/conditions.h"

#include <inttypes.h>
#include <string.h>

enum { USUAL_VALUE = 8, MOST_ROUNDS = 16, GUARD_PENALTY = 1, REQUIREMENT_PENALTY = 4, MOST_WORK = 1 << 24 };

typedef struct search {
  const cinn_graph *graph;
  int64_t *values; // for graph->symbols
  int64_t *atoms;  // by id, as a call with those values would set them
  bool usual;
  int64_t tries_left; // of values, each of which costs a walk over all the conditions
} search;

static int64_t evaluate(const search *state, cinn_dim dim) {
  int64_t value;
  return dim && cinn_dim_evaluate(dim, state->atoms, &value) ? value : -1;
}

static void set_atom(const search *state, cinn_dim symbol, int64_t value) {
  state->atoms[cinn_dim_as_atom(symbol)->id] = value;
}

static void set_symbols(const search *state) {
  for (int i = 0; i < state->graph->symbols.count; i++)
    set_atom(state, state->graph->symbols.items[i].dim, state->values[i]);
}

// Sets all atoms, and says how far the call is from being served: 0 where it is.
static int penalty(const search *state) {
  const cinn_graph *graph = state->graph;
  int total = 0;
  set_symbols(state);
  CINN_EACH (parameter, graph->parameters)
    for (int axis = 0; axis < parameter->given.rank; axis++) {
      int64_t size = evaluate(state, parameter->pattern.dims[axis]);
      set_atom(state, parameter->given.dims[axis], size);
      if (size < 0) total += REQUIREMENT_PENALTY;
    }
  CINN_EACH (binding, graph->bindings) set_atom(state, binding->symbol, evaluate(state, binding->value));
  CINN_EACH (condition, graph->conditions) {
    int64_t left = evaluate(state, condition->left), right = evaluate(state, condition->right);
    const bool holds[] = {[CINN_EQUAL] = left == right,
                          [CINN_NOT_EQUAL] = left != right,
                          [CINN_AT_MOST] = left <= right,
                          [CINN_LESS] = left < right};
    if (!holds[condition->relation])
      total += !condition->guard ? REQUIREMENT_PENALTY : state->usual ? GUARD_PENALTY : 0;
  }
  return total;
}

// Moves one symbol to the value that helps most, among those that the facts, the other symbols and luck suggest.
static int improve(cinn_context *context, search *state, int symbol, int best) {
  static const int64_t common[] = {4, 16, 2, 1, 3, 6, 12, 32, 64, 128, 256, 768, 1024, 0};
  const cinn_graph *graph = state->graph;
  const cinn_atom *atom = cinn_dim_as_atom(graph->symbols.items[symbol].dim);
  int64_t chosen = state->values[symbol], multiple = cinn_max(atom->multiple, 1);
  CINN_VECTOR(int64_t) candidates = {0};
  CINN_PUSH(context, candidates, cinn_ceil_div(cinn_max(atom->range.low, chosen), multiple) * multiple);
  penalty(state);
  CINN_PUSH(context, candidates, evaluate(state, atom->replacement));
  for (int i = 0; i < graph->symbols.count; i++) CINN_PUSH(context, candidates, state->values[i]);
  for (int i = 0; i < CINN_COUNT(common); i++) CINN_PUSH(context, candidates, common[i]);
  CINN_EACH (condition, graph->conditions) {
    CINN_PUSH(context, candidates, evaluate(state, condition->left));
    CINN_PUSH(context, candidates, evaluate(state, condition->right));
  }
  CINN_PUSH(context, candidates, atom->range.high);
  cinn_map tried = {0};
  CINN_EACH (candidate, candidates) {
    if (best == 0 || state->tries_left <= 0) break;
    if (*candidate < 0 || *candidate > INT32_MAX || cinn_map_get(&tried, candidate, sizeof *candidate)) continue;
    cinn_map_put(context, &tried, candidate, sizeof *candidate, state);
    state->tries_left--;
    state->values[symbol] = *candidate;
    int score = penalty(state);
    if (score >= best) continue;
    best = score;
    chosen = *candidate;
  }
  state->values[symbol] = chosen;
  return best;
}

static int64_t within_facts(const cinn_atom *atom, int64_t value) {
  int64_t multiple = cinn_max(atom->multiple, 1);
  int64_t raised = cinn_ceil_div(cinn_max(atom->range.low, value), multiple) * multiple;
  return raised > atom->range.high ? cinn_floor_div(atom->range.high, multiple) * multiple : raised;
}

// A pinned symbol that the facts have replaced by another gives that one its value.
static void pass_on_pin(const search *state, const bool *pinned, size_t symbol) {
  const cinn_atom *atom = cinn_dim_as_atom(state->graph->symbols.items[symbol].dim);
  while (atom && atom->replacement) atom = cinn_dim_as_atom(atom->replacement);
  int heir = atom ? cinn_symbol_index(state->graph, atom) : -1;
  if (heir >= 0 && !pinned[heir]) set_atom(state, atom->self, state->values[heir] = state->values[symbol]);
}

// Gives every free symbol at once the value that the facts ask for, which is kept if that helps.
static int follow_facts(cinn_context *context, const search *state, const bool *pinned, int best) {
  const cinn_graph *graph = state->graph;
  size_t count = (size_t)graph->symbols.count;
  const int64_t *before = cinn_copy(context, state->values, count, sizeof *before);
  for (size_t i = 0; i < count; i++)
    if (pinned[i]) pass_on_pin(state, pinned, i);
  for (size_t i = 0; i < count; i++) {
    const cinn_atom *atom = cinn_dim_as_atom(graph->symbols.items[i].dim);
    int64_t value = atom->replacement ? evaluate(state, atom->replacement) : within_facts(atom, state->values[i]);
    if (!pinned[i] && value >= 0 && value <= INT32_MAX) set_atom(state, atom->self, state->values[i] = value);
  }
  int score = penalty(state);
  if (score >= best) memcpy(state->values, before, count * sizeof *before);
  return (int)cinn_min(score, best);
}

static search start_search(cinn_context *context, const cinn_module *module, int64_t *values, bool usual) {
  const cinn_graph *graph = module->outline;
  if (!graph || graph->parameters.count < module->program->parameter_count) {
    context->error = module->outline_error;
    cinn_reraise(context);
  }
  int64_t walk = 1 + (int64_t)graph->symbols.count + graph->bindings.count + graph->conditions.count;
  return (search){graph, values, CINN_ARRAY(context, int64_t, graph->dims->atoms.count), usual, MOST_WORK / walk};
}

cinn_argument *cinn_example_arguments(cinn_context *context, const cinn_module *module, int64_t *values,
                                      const bool *pinned, bool usual) {
  search state = start_search(context, module, values, usual);
  const cinn_graph *graph = state.graph;
  int best = penalty(&state);
  for (int round = 0, before = INT32_MAX; round < MOST_ROUNDS && best > 0 && best < before; round++) {
    before = best;
    best = follow_facts(context, &state, pinned, best);
  }
  for (int round = 0, before = INT32_MAX; round < MOST_ROUNDS && best > 0 && best < before; round++) {
    before = best;
    for (int i = graph->symbols.count - 1; i >= 0 && best > 0 && state.tries_left > 0; i--)
      if (!pinned[i]) best = improve(context, &state, i, best);
  }

  set_symbols(&state);
  cinn_argument *arguments = CINN_ARRAY(context, cinn_argument, graph->parameters.count);
  for (int i = 0; i < graph->parameters.count; i++) {
    const cinn_parameter *parameter = &graph->parameters.items[i];
    cinn_argument *argument = &arguments[i];
    argument->type = parameter->type;
    for (int axis = 0; axis < parameter->given.rank; axis++) {
      argument->shape[axis] = evaluate(&state, parameter->pattern.dims[axis]);
      if (argument->shape[axis] < 0)
        cinn_raise(context, CINN_BAD_INPUT, parameter->at, "at these dims, the size %s of %s is negative or too large",
                   cinn_dim_text(context, parameter->pattern.dims[axis]), cinn_display_name(context, parameter->name));
    }
    if (parameter->kind == CINN_PARAMETER_DIM)
      argument->data = argument->shape;
    else
      argument->rank = parameter->given.rank;
  }
  return arguments;
}

static void narrow(int64_t *limit, int64_t size) {
  if (size >= 0 && (*limit < 0 || size < *limit)) *limit = size;
}

// The bound on an operand that keeps a node below `limit`, or its indices in range. Either may be -1, for none.
static int64_t operand_limit(const search *state, const cinn_node *node, int operand, int64_t limit) {
  int axis = node->op == CINN_OP_GATHER    ? operand - 1
             : node->op == CINN_OP_SCATTER ? operand - CINN_SCATTER_INDICES
                                           : -1;
  if (axis >= 0) return evaluate(state, node->operands[0]->shape.dims[axis]);
  if (limit < 0 || (node->op != CINN_OP_FLOOR_DIV && node->op != CINN_OP_MOD)) return limit;
  const cinn_node *by = node->operands[1];
  while (by->op == CINN_OP_CAST) by = by->operands[0];
  int64_t divisor = by->op == CINN_OP_DIM       ? evaluate(state, by->dim)
                    : by->op == CINN_OP_LITERAL ? by->literal.integer
                                                : 0;
  if (divisor <= 0) return limit;
  if (node->op == CINN_OP_MOD) return divisor <= limit ? -1 : limit;
  int64_t scaled;
  return cinn_checked_mul(limit, divisor, &scaled) ? scaled : limit;
}

// Walks back from each gather and scatter, through the integers that its indices are made from.
static void find_index_limits(cinn_context *context, const search *state, cinn_input_example *examples) {
  const cinn_graph *graph = state->graph;
  int64_t *limits = CINN_ARRAY(context, int64_t, graph->nodes.count);
  for (int i = 0; i < graph->nodes.count; i++) limits[i] = -1;
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    const cinn_node *node = graph->nodes.items[i];
    if (node->op == CINN_OP_PARAMETER) examples[node->parameter].index_limit = limits[i];
    for (int k = 0; k < node->operand_count; k++) {
      const cinn_node *operand = node->operands[k];
      if (!cinn_is_integer(operand->type)) continue;
      narrow(&limits[operand->id], operand_limit(state, node, k, limits[i]));
    }
  }
}

typedef struct example_job {
  const cinn_module *module;
  const cinn_symbol_value *symbols;
  int symbol_count;
  cinn_input_example *examples;
} example_job;

int cinn_find_symbol(cinn_context *context, const cinn_module *module, const char *name) {
  const cinn_graph *graph = module->outline;
  int index = cinn_symbol_called(graph, name);
  if (index >= 0) return index;
  cinn_text known = {0};
  CINN_EACH (label, module->symbols)
    cinn_append(context, &known, "%s%s", known.length ? ", " : "; it has ", cinn_display_name(context, *label));
  cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "%s has no dim called '%s'%s",
             cinn_display_name(context, module->program->name), cinn_display_name(context, name),
             cinn_text_chars(&known));
}

static void make_example(cinn_context *context, void *argument) {
  const example_job *job = argument;
  search state = start_search(context, job->module, NULL, true);
  int count = state.graph->symbols.count;
  bool *pinned = CINN_ARRAY(context, bool, count);
  state.values = CINN_ARRAY(context, int64_t, count);
  for (int i = 0; i < count; i++) state.values[i] = USUAL_VALUE;
  for (int i = 0; i < job->symbol_count; i++) {
    const cinn_symbol_value *given = &job->symbols[i];
    int symbol = cinn_find_symbol(context, job->module, given->name ? given->name : "");
    if (given->value < 0 || given->value > CINN_LARGEST_SIZE)
      cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "%s cannot be %" PRId64, given->name, given->value);
    state.values[symbol] = given->value;
    pinned[symbol] = true;
  }
  const cinn_argument *arguments = cinn_example_arguments(context, job->module, state.values, pinned, true);
  for (int i = 0; i < state.graph->parameters.count; i++) {
    cinn_input_example *example = &job->examples[i];
    *example = (cinn_input_example){.type = {cinn_dtype_of(arguments[i].type), arguments[i].rank, {0}},
                                    .value = arguments[i].data ? arguments[i].shape[0] : 0,
                                    .index_limit = -1};
    memcpy(example->type.shape, arguments[i].shape, (size_t)arguments[i].rank * sizeof(int64_t));
  }
  penalty(&state);
  find_index_limits(context, &state, job->examples);
}

cinn_status cinn_module_example(const cinn_module *module, const cinn_symbol_value *symbols, int symbol_count,
                                cinn_input_example *examples) {
  CINN_API_NEEDS(module && (examples || module->program->parameter_count == 0));
  CINN_API_NEEDS(symbol_count == 0 || (symbol_count > 0 && symbols));
  return cinn_api_run(make_example, &(example_job){module, symbols, symbol_count, examples});
}
