// Reductions along contiguous memory. By length, a row goes to part of a warp, a warp or a block and stays in
// registers, or streams through a block. A few very long rows are split over blocks.
#include "base/arithmetic.h"
#include "lower/gpu/gpu.h"

#include <inttypes.h>

enum {
  WARP_BLOCK = 128, // threads in a block of several rows
  ROW_BLOCK = 512,  // at most, in a block of one row; each may then have 128 registers
  STREAM_BLOCK = 256,
  HELD_BYTES = 256,     // of a thread's registers, for its share of a row
  STREAMED_BYTES = 128, // loaded ahead
  SHORTEST_PEELED = 65,
  LONGEST_STREAM = STREAM_BLOCK * CINN_LONGEST_CHAIN, // with one chain for each thread
  SPLIT_BELOW = 3,                                    // rows for each multiprocessor
};

typedef struct merging {
  cinn_builder *builder;
  const cinn_reducer *reducers;
  cinn_state *states;
  int count;
} merging;

// A butterfly among `width` neighbouring threads, or `most` where the width is NULL.
static void merge_across_lanes(const merging *self, int most, cinn_ref width) {
  cinn_builder *b = self->builder;
  cinn_ref step = cinn_begin_unrolled(b, "step", __builtin_ctz((unsigned)most));
  cinn_ref distance =
      cinn_named(cinn_index_op(b, CINN_OP_SHIFT_RIGHT, cinn_index_number(b, most / 2), step), "distance");
  cinn_begin_if(b, width ? cinn_index_less(b, distance, width) : NULL);
  for (int i = 0; i < self->count; i++) {
    cinn_state own = cinn_state_get(b, self->states[i]), other = {0};
    for (int field = 0; field < self->reducers[i].field_count; field++)
      other.fields[field] = cinn_do_shuffle(b, CINN_SHUFFLE_XOR, own.fields[field], distance);
    cinn_state_set(b, self->states[i], cinn_reducer_merge(b, &self->reducers[i], own, other));
  }
  cinn_end(b);
  cinn_end(b);
}

// Where the order of merging shows in the last bit, all threads take one lane's result.
static void agree_with_lane(const merging *self, cinn_ref lane) {
  cinn_builder *b = self->builder;
  for (int i = 0; i < self->count; i++) {
    if (cinn_reducer_commutes(&self->reducers[i])) continue;
    cinn_state state = cinn_state_get(b, self->states[i]);
    for (int field = 0; field < self->reducers[i].field_count; field++)
      state.fields[field] = cinn_do_shuffle(b, CINN_SHUFFLE_FROM, state.fields[field], lane);
    cinn_state_set(b, self->states[i], state);
  }
}

static void combine_in_warp(const cinn_team *team, cinn_builder *b, const cinn_reducer *reducers, cinn_state *states,
                            int count, bool only_writer) {
  merging self = {b, reducers, states, count};
  bool known = team->size->opcode == CINN_DO_CONSTANT;
  if (known && team->size->constant.integer == 1) return;
  merge_across_lanes(&self, known ? (int)team->size->constant.integer : CINN_WARP, known ? NULL : team->size);
  if (!only_writer)
    agree_with_lane(&self,
                    cinn_index_wrap(b, cinn_index_mul(b, cinn_do_coordinate(b, CINN_THREAD_Y), team->size), CINN_WARP));
}

// Every warp merges the warps' states for itself, from memory that no later round reuses, so one barrier is enough.
static void combine_in_block(const cinn_team *team, cinn_builder *b, const cinn_reducer *reducers, cinn_state *states,
                             int count, bool only_writer) {
  merging self = {b, reducers, states, count};
  int most_warps = b->kernel->most_threads / CINN_WARP;
  merge_across_lanes(&self, CINN_WARP, NULL);
  cinn_state *memories = CINN_ARRAY(b->context, cinn_state, (size_t)count);
  cinn_begin_if(b, cinn_index_is_zero(b, cinn_index_wrap(b, team->member, CINN_WARP)));
  for (int i = 0; i < count; i++) {
    cinn_state state = cinn_state_get(b, states[i]);
    for (int field = 0; field < reducers[i].field_count; field++) {
      cinn_type type = state.fields[field]->type;
      memories[i].fields[field] = cinn_do_shared(b, "by_warp", most_warps * cinn_type_bytes(type));
      cinn_do_store(b, cinn_at(memories[i].fields[field], cinn_index_shrink(b, team->member, CINN_WARP)), type,
                    state.fields[field]);
    }
  }
  cinn_end(b);
  cinn_do_barrier(b);
  cinn_begin_if(b, only_writer ? cinn_index_less(b, team->member, cinn_index_number(b, CINN_WARP)) : NULL);
  cinn_ref warp = cinn_named(cinn_index_wrap(b, team->member, most_warps), "warp");
  for (int i = 0; i < count; i++) cinn_state_set(b, states[i], cinn_reducer_empty(b, &reducers[i]));
  cinn_begin_if(b, cinn_index_less(b, warp, cinn_index_shrink(b, team->size, CINN_WARP)));
  for (int i = 0; i < count; i++)
    for (int field = 0; field < reducers[i].field_count; field++) {
      cinn_ref variable = states[i].fields[field];
      cinn_do_set(b, variable, NULL, cinn_do_load(b, cinn_at(memories[i].fields[field], warp), variable->type));
    }
  cinn_end(b);
  merge_across_lanes(&self, most_warps, NULL);
  if (!only_writer) agree_with_lane(&self, cinn_index_number(b, 0));
  cinn_end(b);
}

// Each warp takes one run of chunks, so that a thread's addresses differ by constants.
cinn_team cinn_gpu_block_team(cinn_builder *b, int unroll) {
  cinn_ref member = cinn_do_coordinate(b, CINN_THREAD_X), lane = cinn_index_wrap(b, member, CINN_WARP);
  return (cinn_team){
      .member = member,
      .size = cinn_do_coordinate(b, CINN_THREADS_X),
      .start = cinn_index_add(b, cinn_index_scale(b, cinn_index_sub(b, member, lane), unroll), lane),
      .stride = cinn_index_number(b, CINN_WARP),
      .unroll = unroll,
      .state_lanes = 1,
      .combine = combine_in_block,
  };
}

cinn_team cinn_gpu_small_team(cinn_builder *b, int size, int unroll) {
  return (cinn_team){
      .member = size == 1 ? cinn_index_number(b, 0) : cinn_do_coordinate(b, CINN_THREAD_X),
      .size = cinn_index_number(b, size),
      .unroll = unroll,
      .state_lanes = 1,
      .combine = combine_in_warp,
  };
}

static void generate(cinn_builder *b, const cinn_recipe *recipe) {
  cinn_site site = cinn_site_open(b, recipe->lanes);
  cinn_team team = cinn_gpu_block_team(b, recipe->unroll);
  if (recipe->team_size) team.size = cinn_index_number(b, recipe->team_size);
  cinn_ref zero = cinn_index_number(b, 0), row = cinn_do_coordinate(b, CINN_BLOCK_X), exists = NULL;
  if (recipe->most_threads == WARP_BLOCK) {
    team.stride = NULL;
    team.combine = combine_in_warp;
    // Threads beyond the last row stay for the shuffles, with nothing to do.
    row = cinn_gpu_place_in_grid(b, CINN_THREADS_Y, CINN_THREAD_Y);
    exists = cinn_named(cinn_index_less(b, row, cinn_site_extent(&site, CINN_LOOP_OUTER)), "row_exists");
    row = cinn_do_select(b, exists, row, zero);
  }
  site.indices[CINN_LOOP_OUTER] = cinn_named(row, "row");
  cinn_ref length = cinn_do_select(b, exists, cinn_site_extent(&site, CINN_LOOP_INNER), zero);
  cinn_ref first_piece = recipe->partials ? cinn_index_is_zero(b, cinn_do_coordinate(b, CINN_BLOCK_Y)) : NULL;
  cinn_gpu_take_piece(&site, recipe, &team, cinn_gpu_peel(&site, &team, length, first_piece));
  if (team.partials) {
    team.partial_offset = cinn_index_mul(b, row, team.pieces);
    team.partial_stride = cinn_index_number(b, 1);
  }
  team.writes = cinn_do_both(b, exists, cinn_index_is_zero(b, team.member));
  cinn_sweeps_generate(&site, recipe->sweeps, &team);
}

// What the choices for one group share.
typedef struct rows {
  cinn_scheduler *scheduler;
  cinn_dim count, length;
  const cinn_sweeps *held, *streamed, *short_streamed;
  int held_bytes, streamed_bytes; // for each element
  cinn_dim pieces;                // where rows are split
                                  // The lanes now being scheduled.
  const cinn_lanes *lanes;
  cinn_dim chunks;
  const cinn_recipe *in_warp, *in_block; // streaming
} rows;

static int fitting_unroll(const rows *self, int element_bytes, int budget, int most) {
  while (most && most * cinn_gpu_chunk_bytes(self->lanes, element_bytes) > budget) most /= 2;
  return most;
}

static int streaming_unroll(const rows *self) {
  return (int)cinn_max(1, fitting_unroll(self, self->streamed_bytes, STREAMED_BYTES, self->lanes->count == 1 ? 8 : 4));
}

// Starts a choice for rows of at most `most_chunks`, or of any length if that is 0.
static bool begin_class(const rows *self, const char *what, int64_t most_chunks) {
  cinn_scheduler *scheduler = self->scheduler;
  cinn_context *context = scheduler->lowering->context;
  int64_t longest = most_chunks * self->lanes->count + (self->lanes->edged ? self->lanes->count - 1 : 0);
  if (most_chunks) cinn_test_up_to(scheduler, self->length, longest);
  if (self->lanes->edged) cinn_test_from(scheduler, self->length, SHORTEST_PEELED);
  cinn_test_lanes(scheduler, self->lanes);
  const char *limit =
      most_chunks ? cinn_format(context, "; %s <= %" PRId64, cinn_dim_text(context, self->length), longest) : "";
  return cinn_add_choice(scheduler, cinn_format(context, "%s, %s%s", what, cinn_lanes_summary(self->lanes), limit));
}

// A recipe that suits any length, and any launch of its kind of team. Tensors that need 64-bit indices share these two,
// which keeps the family small; a short row's second reading comes from the cache.
static const cinn_recipe *streaming_recipe(const rows *self, bool in_warp) {
  cinn_context *context = self->scheduler->lowering->context;
  cinn_recipe *recipe = CINN_NEW(context, cinn_recipe);
  *recipe = (cinn_recipe){generate,
                          in_warp ? "warp_stream" : "stream",
                          .lanes = self->lanes,
                          .summary = cinn_format(context, "%s for each row, streaming, %s",
                                                 in_warp ? "up to a warp" : "a block", cinn_lanes_summary(self->lanes)),
                          .sweeps = in_warp ? self->short_streamed : self->streamed,
                          .unroll = (int)cinn_min(streaming_unroll(self), in_warp ? 2 : INT32_MAX),
                          .most_threads = in_warp ? WARP_BLOCK : ROW_BLOCK};
  return recipe;
}

static void add_launch(const rows *self, const char *name, int unroll, bool holds, const cinn_recipe *streaming,
                       cinn_launch launch) {
  cinn_recipe recipe = *streaming;
  recipe.name = name;
  recipe.summary = NULL;
  recipe.team_size = cinn_dim_is_constant(launch.block[0]) ? (int)launch.block[0]->constant : 0;
  if (holds) {
    recipe.sweeps = self->held;
    recipe.unroll = unroll;
  }
  if (!self->scheduler->lowering->plan->options.batch_invariant && !recipe.is_long) recipe.wide_twin = streaming;
  cinn_add_launch(self->scheduler, recipe, launch);
}

// Teams have from `fewest` to `most` threads, as the length needs.
static void add_warp_class(const rows *self, const char *name, int unroll, int fewest, int most) {
  cinn_scheduler *scheduler = self->scheduler;
  cinn_dims *dims = scheduler->dims;
  bool holds = fitting_unroll(self, self->held_bytes, HELD_BYTES, unroll) == unroll;
  const char *what =
      cinn_format(scheduler->lowering->context, "%s for each row, %s",
                  fewest == CINN_WARP ? "a warp" : "part of a warp", holds ? "row in registers" : "streaming");
  if (!begin_class(self, what, (int64_t)most * unroll)) return;
  cinn_dim team =
      cinn_clamp(scheduler, cinn_dim_bit_ceil(dims, cinn_parts(scheduler, self->chunks, unroll)), fewest, most);
  cinn_dim per_block = cinn_dim_div(dims, cinn_number(scheduler, WARP_BLOCK), team);
  add_launch(self, name, unroll, holds, self->in_warp,
             (cinn_launch){.grid = {cinn_dim_ceil_div(dims, self->count, per_block)}, .block = {team, per_block}});
}

static cinn_launch block_for_each_row(const rows *self, int unroll, int most_threads) {
  cinn_scheduler *scheduler = self->scheduler;
  cinn_dim warps = cinn_clamp(scheduler, cinn_parts(scheduler, self->chunks, (int64_t)unroll * CINN_WARP), 1,
                              most_threads / CINN_WARP);
  return (cinn_launch){.grid = {self->count}, .block = {cinn_dim_scale(scheduler->dims, warps, CINN_WARP)}};
}

static void add_holding_class(const rows *self, const char *name, int unroll) {
  if (begin_class(self, "a block for each row, row in registers", (int64_t)ROW_BLOCK * unroll))
    add_launch(self, name, unroll, true, self->in_block, block_for_each_row(self, unroll, ROW_BLOCK));
}

static void add_streaming_classes(const rows *self) {
  cinn_launch launch = block_for_each_row(self, streaming_unroll(self), STREAM_BLOCK);
  bool drifts = cinn_sweeps_drift(self->streamed, CINN_ANY_SWEEP);
  if (begin_class(self, "a block for each row, streaming", drifts ? LONGEST_STREAM / self->lanes->count : 0))
    add_launch(self, "stream", 0, false, self->in_block, launch);
  cinn_recipe in_chains = *self->in_block;
  in_chains.is_long = true;
  if (begin_class(self, "a block for each row, streaming, with totals in f64", 0))
    add_launch(self, "long_stream", 0, false, &in_chains, launch);
}

// Enough to fill the device, and to leave each thread one chain.
static cinn_dim count_pieces(const rows *self) {
  const cinn_scheduler *scheduler = self->scheduler;
  cinn_dims *dims = scheduler->dims;
  const cinn_knobs *knobs = cinn_gpu_knobs(scheduler);
  cinn_dim filling = cinn_gpu_pieces_to_fill(scheduler, self->count, knobs->row_blocks);
  cinn_dim pieces = cinn_dim_min(dims, filling, cinn_parts(scheduler, self->length, knobs->shortest_piece));
  if (cinn_sweeps_drift(self->streamed, CINN_ANY_SWEEP))
    pieces = cinn_dim_max(dims, pieces, cinn_parts(scheduler, self->length, LONGEST_STREAM));
  return cinn_clamp(scheduler, pieces, 1, UINT16_MAX);
}

static void add_split_class(rows *self) {
  cinn_scheduler *scheduler = self->scheduler;
  const cinn_plan *plan = scheduler->lowering->plan;
  if (plan->options.batch_invariant) return;
  cinn_test_from(scheduler, self->length, cinn_gpu_knobs(scheduler)->longest_unsplit + 1);
  cinn_test_at_most(scheduler, self->count, cinn_dim_scale(scheduler->dims, plan->processors, SPLIT_BELOW));
  if (!begin_class(self, "few long rows, each split over blocks", 0)) return;
  if (!self->pieces) self->pieces = count_pieces(self);
  cinn_recipe recipe = {generate,
                        "split",
                        .lanes = self->lanes,
                        .sweeps = self->streamed,
                        .partials = cinn_add_partials(scheduler, self->streamed,
                                                      cinn_dim_mul(scheduler->dims, self->count, self->pieces)),
                        .unroll = streaming_unroll(self),
                        .most_threads = STREAM_BLOCK,
                        .team_size = STREAM_BLOCK};
  cinn_gpu_add_split_launches(
      scheduler, recipe,
      (cinn_launch){.grid = {self->count, self->pieces}, .block = {cinn_number(scheduler, STREAM_BLOCK)}},
      self->chunks);
}

// Where peeling serves every length, one lane is left only the shortest rows and misaligned pointers.
static void add_classes(rows *self, bool is_last_resort) {
  const cinn_knobs *knobs = cinn_gpu_knobs(self->scheduler);
  int scale = self->lanes->count == 1 ? 4 : 1;
  int usual = scale * knobs->block_chunks, most = fitting_unroll(self, self->held_bytes, HELD_BYTES, 2 * usual);
  // With one sweep nothing is held, and a loop serves long rows as well as registers do.
  bool reads_once = self->streamed->count == 1 && !cinn_sweeps_end_with_elements(self->streamed);
  // What is left over goes with the edges, so a row of 1,025 needs no larger team than one of 1,024.
  self->chunks = cinn_dim_div(self->scheduler->dims, self->length, cinn_number(self->scheduler, self->lanes->count));
  self->in_warp = streaming_recipe(self, true);
  self->in_block = streaming_recipe(self, false);
  if (self->lanes->count == 1) { // few threads for a row keep its fixed costs down, and few turns its sectors full
    add_warp_class(self, "tiny", 2 * knobs->subwarp_chunks, 1, CINN_WARP / 8);
    add_warp_class(self, "subwarp", 4 * knobs->subwarp_chunks, 2, CINN_WARP);
  } else { // edged lanes need a thread for each edge element
    add_warp_class(self, "subwarp", knobs->subwarp_chunks, self->lanes->edged ? 2 * self->lanes->count : 1, CINN_WARP);
  }
  if (!is_last_resort) {
    add_warp_class(self, "warp", scale * knobs->warp_chunks, CINN_WARP, CINN_WARP);
    if (most && !reads_once) add_holding_class(self, "block", (int)cinn_min(most, usual));
    if (most > usual && !reads_once) add_holding_class(self, "long", most);
  }
  add_split_class(self);
  add_streaming_classes(self);
}

void cinn_gpu_schedule_rows(cinn_scheduler *scheduler) {
  const cinn_body *body = scheduler->body;
  rows self = {.scheduler = scheduler,
               .count = body->extents[CINN_LOOP_OUTER],
               .length = body->extents[CINN_LOOP_INNER],
               .held = cinn_sweeps_plan(body, true, false),
               .streamed = cinn_sweeps_plan(body, false, true),
               .short_streamed = cinn_sweeps_plan(body, false, false)};
  self.held_bytes = (int)cinn_max(cinn_sweeps_carried_bytes(self.held), cinn_sweeps_loaded_bytes(self.held));
  self.streamed_bytes = cinn_sweeps_loaded_bytes(self.streamed);

  // Peeling ties the order of a sum to where its row starts.
  bool may_edge = !scheduler->lowering->plan->options.batch_invariant;
  const cinn_lanes *plans[CINN_MOST_LANE_PLANS];
  int widest = cinn_lanes_for(body, CINN_LOOP_INNER, 8);
  int count = cinn_gpu_lane_plans(body, CINN_LOOP_INNER, widest, may_edge, plans);
  for (int i = 0; i < count; i++) {
    if (may_edge && i == (plans[0]->count > 1 && !plans[0]->edged))
      cinn_gpu_add_staged_rows(scheduler, self.short_streamed, widest);
    self.lanes = plans[i];
    add_classes(&self, i > 0 && plans[i - 1]->edged);
  }
}
