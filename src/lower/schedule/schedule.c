#include "lower/schedule/schedule.h"

#include "base/arithmetic.h"
#include "lower/plan/names.h"
#include "lower/plan/verify.h"

#include <string.h>

static bool has_test(const cinn_test *tests, int count, cinn_test test) {
  for (int i = 0; i < count; i++)
    if (tests[i].value == test.value && tests[i].multiple == test.multiple) return true;
  return false;
}

static void add_test(cinn_scheduler *scheduler, cinn_test test) {
  if (!has_test(scheduler->tests.items, scheduler->tests.count, test))
    CINN_PUSH(scheduler->lowering->context, scheduler->tests, test);
}

void cinn_test_at_most(cinn_scheduler *scheduler, cinn_dim a, cinn_dim b) {
  cinn_answer known = cinn_dim_compare(scheduler->dims, a, CINN_AT_MOST, b);
  if (known != CINN_YES)
    add_test(scheduler,
             (cinn_test){known == CINN_NO ? cinn_number(scheduler, -1) : cinn_dim_sub(scheduler->dims, b, a), 0});
}

void cinn_test_from(cinn_scheduler *scheduler, cinn_dim value, int64_t least) {
  cinn_test_at_most(scheduler, cinn_number(scheduler, least), value);
}

void cinn_test_up_to(cinn_scheduler *scheduler, cinn_dim value, int64_t most) {
  cinn_test_at_most(scheduler, value, cinn_number(scheduler, most));
}

void cinn_test_multiple(cinn_scheduler *scheduler, cinn_dim value, int64_t multiple) {
  if (cinn_dim_known_multiple(value) % multiple) add_test(scheduler, (cinn_test){value, multiple});
}

static void test_address(cinn_scheduler *scheduler, const cinn_lanes *lanes, cinn_walk walk, const cinn_node *node,
                         cinn_type type) {
  if (walk == CINN_WALK_PAIRED && lanes->doubled)
    lanes = lanes->doubled;
  else if (walk != CINN_WALK_ALIGNED)
    return;
  const cinn_buffer *buffer = scheduler->lowering->info[node->id].buffer;
  int bytes = cinn_type_bytes(type);
  cinn_dim address = buffer->address ? buffer->address : cinn_number(scheduler, 0); // the others are aligned
  if (lanes->skew)
    address = cinn_dim_sub(scheduler->dims, address, cinn_dim_scale(scheduler->dims, lanes->skew, bytes));
  if (address->term_count) add_test(scheduler, (cinn_test){address, cinn_min(16, (int64_t)lanes->count * bytes)});
}

void cinn_test_lanes(cinn_scheduler *scheduler, const cinn_lanes *lanes) {
  if (lanes->skew) cinn_signature_add_dim(scheduler->dims, scheduler->signature, lanes->skew);
  CINN_EACH (size, lanes->multiples) add_test(scheduler, (cinn_test){*size, lanes->count});
  if (lanes->doubled)
    CINN_EACH (size, lanes->doubled->multiples) add_test(scheduler, (cinn_test){*size, lanes->doubled->count});
  CINN_EACH (item, lanes->body->values) {
    const cinn_value *value = *item;
    if (value->kind == CINN_VALUE_LOAD)
      test_address(scheduler, lanes, cinn_lanes_load_walk(lanes, value), value->node, value->type);
    const cinn_atom *step = lanes->steps ? lanes->steps[value->id] : NULL;
    if (!step) continue;
    cinn_test_from(scheduler, step->right, lanes->count);
    cinn_signature_add_dim(scheduler->dims, scheduler->signature, step->right);
  }
  CINN_EACH (result, lanes->body->results)
    test_address(scheduler, lanes, cinn_lanes_store_walk(lanes, result), result->node, result->node->type);
}

bool cinn_add_choice(cinn_scheduler *scheduler, const char *summary) {
  cinn_choice choice = {.summary = summary,
                        .tests = {scheduler->tests.items, scheduler->tests.count, scheduler->tests.capacity}};
  scheduler->tests = (__typeof__(scheduler->tests)){0};
  if (has_test(choice.tests.items, choice.tests.count, (cinn_test){cinn_number(scheduler, -1), 0})) return false;
  CINN_EACH (earlier, scheduler->step->choices) {
    bool covers = true;
    CINN_EACH (test, earlier->tests) covers &= has_test(choice.tests.items, choice.tests.count, *test);
    if (covers) return false;
  }
  CINN_PUSH(scheduler->lowering->context, scheduler->step->choices, choice);
  return true;
}

bool cinn_add_lanes_choice(cinn_scheduler *scheduler, const cinn_lanes *lanes, const char *what) {
  cinn_test_lanes(scheduler, lanes);
  return cinn_add_choice(scheduler,
                         cinn_format(scheduler->lowering->context, "%s, %s", what, cinn_lanes_summary(lanes)));
}

static cinn_choice *last_choice(const cinn_scheduler *scheduler) {
  return &scheduler->step->choices.items[scheduler->step->choices.count - 1];
}

// A call takes one choice, so the nth scratch of each can be the same buffer.
cinn_buffer *cinn_add_scratch(cinn_scheduler *scheduler, const char *name, cinn_type type, cinn_dim elements) {
  cinn_choice *choice = last_choice(scheduler);
  cinn_buffer *buffer = NULL;
  CINN_EACH (other, scheduler->step->choices) {
    cinn_buffer *theirs =
        other->scratch.count > choice->scratch.count ? other->scratch.items[choice->scratch.count].buffer : NULL;
    if (theirs && theirs->type == type) buffer = theirs;
  }
  if (!buffer) buffer = cinn_scratch_buffer(scheduler->lowering, name, type);
  CINN_PUSH(scheduler->lowering->context, choice->scratch, (cinn_scratch){buffer, elements});
  cinn_signature_add_buffer(scheduler->lowering->context, scheduler->signature, buffer);
  // The workspace is sized before addresses are known, so tests of multiples count as passed.
  cinn_dims *dims = scheduler->dims;
  cinn_dim passes = cinn_number(scheduler, 1); // or less, where a test fails
  CINN_EACH (test, choice->tests)
    if (!test->multiple)
      passes = cinn_dim_quick_extreme(dims, CINN_ATOM_MIN, cinn_dim_offset(dims, test->value, 1), passes);
  elements =
      cinn_dim_mul(dims, elements, cinn_dim_quick_extreme(dims, CINN_ATOM_MAX, passes, cinn_number(scheduler, 0)));
  buffer->elements =
      cinn_dim_quick_extreme(dims, CINN_ATOM_MAX, buffer->elements ? buffer->elements : elements, elements);
  return buffer;
}

cinn_partials *cinn_add_partials(cinn_scheduler *scheduler, const cinn_sweeps *sweeps, cinn_dim count) {
  cinn_context *context = scheduler->lowering->context;
  cinn_partials *partials = CINN_NEW(context, cinn_partials);
  partials->reducers = sweeps->reducers.items;
  partials->fields = cinn_alloc(context, (size_t)sweeps->reducers.count, sizeof *partials->fields);
  for (int i = 0; i < sweeps->reducers.count; i++)
    for (int field = 0; field < partials->reducers[i].field_count; field++)
      partials->fields[i][field] =
          cinn_add_scratch(scheduler, "partial", cinn_reducer_field_type(&partials->reducers[i], field), count);
  return partials;
}

void cinn_cover_indices(cinn_scheduler *scheduler, const cinn_body *body) {
  scheduler->step->largest_index =
      cinn_dim_max(scheduler->dims, scheduler->step->largest_index, cinn_largest_index(body));
}

static int add_variant(cinn_scheduler *scheduler, const cinn_recipe *recipe, const cinn_signature *signature,
                       bool wide) {
  cinn_context *context = scheduler->lowering->context;
  cinn_plan *plan = scheduler->lowering->plan;
  for (int i = plan->variants.count - 1; i >= 0 && plan->variants.items[i].signature == signature; i--)
    if (plan->variants.items[i].recipe == recipe && plan->variants.items[i].wide == wide) return i;
  const char *name =
      cinn_format(context, "%s_%d_%s_%s%s", cinn_identifier(context, plan->graph->name ? plan->graph->name : "main"),
                  plan->steps.count, recipe->name, cinn_lanes_word(recipe->lanes),
                  wide && plan->options.target.kind == CINN_TARGET_GPU ? "_64" : "");
  for (int i = plan->variants.count - 1; i >= 0 && plan->variants.items[i].signature == signature; i--)
    if (!strcmp(plan->variants.items[i].name, name)) name = cinn_format(context, "%s_%d", name, plan->variants.count);
  CINN_PUSH(
      context, plan->variants,
      (cinn_variant){
          .name = name, .signature = signature, .wide = wide, .recipe = recipe, .shared_bytes = recipe->shared_bytes});
  return plan->variants.count - 1;
}

void cinn_add_launch(cinn_scheduler *scheduler, cinn_recipe recipe, cinn_launch launch) {
  cinn_context *context = scheduler->lowering->context;
  cinn_choice *choice = last_choice(scheduler);
  if (!recipe.summary) recipe.summary = choice->summary;
  if (!recipe.signature) recipe.signature = scheduler->signature;
  const cinn_recipe *kept = cinn_copy(context, &recipe, 1, sizeof recipe);
  bool on_gpu = cinn_is_for_gpu(scheduler->body);
  launch.variant = add_variant(scheduler, kept, recipe.signature, !on_gpu);
  launch.wide_variant = on_gpu
                            ? add_variant(scheduler, recipe.wide_twin ? recipe.wide_twin : kept, recipe.signature, true)
                            : launch.variant;
  cinn_repeat_launch(scheduler, launch);
}

void cinn_repeat_launch(cinn_scheduler *scheduler, cinn_launch launch) {
  cinn_choice *choice = last_choice(scheduler);
  for (int i = 0; i < 2; i++) {
    if (!launch.grid[i]) launch.grid[i] = cinn_number(scheduler, 1);
    if (!launch.block[i]) launch.block[i] = cinn_number(scheduler, 1);
  }
  for (int i = 0; i < CINN_SETTING_COUNT; i++)
    if (!launch.settings[i]) launch.settings[i] = cinn_number(scheduler, 0);
  CINN_PUSH(scheduler->lowering->context, choice->launches, launch);
}

const char *cinn_lanes_word(const cinn_lanes *lanes) {
  cinn_lowering *lowering = lanes->body->lowering;
  if (lowering->plan->options.target.kind == CINN_TARGET_CPU)
    return cinn_format(lowering->context, "x%d", lanes->count);
  return lanes->count == 1 ? "narrow" : lanes->pitch > 1 ? "apart" : lanes->edged ? "edged" : "whole";
}

const char *cinn_lanes_summary(const cinn_lanes *lanes) {
  if (lanes->count == 1) return "one element at a time";
  return cinn_format(lanes->body->lowering->context, "%d elements at a time%s", lanes->count,
                     lanes->pitch > 1 ? ", a warp apart"
                     : lanes->edged   ? ", and the edges apart"
                     : lanes->doubled ? ", even and odd together"
                                      : "");
}

static cinn_ref add_argument(cinn_builder *builder, cinn_type type, const char *name) {
  int slot = builder->kernel->slot_count++;
  return builder->kernel->arguments[slot] =
             cinn_do(builder, (cinn_instruction){CINN_DO_ARGUMENT, .type = type, .number = slot, .name = name});
}

static void add_arguments(cinn_builder *builder, const cinn_signature *signature) {
  cinn_context *context = builder->context;
  cinn_kernel *kernel = builder->kernel;
  size_t count = (size_t)cinn_first_setting_slot(signature) + CINN_SETTING_COUNT;
  kernel->arguments = CINN_ARRAY(context, cinn_ref, count);
  kernel->written = CINN_ARRAY(context, bool, count);
  CINN_EACH (buffer, signature->buffers)
    add_argument(builder, (*buffer)->type == CINN_TYPE_BOOL ? CINN_TYPE_U8 : (*buffer)->type, (*buffer)->name);
  CINN_EACH (size, signature->sizes) {
    const char *name = cinn_dim_text(context, size->value);
    add_argument(builder, size->is_data ? CINN_TYPE_I64 : kernel->index_type,
                 size->is_data ? cinn_format(context, "%s_value", name) : name);
  }
  CINN_EACH (divisor, signature->divisors) {
    add_argument(builder, kernel->index_type, cinn_format(context, "%s_multiplier", cinn_dim_text(context, *divisor)));
    add_argument(builder, kernel->index_type, cinn_format(context, "%s_shift", cinn_dim_text(context, *divisor)));
  }
  for (int i = 0; i < CINN_SETTING_COUNT; i++) add_argument(builder, kernel->index_type, "unused");
}

const cinn_kernel *cinn_kernel_build(const cinn_plan *plan, int variant) {
  return cinn_kernel_build_in(plan->graph->context, plan, variant);
}

const cinn_kernel *cinn_kernel_build_in(cinn_context *context, const cinn_plan *plan, int index) {
  const cinn_variant *variant = &plan->variants.items[index];
  const cinn_recipe *recipe = variant->recipe;
  cinn_kernel *kernel = CINN_NEW(context, cinn_kernel);
  *kernel = (cinn_kernel){.variant = variant,
                          .origin = cinn_group_origin(context, recipe->lanes->body->group),
                          .summary = cinn_printable(context, recipe->summary),
                          .index_type = variant->wide ? CINN_TYPE_I64 : CINN_TYPE_I32,
                          .most_threads = (int)cinn_max(1, recipe->most_threads)};
  cinn_builder builder = {.context = context, .kernel = kernel, .block = &kernel->body};
  add_arguments(&builder, variant->signature);
  recipe->generate(&builder, recipe);
  cinn_builder_finish(&builder);
  if (cinn_verifies()) cinn_verify_kernel(context, kernel, &plan->options.target);
  return kernel;
}
