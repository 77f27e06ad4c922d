// The builtins that draw random numbers.
#include "ir/random.h"
#include "ir/text/elaborate.h"

enum { BITS, UNIFORM, NORMAL };

CINN_BUILTIN(draw) {
  cinn_node *seed = cinn_as_typed(graph, arguments[0], CINN_TYPE_U64, "a seed");
  cinn_shape shape = cinn_as_shape(graph, arguments[1], "a shape");
  if (self->variant == BITS) return cinn_tensor_value(cinn_random_bits(graph, seed, &shape));
  cinn_type type = cinn_as_type(graph, arguments[2], CINN_TYPE_F32);
  return cinn_tensor_value(
      (self->variant == UNIFORM ? cinn_random_uniform : cinn_random_normal)(graph, seed, &shape, type));
}

CINN_BUILTIN(call_seed) {
  (void)arguments;
  return cinn_tensor_value(cinn_call_seed(graph));
}

const cinn_builtin cinn_random_builtins[] = {
    {"random_bits", "seed shape", draw, .variant = BITS},
    {"uniform", "seed shape dtype?", draw, .variant = UNIFORM},
    {"normal", "seed shape dtype?", draw, .variant = NORMAL},
    {"call_seed", "", call_seed, .variant = 0},
    {0},
};
