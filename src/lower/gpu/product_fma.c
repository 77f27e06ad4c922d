// Summing by multiply-adds. A warp's threads stand in four rows of eight, and each step takes one chunk of the depth.
// A thread's rows and columns are those that it can load in chunks with no bank conflict.
#include "lower/gpu/product.h"

enum { THREADS_ACROSS = 8, MOST_OWN = 16, LONGEST_CHUNK = 4 };

static int threads_along(int operand) { return operand ? THREADS_ACROSS : CINN_WARP / THREADS_ACROSS; }
static int own_count(const cinn_product_tiles *tiles, int operand) {
  return cinn_warp_span(&tiles->shape, operand) / threads_along(operand);
}
static int sum_count(const cinn_product_tiles *tiles) { return own_count(tiles, 0) * own_count(tiles, 1); }

// The thread's i-th row or column, within the warp's part.
static cinn_shifted own_place(const cinn_product_block *block, int operand, int i) {
  cinn_builder *b = block->site.builder;
  int run = cinn_is_along_depth(block->tiles, operand) ? 1 : cinn_chunk_length(block->tiles);
  cinn_ref thread = (operand ? cinn_index_wrap : cinn_index_shrink)(b, block->lane, THREADS_ACROSS);
  return (cinn_shifted){cinn_index_scale(b, thread, run), i / run * run * threads_along(operand) + i % run};
}

static bool needs_totals(const cinn_product_tiles *tiles) {
  return cinn_is_float(tiles->sum_type) && !tiles->is_shallow &&
         cinn_dim_range(tiles->product.depth).high > CINN_LONGEST_CHAIN;
}

static void start(cinn_product_block *block) {
  cinn_builder *b = block->site.builder;
  cinn_ref zero = cinn_do_number(b, block->tiles->sum_type, 0);
  for (int product = 0; product < block->tiles->product.count; product++)
    for (int i = 0; i < sum_count(block->tiles); i++) {
      block->sums[product][i] = cinn_do_start(b, "sum", zero);
      if (needs_totals(block->tiles)) block->totals[product][i] = cinn_do_start(b, "total", zero);
    }
}

typedef cinn_ref own_elements[MOST_OWN][LONGEST_CHUNK]; // by row or column, and by place in the step

static void load_own(const cinn_product_block *block, int operand, cinn_ref stage, cinn_ref step, own_elements own) {
  const cinn_product_tiles *tiles = block->tiles;
  cinn_builder *b = block->site.builder;
  int length = cinn_chunk_length(tiles);
  bool is_along = cinn_is_along_depth(tiles, operand);
  for (int i = 0; i < own_count(tiles, operand); i++) {
    int k = i % length, first = is_along ? i : i - k;
    cinn_shifted line = own_place(block, operand, first), chunk = {step, 0};
    line.base = cinn_index_add(b, block->warp_corner[cinn_operand_loop(operand)], line.base);
    if (!is_along) {
      chunk = (cinn_shifted){cinn_index_shrink(b, line.base, length), line.more / length};
      line = (cinn_shifted){cinn_index_scale(b, step, length), k};
    }
    cinn_access access = {block->memory, cinn_chunk_offset(block, operand, stage, line, chunk), .lanes = length,
                          .aligned = true};
    cinn_ref x = cinn_do_load(b, access, tiles->staged_type);
    for (int lane = 0; lane < length; lane++)
      *(is_along ? &own[i][lane] : &own[first + lane][k]) = cinn_do_part(b, x, lane, 1);
  }
}

// Moves a chain into its total, and starts the next with what that addition has lost (Dekker, 1971).
static void carry_over(cinn_builder *b, cinn_ref total, cinn_ref chain) {
  cinn_ref before = cinn_do_get(b, total, NULL), x = cinn_do_get(b, chain, NULL);
  cinn_ref after = cinn_do_op(b, CINN_OP_ADD, before, x);
  cinn_do_set(b, total, NULL, after);
  cinn_ref lost = cinn_do_op(b, CINN_OP_ADD, cinn_do_op(b, CINN_OP_SUB, before, after), x);
  cinn_ref infinity = cinn_do_constant(b, x->type, cinn_scalar_highest(x->type));
  cinn_ref is_finite = cinn_do_op(b, CINN_OP_LESS, cinn_do_op(b, CINN_OP_ABS, after, NULL), infinity);
  cinn_do_set(b, chain, NULL, cinn_do_select(b, is_finite, lost, cinn_do_number(b, x->type, 0)));
}

static void add_step(const cinn_product_block *block, cinn_ref stage, cinn_ref step) {
  const cinn_product_tiles *tiles = block->tiles;
  cinn_builder *b = block->site.builder;
  own_elements left = {0}, right = {0};
  load_own(block, 0, stage, step, left);
  for (int product = 0, across = own_count(tiles, 1); product < tiles->product.count; product++) {
    load_own(block, 1 + product, stage, step, right);
    for (int i = 0; i < sum_count(tiles); i++) {
      cinn_ref sum = cinn_do_get(b, block->sums[product][i], NULL);
      for (int k = 0; k < cinn_chunk_length(tiles); k++)
        sum = cinn_add_term(b, &tiles->product, sum, left[i / across][k], right[i % across][k]);
      cinn_do_set(b, block->sums[product][i], NULL, sum);
    }
  }
}

static void add(const cinn_product_block *block, cinn_ref slice, cinn_ref stage, cinn_fetch *fetch) {
  const cinn_product_tiles *tiles = block->tiles;
  cinn_builder *b = block->site.builder;
  int depth = cinn_slice_depth(tiles), length = cinn_chunk_length(tiles);
  cinn_start_fetch(block, fetch);
  cinn_ref inside = NULL;
  for (int loop = 0; loop < 2; loop++)
    inside = cinn_do_both(b, inside,
                          cinn_index_less(b, cinn_index_add(b, block->corner[loop], block->warp_corner[loop]),
                                          cinn_site_extent(&block->site, loop)));
  cinn_begin_if(b, inside);
  cinn_ref left = cinn_index_min(b, cinn_index_sub(b, block->depth.end, slice), cinn_index_number(b, depth));
  cinn_ref steps = cinn_index_shrink(b, cinn_index_offset(b, left, length - 1), length);
  add_step(block, stage,
           cinn_begin_for(b, "step", block->warp_level, steps, cinn_index_number(b, tiles->shape.warps_deep)));
  cinn_end(b);
  cinn_ref end = cinn_index_offset(b, slice, depth);
  cinn_begin_if(b, cinn_do_both(b, cinn_index_is_zero(b, cinn_index_wrap(b, end, CINN_LONGEST_CHAIN)),
                                cinn_index_less(b, end, block->depth.end)));
  for (int product = 0; product < tiles->product.count && needs_totals(tiles); product++)
    for (int i = 0; i < sum_count(tiles); i++) carry_over(b, block->totals[product][i], block->sums[product][i]);
  cinn_end(b);
  cinn_end(b);
}

static cinn_ref whole_sum(const cinn_product_block *block, int product, int i) {
  cinn_builder *b = block->site.builder;
  cinn_ref sum = cinn_do_get(b, block->sums[product][i], NULL);
  return needs_totals(block->tiles) ? cinn_do_op(b, CINN_OP_ADD, cinn_do_get(b, block->totals[product][i], NULL), sum)
                                    : sum;
}

static void put(const cinn_product_block *block) {
  const cinn_product_tiles *tiles = block->tiles;
  for (int product = 0, across = own_count(tiles, 1); product < tiles->product.count; product++)
    for (int i = 0; i < sum_count(tiles); i++)
      cinn_put_sums(block, product, own_place(block, 0, i / across), own_place(block, 1 + product, i % across),
                    whole_sum(block, product, i));
}

static cinn_ref get(const cinn_product_block *block, int row, int column) {
  return whole_sum(block, 0, row * own_count(block->tiles, 1) + column);
}

static void map(const cinn_product_block *block, cinn_sum_map *apply, const void *state) {
  cinn_builder *b = block->site.builder;
  bool has_totals = needs_totals(block->tiles);
  for (int i = 0; i < sum_count(block->tiles); i++) {
    cinn_ref x = apply(state, b, i / own_count(block->tiles, 1), whole_sum(block, 0, i));
    cinn_do_set(b, has_totals ? block->totals[0][i] : block->sums[0][i], NULL, x);
    if (has_totals) cinn_do_set(b, block->sums[0][i], NULL, cinn_do_number(b, x->type, 0));
  }
}

static void add_stage(const cinn_product_block *block, const cinn_stage_use *use) {
  cinn_builder *b = block->site.builder;
  int length = cinn_chunk_length(block->tiles),
      steps = cinn_slice_depth(block->tiles) / length / block->tiles->shape.warps_deep;
  cinn_ref first = cinn_index_scale(b, block->warp_level, steps), end = cinn_index_offset(b, first, steps);
  if (use->depth.size)
    end = cinn_index_min(b, end, cinn_index_shrink(b, cinn_index_offset(b, use->depth.size, length - 1), length));
  add_step(block, use->stage, cinn_begin_for(b, "step", first, end, cinn_index_number(b, 1)));
  cinn_end(b);
}

const cinn_accumulator cinn_by_multiply_adds = {start,     add, put, THREADS_ACROSS, own_count,
                                                own_place, get, map, add_stage};
