// Products by multiply-adds. A block stages slices of both operands in shared memory, and each thread sums a few rows
// and columns of the block's tile in registers.
#include "lower/gpu/gpu.h"
#include "lower/schedule/tiled_product.h"

enum {
  SIDE = 64,
  SLICE = 16,
  OWN = 4, // rows and columns of a thread
  THREADS = SIDE / OWN * SIDE / OWN,
  PITCH = SIDE + 4, // spreads a store along the depth over the banks
};

typedef struct tiling {
  cinn_tiled_product product;
  cinn_dim across, down; // tiles
  const cinn_lanes *a, *b[CINN_MOST_PRODUCTS];
} tiling;

// Takes the fastest-moving digit off `place`.
static cinn_ref take_digit(const cinn_site *site, cinn_ref *place, cinn_dim base) {
  cinn_ref whole = *place;
  *place = cinn_site_divide(site, whole, base);
  return cinn_index_sub(site->builder, whole, cinn_index_mul(site->builder, *place, cinn_site_first(site, base)));
}

// Leaves the slice as [depth][rows or columns]. Neighbouring threads follow the operand's memory. What lies outside the
// operand is 0.
static void stage(const cinn_site *block, const cinn_lanes *lanes, cinn_ref memory, cinn_ref first, cinn_ref begin) {
  cinn_builder *b = block->builder;
  cinn_site site = cinn_site_open(b, lanes);
  int depth = site.body->is_along_depth ? CINN_LOOP_INNER : CINN_LOOP_OUTER,
      length = site.body->is_along_depth ? SLICE : SIDE;
  cinn_ref thread = cinn_do_coordinate(b, CINN_THREAD_X), within[2], inside = NULL;
  cinn_ref turn = cinn_begin_unrolled(b, "u", SIDE * SLICE / THREADS);
  within[CINN_LOOP_INNER] = cinn_index_wrap(b, thread, length);
  within[CINN_LOOP_OUTER] =
      cinn_index_add(b, cinn_index_shrink(b, thread, length), cinn_index_scale(b, turn, THREADS / length));
  site.indices[CINN_LOOP_BATCH] = block->indices[CINN_LOOP_BATCH];
  for (int loop = 0; loop < 2; loop++) {
    site.indices[loop] = cinn_index_add(b, loop == depth ? begin : first, within[loop]);
    inside = cinn_do_both(b, inside, cinn_index_less(b, site.indices[loop], cinn_site_extent(&site, loop)));
  }
  cinn_type type = site.body->operand->type;
  cinn_ref x = cinn_do_start(b, "element", cinn_do_number(b, type, 0));
  cinn_begin_if(b, inside);
  cinn_do_set(b, x, NULL, cinn_site_value(&site, site.body->operand));
  cinn_end(b);
  cinn_do_store(b, cinn_at(memory, cinn_index_add(b, cinn_index_scale(b, within[depth], PITCH), within[!depth])), type,
                cinn_do_get(b, x, NULL));
  cinn_end(b);
}

static cinn_ref load_own(const cinn_site *site, cinn_ref memory, cinn_type type, cinn_ref k, cinn_ref place) {
  cinn_builder *b = site->builder;
  cinn_ref offset = cinn_index_add(b, cinn_index_scale(b, k, PITCH), place);
  int lanes = site->lanes->count;
  return cinn_do_load(
      b, (cinn_access){memory, offset, .lanes = lanes, .aligned = lanes > 1 && cinn_type_bytes(type) >= 4}, type);
}

// Moves a chain into its total, and starts the next with what that addition has lost (Dekker, 1971).
static void carry_over(cinn_builder *b, cinn_ref totals, cinn_ref chains, cinn_ref row) {
  cinn_ref before = cinn_do_get(b, totals, row), x = cinn_do_get(b, chains, row),
           after = cinn_do_op(b, CINN_OP_ADD, before, x);
  cinn_do_set(b, totals, row, after);
  cinn_ref lost = cinn_do_op(b, CINN_OP_ADD, cinn_do_op(b, CINN_OP_SUB, before, after), x);
  cinn_ref infinity = cinn_do_constant(b, x->type, cinn_scalar_highest(x->type));
  cinn_ref is_finite = cinn_do_op(b, CINN_OP_LESS, cinn_do_op(b, CINN_OP_ABS, after, NULL), infinity);
  cinn_do_set(b, chains, row, cinn_do_select(b, is_finite, lost, cinn_do_number(b, x->type, 0)));
}

typedef struct tile {
  const cinn_tiled_product *product;
  cinn_site site;
  cinn_ref corner[2], within[2]; // by loop: of the block, and of the thread in that
  cinn_ref a, b[CINN_MOST_PRODUCTS], chains[CINN_MOST_PRODUCTS], totals[CINN_MOST_PRODUCTS];
} tile;

static void accumulate(const tile *self, cinn_ref length) {
  cinn_builder *b = self->site.builder;
  const cinn_tiled_product *product = self->product;
  cinn_ref k = cinn_begin_for(b, "k", cinn_index_number(b, 0), length, cinn_index_number(b, 1)),
           right[CINN_MOST_PRODUCTS];
  for (int i = 0; i < product->count; i++)
    right[i] = load_own(&self->site, self->b[i], product->type, k, self->within[CINN_LOOP_INNER]);
  cinn_ref row = cinn_begin_unrolled(b, "r", OWN);
  cinn_ref offset =
      cinn_index_add(b, cinn_index_add(b, cinn_index_scale(b, k, PITCH), self->within[CINN_LOOP_OUTER]), row);
  cinn_ref left = cinn_do_load(b, cinn_at(self->a, offset), product->type);
  for (int i = 0; i < product->count; i++)
    cinn_do_set(b, self->chains[i], row,
                cinn_add_term(b, product, cinn_do_get(b, self->chains[i], row), left, right[i]));
  cinn_end(b);
  cinn_end(b);
}

static void finish(const tile *self) {
  cinn_builder *b = self->site.builder;
  cinn_site site = cinn_site_enter(&self->site);
  cinn_ref row = cinn_begin_unrolled(b, "r", OWN);
  site.indices[CINN_LOOP_OUTER] = cinn_index_add(b, site.indices[CINN_LOOP_OUTER], row);
  site.end = cinn_index_sub(b, cinn_site_extent(&site, CINN_LOOP_INNER), site.indices[CINN_LOOP_INNER]);
  cinn_begin_if(b, cinn_index_less(b, site.indices[CINN_LOOP_OUTER], cinn_site_extent(&site, CINN_LOOP_OUTER)));
  for (int i = 0; i < self->product->count; i++)
    site.values[self->product->sums[i]->id] =
        cinn_do_op(b, CINN_OP_ADD, cinn_do_get(b, self->totals[i], row), cinn_do_get(b, self->chains[i], row));
  CINN_EACH (check, site.body->checks) cinn_site_value(&site, *check);
  CINN_EACH (result, site.body->results) cinn_site_value(&site, result->value);
  CINN_EACH (result, site.body->results) cinn_site_store(&site, result);
  cinn_end(b);
  cinn_end(b);
}

// Finds the thread's place, and returns whether that is inside the result.
static cinn_ref place_thread(tile *self, const tiling *tiles) {
  cinn_site *site = &self->site;
  cinn_builder *b = site->builder;
  cinn_ref place = cinn_do_coordinate(b, CINN_BLOCK_X), thread = cinn_do_coordinate(b, CINN_THREAD_X), inside = NULL;
  for (int loop = 0; loop < 2; loop++) {
    self->corner[loop] = cinn_index_scale(b, take_digit(site, &place, loop ? tiles->down : tiles->across), SIDE);
    self->within[loop] = cinn_index_scale(b, (loop ? cinn_index_shrink : cinn_index_wrap)(b, thread, SIDE / OWN), OWN);
    site->indices[loop] =
        cinn_named(cinn_index_add(b, self->corner[loop], self->within[loop]), loop ? "row" : "column");
    inside = cinn_do_both(b, inside, cinn_index_less(b, site->indices[loop], cinn_site_extent(site, loop)));
  }
  site->indices[CINN_LOOP_BATCH] = cinn_named(place, "batch");
  return inside;
}

static void generate(cinn_builder *b, const cinn_recipe *recipe) {
  const tiling *tiles = recipe->detail;
  const cinn_tiled_product *product = &tiles->product;
  int bytes = SLICE * PITCH * cinn_type_bytes(product->type);
  tile self = {product, cinn_site_open(b, recipe->lanes), .a = cinn_do_shared(b, "a", bytes)};
  cinn_ref inside = place_thread(&self, tiles),
           zero = cinn_do_spread(b, cinn_do_number(b, product->type, 0), recipe->lanes->count);
  for (int i = 0; i < product->count; i++) {
    self.b[i] = cinn_do_shared(b, "b", bytes);
    self.chains[i] = cinn_do_variable(b, "sum", OWN);
    self.totals[i] = cinn_do_variable(b, "total", OWN);
    cinn_ref row = cinn_begin_unrolled(b, "r", OWN);
    cinn_do_set(b, self.chains[i], row, zero);
    cinn_do_set(b, self.totals[i], row, zero);
    cinn_end(b);
  }
  cinn_ref depth = cinn_site_first(&self.site, product->depth), slice = cinn_index_number(b, SLICE);
  cinn_ref begin = cinn_begin_for(b, "slice", cinn_index_number(b, 0), depth, slice),
           end = cinn_index_add(b, begin, slice);
  stage(&self.site, tiles->a, self.a, self.corner[CINN_LOOP_OUTER], begin);
  for (int i = 0; i < product->count; i++)
    stage(&self.site, tiles->b[i], self.b[i], self.corner[CINN_LOOP_INNER], begin);
  cinn_do_barrier(b);
  cinn_begin_if(b, inside);
  accumulate(&self, cinn_index_min(b, cinn_index_sub(b, depth, begin), slice));
  cinn_begin_if(b, cinn_index_is_zero(b, cinn_index_wrap(b, end, CINN_LONGEST_CHAIN)));
  cinn_ref row = cinn_begin_unrolled(b, "r", OWN);
  for (int i = 0; i < product->count && cinn_is_float(product->type); i++)
    carry_over(b, self.totals[i], self.chains[i], row);
  cinn_end(b);
  cinn_end(b);
  cinn_end(b);
  cinn_do_barrier(b);
  cinn_end(b);
  cinn_begin_if(b, inside);
  finish(&self);
  cinn_end(b);
}

void cinn_gpu_schedule_product(cinn_scheduler *scheduler) {
  cinn_dims *dims = scheduler->dims;
  tiling *tiles = CINN_NEW(dims->context, tiling);
  const cinn_tiled_product *product = &tiles->product;
  tiles->product = cinn_tiled_product_of(scheduler);
  tiles->across = cinn_parts(scheduler, product->columns, SIDE);
  tiles->down = cinn_parts(scheduler, product->rows, SIDE);
  tiles->a = cinn_one_lane(product->a, CINN_LOOP_INNER);
  for (int i = 0; i < product->count; i++) tiles->b[i] = cinn_one_lane(product->b[i], CINN_LOOP_INNER);
  cinn_signature_add_divisor(dims, scheduler->signature, tiles->across);
  cinn_signature_add_divisor(dims, scheduler->signature, tiles->down);
  cinn_add_choice(scheduler, cinn_format(dims->context, "matrix product in tiles of %d x %d", SIDE, SIDE));
  // With one column, offsets do not vary along the row, and so take no vectors.
  const cinn_lanes *lanes = cinn_dim_is(product->columns, 1)
                                ? cinn_one_lane(scheduler->body, CINN_LOOP_INNER)
                                : cinn_lanes_apart(scheduler->body, CINN_LOOP_INNER, OWN, 1, NULL);
  cinn_recipe recipe = {generate, "product", .lanes = lanes, .most_threads = THREADS, .detail = tiles};
  cinn_dim blocks = cinn_dim_mul(dims, cinn_dim_mul(dims, tiles->across, tiles->down), product->batch);
  cinn_add_launch(scheduler, recipe, (cinn_launch){.grid = {blocks}, .block = {cinn_number(scheduler, THREADS)}});
}
