// A compiled plan on a device: its host program, the kernels loaded so far, its constants and its fault record.
//
// The owner fills in the description and keeps its arrays alive. Preparing and loading need the owner's lock. Running
// and polling are safe from any thread at any time, and a run launches either all of its kernels or, if one is missing,
// none.
#pragma once

#include "runtime/abi.h"
#include "runtime/storage.h"

// CUDA's 4 KB of parameters.
enum { CINN_MOST_SLOTS = 512 };

typedef struct cinn_loaded_kernel {
  int first_divisor_slot, divisor_count;
  bool wide;
  bool borrowed;                    // its code is another variant's
  const cinn_product_form *product; // of a call to the matrix library, which is not loaded; `module` has its weights
  void *module;
  _Atomic(void *) entry; // NULL until loaded
} cinn_loaded_kernel;

typedef struct cinn_constant_data {
  const void *data;
  size_t bytes;
} cinn_constant_data;

typedef struct cinn_executable {
  cinn_storage *storage;
  cinn_host_function *measure, *run;
  int kernel_count, constant_count;
  cinn_loaded_kernel *kernels;
  cinn_constant_data *constants;
  uint64_t *constant_addresses;
  const bool *only_in_kernels; // for each constant, or NULL: no library reads it, so on a CPU it need not be aligned
  bool checks_indices;
  struct cinn_scripts *scripts; // or NULL; see script.h

  atomic_bool prepared;
  cinn_fault_record *fault;
  uint64_t fault_address;
} cinn_executable;

// Uploads the constants, packs the weights and makes the fault record. It may be repeated, after a failure too.
cinn_status cinn_executable_prepare(cinn_executable *executable, cinn_error *error);
cinn_status cinn_executable_load(cinn_executable *executable, int variant, const cinn_kernel_image *image,
                                 cinn_error *error);
// Lets a variant run the code of another, which is loaded.
void cinn_executable_share(cinn_executable *executable, int variant, int original);
void cinn_executable_release(cinn_executable *executable);

// Gives a measured frame the caller's workspace, if that will do.
cinn_status cinn_frame_use_workspace(cinn_frame *frame, void *workspace, size_t bytes, cinn_error *error);
// `frame` has passed `measure`, and has its arguments. Its workspace is the caller's, or 0 for the stream's.
// Returns CINN_WOULD_COMPILE, with no message, if the executable
// is not prepared or lacks a kernel.
cinn_status cinn_executable_run(cinn_executable *executable, const cinn_frame *frame, void *stream, cinn_error *error);
// Tells `visit` of each launch that a run would make.
typedef void cinn_launch_visitor(void *state, int variant, const cinn_geometry *geometry);
void cinn_executable_rehearse(const cinn_executable *executable, const cinn_frame *frame, cinn_launch_visitor *visit,
                              void *state);
// Takes the fault that a kernel has recorded, if there is one.
bool cinn_executable_take_fault(cinn_executable *executable, cinn_fault_record *fault);
