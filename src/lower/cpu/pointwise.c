// No reductions: all axes collapse into one loop, and each task takes a stretch of it.
#include "lower/cpu/cpu.h"

static void generate(cinn_builder *b, const cinn_recipe *recipe) {
  cinn_site site = cinn_site_open(b, recipe->lanes);
  cinn_span share = cinn_cpu_share(&site, CINN_TASK_SIZE_SETTING, CINN_LOOP_INNER);
  const cinn_passes *passes = recipe->detail;
  cinn_pass_generate(&site, &(cinn_pass){passes, .begin = share.begin, .end = share.end, .is_long = passes->streaming,
                                         .stretch = cinn_stretch_open(b, passes, share.begin, share.end)});
  cinn_finish_row(&site);
}

static void add(cinn_scheduler *scheduler, const cinn_passes *passes) {
  cinn_recipe recipe = {generate, .name = "pointwise"};
  if (!passes || !cinn_cpu_add_choice(scheduler, passes, "pointwise", &recipe)) return;
  cinn_dim steps = cinn_number(scheduler, cinn_cpu_task_steps(scheduler->body, passes->streaming));
  cinn_add_launch(scheduler, recipe, cinn_cpu_launch(scheduler, scheduler->body->extents[CINN_LOOP_INNER], steps));
}

void cinn_cpu_schedule_pointwise(cinn_scheduler *scheduler) {
  cinn_cpu_schedule_deal(scheduler);
  const cinn_passes *passes =
      cinn_passes_plan(cinn_runs_plan(scheduler->body, CINN_LOOP_INNER, scheduler->signature), false, false);
  add(scheduler, cinn_stream_plan(scheduler, passes));
  add(scheduler, passes);
}
