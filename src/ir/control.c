// A loop or a branch as a node, and its bodies as programs.
#include "ir/control.h"

#include "ir/builder.h"
#include "ir/composite.h"
#include "ir/stage_graph.h"

#include <string.h>

enum { ALWAYS_UNROLLED = 8 }; // so few trips gain more from fusing than a loop saves in compiling

bool cinn_is_body(const cinn_graph *graph) { return graph->builder->is_body; }

static bool is_literal(const cinn_node *x, bool truth) {
  return x->op == CINN_OP_LITERAL && (x->literal.integer != 0) == truth;
}

// Building a body.

// What a body gave with no call in hand.
typedef struct probe {
  const cinn_control *control;
  int body;
  cinn_graph *graph;
  cinn_node **carried, **results;
} probe;

static void declare_carried(const cinn_control *control, const cinn_declaration *declared, cinn_translation *outer,
                            bool is_sure) {
  for (int i = 0; i < cinn_initial_count(control); i++) {
    const cinn_control_result *own = &control->results[i];
    cinn_shape pattern = {.rank = own->initial.rank};
    for (int axis = 0; is_sure && axis < pattern.rank; axis++)
      if (!(own->varying >> axis & 1)) pattern.dims[axis] = cinn_translate_dim(outer, own->initial.dims[axis]);
    cinn_declare_tensor(outer->graph, declared[i].name, own->type, &pattern, false);
  }
}

static void guard_carried(const cinn_control_result *own, const cinn_node *carried, cinn_translation *outer) {
  for (int axis = 0; axis < own->initial.rank; axis++)
    if (!(own->varying >> axis & 1))
      cinn_decide(outer->graph, carried->shape.dims[axis], CINN_EQUAL,
                  cinn_translate_dim(outer, own->initial.dims[axis]), true, "a size that a loop carries");
}

static void trace(const cinn_program *program, cinn_graph *graph, probe *made, bool is_sure) {
  const cinn_control *control = made->control;
  const cinn_body_source *source = &control->sources[made->body];
  int first = control->closure.feeds.count, count = cinn_initial_count(control);
  cinn_translation outer = cinn_stage_declare(&control->closure, program, graph);
  declare_carried(control, program->parameters + first, &outer, is_sure);
  const cinn_declaration *index = &program->parameters[first + count];
  cinn_declare_dim(graph, index->name);
  cinn_stage_fill(&control->closure, &outer);
  graph->at = index->at;
  graph->unfused = control->unfused;
  graph->builder->is_never_run = control->is_never_run;
  cinn_node **captured = CINN_ARRAY(graph->context, cinn_node *, source->captured_count);
  for (int i = 0; i < source->captured_count; i++) captured[i] = outer.nodes[control->captured[i]->id];
  made->carried = CINN_ARRAY(graph->context, cinn_node *, count);
  for (int i = 0; i < count; i++) {
    cinn_node *carried = cinn_parameter_value(graph, first + i);
    if (!is_sure) guard_carried(&control->results[i], carried, &outer);
    for (int axis = 0; axis < carried->shape.rank; axis++)
      carried->shape.dims[axis] = cinn_resolved(graph, carried->shape.dims[axis]);
    made->carried[i] = carried;
  }
  cinn_trip trip = {cinn_symbol_named(graph, index->name), captured, made->carried, false};
  if (control->bound)
    cinn_require(graph, trip.index, CINN_LESS, cinn_translate_dim(&outer, control->bound),
                 CINN_PLAIN_CAUSE("a loop has gone past its last trip"));
  made->graph = graph;
  made->results = source->trace(graph, source->state, &trip);
  graph->at = index->at;
}

static void check_result(cinn_graph *graph, const cinn_control *control, int index, const cinn_node *node) {
  const cinn_control_result *own = &control->results[index];
  const char *name = cinn_display_name(graph->context, control->sources->names[index]);
  if (cinn_is_nibble(node->type))
    cinn_raise(graph->context, CINN_UNSUPPORTED, graph->at, "%s has four bits, so it cannot leave a loop or a branch",
               name);
  if (own->type == node->type && own->initial.rank == node->shape.rank) return;
  bool is_loop = control->body_count == 1;
  cinn_raise(graph->context, CINN_UNSUPPORTED, graph->at, "%s is %s of rank %d %s, but %s of rank %d %s", name,
             cinn_type_name(own->type), own->initial.rank, is_loop ? "before the loop" : "in one branch",
             cinn_type_name(node->type), node->shape.rank, is_loop ? "after a trip" : "in the other");
}

static void build_body(const cinn_program *program, cinn_graph *graph) {
  const cinn_control *control = program->body;
  probe made = {control, .body = (int)(program - control->bodies)};
  trace(program, graph, &made, control->is_sure);
  int count = cinn_result_count(control);
  for (int i = 0; i < count; i++) {
    check_result(graph, control, i, made.results[i]);
    if (control->results[i].is_in_place)
      CINN_PUSH(graph->context, graph->updates, (cinn_update){made.results[i], control->closure.feeds.count + i});
    else
      CINN_PUSH(graph->context, graph->outputs, (cinn_output){made.results[i], control->sources->names[i]});
  }
  if (control->has_test) CINN_PUSH(graph->context, graph->outputs, (cinn_output){made.results[count], "goes_on"});
  CINN_ENSURE(graph->context, control->has_test || !made.results[count] || is_literal(made.results[count], true));
}

// Probing.

static void build_probe(const cinn_program *program, cinn_graph *graph) {
  trace(program, graph, (probe *)program->body, true);
}

static probe probe_body(cinn_graph *graph, const cinn_control *control, int body) {
  probe made = {control, .body = body};
  cinn_program program = control->bodies[body];
  program.build = build_probe;
  program.body = &made;
  cinn_program_build(graph->context, &program, &(cinn_request){.exact = cinn_graph_request(graph)->exact});
  return made;
}

typedef struct lifting {
  cinn_graph *outer;
  const probe *from;
} lifting;

static cinn_dim lift(const lifting *self, cinn_dim dim);

static cinn_dim lift_atom(const lifting *self, const cinn_atom *atom) {
  static cinn_dim (*const makers[])(cinn_dims *, cinn_dim, cinn_dim) = {[CINN_ATOM_DIV] = cinn_dim_div,
                                                                        [CINN_ATOM_MOD] = cinn_dim_mod,
                                                                        [CINN_ATOM_MIN] = cinn_dim_min,
                                                                        [CINN_ATOM_MAX] = cinn_dim_max};
  cinn_dims *dims = self->outer->dims;
  if (atom->kind != CINN_ATOM_SYMBOL) {
    cinn_dim left = lift(self, atom->left), right = left ? lift(self, atom->right) : NULL;
    return right ? makers[atom->kind](dims, left, right) : NULL;
  }
  const cinn_parameter *parameter = self->from->graph->parameters.items;
  CINN_EACH (feed, self->from->control->closure.feeds) {
    if (feed->node || parameter++->given.dims[0] != atom->self) continue;
    cinn_dim symbol =
        cinn_dim_scale(dims, dims->atoms.items[feed->index]->self, feed->kind == CINN_FEED_ABOVE ? 1 : -1);
    return cinn_dim_max(dims, symbol, cinn_dim_constant(dims, 0));
  }
  return NULL;
}

// A body's dim in the graph around it, or NULL where it is the body's own.
static cinn_dim lift(const lifting *self, cinn_dim dim) {
  cinn_dims *dims = self->outer->dims;
  cinn_dim sum = cinn_dim_constant(dims, dim->constant);
  for (const cinn_term *term = dim->terms; term < dim->terms + dim->term_count; term++) {
    cinn_dim product = cinn_dim_constant(dims, term->coefficient);
    for (int k = 0; k < term->monomial->degree; k++) {
      cinn_dim factor = lift_atom(self, term->monomial->atoms[k]);
      if (!factor) return NULL;
      product = cinn_dim_mul(dims, product, factor);
    }
    sum = cinn_dim_add(dims, sum, product);
  }
  return cinn_dim_resolve(dims, sum);
}

static cinn_dim lift_size(cinn_graph *graph, const probe *from, int result, int axis) {
  return lift(&(lifting){graph, from}, cinn_resolved(from->graph, from->results[result]->shape.dims[axis]));
}

// Makes a body's guards those of the graph around it. Returns whether they all hold there.
static bool lift_guards(cinn_graph *graph, const probe *from) {
  lifting self = {graph, from};
  CINN_EACH (condition, from->graph->conditions) {
    if (!condition->guard) continue;
    cinn_dim left = lift(&self, condition->left), right = lift(&self, condition->right);
    if (!left || !right ||
        !cinn_decide(graph, left, condition->relation, right, true, "the sizes in a loop or a branch"))
      return false;
  }
  return true;
}

typedef struct planning {
  cinn_graph *graph;
  cinn_control *control;
  cinn_node_list operands;
  probe probes[2];
} planning;

static void declare_bodies(const planning *self) {
  cinn_graph *graph = self->graph;
  cinn_control *control = self->control;
  int first = control->closure.feeds.count, count = cinn_initial_count(control);
  cinn_declaration *parameters = CINN_ARRAY(graph->context, cinn_declaration, first + count + 1);
  memcpy(parameters, control->closure.program.parameters, (size_t)first * sizeof *parameters);
  for (int i = 0; i < count; i++) {
    const cinn_control_result *own = &control->results[i];
    parameters[first + i] = (cinn_declaration){control->sources->names[i], CINN_PARAMETER_TENSOR,     own->type,
                                               .rank = own->initial.rank,  .inout = own->is_in_place, .at = graph->at};
  }
  const char *index = cinn_unique_identifier(graph->context, &graph->builder->identifiers, "trip");
  parameters[first + count] = (cinn_declaration){index, CINN_PARAMETER_DIM, CINN_TYPE_I64, .at = graph->at};
  for (int i = 0; i < control->body_count; i++)
    control->bodies[i] =
        (cinn_program){cinn_format(graph->context, "%s_body%d", graph->name, 2 * graph->pauses.count + i),
                       graph->at.source,
                       first + count + 1,
                       parameters,
                       build_body,
                       control,
                       .is_body = true};
}

static void enclose(planning *self) {
  cinn_graph *graph = self->graph;
  cinn_control *control = self->control;
  const cinn_body_source *source = control->sources;
  CINN_VECTOR(cinn_dim) dims = {0};
  if (control->bound) CINN_PUSH(graph->context, dims, control->bound);
  control->results = CINN_ARRAY(graph->context, cinn_control_result, cinn_result_count(control));
  for (int i = 0; i < cinn_initial_count(control); i++) {
    const cinn_node *initial = source->initial[i];
    control->results[i] = (cinn_control_result){initial->type, .initial = initial->shape};
    for (int axis = 0; axis < initial->shape.rank; axis++) CINN_PUSH(graph->context, dims, initial->shape.dims[axis]);
  }
  control->captured = cinn_copy(graph->context, source->captured, (size_t)source->captured_count, sizeof(cinn_node *));
  self->operands =
      cinn_stage_enclose(&control->closure, graph, control->captured, source->captured_count, dims.items, dims.count);
  for (int i = 0; i < cinn_initial_count(control); i++) CINN_PUSH(graph->context, self->operands, source->initial[i]);
  declare_bodies(self);
}

// Returns whether a carried size has turned out to vary, so that the body must be probed again.
static bool learn_results(const planning *self, const probe *from) {
  cinn_control *control = self->control;
  bool has_grown = false;
  for (int i = 0; i < cinn_result_count(control); i++) {
    cinn_control_result *own = &control->results[i];
    const cinn_node *node = from->results[i];
    bool is_carried = i < cinn_initial_count(control);
    if (!is_carried && !from->body) *own = (cinn_control_result){node->type, .initial.rank = node->shape.rank};
    check_result(self->graph, control, i, node);
    for (int axis = 0; is_carried && axis < node->shape.rank; axis++) {
      if (own->varying >> axis & 1 ||
          cinn_dim_holds(from->graph->dims, node->shape.dims[axis], CINN_EQUAL, from->carried[i]->shape.dims[axis]))
        continue;
      own->varying |= 1U << axis;
      has_grown = true;
    }
  }
  return has_grown;
}

static void probe_bodies(cinn_context *context, void *argument) {
  planning *self = argument;
  if (cinn_graph_request(self->graph)->partition)
    cinn_raise(context, CINN_UNSUPPORTED, self->graph->at,
               "on a mesh, a loop or a branch must be decided by constants");
  enclose(self);
  for (int body = 0; body < self->control->body_count; body++) {
    do self->probes[body] = probe_body(self->graph, self->control, body);
    while (learn_results(self, &self->probes[body]));
  }
}

// Its control is NULL where the bodies cannot run as such.
static planning plan(cinn_graph *graph, cinn_control model) {
  model.unfused = graph->unfused;
  planning self = {graph, .control = cinn_copy(graph->context, &model, 1, sizeof model)};
  cinn_status status = cinn_protect(graph->context, probe_bodies, &self);
  if (status != CINN_OK && status != CINN_BAD_INPUT && status != CINN_UNSUPPORTED) cinn_reraise(graph->context);
  if (status != CINN_OK) self.control = NULL;
  return self;
}

// Results.

static bool is_version_of(const cinn_node *node, const cinn_node *carried) {
  while (node->op == CINN_OP_SCATTER) node = node->operands[CINN_SCATTER_BASE];
  return node == carried;
}

// Each size of a result in the graph's dims, or NULL where only the call can tell.
static cinn_shape expected_shape(const planning *self, int result) {
  const cinn_control *control = self->control;
  cinn_shape shape = control->results[result].initial;
  for (int axis = 0; axis < shape.rank; axis++) {
    cinn_dim *size = &shape.dims[axis];
    if (result >= cinn_initial_count(control)) *size = lift_size(self->graph, self->probes, result, axis);
    if (control->results[result].varying >> axis & 1 ||
        (control->body_count == 2 && *size != lift_size(self->graph, self->probes + 1, result, axis)))
      *size = NULL;
  }
  return shape;
}

static cinn_node *make_result(cinn_graph *graph, cinn_node *node, int index, cinn_shape shape, cinn_dim rows) {
  cinn_node model = {CINN_OP_RESULT,    node->control->results[index].type,
                     .shape = shape,    .operand_count = 1,
                     .operands = &node, .result = index};
  if (!rows) return cinn_node_add(graph, &model);
  cinn_check_rank(graph, ++shape.rank);
  memmove(shape.dims + 1, shape.dims, (size_t)(shape.rank - 1) * sizeof(cinn_dim));
  shape.dims[0] = rows;
  model.shape = (cinn_shape){1, {cinn_shape_elements(graph->dims, &shape)}};
  return cinn_reshape(graph, cinn_node_add(graph, &model), &shape);
}

// Takes the sizes that were read. Where one was expected, that it is so becomes a guard.
static void take_sizes(cinn_graph *graph, cinn_shape *shape, uint32_t read, const cinn_dim **symbols, cinn_dim rows) {
  for (int axis = 0; axis < shape->rank; axis++) {
    if (!(read >> axis & 1)) continue;
    cinn_dim size = *(*symbols)++, *expected = &shape->dims[axis], weight = rows ? rows : cinn_size(graph, 1);
    if (!*expected ||
        !cinn_decide(graph, cinn_dim_mul(graph->dims, weight, size), CINN_EQUAL,
                     cinn_dim_mul(graph->dims, weight, *expected), true, "a result of a loop or a branch"))
      *expected = size;
  }
}

static cinn_node **finish(const planning *self, cinn_dim trips) {
  cinn_graph *graph = self->graph;
  cinn_control *control = self->control;
  int count = cinn_result_count(control), carried = control->sources->carried_count;
  const cinn_node *test = self->probes->results[count];
  control->is_sure = true;
  for (int body = 0; body < control->body_count; body++) control->is_sure &= lift_guards(graph, &self->probes[body]);
  control->has_test = test && (!control->is_sure || !is_literal(test, true));
  control->trips = cinn_bind_symbol(graph, "trips", trips);
  bool counts_trips = control->has_test && count > carried;
  int size_count = counts_trips;
  cinn_shape *shapes = CINN_ARRAY(graph->context, cinn_shape, count);
  for (int i = 0; i < count; i++) {
    cinn_control_result *own = &control->results[i];
    shapes[i] = expected_shape(self, i);
    for (int axis = 0; axis < shapes[i].rank; axis++)
      own->read |= (uint32_t)(!shapes[i].dims[axis] || !control->is_sure) << axis;
    size_count += __builtin_popcount(own->read);
    own->is_in_place = i < cinn_initial_count(control) && control->is_sure && !own->varying &&
                       is_version_of(self->probes->results[i], self->probes->carried[i]);
  }
  declare_bodies(self);
  cinn_node *node =
      cinn_node_add(graph, &(cinn_node){CINN_OP_CONTROL, CINN_TYPE_BOOL, .operand_count = self->operands.count,
                                        .operands = self->operands.items, .control = control});
  const cinn_dim *symbols = cinn_add_pause(graph, node, size_count, true, "length");
  cinn_dim rows = counts_trips ? *symbols++ : trips;
  cinn_node **results = CINN_ARRAY(graph->context, cinn_node *, count);
  for (int i = 0; i < count; i++) {
    take_sizes(graph, &shapes[i], control->results[i].read, &symbols, i < carried ? NULL : rows);
    results[i] = make_result(graph, node, i, shapes[i], i < carried ? NULL : rows);
  }
  return results;
}

// Unrolling.

// What no trips collect. Only the body can tell its type and shape.
static cinn_node **unroll_none(cinn_graph *graph, const cinn_body_source *body) {
  int count = body->carried_count + body->collected_count;
  cinn_node **results = CINN_ARRAY(graph->context, cinn_node *, count);
  for (int i = 0; i < body->carried_count; i++) results[i] = body->initial[i];
  planning self = body->collected_count
                      ? plan(graph, (cinn_control){.sources = {*body}, .body_count = 1, .is_never_run = true})
                      : (planning){0};
  if (body->collected_count && !self.control) cinn_reraise(graph->context);
  for (int i = body->carried_count; i < count; i++) {
    cinn_shape row = expected_shape(&self, i), shape = {row.rank + 1, {cinn_size(graph, 0)}};
    cinn_check_rank(graph, shape.rank);
    for (int axis = 0; axis < row.rank; axis++) shape.dims[axis + 1] = row.dims[axis] ? row.dims[axis] : shape.dims[0];
    results[i] = cinn_broadcast(graph, cinn_literal(graph, self.control->results[i].type, (cinn_scalar){0}), &shape);
  }
  return results;
}

// NULL if whether to go on is left to the call.
static cinn_node **try_unrolling(cinn_graph *graph, const cinn_body_source *body, int64_t trips, bool insists) {
  if (trips <= 0) return unroll_none(graph, body);
  int count = body->carried_count + body->collected_count;
  cinn_location at = graph->at;
  cinn_node_list *lists = CINN_ARRAY(graph->context, cinn_node_list, count);
  cinn_node **results = NULL;
  for (int64_t trip = 0; trip < trips; trip++) {
    if (trip == CINN_MOST_UNROLLED_TRIPS)
      cinn_raise(graph->context, CINN_UNSUPPORTED, at, "this loop must be unrolled, and has more than %d trips",
                 CINN_MOST_UNROLLED_TRIPS);
    results =
        body->trace(graph, body->state,
                    &(cinn_trip){cinn_size(graph, trip), body->captured, results ? results : body->initial, insists});
    graph->at = at;
    for (int i = body->carried_count; i < count; i++) CINN_PUSH(graph->context, lists[i], results[i]);
    if (results[count] && results[count]->op != CINN_OP_LITERAL) return NULL;
    if (results[count] && is_literal(results[count], false)) break;
  }
  for (int i = body->carried_count; i < count; i++) results[i] = cinn_stack(graph, lists[i].items, lists[i].count, 0);
  return results;
}

cinn_node **cinn_unroll(cinn_graph *graph, const cinn_body_source *body, int64_t trips) {
  cinn_node **results = try_unrolling(graph, body, trips, true);
  if (!results)
    cinn_raise(graph->context, CINN_UNSUPPORTED, graph->at, "this loop must be unrolled, but its end depends on data");
  return results;
}

typedef struct unrolling {
  cinn_graph *graph;
  const cinn_body_source *body;
  cinn_dim trips;
  cinn_node **results;
} unrolling;

static void unroll_frozen(cinn_context *context, void *argument) {
  unrolling *self = argument;
  if (!self->trips && !self->body->settle) cinn_raise(context, CINN_UNSUPPORTED, self->graph->at, "no count of trips");
  int64_t trips = self->trips ? cinn_freeze_dim(self->graph, self->trips, "its loop must be unrolled")
                              : self->body->settle(self->body->state);
  self->results = cinn_unroll(self->graph, self->body, trips);
}

// If it cannot be done, why the loop could not run as one says more.
static cinn_node **unroll_instead(cinn_graph *graph, const cinn_body_source *body, cinn_dim trips) {
  cinn_error cause = graph->context->error;
  unrolling self = {graph, body, trips, NULL};
  cinn_status status = cinn_protect(graph->context, unroll_frozen, &self);
  if (status == CINN_UNSUPPORTED) graph->context->error = cause;
  if (status != CINN_OK) cinn_reraise(graph->context);
  return self.results;
}

cinn_node **cinn_loop(cinn_graph *graph, const cinn_body_source *body, cinn_dim trips, cinn_node *limit) {
  if (trips) trips = cinn_resolved(graph, trips);
  bool is_short = trips && cinn_dim_is_constant(trips) && trips->constant <= ALWAYS_UNROLLED;
  cinn_node **unrolled = is_short ? try_unrolling(graph, body, trips->constant, false) : NULL;
  if (unrolled) return unrolled;
  if (trips && graph->builder->unrolls)
    return cinn_unroll(graph, body, cinn_freeze_dim(graph, trips, "a gradient needs its loop unrolled"));
  planning self = plan(graph, (cinn_control){.sources = {*body}, .body_count = 1, .bound = trips});
  if (!self.control) return unroll_instead(graph, body, trips);
  if (!trips) {
    limit = cinn_clip(graph, limit, cinn_number(graph, limit, 0), cinn_number(graph, limit, (double)CINN_LARGEST_SIZE));
    trips = *cinn_sizes_from_data(graph, limit, true, "limit");
  }
  return finish(&self, trips);
}

// Branches.

static cinn_dim as_dim(cinn_graph *graph, const cinn_node *x) {
  if (x->op == CINN_OP_DIM) return x->dim;
  bool is_size =
      x->op == CINN_OP_LITERAL && x->type == CINN_TYPE_I64 && cinn_magnitude(x->literal.integer) <= CINN_LARGEST_SIZE;
  return is_size ? cinn_size(graph, x->literal.integer) : NULL;
}

static cinn_dim truth_of(cinn_graph *graph, const cinn_node *x, int depth) {
  enum { DEEPEST = 8 };
  cinn_dims *dims = graph->dims;
  cinn_dim zero = cinn_size(graph, 0), one = cinn_size(graph, 1);
  if (x->op == CINN_OP_LITERAL) return is_literal(x, true) ? one : zero;
  bool compares = cinn_op_has(x->op, CINN_OP_COMPARES);
  if (depth == DEEPEST || !(compares || x->op == CINN_OP_AND || x->op == CINN_OP_OR || x->op == CINN_OP_NOT))
    return NULL;
  const cinn_node *last = x->operands[x->operand_count - 1];
  cinn_dim a = compares ? as_dim(graph, x->operands[0]) : truth_of(graph, x->operands[0], depth + 1);
  cinn_dim b = compares ? as_dim(graph, last) : truth_of(graph, last, depth + 1);
  if (!a || !b) return NULL;
  if (!compares)
    return x->op == CINN_OP_NOT ? cinn_dim_sub(dims, one, a)
                                : (x->op == CINN_OP_AND ? cinn_dim_min : cinn_dim_max)(dims, a, b);
  cinn_dim gap = cinn_resolved(graph, cinn_dim_offset(dims, cinn_dim_sub(dims, b, a), x->op == CINN_OP_LESS_EQUAL));
  bool is_order = x->op == CINN_OP_LESS || x->op == CINN_OP_LESS_EQUAL;
  cinn_dim is_apart = cinn_dim_min(dims, cinn_dim_max(dims, gap, is_order ? zero : cinn_dim_scale(dims, gap, -1)), one);
  return x->op == CINN_OP_EQUAL ? cinn_dim_sub(dims, one, is_apart) : is_apart;
}

cinn_dim cinn_known_truth(cinn_graph *graph, const cinn_node *condition) { return truth_of(graph, condition, 0); }

cinn_dim cinn_truth(cinn_graph *graph, cinn_node *condition) {
  cinn_dim known = cinn_known_truth(graph, condition);
  return known ? known : *cinn_sizes_from_data(graph, cinn_cast(graph, condition, CINN_TYPE_I64), true, "condition");
}

cinn_node **cinn_branch(cinn_graph *graph, cinn_node *condition, const cinn_body_source *yes,
                        const cinn_body_source *no) {
  planning self = plan(graph, (cinn_control){.sources = {*yes, *no}, .body_count = 2});
  return self.control ? finish(&self, cinn_truth(graph, condition)) : NULL;
}
