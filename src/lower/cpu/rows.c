// Reductions along contiguous memory. A task takes some rows, and sweeps each while it is in the cache. A short row
// keeps its costly values on the stack; a long one is read as few times as possible; a few long ones are split.
#include "base/arithmetic.h"
#include "lower/cpu/cpu.h"
#include "lower/cpu/fetch.h"
#include "lower/schedule/riders.h"

#include <limits.h>

enum {
  LONGEST_SHORT_ROW = 1 << 14,
  LONGEST_FETCHED_ROW = 1 << 16,
  FETCH_STEPS = 512, // how far ahead the row that is fetched starts, at least
  ENOUGH_ROWS = 8,   // to share among threads unsplit
  SHORTEST_SPLIT_ROW = 1 << 16,
  LONGEST_WHOLE_ROW = 1 << 22,
  PIECE_STEPS = 1 << 13,
  MOST_PIECES = CINN_LONGEST_CHAIN,
  MOST_RIDDEN_TASKS = 256,
  FEWEST_RIDDEN_ROWS = 32, // in a task; its columns' totals then cost a few percent of what it moves
  FEWEST_RIDDEN_TASKS = 4,
  SHORTEST_RIDDEN_ROW = 16,
};

// Up to SHORT, costly values are held. The first class is for rows that give each lane one chain, and so need no
// totals.
typedef enum row_class { ONE_CHAIN, SHORT, MEDIUM, LONG } row_class;

static int64_t longest_held(const cinn_passes *passes) {
  return cinn_min(LONGEST_SHORT_ROW,
                  cinn_target_of(passes->sweeps->body)->shared_bytes / cinn_max(passes->held_bytes, 1));
}

static cinn_ref *reserve_scratch(cinn_builder *b, const cinn_passes *passes) {
  const cinn_lanes *lanes = passes->runs->lanes;
  cinn_ref *scratch = CINN_ARRAY(b->context, cinn_ref, (size_t)lanes->body->values.count);
  CINN_EACH (value, lanes->body->values) {
    if (passes->held_by[(*value)->id] == INT_MAX) continue;
    int bytes = ((int)longest_held(passes) + 2 * CINN_MOST_CPU_LANES) * cinn_type_bytes((*value)->type);
    scratch[(*value)->id] = cinn_do_shared(b, "held", bytes);
  }
  return scratch;
}

// Leaves one state in `states` for each of the sweep's reducers. A short row has few chains, so its totals stay narrow.
static void run_sweep(cinn_site *row, cinn_pass pass, int sweep, row_class class_, cinn_state *states) {
  cinn_builder *b = row->builder;
  const cinn_sweeps *sweeps = pass.passes->sweeps;
  const cinn_reducer *reducers = sweeps->reducers.items;
  cinn_state *totals = CINN_ARRAY(b->context, cinn_state, (size_t)sweeps->reducers.count);
  int lanes = row->lanes->count;
  bool in_chains = class_ != ONE_CHAIN && cinn_sweeps_drift(sweeps, sweep);
  for (int i = 0; i < sweeps->reducers.count; i++) {
    if (reducers[i].sweep != sweep) continue;
    states[i] = cinn_state_variables(b, &reducers[i], lanes);
    if (in_chains && cinn_reducer_drifts(&reducers[i]))
      totals[i] =
          cinn_total_variables(b, &reducers[i], lanes, class_ == SHORT ? reducers[i].input->type : CINN_TYPE_F64);
  }
  pass.sweep = sweep;
  pass.states = states;
  if (in_chains) {
    cinn_pass_prepare(row, pass.passes, sweep);
    cinn_ref span = cinn_index_number(b, (int64_t)CINN_LONGEST_CHAIN * lanes);
    pass.begin = cinn_begin_for(b, "chain", pass.begin, pass.end, span);
    pass.end = cinn_index_min(b, cinn_index_add(b, pass.begin, span), pass.end);
  }
  cinn_pass_generate(row, &pass);
  for (int i = 0; i < sweeps->reducers.count; i++)
    if (totals[i].fields[0]) cinn_end_chain(row, &reducers[i], totals[i], states[i]);
  if (in_chains) cinn_end(b);
  for (int i = 0; i < sweeps->reducers.count; i++) {
    if (reducers[i].sweep != sweep) continue;
    cinn_state state = totals[i].fields[0] ? cinn_state_cast(b, cinn_state_get(b, totals[i]), reducers[i].input->type)
                                           : cinn_state_weigh(row, &reducers[i], cinn_state_get(b, states[i]));
    states[i] = cinn_state_collapse(b, &reducers[i], state);
  }
}

static void finish_sweep(cinn_site *row, const cinn_sweeps *sweeps, int sweep, const cinn_state *states) {
  for (int i = 0; i < sweeps->reducers.count; i++)
    if (sweeps->reducers.items[i].sweep == sweep) cinn_reducer_finish(row, &sweeps->reducers.items[i], states[i]);
}

static cinn_dim rows_holding(const cinn_body *body, int64_t steps) {
  cinn_dims *dims = body->lowering->dims;
  cinn_dim length = cinn_dim_max(dims, body->extents[CINN_LOOP_INNER], cinn_dim_constant(dims, 1));
  return cinn_dim_ceil_div(dims, cinn_dim_constant(dims, steps), length);
}

// Each chain of rows has a row of the workspace for each rider. A task has one chain, or several whole ones.
static cinn_ref offset_of_chain(cinn_builder *b, cinn_ref row, cinn_ref length) {
  cinn_ref chain =
      cinn_index_op(b, CINN_OP_MAX, cinn_do_coordinate(b, CINN_BLOCK_X), cinn_index_shrink(b, row, CINN_LONGEST_CHAIN));
  return cinn_index_mul(b, chain, length);
}

static const cinn_rider *start_riders(const cinn_site *site, const cinn_recipe *recipe, cinn_span rows,
                                      cinn_ref length) {
  cinn_builder *b = site->builder;
  int count = site->body->riders.count, lanes = site->lanes->count;
  cinn_rider *riders = CINN_ARRAY(b->context, cinn_rider, (size_t)count);
  cinn_ref begin = offset_of_chain(b, rows.begin, length);
  cinn_ref end =
      cinn_index_add(b, offset_of_chain(b, cinn_index_sub(b, rows.end, cinn_index_number(b, 1)), length), length);
  cinn_ref step = cinn_begin_for(b, "column", begin, end, cinn_index_number(b, lanes));
  for (int i = 0; i < count; i++) {
    const cinn_buffer *buffer = recipe->partials->fields[i][0];
    riders[i] = (cinn_rider){&recipe->partials->reducers[i], cinn_site_buffer(site, buffer)};
    cinn_access access = {riders[i].totals, step, .end = cinn_index_sub(b, end, step), .lanes = lanes};
    cinn_do_store(b, access, buffer->type, cinn_reducer_empty(b, riders[i].reducer).fields[0]);
  }
  cinn_end(b);
  return riders;
}

// `last` is a variable with the start of the elements that the held values were made from.
static void refresh_shared_values(const cinn_site *row, cinn_pass pass, cinn_ref last) {
  cinn_builder *b = row->builder;
  cinn_dim shared_start = pass.passes->shared_start;
  cinn_ref start = shared_start ? cinn_site_first(row, shared_start) : cinn_index_number(b, 0);
  cinn_begin_if(b, cinn_index_op(b, CINN_OP_NOT_EQUAL, start, cinn_do_get(b, last, NULL)));
  cinn_do_set(b, last, NULL, start);
  cinn_site site = cinn_site_enter(row);
  pass.sweep = CINN_SHARED_SWEEP;
  pass.is_cached = true;
  cinn_pass_generate(&site, &pass);
  cinn_end(b);
}

static void generate(cinn_builder *b, const cinn_recipe *recipe) {
  const cinn_passes *passes = recipe->detail;
  cinn_site row = cinn_site_open(b, recipe->lanes);
  cinn_span rows = cinn_cpu_share(&row, CINN_TASK_SIZE_SETTING, CINN_LOOP_OUTER);
  cinn_ref zero = cinn_index_number(b, 0);
  cinn_pass pass = {.passes = passes,
                    .begin = zero,
                    .end = cinn_site_extent(&row, CINN_LOOP_INNER),
                    .scratch = reserve_scratch(b, passes),
                    .scratch_offset = cinn_index_number(b, CINN_MOST_CPU_LANES),
                    .is_long = recipe->kind > SHORT || passes->streaming};
  pass.stretch =
      cinn_stretch_open(b, passes, cinn_index_mul(b, rows.begin, pass.end), cinn_index_mul(b, rows.end, pass.end));
  if (row.body->riders.count) pass.riders = start_riders(&row, recipe, rows, pass.end);
  cinn_ref nowhere = cinn_do_constant(b, zero->type, cinn_scalar_lowest(zero->type));
  cinn_ref last = passes->needed[CINN_SHARED_SWEEP] ? cinn_do_start(b, "shared_start", nowhere) : NULL;
  row.indices[CINN_LOOP_OUTER] = cinn_begin_for(b, "row", rows.begin, rows.end, cinn_index_number(b, 1));
  if (last) refresh_shared_values(&row, pass, last);
  if (pass.riders) pass.rider_offset = offset_of_chain(b, row.indices[CINN_LOOP_OUTER], pass.end);
  cinn_site next_row;
  if (recipe->kind != LONG && passes->last > 0) {
    next_row = cinn_fetch_row(&row, passes, cinn_site_first(&row, rows_holding(row.body, FETCH_STEPS)));
    pass.next_row = &next_row;
  }
  cinn_state *states = CINN_ARRAY(b->context, cinn_state, (size_t)passes->sweeps->reducers.count);
  for (int sweep = 0; sweep <= passes->last; sweep++) {
    run_sweep(&row, pass, sweep, recipe->kind, states);
    finish_sweep(&row, passes->sweeps, sweep, states);
  }
  cinn_finish_row(&row);
  cinn_end(b);
}

static cinn_access partial_access(const cinn_site *row, const cinn_buffer *buffer, cinn_ref piece) {
  cinn_builder *b = row->builder;
  cinn_ref first = cinn_index_mul(b, row->indices[CINN_LOOP_OUTER], cinn_cpu_piece_count(row));
  return cinn_at(cinn_site_buffer(row, buffer), cinn_index_add(b, first, piece));
}

static void merge_pieces(cinn_site *row, const cinn_recipe *recipe, int index) {
  cinn_builder *b = row->builder;
  const cinn_reducer *reducer = &recipe->sweeps->reducers.items[index];
  cinn_state total = cinn_state_variables(b, reducer, 1), part = {0};
  cinn_ref piece =
      cinn_begin_for(b, "piece", cinn_index_number(b, 0), cinn_cpu_piece_count(row), cinn_index_number(b, 1));
  for (int field = 0; field < reducer->field_count; field++) {
    const cinn_buffer *buffer = recipe->partials->fields[index][field];
    part.fields[field] = cinn_do_load(b, partial_access(row, buffer, piece), buffer->type);
  }
  cinn_state_merge_into(b, reducer, total, part);
  cinn_end(b);
  cinn_reducer_finish(row, reducer, cinn_state_get(b, total));
}

static void generate_split(cinn_builder *b, const cinn_recipe *recipe) {
  const cinn_passes *passes = recipe->detail;
  const cinn_sweeps *sweeps = passes->sweeps;
  cinn_site row = cinn_site_open(b, recipe->lanes);
  cinn_ref piece = cinn_do_coordinate(b, CINN_BLOCK_Y);
  row.indices[CINN_LOOP_OUTER] = cinn_do_coordinate(b, CINN_BLOCK_X);
  for (int i = 0; i < sweeps->reducers.count; i++)
    if (sweeps->reducers.items[i].sweep < recipe->sweep) merge_pieces(&row, recipe, i);
  cinn_span share = cinn_cpu_share(&row, CINN_PIECE_LENGTH_SETTING, CINN_LOOP_INNER);
  cinn_state *states = CINN_ARRAY(b->context, cinn_state, (size_t)sweeps->reducers.count);
  if (recipe->sweep <= passes->last)
    run_sweep(&row, (cinn_pass){.passes = passes, .begin = share.begin, .end = share.end, .is_long = true},
              recipe->sweep, LONG, states);
  for (int i = 0; i < sweeps->reducers.count; i++)
    for (int field = 0; field < CINN_MOST_FIELDS && states[i].fields[field]; field++) {
      const cinn_buffer *buffer = recipe->partials->fields[i][field];
      cinn_do_store(b, partial_access(&row, buffer, piece), buffer->type, states[i].fields[field]);
    }
  if (recipe->sweep < sweeps->count) return;
  cinn_begin_if(b, cinn_index_is_zero(b, piece));
  cinn_finish_row(&row);
  cinn_end(b);
}

static void add_split(cinn_scheduler *scheduler, const cinn_passes *passes) {
  cinn_dims *dims = scheduler->dims;
  cinn_dim rows = scheduler->body->extents[CINN_LOOP_OUTER], length = scheduler->body->extents[CINN_LOOP_INNER];
  cinn_dim shortest = cinn_number(scheduler, LONGEST_WHOLE_ROW);
  if (!scheduler->lowering->plan->options.batch_invariant) {
    cinn_dim few = cinn_clamp(scheduler, cinn_dim_sub(dims, cinn_number(scheduler, ENOUGH_ROWS), rows), 0, 1);
    shortest = cinn_dim_add(dims, shortest, cinn_dim_scale(dims, few, SHORTEST_SPLIT_ROW - LONGEST_WHOLE_ROW));
  }
  if (cinn_dim_holds(dims, length, CINN_LESS, shortest)) return;
  cinn_dim units =
      cinn_clamp(scheduler, cinn_parts(scheduler, length, (int64_t)MOST_PIECES * PIECE_STEPS), 1, INT64_MAX);
  cinn_dim piece_length = cinn_dim_scale(dims, units, PIECE_STEPS),
           pieces = cinn_dim_ceil_div(dims, length, piece_length);
  const cinn_passes *choices[] = {cinn_stream_plan(scheduler, passes), passes};
  for (int i = !choices[0]; i < CINN_COUNT(choices); i++) {
    cinn_recipe recipe = {generate_split, .name = "split_rows"};
    cinn_test_at_most(scheduler, shortest, length);
    if (!cinn_cpu_add_choice(scheduler, choices[i], "rows in pieces", &recipe)) continue;
    recipe.partials = cinn_add_partials(scheduler, passes->sweeps, cinn_dim_mul(dims, rows, pieces));
    cinn_launch launch =
        cinn_cpu_in_pieces(scheduler, cinn_cpu_launch(scheduler, rows, cinn_number(scheduler, 1)), piece_length);
    cinn_cpu_add_split_launches(scheduler, recipe, launch);
  }
}

static void add_rows(cinn_scheduler *scheduler, const cinn_passes *passes, row_class class_) {
  static const char *const names[] = {"short", "short", "medium", "long"};
  const char *name = names[class_];
  int64_t longest = class_ <= SHORT ? longest_held(passes) : class_ == MEDIUM ? LONGEST_FETCHED_ROW : 0;
  if (class_ == ONE_CHAIN) longest = cinn_min(longest, (int64_t)CINN_LONGEST_CHAIN * passes->runs->lanes->count);
  const cinn_body *body = scheduler->body;
  const cinn_passes *choices[] = {cinn_stream_plan(scheduler, passes), passes};
  for (int i = !choices[0]; i < CINN_COUNT(choices); i++) {
    cinn_recipe recipe = {
        generate, cinn_format(scheduler->lowering->context, "%s_rows%s", name, class_ == ONE_CHAIN ? "_one_chain" : ""),
        .kind = (int)class_};
    if (longest) cinn_test_up_to(scheduler, body->extents[CINN_LOOP_INNER], longest);
    if (!cinn_cpu_add_choice(scheduler, choices[i], cinn_format(scheduler->lowering->context, "%s rows", name),
                             &recipe))
      continue;
    cinn_dim each = rows_holding(body, cinn_cpu_task_steps(body, choices[i]->streaming));
    cinn_add_launch(scheduler, recipe, cinn_cpu_launch(scheduler, body->extents[CINN_LOOP_OUTER], each));
  }
}

void cinn_cpu_schedule_rows(cinn_scheduler *scheduler) {
  if (cinn_cpu_schedule_stencil(scheduler)) return;
  cinn_cpu_schedule_tiny_rows(scheduler);
  const cinn_runs *runs = cinn_runs_plan(scheduler->body, CINN_LOOP_INNER, scheduler->signature);
  const cinn_passes *holding = cinn_passes_plan(runs, true, false), *reading_once = cinn_passes_plan(runs, false, true);
  cinn_signature_add_dim(scheduler->dims, scheduler->signature, rows_holding(scheduler->body, FETCH_STEPS));
  if (holding->shared_start) cinn_signature_add_dim(scheduler->dims, scheduler->signature, holding->shared_start);
  if (cinn_sweeps_drift(holding->sweeps, CINN_ANY_SWEEP)) add_rows(scheduler, holding, ONE_CHAIN);
  add_rows(scheduler, holding, SHORT);
  if (!scheduler->step->choices.count || scheduler->step->choices.items[scheduler->step->choices.count - 1].tests.count)
    add_split(scheduler, reading_once);
  if (reading_once->last > 0) add_rows(scheduler, reading_once, MEDIUM);
  add_rows(scheduler, reading_once, LONG);
}

int cinn_cpu_schedule_jointly(cinn_scheduler *scheduler, cinn_group *const *following, int group_count) {
  cinn_riding riding = group_count ? cinn_find_riders(scheduler->body->group, following[0]) : (cinn_riding){0};
  if (!riding.body) return 0;
  cinn_dims *dims = scheduler->dims;
  cinn_scheduler rows = *scheduler, columns = *scheduler;
  rows.signature = cinn_signature_of(rows.body = riding.body);
  columns.signature = cinn_signature_of(columns.body = riding.columns->body);
  const cinn_passes *passes = cinn_passes_plan(cinn_runs_plan(rows.body, CINN_LOOP_INNER, rows.signature), false, true);
  cinn_dim count = rows.body->extents[CINN_LOOP_OUTER], length = rows.body->extents[CINN_LOOP_INNER];
  cinn_signature_add_dim(dims, rows.signature, rows_holding(rows.body, FETCH_STEPS));
  cinn_dim each =
      cinn_dim_max(dims, cinn_clamp(&rows, cinn_parts(&rows, count, MOST_RIDDEN_TASKS), FEWEST_RIDDEN_ROWS, INT64_MAX),
                   rows_holding(rows.body, cinn_cpu_task_steps(rows.body, true)));
  cinn_dim chain = cinn_dim_min(dims, each, cinn_number(&rows, CINN_LONGEST_CHAIN));
  each = cinn_dim_max(
      dims, chain,
      cinn_dim_scale(dims, cinn_dim_div(dims, each, cinn_number(&rows, CINN_LONGEST_CHAIN)), CINN_LONGEST_CHAIN));
  cinn_dim tasks = cinn_dim_ceil_div(dims, count, each);
  cinn_partials *partials = NULL;
  const cinn_passes *choices[] = {cinn_stream_plan(&rows, passes), passes};
  for (int i = !choices[0]; i < CINN_COUNT(choices); i++) {
    cinn_recipe recipe = {generate, "rows_and_columns", .kind = MEDIUM};
    cinn_test_from(&rows, tasks, FEWEST_RIDDEN_TASKS);
    cinn_test_from(&rows, length, SHORTEST_RIDDEN_ROW);
    cinn_test_up_to(&rows, length, LONGEST_FETCHED_ROW);
    if (!cinn_cpu_add_choice(&rows, choices[i], "rows, with the columns' totals in the same reading", &recipe))
      continue;
    partials =
        cinn_add_partials(&columns, riding.columns, cinn_dim_mul(dims, cinn_dim_ceil_div(dims, count, chain), length));
    partials->are_chains = true;
    for (int k = 0; k < rows.body->riders.count; k++)
      cinn_signature_add_buffer(dims->context, rows.signature, partials->fields[k][0]);
    recipe.partials = partials;
    cinn_add_launch(&rows, recipe, cinn_cpu_launch(&rows, count, each));
    cinn_cpu_finish_columns(&columns, partials, chain);
  }
  return partials != NULL;
}
