// A function: a module on a device, and the table of its plans.
//
// The table only grows, and an entry is whole before it is added, so a warm call reads it with no lock. All that
// compiles, or that reads a graph while another thread might extend it, holds the function's lock.
#pragma once

#include "api/module/module.h"
#include "api/plans/views.h"
#include "api/support/api.h"
#include "api/support/cache.h"
#include "codegen/cuda/nvrtc.h"
#include "codegen/llvm/processor.h"
#include "lower/plan/plan.h"
#include "runtime/executable.h"

// A call keeps arrays of about this many shapes on its stack.
enum { CINN_MOST_ARGUMENTS = 65536 };

// The steps of the ladder, by what each asks of the compiler. A plan from the first may be on any of three rungs.
typedef enum cinn_attempt { CINN_TRY_SYMBOLS, CINN_TRY_CULPRIT, CINN_TRY_STATIC, CINN_TRY_UNFUSED } cinn_attempt;

// What a call's input or output must be.
typedef struct cinn_port {
  cinn_dtype dtype;
  int rank;
  cinn_parameter_kind kind;
  bool in_kernels; // some kernel takes its address
  bool inout;
} cinn_port;

// One graph of the program, and what has been made from it. An entry that failed stays, so that nothing fails twice.
// Views get entries of their own, one for each layout, which users see as one plan.
typedef struct cinn_entry {
  _Atomic(struct cinn_entry *) next;
  atomic_bool failed;
  cinn_layout layout;
  bool has_frozen_inputs;
  int output_count, given_count, output_size_count;
  cinn_port *inputs, *outputs;
  cinn_executable executable; // empty on the reference device

  // Where sizes depend on data, and on a mesh, the entry has these (stages.h) in place of a plan and an executable.
  struct cinn_stage_function *stages;
  int stage_count;

  cinn_graph *graph;
  cinn_plan *plan;
  const char **sources;  // for each variant, its CUDA C once it has been made
  const int **originals; // for each variant that has been used, the first with its kernel
  cinn_map kernels_by_key;
  cinn_attempt attempt;
  cinn_rung rung;
  const char *reason, *failure;
  cinn_status failure_code;
  bool no_culprit;             // freezing no one symbol gets round the failure
  struct cinn_entry *original; // the first entry for the same calls, in any layout; perhaps itself
  bool has_served;             // set on the original
  cinn_context context;
} cinn_entry;

typedef struct cinn_statistics {
  int kernels_compiled, cache_hits;
  int64_t lower_time, llvm_time, nvrtc_time; // in nanoseconds
} cinn_statistics;

struct cinn_function {
  _Atomic(cinn_entry *) entries; // oldest first
  atomic_bool checks_indices;    // some entry does
  bool interprets;               // the device runs no kernels
  int input_count;
  int64_t processors;
  cinn_device *device; // or NULL
  cinn_module *module;
  struct cinn_prebuilt *prebuilt; // where a built library makes the calls (prebuilt.h)
  struct cinn_mesh_state *mesh;   // where calls run on a mesh (mesh.h)
  cinn_compile_options options;
  int architecture;
  cinn_knobs knobs;
  int tuned_architecture;          // of the tuning record, or 0
  const cinn_processor *processor; // that kernels are compiled for; NULL unless the device is the CPU

  pthread_mutex_t lock;
  char culprit[256]; // the symbol whose freezing last got round a failure
  cinn_statistics statistics;
  cinn_storage storage;
  cinn_storage *shared_storage; // in its place: the stages on a mesh take turns with one workspace
  cinn_constant_pool folded;
  cinn_nvrtc nvrtc;
  cinn_cache cache;
  struct cinn_static_kernels *static_kernels;
  struct cinn_failure *failures; // in inference, the last met first

  pthread_mutex_t spare_lock;
  cinn_function *spare; // see spare.c
  bool is_spare;
};

// function.c

// Holds the lock until the context is released.
void cinn_function_lock(cinn_context *context, cinn_function *function);
// 90 for "sm_90", or 0.
int cinn_parse_architecture(const char *name);
const char *cinn_rung_name(cinn_rung rung);
int64_t cinn_nanoseconds(void);

// devices.c

// What to give dlopen for a library that is installed with this one: `path`, or if it is not found nearby, `name`.
const char *cinn_find_companion(const char *name, char *path, size_t size);

// arguments.c

// Checks the inputs, and describes them for the IR. Device data is fetched in the order of `stream`, at most once.
const cinn_sample *cinn_sample_of(cinn_context *context, cinn_function *function, const cinn_tensor *inputs, int count,
                                  void *stream);
// Makes fetching the sample's device data raise CINN_WOULD_COMPILE, as it always does during a capture.
void cinn_sample_forbid_waiting(const cinn_sample *sample);
// Whether a call may not compile, allocate or wait.
static inline bool cinn_is_restrained(const cinn_function *function, const cinn_call_options *options) {
  return options->no_compile || cinn_is_capturing(function->device, options->stream);
}
// For a measured frame that needs a workspace: gives it the caller's, or checks that the stream's own may be used.
cinn_status cinn_bind_workspace(cinn_function *function, const cinn_call_options *options, cinn_frame *frame,
                                cinn_error *error);
// Checks what a plan's conditions do not, and fills a frame's `arguments`. `sizes` has the outputs' shapes.
cinn_status cinn_bind_arguments(const cinn_function *function, const cinn_entry *entry, const cinn_tensor *inputs,
                                const cinn_tensor *outputs, int output_count, const int64_t *sizes, uint64_t *arguments,
                                cinn_error *error);
// Asks the caller's allocator for each output. `sizes` has their shapes, at which the tensors point.
cinn_status cinn_allocate_outputs(const cinn_function *function, const cinn_entry *entry,
                                  const cinn_call_options *options, const int64_t *sizes, cinn_tensor *outputs,
                                  cinn_error *error);
// Fills a frame's `strides`, which are at most as many as its given and output sizes together.
void cinn_bind_strides(const cinn_function *function, const cinn_entry *entry, const cinn_tensor *inputs,
                       const cinn_tensor *outputs, int output_count, int64_t *strides);
// A frame that `measure` has filled in for a call that the entry's graph serves, with every address and stride 0.
cinn_frame *cinn_measure_sample(cinn_context *context, const cinn_function *function, const cinn_entry *entry,
                                const cinn_sample *sample);

// entry.c. These need the lock, and return what went wrong in entry->context.error.

// Never NULL. The entry dies with `context`, unless it is added to the table first.
cinn_entry *cinn_entry_new(cinn_context *context, cinn_function *function);
cinn_status cinn_entry_build(cinn_function *function, cinn_entry *entry, const cinn_request *request);
// These two do nothing the second time. Linking makes or finds the host program, and loads it.
cinn_status cinn_entry_lower(cinn_function *function, cinn_entry *entry);
cinn_status cinn_entry_link(cinn_function *function, cinn_entry *entry);
void cinn_entry_add(cinn_function *function, cinn_entry *entry);
void cinn_entry_fail(cinn_entry *entry, const cinn_error *error);
void cinn_entry_release(cinn_entry *entry);

// Raises the entry's error in another context.
static inline void cinn_entry_check(cinn_context *context, const cinn_entry *entry, cinn_status status) {
  if (status != CINN_OK) context->error = entry->context.error;
  cinn_raise_on(context, status);
}

// Whether the compiler is at fault, rather than the call or the machine, so that a lower rung may do better.
static inline bool cinn_is_compiler_failure(cinn_status status) {
  return status == CINN_INTERNAL_ERROR || status == CINN_UNSUPPORTED;
}

// failures.c. Needs the lock.

// cinn_entry_build for a call, whose sample the request may leave out, with one culprit at most. A failure is
// remembered, and given again at no cost.
cinn_status cinn_entry_build_once(cinn_context *context, cinn_function *function, cinn_entry *entry,
                                  const cinn_sample *sample, cinn_request request);
void cinn_failures_release(struct cinn_failure *failures);

// spare.c

// The spare is the caller's alone until it is given back, and its work must have finished by then.
cinn_status cinn_spare_take(cinn_function *function, cinn_function **spare);
void cinn_spare_give_back(cinn_function *function);

// ladder.c. Needs the lock.

// As cinn_ladder_find, but NULL where the table has no room, and the call must go to the spare.
cinn_entry *cinn_ladder_find_within_limits(cinn_context *context, cinn_function *function, const cinn_sample *sample,
                                           cinn_layout layout);
// The entry that serves a call, made if need be. Raises where the call is refused.
cinn_entry *cinn_ladder_find(cinn_context *context, cinn_function *function, const cinn_sample *sample,
                             cinn_layout layout);

// The same, without the lock: raises CINN_WOULD_COMPILE unless the table has an entry with stages that serves the call.
cinn_entry *cinn_entry_known(cinn_context *context, const cinn_function *function, const cinn_sample *sample);

// kernels.c. These need the lock.

typedef CINN_VECTOR(int) cinn_variant_list;

// Each kernel that a measured frame would launch, once.
cinn_variant_list cinn_variants_used(cinn_context *context, const cinn_entry *entry, const cinn_frame *frame);
cinn_cache_key cinn_source_key(cinn_context *context, const cinn_function *function, const char *source);
const char *cinn_variant_source(cinn_context *context, cinn_function *function, cinn_entry *entry, int variant);
// One output for each variant, compiled in parallel, and freed with the context.
cinn_nvrtc_output *cinn_variants_compile(cinn_context *context, cinn_function *function, cinn_entry *entry,
                                         cinn_variant_list variants, int architecture, bool verbose);
// In the disk cache, for the function's architecture.
cinn_cache_key cinn_variant_key(cinn_context *context, cinn_function *function, cinn_entry *entry, int variant);
// Puts on the device those that are not there yet, from the cache or from NVRTC.
void cinn_variants_load(cinn_context *context, cinn_function *function, cinn_entry *entry, cinn_variant_list variants);

// cpu_kernels.c

// The one that $CINN_CPU names, else this machine's.
cinn_status cinn_choose_processor(const cinn_processor **processor);
// These need the lock. The first gives LLVM IR, and the second does what cinn_variants_load does.
const char *cinn_cpu_variant_text(cinn_context *context, cinn_function *function, cinn_entry *entry, int variant);
void cinn_cpu_variants_load(cinn_context *context, cinn_function *function, cinn_entry *entry,
                            cinn_variant_list variants);

// parallel.c

// Runs the task for each item below `count`, on several threads, and tells the options' `progress`. Returns the first
// failure.
typedef cinn_status cinn_parallel_task(void *state, int item, cinn_error *error);
cinn_status cinn_compile_in_parallel(const cinn_function *function, int count, cinn_parallel_task *task, void *state,
                                     cinn_error *error);

// sharing.c. These need the lock.

// One variant for each different kernel among these. Once those are loaded, the second lets all the others use them.
cinn_variant_list cinn_variants_distinct(cinn_context *context, cinn_function *function, cinn_entry *entry,
                                         cinn_variant_list variants);
void cinn_variants_share(cinn_entry *entry, cinn_variant_list variants);

// scripts.c. Needs the lock, and an entry that is not yet prepared.

void cinn_entry_keep_scripts(cinn_context *context, cinn_function *function, cinn_entry *entry);

// static_kernels.c. Only the first needs the lock, and the last must not have it.

struct cinn_script;
struct cinn_static_kernels *cinn_static_kernels_of(cinn_context *context, cinn_function *function);
// A script's `on_repeat`.
void cinn_static_kernels_ask(void *kernels, void *entry, struct cinn_script *script);
int cinn_static_kernels_ready(const struct cinn_static_kernels *kernels);
void cinn_static_kernels_release(struct cinn_static_kernels *kernels);

// products.c

// Whether the graph's products may be left to a library.
bool cinn_finds_matrix_library(cinn_context *context, const cinn_function *function, const cinn_graph *graph);
// For each of the plan's constants, whether no library call reads it.
const bool *cinn_constants_only_in_kernels(cinn_context *context, const cinn_plan *plan);
const cinn_product_form *cinn_product_form_of(cinn_context *context, const cinn_function *function,
                                              const struct cinn_product *product);
// Object files by variant, from the cache or compiled in parallel, and freed with the context.
cinn_bytes *cinn_cpu_variants_compile(cinn_context *context, cinn_function *function, cinn_entry *entry,
                                      cinn_variant_list variants);

// report.c. Needs the lock.

typedef struct cinn_launch_record {
  const char *name;
  cinn_geometry geometry;
} cinn_launch_record;

// What a call has done, in all its stages. Set `context`, and zero the rest.
typedef struct cinn_tally {
  cinn_context *context;
  const cinn_entry *lowest; // by rung
  int64_t workspace_bytes;
  CINN_VECTOR(const char *) choices;
  CINN_VECTOR(cinn_launch_record) launches;
} cinn_tally;

// `frame` is NULL on the reference device.
void cinn_tally_add(cinn_context *context, cinn_tally *tally, const cinn_entry *entry, const cinn_sample *sample,
                    const cinn_frame *frame);
// The report of a call, for cinn_free.
char *cinn_tally_report(const cinn_tally *tally, const cinn_entry *entry, const cinn_sample *sample);
struct cinn_json;
// The members `rung`, `reason` and `static`.
void cinn_report_rung(struct cinn_json *json, const cinn_entry *entry);

// tuning.c

// Sets the knobs from the record that the options name, if any.
cinn_status cinn_tuning_read(cinn_function *function);
// The member `tuning`, on a GPU.
void cinn_report_tuning(struct cinn_json *json, const cinn_function *function);
