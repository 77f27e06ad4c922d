// Between the files that pack: where the elements of constant weights lie.
#pragma once

#include "base/file.h"
#include "lower/rewrite/product.h"

enum { CINN_BY_COLUMN, CINN_BY_DEPTH, CINN_BY_MATRIX, CINN_PACKING_AXES };

// Element (matrix, k, column) lies at the sum of three offsets.
typedef struct cinn_packing {
  const cinn_node *source;
  int64_t counts[CINN_PACKING_AXES], *offsets[CINN_PACKING_AXES];
  int64_t width;
  const void *how; // the maker's own
} cinn_packing;

// Fills in the rest of `self`, and returns what `make` makes of it; or NULL if b is not worth packing. `how` says all
// else that this depends on. Leaves the shape of b's batch.
const void *cinn_find_panels(cinn_rewriter *rewriter, cinn_node *b, cinn_packing *self, cinn_constant_maker *make,
                             cinn_bytes how, cinn_shape *batch);
// Weights that are mapped from a model's file need take no memory once they are packed.
void cinn_let_pages_go(const void *data, size_t bytes);
