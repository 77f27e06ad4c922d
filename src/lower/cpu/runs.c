#include "lower/cpu/runs.h"

enum { SHORTEST_PERIOD = 4 }; // below it, gathering whole vectors is quicker

const cinn_lanes *cinn_free_lanes(const cinn_body *body, int loop) {
  return cinn_lanes_apart(body, loop, cinn_target_of(body)->vector_bytes / 4, 1, NULL);
}

typedef struct rewriter {
  cinn_dims *dims;
  cinn_runs *runs;
  cinn_dim index, start, step;
  bool is_aligned;
} rewriter;

// For start + step: start. Otherwise NULL.
static cinn_dim start_of(const rewriter *self, cinn_dim dim) {
  if (self->is_aligned) return NULL;
  cinn_dim start = cinn_dim_sub(self->dims, dim, self->step);
  // A run along OUTER spans all of INNER, so its end cannot depend on that.
  return start->loops & (self->step->loops | CINN_IN_INNER | CINN_IN_DATA) ? NULL : start;
}

static void add_cut(const rewriter *self, cinn_cut cut) {
  CINN_EACH (known, self->runs->cuts)
    if (known->position == cut.position && known->period == cut.period) return;
  CINN_PUSH(self->dims->context, self->runs->cuts, cut);
}

static cinn_dim rewrite(const rewriter *self, cinn_dim dim);

static cinn_dim rewrite_atom(const rewriter *self, const cinn_atom *atom) {
  cinn_dims *dims = self->dims;
  if (atom->self == self->index) return cinn_dim_add(dims, self->start, self->step);
  if (!(atom->loops & self->index->loops) || atom->kind == CINN_ATOM_INDEX) return atom->self;
  cinn_dim left = rewrite(self, atom->left), right = rewrite(self, atom->right);
  if (atom->kind == CINN_ATOM_MIN) return cinn_dim_min(dims, left, right);
  if (atom->kind == CINN_ATOM_MAX) return cinn_dim_max(dims, left, right);
  cinn_dim start = right->loops || cinn_dim_range(right).high < SHORTEST_PERIOD ? NULL : start_of(self, left);
  if (!start) return (atom->kind == CINN_ATOM_DIV ? cinn_dim_div : cinn_dim_mod)(dims, left, right);
  cinn_dim rest = cinn_dim_mod(dims, start, right);
  add_cut(self, (cinn_cut){rest, right});
  return atom->kind == CINN_ATOM_DIV ? cinn_dim_div(dims, start, right) : cinn_dim_add(dims, rest, self->step);
}

static cinn_dim rewrite(const rewriter *self, cinn_dim dim) {
  if (!dim || !(dim->loops & self->index->loops)) return dim;
  cinn_dim sum = cinn_dim_constant(self->dims, dim->constant);
  for (const cinn_term *term = dim->terms; term < dim->terms + dim->term_count; term++) {
    cinn_dim product = cinn_dim_constant(self->dims, term->coefficient);
    for (int k = 0; k < term->monomial->degree; k++)
      product = cinn_dim_mul(self->dims, product, rewrite_atom(self, term->monomial->atoms[k]));
    sum = cinn_dim_add(self->dims, sum, product);
  }
  return sum;
}

static cinn_body *copy_body(const cinn_body *body) {
  cinn_context *context = body->lowering->context;
  cinn_body *copy = cinn_copy(context, body, 1, sizeof *body);
  copy->values.items = CINN_ARRAY(context, cinn_value *, (size_t)body->values.count);
  copy->values.capacity = body->values.count;
  copy->results = (__typeof__(copy->results)){0};
  copy->checks = (__typeof__(copy->checks)){0};
  copy->riders = (__typeof__(copy->riders)){0};
  CINN_EACH (item, body->values) {
    cinn_value *value = cinn_copy(context, *item, 1, sizeof **item);
    value->inputs = (__typeof__(value->inputs)){0};
    CINN_EACH (input, (*item)->inputs) CINN_PUSH(context, value->inputs, copy->values.items[(*input)->id]);
    for (int i = 0; i < CINN_COUNT(value->operands); i++)
      if (value->operands[i]) value->operands[i] = copy->values.items[value->operands[i]->id];
    copy->values.items[value->id] = value;
  }
  CINN_EACH (result, body->results) CINN_PUSH(context, copy->results, *result);
  CINN_EACH (result, copy->results) result->value = copy->values.items[result->value->id];
  CINN_EACH (check, body->checks) CINN_PUSH(context, copy->checks, copy->values.items[(*check)->id]);
  CINN_EACH (rider, body->riders) CINN_PUSH(context, copy->riders, copy->values.items[(*rider)->id]);
  if (body->operand) copy->operand = copy->values.items[body->operand->id];
  return copy;
}

static cinn_runs *plan(const cinn_body *original, int loop, bool is_aligned, cinn_signature *signature) {
  cinn_dims *dims = original->lowering->dims;
  cinn_body *body = copy_body(original);
  rewriter self = {dims,
                   CINN_NEW(dims->context, cinn_runs),
                   body->indices[loop],
                   cinn_dim_index(dims, "start", body->extents[loop], 1U << CINN_LOOP_RUN),
                   cinn_dim_index(dims, "step", body->extents[loop], 1U << loop),
                   is_aligned};
  cinn_dim flat = body->indices[CINN_LOOP_INNER];
  if (body->domain.loop_count > 1 && !cinn_dim_is(body->extents[CINN_LOOP_OUTER], 1))
    flat = cinn_dim_add(dims, flat, cinn_dim_mul(dims, body->indices[CINN_LOOP_OUTER], body->extents[CINN_LOOP_INNER]));
  self.runs->flat = rewrite(&self, flat);
  body->indices[loop] = self.step;
  CINN_EACH (item, body->values) {
    cinn_value *value = *item;
    if (!value->dim || !value->dim->loops) continue;
    value->dim = rewrite(&self, value->dim);
    cinn_dim start = value->boundary ? start_of(&self, value->dim) : NULL;
    if (start) add_cut(&self, (cinn_cut){value->dim = start, NULL});
    cinn_signature_add_dim(dims, signature, value->dim);
  }
  CINN_EACH (result, body->results)
    cinn_signature_add_dim(dims, signature, result->offset = rewrite(&self, result->offset));
  CINN_EACH (cut, self.runs->cuts) {
    cinn_signature_add_dim(dims, signature, cut->position);
    if (cut->period) cinn_signature_add_dim(dims, signature, cut->period);
  }
  int count = cinn_target_of(body)->vector_bytes / 4;
  self.runs->lanes =
      is_aligned ? cinn_lanes_plan(body, loop, count, CINN_LANES_EDGED, self.start) : cinn_free_lanes(body, loop);
  if (is_aligned) self.runs->group = cinn_lanes_plan(body, loop, CINN_GROUP_STEPS, CINN_LANES_EDGED, self.start);
  return self.runs;
}

const cinn_runs *cinn_runs_plan(const cinn_body *body, int loop, cinn_signature *signature) {
  return plan(body, loop, false, signature);
}

const cinn_runs *cinn_runs_align(const cinn_body *body, const cinn_runs *runs, cinn_signature *signature) {
  bool gains = runs->cuts.count;
  CINN_EACH (value, body->values) gains |= (*value)->type == CINN_TYPE_U4;
  if (!gains) return runs;
  const cinn_runs *aligned = plan(body, CINN_LOOP_INNER, true, signature);
  CINN_EACH (item, aligned->lanes->body->values) {
    const cinn_value *value = *item;
    bool is_lost = value->kind == CINN_VALUE_LOAD &&
                   cinn_lanes_load_walk(aligned->lanes, value) == CINN_WALK_SCATTERED &&
                   cinn_lanes_load_walk(runs->lanes, runs->lanes->body->values.items[value->id]) != CINN_WALK_SCATTERED;
    if (is_lost || (value->boundary && !aligned->lanes->uniform[value->id])) return runs;
  }
  return aligned;
}

// How far a run may go.
static cinn_ref shorten(const cinn_site *run, cinn_cut cut, cinn_ref length) {
  cinn_builder *b = run->builder;
  cinn_ref zero = cinn_index_number(b, 0), period = cut.period ? cinn_site_first(run, cut.period) : zero;
  cinn_ref left = cinn_index_sub(b, period, cinn_site_first(run, cut.position));
  // Nothing is left where a boundary has been passed, or where the period is 0 and so is never used.
  cinn_ref applies = cinn_index_less(b, zero, left);
  if (cut.period) applies = cinn_do_both(b, applies, cinn_index_less(b, zero, period));
  return cinn_do_select(b, applies, cinn_index_min(b, left, length), length);
}

cinn_site cinn_runs_begin(const cinn_site *outer, const cinn_runs *runs, cinn_ref begin, cinn_ref end,
                          cinn_ref *length) {
  cinn_builder *b = outer->builder;
  cinn_site run = cinn_site_enter(outer);
  cinn_ref step = NULL;
  if (runs->cuts.count) {
    step = cinn_do_start(b, "run_length", begin);
    begin = cinn_begin_for(b, "start", begin, end, step);
  }
  run.indices[CINN_LOOP_RUN] = begin;
  run.indices[runs->lanes->loop] = cinn_index_number(b, 0);
  *length = cinn_index_sub(b, end, begin);
  CINN_EACH (cut, runs->cuts) *length = shorten(&run, *cut, *length);
  if (step) cinn_do_set(b, step, NULL, *length);
  return run;
}

void cinn_visit_runs(const cinn_site *outer, const cinn_runs *runs, cinn_span steps, cinn_chunking chunking,
                     cinn_chunk_visitor *visit, void *state) {
  enum { MOST_UNROLLED = 12, LONGEST_UNROLLED = 32 };
  cinn_builder *b = outer->builder;
  cinn_dim period = runs->cuts.count == 1 ? runs->cuts.items[0].period : NULL;
  int64_t length =
      period && cinn_dim_is_constant(period) && period->constant <= LONGEST_UNROLLED ? period->constant : 0;
  cinn_site run = cinn_site_enter(outer);
  run.indices[CINN_LOOP_RUN] = steps.begin;
  run.indices[runs->lanes->loop] = cinn_index_number(b, 0);
  bool is_known = length && steps.begin == cinn_index_number(b, 0) && steps.end->opcode == CINN_DO_CONSTANT &&
                  steps.end->constant.integer % length == 0 && steps.end->constant.integer / length <= MOST_UNROLLED &&
                  cinn_site_first(&run, runs->cuts.items[0].position) == steps.begin;
  for (int64_t start = 0; is_known && start < steps.end->constant.integer; start += length) {
    run.indices[CINN_LOOP_RUN] = cinn_index_number(b, start);
    cinn_walk_chunks(&run, cinn_index_number(b, length), chunking, visit, state);
  }
  if (is_known) return;
  cinn_ref found;
  run = cinn_runs_begin(outer, runs, steps.begin, steps.end, &found);
  cinn_walk_chunks(&run, found, chunking, visit, state);
  cinn_runs_end(&run, runs);
}

void cinn_runs_end(const cinn_site *run, const cinn_runs *runs) {
  if (runs->cuts.count) cinn_end(run->builder);
}

cinn_ref cinn_run_position(const cinn_site *chunk) {
  return cinn_index_add(chunk->builder, chunk->indices[CINN_LOOP_RUN], chunk->indices[chunk->lanes->loop]);
}

typedef struct walk {
  const cinn_site *run;
  cinn_ref length;
  cinn_chunk_visitor *visit;
  void *state;
} walk;

typedef enum chunk_kind { HEAD, WHOLE, TAIL } chunk_kind;

// An edge is a loop too, of one turn at most, which keeps its arithmetic from being hoisted to where it is not needed.
static void visit_chunks(const walk *self, chunk_kind kind, cinn_ref begin, cinn_ref end, int vectors) {
  cinn_builder *b = self->run->builder;
  cinn_lanes *lanes = cinn_copy(b->context, self->run->lanes, 1, sizeof *lanes);
  lanes->count *= vectors;
  cinn_site chunk = cinn_site_enter(self->run);
  chunk.lanes = lanes;
  bool is_once = begin->opcode == CINN_DO_CONSTANT && end->opcode == CINN_DO_CONSTANT &&
                 begin->constant.integer < end->constant.integer &&
                 end->constant.integer - begin->constant.integer <= lanes->count;
  if (is_once) cinn_begin_if(b, NULL);
  cinn_ref step = chunk.indices[lanes->loop] =
      is_once ? begin : cinn_begin_for(b, "step", begin, end, cinn_index_number(b, lanes->count));
  if (kind == HEAD) chunk.first = cinn_index_sub(b, cinn_index_number(b, 0), step);
  if (kind != WHOLE) chunk.end = cinn_index_sub(b, self->length, step);
  self->visit(self->state, &chunk);
  cinn_end(b);
}

// Returns where they end.
static cinn_ref visit_whole(const walk *self, cinn_ref begin, int vectors) {
  cinn_builder *b = self->run->builder;
  cinn_ref rest =
      cinn_index_wrap(b, cinn_index_sub(b, self->length, begin), (int64_t)vectors * self->run->lanes->count);
  cinn_ref end = cinn_index_sub(b, self->length, rest);
  visit_chunks(self, WHOLE, begin, end, vectors);
  return end;
}

void cinn_walk_chunks(const cinn_site *run, cinn_ref length, cinn_chunking chunking, cinn_chunk_visitor *visit,
                      void *state) {
  cinn_builder *b = run->builder;
  walk self = {run, length, visit, state};
  cinn_ref zero = cinn_index_number(b, 0), done = zero;
  if (chunking.head) {
    cinn_ref before =
        cinn_index_wrap(b, cinn_index_sub(b, zero, chunking.head), (int64_t)chunking.fewest * run->lanes->count);
    visit_chunks(&self, HEAD, cinn_index_sub(b, zero, before), zero, chunking.fewest);
    done = cinn_index_min(b, chunking.head, length);
  }
  if (chunking.most > chunking.fewest) done = visit_whole(&self, done, chunking.most);
  visit_chunks(&self, TAIL, visit_whole(&self, done, chunking.fewest), length, chunking.fewest);
}
