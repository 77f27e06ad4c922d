// Finishing a product's rows. A reduction leaves a state for each row and each task along it, which a second launch
// merges.
#include "lower/cpu/product.h"

enum { PIECE_COUNT_SETTING = CINN_PIECE_LENGTH_SETTING, ROWS_FOR_A_TASK = 64 };

static cinn_access partial_access(const cinn_site *row, const cinn_buffer *buffer, cinn_ref piece, cinn_ref pieces) {
  cinn_builder *b = row->builder;
  cinn_ref first = cinn_index_mul(b, row->indices[CINN_LOOP_BATCH], cinn_site_extent(row, CINN_LOOP_OUTER));
  first = cinn_index_mul(b, cinn_index_add(b, first, row->indices[CINN_LOOP_OUTER]), pieces);
  return cinn_at(cinn_site_buffer(row, buffer), cinn_index_add(b, first, piece));
}

// With one column, offsets do not vary along the row, and so take no vectors.
static void finish_element(cinn_site *row, const cinn_pass *pass) {
  cinn_builder *b = row->builder;
  cinn_site site = cinn_site_enter(row);
  site.lanes = cinn_one_lane(row->body, CINN_LOOP_INNER);
  CINN_EACH (value, row->body->values)
    if (pass->scratch[(*value)->id])
      site.values[(*value)->id] =
          cinn_do_load(b, cinn_at(pass->scratch[(*value)->id], pass->scratch_offset), (*value)->type);
  cinn_finish_chunk(&site, pass->passes, 0, NULL);
}

void cinn_finish_columns(cinn_site *row, const cinn_pass *pass) {
  if (cinn_dim_is(row->body->extents[CINN_LOOP_INNER], 1))
    finish_element(row, pass);
  else
    cinn_pass_generate(row, pass);
}

cinn_ref cinn_end_of_finished_tiles(const cinn_product_task *task) {
  const cinn_product_blocks *blocks = task->blocks;
  cinn_builder *b = task->site.builder;
  if (!blocks->finishes_tiles) return task->columns.begin;
  cinn_ref is_high = cinn_index_less(b, cinn_index_offset(b, task->strip.begin, blocks->height - 1), task->strip.end);
  cinn_ref is_shallow = cinn_index_less(b, cinn_site_first(&task->site, blocks->product.depth),
                                        cinn_index_number(b, blocks->most_depth + 1));
  cinn_ref end = cinn_index_sub(b, task->columns.end, cinn_index_wrap(b, task->columns.end, blocks->width));
  return cinn_do_select(b, cinn_do_both(b, is_high, is_shallow), end, task->columns.begin);
}

void cinn_finish_tile(const cinn_product_task *task, cinn_ref column, const cinn_ref *sums) {
  const cinn_product_blocks *blocks = task->blocks;
  cinn_builder *b = task->site.builder;
  cinn_lanes *lanes = cinn_copy(b->context, task->site.lanes, 1, sizeof *lanes);
  lanes->count = blocks->width;
  for (int row = 0; row < blocks->height; row++) {
    cinn_site chunk = cinn_site_enter(&task->site);
    chunk.lanes = lanes;
    chunk.indices[CINN_LOOP_OUTER] = cinn_index_offset(b, task->strip.begin, row);
    chunk.indices[CINN_LOOP_RUN] = cinn_index_number(b, 0);
    chunk.indices[CINN_LOOP_INNER] = column;
    chunk.values[blocks->product.sums[0]->id] = cinn_do_get(b, sums[row], NULL);
    cinn_finish_chunk(&chunk, blocks->finish, 0, NULL);
  }
}

void cinn_finish_strip(const cinn_product_task *task, const cinn_partials *partials, cinn_ref piece, cinn_ref pieces) {
  const cinn_product_blocks *blocks = task->blocks;
  const cinn_sweeps *sweeps = blocks->finish->sweeps;
  cinn_builder *b = task->site.builder;
  cinn_site row = cinn_site_enter(&task->site);
  cinn_ref begin = cinn_end_of_finished_tiles(task);
  cinn_begin_if(b, blocks->finishes_tiles ? cinn_index_less(b, begin, task->columns.end) : NULL);
  cinn_ref index = row.indices[CINN_LOOP_OUTER] =
      cinn_begin_for(b, "row", task->strip.begin, task->strip.end, cinn_index_number(b, 1));
  cinn_state *states = CINN_ARRAY(b->context, cinn_state, (size_t)sweeps->reducers.count);
  for (int i = 0; i < sweeps->reducers.count; i++)
    states[i] = cinn_state_variables(b, &sweeps->reducers.items[i], row.lanes->count);
  cinn_pass pass = {blocks->finish,
                    .begin = begin,
                    .end = task->columns.end,
                    .states = states,
                    .scratch = CINN_ARRAY(b->context, cinn_ref, (size_t)row.body->values.count),
                    .rows_ahead = blocks->height};
  for (int i = 0; i < blocks->product.count; i++) pass.scratch[blocks->product.sums[i]->id] = task->chains[i];
  pass.scratch_offset =
      cinn_index_sub(b, cinn_index_scale(b, cinn_index_sub(b, index, task->strip.begin), cinn_chain_pitch(blocks)),
                     task->columns.begin);
  cinn_finish_columns(&row, &pass);
  for (int i = 0; i < sweeps->reducers.count; i++) {
    const cinn_reducer *reducer = &sweeps->reducers.items[i];
    cinn_state state = cinn_state_collapse(b, reducer, cinn_state_weigh(&row, reducer, cinn_state_get(b, states[i])));
    for (int field = 0; field < reducer->field_count; field++) {
      const cinn_buffer *buffer = partials->fields[i][field];
      cinn_do_store(b, partial_access(&row, buffer, piece, pieces), buffer->type, state.fields[field]);
    }
  }
  if (!partials) cinn_finish_row(&row);
  cinn_end(b);
  cinn_end(b);
}

// A row may have any number of pieces, so sums merge in f64.
static void merge_pieces(cinn_site *row, const cinn_partials *partials, int index) {
  cinn_builder *b = row->builder;
  const cinn_reducer *reducer = &partials->reducers[index];
  bool drifts = cinn_reducer_drifts(reducer);
  cinn_state total = drifts ? cinn_total_variables(b, reducer, 1, CINN_TYPE_F64) : cinn_state_variables(b, reducer, 1),
             part = {0};
  cinn_ref pieces = cinn_site_setting(row, PIECE_COUNT_SETTING, "pieces");
  cinn_ref piece = cinn_begin_for(b, "piece", cinn_index_number(b, 0), pieces, cinn_index_number(b, 1));
  for (int field = 0; field < reducer->field_count; field++) {
    const cinn_buffer *buffer = partials->fields[index][field];
    part.fields[field] = cinn_do_load(b, partial_access(row, buffer, piece, pieces), buffer->type);
  }
  cinn_state_merge_into(b, reducer, total, drifts ? cinn_state_cast(b, part, CINN_TYPE_F64) : part);
  cinn_end(b);
  total = cinn_state_get(b, total);
  cinn_reducer_finish(row, reducer, drifts ? cinn_state_cast(b, total, reducer->input->type) : total);
}

static void generate_merge(cinn_builder *b, const cinn_recipe *recipe) {
  cinn_site row = cinn_site_open(b, recipe->lanes);
  cinn_span rows = cinn_cpu_share(&row, CINN_TASK_SIZE_SETTING, CINN_LOOP_OUTER);
  row.indices[CINN_LOOP_BATCH] = cinn_do_coordinate(b, CINN_BLOCK_Y);
  row.indices[CINN_LOOP_OUTER] = cinn_begin_for(b, "row", rows.begin, rows.end, cinn_index_number(b, 1));
  for (int i = 0; i < recipe->sweeps->reducers.count; i++) merge_pieces(&row, recipe->partials, i);
  cinn_finish_row(&row);
  cinn_end(b);
}

void cinn_add_merge_launch(cinn_scheduler *scheduler, cinn_recipe recipe, cinn_dim pieces) {
  recipe.generate = generate_merge;
  recipe.name = "product_rows";
  cinn_launch launch =
      cinn_cpu_launch(scheduler, scheduler->body->extents[CINN_LOOP_OUTER], cinn_number(scheduler, ROWS_FOR_A_TASK));
  launch.grid[1] = scheduler->body->extents[CINN_LOOP_BATCH];
  launch.settings[PIECE_COUNT_SETTING] = pieces;
  cinn_add_launch(scheduler, recipe, launch);
}
