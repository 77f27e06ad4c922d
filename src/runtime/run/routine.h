// What a call runs, and the one runner that runs it.
//
// A routine is a list of steps that serves some of a function's calls. A callee is a table of routines. Whoever fills
// the table, the compiler at run time or a built library's own data, is its provider, and is asked only where the
// table falls short. So a warm call allocates nothing and takes no lock.
//
// A routine is whole before it joins its table. One that has been taken out may be freed once each half of the
// storage's `callers` has been seen at 0, since every call that could have found it was counted in one of them.
#pragma once

#include "runtime/descriptor.h"
#include "runtime/run/recording.h"
#include "runtime/run/tensor.h"

typedef struct cinn_callee cinn_callee;
typedef struct cinn_routine cinn_routine;

// What a call's input or output must be.
typedef cinn_built_port cinn_port;

// One call, or the question of what its outputs would be.
typedef struct cinn_invocation {
  const cinn_tensor *inputs, *outputs;
  int input_count, output_count;
  const cinn_call_options *options; // whole; its `report` is not the runner's concern
  cinn_error *error;
  struct cinn_type_list *types; // if set, only these are wanted
  void *report;                 // if set, the provider's, which is told of all that runs
  bool is_captured, is_inner;   // the stream is being captured; this is a step of another call
  bool is_repeat;               // a later trip of a loop
  struct cinn_team *team;       // the threads that a loop keeps at hand
  uint64_t seed;                // 0 until a routine needs one
  // The runner sets these: the layout that the tensors need, and the sizes that depend on data, as far as it has read.
  cinn_views layout;
  int data_size_count;
  const int64_t *data_sizes;
} cinn_invocation;

typedef struct cinn_type_list {
  cinn_tensor_type *items;
  int capacity, *count;
} cinn_type_list;

// Steps.

typedef enum cinn_operand_kind {
  CINN_OPERAND_INPUT,
  CINN_OPERAND_TEMPORARY, // a result of an earlier step
  CINN_OPERAND_SIZE,      // max(values[index] / unit, 0), where `unit` may be negative
  CINN_OPERAND_CONSTANT,  // the size `unit`
} cinn_operand_kind;

typedef struct cinn_operand {
  cinn_operand_kind kind;
  int index;
  int64_t unit;
} cinn_operand;

typedef enum cinn_step_kind {
  CINN_STEP_LAUNCH,     // the executable's kernels and products
  CINN_STEP_HOST,       // the provider's own work: interpreting a graph, or a collective
  CINN_STEP_CALL,       // another callee, on the operands. As the last step it makes the routine's outputs.
  CINN_STEP_READ_SIZES, // waits for its operand, adds that to the data's sizes, and checks the call again
  // The operands of these are a body's arguments (ir/control.h), but that the last is the count of trips. They too add
  // to the data's sizes: the trips made, if a loop tests and collects, and then the sizes that are read of each result.
  CINN_STEP_LOOP,
  CINN_STEP_BRANCH, // one trip of the callee, or where the count is 0 of the next one
} cinn_step_kind;

typedef enum cinn_result_kind {
  CINN_RESULT_CARRIED,
  CINN_RESULT_IN_PLACE,  // carried in an `inout` parameter
  CINN_RESULT_COLLECTED, // those of all trips, as one vector
} cinn_result_kind;

typedef struct cinn_step_result {
  cinn_result_kind kind;
  cinn_dtype dtype;
  uint32_t read; // a bit for each axis whose size is
} cinn_step_result;

typedef struct cinn_routine_step {
  cinn_step_kind kind;
  int callee; // in the routine's `callees`; of another kind of step, the one that comes before
  const cinn_operand *operands;
  int operand_count, first_result; // results are temporaries
  cinn_location at;
  const cinn_step_result *results; // of a loop or a branch
  int result_count;
  bool has_test; // a body's last output says whether to go on
} cinn_routine_step;

// Either one step that launches or works on the host, whose outputs are measured before it runs; or stages: steps that
// start with a call.
typedef struct cinn_step_list {
  const cinn_routine_step *items;
  int count;
  int value_count, data_size_count, temporary_count;
  const int *last_readers; // for each temporary, the step after which its memory is given back
  bool knows_shapes;       // before any step has run, the last of the values are the outputs' sizes
} cinn_step_list;

extern const cinn_step_list cinn_only_launches, cinn_only_host_work;

// A small input whose bytes a routine was made for.
typedef struct cinn_frozen_input {
  int input;
  const void *data;
  size_t size;
} cinn_frozen_input;

enum { CINN_LARGEST_FROZEN_BYTES = 4096 };

struct cinn_routine {
  _Atomic(cinn_routine *) next;
  atomic_bool failed;   // it stays in the table only so that nothing fails twice
  atomic_bool is_kept;  // a captured graph, for one, refers to it, so it lives as long as its callee
  atomic_uint last_use; // by the callee's clock
  cinn_views layout;    // where it launches; any other routine serves all layouts
  bool draws;           // its kernels take the seed
  int output_count, given_count, output_size_count, frozen_count;
  const cinn_port *ports;      // inputs, then outputs
  const bool *is_unread;       // for each input, or NULL: no kernel takes its address
  const cinn_location *places; // of the inputs, for messages; or NULL
  const cinn_frozen_input *frozen;
  cinn_step_list steps;
  cinn_callee *const *callees;
  cinn_executable executable; // empty without a step that launches; even so, `prepared` says that it has been loaded
};

static inline bool cinn_launches(const cinn_routine *routine) { return routine->steps.items->kind == CINN_STEP_LAUNCH; }
static inline bool cinn_has_stages(const cinn_routine *routine) { return routine->steps.items->kind == CINN_STEP_CALL; }

// A routine's state as it runs.
typedef struct cinn_execution {
  cinn_callee *callee;
  cinn_routine *routine;
  cinn_invocation *call;
  cinn_frame frame; // in stages, only its `given`
  int64_t *values;  // of symbols, for operands
  struct cinn_temporary *temporaries;
  const cinn_routine_step *step;
  cinn_hold hold;
} cinn_execution;

typedef struct cinn_provider {
  // No routine in the table serves the call. Adds one, or fails with the reason.
  cinn_status (*find)(cinn_callee *callee, const cinn_invocation *call);
  // In place of a host program: whether the routine serves the call. If so, it fills in the frame's `output_sizes`, or
  // in stages the `values`. A call that no routine could serve may fail here.
  cinn_status (*check)(cinn_execution *run, bool *serves);
  // Makes the executable prepared, with all that the frame launches. It may mark the routine as failed instead.
  cinn_status (*load)(const cinn_execution *run);
  cinn_status (*do_host_work)(cinn_execution *run);
  // The routine has run.
  cinn_status (*report)(const cinn_execution *run);
  // Whether the user wants a long loop to end. May be NULL.
  bool (*is_interrupted)(const cinn_execution *run);
} cinn_provider;

struct cinn_callee {
  _Atomic(cinn_routine *) routines; // the first that serves a call runs it
  const cinn_provider *provider;
  cinn_storage *storage;
  int input_count;
  int64_t processors;
  atomic_uint clock; // the provider's to advance
};

// run.c

cinn_status cinn_run(cinn_callee *callee, cinn_invocation *call);
// Whether a call may not compile, allocate or wait.
static inline bool cinn_is_restrained(const cinn_storage *storage, const cinn_call_options *options) {
  return options->no_compile || cinn_is_capturing(storage->device, options->stream);
}
// Around any use of a table without its provider's lock.
static inline int cinn_begin_reading(cinn_storage *storage) {
  int half = atomic_load_explicit(&storage->current_half, memory_order_relaxed);
  storage->callers[half]++;
  return half;
}
static inline void cinn_end_reading(cinn_storage *storage, int half) { storage->callers[half]--; }
// Scratch memory for a call, from its allocator or the device's pool.
cinn_status cinn_borrow_scratch(const cinn_execution *run, size_t bytes, void **memory);
void cinn_return_scratch(const cinn_execution *run, void *memory);

// steps.c, with steps.h

// Runs a routine's stages, whose `values` are known. Sets *has_missed, and stops, where sizes from the data
// fail one of its guards. Those are left in `data_sizes`, which has room for the routine's, and in the call.
cinn_status cinn_run_steps(cinn_execution *run, int64_t *data_sizes, bool *has_missed);
// For host work.
const cinn_tensor *cinn_temporary_at(const cinn_execution *run, int index);
// An allocator, whose state is the execution, for the results of its current step.
cinn_status cinn_allocate_result(void *state, int result, const cinn_tensor_type *type, size_t bytes, void **memory);

// arguments.c

// Also counts the routine's sizes.
void cinn_routine_set_ports(cinn_routine *routine, const cinn_port *ports, int input_count, int output_count);
// Sets the call's layout.
cinn_status cinn_find_layout(cinn_invocation *call);
// Whether the inputs have the ports' types and ranks. If so, writes a frame's `given`.
bool cinn_gather_sizes(const cinn_port *ports, const cinn_tensor *inputs, int count, int64_t *given);
// Says what is wrong where they do not.
cinn_status cinn_refuse_types(const char *function, const cinn_port *ports, int count, const cinn_invocation *call);
// Fills a frame's `strides`, which are at most as many as its given and output sizes together.
void cinn_bind_strides(const cinn_routine *routine, const cinn_invocation *call, int64_t *strides);
// For a measured frame: asks the caller's allocator for each output.
cinn_status cinn_allocate_outputs(const cinn_execution *run, cinn_tensor *outputs);
// Checks what a host program does not, overlaps included, and fills a frame's `arguments`. They have twice the room.
cinn_status cinn_bind_arguments(const cinn_execution *run, uint64_t *arguments);
// Fails where something that the call writes shares memory with another argument, or with itself.
cinn_status cinn_refuse_overlaps(const cinn_execution *run);

// Room for `count` items: on the stack where they are few, and otherwise from malloc, so perhaps NULL.
#define CINN_LOCAL_ARRAY(type, name, count)                                                                            \
  size_t name##_count = (count);                                                                                       \
  bool name##_is_few = name##_count <= 16384 / sizeof(type);                                                           \
  type name##_few[name##_is_few ? name##_count + 1 : 1];                                                               \
  __attribute__((cleanup(cinn_free_local))) void *name##_many =                                                        \
      name##_is_few ? NULL : __builtin_malloc(name##_count * sizeof(type));                                            \
  type *name = name##_is_few ? name##_few : name##_many // NOLINT(bugprone-macro-parentheses)

static inline void cinn_free_local(void **memory) {
  if (*memory) __builtin_free(*memory);
}
