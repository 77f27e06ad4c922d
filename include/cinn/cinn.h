// cinn: compiles tensor functions with symbolic dims to fused kernels, and runs them. For C99 and C++.
//
// Load a module, open a device, compile the one for the other, and call the function at any shape.
//
// - Whatever returns a cinn_status other than CINN_OK leaves a message for cinn_last_error. Nothing prints or exits.
//   LLVM, NVRTC and OpenMP may still end a process that has run out of memory.
// - An options struct starts with its own size. A zero field means the default, and so does a NULL pointer to options.
// - Handles may be used from many threads at once, and released in any order. Releasing NULL does nothing.
// - Text returned through a `char **` ends with a NUL, and belongs to the caller: pass it to cinn_free.
// - Reports are JSON objects, to which later releases may add members. docs/c-api.md lists them.
#ifndef CINN_CINN_H
#define CINN_CINN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define CINN_API __attribute__((visibility("default")))
#else
#define CINN_API
#endif

// Versions and failures.

// Rises when something is added. A library serves every program built against its version or an older one.
#define CINN_ABI_VERSION 2

typedef enum cinn_status {
  CINN_OK = 0,
  CINN_BAD_INPUT = 1,
  CINN_UNSUPPORTED = 2,
  CINN_OUT_OF_MEMORY = 3,
  CINN_DEVICE_ERROR = 4,
  CINN_WOULD_COMPILE = 5,
  CINN_INTERNAL_ERROR = 6,
  CINN_INTERRUPTED = 7
} cinn_status;

CINN_API int cinn_abi_version(void);
// The release, such as "0.1.0".
CINN_API const char *cinn_version(void);
// The message of this thread's last failure, valid until its next one.
CINN_API const char *cinn_last_error(void);
CINN_API void cinn_free(void *memory);

// Tensors. These have the layouts and codes of DLPack's DLDataType, DLDevice and DLTensor.

enum {
  CINN_DTYPE_INT = 0,
  CINN_DTYPE_UINT = 1,
  CINN_DTYPE_FLOAT = 2,
  CINN_DTYPE_BFLOAT = 4,
  CINN_DTYPE_BOOL = 6,
  CINN_DTYPE_F8E4M3 = 10,
  CINN_DTYPE_F8E5M2 = 12,
  CINN_DTYPE_F8E8M0 = 14,
  CINN_DTYPE_F4E2M1 = 17
};

typedef struct cinn_dtype {
  uint8_t code, bits; // elements of 4 bits lie two to a byte, the first in the low half, and are row-major
  uint16_t lanes;     // 1
} cinn_dtype;

enum { CINN_MEMORY_HOST = 1, CINN_MEMORY_CUDA = 2 };

typedef struct cinn_memory {
  int32_t kind, ordinal;
} cinn_memory;

// Scalar and `dim` parameters are tensors of rank 0 in host memory; a `dim` is an i64.
typedef struct cinn_tensor {
  void *data;
  cinn_memory device;
  int32_t ndim;
  cinn_dtype dtype;
  int64_t *shape;
  int64_t *strides; // in elements, of any sign; NULL for row-major
  uint64_t byte_offset;
} cinn_tensor;

enum { CINN_RANK_LIMIT = 16 };

typedef struct cinn_tensor_type {
  cinn_dtype dtype;
  int32_t ndim;
  int64_t shape[CINN_RANK_LIMIT];
} cinn_tensor_type;

// As the text form writes it, such as "bf16"; NULL for a type that cinn does not have.
CINN_API const char *cinn_dtype_name(cinn_dtype dtype);
CINN_API cinn_status cinn_dtype_parse(const char *name, cinn_dtype *dtype);
// Converts `count` elements in host memory, as the `cast` op does.
CINN_API cinn_status cinn_dtype_convert(cinn_dtype to_type, void *to, cinn_dtype from_type, const void *from,
                                        size_t count);

// Reads a .npy file, or an ONNX TensorProto where the path ends in .pb. The tensor, its shape and its data are one
// block of host memory, for cinn_free. A .npy file does not say which f8 type it holds: `expected` does, and may be
// zero.
CINN_API cinn_status cinn_tensor_read(const char *path, cinn_dtype expected, cinn_tensor **tensor);
// Writes a row-major tensor in host memory as a .npy file.
CINN_API cinn_status cinn_tensor_write(const char *path, const cinn_tensor *tensor);

// Devices.

typedef struct cinn_device cinn_device;

typedef struct cinn_device_options {
  size_t size;
  int ordinal;
  const char *driver; // the CUDA driver's library; by default $CINN_CUDA_DRIVER, else libcuda.so.1
  int64_t threads;    // the most that a call on "cpu" uses; by default OpenMP decides, as by $OMP_NUM_THREADS
  bool graph_replay;  // on a GPU, replay the launches of a shape that comes back as CUDA graphs
} cinn_device_options;

// Later releases may add fields at the end.
typedef struct cinn_device_info {
  const char *kind;         // "cuda", "sim", "cpu" or "ref": what "auto" chose
  const char *name;         // such as "NVIDIA H100 80GB HBM3"
  const char *note;         // why "auto" passed over a GPU, or ""
  cinn_memory memory;       // for the `device` field of its tensors
  const char *architecture; // such as "sm_90", or ""
  const char *driver;       // the CUDA driver's library, as given to dlopen, or ""
  void *driver_handle;      // for dlsym, or NULL
  int driver_version;       // such as 13000
  int processors;
  uint64_t memory_bytes, cache_bytes;
} cinn_device_info;

// `kind` is "cuda", "cpu", "ref" (the reference interpreter), "auto" or NULL ("cuda" if it works, else "cpu"), or
// "sim": "cuda" with the simulator for its driver. CUDA devices use the primary context, and leave it current on a
// thread that had none.
CINN_API cinn_status cinn_device_open(const char *kind, const cinn_device_options *options, cinn_device **device);
CINN_API void cinn_device_release(cinn_device *device);
CINN_API const cinn_device_info *cinn_device_describe(const cinn_device *device);

// Memory is aligned to 256 bytes. Zero bytes give NULL.
CINN_API cinn_status cinn_device_allocate(cinn_device *device, size_t bytes, void **memory);
CINN_API cinn_status cinn_device_free(cinn_device *device, void *memory);

typedef enum cinn_direction { CINN_TO_DEVICE = 0, CINN_TO_HOST = 1, CINN_ON_DEVICE = 2 } cinn_direction;

// A stream is a CUstream, or NULL for the default one. Copies run in its order. All but CINN_ON_DEVICE wait for it.
CINN_API cinn_status cinn_device_copy(cinn_device *device, cinn_direction direction, void *to, const void *from,
                                      size_t bytes, void *stream);

// Modules: one entry function of a .cinn or ONNX file, parsed but not compiled.

typedef struct cinn_module cinn_module;

typedef struct cinn_type_choice {
  const char *name; // of a generic function's type parameter
  cinn_dtype dtype;
} cinn_type_choice;

typedef struct cinn_load_options {
  size_t size;
  const char *entry; // by default `main`, else the last function
  const cinn_type_choice *types;
  int type_count; // a type parameter that is not chosen here comes from each call's arguments
  // The path is a shared library from cinn_build, whose code is trusted. `entry` and `types` pick one of its functions,
  // which can be compiled for a device of its kind and called, but not inspected.
  bool is_library;
} cinn_load_options;

// A name that ends in .onnx means ONNX, and .cinn the text form; otherwise the contents decide. A module keeps its own
// copy of `data` or of its files, which may then change.
CINN_API cinn_status cinn_module_load(const char *path, const cinn_load_options *options, cinn_module **module);
CINN_API cinn_status cinn_module_load_memory(const char *name, const void *data, size_t size,
                                             const cinn_load_options *options, cinn_module **module);
CINN_API void cinn_module_release(cinn_module *module);
// The entry function's name.
CINN_API const char *cinn_module_name(const cinn_module *module);
// The source of a module in the text form, with what it imports; NULL for any other.
CINN_API const char *cinn_module_text(const cinn_module *module);
// Hashes all the bytes that the module was loaded from, external data included. It tells files apart, but is no defence
// against forgery. A module from cinn_module_with_inputs has the digest of the first.
CINN_API cinn_status cinn_module_digest(const cinn_module *module, uint8_t digest[16]);

typedef enum cinn_input_kind { CINN_INPUT_TENSOR = 0, CINN_INPUT_SCALAR = 1, CINN_INPUT_DIM = 2 } cinn_input_kind;

// A parameter as it is declared. Later releases may add fields at the end.
typedef struct cinn_input_info {
  const char *name;
  cinn_input_kind kind;
  cinn_dtype dtype;           // zero for a type parameter that has not been chosen
  int ndim;                   // -1 if unknown
  const char *const *dims;    // such as "8", "n", "2 * h" or "?"
  bool inout;                 // a call writes to it
  const char *type_parameter; // such as "T", or NULL
  const char *default_value;  // of a scalar or a dim, in decimal, or NULL; a call in C passes every input even so
} cinn_input_info;

CINN_API int cinn_module_input_count(const cinn_module *module);
// These two return NULL past the last. Symbols are the names in the inputs' dims, and the `dim` parameters.
CINN_API const cinn_input_info *cinn_module_input(const cinn_module *module, int index);
CINN_API const char *cinn_module_symbol(const cinn_module *module, int index);

// A result, as an ONNX model declares it or else as inference gives it. NULL past the last, and for all where only a
// call can tell.
CINN_API const cinn_input_info *cinn_module_output(const cinn_module *module, int index);
// The key of one of an ONNX model's metadata, or NULL past the last.
CINN_API const char *cinn_module_metadata(const cinn_module *module, int index, const char **value);
// Fails as a usual call would, as far as that can be told without one: for an op's unsupported setting, say.
CINN_API cinn_status cinn_module_check(const cinn_module *module);

// An ONNX input that has an initializer is optional: a constant, and none of the inputs above. NULL past the last.
CINN_API const cinn_input_info *cinn_module_optional_input(const cinn_module *module, int index);
// A module that shares this one's bytes, and whose inputs are followed by the optional ones named, in that order.
CINN_API cinn_status cinn_module_with_inputs(cinn_module *module, const char *const *names, int count,
                                             cinn_module **derived);

typedef struct cinn_symbol_value {
  const char *name;
  int64_t value;
} cinn_symbol_value;

typedef struct cinn_input_example {
  cinn_tensor_type type;
  int64_t value;       // of a `dim` parameter
  int64_t index_limit; // of an input used as indices: the size of the shortest axis that it indexes. Otherwise -1.
} cinn_input_example;

// Fills one example for each input, at these values of the symbols. Other symbols get small values that the function
// accepts, and type parameters that have not been chosen are f32.
CINN_API cinn_status cinn_module_example(const cinn_module *module, const cinn_symbol_value *symbols, int symbol_count,
                                         cinn_input_example *examples);

// Drafts: a module, built op by op. Types, dims, facts and ops are written as in the text form (docs/language.md).
//
// A draft is for one thread at a time. After a failure every call repeats it, so it is enough to check the last.

typedef struct cinn_draft cinn_draft;

CINN_API cinn_status cinn_draft_create(const char *name, cinn_draft **draft);
CINN_API void cinn_draft_release(cinn_draft *draft);
// `type` is such as "bf16[rows, 2 * h]", "f32", "dim" or "inout f32[n]". `value` may be NULL.
CINN_API cinn_status cinn_draft_input(cinn_draft *draft, const char *name, const char *type, int *value);
// Such as "h % 8 == 0".
CINN_API cinn_status cinn_draft_require(cinn_draft *draft, const char *fact);
// `op` is an expression in which $K stands for operands[K], such as "mean($0, axis=-1)" or "$0[:, :h] * $1". With a
// NULL `value` it is a store into an `inout` input, such as "$0[...] = $1".
CINN_API cinn_status cinn_draft_op(cinn_draft *draft, const char *op, const int *operands, int operand_count,
                                   int *value);
// Checks the types and shapes. In a message, line K + 1 is the Kth op, and _K its result. The draft stays usable.
CINN_API cinn_status cinn_draft_finish(const cinn_draft *draft, const int *outputs, int output_count,
                                       cinn_module **module);

// Meshes: see docs/sharding.md. What is "collective" is called by every rank, in the same order. It waits for the
// others, and all get the same status.

typedef struct cinn_communicator cinn_communicator;

// How many ranks the module's mesh has; 0 if it has no mesh.
CINN_API int cinn_module_rank_count(const cinn_module *module);

// Collective. `mpi_communicator` points at an MPI_Comm, which is duplicated. NULL means MPI_COMM_WORLD, and starts MPI
// if need be, which then ends with the last communicator. That lives until its functions are released too.
CINN_API cinn_status cinn_communicator_open(const void *mpi_communicator, cinn_communicator **communicator);
CINN_API void cinn_communicator_release(cinn_communicator *communicator);
CINN_API int cinn_communicator_rank(const cinn_communicator *communicator);
// Collective. Returns the first rank's failure, if any has one. A NULL message means cinn_last_error's.
CINN_API cinn_status cinn_communicator_agree(cinn_communicator *communicator, cinn_status status, const char *message);

// The box of a tensor that one rank holds.
typedef struct cinn_shard {
  cinn_tensor_type whole;
  int64_t start[CINN_RANK_LIMIT], shape[CINN_RANK_LIMIT];
  int replica; // counts, from 0, the ranks that hold the same box
} cinn_shard;

// Collective. Puts each rank's `data` in its place in rank 0's `whole`. Both are row-major, in host memory.
CINN_API cinn_status cinn_collect_shards(cinn_communicator *communicator, const cinn_shard *shard, const void *data,
                                         void *whole);

// Functions: a module on a device, with the plans and kernels that its calls have needed so far.

typedef struct cinn_function cinn_function;

typedef enum cinn_rung {
  CINN_RUNG_SYMBOLIC = 0,
  CINN_RUNG_REGENERATED = 1,
  CINN_RUNG_SPECIALIZED = 2,
  CINN_RUNG_STATIC = 3,
  CINN_RUNG_UNFUSED = 4
} cinn_rung;

typedef struct cinn_compile_options {
  size_t size;
  cinn_rung rung;           // the highest to use: CINN_RUNG_SYMBOLIC, CINN_RUNG_STATIC or CINN_RUNG_UNFUSED
  int max_plans;            // 64 by default; calls that need more run unfused
  bool strict;              // refuse a call that would fall to the static or unfused rung
  bool exact;               // round after every op, and contract no multiply-add
  bool batch_invariant;     // the order of a reduction depends only on the reduced length
  bool no_cache;            // neither read nor write the disk cache
  const char *cache_folder; // by default $CINN_CACHE_DIR, else $XDG_CACHE_HOME/cinn, else ~/.cache/cinn
  // Told of each new plan and its reason, on the calling thread. It must not use the function.
  void (*log)(void *state, const char *line);
  void *log_state;
  // Told, on the calling thread, how many of the kernels that a call needs are compiled. It must not use the function.
  void (*progress)(void *state, int done, int total);
  void *progress_state;
  bool tf32;          // let tensor cores round the f32 operands of matrix products to TF32
  const char *tuning; // the path of a record that `cinnbench --tune` wrote for this device
  // On a GPU, a shape that is called this many times gets static kernels, compiled in the background. 0 means never.
  int static_after;
  // The ranks of the module's mesh, if it has one. Without them it can be inspected, and run whole on "ref".
  cinn_communicator *communicator;
  // Asked, on the calling thread and every few milliseconds, while it compiles, waits for another thread that does,
  // or runs a loop.
  // True ends that work with CINN_INTERRUPTED, and the function stays usable. It must not use the function.
  bool (*interrupted)(void *state);
  void *interrupted_state;
  size_t max_plan_bytes; // 256 MiB by default; beyond it the plans used longest ago are dropped, down to four
  uint64_t seed;         // calls that draw random numbers and have no seed of their own take the next ones after this
} cinn_compile_options;

// Plans and kernels are compiled when a call first needs them. With a NULL device the function is for a CUDA device
// like an H100, and can be inspected but not called.
CINN_API cinn_status cinn_compile(cinn_module *module, cinn_device *device, const cinn_compile_options *options,
                                  cinn_function **function);
// No call may be running. On a GPU this does not wait: another thread frees the function, once its queued work is done
// and the graphs that captured it are destroyed. cinn_device_release waits for that thread.
CINN_API void cinn_function_release(cinn_function *function);

// Sets *count to the number of outputs, and fills the first `capacity` of their types. The data of a tensor input is
// read only where a shape depends on it, on the default stream; that may run much of the function.
CINN_API cinn_status cinn_output_types(cinn_function *function, const cinn_tensor *inputs, int input_count,
                                       cinn_tensor_type *types, int capacity, int *count);
// On a mesh, this takes its place: it gives this rank's shard of each input, then of each output. The inputs have their
// whole shapes, as they do for cinn_explain and cinn_emit.
CINN_API cinn_status cinn_locate_shards(cinn_function *function, const cinn_tensor *whole_inputs, int input_count,
                                        cinn_shard *shards, int capacity, int *count);

// How a call on a GPU tells of an index out of range. On the CPU the call itself fails.
typedef enum cinn_index_errors {
  CINN_INDEX_ERRORS_POLLED = 0, // by cinn_synchronize, cinn_device_copy to the host, cinn_poll_error or the next call
  CINN_INDEX_ERRORS_WAITED = 1, // a call that checks indices waits for its work and fails, unless it may not wait
  // The kernel also traps, as PyTorch's do, so that any library's next wait fails. That ends the CUDA context.
  CINN_INDEX_ERRORS_FATAL = 2
} cinn_index_errors;

typedef struct cinn_call_options {
  size_t size;
  void *stream;
  char **report; // receives the call's report, if it succeeds
  // Return CINN_WOULD_COMPILE rather than compile, allocate or wait. A stream that is being captured implies it.
  bool no_compile;
  // If set, the call takes no outputs, and asks here for row-major device memory for each, once its size is known. It
  // may ask twice for one output, and then uses the last. It must not use the function. A failure ends the call.
  cinn_status (*allocate)(void *state, int output, const cinn_tensor_type *type, size_t bytes, void **memory);
  void *allocate_state;
  // Device memory, aligned to 256 bytes, to use as the workspace in place of a block from the device's pool.
  void *workspace;
  size_t workspace_bytes;
  // On a mesh, what cinn_locate_shards gave. The tensors are then this rank's shards, and the call is collective.
  const cinn_shard *shards;
  // If set, scratch memory comes from here in place of the device's pool: aligned to 256 bytes, and perhaps several
  // blocks. The caller takes each back once cinn_call has returned, in the order of the stream, as PyTorch's and CuPy's
  // allocators do. It must not use the function. A failure ends the call.
  cinn_status (*allocate_workspace)(void *state, size_t bytes, void **memory);
  void *allocate_workspace_state;
  int threads; // on "cpu", the most that this call uses, in place of the device's
  cinn_index_errors index_errors;
  // Decides what `call_seed` and ONNX's random ops draw. With 0, the call takes the function's next seed.
  uint64_t seed;
} cinn_call_options;

// Queues the function's work on the stream. The outputs are the caller's, have the types that cinn_output_types gives,
// and share no element with another argument. Nor does an `inout` input, which is updated in place.
CINN_API cinn_status cinn_call(cinn_function *function, const cinn_tensor *inputs, int input_count,
                               const cinn_tensor *outputs, int output_count, const cinn_call_options *options);
// Waits for the stream, then polls.
CINN_API cinn_status cinn_synchronize(cinn_function *function, void *stream);
// Returns, once, an error that one of the function's kernels has met: an index out of range. So does the next call.
CINN_API cinn_status cinn_poll_error(cinn_function *function);

typedef struct cinn_symbol_range {
  const char *name;
  int64_t low, high; // inclusive
} cinn_symbol_range;

typedef enum cinn_views {
  CINN_VIEWS_NONE = 0, // every tensor is row-major
  CINN_VIEWS_ROWS = 1, // any strides, but 1 on each last axis
  CINN_VIEWS_ANY = 2
} cinn_views;

typedef struct cinn_prepare_options {
  size_t size;
  cinn_views views;  // the most general that calls will pass
  void *stream;      // whose workspace is allocated
  bool no_workspace; // calls will bring their own
} cinn_prepare_options;

// Compiles and allocates all that calls need while each symbol is in its range. Every symbol needs a range, and every
// type parameter must have been chosen.
CINN_API cinn_status cinn_prepare(cinn_function *function, const cinn_symbol_range *ranges, int range_count,
                                  const cinn_prepare_options *options);
// A size that is enough for every such call, and exact where each range is one value. It compiles no kernel.
CINN_API cinn_status cinn_workspace_size(cinn_function *function, const cinn_symbol_range *ranges, int range_count,
                                         cinn_views views, size_t *bytes);

// Inspection. `inputs` is as for cinn_output_types, and may be NULL to mean any shapes, on each guard's usual side.

// What the function has compiled so far, and how long that took.
CINN_API cinn_status cinn_function_report(cinn_function *function, char **report);

typedef struct cinn_emit_options {
  size_t size;
  const char *architecture; // such as "sm_80"; by default the device's
  const char *kernel;       // only the kernel of this name; "cubin" needs it where there are several
} cinn_emit_options;

// `stage` is "ir", "fused", "llvm" (the host program), or one that covers each kernel that the inputs use: "kernel",
// "cuda", "ptx", "resources" (a report from ptxas) or "cubin". `size` may be NULL.
CINN_API cinn_status cinn_emit(cinn_function *function, const char *stage, const cinn_tensor *inputs, int input_count,
                               const cinn_emit_options *options, char **output, size_t *size);
// Reports the plan for these inputs: its rung, its guards with their origins, its groups and its workspace.
CINN_API cinn_status cinn_explain(cinn_function *function, const cinn_tensor *inputs, int input_count, char **report);
// Compares symbolic shapes with the reference interpreter's at `samples` sets of dims, and reports the mismatches.
CINN_API cinn_status cinn_verify(cinn_function *function, int samples, uint64_t seed, char **report);

// Ahead-of-time builds: see docs/ahead-of-time.md.

typedef struct cinn_build_options {
  size_t size;
  const char *device;            // "cuda", the default, or "cpu"
  const char *architectures;     // such as "sm_80,sm_90" or "x86-64,x86-64-v3"
  const cinn_symbol_value *dims; // each combination gets kernels of its own; repeat a name to give it more values
  int dim_count;
  cinn_views views;
  const cinn_compile_options *compile;
} cinn_build_options;

// Writes NAME.h, libNAME.a and libNAME.so into the folder, with a C function for each module. It runs the system's C
// compiler and binutils. The report lists the functions and what they assume; `report` may be NULL.
CINN_API cinn_status cinn_build(cinn_module *const *modules, int module_count, const char *folder, const char *name,
                                const cinn_build_options *options, char **report);

// The installation. A NULL folder means the default one.

CINN_API cinn_status cinn_cache_list(const char *folder, char **report);
CINN_API cinn_status cinn_cache_clear(const char *folder);
// Reports the versions and places of cinn, LLVM, NVRTC, cuBLAS and the cache, and which devices open.
CINN_API cinn_status cinn_doctor(char **report);

#ifdef __cplusplus
}
#endif
#endif
