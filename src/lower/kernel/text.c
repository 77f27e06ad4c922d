// Kernel IR as text, for people.
#include "lower/kernel/kernel.h"
#include "lower/plan/names.h"

#include <inttypes.h>

static const char *const opcode_names[] = {
    [CINN_DO_LANE] = "lane",
    [CINN_DO_SPREAD] = "spread",
    [CINN_DO_QUOTIENT] = "quotient",
    [CINN_DO_INTERLEAVE] = "interleave",
    [CINN_DO_PART] = "part",
    [CINN_DO_FOLD] = "fold",
    [CINN_DO_VARIABLE] = "variable",
    [CINN_DO_GET] = "get",
    [CINN_DO_SHARED] = "shared",
    [CINN_DO_LOAD] = "load",
    [CINN_DO_SHUFFLE] = "shuffle",
    [CINN_DO_COUNTER] = "counter",
    [CINN_DO_SET] = "set",
    [CINN_DO_STORE] = "store",
    [CINN_DO_FAULT] = "fault",
    [CINN_DO_PREFETCH] = "prefetch",
    [CINN_DO_BARRIER] = "barrier",
    [CINN_DO_IF] = "if",
    [CINN_DO_FOR] = "for",
    [CINN_DO_OP] = "",
    [CINN_DO_ALTERNATE] = "alternate",
    [CINN_DO_WEAVE] = "weave",
    [CINN_DO_MULTIPLY_ADD] = "multiply_add",
    [CINN_DO_RECIPROCAL] = "reciprocal",
};

static void print_operand(cinn_context *context, cinn_text *text, const cinn_instruction *x) {
  static const char *const coordinates[] = {"thread.x", "thread.y", "threads.x", "threads.y", "block.x", "block.y"};
  if (!x)
    cinn_append(context, text, "_");
  else if (x->opcode == CINN_DO_CONSTANT && cinn_is_float(x->type))
    cinn_append(context, text, "%.17g", x->constant.real);
  else if (x->opcode == CINN_DO_CONSTANT)
    cinn_append(context, text, "%" PRId64, x->constant.integer);
  else if (x->opcode == CINN_DO_COORDINATE)
    cinn_append(context, text, "%s", coordinates[x->number]);
  else
    cinn_append(context, text, x->opcode == CINN_DO_ARGUMENT ? "$%d" : "%%%d",
                x->opcode == CINN_DO_ARGUMENT ? x->number : x->id);
}

static void print_block(cinn_context *context, cinn_text *text, const cinn_block *block, int depth) {
  CINN_EACH (item, block->list) {
    const cinn_instruction *x = *item;
    cinn_append(context, text, "%*s", 2 * depth, "");
    if (!cinn_has_effect(x)) {
      cinn_append(context, text, "%%%d: %s", x->id, cinn_type_name(x->type));
      if (x->lanes > 1) cinn_append(context, text, "x%d", x->lanes);
      cinn_append(context, text, " = ");
    }
    cinn_append(context, text, "%s%s%s%s%s", x->approximate ? "approximate " : "", x->aligned ? "aligned " : "",
                x->packed ? "packed " : "", opcode_names[x->opcode], x->opcode == CINN_DO_FOLD ? "." : "");
    if (x->contended) cinn_append(context, text, x->op ? ".atomic." : ".contended");
    if (x->op) cinn_append(context, text, "%s", cinn_ops[x->op].name);
    if (x->streams) cinn_append(context, text, ".streaming");
    if (x->number) cinn_append(context, text, x->opcode == CINN_DO_FOR ? ".unrolled" : ".%d", x->number);
    int count = CINN_MOST_OPERANDS;
    while (count && !x->operands[count - 1]) count--;
    for (int i = 0; i < count; i++) {
      cinn_append(context, text, i ? ", " : " ");
      print_operand(context, text, x->operands[i]);
    }
    cinn_append(context, text, "\n");
    if (x->body) print_block(context, text, x->body, depth + 1);
  }
}

const char *cinn_kernel_text(cinn_context *context, const cinn_kernel *kernel) {
  cinn_text text = {0};
  cinn_append(context, &text, "# %s\n# %s\nkernel %s\n", kernel->origin, kernel->summary, kernel->variant->name);
  for (int slot = 0; slot < kernel->slot_count; slot++) {
    const cinn_instruction *argument = kernel->arguments[slot];
    if (argument->uses)
      cinn_append(context, &text, "  $%d: %s  # %s\n", slot, cinn_type_name(argument->type),
                  cinn_printable(context, argument->name));
  }
  print_block(context, &text, &kernel->body, 1);
  return cinn_text_chars(&text);
}
