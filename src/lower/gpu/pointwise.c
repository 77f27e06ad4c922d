// No reductions: all axes collapse into one loop, and each thread takes a few vectors of it. Where that loop
// would divide for each element, warps take pieces of rows instead.
#include "base/arithmetic.h"
#include "lower/fuse/stores.h"
#include "lower/gpu/gpu.h"

enum { MOST_UNROLL = 8, LARGE_BODY = 120, SHORTEST_ROW = 256, MOST_ROW_CHOICES = 2 };

void cinn_gpu_generate_pointwise(cinn_builder *b, const cinn_recipe *recipe, cinn_ref block) {
  cinn_site site = cinn_site_open(b, recipe->lanes);
  cinn_team team = {
      .member = cinn_do_coordinate(b, CINN_THREAD_X),
      .size = cinn_index_number(b, recipe->most_threads),
      .begin = cinn_index_scale(b, block, (int64_t)recipe->most_threads * recipe->unroll),
      .unroll = recipe->unroll,
  };
  team.end = cinn_gpu_peel(&site, &team, cinn_site_extent(&site, CINN_LOOP_INNER), cinn_index_is_zero(b, block));
  cinn_begin_if(b, cinn_is_one_step(site.body) ? cinn_index_is_zero(b, team.member) : NULL);
  cinn_sweeps_generate(&site, recipe->sweeps, &team);
  cinn_end(b);
}

static void generate(cinn_builder *b, const cinn_recipe *recipe) {
  cinn_gpu_generate_pointwise(b, recipe, cinn_do_coordinate(b, CINN_BLOCK_X));
}

static int choose_unroll(const cinn_scheduler *scheduler, const cinn_sweeps *sweeps, const cinn_lanes *lanes,
                         int most) {
  int loaded = cinn_sweeps_loaded_bytes(sweeps), unroll = 1;
  bool takes_turns = false; // of a concat's loads, about half are made
  CINN_EACH (value, lanes->body->values) takes_turns |= (*value)->boundary;
  if (takes_turns) loaded /= 2;
  if (lanes->body->values.count > LARGE_BODY) most = 2;
  while (unroll < most && unroll * lanes->count < 16 &&
         unroll * lanes->count * loaded < cinn_gpu_knobs(scheduler)->pointwise_bytes)
    unroll *= 2;
  return unroll;
}

static int plan_lanes(const cinn_body *body, const cinn_lanes **plans) {
  return cinn_gpu_lane_plans(body, CINN_LOOP_INNER, cinn_lanes_for(body, CINN_LOOP_INNER, INT32_MAX), true, plans);
}

static cinn_recipe flat_recipe(const cinn_scheduler *scheduler, const cinn_sweeps *sweeps, const cinn_lanes *lanes) {
  return (cinn_recipe){generate,
                       "pointwise",
                       .lanes = lanes,
                       .sweeps = sweeps,
                       .unroll = choose_unroll(scheduler, sweeps, lanes, MOST_UNROLL),
                       .most_threads = cinn_gpu_knobs(scheduler)->pointwise_threads};
}

cinn_dim cinn_gpu_pointwise_blocks(const cinn_scheduler *scheduler, const cinn_recipe *recipe) {
  return cinn_parts(scheduler, recipe->lanes->body->extents[CINN_LOOP_INNER],
                    (int64_t)recipe->most_threads * recipe->unroll * recipe->lanes->count);
}

static void add_flat(cinn_scheduler *scheduler, const cinn_sweeps *sweeps, const cinn_lanes *lanes) {
  cinn_recipe recipe = flat_recipe(scheduler, sweeps, lanes);
  if (!cinn_add_lanes_choice(scheduler, lanes, "pointwise")) return;
  cinn_add_launch(scheduler, recipe,
                  (cinn_launch){.grid = {cinn_gpu_pointwise_blocks(scheduler, &recipe)},
                                .block = {cinn_number(scheduler, recipe.most_threads)}});
}

static cinn_dim pieces_in_row(const cinn_recipe *recipe) {
  const cinn_body *body = recipe->lanes->body;
  cinn_dim length = cinn_dim_constant(body->lowering->dims, (int64_t)CINN_WARP * recipe->unroll * recipe->lanes->count);
  return cinn_dim_ceil_div(body->lowering->dims, body->extents[CINN_LOOP_INNER], length);
}

static void generate_by_rows(cinn_builder *b, const cinn_recipe *recipe) {
  cinn_site site = cinn_site_open(b, recipe->lanes);
  cinn_ref warp = cinn_index_scale(b, cinn_do_coordinate(b, CINN_BLOCK_X), recipe->most_threads / CINN_WARP);
  warp = cinn_named(cinn_index_add(b, warp, cinn_do_coordinate(b, CINN_THREAD_Y)), "warp");
  cinn_ref row = site.indices[CINN_LOOP_OUTER] =
      cinn_named(cinn_site_divide(&site, warp, pieces_in_row(recipe)), "row");
  cinn_ref piece = cinn_index_sub(b, warp, cinn_index_mul(b, row, cinn_site_first(&site, pieces_in_row(recipe))));
  cinn_team team = {
      .member = cinn_do_coordinate(b, CINN_THREAD_X),
      .size = cinn_index_number(b, CINN_WARP),
      .begin = cinn_index_scale(b, cinn_named(piece, "piece"), (int64_t)CINN_WARP * recipe->unroll),
      .unroll = recipe->unroll,
  };
  cinn_begin_if(b, cinn_index_less(b, row, cinn_site_extent(&site, CINN_LOOP_OUTER)));
  team.end = cinn_gpu_peel(&site, &team, cinn_site_extent(&site, CINN_LOOP_INNER), cinn_index_is_zero(b, piece));
  cinn_sweeps_generate(&site, recipe->sweeps, &team);
  cinn_end(b);
}

static void add_by_rows(const cinn_scheduler *flat, const cinn_body *body, int serial) {
  cinn_scheduler scheduler = *flat;
  scheduler.signature = cinn_signature_of(body);
  const cinn_lanes *plans[CINN_MOST_LANE_PLANS];
  int narrowest = plan_lanes(body, plans) - 1;
  const cinn_lanes *lanes = plans[narrowest];
  for (int i = narrowest - 1; i >= 0; i--)
    if (plans[i]->edged) lanes = plans[i];
  cinn_test_from(&scheduler, body->extents[CINN_LOOP_INNER], SHORTEST_ROW);

  cinn_context *context = flat->lowering->context;
  if (!cinn_add_lanes_choice(
          &scheduler, lanes,
          cinn_format(context, "pointwise by rows of %s", cinn_dim_text(context, body->extents[CINN_LOOP_INNER]))))
    return;
  cinn_recipe recipe = {generate_by_rows, cinn_format(context, "by_rows%d", serial), .lanes = lanes,
                        .sweeps = cinn_sweeps_plan(body, true, false),
                        .most_threads = cinn_gpu_knobs(flat)->pointwise_threads};
  recipe.unroll = choose_unroll(flat, recipe.sweeps, lanes, 2 * MOST_UNROLL);
  cinn_signature_add_divisor(flat->dims, scheduler.signature, pieces_in_row(&recipe));
  int warps = recipe.most_threads / CINN_WARP;
  cinn_dim pieces = cinn_dim_mul(flat->dims, body->extents[CINN_LOOP_OUTER], pieces_in_row(&recipe));
  cinn_add_launch(&scheduler, recipe,
                  (cinn_launch){.grid = {cinn_parts(flat, pieces, warps)},
                                .block = {cinn_number(flat, CINN_WARP), cinn_number(flat, warps)}});
}

typedef CINN_VECTOR(cinn_dim) dim_list;

static void note_divisors(const cinn_body *body, cinn_dim dim, dim_list *found) {
  for (int i = 0; dim && i < dim->term_count; i++)
    for (int k = 0; k < dim->terms[i].monomial->degree; k++) {
      const cinn_atom *atom = dim->terms[i].monomial->atoms[k];
      if (!(atom->loops & CINN_IN_INNER) || atom->kind == CINN_ATOM_INDEX) continue;
      bool is_new = atom->kind == CINN_ATOM_DIV || atom->kind == CINN_ATOM_MOD;
      CINN_EACH (known, *found) is_new &= *known != atom->right;
      if (is_new) CINN_PUSH(body->lowering->context, *found, atom->right);
      note_divisors(body, atom->left, found);
    }
}

// How many sizes the steps of INNER are divided by.
static int count_divisors(const cinn_body *body) {
  dim_list found = {0};
  CINN_EACH (value, body->values) note_divisors(body, (*value)->dim, &found);
  CINN_EACH (result, body->results) note_divisors(body, result->offset, &found);
  return found.count;
}

// Each axis that moves from INNER to OUTER may save a division. The shortest rows that gain are tried first.
static void add_row_choices(const cinn_scheduler *scheduler) {
  const cinn_body *bodies[CINN_MAX_RANK];
  cinn_domain domain = scheduler->body->domain;
  int count = 0, fewest = count_divisors(scheduler->body);
  domain.loop_count = 2;
  for (int axis = 0; fewest && axis + 1 < domain.shape.rank; axis++) {
    domain.loop_of[axis] = CINN_LOOP_OUTER;
    cinn_body *body = cinn_body_over(scheduler->body->group, &domain);
    if (!body || cinn_dim_range(body->extents[CINN_LOOP_INNER]).high < SHORTEST_ROW) break;

    int divisors = count_divisors(body);
    if (divisors < fewest) bodies[count++] = body;
    fewest = (int)cinn_min(fewest, divisors);
  }
  for (int i = 0; i < count && i < MOST_ROW_CHOICES; i++) add_by_rows(scheduler, bodies[count - 1 - i], i);
}

bool cinn_gpu_plan_flat(const cinn_scheduler *scheduler, const cinn_body *body, cinn_recipe *recipe) {
  if (count_divisors(body) || cinn_reads_across(body) || cinn_gpu_walk_parts(body) != body) return false;
  const cinn_lanes *plans[CINN_MOST_LANE_PLANS];
  int count = plan_lanes(body, plans), chosen = 0;
  while (chosen + 1 < count && plans[chosen]->multiples.count) chosen++;
  *recipe = flat_recipe(scheduler, cinn_sweeps_plan(body, true, false), plans[chosen]);
  return plans[chosen]->count > 1 || cinn_dim_range(body->extents[CINN_LOOP_INNER]).high <= recipe->most_threads;
}

void cinn_gpu_schedule_pointwise(cinn_scheduler *scheduler) {
  const cinn_body *parted = cinn_gpu_walk_parts(scheduler->body);
  if (parted != scheduler->body) scheduler->signature = cinn_signature_of(scheduler->body = parted);
  const cinn_sweeps *sweeps = cinn_sweeps_plan(scheduler->body, true, false);
  const cinn_lanes *plans[CINN_MOST_LANE_PLANS];
  int count = plan_lanes(scheduler->body, plans), first = plans[0]->count > 1 && !plans[0]->edged;
  if (first) add_flat(scheduler, sweeps, plans[0]);
  // Where only an address can keep vectors from being whole, rows are not worth their variants.
  if (!first || plans[0]->multiples.count) add_row_choices(scheduler);
  for (int i = first; i < count; i++) add_flat(scheduler, sweeps, plans[i]);
}
