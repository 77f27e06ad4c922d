// Scans, each line from start to end. Along contiguous memory a task takes whole lines in turn. Across it, a task takes
// a band of lines, keeps their totals on its stack, and moves down one step at a time.
#include "base/arithmetic.h"
#include "lower/cpu/cpu.h"
#include "lower/schedule/ordered.h"

enum { BAND = 1024, MOST_LANES = 8 };

static void generate_rows(cinn_builder *b, const cinn_recipe *recipe) {
  cinn_site line = cinn_site_open(b, recipe->lanes);
  cinn_span rows = cinn_cpu_share(&line, CINN_TASK_SIZE_SETTING, CINN_LOOP_OUTER);
  line.indices[CINN_LOOP_OUTER] = cinn_begin_for(b, "row", rows.begin, rows.end, cinn_index_number(b, 1));
  cinn_ref total = cinn_scan_variable(&line, "total", cinn_scan_total_type(line.body), 1);
  cinn_ref length = cinn_site_extent(&line, CINN_LOOP_INNER);
  cinn_site site =
      cinn_ordered_site(&line, cinn_begin_for(b, "base", cinn_index_number(b, 0), length, cinn_index_number(b, 1)));
  cinn_ordered_store(&site, cinn_scan_add(&line, total, cinn_ordered_input(&site)));
  cinn_end(b);
  cinn_end(b);
}

static void generate_columns(cinn_builder *b, const cinn_recipe *recipe) {
  cinn_site band = cinn_site_open(b, recipe->lanes);
  cinn_type type = cinn_scan_total_type(band.body);
  cinn_span columns = cinn_cpu_share(&band, CINN_TASK_SIZE_SETTING, CINN_LOOP_OUTER);
  cinn_ref lanes = cinn_index_number(b, recipe->lanes->count), zero = cinn_index_number(b, 0);
  cinn_access total = {.memory = cinn_do_shared(b, "totals", BAND * cinn_type_bytes(type)),
                       .lanes = recipe->lanes->count};
  total.offset = cinn_begin_for(b, "column", zero, cinn_index_sub(b, columns.end, columns.begin), lanes);
  cinn_do_store(b, total, type, cinn_scan_identity(&band, type));
  cinn_end(b);
  cinn_ref length = cinn_site_extent(&band, CINN_LOOP_INNER);
  cinn_site site = cinn_ordered_site(&band, cinn_begin_for(b, "i", zero, length, cinn_index_number(b, 1)));
  site.indices[CINN_LOOP_OUTER] = cinn_begin_for(b, "column", columns.begin, columns.end, lanes);
  total.offset = cinn_index_sub(b, site.indices[CINN_LOOP_OUTER], columns.begin);
  cinn_ref x = cinn_do_cast(b, cinn_ordered_input(&site), type);
  cinn_ref value = cinn_do_op(b, cinn_scan_op(band.body), cinn_do_load(b, total, type), x);
  cinn_do_store(b, total, type, value);
  cinn_ordered_store(&site, value);
  cinn_end(b);
  cinn_end(b);
}

static void add_columns(cinn_scheduler *scheduler, int count) {
  const cinn_body *body = scheduler->body;
  const cinn_lanes *lanes = cinn_lanes_plan(body, CINN_LOOP_OUTER, count, CINN_LANES_WHOLE, NULL);
  if (!lanes || !cinn_lanes_are_wide(lanes)) return;
  if (!cinn_add_lanes_choice(scheduler, lanes, "scan, bands of columns")) return;
  cinn_launch launch = cinn_cpu_launch(scheduler, body->extents[CINN_LOOP_OUTER], cinn_number(scheduler, BAND));
  cinn_add_launch(scheduler, (cinn_recipe){generate_columns, "scan_columns", .lanes = lanes}, launch);
}

cinn_launch cinn_cpu_launch_over_lines(const cinn_scheduler *scheduler) {
  cinn_dims *dims = scheduler->dims;
  const cinn_body *body = scheduler->body;
  cinn_dim length = cinn_at_least_one(scheduler, body->extents[CINN_LOOP_INNER]);
  cinn_dim lines = cinn_dim_div(dims, cinn_number(scheduler, cinn_cpu_task_steps(body, false)), length);
  return cinn_cpu_launch(scheduler, body->extents[CINN_LOOP_OUTER], cinn_at_least_one(scheduler, lines));
}

void cinn_cpu_schedule_scan(cinn_scheduler *scheduler) {
  const cinn_body *body = scheduler->body;
  if (cinn_contiguous_loop(body) == CINN_LOOP_OUTER) {

    add_columns(scheduler, cinn_lanes_for(body, CINN_LOOP_OUTER, MOST_LANES));
    add_columns(scheduler, 1);
  }
  if (!cinn_add_choice(scheduler, "scan, one row after another")) return;
  cinn_recipe recipe = {generate_rows, "scan_rows", .lanes = cinn_one_lane(body, CINN_LOOP_INNER)};
  cinn_add_launch(scheduler, recipe, cinn_cpu_launch_over_lines(scheduler));
}
