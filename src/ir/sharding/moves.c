// Taking a value from one layout to another, one mesh axis at a time.
#include "ir/composite.h"
#include "ir/sharding/local.h"

#include <string.h>

// A product is divided in a factor that is known to allow it, so that (n // 2) * m has one form.
static cinn_dim part_of(cinn_dims *dims, cinn_dim size, int ranks) {
  cinn_dim divisor = cinn_dim_constant(dims, ranks), exact = cinn_dim_divide_exactly(dims, size, divisor);
  if (exact) return exact;
  for (int k = 0; size->term_count == 1 && !size->constant && k < size->terms->monomial->degree; k++) {
    const cinn_atom *factor = size->terms->monomial->atoms[k];
    cinn_dim rest = factor->multiple % ranks ? NULL : cinn_dim_divide_exactly(dims, size, factor->self);
    if (rest) return cinn_dim_mul(dims, cinn_dim_div(dims, factor->self, divisor), rest);
  }
  return cinn_dim_div(dims, size, divisor);
}

cinn_shape cinn_local_shape(const cinn_localizer *self, const cinn_shape *whole, const cinn_sharding *sharding) {
  cinn_shape shape = *whole;
  for (int axis = 0; axis < self->mesh->count; axis++) {
    int dim = sharding->places[axis];
    if (dim >= 0) shape.dims[dim] = part_of(self->graph->dims, shape.dims[dim], self->mesh->sizes[axis]);
  }
  return shape;
}

cinn_dim cinn_local_start(const cinn_localizer *self, int axis, cinn_dim length) {
  return cinn_dim_mul(self->graph->dims, self->partition->coordinates[axis], length);
}

cinn_type cinn_partial_type(cinn_type type) {
  return cinn_type_bytes(type) >= 4 ? type : cinn_is_float(type) ? CINN_TYPE_F32 : CINN_TYPE_I32;
}

cinn_node *cinn_no_addend(cinn_graph *graph, cinn_type type) {
  return cinn_literal(graph, type, cinn_is_float(type) ? (cinn_scalar){.real = -0.0} : (cinn_scalar){.integer = 0});
}

cinn_node *cinn_node_of_shape(cinn_graph *graph, cinn_op op, cinn_type type, cinn_node *x, const cinn_shape *shape) {
  return cinn_node_add(graph, &(cinn_node){op, type, .shape = *shape, .operand_count = x != NULL, .operands = &x});
}

static cinn_node *reshaped(cinn_graph *graph, cinn_node *x, const cinn_shape *shape) {
  return cinn_node_of_shape(graph, CINN_OP_RESHAPE, x->type, x, shape);
}

static cinn_shape with_dim_at(cinn_graph *graph, cinn_shape shape, int place, int size) {
  cinn_check_rank(graph, shape.rank + 1);
  for (int k = shape.rank++; k > place; k--) shape.dims[k] = shape.dims[k - 1];
  shape.dims[place] = cinn_size(graph, size);
  return shape;
}

// Adds the exchange, and returns what it receives.
static cinn_node *exchange(const cinn_localizer *self, cinn_exchange made, const cinn_shape *received) {
  cinn_graph *graph = self->graph;
  cinn_node model = {CINN_OP_PARAMETER, made.sent->type, .shape = *received, .name = made.value->name};
  model.parameter = graph->parameters.count;
  made.received = cinn_node_add(graph, &model);
  made.at = graph->at;
  cinn_dim elements = cinn_shape_elements(graph->dims, made.kind == CINN_ALL_GATHER ? received : &made.sent->shape);
  made.bytes = cinn_dim_scale(graph->dims, elements, cinn_type_bytes(model.type));
  CINN_PUSH(graph->context, graph->parameters,
            (cinn_parameter){model.name, CINN_PARAMETER_TENSOR, model.type, made.received, .at = graph->at});
  CINN_PUSH(graph->context, self->partition->exchanges, made);
  return made.received;
}

cinn_node *cinn_all_reduce(const cinn_localizer *self, cinn_node *x, cinn_op combine, int axis,
                           const cinn_node *value) {
  return exchange(self, (cinn_exchange){CINN_ALL_REDUCE, combine, axis, x, .value = value}, &x->shape);
}

// Collectives deal in consecutive pieces, one for each rank. Packing and unpacking those fuses with the kernels around.
static cinn_node *exchange_pieces(const cinn_localizer *self, const cinn_node *value, cinn_holding from, int axis,
                                  int to, const cinn_shape *shape) {
  cinn_graph *graph = self->graph;
  int place = from.sharding.places[axis], ranks = self->mesh->sizes[axis];
  cinn_exchange made = {place == CINN_PARTIAL ? CINN_REDUCE_SCATTER
                        : to >= 0             ? CINN_ALL_TO_ALL
                                              : CINN_ALL_GATHER,
                        from.sharding.combine, axis, from.node, .value = value};
  cinn_shape piece = from.node->shape;
  if (to >= 0) piece.dims[to] = shape->dims[to];
  if (to > 0) {
    cinn_shape cut = with_dim_at(graph, piece, to, ranks);
    made.sent = cinn_move_axis(graph, reshaped(graph, from.node, &cut), to, 0);
  }
  if (place <= 0) return exchange(self, made, shape);
  cinn_shape stacked = with_dim_at(graph, piece, 0, ranks);
  return reshaped(graph, cinn_move_axis(graph, exchange(self, made, &stacked), 0, place), shape);
}

static cinn_node *padded(const cinn_localizer *self, cinn_node *x, int axis) {
  cinn_graph *graph = self->graph;
  cinn_node *coordinate = cinn_dim_value(graph, self->partition->coordinates[axis]);
  x = cinn_convert(graph, x, cinn_partial_type(x->type));
  return cinn_select(graph, cinn_binary(graph, CINN_OP_EQUAL, coordinate, cinn_number(graph, coordinate, 0)), x,
                     cinn_no_addend(graph, x->type));
}

static cinn_holding step(const cinn_localizer *self, const cinn_node *value, cinn_holding from, int axis, int to) {
  int place = from.sharding.places[axis];
  cinn_holding made = from;
  made.sharding.places[axis] = to;
  cinn_shape shape = cinn_local_shape(self, &value->shape, &made.sharding);
  if (to == CINN_PARTIAL) {
    made.sharding.combine = CINN_OP_ADD;
    made.node = padded(self, from.node, axis);
  } else if (place == CINN_REPLICATED) {
    made.node = cinn_slice(self->graph, from.node, to, cinn_local_start(self, axis, shape.dims[to]), shape.dims[to], 1);
  } else if (place == CINN_PARTIAL && to == CINN_REPLICATED) {
    made.node = cinn_all_reduce(self, from.node, from.sharding.combine, axis, value);
  } else {
    made.node = exchange_pieces(self, value, from, axis, to, &shape);
  }
  if (!cinn_is_partial(self->mesh, &made.sharding)) made.node = cinn_convert(self->graph, made.node, value->type);
  return made;
}

// Steps that shrink a rank's part come before those that grow it.
typedef enum urgency { SLICING, SCATTERING, REDUCING, TRADING, GATHERING, MAKING_ROOM, PADDING, NO_STEP } urgency;

// The next step on one axis, whose goal it may replace by a place on the way.
static urgency urgency_of(const cinn_mesh *mesh, const cinn_sharding *now, int axis, int *goal) {
  int place = now->places[axis];
  if (place == *goal) return NO_STEP;
  bool is_taken = *goal >= 0 && cinn_axis_of_dim(mesh, now, *goal) >= 0;
  if (is_taken && place < 0) return NO_STEP; // until the other axis has left
  if (place == CINN_REPLICATED) return *goal >= 0 ? SLICING : PADDING;
  if (place == CINN_PARTIAL) return *goal >= 0 ? SCATTERING : REDUCING;
  if (*goal >= 0 && !is_taken) return TRADING;
  *goal = CINN_REPLICATED;
  return is_taken ? MAKING_ROOM : GATHERING;
}

static cinn_holding nearest_holding(const cinn_localizer *self, const cinn_node *value, const cinn_sharding *to) {
  const cinn_holdings *holdings = &self->holdings[value->id];
  cinn_holding nearest = holdings->items[0];
  double least = 0;
  for (int i = 0; i < holdings->count; i++) {
    const cinn_sharding *from = &holdings->items[i].sharding;
    if (!memcmp(from->places, to->places, sizeof to->places)) return holdings->items[i];
    double cost = 0;
    for (int axis = 0; axis < self->mesh->count; axis++)
      cost += cinn_move_share(from->places[axis], to->places[axis], self->mesh->sizes[axis]);
    if (i && cost >= least) continue;
    nearest = holdings->items[i];
    least = cost;
  }
  return nearest;
}

cinn_node *cinn_moved(const cinn_localizer *self, const cinn_node *value, const cinn_sharding *to) {
  for (cinn_holding now = nearest_holding(self, value, to);;) {
    urgency first = NO_STEP;
    int axis = 0, place = 0;
    for (int other = 0; other < self->mesh->count; other++) {
      int goal = to->places[other];
      urgency own = urgency_of(self->mesh, &now.sharding, other, &goal);
      if (own >= first) continue;
      first = own;
      axis = other;
      place = goal;
    }
    if (first == NO_STEP) {
      CINN_ENSURE(self->graph->context, !memcmp(now.sharding.places, to->places, sizeof to->places));
      CINN_ENSURE(self->graph->context, !cinn_is_partial(self->mesh, to) || now.sharding.combine == to->combine);
      return now.node;
    }
    now = step(self, value, now, axis, place);
    if (first != PADDING) CINN_PUSH(self->graph->context, self->holdings[value->id], now);
  }
}
