#include "lower/cpu/passes.h"

#include "base/arithmetic.h"
#include "lower/cpu/states.h"

#include <limits.h>

enum {
  WORTH_HOLDING = 5, // instructions
  GATHER_COST = 16,
  LARGE_SWEEP = 48,
  STREAMING_BYTES = 16 << 20,
  LINE_BYTES = 64,
  FETCH_DISTANCE = 2048,
};

static bool moves(const cinn_value *value) { return value->loops & CINN_IN_INNER; }
static bool is_wide(const cinn_lanes *lanes, const cinn_value *value) {
  return value->kind == CINN_VALUE_LOAD && cinn_lanes_load_walk(lanes, value) == CINN_WALK_CONSECUTIVE;
}

static int own_cost(const cinn_lanes *lanes, const cinn_value *value) {
  if (lanes->uniform[value->id]) return 0;
  if (value->kind == CINN_VALUE_OP) return cinn_ops[value->op].cost;
  return value->kind == CINN_VALUE_LOAD && !is_wide(lanes, value) ? GATHER_COST : 1;
}

static void plan_sweep(cinn_passes *passes, int sweep, int *first_sweep, const int *cost) {
  const cinn_sweeps *sweeps = passes->sweeps;
  const cinn_body *body = sweeps->body;
  bool *needed = passes->needed[sweep] = CINN_ARRAY(body->lowering->context, bool, (size_t)body->values.count);
  CINN_EACH (reducer, sweeps->reducers) needed[reducer->input->id] |= reducer->sweep == sweep;
  CINN_EACH (result, body->results) needed[result->value->id] |= !result->per_row && sweep == passes->last;
  CINN_EACH (check, body->checks) needed[(*check)->id] |= moves(*check) && sweeps->level[(*check)->id] == sweep;
  for (int id = body->values.count - 1; id >= 0; id--) {
    const cinn_value *value = body->values.items[id];
    if (!needed[id] || !moves(value)) continue;
    if (cost && first_sweep[id] < sweep && cost[id] >= WORTH_HOLDING && value->kind <= CINN_VALUE_OP) {
      if (passes->held_by[id] == INT_MAX) passes->held_bytes += cinn_type_bytes(value->type);
      passes->held_by[id] = first_sweep[id];
      continue;
    }
    first_sweep[id] = (int)cinn_min(first_sweep[id], sweep);
    CINN_EACH (input, value->inputs) needed[(*input)->id] = true;
  }
}

cinn_passes *cinn_passes_plan(const cinn_runs *runs, bool read_once) {
  const cinn_body *body = runs->lanes->body;
  cinn_context *context = body->lowering->context;
  size_t count = (size_t)body->values.count;
  const cinn_sweeps *sweeps = cinn_sweeps_plan(body, false, read_once);
  cinn_passes *passes = CINN_NEW(context, cinn_passes);
  *passes = (cinn_passes){.runs = runs,
                          .sweeps = sweeps,
                          .last = sweeps->count - (sweeps->count && !cinn_sweeps_end_with_elements(sweeps)),
                          .needed = CINN_ARRAY(context, bool *, (size_t)sweeps->count + 1),
                          .held_by = CINN_ARRAY(context, int, count)};
  int *first_sweep = CINN_ARRAY(context, int, count), *cost = CINN_ARRAY(context, int, count);
  CINN_EACH (item, body->values) {
    int id = (*item)->id;
    passes->held_by[id] = first_sweep[id] = INT_MAX;
    if (runs->lanes->uniform[id] || !moves(*item)) continue;
    cost[id] = own_cost(runs->lanes, *item);
    CINN_EACH (input, (*item)->inputs) cost[id] = (int)cinn_min(cost[id] + cost[(*input)->id], WORTH_HOLDING);
  }
  for (int sweep = 0; sweep <= sweeps->count; sweep++) plan_sweep(passes, sweep, first_sweep, read_once ? NULL : cost);
  return passes;
}

static const cinn_buffer *buffer_of(const cinn_body *body, const cinn_result *result) {
  return body->lowering->info[result->node->id].buffer;
}

// Only a buffer that the kernel fills, rather than updates, has no lines worth keeping.
static bool can_stream(const cinn_lanes *lanes, const cinn_result *result) {
  return !result->per_row && buffer_of(lanes->body, result)->kind != CINN_BUFFER_PARAMETER &&
         result->node->op != CINN_OP_SCATTER && cinn_lanes_walk(lanes, result->offset) == CINN_WALK_CONSECUTIVE;
}

static bool streams(const cinn_passes *passes, const cinn_result *result) {
  const cinn_result *lead = passes->streaming;
  return lead && can_stream(passes->runs->lanes, result) && result->offset == lead->offset &&
         cinn_type_bytes(result->node->type) == cinn_type_bytes(lead->node->type);
}

static cinn_dim address_of(const cinn_body *body, const cinn_result *result) {
  cinn_dim address = buffer_of(body, result)->address;
  return address ? address : cinn_dim_constant(body->lowering->dims, 0); // as good as the workspace's
}

const cinn_passes *cinn_passes_streaming(cinn_scheduler *scheduler, const cinn_passes *passes) {
  const cinn_lanes *lanes = passes->runs->lanes;
  const cinn_body *body = lanes->body;
  const cinn_result *lead = NULL;
  CINN_EACH (result, body->results) {
    bool is_wider = !lead || cinn_type_bytes(result->node->type) > cinn_type_bytes(lead->node->type);
    if (is_wider && can_stream(lanes, result)) lead = result;
  }
  if (!lead || passes->last < passes->sweeps->count) return NULL;
  cinn_passes *copy = cinn_copy(body->lowering->context, passes, 1, sizeof *passes);
  copy->streaming = lead;
  int64_t bytes = cinn_type_bytes(lead->node->type), total = 0;
  cinn_test_multiple(scheduler, address_of(body, lead), bytes);
  CINN_EACH (result, body->results) {
    if (!streams(copy, result)) continue;
    total += bytes;
    cinn_test_multiple(scheduler, cinn_dim_sub(scheduler->dims, address_of(body, result), address_of(body, lead)),
                       bytes * lanes->count);
  }
  cinn_test_at_most(scheduler, cinn_number(scheduler, STREAMING_BYTES / cinn_max(total, 1)),
                    cinn_shape_elements(scheduler->dims, &body->domain.shape));
  cinn_signature_add_dim(scheduler->dims, scheduler->signature, address_of(body, lead));
  return copy;
}

int cinn_passes_unroll(const cinn_passes *passes, int sweep) {
  const cinn_lanes *lanes = passes->runs->lanes;
  int cost = 0;
  CINN_EACH (value, lanes->body->values) cost += passes->needed[sweep][(*value)->id] ? own_cost(lanes, *value) : 0;
  return cost > 2 * LARGE_SWEEP ? 1 : cost > LARGE_SWEEP ? 2 : CINN_MOST_CHUNKS;
}

void cinn_finish_row(const cinn_site *row) {
  cinn_site site = cinn_site_enter(row);
  CINN_EACH (check, site.body->checks) {
    if (!moves(*check)) cinn_site_value(&site, *check);
  }
  CINN_EACH (result, site.body->results) {
    if (result->per_row) cinn_site_store(&site, result);
  }
}

void cinn_finish_chunk(cinn_site *chunk, const cinn_passes *passes, int sweep) {
  const cinn_body *body = chunk->body;
  CINN_EACH (check, body->checks) {
    if (passes->needed[sweep][(*check)->id]) cinn_site_value(chunk, *check);
  }
  if (sweep != passes->last) return;
  CINN_EACH (result, body->results) {
    if (!result->per_row) cinn_site_value(chunk, result->value);
  }
  CINN_EACH (result, body->results) {
    if (result->per_row) continue;
    chunk->streams = !chunk->end && streams(passes, result);
    cinn_site_store(chunk, result);
  }
}

void cinn_finish_reducer(cinn_site *row, const cinn_reducer *reducer, cinn_state state) {
  cinn_builder *b = row->builder;
  cinn_ref length = cinn_site_first(row, row->body->extents[CINN_LOOP_INNER]);
  cinn_ref is_empty = cinn_index_op(b, CINN_OP_EQUAL, length, cinn_index_number(b, 0));
  cinn_ref centre = reducer->centre ? cinn_site_value(row, reducer->centre) : NULL;
  row->values[reducer->value->id] =
      cinn_named(cinn_reducer_result(b, reducer, state, centre, is_empty), reducer->value->name);
}

void cinn_fetch_ahead(const cinn_site *site, const cinn_passes *passes, int sweep, int distance, int cache) {
  cinn_builder *b = site->builder;
  CINN_EACH (item, site->body->values) {
    const cinn_value *value = *item;
    bool is_read = passes->needed[sweep][value->id] && passes->held_by[value->id] >= sweep;
    if (!is_read || !value->streamed || !is_wide(site->lanes, value) || (value->dim->loops & CINN_IN_DATA)) continue;
    cinn_ref offset = cinn_site_first(site, value->dim);
    cinn_do_prefetch(b, cinn_site_buffer(site, site->body->lowering->info[value->node->id].buffer),
                     cinn_index_add(b, offset, cinn_index_number(b, distance / cinn_type_bytes(value->type))), cache);
  }
}

// Scratch memory has room for a whole vector past its end, so it needs no masks.
static cinn_access scratch_access(const cinn_site *chunk, const cinn_pass *pass, int id) {
  return (cinn_access){.memory = pass->scratch[id],
                       .offset = cinn_index_add(chunk->builder, pass->scratch_offset, cinn_run_position(chunk)),
                       .lanes = chunk->lanes->count};
}

static void exchange_with_scratch(cinn_site *chunk, const cinn_pass *pass) {
  CINN_EACH (item, chunk->body->values) {
    int id = (*item)->id, held_by = pass->passes->held_by[id];
    if (held_by < pass->sweep && pass->passes->needed[pass->sweep][id])
      chunk->values[id] = cinn_do_load(chunk->builder, scratch_access(chunk, pass, id), (*item)->type);
    if (held_by == pass->sweep)
      cinn_do_store(chunk->builder, scratch_access(chunk, pass, id), (*item)->type, cinn_site_value(chunk, *item));
  }
}

static void fetch(const cinn_site *chunk, const cinn_pass *pass) {
  if (chunk->end) return;
  if (!pass->next_row) {
    cinn_fetch_ahead(chunk, pass->passes, pass->sweep, FETCH_DISTANCE, 1);
    return;
  }
  if (pass->sweep != pass->passes->last) return;
  cinn_site next = *chunk;
  next.indices[CINN_LOOP_OUTER] = pass->next_row;
  cinn_fetch_ahead(&next, pass->passes, 0, 0, 2);
}

static void visit_chunks(void *state, cinn_site *chunks, int count) {
  const cinn_pass *pass = state;
  cinn_builder *b = chunks->builder;
  const cinn_sweeps *sweeps = pass->passes->sweeps;
  int lanes = chunks->lanes->count;
  cinn_ref x[CINN_MOST_CHUNKS], positions[CINN_MOST_CHUNKS];
  for (int i = 0; i < count; i++) {
    if (i * lanes * 4 % LINE_BYTES == 0) fetch(&chunks[i], pass);
    exchange_with_scratch(&chunks[i], pass);
    positions[i] = cinn_index_add(b, cinn_run_position(&chunks[i]), cinn_do_lane(b, lanes));
  }
  for (int k = 0; k < sweeps->reducers.count; k++) {
    const cinn_reducer *reducer = &sweeps->reducers.items[k];
    if (reducer->sweep != pass->sweep) continue;
    for (int i = 0; i < count; i++) x[i] = cinn_do_spread(b, cinn_site_value(&chunks[i], reducer->input), lanes);
    cinn_state before = cinn_state_get(b, pass->states[k]);
    cinn_state_set(b, pass->states[k],
                   cinn_state_add_all(b, reducer, before, x, positions, count, cinn_site_mask(chunks)));
  }
  for (int i = 0; i < count; i++) cinn_finish_chunk(&chunks[i], pass->passes, pass->sweep);
}

// The steps from the start of a run to where the streaming result is aligned.
static cinn_ref steps_to_alignment(const cinn_site *run, const cinn_result *result) {
  cinn_builder *b = run->builder;
  cinn_ref address = cinn_site_first(run, address_of(run->body, result));
  cinn_ref base = cinn_index_shrink(b, address, cinn_type_bytes(result->node->type));
  cinn_ref place = cinn_index_add(b, base, cinn_site_first(run, result->offset));
  return cinn_index_wrap(b, cinn_index_sub(b, cinn_index_number(b, 0), place), run->lanes->count);
}

void cinn_pass_generate(cinn_site *row, const cinn_pass *pass) {
  const cinn_passes *passes = pass->passes;
  const bool *needed = passes->needed[pass->sweep];
  CINN_EACH (value, row->body->values) {
    if (needed[(*value)->id] && !moves(*value)) cinn_site_value(row, *value);
  }
  cinn_ref length;
  cinn_site run = cinn_runs_begin(row, passes->runs, pass->begin, pass->end, &length);
  CINN_EACH (value, row->body->values) {
    if (passes->runs->cuts.count && needed[(*value)->id] && run.lanes->uniform[(*value)->id])
      cinn_site_value(&run, *value);
  }
  bool reduces = pass->sweep < passes->sweeps->count;
  cinn_walk_chunks(&run, length, passes->streaming && !reduces ? steps_to_alignment(&run, passes->streaming) : NULL,
                   reduces ? cinn_passes_unroll(passes, pass->sweep) : 1, visit_chunks, (void *)pass);
  cinn_runs_end(&run, passes->runs);
}
