// Reductions across contiguous memory. Threads along x take neighbouring vectors of results, and those along y share
// the reduced axis. If that leaves the device empty, the axis is split over blocks too.
#include "base/arithmetic.h"
#include "lower/gpu/gpu.h"

enum {
  THREADS = 256,
  USUAL_TEAM = 8,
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

// A tree. Each member writes its slot once, so a level needs one barrier.
static void combine(const cinn_team *team, cinn_builder *b, const cinn_reducer *reducers, cinn_state *states, int count,
                    bool only_writer) {
  cinn_ref zero = cinn_index_number(b, 0);
  for (int i = 0; i < count; i++) {
    if (((cinn_ref *)team->scratch)[0]) cinn_do_barrier(b); // the slots are in use
    cinn_ref level =
        cinn_begin_for(b, "level", zero, cinn_index_number(b, __builtin_ctz(THREADS)), cinn_index_number(b, 1));
    cinn_ref half =
        cinn_named(cinn_index_op(b, CINN_OP_SHIFT_RIGHT, cinn_index_shrink(b, team->size, 2), level), "half");
    cinn_begin_if(b, cinn_index_less(b, zero, half));
    cinn_ref stays = cinn_index_less(b, team->member, half);
    publish(b, team, states[i],
            cinn_do_both(b, cinn_do_op(b, CINN_OP_NOT, stays, NULL),
                         cinn_index_less(b, team->member, cinn_index_scale(b, half, 2))));
    cinn_begin_if(b, stays);
    cinn_state_merge_into(b, &reducers[i], states[i],
                          published_by(b, team, states[i], cinn_index_add(b, team->member, half)));
    cinn_end(b);
    cinn_end(b);
    cinn_end(b);
    if (only_writer) continue;
    publish(b, team, states[i], cinn_index_op(b, CINN_OP_EQUAL, team->member, zero));
    cinn_state_set(b, states[i], published_by(b, team, states[i], zero));
  }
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
  cinn_ref column = cinn_index_mul(b, cinn_do_coordinate(b, CINN_BLOCK_X), cinn_do_coordinate(b, CINN_THREADS_X));
  column = cinn_index_scale(b, cinn_index_add(b, column, cinn_do_coordinate(b, CINN_THREAD_X)), recipe->lanes->count);
  // Threads beyond the last column stay for the barriers, with nothing to do.
  team.partial_stride = cinn_site_first(&site, site.body->extents[CINN_LOOP_OUTER]);
  cinn_ref exists = cinn_named(cinn_index_less(b, column, team.partial_stride), "column_exists");
  team.partial_offset = site.indices[CINN_LOOP_OUTER] = cinn_named(cinn_do_select(b, exists, column, zero), "column");
  cinn_gpu_take_piece(&site, recipe, &team,
                      cinn_do_select(b, exists, cinn_site_first(&site, site.body->extents[CINN_LOOP_INNER]), zero));
  team.writes = cinn_do_both(b, exists, cinn_index_op(b, CINN_OP_EQUAL, team.member, zero));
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

static cinn_launch shape_blocks(const cinn_scheduler *scheduler, int lanes) {
  cinn_dims *dims = scheduler->dims;
  const cinn_dim *extents = scheduler->body->extents;
  cinn_dim vectors = cinn_parts(scheduler, extents[CINN_LOOP_OUTER], lanes), threads = cinn_number(scheduler, THREADS);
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
  cinn_dim wanted =
      cinn_dim_scale(dims, scheduler->lowering->plan->processors, cinn_gpu_knobs(scheduler)->column_blocks);
  cinn_dim filling = cinn_dim_div(dims, wanted, cinn_dim_max(dims, launch->grid[0], cinn_number(scheduler, 1)));
  cinn_dim length = cinn_dim_max(dims, cinn_dim_scale(dims, launch->block[1], 2 * (int64_t)STEPS_WANTED),
                                 cinn_number(scheduler, shortest));
  cinn_dim pieces = cinn_dim_min(dims, filling, cinn_dim_div(dims, scheduler->body->extents[CINN_LOOP_INNER], length));
  bool all_merge = sweeps->count > 1 || cinn_sweeps_end_with_elements(sweeps);
  return cinn_clamp(scheduler, pieces, 1, all_merge ? MOST_SHARED_PIECES : UINT16_MAX);
}

void cinn_gpu_schedule_columns(cinn_scheduler *scheduler) {
  cinn_context *context = scheduler->lowering->context;
  cinn_dims *dims = scheduler->dims;
  const cinn_body *body = scheduler->body;
  const cinn_sweeps *sweeps = cinn_sweeps_plan(body, false, true);
  int widest = 0, bytes = state_bytes(sweeps, &widest), loaded = (int)cinn_max(1, cinn_sweeps_loaded_bytes(sweeps));
  int lanes = cinn_lanes_for(body, CINN_LOOP_OUTER, CINN_WIDE_BYTES);
  while (lanes > 1 && (lanes * bytes > STATE_BYTES || lanes * widest > FIELD_BYTES)) lanes /= 2;
  const cinn_lanes *plans[CINN_MOST_LANE_PLANS];
  int count = cinn_gpu_lane_plans(body, CINN_LOOP_OUTER, lanes, false, plans);
  cinn_launch launches[CINN_MOST_LANE_PLANS];
  cinn_dim pieces[CINN_MOST_LANE_PLANS], most = cinn_number(scheduler, 1);
  for (int i = 0; i < count; i++) {
    launches[i] = shape_blocks(scheduler, plans[i]->count);
    pieces[i] = count_pieces(scheduler, sweeps, &launches[i], cinn_max(SHORTEST_PIECE, 4 * bytes / loaded));
    most = cinn_dim_max(dims, most, pieces[i]);
  }
  cinn_dim splits = cinn_clamp(scheduler, cinn_dim_offset(dims, most, 1 - FEWEST_PIECES), 0, 1);
  const cinn_partials *partials = NULL;
  if (!cinn_dim_is(splits, 0) && !scheduler->lowering->plan->options.batch_invariant)
    partials = cinn_partials_new(sweeps, scheduler->signature,
                                 cinn_dim_mul(dims, cinn_dim_mul(dims, splits, most), body->extents[CINN_LOOP_OUTER]));
  for (int i = 0; i < count; i++) {
    cinn_recipe recipe = {generate,
                          "columns",
                          .lanes = plans[i],
                          .sweeps = sweeps,
                          .unroll = plans[i]->count == 1 ? 8 : 4,
                          .most_threads = THREADS};
    while (recipe.unroll > 1 && recipe.unroll * cinn_gpu_chunk_bytes(plans[i], loaded) > STREAMED_BYTES)
      recipe.unroll /= 2;
    if (partials) {
      cinn_test_at_most(scheduler, cinn_number(scheduler, FEWEST_PIECES), pieces[i]);
      cinn_test_lanes(scheduler, plans[i]);
    }
    if (partials && cinn_add_choice(scheduler, cinn_format(context, "columns split over blocks, %s",
                                                           cinn_lanes_summary(plans[i])))) {
      cinn_recipe split = recipe;
      cinn_launch launch = launches[i];
      split.name = "split_columns";
      split.partials = partials;
      launch.grid[1] = pieces[i];
      cinn_gpu_add_split_launches(scheduler, split, launch, body->extents[CINN_LOOP_INNER]);
    }
    cinn_test_lanes(scheduler, plans[i]);
    if (cinn_add_choice(scheduler, cinn_format(context, "columns, %s", cinn_lanes_summary(plans[i]))))
      cinn_add_launch(scheduler, recipe, launches[i]);
  }
}

void cinn_gpu_finish_columns(cinn_scheduler *scheduler, const cinn_sweeps *sweeps, const cinn_signature *signature,
                             const cinn_partials *partials, cinn_dim pieces) {
  enum { ACROSS = 8 }; // a sector of each piece; there are many pieces, so most threads share them
  const cinn_body *body = sweeps->body;
  cinn_recipe recipe = {generate,
                        "finish_columns",
                        .summary = "the columns' partial results merged",
                        .signature = signature,
                        .lanes = cinn_lanes_plan(body, CINN_LOOP_OUTER, 1, CINN_LANES_WHOLE, NULL),
                        .sweeps = sweeps,
                        .partials = partials,
                        .phase = sweeps->count,
                        .unroll = 1,
                        .most_threads = THREADS};
  cinn_add_launch(scheduler, recipe,
                  (cinn_launch){.grid = {cinn_parts(scheduler, body->extents[CINN_LOOP_OUTER], ACROSS)},
                                .block = {cinn_number(scheduler, ACROSS), cinn_number(scheduler, THREADS / ACROSS)},
                                .settings = {[CINN_PIECE_COUNT_SETTING] = pieces}});
}
