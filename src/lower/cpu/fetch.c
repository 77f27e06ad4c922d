#include "lower/cpu/fetch.h"

#include "base/arithmetic.h"
#include "lower/cpu/stream.h"

enum { PAGES = 4, FETCH_STEPS = 512 };

static cinn_ref memory_of(const cinn_site *site, const cinn_node *node) {
  return cinn_site_buffer(site, cinn_buffer_of(site->body, node));
}

static int lines_in(const cinn_site *site, cinn_ref memory, int lanes) {
  return (int)cinn_max(1, lanes * cinn_type_bytes(memory->type) / cinn_target_of(site->body)->line_bytes);
}

// As many lines as `lanes` elements fill, `apart` bytes from one to the next.
static void fetch_lines(const cinn_site *site, cinn_ref memory, cinn_ref offset, int lanes, int apart) {
  cinn_builder *b = site->builder;
  for (int i = 0; i < lines_in(site, memory, lanes); i++)
    cinn_do_prefetch(b, memory, cinn_index_offset(b, offset, i * apart / cinn_type_bytes(memory->type)), 1);
}

// The processor fetches ahead within each page that is being read, so a lone stream is asked for in an order that walks
// several of the coming pages side by side.
static void fetch_across_pages(const cinn_site *site, const cinn_value *load, int lanes) {
  cinn_builder *b = site->builder;
  const cinn_target *target = cinn_target_of(site->body);
  cinn_ref memory = memory_of(site, load->node), offset = cinn_site_first(site, load->dim);
  int64_t page = target->page_bytes / cinn_type_bytes(memory->type),
          line = target->line_bytes / cinn_type_bytes(memory->type);
  int count = lines_in(site, memory, lanes);
  cinn_ref within = cinn_index_wrap(b, offset, PAGES * page);
  cinn_ref place = cinn_index_add(b, cinn_index_sub(b, offset, within), cinn_index_shrink(b, within, PAGES));
  if (count < PAGES) {
    cinn_ref turn = cinn_index_wrap(b, cinn_index_shrink(b, offset, count * line), PAGES / count);
    place = cinn_index_add(b, place, cinn_index_scale(b, turn, count * page));
  }
  fetch_lines(site, memory, cinn_index_offset(b, place, PAGES * page), lanes, target->page_bytes);
}

static bool is_stream(const cinn_passes *passes, int sweep, const cinn_value *value) {
  if (value->kind != CINN_VALUE_LOAD || !passes->needed[sweep][value->id] || passes->held_by[value->id] < sweep)
    return false;
  return (value->streamed || (value->dim->loops & CINN_IN_DATA)) &&
         cinn_lanes_load_walk(passes->runs->lanes, value) == CINN_WALK_CONSECUTIVE;
}

// A gathered row has an offset only where the site has its indices.
static bool is_placed(const cinn_site *site, const cinn_value *load) {
  CINN_EACH (input, load->inputs)
    if ((*input)->kind == CINN_VALUE_PLACE && !site->values[(*input)->id]) return false;
  return true;
}

// The sweep's only stream, if that is read from end to end in order.
static const cinn_value *lone_stream(const cinn_passes *passes, int sweep) {
  const cinn_value *lone = NULL;
  CINN_EACH (value, passes->runs->lanes->body->values) {
    if (!is_stream(passes, sweep, *value)) continue;
    if (lone) return NULL;
    lone = *value;
  }
  return lone && lone->dim == passes->runs->flat && cinn_type_bytes(lone->type) <= 4 ? lone : NULL;
}

void cinn_fetch_inputs(const cinn_site *site, const cinn_passes *passes, int sweep, int lanes) {
  cinn_builder *b = site->builder;
  CINN_EACH (item, site->body->values) {
    const cinn_value *value = *item, *when = value->operands[0];
    if (!is_stream(passes, sweep, value) || !is_placed(site, value)) continue;
    cinn_ref offset = cinn_site_first(site, value->dim);
    if (when && site->values[when->id] && site->lanes->uniform[when->id])
      offset = cinn_do_select(b, site->values[when->id], offset, cinn_index_number(b, 0));
    fetch_lines(site, memory_of(site, value->node), offset, lanes, cinn_target_of(site->body)->line_bytes);
  }
}

// Another task may then be writing what a later row's indices are read from.
static bool is_updating(const cinn_body *body) {
  CINN_EACH (result, body->results) {
    const cinn_buffer *buffer = cinn_buffer_of(body, result->node);
    if (buffer->updated || result->node->op == CINN_OP_SCATTER) return true;
  }
  return false;
}

cinn_site cinn_fetch_row(const cinn_site *row, const cinn_passes *passes, cinn_ref distance) {
  cinn_builder *b = row->builder;
  cinn_site next = cinn_site_enter(row);
  cinn_ref last = cinn_index_sub(b, cinn_site_extent(row, CINN_LOOP_OUTER), cinn_index_number(b, 1));
  next.indices[CINN_LOOP_OUTER] = cinn_index_min(b, cinn_index_add(b, row->indices[CINN_LOOP_OUTER], distance), last);
  CINN_EACH (value, row->body->values) {
    if (!is_stream(passes, 0, *value)) continue;
    CINN_EACH (input, (*value)->inputs)
      if ((*input)->kind == CINN_VALUE_PLACE && !((*input)->loops & CINN_IN_INNER) && !is_updating(row->body))
        cinn_site_value(&next, *input);
  }
  return next;
}

cinn_site cinn_fetch_site(const cinn_site *run, int rows_ahead) {
  cinn_site later = *run;
  int loop = rows_ahead ? CINN_LOOP_OUTER : CINN_LOOP_RUN;
  later.indices[loop] = cinn_index_offset(run->builder, run->indices[loop], rows_ahead ? rows_ahead : FETCH_STEPS);
  return later;
}

// Each sweep fetches a share of the next row, so that memory is never idle: halves, or quarters with two for the
// middle one of three. Returns how many steps of the row the chunk stands for, and moves the site there.
static int move_to_next_row(cinn_site *site, const cinn_pass *pass) {
  cinn_builder *b = site->builder;
  int last = pass->passes->last, parts = last == 1 ? 2 : 4, first = pass->sweep + (last == 2 && pass->sweep == 2);
  int slowdown = last == 2 && pass->sweep == 1 ? 2 : parts;
  cinn_ref length = cinn_site_extent(site, CINN_LOOP_INNER), position = cinn_run_position(site);
  site->indices[CINN_LOOP_OUTER] = pass->next_row->indices[CINN_LOOP_OUTER];
  site->values = pass->next_row->values;
  site->indices[CINN_LOOP_RUN] = cinn_index_shrink(b, cinn_index_scale(b, length, first), parts);
  site->indices[CINN_LOOP_INNER] = cinn_index_shrink(b, position, slowdown);
  return first < parts ? site->lanes->count / slowdown : 0;
}

void cinn_fetch_for_chunk(const cinn_site *chunk, const cinn_site *later, const cinn_pass *pass) {
  const cinn_passes *passes = pass->passes;
  cinn_site ahead = *later, next = *chunk;
  ahead.indices[CINN_LOOP_INNER] = chunk->indices[CINN_LOOP_INNER];
  int lanes = pass->next_row ? move_to_next_row(&next, pass) : chunk->lanes->count,
      sweep = pass->next_row ? 0 : pass->sweep;
  const cinn_value *lone = pass->is_long ? lone_stream(passes, sweep) : NULL;
  if (lanes && lone)
    fetch_across_pages(&next, lone, lanes);
  else if (lanes)
    cinn_fetch_inputs(pass->next_row ? &next : &ahead, passes, sweep, lanes);
  CINN_EACH (result, chunk->body->results) {
    if (pass->sweep == passes->last && cinn_can_stream(chunk->lanes, result) && !cinn_streams(passes, result))
      fetch_lines(chunk, memory_of(chunk, result->node), cinn_site_first(&ahead, result->offset), chunk->lanes->count,
                  cinn_target_of(chunk->body)->line_bytes);
  }
}
