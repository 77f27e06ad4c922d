// A product's choices on a CPU, its tasks, and the loops of product.h.
#include "lower/cpu/product.h"

#include "base/arithmetic.h"
#include "lower/cpu/product_tasks.h"

enum {
  BLOCK_DEPTH = 256,        // the terms of one chain
  BLOCK_BYTES = 192 << 10,  // of b, which with the next block should fit the second-level cache
  MOST_NARROW_BLOCKS = 256, // whose chains are added up in f32
  FEW_ROWS = 4,
  MOST_DOT_ROWS = 24,
  DOT_DEPTH = 2048,
};

enum { ROW_BLOCKS_SETTING, COLUMN_BLOCKS_SETTING };

// Adds the earlier blocks' totals to the strip's chains. The sum goes to the totals, or stays if the block is the last.
static void carry_totals(const cinn_product_task *task, const cinn_buffer *totals, cinn_ref is_last) {
  const cinn_product_blocks *blocks = task->blocks;
  const cinn_site *site = &task->site;
  cinn_builder *b = site->builder;
  cinn_type type = blocks->product.type;
  int lanes = site->lanes->count;
  cinn_ref one = cinn_index_number(b, 1), pitch = cinn_site_first(site, blocks->task_columns);
  cinn_ref first = cinn_index_mul(b, cinn_do_coordinate(b, CINN_WORKER), cinn_site_first(site, blocks->task_rows));
  for (int turn = 0; turn < 3; turn++) { // the first block, a middle one and the last
    cinn_ref is_first = cinn_index_is_zero(b, task->depth.begin);
    cinn_begin_if(
        b, cinn_do_both(b, turn ? cinn_do_not(b, is_first) : is_first, turn == 2 ? is_last : cinn_do_not(b, is_last)));
    cinn_ref row = cinn_begin_for(b, "row", task->strip.begin, task->strip.end, one);
    cinn_ref line =
        cinn_index_scale(b, cinn_index_add(b, first, cinn_index_sub(b, row, task->rows.begin)), blocks->product.count);
    cinn_ref column =
        cinn_begin_for(b, "column", cinn_index_number(b, 0), cinn_index_sub(b, task->columns.end, task->columns.begin),
                       cinn_index_number(b, lanes));
    for (int i = 0; i < blocks->product.count; i++) {
      cinn_access chain = {
          task->chains[i],
          cinn_index_add(b, cinn_index_scale(b, cinn_index_sub(b, row, task->strip.begin), cinn_chain_pitch(blocks)),
                         column),
          .lanes = lanes};
      cinn_access total = {cinn_site_buffer(site, totals),
                           cinn_index_add(b, cinn_index_mul(b, cinn_index_offset(b, line, i), pitch), column),
                           .lanes = lanes};
      cinn_ref sum = cinn_do_cast(b, cinn_do_load(b, chain, type), totals->type);
      if (turn) sum = cinn_do_op(b, CINN_OP_ADD, cinn_do_load(b, total, totals->type), sum);
      cinn_do_store(b, turn == 2 ? chain : total, turn == 2 ? type : totals->type, sum);
    }
    cinn_end(b);
    cinn_end(b);
    cinn_end(b);
  }
}

static int64_t deepest_narrow(const cinn_product_blocks *blocks) {
  return (int64_t)MOST_NARROW_BLOCKS * blocks->most_depth;
}

static void generate(cinn_builder *b, const cinn_recipe *recipe) {
  static void (*const sum_by[])(const cinn_product_task *, int) = {
      cinn_sum_by_panels, cinn_sum_by_dots, cinn_sum_by_axpys, cinn_sum_by_nibble_dots, cinn_sum_by_scaled_blocks};
  const cinn_product_blocks *blocks = recipe->detail;
  const cinn_tiled_product *product = &blocks->product;
  cinn_product_task task = {blocks, .site = cinn_site_open(b, recipe->lanes)};
  cinn_site *site = &task.site;
  for (int i = 0; i < product->count; i++)
    task.chains[i] =
        cinn_do_shared(b, "chains", blocks->height * cinn_chain_pitch(blocks) * cinn_type_bytes(product->type));
  cinn_ref down = cinn_site_setting(site, ROW_BLOCKS_SETTING, "row_blocks"),
           across = cinn_site_setting(site, COLUMN_BLOCKS_SETTING, "column_blocks");
  cinn_ref place = cinn_do_coordinate(b, CINN_BLOCK_X), piece = cinn_take_digit(b, &place, across);
  task.columns = cinn_even_share(b, cinn_site_extent(site, CINN_LOOP_INNER), blocks->width, piece, across);
  if (cinn_dim_range(product->columns).high <= blocks->fewest_columns) // lengths are then known, and edges may go
    task.columns = (cinn_span){cinn_index_number(b, 0), cinn_site_extent(site, CINN_LOOP_INNER)};
  task.rows = cinn_even_share(b, cinn_site_extent(site, CINN_LOOP_OUTER), blocks->height,
                              cinn_take_digit(b, &place, down), down);
  site->indices[CINN_LOOP_BATCH] = cinn_named(place, "batch");

  cinn_ref depth = cinn_site_first(site, product->depth), step = cinn_site_first(site, blocks->block_depth);
  cinn_ref some = cinn_index_op(b, CINN_OP_MAX, depth, cinn_index_number(b, 1)); // no terms still make a sum
  task.depth.begin = blocks->totals || blocks->wide_totals
                         ? cinn_begin_for(b, "block", cinn_index_number(b, 0), some, step)
                         : cinn_index_number(b, 0);
  task.depth.end = cinn_index_min(b, cinn_index_add(b, task.depth.begin, step), depth);
  cinn_ref is_last = cinn_index_op(b, CINN_OP_EQUAL, task.depth.end, depth);
  for (int i = 0; i < product->count && blocks->stages_right; i++) task.right[i] = cinn_stage_right(&task, i);
  task.strip.begin = cinn_begin_for(b, "strip", task.rows.begin, task.rows.end, cinn_index_number(b, blocks->height));
  task.strip.end = cinn_index_min(b, cinn_index_offset(b, task.strip.begin, blocks->height), task.rows.end);
  cinn_stage_left(&task);
  for (int i = 0; i < product->count; i++) sum_by[blocks->kernel](&task, i);
  cinn_ref is_deep = cinn_index_less(b, cinn_index_number(b, deepest_narrow(blocks)), depth);
  for (int wide = 0; wide < 2; wide++) {
    if (!(wide ? blocks->wide_totals : blocks->totals)) continue;
    cinn_begin_if(b, !blocks->wide_totals ? NULL : wide ? is_deep : cinn_do_not(b, is_deep));
    carry_totals(&task, wide ? blocks->wide_totals : blocks->totals, is_last);
    cinn_end(b);
  }
  cinn_begin_if(b, is_last);
  cinn_finish_strip(&task, recipe->partials, piece, across);
  cinn_end(b);
  cinn_end(b);
  if (blocks->totals || blocks->wide_totals) cinn_end(b);
}

static void add_scratch(cinn_scheduler *scheduler, cinn_product_blocks *blocks, cinn_dim workers) {
  const cinn_tiled_product *product = &blocks->product;
  cinn_dims *dims = scheduler->dims;
  cinn_dim columns = cinn_dim_scale(dims, cinn_dim_mul(dims, workers, blocks->task_columns), product->count);
  if (blocks->kernel == CINN_BY_PANELS && product->b[0])
    blocks->panels =
        cinn_add_scratch(scheduler, "panels", product->type, cinn_dim_mul(dims, columns, blocks->block_depth));
  cinn_dim totals = cinn_dim_mul(dims, columns, blocks->task_rows),
           has_blocks = cinn_exceeds(scheduler, product->depth, blocks->most_depth);
  cinn_dim is_deep = product->type == CINN_TYPE_F32 ? cinn_exceeds(scheduler, product->depth, deepest_narrow(blocks))
                                                    : cinn_number(scheduler, 0);
  if (!cinn_dim_is(has_blocks, 0) && !cinn_dim_is(is_deep, 1))
    blocks->totals = cinn_add_scratch(scheduler, "totals", product->type, cinn_dim_mul(dims, totals, has_blocks));
  if (!cinn_dim_is(is_deep, 0))
    blocks->wide_totals = cinn_add_scratch(scheduler, "totals", CINN_TYPE_F64, cinn_dim_mul(dims, totals, is_deep));
}

// Rows are cut before columns, since a thread then finds in its cache what it stored in the step before.
static void add_choice(cinn_scheduler *scheduler, cinn_product_blocks model, cinn_task_sizes rows) {
  static const char *const names[] = {"product", "dots", "axpys", "nibbles", "blocks"}, *const ways[] = {
                                                                                            "in tiles",
                                                                                            "by dot products",
                                                                                            "by scaled rows",
                                                                                            "by dot products of 4 bits",
                                                                                            "in scaled blocks"};
  cinn_dims *dims = scheduler->dims;
  const cinn_tiled_product *product = &model.product;
  if (!cinn_add_choice(scheduler, cinn_format(dims->context, "matrix product %s, %d x %d%s%s", ways[model.kernel],
                                              model.height, model.width,
                                              !cinn_is_of_words(product->words)   ? ""
                                              : product->words.a == CINN_TYPE_I16 ? ", in pairs of bytes"
                                                                                  : ", in fours of bytes",
                                              model.stages_right ? ""
                                              : product->b[0]    ? ", streamed"
                                                                 : ", packed weights")))
    return;
  cinn_product_blocks *blocks = cinn_copy(dims->context, &model, 1, sizeof model);
  // The addresses of a higher tile's rows would not fit in registers.
  blocks->stages_left = blocks->height > 6 || !cinn_can_read_in_place(blocks->a);
  const cinn_sweeps *sweeps = blocks->finish->sweeps;
  cinn_dim depth = cinn_some(scheduler, product->depth);
  blocks->block_depth = cinn_rounded_up(
      scheduler, cinn_dim_ceil_div(dims, depth, cinn_parts(scheduler, depth, blocks->most_depth)), CINN_GROUP_STEPS);
  blocks->task_rows = cinn_least(scheduler, product->rows, cinn_number(scheduler, rows.most));
  blocks->task_columns =
      cinn_rounded_up(scheduler, cinn_least(scheduler, product->columns, cinn_number(scheduler, blocks->most_columns)),
                      cinn_max(CINN_STRIP_MARGIN, blocks->kernel == CINN_BY_PANELS ? blocks->width : 0));
  const cinn_dim sizes[] = {blocks->block_depth, blocks->task_rows, blocks->task_columns};
  for (int i = 0; i < CINN_COUNT(sizes); i++) cinn_signature_add_dim(dims, scheduler->signature, sizes[i]);

  cinn_task_counts counts = cinn_count_tasks(scheduler, product);
  cinn_dim wanted = counts.wanted, workers = counts.workers;
  cinn_dim across = cinn_some(scheduler, cinn_parts(scheduler, product->columns, blocks->most_columns));
  cinn_dim down = cinn_ample_parts(scheduler, product->rows, rows, wanted, cinn_dim_mul(dims, product->batch, across));
  if (!sweeps->count) { // where a row is cut decides the order of its reductions
    cinn_task_sizes columns = {blocks->fewest_columns, blocks->ample_columns, blocks->most_columns};
    cinn_dim others = cinn_dim_mul(dims, product->batch, down);
    across = cinn_ample_parts(scheduler, product->columns, columns, wanted, others);
    across = cinn_level_parts(scheduler, product->columns, columns, across, workers, others);
  }
  down = cinn_level_parts(scheduler, product->rows, rows, down, workers, cinn_dim_mul(dims, product->batch, across));
  cinn_dim stacked = cinn_dim_mul(dims, product->batch, down);
  add_scratch(scheduler, blocks,
              blocks->rows_served
                  ? cinn_dim_mul(dims, workers, cinn_exceeds(scheduler, product->rows, blocks->rows_served))
                  : workers);
  cinn_recipe recipe = {generate,
                        cinn_format(dims->context, "%s%dx%d%s", names[blocks->kernel], blocks->height, blocks->width,
                                    blocks->stages_right ? "_staged" : ""),
                        .lanes = blocks->finish->runs->lanes, .sweeps = sweeps, .detail = blocks};
  if (sweeps->count)
    recipe.partials = cinn_add_partials(scheduler, sweeps, cinn_dim_mul(dims, scheduler->step->work, across));
  cinn_add_launch(
      scheduler, recipe,
      (cinn_launch){.grid = {cinn_dim_mul(dims, stacked, across)}, .block = {workers}, .settings = {down, across}});
  if (sweeps->count) cinn_add_merge_launch(scheduler, recipe, across);
}

// Whether several lines of each b can be walked side by side, along the depth or across it.
static bool can_stream(const cinn_product_blocks *blocks, bool is_along_depth) {
  for (int i = 0; i < blocks->product.count; i++) {
    if (!blocks->b[i] || blocks->product.b[i]->is_along_depth != is_along_depth) return false;
    CINN_EACH (cut, blocks->b[i]->cuts)
      if (cut->position->loops & CINN_IN_OUTER) return false;
  }
  return true;
}

static const cinn_runs *along_depth(cinn_scheduler *scheduler, const cinn_runs *runs, const cinn_value *sum, int side) {
  if (runs->lanes->body->is_along_depth) return runs;
  const cinn_body *body = cinn_operand_body(scheduler->lowering, sum->node, side, true);
  cinn_signature_add_body(scheduler->signature, body);
  return cinn_runs_plan(body, CINN_LOOP_INNER, scheduler->signature);
}

static cinn_product_blocks for_dots(cinn_product_blocks blocks, int most_columns) {
  bool is_wide = cinn_type_bytes(blocks.product.type) == 8; // a sum then takes two registers
  blocks.kernel = CINN_BY_DOTS;
  blocks.most_depth = is_wide ? DOT_DEPTH / 2 : DOT_DEPTH;
  blocks.height = FEW_ROWS;
  blocks.width = is_wide ? 1 : (int)cinn_min(3, most_columns);
  blocks.fewest_columns = (int)cinn_min(12, most_columns);
  blocks.ample_columns = (int)cinn_min(48, most_columns);
  blocks.most_columns = most_columns;
  return blocks;
}

static void add_dots(cinn_scheduler *scheduler, cinn_product_blocks blocks) {
  enum { COLUMNS = 192 };
  const cinn_tiled_product *product = &blocks.product;
  blocks.a = along_depth(scheduler, blocks.a, product->sums[0], 0);
  cinn_product_blocks one = blocks = for_dots(blocks, COLUMNS);
  one.height = 1;
  one.width = CINN_MOST_DOTS;
  if (cinn_suits_nibble_dots(&one)) {
    one.kernel = CINN_BY_NIBBLE_DOTS;
    one.most_depth = BLOCK_DEPTH * CINN_GROUP_STEPS / product->count; // a group is one term of a chain
  }
  cinn_test_up_to(scheduler, product->rows, 1);
  add_choice(scheduler, one, (cinn_task_sizes){1, 1, 1});
  // Adding up lanes pays for more rows as the depth grows.
  cinn_dim deep = cinn_dim_scale(scheduler->dims, cinn_exceeds(scheduler, product->depth, BLOCK_DEPTH - 1),
                                 MOST_DOT_ROWS - FEW_ROWS);
  cinn_test_at_most(scheduler, product->rows, cinn_dim_offset(scheduler->dims, deep, FEW_ROWS));
  add_choice(scheduler, blocks, (cinn_task_sizes){MOST_DOT_ROWS, MOST_DOT_ROWS, MOST_DOT_ROWS});
}

// Columns that would leave most of a panel empty.
static void add_few_columns(cinn_scheduler *scheduler, cinn_product_blocks blocks) {
  enum { FEW_COLUMNS = 6, SHALLOWEST = 32 };
  const cinn_tiled_product *product = &blocks.product;
  if (!product->b[0] || !product->a->is_along_depth || cinn_dim_range(product->columns).low > FEW_COLUMNS) return;
  for (int i = 0; i < product->count; i++) blocks.b[i] = along_depth(scheduler, blocks.b[i], product->sums[i], 1);
  blocks.stages_right = true;
  const int limits[] = {1, FEW_COLUMNS};
  for (int i = 0; i < CINN_COUNT(limits); i++) {
    cinn_test_up_to(scheduler, product->columns, limits[i]);
    cinn_test_from(scheduler, product->depth, SHALLOWEST);
    cinn_product_blocks dots = for_dots(blocks, limits[i]);
    dots.most_depth /= 2; // the columns are on the stack too
    add_choice(scheduler, dots, (cinn_task_sizes){16, 64, 1024});
  }
}

static void add_axpys(cinn_scheduler *scheduler, cinn_product_blocks blocks) {
  enum { ROW_BYTES = 8192, FEWEST_COLUMNS = 128 };
  blocks.kernel = CINN_BY_AXPYS;
  blocks.fewest_columns = FEWEST_COLUMNS;
  blocks.width = CINN_STRIP_MARGIN;
  blocks.ample_columns = blocks.most_columns = ROW_BYTES / (int)cinn_max(4, cinn_type_bytes(blocks.product.type));
  for (blocks.height = 1; blocks.height <= FEW_ROWS; blocks.height *= FEW_ROWS) {
    cinn_test_up_to(scheduler, blocks.product.rows, blocks.height);
    add_choice(scheduler, blocks, (cinn_task_sizes){blocks.height, blocks.height, blocks.height});
  }
}

static void add_scaled_blocks(cinn_scheduler *scheduler, cinn_product_blocks blocks) {
  enum { MOST_PANELS = 12 };
  const cinn_tiled_product *product = &blocks.product;
  cinn_signature_add_dim(scheduler->dims, scheduler->signature,
                         cinn_number(scheduler, cinn_block_form_number(product->blocks)));
  blocks.kernel = CINN_BY_SCALED_BLOCKS;
  blocks.height = FEW_ROWS;
  blocks.most_depth = (int)cinn_rounded_up(scheduler, product->depth, CINN_GROUP_STEPS)->constant;
  int panels = BLOCK_BYTES / (2 * blocks.most_depth * product->count * blocks.width); // a word of a meets two bytes
  blocks.fewest_columns = 2 * blocks.width;
  blocks.most_columns = (int)cinn_max(2, cinn_min(panels, MOST_PANELS)) * blocks.width;
  blocks.ample_columns = (int)cinn_max(blocks.fewest_columns, blocks.most_columns / 2);
  add_choice(scheduler, blocks, (cinn_task_sizes){24, 96, 192});
}

// That repeats the finishing for each row of a tile, so it must be short. After a deep product it would save little.
static bool can_finish_tiles(const cinn_product_blocks *blocks) {
  enum { SHORT = 16 };
  const cinn_tiled_product *product = &blocks->product;
  return product->count == 1 && !blocks->finish->sweeps->count && !blocks->finish->runs->cuts.count &&
         cinn_dim_range(product->depth).low <= blocks->most_depth &&
         cinn_dim_range(product->rows).high >= blocks->height &&
         cinn_dim_range(product->columns).high >= blocks->width && cinn_passes_cost(blocks->finish, 0) <= SHORT;
}

void cinn_cpu_schedule_product(cinn_scheduler *scheduler) {
  const cinn_target *target = cinn_target_of(scheduler->body);
  cinn_product_blocks blocks = {cinn_tiled_product_of(scheduler), .most_depth = BLOCK_DEPTH};
  const cinn_tiled_product *product = &blocks.product;
  cinn_passes *finish =
      cinn_passes_plan(cinn_runs_plan(scheduler->body, CINN_LOOP_INNER, scheduler->signature), false, true);
  CINN_ENSURE(scheduler->lowering->context, finish->last == 0);
  blocks.finish = finish;
  blocks.a = cinn_runs_plan(product->a, CINN_LOOP_INNER, scheduler->signature);
  for (int i = 0; i < product->count; i++) {
    finish->held_by[product->sums[i]->id] = -1;
    if (!product->b[i]) continue;
    blocks.b[i] = cinn_runs_plan(product->b[i], CINN_LOOP_INNER, scheduler->signature);
    if (product->b[i]->is_along_depth) blocks.b[i] = cinn_runs_align(product->b[i], blocks.b[i], scheduler->signature);
  }
  blocks.width = cinn_panel_width(target, product->type);
  if (product->blocks.length) {
    add_scaled_blocks(scheduler, blocks);
    return;
  }
  if (!scheduler->lowering->plan->options.batch_invariant) {
    if (can_stream(&blocks, true)) add_dots(scheduler, blocks);
    if (can_stream(&blocks, false)) add_axpys(scheduler, blocks);
    if (can_stream(&blocks, true) || can_stream(&blocks, false)) blocks.rows_served = FEW_ROWS;
    add_few_columns(scheduler, blocks);
  }
  blocks.stages_right = product->b[0] != NULL;
  blocks.height = target->vector_bytes == 64 ? 12 : 6; // three quarters of the registers hold sums
  blocks.most_columns = BLOCK_BYTES / BLOCK_DEPTH / product->count / (int)cinn_max(4, cinn_type_bytes(product->type)) /
                        blocks.width * blocks.width;
  // Staging b costs as much as a few strips, so a task should have many.
  cinn_task_sizes rows = product->b[0] ? (cinn_task_sizes){24, 192, 1020} : (cinn_task_sizes){24, 96, 192};
  blocks.finishes_tiles = can_finish_tiles(&blocks);
  blocks.fewest_columns = 2 * blocks.width;
  blocks.ample_columns = blocks.most_columns / 2;
  add_choice(scheduler, blocks, rows);
}
