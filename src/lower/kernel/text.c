// Kernel IR as text, for people.
#include "lower/kernel/kernel.h"
#include "lower/plan/names.h"

#include <inttypes.h>

const cinn_opcode_info cinn_opcodes[] = {
    [CINN_DO_LANE] = {"lane", .needed = 0x0},
    [CINN_DO_SPREAD] = {"spread", .needed = 0x1},
    [CINN_DO_OP] = {"", .needed = 0x1},
    [CINN_DO_QUOTIENT] = {"quotient", .needed = 0x3},
    [CINN_DO_MULTIPLY_ADD] = {"multiply_add", .needed = 0x7},
    [CINN_DO_RECIPROCAL] = {"reciprocal", .needed = 0x1, .not_on_cpus = true},
    [CINN_DO_DOT] = {"dot", .needed = 0x7, .not_on_gpus = true},
    [CINN_DO_WIDEN_PAIRS] = {"widen_pairs", .needed = 0x1, .not_on_gpus = true},
    [CINN_DO_PERMUTE] = {"permute", .needed = 0x3, .not_on_gpus = true},
    [CINN_DO_INTERLEAVE] = {"interleave", .needed = 0x3, .not_on_gpus = true},
    [CINN_DO_ALTERNATE] = {"alternate", .needed = 0x1, .not_on_cpus = true},
    [CINN_DO_WEAVE] = {"weave", .needed = 0x3},
    [CINN_DO_PART] = {"part", .needed = 0x1},
    [CINN_DO_FOLD] = {"fold", .needed = 0x3},
    [CINN_DO_VARIABLE] = {"variable", .needed = 0x0},
    [CINN_DO_GET] = {"get", .needed = 0x1},
    [CINN_DO_SHARED] = {"shared", .needed = 0x0},
    [CINN_DO_LOAD] = {"load", .needed = 0x3},
    [CINN_DO_SHUFFLE] = {"shuffle", .needed = 0x3, .not_on_cpus = true},
    [CINN_DO_LOAD_FRAGMENT] = {"load_fragment", .needed = 0x3, .not_on_cpus = true},
    [CINN_DO_MULTIPLY_FRAGMENTS] = {"multiply_fragments", .needed = 0x7, .not_on_cpus = true},
    [CINN_DO_COUNTER] = {"counter", .needed = 0x0},
    [CINN_DO_SET] = {"set", .needed = 0x5},
    [CINN_DO_STORE] = {"store", .needed = 0x23},
    [CINN_DO_FAULT] = {"fault", .needed = 0xf},
    [CINN_DO_PREFETCH] = {"prefetch", .needed = 0x3, .not_on_gpus = true},
    [CINN_DO_COPY] = {"copy", .needed = 0x1b, .not_on_cpus = true},
    [CINN_DO_COMMIT] = {"commit", .needed = 0x0, .not_on_cpus = true},
    [CINN_DO_AWAIT] = {"await", .needed = 0x0, .not_on_cpus = true},
    [CINN_DO_VOTE] = {"vote", .needed = 0x1, .not_on_cpus = true},
    [CINN_DO_BARRIER] = {"barrier", .needed = 0x0, .not_on_cpus = true},
    [CINN_DO_IF] = {"if", .needed = 0x1},
    [CINN_DO_FOR] = {"for", .needed = 0x7},
};

static void print_operand(cinn_context *context, cinn_text *text, const cinn_instruction *x) {
  static const char *const coordinates[] = {"thread.x", "thread.y", "threads.x", "threads.y",
                                            "block.x",  "block.y",  "worker"};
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
                x->packed ? "packed " : "", cinn_opcodes[x->opcode].name, x->opcode == CINN_DO_FOLD ? "." : "");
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
