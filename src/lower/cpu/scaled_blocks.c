// The register tile of a product in blocks (plan/words.h). A block's terms add up in integers, and are then scaled into
// the chains. The whole depth is taken at once.
#include "lower/cpu/product.h"

enum { STEP_WORDS = CINN_BLOCK_STEP / 4, FETCH_AHEAD = 512 };

typedef struct tile {
  const cinn_product_task *task;
  int height, pitch;
  int64_t count; // of blocks
  cinn_ref memory, within, panel, block, record;
  cinn_ref sums[CINN_MOST_HEIGHT];
} tile;

static cinn_ref load_left(const tile *self, int row, cinn_ref k, int64_t more) {
  return cinn_do_load(self->task->site.builder, cinn_left_at(self->task, row, k, (int)more), CINN_TYPE_I32);
}

static cinn_access right_at(const tile *self, cinn_ref offset, int line) {
  cinn_builder *b = self->task->site.builder;
  return (cinn_access){self->memory,
                       cinn_index_offset(b, cinn_index_add(b, offset, self->within), (int64_t)line * self->pitch),
                       .lanes = self->task->blocks->width};
}

// Without an instruction for dots, the terms of a step add up in 16 bits: 16 times 15 times 128 fits.
static void add_step(const tile *self, cinn_ref step) {
  const cinn_product_blocks *blocks = self->task->blocks;
  cinn_builder *b = self->task->site.builder;
  cinn_dots dots = cinn_target_of(self->task->site.body)->dots;
  cinn_word_form form = {dots == CINN_SIGNED_DOTS ? CINN_TYPE_I8 : CINN_TYPE_U8, CINN_TYPE_I8, .is_in_halves = !dots};
  cinn_ref zero = cinn_do_spread(b, cinn_do_number(b, CINN_TYPE_I32, 0), blocks->width), sums[CINN_MOST_HEIGHT];
  cinn_ref k = cinn_index_add(b, cinn_index_scale(b, self->block, blocks->product.blocks.length / 4),
                              cinn_index_scale(b, step, STEP_WORDS));
  cinn_ref offset = cinn_index_add(b, self->record, cinn_index_scale(b, step, (int64_t)STEP_WORDS / 2 * self->pitch));
  for (int row = 0; row < self->height; row++) sums[row] = dots ? cinn_do_get(b, self->sums[row], NULL) : zero;
  for (int word = 0; word < STEP_WORDS; word++) {
    cinn_access access = right_at(self, offset, word / 2);
    if (word % 2 == 0) cinn_do_prefetch(b, self->memory, cinn_index_offset(b, access.offset, FETCH_AHEAD), 3);
    cinn_ref codes = cinn_do_load(b, access, CINN_TYPE_I32);
    if (word % 2) codes = cinn_do_op(b, CINN_OP_SHIFT_RIGHT, codes, cinn_do_number(b, CINN_TYPE_I32, 4));
    codes = cinn_do_op(b, CINN_OP_AND, codes, cinn_do_number(b, CINN_TYPE_I32, 0x0f0f0f0f));
    for (int row = 0; row < self->height; row++)
      sums[row] = cinn_do_dot(b, form, sums[row], codes, load_left(self, row, k, word));
  }
  for (int row = 0; row < self->height; row++)
    cinn_do_set(b, self->sums[row], NULL,
                dots ? sums[row]
                     : cinn_do_dot(b, (cinn_word_form){.a = CINN_TYPE_I16, .b = CINN_TYPE_I16},
                                   cinn_do_get(b, self->sums[row], NULL), sums[row],
                                   cinn_do_number(b, CINN_TYPE_I32, 0x10001)));
}

static cinn_ref load_zeros(const tile *self) {
  cinn_builder *b = self->task->site.builder;
  cinn_ref line = cinn_index_offset(b, cinn_index_shrink(b, self->block, 4),
                                    self->count * cinn_block_lines(self->task->blocks->product.blocks));
  cinn_access access = right_at(self, cinn_index_add(b, self->panel, cinn_index_scale(b, line, self->pitch)), 0);
  cinn_ref shift = cinn_do_cast(b, cinn_index_scale(b, cinn_index_wrap(b, self->block, 4), 8), CINN_TYPE_I32);
  return cinn_do_op(b, CINN_OP_AND, cinn_do_op(b, CINN_OP_SHIFT_RIGHT, cinn_do_load(b, access, CINN_TYPE_I32), shift),
                    cinn_do_number(b, CINN_TYPE_I32, UINT8_MAX));
}

static void add_block(tile *self, const cinn_access *chains) {
  const cinn_product_blocks *blocks = self->task->blocks;
  cinn_block_form form = blocks->product.blocks;
  cinn_builder *b = self->task->site.builder;
  int lines = form.length / 8;
  int64_t scales = self->count * form.length / 4;
  cinn_ref zeros = form.has_zeros ? load_zeros(self) : NULL;
  for (int row = 0; row < self->height; row++) {
    cinn_ref start = cinn_do_spread(b, load_left(self, row, self->block, scales + self->count), blocks->width);
    self->sums[row] = cinn_do_start(b, "sum", zeros ? cinn_do_op(b, CINN_OP_MUL, start, zeros) : start);
  }
  add_step(self, cinn_begin_for(b, "step", cinn_index_number(b, 0), cinn_index_number(b, form.length / CINN_BLOCK_STEP),
                                cinn_index_number(b, 1)));
  cinn_end(b);
  cinn_ref right =
      cinn_do_bitcast(b, cinn_do_load(b, right_at(self, self->record, lines), CINN_TYPE_I32), CINN_TYPE_F32);
  for (int row = 0; row < self->height; row++) {
    cinn_ref sum = cinn_do_cast(b, cinn_do_get(b, self->sums[row], NULL), CINN_TYPE_F32);
    cinn_ref left = cinn_do_bitcast(b, load_left(self, row, self->block, scales), CINN_TYPE_F32);
    cinn_ref term = cinn_do_approximate(b, CINN_OP_MUL, cinn_do_op(b, CINN_OP_MUL, sum, right), left);
    cinn_do_store(b, chains[row], CINN_TYPE_F32,
                  cinn_do_op(b, CINN_OP_ADD, cinn_do_load(b, chains[row], CINN_TYPE_F32), term));
  }
}

static void sum_tiles(const cinn_product_task *task, int index, int height) {
  const cinn_product_blocks *blocks = task->blocks;
  const cinn_site *site = &task->site;
  cinn_builder *b = site->builder;
  const cinn_node *panels = blocks->product.sums[index]->node->operands[1];
  cinn_block_form form = blocks->product.blocks;
  tile self = {task, height, cinn_packed_width(cinn_target_of(site->body), CINN_TYPE_I32),
               blocks->product.depth->constant / (form.length / 4 + 2),
               .memory = cinn_site_buffer(site, cinn_buffer_of(site->body, panels))};
  cinn_ref column =
      cinn_begin_for(b, "column", task->columns.begin, task->columns.end, cinn_index_number(b, blocks->width));
  self.within = self.pitch > blocks->width ? cinn_index_wrap(b, column, self.pitch) : cinn_index_number(b, 0);
  cinn_access chains[CINN_MOST_HEIGHT];
  for (int row = 0; row < height; row++) {
    cinn_ref offset =
        cinn_index_offset(b, cinn_index_sub(b, column, task->columns.begin), (int64_t)row * cinn_chain_pitch(blocks));
    chains[row] = (cinn_access){task->chains[index], offset, .lanes = blocks->width};
    cinn_do_store(b, chains[row], CINN_TYPE_F32, cinn_do_number(b, CINN_TYPE_F32, 0));
  }
  self.panel = cinn_index_scale(b, cinn_index_sub(b, column, self.within), cinn_panel_lines(form, self.count));
  self.block =
      cinn_begin_for(b, "block", cinn_index_number(b, 0), cinn_index_number(b, self.count), cinn_index_number(b, 1));
  self.record =
      cinn_index_add(b, self.panel, cinn_index_scale(b, self.block, (int64_t)cinn_block_lines(form) * self.pitch));
  add_block(&self, chains);
  cinn_end(b);
  cinn_end(b);
}

// A strip takes the lowest tile that holds it.
void cinn_sum_by_scaled_blocks(const cinn_product_task *task, int index) {
  cinn_builder *b = task->site.builder;
  cinn_ref rows = cinn_index_sub(b, task->strip.end, task->strip.begin);
  for (int height = 1; height <= task->blocks->height; height *= 2) {
    cinn_begin_if(b, cinn_do_both(b, cinn_index_less(b, cinn_index_number(b, height / 2), rows),
                                  cinn_index_less(b, rows, cinn_index_number(b, height + 1))));
    sum_tiles(task, index, height);
    cinn_end(b);
  }
}
