// Many short rows that vectors do not divide. A block's rows are one stretch of memory, which moves in whole vectors
// through shared memory. There one or two threads take each row.
#include "base/arithmetic.h"
#include "lower/gpu/gpu.h"

enum {
  THREADS = 128,
  VECTOR_BYTES = 16,
  STAGED_BYTES = 32 << 10,
  MOST_EACH = 64, // elements of a tensor for each thread
  FEWEST_EACH = 16,
  WIDEST_TEAM = 2,
  LONGEST_REDONE = 96, // beyond this, rows in registers cost less than to make values again in each sweep
  UNROLL = 4,
  FEWEST_ELEMENTS = 1 << 14, // below this the barriers cost more time than the instructions saved
  MOST_STRETCHES = 8,
};

typedef struct stretch {
  const cinn_buffer *buffer;
  bool is_read, is_written;
  int place; // the first stretch that has the same shared memory
} stretch;

typedef struct staging {
  stretch stretches[MOST_STRETCHES];
  int count, each;
  cinn_dim offset; // of an element in each tensor
} staging;

static int per_vector(const stretch *own) { return VECTOR_BYTES / cinn_type_bytes(own->buffer->type); }

static void move(const cinn_site *site, const stretch *own, cinn_ref shared, cinn_span span, bool is_inward) {
  cinn_builder *b = site->builder;
  cinn_type type = own->buffer->type;
  int lanes = per_vector(own);
  cinn_ref memory = cinn_site_buffer(site, own->buffer), count = cinn_index_sub(b, span.end, span.begin);
  cinn_ref thread =
      cinn_index_add(b, cinn_do_coordinate(b, CINN_THREAD_X),
                     cinn_index_mul(b, cinn_do_coordinate(b, CINN_THREAD_Y), cinn_do_coordinate(b, CINN_THREADS_X)));
  cinn_ref whole = cinn_index_sub(b, count, cinn_index_wrap(b, count, lanes));
  cinn_ref at = cinn_begin_for(b, "at", cinn_index_scale(b, thread, lanes), whole,
                               cinn_index_number(b, (int64_t)THREADS * lanes));
  cinn_access far = {memory, cinn_index_add(b, span.begin, at), .lanes = lanes, .aligned = true};
  if (is_inward)
    cinn_do_copy(b, far, type, shared, at);
  else
    cinn_do_store(b, far, type, cinn_do_load(b, (cinn_access){shared, at, .lanes = lanes, .aligned = true}, type));
  cinn_end(b);
  at = cinn_index_add(b, whole, thread);
  cinn_begin_if(b, cinn_index_less(b, at, count));
  cinn_access ends[] = {cinn_at(shared, at), cinn_at(memory, cinn_index_add(b, span.begin, at))};
  cinn_do_store(b, ends[!is_inward], type, cinn_do_load(b, ends[is_inward], type));
  cinn_end(b);
}

// Threads beyond the last row stay for the shuffles, with nothing to do.
static void reduce_rows(const cinn_site *block, const cinn_recipe *recipe, cinn_span rows, cinn_staged staged) {
  cinn_builder *b = block->builder;
  cinn_ref zero = cinn_index_number(b, 0), count = cinn_index_sub(b, rows.end, rows.begin);
  cinn_ref own = cinn_do_coordinate(b, CINN_THREAD_Y), step = cinn_index_number(b, THREADS / recipe->team_size),
           exists = NULL;
  if (recipe->team_size == 1) {
    own = cinn_begin_for(b, "own", own, count, step);
  } else {
    own = cinn_index_add(b, own, cinn_begin_for(b, "turn", zero, count, step));
    exists = cinn_named(cinn_index_less(b, own, count), "row_exists");
    own = cinn_do_select(b, exists, own, zero);
  }
  cinn_site site = cinn_site_enter(block);
  cinn_ref length = cinn_site_extent(&site, CINN_LOOP_INNER);
  site.indices[CINN_LOOP_OUTER] = cinn_named(cinn_index_add(b, rows.begin, own), "row");
  staged.row_start = cinn_index_mul(b, own, length);
  site.staged = &staged;
  cinn_team team = cinn_gpu_small_team(b, recipe->team_size, recipe->unroll);
  team.begin = zero;
  team.end = cinn_do_select(b, exists, length, zero);
  team.writes = cinn_do_both(b, exists, cinn_index_is_zero(b, team.member));
  cinn_sweeps_generate(&site, recipe->sweeps, &team);
  cinn_end(b);
}

static void generate(cinn_builder *b, const cinn_recipe *recipe) {
  const staging *self = recipe->detail;
  cinn_site site = cinn_site_open(b, recipe->lanes);
  cinn_ref length = cinn_site_extent(&site, CINN_LOOP_INNER),
           most = cinn_site_setting(&site, CINN_PIECE_CHUNKS_SETTING, "block_rows");
  cinn_span rows = {cinn_index_mul(b, cinn_do_coordinate(b, CINN_BLOCK_X), most), NULL};
  rows.end = cinn_index_min(b, cinn_index_add(b, rows.begin, most), cinn_site_extent(&site, CINN_LOOP_OUTER));
  cinn_span span = {cinn_index_mul(b, rows.begin, length), cinn_index_mul(b, rows.end, length)};
  const cinn_buffer *buffers[MOST_STRETCHES];
  cinn_ref memories[MOST_STRETCHES];
  bool writes = false;
  for (int i = 0; i < self->count; i++) {
    const stretch *own = &self->stretches[i];
    buffers[i] = own->buffer;
    memories[i] = own->place < i ? memories[own->place]
                                 : cinn_do_shared(b, "rows", THREADS * self->each * cinn_type_bytes(own->buffer->type));
    if (own->is_read) move(&site, own, memories[i], span, true);
    writes |= own->is_written;
  }
  cinn_do_commit(b);
  cinn_do_await(b, 0);
  cinn_do_barrier(b);
  reduce_rows(&site, recipe, rows, (cinn_staged){buffers, memories, self->count, self->offset, NULL});
  if (writes) cinn_do_barrier(b);
  for (int i = 0; i < self->count; i++)
    if (self->stretches[i].is_written) move(&site, &self->stretches[i], memories[i], span, false);
}

// NULL if it cannot be staged.
static stretch *stretch_of(staging *self, const cinn_buffer *buffer) {
  for (int i = 0; i < self->count; i++)
    if (self->stretches[i].buffer == buffer) return &self->stretches[i];
  if (self->count == MOST_STRETCHES || buffer->type == CINN_TYPE_BOOL) return NULL;
  self->stretches[self->count] = (stretch){buffer, .place = self->count};
  return &self->stretches[self->count++];
}

// What the last sweep stores may take the place of an input, since it reads an element before it writes that one.
static void share_place(staging *self, stretch *result) {
  for (int i = 0; i < self->count && !result->is_read; i++) {
    const stretch *input = &self->stretches[i];
    bool is_free = input->is_read && !input->buffer->updated && input->buffer->type == result->buffer->type;
    for (int k = 0; k < self->count; k++) is_free &= k == i || self->stretches[k].place != i;
    if (is_free) result->place = i;
  }
}

static bool plan_staging(staging *self, const cinn_sweeps *sweeps) {
  const cinn_body *body = sweeps->body;
  cinn_dims *dims = body->lowering->dims;
  self->offset = cinn_dim_add(dims, cinn_dim_mul(dims, body->indices[CINN_LOOP_OUTER], body->extents[CINN_LOOP_INNER]),
                              body->indices[CINN_LOOP_INNER]);
  CINN_EACH (item, body->values) {
    const cinn_value *value = *item;
    if (value->kind != CINN_VALUE_LOAD || (!value->streamed && value->dim != self->offset)) continue;
    const cinn_buffer *buffer = cinn_buffer_of(body, value->node);
    bool is_plain = value->dim == self->offset && !value->operands[0] && value->type == buffer->type;
    stretch *own = is_plain ? stretch_of(self, buffer) : NULL;
    if (!own) return false;
    own->is_read = true;
  }
  CINN_EACH (result, body->results) {
    if (result->per_row) continue;
    bool is_plain = result->offset == self->offset && result->node->op != CINN_OP_SCATTER;
    stretch *own = is_plain ? stretch_of(self, cinn_buffer_of(body, result->node)) : NULL;
    if (!own) return false;
    own->is_written = true;
    if (sweeps->level[result->value->id] == sweeps->count) share_place(self, own);
  }
  int bytes = 0;
  for (int i = 0; i < self->count; i++)
    if (self->stretches[i].place == i) bytes += cinn_type_bytes(self->stretches[i].buffer->type);
  for (self->each = MOST_EACH; THREADS * self->each * bytes > STAGED_BYTES;) self->each /= 2;
  return self->count && self->each >= FEWEST_EACH;
}

void cinn_gpu_add_staged_rows(cinn_scheduler *scheduler, const cinn_sweeps *sweeps, int lanes) {
  cinn_dims *dims = scheduler->dims;
  const cinn_body *body = scheduler->body;
  cinn_dim count = body->extents[CINN_LOOP_OUTER], length = body->extents[CINN_LOOP_INNER];
  staging *self = CINN_NEW(dims->context, staging);
  if (lanes == 1 || !plan_staging(self, sweeps)) return;
  for (int team = 1; team <= WIDEST_TEAM; team++) {
    if (sweeps->count > 1) cinn_test_up_to(scheduler, length, LONGEST_REDONE);
    cinn_test_up_to(scheduler, length, (int64_t)team * self->each);
    // Other rows would meet in the banks of shared memory.
    cinn_test_from(scheduler, cinn_dim_mod(dims, length, cinn_number(scheduler, lanes)), 1);
    cinn_test_from(scheduler, cinn_dim_mul(dims, count, length), FEWEST_ELEMENTS);
    for (int i = 0; i < self->count; i++)
      if (self->stretches[i].buffer->address)
        cinn_test_multiple(scheduler, self->stretches[i].buffer->address, VECTOR_BYTES);
    if (!cinn_add_choice(scheduler, team == 1 ? "odd rows through shared memory, a thread for each"
                                              : "odd rows through shared memory, two threads for each"))
      continue;
    cinn_dim teams = cinn_number(scheduler, THREADS / team);
    cinn_dim turns =
        cinn_dim_div(dims, cinn_number(scheduler, (int64_t)team * self->each), cinn_at_least_one(scheduler, length));
    // More turns spread a block's fixed costs, but must leave a block for each multiprocessor.
    turns = cinn_dim_min(
        dims, turns, cinn_dim_ceil_div(dims, count, cinn_dim_mul(dims, teams, scheduler->lowering->plan->processors)));
    cinn_dim rows = cinn_dim_mul(dims, teams, cinn_at_least_one(scheduler, turns));
    cinn_recipe recipe = {generate,
                          team == 1 ? "staged" : "staged_pairs",
                          .lanes = cinn_one_lane(body, CINN_LOOP_INNER),
                          .sweeps = sweeps,
                          .unroll = UNROLL,
                          .most_threads = THREADS,
                          .team_size = team,
                          .detail = self};
    cinn_add_launch(scheduler, recipe,
                    (cinn_launch){.grid = {cinn_dim_ceil_div(dims, count, rows)},
                                  .block = {cinn_number(scheduler, team), teams},
                                  .settings = {[CINN_PIECE_CHUNKS_SETTING] = rows}});
  }
}
