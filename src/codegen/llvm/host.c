// Whatever this file reads from a plan, host_fingerprint.c must read too.
#include "codegen/llvm/host.h"

#include "codegen/llvm/host_dims.h"
#include "runtime/abi.h"

#define FIELD(name) (offsetof(cinn_frame, name) / sizeof(uint64_t))

enum { LAUNCH_ARGUMENTS = 10 };
_Static_assert(CINN_SETTING_COUNT == 2, "cinn_launch_function takes two settings");

static LLVMValueRef compare(cinn_host_dims *host, LLVMValueRef a, LLVMIntPredicate predicate, int64_t b) {
  return LLVMBuildICmp(host->unit->builder, predicate, a, cinn_host_constant(host, b), "");
}

static LLVMValueRef size_value(cinn_host_dims *host, cinn_dim size) {
  LLVMValueRef value = cinn_host_dim(host, size);
  cinn_host_refuse_if(host, compare(host, value, LLVMIntSLT, 0));
  return value;
}

// Without a branch: nothing traps, so a value computed after a failed condition is merely unused.
static void build_measure(cinn_llvm_unit *unit, const cinn_plan *plan) {
  static const LLVMIntPredicate opposites[] = {
      [CINN_EQUAL] = LLVMIntNE, [CINN_NOT_EQUAL] = LLVMIntEQ, [CINN_AT_MOST] = LLVMIntSGT, [CINN_LESS] = LLVMIntSGE};
  const cinn_graph *graph = plan->graph;
  cinn_host_dims host = cinn_host_begin(unit, plan, CINN_MEASURE_SYMBOL, true);
  CINN_EACH (parameter, graph->parameters)
    for (int axis = 0; axis < parameter->given.rank; axis++)
      cinn_host_refuse_if(
          &host, compare(&host, cinn_host_dim(&host, parameter->given.dims[axis]), LLVMIntUGT, CINN_LARGEST_SIZE));
  CINN_EACH (binding, graph->bindings) cinn_host_dim(&host, binding->value);
  CINN_EACH (condition, graph->conditions) {
    LLVMValueRef left = cinn_host_dim(&host, condition->left), right = cinn_host_dim(&host, condition->right);
    cinn_host_refuse_if(&host, LLVMBuildICmp(unit->builder, opposites[condition->relation], left, right, ""));
  }
  CINN_EACH (size, plan->checked_sizes) cinn_host_dim(&host, *size);

  LLVMValueRef sizes = cinn_host_pointer(&host, offsetof(cinn_frame, output_sizes), host.word);
  size_t written = 0;
  CINN_EACH (output, graph->outputs)
    for (int axis = 0; axis < output->node->shape.rank; axis++)
      cinn_host_store(&host, sizes, written++, size_value(&host, output->node->shape.dims[axis]));
  cinn_host_store(&host, host.frame, FIELD(workspace_bytes), size_value(&host, plan->workspace_bytes));
  LLVMBuildRet(unit->builder, LLVMBuildZExt(unit->builder, host.refused, LLVMInt32TypeInContext(unit->llvm), ""));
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
  LLVMValueRef function, launch, stack;
  LLVMTypeRef launch_type;
  LLVMBasicBlockRef failed;
  LLVMValueRef failure; // the phi in `failed`
  CINN_VECTOR(slot_area) areas;
} run_builder;

static LLVMBasicBlockRef new_block(const run_builder *run, const char *name) {
  return LLVMAppendBasicBlockInContext(run->host.unit->llvm, run->function, name);
}

// Goes on in a new block where `condition` holds.
static void continue_if(const run_builder *run, LLVMValueRef condition, LLVMBasicBlockRef otherwise, const char *name) {
  LLVMBasicBlockRef next = new_block(run, name);
  LLVMBuildCondBr(run->host.unit->builder, condition, next, otherwise);
  LLVMPositionBuilderAtEnd(run->host.unit->builder, next);
}

static LLVMValueRef buffer_slot(run_builder *run, const cinn_buffer *buffer) {
  cinn_host_dims *host = &run->host;
  switch (buffer->kind) {
  case CINN_BUFFER_CONSTANT:
    return cinn_host_load(host, cinn_host_pointer(host, offsetof(cinn_frame, constants), host->word),
                          (size_t)buffer->index);
  case CINN_BUFFER_WORKSPACE: {
    LLVMValueRef offset = cinn_host_dim(host, buffer->offset);
    return LLVMBuildAdd(host->unit->builder, cinn_host_load(host, host->frame, FIELD(workspace)), offset, "");
  }
  case CINN_BUFFER_FAULT: return cinn_host_load(host, host->frame, FIELD(fault));
  default: return cinn_host_load(host, host->arguments, (size_t)cinn_host_argument_index(run->plan, buffer));
  }
}

static void fill_slots(run_builder *run, const slot_area *area) {
  cinn_host_dims *host = &run->host;
  size_t slot = 0;
  CINN_EACH (buffer, area->signature->buffers) cinn_host_store(host, area->slots, slot++, buffer_slot(run, *buffer));
  CINN_EACH (size, area->signature->sizes) cinn_host_store(host, area->slots, slot++, cinn_host_dim(host, size->value));
  CINN_EACH (divisor, area->signature->divisors) {
    cinn_host_store(host, area->slots, slot, cinn_host_dim(host, *divisor));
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
  const slot_area *area = area_of(run, launch);
  if (area->launches == 1) fill_slots(run, area);
  const cinn_dim sizes[] = {launch->grid[0],  launch->grid[1],     launch->block[0],
                            launch->block[1], launch->settings[0], launch->settings[1]};
  LLVMValueRef to_wide =
      LLVMBuildMul(builder, wide, cinn_host_constant(host, launch->wide_variant - launch->variant), "");
  LLVMValueRef arguments[LAUNCH_ARGUMENTS] = {
      host->frame, LLVMBuildAdd(builder, to_wide, cinn_host_constant(host, launch->variant), ""),
      cinn_host_constant(host, only && !uses_workspace(area->signature)), area->slots};
  for (int i = 0; i < CINN_COUNT(sizes); i++) // an extent that is not given is 1, and a setting 0
    arguments[4 + i] = sizes[i] ? cinn_host_dim(host, sizes[i]) : cinn_host_constant(host, i < 4);
  LLVMValueRef result = LLVMBuildCall2(builder, run->launch_type, run->launch, arguments, LAUNCH_ARGUMENTS, "");
  if (only) {
    LLVMBuildRet(builder, result);
    return;
  }
  LLVMBasicBlockRef here = LLVMGetInsertBlock(builder);
  LLVMAddIncoming(run->failure, &result, &here, 1);
  continue_if(run, LLVMBuildIsNull(builder, result, ""), run->failed, "launched");
}

static LLVMValueRef passes(cinn_host_dims *host, const cinn_choice *choice) {
  LLVMBuilderRef builder = host->unit->builder;
  // All tests are gathered in one word, which is 0 where they pass.
  LLVMValueRef misses = NULL;
  CINN_EACH (test, choice->tests) {
    int64_t multiple = test->multiple;
    CINN_ENSURE(host->unit->context, multiple >= 0);
    LLVMValueRef value = cinn_host_dim(host, test->value);
    LLVMValueRef miss = multiple == 0 ? LLVMBuildLShr(builder, value, cinn_host_constant(host, 63), "")
                        : (multiple & (multiple - 1)) == 0
                            ? LLVMBuildAnd(builder, value, cinn_host_constant(host, multiple - 1), "")
                            : LLVMBuildSRem(builder, value, cinn_host_constant(host, multiple), "");
    misses = misses ? LLVMBuildOr(builder, misses, miss, "") : miss;
  }
  return compare(host, misses, LLVMIntEQ, 0);
}

static void build_step(run_builder *run, const cinn_step *step) {
  cinn_host_dims *host = &run->host;
  LLVMBuilderRef builder = host->unit->builder;
  CINN_ENSURE(host->unit->context, step->choices.count > 0);
  CINN_ENSURE(host->unit->context, step->choices.items[step->choices.count - 1].tests.count == 0);
  LLVMBasicBlockRef done = new_block(run, "done");
  LLVMValueRef has_work = compare(host, cinn_host_dim(host, step->work), LLVMIntNE, 0);
  int before_step = host->computed.count;
  continue_if(run, has_work, done, "step");

  LLVMValueRef wide = cinn_host_constant(host, 0);
  if (run->plan->options.target == CINN_TARGET_GPU)
    wide = LLVMBuildZExt(builder,
                         compare(host, cinn_host_dim(host, step->largest_index), LLVMIntSGT, CINN_LARGEST_NARROW_INDEX),
                         host->word, "wide");
  collect_areas(run, step);
  int64_t first_slot = 0;
  CINN_EACH (area, run->areas) {
    LLVMValueRef offset = cinn_host_constant(host, first_slot);
    area->slots = LLVMBuildGEP2(builder, host->word, run->stack, &offset, 1, "slots");
    first_slot += cinn_first_setting_slot(area->signature);
    if (area->launches > 1) fill_slots(run, area);
  }

  CINN_EACH (choice, step->choices) {
    LLVMBasicBlockRef otherwise = choice->tests.count ? new_block(run, "otherwise") : NULL;
    if (otherwise) continue_if(run, passes(host, choice), otherwise, "choice");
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
  run_builder run = {.host = cinn_host_begin(unit, plan, CINN_RUN_SYMBOL, false), .plan = plan};
  cinn_host_dims *host = &run.host;
  LLVMBuilderRef builder = unit->builder;
  LLVMBasicBlockRef entry = LLVMGetInsertBlock(builder);
  LLVMTypeRef status = LLVMInt32TypeInContext(unit->llvm), parameters[LAUNCH_ARGUMENTS];
  for (int i = 0; i < LAUNCH_ARGUMENTS; i++) parameters[i] = i == 0 || i == 3 ? LLVMTypeOf(host->frame) : host->word;
  run.function = LLVMGetBasicBlockParent(entry);
  run.launch_type = LLVMFunctionType(status, parameters, LAUNCH_ARGUMENTS, false);
  run.launch = cinn_host_pointer(host, offsetof(cinn_frame, launch), run.launch_type);
  int most_slots = 1;
  CINN_EACH (step, plan->steps) {
    int slots = collect_areas(&run, step);
    if (slots > most_slots) most_slots = slots;
  }
  run.stack = LLVMBuildArrayAlloca(builder, host->word, cinn_host_constant(host, most_slots), "stack");

  run.failed = new_block(&run, "failed");
  LLVMPositionBuilderAtEnd(builder, run.failed);
  run.failure = LLVMBuildPhi(builder, status, "failure");
  LLVMBuildRet(builder, run.failure);

  LLVMPositionBuilderAtEnd(builder, entry);
  // A binding is worked out where it is needed, by recursion through earlier ones. Many are taken in order instead.
  enum { MOST_LAZY_BINDINGS = 32 };
  if (plan->graph->bindings.count > MOST_LAZY_BINDINGS)
    CINN_EACH (binding, plan->graph->bindings) cinn_host_dim(host, binding->symbol);
  CINN_EACH (step, plan->steps) build_step(&run, step);
  LLVMBuildRet(builder, LLVMConstNull(status));
  if (LLVMCountIncoming(run.failure) == 0)
    LLVMDeleteBasicBlock(run.failed);
  else
    LLVMMoveBasicBlockAfter(run.failed, LLVMGetInsertBlock(builder));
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
