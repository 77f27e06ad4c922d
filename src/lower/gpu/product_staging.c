// Bringing slices of a product's operands into shared memory. Neighbouring threads take neighbouring chunks.
#include "base/arithmetic.h"
#include "lower/gpu/product.h"

enum { BANK_CHUNKS = 8 }; // the chunks that cover all banks

typedef struct cinn_held_chunk {
  cinn_ref offset, value;
} held_chunk;

typedef struct slice_layout {
  int start, lines, chunks; // the last, of a line
} slice_layout;

// As the load from a paged cache does, on the way to its address.
static bool makes_all_checks(const cinn_body *body, const cinn_value *load) {
  int count = 0;
  CINN_EACH (check, body->checks) {
    bool is_input = false;
    CINN_EACH (input, load->inputs) is_input |= *input == *check;
    count += is_input;
  }
  return count == body->checks.count;
}

// Those that change no value of the staged type.
static const cinn_value *before_casts(const cinn_product_tiles *tiles, const cinn_value *x) {
  while (cinn_value_is(x, CINN_VALUE_OP, CINN_OP_CAST) &&
         (x->type == tiles->staged_type || x->type == cinn_compute_type(tiles->staged_type)))
    x = x->operands[0];
  return x;
}

cinn_staged_operand cinn_plan_operand(const cinn_product_tiles *tiles, const cinn_body *body, bool may_assume) {
  int length = cinn_chunk_length(tiles);
  const cinn_lanes *whole = may_assume ? cinn_lanes_plan(body, CINN_LOOP_INNER, length, CINN_LANES_WHOLE, NULL) : NULL;
  if (!whole) return (cinn_staged_operand){cinn_lanes_apart(body, CINN_LOOP_INNER, length, 1, NULL), NULL, NULL};
  const cinn_value *x = before_casts(tiles, body->operand), *when = NULL;
  if (cinn_value_is(x, CINN_VALUE_OP, CINN_OP_SELECT) && whole->uniform[x->operands[0]->id] &&
      x->operands[2]->kind == CINN_VALUE_LITERAL && !x->operands[2]->literal.integer) {
    when = x->operands[0];
    x = before_casts(tiles, x->operands[1]);
  }
  bool is_copied = x->kind == CINN_VALUE_LOAD && x->type == tiles->staged_type && makes_all_checks(body, x) &&
                   cinn_lanes_load_walk(whole, x) == CINN_WALK_ALIGNED;
  return (cinn_staged_operand){whole, is_copied ? x : NULL, when};
}

static slice_layout layout_of(const cinn_product_tiles *tiles, int operand) {
  int depth = cinn_slice_depth(tiles), span = operand ? tiles->shape.columns : tiles->shape.rows;
  bool is_along = cinn_is_along_depth(tiles, operand);
  return (slice_layout){operand ? (tiles->shape.rows + (operand - 1) * span) * depth : 0, is_along ? span : depth,
                        (is_along ? depth : span) / cinn_chunk_length(tiles)};
}

cinn_ref cinn_chunk_offset(const cinn_product_block *block, int operand, cinn_ref stage, cinn_shifted line,
                           cinn_shifted chunk) {
  const cinn_product_tiles *tiles = block->tiles;
  cinn_builder *b = block->site.builder;
  slice_layout layout = layout_of(tiles, operand);
  int swizzled = (int)cinn_min(layout.chunks, BANK_CHUNKS), length = cinn_chunk_length(tiles);
  cinn_ref near = cinn_index_offset(b, line.base, line.more % BANK_CHUNKS);
  cinn_ref swizzle = cinn_index_shrink(b, near, BANK_CHUNKS / swizzled);
  // A fragment of f32 that lies across the depth is two chunks of four lines.
  if (length == 4 && !cinn_is_along_depth(tiles, operand)) swizzle = cinn_index_scale(b, swizzle, 2);
  cinn_ref place = cinn_index_op(b, CINN_OP_XOR, cinn_index_offset(b, chunk.base, chunk.more % BANK_CHUNKS),
                                 cinn_index_wrap(b, swizzle, swizzled));
  place = cinn_index_scale(b, cinn_index_add(b, cinn_index_scale(b, line.base, layout.chunks), place), length);
  int64_t rest = (int64_t)line.more * layout.chunks + chunk.more - chunk.more % BANK_CHUNKS;
  return cinn_index_offset(b, cinn_index_add(b, place, stage), layout.start + rest * length);
}

static void clamp_chunk(cinn_site *site, int loop, cinn_ref end) {
  cinn_ref last = cinn_index_offset(site->builder, end, loop == CINN_LOOP_INNER ? -site->lanes->count : -1);
  site->indices[loop] = cinn_index_min(site->builder, site->indices[loop], last);
}

// Outside the depth a chunk is 0. Outside the rows or columns it may be anything, since it reaches no result.
static void start_copy(const cinn_product_block *block, int operand, cinn_site *site, cinn_ref offset) {
  cinn_builder *b = site->builder;
  int depth = site->body->is_along_depth ? CINN_LOOP_INNER : CINN_LOOP_OUTER, across = !depth;
  cinn_ref inside = cinn_index_less(b, site->indices[depth], block->depth.end), extent = cinn_site_extent(site, across);
  bool is_sparse = !operand && block->tiles->shape.warps_deep > 1; // most of a tile for few rows may be outside
  if (is_sparse) inside = cinn_do_both(b, cinn_index_less(b, site->indices[across], extent), inside);
  // Clamping needs no test in the loop, and no index from outside may be checked.
  if (!is_sparse || site->body->checks.count) clamp_chunk(site, across, extent);
  if (site->body->checks.count) clamp_chunk(site, depth, block->depth.end);
  const cinn_staged_operand *own = &block->tiles->operands[operand];
  cinn_access from = cinn_site_access(site, own->copied);
  if (own->when) inside = cinn_do_both(b, inside, cinn_site_value(site, own->when));
  from.mask = cinn_do_both(b, from.mask, inside);
  cinn_do_copy(b, from, own->copied->type, block->memory, offset);
}

// It has no branch, so its loads may be under way while the warp sums an earlier slice.
static cinn_ref evaluate_chunk(const cinn_product_block *block, cinn_site *site) {
  cinn_builder *b = site->builder;
  int depth = site->body->is_along_depth ? CINN_LOOP_INNER : CINN_LOOP_OUTER;
  cinn_ref inside = cinn_index_less(b, site->indices[depth], block->depth.end);
  // Memory binds a tile for few rows. An index that is checked must be one that was really loaded.
  if (block->tiles->shape.warps_deep > 1 && !site->body->checks.count) site->is_wanted = inside;
  for (int loop = 0; loop < 2; loop++) {
    cinn_ref end = loop == depth ? block->depth.end : cinn_site_extent(site, loop);
    bool is_edged = loop == CINN_LOOP_INNER && site->lanes->edged;
    if (is_edged) site->end = cinn_index_sub(b, end, site->indices[loop]);
    if (is_edged && loop == depth) inside = cinn_site_mask(site);
    int last = loop == CINN_LOOP_INNER && !is_edged ? site->lanes->count : 1;
    site->indices[loop] = cinn_index_min(b, site->indices[loop], cinn_index_offset(b, end, -last));
  }
  CINN_EACH (check, site->body->checks) cinn_site_value(site, *check);
  cinn_ref x = cinn_site_value(site, site->body->operand);
  return cinn_do_select(b, inside, x, cinn_do_number(b, x->type, 0));
}

void cinn_fetch_operand(const cinn_product_block *block, cinn_fetch *fetch, int operand) {
  const cinn_product_tiles *tiles = block->tiles;
  cinn_builder *b = block->site.builder;
  cinn_ref thread = cinn_do_coordinate(b, CINN_THREAD_X);
  slice_layout layout = layout_of(tiles, operand);
  cinn_ref line = cinn_index_shrink(b, thread, layout.chunks), chunk = cinn_index_wrap(b, thread, layout.chunks);
  cinn_ref corner = block->corner[cinn_operand_loop(operand)];
  bool is_along = cinn_is_along_depth(tiles, operand);
  for (int more = 0; more < layout.lines; more += cinn_tile_threads(&tiles->shape) / layout.chunks) {
    cinn_site site = cinn_site_open(b, tiles->operands[operand].lanes);
    site.indices[CINN_LOOP_BATCH] = block->site.indices[CINN_LOOP_BATCH];
    site.indices[CINN_LOOP_OUTER] =
        cinn_index_offset(b, cinn_index_add(b, is_along ? corner : fetch->slice, line), more);
    site.indices[CINN_LOOP_INNER] =
        cinn_index_add(b, is_along ? fetch->slice : corner, cinn_index_scale(b, chunk, site.lanes->count));
    cinn_ref offset =
        cinn_chunk_offset(block, operand, fetch->stage, (cinn_shifted){line, more}, (cinn_shifted){chunk, 0});
    if (tiles->operands[operand].copied)
      start_copy(block, operand, &site, offset);
    else
      CINN_PUSH(b->context, fetch->held, (held_chunk){offset, evaluate_chunk(block, &site)});
  }
}

void cinn_start_fetch(const cinn_product_block *block, cinn_fetch *fetch) {
  for (int operand = 0; operand <= block->tiles->product.count; operand++) cinn_fetch_operand(block, fetch, operand);
  cinn_do_commit(block->site.builder);
}

void cinn_end_fetch(const cinn_product_block *block, const cinn_fetch *fetch) {
  CINN_EACH (chunk, fetch->held) {
    cinn_access to = {block->memory, chunk->offset, .lanes = cinn_chunk_length(block->tiles), .aligned = true};
    cinn_do_store(block->site.builder, to, block->tiles->staged_type, chunk->value);
  }
}
