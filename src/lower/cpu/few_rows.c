// Products whose b is used too few times to be worth staging. It is streamed in the order of its memory, which the
// processor fetches ahead better than instructions do.
#include "lower/cpu/product.h"

enum { MOST_SUMS = 12, AXPY_LINES = 8 };

typedef struct stream {
  const cinn_product_task *task;
  int index;
  cinn_ref line; // the first of those that are read side by side
  int lines;
  cinn_ref columns[CINN_MOST_DOTS];
  cinn_ref sums[MOST_SUMS];
} stream;

static cinn_ref read_line(const stream *self, const cinn_site *chunk, cinn_ref index) {
  const cinn_product_task *task = self->task;
  if (task->right[self->index]) {
    cinn_builder *b = chunk->builder;
    cinn_ref start = cinn_index_scale(b, index, task->blocks->most_depth + CINN_STRIP_MARGIN);
    cinn_access access = {task->right[self->index], cinn_index_add(b, start, chunk->indices[CINN_LOOP_INNER]),
                          .lanes = chunk->lanes->count};
    return cinn_do_load(b, access, task->blocks->product.type);
  }
  cinn_site line = cinn_site_enter(chunk);
  line.indices[CINN_LOOP_OUTER] = index;
  return cinn_do_spread(line.builder, cinn_site_value(&line, line.body->operand), line.lanes->count);
}

static void walk_lines(stream *self, cinn_span along, int vectors, cinn_chunk_visitor *visit) {
  cinn_runs *runs = cinn_copy(self->task->site.builder->context, self->task->blocks->b[self->index], 1, sizeof *runs);
  if (self->task->right[self->index]) runs->cuts.count = 0; // staged lines are whole
  cinn_site site = cinn_operand_site(&self->task->site, runs);
  cinn_visit_runs(&site, runs, along, (cinn_chunking){1, vectors, NULL}, visit, self);
}

static cinn_access chain_at(const stream *self, int row, cinn_ref column, int lanes) {
  const cinn_product_task *task = self->task;
  cinn_builder *b = task->site.builder;
  cinn_ref offset = cinn_index_offset(b, cinn_index_sub(b, column, task->columns.begin),
                                      (int64_t)row * cinn_chain_pitch(task->blocks));
  return (cinn_access){task->chains[self->index], offset, .lanes = lanes};
}

// With few columns it is a that comes from memory, in rows too short for the processor to follow.
static void fetch_next_strip(const cinn_product_task *task, cinn_access row) {
  cinn_builder *b = task->site.builder;
  cinn_ref pitch = cinn_index_sub(b, task->left_rows[1], task->left_rows[0]);
  cinn_do_prefetch(b, row.memory, cinn_index_add(b, row.offset, cinn_index_scale(b, pitch, task->blocks->height)), 2);
}

// A site for a line, with the values that its whole chunk shares.
static cinn_site open_line(const stream *self, const cinn_site *chunk, int i) {
  const cinn_runs *runs = self->task->blocks->b[self->index];
  cinn_site line = cinn_site_enter(chunk);
  line.lanes = runs->lanes;
  line.indices[CINN_LOOP_OUTER] = self->columns[i];
  CINN_EACH (value, line.body->values)
    if (runs->group && !self->task->right[self->index] && runs->group->uniform[(*value)->id])
      cinn_site_value(&line, *value);
  return line;
}

static void add_to_dots(void *state, cinn_site *chunk) {
  const stream *self = state;
  const cinn_product_task *task = self->task;
  const cinn_tiled_product *product = &task->blocks->product;
  cinn_builder *b = chunk->builder;
  int lanes = task->blocks->a->lanes->count;
  cinn_ref zero = cinn_do_number(b, product->type, 0), right[MOST_SUMS];
  cinn_site lines[MOST_SUMS];
  for (int i = 0; i < self->lines; i++) lines[i] = open_line(self, chunk, i);
  for (int first = 0; first < chunk->lanes->count; first += lanes) {
    for (int i = 0; i < self->lines; i++) {
      cinn_site vector = lines[i];
      vector.indices[CINN_LOOP_INNER] = cinn_index_offset(b, chunk->indices[CINN_LOOP_INNER], first);
      right[i] = cinn_do_select(b, cinn_site_mask(&vector), read_line(self, &vector, self->columns[i]), zero);
    }
    for (int row = 0; row < task->blocks->height; row++) {
      cinn_access access =
          cinn_left_at(task, row, cinn_index_sub(b, cinn_run_position(chunk), task->depth.begin), first);
      access.lanes = lanes;
      access.end = chunk->end;
      cinn_ref left = cinn_do_load(b, access, product->type);
      if (!first && task->blocks->stages_right && !task->blocks->stages_left) fetch_next_strip(task, access);
      for (int i = 0; i < self->lines; i++) {
        cinn_ref sum = self->sums[row * self->lines + i];
        cinn_do_set(b, sum, NULL, cinn_add_term(b, product, cinn_do_get(b, sum, NULL), left, right[i]));
      }
    }
  }
}

// Lines that are read side by side lie far apart, so that each is followed by the next in its memory. Spare ones repeat
// the last.
void cinn_begin_dot_columns(const cinn_product_task *task, cinn_ref *columns) {
  cinn_builder *b = task->site.builder;
  int lines = task->blocks->width;
  cinn_ref count = cinn_index_sub(b, task->columns.end, task->columns.begin);
  cinn_ref apart =
      cinn_do_op(b, CINN_OP_TRUNC_DIV, cinn_index_offset(b, count, lines - 1), cinn_index_number(b, lines));
  cinn_ref first = cinn_begin_for(b, "column", task->columns.begin, cinn_index_add(b, task->columns.begin, apart),
                                  cinn_index_number(b, 1));
  for (int i = 0; i < lines; i++)
    columns[i] = cinn_index_min(b, cinn_index_add(b, first, cinn_index_scale(b, apart, i)),
                                cinn_index_offset(b, task->columns.end, -1));
}

void cinn_sum_by_dots(const cinn_product_task *task, int index) {
  const cinn_product_blocks *blocks = task->blocks;
  cinn_builder *b = task->site.builder;
  cinn_type type = blocks->product.type;
  stream self = {task, index, .lines = blocks->width};
  cinn_begin_dot_columns(task, self.columns);
  cinn_ref zero = cinn_do_number(b, type, 0);
  for (int i = 0; i < blocks->height * self.lines; i++)
    self.sums[i] = cinn_do_start(b, "sum", cinn_do_spread(b, zero, blocks->a->lanes->count));
  walk_lines(&self, task->depth, blocks->b[index]->group ? CINN_GROUP_STEPS / blocks->a->lanes->count : 2, add_to_dots);
  for (int i = 0; i < blocks->height * self.lines; i++)
    cinn_do_store(b, chain_at(&self, i / self.lines, self.columns[i % self.lines], 1), type,
                  cinn_do_fold(b, CINN_OP_ADD, zero, cinn_do_get(b, self.sums[i], NULL)));
  cinn_end(b);
}

// Past the end of a run the chains are stored as they were.
static void add_to_chains(void *state, cinn_site *chunk) {
  const stream *self = state;
  const cinn_product_task *task = self->task;
  const cinn_tiled_product *product = &task->blocks->product;
  cinn_builder *b = chunk->builder;
  int height = task->blocks->height, lanes = chunk->lanes->count;
  cinn_ref before[MOST_SUMS], sums[MOST_SUMS], column = cinn_run_position(chunk);
  for (int row = 0; row < height; row++)
    sums[row] = before[row] = cinn_do_load(b, chain_at(self, row, column, lanes), product->type);
  for (int i = 0; i < self->lines; i++) {
    cinn_ref right = read_line(self, chunk, cinn_index_offset(b, self->line, i));
    for (int row = 0; row < height; row++) {
      cinn_access access = cinn_left_at(task, row, cinn_index_sub(b, self->line, task->depth.begin), i);
      sums[row] = cinn_add_term(b, product, sums[row], cinn_do_load(b, access, product->type), right);
    }
  }
  for (int row = 0; row < height; row++)
    cinn_do_store(b, chain_at(self, row, column, lanes), product->type,
                  cinn_do_select(b, cinn_site_mask(chunk), sums[row], before[row]));
}

void cinn_sum_by_axpys(const cinn_product_task *task, int index) {
  const cinn_product_blocks *blocks = task->blocks;
  cinn_builder *b = task->site.builder;
  stream self = {task, .index = index};
  int lanes = blocks->a->lanes->count;
  cinn_ref column = cinn_begin_for(b, "column", task->columns.begin, task->columns.end, cinn_index_number(b, lanes));
  for (int row = 0; row < blocks->height; row++)
    cinn_do_store(b, chain_at(&self, row, column, lanes), blocks->product.type,
                  cinn_do_number(b, blocks->product.type, 0));
  cinn_end(b);
  cinn_ref rest = cinn_index_wrap(b, cinn_index_sub(b, task->depth.end, task->depth.begin), AXPY_LINES);
  const cinn_ref ends[] = {task->depth.begin, cinn_index_sub(b, task->depth.end, rest), task->depth.end};
  for (int part = 0; part < 2; part++) {
    self.lines = part ? 1 : AXPY_LINES;
    self.line = cinn_begin_for(b, "k", ends[part], ends[part + 1], cinn_index_number(b, self.lines));
    walk_lines(&self, task->columns, 2, add_to_chains);
    cinn_end(b);
  }
}
