// Doing ahead all that calls within ranges of dims could need: their plans, their kernels and their workspace.
//
// The ranges are halved until, in each part, some entry provably serves every valid call.
#include "api/plans/planner.h"
#include "api/plans/region.h"
#include "base/arithmetic.h"
#include "ir/conditions.h"
#include "runtime/device/pool.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MOST_PARTS = 1 << 14, MOST_REFINEMENTS = 128 };

typedef struct wanted_entry {
  cinn_entry *entry;
  bool *reached; // by variant
} wanted_entry;

typedef struct preparation {
  cinn_planner *planner;
  const cinn_symbol_range *given;
  int given_count;
  cinn_prepare_options options;
  size_t *bytes; // where only the workspace's size is wanted

  cinn_context *context;
  const cinn_module *module;
  const cinn_graph *outline;
  cinn_views layout;
  int parts;
  CINN_VECTOR(wanted_entry) wanted;
  bool has_stages;
  int64_t workspace_bytes;
  cinn_error refusal; // of the first call that was tried and found invalid
} preparation;

// Questions, each asked in a context of its own.

typedef struct question {
  preparation *self;
  cinn_ranges ranges;
  const cinn_entry *entry; // NULL for the outline
  bool *reached;           // if set, gets the variants that the calls may launch
  cinn_answer serves;
  bool invalid;
  int culprit;
  int64_t most_bytes; // of workspace
  int bytes_culprit;  // a symbol that they vary with, or -1
} question;

typedef CINN_VECTOR(cinn_dim) open_tests;

// Lists the tests that may go either way, each as a dim that is at least 0 where it passes. False if one must fail.
static bool may_pass(cinn_region *region, const cinn_choice *choice, open_tests *open) {
  cinn_dims *dims = &region->dims;
  CINN_EACH (test, choice->tests) {
    cinn_dim value = cinn_region_dim(region, test->value);
    if (test->multiple)
      value = cinn_dim_scale(dims, cinn_dim_mod(dims, value, cinn_dim_constant(dims, test->multiple)), -1);
    cinn_answer passes = cinn_dim_compare(dims, cinn_dim_constant(dims, 0), CINN_AT_MOST, value);
    if (passes == CINN_NO) return false;
    if (passes == CINN_UNKNOWN) CINN_PUSH(dims->context, *open, value);
  }
  return true;
}

static bool includes(const open_tests *all, const open_tests *some) {
  CINN_EACH (wanted, *some) {
    bool found = false;
    CINN_EACH (test, *all) found |= *test == *wanted;
    if (!found) return false;
  }
  return true;
}

static void reach(cinn_region *region, const cinn_plan *plan, bool *reached) {
  CINN_EACH (step, plan->steps) {
    if (cinn_region_ask(region, step->work, CINN_EQUAL, 0) == CINN_YES) continue;
    cinn_answer narrow = plan->options.target.kind == CINN_TARGET_GPU
                             ? cinn_region_ask(region, step->largest_index, CINN_AT_MOST, CINN_LARGEST_NARROW_INDEX)
                             : CINN_YES;
    CINN_VECTOR(open_tests) taken = {0};
    CINN_EACH (choice, step->choices) {
      open_tests own = {0};
      bool possible = may_pass(region, choice, &own);
      CINN_EACH (earlier, taken) possible = possible && !includes(&own, earlier);
      if (!possible) continue;
      CINN_PUSH(region->dims.context, taken, own);
      CINN_EACH (launch, choice->launches) {
        reached[launch->variant] |= narrow != CINN_NO;
        reached[launch->wide_variant] |= narrow != CINN_YES;
      }
    }
  }
}

static void answer(cinn_context *context, void *argument) {
  question *asked = argument;
  const preparation *self = asked->self;
  cinn_region *region =
      cinn_region_new(context, self->outline, asked->ranges, asked->entry ? asked->entry->graph : self->outline);
  asked->serves = region->serves;
  asked->invalid = region->invalid;
  asked->culprit = region->culprit;
  asked->bytes_culprit = -1;
  const cinn_plan *plan = asked->entry ? asked->entry->lowered.plan : NULL;
  if (!plan || region->serves == CINN_NO) return;
  cinn_region_pin(region, plan->processors, self->planner->callee.processors);
  CINN_EACH (offset, plan->offsets) cinn_region_bind(region, offset);
  cinn_dim bytes = cinn_region_dim(region, plan->workspace_bytes);
  asked->most_bytes = cinn_dim_range(bytes).high;
  asked->bytes_culprit = cinn_region_widest(region, bytes);
  if (asked->reached) reach(region, plan, asked->reached);
}

static question ask(preparation *self, cinn_ranges ranges, const cinn_entry *entry, bool *reached) {
  question asked = {self, ranges, entry, .culprit = -1};
  asked.reached = reached;
  cinn_raise_on(self->context, cinn_work_apart(answer, &asked, &self->context->error));
  return asked;
}

// Parts of the ranges.

// What depends on a size changes at all scales, so a wide range is cut at its geometric mean.
static cinn_ranges half_of(const preparation *self, cinn_ranges ranges, int symbol, bool upper) {
  cinn_range *half = cinn_copy(self->context, ranges, (size_t)self->outline->symbols.count, sizeof *ranges);
  cinn_range whole = ranges[symbol];
  int64_t middle = whole.high / 4 > whole.low ? (int64_t)sqrt(((double)whole.low + 1) * (double)whole.high)
                                              : whole.low + (whole.high - whole.low) / 2;
  half[symbol] = upper ? (cinn_range){middle + 1, whole.high} : (cinn_range){whole.low, middle};
  return half;
}

// Intervals overestimate a product of a rising and a falling term, so the part with the highest bound is halved.
static int64_t bound_workspace(preparation *self, question whole) {
  CINN_VECTOR(question) parts = {0};
  CINN_PUSH(self->context, parts, whole);
  for (int round = 0;; round++) {
    question *highest = parts.items;
    CINN_EACH (part, parts)
      if (part->most_bytes > highest->most_bytes) highest = part;
    question cut = *highest;
    if (round == MOST_REFINEMENTS || cut.bytes_culprit < 0 || cut.most_bytes <= self->workspace_bytes)
      return cut.most_bytes;
    *highest = ask(self, half_of(self, cut.ranges, cut.bytes_culprit, false), whole.entry, NULL);
    CINN_PUSH(self->context, parts, ask(self, half_of(self, cut.ranges, cut.bytes_culprit, true), whole.entry, NULL));
  }
}

static bool is_candidate(const preparation *self, const cinn_entry *entry) {
  bool suits =
      entry->stages ? entry->routine.steps.knows_shapes : entry->lowered.plan && entry->routine.layout == self->layout;
  if (!suits || entry->routine.failed || entry->routine.frozen_count) return false;
  for (int i = 0; i < self->outline->parameters.count; i++) {
    const cinn_parameter *own = &entry->graph->parameters.items[i], *usual = &self->outline->parameters.items[i];
    if (own->type != usual->type || own->given.rank != usual->given.rank) return false;
  }
  return true;
}

static void prepare_part(cinn_context *context, void *argument);

// A stage or a body has a dim for each size that it is given. A body's last is its trip.
static void prepare_callee(preparation *self, cinn_region *region, const cinn_entry *entry,
                           const cinn_routine_step *step, int callee) {
  cinn_planner *planner = &entry->stages[callee];
  CINN_VECTOR(cinn_symbol_range) given = {0};
  for (int i = 0; i < step->operand_count; i++) {
    const cinn_operand *operand = &step->operands[i];
    if (operand->kind != CINN_OPERAND_SIZE && operand->kind != CINN_OPERAND_CONSTANT) continue;
    cinn_range range = {operand->unit, operand->unit};
    if (operand->kind == CINN_OPERAND_SIZE) {
      cinn_dim size = cinn_region_dim(region, entry->graph->dims->atoms.items[operand->index]->self);
      range = cinn_dim_range(cinn_dim_div(&region->dims, size, cinn_dim_constant(&region->dims, operand->unit)));
    }
    if (step->kind != CINN_STEP_CALL && i == step->operand_count - 1)
      range = (cinn_range){0, step->kind == CINN_STEP_LOOP ? cinn_max(range.high, 1) - 1 : 0};
    CINN_PUSH(self->context, given,
              (cinn_symbol_range){planner->module->program->parameters[i].name, cinn_max(range.low, 0),
                                  cinn_min(cinn_max(range.high, 0), CINN_LARGEST_SIZE)});
  }
  preparation part = {planner, given.items, given.count, .options = self->options};
  cinn_raise_on(self->context, cinn_work_apart(prepare_part, &part, &self->context->error));
}

// Its caller brings no workspace, so there is no size to report.
static void prepare_stages(preparation *self, cinn_entry *entry, cinn_ranges ranges) {
  self->has_stages = true;
  if (self->bytes) return;
  cinn_region *region = cinn_region_new(self->context, self->outline, ranges, entry->graph);
  const cinn_step_list *steps = &entry->routine.steps;
  for (const cinn_routine_step *step = steps->items; step < steps->items + steps->count; step++)
    for (int i = 0; i <= (step->kind == CINN_STEP_BRANCH); i++)
      prepare_callee(self, region, entry, step, step->callee + i);
  entry->routine.executable.prepared = true;
  cinn_entry_serves(entry);
  cinn_entry_keep(entry);
}

static void want(preparation *self, cinn_entry *entry, cinn_ranges ranges) {
  if (entry->stages) {
    if (self->layout == CINN_VIEWS_NONE) prepare_stages(self, entry, ranges);
    return;
  }
  bool *reached = NULL;
  CINN_EACH (known, self->wanted)
    if (known->entry == entry) reached = known->reached;
  if (!reached) {
    reached = CINN_ARRAY(self->context, bool, entry->lowered.plan->variants.count + 1);
    CINN_PUSH(self->context, self->wanted, (wanted_entry){entry, reached});
  }
  int64_t bytes = bound_workspace(self, ask(self, ranges, entry, reached));
  if (bytes > self->workspace_bytes) self->workspace_bytes = bytes;
}

// Whether the table serves every valid call in the ranges. If not, *culprit may be set to a symbol that is in the way.
static bool is_covered(preparation *self, cinn_ranges ranges, int *culprit) {
  CINN_VECTOR(cinn_entry *) possible = {0};
  CINN_EACH_ENTRY (entry, self->planner) {
    if (!is_candidate(self, entry)) continue;
    question asked = ask(self, ranges, entry, NULL);
    if (asked.invalid) return true;
    if (asked.serves == CINN_NO) continue;
    CINN_PUSH(self->context, possible, entry);
    if (*culprit < 0) *culprit = asked.culprit;
    if (asked.serves != CINN_YES) continue;
    CINN_EACH (serving, possible) want(self, *serving, ranges);
    return true;
  }
  return false;
}

// Making entries, for the calls at two corners of the ranges.

typedef struct probe {
  const preparation *self;
  cinn_ranges ranges;
  bool upper;
} probe;

static void refuse_data(cinn_context *context, void *state, int parameter, void *out, size_t size) {
  (void)out, (void)size;
  const cinn_declaration *declared = &((const cinn_program *)state)->parameters[parameter];
  cinn_raise(context, CINN_WOULD_COMPILE, declared->at,
             "the plan depends on the values of %s, so only a call can prepare it",
             cinn_display_name(context, declared->name));
}

static void find_entry(cinn_context *context, void *argument) {
  const probe *corner = argument;
  cinn_planner *planner = corner->self->planner;
  int count = corner->self->outline->symbols.count;
  int64_t *values = CINN_ARRAY(context, int64_t, count);
  bool *pinned = CINN_ARRAY(context, bool, count);
  for (int i = 0; i < count; i++) {
    values[i] = corner->upper ? corner->ranges[i].high : corner->ranges[i].low;
    pinned[i] = true;
  }
  cinn_sample sample = {.arguments = cinn_example_arguments(context, corner->self->module, values, pinned, false),
                        .fetch = refuse_data,
                        .state = (void *)planner->module->program};
  const cinn_entry *entry = cinn_ladder_find(context, planner, &sample, corner->self->layout);
  if (!entry->lowered.plan && !entry->routine.steps.knows_shapes)
    cinn_raise(context, CINN_UNSUPPORTED, (cinn_location){.source = planner->module->program->source},
               "a size depends on data, so only a call can prepare the function");
}

static bool adds_an_entry(preparation *self, cinn_ranges ranges, bool upper) {
  unsigned before = self->planner->callee.clock;
  cinn_status status = cinn_work_apart(find_entry, &(probe){self, ranges, upper}, &self->context->error);
  if (status == CINN_WOULD_COMPILE) self->context->error.code = CINN_UNSUPPORTED;
  if (status != CINN_BAD_INPUT) cinn_raise_on(self->context, status);
  if (status == CINN_BAD_INPUT && !self->refusal.code) self->refusal = self->context->error;
  return self->planner->callee.clock != before;
}

static void cover(preparation *self, cinn_ranges ranges) {
  int culprit = -1;
  do {
    if (is_covered(self, ranges, &culprit)) return;
  } while (adds_an_entry(self, ranges, true) || adds_an_entry(self, ranges, false));
  question usual = ask(self, ranges, NULL, NULL);
  if (usual.invalid) return;
  if (culprit < 0) culprit = usual.culprit;
  for (int i = 0; i < self->outline->symbols.count && (culprit < 0 || ranges[culprit].low == ranges[culprit].high); i++)
    culprit = ranges[i].low < ranges[i].high ? i : -1;
  if (culprit < 0) return; // one call, which is invalid
  if (++self->parts > MOST_PARTS)
    cinn_raise(self->context, CINN_UNSUPPORTED, (cinn_location){.source = self->planner->module->program->source},
               "the plan that a call needs changes too often with %s; give it a narrower range",
               cinn_display_name(self->context, self->outline->symbols.items[culprit].label));
  cover(self, half_of(self, ranges, culprit, true));
  cover(self, half_of(self, ranges, culprit, false));
}

// The whole.

static cinn_ranges read_ranges(const preparation *self) {
  cinn_context *context = self->context;
  const cinn_module *module = self->module;
  int count = self->outline->symbols.count;
  cinn_range *ranges = CINN_ARRAY(context, cinn_range, count);
  bool *given = CINN_ARRAY(context, bool, count);
  for (const cinn_symbol_range *range = self->given; range && range < self->given + self->given_count; range++) {
    int symbol = cinn_find_symbol(context, module, range->name ? range->name : "");
    if (range->low < 0 || range->low > range->high || range->high > CINN_LARGEST_SIZE)
      cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "%s cannot range from %" PRId64 " to %" PRId64,
                 cinn_display_name(context, range->name), range->low, range->high);
    ranges[symbol] = (cinn_range){range->low, range->high};
    given[symbol] = true;
  }
  const bool *is_free = cinn_free_symbols(context, self->outline);
  for (int i = 0; i < count; i++)
    if (!given[i] && is_free[i])
      cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "the dim %s needs a range",
                 cinn_display_name(context, self->outline->symbols.items[i].label));
  return ranges;
}

static void load(const preparation *self, const wanted_entry *wanted) {
  cinn_context *context = self->context;
  cinn_entry *entry = wanted->entry;
  cinn_variant_list variants = {0};
  for (int i = 0; i < entry->lowered.plan->variants.count; i++)
    if (wanted->reached[i] && !entry->lowered.plan->variants.items[i].library_call) CINN_PUSH(context, variants, i);
  cinn_variants_load(context, &self->planner->jit->compiler, &entry->lowered, &entry->routine.executable, variants);
  cinn_raise_on(context, cinn_executable_prepare(&entry->routine.executable, &context->error));
  cinn_entry_serves(entry);
  cinn_entry_keep(entry);
}

static void cover_layouts(preparation *self, cinn_ranges ranges) {
  // A view can be row-major by chance, as one of a single row is.
  for (self->layout = CINN_VIEWS_NONE; self->layout <= self->options.views; self->layout++) cover(self, ranges);
}

static void provide(const preparation *self) {
  cinn_context *context = self->context;
  if (self->workspace_bytes == INT64_MAX && !self->options.no_workspace)
    cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "over these ranges, the workspace's size overflows 64 bits");
  if (self->bytes) {
    *self->bytes = (size_t)self->workspace_bytes;
    return;
  }
  CINN_EACH (wanted, self->wanted) load(self, wanted);
  if (self->options.no_workspace || !self->workspace_bytes) return;
  cinn_raise_on(context, cinn_pool_reserve(self->planner->jit->function.device, (size_t)self->workspace_bytes,
                                           self->options.stream, &context->error));
}

static void take_outline(preparation *self, cinn_context *context, const cinn_module *module) {
  self->module = module;
  self->context = context;
  self->outline = module->outline;
  if (self->outline && self->outline->parameters.count >= module->program->parameter_count) return;
  context->error = module->outline_error;
  cinn_reraise(context);
}

// It is no fault if a part has no valid call: it may never run.
static void prepare_part(cinn_context *context, void *argument) {
  cinn_module *module = CINN_NEW(context, cinn_module);
  module->program = ((const preparation *)argument)->planner->module->program;
  module->outline = cinn_program_build(context, module->program, &(cinn_request){0});
  take_outline(argument, context, module);
  cover_layouts(argument, read_ranges(argument));
  provide(argument);
}

static void prepare(cinn_context *context, void *argument) {
  preparation *self = argument;
  cinn_jit *jit = self->planner->jit;
  const cinn_module *module = self->planner->module;
  take_outline(self, context, module);
  if (module->defaults.count > module->types.count)
    cinn_raise(context, CINN_BAD_INPUT, CINN_NOWHERE, "choose the type %s when loading the module",
               cinn_display_name(context, module->defaults.items[module->types.count].name));
  cinn_ranges ranges = read_ranges(self);
  if (jit->interprets) return;
  cinn_compiler_lock(context, &jit->compiler);
  cover_layouts(self, ranges);
  if (!self->wanted.count && !self->has_stages) adds_an_entry(self, ranges, true);
  if (!self->wanted.count && !self->has_stages && self->refusal.code) {
    context->error = self->refusal;
    cinn_reraise(context);
  }
  provide(self);
}

cinn_status cinn_jit_prepare(cinn_function *function, const cinn_symbol_range *ranges, int range_count,
                             const cinn_prepare_options *options) {
  CINN_TRY(cinn_refuse_mesh(function->module, "cinn_prepare"));
  return cinn_api_run(prepare, &(preparation){function->planner, ranges, range_count, .options = *options});
}

cinn_status cinn_workspace_size(cinn_function *function, const cinn_symbol_range *ranges, int range_count,
                                cinn_views views, size_t *bytes) {
  CINN_API_NEEDS(function && bytes && (range_count == 0 || (range_count > 0 && ranges)));
  CINN_API_NEEDS((unsigned)views <= CINN_VIEWS_ANY);
  *bytes = 0;
  CINN_API_NEEDS_SOURCE(function);
  CINN_TRY(cinn_refuse_mesh(function->module, "cinn_workspace_size"));
  return cinn_api_run(prepare,
                      &(preparation){function->planner, ranges, range_count, {.views = views}, .bytes = bytes});
}
