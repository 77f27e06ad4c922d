// Independent pointwise groups side by side in one launch, each with blocks of its own: small ones of any kind, and
// those of any size that go straight through memory, as the updates of an optimiser do.
#include "base/arithmetic.h"
#include "lower/fuse/stores.h"
#include "lower/gpu/gpu.h"
#include "lower/schedule/riders.h"

enum {
  MOST_PARTS = 64,
  MOST_SLOTS = 400, // of 8 bytes; a kernel's parameters may take 4 KB
  SMALL_BLOCK = 256,
  SMALL_UNROLL = 2,
  MOST_SMALL_ELEMENTS = 1 << 18,
  MOST_SMALL_PARTS = 16,
  MOST_SMALL_VALUES = 400,
  FEWEST_FLAT_PARTS = 3,
  MOST_FLAT_VALUES = 2400,
};

typedef struct bundle {
  int count;
  cinn_recipe *parts;
  cinn_dim *ends; // of each part's blocks
} bundle;

static void generate_parts(cinn_builder *b, const bundle *self, cinn_ref block, int first, int end) {
  cinn_site site = cinn_site_open(b, self->parts[first].lanes);
  if (end - first == 1) {
    cinn_ref begin = first ? cinn_site_first(&site, self->ends[first - 1]) : cinn_index_number(b, 0);
    cinn_gpu_generate_pointwise(b, &self->parts[first], cinn_index_sub(b, block, begin));
    return;
  }
  int middle = (first + end) / 2;
  cinn_ref border = cinn_site_first(&site, self->ends[middle - 1]);
  cinn_begin_if(b, cinn_index_less(b, block, border));
  generate_parts(b, self, block, first, middle);
  cinn_end(b);
  cinn_begin_if(b, cinn_index_op(b, CINN_OP_LESS_EQUAL, border, block));
  generate_parts(b, self, block, middle, end);
  cinn_end(b);
}

static void generate(cinn_builder *b, const cinn_recipe *recipe) {
  const bundle *self = recipe->detail;
  generate_parts(b, self, cinn_do_coordinate(b, CINN_BLOCK_X), 0, self->count);
}

static bool add_bundle(cinn_scheduler scheduler, const cinn_recipe *parts, int count, const char *summary) {
  cinn_dims *dims = scheduler.dims;
  bundle *self = CINN_NEW(dims->context, bundle);
  *self = (bundle){count, cinn_copy(dims->context, parts, (size_t)count, sizeof *parts),
                   CINN_ARRAY(dims->context, cinn_dim, (size_t)count)};
  scheduler.signature = CINN_NEW(dims->context, cinn_signature);
  cinn_test_from(&scheduler, scheduler.step->work, 1); // else this step does not run
  for (int i = 0; i < count; i++) cinn_test_lanes(&scheduler, parts[i].lanes);
  if (!cinn_add_choice(&scheduler, summary)) return false;
  cinn_dim blocks = cinn_number(&scheduler, 0);
  for (int i = 0; i < count; i++) {
    const cinn_body *body = parts[i].lanes->body;
    self->ends[i] = blocks = cinn_dim_add(dims, blocks, cinn_gpu_pointwise_blocks(&scheduler, &parts[i]));
    cinn_signature_add_body(scheduler.signature, body);
    cinn_signature_add_dim(dims, scheduler.signature, blocks);
    cinn_cover_indices(&scheduler, body);
  }
  int threads = parts->most_threads;
  cinn_recipe recipe = {generate, "side_by_side", .lanes = parts->lanes, .most_threads = threads, .detail = self};
  cinn_add_launch(&scheduler, recipe, (cinn_launch){.grid = {blocks}, .block = {cinn_number(&scheduler, threads)}});
  return true;
}

static bool add_small(cinn_scheduler scheduler, const cinn_group *const *groups, int count) {
  cinn_recipe parts[MOST_SMALL_PARTS];
  cinn_dim elements = cinn_number(&scheduler, 0);
  for (int i = 0; i < count; i++) {
    const cinn_body *body = groups[i]->body;
    elements = cinn_dim_add(scheduler.dims, elements, body->extents[CINN_LOOP_INNER]);
    parts[i] = (cinn_recipe){.lanes = cinn_one_lane(body, CINN_LOOP_INNER),
                             .sweeps = cinn_sweeps_plan(body, true, false),
                             .unroll = SMALL_UNROLL,
                             .most_threads = SMALL_BLOCK};
  }
  cinn_test_up_to(&scheduler, elements, MOST_SMALL_ELEMENTS);
  return add_bundle(scheduler, parts, count,
                    cinn_format(scheduler.dims->context, "%d small groups side by side, one element at a time", count));
}

// How many of the groups, from the first, are pointwise and do not depend on each other.
static int count_independent(const cinn_group *const *groups, int most) {
  for (int count = 0, slots = 0; count < most; count++) {
    bool fits = cinn_is_pointwise(groups[count]);
    for (int i = 0; i < count && fits; i++) fits = !cinn_group_reads_from(groups[count], groups[i]);
    CINN_EACH (earlier, groups[count]->follows)
      for (int i = 0; i < count; i++) fits &= *earlier != groups[i];
    if (fits) slots += cinn_first_setting_slot(cinn_signature_of(groups[count]->body)) + 2; // its end, and its skew
    if (!fits || slots > MOST_SLOTS) return count;
  }
  return most;
}

static int count_small(const cinn_group *const *groups, int most) {
  for (int count = 0, values = 0; count < most; count++) {
    const cinn_body *body = groups[count]->body;
    values += body->values.count;
    if (values > MOST_SMALL_VALUES || cinn_dim_range(body->extents[CINN_LOOP_INNER]).low > MOST_SMALL_ELEMENTS / 2)
      return count;
  }
  return most;
}

static int plan_flat(const cinn_scheduler *scheduler, const cinn_group *const *groups, int most, cinn_recipe *parts) {
  for (int count = 0, values = 0; count < most; count++) {
    values += groups[count]->body->values.count;
    if (values > MOST_FLAT_VALUES || !cinn_gpu_plan_flat(scheduler, groups[count]->body, &parts[count])) return count;
  }
  return most;
}

int cinn_gpu_bundle(cinn_scheduler *scheduler, cinn_group *const *following, int count) {
  const cinn_group *groups[MOST_PARTS] = {scheduler->body->group};
  int listed = (int)cinn_min(count + 1, MOST_PARTS);
  for (int i = 1; i < listed; i++) groups[i] = following[i - 1];
  int independent = count_independent(groups, listed);
  if (independent < 2) return 0;
  cinn_recipe *parts = CINN_ARRAY(scheduler->dims->context, cinn_recipe, (size_t)independent);
  int small = count_small(groups, (int)cinn_min(independent, MOST_SMALL_PARTS));
  int flat = plan_flat(scheduler, groups, independent, parts);
  if (flat >= FEWEST_FLAT_PARTS && flat >= small &&
      add_bundle(*scheduler, parts, flat, cinn_format(scheduler->dims->context, "%d groups side by side", flat))) {
    if (small == flat) add_small(*scheduler, groups, small); // for misaligned tensors
    return flat - 1;
  }
  return small > 1 && add_small(*scheduler, groups, small) ? small - 1 : 0;
}
