// A loaded file: its program, and what its signature says. It is immutable, apart from its count of references.
#pragma once

#include "base/file.h"
#include "ir/conditions.h"

#include <stdatomic.h>

struct cinn_module {
  atomic_int references;
  cinn_context context;
  cinn_module *first; // what this one was derived from by cinn_module_with_inputs, or NULL
  cinn_bytes bytes;   // its own copy of the file; for a built library, a hash of that
  bool is_onnx;
  const cinn_program *program;
  CINN_VECTOR(cinn_generic_choice) types;    // the caller's
  CINN_VECTOR(cinn_generic_choice) defaults; // those, and f32 for the other type parameters
  cinn_input_info *inputs;
  CINN_VECTOR(cinn_input_info) optional_inputs, outputs;
  CINN_VECTOR(const char *) symbols;
  // The usual graph with the default types, as far as it could be built without a call; and what stopped it.
  const cinn_graph *outline;
  cinn_error outline_error;
  const struct cinn_descriptor *library; // that cinn_build made, or NULL
  int built_index;
};

// Arguments with no data but that of dims, for values of the outline's symbols (example.c). `values` has one for each
// of outline->symbols. Those that are not `pinned` are changed until the requirements hold, and with `usual` the guards
// too, if a way is found. Raises where the signature leaves a rank open.
cinn_argument *cinn_example_arguments(cinn_context *context, const cinn_module *module, int64_t *values,
                                      const bool *pinned, bool usual);
// The place in outline->symbols of the one that users call `name`. Raises where there is none.
int cinn_find_symbol(cinn_context *context, const cinn_module *module, const char *name);
// Fails where the module has a mesh. `use` is such as "an ahead-of-time build".
cinn_status cinn_refuse_mesh(const cinn_module *module, const char *use);

struct cinn_onnx_port;
cinn_input_info cinn_describe_port(cinn_context *context, const struct cinn_onnx_port *port);
// Once the module has its outline (outputs.c).
void cinn_module_describe_outputs(cinn_context *context, cinn_module *module);

// For a built library (built_module.c). The first sets `library`, `built_index`, and the program, which is parsed from
// the library's outline. The second gives the outline's symbols the names that the user did.
void cinn_built_module_load(cinn_context *context, cinn_module *module, const char *path,
                            const cinn_load_options *options);
void cinn_built_module_name_symbols(cinn_module *module);
