// Running a loop or a branch: a call of its body for each trip.
//
// A carried value has two blocks of memory, which trips read and write in turn. A collected one is written where it
// stays.
#include "base/arithmetic.h"
#include "base/clock.h"
#include "runtime/run/steps.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_ROWS = 16, NANOSECONDS_BETWEEN_QUESTIONS = 50 * 1000 * 1000 };

typedef struct loop {
  cinn_execution *run;
  const cinn_routine_step *step;
  cinn_callee *body;
  cinn_tensor *inputs, *carried; // the latter among the former, in a loop
  cinn_temporary *results;
  cinn_temporary *next; // for each result, and then the test: what this trip writes. Of a collected one, only its type.
  int *result_of;       // for each of the body's outputs
  int64_t trips, *trip;
  cinn_error *mismatch; // which says more than that the allocator has failed
} loop;

// Makes room for `bytes`, with more to spare if it had to grow before. The first `kept` bytes stay.
static cinn_status reserve(const loop *self, cinn_temporary *own, size_t bytes, size_t kept) {
  if (bytes <= own->capacity) return CINN_OK;
  const cinn_invocation *call = self->run->call;
  cinn_device *device = self->run->callee->storage->device;
  size_t capacity = bytes > 2 * own->capacity ? bytes : 2 * own->capacity;
  void *memory = NULL, *old = own->tensor.data;
  CINN_TRY(cinn_borrow_scratch(self->run, capacity, &memory));
  own->tensor.data = memory;
  own->capacity = capacity;
  cinn_status status =
      kept ? device->backend->copy(device, CINN_ON_DEVICE, memory, old, kept, call->options->stream, call->error)
           : CINN_OK;
  cinn_return_scratch(self->run, old);
  return status;
}

static cinn_status collect(const loop *self, int result, const cinn_tensor_type *type, size_t bytes, void **memory) {
  cinn_tensor_type *row = &self->next[result].type;
  if (!*self->trip) *row = *type;
  if (type->ndim != row->ndim || memcmp(type->shape, row->shape, (size_t)type->ndim * sizeof *type->shape) != 0) {
    char first[256], now[256];
    cinn_describe_type(row->dtype, row->ndim, row->shape, first, sizeof first);
    cinn_describe_type(type->dtype, type->ndim, type->shape, now, sizeof now);
    return cinn_fail(self->mismatch, CINN_BAD_INPUT, self->step->at,
                     "the loop collects %s in its first trip, but %s in trip %" PRId64, first, now, *self->trip);
  }
  int64_t rows = self->step->has_test ? cinn_min(cinn_max(*self->trip + 1, FIRST_ROWS), self->trips) : self->trips, all;
  if (!cinn_checked_mul(rows, (int64_t)bytes, &all)) return cinn_out_of_memory(self->run->call->error);
  size_t before = (size_t)*self->trip * bytes;
  CINN_TRY(reserve(self, &self->results[result], (size_t)all, before));
  *memory = bytes ? (char *)self->results[result].tensor.data + before : NULL;
  return CINN_OK;
}

static cinn_status allocate(void *state, int output, const cinn_tensor_type *type, size_t bytes, void **memory) {
  const loop *self = state;
  int result = self->result_of[output];
  if (result < self->step->result_count && self->step->results[result].kind == CINN_RESULT_COLLECTED)
    return collect(self, result, type, bytes, memory);
  cinn_temporary *own = &self->next[result];
  CINN_TRY(reserve(self, own, bytes, 0));
  cinn_temporary_set(self->run, own, type, *memory = own->tensor.data);
  return CINN_OK;
}

static void exchange(cinn_temporary *a, cinn_temporary *b) {
  cinn_temporary other = *a;
  *a = *b;
  *b = other;
  a->tensor.shape = a->type.shape;
  b->tensor.shape = b->type.shape;
}

// Each trip draws its own random numbers. This is SplitMix64's step, and never gives 0.
static uint64_t next_seed(uint64_t seed) {
  seed += 0x9e3779b97f4a7c15;
  seed = (seed ^ seed >> 30) * 0xbf58476d1ce4e5b9;
  seed = (seed ^ seed >> 27) * 0x94d049bb133111eb;
  return (seed ^ seed >> 31) | 1;
}

static cinn_status make_trips(cinn_queue queue, void *state) {
  loop *self = state;
  const cinn_execution *run = self->run;
  const cinn_routine_step *step = self->step;
  cinn_call_options options = cinn_options_of(run->call);
  options.allocate = allocate;
  options.allocate_state = self;
  // The caller's allocator gets nothing back before the call ends.
  options.allocate_workspace = NULL;
  options.workspace = NULL;
  cinn_invocation inner = {self->inputs,
                           .input_count = step->operand_count,
                           .options = &options,
                           .error = run->call->error,
                           .report = run->call->report,
                           .is_captured = run->call->is_captured,
                           .is_inner = true,
                           .team = queue.team};
  uint64_t seed = next_seed(next_seed(run->call->seed) + 2 * (uint64_t)step->callee);
  int64_t next_question = 0;
  for (bool goes_on = true; goes_on && *self->trip < self->trips; ++*self->trip) {
    for (int i = 0; self->carried && i < step->result_count && step->results[i].kind != CINN_RESULT_COLLECTED; i++)
      self->carried[i] = self->results[i].tensor;
    inner.is_repeat = run->call->is_repeat || *self->trip > 0;
    inner.seed = next_seed(seed + (uint64_t)*self->trip);
    CINN_TRY(cinn_run(self->body, &inner));
    if (queue.team) run->callee->storage->device->backend->turn_threads(queue.team);
    for (int i = 0; i < step->result_count; i++)
      if (step->results[i].kind == CINN_RESULT_CARRIED) exchange(&self->results[i], &self->next[i]);
    if (step->has_test) {
      CINN_TRY(cinn_copy_view(run->callee->storage->device, CINN_TO_HOST, &self->next[step->result_count].tensor,
                              &goes_on, options.stream, inner.error));
      CINN_TRY(cinn_take_fault(run->callee->storage, CINN_ON_CALL, options.stream, inner.error));
    }
    int64_t now = run->callee->provider->is_interrupted ? cinn_nanoseconds() : 0;
    if (now <= next_question) continue;
    if (next_question && run->callee->provider->is_interrupted(run))
      return cinn_fail(inner.error, CINN_INTERRUPTED, step->at, "interrupted in trip %" PRId64, *self->trip);
    next_question = now + NANOSECONDS_BETWEEN_QUESTIONS;
  }
  return CINN_OK;
}

// Gives collected results their types, and the call its new sizes.
static void finish(const loop *self, int64_t *data_sizes) {
  const cinn_routine_step *step = self->step;
  cinn_invocation *call = self->run->call;
  call->data_sizes = data_sizes;
  if (step->has_test && step->result_count && step->results[step->result_count - 1].kind == CINN_RESULT_COLLECTED)
    data_sizes[call->data_size_count++] = *self->trip;
  for (int i = 0; i < step->result_count; i++) {
    bool is_collected = step->results[i].kind == CINN_RESULT_COLLECTED;
    const cinn_tensor_type *type = is_collected ? &self->next[i].type : &self->results[i].type;
    for (int axis = 0; step->results[i].read >> axis; axis++)
      if (step->results[i].read >> axis & 1) data_sizes[call->data_size_count++] = type->shape[axis];
    if (!is_collected) continue;
    cinn_tensor_type whole = {.dtype = step->results[i].dtype, .ndim = 1, .shape = {*self->trip}};
    for (int axis = 0; axis < type->ndim; axis++) *whole.shape *= type->shape[axis];
    cinn_temporary_set(self->run, &self->results[i], &whole, self->results[i].tensor.data);
  }
}

cinn_status cinn_run_control(cinn_execution *run, int64_t *data_sizes) {
  const cinn_routine_step *step = run->step;
  const cinn_invocation *call = run->call;
  int count = step->result_count, last = step->operand_count - 1, carried = 0, outputs = 0;
  CINN_LOCAL_ARRAY(cinn_tensor, inputs, (size_t)step->operand_count);
  CINN_LOCAL_ARRAY(int64_t, sizes, (size_t)step->operand_count);
  CINN_LOCAL_ARRAY(int, result_of, (size_t)count + 1);
  CINN_LOCAL_ARRAY(cinn_temporary, next, (size_t)count + 1);
  if (!inputs || !sizes || !result_of || !next) return cinn_out_of_memory(call->error);
  memset(next, 0, ((size_t)count + 1) * sizeof *next);
  cinn_find_operands(run, inputs, sizes);
  bool is_loop = step->kind == CINN_STEP_LOOP;
  for (int i = 0; i <= count; i++) {
    carried += is_loop && i < count && step->results[i].kind != CINN_RESULT_COLLECTED;
    if (i == count || step->results[i].kind != CINN_RESULT_IN_PLACE) result_of[outputs++] = i;
  }
  cinn_error mismatch;
  mismatch.code = CINN_OK;
  loop self = {run,
               step,
               run->routine->callees[step->callee + (!is_loop && !sizes[last])],
               inputs,
               is_loop ? inputs + last - carried : NULL,
               run->temporaries + step->first_result,
               next,
               result_of,
               is_loop ? sizes[last] : 1,
               &sizes[last],
               &mismatch};
  *self.trip = 0;
  for (int i = 0; i < carried; i++)
    exchange(&self.results[i], &run->temporaries[step->operands[last - carried + i].index]);
  cinn_device *device = run->callee->storage->device;
  cinn_queue queue = {call->options->stream, call->options->threads, call->team};
  cinn_status status = self.trips > 1 && device->backend->keep_threads
                           ? device->backend->keep_threads(device, queue, make_trips, &self)
                           : make_trips(queue, &self);
  if (mismatch.code != CINN_OK) *call->error = mismatch;
  if (status == CINN_OK) finish(&self, data_sizes);
  for (int i = 0; i <= count; i++) cinn_return_scratch(run, next[i].tensor.data);
  return status;
}
