// A variant for one launch. Constants go in after the kernel is built, so that no schedule can decide differently.
#include "lower/kernel/kernel.h"
#include "lower/plan/verify.h"

static void make_constant(cinn_instruction *instruction, int64_t value) {
  instruction->opcode = CINN_DO_CONSTANT;
  instruction->constant.integer = instruction->type == CINN_TYPE_I32 ? (int32_t)value : value;
}

static void fix_threads(const cinn_block *block, const int64_t *threads) {
  CINN_EACH (item, block->list) {
    if ((*item)->body) fix_threads((*item)->body, threads);
    for (int i = 0; i < CINN_MOST_OPERANDS; i++) {
      cinn_instruction *x = (*item)->operands[i];
      if (x && x->opcode == CINN_DO_COORDINATE && (x->number == CINN_THREADS_X || x->number == CINN_THREADS_Y))
        make_constant(x, threads[x->number == CINN_THREADS_Y]);
    }
  }
}

const cinn_kernel *cinn_kernel_build_static(const cinn_plan *plan, int variant, const uint64_t *slots,
                                            const int64_t *threads) {
  cinn_context *context = plan->graph->context;
  cinn_kernel *kernel = (cinn_kernel *)cinn_kernel_build(plan, variant); // new, and so ours
  cinn_variant *renamed = cinn_copy(context, kernel->variant, 1, sizeof *renamed);
  renamed->name = cinn_format(context, "%s_static", renamed->name);
  kernel->variant = renamed;
  const cinn_signature *signature = renamed->signature;
  for (int slot = signature->buffers.count; slot < kernel->slot_count; slot++) {
    int size = slot - signature->buffers.count;
    // A size that is data stays a parameter: folded into float arithmetic, it could round differently.
    if (size < signature->sizes.count && signature->sizes.items[size].is_data) continue;
    cinn_instruction *unused = cinn_copy(context, kernel->arguments[slot], 1, sizeof *unused);
    unused->id = kernel->instruction_count++;
    unused->uses = 0;
    make_constant(kernel->arguments[slot], (int64_t)slots[slot]);
    kernel->arguments[slot] = unused;
  }
  fix_threads(&kernel->body, threads);
  if (cinn_verifies()) cinn_verify_kernel(context, kernel, &plan->options.target);
  return kernel;
}
