// Packing constant weights in the order in which a CPU's register tiles read them.
//
// The weights are read through their transposes and reshapes, so the panels are the only copy that is made.
#include "base/arithmetic.h"
#include "lower/rewrite/packing.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

// The terms of `flat` that vary with one index alone.
static cinn_dim part_along(cinn_dims *dims, cinn_dim flat, int axis) {
  cinn_dim part = cinn_dim_constant(dims, 0);
  for (const cinn_term *term = flat->terms; term < flat->terms + flat->term_count; term++) {
    if (term->monomial->loops != 1U << axis) continue;
    cinn_dim product = cinn_dim_constant(dims, term->coefficient);
    for (int k = 0; k < term->monomial->degree; k++)
      product = cinn_dim_mul(dims, product, term->monomial->atoms[k]->self);
    part = cinn_dim_add(dims, part, product);
  }
  return part;
}

static bool is_separable(cinn_dim flat) {
  for (const cinn_term *term = flat->terms; term < flat->terms + flat->term_count; term++)
    if (__builtin_popcount(term->monomial->loops) != 1) return false;
  return true;
}

// Goes down to the farthest tensor in which b's offsets are such a sum.
static cinn_node *find_offsets(cinn_rewriter *rewriter, cinn_node *b, cinn_packing *self) {
  cinn_dims *dims = rewriter->dims;
  cinn_dim indices[CINN_PACKING_AXES];
  for (int axis = 0; axis < CINN_PACKING_AXES; axis++)
    indices[axis] = cinn_dim_index(dims, "i", cinn_dim_constant(dims, self->counts[axis]), 1U << axis);
  int matrices = b->shape.rank - 2;
  cinn_position at = {0};
  cinn_position_unflatten(dims, &at, &b->shape, (1U << matrices) - 1, indices[CINN_BY_MATRIX]);
  at.axes[matrices] = indices[CINN_BY_DEPTH];
  at.axes[matrices + 1] = indices[CINN_BY_COLUMN];
  cinn_dim flat = cinn_position_flat(dims, &at, &b->shape);
  for (cinn_node *node = b; cinn_look_through(dims, node, &at);) {
    node = node->operands[0];
    at.flat = cinn_position_flat(dims, &at, &node->shape);
    if (!is_separable(at.flat)) continue;
    flat = at.flat;
    b = node;
  }
  cinn_dim parts[CINN_PACKING_AXES];
  for (int axis = 0; axis < CINN_PACKING_AXES; axis++) parts[axis] = part_along(dims, flat, axis);
  int64_t *values = CINN_ARRAY(rewriter->context, int64_t, (size_t)dims->atoms.count);
  for (int axis = 0; axis < CINN_PACKING_AXES; axis++) {
    const cinn_atom *index = cinn_dim_as_atom(indices[axis]);
    int64_t *offsets = self->offsets[axis] = CINN_ARRAY(rewriter->context, int64_t, (size_t)self->counts[axis]);
    for (int64_t i = 0; i < self->counts[axis]; i++) {
      if (index) values[index->id] = i;
      CINN_ENSURE(rewriter->context, cinn_dim_evaluate(parts[axis], values, &offsets[i]));
      if (axis == CINN_BY_MATRIX) offsets[i] += flat->constant;
    }
  }
  return b;
}

// Inlined for each size of element, which makes the copies single moves.
static inline void fill_panels(const cinn_packing *self, char *to, size_t bytes) {
  const int64_t *counts = self->counts;
  for (int64_t matrix = 0; matrix < counts[CINN_BY_MATRIX]; matrix++)
    for (int64_t first = 0; first < counts[CINN_BY_COLUMN]; first += self->width) {
      const int64_t *columns = self->offsets[CINN_BY_COLUMN] + first,
                    width = cinn_min(self->width, counts[CINN_BY_COLUMN] - first);
      for (int64_t k = 0; k < counts[CINN_BY_DEPTH]; k++, to += (size_t)self->width * bytes) {
        int64_t row = self->offsets[CINN_BY_MATRIX][matrix] + self->offsets[CINN_BY_DEPTH][k];
        for (int64_t i = 0; i < width; i++)
          memcpy(to + (size_t)i * bytes, (const char *)self->source->data + (size_t)(row + columns[i]) * bytes, bytes);
      }
    }
}

enum { MIXED_COLUMNS = 8 }; // at a time; every panel's width is a multiple

static void mix_columns(const cinn_packing *self, int64_t first, int64_t k, float *to, int64_t matrix_size) {
  const cinn_mixing *mixing = self->how;
  int64_t depth = self->counts[CINN_BY_DEPTH] / mixing->parts,
          count = cinn_min(MIXED_COLUMNS, self->counts[CINN_BY_COLUMN] - first);
  float parts[mixing->parts][MIXED_COLUMNS];
  memset(parts, 0, sizeof parts);
  for (int i = 0; i < mixing->parts; i++)
    for (int64_t column = 0; column < count; column++) {
      int64_t offset = self->offsets[CINN_BY_MATRIX][0] + self->offsets[CINN_BY_DEPTH][i * depth + k] +
                       self->offsets[CINN_BY_COLUMN][first + column];
      memcpy(&parts[i][column], (const char *)self->source->data + (size_t)offset * sizeof(float), sizeof(float));
    }
  const float *weight = mixing->weights;
  for (int matrix = 0; matrix < mixing->count; matrix++) {
    float sums[MIXED_COLUMNS] = {0};
    for (int i = 0; i < mixing->parts; i++, weight++)
      if (*weight != 0)
        for (int column = 0; column < MIXED_COLUMNS; column++) sums[column] += *weight * parts[i][column];
    memcpy(to + matrix * matrix_size, sums, sizeof sums);
  }
}

static void fill_mixed_panels(const cinn_packing *self, float *to, int64_t columns) {
  const cinn_mixing *mixing = self->how;
  int64_t depth = self->counts[CINN_BY_DEPTH] / mixing->parts;
  for (int64_t first = 0; first < columns; first += self->width)
    for (int64_t k = 0; k < depth; k++)
      for (int64_t within = 0; within < self->width; within += MIXED_COLUMNS, to += MIXED_COLUMNS)
        mix_columns(self, first + within, k, to, columns * depth);
}

static const void *pack(cinn_context *context, cinn_constant_pool *pool, void *argument) {
  const cinn_packing *self = argument;
  const cinn_mixing *mixing = self->how;
  size_t bytes = (size_t)cinn_type_bytes(self->source->type);
  int64_t columns = (self->counts[CINN_BY_COLUMN] + self->width - 1) / self->width * self->width;
  int64_t rows = self->counts[CINN_BY_MATRIX] * self->counts[CINN_BY_DEPTH];
  if (mixing) rows = rows / mixing->parts * mixing->count;
  char *panels = cinn_reserve_constant(context, pool, (size_t)(rows * columns) * bytes);
  if (mixing) {
    fill_mixed_panels(self, (float *)panels, columns);
    return panels;
  }
  switch (bytes) {
  case 2: fill_panels(self, panels, 2); break;
  case 4: fill_panels(self, panels, 4); break;
  default: fill_panels(self, panels, bytes);
  }
  return panels;
}

// Linux maps a file's pages a window at a time, so reading a tensor brings back the ends of its neighbours.
void cinn_let_pages_go(const void *data, size_t bytes) {
  enum { WINDOW = 64 << 10 };
  size_t before = (uintptr_t)data % WINDOW;
  if (bytes >= (size_t)getpagesize())
    madvise((char *)data - before, (before + bytes + WINDOW - 1) / WINDOW * WINDOW, MADV_PAGEOUT);
}

const void *cinn_find_panels(cinn_rewriter *rewriter, cinn_node *b, cinn_packing *self, cinn_constant_maker *make,
                             cinn_bytes how, cinn_shape *batch) {
  cinn_dims *dims = rewriter->dims;
  if (!cinn_facts_of(rewriter, b)->is_constant) return NULL;
  *batch = b->shape;
  self->counts[CINN_BY_COLUMN] = batch->dims[--batch->rank]->constant;
  self->counts[CINN_BY_DEPTH] = batch->dims[--batch->rank]->constant;
  self->counts[CINN_BY_MATRIX] = cinn_shape_elements(dims, batch)->constant;
  if (2 * self->counts[CINN_BY_COLUMN] < self->width || b->shape.rank == CINN_MAX_RANK) return NULL; // mostly zeros
  // What would grow by being folded, as quantised weights would, stays an expression. What a formula makes is small.
  cinn_node *source = find_offsets(rewriter, b, self);
  self->source = (cinn_facts_of(rewriter, source)->source_elements ? cinn_settle : cinn_settle_whole)(rewriter, source);
  if (self->source->op != CINN_OP_CONSTANT) return NULL;

  size_t source_bytes = (size_t)(cinn_shape_elements(dims, &self->source->shape)->constant * cinn_type_bytes(b->type));
  XXH128_hash_t key[3 + CINN_PACKING_AXES] = {{(uint64_t)self->width, b->type},
                                              XXH3_128bits(self->source->data, source_bytes)};
  for (int axis = 0; axis < CINN_PACKING_AXES; axis++)
    key[2 + axis] = XXH3_128bits(self->offsets[axis], (size_t)self->counts[axis] * sizeof(int64_t));
  key[2 + CINN_PACKING_AXES] = XXH3_128bits(how.data, how.size);
  const void *panels = cinn_find_constant(rewriter, key, sizeof key, make, self);
  cinn_let_pages_go(self->source->data, source_bytes);
  return panels;
}

cinn_node *cinn_pack_weights(cinn_rewriter *rewriter, cinn_node *b, const cinn_mixing *mixing) {
  cinn_dims *dims = rewriter->dims;
  cinn_packing self = {.width = cinn_packed_width(&rewriter->options->target, b->type), .how = mixing};
  if (cinn_facts_of(rewriter, b)->is_constant && cinn_narrow_source(b) && !mixing) b = cinn_narrow_source(b);
  cinn_shape shape;
  cinn_bytes how = {0};
  if (mixing)
    how = (cinn_bytes){(const unsigned char *)mixing->weights, (size_t)mixing->count * mixing->parts * sizeof(float)};
  const void *panels = cinn_find_panels(rewriter, b, &self, pack, how, &shape);
  if (!panels) return NULL;
  if (mixing) shape = (cinn_shape){1, {cinn_dim_constant(dims, mixing->count)}};
  shape.dims[shape.rank++] = cinn_dim_constant(dims, (self.counts[CINN_BY_COLUMN] + self.width - 1) / self.width);
  shape.dims[shape.rank++] = cinn_dim_constant(dims, self.counts[CINN_BY_DEPTH] / (mixing ? mixing->parts : 1));
  shape.dims[shape.rank++] = cinn_dim_constant(dims, self.width);
  return cinn_rewriter_add(rewriter, (cinn_node){CINN_OP_CONSTANT, b->type, .shape = shape, .name = self.source->name,
                                                 .at = b->at, .data = panels});
}
