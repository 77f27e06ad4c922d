// A product's choices on a GPU, and the loop of product.h.
#include "lower/gpu/product.h"

#include "base/arithmetic.h"
#include "lower/plan/product_views.h"

enum {
  FEW_ROWS = 16,
  FEWEST_STAGES = 3,
  NEIGHBOURS = 8,   // rows of tiles whose blocks start together, and so share operands in the L2 cache
  PIECE_UNIT = 256, // a multiple of every slice's depth
  SHORTEST_PIECE = 512,
  MOST_PIECES = 64,
};

cinn_ref cinn_count_tiles(const cinn_site *site, int loop, int span) {
  cinn_builder *b = site->builder;
  cinn_ref count = cinn_index_shrink(b, cinn_index_offset(b, cinn_site_extent(site, loop), span - 1), span);
  return cinn_index_op(b, CINN_OP_MAX, count, cinn_index_number(b, 1));
}

static void place_block(cinn_product_block *block) {
  const cinn_tile_shape *shape = &block->tiles->shape;
  cinn_site *site = &block->site;
  cinn_builder *b = site->builder;
  cinn_ref down = cinn_count_tiles(site, CINN_LOOP_OUTER, shape->rows),
           across = cinn_count_tiles(site, CINN_LOOP_INNER, shape->columns);
  cinn_ref batch = cinn_do_coordinate(b, CINN_BLOCK_X), place = batch;
  if (!cinn_dim_is(block->tiles->product.batch, 1)) place = cinn_take_digit(b, &batch, cinn_index_mul(b, down, across));
  site->indices[CINN_LOOP_BATCH] = cinn_dim_is(block->tiles->product.batch, 1) ? cinn_index_number(b, 0) : batch;
  cinn_ref row = cinn_index_number(b, 0), column = place;
  if (shape->warps_deep == 1) { // else there is one row of tiles
    column = cinn_take_digit(b, &place, cinn_index_scale(b, across, NEIGHBOURS));
    row = cinn_index_scale(b, place, NEIGHBOURS);
    cinn_ref height = cinn_index_min(b, cinn_index_sub(b, down, row), cinn_index_number(b, NEIGHBOURS));
    row = cinn_index_add(b, row, cinn_take_digit(b, &column, height));
  }
  block->corner[CINN_LOOP_OUTER] = cinn_named(cinn_index_scale(b, row, shape->rows), "first_row");
  block->corner[CINN_LOOP_INNER] = cinn_named(cinn_index_scale(b, column, shape->columns), "first_column");
  cinn_place_warp(block);
}

void cinn_place_warp(cinn_product_block *block) {
  const cinn_tile_shape *shape = &block->tiles->shape;
  const cinn_site *site = &block->site;
  cinn_builder *b = site->builder;
  cinn_ref thread = cinn_do_coordinate(b, CINN_THREAD_X), warp = cinn_index_shrink(b, thread, CINN_WARP);
  block->lane = cinn_named(cinn_index_wrap(b, thread, CINN_WARP), "lane");
  for (int operand = 0; operand < 2; operand++) {
    int warps = operand ? shape->warps_across : shape->warps_down;
    block->warp_corner[cinn_operand_loop(operand)] =
        cinn_index_scale(b, cinn_index_wrap(b, warp, warps), cinn_warp_span(shape, operand));
    warp = cinn_index_shrink(b, warp, warps);
  }
  block->warp_level = cinn_index_wrap(b, warp, shape->warps_deep);

  block->depth = (cinn_span){cinn_index_number(b, 0), cinn_site_first(site, block->tiles->product.depth)};
  if (!block->tiles->pieces) return;
  cinn_ref length = cinn_site_setting(site, CINN_PIECE_CHUNKS_SETTING, "piece_length");
  block->depth.begin = cinn_index_mul(b, cinn_do_coordinate(b, CINN_BLOCK_Y), length);
  block->depth.end = cinn_index_min(b, cinn_index_add(b, block->depth.begin, length), block->depth.end);
}

// Slices past the end are fetched too, as zeros, which keeps the count of groups of copies the same in every turn.
static void sum_slices(const cinn_product_block *block, const cinn_accumulator *accumulator) {
  const cinn_product_tiles *tiles = block->tiles;
  cinn_builder *b = block->site.builder;
  int64_t ahead = tiles->shape.stages - 1, depth = cinn_slice_depth(tiles), size = cinn_stage_size(tiles);
  cinn_ref zero = cinn_index_number(b, 0), last = cinn_index_number(b, ahead * size);
  cinn_ref turn = cinn_begin_for(b, "stage", zero, cinn_index_number(b, ahead), cinn_index_number(b, 1));
  cinn_fetch fetch = {cinn_index_add(b, block->depth.begin, cinn_index_scale(b, turn, depth)),
                      .stage = cinn_index_scale(b, turn, size)};
  cinn_start_fetch(block, &fetch);
  cinn_end_fetch(block, &fetch);
  cinn_end(b);
  cinn_ref reading = cinn_do_start(b, "reading", zero), writing = cinn_do_start(b, "writing", last);
  cinn_ref slice = cinn_begin_for(b, "slice", block->depth.begin, block->depth.end, cinn_index_number(b, depth));
  cinn_do_await(b, (int)ahead - 1);
  cinn_do_barrier(b);
  cinn_ref stage = cinn_do_get(b, reading, NULL);
  fetch = (cinn_fetch){cinn_index_offset(b, slice, ahead * depth), .stage = cinn_do_get(b, writing, NULL)};
  accumulator->add(block, slice, stage, &fetch);
  cinn_end_fetch(block, &fetch);
  cinn_do_set(b, writing, NULL, stage);
  cinn_do_set(b, reading, NULL,
              cinn_do_select(b, cinn_index_less(b, stage, last), cinn_index_offset(b, stage, size), zero));
  cinn_end(b);
  cinn_do_await(b, 0);
  cinn_do_barrier(b);
}

static void generate(cinn_builder *b, const cinn_recipe *recipe) {
  const cinn_product_tiles *tiles = recipe->detail;
  const cinn_accumulator *accumulator = tiles->uses_tensor_cores ? &cinn_by_tensor_cores : &cinn_by_multiply_adds;
  cinn_product_block block = {tiles, cinn_site_open(b, recipe->lanes), .memory = cinn_do_shared(b, "tiles", 0)};
  place_block(&block);
  accumulator->start(&block);
  cinn_ref has_columns = cinn_index_less(b, cinn_index_number(b, 0), cinn_site_extent(&block.site, CINN_LOOP_INNER));
  cinn_begin_if(b, cinn_do_both(b, cinn_index_less(b, block.depth.begin, block.depth.end),
                                recipe->partials ? has_columns : NULL));
  sum_slices(&block, accumulator);
  cinn_end(b);
  accumulator->put(&block);
  cinn_do_barrier(b);
  cinn_finish_block(&block, recipe);
}

typedef struct chooser {
  cinn_scheduler *scheduler;
  cinn_product_tiles tiles;
  const cinn_sweeps *sweeps;
  bool has_library;
  const cinn_lanes *whole, *edged; // for finishing; the first may be NULL
} chooser;

static cinn_dim tiles_across(const chooser *self) {
  return cinn_at_least_one(self->scheduler,
                           cinn_parts(self->scheduler, self->tiles.product.columns, self->tiles.shape.columns));
}

static cinn_dim count_blocks(const chooser *self) {
  cinn_dims *dims = self->scheduler->dims;
  cinn_dim down = cinn_parts(self->scheduler, self->tiles.product.rows, self->tiles.shape.rows);
  return cinn_dim_mul(dims, cinn_dim_mul(dims, down, tiles_across(self)), self->tiles.product.batch);
}

// Takes the shape, with as many stages as fit.
static void take_shape(chooser *self, cinn_tile_shape shape) {
  int limit = cinn_most_dynamic_shared_bytes(cinn_target_of(self->scheduler->body));
  int lines = shape.rows + self->tiles.product.count * shape.columns;
  while (FEWEST_STAGES * lines * shape.depth_bytes > limit) shape.depth_bytes /= 2;
  shape.stages = (int)cinn_min(shape.stages, limit / (lines * shape.depth_bytes));
  self->tiles.shape = shape;
  self->tiles.pieces = NULL;
}

static int shared_bytes(const cinn_product_tiles *tiles) {
  const cinn_tile_shape *shape = &tiles->shape;
  int sums = tiles->product.count * shape->warps_deep * shape->rows * shape->columns;
  return (int)cinn_max((int64_t)shape->stages * cinn_stage_size(tiles) * cinn_type_bytes(tiles->staged_type),
                       (int64_t)sums * cinn_type_bytes(tiles->sum_type));
}

// cinn's tiles multiply more slowly than cuBLAS's, and save it a launch and a pass over the result. This is negative
// where that should not pay. The limits are estimates, which a tuning record overrides.
static cinn_dim gain_by_fusing(const chooser *self) {
  enum { SHALLOW = 512, FEW_MULTIPLY_ADDS = 1 << 30 };
  cinn_scheduler *scheduler = self->scheduler;
  cinn_dims *dims = scheduler->dims;
  cinn_dim depth = self->tiles.product.depth;
  cinn_dim most = cinn_dim_div(dims, cinn_number(scheduler, FEW_MULTIPLY_ADDS), cinn_at_least_one(scheduler, depth));
  return cinn_dim_quick_extreme(dims, CINN_ATOM_MAX, cinn_dim_sub(dims, cinn_number(scheduler, SHALLOW), depth),
                                cinn_dim_sub(dims, most, scheduler->step->work));
}

// Returns the reason to take a choice of tiles.
static const char *test_against_library(const chooser *self) {
  const char *reason = self->tiles.product.sums[0]->node->product->reason;
  if (!self->has_library) return reason ? reason : "cuBLAS would need a temporary";
  if (self->tiles.shape.warps_deep > 1) return "few rows gain by fusing";
  cinn_test_from(self->scheduler, gain_by_fusing(self), 0);
  return "a small or shallow one gains by fusing";
}

// Not negative at the sizes that no aligned choice of tiles serves. The workspace is sized before addresses are known,
// so only these sizes may go to cuBLAS, or all would pay for its temporary.
static cinn_dim left_to_library(const chooser *self) {
  cinn_dims *dims = self->scheduler->dims;
  cinn_dim loss = cinn_dim_sub(dims, cinn_number(self->scheduler, -1), gain_by_fusing(self));
  cinn_dim left =
      cinn_dim_quick_extreme(dims, CINN_ATOM_MIN, loss, cinn_dim_offset(dims, self->tiles.product.rows, -FEW_ROWS - 1));
  for (int i = 0; i <= self->tiles.product.count; i++) {
    const cinn_lanes *lanes = self->tiles.operands[i].lanes;
    CINN_EACH (size, lanes->multiples) {
      cinn_dim rest = cinn_dim_mod(dims, *size, cinn_number(self->scheduler, lanes->count));
      left = cinn_dim_quick_extreme(dims, CINN_ATOM_MAX, left, cinn_dim_offset(dims, rest, -1));
    }
  }
  return left;
}

// `length` is that of a piece, or NULL if the depth is not split.
static void add_choice(chooser *self, const char *name, const cinn_lanes *lanes, cinn_dim length) {
  cinn_scheduler *scheduler = self->scheduler;
  cinn_dims *dims = scheduler->dims;
  const cinn_tiled_product *product = &self->tiles.product;
  const cinn_tile_shape *shape = &self->tiles.shape;
  bool is_aligned = false;
  for (int i = 0; i <= product->count; i++) {
    cinn_test_lanes(scheduler, self->tiles.operands[i].lanes);
    is_aligned |= !self->tiles.operands[i].lanes->edged;
  }
  cinn_test_lanes(scheduler, lanes);
  const char *reason = test_against_library(self);
  if (!cinn_add_choice(scheduler, cinn_format(dims->context, "matrix product in tiles of %d x %d x %d, %s%s%s%s; %s",
                                              shape->rows, shape->columns, cinn_slice_depth(&self->tiles),
                                              cinn_is_float(product->words.a) ? "on tensor cores in f8"
                                              : self->tiles.uses_tensor_cores ? "on tensor cores"
                                                                              : "by multiply-adds",
                                              is_aligned ? "" : ", unaligned", length ? ", split along the depth" : "",
                                              lanes == self->whole ? ", stored wide" : "", reason)))
    return;
  cinn_dim pieces = length ? cinn_dim_ceil_div(dims, product->depth, length) : cinn_number(scheduler, 1);
  if (length) {
    cinn_dim elements = cinn_dim_scale(dims, cinn_shape_elements(dims, &scheduler->body->domain.shape), product->count);
    self->tiles.pieces = cinn_add_scratch(scheduler, "pieces", product->type, cinn_dim_mul(dims, elements, pieces));
    name = cinn_format(dims->context, "split_%s", name);
  }
  cinn_product_tiles *tiles = cinn_copy(dims->context, &self->tiles, 1, sizeof *tiles);
  if (lanes == self->whole) tiles->pieces = NULL; // the others are the split choice's kernel, which is compiled once
  cinn_recipe recipe = {generate,
                        name,
                        .lanes = lanes,
                        .sweeps = self->sweeps,
                        .most_threads = cinn_tile_threads(shape),
                        .shared_bytes = shared_bytes(tiles),
                        .detail = tiles};
  cinn_launch launch = {.grid = {count_blocks(self), pieces},
                        .block = {cinn_number(scheduler, recipe.most_threads)},
                        .settings = {[CINN_PIECE_COUNT_SETTING] = self->sweeps->count ? tiles_across(self) : pieces,
                                     [CINN_PIECE_CHUNKS_SETTING] = length ? length : product->depth}};
  if (self->sweeps->count)
    recipe.partials =
        cinn_add_partials(scheduler, self->sweeps, cinn_dim_mul(dims, scheduler->step->work, tiles_across(self)));
  cinn_add_launch(scheduler, recipe, launch);
  if (self->sweeps->count) cinn_add_state_merge(scheduler, recipe, tiles_across(self));
  if (length) cinn_add_piece_merge(scheduler, tiles, name, pieces);
}

// Tests that a long depth is worth splitting, as the tiles give each multiprocessor fewer blocks than are wanted.
// Returns the length of a piece.
static cinn_dim test_split(const chooser *self, int wanted) {
  cinn_scheduler *scheduler = self->scheduler;
  cinn_dims *dims = scheduler->dims;
  cinn_dim depth = self->tiles.product.depth, filling = cinn_gpu_pieces_to_fill(scheduler, count_blocks(self), wanted);
  bool may_split = !self->sweeps->count && !scheduler->lowering->plan->options.batch_invariant;
  cinn_test_from(scheduler, may_split ? depth : cinn_number(scheduler, 0), 2 * (int64_t)SHORTEST_PIECE);
  cinn_test_from(scheduler, filling, 2);
  cinn_dim pieces = cinn_dim_quick_extreme(dims, CINN_ATOM_MIN, filling,
                                           cinn_dim_div(dims, depth, cinn_number(scheduler, SHORTEST_PIECE)));
  cinn_dim length = cinn_dim_ceil_div(dims, depth, cinn_clamp(scheduler, pieces, 1, MOST_PIECES));
  return cinn_dim_scale(dims, cinn_at_least_one(scheduler, cinn_parts(scheduler, length, PIECE_UNIT)), PIECE_UNIT);
}

// Reading b bounds it, so narrow tiles make many blocks, and the warps share the depth.
static void add_few_rows(chooser *self) {
  const cinn_tile_shape shape = {FEW_ROWS, 32, 512, .warps_down = 1, .warps_across = 1, .warps_deep = 4, .stages = 4};
  take_shape(self, shape);
  for (int splits = 1; splits >= 0; splits--) {
    cinn_test_up_to(self->scheduler, self->tiles.product.rows, shape.rows);
    add_choice(self, "few_rows", self->edged, splits ? test_split(self, 1) : NULL);
  }
}

// The larger a warp's part, the less it loads for each term, but an operand that goes through registers needs those.
static void add_large(chooser *self) {
  const cinn_tiled_product *product = &self->tiles.product;
  bool is_lean = self->tiles.uses_tensor_cores;
  for (int i = 0; i <= product->count; i++) is_lean &= self->tiles.operands[i].copied != NULL;
  take_shape(self, (cinn_tile_shape){128, 128 / product->count, is_lean ? 128 : 64, .warps_down = is_lean ? 2 : 4,
                                     .warps_across = 2, .warps_deep = 1, .stages = 4});
  for (int is_edged = !self->whole; is_edged < 2; is_edged++) {
    cinn_test_from(self->scheduler, product->rows, self->tiles.shape.rows / 2 + 1);
    cinn_test_from(self->scheduler, product->columns, self->tiles.shape.columns / 2 + 1);
    cinn_dim fewest = cinn_dim_scale(self->scheduler->dims, self->scheduler->lowering->plan->processors,
                                     cinn_gpu_knobs(self->scheduler)->large_tiles);
    cinn_test_at_most(self->scheduler, fewest, cinn_dim_scale(self->scheduler->dims, count_blocks(self), 64));
    add_choice(self, "large", is_edged ? self->edged : self->whole, NULL);
  }
}

static void add_small(chooser *self, const char *name, int depth_bytes, bool may_store_wide) {
  int rows = cinn_type_bytes(self->tiles.sum_type) == 8 ? 32 : 64; // a sum then takes two registers
  take_shape(
      self, (cinn_tile_shape){rows, 64, depth_bytes, .warps_down = 2, .warps_across = 2, .warps_deep = 1, .stages = 4});
  add_choice(self, name, self->edged, test_split(self, 2));
  if (self->whole && may_store_wide) add_choice(self, name, self->whole, NULL);
  add_choice(self, name, self->edged, NULL);
}

static void plan_operands(cinn_product_tiles *tiles, bool may_assume) {
  for (int i = 0; i <= tiles->product.count; i++)
    tiles->operands[i] = cinn_plan_operand(tiles, i ? tiles->product.b[i - 1] : tiles->product.a, may_assume);
}

static void choose_types(cinn_product_tiles *tiles, const cinn_lower_options *options) {
  const cinn_tiled_product *product = &tiles->product;
  cinn_type type = cinn_tensor_core_type(product->sums[0]->node, options->tf32);
  for (int i = 1; i < product->count; i++)
    if (cinn_tensor_core_type(product->sums[i]->node, options->tf32) != type) type = CINN_TYPE_COUNT;
  if (cinn_is_of_words(product->words)) type = CINN_TYPE_I32;
  tiles->uses_tensor_cores = type == CINN_TYPE_I32 || (type != CINN_TYPE_COUNT && !options->exact);
  tiles->sum_type = cinn_type_bytes(product->type) < 4 ? CINN_TYPE_I32 : product->type; // which wraps alike
  tiles->staged_type = tiles->uses_tensor_cores ? type : tiles->sum_type;
}

void cinn_gpu_schedule_product(cinn_scheduler *scheduler) {
  const cinn_body *body = scheduler->body;
  const cinn_lower_options *options = &scheduler->lowering->plan->options;
  chooser self = {
      scheduler, {.product = cinn_tiled_product_of(scheduler)}, .sweeps = cinn_sweeps_plan(body, false, true)};
  choose_types(&self.tiles, options);
  self.edged = cinn_finishing_lanes(body, false);
  if (!self.sweeps->count) self.whole = cinn_finishing_lanes(body, true);
  plan_operands(&self.tiles, true);
  self.has_library = cinn_has_library_choices(scheduler, &self.tiles.product);
  bool may_gain = !cinn_is_plain_product(body);
  for (int i = 0; i <= self.tiles.product.count; i++) may_gain &= self.tiles.operands[i].copied != NULL;
  if (self.has_library && !may_gain) {
    cinn_add_library_choices(scheduler, &self.tiles.product, cinn_number(scheduler, 0));
    return;
  }
  // Whatever the tile, each element's terms are added in the same order. Reductions merge the states of tiles.
  if (cinn_type_bytes(self.tiles.sum_type) == 4) {
    if (!options->batch_invariant) add_few_rows(&self);
    if (!options->batch_invariant || !self.sweeps->count) add_large(&self);
  }
  add_small(&self, "small", 128, true);
  if (self.has_library) cinn_add_library_choices(scheduler, &self.tiles.product, left_to_library(&self));
  self.has_library = false;
  plan_operands(&self.tiles, false);
  add_small(&self, "unaligned", 64, false);
}
