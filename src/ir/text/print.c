// Writes a graph as one @verbatim function: a line for each node, which building turns into that same node.
#include "ir/builder.h"
#include "ir/text.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct printer {
  cinn_context *context;
  const cinn_graph *graph;
  cinn_text text;
  cinn_map taken;
  const char **names; // by node id
} printer;

#define PUT(self, ...) cinn_append((self)->context, &(self)->text, __VA_ARGS__)

static void put_dim(printer *self, cinn_dim dim) { PUT(self, "%s", cinn_dim_text(self->context, dim)); }

static void put_shape(printer *self, const cinn_shape *shape) {
  PUT(self, "[");
  for (int k = 0; k < shape->rank; k++) PUT(self, k ? ", %s" : "%s", cinn_dim_text(self->context, shape->dims[k]));
  PUT(self, "]");
}

// The fewest digits that read back as the same value, whatever the host program's locale.
static void put_real(printer *self, double value, bool single) {
  char digits[40];
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain) cinn_raise(self->context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
  locale_t before = uselocale(plain);
  for (int precision = single ? 6 : 15; precision <= 17; precision++) {
    snprintf(digits, sizeof digits, "%.*g", precision, value);
    double read = strtod(digits, NULL);
    if ((single ? (double)(float)read : read) == value) break;
  }
  uselocale(before);
  freelocale(plain);
  PUT(self, "%s%s", isnan(value) ? "nan" : digits, strpbrk(digits, ".en") ? "" : ".0");
}

static void put_scalar(printer *self, cinn_type type, cinn_scalar value) {
  if (cinn_is_float(type))
    put_real(self, value.real, type != CINN_TYPE_F64);
  else if (type == CINN_TYPE_BOOL)
    PUT(self, "%s", value.integer ? "true" : "false");
  else
    PUT(self, cinn_is_signed(type) ? "%" PRId64 : "%" PRIu64, value.integer);
}

static void put_operands(printer *self, const cinn_node *node, int first, int end) {
  for (int i = first; i < end; i++) PUT(self, i > first ? ", %s" : "%s", self->names[node->operands[i]->id]);
}

static void put_constant(printer *self, const cinn_node *node) {
  int64_t count = 1;
  for (int k = 0; k < node->shape.rank; k++)
    if (!cinn_checked_mul(count, node->shape.dims[k]->constant, &count)) count = 0; // only a later 0 makes it possible
  PUT(self, "[");
  for (int64_t i = 0; i < count; i++) {
    if (i) PUT(self, i % 8 ? ", " : ",\n    ");
    put_scalar(self, node->type, cinn_scalar_load(node->type, node->data, i));
  }
  PUT(self, "], %s, ", cinn_type_name(node->type));
  put_shape(self, &node->shape);
}

static void put_reduction(printer *self, const cinn_node *node) {
  PUT(self, ", axis=[");
  for (int k = 0; k < node->shape.rank; k++)
    if (node->axes >> k & 1) PUT(self, node->axes & ((1u << k) - 1) ? ", %d" : "%d", k);
  PUT(self, "], keepdims=true");
  if ((node->op == CINN_OP_SUM || node->op == CINN_OP_PRODUCT) && cinn_is_integer(node->type))
    PUT(self, ", dtype=%s", cinn_type_name(node->type));
}

static void put_scatter(printer *self, const cinn_node *node) {
  static const char *const words[CINN_OP_COUNT] = {
      [CINN_OP_ADD] = "add", [CINN_OP_MUL] = "mul", [CINN_OP_MIN] = "min", [CINN_OP_MAX] = "max"};
  PUT(self, "%s, [", self->names[node->operands[CINN_SCATTER_BASE]->id]);
  put_operands(self, node, CINN_SCATTER_INDICES, node->operand_count);
  PUT(self, "], ");
  put_operands(self, node, CINN_SCATTER_VALUE, CINN_SCATTER_INDICES);
  if (words[node->scatter.combine]) PUT(self, ", combine=\"%s\"", words[node->scatter.combine]);
}

static void put_arguments(printer *self, const cinn_node *node) {
  if (node->op == CINN_OP_SCATTER) {
    put_scatter(self, node);
    return;
  }
  bool lists = node->op == CINN_OP_CONCAT || node->op == CINN_OP_GATHER;
  put_operands(self, node, 0, lists ? node->op == CINN_OP_GATHER : node->operand_count);
  switch (node->op) {
  case CINN_OP_CONSTANT: put_constant(self, node); break;
  case CINN_OP_DIM: put_dim(self, node->dim); break;
  case CINN_OP_IOTA: put_dim(self, node->shape.dims[0]); break;
  case CINN_OP_LITERAL: put_scalar(self, node->type, node->literal); // fall through
  case CINN_OP_CAST:
  case CINN_OP_BITCAST: PUT(self, ", %s", cinn_type_name(node->type)); break;
  case CINN_OP_RESHAPE:
  case CINN_OP_BROADCAST:
    PUT(self, ", ");
    put_shape(self, &node->shape);
    break;
  case CINN_OP_TRANSPOSE:
    PUT(self, ", [");
    for (int k = 0; k < node->shape.rank; k++) PUT(self, k ? ", %d" : "%d", node->permutation[k]);
    PUT(self, "]");
    break;
  case CINN_OP_SLICE:
    PUT(self, ", axis=%d, start=%s, length=", node->slice.axis, cinn_dim_text(self->context, node->slice.start));
    put_dim(self, node->shape.dims[node->slice.axis]);
    if (node->slice.step != 1) PUT(self, ", step=%" PRId64, node->slice.step);
    break;
  case CINN_OP_CONCAT:
    PUT(self, "[");
    put_operands(self, node, 0, node->operand_count);
    PUT(self, "], axis=%d", node->axis);
    break;
  case CINN_OP_GATHER:
    PUT(self, ", [");
    put_operands(self, node, 1, node->operand_count);
    PUT(self, "]");
    break;
  default:
    if (cinn_op_has(node->op, CINN_OP_IS_REDUCTION)) put_reduction(self, node);
    if (!cinn_op_has(node->op, CINN_OP_IS_ORDERED)) break;
    PUT(self, ", axis=%d", __builtin_ctz(node->axes));
    if (node->op != CINN_OP_ARGSORT && cinn_is_integer(node->type)) PUT(self, ", dtype=%s", cinn_type_name(node->type));
  }
}

static void put_node(printer *self, const cinn_node *node) {
  static const char *const infix[CINN_OP_COUNT] = {
      [CINN_OP_ADD] = "+",        [CINN_OP_SUB] = "-",        [CINN_OP_MUL] = "*",         [CINN_OP_DIV] = "/",
      [CINN_OP_FLOOR_DIV] = "//", [CINN_OP_MOD] = "%",        [CINN_OP_POW] = "**",        [CINN_OP_AND] = "&",
      [CINN_OP_OR] = "|",         [CINN_OP_XOR] = "^",        [CINN_OP_SHIFT_LEFT] = "<<", [CINN_OP_SHIFT_RIGHT] = ">>",
      [CINN_OP_EQUAL] = "==",     [CINN_OP_NOT_EQUAL] = "!=", [CINN_OP_LESS] = "<",        [CINN_OP_LESS_EQUAL] = "<="};
  const char *wanted = node->name ? node->name : cinn_format(self->context, "v%d", node->id);
  self->names[node->id] = cinn_unique_identifier(self->context, &self->taken, wanted);
  PUT(self, "  %s = %s", self->names[node->id], node->unfused ? "unfused(" : "");
  if (infix[node->op]) {
    PUT(self, "%s %s %s", self->names[node->operands[0]->id], infix[node->op], self->names[node->operands[1]->id]);
  } else {
    PUT(self, "%s(", cinn_ops[node->op].name);
    put_arguments(self, node);
    PUT(self, ")");
  }
  PUT(self, "%s  # %s\n", node->unfused ? ")" : "", cinn_node_type_text(self->context, node));
}

static bool signature_mentions(const cinn_graph *graph, const cinn_atom *atom) {
  for (int i = 0; i < graph->parameters.count; i++) {
    const cinn_shape *pattern = &graph->parameters.items[i].pattern;
    for (int k = 0; k < pattern->rank; k++)
      if (cinn_dim_mentions(pattern->dims[k], atom)) return true;
  }
  return false;
}

// The symbols go oldest first, since their ages decide which of two equal ones stands for both.
static void put_attribute(printer *self) {
  const cinn_graph *graph = self->graph;
  PUT(self, "@verbatim(");
  for (int i = 0, count = 0; i < graph->symbols.count; i++) {
    const cinn_atom *atom = cinn_dim_as_atom(graph->symbols.items[i].dim);
    if (!signature_mentions(graph, atom)) continue;
    cinn_unique_identifier(self->context, &self->taken, atom->name);
    PUT(self, count++ ? ", %s" : "%s", atom->name);
  }
  PUT(self, ")\n");
  for (int i = 0; i < graph->bindings.count; i++)
    if (!graph->bindings.items[i].implied)
      cinn_unique_identifier(self->context, &self->taken, cinn_dim_as_atom(graph->bindings.items[i].symbol)->name);
}

static void put_parameter(printer *self, const cinn_parameter *parameter) {
  if (parameter->kind == CINN_PARAMETER_DIM) {
    PUT(self, "%s: dim", cinn_dim_as_atom(parameter->pattern.dims[0])->name);
    return;
  }
  const char *name = cinn_unique_identifier(self->context, &self->taken, parameter->name);
  self->names[parameter->node->id] = name;
  PUT(self, "%s: %s", name, cinn_type_name(parameter->type));
  if (parameter->kind == CINN_PARAMETER_TENSOR) put_shape(self, &parameter->pattern);
}

static void put_facts(printer *self) {
  const cinn_graph *graph = self->graph;
  const char *lead = "\n  where ", *next = ",\n        ";
  for (int i = 0, bound = 0; i <= graph->conditions.count; i++) {
    for (; bound < graph->bindings.count && graph->bindings.items[bound].position <= i; bound++) {
      const cinn_binding *binding = &graph->bindings.items[bound];
      if (binding->implied) continue;
      PUT(self, "%s%s = ", lead, cinn_dim_as_atom(binding->symbol)->name);
      put_dim(self, binding->value);
      lead = next;
    }
    if (i == graph->conditions.count || graph->conditions.items[i].implied) continue;
    PUT(self, "%s%s", lead, cinn_condition_text(self->context, &graph->conditions.items[i]));
    lead = next;
  }
}

// A store changes what its parameter's name means, so an old value that is still wanted first takes another name.
static void put_stores(printer *self) {
  const cinn_graph *graph = self->graph;
  const char **targets = CINN_ARRAY(self->context, const char *, graph->parameters.count);
  bool *is_result = CINN_ARRAY(self->context, bool, graph->nodes.count);
  CINN_EACH (output, graph->outputs) is_result[output->node->id] = true;
  CINN_EACH (update, graph->updates) is_result[update->node->id] = true;
  CINN_EACH (update, graph->updates) {
    const cinn_node *old = graph->parameters.items[update->parameter].node;
    if (update->node == old) continue;
    const char *target = targets[update->parameter] = self->names[old->id];
    if (!is_result[old->id]) continue;
    self->names[old->id] =
        cinn_unique_identifier(self->context, &self->taken, cinn_format(self->context, "old_%s", target));
    PUT(self, "  %s = %s\n", self->names[old->id], target);
  }
  CINN_EACH (update, graph->updates)
    if (targets[update->parameter])
      PUT(self, "  %s[...] = %s\n", targets[update->parameter], self->names[update->node->id]);
}

const char *cinn_print(cinn_context *context, const cinn_graph *graph) {
  printer self = {.context = context, .graph = graph, .names = CINN_ARRAY(context, const char *, graph->nodes.count)};
  put_attribute(&self);
  PUT(&self, "fn %s(",
      cinn_unique_identifier(context, &(cinn_map){0}, graph->name && *graph->name ? graph->name : "main"));
  bool *is_inout = CINN_ARRAY(context, bool, graph->parameters.count);
  CINN_EACH (update, graph->updates) is_inout[update->parameter] = true;
  for (int i = 0; i < graph->parameters.count; i++) {
    if (i) PUT(&self, ", ");
    if (is_inout[i]) PUT(&self, "inout ");
    put_parameter(&self, &graph->parameters.items[i]);
  }
  PUT(&self, ")");
  put_facts(&self);
  PUT(&self, " {\n");
  for (int i = 0; i < graph->nodes.count; i++)
    if (graph->nodes.items[i]->op != CINN_OP_PARAMETER) put_node(&self, graph->nodes.items[i]);
  put_stores(&self);
  PUT(&self, "  return");
  for (int i = 0; i < graph->outputs.count; i++)
    PUT(&self, i ? ", %s" : " %s", self.names[graph->outputs.items[i].node->id]);
  PUT(&self, "\n}\n");
  return cinn_text_chars(&self.text);
}
