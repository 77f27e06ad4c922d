// Transposes. Loads that are contiguous along OUTER are read as vectors, turned in registers, and left on the stack in
// the order of INNER. Each row of that tile is then an ordinary pointwise pass.
#include "base/arithmetic.h"
#include "lower/cpu/cpu.h"
#include "lower/tiling.h"

enum {
  WIDEST_TILE = 512,
  NARROW_TILE = 4,
  TILE_BYTES = 32 << 10,
  FEWEST_ROWS = 8, // with fewer, gathering is as quick
  FETCH_DISTANCE = 192,
};

static bool is_turned(const cinn_passes *passes, const cinn_value *value) { return passes->held_by[value->id] < 0; }

// Leaves lane 0 of every vector first, then lane 1 of every vector, and so on.
static void transpose(cinn_builder *b, cinn_ref *vectors, int count) {
  for (int round = 1; round < count; round *= 2) {
    cinn_ref *before = cinn_copy(b->context, vectors, (size_t)count, sizeof(cinn_ref));
    for (int i = 0; i < count; i++) vectors[i] = cinn_do_interleave(b, before[i / 2], before[i / 2 + count / 2], i % 2);
  }
}

// `strip` is at a vector of OUTER. The tile has `width` columns, from columns.begin on.
static void fill_tile(const cinn_site *strip, const cinn_value *load, cinn_ref tile, cinn_span columns, int width) {
  cinn_builder *b = strip->builder;
  int lanes = strip->lanes->count, count = (int)cinn_min(lanes, width);
  cinn_ref first = cinn_begin_for(b, "column", columns.begin, columns.end, cinn_index_number(b, count));
  cinn_ref last = cinn_index_sub(b, columns.end, cinn_index_number(b, 1));
  cinn_ref *vectors = CINN_ARRAY(b->context, cinn_ref, (size_t)count);
  for (int i = 0; i < count; i++) {
    cinn_site site = cinn_site_enter(strip);
    site.indices[CINN_LOOP_INNER] =
        cinn_index_op(b, CINN_OP_MIN, cinn_index_add(b, first, cinn_index_number(b, i)), last);
    vectors[i] = cinn_do_spread(b, cinn_site_value(&site, load), lanes);
    cinn_ref ahead = cinn_index_number(b, FETCH_DISTANCE / cinn_type_bytes(load->type));
    cinn_do_prefetch(b, cinn_site_buffer(&site, site.body->lowering->info[load->node->id].buffer),
                     cinn_index_add(b, cinn_site_first(&site, load->dim), ahead), 2);
  }
  transpose(b, vectors, count);
  for (int i = 0; i < count; i++) {
    cinn_ref offset =
        cinn_index_add(b, cinn_index_sub(b, first, columns.begin), cinn_index_number(b, i * cinn_max(width, lanes)));
    cinn_do_store(b, (cinn_access){tile, offset, .lanes = lanes}, load->type, vectors[i]);
  }
  cinn_end(b);
}

// recipe->lanes run along OUTER, and recipe->unroll is the tile's width. The grid's x counts batches and stretches of
// OUTER, and its y tiles along INNER.
static void generate(cinn_builder *b, const cinn_recipe *recipe) {
  const cinn_passes *passes = recipe->detail;
  cinn_site strip = cinn_site_open(b, recipe->lanes), row = cinn_site_open(b, passes->runs->lanes);
  int lanes = recipe->lanes->count, width = recipe->unroll;
  cinn_ref one = cinn_index_number(b, 1), size = cinn_site_setting(&row, CINN_TASK_SIZE_SETTING, "task_size");
  cinn_ref rows = cinn_site_first(&row, row.body->extents[CINN_LOOP_OUTER]), task = cinn_do_coordinate(b, CINN_BLOCK_X);
  cinn_ref stretches = cinn_index_add(b, cinn_do_op(b, CINN_OP_TRUNC_DIV, cinn_index_sub(b, rows, one), size), one);
  cinn_ref batch = cinn_named(cinn_do_op(b, CINN_OP_TRUNC_DIV, task, stretches), "batch");
  cinn_ref begin = cinn_index_mul(b, cinn_index_sub(b, task, cinn_index_mul(b, batch, stretches)), size);
  cinn_ref end = cinn_index_op(b, CINN_OP_MIN, cinn_index_add(b, begin, size), rows);
  cinn_span columns = cinn_cpu_share(&row, CINN_PIECE_LENGTH_SETTING, CINN_LOOP_INNER);
  strip.indices[CINN_LOOP_BATCH] = row.indices[CINN_LOOP_BATCH] = batch;

  cinn_ref first = strip.indices[CINN_LOOP_OUTER] = cinn_begin_for(b, "strip", begin, end, cinn_index_number(b, lanes));
  strip.end = cinn_index_sub(b, end, first);
  cinn_pass pass = {.passes = passes, .begin = columns.begin, .end = columns.end};
  pass.scratch = CINN_ARRAY(b->context, cinn_ref, (size_t)row.body->values.count);
  CINN_EACH (value, strip.body->values) {
    if (!is_turned(passes, *value)) continue;
    pass.scratch[(*value)->id] = cinn_do_shared(b, "tile", (width + 1) * lanes * cinn_type_bytes((*value)->type));
    fill_tile(&strip, *value, pass.scratch[(*value)->id], columns, width);
  }
  cinn_ref stop = cinn_index_op(b, CINN_OP_MIN, cinn_index_add(b, first, cinn_index_number(b, lanes)), end);
  cinn_ref index = row.indices[CINN_LOOP_OUTER] = cinn_begin_for(b, "row", first, stop, one);
  pass.scratch_offset = cinn_index_sub(b, cinn_index_scale(b, cinn_index_sub(b, index, first), width), columns.begin);
  cinn_pass_generate(&row, &pass);
  cinn_finish_row(&row);
  cinn_end(b);
  cinn_end(b);
}

static void add_tiles(cinn_scheduler *scheduler, const cinn_body *body, const cinn_passes *passes, int width) {
  if (!passes) return;
  cinn_dims *dims = scheduler->dims;
  cinn_dim rows = body->extents[CINN_LOOP_OUTER], columns = body->extents[CINN_LOOP_INNER];
  cinn_recipe recipe = {generate, width == NARROW_TILE ? "narrow_tiles" : "tiles", .unroll = width};
  cinn_test_at_most(scheduler, cinn_number(scheduler, FEWEST_ROWS), rows);
  if (width == NARROW_TILE) cinn_test_at_most(scheduler, columns, cinn_number(scheduler, width));
  if (!cinn_cpu_add_choice(scheduler, passes, cinn_format(dims->context, "transposing tiles %d wide", width), &recipe))
    return;
  recipe.lanes = cinn_free_lanes(body, CINN_LOOP_OUTER);
  cinn_dim strip_steps = cinn_dim_scale(dims, cinn_clamp(scheduler, columns, 1, width), recipe.lanes->count);
  cinn_dim strips =
      cinn_dim_ceil_div(dims, cinn_number(scheduler, cinn_cpu_task_steps(body, passes->streaming)), strip_steps);
  cinn_dim size = cinn_dim_scale(dims, strips, recipe.lanes->count);
  cinn_dim tasks = cinn_dim_mul(dims, cinn_dim_ceil_div(dims, rows, size), body->extents[CINN_LOOP_BATCH]);
  cinn_launch launch = cinn_cpu_launch(scheduler, tasks, cinn_parts(scheduler, columns, width));
  launch.settings[CINN_TASK_SIZE_SETTING] = size;
  launch.settings[CINN_PIECE_LENGTH_SETTING] = cinn_number(scheduler, width);
  cinn_add_launch(scheduler, recipe, launch);
}

void cinn_cpu_schedule_tiles(cinn_scheduler *scheduler) {
  const cinn_body *body = cinn_tiled_body(scheduler->body);
  if (!body) return;
  cinn_scheduler own = *scheduler;
  own.signature = cinn_signature_of(body);
  cinn_passes *passes = cinn_passes_plan(cinn_runs_plan(body, CINN_LOOP_INNER, own.signature), false);
  int64_t bytes = 0, lanes = passes->runs->lanes->count, width = WIDEST_TILE;
  CINN_EACH (value, body->values) {
    if (!cinn_is_crossed(body, *value)) continue;
    passes->held_by[(*value)->id] = -1;
    bytes += cinn_type_bytes((*value)->type);
  }
  while (width > lanes && width * lanes * bytes > TILE_BYTES) width /= 2;
  if (lanes > NARROW_TILE) add_tiles(&own, body, passes, NARROW_TILE);
  add_tiles(&own, body, cinn_passes_streaming(&own, passes), (int)width);
  add_tiles(&own, body, passes, (int)width);
}
