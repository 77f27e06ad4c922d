// Sorting, one line after another. Where few positions are wanted, a short list of the best so far stays on the stack.
// Otherwise a bottom-up merge sort works in the workspace, and cuts each run to what is wanted.
#include "lower/cpu/cpu.h"
#include "lower/schedule/ordered.h"

// A list serves up to SHORT_LIST positions of any line, and up to LONGEST_LIST of one that is SPARSITY times as long.
enum { SHORT_LIST = 16, LONGEST_LIST = 128, SPARSITY = 32 };

typedef struct layout {
  cinn_dim wanted;
  cinn_buffer *keys, *positions; // two halves for each line, which the merges read in turn
} layout;

typedef struct sorter {
  cinn_builder *builder;
  cinn_site line;
  cinn_type key_type;
  cinn_pair memory;
  cinn_ref length, wanted, zero, one;
} sorter;

// Opens the loop over the task's lines.
static sorter begin_lines(cinn_builder *b, const cinn_recipe *recipe) {
  sorter self = {b, cinn_site_open(b, recipe->lanes), cinn_sort_key_type(recipe->lanes->body),
                 .zero = cinn_index_number(b, 0), .one = cinn_index_number(b, 1)};
  self.length = cinn_site_extent(&self.line, CINN_LOOP_INNER);
  self.wanted = cinn_site_first(&self.line, ((const layout *)recipe->detail)->wanted);
  cinn_span rows = cinn_cpu_share(&self.line, CINN_TASK_SIZE_SETTING, CINN_LOOP_OUTER);
  self.line.indices[CINN_LOOP_OUTER] = cinn_begin_for(b, "row", rows.begin, rows.end, self.one);
  return self;
}

static cinn_pair load(const sorter *self, cinn_ref offset) {
  return cinn_pair_load(&self->line, self->memory, offset, CINN_TYPE_I64);
}

static void store(const sorter *self, cinn_ref offset, cinn_pair x) {
  cinn_pair_store(&self->line, self->memory, offset, CINN_TYPE_I64, x);
}

// Opens the loop over a line's elements.
static cinn_pair begin_elements(const sorter *self) {
  cinn_ref position = cinn_begin_for(self->builder, "i", self->zero, self->length, self->one);
  cinn_site site = cinn_ordered_site(&self->line, position);
  return (cinn_pair){cinn_do_cast(self->builder, cinn_ordered_input(&site), self->key_type), position};
}

// Stores the sorted positions from `start`, and closes the loop over lines.
static void end_lines(const sorter *self, cinn_ref start) {
  cinn_builder *b = self->builder;
  cinn_ref rank = cinn_begin_for(b, "rank", self->zero, self->wanted, self->one);
  cinn_site site = cinn_ordered_site(&self->line, rank);
  cinn_ordered_store(&site, load(self, cinn_index_add(b, start, rank)).position);
  cinn_end(b);
  cinn_end(b);
}

// The list has one more slot at its end, into which the worst is pushed out.
static void generate_list(cinn_builder *b, const cinn_recipe *recipe) {
  sorter self = begin_lines(b, recipe);
  self.memory = (cinn_pair){cinn_do_shared(b, "keys", (LONGEST_LIST + 1) * cinn_type_bytes(self.key_type)),
                            cinn_do_shared(b, "positions", (LONGEST_LIST + 1) * cinn_type_bytes(CINN_TYPE_I64))};
  cinn_ref worst = cinn_do_start(b, "worst", cinn_do_number(b, self.key_type, 0));
  cinn_pair x = begin_elements(&self);
  cinn_ref has_room = cinn_index_less(b, x.position, self.wanted), filled = cinn_index_min(b, x.position, self.wanted);
  cinn_begin_if(b,
                cinn_do_op(b, CINN_OP_OR, has_room, cinn_do_op(b, CINN_OP_LESS, x.key, cinn_do_get(b, worst, NULL))));
  cinn_ref place = cinn_do_start(b, "place", filled);
  cinn_ref slot = cinn_index_sub(b, filled, cinn_begin_for(b, "back", self.zero, filled, self.one));
  cinn_ref before = cinn_index_sub(b, slot, self.one);
  cinn_pair other = load(&self, before);
  cinn_begin_if(b, cinn_do_op(b, CINN_OP_LESS, x.key, other.key));
  store(&self, slot, other);
  cinn_do_set(b, place, NULL, before);
  cinn_end(b);
  cinn_end(b);
  store(&self, cinn_do_get(b, place, NULL), x);
  cinn_do_set(b, worst, NULL, load(&self, cinn_index_min(b, x.position, cinn_index_sub(b, self.wanted, self.one))).key);
  cinn_end(b);
  cinn_end(b);
  end_lines(&self, self.zero);
}

// Merges the two runs of `span` elements that begin at `start`, without a branch on the data.
static void merge_runs(const sorter *self, cinn_ref from, cinn_ref to, cinn_ref start, cinn_ref span) {
  cinn_builder *b = self->builder;
  cinn_ref kept = cinn_index_min(b, span, self->wanted),
           middle = cinn_index_min(b, cinn_index_add(b, start, span), self->length);
  cinn_ref left_count = cinn_index_min(b, kept, cinn_index_sub(b, middle, start));
  cinn_ref right_count = cinn_index_min(b, kept, cinn_index_sub(b, self->length, middle));
  cinn_ref left_start = cinn_index_add(b, from, start), right_start = cinn_index_add(b, from, middle);
  cinn_ref taken = cinn_do_start(b, "taken", self->zero);
  cinn_ref rank = cinn_begin_for(
      b, "rank", self->zero, cinn_index_min(b, cinn_index_add(b, left_count, right_count), self->wanted), self->one);
  cinn_ref left = cinn_do_get(b, taken, NULL), right = cinn_index_sub(b, rank, left);
  cinn_ref has_left = cinn_index_less(b, left, left_count), has_right = cinn_index_less(b, right, right_count);
  // A run that is used up reads an element that exists, and loses.
  cinn_ref left_offset = cinn_do_select(b, has_left, cinn_index_add(b, left_start, left), left_start);
  cinn_ref right_offset = cinn_do_select(b, has_right, cinn_index_add(b, right_start, right), left_start);
  cinn_ref is_behind = cinn_do_op(b, CINN_OP_LESS, load(self, right_offset).key, load(self, left_offset).key);
  cinn_ref right_wins = cinn_do_both(b, has_right, cinn_do_op(b, CINN_OP_OR, is_behind, cinn_do_not(b, has_left)));
  store(self, cinn_index_add(b, cinn_index_add(b, to, start), rank),
        load(self, cinn_do_select(b, right_wins, right_offset, left_offset)));
  cinn_do_set(b, taken, NULL, cinn_do_select(b, right_wins, left, cinn_index_add(b, left, self->one)));
  cinn_end(b);
}

static void generate_merges(cinn_builder *b, const cinn_recipe *recipe) {
  const layout *shared = recipe->detail;
  sorter self = begin_lines(b, recipe);
  self.memory =
      (cinn_pair){cinn_site_buffer(&self.line, shared->keys), cinn_site_buffer(&self.line, shared->positions)};
  cinn_ref base = cinn_index_mul(b, self.line.indices[CINN_LOOP_OUTER], cinn_index_scale(b, self.length, 2));
  cinn_pair x = begin_elements(&self);
  store(&self, cinn_index_add(b, base, x.position), x);
  cinn_end(b);
  cinn_ref half = cinn_do_start(b, "half", self.zero);
  cinn_ref level =
      cinn_begin_for(b, "level", self.zero, cinn_index_number(b, __builtin_ctzll(CINN_LARGEST_SIZE)), self.one);
  cinn_ref span = cinn_named(cinn_index_op(b, CINN_OP_SHIFT_LEFT, self.one, level), "span");
  cinn_begin_if(b, cinn_index_less(b, span, self.length));
  cinn_ref from = cinn_do_get(b, half, NULL), to = cinn_index_sub(b, self.length, from);
  cinn_ref start = cinn_begin_for(b, "start", self.zero, self.length, cinn_index_scale(b, span, 2));
  merge_runs(&self, cinn_index_add(b, base, from), cinn_index_add(b, base, to), start, span);
  cinn_end(b);
  cinn_do_set(b, half, NULL, to);
  cinn_end(b);
  cinn_end(b);
  end_lines(&self, cinn_index_add(b, base, cinn_do_get(b, half, NULL)));
}

void cinn_cpu_schedule_sort(cinn_scheduler *scheduler) {
  cinn_lowering *lowering = scheduler->lowering;
  cinn_dims *dims = scheduler->dims;
  const cinn_body *body = scheduler->body;
  cinn_dim length = body->extents[CINN_LOOP_INNER];
  layout *shared = CINN_NEW(lowering->context, layout);
  shared->wanted = cinn_at_least_one(scheduler, cinn_sort_wanted(body));
  cinn_dim longest =
      cinn_clamp(scheduler, cinn_dim_div(dims, length, cinn_number(scheduler, SPARSITY)), SHORT_LIST, LONGEST_LIST);
  cinn_signature_add_dim(dims, scheduler->signature, shared->wanted);

  cinn_recipe recipe = {generate_merges, "sort_merges", .detail = shared,
                        .lanes = cinn_one_lane(body, CINN_LOOP_INNER)};
  cinn_test_at_most(scheduler, cinn_dim_offset(dims, longest, 1), shared->wanted);
  if (cinn_add_choice(scheduler, "sort, merging runs")) {
    cinn_dim pairs = cinn_dim_scale(dims, cinn_shape_elements(dims, &body->domain.shape), 2);
    shared->keys = cinn_add_scratch(scheduler, "run_keys", cinn_sort_key_type(body), pairs);
    shared->positions = cinn_add_scratch(scheduler, "run_positions", CINN_TYPE_I64, pairs);
    cinn_add_launch(scheduler, recipe, cinn_cpu_launch_over_lines(scheduler));
  }
  recipe.generate = generate_list;
  recipe.name = "sort_list";
  if (cinn_add_choice(scheduler, "sort, a list of the best so far"))
    cinn_add_launch(scheduler, recipe, cinn_cpu_launch_over_lines(scheduler));
}
