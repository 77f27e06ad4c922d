// Whatever this file reads from a plan, host_fingerprint.c must read too.
#include "codegen/llvm/host.h"

#include "codegen/llvm/host_dims.h"
#include "runtime/abi.h"

enum { LAUNCH_ARGUMENTS = 10 };
enum { MOST_STRAIGHT_CHECKS = 512, MOST_STRAIGHT_STEPS = 32 };
_Static_assert(CINN_SETTING_COUNT == 2, "cinn_launch_function takes two settings");

static LLVMValueRef constant(const cinn_host_dims *host, int64_t value) {
  return cinn_host_constant(host->function, value);
}

static LLVMValueRef compare(cinn_host_dims *host, LLVMValueRef a, LLVMIntPredicate predicate, int64_t b) {
  return LLVMBuildICmp(host->unit->builder, predicate, a, constant(host, b), "");
}

static LLVMValueRef size_value(cinn_host_dims *host, cinn_dim size) {
  LLVMValueRef value = cinn_host_dim(host, size);
  cinn_host_refuse_if(host->function, compare(host, value, LLVMIntSLT, 0));
  return value;
}

// Those that could overflow, once each.
typedef CINN_VECTOR(cinn_dim) size_list;
static size_list sizes_to_check(cinn_context *context, const cinn_plan *plan) {
  size_list sizes = {0};
  cinn_map seen = {0};
  CINN_EACH (size, plan->checked_sizes) {
    const cinn_atom *atom = cinn_dim_as_atom(*size);
    if (cinn_dim_is_constant(*size) || (atom && atom->kind == CINN_ATOM_SYMBOL)) continue;
    if (cinn_map_get(&seen, &(*size)->id, sizeof(int))) continue;
    cinn_map_put(context, &seen, &(*size)->id, sizeof(int), size);
    CINN_PUSH(context, sizes, *size);
  }
  return sizes;
}

// No part has a branch: nothing traps, so a value computed after a failed condition is merely unused.
static void build_measure(cinn_llvm_unit *unit, const cinn_plan *plan) {
  static const LLVMIntPredicate opposites[] = {
      [CINN_EQUAL] = LLVMIntNE, [CINN_NOT_EQUAL] = LLVMIntEQ, [CINN_AT_MOST] = LLVMIntSGT, [CINN_LESS] = LLVMIntSGE};
  const cinn_graph *graph = plan->graph;
  size_list checked = sizes_to_check(unit->context, plan);
  int parts = graph->parameters.count + graph->conditions.count + checked.count + graph->outputs.count;
  cinn_host_dims host = cinn_host_begin(unit, plan, CINN_MEASURE_SYMBOL, true, parts, MOST_STRAIGHT_CHECKS);
  cinn_host_builder *function = host.function;
  CINN_EACH (parameter, graph->parameters) {
    cinn_host_next_part(&host);
    for (int axis = 0; axis < parameter->given.rank; axis++)
      cinn_host_refuse_if(
          function, compare(&host, cinn_host_dim(&host, parameter->given.dims[axis]), LLVMIntUGT, CINN_LARGEST_SIZE));
  }
  CINN_EACH (condition, graph->conditions) {
    cinn_host_next_part(&host);
    LLVMValueRef left = cinn_host_dim(&host, condition->left), right = cinn_host_dim(&host, condition->right);
    cinn_host_refuse_if(function, LLVMBuildICmp(unit->builder, opposites[condition->relation], left, right, ""));
  }
  CINN_EACH (size, checked) {
    cinn_host_next_part(&host);
    cinn_host_dim(&host, *size);
  }
  int written = 0;
  CINN_EACH (output, graph->outputs) {
    cinn_host_next_part(&host);
    LLVMValueRef sizes = cinn_host_pointer(function, offsetof(cinn_frame, output_sizes), function->word);
    for (int axis = 0; axis < output->node->shape.rank; axis++) {
      LLVMValueRef size = size_value(&host, output->node->shape.dims[axis]);
      cinn_host_store(function, sizes, cinn_host_varying(function, written++), size);
    }
  }
  cinn_host_next_part(&host);
  LLVMValueRef bytes = size_value(&host, plan->workspace_bytes);
  cinn_host_store(function, function->frame, constant(&host, offsetof(cinn_frame, workspace_bytes) / sizeof(uint64_t)),
                  bytes);
  cinn_host_end(&host);
}

// The slots of one signature, in the step that is being built.
typedef struct slot_area {
  const cinn_signature *signature;
  int launches; // where there are several, the slots are filled once, ahead of the choice
  LLVMValueRef slots;
} slot_area;

typedef struct run_builder {
  cinn_host_dims host;
  const cinn_plan *plan;
  LLVMTypeRef launch_type;
  LLVMValueRef launch;
  CINN_VECTOR(slot_area) areas;
} run_builder;

static LLVMValueRef buffer_slot(cinn_host_dims *host, const cinn_buffer *buffer) {
  cinn_host_builder *function = host->function;
  switch (buffer->kind) {
  case CINN_BUFFER_CONSTANT: {
    LLVMValueRef constants = cinn_host_pointer(function, offsetof(cinn_frame, constants), function->word);
    return cinn_host_load(function, constants, cinn_host_varying(function, buffer->index));
  }
  case CINN_BUFFER_WORKSPACE: {
    LLVMValueRef offset = cinn_host_varying_dim(host, buffer->offset);
    return LLVMBuildAdd(host->unit->builder, cinn_host_field(function, offsetof(cinn_frame, workspace)), offset, "");
  }
  case CINN_BUFFER_FAULT: return cinn_host_field(function, offsetof(cinn_frame, fault));
  default: return cinn_host_argument(host, buffer);
  }
}

static void fill_slot(const cinn_host_dims *host, const slot_area *area, int slot, LLVMValueRef value) {
  cinn_host_store(host->function, area->slots, constant(host, slot), value);
}

static void fill_slots(cinn_host_dims *host, const slot_area *area) {
  int slot = 0;
  CINN_EACH (buffer, area->signature->buffers) fill_slot(host, area, slot++, buffer_slot(host, *buffer));
  CINN_EACH (size, area->signature->sizes) fill_slot(host, area, slot++, cinn_host_dim(host, size->value));
  CINN_EACH (divisor, area->signature->divisors) {
    fill_slot(host, area, slot, cinn_host_dim(host, *divisor));
    slot += 2;
  }
}

static slot_area *area_of(run_builder *run, const cinn_launch *launch) {
  const cinn_signature *signature = run->plan->variants.items[launch->variant].signature;
  CINN_EACH (area, run->areas)
    if (area->signature == signature) return area;
  CINN_PUSH(run->host.unit->context, run->areas, (slot_area){.signature = signature});
  return &run->areas.items[run->areas.count - 1];
}

// Lists the step's signatures, and returns the number of their slots.
static int collect_areas(run_builder *run, const cinn_step *step) {
  run->areas.count = 0;
  CINN_EACH (choice, step->choices)
    CINN_EACH (launch, choice->launches) area_of(run, launch)->launches++;
  int slots = 0;
  CINN_EACH (area, run->areas) slots += cinn_first_setting_slot(area->signature);
  return slots;
}

static bool uses_workspace(const cinn_signature *signature) {
  CINN_EACH (buffer, signature->buffers)
    if ((*buffer)->kind == CINN_BUFFER_WORKSPACE) return true;
  return false;
}

static void build_launch(run_builder *run, const cinn_launch *launch, bool only, LLVMValueRef wide) {
  cinn_host_dims *host = &run->host;
  LLVMBuilderRef builder = host->unit->builder;
  cinn_host_builder *function = host->function;
  const slot_area *area = area_of(run, launch);
  if (area->launches == 1) fill_slots(host, area);
  const cinn_dim sizes[] = {launch->grid[0],  launch->grid[1],     launch->block[0],
                            launch->block[1], launch->settings[0], launch->settings[1]};
  LLVMValueRef to_wide = LLVMBuildMul(builder, wide, constant(host, launch->wide_variant - launch->variant), "");
  LLVMValueRef arguments[LAUNCH_ARGUMENTS] = {
      function->frame, LLVMBuildAdd(builder, to_wide, cinn_host_varying(function, launch->variant), ""),
      constant(host, only && !uses_workspace(area->signature)), area->slots};
  for (int i = 0; i < CINN_COUNT(sizes); i++) // an extent that is not given is 1, and a setting 0
    arguments[4 + i] = sizes[i] ? cinn_host_dim(host, sizes[i]) : constant(host, i < 4);
  LLVMValueRef result = LLVMBuildCall2(builder, run->launch_type, run->launch, arguments, LAUNCH_ARGUMENTS, "");
  if (only)
    LLVMBuildRet(builder, result);
  else
    cinn_host_stop_on(function, result);
}

static LLVMValueRef passes(cinn_host_dims *host, const cinn_choice *choice) {
  LLVMBuilderRef builder = host->unit->builder;
  // All tests are gathered in one word, which is 0 where they pass.
  LLVMValueRef misses = NULL;
  CINN_EACH (test, choice->tests) {
    int64_t multiple = test->multiple;
    CINN_ENSURE(host->unit->context, multiple >= 0);
    LLVMValueRef value = cinn_host_dim(host, test->value);
    LLVMValueRef miss = multiple == 0 ? LLVMBuildLShr(builder, value, constant(host, 63), "")
                        : (multiple & (multiple - 1)) == 0
                            ? LLVMBuildAnd(builder, value, constant(host, multiple - 1), "")
                            : LLVMBuildSRem(builder, value, constant(host, multiple), "");
    misses = misses ? LLVMBuildOr(builder, misses, miss, "") : miss;
  }
  return compare(host, misses, LLVMIntEQ, 0);
}

static void build_step(run_builder *run, const cinn_step *step) {
  cinn_host_dims *host = &run->host;
  LLVMBuilderRef builder = host->unit->builder;
  CINN_ENSURE(host->unit->context, step->choices.count > 0);
  CINN_ENSURE(host->unit->context, step->choices.items[step->choices.count - 1].tests.count == 0);
  LLVMBasicBlockRef done = cinn_host_block(host->function, "done");
  LLVMValueRef has_work = compare(host, cinn_host_dim(host, step->work), LLVMIntNE, 0);
  int before_step = host->computed.count;
  cinn_host_continue_if(host->function, has_work, done, "step");

  LLVMValueRef wide = constant(host, 0);
  if (run->plan->options.target.kind == CINN_TARGET_GPU)
    wide = LLVMBuildZExt(builder,
                         compare(host, cinn_host_dim(host, step->largest_index), LLVMIntSGT, CINN_LARGEST_NARROW_INDEX),
                         host->function->word, "wide");
  LLVMValueRef stack = cinn_host_stack(host->function, collect_areas(run, step));
  int64_t first_slot = 0;
  CINN_EACH (area, run->areas) {
    LLVMValueRef offset = constant(host, first_slot);
    area->slots = LLVMBuildGEP2(builder, host->function->word, stack, &offset, 1, "slots");
    first_slot += cinn_first_setting_slot(area->signature);
    if (area->launches > 1) fill_slots(host, area);
  }

  CINN_EACH (choice, step->choices) {
    LLVMBasicBlockRef otherwise = choice->tests.count ? cinn_host_block(host->function, "otherwise") : NULL;
    if (otherwise) cinn_host_continue_if(host->function, passes(host, choice), otherwise, "choice");
    int before_choice = host->computed.count;
    bool only = run->plan->steps.count == 1 && choice->launches.count == 1;
    CINN_EACH (launch, choice->launches) build_launch(run, launch, only, wide);
    if (!only) LLVMBuildBr(builder, done);
    cinn_host_forget(host, before_choice);
    if (!otherwise) break;
    LLVMMoveBasicBlockAfter(otherwise, LLVMGetInsertBlock(builder));
    LLVMPositionBuilderAtEnd(builder, otherwise);
  }
  cinn_host_forget(host, before_step);
  LLVMMoveBasicBlockAfter(done, LLVMGetInsertBlock(builder));
  LLVMPositionBuilderAtEnd(builder, done);
}

static void build_run(cinn_llvm_unit *unit, const cinn_plan *plan) {
  run_builder run = {cinn_host_begin(unit, plan, CINN_RUN_SYMBOL, false, plan->steps.count, MOST_STRAIGHT_STEPS),
                     .plan = plan};
  const cinn_host_builder *function = run.host.function;
  LLVMTypeRef parameters[LAUNCH_ARGUMENTS];
  for (int i = 0; i < LAUNCH_ARGUMENTS; i++)
    parameters[i] = i == 0 || i == 3 ? LLVMPointerType(function->word, 0) : function->word;
  run.launch_type = LLVMFunctionType(LLVMInt32TypeInContext(unit->llvm), parameters, LAUNCH_ARGUMENTS, false);
  CINN_EACH (step, plan->steps) {
    cinn_host_next_part(&run.host);
    if (function->is_tabled || !run.launch)
      run.launch = cinn_host_pointer(function, offsetof(cinn_frame, launch), run.launch_type);
    build_step(&run, step);
  }
  cinn_host_end(&run.host);
}

static cinn_llvm_unit *build(cinn_context *context, const cinn_plan *plan) {
  // Optimizing would save nanoseconds at each call, and cost tens of milliseconds before the first.
  cinn_llvm_unit *unit = cinn_llvm_unit_new(context, "host", (cinn_llvm_options){.level = LLVMCodeGenLevelNone});
  build_measure(unit, plan);
  build_run(unit, plan);
  return unit;
}

cinn_bytes cinn_host_object(cinn_context *context, const cinn_plan *plan) {
  return cinn_llvm_object(build(context, plan));
}

const char *cinn_host_text(cinn_context *context, const cinn_plan *plan) {
  return cinn_llvm_text(build(context, plan));
}
