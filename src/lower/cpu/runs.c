#include "lower/cpu/runs.h"

enum { SHORTEST_PERIOD = 4 }; // below it, gathering whole vectors is quicker

const cinn_lanes *cinn_free_lanes(const cinn_body *body, int loop) {
  const cinn_lowering *lowering = body->lowering;
  cinn_dim anywhere = cinn_dim_index(lowering->dims, "origin", body->extents[loop], 1U << CINN_LOOP_RUN);
  return cinn_lanes_plan(body, loop, lowering->plan->options.vector_bytes / 4, CINN_LANES_EDGED, anywhere);
}

typedef struct rewriter {
  cinn_dims *dims;
  cinn_runs *runs;
  cinn_dim index, start, step;
} rewriter;

// For start + step: start. Otherwise NULL.
static cinn_dim start_of(const rewriter *self, cinn_dim dim) {
  cinn_dim start = cinn_dim_sub(self->dims, dim, self->step);
  return start->loops & (self->step->loops | CINN_IN_DATA) ? NULL : start;
}

static void add_cut(const rewriter *self, cinn_cut cut) {
  CINN_EACH (known, self->runs->cuts) {
    if (known->position == cut.position && known->period == cut.period) return;
  }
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
  copy->values = (__typeof__(copy->values)){0};
  copy->results = (__typeof__(copy->results)){0};
  copy->checks = (__typeof__(copy->checks)){0};
  CINN_EACH (item, body->values) {
    cinn_value *value = cinn_copy(context, *item, 1, sizeof **item);
    value->inputs = (__typeof__(value->inputs)){0};
    CINN_EACH (input, (*item)->inputs) CINN_PUSH(context, value->inputs, copy->values.items[(*input)->id]);
    for (int i = 0; i < CINN_COUNT(value->operands); i++)
      if (value->operands[i]) value->operands[i] = copy->values.items[value->operands[i]->id];
    CINN_PUSH(context, copy->values, value);
  }
  CINN_EACH (result, body->results) CINN_PUSH(context, copy->results, *result);
  CINN_EACH (result, copy->results) result->value = copy->values.items[result->value->id];
  CINN_EACH (check, body->checks) CINN_PUSH(context, copy->checks, copy->values.items[(*check)->id]);
  return copy;
}

// A product with two users stays rounded, so that both see one number: x * y - max(x * y) must reach 0.
static void loosen_products(const cinn_body *body) {
  int *uses = CINN_ARRAY(body->lowering->context, int, (size_t)body->values.count);
  CINN_EACH (value, body->values)
    CINN_EACH (input, (*value)->inputs) uses[(*input)->id]++;
  CINN_EACH (result, body->results) uses[result->value->id]++;
  CINN_EACH (value, body->values) {
    if (cinn_value_is(*value, CINN_VALUE_OP, CINN_OP_MUL)) (*value)->approximate = uses[(*value)->id] == 1;
  }
}

const cinn_runs *cinn_runs_plan(const cinn_body *original, int loop, cinn_signature *signature) {
  cinn_dims *dims = original->lowering->dims;
  cinn_body *body = copy_body(original);
  rewriter self = {dims, CINN_NEW(dims->context, cinn_runs), body->indices[loop],
                   cinn_dim_index(dims, "start", body->extents[loop], 1U << CINN_LOOP_RUN),
                   cinn_dim_index(dims, "step", body->extents[loop], 1U << loop)};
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
  if (!body->lowering->plan->options.exact) loosen_products(body);
  self.runs->lanes = cinn_free_lanes(body, loop);
  return self.runs;
}

// How far a run may go.
static cinn_ref shorten(const cinn_site *run, cinn_cut cut, cinn_ref length) {
  cinn_builder *b = run->builder;
  cinn_ref zero = cinn_index_number(b, 0), period = cut.period ? cinn_site_first(run, cut.period) : zero;
  cinn_ref left = cinn_index_sub(b, period, cinn_site_first(run, cut.position));
  // Nothing is left where a boundary has been passed, or where the period is 0 and so is never used.
  cinn_ref applies = cinn_index_less(b, zero, left);
  if (cut.period) applies = cinn_do_both(b, applies, cinn_index_less(b, zero, period));
  return cinn_do_select(b, applies, cinn_index_op(b, CINN_OP_MIN, left, length), length);
}

cinn_site cinn_runs_begin(const cinn_site *outer, const cinn_runs *runs, cinn_ref begin, cinn_ref end,
                          cinn_ref *length) {
  cinn_builder *b = outer->builder;
  cinn_site run = cinn_site_enter(outer);
  cinn_ref step = NULL;
  if (runs->cuts.count) {
    cinn_do_set(b, step = cinn_do_variable(b, "run_length", 0), NULL, begin);
    begin = cinn_begin_for(b, "start", begin, end, step);
  }
  run.indices[CINN_LOOP_RUN] = begin;
  run.indices[runs->lanes->loop] = cinn_index_number(b, 0);
  *length = cinn_index_sub(b, end, begin);
  CINN_EACH (cut, runs->cuts) *length = shorten(&run, *cut, *length);
  if (step) cinn_do_set(b, step, NULL, *length);
  return run;
}

void cinn_runs_end(const cinn_site *run, const cinn_runs *runs) {
  if (runs->cuts.count) cinn_end(run->builder);
}

cinn_ref cinn_run_position(const cinn_site *chunk) {
  return cinn_index_add(chunk->builder, chunk->indices[CINN_LOOP_RUN], chunk->indices[chunk->lanes->loop]);
}

static cinn_site chunk_at(const cinn_site *run, cinn_ref step) {
  cinn_site chunk = cinn_site_enter(run);
  chunk.indices[run->lanes->loop] = step;
  return chunk;
}

// A loop that runs once at most keeps the chunk's arithmetic from being hoisted to where it is not needed.
static void visit_part(const cinn_site *run, cinn_ref begin, cinn_ref end, cinn_chunk_visitor *visit, void *state) {
  cinn_builder *b = run->builder;
  cinn_ref step = cinn_begin_for(b, "edge", begin, end, cinn_index_number(b, run->lanes->count));
  cinn_site chunk = chunk_at(run, step);
  chunk.end = cinn_index_sub(b, end, step);
  visit(state, &chunk, 1);
  cinn_end(b);
}

static cinn_ref visit_whole(const cinn_site *run, cinn_ref begin, cinn_ref length, int count, cinn_chunk_visitor *visit,
                            void *state) {
  cinn_builder *b = run->builder;
  int64_t lanes = run->lanes->count;
  cinn_ref end = cinn_index_sub(b, length, cinn_index_wrap(b, cinn_index_sub(b, length, begin), count * lanes));
  cinn_ref step = cinn_begin_for(b, "step", begin, end, cinn_index_number(b, count * lanes));
  cinn_site chunks[CINN_MOST_CHUNKS];
  for (int i = 0; i < count; i++) chunks[i] = chunk_at(run, cinn_index_add(b, step, cinn_index_number(b, i * lanes)));
  visit(state, chunks, count);
  cinn_end(b);
  return end;
}

void cinn_walk_chunks(const cinn_site *run, cinn_ref length, cinn_ref head, int unroll, cinn_chunk_visitor *visit,
                      void *state) {
  cinn_builder *b = run->builder;
  cinn_ref done = cinn_index_number(b, 0);
  if (head) {
    head = cinn_index_op(b, CINN_OP_MIN, head, length);
    visit_part(run, done, head, visit, state);
    done = head;
  }
  if (unroll > 1) done = visit_whole(run, done, length, unroll, visit, state);
  visit_part(run, visit_whole(run, done, length, 1, visit, state), length, visit, state);
}
