// A block's way through its tiles of keys.
#include "lower/gpu/chain.h"

#include <math.h>

typedef struct sweep {
  cinn_chain_block *block;
  const cinn_chain_tiles *tiles;
  cinn_builder *builder;
  cinn_mask mask;
  cinn_span keys;
  int length, key_count; // of a tile, and the thread's part of that
  cinn_ref is_clear;     // a variable: the last tile that was found is whole, and the gates in `cleared` hide nothing
  unsigned cleared;
  cinn_ref terms[CINN_MOST_OWN_ROWS][CINN_MOST_OWN_KEYS], rescale[CINN_MOST_OWN_ROWS]; // variables
} sweep;

cinn_ref cinn_own_place(const cinn_chain_block *block, int operand, int index) {
  const cinn_product_block *first = &block->inner[0];
  cinn_builder *b = first->site.builder;
  cinn_shifted place = block->tiles->accumulator->own_place(first, operand, index);
  return cinn_index_offset(b, cinn_index_add(b, first->warp_corner[cinn_operand_loop(operand)], place.base),
                           place.more);
}

static cinn_ref times_factor(const void *factors, cinn_builder *b, int row, cinn_ref sum) {
  cinn_ref factor = ((const cinn_ref *)factors)[row];
  return factor ? cinn_do_op(b, CINN_OP_MUL, sum, factor) : sum;
}

void cinn_rescale_sums(const cinn_chain_block *block, const cinn_ref *factors) {
  block->tiles->accumulator->map(&block->end, times_factor, factors);
}

static void fetch(const cinn_product_block *product, int operand, cinn_ref slice, int stage) {
  cinn_fetch own = {slice, .stage = cinn_index_number(product->site.builder, stage)};
  cinn_fetch_operand(product, &own, operand);
  cinn_end_fetch(product, &own);
}

static void fetch_keys(const sweep *self, int link, cinn_ref first, cinn_ref slice) {
  cinn_product_block product = self->block->inner[link];
  product.corner[CINN_LOOP_INNER] = first;
  fetch(&product, 1, slice, self->tiles->inner_starts[link]);
}

static void fetch_all_keys(const sweep *self, cinn_ref tile) {
  cinn_builder *b = self->builder;
  cinn_ref held = cinn_do_start(b, "next", tile); // read back inside the branch, which keeps the addresses there
  cinn_begin_if(b, cinn_index_less(b, tile, self->keys.end));
  tile = cinn_do_get(b, held, NULL);
  for (int i = 0; i < self->tiles->chain->link_count; i++) fetch_keys(self, i, tile, cinn_index_number(b, 0));
  cinn_end(b);
}

static void wait_for_copies(cinn_builder *b) {
  cinn_do_commit(b);
  cinn_do_await(b, 0);
  cinn_do_barrier(b);
}

// The largest tiles keep a test that cannot fail: without its branch, ptxas starts loads so early that registers spill.
static cinn_ref is_whole(const sweep *self, cinn_ref tile) {
  cinn_builder *b = self->builder;
  bool is_largest = self->block->row_count == CINN_MOST_OWN_ROWS;
  if (!is_largest && cinn_dim_known_multiple(self->tiles->end.product.depth) % self->length == 0) return NULL;
  return cinn_index_op(b, CINN_OP_LESS_EQUAL, cinn_index_offset(b, tile, self->length), self->keys.end);
}

static void note_clearness(sweep *self, cinn_ref is_clear) {
  if (is_clear) cinn_do_set(self->builder, self->is_clear, NULL, is_clear);
  if (!is_clear) self->is_clear = NULL;
}

// The first tile from `first` on that is not hidden. It lies past the end if there is none.
static cinn_ref find_tile(sweep *self, cinn_ref first) {
  cinn_builder *b = self->builder;
  if (!self->tiles->chain->gates.count) {
    note_clearness(self, is_whole(self, first));
    return first;
  }
  cinn_ref length = cinn_index_number(b, self->length);
  cinn_ref found = cinn_do_start(b, "found", first), stride = cinn_do_start(b, "stride", length);
  cinn_ref tile = cinn_begin_for(b, "candidate", first, self->keys.end, stride), next = cinn_index_add(b, tile, length);
  cinn_verdict verdict = cinn_mask_judge(&self->mask, (cinn_span){tile, cinn_index_min(b, next, self->keys.end)});
  self->cleared = verdict.cleared;
  note_clearness(self, cinn_do_both(b, verdict.is_clear, is_whole(self, tile)));
  cinn_do_set(b, found, NULL, cinn_do_select(b, verdict.is_hidden, next, tile));
  cinn_do_set(b, stride, NULL, cinn_do_select(b, verdict.is_hidden, length, cinn_index_sub(b, self->keys.end, tile)));
  cinn_end(b);
  return cinn_do_get(b, found, NULL);
}

static void score(const sweep *self, int link, cinn_ref tile) {
  const cinn_chain_tiles *tiles = self->tiles;
  cinn_builder *b = self->builder;
  cinn_product_block *product = &self->block->inner[link];
  cinn_stage_use use = {cinn_index_number(b, tiles->inner_starts[link]),
                        .depth = {product->depth.end, tiles->depths[link]}};
  tiles->accumulator->start(product);
  if (!tiles->is_sliced) {
    tiles->accumulator->add_stage(product, &use);
    return;
  }
  cinn_ref slice = cinn_begin_for(b, "slice", product->depth.begin, product->depth.end,
                                  cinn_index_number(b, cinn_slice_depth(product->tiles)));
  fetch(product, 0, slice, tiles->inner_starts[link]);
  fetch_keys(self, link, tile, slice);
  wait_for_copies(b);
  use.depth = (cinn_extent){cinn_index_sub(b, product->depth.end, slice), {1, tiles->depths[link].high}};
  tiles->accumulator->add_stage(product, &use);
  cinn_do_barrier(b);
  cinn_end(b);
}

// A site for each of the thread's pairs of a row and a key. Keys past the end repeat the last.
static void open_pairs(const sweep *self, cinn_ref tile, bool is_clear, cinn_site (*pairs)[CINN_MOST_OWN_KEYS],
                       cinn_ref *inside) {
  const cinn_chain_block *block = self->block;
  const cinn_chain *chain = self->tiles->chain;
  cinn_builder *b = self->builder;
  for (int k = 0; k < self->key_count; k++) {
    cinn_site key = cinn_site_enter(&block->rows[0]);
    cinn_ref place = cinn_index_add(b, tile, cinn_own_place(block, 1, k));
    inside[k] = is_clear || !is_whole(self, tile) ? NULL : cinn_index_less(b, place, self->keys.end);
    key.indices[CINN_LOOP_INNER] = cinn_do_select(b, inside[k], place, cinn_index_offset(b, self->keys.end, -1));
    if (is_clear) cinn_mask_clear(&key, self->cleared);
    cinn_prepare_weights(&key, CINN_IN_INNER);
    for (int r = 0; r < block->row_count; r++) {
      cinn_site *pair = &pairs[r][k];
      *pair = cinn_site_enter(&block->rows[r]);
      pair->indices[CINN_LOOP_INNER] = key.indices[CINN_LOOP_INNER];
      CINN_EACH (value, chain->body->values)
        if (!((*value)->loops & CINN_IN_OUTER)) pair->values[(*value)->id] = key.values[(*value)->id];
      if (is_clear) cinn_mask_clear(pair, self->cleared);
      for (int i = 0; i < chain->link_count; i++)
        pair->values[chain->links[i].sum->id] = self->tiles->accumulator->get(&block->inner[i], r, k);
    }
  }
}

static cinn_ref find_peak(const sweep *self, cinn_site *pairs, const cinn_ref *inside) {
  cinn_builder *b = self->builder;
  cinn_ref peak = NULL, lowest = cinn_do_constant(b, CINN_TYPE_F32, (cinn_scalar){.real = -INFINITY});
  for (int k = 0; k < self->key_count; k++) {
    cinn_ref x =
        cinn_do_select(b, inside[k], cinn_site_value(&pairs[k], self->tiles->chain->peak->operands[0]), lowest);
    peak = peak ? cinn_do_op(b, CINN_OP_MAX, peak, x) : x;
  }
  for (int distance = 1; distance < self->tiles->accumulator->row_threads; distance *= 2)
    peak = cinn_do_op(b, CINN_OP_MAX, peak, cinn_do_shuffle(b, CINN_SHUFFLE_XOR, peak, cinn_index_number(b, distance)));
  return peak;
}

static void weigh(const sweep *self, cinn_ref tile, bool is_clear) {
  const cinn_chain_block *block = self->block;
  const cinn_chain *chain = self->tiles->chain;
  cinn_builder *b = self->builder;
  cinn_site(*pairs)[CINN_MOST_OWN_KEYS] = cinn_alloc(b->context, CINN_MOST_OWN_ROWS, sizeof *pairs);
  cinn_ref inside[CINN_MOST_OWN_KEYS] = {0}, peaks[CINN_MOST_OWN_ROWS] = {0};
  open_pairs(self, tile, is_clear, pairs, inside);
  for (int r = 0; r < block->row_count && chain->peak; r++) peaks[r] = find_peak(self, pairs[r], inside);
  for (int r = 0; r < block->row_count; r++) {
    cinn_running state = cinn_running_get(b, block->states[r]), sums = {0};
    cinn_ref factor = cinn_running_raise(b, chain, &state, peaks[r]);
    if (factor) cinn_do_set(b, self->rescale[r], NULL, factor);
    for (int k = 0; k < self->key_count; k++) {
      if (chain->peak) pairs[r][k].values[chain->peak->id] = state.fields[0];
      cinn_do_set(b, self->terms[r][k], NULL, cinn_running_add(&pairs[r][k], &sums, inside[k]));
    }
    cinn_running_join(b, chain, &state, sums);
    cinn_running_set(b, block->states[r], state);
  }
}

// A clear tile, which most are, has code of its own with no masks.
static void weigh_tile(sweep *self, cinn_ref tile, cinn_ref is_clear) {
  cinn_builder *b = self->builder;
  for (int r = 0; r < self->block->row_count; r++) {
    self->rescale[r] = cinn_waits(self->tiles->chain->body->operand) ? cinn_do_variable(b, "rescale", 0) : NULL;
    for (int k = 0; k < self->key_count; k++) self->terms[r][k] = cinn_do_variable(b, "term", 0);
  }
  cinn_ref held = cinn_do_start(b, "first", tile); // read back inside each branch, which keeps its arithmetic there
  for (int clear = 0; clear <= (is_clear != NULL); clear++) {
    cinn_begin_if(b, !is_clear ? NULL : clear ? is_clear : cinn_do_not(b, is_clear));
    weigh(self, cinn_do_get(b, held, NULL), clear);
    cinn_end(b);
  }
}

// The sums of 16 rows and 16 keys lie in a warp's threads just as a fragment of a does.
static cinn_ref *terms_as_fragments(const sweep *self) {
  enum { ROWS = 2, KEYS = 4 }; // a thread's, of a fragment
  cinn_builder *b = self->builder;
  int down = self->block->row_count / ROWS, steps = self->key_count / KEYS;
  cinn_ref *fragments = CINN_ARRAY(b->context, cinn_ref, (size_t)(down * steps)), own[ROWS * KEYS];
  for (int i = 0; i < down * steps; i++) {
    for (int k = 0; k < ROWS * KEYS; k++)
      own[k] = cinn_do_get(b, self->terms[i % down * ROWS + k / 2 % 2][i / down * KEYS + k / 4 * 2 + k % 2], NULL);
    fragments[i] =
        cinn_named(cinn_do_pack(b, cinn_do_join(b, own, ROWS * KEYS), self->tiles->end.staged_type), "terms");
  }
  return fragments;
}

static void stage_terms(const sweep *self, cinn_ref stage) {
  const cinn_chain_block *block = self->block;
  cinn_builder *b = self->builder;
  int length = cinn_chunk_length(&self->tiles->end);
  for (int r = 0; r < block->row_count; r++)
    for (int k = 0; k < self->key_count; k++) {
      cinn_shifted row = self->tiles->accumulator->own_place(&block->end, 0, r);
      row.base = cinn_index_add(b, block->end.warp_corner[CINN_LOOP_OUTER], row.base);
      cinn_ref key = cinn_own_place(block, 1, k);
      cinn_ref chunk =
          cinn_chunk_offset(&block->end, 0, stage, row, (cinn_shifted){cinn_index_shrink(b, key, length), 0});
      cinn_do_store(b, cinn_at(block->end.memory, cinn_index_add(b, chunk, cinn_index_wrap(b, key, length))),
                    CINN_TYPE_F32, cinn_do_get(b, self->terms[r][k], NULL));
    }
  cinn_do_barrier(b);
}

// The columns of the result from the block's first on.
static cinn_extent columns_left(const sweep *self) {
  const cinn_product_block *end = &self->block->end;
  cinn_ref columns = cinn_site_extent(&end->site, CINN_LOOP_INNER);
  cinn_range range = {self->tiles->is_sliced ? 0 : self->tiles->columns.low, self->tiles->columns.high};
  return (cinn_extent){cinn_index_sub(self->builder, columns, end->corner[CINN_LOOP_INNER]), range};
}

static void add_values(const sweep *self) {
  const cinn_chain_block *block = self->block;
  cinn_builder *b = self->builder;
  cinn_stage_use use = {cinn_index_number(b, self->tiles->end_start), .columns = columns_left(self)};
  if (cinn_terms_stay_in_registers(self->tiles))
    use.left = terms_as_fragments(self);
  else
    stage_terms(self, use.stage);
  cinn_ref factors[CINN_MOST_OWN_ROWS] = {0};
  for (int r = 0; r < block->row_count && self->rescale[r]; r++) factors[r] = cinn_do_get(b, self->rescale[r], NULL);
  if (factors[0] || !self->tiles->end.uses_tensor_cores) cinn_rescale_sums(block, factors);
  self->tiles->accumulator->add_stage(&block->end, &use);
}

void cinn_sweep_tiles(cinn_chain_block *block, cinn_ref may_hide) {
  const cinn_chain_tiles *tiles = block->tiles;
  const cinn_product_block *end = &block->end;
  cinn_builder *b = end->site.builder;
  sweep self = {block, tiles, b, .length = tiles->inner[0].shape.columns,
                .key_count = tiles->accumulator->own_count(&tiles->inner[0], 1)};
  cinn_ref zero = cinn_index_number(b, 0), first_row = end->corner[CINN_LOOP_OUTER];
  for (int i = 0; i < tiles->chain->link_count && !tiles->is_sliced; i++)
    fetch(&block->inner[i], 0, zero, tiles->inner_starts[i]);
  cinn_span rows = {first_row, cinn_index_min(b, cinn_index_offset(b, first_row, tiles->end.shape.rows),
                                              cinn_site_extent(&end->site, CINN_LOOP_OUTER))};
  self.mask = cinn_mask_open(b, tiles->one, end->site.indices[CINN_LOOP_BATCH], rows, may_hide);
  self.keys = cinn_mask_narrow(&self.mask, end->depth, self.length);
  self.is_clear = cinn_do_start(b, "is_clear", cinn_do_number(b, CINN_TYPE_BOOL, 0));
  cinn_ref first = find_tile(&self, self.keys.begin), stride = cinn_do_start(b, "stride", zero);
  if (!tiles->is_sliced) fetch_all_keys(&self, first);

  cinn_ref tile = cinn_begin_for(b, "tile", first, self.keys.end, stride);
  cinn_ref is_clear = self.is_clear ? cinn_do_get(b, self.is_clear, NULL) : NULL;
  wait_for_copies(b);
  cinn_ref has_columns = tiles->is_sliced ? cinn_index_less(b, zero, columns_left(&self).size) : NULL;
  cinn_begin_if(b, has_columns);
  fetch(end, 1, tile, tiles->end_start);
  cinn_end(b);
  cinn_ref next = find_tile(&self, cinn_index_offset(b, tile, self.length));
  cinn_do_set(b, stride, NULL, cinn_index_sub(b, next, tile));
  for (int i = 0; i < tiles->chain->link_count; i++) score(&self, i, tile);
  wait_for_copies(b);
  if (!tiles->is_sliced) fetch_all_keys(&self, next);
  weigh_tile(&self, tile, is_clear);
  cinn_begin_if(b, tiles->end.uses_tensor_cores ? NULL : has_columns); // those skip the columns that are missing
  add_values(&self);
  cinn_end(b);
  cinn_end(b);
  wait_for_copies(b);
}
