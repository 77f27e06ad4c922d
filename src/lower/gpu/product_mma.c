// Summing on tensor cores. A fragment has 16 rows of a, or 16 columns of b, and two chunks of the depth. It is four
// matrices of 8 by one chunk: a's run down the rows first, and b's along the depth first.
#include "base/arithmetic.h"
#include "lower/gpu/product.h"

enum { FRAGMENT_SPAN = 16, MATRIX_SPAN = 8, MOST_FRAGMENTS = 4, SUMS = 4, ROW_THREADS = 4 };

static int fragments_of(const cinn_product_tiles *tiles, int operand) {
  return cinn_warp_span(&tiles->shape, operand) / FRAGMENT_SPAN;
}

static void start(cinn_product_block *block) {
  cinn_builder *b = block->site.builder;
  cinn_ref zero = cinn_do_spread(b, cinn_do_number(b, block->tiles->sum_type, 0), SUMS);
  for (int product = 0; product < block->tiles->product.count; product++)
    for (int i = 0; i < fragments_of(block->tiles, 0) * 2 * fragments_of(block->tiles, 1); i++)
      block->sums[product][i] = cinn_do_start(b, "sums", zero);
}

static int steps_for_a_warp(const cinn_tile_shape *shape) {
  return shape->depth_bytes / (2 * CINN_CHUNK_BYTES) / shape->warps_deep;
}

static cinn_ref load_fragment(const cinn_product_block *block, int operand, cinn_ref stage, int index, int step) {
  const cinn_product_tiles *tiles = block->tiles;
  cinn_builder *b = block->site.builder;
  int length = cinn_chunk_length(tiles);
  bool is_along = cinn_is_along_depth(tiles, operand), is_gathered = !is_along && length < MATRIX_SPAN;
  // Only 16-bit matrices can be transposed. Otherwise each thread loads its own element of each.
  cinn_ref matrix = is_gathered ? cinn_do_lane(b, SUMS) : cinn_index_shrink(b, block->lane, MATRIX_SPAN);
  cinn_ref halves[] = {cinn_index_wrap(b, matrix, 2), cinn_index_shrink(b, matrix, 2)};
  cinn_ref first = cinn_index_add(b, block->warp_corner[cinn_operand_loop(operand)],
                                  cinn_index_scale(b, halves[operand > 0], MATRIX_SPAN));
  cinn_ref chunk = cinn_index_add(
      b, cinn_index_scale(b, block->warp_level, 2 * (int64_t)steps_for_a_warp(&tiles->shape)), halves[operand == 0]);
  cinn_ref row = cinn_index_wrap(b, block->lane, is_gathered ? length : MATRIX_SPAN);
  if (is_gathered) first = cinn_index_add(b, first, cinn_index_shrink(b, block->lane, length));
  cinn_shifted line = {cinn_index_add(b, first, row), index * FRAGMENT_SPAN}, along = {chunk, 2 * step};
  if (!is_along) {
    line = (cinn_shifted){cinn_index_add(b, cinn_index_scale(b, chunk, length), row), 2 * step * length};
    along = (cinn_shifted){cinn_index_shrink(b, first, length), index * FRAGMENT_SPAN / length};
  }
  cinn_ref offset = cinn_chunk_offset(block, operand, stage, line, along);
  if (!is_gathered) return cinn_do_load_fragment(b, block->memory, offset, tiles->staged_type, !is_along);
  return cinn_do_load(b, cinn_at(block->memory, cinn_index_add(b, offset, cinn_index_wrap(b, first, length))),
                      tiles->staged_type);
}

static void add(const cinn_product_block *block, cinn_ref slice, cinn_ref stage, cinn_fetch *fetch) {
  (void)slice;
  const cinn_product_tiles *tiles = block->tiles;
  cinn_builder *b = block->site.builder;
  int across = 2 * fragments_of(tiles, 1);
  for (int step = 0; step < steps_for_a_warp(&tiles->shape); step++) {
    cinn_ref fragments[CINN_MOST_STAGED][MOST_FRAGMENTS] = {0};
    for (int operand = 0; operand <= tiles->product.count; operand++)
      for (int i = 0; i < fragments_of(tiles, operand); i++)
        fragments[operand][i] = cinn_named(load_fragment(block, operand, stage, i, step), operand ? "right" : "left");
    if (!step) cinn_start_fetch(block, fetch);
    for (int product = 0; product < tiles->product.count; product++)
      for (int i = 0; i < fragments_of(tiles, 0) * across; i++) {
        cinn_ref sums = block->sums[product][i];
        cinn_do_set(b, sums, NULL,
                    cinn_do_multiply_fragments(b, tiles->product.words, fragments[0][i / across],
                                               fragments[1 + product][i % across / 2], i % 2,
                                               cinn_do_get(b, sums, NULL)));
      }
  }
}

// A thread has two neighbouring columns, in two rows that lie a matrix apart.
static int own_count(const cinn_product_tiles *tiles, int operand) {
  return fragments_of(tiles, operand) * (operand ? 4 : 2);
}

static cinn_shifted own_place(const cinn_product_block *block, int operand, int i) {
  cinn_builder *b = block->site.builder;
  if (!operand) return (cinn_shifted){cinn_index_shrink(b, block->lane, ROW_THREADS), i * MATRIX_SPAN};
  return (cinn_shifted){cinn_index_scale(b, cinn_index_wrap(b, block->lane, ROW_THREADS), 2),
                        i / 2 * MATRIX_SPAN + i % 2};
}

static void put(const cinn_product_block *block) {
  cinn_builder *b = block->site.builder;
  int across = 2 * fragments_of(block->tiles, 1);
  for (int product = 0; product < block->tiles->product.count; product++)
    for (int i = 0; i < fragments_of(block->tiles, 0) * across; i++) {
      cinn_ref sums = cinn_do_get(b, block->sums[product][i], NULL);
      for (int half = 0; half < 2; half++)
        cinn_put_sums(block, product, own_place(block, 0, i / across * 2 + half), own_place(block, 1, i % across * 2),
                      cinn_do_part(b, sums, 2 * half, 2));
    }
}

static cinn_ref get(const cinn_product_block *block, int row, int column) {
  cinn_builder *b = block->site.builder;
  cinn_ref sums = block->sums[0][row / 2 * 2 * fragments_of(block->tiles, 1) + column / 2];
  return cinn_do_part(b, cinn_do_get(b, sums, NULL), row % 2 * 2 + column % 2, 1);
}

static void map(const cinn_product_block *block, cinn_sum_map *apply, const void *state) {
  cinn_builder *b = block->site.builder;
  int across = 2 * fragments_of(block->tiles, 1);
  for (int i = 0; i < fragments_of(block->tiles, 0) * across; i++) {
    cinn_ref sums = cinn_do_get(b, block->sums[0][i], NULL), own[SUMS];
    for (int k = 0; k < SUMS; k++) own[k] = apply(state, b, i / across * 2 + k / 2, cinn_do_part(b, sums, k, 1));
    cinn_do_set(b, block->sums[0][i], NULL, cinn_do_join(b, own, SUMS));
  }
}

// Some fragments of b, at some steps.
static void add_part(const cinn_product_block *block, const cinn_stage_use *use, cinn_range steps, cinn_range columns) {
  cinn_builder *b = block->site.builder;
  int down = fragments_of(block->tiles, 0), across = 2 * fragments_of(block->tiles, 1);
  for (int step = (int)steps.low; step <= steps.high; step++) {
    cinn_ref left[MOST_FRAGMENTS] = {0};
    for (int i = 0; i < down; i++)
      left[i] =
          use->left ? use->left[step * down + i] : cinn_named(load_fragment(block, 0, use->stage, i, step), "left");
    for (int column = (int)columns.low; column <= columns.high; column++) {
      cinn_ref right = cinn_named(load_fragment(block, 1, use->stage, column, step), "right");
      for (int i = 0; i < 2 * down; i++) {
        cinn_ref sums = block->sums[0][i / 2 * across + 2 * column + i % 2];
        cinn_do_set(b, sums, NULL,
                    cinn_do_multiply_fragments(b, block->tiles->product.words, left[i / 2], right, i % 2,
                                               cinn_do_get(b, sums, NULL)));
      }
    }
  }
}

// Opens a block for the next of `count` units, each `span` wide: all that are sure to be inside, or two that may be.
// Returns false where none is left.
static bool begin_units(cinn_builder *b, cinn_extent extent, int count, int span, cinn_range *units) {
  int64_t first = units->high + 1, sure = count, most = count;
  if (extent.size) {
    most = cinn_min(count, (cinn_min(extent.range.high, INT32_MAX) + span - 1) / span);
    sure = cinn_min(most, (cinn_min(extent.range.low, INT32_MAX) + 2 * span - 1) / (2 * span) * 2);
  }
  if (first >= most) return false;
  *units = (cinn_range){first, (first < sure ? sure : cinn_min(first + 2, most)) - 1};
  cinn_begin_if(b, first < sure ? NULL : cinn_index_less(b, cinn_index_number(b, first * span), extent.size));
  return true;
}

static void add_stage(const cinn_product_block *block, const cinn_stage_use *use) {
  const cinn_product_tiles *tiles = block->tiles;
  cinn_builder *b = block->site.builder;
  for (cinn_range steps = {0, -1};
       begin_units(b, use->depth, steps_for_a_warp(&tiles->shape), 2 * cinn_chunk_length(tiles), &steps); cinn_end(b))
    for (cinn_range columns = {0, -1}; begin_units(b, use->columns, fragments_of(tiles, 1), FRAGMENT_SPAN, &columns);
         cinn_end(b))
      add_part(block, use, steps, columns);
}

const cinn_accumulator cinn_by_tensor_cores = {start, add, put, ROW_THREADS, own_count, own_place, get, map, add_stage};
