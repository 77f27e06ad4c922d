// Reductions over small windows, as in pooling and depthwise convolutions. The taps are unrolled, which leaves a
// pointwise pass along each pixel's channels, and what a row of pixels shares is worked out once.
#include "lower/cpu/cpu.h"

enum { MOST_TAPS = 49, MOST_VALUES = 1024, FEWEST_CHANNELS = 4, TASK_TERMS = 1 << 15 };

static void generate(cinn_builder *b, const cinn_recipe *recipe) {
  cinn_site site = cinn_site_open(b, recipe->lanes);
  cinn_span rows = cinn_cpu_share(&site, CINN_TASK_SIZE_SETTING, CINN_LOOP_BATCH);
  cinn_ref zero = cinn_index_number(b, 0), one = cinn_index_number(b, 1);
  site.indices[CINN_LOOP_BATCH] = cinn_begin_for(b, "row", rows.begin, rows.end, one);
  site.indices[CINN_LOOP_OUTER] = cinn_begin_for(b, "pixel", zero, cinn_site_extent(&site, CINN_LOOP_OUTER), one);
  cinn_pass_generate(&site, &(cinn_pass){recipe->detail, .begin = zero, .end = cinn_site_extent(&site, CINN_LOOP_INNER),
                                         .is_cached = true});
  cinn_end(b);
  cinn_end(b);
}

static bool can_unroll(const cinn_body *body) {
  cinn_dim taps = body->extents[CINN_LOOP_INNER];
  bool can = cinn_dim_is_constant(taps) && taps->constant > 1 && taps->constant <= MOST_TAPS && !body->checks.count;
  CINN_EACH (member, body->group->members) {
    const cinn_node *node = *member;
    can &= cinn_shape_elements(body->lowering->dims, &node->shape) == body->extents[CINN_LOOP_OUTER] &&
           node->op != CINN_OP_SCATTER && !(cinn_is_reduction(node) && cinn_op_has(node->op, CINN_OP_JUMPS));
  }
  return can;
}

// Windows are [batch, counts..., taps..., channels].
static const cinn_body *body_by_pixels(const cinn_body *body, const cinn_node *windows) {
  cinn_dims *dims = body->lowering->dims;
  int last = (windows->shape.rank - 2) / 2;
  cinn_domain domain = {.shape = windows->shape, .loop_count = 3, .unrolls = true};
  domain.shape.rank = last + 1;
  cinn_dim channels =
      cinn_dim_divide_exactly(dims, body->extents[CINN_LOOP_OUTER], cinn_shape_elements(dims, &domain.shape));
  if (!channels || cinn_dim_range(channels).high < FEWEST_CHANNELS) return NULL;
  for (int axis = 0; axis <= last; axis++) domain.loop_of[axis] = axis < last ? CINN_LOOP_BATCH : CINN_LOOP_OUTER;
  domain.shape.dims[domain.shape.rank++] = channels;
  const cinn_body *unrolled = cinn_body_over(body->group, &domain);
  if (!unrolled || unrolled->values.count > MOST_VALUES) return NULL;
  CINN_EACH (result, unrolled->results)
    if (!cinn_is_contiguous(unrolled, CINN_LOOP_INNER, result->offset)) return NULL;
  return unrolled;
}

bool cinn_cpu_schedule_stencil(cinn_scheduler *scheduler) {
  const cinn_body *body = NULL;
  CINN_EACH (node, scheduler->body->visited)
    if (!body && cinn_is_windows(*node) && can_unroll(scheduler->body)) body = body_by_pixels(scheduler->body, *node);
  if (!body) return false;
  cinn_dims *dims = scheduler->dims;
  cinn_scheduler own = *scheduler;
  own.signature = cinn_signature_of(own.body = body);
  const cinn_passes *passes = cinn_passes_plan(cinn_runs_plan(body, CINN_LOOP_INNER, own.signature), false, false);
  cinn_recipe recipe = {generate, .name = "stencil"};
  cinn_cpu_add_choice(&own, passes, "windows, unrolled", &recipe);
  cinn_dim row = cinn_dim_mul(dims, body->extents[CINN_LOOP_OUTER], body->extents[CINN_LOOP_INNER]);
  cinn_dim wanted = cinn_number(scheduler, TASK_TERMS / scheduler->body->extents[CINN_LOOP_INNER]->constant);
  cinn_dim each = cinn_dim_ceil_div(dims, wanted, cinn_at_least_one(scheduler, row));
  cinn_add_launch(&own, recipe, cinn_cpu_launch(scheduler, body->extents[CINN_LOOP_BATCH], each));
  return true;
}
