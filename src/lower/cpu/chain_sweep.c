// One panel of rows against some keys: the scores, the terms, and their product with the values.
#include "lower/cpu/chain.h"

enum { UNROLL = 4, SHORT_TILE = 4 };

static cinn_access line_of(const cinn_chain_task *task, cinn_ref memory, cinn_ref first, cinn_ref line) {
  cinn_builder *b = task->site.builder;
  int width = task->panels->width;
  return (cinn_access){memory, cinn_index_add(b, first, cinn_index_scale(b, line, width)), .lanes = width};
}

static cinn_access key_line(const cinn_chain_task *task, cinn_ref memory, cinn_ref key) {
  return line_of(task, memory, cinn_index_number(task->site.builder, 0), key);
}

// Rows past the end repeat the last, and steps past it fall in a margin.
void cinn_stage_turned(const cinn_chain_task *task, const cinn_lanes *lanes, const cinn_value *value, cinn_span steps,
                       cinn_access to) {
  cinn_builder *b = task->site.builder;
  cinn_ref count = cinn_index_number(b, lanes->count), vectors[CINN_MOST_CPU_LANES];
  cinn_ref first =
      cinn_begin_for(b, "first_row", cinn_index_number(b, 0), cinn_index_number(b, task->panels->width), count);
  cinn_ref step = cinn_begin_for(b, "step", steps.begin, steps.end, count);
  for (int i = 0; i < lanes->count; i++) {
    cinn_site site = cinn_site_open(b, lanes);
    site.indices[CINN_LOOP_BATCH] = task->site.indices[CINN_LOOP_BATCH];
    site.indices[CINN_LOOP_OUTER] =
        cinn_index_min(b, cinn_index_offset(b, cinn_index_add(b, task->rows.begin, first), i),
                       cinn_index_offset(b, task->rows.end, -1));
    site.indices[CINN_LOOP_INNER] = step;
    site.end = cinn_index_sub(b, steps.end, step);
    CINN_EACH (check, site.body->checks)
      if (value == site.body->operand) cinn_site_value(&site, *check);
    vectors[i] = cinn_do_spread(b, cinn_do_cast(b, cinn_site_value(&site, value), CINN_TYPE_F32), lanes->count);
  }
  cinn_cpu_transpose(b, vectors, lanes->count);
  for (int i = 0; i < lanes->count; i++) {
    cinn_access access =
        line_of(task, to.memory, cinn_index_add(b, to.offset, first), cinn_index_sub(b, step, steps.begin));
    access.offset = cinn_index_offset(b, access.offset, (int64_t)i * task->panels->width);
    access.lanes = lanes->count;
    cinn_do_store(b, access, CINN_TYPE_F32, vectors[i]);
  }
  cinn_end(b);
  cinn_end(b);
}

// A register tile: some lines of staged elements, each times a panel that has a vector for every step.
typedef struct tile {
  const cinn_chain_task *task;
  cinn_ref first, line_pitch, step_pitch;
  cinn_access panel;
  int height;
  cinn_ref sums[CINN_MOST_HEIGHT];
} tile;

static tile tile_over(const cinn_chain_task *task, const cinn_staged_lines *lines, bool steps_by_key, cinn_ref line,
                      cinn_ref step) {
  cinn_builder *b = task->site.builder;
  cinn_ref pitch = cinn_site_first(&task->site, lines->pitch), one = cinn_index_number(b, 1);
  bool is_across = lines->is_by_key == steps_by_key;
  tile self = {task, .line_pitch = is_across ? one : pitch, .step_pitch = is_across ? pitch : one};
  self.first = cinn_index_add(b, task->staging, cinn_site_first(&task->site, lines->start));
  self.first = cinn_index_add(b, self.first, cinn_index_mul(b, step, self.step_pitch));
  self.first = cinn_index_add(b, self.first, cinn_index_mul(b, line, self.line_pitch));
  return self;
}

static void add_steps(const tile *self, cinn_ref begin, cinn_ref end, int unroll) {
  const cinn_chain_panels *panels = self->task->panels;
  cinn_builder *b = self->task->site.builder;
  cinn_ref k = cinn_begin_for(b, "k", begin, end, cinn_index_number(b, unroll));
  for (int step = 0; step < unroll; step++) {
    cinn_access access = line_of(self->task, self->panel.memory, self->panel.offset, k);
    access.offset = cinn_index_offset(b, access.offset, (int64_t)step * panels->width);
    cinn_ref rows = cinn_do_load(b, access, CINN_TYPE_F32);
    for (int i = 0; i < self->height; i++) {
      cinn_ref offset = cinn_index_add(b, self->first, cinn_index_scale(b, self->line_pitch, i));
      offset = cinn_index_add(b, offset, cinn_index_mul(b, cinn_index_offset(b, k, step), self->step_pitch));
      cinn_ref x =
          cinn_do_load(b, cinn_at(cinn_site_buffer(&self->task->site, panels->staging), offset), CINN_TYPE_F32);
      cinn_do_set(b, self->sums[i], NULL,
                  cinn_add_term(b, &panels->product, cinn_do_get(b, self->sums[i], NULL), x, rows));
    }
  }
  cinn_end(b);
}

static void sum_tile(tile *self, cinn_ref steps, bool is_whole) {
  cinn_builder *b = self->task->site.builder;
  cinn_ref zero = cinn_do_spread(b, cinn_do_number(b, CINN_TYPE_F32, 0), self->task->panels->width);
  for (int i = 0; i < self->height; i++) self->sums[i] = cinn_do_start(b, "sum", zero);
  cinn_ref unrolled = is_whole ? steps : cinn_index_sub(b, steps, cinn_index_wrap(b, steps, UNROLL));
  add_steps(self, cinn_index_number(b, 0), unrolled, UNROLL);
  if (!is_whole) add_steps(self, unrolled, steps, 1);
}

// Scores are stored from the first of the keys on. The last tile may run past their end.
static void score(const cinn_chain_task *task, int index, cinn_span keys) {
  const cinn_chain_panels *panels = task->panels;
  cinn_builder *b = task->site.builder;
  cinn_dim depth = panels->chain->links[index].depth;
  cinn_ref key = cinn_begin_for(b, "key", keys.begin, keys.end, cinn_index_number(b, panels->height));
  tile self =
      tile_over(task, &panels->streamed[index], false, cinn_index_sub(b, key, task->block), cinn_index_number(b, 0));
  self.height = panels->height;
  self.panel = cinn_at(cinn_site_buffer(&task->site, panels->staging),
                       cinn_index_add(b, task->resident, cinn_site_first(&task->site, panels->resident_start[index])));
  sum_tile(&self, cinn_site_first(&task->site, depth), cinn_dim_known_multiple(depth) % UNROLL == 0);
  for (int i = 0; i < self.height; i++)
    cinn_do_store(b, key_line(task, task->scores[index], cinn_index_offset(b, cinn_index_sub(b, key, keys.begin), i)),
                  CINN_TYPE_F32, cinn_do_get(b, self.sums[i], NULL));
  cinn_end(b);
}

// A site at one of the keys, counted from the first, with what has been stored for it.
static cinn_site key_site(const cinn_chain_task *task, const cinn_site *rows, cinn_span keys, cinn_ref key) {
  const cinn_chain_panels *panels = task->panels;
  cinn_site site = cinn_site_enter(rows);
  cinn_builder *b = site.builder;
  site.indices[CINN_LOOP_INNER] = cinn_index_add(b, keys.begin, key);
  for (int i = 0; i < panels->chain->link_count; i++)
    site.values[panels->chain->links[i].sum->id] = cinn_do_load(b, key_line(task, task->scores[i], key), CINN_TYPE_F32);
  for (int i = 0; i < panels->turned_count; i++)
    if (!site.values[panels->turned[i]->id])
      site.values[panels->turned[i]->id] = cinn_do_cast(
          b, cinn_do_load(b, key_line(task, task->turned[i], key), CINN_TYPE_F32), panels->turned[i]->type);
  return site;
}

static cinn_ref begin_keys(cinn_builder *b, cinn_span keys) {
  return cinn_begin_for(b, "key", cinn_index_number(b, 0), cinn_index_sub(b, keys.end, keys.begin),
                        cinn_index_number(b, 1));
}

// The peak's operand waits in the memory of the terms.
static cinn_ref find_peak(const cinn_chain_task *task, const cinn_site *rows, cinn_span keys) {
  cinn_builder *b = rows->builder;
  const cinn_chain *chain = task->panels->chain;
  cinn_ref peak = cinn_do_start(b, "block_peak", cinn_running_empty(b, chain, task->panels->width).fields[0]);
  cinn_ref key = begin_keys(b, keys);
  cinn_site site = key_site(task, rows, keys, key);
  cinn_ref x = cinn_site_value(&site, chain->peak->operands[0]);
  cinn_do_store(b, key_line(task, task->terms, key), CINN_TYPE_F32, x);
  cinn_do_set(b, peak, NULL, cinn_do_op(b, CINN_OP_MAX, cinn_do_get(b, peak, NULL), x));
  cinn_end(b);
  return cinn_do_get(b, peak, NULL);
}

// Leaves the terms in their memory, and the factor for the sums so far in its variable.
static void weigh(const cinn_chain_task *task, cinn_site *rows, cinn_span keys, cinn_ref rescale) {
  cinn_builder *b = rows->builder;
  const cinn_chain *chain = task->panels->chain;
  int width = task->panels->width;
  cinn_ref peak = chain->peak ? find_peak(task, rows, keys) : NULL;
  cinn_running state = cinn_running_load(b, chain, cinn_panel_states(task), width);
  cinn_ref factor = cinn_running_raise(b, chain, &state, peak);
  if (factor) cinn_do_set(b, rescale, NULL, factor);
  if (peak) rows->values[chain->peak->id] = state.fields[0];
  cinn_running block = cinn_running_start(b, cinn_running_empty(b, chain, width));
  cinn_ref key = begin_keys(b, keys);
  cinn_site site = key_site(task, rows, keys, key);
  if (peak)
    site.values[chain->peak->operands[0]->id] = cinn_do_load(b, key_line(task, task->terms, key), CINN_TYPE_F32);
  cinn_running sums = cinn_running_get(b, block);
  cinn_do_store(b, key_line(task, task->terms, key), CINN_TYPE_F32, cinn_running_add(&site, &sums, NULL));
  cinn_running_set(b, block, sums);
  cinn_end(b);
  cinn_running_join(b, chain, &state, cinn_running_get(b, block));
  cinn_running_store(b, state, cinn_panel_states(task), width);
}

static void add_columns(const cinn_chain_task *task, cinn_span keys, cinn_ref rescale, int height, cinn_span columns) {
  cinn_builder *b = task->site.builder;
  cinn_ref column = cinn_begin_for(b, "column", columns.begin, columns.end, cinn_index_number(b, height));
  tile self = tile_over(task, &task->panels->values, true, column, cinn_index_sub(b, keys.begin, task->block));
  self.height = height;
  self.panel = cinn_at(task->terms, cinn_index_number(b, 0));
  sum_tile(&self, cinn_index_sub(b, keys.end, keys.begin), false);
  cinn_ref factor = rescale ? cinn_do_get(b, rescale, NULL) : NULL;
  for (int i = 0; i < height; i++) {
    cinn_access access = cinn_panel_sums(task, cinn_index_offset(b, column, i));
    cinn_ref before = cinn_scaled(b, cinn_do_load(b, access, CINN_TYPE_F32), factor);
    cinn_do_store(b, access, CINN_TYPE_F32, cinn_do_op(b, CINN_OP_ADD, before, cinn_do_get(b, self.sums[i], NULL)));
  }
  cinn_end(b);
}

// Tiles of six and at most two of four make up any even number of columns. The last may run past their end.
static void add_values(const cinn_chain_task *task, cinn_span keys, cinn_ref rescale) {
  cinn_builder *b = task->site.builder;
  int height = task->panels->height;
  cinn_ref zero = cinn_index_number(b, 0), end = cinn_site_extent(&task->site, CINN_LOOP_INNER), tall = end;
  if (height % SHORT_TILE) {
    cinn_ref pairs = cinn_index_shrink(b, cinn_index_offset(b, end, 1), 2), rest = cinn_index_scale(b, pairs, 2);
    cinn_ref short_tiles = cinn_take_digit(b, &rest, cinn_index_number(b, height / 2));
    tall = cinn_index_sub(b, cinn_index_scale(b, pairs, 2), cinn_index_scale(b, short_tiles, SHORT_TILE));
    tall = cinn_index_op(b, CINN_OP_MAX, tall, zero);
    add_columns(task, keys, rescale, SHORT_TILE, (cinn_span){tall, end});
  }
  add_columns(task, keys, rescale, height, (cinn_span){zero, tall});
}

void cinn_sweep_keys(const cinn_chain_task *task, cinn_span keys, const cinn_verdict *verdict) {
  const cinn_chain_panels *panels = task->panels;
  cinn_builder *b = task->site.builder;
  for (int i = 0; i < panels->chain->link_count; i++) score(task, i, keys);
  for (int i = 0; i < panels->turned_count; i++)
    cinn_stage_turned(task, panels->along, panels->turned[i], keys, cinn_at(task->turned[i], cinn_index_number(b, 0)));
  cinn_ref rescale =
      cinn_waits(panels->chain->body->operand)
          ? cinn_do_start(b, "rescale", cinn_do_spread(b, cinn_do_number(b, CINN_TYPE_F32, 1), panels->width))
          : NULL;
  for (int is_clear = 0; is_clear <= (verdict->is_clear != NULL); is_clear++) {
    cinn_begin_if(b, !verdict->is_clear ? NULL : is_clear ? verdict->is_clear : cinn_do_not(b, verdict->is_clear));
    cinn_site rows = cinn_panel_site(task);
    if (is_clear) cinn_mask_clear(&rows, verdict->cleared);
    cinn_prepare_weights(&rows, CINN_IN_OUTER);
    weigh(task, &rows, keys, rescale);
    cinn_end(b);
  }
  add_values(task, keys, rescale);
}
