// What turns a function's plans into machine code: its options and target, the disk cache, LLVM and NVRTC.
//
// Its lock also guards the function's graphs and tables. All that compiles holds it, and so does all that reads a graph
// while another thread might extend it.
#pragma once

#include "api/module/module.h"
#include "api/support/cache.h"
#include "api/support/function.h"
#include "api/support/json.h"
#include "base/interrupt.h"
#include "codegen/cuda/nvrtc.h"
#include "codegen/llvm/processor.h"
#include "lower/plan/plan.h"

typedef struct cinn_compiler {
  cinn_compile_options options;
  const cinn_processor *processor; // that kernels are compiled for; NULL unless that is a CPU
  const cinn_processor *widest;    // of all that a library is built for, or NULL
  int architecture;                // where there is no processor
  cinn_knobs knobs;
  int tuned_architecture; // of the tuning record, or 0

  pthread_mutex_t lock;
  _Atomic(pthread_t) holder; // or 0
  atomic_uint generation;    // of the process that the lock belongs to
  cinn_interrupt interrupt;
  cinn_statistics statistics;
  cinn_nvrtc nvrtc;
  cinn_cache cache;
} cinn_compiler;

// compiler.c

// The compiler needs releasing after a failure too.
cinn_status cinn_compiler_open(cinn_compiler *compiler, const cinn_function *function,
                               const cinn_compile_options *options);
void cinn_compiler_release(cinn_compiler *compiler);
// Holds the lock until the context is released. Meanwhile the thread is inside the fork gate, and may be interrupted.
void cinn_compiler_lock(cinn_context *context, cinn_compiler *compiler);
// The same on a thread of cinn's own, where the user is not asked about interrupts.
void cinn_compiler_lock_unasked(cinn_context *context, cinn_compiler *compiler);
// 90 for "sm_90", or 0.
int cinn_parse_architecture(const char *name);

// tuning.c

// Sets the knobs from the record that the options name, if any.
cinn_status cinn_tuning_read(cinn_compiler *compiler, const cinn_function *function);
// The member `tuning`, on a GPU.
void cinn_report_tuning(cinn_json *json, const cinn_compiler *compiler, const cinn_function *function);

// parallel.c. Needs the lock.

// Runs the task for each item below `count`, on several threads, and tells the options' `progress`. Returns the first
// failure.
typedef cinn_status cinn_parallel_task(void *state, int item, cinn_error *error);
cinn_status cinn_compile_in_parallel(const cinn_compiler *compiler, int count, cinn_parallel_task *task, void *state,
                                     cinn_error *error);

// code.c: the one way from a kernel or a host program to its code, through the cache.

typedef struct cinn_code_options {
  int architecture;  // of a GPU, in place of the compiler's
  bool skips_cache;  // reads nothing from it
  bool wants_report; // from ptxas, in `log`
} cinn_code_options;

// Set `kernel` or `plan`, `variant` and `options`, and zero the rest.
typedef struct cinn_code {
  const struct cinn_kernel *kernel;
  const cinn_plan *plan;
  // Of the plan; NULL for its host program. A model's kernels would fill memory, so each is built when it is needed.
  const cinn_variant *variant;
  cinn_code_options options;
  cinn_compiler *compiler;
  pthread_mutex_t *building; // held while a kernel is built, where several threads may do so
  cinn_context memory;       // of all that follows
  const char *source;        // CUDA C
  cinn_cache_key key;
  cinn_cache_item item; // an object file, or a cubin and its PTX
  const char *log;
  bool is_made, was_cached;
} cinn_code;

// Makes all of them, in parallel, and counts that. They are freed with the context. Needs the lock.
void cinn_code_make_all(cinn_context *context, cinn_compiler *compiler, cinn_code *codes, int count);
// The same in its three parts, of which the second may run on any thread and needs no lock.
void cinn_code_describe(cinn_context *context, cinn_compiler *compiler, cinn_code *code);
cinn_status cinn_code_make(cinn_code *code, cinn_error *error);
void cinn_code_store(cinn_context *context, const cinn_code *code);
// A GPU's code for the driver.
cinn_kernel_image cinn_code_image(const cinn_code *code);

// kernels.c: a plan's kernels. These need the lock.

typedef CINN_VECTOR(int) cinn_variant_list;

// Set `plan`, and zero the rest. What it builds lives with the plan's graph.
typedef struct cinn_plan_kernels {
  cinn_plan *plan;
  const int **originals; // for each variant that has been used, the first with its kernel
  cinn_map by_key;
} cinn_plan_kernels;

// It lives as long as the context.
const struct cinn_kernel *cinn_kernel_of(cinn_context *context, const cinn_plan *plan, int variant);
// Repeated layers make variants whose kernels differ only in their names. This gives one of each kind.
cinn_variant_list cinn_variants_distinct(cinn_context *context, cinn_compiler *compiler, cinn_plan_kernels *kernels,
                                         cinn_variant_list variants);
// For a variant that has been through that.
int cinn_original_of(const cinn_plan_kernels *kernels, int variant);
// The code of each of some distinct variants.
cinn_code *cinn_variants_compile(cinn_context *context, cinn_compiler *compiler, const cinn_plan_kernels *kernels,
                                 cinn_variant_list variants, cinn_code_options options);
// Each kernel that a measured frame would launch, once.
cinn_variant_list cinn_variants_used(cinn_context *context, const cinn_executable *executable, const cinn_frame *frame);
// Puts on the device those that are not there yet.
void cinn_variants_load(cinn_context *context, cinn_compiler *compiler, cinn_plan_kernels *kernels,
                        cinn_executable *executable, cinn_variant_list variants);
