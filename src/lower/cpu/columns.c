// Reductions across contiguous memory. A task takes a block of columns, keeps their states on the stack, and reads a
// few rows of the block at a time, so that memory is walked in long runs. If there are few blocks, rows are split too.
// Very short rows go this way as well: gathering them is quicker than merging the lanes of each.
#include "base/arithmetic.h"
#include "lower/cpu/cpu.h"
#include "lower/cpu/fetch.h"

enum {
  WIDEST_BLOCK = 1024,
  TASKS_WANTED = 32,
  SHORTEST_PIECE = 64,
  SMALLEST_PIECE = 1 << 16, // in elements
  LONGEST_PIECE = 4096,     // in rows
  MOST_PIECES = 1024,
  LONGEST_TINY_ROW = 3,
  FEWEST_TINY_ROWS = 64,
};

static const cinn_chunking singly = {1, 1, NULL};

typedef struct block {
  const cinn_recipe *recipe;
  const cinn_passes *passes;
  cinn_state *memories, *totals; // by reducer; only float sums have totals
  int sweep;
  const cinn_site *rows; // the steps of INNER that are being taken
  int row_count;
} block;

static int64_t widest_block(const cinn_passes *passes) {
  int64_t bytes = 0, width = WIDEST_BLOCK;
  CINN_EACH (reducer, passes->sweeps->reducers)
    for (int field = 0; field < reducer->field_count; field++)
      bytes += cinn_type_bytes(cinn_reducer_field_type(reducer, field));
  while (width > passes->runs->lanes->count &&
         width * bytes > cinn_target_of(passes->sweeps->body)->first_cache_bytes / 2)
    width /= 2;
  return width;
}

// On the stack where `piece` is NULL, else in the workspace.
static cinn_access state_access(const block *self, const cinn_site *chunk, int index, int field, cinn_ref piece) {
  cinn_builder *b = chunk->builder;
  cinn_access access = {self->memories[index].fields[field], chunk->indices[CINN_LOOP_OUTER],
                        .lanes = chunk->lanes->count};
  if (!piece) return access;
  cinn_ref first = cinn_index_mul(b, piece, cinn_site_extent(chunk, CINN_LOOP_OUTER));
  access.memory = cinn_site_buffer(chunk, self->recipe->partials->fields[index][field]);
  access.offset = cinn_index_add(b, first, cinn_run_position(chunk));
  access.end = chunk->end;
  return access;
}

static cinn_state load_state(const block *self, const cinn_site *chunk, int index, cinn_ref piece) {
  const cinn_reducer *reducer = &self->passes->sweeps->reducers.items[index];
  cinn_state state = {0};
  for (int field = 0; field < reducer->field_count; field++)
    state.fields[field] = cinn_do_load(chunk->builder, state_access(self, chunk, index, field, piece),
                                       cinn_reducer_field_type(reducer, field));
  return state;
}

static void store_state(const block *self, const cinn_site *chunk, int index, cinn_ref piece, cinn_state state) {
  const cinn_reducer *reducer = &self->passes->sweeps->reducers.items[index];
  for (int field = 0; field < reducer->field_count; field++)
    cinn_do_store(chunk->builder, state_access(self, chunk, index, field, piece),
                  cinn_reducer_field_type(reducer, field), state.fields[field]);
}

static cinn_state merge_pieces(const block *self, const cinn_site *chunk, int index) {
  cinn_builder *b = chunk->builder;
  const cinn_reducer *reducer = &self->passes->sweeps->reducers.items[index];
  bool drifts = cinn_reducer_drifts(reducer);
  cinn_state total = drifts ? cinn_total_variables(b, reducer, chunk->lanes->count, CINN_TYPE_F64)
                            : cinn_state_variables(b, reducer, chunk->lanes->count);
  cinn_ref piece =
      cinn_begin_for(b, "piece", cinn_index_number(b, 0), cinn_cpu_piece_count(chunk), cinn_index_number(b, 1));
  cinn_state state = load_state(self, chunk, index, piece);
  if (drifts) state = cinn_state_cast(b, state, CINN_TYPE_F64);
  if (self->recipe->partials->are_chains) state = cinn_state_weigh(chunk, reducer, state);
  cinn_state_merge_into(b, reducer, total, state);
  cinn_end(b);
  total = cinn_state_get(b, total);
  return drifts ? cinn_state_cast(b, total, reducer->input->type) : total;
}

// States start empty, or from the pieces that an earlier launch has left.
static void start_states(void *state, cinn_site *chunk) {
  const block *self = state;
  cinn_builder *b = chunk->builder;
  for (int i = 0; i < self->passes->sweeps->reducers.count; i++) {
    const cinn_reducer *reducer = &self->passes->sweeps->reducers.items[i];
    cinn_state start = cinn_reducer_empty(b, reducer);
    if (self->recipe->partials && reducer->sweep < self->recipe->sweep) start = merge_pieces(self, chunk, i);
    store_state(self, chunk, i, NULL, start);
  }
}

static void bring_results(const block *self, cinn_site *chunk) {
  for (int i = 0; i < self->passes->sweeps->reducers.count; i++) {
    const cinn_reducer *reducer = &self->passes->sweeps->reducers.items[i];
    if (reducer->sweep < self->sweep) cinn_reducer_finish(chunk, reducer, load_state(self, chunk, i, NULL));
  }
}

static void take_rows(void *state, cinn_site *chunk) {
  const block *self = state;
  cinn_builder *b = chunk->builder;
  const cinn_passes *passes = self->passes;
  bring_results(self, chunk);
  cinn_pass_prepare(chunk, passes, self->sweep);
  cinn_site sites[CINN_MOST_CHUNKS];
  cinn_ref x[CINN_MOST_CHUNKS], positions[CINN_MOST_CHUNKS];
  for (int i = 0; i < self->row_count; i++) {
    sites[i] = cinn_site_enter(chunk);
    for (int id = 0; id < chunk->body->values.count; id++)
      if (self->rows[i].values[id]) sites[i].values[id] = self->rows[i].values[id];
    positions[i] = self->rows[i].indices[CINN_LOOP_INNER];
    sites[i].indices[CINN_LOOP_INNER] = cinn_index_offset(b, positions[i], self->row_count);
    if (!chunk->end) cinn_fetch_inputs(&sites[i], passes, self->sweep, chunk->lanes->count);
    sites[i].indices[CINN_LOOP_INNER] = positions[i];
  }
  for (int k = 0; k < passes->sweeps->reducers.count; k++) {
    const cinn_reducer *reducer = &passes->sweeps->reducers.items[k];
    if (reducer->sweep != self->sweep) continue;
    for (int i = 0; i < self->row_count; i++)
      x[i] = cinn_do_spread(b, cinn_site_value(&sites[i], reducer->input), chunk->lanes->count);
    store_state(self, chunk, k, NULL,
                cinn_state_add_all(b, reducer, load_state(self, chunk, k, NULL), x, positions, self->row_count, NULL));
  }
  for (int i = 0; i < self->row_count; i++) cinn_finish_chunk(&sites[i], passes, self->sweep, NULL);
}

// Takes `count` rows at a time while there are that many, and returns where it stopped.
static cinn_ref walk_rows(block *self, const cinn_site *run, cinn_ref width, cinn_span span, int count) {
  cinn_builder *b = run->builder;
  cinn_ref end = cinn_index_sub(b, span.end, cinn_index_wrap(b, cinn_index_sub(b, span.end, span.begin), count));
  cinn_ref first = cinn_begin_for(b, "i", span.begin, end, cinn_index_number(b, count));
  cinn_site rows[CINN_MOST_CHUNKS];
  for (int i = 0; i < count; i++) {
    rows[i] = cinn_site_enter(run);
    rows[i].indices[CINN_LOOP_INNER] = cinn_index_offset(b, first, i);
    CINN_EACH (value, run->body->values) {
      if (self->passes->needed[self->sweep][(*value)->id] && run->lanes->uniform[(*value)->id])
        cinn_site_value(&rows[i], *value);
    }
  }
  self->rows = rows;
  self->row_count = count;
  cinn_walk_chunks(run, width, singly, take_rows, self);
  self->rows = NULL;
  cinn_end(b);
  return end;
}

static void walk_piece(block *self, const cinn_site *run, cinn_ref width, cinn_span rows) {
  int unroll = cinn_passes_unroll(self->passes, self->sweep);
  cinn_ref done = unroll > 1 ? walk_rows(self, run, width, rows, unroll) : rows.begin;
  walk_rows(self, run, width, (cinn_span){done, rows.end}, 1);
}

// Moves the states of the sweep's sums into their totals. After the last chain the totals become the states.
static void end_chains(const block *self, const cinn_site *run, cinn_ref width, cinn_ref is_first, cinn_ref is_last) {
  cinn_builder *b = run->builder;
  cinn_site chunk = cinn_site_enter(run);
  chunk.indices[CINN_LOOP_OUTER] =
      cinn_begin_for(b, "column", cinn_index_number(b, 0), width, cinn_index_number(b, run->lanes->count));
  for (int i = 0; i < self->passes->sweeps->reducers.count; i++) {
    const cinn_reducer *reducer = &self->passes->sweeps->reducers.items[i];
    if (reducer->sweep != self->sweep || !cinn_reducer_drifts(reducer)) continue;
    cinn_access access = {.offset = chunk.indices[CINN_LOOP_OUTER], .lanes = run->lanes->count};
    cinn_state empty = cinn_reducer_empty(b, reducer), total = cinn_state_cast(b, empty, CINN_TYPE_F64);
    for (int field = 0; field < reducer->field_count; field++) {
      access.memory = self->totals[i].fields[field];
      total.fields[field] = cinn_do_select(b, is_first, total.fields[field], cinn_do_load(b, access, CINN_TYPE_F64));
    }
    total = cinn_total_add(&chunk, reducer, total, load_state(self, &chunk, i, NULL));
    for (int field = 0; field < reducer->field_count; field++) {
      access.memory = self->totals[i].fields[field];
      cinn_do_store(b, access, CINN_TYPE_F64, total.fields[field]);
      total.fields[field] =
          cinn_do_select(b, is_last, cinn_do_cast(b, total.fields[field], reducer->input->type), empty.fields[field]);
    }
    store_state(self, &chunk, i, NULL, total);
  }
  cinn_end(b);
}

static void walk_chains(block *self, const cinn_site *run, cinn_ref width, cinn_span piece) {
  cinn_builder *b = run->builder;
  cinn_ref span = cinn_index_number(b, CINN_LONGEST_CHAIN),
           begin = cinn_begin_for(b, "chain", piece.begin, piece.end, span);
  cinn_ref end = cinn_index_min(b, cinn_index_add(b, begin, span), piece.end);
  walk_piece(self, run, width, (cinn_span){begin, end});
  // A shorter axis is one chain, of weight 1.
  cinn_begin_if(b, cinn_index_op(b, CINN_OP_LESS_EQUAL, span, cinn_site_extent(run, CINN_LOOP_INNER)));
  end_chains(self, run, width, cinn_index_op(b, CINN_OP_EQUAL, begin, piece.begin),
             cinn_index_op(b, CINN_OP_EQUAL, end, piece.end));
  cinn_end(b);
  cinn_end(b);
}

static void finish_columns(void *state, cinn_site *chunk) {
  const block *self = state;
  const cinn_sweeps *sweeps = self->passes->sweeps;
  if (self->sweep == sweeps->count) {
    bring_results(self, chunk);
    cinn_finish_row(chunk);
  }
  for (int i = 0; i < sweeps->reducers.count; i++)
    if (sweeps->reducers.items[i].sweep == self->sweep)
      store_state(self, chunk, i, cinn_do_coordinate(chunk->builder, CINN_BLOCK_Y), load_state(self, chunk, i, NULL));
}

static void generate(cinn_builder *b, const cinn_recipe *recipe) {
  const cinn_passes *passes = recipe->detail;
  const cinn_sweeps *sweeps = passes->sweeps;
  block self = {recipe, passes, .memories = CINN_ARRAY(b->context, cinn_state, (size_t)sweeps->reducers.count),
                .totals = CINN_ARRAY(b->context, cinn_state, (size_t)sweeps->reducers.count)};
  for (int i = 0; i < sweeps->reducers.count; i++)
    for (int field = 0; field < sweeps->reducers.items[i].field_count; field++) {
      int bytes = cinn_type_bytes(cinn_reducer_field_type(&sweeps->reducers.items[i], field));
      self.memories[i].fields[field] = cinn_do_shared(b, "states", (int)widest_block(passes) * bytes);
      self.totals[i].fields[field] =
          cinn_do_shared(b, "totals", (int)widest_block(passes) * cinn_type_bytes(CINN_TYPE_F64));
    }
  cinn_site site = cinn_site_open(b, recipe->lanes);
  cinn_span columns = cinn_cpu_share(&site, CINN_TASK_SIZE_SETTING, CINN_LOOP_OUTER);
  cinn_span piece = cinn_cpu_share(&site, CINN_PIECE_LENGTH_SETTING, CINN_LOOP_INNER);
  cinn_ref width;
  cinn_site run = cinn_runs_begin(&site, passes->runs, columns.begin, columns.end, &width);
  cinn_walk_chunks(&run, width, singly, start_states, &self);
  int last = recipe->partials ? recipe->sweep : sweeps->count;
  for (self.sweep = recipe->sweep; self.sweep <= cinn_min(last, passes->last); self.sweep++) {
    (recipe->is_long && cinn_sweeps_drift(sweeps, self.sweep) ? walk_chains : walk_piece)(&self, &run, width, piece);
  }
  self.sweep = last;
  cinn_ref is_first = cinn_index_is_zero(b, cinn_do_coordinate(b, CINN_BLOCK_Y));
  cinn_begin_if(b, last == sweeps->count ? is_first : NULL);
  cinn_walk_chunks(&run, width, singly, finish_columns, &self);
  cinn_end(b);
  cinn_runs_end(&run, passes->runs);
}

static cinn_dim count_pieces(const cinn_scheduler *scheduler, cinn_dim blocks) {
  cinn_dims *dims = scheduler->dims;
  const cinn_body *body = scheduler->body;
  cinn_dim length = body->extents[CINN_LOOP_INNER], steps = cinn_shape_elements(dims, &body->domain.shape);
  cinn_dim fewest = cinn_clamp(scheduler, cinn_parts(scheduler, length, LONGEST_PIECE), 1, MOST_PIECES);
  if (scheduler->lowering->plan->options.batch_invariant) return fewest;
  cinn_dim pieces = cinn_dim_div(dims, cinn_number(scheduler, TASKS_WANTED), blocks);
  pieces = cinn_dim_min(dims, pieces, cinn_dim_div(dims, length, cinn_number(scheduler, SHORTEST_PIECE)));
  pieces = cinn_dim_min(dims, pieces, cinn_dim_div(dims, steps, cinn_number(scheduler, SMALLEST_PIECE)));
  return cinn_dim_max(dims, cinn_clamp(scheduler, pieces, 1, TASKS_WANTED), fewest);
}

static const cinn_passes *plan_passes(const cinn_scheduler *scheduler, bool read_once) {
  return cinn_passes_plan(cinn_runs_plan(scheduler->body, CINN_LOOP_OUTER, scheduler->signature), false, read_once);
}

static cinn_launch launch_over_blocks(const cinn_scheduler *scheduler, const cinn_passes *passes) {
  const cinn_dim *extents = scheduler->body->extents;
  cinn_launch launch =
      cinn_cpu_launch(scheduler, extents[CINN_LOOP_OUTER], cinn_number(scheduler, widest_block(passes)));
  launch.settings[CINN_PIECE_LENGTH_SETTING] = extents[CINN_LOOP_INNER];
  return launch;
}

void cinn_cpu_schedule_tiny_rows(cinn_scheduler *scheduler) {
  const cinn_dim *extents = scheduler->body->extents;
  cinn_dim longest = cinn_number(scheduler, LONGEST_TINY_ROW);
  if (scheduler->lowering->plan->options.batch_invariant) return; // the choice depends on the number of rows
  if (cinn_dim_holds(scheduler->dims, longest, CINN_LESS, extents[CINN_LOOP_INNER])) return;
  const cinn_passes *passes = plan_passes(scheduler, false);
  cinn_test_at_most(scheduler, extents[CINN_LOOP_INNER], longest);
  cinn_test_from(scheduler, extents[CINN_LOOP_OUTER], FEWEST_TINY_ROWS);
  cinn_recipe recipe = {generate, .name = "tiny_rows"};
  if (cinn_cpu_add_choice(scheduler, passes, "tiny rows, one in each lane", &recipe))
    cinn_add_launch(scheduler, recipe, launch_over_blocks(scheduler, passes));
}

void cinn_cpu_schedule_columns(cinn_scheduler *scheduler) {
  if (cinn_cpu_schedule_stencil(scheduler)) return;
  cinn_dims *dims = scheduler->dims;
  const cinn_passes *passes = plan_passes(scheduler, true);
  cinn_dim columns = scheduler->body->extents[CINN_LOOP_OUTER], length = scheduler->body->extents[CINN_LOOP_INNER];
  cinn_launch launch = launch_over_blocks(scheduler, passes);
  cinn_dim pieces = count_pieces(scheduler, cinn_at_least_one(scheduler, launch.grid[0]));

  bool is_long = cinn_dim_range(length).high >= CINN_LONGEST_CHAIN;
  cinn_recipe recipe = {generate, "split_columns", .is_long = is_long};
  cinn_test_from(scheduler, pieces, 2);
  if (cinn_cpu_add_choice(scheduler, passes, "blocks of columns in pieces", &recipe)) {
    recipe.partials = cinn_add_partials(scheduler, passes->sweeps, cinn_dim_mul(dims, pieces, columns));
    cinn_dim piece_length = cinn_at_least_one(scheduler, cinn_dim_ceil_div(dims, length, pieces));
    cinn_cpu_add_split_launches(scheduler, recipe, cinn_cpu_in_pieces(scheduler, launch, piece_length));
  }
  recipe = (cinn_recipe){generate, "columns", .is_long = is_long};
  if (cinn_cpu_add_choice(scheduler, passes, "blocks of columns", &recipe)) cinn_add_launch(scheduler, recipe, launch);
}

void cinn_cpu_finish_columns(cinn_scheduler *scheduler, const cinn_partials *partials, cinn_dim piece_length) {
  const cinn_passes *passes = plan_passes(scheduler, false);
  cinn_launch launch = launch_over_blocks(scheduler, passes);
  launch.settings[CINN_PIECE_LENGTH_SETTING] = piece_length;
  cinn_recipe recipe = {generate,
                        "finish_columns",
                        .summary = "the columns' partial results merged",
                        .lanes = passes->runs->lanes,
                        .sweeps = passes->sweeps,
                        .partials = partials,
                        .sweep = passes->sweeps->count,
                        .detail = passes};
  cinn_add_launch(scheduler, recipe, launch);
}
