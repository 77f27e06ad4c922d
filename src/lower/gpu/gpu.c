// The table of the GPU's schedules, and what they share.
#include "lower/gpu/gpu.h"

#include "base/arithmetic.h"

// Peeling to the alignment of the first large tensor helps if the others start alike.
static const cinn_lanes *peeled_lanes(const cinn_body *body, int count) {
  const cinn_node *lead = NULL;
  cinn_dim offset = NULL;
  for (int i = body->values.count - 1; i >= 0; i--)
    if (body->values.items[i]->streamed) {
      lead = body->values.items[i]->node;
      offset = body->values.items[i]->dim;
    }
  for (int i = body->results.count - 1; i >= 0; i--)
    if (!body->results.items[i].per_row) {
      lead = body->results.items[i].node;
      offset = body->results.items[i].offset;
    }
  cinn_dim origin = lead ? cinn_dim_sub(body->lowering->dims, offset, body->indices[CINN_LOOP_INNER]) : NULL;
  bool is_row = origin && body->domain.loop_count > 1 && !(origin->loops & (CINN_IN_INNER | CINN_IN_DATA));
  cinn_lanes *lanes = cinn_lanes_plan(body, CINN_LOOP_INNER, count, CINN_LANES_EDGED, is_row ? origin : NULL);
  if (lead) cinn_lanes_allow_skew(lanes, cinn_buffer_of(body, lead));
  cinn_lanes_allow_steps(lanes);
  return lanes;
}

int cinn_gpu_lane_plans(const cinn_body *body, int loop, int count, bool may_edge, const cinn_lanes **plans) {
  int found = 0;
  const cinn_lanes *whole = count > 1 ? cinn_lanes_plan(body, loop, count, CINN_LANES_WHOLE, NULL) : NULL;
  if (whole && cinn_lanes_are_wide(whole)) plans[found++] = whole;
  if (!found && count > 2 && body->domain.loop_count == 1) {
    whole = cinn_lanes_plan(body, loop, count / 2, CINN_LANES_PAIRED, NULL);
    if (whole && cinn_lanes_are_wide(whole)) plans[found++] = whole;
  }
  if (count > 1 && may_edge && (!found || whole->multiples.count)) {
    const cinn_lanes *edged = peeled_lanes(body, count);
    if (cinn_lanes_are_wide(edged)) plans[found++] = edged;
  }
  plans[found++] = cinn_one_lane(body, loop);
  return found;
}

int cinn_gpu_chunk_bytes(const cinn_lanes *lanes, int element_bytes) {
  return lanes->count * element_bytes *
         (lanes->count > 1 && lanes->pitch == 1 ? 1 : 2); // a lone narrow value fills a register
}

cinn_dim cinn_gpu_pieces_to_fill(const cinn_scheduler *scheduler, cinn_dim blocks, int wanted) {
  cinn_dim all = cinn_dim_scale(scheduler->dims, scheduler->lowering->plan->processors, wanted);
  return cinn_dim_div(scheduler->dims, all, cinn_at_least_one(scheduler, blocks));
}

cinn_ref cinn_gpu_place_in_grid(cinn_builder *b, cinn_coordinate width, cinn_coordinate own) {
  cinn_ref first = cinn_index_mul(b, cinn_do_coordinate(b, CINN_BLOCK_X), cinn_do_coordinate(b, width));
  return cinn_index_add(b, first, cinn_do_coordinate(b, own));
}

void cinn_gpu_add_split_launches(cinn_scheduler *scheduler, cinn_recipe recipe, cinn_launch launch, cinn_dim chunks) {
  const char *name = recipe.name;
  launch.settings[CINN_PIECE_COUNT_SETTING] = launch.grid[1];
  launch.settings[CINN_PIECE_CHUNKS_SETTING] = cinn_dim_ceil_div(scheduler->dims, chunks, launch.grid[1]);
  if (recipe.lanes->loop == CINN_LOOP_INNER) // pieces start where a warp's access would
    launch.settings[CINN_PIECE_CHUNKS_SETTING] = cinn_dim_scale(
        scheduler->dims, cinn_parts(scheduler, launch.settings[CINN_PIECE_CHUNKS_SETTING], CINN_WARP), CINN_WARP);
  for (recipe.sweep = 0; recipe.sweep <= recipe.sweeps->count; recipe.sweep++) {
    if (recipe.sweep == recipe.sweeps->count && !cinn_sweeps_end_with_elements(recipe.sweeps)) launch.grid[1] = NULL;
    recipe.name = cinn_format(scheduler->lowering->context, "%s%d", name, recipe.sweep);
    cinn_add_launch(scheduler, recipe, launch);
  }
}

cinn_ref cinn_gpu_peel(const cinn_site *site, cinn_team *team, cinn_ref length, cinn_ref first) {
  cinn_builder *b = site->builder;
  const cinn_lanes *lanes = site->lanes;
  if (!lanes->edged) return cinn_named(cinn_index_shrink(b, length, lanes->count), "chunks");
  cinn_ref origin = cinn_site_first(site, lanes->origin);
  if (lanes->skew) origin = cinn_index_add(b, origin, cinn_named(cinn_site_first(site, lanes->skew), "skew"));
  cinn_ref head = cinn_index_wrap(b, cinn_index_sub(b, cinn_index_number(b, 0), origin), lanes->count);
  team->head = head->opcode == CINN_DO_CONSTANT && !head->constant.integer
                   ? head
                   : cinn_named(cinn_index_min(b, head, length), "head");
  cinn_ref chunks = cinn_named(cinn_index_shrink(b, cinn_index_sub(b, length, team->head), lanes->count), "chunks");
  cinn_ref beyond = cinn_index_add(b, team->member, cinn_index_scale(b, chunks, lanes->count));
  team->edge =
      cinn_named(cinn_do_select(b, cinn_index_less(b, team->member, team->head), team->member, beyond), "edge");
  team->has_edge = cinn_named(cinn_do_both(b, first, cinn_index_less(b, team->edge, length)), "has_edge");
  team->edge_lanes = cinn_one_lane(site->body, lanes->loop);
  return chunks;
}

void cinn_gpu_take_piece(const cinn_site *site, const cinn_recipe *recipe, cinn_team *team, cinn_ref chunks) {
  cinn_builder *b = site->builder;
  team->begin = cinn_index_number(b, 0);
  team->end = chunks;
  team->is_long = recipe->is_long;
  if (!recipe->partials) return;
  cinn_ref length = cinn_site_setting(site, CINN_PIECE_CHUNKS_SETTING, "piece_length");
  team->partials = recipe->partials;
  team->sweep = recipe->sweep;
  team->pieces = cinn_site_setting(site, CINN_PIECE_COUNT_SETTING, "pieces");
  team->piece = cinn_do_coordinate(b, CINN_BLOCK_Y);
  team->begin = cinn_named(cinn_index_mul(b, team->piece, length), "begin");
  team->end = cinn_named(cinn_index_min(b, cinn_index_add(b, team->begin, length), chunks), "end");
}

const cinn_schedules cinn_gpu_schedules = {
    cinn_gpu_schedule_pointwise, cinn_gpu_schedule_rows,  cinn_gpu_schedule_columns,
    cinn_gpu_schedule_scan,      cinn_gpu_schedule_sort,  cinn_gpu_schedule_product,
    cinn_gpu_schedule_chain,     cinn_gpu_schedule_tiles, cinn_gpu_schedule_jointly};
