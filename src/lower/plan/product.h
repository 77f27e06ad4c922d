// How a matrix product is computed: in tiles by cinn's own kernels, or by a call of the GPU's library.
//
// Every MATMUL node of a rewritten graph has a `product`.
#pragma once

#include "ir/graph.h"
#include "lower/plan/target.h"
#include "lower/plan/words.h"

enum { CINN_PRODUCT_A, CINN_PRODUCT_B, CINN_PRODUCT_RESULT, CINN_PRODUCT_SIDES };

// Where the elements of a stack of matrices lie. One of the first two strides is the constant 1.
typedef struct cinn_matrix_layout {
  cinn_dim offset, row_stride, column_stride;
  cinn_dim batch_strides[CINN_MAX_RANK];
} cinn_matrix_layout;

// A library reads and writes memory through strides. The node's operands are then the tensors that it reads, and its
// shape is the order of its result.
typedef struct cinn_library_product {
  cinn_type type, result_type; // they differ where narrow operands give an f32 result
  cinn_dim rows, columns, depth;
  cinn_shape batch;
  cinn_matrix_layout layouts[CINN_PRODUCT_SIDES];
  const struct cinn_library_product *unmerged; // the same with the node's own batch axes
} cinn_library_product;

enum { CINN_MOST_PRODUCTS = 2 }; // in one body, as a gate has

// A node's place in a chain (chains.h).
typedef enum cinn_chain_role {
  CINN_UNCHAINED,
  CINN_CHAIN_WEIGHT, // an inner product, or made from one element for element
  CINN_CHAIN_ROW,    // a reduction of those, or made from such
  CINN_CHAIN_END,    // the product that takes the weights
} cinn_chain_role;

typedef struct cinn_product {
  const cinn_library_product *library; // NULL for tiles
  bool has_library_choice;             // of tiles: at some sizes the library multiplies, and a kernel finishes
  const char *reason;                  // for people: why a GPU's product has only the one way
  // The node's b is a constant [batch..., panels, depth, panel width], whose last panel is filled with zeros.
  bool is_packed;
  cinn_word_form words; // the operands are then of i32
  cinn_block_form blocks;
  cinn_chain_role role;
  int origin; // of one in a chain: its id before the graph was rewritten
} cinn_product;

static inline bool cinn_is_tiled_product(const cinn_node *node) {
  return node->op == CINN_OP_MATMUL && !node->product->library;
}
static inline bool cinn_ends_chain(const cinn_node *node) {
  return node->op == CINN_OP_MATMUL && node->product->role == CINN_CHAIN_END;
}
static inline bool cinn_is_library_product(const cinn_node *node) {
  return node->op == CINN_OP_MATMUL && node->product->library;
}

// The columns of a CPU's register tile: two vectors, or four where those are short and registers many.
static inline int cinn_panel_width(const cinn_target *target, cinn_type type) {
  int vectors = target->vector_bytes == 16 && target->vector_registers > 16 ? 4 : 2;
  return vectors * target->vector_bytes / (cinn_type_bytes(type) == 8 ? 8 : 4);
}

// The same for packed weights. It is a multiple of that.
static inline int cinn_packed_width(const cinn_target *target, cinn_type type) {
  return target->panel_bytes ? target->panel_bytes / (cinn_type_bytes(type) == 8 ? 8 : 4)
                             : cinn_panel_width(target, type);
}
