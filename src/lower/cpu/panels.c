// The register tile: at each step of the depth, a vector of b's panel times each of the strip's elements of a.
#include "lower/cpu/product.h"

enum { UNROLL = 4 };
_Static_assert(CINN_GROUP_STEPS % CINN_STRETCH_STEPS == 0, "a block of the depth starts a stretch");

typedef struct tile {
  const cinn_product_task *task;
  cinn_ref memory, panel;       // the offset of the block's first step
  cinn_ref fetched, fetch_step; // a variable and its increment, or NULL
  int height, width, pitch;
  cinn_ref sums[CINN_MOST_HEIGHT];
} tile;

static void add_step(const tile *self, cinn_ref k, int more, cinn_ref right) {
  const cinn_tiled_product *product = &self->task->blocks->product;
  cinn_builder *b = self->task->site.builder;
  for (int row = 0; row < self->height; row++) {
    cinn_ref left = cinn_do_load(b, cinn_left_at(self->task, row, k, more), product->type);
    cinn_do_set(b, self->sums[row], NULL,
                cinn_add_term(b, product, cinn_do_get(b, self->sums[row], NULL), left, right));
  }
}

static void add_steps(const tile *self, cinn_ref begin, cinn_ref end, int unroll) {
  const cinn_product_task *task = self->task;
  const cinn_tiled_product *product = &task->blocks->product;
  cinn_builder *b = task->site.builder;
  cinn_ref k = cinn_begin_for(b, "k", begin, end, cinn_index_number(b, unroll));
  cinn_ref offset = cinn_index_add(b, self->panel, cinn_index_scale(b, k, self->pitch));
  for (int step = 0; step < unroll; step++) {
    cinn_access access = {self->memory, cinn_index_offset(b, offset, (int64_t)step * self->pitch),
                          .lanes = self->width};
    cinn_ref right = cinn_do_cast(b, cinn_do_load(b, access, self->memory->type), product->type);
    if (self->fetched && unroll > 1 && (self->height < task->blocks->height || step % 2)) {
      cinn_ref place = cinn_do_get(b, self->fetched, NULL);
      cinn_do_prefetch(b, self->memory, place, 2);
      cinn_do_set(b, self->fetched, NULL, cinn_index_add(b, place, self->fetch_step));
    }
    add_step(self, k, step, right);
  }
  cinn_end(b);
}

// See plan/words.h. `first` numbers the panel's first column among those of all matrices.
static void add_extra_steps(const tile *self, cinn_ref first, cinn_ref within) {
  const cinn_product_task *task = self->task;
  const cinn_tiled_product *product = &task->blocks->product;
  cinn_builder *b = task->site.builder;
  int64_t depth = product->depth->constant, stretches = (depth + CINN_STRETCH_STEPS - 1) / CINN_STRETCH_STEPS;
  int64_t matrices = product->batch->constant,
          panels = matrices * ((product->columns->constant + self->pitch - 1) / self->pitch);
  int64_t starts = panels * depth * self->pitch,
          extras = starts + panels * stretches + 1 + matrices * product->columns->constant;
  cinn_ref own = cinn_index_offset(b, cinn_index_scale(b, cinn_index_shrink(b, first, self->pitch), stretches), starts),
           ends[2];
  for (int i = 0; i < 2; i++) {
    cinn_ref step = i ? cinn_index_offset(b, task->depth.end, CINN_STRETCH_STEPS - 1) : task->depth.begin;
    cinn_access start = cinn_at(self->memory, cinn_index_add(b, own, cinn_index_shrink(b, step, CINN_STRETCH_STEPS)));
    ends[i] = cinn_index_offset(b, cinn_do_cast(b, cinn_do_load(b, start, CINN_TYPE_I32), own->type), extras);
  }
  cinn_ref extra = cinn_begin_for(b, "extra", ends[0], ends[1], cinn_index_number(b, self->pitch + 1));
  cinn_ref k = cinn_do_load(b, cinn_at(self->memory, cinn_index_offset(b, extra, self->pitch)), CINN_TYPE_I32);
  cinn_access words = {self->memory, cinn_index_add(b, extra, within), .lanes = self->width};
  add_step(self, cinn_index_sub(b, cinn_do_cast(b, k, own->type), task->depth.begin), 0,
           cinn_do_load(b, words, CINN_TYPE_I32));
  cinn_end(b);
}

// Packed weights come from memory. While the strips go over one block, each fetches its share of the next: the same
// panels further down, or the start of those that the next task is likely to have.
static void plan_fetches(tile *self, cinn_ref depth, cinn_ref within) {
  const cinn_product_task *task = self->task;
  const cinn_product_blocks *blocks = task->blocks;
  cinn_builder *b = task->site.builder;
  cinn_ref height = cinn_index_number(b, blocks->height), one = cinn_index_number(b, 1);
  cinn_ref strip = cinn_do_op(b, CINN_OP_TRUNC_DIV, cinn_index_sub(b, task->strip.begin, task->rows.begin), height);
  cinn_ref last = cinn_index_sub(b, cinn_index_sub(b, task->rows.end, task->rows.begin), one);
  cinn_ref strips = cinn_index_add(b, cinn_do_op(b, CINN_OP_TRUNC_DIV, last, height), one);
  cinn_ref each = cinn_do_op(b, CINN_OP_TRUNC_DIV, cinn_index_offset(b, strips, blocks->width - 1), strips);
  cinn_ref length = cinn_site_first(&task->site, blocks->block_depth);
  cinn_ref next_task =
      cinn_index_sub(b, cinn_index_mul(b, cinn_index_sub(b, task->columns.end, task->columns.begin), depth),
                     cinn_index_scale(b, task->depth.begin, self->pitch));
  cinn_ref next = cinn_do_select(b, cinn_index_less(b, task->depth.end, depth),
                                 cinn_index_scale(b, length, self->pitch), next_task);
  next = cinn_index_add(b, next, cinn_index_mul(b, cinn_index_add(b, within, cinn_index_mul(b, strip, each)), length));
  self->fetched = cinn_do_start(b, "fetched", cinn_index_add(b, self->panel, next));
  self->fetch_step = cinn_index_scale(b, each, self->height < blocks->height ? 1 : 2);
}

static void sum_tiles(const cinn_product_task *task, int index, int height, int width, cinn_span columns_of_tiles) {
  const cinn_product_blocks *blocks = task->blocks;
  const cinn_tiled_product *product = &blocks->product;
  const cinn_site *site = &task->site;
  cinn_builder *b = site->builder;
  cinn_ref column =
      cinn_begin_for(b, "column", columns_of_tiles.begin, columns_of_tiles.end, cinn_index_number(b, blocks->width));
  tile self = {task, .height = height, .width = width, .pitch = blocks->width};
  cinn_ref first = NULL, within = NULL;
  if (product->b[index]) {
    self.memory = task->right[index];
    self.panel = cinn_panel_offset(task, index, column);
  } else {
    self.pitch = cinn_packed_width(cinn_target_of(site->body), product->type);
    int64_t columns = (product->columns->constant + self.pitch - 1) / self.pitch * self.pitch;
    cinn_ref depth = cinn_site_first(site, product->depth);
    within = self.pitch > blocks->width ? cinn_index_wrap(b, column, self.pitch) : cinn_index_number(b, 0);
    first = cinn_index_add(b, cinn_index_scale(b, site->indices[CINN_LOOP_BATCH], columns),
                           cinn_index_sub(b, column, within));
    self.memory = cinn_site_buffer(site, cinn_buffer_of(site->body, product->sums[index]->node->operands[1]));
    self.panel = cinn_index_add(b, cinn_index_mul(b, first, depth), cinn_index_scale(b, task->depth.begin, self.pitch));
    plan_fetches(&self, depth, within);
    self.panel = cinn_index_add(b, self.panel, within);
  }
  for (int row = 0; row < height; row++)
    self.sums[row] = cinn_do_start(b, "sum", cinn_do_spread(b, cinn_do_number(b, product->type, 0), width));
  cinn_ref length = cinn_index_sub(b, task->depth.end, task->depth.begin);
  int unroll = product->words.a == CINN_TYPE_I16 ? 1 : UNROLL; // LLVM would regroup those sums, and spill
  bool is_whole = cinn_dim_known_multiple(product->depth) % unroll == 0;
  cinn_ref unrolled = is_whole ? length : cinn_index_sub(b, length, cinn_index_wrap(b, length, unroll));
  add_steps(&self, cinn_index_number(b, 0), unrolled, unroll);
  if (!is_whole) add_steps(&self, unrolled, length, 1);
  if (product->words.is_small) add_extra_steps(&self, first, within);
  cinn_ref is_finished = NULL;
  if (blocks->finishes_tiles && height == blocks->height && width == blocks->width) {
    cinn_begin_if(b, is_finished = cinn_index_less(b, column, cinn_end_of_finished_tiles(task)));
    cinn_finish_tile(task, column, self.sums);
    cinn_end(b);
  }
  cinn_begin_if(b, is_finished ? cinn_do_not(b, is_finished) : NULL);
  for (int row = 0; row < height; row++) {
    cinn_ref offset =
        cinn_index_offset(b, cinn_index_sub(b, column, task->columns.begin), (int64_t)row * cinn_chain_pitch(blocks));
    cinn_do_store(b, (cinn_access){task->chains[index], offset, .lanes = width}, product->type,
                  cinn_do_get(b, self.sums[row], NULL));
  }
  cinn_end(b);
  cinn_end(b);
}

// In a whole strip, a last panel that is at most half full takes a tile of half the width.
static void sum_strip(const cinn_product_task *task, int index, int height) {
  const cinn_product_blocks *blocks = task->blocks;
  cinn_builder *b = task->site.builder;
  cinn_dim columns = blocks->product.columns;
  int half = blocks->width / 2;
  bool may_halve = cinn_dim_is_constant(columns) ? (columns->constant - 1) % blocks->width < half
                                                 : cinn_dim_known_multiple(columns) % blocks->width != 0;
  if (height < blocks->height || !may_halve) {
    sum_tiles(task, index, height, blocks->width, task->columns);
    return;
  }
  cinn_ref end = cinn_index_offset(b, task->columns.end, half - 1);
  end = cinn_index_sub(b, end, cinn_index_wrap(b, end, blocks->width));
  sum_tiles(task, index, height, blocks->width, (cinn_span){task->columns.begin, end});
  sum_tiles(task, index, height, half, (cinn_span){end, task->columns.end});
}

// Whether some strip has more than `low` rows, and at most `high`.
static bool may_have_rows(const cinn_product_blocks *blocks, int low, int high) {
  cinn_dim rows = blocks->product.rows;
  if (!cinn_dim_is_constant(rows)) return true;
  int64_t rest = rows->constant % blocks->height;
  return (rest > low && rest <= high) || (high == blocks->height && rows->constant >= high);
}

// The last strip takes the lowest of three tiles that holds it.
void cinn_sum_by_panels(const cinn_product_task *task, int index) {
  cinn_builder *b = task->site.builder;
  cinn_ref rows = cinn_index_sub(b, task->strip.end, task->strip.begin);
  for (int step = task->blocks->height / 3, low = 0; low < task->blocks->height; low += step) {
    if (!may_have_rows(task->blocks, low, low + step)) continue;
    cinn_begin_if(b, cinn_do_both(b, cinn_index_less(b, cinn_index_number(b, low), rows),
                                  cinn_index_less(b, rows, cinn_index_number(b, low + step + 1))));
    sum_strip(task, index, low + step);
    cinn_end(b);
  }
}
