// Products on a GPU. A block has one tile of the result, and goes through the depth in slices:
//
//   for each slice:
//     wait until it has arrived in its stage of shared memory
//     start to fetch a later slice into the stage that the last one has left
//     each warp adds the slice's terms to its part of the tile, on tensor cores or by multiply-adds
//   the warps put their sums in shared memory, and the threads finish them row by row
//
// A slice of an operand is stored as lines that follow the operand's own memory. Their 16-byte chunks are swizzled, so
// that the same chunk of eight lines lies in eight different banks.
#pragma once

#include "lower/gpu/gpu.h"
#include "lower/schedule/tiled_product.h"

enum { CINN_CHUNK_BYTES = 16, CINN_MOST_STAGED = 1 + CINN_MOST_PRODUCTS, CINN_MOST_WARP_SUMS = 64 };

typedef struct cinn_tile_shape {
  int rows, columns, depth_bytes;
  int warps_down, warps_across, warps_deep;
  int stages;
} cinn_tile_shape;

typedef struct cinn_staged_operand {
  const cinn_lanes *lanes;  // of a chunk
  const cinn_value *copied; // its load, if it lies in memory as it is staged; else it goes through registers
  const cinn_value *when;   // NULL, or where a copied chunk is not replaced by zeros
} cinn_staged_operand;

typedef struct cinn_product_tiles {
  cinn_tiled_product product;
  bool uses_tensor_cores;
  cinn_type staged_type, sum_type;
  bool is_shallow; // its sums need no totals
  cinn_tile_shape shape;
  cinn_staged_operand operands[CINN_MOST_STAGED]; // a, then each b
  const cinn_buffer *pieces; // [piece][product][batch][row][column], or NULL if the depth is never split
} cinn_product_tiles;

typedef struct cinn_product_block {
  const cinn_product_tiles *tiles;
  cinn_site site; // of the group's body
  cinn_ref memory, lane;
  cinn_ref corner[2], warp_corner[2]; // by loop: of the tile, and of the warp's part within it
  cinn_ref warp_level;                // which part of each slice the warp takes
  cinn_span depth;
  cinn_ref sums[CINN_MOST_PRODUCTS][CINN_MOST_WARP_SUMS], totals[CINN_MOST_PRODUCTS][CINN_MOST_WARP_SUMS]; // variables
} cinn_product_block;

static inline int cinn_chunk_length(const cinn_product_tiles *tiles) {
  return CINN_CHUNK_BYTES / cinn_type_bytes(tiles->staged_type);
}
static inline int cinn_slice_depth(const cinn_product_tiles *tiles) {
  return tiles->shape.depth_bytes / cinn_type_bytes(tiles->staged_type);
}
// In elements.
static inline int cinn_stage_size(const cinn_product_tiles *tiles) {
  return (tiles->shape.rows + tiles->product.count * tiles->shape.columns) * cinn_slice_depth(tiles);
}
static inline int cinn_tile_threads(const cinn_tile_shape *shape) {
  return CINN_WARP * shape->warps_down * shape->warps_across * shape->warps_deep;
}
// The loop that an operand spans, and a warp's part of that.
static inline int cinn_operand_loop(int operand) { return operand ? CINN_LOOP_INNER : CINN_LOOP_OUTER; }
static inline int cinn_warp_span(const cinn_tile_shape *shape, int operand) {
  return operand ? shape->columns / shape->warps_across : shape->rows / shape->warps_down;
}
static inline bool cinn_is_along_depth(const cinn_product_tiles *tiles, int operand) {
  return tiles->operands[operand].lanes->body->is_along_depth;
}

// product.c

// At least 1, since an empty row may still have results.
cinn_ref cinn_count_tiles(const cinn_site *site, int loop, int span);
// Sets the block's lane, its warp's corner and level, and its depth.
void cinn_place_warp(cinn_product_block *block);

// product_staging.c

// `may_assume`: that sizes and addresses are multiples of a chunk.
cinn_staged_operand cinn_plan_operand(const cinn_product_tiles *tiles, const cinn_body *body, bool may_assume);

// A number whose constant part is kept apart, so that it can become part of an address.
typedef struct cinn_shifted {
  cinn_ref base;
  int more;
} cinn_shifted;

// Where a chunk of an operand's line lies in the stage that starts at `stage`. Both offsets count elements.
cinn_ref cinn_chunk_offset(const cinn_product_block *block, int operand, cinn_ref stage, cinn_shifted line,
                           cinn_shifted chunk);

// A slice on its way to a stage: copies that have started, and chunks that wait in registers.
typedef struct cinn_fetch {
  cinn_ref slice, stage;
  CINN_VECTOR(struct cinn_held_chunk) held;
} cinn_fetch;
void cinn_fetch_operand(const cinn_product_block *block, cinn_fetch *fetch, int operand);
// All of them, as one group of copies.
void cinn_start_fetch(const cinn_product_block *block, cinn_fetch *fetch);
void cinn_end_fetch(const cinn_product_block *block, const cinn_fetch *fetch);

// How much of a tile lies inside its tensor. All of it, if `size` is NULL.
typedef struct cinn_extent {
  cinn_ref size;
  cinn_range range;
} cinn_extent;

typedef struct cinn_stage_use {
  cinn_ref stage;
  const cinn_ref *left; // a's fragments by step and then by row, or NULL if a is staged
  cinn_extent depth, columns;
} cinn_stage_use;

typedef cinn_ref cinn_sum_map(const void *state, cinn_builder *builder, int row, cinn_ref sum);

// How a warp sums. `add` starts the fetch of a later slice where that delays it least.
typedef struct cinn_accumulator {
  void (*start)(cinn_product_block *block);
  void (*add)(const cinn_product_block *block, cinn_ref slice, cinn_ref stage, cinn_fetch *fetch);
  void (*put)(const cinn_product_block *block);
  // For chains, which work on a thread's sums where they lie. Its rows are operand 0's, and its columns operand 1's.
  int row_threads; // neighbours that have the same rows
  int (*own_count)(const cinn_product_tiles *tiles, int operand);
  cinn_shifted (*own_place)(const cinn_product_block *block, int operand, int index); // within the warp's part
  cinn_ref (*get)(const cinn_product_block *block, int row, int column);
  void (*map)(const cinn_product_block *block, cinn_sum_map *map,
              const void *state);                                                // which also ends a chain of terms
  void (*add_stage)(const cinn_product_block *block, const cinn_stage_use *use); // a level takes its steps in a row
} cinn_accumulator;
extern const cinn_accumulator cinn_by_tensor_cores, cinn_by_multiply_adds; // product_mma.c, product_fma.c

// product_finish.c

// Puts a warp's sums for neighbouring columns in shared memory. The place is within the warp's part.
void cinn_put_sums(const cinn_product_block *block, int product, cinn_shifted row, cinn_shifted column, cinn_ref sums);
// For finishing: wide lanes, or NULL if there are none; or those that serve any size.
const cinn_lanes *cinn_finishing_lanes(const cinn_body *body, bool are_whole);
// Whether the launch has several pieces; NULL if it never has.
cinn_ref cinn_is_split(const cinn_product_block *block);
// The row's number among those of all batches.
cinn_ref cinn_stacked_row(const cinn_site *site, cinn_ref batch);
cinn_access cinn_piece_access(const cinn_site *site, const cinn_product_tiles *tiles, cinn_ref piece, int product);
// Adds a launch of that many threads, which have one lane.
void cinn_add_merge(cinn_scheduler *scheduler, cinn_recipe recipe, cinn_dim threads, cinn_dim pieces);
void cinn_finish_block(const cinn_product_block *block, const cinn_recipe *recipe);
// Each adds the launch that merges what the blocks of a row have left: pieces of the depth, or states of reductions.
void cinn_add_piece_merge(cinn_scheduler *scheduler, const cinn_product_tiles *tiles, const char *name,
                          cinn_dim pieces);
void cinn_add_state_merge(cinn_scheduler *scheduler, cinn_recipe recipe, cinn_dim across);
// Generates the body's checks and results at a site, but for those that there is one of for each row.
void cinn_finish_elements(cinn_site *site);
// Opens the block for the row that `place` numbers among those of all batches, if there is one.
void cinn_begin_row(cinn_site *site, cinn_ref place);

// product_library.c

static inline bool cinn_is_plain_product(const cinn_body *body) {
  return body->results.count == 1 && body->results.items[0].node->op == CINN_OP_MATMUL && !body->checks.count;
}
// Whether cuBLAS can compute the products, for a kernel to finish.
bool cinn_has_library_choices(const cinn_scheduler *scheduler, const cinn_tiled_product *product);
// They serve the sizes at which `wanted` is not negative.
void cinn_add_library_choices(cinn_scheduler *scheduler, const cinn_tiled_product *product, cinn_dim wanted);
