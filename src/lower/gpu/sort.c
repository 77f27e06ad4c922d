// Sorting. A block sorts a tile of (key, position) pairs in shared memory with a bitonic network; short lines share a
// tile. Then each launch merges the sorted runs eight at a time: a thread finds its pair's place by a binary search in
// each other run. A run keeps only as many pairs as the readers want, which makes a top-k cheap.
#include "lower/gpu/gpu.h"
#include "lower/schedule/ordered.h"

enum { TILE_BITS = 10, TILE = 1 << TILE_BITS, TILE_THREADS = TILE / 2, MERGE_THREADS = 128, WAY_BITS = 3 };
enum { SPAN_BITS_SETTING, HALF_SETTING };
enum { STORES_RUNS, STORES_RESULTS };

// The sizes and memory that a sort's kernels share. Each buffer has two halves, which the merges read in turn.
typedef struct layout {
  cinn_dim wanted, width; // the width is what a short line takes of a tile
  cinn_dim tiles;         // for each line
  cinn_buffer *keys, *positions;
} layout;

typedef struct sorter {
  cinn_builder *builder;
  const layout *layout;
  cinn_site line;
  cinn_type key_type;
  cinn_ref length, lines, wanted;
  bool is_last; // the kernel stores results rather than runs
} sorter;

static sorter open_sorter(cinn_builder *b, const cinn_recipe *recipe) {
  const cinn_body *body = recipe->lanes->body;
  sorter self = {b, recipe->detail, cinn_site_open(b, recipe->lanes), cinn_sort_key_type(body),
                 .is_last = recipe->kind == STORES_RESULTS};
  self.length = cinn_site_extent(&self.line, CINN_LOOP_INNER);
  self.lines = cinn_site_extent(&self.line, CINN_LOOP_OUTER);
  self.wanted = cinn_site_first(&self.line, self.layout->wanted);
  return self;
}

static cinn_ref shift_left(cinn_builder *b, cinn_ref x, cinn_ref bits) {
  return cinn_index_op(b, CINN_OP_SHIFT_LEFT, x, bits);
}
static cinn_ref shift_right(cinn_builder *b, cinn_ref x, cinn_ref bits) {
  return cinn_index_op(b, CINN_OP_SHIFT_RIGHT, x, bits);
}

// Where a line's runs start in one half of the buffers.
static cinn_ref start_of_line(const sorter *self, cinn_ref half) {
  cinn_builder *b = self->builder;
  cinn_ref line = cinn_index_add(b, cinn_index_mul(b, half, self->lines), self->line.indices[CINN_LOOP_OUTER]);
  return cinn_index_mul(b, line, self->length);
}

static cinn_pair runs_of(const sorter *self) {
  return (cinn_pair){cinn_site_buffer(&self->line, self->layout->keys),
                     cinn_site_buffer(&self->line, self->layout->positions)};
}

// Stores the pair that has `rank` in the run from `start`.
static void emit(const sorter *self, cinn_ref half, cinn_ref start, cinn_ref rank, cinn_pair x) {
  cinn_builder *b = self->builder;
  cinn_begin_if(b, cinn_index_less(b, rank, self->wanted));
  if (self->is_last) {
    cinn_site site = cinn_ordered_site(&self->line, rank);
    cinn_ordered_store(&site, x.position);
  } else {
    cinn_ref offset = cinn_index_add(b, start_of_line(self, half), cinn_index_add(b, start, rank));
    cinn_pair_store(&self->line, runs_of(self), offset, CINN_TYPE_I64, x);
  }
  cinn_end(b);
}

// Each round makes sorted runs twice as long: its first step compares mirrored slots, and the others halve the
// distance.
static void run_network(const sorter *self, cinn_pair memory, cinn_ref width) {
  cinn_builder *b = self->builder;
  cinn_ref zero = cinn_index_number(b, 0), one = cinn_index_number(b, 1), thread = cinn_do_coordinate(b, CINN_THREAD_X);
  cinn_ref round = cinn_begin_for(b, "round", zero, cinn_index_number(b, TILE_BITS), one);
  cinn_begin_if(b, cinn_index_less(b, shift_left(b, one, round), width));
  cinn_ref step = cinn_begin_for(b, "step", zero, cinn_index_add(b, round, one), one);
  cinn_ref distance = cinn_named(shift_left(b, one, cinn_index_sub(b, round, step)), "distance");
  cinn_ref below = cinn_index_sub(b, distance, one);
  cinn_ref low = cinn_index_sub(b, cinn_index_scale(b, thread, 2), cinn_index_op(b, CINN_OP_AND, thread, below));
  cinn_ref flip = cinn_do_select(b, cinn_index_is_zero(b, step), cinn_index_add(b, distance, below), distance);
  cinn_ref high = cinn_index_op(b, CINN_OP_XOR, low, flip);
  cinn_pair x = cinn_pair_load(&self->line, memory, low, CINN_TYPE_I32),
            y = cinn_pair_load(&self->line, memory, high, CINN_TYPE_I32);
  cinn_ref by_position =
      cinn_do_both(b, cinn_do_op(b, CINN_OP_EQUAL, x.key, y.key), cinn_do_op(b, CINN_OP_LESS, y.position, x.position));
  cinn_begin_if(b, cinn_do_op(b, CINN_OP_OR, cinn_do_op(b, CINN_OP_LESS, y.key, x.key), by_position));
  cinn_pair_store(&self->line, memory, low, CINN_TYPE_I32, y);
  cinn_pair_store(&self->line, memory, high, CINN_TYPE_I32, x);
  cinn_end(b);
  cinn_do_barrier(b);
  cinn_end(b);
  cinn_end(b);
  cinn_end(b);
}

// One of a thread's two slots: its run starts at `start` in the line.
typedef struct slot {
  cinn_ref number, start, rank, exists;
} slot;

static slot begin_slots(sorter *self, cinn_ref width) {
  cinn_builder *b = self->builder;
  cinn_ref turn = cinn_begin_unrolled(b, "u", TILE / TILE_THREADS), block = cinn_do_coordinate(b, CINN_BLOCK_X), line;
  slot own = {cinn_index_add(b, cinn_index_scale(b, turn, TILE_THREADS), cinn_do_coordinate(b, CINN_THREAD_X)),
              .start = cinn_index_number(b, 0)};
  own.rank = cinn_index_op(b, CINN_OP_AND, own.number, cinn_index_sub(b, width, cinn_index_number(b, 1)));
  if (self->is_last) {
    line = cinn_site_divide(&self->line, cinn_index_add(b, cinn_index_scale(b, block, TILE), own.number),
                            self->layout->width);
  } else {
    line = cinn_site_divide(&self->line, block, self->layout->tiles);
    cinn_ref tiles = cinn_site_first(&self->line, self->layout->tiles);
    own.start = cinn_index_scale(b, cinn_index_sub(b, block, cinn_index_mul(b, line, tiles)), TILE);
  }
  self->line.indices[CINN_LOOP_OUTER] = cinn_named(line, "row");
  own.exists = cinn_do_both(b, cinn_index_less(b, line, self->lines),
                            cinn_index_less(b, cinn_index_add(b, own.start, own.rank), self->length));
  return own;
}

static void generate_tiles(cinn_builder *b, const cinn_recipe *recipe) {
  sorter self = open_sorter(b, recipe);
  cinn_ref width = self.is_last ? cinn_site_first(&self.line, self.layout->width) : cinn_index_number(b, TILE);
  cinn_pair memory = {cinn_do_shared(b, "keys", TILE * cinn_type_bytes(self.key_type)),
                      cinn_do_shared(b, "positions", TILE * cinn_type_bytes(CINN_TYPE_I32))};
  slot own = begin_slots(&self, width);
  cinn_ref key = cinn_do_start(
      b, "key", cinn_do_constant(b, self.key_type, cinn_scalar_highest(self.key_type))); // padding stays last
  cinn_begin_if(b, own.exists);
  cinn_site site = cinn_ordered_site(&self.line, cinn_index_add(b, own.start, own.rank));
  cinn_do_set(b, key, NULL, cinn_do_cast(b, cinn_ordered_input(&site), self.key_type));
  cinn_end(b);
  cinn_pair_store(&self.line, memory, own.number, CINN_TYPE_I32, (cinn_pair){cinn_do_get(b, key, NULL), own.rank});
  cinn_end(b);
  cinn_do_barrier(b);
  run_network(&self, memory, width);
  own = begin_slots(&self, width);
  cinn_begin_if(b, own.exists);
  cinn_pair x = cinn_pair_load(&self.line, memory, own.number, CINN_TYPE_I32);
  x.position = cinn_index_add(b, own.start, cinn_do_cast(b, x.position, own.start->type));
  emit(&self, cinn_index_number(b, 0), own.start, own.rank, x);
  cinn_end(b);
  cinn_end(b);
}

// How many of `count` sorted keys from `offset` come before `key`; equal ones do if `ties_count`.
static cinn_ref search(const sorter *self, cinn_ref offset, cinn_ref count, cinn_ref bits, cinn_ref key,
                       cinn_ref ties_count) {
  cinn_builder *b = self->builder;
  cinn_ref zero = cinn_index_number(b, 0), one = cinn_index_number(b, 1), found = cinn_do_variable(b, "found", 0);
  cinn_do_set(b, found, NULL, zero);
  cinn_ref step = cinn_begin_for(b, "step", zero, cinn_index_add(b, bits, one), one);
  cinn_ref known = cinn_do_get(b, found, NULL);
  cinn_ref more = cinn_index_add(b, known, shift_left(b, one, cinn_index_sub(b, bits, step)));
  cinn_begin_if(b, cinn_index_op(b, CINN_OP_LESS_EQUAL, more, count));
  cinn_ref last = cinn_index_add(b, offset, cinn_index_sub(b, more, one));
  cinn_ref other = cinn_do_load(b, cinn_at(runs_of(self).key, last), self->key_type);
  cinn_ref before = cinn_do_op(b, CINN_OP_OR, cinn_do_op(b, CINN_OP_LESS, other, key),
                               cinn_do_both(b, ties_count, cinn_do_op(b, CINN_OP_EQUAL, other, key)));
  cinn_do_set(b, found, NULL, cinn_do_select(b, before, more, known));
  cinn_end(b);
  cinn_end(b);
  return cinn_do_get(b, found, NULL);
}

// A pair's place is its rank in its own run plus the keys ahead of it in each other. Ties count only in earlier runs,
// so places are distinct and the sort is stable. Runs cover `span` elements each; the last merge takes all of them.
static void generate_merge(cinn_builder *b, const cinn_recipe *recipe) {
  sorter self = open_sorter(b, recipe);
  cinn_ref zero = cinn_index_number(b, 0), one = cinn_index_number(b, 1);
  cinn_ref bits = cinn_site_setting(&self.line, SPAN_BITS_SETTING, "span_bits"), span = shift_left(b, one, bits);
  cinn_ref half = cinn_site_setting(&self.line, HALF_SETTING, "half"), kept = cinn_index_min(b, span, self.wanted);
  cinn_ref runs = cinn_index_add(b, shift_right(b, cinn_index_sub(b, self.length, one), bits), one);
  cinn_ref thread = cinn_index_add(b, cinn_index_scale(b, cinn_do_coordinate(b, CINN_BLOCK_X), MERGE_THREADS),
                                   cinn_do_coordinate(b, CINN_THREAD_X));
  cinn_ref number = cinn_do_op(b, CINN_OP_TRUNC_DIV, thread, kept),
           line = cinn_do_op(b, CINN_OP_TRUNC_DIV, number, runs);
  cinn_ref rank = cinn_named(cinn_index_sub(b, thread, cinn_index_mul(b, number, kept)), "rank");
  cinn_ref run = cinn_named(cinn_index_sub(b, number, cinn_index_mul(b, line, runs)), "run");
  cinn_ref place = cinn_index_add(b, shift_left(b, run, bits), rank);
  self.line.indices[CINN_LOOP_OUTER] = cinn_named(line, "row");
  cinn_begin_if(b, cinn_do_both(b, cinn_index_less(b, line, self.lines), cinn_index_less(b, place, self.length)));
  cinn_ref base = start_of_line(&self, half), offset = cinn_index_add(b, base, place);
  cinn_pair x = cinn_pair_load(&self.line, runs_of(&self), offset, CINN_TYPE_I64);
  cinn_ref first = self.is_last ? zero : cinn_index_sub(b, run, cinn_index_wrap(b, run, 1 << WAY_BITS));
  cinn_ref end = self.is_last ? runs : cinn_index_min(b, cinn_index_offset(b, first, 1 << WAY_BITS), runs);
  cinn_ref merged = cinn_do_start(b, "merged", rank);
  cinn_ref other = cinn_begin_for(b, "other", first, end, one), so_far = cinn_do_get(b, merged, NULL);
  cinn_begin_if(b,
                cinn_do_both(b, cinn_do_op(b, CINN_OP_NOT_EQUAL, other, run), cinn_index_less(b, so_far, self.wanted)));
  cinn_ref start = shift_left(b, other, bits), count = cinn_index_min(b, kept, cinn_index_sub(b, self.length, start));
  cinn_ref ahead = search(&self, cinn_index_add(b, base, start), count, bits, x.key, cinn_index_less(b, other, run));
  cinn_do_set(b, merged, NULL, cinn_index_add(b, so_far, ahead));
  cinn_end(b);
  cinn_end(b);
  emit(&self, cinn_index_sub(b, one, half), shift_left(b, first, bits), cinn_do_get(b, merged, NULL), x);
  cinn_end(b);
}

typedef struct planner {
  cinn_scheduler *scheduler;
  layout *layout;
  const cinn_lanes *lanes;
  cinn_dim length, lines, pairs;
  cinn_launch first[2][2]; // of each kernel, by whether it merges and whether it is last
} planner;

static void launch(planner *self, bool merges, bool is_last, cinn_launch model) {
  static const char *const names[2][2] = {{"sort_tiles", "sort"}, {"sort_merge", "sort_last_merge"}};
  int threads = merges ? MERGE_THREADS : TILE_THREADS;
  cinn_launch *first = &self->first[merges][is_last];
  model.block[0] = cinn_number(self->scheduler, threads);
  if (first->block[0]) {
    model.variant = first->variant;
    model.wide_variant = first->wide_variant;
    cinn_repeat_launch(self->scheduler, model);
    return;
  }
  cinn_recipe recipe = {merges ? generate_merge : generate_tiles,
                        names[merges][is_last],
                        merges ? "sort, merging runs" : "sort, a tile for each block",
                        .lanes = self->lanes,
                        .kind = is_last ? STORES_RESULTS : STORES_RUNS,
                        .most_threads = threads,
                        .detail = self->layout};
  cinn_add_launch(self->scheduler, recipe, model);
  const cinn_choice *choice = &self->scheduler->step->choices.items[self->scheduler->step->choices.count - 1];
  *first = choice->launches.items[choice->launches.count - 1];
}

static void add_merging_class(planner *self, int merges) {
  cinn_scheduler *scheduler = self->scheduler;
  cinn_dims *dims = scheduler->dims;
  cinn_test_from(scheduler, self->length, ((int64_t)TILE << WAY_BITS * (merges - 1)) + 1);
  if (!cinn_add_choice(scheduler, cinn_format(scheduler->lowering->context, "sort, tiles and %d merge%s", merges,
                                              merges > 1 ? "s" : "")))
    return;
  self->layout->keys = cinn_add_scratch(scheduler, "run_keys", cinn_sort_key_type(scheduler->body), self->pairs);
  self->layout->positions = cinn_add_scratch(scheduler, "run_positions", CINN_TYPE_I64, self->pairs);
  launch(self, false, false, (cinn_launch){.grid = {cinn_dim_mul(dims, self->lines, self->layout->tiles)}});
  for (int merge = 0; merge < merges; merge++) {
    int bits = TILE_BITS + WAY_BITS * merge;
    cinn_dim kept = cinn_dim_min(dims, self->layout->wanted, cinn_number(scheduler, (int64_t)1 << bits));
    cinn_dim runs = cinn_dim_mul(dims, self->lines, cinn_parts(scheduler, self->length, (int64_t)1 << bits));
    launch(self, true, merge == merges - 1,
           (cinn_launch){.grid = {cinn_parts(scheduler, cinn_dim_mul(dims, runs, kept), MERGE_THREADS)},
                         .settings = {cinn_number(scheduler, bits), cinn_number(scheduler, merge % 2)}});
  }
}

void cinn_gpu_schedule_sort(cinn_scheduler *scheduler) {
  enum { MOST_MERGES = 6 };
  cinn_lowering *lowering = scheduler->lowering;
  cinn_dims *dims = scheduler->dims;
  const cinn_body *body = scheduler->body;
  layout *shared = CINN_NEW(lowering->context, layout);
  planner self = {scheduler,
                  shared,
                  cinn_one_lane(body, CINN_LOOP_INNER),
                  body->extents[CINN_LOOP_INNER],
                  body->extents[CINN_LOOP_OUTER],
                  .pairs = cinn_dim_scale(dims, cinn_shape_elements(dims, &body->domain.shape), 2)};
  cinn_dim one = cinn_number(scheduler, 1);
  shared->wanted = cinn_dim_max(dims, cinn_sort_wanted(body), one);
  shared->width = cinn_dim_bit_ceil(dims, cinn_clamp(scheduler, self.length, 1, TILE));
  shared->tiles = cinn_dim_max(dims, cinn_parts(scheduler, self.length, TILE), one);
  cinn_signature_add_dim(dims, scheduler->signature, shared->wanted);
  cinn_signature_add_divisor(dims, scheduler->signature, shared->width);
  cinn_signature_add_divisor(dims, scheduler->signature, shared->tiles);
  scheduler->step->largest_index = cinn_dim_max(dims, scheduler->step->largest_index, self.pairs);
  CINN_PUSH(lowering->context, lowering->plan->checked_sizes, scheduler->step->largest_index);

  for (int merges = MOST_MERGES; merges > 0; merges--) add_merging_class(&self, merges);
  if (cinn_add_choice(scheduler, "sort, whole rows in shared memory"))
    launch(&self, false, true,
           (cinn_launch){.grid = {cinn_parts(scheduler, cinn_dim_mul(dims, self.lines, shared->width), TILE)}});
}
