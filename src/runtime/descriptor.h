// The one symbol through which cinn's tools call a shared library that `cinnc build` made.
//
// This is a stored format: libraries outlive the release that built them. Any change needs a new symbol.
// Libraries of version 2 have only the second, and leave `measure`, `call` and `poll` NULL.
#pragma once

#include "cinn/cinn.h"

#define CINN_DESCRIPTOR_1_SYMBOL "cinn_library_v1"
#define CINN_DESCRIPTOR_SYMBOL "cinn_library_v2"

typedef struct cinn_built_port {
  const char *name;
  cinn_input_kind kind;
  cinn_dtype dtype;
  int rank;
  bool written;
} cinn_built_port;

typedef struct cinn_built_symbol {
  const char *label, *identifier; // as the user wrote it, or NULL if nobody named it; and as the outline does
} cinn_built_symbol;

typedef struct cinn_built_type {
  const char *name;
  cinn_dtype dtype;
} cinn_built_type;

typedef struct cinn_built_function {
  const char *name, *entry; // in C, and in the source
  int type_count, input_count, output_count, symbol_count;
  const cinn_built_type *types;
  const cinn_built_port *ports; // inputs, then outputs
  const cinn_built_symbol *symbols;
  // The graph in the text form, packed (runtime/built/unpack.h). Unless it is whole, zeros stand for its large
  // constants.
  const unsigned char *outline;
  size_t outline_size;
  bool outline_is_whole;
} cinn_built_function;

// What a call did. The strings live as long as the library is loaded.
typedef struct cinn_built_report {
  int plan;
  const char *rung, *const *frozen; // ends with NULL
  int64_t workspace_bytes;
  int64_t *symbols; // the caller's, with room for each
  void (*launched)(struct cinn_built_report *report, const char *kernel, const int64_t *grid, const int64_t *block);
} cinn_built_report;

// Of version 1. `given` and `arguments` are as in a cinn_frame (runtime/abi.h).
typedef struct cinn_built_call {
  int function;
  const int64_t *given;
  const int64_t *const *strides; // for each tensor in turn; NULL, here or there, means row-major
  const uint64_t *arguments;
  void *stream, *workspace;
  size_t workspace_bytes;
  bool only_if_ready;        // return CINN_WOULD_COMPILE rather than load or allocate
  cinn_built_report *report; // or NULL
} cinn_built_call;

// A library on one device: its loaded kernels, constants and workspaces.
typedef struct cinn_instance cinn_instance;

typedef struct cinn_descriptor {
  const char *name;
  int memory_kind, function_count;
  const cinn_built_function *functions;
  const char *(*last_error)(void);
  cinn_status (*open)(const char *driver, int ordinal, int threads, cinn_instance **instance);
  void (*close)(cinn_instance *instance);
  cinn_status (*measure)(cinn_instance *instance, int function, const int64_t *given, int64_t *output_sizes,
                         size_t *workspace_bytes);
  cinn_status (*prepare)(cinn_instance *instance);
  cinn_status (*call)(cinn_instance *instance, const cinn_built_call *call);
  cinn_status (*poll)(cinn_instance *instance);
} cinn_descriptor;

// cinn_call, or with `type_count` cinn_output_types. The options may be longer than the library knows.
typedef struct cinn_built_request {
  int function, input_count, output_count, type_capacity;
  const cinn_tensor *inputs, *outputs;
  const cinn_call_options *options;
  cinn_tensor_type *types;
  int *type_count;
  cinn_built_report *report; // or NULL; its workspace_bytes start at 0
  bool is_captured;
} cinn_built_request;

typedef struct cinn_descriptor_2 {
  cinn_descriptor base;
  cinn_status (*run)(cinn_instance *instance, const cinn_built_request *request);
  cinn_status (*take_fault)(cinn_instance *instance, int occasion, void *stream); // see runtime/run/faults.h
} cinn_descriptor_2;
