// `for`, `while` and `if`. A block is traced in a frame of its own, which has copies of the names that it mentions.
#include "ir/control.h"
#include "ir/text/elaborate.h"

#include <stdlib.h>
#include <string.h>

typedef CINN_VECTOR(const char *) name_list;

typedef struct name_set {
  name_list list;
  cinn_map seen;
} name_set;

static bool has_name(const name_set *set, const char *name) { return cinn_map_get(&set->seen, name, strlen(name)); }

static void add_name(cinn_context *context, name_set *set, const char *name) {
  if (has_name(set, name) || !strcmp(name, "_")) return;
  cinn_map_put(context, &set->seen, name, strlen(name), (void *)name);
  CINN_PUSH(context, set->list, name);
}

// What a block reads and writes.

typedef struct survey {
  const cinn_frame *frame;
  name_set mentioned, assigned;
} survey;

static void survey_expression(survey *self, const cinn_syntax *syntax, bool is_target) {
  cinn_context *context = self->frame->graph->context;
  if (!syntax) return;
  if (cinn_is_name(syntax)) add_name(context, &self->mentioned, syntax->token.text);
  if (cinn_is_name(syntax) && is_target) add_name(context, &self->assigned, syntax->token.text);
  for (int i = 0; i < syntax->children.count; i++) {
    const cinn_syntax *child = syntax->children.items[i];
    survey_expression(self, child, is_target && (syntax->kind == CINN_SYNTAX_LIST || !i));
    const cinn_function_syntax *callee =
        syntax->kind == CINN_SYNTAX_CALL
            ? cinn_map_get(&self->frame->file->functions, syntax->token.text, strlen(syntax->token.text))
            : NULL;
    const cinn_type_syntax *parameter = callee ? cinn_parameter_for(callee, syntax, i) : NULL;
    if (parameter && parameter->inout)
      survey_expression(self, child->kind == CINN_SYNTAX_KEYWORD ? child->children.items[0] : child, true);
  }
}

static void survey_statements(survey *self, cinn_statement_list statements) {
  CINN_EACH (statement, statements) {
    survey_expression(self, statement->target, true);
    survey_expression(self, statement->value, false);
    survey_expression(self, statement->mask, false);
    for (int i = 0; statement->block && i < 2; i++) survey_statements(self, statement->block->bodies[i]);
  }
}

// Capturing. One walk lists the nodes behind some values, and a second puts a body's own in their place.

typedef struct capture {
  cinn_graph *graph;
  CINN_VECTOR(cinn_node *) listed;
  cinn_node *const *given;
} capture;

static cinn_node *exchange(capture *self, cinn_node *node) {
  if (self->given) return *self->given++;
  CINN_PUSH(self->graph->context, self->listed, node);
  return node;
}

static cinn_value capture_value(capture *self, cinn_value value) {
  cinn_graph *graph = self->graph;
  if (value.kind == CINN_VALUE_TENSOR) {
    value = cinn_tensor_value(exchange(self, value.node));
  } else if (value.kind == CINN_VALUE_DIM) {
    if (!self->given) value.dim = cinn_resolved(graph, value.dim);
    value.dim =
        cinn_dim_is_constant(value.dim)
            ? cinn_size(graph, value.dim->constant)
            : exchange(self, self->given
                                 ? NULL
                                 : cinn_node_add(graph, &(cinn_node){CINN_OP_DIM, CINN_TYPE_I64, .dim = value.dim}))
                  ->dim;
  } else if (value.kind == CINN_VALUE_LIST) {
    cinn_value *items = CINN_ARRAY(graph->context, cinn_value, value.count);
    for (int i = 0; i < value.count; i++) items[i] = capture_value(self, value.items[i]);
    value.items = items;
  } else if (value.kind == CINN_VALUE_FORMULA) {
    value.formula = cinn_copy(graph->context, value.formula, 1, sizeof *value.formula);
    value.formula->computed = NULL;
    for (int i = 0; i < 2; i++) value.formula->operands[i] = capture_value(self, value.formula->operands[i]);
  }
  return value;
}

typedef struct binding {
  const char *name;
  cinn_value value;
  bool is_local; // else of the signature
} binding;

typedef struct closure {
  cinn_frame frame; // with no names
  const cinn_statement *statement;
  cinn_statement_list body;
  CINN_VECTOR(binding) captured, carried;
  cinn_value start; // of a `for`
  int64_t step;
} closure;

static binding binding_of(const cinn_frame *frame, const char *name) {
  const cinn_value *value = cinn_look_up(frame, name);
  return (binding){name, value ? *value : (cinn_value){0}, !value || cinn_map_get(&frame->locals, name, strlen(name))};
}

static void rebind(cinn_frame *frame, const binding *old, cinn_value value) {
  cinn_define(frame, old->is_local ? &frame->locals : &frame->signature, old->name, value);
}

static void carry(cinn_frame *frame, const binding *old, cinn_node *node) {
  rebind(frame, old, cinn_value_to_name(frame, old->name, cinn_tensor_value(node)));
}

static cinn_node *condition_of(cinn_frame *frame, const cinn_syntax *syntax) {
  cinn_graph *graph = frame->graph;
  cinn_node *condition = cinn_as_tensor(graph, cinn_evaluate(frame, syntax), "a condition");
  graph->at = syntax->token.at;
  if (condition->type != CINN_TYPE_BOOL || condition->shape.rank)
    CINN_REFUSE(graph, "a condition must be one bool, not %s; `any`, `all` and `where` take more",
                cinn_node_type_text(graph->context, condition));
  cinn_dim known = cinn_known_truth(graph, condition);
  return known && cinn_dim_is_constant(known)
             ? cinn_literal(graph, CINN_TYPE_BOOL, (cinn_scalar){.integer = known->constant})
             : condition;
}

static cinn_node *as_carried(cinn_graph *graph, cinn_value value, const char *name, cinn_type type) {
  const char *what = cinn_format(graph->context, "%.80s, which a block changes,", name);
  return type == CINN_ANY_TYPE ? cinn_as_tensor(graph, value, what) : cinn_as_typed(graph, value, type, what);
}

static cinn_node **trace_block(cinn_graph *graph, const void *state, const cinn_trip *trip) {
  const closure *self = state;
  const cinn_block *block = self->statement->block;
  cinn_frame frame = self->frame;
  int64_t steps = 0;
  if (graph != frame.graph) frame.steps = &steps;
  frame.graph = graph;
  capture given = {graph, .given = trip->captured};
  CINN_EACH (own, self->captured) rebind(&frame, own, capture_value(&given, own->value));
  for (int i = 0; block->kind != CINN_BLOCK_IF && i < self->carried.count; i++)
    carry(&frame, &self->carried.items[i], trip->carried[i]);
  if (block->kind == CINN_BLOCK_FOR) {
    cinn_dim index = cinn_dim_add(graph->dims, capture_value(&given, self->start).dim,
                                  cinn_dim_scale(graph->dims, trip->index, self->step));
    cinn_define(&frame, &frame.locals, block->index.text, cinn_integer_value(index));
  }
  cinn_value yielded = cinn_run_statements(&frame, self->body);
  cinn_node **results = CINN_ARRAY(graph->context, cinn_node *, self->carried.count + block->yield_count + 1),
            **next = results;
  graph->at = self->statement->at;
  CINN_EACH (own, self->carried) {
    if (!own->is_local && cinn_map_get(&frame.locals, own->name, strlen(own->name)))
      CINN_REFUSE(graph, "in a block, an assignment cannot hide the inout parameter %.80s", own->name);
    cinn_type type = own->value.kind == CINN_VALUE_TENSOR ? own->value.node->type : CINN_ANY_TYPE;
    *next++ = as_carried(graph, *cinn_look_up(&frame, own->name), own->name, type);
  }
  for (int i = 0; i < block->yield_count; i++)
    *next++ = cinn_as_tensor(graph, block->yield_count > 1 ? yielded.items[i] : yielded, "what is yielded");
  if (block->kind == CINN_BLOCK_WHILE) *next = condition_of(&frame, self->statement->value);
  return results;
}

// The calls that are being inlined, which a body may outlive.
static const cinn_frame *kept_callers(cinn_context *context, const cinn_frame *caller) {
  return caller
             ? cinn_copy(context,
                         &(cinn_frame){.function = caller->function, .caller = kept_callers(context, caller->caller)},
                         1, sizeof *caller)
             : NULL;
}

// `changed` are the names that it hands on.
static cinn_body_source source_of(const cinn_frame *frame, closure model, const name_set *mentioned,
                                  name_list changed) {
  cinn_graph *graph = frame->graph;
  const cinn_block *block = model.statement->block;
  closure *self = cinn_copy(graph->context, &model, 1, sizeof model);
  self->frame = *frame;
  self->frame.signature = self->frame.locals = (cinn_map){0};
  self->frame.caller = kept_callers(graph->context, frame->caller);
  self->frame.depth += 16; // a body takes far more stack than an operator does
  cinn_node **initial = CINN_ARRAY(graph->context, cinn_node *, changed.count);
  const char **names = CINN_ARRAY(graph->context, const char *, changed.count + block->yield_count);
  name_set carried = {0};
  for (int i = 0; i < changed.count; i++) {
    binding own = binding_of(frame, names[i] = changed.items[i]);
    const cinn_type_syntax *parameter = cinn_map_get(&frame->function->parameters_by_name, own.name, strlen(own.name));
    own.is_local |= !parameter || !parameter->inout;
    if (block->kind != CINN_BLOCK_IF) {
      own.value = cinn_tensor_value(initial[i] = as_carried(graph, own.value, own.name, CINN_ANY_TYPE));
      add_name(graph->context, &carried, own.name);
    }
    CINN_PUSH(graph->context, self->carried, own);
  }
  for (int i = 0; i < block->yield_count; i++) names[changed.count + i] = "yielded";
  capture listing = {.graph = graph};
  CINN_EACH (name, mentioned->list) {
    binding own = binding_of(frame, *name);
    if (own.value.kind == CINN_VALUE_ABSENT || has_name(&carried, *name)) continue;
    own.value = capture_value(&listing, own.value);
    CINN_PUSH(graph->context, self->captured, own);
  }
  self->start = capture_value(&listing, self->start);
  CINN_PUSH(graph->context, listing.listed, NULL); // so that a body is given a list even if it is empty
  return (cinn_body_source){
      trace_block,        self,          listing.listed.items, initial, listing.listed.count - 1, changed.count,
      block->yield_count, .names = names};
}

static void take_results(cinn_frame *frame, const cinn_body_source *source, cinn_node **results) {
  CINN_EACH (own, ((const closure *)source->state)->carried) carry(frame, own, *results++);
}

// Loops.

// Sets the closure's start and step, and returns the count of trips.
static cinn_dim read_range(cinn_frame *frame, closure *self) {
  cinn_graph *graph = frame->graph;
  cinn_syntax_list bounds = self->statement->value->children;
  cinn_dim dims[3] = {cinn_size(graph, 0), NULL, cinn_size(graph, 1)};
  for (int i = 0; i < bounds.count; i++) {
    cinn_value value = cinn_evaluate(frame, bounds.items[i]);
    // Not worth a plan for each value.
    if (value.kind == CINN_VALUE_TENSOR && value.node->op == CINN_OP_PARAMETER && i < 2)
      value.node = cinn_break(graph, value.node);
    dims[i + (bounds.count == 1)] = cinn_as_dim(graph, value, "a bound of a range");
  }
  self->start = cinn_integer_value(dims[0]);
  self->step = cinn_as_integer(graph, cinn_integer_value(dims[2]), "the step of a range");
  if (!self->step || self->step == INT64_MIN) CINN_REFUSE(graph, "a range cannot have this step");
  cinn_dim span = cinn_dim_scale(graph->dims, cinn_dim_sub(graph->dims, dims[1], dims[0]), self->step < 0 ? -1 : 1);
  return cinn_dim_max(graph->dims, cinn_dim_ceil_div(graph->dims, span, cinn_size(graph, llabs(self->step))),
                      cinn_size(graph, 0));
}

static cinn_value run_loop(cinn_frame *frame, const cinn_statement *statement) {
  cinn_graph *graph = frame->graph;
  const cinn_block *block = statement->block;
  survey found = {.frame = frame};
  survey_statements(&found, block->bodies[0]);
  closure model = {.statement = statement, .body = block->bodies[0]};
  cinn_dim trips = NULL;
  cinn_node *limit = NULL;
  if (block->kind == CINN_BLOCK_FOR) {
    trips = read_range(frame, &model);
  } else {
    survey_expression(&found, statement->value, false);
    cinn_node *starts = condition_of(frame, statement->value);
    cinn_dim known = cinn_known_truth(graph, starts);
    if (known) trips = cinn_dim_scale(graph->dims, known, CINN_LARGEST_SIZE);
    cinn_node *most = cinn_dim_value(graph, cinn_size(graph, CINN_LARGEST_SIZE));
    limit = cinn_select(graph, starts, most, cinn_number(graph, most, 0));
  }
  name_list changed = {0};
  CINN_EACH (name, found.assigned.list)
    if (cinn_look_up(frame, *name) && !(block->kind == CINN_BLOCK_FOR && cinn_token_is(&block->index, *name)))
      CINN_PUSH(graph->context, changed, *name);
  graph->at = statement->at;
  cinn_body_source source = source_of(frame, model, &found.mentioned, changed);
  cinn_node **results = cinn_loop(graph, &source, trips, limit);
  take_results(frame, &source, results);
  cinn_value *stacks = CINN_ARRAY(graph->context, cinn_value, block->yield_count);
  for (int i = 0; i < block->yield_count; i++) stacks[i] = cinn_tensor_value(results[changed.count + i]);
  return block->yield_count == 1 ? *stacks : cinn_list_value(stacks, block->yield_count);
}

// Branches.

static bool is_among_targets(const cinn_syntax *target, const char *name) {
  for (int i = 0; target->kind == CINN_SYNTAX_LIST && i < target->children.count; i++)
    if (is_among_targets(target->children.items[i], name)) return true;
  return cinn_is_atom(target, name);
}

static bool always_assigns(cinn_statement_list statements, const char *name) {
  CINN_EACH (statement, statements) {
    const cinn_statement_list *sides = statement->block ? statement->block->bodies : NULL;
    if (statement->target && is_among_targets(statement->target, name)) return true;
    if (sides && always_assigns(sides[1], name) && always_assigns(sides[0], name)) return true;
  }
  return false;
}

// A name that only one side gives a value to has none afterwards.
static bool run_either(cinn_frame *frame, const cinn_statement *statement, cinn_node *condition) {
  cinn_graph *graph = frame->graph;
  const cinn_statement_list *bodies = statement->block->bodies;
  survey both = {.frame = frame};
  for (int i = 0; i < 2; i++) survey_statements(&both, bodies[i]);
  name_list changed = {0};
  CINN_EACH (name, both.assigned.list)
    if (cinn_look_up(frame, *name) || (always_assigns(bodies[0], *name) && always_assigns(bodies[1], *name)))
      CINN_PUSH(graph->context, changed, *name);
  cinn_body_source sources[2];
  graph->at = statement->at;
  for (int i = 0; i < 2; i++)
    sources[i] = source_of(frame, (closure){.statement = statement, .body = bodies[i]}, &both.mentioned, changed);
  cinn_node **results = cinn_branch(graph, condition, &sources[0], &sources[1]);
  if (results) take_results(frame, sources, results);
  return results;
}

cinn_value cinn_run_block(cinn_frame *frame, const cinn_statement *statement) {
  cinn_graph *graph = frame->graph;
  if (statement->block->kind != CINN_BLOCK_IF) return run_loop(frame, statement);
  cinn_node *condition = condition_of(frame, statement->value);
  if (condition->op != CINN_OP_LITERAL && run_either(frame, statement, condition)) return (cinn_value){0};
  cinn_dim known = cinn_known_truth(graph, condition);
  if (!known) cinn_reraise(graph->context);
  bool holds = cinn_decide(graph, cinn_size(graph, 0), CINN_LESS, known, true, "the branch of an `if`");
  return cinn_run_statements(frame, statement->block->bodies[!holds]);
}
