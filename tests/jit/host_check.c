#include "host_check.h"

#include "base/arithmetic.h"
#include "codegen/llvm/host.h"
#include "codegen/llvm/loader.h"
#include "ir/build.h"
#include "runtime/abi.h"

#include <stdio.h>
#include <string.h>

enum { SYMBOLS = 3, FEW_STEPS = 2, STEPS = 150, BINDINGS = 600, CHOICES = 3, CALLS = 200, LAUNCH_WORDS = 9 };

typedef struct trial {
  cinn_frame frame; // first, so that a launch finds the rest
  uint64_t random;
  bool is_long;
  cinn_dims *dims;
  cinn_dim symbols[SYMBOLS];
  CINN_VECTOR(cinn_dim) bound;
  int64_t *values;
  int launched;
  int64_t launches[STEPS][LAUNCH_WORDS];
  host_findings findings;
} trial;

static int64_t below(trial *self, int64_t limit) {
  self->random = self->random * 6364136223846793005u + 1442695040888963407u;
  return (int64_t)(self->random >> 33) % limit;
}

static cinn_dim random_dim(trial *self, int depth) {
  cinn_dims *dims = self->dims;
  if (depth == 0 && self->bound.count && below(self, 2)) return self->bound.items[below(self, self->bound.count)];
  if (depth == 0)
    return below(self, 4) ? self->symbols[below(self, SYMBOLS)] : cinn_dim_constant(dims, below(self, 19) - 9);
  cinn_dim a = random_dim(self, depth - 1), b = random_dim(self, (int)below(self, depth));
  int64_t size = 1 + below(self, 8);
  cinn_dim divisor = below(self, 3) ? cinn_dim_constant(dims, below(self, 4) ? size : -size)
                                    : cinn_dim_max(dims, b, cinn_dim_constant(dims, 1));
  switch (below(self, 8)) {
  case 0: return cinn_dim_add(dims, a, b);
  case 1: return cinn_dim_sub(dims, a, b);
  case 2: return cinn_dim_mul(dims, a, b);
  case 3: return cinn_dim_div(dims, a, divisor);
  case 4: return cinn_dim_mod(dims, a, divisor);
  case 5: return cinn_dim_min(dims, a, b);
  case 6: return cinn_dim_max(dims, a, b);
  default: return cinn_dim_bit_ceil(dims, a);
  }
}

// All that `run` computes is among the checked sizes, so that plain evaluation of it does not overflow.
static cinn_dim checked_dim(trial *self, cinn_plan *plan) {
  cinn_dim dim = random_dim(self, self->is_long ? !below(self, 12) : 3);
  CINN_PUSH(plan->graph->context, plan->checked_sizes, dim);
  return dim;
}

static cinn_step random_step(trial *self, cinn_plan *plan) {
  cinn_context *context = plan->graph->context;
  cinn_step step = {.work = checked_dim(self, plan), .largest_index = checked_dim(self, plan)};
  cinn_signature *signature = NULL;
  int choices = self->is_long ? 1 + !below(self, 4) : CHOICES;
  for (int i = 0; i < choices; i++) {
    if (!signature || below(self, 2)) {
      signature = CINN_NEW(context, cinn_signature);
      CINN_PUSH(context, signature->sizes, (cinn_size_slot){checked_dim(self, plan), false});
      CINN_PUSH(context, signature->divisors, checked_dim(self, plan));
    }
    cinn_launch launch = {.variant = plan->variants.count, .wide_variant = plan->variants.count + 1};
    for (int k = 0; k < 2; k++) {
      CINN_PUSH(context, plan->variants, (cinn_variant){.signature = signature, .wide = k});
      launch.grid[k] = checked_dim(self, plan);
      launch.block[k] = checked_dim(self, plan);
      launch.settings[k] = checked_dim(self, plan);
    }
    cinn_choice choice = {0};
    CINN_PUSH(context, choice.launches, launch);
    for (int64_t k = i + 1 < choices ? 1 + below(self, 2) : 0; k > 0; k--)
      CINN_PUSH(context, choice.tests, (cinn_test){checked_dim(self, plan), below(self, 5)});
    CINN_PUSH(context, step.choices, choice);
  }
  return step;
}

// Each mentions the one before. Half are the graph's, and half the plan's.
static void bind_symbols(trial *self, cinn_plan *plan) {
  cinn_dims *dims = self->dims;
  cinn_dim last = self->symbols[0];
  for (int i = 0; i < BINDINGS; i++) {
    cinn_dim value = cinn_dim_mod(dims, cinn_dim_add(dims, last, random_dim(self, 1)), cinn_dim_constant(dims, 1009));
    last = cinn_dim_symbol(dims, "bound");
    if (i < BINDINGS / 2)
      CINN_PUSH(dims->context, plan->graph->bindings, (cinn_binding){last, .value = value});
    else
      CINN_PUSH(dims->context, plan->offsets, (cinn_binding){last, .value = value});
    CINN_PUSH(dims->context, self->bound, last);
  }
}

static cinn_plan *random_plan(cinn_context *context, trial *self) {
  cinn_plan *plan = CINN_NEW(context, cinn_plan);
  cinn_graph *graph = plan->graph = cinn_graph_new(context, "random");
  self->dims = graph->dims;
  cinn_parameter parameter = {.given.rank = SYMBOLS};
  for (int i = 0; i < SYMBOLS; i++) parameter.given.dims[i] = self->symbols[i] = cinn_dim_symbol(graph->dims, "n");
  CINN_PUSH(context, graph->parameters, parameter);
  if (self->is_long) bind_symbols(self, plan);
  cinn_dim left = checked_dim(self, plan), right = checked_dim(self, plan);
  CINN_PUSH(context, graph->conditions,
            (cinn_condition){.left = left, .right = right, .relation = (cinn_relation)below(self, 4)});
  plan->workspace_bytes = cinn_dim_max(graph->dims, random_dim(self, 4), cinn_dim_constant(graph->dims, 0));
  CINN_PUSH(context, plan->checked_sizes, plan->workspace_bytes);
  for (int i = 0; i < (self->is_long ? STEPS : FEW_STEPS); i++)
    CINN_PUSH(context, plan->steps, random_step(self, plan));
  return plan;
}

static int record(cinn_frame *frame, int64_t variant, int64_t alone, const uint64_t *slots, int64_t grid_x,
                  int64_t grid_y, int64_t block_x, int64_t block_y, int64_t setting_0, int64_t setting_1) {
  trial *self = (trial *)frame;
  const int64_t words[LAUNCH_WORDS] = {variant, (int64_t)slots[0], (int64_t)slots[1], grid_x,   grid_y,
                                       block_x, block_y,           setting_0,         setting_1};
  if (alone || self->launched == STEPS) return 1;
  memcpy(self->launches[self->launched++], words, sizeof words);
  return 0;
}

static int64_t value_of(const trial *self, cinn_dim dim) {
  int64_t value = 0;
  cinn_dim_evaluate(dim, self->values, &value);
  return value;
}

static bool evaluate_bindings(const trial *self, const cinn_binding *bindings, int count) {
  for (int i = 0; i < count; i++)
    if (!cinn_dim_evaluate(bindings[i].value, self->values, &self->values[cinn_dim_as_atom(bindings[i].symbol)->id]))
      return false;
  return true;
}

static bool should_serve(const trial *self, const cinn_plan *plan) {
  int64_t unused;
  for (int i = 0; i < SYMBOLS; i++)
    if (self->frame.given[i] < 0 || self->frame.given[i] > CINN_LARGEST_SIZE) return false;
  if (!evaluate_bindings(self, plan->graph->bindings.items, plan->graph->bindings.count) ||
      !evaluate_bindings(self, plan->offsets.items, plan->offsets.count))
    return false;
  CINN_EACH (size, plan->checked_sizes)
    if (!cinn_dim_evaluate(*size, self->values, &unused)) return false;
  const cinn_condition *condition = plan->graph->conditions.items;
  int64_t a = value_of(self, condition->left), b = value_of(self, condition->right);
  const bool holds[] = {[CINN_EQUAL] = a == b, [CINN_NOT_EQUAL] = a != b, [CINN_AT_MOST] = a <= b, [CINN_LESS] = a < b};
  return holds[condition->relation];
}

static bool passes(const trial *self, const cinn_choice *choice) {
  CINN_EACH (test, choice->tests) {
    int64_t value = value_of(self, test->value);
    if (test->multiple ? value % test->multiple != 0 : value < 0) return false;
  }
  return true;
}

static void compare_launches(cinn_context *context, trial *self, const cinn_plan *plan) {
  int count = 0;
  CINN_EACH (step, plan->steps) {
    if (value_of(self, step->work) == 0) continue;
    const cinn_choice *choice = step->choices.items;
    while (!passes(self, choice)) choice++;
    const cinn_launch *launch = choice->launches.items;
    const cinn_signature *signature = plan->variants.items[launch->variant].signature;
    const cinn_dim dims[] = {signature->sizes.items[0].value,
                             signature->divisors.items[0],
                             launch->grid[0],
                             launch->grid[1],
                             launch->block[0],
                             launch->block[1],
                             launch->settings[0],
                             launch->settings[1]};
    const int64_t *words = self->launches[count++];
    CINN_ENSURE(context,
                words[0] == (value_of(self, step->largest_index) > CINN_LARGEST_NARROW_INDEX ? launch->wide_variant
                                                                                             : launch->variant));
    for (int i = 0; i < CINN_COUNT(dims); i++) CINN_ENSURE(context, words[1 + i] == value_of(self, dims[i]));
  }
  CINN_ENSURE(context, count == self->launched);
  self->findings.launches += count;
}

static void check(cinn_context *context, void *argument) {
  static const int64_t rare[] = {-1, (int64_t)1 << 31, ((int64_t)1 << 32) + 1, CINN_LARGEST_SIZE,
                                 CINN_LARGEST_SIZE + 1};
  trial *self = argument;
  const cinn_plan *plan = random_plan(context, self);
  cinn_loaded_object *object = cinn_object_load(context, cinn_host_object(context, plan));
  cinn_host_function *measure = (cinn_host_function *)cinn_object_symbol(context, object, CINN_MEASURE_SYMBOL);
  cinn_host_function *run = (cinn_host_function *)cinn_object_symbol(context, object, CINN_RUN_SYMBOL);
  self->values = CINN_ARRAY(context, int64_t, self->dims->atoms.count);
  for (int call = 0; call < CALLS; call++) {
    int64_t *given = CINN_ARRAY(context, int64_t, SYMBOLS);
    for (int i = 0; i < SYMBOLS; i++)
      given[i] = self->values[cinn_dim_as_atom(self->symbols[i])->id] =
          below(self, 8) ? below(self, 12) : rare[below(self, CINN_COUNT(rare))];
    self->frame = (cinn_frame){.given = given, .launch = record};
    self->launched = 0;
    bool served = measure(&self->frame) == 0;
    CINN_ENSURE(context, served == should_serve(self, plan));
    ++*(served ? &self->findings.served : &self->findings.refused);
    if (!served) continue;
    CINN_ENSURE(context, self->frame.workspace_bytes == value_of(self, plan->workspace_bytes));
    CINN_ENSURE(context, run(&self->frame) == 0);
    compare_launches(context, self, plan);
  }
}

host_findings check_random_host_program(uint64_t seed, bool is_long) {
  trial self = {.random = seed, .is_long = is_long};
  cinn_context context = {0};
  if (cinn_protect(&context, check, &self) != CINN_OK)
    snprintf(self.findings.problem, sizeof self.findings.problem, "%s", context.error.message);
  cinn_context_release(&context);
  return self.findings;
}
