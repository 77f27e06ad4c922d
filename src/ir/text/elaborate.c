// Functions: the entry's signature, matching a call to its callee, facts, statements and results.
#include "ir/text/elaborate.h"

#include "ir/gradient.h"

#include <string.h>

void cinn_define(cinn_frame *frame, cinn_map *scope, const char *name, cinn_value value) {
  cinn_context *context = frame->graph->context;
  cinn_map_put(context, scope, name, strlen(name), cinn_copy(context, &value, 1, sizeof value));
}

cinn_value cinn_value_to_name(const cinn_frame *frame, const char *name, cinn_value value) {
  value.is_variable = value.kind == CINN_VALUE_TENSOR && cinn_is_float(value.node->type) &&
                      cinn_map_get(&frame->function->variables, name, strlen(name));
  if (value.is_variable) value.node = cinn_variable(frame->graph, value.node);
  return value;
}

static void define_once(cinn_frame *frame, const cinn_token *name, cinn_value value) {
  frame->graph->at = name->at;
  if (cinn_look_up(frame, name->text)) CINN_REFUSE(frame->graph, "%.80s names two things in one signature", name->text);
  cinn_define(frame, &frame->signature, name->text, cinn_value_to_name(frame, name->text, value));
}

static bool is_dim_parameter(const cinn_type_syntax *parameter) { return cinn_token_is(&parameter->element, "dim"); }

static cinn_dim evaluate_dim(cinn_frame *frame, const cinn_syntax *syntax) {
  cinn_value value = cinn_evaluate(frame, syntax);
  if (value.kind != CINN_VALUE_DIM) cinn_wrong_kind(frame->graph, value, "a size", "made of integers and dims");
  return value.dim;
}

// The first name in a size that is not defined yet, or NULL.
static const cinn_token *undefined_name(const cinn_frame *frame, const cinn_syntax *syntax) {
  if (!syntax) return NULL;
  if (cinn_is_name(syntax))
    return cinn_look_up(frame, syntax->token.text) || cinn_is_reserved_word(syntax->token.text) ? NULL : &syntax->token;
  const cinn_token *name = NULL;
  for (int i = 0; !name && i < syntax->children.count; i++) name = undefined_name(frame, syntax->children.items[i]);
  return name;
}

// Generic types.

static cinn_type known_type(const cinn_frame *frame, const cinn_token *element) {
  cinn_type type = CINN_ANY_TYPE;
  if (cinn_type_from_name(element->text, strlen(element->text), &type)) return type;
  const cinn_value *value = cinn_look_up(frame, element->text);
  return value && value->kind == CINN_VALUE_TYPE ? value->type : CINN_ANY_TYPE;
}

static void suggest_type(cinn_frame *frame, const cinn_token *element, cinn_type type) {
  if (type != CINN_ANY_TYPE && known_type(frame, element) == CINN_ANY_TYPE)
    define_once(frame, element, (cinn_value){.kind = CINN_VALUE_TYPE, .type = type});
}

static void take_requested_types(cinn_frame *frame) {
  const cinn_request *request = cinn_graph_request(frame->graph);
  for (int k = 0; k < frame->function->generics.count; k++) {
    const cinn_token *generic = &frame->function->generics.items[k];
    for (int i = 0; i < request->type_count; i++)
      if (cinn_token_is(generic, request->types[i].name)) suggest_type(frame, generic, request->types[i].type);
  }
}

static void require_types(cinn_frame *frame, cinn_status status, const char *advice) {
  for (int k = 0; k < frame->function->generics.count; k++) {
    const cinn_token *generic = &frame->function->generics.items[k];
    if (known_type(frame, generic) == CINN_ANY_TYPE)
      cinn_raise(frame->graph->context, status, generic->at, "nothing determines the type %s; %s %s=f32, say",
                 generic->text, advice, generic->text);
  }
}

// Matching shapes to patterns, for the parameters of called functions and for results.

typedef struct axis_match {
  const cinn_syntax *pattern;
  cinn_dim size;
  const char *phrase; // "x has {} elements on axis 1"
  bool done;
} axis_match;

typedef CINN_VECTOR(axis_match) axis_matches;

// Every `...` of a signature stands for the same sizes, which it holds under that name.
static void match_leading_axes(cinn_frame *frame, const cinn_node *node, int count, const char *what) {
  cinn_graph *graph = frame->graph;
  const cinn_value *known = cinn_look_up(frame, "...");
  if (known && known->count != count)
    CINN_REFUSE(graph, "%s has %d axes for `...`, which stands for %d elsewhere", what, count, known->count);
  cinn_value *sizes = CINN_ARRAY(graph->context, cinn_value, count);
  for (int k = 0; k < count; k++) {
    sizes[k] = cinn_integer_value(node->shape.dims[k]);
    if (!known) continue;
    const char *message = cinn_format(graph->context, "%s has {} elements on axis %d, but `...` has {}", what, k);
    cinn_require(graph, sizes[k].dim, CINN_EQUAL, known->items[k].dim,
                 CINN_CAUSE(message, sizes[k].dim, known->items[k].dim));
  }
  if (!known) cinn_define(frame, &frame->signature, "...", cinn_list_value(sizes, count));
}

static void match_type(cinn_frame *frame, const cinn_type_syntax *type, const cinn_node *node, const char *what,
                       axis_matches *matches) {
  cinn_graph *graph = frame->graph;
  cinn_type wanted = known_type(frame, &type->element);
  if (node->type != wanted)
    CINN_REFUSE(graph, "%s has type %s, but must be %s", what, cinn_type_name(node->type), cinn_type_name(wanted));
  int leading = node->shape.rank - type->dims.count;
  if (leading < 0 || (leading && !type->has_leading_axes))
    CINN_REFUSE(graph, "%s has rank %d, but must have rank %d%s", what, node->shape.rank, type->dims.count,
                type->has_leading_axes ? " or more" : "");
  if (type->has_leading_axes) match_leading_axes(frame, node, leading, what);
  for (int k = 0; k < type->dims.count; k++) {
    const char *phrase = cinn_format(graph->context, "%s has {} elements on axis %d", what, leading + k);
    if (!cinn_is_atom(type->dims.items[k], "?"))
      CINN_PUSH(graph->context, *matches,
                (axis_match){type->dims.items[k], node->shape.dims[leading + k], phrase, false});
  }
}

// Whether the one undefined name in a size is reached only through sums and products.
static bool is_solvable(const cinn_frame *frame, const cinn_syntax *syntax, const char *name) {
  const cinn_token *undefined = undefined_name(frame, syntax);
  if (!undefined || cinn_is_name(syntax)) return !undefined || cinn_token_is(undefined, name);
  bool solvable =
      syntax->kind == CINN_SYNTAX_OPERATOR && !syntax->token.text[1] && strchr("+-*", syntax->token.text[0]);
  for (int i = 0; solvable && i < syntax->children.count; i++)
    solvable = is_solvable(frame, syntax->children.items[i], name);
  return solvable;
}

// Defines `name` so that the pattern equals the size, if the pattern is linear in it.
static bool solve(cinn_frame *frame, const axis_match *match, const char *name, cinn_location at) {
  cinn_graph *graph = frame->graph;
  cinn_dim value = match->size;
  if (!cinn_is_name(match->pattern)) {
    if (!is_solvable(frame, match->pattern, name)) return false;
    cinn_frame trial = *frame;
    trial.locals = (cinn_map){0};
    const cinn_atom *unknown = cinn_dim_as_atom(cinn_dim_symbol(graph->dims, name));
    cinn_define(&trial, &trial.locals, name, cinn_integer_value(unknown->self));
    cinn_dim rest, coefficient = cinn_dim_split(graph->dims, evaluate_dim(&trial, match->pattern), unknown, &rest);
    if (cinn_dim_is(coefficient, 0) || cinn_dim_mentions(coefficient, unknown) || cinn_dim_mentions(rest, unknown))
      return false;
    graph->at = at;
    value = cinn_size_div(graph, cinn_dim_sub(graph->dims, match->size, rest), coefficient);
    const char *message = cinn_format(graph->context, "%s, which would make %s negative", match->phrase, name);
    cinn_require(graph, cinn_size(graph, 0), CINN_AT_MOST, value, CINN_CAUSE(message, match->size));
  }
  cinn_define(frame, &frame->signature, name, cinn_integer_value(value));
  return true;
}

static void match_axes(cinn_frame *frame, axis_matches matches, cinn_location at) {
  cinn_graph *graph = frame->graph;
  for (bool progress = true; progress;) {
    progress = false;
    CINN_EACH (match, matches) {
      const cinn_token *name = undefined_name(frame, match->pattern);
      if (match->done || (name && !solve(frame, match, name->text, at))) continue;
      cinn_dim wanted = evaluate_dim(frame, match->pattern);
      graph->at = at;
      cinn_require(
          graph, match->size, CINN_EQUAL, wanted,
          CINN_CAUSE(cinn_format(graph->context, "%s, but its type says {}", match->phrase), match->size, wanted));
      progress = match->done = true;
    }
  }
  CINN_EACH (match, matches) {
    const cinn_token *name = undefined_name(frame, match->pattern);
    if (name)
      cinn_raise(graph->context, CINN_BAD_INPUT, name->at,
                 "the arguments' shapes do not determine %s; add a parameter `%s: dim`", name->text, name->text);
  }
}

// Facts.

// "n = {}, h = {}", for the names in a fact.
static void describe_names(cinn_frame *frame, const cinn_syntax *syntax, cinn_cause *cause) {
  for (int i = 0; i < syntax->children.count; i++)
    if (syntax->children.items[i]) describe_names(frame, syntax->children.items[i], cause);
  const cinn_value *value = cinn_is_name(syntax) ? cinn_look_up(frame, syntax->token.text) : NULL;
  if (!value || value->kind != CINN_VALUE_DIM) return;
  int used = 0;
  for (; used < CINN_CAUSE_VALUES && cause->values[used]; used++)
    if (cause->values[used] == value->dim) return;
  if (used == CINN_CAUSE_VALUES) return;
  cause->values[used] = value->dim;
  cause->message =
      cinn_format(frame->graph->context, "%s%s %s = {}", cause->message, used ? "," : ", but", syntax->token.text);
}

static void state_comparison(cinn_frame *frame, const cinn_syntax *fact) {
  static const struct {
    const char *builtin;
    cinn_relation relation;
    bool swapped;
  } comparisons[] = {{"equal", CINN_EQUAL, false},        {"not_equal", CINN_NOT_EQUAL, false},
                     {"less", CINN_LESS, false},          {"greater", CINN_LESS, true},
                     {"less_equal", CINN_AT_MOST, false}, {"greater_equal", CINN_AT_MOST, true}};
  cinn_graph *graph = frame->graph;
  for (int i = 0; fact->kind == CINN_SYNTAX_OPERATOR && i < CINN_COUNT(comparisons); i++) {
    if (strcmp(fact->builtin, comparisons[i].builtin) != 0) continue;
    cinn_dim left = evaluate_dim(frame, fact->children.items[0]), right = evaluate_dim(frame, fact->children.items[1]);
    cinn_cause cause = CINN_PLAIN_CAUSE(cinn_format(graph->context, "%s needs %s %s %s", frame->function->name.text,
                                                    cinn_dim_text(graph->context, left), fact->token.text,
                                                    cinn_dim_text(graph->context, right)));
    describe_names(frame, fact, &cause);
    cinn_dim a = comparisons[i].swapped ? right : left, b = comparisons[i].swapped ? left : right;
    graph->at = fact->token.at;
    if (graph->builder->verbatim && cinn_dim_compare(graph->dims, a, comparisons[i].relation, b) != CINN_NO)
      cinn_state(graph, a, comparisons[i].relation, b, cause, (cinn_condition){0});
    else
      cinn_require(graph, a, comparisons[i].relation, b, cause);
    return;
  }
  cinn_raise(graph->context, CINN_BAD_INPUT, fact->token.at, "a fact compares two sizes, or is static(...)");
}

static void state_fact(cinn_frame *frame, const cinn_syntax *fact) {
  cinn_graph *graph = frame->graph;
  if (fact->kind == CINN_SYNTAX_KEYWORD) {
    cinn_dim value = evaluate_dim(frame, fact->children.items[0]);
    graph->at = fact->token.at;
    cinn_require_size(graph, value);
    define_once(frame, &fact->token, cinn_integer_value(cinn_bind_symbol(graph, fact->token.text, value)));
  } else if (fact->kind == CINN_SYNTAX_CALL && cinn_token_is(&fact->token, "static")) {
    for (int i = 0; i < fact->children.count; i++) {
      cinn_dim dim = evaluate_dim(frame, fact->children.items[i]);
      if (cinn_graph_request(graph)->sample) cinn_freeze_dim(graph, dim, "it is declared static");
    }
  } else if (fact->kind == CINN_SYNTAX_OPERATOR && !strcmp(fact->builtin, "logical_and")) {
    state_fact(frame, fact->children.items[0]);
    state_fact(frame, fact->children.items[1]);
  } else {
    state_comparison(frame, fact);
  }
}

// Statements.

static void assign(cinn_frame *frame, const cinn_syntax *target, cinn_value value) {
  cinn_graph *graph = frame->graph;
  graph->at = target->token.at;
  if (target->kind == CINN_SYNTAX_LIST) {
    if (value.kind != CINN_VALUE_LIST || value.count != target->children.count)
      CINN_REFUSE(graph, "%d names cannot take %d value%s", target->children.count,
                  value.kind == CINN_VALUE_LIST ? value.count : 1, value.kind == CINN_VALUE_LIST ? "s" : "");
    for (int i = 0; i < value.count; i++) assign(frame, target->children.items[i], value.items[i]);
  } else if (!cinn_is_atom(target, "_")) {
    if (value.kind == CINN_VALUE_TENSOR && !value.node->name) value.node->name = target->token.text;
    cinn_define(frame, &frame->locals, target->token.text, cinn_value_to_name(frame, target->token.text, value));
  }
}

static const cinn_type_syntax *parameter_called(const cinn_function_syntax *function, const cinn_token *name) {
  return cinn_map_get(&function->parameters_by_name, name->text, strlen(name->text));
}

// The scope of a name that is written to: a local, or an inout parameter. `consequence` completes "x is not an inout
// parameter, so ...".
static cinn_map *scope_to_write(cinn_frame *frame, const cinn_token *name, const char *consequence) {
  const cinn_type_syntax *parameter = parameter_called(frame->function, name);
  const cinn_value *local = cinn_map_get(&frame->locals, name->text, strlen(name->text));
  frame->graph->at = name->at;
  if (!parameter && local && local->kind == CINN_VALUE_TENSOR) return &frame->locals;
  if (!parameter) CINN_REFUSE(frame->graph, "%.80s is no tensor, so %s", name->text, consequence);
  if (!parameter->inout) CINN_REFUSE(frame->graph, "%.80s is not an inout parameter, so %s", name->text, consequence);
  if (local)
    CINN_REFUSE(frame->graph, "an assignment has hidden the inout parameter %.80s, so %s", name->text, consequence);
  return &frame->signature;
}

static cinn_value latest_version(const cinn_frame *frame, const cinn_type_syntax *parameter) {
  return *(const cinn_value *)cinn_map_get(&frame->signature, parameter->name.text, strlen(parameter->name.text));
}

static bool has_inout(const cinn_function_syntax *function) {
  CINN_EACH (parameter, function->parameters)
    if (parameter->inout) return true;
  return false;
}

cinn_value cinn_run_statements(cinn_frame *frame, cinn_statement_list statements) {
  cinn_graph *graph = frame->graph;
  CINN_EACH (statement, statements) {
    graph->at = statement->at;
    const cinn_syntax *target = statement->target;
    const cinn_token *stored = target && target->kind == CINN_SYNTAX_INDEX ? &target->children.items[0]->token : NULL;
    cinn_map *scope = stored ? scope_to_write(frame, stored, "nothing can be stored in it") : NULL;
    cinn_value value = statement->block   ? cinn_run_block(frame, statement)
                       : statement->value ? cinn_evaluate(frame, statement->value)
                                          : (cinn_value){0};
    if (stored)
      cinn_define(
          frame, scope, stored->text,
          cinn_value_to_name(frame, stored->text, cinn_tensor_value(cinn_evaluate_store(frame, statement, value))));
    else if (target)
      assign(frame, target, value);
    graph->at = statement->at;
    if (statement->returns && statement->value) return value;
  }
  return (cinn_value){0};
}

static cinn_value run_function(cinn_frame *frame) {
  cinn_graph *graph = frame->graph;
  cinn_value returned = cinn_run_statements(frame, frame->function->statements);
  if (returned.kind != CINN_VALUE_ABSENT) return returned;
  if (has_inout(frame->function)) return cinn_list_value(NULL, 0);
  cinn_raise(graph->context, CINN_BAD_INPUT, frame->function->name.at, "%s returns nothing",
             frame->function->name.text);
}

static cinn_value match_results(cinn_frame *frame, cinn_value returned) {
  cinn_graph *graph = frame->graph;
  const cinn_function_syntax *function = frame->function;
  if (function->results.count == 0) return returned;
  bool several = returned.kind == CINN_VALUE_LIST;
  int count = several ? returned.count : 1;
  if (count != function->results.count)
    CINN_REFUSE(graph, "%s declares %d result%s, but returns %d", function->name.text, function->results.count,
                function->results.count == 1 ? "" : "s", count);
  cinn_value *results = CINN_ARRAY(graph->context, cinn_value, count);
  axis_matches matches = {0};
  frame->locals = (cinn_map){0};
  for (int i = 0; i < count; i++) {
    const cinn_type_syntax *type = &function->results.items[i];
    const char *what = count == 1 ? "the result" : cinn_format(graph->context, "result %d", i);
    cinn_node *node =
        cinn_as_typed(graph, several ? returned.items[i] : returned, known_type(frame, &type->element), what);
    match_type(frame, type, node, what, &matches);
    results[i] = cinn_tensor_value(type->split ? cinn_ask_split(graph, node, type->split) : node);
  }
  match_axes(frame, matches, graph->at);
  return several ? cinn_list_value(results, count) : results[0];
}

static cinn_value run_body(cinn_frame *frame) {
  cinn_graph *graph = frame->graph;
  const cinn_function_syntax *function = frame->function;
  bool was_unfused = graph->unfused;
  if (function->fallback && !graph->has_fallback) {
    graph->has_fallback = true;
    graph->fallback_at = function->fallback_at;
  }
  frame->all_unfused |= function->recursive_fallback;
  graph->unfused = function->fallback || frame->all_unfused;
  cinn_value result = match_results(frame, run_function(frame));
  graph->unfused = was_unfused;
  return result;
}

static void state_facts(cinn_frame *frame) {
  for (int i = 0; i < frame->function->facts.count; i++) state_fact(frame, frame->function->facts.items[i]);
}

// Calls.

// The parameters' values, and after them those of the generic types.
static cinn_value *ordered_arguments(cinn_frame *frame, const cinn_syntax *call, const cinn_value *arguments) {
  cinn_graph *graph = frame->graph;
  const cinn_function_syntax *function = frame->function;
  int count = function->parameters.count, all = count + function->generics.count;
  const char **names = CINN_ARRAY(graph->context, const char *, all);
  for (int i = 0; i < all; i++)
    names[i] = i < count ? function->parameters.items[i].name.text : function->generics.items[i - count].text;
  cinn_value *ordered = CINN_ARRAY(graph->context, cinn_value, all);
  cinn_order_arguments(graph, call, arguments, names, all, ordered);
  for (int i = 0; i < count; i++) {
    if (ordered[i].kind != CINN_VALUE_ABSENT) continue;
    const cinn_syntax *usual = function->parameters.items[i].default_value;
    if (!usual) CINN_REFUSE(graph, "%s needs the argument %s", call->token.text, names[i]);
    ordered[i] = cinn_evaluate(frame, usual);
    graph->at = call->token.at;
  }
  return ordered;
}

const cinn_type_syntax *cinn_parameter_for(const cinn_function_syntax *function, const cinn_syntax *call,
                                           int argument) {
  const cinn_syntax *given = call->children.items[argument];
  if (given->kind == CINN_SYNTAX_KEYWORD) return parameter_called(function, &given->token);
  return argument < function->parameters.count ? &function->parameters.items[argument] : NULL;
}

// Gives the caller the last version of each tensor that it passed as inout.
static void write_back(cinn_frame *caller, const cinn_frame *callee, const cinn_syntax *call) {
  cinn_graph *graph = caller->graph;
  cinn_map written = {0};
  for (int i = 0; i < call->children.count; i++) {
    const cinn_syntax *argument = call->children.items[i];
    bool named = argument->kind == CINN_SYNTAX_KEYWORD;
    const cinn_type_syntax *parameter = cinn_parameter_for(callee->function, call, i);
    if (!parameter || !parameter->inout) continue;
    const cinn_syntax *passed = named ? argument->children.items[0] : argument;
    const char *name = passed->token.text;
    graph->at = passed->token.at;
    if (!cinn_is_name(passed))
      CINN_REFUSE(graph, "%s writes to %s, so this must be the name of an inout parameter or a local", call->token.text,
                  parameter->name.text);
    cinn_map *scope =
        scope_to_write(caller, &passed->token, cinn_format(graph->context, "%s cannot write to it", call->token.text));
    if (cinn_map_get(&written, name, strlen(name))) CINN_REFUSE(graph, "%.80s is passed as inout twice", name);
    cinn_map_put(graph->context, &written, name, strlen(name), caller);
    cinn_define(caller, scope, name, cinn_value_to_name(caller, name, latest_version(callee, parameter)));
  }
}

cinn_value cinn_inline_call(cinn_frame *caller, const cinn_function_syntax *function, const cinn_syntax *call,
                            const cinn_value *arguments) {
  cinn_graph *graph = caller->graph;
  for (const cinn_frame *active = caller; active; active = active->caller)
    if (active->function == function) CINN_REFUSE(graph, "%s calls itself, which is not allowed", function->name.text);
  cinn_frame frame = *caller;
  frame.function = function;
  frame.caller = caller;
  if (function->home) frame.file = function->home;
  frame.signature = frame.locals = (cinn_map){0};
  frame.depth += 2; // a call takes more stack than an operator does
  const cinn_value *values = ordered_arguments(&frame, call, arguments);
  int count = function->parameters.count;
  for (int i = 0; i < function->generics.count; i++)
    suggest_type(&frame, &function->generics.items[i], cinn_as_type(graph, values[count + i], CINN_ANY_TYPE));
  for (int i = 0; i < count; i++)
    if (values[i].kind == CINN_VALUE_TENSOR && !is_dim_parameter(&function->parameters.items[i]))
      suggest_type(&frame, &function->parameters.items[i].element, values[i].node->type);
  take_requested_types(&frame);
  require_types(&frame, CINN_BAD_INPUT, "pass");
  axis_matches matches = {0};
  for (int i = 0; i < count; i++) {
    const cinn_type_syntax *parameter = &function->parameters.items[i];
    const char *what = cinn_format(graph->context, "%s of %s", parameter->name.text, function->name.text);
    graph->at = call->token.at;
    cinn_value value;
    if (is_dim_parameter(parameter)) {
      value = cinn_integer_value(cinn_as_dim(graph, values[i], what));
      cinn_require_size(graph, value.dim);
    } else {
      value = cinn_tensor_value(cinn_as_typed(graph, values[i], known_type(&frame, &parameter->element), what));
      match_type(&frame, parameter, value.node, what, &matches);
      if (parameter->split) value.node = cinn_ask_split(graph, value.node, parameter->split);
    }
    define_once(&frame, &parameter->name, value);
  }
  match_axes(&frame, matches, call->token.at);
  state_facts(&frame);
  cinn_value result = run_body(&frame);
  write_back(caller, &frame, call);
  graph->at = call->token.at;
  return result;
}

// The entry.

static void define_symbol(cinn_frame *frame, const cinn_token *name) {
  if (!cinn_look_up(frame, name->text))
    define_once(frame, name, cinn_integer_value(cinn_symbol_named(frame->graph, name->text)));
}

static void choose_entry_types(cinn_frame *frame) {
  cinn_graph *graph = frame->graph;
  const cinn_request *request = cinn_graph_request(graph);
  for (int i = 0; i < request->type_count; i++)
    if (!cinn_map_get(&frame->file->generic_names, request->types[i].name, strlen(request->types[i].name)))
      CINN_REFUSE(graph, "there is no generic type called %s",
                  cinn_display_name(graph->context, request->types[i].name));
  take_requested_types(frame);
  // A tensor says more about a type than a scalar does.
  for (int tensors = 1; request->sample && tensors >= 0; tensors--)
    for (int i = 0; i < frame->function->parameters.count; i++) {
      const cinn_type_syntax *parameter = &frame->function->parameters.items[i];
      if (parameter->is_tensor == tensors && !is_dim_parameter(parameter))
        suggest_type(frame, &parameter->element, request->sample->arguments[i].type);
    }
  require_types(frame, request->sample ? CINN_BAD_INPUT : CINN_UNSUPPORTED, "choose it with --type");
}

// The first argument with a `...` decides how many axes that is. With no call in hand it is one.
static cinn_value leading_axes(cinn_frame *frame, const cinn_type_syntax *parameter) {
  cinn_graph *graph = frame->graph;
  const cinn_value *known = cinn_look_up(frame, "...");
  if (known) return *known;
  const cinn_sample *sample = cinn_graph_request(graph)->sample;
  int count = sample ? (int)cinn_max(sample->arguments[graph->parameters.count].rank - parameter->dims.count, 0) : 1;
  cinn_value *sizes = CINN_ARRAY(graph->context, cinn_value, count);
  for (int k = 0; k < count; k++)
    sizes[k] =
        cinn_integer_value(cinn_symbol_named(graph, k ? cinn_format(graph->context, "leading_%d", k) : "leading"));
  cinn_define(frame, &frame->signature, "...", cinn_list_value(sizes, count));
  return cinn_list_value(sizes, count);
}

static void declare_parameter(cinn_frame *frame, const cinn_type_syntax *parameter) {
  cinn_graph *graph = frame->graph;
  cinn_value leading = parameter->has_leading_axes ? leading_axes(frame, parameter) : cinn_list_value(NULL, 0);
  cinn_shape pattern = {.rank = leading.count + parameter->dims.count};
  cinn_check_rank(graph, pattern.rank);
  for (int k = 0; k < leading.count; k++) pattern.dims[k] = leading.items[k].dim;
  for (int k = leading.count; k < pattern.rank; k++) {
    const cinn_syntax *size = parameter->dims.items[k - leading.count];
    if (cinn_is_atom(size, "?")) continue;
    for (const cinn_token *name; (name = undefined_name(frame, size));) define_symbol(frame, name);
    pattern.dims[k] = evaluate_dim(frame, size);
    if (cinn_dim_is_constant(pattern.dims[k])) cinn_require_size(graph, pattern.dims[k]);
  }
  if (is_dim_parameter(parameter)) define_symbol(frame, &parameter->name);
  graph->at = parameter->name.at;
  if (is_dim_parameter(parameter))
    cinn_declare_dim(graph, parameter->name.text);
  else if (parameter->is_tensor)
    cinn_declare_tensor(graph, parameter->name.text, known_type(frame, &parameter->element), &pattern, false);
  else
    cinn_declare_scalar(graph, parameter->name.text, known_type(frame, &parameter->element));
  graph->parameters.items[graph->parameters.count - 1].split = parameter->split;
}

static void declare_entry(cinn_frame *frame) {
  cinn_graph *graph = frame->graph;
  const cinn_function_syntax *function = frame->function;
  choose_entry_types(frame);
  for (int i = 0; function->verbatim && i < function->verbatim->children.count; i++) {
    const cinn_syntax *name = function->verbatim->children.items[i];
    graph->at = name->token.at;
    if (!cinn_is_name(name) || cinn_is_reserved_word(name->token.text)) CINN_REFUSE(graph, "@verbatim lists symbols");
    define_symbol(frame, &name->token);
  }
  for (int i = 0; i < function->parameters.count; i++) declare_parameter(frame, &function->parameters.items[i]);
  graph->at = function->name.at;
  cinn_signature_finish(graph);
  for (int i = 0; i < function->parameters.count; i++)
    if (!is_dim_parameter(&function->parameters.items[i]))
      define_once(frame, &function->parameters.items[i].name, cinn_tensor_value(cinn_parameter_value(graph, i)));
  if (!function->verbatim) return;
  graph->builder->verbatim = true;
  CINN_EACH (symbol, graph->symbols) {
    if (!cinn_look_up(frame, symbol->label))
      cinn_define(frame, &frame->signature, symbol->label, cinn_integer_value(symbol->dim));
  }
}

void cinn_elaborate(const cinn_program *program, cinn_graph *graph) {
  const cinn_file_syntax *file = program->body;
  int64_t steps = 0;
  cinn_frame frame = {.graph = graph, .file = file, .function = file->entry, .steps = &steps};
  graph->at = file->entry->name.at;
  declare_entry(&frame);
  state_facts(&frame);
  cinn_value returned = run_body(&frame);
  bool several = returned.kind == CINN_VALUE_LIST;
  if (several && returned.count == 0 && !has_inout(file->entry))
    CINN_REFUSE(graph, "%s returns nothing", program->name);
  for (int i = 0; i < (several ? returned.count : 1); i++) {
    cinn_node *node = cinn_as_tensor(graph, several ? returned.items[i] : returned, "a result");
    CINN_PUSH(graph->context, graph->outputs, (cinn_output){node, cinn_format(graph->context, "output_%d", i)});
  }
  for (int i = 0; i < file->entry->parameters.count; i++) {
    const cinn_type_syntax *parameter = &file->entry->parameters.items[i];
    if (parameter->inout)
      CINN_PUSH(graph->context, graph->updates, (cinn_update){latest_version(&frame, parameter).node, i});
  }
  graph->builder->verbatim = false;
}
