// `grad` and `stop_gradient`.
#include "ir/gradient.h"
#include "ir/text/elaborate.h"

static cinn_value listed(const cinn_value *value) {
  return value->kind == CINN_VALUE_LIST ? *value : cinn_list_value(value, 1);
}

static cinn_node *as_floats(cinn_graph *graph, cinn_value value, const char *what) {
  cinn_node *x = cinn_as_tensor(graph, value, what);
  if (!cinn_is_float(x->type)) CINN_REFUSE(graph, "%s must be of floats, not %s", what, cinn_type_name(x->type));
  return x;
}

static cinn_node *weights_for(cinn_graph *graph, const cinn_node *y, const cinn_value *given) {
  cinn_node *weights = given ? cinn_as_typed(graph, *given, y->type, "a weight") : cinn_number(graph, y, 1);
  if (!cinn_is_float(weights->type))
    CINN_REFUSE(graph, "weights must be floats, not %s", cinn_type_name(weights->type));
  for (int axis = 0; weights->shape.rank == y->shape.rank && axis < y->shape.rank; axis++) {
    cinn_dim own = weights->shape.dims[axis], wanted = y->shape.dims[axis];
    if (!cinn_dim_is(own, 1))
      cinn_require(graph, own, CINN_EQUAL, wanted,
                   CINN_CAUSE("the weights have a size of {} where y has {}", own, wanted));
  }
  return cinn_broadcast(graph, weights, &y->shape);
}

CINN_BUILTIN(grad) {
  cinn_value ys = listed(&arguments[0]), xs = listed(&arguments[1]), given = listed(&arguments[2]);
  bool is_weighted = cinn_is_given(arguments[2]);
  if (is_weighted && given.count != ys.count)
    CINN_REFUSE(graph, "grad needs weights for each of its %d results, but has %d", ys.count, given.count);
  cinn_node **results = CINN_ARRAY(graph->context, cinn_node *, ys.count),
            **weights = CINN_ARRAY(graph->context, cinn_node *, ys.count),
            **variables = CINN_ARRAY(graph->context, cinn_node *, xs.count);
  for (int i = 0; i < ys.count; i++) {
    results[i] = as_floats(graph, ys.items[i], "y of grad");
    weights[i] = weights_for(graph, results[i], is_weighted ? &given.items[i] : NULL);
  }
  for (int i = 0; i < xs.count; i++) {
    variables[i] = as_floats(graph, xs.items[i], "x of grad");
    if (!xs.items[i].is_variable)
      CINN_REFUSE(graph, "x of grad must be the name of a tensor, or a list of such names; in a block, one that the "
                         "block assigns");
  }
  cinn_node **gradients = cinn_gradient(graph, results, weights, ys.count, variables, xs.count);
  cinn_value *values = CINN_ARRAY(graph->context, cinn_value, xs.count);
  for (int i = 0; i < xs.count; i++) values[i] = cinn_tensor_value(gradients[i]);
  return arguments[1].kind == CINN_VALUE_LIST ? cinn_list_value(values, xs.count) : *values;
}

CINN_BUILTIN(stop_gradient) {
  return cinn_tensor_value(cinn_stop_gradient(graph, cinn_as_tensor(graph, arguments[0], "x")));
}

const cinn_builtin cinn_gradient_builtins[] = {
    {"grad", "y x weights?", grad, .variant = 0},
    {"stop_gradient", "x", stop_gradient, .variant = 0},
    {0},
};
