#include "lower/cpu/passes.h"

#include "base/arithmetic.h"
#include "lower/cpu/fetch.h"
#include "lower/cpu/stream.h"

#include <limits.h>

enum {
  WORTH_HOLDING = 5, // instructions
  GATHER_COST = 16,
  LARGE_SWEEP = 64,
};

static bool is_wide(const cinn_lanes *lanes, const cinn_value *value) {
  return value->kind == CINN_VALUE_LOAD && cinn_lanes_load_walk(lanes, value) == CINN_WALK_CONSECUTIVE;
}

static int own_cost(const cinn_lanes *lanes, const cinn_value *value) {
  if (lanes->uniform[value->id]) return 0;
  if (value->kind == CINN_VALUE_OP && value->op == CINN_OP_CAST && value->operands[0]->type == CINN_TYPE_I64)
    return WORTH_HOLDING;
  if (value->kind == CINN_VALUE_OP) return cinn_ops[value->op].cost;
  return value->kind == CINN_VALUE_LOAD && !is_wide(lanes, value) ? GATHER_COST : 1;
}

static void plan_sweep(cinn_passes *passes, int sweep, int *first_sweep, const int *cost) {
  const cinn_sweeps *sweeps = passes->sweeps;
  const cinn_body *body = sweeps->body;
  bool *needed = passes->needed[sweep] = CINN_ARRAY(body->lowering->context, bool, (size_t)body->values.count);
  CINN_EACH (reducer, sweeps->reducers) needed[reducer->input->id] |= reducer->sweep == sweep;
  CINN_EACH (rider, body->riders) needed[(*rider)->id] |= sweep == 0;
  CINN_EACH (result, body->results) needed[result->value->id] |= !result->per_row && sweep == passes->last;
  CINN_EACH (check, body->checks) needed[(*check)->id] |= cinn_moves(*check) && sweeps->level[(*check)->id] == sweep;
  for (int id = body->values.count - 1; id >= 0; id--) {
    const cinn_value *value = body->values.items[id];
    if (!needed[id] || !cinn_moves(value)) continue;
    if (cost && first_sweep[id] < sweep && cost[id] >= WORTH_HOLDING && value->kind <= CINN_VALUE_OP) {
      if (passes->held_by[id] == INT_MAX) passes->held_bytes += cinn_type_bytes(value->type);
      passes->held_by[id] = first_sweep[id];
      continue;
    }
    first_sweep[id] = (int)cinn_min(first_sweep[id], sweep);
    CINN_EACH (input, value->inputs) needed[(*input)->id] = true;
  }
}

// Whether neighbouring rows mostly load the same elements, as they do of a mask or a weight.
static bool is_shared_by_rows(cinn_passes *passes, const cinn_value *load) {
  const cinn_body *body = passes->sweeps->body;
  cinn_dims *dims = body->lowering->dims;
  cinn_dim row_start = cinn_dim_mul(dims, body->indices[CINN_LOOP_OUTER], body->extents[CINN_LOOP_INNER]);
  cinn_dim start = cinn_dim_sub(dims, load->dim, cinn_dim_sub(dims, passes->runs->flat, row_start));
  if (load->operands[0] || (start->loops & ~CINN_IN_OUTER) || cinn_buffer_of(body, load->node)->updated) return false;
  for (const cinn_term *term = start->terms; term < start->terms + start->term_count; term++)
    for (int k = 0; k < term->monomial->degree; k++)
      if (term->monomial->atoms[k]->loops && term->monomial->atoms[k]->kind != CINN_ATOM_DIV) return false;
  if (start->loops && !passes->shared_start) passes->shared_start = start;
  return !start->loops || start == passes->shared_start;
}

// What is made from such loads alone counts as held from before the first sweep.
static void find_shared_values(cinn_passes *passes, int *first_sweep) {
  CINN_EACH (item, passes->sweeps->body->values) {
    const cinn_value *value = *item;
    bool is_shared = cinn_moves(value) && (value->kind == CINN_VALUE_OP ||
                                           (value->kind == CINN_VALUE_LOAD && is_shared_by_rows(passes, value)));
    CINN_EACH (input, value->inputs)
      is_shared &=
          first_sweep[(*input)->id] == CINN_SHARED_SWEEP || (!(*input)->loops && !passes->sweeps->level[(*input)->id]);
    if (is_shared) first_sweep[value->id] = CINN_SHARED_SWEEP;
  }
}

static void plan_shared_sweep(cinn_passes *passes) {
  const cinn_body *body = passes->sweeps->body;
  bool *needed = CINN_ARRAY(body->lowering->context, bool, (size_t)body->values.count);
  for (int id = body->values.count - 1; id >= 0; id--) {
    needed[id] |= passes->held_by[id] == CINN_SHARED_SWEEP;
    if (needed[id]) passes->needed[CINN_SHARED_SWEEP] = needed;
    CINN_EACH (input, body->values.items[id]->inputs) needed[(*input)->id] |= needed[id];
  }
}

cinn_passes *cinn_passes_plan(const cinn_runs *runs, bool holds, bool read_once) {
  const cinn_body *body = runs->lanes->body;
  cinn_context *context = body->lowering->context;
  size_t count = (size_t)body->values.count;
  const cinn_sweeps *sweeps = cinn_sweeps_plan(body, false, read_once);
  cinn_passes *passes = CINN_NEW(context, cinn_passes);
  *passes = (cinn_passes){.runs = runs,
                          .sweeps = sweeps,
                          .last = sweeps->count - (sweeps->count && !cinn_sweeps_end_with_elements(sweeps)),
                          .needed = CINN_ARRAY(context, bool *, (size_t)sweeps->count + 2) - CINN_SHARED_SWEEP,
                          .held_by = CINN_ARRAY(context, int, count)};
  int *first_sweep = CINN_ARRAY(context, int, count), *cost = CINN_ARRAY(context, int, count);
  CINN_EACH (item, body->values) {
    int id = (*item)->id;
    passes->held_by[id] = first_sweep[id] = INT_MAX;
    if (runs->lanes->uniform[id] || !cinn_moves(*item)) continue;
    cost[id] = own_cost(runs->lanes, *item);
    CINN_EACH (input, (*item)->inputs) cost[id] = (int)cinn_min(cost[id] + cost[(*input)->id], WORTH_HOLDING);
  }
  if (holds) find_shared_values(passes, first_sweep);
  for (int sweep = 0; sweep <= sweeps->count; sweep++) plan_sweep(passes, sweep, first_sweep, holds ? cost : NULL);
  plan_shared_sweep(passes);
  return passes;
}

int cinn_passes_cost(const cinn_passes *passes, int sweep) {
  const cinn_lanes *lanes = passes->runs->lanes;
  int cost = 0;
  CINN_EACH (value, lanes->body->values) cost += passes->needed[sweep][(*value)->id] ? own_cost(lanes, *value) : 0;
  return cost;
}

int cinn_passes_unroll(const cinn_passes *passes, int sweep) {
  int cost = cinn_passes_cost(passes, sweep);
  return cost > 4 * LARGE_SWEEP ? 1 : cost > LARGE_SWEEP ? 2 : CINN_MOST_CHUNKS;
}

void cinn_finish_chunk(cinn_site *chunk, const cinn_passes *passes, int sweep, const cinn_stretch *stretch) {
  const cinn_body *body = chunk->body;
  CINN_EACH (check, body->checks)
    if (passes->needed[sweep][(*check)->id]) cinn_site_value(chunk, *check);
  if (sweep != passes->last) return;
  CINN_EACH (result, body->results)
    if (!result->per_row) cinn_site_value(chunk, result->value);
  CINN_EACH (result, body->results) {
    if (cinn_streams(passes, result))
      cinn_stream_store(chunk, stretch, result);
    else if (!result->per_row)
      cinn_site_store(chunk, result);
  }
}

// Scratch memory has room for CINN_MOST_CPU_LANES elements beyond either end, so it needs no masks.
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

// A pass, within one run.
typedef struct walker {
  const cinn_pass *pass;
  cinn_site later;
} walker;

// A comparison of positions is one of the lanes' numbers, which are narrower.
static void compare_lanes(cinn_site *chunk, const bool *needed) {
  cinn_builder *b = chunk->builder;
  cinn_dims *dims = chunk->body->lowering->dims;
  CINN_EACH (item, chunk->body->values) {
    const cinn_value *value = *item;
    if (value->kind != CINN_VALUE_HOLDS || !needed[value->id] || (value->loops & CINN_IN_DATA)) continue;
    bool rises = cinn_lanes_walk(chunk->lanes, value->dim) == CINN_WALK_CONSECUTIVE;
    if (!rises && cinn_lanes_walk(chunk->lanes, cinn_dim_scale(dims, value->dim, -1)) != CINN_WALK_CONSECUTIVE)
      continue;
    cinn_ref first = cinn_site_first(chunk, value->dim);
    cinn_ref limit = rises ? cinn_index_sub(b, cinn_index_number(b, 0), first) : cinn_index_offset(b, first, 1);
    cinn_ref below = cinn_index_less(b, cinn_do_lane(b, chunk->lanes->count), limit);
    chunk->values[value->id] = rises ? cinn_do_not(b, below) : below;
  }
}

static void add_to_riders(cinn_site *chunk, const cinn_pass *pass) {
  cinn_builder *b = chunk->builder;
  for (int i = 0; i < chunk->body->riders.count; i++) {
    const cinn_rider *rider = &pass->riders[i];
    cinn_ref x = cinn_site_value(chunk, chunk->body->riders.items[i]);
    cinn_access access = {rider->totals, cinn_index_add(b, pass->rider_offset, cinn_run_position(chunk)),
                          .first = chunk->first, .end = chunk->end, .lanes = chunk->lanes->count};
    cinn_state total = {{cinn_do_load(b, access, x->type)}};
    cinn_do_store(b, access, x->type, cinn_reducer_merge(b, rider->reducer, total, (cinn_state){{x}}).fields[0]);
  }
}

static void visit_chunk(void *state, cinn_site *chunk) {
  const walker *self = state;
  const cinn_pass *pass = self->pass;
  cinn_builder *b = chunk->builder;
  const cinn_sweeps *sweeps = pass->passes->sweeps;
  int lanes = pass->passes->runs->lanes->count, count = chunk->lanes->count / lanes;
  if (!pass->is_cached) cinn_fetch_for_chunk(chunk, &self->later, pass);
  compare_lanes(chunk, pass->passes->needed[pass->sweep]);
  exchange_with_scratch(chunk, pass);
  for (int k = 0; k < sweeps->reducers.count; k++) {
    const cinn_reducer *reducer = &sweeps->reducers.items[k];
    if (reducer->sweep != pass->sweep) continue;
    cinn_ref all = cinn_do_spread(b, cinn_site_value(chunk, reducer->input), chunk->lanes->count);
    cinn_ref x[CINN_MOST_CHUNKS], positions[CINN_MOST_CHUNKS];
    for (int i = 0; i < count; i++) {
      x[i] = cinn_do_part(b, all, i * lanes, lanes);
      cinn_ref first = cinn_index_offset(b, cinn_run_position(chunk), (int64_t)i * lanes);
      positions[i] = cinn_index_add(b, first, cinn_do_lane(b, lanes));
    }
    cinn_state before = cinn_state_get(b, pass->states[k]);
    cinn_state_set(b, pass->states[k],
                   cinn_state_add_all(b, reducer, before, x, positions, count, cinn_site_mask(chunk)));
  }
  if (pass->sweep == 0) add_to_riders(chunk, pass);
  cinn_finish_chunk(chunk, pass->passes, pass->sweep, pass->stretch);
}

void cinn_pass_prepare(cinn_site *row, const cinn_passes *passes, int sweep) {
  CINN_EACH (value, row->body->values)
    if (passes->needed[sweep][(*value)->id] && !cinn_moves(*value)) cinn_site_value(row, *value);
}

void cinn_pass_generate(cinn_site *row, const cinn_pass *pass) {
  const cinn_passes *passes = pass->passes;
  const bool *needed = passes->needed[pass->sweep];
  cinn_pass_prepare(row, passes, pass->sweep);
  cinn_ref length;
  cinn_site run = cinn_runs_begin(row, passes->runs, pass->begin, pass->end, &length);
  CINN_EACH (value, row->body->values) {
    if (passes->runs->cuts.count && needed[(*value)->id] && run.lanes->uniform[(*value)->id])
      cinn_site_value(&run, *value);
  }
  walker self = {pass, cinn_fetch_site(&run, pass->rows_ahead)};
  cinn_chunking chunking = {.fewest = 1, .most = cinn_passes_unroll(passes, pass->sweep)};
  if (passes->streaming && pass->sweep == passes->last) {
    chunking.head = cinn_stream_head(&run, passes);
    chunking.fewest = cinn_stream_vectors(passes);
  }
  cinn_walk_chunks(&run, length, chunking, visit_chunk, &self);
  cinn_runs_end(&run, passes->runs);
}
