// The table of the CPU's schedules, and what they share.
#include "lower/cpu/cpu.h"

#include "lower/fuse/stores.h"

enum {
  TASK_COST = 1 << 16, // a few microseconds, in bytes moved
  TASKS_FOR_A_THREAD = 2,
  SHORTEST_TASK = 256,
  LONGEST_TASK = 1 << 13,
  STREAMING_FACTOR = 16, // each streaming task ends by waiting for its stores
};

int64_t cinn_cpu_task_steps(const cinn_body *body, bool streams) {
  int64_t cost = 0, steps = LONGEST_TASK;
  CINN_EACH (value, body->values) {
    if ((*value)->streamed) cost += cinn_type_bytes((*value)->type);
    if ((*value)->kind == CINN_VALUE_OP && ((*value)->loops & CINN_IN_INNER)) cost += cinn_ops[(*value)->op].cost / 4;
  }
  CINN_EACH (result, body->results) cost += result->per_row ? 0 : cinn_type_bytes(result->node->type);
  while (steps > SHORTEST_TASK && steps * cost > TASK_COST) steps /= 2;
  return streams ? STREAMING_FACTOR * steps : steps;
}

cinn_launch cinn_cpu_launch(const cinn_scheduler *scheduler, cinn_dim count, cinn_dim each) {
  const cinn_body *body = scheduler->body;
  cinn_dim steps = cinn_shape_elements(scheduler->dims, &body->domain.shape);
  cinn_dim threads = cinn_dim_div(scheduler->dims, steps,
                                  cinn_number(scheduler, TASKS_FOR_A_THREAD * cinn_cpu_task_steps(body, false)));
  // Updates that may meet are made in order, by one thread. That needs no atomics, and always gives the same bits.
  CINN_EACH (result, body->results)
    if (result->node->op == CINN_OP_SCATTER && !cinn_is_distinct(result)) threads = cinn_number(scheduler, 1);
  return (cinn_launch){.grid = {cinn_dim_ceil_div(scheduler->dims, count, each)},
                       .block = {cinn_at_least_one(scheduler, threads)},
                       .settings = {[CINN_TASK_SIZE_SETTING] = each}};
}

cinn_launch cinn_cpu_in_pieces(const cinn_scheduler *scheduler, cinn_launch launch, cinn_dim length) {
  launch.grid[1] = cinn_dim_ceil_div(scheduler->dims, scheduler->body->extents[CINN_LOOP_INNER], length);
  launch.settings[CINN_PIECE_LENGTH_SETTING] = length;
  return launch;
}

bool cinn_cpu_add_choice(cinn_scheduler *scheduler, const cinn_passes *passes, const char *summary,
                         cinn_recipe *recipe) {
  cinn_context *context = scheduler->lowering->context;
  recipe->lanes = passes->runs->lanes;
  recipe->sweeps = passes->sweeps;
  recipe->detail = passes;

  if (passes->streaming) recipe->name = cinn_format(context, "streaming_%s", recipe->name);
  return cinn_add_choice(scheduler, cinn_format(context, "%s, %d elements at a time%s", summary, recipe->lanes->count,
                                                passes->streaming ? ", stored past the cache" : ""));
}

void cinn_cpu_add_split_launches(cinn_scheduler *scheduler, cinn_recipe recipe, cinn_launch launch) {
  const cinn_passes *passes = recipe.detail;
  const char *name = recipe.name;
  for (recipe.sweep = 0; recipe.sweep <= recipe.sweeps->count; recipe.sweep++) {
    if (recipe.sweep > passes->last) launch.grid[1] = launch.block[0] = NULL;
    recipe.name = cinn_format(scheduler->lowering->context, "%s%d", name, recipe.sweep);
    cinn_add_launch(scheduler, recipe, launch);
  }
}

cinn_span cinn_cpu_share(const cinn_site *site, int setting, int loop) {
  cinn_builder *b = site->builder;
  bool is_piece = setting == CINN_PIECE_LENGTH_SETTING;
  cinn_ref size = cinn_site_setting(site, setting, is_piece ? "piece_length" : "task_size");
  cinn_ref begin = cinn_index_mul(b, cinn_do_coordinate(b, is_piece ? CINN_BLOCK_Y : CINN_BLOCK_X), size);
  cinn_ref extent = cinn_site_extent(site, loop);
  return (cinn_span){cinn_named(begin, "begin"),
                     cinn_named(cinn_index_min(b, cinn_index_add(b, begin, size), extent), "end")};
}

cinn_ref cinn_cpu_piece_count(const cinn_site *site) {
  cinn_builder *b = site->builder;
  cinn_ref length = cinn_site_setting(site, CINN_PIECE_LENGTH_SETTING, "piece_length");
  cinn_ref last = cinn_index_sub(b, cinn_site_extent(site, CINN_LOOP_INNER), cinn_index_number(b, 1));
  return cinn_named(cinn_index_offset(b, cinn_do_op(b, CINN_OP_TRUNC_DIV, last, length), 1), "pieces");
}

// Each round of interleaving rotates the bits of an element's place by one, so log2(count) rounds move its vector's
// number from the top to the bottom.
void cinn_cpu_transpose(cinn_builder *b, cinn_ref *vectors, int count) {
  if (count == 3) {
    cinn_ref *before = cinn_copy(b->context, vectors, 3, sizeof(cinn_ref));
    for (int i = 0; i < 3; i++) vectors[i] = cinn_do_interleave(b, before, 3, i);
    return;
  }
  for (int round = 1; round < count; round *= 2) {
    cinn_ref *before = cinn_copy(b->context, vectors, (size_t)count, sizeof(cinn_ref));
    for (int i = 0; i < count; i++)
      vectors[i] = cinn_do_interleave(b, (cinn_ref[]){before[i / 2], before[i / 2 + count / 2]}, 2, i % 2);
  }
}

const cinn_schedules cinn_cpu_schedules = {
    cinn_cpu_schedule_pointwise, cinn_cpu_schedule_rows,  cinn_cpu_schedule_columns,
    cinn_cpu_schedule_scan,      cinn_cpu_schedule_sort,  cinn_cpu_schedule_product,
    cinn_cpu_schedule_chain,     cinn_cpu_schedule_tiles, cinn_cpu_schedule_jointly};
