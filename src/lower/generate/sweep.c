#include "lower/generate/sweep.h"

#include "base/arithmetic.h"

#include <math.h>

// Loaded at the start of a sweep, so that all of a thread's requests to DRAM are in flight together.
static bool is_large(const cinn_value *value) {
  return value->kind == CINN_VALUE_LOAD && cinn_moves(value) && (value->streamed || (value->dim->loops & CINN_IN_DATA));
}

static bool is_prompt(const cinn_sweeps *sweeps, const cinn_value *value) {
  return sweeps->prompt && sweeps->prompt[value->id];
}

static bool is_loaded_ahead(const cinn_sweeps *sweeps, const cinn_value *value, int sweep) {
  return is_large(value) || (is_prompt(sweeps, value) && (!sweeps->holds || sweeps->prompt[value->id] == sweep + 1));
}

static bool is_cheaper_to_redo(const cinn_sweeps *sweeps, const cinn_value *value) {
  if (cinn_value_is(value, CINN_VALUE_OP, CINN_OP_CAST))
    return cinn_type_bytes(value->type) > cinn_type_bytes(value->operands[0]->type);
  return value->kind == CINN_VALUE_INDEX || value->kind == CINN_VALUE_HOLDS ||
         (value->kind == CINN_VALUE_LOAD && !is_large(value) && !is_prompt(sweeps, value));
}

static bool is_stored_in(const cinn_sweeps *sweeps, const cinn_result *result, int sweep) {
  // What is updated in place waits until no sweep will read the old value.
  bool waits = cinn_buffer_of(sweeps->body, result->node)->updated;
  return !result->per_row && (waits ? sweeps->count : sweeps->level[result->value->id]) == sweep;
}

static bool is_checked_in(const cinn_sweeps *sweeps, const cinn_value *check, int sweep) {
  return cinn_moves(check) && sweeps->level[check->id] == sweep;
}

static bool comes_from_earlier(const cinn_sweeps *sweeps, const cinn_value *value, int sweep) {
  return sweeps->holds && sweeps->first_sweep[value->id] < sweep && !is_cheaper_to_redo(sweeps, value);
}

// The values that a sweep uses, by id. What does not move with INNER, or is carried in, counts without its inputs.
static bool *needed_in(const cinn_sweeps *sweeps, int sweep) {
  const cinn_body *body = sweeps->body;
  bool *needed = CINN_ARRAY(body->lowering->context, bool, (size_t)body->values.count);
  CINN_EACH (reducer, sweeps->reducers) needed[reducer->input->id] |= reducer->sweep == sweep;
  CINN_EACH (rider, body->riders) needed[(*rider)->id] |= sweep == 0;
  CINN_EACH (result, body->results) needed[result->value->id] |= is_stored_in(sweeps, result, sweep);
  CINN_EACH (check, body->checks) needed[(*check)->id] |= is_checked_in(sweeps, *check, sweep);
  for (int id = body->values.count - 1; id >= 0; id--) {
    const cinn_value *value = body->values.items[id];
    needed[id] |= sweeps->holds && is_prompt(sweeps, value) && sweeps->prompt[id] == sweep + 2;
    if (!needed[id] || !cinn_moves(value) || comes_from_earlier(sweeps, value, sweep)) continue;
    CINN_EACH (input, value->inputs) needed[(*input)->id] = true;
  }
  return needed;
}

static void plan_carries(cinn_sweeps *sweeps) {
  const cinn_body *body = sweeps->body;
  for (int id = 0; id < body->values.count; id++) sweeps->first_sweep[id] = INT32_MAX;
  for (int sweep = 0; sweep <= sweeps->count; sweep++) {
    const bool *needed = needed_in(sweeps, sweep);
    for (int id = 0; id < body->values.count; id++) {
      if (!needed[id] || !cinn_moves(body->values.items[id])) continue;
      sweeps->carried[id] |= comes_from_earlier(sweeps, body->values.items[id], sweep);
      sweeps->first_sweep[id] = (int)cinn_min(sweeps->first_sweep[id], sweep);
    }
  }
}

cinn_sweeps *cinn_sweeps_plan(const cinn_body *body, bool holds, bool read_once) {
  cinn_context *context = body->lowering->context;
  size_t count = (size_t)body->values.count;
  cinn_sweeps *sweeps = CINN_NEW(context, cinn_sweeps);
  *sweeps = (cinn_sweeps){.body = body,
                          .holds = holds,
                          .level = CINN_ARRAY(context, int, count),
                          .first_sweep = CINN_ARRAY(context, int, count),
                          .carried = CINN_ARRAY(context, bool, count)};
  int *level = sweeps->level;
  CINN_EACH (item, body->values) {
    const cinn_value *value = *item;
    CINN_EACH (input, value->inputs) level[value->id] = (int)cinn_max(level[value->id], level[(*input)->id]);
    if (value->kind != CINN_VALUE_REDUCE) continue;
    cinn_reducer reducer = cinn_reducer_of(value, read_once && !body->lowering->plan->options.exact);
    reducer.sweep = (int)cinn_max(level[reducer.input->id], reducer.centre ? level[reducer.centre->id] - 1 : 0);
    level[value->id] = reducer.sweep + 1;
    sweeps->count = (int)cinn_max(sweeps->count, reducer.sweep + 1);
    CINN_PUSH(context, sweeps->reducers, reducer);
  }
  if (holds) plan_carries(sweeps);
  return sweeps;
}

int cinn_sweeps_loaded_bytes(const cinn_sweeps *sweeps) {
  int most = 0;
  for (int sweep = 0; sweep <= sweeps->count; sweep++) {
    const bool *needed = needed_in(sweeps, sweep);
    int bytes = 0;
    CINN_EACH (value, sweeps->body->values) {
      if (needed[(*value)->id] && is_large(*value) && !comes_from_earlier(sweeps, *value, sweep))
        bytes += cinn_type_bytes((*value)->type);
    }
    most = (int)cinn_max(most, bytes);
  }
  return most;
}

int cinn_sweeps_carried_bytes(const cinn_sweeps *sweeps) {
  const cinn_body *body = sweeps->body;
  bool *wanted_later = CINN_ARRAY(body->lowering->context, bool, (size_t)body->values.count);
  int most = 0;
  for (int sweep = sweeps->count; sweep > 0; sweep--) {
    const bool *needed = needed_in(sweeps, sweep);
    int bytes = 0;
    CINN_EACH (item, body->values) {
      const cinn_value *value = *item;
      wanted_later[value->id] |= needed[value->id];
      bool packed = value->kind == CINN_VALUE_LOAD || cinn_is_narrow_float(value->type);
      if (sweeps->carried[value->id] && wanted_later[value->id] && sweeps->first_sweep[value->id] < sweep)
        bytes += (int)cinn_max(cinn_type_bytes(value->type), packed ? 1 : 4);
    }
    most = (int)cinn_max(most, bytes);
  }
  return most;
}

static bool has_work(const cinn_sweeps *sweeps, int sweep) {
  bool any = sweep < sweeps->count;
  CINN_EACH (result, sweeps->body->results) any |= is_stored_in(sweeps, result, sweep);
  CINN_EACH (check, sweeps->body->checks) any |= is_checked_in(sweeps, *check, sweep);
  return any;
}

bool cinn_sweeps_drift(const cinn_sweeps *sweeps, int sweep) {
  CINN_EACH (reducer, sweeps->reducers)
    if (cinn_reducer_drifts(reducer) && (sweep == CINN_ANY_SWEEP || reducer->sweep == sweep)) return true;
  return false;
}

bool cinn_sweeps_end_with_elements(const cinn_sweeps *sweeps) { return has_work(sweeps, sweeps->count); }

static int register_bytes(const cinn_lanes *lanes, const cinn_value *value) {
  int own = cinn_type_bytes(value->type);
  if (lanes->uniform[value->id]) return (int)cinn_max(own, 4);
  bool packed = value->kind == CINN_VALUE_LOAD && cinn_lanes_load_walk(lanes, value) == CINN_WALK_ALIGNED;
  return lanes->count * (packed ? own : (int)cinn_max(own, 4));
}

// A small operand, such as a weight, that is loaded where it is used makes a thread wait once for each chunk. If they
// all fit in registers they are loaded ahead too, and by a holding team while it merges the sweep before.
static const cinn_sweeps *with_prompt_loads(const cinn_sweeps *plain, const cinn_lanes *lanes, int unroll) {
  enum { HELD_BYTES = 256, STREAMED_BYTES = 192 };
  if (lanes->edged && lanes->pitch == 1) return plain; // each element would fill a register
  const cinn_body *body = plain->body;
  cinn_context *context = body->lowering->context;
  cinn_sweeps *sweeps = cinn_copy(context, plain, 1, sizeof *plain);
  sweeps->prompt = CINN_ARRAY(context, int, (size_t)body->values.count);
  int bytes = (int)cinn_max(cinn_sweeps_carried_bytes(plain), cinn_sweeps_loaded_bytes(plain));
  bytes *= (int)cinn_max(2, lanes->count * (lanes->pitch > 1 ? 2 : 1));
  CINN_EACH (rider, body->riders) bytes += register_bytes(lanes, *rider);
  for (int sweep = 0; sweep <= plain->count; sweep++) {
    const bool *needed = needed_in(plain, sweep);
    CINN_EACH (item, body->values) {
      int id = (*item)->id;
      bool is_small = (*item)->kind == CINN_VALUE_LOAD && cinn_moves(*item) && !is_large(*item) && !plain->level[id];
      if (!is_small || !needed[id] || sweeps->prompt[id] || (lanes->steps && lanes->steps[id])) continue;
      sweeps->prompt[id] = sweep + 1;
      bytes += register_bytes(lanes, *item);
    }
  }
  if (bytes * unroll > (plain->holds ? HELD_BYTES : STREAMED_BYTES)) return plain;
  sweeps->first_sweep = CINN_ARRAY(context, int, (size_t)body->values.count);
  sweeps->carried = CINN_ARRAY(context, bool, (size_t)body->values.count);
  if (sweeps->holds) plan_carries(sweeps);
  return sweeps;
}

// What one thread takes of a row: its chunks, or the one element that it has at the row's edges.
typedef struct share {
  bool is_edge;
  bool is_full; // all its chunks are known to exist
  int count;
  cinn_ref base;
  cinn_ref *kept, *ahead; // by value id: arrays with an entry for each chunk
  const cinn_ref *early;  // by value id: what was computed in order to load ahead
} share;

// One kernel's walk over the sweeps.
typedef struct walker {
  cinn_site *row;
  cinn_builder *builder;
  const cinn_sweeps *sweeps;
  const cinn_team *team;
  share chunks, edge;
  // The current sweep.
  int sweep;
  const bool *needed;
  int reducer_count;
  cinn_reducer *reducers;
  cinn_state *states;
  cinn_buffer ***buffers;
} walker;

// Opens the unrolled loop over a share's chunks, and inside it the test that the chunk exists.
static cinn_site begin_chunks(const walker *self, const share *part, cinn_ref *turn) {
  cinn_builder *b = self->builder;
  const cinn_team *team = self->team;
  const cinn_lanes *lanes = self->row->lanes;
  cinn_site site = cinn_site_enter(self->row);
  *turn = cinn_begin_unrolled(b, "u", part->count);
  if (part->is_edge) {
    cinn_begin_if(b, team->has_edge);
    site.lanes = team->edge_lanes;
    site.indices[CINN_LOOP_INNER] = team->edge;
  } else {
    cinn_ref chunk = cinn_named(
        cinn_index_add(b, part->base, cinn_index_mul(b, *turn, team->stride ? team->stride : team->size)), "chunk");
    (lanes->count == 1 || lanes->pitch > 1 ? cinn_begin_while : cinn_begin_if)(
        b, part->is_full ? NULL : cinn_index_less(b, chunk, team->end));
    cinn_ref i = cinn_index_scale(b, chunk, lanes->loop == CINN_LOOP_INNER ? lanes->count : 1);
    site.indices[CINN_LOOP_INNER] = cinn_named(team->head ? cinn_index_add(b, i, team->head) : i, "i");
  }
  CINN_EACH (item, site.body->values) {
    int id = (*item)->id;
    if (self->needed[id] && cinn_moves(*item) && comes_from_earlier(self->sweeps, *item, self->sweep))
      site.values[id] = cinn_do_get(b, part->kept[id], *turn);
  }
  return site;
}

static void end_chunks(const walker *self) {
  cinn_end(self->builder);
  cinn_end(self->builder);
}

static bool is_fresh(const walker *self, const cinn_value *value) {
  return self->needed[value->id] && cinn_moves(value) && !comes_from_earlier(self->sweeps, value, self->sweep);
}

static cinn_ref new_array(const walker *self, const share *part, const cinn_value *value) {
  const char *name = value->kind == CINN_VALUE_LOAD ? cinn_buffer_of(self->row->body, value->node)->name : value->name;
  name = cinn_format(self->builder->context, "%s_%s", name ? name : "value", part->is_edge ? "edge" : "held");
  return cinn_do_variable(self->builder, name, part->count);
}

static share new_share(const walker *self, bool is_edge) {
  const cinn_body *body = self->row->body;
  share part = {is_edge, .count = is_edge ? 1 : self->team->unroll,
                .kept = CINN_ARRAY(self->builder->context, cinn_ref, (size_t)body->values.count)};
  CINN_EACH (value, body->values)
    if (self->sweeps->carried[(*value)->id]) part.kept[(*value)->id] = new_array(self, &part, *value);
  return part;
}

static void load_ahead(const walker *self, share *part) {
  cinn_builder *b = self->builder;
  const cinn_body *body = self->row->body;
  cinn_ref turn, *ahead = part->ahead = CINN_ARRAY(b->context, cinn_ref, (size_t)body->values.count);
  CINN_EACH (item, body->values) {
    int id = (*item)->id;
    if (is_fresh(self, *item) && is_loaded_ahead(self->sweeps, *item, self->sweep))
      ahead[id] = self->sweeps->carried[id] ? part->kept[id] : new_array(self, part, *item);
  }
  cinn_site site = begin_chunks(self, part, &turn);
  CINN_EACH (value, body->values)
    if (ahead[(*value)->id]) cinn_do_set(b, ahead[(*value)->id], turn, cinn_site_value(&site, *value));
  end_chunks(self);
  part->early = site.values;
}

static void accumulate(const walker *self, const share *part, cinn_site *site) {
  cinn_builder *b = self->builder;
  cinn_ref position = site->indices[CINN_LOOP_INNER];
  for (int i = 0; i < self->reducer_count; i++) {
    const cinn_reducer *reducer = &self->reducers[i];
    cinn_ref x = cinn_do_spread(b, cinn_site_value(site, reducer->input), site->lanes->count);
    bool out_of_order = part->is_edge && reducer->kind == CINN_REDUCER_POSITION;
    cinn_state state = cinn_state_get(b, self->states[i]);
    cinn_state_set(b, self->states[i],
                   out_of_order ? cinn_reducer_merge(b, reducer, state, (cinn_state){{x, position}})
                                : cinn_reducer_add(b, reducer, state, x, position, NULL));
  }
}

static void compute(const walker *self, const share *part) {
  cinn_builder *b = self->builder;
  const cinn_body *body = self->row->body;
  const cinn_sweeps *sweeps = self->sweeps;
  cinn_ref turn;
  cinn_site site = begin_chunks(self, part, &turn);
  for (int id = 0; id < body->values.count; id++)
    if (part->ahead[id]) site.values[id] = cinn_do_get(b, part->ahead[id], turn);
  CINN_EACH (check, body->checks)
    if (is_checked_in(sweeps, *check, self->sweep) && !part->early[(*check)->id]) cinn_site_value(&site, *check);
  CINN_EACH (value, body->values) {
    int id = (*value)->id;
    if (sweeps->carried[id] && is_fresh(self, *value) && !part->ahead[id])
      cinn_do_set(b, part->kept[id], turn, cinn_site_value(&site, *value));
  }
  // All reads come before any store, which may be to the same place.
  CINN_EACH (result, body->results)
    if (is_stored_in(sweeps, result, self->sweep)) cinn_site_value(&site, result->value);
  accumulate(self, part, &site);
  for (int i = 0; i < body->riders.count && self->sweep == 0; i++) {
    const cinn_rider *rider = &self->team->riders[i];
    cinn_ref x = cinn_site_value(&site, body->riders.items[i]);
    cinn_state total =
        cinn_reducer_merge(b, rider->reducer, (cinn_state){{cinn_do_get(b, rider->totals, turn)}}, (cinn_state){{x}});
    cinn_do_set(b, rider->totals, turn, total.fields[0]);
  }
  CINN_EACH (result, body->results)
    if (is_stored_in(sweeps, result, self->sweep)) cinn_site_store(&site, result);
  end_chunks(self);
}

static void take_chunks(walker *self, bool is_full) {
  self->chunks.is_full = is_full;
  load_ahead(self, &self->chunks);
  compute(self, &self->chunks);
}

// With single elements a test for each would cost as much as the work, so the turns that lie wholly inside get a copy
// with none. Returns where those may start before, or NULL if there is no such copy.
static cinn_ref end_of_full_turns(const walker *self) {
  const cinn_team *team = self->team;
  if ((self->row->lanes->count > 1 && self->row->lanes->pitch == 1) || team->unroll <= 2) return NULL;
  return cinn_index_sub(self->builder, team->end,
                        cinn_index_scale(self->builder, team->stride ? team->stride : team->size, team->unroll - 1));
}

static void take_one_turn(walker *self) {
  cinn_builder *b = self->builder;
  cinn_ref end = self->sweeps->count ? NULL : end_of_full_turns(self);
  cinn_ref is_full = end ? cinn_index_less(b, self->chunks.base, end) : NULL;
  if (is_full) {
    cinn_begin_if(b, is_full);
    take_chunks(self, true);
    cinn_end(b);
  }
  cinn_begin_if(b, is_full ? cinn_do_not(b, is_full) : NULL);
  take_chunks(self, false);
  cinn_end(b);
}

static void stream(walker *self, cinn_ref begin, cinn_ref end) {
  cinn_builder *b = self->builder;
  cinn_ref step = cinn_index_scale(b, self->team->size, self->team->unroll);
  cinn_ref full_end = end_of_full_turns(self);
  cinn_ref rest = full_end ? cinn_do_start(b, "rest", begin) : NULL;
  self->chunks.base = cinn_begin_for(b, "base", begin, full_end ? cinn_index_min(b, end, full_end) : end, step);
  take_chunks(self, full_end != NULL);
  if (rest) cinn_do_set(b, rest, NULL, cinn_index_add(b, self->chunks.base, step));
  cinn_end(b);
  if (!rest) return;
  self->chunks.base = cinn_do_get(b, rest, NULL);
  cinn_begin_if(b, cinn_index_less(b, self->chunks.base, end));
  take_chunks(self, false);
  cinn_end(b);
}

// Returns the totals, by reducer.
static const cinn_state *stream_in_chains(walker *self, cinn_ref begin) {
  cinn_builder *b = self->builder;
  const cinn_team *team = self->team;
  cinn_state *totals = CINN_ARRAY(b->context, cinn_state, (size_t)self->reducer_count);
  for (int i = 0; i < self->reducer_count; i++)
    if (cinn_reducer_drifts(&self->reducers[i]))
      totals[i] = cinn_total_variables(b, &self->reducers[i], team->state_lanes, CINN_TYPE_F64);
  cinn_ref span = cinn_index_scale(b, team->size, CINN_LONGEST_CHAIN * team->state_lanes / self->row->lanes->count);
  begin = cinn_begin_for(b, "chain", begin, team->end, span);
  stream(self, begin, cinn_index_min(b, cinn_index_add(b, begin, span), team->end));
  for (int i = 0; i < self->reducer_count; i++)
    if (totals[i].fields[0]) cinn_end_chain(self->row, &self->reducers[i], totals[i], self->states[i]);
  cinn_end(b);
  return totals;
}

static void generate_sweep(walker *self) {
  cinn_builder *b = self->builder;
  const cinn_team *team = self->team;
  const cinn_state *totals = NULL;
  bool has_edges = self->edge.kept;
  self->needed = needed_in(self->sweeps, self->sweep);
  CINN_EACH (value, self->row->body->values)
    if (self->needed[(*value)->id] && !cinn_moves(*value)) cinn_site_value(self->row, *value);
  if (has_edges) load_ahead(self, &self->edge);
  self->chunks.base = cinn_index_add(b, team->begin, team->stride ? team->start : team->member);
  if (self->sweeps->holds) {
    take_one_turn(self);
  } else if (team->is_long && cinn_sweeps_drift(self->sweeps, self->sweep)) {
    totals = stream_in_chains(self, self->chunks.base);
  } else {
    stream(self, self->chunks.base, team->end);
  }
  if (has_edges) compute(self, &self->edge);
  for (int i = 0; i < self->reducer_count; i++) {
    const cinn_reducer *reducer = &self->reducers[i];
    if (totals && totals[i].fields[0]) {
      if (has_edges) cinn_end_chain(self->row, reducer, totals[i], self->states[i]);
      cinn_state_set(b, self->states[i], cinn_state_cast(b, cinn_state_get(b, totals[i]), reducer->input->type));
    } else if (reducer->value->operands[1]) {
      cinn_state_set(b, self->states[i], cinn_state_weigh(self->row, reducer, cinn_state_get(b, self->states[i])));
    }
  }
}

static cinn_access partial_access(const walker *self, const cinn_buffer *buffer, cinn_ref piece) {
  cinn_builder *b = self->builder;
  const cinn_site *row = self->row;
  cinn_ref offset = cinn_index_add(b, self->team->partial_offset, cinn_index_mul(b, piece, self->team->partial_stride));
  cinn_access access = {.memory = cinn_site_buffer(row, buffer), .offset = offset, .lanes = 1};
  if (row->lanes->loop == CINN_LOOP_OUTER) {
    access.lanes = row->lanes->count;
    access.aligned = row->lanes->pitch == 1;
    if (!access.aligned) access.offset = cinn_index_add(b, offset, cinn_site_lane_steps(row));
    access.end = row->end;
  }
  return access;
}

static void merge_partials(const walker *self) {
  cinn_builder *b = self->builder;
  cinn_ref piece = cinn_begin_for(b, "piece", self->team->member, self->team->pieces, self->team->size);
  for (int i = 0; i < self->reducer_count; i++) {
    cinn_state state = {0};
    for (int field = 0; field < self->reducers[i].field_count; field++) {
      const cinn_buffer *buffer = self->buffers[i][field];
      state.fields[field] = cinn_do_cast(b, cinn_do_load(b, partial_access(self, buffer, piece), buffer->type),
                                         self->states[i].fields[field]->type);
    }
    if (self->team->partials->are_chains) state = cinn_state_weigh(self->row, &self->reducers[i], state);
    cinn_state_merge_into(b, &self->reducers[i], self->states[i], state);
  }
  cinn_end(b);
}

static void store_partials(const walker *self) {
  cinn_builder *b = self->builder;
  cinn_begin_if(b, self->team->writes);
  for (int i = 0; i < self->reducer_count; i++) {
    cinn_state state = cinn_state_get(b, self->states[i]);
    for (int field = 0; field < self->reducers[i].field_count; field++) {
      const cinn_buffer *buffer = self->buffers[i][field];
      cinn_do_store(b, partial_access(self, buffer, self->team->piece), buffer->type, state.fields[field]);
    }
  }
  cinn_end(b);
}

static void start_reducers(walker *self, int lanes) {
  self->reducer_count = 0;
  for (int i = 0; i < self->sweeps->reducers.count; i++) {
    const cinn_reducer *reducer = &self->sweeps->reducers.items[i];
    if (reducer->sweep != self->sweep) continue;
    if (self->team->partials) self->buffers[self->reducer_count] = self->team->partials->fields[i];
    self->states[self->reducer_count] = cinn_state_variables(self->builder, reducer, lanes);
    self->reducers[self->reducer_count++] = *reducer;
  }
}

void cinn_finish_row(const cinn_site *row) {
  cinn_site site = cinn_site_enter(row);
  CINN_EACH (check, site.body->checks)
    if (!cinn_moves(*check)) cinn_site_value(&site, *check);
  CINN_EACH (result, site.body->results) // all reads come before any store
    if (result->per_row) cinn_site_value(&site, result->value);
  CINN_EACH (result, site.body->results)
    if (result->per_row) cinn_site_store(&site, result);
}

// Rows that stay in registers have a greatest length. Its weight serves them all, and costs nothing to work out.
static void fix_weights(cinn_site *row, const cinn_sweeps *sweeps, const cinn_team *team) {
  cinn_builder *b = row->builder;
  int64_t members = team->size->opcode == CINN_DO_CONSTANT ? team->size->constant.integer : b->kernel->most_threads;
  cinn_scalar fixed = {.real =
                           fmin(1, (double)CINN_LONGEST_CHAIN / (double)(members * team->unroll * row->lanes->count))};
  CINN_EACH (reducer, sweeps->reducers) {
    const cinn_value *weight = reducer->value->operands[1];
    if (weight && weight->kind != CINN_VALUE_LITERAL)
      row->values[weight->id] = cinn_do_constant(b, weight->type, fixed);
  }
}

void cinn_sweeps_generate(cinn_site *row, const cinn_sweeps *sweeps, const cinn_team *team) {
  cinn_builder *b = row->builder;
  cinn_context *context = b->context;
  sweeps = with_prompt_loads(sweeps, row->lanes, team->unroll);
  if (sweeps->holds) fix_weights(row, sweeps, team);
  size_t most = (size_t)sweeps->reducers.count;
  walker self = {.row = row,
                 .builder = row->builder,
                 .sweeps = sweeps,
                 .team = team,
                 .reducers = CINN_ARRAY(context, cinn_reducer, most),
                 .states = CINN_ARRAY(context, cinn_state, most),
                 .buffers = CINN_ARRAY(context, cinn_buffer **, most)};
  self.chunks = new_share(&self, false);
  if (team->edge_lanes) self.edge = new_share(&self, true);
  for (; self.sweep < sweeps->count; self.sweep++) {
    bool is_done = team->partials && self.sweep < team->sweep, is_last = team->partials && !is_done;
    start_reducers(&self, team->state_lanes);
    if (is_done)
      merge_partials(&self);
    else
      generate_sweep(&self);
    bool only_writer = is_last || !has_work(sweeps, self.sweep + 1);
    team->combine(team, self.builder, self.reducers, self.states, self.reducer_count, only_writer);
    if (is_last) {
      store_partials(&self);
      return;
    }
    for (int i = 0; i < self.reducer_count; i++)
      cinn_reducer_finish(row, &self.reducers[i], cinn_state_get(b, self.states[i]));
  }
  self.reducer_count = 0;
  if (has_work(sweeps, self.sweep)) generate_sweep(&self);
  cinn_ref first_piece = team->partials ? cinn_index_is_zero(b, team->piece) : NULL;
  cinn_begin_if(b, cinn_do_both(b, team->writes, first_piece));
  cinn_finish_row(row);
  cinn_end(b);
}
