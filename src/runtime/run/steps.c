// Running a routine's stages, and keeping what they hand on to each other.
#include "runtime/run/steps.h"

#include "base/arithmetic.h"

#include <inttypes.h>
#include <stdlib.h>

const cinn_tensor *cinn_temporary_at(const cinn_execution *run, int index) { return &run->temporaries[index].tensor; }

cinn_status cinn_allocate_result(void *state, int result, const cinn_tensor_type *type, size_t bytes, void **memory) {
  const cinn_execution *run = state;
  cinn_temporary *own = &run->temporaries[run->step->first_result + result];
  *memory = own->tensor.data; // a stage that falls to a lower rung asks again
  if (bytes && !*memory) CINN_TRY(cinn_borrow_scratch(run, own->capacity = bytes, memory));
  cinn_temporary_set(run, own, type, *memory);
  return CINN_OK;
}

void cinn_find_operands(const cinn_execution *run, cinn_tensor *inputs, int64_t *sizes) {
  for (int i = 0; i < run->step->operand_count; i++) {
    const cinn_operand *operand = &run->step->operands[i];
    if (operand->kind == CINN_OPERAND_INPUT) {
      inputs[i] = run->call->inputs[operand->index];
    } else if (operand->kind == CINN_OPERAND_TEMPORARY) {
      inputs[i] = run->temporaries[operand->index].tensor;
    } else {
      sizes[i] =
          operand->kind == CINN_OPERAND_SIZE ? cinn_max(run->values[operand->index] / operand->unit, 0) : operand->unit;
      inputs[i] = (cinn_tensor){&sizes[i], {CINN_MEMORY_HOST, 0}, .dtype = {CINN_DTYPE_INT, 64, 1}};
    }
  }
}

static void drop_temporary(cinn_execution *run, int index) {
  cinn_return_scratch(run, run->temporaries[index].tensor.data);
  run->temporaries[index].tensor.data = NULL;
}

static cinn_status call_stage(cinn_execution *run, bool is_last) {
  const cinn_routine_step *step = run->step;
  cinn_invocation inner = *run->call;
  CINN_LOCAL_ARRAY(cinn_tensor, inputs, (size_t)step->operand_count);
  CINN_LOCAL_ARRAY(int64_t, sizes, (size_t)step->operand_count);
  if (!inputs || !sizes) return cinn_out_of_memory(inner.error);
  cinn_find_operands(run, inputs, sizes);
  cinn_call_options options = cinn_options_of(&inner);
  if (run->routine->steps.knows_shapes) options.workspace = NULL; // its caller is told that it needs none
  inner.options = &options;
  inner.inputs = inputs;
  inner.input_count = step->operand_count;
  inner.is_inner = true;
  if (!is_last) {
    options.allocate = cinn_allocate_result;
    options.allocate_state = run;
    inner.output_count = 0;
    inner.types = NULL;
  }
  return cinn_run(run->routine->callees[step->callee], &inner);
}

static cinn_status read_sizes(cinn_execution *run, int64_t *data_sizes) {
  cinn_invocation *call = run->call;
  cinn_storage *storage = run->callee->storage;
  const cinn_tensor *sizes = cinn_temporary_at(run, run->step->operands->index);
  int64_t count = 1, *read = data_sizes + call->data_size_count;
  for (int axis = 0; axis < sizes->ndim; axis++) count *= sizes->shape[axis];
  CINN_TRY(cinn_copy_view(storage->device, CINN_TO_HOST, sizes, read, call->options->stream, call->error));
  CINN_TRY(cinn_take_fault(storage, CINN_ON_CALL, call->options->stream, call->error));
  for (int i = 0; i < count; i++)
    if (cinn_magnitude(read[i]) > CINN_LARGEST_GIVEN)
      return cinn_fail(call->error, CINN_BAD_INPUT, run->step->at,
                       "the data gives the size %" PRId64 ", but the limit is %" PRId64, read[i], CINN_LARGEST_GIVEN);
  call->data_sizes = data_sizes;
  call->data_size_count += (int)count;
  return CINN_OK;
}

static cinn_status run_each(cinn_execution *run, int64_t *data_sizes, bool *serves) {
  const cinn_step_list *steps = &run->routine->steps;
  const cinn_provider *provider = run->callee->provider;
  for (int number = 0; number < steps->count && *serves; number++) {
    const cinn_routine_step *step = run->step = &steps->items[number];
    bool is_last = number == steps->count - 1;
    if (is_last && !run->call->types && !run->routine->executable.prepared) CINN_TRY(provider->load(run));
    switch (step->kind) {
    case CINN_STEP_CALL: CINN_TRY(call_stage(run, is_last)); break;
    case CINN_STEP_READ_SIZES:
      CINN_TRY(read_sizes(run, data_sizes));
      CINN_TRY(provider->check(run, serves));
      break;
    case CINN_STEP_LOOP:
    case CINN_STEP_BRANCH: {
      int known = run->call->data_size_count;
      CINN_TRY(cinn_run_control(run, data_sizes));
      if (run->call->data_size_count > known) CINN_TRY(provider->check(run, serves));
      break;
    }
    case CINN_STEP_HOST: CINN_TRY(provider->do_host_work(run)); break;
    case CINN_STEP_LAUNCH: break; // never among stages
    }
    for (const cinn_operand *operand = step->operands; operand < step->operands + step->operand_count; operand++)
      if (operand->kind == CINN_OPERAND_TEMPORARY && steps->last_readers[operand->index] == number)
        drop_temporary(run, operand->index);
  }
  return *serves && run->call->report ? provider->report(run) : CINN_OK;
}

static bool waits(const cinn_step_list *steps) {
  for (int i = 0; i < steps->count; i++)
    if (steps->items[i].has_test) return true;
  return !steps->knows_shapes;
}

cinn_status cinn_run_steps(cinn_execution *run, int64_t *data_sizes, bool *has_missed) {
  const cinn_invocation *call = run->call;
  const cinn_storage *storage = run->callee->storage;
  int count = run->routine->steps.temporary_count;
  if (!storage->device)
    return cinn_fail(call->error, CINN_BAD_INPUT, CINN_NOWHERE, "a size depends on data, so it takes a device to know");
  if (cinn_is_gpu(storage->device) && waits(&run->routine->steps) && cinn_is_restrained(storage, call->options))
    return cinn_fail(call->error, CINN_WOULD_COMPILE, CINN_NOWHERE,
                     "the call would wait for a size that depends on data");
  run->temporaries = calloc((size_t)count + 1, sizeof *run->temporaries);
  if (!run->temporaries) return cinn_out_of_memory(call->error);
  bool serves = true;
  cinn_status status = run_each(run, data_sizes, &serves);
  for (int i = 0; i < count; i++) drop_temporary(run, i);
  free(run->temporaries);
  *has_missed = !serves;
  return status;
}
