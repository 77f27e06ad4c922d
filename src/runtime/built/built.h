// The runtime of a built library, and the tables that describe the library to it.
//
// Each library has a private copy of this code, so only the descriptor has to stay the same between releases. All
// functions are thread-safe, except those that close. They leave their messages for cinn_built_last_error.
#pragma once

#include "base/arithmetic.h"
#include "runtime/run/routine.h"

typedef struct cinn_built_code {
  int original;          // the variant that has this one's code, perhaps itself; -1 if none has
  cinn_cpu_kernel *code; // on a CPU
} cinn_built_code;

// A plan's kernels in one form, packed together, since they have much in common.
typedef struct cinn_built_images {
  int architecture; // 90 for sm_90
  bool is_ptx;
  const unsigned char *packed;
  const size_t *offsets; // once unpacked: of each kernel, and of the end
} cinn_built_images;

// Says why the plan does not serve these sizes, with the first `known` of those that depend on data. Otherwise sets the
// function's `symbols`, and the `values` that steps take. Either may be NULL.
typedef cinn_status cinn_built_check(const int64_t *given, const int64_t *data_sizes, int known, int64_t *symbols,
                                     int64_t *values);

typedef struct cinn_built_plan {
  int function;
  cinn_views layout;
  int level; // of x86-64, from 1; 0 for any processor
  const char *rung, *const *frozen;
  cinn_built_check *check;
  bool draws;
  cinn_step_list steps; // none where it only launches
  int first_stage;      // the function that its steps call 0
  cinn_executable_form form;
  const cinn_built_code *code;
  const cinn_built_images *images;
  int images_count;
} cinn_built_plan;

typedef struct cinn_built_library {
  const cinn_descriptor *descriptor;
  int function_count; // the descriptor's, and after them the stages of those
  int plan_count;
  const cinn_built_plan *plans; // the first that fits a call serves it
  cinn_status (*open_device)(const char *driver, int ordinal, int threads, cinn_device **device);
} cinn_built_library;

// NAME_options of the library's header.
typedef struct cinn_built_options {
  size_t size;
  void *stream;
  int device;
  const int64_t *const *strides;
  void *workspace;
  size_t workspace_bytes;
  uint64_t seed;
} cinn_built_options;

// instance.c and built.c: the descriptor's functions.

const char *cinn_built_last_error(void);
cinn_status cinn_built_open(const cinn_built_library *library, const char *driver, int ordinal, int threads,
                            cinn_instance **instance);
void cinn_built_close(cinn_instance *instance);
cinn_status cinn_built_prepare(cinn_instance *instance);
cinn_status cinn_built_run(cinn_instance *instance, const cinn_built_request *request);
cinn_status cinn_built_take_fault(cinn_instance *instance, int occasion, void *stream);
cinn_status cinn_built_synchronize(cinn_instance *instance, void *stream);
// Fails with `message`, in which each "{}" stands for the next value.
cinn_status cinn_built_refuse(cinn_status code, const char *message, int count, const int64_t *values);
cinn_status cinn_built_overflow(const char *function);

// built_cuda.c and built_cpu.c. A library links only one.

cinn_status cinn_built_open_cuda(const char *driver, int ordinal, int threads, cinn_device **device);
cinn_status cinn_built_open_cpu(const char *driver, int ordinal, int threads, cinn_device **device);

// built_typed.c: what the functions of the library's header call. They share one instance for each device.

// `given` and `arguments` are as in a cinn_frame. With an allocator, the arguments have no outputs.
typedef struct cinn_typed_arguments {
  int function;
  const int64_t *given;
  const uint64_t *arguments;
  void *(*allocate)(void *state, int output, const int64_t *shape, size_t bytes);
  void *state;
} cinn_typed_arguments;

// Copies the caller's options, which may be NULL, and opens their device if need be.
cinn_status cinn_typed_enter(const cinn_built_library *library, const void *given, cinn_built_options *options,
                             cinn_instance **instance);
cinn_status cinn_typed_call(const cinn_built_library *library, const cinn_typed_arguments *call, const void *options);
// `shapes` has a place for each output's shape. Each may be NULL, and so may `workspace_bytes`.
cinn_status cinn_typed_sizes(const cinn_built_library *library, int function, const int64_t *given,
                             int64_t *const *shapes, size_t *workspace_bytes, const void *options);
void cinn_typed_release(void);

// Arithmetic on sizes, for generated code.

static inline int64_t cinn_built_add(bool *overflow, int64_t a, int64_t b) {
  *overflow |= !cinn_checked_add(a, b, &a);
  return a;
}

static inline int64_t cinn_built_mul(bool *overflow, int64_t a, int64_t b) {
  *overflow |= !cinn_checked_mul(a, b, &a);
  return a;
}

static inline int64_t cinn_built_bit_ceil(bool *overflow, int64_t a) {
  int64_t power = 1;
  while (power < a && !*overflow) power = cinn_built_mul(overflow, power, 2);
  return power;
}

static inline uint64_t cinn_built_bits(const void *scalar, size_t size) {
  uint64_t bits = 0;
  __builtin_memcpy(&bits, scalar, size);
  return bits;
}
