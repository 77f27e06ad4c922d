// Reductions along the rows and down the columns of the same tensors. Their loops differ, so they could not fuse, but
// at some sizes they gain from one kernel.
#include "base/arithmetic.h"
#include "lower/gpu/gpu.h"
#include "lower/schedule/riders.h"

enum {
  ROW_BLOCK = 512,
  HELD_BYTES = 256,
  MOST_UNROLL = 4,
  MOST_NARROW_UNROLL = 16,
  ROWS_EACH = 8, // at least, for a block; its partial results then cost a fraction of what they save
  MOST_ROWS = 32 * CINN_LONGEST_CHAIN * CINN_LONGEST_CHAIN, // 32 threads merge the pieces of a column, a chain each
  MOST_BLOCKS = 4,                                          // for each multiprocessor
};

// A block takes every `pieces`th row, and keeps its share of each column's total in registers.
static void generate_rows(cinn_builder *b, const cinn_recipe *recipe) {
  cinn_site site = cinn_site_open(b, recipe->lanes);
  int lanes = recipe->lanes->count, count = site.body->riders.count;
  cinn_team team = cinn_gpu_block_team(b, recipe->unroll);
  cinn_ref length = cinn_site_extent(&site, CINN_LOOP_INNER), piece = cinn_do_coordinate(b, CINN_BLOCK_X);
  team.begin = cinn_index_number(b, 0);
  team.end = cinn_gpu_peel(&site, &team, length, NULL);
  team.writes = cinn_index_op(b, CINN_OP_EQUAL, team.member, team.begin);
  cinn_rider *riders = CINN_ARRAY(b->context, cinn_rider, (size_t)count);
  team.riders = riders;
  for (int i = 0; i < count; i++) {
    riders[i] = (cinn_rider){&recipe->partials->reducers[i], cinn_do_variable(b, "column_totals", team.unroll)};
    cinn_ref turn = cinn_begin_unrolled(b, "u", team.unroll);
    cinn_do_set(b, riders[i].totals, turn,
                cinn_do_spread(b, cinn_reducer_empty(b, riders[i].reducer).fields[0], lanes));
    cinn_end(b);
  }

  cinn_site row = cinn_site_enter(&site);
  row.indices[CINN_LOOP_OUTER] = cinn_begin_for(b, "row", piece, cinn_site_extent(&site, CINN_LOOP_OUTER),
                                                cinn_site_setting(&site, CINN_PIECE_COUNT_SETTING, "pieces"));
  cinn_sweeps_generate(&row, recipe->sweeps, &team);
  cinn_do_barrier(b); // the next row reuses the shared memory
  cinn_end(b);

  cinn_ref turn = cinn_begin_unrolled(b, "u", team.unroll);
  cinn_ref chunk = cinn_index_add(b, team.start, cinn_index_mul(b, turn, team.stride));
  cinn_begin_if(b, cinn_index_less(b, chunk, team.end));
  for (int i = 0; i < count; i++) {
    const cinn_buffer *buffer = recipe->partials->fields[i][0];
    cinn_access access = {.memory = cinn_site_buffer(&site, buffer),
                          .lanes = lanes,
                          .aligned = true,
                          .offset =
                              cinn_index_add(b, cinn_index_mul(b, piece, length), cinn_index_scale(b, chunk, lanes))};
    cinn_do_store(b, access, buffer->type, cinn_do_get(b, riders[i].totals, turn));
  }
  cinn_end(b);
  cinn_end(b);
}

static bool add_rows_and_columns(cinn_scheduler *scheduler, cinn_riding riding, const cinn_lanes *lanes) {
  cinn_dims *dims = scheduler->dims;
  const cinn_plan *plan = scheduler->lowering->plan;
  const cinn_body *body = riding.body;
  const cinn_sweeps *column_sweeps = riding.columns;
  cinn_dim count = body->extents[CINN_LOOP_OUTER], length = body->extents[CINN_LOOP_INNER];
  const cinn_sweeps *sweeps = cinn_sweeps_plan(body, true, false);
  int bytes = (int)cinn_max(cinn_sweeps_carried_bytes(sweeps), cinn_sweeps_loaded_bytes(sweeps)),
      unroll = lanes->count == 1 ? MOST_NARROW_UNROLL : MOST_UNROLL;
  if (lanes->count == 1) bytes = cinn_gpu_chunk_bytes(lanes, bytes);
  CINN_EACH (rider, body->riders) bytes += (int)cinn_max(4, cinn_type_bytes((*rider)->type));
  while (unroll && unroll * lanes->count * bytes > HELD_BYTES) unroll /= 2;
  if (!unroll) return false;

  int64_t each = (int64_t)unroll * lanes->count;
  cinn_test_at_most(scheduler, cinn_dim_scale(dims, plan->processors, ROWS_EACH), count);
  cinn_test_from(scheduler, length, CINN_WARP * each);
  cinn_test_up_to(scheduler, length, ROW_BLOCK * each);
  cinn_test_up_to(scheduler, count, MOST_ROWS);
  if (!cinn_add_lanes_choice(scheduler, lanes, "rows in registers, with the columns' totals in the same reading"))
    return false;
  cinn_dim threads = cinn_dim_scale(
      dims, cinn_clamp(scheduler, cinn_parts(scheduler, length, CINN_WARP * each), 1, ROW_BLOCK / CINN_WARP),
      CINN_WARP);
  cinn_dim resident =
      cinn_clamp(scheduler, cinn_dim_div(dims, cinn_number(scheduler, ROW_BLOCK), threads), 1, MOST_BLOCKS);
  // Whole rounds of blocks, each with no more rows than make a chain.
  cinn_dim rounds =
      cinn_dim_min(dims, resident, cinn_dim_div(dims, count, cinn_dim_scale(dims, plan->processors, ROWS_EACH)));
  rounds = cinn_dim_max(dims, rounds,
                        cinn_dim_ceil_div(dims, count, cinn_dim_scale(dims, plan->processors, CINN_LONGEST_CHAIN)));
  cinn_dim pieces = cinn_dim_mul(dims, rounds, plan->processors);
  cinn_signature *signature = cinn_signature_of(body);
  cinn_scheduler columns = *scheduler;
  columns.signature = cinn_signature_of(column_sweeps->body);
  cinn_partials *partials = cinn_add_partials(&columns, column_sweeps, cinn_dim_mul(dims, pieces, length));
  partials->are_chains = true;
  for (int i = 0; i < body->riders.count; i++)
    cinn_signature_add_buffer(dims->context, signature, partials->fields[i][0]);
  cinn_recipe recipe = {generate_rows,    "rows_and_columns",   .signature = signature, .lanes = lanes,
                        .sweeps = sweeps, .partials = partials, .unroll = unroll,       .most_threads = ROW_BLOCK};
  cinn_add_launch(
      scheduler, recipe,
      (cinn_launch){.grid = {pieces}, .block = {threads}, .settings = {[CINN_PIECE_COUNT_SETTING] = pieces}});
  cinn_gpu_finish_columns(&columns, lanes, column_sweeps, partials, pieces);
  cinn_cover_indices(scheduler, body);
  cinn_cover_indices(scheduler, column_sweeps->body);
  return true;
}

// Peeling would give a thread other columns in each row, so odd rows go one element at a time.
static bool join_rows_and_columns(cinn_scheduler *scheduler, cinn_riding riding) {
  if (!riding.body) return false;
  const cinn_lanes *plans[CINN_MOST_LANE_PLANS];
  int widest = cinn_lanes_for(riding.body, CINN_LOOP_INNER, 8);
  int count = cinn_gpu_lane_plans(riding.body, CINN_LOOP_INNER, widest, false, plans);
  bool joined = false;
  for (int i = 0; i < count; i++) joined |= add_rows_and_columns(scheduler, riding, plans[i]);
  return joined;
}

int cinn_gpu_schedule_jointly(cinn_scheduler *scheduler, cinn_group *const *following, int count) {
  if (join_rows_and_columns(scheduler, cinn_find_riders(scheduler->body->group, following[0]))) return 1;
  return cinn_gpu_bundle(scheduler, following, count);
}
