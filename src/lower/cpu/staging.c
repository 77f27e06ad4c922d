// Evaluating a product's operands into the memory that its register tiles read.
//
// An operand is evaluated line by line along its own memory. Stores are of whole vectors: what they write past the end
// of a run is written again by the next run, or falls in a margin.
#include "base/arithmetic.h"
#include "lower/cpu/product.h"

cinn_site cinn_operand_site(const cinn_site *host, const cinn_runs *runs) {
  cinn_site site = cinn_site_open(host->builder, runs->lanes);
  site.indices[CINN_LOOP_BATCH] = host->indices[CINN_LOOP_BATCH];
  return site;
}

static void fetch_later_line(const cinn_site *chunk, int distance) {
  cinn_builder *b = chunk->builder;
  cinn_site later = *chunk;
  later.indices[CINN_LOOP_OUTER] = cinn_index_offset(b, chunk->indices[CINN_LOOP_OUTER], distance);
  CINN_EACH (item, chunk->body->values) {
    const cinn_value *load = *item;
    if (load->kind != CINN_VALUE_LOAD || load->inputs.count || !(load->loops & CINN_IN_OUTER) ||
        cinn_lanes_load_walk(chunk->lanes, load) != CINN_WALK_CONSECUTIVE)
      continue;
    cinn_ref memory = cinn_site_buffer(chunk, cinn_buffer_of(chunk->body, load->node));
    int step = cinn_target_of(chunk->body)->line_bytes / cinn_type_bytes(load->type);
    cinn_ref first = cinn_site_first(&later, load->dim);
    for (int i = 0; i < chunk->lanes->count; i += step)
      cinn_do_prefetch(b, memory,
                       cinn_index_scale(b, cinn_index_offset(b, first, i),
                                        cinn_type_bytes(load->type) / cinn_type_bytes(memory->type)),
                       1);
  }
}

static void store_chunk(void *state, cinn_site *chunk) {
  const cinn_line_memory *self = state;
  cinn_builder *b = chunk->builder;
  CINN_EACH (check, chunk->body->checks) cinn_site_value(chunk, *check);
  cinn_ref x = cinn_site_value(chunk, chunk->body->operand);
  if (self->fetch_ahead) fetch_later_line(chunk, self->fetch_ahead);
  cinn_access access = {self->memory, cinn_index_add(b, self->offset, cinn_run_position(chunk)),
                        .lanes = chunk->lanes->count};
  cinn_do_store(b, access, x->type, x);
}

void cinn_stage_lines(const cinn_site *host, const cinn_runs *runs, cinn_span lines, cinn_ref count, cinn_span along,
                      cinn_line_memory to) {
  cinn_builder *b = host->builder;
  cinn_site site = cinn_operand_site(host, runs);
  cinn_ref i = cinn_begin_for(b, "line", cinn_index_number(b, 0), count, cinn_index_number(b, 1));
  site.indices[CINN_LOOP_OUTER] =
      cinn_index_min(b, cinn_index_add(b, lines.begin, i), cinn_index_offset(b, lines.end, -1));
  to.offset = cinn_index_add(b, cinn_index_sub(b, to.offset, along.begin), cinn_index_mul(b, i, to.pitch));
  cinn_visit_runs(&site, runs, along, (cinn_chunking){1, runs->group ? 1 : CINN_MOST_CHUNKS, NULL}, store_chunk, &to);
  cinn_end(b);
}

static cinn_line_memory lines_in(cinn_builder *b, cinn_ref memory, int pitch, int fetch_ahead) {
  return (cinn_line_memory){memory, cinn_index_number(b, 0), cinn_index_number(b, pitch), fetch_ahead};
}

static cinn_ref length_of(cinn_builder *b, cinn_span span) { return cinn_index_sub(b, span.end, span.begin); }
static bool is_along_depth(const cinn_runs *runs) { return runs->lanes->body->is_along_depth; }

static int left_pitch(const cinn_product_blocks *blocks) {
  int lanes = blocks->a->lanes->count;
  return is_along_depth(blocks->a) ? blocks->most_depth + CINN_STRIP_MARGIN
                                   : (blocks->height + lanes - 1) / lanes * lanes;
}

bool cinn_can_read_in_place(const cinn_runs *a) {
  const cinn_body *body = a->lanes->body;
  return is_along_depth(a) && !a->cuts.count && body->values.count == 1 && body->operand->kind == CINN_VALUE_LOAD &&
         body->operand->type != CINN_TYPE_BOOL &&
         cinn_lanes_load_walk(a->lanes, body->operand) == CINN_WALK_CONSECUTIVE;
}

static void find_left_in_place(cinn_product_task *task) {
  cinn_builder *b = task->site.builder;
  cinn_site site = cinn_operand_site(&task->site, task->blocks->a);
  const cinn_value *load = site.body->operand;
  task->left = cinn_site_buffer(&site, cinn_buffer_of(site.body, load->node));
  site.indices[CINN_LOOP_RUN] = task->depth.begin;
  site.indices[CINN_LOOP_INNER] = cinn_index_number(b, 0);
  for (int row = 0; row < task->blocks->height; row++) {
    site.indices[CINN_LOOP_OUTER] =
        cinn_index_min(b, cinn_index_offset(b, task->strip.begin, row), cinn_index_offset(b, task->strip.end, -1));
    task->left_rows[row] = cinn_site_first(&site, load->dim);
  }
}

// A tile may be higher than the strip. Its spare rows repeat the last, since stale ones might be subnormal.
void cinn_stage_left(cinn_product_task *task) {
  const cinn_product_blocks *blocks = task->blocks;
  cinn_builder *b = task->site.builder;
  if (!blocks->stages_left) {
    find_left_in_place(task);
    return;
  }
  int elements = left_pitch(blocks) * (is_along_depth(blocks->a) ? blocks->height : blocks->most_depth);
  task->left = cinn_do_shared(b, "strip", (elements + CINN_STRIP_MARGIN) * cinn_type_bytes(blocks->product.type));
  if (!is_along_depth(blocks->a)) {
    cinn_stage_lines(&task->site, blocks->a, task->depth, length_of(b, task->depth), task->strip,
                     lines_in(b, task->left, left_pitch(blocks), 0));
    return;
  }
  for (int row = 0; row < blocks->height; row++)
    task->left_rows[row] = cinn_index_number(b, (int64_t)row * left_pitch(blocks));
  cinn_ref count = length_of(b, task->strip);
  count = blocks->kernel == CINN_BY_PANELS
              ? cinn_index_add(b, count, cinn_index_wrap(b, cinn_index_scale(b, count, -1), blocks->height / 3))
              : cinn_index_number(b, blocks->height);
  cinn_stage_lines(&task->site, blocks->a, task->strip, count, task->depth,
                   lines_in(b, task->left, left_pitch(blocks), blocks->height));
}

cinn_access cinn_left_at(const cinn_product_task *task, int row, cinn_ref k, int more) {
  cinn_builder *b = task->site.builder;
  int64_t pitch = left_pitch(task->blocks);
  if (is_along_depth(task->blocks->a))
    return cinn_at(task->left, cinn_index_offset(b, cinn_index_add(b, task->left_rows[row], k), more));
  return cinn_at(task->left, cinn_index_offset(b, cinn_index_scale(b, k, pitch), more * pitch + row));
}

cinn_ref cinn_panel_offset(const cinn_product_task *task, int index, cinn_ref column) {
  const cinn_product_blocks *blocks = task->blocks;
  cinn_builder *b = task->site.builder;
  cinn_ref part =
      cinn_index_offset(b, cinn_index_scale(b, cinn_do_coordinate(b, CINN_WORKER), blocks->product.count), index);
  cinn_ref first = cinn_index_mul(b, part, cinn_site_first(&task->site, blocks->task_columns));
  return cinn_index_mul(b, cinn_index_add(b, first, cinn_index_sub(b, column, task->columns.begin)),
                        cinn_site_first(&task->site, blocks->block_depth));
}

// Some lines of b on their way to the panels. If they are cut into runs, they are first made whole in `memory`.
typedef struct bundle {
  const cinn_product_task *task;
  int index, count, pitch;
  cinn_span lines, along;
  cinn_ref memory;
} bundle;

// Lines past the end repeat the last, and lanes past it are 0.
static cinn_ref read_bundle(const bundle *self, const cinn_site *chunk, int i) {
  cinn_builder *b = chunk->builder;
  cinn_type type = self->task->blocks->product.type;
  cinn_site site = cinn_site_enter(chunk);
  site.indices[CINN_LOOP_OUTER] =
      cinn_index_min(b, cinn_index_offset(b, self->lines.begin, i), cinn_index_offset(b, self->lines.end, -1));
  cinn_access staged = {self->memory, cinn_index_offset(b, chunk->indices[CINN_LOOP_INNER], (int64_t)i * self->pitch),
                        .lanes = chunk->lanes->count};
  cinn_ref x = self->memory ? cinn_do_load(b, staged, type) : cinn_site_value(&site, site.body->operand);
  return cinn_do_spread(b, cinn_do_select(b, cinn_site_mask(chunk), x, cinn_do_number(b, type, 0)), staged.lanes);
}

static void store_in_panel(const bundle *self, cinn_ref column, cinn_ref k, const cinn_ref *vectors, int lanes) {
  const cinn_product_task *task = self->task;
  cinn_builder *b = task->site.builder;
  int width = task->blocks->width;
  cinn_ref within = lanes < width ? cinn_index_wrap(b, column, width) : cinn_index_number(b, 0);
  cinn_ref first = cinn_index_add(b, cinn_panel_offset(task, self->index, cinn_index_sub(b, column, within)), within);
  first = cinn_index_add(b, first, cinn_index_scale(b, k, width));
  for (int i = 0; i < self->count; i++) {
    cinn_access to = {cinn_site_buffer(&task->site, task->blocks->panels),
                      cinn_index_offset(b, first, (int64_t)i * width), .lanes = lanes};
    cinn_do_store(b, to, task->blocks->product.type, vectors[i]);
  }
}

// Lines along the depth are turned a square at a time. A block's depth is a whole number of vectors.
static void pack_chunk(void *state, cinn_site *chunk) {
  const bundle *self = state;
  cinn_builder *b = chunk->builder;
  cinn_ref vectors[CINN_MOST_CPU_LANES] = {0};
  for (int i = 0; i < self->count; i++) vectors[i] = read_bundle(self, chunk, i);
  for (int i = 0; i < self->count && !self->memory; i++) {
    cinn_site later = *chunk;
    later.indices[CINN_LOOP_OUTER] = cinn_index_offset(b, self->lines.begin, i);
    fetch_later_line(&later, self->count);
  }
  if (chunk->body->is_along_depth) {
    cinn_cpu_transpose(b, vectors, self->count);
    store_in_panel(self, self->lines.begin, chunk->indices[CINN_LOOP_INNER], vectors, chunk->lanes->count);
  } else {
    store_in_panel(self, cinn_run_position(chunk), cinn_index_sub(b, self->lines.begin, self->task->depth.begin),
                   vectors, chunk->lanes->count);
  }
}

static void stage_panels(const cinn_product_task *task, int index) {
  enum { ROWS = 8 }; // of a panel, which are stored together
  const cinn_product_blocks *blocks = task->blocks;
  cinn_builder *b = task->site.builder;
  cinn_runs whole = *blocks->b[index];
  int lanes = whole.lanes->count, vectors = is_along_depth(&whole) ? 1 : blocks->width / lanes;
  bundle self =
      is_along_depth(&whole)
          ? (bundle){task, index, lanes, blocks->most_depth + CINN_STRIP_MARGIN, task->columns, .along = task->depth}
          : (bundle){task, index, ROWS, blocks->most_columns + blocks->width, task->depth, .along = task->columns};
  cinn_ref end = self.lines.end, count = cinn_index_number(b, self.count), length;
  if (is_along_depth(&whole)) // the last panel is filled
    end = cinn_index_add(b, end, cinn_index_wrap(b, cinn_index_sub(b, self.lines.begin, end), blocks->width));
  self.lines.begin = cinn_begin_for(b, "first", self.lines.begin, end, count);
  if (whole.cuts.count) {
    self.memory = cinn_do_shared(b, "lines", self.count * self.pitch * cinn_type_bytes(blocks->product.type));
    cinn_stage_lines(&task->site, &whole, self.lines, count, self.along,
                     lines_in(b, self.memory, self.pitch, self.count));
    whole.cuts.count = 0;
  }
  cinn_site site = cinn_operand_site(&task->site, &whole);
  cinn_site run = cinn_runs_begin(&site, &whole, self.along.begin, self.along.end, &length);
  cinn_walk_chunks(&run, length, (cinn_chunking){vectors, vectors, NULL}, pack_chunk, &self);
  cinn_end(b);
}

cinn_ref cinn_stage_right(const cinn_product_task *task, int index) {
  const cinn_product_blocks *blocks = task->blocks;
  cinn_builder *b = task->site.builder;
  if (blocks->kernel == CINN_BY_PANELS) {
    stage_panels(task, index);
    return cinn_site_buffer(&task->site, blocks->panels);
  }
  int pitch = left_pitch(blocks);
  cinn_ref memory = cinn_do_shared(b, "columns", blocks->most_columns * pitch * cinn_type_bytes(blocks->product.type));
  cinn_stage_lines(&task->site, blocks->b[index], task->columns, length_of(b, task->columns), task->depth,
                   lines_in(b, memory, pitch, 0));
  return memory;
}
