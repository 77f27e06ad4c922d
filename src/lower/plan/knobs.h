// The launch settings that a tuning record may change on a GPU. Each is a power of two, and every mix of values within
// these ranges gives right results. The names are part of the record's format.
#pragma once

enum { CINN_NO_OWN_PRODUCTS = 1, CINN_ALL_OWN_PRODUCTS = 4 };

// name, default, least, most
#define CINN_KNOBS(X)                                                                                                  \
  X(pointwise_threads, 256, 128, 1024)                                                                                 \
  X(pointwise_bytes, 32, 16, 128) /* in flight, for each thread */                                                     \
  X(subwarp_chunks, 2, 1, 4)      /* these three: a thread's share of a row, in each class */                          \
  X(warp_chunks, 4, 2, 8)                                                                                              \
  X(block_chunks, 4, 2, 8)                                                                                             \
  X(longest_unsplit, 16384, 4096, 131072) /* below this a second launch costs more than idle multiprocessors do */     \
  X(shortest_piece, 8192, 2048, 32768)                                                                                 \
  X(row_blocks, 8, 4, 32) /* these two: blocks wanted for each multiprocessor, where a reduction is split */           \
  X(column_blocks, 4, 1, 16)                                                                                           \
  X(large_tiles, 64, 1, 256) /* a product takes them where there are this many for 64 multiprocessors */               \
  X(own_products, 2, CINN_NO_OWN_PRODUCTS, CINN_ALL_OWN_PRODUCTS) /* in place of cuBLAS; 2: where fusing should pay */

// A zero means the default, until cinn_lower fills it in.
typedef struct cinn_knobs {
#define X(name, usual, least, most) int name;
  CINN_KNOBS(X)
#undef X
} cinn_knobs;

static inline cinn_knobs cinn_knobs_filled(cinn_knobs knobs) {
#define X(name, usual, least, most)                                                                                    \
  if (!knobs.name) knobs.name = usual;
  CINN_KNOBS(X)
#undef X
  return knobs;
}
