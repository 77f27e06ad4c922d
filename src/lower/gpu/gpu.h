// This room has the GPU's schedules, which deal a body's steps to blocks and threads.
#pragma once

#include "lower/schedule/schedule.h"

enum { CINN_PIECE_COUNT_SETTING, CINN_PIECE_CHUNKS_SETTING };
enum { CINN_WARP = 32, CINN_MOST_LANE_PLANS = 3 };

static inline const cinn_knobs *cinn_gpu_knobs(const cinn_scheduler *scheduler) {
  return &scheduler->lowering->plan->options.knobs;
}

// The ways to run `loop` in which all large accesses are wide, best first, and then one lane. Returns how many.
// `may_edge` allows peeling the ends of the loop.
int cinn_gpu_lane_plans(const cinn_body *body, int loop, int count, bool may_edge, const cinn_lanes **plans);
// Register bytes for each chunk, given those for each element.
int cinn_gpu_chunk_bytes(const cinn_lanes *lanes, int element_bytes);

// How many pieces of `blocks` blocks each give every multiprocessor `wanted` blocks. It may be 0.
cinn_dim cinn_gpu_pieces_to_fill(const cinn_scheduler *scheduler, cinn_dim blocks, int wanted);
// A thread's number along the grid's x, where blocks have `width` such threads, and `own` is its place among them.
cinn_ref cinn_gpu_place_in_grid(cinn_builder *builder, cinn_coordinate width, cinn_coordinate own);

// A pointwise body that takes the parts of a concat together, if that pays; else the same body.
const cinn_body *cinn_gpu_walk_parts(const cinn_body *body);

extern const cinn_schedules cinn_gpu_schedules;
cinn_schedule cinn_gpu_schedule_pointwise, cinn_gpu_schedule_rows, cinn_gpu_schedule_columns, cinn_gpu_schedule_scan,
    cinn_gpu_schedule_sort, cinn_gpu_schedule_product, cinn_gpu_schedule_chain, cinn_gpu_schedule_tiles;
int cinn_gpu_schedule_jointly(cinn_scheduler *scheduler, cinn_group *const *following, int count);
// bundle.c. The same, for pointwise groups.
int cinn_gpu_bundle(cinn_scheduler *scheduler, cinn_group *const *following, int count);
// Whether a pointwise body runs at full speed as one loop, at any size. If so `recipe` does that.
bool cinn_gpu_plan_flat(const cinn_scheduler *scheduler, const cinn_body *body, cinn_recipe *recipe);
cinn_dim cinn_gpu_pointwise_blocks(const cinn_scheduler *scheduler, const cinn_recipe *recipe);
void cinn_gpu_generate_pointwise(cinn_builder *builder, const cinn_recipe *recipe, cinn_ref block);

// staged_rows.c. `lanes` would fill a vector.
void cinn_gpu_add_staged_rows(cinn_scheduler *scheduler, const cinn_sweeps *sweeps, int lanes);
// The `size` threads along x, which lie in one warp, as the team of one row.
cinn_team cinn_gpu_small_team(cinn_builder *builder, int size, int unroll);
// For joint.c. A block as the team of one row.
cinn_team cinn_gpu_block_team(cinn_builder *builder, int unroll);
// Adds the launch that merges `pieces` partial results for each column of a group, which `rows` have left.
void cinn_gpu_finish_columns(cinn_scheduler *scheduler, const cinn_lanes *rows, const cinn_sweeps *sweeps,
                             const cinn_partials *partials, cinn_dim pieces);

// The launches of a split reduction: `launch` with grid[1] pieces, once for each sweep.
void cinn_gpu_add_split_launches(cinn_scheduler *scheduler, cinn_recipe recipe, cinn_launch launch, cinn_dim chunks);
// Makes a team take the steps outside the aligned vectors one each, if the lanes are edged. `length` is the loop's,
// and only a team for which `first` holds does so. Returns the number of chunks.
cinn_ref cinn_gpu_peel(const cinn_site *site, cinn_team *team, cinn_ref length, cinn_ref first);
// Sets a team's share of `chunks`, and its piece, if the recipe is split.
void cinn_gpu_take_piece(const cinn_site *site, const cinn_recipe *recipe, cinn_team *team, cinn_ref chunks);
