// Reductions across contiguous memory. Threads along x take neighbouring vectors of results, and those along y share
// the reduced axis. If that leaves the device empty, the axis is split over blocks too.
#include "base/arithmetic.h"
#include "lower/gpu/gpu.h"

enum {
  THREADS = 256,
  USUAL_TEAM = 8,
  BRANCHES = 16,
  MOST_LANES_APART = 4,
  FEWEST_COLUMNS_APART = 256,
  STEPS_WANTED = 4,  // for each member of a team
  STATE_BYTES = 192, // of a thread's registers
  FIELD_BYTES = 32,  // of one field's vector
  STREAMED_BYTES = 128,
  SHORTEST_PIECE = 64,
  FEWEST_PIECES = 3,       // that pay for a second launch
  MOST_SHARED_PIECES = 32, // where every piece's block must merge them all
};

static cinn_access slot_access(cinn_builder *b, const cinn_team *team, int field, cinn_ref member, int lanes) {
  cinn_ref *memories = team->scratch;
  if (!memories[field]) memories[field] = cinn_do_shared(b, "by_thread", THREADS * FIELD_BYTES);
  cinn_ref thread = cinn_index_add(b, cinn_index_mul(b, member, cinn_do_coordinate(b, CINN_THREADS_X)),
                                   cinn_do_coordinate(b, CINN_THREAD_X));
  return (cinn_access){
      .memory = memories[field], .offset = cinn_index_scale(b, thread, lanes), .lanes = lanes, .aligned = true};
}

static void publish(cinn_builder *b, const cinn_team *team, cinn_state variables, cinn_ref condition) {
  cinn_begin_if(b, condition);
  cinn_state state = cinn_state_get(b, variables);
  for (int field = 0; field < CINN_MOST_FIELDS && state.fields[field]; field++)
    cinn_do_store(b, slot_access(b, team, field, team->member, team->state_lanes), state.fields[field]->type,
                  state.fields[field]);
  cinn_end(b);
  cinn_do_barrier(b);
}

static cinn_state published_by(cinn_builder *b, const cinn_team *team, cinn_state variables, cinn_ref member) {
  for (int field = 0; field < CINN_MOST_FIELDS && variables.fields[field]; field++)
    variables.fields[field] =
        cinn_do_load(b, slot_access(b, team, field, member, team->state_lanes), variables.fields[field]->type);
  return variables;
}

// Members below `gatherers` each take in every `gatherers`th of those below `end`.
static void gather(cinn_builder *b, const cinn_team *team, const cinn_reducer *reducer, cinn_state variables,
                   int gatherers, cinn_ref end) {
  cinn_ref step = cinn_index_number(b, gatherers), stays = cinn_index_less(b, team->member, step);
  cinn_begin_if(b, cinn_index_less(b, step, end));
  publish(b, team, variables, cinn_do_both(b, cinn_do_not(b, stays), cinn_index_less(b, team->member, end)));
  cinn_begin_if(b, stays);
  cinn_ref other = cinn_begin_for(b, "other", cinn_index_add(b, team->member, step), end, step);
  cinn_state_merge_into(b, reducer, variables, published_by(b, team, variables, other));
  cinn_end(b);
  cinn_end(b);
  cinn_end(b);
}

// A tree of two levels. Each member writes its slot once, so a level needs one barrier.
static void combine(const cinn_team *team, cinn_builder *b, const cinn_reducer *reducers, cinn_state *states, int count,
                    bool only_writer) {
  cinn_ref zero = cinn_index_number(b, 0);
  for (int i = 0; i < count; i++) {
    if (((cinn_ref *)team->scratch)[0]) cinn_do_barrier(b); // the slots are in use
    gather(b, team, &reducers[i], states[i], BRANCHES, team->size);
    gather(b, team, &reducers[i], states[i], 1, cinn_index_min(b, team->size, cinn_index_number(b, BRANCHES)));
    if (only_writer) continue;
    publish(b, team, states[i], cinn_index_is_zero(b, team->member));
    cinn_state_set(b, states[i], published_by(b, team, states[i], zero));
  }
}

// The columns that lie side by side in memory: those of the axes after the last reduced one. NULL if there are none.
static cinn_dim adjacent_columns(const cinn_body *body) {
  cinn_shape axes = {0};
  for (int axis = body->domain.shape.rank - 1; axis >= 0 && body->domain.loop_of[axis] == CINN_LOOP_OUTER; axis--)
    axes.dims[axes.rank++] = body->domain.shape.dims[axis];
  return axes.rank ? cinn_shape_elements(body->lowering->dims, &axes) : NULL;
}

// With lanes apart, each period of columns has whole warps.
static cinn_dim threads_in_period(const cinn_lanes *lanes) {
  cinn_dims *dims = lanes->body->lowering->dims;
  cinn_dim warps = cinn_dim_ceil_div(dims, lanes->period, cinn_dim_constant(dims, (int64_t)lanes->count * CINN_WARP));
  return cinn_dim_scale(dims, warps, CINN_WARP);
}

// A thread's first column. Sets how many it has, and whether that is any.
static cinn_ref column_apart(cinn_site *site, cinn_ref thread, cinn_ref *exists) {
  cinn_builder *b = site->builder;
  const cinn_lanes *lanes = site->lanes;
  cinn_ref batch = cinn_site_divide(site, thread, threads_in_period(lanes)),
           period = cinn_site_first(site, lanes->period);
  thread = cinn_index_sub(b, thread, cinn_index_mul(b, batch, cinn_site_first(site, threads_in_period(lanes))));
  cinn_ref within = cinn_index_wrap(b, thread, CINN_WARP);
  cinn_ref first = cinn_index_add(b, cinn_index_scale(b, cinn_index_sub(b, thread, within), lanes->count), within);
  cinn_ref left = cinn_index_offset(b, cinn_index_sub(b, period, first), CINN_WARP - 1);
  site->end = cinn_named(cinn_index_shrink(b, left, CINN_WARP), "own_columns");
  *exists = cinn_index_less(b, first, period);
  return cinn_index_add(b, cinn_index_mul(b, batch, period), first);
}

static void generate(cinn_builder *b, const cinn_recipe *recipe) {
  cinn_site site = cinn_site_open(b, recipe->lanes);
  cinn_ref memories[CINN_MOST_FIELDS] = {0}, zero = cinn_index_number(b, 0);
  cinn_team team = {
      .member = cinn_do_coordinate(b, CINN_THREAD_Y),
      .size = cinn_do_coordinate(b, CINN_THREADS_Y),
      .unroll = recipe->unroll,
      .state_lanes = recipe->lanes->count,
      .combine = combine,
      .scratch = memories,
  };
  cinn_ref column = cinn_gpu_place_in_grid(b, CINN_THREADS_X, CINN_THREAD_X);
  team.partial_stride = cinn_site_extent(&site, CINN_LOOP_OUTER);
  // Threads beyond the last column stay for the barriers, with nothing to do.
  cinn_ref exists = NULL;
  column =
      recipe->lanes->period ? column_apart(&site, column, &exists) : cinn_index_scale(b, column, recipe->lanes->count);
  exists = cinn_named(cinn_do_both(b, exists, cinn_index_less(b, column, team.partial_stride)), "column_exists");
  team.partial_offset = site.indices[CINN_LOOP_OUTER] = cinn_named(cinn_do_select(b, exists, column, zero), "column");
  cinn_gpu_take_piece(&site, recipe, &team, cinn_do_select(b, exists, cinn_site_extent(&site, CINN_LOOP_INNER), zero));
  team.writes = cinn_do_both(b, exists, cinn_index_is_zero(b, team.member));
  cinn_sweeps_generate(&site, recipe->sweeps, &team);
}

static int state_bytes(const cinn_sweeps *sweeps, int *widest) {
  int bytes = 0;
  CINN_EACH (reducer, sweeps->reducers) {
    for (int field = 0; field < reducer->field_count; field++) {
      int own = (int)cinn_max(4, cinn_type_bytes(cinn_reducer_field_type(reducer, field)));
      bytes += own;
      *widest = (int)cinn_max(*widest, own);
    }
  }
  return bytes;
}

static cinn_launch shape_blocks(const cinn_scheduler *scheduler, const cinn_lanes *lanes) {
  cinn_dims *dims = scheduler->dims;
  const cinn_dim *extents = scheduler->body->extents;
  cinn_dim vectors = lanes->period ? cinn_dim_mul(dims, cinn_dim_div(dims, extents[CINN_LOOP_OUTER], lanes->period),
                                                  threads_in_period(lanes))
                                   : cinn_parts(scheduler, extents[CINN_LOOP_OUTER], lanes->count);
  cinn_dim threads = cinn_number(scheduler, THREADS);
  cinn_dim useful = cinn_dim_bit_ceil(dims, cinn_parts(scheduler, extents[CINN_LOOP_INNER], STEPS_WANTED));
  cinn_dim across = cinn_dim_div(dims, threads, cinn_clamp(scheduler, useful, 1, USUAL_TEAM));
  if (!scheduler->lowering->plan->options.batch_invariant)
    across = cinn_dim_min(dims, across, cinn_dim_bit_ceil(dims, vectors));
  cinn_dim team = cinn_dim_min(dims, cinn_dim_div(dims, threads, across), useful);
  return (cinn_launch){.grid = {cinn_dim_ceil_div(dims, vectors, across)}, .block = {across, team}};
}

// Enough to fill the device, while partial results stay under a quarter of the input.
static cinn_dim count_pieces(const cinn_scheduler *scheduler, const cinn_sweeps *sweeps, const cinn_launch *launch,
                             int64_t shortest) {
  cinn_dims *dims = scheduler->dims;
  if (scheduler->lowering->plan->options.batch_invariant) return cinn_number(scheduler, 1);
  cinn_dim filling = cinn_gpu_pieces_to_fill(scheduler, launch->grid[0], cinn_gpu_knobs(scheduler)->column_blocks);
  cinn_dim length = cinn_dim_max(dims, cinn_dim_scale(dims, launch->block[1], 2 * (int64_t)STEPS_WANTED),
                                 cinn_number(scheduler, shortest));
  cinn_dim pieces = cinn_dim_min(dims, filling, cinn_dim_div(dims, scheduler->body->extents[CINN_LOOP_INNER], length));
  bool all_merge = sweeps->count > 1 || cinn_sweeps_end_with_elements(sweeps);
  return cinn_clamp(scheduler, pieces, 1, all_merge ? MOST_SHARED_PIECES : UINT16_MAX);
}

static bool begin_class(cinn_scheduler *scheduler, const cinn_lanes *lanes, const char *what) {
  if (lanes->period) cinn_test_from(scheduler, lanes->period, FEWEST_COLUMNS_APART);
  return cinn_add_lanes_choice(scheduler, lanes, what);
}

static void add_split_class(cinn_scheduler *scheduler, cinn_recipe recipe, cinn_launch launch, cinn_dim pieces) {
  const cinn_dim *extents = scheduler->body->extents;
  if (!begin_class(scheduler, recipe.lanes,
                   recipe.is_long ? "columns split over blocks, with totals in f64" : "columns split over blocks"))
    return;
  recipe.name = recipe.is_long ? "long_columns" : "split_columns";
  recipe.partials =
      cinn_add_partials(scheduler, recipe.sweeps, cinn_dim_mul(scheduler->dims, pieces, extents[CINN_LOOP_OUTER]));
  launch.grid[1] = pieces;
  cinn_gpu_add_split_launches(scheduler, recipe, launch, extents[CINN_LOOP_INNER]);
}

// Totals in f64 triple the registers that states take, so only the sizes that need them get them.
static void add_classes(cinn_scheduler *scheduler, cinn_recipe recipe, int64_t shortest_piece) {
  cinn_dims *dims = scheduler->dims;
  cinn_launch launch = shape_blocks(scheduler, recipe.lanes);
  cinn_dim pieces = count_pieces(scheduler, recipe.sweeps, &launch, shortest_piece),
           length = scheduler->body->extents[CINN_LOOP_INNER];
  if (cinn_sweeps_drift(recipe.sweeps, CINN_ANY_SWEEP)) {
    cinn_recipe in_chains = recipe;
    in_chains.is_long = true;
    // Too few pieces are not taken below, and count as one.
    cinn_dim taken = cinn_at_least_one(scheduler, cinn_dim_offset(dims, pieces, 1 - FEWEST_PIECES));
    cinn_dim chains = cinn_dim_mul(dims, taken, launch.block[1]);
    cinn_test_from(scheduler, length, USUAL_TEAM * CINN_LONGEST_CHAIN + 1);
    cinn_test_at_most(scheduler, cinn_dim_offset(dims, cinn_dim_scale(dims, chains, CINN_LONGEST_CHAIN), 1), length);
    add_split_class(scheduler, in_chains, launch, pieces);
  }
  cinn_test_from(scheduler, pieces, FEWEST_PIECES);
  add_split_class(scheduler, recipe, launch, pieces);
  if (begin_class(scheduler, recipe.lanes, "columns")) cinn_add_launch(scheduler, recipe, launch);
}

void cinn_gpu_schedule_columns(cinn_scheduler *scheduler) {

  cinn_dims *dims = scheduler->dims;
  const cinn_body *body = scheduler->body;
  const cinn_sweeps *sweeps = cinn_sweeps_plan(body, false, true);
  int widest = 0, bytes = state_bytes(sweeps, &widest), loaded = (int)cinn_max(1, cinn_sweeps_loaded_bytes(sweeps));
  int lanes = cinn_lanes_for(body, CINN_LOOP_OUTER, INT32_MAX);
  while (lanes > 1 && (lanes * bytes > STATE_BYTES || lanes * widest > FIELD_BYTES)) lanes /= 2;
  const cinn_lanes *plans[CINN_MOST_LANE_PLANS];
  int count = cinn_gpu_lane_plans(body, CINN_LOOP_OUTER, lanes, false, plans);
  cinn_dim period = adjacent_columns(body);
  // Where rows are odd, a thread's columns are a warp apart. They still share its addresses and each row's values.
  if (lanes > 1 && period && (count == 1 || plans[0]->multiples.count)) {
    cinn_lanes *apart =
        cinn_lanes_apart(body, CINN_LOOP_OUTER, (int)cinn_min(lanes, MOST_LANES_APART), CINN_WARP, period);
    cinn_signature_add_dim(dims, scheduler->signature, period);
    cinn_signature_add_divisor(dims, scheduler->signature, threads_in_period(apart));
    plans[count] = plans[count - 1];
    plans[count++ - 1] = apart;
  }
  for (int i = 0; i < count; i++) {
    cinn_recipe recipe = {generate,
                          "columns",
                          .lanes = plans[i],
                          .sweeps = sweeps,
                          .unroll = plans[i]->count == 1 ? 8 : 4,
                          .most_threads = THREADS};
    while (recipe.unroll > 1 && recipe.unroll * cinn_gpu_chunk_bytes(plans[i], loaded) > STREAMED_BYTES)
      recipe.unroll /= 2;
    add_classes(scheduler, recipe, cinn_max(SHORTEST_PIECE, 4 * bytes / loaded));
  }
}

void cinn_gpu_finish_columns(cinn_scheduler *scheduler, const cinn_lanes *rows, const cinn_sweeps *sweeps,
                             const cinn_partials *partials, cinn_dim pieces) {
  enum { ACROSS = 8 }; // a sector of each piece; there are many pieces, so most threads share them
  const cinn_body *body = sweeps->body;
  cinn_recipe recipe = {generate,
                        cinn_format(scheduler->lowering->context, "finish_%s_columns", cinn_lanes_word(rows)),
                        .summary = "the columns' partial results merged",

                        .lanes = cinn_one_lane(body, CINN_LOOP_OUTER),
                        .sweeps = sweeps,
                        .partials = partials,
                        .sweep = sweeps->count,
                        .unroll = 1,
                        .most_threads = THREADS};
  cinn_add_launch(scheduler, recipe,
                  (cinn_launch){.grid = {cinn_parts(scheduler, body->extents[CINN_LOOP_OUTER], ACROSS)},
                                .block = {cinn_number(scheduler, ACROSS), cinn_number(scheduler, THREADS / ACROSS)},
                                .settings = {[CINN_PIECE_COUNT_SETTING] = pieces}});
}
