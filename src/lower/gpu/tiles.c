// Transposes. A block reads a square tile along one loop into shared memory, and computes and stores along the other.
#include "base/arithmetic.h"
#include "lower/gpu/gpu.h"
#include "lower/schedule/tiling.h"

enum {
  SIDE = 64,
  THREADS = 256,
  MOST_LANES = 8,
  BANK_BYTES = 4,

  NARROWEST = 16, // a thinner tile idles most threads, and the cache serves plain loads as well
};

// A test for each single element would cost as much as moving it, so whole tiles may get a copy with none. That slows
// the other tiles, and so is left out where none is whole.
typedef enum kind { TESTED, WITH_WHOLE_TILES } kind;

typedef struct tile {
  cinn_ref corner[2]; // by loop
  cinn_ref *memories; // by value id
  bool is_whole;      // it is known to lie inside the tensor
} tile;

static cinn_dim tiles_along(const cinn_body *body, int loop) {
  cinn_dims *dims = body->lowering->dims;
  return cinn_dim_ceil_div(dims, body->extents[loop], cinn_dim_constant(dims, SIDE));
}

// Rows of single elements are padded by a bank, which keeps a thread's places a constant apart.
static int row_length(int lanes, cinn_type type) {
  return SIDE + (lanes == 1 ? (int)cinn_max(1, BANK_BYTES / cinn_type_bytes(type)) : 0);
}

static int tile_bytes(int lanes, cinn_type type) { return SIDE * row_length(lanes, type) * cinn_type_bytes(type); }

// Rows run along OUTER. Their vectors are swizzled, so that reading down a column meets different banks.
static cinn_ref place_in_tile(cinn_builder *b, int lanes, cinn_type type, const cinn_ref *within) {
  cinn_ref inner = within[CINN_LOOP_INNER], outer = within[CINN_LOOP_OUTER];
  if (lanes == 1) return cinn_index_add(b, cinn_index_scale(b, inner, row_length(lanes, type)), outer);
  cinn_ref key = cinn_index_scale(b, cinn_index_shrink(b, inner, lanes), lanes);
  return cinn_index_add(b, cinn_index_scale(b, inner, SIDE), cinn_index_op(b, CINN_OP_XOR, outer, key));
}

// Opens the loop over a thread's vectors, and the test that each is inside the tensor. `within` gets its place, by
// loop.
static cinn_site begin_vectors(const cinn_site *block, const tile *self, const cinn_lanes *lanes, cinn_ref *turn,
                               cinn_ref *within) {
  cinn_builder *b = block->builder;
  int per_row = SIDE / lanes->count;
  cinn_ref thread = cinn_do_coordinate(b, CINN_THREAD_X), left[2];
  for (int loop = 0; loop < 2; loop++)
    left[loop] = cinn_index_sub(b, cinn_site_extent(block, loop), self->corner[loop]);
  within[lanes->loop] = cinn_index_scale(b, cinn_index_wrap(b, thread, per_row), lanes->count);
  cinn_begin_if(b, self->is_whole ? NULL : cinn_index_less(b, within[lanes->loop], left[lanes->loop]));
  cinn_site site = cinn_site_enter(block);
  site.lanes = lanes;
  site.indices[lanes->loop] = cinn_index_add(b, self->corner[lanes->loop], within[lanes->loop]);
  CINN_EACH (value, site.body->values) // what all of a thread's results share, such as a scale for each column
    if (lanes == block->lanes && (*value)->kind == CINN_VALUE_LOAD &&
        !((*value)->loops & (CINN_IN_OUTER | CINN_IN_DATA)))
      cinn_site_value(&site, *value);
  *turn = cinn_begin_unrolled(b, "u", SIDE * per_row / THREADS);
  within[!lanes->loop] =
      cinn_index_add(b, cinn_index_shrink(b, thread, per_row), cinn_index_scale(b, *turn, THREADS / per_row));
  for (int loop = 0; loop < 2; loop++)
    site.indices[loop] = cinn_named(cinn_index_add(b, self->corner[loop], within[loop]), loop ? "outer" : "inner");
  cinn_ref room = cinn_index_sub(b, left[!lanes->loop], cinn_index_shrink(b, thread, per_row));
  cinn_ref is_inside = cinn_index_less(b, cinn_index_scale(b, *turn, THREADS / per_row), room);
  (lanes->count == 1 ? cinn_begin_while : cinn_begin_if)(b, self->is_whole ? NULL : is_inside);
  return site;
}

static void end_vectors(cinn_builder *b) {
  cinn_end(b);
  cinn_end(b);
  cinn_end(b);
}

static void fill_tiles(const cinn_site *block, const tile *self, const cinn_lanes *lanes) {
  cinn_builder *b = block->builder;
  const cinn_body *body = block->body;
  cinn_ref turn, within[2], *held = CINN_ARRAY(b->context, cinn_ref, (size_t)body->values.count);
  for (int id = 0; id < body->values.count; id++)
    if (self->memories[id]) held[id] = cinn_do_variable(b, "loaded", SIDE * SIDE / lanes->count / THREADS);
  cinn_site site = begin_vectors(block, self, lanes, &turn, within);
  for (int id = 0; id < body->values.count; id++)
    if (held[id]) cinn_do_set(b, held[id], turn, cinn_site_value(&site, body->values.items[id]));
  end_vectors(b);
  begin_vectors(block, self, lanes, &turn, within);
  for (int id = 0; id < body->values.count; id++) {
    if (!held[id]) continue;
    cinn_type type = body->values.items[id]->type;
    cinn_access access = {self->memories[id], place_in_tile(b, lanes->count, type, within), .lanes = lanes->count,
                          .aligned = true};
    cinn_do_store(b, access, type, cinn_do_get(b, held[id], turn));
  }
  end_vectors(b);
}

static void drain_tiles(const cinn_site *block, const tile *self) {
  cinn_builder *b = block->builder;
  const cinn_body *body = block->body;
  int lanes = block->lanes->count;
  cinn_ref turn, within[2];
  cinn_site site = begin_vectors(block, self, block->lanes, &turn, within);
  for (int id = 0; id < body->values.count; id++) {
    if (!self->memories[id]) continue;
    cinn_type type = body->values.items[id]->type;
    cinn_ref first = place_in_tile(b, lanes, type, within); // the lanes share their key
    cinn_ref offset = cinn_index_add(b, first, cinn_index_scale(b, cinn_do_lane(b, lanes), SIDE));
    site.values[id] = cinn_do_load(b, cinn_at(self->memories[id], offset), type);
  }
  CINN_EACH (check, body->checks) cinn_site_value(&site, *check);
  CINN_EACH (result, body->results) cinn_site_value(&site, result->value);
  CINN_EACH (result, body->results) cinn_site_store(&site, result);
  end_vectors(b);
}

static void generate(cinn_builder *b, const cinn_recipe *recipe) {
  cinn_site block = cinn_site_open(b, recipe->lanes);
  const cinn_body *body = block.body;
  tile self = {.memories = CINN_ARRAY(b->context, cinn_ref, (size_t)body->values.count)};
  cinn_ref rest = cinn_do_coordinate(b, CINN_BLOCK_X);
  for (int loop = 0; loop < 2; loop++) {
    cinn_ref quotient = cinn_site_divide(&block, rest, tiles_along(body, loop));
    cinn_ref place =
        cinn_index_sub(b, rest, cinn_index_mul(b, quotient, cinn_site_first(&block, tiles_along(body, loop))));
    self.corner[loop] = cinn_named(cinn_index_scale(b, place, SIDE), loop ? "outer_corner" : "inner_corner");
    rest = quotient;
  }
  block.indices[CINN_LOOP_BATCH] = cinn_named(rest, "batch");
  CINN_EACH (value, body->values) {
    if (cinn_is_crossed(body, *value))
      self.memories[(*value)->id] = cinn_do_shared(b, "tile", tile_bytes(recipe->lanes->count, (*value)->type));
  }
  cinn_ref is_whole = NULL;
  for (int loop = 0; loop < 2 && recipe->kind == WITH_WHOLE_TILES; loop++)
    is_whole = cinn_do_both(
        b, is_whole,
        cinn_index_less(b, cinn_index_offset(b, self.corner[loop], SIDE - 1), cinn_site_extent(&block, loop)));
  for (int copy = 0; copy < (is_whole ? 2 : 1); copy++) {
    self.is_whole = copy;
    cinn_begin_if(b, copy || !is_whole ? is_whole : cinn_do_not(b, is_whole));
    fill_tiles(&block, &self, recipe->detail);
    cinn_do_barrier(b);
    drain_tiles(&block, &self);
    cinn_end(b);
  }
}

// Crossed loads must be wide along OUTER, and the other large accesses along INNER.
static bool are_wide(const cinn_lanes *inner, const cinn_lanes *outer) {
  if (!inner || !outer) return false;
  bool wide = true;
  CINN_EACH (item, inner->body->values) {
    const cinn_value *value = *item;
    wide &= !value->streamed ||
            cinn_lanes_load_walk(cinn_is_crossed(inner->body, value) ? outer : inner, value) <= CINN_WALK_ALIGNED;
  }
  CINN_EACH (result, inner->body->results) wide &= cinn_lanes_store_walk(inner, result) == CINN_WALK_ALIGNED;
  return wide;
}

static void add_tiles(cinn_scheduler *scheduler, const cinn_body *body, const cinn_signature *signature, int lanes,
                      kind kind_) {
  cinn_dims *dims = scheduler->dims;
  const cinn_lanes *inner = cinn_lanes_plan(body, CINN_LOOP_INNER, lanes, CINN_LANES_WHOLE, NULL);
  const cinn_lanes *outer = cinn_lanes_plan(body, CINN_LOOP_OUTER, lanes, CINN_LANES_WHOLE, NULL);
  int bytes = 0;
  CINN_EACH (value, body->values) bytes += cinn_is_crossed(body, *value) ? tile_bytes(lanes, (*value)->type) : 0;
  if (bytes > cinn_target_of(body)->shared_bytes || (lanes > 1 && !are_wide(inner, outer))) return;
  for (int loop = 0; loop < 2; loop++)
    cinn_test_from(scheduler, body->extents[loop], kind_ == TESTED ? NARROWEST : SIDE);
  cinn_test_lanes(scheduler, inner);
  cinn_test_lanes(scheduler, outer);
  if (!cinn_add_choice(scheduler, cinn_format(dims->context, "transposing %d by %d tiles, %s", SIDE, SIDE,
                                              cinn_lanes_summary(inner))))
    return;
  cinn_dim tiles = cinn_dim_mul(dims, tiles_along(body, CINN_LOOP_INNER), tiles_along(body, CINN_LOOP_OUTER));
  cinn_recipe recipe = {generate,           kind_ == TESTED ? "tiles" : "whole_tiles",
                        .kind = (int)kind_, .signature = signature,
                        .lanes = inner,     .most_threads = THREADS,
                        .detail = outer};
  cinn_add_launch(scheduler, recipe,
                  (cinn_launch){.grid = {cinn_dim_mul(dims, tiles, body->extents[CINN_LOOP_BATCH])},
                                .block = {cinn_number(scheduler, THREADS)}});
}

void cinn_gpu_schedule_tiles(cinn_scheduler *scheduler) {
  const cinn_body *body = cinn_tiled_body(scheduler->body);
  if (!body) return;
  cinn_signature *signature = cinn_signature_of(body);
  for (int loop = 0; loop < 2; loop++) cinn_signature_add_divisor(scheduler->dims, signature, tiles_along(body, loop));
  int lanes = cinn_lanes_for(body, CINN_LOOP_INNER, MOST_LANES);
  if (lanes > 1) add_tiles(scheduler, body, signature, lanes, TESTED);
  add_tiles(scheduler, body, signature, 1, WITH_WHOLE_TILES);
  add_tiles(scheduler, body, signature, 1, TESTED);
}
