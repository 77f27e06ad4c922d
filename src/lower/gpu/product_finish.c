// Finishing a tile of a product. Its sums pass through shared memory, so that a thread's columns are neighbours
// whichever way they were summed, and the finishing is generated once, in a loop.
#include "base/arithmetic.h"
#include "lower/gpu/product.h"

enum { GROUP = 4, MOST_UNROLL = 4, SHORT_BODY = 64, MERGING_THREADS = 128 };

// Groups of columns are swizzled, so that neither a fragment's rows nor those of neighbouring threads share a bank.
static cinn_access sums_at(const cinn_product_block *block, cinn_shifted layer, cinn_shifted row, cinn_shifted column,
                           int lanes) {
  enum { PERIOD = 8, BANKS = 32 };
  const cinn_tile_shape *shape = &block->tiles->shape;
  cinn_builder *b = block->site.builder;
  cinn_ref near = cinn_index_offset(b, row.base, row.more % PERIOD);
  cinn_ref swizzle = cinn_index_add(b, cinn_index_scale(b, cinn_index_wrap(b, near, GROUP), PERIOD),
                                    cinn_index_op(b, CINN_OP_AND, near, cinn_index_number(b, GROUP)));
  cinn_ref line = cinn_index_add(b, cinn_index_scale(b, layer.base, shape->rows), row.base);
  cinn_ref offset =
      cinn_index_add(b, cinn_index_scale(b, line, shape->columns),
                     cinn_index_op(b, CINN_OP_XOR, cinn_index_offset(b, column.base, column.more % BANKS), swizzle));
  int rest = (layer.more * shape->rows + row.more) * shape->columns + column.more - column.more % BANKS;
  return (cinn_access){block->memory, cinn_index_offset(b, offset, rest), .lanes = lanes, .aligned = true};
}

void cinn_put_sums(const cinn_product_block *block, int product, cinn_shifted row, cinn_shifted column, cinn_ref sums) {
  cinn_builder *b = block->site.builder;
  row.base = cinn_index_add(b, block->warp_corner[CINN_LOOP_OUTER], row.base);
  column.base = cinn_index_add(b, block->warp_corner[CINN_LOOP_INNER], column.base);
  cinn_shifted layer = {block->warp_level, product * block->tiles->shape.warps_deep};
  cinn_do_store(b, sums_at(block, layer, row, column, sums->lanes), sums->type, sums);
}

// A site at a place in the tile, which has the products' values.
static cinn_site site_at(const cinn_product_block *block, const cinn_site *outer, cinn_ref row, cinn_ref column) {
  const cinn_product_tiles *tiles = block->tiles;
  cinn_site site = cinn_site_enter(outer);
  cinn_builder *b = site.builder;
  site.indices[CINN_LOOP_OUTER] = cinn_index_add(b, block->corner[CINN_LOOP_OUTER], row);
  site.indices[CINN_LOOP_INNER] = cinn_index_add(b, block->corner[CINN_LOOP_INNER], column);
  if (site.lanes->edged)
    site.end = cinn_index_sub(b, cinn_site_extent(&site, CINN_LOOP_INNER), site.indices[CINN_LOOP_INNER]);
  for (int product = 0; product < tiles->product.count; product++) {
    cinn_ref sum = NULL;
    for (int level = 0; level < tiles->shape.warps_deep; level++) {
      cinn_shifted layer = {cinn_index_number(b, 0), product * tiles->shape.warps_deep + level};
      cinn_access access = sums_at(block, layer, (cinn_shifted){row, 0}, (cinn_shifted){column, 0}, site.lanes->count);
      cinn_ref x = cinn_do_load(b, access, tiles->sum_type);
      sum = sum ? cinn_do_op(b, CINN_OP_ADD, sum, x) : x;
    }
    site.values[tiles->product.sums[product]->id] = cinn_do_cast(b, sum, tiles->product.type);
  }
  return site;
}

static void evaluate_elements(cinn_site *site) {
  bool has_rows = cinn_group_reduces(site->body->group);
  CINN_EACH (check, site->body->checks)
    if (!has_rows || cinn_moves(*check)) cinn_site_value(site, *check);
  CINN_EACH (result, site->body->results)
    if (!result->per_row) cinn_site_value(site, result->value);
}

static void store_elements(cinn_site *site) {
  CINN_EACH (result, site->body->results)
    if (!result->per_row) cinn_site_store(site, result);
}

void cinn_finish_elements(cinn_site *site) {
  evaluate_elements(site);
  store_elements(site);
}

cinn_ref cinn_stacked_row(const cinn_site *site, cinn_ref batch) {
  cinn_builder *b = site->builder;
  return cinn_index_add(b, cinn_index_mul(b, batch, cinn_site_extent(site, CINN_LOOP_OUTER)),
                        site->indices[CINN_LOOP_OUTER]);
}

cinn_access cinn_piece_access(const cinn_site *site, const cinn_product_tiles *tiles, cinn_ref piece, int product) {
  cinn_builder *b = site->builder;
  cinn_ref layer = cinn_index_offset(b, cinn_index_scale(b, piece, tiles->product.count), product);
  cinn_ref batch = cinn_index_add(b, cinn_index_mul(b, layer, cinn_site_extent(site, CINN_LOOP_BATCH)),
                                  site->indices[CINN_LOOP_BATCH]);
  cinn_ref first = cinn_index_mul(b, cinn_stacked_row(site, batch), cinn_site_extent(site, CINN_LOOP_INNER));
  return (cinn_access){cinn_site_buffer(site, tiles->pieces), cinn_index_add(b, first, site->indices[CINN_LOOP_INNER]),
                       .end = site->end, .lanes = site->lanes->count};
}

static void store_piece(const cinn_site *site, const cinn_product_tiles *tiles) {
  for (int product = 0; product < tiles->product.count; product++)
    cinn_do_store(site->builder,
                  cinn_piece_access(site, tiles, cinn_do_coordinate(site->builder, CINN_BLOCK_Y), product),
                  tiles->product.type, site->values[tiles->product.sums[product]->id]);
}

// How many of the tile's rows or columns are inside the result.
static cinn_ref inside_count(const cinn_product_block *block, int loop) {
  cinn_builder *b = block->site.builder;
  int most = loop == CINN_LOOP_INNER ? block->tiles->shape.columns : block->tiles->shape.rows;
  return cinn_index_min(b, cinn_index_sub(b, cinn_site_extent(&block->site, loop), block->corner[loop]),
                        cinn_index_number(b, most));
}

// A thread takes a few rows at a time, so that their loads overlap. In place of one that is outside it takes its first.
static void finish_tile(const cinn_product_block *block, bool is_piece) {
  const cinn_tile_shape *shape = &block->tiles->shape;
  cinn_builder *b = block->site.builder;
  int across = shape->columns / GROUP, down = cinn_tile_threads(shape) / across;
  bool is_short = !is_piece && !block->site.lanes->edged && block->site.body->values.count <= SHORT_BODY;
  int unroll = is_short ? (int)cinn_min(MOST_UNROLL, shape->rows / down) : 1;
  cinn_ref thread = cinn_do_coordinate(b, CINN_THREAD_X), rows = inside_count(block, CINN_LOOP_OUTER);
  cinn_ref column = cinn_index_scale(b, cinn_index_wrap(b, thread, across), GROUP), inside[MOST_UNROLL] = {0};
  cinn_begin_if(b, cinn_index_less(b, column, inside_count(block, CINN_LOOP_INNER)));
  cinn_ref first = cinn_begin_for(b, "row", cinn_index_shrink(b, thread, across), rows,
                                  cinn_index_number(b, (int64_t)unroll * down));
  cinn_site sites[MOST_UNROLL];
  for (int i = 0; i < unroll; i++) {
    cinn_ref row = cinn_index_offset(b, first, (int64_t)i * down);
    if (i) inside[i] = cinn_index_less(b, row, rows);
    sites[i] = site_at(block, &block->site, cinn_do_select(b, inside[i], row, first), column);
    if (!is_piece) evaluate_elements(&sites[i]);
  }
  for (int i = 0; i < unroll; i++) {
    cinn_begin_if(b, inside[i]);
    if (is_piece)
      store_piece(&sites[i], block->tiles);
    else
      store_elements(&sites[i]);
    cinn_end(b);
  }
  cinn_end(b);
  cinn_end(b);
}

static cinn_access state_access(const cinn_site *row, const cinn_buffer *buffer, cinn_ref piece) {
  cinn_builder *b = row->builder;
  cinn_ref first = cinn_index_mul(b, cinn_stacked_row(row, row->indices[CINN_LOOP_BATCH]),
                                  cinn_site_setting(row, CINN_PIECE_COUNT_SETTING, "pieces"));
  return cinn_at(cinn_site_buffer(row, buffer), cinn_index_add(b, first, piece));
}

// A thread takes a whole row of the tile, and leaves a state for each reduction.
static void finish_rows(const cinn_product_block *block, const cinn_recipe *recipe) {
  cinn_builder *b = block->site.builder;
  const cinn_reducer *reducers = recipe->sweeps->reducers.items;
  int count = recipe->sweeps->reducers.count;
  cinn_site row = cinn_site_enter(&block->site);
  cinn_ref own = cinn_do_coordinate(b, CINN_THREAD_X);
  row.indices[CINN_LOOP_OUTER] = cinn_index_add(b, block->corner[CINN_LOOP_OUTER], own);
  cinn_begin_if(b, cinn_index_less(b, own, inside_count(block, CINN_LOOP_OUTER)));
  cinn_state *states = CINN_ARRAY(b->context, cinn_state, (size_t)count);
  for (int i = 0; i < count; i++) states[i] = cinn_state_variables(b, &reducers[i], 1);
  cinn_ref column = cinn_begin_for(b, "column", cinn_index_number(b, 0), inside_count(block, CINN_LOOP_INNER),
                                   cinn_index_number(b, GROUP));
  cinn_site site = site_at(block, &row, own, column);
  for (int i = 0; i < count; i++) {
    cinn_ref x = cinn_do_spread(b, cinn_site_value(&site, reducers[i].input), site.lanes->count);
    cinn_state_set(b, states[i],
                   cinn_reducer_add(b, &reducers[i], cinn_state_get(b, states[i]), x, site.indices[CINN_LOOP_INNER],
                                    cinn_site_mask(&site)));
  }
  cinn_finish_elements(&site);
  cinn_end(b);
  cinn_ref piece = cinn_index_shrink(b, block->corner[CINN_LOOP_INNER], block->tiles->shape.columns);
  for (int i = 0; i < count; i++) {
    cinn_state state = cinn_state_weigh(&row, &reducers[i], cinn_state_get(b, states[i]));
    for (int field = 0; field < reducers[i].field_count; field++) {
      const cinn_buffer *buffer = recipe->partials->fields[i][field];
      cinn_do_store(b, state_access(&row, buffer, piece), buffer->type, state.fields[field]);
    }
  }
  cinn_end(b);
}

// With one column, offsets do not vary along the row, and so take no vectors.
const cinn_lanes *cinn_finishing_lanes(const cinn_body *body, bool are_whole) {
  if (are_whole) return cinn_lanes_plan(body, CINN_LOOP_INNER, GROUP, CINN_LANES_WHOLE, NULL);
  return cinn_dim_is(body->extents[CINN_LOOP_INNER], 1) ? cinn_one_lane(body, CINN_LOOP_INNER)
                                                        : cinn_lanes_apart(body, CINN_LOOP_INNER, GROUP, 1, NULL);
}

cinn_ref cinn_is_split(const cinn_product_block *block) {
  cinn_builder *b = block->site.builder;
  if (!block->tiles->pieces) return NULL;
  return cinn_index_less(b, cinn_index_number(b, 1),
                         cinn_site_setting(&block->site, CINN_PIECE_COUNT_SETTING, "pieces"));
}

void cinn_finish_block(const cinn_product_block *block, const cinn_recipe *recipe) {
  cinn_builder *b = block->site.builder;
  if (recipe->partials) {
    finish_rows(block, recipe);
    return;
  }
  cinn_ref is_split = cinn_is_split(block);
  if (is_split) {
    cinn_begin_if(b, is_split);
    finish_tile(block, true);
    cinn_end(b);
  }
  cinn_begin_if(b, is_split ? cinn_do_not(b, is_split) : NULL);
  finish_tile(block, false);
  cinn_end(b);
}

void cinn_begin_row(cinn_site *site, cinn_ref place) {
  cinn_builder *b = site->builder;
  site->indices[CINN_LOOP_OUTER] = cinn_take_digit(b, &place, cinn_site_extent(site, CINN_LOOP_OUTER));
  site->indices[CINN_LOOP_BATCH] = place;
  cinn_begin_if(b, cinn_index_less(b, place, cinn_site_extent(site, CINN_LOOP_BATCH)));
}

static void generate_piece_merge(cinn_builder *b, const cinn_recipe *recipe) {
  const cinn_product_tiles *tiles = recipe->detail;
  cinn_site site = cinn_site_open(b, recipe->lanes);
  cinn_ref place = cinn_gpu_place_in_grid(b, CINN_THREADS_X, CINN_THREAD_X);
  site.indices[CINN_LOOP_INNER] = cinn_take_digit(b, &place, cinn_site_extent(&site, CINN_LOOP_INNER));
  cinn_begin_row(&site, place);
  for (int product = 0; product < tiles->product.count; product++) {
    cinn_ref sum = cinn_do_start(b, "sum", cinn_do_number(b, tiles->product.type, 0));
    cinn_ref pieces = cinn_site_setting(&site, CINN_PIECE_COUNT_SETTING, "pieces");
    cinn_ref first = cinn_begin_for(b, "piece", cinn_index_number(b, 0), pieces, cinn_index_number(b, MOST_UNROLL));
    cinn_ref x = cinn_do_get(b, sum, NULL);
    for (int i = 0; i < MOST_UNROLL; i++) {
      cinn_access access = cinn_piece_access(&site, tiles, cinn_index_offset(b, first, i), product);
      access.mask = cinn_index_less(b, cinn_index_offset(b, first, i), pieces);
      x = cinn_do_op(b, CINN_OP_ADD, x, cinn_do_load(b, access, x->type));
    }
    cinn_do_set(b, sum, NULL, x);
    cinn_end(b);
    site.values[tiles->product.sums[product]->id] = cinn_do_get(b, sum, NULL);
  }
  cinn_finish_elements(&site);
  cinn_end(b);
}

void cinn_add_merge(cinn_scheduler *scheduler, cinn_recipe recipe, cinn_dim threads, cinn_dim pieces) {
  recipe.lanes = cinn_one_lane(scheduler->body, CINN_LOOP_INNER);
  recipe.most_threads = MERGING_THREADS;
  recipe.shared_bytes = 0;
  cinn_add_launch(scheduler, recipe,
                  (cinn_launch){.grid = {cinn_parts(scheduler, threads, MERGING_THREADS)},
                                .block = {cinn_number(scheduler, MERGING_THREADS)},
                                .settings = {[CINN_PIECE_COUNT_SETTING] = pieces}});
}

void cinn_add_piece_merge(cinn_scheduler *scheduler, const cinn_product_tiles *tiles, const char *name,
                          cinn_dim pieces) {
  cinn_dim elements = cinn_shape_elements(scheduler->dims, &scheduler->body->domain.shape);
  cinn_add_merge(
      scheduler,
      (cinn_recipe){generate_piece_merge, cinn_format(scheduler->dims->context, "%s_merge", name), .detail = tiles},
      elements, pieces);
}

// A row may have any number of pieces, so sums merge in f64. Only the first thread of the warp gets a result to rely
// on.
static cinn_state merge_states(const cinn_site *row, const cinn_partials *partials, int index, cinn_ref lane) {
  cinn_builder *b = row->builder;
  const cinn_reducer *reducer = &partials->reducers[index];
  bool drifts = cinn_reducer_drifts(reducer);
  cinn_state total = drifts ? cinn_total_variables(b, reducer, 1, CINN_TYPE_F64) : cinn_state_variables(b, reducer, 1);
  cinn_state other = {0};
  cinn_ref piece = cinn_begin_for(b, "piece", lane, cinn_site_setting(row, CINN_PIECE_COUNT_SETTING, "pieces"),
                                  cinn_index_number(b, CINN_WARP));
  for (int field = 0; field < reducer->field_count; field++) {
    const cinn_buffer *buffer = partials->fields[index][field];
    other.fields[field] =
        cinn_do_cast(b, cinn_do_load(b, state_access(row, buffer, piece), buffer->type), total.fields[field]->type);
  }
  cinn_state_merge_into(b, reducer, total, other);
  cinn_end(b);
  total = cinn_state_get(b, total);
  if (drifts) total = cinn_state_cast(b, total, reducer->input->type);
  for (int distance = 1; distance < CINN_WARP; distance *= 2) {
    for (int field = 0; field < reducer->field_count; field++)
      other.fields[field] = cinn_do_shuffle(b, CINN_SHUFFLE_XOR, total.fields[field], cinn_index_number(b, distance));
    total = cinn_reducer_merge(b, reducer, total, other);
  }
  return total;
}

static void generate_state_merge(cinn_builder *b, const cinn_recipe *recipe) {
  cinn_site row = cinn_site_open(b, recipe->lanes);
  cinn_ref thread = cinn_do_coordinate(b, CINN_THREAD_X), lane = cinn_index_wrap(b, thread, CINN_WARP);
  cinn_begin_row(
      &row, cinn_index_add(b, cinn_index_scale(b, cinn_do_coordinate(b, CINN_BLOCK_X), MERGING_THREADS / CINN_WARP),
                           cinn_index_shrink(b, thread, CINN_WARP)));
  for (int i = 0; i < recipe->sweeps->reducers.count; i++)
    cinn_reducer_finish(&row, &recipe->partials->reducers[i], merge_states(&row, recipe->partials, i, lane));
  cinn_begin_if(b, cinn_index_is_zero(b, lane));
  cinn_finish_row(&row);
  cinn_end(b);
  cinn_end(b);
}

void cinn_add_state_merge(cinn_scheduler *scheduler, cinn_recipe recipe, cinn_dim across) {
  recipe.generate = generate_state_merge;
  recipe.name = cinn_format(scheduler->dims->context, "%s_merge", recipe.name);
  cinn_add_merge(scheduler, recipe, cinn_dim_scale(scheduler->dims, scheduler->step->work, CINN_WARP), across);
}
