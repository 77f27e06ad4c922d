// Elementwise builtins on any mix of tensors, dims and numbers.
//
// Integers stay dims for as long as they can, and real constants fold in double. A real number that depends on dims is
// kept as a formula, and computed in the type of the tensor that it meets.
#include "ir/reference_internal.h"
#include "ir/text/elaborate.h"

#include <math.h>
#include <string.h>

enum { TALLEST_FORMULA = 100, HIGHEST_POWER = 8 };

static int arity_of(const cinn_builtin *self) { return strchr(self->parameters, ' ') ? 2 : 1; }

static cinn_node *apply(cinn_graph *graph, const cinn_builtin *self, const cinn_value *arguments, cinn_type type) {
  const char *what = cinn_format(graph->context, "an operand of %s", self->name);
  cinn_node *a = cinn_as_typed(graph, arguments[0], type, what);
  if (arity_of(self) == 1) return self->unary ? self->unary(graph, a) : cinn_unary(graph, self->op, a);
  cinn_node *b = cinn_as_typed(graph, arguments[1], type, what);
  return self->binary ? self->binary(graph, a, b) : cinn_binary(graph, self->op, a, b);
}

cinn_node *cinn_formula_as(cinn_graph *graph, cinn_formula *formula, cinn_type type) {
  if (!formula->computed || formula->computed->type != type)
    formula->computed = apply(graph, &formula->builtin, formula->operands, type);
  return formula->computed;
}

static cinn_value make_formula(cinn_graph *graph, const cinn_builtin *self, const cinn_value *arguments) {
  cinn_formula *formula = CINN_NEW(graph->context, cinn_formula);
  formula->builtin = *self;
  for (int i = 0; i < arity_of(self); i++) {
    formula->operands[i] = arguments[i];
    if (arguments[i].kind == CINN_VALUE_FORMULA)
      formula->height = (int)cinn_max(formula->height, arguments[i].formula->height + 1);
  }
  if (formula->height > TALLEST_FORMULA) CINN_REFUSE(graph, "this number's formula is too long; cast a part of it");
  return (cinn_value){.kind = CINN_VALUE_FORMULA, .formula = formula};
}

// base ** exponent, with overflow checked.
static cinn_dim dim_power(cinn_graph *graph, cinn_dim base, cinn_dim exponent) {
  int64_t most = cinn_dim_is_constant(base) ? 64 : HIGHEST_POWER;
  if (!cinn_dim_is_constant(exponent) || exponent->constant < 0) return NULL;
  if (exponent->constant > most) CINN_REFUSE(graph, "this power of an integer is too high; write its base as a real");
  cinn_dim result = cinn_size(graph, 1);
  for (int64_t i = 0; i < exponent->constant; i++) result = cinn_dim_mul(graph->dims, result, base);
  return result;
}

// The op on dims, or NULL where a dim cannot express it.
static cinn_dim fold_dims(cinn_graph *graph, cinn_op op, cinn_dim a, cinn_dim b) {
  cinn_dims *dims = graph->dims;
  switch (op) {
  case CINN_OP_NEG: return cinn_dim_scale(dims, a, -1);
  case CINN_OP_ABS: return cinn_dim_max(dims, a, cinn_dim_scale(dims, a, -1));
  case CINN_OP_NOT: return cinn_dim_sub(dims, cinn_size(graph, -1), a);
  case CINN_OP_ADD: return cinn_dim_add(dims, a, b);
  case CINN_OP_SUB: return cinn_dim_sub(dims, a, b);
  case CINN_OP_MUL: return cinn_dim_mul(dims, a, b);
  case CINN_OP_FLOOR_DIV: return cinn_size_div(graph, a, b);
  case CINN_OP_MOD: return cinn_size_mod(graph, a, b);
  case CINN_OP_MIN: return cinn_dim_min(dims, a, b);
  case CINN_OP_MAX: return cinn_dim_max(dims, a, b);
  case CINN_OP_POW: return dim_power(graph, a, b);
  case CINN_OP_SHIFT_LEFT:
  case CINN_OP_SHIFT_RIGHT:
    b = dim_power(graph, cinn_size(graph, 2), b);
    return !b ? NULL : op == CINN_OP_SHIFT_LEFT ? cinn_dim_mul(dims, a, b) : cinn_dim_div(dims, a, b);
  case CINN_OP_AND:
  case CINN_OP_OR:
  case CINN_OP_XOR:
    if (!cinn_dim_is_constant(a) || !cinn_dim_is_constant(b)) return NULL;
    return cinn_size(graph, cinn_reference_combine(op, CINN_TYPE_I64, (cinn_scalar){.integer = a->constant},
                                                   (cinn_scalar){.integer = b->constant})
                                .integer);
  default: return NULL;
  }
}

static cinn_value fold_reals(cinn_graph *graph, const cinn_builtin *self, const cinn_value *arguments) {
  cinn_scalar numbers[3] = {0};
  for (int i = 0; i < arity_of(self); i++) numbers[i] = cinn_as_scalar(graph, arguments[i], CINN_TYPE_F64, "a number");
  cinn_node operand = {.type = CINN_TYPE_F64}, *operands = &operand;
  cinn_node node = {.op = self->op, .type = CINN_TYPE_F64, .operand_count = arity_of(self), .operands = &operands};
  cinn_reference_map(&node, (cinn_scalar *[]){numbers, numbers + 1, numbers + 2}, 1);
  return (cinn_value){.kind = CINN_VALUE_REAL, .real = numbers[0].real};
}

static bool is_symbolic(cinn_value value) {
  return value.kind == CINN_VALUE_FORMULA || (value.kind == CINN_VALUE_DIM && !cinn_dim_is_constant(value.dim));
}

static cinn_value on_numbers(cinn_graph *graph, const cinn_builtin *self, const cinn_value *arguments) {
  int count = arity_of(self);
  cinn_value a = arguments[0], b = arguments[count - 1];
  if (self->op == CINN_OP_NEG && a.kind == CINN_VALUE_HUGE && a.huge == cinn_magnitude(INT64_MIN))
    return cinn_integer_value(cinn_size(graph, INT64_MIN));
  if (self->op == CINN_OP_NEG && a.kind == CINN_VALUE_HUGE) CINN_REFUSE(graph, "this integer does not fit in 64 bits");
  bool integers = a.kind == CINN_VALUE_DIM && b.kind == CINN_VALUE_DIM;
  cinn_dim dim = integers ? fold_dims(graph, self->op, a.dim, b.dim) : NULL;
  if (dim) return cinn_integer_value(dim);
  cinn_type type = cinn_common_type(arguments, count);
  bool negative_power = integers && self->op == CINN_OP_POW && cinn_dim_range(b.dim).high < 0;
  bool real =
      cinn_is_float(type) || negative_power || (type != CINN_TYPE_BOOL && !cinn_op_has(self->op, CINN_OP_ON_INTEGERS));
  if (!real || cinn_op_has(self->op, CINN_OP_COMPARES))
    return cinn_tensor_value(apply(graph, self, arguments, real ? CINN_TYPE_F64 : type));
  bool primitive = !strcmp(self->name, cinn_ops[self->op].name) && cinn_op_has(self->op, CINN_OP_ON_FLOATS);
  return primitive && !is_symbolic(a) && !is_symbolic(b) ? fold_reals(graph, self, arguments)
                                                         : make_formula(graph, self, arguments);
}

// A builtin's `op` says how it treats numbers, even where `unary` or `binary` does the work. `variant` swaps operands.
cinn_value cinn_run_elementwise(cinn_graph *graph, const cinn_builtin *self, const cinn_value *arguments) {
  int count = arity_of(self);
  cinn_value operands[2] = {arguments[self->variant], arguments[count - 1 - self->variant]};
  for (int i = 0; i < count; i++)
    if (operands[i].kind < CINN_VALUE_TENSOR || operands[i].kind > CINN_VALUE_BOOL)
      cinn_wrong_kind(graph, operands[i], cinn_format(graph->context, "an operand of %s", self->name),
                      "a tensor or a number");
  if (operands[0].kind != CINN_VALUE_TENSOR && operands[1].kind != CINN_VALUE_TENSOR)
    return on_numbers(graph, self, operands);
  cinn_type type = cinn_common_type(operands, count);
  bool widens = cinn_is_narrow_float(type) && cinn_type_bytes(type) == 2 &&
                (is_symbolic(operands[0]) || is_symbolic(operands[1]));
  if (!widens) return cinn_tensor_value(apply(graph, self, operands, type));
  // A narrow float cannot hold most sizes, so the op is done in f32.
  for (int i = 0; i < count; i++)
    if (operands[i].kind == CINN_VALUE_TENSOR) operands[i].node = cinn_cast(graph, operands[i].node, CINN_TYPE_F32);
  cinn_node *result = apply(graph, self, operands, CINN_TYPE_F32);
  return cinn_tensor_value(result->type == CINN_TYPE_F32 ? cinn_cast(graph, result, type) : result);
}
