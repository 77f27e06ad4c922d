// A chain's choices on a CPU, its tasks, and their loops over blocks of keys and panels of rows.
#include "lower/cpu/chain.h"

#include "base/arithmetic.h"
#include "lower/cpu/product_tasks.h"

enum {
  MARGIN = CINN_STRIP_MARGIN, // for a vector or a register tile that runs past the end
  ENOUGH_TASKS = 64,          // with fewer, the keys are cut into pieces
  ROWS_FOR_A_TASK = 32,       // as those are counted
  SHORTEST_PIECE = 4 * CINN_BLOCK_KEYS,
};

enum { ROW_BLOCKS_SETTING, PIECES_SETTING };

cinn_access cinn_panel_states(const cinn_chain_task *task) {
  return (cinn_access){cinn_site_buffer(&task->site, task->panels->sums), task->sums, .lanes = task->panels->width};
}

cinn_access cinn_panel_sums(const cinn_chain_task *task, cinn_ref column) {
  cinn_builder *b = task->site.builder;
  cinn_access access = cinn_panel_states(task);
  cinn_ref line = cinn_index_offset(b, column, task->panels->chain->state_count);
  access.offset = cinn_index_add(b, access.offset, cinn_index_scale(b, line, access.lanes));
  return access;
}

cinn_site cinn_panel_site(const cinn_chain_task *task) {
  cinn_site site = cinn_site_open(task->site.builder, task->panels->down);
  site.indices[CINN_LOOP_BATCH] = task->site.indices[CINN_LOOP_BATCH];
  site.indices[CINN_LOOP_OUTER] = task->rows.begin;
  site.end = cinn_index_sub(site.builder, task->rows.end, task->rows.begin);
  return site;
}

static cinn_ref size_of(const cinn_chain_task *task, cinn_dim size) { return cinn_site_first(&task->site, size); }

static cinn_ref panel_count(const cinn_chain_task *task) {
  cinn_builder *b = task->site.builder;
  int width = task->panels->width;
  return cinn_index_shrink(b, cinn_index_offset(b, cinn_site_extent(&task->site, CINN_LOOP_OUTER), width - 1), width);
}

static cinn_chain_task open_task(cinn_builder *b, const cinn_recipe *recipe) {
  cinn_chain_task task = {recipe->detail, .site = cinn_site_open(b, recipe->lanes)};
  task.staging = cinn_index_mul(b, cinn_do_coordinate(b, CINN_WORKER), size_of(&task, task.panels->staging_size));
  return task;
}

// Opens the loop over a task's panels. Its `sums` are those of its first.
static cinn_chain_task begin_panels(const cinn_chain_task *task) {
  const cinn_chain_panels *panels = task->panels;
  cinn_builder *b = task->site.builder;
  cinn_chain_task own = *task;
  own.rows.begin = cinn_begin_for(b, "panel", task->rows.begin, task->rows.end, cinn_index_number(b, panels->width));
  own.rows.end = cinn_index_min(b, cinn_index_offset(b, own.rows.begin, panels->width), task->rows.end);
  cinn_ref index = cinn_index_shrink(b, cinn_index_sub(b, own.rows.begin, task->rows.begin), panels->width);
  own.resident = cinn_index_add(b, task->staging, cinn_index_mul(b, index, size_of(task, panels->resident_size)));
  own.sums = cinn_index_add(b, task->sums, cinn_index_mul(b, index, size_of(task, panels->sums_size)));
  return own;
}

static void stage_resident(const cinn_chain_task *task) {
  const cinn_chain_panels *panels = task->panels;
  cinn_builder *b = task->site.builder;
  cinn_chain_task panel = begin_panels(task);
  for (int i = 0; i < panels->chain->link_count; i++) {
    cinn_span depth = {cinn_index_number(b, 0), size_of(task, panels->chain->links[i].depth)};
    cinn_ref offset = cinn_index_add(b, panel.resident, size_of(task, panels->resident_start[i]));
    cinn_stage_turned(&panel, panels->resident[i], panels->resident[i]->body->operand, depth,
                      cinn_at(cinn_site_buffer(&task->site, panels->staging), offset));
  }
  cinn_end(b);
}

static void empty_panels(const cinn_chain_task *task) {
  cinn_builder *b = task->site.builder;
  cinn_chain_task panel = begin_panels(task);
  int width = task->panels->width;
  cinn_running_store(b, cinn_running_empty(b, task->panels->chain, width), cinn_panel_states(&panel), width);
  cinn_ref column = cinn_begin_for(b, "column", cinn_index_number(b, 0), cinn_site_extent(&task->site, CINN_LOOP_INNER),
                                   cinn_index_number(b, 1));
  cinn_do_store(b, cinn_panel_sums(&panel, column), CINN_TYPE_F32, cinn_do_number(b, CINN_TYPE_F32, 0));
  cinn_end(b);
  cinn_end(b);
}

static void stage_block(const cinn_chain_task *task, const cinn_staged_lines *lines, cinn_span keys) {
  enum { LINES_AHEAD = 8 };
  cinn_builder *b = task->site.builder;
  cinn_span width = {cinn_index_number(b, 0), size_of(task, lines->width)};
  cinn_ref pitch = size_of(task, lines->pitch), skipped = cinn_index_sub(b, keys.begin, task->block);
  cinn_ref offset = cinn_index_add(b, cinn_index_add(b, task->staging, size_of(task, lines->start)),
                                   lines->is_by_key ? cinn_index_mul(b, skipped, pitch) : skipped);
  cinn_span own = lines->is_by_key ? keys : width;
  cinn_stage_lines(
      &task->site, lines->runs, own, cinn_index_sub(b, own.end, own.begin), lines->is_by_key ? width : keys,
      (cinn_line_memory){cinn_site_buffer(&task->site, task->panels->staging), offset, pitch, LINES_AHEAD});
}

static cinn_mask mask_for(const cinn_chain_task *task, cinn_ref may_hide) {
  return cinn_mask_open(task->site.builder, task->panels->along, task->site.indices[CINN_LOOP_BATCH], task->rows,
                        may_hide);
}

// Opens two blocks, which are entered unless all of the keys are hidden.
static cinn_verdict begin_unless_hidden(const cinn_mask *mask, cinn_span keys) {
  cinn_builder *b = mask->bounds.site.builder;
  cinn_begin_if(b, cinn_index_less(b, keys.begin, keys.end));
  cinn_verdict verdict = cinn_mask_judge(mask, keys);
  cinn_begin_if(b, cinn_do_not(b, verdict.is_hidden));
  return verdict;
}

static void sweep_blocks(cinn_chain_task *task, cinn_span piece, cinn_ref may_hide) {
  const cinn_chain_panels *panels = task->panels;
  cinn_builder *b = task->site.builder;
  cinn_mask mask = mask_for(task, may_hide);
  cinn_span all = cinn_mask_narrow(&mask, piece, CINN_BLOCK_KEYS);
  task->block = cinn_begin_for(b, "block", all.begin, all.end, cinn_index_number(b, CINN_BLOCK_KEYS));
  cinn_span keys = {task->block, cinn_index_min(b, cinn_index_offset(b, task->block, CINN_BLOCK_KEYS), all.end)};
  keys = cinn_mask_narrow(&mask, keys, panels->height);
  begin_unless_hidden(&mask, keys);
  for (int i = 0; i < panels->chain->link_count; i++) stage_block(task, &panels->streamed[i], keys);
  stage_block(task, &panels->values, keys);
  cinn_chain_task panel = begin_panels(task);
  cinn_mask own = mask_for(&panel, may_hide);
  keys = cinn_mask_narrow(&own, keys, panels->height);
  cinn_verdict verdict = begin_unless_hidden(&own, keys);
  cinn_sweep_keys(&panel, keys, &verdict);
  for (int i = 0; i < 6; i++) cinn_end(b);
}

static cinn_ref are_above_floor(const cinn_chain_task *task) {
  cinn_builder *b = task->site.builder;
  const cinn_chain *chain = task->panels->chain;
  cinn_ref yes = cinn_do_number(b, CINN_TYPE_BOOL, 1), all = cinn_do_start(b, "are_above_floor", yes);
  cinn_chain_task panel = begin_panels(task);
  cinn_site rows = cinn_panel_site(&panel);
  cinn_ref is_above = cinn_is_above_floor(b, chain, cinn_do_load(b, cinn_panel_states(&panel), CINN_TYPE_F32));
  is_above = cinn_do_select(b, cinn_site_mask(&rows), is_above, yes);
  cinn_do_set(b, all, NULL, cinn_do_fold(b, CINN_OP_MIN, cinn_do_get(b, all, NULL), is_above));
  cinn_end(b);
  return cinn_do_get(b, all, NULL);
}

// Where a piece's sums start, for the panel with that first row.
static cinn_ref piece_offset(const cinn_chain_task *task, cinn_ref piece, cinn_ref pieces) {
  cinn_builder *b = task->site.builder;
  cinn_ref layer = cinn_index_add(b, cinn_index_mul(b, task->site.indices[CINN_LOOP_BATCH], pieces), piece);
  cinn_ref panel = cinn_index_add(b, cinn_index_mul(b, layer, panel_count(task)),
                                  cinn_index_shrink(b, task->rows.begin, task->panels->width));
  return cinn_index_mul(b, panel, size_of(task, task->panels->sums_size));
}

// The last rows go first, as under a causal mask they have the most to do.
static void generate(cinn_builder *b, const cinn_recipe *recipe) {
  cinn_chain_task task = open_task(b, recipe);
  const cinn_chain_panels *panels = task.panels;
  cinn_site *site = &task.site;
  int bytes = (CINN_BLOCK_KEYS + MARGIN) * panels->width * (int)sizeof(float);
  task.terms = cinn_do_shared(b, "terms", bytes);
  for (int i = 0; i < panels->chain->link_count; i++) task.scores[i] = cinn_do_shared(b, "scores", bytes);
  for (int i = 0; i < panels->turned_count; i++) task.turned[i] = cinn_do_shared(b, "turned", bytes);
  cinn_ref down = cinn_site_setting(site, ROW_BLOCKS_SETTING, "row_blocks"),
           pieces = cinn_site_setting(site, PIECES_SETTING, "pieces");
  cinn_ref place = cinn_do_coordinate(b, CINN_BLOCK_X), last = cinn_index_offset(b, down, -1);
  task.rows = cinn_even_share(b, cinn_site_extent(site, CINN_LOOP_OUTER), panels->width,
                              cinn_index_sub(b, last, cinn_take_digit(b, &place, down)), down);
  cinn_ref piece = cinn_take_digit(b, &place, pieces), is_split = cinn_index_less(b, cinn_index_number(b, 1), pieces);
  site->indices[CINN_LOOP_BATCH] = cinn_named(place, "batch");
  cinn_ref own = cinn_index_mul(b, cinn_do_coordinate(b, CINN_WORKER), size_of(&task, panels->task_panels));
  task.sums = cinn_do_select(b, is_split, piece_offset(&task, piece, pieces),
                             cinn_index_mul(b, own, size_of(&task, panels->sums_size)));
  cinn_span keys = cinn_even_share(b, size_of(&task, panels->product.depth), CINN_BLOCK_KEYS, piece, pieces);
  cinn_begin_if(b, cinn_index_less(b, keys.begin, keys.end));
  stage_resident(&task);
  cinn_end(b);
  cinn_attempt attempt = cinn_begin_attempt(b, panels->chain);
  empty_panels(&task);
  cinn_begin_if(b, cinn_index_less(b, keys.begin, keys.end));
  sweep_blocks(&task, keys, attempt.may_hide);
  cinn_end(b);
  if (attempt.is_needed) cinn_end_attempt(b, attempt, are_above_floor(&task));
  cinn_begin_if(b, cinn_do_not(b, is_split));
  cinn_chain_task panel = begin_panels(&task);
  cinn_finish_panel(&panel);
  cinn_end(b);
  cinn_end(b);
}

static void generate_merge(cinn_builder *b, const cinn_recipe *recipe) {
  cinn_chain_task task = open_task(b, recipe);
  int width = task.panels->width;
  cinn_ref place = cinn_do_coordinate(b, CINN_BLOCK_X),
           pieces = cinn_site_setting(&task.site, PIECES_SETTING, "pieces");
  task.rows.begin = cinn_index_scale(b, cinn_take_digit(b, &place, panel_count(&task)), width);
  task.rows.end =
      cinn_index_min(b, cinn_index_offset(b, task.rows.begin, width), cinn_site_extent(&task.site, CINN_LOOP_OUTER));
  task.site.indices[CINN_LOOP_BATCH] = place;
  task.sums = piece_offset(&task, cinn_index_number(b, 0), pieces);
  cinn_merge_panel(&task, pieces, cinn_index_mul(b, panel_count(&task), size_of(&task, task.panels->sums_size)));
  cinn_finish_panel(&task);
}

// Lines are an odd number of cache lines apart at the usual widths, so that a column of them fills the cache evenly.
static cinn_dim with_margin(const cinn_scheduler *scheduler, cinn_dim width) {
  return cinn_dim_offset(scheduler->dims, cinn_rounded_up(scheduler, width, MARGIN), MARGIN);
}

// Returns where it starts.
static cinn_dim reserve(const cinn_scheduler *scheduler, cinn_dim *size, cinn_dim width, int64_t lines) {
  cinn_dim start = *size;
  *size = cinn_dim_add(scheduler->dims, start, cinn_dim_scale(scheduler->dims, with_margin(scheduler, width), lines));
  cinn_signature_add_dim(scheduler->dims, scheduler->signature, start);
  return start;
}

static cinn_staged_lines plan_lines(cinn_scheduler *scheduler, cinn_chain_panels *panels, const cinn_body *body,
                                    bool is_by_key) {
  cinn_dim width = body->extents[is_by_key ? CINN_LOOP_INNER : CINN_LOOP_OUTER];
  cinn_staged_lines lines = {cinn_runs_plan(body, CINN_LOOP_INNER, scheduler->signature), is_by_key, width,
                             with_margin(scheduler, is_by_key ? width : cinn_number(scheduler, CINN_BLOCK_KEYS)),
                             reserve(scheduler, &panels->staging_size, width, CINN_BLOCK_KEYS + MARGIN)};
  cinn_signature_add_dim(scheduler->dims, scheduler->signature, lines.pitch);
  return lines;
}

static void lay_out(cinn_scheduler *scheduler, cinn_chain_panels *panels, int most_rows) {
  cinn_dims *dims = scheduler->dims;
  const cinn_tiled_product *product = &panels->product;
  panels->finished_pitch = with_margin(scheduler, product->columns);
  panels->finished_start = reserve(scheduler, &panels->staging_size, product->columns, panels->width);
  cinn_dim end = panels->staging_size;
  for (int i = 0; i < panels->chain->link_count; i++)
    panels->resident_start[i] = reserve(scheduler, &end, panels->chain->links[i].depth, panels->width);
  panels->resident_size = cinn_dim_sub(dims, end, panels->staging_size);
  panels->task_panels =
      cinn_parts(scheduler, cinn_least(scheduler, product->rows, cinn_number(scheduler, most_rows)), panels->width);
  panels->staging_size =
      cinn_dim_add(dims, panels->staging_size, cinn_dim_mul(dims, panels->task_panels, panels->resident_size));
  panels->sums_size =
      cinn_dim_scale(dims, cinn_dim_offset(dims, panels->finished_pitch, panels->chain->state_count), panels->width);
  const cinn_dim sizes[] = {panels->finished_pitch, panels->resident_size, panels->task_panels, panels->staging_size,
                            panels->sums_size};
  for (int i = 0; i < CINN_COUNT(sizes); i++) cinn_signature_add_dim(dims, scheduler->signature, sizes[i]);
}

// It depends on sizes alone, as the order of the sums does on it.
static cinn_dim count_pieces(const cinn_scheduler *scheduler, const cinn_tiled_product *product) {
  cinn_dims *dims = scheduler->dims;
  if (scheduler->lowering->plan->options.batch_invariant) return cinn_number(scheduler, 1);
  cinn_dim tasks = cinn_dim_mul(dims, product->batch, cinn_parts(scheduler, product->rows, ROWS_FOR_A_TASK));
  return cinn_least(scheduler, cinn_dim_div(dims, cinn_number(scheduler, ENOUGH_TASKS), cinn_some(scheduler, tasks)),
                    cinn_dim_div(dims, product->depth, cinn_number(scheduler, SHORTEST_PIECE)));
}

static void add_choice(cinn_scheduler *scheduler, const cinn_chain_panels *model, cinn_task_sizes rows, bool is_split) {
  cinn_dims *dims = scheduler->dims;
  const cinn_tiled_product *product = &model->product;
  cinn_dim pieces = is_split ? count_pieces(scheduler, product) : cinn_number(scheduler, 1);
  if (is_split) cinn_test_from(scheduler, pieces, 2);
  if (!cinn_add_choice(scheduler,
                       cinn_format(dims->context, "chained products in panels of %d rows%s%s", model->width,
                                   cinn_chain_summary(model->chain), is_split ? ", split along the keys" : "")))
    return;
  cinn_chain_panels *panels = cinn_copy(dims->context, model, 1, sizeof *model);
  cinn_tiled_product work = *product; // as one product of the same size
  work.depth = cinn_dim_add(dims, product->columns, panels->chain->links[0].depth);
  work.columns = product->depth;
  cinn_task_counts counts = cinn_count_tasks(scheduler, &work);
  cinn_dim others = cinn_dim_mul(dims, product->batch, pieces);
  cinn_dim down =
      cinn_level_parts(scheduler, product->rows, rows,
                       cinn_ample_parts(scheduler, product->rows, rows, counts.wanted, others), counts.workers, others);
  cinn_dim all_panels = cinn_dim_mul(dims, others, cinn_parts(scheduler, product->rows, panels->width));
  panels->staging =
      cinn_add_scratch(scheduler, "staging", CINN_TYPE_F32, cinn_dim_mul(dims, counts.workers, panels->staging_size));
  panels->sums = cinn_add_scratch(
      scheduler, "sums", CINN_TYPE_F32,
      cinn_dim_mul(dims, is_split ? all_panels : cinn_dim_mul(dims, counts.workers, panels->task_panels),
                   panels->sums_size));
  cinn_recipe recipe = {generate, cinn_format(dims->context, "chain%dx%d", panels->height, panels->width),
                        .lanes = panels->finish->runs->lanes, .detail = panels};
  cinn_launch launch = {
      .grid = {cinn_dim_mul(dims, others, down)}, .block = {counts.workers}, .settings = {down, pieces}};
  cinn_add_launch(scheduler, recipe, launch);
  if (!is_split) return;
  recipe.generate = generate_merge;
  recipe.name = cinn_format(dims->context, "%s_merge", recipe.name);
  launch.grid[0] = cinn_dim_mul(dims, product->batch, cinn_parts(scheduler, product->rows, panels->width));
  cinn_add_launch(scheduler, recipe, launch);
}

// `most_rows` is 0 for any number.
static void add_choices(cinn_scheduler *scheduler, cinn_chain_panels panels, cinn_task_sizes rows, int most_rows) {
  panels.down = cinn_lanes_apart(panels.product.a, CINN_LOOP_OUTER, panels.width, 1, NULL);
  lay_out(scheduler, &panels, rows.most);
  for (int is_split = 1; is_split >= 0; is_split--) {
    if (most_rows) cinn_test_up_to(scheduler, panels.product.rows, most_rows);
    add_choice(scheduler, &panels, rows, is_split);
  }
}

// Those whose every value an f32 holds.
static void find_turned_loads(cinn_chain_panels *panels) {
  CINN_EACH (item, panels->product.a->values) {
    const cinn_value *load = *item;
    if (load->kind == CINN_VALUE_LOAD && (load->loops & CINN_IN_OUTER) && cinn_is_known_early(load) &&
        (load->type == CINN_TYPE_F32 || (cinn_type_bytes(load->type) < 4 && load->type != CINN_TYPE_F8E5M2 &&
                                         load->type != CINN_TYPE_U4 && load->type != CINN_TYPE_F8E8M0)) &&
        panels->turned_count < CINN_MOST_TURNED && cinn_lanes_load_walk(panels->along, load) == CINN_WALK_CONSECUTIVE)
      panels->turned[panels->turned_count++] = load;
  }
}

void cinn_cpu_schedule_chain(cinn_scheduler *scheduler) {
  const cinn_target *target = cinn_target_of(scheduler->body);
  cinn_chain_panels panels = {cinn_tiled_chain_of(scheduler), .staging_size = cinn_number(scheduler, 0)};
  const cinn_body *weights = panels.product.a, *values = panels.product.b[0];
  const cinn_chain *chain = panels.chain = weights->chain;
  cinn_passes *finish =
      cinn_passes_plan(cinn_runs_plan(scheduler->body, CINN_LOOP_INNER, scheduler->signature), false, true);
  finish->held_by[panels.product.sums[0]->id] = -1;
  panels.finish = finish;
  panels.along = cinn_free_lanes(weights, CINN_LOOP_INNER);
  panels.one = cinn_one_lane(weights, CINN_LOOP_INNER);
  find_turned_loads(&panels);
  for (int i = 0; i < chain->link_count; i++) {
    const cinn_body *streamed = chain->links[i].operands[CINN_STREAMED];
    panels.resident[i] = cinn_free_lanes(cinn_link_along_depth(scheduler, chain, i, CINN_RESIDENT), CINN_LOOP_INNER);
    panels.streamed[i] = plan_lines(scheduler, &panels, streamed, streamed->is_along_depth);
  }
  panels.values = plan_lines(scheduler, &panels, values, !values->is_along_depth);
  int vector = panels.along->count;
  panels.width = vector;
  panels.height = 8; // as many sums as hide the latency of a multiply-add
  add_choices(scheduler, panels, (cinn_task_sizes){vector, vector, vector}, vector);
  panels.width = cinn_panel_width(target, CINN_TYPE_F32);
  panels.height = target->vector_bytes == 64 ? 8 : 6;
  add_choices(scheduler, panels, (cinn_task_sizes){panels.width, 128, 256}, 0);
}
