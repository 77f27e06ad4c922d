// No reductions: all axes collapse into one loop, and each thread takes a few vectors of it.
#include "lower/gpu/gpu.h"

enum { MOST_UNROLL = 8, LARGE_BODY = 120 };

void cinn_gpu_generate_pointwise(cinn_builder *b, const cinn_recipe *recipe, cinn_ref block) {
  cinn_site site = cinn_site_open(b, recipe->lanes);
  cinn_team team = {
      .member = cinn_do_coordinate(b, CINN_THREAD_X),
      .size = cinn_index_number(b, recipe->most_threads),
      .begin = cinn_index_scale(b, block, (int64_t)recipe->most_threads * recipe->unroll),
      .unroll = recipe->unroll,
  };
  team.end = cinn_gpu_peel(&site, &team, cinn_site_first(&site, site.body->extents[CINN_LOOP_INNER]),
                           cinn_index_op(b, CINN_OP_EQUAL, block, cinn_index_number(b, 0)));
  cinn_sweeps_generate(&site, recipe->sweeps, &team);
}

static void generate(cinn_builder *b, const cinn_recipe *recipe) {
  cinn_gpu_generate_pointwise(b, recipe, cinn_do_coordinate(b, CINN_BLOCK_X));
}

void cinn_gpu_schedule_pointwise(cinn_scheduler *scheduler) {
  const cinn_body *body = scheduler->body;
  const cinn_sweeps *sweeps = cinn_sweeps_plan(body, true, false);
  const cinn_lanes *plans[CINN_MOST_LANE_PLANS];
  int count =
      cinn_gpu_lane_plans(body, CINN_LOOP_INNER, cinn_lanes_for(body, CINN_LOOP_INNER, CINN_WIDE_BYTES), true, plans);
  int threads = cinn_gpu_knobs(scheduler)->pointwise_threads, loaded = cinn_sweeps_loaded_bytes(sweeps);
  bool takes_turns = false; // of a concat's loads, about half are made
  CINN_EACH (value, body->values) takes_turns |= (*value)->boundary;
  if (takes_turns) loaded /= 2;
  for (int i = 0; i < count; i++) {
    int lanes = plans[i]->count, unroll = 1;
    int most = body->values.count > LARGE_BODY ? 2 : MOST_UNROLL;
    while (unroll < most && unroll * lanes < 16 && unroll * lanes * loaded < cinn_gpu_knobs(scheduler)->pointwise_bytes)
      unroll *= 2;
    cinn_test_lanes(scheduler, plans[i]);
    if (!cinn_add_choice(scheduler,
                         cinn_format(scheduler->lowering->context, "pointwise, %s", cinn_lanes_summary(plans[i]))))
      continue;
    cinn_recipe recipe = {generate,         "pointwise",      .lanes = plans[i],
                          .sweeps = sweeps, .unroll = unroll, .most_threads = threads};
    cinn_dim blocks = cinn_parts(scheduler, body->extents[CINN_LOOP_INNER], (int64_t)threads * unroll * lanes);
    cinn_add_launch(scheduler, recipe, (cinn_launch){.grid = {blocks}, .block = {cinn_number(scheduler, threads)}});
  }
}
