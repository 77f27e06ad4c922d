// Ending a chain's block: the states of a row come together, and its sums are normalised and finished as a product's.
#include "lower/gpu/chain.h"

static cinn_ref leads_its_rows(const cinn_chain_block *block) {
  cinn_builder *b = block->end.site.builder;
  return cinn_index_is_zero(b, cinn_index_wrap(b, block->end.lane, block->tiles->accumulator->row_threads));
}

static cinn_access level_state(const cinn_chain_block *block, cinn_ref level, int row) {
  cinn_builder *b = block->end.site.builder;
  cinn_ref first = cinn_index_scale(b, level, (int64_t)CINN_MOST_STATES * block->tiles->end.shape.rows);
  return cinn_at(block->end.memory, cinn_index_add(b, first, cinn_own_place(block, 0, row)));
}

// Warps that have the same rows take on one peak, so that their sums can be added.
static void gather_levels(const cinn_chain_block *block) {
  const cinn_chain *chain = block->tiles->chain;
  const cinn_tile_shape *shape = &block->tiles->end.shape;
  cinn_builder *b = block->end.site.builder;
  cinn_ref factors[CINN_MOST_OWN_ROWS] = {0}, unused[2];
  cinn_begin_if(b, leads_its_rows(block));
  for (int r = 0; r < block->row_count; r++)
    cinn_running_store(b, cinn_running_get(b, block->states[r]), level_state(block, block->end.warp_level, r),
                       shape->rows);
  cinn_end(b);
  cinn_do_barrier(b);
  for (int r = 0; r < block->row_count; r++) {
    cinn_running own = cinn_running_get(b, block->states[r]), all = {0};
    for (int level = 0; level < shape->warps_deep; level++) {
      cinn_running other = cinn_running_load(b, chain, level_state(block, cinn_index_number(b, level), r), shape->rows);
      if (level) cinn_running_merge(b, chain, &all, other, unused);
      if (!level) all = other;
    }
    factors[r] = cinn_running_raise(b, chain, &own, all.fields[0]);
    cinn_running_set(b, block->states[r], all);
  }
  cinn_rescale_sums(block, factors);
  cinn_do_barrier(b);
}

void cinn_gather_states(const cinn_chain_block *block) {
  const cinn_chain *chain = block->tiles->chain;
  cinn_builder *b = block->end.site.builder;
  for (int r = 0; r < block->row_count; r++) {
    cinn_running state = cinn_running_get(b, block->states[r]), other = {0};
    for (int distance = 1; distance < block->tiles->accumulator->row_threads; distance *= 2) {
      for (int i = chain->peak != NULL; i < chain->state_count; i++)
        other.fields[i] = cinn_do_shuffle(b, CINN_SHUFFLE_XOR, state.fields[i], cinn_index_number(b, distance));
      cinn_running_join(b, chain, &state, other);
    }
    cinn_running_set(b, block->states[r], state);
  }
  if (chain->state_count && block->tiles->end.shape.warps_deep > 1) gather_levels(block);
}

static cinn_access piece_state(const cinn_chain_tiles *tiles, const cinn_site *row, cinn_ref piece) {
  cinn_builder *b = row->builder;
  cinn_ref batch = cinn_index_add(b, cinn_index_mul(b, piece, cinn_site_extent(row, CINN_LOOP_BATCH)),
                                  row->indices[CINN_LOOP_BATCH]);
  return cinn_at(cinn_site_buffer(row, tiles->states),
                 cinn_index_scale(b, cinn_stacked_row(row, batch), tiles->chain->state_count));
}

// Opens the block in which one thread stores what there is for that row.
static void begin_storing(const cinn_chain_block *block, int row) {
  const cinn_product_block *end = &block->end;
  cinn_builder *b = end->site.builder;
  cinn_ref place = cinn_index_add(b, end->corner[CINN_LOOP_OUTER], cinn_own_place(block, 0, row));
  cinn_ref is_first = cinn_index_is_zero(b, cinn_index_add(b, end->warp_level, end->corner[CINN_LOOP_INNER]));
  cinn_begin_if(b, cinn_do_both(b, cinn_do_both(b, is_first, leads_its_rows(block)),
                                cinn_index_less(b, place, cinn_site_extent(&end->site, CINN_LOOP_OUTER))));
}

static cinn_ref normalised(const void *rows, cinn_builder *b, int row, cinn_ref sum) {
  (void)b;
  return cinn_normalise((const cinn_site *)rows + row, sum);
}

static void end_rows(const cinn_chain_block *block) {
  cinn_builder *b = block->end.site.builder;
  cinn_site rows[CINN_MOST_OWN_ROWS];
  for (int r = 0; r < block->row_count; r++) {
    rows[r] = cinn_site_enter(&block->rows[r]);
    cinn_end_running(&rows[r], cinn_running_get(b, block->states[r]));
    cinn_site row = cinn_site_enter(&rows[r]);
    begin_storing(block, r);
    cinn_store_row_results(&row);
    cinn_end(b);
  }
  block->tiles->accumulator->map(&block->end, normalised, rows);
}

void cinn_finish_chain_block(const cinn_chain_block *block, const cinn_recipe *recipe) {
  const cinn_chain_tiles *tiles = block->tiles;
  cinn_builder *b = block->end.site.builder;
  cinn_ref is_split = cinn_is_split(&block->end);
  for (int r = 0; r < block->row_count && is_split; r++) {
    cinn_begin_if(b, is_split);
    begin_storing(block, r);
    cinn_running_store(b, cinn_running_get(b, block->states[r]),
                       piece_state(tiles, &block->rows[r], cinn_do_coordinate(b, CINN_BLOCK_Y)), 1);
    cinn_end(b);
    cinn_end(b);
  }
  cinn_begin_if(b, is_split ? cinn_do_not(b, is_split) : NULL);
  end_rows(block);
  cinn_end(b);
  tiles->accumulator->put(&block->end);
  cinn_do_barrier(b);
  cinn_finish_block(&block->end, recipe);
}

// A thread has one element, or in an empty row none.
static void generate_merge(cinn_builder *b, const cinn_recipe *recipe) {
  const cinn_chain_tiles *tiles = recipe->detail;
  cinn_site site = cinn_site_open(b, recipe->lanes), row = cinn_site_open(b, tiles->one);
  cinn_ref place = cinn_gpu_place_in_grid(b, CINN_THREADS_X, CINN_THREAD_X),
           columns = cinn_site_extent(&site, CINN_LOOP_INNER);
  cinn_ref column = site.indices[CINN_LOOP_INNER] =
      cinn_take_digit(b, &place, cinn_index_op(b, CINN_OP_MAX, columns, cinn_index_number(b, 1)));
  cinn_begin_row(&site, place);
  row.indices[CINN_LOOP_BATCH] = site.indices[CINN_LOOP_BATCH];
  row.indices[CINN_LOOP_OUTER] = site.indices[CINN_LOOP_OUTER];
  cinn_running total = cinn_running_start(b, cinn_running_empty(b, tiles->chain, 1));
  cinn_ref sum = cinn_do_start(b, "sum", cinn_do_number(b, CINN_TYPE_F32, 0)), factors[2];
  cinn_ref piece =
      cinn_begin_for(b, "piece", cinn_index_number(b, 0), cinn_site_setting(&site, CINN_PIECE_COUNT_SETTING, "pieces"),
                     cinn_index_number(b, 1));
  cinn_access access = cinn_piece_access(&site, &tiles->end, piece, 0);
  access.mask = cinn_index_less(b, column, columns);
  cinn_ref x = cinn_do_load(b, access, CINN_TYPE_F32);
  cinn_running state = cinn_running_get(b, total);
  cinn_running_merge(b, tiles->chain, &state, cinn_running_load(b, tiles->chain, piece_state(tiles, &row, piece), 1),
                     factors);
  cinn_running_set(b, total, state);
  cinn_ref before = cinn_scaled(b, cinn_do_get(b, sum, NULL), factors[0]);
  cinn_do_set(b, sum, NULL, cinn_do_op(b, CINN_OP_ADD, before, cinn_scaled(b, x, factors[1])));
  cinn_end(b);
  cinn_end_running(&row, cinn_running_get(b, total));
  site.values[tiles->end.product.sums[0]->id] = cinn_normalise(&row, cinn_do_get(b, sum, NULL));
  cinn_begin_if(b, cinn_index_is_zero(b, column));
  cinn_store_row_results(&row);
  cinn_end(b);
  cinn_begin_if(b, access.mask);
  cinn_finish_elements(&site);
  cinn_end(b);
  cinn_end(b);
}

void cinn_add_chain_merge(cinn_scheduler *scheduler, cinn_recipe recipe, cinn_dim pieces) {
  const cinn_tiled_product *product = &((const cinn_chain_tiles *)recipe.detail)->end.product;
  cinn_dims *dims = scheduler->dims;
  recipe.generate = generate_merge;
  recipe.name = cinn_format(dims->context, "%s_merge", recipe.name);
  cinn_dim rows = cinn_dim_mul(dims, product->batch, product->rows);
  cinn_add_merge(scheduler, recipe, cinn_dim_mul(dims, rows, cinn_at_least_one(scheduler, product->columns)), pieces);
}
