// Scans. Along contiguous memory a line goes to part of a warp or to a block, which carries its total from one tile to
// the next. Across it, a thread walks down its own lines. Where lines are few and long they are cut into pieces: one
// launch totals each piece, and a second scans it, starting from the totals before it. The order never varies.
#include "base/arithmetic.h"
#include "lower/gpu/gpu.h"
#include "lower/schedule/ordered.h"

enum {
  WARP_BLOCK = 128, // threads in a block of several lines
  LINE_BLOCK = 256,
  UNROLL = 4,
  MOST_LANES = 4,
  LONGEST_IN_WARP = 256, // chunks
  LONGEST_UNSPLIT = 16384,
  SHORTEST_PIECE = 4096,
  BLOCKS_WANTED = 8, // for each multiprocessor
  FEWEST_COLUMNS = 32,
  SHORTEST_COLUMN_PIECE = 64,
  MOST_COLUMN_PIECES = 128,
};
enum { PIECE_LENGTH_SETTING };
enum { SCAN_WHOLE, SCAN_TOTALS, SCAN_PIECES };

typedef struct scan {
  cinn_builder *builder;
  const cinn_recipe *recipe;
  cinn_site line;
  cinn_op op;
  cinn_type type;
  cinn_ref begin, end; // chunks of the line
  cinn_ref piece;
} scan;

static scan open_scan(cinn_builder *b, const cinn_recipe *recipe) {
  const cinn_body *body = recipe->lanes->body;
  return (scan){b,
                recipe,
                cinn_site_open(b, recipe->lanes),
                cinn_scan_op(body),
                cinn_ordered_value(body)->type,
                .piece = cinn_do_coordinate(b, CINN_BLOCK_Y)};
}

static void take_piece(scan *self, cinn_ref chunks) {
  cinn_builder *b = self->builder;
  self->begin = cinn_index_number(b, 0);
  self->end = chunks;
  if (self->recipe->kind == SCAN_WHOLE) return;
  cinn_ref length = cinn_site_setting(&self->line, PIECE_LENGTH_SETTING, "piece_length");
  self->begin = cinn_named(cinn_index_mul(b, self->piece, length), "begin");
  self->end = cinn_named(cinn_index_min(b, cinn_index_add(b, self->begin, length), chunks), "end");
}

static cinn_access total_of_piece(const scan *self, cinn_ref piece) {
  cinn_builder *b = self->builder;
  const cinn_site *line = &self->line;
  cinn_ref lines = cinn_site_extent(line, CINN_LOOP_OUTER);
  return (cinn_access){.memory = cinn_site_buffer(line, self->recipe->detail),
                       .offset = cinn_index_add(b, cinn_index_mul(b, piece, lines), line->indices[CINN_LOOP_OUTER]),
                       .lanes = line->lanes->loop == CINN_LOOP_OUTER ? line->lanes->count : 1,
                       .aligned = true};
}

static cinn_ref combine(const scan *self, cinn_ref a, cinn_ref b) { return cinn_do_op(self->builder, self->op, a, b); }

// What comes before a thread's value, and the total of all.
typedef struct prefix {
  cinn_ref before, total;
} prefix;

// Over `width` neighbouring threads, a power of two. The butterfly gives each the same total, to the last bit.
static prefix scan_warp(const scan *self, cinn_ref x, cinn_ref width) {
  cinn_builder *b = self->builder;
  cinn_ref before = cinn_scan_variable(&self->line, "before", self->type, 1), total = cinn_do_variable(b, "total", 0);
  cinn_do_set(b, total, NULL, x);
  for (int step = 1; step < CINN_WARP; step *= 2) {
    cinn_ref distance = cinn_index_number(b, step);
    cinn_ref is_later = cinn_index_less(b, cinn_index_number(b, 0),
                                        cinn_index_op(b, CINN_OP_AND, cinn_do_coordinate(b, CINN_THREAD_X), distance));
    cinn_begin_if(b, cinn_index_less(b, distance, width));
    cinn_ref other = cinn_do_shuffle(b, CINN_SHUFFLE_XOR, cinn_do_get(b, total, NULL), distance);
    cinn_ref own = cinn_do_get(b, before, NULL);
    cinn_do_set(b, before, NULL, cinn_do_select(b, is_later, combine(self, other, own), own));
    cinn_scan_add(&self->line, total, other);
    cinn_end(b);
  }
  return (prefix){cinn_do_get(b, before, NULL), cinn_do_get(b, total, NULL)};
}

// Over the warps of a block, in each of which all threads have the same x.
static prefix scan_block(const scan *self, cinn_ref x) {
  cinn_builder *b = self->builder;
  cinn_ref thread = cinn_do_coordinate(b, CINN_THREAD_X), warp = cinn_index_shrink(b, thread, CINN_WARP);
  cinn_ref memory = cinn_do_shared(b, "by_warp", LINE_BLOCK / CINN_WARP * cinn_type_bytes(self->type));
  cinn_begin_if(b, cinn_index_is_zero(b, cinn_index_wrap(b, thread, CINN_WARP)));
  cinn_do_store(b, cinn_at(memory, warp), self->type, x);
  cinn_end(b);
  cinn_do_barrier(b);
  cinn_ref identity = cinn_scan_identity(&self->line, self->type);
  prefix result = {identity, identity};
  for (int other = 0; other < LINE_BLOCK / CINN_WARP; other++) {
    cinn_ref number = cinn_index_number(b, other);
    result.before = cinn_do_select(b, cinn_index_op(b, CINN_OP_EQUAL, warp, number), result.total, result.before);
    result.total = combine(self, result.total, cinn_do_load(b, cinn_at(memory, number), self->type));
  }
  cinn_do_barrier(b);
  return result;
}

static cinn_ref total_of_block(const scan *self, cinn_ref variable) {
  cinn_builder *b = self->builder;
  cinn_ref own = cinn_do_cast(b, cinn_do_get(b, variable, NULL), self->type);
  return scan_block(self, scan_warp(self, own, cinn_index_number(b, CINN_WARP)).total).total;
}

// The inclusive scan of a vector's lanes, after `start`. Folding in the identity costs nothing once lanes are unrolled.
static cinn_ref scan_lanes(const scan *self, cinn_ref start, cinn_ref x) {
  cinn_builder *b = self->builder;
  cinn_ref lane = cinn_do_lane(b, x->lanes), identity = cinn_scan_identity(&self->line, self->type), result = NULL;
  for (int last = x->lanes - 1; last >= 0; last--) {
    cinn_ref within = result ? cinn_index_less(b, lane, cinn_index_number(b, last + 1)) : NULL;
    result =
        cinn_do_select(b, within, cinn_do_fold(b, self->op, start, cinn_do_select(b, within, x, identity)), result);
  }
  return cinn_do_spread(b, result, x->lanes);
}

// Opens the unrolled loop over a thread's chunks of a tile, and inside it the test that the chunk exists.
static cinn_site begin_chunks(const scan *self, cinn_ref first, cinn_ref stride, cinn_ref exists, cinn_ref *turn) {
  cinn_builder *b = self->builder;
  *turn = cinn_begin_unrolled(b, "u", self->recipe->unroll);
  cinn_ref chunk = cinn_named(cinn_index_add(b, first, cinn_index_mul(b, *turn, stride)), "chunk");
  cinn_begin_if(b, cinn_do_both(b, exists, cinn_index_less(b, chunk, self->end)));
  return cinn_ordered_site(&self->line, cinn_index_scale(b, chunk, self->line.lanes->count));
}

static void end_chunks(const scan *self) {
  cinn_end(self->builder);
  cinn_end(self->builder);
}

// A variable with the thread's chunks of a tile, and the identity past the end.
static cinn_ref load_tile(const scan *self, cinn_ref first, cinn_ref stride, cinn_ref exists) {
  cinn_builder *b = self->builder;
  cinn_ref held = cinn_do_variable(b, "held", self->recipe->unroll);
  cinn_ref turn = cinn_begin_unrolled(b, "u", self->recipe->unroll);
  cinn_do_set(b, held, turn, cinn_do_spread(b, cinn_scan_identity(&self->line, self->type), self->line.lanes->count));
  cinn_end(b);
  cinn_site site = begin_chunks(self, first, stride, exists, &turn);
  cinn_do_set(b, held, turn, cinn_ordered_input(&site));
  end_chunks(self);
  return held;
}

// A warp, or its part, takes `unroll` rounds of `width` neighbouring chunks from each tile.
static void scan_tiles(const scan *self, cinn_ref carry, cinn_ref width, cinn_ref exists) {
  cinn_builder *b = self->builder;
  int unroll = self->recipe->unroll;
  bool in_block = self->recipe->most_threads == LINE_BLOCK;
  cinn_ref member = cinn_do_coordinate(b, CINN_THREAD_X), team = in_block ? cinn_index_number(b, LINE_BLOCK) : width;
  if (in_block)
    member =
        cinn_index_add(b, cinn_index_scale(b, cinn_index_shrink(b, member, CINN_WARP), (int64_t)CINN_WARP * unroll),
                       cinn_index_wrap(b, member, CINN_WARP));
  cinn_ref tile = cinn_begin_for(b, "tile", self->begin, self->end, cinn_index_scale(b, team, unroll));
  cinn_ref first = cinn_index_add(b, tile, member), held = load_tile(self, first, width, exists);

  cinn_ref so_far = cinn_scan_variable(&self->line, "so_far", self->type, 1);
  cinn_ref turn = cinn_begin_unrolled(b, "u", unroll), x = cinn_do_get(b, held, turn);
  prefix round = scan_warp(self, cinn_do_fold(b, self->op, cinn_scan_identity(&self->line, self->type), x), width);
  cinn_do_set(b, held, turn, scan_lanes(self, combine(self, cinn_do_get(b, so_far, NULL), round.before), x));
  cinn_scan_add(&self->line, so_far, round.total);
  cinn_end(b);

  cinn_ref start = cinn_do_cast(b, cinn_do_get(b, carry, NULL), self->type), total = cinn_do_get(b, so_far, NULL);
  if (in_block) {
    prefix warps = scan_block(self, total);
    start = combine(self, start, warps.before);
    total = warps.total;
  }
  cinn_site site = begin_chunks(self, first, width, exists, &turn);
  cinn_ordered_store(&site, combine(self, start, cinn_do_get(b, held, turn)));
  end_chunks(self);
  cinn_scan_add(&self->line, carry, total);
  cinn_end(b);
}

static void total_piece(const scan *self, cinn_ref own) {
  cinn_builder *b = self->builder;
  int unroll = self->recipe->unroll;
  cinn_ref thread = cinn_do_coordinate(b, CINN_THREAD_X), team = cinn_index_number(b, LINE_BLOCK);
  cinn_ref first =
      cinn_begin_for(b, "first", cinn_index_add(b, self->begin, thread), self->end, cinn_index_scale(b, team, unroll));
  cinn_ref held = load_tile(self, first, team, NULL), chain = cinn_scan_variable(&self->line, "chain", self->type, 1);
  cinn_ref turn = cinn_begin_unrolled(b, "u", unroll);
  cinn_scan_add(&self->line, chain, cinn_do_get(b, held, turn));
  cinn_end(b);
  cinn_scan_add(&self->line, own, cinn_do_get(b, chain, NULL));
  cinn_end(b);
  cinn_ref total = total_of_block(self, own);
  cinn_begin_if(b, cinn_index_is_zero(b, thread));
  cinn_do_store(b, total_of_piece(self, self->piece), self->type, total);
  cinn_end(b);
}

static void add_earlier_pieces(const scan *self, cinn_ref variable, cinn_ref first, int step) {
  cinn_builder *b = self->builder;
  cinn_ref earlier = cinn_begin_for(b, "earlier", first, self->piece, cinn_index_number(b, step));
  cinn_scan_add(&self->line, variable, cinn_do_load(b, total_of_piece(self, earlier), self->type));
  cinn_end(b);
}

static void generate_rows(cinn_builder *b, const cinn_recipe *recipe) {
  scan self = open_scan(b, recipe);
  cinn_ref row = cinn_do_coordinate(b, CINN_BLOCK_X), width = cinn_index_number(b, CINN_WARP), exists = NULL;
  if (recipe->most_threads == WARP_BLOCK) { // threads beyond the last row stay for the shuffles
    row = cinn_gpu_place_in_grid(b, CINN_THREADS_Y, CINN_THREAD_Y);
    exists = cinn_named(cinn_index_less(b, row, cinn_site_extent(&self.line, CINN_LOOP_OUTER)), "row_exists");
    width = cinn_do_coordinate(b, CINN_THREADS_X);
  }
  self.line.indices[CINN_LOOP_OUTER] = cinn_named(row, "row");
  take_piece(&self, cinn_index_shrink(b, cinn_site_extent(&self.line, CINN_LOOP_INNER), recipe->lanes->count));
  cinn_type carried = exists ? self.type : cinn_scan_total_type(self.line.body); // a warp has few tiles
  cinn_ref carry = cinn_scan_variable(&self.line, "carry", carried, 1);
  if (recipe->kind == SCAN_TOTALS) {
    total_piece(&self, carry);
    return;
  }
  if (recipe->kind == SCAN_PIECES) {
    add_earlier_pieces(&self, carry, cinn_do_coordinate(b, CINN_THREAD_X), LINE_BLOCK);
    cinn_do_set(b, carry, NULL, cinn_do_cast(b, total_of_block(&self, carry), carried));
  }
  scan_tiles(&self, carry, width, exists);
}

// Walks one chain of a column in each lane, whose results follow `start`. All of a turn's loads are in flight together.
static void walk_chain(const scan *self, cinn_ref chain, cinn_ref start, cinn_ref begin, cinn_ref end) {
  cinn_builder *b = self->builder;
  cinn_ref base = cinn_begin_for(b, "base", begin, end, cinn_index_number(b, UNROLL));
  cinn_ref held = cinn_do_variable(b, "held", UNROLL);
  for (int pass = 0; pass < 2; pass++) {
    cinn_ref turn = cinn_begin_unrolled(b, "u", UNROLL), position = cinn_index_add(b, base, turn);
    cinn_begin_if(b, cinn_index_less(b, position, end));
    cinn_site site = cinn_ordered_site(&self->line, position);
    if (pass == 0) {
      cinn_do_set(b, held, turn, cinn_ordered_input(&site));
    } else {
      cinn_ref so_far = cinn_scan_add(&self->line, chain, cinn_do_get(b, held, turn));
      if (self->recipe->kind != SCAN_TOTALS) cinn_ordered_store(&site, combine(self, start, so_far));
    }
    end_chunks(self);
  }
  cinn_end(b);
}

static void generate_columns(cinn_builder *b, const cinn_recipe *recipe) {
  scan self = open_scan(b, recipe);
  cinn_ref thread = cinn_index_add(b, cinn_index_scale(b, cinn_do_coordinate(b, CINN_BLOCK_X), WARP_BLOCK),
                                   cinn_do_coordinate(b, CINN_THREAD_X));
  cinn_ref column = cinn_named(cinn_index_scale(b, thread, recipe->lanes->count), "column");
  self.line.indices[CINN_LOOP_OUTER] = column;
  take_piece(&self, cinn_site_extent(&self.line, CINN_LOOP_INNER));
  cinn_begin_if(b, cinn_index_less(b, column, cinn_site_extent(&self.line, CINN_LOOP_OUTER)));
  int lanes = recipe->lanes->count;
  cinn_ref before = cinn_scan_variable(&self.line, "before", self.type, lanes),
           span = cinn_index_number(b, CINN_LONGEST_CHAIN);
  if (recipe->kind == SCAN_PIECES) add_earlier_pieces(&self, before, cinn_index_number(b, 0), 1);
  cinn_ref total =
      cinn_do_start(b, "total", cinn_do_cast(b, cinn_do_get(b, before, NULL), cinn_scan_total_type(self.line.body)));
  cinn_ref begin = cinn_begin_for(b, "begin", self.begin, self.end, span);
  cinn_ref chain = cinn_scan_variable(&self.line, "chain", self.type, lanes);
  walk_chain(&self, chain, cinn_do_cast(b, cinn_do_get(b, total, NULL), self.type), begin,
             cinn_index_min(b, cinn_index_add(b, begin, span), self.end));
  cinn_scan_add(&self.line, total, cinn_do_get(b, chain, NULL));
  cinn_end(b);
  if (recipe->kind == SCAN_TOTALS)
    cinn_do_store(b, total_of_piece(&self, self.piece), self.type, cinn_do_get(b, total, NULL));
  cinn_end(b);
}

// As many pieces as fill the device when `blocks` are needed for each, up to `most`.
static cinn_dim count_pieces(const cinn_scheduler *scheduler, cinn_dim blocks, cinn_dim most) {
  if (scheduler->lowering->plan->options.batch_invariant) return cinn_number(scheduler, 1);
  cinn_dim filling = cinn_gpu_pieces_to_fill(scheduler, blocks, BLOCKS_WANTED);
  return cinn_at_least_one(scheduler, cinn_dim_min(scheduler->dims, filling, most));
}

static void add_cut_launches(cinn_scheduler *scheduler, cinn_recipe recipe, cinn_launch launch, cinn_dim pieces,
                             cinn_dim piece_length) {
  const char *name = recipe.name;
  launch.grid[1] = pieces;
  launch.settings[PIECE_LENGTH_SETTING] = piece_length;
  recipe.detail = cinn_add_scratch(scheduler, "totals", cinn_ordered_value(scheduler->body)->type,
                                   cinn_dim_mul(scheduler->dims, pieces, scheduler->body->extents[CINN_LOOP_OUTER]));
  for (recipe.kind = SCAN_TOTALS; recipe.kind <= SCAN_PIECES; recipe.kind++) {
    recipe.name =
        cinn_format(scheduler->lowering->context, "%s_%s", name, recipe.kind == SCAN_TOTALS ? "totals" : "pieces");
    cinn_add_launch(scheduler, recipe, launch);
  }
}

static int lane_plans(const cinn_body *body, int loop, const cinn_lanes **plans) {
  return cinn_gpu_lane_plans(body, loop, cinn_lanes_for(body, loop, MOST_LANES), false, plans);
}

static void schedule_rows(cinn_scheduler *scheduler) {
  cinn_dims *dims = scheduler->dims;
  cinn_dim count = scheduler->body->extents[CINN_LOOP_OUTER], length = scheduler->body->extents[CINN_LOOP_INNER];

  cinn_dim pieces = count_pieces(scheduler, count, cinn_parts(scheduler, length, SHORTEST_PIECE));
  const cinn_lanes *plans[CINN_MOST_LANE_PLANS];
  int plan_count = lane_plans(scheduler->body, CINN_LOOP_INNER, plans);
  for (int i = 0; i < plan_count; i++) {
    const cinn_lanes *lanes = plans[i];
    cinn_dim chunks = cinn_parts(scheduler, length, lanes->count);
    cinn_test_up_to(scheduler, length, (int64_t)LONGEST_IN_WARP * lanes->count);
    if (cinn_add_lanes_choice(scheduler, lanes, "scan, a warp or less for each row")) {
      cinn_dim team = cinn_clamp(scheduler, cinn_dim_bit_ceil(dims, cinn_parts(scheduler, chunks, 2)), 2, CINN_WARP);
      cinn_dim per_block = cinn_dim_div(dims, cinn_number(scheduler, WARP_BLOCK), team);
      cinn_add_launch(
          scheduler, (cinn_recipe){generate_rows, "scan_warp", .lanes = lanes, .unroll = 2, .most_threads = WARP_BLOCK},
          (cinn_launch){.grid = {cinn_dim_ceil_div(dims, count, per_block)}, .block = {team, per_block}});
    }
    cinn_recipe recipe = {generate_rows, "scan_block", .lanes = lanes, .unroll = UNROLL, .most_threads = LINE_BLOCK};
    cinn_launch launch = {.grid = {count}, .block = {cinn_number(scheduler, LINE_BLOCK)}};
    cinn_test_from(scheduler, length, LONGEST_UNSPLIT + 1);
    cinn_test_from(scheduler, pieces, 2);
    if (cinn_add_lanes_choice(scheduler, lanes, "scan, few long rows, each split over blocks")) {
      cinn_dim rounds = cinn_parts(scheduler, cinn_dim_ceil_div(dims, chunks, pieces), CINN_WARP);
      add_cut_launches(scheduler, recipe, launch, pieces, cinn_dim_scale(dims, rounds, CINN_WARP));
    }
    if (cinn_add_lanes_choice(scheduler, lanes, "scan, a block for each row"))
      cinn_add_launch(scheduler, recipe, launch);
  }
}

// Serves all sizes but a few long columns, which the threads of a block share better as rows.
static void schedule_columns(cinn_scheduler *scheduler) {
  cinn_dims *dims = scheduler->dims;
  cinn_dim count = scheduler->body->extents[CINN_LOOP_OUTER], length = scheduler->body->extents[CINN_LOOP_INNER];
  cinn_dim most = cinn_dim_div(dims, length, cinn_number(scheduler, SHORTEST_COLUMN_PIECE));
  cinn_dim pieces = count_pieces(scheduler, cinn_parts(scheduler, count, (int64_t)WARP_BLOCK * MOST_LANES),
                                 cinn_dim_min(dims, most, cinn_number(scheduler, MOST_COLUMN_PIECES)));
  cinn_dim margin = cinn_dim_max(dims, cinn_dim_offset(dims, count, -FEWEST_COLUMNS),
                                 cinn_dim_sub(dims, cinn_number(scheduler, SHORTEST_COLUMN_PIECE), length));
  if (scheduler->lowering->plan->options.batch_invariant) margin = cinn_number(scheduler, 0);
  const cinn_lanes *plans[CINN_MOST_LANE_PLANS];
  int plan_count = lane_plans(scheduler->body, CINN_LOOP_OUTER, plans);
  for (int i = 0; i < plan_count; i++) {
    const cinn_lanes *lanes = plans[i];
    cinn_recipe recipe = {generate_columns, "scan_columns", .lanes = lanes, .unroll = UNROLL,
                          .most_threads = WARP_BLOCK};
    cinn_launch launch = {.grid = {cinn_parts(scheduler, count, (int64_t)WARP_BLOCK * lanes->count)},
                          .block = {cinn_number(scheduler, WARP_BLOCK)}};
    cinn_test_from(scheduler, margin, 0);
    cinn_test_from(scheduler, pieces, 2);
    if (cinn_add_lanes_choice(scheduler, lanes, "scan, columns cut into pieces"))
      add_cut_launches(scheduler, recipe, launch, pieces, cinn_dim_ceil_div(dims, length, pieces));
    cinn_test_from(scheduler, margin, 0);
    if (cinn_add_lanes_choice(scheduler, lanes, "scan, a thread for each column"))
      cinn_add_launch(scheduler, recipe, launch);
  }
}

void cinn_gpu_schedule_scan(cinn_scheduler *scheduler) {
  if (cinn_contiguous_loop(scheduler->body) == CINN_LOOP_OUTER) schedule_columns(scheduler);
  schedule_rows(scheduler);
}
