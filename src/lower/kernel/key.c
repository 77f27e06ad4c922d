// A kernel without its names. Every list starts with its length, so no two kernels write the same.
#include "lower/kernel/kernel.h"

typedef CINN_VECTOR(int64_t) word_list;

static void put_instruction(cinn_context *context, word_list *words, const cinn_instruction *x) {
  int64_t flags =
      x->packed | x->aligned << 1 | x->is_index << 2 | x->approximate << 3 | x->contended << 4 | x->streams << 5;
  CINN_PUSH(context, *words, x->opcode | x->op << 8 | x->type << 16 | flags << 24 | (int64_t)x->lanes << 32);
  CINN_PUSH(context, *words, (int64_t)x->id << 32 | (uint32_t)x->number);
  if (x->opcode == CINN_DO_CONSTANT) CINN_PUSH(context, *words, x->constant.integer);
}

static void put_block(cinn_context *context, word_list *words, const cinn_block *block) {
  CINN_PUSH(context, *words, block ? block->list.count : -1);
  if (!block) return;
  CINN_EACH (item, block->list) {
    put_instruction(context, words, *item);
    for (int i = 0; i < CINN_MOST_OPERANDS; i++) {
      const cinn_instruction *operand = (*item)->operands[i];
      CINN_PUSH(context, *words, !operand ? -1 : operand->block ? operand->id : -2);
      if (operand && !operand->block) put_instruction(context, words, operand);
    }
    put_block(context, words, (*item)->body);
  }
}

cinn_bytes cinn_kernel_key(cinn_context *context, const cinn_kernel *kernel) {
  word_list words = {0};
  const cinn_signature *signature = kernel->variant->signature;
  const int64_t header[] = {kernel->index_type,       kernel->most_threads,      kernel->slot_count,
                            signature->buffers.count, signature->divisors.count, kernel->variant->shared_bytes};
  for (int i = 0; i < CINN_COUNT(header); i++) CINN_PUSH(context, words, header[i]);
  CINN_EACH (buffer, signature->buffers) {
    cinn_buffer_kind kind = (*buffer)->kind;
    CINN_PUSH(context, words,
              (kind == CINN_BUFFER_SCALAR) | (kind == CINN_BUFFER_FAULT) << 1 | (*buffer)->updated << 2);
  }
  for (int slot = 0; slot < kernel->slot_count; slot++) CINN_PUSH(context, words, kernel->arguments[slot]->type);
  put_block(context, &words, &kernel->body);
  return (cinn_bytes){(const unsigned char *)words.items, (size_t)words.count * sizeof *words.items};
}
