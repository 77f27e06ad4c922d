// A chain's choices on a GPU: classes by the widths of its operands and the number of its rows.
#include "lower/gpu/chain.h"

#include "base/arithmetic.h"
#include "lower/plan/product_views.h"

enum {
  WARPS = 4,
  WARP_ROWS = 16, // of one fragment
  NARROWEST = 64,
  WIDEST = 256,
  MOST_KEYS = 64, // in a tile
  FEWEST_KEYS = 16,
  MOST_HELD = 160, // sums and scores in a thread, which leaves registers for the rest
  SHORTEST_PIECE = 256,
  MOST_PIECES = 128,
};

// Blocks that share keys start together. The last rows go first, as under a causal mask they have the most to do.
static void place_block(cinn_chain_block *block, const cinn_recipe *recipe, cinn_builder *b) {
  const cinn_chain_tiles *tiles = block->tiles;
  const cinn_tile_shape *shape = &tiles->end.shape;
  cinn_product_block *end = &block->end;
  *end = (cinn_product_block){&tiles->end, cinn_site_open(b, recipe->lanes), .memory = cinn_do_shared(b, "tiles", 0)};
  cinn_ref place = cinn_do_coordinate(b, CINN_BLOCK_X),
           down = cinn_count_tiles(&end->site, CINN_LOOP_OUTER, shape->rows);
  cinn_ref across =
      tiles->is_sliced ? cinn_count_tiles(&end->site, CINN_LOOP_INNER, shape->columns) : cinn_index_number(b, 1);
  end->corner[CINN_LOOP_INNER] = cinn_index_scale(b, cinn_take_digit(b, &place, across), shape->columns);
  cinn_ref row = cinn_index_sub(b, cinn_index_offset(b, down, -1), cinn_take_digit(b, &place, down));
  end->corner[CINN_LOOP_OUTER] = cinn_named(cinn_index_scale(b, row, shape->rows), "first_row");
  end->site.indices[CINN_LOOP_BATCH] = cinn_named(place, "batch");
  for (int i = 0; i < tiles->chain->link_count; i++) {
    block->inner[i] = *end;
    block->inner[i].tiles = &tiles->inner[i];
    cinn_place_warp(&block->inner[i]);
  }
  cinn_place_warp(end);
  block->row_count = tiles->accumulator->own_count(&tiles->end, 0);
  for (int r = 0; r < block->row_count; r++) {
    cinn_site *site = &block->rows[r];
    *site = cinn_site_open(b, tiles->one);
    site->indices[CINN_LOOP_BATCH] = place;
    site->indices[CINN_LOOP_OUTER] =
        cinn_index_min(b, cinn_index_add(b, end->corner[CINN_LOOP_OUTER], cinn_own_place(block, 0, r)),
                       cinn_index_offset(b, cinn_site_extent(site, CINN_LOOP_OUTER), -1));
    cinn_prepare_weights(site, CINN_IN_OUTER);
  }
}

static cinn_ref has_served(const cinn_chain_block *block, cinn_ref may_hide) {
  cinn_builder *b = block->end.site.builder;
  cinn_ref are_above = NULL;
  for (int r = 0; r < block->row_count; r++)
    are_above = cinn_do_both(
        b, are_above, cinn_is_above_floor(b, block->tiles->chain, cinn_do_get(b, block->states[r].fields[0], NULL)));
  return cinn_do_vote(b, cinn_do_op(b, CINN_OP_OR, are_above, cinn_do_not(b, may_hide)));
}

static void generate(cinn_builder *b, const cinn_recipe *recipe) {
  cinn_chain_block *block = CINN_NEW(b->context, cinn_chain_block);
  const cinn_chain_tiles *tiles = block->tiles = recipe->detail;
  place_block(block, recipe, b);
  cinn_attempt attempt = cinn_begin_attempt(b, tiles->chain);
  tiles->accumulator->start(&block->end);
  for (int r = 0; r < block->row_count; r++)
    block->states[r] = cinn_running_start(b, cinn_running_empty(b, tiles->chain, 1));
  cinn_begin_if(b, cinn_index_less(b, block->end.depth.begin, block->end.depth.end));
  cinn_sweep_tiles(block, attempt.may_hide);
  cinn_end(b);
  cinn_gather_states(block);
  cinn_ref is_done = attempt.is_needed ? has_served(block, attempt.may_hide) : NULL;
  cinn_begin_if(b, is_done);
  cinn_finish_chain_block(block, recipe);
  cinn_end(b);
  if (is_done) cinn_end_attempt(b, attempt, is_done);
}

typedef struct chooser {
  cinn_scheduler *scheduler;
  cinn_chain_tiles tiles;
  const cinn_body *operands[CINN_MOST_PRODUCTS][2];
  const cinn_lanes *finishing;
  int limit; // of the class's widths
  int shared_bytes;
} chooser;

static cinn_dim count_blocks(const chooser *self) {
  cinn_scheduler *scheduler = self->scheduler;
  const cinn_product_tiles *end = &self->tiles.end;
  cinn_dim blocks =
      cinn_dim_mul(scheduler->dims, end->product.batch, cinn_parts(scheduler, end->product.rows, end->shape.rows));
  if (!self->tiles.is_sliced) return blocks;
  return cinn_dim_mul(scheduler->dims, blocks,
                      cinn_at_least_one(scheduler, cinn_parts(scheduler, end->product.columns, end->shape.columns)));
}

static int tile_width(cinn_range range, int limit) {
  int width = NARROWEST;
  while (width < limit && width < range.high) width *= 2;
  return width;
}

// Whether the tiles fit shared memory and the registers.
static bool take_shape(chooser *self, int rows, int keys) {
  cinn_chain_tiles *tiles = &self->tiles;
  int bytes = cinn_type_bytes(tiles->end.staged_type), down = rows > WARP_ROWS ? WARPS : 1, end = 0;
  for (int i = 0; i < tiles->chain->link_count; i++) {
    int depth = tile_width(tiles->depths[i], tiles->is_sliced ? WIDEST / bytes : self->limit);
    tiles->inner[i].shape = (cinn_tile_shape){rows, keys, depth * bytes, down, WARPS / down, 1, 1};
    tiles->inner_starts[i] = tiles->is_sliced ? 0 : end;
    end = (int)cinn_max(end, tiles->inner_starts[i] + cinn_stage_size(&tiles->inner[i]));
  }
  int columns = tile_width(tiles->columns, self->limit);
  tiles->end.shape = (cinn_tile_shape){rows, columns, keys * bytes, down, 1, WARPS / down, 1};
  tiles->end_start = end - (cinn_terms_stay_in_registers(tiles) ? rows * keys : 0);
  tiles->end.pieces = tiles->states = NULL;
  int sums = WARPS / down * rows * columns;
  self->shared_bytes =
      (int)cinn_max((int64_t)(tiles->end_start + cinn_stage_size(&tiles->end)) * bytes, sums * (int64_t)sizeof(float));
  int held = sums * (tiles->end.uses_tensor_cores ? 1 : 2) + tiles->chain->link_count * rows * keys;
  return held <= MOST_HELD * WARPS * CINN_WARP &&
         self->shared_bytes <= cinn_most_dynamic_shared_bytes(cinn_target_of(self->scheduler->body));
}

static bool take_rows(chooser *self, int rows, int fewest_keys) {
  for (int keys = MOST_KEYS; keys >= fewest_keys; keys /= 2)
    if (take_shape(self, rows, keys)) return true;
  return false;
}

static void test_width(const chooser *self, cinn_dim width) {
  if (self->tiles.is_sliced) return;
  cinn_test_from(self->scheduler, width, 1);
  cinn_test_up_to(self->scheduler, width, self->limit);
}

// Tests that the keys are worth splitting. Returns the length of a piece.
static cinn_dim test_split(const chooser *self, int wanted) {
  cinn_scheduler *scheduler = self->scheduler;
  cinn_dims *dims = scheduler->dims;
  cinn_dim keys = self->tiles.end.product.depth;
  cinn_dim pieces =
      cinn_dim_quick_extreme(dims, CINN_ATOM_MIN, cinn_gpu_pieces_to_fill(scheduler, count_blocks(self), wanted),
                             cinn_dim_div(dims, keys, cinn_number(scheduler, SHORTEST_PIECE)));
  // The pieces' sums then take no more memory than the operands.
  cinn_dim affordable =
      cinn_dim_div(dims, cinn_dim_scale(dims, keys, 2), cinn_at_least_one(scheduler, self->tiles.end.product.rows));
  pieces = cinn_dim_quick_extreme(dims, CINN_ATOM_MIN, pieces, affordable);
  cinn_test_from(scheduler, scheduler->lowering->plan->options.batch_invariant ? cinn_number(scheduler, 1) : pieces, 2);
  cinn_dim length = cinn_dim_ceil_div(dims, keys, cinn_clamp(scheduler, pieces, 1, MOST_PIECES));
  return cinn_dim_scale(dims, cinn_at_least_one(scheduler, cinn_parts(scheduler, length, MOST_KEYS)), MOST_KEYS);
}

// `length` is that of a piece, or NULL. A choice that is not split has the kernel of the split one before it.
static void add_choice(chooser *self, const char *name, cinn_dim length) {
  cinn_scheduler *scheduler = self->scheduler;
  cinn_dims *dims = scheduler->dims;
  cinn_chain_tiles *tiles = &self->tiles;
  const cinn_tiled_product *product = &tiles->end.product;
  for (int i = 0; i < tiles->chain->link_count; i++) {
    test_width(self, tiles->chain->links[i].depth);
    for (int which = 0; which < 2; which++) cinn_test_lanes(scheduler, tiles->inner[i].operands[which].lanes);
  }
  test_width(self, product->columns);
  CINN_ENSURE(dims->context, tiles->end.operands[1].lanes);
  cinn_test_lanes(scheduler, tiles->end.operands[1].lanes);
  cinn_test_lanes(scheduler, self->finishing);
  if (!cinn_add_choice(
          scheduler,
          cinn_format(dims->context, "chained products in tiles of %d rows, %d keys and %d columns, %s%s%s%s%s",
                      tiles->end.shape.rows, tiles->inner[0].shape.columns, tiles->end.shape.columns,
                      tiles->end.uses_tensor_cores ? "on tensor cores" : "by multiply-adds",
                      tiles->is_sliced ? ", in slices" : "", tiles->end.operands[1].lanes->edged ? ", unaligned" : "",
                      cinn_chain_summary(tiles->chain), length ? ", split along the keys" : "")))
    return;
  cinn_dim pieces = length ? cinn_dim_ceil_div(dims, product->depth, length) : cinn_number(scheduler, 1);
  if (length) {
    cinn_dim rows = cinn_dim_mul(dims, cinn_dim_mul(dims, product->batch, product->rows), pieces);
    tiles->end.pieces =
        cinn_add_scratch(scheduler, "pieces", CINN_TYPE_F32, cinn_dim_mul(dims, rows, product->columns));
    tiles->states =
        cinn_add_scratch(scheduler, "states", CINN_TYPE_F32, cinn_dim_scale(dims, rows, tiles->chain->state_count));
  }
  cinn_recipe recipe = {generate,
                        cinn_format(dims->context, "%s%s%d", length ? "split_" : "", name, tiles->end.shape.columns),
                        .lanes = self->finishing,
                        .most_threads = WARPS * CINN_WARP,
                        .shared_bytes = self->shared_bytes,
                        .detail = cinn_copy(dims->context, tiles, 1, sizeof *tiles)};
  cinn_add_launch(
      scheduler, recipe,
      (cinn_launch){
          .grid = {count_blocks(self), pieces},
          .block = {cinn_number(scheduler, recipe.most_threads)},
          .settings = {
              [CINN_PIECE_COUNT_SETTING] = pieces, [CINN_PIECE_CHUNKS_SETTING] = length ? length : product->depth}});
  if (length) cinn_add_chain_merge(scheduler, recipe, pieces);
}

// Returns false if no tiles fit.
static bool add_small(chooser *self, const char *name) {
  if (!take_rows(self, WARPS * WARP_ROWS, FEWEST_KEYS)) return false;
  add_choice(self, name, test_split(self, 1));
  add_choice(self, name, NULL);
  return true;
}

// Few rows are bound by reading the keys and values, so several blocks should share each multiprocessor. With two
// fragments of rows, a warp reads half as much shared memory for each term.
static void add_few_and_many_rows(chooser *self) {
  cinn_scheduler *scheduler = self->scheduler;
  cinn_dim rows = self->tiles.end.product.rows;
  for (int splits = take_shape(self, WARP_ROWS, MOST_KEYS) ? 1 : -1; splits >= 0; splits--) {
    cinn_test_up_to(scheduler, rows, WARP_ROWS);
    add_choice(self, "few_rows", splits ? test_split(self, 4) : NULL);
  }
  if (!self->tiles.end.uses_tensor_cores || !take_rows(self, 2 * WARPS * WARP_ROWS, 2 * FEWEST_KEYS)) return;
  cinn_test_from(scheduler, rows, WARPS * WARP_ROWS + 1);
  cinn_test_at_most(
      scheduler,
      cinn_dim_scale(scheduler->dims, scheduler->lowering->plan->processors, cinn_gpu_knobs(scheduler)->large_tiles),
      cinn_dim_scale(scheduler->dims, count_blocks(self), 64));
  add_choice(self, "large", NULL);
}

// `beaten` is a width that an earlier class serves, with the same tests, if all the widths are one size.
static void take_widths(chooser *self, int limit, int beaten) {
  cinn_chain_tiles *tiles = &self->tiles;
  cinn_dim columns = tiles->end.product.columns;
  self->limit = limit;
  for (int i = 0; i < tiles->chain->link_count; i++)
    if (tiles->chain->links[i].depth != columns) beaten = 0;
  for (int i = 0; i <= tiles->chain->link_count; i++) {
    cinn_range range = cinn_dim_range(i ? tiles->chain->links[i - 1].depth : columns);
    if (!tiles->is_sliced) range = (cinn_range){cinn_max(range.low, beaten + 1), cinn_min(range.high, limit)};
    *(i ? &tiles->depths[i - 1] : &tiles->columns) = range;
  }
}

static void plan_operands(chooser *self, bool may_assume) {
  cinn_chain_tiles *tiles = &self->tiles;
  for (int i = 0; i < 2 * tiles->chain->link_count; i++)
    tiles->inner[i / 2].operands[i % 2] = cinn_plan_operand(&tiles->end, self->operands[i / 2][i % 2], may_assume);
  tiles->end.operands[1] = cinn_plan_operand(&tiles->end, tiles->end.product.b[0], may_assume);
  self->finishing = may_assume ? cinn_finishing_lanes(self->scheduler->body, true) : NULL;
  if (!self->finishing) self->finishing = cinn_finishing_lanes(self->scheduler->body, false);
}

// Whether a term is at most the exponential times a number that an f16 holds.
static bool is_modest(const cinn_chain *chain, const cinn_value *x) {
  enum { LARGEST = 65504 };
  if (x == chain->exponential || x->type == CINN_TYPE_F16 || x->type == CINN_TYPE_BOOL) return true;
  if (x->kind == CINN_VALUE_LITERAL) return fabs(x->literal.real) <= LARGEST;
  if (x->kind != CINN_VALUE_OP) return false;
  if (x->op == CINN_OP_SELECT) return is_modest(chain, x->operands[1]) && is_modest(chain, x->operands[2]);
  if (x->op == CINN_OP_CAST)
    return cinn_type_bytes(x->operands[0]->type) == 1 ||
           (x->operands[0]->kind != CINN_VALUE_LITERAL && is_modest(chain, x->operands[0]));
  int side = x->op == CINN_OP_MUL ? cinn_waits(x->operands[1]) : -1;
  return side >= 0 && x->operands[side] == chain->exponential && is_modest(chain, x->operands[!side]);
}

// A term is rounded before its factor is known. f16 has the range for that only where the row's largest exponential is
// 1, and no sum that might be far smaller divides it.
static bool terms_fit_f16(const cinn_chain *chain) {
  if (!chain->factor) return true;
  for (int i = 0; i < chain->state_count; i++)
    if (chain->states[i]->op == CINN_OP_SUM && chain->states[i]->operands[0] != chain->exponential) return false;
  return cinn_waits(chain->body->operand) && is_modest(chain, chain->body->operand);
}

static cinn_type tensor_core_type(const cinn_chain *chain, const cinn_lower_options *options) {
  cinn_type type = cinn_tensor_core_type(chain->body->group->leader, options->tf32);
  for (int i = 0; i < chain->link_count; i++)
    if (cinn_tensor_core_type(chain->links[i].sum->node, options->tf32) != type) return CINN_TYPE_COUNT;
  return type == CINN_TYPE_F16 && !terms_fit_f16(chain) ? CINN_TYPE_COUNT : type;
}

static void begin_choosing(chooser *self) {
  cinn_scheduler *scheduler = self->scheduler;
  cinn_chain_tiles *tiles = &self->tiles;
  cinn_tiled_product product = cinn_tiled_chain_of(scheduler);
  const cinn_chain *chain = tiles->chain = product.a->chain;
  cinn_type type = tensor_core_type(chain, &scheduler->lowering->plan->options);
  bool on_tensor_cores = type != CINN_TYPE_COUNT;
  tiles->accumulator = on_tensor_cores ? &cinn_by_tensor_cores : &cinn_by_multiply_adds;
  tiles->one = cinn_one_lane(product.a, CINN_LOOP_INNER);
  tiles->end = (cinn_product_tiles){product, on_tensor_cores, on_tensor_cores ? type : CINN_TYPE_F32, CINN_TYPE_F32,
                                    .operands = {{.lanes = tiles->one}}};
  for (int i = 0; i < chain->link_count; i++) {
    tiles->inner[i] = tiles->end;
    tiles->inner[i].product.depth = chain->links[i].depth;
    tiles->inner[i].is_shallow = true;
    // By multiply-adds, which rows and keys a thread has would depend on how the operands lie.
    for (int which = 0; which < 2; which++)
      self->operands[i][which] =
          on_tensor_cores ? chain->links[i].operands[which] : cinn_link_along_depth(scheduler, chain, i, which);
  }
}

void cinn_gpu_schedule_chain(cinn_scheduler *scheduler) {
  chooser self = {.scheduler = scheduler};
  begin_choosing(&self);
  plan_operands(&self, true);
  int widest = self.tiles.end.uses_tensor_cores ? WIDEST : WIDEST / 2;
  for (int limit = NARROWEST, beaten = 0; limit <= widest; limit *= 2) {
    take_widths(&self, limit, beaten);
    if (!scheduler->lowering->plan->options.batch_invariant) add_few_and_many_rows(&self);
    if (add_small(&self, "small")) beaten = limit;
  }
  self.tiles.is_sliced = true;
  take_widths(&self, widest, 0);
  add_small(&self, "wide");
  plan_operands(&self, false);
  take_widths(&self, 2 * NARROWEST, 0);
  CINN_ENSURE(scheduler->dims->context, add_small(&self, "unaligned"));
}
