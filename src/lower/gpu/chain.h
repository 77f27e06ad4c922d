// Chains on a GPU (schedule/tiled_chain.h). Each of their products has the tiles of product.h, with one stage:
//
//   for each tile of keys that is not hidden:
//     wait for its keys, and start to fetch its values
//     the inner products
//     wait for its values, and start to fetch the next keys
//     the terms, which stay in registers if they are 16 bits wide
//     their product with the values
//
// A warp has its own rows, or where those are few, its own keys of each tile.
#pragma once

#include "lower/gpu/product.h"
#include "lower/schedule/tiled_chain.h"

enum { CINN_MOST_OWN_ROWS = 4, CINN_MOST_OWN_KEYS = 16 };

typedef struct cinn_chain_tiles {
  const cinn_chain *chain;
  const cinn_accumulator *accumulator;
  const cinn_lanes *one; // of the weights
  cinn_product_tiles inner[CINN_MOST_PRODUCTS], end;
  cinn_range depths[CINN_MOST_PRODUCTS], columns;  // what the class knows of these sizes
  int inner_starts[CINN_MOST_PRODUCTS], end_start; // in shared memory, in elements
  // The class for any size. It stages both operands of an inner product, a slice of the depth at a time, and deals the
  // columns to several blocks, which each compute the scores.
  bool is_sliced;
  const cinn_buffer *states; // [piece][batch][row][state], beside end.pieces
} cinn_chain_tiles;

typedef struct cinn_chain_block {
  const cinn_chain_tiles *tiles;
  cinn_product_block inner[CINN_MOST_PRODUCTS], end;
  int row_count;                           // the thread's
  cinn_site rows[CINN_MOST_OWN_ROWS];      // of the weights. Those past the end repeat the last.
  cinn_running states[CINN_MOST_OWN_ROWS]; // variables, for the thread's own keys; but the peak is its warp's
} cinn_chain_block;

static inline bool cinn_terms_stay_in_registers(const cinn_chain_tiles *tiles) {
  return cinn_type_bytes(tiles->end.staged_type) == 2;
}
// The thread's row or key with that number, within the tile.
cinn_ref cinn_own_place(const cinn_chain_block *block, int operand, int index);
// Multiplies the sums by a factor for each of the thread's rows. A NULL one is 1.
void cinn_rescale_sums(const cinn_chain_block *block, const cinn_ref *factors);

// chain_sweep.c. Takes the keys from end.depth into the states and the sums.
void cinn_sweep_tiles(cinn_chain_block *block, cinn_ref may_hide);

// chain_finish.c

// Gives each of a row's threads the state of the whole row.
void cinn_gather_states(const cinn_chain_block *block);
void cinn_finish_chain_block(const cinn_chain_block *block, const cinn_recipe *recipe);
void cinn_add_chain_merge(cinn_scheduler *scheduler, cinn_recipe recipe, cinn_dim pieces);
