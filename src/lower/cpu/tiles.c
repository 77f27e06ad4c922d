// Transposes. Loads that are contiguous along OUTER are read as vectors, turned in registers, and left on the stack in
// the order of INNER. Each row of that tile is then an ordinary pointwise pass. Where INNER has only a few steps, each
// is computed along OUTER instead, and the results are woven together in registers.
#include "base/arithmetic.h"
#include "lower/cpu/cpu.h"
#include "lower/schedule/tiling.h"

enum {
  TILE_WIDTH = 32, // about as many streams as a processor follows
  MOST_WOVEN = 4,
  FEWEST_ROWS = 8, // with fewer, gathering is as quick
  LARGEST_WOVEN_BODY = 64,
  FETCH_DISTANCE = 256,
  WOVEN_FETCH_DISTANCE = 1024,
};

enum { STORES_THROUGH_CACHE, STORES_PAST_CACHE };

static bool is_turned(const cinn_passes *passes, const cinn_value *value) { return passes->held_by[value->id] < 0; }

static void fetch_along_outer(const cinn_site *site, const cinn_value *load, int distance) {
  cinn_builder *b = site->builder;
  cinn_ref ahead = cinn_index_number(b, distance / cinn_type_bytes(load->type));
  cinn_do_prefetch(b, cinn_site_buffer(site, cinn_buffer_of(site->body, load->node)),
                   cinn_index_add(b, cinn_site_first(site, load->dim), ahead), 1);
}

// `strip` is at a vector of OUTER. The tile has `width` columns, from columns.begin on.
static void fill_tile(const cinn_site *strip, const cinn_value *load, cinn_ref tile, cinn_span columns, int width) {
  cinn_builder *b = strip->builder;
  int lanes = strip->lanes->count;
  cinn_ref first = cinn_begin_for(b, "column", columns.begin, columns.end, cinn_index_number(b, lanes));
  cinn_ref last = cinn_index_sub(b, columns.end, cinn_index_number(b, 1));
  cinn_ref *vectors = CINN_ARRAY(b->context, cinn_ref, (size_t)lanes);
  for (int i = 0; i < lanes; i++) {
    cinn_site site = cinn_site_enter(strip);
    site.indices[CINN_LOOP_INNER] = cinn_index_min(b, cinn_index_offset(b, first, i), last);
    vectors[i] = cinn_do_spread(b, cinn_site_value(&site, load), lanes);
    fetch_along_outer(&site, load, FETCH_DISTANCE);
  }
  cinn_cpu_transpose(b, vectors, lanes);
  for (int i = 0; i < lanes; i++) {
    cinn_ref offset =
        cinn_index_offset(b, cinn_index_sub(b, first, columns.begin), CINN_MOST_CPU_LANES + (int64_t)i * width);
    cinn_do_store(b, (cinn_access){tile, offset, .lanes = lanes}, load->type, vectors[i]);
  }
  cinn_end(b);
}

// The grid's x counts batches and stretches of OUTER. Returns the task's stretch, and sets the site's batch.
static cinn_span take_rows(cinn_site *site) {
  cinn_builder *b = site->builder;
  cinn_ref one = cinn_index_number(b, 1), size = cinn_site_setting(site, CINN_TASK_SIZE_SETTING, "task_size");
  cinn_ref rows = cinn_site_extent(site, CINN_LOOP_OUTER), task = cinn_do_coordinate(b, CINN_BLOCK_X);
  cinn_ref stretches = cinn_index_add(b, cinn_do_op(b, CINN_OP_TRUNC_DIV, cinn_index_sub(b, rows, one), size), one);
  cinn_ref batch = site->indices[CINN_LOOP_BATCH] =
      cinn_named(cinn_do_op(b, CINN_OP_TRUNC_DIV, task, stretches), "batch");
  cinn_ref begin = cinn_index_mul(b, cinn_index_sub(b, task, cinn_index_mul(b, batch, stretches)), size);
  return (cinn_span){begin, cinn_index_min(b, cinn_index_add(b, begin, size), rows)};
}

// `size` is a stretch's length.
static cinn_launch launch_over_rows(const cinn_scheduler *scheduler, cinn_dim size) {
  cinn_launch launch = cinn_cpu_launch(scheduler, scheduler->body->extents[CINN_LOOP_OUTER], size);
  launch.grid[0] = cinn_dim_mul(scheduler->dims, launch.grid[0], scheduler->body->extents[CINN_LOOP_BATCH]);
  return launch;
}

// recipe->lanes run along OUTER. The grid's y counts tiles along INNER.
static void generate(cinn_builder *b, const cinn_recipe *recipe) {
  const cinn_passes *passes = recipe->detail;
  cinn_site strip = cinn_site_open(b, recipe->lanes), row = cinn_site_open(b, passes->runs->lanes);
  int lanes = recipe->lanes->count, width = recipe->tile_width;
  cinn_span rows = take_rows(&row), columns = cinn_cpu_share(&row, CINN_PIECE_LENGTH_SETTING, CINN_LOOP_INNER);
  cinn_ref one = cinn_index_number(b, 1), begin = rows.begin, end = rows.end;
  strip.indices[CINN_LOOP_BATCH] = row.indices[CINN_LOOP_BATCH];
  cinn_ref first = strip.indices[CINN_LOOP_OUTER] = cinn_begin_for(b, "strip", begin, end, cinn_index_number(b, lanes));
  strip.end = cinn_index_sub(b, end, first);
  cinn_pass pass = {.passes = passes, .begin = columns.begin, .end = columns.end};
  pass.scratch = CINN_ARRAY(b->context, cinn_ref, (size_t)row.body->values.count);
  CINN_EACH (value, strip.body->values) {
    if (!is_turned(passes, *value)) continue;
    pass.scratch[(*value)->id] =
        cinn_do_shared(b, "tile", (width * lanes + 2 * CINN_MOST_CPU_LANES) * cinn_type_bytes((*value)->type));
    fill_tile(&strip, *value, pass.scratch[(*value)->id], columns, width);
  }
  cinn_ref stop = cinn_index_min(b, cinn_index_offset(b, first, lanes), end);
  cinn_ref index = row.indices[CINN_LOOP_OUTER] = cinn_begin_for(b, "row", first, stop, one);
  pass.scratch_offset = cinn_index_sub(b, cinn_index_scale(b, cinn_index_sub(b, index, first), width), columns.begin);
  pass.scratch_offset = cinn_index_offset(b, pass.scratch_offset, CINN_MOST_CPU_LANES);
  cinn_pass_generate(&row, &pass);
  cinn_finish_row(&row);
  cinn_end(b);
  cinn_end(b);
}

static void add_tiles(cinn_scheduler *scheduler, const cinn_passes *passes, int width) {
  const cinn_body *body = scheduler->body;
  cinn_dims *dims = scheduler->dims;
  cinn_dim rows = body->extents[CINN_LOOP_OUTER], columns = body->extents[CINN_LOOP_INNER];
  cinn_recipe recipe = {generate, "tiles", .tile_width = width};
  cinn_test_from(scheduler, rows, FEWEST_ROWS);
  if (!cinn_cpu_add_choice(scheduler, passes, cinn_format(dims->context, "transposing tiles %d wide", width), &recipe))
    return;
  recipe.lanes = cinn_free_lanes(body, CINN_LOOP_OUTER);
  cinn_dim strip_steps = cinn_dim_scale(dims, cinn_clamp(scheduler, columns, 1, width), recipe.lanes->count);
  cinn_dim strips =
      cinn_dim_ceil_div(dims, cinn_number(scheduler, cinn_cpu_task_steps(body, passes->streaming)), strip_steps);
  cinn_launch launch = launch_over_rows(scheduler, cinn_dim_scale(dims, strips, recipe.lanes->count));
  cinn_add_launch(scheduler, recipe, cinn_cpu_in_pieces(scheduler, launch, cinn_number(scheduler, width)));
}

static void weave(void *state, cinn_site *chunk) {
  const cinn_recipe *recipe = state;
  cinn_builder *b = chunk->builder;
  int count = recipe->tile_width, lanes = chunk->lanes->count;
  chunk->indices[CINN_LOOP_OUTER] = cinn_run_position(chunk);
  cinn_site columns[MOST_WOVEN];
  for (int i = 0; i < count; i++) {
    columns[i] = cinn_site_enter(chunk);
    columns[i].indices[CINN_LOOP_INNER] = cinn_index_number(b, i);
    CINN_EACH (value, chunk->body->values) {
      cinn_site_value(&columns[i], *value);
      if (cinn_is_crossed(chunk->body, *value)) fetch_along_outer(&columns[i], *value, WOVEN_FETCH_DISTANCE);
    }
  }
  CINN_EACH (result, chunk->body->results) {
    const cinn_buffer *buffer = cinn_buffer_of(chunk->body, result->node);
    cinn_ref vectors[MOST_WOVEN] = {0}, start = cinn_site_first(&columns[0], result->offset);
    for (int i = 0; i < count; i++)
      vectors[i] = cinn_do_spread(b, cinn_do_cast(b, columns[i].values[result->value->id], buffer->type), lanes);
    cinn_cpu_transpose(b, vectors, count);
    for (int i = 0; i < count; i++) {
      cinn_ref skipped = cinn_index_number(b, (int64_t)i * lanes);
      cinn_access access = {cinn_site_buffer(chunk, buffer), cinn_index_add(b, start, skipped), .lanes = lanes};
      access.end = chunk->end ? cinn_index_sub(b, cinn_index_scale(b, chunk->end, count), skipped) : NULL;
      access.streams = recipe->kind == STORES_PAST_CACHE && !chunk->end;
      cinn_do_store(b, access, buffer->type, vectors[i]);
    }
  }
}

// One tile spans INNER.
static void generate_woven(cinn_builder *b, const cinn_recipe *recipe) {
  cinn_site site = cinn_site_open(b, recipe->lanes);
  cinn_span rows = take_rows(&site);
  site.indices[CINN_LOOP_RUN] = rows.begin;
  int bytes = recipe->lanes->count * cinn_type_bytes(site.body->results.items->node->type);
  int vectors = recipe->kind == STORES_PAST_CACHE ? (int)cinn_max(1, cinn_target_of(site.body)->line_bytes / bytes) : 1;
  cinn_walk_chunks(&site, cinn_index_sub(b, rows.end, rows.begin), (cinn_chunking){vectors, vectors, NULL}, weave,
                   (void *)recipe);
}

// Where the results of a batch start, if INNER and then OUTER fill them without a gap. Otherwise NULL.
static cinn_dim start_of_batch(const cinn_body *body, const cinn_result *result) {
  cinn_dims *dims = body->lowering->dims;
  cinn_dim row = cinn_dim_mul(dims, body->indices[CINN_LOOP_OUTER], body->extents[CINN_LOOP_INNER]);
  cinn_dim start = cinn_dim_sub(dims, cinn_dim_sub(dims, result->offset, row), body->indices[CINN_LOOP_INNER]);
  return result->node->op == CINN_OP_SCATTER || (start->loops & ~(1U << CINN_LOOP_BATCH)) ? NULL : start;
}

static bool can_weave(const cinn_body *body) {
  bool can = body->values.count <= LARGEST_WOVEN_BODY;
  CINN_EACH (result, body->results) can &= start_of_batch(body, result) != NULL;
  return can;
}

static void add_woven(cinn_scheduler *scheduler, const cinn_body *body, int count, bool streams) {
  cinn_dims *dims = scheduler->dims;
  const cinn_result *only = body->results.items;
  const cinn_buffer *buffer = cinn_buffer_of(body, only->node);
  int64_t line = cinn_target_of(body)->line_bytes / cinn_type_bytes(buffer->type);
  cinn_recipe recipe = {generate_woven, cinn_format(dims->context, "%swoven%d", streams ? "streaming_" : "", count),
                        .lanes = cinn_free_lanes(body, CINN_LOOP_OUTER), .tile_width = count,
                        .kind = streams ? STORES_PAST_CACHE : STORES_THROUGH_CACHE};
  if (streams) { // every chunk must then start a line
    if (body->results.count > 1 || buffer->kind != CINN_BUFFER_OUTPUT || buffer->strides) return;
    cinn_test_multiple(scheduler, buffer->address, cinn_target_of(body)->line_bytes);
    cinn_test_multiple(scheduler, body->extents[CINN_LOOP_OUTER], line);
    cinn_test_from(scheduler, buffer->elements, cinn_target_of(body)->last_cache_bytes / cinn_type_bytes(buffer->type));
  }
  cinn_test_up_to(scheduler, body->extents[CINN_LOOP_INNER], count);
  cinn_test_from(scheduler, body->extents[CINN_LOOP_INNER], count);
  if (!cinn_add_choice(scheduler, cinn_format(dims->context, "weaving %d vectors of %d elements%s", count,
                                              recipe.lanes->count, streams ? ", stored past the cache" : "")))
    return;
  cinn_dim size = cinn_number(scheduler, cinn_cpu_task_steps(body, streams) / 2);
  cinn_add_launch(scheduler, recipe, launch_over_rows(scheduler, size));
}

void cinn_cpu_schedule_tiles(cinn_scheduler *scheduler) {
  const cinn_body *body = cinn_tiled_body(scheduler->body);
  if (!body) return;
  cinn_scheduler own = *scheduler;
  own.signature = cinn_signature_of(own.body = body);
  cinn_passes *passes = cinn_passes_plan(cinn_runs_plan(body, CINN_LOOP_INNER, own.signature), false, false);
  int64_t bytes = 0, lanes = passes->runs->lanes->count;
  CINN_EACH (value, body->values) {
    if (!cinn_is_crossed(body, *value)) continue;
    passes->held_by[(*value)->id] = -1;
    bytes += cinn_type_bytes((*value)->type);
  }
  for (int count = 2; count <= MOST_WOVEN && can_weave(body); count++) {
    add_woven(&own, body, count, true);
    add_woven(&own, body, count, false);
  }
  if (bytes * CINN_MOST_CPU_LANES * lanes > cinn_target_of(body)->shared_bytes) return;
  const cinn_passes *streaming = cinn_stream_plan_whole_rows(&own, passes);
  if (streaming) add_tiles(&own, streaming, (int)cinn_max(TILE_WIDTH, cinn_stream_vectors(streaming) * lanes));
  add_tiles(&own, passes, TILE_WIDTH);
}
